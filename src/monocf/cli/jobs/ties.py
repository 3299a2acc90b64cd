"""Columns that determine, bound or exclude each other in a table, as the formulas that keep advice consistent.

A tie counts only where the table would often break it if its columns were independent. Rules cover both sides of a
tie, so they hold whichever columns are later allowed to change. What follows from other rules is left out, since the
user has to read each rule, and each costs time in the search.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import combinations, pairwise, permutations, product
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.column import Column
from monocf.features.dependence import Dependence, Sample, last_place, sample_rows
from monocf.features.derivation import MOST_MISFITS, misfit_rows, quoted, spelt
from monocf.features.schema import Schema
from monocf.problem.combinations import EXPECTED, MOST_LEVELS, absent_pairs

_SAMPLE, _FIRST_LOOK = 20_000, 32  # rows
_MOST_COLUMNS = 200  # Pairs and triples of more take too long to try.
_MOST_STEPS = 100_000  # A column that a formula reads is searched at every step of its range.
_FEW_VALUES = 10
_BREACHES, _EQUAL = 0.005, 0.001  # shares of the rows


class Observed(NamedTuple):
    """A column, with the step that the spec gives it, and its point values. Missing codes are NaN."""

    column: Column
    values: Floats

    @property
    def name(self) -> str:
        """As a formula spells it."""
        return quoted(self.column.name)


class Ties(NamedTuple):
    derived: dict[str, str]
    sources: dict[str, list[str]]  # of the dependent columns for which no formula was found
    rules: list[str]


class _Levels(NamedTuple):
    """A column as a few cases: a category's levels, a short scale's values, or zero and the rest."""

    codes: Floats
    tests: Sequence[tuple[str, str]]  # the comparison that picks out each case, and its opposite
    is_category: bool  # or a flag


def find_ties(columns: Sequence[Observed], protected: Collection[str]) -> Ties:
    """No rule ties an amount to a `protected` column, since that would give its groups different advice."""
    columns = columns[:_MOST_COLUMNS]
    if not columns:
        return Ties({}, {}, [])
    derived, sources, related = _dependents(columns)
    rows = np.random.default_rng(0).permutation(len(columns[0].values))
    columns = [x._replace(values=x.values[rows]) for x in columns if _can_be_written(x.column)]
    numbers = [x._replace(values=x.values[:_SAMPLE]) for x in columns if x.column.levels is None]
    numbers = [x for x in numbers if x.column.name not in protected]
    # A category that another determines, as a job does its department, would take a rule for each job.
    categories = {
        x.column.name for x in columns if x.column.levels is not None or len(np.unique(x.values)) <= _FEW_VALUES
    }
    looked_up = {name for name, (source, *others) in sources.items() if not others and source in categories}
    free = [x for x in columns if x.column.name not in {*derived, *looked_up}]
    return Ties(derived, sources, [*_exclusions(free, protected), *_bounds(numbers, related)])


def _dependents(observed: Sequence[Observed]) -> tuple[dict[str, str], dict[str, list[str]], list[set[str]]]:
    """The formulas of dependent columns, the sources of those that have none, and the columns of each relation."""
    columns, names = tuple(x.column for x in observed), [x.column.name for x in observed]
    cases = np.column_stack([x.values for x in observed])
    sample = cases[sample_rows(len(cases))]
    derived: dict[str, str] = {}
    sources: dict[str, list[str]] = {}
    related: list[set[str]] = []
    read: set[str] = set()
    for dependence, *_ in Sample(columns, sample).relations(range(len(columns))):
        name, behind = names[dependence.result], [names[at] for at in dependence.sources]
        related.append({name, *behind})
        if name in derived or (name in read and derived.keys() & behind):  # the formulas might go round in a circle
            continue
        for formula in _formulas(dependence, observed):
            formula = _rounded(formula, dependence.result, columns, sample)
            misfit = misfit_rows(Schema(columns, (), {name: formula}), cases, sample).get(name)
            if misfit is None or misfit.wrong.mean() <= MOST_MISFITS:
                derived[name] = formula
                read.update(behind)
                sources.pop(name, None)
                break
        else:
            sources.setdefault(name, behind)
    return derived, sources, related


def _formulas(dependence: Dependence, observed: Sequence[Observed]) -> Iterator[str]:
    """What may have made a column: arithmetic, steps, a logarithm or a straight line."""
    result, source = observed[dependence.result], observed[dependence.sources[0]]
    if any(observed[at].column.levels is not None for at in (dependence.result, *dependence.sources)):
        return
    if dependence.operators:
        yield spelt(dependence, [x.column for x in observed])
        return
    known = np.flatnonzero(~np.isnan(result.values + source.values))
    order = known[np.argsort(source.values[known])]
    x, y = source.values[order], result.values[order]
    if len(steps := np.flatnonzero(np.diff(y))) < _FEW_VALUES:
        terms = [f"{_number(y[at + 1] - y[at])} * ({source.name} >= {_between(x[at], x[at + 1])})" for at in steps]
        yield _tidy([_number(y[0]), *terms])
    yield from (f"log({source.name})", f"log(1 + {source.name})")
    slope = (y[-1] - y[0]) / (x[-1] - x[0])
    for digits in (2, 6) if slope else ():
        factor, divisor = (float(f"{value:.{digits}g}") for value in (slope, 1 / slope))
        for term, rate in (
            (f"{_number(factor)} * {source.name}", factor),
            (f"{source.name} / {divisor:g}", 1 / divisor),
        ):
            if abs(rate / slope - 1) < 1e-3:
                yield term.removeprefix("1 * ")
                yield _tidy([_number(np.median(y - rate * x)), term])


def _rounded(formula: str, at: int, columns: tuple[Column, ...], sample: Floats) -> str:
    """The formula with the column's rounding. A model that splits at 0.34 must see 0.338 as it would in the table."""
    schema, place = Schema(columns, ()), last_place(sample[:, at])
    if not place:
        return formula
    places = round(-np.log10(place))
    forms = [formula, f"round({formula}, {places})" if places else f"round({formula})", f"floor({formula})"]
    return max(forms, key=lambda x: np.isclose(schema.evaluate(x, sample), sample[:, at], rtol=1e-9, atol=0).sum())


def _tidy(terms: Sequence[str]) -> str:
    """A sum as a person writes it."""
    text = " + ".join(term for term in terms if term != "0").replace("+ -", "- ")
    return f" {text}".replace(" 1 * ", " ").strip()


def _between(low: float, high: float) -> str:
    """The roundest number above `low`, up to `high`."""
    rounded = (round(np.floor(high * 10.0**places) / 10.0**places, places) for places in range(-9, 10))
    return _number(next((x for x in rounded if low < x <= high), high))


def _can_be_written(column: Column) -> bool:
    if column.levels is None:
        return bool(column.high > column.low) and (column.high - column.low) / column.step <= _MOST_STEPS
    # The language of formulas has no escape for quotes.
    return 1 < column.offered <= MOST_LEVELS and not any({*"'\""} <= {*str(level)} for level in column.levels)


def _bounds(numbers: Sequence[Observed], related: Sequence[set[str]]) -> Iterator[str]:
    """`a <= b` where some rows reach the bound and next to none pass it, as a part does with its whole."""
    below = np.zeros((len(numbers), len(numbers)), dtype=bool)
    for (a, part), (b, whole) in permutations(enumerate(numbers), 2):
        if (part.values[:_FIRST_LOOK] > whole.values[:_FIRST_LOOK]).sum() > 2:
            continue
        known = ~np.isnan(part.values + whole.values)
        low, high = part.values[known], whole.values[known]
        # The rows are shuffled, so a neighbour's value is an independent one.
        breaches, by_chance = (low > high).sum(), (low > np.roll(high, 1)).sum()
        # Equal values of 0 or 1 say nothing: a rating from 1 to 5 and any count are often both 1.
        equal = ((low == high) & (low > 1)).sum()
        is_bound = by_chance >= max(EXPECTED, 20 * breaches) and breaches <= _BREACHES * len(low)
        names = {part.column.name, whole.column.name}
        below[a, b] = is_bound and equal >= max(_EQUAL * len(low), 5) and not any(names <= group for group in related)
    for a, b in np.argwhere(below).tolist():
        if not (below[a] & below[:, b]).any():
            yield f"{numbers[a].name} <= {numbers[b].name}"
        else:
            below[a, b] = False


def _exclusions(columns: Sequence[Observed], protected: Collection[str]) -> Iterator[str]:
    cases = {at: levels for at, x in enumerate(columns) if (levels := _levels(x))}

    def may_tie(a: int, b: int) -> bool:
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
    settled: dict[tuple[int, int], Collection[int]] = {}  # the columns whose tie with a case is written already
    written: set[tuple[int, int]] = set()
    for members in classes.values():
        (first, level), *others = members.items()
        others = [(at, other) for at, other in others if may_tie(first, at)]
        settled[first, level] = [at for at, _ in others]
        for at, other in others:
            followers.add((at, other))
            if (first, at) not in written or max(len(cases[x].tests) for x in (first, at)) > 2:
                yield f"({cases[first].tests[level][0]}) == ({cases[at].tests[other][0]})"
            written.add((first, at))

    for a, b in combinations(cases, 2):
        if not may_tie(a, b):
            continue
        absent, striking = absent_pairs(cases[a].codes, cases[b].codes)
        open_pairs = np.ones_like(absent)
        for own, other, flags in ((a, b, open_pairs), (b, a, open_pairs.T)):
            for level in range(len(flags)):
                flags[level] &= (own, level) not in followers and other not in settled.get((own, level), ())
        absent &= open_pairs
        if (striking & absent).any():
            # A rare level lacks many partners by chance, and gets no rule unless one absence is striking.
            sides = (a, b, absent, striking), (b, a, absent.T, striking.T)
            ways = [
                list(_implications(cases[own], cases[other], flags & (flags & odd).any(axis=1, keepdims=True)))
                for own, other, flags, odd in sides
            ]
            yield from min(ways, key=lambda rules: sum(rule.count("=") for rule in rules))
            written.add((a, b))

    for a, b in product(cases, range(len(columns))):
        is_new = a != b and not {(a, b), (b, a)} & written and all((b, level) not in followers for level in (0, 1))
        if is_new and cases[a].is_category and columns[b].column.levels is None and may_tie(a, b):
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
    return np.format_float_positional(value, precision=12, fractional=False, trim="-")
