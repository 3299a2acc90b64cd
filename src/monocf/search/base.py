"""The interface that `exact`, `mbc` and `gcf` share."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cmp_to_key
from typing import Any, NamedTuple

import numpy as np

from monocf._core.answers import compare_answers
from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.features.schema import Schema

# For each row, sets of schema columns. An answer must change columns from one of them only.
Subsets = Sequence[Sequence[Collection[int]]]
EFFORT = 300_000


@dataclass(frozen=True)
class Request:
    limits: tuple[Limit, ...]  # of the changeable features, in column order
    k: int | None
    max_changes: int | None
    distinct: bool
    time_limit: float | None  # seconds a row
    threads: int
    effort: int | None = EFFORT  # the most points that a proof may try for one row, where a model cannot be read


class Answer(NamedTuple):
    cost: float
    columns: tuple[int, ...]  # the changed schema columns, ascending
    values: tuple[float, ...]
    distances: tuple[float, ...]  # how far each moved; 0 for a nominal one


# The key that sorts answers in the total order.
total_order = cmp_to_key(compare_answers)


@dataclass(frozen=True)
class Found:
    """Answers by row, and within a row in the total order."""

    row: Ints
    cost: Floats
    columns: Ints  # the changed schema columns, ascending, then -1
    values: Floats  # their new point values
    timed_out: Bools  # by row
    exhaustive: Bools | bool  # by row, or for all: whether one that did not time out is proved
    precedents: Ints | None = None  # by answer: the positions of two cases
    messages: Mapping[int, str] = field(default_factory=dict)  # by row: why nothing was found, or nothing is proved
    lower_bound: Floats | None = None  # by row: no answer costs less, where the method can tell

    @property
    def proved(self) -> Bools:
        return ~self.timed_out & self.exhaustive

    @classmethod
    def joined(cls, parts: Sequence[tuple[Ints, "Found"]]) -> "Found":
        """One result from those for some groups of rows. Each comes with the positions of its rows."""
        if len(parts) == 1:
            return parts[0][1]
        row = np.concatenate([positions[found.row] for positions, found in parts])
        by_answer, by_row = np.argsort(row, kind="stable"), np.argsort(np.concatenate([x for x, _ in parts]))
        each, width = [found for _, found in parts], max(found.columns.shape[1] for _, found in parts)

        def padded(arrays: list[Any], fill: float) -> Any:
            wide = [np.pad(x, ((0, 0), (0, width - x.shape[1])), constant_values=fill) for x in arrays]
            return np.concatenate(wide)[by_answer]

        bounds = [found.lower_bound for found in each if found.lower_bound is not None]
        return cls(
            row[by_answer],
            np.concatenate([found.cost for found in each])[by_answer],
            padded([found.columns for found in each], -1),
            padded([found.values for found in each], np.nan),
            np.concatenate([found.timed_out for found in each])[by_row],
            np.concatenate([np.broadcast_to(found.exhaustive, len(x)) for x, found in parts])[by_row],
            messages={int(positions[at]): text for positions, found in parts for at, text in found.messages.items()},
            lower_bound=np.concatenate(bounds)[by_row] if bounds else None,
        )

    def points(self, schema: Schema, rows: Floats) -> Floats:
        return changed(schema, rows[self.row], self.columns, self.values)


class Method(ABC):
    @abstractmethod
    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        """Answers for rows that the model can take and rejects. The explainer checks them afterwards."""


def changed(schema: Schema, rows: Floats, columns: Ints, values: Floats) -> Floats:
    """Each row with its changes applied, and the columns that depend on them brought into line."""
    return schema.follow(rows, with_changes(rows, columns, values))


def with_changes(rows: Floats, columns: Ints, values: Floats) -> Floats:
    """Each row with its changes alone."""
    points = rows.copy()
    answer, slot = np.nonzero(columns >= 0)
    points[answer, columns[answer, slot]] = values[answer, slot]
    return points
