"""The columns of a result, which belong to no library, and the frame that they make in the user's.

Nothing here runs a polars query, since polars' threads are dead in a forked process.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import NDArray

from monocf.arrays import Bools, Ints


class Masked(NamedTuple):
    """A column of numbers or booleans, and which of its cells are null."""

    values: NDArray[Any]
    null: Bools


class Joined:
    """Many strings that are made of a few phrases. String i joins the phrases at `pieces[ends[i] : ends[i + 1]]`."""

    def __init__(self, phrases: Sequence[str], pieces: NDArray[Any], ends: Ints) -> None:
        self._phrases, self._pieces, self._ends = np.array(phrases, dtype=object), pieces, ends

    def strings(self, start: int = 0, stop: int | None = None) -> list[str]:
        ends = self._ends[start : None if stop is None else stop + 1]
        pieces = self._phrases[self._pieces[ends[0] : ends[-1]]].tolist()
        return ["".join(pieces[first:last]) for first, last in pairwise((ends - ends[0]).tolist())]

    def to_arrow(self, pa: Any) -> Any:
        """Arrow lays the pieces end to end in one buffer, so joining them is only a matter of dropping offsets."""
        _, offsets, characters = pa.array(self._phrases, pa.large_string()).take(self._pieces).buffers()
        offsets = pa.py_buffer(np.frombuffer(offsets, np.int64)[self._ends])
        return pa.Array.from_buffers(pa.large_string(), len(self._ends) - 1, [None, offsets, characters])


class Text(NamedTuple):
    """A column of text, as each cell's position among some strings. -1 is null. Categories must be distinct."""

    strings: Sequence[str | None] | Joined
    positions: NDArray[Any]
    dtype: Literal["text", "category", "ordered category"] = "text"


def column_of(cells: Iterable[Any], kind: type) -> Masked | Text:
    """A column of Python values of one kind: str, float, int or bool. None is null."""
    cells = list(cells)
    if kind is str:
        return Text(cells, np.arange(len(cells)))
    null = np.array([cell is None for cell in cells], dtype=bool)
    return Masked(np.array([0 if cell is None else cell for cell in cells], np.int64 if kind is int else kind), null)


def frame_of(columns: Mapping[str, Any], library: str) -> Any:
    """Each column is a `Masked`, a `Text`, a NumPy array with no nulls, or a column of that library."""
    if library == "polars":
        return pl.DataFrame([for_polars(cells).alias(name) for name, cells in columns.items()])
    if library == "pyarrow":
        pa = nw.dependencies.get_pyarrow()
        return pa.table({name: _for_arrow(cells, pa) for name, cells in columns.items()})
    return pd.DataFrame({name: for_pandas(cells) for name, cells in columns.items()}, copy=False)


def for_pandas(cells: Any) -> Any:
    """Left to itself pandas would turn whole numbers with nulls into floats, and booleans with nulls into objects."""
    if isinstance(cells, Masked):
        if cells.values.dtype.kind == "f":
            return np.where(cells.null, np.nan, cells.values)
        # Each column gets its own mask, since assigning to a cell writes into it.
        kind = pd.arrays.BooleanArray if cells.values.dtype == bool else pd.arrays.IntegerArray
        return kind(cells.values, cells.null.copy())
    if not isinstance(cells, Text):
        return cells
    if cells.dtype != "text":
        return pd.Categorical.from_codes(cells.positions, cells.strings, cells.dtype == "ordered category")
    # pandas 2 keeps text as objects. pandas 3 has a dtype for it, which uses pyarrow where that is installed.
    dtype = pd.api.types.pandas_dtype("str")
    storage = getattr(dtype, "storage", None)
    if storage == "pyarrow":
        return dtype.__from_arrow__(_for_arrow(cells, nw.dependencies.get_pyarrow()))
    strings = np.array([*_listed(cells.strings), None], dtype=object)
    return (pd.array(strings, dtype) if storage else strings).take(cells.positions)


def for_polars(cells: Any) -> pl.Series:
    if isinstance(cells, Masked):
        values = pl.Series(cells.values)
        return values.zip_with(pl.Series(~cells.null), values.clear(1)) if cells.null.any() else values
    if not isinstance(cells, Text):
        return pl.Series(cells)
    if isinstance(cells.strings, Joined) and (pa := nw.dependencies.get_pyarrow()):
        return pl.Series(_for_arrow(cells, pa))
    strings = pl.Series(_listed(cells.strings), dtype=pl.String)
    if cells.dtype != "text":
        strings = strings.cast(pl.Categorical if cells.dtype == "category" else pl.Enum(strings.to_list()))
    return strings.gather(for_polars(Masked(cells.positions.astype(np.uint32), cells.positions < 0)))


def _for_arrow(cells: Any, pa: Any) -> Any:
    if isinstance(cells, Masked):
        return pa.array(cells.values, mask=cells.null)
    if not isinstance(cells, Text):
        return cells
    strings, positions, dtype = cells
    array = strings.to_arrow(pa) if isinstance(strings, Joined) else pa.array(strings, pa.large_string())
    if dtype == "text":
        return array.take(pa.array(positions, mask=positions < 0))
    ordered = dtype == "ordered category"
    codes = positions.astype(np.min_scalar_type(len(array)) if ordered else np.uint32)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=positions < 0), array, ordered=ordered)


def _listed(strings: Sequence[str | None] | Joined) -> Sequence[str | None]:
    return strings.strings() if isinstance(strings, Joined) else strings
