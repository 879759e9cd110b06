"""Why a flush is slow: WAL is on a real file system, on a loop device with a fault put in."""

import json
import re

import pytest

from harness import BUILD_NAMES, INSERT, Lab, process_status
from harness.container import Container
from harness.history import History
from harness.loop_disk import LoopDisk
from harness.machine import SERVER_USER, give_to_server_user, require_ptrace_without_root
from harness.process import run
from harness.terminal import Terminal

LEVELS = {"every call": [], "windows": ["--overhead", "1%"]}
# At 1%, the first window that is long enough for a transaction of 33 ms comes within 6 s.
SECONDS = {"every call": 3, "windows": 8}
STAGES = ["page_cache", "queue", "write", "journal", "cache_flush", "other"]
SLOW_MS = 16  # a request wakes several threads, and on a busy host that adds up to 2 ms
SLOW_US = 1000 * SLOW_MS

on_each_file_system = pytest.mark.parametrize("file_system", ["ext4", "xfs", "btrfs"])
at_each_level = pytest.mark.parametrize("level", LEVELS)
# With no delay a flush takes half of the healthy 0.5 ms, most of it in waking threads.
with_a_healthy_device = pytest.mark.usefixtures("one_cpu")
ext4_unless_full = pytest.mark.full_unless(file_system="ext4")


def record(server, level="every call", seconds=None, clients=1):
    load = server.pgbench(INSERT, seconds=seconds or SECONDS[level], clients=clients)
    return server.lab.profiler().run(server, load.argv, "--no-samples", *LEVELS[level])


def findings_of(recording):
    findings = recording.report["findings"]
    shares = [each["share"] for each in findings]
    assert shares == sorted(shares, reverse=True) and sum(shares) <= 1
    return {each["code"]: each for each in findings}


def first_finding(recording, code):
    """Also checks that it leads the text, and that the stages are whole."""
    assert list(findings_of(recording))[:1] == [code], recording.stdout
    finding, stages = recording.report["findings"][0], recording.report["flush"]["stages"]
    opening = " ".join(recording.stdout.partition("Bottleneck")[2].splitlines()[:3])
    assert finding["summary"] in opening
    assert list(stages) == STAGES and stages["other"]["share"] < 0.1
    assert sum(each["share"] for each in stages.values()) == pytest.approx(1)
    return finding


def assert_gone(server, code):
    assert code not in findings_of(record(server, seconds=2))


def stage_us(recording, name):
    return recording.report["flush"]["stages"][name]["us_per_flush"]


def repeat(lab, command):
    return lab.start(["sh", "-c", f"while :; do {command} status=none; done"])


def keep_running(server, sql):
    return server.pgbench(sql, application_name="other").start()


def add_tablespace(server):
    folder = server.disk.path / "tables"
    folder.mkdir()
    give_to_server_user(folder)
    server.sql(f"create tablespace shared location '{folder}'")


@ext4_unless_full
@on_each_file_system
@at_each_level
@with_a_healthy_device
def test_a_device_that_is_slow_to_empty_its_cache(lab, file_system, level):
    server = lab.server_on_loop_device(file_system)
    server.disk.set_delay(SLOW_MS)
    recording = record(server, level)

    assert server.disk.name in first_finding(recording, "device_flush")["summary"]
    flush = recording.report["flush"]
    (device,) = flush["devices"]
    assert (flush["device"], flush["file_system"]) == (server.disk.name, file_system)
    assert (flush["write_cache"], flush["fua"], flush["shares_device"]) == (True, False, False)
    assert flush["mount_point"] == str(server.disk.path) and "rw" in flush["mount_options"]
    assert device["flush_us"] == pytest.approx(SLOW_US, rel=0.2)
    each = round(device["flushes_per_second"] / recording.report["transactions"]["per_second"])
    assert stage_us(recording, "cache_flush") == pytest.approx(SLOW_US * each, rel=0.2)
    for interval in recording.report["intervals"][:2]:
        assert interval["flush"]["stages"]["cache_flush"]["share"] > 0.6
        assert interval["flush"]["devices"][0]["name"] == server.disk.name
    server.disk.set_delay(0)
    assert_gone(server, "device_flush")


@pytest.mark.full_unless(method="open_datasync", file_system="ext4")
@pytest.mark.parametrize("file_system", ["ext4", "xfs"])
@pytest.mark.parametrize("method", ["fdatasync", "open_datasync"])
def test_a_device_that_is_slow_to_write(lab, file_system, method):
    server = lab.server_on_loop_device(file_system, {"wal_sync_method": method})
    server.disk.set_delay(0, write_ms=SLOW_MS)
    recording = record(server)

    assert first_finding(recording, "device_flush")["summary"].endswith("is slow to write.")
    assert stage_us(recording, "write") == pytest.approx(SLOW_US, rel=0.2)


@ext4_unless_full
@pytest.mark.parametrize("file_system", ["ext4", "xfs"])
@at_each_level
def test_a_journal_commit_with_each_flush_and_its_fix(lab, file_system, level):
    server = lab.server_on_loop_device(file_system, {"wal_sync_method": "fsync"})
    server.disk.set_delay(SLOW_MS)
    recording = record(server, level)
    finding = first_finding(recording, "journal_commit")

    for command in finding["commands"]:
        server.session().sql(command)
    cured = record(server, level)
    assert "journal_commit" not in findings_of(cured)
    predicted = recording.advice["wal_sync_method=fdatasync"]
    assert predicted["low"] < cured.report["transactions"]["per_second"] < predicted["high"]


@pytest.mark.full_unless(file_system="ext4")
@on_each_file_system
@pytest.mark.parametrize(
    "kind, limit, words, level",
    [
        ("iops", 200, "200 requests", "every call"),
        ("iops", 200, "200 requests", "windows"),
        ("bps", 1_024_000, "MB a second", "every call"),
    ],
)
def test_a_cgroups_limit_and_its_fix(lab, file_system, kind, limit, words, level):
    server = lab.server_on_loop_device(file_system)
    cgroup = server.disk.limit(server, kind, limit)
    recording = record(server, level)
    finding = first_finding(recording, "io_limit")

    assert str(cgroup) in finding["summary"] and words in finding["summary"]
    flush = recording.report["flush"]
    assert [(each["cgroup"], each["per_second"]) for each in flush["limits"]] == [
        (str(cgroup), limit)
    ]
    assert flush["stages"]["queue"]["share"] > 0.8
    assert flush["slowest"]["stages"]["queue"]["share"] > 0.8
    run(["sh", "-c", finding["fix"].splitlines()[-1]]).check()
    assert_gone(server, "io_limit")


def test_a_limit_that_is_not_reached_is_not_blamed(lab):
    server = lab.server_on_loop_device()
    server.disk.limit(server, "iops", 5000)
    server.disk.set_delay(SLOW_MS)
    recording = record(server)

    first_finding(recording, "device_flush")
    assert "io_limit" not in findings_of(recording) and recording.report["flush"]["limits"]


@ext4_unless_full
@on_each_file_system
@at_each_level
def test_short_lived_writers_on_the_same_device(lab, file_system, level):
    server = lab.server_on_loop_device(file_system)
    # Otherwise a dd is as often starting as writing, and the few scans of a short run can miss it.
    server.disk.set_delay(0, write_ms=0.5)
    shell = repeat(lab, f"dd if=/dev/zero of={server.disk.path}/backup bs=1M count=32 conv=fsync")
    finding = first_finding(record(server, level), "io_neighbour")

    assert f"dd (started by sh, PID {shell.pid})" in finding["summary"]
    shell.close()
    run(["sync", "--file-system", server.disk.path]).check()
    assert_gone(server, "io_neighbour")


@ext4_unless_full
@on_each_file_system
def test_a_lasting_reader_is_named_and_a_writer_elsewhere_is_not(lab, file_system):
    server = lab.server_on_loop_device(file_system)
    big = server.disk.path / "big"
    run(["dd", "if=/dev/zero", f"of={big}", "bs=1M", "count=32", "conv=fsync"]).check()
    script = (
        "import mmap, os, sys; buffer = mmap.mmap(-1, 8 << 20)\n"
        "fd = os.open(sys.argv[1], os.O_RDONLY | os.O_DIRECT)\n"
        "while True: os.preadv(fd, [buffer], 0)"
    )
    reader = lab.start(["/usr/bin/python3", "-c", script, big])
    repeat(lab, f"dd if=/dev/zero of={lab.folder}/elsewhere bs=1M count=8 conv=fsync")
    recording = record(server, seconds=4)

    assert f"python3 (PID {reader.pid})" in first_finding(recording, "io_neighbour")["summary"]
    assert not [each for each in recording.report["flush"]["neighbours"] if "dd" in each["name"]]


def test_a_checkpoints_syncs(lab):
    settings = {"shared_buffers": "256MB", "bgwriter_lru_maxpages": 0, "checkpoint_flush_after": 0}
    server = lab.server_on_loop_device(settings=settings | {"full_page_writes": "off"})
    add_tablespace(server)
    server.sql("create table pad (v int) with (fillfactor = 10) tablespace shared")
    server.sql("insert into pad select generate_series(1, 60000)")
    server.disk.set_delay(0, write_ms=0.5)
    other = keep_running(server, "update pad set v = v where v % 22 = 0;\ncheckpoint;")
    recording = record(server, seconds=4)

    assert "the server's checkpointer" in first_finding(recording, "io_neighbour")["summary"]
    assert "checkpoint_completion_target" in recording.report["findings"][0]["fix"]
    assert recording.report["flush"]["data_syncs"]["stages"]["write"]["share"] > 0.3
    other.finish()
    assert_gone(server, "io_neighbour")


def test_wal_on_a_device_that_it_shares_with_a_bulk_load(lab):
    server = lab.server_on_loop_device(settings={"wal_level": "minimal", "max_wal_senders": 0})
    add_tablespace(server)
    rows = "select repeat('x', 1900) from generate_series(1, 15000)"
    other = keep_running(
        server, f"create table bulk tablespace shared as {rows};\ndrop table bulk;"
    )
    server.disk.set_delay(0, write_ms=0.4)
    finding = first_finding(record(server, seconds=4), "io_neighbour")

    assert "the server's" in finding["summary"] and "a device of its own" in finding["fix"]
    other.finish()
    assert_gone(server, "io_neighbour")


def test_those_who_wait_for_anothers_flush_count_toward_its_finding(lab):
    server = lab.server_on_loop_device()
    server.disk.set_delay(SLOW_MS)
    recording = record(server, clients=16)

    assert recording.report["verdict"]["bottleneck"] == "wal_wait"
    assert first_finding(recording, "device_flush")["share"] > 0.6


@pytest.mark.full_unless(build=["pg13", "pg18"])
@pytest.mark.parametrize("build", BUILD_NAMES)
def test_each_version_has_stages(lab, build):
    server = lab.server_on_loop_device(build=build)
    server.disk.set_delay(4)
    first_finding(record(server, seconds=1), "device_flush")


def test_a_server_in_a_container(lab, pgtxprof):
    server = Container(lab, disk=LoopDisk(lab))
    server.disk.set_delay(SLOW_MS)
    server.pgbench(INSERT).start()
    recording = pgtxprof.attach("--all", "-T", 2, server=server).wait()

    assert server.disk.name in first_finding(recording, "device_flush")["summary"]


@pytest.mark.parallel
def test_another_file_system_has_unknown_stages_and_only_small_commits(lab):
    recording = record(lab.server(flush_ms=20), seconds=2)
    flush = recording.report["flush"]

    assert (flush["stages"], flush["device"]) == (None, None)
    assert flush["file_system"].startswith("fuse") and flush["file_system"] in flush["unknown"]
    assert list(findings_of(recording)) == ["small_commits"]
    assert "stages of a WAL flush are unknown" in recording.section("flush")


def test_without_the_right_to_read_stacks_it_says_so_and_still_has_the_device(lab):
    require_ptrace_without_root()
    server = lab.server_on_loop_device()
    server.disk.set_delay(SLOW_MS)
    server.pgbench(INSERT).start()
    profiler = lab.profiler("poll", user=SERVER_USER)
    recording = profiler.attach("--all", "-T", 1.5, server=server).wait()
    flush = recording.report["flush"]

    assert flush["stages"] is None and "CAP_SYS_ADMIN" in flush["unknown"]
    assert flush["devices"][0]["flush_us"] == pytest.approx(SLOW_US, rel=0.2)


@pytest.fixture(scope="module")
def slowed():
    """A server, and its recordings before and after its device became slow to empty its cache."""
    with Lab() as lab:
        server = lab.server_on_loop_device()
        server.disk.set_delay(0, write_ms=2)
        before = [record(server, seconds=1) for _ in range(5)]
        server.disk.set_delay(SLOW_MS, write_ms=2)
        yield server, before, [record(server, seconds=1) for _ in range(5)]


def test_diff_accounts_for_a_slower_flush_by_stage(pgtxprof, slowed):
    _, before, after = slowed
    paths = before[0].path, after[0].path
    diff = json.loads(pgtxprof.call("diff", *paths, "--format", "json").check().stdout)

    assert diff["flush_stages"][0]["name"] == "cache_flush"
    assert diff["flush_stages"][0]["delta_us"] == pytest.approx(SLOW_US, rel=0.3)
    assert "Within the flush it is in cache_flush" in diff["summary"]
    assert re.search(r"by stage.*\n  cache_flush", pgtxprof.call("diff", *paths).stdout)


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_history_does_too(lab, slowed, kind):
    _, before, after = slowed
    history = History(lab, lab.server() if kind == "postgres" else None)
    for recording in before + after:
        history.add(recording.path)
    change = min(history.check()["changes"], key=lambda each: each["ratio"])

    assert change["flush_stages"][0]["name"] == "cache_flush"
    assert change["flush_stages"][0]["delta_us"] == pytest.approx(SLOW_US, rel=0.3)
    text = history.call("check").stdout
    assert "wal_sync by stage" in text and "slow" in text.splitlines()[0], text


@with_a_healthy_device
def test_a_range_has_its_own_finding(lab, pgtxprof):
    server = lab.server_on_loop_device()
    server.pgbench(INSERT).start()
    recording = pgtxprof.attach("--all", server=server)
    recording.await_intervals(2)
    server.disk.set_delay(SLOW_MS)
    recording.await_intervals(3)
    recording.stop()

    def codes(*part):
        report = pgtxprof.call("report", recording.path, "--format", "json", *part).check().stdout
        return [each["code"] for each in json.loads(report)["findings"]]

    assert "device_flush" not in codes("--to", "+1s")
    assert codes("--from", "-1s", "--user", "postgres")[0] == "device_flush"


def test_the_finding_leads_the_page(lab, browser, slowed):
    recording = slowed[2][0]
    finding, page = recording.report["findings"][0], lab.new_path("page.html")
    page.write_text(recording.render("html"))
    browser.open(page)

    assert browser.texts("h1") == [finding["summary"]] and browser.texts("nav a")[0] == "Flush"
    advice, cost = browser.texts(".answer .fix p")[:2]
    assert f"{advice} {cost.removeprefix('Cost: ')}" == finding["fix"]
    assert [line[0] for line in browser.cells("#flush")] == [*STAGES, slowed[0].disk.name]


def test_the_finding_leads_top_whose_parser_cannot_open_stacks(lab, pgtxprof, slowed):
    server = slowed[0]
    load = server.pgbench(INSERT).start()
    terminal = Terminal(lab)
    terminal.start([pgtxprof.binary, "top", "--all", "-D", server.data_dir])

    terminal.wait_for(
        f"WAL flush. The device {server.disk.name} is slow", r"device_flush, \d+%: Move"
    )
    assert not int(process_status(terminal.job())["CapPrm"], 16) & 1 << 21  # CAP_SYS_ADMIN
    load.finish()
