"""`holds_beyond` follows a proof about the whole model, and agrees with `monotonicity()`."""

import itertools
import warnings

import numpy as np
import pandas as pd
import pytest
from brute import accepts, are_valid, assert_exact, moves
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from stumps import model_of
from zoo import build, gb, kind, lgb, xgb

from monocf import Explainer, Feature, MonocfWarning
from monocf.search import proof

CASES = pd.DataFrame({"a": np.arange(10.0), "b": np.arange(10.0)})
ROW = {"a": 0, "b": 0}
# The second tree falls at 5, where the third makes up for it.
RISING = [("a", 2, -1, 1), ("a", 5, 0, -4), ("a", 5, 0, ("b", 3, 4.5, 5))]


def best(model, cases=CASES, features=None, row=ROW, **options):
    with warnings.catch_warnings(action="ignore", category=MonocfWarning):
        explainer = Explainer(model, cases, features or {"a": "up"}, **options)
    return explainer.explain_one(row).counterfactuals[0]


def test_a_sum_may_be_monotone_where_its_trees_are_not():
    answer = best(model_of(["a", "b"], *RISING))
    assert (answer.changes, answer.holds_beyond) == ({"a": 2}, True)
    assert "at least 2" in answer.advice
    assert not best(model_of(["a", "b"], *RISING[:2], ("a", 5, 0, ("b", 3, 4.5, 3.5)))).holds_beyond


def test_every_companion_must_be_monotone_too():
    model = model_of(["a", "b"], *RISING)
    assert best(model, also=[model_of(["a", "b"], *RISING[::-1])]).holds_beyond
    assert not best(model, also=[model_of(["a", "b"], *RISING[:2])]).holds_beyond


def test_a_derived_column_gets_the_same_proof():
    for trees, holds in ((RISING, True), (RISING[:2], False)):
        answer = best(
            model_of(["a", "b"], *trees), CASES.assign(c=CASES.a), {"c": "up"}, {"b": 0, "c": 0}, derived={"a": "c + 0"}
        )
        assert (answer.changes, answer.holds_beyond) == ({"c": 2}, holds)


def test_a_limit_that_reaches_among_the_missing_codes_is_not_covered():
    cases = pd.concat([CASES, CASES[:1].assign(a=-9)])
    model = model_of(["a", "b"], ("a", 0, -1, ("a", 5, 1, -1)))
    for lowest, holds in ((0, True), (-3, False)):
        answer = best(model, cases, {"a": Feature("down", min=lowest, missing=[-9])}, {"a": 9, "b": 0})
        assert (answer.changes, answer.holds_beyond) == ({"a": 4}, holds)


def test_numbers_that_a_step_refuses_count_only_within_the_limits():
    model = make_pipeline(FunctionTransformer(np.log1p), gb()).fit(CASES.assign(b=0.0), CASES.a < 5)
    for lowest, holds in ((0, True), (-3, False)):
        assert best(model, features={"a": Feature("down", min=lowest)}, row={"a": 9, "b": 0}).holds_beyond == holds


def test_a_logarithm_that_turns_low_numbers_into_missing_ones_breaks_a_constraint():
    model = make_pipeline(FunctionTransformer(np.log1p), xgb(monotone_constraints=(-1, 0), min_child_weight=0))
    model.fit(CASES, CASES.a < 5)
    low, _ = Explainer(model, CASES, {"a": "down"}).monotonicity()["a"].witness
    assert low["a"] < -1
    assert not best(model, features={"a": Feature("down", min=-3)}, row={"a": 9, "b": 0}).holds_beyond


def test_each_proof_is_made_once_and_only_for_a_move_that_needs_it(monkeypatch):
    asked, stretch = [], proof.Prover.stretch
    monkeypatch.setattr(proof.Prover, "stretch", lambda *given: asked.append(given[1:]) or stretch(*given))
    cases = CASES.assign(c=CASES.a)
    model = model_of(list(cases), *RISING, ("b", 8, 0, 3), ("c", 2, 0, ("c", 4, 0.1, -0.1)))
    explainer = Explainer(model, cases, {"a": "any", "b": "up", "c": "any"})
    for _ in range(2):
        assert [x.changes for x in explainer.explain_one(ROW | {"c": 0}).counterfactuals] == [{"a": 2}, {"b": 8}]
    assert asked == [(0, 1)]


def test_lightgbms_advanced_method_with_missing_cells_is_caught_and_still_exact():
    constrained = {"monotone_constraints": [1, -1, 0], "monotone_constraints_method": "advanced"}
    model, cases, features, _ = kind(lambda: lgb(n_estimators=40, num_leaves=31, **constrained))()
    del features["late"]
    results = Explainer(model, cases, features).monotonicity(None)
    broken = {name for name in features if results[name].direction == "neither"}
    assert broken
    for name in broken:
        before, after = model.predict_proba(pd.DataFrame(results[name].witness, dtype=float))[:, 1]
        assert after < before if name == "income" else after > before
    rows = cases[~accepts(model, cases, 1, None)[1]][:8]
    answers = [answer for x in assert_exact(model, cases, rows, features) for answer in x.counterfactuals]
    assert any(broken & answer.changes.keys() for answer in answers)
    assert all(answer.holds_beyond == broken.isdisjoint(answer.changes) for answer in answers)


@pytest.mark.parametrize(
    "name", ["xgboost", "lightgbm rf", "catboost", "gb exponential", "forest shallow", "pipeline bins", "sigmoid"]
)
def test_it_agrees_with_monotonicity_and_with_the_model(name):
    model, cases, features, labels = build(name)
    desired = "grant" if "grant" in labels else 1
    explainer = Explainer(model, cases, features, desired=desired)
    results, rows = explainer.monotonicity(None), cases[~accepts(model, cases, desired, None)[1]][:4]
    for at, explanation in enumerate(explainer.explain(rows)):
        row = rows.iloc[[at]]
        for answer in explanation.counterfactuals:
            numbers = {key: (row[key].iloc[0], new) for key, new in answer.changes.items() if key != "town"}
            needed = {key: "increasing" if new > own else "decreasing" for key, (own, new) in numbers.items()}
            assert answer.holds_beyond == all(results[key].direction == needed[key] for key in needed)
            axes = [
                [x for x, *_ in moves(cases[key], own, features[key])[0] if (x - new) * (new - own) >= 0]
                for key, (own, new) in numbers.items()
            ]
            further = [answer.changes | dict(zip(numbers, cells, strict=True)) for cells in itertools.product(*axes)]
            assert not answer.holds_beyond or are_valid(model, row, further, desired).all()
