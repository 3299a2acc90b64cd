"""One column as the case base shows it, and its cells as numbers.

Everything past this layer works on *points*: float64 rows that hold a number as it is, a category as its position in
`levels`, and NaN for a missing cell.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import LARGEST, Bools, Floats
from monocf.errors import DataError, SettingError, suggest
from monocf.features.feature import Feature, Level
from monocf.features.frames import Cells, Series, as_text, cells_of
from monocf.tables import match_levels, parse_numbers

WHOLE_SHARE = 0.95
_NUMPY_NAMES: dict[type, str] = {
    dtype: dtype.__name__.lower()
    for dtype in (nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64, nw.Float32)
}


@dataclass(frozen=True)
class Column:
    name: str
    # Numbers
    dtype: str = "float64"  # NumPy's name
    low: float = math.nan
    high: float = math.nan
    step: float = 1.0
    quartile_range: float = 0.0
    # Categories. The first `offered` levels may be proposed; the rest are known only to a dtype or to the model.
    levels: tuple[Level, ...] | None = None
    offered: int = 0
    ordered: bool = False
    dtype_levels: tuple[Level, ...] | None = None  # of a categorical dtype, which a model must get back as it was
    dtype_ordered: bool = False
    members: tuple[str, ...] = ()  # the 0/1 columns that a one-hot group stands for
    # Both
    codes: tuple[float, ...] = ()  # point values that stand for a missing cell

    @property
    def nominal(self) -> bool:
        return self.levels is not None and not self.ordered

    def is_missing(self, values: Floats) -> Bools:
        missing: Bools = np.isnan(values)
        for code in self.codes:
            missing |= values.astype(np.float32) == np.float32(code) if self.dtype == "float32" else values == code
        return missing

    def encode(self, series: Cells) -> tuple[Floats, Bools]:
        """The point values of some cells, and which cells are unreadable."""
        if self.levels is None:
            return _read_numbers(series)
        positions = _locate(series, self.levels)
        unknown = positions < 0
        return np.where(unknown, np.nan, positions), unknown

    def decode(self, value: float) -> Level | None:
        """The cell that a point value stands for."""
        if math.isnan(value):
            return None
        if self.levels is not None:
            return self.levels[int(value)]
        if self.dtype == "float32":
            return _shortest(value)
        return int(value) if "int" in self.dtype and float(value).is_integer() else float(value)

    def to_pandas(self, values: Floats) -> Any:
        """Cells for a model, typed as the case base had them."""
        if self.levels is None:
            return values.astype(np.float32) if self.dtype == "float32" else values
        positions = np.nan_to_num(values, nan=-1).astype(np.intp)
        if self.dtype_levels is not None:
            cells = pd.Categorical.from_codes(positions, categories=list(self.levels))
            known = [*self.dtype_levels, *(level for level in self.levels if level not in self.dtype_levels)]
            return cells.set_categories(known, ordered=self.dtype_ordered)
        choices = [*self.levels, np.nan] if (positions < 0).any() else list(self.levels)
        return pd.Series(choices).array.take(positions)

    def amounts(self, values: Floats) -> Floats:
        """What a model that takes numbers sees: for a category of numbers, the level itself."""
        if self.levels is None:
            return values
        if text := [level for level in self.levels if isinstance(level, str)]:
            raise DataError(
                f"{self.name} holds text such as {text[0]!r}, where numbers are expected. "
                "Pass the table as the model saw it in training."
            )
        return np.array([*self.levels, np.nan], dtype=np.float64)[np.nan_to_num(values, nan=-1).astype(np.intp)]

    def position(self, level: Level, option: str) -> int:
        """Where a level that a setting names stands."""
        found = match_levels([level], self.levels or ())[0]
        if not found >= 0:
            raise SettingError(
                f"{self.name}: {option} names {level!r}, which is not a category. {suggest(level, self.levels or ())}"
            )
        return int(found)


def describe(
    name: str,
    series: Series,
    feature: Feature | None = None,
    model_levels: Sequence[Level] | None = None,
    model_codes: Sequence[float] = (),
) -> Column:
    """Learn a column from the case base. `model_levels` is not None where the model takes it as a category."""
    feature = feature or Feature("never")
    dtype = series.dtype
    if dtype.is_temporal() or dtype.is_nested():
        raise DataError(f"{name} has the type {dtype}. Expected numbers or categories: convert it, or leave it out.")
    is_category = feature.levels is not None or model_levels is not None or not _holds_numbers(series)
    if (feature.kind or ("category" if is_category else "number")) == "category":
        return _describe_category(name, series, feature, model_levels or ())
    if any(isinstance(code, str) for code in feature.missing or ()):
        raise SettingError(f"{name}: missing is {list(feature.missing or ())}. Expected numbers, as the column holds.")
    values, _ = _read_numbers(series)
    codes = tuple(sorted({float(code) for code in (*(feature.missing or ()), *model_codes)}))
    column = Column(name, _NUMPY_NAMES.get(type(dtype), "float64"), codes=codes)
    amounts = values[~column.is_missing(values)]
    if not len(amounts):
        return column
    low, first, third, high = np.quantile(amounts, [0, 0.25, 0.75, 1]).tolist()
    if column.dtype == "float32":
        low, high = _shortest(low), _shortest(high)
    return replace(column, low=low, high=high, step=default_step(amounts), quartile_range=third - first)


def default_step(amounts: Floats) -> float:
    if np.mean(amounts == np.round(amounts)) >= WHOLE_SHARE:
        return 1.0
    return float(f"1e{math.floor(math.log10(np.median(np.abs(amounts[amounts != 0])))) - 1}")


def _describe_category(name: str, series: Series, feature: Feature, model_levels: Sequence[Level]) -> Column:
    present = {cell for cell in cells_of(series.unique()) if cell is not None}
    if odd := [cell for cell in present if not isinstance(cell, Level)]:
        raise DataError(f"{name} holds {odd[0]!r}. Expected text, numbers or booleans.")
    dtype_levels, dtype_ordered = None, False
    if series.dtype in (nw.Categorical, nw.Enum):
        dtype_ordered = nw.is_ordered_categorical(series)
        # A plain polars Categorical shares its categories with every other column in the process.
        shared = series.implementation.is_polars() and not dtype_ordered
        dtype_levels = tuple(_sorted(present) if shared else _dtype_levels(series))
    known = _sorted({*present, *(dtype_levels or ()), *model_levels})
    codes = [known[int(at)] for at in match_levels(feature.missing or (), known) if at >= 0]
    codes += [code for code in feature.missing or () if not match_levels([code], known)[0] >= 0]

    if feature.levels is not None:
        # The table's own spelling wins, since that is what the model knows.
        at = match_levels(feature.levels, known)
        offered = [known[int(i)] if i >= 0 else level for level, i in zip(feature.levels, at, strict=True)]
        if left_out := _sorted(present - {*offered, *codes}):
            raise SettingError(
                f"{name}: levels leaves out {left_out[0]!r}, which the table holds. List it in levels, or in missing."
            )
    else:
        offered = list(dtype_levels or ()) if dtype_ordered else [x for x in dtype_levels or known if x in present]
    offered = [level for level in offered if level not in codes]
    levels = tuple(dict.fromkeys([*offered, *codes, *known]))
    return Column(
        name,
        levels=levels,
        offered=len(offered),
        ordered=feature.levels is not None or dtype_ordered or (bool(known) and all(type(x) is bool for x in known)),
        dtype_levels=dtype_levels,
        dtype_ordered=dtype_ordered,
        codes=tuple(float(levels.index(code)) for code in codes),
    )


def _dtype_levels(series: Series) -> list[Level]:
    if series.implementation.is_pandas_like():
        return list(series.to_native().cat.categories.tolist())
    return list(series.dtype.categories if isinstance(series.dtype, nw.Enum) else series.cat.get_categories())


def _sorted(levels: set[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def _holds_numbers(series: Series) -> bool:
    if series.dtype == nw.Object:
        return all(type(cell) in (int, float) for cell in cells_of(series) if cell is not None)
    return series.dtype.is_numeric()


def _read_numbers(series: Cells) -> tuple[Floats, Bools]:
    bad: Any = False
    if isinstance(series, list):
        is_numeric = all(cell is None or (isinstance(cell, int | float) and not abs(cell) > LARGEST) for cell in series)
        values = np.array(series, dtype=np.float64) if is_numeric else None
    elif series.dtype.is_numeric() or series.dtype == nw.Boolean:
        cells = series.to_numpy()
        values = np.asarray(cells_of(series) if cells.dtype == object else cells, dtype=np.float64)
    else:
        values = None
    if values is None:
        values, bad = parse_numbers(as_text(series))
    bad = bad | (np.abs(values) > LARGEST)
    return (np.where(bad, np.nan, values) if bad.any() else values), bad


def _locate(series: Cells, levels: Sequence[Level]) -> Floats:
    if not isinstance(series, list) and series.implementation.is_polars() and series.dtype == nw.String:
        text = series.to_native()
        distinct = text.unique()
        found = pl.Series(match_levels(distinct.to_list(), levels))
        return np.asarray(text.replace_strict(distinct, found, return_dtype=pl.Float64), dtype=np.float64)
    cells = [cell if cell is None or isinstance(cell, Level) else str(cell) for cell in cells_of(series)]
    distinct = list(set(cells))
    positions = dict(zip(distinct, match_levels(distinct, levels), strict=True))
    return np.array([positions[cell] for cell in cells], dtype=np.float64)


def _shortest(value: float) -> float:
    """0.7, where float32 holds 0.699999988."""
    return float(str(np.float32(value)))
