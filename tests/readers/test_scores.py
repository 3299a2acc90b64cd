"""Models that give scores or labels, and that monocf cannot see into."""

import numpy as np
import pytest
from sklearn.neighbors import KNeighborsRegressor, LocalOutlierFactor
from zoo import features_of, table, xgb

import monocf
from monocf import Explainer, ModelError, MonocfWarning

CASES, OUTCOMES = table(gaps=False)
FEATURES = features_of(CASES)
pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")


class Salary:
    def predict(self, frame):
        return 1e6 * (frame["income"] - 5 * frame["debt ratio"]).to_numpy()


class NeverLate:
    def predict(self, frame):
        return np.where(frame["late"] <= 0, 1, -1)


def answers(explainer, rows):
    explanations = explainer.explain(rows, k=1)
    assert not any(x.proved for x in explanations if x.status != "already")
    found = [
        rows.iloc[at].to_dict() | x.counterfactuals[0].changes for at, x in enumerate(explanations) if x.counterfactuals
    ]
    assert found
    return type(rows)(found)


@pytest.mark.parametrize("model", [Salary(), KNeighborsRegressor().fit(CASES, Salary().predict(CASES))])
def test_an_unknown_regressor_is_searched_without_proof(model):
    with pytest.warns(MonocfWarning, match=type(model).__name__):
        explainer = Explainer(model, CASES, FEATURES, at_least=6e6, at_most=8e6)
    scores = model.predict(answers(explainer, CASES.head(6)))
    assert ((scores >= 6e6) & (scores <= 8e6)).all()


def test_an_unknown_regressor_is_taken_back_by_load(tmp_path):
    explainer = Explainer(Salary(), CASES, FEATURES, at_most=2e6)
    explainer.save(tmp_path / "x.mcf")
    loaded = monocf.load(tmp_path / "x.mcf", model=Salary())
    assert loaded.explain(CASES.head(4)).to_frame().equals(explainer.explain(CASES.head(4)).to_frame())


@pytest.mark.parametrize("detector", [NeverLate(), LocalOutlierFactor(novelty=True, contamination=0.4).fit(CASES)])
def test_any_outlier_detector_can_be_in_also(detector):
    explainer = Explainer(xgb().fit(CASES, OUTCOMES), CASES, FEATURES, cutoff=0.6, also=[detector])
    assert (detector.predict(answers(explainer, CASES.head(10))) == 1).all()


def test_a_model_of_the_wrong_kind_is_refused():
    with pytest.raises(ModelError, match="An outlier detector goes in also"):
        Explainer(NeverLate(), CASES, FEATURES)
    with pytest.raises(ModelError, match="Expected 1 for a row that it accepts"):
        Explainer(xgb().fit(CASES, OUTCOMES), CASES, FEATURES, also=[Salary()])
    with pytest.raises(ModelError, match="2 targets"):
        Explainer(KNeighborsRegressor().fit(CASES, np.c_[OUTCOMES, OUTCOMES]), CASES, FEATURES, at_least=1)
