"""Scratch servers, loads and the profiler, for tests and benchmarks. Does not need pytest.

    with Lab() as lab:
        server = lab.server(flush_ms=5)
        load = server.pgbench(INSERT, seconds=2)
        recording = lab.profiler("bpf").run(server, load.argv)
        print(load.parse(recording.stdout).per_second, recording.report["verdict"])

A Lab ends whatever was started through it and removes its files. Every wait has a timeout. What
this machine cannot do raises Unavailable.
"""

from .builds import BUILD_NAMES, find_build
from .lab import Lab
from .machine import CHECKOUT, Unavailable, enter_private_mounts, require_root, helper_program
from .pgbench import HASHING, HOT_ROW, INSERT, SELECT
from .process import descendants, process_status, wait_until
from .profiler import ENGINES

__all__ = [
    "BUILD_NAMES",
    "CHECKOUT",
    "ENGINES",
    "HASHING",
    "HOT_ROW",
    "INSERT",
    "SELECT",
    "Lab",
    "Unavailable",
    "descendants",
    "enter_private_mounts",
    "find_build",
    "helper_program",
    "process_status",
    "require_root",
    "wait_until",
]
