"""Tables from one library to another. polars' own conversions would need pyarrow, which a user may not have."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl

from monocf.frames.columns import Masked, Text, for_pandas, for_polars


def to_pandas(data: Any) -> Any:
    """A polars frame as a pandas one, or a column of any library as one that a pandas frame takes unchanged."""
    if isinstance(data, pl.DataFrame):
        return pd.DataFrame({column.name: to_pandas(column) for column in data})
    if isinstance(data, pl.Series):
        return pd.Series(_from_polars(data))
    if nw.dependencies.is_pyarrow_chunked_array(data):
        return data.to_pandas()
    # pandas would otherwise infer a text dtype, and turn None into NaN.
    return pd.Series(data, dtype=object) if isinstance(data, np.ndarray) and data.dtype == object else data


def from_pandas(data: Any, library: str) -> Any:
    """A pandas frame or column in the named library, with NaN as null.

    A saved explainer can ask for pyarrow on a machine that lacks it, and then gets pandas.
    """
    is_frame = isinstance(data, pd.DataFrame)
    if library == "polars" and is_frame:
        return pl.DataFrame({str(name): _to_polars(column) for name, column in data.items()})
    if library == "polars":
        return _to_polars(pd.Series(data))
    if library == "pyarrow" and (pa := nw.dependencies.get_pyarrow()):
        return pa.Table.from_pandas(data, preserve_index=False) if is_frame else pa.array(data, from_pandas=True)
    return data


def _from_polars(cells: pl.Series) -> Any:
    if cells.dtype == pl.String:
        return for_pandas(Text(cells.to_list(), np.arange(len(cells))))
    if isinstance(cells.dtype, pl.Enum):
        return pd.Categorical(cells.to_list(), cells.dtype.categories.to_list(), ordered=True)
    if cells.dtype == pl.Categorical:
        return pd.Categorical.from_codes(*pd.factorize(cells.to_numpy()))
    # Left to itself polars would give small integers with nulls as float32.
    return (cells.cast(pl.Float64) if cells.dtype.is_integer() and cells.has_nulls() else cells).to_numpy(writable=True)


def _to_polars(cells: Any) -> pl.Series:
    dtype = getattr(cells.dtype, "numpy_dtype", cells.dtype)
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return for_polars(Masked(cells.to_numpy(dtype, na_value=dtype.type(0)), cells.isna().to_numpy()))
    column = pl.Series(cells.astype(object).to_numpy(copy=True, na_value=None).tolist())
    if column.dtype not in (pl.String, pl.Null):
        return column
    return column.cast(pl.String).cast(pl.Categorical if isinstance(dtype, pd.CategoricalDtype) else pl.String)
