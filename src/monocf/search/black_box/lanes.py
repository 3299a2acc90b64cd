"""The moves that are open to some rows, and the model's verdict on them.

A *lane* is one row's way along one feature: up, down, or to one nominal level. Its *rungs* count the allowed values
from the row outwards, and rung 0 is the row's own value.
"""

import time
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import Decision
from monocf.features.intervals import LOW, intervals_of
from monocf.features.limits import Limit
from monocf.search.base import Request, changed
from monocf.search.black_box.trends import accepts_below_bar, as_probability, jitter_of, level_of, log_odds, trend_of

_CELLS_A_CALL = 1_000_000


class Way(NamedTuple):
    """What one lane of every row has in common."""

    limit: Limit
    ladder: Floats  # the allowed values in the order of travel
    sign: int
    hurts: bool  # the model dislikes this direction, and only a rule can call for it
    efficiency: float  # log-odds gained for a cost of 1, where the model is linear; else NaN
    supplies: bool = False


class Lanes:
    """The ways along the changeable features."""

    def __init__(self, decision: Decision, limits: tuple[Limit, ...]) -> None:
        trends = {limit: trend_of(decision, limit.index) for limit in limits if not limit.column.nominal}
        self.erratic = any(trend.rises and trend.falls for trend in trends.values())
        self.precision = max((trend.precision for trend in trends.values()), default=0.0)
        ruled = {at for expression in decision.schema.expressions if expression.column < 0 for at in expression.sources}
        self.ways = ways = list[Way]()
        for limit in limits:
            grid = limit.grid()
            grid = grid[~np.isin(grid, decision.refused.get(limit.index, ()))]
            kinds = (False,) if limit.supply is None else (False, True)
            if limit.column.nominal:
                ways += [Way(limit, level, 1, False, 0.0, supplies) for supplies in kinds for level in grid[:, None]]
                continue
            trend = trends[limit]
            for sign, is_open, good, bad in (
                (1, limit.up, trend.rises, trend.falls),
                (-1, limit.down, trend.falls, trend.rises),
            ):
                hurts = bad and not good
                if is_open and len(grid) and (not hurts or self.erratic or limit.index in ruled):
                    ways.append(Way(limit, grid[::sign], sign, hurts, sign * trend.slope / limit.rate))
                if is_open and len(grid) and limit.supply is not None:
                    ways.append(Way(limit, grid[::sign], sign, hurts, 0.0, supplies=True))
        self.values = np.concatenate([np.empty(0), *(way.ladder for way in ways)])
        self.starts = np.cumsum([0, *(len(way.ladder) for way in ways)])
        self.column = np.array([way.limit.index for way in ways], dtype=np.int64)
        self.nominal = np.array([way.limit.column.nominal for way in ways], dtype=bool)
        self.supplies = np.array([way.supplies for way in ways], dtype=bool)
        self.flat = self.nominal | self.supplies
        self.rate = np.array([way.limit.supply if way.supplies else way.limit.rate for way in ways], dtype=float)
        self.hurts = np.array([way.hurts for way in ways], dtype=bool)
        self.efficiency = np.array([way.efficiency for way in ways])
        # The least that one more rung can cost.
        self.stride = self.rate * [np.abs(np.diff(way.ladder)).min(initial=1e100) for way in ways]
        self.stride[self.supplies & ~self.nominal] = 1e-100
        # What every further rung costs a multiple of.
        self.unit = self.rate * [way.limit.step if way.limit.values is None else np.nan for way in ways]


class Prober:
    """Asks the model about points near some rows, and keeps each row's account of probes and seconds.

    A point is a row, a few lanes in ascending order, and a rung on each.
    """

    def __init__(self, decision: Decision, lanes: Lanes, rows: Floats, request: Request) -> None:
        self.decision, self.lanes, self.rows = decision, lanes, rows
        self.own = rows[:, lanes.column]
        self.base, self.length = np.zeros((2, *self.own.shape), dtype=np.int64)
        self.origin = np.empty(self.own.shape)
        for at, way in enumerate(lanes.ways):
            self.origin[:, at], first, self.length[:, at] = _stretch(way, rows)
            self.base[:, at] = lanes.starts[at] + first - 1
        self.floors = decision.schema.constraints.floors(rows)
        self.level = level_of(decision)
        self.bar = float(log_odds(np.array(self.level)))
        self._knife_edge = 8 * jitter_of(decision)
        # A `predict` with a threshold of its own, below ours, would make the linear bound too high.
        self.linear = np.full(len(rows), not (np.isnan(lanes.efficiency).any() or accepts_below_bar(decision)))
        self.linear &= ~self.length[:, lanes.supplies].any(axis=1)
        self.probes, self.seconds = np.zeros(len(rows), dtype=np.int64), np.zeros(len(rows))
        self.time_limit = request.time_limit or np.inf
        self.timed_out = np.zeros(len(rows), dtype=bool)
        self._clock = time.perf_counter()

    def in_time(self, row: Ints) -> Bools:
        """Which of these rows may go on. Ask only for rows that have work left."""
        late = self.seconds[row] > self.time_limit
        self.timed_out[row[late]] = True
        return ~late

    def values(self, row: Ints, lanes: Ints, rungs: Ints) -> Floats:
        cell = row[:, None] * self.own.shape[1] + lanes
        return np.asarray(
            np.where(rungs > 0, self.lanes.values.take(self.base.take(cell) + rungs), self.own.take(cell))
        )

    def moves(self, row: Ints, lanes: Ints, rungs: Ints) -> Floats:
        origin = self.origin.take(row[:, None] * self.own.shape[1] + lanes)
        return np.where(rungs > 0, np.abs(self.values(row, lanes, rungs) - origin), 0)

    def costs(self, row: Ints, lanes: Ints, rungs: Ints) -> Floats:
        """For each point, the cost on each of its lanes."""
        move = self.moves(row, lanes, rungs)
        return np.asarray(self.lanes.rate.take(lanes) * np.where(self.lanes.flat.take(lanes), rungs > 0, move))

    def ask(self, row: Ints, lanes: Ints, rungs: Ints) -> tuple[Floats, Bools, Bools]:
        """The log-odds, whether the models accept, and whether the rules are kept as well."""
        schema, size = self.decision.schema, max(_CELLS_A_CALL // self.rows.shape[1], 1)
        probability, (accepted, valid) = np.empty(len(row)), np.ones((2, len(row)), dtype=bool)
        columns, values = self.lanes.column[lanes], self.values(row, lanes, rungs)
        for part in (slice(start, start + size) for start in range(0, len(row), size)):
            points = changed(schema, self.rows[row[part]], columns[part], values[part])
            probability[part], accepted[part] = self.decision.validate(points)
            valid[part] = schema.constraints.passes(points, self.floors.take(row[part]))
        probability = as_probability(self.decision, probability)
        # Answers are checked again in another batch, where a point this close to the bar could fail.
        accepted &= ~(np.abs(probability - self.level) < self._knife_edge)
        # The case base may not have shown a lower threshold.
        self.linear[row[accepted & (probability < self.level)]] = False
        if len(row):
            # Rows share a call's time by their part in it, so none pays for the size of the batch.
            shares, now = np.bincount(row, minlength=len(self.rows)), time.perf_counter()
            self.probes += shares
            self.seconds += shares * ((now - self._clock) / len(row))
            self._clock = now
        return log_odds(probability), accepted, accepted & valid

    def may_keep_rules(self, row: Ints, lanes: Ints, low: Ints, high: Ints) -> Bools:
        """False where every point of a box breaks a rule."""
        schema = self.decision.schema
        if not len(schema.constraints):
            return np.ones(len(row), dtype=bool)
        spans, columns, box = intervals_of(self.rows[row]), self.lanes.column[lanes], np.arange(len(row))[:, None]
        corners = low, np.clip(1, low, high), high  # the first value is an end where the row's own is blank
        ends = np.stack([intervals_of(self.values(row, lanes, corner)) for corner in corners])
        spans[box, columns] = ends.max(axis=0)
        spans[box, columns, LOW] = ends[..., LOW].min(axis=0)
        may_move, must_move = np.zeros((2, *spans.shape[:2]), dtype=bool)
        may_move[box, columns], must_move[box, columns] = high > 0, low > 0
        return schema.constraints.may_pass(
            schema.follow_intervals(self.rows[row], spans, may_move, must_move), self.floors.take(row)
        )


def _stretch(way: Way, rows: Floats) -> tuple[Floats, Ints, Ints]:
    """For each row: its origin, where its lane starts in the ladder, and how many rungs it has."""
    window = way.limit.window(rows)
    origin, (near, far) = way.limit.origins(rows, *window), way.sign * np.array(window[:: way.sign])
    is_open = (near <= far) & (np.isnan(rows[:, way.limit.index]) == way.supplies)
    if way.limit.column.nominal:
        return origin, np.zeros(len(rows), dtype=np.int64), (is_open & (origin != way.ladder[0])).astype(np.int64)
    ladder = way.sign * way.ladder
    first = np.maximum(np.searchsorted(ladder, way.sign * origin, "right"), np.searchsorted(ladder, near))
    return origin, first, np.where(is_open, np.maximum(np.searchsorted(ladder, far, "right") - first, 0), 0)
