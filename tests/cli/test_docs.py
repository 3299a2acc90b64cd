"""Run each page's examples in a folder that holds the demo's files."""

import doctest
import inspect
import re
import shlex
import warnings
from pathlib import Path

import pandas as pd
import pytest
from xgboost import XGBClassifier

import monocf
from monocf import MonocfWarning

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w+(?: title=\S+)?)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.MULTILINE | re.DOTALL)


def examples(page):
    """Each Python block, console block or file, and the text block after it, which shows part of its output."""
    blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [block for block in blocks if block[0] in ("python", "console") or "title=" in block[0]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run_and_print_what_the_page_shows(page, demo, capsys):
    names = {"__name__": "example"}
    for language, source, shown in examples(page):
        if "title=" in language:
            Path(language.split('"')[1]).write_text(source, encoding="utf-8")
        elif language == "python":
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


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
def test_the_examples_in_the_api_reference_run(demo):
    loans, applicants = pd.read_csv("loans.csv"), pd.read_csv("applicants.csv")
    model = XGBClassifier(n_estimators=9).fit(loans[["income", "card_debt"]], loans["approved"] == "yes")
    names = {name: getattr(monocf, name) for name in monocf.__all__} | {"monocf": monocf, "model": model}
    names |= {"loans": loans, "applicants": applicants, "explainer": monocf.load("loan.mcf")}
    runner, owners = doctest.DocTestRunner(), [*map(names.get, monocf.__all__), *vars(monocf.Explainer).values()]
    for text in {inspect.getdoc(owner) or "" for owner in owners}:
        runner.run(doctest.DocTestParser().get_doctest(text, names, text[:40], None, 0))
    assert (runner.failures, runner.tries > 15) == (0, True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), anchor


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == ["changelog.md", "index.md"]
