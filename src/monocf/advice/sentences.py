"""Changes as sentences."""

import unicodedata
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from monocf.arrays import Bools, Floats, Ints
from monocf.features.feature import Feature, Level
from monocf.features.ids import TEXT
from monocf.features.schema import Schema

_PLURALS = {"years", "months", "weeks", "days", "hours", "minutes", "miles", "points", "times"}
_VERBS = ("lower", "raise", "change")
_BOUNDS = (" to at most ", " to at least ", " to ")
_OLD_DIGITS, _EFFECT_DIGITS = 7, 4


def show(cell: Level | None, unit: str | None = None, digits: int | None = None) -> str:
    """A cell as a person would write it. `digits` caps the significant digits of a fraction."""
    if cell is None:
        return "missing"
    if isinstance(cell, str | bool) or np.isinf(float(cell)):
        return str(cell)
    if isinstance(cell, int) and not unit:
        return f"{cell:,}"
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

    def sentences(
        self, columns: Ints, old: Floats, new: Floats, holds_beyond: Bools, effects: tuple[Ints, Floats] | None = None
    ) -> Any:
        """An Arrow array with a sentence for each row of changes.

        A row holds the changed columns (then -1), and their old and new point values. `effects` holds the derived
        columns that follow (-1 for one that does not), and their new values.

        A batch repeats the same few phrases many times. So each is written once, a change is four numbers in the list
        of phrases, and Arrow copies the characters.
        """
        phrases = list(_BOUNDS)
        changes = np.flatnonzero(columns.ravel() >= 0)
        answer, slot = np.divmod(changes, columns.shape[1])
        at, old, new = columns.ravel()[changes], old.ravel()[changes], new.ravel()[changes]
        up, is_category = new > old, np.array([column.levels is not None for column in self.columns])[at]
        is_open = holds_beyond[answer]
        if is_category.any():
            # "At least" means nothing for a category without an order, or for its last level.
            last = np.array([column.offered - 1 for column in self.columns])[at]
            nominal = np.array([column.nominal for column in self.columns])[at]
            is_open &= ~(is_category & (nominal | (new == np.where(up, last, 0))))
        place = np.where(slot == 0, 0, 1 + _is_last(answer))
        pieces = np.empty((len(at), 4), dtype=np.int32)
        pieces[:, 0] = _numbered(phrases, 9 * at + 3 * np.where(is_category, 2, up) + place, self._opening)
        pieces[:, 1] = self._values(phrases, at, old, _OLD_DIGITS)
        pieces[:, 2] = np.where(is_open, up, 2)
        pieces[:, 3] = self._values(phrases, at, new, None)
        if effects is not None:
            follower, more = self._effects(phrases, *effects)
            answer = np.concatenate([answer, follower])
            pieces = np.concatenate([pieces, more])[np.argsort(answer, kind="stable")]
        # The pieces lie end to end in one buffer, so joining them is only a matter of dropping offsets.
        text = pa.array(phrases, TEXT).take(pieces.ravel())
        ends = np.append(0, 4 * np.bincount(answer, minlength=len(columns)).cumsum())
        offsets = np.frombuffer(text.buffers()[1], np.int64)[ends]
        return pa.Array.from_buffers(TEXT, len(columns), [None, pa.py_buffer(offsets), text.buffers()[2]])

    def sentence(self, changes: Sequence[tuple[int, float, float]], holds_beyond: bool) -> str:
        columns, old, new = (np.array([part]) for part in zip(*changes, strict=True))
        return str(self.sentences(columns, old, new, np.array([holds_beyond]))[0].as_py())

    def value(self, at: int, value: float, digits: int | None = None) -> str:
        column = self.columns[at]
        cell = column.decode(value)
        if column.levels is not None and cell is not None:
            return f"'{cell}'" if isinstance(cell, str) and not cell.replace("_", "").isalnum() else str(cell)
        return show(cell, self.units[at], digits)

    def _opening(self, key: int) -> str:
        verb = _VERBS[key // 3 % 3]
        return f"{(verb.capitalize(), f', {verb}', f' and {verb}')[key % 3]} {self.labels[key // 9]} from "

    def _values(self, phrases: list[str], at: Ints, values: Floats, digits: int | None) -> Ints:
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        amounts, width = distinct.tolist(), len(self.columns)
        return _numbered(
            phrases, codes * width + at, lambda key: self.value(key % width, amounts[key // width], digits)
        )

    def _effects(self, phrases: list[str], columns: Ints, values: Floats) -> tuple[Ints, Ints]:
        """The pieces of " (a becomes 1, b becomes 2)": four for each effect, and the answer that it belongs to."""
        answer, slot = np.nonzero(columns >= 0)
        at, is_last = columns[answer, slot], _is_last(answer)
        pieces = [
            _numbered(phrases, np.roll(is_last, 1).astype(np.intp), (", ", " (").__getitem__),
            _numbered(phrases, at, lambda column: f"{self.labels[column]} becomes "),
            self._values(phrases, at, values[answer, slot], _EFFECT_DIGITS),
            _numbered(phrases, is_last.astype(np.intp), ("", ")").__getitem__),
        ]
        return answer, np.column_stack(pieces)


def _is_last(answer: Ints) -> Bools:
    return np.asarray(np.diff(answer, append=-1) != 0)


def _numbered(phrases: list[str], keys: Ints, write: Callable[[int], str]) -> Ints:
    """Add a phrase for each distinct key, and give each key's position in `phrases`."""
    codes, distinct = pd.factorize(keys)
    codes += len(phrases)
    phrases += map(write, distinct.tolist())
    return np.asarray(codes)
