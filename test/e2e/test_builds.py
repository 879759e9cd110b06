"""What is read from outside a server is what the server says of itself."""

import json

import pytest

from harness import BUILD_NAMES, HOT_ROW, helper_program, wait_until
from harness.process import run


def describe(server):
    return json.loads(run([helper_program("describe_server"), server.pid]).check().stdout)


@pytest.mark.parametrize("build", BUILD_NAMES)
def test_a_blocked_backend_is_seen_as_the_server_sees_it(lab, build):
    server = lab.server({"commit_delay": 7}, build=build)
    holder, waiter = server.session(), server.session(application_name="waiter")
    holder.sql(f"begin; {HOT_ROW}")
    waiter.send(HOT_ROW)
    wait_until(lambda: server.sql(f"select pg_blocking_pids({waiter.pid})") != "{}", "the wait")

    description = describe(server)
    seen = next(child for child in description["children"] if child["pid"] == waiter.pid)
    columns = (
        "backend_type, datname, usename, application_name, wait_event_type || ':' || wait_event"
    )
    activity = server.sql(f"select {columns}, query from pg_stat_activity where pid = {waiter.pid}")
    keys = ("type", "database", "user", "application", "wait", "activity")
    assert [seen[key] for key in keys] == activity.split("|")
    assert seen["root_holder"] == holder.pid and description["gaps"] == []

    rows = server.sql("select name, setting from pg_settings").splitlines()
    assert seen["settings"].items() <= dict(row.split("|", 1) for row in rows).items()
    assert seen["settings"]["commit_delay"] == "7"


def test_wait_names_are_the_servers_own(lab):
    server = lab.server(build="pg18")
    names = server.sql("select type || ':' || name from pg_wait_events").split()
    assert set(describe(server)["wait_names"]) == set(names)
