"""Means of probabilities against brute force, by each of the engine's methods."""

import os

import numpy as np
import pandas as pd
import pytest
import xgboost
from brute import assert_widest_ranges, quiet_explainer
from problems import assert_exact_with_each_bound, random_features, random_request, random_table, rejected_rows
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monocf import Feature
from monocf.search import ranges

SEEDS = int(os.environ.get("MONOCF_MEAN_SEEDS", "2"))


def trees(depth):
    return xgboost.XGBClassifier(n_estimators=6, max_depth=depth, learning_rate=0.6)


MEANS = {
    "vote": lambda: VotingClassifier(
        [("deep", trees(4)), ("flat", trees(1)), ("line", LogisticRegression())], voting="soft", weights=[1, 2, 1]
    ),
    "sigmoid": lambda: CalibratedClassifierCV(trees(3), cv=3),
    "isotonic": lambda: CalibratedClassifierCV(trees(3), cv=2, method="isotonic"),
    "bag": lambda: BaggingClassifier(LogisticRegression(), 3, max_features=0.7, random_state=0),
}


def random_mean(kind, seed):
    random = np.random.default_rng([seed, len(kind)])
    table, request = random_table(random), random_request(random)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["colour", "grade"]), remainder=numbers, sparse_threshold=0)
    inputs = steps.fit_transform(table)
    score = inputs @ random.normal(size=inputs.shape[1]) + random.normal(size=len(table))
    model = make_pipeline(steps, MEANS[kind]()).fit(table, (score > np.median(score)).astype(int))
    options = {"rules": ["c <= a + 1"]} if random.random() < 0.3 else {}
    return model, table, rejected_rows(model, table, request), random_features(random), request | options


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", MEANS)
def test_answers_and_ranges_are_those_of_brute_force(kind, seed):
    *problem, options = random_mean(kind, seed)
    results = assert_exact_with_each_bound(*problem, **options)
    del options["k"], options["distinct"]
    assert_widest_ranges(results, *problem, **options)


@pytest.mark.parametrize(("cutoff", "k"), [(0.35, 1), (0.7, 3)])
def test_members_of_wide_range_equal_brute_force(cutoff, k):
    """Only where a line cannot follow a member's curve does branch and bound work out the member's own ceiling."""
    random = np.random.default_rng(k)
    table = pd.DataFrame(random.integers(0, 6, (300, 4)), columns=list("wxyz"))
    labels = np.sin(table @ random.normal(size=(4, 3))).sum(axis=1) + random.normal(0, 0.5, len(table)) > 0.7
    member = xgboost.XGBClassifier(n_estimators=25, max_depth=3, learning_rate=0.5)
    model = BaggingClassifier(member, 4, random_state=0).fit(table, labels.astype(int))
    rows = table[model.predict_proba(table)[:, 1] < 0.2].head(25)
    assert_exact_with_each_bound(model, table, rows, dict.fromkeys(table, "any"), cutoff=cutoff, k=k)


def test_the_engine_grows_the_boxes_that_the_bounds_would(monkeypatch):
    """The members disagree about `b`, and the cutoff depends on the row."""
    random = np.random.default_rng(0)
    table = random_table(random)[["a", "b", "fixed"]]
    labels = np.sin(table.a) - 10 * table.b**2 + table.b + table.fixed / 2 + random.normal(0, 0.3, len(table)) > 0
    model = MEANS["vote"]().fit(table, labels.astype(int))
    features = {"a": "any", "b": Feature("any", step=0.01)}
    explainer = quiet_explainer(model, table, features, cutoff="0.55 + 0.1 * (fixed > 0)")
    with monkeypatch.context() as patch:
        patch.delattr(ranges._Boxes, "move_out")
        by_engine = explainer.explain(table, threads=2).to_frame(ranges=True)
    assert (by_engine["low_b"] < by_engine["high_b"]).sum() > 100
    monkeypatch.setattr(ranges._Boxes, "grow_in_engine", lambda *_: None)
    pd.testing.assert_frame_equal(explainer.explain(table).to_frame(ranges=True), by_engine)
