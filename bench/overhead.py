"""Measures the throughput that watching costs, and prints the table in docs/cost.md.

Each round runs a load once for each tracer and once with none, in shuffled order. A tracer's cost
in a round is against that round's untraced run, so slow drifts of the machine cancel.
"""

import argparse
import os
import random
import signal
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test/e2e"))

from harness import INSERT, Lab, process_status  # noqa: E402

TRACERS = ("bpf", "ptrace", "strace")
SETTLE_S = 0.4


@dataclass(frozen=True)
class Load:
    name: str
    script: str
    flush_ms: Optional[float] = None
    synchronous_commit: str = "on"
    one_core: bool = False


LOADS = [
    Load("insert and commit, 5 ms flush", INSERT, flush_ms=5),
    Load("insert and commit, the machine's own disk", INSERT),
    Load("the same with `synchronous_commit=off`, on one core", INSERT, None, "off", True),
    Load("`select 1`, on one core", "select 1;", one_core=True),
]


def attach(lab: Lab, tracer: str, pid: int) -> Any:
    if tracer != "strace":
        return lab.profiler(tracer).attach(pid).child
    child = lab.start(["strace", "-c", "-w", "-p", pid])
    child.wait_for(lambda: process_status(pid)["TracerPid"] != "0", "strace to attach")
    return child


def transactions_begun(observer: Any, pid: int) -> int:
    """From the backend's virtual transaction id, which it holds only inside a transaction."""
    query = f"select virtualxid from pg_locks where pid = {pid} and locktype = 'virtualxid'"
    while not (found := observer.sql(query)):
        pass
    return int(found.split("/")[1])


def rate(lab: Lab, observer: Any, pid: int, tracer: Optional[str], seconds: float) -> float:
    child = attach(lab, tracer, pid) if tracer else None
    time.sleep(SETTLE_S)
    first, start = transactions_begun(observer, pid), time.monotonic()
    time.sleep(seconds)
    last, end = transactions_begun(observer, pid), time.monotonic()
    if child:
        child.signal(signal.SIGINT)
        child.wait()
    return (last - first) / (end - start)


def measure(load: Load, rounds: int, seconds: float) -> list[dict[Optional[str], float]]:
    with Lab() as lab:
        settings = {"synchronous_commit": load.synchronous_commit, "max_wal_size": "8GB"}
        server = lab.server(settings, flush_ms=load.flush_ms)
        client = server.pgbench(load.script, application_name="load").start()
        (pid,) = server.backends("load", 1)
        for each in (pid, client.child.pid) if load.one_core else ():
            os.sched_setaffinity(each, {max(os.sched_getaffinity(0))})
        observer, order = server.session(), [None, *TRACERS]
        results = []
        for _ in range(rounds):
            random.shuffle(order)
            results.append({each: rate(lab, observer, pid, each, seconds) for each in order})
        return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--seconds", type=float, default=1.5, help="the length of each window")
    arguments = parser.parse_args()
    random.seed(1)

    print("| load | untraced | `bpf` | `ptrace` | `strace -c -w` |")
    print("| --- | --- | --- | --- | --- |")
    for load in LOADS:
        rounds = measure(load, arguments.rounds, arguments.seconds)
        cells = [load.name, f"{statistics.median(each[None] for each in rounds):,.0f}/s"]
        for tracer in TRACERS:
            lost = [1 - each[tracer] / each[None] for each in rounds]
            low, median, high = statistics.quantiles(lost, n=4)
            cells.append(f"{median:.0%} ({low:.0%} to {high:.0%})")
        print("| " + " | ".join(cells) + " |", flush=True)


if __name__ == "__main__":
    main()
