"""`lasting`, judged by models that monocf never sees, and against brute force through the user's own models."""

import pickle

import numpy as np
import pandas as pd
import pytest
from brute import brute_force
from certificates.forging import report as verified
from scipy.special import expit, logit
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import monocf
from monocf import Explainer, ModelError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

FEATURES = {"income": "up", "debt": "down"}
_random = np.random.default_rng(0)
CASES = pd.DataFrame({name: _random.integers(0, 14, 500) for name in ("income", "debt", "age")})
MERIT = (CASES["income"] - CASES["debt"] + CASES["age"] / 2 - 4) / 3 + _random.logistic(size=500)
GOOD = (MERIT > 0).astype(int)


def boosted():
    return XGBClassifier(n_estimators=8, max_depth=2, learning_rate=0.6)


def resampled(make, count, seed, target=GOOD):
    samples = np.random.default_rng(seed).integers(len(CASES), size=(count, len(CASES)))
    return [make().fit(CASES.iloc[rows], target.iloc[rows]) for rows in samples]


def followed(explanations):
    """Each advised case, with its cheapest answer written in."""
    answers = {x.id: x.counterfactuals[0].changes for x in explanations if x.counterfactuals}
    return pd.DataFrame([{**CASES.loc[row], **changes} for row, changes in answers.items()])


def survival(models, rows):
    return np.mean([model.predict_proba(rows)[:, 1].astype(float) >= 0.6 for model in models])


class MeanLessReserve:
    def __init__(self, models, report):
        self.models, self.report = models[: report.members], report

    def predict_proba(self, frame):
        each = np.array([model.predict_proba(frame)[:, 1] for model in self.models], dtype=float)
        if self.report.scale == "log-odds":
            mean = expit(logit(each).mean(axis=0) - self.report.reserve)
        else:
            mean = each.mean(axis=0) - self.report.reserve
        return np.column_stack([1 - mean, mean])


@pytest.fixture(scope="module")
def model():
    return boosted().fit(CASES, GOOD)


@pytest.fixture(scope="module")
def retrained():
    return resampled(boosted, 24, seed=1)


@pytest.fixture(scope="module")
def explainer(model, retrained):
    return Explainer(model, CASES, FEATURES, cutoff=0.6, lasting=0.9, retrained=retrained)


def test_fresh_models_accept_the_share_that_was_asked_for(explainer, model, retrained):
    plain = Explainer(model, CASES, FEATURES, cutoff=0.6)
    results, before, report = explainer.explain(CASES, k=1), plain.explain(CASES, k=1), explainer.lasting
    fresh = resampled(boosted, 20, seed=2)
    assert survival(fresh, followed(before)) < 0.8
    assert 0.86 <= survival(fresh, followed(results)) <= 0.95

    refused = [at for at, x in enumerate(before) if x.status != "already"]
    assert [at for at, x in enumerate(results) if x.status != "already"] == refused
    advised = [at for at in refused if results[at].counterfactuals]
    costs = [sum(run[at].counterfactuals[0].cost for at in advised) for run in (results, before)]
    assert (report.members, report.judges, report.cases) == (10, 14, len(refused))
    assert report.reached == pytest.approx(survival(retrained[10:], followed(results)))
    assert report.reached_plain == pytest.approx(survival(retrained[10:], followed(before)))
    assert (report.advised, report.cost_ratio) == pytest.approx((len(advised) / len(refused), costs[0] / costs[1]))
    assert "other data" in repr(explainer)
    assert explainer.fingerprint == plain.fingerprint


@pytest.mark.parametrize(
    ("make", "scale"),
    [
        (boosted, "log-odds"),
        (lambda: make_pipeline(StandardScaler(), LogisticRegression()), "log-odds"),
        (lambda: RandomForestClassifier(3, max_depth=3, random_state=0), "probability"),
    ],
    ids=["boosted", "linear", "forest"],
)
def test_the_advice_is_the_cheapest_that_passes_the_mean(make, scale):
    model, retrained, rules = make().fit(CASES, GOOD), resampled(make, 6, seed=3), ["income - debt <= 11"]
    explainer = Explainer(model, CASES, FEATURES, cutoff=0.6, rules=rules, lasting=0.95, retrained=retrained)
    assert (explainer.lasting.members, explainer.lasting.scale) == (3, scale)
    also = [MeanLessReserve(retrained, explainer.lasting)]
    for at, got in enumerate(explainer.explain(CASES.head(8), k=3, distinct=False)):
        row = CASES.iloc[[at]]
        expected = brute_force(model, CASES, row, FEATURES, 1, 0.6, 3, distinct=False, also=also, rules=rules)
        assert [x.changes for x in got.counterfactuals] == [changes for changes, _ in expected or ()]
        assert got.proved


def test_a_row_that_only_lasting_holds_back_is_told_so(explainer, model):
    limits = {"income": {"max_move": 1}, "debt": "never"}
    plain = Explainer(model, CASES, FEATURES, cutoff=0.6).explain(CASES, features=limits)
    results = explainer.explain(CASES, features=limits)
    messages = {(x.status, y.message) for x, y in zip(plain, results, strict=True) if y.status == "impossible"}
    assert messages == {
        ("found", "Some allowed change is accepted, but is not advised: none also passes the retrained models."),
        ("impossible", "No allowed change gets the desired outcome."),
    }


def test_a_copy_needs_none_of_the_retrained_models(explainer, tmp_path):
    explainer.save(tmp_path / "first.mcf")
    monocf.load(tmp_path / "first.mcf").save(tmp_path / "second.mcf")
    for copy in (monocf.load(tmp_path / "second.mcf", also=[]), pickle.loads(pickle.dumps(explainer))):
        assert (copy.lasting, copy.fingerprint) == (explainer.lasting, explainer.fingerprint)
        assert list(copy.explain(CASES.head(40))) == list(explainer.explain(CASES.head(40)))


def test_a_certificate_covers_the_mean(explainer, tmp_path):
    refused = [x.id for x in explainer.explain(CASES.head(20)) if x.counterfactuals][:2]
    certificates = explainer.certify(CASES.loc[refused])
    certificates.save_model(tmp_path / "model.json")
    held, printed = verified(tmp_path, tmp_path / "model.json", *(x.text.encode() for x in certificates))
    assert held, printed
    assert "advisable" in printed


def test_models_that_cannot_be_read_all_judge_a_margin(model, tmp_path):
    retrained = resampled(GaussianNB, 6, seed=4)
    explainer = Explainer(model, CASES, FEATURES, cutoff=0.6, lasting=0.9, retrained=retrained)
    report = explainer.lasting
    assert (report.members, report.judges, report.scale) == (0, 6, "probability")
    explainer.save(tmp_path / "margin.mcf")
    results = monocf.load(tmp_path / "margin.mcf").explain(CASES, k=1)
    assert survival(retrained, followed(results)) == pytest.approx(report.reached)
    assert report.reached >= 0.9
    assert list(results) == list(Explainer(model, CASES, FEATURES, cutoff=0.6, margin=report.reserve).explain(CASES, 1))


def test_a_score_that_must_be_low():
    def make():
        return XGBRegressor(n_estimators=8, max_depth=2, learning_rate=0.6)

    retrained = resampled(make, 8, seed=5, target=-MERIT)
    explainer = Explainer(make().fit(CASES, -MERIT), CASES, FEATURES, at_most=-1, lasting=0.9, retrained=retrained)
    rows, report = followed(explainer.explain(CASES, k=1)), explainer.lasting
    assert np.mean([x.predict(rows) for x in retrained[:4]], axis=0).max() <= -1 - report.reserve + 1e-6
    assert np.mean([x.predict(rows) <= -1 for x in retrained[4:]]) == pytest.approx(report.reached)
    assert report.reached_plain < 0.9 <= report.reached


def test_advice_that_lasts_already_is_left_alone(model, retrained):
    report = Explainer(model, CASES, FEATURES, cutoff=0.6, lasting=0.2, retrained=retrained[:4]).lasting
    assert (report.reserve, report.cost_ratio, report.reached) == (None, 1, report.reached_plain)


def test_what_cannot_support_a_rate_is_refused(model, retrained):
    def build(**options):
        return Explainer(model, CASES, FEATURES, cutoff=0.6, **options)

    for options, message in [
        ({"lasting": 90, "retrained": retrained}, "above 0 and below 1"),
        ({"lasting": 1, "retrained": retrained}, "above 0 and below 1"),
        ({"lasting": 0.9}, "4 or more models, and got none"),
        ({"lasting": 0.9, "retrained": retrained[:3]}, "and got 3"),
        ({"retrained": retrained}, "only lasting reads it"),
        ({"lasting": 0.999, "retrained": retrained[:4]}, "takes 5,000 refused cases"),
        ({"lasting": 0.9, "retrained": [*retrained[:3], model]}, r"retrained\[3\] .* exactly as the main model"),
        ({"lasting": 0.9, "retrained": [*retrained[:3], boosted().fit(CASES, 1 - GOOD)]}, "cannot support"),
    ]:
        with pytest.raises(SettingError, match=message):
            build(**options)
    with pytest.raises(ModelError, match=r"retrained\[1\]: .*'wage'"):
        build(lasting=0.9, retrained=[model, boosted().fit(CASES.rename(columns={"age": "wage"}), GOOD)] * 2)
