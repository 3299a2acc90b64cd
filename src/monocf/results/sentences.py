"""Changes as sentences."""

import math
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from monocf.arrays import Bools, Floats, Ints
from monocf.errors import SettingError, suggest
from monocf.features.column import Column
from monocf.features.feature import Feature, Level
from monocf.features.schema import Schema
from monocf.frames.ids import TEXT
from monocf.tables import match_levels

# A unit's first plural word. Abbreviations such as "bps" are too short to match.
_PLURAL = re.compile(r"(?<=[A-Za-z]{3})(?:(ies)|(?:(?<=ch)|(?<=sh)|(?<=ss)|(?<=x))es|(?<![sui])s)\b")
_SHORT_SCALE = 10
_TIME = ("years", "quarters", "months", "weeks", "days")
_VERBS = ("lower", "raise", "change")
_BOUNDS = (" to at most ", " to at least ", " to ")
_OLD_DIGITS, _EFFECT_DIGITS = 7, 4


def show(cell: Level | None, unit: str | None = None, digits: int | None = None) -> str:
    """A cell as a person would write it. `digits` caps the significant digits of a fraction."""
    if cell is None or cell != cell:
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
        return sign + unit + number + "0" * (number[-2:-1] == ".")
    if number == "1":
        unit = _PLURAL.sub(lambda ending: "y" if ending[1] else "", unit, count=1)
    return f"{sign}{number}{'' if unit == '%' else ' '}{unit}"


def listed(phrases: Sequence[str]) -> str:
    return phrases[0] if len(phrases) == 1 else f"{', '.join(phrases[:-1])} and {phrases[-1]}"


def display_names(column: Column, feature: Feature | None) -> dict[Level, str]:
    """The words that `names` gives to a column's cells, by the cell as `Column.decode` spells it."""
    names = dict(feature.names or {}) if feature else {}
    if column.levels is None:
        if text := [key for key in names if isinstance(key, str)]:
            raise SettingError(f"{column.name} holds numbers, but names has the key {text[0]!r}. Expected a number.")
        return names
    # "NA" and the like are read as blanks, so they match no category.
    found = dict(zip(names, match_levels(list(names), column.levels).tolist(), strict=True))
    named = {column.levels[int(at)]: names[key] for key, at in found.items() if at >= 0}
    # A data dictionary may list categories that the table lacks. That is harmless once all the others have names.
    if unnamed := [level for level in column.levels[: column.offered] if level not in named]:
        for key in (key for key, at in found.items() if not at >= 0):
            raise SettingError(
                f"{column.name}: names has the key {key!r}, which is not a category. {suggest(key, unnamed)}"
            )
    return named


class Adviser:
    """Writes advice about one schema's columns."""

    def __init__(self, schema: Schema, features: Mapping[str, Feature]) -> None:
        self.columns = schema.columns
        known = [features.get(column.name) for column in schema.columns]
        self.labels = [(x and x.label) or column.name for x, column in zip(known, schema.columns, strict=True)]
        self.units = [feature.unit if feature else None for feature in known]
        self.directions = [feature.change if feature else None for feature in known]
        self.names = {at: display_names(self.columns[at], x) for at, x in enumerate(known) if x and x.names}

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
        # "At least" means nothing for a category without an order, or at the end of a scale. Nor does "at most 0".
        is_open = holds_beyond[answer] & (new != self._ends[2 * at + up]) & (up | (new != 0))
        if is_category.any():
            is_open &= ~np.array([column.nominal for column in self.columns])[at]
        place = np.where(slot == 0, 0, 1 + _is_last(answer))
        pieces = np.empty((len(at), 4), dtype=np.int32)
        pieces[:, 0] = _numbered(phrases, 9 * at + 3 * np.where(is_category, 2, up) + place, self._opening)
        pieces[:, 1] = self._values(phrases, at, old, _OLD_DIGITS)
        pieces[:, 2] = np.where(is_open, up, 2)
        pieces[:, 3] = self._values(phrases, at, new, None)
        if len(whole := np.flatnonzero(np.isnan(old) | self._waits[at])):
            alone = (place == 0) & _is_last(answer)
            keys = np.column_stack([at, new, holds_beyond[answer], place, alone])[whole]
            distinct, same = np.unique(keys, axis=0, return_inverse=True)
            pieces[whole], pieces[whole, 0] = len(phrases), len(phrases) + 1 + same.ravel()
            phrases += ["", *(self._whole_change(*key) for key in distinct.tolist())]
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
        """A point value in words: its display name, a category, or an amount with its unit."""
        column = self.columns[at]
        if (cell := column.decode(value)) is None:
            return "missing"
        if at in self.names and cell in self.names[at]:
            return _quoted(self.names[at][cell])
        if column.levels is not None:
            return _quoted(cell) if isinstance(cell, str) else str(cell)
        return f"code {value:g}" if value in column.codes else show(cell, self.units[at], digits)

    def fact(self, at: int, value: float, digits: int | None = None) -> str:
        """What a row holds in one column, as a clause such as "income is $2,500"."""
        column, shown = self.columns[at], self.value(at, value, digits)
        if column.levels is None and value in column.codes and value not in self.names.get(at, ()):
            return f"{self.labels[at]} has no amount on record ({shown})"
        return f"{self.labels[at]} is {shown}"

    @cached_property
    def _ends(self) -> Floats:
        """For each column in turn, the value below which there is nothing, and the one above. NaN where it runs on."""
        ends: list[float] = []
        for column, unit in zip(self.columns, self.units, strict=True):
            if column.levels is not None:
                ends += 0, column.offered - 1
            elif column.step == 1 and -_SHORT_SCALE <= column.low <= 1 and column.high <= _SHORT_SCALE:
                ends += column.low, column.high
            else:
                ends += math.nan, 100 if (unit, column.high) == ("%", 100) else math.nan
        return np.array(ends, dtype=np.float64)

    @cached_property
    def _waits(self) -> Bools:
        """Which columns are actions that stand for waiting, going by their name, or by a unit of time."""
        return np.array(
            [
                column.virtual
                and column.low == 0
                and ("wait" in label.lower() or (label == column.name and unit in _TIME))
                for column, label, unit in zip(self.columns, self.labels, self.units, strict=True)
            ]
        )

    def _whole_change(self, column: float, new: float, holds_beyond: float, place: float, alone: float) -> str:
        """A wait, or a blank that is filled. Neither has an old value to state."""
        at = int(column)
        up = self.directions[at] != "down"
        is_open = holds_beyond and not self.columns[at].nominal and (self._waits[at] or new != self._ends[2 * at + up])
        amount = ("at least " if up else "at most ") * bool(is_open) + self.value(at, new)
        phrase = f"provide your {self.labels[at]}" + (f": {amount} would do" if alone else f" ({amount} would do)")
        phrase = f"wait {amount}" if self._waits[at] else phrase
        return (phrase[0].upper() + phrase[1:], f", {phrase}", f" and {phrase}")[int(place)]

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


def _quoted(words: str) -> str:
    """Quotes show where a name of several words ends."""
    return words if words.replace("_", "").isalnum() else f"'{words}'"


def _is_last(answer: Ints) -> Bools:
    return np.asarray(np.diff(answer, append=-1) != 0)


def _numbered(phrases: list[str], keys: Ints, write: Callable[[int], str]) -> Ints:
    """Add a phrase for each distinct key, and give each key's position in `phrases`."""
    codes, distinct = pd.factorize(keys)
    codes += len(phrases)
    phrases += map(write, distinct.tolist())
    return np.asarray(codes)
