"""Find the columns of a table that follow from others: a function of one, or a sum, difference, product or ratio.

Correlation is not enough. A relation counts only where nearly every row keeps it, and where many rows would break it if
one of its columns were shuffled. That second test also keeps small tables from showing relations by chance.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.features.column import Column, likely_codes

SAMPLE = 4000  # rows
_FIRST_LOOK, _SECOND_LOOK = 16, 64  # rows on which every triple of columns is tried, and then the likely ones
_EVIDENCE = 20  # rows that must break a relation by chance
# The rows that may break a relation, as a share of those that would by chance. Ratios are often capped or filled in.
_SLIPS, _ARITHMETIC_SLIPS = 0.01, 0.1
_FEW_VALUES, _SHORT_SCALE = 20, 40
_OPERATIONS = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide}
_COMPUTED = re.compile(r"total|ratio|util|(?<![a-z])(sum|net|per|to)(?![a-z])", re.IGNORECASE)


class Dependence(NamedTuple):
    """`result` is some function of one source, or `scale` times several with `operators` between them, such as "+-".

    Columns are given by position.
    """

    result: int
    sources: tuple[int, ...]
    operators: str = ""
    scale: float = 1.0

    def apply(self, sources: Sequence[Floats]) -> Floats:
        total = sources[0]
        for operator, values in zip(self.operators, sources[1:], strict=True):
            total = _OPERATIONS[operator](total, values)
        return total


# One relation, solved for each column that it determines. The column that was probably computed comes first.
Relation = tuple[Dependence, ...]


def sample_rows(size: int) -> Any:
    """Positions in random order, so that a row's neighbour is an independent row."""
    return np.random.default_rng(0).choice(size, min(size, SAMPLE), replace=False)


def last_place(values: Floats) -> float:
    """The unit to which numbers were rounded, such as 0.01. It is 0 where they were not."""
    values = values[np.isfinite(values) & (values != 0)]
    # A few round numbers, such as limits of 1,000 and 5,000, are not the result of rounding.
    coarsest = -3 if len(np.unique(values)) > _FEW_VALUES else 0
    for places in range(coarsest, 7):
        if (np.abs(values.round(places) - values) > 1e-9 * np.abs(values)).sum() <= _SLIPS * len(values):
            return float(f"1e{-places}")
    return 0.0


class Sample:
    """The distinct rows among a table's `sample_rows`, as point values. Blanks and missing codes are NaN."""

    def __init__(self, columns: Sequence[Column], points: Floats) -> None:
        self.columns = columns
        # Copies of a row, as oversampling makes them, would agree on everything.
        points = points[list({row.tobytes(): at for at, row in enumerate(points)}.values())]
        self.values = np.array(points.T)
        for column, cells in zip(columns, self.values, strict=True):
            cells[column.is_missing(cells) | (np.abs(cells) >= LARGEST)] = np.nan
            if column.levels is None:
                cells[np.isin(cells, likely_codes(cells[~np.isnan(cells)]))] = np.nan
        self.ranks = np.array([np.unique(cells, return_inverse=True)[1] for cells in self.values], dtype=np.int16)
        self.ranks[np.isnan(self.values)] = -1
        self.distinct = self.ranks.max(axis=1) + 1
        self._is_number = np.array([column.levels is None for column in columns]) & (self.distinct > 1)
        self._fullest = np.argsort(np.isnan(self.values).sum(axis=0), kind="stable")
        self.nominal = np.array([column.nominal for column in columns])

    def relations(self, involving: Collection[int]) -> list[Relation]:
        """Those in which at least one of these columns has a part."""
        if self.values.shape[1] < _EVIDENCE:
            return []
        found, others = list(self._pairs(sorted(involving))), list(range(len(self.columns)))
        for at in sorted(involving):
            others.remove(at)  # Every triple with this column is about to be tried.
            found += self.triples(at, others)
        with np.errstate(all="ignore"):
            return [*found, *self._long_sums(involving)]

    def _pairs(self, involving: list[int]) -> Iterator[Relation]:
        everything, found = list(range(len(self.columns))), set()
        for source in everything:
            results = np.array(everything if source in involving else involving, dtype=np.intp)
            found |= {(at, source) for at in results[self._follow(source, results)].tolist() if at != source}
        for result, source in sorted(found):
            if (source, result) not in found:
                yield (Dependence(result, (source,)),)
            elif result > source:
                yield Dependence(result, (source,)), Dependence(source, (result,))

    def _follow(self, source: int, results: Any) -> Bools:
        """Which of the columns are a function of the source.

        Rows that share the source's value must agree. Where it has many values few rows do, so the function must also
        be regular: in the source's order it may turn round, or have bands, but may not jump about.
        """
        known = np.flatnonzero(self.ranks[source] >= 0)
        order = known[np.argsort(self.ranks[source, known], kind="stable")]
        is_tie = np.diff(self.ranks[source, order]) == 0
        is_lookup = self.nominal[source] or self.distinct[source] <= _SHORT_SCALE
        candidates = self.ranks[results]

        def disorder(rows: Any, which: Any) -> tuple[Any, Any]:
            ranks = candidates[which].take(rows, axis=1)
            differs = (ranks[:, 1:] != ranks[:, :-1]) & ((ranks[:, 1:] | ranks[:, :-1]) >= 0)
            splits = (differs & is_tie).sum(axis=1)
            if is_lookup:
                return splits, np.zeros_like(splits)
            ranks = ranks.compress(np.append(True, ~is_tie), axis=1)
            before, own, after = ranks[:, :-2], ranks[:, 1:-1], ranks[:, 2:]
            is_peak = ((own > before) == (own > after)) | self.nominal[results[which], None]
            return splits, (is_peak & (own != before) & (own != after) & ((before | own | after) >= 0)).sum(axis=1)

        splits, peaks = disorder(order, slice(None))
        follows: Bools = splits + peaks <= 2 + len(order) // 10
        splits, peaks = splits[follows], peaks[follows]
        chance_splits, chance_peaks = disorder(known, follows)
        turns = np.where(self.distinct[results[follows]] > _FEW_VALUES, 1 + chance_peaks // 20, _SLIPS * chance_peaks)
        is_kept = (splits <= _SLIPS * chance_splits) & (peaks <= turns)
        # A few rows at the end of a scale can all agree by correlation alone, so there must be many more by chance.
        follows[follows] = is_kept & (chance_splits + chance_peaks >= _EVIDENCE)
        return follows

    @cached_property
    def _places(self) -> Floats:
        return np.array([last_place(cells) for cells in self.values])

    @cached_property
    def _rounding(self) -> Floats:
        """How far each column may be from the value that it stands for. Counts and short scales are exact."""
        is_count = (self._places == 1) & (self.distinct <= _SHORT_SCALE)
        return np.where(is_count | (self.distinct <= _FEW_VALUES // 2), 0, self._places)

    def triples(self, at: int, others: Sequence[int]) -> list[Relation]:
        """The sums and products in which one column has a part, with two of the others."""
        tried = [at, *(other for other in others if self._is_number[other])]
        if not self._is_number[at] or len(tried) < 3:
            return []
        rows = self._fullest[np.abs(self.values[at, self._fullest]) > 0][:_SECOND_LOOK]
        values = self.values[np.ix_(tried, rows)].T
        slack, found = 0.6 * self._rounding[tried] + 1e-6 * np.abs(values), []
        with np.errstate(all="ignore"):
            # Logarithms make a product a sum, and the step from one row to the next cancels a factor such as 100.
            logs, shares = np.log(np.abs(np.where(values == 0, np.nan, values))), slack / np.abs(values) + 1e-5
            for join, split, terms in (
                ("+", "-", (values, slack)),
                ("*", "/", (np.diff(logs, axis=0), shares[1:] + shares[:-1])),
            ):
                for whole, first, second in ([tried[x] for x in triple] for triple in _near_sums(*terms)):
                    solved = [
                        Dependence(whole, (min(first, second), max(first, second)), join),
                        Dependence(first, (whole, second), split),
                        Dependence(second, (whole, first), split),
                    ]
                    found.append(self._confirmed(solved))
        return [relation for relation in found if relation]

    def _long_sums(self, involving: Collection[int]) -> Iterator[Relation]:
        """Sums and means of three or more columns. Being too many to try, they are found by regression."""
        blank = np.isnan(self.values)
        used = sorted(np.flatnonzero(self._is_number).tolist(), key=lambda at: blank[at].sum())
        filled = ~np.logical_or.accumulate(blank[used])
        used = sorted(used[: (filled.sum(axis=1) > _EVIDENCE + 2 * np.arange(len(used))).sum()])
        if len(used) < 4:
            return
        values = self.values[used][:, filled[len(used) - 1]]
        spread = values.std(axis=1) + 1e-300
        values = (values - values.mean(axis=1, keepdims=True)) / spread[:, None]
        precision = np.linalg.inv(values @ values.T / values.shape[1] + 1e-9 * np.eye(len(used)))
        solved: dict[frozenset[int], list[Dependence]] = {}
        for at in np.flatnonzero(precision.diagonal() > 100).tolist():  # 99% of the column's variance is explained
            weights = -precision[at] / precision[at, at] * spread[at] / spread
            weights[(np.arange(len(used)) == at) | (np.abs(weights) * spread < 1e-3 * spread[at])] = 0
            largest = np.abs(weights).max()
            added, taken = ([used[x] for x in np.flatnonzero(sign * weights > largest / 2)] for sign in (1, -1))
            members = frozenset([used[at], *added, *taken])
            if added and len(members) > 3 and members.intersection(involving):
                operators = "+" * (len(added) - 1) + "-" * len(taken)
                scale = 1.0 if largest > 0.75 else 1 / (len(members) - 1)
                solved.setdefault(members, []).append(Dependence(used[at], (*added, *taken), operators, scale))
        yield from filter(None, map(self._confirmed, solved.values()))

    def _confirmed(self, candidates: Sequence[Dependence]) -> Relation:
        return tuple(sorted(filter(None, map(self._scaled, candidates)), key=self._oddness))

    def _scaled(self, dependence: Dependence) -> Dependence | None:
        """The dependence with the scale that suits the rows, if they keep it."""
        result, sources = self.values[dependence.result], list(self.values[list(dependence.sources)])
        errors = self._rounding[list(dependence.sources)] / 2

        def breaches(sources: list[Floats], scale: float) -> int:
            computed = dependence.apply(sources)
            error = 1e-6 * np.abs(computed)
            for at in range(len(sources)):
                error += np.abs(dependence.apply(_with(sources, at, sources[at] + errors[at])) - computed)
            allowed = self._rounding[dependence.result] + abs(scale) * error
            return int((np.abs(result - scale * computed) > allowed).sum())

        scales, factors = [dependence.scale], result / dependence.apply(sources)
        if dependence.operators in "*/" and len(factors := factors[np.isfinite(factors) & (factors != 0)]):
            factor = float(np.sort(factors)[len(factors) // 2])
            scales += [float(f"{factor:.2g}"), 1 / float(f"{1 / factor:.2g}")]
        count, scale = min(((breaches(sources, scale), scale) for scale in scales), key=lambda pair: pair[0])
        chance = min(breaches(_with(sources, at, np.roll(x, 1)), scale) for at, x in enumerate(sources))
        return dependence._replace(scale=scale) if chance >= _EVIDENCE and count <= _ARITHMETIC_SLIPS * chance else None

    def _oddness(self, dependence: Dependence) -> tuple[Any, ...]:
        """Arithmetic cannot tell `balance = limit * utilisation` from `utilisation = balance / limit`, so go by custom.

        A computed column is the one whose own rounding explains the differences. Failing that it is a share or a
        percentage, or is named like a total, or has the most decimals, or comes last.
        """
        at = dependence.result
        computed = dependence.scale * dependence.apply(list(self.values[list(dependence.sources)]))
        is_off = np.abs(self.values[at] - computed) > self._places[at] + 1e-6 * np.abs(computed)
        is_loose = is_off.sum() > _ARITHMETIC_SLIPS * np.isfinite(computed + self.values[at]).sum()
        is_share = dependence.operators == "/" and (
            dependence.scale >= 100 or np.nanmedian(np.abs(self.values[at])) < 1
        )
        return is_loose, not is_share, not _COMPUTED.search(self.columns[at].name), self._places[at], -at


def _with(sources: Sequence[Floats], at: int, values: Floats) -> list[Floats]:
    return [*sources[:at], values, *sources[at + 1 :]]


def _near_sums(values: Floats, slack: Floats) -> list[list[int]]:
    """Triples with column 0 in which, on most of these rows, the first column is the sum of the other two."""
    values, slack, size = values.astype(np.float32), slack.astype(np.float32), values.shape[1]
    hits = np.zeros((2, size, size), dtype=np.int8)
    for row, room in zip(values[:_FIRST_LOOK], slack, strict=False):
        allowed = room[:, None] + (room + room[0])
        hits[0] += np.abs(row[:, None] + (row - row[0])) <= allowed
        hits[1] += np.abs(row[:, None] - (row + row[0])) <= allowed
    known = np.isfinite(values + values[:, :1])[:_FIRST_LOOK].astype(np.float32)
    is_part, a, b = np.nonzero(hits >= np.maximum(0.7 * known.T @ known, 3))
    triples = np.array([a * is_part, a * (1 - is_part), b])[:, (a > 0) & (b > 0) & np.where(is_part, a != b, a < b)]
    # Coarse columns add up on a few rows by chance, but then no better than they do with another row's total.
    (whole, first, second), allowed = np.array(values.T)[triples], np.array(slack.T)[triples].sum(axis=0)
    misses, chance = ((np.abs(x - first - second) > allowed).sum(axis=1) for x in (whole, np.roll(whole, 1, axis=1)))
    found: list[list[int]] = triples.T[(4 * misses <= chance) & (chance >= 8)].tolist()
    return found
