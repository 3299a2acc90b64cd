"""Actions that move other columns: waiting six months ages every account.

A moved column is a derived column that also reads itself: its new value is its own, or the one chosen for it, plus a
rate times the distance that each action went. A formula cannot read the column that it writes, so these formulas run
on *extended* points. Those have two more cells for each action and moved column: the value that was chosen for it, and
a constant of the row. That is where an action started, and for a moved column 1, or 0 if it holds a missing code.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.features.column import Column
from monocf.model.graph import Node, variable
from monocf.model.intervals import bound, compile_formulas, evaluate, intervals_of


class Moves:
    """Columns are given by position.

    Attributes:
        actions_of: For each moved column, the actions that move it.
        chosen: For each action and moved column, the cell of an extended point that holds its chosen value.
        formulas: For each of the same columns, its final value.
    """

    def __init__(self, columns: Sequence[Column], rates: Mapping[int, Mapping[int, float]]) -> None:
        """`rates` says, for each action, how far each column goes when the action goes up by 1."""
        self.columns, self.rates = columns, rates
        moved = sorted({at for targets in rates.values() for at in targets})
        self.actions_of = {at: sorted(action for action in rates if at in rates[action]) for at in moved}
        self.chosen = {at: len(columns) + slot for slot, at in enumerate([*moved, *sorted(rates)])}
        self.formulas = {at: self._formula(at) for at in self.chosen}
        self._program = compile_formulas([self.formulas[at] for at in moved])

    def extended(self, rows: Floats, chosen: Floats) -> Floats:
        """`chosen` are the rows with their changes, before anything has followed."""
        if not self.rates:
            return chosen
        cells = chosen[:, list(self.chosen)]
        cells[:, len(self.actions_of) :] = np.nan_to_num(cells[:, len(self.actions_of) :])  # a blank action stays put
        constants = [
            np.nan_to_num(rows[:, at]) if at in self.rates else np.isnan(rows[:, at]) | self.is_amount(at, rows[:, at])
            for at in self.chosen
        ]
        return np.column_stack([chosen, cells, *constants])

    def is_amount(self, at: int, values: Floats) -> Bools:
        """Which of a column's values can be moved."""
        return np.asarray(~self.columns[at].is_missing(values) & (np.abs(values) < LARGEST))

    def follow(self, rows: Floats, chosen: Floats) -> None:
        """Move the columns of `chosen`, in place."""
        extended = self.extended(rows, chosen)
        for number, at in enumerate(self.actions_of):
            chosen[:, at] = evaluate(self._program, number, extended)

    def follow_intervals(self, rows: Floats, intervals: Floats) -> None:
        """The same for a box of chosen values around each row."""
        if not self.rates:
            return
        extended = intervals_of(self.extended(rows, rows))
        for at, cell in self.chosen.items():
            known = ~np.isnan(rows[:, at]) | (at in self.actions_of)
            extended[known, cell] = intervals[known, at]
        for number, at in enumerate(self.actions_of):
            intervals[:, at] = bound(self._program, number, extended)

    def _formula(self, at: int) -> Node:
        def constant_of(column: int) -> Node:
            return variable(self.chosen[column] + len(self.chosen))

        value = variable(self.chosen[at])
        for action in self.actions_of.get(at, ()):
            value = value + (variable(self.chosen[action]) - constant_of(action)) * self.rates[action][
                at
            ] * constant_of(at)
        return value
