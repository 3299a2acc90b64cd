"""The ranges of a batch's answers, worked out when they are first asked for."""

from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.deadline import time_limited
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.predictor.original import some_of
from monocf.search.base import Request
from monocf.search.ranges import Answers, widest_ranges

NO_SOURCE = (
    "These results are a copy that holds no model, so their ranges cannot be worked out. Ask for the ranges of the "
    "results that `explain` gave, before you pickle or rebuild them."
)
_AT_ONCE = 8_192


class Ranges:
    """Threads may share it: two that work out the same answer write the same values.

    `row` says which of `answers.rows` each answer is for, so that no row is copied until it is needed.
    """

    def __init__(self, decision: Decision, request: Request, row: Ints, answers: Answers) -> None:
        self.is_cheap = decision.graph is not None  # otherwise the model is asked about every point of every box
        self._source: Any = decision, request, row, answers
        self._ranges, self._is_known = np.zeros((*answers.columns.shape, 3)), np.zeros(len(row), dtype=bool)
        self._positions = np.arange(len(row))

    def of(self, answers: Ints) -> Floats:
        """As `widest_ranges`."""
        positions = self._positions[answers]
        new = positions[~self._is_known[positions]]
        if len(new) and self._source is None:
            raise SettingError(NO_SOURCE)
        for start in range(0, len(new), _AT_ONCE):
            (decision, request, row, every), some = self._source, new[start : start + _AT_ONCE]
            rows, *own, original = every
            given = Answers._make([rows[row[some]], *(part[some] for part in own), some_of(original, row[some])])
            with time_limited(request.time_limit, len(np.unique(row[some]))):
                self._ranges[some] = widest_ranges(decision, request, given)
            self._is_known[some] = True
        return self._ranges[positions]

    def of_one(self, answer: int) -> Floats:
        """Where that is cheap, its neighbours are worked out with it, since a loop will come to them next."""
        if self.is_cheap and not self._is_known[self._positions[answer]]:
            self.of(np.arange(answer, min(answer + _AT_ONCE // 8, len(self._positions))))
        return np.asarray(self.of(np.array([answer]))[0])

    def take(self, answers: Ints) -> "Ranges":
        part = Ranges.__new__(Ranges)
        vars(part).update(vars(self), _positions=self._positions[answers])
        return part

    def __getstate__(self) -> dict[str, Any]:
        """A pickle must not hold the models and the case base. It holds the ranges that are cheap, or known."""
        every, own = np.arange(len(self._positions)), self._positions
        if self.is_cheap:
            self.of(every)
        known = {"_ranges": self._ranges[own], "_is_known": self._is_known[own], "_positions": every}
        return {"is_cheap": self.is_cheap, "_source": None, **known}
