"""Build the frame or array that a model's predict takes, from points or from the user's own cells."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from monocf.arrays import Floats
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.frames.convert import from_pandas, to_pandas
from monocf.frames.dtypes import Dtypes
from monocf.predictor.original import OriginalRows
from monocf.readers.reader import Reader


@dataclass(frozen=True)
class Feed:
    reader: Reader
    schema: Schema
    inputs: tuple[str, ...]
    dtypes: Dtypes
    takes_arrays: bool
    integers: bool = False  # a column of integers stays one, where the points allow that

    def from_points(self, points: Floats) -> Any:
        if self.reader.takes_matrix:
            return self.schema.amounts(points, self.inputs)
        frame = pd.DataFrame(self._cells(points, self.inputs), copy=False)
        return self._as_input(from_pandas(frame, self.dtypes.library))

    def from_original(self, points: Floats, original: OriginalRows) -> Any:
        """Points supply only the columns that the user's table lacks, such as derived ones."""
        schema = self.schema
        if self.reader.takes_matrix:
            matrix = np.empty((len(self.inputs), len(points)))
            for cells, name in zip(matrix, self.inputs, strict=True):
                if name in original.columns:
                    cells[:] = _numbers(original.cells(name))
                else:
                    cells[:] = schema.column_named(name).amounts(points[:, schema.index[name]])
            return matrix.T
        others = self._cells(points, [name for name in self.inputs if name not in original.columns])
        library = "pandas" if self.reader.needs.pandas else original.library
        return self._as_input(original.frame(self.inputs, others, library))

    def _cells(self, points: Floats, names: Sequence[str]) -> dict[str, Any]:
        needs, small, columns = self.reader.needs, dict(self.dtypes.small), {}
        nones = {*self.dtypes.nones, *(self.inputs[at] for at, levels in needs.levels.items() if None in levels)}
        for name in names:
            column, values = self.schema.column_named(name), points[:, self.schema.index[name]]
            if name in small:
                cells = small[name].array(column.amounts(values))
            elif self.integers and _holds_integers(column, values):
                cells = values.astype(column.dtype)
            elif column.levels is None and needs.computes:
                cells = column.amounts(values).copy()
            else:
                cells = column.to_pandas(values)
            if name in nones:
                cells = pd.Series(cells).astype(object).where(~np.isnan(values), None)
            columns[name] = cells
        return columns

    def _as_input(self, frame: Any) -> Any:
        """A frame of `inputs` under the model's own names, with the columns that it drops, or as an array."""
        reader, needs = self.reader, self.reader.needs
        takes_arrays = self.takes_arrays and not reader.needs_frames
        if isinstance(frame, pd.DataFrame):
            if frame.columns.tolist() != (labels := list(needs.names or self.inputs)):
                frame.columns = labels
            if needs.unread:
                return frame.reindex(columns=reader.names)
            frame = reader.cast(frame, [self.schema.column_named(name) for name in self.inputs])
            if takes_arrays and not all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
                return frame.astype(object).to_numpy(na_value=np.nan)
            return frame.to_numpy(copy=True) if takes_arrays else frame
        table = nw.from_native(frame).rename(dict(zip(self.inputs, needs.names or self.inputs, strict=True)))
        if needs.unread and (names := reader.names):
            table = table.with_columns(**{names[at]: nw.lit(None, nw.Float64) for at in needs.unread})[list(names)]
        return table.to_numpy() if takes_arrays else table.to_native()


def _holds_integers(column: Column, values: Floats) -> bool:
    """Whether the case base has integers there, in a dtype that these values fit."""
    if column.levels is not None or "int" not in column.dtype:
        return False
    with np.errstate(invalid="ignore"):
        return bool((values.astype(column.dtype) == values).all())


def _numbers(cells: Any) -> Any:
    """A column of any library as numbers, by that library's own conversion."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells
    return pd.Series(to_pandas(cells)).to_numpy(dtype=np.float64, na_value=np.nan)
