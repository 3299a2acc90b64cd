"""A plain function of a frame, as a model. It is never read, only asked."""

from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import Floats, Ints
from monocf.errors import ModelError
from monocf.frames.convert import to_pandas
from monocf.readers.reader import SCORE, Reader

_ROUNDING = 1e-6  # by which a probability may lie outside 0 to 1


class Function(Reader):
    """It gives each row True or False, or else a number: the probability of class 1, or a score."""

    why_inexact = "it is a plain function"
    multiplies = needs_integers = True

    def __init__(self, native: Any) -> None:
        self.native, self.classes, self.names, self.width = native, (0, 1), None, None

    def prefer_scores(self) -> None:
        self.kind, self.classes = "score", SCORE

    def outputs(self, data: Any) -> Floats:
        values, are_bools = self._results(data)
        if self.kind == "score":
            if are_bools:
                raise ModelError("The function gives True or False. Expected a number, to compare with the threshold.")
            return values
        for value in values[np.abs(values - 0.5) > 0.5 + _ROUNDING][:1]:
            raise ModelError(
                f"The function gives {value:g}. Expected True or False, or a probability. For a score, set at_least or "
                "at_most."
            )
        return np.column_stack([1 - values, values])

    def labels(self, data: Any) -> Ints:
        outputs = self.outputs(data)
        return np.where(np.isnan(outputs[:, 1]), -1, outputs.argmax(axis=1))

    def decisions(self, probabilities: Floats, of_class: int) -> Ints:
        for value in probabilities[(probabilities > 0) & (probabilities < 1)][:1]:
            raise ModelError(
                f"The function gives numbers such as {value if of_class else 1 - value:.6g}. Expected True or False, "
                "or a threshold to say which are accepted: cutoff for a probability, at_least or at_most for a score."
            )
        return np.select([probabilities == 1, probabilities == 0], [of_class, 1 - of_class], -1)

    def _results(self, data: Any) -> tuple[Floats, bool]:
        """One number for each row, NaN where it gives none, and whether they were True and False."""
        count, result = len(data), self.native(data)
        if not isinstance(result, pd.Series):
            is_series = type(result).__name__ in ("Series", "ChunkedArray")
            result = to_pandas(result) if is_series else np.asarray(result)
        if result.shape not in ((count,), (count, 1)):
            got = f"the shape {result.shape}" if result.shape else f"a single {type(result.item()).__name__}"
            raise ModelError(f"The function gives {got} for {count:,} rows. Expected one value for each row, in order.")
        cells = pd.Series(result if result.ndim == 1 else result[:, 0])
        kind = pd.api.types.infer_dtype(cells, skipna=True)
        if kind not in ("boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"):
            raise ModelError(
                f"The function gives values such as {cells.iloc[0]!r}. Expected True or False, or numbers. "
                "Compare a label with the one that is desired, as in model.predict(frame) == 'yes'."
            )
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
        return np.where(np.isfinite(values), values, np.nan), kind == "boolean"
