"""Find good answers with few predictions, by supposing that the model is monotone. This proves nothing.

Sets of one direction come first, then of two, and so on. Each is a box of steps, which is halved until its near corner
is valid. A box is dropped when it costs too much, must break a rule, or the model rejects the corner that it should
like best. The answers say how far a proof must go, and are all that a row gets if that is too far.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from monocf._core.answers import TIE
from monocf.arrays import Bools, Floats, Ints
from monocf.model.intervals import LOW, intervals_of
from monocf.search.base import Request, Subsets
from monocf.search.black_box.answers import Answers, numbered, places
from monocf.search.black_box.directions import Arrays, Points, Prober
from monocf.search.black_box.trends import trend_of

# Ruling out every cheaper point means tracing the whole boundary where costs along it nearly tie. That is done on
# grids up to this many points. On larger ones a row gets a number of probes, which unlike a clock repeats exactly.
_SMALL_GRID = 10**8
_PROBES_AN_ANSWER = 1000
# Beyond this many sets of one size, only the most promising grow. The second applies once the probes are spent.
MOST_SETS, _FEW_SETS = 20_000, 200
# A sweep follows this many boxes of each group, and puts the rest aside for a wider one.
_WIDTHS = (2, 16, 128, 1024, 8192)
_ROOM = 100_000  # rows are searched in two halves when together they could follow more boxes than this
_SECOND_LOOKS = 4096  # points that a row tries in boxes that a monotone model would rule out, where it is not one
_RETREATS = 16
_UNLIKELY = 1e3  # added to the guess for a box whose best corner fails, so that it comes last


@dataclass
class _Boxes(Arrays):
    group: Ints  # one row's set of columns, whose boxes compete for one answer
    directions: Ints
    low: Ints  # by direction: the nearest step
    high: Ints  # and the furthest
    least_volume: Floats  # a box with more points than this is searched even where its best corner fails
    axis: Ints  # the direction that was last halved
    near: Floats  # the score's lead at the near corner
    best: Floats  # and at the best corner
    best_may_pass: Bools  # the best corner is not known to fail
    lower_bound: Floats  # the cost of the near corner
    guess: Floats  # what its cheapest valid point may cost

    @property
    def volume(self) -> Floats:
        return np.asarray(np.prod(self.high - self.low + 1.0, axis=1))


class Bisection:
    def __init__(self, answers: Answers, request: Request) -> None:
        prober = answers.prober
        self._prober, self._answers, self._request = prober, answers, request
        directions, decision = prober.directions, prober.decision
        trends = [
            (False, False) if x.limit.column.nominal else trend_of(decision, x.limit.index) for x in directions.each
        ]
        seen_to_help, seen_to_hurt = np.array([y[:: x.sign] for x, y in zip(directions.each, trends, strict=True)]).T
        self._is_monotone, self._hurts = not (seen_to_help & seen_to_hurt).any(), seen_to_hurt & ~seen_to_help
        # Only a rule, or a model that is not monotone, can call for a direction that was seen only to hurt.
        ruled = [at for expression in decision.schema.expressions if expression.column < 0 for at in expression.sources]
        self._is_useful = ~self._hurts | np.isin(directions.column, ruled) | (not self._is_monotone)
        gaps = [1e-100 if x.supplies else np.diff(x.positions).min(initial=1e100) for x in directions.each]
        self._stride = directions.rate * gaps  # the least that one more step can cost
        self._group_ceiling, self._max_probes = np.empty(0), np.empty(0)
        self._valid: list[_Boxes] = []

    def run(self, rows: Ints, most: float, subsets: Subsets | None = None) -> None:
        """A row that has had `most` probes follows only its few most promising boxes."""
        prober, request, count = self._prober, self._request, len(self._prober.rows)
        growers = [_Sets(prober, at, self._is_useful, None if subsets is None else subsets[at]) for at in rows.tolist()]
        self._max_probes, points = np.full(count, float(most)), np.zeros(count)
        for _ in range(self._answers.cap):
            spent = prober.probes >= self._max_probes
            sets = [x.grow(self._answers, _FEW_SETS if spent[x.row] else MOST_SETS) for x in growers]
            row, directions = np.repeat(rows, [len(of_row) for of_row in sets]), np.concatenate(sets)
            if not len(row):
                break
            group = numbered(np.column_stack([row, prober.directions.column[directions]]))
            self._group_ceiling = np.full(group.max() + 1, np.inf)
            high = self._answers.length[row[:, None], directions]
            points += np.bincount(row, high.prod(axis=1, dtype=np.float64), count)
            wanted = request.k or (np.bincount(row, minlength=count) if request.distinct else np.inf)
            allowance = np.where(points > _SMALL_GRID, _PROBES_AN_ANSWER * np.maximum(wanted, 5.0), np.inf)
            self._max_probes = np.minimum(prober.probes + allowance, most)
            boxes, alive = self._open(row, group, directions, high)
            # The sets that seem cheapest are the first to grow, and then those that come nearest to passing.
            ranks = np.where(
                boxes.best_may_pass, np.nan_to_num(boxes.guess, nan=np.inf), 1e6 - np.nan_to_num(boxes.best)
            )
            for grower, of_row in zip(growers, np.split(ranks, np.searchsorted(row, rows[1:])), strict=True):
                grower.ranks = of_row
            self._search(boxes[alive], 0)

    def _open(self, row: Ints, group: Ints, directions: Ints, high: Ints) -> tuple[_Boxes, Bools]:
        """New boxes with their corners probed, and which of them are worth searching."""
        near, best, bound, guess = np.full((4, len(row)), np.nan)
        low, volume, axis, everywhere = np.ones_like(high), np.full(len(row), np.inf), np.full(len(row), -1), row >= 0
        boxes = _Boxes(row, group, directions, low, high, volume, axis, near, best, everywhere.copy(), bound, guess)
        self._trim(boxes)
        if not self._is_monotone:
            boxes.least_volume = boxes.volume * np.bincount(row)[row] / _SECOND_LOOKS
        return boxes, self._probe(boxes, everywhere, everywhere)

    def _search(self, boxes: _Boxes, sweep: int) -> None:
        """Narrow sweeps come first: they find good answers soon, and so leave little for the wide ones."""
        prober, groups = self._prober, (self._request.k or np.inf) + 11
        while len(boxes) or not sweep:
            rows, width = np.unique(boxes.row), _WIDTHS[min(sweep, len(_WIDTHS) - 1)]
            if len(rows) > 1 and sweep and len(rows) * min(groups, 64) * width > _ROOM:
                for half in np.array_split(rows, 2):
                    self._search(boxes[np.isin(boxes.row, half)], sweep)
                return
            aside = [boxes[boxes.row < 0]]
            while len(boxes := boxes[prober.in_time(boxes.row)]):
                widths = np.where(prober.probes[boxes.row] < self._max_probes[boxes.row], width, _WIDTHS[0])
                order = np.lexsort([*boxes.low.T[::-1], boxes.guess.astype(np.float32)])
                order = order[places(boxes.group[order]) < widths[order]]
                order = order[places(boxes.row[order]) < widths[order] * groups]
                aside.append(boxes[np.delete(np.arange(len(boxes)), order)])
                boxes = self._bisect(boxes[order])
            self._report()
            boxes, sweep = _Boxes.join(aside), sweep + 1
            boxes = boxes[(prober.probes < self._max_probes)[boxes.row] & (boxes.lower_bound <= self._max_cost(boxes))]

    def _bisect(self, boxes: _Boxes) -> _Boxes:
        count, at = len(boxes), np.arange(len(boxes))
        spread = (boxes.high - boxes.low) * self._stride[boxes.directions]
        axis = np.where((boxes.axis >= 0) & (spread[at, boxes.axis] > 0), boxes.axis, spread.argmax(axis=1))
        middle, halves = (boxes.low[at, axis] + boxes.high[at, axis]) // 2, boxes[np.tile(at, 2)]
        halves.high[at, axis], halves.low[at + count, axis] = middle, middle + 1
        self._trim(halves)
        moved = (self._best_corner(halves) != np.tile(self._best_corner(boxes), (2, 1))).any(axis=1)
        alive = self._probe(halves, np.arange(2 * count) >= count, moved)
        # While halving a direction leaves only one box, keep at it: that crosses a flat stretch in a few probes.
        halves.axis = np.tile(np.where(alive[:count] & alive[count:], -1, axis), 2)
        return halves[alive]

    def _best_corner(self, boxes: _Boxes) -> Ints:
        return np.where(self._hurts[boxes.directions], boxes.low, boxes.high)

    def _max_cost(self, boxes: _Boxes) -> Floats:
        """Equal steps make equal costs by the thousand, so a box that can only tie is of no interest."""
        return np.asarray(np.minimum(self._answers.ceiling[boxes.row], self._group_ceiling[boxes.group]) / TIE**2)

    def _trim(self, boxes: _Boxes) -> None:
        """Cut off the steps that cost too much."""
        boxes.lower_bound = self._prober.costs(boxes.row, boxes.directions, boxes.low).sum(axis=1)
        spare = np.maximum(self._max_cost(boxes) - boxes.lower_bound, 0)[:, None]
        boxes.high = np.minimum(boxes.high, boxes.low + spare / self._stride[boxes.directions]).astype(np.int64)

    def _probe(self, boxes: _Boxes, new_near: Bools, new_best: Bools) -> Bools:
        """Ask about the corners that are new, and say which boxes remain."""
        prober, alive = self._prober, (boxes.lower_bound <= self._max_cost(boxes)) & self._may_keep_rules(boxes)
        near, best = np.flatnonzero(new_near & alive), np.flatnonzero(new_best & alive)
        asked, steps = np.concatenate([near, best]), np.concatenate([boxes.low[near], self._best_corner(boxes)[best]])
        lead, accepted, valid = prober.ask(Points(boxes.row[asked], boxes.directions[asked], steps))
        boxes.near[near], boxes.best[best] = lead[: len(near)], lead[len(near) :]
        boxes.best_may_pass[best] = (accepted | np.isnan(lead))[len(near) :]
        self._valid.append(boxes[near[valid[: len(near)]]])
        alive[near[valid[: len(near)]]] = False
        # The guess supposes that the score rises evenly from the near corner to the best one.
        share = np.minimum(np.maximum(-boxes.near, 0) / np.maximum(boxes.best - boxes.near, 1e-200), 2)
        width = prober.costs(boxes.row, boxes.directions, boxes.high).sum(axis=1) - boxes.lower_bound
        boxes.guess = boxes.lower_bound + width * np.nan_to_num(share, nan=1) + _UNLIKELY * ~boxes.best_may_pass
        volume = boxes.volume
        return np.asarray(alive & (volume > 1) & (boxes.best_may_pass | (volume > boxes.least_volume)))

    def _may_keep_rules(self, boxes: _Boxes) -> Bools:
        """False where every point of a box breaks a rule."""
        prober, schema = self._prober, self._prober.decision.schema
        if not len(schema.constraints):
            return np.ones(len(boxes), dtype=bool)
        cells = np.arange(len(boxes))[:, None], prober.directions.column[boxes.directions]
        rows, moves = prober.rows[boxes.row], np.zeros((len(boxes), len(schema.columns)), dtype=bool)
        ends = [prober.values(boxes.row, boxes.directions, steps) for steps in (boxes.low, boxes.high)]
        intervals, moves[cells] = intervals_of(rows), True
        intervals[cells] = intervals_of(np.maximum(*ends))
        intervals[(*cells, LOW)] = np.minimum(*ends)
        intervals = schema.follow_intervals(rows, intervals, moves, moves)
        return schema.constraints.may_pass(intervals, prober.floors.take(boxes.row))

    def _report(self) -> None:
        """Hand on the valid corners, each taken back until one step less in any direction is refused."""
        if not self._valid:
            return
        prober, found, self._valid = self._prober, _Boxes.join(self._valid), []
        points = Points(found.row, found.directions, found.low)

        def is_valid(which: Ints, slot: Ints, step: Ints) -> Bools:
            trials = points[which]
            trials.steps[np.arange(len(which)), slot] = step
            return prober.ask(trials)[2]

        which = np.arange(len(points))
        for _ in range(_RETREATS):
            among, slot = np.nonzero(points.steps[which])
            gives_way = is_valid(which[among], slot, points.steps[which[among], slot] - 1)
            which, first = np.unique(which[among[gives_way]], return_index=True)
            slot = slot[gives_way][first]
            refused, valid = np.full(len(which), -1), points.steps[which, slot] - 1
            while len(wide := np.flatnonzero(valid - refused > 1)):
                middle = (refused[wide] + valid[wide]) // 2
                passes = is_valid(which[wide], slot[wide], middle)
                valid[wide[passes]], refused[wide[~passes]] = middle[passes], middle[~passes]
            points.steps[which, slot] = valid
        self._answers.add(points)
        if self._request.distinct:
            whole, cost = (
                points.steps.all(axis=1),
                prober.costs(points.row, points.directions, points.steps).sum(axis=1),
            )
            np.minimum.at(self._group_ceiling, found.group[whole], cost[whole] * TIE)


class _Sets:
    """One row's sets of directions, one size at a time."""

    def __init__(self, prober: Prober, row: int, is_useful: Bools, subsets: Sequence[Collection[int]] | None) -> None:
        self.row, self._is_useful, self._column = row, is_useful, prober.directions.column
        every, first = np.arange(len(is_useful))[None], np.minimum(prober.length[[row]], 1)
        self._first_cost = prober.costs(np.array([row]), every, first)[0]
        self._members: Bools | None = None
        if subsets is not None:
            members = [np.isin(self._column, list(subset)) for subset in subsets]
            self._members = np.array(members, dtype=bool).reshape(-1, len(self._column))
        self._sets, self.ranks, self._is_complete = np.empty((1, 0), dtype=np.int64), np.zeros(1), True

    def grow(self, answers: Answers, most: int) -> Ints:
        is_open, ceiling = self._is_useful & (answers.length[self.row] > 0), answers.ceiling[self.row]
        sets = self._sets[np.argsort(self.ranks, kind="stable")]
        sets, directions, column = sets[is_open[sets].all(axis=1)], np.flatnonzero(is_open), self._column
        fits = self._first_cost[sets].sum(axis=1)[:, None] + self._first_cost[directions] <= ceiling
        later = fits & (column[directions] > column[sets].max(axis=1, initial=-1)[:, None])
        self._is_complete &= later.sum() <= most
        if not self._is_complete:
            kept = np.flatnonzero(fits.any(axis=1))[: most // max(len(directions), 1) + 1]
            sets, later = sets[kept], fits[kept] & (column[sets[kept]][:, :, None] != column[directions]).all(axis=1)
        parent, direction = np.nonzero(later)
        sets = np.column_stack([sets[parent], directions[direction]])
        if not self._is_complete:
            sets = np.unique(np.sort(sets, axis=1), axis=0)
        self._sets = sets if self._members is None else sets[self._members[:, sets].all(axis=2).any(axis=0)]
        self.ranks = np.zeros(len(self._sets))
        return self._sets
