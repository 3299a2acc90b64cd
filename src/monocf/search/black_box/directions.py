"""The directions in which rows may move, and the model's verdict on points along them.

A direction is one feature going up, going down, or taking one nominal level. Steps count its allowed values from a row
outwards, and step 0 is the row's own value.
"""

import time
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.model.intervals import LOW, intervals_of
from monocf.search.base import changed
from monocf.search.black_box.trends import as_probability, has_lower_threshold, jitter_of, level_of, log_odds, trend_of

_CELLS_A_CALL = 1_000_000


class Direction(NamedTuple):
    """One feature moving one way."""

    limit: Limit
    candidates: Floats  # the allowed values in the order of travel
    sign: int
    hurts: bool  # the model dislikes this direction, and only a rule can call for it
    efficiency: float  # log-odds gained for a cost of 1, where the model is linear; else NaN
    supplies: bool = False


class Directions:
    """All directions of the mutable features, and their properties as arrays."""

    def __init__(self, decision: Decision, limits: tuple[Limit, ...]) -> None:
        trends = {limit: trend_of(decision, limit.index) for limit in limits if not limit.column.nominal}
        # Whether some feature was seen both to help and to hurt, so that no corner of a box speaks for the rest.
        self.not_monotone = any(trend.rises and trend.falls for trend in trends.values())
        self.precision = max((trend.precision for trend in trends.values()), default=0.0)
        ruled = {at for expression in decision.schema.expressions if expression.column < 0 for at in expression.sources}
        self.each = each = list[Direction]()
        for limit in limits:
            grid = limit.grid()
            grid = grid[~np.isin(grid, decision.refused.get(limit.index, ()))]
            kinds = (False,) if limit.supply is None else (False, True)
            if limit.column.nominal:
                each += [
                    Direction(limit, level, 1, False, 0.0, supplies) for supplies in kinds for level in grid[:, None]
                ]
                continue
            trend = trends[limit]
            for sign, is_open, good, bad in (
                (1, limit.up, trend.rises, trend.falls),
                (-1, limit.down, trend.falls, trend.rises),
            ):
                hurts = bad and not good
                if is_open and len(grid) and (not hurts or self.not_monotone or limit.index in ruled):
                    each.append(Direction(limit, grid[::sign], sign, hurts, sign * trend.slope / limit.rate))
                if is_open and len(grid) and limit.supply is not None:
                    each.append(Direction(limit, grid[::sign], sign, hurts, 0.0, supplies=True))
        self.values = np.concatenate([np.empty(0), *(direction.candidates for direction in each)])
        self.starts = np.cumsum([0, *(len(direction.candidates) for direction in each)])
        self.column = np.array([direction.limit.index for direction in each], dtype=np.int64)
        self.nominal = np.array([direction.limit.column.nominal for direction in each], dtype=bool)
        self.supplies = np.array([direction.supplies for direction in each], dtype=bool)
        self.flat = self.nominal | self.supplies  # every step costs the same
        self.rate = np.array(
            [direction.limit.supply if direction.supplies else direction.limit.rate for direction in each], dtype=float
        )
        self.hurts = np.array([direction.hurts for direction in each], dtype=bool)
        self.efficiency = np.array([direction.efficiency for direction in each])
        # The least that one more step can cost.
        self.stride = self.rate * [np.abs(np.diff(direction.candidates)).min(initial=1e100) for direction in each]
        self.stride[self.supplies & ~self.nominal] = 1e-100
        # What every further step costs a multiple of.
        self.unit = self.rate * [
            direction.limit.step if direction.limit.values is None else np.nan for direction in each
        ]


class Prober:
    """Asks the model about points near some rows, and counts each row's probes and seconds.

    A point is a row, a few directions in ascending order, and a step on each.
    """

    def __init__(self, decision: Decision, directions: Directions, rows: Floats, time_limit: float) -> None:
        self.decision, self.directions, self.rows = decision, directions, rows
        self.own = rows[:, directions.column]
        self.base, self.length = np.zeros((2, *self.own.shape), dtype=np.int64)
        self.origin = np.empty(self.own.shape)
        for at, direction in enumerate(directions.each):
            self.origin[:, at], first, self.length[:, at] = _open_steps(direction, rows)
            self.base[:, at] = directions.starts[at] + first - 1
        self.floors = decision.schema.constraints.floors(rows)
        self.level = level_of(decision)
        self.threshold = float(log_odds(np.array(self.level)))
        self._too_close = 8 * jitter_of(decision)
        # A `predict` with a threshold of its own, below ours, would make the linear bound too high.
        self.linear = np.full(len(rows), not (np.isnan(directions.efficiency).any() or has_lower_threshold(decision)))
        self.linear &= ~self.length[:, directions.supplies].any(axis=1)
        self.probes, self.seconds = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
        self.time_limit = time_limit
        self.timed_out = np.zeros(len(rows), dtype=bool)
        self._clock = time.perf_counter()

    def in_time(self, row: Ints) -> Bools:
        """Which of these rows may go on. Ask only for rows that have work left."""
        late = (self.seconds[row] > self.time_limit) | current().passed()
        self.timed_out[row[late]] = True
        return ~late

    def values(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        cell = row[:, None] * self.own.shape[1] + directions
        return np.asarray(
            np.where(steps > 0, self.directions.values.take(self.base.take(cell) + steps), self.own.take(cell))
        )

    def moves(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        origin = self.origin.take(row[:, None] * self.own.shape[1] + directions)
        return np.where(steps > 0, np.abs(self.values(row, directions, steps) - origin), 0)

    def costs(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        """For each point, the cost on each of its directions."""
        move = self.moves(row, directions, steps)
        return np.asarray(
            self.directions.rate.take(directions) * np.where(self.directions.flat.take(directions), steps > 0, move)
        )

    def ask(self, row: Ints, directions: Ints, steps: Ints) -> tuple[Floats, Bools, Bools]:
        """The log-odds, whether the models accept, and whether the rules are kept as well."""
        schema, size = self.decision.schema, max(_CELLS_A_CALL // self.rows.shape[1], 1)
        probability, (accepted, valid) = np.empty(len(row)), np.ones((2, len(row)), dtype=bool)
        columns, values = self.directions.column[directions], self.values(row, directions, steps)
        for part in (slice(start, start + size) for start in range(0, len(row), size)):
            current().check()
            points = changed(schema, self.rows[row[part]], columns[part], values[part])
            probability[part], accepted[part] = self.decision.validate(points)
            valid[part] = schema.constraints.passes(points, self.floors.take(row[part]))
        probability = as_probability(self.decision, probability)
        # Answers are checked again in another batch, where a point this close to the threshold could fail.
        accepted &= ~(np.abs(probability - self.level) < self._too_close)
        # The case base may not have shown a lower threshold.
        self.linear[row[accepted & (probability < self.level)]] = False
        if len(row):
            # Rows share a call's time by their part in it, so none pays for the size of the batch.
            shares, now = np.bincount(row, minlength=len(self.rows)), time.perf_counter()
            self.probes += shares
            self.seconds += shares * ((now - self._clock) / len(row))
            self._clock = now
        return log_odds(probability), accepted, accepted & valid

    def may_keep_rules(self, row: Ints, directions: Ints, low: Ints, high: Ints) -> Bools:
        """False where every point of a box breaks a rule."""
        schema = self.decision.schema
        if not len(schema.constraints):
            return np.ones(len(row), dtype=bool)
        intervals, columns, box = (
            intervals_of(self.rows[row]),
            self.directions.column[directions],
            np.arange(len(row))[:, None],
        )
        corners = low, np.clip(1, low, high), high  # the first value is an end where the row's own is blank
        ends = np.stack([intervals_of(self.values(row, directions, corner)) for corner in corners])
        intervals[box, columns] = ends.max(axis=0)
        intervals[box, columns, LOW] = ends[..., LOW].min(axis=0)
        may_move, must_move = np.zeros((2, *intervals.shape[:2]), dtype=bool)
        may_move[box, columns], must_move[box, columns] = high > 0, low > 0
        return schema.constraints.may_pass(
            schema.follow_intervals(self.rows[row], intervals, may_move, must_move), self.floors.take(row)
        )


def _open_steps(direction: Direction, rows: Floats) -> tuple[Floats, Ints, Ints]:
    """For each row: its origin, the first of the candidates that lies beyond it, and how many steps it has."""
    window = direction.limit.window(rows)
    origin, (near, far) = direction.limit.origins(rows, *window), direction.sign * np.array(window[:: direction.sign])
    is_open = (near <= far) & (np.isnan(rows[:, direction.limit.index]) == direction.supplies)
    if direction.limit.column.nominal:
        return (
            origin,
            np.zeros(len(rows), dtype=np.int64),
            (is_open & (origin != direction.candidates[0])).astype(np.int64),
        )
    candidates = direction.sign * direction.candidates
    first = np.maximum(np.searchsorted(candidates, direction.sign * origin, "right"), np.searchsorted(candidates, near))
    return origin, first, np.where(is_open, np.maximum(np.searchsorted(candidates, far, "right") - first, 0), 0)
