"""Loads for the findings about how statements are sent, planned and given memory."""

from harness.incident import ASYNC, Incident

AUTHORS = """
create table author (id int primary key, name text);
insert into author select g, 'name' from generate_series(1, 1000) g;
vacuum analyze author;
"""
WIDE_TABLE = """
select format('create table project (id serial primary key, %s)',
              string_agg(format('a%s int default %s', k, k), ', '))
from generate_series(1, 40) k \\gexec
insert into project (a1) select 1 from generate_series(1, 5000);
vacuum analyze project;
"""
WIDE_INDEXES = """
select format('create index on project (a%s)', k) from generate_series(1, 40) k \\gexec
"""
PARTITIONS = """
create table event (id int, day int, v int) partition by range (day);
select format('create table y%s partition of event for values from (%s) to (%s)', k, k, k + 1)
from generate_series(0, 199) k \\gexec
create index on event (id);
insert into event select g, g % 200, 0 from generate_series(1, 20000) g;
vacuum analyze event;
"""
ONE_PARTITION = (
    "\\set id random(1, 20000)\n\\set day :id % 200\n"
    "select v from event where id = :id and day = :day;"
)
SALES = """
create table sale as select g id, md5(g::text) code from generate_series(1, 60000) g;
vacuum analyze sale;
"""


def transaction(*lines):
    return "\n".join(["begin;", *lines, "commit;"])


def lookups(count):
    return [f"select name from author where id = {n};" for n in range(1, count + 1)]


INCIDENTS = {
    "a-query-for-each-row": Incident(
        "round_trips",
        ("author",),
        AUTHORS,
        transaction("select id from author limit 30;", *lookups(30)),
        cure={"script": transaction("select id, name from author limit 30;")},
        flags=("-c1",),
        near_misses={
            "ten": {"script": transaction(*lookups(10))},
            "autocommit": {"script": lookups(1)[0]},
            "one-message": {"script": transaction(*(f"{s[:-1]} \\;" for s in lookups(30)))},
        },
        samples=100,
    ),
    "an-insert-for-each-row": Incident(
        "round_trips",
        ("insert into t", "COPY"),
        "",
        [transaction(*["insert into t values (1);", "\\sleep 200 us"] * 50), "select 1;"],
        cure={"script": "insert into t select generate_series(1, 50);"},
        settings=ASYNC,
        samples=0,
    ),
    "reconnecting": Incident(
        "connections",
        ("pool",),
        AUTHORS,
        lookups(1)[0],
        cure={"flags": ("-c2",)},
        flags=("-c2", "-C"),
        samples=0,
    ),
    "authenticating": Incident(
        "connections",
        ("authentication",),
        AUTHORS,
        "\n".join(lookups(5)),
        cure={"flags": ("-c1",)},
        flags=("-c1", "-C"),
        connection={"host": "127.0.0.1"},
        samples=0,
    ),
    "spilling-sort": Incident(
        "spill",
        ("work_mem", "sort", "sale"),
        SALES,
        "select * from sale order by code offset 59999;",
        cure={"settings": {"work_mem": "32MB"}},
        flags=("-c1",),
        settings={"work_mem": "64kB"},
        commands=("SET work_mem",),
        fix_cures=True,
    ),
    "spilling-hash": Incident(
        "spill",
        ("hash_mem_multiplier", "hash table"),
        SALES + "insert into sale select -id, code || '-' from sale; vacuum analyze sale;",
        "select count(*) from sale a join sale b using (code);",
        flags=("-c1",),
        settings={"enable_mergejoin": "off", "max_parallel_workers_per_gather": 0},
        commands=("SET hash_mem_multiplier",),
        samples=1000,  # the spill is little more than the least share that is reported
        fix_cures=True,
    ),
    "spilling-index-build": Incident(
        "spill",
        ("maintenance_work_mem", "index build"),
        SALES + "alter table sale set unlogged; create index by_code on sale (code);",
        "reindex index by_code;",
        flags=("-c1",),
        settings={"maintenance_work_mem": "1MB", "fsync": "off"},
        commands=("SET maintenance_work_mem",),
        fix_cures=True,
    ),
    "many-indexes": Incident(
        "many_relations",
        ("project", "indexes"),
        WIDE_TABLE + WIDE_INDEXES,
        "\\set id random(1, 5000)\nselect a1 from project where id = :id;",
        cure={"setup": WIDE_TABLE},
        flags=("-c32", "-j2"),
        near_misses={"prepared": {"flags": ("-Mprepared", "-c2")}},
        commands=("DROP INDEX CONCURRENTLY", "'project'"),
        quick=True,
    ),
    "many-indexes-written": Incident(
        "many_relations",
        ("project", "indexes"),
        WIDE_TABLE + WIDE_INDEXES,
        "insert into project (a1) select 1 from generate_series(1, 3);",
        cure={"setup": WIDE_TABLE},
        settings=ASYNC | {"fsync": "off"},
    ),
    "unpruned-partitions": Incident(
        "many_relations",
        ("event", "partition key"),
        PARTITIONS,
        "\\set id random(1, 20000)\nselect v from event where id = :id;",
        cure={"script": ONE_PARTITION},
        flags=("-c2",),
        commands=("pg_get_partkeydef",),
    ),
    "locked-partitions": Incident(
        "many_relations",
        ("event", "partitions"),
        PARTITIONS,
        ONE_PARTITION,
        settings={"plan_cache_mode": "force_generic_plan"},
        commands=("SET plan_cache_mode = force_custom_plan;",),
        fix_cures=True,
    ),
}
