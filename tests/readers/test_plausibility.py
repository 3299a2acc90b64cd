"""`fit(plausible=...)`."""

import numpy as np
import pytest
from brute import brute_force
from zoo import features_of, table

import monocf
from monocf import DataError, Feature, SettingError
from monocf.explainer.core import problem_of

CASES, OUTCOMES = table(town="str", gaps="all")
FEATURES = features_of(CASES) | {"late": Feature("any", step=1, missing=[-2])}


def fit(**options):
    return monocf.fit(CASES.assign(y=OUTCOMES), "y", 1, FEATURES, folds=0, params={"n_estimators": 12}, **options)


def detector_of(explainer):
    return problem_of(explainer).decision.models[-1].native


@pytest.mark.filterwarnings("error::monocf.MonocfWarning")
def test_answers_are_the_cheapest_that_the_forest_accepts_also_after_loading(tmp_path):
    explainer = fit(plausible=0.7)
    model, detector = explainer.model, detector_of(explainer)
    accepted = model.predict(CASES) == 1
    assert 0.7 <= (detector.predict(CASES[accepted]) == 1).mean() < 0.73

    rows = CASES[~accepted].head(12)
    explainer.save(tmp_path / "x.mcf")
    explanations = monocf.load(tmp_path / "x.mcf").explain(rows, k=3)
    for at, got in enumerate(explanations):
        expected = brute_force(model, CASES, rows.iloc[[at]], FEATURES, k=3, also=[detector])
        assert got.proved
        assert [x.changes for x in got.counterfactuals] == [changes for changes, _ in expected]
    assert rows.isna().any(axis=None)
    assert not explanations.to_frame().equals(fit().explain(rows, k=3).to_frame())


def test_the_forest_learns_from_the_rows_that_policy_accepts_too():
    explainer = fit(plausible=0.6, require={"Income": "income >= 12"})
    accepted = CASES[(explainer.model.predict(CASES) == 1) & (CASES["income"] >= 12)]
    assert 0.6 <= np.mean(detector_of(explainer).predict(accepted) == 1) < 0.63


@pytest.mark.parametrize("share", [0, 95, True, "0.95", float("nan")])
def test_what_is_no_share_is_refused(share):
    with pytest.raises(SettingError, match="Expected a share"):
        fit(plausible=share)


def test_too_few_accepted_rows_are_refused():
    with pytest.raises(DataError, match="0 are accepted"):
        fit(plausible=0.95, require={"Income": "income > 99"})
