"""Limits for each person, `supply` and `moves`, as a user meets them."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from certificates.forging import report
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import monocf
from monocf import Explainer, Feature, SettingError, plots
from monocf.explainer.core import problem_of
from monocf.surface import decision_surface

FEATURES = {
    "income": Feature("up", step=100, max="income + savings / 12"),
    "debt_ratio": Feature("down", supply=0.2, max_move=2, label="debt ratio"),
    "age": Feature("never", better="more", missing=[-7], label="account age", unit="months"),
    "wait": Feature("up", max=24, unit="months", weight=0.5, moves={"age": 1, "years": 1 / 12}),
}
PERSON = {"income": 3500, "debt_ratio": 30, "age": 40, "years": 2, "savings": 6000}


@pytest.fixture(scope="module")
def table():
    random, size = np.random.default_rng(0), 3000
    table = pd.DataFrame(
        {
            "income": random.integers(20, 50, size) * 100,
            "debt_ratio": np.where(random.random(size) < 0.2, np.nan, random.integers(20, 60, size)),
            "age": np.where(random.random(size) < 0.1, -7, random.integers(0, 60, size)),
            "years": random.integers(0, 10, size),
            "savings": random.integers(0, 20, size) * 1000,
        }
    )
    return table.assign(ok=((table.income >= 3000) & (table.debt_ratio <= 41) & (table.age >= 30)).astype(int))


@pytest.fixture(scope="module")
def explainer(table):
    return monocf.fit(table, "ok", 1, FEATURES, ignore=["savings"], folds=0, params={"n_estimators": 30})


def test_each_person_has_their_own_limit(explainer):
    rows = [PERSON | {"income": 2500, "savings": savings} for savings in (6000, 5999, None)]
    with warnings.catch_warnings(action="ignore"):
        results = explainer.explain(rows)
    assert [x.status for x in results] == ["found", "impossible", "impossible"]
    assert results[0].counterfactuals[0].changes == {"income": 3000}
    assert explainer.explain_one(rows[1], features={"income": {"max": "income + savings / 10"}}).status == "found"
    assert "go up to 3,000, past its limit of 2,999.92" in explainer.diagnose(rows[1:2])[0].loosening.text


def test_a_formula_may_allow_more_than_the_case_base_has(explainer):
    limits = {"income": {"min": "income + 4000", "max": "income + 9000"}}
    answer = explainer.explain_one(PERSON | {"income": 2450}, features=limits).counterfactuals[0]
    assert answer.changes == {"income": 6500}


def test_one_row_with_far_too_wide_a_limit_does_not_stop_the_others(explainer):
    rows = [PERSON | {"income": 2500, "savings": savings} for savings in (6000, 1e25)]
    first, second = explainer.explain(rows)
    assert (first.status, second.status) == ("found", "unreadable")
    assert "too many steps" in second.message


def test_a_blank_is_filled_with_the_least_demanding_value(explainer):
    answer = explainer.explain_one(PERSON | {"debt_ratio": None}).counterfactuals[0]
    assert (answer.changes, answer.cost) == ({"debt_ratio": 41}, 0.2)
    assert answer.advice == "Tell us your debt ratio. Up to 41 would have passed"
    both = explainer.explain_one(PERSON | {"debt_ratio": None, "income": 2900}).counterfactuals[0]
    assert both.advice.endswith("at least 3,000 and tell us your debt ratio (up to 41 would have passed)")


def test_diagnosis_names_the_blank_that_blocks(table):
    features = FEATURES | {"debt_ratio": Feature("down", label="debt ratio")}
    explainer = monocf.fit(table, "ok", 1, features, folds=0, params={"n_estimators": 30})
    rows = [PERSON | {"debt_ratio": None}]
    diagnosis = explainer.diagnose(rows)[0]
    assert diagnosis.status == "impossible"
    assert any(sentence.startswith("debt ratio is blank, and that is what blocks") for sentence in diagnosis.summary)
    answer = explainer.explain(rows, features=diagnosis.loosening.features)[0].counterfactuals[0]
    assert answer.changes == {"debt_ratio": 41}


@pytest.mark.parametrize("method", ["exact", "mbc", "gcf"])
def test_waiting_ages_every_account(explainer, method):
    answer = explainer.explain_one(PERSON | {"age": 24}, method=method).counterfactuals[0]
    months = answer.changes["wait"]
    assert answer.derived == {"age": 24 + months, "years": pytest.approx(2 + months / 12)}
    if method != "gcf":
        assert (answer.changes, answer.cost) == ({"wait": 6}, 0.5 * 6 / 24)
        assert (
            answer.advice.replace("at least ", "") == "Wait 6 months (account age becomes 30 months, years becomes 2.5)"
        )


def test_a_missing_code_does_not_age(explainer):
    assert explainer.explain_one(PERSON | {"age": -7}).status == "impossible"
    assert explainer.diagnose([PERSON | {"age": -7}])[0].blockers == {"age": -7}


def test_diagnosis_says_how_much_longer_to_wait(explainer):
    diagnosis = explainer.diagnose([PERSON | {"age": 2}])[0]
    assert diagnosis.blockers is None
    assert diagnosis.loosening.text == "Let wait go up to 28 months, past its limit of 24 months"


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas])
def test_a_small_integer_column_widens_when_it_ages(table, library):
    cases = table.drop(columns="ok").dropna().astype("int16")
    model = make_pipeline(StandardScaler(), HistGradientBoostingClassifier(max_iter=20))
    model.fit(cases, cases.years + cases.age / 30 > 6)
    explainer = Explainer(model, cases, {"wait": FEATURES["wait"]})
    rows = cases[model.predict(cases) == 0].head(20)
    for (_, row), result in zip(rows.iterrows(), explainer.explain(library(rows)), strict=True):
        later = pd.DataFrame([{**row, "age": row.age + x, "years": row.years + x * (1 / 12)} for x in range(25)])
        later = later.astype(dict.fromkeys(["income", "debt_ratio", "age", "savings"], "int16"))
        assert [x.changes["wait"] for x in result.counterfactuals] == np.flatnonzero(model.predict(later))[:1].tolist()
        assert result.proved


def test_saving_and_pickling_keep_every_action(explainer, table, tmp_path):
    explainer.save(tmp_path / "loan.mcf")
    expected = list(explainer.explain(table.head(200)))
    assert {name for x in expected for answer in x.counterfactuals for name in answer.changes} >= FEATURES.keys() - {
        "age"
    }
    for again in (monocf.load(tmp_path / "loan.mcf"), pickle.loads(pickle.dumps(explainer))):
        assert again.features == explainer.features
        assert list(again.explain(table.head(200))) == expected


@pytest.mark.filterwarnings("ignore:.age. is given as a reason")
def test_reports_and_plots_obey_them(explainer, table):
    rows = table.head(200)
    frame = explainer.explain(rows, k=1).to_frame()
    asked = explainer.audit(rows).to_dict()["overall"]["asked"]
    assert asked["wait"]["count"] == frame["new_wait"].notna().sum() > 0
    assert "wait" not in {reason.name for x in explainer.reasons(rows) for reason in x.reasons}
    assert len(monocf.measures.evaluate(explainer, rows.head(20))) == 3
    row = PERSON | {"age": 24, "income": 2800}
    surface = decision_surface(problem_of(explainer), row, ["income", "wait"])
    assert [axis.allowed for axis in surface.axes] == [(2800, 3300), (0, 24)]
    assert [corner.position for corner in surface.corners] == [(3000, 6)]
    bars = plots.alternatives(explainer, row | {"debt_ratio": None}).patches
    assert 0.2 in [pytest.approx(bar.get_width()) for bar in bars]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        ({"income": Feature("up", max="income + saving")}, "income: max is read as a formula.*Did you mean 'savings'"),
        ({"wait": Feature("up", moves={"age": 1})}, "how far it may go"),
        ({"wait": Feature("up", max=3, moves={"aeg": 1})}, "Did you mean 'age'"),
        ({"wait": Feature("up", max=3, moves={"wait": 1})}, "has moves too"),
        ({"wait": FEATURES["wait"], "years": Feature("never", kind="category")}, "plain numbers"),
    ],
)
def test_settings_that_make_no_sense_are_refused(table, features, message):
    with pytest.raises(SettingError, match=message):
        monocf.fit(table, "ok", 1, features, folds=0, params={"n_estimators": 1})


def test_a_certificate_covers_an_action_and_a_supplied_blank(explainer, tmp_path):
    certificates = explainer.certify([PERSON | {"debt_ratio": None, "age": 20}])
    certificates.save_model(tmp_path / "model")
    held, printed = report(tmp_path, tmp_path / "model", certificates[0].text.encode())
    assert held, printed
    assert "the cheapest accepted change is debt_ratio=41.0, wait=10," in printed


def test_moves_cannot_change_for_one_call(explainer):
    with pytest.raises(SettingError, match="when building"):
        explainer.explain_one(PERSON, features={"wait": {"moves": {"age": 2}}})
