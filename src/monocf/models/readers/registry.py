"""Which reader takes which model. A new library is one file in this package, and one line here.

The file holds a subclass of `TreeReader` with two methods: `sums` gives the trees, and `link` says how their totals
become probabilities or a prediction. `GradientBoosting` in `scikit.py` is a short one to start from. Nothing else needs
to know of it: a model that has no file format is saved as its trees. Add it to `tests/zoo.py` to have it tested.
"""

import sys
from typing import Any

# A library's module and classes, then the module and class that read them. The first line that matches counts.
_READERS = (
    ("xgboost", "XGBModel Booster", "xgboost", "XGBoost"),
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
        # A library whose model is at hand is imported already.
        if library in sys.modules and isinstance(
            native, tuple(getattr(sys.modules[library], x) for x in classes.split())
        ):
            return module, reader
    return None


def overridden(native: Any) -> str | None:
    """The method by which a subclass or a patch makes a known model predict in its own way, if there is one."""
    if not reader_name(native):
        return None
    owners = [native, *(cls for cls in type(native).__mro__ if cls.__module__.partition(".")[0] not in _LIBRARIES)]
    return next((method for method in _PREDICTING if any(method in vars(owner) for owner in owners)), None)
