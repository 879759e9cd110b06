"""Measures how well polls and windows estimate what every call shows, for docs/cost.md.

Each load is run three times: with every call traced, at --overhead 1%, and under --engine poll.
With --together one run is watched in all three ways at once. That leaves out the difference between
runs, and the slowing of the load by the tracing, and so shows the error of the estimates alone.
"""

import argparse
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Optional

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test/e2e"))

from harness import HASHING, HOT_ROW, INSERT, SELECT, Lab  # noqa: E402

Report = dict[str, Any]

MODES = {
    "every call": ["--engine", "bpf"],
    "`--overhead 1%`": ["--overhead", "1%"],
    "`poll`": ["--engine", "poll"],
}
BLOCK = f"begin;\n{SELECT}\n\\sleep 2 ms\n{INSERT}\ncommit;"

VARIED = "\\set ms random(10, 150)\nselect pg_sleep(:ms / 1000.0);"


@dataclass(frozen=True)
class Load:
    title: str
    script: Any
    flush_ms: Optional[float] = None
    clients: int = 1
    options: tuple[str, ...] = ()
    synchronous_commit: str = "on"
    one_core: bool = False  # or the scheduler's choice of cores would differ between runs


LOADS = {
    "slow": Load("insert and commit, 5 ms flush", INSERT, 5),
    "disk": Load("the same, the machine's own disk", INSERT),
    "async": Load("the same, `synchronous_commit=off`, one core", INSERT, None, 1, (), "off", True),
    "select": Load("`select 1`, one core", SELECT, one_core=True),
    "group": Load("32 clients, 5 ms flush", INSERT, 5, 32),
    "many": Load("128 clients, the machine's own disk", INSERT, None, 128),
    "hot": Load("8 clients on one row", HOT_ROW, 5, 8),
    "block": Load("a block with a pause, 4 clients", BLOCK, 2, 4),
    "mixed": Load("three inserts to one hashing, 4 clients", [INSERT] * 3 + [HASHING], 5, 4),
    "pool": Load("100 a second over 50 clients", INSERT, 5, 50, ("-R", "100")),
    "varied": Load("25 a second, of 10 to 150 ms, 2 clients", VARIED, 5, 2),
    "connect": Load("`pgbench -C`", INSERT, 2, 2, ("-C",)),
}


def record(load: Load, seconds: int, together: bool) -> dict[str, tuple[int, Report]]:
    """Returns pgbench's count and the report, for each mode."""
    results = {}
    with Lab() as lab:
        settings = {"synchronous_commit": load.synchronous_commit, "max_wal_size": "8GB"}
        server = lab.server(settings, flush_ms=load.flush_ms)
        client = server.pgbench(
            load.script, *load.options, clients=load.clients, seconds=seconds, application_name="a"
        )
        if load.one_core:
            core = max(os.sched_getaffinity(0))
            os.sched_setaffinity(server.pid, {core})
            client.argv = ["taskset", "--cpu-list", str(core), *client.argv]
        for modes in [list(MODES)] if together else [[mode] for mode in MODES]:
            watches = {
                mode: lab.profiler().attach(
                    "--app", "a", "--no-connect", *MODES[mode], server=server
                )
                for mode in modes
            }
            count = client.run().transactions
            results |= {mode: (count, watch.stop().report) for mode, watch in watches.items()}
    return results


def change(estimate: Optional[float], truth: Optional[float]) -> str:
    return f"{estimate / truth - 1:+.1%}" if estimate is not None and truth else ""


def per_transaction(report: Report, call: str) -> Optional[float]:
    return (report["syscalls"] or {}).get(call, {}).get("per_transaction")


def worst_share(report: Report, truth: Report) -> str:
    def gap(row: str) -> float:
        first, second = (each["budget"].get(row, {}).get("share", 0) for each in (report, truth))
        return first - second

    row = max(report["budget"].keys() | truth["budget"].keys(), key=lambda each: abs(gap(each)))
    return f"{100 * gap(row):+.1f} `{row}`"


def compare(count: int, report: Report, truth: Report) -> list[str]:
    verdicts = [[each["verdict"][key] for key in ("busy", "cause")] for each in (report, truth)]
    return [
        f"{report['transactions']['count'] - count:+,} of {count:,}",
        change(*(each["wal"]["bytes_per_transaction"] for each in (report, truth))),
        worst_share(report, truth),
        *(
            change(per_transaction(report, call), per_transaction(truth, call))
            for call in ("fdatasync", "pwrite64")
        ),
        change(*(each["transactions"]["latency_us"]["p50"] for each in (report, truth))),
        "same" if verdicts[0] == verdicts[1] else f"{verdicts[0]}, not {verdicts[1]}",
        f"{report['traced_share']:.1%}",
        f"{report['own_cpu_s'] / report['duration_s']:.2%}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--seconds", type=int, default=30)
    parser.add_argument("--together", action="store_true")
    parser.add_argument("--runs", type=int, default=1, help="of each load")
    arguments = parser.parse_args()

    columns = "transactions|WAL|worst share|flushes|writes|p50|verdict|traced|own CPU".split("|")
    print(f"| load | mode | {' | '.join(columns)} |\n{'| --- ' * (len(columns) + 2)}|")
    for name in arguments.loads * arguments.runs:
        results = record(LOADS[name], arguments.seconds, arguments.together)
        _, truth = results.pop("every call")
        for mode, (count, report) in results.items():
            cells = [LOADS[name].title, mode, *compare(count, report, truth)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
