"""Waits are followed to a cause that was put there."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

from harness import HASHING, HOT_ROW, INSERT, SELECT, Unavailable, wait_until

SECONDS = 2
SPIN = [sys.executable, "-c", "while True: pass"]


def assert_one_client(recording):
    """pgbench first opens a connection that runs nothing, and that one may be slow to exit."""
    backends = recording.report["by_backend"]
    assert recording.report["backends_seen"] == len(backends) <= 2
    assert {each["application"] for each in backends} == {"pgbench"}
    assert sum(each["transactions"]["count"] > 0 for each in backends) == 1


def found(recording):
    verdict = recording.report["verdict"]
    return verdict["busy"], verdict["cause"]


def summary(recording):
    return recording.report["verdict"]["summary"]


def holding_the_row(then):
    return f"begin;\n{HOT_ROW}\n{then}\ncommit;"


# The sleeps are longer than a busy machine keeps the holder or its client from a CPU.
HOLDERS = {
    "client": (holding_the_row("\\sleep 50 ms"), "update hot"),
    "sleep": (holding_the_row("select pg_sleep(0.05);"), "pg_sleep"),
    "cpu": (holding_the_row(HASHING), "md5"),
}


@pytest.mark.parametrize(
    "cause",
    [*(pytest.param(each, marks=pytest.mark.parallel) for each in ("client", "sleep")), "cpu"],
)
def test_what_the_holder_of_a_row_did(lab, profiler, cause):
    script, statement = HOLDERS[cause]
    server = lab.server(flush_ms=0)
    recording = profiler.run_until(server, server.pgbench(script, clients=6))
    assert found(recording) == ("lock", cause), recording.stdout
    assert statement in summary(recording) and "too_short" not in recording.warnings
    assert not {"synchronous_commit=off", "a flush twice as fast"} & set(recording.advice)


@pytest.mark.parallel
def test_advisory_lock_held_through_the_flush(lab, profiler):
    server = lab.server(flush_ms=25)  # longer than a busy machine keeps the holder from a CPU
    script = f"begin;\nselect pg_advisory_xact_lock(1);\n{INSERT}\ncommit;"
    recording = profiler.run_until(server, server.pgbench(script, clients=6))
    assert found(recording) == ("lock", "wal_sync"), recording.stdout
    assert "Lock:advisory" in summary(recording) and "pg_advisory_xact_lock" in summary(recording)


@pytest.mark.parallel
def test_row_held_through_the_wait_for_a_standby(lab, profiler):
    server = lab.server(flush_ms=0)
    server.add_synchronous_standby(lab.disk(flush_ms=50))
    recording = profiler.run_until(server, server.pgbench(HOT_ROW, clients=6))
    assert found(recording) == ("lock", "replication"), recording.stdout


@pytest.fixture
def blocked(server):
    """A holder that is idle in its transaction, and a waiter behind it."""
    holder, waiter = server.session(), server.session()
    holder.sql(f"begin; {HOT_ROW}")
    waiter.send(HOT_ROW)
    query = f"select wait_event_type from pg_stat_activity where pid = {waiter.pid}"
    wait_until(lambda: server.sql(query) == "Lock", "the wait to begin")
    return holder, waiter


@pytest.mark.parallel
def test_holder_that_is_idle_in_its_transaction(server, profiler, blocked):
    for _ in range(2):
        server.session().send(HOT_ROW)
    watch = profiler.attach("--all", "-T", 1, server=server).wait()
    assert found(watch) == ("lock", "client"), watch.stdout
    assert "update hot" in summary(watch)


@pytest.mark.parallel
def test_holder_that_was_not_watched_is_named(profiler, blocked):
    holder, waiter = blocked
    watch = profiler.attach("-T", 1, waiter.pid).wait()
    assert found(watch) == ("lock", "lock")
    assert str(holder.pid) in summary(watch) and "--all" in summary(watch)


@pytest.mark.parallel
def test_flusher_that_was_not_watched(slow_server, profiler):
    slow_server.pgbench(INSERT, clients=16, application_name="load").start()
    watch = profiler.attach("-T", SECONDS, slow_server.backends("load", 16)[0]).wait()
    assert watch.report["verdict"]["bottleneck"] == "wal_wait"
    assert "not watched" in summary(watch) and "--all" in summary(watch)
    assert watch.report["group_commit"]["unseen_share"] > 0.5


def test_group_commit(lab, profiler):
    server = lab.server(flush_ms=25)
    before = server.disk.flushes()
    load = server.pgbench(INSERT, clients=32)
    recording = profiler.run_until(server, load, transactions=3000)
    flushes = server.disk.flushes() - before
    commits = load.parse(recording.stdout).transactions

    group = recording.report["group_commit"]
    assert sum(group["flushes"].values()) == pytest.approx(flushes, abs=3)
    assert group["commits_per_flush"] == pytest.approx(commits / flushes, rel=0.03)
    assert sum(each["flushes"] for each in group["distribution"]) == sum(group["flushes"].values())
    asleep = flushes * 0.025 / recording.report["duration_s"]
    assert 0.98 * asleep < group["device_busy"] < min(1.3 * asleep, 1.01)
    assert "Backends take turns" in summary(recording)


@pytest.mark.parallel
def test_waiting_behind_commit_delay(lab, profiler):
    server = lab.server({"commit_delay": 50000, "commit_siblings": 0}, flush_ms=1)
    recording = profiler.run_until(server, server.pgbench(INSERT, clients=8))
    assert found(recording) == ("wal_wait", "commit_delay"), recording.stdout


@pytest.mark.parallel
def test_work_that_asynchronous_commit_only_moved_stays_visible(lab, profiler):
    server = lab.server({"synchronous_commit": "off"}, flush_ms=5)
    recording = profiler.run(server, server.pgbench(INSERT, "-R", 500, seconds=SECONDS).argv)
    flushes = recording.report["group_commit"]["flushes"]
    assert flushes["backends"] == 0 and flushes["wal_writer"] >= 5
    writer = next(each for each in recording.report["helpers"] if each["type"] == "walwriter")
    assert writer["budget"]["wal_sync"]["total_us"] >= 5000 * flushes["wal_writer"]
    assert recording.share("wal_sync") == 0
    assert_one_client(recording)
    assert "no_flushes" in recording.warnings


@pytest.mark.parallel
def test_autovacuum_is_watched_beside_the_backends(lab, profiler):
    server = lab.server({"autovacuum": "on", "autovacuum_naptime": 1, "shared_buffers": "1MB"})
    session = server.session()
    watch = profiler.attach("--all", server=server)
    session.sql("insert into t select generate_series(1, 100000)")
    query = "select autovacuum_count from pg_stat_user_tables where relname = 't'"
    wait_until(lambda: session.sql(query) != "0", "autovacuum")
    helpers = {each["type"]: each for each in watch.stop().report["helpers"]}
    assert sum(each["bytes"] for each in helpers["autovacuum worker"]["files"]) > 1_000_000
    assert watch.report["backends_seen"] == 1


def test_what_the_workers_did(lab, profiler):
    costs = ("parallel_setup_cost", "parallel_tuple_cost", "min_parallel_table_scan_size")
    server = lab.server(dict.fromkeys(costs, 0) | {"parallel_leader_participation": "off"})
    server.sql(INSERT)
    strangers = "select count(*) from t where md5(repeat('x', 50000000 + v)) is null;"
    server.pgbench(strangers, clients=2).start()
    load = server.pgbench("select count(*) from t where pg_sleep(0.3) is null;", transactions=5)
    recording = profiler.run(server, load.argv)
    assert found(recording) == ("workers", "sleep"), recording.stdout
    assert_one_client(recording)


@pytest.mark.parallel
def test_which_lightweight_lock(server, profiler):
    holder, waiter = server.session(), server.session()
    holder.sql(f"{INSERT} {INSERT} begin; declare c cursor for table t; fetch c")
    watch = profiler.attach("-T", 1, waiter.pid)
    waiter.send("vacuum freeze t")
    assert found(watch.wait()) == ("lwlock", "lwlock") and "BufferPin" in summary(watch)


def test_busy_neighbour(lab, server, profiler):
    cpu = {max(os.sched_getaffinity(0))}
    os.sched_setaffinity(server.pid, cpu)
    for _ in range(3):
        os.sched_setaffinity(lab.start(SPIN).pid, cpu)
    recording = profiler.run(server, server.pgbench(HASHING, seconds=SECONDS).argv)
    assert found(recording) == ("cpu_queue", "cpu_queue"), recording.stdout
    assert "neighbour" in summary(recording)


@contextlib.contextmanager
def cpu_limit(name, percent):
    """Yields the file that takes a process into a new cgroup with that limit."""
    old, new = Path("/sys/fs/cgroup/cpu"), Path("/sys/fs/cgroup")
    group = (old if (old / "cpu.cfs_quota_us").exists() else new) / name
    try:
        group.mkdir()
    except OSError as error:
        raise Unavailable(f"cannot make a cgroup: {error}") from error
    try:
        limit = group / ("cpu.cfs_quota_us" if group.parent == old else "cpu.max")
        if not limit.exists():
            raise Unavailable("the cgroup has no CPU controller")
        limit.write_text(str(percent * 1000))
        yield group / "cgroup.procs"
    finally:
        wait_until(lambda: not (group / "cgroup.procs").read_text(), "the cgroup to empty")
        group.rmdir()


@pytest.mark.full_unless(engine="bpf")
def test_cgroup_limit(lab, profiler):
    members = lab.enter_context(cpu_limit(lab.folder.name, percent=25))
    server = lab.server()
    members.write_text(str(server.pid))
    recording = profiler.run(server, server.pgbench(HASHING, seconds=SECONDS).argv)
    assert found(recording) == ("cpu_queue", "cpu_queue"), recording.stdout
    assert "cgroup limit of 0.25" in summary(recording)


@pytest.mark.parametrize("host", [None, "127.0.0.1"], ids=["unix", "tcp"])
@pytest.mark.full_unless(engine="bpf")
def test_load_generator_that_is_out_of_cpu(server, profiler, host):
    # Few long lines, since pgbench's time to read a script grows with the square of its lines.
    line = "\\set x " + " + ".join(["random_gaussian(1, 1000, 2.5) * exp(1.1)"] * 100)
    thinking = "\n".join([line] * 100)
    load = server.pgbench(f"{thinking}\n{SELECT}", seconds=3, **({"host": host} if host else {}))
    recording = profiler.run(server, load.argv)
    assert recording.report["verdict"]["bottleneck"] == "idle", recording.stdout
    assert recording.report["machine"]["client_out_of_cpu"] is True
    assert "out of CPU" in summary(recording)


@pytest.mark.parallel
@pytest.mark.full_unless(engine="bpf")
def test_load_generator_that_is_only_slow(server, profiler):
    recording = profiler.run(server, server.pgbench(SELECT, "-R", 50, seconds=SECONDS).argv)
    assert recording.report["machine"]["client_out_of_cpu"] is False
    assert "out of CPU" not in summary(recording)


@pytest.mark.parallel
def test_holder_is_named_by_the_contended_statement(lab, profiler):
    server = lab.server(flush_ms=0)
    bulky = "insert into t select generate_series(1, 50);"
    script = f"begin;\n{bulky}\n{HOT_ROW}\n\\sleep 5 ms\ncommit;"
    recording = profiler.run_until(server, server.pgbench(script, clients=4))
    assert recording.report["lock_holders"][0]["holder"].startswith("update hot")
