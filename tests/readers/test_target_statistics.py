"""CatBoost's target statistics, which combine categories with each other and with splits on numbers."""

import numpy as np
import pandas as pd
import pytest
from brute import accepts, assert_exact
from zoo import cat

from monocf import Explainer, Feature, MonocfWarning

FEATURES = {"a": "up", "b": Feature("any", weight=0.3), "c": Feature("any", weight=0.4)}


def fitted(seed, classes=2, **options):
    random = np.random.default_rng(seed)
    a, b, c, d = (random.integers(size, size=600) for size in (8, 6, 5, 7))
    score = a / 4 + random.normal(size=(6, 5))[b, c] + (a > 3) * random.normal(size=7)[d] + random.normal(size=600) / 3
    cases = pd.DataFrame({"a": a, "b": [f"b{x}" for x in b], "c": [f"c{x}" for x in c], "d": [f"d{x}" for x in d]})
    model = cat(cat_features=[*"bcd"], one_hot_max_size=2, **{"iterations": 30, "depth": 4} | options)
    return model.fit(cases, pd.qcut(score, classes, labels=False)), cases


@pytest.mark.parametrize(
    ("seed", "options"),
    list(
        enumerate(
            [
                {"max_ctr_complexity": 4},
                {"max_ctr_complexity": 1},
                {"max_ctr_complexity": 3, "classes": 3},
                {"max_ctr_complexity": 3, "grow_policy": "Depthwise"},
                {"max_ctr_complexity": 2, "simple_ctr": ["Buckets", "Counter"], "counter_calc_method": "Full"},
            ]
        )
    ),
)
def test_answers_are_those_of_brute_force(seed, options):
    model, cases = fitted(seed, **options)
    rows = cases[~accepts(model, cases, 1, None)[1]][:6]
    explanations = assert_exact(model, cases, rows, FEATURES, k=8)
    assert {"b", "c"} & {name for x in explanations for answer in x.counterfactuals for name in answer.changes}


def test_a_category_that_training_never_met_gets_the_prior():
    model, cases = fitted(0, max_ctr_complexity=3)
    cases = pd.concat([cases[:3].assign(b="new"), cases], ignore_index=True)
    assert_exact(model, cases, cases[:8], FEATURES, cutoff=0.8)


def test_too_many_combinations_name_the_way_out(monkeypatch):
    monkeypatch.setattr("monocf.readers.target_statistics.MOST_NODES", 100)
    with pytest.warns(MonocfWarning, match="max_ctr_complexity=1"):
        Explainer(*fitted(0, max_ctr_complexity=4), FEATURES)


@pytest.mark.parametrize("seed", range(3))
def test_a_counter_keeps_its_denominator_for_an_unseen_category(seed):
    counter = ["Counter:Prior=0.5"]
    model, cases = fitted(seed, max_ctr_complexity=3, simple_ctr=counter, combinations_ctr=counter)
    cases = pd.concat([cases[:3].assign(b="new"), cases], ignore_index=True)
    assert_exact(model, cases, cases[:6], FEATURES)
