"""Measures the load generator's rate of single-row inserts against pgbench's.

Each round runs both on one server, in shuffled order, and gives one ratio, so slow drifts of the
machine cancel. Commits do not wait for a flush, which would hide any difference between clients.
The exit status is 1 if a median ratio misses the target.
"""

import argparse
import json
import os
import random
import statistics
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test/e2e"))

from harness import INSERT, Lab, require_root  # noqa: E402
from harness.process import run  # noqa: E402

TARGET = 0.95
# From another PID namespace the server cannot be watched, so sweep makes just one untraced run.
OUT_OF_SIGHT = ["unshare", "--pid", "--fork", "--mount-proc"]


@dataclass(frozen=True)
class Load:
    protocol: str
    clients: int


LOADS = [Load("simple", 1), Load("prepared", 1), Load("prepared", 32)]


def generator_rate(lab: Lab, server: Any, load: Load, seconds: int) -> float:
    axes = ["--table", "narrow", "--protocol", load.protocol, "--clients", load.clients]
    how = ["--repeat", 1, "--warmup", 0, "-T", seconds, "--format", "json"]
    argv = [lab.profiler().binary, "sweep", "-d", server.conninfo(), *axes, *how]
    child = run([*OUT_OF_SIGHT, *argv], timeout_s=60 + seconds).check()
    return float(json.loads(child.stdout)["cells"][0]["per_second"])


def pgbench_rate(lab: Lab, server: Any, load: Load, seconds: int) -> float:
    server.sql("truncate t")
    # A prepared statement of the generator's takes its value as a parameter.
    script = INSERT if load.protocol == "simple" else "insert into t values (:client_id);"
    pgbench = server.pgbench(script, clients=load.clients, protocol=load.protocol, seconds=seconds)
    return float(pgbench.run().per_second)


def measure(load: Load, rounds: int, seconds: int) -> list[tuple[float, float]]:
    """The generator's rate and pgbench's, for each round."""
    with Lab() as lab:
        server = lab.server({"synchronous_commit": "off", "max_wal_size": "8GB"})
        order, pairs = [generator_rate, pgbench_rate], []
        for _ in range(rounds):
            random.shuffle(order)
            rates = {each: each(lab, server, load, seconds) for each in order}
            pairs.append((rates[generator_rate], rates[pgbench_rate]))
        return pairs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--seconds", type=int, default=1, help="the length of each run")
    arguments = parser.parse_args()
    require_root("a PID namespace")
    # On one core all of a client's CPU time comes out of the rate, and wake-ups vary least.
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

    print("| protocol | clients | generator | pgbench | median ratio | quartiles |")
    print("| --- | --- | --- | --- | --- | --- |")
    met = True
    for load in LOADS:
        pairs = measure(load, arguments.rounds, arguments.seconds)
        ours, theirs = (statistics.median(rates) for rates in zip(*pairs))
        low, middle, high = statistics.quantiles([a / b for a, b in pairs], n=4)
        print(
            f"| {load.protocol} | {load.clients} | {ours:,.0f}/s | {theirs:,.0f}/s "
            f"| {middle:.2f} | {low:.2f} to {high:.2f} |",
            flush=True,
        )
        met &= middle >= TARGET
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
