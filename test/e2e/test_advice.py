"""Advice is there where it would help and absent where it would not, and --verify measures it."""

import json
import re

import pytest

from harness import HASHING, HOT_ROW, INSERT, SELECT
from harness.pgbench import Pgbench

ASYNCHRONOUS = "synchronous_commit=off"
LONG_FLUSH_MS = 25  # on a busy host, ptrace's stops can take 4 ms a transaction
ABOUT_FLUSHES = re.compile("flush|commit|rows a transaction|COPY")


@pytest.fixture
def bpf(lab):
    return lab.profiler("bpf")


@pytest.fixture
def server(lab):
    """Not on the machine's own disk, whose flushes are slow while a build is written back."""
    return lab.server(flush_ms=0)


def advice_on(profiler, server, script, *options, sampling=(), transactions=40, **keywords):
    load = server.pgbench(script, *options, **keywords)
    recording = profiler.run_until(server, load, *sampling, transactions=transactions)
    # An inconclusive recording has no advice, and would pass every check that some is absent.
    assert recording.report["verdict"]["conclusive"], recording.stdout
    assert "fsync=off" not in recording.stdout
    for each in recording.advice.values():
        if each["per_second"] is not None:
            now = recording.report["transactions"]
            if "shortens latency" in (each["needs"] or ""):
                assert each["latency_us"] < now["latency_us"]["p50"] / 1.25
            else:
                assert each["per_second"] > 1.1 * now["per_second"]
            if each["high"] is None:
                assert each["low"] == each["per_second"]
            else:
                assert each["low"] <= each["per_second"] <= each["high"] <= 2 * each["low"]
    return recording


def each_us(recording, row):
    return recording.report["budget"].get(row, {}).get("us_per_transaction", 0)


def test_small_commits(lab, profiler):
    recording = advice_on(profiler, lab.server(flush_ms=LONG_FLUSH_MS), INSERT, transactions=100)
    advice = recording.advice
    assert {"100 rows a transaction", "8 clients", ASYNCHRONOUS} <= set(advice)
    assert any(change.startswith("COPY") for change in advice)
    assert list(advice)[-1] == ASYNCHRONOUS  # as it alone costs durability
    rates = [each["per_second"] for each in advice.values()][:-1]
    assert rates == sorted(rates, reverse=True)
    flush_us = each_us(recording, "wal_sync")
    cycle_us = 1e6 / Pgbench.parse(recording.stdout).per_second - each_us(recording, "tracer")
    assert 980 * LONG_FLUSH_MS < flush_us < cycle_us
    halved = advice["a flush twice as fast"]["per_second"]
    assert halved == pytest.approx(1e6 / (cycle_us - flush_us / 2), rel=0.1)
    assert "0.6 s" in advice[ASYNCHRONOUS]["cost"] and "failover" not in recording.stdout
    # The rest is about 1% of the cycle, which is less than pgbench's rate can resolve.
    rest = recording.report["budget"].keys() - {"wal_sync", "tracer"}
    assert advice[ASYNCHRONOUS]["low"] > 0.7 * 1e6 / sum(each_us(recording, row) for row in rest)
    assert advice["8 clients"]["cost"] == "none"


def floor_of(recording, change):
    """For changes that are floors on any machine. Whether others are depends on its speed."""
    floor = recording.advice[change]
    assert floor["high"] is None
    assert re.search(rf"{change} +at least [\d,]+( rows)?/s", recording.stdout), recording.stdout
    for each in recording.advice.values():
        assert each["high"] or f"measure: {each['measured_by']}\n" in recording.stdout
    return floor


@pytest.mark.parallel
def test_copy_has_a_floor_and_a_command_that_measures_it(lab, bpf):
    floor = floor_of(advice_on(bpf, lab.server(flush_ms=50), INSERT), "COPY, 1000 rows at a time")
    briefly = ["--scratch", "--repeat", 1, "-T", 0.2, "--warmup", 0, "--format", "json"]
    sweep = bpf.call(*floor["measured_by"].split()[1:], *briefly).check()
    cells = json.loads(sweep.stdout)["cells"]
    assert {"method": "copy", "rows": "1000"} in [each["params"] for each in cells]


@pytest.mark.parallel
def test_asynchronous_commit_behind_a_lock_has_a_floor_and_a_command(lab, bpf):
    recording = advice_on(bpf, lab.server(flush_ms=50), HOT_ROW, clients=4)
    assert "--verify" in floor_of(recording, ASYNCHRONOUS)["measured_by"]


@pytest.mark.full_unless(engine="bpf")
def test_standby_adds_to_the_price(lab, profiler):
    server = lab.server(flush_ms=0)
    server.add_synchronous_standby(lab.disk(flush_ms=5))
    advice = advice_on(profiler, server, INSERT).advice
    assert "failover" in advice[ASYNCHRONOUS]["cost"] and "a flush twice as fast" not in advice


def test_two_phase_commit_is_not_told_to_give_up_durability_for_nothing(lab, bpf):
    server = lab.server({"max_prepared_transactions": 1}, flush_ms=5)
    script = f"begin;\n{INSERT}\nprepare transaction 'x';\ncommit prepared 'x';"
    advice = advice_on(bpf, server, script).advice
    assert "a flush twice as fast" in advice and ASYNCHRONOUS not in advice


def test_one_client_that_updates_by_key_is_told_to_add_clients_first(slow_server, bpf):
    slow_server.sql("create table k as select g id, 0 v from generate_series(1, 100) g")
    script = "\\set id random(1, 100)\nupdate k set v = v + 1 where id = :id;"
    recording = advice_on(bpf, slow_server, script)
    changes = list(recording.advice)
    assert changes.index("8 clients") < changes.index(ASYNCHRONOUS)
    assert "change different rows" in recording.advice["8 clients"]["needs"]


@pytest.mark.full_unless(build="debian")
@pytest.mark.parametrize("build", ["pg13", "debian", "pg18"])
def test_dropping_tables_is_not_promised_asynchronous_commits(lab, bpf, build):
    server = lab.server(flush_ms=20, build=build)
    recording = advice_on(bpf, server, "create table d (v int);\ndrop table d;")
    assert "synchronous_commit" not in recording.stdout, recording.stdout
    assert "never asynchronous" in recording.report["verdict"]["summary"]


@pytest.mark.parametrize("clients", [1, 4])
@pytest.mark.full_unless(clients=1)
def test_flushes_for_evictions_are_not_taken_for_commits(lab, bpf, clients):
    server = lab.server({"shared_buffers": "1MB", "bgwriter_lru_maxpages": 0}, flush_ms=0)
    server.sql(
        "create table wide (id int, v int, pad char(900)) with (fillfactor = 25);"
        "insert into wide select g, 0, '' from generate_series(1, 4000) g;"
        "create index on wide (id); analyze wide"
    )
    server.disk.set_delay(10)
    script = "update wide set v = v + 1 where id > :client_id * 1000"
    script += " and id <= :client_id * 1000 + 1000;"
    recording = advice_on(bpf, server, script, clients=clients)
    assert "synchronous_commit" not in recording.stdout, recording.stdout
    assert "dirty buffer is evicted" in recording.report["verdict"]["summary"]


def test_io_workers_are_not_taken_for_the_device(lab, bpf):
    settings = {"shared_buffers": "16MB", "max_parallel_workers_per_gather": 0, "io_workers": 1}
    server = lab.server(settings, flush_ms=0, build="pg18")
    server.sql(
        "create unlogged table wide as select repeat('x', 1900) from generate_series(1, 2e4)"
    )
    server.sql("vacuum freeze wide")
    recording = advice_on(bpf, server, "select count(*) from wide;", clients=4)
    text = bpf.call("report", recording.path, "--full").check().stdout
    assert recording.report["server"]["settings"]["io_method"] == "worker"
    assert "waiting for I/O workers" in text
    if recording.report["verdict"]["busy"] == "data_read":  # a busy machine makes it cpu_queue
        assert "io_workers, which is 1" in recording.report["verdict"]["summary"]


@pytest.mark.parallel
def test_command_that_fails_at_once_gets_no_verdict(server, bpf):
    argv = server.pgbench("select from missing;", transactions=5).argv
    recording = bpf.start_run(server, argv)
    recording.child.wait()
    assert "No verdict: the command failed" in recording.stdout
    assert "Bottleneck" not in recording.stdout and recording.warnings == {"command_failed"}
    assert recording.report["verdict"]["bottleneck"] is None


def test_hot_row_is_not_told_to_add_clients(slow_server, bpf):
    advice = advice_on(bpf, slow_server, HOT_ROW, clients=8).advice
    assert {ASYNCHRONOUS, "a flush twice as fast"} <= set(advice)
    assert not any(re.search("clients|commit_delay|rows", change) for change in advice)


@pytest.mark.parametrize("clients", [1, 16])
@pytest.mark.full_unless(engine="bpf")
def test_cpu_bound_server_hears_nothing_of_flushes(server, profiler, clients):
    work = "insert into t select count(md5(g::text)) from generate_series(1, 20000) g;"
    recording = advice_on(profiler, server, work, clients=clients)
    assert not any(ABOUT_FLUSHES.search(change) for change in recording.advice), recording.stdout


def test_more_clients_respect_the_cores(server, bpf):
    recording = advice_on(bpf, server, HASHING)
    cores = recording.report["machine"]["cores"]
    now = Pgbench.parse(recording.stdout).per_second  # like the prediction, without connecting
    # Time in the run queue shows whether the machine had a core to spare.
    if recording.share("cpu_queue") < 0.15:
        assert list(recording.advice) == ([f"{cores:.0f} clients"] if cores > 1 else [])
    elif recording.share("cpu_queue") > 0.2:
        assert recording.advice == {}
    assert all(each["per_second"] <= 1.02 * cores * now for each in recording.advice.values())


def test_idle_server_is_promised_latency_and_no_throughput(lab, profiler):
    server = lab.server(flush_ms=LONG_FLUSH_MS)
    recording = advice_on(profiler, server, INSERT, "-R", 10, "--random-seed=1")
    advice = recording.advice
    assert all(
        each[key] is None for each in advice.values() for key in ("per_second", "low", "high")
    )
    untraced_ns = " + ".join(f"{row}_ns" for row in recording.report["budget"].keys() - {"tracer"})
    [(mean_us,)] = recording.query(
        f"select sum({untraced_ns}) / 1e3 / sum(transactions) from latency_bands"
        " where scope = (select id from scopes where type = 'total')"
    )
    flush_us = each_us(recording, "wal_sync")
    assert flush_us > 980 * LONG_FLUSH_MS
    halved_us = advice["a flush twice as fast"]["latency_us"]
    assert halved_us == pytest.approx(mean_us - flush_us / 2, rel=0.25)
    assert 0 < advice[ASYNCHRONOUS]["latency_us"] < mean_us - 0.9 * flush_us


def test_thinking_client_is_not_told_to_pipeline(server, bpf):
    advice = advice_on(bpf, server, f"begin;\n{INSERT}\n\\sleep 5 ms\ncommit;").advice
    assert "pipelining" not in advice and ASYNCHRONOUS not in advice


def test_reconnecting_is_told_to_pool(server, bpf):
    assert list(advice_on(bpf, server, SELECT, "-C").advice) == ["a connection pooler"]


@pytest.mark.parametrize("protocol, advised", [("simple", True), ("prepared", False)])
def test_preparing_is_advised_until_it_is_done(server, bpf, protocol, advised):
    joins = "select 1 from hot a join hot b using (v) join hot c using (v) join hot d using (v);"
    server.sql("analyze hot")
    recording = advice_on(
        bpf, server, joins, sampling=("-F", 999), transactions=2000, protocol=protocol
    )
    assert recording.report["cpu"]["samples"] >= 50  # with fewer it is never advised
    assert ("prepared statements" in recording.advice) == advised


def test_flushes_that_are_absent_or_too_fast_are_warned_of(lab, bpf):
    assert "no_flushes" in advice_on(bpf, lab.server({"fsync": "off"}), INSERT).warnings
    in_memory = bpf.start("demo", "-T", 1, env={"TMPDIR": str(lab.tmpfs())}).wait()
    assert "fast_flushes" in in_memory.warnings
    assert advice_on(bpf, lab.server(flush_ms=5), INSERT).warnings == set()


@pytest.mark.parallel
def test_short_recording_gets_no_predictions(slow_server, profiler):
    recording = profiler.run(slow_server, slow_server.pgbench(INSERT, transactions=5).argv)
    assert "too_short" in recording.warnings and recording.advice == {}
    assert recording.report["verdict"]["conclusive"] is False


def rows_written(server):
    return int(server.sql("select count(*) from t"))


@pytest.fixture
def slower_server(lab):
    """Its flushes outweigh any wait for a CPU, and 50 of them make a conclusive recording."""
    return lab.server(flush_ms=20)


@pytest.mark.parallel
def test_verify_needs_a_second_flag_to_weaken_durability(slower_server, bpf):
    load = slower_server.pgbench(INSERT, transactions=50)
    cautious = bpf.run(slower_server, load.argv, "--verify")
    assert "--allow-data-loss" in cautious.stdout and rows_written(slower_server) == 50

    bold = bpf.run(slower_server, load.argv, "--verify", "--allow-data-loss")
    assert re.search(rf"{ASYNCHRONOUS} .* [\d,]+/s, ", bold.stdout.split("verified")[1])
    assert rows_written(slower_server) == 150
    assert slower_server.sql("show synchronous_commit") == "on"


def test_verify_finds_a_lower_bound_to_be_reached(slow_server, bpf):
    load = slow_server.pgbench(HOT_ROW, clients=4, seconds=4)
    recording = bpf.run(slow_server, load.argv, "--verify", "--allow-data-loss")
    line = re.search(
        rf"{ASYNCHRONOUS} +at least ([\d,]+)/s +([\d,]+)/s, as predicted", recording.stdout
    )
    assert line, recording.stdout
    bound, measured = (int(figure.replace(",", "")) for figure in line.groups())
    assert 3 * recording.report["transactions"]["per_second"] < bound <= measured
    # The second run lasted as long, and made all the updates that the first did not.
    updates = int(slow_server.sql("select v from hot")) - recording.report["transactions"]["count"]
    assert measured == pytest.approx(updates / 4, rel=0.1)


def test_verify_tries_a_harmless_setting_with_one_flag(lab, bpf):
    """The waits are long, so that the machine's speed, which varies between runs, hardly counts."""
    server = lab.server({"commit_delay": 50000, "commit_siblings": 0}, flush_ms=25)
    recording = bpf.run(server, server.pgbench(INSERT, seconds=4).argv, "--verify")
    measured = re.search(r"commit_delay=0 .*\) +([\d.]+)/s, as predicted", recording.stdout)
    assert measured, recording.stdout
    assert float(measured[1]) > 2 * recording.report["transactions"]["per_second"]


@pytest.mark.parallel
def test_verify_says_when_the_command_ignores_the_setting(slower_server, bpf):
    deaf = ["env", "-u", "PGOPTIONS", *slower_server.pgbench(INSERT, transactions=50).argv]
    recording = bpf.run(slower_server, deaf, "--verify", "--allow-data-loss")
    assert "PGOPTIONS" in recording.stdout.split("verified")[1]


@pytest.mark.parallel
def test_verify_reads_a_file_on_standard_input_again(lab, slower_server, bpf):
    script = lab.new_path("input.sql")
    script.write_text(f"{INSERT}\n" * 50)
    with open(script) as stdin:
        bpf.run(
            slower_server, slower_server.psql_argv(), "--verify", "--allow-data-loss", stdin=stdin
        )
    assert rows_written(slower_server) == 100
