import polars as pl
import pytest
from browser import launched
from on_page import visit

# The page keeps its state in the tab's storage. So a reload keeps that, and any other visit starts as in a new tab.
AS_IF_NEW = """if (self === top && location.protocol === "http:") {
    if (performance.getEntriesByType("navigation")[0].type !== "reload") sessionStorage.clear();
}"""
SCREEN = {"width": 1280, "height": 720}


@pytest.fixture(scope="package")
def tab():
    """A new tab is a new process, which takes longer to load the page than most tests take to use it."""
    with launched() as browser:
        opened = browser.new_page(viewport=SCREEN, reduced_motion="reduce")
        opened.add_init_script(AS_IF_NEW)
        yield opened


@pytest.fixture
def page(tab):
    """The tab, blank. An uncaught error in its scripts fails the test."""
    errors = []

    def note(error):
        errors.append(error)

    tab.on("pageerror", note)
    yield tab
    tab.remove_listener("pageerror", note)
    # Unlike the address bar, a script that leaves the page keeps the process.
    with tab.expect_navigation():
        tab.evaluate("setTimeout(() => location.replace('about:blank'))")
    tab.unroute_all(behavior="ignoreErrors")
    tab.set_viewport_size(SCREEN)
    tab.emulate_media(media="null")
    tab.mouse.move(0, 0)
    assert not errors


@pytest.fixture(scope="module")
def pair(serve_for_module, lender, people):
    return serve_for_module(lender, pl.DataFrame([people["found"], people["already"]]))


@pytest.fixture
def row(page, pair, people):
    """A refused applicant who has advice, on show. An accepted one is next in the table."""
    visit(page, pair)
    return people["found"]
