"""Models that give scores or labels, and that monocf cannot see into."""

import numpy as np
import pytest
from brute import assert_exact
from sklearn.neighbors import KNeighborsRegressor, LocalOutlierFactor
from zoo import features_of, table, xgb

import monocf
from monocf import Explainer, ModelError, MonocfWarning

CASES, OUTCOMES = table(gaps=False)
FEATURES, MODEL = features_of(CASES), xgb().fit(CASES, OUTCOMES)
pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")


class Salary:
    def predict(self, frame):
        return 1e6 * (frame["income"] - 5 * frame["debt ratio"]).to_numpy()


class NeverLate:
    def score_samples(self, frame):
        return -frame["late"].to_numpy()

    def predict(self, frame):
        return np.where(self.score_samples(frame) >= 0, 1, -1)


@pytest.mark.parametrize("model", [Salary(), KNeighborsRegressor().fit(CASES, Salary().predict(CASES))])
def test_an_unknown_regressor_is_proved_by_trying(model):
    with pytest.warns(MonocfWarning, match=type(model).__name__):
        explainer = Explainer(model, CASES, FEATURES, at_least=6e6, at_most=8e6)
    found = assert_exact(model, CASES, CASES.head(6), FEATURES, k=1, at_least=6e6, at_most=8e6, explainer=explainer)
    assert "found" in found.counts()


def test_an_unknown_regressor_is_taken_back_by_load(tmp_path):
    explainer = Explainer(Salary(), CASES, FEATURES, at_most=2e6)
    explainer.save(tmp_path / "x.mcf")
    loaded = monocf.load(tmp_path / "x.mcf", model=Salary())
    assert loaded.explain(CASES.head(4)).to_frame().equals(explainer.explain(CASES.head(4)).to_frame())


@pytest.mark.parametrize("detector", [NeverLate(), LocalOutlierFactor(novelty=True, contamination=0.4).fit(CASES)])
def test_any_outlier_detector_can_be_in_also(detector):
    found = assert_exact(MODEL, CASES, CASES.head(10), FEATURES, cutoff=0.6, k=1, also=[detector])
    assert "found" in found.counts()


def test_a_model_of_the_wrong_kind_is_refused():
    with pytest.raises(ModelError, match="An outlier detector goes in also"):
        Explainer(NeverLate(), CASES, FEATURES)
    with pytest.raises(ModelError, match="Expected 1 for a row that it accepts"):
        Explainer(MODEL, CASES, FEATURES, also=[Salary()])
    with pytest.raises(ModelError, match="2 targets"):
        Explainer(KNeighborsRegressor().fit(CASES, np.c_[OUTCOMES, OUTCOMES]), CASES, FEATURES, at_least=1)
