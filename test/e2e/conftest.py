"""Fixtures, markers, and the rule for tests that this machine cannot run. See harness/."""

import contextlib
import os

import pytest

from harness import ENGINES, Lab, Unavailable, enter_private_mounts
from harness.browser import Browser
from harness.host import Host

HOST = Host()


def pytest_configure():
    # Where this fails, the tests that mount something find out for themselves.
    with contextlib.suppress(Unavailable):
        enter_private_mounts()


def is_left_to_full(item):
    return any(
        item.callspec.params[name] not in (kept if isinstance(kept, list) else [kept])
        for marker in item.iter_markers("full_unless")
        for name, kept in marker.kwargs.items()
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Adds the markers that follow from others, before -m selects by them."""
    for item in items:
        if is_left_to_full(item):
            item.add_marker("full")
        if not item.get_closest_marker("parallel"):
            item.add_marker("alone")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("alone"):
        HOST.await_calm()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    """Unavailable skips a test, but in CI nothing may be skipped."""
    report = (yield).get_result()
    if call.excinfo and call.excinfo.errisinstance(Unavailable):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), item.location[1] + 1, str(call.excinfo.value))
    if report.skipped and os.environ.get("CI") == "true" and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI allows no skipped test: {report.longrepr[2]}"


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab


@pytest.fixture
def one_cpu():
    """Keeps what the test starts from now on to one CPU.

    Waking another takes as long as a virtual machine's host likes.
    """
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cpus)})
    yield
    os.sched_setaffinity(0, cpus)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def profiler(lab, engine):
    """Runs the test under each engine."""
    return lab.profiler(engine)


@pytest.fixture
def pgtxprof(lab):
    """The profiler with no engine named, for what does not depend on one."""
    return lab.profiler()


@pytest.fixture
def server(lab):
    return lab.server()


@pytest.fixture
def slow_server(lab):
    return lab.server(flush_ms=5)


@pytest.fixture(scope="module")
def chromium():
    with contextlib.closing(Browser()) as browser:
        yield browser


@pytest.fixture
def browser(chromium):
    """Fails the test if a page wrote to the console or made a request."""
    yield chromium
    assert chromium.complaints() == []
