"""Bisect boxes of steps, for many rows at once, until their near corners are valid.

A box is done with when its near corner is valid, since that lies before all its other points, or when it costs too
much, or when the model rejects the corner that it should like best. Only the last step assumes monotonicity.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.search.black_box.directions import Prober
from monocf.search.black_box.linear import cheapest_fill, leeway, rounded_up
from monocf.search.black_box.trends import noise

# A sweep follows this many boxes of each group, and puts the rest aside for a wider one.
_WIDTHS = (2, 16, 128, 1024, 8192)
# How many points a row tries, in each search, in the boxes that a monotone model would rule out.
_SECOND_LOOKS = 4096
# Rows are searched in two halves when together they could follow more boxes than this.
_ROOM = 100_000
# Added to the guess for a box whose best corner fails, so that it comes last.
_UNLIKELY = 1e3


@dataclass
class Boxes:
    row: Ints
    group: Ints  # the boxes of one group compete for one answer
    directions: Ints
    low: Ints  # by direction: the nearest step
    high: Ints  # and the furthest
    least_volume: Floats  # a box with more points than this is searched even where its best corner fails
    axis: Ints  # the direction that was last halved
    near: Floats  # log-odds at the near corner
    best: Floats  # and at the best corner
    best_may_pass: Bools  # the best corner is not known to fail
    lower_bound: Floats  # no valid point in the box costs less
    guess: Floats  # what its cheapest valid point may cost

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Any) -> Self:
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(*(array.take(chosen, axis=0) for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    @property
    def volume(self) -> Floats:
        return np.asarray(np.prod(self.high - self.low + 1.0, axis=1))


class Goal(ABC):
    """What a search looks for. It decides which boxes are still worth searching."""

    @abstractmethod
    def max_cost(self, row: Ints, group: Ints) -> Floats:
        """The highest cost that is still of interest."""

    def wants(self, boxes: Boxes) -> Bools:
        """Which boxes may still hold something of interest."""
        return boxes.lower_bound <= self.max_cost(boxes.row, boxes.group)

    @abstractmethod
    def record(self, boxes: Boxes, steps: Ints, is_near: bool) -> None:
        """Take a valid corner of each box."""

    @abstractmethod
    def review(self) -> None:
        """Called after each sweep."""


class Bisection:
    def __init__(self, prober: Prober, groups: Floats, max_probes: Floats) -> None:
        """Each row follows about `groups` groups at a time, and stops widening after `max_probes` probes."""
        self.prober, self.groups, self.max_probes = prober, groups, max_probes

    def open(self, goal: Goal, row: Ints, group: Ints, directions: Ints, low: Ints, high: Ints) -> tuple[Boxes, Boxes]:
        """New boxes with their corners probed, and those among them that are worth searching."""
        least_volume, unknown = np.full(len(row), np.inf), np.full((4, len(row)), np.nan)
        near, best, bound, guess = unknown
        boxes = Boxes(
            row, group, directions, low, high, least_volume, np.full(len(row), -1), near, best, row >= 0, bound, guess
        )
        self._trim(boxes, goal)
        if self.prober.directions.not_monotone:
            boxes.least_volume = boxes.volume * np.bincount(row)[row] / _SECOND_LOOKS
        everywhere = np.ones(len(row), dtype=bool)
        return boxes, boxes[self._probe(boxes, goal, everywhere, everywhere)]

    def search(self, boxes: Boxes, goal: Goal, sweep: int = 0) -> None:
        """Narrow sweeps come first: they find good answers soon, and so leave little for the wide ones."""
        while len(boxes) or not sweep:
            rows, width = np.unique(boxes.row), _WIDTHS[min(sweep, len(_WIDTHS) - 1)]
            if len(rows) > 1 and sweep and np.minimum(self.groups[rows], 64).sum() * width > _ROOM:
                for half in np.array_split(rows, 2):
                    self.search(boxes[np.isin(boxes.row, half)], goal, sweep)
                return
            boxes, sweep = self._sweep(boxes, goal, width), sweep + 1
            goal.review()
            has_probes = self.prober.probes[boxes.row] < self.max_probes[boxes.row]
            boxes = boxes[has_probes & goal.wants(boxes)]

    def _sweep(self, boxes: Boxes, goal: Goal, width: int) -> Boxes:
        """Follow the most promising boxes to the end. Gives the others."""
        aside = [boxes[boxes.row < 0]]
        while len(boxes := boxes[self.prober.in_time(boxes.row)]):
            widths = np.where(self.prober.probes[boxes.row] < self.max_probes[boxes.row], width, _WIDTHS[0])
            order = np.lexsort([*boxes.low.T[::-1], boxes.guess.astype(np.float32)])
            order = order[places(boxes.group[order]) < widths[order]]
            order = order[places(boxes.row[order]) < widths[order] * self.groups[boxes.row[order]]]
            waiting = np.ones(len(boxes), dtype=bool)
            waiting[order] = False
            aside.append(boxes[waiting])
            boxes = self._bisect(boxes[order], goal)
        return Boxes.join(aside)

    def _bisect(self, boxes: Boxes, goal: Goal) -> Boxes:
        count, at = len(boxes), np.arange(len(boxes))
        best, raised = self._best_corner(boxes), self._tighten(boxes, goal)
        spread = (boxes.high - boxes.low) * self.prober.directions.stride[boxes.directions]
        axis = np.where((boxes.axis >= 0) & (spread[at, boxes.axis] > 0), boxes.axis, spread.argmax(axis=1))
        middle, halves = (boxes.low[at, axis] + boxes.high[at, axis]) // 2, boxes[np.tile(at, 2)]
        halves.high[at, axis], halves.low[at + count, axis] = middle, np.minimum(middle + 1, boxes.high[at, axis])
        self._trim(halves, goal)
        # Tightening may have left one point, which has no upper half.
        halves.lower_bound[count:][spread[at, axis] == 0] = np.nan
        moved = (self._best_corner(halves) != np.tile(best, (2, 1))).any(axis=1)
        alive = self._probe(halves, goal, np.append(raised, at >= 0), moved)
        # While halving a direction leaves only one box, keep at it: that crosses a flat stretch in a few probes.
        halves.axis = np.tile(np.where(alive[:count] & alive[count:], -1, axis), 2)
        return halves[alive]

    def _best_corner(self, boxes: Boxes) -> Ints:
        return np.where(self.prober.directions.hurts[boxes.directions], boxes.low, boxes.high)

    def _trim(self, boxes: Boxes, goal: Goal) -> None:
        """Cut off the steps that cost too much."""
        boxes.lower_bound = self.prober.costs(boxes.row, boxes.directions, boxes.low).sum(axis=1)
        spare = np.maximum(goal.max_cost(boxes.row, boxes.group) - boxes.lower_bound, 0)
        # The first step may lie less than a whole step from the row.
        steps = np.maximum(boxes.low, 1) + spare[:, None] / self.prober.directions.stride[boxes.directions] + 1e-6
        boxes.high = np.minimum(boxes.high, steps).astype(np.int64)

    def _probe(self, boxes: Boxes, goal: Goal, new_near: Bools, new_best: Bools) -> Bools:
        """Ask about the corners that are new, and say which boxes remain."""
        prober, corner = self.prober, self._best_corner(boxes)
        alive = boxes.lower_bound <= goal.max_cost(boxes.row, boxes.group)
        alive &= prober.may_keep_rules(boxes.row, boxes.directions, boxes.low, boxes.high)
        near, best = np.flatnonzero(new_near & alive), np.flatnonzero(new_best & alive)
        asked, steps = np.concatenate([near, best]), np.concatenate([boxes.low[near], corner[best]])
        scores, accepted, valid = prober.ask(boxes.row[asked], boxes.directions[asked], steps)
        boxes.near[near], boxes.best[best] = scores[: len(near)], scores[len(near) :]
        boxes.best_may_pass[best] = (accepted | np.isnan(scores))[len(near) :]
        near, best = near[valid[: len(near)]], best[valid[len(near) :]]
        goal.record(boxes[near], boxes.low[near], is_near=True)
        goal.record(boxes[best], corner[best], is_near=False)
        alive[near] = False
        self._estimate(boxes, alive)
        volume = boxes.volume
        alive &= (volume > 1) & (boxes.best_may_pass | self._unordered(boxes) | (volume > boxes.least_volume))
        return alive & goal.wants(boxes)

    def _estimate(self, boxes: Boxes, alive: Bools) -> None:
        prober, directions = self.prober, self.prober.directions
        widths, gain = self._widths(boxes), boxes.best - boxes.near
        share = np.minimum(np.maximum(prober.threshold - boxes.near, 0) / np.maximum(gain, 1e-300), 2)
        boxes.guess = (
            boxes.lower_bound
            + widths.sum(axis=1) * np.where(np.isnan(share), 1, share)
            + _UNLIKELY * ~boxes.best_may_pass
        )
        if not prober.linear.any():
            return
        linear, shortfall, efficiency = self._knapsacks(boxes)
        tolerance = noise(boxes.near, directions.precision) + noise(boxes.best, directions.precision)
        prober.linear[boxes.row[alive & linear & (gain - (efficiency * widths).sum(axis=1) > 4 * tolerance)]] = False
        linear &= prober.linear[boxes.row]
        units = np.where(
            boxes.high > boxes.low, np.where(boxes.low > 0, directions.unit[boxes.directions], np.nan), np.inf
        )
        boxes.lower_bound += np.where(linear, rounded_up(cheapest_fill(shortfall, efficiency, widths)[0], units), 0)
        boxes.guess = np.where(linear & boxes.best_may_pass, boxes.lower_bound, boxes.guess)

    def _tighten(self, boxes: Boxes, goal: Goal) -> Bools:
        """Cut off the steps that a linear model rules out, and say which near corners moved."""
        prober = self.prober
        if not prober.linear.any():
            return np.zeros(len(boxes), dtype=bool)
        linear, shortfall, efficiency = self._knapsacks(boxes)
        spare = goal.max_cost(boxes.row, boxes.group) - prober.costs(boxes.row, boxes.directions, boxes.low).sum(axis=1)
        forward, back = (
            leeway(shortfall, efficiency, self._widths(boxes), spare) / prober.directions.stride[boxes.directions]
            + 1e-3
        )
        low, high, linear = boxes.low, boxes.high, linear[:, None] & (boxes.low > 0)
        boxes.low = np.where(linear, np.maximum(low, np.ceil(high - back)), low).astype(np.int64)
        boxes.high = np.where(linear, np.clip(low + forward, boxes.low, high), high).astype(np.int64)
        return np.asarray((boxes.low > low).any(axis=1))

    def _knapsacks(self, boxes: Boxes) -> tuple[Bools, Floats, Floats]:
        """Which boxes are linear, the log-odds that they surely lack, and the efficiency of their directions."""
        prober, directions = self.prober, self.prober.directions
        linear = prober.linear[boxes.row] & ~self._unordered(boxes) & ~np.isnan(boxes.near)
        shortfall = np.fmax(prober.threshold - boxes.near - 4 * noise(boxes.near, directions.precision), 0)
        return linear, shortfall, np.maximum(directions.efficiency[boxes.directions], 0)

    def _widths(self, boxes: Boxes) -> Floats:
        high, low = (self.prober.costs(boxes.row, boxes.directions, steps) for steps in (boxes.high, boxes.low))
        return high - low

    def _unordered(self, boxes: Boxes) -> Bools:
        """Nominal levels have no order, so neither corner speaks for a box that holds two."""
        return np.asarray(
            (self.prober.directions.flat[boxes.directions] & (boxes.low == 0) & (boxes.high > 0)).any(axis=1)
        )


def places(keys: Ints) -> Ints:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    place, position = np.empty(len(keys), dtype=np.int64), np.arange(len(keys))
    place[order] = position - np.maximum.accumulate(np.where(np.diff(keys[order], prepend=-1) != 0, position, 0))
    return place
