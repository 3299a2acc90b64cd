"""Columns that determine, bound or exclude each other in a table, as the formulas that keep advice consistent.

A link counts only where the table would often break it if its columns were independent. Rules cover both sides of a
link, so they hold whichever columns are later allowed to change. What follows from other rules is left out, since each
rule costs time in the search.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import combinations, pairwise, permutations, product
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.column import Column
from monocf.problem.combinations import EXPECTED, MOST_LEVELS, absent_pairs

_SAMPLE, _FIRST_LOOK = 20_000, 32  # rows
_MOST_COLUMNS = 200  # Pairs and triples of more take too long to try.
_MOST_STEPS = 100_000  # A column that a formula reads is searched at every step of its range.
_FEW_VALUES = 10
_BREACHES, _TIES = 0.005, 0.001  # shares of the rows
_OPERATIONS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "{} + {}": np.add,
    "{} / {}": np.divide,
    "100 * {} / {}": lambda a, b: 100 * a / b,
    "{} * {}": np.multiply,
}


class Observed(NamedTuple):
    """A column, with the step that the spec gives it, and its point values. Missing codes are NaN."""

    column: Column
    values: Floats

    @property
    def name(self) -> str:
        """As a formula spells it."""
        name = self.column.name
        is_word = re.fullmatch(r"[^\W\d]\w*", name) and name not in ("and", "or", "not")
        return name if is_word else f"`{name.replace('`', '``')}`"


class Links(NamedTuple):
    derived: dict[str, str]
    rules: list[str]


class _Levels(NamedTuple):
    """A column as a few cases: a category's levels, a short scale's values, or zero and the rest."""

    codes: Floats
    tests: Sequence[tuple[str, str]]  # the comparison that picks out each case, and its opposite
    is_category: bool  # or a flag


def find_links(columns: Sequence[Observed], protected: Collection[str]) -> Links:
    """No rule ties an amount to a `protected` column, since that would give its groups different advice."""
    columns = [x for x in columns if _can_be_written(x.column)][:_MOST_COLUMNS]
    size = len(columns[0].values) if columns else 0
    rows = np.random.default_rng(0).permutation(size)
    columns = [x._replace(values=x.values[rows]) for x in columns]
    numbers = [x._replace(values=x.values[:_SAMPLE]) for x in columns if x.column.levels is None]
    numbers = [x for x in numbers if x.column.name not in protected]
    derived, used = _derivations([x for x in numbers if len(np.unique(x.values)) > _FEW_VALUES])
    free = [x for x in columns if x.column.name not in derived]
    rules = [*_exclusions(free, protected), *_bounds(numbers, used)]
    return Links(derived, rules)


def _can_be_written(column: Column) -> bool:
    if column.levels is None:
        return bool(column.high > column.low) and (column.high - column.low) / column.step <= _MOST_STEPS
    # The language of formulas has no escape for quotes.
    return 1 < column.offered <= MOST_LEVELS and not any({*"'\""} <= {*str(level)} for level in column.levels)


def _derivations(numbers: Sequence[Observed]) -> tuple[dict[str, str], list[set[str]]]:
    """Columns that are the sum, ratio or product of two others, and the three columns of each such formula."""
    derived: dict[str, str] = {}
    triples: list[set[str]] = []
    if len(numbers) < 3 or len(numbers[0].values) < _FIRST_LOOK:
        return derived, triples
    head = np.array([x.values[:_FIRST_LOOK] for x in numbers])
    rounding = np.array([_rounding(x.values) for x in numbers])
    found = []
    for rank, (form, operation) in enumerate(_OPERATIONS.items()):
        for a, b in (permutations if "/" in form else combinations)(range(len(numbers)), 2):
            with np.errstate(all="ignore"):
                gaps = np.abs(head - operation(head[a], head[b])) - 1e-6 * np.abs(head)
                close = gaps <= rounding[:, None] * (rank > 0)
                for at in np.flatnonzero(close.any(axis=1) & (np.isfinite(gaps) == close).all(axis=1)).tolist():
                    if at not in (a, b) and _equals(numbers[at], operation, numbers[a], numbers[b]):
                        found.append((rounding[at], rank, -at, a, b, form))
    # Of a ratio and its two parts, the ratio has the most decimals.
    for _, _, at, a, b, form in sorted(found):
        result, *parts = (numbers[x].column.name for x in (-at, a, b))
        if not any(result in triple for triple in triples):
            derived[result] = form.format(numbers[a].name, numbers[b].name)
            triples.append({result, *parts})
    return derived, triples


def _rounding(values: Floats) -> float:
    """Half of the last decimal place that a column uses."""
    values = values[~np.isnan(values)]
    return next((0.5 / 10**places for places in range(7) if (values.round(places) == values).all()), 0.0)


def _equals(result: Observed, operation: Callable[[Floats, Floats], Floats], first: Observed, second: Observed) -> bool:
    computed = operation(first.values, second.values)
    computed[np.isinf(computed)] = np.nan
    agrees, by_one_part = (
        np.isclose(result.values, other, rtol=0.01, equal_nan=True).mean() for other in (computed, first.values)
    )
    by_one_part = max(by_one_part, np.isclose(result.values, second.values, rtol=0.01, equal_nan=True).mean())
    return bool(agrees > 0.95 and by_one_part < 0.9 and np.isfinite(computed).sum() >= _FIRST_LOOK)


def _bounds(numbers: Sequence[Observed], triples: Sequence[set[str]]) -> Iterator[str]:
    """`a <= b` where some rows reach the bound and next to none pass it, as a part does with its whole."""
    below = np.zeros((len(numbers), len(numbers)), dtype=bool)
    for (a, part), (b, whole) in permutations(enumerate(numbers), 2):
        if (part.values[:_FIRST_LOOK] > whole.values[:_FIRST_LOOK]).sum() > 2:
            continue
        known = ~np.isnan(part.values + whole.values)
        low, high = part.values[known], whole.values[known]
        # The rows are shuffled, so a neighbour's value is an independent one.
        breaches, by_chance = (low > high).sum(), (low > np.roll(high, 1)).sum()
        # A scale that starts at 1 ties with any count there.
        ties = ((low == high) & (low > 1)).sum()
        is_bound = by_chance >= max(EXPECTED, 20 * breaches) and breaches <= _BREACHES * len(low)
        names = {part.column.name, whole.column.name}
        below[a, b] = is_bound and ties >= max(_TIES * len(low), 5) and not any(names <= triple for triple in triples)
    for a, b in np.argwhere(below).tolist():
        if not (below[a] & below[:, b]).any():
            yield f"{numbers[a].name} <= {numbers[b].name}"
        else:
            below[a, b] = False


def _exclusions(columns: Sequence[Observed], protected: Collection[str]) -> Iterator[str]:
    cases = {at: levels for at, x in enumerate(columns) if (levels := _levels(x))}

    def may_link(a: int, b: int) -> bool:
        is_guarded = columns[a].column.name in protected or columns[b].column.name in protected
        kinds = [at in cases and cases[at].is_category for at in (a, b)]
        return all(kinds) if is_guarded else any(kinds)

    # Cases that pick out the same rows, such as every add-on's "No internet service", are each tied to the first.
    classes: dict[bytes, dict[int, int]] = defaultdict(dict)
    for at in sorted(cases, key=lambda at: not cases[at].is_category):
        for level in range(len(cases[at].tests)):
            if EXPECTED <= (rows := cases[at].codes == level).sum() <= len(rows) - EXPECTED:
                classes[np.packbits(rows).tobytes()][at] = level
    followers: set[tuple[int, int]] = set()
    settled: dict[tuple[int, int], Collection[int]] = {}  # the columns whose link with a case is written already
    written: set[tuple[int, int]] = set()
    for members in classes.values():
        (first, level), *others = members.items()
        others = [(at, other) for at, other in others if may_link(first, at)]
        settled[first, level] = [at for at, _ in others]
        for at, other in others:
            followers.add((at, other))
            if (first, at) not in written or max(len(cases[x].tests) for x in (first, at)) > 2:
                yield f"({cases[first].tests[level][0]}) == ({cases[at].tests[other][0]})"
            written.add((first, at))

    for a, b in combinations(cases, 2):
        if not may_link(a, b):
            continue
        absent, striking = absent_pairs(cases[a].codes, cases[b].codes)
        sides, open_pairs = ((a, b, absent), (b, a, absent.T)), np.ones_like(absent)
        for own, other, flags in ((a, b, open_pairs), (b, a, open_pairs.T)):
            for level in range(len(flags)):
                flags[level] &= (own, level) not in followers and other not in settled.get((own, level), ())
        absent &= open_pairs
        if (striking & absent).any():
            ways = [list(_implications(cases[own], cases[other], flags)) for own, other, flags in sides]
            yield from min(ways, key=lambda rules: sum(rule.count("=") for rule in rules))
            written.add((a, b))

    for a, b in product(cases, range(len(columns))):
        is_new = a != b and not {(a, b), (b, a)} & written and all((b, level) not in followers for level in (0, 1))
        if is_new and cases[a].is_category and columns[b].column.levels is None and may_link(a, b):
            yield from _thresholds(cases[a], columns[b])


def _implications(own: _Levels, other: _Levels, absent: Bools) -> Iterator[str]:
    for level, flags in enumerate(absent):
        barred, seen = np.flatnonzero(flags).tolist(), np.flatnonzero(~flags).tolist()
        if len(barred):
            if len(seen) <= len(barred):
                allowed = " or ".join(other.tests[at][0] for at in seen)
            else:
                allowed = " and ".join(other.tests[at][1] for at in barred)
                allowed = f"({allowed})" if len(barred) > 1 else allowed
            yield f"{own.tests[level][1]} or {allowed}"


def _thresholds(own: _Levels, number: Observed) -> Iterator[str]:
    """A category that is a band of an amount, such as a rating that is 4 from a rise of 20% on."""
    known = ~np.isnan(own.codes + number.values)
    codes, values = own.codes[known], number.values[known]
    if len(values) < 4 * EXPECTED:
        return
    bands = []
    for level in range(len(own.tests)):
        if len(inside := values[codes == level]):
            bands.append((inside.min(), inside.max(), level, len(inside)))
    bands.sort()
    if len(bands) < 2 or any(lower[1] >= upper[0] for lower, upper in pairwise(bands)):
        return
    if len(values) - max(band[3] for band in bands) < EXPECTED:
        return
    for at, (low, _, level, _) in list(enumerate(bands))[1:]:
        above = f" < {_number(bands[at + 1][0])}" if at + 1 < len(bands) else ""
        yield f"({own.tests[level][0]}) == ({_number(low)} <= {number.name}{above})"


def _levels(observed: Observed) -> _Levels | None:
    column, values, name = observed.column, observed.values, observed.name

    def tests(cells: Sequence[str]) -> list[tuple[str, str]]:
        return [(f"{name} == {cell}", f"{name} != {cell}") for cell in cells]

    if column.levels is not None:
        quoted = [f'"{x}"' if "'" in str(x) else f"'{x}'" for x in column.levels[: column.offered]]
        return _Levels(values, tests(quoted), True)
    distinct = np.unique(values[~np.isnan(values)])
    if len(distinct) <= _FEW_VALUES:
        codes = np.where(np.isnan(values), np.nan, np.searchsorted(distinct, values))
        return _Levels(codes, tests([_number(x) for x in distinct]), len(distinct) == 2)
    if (values == 0).sum() < EXPECTED:
        return None
    return _Levels(np.abs(np.sign(values)), [*tests(["0"]), tests(["0"])[0][::-1]], False)


def _number(value: float) -> str:
    return np.format_float_positional(value, trim="-")
