"""The bins of one feature of a points table, read from their text."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl

from monocf.arrays import Floats
from monocf.errors import ModelError, suggest
from monocf.tables import match_levels, parse_numbers
from monocf.tables.cells import fold

_EXPECTED = "Expected an interval such as [0, 10) or >= 5, one value, categories joined by |, missing or other."
_SIGNS = {"\u2264": "<=", "\u2265": ">=", "\u221e": "inf", "\u2212": "-", "=<": "<=", "=>": ">="}


class Entry(NamedTuple):
    row: int  # in the file
    feature: str  # empty for the base points
    bin: str
    points: float

    def fault(self, text: str) -> ModelError:
        return ModelError(f"Row {self.row} of the points table ({self.feature or 'no feature'}, {self.bin!r}) {text}")


class Interval(NamedTuple):
    """The floats from `start` up to, and not including, `end`."""

    start: float
    end: float
    entry: Entry


class Bins:
    """A single value wins over an interval, and `other` takes what is left, except a missing value."""

    def __init__(self, entries: Sequence[Entry]) -> None:
        self.intervals: list[Interval] = []
        self.values: dict[float, Entry] = {}
        self.labels: dict[str, Entry] = {}  # categories, as they are spelt
        self.missing: Entry | None = None
        self.other: Entry | None = None
        self.spellings: dict[str, str] = {}  # of those two words
        taken: dict[str | float, Entry] = {}
        for entry in entries:
            for part in (part.strip() for part in re.split(r"\||%,%", entry.bin)):
                if (key := self._add(entry, part)) is not None and taken.setdefault(key, entry) is not entry:
                    raise entry.fault(f"overlaps row {taken[key].row}: both have {part!r}. Keep it in one.")
        for entry in self.labels.values() if self.intervals else ():
            raise entry.fault(f"cannot be read, since the feature's other bins are numbers. {_EXPECTED}")
        self.intervals.sort()
        for lower, upper in pairwise(self.intervals):
            if lower.end > upper.start:
                raise upper.entry.fault(
                    f"overlaps row {lower.entry.row} ({lower.entry.bin!r}). Let one end where the next starts, "
                    "as with [0, 10) and [10, 20)."
                )

    def check_gaps(self) -> None:
        """A gap between two intervals is a slip of the pen, even where `other` would take it."""
        for lower, upper in pairwise(self.intervals):
            if lower.end < upper.start and not self._is_filled(lower.end, upper.start):
                raise upper.entry.fault(
                    f"leaves a gap after row {lower.entry.row} ({lower.entry.bin!r}). Let one start where the last "
                    "ends, as with [0, 10) and [10, 20)."
                )

    def check_catch_all(self, name: str, held: Sequence[object], known: Sequence[object]) -> None:
        """`other` would hide a misspelt label. `held` are the case base's categories, and `known` also the declared."""
        if self.other is None:
            return
        spelt = self.spellings["other"]
        strays = [x for x, entry in zip(held, self.entries_of(held), strict=True) if entry is None and x != spelt]
        if not strays:
            return
        if spelt in held:
            raise self.other.fault(
                f"could be the category {spelt!r} of {name}, or all that are in no bin, such as {strays[0]!r}. "
                "List those categories in their bins, joined by |."
            )
        matched = set(match_levels(known, list(self.labels)).tolist())
        for at, (label, entry) in enumerate(self.labels.items()):
            if at not in matched:
                raise entry.fault(
                    f"names {label!r}, which no case has as its {name}, while {strays[0]!r} would count as other. "
                    f"{suggest(label, strays)} If it is a rare category, list it in the feature's levels."
                )

    @property
    def edges(self) -> Floats:
        """Each number at which another bin starts."""
        ends = [end for interval in self.intervals for end in interval[:2]]
        edges = np.unique([*ends, *self.values, *map(_after, self.values)])
        return np.asarray(edges[np.isfinite(edges)], dtype=np.float64)

    def of_numbers(self, numbers: Floats) -> Floats:
        """The points for each number. They are NaN where no bin has it."""
        points = np.full(len(numbers), self.other.points if self.other else np.nan)
        for start, end, entry in self.intervals:
            points[(numbers >= start) & (numbers < end)] = entry.points
        for value, entry in self.values.items():
            points[numbers == value] = entry.points
        points[np.isnan(numbers)] = self.missing.points if self.missing else np.nan
        return points

    def of_levels(self, levels: Sequence[object]) -> Floats:
        """The same for the levels of a category, and last for a missing value."""
        entries = [*(entry or self.other for entry in self.entries_of(levels)), self.missing]
        return np.array([entry.points if entry else np.nan for entry in entries])

    def entries_of(self, levels: Sequence[object]) -> list[Entry | None]:
        """The row that names each category, or its number, if one does."""
        labelled, entries = list(self.labels.values()), []
        for level, found in zip(levels, match_levels(levels, list(self.labels)), strict=True):
            entry: Entry | None
            if found >= 0:
                entry = labelled[int(found)]
            elif (number := _number(str(level), lenient=True)) is not None:
                within = (x.entry for x in self.intervals if x.start <= number < x.end)
                entry = self.values.get(number) or next(within, None)
            else:
                entry = self.missing if fold(str(level)) == "missing" else None
            entries.append(entry)
        return entries

    def _add(self, entry: Entry, part: str) -> str | float | None:
        """Gives what no other row may have too."""
        if not part:
            raise entry.fault(f"has an empty bin. {_EXPECTED}")
        if (word := fold(part)) in ("missing", "other"):
            setattr(self, word, entry)
            self.spellings[word] = part
            return word
        try:
            ends, value = _interval(part), _number(part)
        except ValueError as error:
            raise entry.fault(f"has {error}, which could be read in two ways. Write it as 1500, or as 1.5.") from None
        if ends is not None:
            if not ends[0] < ends[1]:
                raise entry.fault("is an empty interval. Expected the lower end first.")
            self.intervals.append(Interval(*ends, entry))
            return None
        if value is not None and math.isfinite(value):
            self.values[value] = entry
            return value
        if re.fullmatch(r"[\[(\]<>].*\d.*", part) and not re.search(r"[^\W\d_]{2}", part.replace("inf", "")):
            raise entry.fault(f"cannot be read. {_EXPECTED}")
        self.labels[part] = entry
        return word

    def _is_filled(self, start: float, end: float) -> bool:
        """Whether single values stand between two intervals, with every whole number among them."""
        inside = [value for value in self.values if start <= value < end]
        return bool(inside) and sum(value.is_integer() for value in inside) == math.ceil(end) - math.ceil(start)


def is_label(level: object) -> bool:
    return _number(str(level), lenient=True) is None


def _after(value: float) -> float:
    return math.nextafter(value, math.inf)


def _interval(text: str) -> tuple[float, float] | None:
    for sign, spelt in _SIGNS.items():
        text = text.replace(sign, spelt)
    if found := re.fullmatch(r"([<>])(=?)(.+)", text):
        if (end := _number(found[3])) is None:
            return None
        cut = _after(end) if (found[1] == "<") == bool(found[2]) else end
        return (-math.inf, cut) if found[1] == "<" else (cut, math.inf)
    if found := re.fullmatch(r"([\[(\]])(.+)([\])\[])", text):
        for low, high in _pairs(found[2]):
            return (low if found[1] == "[" else _after(low), _after(high) if found[3] == "]" else high)
    return None


def _pairs(text: str) -> Iterator[tuple[float, float]]:
    """Where numbers have commas of their own, a semicolon or a space sets the two ends apart."""
    for mark in (";", ", ", ","):
        if text.count(mark) == 1:
            low, high = map(_number, text.split(mark))
            if low is not None and high is not None:
                yield low, high
            return


@lru_cache(maxsize=2**16)
def _number(text: str, lenient: bool = False) -> float | None:
    """A comma before three digits may be a decimal mark or not. That is a `ValueError`, or if `lenient` no number."""
    text = fold(text).replace("\u2212", "-")
    if re.fullmatch(r"[+-]?(inf(inity)?|\d+(\.\d*)?)", text):
        return float(text)
    if text in ("true", "false"):
        return float(text == "true")
    if re.fullmatch(r"\W*[1-9]\d{0,2},\d{3}\W*", text):
        if lenient:
            return None
        raise ValueError(text)
    if text.startswith("("):  # an accountant's negative number, or half of an interval
        return None
    if text.count(",") == 1 and "." not in text:
        text = text.replace(",", ".")
    value = float(parse_numbers(pl.Series([text]))[0][0])
    return None if math.isnan(value) else value
