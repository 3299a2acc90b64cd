"""From a card as it was exported or typed to the plain spelling, with the case base as the evidence."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats
from monocf.errors import ModelError
from monocf.features.column import describe
from monocf.features.feature import Feature, Level
from monocf.frames.table import Table
from monocf.readers.points.amounts import settle_amounts
from monocf.readers.points.bins import Bins, Entry, by_feature
from monocf.readers.points.categories import settle_categories
from monocf.readers.points.files import Card
from monocf.readers.points.spelling import Range, array_members, number_of_level, plain_range, written

_EXACT_DECIMALS = 15
_MOST_CODES = 5


class Evidence(NamedTuple):
    """What the case base and the spec show of one column."""

    name: str
    labels: Sequence[Level]  # its categories, if any of them is text
    numbers: Floats  # otherwise its cells, in ascending order
    has_blanks: bool
    codes: Sequence[Level] | None  # the feature's `missing`

    @classmethod
    def of(cls, table: Table, name: str, feature: Feature | None) -> "Evidence":
        codes = feature.missing if feature else None
        if name not in table.names:  # it is derived
            return cls(name, (), np.empty(0), False, codes)
        column = describe(name, table[name], feature)
        cells = column.encode(table[name])[0]
        present = cells[~np.isnan(cells)]
        if column.levels is not None:
            numbers = [number_of_level(level) for level in column.levels]
            if None in numbers:
                held = [column.levels[int(at)] for at in np.unique(present)]
                return cls(name, held, np.empty(0), len(present) < len(cells), codes)
            present = np.array(numbers, dtype=np.float64)[present.astype(int)]
        return cls(name, (), np.sort(present), len(present) < len(cells), codes)


def settle(card: Card, evidence: Sequence[Evidence]) -> tuple[list[Entry], dict[int, list[float]]]:
    """The rows in the plain spelling, and the numbers that the card has as special codes, by feature."""
    entries, features = by_feature(card.entries)
    if card.dialect == "optbinning" and not entries and all(min(x.points for x in rows) == 0 for rows in features):
        raise ModelError(
            "The points table looks like optbinning's with intercept_based=True, which leaves out the intercept. "
            "Add a last row with the variable Intercept, and the scorecard's intercept_ as its points."
        )
    codes = {}
    for at, (rows, column) in enumerate(zip(features, evidence, strict=True)):
        if card.dialect == "optbinning":
            rows = _with_special_codes(rows, column, card, _neutral_points(features))
        elif card.dialect == "toad":  # pandas reads the bin "nan" as an empty cell, and writes it so
            rows = [row._replace(bin=row.bin or "nan") for row in rows]
        for row in (row for row in rows if not row.bin):
            raise row.fault("has an empty bin. Expected an interval, one value, categories, missing or other.")
        if column.labels:
            plain = settle_categories(rows, card.dialect, column.labels)
        else:
            plain = settle_amounts(rows, card.dialect, column.numbers)
            if card.dialect == "optbinning":
                plain = _with_true_cuts(plain, rows, column, card.counts)
        bins = Bins(plain)
        if card.dialect == "scorecardpy" and bins.intervals:
            codes[at] = list(bins.values)
        entries += [*plain, *_left_unsaid(card, plain, bins, column)]
    return entries, codes


def _left_unsaid(card: Card, rows: Sequence[Entry], bins: Bins, column: Evidence) -> list[Entry]:
    """The points that a library gives to cases which are in none of its bins, if the case base has any."""
    levels = column.labels or ([] if bins.intervals else np.unique(column.numbers).tolist())
    strays = [] if bins.other else [x for x, entry in zip(levels, bins.entries_of(levels), strict=True) if not entry]
    unsaid = []
    if card.dialect == "optbinning" and strays and bins.missing:
        unsaid.append(bins.missing._replace(bin="other"))
    elif card.dialect == "toad":
        lowest = min(rows, key=lambda row: row.points)
        if strays:
            unsaid.append(lowest._replace(bin="other"))
        if column.has_blanks and not bins.missing:  # toad fills a blank number with -1
            entry = bins.entries_of([-1])[0] if bins.intervals else bins.other
            unsaid.append((entry or lowest)._replace(bin="missing"))
    elif card.dialect == "dummies" and strays:
        raise rows[-1].fault(
            f"is the last of {column.name}, and none has {strays[0]!r}. If that is the reference category, add it with "
            "its points."
        )
    return unsaid


def _neutral_points(features: Sequence[Sequence[Entry]]) -> float | None:
    """optbinning gives a bin with no cases a weight of 0, and so the same points in every feature."""
    counts = Counter(round(row.points, 6) for rows in features for row in rows if row.bin in ("Special", "Missing"))
    points, count = counts.most_common(1)[0]
    return points if count > 1 else None


def _with_special_codes(rows: Sequence[Entry], column: Evidence, card: Card, neutral: float | None) -> list[Entry]:
    """optbinning's table has a row for special codes, and does not list them. The feature's `missing` does."""
    specials = [row for row in rows[:-1] if not re.match(r"[\[(<]", row.bin) and _is_word(row.bin, column)]
    specials = [row for row in specials if card.counts.get(row.row) != 0] or specials[:1]
    others = [row for row in rows if re.match(r"[\[(<]", row.bin) or row is rows[-1] or not _is_word(row.bin, column)]
    if len(specials) > 1:
        raise specials[0].fault("is one of several bins of special codes. Replace each name by its codes, joined by |.")
    for special in specials:
        count = card.counts.get(special.row)
        if count == 0:
            break
        if column.codes:
            spelt = "|".join(map(str, column.codes))
            return [*others[:-1], special._replace(bin=str(list(column.codes)) if column.labels else spelt), rows[-1]]
        suspects = _suspected_codes(column.numbers)
        # Rounded points may differ by one from feature to feature.
        slack = 1 if all(row.points.is_integer() for row in card.entries) else 1e-5
        is_neutral = any(x is not None and abs(special.points - x) <= slack for x in (neutral, rows[-1].points))
        is_used = count is not None or not is_neutral
        if column.codes is None and (is_used or suspects):
            example = ", ".join(map(written, suspects)) or "-9"
            raise special.fault(
                f"does not say which values are special. List them for {column.name} as the feature's missing, such "
                f"as missing = [{example}], or say that there are none with missing = []."
            )
    return others


def _is_word(text: str, column: Evidence) -> bool:
    """Whether a bin is a name for special codes, rather than the codes that the user has put in its place."""
    members = text.split("|")
    return not all(x in column.labels or number_of_level(x) is not None for x in members) or text == "Special"


def _suspected_codes(numbers: Floats) -> list[float]:
    """A few whole numbers below 0, or far above all the rest, as -9 and 999 are."""
    values = np.unique(numbers)
    suspects = values[values < 0] if 0 < (values < 0).sum() <= _MOST_CODES else values[:0]
    for count in range(1, min(_MOST_CODES, len(values) - 2) + 1):
        rest, apart = values[:-count], values[-count:]
        if apart[0] - rest[-1] > rest[-1] - rest[0] and (numbers >= apart[0]).sum() > count:
            suspects = np.append(suspects, apart)
            break
    if len(values) > 2 and values[1] - values[0] > values[-1] - values[1]:
        suspects = np.append(suspects, values[0])
    if len(values) and re.fullmatch(r"9{3,}", written(values[-1])) and (numbers == values[-1]).mean() > 0.01:
        suspects = np.append(suspects, values[-1])
    return [value for value in np.unique(suspects).tolist() if value.is_integer()]


def _with_true_cuts(
    plain: Sequence[Entry], rows: Sequence[Entry], column: Evidence, counts: Mapping[int, float]
) -> list[Entry]:
    """optbinning rounds its cuts, so a number that is close to one could be on either side. It gets no bin.

    A cut between whole numbers is whole or a half, which rounding keeps.
    """
    ranges = {at: x for at, row in enumerate(plain) if not array_members(rows[at].bin) and (x := plain_range(row.bin))}
    decimals = max((len(found) for at in ranges for found in re.findall(r"\.(\d+)", rows[at].bin)), default=0)
    numbers = column.numbers[~np.isin(column.numbers, list(Bins(plain).values))]
    if decimals >= _EXACT_DECIMALS or (decimals and len(numbers) and (numbers == np.round(numbers)).all()):
        return list(plain)
    below = np.cumsum([counts.get(rows[at].row, np.nan) for at in ranges])
    for index, (lower, upper) in enumerate(pairwise(list(ranges))):
        least, most = (round(ranges[lower].high + sign * 0.5 * 10.0**-decimals, decimals + 1) for sign in (-1, 1))
        lower_has_end = False
        # Where the case base is the training set, the table's counts tell which cases lie below the cut.
        if below[-1] == len(numbers) and 0 < (count := int(below[index])) < len(numbers):
            last, first = numbers[count - 1 : count + 1].tolist()
            if last < first and last < most and first >= least:
                least, most, lower_has_end = max(least, last), min(most, first), last >= least
        doubtful = numbers[(numbers > least if lower_has_end else numbers >= least) & (numbers < most)]
        if len(doubtful):
            raise rows[upper].fault(
                f"starts at a cut that optbinning has rounded, and {written(doubtful[0])} in the case base could be on "
                "either side of it. Fit the scorecard with show_digits=17, and export it again."
            )
        ranges[lower] = ranges[lower]._replace(high=least, has_high=lower_has_end)
        ranges[upper] = Range(most, ranges[upper].high, True, ranges[upper].has_high)
    return [row._replace(bin=str(ranges[at])) if at in ranges else row for at, row in enumerate(plain)]
