"""Means of probabilities against brute force, by each of the engine's methods."""

import os

import numpy as np
import pytest
import xgboost
from problems import assert_exact_with_each_bound, random_features, random_request, random_table, rejected_rows
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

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


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("kind", MEANS)
def test_answers_are_those_of_brute_force(kind, seed):
    random = np.random.default_rng([seed, len(kind)])
    table, request = random_table(random), random_request(random)
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    steps = make_column_transformer((OneHotEncoder(), ["colour", "grade"]), remainder=numbers, sparse_threshold=0)
    inputs = steps.fit_transform(table)
    score = inputs @ random.normal(size=inputs.shape[1]) + random.normal(size=len(table))
    model = make_pipeline(steps, MEANS[kind]()).fit(table, (score > np.median(score)).astype(int))
    options = {"rules": ["c <= a + 1"]} if random.random() < 0.3 else {}
    rows = rejected_rows(model, table, request)
    assert_exact_with_each_bound(model, table, rows, random_features(random), **request, **options)
