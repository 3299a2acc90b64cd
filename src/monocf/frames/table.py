"""Users' tables, whatever their library, with columns found by name."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.arrays import Ints
from monocf.errors import DataError, suggest
from monocf.frames.convert import to_pandas
from monocf.tables import infer_types, match_names

if TYPE_CHECKING:
    from monocf.features.feature import Feature

Series = nw.Series[Any]
Cells = Series | list[Any]
Numbers = np.ndarray[Any, Any]
Ids = Cells | Numbers

_FEW_ROWS = 16


@dataclass(frozen=True)
class Table:
    """A pandas, polars or pyarrow table, or a NumPy array."""

    frame: nw.DataFrame[Any]
    names: Mapping[str, Any]  # pandas also allows names that are not text

    @classmethod
    def wrap(cls, data: Any, columns: Sequence[str] | None = None) -> Table:
        """`columns` names the columns of an array."""
        if isinstance(data, np.ndarray):
            data = _name_array(data, columns)
        elif _are_records(data):
            data = pd.DataFrame(list(data), columns=None if data else columns)
        try:
            frame = nw.from_native(data, eager_only=True)
        except TypeError:
            raise DataError(
                f"Got a {type(data).__name__}. Expected a pandas, polars or pyarrow table, a NumPy array or a list of "
                "mappings. Collect a lazy frame first, and use explain_one for a single row."
            ) from None
        except nw.exceptions.DuplicateError as error:
            raise DataError(f"Columns are matched by name, so each name must occur once. {error}") from None
        return cls(frame, {str(name): name for name in frame.columns})

    @cached_property
    def library(self) -> str:
        return str(self.frame.implementation.name).lower()

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, name: str) -> Series:
        return self.frame.get_column(self.names[name])

    def numbers(self, name: str) -> Numbers | Series:
        """A pandas column of NumPy numbers as its array: wrapping each column would take most of a small call."""
        if self.library != "pandas" or not _is_numpy_number(dtype := self._pandas_dtypes[name]):
            return self[name]
        cells = self._as_objects[name] if len(self) <= _FEW_ROWS else self.frame.to_native()[self.names[name]].values
        return np.asarray(cells, dtype)

    @cached_property
    def _pandas_dtypes(self) -> dict[str, Any]:
        native = self.frame.to_native()
        return dict(zip(map(str, native.columns), native.dtypes.tolist(), strict=True))

    @cached_property
    def _as_objects(self) -> dict[str, Any]:
        """pandas copies a few whole rows in the time that it takes to hand out three columns. Objects lose no digit."""
        native = self.frame.to_native()
        return dict(zip(map(str, native.columns), native.to_numpy(dtype=object).T, strict=True))

    def ids(self) -> Ids:
        """The pandas index, else the position."""
        index = nw.maybe_get_index(self.frame)
        if index is None:
            return nw.new_series("id", np.arange(len(self)), backend=self.frame.implementation)
        if _is_numpy_number(index.dtype):
            return np.asarray(index.values)
        ids: Series = nw.from_native(index.to_flat_index().to_series(), series_only=True)
        return ids


@dataclass(frozen=True)
class Records:
    """Rows as mappings. Building a data frame of one row would take longer than explaining it."""

    rows: Sequence[Mapping[str, Any]]
    row_ids: Sequence[Any] | None = None
    library = "pandas"

    @cached_property
    def names(self) -> Mapping[str, Any]:
        return {str(name): name for row in self.rows for name in row}

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, name: str) -> list[Any]:
        # A key that only some rows have is more likely a slip than a missing value, so such a row is unreadable.
        return [_python_value(row.get(self.names[name], "(not given)")) for row in self.rows]

    def numbers(self, name: str) -> Numbers | list[Any]:
        """Cells that are all float32, or all float16, keep that dtype."""
        cells = [row.get(self.names[name]) for row in self.rows]
        if (types := {*map(type, cells)}) <= {int, float}:
            return [cell if cell == cell else None for cell in cells]
        return np.array(cells) if types in ({np.float32}, {np.float16}) else self[name]

    def ids(self) -> Cells:
        return list(self.row_ids or range(len(self)))


def rows_of(data: Any, columns: Sequence[str] | None = None) -> Table | Records:
    if isinstance(data, Table | Records):
        return data
    return Records(data) if _are_records(data) and data else Table.wrap(data, columns)


def find(table: Table | Records, wanted: Sequence[str], optional: Sequence[str] = ()) -> dict[str, Cells]:
    return {name: table[spelling] for name, spelling in spellings(table, wanted, optional).items()}


def spellings(table: Table | Records, wanted: Sequence[str], optional: Sequence[str] = ()) -> dict[str, str]:
    """What a table calls each column."""
    found = match_names([*wanted, *optional], list(table.names))
    if absent := [name for name in wanted if name not in found]:
        spare = [name for name in table.names if name not in found.values()]
        hint = suggest(absent[0], spare) if spare else ""
        shown = ", ".join(map(repr, absent[:8])) + (", ..." if len(absent) > 8 else "")
        near = f" {hint}" if hint.startswith("Did") else f" It has: {', '.join(list(table.names)[:12]) or 'none'}."
        raise DataError(f"The table has no column {shown}.{near}")
    return found


def typed(table: Table, features: Mapping[str, Feature], keep: Collection[str] = ()) -> Table:
    """A raw table with its text columns read as numbers or as tidy categories, apart from those in `keep`."""
    texts = [name for name in table.names if name not in keep and table[name].dtype in (nw.String, nw.Object)]
    kinds = {name: x.kind or "category" for name, x in features.items() if name in texts and (x.kind or x.levels)}
    read = infer_types(pl.DataFrame({name: as_text(table[name]) for name in texts}), kinds)
    columns = []
    for name in texts:
        cells = read[name]
        if table.library == "pyarrow":
            cells = nw.dependencies.get_pyarrow().chunked_array([cells.to_arrow()])
        elif table.library != "polars":
            cells = to_pandas(cells)
        columns.append(nw.from_native(cells, series_only=True).alias(table.names[name]))
    return Table(nw.maybe_reset_index(table.frame).with_columns(columns), table.names)


def take(cells: Ids, rows: Ints) -> Any:
    return [cells[row] for row in rows] if isinstance(cells, list) else cells[rows]


def cells_of(cells: Ids) -> list[Any]:
    """Python values, with None for every kind of missing cell."""
    if isinstance(cells, list):
        return cells
    return [_python_value(cell) for cell in (cells.tolist() if isinstance(cells, np.ndarray) else cells.to_list())]


def as_text(cells: Cells) -> pl.Series:
    if not isinstance(cells, list) and cells.implementation.is_polars() and cells.dtype == nw.String:
        text: pl.Series = cells.to_native()
        return text
    return pl.Series([None if cell is None else str(cell) for cell in cells_of(cells)], dtype=pl.String)


def _is_numpy_number(dtype: Any) -> bool:
    return isinstance(dtype, np.dtype) and dtype.kind in "iuf" and dtype.itemsize <= 8


def _python_value(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    return None if cell is pd.NA or cell is pd.NaT or (isinstance(cell, float) and cell != cell) else cell


def _are_records(data: Any) -> bool:
    return isinstance(data, list | tuple) and all(isinstance(row, Mapping) for row in data)


def _name_array(array: np.ndarray[Any, Any], columns: Sequence[str] | None) -> Any:
    if array.dtype.names:
        return pd.DataFrame(array)
    if columns is None:
        raise DataError("A NumPy array has no column names. Pass columns=[...], or a data frame.")
    if array.ndim != 2 or array.shape[1] != len(columns):
        raise DataError(f"The array has shape {array.shape}. Expected one row a case, and {len(columns)} columns.")
    return pd.DataFrame(array, columns=list(columns)).infer_objects()
