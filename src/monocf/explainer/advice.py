"""Changes as sentences."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import Bools, Floats, Ints
from monocf.features.feature import Feature, Level
from monocf.features.schema import Schema

_PLURALS = {"years", "months", "weeks", "days", "hours", "minutes", "miles", "points", "times"}


def show(cell: Level | None, unit: str | None = None, digits: int | None = None) -> str:
    """A cell as a person would write it. `digits` caps the significant digits of a fraction."""
    if cell is None:
        return "missing"
    if isinstance(cell, str | bool) or np.isinf(float(cell)):
        return str(cell)
    if not float(cell).is_integer() and digits is not None:
        cell = float(f"{cell:.{max(digits, len(str(int(abs(cell)))))}g}")
    sign, number = "-" * (cell < 0), f"{int(abs(cell)):,}"
    if not float(cell).is_integer():
        number += "." + np.format_float_positional(abs(cell)).partition(".")[2]
    if not unit:
        return sign + number
    if unicodedata.category(unit[-1]) == "Sc":
        return sign + unit + number
    if number == "1" and unit in _PLURALS:
        unit = unit[:-1]
    return f"{sign}{number}{'' if unit == '%' else ' '}{unit}"


def listed(phrases: Sequence[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


class Adviser:
    """Writes advice about one schema's columns."""

    def __init__(self, schema: Schema, features: Mapping[str, Feature]) -> None:
        self.columns = schema.columns
        known = [features.get(column.name) for column in schema.columns]
        self.labels = [(x and x.label) or column.name for x, column in zip(known, schema.columns, strict=True)]
        self.units = [feature.unit if feature else None for feature in known]

    def sentences(self, columns: Ints, old: Floats, new: Floats, holds_beyond: Bools) -> list[str]:
        """One sentence for each row of changes: their columns (-1 where unused), and old and new point values."""
        answer, slot = np.nonzero(columns >= 0)
        if not len(answer):
            return []
        at, old, new = columns[answer, slot], old[answer, slot], new[answer, slot]
        is_last = np.append(answer[1:] != answer[:-1], True)
        place = np.where(slot == 0, 0, 1 + is_last)
        pieces = np.empty((len(answer), 2), dtype=object)
        pieces[:, 0] = _phrases(self._start, at, new > old, place, old)
        pieces[:, 1] = _phrases(self._end, at, new > old, holds_beyond[answer], new)
        return list(np.add.reduceat(pieces.ravel(), 2 * np.flatnonzero(slot == 0)))

    def sentence(self, changes: Sequence[tuple[int, float, float]], holds_beyond: bool) -> str:
        columns, old, new = (np.array([part]) for part in zip(*changes, strict=True))
        return self.sentences(columns, old, new, np.array([holds_beyond]))[0]

    def effects(self, derived: Sequence[tuple[int, float]]) -> str:
        """What to add to a sentence about the derived columns that follow from its changes."""
        effects = ", ".join(f"{self.labels[at]} becomes {self.value(at, value, 4)}" for at, value in derived)
        return f" ({effects})" if effects else ""

    def value(self, at: int, value: float, digits: int | None = None) -> str:
        column = self.columns[at]
        cell = column.decode(value)
        if column.levels is not None and cell is not None:
            return f"'{cell}'" if isinstance(cell, str) and not cell.replace("_", "").isalnum() else str(cell)
        return show(cell, self.units[at], digits)

    def _start(self, at: int, up: int, place: int, old: float) -> str:
        verb = "change" if self.columns[at].levels is not None else "raise" if up else "lower"
        opening = (verb.capitalize(), f", {verb}", f" and {verb}")[place]
        return f"{opening} {self.labels[at]} from {self.value(at, old, 7)} to "

    def _end(self, at: int, up: int, holds_beyond: int, new: float) -> str:
        column = self.columns[at]
        is_last_level = column.levels is not None and (column.nominal or new == (column.offered - 1 if up else 0))
        bound = "" if is_last_level or not holds_beyond else "at least " if up else "at most "
        return bound + self.value(at, new)


def _phrases(write: Callable[[int, int, int, float], str], at: Ints, up: Bools, form: Any, values: Floats) -> Any:
    """Write each distinct phrase once: a batch repeats the same few values many times."""
    codes, distinct = pd.factorize((6 * at + 3 * up + form) + 1j * values)
    keys = zip(distinct.real.astype(int).tolist(), distinct.imag.tolist(), strict=True)
    return np.array([write(key // 6, key // 3 % 2, key % 3, value) for key, value in keys], dtype=object)[codes]
