"""The directions in which rows may move, and the model's verdict on points along them.

A direction is one feature going up, going down, or taking one nominal level. Steps count its allowed values from a row
outwards, and step 0 is the row's own value.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.deadline import Deadline, current
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.search.base import changed
from monocf.search.black_box.trends import jitter_of, lead_of

_CELLS_A_CALL = 1_000_000
# Calls start at this many points, and grow while each takes less than this share of its rows' time limit.
_FIRST_CALL, _SHARE_A_CALL = 2048, 0.05

_Reply = TypeVar("_Reply")


class _Late(BaseException):
    """No `Exception`, so that it is not taken for a failure of the model."""


class _Interrupting(Deadline):
    """A batch on which a model raises is halved until the points at fault stand alone, which can take minutes."""

    def check(self) -> None:
        if self.passed():
            raise _Late


@dataclass
class Arrays:
    """Arrays of one length, which are indexed together."""

    row: Ints

    def __len__(self) -> int:
        return len(self.row)

    def __getitem__(self, chosen: Any) -> Self:
        chosen = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        return type(self)(*(array.take(chosen, axis=0) for array in vars(self).values()))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


@dataclass
class Points(Arrays):
    """Each is a row, a few directions in ascending order, and a step on each. Spare slots come last, at step 0."""

    directions: Ints
    steps: Ints


class Direction(NamedTuple):
    limit: Limit
    positions: Floats  # the allowed values times `sign`, ascending
    sign: int
    supplies: bool  # it fills a blank


class Directions:
    """All directions of the changeable features, and their properties as arrays."""

    def __init__(self, decision: Decision, limits: Sequence[Limit]) -> None:
        self.each = each = [direction for limit in limits for direction in _directions(decision, limit)]
        self.values = np.concatenate([[0.0], *(x.sign * x.positions for x in each)])
        self.starts = np.cumsum([1, *(len(x.positions) for x in each)])
        self.column = np.array([x.limit.index for x in each], dtype=np.int64)
        self.nominal = np.array([x.limit.column.nominal for x in each], dtype=bool)
        self.flat = self.nominal | np.array([x.supplies for x in each], dtype=bool)  # every step costs the same
        self.rate = np.array([x.limit.supply if x.supplies else x.limit.rate for x in each], dtype=float)


class Prober:
    """Asks the model about points near some rows, and counts each row's probes and seconds."""

    def __init__(self, decision: Decision, directions: Directions, rows: Floats, time_limit: float) -> None:
        self.decision, self.directions, self.rows, self.time_limit = decision, directions, rows, time_limit
        # By row and direction: where moves start, the place of step 0 in `directions.values`, and the last step.
        self.origin = np.empty((len(rows), len(directions.each)))
        self.base, self.length = np.zeros((2, *self.origin.shape), dtype=np.int64)
        for at, direction in enumerate(directions.each):
            self.origin[:, at], first, self.length[:, at] = _open_steps(direction, rows)
            self.base[:, at] = directions.starts[at] + first - 1
        self.floors = decision.schema.constraints.floors(rows)
        self.probes, self.seconds = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
        self.timed_out = np.zeros(len(rows), dtype=bool)
        # Points that were accepted so narrowly that the check of the answers, in another batch, could refuse them.
        self.close_calls: list[Points] = []
        self._too_close, self._call, self._clock = 8 * jitter_of(decision), _FIRST_CALL, time.perf_counter()

    def in_time(self, row: Ints) -> Bools:
        """Which of these rows may go on. Ask only for rows that have work left."""
        late = (self.seconds[row] >= self.time_limit) | current().passed()
        self.timed_out[row[late]] = True
        return ~late

    def values(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        """The new values. Those for step 0 mean nothing."""
        return np.asarray(self.directions.values.take(self.base.take(self._cells(row, directions)) + steps))

    def distances(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        origin = self.origin.take(self._cells(row, directions))
        return np.where(steps > 0, np.abs(self.values(row, directions, steps) - origin), 0)

    def costs(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        """For each point, the cost on each of its directions."""
        amounts = np.where(self.directions.flat.take(directions), steps > 0, self.distances(row, directions, steps))
        return np.asarray(self.directions.rate.take(directions) * amounts)

    def each_cost(self, steps: Ints) -> Floats:
        """The cost of one step for each row and direction."""
        return self.costs(np.arange(len(steps)), np.arange(steps.shape[1])[None], steps)

    def columns(self, points: Points) -> Ints:
        return np.where(points.steps > 0, self.directions.column.take(points.directions), -1)

    def put(self, question: Callable[[Floats], _Reply], points: Points) -> Iterator[tuple[Ints, Floats, _Reply]]:
        """Runs of positions, those points with all their columns, and the reply. Rows that are late are left out."""
        start, schema = 0, self.decision.schema
        while start < len(points):
            chosen = np.arange(start, min(start + self._call, len(points)))
            start, is_full = start + len(chosen), len(chosen) == self._call
            if not len(chosen := chosen[self.in_time(points.row[chosen])]):
                continue
            part, began = points[chosen], time.perf_counter()
            values = self.values(part.row, part.directions, part.steps)
            full = changed(schema, self.rows[part.row], self.columns(part), values)
            seconds = self.time_limit * np.count_nonzero(shares := np.bincount(part.row, minlength=len(self.rows)))
            try:
                with _Interrupting(seconds, current()).applied():
                    reply = question(full)
            except _Late:
                self.seconds[part.row], self.timed_out[part.row], self._clock = np.inf, True, time.perf_counter()
                continue
            yield chosen, full, reply
            # Rows share the time by their part in the call, so none pays for the size of the batch.
            now = time.perf_counter()
            self.probes += shares
            self.seconds += shares * ((now - self._clock) / len(part))
            self._clock = now
            if is_full and now - began < _SHARE_A_CALL * seconds:
                self._call = min(4 * self._call, max(_CELLS_A_CALL // self.rows.shape[1], 1))

    def ask(self, points: Points) -> tuple[Floats, Bools, Bools]:
        """How far each score is past the threshold, whether the models accept, and whether the rules are kept too."""
        lead, (accepted, valid) = np.full(len(points), np.nan), np.zeros((2, len(points)), dtype=bool)
        for chosen, full, (scores, passed) in self.put(self.decision.validate, points):
            lead[chosen], accepted[chosen] = lead_of(self.decision, full, scores), passed
            floors = self.floors.take(points.row[chosen[passed]])
            valid[chosen[passed]] = self.decision.schema.constraints.passes(full[passed], floors)
        if (is_close := valid & (np.abs(lead) < self._too_close)).any():
            self.close_calls.append(points[is_close])
        return lead, accepted, valid & ~is_close

    def _cells(self, row: Ints, directions: Ints) -> Ints:
        return row[:, None] * self.origin.shape[1] + directions


def _directions(decision: Decision, limit: Limit) -> Iterator[Direction]:
    grid = limit.grid()
    grid = grid[~decision.domain.refuses(limit.index, grid)]
    for supplies in (False,) if limit.supply is None else (False, True):
        if limit.column.nominal:
            yield from (Direction(limit, level, 1, supplies) for level in grid[:, None])
        elif len(grid):
            signs = [sign for sign, is_open in ((1, limit.up), (-1, limit.down)) if is_open]
            yield from (Direction(limit, sign * grid[::sign], sign, supplies) for sign in signs)


def _open_steps(direction: Direction, rows: Floats) -> tuple[Floats, Ints, Ints]:
    """For each row: its origin, the first of the positions that lies beyond it, and how many steps it has."""
    limit, positions, sign, supplies = direction
    window = limit.window(rows)
    origin, (near, far) = limit.origins(rows, *window), sign * np.array(window[::sign])
    is_open = (near <= far) & (np.isnan(rows[:, limit.index]) == supplies)
    if limit.column.nominal:
        return origin, np.zeros(len(rows), dtype=np.int64), (is_open & (origin != positions[0])).astype(np.int64)
    first = np.maximum(np.searchsorted(positions, sign * origin, "right"), np.searchsorted(positions, near))
    return origin, first, np.where(is_open, np.maximum(np.searchsorted(positions, far, "right") - first, 0), 0)
