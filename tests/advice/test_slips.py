"""`slips`, against brute force that writes each slip into the user's own table."""

import os

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact, quiet_explainer
from certificates.forging import report
from problems import assert_exact_with_each_bound
from search.test_actions import random_problem
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import monocf
from monocf import Feature, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

SEEDS = int(os.environ.get("MONOCF_ACTION_SEEDS", "0"))
FEATURES = {"income": Feature("up", step=5), "debt": "down"}
SLIPS = {"inquiries": 1, "income": "-3%"}
_random = np.random.default_rng(0)
CASES = pd.DataFrame(_random.integers([40, 0, 0], [127, 12, 4], (300, 3)), columns=["income", "debt", "inquiries"])
GOOD = CASES @ [0.06, -0.3, -0.7] - 2.5 + _random.logistic(size=300) > 0


def with_slips(seed):
    """A random problem, with slips in columns that are fixed, changeable, blank, coded, moved or actions."""
    model, table, rows, features, options = random_problem(seed)
    random = np.random.default_rng(seed + 1_000)
    amounts = {"a": [1, -1, "-30%", [-1, 1]], "b": [0.1, -0.05, "20%"], "c": [1, -2], "grade": [-1, 2], "fixed": [0.5]}
    amounts |= {"wait": [-1, 2]} if "wait" in features else {}
    names = random.permutation(list(amounts))[: random.integers(1, 4)].tolist()
    slips = {name: amounts[name][random.integers(len(amounts[name]))] for name in names}
    return model, table, rows, features, options | {"slips": slips}


@pytest.fixture(scope="module")
def model():
    return XGBClassifier(n_estimators=8, max_depth=2, learning_rate=0.6).fit(CASES, GOOD)


@pytest.mark.parametrize("seed", range(SEEDS or 10))
def test_answers_are_those_of_brute_force(seed):
    model, table, rows, features, options = with_slips(seed)
    assert_exact_with_each_bound(model, table, rows, features, **options)


@pytest.mark.parametrize("dtype", ["int64", "int8"])
@pytest.mark.parametrize("last", [LogisticRegression, GaussianNB], ids=["read", "unread"])
def test_a_slip_may_leave_the_dtype_of_its_column(last, dtype):
    cases = CASES.astype(dtype)
    model = make_pipeline(StandardScaler(), last()).fit(cases, GOOD)
    assert_exact(model, cases, cases.head(6), FEATURES, slips={"inquiries": 1, "income": ["-3%", 9]})


def test_a_slip_reaches_the_threshold_and_the_requirements(model):
    options = {"cutoff": "0.4 + 0.1 * inquiries", "require": {"Burden": "debt + inquiries <= income / 12"}}
    results = assert_exact(model, CASES, CASES.head(12), FEATURES, slips=SLIPS, **options)
    plain = quiet_explainer(model, CASES, FEATURES, **options).explain(CASES.head(12))
    assert [x.status == "already" for x in results] == [x.status == "already" for x in plain]
    assert [x.lower_bound for x in results] != [x.lower_bound for x in plain]


def test_a_row_that_only_a_slip_holds_back_is_told_so(model, tmp_path):
    options = {"require": {"Searches": "inquiries <= 3"}, "slips": {"inquiries": 1}}
    explainer = quiet_explainer(model, CASES, FEATURES, **options)
    row = CASES.head(1).assign(income=40, debt=11, inquiries=3)
    assert explainer.explain(row)[0].message == (
        "Some allowed change is accepted, but is not advised: none also survives a slip of +1 in inquiries."
    )
    assert explainer.diagnose(row)[0].blockers is None
    (certificates := explainer.certify(row)).save_model(tmp_path / "model.json")
    held, printed = report(tmp_path, tmp_path / "model.json", certificates[0].text.encode())
    assert held
    assert "with 'inquiries' off by any one of [1]" in printed
    assert "Proved: no allowed change is advisable" in printed


def test_slips_and_lasting_are_fitted_together_and_saved(tmp_path):
    options = {"params": {"n_estimators": 4, "max_depth": 2, "learning_rate": 0.6}, "folds": 0, "lasting": 0.99}
    explainer = monocf.fit(CASES.assign(good=GOOD), "good", True, FEATURES, slips=SLIPS, **options)
    explainer.save(tmp_path / "both.mcf")
    results = monocf.load(tmp_path / "both.mcf").explain(CASES.head(30), k=1)
    assert list(results) == list(explainer.explain(CASES.head(30), k=1))
    rows = pd.DataFrame([{**CASES.loc[x.id], **x.counterfactuals[0].changes} for x in results if x.counterfactuals])
    for after in (rows.assign(inquiries=rows["inquiries"] + 1), rows.assign(income=rows["income"] * 0.97)):
        assert explainer.model.predict(after).all()
    assert (explainer.lasting.judges, explainer.lasting.reached >= 0.99) == (20, True)


@pytest.mark.parametrize(
    ("slips", "message"),
    [
        (["income"], "Expected columns with amounts"),
        ({"incme": 1}, "Did you mean 'income'"),
        ({"income": "3 percent"}, "Expected an amount"),
        ({"income": 0}, "other than 0"),
        ({"income": "-120%"}, "Expected an amount"),
        ({"income": list(range(1, 22))}, "at most 20"),
        ({"load": 1}, "follows from other columns"),
        ({"debt": 1}, "double"),
        ({"home": 1}, "without an order"),
    ],
)
def test_a_slip_that_means_nothing_is_refused(slips, message):
    cases = CASES.assign(double=2 * CASES["debt"], home=pd.Categorical(np.where(GOOD, "own", "rent")))
    model = XGBClassifier(n_estimators=1, enable_categorical=True).fit(cases, GOOD)
    with pytest.raises(SettingError, match=message):
        quiet_explainer(model, cases, {"income": "up"}, derived={"load": "inquiries / income"}, slips=slips)
