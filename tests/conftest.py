import gc
import os
import signal
from pathlib import Path

import pytest
import versions
from hypothesis import HealthCheck, settings

NO_PUBLIC_DATA = "the public tables are not in ../shared/data"

# Test data is small, and test processes share the cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Spark and pypmml run for seconds, which is too short for Java's optimizing compiler to repay its work.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
# The libraries hold a million objects, which Python would otherwise search for garbage again and again.
gc.set_threshold(50_000)
# A shell's background job ignores Ctrl-C, and so would the processes that tests start and then interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that skips, unless for want of public tables")


def pytest_configure(config):
    config.addinivalue_line("markers", "version_sensitive: CI runs it under the oldest and the newest libraries too")
    if config.getoption("--no-skips"):
        config.pluginmanager.register(NoSkips())


def pytest_itemcollected(item):
    arguments = item.callspec.params.values() if hasattr(item, "callspec") else ()
    has_model = any(isinstance(argument, str) and argument in versions.MODELS for argument in arguments)
    if has_model or item.nodeid.startswith(tuple(versions.PATHS)):
        item.add_marker("version_sensitive")


class NoSkips:
    """Where everything should be installed, a test or a file that skips has been left out by mistake."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self):
        report = yield
        if report.skipped and not hasattr(report, "wasxfail") and NO_PUBLIC_DATA not in str(report.longrepr):
            report.outcome, report.longrepr = "failed", f"{report.longrepr[-1]}, and --no-skips was given"
        return report

    pytest_make_collect_report = pytest_runtest_makereport


@pytest.fixture
def public_data():
    """The folder of public tables, which cannot be distributed with the project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(NO_PUBLIC_DATA)
    return folder
