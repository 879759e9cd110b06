"""CPU samples: how many, how deep, what they are named and which phase they fall in."""

import re
import signal
from pathlib import Path

import pytest

from harness import BUILD_NAMES, HASHING, INSERT, SELECT
from harness.machine import SERVER_USER, Unavailable, require_ptrace_without_root

PARTITIONS = 200
PARTITIONED = f"""
    create table parts(k int, v int) partition by hash (k);
    do $$ begin for i in 0..{PARTITIONS - 1} loop
        execute format('create table p%s partition of parts
                        for values with (modulus {PARTITIONS}, remainder %s)', i, i);
    end loop; end $$;
    insert into parts select g, g from generate_series(1, 400) g; analyze parts"""
ORDINARY = f"begin;\n{INSERT}\nselect v from hot;\nupdate hot set v = v + 1;\ncommit;"
BATCHED = " ".join([ORDINARY.replace("\n", " ")] * 50).replace("; ", r"\; ")  # in one round trip


def kernel_cpu_us(pid):
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1000


def sample_load(lab, build, script):
    """The recording, and the CPU time that the scheduler counted meanwhile."""
    server = lab.server({"synchronous_commit": "off"}, build=build)
    load = server.pgbench(script, application_name="load").start()
    (pid,) = server.backends("load", 1)
    load.child.signal(signal.SIGSTOP)  # so that the backend works only while it is watched
    watch = lab.profiler("bpf").attach("-F", 999, pid)
    before_us = kernel_cpu_us(pid)
    load.child.signal(signal.SIGCONT)
    watch.child.wait_for(lambda: kernel_cpu_us(pid) - before_us > 1.2e6, "the backend to work")
    load.child.signal(signal.SIGSTOP)
    return watch.stop(), kernel_cpu_us(pid) - before_us


@pytest.mark.parametrize("build", BUILD_NAMES)
@pytest.mark.parametrize("script", [HASHING, BATCHED], ids=["long", "short"])
@pytest.mark.full_unless(build="debian")
def test_samples_cover_the_cpu_time(lab, build, script):
    """The backend seldom sleeps, since the scheduler counts each waking as its running time."""
    recording, used_us = sample_load(lab, build, script)
    cpu = recording.report["cpu"]

    assert cpu["samples"] * cpu["period_us"] == pytest.approx(used_us, rel=0.1)
    phase_us = cpu["phase_us_per_transaction"]
    user_us = sum(phase_us.values()) - phase_us.get("kernel", 0)
    # The hook at a call's exit runs in `cpu`, and is in no phase. That at its entry does not.
    hook_us = cpu["own_share"] * cpu["us_per_transaction"] / 2
    cpu_us = recording.report["budget"]["cpu"]["us_per_transaction"]
    assert user_us + hook_us == pytest.approx(cpu_us, rel=0.3)


@pytest.mark.parametrize("build", BUILD_NAMES)
@pytest.mark.parametrize("script", [HASHING, ORDINARY], ids=["long", "short"])
@pytest.mark.full_unless(build="debian")
def test_samples_reach_postgres_main(lab, build, script):
    recording, used_us = sample_load(lab, build, script)
    cpu = recording.report["cpu"]

    assert 0.6 < cpu["samples"] * cpu["period_us"] / used_us < 1.4 and cpu["lost_samples"] == 0
    stacks = [line.rsplit(" ", 1) for line in recording.render("folded").splitlines()]
    assert sum(int(count) for _, count in stacks) == cpu["samples"]
    whole = sum(int(count) for frames, count in stacks if "PostgresMain" in frames.split(";"))
    assert whole >= 0.95 * cpu["samples"]
    assert sum(cpu["phases"].values()) == pytest.approx(1)


@pytest.mark.parallel
def test_samples_name_the_hash(server, profiler):
    recording = profiler.run(server, server.pgbench(HASHING, transactions=50).argv, "-F", "499Hz")
    cpu = recording.report["cpu"]
    assert max(cpu["phases"], key=cpu["phases"].get) == "execute"
    assert max(each["total"] for each in cpu["functions"] if "md5" in each["name"]) > 0.3
    assert recording.statement("select max")["samples"] >= 0.95 * cpu["samples"]
    assert "md5" in recording.section("cpu")


@pytest.mark.parallel
def test_stripped_build_says_what_is_unnamed_and_which_package_names_it(server, pgtxprof):
    recording = pgtxprof.run(server, server.pgbench(SELECT, transactions=20_000).argv, "-F", 999)
    cpu = recording.report["cpu"]
    unnamed = [each["name"] for each in cpu["functions"] if each["module"].endswith("/postgres")]
    assert any(re.fullmatch(r"postgres\+0x[0-9a-f]+", name) for name in unnamed)
    assert 0.02 < cpu["unnamed_share"] < 0.7
    assert re.search(r"postgresql-\d+-dbgsym", recording.section("cpu"))


@pytest.mark.parallel
def test_many_partitions(server, profiler):
    server.sql(PARTITIONED)
    load = server.pgbench("select count(*) from parts where v = -1;", transactions=300)
    report = profiler.run(server, load.argv, "-F", 999).report
    assert report["syscalls"]["lseek"]["per_transaction"] == pytest.approx(2 * PARTITIONS, rel=0.03)
    phases = report["cpu"]["phases"]
    assert max(phases, key=phases.get) == "plan"


@pytest.mark.parallel
def test_spilling_sort(lab, profiler):
    server = lab.server({"work_mem": "64kB"})
    sort = "select count(*) from (select g from generate_series(1, 20000) g order by -g) sorted;"
    recording = profiler.run(server, server.pgbench(sort, transactions=20).argv)
    temporary = next(each for each in recording.report["files"] if each["class"] == "temp")
    assert recording.calls("pwrite64") > 100 * 20 and temporary["calls"] > 100 * 20
    assert recording.seconds("temp_io") > 0 and recording.share("data_write") == 0


def test_new_wal_segments(lab, profiler):
    server = lab.server({"wal_recycle": "off"})
    load = server.pgbench(f"{INSERT}\nselect pg_switch_wal();", transactions=8)
    report = profiler.run(server, load.argv).report
    new = next(each for each in report["files"] if each["class"] == "new_wal")
    assert new["bytes"] >= 6 * 16 * 1024 * 1024
    waits = {name.lower(): wait["row"] for name, wait in report["waits"].items()}
    assert waits["io:walinitwrite"] == waits["io:walinitsync"] == "wal_init"
    # A system call's time includes its wait for a CPU, which the budget puts in a row of its own.
    rows_us = sum(
        report["budget"].get(row, {}).get("total_us", 0) for row in ("wal_init", "cpu_queue")
    )
    assert rows_us >= report["syscalls"]["fsync"]["total_us"] * 0.8
    assert report["wal"]["flushes"] <= report["syscalls"]["fdatasync"]["calls"]


def test_the_wall_is_accounted_for_and_preparing_shrinks_it(lab):
    server = lab.server({"synchronous_commit": "off"})
    parse_and_plan_us = {}
    for protocol in ("simple", "prepared"):
        load = server.pgbench(INSERT, seconds=6, protocol=protocol)
        recording = lab.profiler("bpf").run(server, load.argv, "-F", 999)
        report, phase_us = recording.report, recording.report["cpu"]["phase_us_per_transaction"]
        rows = report["budget"].keys() - {"connect"}  # which pgbench leaves out
        budget_us = sum(report["budget"][row]["us_per_transaction"] for row in rows)
        assert 1e6 / budget_us == pytest.approx(load.parse(recording.stdout).per_second, rel=0.02)
        user_us = sum(phase_us.values()) - phase_us["kernel"]
        assert phase_us.get("other", 0) < 0.15 * user_us
        assert {"execute", "commit", "wal_insert", "protocol"} <= set(phase_us)
        parse_and_plan_us[protocol] = phase_us.get("parse", 0) + phase_us.get("plan", 0)
    assert parse_and_plan_us["prepared"] < 0.4 * parse_and_plan_us["simple"]


def test_faults_and_switches_are_the_kernels(server, profiler):
    def faults(pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        return int(fields[7]) + int(fields[9])

    session = server.session()
    watch = profiler.attach("--no-samples", session.pid)
    before = faults(session.pid)
    session.repeat("select pg_sleep(0.005), length(repeat('x', 2000000))", 40)
    made = faults(session.pid) - before
    cpu = watch.stop().report["cpu"]
    assert cpu["page_faults_per_transaction"] * 40 == pytest.approx(made, rel=0.02) and made > 400
    assert 1 <= cpu["context_switches_per_transaction"] < 20
    assert cpu["samples"] == 0 and cpu["per_transaction"] is None
    refused = profiler.call("report", watch.path, "--format", "folded")
    assert refused.status == 1 and "no CPU samples" in refused.stderr


@pytest.mark.parallel
def test_missing_permission_is_named_and_the_rest_works(lab, server):
    require_ptrace_without_root()
    if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 2:
        raise Unavailable("kernel.perf_event_paranoid lets every user sample the kernel")
    profiler = lab.profiler("ptrace", user=SERVER_USER)
    recording = profiler.run(server, server.pgbench(HASHING, transactions=30).argv)
    # On a busy machine it may wait for a CPU for longer than it runs.
    rows = recording.report["budget"].keys() - {"cpu_queue"}
    assert max(rows, key=recording.share) == "cpu"
    assert recording.report["transactions"]["count"] == 30
    assert "md5" in recording.render("folded")
    assert "perf_event_paranoid" in " ".join(recording.report["notes"])
    assert "perf_event_paranoid" in recording.stdout
