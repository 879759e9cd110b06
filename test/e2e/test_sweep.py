"""`sweep` gives the classic questions their known answers, on scratch clusters."""

import json

import pytest

from harness import find_build

BRIEF = ["--warmup", "0.1", "--no-samples"]


def sweep(profiler, *arguments, env=None):
    options = [*profiler.engine_options, "--format", "json"]
    child = profiler.call("sweep", *options, *arguments, timeout_s=240, env=env)
    return json.loads(child.check().stdout)


def cell(result, **params):
    wanted = {name: str(value) for name, value in params.items()}.items()
    (found,) = [each for each in result["cells"] if wanted <= each["params"].items()]
    return found


def finding(result, words):
    (found,) = [each for each in result["findings"] if words in each]
    return found


@pytest.fixture
def bpf(lab):
    return lab.profiler("bpf")


def slow_wal(lab, flush_ms):
    """The rest of the cluster is in memory, so that the machine's own disk plays no part."""
    return ["--dir", lab.tmpfs(), "--wal-dir", lab.disk(flush_ms).path]


def test_batch_shows_where_copy_overtakes_insert(lab, bpf):
    places = slow_wal(lab, flush_ms=36)
    options = [*places, "--rows", "1, 10, 3k", "--repeat", 1, "-T", "1.8s"]
    result = sweep(bpf, "--preset", "Batch", *options, *BRIEF)

    def rate(method, rows):
        return cell(result, method=method, rows=rows)["rows_per_second"]

    assert 20 < rate("insert", 1) < 1000 / 36
    assert 8 < rate("insert", 10) / rate("insert", 1) < 11
    for rows in (1, 10):
        assert rate("copy", rows) == pytest.approx(rate("insert", rows), rel=0.2)
    assert rate("copy", 3000) > 1.5 * rate("insert", 3000)
    small = cell(result, method="insert", rows=1)
    assert small["bottleneck"] == "wal_sync" and small["latency_us"]["p50"] > 0.98 * 36000
    assert small["flushes_per_transaction"] == pytest.approx(1, abs=0.1)
    assert small["wal"]["file_system"].startswith("fuse")
    shares = cell(result, method="insert", rows=3000)["budget"]
    assert shares["wal_sync"]["share"] < 0.6 < 0.9 < small["budget"]["wal_sync"]["share"]
    assert not list(places[-1].iterdir())


def test_durability_names_the_wall(lab, bpf):
    options = [*slow_wal(lab, flush_ms=25), "--repeat", 1, "-T", 1]
    result = sweep(bpf, "--preset", "durability", *options, *BRIEF)

    def at(commit, fsync, pages="on"):
        return cell(result, synchronous_commit=commit, fsync=fsync, full_page_writes=pages)

    safe = at("on", "on")
    assert safe["bottleneck"] == "wal_sync"
    assert at("on", "on", "off")["per_second"] == pytest.approx(safe["per_second"], rel=0.2)
    for unsafe in (at("off", "on"), at("on", "off"), at("off", "off")):
        assert unsafe["per_second"] > 10 * safe["per_second"]
        assert unsafe["bottleneck"] != "wal_sync"
    assert "cpu" in finding(result, "The wall is about")


@pytest.mark.full_unless(steps="1,8,128")
@pytest.mark.parametrize("steps", ["1,8,128", None], ids=["three steps", "the preset's"])
def test_group_commit_runs_to_128_clients(lab, bpf, steps):
    options = [*slow_wal(lab, flush_ms=5), "--repeat", 1, "-T", 0.4]
    options += ["--clients", steps] if steps else []
    result = sweep(
        bpf, "--preset", "group-commit", "--set", "commit_delay=0,1000", *options, *BRIEF
    )
    few, many = (cell(result, clients=clients, commit_delay=0) for clients in (8, 128))
    assert many["per_second"] > 2 * few["per_second"]
    assert many["flushes_per_transaction"] < few["flushes_per_transaction"] < 0.5
    assert (few["bottleneck"], few["cause"]) == ("wal_wait", "wal_sync")
    assert "commit_delay" in cell(result, clients=8, commit_delay=1000)["budget"]
    assert "commit_delay" in finding(result, "clients=128")


@pytest.mark.parallel
def test_sync_method_keeps_recordings_that_diff_can_read(lab, bpf):
    kept = lab.new_path("kept")
    options = [*slow_wal(lab, flush_ms=20), "--repeat", 2, "-T", 0.4, "-o", kept]
    methods = "WAL_SYNC_METHOD = fdatasync, open_datasync"
    result = sweep(bpf, "--preset", "sync_method", "--set", methods, *options, *BRIEF)
    assert json.loads((kept / "sweep.json").read_text()) == result

    folders = [kept / each["folder"] for each in result["cells"]]
    for folder, calls_fdatasync in zip(folders, (True, False)):
        assert sorted(path.name for path in folder.iterdir()) == ["1.pgtx", "2.pgtx"]
        report = json.loads(bpf.call("report", folder / "2.pgtx", "--format", "json").stdout)
        assert ("fdatasync" in report["syscalls"]) == calls_fdatasync
        assert report["verdict"]["bottleneck"] == "wal_sync" and "connect" not in report["budget"]
    assert "wal_sync_method" in bpf.call("diff", *folders).check().stdout


def test_compares_two_scripts_on_restored_data(lab, bpf):
    scripts, log = lab.new_folder("scripts"), lab.new_path("log")
    insert = "insert into kv values ((random() * 1e15)::bigint, 0)"
    (scripts / "insert.sql").write_text(f"{insert};")
    (scripts / "upsert.sql").write_text(
        f"{insert} on conflict (k) do update set v = 1 returning pg_sleep(0.005);"
    )
    bindir = find_build().bindir
    setup = f"{bindir}/psql -Xc 'create unlogged table kv(k bigint primary key, v int)'"
    load = (
        f"{bindir}/psql -XAtc 'select count(*) from kv' >>{log}; {bindir}/pgbench -n -t 100 -f $0"
    )
    result = sweep(
        bpf,
        *["--scratch", "--var", "how=insert,upsert", "--setup", setup, "--warmup", 0],
        *["--no-samples", "--", "sh", "-c", load, scripts / "{how}.sql"],
        env={"PGPORT": "nonsense", "PGSERVICE": "nonsense", "TMPDIR": str(lab.tmpfs())},
    )
    assert cell(result, how="upsert")["bottleneck"] == "sleep"
    assert cell(result, how="upsert")["rows_per_second"] is None
    assert "largest change is in sleep" in finding(result, "how=upsert is")
    assert set(log.read_text().split()) == {"0"}


@pytest.mark.parallel
def test_compares_two_versions(bpf):
    builds = ",".join(str(find_build(name).bindir) for name in ("pg13", "pg18"))
    result = sweep(bpf, "--bindir", builds, "--repeat", 1, "-T", 0.3, *BRIEF)
    assert [each["server_version"][:3] for each in result["cells"]] == ["13.", "18."]
    assert all(each["per_second"] > 0 and each["bottleneck"] for each in result["cells"])
    assert finding(result, "bindir=")
    for each in result["cells"]:
        label = f"PostgreSQL {each['server_version']} from {each['params']['bindir']}"
        assert any(note.startswith(label) for note in result["notes"])
    fastest = max(result["cells"], key=lambda each: each["per_second"])
    assert [each for each in result["cells"] if each["fastest"]] == [fastest]


@pytest.mark.parametrize("chosen", [False, True])
@pytest.mark.parallel
def test_warns_of_a_tmpfs_that_was_not_chosen(lab, pgtxprof, chosen):
    folder = lab.tmpfs()
    where = ["--dir", folder] if chosen else ["--scratch"]
    options = ["--rows", 1, "--repeat", 1, "-T", 0.1, *BRIEF]
    text = pgtxprof.call("sweep", *where, *options, env={"TMPDIR": str(folder)}).check().stdout
    assert "(tmpfs)" in text and ("Warning: a flush on tmpfs" in text) != chosen
    assert max(map(len, text.splitlines())) <= 80
    assert not list(folder.iterdir())
