"""The bins of one feature of a points table, read from their plain spelling. A saved explainer holds them so."""

import json
import math
import re
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats
from monocf.errors import ModelError, suggest
from monocf.readers.points.spelling import Ambiguous, after, number, number_of_level, plain_range
from monocf.tables import match_levels
from monocf.tables.cells import fold, fold_name

_EXPECTED = "Expected an interval such as [0, 10) or >= 5, one value, categories joined by |, missing or other."
_BASE_WORDS = ("", "base", "basepoints", "basescore", "intercept", "constant")
_QUOTED = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'


class Entry(NamedTuple):
    row: int  # in the file
    feature: str  # empty for the base points
    bin: str
    points: float

    def fault(self, text: str) -> ModelError:
        return ModelError(f"Row {self.row} of the points table ({self.feature or 'no feature'}, {self.bin!r}) {text}")

    def unclear(self, error: Ambiguous) -> ModelError:
        return self.fault(f"has {error}, which could be read in two ways. Write it as 1500, or as 1.5.")


def by_feature(entries: Sequence[Entry]) -> tuple[list[Entry], list[list[Entry]]]:
    """The row of base points if there is one, and each feature's rows."""
    features: dict[str, list[Entry]] = {}
    for entry in entries:
        features.setdefault(fold_name(entry.feature), []).append(entry)
    bases = features.pop("", [])
    for entry in bases:
        if entry is not bases[0] or fold_name(entry.bin) not in _BASE_WORDS:
            raise entry.fault(
                "names no feature. Name it on every row, or only on its first. One row may hold the base points."
            )
    if not features:
        raise ModelError("The points table has no bins. Expected a row for each bin of each feature.")
    return bases, list(features.values())


def members_of(bin: str) -> list[str]:
    return [member.strip() for member in re.findall(rf"(?:^|\|)(\s*{_QUOTED}\s*(?=\||$)|[^|]*)", bin)]


def quoted(label: str) -> str:
    """A category as a member of a bin: in JSON's quotes, if it could be taken for anything else."""
    is_plain = re.fullmatch(r"[^\W\d]([\w ,.'&/+-]*\w)?", label) and number_of_level(label) is None
    return label if is_plain and fold(label) not in ("missing", "other") else json.dumps(label, ensure_ascii=False)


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
        taken: dict[str | float, Entry] = {}
        for entry in entries:
            for part in members_of(entry.bin):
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

    def check_labels(self, name: str, held: Sequence[object], known: Sequence[object]) -> None:
        """Raise for a label that may be misspelt. `held` are the case base's categories, `known` also the declared."""
        strays = [str(level) for level, entry in zip(held, self.entries_of(held), strict=True) if entry is None]
        matched = set(match_levels(known, list(self.labels)).tolist())
        for at, (label, entry) in enumerate(self.labels.items()):
            # Without `other` the strays are unreadable, for all to see, so it takes a close likeness to stop here.
            if strays and at not in matched and (self.other or get_close_matches(label, strays, cutoff=0.8)):
                raise entry.fault(
                    f"names {label!r}, which no case has as its {name}, while no bin names {strays[0]!r}. "
                    f"{suggest(label, strays)} If it is a rare category, list it in the feature's levels."
                )

    @property
    def edges(self) -> Floats:
        """Each number at which another bin starts."""
        ends = [end for interval in self.intervals for end in interval[:2]]
        edges = np.unique([*ends, *self.values, *map(after, self.values)])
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
            elif (value := number_of_level(level)) is not None:
                within = (x.entry for x in self.intervals if x.start <= value < x.end)
                entry = self.values.get(value) or next(within, None)
            else:
                entry = None
            entries.append(entry)
        return entries

    def _add(self, entry: Entry, part: str) -> str | float | None:
        """Gives what no other row may have too."""
        if not part:
            raise entry.fault(f"has an empty bin. {_EXPECTED}")
        if re.fullmatch(_QUOTED, part):
            self.labels[label := json.loads(part)] = entry
            return f"={label}"
        if (word := fold(part)) in ("missing", "other"):
            setattr(self, word, entry)
            return word
        try:
            found, value = plain_range(part), number(part)
        except Ambiguous as error:
            raise entry.unclear(error) from None
        if found is not None:
            start, end = found.floats
            if not start < end:
                raise entry.fault("is an empty interval. Expected the lower end first.")
            self.intervals.append(Interval(start, end, entry))
            return None
        if value is not None and math.isfinite(value):
            self.values[value] = entry
            return value
        if re.fullmatch(r"[\[(\]<>].*\d.*", part) and not re.search(r"[^\W\d_]{2}", part.replace("inf", "")):
            raise entry.fault(f"cannot be read. {_EXPECTED}")
        self.labels[part] = entry
        return f"={part}"
