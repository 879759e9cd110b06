"""Loads whose bottleneck is known because it was put there."""

import os
from dataclasses import dataclass, field
from typing import Callable, Optional

import pytest

from harness import HOT_ROW, INSERT, SELECT

SECONDS = 2
UPSERT = "insert into keyed values (1) on conflict (k) do update set k = 1 where false;"
THINKING = f"begin;\n{INSERT}\n\\sleep 20 ms\ncommit;"
# One long series would grow and trim the heap each time, which is `other`.
COMPUTING = (
    "select max(md5((a * b)::text)) from generate_series(1, 200) a, generate_series(1, 100) b;"
)


def create_keyed(server):
    server.sql("create table keyed(k int primary key); insert into keyed values (1)")


def add_slow_standby(server):
    server.add_synchronous_standby(server.lab.disk(flush_ms=20))


def limit_to_two_cpus(server):
    os.sched_setaffinity(server.pid, sorted(os.sched_getaffinity(0))[:2])


@dataclass
class Case:
    script: str
    verdict: dict
    flush_ms: float = 0
    clients: int = 1
    transactions: int = 40  # at least; enough to outweigh the time that connecting takes
    options: tuple = ()
    settings: dict = field(default_factory=dict)
    prepare: Optional[Callable] = None


def verdict(bottleneck, **others):
    """The fields of the verdict to check. `busy` and `cause` are the bottleneck, unless idle."""
    busy = {} if bottleneck == "idle" else {"busy": bottleneck, "cause": bottleneck}
    return {"bottleneck": bottleneck} | busy | others


CASES = {
    "small commits": Case(INSERT, verdict("wal_sync"), flush_ms=5),
    "no sync call": Case(
        INSERT, verdict("wal_sync"), flush_ms=20, settings={"wal_sync_method": "open_datasync"}
    ),
    "upsert of nothing": Case(UPSERT, verdict("wal_sync"), flush_ms=20, prepare=create_keyed),
    "group commit": Case(
        INSERT, verdict("wal_wait", cause="wal_sync"), flush_ms=20, clients=32, transactions=1000
    ),
    "commit delay": Case(
        INSERT, verdict("commit_delay"), settings={"commit_delay": 20000, "commit_siblings": 0}
    ),
    "hot row": Case(
        HOT_ROW, verdict("lock", cause="wal_sync"), flush_ms=5, clients=8, transactions=150
    ),
    "slow standby": Case(INSERT, verdict("replication"), prepare=add_slow_standby),
    "thinking client": Case(THINKING, verdict("client")),
    "idle server": Case(INSERT, verdict("idle"), options=("-R", 50, "--random-seed=1")),
    "reconnecting": Case(SELECT, verdict("connect"), options=("-C",)),
    "slow connections": Case(
        SELECT,
        verdict("connect"),
        clients=20,
        options=("-C", "-j", 20),
        settings={"post_auth_delay": 1},
    ),
    "computation": Case(COMPUTING, verdict("cpu")),
    "too many clients": Case(
        COMPUTING,
        verdict("cpu_queue", cause="cpu"),
        clients=16,
        transactions=120,
        prepare=limit_to_two_cpus,
    ),
}
POOL_VERDICT = verdict("idle", busy="lock", cause="wal_sync")


def assert_verdict(recording, expected):
    found = recording.report["verdict"]
    assert {key: found[key] for key in expected} == expected, recording.stdout
    assert found["busy"] not in ("idle", "tracer")
    assert recording.share("other") < 0.01, recording.stdout
    assert sum(map(recording.share, recording.report["budget"])) == pytest.approx(1, abs=0.001)


def assert_case(lab, profiler, case, *options, intervals=1):
    server = lab.server(case.settings, flush_ms=case.flush_ms)
    if case.prepare:
        case.prepare(server)
    load = server.pgbench(case.script, *case.options, clients=case.clients)
    recording = profiler.run_until(
        server, load, *options, intervals=intervals, transactions=case.transactions
    )
    assert_verdict(recording, case.verdict)


# In the others the backends wait for each other, or for longer than they could wait for a CPU.
ALONE = {"small commits", "reconnecting", "slow connections", "computation", "too many clients"}
MARKS = {name: [pytest.mark.parallel] for name in CASES.keys() - ALONE}
# Under ptrace a new backend is woken hundreds of times, and on a busy host that outlasts its work.
MARKS["reconnecting"] = [pytest.mark.full_unless(engine="bpf")]


@pytest.mark.parametrize("name", [pytest.param(name, marks=MARKS.get(name, [])) for name in CASES])
def test_verdict(lab, profiler, name):
    assert_case(lab, profiler, CASES[name])


@pytest.mark.full
@pytest.mark.parametrize("name", CASES)
def test_verdict_from_polls_and_windows(lab, pgtxprof, name):
    assert_case(lab, pgtxprof, CASES[name], "--overhead", "1%", intervals=5)


def test_busy_few_in_an_idle_pool(slow_server, profiler):
    slow_server.pgbench("\\sleep 600 s", clients=100, application_name="pool").start()
    slow_server.backends("pool", 100)
    slow_server.pgbench(HOT_ROW, clients=8, application_name="busy").start()
    slow_server.backends("busy", 8)

    watch = profiler.attach("--all", "-T", SECONDS, server=slow_server).wait()
    assert_verdict(watch, POOL_VERDICT)
    assert watch.report["backends"] == 108
    assert "lock" in watch.stdout.split("\n\n")[0].lower()


def test_tracers_own_stops_are_never_the_verdict(lab, server):
    """With so little work between calls, the stops are the largest cost."""
    recording = lab.profiler("ptrace").run(server, server.pgbench(SELECT, seconds=1).argv)
    assert (
        max(recording.report["budget"].keys() - {"idle", "cpu_queue"}, key=recording.share)
        == "tracer"
    )
    assert "tracer" not in (recording.report["verdict"][key] for key in ("bottleneck", "busy"))
