"""One column's bins in an ensemble: which hold any value, which have a place in its order, and a value from each."""

import math
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.ensemble.ensemble import Ensemble
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.model.domain import Domain


class Bins:
    def __init__(self, ensemble: Ensemble, at: int, column: Column, cells: Floats) -> None:
        """`cells` is the column in the case base."""
        self.column, self.cells, self.edges = column, cells, ensemble.edges(at)
        self.missing_ranges = ensemble.missing_ranges(at)
        self.missing = len(self.edges) + 1
        if column.levels is None:
            self.lows, self.highs = (
                np.append(-LARGEST, self.edges),
                np.append(np.nextafter(self.edges, -np.inf), LARGEST),
            )
        else:
            self.lows = self.highs = np.arange(self.missing, dtype=np.float64)

    def of(self, values: Floats) -> Ints:
        blank = np.isnan(values) | self._in_a_blank(values, values)
        return np.where(blank, self.missing, np.searchsorted(self.edges, values, side="right"))

    def filled(self) -> Bools:
        """Which bins some value falls in, the missing bin last."""
        return np.append((self.lows <= self.highs) & ~self._in_a_blank(self.lows, self.highs), True)

    def order(self, any_step: bool = False) -> Ints:
        """The bins that have a place in the column's order, lowest first. For a nominal column, its levels.

        Missing codes have none. With `any_step`, a bin within the range keeps its place if it holds any other number.
        """
        column, placed = self.column, self.filled()[:-1]
        placed &= ~((self.lows == self.highs) & column.is_missing(self.lows))
        if column.levels is not None:
            return np.flatnonzero(placed[: column.offered if column.ordered else len(column.levels)])
        codes = np.array(column.codes)
        for code, bin in zip(codes, self.of(codes), strict=True) if len(codes) else ():
            if bin == self.missing or self._amount_counts[bin]:
                continue
            if code < column.low:
                placed[: bin + 1] = False
            elif code > column.high:
                placed[bin:] = False
            elif not any_step:
                steps = (np.ceil(self.lows[bin] / column.step) + np.arange(len(codes) + 1)) * column.step
                placed[bin] &= ((steps <= self.highs[bin]) & ~np.isclose(steps[:, None], codes).any(axis=1)).any()
        return np.flatnonzero(placed)

    def value_in(self, bin: int, amount: bool) -> float:
        """A cell of the case base if the bin has one, and else a short number. An `amount` is never a missing code."""
        if bin == self.missing:
            return math.nan
        if self.column.levels is not None:
            return float(bin)
        candidates = np.concatenate([self.seen[self.of(self.seen) == bin], list(self._short_numbers(bin))])
        if self.column.dtype in SHORT_FLOATS:
            candidates = np.array([self.column.decode(value) for value in candidates.tolist()], dtype=np.float64)
        fits = (self.of(candidates) == bin) & ~(self.column.is_missing(candidates) & amount)
        return float(candidates[fits.argmax()])

    @cached_property
    def seen(self) -> Floats:
        """The distinct cells of the case base."""
        return np.unique(self.cells[~np.isnan(self.cells)])

    @cached_property
    def _amount_counts(self) -> Ints:
        return np.bincount(self.of(self.cells[~self.column.is_missing(self.cells)]), minlength=self.missing + 1)

    def _in_a_blank(self, lows: Floats, highs: Floats) -> Bools:
        return np.asarray(
            ((lows[:, None] >= self.missing_ranges[:, 0]) & (highs[:, None] <= self.missing_ranges[:, 1])).any(axis=1)
        )

    def _short_numbers(self, bin: int) -> Iterator[float]:
        low, high = float(self.lows[bin]), float(self.highs[bin])
        near, rounded = (high, math.floor) if bin == 0 < len(self.edges) else (max(low, min(high, 0)), math.ceil)
        for digits in range(18):
            yield rounded(near * 10**digits) / 10**digits
        yield from (low / 2 + high / 2, low, high)


def takes_value(schema: Schema, domain: Domain, at: int, values: Floats) -> Bools:
    """Which values of a column are within a domain. A one-hot group's must be so in each of its columns."""
    taken = ~domain.refuses(at, values)
    for member in map(schema.index.__getitem__, schema.columns[at].members):
        taken &= ~domain.refuses(member, schema.member_values(member, values))
    return taken


def bins_within(schema: Schema, domain: Domain, ensemble: Ensemble, cases: Floats) -> tuple[list[Bins], list[Bools]]:
    """Each column's bins, and which of them hold a value of the domain, the missing bin last.

    The computed columns come last in the second list, and may be in any bin.
    """
    columns = [Bins(ensemble, at, column, cases[:, at]) for at, column in enumerate(schema.columns)]
    allowed = []
    for at, bins in enumerate(columns):
        values = np.append(np.clip(0.0, bins.lows, bins.highs), np.nan)
        allowed.append(bins.filled() & takes_value(schema, domain, at, values))
        allowed[at][-1] |= bool(len(bins.missing_ranges))
    computed = range(len(columns), len(columns) + len(ensemble.computed))
    return columns, [*allowed, *(np.ones(len(ensemble.edges(at)) + 2, dtype=bool) for at in computed)]
