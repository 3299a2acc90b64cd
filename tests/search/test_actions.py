"""Limits for each person, supplying a blank, and actions that move other features."""

import os
import warnings

import numpy as np
import pytest
from brute import accepts, apply_changes, are_valid, brute_force
from problems import assert_exact_with_each_bound, random_model, random_request, random_table, rejected_rows
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monocf import Explainer, Feature

SEEDS = int(os.environ.get("MONOCF_ACTION_SEEDS", "0"))


def random_problem(seed, monotone=None):
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def direction():
        return pick("up", "down", "any")

    table = random_table(random)
    for name in ("b", "colour", "grade", "c"):
        table.loc[random.random(len(table)) < 0.25, name] = np.nan
    options = {}
    if random.random() < 0.3:
        options["derived"] = {"ratio": pick("b / (a + 1)", "a - 2 * b")}
        table["ratio"] = table.eval(options["derived"]["ratio"])
    options["rules"] = [rule for rule in ("c <= a + 1", "b * a <= 0.9") if random.random() < 0.2]
    if random.random() < 0.25:
        options["require"] = {"policy": pick("a >= 2", "b <= 0.2", "c >= 1 or a >= 5")}
    if random.random() < 0.2:
        options["margin"] = 0.05
    model = random_model(random, table, monotone=monotone)
    if not monotone and random.random() < 0.2:
        options["also"] = [random_model(random, table)]
    features = {
        "a": Feature(
            direction(),
            min=pick(None, None, "a + 2", "c - 3"),
            max=pick(None, "a + 3", "a - 2", "6 + fixed * 2"),
            max_move=pick(None, None, "2 + fixed"),
            moves=pick(None, None, None, {"fixed": 0.25}),
        ),
        "b": Feature(
            direction(),
            step=0.1,
            min=pick(None, None, "fixed / 5"),
            max=pick(None, None, "a / 10 - 0.2"),
            supply=pick(None, 0.2, 0.05),
            max_move=pick(None, "a / 10"),
        ),
        "c": Feature(direction(), values=pick(None, [0, 2, 5]), missing=pick(None, [3]), supply=pick(None, 0.2)),
        "colour": Feature("any", weight=0.2, supply=pick(None, 0.2)),
        "grade": Feature(direction(), supply=pick(None, 0.1)),
    }
    features = {name: features[name] for name in random.permutation(list(features))[: pick(1, 2, 3, 3)]}
    if random.random() < 0.5:
        rates = pick({"b": 1 / 16, "c": 1}, {"c": 0.5}, {"b": -0.03, "fixed": 1 / 3}, {"b": 0.05})
        features["wait"] = Feature("up", max=pick(3, 6), step=pick(None, 2), weight=pick(None, 0.3), moves=rates)
    request = random_request(random)
    return model, table, rejected_rows(model, table, request), features, request | options


@pytest.mark.parametrize("seed", range(SEEDS or 20))
def test_answers_are_those_of_brute_force(seed):
    model, table, rows, features, options = random_problem(seed)
    assert_exact_with_each_bound(model, table, rows, features, **options)


@pytest.mark.parametrize("seed", range(SEEDS or 6))
def test_a_linear_model_gives_the_answers_of_brute_force(seed):
    trees, table, _, features, options = random_problem(4000 + seed)
    numbers = make_pipeline(SimpleImputer(add_indicator=seed % 2 == 0), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["colour", "grade"]), remainder=numbers)
    model = make_pipeline(steps, LogisticRegression()).fit(table, [0, 1, *trees.predict(table)[2:]])
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, options), features, **options)


class Hidden:
    """A model that can only be asked."""

    def __init__(self, model):
        self.predict, self.predict_proba, self.classes_ = model.predict, model.predict_proba, model.classes_


def build(model, table, features, options):
    """An explainer, and the options of `explain`."""
    request = {name: options[name] for name in ("k", "max_changes", "distinct")}
    with warnings.catch_warnings(action="ignore"):
        return Explainer(model, table, features, **{x: y for x, y in options.items() if x not in request}), request


def works(model, row, changes, features, options):
    rates = {name: x.moves for name, x in features.items() if x.moves}
    missing = {name: list(x.missing) for name, x in features.items() if x.missing}
    return are_valid(model, row, changes, rates=rates, missing=missing, **options)


# With seed 37, GCF could pass the cap on changes by adding an action.
@pytest.mark.parametrize("seed", sorted({*range(SEEDS or 8), 37}))
def test_other_methods_keep_to_the_limits(seed):
    model, table, rows, features, options = random_problem(1000 + seed)
    explainer, request = build(model, table, features, options)
    runs = [explainer.explain(rows, method=method, **request) for method in ("mbc", "gcf")]
    runs.append(build(Hidden(model), table, features, options)[0].explain(rows, effort=1, **request))
    for at, explanations in enumerate(zip(*runs, strict=True)):
        allowed = brute_force(model, table, rows.iloc[[at]], features, **options, every_valid=True)
        for explanation in explanations:
            assert explanation.status in (("already",) if allowed is None else ("found", "not_found", "impossible"))
            for answer in explanation.counterfactuals:
                assert (answer.changes, pytest.approx(answer.cost)) in allowed


@pytest.mark.parametrize("seed", range(SEEDS or 8))
def test_asking_a_model_finds_what_reading_it_finds(seed):
    model, table, rows, features, options = random_problem(2000 + seed, monotone=seed % 2 > 0)
    (explainer, request), (hidden, _) = (build(x, table, features, options) for x in (model, Hidden(model)))
    for expected, got in zip(explainer.explain(rows, **request), hidden.explain(rows, **request), strict=True):
        assert [x.changes for x in got.counterfactuals] == [x.changes for x in expected.counterfactuals]
        assert (got.status, got.proved, got.message) == (expected.status, True, expected.message)


@pytest.mark.parametrize("seed", range(SEEDS or 8))
def test_what_answers_and_diagnoses_claim_is_true(seed):
    model, table, rows, features, options = random_problem(3000 + seed, monotone=seed % 4 > 0)
    explainer, request = build(model, table, features, options)
    diagnoses = explainer.diagnose(rows, request["max_changes"])
    for at, explanation in enumerate(explainer.explain(rows, **request)):
        row = rows.iloc[[at]]
        for answer in explanation.counterfactuals:
            missing = {"c": features["c"].missing or ()} if "c" in features else {}
            rates = {name: x.moves for name, x in features.items() if x.moves}
            after = apply_changes(row, [answer.changes], options.get("derived"), None, rates, missing).iloc[0]
            followed = {name: np.nan if x is None else x for name, x in answer.derived.items()}
            written = row.iloc[0].to_dict() | {x: y for x, y in answer.changes.items() if x in row} | followed
            assert written == pytest.approx(after.to_dict(), nan_ok=True)
            if answer.holds_beyond and "wait" in answer.changes:
                longer = [answer.changes | {"wait": x} for x in range(answer.changes["wait"], features["wait"].max + 1)]
                assert works(model, row, longer, features, options).all()
        for loosening in diagnoses[at].loosenings:
            assert works(model, row, [loosening.changes], features, options).all()
            again = explainer.explain(row, 1, loosening.max_changes, features=loosening.features)[0]
            assert again.counterfactuals[0].cost <= loosening.cost + 1e-9, loosening
        if diagnoses[at].best_changes:
            rates = {name: x.moves for name, x in features.items() if x.moves}
            missing = {"c": features["c"].missing or ()} if "c" in features else {}
            best = apply_changes(row, [diagnoses[at].best_changes], options.get("derived"), None, rates, missing)
            assert accepts(model, best, options["desired"], None)[0][0] == pytest.approx(diagnoses[at].best_probability)
