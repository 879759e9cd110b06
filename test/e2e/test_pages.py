"""The HTML pages. The `browser` fixture fails on any console message or request."""

import contextlib
import gzip
import json
import re
import shlex
import socket
import sqlite3
import unicodedata

import pytest
from selenium.webdriver import ActionChains, Keys

from harness import CHECKOUT, HASHING, HOT_ROW, INSERT, Lab, helper_program, wait_until
from harness.browser import Firefox
from harness.machine import require_command
from harness.process import run
from harness.profiler import INTERVALS

pytestmark = pytest.mark.parallel

MARKUP = "</script><script>document.title='hacked'</script><!--"
HOSTILE = f'select 1 as "{MARKUP}", 2 as "\x1b[31m=cmd()", 3 as "<img src=x>" from hot;'
A4_WIDTH_PX = 718  # within margins of 10 mm
UNITS = {"": 1, "µs": 1, "ms": 1e3, "s": 1e6, "%": 0.01, "B": 1, "kB": 1 << 10, "MB": 1 << 20}
WRITES = ("write", "pwrite64", "writev", "pwritev", "pwritev2")


def shown(text):
    """Equal to any value that `text` could have been rounded from. Times are in microseconds."""
    if text == "–":
        return None
    digits, decimals, unit = re.fullmatch(r"([-+−]?[\d,]+(?:\.(\d+))?) ?(\S*)", text).groups()
    value = float(digits.replace(",", "").replace("−", "-"))
    return pytest.approx(value * UNITS[unit], abs=0.501 * UNITS[unit] / 10 ** len(decimals or ""))


def save(lab, html):
    path = lab.new_path("page.html")
    path.write_text(html)
    return path


def lines_by_name(browser, section):
    """All of a section's lines, those behind "Show more" included."""
    for more in browser.find_all(f"{section} button.more:not([hidden])"):
        browser.run("arguments[0].click()", more)
    return {line[0]: line[1:] for line in browser.cells(section)}


def scope_of(browser, section):
    return browser.texts(f"{section} .scope")[0]


def frames(browser, selector=""):
    script = "return [...document.querySelectorAll(arguments[0])].map(e => e.ariaLabel)"
    return browser.run(script, f".frames button{selector}")


def assert_budget(browser, budget):
    lines = lines_by_name(browser, "#budget")
    assert lines.keys() == budget.keys()
    for row, (_, each, share, *_) in lines.items():
        assert budget[row]["us_per_transaction"] == shown(each)
        assert budget[row]["share"] == shown(share)


@pytest.fixture(scope="module")
def slow():
    with Lab() as lab:
        yield lab.server(flush_ms=10)


@pytest.fixture(scope="module")
def mixed(slow):
    """Commits, CPU and a hostile statement, with a dip while a table is locked."""
    script = f"begin;\n{INSERT}\n{HOT_ROW}\n{HOSTILE}\ncommit;\n{HASHING.replace('20000', '2000')}"
    load = slow.pgbench(script, clients=2, application_name="load").start()
    slow.backends("load", 2)
    watch = slow.lab.profiler("bpf").attach("--app", "load", "--interval", "250ms", server=slow)
    watch.await_intervals(8)
    holder = slow.session()
    ((before,),) = watch.query(INTERVALS)
    holder.sql("begin; lock t")
    watch.await_intervals(6)
    holder.sql("commit")
    holder.close()
    ((after,),) = watch.query(INTERVALS)
    watch.await_intervals(after - before + 2)  # so that the median is that of the work
    watch.stop()
    load.finish()
    watch.page = save(slow.lab, watch.render("html"))
    return watch


@pytest.fixture
def report(browser, mixed):
    """Opens the page, and returns the JSON."""
    browser.open(mixed.page)
    return mixed.report


@pytest.fixture(scope="module")
def firefox():
    with Lab() as lab, contextlib.closing(Firefox(lab.new_folder("firefox"))) as browser:
        yield browser


@pytest.fixture(params=["chromium", pytest.param("firefox", marks=pytest.mark.full)])
def each_browser(request):
    browser = request.getfixturevalue(request.param)
    yield browser
    assert browser.complaints() == []


def report_of_command(browser, profiler, path):
    """The JSON that the page's own command gives for the selected range."""
    program, subcommand, _, *options = shlex.split(browser.texts("#answer .command")[0])
    assert program == "pgtxprof" and options[::2] == ["--from", "--to"]
    return json.loads(profiler.call(subcommand, path, "-f", "json", *options).check().stdout)


def assert_finding(browser, finding):
    assert browser.texts("h1") == [finding["summary"]]
    assert browser.texts("#answer > .reason li") == finding["evidence"]
    fix, *rest = browser.texts("#answer > .reason .fix p")
    commands = browser.texts("#answer > .reason pre")
    sentences = " ".join([fix, *(cost.removeprefix("Cost: ") for cost in rest)])
    assert "\n".join([sentences, *commands]) == finding["fix"]
    assert browser.texts("#answer")[0].count(finding["summary"]) == 1


def assert_rates(browser, report):
    def calls(*names):
        return sum(report["syscalls"].get(name, {}).get("calls", 0) for name in names)

    count = report["transactions"]["count"]
    figures, each = browser.key_figures("#answer"), "per txn" if count else "in all"
    totals = [calls("fsync", "fdatasync"), calls(*WRITES), report["cpu"]["samples"]]
    for name, total in zip(("Flushes", "Writes", "CPU samples"), totals):
        assert total / (count or 1) == shown(figures[f"{name} {each}"])


def assert_figures(browser, head, report, seconds):
    """All that follows a selected range. `head` is the section with the leading figures."""
    figures, transactions = browser.key_figures(head), report["transactions"]
    assert transactions["count"] == shown(figures["Transactions"])
    assert transactions["count"] / seconds == shown(figures["Transactions a second"])
    for name in ("p50", "p99"):
        us = transactions["latency_us"][name]
        assert us == shown(figures[f"Latency {name}"])
        assert us == shown(browser.find("#latency text", name).text.removeprefix(f"{name} "))
    longest = re.search("took (.*)\\.", browser.texts("#latency .note")[0])[1]
    assert transactions["latency_us"]["max"] == shown(longest)
    assert_budget(browser, report["budget"])
    calls = lines_by_name(browser, "#calls")
    assert calls.keys() == report["syscalls"].keys()
    for name, call in report["syscalls"].items():
        keys = ("per_transaction", "calls", "errors", "p50_us", "p99_us", "max_us")
        assert [call[key] for key in keys] == [*map(shown, calls[name][:6])]
        assert call["total_us"] / 1e6 / report["watched_s"] == shown(calls[name][6])
    files = lines_by_name(browser, "#files")
    assert len(files) == len(report["files"])
    for file in report["files"]:
        line = files[file["relation"] or file["path"]][1:4]
        assert [file[key] for key in ("calls", "bytes", "total_us")] == [*map(shown, line)]
    holders = lines_by_name(browser, "#locks")
    assert holders.keys() == {each["holder"] for each in report["lock_holders"]}
    phases = lines_by_name(browser, "#flame .columns > :first-child")
    assert report["cpu"]["phases"] == {name: shown(line[1]) for name, line in phases.items()}


def test_every_figure_of_the_whole_run_is_that_of_the_json(browser, report):
    assert_figures(browser, "#answer", report, report["duration_s"])
    assert_rates(browser, report)
    head, group = browser.key_figures("#answer"), browser.key_figures("#group-commit")
    assert report["backends"] == shown(head["Backends"])
    assert report["duration_s"] * 1e6 == shown(head["Watched for"])
    assert report["group_commit"]["commits_per_flush"] == shown(group["Commits a flush"])
    assert report["group_commit"]["flush_us"] == shown(group["Mean flush"])
    assert report["wal"]["bytes_per_transaction"] == shown(group["WAL per txn"])
    for line, (name, stage) in zip(
        browser.cells("#flush"), (report["flush"]["stages"] or {}).items()
    ):
        assert [name, stage["us_per_flush"], stage["share"]] == [line[0], *map(shown, line[2:4])]
    spread = re.search(r"from (\S+) to (\S+) a .* of (\S+)\. ", browser.texts("#over-time p")[0])
    assert [report["over_time"][key] for key in ("low", "high", "median")] == [
        *map(shown, spread.groups())
    ]
    assert browser.texts("#advice td strong") == [each["change"] for each in report["what_if"]]
    slowest = browser.texts("#slowest summary strong")
    assert [each["latency_us"] for each in report["slowest"][:5]] == [*map(shown, slowest)]
    functions = lines_by_name(browser, "#flame .columns > :last-child")
    main = next(each for each in report["cpu"]["functions"] if each["name"] == "PostgresMain")
    assert [main["self"], main["total"]] == [*map(shown, functions["PostgresMain"])]
    statements = lines_by_name(browser, ".statement-list")
    assert [*statements] == [each["text"] for each in report["statements"]]
    for each in report["statements"]:
        assert each["count"] == shown(statements[each["text"]][0])
    browser.find("#calls button.sort", "calls").click()
    counts = [int(line[2].replace(",", "")) for line in browser.cells("#calls")]
    assert counts == sorted(counts, reverse=True)


def test_every_figure_of_a_range_is_that_of_its_own_report(browser, mixed, report):
    """The range holds the stall and some work on each side of it."""
    keys = [Keys.HOME, Keys.RIGHT, Keys.RIGHT, Keys.SHIFT, *[Keys.RIGHT] * 15]
    browser.find("#over-time .brush").send_keys(*keys)
    part = report_of_command(browser, mixed.profiler, mixed.path)

    assert len(part["intervals"]) == 16 and part["range"]["is_part"]
    # A part's own duration runs from its first event to its last, and a selection's edge to edge.
    seconds = sum(each["duration_s"] for each in report["intervals"][2:18])
    assert_figures(browser, "#budget", part, seconds)
    figures, count = browser.key_figures("#budget"), part["transactions"]["count"]
    assert part["wal"]["flushes"] / count == shown(figures["WAL flushes per txn"])
    assert part["wal"]["bytes_per_transaction"] == shown(figures["WAL per txn"])


def open_sample(lab, pgtxprof, browser, name, evidence=(), width=1280):
    """Adds each (measure, subject, count, bytes, ns, most) to it, and returns its JSON."""
    path = lab.new_path("sample.pgtx")
    path.write_bytes(gzip.decompress((CHECKOUT / f"test/e2e/samples/{name}.pgtx.gz").read_bytes()))
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for measure, subject, *figures in evidence:
            database.execute(
                "insert into evidence select min(id), ?, ?, ?, 0, ?, ?, 0, ? from scopes"
                " where type = 'total'",
                (measure, json.dumps(subject), *figures),
            )
    html, report = (pgtxprof.call("report", path, "-f", f).check().stdout for f in ("html", "json"))
    browser.open(save(lab, html), width=width)
    return json.loads(report)


def test_a_flushs_stages_and_device_are_those_of_the_json(lab, pgtxprof, browser):
    flush = open_sample(lab, pgtxprof, browser, "format-2")["flush"]
    lines, (device,) = lines_by_name(browser, "#flush"), flush["devices"]

    assert [*lines] == [*flush["stages"], device["name"]]
    for name, stage in flush["stages"].items():
        assert [stage["us_per_flush"], stage["share"]] == [*map(shown, lines[name][1:3])]
    keys = "reads_per_second writes_per_second write_us flushes_per_second flush_us queue".split()
    assert [device[key] for key in keys] == [*map(shown, lines[device["name"]])]


def test_a_plan_and_its_tables_are_those_of_the_json(lab, pgtxprof, browser):
    report = open_sample(lab, pgtxprof, browser, "format-2.evidence")
    (statement,) = report["statements"]
    plans = [plan for each in (statement, *statement["nested"]) for plan in each["plans"]]
    nodes = [node for plan in plans for node in plan["nodes"]]

    labels = browser.texts("#plans .node code")
    assert [label.partition(" (")[0] for label in labels] == [node["label"] for node in nodes]
    assert [(node["cpu_us"] + node["blocked_us"]) / statement["total_us"] for node in nodes] == [
        *map(shown, browser.texts("#plans .node .plan-share"))
    ]
    assert [each["share"] for each in statement["nested"]] == [
        *map(shown, browser.texts("#plans .nested .plan-share"))
    ]
    lines, count = lines_by_name(browser, "#relations"), report["transactions"]["count"]
    assert [*lines] == ["line", "payment"]
    for each in report["relation_times"]:
        assert each["share"] == shown(lines[each["relation"]][0])
    for each in report["work"]["tuples"]:
        figures = [each[key] / count for key in ("scans", "read", "fetched", "buffers")]
        assert figures == [*map(shown, lines[each["relation"]][1:])]


def test_a_lock_chain_is_that_of_the_json_and_fits_a_phone(lab, pgtxprof, browser):
    start_us = 1798616862400000  # in the sample's first second

    def session(pid, age_us, **rest):
        return {"pid": pid, "xact_start": start_us - age_us, "statement": "table shop", **rest}

    sessions = [
        session(11, 2500000, mode="AccessShareLock", role=1, application="analyst"),
        session(12, 0, mode="AccessExclusiveLock", role=3, depth=1, blocked_by=[11]),
    ]
    lock = {"type": "relation", "oid": 16390, "schema": "public", "relation": "shop"}
    subject = {"lock": lock, "sessions": sessions, "started": start_us}
    evidence = [("lock_chain", subject, 28, 6e8, 7e8, (start_us + 600000) * 1000)]
    report = open_sample(lab, pgtxprof, browser, "format-2.evidence", evidence, width=360)
    (chain,) = report["lock_chains"]

    times = re.search("for (.*), with about (.*) of", browser.texts("#lock-chains .note")[0])
    assert [chain["duration_s"] * 1e6, chain["waited_us"]] == [*map(shown, times.groups())]
    lines = browser.cells("#lock-chains")
    assert [line[0] for line in lines] == ["11", "└ 12"]
    assert [each["transaction_age_s"] * 1e6 for each in chain["sessions"]] == [
        shown(line[4]) for line in lines
    ]
    table = browser.find("#lock-chains .scrolls")
    assert table.get_property("scrollWidth") == table.get_property("clientWidth")
    assert "holds AccessShareLock (analyst)\ntable shop" in table.text


def test_background_work_and_phases_are_those_of_the_json(lab, pgtxprof, browser):
    replay, client = {"process": "startup"}, {"process": "client backend"}
    session = {"pid": 11, "application": "<b>analyst", "statement": "table shop"}
    blocker = {"wait": "Lock:relation", "certain": True, "session": session}
    evidence = [
        ("replication", replay | {"lag": "ms"}, 10, 20000, 0, 4500),
        ("replication", replay | {"lag": "bytes"}, 10, 300000, 0, 70000),
        ("blocker", replay | blocker, 5, 0, 2e9, 0),
        ("operation_table", replay | {"table": "public.shop"}, 5, 0, 3e9, 0),
        ("operation", client | {"command": "VACUUM", "phase": "sorting"}, 5, 0, 1e9, 0),
    ]
    report = open_sample(lab, pgtxprof, browser, "format-2.evidence", evidence)
    (work,), (phase,) = report["background"], report["progress"]["phases"]
    in_time, in_bytes, waited, table = browser.cells("#background")

    for line, unit in ((in_time, "us"), (in_bytes, "bytes")):
        assert [work["lag"][0][unit][key] for key in ("mean", "max")] == [*map(shown, line[1:3])]
    assert waited[0].startswith("process 11, application <b>analyst")
    assert work["blockers"][0]["waited_us"] == shown(waited[1])
    assert ["public.shop", work["tables"][0]["total_us"]] == [table[0], shown(table[1])]
    assert phase["total_us"] == shown(lines_by_name(browser, "#phases")["VACUUM: sorting"][0])


def test_the_first_screen_has_the_answer_of_the_text(each_browser, mixed):
    browser = each_browser
    browser.open(mixed.page, height=800)
    text = " ".join(mixed.profiler.call("report", mixed.path).check().stdout.split())
    code = browser.texts("#answer .weight code")[0]

    assert re.search(r"(\w+), \d+% of ", text)[1] == code
    assert browser.texts("#answer li")[0] in text and browser.texts(".fix p")[0] in text
    assert "Stall: " in text and "a lock" in browser.texts(".stall")[0]
    bottom = "return document.querySelector(arguments[0]).getBoundingClientRect().bottom"
    for part in ("h1", ".key-figures", ".stall", ".reason"):
        assert 0 < browser.run(bottom, f"#answer {part}") < 800


def test_a_stall_and_a_statement_have_their_own_findings(browser, mixed, report):
    browser.find(".stall button").click()
    part = report_of_command(browser, mixed.profiler, mixed.path)
    assert part["findings"][0]["code"] == "lock_queue" and not browser.find_all(".other-span")
    assert_finding(browser, part["findings"][0])
    assert_rates(browser, part)
    assert browser.find_all("#lock-chains .queued")

    browser.find("button.pick", "insert").click()
    assert "lock_queue" in browser.texts("#answer .weight code")
    assert "this statement's busy time" in browser.texts("#answer .weight")[0]
    browser.find("button.pick", "md5").click()
    assert "lock_queue" not in browser.texts("#answer .weight code")


def test_a_range_with_no_findings_of_its_own_says_whose_it_shows(browser, report):
    """Findings are worked out for dips, and for runs of 16 cells, none of which starts here."""
    slices = browser.run("return JSON.parse(document.getElementById('data').textContent).slices")
    cells = {n * len(slices) // 16 for n in range(17)}
    first = min(set(range(1, len(slices) - 1)) - cells)
    keys = [Keys.HOME, *[Keys.RIGHT] * first, Keys.SHIFT, Keys.END]
    browser.find("#over-time .brush").send_keys(*keys)

    (warning,) = browser.texts(".other-span")
    assert re.match(r"These findings are of [\d.]+ s to .*pgtxprof report FILE --from", warning)
    assert scope_of(browser, "#budget") not in warning and not browser.key_figures("#answer")


def test_a_folder_goes_from_its_days_to_an_incident(lab, pgtxprof, browser):
    folder = lab.new_folder("days")
    past = ["--coarse-seconds", 2 * 86400, "--coarse-step", 3600, "--stall-at", 2 * 86400 + 300]
    load = ["--seconds", 2 * 86400 + 330, "--backends", 4]
    run([helper_program("long_recording"), "--folder", folder, *past, *load]).check()
    whole, html = (
        pgtxprof.call("report", folder, "-f", f).check().stdout for f in ("json", "html")
    )
    (incident,) = [each for each in json.loads(whole)["incidents"] if "lock" in each["signals"]]
    browser.open(save(lab, html))
    assert browser.run("return document.querySelector('section').id") == "incidents"
    browser.find("#over-time .axis text", "2025-01-02")
    assert "4 backends, 48 h 5 min, " in pgtxprof.call("report", folder).check().stdout

    browser.find("#incidents button", "2025-01-03 00:05:00").click()
    browser.driver.refresh()
    assert browser.texts("#incidents [aria-pressed=true]") == ["2025-01-03 00:05:00"]
    assert incident["symptoms"] in browser.texts(".subject")[0]
    assert incident["summary"].startswith(browser.texts("h1")[0])
    part = report_of_command(browser, pgtxprof, folder)
    assert part["range"]["from"] == incident["started_at"] and part["duration_s"] == 10
    assert_budget(browser, part["budget"])


def test_a_phone_and_a_keyboard_reach_everything(each_browser, mixed):
    browser = each_browser
    browser.open(mixed.page, width=360, height=700)
    browser.find("#over-time svg")
    overflow = "const e = document.documentElement; return e.scrollWidth - e.clientWidth"
    assert browser.run("return innerWidth") == 360 and browser.run(overflow) == 0

    def tab_to(selector):
        for _ in range(100):
            browser.driver.switch_to.active_element.send_keys(Keys.TAB)
            if browser.run("return document.activeElement.matches(arguments[0])", selector):
                return browser.driver.switch_to.active_element
        pytest.fail(f"Tab does not reach {selector}")

    tab_to(".stall button").send_keys(Keys.ENTER)
    assert "queue" in browser.find("h1").text and browser.run(overflow) == 0
    assert browser.run("return document.activeElement.id") == "answer"
    tab_to(".brush").send_keys(Keys.HOME, Keys.ENTER)
    assert browser.texts(".chosen strong")[0].startswith("0 s to ")
    tab_to("button.pick").send_keys(Keys.ENTER)
    assert scope_of(browser, "#budget") == "Selected statement" and browser.run(overflow) == 0
    browser.driver.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert browser.texts(".chosen") == [""]


@pytest.mark.full
def test_paper_has_the_answer_and_every_column(lab, each_browser, mixed):
    def letters_of(text):
        """With no ligatures, and no spaces, since lines break elsewhere on paper."""
        return "".join(unicodedata.normalize("NFKC", text).split())

    pdf = lab.new_path("page.pdf")
    pdf.write_bytes(each_browser.print_on_a4(mixed.page))
    text = run([require_command("pdftotext"), "-raw", pdf, "-"]).check().stdout
    pages = [letters_of(page) for page in text.split("\f")]

    for words in each_browser.texts("h1, .stall strong, #answer > .reason .fix > *"):
        assert letters_of(words) in pages[0]
    for heading in each_browser.texts("section > h2, th"):
        assert any(letters_of(heading.partition(" ")[0]) in page for page in pages)


def test_a_statement_stays_text(browser, mixed, report):
    text = mixed.statement("select ? as")["text"]
    assert MARKUP in text and "=cmd()" in text
    browser.find("button.pick", "=cmd()").click()
    browser.find("#slowest summary").click()
    browser.find(".step-list code", MARKUP)
    assert browser.texts(".selected code") == [text]
    host = re.escape(socket.gethostname())
    assert re.fullmatch(
        rf"{host}, postgres, [\d-]+ [\d:]+ \S+, pgtxprof report", browser.driver.title
    )
    assert len(browser.find_all("script")) == 3 and not browser.find_all("img")
    assert "\x1b" not in mixed.page.read_text()


def test_the_policy_forbids_requests(browser, report):
    script = "return fetch('data:,').then(() => 'fetched', () => 'refused')"
    assert browser.run(script) == "refused"
    assert any("Content Security Policy" in each for each in browser.complaints())


def test_a_dip_narrows_the_page_to_its_intervals(browser, report):
    dips = sorted(report["over_time"]["dips"], key=lambda each: each["per_second"])
    dip = next(each for each in dips if each["row"] == "lock")
    within = [
        each
        for each in report["intervals"]
        if dip["start_s"] <= each["start_s"] + each["duration_s"] / 2 < dip["end_s"]
    ]
    browser.find("#over-time svg .dip")
    browser.find(f"#over-time tr:nth-child({dips.index(dip) + 1}) button.link").click()
    count = sum(each["transactions"]["count"] for each in within)
    assert count == shown(browser.key_figures("#budget")["Transactions"])
    locked_us = sum(each["budget"].get("lock", {}).get("total_us", 0) for each in within)
    assert locked_us / max(count, 1) == shown(lines_by_name(browser, "#budget")["lock"][1])
    assert scope_of(browser, "#calls") == browser.texts(".chosen strong")[0]
    assert scope_of(browser, "#statements") == "Whole run: statements are not kept by interval"
    assert "PostgresMain" not in frames(browser) and "Lock:relation" in frames(browser)
    browser.find(".chosen button").click()
    assert_budget(browser, report["budget"])


def test_a_range_is_selected_by_dragging_or_by_keys(browser, report):
    def assert_selected(intervals):
        count = sum(each["transactions"]["count"] for each in intervals)
        assert count == shown(browser.key_figures("#budget")["Transactions"])

    chart = browser.find("#over-time .brush")
    chart.send_keys(Keys.HOME, Keys.RIGHT, Keys.SHIFT, Keys.RIGHT, Keys.RIGHT)
    assert_selected(report["intervals"][1:4])
    chart.send_keys(Keys.ESCAPE)
    assert browser.texts(".chosen") == [""]

    area = browser.find("#over-time .overlay")
    start, end = (
        round(area.rect["width"] * (report["intervals"][n]["start_s"] / report["duration_s"] - 0.5))
        for n in (2, 6)
    )
    # It passes each edge by a little.
    drag = ActionChains(browser.driver).move_to_element(area).move_by_offset(start - 2, 0)
    drag.click_and_hold().move_by_offset(end - start + 4, 0).release().perform()
    assert_selected(report["intervals"][2:6])


def test_the_address_keeps_the_selection(browser, report):
    def assert_survives_reload():
        before = browser.texts(".chosen"), browser.cells("#budget")
        browser.driver.refresh()
        assert (browser.texts(".chosen"), browser.cells("#budget")) == before
        return before[0] != [""]

    chart = browser.find("#over-time .brush")
    chart.send_keys(Keys.HOME, Keys.RIGHT, Keys.SHIFT, Keys.RIGHT)
    assert assert_survives_reload()
    browser.find("button.pick", "md5").click()
    browser.find("nav a", "Calls").click()
    wait_until(lambda: "statement=" in browser.driver.current_url, "the address")
    assert assert_survives_reload()
    browser.find(".chosen button").click()
    assert not assert_survives_reload()


def test_a_call_has_its_share_of_each_interval_that_it_spans(browser, report):
    stalled = [
        number
        for number, each in enumerate(report["intervals"])
        if each["budget"].get("lock", {}).get("share", 0) > 0.95
    ]
    assert stalled
    for number in stalled:
        chart = browser.find("#over-time .brush")
        chart.send_keys(Keys.HOME, *[Keys.RIGHT] * number, Keys.ENTER)
        share = lines_by_name(browser, "#calls")["epoll_wait"][6]
        assert 90 <= float(share.rstrip("%")) <= 101


def test_the_flame_graph_has_the_figures_of_the_tables(browser, report):
    def width(name):
        script = "return [...document.querySelectorAll('.flame:last-child button')]"
        script += ".filter(e => e.ariaLabel == arguments[0]).map(e => parseFloat(e.style.width))"
        return sum(browser.run(script, name)) / 100

    browser.find(".frames button")
    (main,) = [each for each in report["cpu"]["functions"] if each["name"] == "PostgresMain"]
    assert width("PostgresMain") / width("on the CPU") == pytest.approx(main["total"], abs=0.002)
    # The kernel's security modules have frames of their own with "bpf" in their names.
    hooks = "bpf_trace|bpf_prog_.*_on_|trace_syscall_e"
    assert [name for name in frames(browser) if re.search(hooks, name)] == []


def test_a_finger_scrolls_the_chart_or_selects_in_it(browser, mixed):
    def swipe(x, y):
        box = browser.run("return arguments[0].getBoundingClientRect()", chart)
        left, top = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
        points = [[{"x": left + x * n / 4, "y": top + y * n / 4}] for n in range(5)]
        for kind, at in zip(["Start", *["Move"] * 4, "End"], [*points, []]):
            touch = {"type": f"touch{kind}", "touchPoints": at}
            browser.driver.execute_cdp_cmd("Input.dispatchTouchEvent", touch)

    browser.open(mixed.page, width=360, height=700)
    chart = browser.find("#over-time .overlay")
    assert any(each.is_displayed() for each in browser.find_all("#budget .on-phone:not(:empty)"))
    swipe(80, 0)
    selected = browser.find(".chosen strong").text
    scrolled = browser.run("return scrollY")
    swipe(4, -100)
    wait_until(lambda: browser.run("return scrollY") > scrolled, "the page to scroll")
    assert browser.texts(".chosen strong") == [selected]


def test_all_of_it_fits_on_a4(browser, mixed):
    browser.open(mixed.page)
    browser.find("#over-time svg")
    columns = "return [...document.querySelectorAll('th')].filter(e => e.offsetWidth).length"
    on_screen = browser.run(columns)
    browser.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"media": "print"})
    browser.resize(A4_WIDTH_PX, 1000)
    overflowing = """
        return [...document.querySelectorAll("table, svg, code.cut")]
            .filter(e => e.getBoundingClientRect().right > innerWidth + 1 ||
                (e.matches("code") && e.scrollWidth > e.clientWidth + 1))
            .map(e => e.closest("section").id)
    """
    assert browser.run(overflowing) == [] and browser.run(columns) == on_screen
    unsaid = "return [...document.querySelectorAll('.more:not([hidden]) + .on-paper')]"
    assert all(browser.run(f"{unsaid}.map(e => e.offsetHeight > 0)"))


def test_a_statement_narrows_the_page(browser, mixed, report):
    browser.find("button.pick", "md5").click()
    statement = mixed.statement("select max")
    assert_budget(browser, statement["budget"])
    assert lines_by_name(browser, "#calls").keys() == statement["syscalls"].keys()
    assert "PostgresMain" in frames(browser) and "wal_sync" not in frames(browser)
    for section in ("#over-time", "#latency", "#files"):
        assert re.match("Whole run: .* not kept by", scope_of(browser, section))
    browser.find('.frames button[aria-label="PostgresMain"]').click()
    ActionChains(browser.driver).send_keys(Keys.ESCAPE).perform()
    assert not browser.find_all(".unzoom:enabled")
    browser.find('button.pick[aria-pressed="true"]').click()
    assert_budget(browser, report["budget"])


def test_the_flame_graph_zooms_and_searches(browser, report):
    def frame(name):
        return browser.find(f'.frames button[aria-label="{name}"]')

    whole = frame("all time").rect["width"]
    flush = report["budget"]["wal_sync"]
    blocked = flush["share"] * flush["blocked_us"] / flush["total_us"]
    assert frame("wal_sync").rect["width"] == pytest.approx(whole * blocked, abs=1.5)
    frame("wal_sync").click()
    assert frame("wal_sync").rect["width"] == whole and "lock" not in frames(browser)
    ActionChains(browser.driver).send_keys(Keys.UP, Keys.ENTER).perform()
    assert frame("off the CPU").rect["width"] == whole and "lock" in frames(browser)
    browser.find("#flame button.plain", "Reset zoom").click()
    assert frame("off the CPU").rect["width"] < whole

    frame("wal_sync").click()
    browser.find("#flame input").send_keys(" postgresMAIN")
    browser.find("#flame button.plain", "largest match").click()
    assert whole in [each.rect["width"] for each in browser.find_all(".frames .match")]
    browser.find("#flame button.plain", "largest match").send_keys(Keys.ESCAPE)
    assert frame("off the CPU").rect["width"] < whole
    assert set(frames(browser, ".match")) == {"PostgresMain"}
    browser.find("#flame [role=status]", "Matches hold")
    browser.find("#flame input").send_keys("(")
    browser.find("#flame [role=status]", "Nothing matches")


def test_a_row_has_one_colour_in_both_themes_and_a_phone_needs_no_scrolling(browser, mixed):
    colours = """
        const style = selector => getComputedStyle(document.querySelector(selector));
        const swatches = [...document.querySelectorAll(".row-label")]
            .filter(label => label.textContent == "lock").map(label => label.firstChild);
        const frame = document.querySelector('.frames [aria-label="lock"]');
        return [style("body").backgroundColor,
            ...[frame, ...swatches].map(each => getComputedStyle(each).backgroundColor)];
    """
    papers, locks = set(), set()
    for dark in (False, True):
        browser.open(mixed.page, width=360, dark=dark)
        paper, *lock = browser.run(colours)
        papers.add(paper)
        locks.update(lock)
        assert browser.run("return document.documentElement.scrollWidth") == 360
    assert len(papers) == 2 and len(locks) == 1


def test_a_recording_with_nothing_in_it_says_so(browser, slow):
    session = slow.session()
    watch = slow.lab.profiler("ptrace").attach(session.pid, "--no-samples", "-T", "0.3").wait()
    session.close()
    browser.open(save(slow.lab, watch.render("html")))
    (text,) = browser.texts("main")
    for words in ("too short to show change", "was not sampled", "No transaction was seen"):
        assert words in text
    assert watch.report["verdict"]["summary"].startswith(browser.find("h1").text)
    assert browser.key_figures(".answer")["Latency p50"] == "–"
    assert not re.search("NaN|undefined|null|Infinity", text)


def test_diff_shows_the_rows_that_account_for_the_change(browser, slow):
    profiler = slow.lab.profiler("bpf")
    runs = [
        profiler.run(slow, slow.pgbench(script, transactions=60).argv).path
        for script in (INSERT, f"{INSERT}\n{HOSTILE}\nselect pg_sleep(0.05);")
    ]
    diff, html = (profiler.call("diff", *runs, "-f", f).check().stdout for f in ("json", "HTML"))
    diff = json.loads(diff)
    browser.open(save(slow.lab, html), width=360)
    assert browser.run("return document.documentElement.scrollWidth") == 360
    assert ": ".join(browser.texts("h1, .lead")) == diff["summary"]
    rows = lines_by_name(browser, "#rows")
    assert next(iter(rows)) == diff["rows"][0]["row"] == "sleep"
    for change in diff["rows"][:5]:
        figures = [change[key] for key in ("before_us", "after_us", "delta_us")]
        assert figures == [*map(shown, rows[change["row"]][1:4])]
    assert sum(change["delta_us"] for change in diff["rows"]) == shown(rows["all rows"][3])
    assert lines_by_name(browser, "#sides")["command"] == [diff["before"]["command"]] * 2
    assert diff["after"]["command"].endswith("pgbench") and diff["after"]["kernel"]
    statements = lines_by_name(browser, "#statements")
    assert [*statements] == [each["text"] for each in diff["statements"]]
    assert any(MARKUP in text for text in statements) and not browser.find_all("img")


def test_sweep_draws_a_curve_for_each_method(browser, slow):
    folder = slow.lab.new_path("sweep")
    server = ["-d", slow.conninfo(), "-o", folder, "--no-samples", "--format", "html"]
    grid = ["--method", "insert,copy", "--rows", "1,10", "--repeat", 2, "-T", 0.3, "--warmup", 0.1]
    html = slow.lab.profiler("bpf").call("sweep", *server, *grid, timeout_s=120).check().stdout
    sweep = json.loads((folder / "sweep.json").read_text())
    browser.open(save(slow.lab, html))
    assert browser.texts(".findings li") == sweep["findings"]
    for cell, line in zip(sweep["cells"], browser.cells("#cells"), strict=True):
        assert line[:2] == [cell["params"]["method"], cell["params"]["rows"]]
        assert cell["rows_per_second"] == shown(line[2]) and line[7] == cell["bottleneck"]
        rows = int(cell["params"]["rows"])
        assert [cell["low"] * rows, cell["high"] * rows] == [*map(shown, line[3].split(" to "))]
    drawn = [len(browser.find_all(f"#curves .{kind}")) for kind in ("series", "point", "whisker")]
    assert drawn == [2, 4, 4]
    point = browser.find("#curves .point")
    swatch = browser.find("#cells .swatch").value_of_css_property("background-color")
    assert point.value_of_css_property("fill")[4:-1] in swatch
    browser.run("arguments[0].focus()", point)
    browser.find(".tooltip:not([hidden])", "method=insert, rows=1")
    browser.find("#curves select").send_keys("method")
    wait_until(lambda: "method" in browser.texts("#curves text"), "the other axis")
