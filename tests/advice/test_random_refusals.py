"""Random pipelines whose steps refuse some values, against brute force through the pipeline itself.

A step refuses a value by raising, or by handing on a blank that the model after it cannot take.
Set MONOCF_RANDOM_PIPELINES for a longer run.
"""

import itertools
import os
import re

import numpy as np
import pandas as pd
import pytest
from feature_engine.discretisation import ArbitraryDiscretiser
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, KBinsDiscretizer, OneHotEncoder, OrdinalEncoder
from sklearn.tree import DecisionTreeClassifier

from monocf import Explainer, Feature

PIPELINES = int(os.environ.get("MONOCF_RANDOM_PIPELINES", "5"))
VALUES = {"a": np.arange(-2.0, 7), "b": np.arange(-2.0, 7)}
GRID = pd.DataFrame(itertools.product(*VALUES.values()), columns=list(VALUES))
# Each step, and the values on which it may be fitted.
STEPS = {
    "empty bins": lambda name: (
        make_pipeline(
            KBinsDiscretizer(5, strategy="uniform", encode="ordinal", subsample=None),
            OneHotEncoder(sparse_output=False),
        ),
        [-2, -1, 2, 5, 6],
    ),
    "bands": lambda name: (ArbitraryDiscretiser({name: [-1.5, 0.5, 2, 4]}), [-1, 0, 1, 2, 3, 4]),
    "logarithm": lambda name: (FunctionTransformer(np.log), [1, 2, 3, 4, 5, 6]),
    "one-hot": lambda name: (OneHotEncoder(sparse_output=False), [-2, 0, 1, 3, 4, 6]),
    "ordinal": lambda name: (OrdinalEncoder(), [-1, 0, 2, 3, 5, 6]),
}
# A tree takes the blank that a band or a logarithm gives, and a logistic regression raises.
MODELS = [lambda: LogisticRegression(C=10), lambda: DecisionTreeClassifier(max_depth=3, random_state=0)]


def draw(seed, random):
    """A fitted pipeline and its table. The column that can always change takes each step in turn."""
    kinds = list(STEPS)[seed % len(STEPS)], random.choice(list(STEPS))
    steps = {name: STEPS[kind](name) for name, kind in zip(VALUES, kinds, strict=True)}
    table = pd.DataFrame({name: random.choice(values, 120) * 1.0 for name, (_, values) in steps.items()})
    merit = table @ random.choice([-1, 1], 2) + random.normal(size=len(table))
    encoders = make_column_transformer(*((step, [name]) for name, (step, _) in steps.items()))
    return make_pipeline(encoders, MODELS[seed % 2]()).fit(table, merit > merit.median()), table


def probabilities(model, table):
    """For each point of the grid, and NaN where the pipeline raises. Each step reads one column."""

    def is_taken(name, value):
        try:
            model.predict_proba(table[:1].assign(**{name: value}))
        except ValueError:
            return False
        return True

    taken = GRID.isin({name: [x for x in values if is_taken(name, x)] for name, values in VALUES.items()}).all(axis=1)
    return pd.Series(model.predict_proba(GRID[taken])[:, 1], GRID.index[taken]).reindex(GRID.index).to_numpy()


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning", "ignore::monocf.MonocfWarning")
@pytest.mark.parametrize("seed", range(PIPELINES))
def test_no_verdict_answer_or_blocker_rests_on_a_refused_value(seed):
    random, points, seen = np.random.default_rng(seed), GRID.to_numpy(), set()
    model, table = draw(seed, random)
    probability, reach = probabilities(model, table), [int(random.integers(1, 4)), int(random.integers(2))]
    features = {
        name: Feature("any", kind="number", min=-2, max=6, step=1, scale=1, max_move=most)
        for name, most in zip(VALUES, reach, strict=True)
        if most
    }
    # A case base may hold rows that the pipeline refuses.
    cases = pd.concat([table, GRID], ignore_index=True) if random.random() < 0.5 else table
    explainer, accepted = Explainer(model, cases, features, desired=True, cutoff=0.61), probability >= 0.61
    results = explainer.explain(GRID, time_limit=None), explainer.diagnose(GRID, time_limit=None)
    for at, (result, diagnosis) in enumerate(zip(*results, strict=True)):
        about, distances = (points[at], result, diagnosis), np.abs(points - points[at])
        allowed = (distances <= reach).all(axis=1)
        expected = "already" if accepted[at] else "found" if accepted[allowed].any() else "impossible"
        expected = "unreadable" if np.isnan(probability[at]) else expected
        assert (result.status, result.proved) == (expected, expected != "unreadable"), about
        for answer in result.counterfactuals:
            new = [answer.changes.get(name, cell) for name, cell in zip(VALUES, points[at], strict=True)]
            assert accepted[allowed & (points == new).all(axis=1)].any(), about
        if expected == "found":
            assert result.counterfactuals[0].cost == distances[allowed & accepted].sum(axis=1).min(), about
        if expected == "impossible":
            assert diagnosis.best_probability == pytest.approx(np.nanmax(probability[allowed])), about
        if diagnosis.blockers is not None:
            same = (GRID[list(diagnosis.blockers)] == pd.Series(diagnosis.blockers)).all(axis=1)
            assert not accepted[same & GRID["a"].between(table["a"].min(), table["a"].max())].any(), about
        seen.add(expected)
    assert len(seen) > 1
    assert_no_range_holds_a_refused_value(explainer, GRID[accepted], step=1 + seed // 5 % 2)


def assert_no_range_holds_a_refused_value(explainer, accepted, step):
    features = {"a": Feature("any", kind="number", min=-2, max=6, step=step, max_move=8), "b": "never"}
    accepted, results = accepted.set_index(["b", "a"]).index, explainer.explain(GRID, distinct=False, features=features)
    for (own, b), result in zip(GRID.to_numpy(), results, strict=True):
        for answer in result.counterfactuals:
            low, high = answer.ranges["a"]
            stated = 1 if re.search(r"(between|at least|at most)(?!.*steps)", answer.advice) else step
            assert all((b, a) in accepted for a in np.arange(low, high + 1, stated)), answer
            assert all((b, a) not in accepted for a in (low - step, high + step) if a != own), answer
