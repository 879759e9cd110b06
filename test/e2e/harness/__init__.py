"""Scratch servers, loads and the profiler, for tests and benchmarks. Does not need pytest.

    with Lab() as lab:
        server = lab.server(flush_ms=5)
        load = server.pgbench(INSERT, seconds=2)
        recording = lab.profiler("bpf").run(server, load.argv)
        print(load.parse(recording.stdout).per_second, recording.report["verdict"])

A Lab ends whatever was started through it and removes its files. Every wait has a timeout. What
this machine cannot do raises Unavailable.

Writing a test
--------------
Take fixtures from conftest.py: `lab`, `server`, `slow_server` (a flush takes 5 ms), `profiler`
(the test runs under each engine) and `pgtxprof` (the default engine).

- Count events that the load supplies: `transactions=200`, not `seconds=2`. For a verdict or
  advice, which need both a count and a duration, use Profiler.run_until(). Where time is the
  subject, compare figures of one run, use a bound that no delay can break, or use
  Profiler.run_undisturbed().
- A busy host adds up to 2 ms to a flush or sleep, and more under ptrace. Where a figure is held
  to a planted delay, plant one that is long enough for that to lie within the tolerance.
- Wait for a condition, with wait_until() or Child.wait_for(), and never for a length of time.
- `server` flushes to the machine's own disk, which takes 0.1 ms or, after a build, 50 ms. Where
  that could change the answer, use lab.server(flush_ms=0).
- Name the server, by a PID or -D. A test that lets pgtxprof search runs it in a PID namespace.

A test with no marker has the machine to itself. These markers change that:

    parallel     It passes however slow the machine is, so it runs beside others. It must not
                 keep many CPUs busy, or start a container, whose PIDs other tests could find.
    alone        The exception in a file whose `pytestmark` is `parallel`.
    full         Only `make test-full` runs it.
    full_unless  `full`, except with these parameters: full_unless(engine="bpf", build="pg18").
                 A list allows several values.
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
