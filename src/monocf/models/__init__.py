"""Each library's model as one neutral forest. No other package knows a library."""

import sys
from pathlib import Path
from typing import Any

from monocf.models.base import Model
from monocf.models.files import open_model
from monocf.models.generic import Classifier
from monocf.models.reader import overridden
from monocf.models.trained import Trained, TrainedModel


def adapt(native: Any, takes_arrays: bool = False) -> Model:
    """The adapter for a model object, or for the path of a saved model."""
    if isinstance(native, Model):
        return native
    if isinstance(native, str | Path):
        native = open_model(Path(native))
    if isinstance(native, TrainedModel):
        return Trained(native)
    # A library whose model is at hand is imported already.
    xgboost = sys.modules.get("xgboost")
    if xgboost and isinstance(native, xgboost.XGBModel | xgboost.Booster) and not overridden(native):
        from monocf.models.xgboost import XGBoost

        return XGBoost(native)
    return Classifier(native, takes_arrays)
