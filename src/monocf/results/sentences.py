"""Changes as sentences."""

import math
import re
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import Bools, Floats, Ints
from monocf.features.feature import Level
from monocf.frames.columns import Joined
from monocf.wording.catalogue import capital, english
from monocf.wording.formats import is_currency
from monocf.wording.vocabulary import SHARE, TIME_UNITS, Vocabulary

_FEW = 32
_SHORT_SCALE = 10
_VERBS = ("advice.lower", "advice.raise", "advice.change")
# Characters that no sentence holds: they stand for the old value and the new one.
_OLD, _NEW = "\ufdd0", "\ufdd1"
_FIRST, _MIDDLE, _SECOND_OF_TWO, _LAST = range(4)  # a change's place in its answer


def show(cell: Level | None, unit: str | None = None, digits: int | None = None) -> str:
    """A cell as a person would write it in English. `digits` caps the significant digits of a fraction."""
    if cell is None or cell != cell:
        return "missing"
    if isinstance(cell, str | bool) or math.isinf(cell):
        return str(cell)
    if unit == SHARE:
        cell, unit = float(f"{100 * cell:.15g}"), "%"
    if not float(cell).is_integer() and digits is not None:
        cell = float(f"{cell:.{max(digits, len(str(int(abs(cell)))))}g}")
    return english().amount(cell, unit)


def listed(phrases: Sequence[str]) -> str:
    return english().formats.all_of(phrases)


class Adviser(Vocabulary):
    """Writes advice about one schema's columns."""

    def sentences(
        self,
        columns: Ints,
        old: Floats,
        new: Floats,
        holds_beyond: Bools,
        effects: tuple[Ints, Floats] | None = None,
        ranges: Floats | None = None,
    ) -> Joined:
        """A sentence for each row of changes.

        A row holds the changed columns (then -1), their old and new point values, and whether each holds beyond that.
        `effects` holds the columns that an action moves (-1 for one that it does not), and their new values. `ranges`
        holds the arguments of `between` for each change, with equal ends for one that has no range.

        A batch repeats the same few phrases many times. So each is written once, and a change is six positions in the
        list of phrases.
        """
        if not len(columns):
            return Joined([""], np.zeros(0, dtype=np.intp), np.zeros(1, dtype=np.int64))
        phrases = [""]
        changes = np.flatnonzero(columns.ravel() >= 0)
        answer, slot = np.divmod(changes, columns.shape[1])
        at, old, new = columns.ravel()[changes], old.ravel()[changes], new.ravel()[changes]
        up, is_open = self.directions(at, old, new, holds_beyond.ravel()[changes])
        is_last = np.diff(answer, append=-1) != 0
        place = np.where(slot == 0, _FIRST, np.where(is_last, np.minimum(slot + 1, _LAST), _MIDDLE))

        kind, kinds = _factorize(12 * at + 4 * np.where(self._is_category[at], 2, up) + place)
        frames = [self._frames(key // 12, _VERBS[key // 4 % 3], key % 4) for key in kinds]
        pieces = np.zeros((len(at), 6), dtype=np.intp)
        for part in (0, 2, 4):
            pieces[:, part] = len(phrases) + kind
            phrases += [frame[part] for frame in frames]
        olds = _numbered(phrases, self.rounded(at, old, new), at, lambda value, column: self.value(column, value))
        news = _numbered(phrases, new, 4 * at + 2 * is_open + up, self._targets)
        is_wide = np.zeros(len(at), dtype=bool)
        if ranges is not None:
            ranges = ranges.reshape(-1, 3)[changes]
            is_wide = ranges[:, 0] < ranges[:, 1]
            news[is_wide] = self._ranges(phrases, at[is_wide], ranges[is_wide])
        for part in (1, 3):
            is_old, is_new = (np.array([frame[part] == mark for frame in frames])[kind] for mark in (_OLD, _NEW))
            pieces[:, part] = np.where(is_old, olds, np.where(is_new, news, 0))

        if len(whole := np.flatnonzero(np.isnan(old) | self._waits[at])):
            keys = 32 * at + 16 * is_open + 8 * up + 4 * (is_last & (slot == 0)) + place
            pieces[whole] = 0
            pieces[whole, 0] = _numbered(phrases, new[whole], keys[whole], self._whole_change)
            for change in whole[is_wide[whole]].tolist():
                pieces[change, 0] = len(phrases)
                phrases.append(self._whole_phrase(phrases[news[change]], int(keys[change])))
        if effects is not None:
            pieces[is_last, 5] = self._endings(phrases, *effects)
        return Joined(phrases, pieces.ravel(), 6 * np.append(0, np.flatnonzero(is_last) + 1))

    def sentence(self, changes: Sequence[tuple[int, float, float]], holds_beyond: bool) -> str:
        columns, old, new = (np.array([part]) for part in zip(*changes, strict=True))
        return self.sentences(columns, old, new, np.full(columns.shape, holds_beyond)).strings()[0]

    def between(self, at: int, low: float, high: float, step: float) -> str:
        """A range of a number, as "between 12 and 24 months" or "1 or 2". A `step` of 0 goes unsaid."""
        first, last, say = self.amount(at, low), self.amount(at, high), self.wording.say
        if (unit := self.units[at]) and unit not in (SHARE, "%") and not is_currency(unit):
            first = self.wording.amount(low)
        is_whole = self.columns[at].step == 1 and low.is_integer()
        if math.isclose(high - low, step or is_whole):
            return self.wording.formats.any_of([first, last])
        if step:
            return say("value.between_in_steps", low=first, high=last, step=self.amount(at, step))
        return say("value.between", low=first, high=last)

    def fact(self, at: int, value: float) -> str:
        """What a row holds in one column, as an English clause such as "income is $2,500"."""
        column, shown = self.columns[at], self.about(at, value)
        if column.levels is None and value in column.codes and value not in self.names[at]:
            return f"{self.labels[at]} has no amount on record ({shown})"
        return f"{self.labels[at]} is {shown}"

    def directions(self, at: Ints, old: Floats, new: Floats, holds_beyond: Bools) -> tuple[Bools, Bools]:
        """For each change: whether it goes up, and whether it may be given as "at least" or "at most"."""
        goes_down = np.array([feature.change == "down" for feature in self.features])[at]
        up = np.where(np.isnan(old), ~goes_down, new > old)
        # That means nothing for a category without an order, or at the end of a scale. Nor does "at most 0".
        is_end = (new == self._ends[2 * at + up]) | (~up & (new == 0))
        is_nominal = np.array([column.nominal for column in self.columns])[at]
        return up, holds_beyond & ~is_nominal & (~is_end | self._waits[at])

    @cached_property
    def _is_category(self) -> Bools:
        return np.array([column.levels is not None for column in self.columns])

    @cached_property
    def _frames(self) -> Callable[[int, str, int], list[str]]:
        return lru_cache(maxsize=None)(self._frame)

    @cached_property
    def _targets(self) -> Callable[[float, int], str]:
        return lru_cache(maxsize=20_000)(self._target)

    @cached_property
    def _betweens(self) -> Callable[[int, float, float, float], str]:
        return lru_cache(maxsize=20_000)(self.between)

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
                ends += math.nan, column.high if (unit, column.high) in (("%", 100), (SHARE, 1)) else math.nan
        return np.array(ends, dtype=np.float64)

    @cached_property
    def _waits(self) -> Bools:
        """Which columns are actions that stand for waiting, going by their name, or by a unit of time."""

        def is_wait(at: int) -> bool:
            is_named = "wait" in f"{self.columns[at].name} {self.labels[at]}".lower()
            return is_named or (at in self.unlabelled and self.units[at] in TIME_UNITS)

        return np.array([x.virtual and x.low == 0 and is_wait(at) for at, x in enumerate(self.columns)])

    @cached_property
    def _joints(self) -> list[str]:
        """What goes before a change in each place."""
        two, three = (self.wording.formats.all_of([_NEW] * count).split(_NEW) for count in (2, 3))
        return ["", three[1], two[1], three[2]]

    def _placed(self, phrase: str, place: int) -> str:
        return capital(phrase) if place == _FIRST else self._joints[place] + phrase

    def _frame(self, at: int, key: str, place: int) -> list[str]:
        """The phrase for a change in five parts. The second and the fourth say which value goes there, if any."""
        phrase = self._placed(self.wording.say(key, label=self.labels[at], old=_OLD, new=_NEW), place)
        return [*re.split(f"([{_OLD}{_NEW}])", phrase), "", "", "", ""][:5]

    def _target(self, value: float, key: int) -> str:
        at, is_open, up = key // 4, key & 2, key & 1
        return self.onwards(at, value, bool(up)) if is_open else self.value(at, value)

    def _whole_change(self, new: float, key: int) -> str:
        """A wait, or a blank that is filled. Neither has an old value to state."""
        at, is_open, up = key // 32, key & 16, key & 8
        amount = self.onwards(at, new, bool(up)) if is_open else self.value(at, new)
        if is_open and self.columns[at].levels is None and not self._waits[at]:
            amount = self.wording.say("value.or_more" if up else "value.up_to", value=self.value(at, new))
        return self._whole_phrase(amount, key)

    def _whole_phrase(self, amount: str, key: int) -> str:
        at, is_alone, place, say = key // 32, key & 4, key % 4, self.wording.say
        if self._waits[at]:
            return self._placed(say("advice.wait", new=amount), place)
        entry = "advice.supply" if is_alone else "advice.supply_among"
        return self._placed(say(entry, label=self.labels[at], new=amount), place)

    def _ranges(self, phrases: list[str], at: Ints, ranges: Floats) -> Ints:
        """Add a phrase for each distinct range of a column, and give each one's position in `phrases`."""
        distinct: dict[tuple[Any, ...], int] = {}
        cases = zip(at.tolist(), *ranges.T.tolist(), strict=True)
        positions = np.array([distinct.setdefault(case, len(distinct)) for case in cases], dtype=np.int64)
        positions += len(phrases)
        phrases += [self._betweens(*case) for case in distinct]
        return positions

    def _endings(self, phrases: list[str], columns: Ints, values: Floats) -> Any:
        """For each answer, the position of its last piece, such as " (account age becomes 3 years)"."""
        say, endings = self.wording.say, np.zeros(len(columns), dtype=np.intp)
        moving = np.flatnonzero((columns >= 0).any(axis=1))
        cases = np.column_stack([columns, np.where(columns >= 0, values, 0)])[moving]
        distinct, same = np.unique(cases, axis=0, return_inverse=True)
        endings[moving] = len(phrases) + same.ravel()
        for case in distinct.tolist():
            pairs = [(int(at), value) for at, value in zip(case, case[columns.shape[1] :], strict=False) if at >= 0]
            effects = [say("advice.effect", label=self.labels[at], value=self.about(at, value)) for at, value in pairs]
            phrases.append(f" {say('advice.effects', effects=', '.join(effects))}")
        return endings


def _numbered(phrases: list[str], values: Floats, keys: Ints, write: Callable[[float, int], str]) -> Ints:
    """Add a phrase for each distinct pair of a value and a key, and give each pair's position in `phrases`."""
    (codes, amounts), width = _factorize(values), int(keys.max()) + 1
    positions, pairs = _factorize(codes * width + keys)
    positions += len(phrases)
    phrases += [write(amounts[pair // width], pair % width) for pair in pairs]
    return positions


def _factorize(values: Floats | Ints) -> tuple[Ints, list[Any]]:
    """A list that holds each value, and where. Looking for repeats among a few would take longer than it saves."""
    if len(values) <= _FEW:
        return np.arange(len(values)), values.tolist()
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return np.asarray(codes), distinct.tolist()
