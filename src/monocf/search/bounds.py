"""What an ensemble's result is at least, anywhere in a box."""

from functools import cached_property

import numpy as np

from monocf._core.ensemble import highest_sums
from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.splits import COLUMN, SUBSET
from monocf.model.intervals import bound, compile_formulas, intervals_of

_HALVINGS, _SAMPLE = 50, 64
_OWN_ROUNDING = 1e-9  # of the size of a sum's leaves, for adding them in another order than the library's


class LowerBounds:
    def __init__(self, ensemble: Ensemble, cases: Floats) -> None:
        self.ensemble, self._negated = ensemble, ensemble.trees._replace(top=-ensemble.bottom)
        self._computed = compile_formulas([column.formula for column in ensemble.computed])
        self._terms = compile_formulas([term.formula for _, term in ensemble.terms])
        self._inputs = compile_formulas(ensemble.inputs)
        self._cases = cases[:: len(cases) // _SAMPLE + 1]
        self.slacks = ensemble.errors + _OWN_ROUNDING * ensemble.sizes
        self.is_sharp = not any(column.formula.has_tolerance() for column in ensemble.computed)

    def judge(self, intervals: Floats) -> tuple[Bools, Bools]:
        """Whether all of each box reaches 0, with each tree at its worst leaf. And, for a point, whether it may."""
        ensemble = self.ensemble
        inputs = [bound(self._inputs, at, intervals)[:, None] for at in range(len(ensemble.inputs))]
        if computed := [bound(self._computed, at, intervals)[:, None] for at in range(len(ensemble.computed))]:
            intervals = np.hstack([intervals, *computed])
        sums = -highest_sums(self._negated, intervals)
        for number, (at, _) in enumerate(ensemble.terms):
            low, _, may_be_missing = bound(self._terms, number, intervals).T
            sums[:, at] += np.nan_to_num(np.where(may_be_missing > 0, np.minimum(low, 0), low))
        low, high, may_be_missing = bound(ensemble.link_program, 0, np.hstack([intervals_of(sums), *inputs])).T
        return (low >= 0) & (may_be_missing == 0), (high >= 0) | (not self.is_sharp)

    @cached_property
    def bars(self) -> Floats | None:
        """For each sum of leaves: below what it fails, and from what on it passes if all do.

        None where the sums have no such values each for itself, as in a mean of probabilities, or are not only trees.
        """
        ensemble = self.ensemble
        if ensemble.terms or ensemble.inputs:
            return None
        # By end of the result's interval, the upper first: the last value seen to fail, and the first seen to pass.
        own, most = np.eye(len(ensemble.sizes), dtype=bool), ensemble.sizes + ensemble.errors + 1
        failing, passing = np.array([-most, -most]), np.array([most, most])
        for _ in range(_HALVINGS):
            middle = (failing + passing) / 2
            trials = np.where(own, middle[:, None], most)
            reaches = np.array([ensemble.apply_link(trials[0])[1], ensemble.apply_link(trials[1])[0]]) >= 0
            failing, passing = np.where(reaches, failing, middle), np.where(reaches, middle, passing)
        if not ensemble.apply_link(passing[1:])[0][0] >= 0:
            return None
        return np.column_stack([failing[0], passing[1]])

    @cached_property
    def scales(self) -> Floats:
        """What makes the sums' changes about comparable, though one may be in dollars and another in log-odds."""
        sums = self.ensemble.sums(self._cases)
        spreads = sums.max(axis=0, initial=-np.inf) - sums.min(axis=0, initial=np.inf)
        return np.asarray(1 / np.where((spreads > 1e-100) & (spreads < 1e100), spreads, 1))

    def other_terms(self, points: Floats, left_out: Ints) -> Floats:
        """By point and sum: the least and the most that its terms add, but for those of the columns in `left_out`."""
        sums, sizes = np.zeros((2, len(points), len(self.ensemble.sizes)))
        points = self.ensemble.extended(points)
        for at, term in self.ensemble.terms:
            values = term.value(points[:, term.column])
            sums[:, at] += np.where((left_out == term.column).any(axis=1), 0, values)
            sizes[:, at] += np.abs(values)
        return sums[..., None] + _OWN_ROUNDING * (sizes + self.ensemble.sizes)[..., None] * [-1, 1]

    @cached_property
    def splits_by_subset(self) -> Bools:
        """For each column, whether some split on it is no single cut."""
        trees = self.ensemble.trees
        return np.isin(np.arange(len(trees.edge_starts) - 1), trees.nodes[trees.nodes[:, SUBSET] >= 0, COLUMN])
