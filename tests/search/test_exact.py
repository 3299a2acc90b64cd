"""`exact` against brute force, over random small models and limits."""

import re

import numpy as np
import pandas as pd
import pytest
import xgboost
from brute import are_valid, assert_exact, moves
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import (
    assert_exact_with_each_bound,
    linked_problem,
    random_features,
    random_model,
    random_request,
    random_table,
    rejected_rows,
)
from sklearn.tree import DecisionTreeClassifier
from stumps import income_and_debt, model_of, whole_numbers

from monocf import Feature
from monocf.search import masks

seeds = st.integers(0, 2**32 - 1)


@settings(max_examples=35)
@given(seeds)
def test_answers_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    table, request = random_table(random), random_request(random)
    model = random_model(random, table)
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), random_features(random), **request)


@settings(max_examples=8)
@given(seeds)
def test_trees_too_large_for_masks_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    table, request = random_table(random), random_request(random)
    model = random_model(random, table, depth=int(random.integers(2, 12)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(masks, "MAX_BYTES", 0)
        assert_exact(model, table, rejected_rows(model, table, request), random_features(random), **request)


@settings(max_examples=20)
@given(seeds)
def test_several_classes_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    table, request = random_table(random), random_request(random)
    labels = (table.a // 3 + (table.b > 0) + (table.colour == "red") * (random.random(len(table)) < 0.7)) % 4
    model = xgboost.XGBClassifier(n_estimators=4, max_depth=3, learning_rate=0.7, enable_categorical=True)
    rows = rejected_rows(model.fit(table, labels), table, request)
    margin = (0, 0.05)[random.integers(2)] if request["cutoff"] else 0
    assert_exact_with_each_bound(model, table, rows, random_features(random), **request, margin=margin)


def test_one_tree_whose_leaves_are_opposite():
    """Their difference is the largest that the masks' whole numbers must hold."""
    table = whole_numbers("income", "debt")
    assert_exact_with_each_bound(
        income_and_debt(), table, table[:12], {"income": Feature("up", step=10), "debt": Feature("down", step=10)}
    )


@settings(max_examples=15)
@given(seeds)
def test_trees_of_over_64_leaves_beside_small_ones_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    table, request = random_table(random, size=900), random_request(random)
    noise = random.random(len(table)) < 0.5
    options = {"n_estimators": 3, "min_child_weight": 0, "learning_rate": 0.6, "enable_categorical": True}
    deep = xgboost.XGBClassifier(max_depth=16, **options).fit(table, noise)
    model = xgboost.XGBClassifier(max_depth=3, **options).fit(table, noise, xgb_model=deep.get_booster())
    leaves = [tree.count("leaf=") for tree in model.get_booster().get_dump()]
    assert min(leaves) <= 64 < max(leaves)
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), random_features(random), **request)


@settings(max_examples=15)
@given(seeds, st.permutations(["a", "b", "c", "colour", "grade"]), st.booleans())
def test_trees_read_from_lookup_tables_equal_brute_force(seed, names, is_alone):
    """Each tree has over 64 leaves, and splits on `b` or `fixed`, alone or with one more column."""
    random = np.random.default_rng(seed)
    table, request = random_table(random, size=2500), random_request(random)
    table["b"] = np.round(random.uniform(-0.4, 0.4, len(table)), 3)
    names.remove("b")
    groups = [["b", names[0]], ["b", names[1]], ["fixed", names[2]], *([["b"]] * is_alone)]
    noise, options = random.random(len(table)) < 0.5, {"max_depth": 30, "min_child_weight": 0, "eta": 0.6}
    booster = None
    for group in groups:
        # A column without values is never split on.
        blanked = table.assign(
            **{name: table[name].where(np.zeros(len(table), bool)) for name in table.columns.difference(group)}
        )
        matrix = xgboost.DMatrix(blanked, noise, enable_categorical=True)
        booster = xgboost.train(options | {"objective": "binary:logistic"}, matrix, 1, xgb_model=booster)
    model = xgboost.XGBClassifier(enable_categorical=True)
    model.load_model(booster.save_raw())
    assert sum(tree.count("leaf=") > 64 for tree in booster.get_dump()) >= 2
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), random_features(random), **request)


def test_a_model_that_is_one_lookup_table():
    table = pd.DataFrame({"x": range(100)})
    assert_exact_with_each_bound(
        DecisionTreeClassifier().fit(table, table.x % 2), table, table[:4], {"x": Feature("any")}
    )


@settings(max_examples=15)
@given(seeds, st.sampled_from([-np.inf, 0, np.inf]))
def test_a_cutoff_on_an_attained_probability_is_decided_as_the_model_decides(seed, nudge):
    random = np.random.default_rng(seed)
    table, request, features = random_table(random), random_request(random), random_features(random)
    model = random_model(random, table)
    first = assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), features, **request)
    for attained in [answer.probability for found in first for answer in found.counterfactuals][:1]:
        request["cutoff"] = float(np.nextafter(attained, nudge)) if nudge else attained
        assert_exact_with_each_bound(model, table, table.loc[[found.id for found in first]], features, **request)


@settings(max_examples=30)
@given(seeds)
def test_ties_follow_the_total_order(seed):
    """Equal scales and round leaves make many costs tie, and many margins exactly 0."""
    random = np.random.default_rng(seed)
    columns = ["w", "x", "y", "z"]

    def tree(depth):
        if depth == 0:
            return int(random.integers(-2, 2))
        return (columns[random.integers(4)], int(random.integers(1, 5)), tree(depth - 1), tree(depth - 1))

    model = model_of(columns, *(tree(2) for _ in range(4)))
    table = pd.DataFrame(random.integers(0, 5, (60, 4)), columns=columns)
    request = random_request(random)
    features = {name: Feature("any", scale=10) for name in columns}
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), features, **request)


@settings(max_examples=30)
@given(seeds)
def test_derived_features_rules_margins_and_companions_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    (table, features, options), request = linked_problem(random), random_request(random)
    model = random_model(random, table)
    labels = model.predict(table) ^ (random.random(len(table)) < 0.1)
    companions = [xgboost.XGBClassifier(n_estimators=4, max_depth=depth).fit(table, labels) for depth in (2, 3)]
    options |= {"also": companions[: random.integers(3)], "margin": (0, 0, 0.1)[random.integers(3)]}
    assert_exact_with_each_bound(model, table, rejected_rows(model, table, request), features, **request, **options)


def test_going_further_keeps_the_outcome_where_that_is_claimed():
    claims = {(linked, holds): 0 for linked in (False, True) for holds in (False, True)}
    for seed in range(40):
        random, linked = np.random.default_rng(seed), seed % 2 == 1
        table, features, options = linked_problem(random) if linked else (random_table(random), None, {})
        features = {name: x for name, x in (features or random_features(random)).items() if name in "abc"} or {
            "a": "up"
        }
        features = {name: Feature(x) if isinstance(x, str) else x for name, x in features.items()}
        model = random_model(random, table, depth=2, monotone=seed % 3 > 0)
        rows = rejected_rows(model, table, {"desired": 1, "cutoff": None}, count=3)
        for at, explanation in enumerate(assert_exact(model, table, rows, features, **options)):
            row = rows.iloc[[at]]
            for answer in explanation.counterfactuals:
                claims[linked, answer.holds_beyond] += 1
                further = [answer.changes]
                for name, new in answer.changes.items():
                    own = row[name].iloc[0]
                    values = [x for x, *_ in moves(table[name], own, features[name])[0] if (x - new) * (new - own) >= 0]
                    if answer.holds_beyond or re.search(rf"\b{name} from \S+ to at (least|most)", answer.advice):
                        further = [changes | {name: value} for changes in further for value in values]
                if len(further) > 1:
                    assert are_valid(model, row, further, **options).all(), answer
    assert min(claims.values()) > 0, claims
