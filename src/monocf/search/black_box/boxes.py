"""Bisect boxes of rungs, for many rows at once, until their near corners are valid.

A box is done with when its near corner is valid, since that lies before all its other points, or when it costs too
much, or when the model rejects the corner that it should like best. Only the last step assumes monotonicity.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.search.black_box.lanes import Prober
from monocf.search.black_box.linear import cheapest_fill, leeway, rounded_up
from monocf.search.black_box.trends import noise

# A sweep follows this many boxes of each owner, and puts the rest aside for a wider one.
_WIDTHS = (2, 16, 128, 1024, 8192)
# How many points a row tries, in each search, in the boxes that a monotone model would rule out.
_SECOND_LOOKS = 4096
# Rows part company when together they could follow more boxes than this.
_ROOM = 100_000
# Added to the guess for a box whose best corner fails, so that it comes last.
_UNLIKELY = 1e3


@dataclass
class Boxes:
    row: Ints
    owner: Ints  # the boxes of one owner compete for one answer
    lanes: Ints
    low: Ints
    high: Ints
    grain: Floats  # a box with more points than this is searched even where its best corner fails
    axis: Ints  # the lane that was last halved
    near: Floats  # log-odds at the near corner
    best: Floats  # and at the best corner
    hopeful: Bools  # the best corner is not known to fail
    floor: Floats  # no valid point in the box costs less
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
    """What a search is after."""

    @abstractmethod
    def ceiling(self, row: Ints, owner: Ints) -> Floats:
        """The highest cost that is still of interest."""

    def wants(self, boxes: Boxes) -> Bools:
        """Which boxes may still hold something of interest."""
        return boxes.floor <= self.ceiling(boxes.row, boxes.owner)

    @abstractmethod
    def notice(self, boxes: Boxes, rungs: Ints, is_near: bool) -> None:
        """Take a valid corner of each box."""

    @abstractmethod
    def review(self) -> None:
        """Called after each sweep."""


class Bisection:
    def __init__(self, prober: Prober, owners: Floats, effort: Floats) -> None:
        """Each row follows about `owners` owners at a time, and stops widening after `effort` probes."""
        self.prober, self.owners, self.effort = prober, owners, effort

    def open(self, goal: Goal, row: Ints, owner: Ints, lanes: Ints, low: Ints, high: Ints) -> tuple[Boxes, Boxes]:
        """New boxes with their corners probed, and those among them that are worth searching."""
        grain, unknown = np.full(len(row), np.inf), np.full((4, len(row)), np.nan)
        near, best, floor, guess = unknown
        boxes = Boxes(row, owner, lanes, low, high, grain, np.full(len(row), -1), near, best, row >= 0, floor, guess)
        self._trim(boxes, goal)
        if self.prober.lanes.erratic:
            boxes.grain = boxes.volume * np.bincount(row)[row] / _SECOND_LOOKS
        everywhere = np.ones(len(row), dtype=bool)
        return boxes, boxes[self._probe(boxes, goal, everywhere, everywhere)]

    def search(self, boxes: Boxes, goal: Goal, sweep: int = 0) -> None:
        """Narrow sweeps come first: they find good answers soon, and so leave little for the wide ones."""
        while len(boxes) or not sweep:
            rows, width = np.unique(boxes.row), _WIDTHS[min(sweep, len(_WIDTHS) - 1)]
            if len(rows) > 1 and sweep and np.minimum(self.owners[rows], 64).sum() * width > _ROOM:
                for half in np.array_split(rows, 2):
                    self.search(boxes[np.isin(boxes.row, half)], goal, sweep)
                return
            boxes, sweep = self._sweep(boxes, goal, width), sweep + 1
            goal.review()
            has_effort = self.prober.probes[boxes.row] < self.effort[boxes.row]
            boxes = boxes[has_effort & goal.wants(boxes)]

    def _sweep(self, boxes: Boxes, goal: Goal, width: int) -> Boxes:
        """Follow the most promising boxes to the end. Gives the others."""
        aside = [boxes[boxes.row < 0]]
        while len(boxes := boxes[self.prober.in_time(boxes.row)]):
            widths = np.where(self.prober.probes[boxes.row] < self.effort[boxes.row], width, _WIDTHS[0])
            order = np.lexsort([*boxes.low.T[::-1], boxes.guess.astype(np.float32)])
            order = order[places(boxes.owner[order]) < widths[order]]
            order = order[places(boxes.row[order]) < widths[order] * self.owners[boxes.row[order]]]
            waiting = np.ones(len(boxes), dtype=bool)
            waiting[order] = False
            aside.append(boxes[waiting])
            boxes = self._halve(boxes[order], goal)
        return Boxes.join(aside)

    def _halve(self, boxes: Boxes, goal: Goal) -> Boxes:
        count, at = len(boxes), np.arange(len(boxes))
        best, raised = self._best_corner(boxes), self._tighten(boxes, goal)
        spread = (boxes.high - boxes.low) * self.prober.lanes.stride[boxes.lanes]
        axis = np.where((boxes.axis >= 0) & (spread[at, boxes.axis] > 0), boxes.axis, spread.argmax(axis=1))
        middle, halves = (boxes.low[at, axis] + boxes.high[at, axis]) // 2, boxes[np.tile(at, 2)]
        halves.high[at, axis], halves.low[at + count, axis] = middle, np.minimum(middle + 1, boxes.high[at, axis])
        self._trim(halves, goal)
        # Tightening may have left one point, which has no upper half.
        halves.floor[count:][spread[at, axis] == 0] = np.nan
        moved = (self._best_corner(halves) != np.tile(best, (2, 1))).any(axis=1)
        alive = self._probe(halves, goal, np.append(raised, at >= 0), moved)
        # While halving a lane leaves only one box, keep at it: that walks a flat stair in a few probes.
        halves.axis = np.tile(np.where(alive[:count] & alive[count:], -1, axis), 2)
        return halves[alive]

    def _best_corner(self, boxes: Boxes) -> Ints:
        return np.where(self.prober.lanes.hurts[boxes.lanes], boxes.low, boxes.high)

    def _trim(self, boxes: Boxes, goal: Goal) -> None:
        """Cut off the rungs that cost too much."""
        boxes.floor = self.prober.costs(boxes.row, boxes.lanes, boxes.low).sum(axis=1)
        spare = np.maximum(goal.ceiling(boxes.row, boxes.owner) - boxes.floor, 0)
        # The first rung may lie less than a whole step from the row.
        rungs = np.maximum(boxes.low, 1) + spare[:, None] / self.prober.lanes.stride[boxes.lanes] + 1e-6
        boxes.high = np.minimum(boxes.high, rungs).astype(np.int64)

    def _probe(self, boxes: Boxes, goal: Goal, new_near: Bools, new_best: Bools) -> Bools:
        """Ask about the corners that are new, and say which boxes remain."""
        prober, corner = self.prober, self._best_corner(boxes)
        alive = boxes.floor <= goal.ceiling(boxes.row, boxes.owner)
        alive &= prober.may_keep_rules(boxes.row, boxes.lanes, boxes.low, boxes.high)
        near, best = np.flatnonzero(new_near & alive), np.flatnonzero(new_best & alive)
        asked, rungs = np.concatenate([near, best]), np.concatenate([boxes.low[near], corner[best]])
        scores, accepted, valid = prober.ask(boxes.row[asked], boxes.lanes[asked], rungs)
        boxes.near[near], boxes.best[best] = scores[: len(near)], scores[len(near) :]
        boxes.hopeful[best] = (accepted | np.isnan(scores))[len(near) :]
        near, best = near[valid[: len(near)]], best[valid[len(near) :]]
        goal.notice(boxes[near], boxes.low[near], is_near=True)
        goal.notice(boxes[best], corner[best], is_near=False)
        alive[near] = False
        self._estimate(boxes, alive)
        volume = boxes.volume
        alive &= (volume > 1) & (boxes.hopeful | self._unordered(boxes) | (volume > boxes.grain))
        return alive & goal.wants(boxes)

    def _estimate(self, boxes: Boxes, alive: Bools) -> None:
        prober, lanes = self.prober, self.prober.lanes
        spans, gain = self._spans(boxes), boxes.best - boxes.near
        share = np.minimum(np.maximum(prober.bar - boxes.near, 0) / np.maximum(gain, 1e-300), 2)
        boxes.guess = boxes.floor + spans.sum(axis=1) * np.where(np.isnan(share), 1, share) + _UNLIKELY * ~boxes.hopeful
        if not prober.linear.any():
            return
        linear, short, efficiency = self._knapsacks(boxes)
        blur = noise(boxes.near, lanes.precision) + noise(boxes.best, lanes.precision)
        prober.linear[boxes.row[alive & linear & (gain - (efficiency * spans).sum(axis=1) > 4 * blur)]] = False
        linear &= prober.linear[boxes.row]
        units = np.where(boxes.high > boxes.low, np.where(boxes.low > 0, lanes.unit[boxes.lanes], np.nan), np.inf)
        boxes.floor += np.where(linear, rounded_up(cheapest_fill(short, efficiency, spans)[0], units), 0)
        boxes.guess = np.where(linear & boxes.hopeful, boxes.floor, boxes.guess)

    def _tighten(self, boxes: Boxes, goal: Goal) -> Bools:
        """Cut off the rungs that a linear model rules out, and say which near corners moved."""
        prober = self.prober
        if not prober.linear.any():
            return np.zeros(len(boxes), dtype=bool)
        linear, short, efficiency = self._knapsacks(boxes)
        spare = goal.ceiling(boxes.row, boxes.owner) - prober.costs(boxes.row, boxes.lanes, boxes.low).sum(axis=1)
        forward, back = leeway(short, efficiency, self._spans(boxes), spare) / prober.lanes.stride[boxes.lanes] + 1e-3
        low, high, linear = boxes.low, boxes.high, linear[:, None] & (boxes.low > 0)
        boxes.low = np.where(linear, np.maximum(low, np.ceil(high - back)), low).astype(np.int64)
        boxes.high = np.where(linear, np.clip(low + forward, boxes.low, high), high).astype(np.int64)
        return np.asarray((boxes.low > low).any(axis=1))

    def _knapsacks(self, boxes: Boxes) -> tuple[Bools, Floats, Floats]:
        """Which boxes are linear, the log-odds that they surely lack, and the efficiency of their lanes."""
        prober, lanes = self.prober, self.prober.lanes
        linear = prober.linear[boxes.row] & ~self._unordered(boxes) & ~np.isnan(boxes.near)
        short = np.fmax(prober.bar - boxes.near - 4 * noise(boxes.near, lanes.precision), 0)
        return linear, short, np.maximum(lanes.efficiency[boxes.lanes], 0)

    def _spans(self, boxes: Boxes) -> Floats:
        high, low = (self.prober.costs(boxes.row, boxes.lanes, rungs) for rungs in (boxes.high, boxes.low))
        return high - low

    def _unordered(self, boxes: Boxes) -> Bools:
        """Nominal levels have no order, so neither corner speaks for a box that spans two."""
        return np.asarray((self.prober.lanes.flat[boxes.lanes] & (boxes.low == 0) & (boxes.high > 0)).any(axis=1))


def places(keys: Ints) -> Ints:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    place, position = np.empty(len(keys), dtype=np.int64), np.arange(len(keys))
    place[order] = position - np.maximum.accumulate(np.where(np.diff(keys[order], prepend=-1) != 0, position, 0))
    return place
