"""Choose the few actions that together turn the most rows, and bound what any choice could turn.

This is maximum coverage. Actions are chosen greedily and then exchanged. Each is found by coordinate ascent over the
moves that the rows' own answers suggest, in the feature subsets that could turn the most rows.

An action can turn a row only if the row has an answer within the action's features. So no n actions turn more than the
best n feature subsets cover, and the Lagrangian dual of that smaller problem bounds it from above.
"""

import math
from bisect import bisect_left
from collections import Counter
from itertools import combinations

import numpy as np

from monocf.arrays import Bools, Ints
from monocf.deadline import current
from monocf.portfolio.moves import Move, Moves, Trial, ladders, sign_of
from monocf.search.base import Found

# Every answer of every row is listed, for the bound, only while there are no more feature subsets than this.
MOST_SUBSETS = 2_500
_FREQUENT_SUBSETS, _SUBSETS_TRIED = 200, 6
_MOVES_A_LADDER, _SAMPLE = 8, 1_000
_DUAL_STEPS = 300


class Cover:
    """`found` has answers for the trial's rows. `open_rows` may have others, and so count for every subset."""

    def __init__(self, trial: Trial, found: Found, open_rows: Bools, cap: int, is_complete: bool) -> None:
        self.trial, self.found, self.open_rows, self.is_complete = trial, found, open_rows, is_complete
        distinct, same, counts = np.unique(found.columns, axis=0, return_inverse=True, return_counts=True)
        sets, same = [frozenset(x) - {-1} for x in distinct.tolist()], same.ravel()
        self.used = sorted(set[int]().union(*sets))
        if is_complete:
            self.subsets = list(combinations(self.used, min(cap, len(self.used)))) if self.used else []
        else:
            self.subsets = [tuple(sorted(sets[at])) for at in np.argsort(-counts, kind="stable")[:_FREQUENT_SUBSETS]]
        owners = np.split(found.row[np.argsort(same, kind="stable")], np.cumsum(counts))
        self._owners = dict(zip(sets, owners, strict=False))
        # By subset and row: whether one of the row's answers lies within the subset.
        self.within = np.zeros((len(self.subsets), len(trial.rows)), dtype=bool)
        for flags, subset in zip(self.within, map(frozenset, self.subsets), strict=True):
            for rows in (rows for features, rows in self._owners.items() if features <= subset):
                flags[rows] = True
        self.hopeful = np.flatnonzero(self.within.any(axis=0) | open_rows)
        self.ladders = {}
        for column in self.used:
            answer, slot = np.nonzero(found.columns == column)
            self.ladders[column] = ladders(trial, column, found.row[answer], found.values[answer, slot])
        self._turned: dict[Moves, Bools] = {}

    def turned(self, moves: Moves) -> Bools:
        if moves not in self._turned:
            self._turned[moves] = np.zeros(len(self.trial.rows), dtype=bool)
            self._turned[moves][self.hopeful] = self.trial.turns(moves, self.hopeful)
        return self._turned[moves]

    def union(self, actions: list[Moves]) -> Bools:
        return np.asarray(np.any([np.zeros(len(self.trial.rows), dtype=bool), *map(self.turned, actions)], axis=0))

    def choose(self, n: int) -> list[Moves]:
        """At most n actions. Each turns more of the rows that the earlier ones leave than any later one does.

        Past the deadline, the choice is no longer improved.
        """
        chosen: list[Moves] = []
        while len(chosen) < n and (best := self._best(~self.union(chosen), to_beat=0)):
            chosen.append(best)
        # Starting from the commonest answers where they do better means never doing worse than they do.
        chosen = max(chosen, self._commonest(n), key=lambda actions: self.union(actions).sum())
        for at in range(len(chosen) if len(chosen) == n > 1 else 0):
            left = ~self.union(chosen[:at] + chosen[at + 1 :])
            chosen[at] = self._best(left, to_beat=int((self.turned(chosen[at]) & left).sum())) or chosen[at]
        for at in range(len(chosen)):
            needed = self.turned(chosen[at]) & ~self.union(chosen[:at] + chosen[at + 1 :])
            chosen[at] = self._eased(chosen[at], np.flatnonzero(needed))
        ordered: list[Moves] = []
        for _ in chosen:
            best = max(chosen, key=lambda moves: self.union([*ordered, moves]).sum())
            ordered += [best] * int(self.union([*ordered, best]).sum() > self.union(ordered).sum())
        return ordered

    def bound(self, n: int, reached: int) -> int:
        """No n actions turn more rows. For any prices from 0 to 1, the rows that n subsets cover number at most the
        sum of 1 - price over all rows, plus the n highest sums of a subset's prices. Subgradient steps lower that."""
        counted = self.within.any(axis=0) & ~self.open_rows
        best, sure = float(counted.sum()), int(self.open_rows.sum())
        if not self.is_complete or not best:
            return len(self.hopeful)
        packed, weights = np.unique(np.packbits(self.within[:, counted].T, axis=1), axis=0, return_counts=True)
        within = np.unpackbits(packed, axis=1, count=len(self.subsets)).astype(np.float64)
        prices, pace = np.zeros(len(weights)), 2.0
        for _ in range(_DUAL_STEPS):
            worth = (weights * prices) @ within
            top = np.argsort(-worth)[:n]
            value = float(weights @ (1 - prices) + worth[top].sum())
            best, pace = min(best, value), pace * (1 if value < best else 0.97)
            slope = within[:, top].sum(axis=1) - 1
            slope[((prices == 0) & (slope > 0)) | ((prices == 1) & (slope < 0))] = 0
            if not slope.any() or best + sure < reached + 0.999:
                break
            prices = np.clip(prices - pace * (value + sure - reached) / (weights @ slope**2) * slope, 0, 1)
        return math.floor(best + 1e-6) + sure

    def _best(self, left: Bools, to_beat: int) -> Moves | None:
        """An action that turns more than so many of the rows that are left."""
        best, sizes = None, np.count_nonzero(self.within[:, left], axis=1)
        for at in np.argsort(-sizes, kind="stable")[:_SUBSETS_TRIED].tolist():
            rows = np.flatnonzero((self.within[at] | self.open_rows) & left)
            if len(rows) <= to_beat or current().passed():
                break
            moves = self._ascent(self.subsets[at], rows[:: -(-len(rows) // _SAMPLE)])
            if (size := int((self.turned(moves) & left).sum())) > to_beat:
                best, to_beat = moves, size
        return best

    def _ascent(self, subset: tuple[int, ...], rows: Ints) -> Moves:
        """Start from the longest moves, and from one row's own answer, which is sure to turn somebody."""

        def size(moves: Moves) -> int:
            if moves not in sizes:
                sizes[moves] = int(self.trial.turns(moves, rows).sum())
            return sizes[moves]

        sizes: dict[Moves, int] = {(): 0}
        fits = np.isin(self.found.row, rows) & np.isin(self.found.columns, [*subset, -1]).all(axis=1)
        longest = tuple(self.ladders[column][-1][-1] for column in subset)
        best = max([longest, *map(self._as_moves, np.flatnonzero(fits)[:1])], key=size)
        stale = 0
        for column in subset * 2:
            if size(best) == len(rows) or stale == len(subset) or current().passed():
                break
            others = [move for move in best if move.column != column]
            options = [x for ladder in self.ladders[column] for x in ladder[:: -(len(ladder) // _MOVES_A_LADDER + 1)]]
            better = max([best, tuple(others), *(tuple(sorted([*others, move])) for move in options)], key=size)
            best, stale = better, stale + 1 if better == best else 1
        return best

    def _eased(self, moves: Moves, rows: Ints) -> Moves:
        """The same action with each move as small as still turns these rows."""
        for move in moves:
            if current().passed():
                break
            others = [x for x in moves if x != move]
            if others and self.trial.turns(tuple(others), rows).all():
                moves = tuple(others)
                continue
            ladder = next(ladder for ladder in self.ladders[move.column] if move in ladder)
            smaller = [tuple(sorted([*others, x])) for x in ladder[: ladder.index(move) + 1]]
            # Bisection ends on one that it saw work, or on the last, even where the model is not monotone.
            moves = smaller[bisect_left(smaller[:-1], True, key=lambda x: bool(self.trial.turns(x, rows).all()))]
        return moves

    def _commonest(self, n: int) -> list[Moves]:
        cheapest = np.unique(self.found.row, return_index=True)[1]
        return [moves for moves, _ in Counter(map(self._as_moves, cheapest)).most_common(n)]

    def _as_moves(self, answer: int) -> Moves:
        old, moves = self.trial.rows[self.found.row[answer]], []
        for column, new in zip(self.found.columns[answer].tolist(), self.found.values[answer].tolist(), strict=True):
            if column >= 0:
                moves.append(Move(column, sign_of(self.trial.limits[column], old[column], new), "to", new))
        return tuple(moves)
