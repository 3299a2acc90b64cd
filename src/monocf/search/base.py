"""The interface that `exact`, `mbc` and `gcf` share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.decision.decision import Decision

# For each row, sets of schema columns. An answer must change columns from one of them only.
Subsets = Sequence[Sequence[Collection[int]]]


@dataclass(frozen=True)
class Request:
    limits: tuple[Limit, ...]  # of the changeable features, in column order
    k: int | None
    max_changes: int | None
    distinct: bool
    time_limit: float | None  # seconds a row
    threads: int


@dataclass(frozen=True)
class Found:
    """Answers by row, and within a row in the total order."""

    row: Ints
    cost: Floats
    columns: Ints  # the changed schema columns, ascending, then -1
    values: Floats  # their new point values
    timed_out: Bools  # by row
    exhaustive: bool  # whether a row that did not time out is proved
    precedents: Ints | None = None  # by answer: the positions of two cases
    messages: Mapping[int, str] = field(default_factory=dict)  # by row: why nothing was found
    lower_bound: Floats | None = None  # by row: no answer costs less, where the method can tell

    def points(self, schema: Schema, rows: Floats) -> Floats:
        return changed(schema, rows[self.row], self.columns, self.values)


class Method(ABC):
    @abstractmethod
    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        """Answers for rows that the model can take and rejects. The explainer checks them afterwards."""


def changed(schema: Schema, rows: Floats, columns: Ints, values: Floats) -> Floats:
    """Each row with its changes applied, and the columns that depend on them brought into line."""
    points = rows.copy()
    answer, slot = np.nonzero(columns >= 0)
    points[answer, columns[answer, slot]] = values[answer, slot]
    return schema.follow(rows, points)
