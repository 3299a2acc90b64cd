"""Every step of another library that monocf knows, before trees and before a linear model, against brute force."""

import warnings

import numpy as np
import pytest
from brute import accepts, assert_exact, quiet_explainer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from zoo import NUMBERS, binned, encoders, engine, features_of, table, xgb

import monocf
from monocf.readers.steps import category_encoders, feature_engine

pytestmark = pytest.mark.filterwarnings("ignore")
MODELS = {"trees": xgb, "linear": LogisticRegression}
POSITIVE = {"variables": ["income"]}
# For each of feature-engine's steps, its module and the options that it needs here.
ENGINE = {
    "ArbitraryNumberImputer": ("imputation", {"arbitrary_number": 5}),
    "CategoricalImputer": ("imputation", {"imputation_method": "frequent"}),
    "EndTailImputer": ("imputation", {}),
    "MeanMedianImputer": ("imputation", {"imputation_method": "mean"}),
    "AddMissingIndicator": ("imputation", {}),
    "CountFrequencyEncoder": ("encoding", {}),
    "DecisionTreeEncoder": ("encoding", {"regression": False, "scoring": "roc_auc", "cv": 2}),
    "MeanEncoder": ("encoding", {"smoothing": 3}),
    "OrdinalEncoder": ("encoding", {}),
    "RareLabelEncoder": ("encoding", {"tol": 0.25, "n_categories": 2}),
    "WoEEncoder": ("encoding", {}),
    "OneHotEncoder": ("encoding", {"top_categories": 2}),
    "ArbitraryDiscretiser": ("discretisation", {"binning_dict": {"income": [-np.inf, 3, 7, 11, np.inf]}}),
    "DecisionTreeDiscretiser": ("discretisation", {"regression": False, "scoring": "roc_auc", "cv": 2}),
    "GeometricWidthDiscretiser": ("discretisation", {"bins": 6}),
    "EqualFrequencyDiscretiser": ("discretisation", {"q": 5}),
    "EqualWidthDiscretiser": ("discretisation", {"bins": 7}),
    "ArbitraryOutlierCapper": ("outliers", {"max_capping_dict": {"income": 11}, "min_capping_dict": {"late": 0}}),
    "Winsorizer": ("outliers", {"tail": "both", "fold": 1}),
    "MeanNormalizationScaler": ("scaling", {}),
    "BoxCoxTransformer": ("transformation", POSITIVE),
    "LogTransformer": ("transformation", POSITIVE | {"base": "10"}),
    "YeoJohnsonTransformer": ("transformation", {}),
    "SklearnTransformerWrapper": ("wrappers", {"transformer": MinMaxScaler(), "variables": NUMBERS[::-1]}),
    "DropFeatures": ("selection", {"features_to_drop": ["spare"]}),
}


def check(model, cases, outcomes, tmp_path, **known):
    """Its answers are those of brute force, and stay so once it is saved. Only brute force is told what is `known`."""
    model.fit(cases, outcomes)
    refused = cases[~accepts(model, cases, 1, 0.6)[1]]
    rows = refused.iloc[[0, 1, refused.isna().sum(axis=1).argmax()]]
    explainer = quiet_explainer(model, cases, features_of(cases), cutoff=0.6)
    features = features_of(cases) | known
    expected = assert_exact(model, cases, rows, features, cutoff=0.6, k=4, explainer=explainer).to_frame()
    assert "found" in set(expected["status"])
    with warnings.catch_warnings(action="ignore"):
        explainer.save(tmp_path / "model.mcf")
        loaded = monocf.load(tmp_path / "model.mcf").explain(rows, k=4).to_frame()
    assert loaded[["proved", "advice"]].equals(expected[["proved", "advice"]])


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", category_encoders.RULES)
def test_category_encoders(name, model, tmp_path):
    cases, outcomes = table(town="str", gaps=False)
    cases["town"] = cases["town"].mask(cases.index % 9 == 0)
    check(make_pipeline(getattr(encoders(), name)(), MODELS[model]()), cases, outcomes, tmp_path)


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("name", ENGINE)
def test_feature_engine(name, model, tmp_path):
    module, options = ENGINE[name]
    cases, outcomes = table(town="str", gaps=module == "imputation" and "all")
    cases["income"] += 1
    if module == "selection":
        cases["spare"] = 0
    steps = [engine(f"{module}.{name}", **options)]
    if module == "imputation":
        steps += [
            engine("imputation.ArbitraryNumberImputer", arbitrary_number=1),
            engine("imputation.CategoricalImputer"),
        ]
    if module != "encoding" or name == "RareLabelEncoder":
        steps.append(engine("encoding.MeanEncoder"))
    check(make_pipeline(*steps, MODELS[model]()), cases, outcomes, tmp_path)


def test_no_step_of_feature_engine_goes_untested():
    assert feature_engine.RULES.keys() - feature_engine.DROPS.keys() == ENGINE.keys() - {"DropFeatures"}


@pytest.mark.parametrize("model", MODELS)
def test_a_binning_process(model, tmp_path):
    late = monocf.Feature("any", step=1, missing=[-2])
    check(binned(MODELS[model]()), *table(town="str", gaps="all"), tmp_path, late=late)
