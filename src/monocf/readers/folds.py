"""A list of models, such as one for each fold of a cross-validation, which decides by the mean of their outputs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from monocf.errors import ModelError
from monocf.readers.averaging import Voting, best_spelt
from monocf.readers.own import OwnReader
from monocf.readers.reader import Reader, reader_for, title


class Folds(Voting):
    def __init__(self, native: Any) -> None:
        self.native = native
        self.inner = [reader_for(member) for member in members_of(native)]
        if not self.inner:
            raise ModelError("Got an empty list. Expected a fitted model, or a list of them.")
        for reader in self.inner:
            if isinstance(reader, OwnReader):
                raise ModelError(
                    f"A list of models holds a {title(reader.native)}. Expected models of a library, such as "
                    "XGBoost or scikit-learn. Put any other in also, or in scores."
                )
        self._agree()
        self.missing_codes = tuple(set.intersection(*(set(reader.missing_codes) for reader in self.inner)))
        self.needs_frames = any(reader.needs_frames for reader in self.inner)
        self.takes_matrix = all(reader.takes_matrix for reader in self.inner)

    def prefer_scores(self) -> None:
        for reader in self.inner:
            reader.prefer_scores()
        self._agree()

    def weights(self) -> Sequence[float]:
        return [1.0] * len(self.inner)

    def outputs(self, data: Any) -> Any:
        # A step may write into the table that it is given.
        each = [reader.outputs(_copied(data)) for reader in self.inner]
        return np.mean([np.asarray(outputs, dtype=np.float64) for outputs in each], axis=0)

    def labels(self, data: Any) -> Any:
        if self.kind == "label":
            return np.where(self.outputs(data) >= 0, 1, -1)
        return np.array(self.classes, dtype=object)[self.outputs(data).argmax(axis=1)]

    def _agree(self) -> None:
        first = self.inner[0]
        for at, reader in enumerate(self.inner):
            if (reader.kind, reader.classes) != (first.kind, first.classes):
                raise ModelError(
                    f"Model {at + 1} of the list gives {_gives(reader)}, and the first gives {_gives(first)}. "
                    "Expected models of one outcome, so that their outputs can be averaged."
                )
            if (_folded(reader.names), reader.width) != (_folded(first.names), first.width):
                raise ModelError(
                    f"Model {at + 1} of the list reads other columns than the first, or in another order. Expected "
                    "the same columns. Pass a function of a frame that gives each model its own."
                )
        self.kind, self.classes, self.width = first.kind, first.classes, first.width
        self.names = None if first.names is None else best_spelt(x.names or () for x in self.inner)


def members_of(native: Any) -> list[Any]:
    """LightGBM's `cv` gives its folds as a `CVBooster`."""
    return list(native if isinstance(native, list | tuple) else native.boosters)


def _copied(data: Any) -> Any:
    return data.copy() if hasattr(data, "copy") else data


def _gives(reader: Reader) -> str:
    return f"probabilities of {list(reader.classes)}" if reader.kind == "probability" else f"a {reader.kind}"


def _folded(names: Sequence[str] | None) -> list[str] | None:
    """LightGBM turns the spaces in a name into underscores."""
    return None if names is None else [name.replace(" ", "_") for name in names]
