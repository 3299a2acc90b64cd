"""The dtypes of a user's table, as far as a model's arithmetic can depend on them.

scikit-learn scales a frame of int16 and float32 columns in float32, and the same frame with one int64 or nullable
column in float64. A value on a tree's threshold then falls on different sides. So the search asks a pipeline about
frames of the user's own dtypes. Wider integers and decimals are left out here, being computed as float64 is.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import LARGEST, Bools, Floats
from monocf.frames.table import Numbers, Series

SHORT_FLOATS = ("float16", "float32")
_KINDS = {"i": "int", "u": "uint", "f": "float"}
_SMALL = (*SHORT_FLOATS, "int8", "int16", "uint8", "uint16", "bool")
_NUMPY_NAMES: dict[type, str] = {
    dtype: dtype.__name__.lower().replace("boolean", "bool")
    for dtype in (
        *(nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64),
        *(nw.Float16, nw.Float32, nw.Float64, nw.Boolean),
    )
}


def numpy_name(series: Series | Numbers) -> str | None:
    """NumPy's name for a column's dtype, whichever library holds it. None for text, categories and decimals."""
    if isinstance(series, np.ndarray):
        return f"{_KINDS[series.dtype.kind]}{8 * series.itemsize}"  # `dtype.name` is slow
    return _NUMPY_NAMES.get(type(series.dtype))


def as_printed(cells: Any) -> Floats:
    """An array's numbers as a person reads them: 0.7, where float32 holds 0.699999988."""
    values: Floats = np.asarray(cells, dtype=np.float64)
    if cells.dtype == np.float16:
        distinct, positions = np.unique(cells, return_inverse=True)
        printed = np.array([float(str(cell)) for cell in distinct])[positions]
    elif cells.dtype == np.float32:
        printed = pl.Series(cells).cast(pl.String).cast(pl.Float64).to_numpy()
    else:
        return values
    return np.where((printed.astype(cells.dtype) == cells) & (np.abs(printed) <= LARGEST), printed, values)


def has_minus_zero(cells: Floats) -> bool:
    """Rounding a small negative number leaves -0.0, and code that divides by that gets minus infinity."""
    return bool(np.signbit(cells[cells == 0]).any())


def as_stored(values: Floats, dtype: str) -> Floats:
    """Numbers as a column of that dtype stores them, which undoes `as_printed`. One that is too large for it stays."""
    if dtype not in SHORT_FLOATS:
        return values
    with np.errstate(over="ignore"):
        stored = values.astype(dtype)
    return np.where(np.isinf(stored), values, stored)


class SmallType(NamedTuple):
    """The dtype of a column of booleans, 8- or 16-bit integers, or 16- or 32-bit floats."""

    name: Literal["float16", "float32", "int8", "int16", "uint8", "uint16", "bool"]
    storage: Literal["numpy", "nullable", "arrow"] = "numpy"

    @classmethod
    def of(cls, series: Series | Numbers) -> "SmallType | None":
        name: Any = numpy_name(series)
        if name not in _SMALL:
            return None
        if isinstance(series, np.ndarray):
            return cls(name)
        dtype = series.to_native().dtype if series.implementation.is_pandas_like() else None
        # An Arrow column of integers becomes float64 in NumPy once it has a null, so the search must not add one.
        if isinstance(dtype, np.dtype) or (dtype is None and not series.null_count()):
            return cls(name)
        return cls(name, "arrow" if dtype is None or isinstance(dtype, pd.ArrowDtype) else "nullable")

    @property
    def takes_missing(self) -> bool:
        return self.name in SHORT_FLOATS or self.storage != "numpy"

    @property
    def range(self) -> tuple[float, float]:
        if self.name == "bool":
            return 0.0, 1.0
        info = np.finfo(self.name) if self.name in SHORT_FLOATS else np.iinfo(self.name)
        return float(info.min), float(info.max)

    def holds(self, values: Floats) -> Bools:
        low, high = self.range
        fits = (values >= low) & (values <= high) & ((self.name in SHORT_FLOATS) | (values == np.floor(values)))
        return np.where(np.isnan(values), self.takes_missing, fits)

    def array(self, values: Floats) -> Any:
        """A pandas array. A value that it cannot hold becomes one that it can, in a way that keeps their order."""
        missing = np.isnan(values)
        values = np.where(np.isinf(values) & (self.name in SHORT_FLOATS), values, values.clip(*self.range))
        cells = (values if self.name in SHORT_FLOATS else np.floor(np.where(missing, 0, values))).astype(self.name)
        # A saved explainer can ask for Arrow on a machine that lacks pyarrow. Nullable columns are computed alike.
        if self.storage == "arrow" and (pa := nw.dependencies.get_pyarrow()):
            return pd.arrays.ArrowExtensionArray(pa.array(cells, mask=missing))
        if self.storage != "numpy":
            masked = {"f": pd.arrays.FloatingArray, "b": pd.arrays.BooleanArray}
            return masked.get(cells.dtype.kind, pd.arrays.IntegerArray)(cells, missing)
        return cells


@dataclass(frozen=True)
class Dtypes:
    """How to build the frames that a model is asked about. By default they are pandas, with numbers in float64."""

    library: str = "pandas"
    small: tuple[tuple[str, SmallType], ...] = ()  # by column
    nones: tuple[str, ...] = ()  # the text columns whose missing cells are None, which scikit-learn tells from NaN
    minus_zeros: tuple[str, ...] = ()  # the columns in which these rows hold -0.0, although no case does

    def widened(self, names: Collection[str]) -> "Dtypes":
        return replace(self, small=tuple(entry for entry in self.small if entry[0] not in names))
