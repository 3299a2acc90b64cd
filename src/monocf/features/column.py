"""One column as the case base shows it, and its cells as numbers.

Everything past this layer works on *points*: float64 rows that hold a number as it is, a category as its position in
`levels`, and NaN for a missing cell. A number is the one that a person reads in the cell: a float32 that prints as
0.7 is 0.7. It is rounded back to its dtype on its way to a model.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import LARGEST, Bools, Floats
from monocf.errors import DataError, SettingError, suggest
from monocf.features.feature import Feature, Level
from monocf.frames.dtypes import SHORT_FLOATS, as_printed, as_stored, numpy_name
from monocf.frames.table import Cells, Numbers, Series, as_text, cells_of, take
from monocf.tables import match_levels, parse_numbers

WHOLE_SHARE = 0.95
_LARGEST_SHARE = 2  # a column that goes no higher may hold shares, such as 1.3 for a card over its limit
_PERCENT_SIGNS = "%\N{FULLWIDTH PERCENT SIGN}"
_LOW_CODES = (*range(-9, 0), -99, -999, -9999, -99999)
_HIGH_CODES = [10**digits - less for digits in range(2, 10) for less in range(1, 5)]


@dataclass(frozen=True)
class Column:
    name: str
    # Numbers
    dtype: str = "float64"  # NumPy's name
    low: float = math.nan
    high: float = math.nan
    step: float = 1.0
    quartile_range: float = 0.0
    in_percent: bool = False  # its unit is "%", so a cell such as "0.5%" is 0.5, however small its numbers are
    infinite: bool = False  # it may hold infinities, which a point holds as the largest float32
    virtual: bool = False  # an action, such as waiting, that no table holds. It is 0 in every row
    # Categories. The first `offered` levels may be proposed; the rest are known only to a dtype or to the model.
    levels: tuple[Level, ...] | None = None
    offered: int = 0
    ordered: bool = False
    dtype_levels: tuple[Level, ...] | None = None  # of a categorical dtype, which a model must get back as it was
    dtype_ordered: bool = False
    members: tuple[str, ...] = ()  # the 0/1 columns that a one-hot group stands for
    objects: tuple[tuple[str, Any], ...] = ()  # cells such as intervals and dates, by the text that is their level
    # Both
    codes: tuple[float, ...] = ()  # point values that stand for a missing cell

    @property
    def nominal(self) -> bool:
        return self.levels is not None and not self.ordered

    @property
    def kind(self) -> str:
        if self.levels is None:
            return "number"
        return "ordered category" if self.ordered else "category"

    def is_missing(self, values: Floats) -> Bools:
        missing: Bools = np.isnan(values)
        for code in self.codes:
            missing |= as_stored(values, self.dtype) == as_stored(np.array(code), self.dtype)
        return missing

    def encode(self, series: Cells | Numbers) -> tuple[Floats, Bools]:
        """The point values of some cells, and which cells are unreadable."""
        if self.levels is None:
            values, bad = _read_numbers(series, self.infinite)
            if isinstance(series, list) and self.dtype in SHORT_FLOATS:  # `to_dict` gives a float32 0.7 as 0.699999988
                with np.errstate(over="ignore"):
                    cells = values.astype(self.dtype)
                values = np.where(cells == values, as_printed(cells), values)
            bad = bad | self._hundredfold(series, values)
            return (np.where(bad, np.nan, values) if bad.any() else values), bad
        positions = _locate(series.tolist() if isinstance(series, np.ndarray) else series, self.levels)
        unknown = positions < 0
        return np.where(unknown, np.nan, positions), unknown

    def _hundredfold(self, series: Cells | Numbers, values: Floats) -> Bools:
        """Cells such as "0.5%", which reads as 0.5, where the case base may hold shares such as 0.005."""
        if not self.high <= _LARGEST_SHARE or isinstance(series, np.ndarray):
            return np.zeros(len(values), dtype=bool)
        suspects: Bools = values > self.high if self.in_percent else np.abs(values) > 0
        if isinstance(series, nw.Series) and series.dtype == nw.String:
            suspects &= series.str.contains(f"[{_PERCENT_SIGNS}]").fill_null(False).to_numpy().astype(bool)
        elif isinstance(series, nw.Series) and holds_numbers(series):
            suspects[:] = False
        if suspects.any():
            suspects[suspects] = [is_percentage(cell) for cell in cells_of(take(series, np.flatnonzero(suspects)))]
        return suspects

    def decode(self, value: float) -> Level | None:
        """The cell that a point value stands for."""
        if math.isnan(value):
            return None
        if self.levels is not None:
            return self.levels[int(value)]
        if self.infinite and abs(value) == LARGEST:
            return math.copysign(math.inf, value)
        if self.dtype in SHORT_FLOATS and abs(value) <= float(np.finfo(self.dtype).max):
            return float(str(np.dtype(self.dtype).type(value)))
        return int(value) if "int" in self.dtype and float(value).is_integer() else float(value)

    def to_pandas(self, values: Floats) -> Any:
        """Cells for a model, typed as the case base had them."""
        if self.levels is None:
            return self.amounts(values).astype(np.float32 if self.dtype in SHORT_FLOATS else np.float64)
        positions = np.nan_to_num(values, nan=-1).astype(np.intp)
        return self._cells[bool((positions < 0).any())].take(positions)

    @cached_property
    def _cells(self) -> list[Any]:
        """A cell for each level, and the same with a blank at the end, which may take another dtype."""
        levels, objects = list(self.levels or ()), dict(self.objects)
        if self.dtype_levels is None:
            choices = [objects.get(level, level) for level in levels]  # type: ignore[arg-type]
            return [pd.Series(choices).array, pd.Series([*choices, np.nan]).array]
        cells = pd.Categorical.from_codes(np.array([*range(len(levels)), -1]), categories=pd.Index(levels))
        known = [*self.dtype_levels, *(level for level in levels if level not in self.dtype_levels)]
        cells = cells.set_categories(known, ordered=self.dtype_ordered)
        return [cells.rename_categories(objects) if objects else cells] * 2

    def amounts(self, values: Floats) -> Floats:
        """What a model that takes numbers sees: for a category of numbers, the level itself."""
        if self.levels is None:
            values = as_stored(values, self.dtype)
            return np.where(np.abs(values) == LARGEST, np.copysign(np.inf, values), values) if self.infinite else values
        if text := [level for level in self.levels if isinstance(level, str)]:
            raise DataError(
                f"{self.name} holds text such as {text[0]!r}, where numbers are expected. "
                "Pass the table as the model saw it in training."
            )
        return np.array([*self.levels, np.nan], dtype=np.float64)[np.nan_to_num(values, nan=-1).astype(np.intp)]

    def stored_as(self, series: Cells | Numbers) -> "Column":
        """The column for rows whose numbers have another precision than the case base's."""
        if self.levels is not None or isinstance(series, list):
            return self
        dtype = numpy_name(series)
        if dtype in SHORT_FLOATS and dtype != self.dtype:
            return replace(self, dtype=dtype)
        if self.dtype in SHORT_FLOATS and dtype != self.dtype and holds_numbers(series):
            return replace(self, dtype="float64")
        return self

    def admitting(self, series: Cells | Numbers, exactly: bool) -> "Column":
        """The column, able to hold these cells. Unless `exactly`, another spelling of a level is still that level."""
        if self.levels is None:
            has_infinity = (np.abs(_read_numbers(series, infinite=True)[0]) == LARGEST).any()
            return replace(self, infinite=True) if has_infinity else self
        assert not isinstance(series, np.ndarray)
        cells = {_level(cell): cell for cell in cells_of(series) if cell is not None}
        new = _sorted(cells.keys() - set(self.levels))
        if not exactly:
            new = [level for level, at in zip(new, match_levels(new, self.levels), strict=True) if at < 0]
        objects = [(str(level), cells[level]) for level in new if not isinstance(cells[level], Level)]
        return replace(self, levels=(*self.levels, *new), objects=(*self.objects, *objects)) if new else self

    def named(self, cells: Sequence[Any]) -> tuple[Level, ...]:
        """The levels that stand for some cells."""
        return tuple(map(_level, cells) if self.objects else cells)

    def position(self, level: Level, option: str) -> int:
        """Where a level that a setting names stands."""
        found = match_levels([level], self.levels or ())[0]
        if not found >= 0:
            raise SettingError(
                f"{self.name}: {option} names {level!r}, which is not a category. {suggest(level, self.levels or ())}"
            )
        return int(found)


def is_percentage(cell: Any) -> bool:
    return isinstance(cell, str) and cell.rstrip().endswith(tuple(_PERCENT_SIGNS))


def _has_percent_signs(series: Series) -> bool:
    return not holds_numbers(series) and any(map(is_percentage, cells_of(series.drop_nulls().head(1))))


def describe(
    name: str,
    series: Series,
    feature: Feature | None = None,
    model_levels: Sequence[Level] | None = None,
    model_codes: Sequence[float] = (),
    passed_through: bool = False,
    special_codes: Sequence[Any] = (),
) -> Column:
    """Learn a column from the case base.

    `model_levels` is not None where the model takes it as a category. A column that is `passed_through` never changes
    and is read by the model alone, so it may hold anything. `model_codes` are the numbers that a model takes for
    missing in every column, and `special_codes` the values that it knows as codes in this one.
    """
    feature = feature or Feature("never")
    dtype = series.dtype
    if (dtype.is_temporal() and not passed_through) or dtype.is_nested():
        raise DataError(f"{name} has the type {dtype}. Expected numbers or categories: convert it, or leave it out.")
    is_category = feature.levels is not None or model_levels is not None or not holds_numbers(series)
    if (feature.kind or ("category" if is_category else "number")) == "category":
        return _describe_category(name, series, feature, model_levels or (), passed_through, special_codes)
    if any(isinstance(code, str) for code in feature.missing or ()):
        raise SettingError(f"{name}: missing is {list(feature.missing or ())}. Expected numbers, as the column holds.")
    values, bad = _read_numbers(series)
    special = [code for code in special_codes if isinstance(code, int | float) and math.isfinite(code)]
    codes = tuple(sorted({float(code) for code in (*(feature.missing or ()), *model_codes, *special)}))
    stored = (numpy_name(series) or "float64").replace("bool", "float64")
    column = Column(name, stored, in_percent=feature.unit == "%" or _has_percent_signs(series), codes=codes)
    column = column.admitting(series, exactly=True) if passed_through and bad.any() else column
    amounts = values[~column.is_missing(values)]
    if not len(amounts):
        return column
    low, first, third, high = np.quantile(amounts, [0, 0.25, 0.75, 1]).tolist()
    return replace(column, low=low, high=high, step=default_step(amounts), quartile_range=third - first)


def default_step(amounts: Floats) -> float:
    if np.mean(amounts == np.round(amounts)) >= WHOLE_SHARE:
        return 1.0
    return float(f"1e{math.floor(math.log10(np.median(np.abs(amounts[amounts != 0])))) - 1}")


def likely_codes(values: Floats) -> list[int]:
    """Values such as -9 and 999 that stand apart from the amounts."""
    distinct = np.unique(values)
    codes: list[float] = []
    negative, rest = distinct[distinct < 0], distinct[distinct >= 0]
    # A short scale such as -2 to 8 runs on through zero.
    if len(negative) and len(rest) > 1 and np.isin(negative, _LOW_CODES).all():
        codes += negative.tolist() if len(negative) <= 4 and (negative[-1] < -2 or len(rest) > 15) else []
    elif len(amounts := negative[~np.isin(negative, _LOW_CODES)]):
        codes += negative[negative < min(3 * amounts[0], -50)].tolist()
    usual = rest[~np.isin(rest, _HIGH_CODES)]
    if len(usual) > 1:
        codes += rest[rest > 3 * usual[-1]].tolist()
    return [int(code) for code in codes]


def _describe_category(
    name: str,
    series: Series,
    feature: Feature,
    model_levels: Sequence[Level],
    passed_through: bool,
    special_codes: Sequence[Any],
) -> Column:
    cells = [cell for cell in cells_of(series.unique()) if cell is not None]
    categories = categories_of(series)
    odd = [cell for cell in (*cells, *(categories or ()), *model_levels) if not isinstance(cell, Level)]
    if not passed_through and (odd_cell := next((x for x in odd if not isinstance(x, pd.Interval)), None)) is not None:
        raise DataError(f"{name} holds {odd_cell!r}. Expected text, numbers or booleans.")
    present, dtype_levels, dtype_ordered = set(map(_level, cells)), None, False
    if series.dtype in (nw.Categorical, nw.Enum):
        dtype_ordered = nw.is_ordered_categorical(series)
        dtype_levels = tuple(_sorted(present) if categories is None else map(_level, categories))
    known = _sorted({*present, *(dtype_levels or ()), *map(_level, model_levels)})
    codes = [known[int(at)] for at in match_levels(feature.missing or (), known) if at >= 0]
    codes += [code for code in feature.missing or () if not match_levels([code], known)[0] >= 0]
    codes += [level for level in known if level in special_codes and level not in codes]

    if feature.levels is not None:
        # The table's own spelling wins, since that is what the model knows.
        at = match_levels(feature.levels, known)
        offered = [known[int(i)] if i >= 0 else level for level, i in zip(feature.levels, at, strict=True)]
        if left_out := _sorted(present - {*offered, *codes}):
            raise SettingError(
                f"{name}: levels leaves out {left_out[0]!r}, which the table holds. List it in levels, or in missing."
            )
        if dtype_levels is not None and categories is None:
            dtype_levels = tuple(dict.fromkeys([*offered, *dtype_levels]))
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
        objects=tuple(sorted({str(cell): cell for cell in reversed(odd)}.items())),
        codes=tuple(float(levels.index(code)) for code in codes),
    )


def categories_of(series: Series) -> list[Any] | None:
    """A categorical column's categories, in the order of its codes. None where it has no order of its own."""
    # A plain polars Categorical shares its categories with every other column in the process.
    if series.dtype not in (nw.Categorical, nw.Enum) or (series.implementation.is_polars() and series.dtype != nw.Enum):
        return None
    if series.implementation.is_pandas_like() and hasattr(series.to_native(), "cat"):
        return list(series.to_native().cat.categories.tolist())
    return list(series.dtype.categories if isinstance(series.dtype, nw.Enum) else series.cat.get_categories())


def _level(cell: Any) -> Level:
    return cell if isinstance(cell, Level) else str(cell)


def _sorted(levels: set[Level]) -> list[Level]:
    return sorted(levels, key=lambda level: (isinstance(level, str), level))


def holds_numbers(series: Series | Numbers) -> bool:
    if isinstance(series, np.ndarray):
        return True
    if series.dtype == nw.Object:
        return all(type(cell) in (int, float, Decimal) for cell in cells_of(series) if cell is not None)
    return series.dtype.is_numeric()


def _read_numbers(series: Cells | Numbers, infinite: bool = False) -> tuple[Floats, Bools]:
    bad: Any = False
    if isinstance(series, np.ndarray):
        values = as_printed(series)
        if series.dtype.kind != "f":
            return values, np.zeros(len(values), dtype=bool)
    elif isinstance(series, list):
        is_numeric = all(
            x is None or isinstance(x, float) or (isinstance(x, int) and abs(x) <= LARGEST) for x in series
        )
        values, bad = (np.array(series, dtype=np.float64), False) if is_numeric else _parse(series, infinite)
    elif (dtype := numpy_name(series)) or series.dtype.is_numeric():
        cells = series.to_numpy() if dtype else None
        if cells is None or cells.dtype == object:
            cells = np.asarray(cells_of(series), dtype=np.float64)
        values = as_printed(cells.astype(dtype) if dtype in SHORT_FLOATS else cells.astype(np.float64))
    else:
        values, bad = _parse(series, infinite)
    if infinite:
        values = np.where(np.isinf(values), np.copysign(LARGEST, values), values)
    bad = bad | (np.abs(values) > LARGEST)
    return (np.where(bad, np.nan, values) if bad.any() else values), bad


def _parse(series: Cells, infinite: bool) -> tuple[Floats, Bools]:
    text = as_text(series)
    values, bad = parse_numbers(text)
    if not infinite:
        return values, bad
    spelt = np.full(len(values), np.nan)
    stripped = [cell.strip() for cell in text.gather(np.flatnonzero(bad))]
    spelt[bad] = pl.Series(stripped, dtype=pl.String).cast(pl.Float64, strict=False).to_numpy()
    return np.where(np.isinf(spelt), spelt, values), bad & ~np.isinf(spelt)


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
