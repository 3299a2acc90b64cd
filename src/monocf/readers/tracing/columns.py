"""The table between two steps, in whichever container the first one gives."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from monocf.readers.tracing.numbers import DOUBLE, Number
from monocf.readers.tracing.trace import stop
from monocf.readers.tracing.values import Listed, Value, conform, is_plain


class Columns(NamedTuple):
    sample: Any
    values: Sequence[Value]
    shared: bool = False  # the same table goes to something else afterwards, which would see any write into it


def series_of(data: Any) -> list[pd.Series]:
    """Each column of a frame, an array or a sparse matrix."""
    if not (isinstance(data, pd.DataFrame | pd.Series | np.ndarray) or sparse.issparse(data)):
        stop(f"works on a {type(data).__module__.partition('.')[0]} table, where monocf follows pandas and NumPy")
    if isinstance(data, pd.DataFrame | pd.Series):
        return [cells.reset_index(drop=True) for _, cells in pd.DataFrame(data).items()]
    data = np.asarray(data.toarray() if sparse.issparse(data) else data)
    return [
        pd.Series(cells, dtype=object if data.dtype.kind in "OU" else None) for cells in data.reshape(len(data), -1).T
    ]


def like(sample: Any, columns: Sequence[Any]) -> Any:
    """A table of the sample's kind, from series or arrays."""
    if isinstance(sample, pd.Series):
        return pd.Series(columns[0], name=sample.name)
    if isinstance(sample, pd.DataFrame):
        columns = [
            pd.Series(x).infer_objects() if y.kind == "b" else x for x, y in zip(columns, sample.dtypes, strict=True)
        ]
        return pd.DataFrame(dict(enumerate(columns))).set_axis(sample.columns, axis=1)
    dtype = object if sample.dtype.kind in "OU" else sample.dtype if sample.dtype.kind == "f" else DOUBLE
    array = np.column_stack([np.asarray(cells, dtype=dtype) for cells in columns])
    return type(sample)(array) if sparse.issparse(sample) else array.reshape(-1, *sample.shape[1:])


def in_container(sample: Any, values: Sequence[Value]) -> Columns:
    """Values that a step has put side by side in `sample`."""
    dtypes = [cells.dtype for cells in series_of(sample)]
    if len(dtypes) != len(values):
        stop(f"gives {len(dtypes)} columns where monocf expected {len(values)}")
    kept = []
    for value, dtype in zip(values, dtypes, strict=True):
        own = value.dtype if isinstance(value, Number) else value.cells.dtype
        # The sample may lack the rows that make floats of integers, or objects of booleans.
        is_wider = is_plain(dtype) and dtype.kind != "f" and (own.kind == "f" or (dtype, own) == (bool, object))
        kept.append(value if is_wider or (isinstance(value, Listed) and dtype == "category") else conform(value, dtype))
    return Columns(sample, kept)
