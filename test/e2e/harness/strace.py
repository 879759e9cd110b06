"""strace -c, the second opinion on call counts."""

import signal
from collections import namedtuple

from .machine import IS_ROOT, require_command, require_ptrace_without_root

Line = namedtuple("Line", "percent seconds us_per_call calls errors")


def parse_summary(text):
    """The table of strace -c as {name: Line}, "total" included."""
    table = {}
    for words in map(str.split, text.splitlines()):
        if len(words) in (5, 6) and words[0].replace(".", "").isdigit():
            errors = int(words[4]) if len(words) == 6 else 0
            table[words[-1]] = Line(*map(float, words[:3]), int(words[3]), errors)
    return table


def count_calls(lab, pid, work):
    """The summary, as text, of the calls that `pid` makes during work()."""
    if not IS_ROOT:
        require_ptrace_without_root()
    output = lab.new_path("strace.txt")
    child = lab.start([require_command("strace"), "-c", "-w", "-o", output, "-p", pid])
    child.wait_for(lambda: "attached" in child.stderr, "strace to attach")
    work()
    child.signal(signal.SIGINT)
    child.wait()
    return output.read_text()
