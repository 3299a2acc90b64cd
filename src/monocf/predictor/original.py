"""The user's own rows, with answers written into them as the user would write them.

The search works on points, which are converted from these rows. Verdicts and the final check use the rows themselves,
so that a fault in that conversion cannot confirm itself. Only the cells that an answer changes are ever written.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.features.column import Column, categories_of, holds_numbers
from monocf.features.schema import Schema
from monocf.frames.columns import frame_of
from monocf.frames.convert import from_pandas, to_pandas
from monocf.frames.dtypes import numpy_name
from monocf.frames.table import Cells, Numbers, Records, Series, Table, cells_of


@dataclass(frozen=True)
class OriginalRows:
    """Some rows of a table, in any order and perhaps repeated, and the new value of each cell that changes."""

    schema: Schema
    library: str
    columns: Mapping[str, Any]  # whole columns of the table, as their library holds them
    rows: Ints
    changes: Mapping[str, tuple[Bools, Floats]] = field(default_factory=dict)  # which of `rows`, and the point values

    @classmethod
    def of(cls, schema: Schema, table: Table | Records, found: Mapping[str, Cells | Numbers]) -> "OriginalRows | None":
        """None where no column can go to a model as it is: mappings have no dtypes, and a file's text is parsed."""
        columns = {
            name: _native(series)
            for name, series in found.items()
            if not isinstance(series, list) and _needs_no_reading(schema.column_named(name), series)
        }
        return cls(schema, table.library, columns, np.arange(len(table))) if columns else None

    def __getitem__(self, which: Ints | Bools) -> "OriginalRows":
        changes = {name: (changed[which], values[which]) for name, (changed, values) in self.changes.items()}
        return replace(self, rows=self.rows[which], changes=changes)

    def changed(self, columns: Ints, values: Floats, answers: Floats) -> "OriginalRows":
        """Each row with its answer: the changed schema columns (-1 where unused), their values, and the whole point."""
        schema, changes = self.schema, {}
        moved = np.zeros((len(schema.columns) + 1, len(self.rows)), dtype=bool)
        new = np.empty(moved.shape)
        moved[columns.T, np.arange(len(self.rows))] = True
        new[columns.T, np.arange(len(self.rows))] = values.T
        followers = {member: [group] for member, group in schema.group_of.items()}
        followers |= {at: sorted(sources) for at, sources in schema.followers.items()}
        for at, sources in followers.items():
            follows = moved[sources].any(axis=0)
            if at in schema.moves.actions_of:
                follows &= np.abs(answers[:, at]) < LARGEST  # a blank or infinite cell stays as it is
            moved[at], new[at] = moved[at] | follows, answers[:, at]
        for at in np.flatnonzero(moved[:-1].any(axis=1)).tolist():
            changes[schema.columns[at].name] = moved[at], new[at]
        return replace(self, changes=changes)

    def moved_on(self, before: Floats, after: Floats) -> "OriginalRows":
        """The same rows, whose points were `before`, with each cell that differs in `after` written in as well."""
        differs, changes = (before != after) & ~(np.isnan(before) & np.isnan(after)), dict(self.changes)
        for at in np.flatnonzero(differs.any(axis=0)).tolist():
            name = self.schema.columns[at].name
            changes[name] = differs[:, at] | changes[name][0] if name in changes else differs[:, at], after[:, at]
        return replace(self, changes=changes)

    def cells(self, name: str) -> Any:
        """A copy of one column's cells. Its dtype widens only if a new value does not fit."""
        cells = self.columns[name]
        cells = cells.gather(self.rows) if isinstance(cells, pl.Series) else cells.take(self.rows)
        if name not in self.changes or not len(at := np.flatnonzero(self.changes[name][0])):
            return cells
        column, values = self.schema.column_named(name), self.changes[name][1][at]
        if column.levels is None:
            return _with_numbers(cells, at, values)
        new = [column.decode(value) for value in values.tolist()]
        is_coded = column.dtype_levels is None and type(new[0]) is int and not _holds_objects(cells)
        return _with_numbers(cells, at, column.amounts(values)) if is_coded else _written(cells, at, new)

    def frame(self, names: Sequence[str], others: Mapping[str, Any], library: str) -> Any:
        """The named columns, in the table's own library or in pandas. `others` supplies those that it does not hold."""
        cells = {name: others[name] if name in others else self.cells(name) for name in names}
        if library == "pandas":
            return pd.DataFrame({name: to_pandas(x) for name, x in cells.items()}, copy=False)
        return frame_of(cells | {name: from_pandas(x, library) for name, x in others.items()}, library)


def some_of(original: OriginalRows | None, which: Ints | Bools) -> OriginalRows | None:
    return None if original is None else original[which]


def _needs_no_reading(column: Column, series: Series | Numbers) -> bool:
    """Whether the cells are what the case base has there: numbers, or categories of the same spelling and coding."""
    if column.levels is None or isinstance(series, np.ndarray):
        return holds_numbers(series)
    if (categories := categories_of(series)) is not None:
        return column.dtype_levels == column.named(categories) and len(categories) == len(column.levels)
    if (column.dtype_levels is None) == (series.dtype in (nw.Categorical, nw.Enum)):
        return False
    present = column.named([cell for cell in cells_of(series.unique()) if cell is not None])
    kinds = {*map(type, present)}
    return {*present} <= {*column.levels} and (
        kinds == {*map(type, column.levels)} or (bool(kinds) and series.dtype == nw.Object)
    )


def _native(series: Series | Numbers) -> Any:
    native = series if isinstance(series, np.ndarray) else series.to_native()
    if isinstance(native, pd.Series):
        return native.to_numpy() if isinstance(native.dtype, np.dtype) else native.array
    return native


def _holds_objects(cells: Any) -> bool:
    return isinstance(cells, np.ndarray) and cells.dtype == object


def _with_numbers(cells: Any, at: Ints, values: Floats) -> Any:
    if isinstance(cells, pd.arrays.ArrowExtensionArray):
        return pd.arrays.ArrowExtensionArray(_with_numbers(cells.__arrow_array__(), at, values))
    if isinstance(cells, pl.Series) or nw.dependencies.is_pyarrow_chunked_array(cells):
        series = nw.from_native(cells, series_only=True)
        if isinstance(series.dtype, nw.Decimal):
            if all(_fits_decimal(value, series.dtype) for value in _decimals(values)):
                return _written(cells, at, _decimals(values))
            series = series.cast(nw.String)  # through text, which rounds correctly
        elif (dtype := numpy_name(series)) and (new := _cast(values, dtype, takes_missing=True)) is not None:
            return _written(cells, at, new)
        return _written(series.cast(nw.Float64).to_native(), at, values)
    if _holds_objects(cells):
        return _written(cells, at, _decimals(values) if isinstance(cells[at[0]], Decimal) else values)
    is_nullable = not isinstance(cells, np.ndarray)
    if (new := _cast(values, getattr(cells.dtype, "numpy_dtype", cells.dtype), is_nullable)) is None:
        return _written(cells.astype("Float64" if is_nullable else np.float64), at, values)
    return _written(cells, at, new)


def _cast(values: Floats, dtype: Any, takes_missing: bool) -> Any:
    """The values in a dtype, or None if one does not fit. A float fits when it is rounded, unless it overflows."""
    with np.errstate(over="ignore", invalid="ignore"):
        new = values.astype(dtype)
    if new.dtype.kind == "f":
        return None if np.isinf(new).any() else new
    if (fits := new == values).all():
        return new
    return values if takes_missing and (fits | np.isnan(values)).all() else None


def _decimals(values: Floats) -> list[Decimal | None]:
    return [None if value != value else Decimal(repr(value)) for value in values.tolist()]


def _fits_decimal(value: Decimal | None, dtype: nw.Decimal) -> bool:
    if value is None:
        return True
    digits = value.scaleb(dtype.scale)
    return digits == digits.to_integral_value() and abs(digits) < 10**dtype.precision


def _written(cells: Any, at: Ints, new: Any) -> Any:
    if not (isinstance(cells, pl.Series) or nw.dependencies.is_pyarrow_chunked_array(cells)):
        cells[at] = new
        return cells
    # Not every dtype can be written into, so the new cells go at the end and are picked from there.
    order = np.arange(len(cells))
    order[at] = len(cells) + np.arange(len(at))
    if isinstance(cells, pl.Series):
        return pl.concat([cells, pl.Series(new, nan_to_null=True).cast(cells.dtype)], rechunk=True).gather(order)
    pa = nw.dependencies.get_pyarrow()
    return pa.chunked_array([*cells.chunks, pa.array(new, cells.type, from_pandas=True)]).take(order)
