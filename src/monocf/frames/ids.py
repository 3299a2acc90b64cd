"""The ids of users' rows, and result frames that carry them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from monocf.arrays import Bools
from monocf.frames.table import Records, Table, find, take
from monocf.tables import PANDAS_INDEX

TEXT = pa.large_string()


class Masked(NamedTuple):
    """A column of numbers or booleans, and which of its cells are null."""

    values: NDArray[Any]
    null: Bools


def ids_of(table: Table | Records, name: str | None) -> Any:
    """The id column, else the pandas index, else the position."""
    found = {} if name is None else find(table, [], [name])
    ids = found[name] if name in found else table[PANDAS_INDEX] if PANDAS_INDEX in table.names else table.labels()
    # Results are built on request, by when the user may have changed the table.
    return take(ids, np.arange(len(table)))


def with_ids(columns: Mapping[str, Any], ids: Any, library: str) -> Any:
    """A result in the user's library, with their ids first and exactly as they were.

    Each column is a `Masked`, an Arrow array, or a NumPy array with no nulls. Only a polars result goes through
    polars, whose thread pool hangs in a forked process.
    """
    if isinstance(ids, list) or library not in ("polars", "pyarrow"):
        first = pd.Series(ids) if isinstance(ids, list) else ids
        first = ids.to_native().reset_index(drop=True) if isinstance(ids, nw.Series) else first
        return pd.DataFrame({"id": first, **{name: _for_pandas(x) for name, x in columns.items()}}, copy=False)
    arrays = {name: pa.array(x.values, mask=x.null) if isinstance(x, Masked) else x for name, x in columns.items()}
    if library == "pyarrow":
        return pa.table({"id": ids.to_native(), **arrays})
    import polars as pl

    return pl.DataFrame([ids.to_native().alias("id"), *(_for_polars(name, x) for name, x in arrays.items())])


def _for_pandas(cells: Any) -> Any:
    """Left to itself pandas would turn whole numbers with nulls into floats, and booleans with nulls into objects."""
    if isinstance(cells, pa.Array):
        if cells.type == TEXT and isinstance(text := pd.api.types.pandas_dtype("str"), pd.StringDtype):
            return text.__from_arrow__(cells)
        nullable = {pa.int64(): pd.Int64Dtype(), pa.bool_(): pd.BooleanDtype()}
        return cells.to_pandas(types_mapper=nullable.get)
    if not isinstance(cells, Masked):
        return cells
    if cells.values.dtype.kind == "f":
        return np.where(cells.null, np.nan, cells.values)
    # Each column gets its own mask, since assigning to a cell writes into it.
    kind = pd.arrays.BooleanArray if cells.values.dtype == bool else pd.arrays.IntegerArray
    return kind(cells.values, cells.null.copy())


def _for_polars(name: str, cells: Any) -> Any:
    import polars as pl

    if not isinstance(cells, pa.DictionaryArray):
        return pl.Series(name, cells)
    dtype = pl.Enum(cells.dictionary.to_pylist()) if cells.type.ordered else pl.Categorical()
    return pl.Series(name, cells.dictionary_decode()).cast(dtype)
