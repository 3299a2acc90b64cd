"""Every kind of result slices into the same kind, and shows in a notebook as a table."""

import pickle
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import polars as pl
import pytest
from xgboost import XGBClassifier

import monocf
from monocf import Explainer, Feature, measures
from monocf.cli.jobs.synthetic import loans

KINDS = ["explain", "reasons", "diagnose", "certify", "notices", "actions", "ladder"]
GRADES = {"B": 0.8, "A": 0.9}
CASES = loans(400).to_pandas()
ROWS = CASES[:30].assign(applicant_id=[f"<i>{at}" for at in range(30)]).astype({"income": object})
ROWS.loc[4, "income"] = "lots"


@pytest.fixture(scope="module")
def explainer():
    columns = ["income", "loan_amount", "card_debt"]
    model = XGBClassifier(n_estimators=10, max_depth=2).fit(CASES[columns], CASES.approved == "yes")
    features = {
        "income": Feature("up", step=100, max_move=500, label="<b>pay"),
        "loan_amount": Feature("down", step=500, max_move=2000, label="<b>loan"),
        "card_debt": Feature("down", step=500, max_move=1000, label="<b>debt"),
    }
    return Explainer(model, CASES, features, cutoff=0.7, id="applicant_id")


def table_of(result):
    """The cells of the notebook's table. Unescaped text would leave a tag open, and fail to parse."""
    return [[cell.text for cell in row] for row in ElementTree.fromstring(result._repr_html_()).iter("tr")]


@pytest.mark.parametrize("kind", KINDS)
def test_a_slice_is_a_result_of_the_same_kind(explainer, kind):
    call = getattr(explainer, kind)
    whole = call(CASES, max_changes=1) if kind == "actions" else call(ROWS, GRADES) if kind == "ladder" else call(ROWS)
    items = list(whole)
    assert len(items) > 1
    for index in (slice(2), slice(1, None, 2), slice(None, None, -1), slice(0)):
        part = whole[index]
        assert type(part) is type(whole)
        assert part == items[index] == pickle.loads(pickle.dumps(part))
        assert part[1:] == items[index][1:]
        assert repr(part)
        assert len(table_of(part)) > bool(part)
    assert whole[:1] + whole[1:] == items[:1] + whole[1:] == items
    assert any("<b>" in cell or "<i>" in cell for row in table_of(whole[1:])[1:] for cell in row if cell)
    assert kind == "notices" or len(table_of(whole[1])) > 1


def test_a_letter_shows_as_itself(explainer):
    notice = explainer.notices(ROWS)[0]
    frame = ElementTree.fromstring(notice._repr_html_().replace(" sandbox ", ' sandbox="" ').replace("\n", "&#10;"))
    assert (frame.tag, frame.get("sandbox"), frame.get("srcdoc")) == ("iframe", "", notice.html)


@pytest.mark.parametrize(
    ("kind", "part"), [("explain", "counterfactuals"), ("reasons", "reasons"), ("diagnose", "loosenings")]
)
def test_what_one_row_has_several_of_is_a_table_too(explainer, kind, part):
    items = max((getattr(row, part) for row in getattr(explainer, kind)(ROWS)), key=len)
    assert [len(table_of(x)) for x in (items, items[1:], items[0])] == [len(items) + 1, len(items), 2]
    assert items[1:] == tuple(items)[1:] == pickle.loads(pickle.dumps(items[1:]))


def test_a_ladder_names_each_row_once(explainer):
    table = table_of(explainer.ladder(ROWS[:2], GRADES))
    assert [row[:2] for row in table] == [["id", "grade"], ["<i>0", "B"], [None, "A"], ["<i>1", "B"], [None, "A"]]


@pytest.mark.parametrize("kind", ["explain", "reasons", "diagnose"])
@pytest.mark.parametrize("library", [pd, pl])
def test_a_slice_has_the_frame_of_its_rows(explainer, kind, library):
    def frame(result):
        return result.to_frame() if library is pd else result.to_frame().to_pandas()

    rows, index = ROWS if library is pd else pl.from_pandas(ROWS.astype({"income": str})), slice(25, 2, -3)
    call = getattr(explainer, kind)
    pd.testing.assert_frame_equal(frame(call(rows)[index]), frame(call(rows[index])))


def test_what_else_a_slice_does(explainer, tmp_path):
    part, alone = explainer.explain(ROWS)[10:], explainer.explain(ROWS[10:])
    assert part.counts() == alone.counts()
    np.testing.assert_equal(measures.number_of_changes(part), measures.number_of_changes(alone))
    explainer.notices(ROWS)[:2].save(tmp_path / "two")
    assert len(list((tmp_path / "two").glob("*.html"))) == 2
    actions = explainer.actions(CASES, max_changes=1)
    assert [actions[:2].turned, actions[1:2].turned] == [actions[1].cumulative, actions[1].alone]


def test_other_results_are_tables_too(explainer):
    assert table_of(explainer.monotonicity())[1][0] == "income"
    assert ["unreadable", "1"] in table_of(explainer.compare(explainer, ROWS))
    sent = explainer.explain(ROWS).to_frame()
    assert ["answers", str(sent.advice.notna().sum())] in table_of(explainer.compare(explainer, ROWS, advice=sent))
    report = monocf.fit(CASES.rename(columns={"income": "<b>"}), "approved", "yes", folds=0).report
    assert ["<b>", "number"] in table_of(report)
