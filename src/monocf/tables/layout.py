"""Where the table is among a file's rows: its header, its columns, and rows that are not data."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Any

from monocf.errors import DataError
from monocf.tables.cells import MISSING, fold, fold_name, match_names
from monocf.tables.options import check_width, shown

Row = tuple[int, tuple[Any, ...]]
"""A row's number in its file, from 1, and its cells. An empty cell is an empty string.

Tuples, unlike lists, drop out of the garbage collector's scans, which would otherwise take half the time.
"""

SAMPLE_ROWS = 100
NOTE_ROWS = 20

_AMOUNT = re.compile(r"\W{0,4}\d[\d\s.,'\u2019]*(?:[eE][+-]?\d+)?\W{0,3}")
_CODE = re.compile(r"[A-Za-z_]{1,4}\d+")
_NOTE = re.compile(r"^[*\u2020(`]|: |\S+ \S+ \S+ ")
_TOTALS = {"total", "totals", "grand total", "sum", "summe", "gesamt", "totale", "totaal"}


@dataclass(frozen=True)
class Wanted:
    """The columns that a caller expects, the ids among them, and `read_batches`'s `lenient`."""

    names: Sequence[str]
    text: Collection[str]
    lenient: bool

    def matches(self, cells: Sequence[object]) -> int:
        return len({fold_name(name) for name in self.names} & {fold_name(str(cell)) for cell in cells})

    def select(self, found: Sequence[str]) -> dict[int, str]:
        """The position of each column to keep, and the name to give it."""
        check_width(len(found))
        counts = Counter(found)
        renamed = {old: new for new, old in match_names(self.names, list(counts)).items()}
        kept = {}
        for at, name in enumerate(found):
            if (fault := _name_fault(name, counts[name])) is None:
                kept[at] = renamed.get(name, name)
            elif name in renamed or not self.lenient:
                raise DataError(fault)
        return kept


def _name_fault(name: str, count: int) -> str | None:
    if count > 1:
        return f"More than one column is called {shown(name)}. Rename or remove all but one."
    if re.search("[\0\ud800-\udfff]", name):
        return f"Column name {shown(name)} holds a NUL, or is not valid Unicode. Rename it."
    if name == "*" or (name[:1], name[-1:]) == ("^", "$"):
        return f"Column name {shown(name)} would be taken as a pattern for many columns. Rename it."
    return None


def _filled(cells: Sequence[object]) -> dict[int, str]:
    texts = (str(cell).strip() for cell in cells)
    return {at: text for at, text in enumerate(texts) if text}


def _is_word(text: str) -> bool:
    return text.lower() not in MISSING and not _AMOUNT.fullmatch(text)


class Layout:
    """What the first rows of a file show about the table in it."""

    def __init__(self, sample: list[Row]) -> None:
        check_width(max(len(cells) for _, cells in sample))
        self.sample = sample
        self.filled = [_filled(cells) for _, cells in sample]
        width = max(map(len, self.filled))
        # The rows that fill most columns. Titles and notes do not, and a `# comment` does so only by its commas.
        self.full = [
            index
            for index, row in enumerate(self.filled)
            if len(row) == width or (2 * len(row) > width and not row.get(0, "").startswith("# "))
        ]
        # The later half of those are surely data, so they decide which columns hold numbers.
        votes: Counter[int] = Counter()
        for index in self.full[(len(self.full) + 1) // 2 :]:
            for at, text in self.filled[index].items():
                votes[at] += bool(_AMOUNT.fullmatch(text)) - _is_word(text)
        self.numeric = {at for at, vote in votes.items() if vote > 0}

    def _could_be_header(self, index: int) -> bool:
        """Whether a row has mostly words where the rows below have numbers."""
        cells = [text for at, text in self.filled[index].items() if at in self.numeric]
        return 2 * sum(map(_is_word, cells)) >= max(len(cells), 1)

    def header(self, stated: int | None, wanted: Wanted) -> int:
        """The header's position in the sample."""
        if stated is not None:
            if self.sample[0][0] != stated:
                raise DataError(f"--header-row is {stated}, but that row is empty. Rows are counted from 1.")
            return 0
        index = self._likeliest_header(wanted)
        if self._is_data(index, wanted):
            raise self._no_header(index, "data")
        return index

    def with_header(self, names: Sequence[str], stated: int | None) -> list[Row]:
        """The sample under a header of the user's names, which replaces the `stated` row."""
        first = self.full[0] if stated is None else self.header(stated, Wanted((), (), False))
        number, cells = self.sample[first]
        if stated is None and (self._could_be_header(first) or tuple(self.filled[first].values()) == tuple(names)):
            raise DataError(f"Row {number} looks like a header. To replace its names, add --header-row {number}.")
        used = 1 + max(max(self.filled[index], default=0) for index in self.full)
        if not used <= len(names) <= max(len(cells), used):
            raise DataError(f"--column-names lists {len(names)} names, and the table has {used} columns. Name each.")
        return [(number, tuple(names)), *self.sample[first + (stated is not None) :]]

    def _no_header(self, index: int, content: str) -> DataError:
        number = self.sample[index][0]
        return DataError(
            f"Row {number} holds {content} where column names were expected. Add a header, name the columns with "
            f"--column-names a,b,c, or pass --header-row {number} if these are the names."
        )

    def _is_data(self, index: int, wanted: Wanted) -> bool:
        """Whether a supposed header is like the rows below it, which repeat its cells."""
        row, below = self.filled[index], self.filled[index + 1 :]
        if self._could_be_header(index):
            return False
        repeated = {at for at, text in row.items() if any(other.get(at) == text for other in below)}
        words = {at for at, text in row.items() if _is_word(text)}
        numbers = [text for at, text in row.items() if at not in words]
        # Columns may be numbered 0, 1, 2, or called after years.
        whole = [int(text) for text in numbers if text.isdecimal() and len(text) < 10]
        if len(whole) == len(numbers) > 1 and all(after == before + 1 for before, after in pairwise(whole)):
            return False
        if not numbers:
            return len(words & repeated) > max(len(words) / 2, 1)
        named = {at for at, text in row.items() if wanted.matches([text])}
        return bool(named & repeated) or 2 * len(words & repeated) > len(words)

    def _likeliest_header(self, wanted: Wanted) -> int:
        candidates = list(takewhile(self._could_be_header, self.full)) if self.numeric else self.full[:1]
        if wanted.names:
            # One match alone could be a category that is spelt like a column.
            matches = [wanted.matches(cells) for _, cells in self.sample]
            likely = {0, self.full[0], *candidates}
            matches = [count if count > 1 or index in likely else 0 for index, count in enumerate(matches)]
            if most := max(matches):
                best = [index for index, count in enumerate(matches) if count == most]
                return next((index for index in best if index in candidates), best[0])
        if not candidates:
            raise self._no_header(self.full[0], "numbers")
        merits = [self._merit(index) for index in candidates]
        best = [index for index, merit in zip(candidates, merits, strict=True) if merit == max(merits)]
        if len(best) > 1:
            first, second = (self.sample[index][0] for index in best[:2])
            raise DataError(f"Rows {first} and {second} could both be the header. Say which with --header-row.")
        return best[0]

    def _merit(self, index: int) -> tuple[int, bool]:
        """How like a header a row is. Units and group titles repeat, and a row of X1, X2 ranks below one of words."""
        names = set(self.filled[index].values())
        return len(names), 2 * sum(bool(_CODE.fullmatch(name)) for name in names) <= len(names)

    def is_units(self, index: int) -> bool:
        """Whether the row under the header only describes the numeric columns."""
        if index >= len(self.sample) or not self.numeric:
            return False
        row = self.filled[index]
        described = all(
            at in self.numeric and _is_word(text) and text[0] not in "#0123456789" for at, text in row.items()
        )
        return described and 2 * len(row) >= len(self.numeric) > 1

    def column_names(self, header: int) -> dict[int, str]:
        """The name at each position that has a name or data. One with no name is called what pandas calls it."""
        used = sorted(set().union(*self.filled[header:]))
        return {at: self.filled[header].get(at, f"Unnamed: {at}") for at in used}


def count_notes(rows: list[Row], first_column: int) -> int:
    """How many of the last rows are footnotes: text alone in the first column, set apart or written like a note."""
    count = 0
    for back in range(1, min(len(rows) - 1, NOTE_ROWS) + 1):
        (number, cells), above = rows[-back], rows[-back - 1][0]
        filled = _filled(cells)
        if filled.keys() != {first_column} or not _is_word(text := filled[first_column]):
            break
        if number > above + 1 or _NOTE.search(text):
            count = back
    return count


def is_total(rows: list[Row]) -> bool:
    """Whether the last row is a label such as Total, which no row above it has, and then only numbers."""
    (at, label), *rest = _filled(rows[-1][1]).items()
    if fold(label).rstrip(":") not in _TOTALS or any(_is_word(text) for _, text in rest):
        return False
    return len(rows) == 1 or all(cells[at : at + 1] != (label,) for _, cells in rows[:-1])
