"""Models that cannot be read exactly say why, give valid answers, and prove only what they have tried."""

import pickle

import numpy as np
import pytest
import sklearn
from brute import accepts, are_valid, brute_force
from sklearn.ensemble import BaggingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.impute import KNNImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier
from zoo import calibrated, cat, encoders, gb, kind, lgb, then, tree, xgb

from monocf import Explainer, Feature, MonocfWarning


class CautiousForest(RandomForestClassifier):
    def predict(self, rows):
        return (self.predict_proba(rows)[:, 1] > 0.8).astype(int)


class ShrunkBoosting(XGBClassifier):
    def predict_proba(self, rows):
        return 0.1 + 0.8 * super().predict_proba(rows)


class OwnScaler(StandardScaler):
    pass


def add_a_wave(rows):
    return rows.assign(wave=np.tan(rows["debt ratio"] / (1 + rows["income"])))


def after(step):
    return kind(lambda: make_pipeline(step, gb()), gaps=False)


def patch(model):
    model.predict = lambda rows: (model.predict_proba(rows)[:, 1] > 0.8).astype(int)


# The reason that the warning must give, and a builder.
INEXACT = {
    "linear leaves": ("linear_tree", kind(lambda: lgb(linear_tree=True))),
    "skipped trees": ("pred_early_stop", kind(lambda: lgb(pred_early_stop=True))),
    "target statistics": (
        "BinarizedTargetMeanValue",
        kind(lambda: cat(cat_features=["town"], one_hot_max_size=2, simple_ctr="BinarizedTargetMeanValue"), town="str"),
    ),
    "gblinear": ("gblinear", kind(lambda: XGBClassifier(booster="gblinear", n_estimators=30, n_jobs=1))),
    "hinge": ("binary:hinge", kind(lambda: xgb(objective="binary:hinge"))),
    "boosting from a model": ("init is a LogisticRegression", kind(lambda: gb(init=LogisticRegression()), gaps=False)),
    "imputing from neighbours": ("KNNImputer is not one that monocf knows", after(KNNImputer())),
    "a function": ("FunctionTransformer(add_a_wave) calls tan", after(FunctionTransformer(add_a_wave))),
    "a subclass of a step": ("OwnScaler", after(OwnScaler())),
    "own predict": ("CautiousForest has a predict of its own", kind(lambda: CautiousForest(6, random_state=0))),
    "own probabilities": (
        "ShrunkBoosting has a predict_proba of its own",
        kind(lambda: ShrunkBoosting(n_estimators=8, n_jobs=1)),
    ),
    "patched": ("has a predict of its own", kind(xgb, train=then(patch))),
    "inside a wrapper": ("linear_tree", kind(lambda: calibrated(lgb(linear_tree=True)))),
    "voting": (
        "KNeighborsClassifier is not a",
        kind(lambda: VotingClassifier([("a", xgb()), ("b", KNeighborsClassifier())], voting="soft"), gaps=False),
    ),
    "bagging without probabilities": ("LinearSVC", kind(lambda: BaggingClassifier(LinearSVC(), 3), gaps=False)),
    "hashing": (
        "its step HashingEncoder",
        kind(lambda: make_pipeline(encoders().HashingEncoder(max_process=1), gb()), gaps=False, town="str"),
    ),
}
if "categorical_features" in sklearn.tree.DecisionTreeClassifier().get_params():
    INEXACT["categories in a tree"] = (
        "categorical_features",
        kind(lambda: tree(categorical_features=[1], max_depth=5), town="int", gaps=False),
    )


@pytest.mark.parametrize("name", INEXACT)
def test_it_says_why_and_gives_valid_answers(name):
    reason, builder = INEXACT[name]
    model, cases, features, _ = builder()
    with pytest.warns(MonocfWarning) as caught:
        explainer = Explainer(model, cases, features)
    assert any(f"{x.message}".startswith("The model cannot be read") and reason in f"{x.message}" for x in caught)

    rows = cases[~accepts(model, cases, 1, None)[1]][:3]
    explanations = explainer.explain(rows, k=2, max_changes=2, time_limit=None, effort=2)
    assert any(x.status == "found" for x in explanations)
    for at, explanation in enumerate(explanations):
        assert explanation.status in ("found", "not_found")
        if explanation.proved:  # its answers leave next to nothing to try
            expected = brute_force(model, cases, rows.iloc[[at]], features, k=2, max_changes=2)
            assert [x.changes for x in explanation.counterfactuals] == [changes for changes, _ in expected]
        if answers := explanation.counterfactuals:
            assert are_valid(model, rows.iloc[[at]], [x.changes for x in answers]).all()
            assert not any(x.holds_beyond for x in answers)

    frozen = dict.fromkeys(features, "never") | {"income": Feature("up", max_move=0.5)}
    assert {(x.status, x.proved) for x in explainer.explain(rows, features=frozen)} == {("impossible", True)}


def test_one_inexact_companion_leaves_proofs_to_trying():
    model, cases, features, _ = kind(xgb)()
    with pytest.warns(MonocfWarning) as caught:
        explainer = Explainer(model, cases, features, also=[INEXACT["linear leaves"][1]().model])
    assert any("linear_tree" in str(x.message) for x in caught)
    frame = pickle.loads(pickle.dumps(explainer)).explain(cases[:8], effort=1).to_frame()
    assert (frame["status"] == "found").any()
    np.testing.assert_array_equal(frame["proved"], frame["status"] == "already")
