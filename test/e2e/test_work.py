"""Each statement's work is what pg_stat_statements and the statistics views count."""

import json

import pytest

from harness import ENGINES
from harness.builds import EVERY_MAJOR, gaps
from harness.server import tls_settings

pytestmark = pytest.mark.parallel

SETTINGS = {
    "shared_preload_libraries": "pg_stat_statements",
    "shared_buffers": "2MB",
    "synchronous_commit": "off",
    "max_parallel_workers_per_gather": 0,
}
TABLES = """
create table item (id int primary key, size int, padding text);
insert into item select g, g % 100, repeat('x', 100) from generate_series(1, 30000) g;
create table colour (id int, name text);
insert into colour select g, 'red' from generate_series(1, 500) g;
create function guarded(n int) returns void language plpgsql as $$ begin
  for i in 1..n loop begin perform 1; exception when others then null; end; end loop;
end $$;
"""
SCRIPT = """\\set id random(1, 29000)
begin;
select sum(size) from item where id between :id and :id::int + 9;
select name from colour where id <= 7;
update item set size = size + 1 where id = :id;
select guarded(5);
commit;"""
RANGE, SCAN, UPDATE, GUARDED = "select sum", "select name", "update item", "select guarded"
TIMES = 150


def make_server(lab, build="debian", **settings):
    server = lab.server(build=build, settings=SETTINGS | settings)
    server.sql("create extension pg_stat_statements;" + TABLES)
    server.sql("vacuum analyze item, colour")
    server.sql("checkpoint")
    return server


def typed(id):
    """The script's statements, for psql."""
    return SCRIPT.partition("\n")[2].replace(":id", str(id))


def counted(server, start):
    query = f"select row_to_json(s) from pg_stat_statements s where query like '{start}%'"
    return json.loads(server.sql(query))


def tuples(statement):
    return {each["index"] or each["relation"]: each for each in statement["tuples"]}


def assert_reads_as_the_script_does(recording, margin):
    scan = recording.statement(SCAN)
    colour = tuples(scan)["colour"]
    assert colour["scans"] == pytest.approx(scan["count"], rel=margin)
    # A sample can end in the middle of a scan, and each scaled count is rounded.
    assert colour["read"] == pytest.approx(500 * colour["scans"], rel=margin)
    assert scan["rows"] == pytest.approx(7 * scan["count"], rel=margin)
    assert not {"item", "item_pkey"} & tuples(scan).keys()

    lookup = recording.statement(RANGE)
    index = tuples(lookup)["item_pkey"]
    assert index["relation"] == "item"
    assert index["fetched"] == pytest.approx(10 * lookup["count"], rel=margin)
    assert index["read"] >= index["fetched"]


@pytest.mark.full_unless(build=["pg13", "debian", "pg18"], engine="bpf")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("build", EVERY_MAJOR)
def test_it_is_what_the_server_counts(lab, build, engine):
    server = make_server(lab, build)
    session = server.session()
    session.sql(typed(777))
    server.sql("select pg_stat_statements_reset()")
    recording = lab.profiler(engine).attach(session.pid)
    session.sql("\n".join(typed(id) for id in range(1000, 1000 + 180 * TIMES, 180)))
    recording.stop()

    for start in RANGE, SCAN, UPDATE:
        ours, theirs = recording.statement(start), counted(server, start)
        buffers = ours["buffers"]
        assert ours["count"] == theirs["calls"] == TIMES
        assert ours["rows"] == theirs["rows"]
        assert ours["query_id"] == (None if build == "pg13" else theirs["queryid"])
        assert not buffers["estimated"]
        # Ours include the planner's, as when it looks for the end of an index.
        for name in "hit", "read", "dirtied":
            assert 0 <= buffers[name] - theirs[f"shared_blks_{name}"] <= 60, (start, name)
        assert 0 <= buffers["full_page_images"] - theirs["wal_fpi"] <= 2
    assert recording.statement(UPDATE)["buffers"]["full_page_images"] > 50
    assert recording.statement(RANGE)["buffers"]["read"] > 50
    assert recording.statement(GUARDED)["subtransactions"] == 5 * TIMES
    assert recording.report["work"]["subtransactions_per_transaction"] == 5
    assert recording.statement("begin")["rows"] is None
    assert_reads_as_the_script_does(recording, 0.3)
    assert "does not show" not in gaps(recording)


@pytest.mark.full_unless(build="pg18")
@pytest.mark.parametrize("build", [*EVERY_MAJOR, "lto"])
def test_tuples_are_those_of_the_statistics_views(lab, build):
    """In one transaction nothing is given to the statistics system, so every count is read."""
    server = lab.server(build=build)
    server.sql(TABLES + "analyze")
    session = server.session()
    session.sql("begin; set enable_seqscan = off")
    recording = lab.profiler("bpf").attach(session.pid)
    session.sql("delete from item where id <= 300")
    session.repeat("select id from item order by id limit 1", 5)
    session.repeat("select count(*) from colour", 3)
    recording.stop()

    ours = tuples(recording.report["work"])
    for name in "item", "item_pkey", "colour":
        counts = "numscans", "tuples_returned", "tuples_fetched", "blocks_fetched"
        calls = ", ".join(f"pg_stat_get_xact_{count}('{name}'::regclass)" for count in counts)
        theirs = [int(count) for count in session.sql(f"select {calls}").split("|")]
        found = [ours[name][key] for key in ("scans", "read", "fetched", "buffers")]
        assert found == pytest.approx(theirs, rel=0.02), name
    assert tuples(recording.statement("select id"))["item_pkey"]["read"] >= 5 * 301
    assert "does not show" not in gaps(recording)


@pytest.mark.full_unless(watching=["bpf", "overhead"], is_tls=True)
@pytest.mark.parametrize("is_tls", [False, True])
@pytest.mark.parametrize("watching", [*ENGINES, "overhead"])
def test_a_busy_load_is_sampled_and_scaled(lab, watching, is_tls):
    server = make_server(lab, **(tls_settings(lab) if is_tls else {}))
    connection = dict(host="127.0.0.1", sslmode="require") if is_tls else {}
    load = server.pgbench(SCRIPT, protocol="prepared", **connection)
    options = ["--overhead", "5%"] if watching == "overhead" else []
    profiler = lab.profiler("bpf" if options else watching)
    recording = profiler.attach("--all", *options, server=server)
    load.start()
    recording.await_totals(3, 3000)
    # The index's tuples then have a standard error of about 6%.
    enough = "select min(value) >= 70 from facts where name in ('windows', 'traced_transactions')"
    recording.child.wait_for(
        lambda: not options or recording.query(enough) == [(1,)], "windows", timeout_s=240
    )
    load.finish()
    recording.stop()

    assert_reads_as_the_script_does(recording, 0.3)
    scan, theirs = recording.statement(SCAN), counted(server, SCAN)
    assert scan["query_id"] == theirs["queryid"]
    assert scan["buffers"]["estimated"] == bool(options)
    assert scan["buffers"]["hit"] == pytest.approx(theirs["shared_blks_hit"], rel=0.3)
    assert recording.report["work"]["subtransactions_per_transaction"] == pytest.approx(5, rel=0.2)


@pytest.mark.full_unless(engine="poll")
@pytest.mark.parametrize("engine", [*ENGINES, "poll"])
def test_a_statement_that_is_still_running(lab, engine):
    server = make_server(lab)
    session = server.session()
    session.send("do $$ begin loop perform count(*) from colour; end loop; end $$")
    recording = lab.profiler(engine).attach(session.pid)
    recording.await_intervals(3)
    recording.stop()

    statement = recording.statement("do ")
    colour = tuples(statement)["colour"]
    assert colour["scans"] > 10
    assert colour["read"] == pytest.approx(500 * colour["scans"], rel=0.2)
    assert statement["buffers"]["hit"] == pytest.approx(colour["buffers"], rel=0.1)
    assert statement["buffers"]["estimated"] == (engine == "poll")
    assert statement["rows"] is None
    assert statement["query_id"]


def test_polls_do_not_guess_at_short_statements(lab):
    server = make_server(lab)
    recording = lab.profiler("poll").run_until(server, server.pgbench(SCRIPT), intervals=2)

    assert recording.report["work"]["buffers"]["hit"] > 100
    assert all(each["rows"] is None for each in recording.report["statements"])


def test_a_pipeline_shares_its_buffers_and_says_so(lab):
    server = make_server(lab)
    statements = "select size from item where id = 5;\nselect name from colour;"
    script = f"\\startpipeline\n{statements}\n\\endpipeline"
    load = server.pgbench(script, transactions=50, protocol="extended")
    recording = lab.profiler("bpf").run(server, load.argv)

    first, last = recording.statement("select size"), recording.statement(SCAN)
    assert first["buffers"]["estimated"] and first["rows"] is None
    assert last["rows"] == 50 * 500
