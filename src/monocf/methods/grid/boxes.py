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
from monocf.methods.grid.lanes import Prober
from monocf.methods.grid.trends import noise
from monocf.search.ranking import TIE

# A sweep follows this many boxes of each owner, and puts the rest aside for a wider one.
_WIDTHS = (2, 16, 128, 1024, 8192)
# How many points a row tries, in each search, in the boxes that a monotone model would rule out.
_SECOND_LOOKS = 4096
# Rows part company when together they could follow more boxes than this.
_ROOM = 100_000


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
            has_effort = self.prober.probes[boxes.row] < self._allowance(boxes.row)
            boxes = boxes[has_effort & (boxes.floor <= goal.ceiling(boxes.row, boxes.owner))]

    def _allowance(self, row: Ints) -> Floats:
        # A linear model's search nearly always ends by itself, and is worth waiting for.
        return np.asarray(self.effort[row] * np.where(self.prober.linear[row], 8, 1))

    def _sweep(self, boxes: Boxes, goal: Goal, width: int) -> Boxes:
        """Follow the most promising boxes to the end. Gives the others."""
        aside = [boxes[boxes.row < 0]]
        while len(boxes := boxes[self.prober.in_time(boxes.row)]):
            widths = np.where(self.prober.probes[boxes.row] < self._allowance(boxes.row), width, _WIDTHS[0])
            order = np.argsort(boxes.guess.astype(np.float32), kind="stable")
            order = order[places(boxes.owner[order]) < widths[order]]
            order = order[places(boxes.row[order]) < widths[order] * self.owners[boxes.row[order]]]
            waiting = np.ones(len(boxes), dtype=bool)
            waiting[order] = False
            aside.append(boxes[waiting])
            boxes = self._halve(boxes[np.tile(order, 2)], goal)
        return Boxes.join(aside)

    def _halve(self, halves: Boxes, goal: Goal) -> Boxes:
        """`halves` holds each box twice over."""
        count, prober = len(halves) // 2, self.prober
        at, low, high, lanes = np.arange(count), halves.low[:count], halves.high[:count], halves.lanes[:count]
        spread = np.where(high > low, (high - low) * prober.lanes.stride[lanes], -1)
        axis = halves.axis[:count]
        axis = np.where((axis >= 0) & (spread[at, axis] > 0), axis, spread.argmax(axis=1))
        middle, best = (low[at, axis] + high[at, axis]) // 2, self._best_corner(halves)
        halves.high[at, axis], halves.low[at + count, axis] = middle, middle + 1
        self._trim(halves, goal)
        moved = (self._best_corner(halves) != best).any(axis=1)
        alive = self._probe(halves, goal, np.arange(2 * count) >= count, moved)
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
        # Nominal levels have no order, so neither corner speaks for a box that spans two.
        unordered = (prober.lanes.nominal[boxes.lanes] & (boxes.high > boxes.low)).any(axis=1)
        volume = boxes.volume
        alive &= (volume > 1) & (boxes.hopeful | unordered | (volume > boxes.grain))
        return alive & (boxes.floor <= goal.ceiling(boxes.row, boxes.owner))

    def _estimate(self, boxes: Boxes, alive: Bools) -> None:
        prober, lanes = self.prober, self.prober.lanes
        spans = prober.costs(boxes.row, boxes.lanes, boxes.high) - prober.costs(boxes.row, boxes.lanes, boxes.low)
        short, gain = np.maximum(prober.bar - boxes.near, 0), boxes.best - boxes.near
        share = np.nan_to_num(np.minimum(short / np.maximum(gain, 1e-300), 2), nan=1)
        boxes.guess = boxes.floor + spans.sum(axis=1) * share + 1e3 * ~boxes.hopeful
        if not prober.linear.any():
            return
        efficiency, blur = np.maximum(lanes.efficiency[boxes.lanes], 0), noise(boxes.near, lanes.precision)
        ordered = ~(lanes.nominal[boxes.lanes] & (spans > 0)).any(axis=1)
        surprise = gain - (efficiency * spans).sum(axis=1) > 4 * (blur + noise(boxes.best, lanes.precision))
        prober.linear[boxes.row[alive & ordered & surprise]] = False
        linear = prober.linear[boxes.row] & ordered & ~np.isnan(boxes.near)
        boxes.floor += np.where(linear, _cheapest_fill(short - 4 * blur, efficiency, spans) / TIE, 0)
        boxes.guess = np.where(linear & boxes.hopeful, boxes.floor, boxes.guess)


def _cheapest_fill(short: Floats, efficiency: Floats, spans: Floats) -> Floats:
    """The least that it costs to gain `short`, were there no steps: use up the most efficient lane first."""
    order = np.argsort(-efficiency, axis=1)
    cost = np.zeros(len(short))
    for rate, span in zip(*(np.take_along_axis(array, order, axis=1).T for array in (efficiency, spans)), strict=True):
        spent = np.clip(short / np.maximum(rate, 1e-100), 0, span)
        cost, short = cost + spent, np.where(spent < span, 0, short - spent * rate)
    return cost


def places(keys: Ints) -> Ints:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    place, position = np.empty(len(keys), dtype=np.int64), np.arange(len(keys))
    place[order] = position - np.maximum.accumulate(np.where(np.diff(keys[order], prepend=-1) != 0, position, 0))
    return place
