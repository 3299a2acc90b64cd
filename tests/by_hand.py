"""The paper's definitions in plain loops. They share no code with monocf."""

import itertools

import numpy as np
import pandas as pd
from brute import accepts, are_valid, moves


def gap_in(column):
    """The feature distance between two cells of a column."""
    levels = list(column.dtype.categories) if column.dtype == "category" else None
    nominal = levels is not None and not column.dtype.ordered
    place, span = (float, column.max() - column.min()) if levels is None else (levels.index, len(levels) - 1)

    def gap(one, other):
        if pd.isna(one) or pd.isna(other):
            return float(pd.isna(one) != pd.isna(other))
        return float(one != other) if nominal else abs(place(one) - place(other)) / span

    return gap


class Pairs:
    """Every explanation case, stored, after dropping features one at a time."""

    def __init__(self, model, cases, max_changes, tolerance, min_share):
        self.model, self.cases, self.records = model, cases, cases.to_dict("records")
        verdicts = accepts(model, cases, 1, None)[1]
        self.rejected, self.accepted = np.flatnonzero(~verdicts).tolist(), np.flatnonzero(verdicts).tolist()
        self.gap = {name: gap_in(column) for name, column in cases.items()}
        differences = {
            (x, y): {name for name, gap in self.gaps(self.records[x], y).items() if round(gap, 10) >= tolerance}
            for x, y in itertools.product(self.rejected, self.accepted)
        }
        self.kept = list(cases.columns[np.argsort(-model.feature_importances_, kind="stable")])
        while True:
            within = {pair: names.intersection(self.kept) for pair, names in differences.items()}
            self.pairs = {pair: names for pair, names in within.items() if 1 <= len(names) <= max_changes}
            self.share = len(self.pairs) / (len(cases) * (len(cases) - 1) / 2)
            if self.share >= min_share or len(self.kept) <= max_changes:
                break
            self.kept.pop()

    def gaps(self, record, case):
        return {name: gap(record[name], self.records[case][name]) for name, gap in self.gap.items()}

    def nearest(self, record, among):
        def distance(case):
            return round(sum(gap for name, gap in self.gaps(record, case).items() if name in self.kept), 10)

        return sorted(among, key=lambda case: (distance(case), case))

    def sets_of(self, case, changeable):
        sets = {frozenset(names.intersection(changeable)) for (x, _), names in self.pairs.items() if x == case}
        return sets - {frozenset()}

    def gcf_cost(self, row, features):
        """The cost of GCF's answer for a frame of one row, and whether it took adaptation. None if there is none."""
        record = row.to_dict("records")[0]
        case = next((x for x in self.nearest(record, self.rejected) if self.sets_of(x, features)), None)
        if case is None:
            return None
        allowed = {name: moves(self.cases[name], record[name], feature) for name, feature in features.items()}
        turns = [[(y, names) for (x, y), names in self.pairs.items() if x == case]]
        sets = self.sets_of(case, features)
        turns += [[(donor, names) for names in sets] for donor in self.nearest(record, self.accepted)]
        trials = [
            (turn, [self._borrow(name, record, donor, *allowed[name]) for name in names if name in features])
            for turn, options in enumerate(turns)
            for donor, names in options
        ]
        trials = [(turn, list(filter(None, taken))) for turn, taken in trials]
        valid = are_valid(self.model, row, [{name: value for name, value, _ in taken} for _, taken in trials])
        working = [(turn, sum(cost for *_, cost in taken)) for turn, taken in itertools.compress(trials, valid)]
        return (min(working)[1], min(working)[0] > 0) if working else None

    def _borrow(self, name, record, donor, allowed, nominal):
        own, offered, dtype = record[name], self.records[donor][name], self.cases[name].dtype
        if not allowed or pd.isna(offered) or offered == own:
            return None
        if nominal:
            return next(((name, value, cost) for value, _, cost in allowed if value == offered), None)
        place = list(dtype.categories).index if dtype == "category" else float
        wanted = place(offered) - place(own)
        same_way = sorted((abs(move), value, cost) for value, move, cost in allowed if move * wanted > 0)
        far_enough = [entry for entry in same_way if entry[0] >= abs(wanted) - 1e-9]
        return next(((name, *entry[1:]) for entry in far_enough or same_way[-1:]), None)


def window_corners(model, row, axes):
    """Slide a 2 x 2 or 2 x 2 x 2 window over a grid, and return each point that is alone in being accepted.

    Each axis starts at the row's own value. A layer of rejected points lies behind it, so that the same window also
    finds the flip points on the axes and faces.
    """
    changes = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    accepted = are_valid(model, row, changes).reshape([len(axis) for axis in axes.values()])
    padded, corners = np.pad(accepted, (1, 0)), set()
    for index in np.ndindex(accepted.shape):
        window = padded[tuple(slice(at, at + 2) for at in index)]
        if window.sum() == 1 and window.flat[-1]:
            corners.add(frozenset((name, axes[name][at]) for name, at in zip(axes, index, strict=True) if at))
    return corners
