"""The ids of users' rows, and results that carry them."""

from typing import Any

import numpy as np
import pandas as pd
import polars as pl

from monocf.features.frames import Cells, Records, Table, find, take


def ids_of(table: Table | Records, name: str | None) -> Cells:
    """The id column, else the pandas index, else the position."""
    found = {} if name is None else find(table, [], [name])
    ids = next(iter(found.values())) if found else table.labels()
    # Results are built on request, by when the user may have changed the table.
    return take(ids, np.arange(len(table)))


def with_ids(frame: pl.DataFrame, ids: Cells, library: str) -> Any:
    """A result in the user's library, with their ids first and exactly as they were."""
    if library == "polars" and not isinstance(ids, list):
        return frame.insert_column(0, ids.to_native().alias("id"))
    table = frame.to_arrow()
    if library == "pyarrow" and not isinstance(ids, list):
        return table.add_column(0, "id", ids.to_native())
    # Left to itself pandas would turn whole numbers with gaps into floats, and booleans with gaps into objects.
    nullable = {
        field.type: pd.api.types.pandas_dtype(str(dtype).replace("Boolean", "boolean"))
        for field, dtype in zip(table.schema, frame.dtypes, strict=True)
        if dtype.is_integer() or dtype == pl.Boolean
    }
    result = table.to_pandas(types_mapper=nullable.get, use_threads=False)
    if "proved" in result:
        result["proved"] = result["proved"].astype(bool)
    result.insert(0, "id", pd.Series(ids) if isinstance(ids, list) else ids.to_native().reset_index(drop=True))
    return result
