"""Random small tables, models and limits."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import xgboost
from brute import accepts, assert_exact

from monocf import Feature
from monocf.search import strategy
from monocf.search.arrays import UNLIMITED
from monocf.search.corners import CornerSearch

GRADES = ["low", "middle", "high", "top"]


def random_table(random, size=250):
    table = pd.DataFrame(
        {
            "a": random.integers(0, 8, size),
            "colour": pd.Categorical(random.choice(["red", "green", "blue", "grey"], size)),
            "b": np.round(random.uniform(-0.4, 0.4, size), 2),
            "grade": pd.Categorical(random.choice(GRADES, size), GRADES, ordered=True),
            "c": random.integers(0, 6, size).astype(float),
            "fixed": random.normal(size=size),
        }
    )
    table.loc[random.random(size) < 0.1, "c"] = np.nan
    return table


def random_model(random, table, depth=None, monotone=None):
    numbers = table.apply(lambda x: x.cat.codes if x.dtype == "category" else x).fillna(1).astype(float)
    score = ((numbers - numbers.mean()) / numbers.std()) @ random.normal(size=table.shape[1])
    label = score + random.normal(size=len(table)) > 0.7
    monotone = random.random() < 0.5 if monotone is None else monotone
    signs = {name: int(np.sign(numbers[name].corr(score))) for name in ("a", "b", "c")} if monotone else None
    return xgboost.XGBClassifier(
        n_estimators=int(random.integers(1, 12)),
        max_depth=depth or int(random.integers(1, 5)),
        min_child_weight=0,
        learning_rate=0.6,
        monotone_constraints=signs,
        enable_categorical=True,
    ).fit(table, label)


def random_features(random):
    def pick(*choices):
        return choices[random.integers(len(choices))]

    def direction():
        return pick("up", "down", "any", "any")

    features = {
        "a": Feature(direction(), max_move=pick(None, 3, "60%"), min=pick(None, 2), weight=pick(None, 2)),
        "b": Feature(direction(), step=pick(0.1, 0.15), max=pick(None, 0.2), scale=pick(None, 0.7)),
        "c": Feature(direction(), values=pick(None, [0, 2, 5]), missing=pick(None, [3]), scale=pick(None, 7)),
        "colour": Feature("any", weight=pick(None, 0.2, 1 / 7), values=pick(None, ["red", "blue"])),
        "grade": Feature(direction(), max_move=pick(None, 1)),
    }
    return {name: features[name] for name in random.permutation(list(features))[: pick(1, 2, 3, 4, 4, 5)]}


def random_request(random):
    options = {"k": (1, 2, 5, 12, None), "max_changes": (1, 2, 3, 3, None), "distinct": (True, False)}
    options |= {"desired": (0, 1, 1), "cutoff": (None, 0.3, 0.6, 0.8)}
    return {name: choices[random.integers(len(choices))] for name, choices in options.items()}


def rejected_rows(model, table, request, count=5):
    """Mostly rejected rows, and one that is accepted."""
    accepted = accepts(model, table, request["desired"], request["cutoff"])[1]
    return pd.concat([table[~accepted].head(count), table[accepted].head(1)])


def linked_problem(random):
    table = random_table(random).drop(columns="grade")
    flags = pd.get_dummies(table.pop("colour"), prefix="is", drop_first=random.random() < 0.5, dtype=int)
    table = pd.concat([table, flags], axis=1)
    formulas = ["b / (a + c)", "a - 2 * c", "a / b", "a * b + is_red", "abs(a - c)"]
    derived = {"first": formulas[random.integers(len(formulas))], "second": "first * a + fixed"}
    for name, formula in derived.items():
        table[name] = table.eval(formula).replace([np.inf, -np.inf], np.nan)
    if random.random() < 0.3:
        table["first"] = table["first"].round(1)
    features = {name: x for name, x in random_features(random).items() if name != "grade"} or {"a": "any"}
    features |= {name: Feature(features[name].change, weight=0.3) for name in ("c", "colour") if name in features}
    rules = [rule for rule in ("c <= a", "b / a <= 0.05", "first <= 3") if random.random() < 0.3]
    return table, features, {"derived": derived, "rules": rules, "one_hot": {"colour": list(flags.columns)}}


# What each way of searching changes in the engine's own choice. Surfaces stay off where they do not apply.
METHODS = {
    "branch and bound": {"allowance": 0, "surfaces": None},
    "masks": {"allowance": UNLIMITED, "surfaces": None},
    "plain masks": {"allowance": UNLIMITED, "surfaces": None, "wide_vectors": False},
    "surfaces": {"allowance": 0},
    "each in turn": {"allowance": 8, "cells": (16, 300), "wide_vectors": False},
}


@contextmanager
def forced(method):
    choose = strategy.Strategy.methods
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategy, "subset_allowance", lambda *_: 1)
        patch.setattr(strategy, "prefers_masks", lambda *_: True)
        patch.setattr(strategy.Strategy, "methods", lambda *given: choose(*given)._replace(**METHODS[method]))
        patch.setattr(CornerSearch, "_prepared", CornerSearch._prepared.__wrapped__)  # it keeps the earlier choice
        yield


def assert_exact_with_each_bound(*arguments, **options):
    """As `assert_exact`. Every search on the way must give the same with each of the engine's methods forced."""
    search = CornerSearch.search

    def by_each_method(*given, **named):
        found = search(*given, **named)
        for method in METHODS:
            with forced(method):
                np.testing.assert_equal(vars(search(*given, **named)), vars(found), f"by {method}")
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(CornerSearch, "search", by_each_method)
        return assert_exact(*arguments, **options)
