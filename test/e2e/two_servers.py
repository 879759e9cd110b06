"""Starts two servers, profiles a psql on each with no -D, and prints what was seen as JSON.

test_run.py runs this as the first process of a PID namespace.
"""

import json
import os
import sys

from harness import INSERT, Lab


def profile(profiler, server):
    psql = server.psql_argv("-c", "select pg_backend_pid()", "-c", INSERT)
    recording = profiler.start("run", "--", *psql).wait()
    return {
        "backend_pid": int(recording.stdout.split()[0]),
        "watched_pids": [backend["pid"] for backend in recording.report["by_backend"]],
        "transactions": recording.report["transactions"]["count"],
    }


if __name__ == "__main__":
    if os.getpid() != 1:
        sys.exit("not in a PID namespace of its own, so other servers could be touched")
    with Lab() as lab:
        profiler, servers = lab.profiler(sys.argv[1]), [lab.server(), lab.server()]
        print(json.dumps([profile(profiler, server) for server in servers]))
