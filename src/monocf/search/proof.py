"""Prove that an ensemble's result never falls along a column, even where single trees do.

The result is monotone if each step from one bin to the next is, in each of the totals of `search.relaxation`. Only the
trees that split at a step can change there. What they lose is itself an ensemble over the other columns, of *difference
trees*, so the ordinary search can look for a point where the loss is positive.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from monocf._core.differences import difference_trees
from monocf.arrays import Floats, Ints
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.splits import COLUMN, CUT, LEFT, RIGHT, SUBSET
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import variable
from monocf.model.trees import LEAF
from monocf.search.arrays import OWN_ROUNDING
from monocf.search.bins import bins_within
from monocf.search.feasibility import find_accepted
from monocf.search.relaxation import relax

TREND_BUDGET = 50_000_000  # leaves and bins that the search may visit, for one column and direction
NOWHERE = (np.inf, -np.inf)
_MOST_VISITS = 100_000  # for one difference tree: a deep tree has millions of pairs of leaves
_PROBE_ROWS, _PROBE_BINS = 6, 10
_NOISE = 1e-13  # a fall below this share of all leaves' size is rounding in the library's training
_SUM = variable(0)


class Step(NamedTuple):
    """A move from one bin of a column to another, and the trees of one total that it can change."""

    column: int
    start: int
    end: int
    total: int
    roots: Ints
    weights: Floats
    resolution: float  # the search cannot tell a smaller loss from none


class Prover:
    def __init__(self, ensemble: Ensemble, schema: Schema, domain: Domain, cases: Floats) -> None:
        trees, reached = ensemble.trees, ensemble.reached
        self.ensemble, self.totals = ensemble, relax(ensemble.link, len(ensemble.sizes)).weights
        self.bins, self.allowed = bins_within(schema, domain, ensemble, cases)
        self.all_allowed = np.concatenate(self.allowed)
        self.any_point = np.array([[bins.argmax() for bins in self.allowed]])
        self._rows = cases[spread(np.flatnonzero(domain.takes(cases)), _PROBE_ROWS)]
        self._splits = np.sort(reached[trees.nodes[reached, LEFT] != LEAF])
        self._sum_of = np.repeat(np.arange(len(trees.single)), np.diff(trees.sum_starts))

    def stretch(self, column: int, sign: int) -> tuple[float, float]:
        """The values between which the result provably never falls as the column rises, or for -1 as it falls.

        This holds to the last bit of the library's sums, which are not known where there are smooth terms. The values
        leave out missing codes and refused numbers that lie past either end of the column's own amounts.
        """
        bins = self.bins[column]
        order = bins.order(any_step=True)
        order = order[self.allowed[column][order]][::sign]
        if self.ensemble.terms or column in self.ensemble.mixed or not len(order) or self._seen_to_fall(column, order):
            return NOWHERE
        # A count of work, unlike a clock, gives the same answer on every run.
        work_left = TREND_BUDGET
        for step in self.steps(column, order):
            losses = self._rounded_losses(step)
            work, ruled_out = 1_000 + 8 * len(losses.trees.nodes), False
            while not ruled_out:
                if work > work_left:
                    return NOWHERE
                (found,), (ruled_out,), _ = find_accepted(losses, self.all_allowed, self.any_point, work_limit=work)
                if found:
                    return NOWHERE
                work_left, work = work_left - work, 4 * work
        return float(bins.lows[order.min()]), float(bins.highs[order.max()])

    def steps(self, column: int, order: Ints) -> Iterator[Step]:
        """The steps along `order`, which may run either way, at which some tree could fall."""
        trees, bottom = self.ensemble.trees, self.ensemble.bottom
        nodes = self._splits[trees.nodes[self._splits, COLUMN] == column]
        listed, plain = nodes[trees.nodes[nodes, SUBSET] >= 0], nodes[trees.nodes[nodes, SUBSET] < 0]
        plain = plain[np.argsort(trees.nodes[plain, CUT], kind="stable")]
        places = np.searchsorted(trees.nodes[plain, CUT], order, side="right")
        counts = trees.nodes[listed, SUBSET]
        for step in range(len(order) - 1) if len(listed) else np.flatnonzero(np.diff(places)):
            start, end = int(order[step]), int(order[step + 1])
            between = plain[min(places[step : step + 2]) : max(places[step : step + 2])]
            was_left, is_left = (trees.subsets[counts + at + 1] > trees.subsets[counts + at] for at in (start, end))
            splits = np.concatenate([between, listed[was_left != is_left]])
            came_from = np.concatenate([np.full(len(between), start < end), was_left[was_left != is_left]])
            before, after = trees.nodes[splits, RIGHT - came_from], trees.nodes[splits, LEFT + came_from]
            may_fall = trees.top[before] > bottom[after]
            owners = np.searchsorted(trees.roots, splits, side="right") - 1
            for total, by_sum in enumerate(self.totals) if may_fall.any() else ():
                counted = by_sum[self._sum_of[owners]] > 0
                if (may_fall & counted).any():
                    chosen = np.unique(owners[counted])
                    roots, weights = trees.roots[chosen], by_sum[self._sum_of[chosen]]
                    size = float(weights @ (trees.top[roots] - bottom[roots]))
                    yield Step(column, start, end, total, roots, weights, 4 * OWN_ROUNDING * size)

    def losses(self, step: Step, least: float = 0.0) -> Ensemble:
        """Accepts the points where the total, added exactly, falls by `least` and by more than noise."""
        noise = _NOISE * float(self.totals[step.total] @ self.ensemble.sizes)
        return self._differences(step, 0.0, least + max(noise, step.resolution))

    def _rounded_losses(self, step: Step) -> Ensemble:
        """An ensemble that accepts every point where the library's own total may fall.

        That needs a tree that falls, and others that do not outweigh it by more than the rounding. So each falling leaf
        gets a bonus that covers the rounding and a little more, and points where no tree falls are clearly refused.
        """
        if self._unit:
            return self._differences(step, 0.0, self._unit * float(step.weights[0]) / 2)
        rounding = float(self.totals[step.total] @ self._errors)
        level = max(rounding / 16, step.resolution)
        return self._differences(step, rounding + 2 * level, level)

    def _differences(self, step: Step, bonus: float, level: float) -> Ensemble:
        trees = self.ensemble.trees
        nodes, top, roots = difference_trees(
            trees, step.roots, step.weights, step.column, step.start, step.end, bonus, _MOST_VISITS
        )
        differences = trees._replace(  # with one more leaf, which takes away the level
            nodes=np.vstack([nodes, nodes[-1]]),
            top=np.append(top, -level),
            roots=np.append(roots, len(top)),
            sum_starts=np.array([0, len(roots) + 1]),
            single=np.array([False]),
        )
        return Ensemble(differences, _SUM)

    @cached_property
    def _errors(self) -> Floats:
        """How far rounding can move the difference between two values of each sum."""
        ensemble, trees = self.ensemble, self.ensemble.trees
        peaks = np.maximum(trees.top, -ensemble.bottom)[trees.roots]
        running = [np.cumsum(part).sum() for part in np.split(peaks, trees.sum_starts[1:-1])]
        # The last term is for what the library does with sums before its link: weighing, and taking one from another.
        return np.asarray(np.where(trees.single, 2.0**-23, 2.0**-52) * (running + 8 * ensemble.sizes))

    @cached_property
    def _unit(self) -> float:
        """Leaves such as 0.5 and 2 add up exactly. A number of which they are then all multiples, and otherwise 0."""
        ensemble, trees = self.ensemble, self.ensemble.trees
        unit = float(np.spacing((np.float32 if trees.single[0] else np.float64)(2 * ensemble.sizes[0])))
        return unit if len(trees.single) == 1 and not (trees.top[ensemble.reached] % unit).any() else 0.0

    def _seen_to_fall(self, column: int, order: Ints) -> bool:
        """A few rows settle nearly every column of an unconstrained model, with no search to prepare."""
        values = self.bins[column].highs[spread(order, _PROBE_BINS)]
        points = np.repeat(self._rows, len(values), axis=0)
        points[:, column] = np.tile(values, len(self._rows))
        totals = (self.ensemble.sums(points) @ self.totals.T).reshape(len(self._rows), len(values), len(self.totals))
        return bool((np.diff(totals, axis=1) < 0).any())


def spread(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the items, evenly spaced from the first to the last."""
    return np.asarray(items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(np.intp)])
