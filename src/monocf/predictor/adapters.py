"""Choose the adapter through which monocf sees a model object."""

from typing import Any

from monocf.predictor.base import Model
from monocf.predictor.estimator import Classifier
from monocf.predictor.plausibility import Plausibility, PlausibilityModel
from monocf.predictor.trained import Trained, TrainedModel


def adapt(native: Any, takes_arrays: bool = False, by_score: bool = False) -> Model:
    """The adapter for a model object. `by_score` asks for scores from a model that has probabilities too."""
    if isinstance(native, Model):
        return native
    if isinstance(native, TrainedModel):
        return Trained(native)
    if isinstance(native, PlausibilityModel):
        return Plausibility(native)
    return Classifier(native, takes_arrays, by_score)
