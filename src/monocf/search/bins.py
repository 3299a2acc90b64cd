"""One column's bins in an ensemble: which hold any value, which have a place in its order, and a value from each."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.decision.agreement import among
from monocf.ensemble.ensemble import Ensemble
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.predictor.base import Model
from monocf.predictor.domain import within


class Bins:
    def __init__(self, ensemble: Ensemble, at: int, column: Column, cells: Floats) -> None:
        """`cells` is the column in the case base."""
        trees = ensemble.trees
        self.column, self.cells, self.edges = column, cells, ensemble.edges(at)
        self.missing_ranges = trees.missing_ranges[trees.missing_starts[at] : trees.missing_starts[at + 1]]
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


class ModelInputs:
    """The values that some models can all be given. Monotonicity is claimed over those alone."""

    def __init__(self, schema: Schema, models: Sequence[Model]) -> None:
        self.schema = schema
        self._refusals = [(model.refused(schema), model.out_of_range(schema)) for model in models]

    def takes(self, at: int, values: Floats) -> Bools:
        fine = np.ones(len(values), dtype=bool)
        for refused, gaps in self._refusals:
            fine &= ~among(values, np.array(refused.get(at, ())))
            if at in gaps:
                fine &= ~within(gaps[at], values)
        for member in map(self.schema.index.__getitem__, self.schema.columns[at].members):
            fine &= self.takes(member, self.schema.member_values(member, values))
        return fine

    def bins(self, ensemble: Ensemble, cases: Floats) -> tuple[list[Bins], list[Bools]]:
        """Each column's bins, and which of them hold such a value, the missing bin last."""
        columns = [Bins(ensemble, at, column, cases[:, at]) for at, column in enumerate(self.schema.columns)]
        allowed = []
        for at, bins in enumerate(columns):
            allowed.append(bins.filled() & self.takes(at, np.append(np.clip(0.0, bins.lows, bins.highs), np.nan)))
            allowed[at][-1] |= bool(len(bins.missing_ranges))
        return columns, allowed
