"""The search through predictions, against brute force."""

import re
import warnings
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from brute import are_valid, brute_force
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monocf import Explainer, Feature, MonocfWarning
from monocf.explainer.core import problem_of
from monocf.problem.settings import make_request
from monocf.search.black_box import search, search_grid

seeded = settings(max_examples=10, phases=[Phase.generate])


class Formula:
    """A classifier whose log-odds are a function of the table."""

    classes_ = (0, 1)

    def __init__(self, log_odds, threshold=0.5):
        self.log_odds, self.threshold, self.calls, self.points = log_odds, threshold, 0, 0

    def predict_proba(self, frame):
        self.calls, self.points = self.calls + 1, self.points + len(frame)
        probability = 1 / (1 + np.exp(-np.asarray(self.log_odds(frame), dtype=float)))
        return np.column_stack([1 - probability, probability])

    def predict(self, frame):
        return (self.predict_proba(frame)[:, 1] > self.threshold).astype(int)


def build(model, cases, features, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MonocfWarning)
        return Explainer(model, cases, features, **options)


def assert_as_brute_force(model, cases, rows, features, k=5, max_changes=3, distinct=True, **options):
    explainer = build(model, cases, features, **options)
    explanations = explainer.explain(rows, k=k, max_changes=max_changes, distinct=distinct, time_limit=None)
    for at, got in enumerate(explanations):
        row = rows.iloc[[at]]
        expected = brute_force(model, cases, row, features, k=k, max_changes=max_changes, distinct=distinct, **options)
        assert got.status == ("already" if expected is None else "found" if expected else "not_found")
        assert got.proved == (expected is None)
        assert [answer.changes for answer in got.counterfactuals] == [changes for changes, _ in expected or ()]
        assert [answer.cost for answer in got.counterfactuals] == pytest.approx([cost for _, cost in expected or ()])
        assert not any(answer.holds_beyond for answer in got.counterfactuals)
    return explanations


def refused(model, cases, count):
    return cases[model.predict(cases) == 0].head(count)


def small_table(seed, size=120):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": random.integers(0, 10, size),
            "b": random.uniform(0, 0.8, size).round(2),
            "c": random.integers(1, 8, size).astype(float),
            "grade": pd.Categorical(random.choice(list("CBA"), size), categories=list("CBA"), ordered=True),
            "town": random.choice(["east", "north", "west"], size),
        }
    )


def monotone_model(seed, shape):
    """Log-odds that bend in different ways, and keep their direction in each feature."""
    random = np.random.default_rng(seed)
    signs, weights = random.choice([-1, 1], 4), random.uniform(0.2, 2, (4, 3))
    towns = dict(zip(["east", "north", "west"], random.normal(0, 0.5, (3, 3)), strict=True))

    def log_odds(frame):
        numbers = np.column_stack([frame.a / 9, frame.b / 0.8, frame.c / 7, frame.grade.cat.codes / 2])
        inputs = (np.nan_to_num(numbers, nan=0.4) - 0.5) * signs
        shift = np.array([towns[town] for town in frame.town])
        if shape == "linear":
            return inputs @ weights[:, 0] + shift[:, 0] - 0.4
        if shape == "tied":
            return (inputs * signs).sum(axis=1) - 0.41
        hidden = inputs @ weights + shift
        return (np.tanh(2 * hidden) if shape == "network" else np.floor(hidden)).sum(axis=1) - 0.45

    return Formula(log_odds)


directions = st.sampled_from(["up", "down", "any", "any"])
feature_sets = st.fixed_dictionaries(
    {
        "a": st.builds(
            Feature, directions, max_move=st.sampled_from([None, 3, "50%"]), missing=st.sampled_from([None, [4]])
        ),
        "b": st.builds(Feature, directions, step=st.sampled_from([0.1, 0.25]), weight=st.sampled_from([None, 2.0])),
        "c": st.builds(Feature, directions, values=st.sampled_from([None, [1, 2, 6]])),
    },
    optional={"grade": st.builds(Feature, directions), "town": st.just(Feature("any", weight=0.2))},
)
requests = st.fixed_dictionaries(
    {
        "k": st.sampled_from([1, 3, 8, None]),
        "max_changes": st.sampled_from([1, 2, 3, None]),
        "distinct": st.booleans(),
        "cutoff": st.sampled_from([None, 0.6]),
        "margin": st.sampled_from([0, 0, 0.07]),
    }
)
shapes = st.sampled_from(["linear", "tied", "network", "stairs"])


@seeded
@given(st.integers(0, 999), shapes, feature_sets, requests)
def test_monotone_models_match_brute_force(seed, shape, features, request):
    cases, model = small_table(seed), monotone_model(seed, shape)
    rows = refused(model, cases, 3).assign(c=lambda rows: rows.c.where(np.arange(len(rows)) != 1))
    assert_as_brute_force(model, cases, rows, features, **request)


@seeded
@given(
    st.integers(0, 999),
    shapes,
    feature_sets,
    requests,
    st.lists(
        st.sampled_from(["a <= c + 2", "c <= a", "a + 10 * b <= 11", "2 <= a * b", "a / (c - 2) <= 2"]),
        min_size=1,
        max_size=2,
    ),
)
def test_rules_hide_nothing(seed, shape, features, request, rules):
    cases, model = small_table(seed), monotone_model(seed, shape)
    assert_as_brute_force(model, cases, refused(model, cases, 3), features, rules=rules, **request)


@pytest.mark.parametrize(("desired", "distinct"), [(0, False), (1, True)])
def test_logistic_regression_matches_brute_force(desired, distinct):
    cases = small_table(1, 400)
    signal = cases.a / 3 - 4 * cases.b + cases.c / 4 + (cases.town == "west") - 1.2
    encode = make_column_transformer((StandardScaler(), ["a", "b", "c"]), (OneHotEncoder(), ["grade", "town"]))
    model = make_pipeline(encode, PCA(), LogisticRegression()).fit(
        cases, (signal > np.random.default_rng(0).normal(size=400)) * 1
    )
    features = {"a": "any", "b": Feature("any", step=0.05), "c": "any", "town": Feature("any", weight=0.3)}
    explanations = assert_as_brute_force(model, cases, cases.head(10), features, distinct=distinct, desired=desired)
    assert explanations.counts()["found"] >= 3


def test_derived_features_follow():
    cases = small_table(2)[["a", "b", "c"]].assign(ratio=lambda t: t.a / t.c)
    features, derived = {"a": "any", "b": Feature("up", step=0.1), "c": "any"}, {"ratio": "a / c"}
    for weight in (0.0, 0.45):  # with the second, `a` helps at some values of `c` and hurts at others
        model = Formula(lambda t, weight=weight: 0.83 - 1.7 * t.ratio + 0.9 * t.b + weight * t.a)
        rows = refused(model, cases, 4)
        found = assert_as_brute_force(model, cases, rows, features, derived=derived, rules=["ratio <= 3"])
        assert found.counts() == {"found": 4}


def test_every_model_must_accept():
    cases, model, other = small_table(3), monotone_model(3, "linear"), monotone_model(4, "network")
    features = {"a": "any", "b": Feature("any", step=0.1), "c": "any"}
    assert "found" in assert_as_brute_force(model, cases, refused(model, cases, 3), features, also=[other]).counts()


def test_predict_may_have_a_threshold_of_its_own():
    cases = small_table(5)[["a", "b", "c"]]
    model = Formula(lambda t: 0.31 * t.a + 2.9 * t.b + 0.37 * t.c - 5.3, threshold=0.35)
    features = {"a": "up", "b": Feature("up", step=0.02), "c": "up"}
    assert_as_brute_force(model, cases, refused(model, cases, 6), features, distinct=False)


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 1.004, 0.997), (1.003, 0.99, 1), (0.2, 1, 3)])
@pytest.mark.parametrize("distinct", [True, False])
def test_costs_that_tie_along_the_boundary(weights, distinct):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 21, (200, 3)), columns=list("abc"))
    model = Formula(lambda t: (t.to_numpy() @ weights - 12.1 * sum(weights)) / 10)
    assert_as_brute_force(model, cases, refused(model, cases, 3), dict.fromkeys("abc", "up"), k=6, distinct=distinct)


def wide_table(size=300):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 100_001, (size, 12)), columns=list("abcdefghijkl"))
    cases.iloc[-2:] = [[0] * 12, [100_000] * 12]
    return cases


@pytest.mark.parametrize("spread", [0.5, 0.002])
def test_a_huge_grid_gives_the_optimum_of_the_continuous_problem(spread):
    cases, weights = wide_table(), np.random.default_rng(1).normal(2, spread, 12) / 1e5
    model = Formula(lambda t: (t.to_numpy() - 50_000) @ weights)
    rows = refused(model, cases, 5)
    for row, got in zip(rows.to_numpy(), build(model, cases, dict.fromkeys(cases, "up")).explain(rows), strict=True):
        # The least that three features cost without steps: the cheapest fill of any three, best feature first.
        least = np.inf
        for three in combinations(np.argsort(-weights), 3):
            short, steps = -(row - 50_000) @ weights, 0
            for at in three:
                move = min(short / weights[at], 100_000 - row[at])
                short, steps = short - move * weights[at], steps + move
            least = min(least, steps if short < 1e-9 else np.inf)
        assert got.status == ("found" if least < np.inf else "not_found")
        assert not got.counterfactuals or round(got.counterfactuals[0].cost * 1e5) == np.ceil(least)
    assert model.points < 2 * 50_000 * len(rows)  # each is asked through predict_proba and through predict


def test_results_do_not_depend_on_batches_where_the_probes_run_out(monkeypatch):
    monkeypatch.setattr(search, "PROBES_AN_ANSWER", 500)
    cases, weights = wide_table()[list("abcd")], np.random.default_rng(2).uniform(0, 3, (4, 3))
    model = Formula(lambda t: np.tanh(((t.to_numpy() / 1e5 - 0.6)[:, :, None] * weights).sum(axis=1)).sum(axis=1))
    explainer, rows = build(model, cases, dict.fromkeys(cases, "up")), refused(model, cases, 4)
    together = list(explainer.explain(rows))
    assert together == [explainer.explain(rows.iloc[[at]])[0] for at in range(4)]
    assert together == list(explainer.explain(rows[::-1]))[::-1]
    for at, got in enumerate(together):
        assert len(got.counterfactuals) == 5
        one_back = [{**x.changes, name: x.changes[name] - 1} for x in got.counterfactuals for name in x.changes]
        assert not are_valid(model, rows.iloc[[at]], one_back).any()


def test_an_answer_survives_rounding_that_depends_on_the_batch():
    cases = pd.DataFrame({"a": np.arange(11.0)})
    model = Formula(lambda t: t.a - 5 + np.where(np.arange(len(t)) == len(t) - 1, -1e-9, 1e-9))
    assert build(model, cases, {"a": "up"}).explain(cases.head(3)).counts() == {"found": 3}


def test_the_clock_runs_for_each_row_alone(monkeypatch):
    cases, model = small_table(6), monotone_model(6, "linear")
    monkeypatch.setattr(
        "monocf.search.black_box.directions.time", SimpleNamespace(perf_counter=lambda: model.points / 1000)
    )
    explainer = build(model, cases, {"a": "any", "b": "any", "c": "any"})
    rows = refused(model, cases, 40)
    unhurried = explainer.explain(rows, time_limit=None)
    model.points = 0
    assert explainer.explain(rows, time_limit=3) == unhurried
    assert model.points / 1000 > 3  # so one clock for the batch would have run out
    hurried = explainer.explain(rows, time_limit=1e-6)
    assert "timeout" in hurried.counts()
    assert all("time limit" in x.message for x, y in zip(hurried, unhurried, strict=True) if x != y)


def test_a_failing_far_corner_does_not_end_the_search():
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 1001, (300, 2)), columns=["a", "b"])
    model = Formula(lambda t: 1 - np.hypot(t.a - 500, t.b - 400) / 100.5)
    got = build(model, cases, {"a": "up", "b": "up"}).explain_one({"a": 100, "b": 100}, k=1)
    grid = np.mgrid[100:1001, 100:1001].reshape(2, -1).T
    inside = grid[model.predict(pd.DataFrame(grid, columns=["a", "b"])) == 1]
    least = ((inside - 100) / np.ptp(cases, axis=0).to_numpy()).sum(axis=1).min()
    assert got.counterfactuals[0].cost == pytest.approx(least, rel=1e-3)


@settings(seeded, max_examples=6)
@given(st.integers(0, 999), feature_sets, requests)
def test_a_bumpy_model_on_a_small_grid(seed, features, request):
    cases, (p, q, r) = small_table(seed), np.random.default_rng(seed).uniform(0.5, 2, 3)
    model = Formula(lambda t: np.sin(p * t.a) + np.cos(8 * q * t.b + t.c) * r + 0.4 * (t.town == "east") - 1.1)
    features = {name: feature for name, feature in features.items() if name != "grade"}
    assert_as_brute_force(model, cases, refused(model, cases, 2), features, **request)


def test_a_pca_pipeline_is_searched():
    cases = small_table(7, 300)[["a", "b", "c"]]
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression()).fit(cases, (cases.a + cases.c > 9) * 1)
    features = {"a": "any", "b": Feature("any", step=0.1), "c": "any"}
    assert "found" in assert_as_brute_force(model, cases, refused(model, cases, 4), features).counts()


def test_families_and_refused_levels():
    cases, model = small_table(8), monotone_model(8, "linear")
    features = {"a": "any", "b": Feature("any", step=0.1), "c": "any", "town": Feature("any", weight=0.05)}
    explainer, rows = build(model, cases, features), refused(model, cases[cases.town == "east"], 6)
    problem, request = (
        replace(problem_of(explainer).decision),
        make_request(problem_of(explainer).limits, None, 3, True, None, 1),
    )
    vars(problem)["refused"] = {4: np.array([1.0])}  # north
    families = [[{0, 2}, {1, 4}]] * 5 + [[]]
    found = search_grid(problem, problem.schema.encode_all(problem_of(explainer).table(rows)), request, families)
    features["town"] = Feature("any", weight=0.05, values=["west"])
    for at, allowed in enumerate(families):
        everything = brute_force(model, cases, rows.iloc[[at]], features, k=None)
        expected = [cost for x, cost in everything if any({*map(list(cases).index, x)} <= f for f in allowed)]
        assert found.cost[found.row == at].tolist() == pytest.approx(expected)
    assert len(found.row)


def warnings_of(model, cases, features):
    with pytest.warns(MonocfWarning) as caught:
        Explainer(model, cases, features)
    return [str(warning.message) for warning in caught if "does not always help" in str(warning.message)]


def test_the_spot_check_gives_a_true_counterexample():
    cases = small_table(9)[["a", "b", "c"]]
    model = Formula(lambda t: 1 - (t.a - 6) ** 2 / 9 + t.b - t.c / 4)
    assert warnings_of(model, cases, {"a": "any", "b": "up", "c": "down"}) == []
    texts = warnings_of(model, cases, {"a": "up", "b": "down", "c": "down"})
    assert [text.split()[0] for text in texts] == ["a", "b"]
    for text in texts:
        numbers = re.search(r"row (\d+) .* from (\S+) to (\S+) lowers .* from (\S+) to (\S+)\. Answers", text).groups()
        case, old, new, before, after = map(float, numbers)
        pair = cases.iloc[[int(case) - 1] * 2].assign(**{text.split()[0]: [old, new]})
        assert model.predict_proba(pair)[:, 1] == pytest.approx([before, after], rel=0.01)
        assert after < before
        assert (new > old) == ("go up" in text)
