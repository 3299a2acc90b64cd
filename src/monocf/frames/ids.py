"""The ids of users' rows, and result frames that carry them."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from monocf.frames.columns import frame_of
from monocf.frames.table import Records, Table, find, take
from monocf.tables import PANDAS_INDEX


def ids_of(table: Table | Records, name: str | None) -> Any:
    """The id column, else the pandas index, else the position."""
    found = {} if name is None else find(table, [], [name])
    ids = found[name] if name in found else table[PANDAS_INDEX] if PANDAS_INDEX in table.names else table.ids()
    # Results are built on request, by when the user may have changed the table.
    return take(ids, np.arange(len(table)))


def with_ids(columns: Mapping[str, Any], ids: Any, library: str) -> Any:
    """A result in the user's library, with their ids first and exactly as they were. See `frame_of` for `columns`."""
    if isinstance(ids, list):
        return frame_of({"id": pd.Series(ids), **columns}, "pandas")
    if isinstance(ids, nw.Series):
        ids = nw.maybe_reset_index(ids).to_native()
    return frame_of({"id": ids, **columns}, library)
