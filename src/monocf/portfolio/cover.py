"""Choose the few actions that together turn the most rows, and bound what any choice could turn.

This is maximum coverage. Actions are chosen greedily and then exchanged. Each is found by coordinate ascent over the
shifts that the rows' own answers suggest, in the feature subsets that could turn the most rows.

An action can turn a row only if the row has an answer within the action's features. So no n actions turn more than the
best n feature subsets cover, and the Lagrangian dual of that smaller problem bounds it from above.
"""

import math
from bisect import bisect_left
from collections import Counter
from itertools import combinations

import numpy as np

from monocf.arrays import Bools, Ints, evenly
from monocf.deadline import current
from monocf.portfolio.shifts import Shift, Shifts, Trial, ladders, sign_of
from monocf.search.base import Found

# The bound needs every answer of every row. With more feature subsets than this, listing them takes too long.
MOST_SUBSETS = 2_500
_FREQUENT_SUBSETS, _SUBSETS_TRIED = 200, 6
_SHIFTS_A_LADDER, _SAMPLE = 8, 1_000
_DUAL_STEPS = 300


class Cover:
    """`found` has answers for the trial's rows. `open_rows` are unproved, so any subset of features might turn them."""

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
        self._turned: dict[Shifts, Bools] = {}

    def turned(self, shifts: Shifts) -> Bools:
        if shifts not in self._turned:
            self._turned[shifts] = np.zeros(len(self.trial.rows), dtype=bool)
            self._turned[shifts][self.hopeful] = self.trial.turns(shifts, self.hopeful)
        return self._turned[shifts]

    def union(self, actions: list[Shifts]) -> Bools:
        return np.asarray(np.any([np.zeros(len(self.trial.rows), dtype=bool), *map(self.turned, actions)], axis=0))

    def choose(self, n: int) -> list[Shifts]:
        """At most n actions. Each turns more of the rows that the earlier ones leave than any later one does.

        Past the deadline, the choice is no longer improved.
        """
        chosen: list[Shifts] = []
        while len(chosen) < n and (best := self._best(~self.union(chosen), to_beat=0)):
            chosen.append(best)
        # The n commonest answers are the obvious choice, so the result must never turn fewer rows than they do.
        chosen = max(chosen, self._commonest(n), key=lambda actions: self.union(actions).sum())
        for at in range(len(chosen) if len(chosen) == n > 1 else 0):
            left = ~self.union(chosen[:at] + chosen[at + 1 :])
            chosen[at] = self._best(left, to_beat=int((self.turned(chosen[at]) & left).sum())) or chosen[at]
        for at in range(len(chosen)):
            needed = self.turned(chosen[at]) & ~self.union(chosen[:at] + chosen[at + 1 :])
            chosen[at] = self._eased(chosen[at], np.flatnonzero(needed))
        ordered: list[Shifts] = []
        for _ in chosen:
            best = max(chosen, key=lambda shifts: self.union([*ordered, shifts]).sum())
            if self.union([*ordered, best]).sum() > self.union(ordered).sum():
                ordered.append(best)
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
            if not slope.any() or best + sure < reached + 0.999 or current().passed():
                break
            prices = np.clip(prices - pace * (value + sure - reached) / (weights @ slope**2) * slope, 0, 1)
        return math.floor(best + 1e-6) + sure

    def _best(self, left: Bools, to_beat: int) -> Shifts | None:
        """An action that turns more than so many of the rows that are left."""
        best, sizes = None, np.count_nonzero(self.within[:, left], axis=1)
        for at in np.argsort(-sizes, kind="stable")[:_SUBSETS_TRIED].tolist():
            rows = np.flatnonzero((self.within[at] | self.open_rows) & left)
            if len(rows) <= to_beat or current().passed():
                break
            shifts = self._ascent(self.subsets[at], evenly(rows, _SAMPLE))
            if (size := int((self.turned(shifts) & left).sum())) > to_beat:
                best, to_beat = shifts, size
        return best

    def _ascent(self, subset: tuple[int, ...], rows: Ints) -> Shifts:
        """Start from the longest shifts, and from one row's own answer, which is sure to turn somebody."""

        def size(shifts: Shifts) -> int:
            if shifts not in sizes:
                sizes[shifts] = int(self.trial.turns(shifts, rows).sum())
            return sizes[shifts]

        sizes: dict[Shifts, int] = {(): 0}
        fits = np.isin(self.found.row, rows) & np.isin(self.found.columns, [*subset, -1]).all(axis=1)
        longest = tuple(self.ladders[column][-1][-1] for column in subset)
        best = max([longest, *map(self._as_shifts, np.flatnonzero(fits)[:1])], key=size)
        stale = 0
        for column in subset * 2:
            if size(best) == len(rows) or stale == len(subset) or current().passed():
                break
            others = [shift for shift in best if shift.column != column]
            options = [x for ladder in self.ladders[column] for x in ladder[:: -(len(ladder) // _SHIFTS_A_LADDER + 1)]]
            better = max([best, tuple(others), *(tuple(sorted([*others, shift])) for shift in options)], key=size)
            best, stale = better, stale + 1 if better == best else 1
        return best

    def _eased(self, shifts: Shifts, rows: Ints) -> Shifts:
        """The same action with each shift as small as still turns these rows."""
        for shift in shifts:
            if current().passed():
                break
            others = [x for x in shifts if x != shift]
            if others and self.trial.turns(tuple(others), rows).all():
                shifts = tuple(others)
                continue
            ladder = next(ladder for ladder in self.ladders[shift.column] if shift in ladder)
            smaller = [tuple(sorted([*others, x])) for x in ladder[: ladder.index(shift) + 1]]
            # Bisection returns a shift that turned the rows, or the original, even if the model is not monotone.
            shifts = smaller[bisect_left(smaller[:-1], True, key=lambda x: bool(self.trial.turns(x, rows).all()))]
        return shifts

    def _commonest(self, n: int) -> list[Shifts]:
        cheapest = np.unique(self.found.row, return_index=True)[1]
        return [shifts for shifts, _ in Counter(map(self._as_shifts, cheapest)).most_common(n)]

    def _as_shifts(self, answer: int) -> Shifts:
        old, shifts = self.trial.rows[self.found.row[answer]], []
        for column, new in zip(self.found.columns[answer].tolist(), self.found.values[answer].tolist(), strict=True):
            if column >= 0:
                shifts.append(Shift(column, sign_of(self.trial.limits[column], old[column], new), "to", new))
        return tuple(shifts)
