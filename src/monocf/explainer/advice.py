"""Changes as sentences."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cache

import numpy as np

from monocf.features.feature import Feature, Level
from monocf.features.schema import Schema


def show(cell: Level | None, unit: str | None = None, digits: int | None = None) -> str:
    """A cell as a person would write it. `digits` caps the significant digits of a fraction."""
    if cell is None:
        return "missing"
    if isinstance(cell, str | bool):
        return str(cell)
    if not float(cell).is_integer() and digits is not None:
        cell = float(f"{cell:.{max(digits, len(str(int(abs(cell)))))}g}")
    whole, point, fraction = np.format_float_positional(abs(cell), trim="-").partition(".")
    sign, number = "-" * (cell < 0), f"{int(whole):,}{point}{fraction}"
    if not unit:
        return sign + number
    if unicodedata.category(unit[-1]) == "Sc":
        return sign + unit + number
    return f"{sign}{number}{'' if unit == '%' else ' '}{unit}"


def listed(phrases: Sequence[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


class Adviser:
    """Writes advice, and remembers its phrases: a batch repeats the same few values many times."""

    def __init__(self, schema: Schema, features: Mapping[str, Feature]) -> None:
        self.columns = schema.columns
        known = [features.get(column.name) or Feature("never") for column in schema.columns]
        self.labels = [feature.label or column.name for feature, column in zip(known, schema.columns, strict=True)]
        self.units = [feature.unit for feature in known]
        self._start, self._end = cache(self._write_start), cache(self._write_end)

    def sentence(
        self, changes: Iterable[tuple[int, float, float]], holds_beyond: bool, derived: Iterable[tuple[int, float]] = ()
    ) -> str:
        """`changes` are a column, its old point value and its new one."""
        phrases = [
            self._start(at, old, new > old) + self._end(at, new, new > old, holds_beyond) for at, old, new in changes
        ]
        text = listed(phrases)
        if derived:
            effects = ", ".join(f"{self.labels[at]} becomes {self.value(at, value, 4)}" for at, value in derived)
            text = f"{text} ({effects})"
        return text[0].upper() + text[1:]

    def value(self, at: int, value: float, digits: int | None = None) -> str:
        column = self.columns[at]
        cell = column.decode(value)
        if column.levels is not None:
            return f"'{cell}'" if isinstance(cell, str) and not cell.replace("_", "").isalnum() else show(str(cell))
        return show(cell, self.units[at], digits)

    def _write_start(self, at: int, old: float, up: bool) -> str:
        verb = "change" if self.columns[at].levels is not None else "raise" if up else "lower"
        return f"{verb} {self.labels[at]} from {self.value(at, old, 7)} to "

    def _write_end(self, at: int, new: float, up: bool, holds_beyond: bool) -> str:
        column = self.columns[at]
        is_last_level = column.levels is not None and (column.nominal or new == (column.offered - 1 if up else 0))
        bound = "" if is_last_level or not holds_beyond else "at least " if up else "at most "
        return bound + self.value(at, new)
