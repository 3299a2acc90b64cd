"""Which reader takes which model. A new library is one file in this package, and one line here.

The file holds a subclass of `TreeReader`, whose docstring says what to write. Nothing else needs to know of it: a model
that has no file format is saved as its graph.
"""

import sys
from typing import Any

# (the library's module, its classes separated by spaces, a file of this package, the reader in it). The first line that
# matches counts. Name the package that defines the classes: a predict method from any other counts as an override.
_READERS = (
    ("monocf.readers.trained", "TrainedModel", "trained", "Trained"),
    ("monocf.readers.plausibility", "PlausibilityModel", "plausibility", "Plausibility"),
    ("xgboost", "XGBModel Booster", "xgboost", "XGBoost"),
    ("builtins", "list tuple", "folds", "Folds"),
    ("lightgbm", "CVBooster", "folds", "Folds"),
    ("lightgbm", "LGBMModel Booster", "lightgbm", "LightGBM"),
    ("catboost", "CatBoost", "catboost", "CatBoost"),
    ("sklearn.tree", "DecisionTreeClassifier DecisionTreeRegressor", "scikit", "Averaged"),
    ("sklearn.ensemble", "RandomForestClassifier ExtraTreesClassifier", "scikit", "Averaged"),
    ("sklearn.ensemble", "RandomForestRegressor ExtraTreesRegressor", "scikit", "Averaged"),
    ("sklearn.ensemble", "IsolationForest", "scikit", "Isolation"),
    ("sklearn.ensemble", "HistGradientBoostingRegressor", "scikit", "HistGradientBoosting"),
    ("sklearn.ensemble", "GradientBoostingClassifier GradientBoostingRegressor", "scikit", "GradientBoosting"),
    ("sklearn.ensemble", "HistGradientBoostingClassifier", "scikit", "HistGradientBoosting"),
    ("sklearn.linear_model", "LogisticRegression SGDClassifier SGDRegressor", "linear", "Linear"),
    ("sklearn.linear_model._base", "LinearModel", "linear", "Linear"),
    ("sklearn.linear_model._glm.glm", "_GeneralizedLinearRegressor", "linear", "Linear"),
    ("sklearn.discriminant_analysis", "LinearDiscriminantAnalysis", "linear", "Linear"),
    ("statsmodels.base.wrapper", "ResultsWrapper", "statsmodels", "Statsmodels"),
    ("optbinning", "Scorecard", "optbinning", "Scorecard"),
    ("interpret.glassbox", "ExplainableBoostingClassifier ExplainableBoostingRegressor", "interpret", "Boosted"),
    ("sklearn.ensemble", "VotingClassifier VotingRegressor", "averaging", "Voting"),
    ("sklearn.ensemble", "BaggingClassifier BaggingRegressor", "averaging", "Bagging"),
    ("sklearn.ensemble", "StackingClassifier StackingRegressor", "stacking", "Stacking"),
    ("imblearn.pipeline", "Pipeline", "wrappers", "Piped"),
    ("feature_engine.pipeline", "Pipeline", "wrappers", "Piped"),
    ("sklearn.pipeline", "Pipeline", "wrappers", "Piped"),
    ("sklearn.frozen", "FrozenEstimator", "wrappers", "Wrapper"),
    ("sklearn.model_selection._search", "BaseSearchCV", "wrappers", "Searched"),
    ("sklearn.model_selection", "FixedThresholdClassifier TunedThresholdClassifierCV", "wrappers", "Thresholded"),
    ("sklearn.calibration", "CalibratedClassifierCV", "calibration", "Calibrated"),
)
_LIBRARIES = {library.partition(".")[0] for library, *_ in _READERS}
_PREDICTING = ("predict", "predict_proba", "decision_function", "score_samples", "_raw_predict", "_validate_X_predict")


def reader_name(native: Any) -> tuple[str, str] | None:
    """The module and class of the reader for a model, if it has one."""
    for library, classes, module, reader in _READERS:
        # A library whose model is at hand is imported already. Some of its versions may lack a class.
        if any(isinstance(native, getattr(sys.modules.get(library), name, ())) for name in classes.split()):
            return module, reader
    is_function = callable(native) and not isinstance(native, type) and not any(hasattr(native, x) for x in _PREDICTING)
    return ("function", "Function") if is_function else None


def overridden(native: Any) -> str | None:
    """The method by which a subclass or a patch makes a known model predict in its own way, if there is one."""
    if not reader_name(native):
        return None
    owners = [native, *(cls for cls in type(native).__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES)]
    defined = {name for owner in owners for name in getattr(owner, "__dict__", ())}
    return next((method for method in _PREDICTING if method in defined), None)
