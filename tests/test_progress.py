"""The progress bar, on a fake terminal and by a fake clock."""

import io
import itertools
import sys

import pytest
from stumps import income_and_debt, whole_numbers

from monocf import Explainer, progress

CASES = whole_numbers("income", "debt")
ROWS, FEATURES = CASES[CASES["income"] < 50][:7], {"income": "up", "debt": "down"}


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


@pytest.fixture
def drawn(monkeypatch):
    def explain(stream, seconds_a_look=3, model=None, **options):
        explainer = Explainer(model or income_and_debt(), CASES, FEATURES)
        monkeypatch.setattr(progress, "monotonic", itertools.count(0, seconds_a_look).__next__)
        monkeypatch.setattr(sys, "stderr", stream)
        assert len(explainer.explain(ROWS, **options)) == len(ROWS)
        return stream.getvalue()

    monkeypatch.delenv("MONOCF_PROGRESS", raising=False)
    return explain


@pytest.mark.parametrize(("stream", "options"), [(Terminal, {"threads": 1}), (Notebook, {"method": "gcf"})])
def test_a_long_call_draws_a_bar_and_rubs_it_out(drawn, stream, options):
    *_, last, blank, end = drawn(stream(), **options).split("\r")
    assert "Searching [" in last
    assert " of 7, " in last
    assert (blank, end) == (" " * len(last.rstrip()), "")


def test_a_model_that_cannot_be_read_has_a_bar_too(drawn):
    assert " of 7, " in drawn(Terminal(), model=lambda frame: (frame["income"] >= 50) & (frame["debt"] <= 30))


def test_the_bar_counts_rows(monkeypatch):
    monkeypatch.setattr(progress, "monotonic", iter([0, 65]).__next__)
    monkeypatch.setattr(sys, "stderr", Terminal())
    with progress.progress_bar():
        progress.report(1500, 6000)
        assert sys.stderr.getvalue() == "\rSearching [######------------------] 1,500 of 6,000, 65 s"


def test_nothing_is_drawn_for_a_short_call_or_in_a_log_or_when_turned_off(drawn, monkeypatch):
    assert drawn(Terminal(), seconds_a_look=0) == drawn(io.StringIO()) == ""
    monkeypatch.setenv("MONOCF_PROGRESS", "0")
    assert drawn(Terminal()) == ""
