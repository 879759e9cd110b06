"""diff on real servers. Slowdowns are planted in waits, which a busy machine leaves alone."""

import json
import shutil

import pytest

from harness import INSERT, SELECT, Lab

FINE = ("--interval", "100ms")
PACED = ("-R", 25)
FLUSH_MS = 30


class Bench:
    """One server on a slow disk, for all the tests here."""

    def __init__(self, lab):
        self.server = lab.server(flush_ms=0)
        self.profiler = lab.profiler("bpf")

    def record(self, script, *options, flush_ms=10, seconds=2, profiler=None, **keywords):
        self.server.disk.set_delay(flush_ms)
        load = self.server.pgbench(script, *options, seconds=seconds, **keywords)
        return (profiler or self.profiler).run(self.server, load.argv, *FINE).path

    def record_steady(self, flush_ms=FLUSH_MS, seconds=6):
        """Of inserts that all take about one flush, ten to an interval."""
        self.server.disk.set_delay(flush_ms)
        load = self.server.pgbench(INSERT, seconds=seconds, logs=True)
        interval = ("--interval", f"{10 * FLUSH_MS}ms")
        return self.profiler.run_undisturbed(
            self.server, load, *interval, slow_ms=3.5 * FLUSH_MS
        ).path

    def call(self, *arguments):
        return self.profiler.call("diff", *arguments)

    def diff(self, *arguments):
        return json.loads(self.call("--format", "json", *arguments).check().stdout)


@pytest.fixture(scope="module")
def bench():
    with Lab() as lab:
        yield Bench(lab)


@pytest.fixture(scope="module")
def repeats(bench):
    """Three runs a side, taking turns. A quarter more time a commit is a fifth less speed."""
    runs = [
        (bench.record_steady(), bench.record_steady(flush_ms=1.26 * FLUSH_MS)) for _ in range(3)
    ]
    return list(zip(*runs))


@pytest.fixture
def fast(repeats):
    return repeats[0][0]


@pytest.fixture
def slow(repeats):
    return repeats[1][0]


def folder_of(lab, paths):
    folder = lab.new_folder("repeats")
    for number, path in enumerate(paths, 1):
        shutil.copy(path, folder / f"{number}.pgtx")
    return folder


def warnings(diff):
    return {warning["name"] for warning in diff["warnings"]}


@pytest.mark.full_unless(pairs=5)
@pytest.mark.parametrize("pairs, most_alarms, fewest_narrow", [(5, 1, 3), (20, 2, 15)])
def test_a_load_seldom_differs_from_itself(bench, pairs, most_alarms, fewest_narrow):
    """No run is used twice: one odd run in many pairs would be many false alarms."""
    runs = [bench.record_steady(seconds=3) for _ in range(2 * pairs)]
    diffs = [bench.diff(*pair) for pair in zip(runs[:pairs], runs[pairs:])]
    summaries = [diff["summary"] for diff in diffs]
    assert sum(diff["significant"] for diff in diffs) <= most_alarms, summaries
    # An interval that is wide enough is never wrong, so most must also rule out a fifth.
    narrow = sum(diff["low"] > 0.8 and diff["high"] < 1.25 for diff in diffs)
    assert narrow >= fewest_narrow, summaries


def test_a_slowdown_of_a_fifth_is_found_in_its_row(bench, fast, slow):
    diff = bench.diff(fast, slow)
    assert (diff["measure"], diff["significant"]) == ("throughput", True)
    assert diff["low"] < diff["ratio"] < diff["high"] < 1
    assert diff["ratio"] == pytest.approx(0.8, abs=0.05)
    assert diff["rows"][0]["row"] == "wal_sync"
    assert diff["rows"][0]["delta_us"] == pytest.approx(260 * FLUSH_MS, rel=0.2)
    assert diff["syscalls"][0]["name"] == "fdatasync"
    assert diff["statements"][0]["text"].startswith("insert into t")
    assert diff["allowance"] > 0 and diff["differences"] == []
    assert bench.diff(slow, fast)["ratio"] == pytest.approx(1 / diff["ratio"])


def test_the_rows_add_up_to_the_change_in_throughput(bench, fast, slow):
    diff = bench.diff(fast, slow)
    deltas = [row["delta_us"] for row in diff["rows"]]
    before, after = (
        diff[side]["backends"] / diff[side]["per_second"] for side in ("before", "after")
    )
    assert sum(deltas) == pytest.approx(1e6 * (after - before))
    assert deltas == sorted(deltas, key=abs, reverse=True)


def test_folders_of_repeats_need_no_allowance(bench, lab, repeats):
    before, after = (folder_of(lab, side) for side in repeats)
    (before / "notes.txt").write_text("not a recording")
    (before / "old").mkdir()
    diff = bench.diff(before, after)
    assert (diff["before"]["runs"], diff["after"]["runs"], diff["allowance"]) == (3, 3, None)
    assert diff["significant"] and diff["rows"][0]["row"] == "wal_sync"
    assert bench.diff(repeats[0][0], after)["allowance"] > 0


def test_a_slower_disk_is_found_where_throughput_does_not_move(bench):
    seed = "--random-seed=1"
    runs = [bench.record(INSERT, *PACED, seed, flush_ms=ms, seconds=4) for ms in (4, 20)]
    diff = bench.diff(*runs)
    assert diff["after"]["per_second"] == pytest.approx(diff["before"]["per_second"], rel=0.1)
    assert (diff["measure"], diff["significant"]) == ("busy_time", True)
    assert 0.18 < diff["ratio"] < 0.4
    assert diff["rows"][0]["row"] == "wal_sync"
    assert "idle" not in [row["row"] for row in diff["rows"]]
    assert diff["syscalls"][0]["name"] == "fdatasync"


def test_more_computation_is_found_by_phase_and_statement(bench):
    """Five times the work, since a shared CPU's own speed can halve."""
    script = "select count(md5(g::text)) from generate_series(1, {}) g;"
    diff = bench.diff(*(bench.record(script.format(rows)) for rows in (2000, 10000)))
    assert diff["ratio"] < 0.5 and diff["rows"][0]["row"] == "cpu"
    assert diff["phases"][0]["name"] == "execute"
    assert "md5" in diff["statements"][0]["text"]
    assert diff["functions"] and not any("+0x" in each["name"] for each in diff["functions"])


def test_a_closed_loop_is_judged_by_throughput(bench):
    diff = bench.diff(*(bench.record(SELECT, seconds=1, clients=n) for n in (1, 2)))
    assert diff["measure"] == "throughput"
    assert "backends_differ" in warnings(diff)


def test_settings_and_engines_that_differ_are_listed(bench, lab, fast):
    script = f"set commit_siblings = 7;\n{INSERT}"
    other = bench.record(script, seconds=1, profiler=lab.profiler("ptrace"))
    diff = bench.diff(fast, other)
    differences = {each["name"]: (each["before"], each["after"]) for each in diff["differences"]}
    assert differences["engine"] == ("bpf", "ptrace")
    assert differences["commit_siblings"] == ("5", "7")
    assert "engines_differ" in warnings(diff)


@pytest.mark.parallel
def test_two_versions_are_compared(bench, lab):
    servers = [lab.server(build=build) for build in ("pg13", "pg18")]
    runs = [bench.profiler.run(each, each.pgbench(SELECT, seconds=1).argv) for each in servers]
    diff = bench.diff(*(run.path for run in runs))
    (version,) = (each for each in diff["differences"] if each["name"] == "server_version")
    assert (version["before"][:2], version["after"][:2]) == ("13", "18")
    assert any(each["before_us"] and each["after_us"] for each in diff["functions"])
    assert "few_intervals" in warnings(diff)


def test_text_gives_the_answer_first(bench, fast, slow):
    for options in [], ["--full"]:
        lines = bench.call(fast, slow, *options).check().stdout.splitlines()
        assert "% slower" in lines[0] and "wal_sync" in " ".join(lines[:2])
        assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("limit, status", [("10", 3), ("10%", 3), (" 7.5 % ", 3), ("30", 0)])
def test_fail_slower_needs_a_slowdown_beyond_the_limit(bench, fast, slow, limit, status):
    child = bench.call(fast, slow, "--fail-slower", limit)
    assert child.status == status and "slower" in child.stdout


def test_fail_slower_passes_what_is_faster_or_not_significant(bench, fast, slow):
    assert bench.call(slow, fast, "--fail-slower", "0").status == 0
    unsure = bench.call(fast, slow, "--fail-slower", "10", "--allowance", "30")
    assert unsure.status == 0 and "not ruled out" in unsure.stderr


def test_too_short_a_recording_decides_nothing(bench, fast):
    short = bench.record(INSERT, transactions=3)
    diff = bench.diff(fast, short)
    assert (diff["low"], diff["high"], diff["significant"]) == (None, None, False)
    assert "too_short" in warnings(diff)
    assert bench.call(fast, short, "--fail-slower", "10").status == 1


def test_what_cannot_be_compared_is_named(bench, lab, fast):
    no_recordings, damaged = lab.new_folder("empty"), folder_of(lab, [fast])
    (no_recordings / "notes.txt").write_text("not a recording")
    (damaged / "2.pgtx").write_bytes(fast.read_bytes()[:5000])
    no_work = bench.profiler.run(bench.server, bench.server.psql_argv("-c", r"\echo")).path
    for path, cause in [
        (lab.folder / "missing", "No such file"),
        (no_recordings / "notes.txt", "not a pgtxprof recording"),
        (no_recordings, "holds no recording"),
        (damaged, "2.pgtx"),
        (no_work, "no finished transaction"),
    ]:
        child = bench.call(fast, path)
        assert (child.status, child.stdout) == (1, "")
        assert str(path) in child.stderr and cause in child.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["a"],
        ["a", "b", "c"],
        ["a", "b", "--format", "pdf"],
        ["a", "b", "--measure", "latency"],
        *(["a", "b", "--fail-slower", bad] for bad in ("", "-5", "100", "nan", "1 0", "10%%")),
    ],
)
@pytest.mark.parallel
def test_bad_usage(pgtxprof, arguments):
    child = pgtxprof.call("diff", *arguments)
    assert (child.status, child.stdout) == (2, "") and "--help" in child.stderr
