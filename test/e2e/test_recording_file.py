"""A recording is one safe file: no journal can damage it, and no reader can stall its writer."""

import contextlib
import gzip
import json
import os
import shutil
import signal
import sqlite3
import struct
from pathlib import Path

import pytest

from harness import INSERT, wait_until
from harness.machine import SERVER_USER

pytestmark = pytest.mark.parallel

FORMAT_1 = Path(__file__).parent / "samples/format-1.pgtx.gz"
JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")


def count_in(profiler, path):
    report = profiler.call("report", path, "--format", "json").check()
    return json.loads(report.stdout)["transactions"]["count"]


def contents(folder):
    return {path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.iterdir()}


def start(profiler, server, path):
    return profiler.attach(
        "--all", "--transactions", "--interval", "100ms", server=server, output=path
    )


def insert(server, profiler, path, count, total):
    """Returns once the live file holds `total` transactions."""
    server.lab.start(server.pgbench(INSERT, transactions=count).argv).check()
    wait_until(lambda: count_in(profiler, path) == total, f"{total} recorded transactions")


def is_checkpointed(path):
    """The WAL's index counts its frames, and those that have been copied to the file."""
    frames, copied = struct.unpack_from("=16xI76xI", Path(f"{path}-shm").read_bytes())
    return copied == frames


def kill(recording):
    recording.child.signal(signal.SIGKILL)
    recording.child.wait()


@contextlib.contextmanager
def open_transaction(path):
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as reader:
        reader.execute("begin")
        reader.execute("select count(*) from scopes").fetchall()
        yield reader


@pytest.fixture
def bpf(lab):
    return lab.profiler("bpf")


@pytest.fixture
def path(lab):
    return lab.new_folder("recordings") / "r.db"


def test_the_journal_of_a_killed_run_does_not_reach_the_next(server, bpf, path):
    first = start(bpf, server, path)
    insert(server, bpf, path, 300, 300)
    kill(first)
    assert Path(f"{path}-wal").stat().st_size > 0
    path.unlink()
    Path(f"{path}-journal").write_bytes(JOURNAL_MAGIC + bytes(1000))

    second = start(bpf, server, path)
    insert(server, bpf, path, 70, 70)
    second.stop()
    assert os.listdir(path.parent) == ["r.db"]
    assert second.query("pragma integrity_check") == [("ok",)]
    assert second.query("select count(*) from transactions") == [(70,)]
    assert second.report["complete"]


def test_a_reader_that_holds_a_transaction_open_costs_nothing(server, bpf, path):
    recording = start(bpf, server, path)
    insert(server, bpf, path, 10, 10)
    with open_transaction(path) as reader:
        insert(server, bpf, path, 500, 510)
        recording.stop()
        assert reader.execute("select count(*) from transactions").fetchall() == [(10,)]
        assert os.listdir(path.parent) == ["r.db"]
    assert path.stat().st_mode & 0o777 == 0o600
    assert (recording.report["complete"], count_in(bpf, path)) == (True, 510)


@pytest.mark.parametrize("kept", [("-wal", "-shm"), ("-wal",), ()], ids=["all", "wal", "alone"])
def test_a_killed_recording_opens_in_a_read_only_folder(lab, server, bpf, path, kept):
    recording = start(bpf, server, path)
    insert(server, bpf, path, 10, 10)
    wait_until(lambda: is_checkpointed(path), "a checkpoint")  # counting may have held one back
    with open_transaction(path):
        # The reader holds checkpoints back, so these are in the WAL alone.
        insert(server, bpf, path, 90, 100)
        kill(recording)
        folder = lab.new_folder("copy")
        for suffix in ("", *kept):
            os.chmod(shutil.copy(f"{path}{suffix}", folder), 0o444)
    before = contents(folder)

    for reader in bpf, lab.profiler(user=SERVER_USER):
        assert count_in(reader, folder / "r.db") == (100 if kept else 10)
    assert contents(folder) == before


def test_another_recordings_wal_is_ignored(lab, server, bpf, path):
    other = lab.new_path("other.db")
    for output, count in (other, 200), (path, 30):
        recording = start(bpf, server, output)
        insert(server, bpf, output, count, count)
        recording.child.signal(signal.SIGSTOP)
        assert count_in(bpf, output) == count
        kill(recording)
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("pragma wal_checkpoint(truncate)")
    for suffix in "-wal", "-shm":
        shutil.copy(f"{other}{suffix}", f"{path}{suffix}")
    assert count_in(bpf, path) == 30


def test_an_earlier_wal_of_the_same_recording_is_ignored(lab, server, bpf, path):
    early_wal = lab.new_path("wal")
    recording = start(bpf, server, path)
    insert(server, bpf, path, 10, 10)
    with open_transaction(path):
        insert(server, bpf, path, 10, 20)
        shutil.copy(f"{path}-wal", early_wal)
    insert(server, bpf, path, 80, 100)
    recording.await_intervals(2)
    kill(recording)
    recording.query("pragma wal_checkpoint(truncate)")
    shutil.copy(early_wal, f"{path}-wal")
    assert count_in(bpf, path) == 100


def test_an_empty_file_with_a_journal_is_refused(pgtxprof, path):
    path.touch()
    header = (JOURNAL_MAGIC + struct.pack(">5I", 1, 0, 0, 512, 4096)).ljust(512, b"\0")
    Path(f"{path}-journal").write_bytes(header + struct.pack(">I", 1) + bytes(4100))
    refusal = pgtxprof.call("report", path)

    assert refusal.status == 1 and "is not a pgtxprof recording" in refusal.stderr


def journal_that_deletes(victim, database):
    """A hot journal that blanks page 2, and names `victim` as its super-journal."""
    (page_bytes,) = struct.unpack_from(">H", database, 16)
    header = struct.pack(">5I", 1, 0, len(database) // page_bytes, 512, page_bytes)
    journal = (JOURNAL_MAGIC + header).ljust(512, b"\0")
    journal += struct.pack(">I", 2) + bytes(page_bytes) + bytes(4)
    name = os.fsencode(victim)
    lock_page = struct.pack(">I", 2**30 // page_bytes + 1)
    return journal + lock_page + name + struct.pack(">2I", len(name), sum(name)) + JOURNAL_MAGIC


@pytest.mark.parametrize("command", ["report", "diff", "history"])
def test_reading_never_plays_back_a_foreign_journal(lab, pgtxprof, path, command):
    arguments = {
        "report": ["report", path],
        "diff": ["diff", path, path],
        "history": ["history", "add", "--db", lab.new_path("history"), "--name", "n", path],
    }[command]
    victim = path.parent / "victim"
    victim.write_text("precious")
    path.write_bytes(gzip.decompress(FORMAT_1.read_bytes()))
    expected = count_in(pgtxprof, path)
    Path(f"{path}-journal").write_bytes(journal_that_deletes(victim, path.read_bytes()))
    before = contents(path.parent)

    pgtxprof.call(*arguments).check()
    assert count_in(pgtxprof, path) == expected
    assert contents(path.parent) == before

    # SQLite itself shows that the journal is a working one.
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute("pragma user_version")
    assert not victim.exists()


def test_format_1_that_was_killed_in_a_commit_opens_whole(lab, pgtxprof, path):
    path.write_bytes(gzip.decompress(FORMAT_1.read_bytes()))
    whole = pgtxprof.call("report", path).check().stdout
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        database.executescript(
            "pragma synchronous = off; pragma journal_mode = persist; pragma cache_spill = off;"
            "begin; delete from budget;"
        )
        header = Path(f"{path}-journal").read_bytes()[:512]
        database.execute("commit")
        # A commit ends by blanking the journal's header, so this is the moment before.
        journal = header + Path(f"{path}-journal").read_bytes()[512:]
    Path(f"{path}-journal").write_bytes(journal)
    for each in path.parent.iterdir():
        each.chmod(0o444)
    before = contents(path.parent)

    assert lab.profiler(user=SERVER_USER).call("report", path).check().stdout == whole
    assert contents(path.parent) == before
