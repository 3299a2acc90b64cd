"""Every kind of model against brute force through its own predict."""

from itertools import product

import numpy as np
import pytest
from brute import accepts, assert_exact
from zoo import ZOO, build

from monocf import Feature


def some_rows(cases, rejected):
    """Mostly rejected rows, and of those some with an empty cell."""
    has_gap = cases.isna().any(axis=1).to_numpy()
    picks = [
        np.flatnonzero(rejected & ~has_gap)[:3],
        np.flatnonzero(rejected & has_gap)[:2],
        np.flatnonzero(~rejected)[:1],
    ]
    return cases.iloc[np.concatenate(picks)]


# A round cutoff is an easier case than an attained one, so a few models of each family are enough for it.
RUNS = [*product(ZOO, ["own predict", "attained cutoff"]), *product(list(ZOO)[::4], ["cutoff"])]


@pytest.mark.parametrize(("name", "rule"), RUNS)
def test_answers_are_those_of_brute_force(name, rule):
    model, cases, features, labels = build(name)
    desired = labels[{"own predict": 1, "cutoff": 0, "attained cutoff": -1}[rule]]
    cutoff = 0.6 if rule == "cutoff" else None
    if desired in (0, "refuse"):  # the lowest scores have this class, so the opposite moves help
        features = features | {"income": Feature("down", step=1), "debt ratio": Feature("up", step=0.1)}
    if rule == "attained cutoff":
        probability = accepts(model, cases, desired, None)[0]
        cutoff = float(np.quantile(probability[(probability > 0.2) & (probability < 1)], 0.5, method="higher"))
    rows = some_rows(cases, ~accepts(model, cases, desired, cutoff)[1])
    explanations = assert_exact(model, cases, rows, features, desired, cutoff, k=8, distinct=rule == "cutoff")
    assert all(explanation.proved for explanation in explanations)
    assert any(explanation.status == "found" for explanation in explanations)
