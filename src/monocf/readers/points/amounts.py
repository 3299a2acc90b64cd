"""What the bins of a feature mean, where the case base holds numbers."""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise

import numpy as np

from monocf.arrays import Floats
from monocf.readers.points.bins import Entry
from monocf.readers.points.categories import MISSING_WORDS, OTHER_WORDS
from monocf.readers.points.files import Dialect
from monocf.readers.points.spelling import Ambiguous, Range, any_range, array_members, number, written
from monocf.tables.cells import fold

_HALF_OPEN = "as with [0, 10) and [10, 20)."
_DATE = re.compile(r"(?i)\d{4}-\d\d-\d\d.*|\d\d?[./]\d\d?[./]\d{2,4}|\d\d?\.?[- ][^\W\d]{3}|[^\W\d]{3}[- ]\d\d")


def settle_amounts(entries: Sequence[Entry], dialect: Dialect, cells: Floats) -> list[Entry]:
    """The same rows in the plain spelling. `cells` are the numbers of the case base."""
    rows = [_members(entry, dialect, cells) for entry in entries]
    places = [(row, at) for row, members in enumerate(rows) for at, x in enumerate(members) if isinstance(x, Range)]
    ranged = sorted((x[:2], row, at, x) for row, at in places if isinstance(x := rows[row][at], Range))
    owners = [entries[row] for _, row, _, _ in ranged]
    ranges = _with_ends([x for *_, x in ranged], owners)
    _check_units(ranges, owners, cells)
    values = [x for members in rows for x in members if isinstance(x, float)]
    _check_gaps(ranges, owners, values, cells, any("other" in members for members in rows))
    for (_, row, at, _), settled in zip(ranged, ranges, strict=True):
        rows[row][at] = settled
    return [
        entry._replace(bin="|".join(written(x) if isinstance(x, float) else str(x) for x in members))
        for entry, members in zip(entries, rows, strict=True)
    ]


def _members(entry: Entry, dialect: Dialect, cells: Floats) -> list[Range | float | str]:
    if _DATE.fullmatch(entry.bin):
        raise entry.fault("is a date, which a spreadsheet makes of a range such as 1-5. Write it as [1, 5].")
    text = re.sub(r"(?i)(?:,| or) *(_?missing_?|nan?)$", r"|\1", entry.bin)
    parts = [part.strip() for part in re.split(r"\||%,%", text)]
    try:
        return [_member(entry, member) for part in parts for member in _listed(part, dialect, cells)]
    except Ambiguous as error:
        raise entry.unclear(error) from None


def _listed(text: str, dialect: Dialect, cells: Floats) -> list[str]:
    """Several numbers in one bin, as for a category that is coded by them."""
    members = array_members(text) if dialect == "optbinning" or "," not in text else None
    if members and all(number(member) is not None for member in members):
        return members
    if not re.fullmatch(r"-?\d+(\.\d+)?(, ?-?\d+(\.\d+)?)+", text):
        return [text]
    pieces = text.split(",")
    if dialect == "toad" or ", " in text:
        return pieces
    if re.fullmatch(r"-?\d{1,3}(,\d{3})+(\.\d+)?", text):
        return [text]
    # A column of whole numbers has no use for 1,2 as one and two tenths.
    is_whole = len(cells) and (cells == np.round(cells)).all() and float(pieces[1]) in cells
    return pieces if len(pieces) > 2 or is_whole else [text]


def _member(entry: Entry, text: str) -> Range | float | str:
    if fold(text) in MISSING_WORDS:
        return "missing"
    if fold(text) in OTHER_WORDS:
        return "other"
    if (found := any_range(text)) is not None:
        if found.low == found.high and False not in found[2:]:
            return found.low
        if not found.low < found.high:
            raise entry.fault("is an empty interval. Expected the lower end first.")
        return found
    # To an accountant `5-` is negative, and on a card it is as likely to be open-ended.
    value = None if text.endswith("-") else number(re.sub(r"^==? ?", "", text))
    if value is None or not math.isfinite(value):
        raise entry.fault(
            f"cannot be read, since {entry.feature} holds numbers. Expected an interval such as [0, 10), 10 - 19 or "
            ">= 5, one value, missing or other."
        )
    return value


def _with_ends(ranges: list[Range], owners: Sequence[Entry]) -> list[Range]:
    """Where two ranges meet at one number, say which has it. `< 50` before `50 - 100` shows the card's habit."""
    meetings = [at for at, (lower, upper) in enumerate(pairwise(ranges)) if lower.high == upper.low]
    habits = set()  # whether the upper one has it
    for lower, upper in (ranges[at : at + 2] for at in meetings):
        if lower.has_high is not None or upper.has_low is not None:
            habits.add(not lower.has_high if upper.has_low is None else upper.has_low)
    for at in meetings:
        lower, upper = ranges[at : at + 2]
        if upper.has_low is not None:
            goes_up = upper.has_low
        elif lower.has_high is not None:
            goes_up = not lower.has_high
        elif len(habits) == 1:
            (goes_up,) = habits
        else:
            raise owners[at + 1].fault(
                f"shares {written(upper.low)} with row {owners[at].row} ({owners[at].bin!r}), and nothing says which "
                f"has it. Use brackets, {_HALF_OPEN} Columns of least and greatest values may be headed "
                "'min inclusive' and 'max exclusive'."
            )
        ranges[at] = lower._replace(has_high=not goes_up) if lower.has_high is None else lower
        ranges[at + 1] = upper._replace(has_low=goes_up)
    return ranges


def _check_units(ranges: Sequence[Range], owners: Sequence[Entry], cells: Floats) -> None:
    """30% may be 30 or 0.3 in the table, and 1.500 may be 1500. The wrong reading puts nearly every case in one bin."""
    cuts = [abs(end) for each in ranges for end in each[:2] if math.isfinite(end) and end != 0]
    if not cuts or not (sizes := np.abs(cells[cells != 0])).size:
        return
    for entry in owners:
        if "%" in entry.bin and np.quantile(sizes, 0.9) < min(max(cuts) / 10, 2):
            raise entry.fault("is in percent, and the case base holds shares such as 0.3. Write the bins as shares.")
        if re.search(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?!\d)", entry.bin) and np.median(sizes) > 50 * max(cuts):
            raise entry.fault("has a point that seems to group thousands, by the case base. Write 1.500 as 1500.")


def _check_gaps(
    ranges: Sequence[Range], owners: Sequence[Entry], values: Sequence[float], cells: Floats, has_other: bool
) -> None:
    """A gap between two ranges is a slip of the pen, unless the column cannot hold what lies in it."""
    for at, (lower, upper) in enumerate(pairwise(ranges)):
        start, end = lower.floats[1], upper.floats[0]
        if start >= end:
            continue
        inside = [value for value in values if start <= value < end]
        if inside and sum(value.is_integer() for value in inside) == math.ceil(end) - math.ceil(start):
            continue
        fault = f"leaves a gap after row {owners[at].row} ({owners[at].bin!r})"
        if lower.has_high is not False and upper.has_low is not False and not has_other:
            # As from 100 to 101, or from 0.29 to 0.3.
            last, first = (Decimal(written(x)) for x in (lower.high, upper.low))
            if first - last == Decimal(1).scaleb(min(0, *(int(x.as_tuple().exponent) for x in (last, first)))):
                if not len(lost := cells[(cells >= start) & (cells < end)]):
                    continue
                fault += f", in which the case base has {written(lost[0])}"
        raise owners[at + 1].fault(f"{fault}. Let one start where the last ends, {_HALF_OPEN}")
