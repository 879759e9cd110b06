"""A long-lived connection."""

import re


class Psql:
    """`pid` is the backend's. Each statement is sent on its own, as when it is typed."""

    def __init__(self, child):
        self.child = child
        self._consumed = 0
        self._batches = 0
        self.pid = int(self.sql("select pg_backend_pid()"))

    def send(self, text):
        """Starts statements without waiting for them."""
        self._batches += 1
        self.child.write(f"{text.rstrip().rstrip(';')};\n\\echo end of batch {self._batches}.\n")

    def finish(self, check=True):
        """Waits for all that was sent and returns its output. With `check`, an ERROR raises."""
        marker = f"end of batch {self._batches}.\n"
        self.child.wait_for(lambda: self.child.stdout.endswith(marker), "psql's answer")
        output = self.child.stdout[self._consumed :]
        self._consumed += len(output)
        if check and re.search(r"^(psql:\S+ )?ERROR: ", output, re.MULTILINE):
            raise RuntimeError(output)
        return re.sub(r"end of batch \d+\.\n", "", output).strip()

    def sql(self, text, check=True):
        self.send(text)
        return self.finish(check)

    def repeat(self, statement, times):
        return self.sql(f"{statement.rstrip(';')};\n" * times)

    def close(self):
        self.child.end_input()
        self.child.wait()
