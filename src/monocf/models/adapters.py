"""Choose the adapter through which monocf sees a model object."""

import sys
from typing import Any

from monocf.models.base import Model
from monocf.models.generic import Classifier
from monocf.models.readers.registry import overridden
from monocf.models.trained import Trained, TrainedModel


def adapt(native: Any, takes_arrays: bool = False, by_score: bool = False) -> Model:
    """The adapter for a model object. `by_score` asks for scores from a model that has probabilities too."""
    if isinstance(native, Model):
        return native
    if isinstance(native, TrainedModel):
        return Trained(native)
    # A library whose model is at hand is imported already.
    xgboost = sys.modules.get("xgboost")
    if xgboost and isinstance(native, xgboost.XGBModel | xgboost.Booster) and not overridden(native):
        from monocf.models.readers.xgboost import XGBoost

        return XGBoost(native)
    return Classifier(native, takes_arrays, by_score)
