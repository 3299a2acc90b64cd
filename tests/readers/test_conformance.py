"""Every kind of model against brute force through its own predict."""

import warnings

import numpy as np
import pandas as pd
import pytest
from brute import accepts, assert_exact, passes, quiet_explainer, scores_of
from persistence.cross_version import load_noting
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from zoo import ADDITIVE, DETECTORS, LINEAR, MEANS, OTHER_STEPS, REGRESSORS, ZOO, build, isolation, usual_pipeline

import monocf
from monocf import Feature
from monocf.explainer.core import problem_of
from monocf.persistence.archive import model_hash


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
RUNS = [
    (name, rule)
    for at, name in enumerate(ZOO)
    for rule in ("own predict", "attained cutoff", "cutoff")
    if rule != "cutoff" or at % 4 == 0
]


@pytest.mark.parametrize(("name", "rule"), RUNS)
def test_answers_are_those_of_brute_force(name, rule, tmp_path):
    model, cases, features, labels = build(name)
    desired = labels[{"own predict": 1, "cutoff": 0, "attained cutoff": -1}[rule]]
    cutoff = 0.6 if rule == "cutoff" else None
    if desired in (0, "refuse"):  # the lowest scores have this class, so the opposite moves help
        features = features | {"income": Feature("down", step=1), "debt ratio": Feature("up", step=0.1)}
    if rule == "attained cutoff":
        probability = accepts(model, cases, desired, None)[0]
        cutoff = float(np.quantile(probability[(probability > 0.2) & (probability < 1)], 0.5, method="higher"))
    rows = some_rows(cases, ~accepts(model, cases, desired, cutoff)[1])
    explainer = quiet_explainer(model, cases, features, desired=desired, cutoff=cutoff)
    request = {"k": 8, "distinct": rule == "cutoff"}
    explanations = assert_exact(model, cases, rows, features, desired, cutoff, **request, explainer=explainer)
    assert any(explanation.status == "found" for explanation in explanations)
    if rule == "own predict":
        # Only a model or step from a library without a safe file format may be left out, with its warning.
        action = "ignore" if name in ADDITIVE | OTHER_STEPS else "error"
        with warnings.catch_warnings(action=action, category=monocf.MonocfWarning):
            explainer.save(tmp_path / "model.mcf")
        loaded, _ = load_noting(tmp_path / "model.mcf")
        assert model_hash(problem_of(loaded)) == model_hash(problem_of(explainer))
        before, after = explanations.to_frame(), loaded.explain(rows, time_limit=None, **request).to_frame()
        pd.testing.assert_frame_equal(after, before, rtol=0, atol=2e-6)


def with_everything(cases, features):
    """Cases, features, and the options that make up a whole decision."""
    cases = cases.assign(late=cases["income"] / 4)
    has_text = "town" in cases and cases["town"].dtype.kind != "i"
    forest = isolation(contamination=0.1)
    detector = usual_pipeline(forest) if has_text else make_pipeline(SimpleImputer(), forest)
    features = {name: feature for name, feature in features.items() if name != "late"}
    return (
        cases,
        features,
        {
            "derived": {"late": "income / 4"},
            "require": {"Income": "income >= 3"},
            "rules": ["income <= 13"],
            "also": [detector.fit(cases.fillna({"income": 6, "late": 0})) if has_text else detector.fit(cases)],
        },
    )


# A derived column that passes through a QuantileTransformer on its way to a linear model cannot be bounded.
BEYOND_TREES = [name for name in LINEAR | ADDITIVE | OTHER_STEPS | MEANS if name != "logistic quantiles"]


@pytest.mark.parametrize("name", [*BEYOND_TREES, "catboost target statistics"])
def test_so_they_are_with_every_kind_of_condition(name):
    model, cases, features, labels = build(name)
    cases, features, options = with_everything(cases, features)
    best = labels[-1] if labels[0] == 0 else "refer" if "refer" in labels else "grant"
    rows = some_rows(cases, ~accepts(model, cases, best, 0.4)[1])
    explanations = assert_exact(model, cases, rows, features, best, 0.4, k=4, margin=0.05, **options)
    assert any(explanation.status == "found" for explanation in explanations)


@pytest.mark.parametrize("rule", ["at least", "at most", "between, with everything"])
@pytest.mark.parametrize("name", REGRESSORS)
def test_a_regressors_answers_are_those_of_brute_force(name, rule):
    model, cases, features, _ = build(name)
    if "logarithm" in name:
        cases = cases.abs()
    low, high = np.quantile(scores_of(model, cases), [0.45, 0.8], method="higher").tolist()
    options = {"at_least": high}
    if rule == "at most":
        options = {"at_most": low}
        features = features | {"income": Feature("down", step=1), "debt ratio": Feature("up", step=0.1)}
    elif rule != "at least":
        cases, features, options = with_everything(cases, features)
        options |= {"at_least": low, "at_most": high, "margin": (high - low) / 7}
    rows = some_rows(cases, ~passes(model, cases, 1, None, **options))
    explanations = assert_exact(model, cases, rows, features, k=8, distinct=False, **options)
    assert any(explanation.status == "found" for explanation in explanations)


@pytest.mark.parametrize("name", DETECTORS)
def test_an_isolation_forest_limits_the_answers_as_in_brute_force(name):
    detector, cases, features, _ = build(name)
    model = build("pipeline" if "town" in cases else "xgboost").model
    desired = model.classes_[1]
    rows = some_rows(cases, ~accepts(model, cases, desired, None)[1])
    limited = assert_exact(model, cases, rows, features, desired, k=8, also=[detector])
    free = monocf.Explainer(model, cases, features, desired=desired).explain(rows, k=8)
    assert not limited.to_frame().equals(free.to_frame())
