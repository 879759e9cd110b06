"""A virtual machine's host, which for minutes at a time can be too busy to run it."""

import os
import time
from pathlib import Path

MOST_STOLEN_SHARE = 0.03  # of one CPU
PROBE_S = 1
PATIENCE_S = 300  # for a whole run of the tests


def stolen_s():
    return int(Path("/proc/stat").read_text().split()[8]) / os.sysconf("SC_CLK_TCK")


class Host:
    def __init__(self):
        self._patience_s = PATIENCE_S
        self._last = time.monotonic(), stolen_s()

    def _was_busy(self):
        """Since it was last asked."""
        (then_s, before_s), self._last = self._last, (time.monotonic(), stolen_s())
        return self._last[1] - before_s > MOST_STOLEN_SHARE * (self._last[0] - then_s)

    def await_calm(self):
        while self._was_busy() and self._patience_s > 0:
            self._patience_s -= PROBE_S
            # Time is stolen only from a CPU that wants to run.
            while time.monotonic() < self._last[0] + PROBE_S:
                time.sleep(0.0002)
