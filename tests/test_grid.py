"""The search through predictions, against brute force."""

import warnings

import numpy as np
import pandas as pd
import pytest
from brute import are_valid, brute_force
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from monocf import Explainer, Feature, MonocfWarning

seeded = settings(derandomize=True, deadline=None, max_examples=40, database=None)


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


@pytest.mark.parametrize("desired", [0, 1])
@pytest.mark.parametrize("distinct", [True, False])
def test_logistic_regression_matches_brute_force(desired, distinct):
    cases = small_table(1, 400)
    signal = cases.a / 3 - 4 * cases.b + cases.c / 4 + (cases.town == "west") - 1.2
    encode = make_column_transformer((StandardScaler(), ["a", "b", "c"]), (OneHotEncoder(), ["grade", "town"]))
    model = make_pipeline(encode, LogisticRegression()).fit(
        cases, (signal > np.random.default_rng(0).normal(size=400)) * 1
    )
    features = {"a": "any", "b": Feature("any", step=0.05), "c": "any", "town": Feature("any", weight=0.3)}
    explanations = assert_as_brute_force(model, cases, cases.head(10), features, distinct=distinct, desired=desired)
    assert explanations.counts()["found"] >= 3
