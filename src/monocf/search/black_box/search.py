"""Search sets of one direction, then of two, and so on. Each size leaves a lower incumbent cost for the next."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.search.base import Answer, Found, Request, Subsets, total_order
from monocf.search.black_box.answers import Cheapest
from monocf.search.black_box.boxes import Bisection
from monocf.search.black_box.directions import Directions, Prober

# Ruling out every cheaper point means tracing the whole boundary where costs along it nearly tie. That is done on
# grids up to this many points. On larger ones a row gets a number of probes for each size of set,
# which unlike a clock repeats exactly.
SMALL_GRID = 10**8
PROBES_AN_ANSWER = 1000
# Beyond this many sets of one size, only the most promising grow. The second applies once the probes are spent.
_SETS, _FEW_SETS = 20_000, 200
_SETS_A_BATCH, _ROWS_A_BATCH = 200_000, 512


def search_grid(decision: Decision, rows: Floats, request: Request, subsets: Subsets | None = None) -> Found:
    """The cheapest minimal valid points that asking the model reveals."""
    directions = Directions(decision, tuple(limit.covering(rows) for limit in request.limits))
    cap = min(request.max_changes or len(request.limits), len(request.limits))
    sets = min(max(math.comb(len(directions.each), size) for size in range(cap + 1)), _SETS)
    size = min(_SETS_A_BATCH // sets, _ROWS_A_BATCH)
    answers: list[list[Answer]] = []
    timed_out, time_limit = np.zeros(len(rows), dtype=bool), current().share(len(rows), request.time_limit)
    for part in (slice(start, start + size) for start in range(0, len(rows) if directions.each else 0, size)):
        prober = Prober(decision, directions, rows[part], time_limit)
        answers += _search(prober, request, cap, None if subsets is None else subsets[part])
        timed_out[part] = prober.timed_out
    flat = [answer for of_row in answers for answer in of_row]
    columns, values = np.full((len(flat), cap), -1), np.full((len(flat), cap), np.nan)
    for at, answer in enumerate(flat):
        columns[at, : len(answer.columns)], values[at, : len(answer.columns)] = answer.columns, answer.values
    row = np.repeat(np.arange(len(answers)), np.array([len(of_row) for of_row in answers], dtype=np.int64))
    return Found(row, np.array([answer.cost for answer in flat]), columns, values, timed_out, exhaustive=False)


def _search(prober: Prober, request: Request, cap: int, subsets: Subsets | None) -> list[list[Answer]]:
    count = len(prober.rows)
    bisection = Bisection(prober, np.full(count, (request.k or np.inf) + 11.0), np.full(count, np.inf))
    goal = Cheapest(bisection, request)
    growers = [_Sets(prober, at, None if subsets is None else subsets[at]) for at in range(count)]
    points = np.zeros(count)
    for size in range(1, cap + 1):
        spent = prober.probes >= bisection.max_probes
        sets = [grower.grow(goal.incumbent[at], _FEW_SETS if spent[at] else _SETS) for at, grower in enumerate(growers)]
        row, directions = np.repeat(np.arange(count), [len(of_row) for of_row in sets]), np.concatenate(sets)
        if not len(row):
            break
        group = _numbered(np.column_stack([row, prober.directions.column[directions]]))
        goal.begin(group.max() + 1, size)
        high = prober.length[row[:, None], directions]
        points += np.bincount(row, high.prod(axis=1, dtype=np.float64), count)
        wanted = request.k or (np.bincount(row, minlength=count) if request.distinct else np.inf)
        # A linear model's search nearly always ends by itself, and is worth waiting for.
        allowance = PROBES_AN_ANSWER * np.maximum(wanted, 5.0) * np.where(prober.linear, 8, 1)
        bisection.max_probes = np.where(points > SMALL_GRID, prober.probes + allowance, np.inf)
        boxes, alive = bisection.open(goal, row, group, directions, np.ones_like(directions), high)
        # Sets with a low branching score are the first to grow.
        branching_scores = np.where(
            boxes.best_may_pass, np.nan_to_num(boxes.guess, nan=np.inf), 1e6 - np.nan_to_num(boxes.best)
        )
        for grower, of_row in zip(
            growers, np.split(branching_scores, np.searchsorted(row, np.arange(1, count))), strict=True
        ):
            grower.branching_scores = of_row
        bisection.search(alive, goal)
    return [sorted(of_row.values(), key=total_order) for of_row in goal.answers]


class _Sets:
    """One row's sets of directions, one size at a time."""

    def __init__(self, prober: Prober, row: int, subsets: Sequence[Collection[int]] | None) -> None:
        self.prober, self.row, self.column = prober, np.array([row]), prober.directions.column
        self.open = np.flatnonzero(prober.length[row])
        self.first_cost = np.zeros(len(self.column))
        self.first_cost[self.open] = prober.costs(self.row, self.open[None], np.ones_like(self.open)[None])[0]
        self.members: Bools | None = None
        if subsets is not None:
            members = [np.isin(self.column, list(subset)) for subset in subsets]
            self.members = np.array(members, dtype=bool).reshape(-1, len(self.column))
        self.sets, self.branching_scores = np.empty((1, 0), dtype=np.int64), np.zeros(1)
        self.complete = True

    def grow(self, incumbent: float, most: int) -> Ints:
        affordable = self.first_cost[self.sets].sum(axis=1) <= incumbent
        sets, branching_scores, directions = self.sets[affordable], self.branching_scores[affordable], self.open
        if len(sets) and not self.prober.in_time(self.row)[0]:
            sets, branching_scores = sets[:0], branching_scores[:0]
        fits = self._fits(sets, incumbent) & (
            self.column[directions] > self.column[sets].max(axis=1, initial=-1)[:, None]
        )
        self.complete &= fits.sum() <= most
        if not self.complete:
            sets = sets[np.argsort(branching_scores, kind="stable")[: most // len(directions) + 1]]
            fits = self._fits(sets, incumbent) & (self.column[sets][:, :, None] != self.column[directions]).all(axis=1)
        parent, direction = np.nonzero(fits)
        sets = np.column_stack([sets[parent], directions[direction]])
        if not self.complete:
            sets = np.unique(np.sort(sets, axis=1), axis=0)
        self.sets = sets if self.members is None else sets[self.members[:, sets].all(axis=2).any(axis=0)]
        self.branching_scores = np.zeros(len(self.sets))
        return self.sets

    def _fits(self, sets: Ints, incumbent: float) -> Bools:
        return np.asarray(self.first_cost[sets].sum(axis=1)[:, None] + self.first_cost[self.open] <= incumbent)


def _numbered(keys: Ints) -> Ints:
    """A number for each distinct line of a matrix."""
    order = np.lexsort(keys.T)
    numbers = np.empty(len(keys), dtype=np.int64)
    numbers[order] = np.cumsum(np.diff(keys[order], axis=0, prepend=keys[order[:1]]).any(axis=1))
    return numbers
