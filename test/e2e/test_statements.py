"""Statements and kinds of transaction: counts, who pays, and what is never stored."""

import csv
import io
import json
import os
import signal
import subprocess

import pytest

from harness import BUILD_NAMES, INSERT, SELECT, process_status, wait_until
from harness.server import tls_settings

pytestmark = pytest.mark.parallel

READ = "select v from hot where v >= 0;"
BLOCK = f"begin;\n{INSERT}\n{READ}\ncommit;"
TIMES = 100


def counts(recording):
    return {each["text"]: each["count"] for each in recording.report["statements"]}


def pipeline(*statements):
    return "\n".join(["\\startpipeline", *statements, "\\endpipeline"])


def flush_share(recording, start):
    own = recording.statement(start)["budget"].get("wal_sync", {"total_us": 0})["total_us"]
    return own / recording.report["budget"]["wal_sync"]["total_us"]


SCRIPTS = {
    "simple": (BLOCK, "simple"),
    "extended": (BLOCK, "extended"),
    "prepared": (BLOCK, "prepared"),
    "pipelined block": (pipeline(BLOCK), "extended"),
    "pipelined and prepared": (pipeline(INSERT, READ), "prepared"),
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_each_statement_is_counted_and_the_write_pays_for_the_commit(lab, profiler, name):
    script, protocol = SCRIPTS[name]
    server = lab.server(flush_ms=1)
    load = server.pgbench(script, transactions=TIMES, protocol=protocol)
    recording = profiler.run(server, load.argv)

    texts = ["insert into t values (?)", "select v from hot where v >= ?"]
    texts = ["begin", *texts, "commit"] if "begin" in script else texts
    assert {text: counts(recording).get(text) for text in texts} == dict.fromkeys(texts, TIMES)
    assert flush_share(recording, "insert") > 0.95
    assert recording.statement("insert")["syscalls"]["fdatasync"]["calls"] >= 0.95 * TIMES
    kind = recording.report["kinds"][0]
    assert (kind["statements"], kind["count"]) == (texts, TIMES)
    assert kind["syscalls"]["fdatasync"]["per_transaction"] == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("build", BUILD_NAMES)
@pytest.mark.full_unless(build="pg18")
def test_in_a_mix_the_write_holds_the_flush(lab, profiler, build):
    server = lab.server(flush_ms=2, build=build)
    recording = profiler.run(server, server.pgbench([INSERT, READ], transactions=300).argv)
    assert flush_share(recording, "insert") > 0.95
    assert recording.statement("insert")["count"] == int(server.sql("select count(*) from t"))
    assert recording.statement("insert")["count"] + recording.statement("select v")["count"] == 300
    assert recording.report["statements"][0]["text"].startswith("insert")


def test_several_transactions_in_one_pipeline_are_told_apart(server, profiler):
    script = pipeline("begin;", READ, "commit;", "begin;", SELECT, "commit;")
    load = server.pgbench(script, transactions=TIMES, protocol="extended")
    kinds = profiler.run(server, load.argv).report["kinds"]
    assert {kind["statements"][1]: kind["count"] for kind in kinds if kind["count"] > 2} == {
        "select v from hot where v >= ?": TIMES,
        "select ?": TIMES,
    }


@pytest.mark.parametrize("build", BUILD_NAMES)
def test_statements_prepared_before_attaching_are_named(lab, profiler, build):
    server = lab.server(build=build)
    load = server.pgbench(BLOCK, "-R", 200, protocol="prepared", application_name="load").start()
    (pid,) = server.backends("load", 1)
    load.child.wait_for(lambda: server.sql("select count(*) > 2 from t") == "t", "the load")

    def pause():
        """What runs while a tracer attaches or detaches is counted, but has no statements."""
        load.child.signal(signal.SIGSTOP)
        wait_until(lambda: process_status(load.child.pid)["State"][0] == "T", "pgbench to stop")
        server.await_wait(pid, "Client:ClientRead")

    pause()
    watch = profiler.attach(pid)
    goal = int(server.sql("select count(*) from t")) + 50
    load.child.signal(signal.SIGCONT)
    load.child.wait_for(lambda: int(server.sql("select count(*) from t")) >= goal, "50 more rows")
    pause()
    transactions = watch.stop().report["transactions"]["count"]
    assert set(counts(watch)) - {"<between statements>"} == {
        "begin",
        "insert into t values (?)",
        "select v from hot where v >= ?",
        "commit",
    }
    assert watch.statement("insert")["count"] == pytest.approx(transactions, abs=1)


def test_statements_are_found_under_tls(lab, profiler):
    server = lab.server(tls_settings(lab), flush_ms=1)
    load = server.pgbench(
        BLOCK, transactions=TIMES, protocol="extended", host="127.0.0.1", sslmode="require"
    )
    recording = profiler.run(server, load.argv)
    assert recording.report["transactions"]["count"] == pytest.approx(TIMES, abs=2)
    assert [recording.statement(word)["count"] for word in ("insert", "commit")] == [TIMES, TIMES]
    assert flush_share(recording, "insert") > 0.95


def test_no_literal_is_stored(server, profiler):
    secrets = [f"s3cr3t{letter}" for letter in "abcdefg"] + ["987654321"]
    session = server.session()
    watch = profiler.attach("--transactions", session.pid)
    session.sql(
        f"""select '{secrets[0]}', E'\\'{secrets[1]}', $x${secrets[2]}$x$, U&'{secrets[3]}';
            create role alice password '{secrets[4]}';
            select /* {secrets[5]} */ {secrets[7]};
            select '{"x" * 2020}{secrets[6]}{"x" * 9000}'"""
    )
    watch.stop()
    assert watch.statement("create role")["text"] == "create role alice password ?"
    outputs = [*(part.decode("latin-1") for part in watch.contents()), watch.stdout, watch.stderr]
    assert [secret for secret in secrets if any(secret in text for text in outputs)] == []


def test_hostile_text_stays_text_in_every_format(lab, server, profiler):
    server.sql("create database raw encoding 'SQL_ASCII' template template0")
    script = lab.new_path("hostile.sql")
    name = b'\x1b[2J\xff\xfe=cmd(),""x'
    script.write_bytes(b'select 1 as "' + name + b'";\n=cmd();\nselect 1 as "' + b"\xc3\xa9" * 3000)
    psql = server.psql_argv("-f", script, "-o", os.devnull, dbname="raw")
    recording = profiler.run(server, psql, "--transactions", stderr=subprocess.DEVNULL)

    for format_name in ("text", "json", "csv", "syscalls"):
        text = recording.render(format_name)

        assert all(line.isprintable() for line in text.splitlines())
    assert len(json.loads(recording.render("json"))["statements"]) >= 3
    assert all(len(line) <= 80 for line in recording.render("text").splitlines())
    cells = [row["statements"] for row in csv.DictReader(io.StringIO(recording.render("csv")))]
    assert any(cell.startswith("'=? ...") for cell in cells)
    assert not any(cell.startswith("=") for cell in cells)


def test_past_the_limit_statements_share_one_row(lab, server):
    session = server.session()
    watch = lab.profiler("bpf").attach(session.pid)
    session.sql("".join(f"select 1 as name{number};" for number in range(2500)))
    found = counts(watch.stop())
    assert len(found) <= 2000 and found["<other statements>"] > 500
    assert sum(found.values()) == watch.report["transactions"]["count"] == 2500


def test_wal_is_what_the_server_wrote(server, profiler):
    server.sql(f"{INSERT} checkpoint")
    session = server.session()
    session.sql(f"{INSERT} checkpoint")
    start = session.sql("select pg_current_wal_insert_lsn()")
    watch = profiler.attach(session.pid)
    session.repeat(INSERT, TIMES)
    wal = watch.stop().report["wal"]
    written = int(session.sql(f"select pg_current_wal_insert_lsn() - '{start}'"))
    # The position also moves by padding and page headers.
    assert 0.85 * written <= wal["bytes"] <= written
    assert (wal["records_per_transaction"], wal["full_page_images"]) == (2, 1)


def test_a_connection_names_relations(server, profiler):
    fill = server.psql_argv("-c", "insert into t select generate_series(1, 100000)")
    path = server.sql("select pg_relation_filepath('t')")
    recording = profiler.run(server, fill, "-d", server.conninfo())
    assert {each["path"]: each["relation"] for each in recording.report["files"]}[
        path
    ] == "public.t"
    assert recording.report["backends_seen"] == 1

    refused = profiler.start_run(server, fill, "-d", server.conninfo(dbname="nowhere"))
    assert refused.child.wait().status == 1 and "nowhere" in refused.stderr
    assert not refused.path.exists()


@pytest.mark.alone
def test_slowest_transaction_has_its_statements_and_calls_in_order(slow_server, profiler):
    session = slow_server.session()
    session.sql(INSERT)
    watch = profiler.attach(session.pid)
    session.repeat(INSERT, 30)
    session.sql(f"begin; {INSERT} select pg_sleep(0.2); commit")
    slowest = watch.stop().report["slowest"]

    assert len(slowest) == 20 and slowest[0]["latency_us"] > 200_000 > slowest[1]["latency_us"]
    steps = [step.get("statement") or step["row"] for step in slowest[0]["steps"]]
    wanted = ["begin", "insert into t values (?)", "select pg_sleep(?)", "sleep", "commit"]
    wanted += ["wal_write", "wal_sync"]
    assert list(dict.fromkeys(step for step in steps if step in wanted)) == wanted
    assert "pg_sleep" in watch.section("slowest")


def test_csv_has_a_line_for_every_transaction(server, profiler):
    load = server.pgbench(BLOCK, transactions=TIMES, clients=2)
    recording = profiler.run(server, load.argv, "--transactions")
    rows = list(csv.DictReader(io.StringIO(recording.render("csv"))))
    assert len(rows) == recording.report["transactions"]["count"]
    assert sum(row["statements"].startswith("begin; insert") for row in rows) == 2 * TIMES
    for row in rows:
        parts = [float(row[key]) for key in row if key.endswith("_us") and key != "latency_us"]
        assert sum(parts) == pytest.approx(float(row["latency_us"]), abs=0.1)

    without = profiler.run(server, server.psql_argv("-c", SELECT))
    refused = profiler.call("report", without.path, "--format", "csv")
    assert refused.status == 1 and "--transactions" in refused.stderr


def test_a_list_of_columns_too_long_to_store_leaves_the_table_and_condition(lab, server):
    columns = ", ".join(f"v as column_number_{number}" for number in range(200))
    session = server.session()
    watch = lab.profiler("bpf").attach(session.pid)
    for condition in ("v = 1", "v = 22", "v > 3"):
        session.sql(f"select {columns} from hot where {condition}")

    ends = {text.partition("...")[2]: count for text, count in counts(watch.stop()).items()}
    assert (ends[" from hot where v = ?"], ends[" from hot where v > ?"]) == (2, 1)
