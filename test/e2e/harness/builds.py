"""The PostgreSQL builds under test, and a freshly initialised data folder for each."""

import atexit
import functools
import os
import secrets
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .machine import IS_ROOT, SERVER_USER, Unavailable, give_to_server_user
from .process import run

# Debian's is stripped and has USDT probes; conda-forge's have a symbol table and no probes.
BUILD_NAMES = ("debian", "pg13", "pg18")

# Any local user can reach a TCP port, so there the superuser needs a password.
PASSWORD = secrets.token_hex(16)


def _cache_dir():
    """Where scripts/install-deps puts conda-forge's builds."""
    if chosen := os.environ.get("PGTXPROF_PG_BUILDS"):
        return Path(chosen)
    if IS_ROOT:
        return Path("/var/cache/pgtxprof")
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "pgtxprof"


@dataclass(frozen=True)
class Build:
    name: str
    bindir: Path

    @functools.cache
    def template(self):
        """A data folder to copy, since initdb takes ten times as long."""
        folder = Path(tempfile.mkdtemp(prefix="pgtx-template-", dir="/tmp"))
        atexit.register(shutil.rmtree, folder)
        (folder / "password").write_text(PASSWORD)
        give_to_server_user(folder)
        options = ["--no-sync", "--no-locale", "--encoding=UTF8", "--username=postgres"]
        access = ["--auth-local=trust", "--auth-host=scram-sha-256", f"--pwfile={folder}/password"]
        run([self.bindir / "initdb", *options, *access, folder / "data"], user=SERVER_USER).check()
        return folder / "data"


def find_build(name="debian"):
    """`name` is "debian", or a folder in the cache such as "pg18"."""
    if name == "debian":
        found = Path("/usr/lib/postgresql").glob("*/bin/postgres")
        newest = max(found, key=lambda path: float(path.parts[-3]), default=None)
        if not newest:
            raise Unavailable("Debian's PostgreSQL is not installed: run scripts/install-deps test")
        return Build(name, newest.parent)
    bindir = _cache_dir() / name / "bin"
    if not (bindir / "postgres").exists():
        raise Unavailable(f"no {bindir}: install micromamba, then run scripts/install-deps test")
    return Build(name, bindir)
