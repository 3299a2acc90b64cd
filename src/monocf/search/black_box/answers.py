"""Keep each row's best minimal points, in the total order."""

from typing import Any, NamedTuple

import numpy as np

from monocf._core.answers import TIE
from monocf.arrays import Bools, Floats, Ints
from monocf.search.base import Request
from monocf.search.black_box.boxes import Bisection, Boxes, Goal

# How often a point may give way to one before it, where the model is not monotone.
_RETREATS = 16


class Answer(NamedTuple):
    """Tuples compare in the total order."""

    rounded_cost: float
    size: int
    columns: tuple[int, ...]
    moves: tuple[float, ...]
    values: tuple[float, ...]
    cost: float


class Cheapest(Goal):
    """The `k` cheapest minimal points. An owner is one row's set of columns."""

    def __init__(self, bisection: Bisection, request: Request) -> None:
        self.bisection, self.prober, self.k, self.distinct = bisection, bisection.prober, request.k, request.distinct
        self.answers: list[dict[Any, Answer]] = [{} for _ in self.prober.rows]
        self.budget = np.full(len(self.answers), np.inf)
        self._candidates: list[Boxes] = []
        self.begin(0, 0)

    def begin(self, owners: int, size: int) -> None:
        """Start on the sets of one size. A box must beat two answers: its row's last, and its owner's best."""
        self._size, self._owner_budget = size, np.full(owners, np.inf)
        self._row_rank, self._owner_rank = (np.full((count, 2 * size), -1.0) for count in (len(self.answers), owners))

    def ceiling(self, row: Ints, owner: Ints) -> Floats:
        return np.asarray(np.minimum(self.budget[row], self._owner_budget[owner]))

    def wants(self, boxes: Boxes) -> Bools:
        """Equal steps make equal costs by the thousand, so a box that can only tie must also win the tie."""
        ceiling, wanted = self.ceiling(boxes.row, boxes.owner), super().wants(boxes)
        tied = np.flatnonzero(wanted & (boxes.floor * (1 + 1e-13) >= ceiling / TIE))
        row, owner, lanes = boxes.row[tied], boxes.owner[tied], boxes.lanes[tied]
        by_owner = self._owner_budget[owner] <= self.budget[row]
        rival = np.where(by_owner[:, None], self._owner_rank[owner], self._row_rank[row])
        rank = np.hstack([self.prober.lanes.column[lanes], self._moves(row, lanes, boxes.low[tied])])
        behind = np.sign(rank - rival) * (np.abs(rank - rival) > 1e-10 * rank)
        wanted[tied] = behind[np.arange(len(tied)), np.abs(behind).argmax(axis=1)] <= 0
        return wanted

    def notice(self, boxes: Boxes, rungs: Ints, is_near: bool) -> None:
        if is_near and len(boxes):
            self._candidates.append(boxes)

    def review(self) -> None:
        if not self._candidates:
            return
        found, self._candidates = Boxes.join(self._candidates), []
        row, owner, lanes, rungs = found.row, found.owner, found.lanes, found.low
        for _ in range(_RETREATS):
            earlier = _Earlier(self.bisection, row, lanes, rungs)
            minimal = ~earlier.exists
            self._admit(row[minimal], owner[minimal], lanes[minimal], rungs[minimal])
            # In a monotone model, the point that beat a candidate is found in its own box. Otherwise it may not be.
            if minimal.all() or not self.prober.lanes.erratic:
                return
            points = np.unique(np.column_stack([row, owner, lanes, earlier.rungs])[~minimal], axis=0)
            row, owner, (lanes, rungs) = points[:, 0], points[:, 1], np.hsplit(points[:, 2:], 2)

    def _moves(self, row: Ints, lanes: Ints, rungs: Ints) -> Floats:
        return np.asarray(self.prober.moves(row, lanes, rungs) * ~self.prober.lanes.nominal[lanes])

    def _admit(self, row: Ints, owner: Ints, lanes: Ints, rungs: Ints) -> None:
        prober = self.prober
        cost, values = prober.costs(row, lanes, rungs).sum(axis=1), prober.values(row, lanes, rungs)
        columns, whole = np.where(rungs > 0, prober.lanes.column[lanes], -1), (rungs > 0).all(axis=1)
        kept = (cost <= np.where(whole, self.ceiling(row, owner), self.budget[row])) & (rungs > 0).any(axis=1)
        arrays = row, owner, cost, columns, self._moves(row, lanes, rungs), values
        for at, whose, amount, *parts in zip(*(array[kept].tolist() for array in arrays), strict=True):
            where, sizes, new = zip(*(part for part in zip(*parts, strict=True) if part[0] >= 0), strict=True)
            answer = Answer(_rounded(amount), len(where), where, tuple(map(_rounded, sizes)), new, amount)
            key = where if self.distinct else (where, new)
            if answer <= self.answers[at].get(key, answer):
                self.answers[at][key] = answer
                if self.distinct and answer.size == self._size:
                    self._owner_budget[whose], self._owner_rank[whose] = amount * TIE, where + answer.moves
        for at in np.unique(row[kept]).tolist():
            if self.k is not None and len(self.answers[at]) >= self.k:
                best = sorted(self.answers[at].items(), key=lambda entry: entry[1])[: self.k]
                self.answers[at], last = dict(best), best[-1][1]
                self.budget[at] = last.cost * TIE
                # An answer with fewer changes wins every tie.
                self._row_rank[at] = last.columns + last.moves if last.size == self._size else -1


class _Earlier(Goal):
    """For each of some points, a valid one between it and its row. An owner is one of the points."""

    def __init__(self, bisection: Bisection, row: Ints, lanes: Ints, rungs: Ints) -> None:
        self.prober = bisection.prober
        self.rungs, self._cost = rungs.copy(), np.full(len(row), np.inf)
        # One box for each lane: a rung back on it, as far as the point on earlier lanes, and anywhere on later ones.
        owner, axis = np.nonzero(rungs)
        slot = np.arange(rungs.shape[1])
        low, high = rungs[owner] * (slot < axis[:, None]), rungs[owner] - (slot == axis[:, None])
        bisection.search(bisection.open(self, row[owner], owner, lanes[owner], low, high)[1], self)
        # A check that the clock cut short says nothing, but the point is valid and the row is marked.
        self.exists: Bools = self._cost < np.inf

    def ceiling(self, row: Ints, owner: Ints) -> Floats:
        cost = self._cost[owner]
        return cost / TIE if self.prober.lanes.erratic else np.where(cost < np.inf, -1, cost)

    def notice(self, boxes: Boxes, rungs: Ints, is_near: bool) -> None:
        cost = self.prober.costs(boxes.row, boxes.lanes, rungs).sum(axis=1)
        np.minimum.at(self._cost, boxes.owner, cost)
        cheapest = cost == self._cost[boxes.owner]
        self.rungs[boxes.owner[cheapest]] = rungs[cheapest]

    def review(self) -> None:
        pass


def _rounded(amount: float) -> float:
    return float(f"{amount:.11e}")
