import itertools
import json
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import xgboost
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from stumps import income_and_debt, model_of, whole_numbers
from typer.testing import CliRunner

import monocf
from monocf import Explainer, Feature, MonocfError
from monocf import monotonicity as analysis
from monocf.cli import commands
from monocf.explainer.core import problem_of
from monocf.search import proof

NAMES = ["a", "b", "c"]
SMALL = pd.DataFrame({name: np.arange(5.0) for name in NAMES})
DIRECTIONS = {(0, 0): "constant", (0, 1): "increasing", (1, 0): "decreasing", (1, 1): "neither"}


def quietly(*arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", monocf.MonocfWarning)
        return Explainer(*arguments, **options)


def trends(explainer, name):
    problem = problem_of(explainer).decision
    prover = proof.Prover(problem.graph.ensemble, problem.schema, problem.model.domain, problem.cases)
    return tuple(prover.stretch(problem.schema.index[name], sign) != proof.NOWHERE for sign in (1, -1))


def by_brute_force(model, axes, dtypes=None, desired=1, noise=0.0):
    """Each column's direction over a whole grid, through the model's own predict. Missing has no place in an order."""
    grid = pd.DataFrame(itertools.product(*axes.values()), columns=list(axes)).astype(dtypes or {})
    probability = model.predict_proba(grid)[:, desired].reshape([len(values) for values in axes.values()])
    directions = {}
    for axis, (name, values) in enumerate(axes.items()):
        changes = np.diff(probability.compress(pd.notna(list(values)), axis=axis), axis=axis)
        directions[name] = DIRECTIONS[(changes < -noise).any(), (changes > noise).any()]
    return directions


def assert_shown(model, name, result, dtypes=None, desired=1):
    """The model itself must show each pair."""
    for pair, sign in ((result.falls, -1), (result.rises, 1)):
        if pair is not None:
            first, second = pair.rows
            assert [key for key in first if first[key] != second[key]] == [name]
            assert isinstance(first[name], str) or first[name] < second[name]
            frame = pd.DataFrame(pair.rows).astype(dtypes or float)
            before, after = model.predict_proba(frame)[:, desired]
            assert sign * (after - before) > 0
            assert (before, after) == pytest.approx(pair.probabilities, abs=1e-12)
    assert (result.witness is not None) == (result.direction == "neither")


@pytest.fixture
def without_probing(monkeypatch):
    monkeypatch.setattr(analysis._Examiner, "_probe", lambda *_: {1: None, -1: None})


def random_tree(random, depth):
    if depth == 0 or random.random() < 0.15:
        return random.integers(-4, 5) / 16
    split = NAMES[random.integers(3)], random.integers(1, 5)
    return (*split, random_tree(random, depth - 1), random_tree(random, depth - 1), random.random() < 0.5)


def nearly_monotone(seed):
    """Random trees, and steps along `a` that make up for their falls exactly, or by a hair too little."""
    random = np.random.default_rng(seed)
    trees = [random_tree(random, 4) for _ in range(random.integers(2, 7))]
    grid = pd.DataFrame(itertools.product(range(5), *[[*range(5), np.nan]] * 2), columns=NAMES)
    margins = model_of(NAMES, *trees).predict(grid, output_margin=True).reshape(5, -1)
    steps = -np.diff(margins, axis=0).min(axis=1)
    steps[random.integers(4)] -= random.integers(2) / 64
    return model_of(NAMES, *trees, *(("a", at + 1, -step / 2, step / 2) for at, step in enumerate(steps)))


def test_trees_too_large_to_pair_are_searched_apart(without_probing, monkeypatch):
    monkeypatch.setattr(proof, "_MOST_VISITS", 3)
    for seed in range(20):
        model = nearly_monotone(seed)
        expected = by_brute_force(model, {name: [*range(5), np.nan] for name in NAMES})
        assert {name: x.direction for name, x in quietly(model, SMALL).monotonicity(None).items()} == expected


def test_random_forests_match_brute_force(without_probing):
    seen = []
    for seed in range(60):
        model = nearly_monotone(seed)
        explainer = quietly(model, SMALL)
        expected = by_brute_force(model, {name: [*range(5), np.nan] for name in NAMES})
        for name, result in explainer.monotonicity(None).items():
            assert result.direction == expected[name], (seed, name)
            assert_shown(model, name, result)
            proved = (expected[name] in ("increasing", "constant"), expected[name] in ("decreasing", "constant"))
            assert trends(explainer, name) == proved, (seed, name)
        seen.append((expected["a"], bool(problem_of(explainer).decision.graph.ensemble.trends[0][0])))
    assert seen.count(("increasing", False)) > 15
    assert seen.count(("neither", False)) > 15


def test_a_search_whose_first_look_is_cut_short_ends_the_same(without_probing, monkeypatch):
    explainers = [quietly(nearly_monotone(seed), SMALL) for seed in range(10)]
    expected = [explainer.monotonicity(None) for explainer in explainers]
    monkeypatch.setattr(analysis, "_GLANCE", 1)
    for explainer, results in zip(explainers, expected, strict=True):
        assert [x.direction for x in explainer.monotonicity(None).values()] == [x.direction for x in results.values()]


@pytest.mark.parametrize("fault", [0, 1 / 64])
def test_trees_with_very_many_pairs_of_leaves(without_probing, fault):
    """Each side of the split on `a` is a staircase over many bins, one just above the other."""

    def stairs(low, high, lift):
        middle = (low + high) // 2
        if high - low == 1:
            return low / 16384 + lift - fault * (lift > 0 and low == 9_876)
        return ("b", middle, stairs(low, middle, lift), stairs(middle, high, lift))

    size = 10_000
    model = model_of(NAMES, ("a", 2, stairs(0, size, 0), stairs(0, size, 1 / 1024)))
    result = quietly(model, SMALL).monotonicity(None)["a"]
    assert result.direction == ("neither" if fault else "increasing")
    assert_shown(model, "a", result)
    assert not fault or result.witness[0]["b"] == 9_876


def test_a_violation_only_where_another_cell_is_missing():
    model = model_of(NAMES, ("a", 2, 0, 1), ("b", 1, ("b", 3, 0, ("a", 3, 0, -0.5)), 0, True))
    result = quietly(model, SMALL, {"a": "up"}).monotonicity()["a"]
    assert result.direction == "neither"
    assert [(row["a"], row["b"]) for row in result.witness] == [(2, None), (3, None)]


def test_the_witness_goes_against_the_declared_direction():
    model = model_of(NAMES, ("a", 1, -1, ("a", 3, 1, -1)))
    for feature, values in [("up", (2, 3)), ("down", (0, 1)), (Feature("up", better="less"), (0, 1)), ("any", (2, 3))]:
        result = quietly(model, SMALL, {"a": feature}).monotonicity()["a"]
        assert tuple(row["a"] for row in result.witness) == values


def test_directions_are_of_the_desired_class():
    cases = whole_numbers("income", "debt", "age")
    for desired, expected in [
        (1, ["increasing", "decreasing", "constant"]),
        (0, ["decreasing", "increasing", "constant"]),
    ]:
        results = quietly(income_and_debt("age"), cases, desired=desired).monotonicity()
        assert [result.direction for result in results.values()] == expected


@pytest.mark.parametrize(("code", "cuts"), [(-9, (-100, 0)), (99, (50, 200)), (2, (2, 3))])
def test_codes_have_no_place_in_the_order_but_count_in_other_columns(code, cuts):
    cases = pd.DataFrame({name: [0, 1, 3, 4, code] for name in NAMES})
    at_code = ("a", cuts[0], 0, ("a", cuts[1], ("b", 1, 0, -4), 0))
    model = model_of(NAMES, ("a", 1, 0, 1), ("b", 1, 0, 1), at_code)
    assert quietly(model, cases).monotonicity()["a"].direction == "neither"
    explainer = quietly(model, cases, {"a": Feature("up", missing=[code])})
    results = explainer.monotonicity()
    assert (results["a"].direction, results["b"].direction) == ("increasing", "neither")
    assert results["b"].witness[0]["a"] == code
    # A finer step could propose 2.5, which shares the code's bin.
    assert trends(explainer, "a") == (code != 2, False)


def test_rounding_is_no_violation_but_stops_a_proof_to_the_last_bit():
    model = model_of(NAMES, ("a", 2, 0, 0.3), ("b", 2, 0.1, 0.7), ("a", 2, 0, -0.3), ("a", 4, 0, 1))
    explainer = quietly(model, SMALL)
    assert by_brute_force(model, {name: range(5) for name in NAMES}, noise=1e-6)["a"] == "increasing"
    margins = model.predict(pd.DataFrame({"a": [1, 2], "b": 0, "c": 0}), output_margin=True)
    assert margins[0] != margins[1]
    assert explainer.monotonicity()["a"].direction == "increasing"
    assert trends(explainer, "a") == (False, False)


def test_out_of_time_or_budget_nothing_is_claimed(monkeypatch):
    explainer = quietly(model_of(NAMES, ("a", 2, 0, 1), ("a", 2, 0, -0.5)), SMALL)
    assert (explainer.monotonicity()["a"].direction, trends(explainer, "a")) == ("increasing", (True, False))
    monkeypatch.setattr(proof, "TREND_BUDGET", 0)
    assert (explainer.monotonicity(1e-9)["a"].direction, trends(explainer, "a")) == ("unknown", (False, False))


def training_rows(seed, blanks=0.15, size=600):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.integers(0, 8, (size, 3)).astype(float), columns=NAMES)
    score = frame.a - frame.b + 2 * np.sin(frame.c) + random.normal(0, 2, size)
    return frame.mask(random.random(frame.shape) < blanks), score


@pytest.mark.parametrize(("method", "blanks"), [("basic", 0.15), ("advanced", 0), ("advanced", 0.15)])
def test_lightgbm_constraints_are_checked_and_not_believed(method, blanks):
    lightgbm = pytest.importorskip("lightgbm")
    seen = set()
    for seed in range(3):
        frame, score = training_rows(seed, blanks)
        model = lightgbm.LGBMClassifier(
            n_estimators=40,
            min_child_samples=3,
            monotone_constraints=[1, -1, 0],
            mc_method=method,
            n_jobs=1,
            verbose=-1,
        ).fit(frame, score > 0)
        expected = by_brute_force(model, {name: [*range(-1, 9), np.nan] for name in NAMES}, noise=1e-13)
        explainer = quietly(model, frame, {"a": "up", "b": "down"}, desired=True)
        for name, result in explainer.monotonicity().items():
            assert result.direction == expected[name]
            assert_shown(model, name, result)
        assert trends(explainer, "a") == (expected["a"] == "increasing", False)
        seen |= {expected["a"], expected["b"]}
    assert ("neither" in seen) == (method == "advanced" and blanks > 0)


def test_a_model_that_refuses_missing_cells_is_never_given_one(without_probing):
    frame, score = training_rows(0, blanks=0)
    model = GradientBoostingClassifier(n_estimators=8, random_state=0).fit(frame, (score > 0).astype(int))
    expected = by_brute_force(model, {name: np.arange(0, 7.5, 0.5) for name in NAMES}, noise=1e-13)
    for name, result in quietly(model, frame).monotonicity().items():
        assert result.direction == expected[name]
        assert_shown(model, name, result)


@pytest.mark.parametrize("kind", ["three classes", "calibrated", "forest"])
def test_several_sums_are_never_proved_wrongly(kind, without_probing):
    frame, score = training_rows(1)
    boosted = xgboost.XGBClassifier(n_estimators=8, max_depth=3, monotone_constraints=(1, -1, 0))
    if kind == "three classes":
        model = boosted.fit(frame, np.digitize(score, [-2, 2]))
    elif kind == "calibrated":
        model = CalibratedClassifierCV(boosted, cv=3).fit(frame, (score > 0).astype(int))
    else:
        model = RandomForestClassifier(5, random_state=0).fit(frame, np.digitize(score, [-2, 2]))
    expected = by_brute_force(model, {name: [*np.arange(0, 7.5, 0.5), np.nan] for name in NAMES}, noise=1e-7)
    for name, result in quietly(model, frame).monotonicity().items():
        assert result.direction == expected[name]
        assert_shown(model, name, result)
    assert expected["a"] == ("increasing" if kind == "calibrated" else "neither")


def test_three_classes_are_proved_through_the_leads():
    """Every margin rises with `a`, and the desired one the most."""
    frame = pd.DataFrame({"a": [0.0] * 3 + [1.0] * 3})
    document = json.loads(
        xgboost.XGBClassifier(n_estimators=1).fit(frame, [0, 1, 2] * 2).get_booster().save_raw("json")
    )
    steps = json.loads(model_of(["a"], *(("a", 1, 0, x) for x in (1, 3, 2))).get_booster().save_raw("json"))
    document["learner"]["gradient_booster"]["model"]["trees"] = steps["learner"]["gradient_booster"]["model"]["trees"]
    model = xgboost.XGBClassifier()
    model.load_model(bytearray(json.dumps(document).encode()))
    results = [quietly(model, frame, desired=label).monotonicity()["a"].direction for label in range(3)]
    assert results == ["decreasing", "increasing", "unknown"]


@pytest.mark.parametrize("probing", [True, False])
def test_categories_and_groups(probing, request):
    if not probing:
        request.getfixturevalue("without_probing")
    random = np.random.default_rng(0)
    grades = ["low", "mid", "high"]
    table = pd.DataFrame({"grade": random.choice(grades, 400), "town": random.choice([*"pqrs"], 400), "x_off": 1})
    table["x_on"] = random.integers(2, size=400)
    table["x_off"] -= table.x_on
    score = table.grade.map(grades.index) + table.town.isin(["p", "r"]) + table.x_on + random.normal(0, 0.7, 400)
    features = {"grade": Feature("up", levels=grades), "town": "any"}
    explainer = monocf.fit(table.assign(y=score > 2), "y", True, features, folds=0, one_hot={"x": ["x_on", "x_off"]})
    results = explainer.monotonicity()
    assert {name: x.direction for name, x in results.items()} == {
        "grade": "increasing",
        "town": "neither",
        "x": "neither",
    }
    assert_shown(explainer.model, "town", results["town"], dtypes=object)
    assert {(row["x_on"], row["x_off"]) for row in results["x"].witness} == {(0, 1), (1, 0)}


class Wave:
    def predict_proba(self, frame):
        probability = 0.5 + 0.2 * np.sin(frame["a"].to_numpy()) + 0.01 * frame["b"].to_numpy()
        return np.column_stack([1 - probability, probability])


def test_a_black_box_can_be_caught_but_never_cleared():
    results = quietly(Wave(), SMALL).monotonicity()
    assert [result.direction for result in results.values()] == ["neither", "unknown", "unknown"]
    assert (results["b"].falls, results["b"].rises.rows[1]["b"]) == (None, 4)
    assert_shown(Wave(), "a", results["a"])


def test_a_refitted_model_is_not_cleared_by_its_old_trees():
    model = xgboost.XGBClassifier(n_estimators=3, min_child_weight=0, n_jobs=1).fit(SMALL, SMALL.a > 1)
    explainer = quietly(model, SMALL)
    assert explainer.monotonicity()["a"].direction == "increasing"
    model.fit(SMALL, SMALL.a <= 1)
    with pytest.raises(MonocfError, match="no longer predicts"):
        explainer.monotonicity()


def test_mistakes_are_named():
    explainer = quietly(income_and_debt(), whole_numbers("income", "debt"))
    results = explainer.monotonicity()
    with pytest.raises(MonocfError, match="Did you mean 'income'"):
        results["incme"]
    with pytest.raises(KeyError):
        results["incme"]
    assert pickle.loads(pickle.dumps(results)) == results
    for limit in (0, -1, "10", True, float("nan")):
        with pytest.raises(MonocfError, match="time_limit"):
            explainer.monotonicity(limit)


@pytest.fixture
def check(tmp_path):
    def run(model, cases, features, *options):
        quietly(model, cases, features).save(tmp_path / "model.mcf")
        return CliRunner().invoke(commands(), ["check", str(tmp_path / "model.mcf"), *options])

    return run


def test_check_passes_what_is_proved(check):
    result = check(income_and_debt(), whole_numbers("income", "debt"), {"income": "up", "debt": "down"})
    assert result.exit_code == 0
    assert ["debt", "decreasing", "decreasing", "holds"] in [line.split() for line in result.stdout.splitlines()]


def test_check_shows_the_rows_on_which_a_direction_fails(check):
    features = {"income": "up", "debt": Feature("down", better="more")}
    result = check(income_and_debt(), whole_numbers("income", "debt"), features)
    assert result.exit_code == 1
    assert "debt is declared increasing, but P(1) falls from 0.881 to 0.119" in result.stdout
    report = json.loads(check(income_and_debt(), whole_numbers("income", "debt"), features, "--json").stdout)
    assert not report["passed"]
    assert [entry["verdict"] for entry in report["features"].values()] == ["holds", "fails"]
    assert income_and_debt().predict(pd.DataFrame(report["features"]["debt"]["falls"]["rows"])).tolist() == [1, 0]


def test_check_fails_what_it_cannot_prove_and_ignores_what_is_not_declared(check):
    model = model_of(NAMES, ("a", 2, 0, 1), ("a", 2, 0, -0.5), ("b", 1, -1, ("b", 3, 1, -1)))
    assert check(model, SMALL, {"a": "up", "b": Feature("up", better="none")}).exit_code == 0
    result = check(model, SMALL, {"a": "up"}, "--time-limit", "1e-9")
    assert (result.exit_code, "1 unproved" in result.stdout) == (1, True)
    assert check(model, SMALL, {"a": "up"}, "--time-limit", "soon").exit_code == 2
