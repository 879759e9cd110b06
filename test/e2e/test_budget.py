"""The budget adds up, in total, by interval and by backend, and explains the throughput."""

import time
from collections import Counter

import pytest

from harness import HOT_ROW, INSERT, SELECT

LOADS = {
    "flush": (INSERT, 1),
    "group commit": (INSERT, 8),
    "hot row": (HOT_ROW, 4),
    "no flush": (SELECT, 1),
}


def total(budget, field):
    return sum(row[field] for row in budget.values())


@pytest.mark.full_unless(name=["group commit", "no flush"])
@pytest.mark.parametrize("name", LOADS)
def test_budget_explains_pgbenchs_throughput(slow_server, profiler, name):
    script, clients = LOADS[name]
    load = slow_server.pgbench(script, clients=clients, seconds=8)
    recording = profiler.run(slow_server, load.argv)
    report, per_second = recording.report, load.parse(recording.stdout).per_second

    budget_s = total(report["budget"], "us_per_transaction") / 1e6
    assert report["backends"] == clients
    assert total(report["budget"], "share") == pytest.approx(1, abs=0.001)
    assert budget_s * report["transactions"]["count"] == pytest.approx(report["watched_s"], 0.001)
    assert recording.share("other") < 0.01
    connect_s = report["budget"]["connect"]["us_per_transaction"] / 1e6  # which pgbench leaves out
    assert clients / (budget_s - connect_s) == pytest.approx(per_second, rel=0.02)
    assert report["transactions"]["per_second"] == pytest.approx(per_second, rel=0.05)
    assert report["backends_mean"] == pytest.approx(clients, rel=0.05)
    assert (recording.share("tracer") > 0) == (profiler.engine == "ptrace")


def test_watched_time_is_wall_time(server, profiler):
    sessions = [server.session() for _ in range(3)]
    launched = time.monotonic()
    watch = profiler.attach(*(session.pid for session in sessions))
    attached = time.monotonic()
    sessions[0].repeat("select pg_sleep(0.1)", 10)
    finished = time.monotonic()
    watch.stop()
    ended = time.monotonic()

    assert 0.99 * (finished - attached) <= watch.report["duration_s"] <= ended - launched
    assert watch.report["watched_s"] == pytest.approx(3 * watch.report["duration_s"], rel=0.02)


def calls_by_name(*parts):
    counts = (Counter({n: call["calls"] for n, call in p["syscalls"].items()}) for p in parts)
    return sum(counts, Counter())


def file_bytes(*parts):
    return sum(file["bytes"] for part in parts for file in part["files"])


@pytest.mark.parallel
def test_intervals_and_backends_each_add_up_to_the_whole(slow_server, profiler):
    load = slow_server.pgbench(INSERT, clients=3, transactions=100)
    report = profiler.run(slow_server, load.argv, "--interval", "100ms").report
    intervals, backends = report["intervals"], report["by_backend"]

    for parts in (intervals, backends):
        assert len(parts) > 1
        assert sum(p["transactions"]["count"] for p in parts) == report["transactions"]["count"]
        assert calls_by_name(*parts) == calls_by_name(report)
        assert file_bytes(*parts) == file_bytes(report) > 0
        for part in parts:
            if part["transactions"]["count"]:
                assert total(part["budget"], "share") == pytest.approx(1, abs=0.001)
    assert sum(b["watched_s"] for b in backends) == pytest.approx(report["watched_s"], rel=0.001)
    for before, after in zip(intervals, intervals[1:]):
        assert before["start_s"] + before["duration_s"] == pytest.approx(after["start_s"], abs=0.01)


@pytest.mark.parallel
def test_intervals_show_when_things_changed(slow_server, profiler):
    session = slow_server.session()
    watch = profiler.attach("--interval", "200ms", session.pid)
    session.repeat(INSERT, 50)
    session.send("select pg_sleep(600)")
    slow_server.await_wait(session.pid, "Timeout:PgSleep")
    watch.await_intervals(5)
    intervals = watch.stop().report["intervals"]

    asleep = [i for i in intervals if i["budget"].get("sleep", {}).get("share", 0) > 0.99]
    flushing = [i for i in intervals if "wal_sync" in i["budget"]]
    assert calls_by_name(*flushing)["fdatasync"] == watch.calls("fdatasync") >= 48
    assert flushing[-1]["start_s"] < asleep[0]["start_s"]
    assert asleep and all(interval["transactions"]["count"] <= 1 for interval in asleep)


@pytest.mark.parallel
def test_each_backend_has_its_own_budget(slow_server, profiler):
    writer = slow_server.session(application_name="writer")
    reader = slow_server.session(application_name="reader", dbname="template1")
    watch = profiler.attach(writer.pid, reader.pid)
    writer.repeat(INSERT, 40)
    reader.repeat(SELECT, 70)
    backends = {backend["pid"]: backend for backend in watch.stop().report["by_backend"]}

    def facts(backend):
        names = [backend[key] for key in ("application", "database", "user")]
        return *names, backend["transactions"]["count"], "fdatasync" in backend["syscalls"]

    assert facts(backends[writer.pid]) == ("writer", "postgres", "postgres", 40, True)
    assert facts(backends[reader.pid]) == ("reader", "template1", "postgres", 70, False)
