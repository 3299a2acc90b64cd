"""What a user does on the what-if page, for browser tests."""

import shutil
import subprocess

import pytest

playwright = pytest.importorskip("playwright.sync_api")
playwright.expect.set_options(timeout=20_000)

SETTLED = "main:not([hidden]):not(:has([aria-busy=true]))"
UNTIL = """(selector) => new Promise((resolve, reject) => {
    const look = () => document.querySelector(selector) && resolve(watcher.disconnect());
    const watcher = new MutationObserver(look);
    watcher.observe(document, { subtree: true, childList: true, attributes: true });
    setTimeout(reject, 60_000, new Error(`Nothing came to match ${selector}`));
    look();
})"""


def settle(page):
    """Wait for every reply. Playwright's own waits poll, and are up to half a second late."""
    page.evaluate(UNTIL, SETTLED)


def expect(locator):
    """Playwright's, once the page has its replies or says why not."""
    locator.page.evaluate(UNTIL, f"{SETTLED}, main[hidden], #news:not([hidden])")
    return playwright.expect(locator)


def visit(page, client, row=None):
    page.goto(client.address)
    settle(page)
    if row is not None:
        find(page, row["applicant_id"])


def find(page, id):
    page.get_by_label("Find by id").fill(id)
    settle(page)


def sentences(page):
    return page.locator("#answers .sentence")


def advice(explainer, row, **options):
    return [x.advice for x in explainer.explain_one(row, k=4, **options).counterfactuals]


def box(page, label):
    return page.get_by_role("textbox", name=label, exact=True)


def field(page, label):
    return page.get_by_role("group", name=label, exact=True)


def limit(page, label, option, text):
    if not field(page, label).get_by_label(option).is_visible():
        field(page, label).locator("summary").click()
    field(page, label).get_by_label(option).fill(text)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def upload(page, text, name="rows.csv"):
    page.set_input_files("#file", {"name": name, "mimeType": "text/csv", "buffer": text.encode()})


def on_paper(page):
    """What the browser's own menu would print at this moment."""
    page.emulate_media(media="print")
    text = page.locator("body").inner_text()
    page.emulate_media(media="null")  # "screen" would hold for PDFs too
    return text


def printed(page):
    """Press Print. Gives the text that goes to the printer, from the page itself or from a frame."""
    page.evaluate("""() => {
        window.printedFrom = null;
        [window, ...Array.from(window.frames)].forEach((each, at) => (each.print = () => (window.printedFrom = [at])));
    }""")
    page.locator("#print").click()
    [at] = page.wait_for_function("() => window.printedFrom", timeout=20_000).json_value()
    return page.frames[at].locator("body").inner_text() if at else on_paper(page)


def pages_of(pdf):
    """The text of each page of a PDF."""
    if not shutil.which("pdftotext"):
        pytest.skip("pdftotext is not on PATH")
    text = subprocess.run(["pdftotext", "-", "-"], input=pdf, capture_output=True, check=True).stdout.decode()
    return [" ".join(page.split()) for page in text.split("\f")[:-1]]
