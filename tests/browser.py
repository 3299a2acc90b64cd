"""A real browser for tests: `from browser import chromium, page`, and then ask for `page`."""

import shutil
from contextlib import contextmanager

import pytest

# The first opens a page with far less work.
BROWSERS = ["chromium-headless-shell", "chromium", "chromium-browser"]
# Without these, Chromium calls its maker's servers as it starts.
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
# Fewer processes, and no optimizing of scripts that run for a second.
LEAN = ["--in-process-gpu", "--enable-features=NetworkServiceInProcess2", "--js-flags=--no-opt --no-maglev"]


@contextmanager
def launched():
    """Playwright runs an event loop meanwhile, which must be gone before tests that run their own."""
    sync_api = pytest.importorskip("playwright.sync_api")
    path = next(filter(None, map(shutil.which, BROWSERS)), None)
    if path is None:
        pytest.skip("chromium is not on PATH")
    with sync_api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=OFFLINE + LEAN)
        yield browser
        browser.close()


@pytest.fixture(scope="module")
def chromium():
    with launched() as browser:
        yield browser


@pytest.fixture
def page(chromium):
    """A blank page with its own cookies and storage. An uncaught error in its scripts fails the test."""
    context = chromium.new_context()
    opened, errors = context.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert not errors
