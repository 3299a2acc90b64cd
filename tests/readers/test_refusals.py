"""What is not one fitted classifier gets an error that says so."""

import numpy as np
import pytest
import xgboost
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from zoo import calibrated, cat, forest, hgb, lgb, table, tree, xgb

from monocf import Explainer, ModelError

CASES, OUTCOMES = table(gaps=False)
TWO_TARGETS = np.column_stack([OUTCOMES, CASES["late"] > 0])


def lightgbm_regressor():
    return pytest.importorskip("lightgbm").LGBMRegressor(n_estimators=2, n_jobs=1, verbose=-1)


def catboost_regressor():
    return pytest.importorskip("catboost").CatBoostRegressor(2, verbose=0, allow_writing_files=False, thread_count=1)


def scaled(model):
    return make_pipeline(StandardScaler(), model)


REGRESSORS = {
    "xgboost": lambda: xgboost.XGBRegressor(n_estimators=2),
    "lightgbm": lightgbm_regressor,
    "catboost": catboost_regressor,
    "forest": lambda: RandomForestRegressor(2),
    "hgb": lambda: HistGradientBoostingRegressor(max_iter=2),
    "pipeline": lambda: scaled(RandomForestRegressor(2)),
}


@pytest.mark.parametrize("make", REGRESSORS.values(), ids=REGRESSORS)
def test_a_regressor(make):
    with pytest.raises(ModelError, match=r"Regressor.*Expected a .*classifier"):
        Explainer(make().fit(CASES, OUTCOMES), CASES)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_a_regressors_file(library, tmp_path):
    model = REGRESSORS[library]().fit(CASES, OUTCOMES)
    getattr(model, "booster_", model).save_model(str(path := tmp_path / "model.json"))
    with pytest.raises(ModelError, match=r"no probabilities.*at_least"):
        Explainer(path, CASES)


def test_a_booster_for_regression():
    with pytest.raises(ModelError, match=r"no probabilities.*at_least"):
        Explainer(REGRESSORS["xgboost"]().fit(CASES, OUTCOMES).get_booster(), CASES)


@pytest.mark.parametrize(
    "make",
    [
        xgb,
        forest,
        lambda: cat(loss_function="MultiLogloss"),
        lambda: scaled(tree()),
        lambda: MultiOutputClassifier(tree()),
    ],
)
def test_several_targets(make):
    with pytest.raises(ModelError, match="targets at once"):
        Explainer(make().fit(CASES, TWO_TARGETS), CASES)


@pytest.mark.parametrize(
    "make",
    [
        xgb,
        xgboost.Booster,
        lgb,
        cat,
        forest,
        hgb,
        lambda: scaled(xgb()),
        lambda: calibrated(forest()),
        lambda: GridSearchCV(tree(), {}),
    ],
)
def test_an_unfitted_model(make):
    with pytest.raises(ModelError, match="is not fitted"):
        Explainer(make(), CASES)


def test_one_class():
    with pytest.raises(ModelError, match="only the class 1"):
        Explainer(forest().fit(CASES, np.ones(len(CASES), dtype=int)), CASES)


@pytest.mark.parametrize("make", [lambda: LinearSVC().fit(CASES, OUTCOMES), lambda: None, lambda: CASES])
def test_what_has_no_probabilities(make):
    with pytest.raises(ModelError, match="classifier with predict_proba"):
        Explainer(make(), CASES)


def test_a_class_in_place_of_a_model():
    with pytest.raises(ModelError, match="the class XGBClassifier"):
        Explainer(xgboost.XGBClassifier, CASES)
