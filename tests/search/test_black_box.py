"""The search through predictions, against brute force."""

import re
from dataclasses import replace
from itertools import combinations, product
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from brute import are_valid, assert_exact, brute_force
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monocf import Explainer, Feature
from monocf.explainer.core import problem_of
from monocf.model.domain import Domain
from monocf.problem.settings import make_request
from monocf.search.black_box import bisection, enumeration, search, search_grid

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
TOWNS = ["east", "north", "west"]
seeded = settings(max_examples=8, phases=[Phase.generate])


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


@pytest.fixture(params=["cheapest first", "bisection first"], scope="module")
def both_routes(request):
    """Small grids are proved before bisection has a turn, unless it is made to go first."""
    return -1 if request.param == "bisection first" else search._TIME_SHARE


def assert_exact_by(time_share, *arguments, **options):
    with mock.patch.object(search, "_TIME_SHARE", time_share):
        assert_exact(*arguments, **options)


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
            "town": random.choice(TOWNS, size),
        }
    )


def shaped_model(seed, shape):
    """Log-odds that bend in different ways. All but the bumpy keep their direction in each feature."""
    random = np.random.default_rng(seed)
    signs, weights = random.choice([-1, 1], 4), random.uniform(0.2, 2, (4, 3))
    shifts = random.normal(0, 0.5, (3, 3))

    def log_odds(frame):
        numbers = np.column_stack([*(frame[name].to_numpy() for name in "abc"), frame["grade"].array.codes])
        inputs = (np.nan_to_num(numbers / [9, 0.8, 7, 2], nan=0.4) - 0.5) * signs
        if "town" in frame:
            shift = shifts[np.searchsorted(TOWNS, frame["town"].to_numpy(object))]
        else:
            shift = shifts[np.argmax([frame[town].to_numpy() for town in TOWNS], axis=0)]
        if shape == "linear":
            return inputs @ weights[:, 0] + shift[:, 0] - 0.4
        if shape == "tied":
            return (inputs * signs).sum(axis=1) - 0.41
        hidden = inputs @ weights + shift
        if shape == "bumpy":
            return np.sin(5 * hidden).sum(axis=1) - 1.1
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
shapes = st.sampled_from(["linear", "tied", "network", "stairs", "bumpy", "bumpy"])


@seeded
@given(st.integers(0, 999), shapes, feature_sets, requests)
def test_any_model_matches_brute_force(both_routes, seed, shape, features, request):
    cases, model = small_table(seed), shaped_model(seed, shape)
    rows = refused(model, cases, 3).assign(c=lambda rows: rows.c.where(np.arange(len(rows)) != 1))
    assert_exact_by(both_routes, model, cases, rows, features, **request)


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
def test_rules_hide_nothing(both_routes, seed, shape, features, request, rules):
    cases, model = small_table(seed), shaped_model(seed, shape)
    assert_exact_by(both_routes, model, cases, refused(model, cases, 3), features, rules=rules, **request)


@pytest.mark.parametrize(("desired", "distinct"), [(0, False), (1, True)])
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_neural_network_matches_brute_force(desired, distinct):
    cases = small_table(1, 400)
    signal = cases.a / 3 - 4 * cases.b + cases.c / 4 + (cases.town == "west") - 1.2
    encode = make_column_transformer((StandardScaler(), ["a", "b", "c"]), (OneHotEncoder(), ["grade", "town"]))
    model = make_pipeline(encode, MLPClassifier((8, 8), solver="lbfgs", max_iter=60, random_state=0)).fit(
        cases, (signal > np.random.default_rng(0).normal(size=400)) * 1
    )
    features = {"a": "any", "b": Feature("any", step=0.05), "c": "any", "town": Feature("any", weight=0.3)}
    explanations = assert_exact(model, cases, cases.head(10), features, distinct=distinct, desired=desired)
    assert explanations.counts()["found"] >= 3


def test_derived_features_follow():
    cases = small_table(2)[["a", "b", "c"]].assign(ratio=lambda t: t.a / t.c)
    features, derived = {"a": "any", "b": Feature("up", step=0.1), "c": "any"}, {"ratio": "a / c"}
    for weight in (0.0, 0.45):  # with the second, `a` helps at some values of `c` and hurts at others
        model = Formula(lambda t, weight=weight: 0.83 - 1.7 * t.ratio + 0.9 * t.b + weight * t.a)
        rows = refused(model, cases, 4)
        found = assert_exact(model, cases, rows, features, derived=derived, rules=["ratio <= 3"])
        assert found.counts() == {"found": 4}


def test_every_model_must_accept():
    cases, model, other = small_table(3), shaped_model(3, "linear"), shaped_model(4, "network")
    features = {"a": "any", "b": Feature("any", step=0.1), "c": "any"}
    assert "found" in assert_exact(model, cases, refused(model, cases, 3), features, also=[other]).counts()


def test_predict_may_have_a_threshold_of_its_own():
    cases = small_table(5)[["a", "b", "c"]]
    model = Formula(lambda t: 0.31 * t.a + 2.9 * t.b + 0.37 * t.c - 5.3, threshold=0.35)
    features = {"a": "up", "b": Feature("up", step=0.02), "c": "up"}
    assert_exact(model, cases, refused(model, cases, 6), features, distinct=False)


@pytest.mark.parametrize("weights", [(1, 1, 1), (1, 1.004, 0.997), (1.003, 0.99, 1), (0.2, 1, 3)])
@pytest.mark.parametrize("distinct", [True, False])
def test_costs_that_tie_along_the_boundary(weights, distinct):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 15, (200, 3)), columns=list("abc"))
    model = Formula(lambda t: (t.to_numpy() @ weights - 8.1 * sum(weights)) / 10)
    assert_exact(model, cases, refused(model, cases, 3), dict.fromkeys("abc", "up"), cutoff=0.5, k=6, distinct=distinct)


def shuffled(names, size):
    random = np.random.default_rng(0)
    return pd.DataFrame({name: random.permutation(size) for name in names})


def wide_table(size=300):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 100_001, (size, 12)), columns=list("abcdefghijkl"))
    cases.iloc[-2:] = [[0] * 12, [100_000] * 12]
    return cases


@pytest.mark.parametrize("spread", [0.5, 0.002])
def test_a_huge_grid_comes_near_the_optimum_of_the_continuous_problem(spread):
    cases, weights = wide_table(), np.random.default_rng(1).normal(2, spread, 12) / 1e5
    model = Formula(lambda t: (t.to_numpy() - 50_000) @ weights)
    rows = refused(model, cases, 5)
    for row, got in zip(
        rows.to_numpy(), Explainer(model, cases, dict.fromkeys(cases, "up")).explain(rows), strict=True
    ):
        # The least that three features cost without steps: the cheapest fill of any three, best feature first.
        least = np.inf
        for three in combinations(np.argsort(-weights), 3):
            short, steps = -(row - 50_000) @ weights, 0
            for at in three:
                move = min(short / weights[at], 100_000 - row[at])
                short, steps = short - move * weights[at], steps + move
            least = min(least, steps if short < 1e-9 else np.inf)
        assert got.status == ("found" if least < np.inf else "not_found")
        assert not got.counterfactuals or least <= got.counterfactuals[0].cost * 1e5 <= 1.002 * least + 1
    assert model.points < 2 * 50_000 * len(rows)  # each is asked through predict_proba and through predict


def test_results_do_not_depend_on_batches_where_the_probes_run_out(monkeypatch):
    monkeypatch.setattr(bisection, "_PROBES_AN_ANSWER", 500)
    cases, weights = wide_table()[list("abcd")], np.random.default_rng(2).uniform(0, 3, (4, 3))
    model = Formula(lambda t: np.tanh(((t.to_numpy() / 1e5 - 0.6)[:, :, None] * weights).sum(axis=1)).sum(axis=1))
    explainer, rows = Explainer(model, cases, dict.fromkeys(cases, "up"), cutoff=0.5), refused(model, cases, 3)
    together = list(explainer.explain(rows))
    assert together == [explainer.explain(rows.iloc[[at]])[0] for at in range(3)]
    assert together == list(explainer.explain(rows[::-1]))[::-1]
    for at, got in enumerate(together):
        assert len(got.counterfactuals) == 5
        one_back = [{**x.changes, name: x.changes[name] - 1} for x in got.counterfactuals for name in x.changes]
        assert not are_valid(model, rows.iloc[[at]], one_back).any()


def test_an_answer_survives_rounding_that_depends_on_the_batch():
    cases = pd.DataFrame({"a": np.arange(11.0)})
    model = Formula(lambda t: t.a - 5 + np.where(np.arange(len(t)) == len(t) - 1, -1e-9, 1e-9))
    for got in Explainer(model, cases, {"a": "up"}).explain(cases.head(3)):
        assert got.counterfactuals[0].changes == {"a": 6}
        assert not got.proved
        assert "rounding" in got.message


def test_the_clock_runs_for_each_row_alone(monkeypatch):
    cases, model = small_table(6), shaped_model(6, "linear")
    monkeypatch.setattr(
        "monocf.search.black_box.directions.time", SimpleNamespace(perf_counter=lambda: model.points / 1000)
    )
    explainer = Explainer(model, cases, {"a": "any", "b": Feature("any", step=0.1), "c": "any"})
    rows = refused(model, cases, 40)
    unhurried = explainer.explain(rows, time_limit=None)
    model.points = 0
    assert explainer.explain(rows, time_limit=6) == unhurried
    assert model.points / 1000 > 6  # so one clock for the batch would have run out
    hurried = explainer.explain(rows, time_limit=1e-6)
    assert "timeout" in hurried.counts()
    assert all("time limit" in x.message for x, y in zip(hurried, unhurried, strict=True) if x != y)


def test_a_failing_far_corner_does_not_end_the_search():
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 1001, (300, 2)), columns=["a", "b"])
    model = Formula(lambda t: 1 - np.hypot(t.a - 500, t.b - 400) / 100.5)
    got = Explainer(model, cases, {"a": "up", "b": "up"}).explain_one({"a": 100, "b": 100}, k=1)
    grid = np.mgrid[100:1001, 100:1001].reshape(2, -1).T
    inside = grid[model.predict(pd.DataFrame(grid, columns=["a", "b"])) == 1]
    least = ((inside - 100) / np.ptp(cases, axis=0).to_numpy()).sum(axis=1).min()
    assert got.counterfactuals[0].cost == pytest.approx(least, rel=1e-3)


def test_families_and_refused_levels():
    cases, model = small_table(8), shaped_model(8, "linear")
    features = {"a": "any", "b": Feature("any", step=0.1), "c": "any", "town": Feature("any", weight=0.05)}
    explainer, rows = Explainer(model, cases, features), refused(model, cases[cases.town == "east"], 6)
    problem, request = (
        replace(problem_of(explainer).decision),
        make_request(problem_of(explainer).limits, None, 3, True, None, 1),
    )
    vars(problem)["domain"] = Domain.refusing({4: [1.0]})  # north
    families = [[{0, 2}, {1, 4}]] * 5 + [[]]
    found = search_grid(problem, problem.schema.encode_all(problem_of(explainer).table(rows)), request, families)
    features["town"] = Feature("any", weight=0.05, values=["west"])
    for at, allowed in enumerate(families):
        everything = brute_force(model, cases, rows.iloc[[at]], features, k=None)
        expected = [cost for x, cost in everything if any({*map(list(cases).index, x)} <= f for f in allowed)]
        assert found.cost[found.row == at].tolist() == pytest.approx(expected)
    assert len(found.row)


def test_a_needle_is_found_and_no_point_is_tried_twice():
    cases, seen = shuffled("abc", 41), []

    def log_odds(frame):
        seen.extend(map(tuple, frame.to_numpy().tolist()))
        return np.where((frame.a == 31) & (frame.b == 7) & (frame.c == 18), 1, -1)

    explainer = Explainer(Formula(log_odds), cases, dict.fromkeys("abc", "any"), cutoff=0.5)
    explainer.explain_one({"a": 0, "b": 0, "c": 0}, max_changes=1)
    seen.clear()
    got = explainer.explain_one({"a": 20, "b": 20, "c": 20}, time_limit=None)
    assert ([x.changes for x in got.counterfactuals], got.proved) == ([{"a": 31, "b": 7, "c": 18}], True)
    untried = set(product(range(41), repeat=3)) - set(seen)
    assert all(a >= 31 and b <= 7 and c <= 18 for a, b, c in untried)
    assert len(seen) < 1.01 * 41**3  # calls are filled up to whole blocks, and the answer is checked again


@pytest.mark.parametrize("bound", [2000, 95])
def test_a_row_is_proved_just_when_its_points_are_within_effort(bound):
    cases = shuffled("abc", 41)
    model = Formula(lambda t: np.minimum(t.a + t.b + t.c - bound + 0.5, 1))
    explainer, row = Explainer(model, cases, dict.fromkeys("abc", "up")), {"a": 10, "b": 10, "c": 10}
    moves = np.mgrid[:31, :31, :31].sum(axis=0)
    points = int(((moves > 0) & (moves <= bound - 30)).sum())
    # Bisection finds the answer itself, which is then not counted.
    within, past = (explainer.explain_one(row, k=1, effort=effort, time_limit=None) for effort in (points, points - 2))
    assert (within.status, within.proved, past.proved) == ("impossible" if bound > 120 else "found", True, False)
    assert past.status == ("not_found" if bound > 120 else "found")
    assert f"effort is {points - 2:,}" in past.message


@pytest.mark.parametrize("columns", ["abc", "abcdefghijkl"])
def test_a_row_past_effort_is_not_tried_and_its_message_says_what_would_do(columns):
    cases, model = wide_table()[list(columns)], Formula(lambda t: t.mean(axis=1) / 1e4 - 5.3)
    explainer, row = Explainer(model, cases, dict.fromkeys(cases, "up"), cutoff=0.5), dict.fromkeys(cases, 50_001)
    model.points = 0
    got = explainer.explain_one(row, effort=200_000, time_limit=None)
    assert (got.status, got.proved) == ("found", False)
    assert model.points < 50_000
    assert 0 < got.lower_bound < got.counterfactuals[0].cost

    steps = {name: {"step": float(step)} for step, name in re.findall(r"step=(\d+) for (\w)", got.message)}
    cap = int([*re.findall(r"max_changes=(\d)", got.message), 3][0])
    assert explainer.explain_one(row, max_changes=cap, effort=200_000, features=steps, time_limit=None).proved


@pytest.mark.parametrize("shape", ["linear", "network", "stairs"])
def test_bisection_alone_finds_the_cheapest_answers_of_a_monotone_model(shape, monkeypatch):
    cases, model = small_table(11), shaped_model(11, shape)
    features = {"a": "any", "b": Feature("any", step=0.02), "c": "any", "grade": "any"}
    explainer = Explainer(model, cases, features, cutoff=0.5)
    proved = explainer.explain(refused(model, cases, 8))
    monkeypatch.setattr(search.Enumeration, "run", lambda *_: None)
    for got, expected in zip(explainer.explain(refused(model, cases, 8)), proved, strict=True):
        assert (got.proved, expected.proved) == (False, True)
        assert [x.cost for x in got.counterfactuals] == pytest.approx([x.cost for x in expected.counterfactuals])


@seeded
@given(st.integers(0, 999), shapes, feature_sets, requests, st.sampled_from([20, 60, 200]))
def test_what_is_proved_with_little_effort_and_room_is_true(seed, shape, features, request, effort):
    cases, model = small_table(seed), shaped_model(seed, shape)
    explainer = Explainer(model, cases, features, cutoff=request.pop("cutoff"), margin=request.pop("margin"))
    rows, request["time_limit"] = refused(model, cases, 4), None
    truth = explainer.explain(rows, **request)
    with mock.patch.multiple(enumeration, _ROOM=30, _FIRST_SHELL=2), mock.patch.object(search, "_NEAREST", 5):
        results = explainer.explain(rows, effort=effort, **request)
        assert list(explainer.explain(rows[::-2], effort=effort, **request)) == results[::-2]
    for got, expected in zip(results, truth, strict=True):
        if got.proved:
            assert got == expected
        else:
            assert got.status in ("found", "not_found")
            assert got.lower_bound <= expected.lower_bound


def test_thousands_of_ties_are_put_in_order():
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (99, 30))).rename(columns="x{}".format)
    explainer = Explainer(Formula(lambda t: t.sum(axis=1) - 2.5), cases, dict.fromkeys(cases, "up"))
    got = explainer.explain_one(dict.fromkeys(cases, 0), k=3)
    assert [list(x.changes) for x in got.counterfactuals] == [["x0", "x1", last] for last in ("x2", "x3", "x4")]
    assert got.proved


@seeded
@given(st.integers(0, 999), shapes, st.sampled_from(["up", "down"]), st.booleans())
def test_blanks_actions_groups_and_a_threshold_by_row_match_brute_force(both_routes, seed, shape, way, distinct):
    table, model = small_table(seed), shaped_model(seed, shape)
    cases = table.drop(columns="town").assign(
        **{town: (table.town == town) * 1 for town in TOWNS}, kind=table.index % 2
    )
    cases.loc[::3, "b"] = np.nan
    features = {
        "a": Feature("any", max_move="1 + kind"),
        "b": Feature(way, step=0.2, supply=0.15),
        "town": Feature("any", weight=0.3),
        "wait": Feature("up", max=3, moves={"c": 1}, weight=0.4),
    }
    options = {"one_hot": {"town": TOWNS}, "cutoff": "0.5 + 0.1 * kind", "require": {"Small": "a + c <= 12"}}
    assert_exact_by(both_routes, model, cases, cases.head(4), features, distinct=distinct, margin=0.02, **options)


def test_a_diagnosis_is_proved_by_trying_too():
    cases = shuffled("ab", 21)
    model = Formula(lambda t: 0.2 * t.a - 0.05 * (t.b - 9) ** 2 - 2.9)
    explainer, row = Explainer(model, cases, {"a": Feature("up", max_move=4), "b": "any"}), [{"a": 0, "b": 0}]
    (got,) = explainer.diagnose(row)
    assert (got.status, got.proved, got.best_changes) == ("impossible", True, {"a": 4, "b": 9})
    assert got.best_probability == pytest.approx(1 / (1 + np.exp(2.1)))
    assert got.loosening.changes == {"a": 15, "b": 8}
    (got,) = explainer.diagnose(row, effort=50)
    assert (got.status, got.proved, got.best_probability) == ("not_found", False, None)
