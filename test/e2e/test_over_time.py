"""Dips and tails that were put there get their names."""

import time

import pytest

from harness import HOT_ROW, INSERT, SELECT

QUICK = ("--interval", "250ms")


def watch_a_disturbance(server, profiler, script, disturb, clients=1):
    """Six intervals of steady load, the disturbance, and then six more."""
    load = server.pgbench(script, clients=clients, application_name="load").start()
    server.backends("load", clients)
    watch = profiler.attach("--app", "load", *QUICK, server=server)
    watch.await_intervals(6)
    (watch.steady_s,) = watch.query("select count(*) * 0.25 from machine")[0]
    disturb()
    watch.await_intervals(6)
    watch.stop()
    watch.client = load.finish()
    return watch


def deepest_dip(watch):
    dips = watch.report["over_time"]["dips"]
    assert dips, watch.stdout
    return min(dips, key=lambda dip: dip["per_second"])


def test_stalled_flush(lab, profiler):
    server = lab.server(flush_ms=15)

    def stall():
        server.disk.set_delay(300)
        time.sleep(0.6)
        server.disk.set_delay(15)

    watch = watch_a_disturbance(server, profiler, INSERT, stall)
    dip = deepest_dip(watch)
    assert (dip["cause"], dip["row"]) == ("stalled_flush", "wal_sync")
    assert -0.3 < dip["start_s"] - watch.steady_s < 0.6
    assert watch.report["over_time"]["variation_by_row"]["wal_sync"] > 0.9
    assert "a stalled flush" in " ".join(watch.section("timeline").split())


@pytest.mark.full_unless(engine="bpf")
def test_lock(slow_server, profiler):
    def hold():
        slow_server.sql("begin; lock t; select pg_sleep(0.7); commit")

    watch = watch_a_disturbance(slow_server, profiler, INSERT, hold, clients=2)
    assert deepest_dip(watch)["cause"] == "lock"
    shares = watch.report["over_time"]["variation_by_row"]
    assert max(shares, key=shares.get) == "lock" and sum(shares.values()) == pytest.approx(1)


@pytest.mark.full_unless(engine="bpf")
def test_new_wal_segment(lab, profiler):
    server = lab.server({"wal_recycle": "off", "wal_writer_delay": "10s"}, flush_ms=5)
    server.sql("create table switches(wanted bool); insert into switches values (false)")
    script = f"{INSERT}\nselect pg_switch_wal() from switches where wanted;"

    def switch():
        server.sql("update switches set wanted = true")
        time.sleep(0.6)
        server.sql("update switches set wanted = false")

    assert deepest_dip(watch_a_disturbance(server, profiler, script, switch))["cause"] == (
        "new_wal_segment"
    )


@pytest.mark.full_unless(engine="bpf")
def test_checkpoint(lab, profiler):
    """A checkpoint's writes slow the flushes of a device that it shares, as the delay does here."""
    server = lab.server({"shared_buffers": "256MB"}, flush_ms=5)
    server.sql("create table big as select g, repeat('x', 500) from generate_series(1, 200000) g")

    def checkpoint():
        server.disk.set_delay(100)
        server.sql("checkpoint")
        server.disk.set_delay(5)

    watch = watch_a_disturbance(server, profiler, INSERT, checkpoint)
    assert deepest_dip(watch)["cause"] == "checkpoint", watch.stdout


@pytest.mark.full_unless(engine="bpf")
def test_steady_load_has_no_dip(slow_server, profiler):
    slow_server.disk.set_delay(20)
    watch = watch_a_disturbance(slow_server, profiler, HOT_ROW, lambda: None)
    assert watch.report["over_time"]["dips"] == []
    assert watch.report["over_time"]["median"] == pytest.approx(watch.client.per_second, rel=0.15)


@pytest.mark.full_unless(engine="bpf")
def test_rare_stall(lab, profiler):
    server = lab.server(flush_ms=0)
    server.disk.set_delay(0, every=50, stall_ms=120)
    work = "insert into t select count(md5(g::text)) from generate_series(1, 20000) g;"
    load = server.pgbench(work, transactions=600, logs=True)
    report = profiler.run_undisturbed(server, load, slow_ms=120, planted=600 // 50 + 1).report
    assert (report["verdict"]["bottleneck"], report["tail"]["cause"]) == ("cpu", "wal_sync")
    assert report["tail"]["cause_us"] == pytest.approx(120_000, rel=0.25)


@pytest.mark.full_unless(engine="bpf")
def test_tail_within_each_kind(lab, profiler):
    server = lab.server(flush_ms=0)
    server.disk.set_delay(0, every=40, stall_ms=20)
    rarely_sleeps = "select pg_sleep(0.06) where random() < 0.04;"
    load = server.pgbench([INSERT, rarely_sleeps, SELECT], transactions=1500)
    report = profiler.run(server, load.argv).report
    tails = {kind["text"].split("(")[0]: kind["tail"]["cause"] for kind in report["kinds"]}
    assert tails["insert into t values "] == "wal_sync" and tails["select pg_sleep"] == "sleep"
    assert report["tail"]["cause"] == "sleep"
