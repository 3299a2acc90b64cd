"""Any classifier with `predict_proba`."""

from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.errors import ModelError
from monocf.features.feature import plain
from monocf.features.schema import Schema
from monocf.models.base import Model


class Classifier(Model):
    """Follows scikit-learn's conventions where the object has them."""

    def __init__(self, native: Any, takes_arrays: bool = False) -> None:
        """`takes_arrays` says that the user's own tables are NumPy arrays."""
        if not callable(getattr(native, "predict_proba", None)):
            raise ModelError(f"Got a {type(native).__name__}. Expected a fitted classifier with predict_proba.")
        self.native = native
        self.classes = plain(getattr(native, "classes_", (0, 1)))
        self.width = getattr(native, "n_features_in_", None)
        if (names := getattr(native, "feature_names_in_", None)) is not None:
            self.names = tuple(map(str, names))
        self.takes_arrays = self.names is None and (takes_arrays or self.width is not None)

    def data(self, schema: Schema, points: Floats) -> Any:
        frame = schema.to_pandas(points, self.inputs)
        return frame.to_numpy() if self.takes_arrays else frame.set_axis(self.names or self.inputs, axis=1)

    def probabilities(self, schema: Schema, points: Floats) -> Floats:
        return np.asarray(self.native.predict_proba(self.data(schema, points)), dtype=np.float64)

    def predictions(self, schema: Schema, points: Floats) -> Ints:
        if not hasattr(self.native, "predict"):
            return np.asarray(self.probabilities(schema, points).argmax(axis=1))
        labels = np.asarray(self.native.predict(self.data(schema, points))).ravel()
        return np.asarray((labels[:, None] == np.array(self.classes, dtype=object)).argmax(axis=1))
