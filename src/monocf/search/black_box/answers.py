"""Keep each row's best minimal points, in the total order."""

from typing import Any

import numpy as np

from monocf._core.answers import TIE
from monocf.arrays import Bools, Floats, Ints
from monocf.search.base import Answer, Request, total_order
from monocf.search.black_box.boxes import Bisection, Boxes, Goal

# How often a point may give way to one before it, where the model is not monotone.
_RETREATS = 16


class Cheapest(Goal):
    """The `k` cheapest minimal points. A group is one row's set of columns."""

    def __init__(self, bisection: Bisection, request: Request) -> None:
        self.bisection, self.prober, self.k, self.distinct = bisection, bisection.prober, request.k, request.distinct
        self.answers: list[dict[Any, Answer]] = [{} for _ in self.prober.rows]
        self.incumbent = np.full(len(self.answers), np.inf)
        self._candidates: list[Boxes] = []
        self.begin(0, 0)

    def begin(self, groups: int, size: int) -> None:
        """Start on the sets of one size. A box must beat two answers: its row's last, and its group's best."""
        self._size, self._group_incumbent = size, np.full(groups, np.inf)
        self._row_rank, self._group_rank = (np.full((count, 2 * size), -1.0) for count in (len(self.answers), groups))

    def max_cost(self, row: Ints, group: Ints) -> Floats:
        return np.asarray(np.minimum(self.incumbent[row], self._group_incumbent[group]))

    def wants(self, boxes: Boxes) -> Bools:
        """Equal steps make equal costs by the thousand, so a box that can only tie must also win the tie."""
        max_cost, wanted = self.max_cost(boxes.row, boxes.group), super().wants(boxes)
        tied = np.flatnonzero(wanted & (boxes.lower_bound * (1 + 1e-13) >= max_cost / TIE))
        row, group, directions = boxes.row[tied], boxes.group[tied], boxes.directions[tied]
        by_group = self._group_incumbent[group] <= self.incumbent[row]
        rival = np.where(by_group[:, None], self._group_rank[group], self._row_rank[row])
        rank = np.hstack([self.prober.directions.column[directions], self._moves(row, directions, boxes.low[tied])])
        behind = np.sign(rank - rival) * (np.abs(rank - rival) > 1e-10 * rank)
        wanted[tied] = behind[np.arange(len(tied)), np.abs(behind).argmax(axis=1)] <= 0
        return wanted

    def record(self, boxes: Boxes, steps: Ints, is_near: bool) -> None:
        if is_near and len(boxes):
            self._candidates.append(boxes)

    def review(self) -> None:
        if not self._candidates:
            return
        found, self._candidates = Boxes.join(self._candidates), []
        row, group, directions, steps = found.row, found.group, found.directions, found.low
        for _ in range(_RETREATS):
            earlier = _Earlier(self.bisection, row, directions, steps)
            minimal = ~earlier.exists
            self._admit(row[minimal], group[minimal], directions[minimal], steps[minimal])
            # In a monotone model, the point that beat a candidate is found in its own box. Otherwise it may not be.
            if minimal.all() or not self.prober.directions.not_monotone:
                return
            points = np.unique(np.column_stack([row, group, directions, earlier.steps])[~minimal], axis=0)
            row, group, (directions, steps) = points[:, 0], points[:, 1], np.hsplit(points[:, 2:], 2)

    def _moves(self, row: Ints, directions: Ints, steps: Ints) -> Floats:
        return np.asarray(self.prober.moves(row, directions, steps) * ~self.prober.directions.nominal[directions])

    def _admit(self, row: Ints, group: Ints, directions: Ints, steps: Ints) -> None:
        prober = self.prober
        cost, values = prober.costs(row, directions, steps).sum(axis=1), prober.values(row, directions, steps)
        columns, whole = np.where(steps > 0, prober.directions.column[directions], -1), (steps > 0).all(axis=1)
        kept = (cost <= np.where(whole, self.max_cost(row, group), self.incumbent[row])) & (steps > 0).any(axis=1)
        arrays = row, group, cost, columns, self._moves(row, directions, steps), values
        for at, owner, amount, *parts in zip(*(array[kept].tolist() for array in arrays), strict=True):
            where, sizes, new = zip(*(part for part in zip(*parts, strict=True) if part[0] >= 0), strict=True)
            answer = Answer(amount, where, new, sizes)
            key = where if self.distinct else (where, new)
            if total_order(answer) <= total_order(self.answers[at].get(key, answer)):
                self.answers[at][key] = answer
                if self.distinct and len(where) == self._size:
                    self._group_incumbent[owner], self._group_rank[owner] = amount * TIE, where + sizes
        for at in np.unique(row[kept]).tolist():
            if self.k is not None and len(self.answers[at]) >= self.k:
                best = sorted(self.answers[at].items(), key=lambda entry: total_order(entry[1]))[: self.k]
                self.answers[at], last = dict(best), best[-1][1]
                self.incumbent[at] = last.cost * TIE
                # An answer with fewer changes wins every tie.
                self._row_rank[at] = last.columns + last.distances if len(last.columns) == self._size else -1


class _Earlier(Goal):
    """For each of some points, a valid one between it and its row. A group is one of the points."""

    def __init__(self, bisection: Bisection, row: Ints, directions: Ints, steps: Ints) -> None:
        self.prober = bisection.prober
        self.steps, self._cost = steps.copy(), np.full(len(row), np.inf)
        # One box for each direction: a step back on it, at the point on earlier ones, and anywhere on later ones.
        group, axis = np.nonzero(steps)
        slot = np.arange(steps.shape[1])
        low, high = steps[group] * (slot < axis[:, None]), steps[group] - (slot == axis[:, None])
        bisection.search(bisection.open(self, row[group], group, directions[group], low, high)[1], self)
        # A check that the clock cut short says nothing, but the point is valid and the row is marked.
        self.exists: Bools = self._cost < np.inf

    def max_cost(self, row: Ints, group: Ints) -> Floats:
        cost = self._cost[group]
        return cost / TIE if self.prober.directions.not_monotone else np.where(cost < np.inf, -1, cost)

    def record(self, boxes: Boxes, steps: Ints, is_near: bool) -> None:
        cost = self.prober.costs(boxes.row, boxes.directions, steps).sum(axis=1)
        np.minimum.at(self._cost, boxes.group, cost)
        cheapest = cost == self._cost[boxes.group]
        self.steps[boxes.group[cheapest]] = steps[cheapest]

    def review(self) -> None:
        pass
