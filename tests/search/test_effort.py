"""Ceilings on how many bounds the search computes. Unlike times, those counts are the same on every run."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from problems import forced
from sklearn.calibration import CalibratedClassifierCV

from monocf import Explainer
from monocf.search import driver


@pytest.fixture(scope="module")
def explainers():
    """Models of 20 features, all mutable, with and without monotone constraints, and rows that both refuse."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(0, 30, (4_000, 20)).round()).add_prefix("x")
    score = table @ random.uniform(0.2, 1, 20)
    label = score + random.normal(0, score.std() / 2, len(score)) > 0
    built = {}
    for change, signs in (("up", (1,) * 20), ("any", None)):
        model = xgboost.XGBClassifier(n_estimators=60, max_depth=4, learning_rate=0.15, monotone_constraints=signs)
        built[change] = Explainer(model.fit(table, label), table, dict.fromkeys(table, change), cutoff=0.6)
    return built, table[score < -score.std() / 2].head(20)


@pytest.fixture
def searchers(monkeypatch):
    """Each compiled search that the test starts."""
    searchers, searcher = [], driver.Searcher
    monkeypatch.setattr(driver, "Searcher", lambda *arguments: searchers.append(searcher(*arguments)) or searchers[-1])
    return searchers


@pytest.mark.parametrize(
    ("change", "k", "max_changes", "most_steps", "most_boxes"),
    [
        ("up", 1, 3, 38_000, 20),
        ("up", 5, 3, 66_000, 20),
        ("any", 1, 3, 0, 0),
        ("any", 5, 3, 0, 0),
        ("up", 1, 5, 96_000, 1_700),
        ("up", 1, None, 2_500, 900),
        ("any", 1, None, 2_500, 1_200),
        ("any", 5, None, 2_500, 6_600),
    ],
)
def test_rows_are_proved_within_a_number_of_bounds(
    explainers, searchers, change, k, max_changes, most_steps, most_boxes
):
    built, rows = explainers
    explanations = built[change].explain(rows, k, max_changes, threads=1, time_limit=None)
    assert all(explanation.proved for explanation in explanations)
    assert explanations.counts()["found"] >= 10
    steps, boxes = searchers[0].counts
    assert steps <= most_steps
    assert boxes <= most_boxes


@pytest.mark.parametrize(
    ("method", "uses"), [("branch and bound", (False, True)), ("masks", (True, False)), ("surfaces", (False, False))]
)
def test_a_method_that_other_tests_force_is_the_one_that_runs(explainers, searchers, method, uses):
    built, rows = explainers
    built["any"].explain(rows[:2], 1, 2)
    searchers.clear()
    with forced(method):
        built["any"].explain(rows[:2], 1, 2, threads=1)
    assert tuple(map(bool, searchers[0].counts)) == uses


def test_a_mean_of_probabilities_is_proved_within_a_number_of_bounds(explainers, searchers):
    rows = explainers[1].iloc[:, :8]
    table = pd.DataFrame(np.random.default_rng(1).normal(0, 30, (1_500, 8)).round(), columns=rows.columns)
    model = CalibratedClassifierCV(xgboost.XGBClassifier(n_estimators=25, max_depth=3), cv=3)
    explainer = Explainer(model.fit(table, table.sum(axis=1) > 0), table, dict.fromkeys(table, "any"), cutoff=0.6)
    assert explainer.explain(rows, 1, None, threads=1, time_limit=None).counts()["found"] >= 10
    steps, boxes = searchers[0].counts
    assert steps <= 60_000
    assert 0 < boxes <= 4_000


def test_a_row_that_runs_out_of_time_has_a_true_lower_bound(explainers):
    built, rows = explainers
    cheapest = [x.counterfactuals[0].cost for x in built["any"].explain(rows, 1, None, time_limit=None)]
    hurried = [x for seconds in (1e-9, 1e-3, 3e-3) for x in built["any"].explain(rows, 1, None, time_limit=seconds)]
    assert not all(explanation.proved for explanation in hurried)
    for explanation, cost in zip(hurried, cheapest * 3, strict=True):
        assert 0 < explanation.lower_bound <= cost * (1 + 1e-12)
