"""Which columns of a training table are numbers and which are categories.

Nothing here runs a polars query: `fit` needs it, and polars' threads are dead in a forked process.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Literal

import numpy as np
import polars as pl

from monocf.arrays import Floats
from monocf.errors import DataError
from monocf.tables.cells import MISSING, bare_numbers, fold, parse_numbers
from monocf.tables.options import shown

Kind = Literal["number", "category"]

_WHOLE_CODE = re.compile("0|-?[1-9][0-9]{0,17}")
_DAY, _MONTH, _YEAR = r"(0?[1-9]|[12]\d|3[01])", r"(0?[1-9]|1[0-2])", r"[12]\d{3}"
_NAMED_MONTH = (
    r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])(uary?|ruary?|ch|z|il|[eiy]|ust|t|(t?em|o)ber)?\.?"
)
_MARK, _GAP = r"[./-] ?", r"[ ,./'-]{0,2}"
_SPELLINGS = (
    rf"({_YEAR}|\d\d){_MARK}{_MONTH}{_MARK}{_DAY}",  # 2012-03-15
    rf"({_DAY}{_MARK}{_MONTH}|{_MONTH}{_MARK}{_DAY}){_MARK}({_YEAR}|\d\d)",  # 15.03.2012, 3/15/12
    rf"{_YEAR}[/-](0[1-9]|1[0-2])|{_MONTH}[/-]{_YEAR}",  # 2012-03, 03/2012
    rf"({_DAY}(st|nd|rd|th)?{_GAP})?{_NAMED_MONTH}{_GAP}({_YEAR}|\d\d)",  # 15 March 2012, 15MAR2012, Mar-12
    rf"({_YEAR}{_GAP})?{_NAMED_MONTH}{_GAP}{_DAY}(st|nd|rd|th)?({_GAP}({_YEAR}|\d\d))?",  # March 15, 2012
    rf"{_YEAR}[年년] ?{_MONTH}[月월]( ?{_DAY}[日일])?",
)
_DATE = rf"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?({'|'.join(_SPELLINGS)})(,?[ T:]\d\d?[:.]?\d\d.*)?"


def are_dates(cells: Iterable[object]) -> bool:
    """Whether at least nine in ten of the filled cells are dates, in any usual spelling."""
    texts = [text for cell in cells if cell is not None and (text := fold(str(cell))) not in MISSING]
    return bool(texts) and sum(bool(re.fullmatch(_DATE, text, re.IGNORECASE)) for text in texts) >= 0.9 * len(texts)


def infer_types(frame: pl.DataFrame, kinds: Mapping[str, Kind] = MappingProxyType({})) -> pl.DataFrame:
    """The frame with each text column as numbers, if at least 95% of its filled cells are, or else as tidy categories.

    `kinds` overrules the count.
    """
    return pl.DataFrame([_typed(column, kinds.get(column.name)) for column in frame])


def _typed(column: pl.Series, kind: Kind | None) -> pl.Series:
    if column.dtype == pl.Decimal:
        return column.cast(pl.String).cast(pl.Float64)  # Through text, which rounds correctly.
    if column.dtype in (pl.Categorical, pl.Enum) and kind == "number":
        column = column.cast(pl.String)
    if column.dtype != pl.String:
        return column
    if kind == "category":
        levels = _categories(column)
        distinct = set(levels.to_list()) - {None}
        return levels.cast(pl.Int64) if distinct and all(map(_WHOLE_CODE.fullmatch, distinct)) else levels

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
    return _numbers(column, values)


def _numbers(text: pl.Series, values: Floats) -> pl.Series:
    """Integers where every number is whole, and else floats."""
    floats, filled = pl.Series(text.name, values, nan_to_null=True), values[~np.isnan(values)]
    if not len(filled) or (filled != np.floor(filled)).any():
        return floats
    if (np.abs(filled) < 2**53).all():
        return floats.cast(pl.Int64)
    # Floats skip whole numbers this large, so they are read again from the text.
    whole = bare_numbers(text).cast(pl.Int64, strict=False).alias(text.name)
    return whole if whole.null_count() == floats.null_count() else floats


def _categories(column: pl.Series) -> pl.Series:
    """Each spelling replaced by the commonest of its like. Ties go by the alphabet, so that row order is no matter."""
    cells = [None if cell is None else cell.strip() for cell in column.to_list()]
    counts = Counter(cell for cell in cells if cell is not None)
    commonest: dict[str, str | None] = dict.fromkeys(MISSING)
    merged: dict[str | None, str | None] = {
        spelling: commonest.setdefault(fold(spelling), spelling)
        for spelling in sorted(counts, key=lambda spelling: (-counts[spelling], spelling))
    }
    return pl.Series(column.name, list(map(merged.get, cells)), pl.String)
