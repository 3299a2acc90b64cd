"""The groups that a column divides rows into."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from monocf.arrays import Bools, Floats
from monocf.errors import SettingError
from monocf.features.feature import Level
from monocf.frames.table import Cells, as_text
from monocf.tables import infer_types, match_levels, parse_numbers

MOST_GROUPS = 20
MISSING = "(missing)"


class Grouping(NamedTuple):
    column: str
    groups: list[tuple[str, Bools]]  # each one's name and rows
    banded: bool

    def named(self, names: Mapping[Level, str]) -> "Grouping":
        """The same with display names. Groups that would share one keep their own value beside it."""
        words = list(names.values())
        groups = []
        for (name, rows), at in zip(self.groups, match_levels([x for x, _ in self.groups], list(names)), strict=True):
            if at >= 0:
                name = words[int(at)] + (f" ({name})" if words.count(words[int(at)]) > 1 else "")
            groups.append((name, rows))
        return self._replace(groups=groups)


def divide(column: str, cells: Cells) -> Grouping:
    """Spellings that differ only in case or spacing are one group, and so are the missing cells."""
    text = as_text(cells).alias("cells")
    numbers, bad = parse_numbers(text)
    if bad.any():
        tidy = infer_types(text.to_frame(), {"cells": "category"}).to_series().cast(pl.String)
        names = sorted(tidy.drop_nulls().unique(), key=str.casefold)
        if len(names) > MOST_GROUPS:
            raise SettingError(
                f"by names {column!r}, which has {len(names):,} different values, such as {text[int(bad.argmax())]!r}. "
                f"Expected at most {MOST_GROUPS} categories, or numbers only. Merge them into fewer groups first."
            )
        groups = [(name, tidy.eq_missing(name).to_numpy()) for name in names]
        missing, banded = tidy.is_null().to_numpy(), False
    else:
        missing = np.isnan(numbers)
        distinct = np.unique(numbers[~missing])
        banded = len(distinct) > MOST_GROUPS
        groups = _quartiles(numbers) if banded else [(_plain(value), numbers == value) for value in distinct]
    return Grouping(column, [*groups, (MISSING, missing)] if missing.any() else groups, banded)


def _quartiles(numbers: Floats) -> list[tuple[str, Bools]]:
    """Equal values stay together, so there may be fewer than four bands."""
    tops = np.unique(np.nanquantile(numbers, [0.25, 0.5, 0.75, 1], method="inverted_cdf"))
    if len(tops) == 1:
        tops = np.array([numbers[numbers < tops[0]].max(), tops[0]])
    bands = []
    for below, top in zip([-np.inf, *tops], tops, strict=False):
        rows = (numbers > below) & (numbers <= top)
        bands.append((" to ".join(map(_plain, np.unique([numbers[rows].min(), top]))), rows))
    return bands


def _plain(number: float) -> str:
    # Without separators, since years and codes are numbers too.
    return np.format_float_positional(number, trim="-")
