"""The poll engine, and --overhead, which adds traced windows to it."""

import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import HASHING, HOT_ROW, INSERT, SELECT, descendants, process_status, wait_until
from harness.builds import EVERY_MAJOR
from harness.machine import SERVER_USER, require_ptrace_without_root
from harness.psql import Psql
from harness.server import tls_settings

MODES = {"poll": ["--engine", "poll"], "windows": ["--overhead", "1%"]}
WINDOWS = ["--overhead", "10%"]  # so that a short run has enough of them
UNTIMED = {"track_activities": "off"}  # so that only windows time a transaction before a pause
SUPERVISORS_CAPABILITIES = 1 << 2 | 1 << 21 | 1 << 39  # DAC_READ_SEARCH, SYS_ADMIN and BPF


@pytest.fixture(params=MODES)
def mode(request):
    return MODES[request.param]


def await_fact(recording, name, least):
    query = "SELECT 1 FROM facts WHERE name = ? AND value >= ?"
    recording.child.wait_for(lambda: recording.query(query, name, least), f"{least} {name}")


def supervisor_of(recording):
    pids = descendants(recording.child.pid)
    (pid,) = [pid for pid in pids if process_status(pid).get("Name") == "pgtxprof-hooks"]
    return pid


def links_of(pid):
    """The ids of the BPF links that a process holds."""
    links = []
    for path in Path(f"/proc/{pid}/fdinfo").glob("*"):
        try:
            links += re.findall(r"^link_id:\s*(\d+)", path.read_text(), re.MULTILINE)
        except OSError:
            pass
    return links


def link_exists(link):
    argv = ["bpftool", "link", "show", "id", link]
    return subprocess.run(argv, capture_output=True).returncode == 0


@pytest.mark.parallel
@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.full_unless(build=["debian", "pg13", "pg18"], mode="poll")
def test_lasting_backends_are_counted_exactly(lab, pgtxprof, build, mode):
    """One was there before, one comes and stays, and one comes and goes."""
    server = lab.server(build=build, flush_ms=0)
    old = server.session(application_name="load")
    old.sql(INSERT)
    recording = pgtxprof.attach("--app", "load", *mode, server=server)
    new, leaving = (server.session(application_name="load") for _ in range(2))
    server.session(application_name="stranger").repeat(INSERT, 11)
    await_fact(recording, "backends_seen", 3)
    old.repeat(INSERT, 300)
    new.repeat(SELECT, 200)
    leaving.repeat(SELECT, 100)
    leaving.close()
    report = recording.stop().report
    by_pid = {each["pid"]: each for each in report["by_backend"]}

    # A new session has asked for its PID.
    counts = [by_pid[each.pid]["transactions"]["count"] for each in (old, new, leaving)]
    assert counts == [300, 201, 101]
    assert report["transactions"]["count"] == 602
    assert by_pid[old.pid]["wal"]["records"] in range(600, 604)
    assert sum(row["share"] for row in report["budget"].values()) == pytest.approx(1)
    assert by_pid[old.pid]["watched_s"] == pytest.approx(report["duration_s"], rel=0.01, abs=0.01)


def test_a_crowd_of_idle_backends_keeps_its_time_and_wakes_in_time(lab, pgtxprof):
    server = lab.server({"max_connections": 260})
    server.pgbench(f"{SELECT}\n\\sleep 600 s", clients=220, application_name="pool").start()
    server.backends("pool", 220)
    session, metrics = server.session(), lab.new_path("m.prom")
    recording = pgtxprof.attach("--all", *MODES["poll"], "--metrics", metrics, server=server)
    recording.await_intervals(3)
    assert re.search(r"^pgtxprof_backends\S* 221$", metrics.read_text(), re.MULTILINE)
    session.repeat(INSERT, 9)
    report = recording.stop().report

    assert (report["backends"], report["backends_seen"]) == (221, 221)
    assert report["transactions"]["count"] == 9
    assert report["watched_s"] == pytest.approx(221 * report["duration_s"], rel=0.01)
    assert sum(each["watched_s"] for each in report["by_backend"]) == pytest.approx(
        report["watched_s"]
    )


@pytest.mark.parallel
@pytest.mark.parametrize("track_activities", ["on", "off"])
def test_work_in_a_dormant_crowd_is_counted_by_the_next_interval(lab, pgtxprof, track_activities):
    server = lab.server({"track_activities": track_activities})
    sessions = [server.session() for _ in range(100)]
    recording = pgtxprof.attach("--all", *MODES["poll"], server=server)
    recording.await_intervals(3)
    for session in sessions[::10]:
        session.sql(INSERT)
    recording.await_intervals(2)

    assert recording.query("select transactions from scopes where type = 'total'") == [(10,)]


@pytest.mark.parallel
def test_wal_is_what_every_call_gives(server, lab, mode):
    session = server.session()
    both = [lab.profiler().attach(session.pid, *options) for options in (mode, [])]
    session.repeat(INSERT, 500)
    polled, traced = (each.stop().report["wal"] for each in both)

    for key in "bytes", "records", "full_page_images":
        assert polled[key] == traced[key]
    assert polled["bytes"] > 500 * 60


@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.full_unless(build=["debian", "pg18"], mode="poll")
def test_backends_that_live_between_two_polls_are_estimated(lab, pgtxprof, build, mode):
    server = lab.server(build=build, flush_ms=0)
    traced = lab.profiler("bpf").attach("--all", server=server)
    load = server.pgbench(INSERT, "-C", transactions=600)
    recording = pgtxprof.run(server, load.argv, *mode, "--no-connect")
    report, truth = recording.report, traced.stop().report

    assert report["transactions"]["count"] == pytest.approx(600, rel=0.03)
    assert report["wal"]["bytes"] == pytest.approx(truth["wal"]["bytes"], rel=0.04)
    assert report["backends_seen"] == pytest.approx(601, rel=0.03)
    assert report["estimates"]["brief_transactions"] > 550
    assert recording.share("connect") == pytest.approx(traced.share("connect"), abs=0.2)
    assert "shared counters" in " ".join(recording.stdout.split())


@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.full_unless(build=["debian", "pg18"], mode="poll")
def test_backends_that_exit_right_after_a_slow_start_are_counted(lab, pgtxprof, build, mode):
    server = lab.server(build=build)
    slowly = {"options": "-cpost_auth_delay=1", "application_name": "load"}
    load = server.pgbench(SELECT, "-C", "-j", 10, clients=10, transactions=4, **slowly)
    recording = pgtxprof.attach("--app", "load", "--interval", "1m", *mode, server=server)
    load.run()
    report = recording.stop().report

    assert report["transactions"]["count"] == pytest.approx(40, rel=0.1)
    assert recording.seconds("connect") == pytest.approx(41, rel=0.2)
    assert report["verdict"]["bottleneck"] == "connect"


def test_slow_refusals_do_not_take_the_transactions_of_others(lab, pgtxprof):
    """The refused user is one who does log in, to another database."""
    server = lab.server(
        {"shared_preload_libraries": "auth_delay", "auth_delay.milliseconds": 300}, flush_ms=0
    )
    rules = server.data_dir / "pg_hba.conf"
    rules.write_text("local template1 all password\n" + rules.read_text())
    server.sql("select pg_reload_conf()")
    recording = pgtxprof.attach("--all", "--interval", "1m", *MODES["poll"], server=server)
    server.pgbench(SELECT, "-C", transactions=600).run()
    logins = [lab.start(server.psql_argv(dbname="template1", password="x")) for _ in range(20)]
    assert all("authentication failed" in each.wait().stderr for each in logins)
    recording.stop()

    def report_of(database):
        child = pgtxprof.call("report", recording.path, "-f", "json", "--database", database)
        return json.loads(child.check().stdout)

    assert report_of("template1")["watched_s"] > 20 * 0.15
    assert report_of("template1")["transactions"]["count"] == 0
    assert report_of("postgres")["transactions"]["count"] > 570


def test_brief_backends_of_other_clients_are_left_out(server, pgtxprof):
    session = server.session(application_name="mine")
    recording = pgtxprof.attach("--app", "mine", *MODES["poll"], server=server)
    server.pgbench(INSERT, "-C", transactions=200, application_name="other").run()
    session.repeat(SELECT, 7)

    assert recording.stop().report["transactions"]["count"] == 7
    assert recording.report["wal"]["bytes"] == 0


@pytest.mark.parallel
def test_a_backends_last_statements_are_not_given_the_wal_of_its_first(server, pgtxprof):
    recording = pgtxprof.attach("--app", "load", *MODES["poll"], server=server)
    session = server.session(application_name="load")
    position = "select pg_current_wal_insert_lsn() - '0/0'"
    before = int(server.sql(position))
    session.sql("insert into t select generate_series(1, 100000)")
    recording.await_totals(1, 2)
    session.repeat(SELECT, 50)
    session.close()
    written = int(server.sql(position)) - before
    recording.await_totals(1, 52)

    assert 0.9 * written < recording.stop().report["wal"]["bytes"] <= 1.02 * written


def test_polling_goes_on_after_a_crash(server, pgtxprof, mode):
    server.pgbench(SELECT, "-C", transactions=5).run()
    victim = server.session()
    recording = pgtxprof.attach("--app", "load", *mode, server=server)
    server.session(application_name="load").sql(SELECT)
    recording.await_totals(1, 2)
    os.kill(victim.pid, signal.SIGKILL)
    recording.child.wait_for(
        lambda: recording.query("SELECT 1 FROM notes WHERE text LIKE '%after a crash%'"), "a note"
    )
    wait_until(lambda: "ready to accept" in server.log.rpartition("reinitializing")[2], "recovery")
    server.pgbench(INSERT, "-C", transactions=900, application_name="load").run()

    assert recording.stop().report["transactions"]["count"] == pytest.approx(902, rel=0.05)


def watch_both_ways(lab, server, clients, *options):
    """The load's backends, polled and traced over the same three seconds."""
    pids = server.backends("load", clients)
    both = [lab.profiler().attach(*pids, *each) for each in (options, [])]
    both[0].await_intervals(3)
    for each in both:
        each.child.signal(signal.SIGINT)
    return [each.wait() for each in both]


LOADS = {
    "flush": (INSERT, 1, "wal_sync", "wal_sync"),
    "group commit": (INSERT, 16, "wal_wait", "wal_sync"),
    "hot row": (HOT_ROW, 8, "lock", "wal_sync"),
    "computing": (HASHING, 1, "cpu", "cpu"),
    "slow client": (f"begin;\n{SELECT}\n\\sleep 10 ms\ncommit;", 2, "client", "client"),
}


@pytest.mark.parametrize("name", LOADS)
@pytest.mark.full_unless(mode="windows")
def test_the_verdict_and_shares_are_those_of_every_call(lab, slow_server, mode, name):
    script, clients, busy, cause = LOADS[name]
    slow_server.pgbench(script, clients=clients, application_name="load").start()
    polled, traced = watch_both_ways(lab, slow_server, clients, *mode)
    report, truth = polled.report, traced.report

    assert (report["verdict"]["busy"], report["verdict"]["cause"]) == (busy, cause)
    assert report["verdict"]["conclusive"]
    assert report["statements"][0]["text"] == truth["statements"][0]["text"]
    # The stated error is two standard deviations, and this allows five.
    assert polled.share(busy) == pytest.approx(
        traced.share(busy), abs=2.5 * report["budget"][busy]["share_error"] + 0.03
    )
    assert 0 < report["estimates"]["share_error"] < 0.1


NAP = "select pg_sleep(0.002);\n"
NAPS = {
    "simple": "select pg_sleep(0.004);\n",
    "pipeline": f"\\startpipeline\n{NAP * 4}\\endpipeline\n",
}


@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.parametrize("protocol", NAPS)
@pytest.mark.full_unless(build=["debian", "pg18"])
def test_a_crowds_sleep_is_divided_as_every_call_divides_it(lab, build, protocol):
    """The server counts only a pipeline's last statement as active time."""
    server = lab.server(build=build)
    is_pipeline = protocol == "pipeline" and build != "pg13"  # whose pgbench has none
    script = NAPS[protocol if is_pipeline else "simple"] + "\\sleep 6 ms"
    mode = "simple" if protocol == "simple" else "prepared"
    server.pgbench(script, clients=24, application_name="load", protocol=mode).start()
    polled, traced = watch_both_ways(lab, server, 24, *MODES["poll"])

    assert traced.share("sleep") > 0.15 and traced.share("idle") > 0.15
    assert polled.share("sleep") == pytest.approx(traced.share("sleep"), abs=0.15)
    assert polled.share("cpu") < traced.share("cpu") + 0.05


def test_a_pools_quiet_connections_do_not_take_on_a_crowds_waits(lab, server):
    server.pgbench(NAP * 3, clients=20, application_name="load").start()
    busy = server.backends("load", 20)
    server.pgbench(SELECT, "-R", 600, clients=20, application_name="load").start()
    polled, _ = watch_both_ways(lab, server, 40, *MODES["poll"])

    for backend in polled.report["by_backend"]:
        sleep = backend["budget"].get("sleep", {"share": 0})["share"]
        assert sleep > 0.3 if backend["pid"] in busy else sleep == 0


def test_cpu_samples_give_polls_the_calls_that_have_no_wait_event(server, pgtxprof):
    """Most of its time in the kernel is in stat. Tracing would add half as much again to that."""
    storm = "select count(pg_relation_size('t')) from generate_series(1, 200);\n\\sleep 1 ms"
    server.pgbench(storm, application_name="load").start()
    recording = pgtxprof.attach(*server.backends("load", 1), *MODES["poll"], "-F", 199)
    recording.await_intervals(3)
    in_kernel = recording.stop().report["cpu"]["phases"]["kernel"]
    in_stat = recording.share("file_meta") / sum(map(recording.share, ("file_meta", "cpu")))

    assert in_kernel > 0.2
    assert 0.4 * in_kernel < in_stat < in_kernel + 0.1


@pytest.mark.parametrize("transport", ["plain", "tls"])
def test_windows_give_calls_latency_and_kinds(lab, pgtxprof, transport):
    server = lab.server(tls_settings(lab), flush_ms=10)
    where = {"host": "127.0.0.1", "sslmode": "require"} if transport == "tls" else {}
    script = f"begin;\n{SELECT}\n{INSERT}\ncommit;"
    server.pgbench(script, application_name="load", protocol="prepared", **where).start()
    recording = pgtxprof.attach(*server.backends("load", 1), *WINDOWS)
    await_fact(recording, "traced_transactions", 150)
    report = recording.stop().report
    count = report["transactions"]["count"]

    assert report["syscalls"]["fdatasync"]["per_transaction"] == pytest.approx(1, abs=0.03)
    assert report["syscalls"]["pwrite64"]["per_transaction"] == pytest.approx(1, abs=0.03)
    assert 10_000 * 0.98 < report["syscalls"]["fdatasync"]["p50_us"] < 12_000
    assert 10_000 < report["transactions"]["latency_us"]["p50"] < 14_000
    assert recording.statement("insert")["count"] == pytest.approx(count, rel=0.1)
    flushing_us = recording.statement("insert")["budget"]["wal_sync"]["total_us"]
    assert flushing_us == pytest.approx(report["budget"]["wal_sync"]["total_us"], rel=0.1)
    assert [kind["statements"] for kind in report["kinds"]] == [
        ["begin", "select ?", "insert into t values (?)", "commit"]
    ]
    assert report["kinds"][0]["count"] == pytest.approx(count, rel=0.02)
    assert "synchronous_commit=off" in recording.advice
    assert 0.1 < report["traced_share"] <= 0.5


def test_a_window_does_not_favour_short_transactions(lab, pgtxprof):
    """Each lasts longer than any window."""
    server = lab.server(UNTIMED)
    script = "select pg_sleep(0.3);\n\\sleep 50 ms"
    server.pgbench(script, clients=16, application_name="load").start()
    recording = pgtxprof.attach(*server.backends("load", 16), *WINDOWS)
    await_fact(recording, "traced_transactions", 20)

    latency = recording.stop().report["transactions"]["latency_us"]
    assert latency["p50"] == pytest.approx(300_000, rel=0.05)


def test_a_window_counts_a_transaction_that_makes_no_call(lab, pgtxprof):
    server = lab.server(UNTIMED)
    spin = "while clock_timestamp() < now() + '0.2 s' loop end loop"
    recording = pgtxprof.attach("--app", "load", *WINDOWS, server=server)
    server.pgbench(f"do $$ begin {spin}; end $$;\n\\sleep 30 ms", application_name="load").start()
    await_fact(recording, "traced_transactions", 5)

    latency = recording.stop().report["transactions"]["latency_us"]
    assert latency["p50"] == pytest.approx(200_000, rel=0.1)


@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.full_unless(build="debian")
def test_polls_time_slow_transactions_that_no_window_holds(lab, pgtxprof, build):
    """Each lasts at least as long as the server says inside it, and less than the client waits."""
    server = lab.server(build=build)
    session = server.session()
    recording = pgtxprof.attach(session.pid, "--overhead", "0.5%")
    least_us, most_us = [], []
    for seconds in 0.05, 0.3, 0.1, 0.15, 0.2:
        start = time.monotonic()
        session.sql(f"begin; select pg_sleep({seconds})")
        inside = session.sql("select extract(epoch from clock_timestamp() - now())")
        session.sql("commit")
        most_us.append((time.monotonic() - start) * 1e6)
        least_us.append(float(inside) * 1e6)
        recording.await_totals(0, len(least_us))
    report = recording.stop().report
    latency = report["transactions"]["latency_us"]

    assert report["transactions"]["count"] == 5
    assert 0.98 * sorted(least_us)[2] < latency["p50"] < 1.02 * sorted(most_us)[2]
    assert 0.98 * max(least_us) < latency["max"] < 1.02 * max(most_us)


def test_a_panel_stands_for_a_crowd_and_for_no_one_else(lab, slow_server, pgtxprof):
    """The crowd sends one reply for each transaction, and the one other backend stats files."""
    server = slow_server
    server.pgbench(INSERT, clients=64, application_name="load").start()
    other = "select pg_sleep(0.001), pg_relation_size('t') from generate_series(1, 100000)"
    server.session(application_name="load").send(other)
    recording = pgtxprof.attach(*server.backends("load", 65), *WINDOWS)
    await_fact(recording, "windows", 40)
    report = recording.stop().report
    count, calls = report["transactions"]["count"], report["syscalls"]

    assert report["estimates"]["traced_transactions"] < 0.6 * report["traced_share"] * count
    assert calls["sendto"]["per_transaction"] == pytest.approx(1, abs=0.1)
    assert report["group_commit"]["commits_per_flush"] == pytest.approx(
        count / report["wal"]["flushes"], rel=0.25
    )
    stats = recording.statement("select pg_sleep")["syscalls"]["newfstatat"]["calls"]
    naps = recording.statement("select pg_sleep")["syscalls"]["epoll_wait"]["calls"]
    assert 0 < naps < 1.5 * 1000 * report["duration_s"] and stats > 0


@pytest.mark.parametrize("build", EVERY_MAJOR)
@pytest.mark.full_unless(build="debian")
def test_a_crowds_latency_is_followed_between_windows(lab, pgtxprof, build):
    """A window comes every few seconds. Each transaction's time is in the middle of its block."""
    server = lab.server(build=build)
    server.sql("create table nap as select 0.04 as seconds")
    script = "begin;\nselect pg_sleep(seconds) from nap;\ncommit;\n\\sleep 20 ms"
    server.pgbench(script, clients=64, application_name="load").start()
    recording = pgtxprof.attach(*server.backends("load", 64), "--overhead", "0.6%")
    await_fact(recording, "traced_transactions", 100)
    recording.await_intervals(1)
    server.sql("update nap set seconds = 0.01")
    recording.await_intervals(4)
    intervals = recording.stop().report["intervals"]
    medians = [each["transactions"]["latency_us"]["p50"] for each in intervals[:-1]]

    assert max(filter(None, medians)) > 39_000
    assert 9_800 < min(medians[-3:]) < 30_000


def test_polls_take_a_short_wait_for_the_first_query_as_connecting(lab, server, pgtxprof, mode):
    """One of over a second is idle, and a stall of the machine can make the first that long."""
    recording = pgtxprof.attach("--app", "load", "--interval", "1m", *mode, server=server)
    waits_s = []
    for count, seconds in enumerate([0.6, 1.5], 1):
        start = time.monotonic()
        psql = lab.start(server.psql_argv(application_name="load"))
        listed = "select count(*) from pg_stat_activity where application_name = 'load'"
        wait_until(lambda: int(server.sql(listed)) == count, "the connection")
        time.sleep(seconds)
        Psql(psql)
        waits_s.append(time.monotonic() - start)
    connect_s = recording.stop().seconds("connect")

    assert connect_s < waits_s[0] + 0.5
    assert connect_s > 0.3 or waits_s[0] > 0.9


def test_windows_divide_the_time_of_fleeting_backends(lab, server, pgtxprof):
    recording = pgtxprof.attach("--app", "load", *WINDOWS, server=server)
    server.pgbench(NAP, "-C", application_name="load").start()
    await_fact(recording, "traced_transactions", 100)
    report = recording.stop().report
    sleep_us = recording.statement("select pg_sleep")["budget"]["sleep"]["total_us"]

    assert 1400 < report["budget"]["sleep"]["us_per_transaction"] < 4000
    assert sleep_us == pytest.approx(report["budget"]["sleep"]["total_us"], rel=0.1)
    assert recording.share("connect") > 0.1


@pytest.mark.parallel
def test_a_stall_is_caught_between_windows(server, pgtxprof, mode):
    holder, waiter = server.session(), server.session()
    recording = pgtxprof.attach(holder.pid, waiter.pid, *mode)
    holder.sql("begin; alter table t add column w int")
    waiter.send(INSERT)
    server.await_wait(waiter.pid, "Lock:relation")
    start = time.monotonic()
    recording.await_intervals(2)
    waited_s = time.monotonic() - start
    holder.sql("commit")
    waiter.finish()
    report = recording.stop().report
    (slow,) = [each for each in report["slowest"] if each["pid"] == waiter.pid]

    assert waited_s - 0.1 < recording.seconds("lock") < slow["latency_us"] / 1e6 + 0.1
    assert max(slow["row_us"], key=slow["row_us"].get) == "lock"
    assert slow["text"].startswith("insert into t")
    assert report["lock_holders"][0]["holder"] == "alter table t add column w int"
    assert report["lock_holders"][0]["row"] == "client"


@pytest.mark.parallel
def test_polls_alone_say_what_they_cannot_know(slow_server, pgtxprof):
    load = slow_server.pgbench("insert into t values (271828)")
    recording = pgtxprof.run_until(slow_server, load, *MODES["poll"])
    report = recording.report

    assert (report["engine"], report["traced_share"], report["what_if"]) == ("poll", 0, [])
    assert report["syscalls"] is report["wal"]["flushes"] is None
    assert report["transactions"]["aborted"] is report["transactions"]["latency_us"]["p50"] is None
    assert recording.statement("insert")["count"] is None
    assert "calls, executions and latency are not known" in " ".join(recording.stdout.split())
    assert not any(b"271828)" in part for part in recording.contents())
    for name in "html", "trace", "syscalls":
        recording.render(name)


@pytest.mark.parallel
def test_the_servers_own_user_polls_a_whole_server(lab, server):
    require_ptrace_without_root()
    session = server.session()
    recording = lab.profiler(user=SERVER_USER).attach("--all", server=server)
    session.repeat(INSERT, 50)

    assert "engine poll, since bpf is not available" in recording.stderr
    assert process_status(session.pid)["TracerPid"] == "0"
    assert recording.stop().report["transactions"]["count"] == 50


def test_hooks_are_attached_for_under_5_percent_of_a_quiet_servers_time(server, pgtxprof):
    recording = pgtxprof.attach(server.session().pid, *MODES["windows"])
    supervisor = supervisor_of(recording)
    await_fact(recording, "windows", 5)

    assert links_of(recording.child.pid) == []
    assert process_status(supervisor)["Seccomp"] == "2"
    assert int(process_status(supervisor)["CapEff"], 16) == SUPERVISORS_CAPABILITIES
    assert 0.01 < recording.stop().report["traced_share"] <= 0.05


@pytest.mark.parallel
@pytest.mark.parametrize("victim", ["pgtxprof", "supervisor"])
def test_kill_9_in_a_window_leaves_nothing_attached(server, pgtxprof, victim):
    session = server.session()
    recording = pgtxprof.attach(session.pid, *WINDOWS)
    supervisor = supervisor_of(recording)

    def catch_a_window():
        os.kill(supervisor, signal.SIGSTOP)
        wait_until(lambda: process_status(supervisor)["State"][0] == "T", "the stop")
        return links_of(supervisor) or os.kill(supervisor, signal.SIGCONT)

    links = wait_until(catch_a_window, "a window")
    assert all(map(link_exists, links))
    os.kill(supervisor if victim == "supervisor" else recording.child.pid, signal.SIGKILL)
    if victim == "pgtxprof":
        os.kill(supervisor, signal.SIGCONT)

    wait_until(lambda: not any(map(link_exists, links)), "the hooks to go")
    session.repeat(SELECT, 9)
    if victim == "supervisor":
        recording.await_intervals(1)
        assert recording.stop().report["transactions"]["count"] == 9
        assert any("only polled" in note for note in recording.report["notes"])
    else:
        wait_until(lambda: process_status(supervisor).get("State", "Z")[0] == "Z", "its exit")


def test_a_reader_that_cannot_keep_up_falls_back_to_windows(server, lab):
    """It is starved by being stopped, under a load that does little but make calls."""
    storm = "select count(pg_relation_size('t')) from generate_series(1, 2000);"
    load = server.pgbench(storm, application_name="load")
    recording = lab.profiler("bpf").attach("--app", "load", server=server)
    load.start()
    recording.await_intervals(1)

    def starve():
        recording.child.signal(signal.SIGSTOP)
        time.sleep(0.8)
        recording.child.signal(signal.SIGCONT)
        time.sleep(0.2)
        return "faster than they could be read" in recording.stderr

    wait_until(starve, "the fall-back", timeout_s=20)
    await_fact(recording, "windows", 3)
    assert links_of(recording.child.pid) == []
    count = load.finish().transactions
    report = recording.stop().report

    assert report["transactions"]["count"] == count
    assert report["verdict"]["conclusive"] and "Inconclusive" not in recording.stdout
    assert report["lost_events"] > 0 and report["backends_seen"] == 2
    assert any("only windows were traced" in note for note in report["notes"])


@pytest.mark.parallel
def test_a_range_of_a_polled_recording_keeps_its_estimates(slow_server, pgtxprof):
    load = slow_server.pgbench(INSERT)
    recording = pgtxprof.run_until(slow_server, load, *WINDOWS, intervals=3)
    part = pgtxprof.call("report", recording.path, "-f", "json", "--from", "+1s", "--to", "+2s")
    report = json.loads(part.check().stdout)

    assert 0 < report["estimates"]["polls"] < recording.report["estimates"]["polls"]
    assert 0 < report["transactions"]["count"] < recording.report["transactions"]["count"]
    assert report["traced_share"] < 1


@pytest.mark.parallel
@pytest.mark.parametrize(
    "arguments, message",
    [
        (["attach", "--all", "--overhead", "a little"], "takes a percentage"),
        (["attach", "--all", "--overhead", "0"], "at least 0.5%"),
        (["attach", "--all", "--overhead", "1%", "--engine", "ptrace"], "cannot limit ptrace"),
        (["attach", "--all", "--overhead", "1", "--transactions", "-o", "x"], "needs every call"),
        (["attach", "--all", "--engine", "poll", "-e", "trace=fsync"], "sees no system call"),
        (["run", "--follow", "--overhead", "1%", "--", "true"], "use attach --all"),
        (["sweep", "--engine", "poll"], "choose auto, bpf or ptrace"),
    ],
)
def test_what_cannot_be_polled_is_refused(pgtxprof, arguments, message):
    refusal = pgtxprof.call(*arguments)

    assert refusal.status == 2 and message in " ".join(refusal.stderr.split())
