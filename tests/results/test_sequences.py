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

KINDS = ["explain", "reasons", "diagnose", "certify", "notices", "actions"]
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
    whole = getattr(explainer, kind)(CASES, max_changes=1) if kind == "actions" else getattr(explainer, kind)(ROWS)
    items = list(whole)
    assert len(items) > 1
    for index in (slice(2), slice(1, None, 2), slice(None, None, -1), slice(0)):
        part = whole[index]
        assert type(part) is type(whole)
        assert part == items[index] == pickle.loads(pickle.dumps(part))
        assert part[1:] == items[index][1:]
        assert repr(part)
        assert table_of(part)
    assert whole[:1] + whole[1:] == items[:1] + whole[1:] == items
    assert any("<b>" in cell or "<i>" in cell for row in table_of(whole[1:])[1:] for cell in row if cell)
    assert len(table_of(whole[1])) > 1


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
    report = monocf.fit(CASES.rename(columns={"income": "<b>"}), "approved", "yes", folds=0).report
    assert ["<b>", "number"] in table_of(report)
