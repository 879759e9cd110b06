"""Measures the throughput that watching costs, for the first table in docs/cost.md.

One load keeps running while each watcher in turn is switched on and off. Every window with it is
set against the windows without it on either side, so that drifts of the machine's speed cancel.

A cheap watcher is paused and resumed several times a second, which resolves half a point. Its cost
comes in rare bursts, so that is a mean. It makes up for work that fell due while it was
paused, so the figure is an upper bound, and comes with the factor by which that raises its CPU
time. The others have to be started anew, and get a median.
"""

import argparse
import math
import os
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Optional

from throughput import Meter, describe, detach

from harness import INSERT, SELECT, Lab, helper_program, process_status
from harness.server import tls_settings

PAUSE_S = 0.04

# A stall of the machine is cut to this. A traced window's cost within one measurement is less.
MAX_SWING = 0.1
ACTIVITY = "select wait_event_type, wait_event, query from pg_stat_activity;\n\\sleep 10 ms"


@dataclass(frozen=True)
class Load:
    title: str
    script: str
    flush_ms: Optional[float] = None
    synchronous_commit: str = "on"
    one_core: bool = True
    clients: int = 1
    protocol: str = "simple"
    tls: bool = False
    watched: bool = True
    # pgtxprof reads symbols, and each backend's memory map, once. That is left out.
    settle_s: float = 0.3
    window_s: float = 0.15


LOADS = {
    "slow": Load("insert and commit, 5 ms flush", INSERT, 5, one_core=False, window_s=1),
    "disk": Load("the same, the machine's own disk", INSERT, one_core=False),
    "async": Load("the same, `synchronous_commit=off`, one core", INSERT, None, "off"),
    "select": Load("`select 1`, one core", SELECT),
    "prepared": Load("the same, prepared", SELECT, protocol="prepared"),
    "tls": Load("the same, over TLS", SELECT, tls=True),
    "rollback": Load("the same, rolled back", f"begin;\n{SELECT}\nrollback;"),
    "many": Load("128 clients, insert and commit", INSERT, None, "on", False, 128, settle_s=1),
    "unwatched": Load("not watched: `select 1`, one core", SELECT, watched=False, settle_s=0.1),
}


class Bench:
    """A running load, its meter, and the backends to watch."""

    def __init__(self, lab: Lab, load: Load) -> None:
        settings = {"synchronous_commit": load.synchronous_commit, "max_wal_size": "8GB"}
        where = {"host": "127.0.0.1", "sslmode": "require"} if load.tls else {}
        cores = os.sched_getaffinity(0)
        self.lab, self.load = lab, load
        self.server = lab.server(
            settings | (tls_settings(lab) if load.tls else {}), flush_ms=load.flush_ms
        )
        client = self.server.pgbench(
            load.script,
            f"--jobs={min(load.clients, len(cores))}",
            clients=load.clients,
            protocol=load.protocol,
            application_name="load",
            **where,
        ).start()
        pids = self.server.backends("load", load.clients)
        for each in (pids[0], client.child.pid) if load.one_core else ():
            os.sched_setaffinity(each, {max(cores)})
        self.meter = Meter(lab, pids)
        self.pids = pids if load.watched else [self.server.session().pid]
        self.rates = [self.meter.rate(load.window_s)]

    def attach(self, *options: str) -> Any:
        return self.lab.profiler().attach(*options, "--no-connect", *self.pids)

    def alternate(self, switch: Callable[[bool], None], off_s: float, limit_s: float) -> str:
        """The watcher is on to start with, and is left so."""
        on, off, deadline = [], [], time.monotonic() + limit_s
        while time.monotonic() < deadline:
            on.append(self.meter.rate(2 * off_s))
            switch(False)
            off.append(self.meter.rate(off_s))
            switch(True)
        self.rates += off
        ratios = [
            math.log(max(rate, 1) / max((before + after) / 2, 1))
            for rate, before, after in zip(on[1:], off, off[1:])
        ]
        middle = statistics.median(ratios)
        kept = [min(max(each, middle - MAX_SWING), middle + MAX_SWING) for each in ratios]
        error = 1.96 * statistics.stdev(kept) / math.sqrt(len(kept))
        return f"{1 - math.exp(statistics.mean(kept)):.1%} ± {100 * error:.1f}"

    def pause_and_resume(self, child: Any, limit_s: float) -> str:
        def switch(on: bool) -> None:
            child.signal(signal.SIGCONT if on else signal.SIGSTOP)

        time.sleep(3 * self.load.settle_s)
        return self.alternate(switch, PAUSE_S, limit_s)

    def start_and_end(self, start: Callable[[], Any], limit_s: float) -> str:
        lost, deadline = [], time.monotonic() + limit_s
        self.rates.append(self.meter.rate(self.load.window_s))
        while time.monotonic() < deadline:
            child = start()
            time.sleep(self.load.settle_s)
            rate = self.meter.rate(self.load.window_s)
            detach(child)
            self.rates.append(self.meter.rate(self.load.window_s))
            lost.append(1 - rate / statistics.mean(self.rates[-2:]))
        return describe(lost)


def stated(recording: Any) -> str:
    return f"; says {recording.report['throughput_lost'] or 0:.1%}"


def catching_up(child: Any, limit_s: float) -> str:
    """How much more CPU it takes between pauses than when it is left alone."""

    def cpu_s() -> float:
        tasks = Path(f"/proc/{child.pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in tasks) / 1e9

    def rate(pause_s: float) -> float:
        start_cpu_s, on_s, deadline = cpu_s(), 0.0, time.monotonic() + 2
        while (start := time.monotonic()) < deadline:
            time.sleep(2 * PAUSE_S)
            on_s += time.monotonic() - start
            if pause_s:
                child.signal(signal.SIGSTOP)
                time.sleep(pause_s)
                child.signal(signal.SIGCONT)
        return (cpu_s() - start_cpu_s) / on_s

    pairs = [(rate(PAUSE_S), rate(0)) for _ in range(math.ceil(limit_s / 4))]
    return f", at {sum(each for each, _ in pairs) / sum(each for _, each in pairs):.2f}x its CPU"


def polled(bench: Bench, limit_s: float, *options: str) -> str:
    recording = bench.attach(*options)
    lost = bench.pause_and_resume(recording.child, limit_s)
    return lost + catching_up(recording.child, limit_s / 4) + stated(recording.stop())


def traced(bench: Bench, limit_s: float, engine: str) -> str:
    lost = bench.start_and_end(lambda: bench.attach("--engine", engine).child, limit_s)
    recording = bench.attach("--engine", engine)
    time.sleep(3)
    return lost + stated(recording.stop())


def empty_hooks(bench: Bench, limit_s: float) -> str:
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([helper_program("empty_hooks")], **pipes) as hooks:

        def switch(on: bool) -> None:
            hooks.stdin.write(b"\n")
            hooks.stdout.read(1)

        switch(True)
        return bench.alternate(switch, 0.01, limit_s / 3)


def strace(bench: Bench, limit_s: float) -> str:
    def start() -> Any:
        child = bench.lab.start(["strace", "-c", "-w", "-p", ",".join(map(str, bench.pids))])
        child.wait_for(lambda: process_status(bench.pids[-1])["TracerPid"] != "0", "strace")
        return child

    return bench.start_and_end(start, limit_s)


def perf_record(bench: Bench, limit_s: float) -> str:
    """At pgtxprof's default rate, and with stacks that need no frame pointers, as its are."""
    options = ["-F", 199, "--call-graph", "dwarf", "--no-buildid", "--no-bpf-event"]
    argv = ["perf", "record", *options, "-p", ",".join(map(str, bench.pids)), "-o"]
    return bench.start_and_end(
        lambda: bench.lab.start([*argv, bench.lab.new_path("perf.data")]), limit_s
    )


def activity_poller(bench: Bench, limit_s: float) -> str:
    poller = bench.server.pgbench(ACTIVITY, protocol="prepared").start()
    lost = bench.pause_and_resume(poller.child, limit_s)
    poller.finish()
    return lost


def sleeper(bench: Bench, limit_s: float) -> str:
    """What pausing and resuming costs by itself."""
    with bench.lab.start(["sleep", "infinity"]) as child:
        return bench.pause_and_resume(child, limit_s)


WATCHERS: dict[str, tuple[str, Callable[[Bench, float], str]]] = {
    "overhead": ("`--overhead 1%`", lambda bench, s: polled(bench, s, "--overhead", "1%")),
    "poll": ("`poll`", lambda bench, s: polled(bench, s, "--engine", "poll")),
    "sleep": ("a process that only sleeps", sleeper),
    "bpf": ("`bpf`", lambda bench, s: traced(bench, s, "bpf")),
    "empty": ("empty hooks", empty_hooks),
    "ptrace": ("`ptrace`", lambda bench, s: traced(bench, s, "ptrace")),
    "strace": ("`strace -c -w`", strace),
    "perf": ("`perf record`", perf_record),
    "activity": ("`pg_stat_activity` every 10 ms", activity_poller),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS))
    parser.add_argument("--watchers", nargs="+", choices=WATCHERS, default=list(WATCHERS))
    parser.add_argument("--limit", type=float, default=30, help="seconds for each cell")
    arguments = parser.parse_args()

    titles = [WATCHERS[name][0] for name in arguments.watchers]
    print(f"| load | untraced | {' | '.join(titles)} |\n{'| --- ' * (len(titles) + 2)}|")
    for name in arguments.loads:
        with Lab() as lab:
            bench = Bench(lab, LOADS[name])
            cells = [WATCHERS[each][1](bench, arguments.limit) for each in arguments.watchers]
        rate = f"{statistics.median(bench.rates):,.0f}/s"
        print(f"| {LOADS[name].title} | {rate} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
