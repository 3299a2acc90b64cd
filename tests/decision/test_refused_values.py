"""Values that a model cannot score, or never met. No verdict or proof may be about another decision than the user's."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder
from xgboost import XGBClassifier

import monocf
from monocf import Explainer, Feature, ModelError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame({"income": RANDOM.integers(10, 100, 400) * 1.0, "late": RANDOM.integers(0, 6, 400) * 1.0})
REPAID = (LOANS["income"] - 8 * LOANS["late"] + RANDOM.normal(0, 8, 400) > 35).astype(int)


def accepted_alone(model, row, cutoff=0.5):
    """None where the model raises."""
    try:
        return bool(model.predict_proba(pd.DataFrame([row]))[0, 1] >= cutoff)
    except (ValueError, KeyError):
        return None


def assert_as_the_model_says(model, explainer, row, name, grid, cutoff=0.5):
    """One column may change, to the values of `grid`, which are in order of distance."""
    result, verdict = explainer.explain_one(row, k=1), accepted_alone(model, row, cutoff)
    if verdict is not False:
        assert result.status == ("unreadable" if verdict is None else "already")
        return
    nearest = next((value for value in grid if accepted_alone(model, row | {name: value}, cutoff)), None)
    assert result.proved
    assert [x.changes for x in result.counterfactuals] == ([] if nearest is None else [{name: nearest}])


def with_empty_bins():
    values = np.concatenate(
        [np.full(30, -999.0), RANDOM.integers(20, 41, 150) * 10, RANDOM.integers(75, 101, 150) * 10]
    )
    return pd.DataFrame({"score": values}), ((values > 340) ^ (RANDOM.random(330) < 0.1)).astype(int)


def discretised():
    from feature_engine.discretisation import EqualWidthDiscretiser
    from feature_engine.encoding import MeanEncoder

    return make_pipeline(EqualWidthDiscretiser(bins=20, return_object=True), MeanEncoder(), LogisticRegression(C=100))


def binned_then_encoded():
    bins = KBinsDiscretizer(20, strategy="uniform", encode="ordinal", subsample=None)
    return make_pipeline(bins, OneHotEncoder(), LogisticRegression(C=100))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("make", [discretised, binned_then_encoded])
def test_bins_that_were_empty_in_training(make):
    cases, labels = with_empty_bins()
    model = make().fit(cases, labels)
    explainer = Explainer(model, cases, {"score": Feature("up", step=50)}, cutoff=0.8)
    assert (explainer.explain(cases).to_frame().query("rank.isna() or rank == 1")["status"] == "already").tolist() == (
        model.predict_proba(cases)[:, 1] >= 0.8
    ).tolist()
    for score in (-999, -500, 220, 380, 550, 900):
        grid = [x for x in range(-950, 1001, 50) if x > score]
        assert_as_the_model_says(model, explainer, {"score": float(score)}, "score", grid, 0.8)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_row_past_the_last_band_is_unreadable():
    from feature_engine.discretisation import ArbitraryDiscretiser

    cases = LOANS[LOANS["income"] <= 50]
    bands = ArbitraryDiscretiser({"income": [0, 20, 35, 50]})
    model = make_pipeline(bands, LogisticRegression()).fit(cases, REPAID[cases.index])
    explainer = Explainer(model, LOANS, {"income": "any"})
    assert accepted_alone(model, {"income": 58.0, "late": 0.0}) is None
    result = explainer.explain_one({"income": 58, "late": 0})
    assert (result.status, result.message) == ("unreadable", "income is 58, for which the model has no score.")


class Fussy:
    """Its owner's code fails on some rows, for a reason that no single column shows."""

    def predict_proba(self, table):
        if (table["income"] == 10 * table["late"] + 1).any():
            raise ValueError("no")
        return np.eye(2)[(table["income"] >= 60).astype(int)]


def test_a_row_on_which_unread_code_fails_does_not_stop_the_others():
    rows = pd.DataFrame({"income": [70.0, 31, 40], "late": [0.0, 3, 0]})
    results = Explainer(Fussy(), LOANS, {"income": "up"}).explain(rows)
    assert [result.status for result in results] == ["already", "unreadable", "found"]


def test_a_step_that_reads_other_rows_is_refused():
    model = make_pipeline(FunctionTransformer(lambda X: X - X.mean()), LogisticRegression()).fit(LOANS, REPAID)
    with pytest.raises(ModelError, match="depends on the row alone"):
        Explainer(model, LOANS, {"income": "up"})


@pytest.mark.parametrize("saved", [False, True])
def test_a_companion_keeps_its_own_threshold(saved, tmp_path):
    model = LogisticRegression().fit(LOANS, REPAID)
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=0.95).fit(LOANS, REPAID)
    explainer = Explainer(model, LOANS, {"income": "up"}, cutoff=0.7, also=[strict])
    if saved:
        explainer.save(tmp_path / "loan.mcf")
        explainer = monocf.load(tmp_path / "loan.mcf")
    grid = pd.DataFrame({"income": np.arange(21.0, 100), "late": 1.0})
    lowest = grid["income"][(strict.predict(grid) == 1) & (model.predict_proba(grid)[:, 1] >= 0.7)].min()
    assert explainer.explain_one({"income": 20, "late": 1}).counterfactuals[0].changes == {"income": lowest}


def test_special_codes_are_never_proposed():
    from optbinning import BinningProcess, Scorecard

    cases = LOANS.assign(job=np.where(LOANS["late"] > 2, "temp", "staff"))
    cases.loc[REPAID.astype(bool) & (cases.index % 4 == 0), ["late", "job"]] = -1, "exempt"
    codes = {"late": {"special_codes": [-1]}, "job": {"special_codes": ["exempt"]}}
    empirical = {name: {"metric_special": "empirical"} for name in codes}

    def process():
        return BinningProcess(list(cases), binning_fit_params=codes, binning_transform_params=empirical)

    for model in (make_pipeline(process(), LogisticRegression()), Scorecard(process(), LogisticRegression())):
        features = {"late": "down", "job": Feature("any", independent=True)}
        results = Explainer(model.fit(cases, REPAID), cases, features).explain(cases, k=None)
        lowest = {x.ranges["late"][0] for each in results for x in each.counterfactuals if "late" in x.changes}
        assert min(lowest) == 0
        answers = results.to_frame()
        assert (answers["status"] == "found").any()
        assert -1 not in set(answers["new_late"].dropna())
        assert "exempt" not in set(answers["new_job"].dropna())


def test_the_code_that_an_imputer_fills_is_never_proposed():
    cases = LOANS.assign(late=LOANS["late"].mask(REPAID.astype(bool) & (LOANS.index % 2 == 0), -1))
    imputer = SimpleImputer(missing_values=-1, strategy="constant", fill_value=-5)
    model, row = make_pipeline(imputer, LogisticRegression()).fit(cases, REPAID), {"income": 30.0, "late": 4.0}
    assert [accepted_alone(model, row | {"late": late}) for late in (-1, 0)] == [True, False]
    explainer = Explainer(model, cases, {"late": "down"})
    for income in (30.0, 60.0):
        assert_as_the_model_says(model, explainer, row | {"income": income}, "late", [3, 2, 1, 0])


@pytest.fixture(scope="module")
def fitted():
    features = {"income": "up", "late": "down"}
    derived = {"burden": "late / income"}
    return monocf.fit(LOANS.assign(repaid=REPAID), "repaid", 1, features, folds=0, derived=derived)


def test_a_blank_that_fit_never_met_is_unreadable(fitted, tmp_path):
    fitted.save(tmp_path / "loan.mcf")
    for explainer in (fitted, monocf.load(tmp_path / "loan.mcf")):
        results = explainer.explain(LOANS.assign(income=np.nan))
        assert results.counts() == {"unreadable": len(LOANS)}
        assert results[0].message == "income is missing, which the model cannot take."


def test_with_a_supply_it_is_refused_until_it_is_filled(fitted):
    rows = pd.DataFrame({"income": [np.nan, np.nan, 20], "late": [0.0, 3, 3]})
    results = fitted.explain(rows, k=None, features={"income": {"supply": 1}, "late": "never"})
    for late, result in zip(rows["late"], results, strict=True):
        grid = pd.DataFrame({"income": np.arange(10.0, 100), "late": late})
        lowest = grid["income"][fitted.model.predict(grid) == 1].min()
        assert (result.status, result.proved) == ("found", True)
        assert [x.changes for x in result.counterfactuals] == [{"income": lowest}]
    assert results[0].probability is None
    assert all(
        "income" in x.changes for x in fitted.explain(rows, features={"income": {"supply": 1}})[1].counterfactuals
    )


@pytest.mark.parametrize("imputed", [None, "income", "late"])
def test_the_users_own_model_judges_a_blank_and_the_row_says_so_unless_it_is_imputed(imputed):
    model = XGBClassifier(n_estimators=10)
    if imputed:
        model = make_pipeline(make_column_transformer((SimpleImputer(), [imputed]), remainder="passthrough"), model)
    rows = pd.DataFrame({"income": [np.nan, 90], "late": [1.0, 1]})
    blank, whole = Explainer(model.fit(LOANS, REPAID), LOANS, {"late": "down"}).explain(rows)
    assert blank.probability == model.predict_proba(rows)[0, 1]
    assert ("income is missing" in (blank.message or "")) == (imputed != "income")
    assert whole.message is None
