"""Whose transactions and time they are: the client's or the backend's, and which statement's."""

import contextlib
import os
import re
import signal
import time

import psycopg
import pytest

from harness import BUILD_NAMES, INSERT, SELECT, Lab, wait_until
from harness.server import tls_settings

pytestmark = pytest.mark.parallel

CONNECTIONS = {"plain": {}, "tls": {"host": "127.0.0.1", "sslmode": "require"}}
TEMPORARY_TABLE = "create temporary table scratch (v text unique)"
# Both its text and its description overflow the 8 kB buffers of libpq and the server.
WIDE_SELECT = b"select " + b", ".join(b"1 as column_number_%d" % number for number in range(400))


@pytest.fixture(
    scope="module",
    params=[
        "debian",
        pytest.param("pg13", marks=pytest.mark.full),
        pytest.param("pg18", marks=pytest.mark.full),
    ],
)
def shared_server(request):
    with Lab() as lab:
        yield lab.server(tls_settings(lab) | {"fsync": "off"}, build=request.param)


@pytest.fixture(params=CONNECTIONS)
def session(request, shared_server):
    session = shared_server.session(**CONNECTIONS[request.param])
    yield session
    session.close()


def transactions_started(session):
    """By the backend's own counter, internal ones included. Asking is one more."""
    query = "select virtualxid from pg_locks where pid = pg_backend_pid() and virtualxid <> ''"
    return int(re.search(r"^\d+/(\d+)$", session.sql(query), re.MULTILINE)[1])


def counted_and_started(profiler, session, work):
    before = transactions_started(session)
    watch = profiler.attach(session.pid)
    work()
    transactions = watch.stop().report["transactions"]
    return transactions, transactions_started(session) - before - 1


def test_delivering_its_own_notification_is_no_transaction(profiler, session):
    session.sql("listen channel")
    script = f"notify channel; begin; {INSERT} select pg_notify('channel', ''); commit;\n"
    counted, started = counted_and_started(profiler, session, lambda: session.sql(script * 20))
    assert (counted["count"], started) == (40, 80)


@pytest.mark.parametrize(
    "disturbance",
    ["notify channel", f"{TEMPORARY_TABLE}; discard temp"],
    ids=["notifications", "invalidations"],
)
def test_a_signal_between_statements_adds_no_transaction(
    shared_server, profiler, session, disturbance
):
    session.sql("listen channel")
    other = shared_server.session()

    def work():
        other.repeat(disturbance, 100)  # an idle backend falls behind, and is told to catch up
        other.send(f"{disturbance};\n" * (1500 if "notify" in disturbance else 50))
        session.sql(f"{SELECT}\nbegin; {INSERT} rollback; select 1 / 0;\n" * 100, check=False)
        other.finish()

    counted, started = counted_and_started(profiler, session, work)
    other.close()
    assert (counted["count"], counted["aborted"]) == (300, 200) and started > 300


@pytest.mark.parametrize("connection", CONNECTIONS)
def test_start_up_and_removing_temporary_tables_are_no_transactions(
    shared_server, profiler, connection
):
    watch = profiler.attach("--app", "brief", server=shared_server)
    for text in [TEMPORARY_TABLE, f"{TEMPORARY_TABLE} on commit drop"] * 5:
        shared_server.sql(text, application_name="brief", **CONNECTIONS[connection])
    shared_server.backends("brief", 0)
    report = watch.stop().report
    assert (report["transactions"]["count"], report["backends_seen"]) == (10, 10)


def prepare_and_describe(libpq, text):
    """In one round trip, as Go's and Rust's drivers do."""
    libpq.enter_pipeline_mode()
    libpq.send_prepare(b"", text)
    libpq.send_describe_prepared(b"")
    libpq.pipeline_sync()
    while getattr(libpq.get_result(), "status", None) != psycopg.pq.ExecStatus.PIPELINE_SYNC:
        pass
    libpq.exit_pipeline_mode()


ROUND_TRIPS = {
    "prepare": lambda libpq: libpq.prepare(b"", SELECT.encode()),
    "describe": lambda libpq: prepare_and_describe(libpq, SELECT.encode()),
    "ping": lambda libpq: libpq.exec_(b"-- ping"),
    "execute": lambda libpq: libpq.exec_params(SELECT.encode(), []),
}


@pytest.mark.parametrize(
    "first, transport, warns",
    [
        ("prepare", "plain", True),
        ("describe", "plain", True),
        ("describe", "tls", True),
        ("ping", "plain", False),
        ("execute", "plain", False),
    ],
)
def test_windows_warn_of_counted_preparations(shared_server, pgtxprof, first, transport, warns):
    options = CONNECTIONS["tls"] if transport == "tls" else {}
    with psycopg.connect(shared_server.conninfo(**options), autocommit=True) as connection:
        libpq = connection.pgconn
        libpq.prepare(b"one", SELECT.encode())
        watch = pgtxprof.attach(libpq.backend_pid, "--overhead", "10%")

        def has_traced_enough():
            for _ in range(100):
                ROUND_TRIPS[first](libpq)
                libpq.exec_prepared(b"one", [])
            return watch.query(
                "select 1 from facts where name = 'traced_transactions' and value > 300"
            )

        watch.child.wait_for(has_traced_enough, "windows with transactions")
    warnings = {each["name"]: each["text"] for each in watch.wait().report["warnings"]}

    assert ("preparations" in warnings) == warns
    if warns:
        assert 35 < float(warnings["preparations"].partition("%")[0]) < 65


@pytest.mark.parametrize("tls", [None, "TLSv1.2", "TLSv1.3"])
def test_only_executing_a_statement_counts(shared_server, profiler, tls):
    options = CONNECTIONS["tls"] | {"ssl_max_protocol_version": tls} if tls else {}
    with psycopg.connect(shared_server.conninfo(**options), autocommit=True) as connection:
        libpq = connection.pgconn
        watch = profiler.attach(libpq.backend_pid)
        for in_block in False, True:
            with connection.transaction() if in_block else contextlib.nullcontext():
                for text in [INSERT.encode(), WIDE_SELECT] * 10:
                    prepare_and_describe(libpq, text)
                    libpq.exec_prepared(b"", [])
                    libpq.exec_params(text, [])
    report = watch.wait().report

    assert (report["transactions"]["count"], report["protocol_transactions"]) == (41, 20)
    assert watch.statement("insert")["count"] == watch.statement("select")["count"] == 40


def test_silence_in_a_transaction_follows_the_statement_before_it(profiler, session):
    watch = profiler.attach(session.pid)
    session.sql("begin; select 1")
    time.sleep(2)
    session.sql("commit")
    watch.stop()

    assert watch.statement("select")["idle_in_transaction_us"] > 1.9e6
    assert "client" not in watch.statement("commit")["budget"]
    assert re.search(
        r"^  select \?\n.*\n +then +\d\.\d+ s .* idle in transaction$", watch.stdout, re.M
    )


def test_a_heavy_statements_samples_do_not_go_to_its_neighbours(shared_server, lab):
    heavy = "select count(*) from generate_series(1, 10000);"
    load = shared_server.pgbench(f"select 1;\n{heavy}\nshow port;", clients=8, transactions=150)
    recording = lab.profiler("bpf").run(shared_server, load.argv, "--frequency", "2000")
    samples = dict(
        recording.query(
            """select scopes.name like '%generate_series%', sum(samples.samples)
               from samples join scopes on scopes.id = scope join stacks on stacks.id = stack
               where exists (select 1 from json_each(stacks.frames) join frames on frames.id = value
                             where frames.name = 'ExecMakeTableFunctionResult')
               group by 1"""
        )
    )
    assert samples[True] > 500 and samples.get(False, 0) < 0.01 * samples[True]


@pytest.mark.parametrize("build", BUILD_NAMES)
@pytest.mark.full_unless(build=["debian", "pg13"], engine="bpf")
def test_helpers_that_pace_themselves_are_not_busy(lab, profiler, build):
    settings = {"logging_collector": "on", "autovacuum": "on", "autovacuum_naptime": 1}
    settings |= {"autovacuum_vacuum_cost_delay": 100, "autovacuum_vacuum_cost_limit": 1}
    server = lab.server(settings | {"fsync": "off"}, build=build)
    server.sql("create table big as select generate_series(1, 50000)")
    backup = [server.program("pg_basebackup"), "--checkpoint=spread", "-D", lab.new_path("backup")]
    lab.start([*backup, "-d", server.conninfo()])
    vacuuming = "select exists (select from pg_stat_activity where wait_event = 'VacuumDelay')"
    wait_until(lambda: server.sql(vacuuming) == "t", "autovacuum")
    session = server.session()
    watch = profiler.attach("--all", server=server)
    session.sql("select pg_sleep(1)")
    helpers = {helper["type"]: helper for helper in watch.stop().report["helpers"]}

    assert helpers["checkpointer"]["syscalls"]["pwrite64"]["calls"] > 0
    assert helpers["autovacuum worker"]["budget"]["idle"]["share"] > 0
    for name in helpers.keys() & {"logger", "stats collector"}:
        assert "connect" not in helpers[name]["budget"], name
    for name, helper in helpers.items():
        asleep = {
            row: helper["budget"].get(row, {}).get("share", 0) for row in ("sleep", "connect")
        }
        assert sum(asleep.values()) < 0.1, name
    assert watch.seconds("sleep") > 0.9


def test_each_crash_has_its_note(lab, profiler):
    server = lab.server({"fsync": "off"})
    watch = profiler.attach("--all", server=server)
    for crashes in (1, 2, 3):
        os.kill(server.session().pid, signal.SIGKILL)
        wait_until(lambda: server.log.count("ready to accept") == crashes + 1, "crash recovery")
    assert sum("after a crash" in note for note in watch.stop().report["notes"]) == 3
