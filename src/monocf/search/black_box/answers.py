"""The valid points that are known for each row, and the cheapest minimal ones among them."""

import numpy as np

from monocf._core.answers import TIE
from monocf.arrays import Bools, Floats, Ints
from monocf.search.base import Request
from monocf.search.black_box.directions import Points, Prober

_ANSWERS_THAT_CUT = 8  # for each row. Each takes a pass over the runs, and the cheapest cut off the most
_TURNS_WHEN_LATE = 100  # so that a row which is out of time still gets answers from what it has found


class Answers:
    """They are the true answers once every point up to the ceiling has been tried.

    Attributes:
        cap: The most features that one may change.
        best: The answers, by row and then in the total order.
        ceiling: By row: the most that another answer may cost. Infinite while the row has fewer than `k`.
        length: By row and direction: the last step that could matter. One that is valid alone lies before all others.
    """

    def __init__(self, prober: Prober, request: Request, cap: int) -> None:
        self.prober, self.cap, self._k, self._distinct = prober, cap, request.k or np.inf, request.distinct
        self.best = self._known = Points(np.empty(0, dtype=np.int64), *np.empty((2, 0, cap), dtype=np.int64))
        self.ceiling, self.length = np.full(len(prober.rows), np.inf), prober.length.copy()

    def add(self, valid: Points) -> Ints:
        """Gives the row of each of these points that is an answer."""
        if not len(valid):
            return valid.row
        prober, is_new = self.prober, np.zeros(len(self.ceiling), dtype=bool)
        is_new[valid.row] = True
        earlier = self._known[is_new[self._known.row]]
        points = Points.join([earlier, self._packed(valid)])
        points = points[order := total_order(prober, points)]
        is_answer, is_kept = self._choose(points)
        self._known = Points.join([self._known[~is_new[self._known.row]], points[is_kept]])
        best = Points.join([self.best[~is_new[self.best.row]], points[is_answer]])
        self.best = best = best[np.argsort(best.row, kind="stable")]

        last = best[places(best.row) == self._k - 1]
        self.ceiling[:] = np.inf
        self.ceiling[last.row] = prober.costs(last.row, last.directions, last.steps).sum(axis=1) * TIE
        alone = self._known[(self._known.steps[:, 1:] == 0).all(axis=1)]
        self.length[:] = prober.length
        np.minimum.at(self.length, (alone.row, alone.directions[:, 0]), alone.steps[:, 0] - 1)
        return points.row[is_answer & (order >= len(earlier))]

    def short_of(self, parents: Points, parent: Ints, directions: Ints, far: Ints) -> None:
        """Shorten runs of steps, each from a parent in one more direction, to end before they lie beyond an answer."""
        several = self.best[self.best.steps[:, 1:].any(axis=1)]
        ranks, row = places(several.row), parents.row[parent]
        for rank in range(min(ranks.max(initial=-1) + 1, _ANSWERS_THAT_CUT)):
            one, (direction, step) = several[ranks == rank], np.full((2, len(self.ceiling)), -1)
            last = np.arange(len(one)), np.count_nonzero(one.steps, axis=1) - 1
            direction[one.row], step[one.row], one.steps[last] = one.directions[last], one.steps[last], 0
            runs = np.flatnonzero(direction[row] == directions)
            runs = runs[self._lie_beyond(one, parents[parent[runs]])]
            far[runs] = np.minimum(far[runs], step[row[runs]] - 1)

    def _packed(self, points: Points) -> Points:
        """The same points in `cap` slots, the spare ones last. One that changes nothing is no answer."""
        points = points[points.steps.any(axis=1)]
        order = np.argsort(points.steps == 0, axis=1, kind="stable")
        arrays = (np.take_along_axis(x, order, axis=1) for x in (points.directions, points.steps))
        return Points(points.row, *(np.pad(x, ((0, 0), (0, self.cap - x.shape[1]))) for x in arrays))

    def _choose(self, points: Points) -> tuple[Bools, Bools]:
        """Which of these sorted points are answers, and which may still show that another is not minimal.

        In each turn, every row takes the first point that could be an answer. It is one, unless some point lies before
        it. Either way, nothing that lies beyond the first such point is minimal.
        """
        group = numbered(np.column_stack([points.row, self.prober.columns(points)]))
        is_answer, (is_kept, is_open) = np.zeros(len(points), dtype=bool), np.ones((2, len(points)), dtype=bool)
        wanted, live = np.full(len(self.ceiling), self._k), np.arange(len(points))
        turns = 0
        while len(taken := _firsts(points.row, live[is_open[live]])):
            live = live[is_kept[live] & np.isin(points.row[live], points.row[taken], kind="table")]
            rivals = points[live]
            least = _firsts(points.row, live[(rivals.steps <= self._steps_of(points[taken], rivals)).all(axis=1)])
            beyond = live[self._lie_beyond(points[least], rivals)]
            is_kept[beyond] = is_open[beyond] = False
            is_kept[least], found = True, taken[taken == least]
            is_answer[found] = True
            wanted[points.row[found]] -= 1
            if self._distinct:
                is_open[live[np.isin(group[live], group[found], kind="table")]] = False
            if (turns := turns + 1) > _TURNS_WHEN_LATE:
                wanted[points.row[taken][~self.prober.in_time(points.row[taken])]] = 0
            is_open[live[wanted[rivals.row] == 0]] = False
        return is_answer, is_kept

    def _lie_beyond(self, one_a_row: Points, others: Points) -> Bools:
        """Which of the others go at least as far as their row's one point, in each of its directions."""
        steps, sizes = self._steps_of(one_a_row, others), np.count_nonzero(one_a_row.steps, axis=1)
        reached = ((steps > 0) & (others.steps >= steps)).sum(axis=1)
        return np.asarray(reached == sizes[np.searchsorted(one_a_row.row, others.row)])

    def _steps_of(self, one_a_row: Points, others: Points) -> Ints:
        """For each of the others and each of its directions, the step that its row's one point takes there."""
        steps, (at, slot) = np.zeros(self.length.shape, dtype=np.int64), np.nonzero(one_a_row.steps)
        steps[one_a_row.row[at], one_a_row.directions[at, slot]] = one_a_row.steps[at, slot]
        return np.asarray(steps[others.row[:, None], others.directions])


def total_order(prober: Prober, points: Points) -> Ints:
    """Positions by row, and then as `_core/answers.pyx` orders answers. A point comes before all that lie beyond it."""
    arrays, is_used = (points.row, points.directions, points.steps), points.steps > 0
    cost = _to_12_digits(prober.costs(*arrays).sum(axis=1))
    distances = _to_12_digits(np.where(prober.directions.nominal[points.directions], 0, prober.distances(*arrays)))
    values = np.where(is_used, prober.values(*arrays), 0)
    keys = [points.row, cost, is_used.sum(axis=1), *prober.columns(points).T, *distances.T, *values.T]
    return np.lexsort(keys[::-1])


def numbered(keys: Ints) -> Ints:
    """A number for each distinct line of a matrix."""
    order = np.lexsort(keys.T)
    numbers = np.empty(len(keys), dtype=np.int64)
    numbers[order] = np.cumsum(np.diff(keys[order], axis=0, prepend=keys[order[:1]]).any(axis=1))
    return numbers


def places(keys: Ints) -> Ints:
    """How many equal keys come before each."""
    order = np.argsort(keys, kind="stable")
    place, position = np.empty(len(keys), dtype=np.int64), np.arange(len(keys))
    place[order] = position - np.maximum.accumulate(np.where(np.diff(keys[order], prepend=-1) != 0, position, 0))
    return place


def _firsts(row: Ints, positions: Ints) -> Ints:
    return np.asarray(positions[np.diff(row[positions], prepend=-1) != 0])


def _to_12_digits(amounts: Floats) -> Floats:
    """Whole numbers in the same order, which are equal where the amounts agree to 12 significant digits."""
    exponent = np.floor(np.log10(np.maximum(amounts, 1e-290)))
    # Each power of ten has 9e11 such numbers, so 9.9999999999996 gets the same as 10.
    return np.asarray(exponent * 9e11 + np.floor(amounts / 10.0 ** (exponent - 11) + 0.5))
