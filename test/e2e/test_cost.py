"""The shortcuts that keep watching cheap change no answer, and each report states its cost."""

import re
import signal

import pytest

from harness import HASHING, INSERT, SELECT, process_status, wait_until

pytestmark = pytest.mark.parallel

# A tracepoint costs about 1 us, and two ptrace stops about 30.
CALL_COST_US = {"bpf": (0.1, 5), "ptrace": (4, 200)}
BLOCK = f"begin;\n{INSERT}\n\\sleep 2 ms\ncommit;"


@pytest.mark.parametrize("build", ["pg13", "debian", "pg18"])
def test_listeners_own_transactions_are_not_its_clients(lab, build):
    """Each notification makes the listener run one, in a turn in which nothing is read unasked."""
    server = lab.server(build=build)
    listener, notifier = server.session(), server.session()
    listener.sql("listen news")
    watch = lab.profiler("bpf").attach(listener.pid)
    heard = ""
    for _ in range(40):
        heard += listener.sql(SELECT)
        notifier.sql("notify news")
        wait_until(lambda: process_status(listener.pid)["State"][0] == "S", "the listener's rest")
    heard += listener.sql(SELECT)
    assert heard.count("Asynchronous notification") == 40
    assert watch.stop().report["transactions"]["count"] == 41


def test_statement_is_named_when_plain_input_gives_way_to_other(server, lab):
    session = server.session()
    watch = lab.profiler("bpf").attach(session.pid)
    long_text = f"select length('{'x' * 20_000}')"
    for _ in range(20):
        session.sql(f"{SELECT}\n{long_text}")
    recording = watch.stop()
    assert [each["count"] for each in recording.report["statements"]][:2] == [20, 20]
    assert recording.report["transactions"]["count"] == 40


def test_statement_that_sql_prepared_is_named_when_it_is_bound(lab):
    server = lab.server(build="pg18")
    watch = lab.profiler("bpf").attach("--all", server=server)
    session = server.session()
    session.sql("prepare answer as select 42")
    assert session.sql("\\bind_named answer \\g\n" * 10 + SELECT).split() == ["42"] * 10 + ["1"]
    assert watch.stop().statement("prepare answer")["count"] == 11


def test_waits_for_the_client_keep_their_name_and_row(server, lab):
    load = server.pgbench(BLOCK + "\n\\sleep 1 ms", transactions=200)
    recording = lab.profiler("bpf").run(server, load.argv)
    waits = dict(
        recording.query(
            "select row, ns / 1e9 from waits join scopes on scope = id"
            " where type = 'total' and waits.name = 'Client:ClientRead'"
        )
    )
    assert waits["client"] == pytest.approx(recording.seconds("client"), rel=0.001)
    assert waits["idle"] == pytest.approx(recording.seconds("idle"), rel=0.001)
    assert waits["client"] + recording.seconds("cpu_queue") > 200 * 0.0018


def test_overload_is_counted_and_keeps_the_totals(server, lab):
    sessions = [server.session() for _ in range(4)]
    watch = lab.profiler("bpf").attach(*(each.pid for each in sessions))
    stats = "do $$ begin for i in 1..90000 loop perform pg_stat_file('global'); end loop; end $$"
    for done in (4 * 101, 2 * 4 * 101):
        watch.child.signal(signal.SIGSTOP)
        for session in sessions:
            session.send(f"{stats};\n" + f"{SELECT}\n" * 100)
        for session in sessions:
            session.finish()
        watch.child.signal(signal.SIGCONT)
        recorded = "select transactions from scopes where type = 'total'"
        watch.child.wait_for(lambda: watch.query(recorded)[0][0] >= done, "the reader to catch up")
    report = watch.stop().report
    assert report["transactions"]["count"] == 2 * 4 * 101
    seen = sum(call["calls"] for call in report["syscalls"].values())
    assert report["lost_events"] > 0 and seen + report["lost_events"] >= 2 * 4 * 90_000
    assert sum(row["share"] for row in report["budget"].values()) == pytest.approx(1)


@pytest.fixture
def stops_on_one_cpu(engine, request):
    """There ptrace does not poll for stops. bench/overhead measures the cost when it does."""
    if engine == "ptrace":
        request.getfixturevalue("one_cpu")


@pytest.mark.alone
def test_report_states_the_engines_cost(stops_on_one_cpu, server, profiler):
    """The cost is a fixed time for each call, so it is small for a load that makes few."""
    recording, computing = (
        profiler.run(server, server.pgbench(script, transactions=count).argv, "-F", 2000)
        for script, count in [
            (SELECT, 20_000 if profiler.engine == "bpf" else 4_000),
            (HASHING, 30),
        ]
    )
    report, cost = recording.report, recording.report["own_cost"]
    cost_us = cost * report["watched_s"] * 1e6
    least_us, most_us = CALL_COST_US[profiler.engine]
    assert least_us < cost_us / sum(map(recording.calls, report["syscalls"])) < most_us
    assert computing.report["own_cost"] < cost / 3 and cost < 1
    if profiler.engine == "ptrace":
        assert cost == pytest.approx(recording.share("tracer"))
    else:
        cpu = report["cpu"]
        assert cost_us == pytest.approx(cpu["own_share"] * cpu["samples"] * cpu["period_us"])
    stated = re.search(r"own\scost\s([\d.]+)%\sof\sthe\sbackends'\stime", recording.stdout)
    assert float(stated[1]) == pytest.approx(100 * cost, abs=0.51)


def test_cost_is_unknown_without_samples(server, lab):
    load = server.pgbench(SELECT, transactions=100)
    recording = lab.profiler("bpf").run(server, load.argv, "--no-samples")
    assert recording.report["own_cost"] is None
    assert "own cost an unknown share" in " ".join(recording.stdout.split())
