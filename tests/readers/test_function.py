"""Plain functions and wrapped runtimes, against brute force through the same code."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
from brute import assert_exact, brute_force
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from stumps import model_of

import monocf
from monocf import Explainer, Feature, ModelError, MonocfWarning

pytestmark = pytest.mark.filterwarnings("ignore:The model is left out", "ignore:The model accepts")
RANDOM = np.random.default_rng(0)
CASES = pd.DataFrame(
    {
        "income": RANDOM.integers(10, 41, 300) * 100,
        "debt": RANDOM.uniform(0, 900, 300).round(1),
        "term": RANDOM.choice([12, 36, 60], 300),
        "region": RANDOM.choice(["east", "north", "west"], 300),
        "flags": RANDOM.integers(0, 4, 300),
    }
)
NUMBERS = ["income", "debt", "term"]
FEATURES = {
    "income": Feature("up", step=100, max_move=900),
    "debt": Feature("down", step=100),
    "term": Feature("any", values=[12, 36, 60]),
}
ROWS = CASES.head(8)


def points(frame):
    """It tells integers from floats, is not monotone, and writes into its input."""
    frame["premium"] = frame["term"].astype(str).map({"12": -3, "36": 4, "60": 0})
    return (
        frame.income // 100 - frame.debt / 90 + frame.premium - 6 * (frame["flags"] & 1) + 3 * (frame.region == "west")
    )


def decide(frame):
    return (points(frame) >= 27) & ~frame.income.between(3100, 3300)


def chance(frame):
    return 1 / (1 + np.exp((27.1 - points(frame)) / 4))


class Runtime:
    """Another library's float32 network behind `predict_proba`."""

    classes_ = (0, 1)

    def __init__(self):
        self.layers = [np.random.default_rng(at).normal(size=x).astype("float32") for at, x in enumerate([(3, 9), 9])]

    def predict_proba(self, frame):
        inputs = (frame[NUMBERS].to_numpy("float32") / np.float32([2000, 500, 40])) - 1
        probability = 1 / (1 + np.exp(-np.tanh(inputs @ self.layers[0]) @ self.layers[1]))
        return np.column_stack([1 - probability, probability])


class ForBruteForce:
    def __init__(self, function, gives_scores):
        self.predict = lambda frame: np.asarray(function(frame.copy()), dtype=float)
        if not gives_scores:
            self.predict_proba = lambda frame: np.column_stack([1 - self.predict(frame), self.predict(frame)])


def network():
    layers = MLPClassifier((8,), solver="lbfgs", max_iter=40, random_state=0)
    return make_pipeline(StandardScaler(), layers).fit(CASES[NUMBERS], decide(CASES.copy()) * 1)


@pytest.mark.filterwarnings("ignore:The model cannot be read", "ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("build", "options"),
    [
        (lambda: decide, {}),
        (lambda: decide, {"desired": 0, "rules": ["debt * 4 <= income"]}),
        (lambda: chance, {"cutoff": "0.6 if region == 'east' else 0.5", "margin": 0.05}),
        (lambda: points, {"at_least": 27.01, "at_most": 29.01, "require": {"Short": "term in (12, 36)"}}),
        (Runtime, {"cutoff": 0.6}),
        (network, {"cutoff": 0.6}),
    ],
    ids=["bools", "desired", "probability", "band", "runtime", "network"],
)
def test_answers_equal_brute_force_before_and_after_saving(build, options, tmp_path):
    model = build()
    cases = CASES[NUMBERS] if hasattr(model, "steps") else CASES
    rows, untouched = cases.head(8), cases.copy()
    explainer = Explainer(model, cases, FEATURES, **options)
    explainer.save(tmp_path / "saved.mcf")
    loaded = monocf.load(tmp_path / "saved.mcf", model=model)
    results = explainer.explain(rows, distinct=False)
    assert loaded.explain(rows, distinct=False) == results
    assert loaded.fingerprint == explainer.fingerprint
    assert "found" in results.counts()
    pd.testing.assert_frame_equal(cases, untouched)

    own = ForBruteForce(model, "at_least" in options) if callable(model) else model
    if isinstance(options.get("cutoff"), str):
        options = {**options, "cutoff": "0.5 + 0.1 * (region == 'east')"}
    for at, got in enumerate(results):
        expected = brute_force(own, cases, rows.iloc[[at]], FEATURES, distinct=False, **options)
        assert got.status == ("already" if expected is None else "found" if expected else "impossible")
        assert got.proved
        assert [x.changes for x in got.counterfactuals] == [changes for changes, _ in expected or ()]


def test_a_file_asks_for_its_function_and_knows_another(tmp_path):
    Explainer(decide, CASES, FEATURES).save(tmp_path / "saved.mcf")
    with pytest.raises(ModelError, match=r"load\(path, model="):
        monocf.load(tmp_path / "saved.mcf")
    with pytest.raises(ModelError, match="predicts differently"):
        monocf.load(tmp_path / "saved.mcf", model=lambda frame: points(frame) >= 26)


def test_a_function_gets_frames_of_the_users_own_library():
    def in_polars(frame):
        return frame.select((pl.col("income") - 2 * pl.col("debt") >= 2500) & (pl.col("term") % 24 == 12)).to_series()

    cases = pl.DataFrame(CASES.to_dict("list"))
    expected = Explainer(lambda x: (x.income - 2 * x.debt >= 2500) & (x.term % 24 == 12), CASES, FEATURES).explain(ROWS)
    assert list(Explainer(in_polars, cases, FEATURES).explain(cases.head(8))) == list(expected)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda x: x.income > x.income.median(), {}, "depends on the row alone"),
        (lambda x: x.income.rank(pct=True), {"cutoff": 0.5}, "depends on the row alone"),
        (lambda x: decide(x) & (RANDOM.random(len(x)) < 0.8), {}, "random seed"),
        (lambda x: decide(x.sort_values("debt")), {}, "depends on the row alone"),
        (chance, {}, "a threshold to say which are accepted"),
        (points, {"cutoff": 0.5}, "For a score, set at_least"),
        (decide, {"at_least": 600}, "gives True or False"),
        (lambda x: np.where(decide(x), "yes", "no"), {}, "Compare a label"),
        (lambda x: True, {}, "a single bool"),
        (lambda x: None, {}, "a single NoneType"),
        (lambda x: decide(x[x.term > 12].copy()), {}, "one value for each row"),
        (lambda x: x.salary > 0, {}, "cannot score the case base.*salary"),
    ],
)
def test_a_function_that_is_no_decision_is_refused(function, options, message):
    with pytest.raises(ModelError, match=message):
        Explainer(function, CASES, FEATURES, **options)


@pytest.mark.parametrize("how", ["blank", "error"])
def test_rows_and_points_that_a_function_cannot_score_stop_no_others(how):
    def fussy(frame):
        is_odd = (frame.region == "east") & (frame.income >= 3900)
        if how == "error" and is_odd.any():
            raise ValueError("not offered")
        return (frame.income - frame.debt >= 3850).astype("boolean").mask(is_odd)

    rows = CASES.head(3).assign(region=["east", "east", "west"], income=[3900, 3700, 3700], debt=0.0)
    results = Explainer(fussy, CASES, FEATURES).explain(rows)
    assert [(x.status, x.proved) for x in results] == [("unreadable", False), ("impossible", True), ("found", True)]


@pytest.mark.filterwarnings("ignore:The model cannot be read")
def test_what_a_step_refuses_in_one_row_is_not_refused_in_all():
    def spare(frame):
        return np.array([[math.log(income - 3 * debt)] for income, debt in frame.to_numpy().tolist()])

    cases = CASES.loc[CASES.income > 3 * CASES.debt, ["income", "debt"]]
    model = make_pipeline(FunctionTransformer(spare), KNeighborsClassifier()).fit(cases, spare(cases).ravel() > 7)
    features = {name: FEATURES[name] for name in cases}
    assert "found" in assert_exact(model, cases, cases.head(8), features, desired=True).counts()


def test_the_time_limit_holds_while_a_function_keeps_raising(monkeypatch):
    calls = []

    def raising(frame):
        calls.append(len(frame))
        if ((frame.income % 100 > 0) & (frame.region == "east")).any():
            raise ValueError("not offered")
        return frame.income - frame.debt >= 3500

    explainer = Explainer(raising, CASES, {"income": "up"})
    monkeypatch.setattr("monocf.deadline.monotonic", lambda: len(calls))
    began, got = len(calls), explainer.explain(CASES.head(1).assign(region="east", income=1000), time_limit=40)[0]
    assert (got.status, got.proved) == ("timeout", False)
    assert len(calls) - began < 50


def test_a_row_whose_cells_the_function_reads_differently_is_not_proved():
    explainer = Explainer(lambda x: points(x).fillna(0), CASES, FEATURES, at_least=99)
    assert explainer.explain(ROWS).counts() == {"impossible": 8}
    results = explainer.explain(ROWS.astype({"term": float}))
    assert results.counts() == {"not_found": 8}
    assert "same dtypes" in results[0].message


def test_every_call_that_searches_takes_a_function_and_its_effort():
    explainer = Explainer(decide, CASES, FEATURES)
    statuses = [x.status for x in explainer.explain(CASES.head(20), k=1)]
    rows = CASES.head(20).groupby(statuses).head(2)
    counts = explainer.explain(rows).counts()
    assert counts.keys() == {"already", "found", "impossible"}
    assert all(x.proved for x in explainer.diagnose(rows))
    assert len(explainer.notices(rows)) == len(rows) - counts["already"]
    assert explainer.actions(rows, 20).upper_bound == counts["found"]
    assert explainer.actions(rows, 20, effort=1).upper_bound == len(rows) - counts["already"]
    assert explainer.audit(rows).to_dict()["overall"]["found_unproved"] == 0
    assert explainer.audit(rows, effort=1).to_dict()["overall"]["found_unproved"] > 0
    uncertified = [x for x in explainer.certify(rows) if x.status != "already"]
    assert [(x.text, "plain function" in x.message) for x in uncertified] == [(None, True)] * (
        len(rows) - counts["already"]
    )


def test_a_function_beside_a_model_that_is_read_says_what_that_costs():
    with pytest.warns(MonocfWarning, match="because it is a plain function.*proved for each row"):
        explainer = Explainer(model_of(["income"], ("income", 2950, -2, 2)), CASES, FEATURES, also=[decide])
    got = explainer.explain_one({"income": 2500, "debt": 630.0, "term": 36, "region": "east", "flags": 0}, k=1)
    assert (got.counterfactuals[0].changes, got.proved) == ({"income": 3000}, True)
