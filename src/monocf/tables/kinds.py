"""Which columns of a training table are numbers and which are categories."""

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np
import polars as pl

from monocf.errors import DataError
from monocf.tables.cells import MISSING, bare_number, fold, parse_numbers
from monocf.tables.options import shown

Kind = Literal["number", "category"]


def infer_types(
    frame: pl.DataFrame, kinds: Mapping[str, Kind] = MappingProxyType({}), keep: Collection[str] = ()
) -> pl.DataFrame:
    """The frame with each text column as numbers, if at least 95% of its filled cells are, or else as tidy categories.

    `kinds` overrules the count. Columns in `keep` are left as they are.
    """
    return pl.DataFrame([column if column.name in keep else _typed(column, kinds.get(column.name)) for column in frame])


def _typed(column: pl.Series, kind: Kind | None) -> pl.Series:
    if column.dtype == pl.Decimal:
        return column.cast(pl.String).cast(pl.Float64)  # Through text, which rounds correctly.
    if column.dtype in (pl.Categorical, pl.Enum) and kind == "number":
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column
    if kind == "category":
        levels = _categories(column)
        codes = levels.drop_nulls().str.contains(r"^(0|-?[1-9][0-9]{0,17})$")
        return levels.cast(pl.Int64) if len(codes) and codes.all() else levels

    values, bad = parse_numbers(column)
    numbers, others = int(np.isfinite(values).sum()), int(bad.sum())
    if kind is None and (not numbers or numbers < 19 * others):
        return _categories(column)
    if others:
        row = int(bad.argmax())
        more = f" (and {others - 1:,} more like it)" if others > 1 else ""
        raise DataError(
            f"Row {row + 1} of the data has {shown(column[row])} in column {column.name!r}{more}, where a number was "
            'expected. Correct or empty the cell, or give the column kind = "category".'
        )
    return _numbers(column, pl.Series(column.name, values, nan_to_null=True))


def _numbers(text: pl.Series, values: pl.Series) -> pl.Series:
    if values.null_count() == len(values) or (values != values.floor()).any():
        return values
    if (values.abs() < 2**53).all():
        return values.cast(pl.Int64)
    # Floats skip whole numbers this large, so they are read again from the text.
    whole = text.to_frame().select(bare_number(pl.first()).cast(pl.Int64, strict=False)).to_series()
    return whole if whole.null_count() == values.null_count() else values


def _categories(column: pl.Series) -> pl.Series:
    """Each spelling replaced by the commonest of its like. Ties go by the alphabet, so that row order is no matter."""
    stripped = column.str.strip_chars()
    counts = stripped.drop_nulls().alias("spelling").value_counts().sort("count", "spelling", descending=[True, False])
    commonest: dict[str, str | None] = dict.fromkeys(MISSING)
    merged = {spelling: commonest.setdefault(fold(spelling), spelling) for spelling in counts["spelling"]}
    changed = {old: new for old, new in merged.items() if old != new}
    return stripped.replace(changed) if changed else stripped
