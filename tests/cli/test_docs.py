"""Run each page's examples in a folder that holds the demo's files."""

import re
import shlex
import warnings
from pathlib import Path

import pytest

from monocf import MonocfWarning

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python or console block, with the text block straight after it, which shows part of its output."""
    return [block for block in BLOCK.findall(page.read_text(encoding="utf-8")) if block[0] in ("python", "console")]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, demo, capsys):
    names = {"__name__": "example"}
    for language, source, shown in examples(page):
        if language == "python":
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", MonocfWarning)
                exec(compile(source, page.name, "exec"), names)
            printed = capsys.readouterr().out
        else:
            commands = [shlex.split(line)[2:] for line in source.splitlines() if line.startswith("$ monocf ")]
            assert commands
            printed = "".join(demo(*words).output for words in commands)
        # Terminals wrap lines, so spacing does not count.
        for line in shown.splitlines():
            assert line.strip() == "..." or "".join(line.split()) in "".join(printed.split()), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
