"""What `explain` returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args, overload

import numpy as np
import polars as pl

from monocf.arrays import Bools, Floats, Ints
from monocf.explainer.advice import Adviser
from monocf.explainer.display import as_html, as_text
from monocf.features.feature import Feature, Level
from monocf.features.frames import Cells, cells_of, take
from monocf.features.ids import with_ids
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.methods.base import Found, changed

Status = Literal["already", "found", "impossible", "not_found", "timeout", "unreadable", "error"]
STATUSES: tuple[Status, ...] = get_args(Status)
ALREADY, FOUND, IMPOSSIBLE, NOT_FOUND, TIMEOUT, UNREADABLE, ERROR = range(len(STATUSES))


@dataclass(frozen=True)
class Counterfactual:
    """One set of changes that gets the desired outcome.

    Attributes:
        changes: The new value of each changed feature.
        cost: The sum over those features of weight x |change| / scale.
        probability: The model's own P(desired) after the changes.
        holds_beyond: Whether going further in the same directions provably keeps the outcome.
        advice: The changes as a sentence.
        derived: The new value of each derived feature that follows from them.
        precedent: For MBC and GCF, the positions in the case base of the two cases that suggested it.
    """

    changes: dict[str, Any]
    cost: float
    probability: float
    holds_beyond: bool
    advice: str
    derived: dict[str, Any] = field(default_factory=dict)
    precedent: tuple[int, int] | None = None


@dataclass(frozen=True)
class Explanation:
    """The result for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: "already", "found", "impossible", "not_found", "timeout", "unreadable" or "error".
        proved: Whether the status, and that no cheaper answers exist, is certain.
        probability: The model's own P(desired) for the row as it is. None where it is unreadable.
        counterfactuals: The answers, cheapest first.
        message: Why there is no answer, or no proof.
    """

    id: Any
    status: Status
    proved: bool
    probability: float | None
    counterfactuals: tuple[Counterfactual, ...] = ()
    message: str | None = None

    def __str__(self) -> str:
        return as_text([self])

    def _repr_html_(self) -> str:
        return as_html([self])


@dataclass(frozen=True)
class Batch:
    """A call's results as arrays. Objects and sentences are made only on request."""

    schema: Schema
    features: Mapping[str, Feature]
    limits: tuple[Limit, ...]
    library: str
    # By row
    ids: Cells
    rows: Floats
    status: Ints
    proved: Bools
    probability_before: Floats
    messages: Mapping[int, str]
    # By answer
    found: Found
    probability: Floats
    holds_beyond: Bools


class Explanations(Sequence[Explanation]):
    """One `Explanation` for each input row, in input order."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def __reduce__(self) -> tuple[Any, ...]:
        return Explanations, (self._batch,)

    def __len__(self) -> int:
        return len(self._batch.status)

    @overload
    def __getitem__(self, index: int) -> Explanation: ...
    @overload
    def __getitem__(self, index: slice) -> list[Explanation]: ...
    def __getitem__(self, index: int | slice) -> Explanation | list[Explanation]:
        rows = range(len(self))[index]
        return [self._explanation(row) for row in rows] if isinstance(rows, range) else self._explanation(rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        return as_text(self, self.counts())

    def _repr_html_(self) -> str:
        return as_html(self, self.counts())

    def counts(self) -> dict[str, int]:
        """How many rows have each status that occurs."""
        totals = np.bincount(self._batch.status, minlength=len(STATUSES)).tolist()
        return {status: total for status, total in zip(STATUSES, totals, strict=True) if total}

    def to_frame(self) -> Any:
        """One row for each counterfactual, and one for an input row with none, in the input's library."""
        batch, found = self._batch, self._batch.found
        counts = np.diff(self._starts)
        row = np.repeat(np.arange(len(self)), np.maximum(counts, 1))
        # Answers keep their order. A row with none takes a null from past their end.
        answer = np.full(len(row), len(found.row))
        answer[counts[row] > 0] = np.arange(len(found.row))
        picks = pl.Series(answer, dtype=pl.UInt32)

        def of_answers(values: Any, dtype: Any) -> pl.Series:
            return pl.Series(values, dtype=dtype).extend_constant(None, 1).gather(picks)

        columns = {
            "status": pl.Series(STATUSES).gather(batch.status[row]),
            "proved": pl.Series(batch.proved[row]),
            "rank": of_answers(np.arange(len(found.row)) - self._starts[found.row] + 1, pl.Int64),
            "cost": of_answers(found.cost, pl.Float64),
            "probability_before": pl.Series(batch.probability_before[row], nan_to_null=True),
            "probability": of_answers(batch.probability, pl.Float64),
            "holds_beyond": of_answers(batch.holds_beyond, pl.Boolean),
            "advice": of_answers(self._advice, pl.String),
            "message": pl.Series(list(map(batch.messages.get, range(len(self)))), dtype=pl.String).gather(row),
        }
        new = np.full((len(batch.schema.columns) + 1, len(row)), np.nan)
        new[found.columns, np.flatnonzero(counts[row] > 0)[:, None]] = found.values
        columns |= {f"new_{limit.column.name}": _typed(limit, new[limit.index]) for limit in batch.limits}
        frame = with_ids(pl.DataFrame(columns), take(batch.ids, row), batch.library)
        for limit in batch.limits:
            # Only pandas has categoricals of numbers, and can keep the order of unordered ones.
            if batch.library == "pandas" and limit.column.dtype_levels is not None:
                frame[f"new_{limit.column.name}"] = limit.column.to_pandas(new[limit.index])
        return frame

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self._batch.found.row, np.arange(len(self) + 1))

    @cached_property
    def _ids(self) -> list[Any]:
        return cells_of(self._batch.ids)

    def _explanation(self, row: int) -> Explanation:
        batch, found, answers = self._batch, self._batch.found, slice(self._starts[row], self._starts[row + 1])
        details = zip(range(answers.start, answers.stop), self._advice[answers], self._derived(answers), strict=True)
        counterfactuals = tuple(
            Counterfactual(
                self._cells(zip(found.columns[at].tolist(), found.values[at].tolist(), strict=True)),
                float(found.cost[at]),
                float(batch.probability[at]),
                bool(batch.holds_beyond[at]),
                advice,
                self._cells(derived),
                None if found.precedents is None else tuple(found.precedents[at].tolist()),
            )
            for at, advice, derived in details
        )
        status = batch.status[row]
        probability = None if status == UNREADABLE else float(batch.probability_before[row])
        proved = bool(batch.proved[row])
        return Explanation(
            self._ids[row], STATUSES[status], proved, probability, counterfactuals, batch.messages.get(row)
        )

    def _cells(self, values: Any) -> dict[str, Level | None]:
        columns = self._batch.schema.columns
        return {columns[at].name: columns[at].decode(value) for at, value in values if at >= 0}

    @cached_property
    def _advice(self) -> list[str]:
        batch, found = self._batch, self._batch.found
        adviser, old = Adviser(batch.schema, batch.features), batch.rows[found.row[:, None], found.columns]
        sentences = adviser.sentences(found.columns, old, found.values, batch.holds_beyond)
        if not batch.schema.derived:
            return sentences
        return [text + adviser.effects(x) for text, x in zip(sentences, self._derived(slice(None)), strict=True)]

    def _derived(self, answers: slice) -> Sequence[Sequence[tuple[int, float]]]:
        schema, found = self._batch.schema, self._batch.found
        columns = found.columns[answers]
        if not schema.derived:
            return [()] * len(columns)
        points = changed(schema, self._batch.rows[found.row[answers]], columns, found.values[answers])
        links = [link for link in schema.links if link.column >= 0]
        return [
            [(link.column, point[link.column]) for link in links if not link.sources.isdisjoint(moved)]
            for point, moved in zip(points.tolist(), columns.tolist(), strict=True)
        ]


def _typed(limit: Limit, values: Floats) -> pl.Series:
    """Point values in the column's own type, with null for NaN."""
    column, numbers = limit.column, pl.Series(values, nan_to_null=True)
    if column.levels is not None:
        levels = pl.Series(column.levels, strict=False)
        if column.dtype_levels is not None and levels.dtype == pl.String:
            categories = list(dict.fromkeys(map(str, (*column.dtype_levels, *column.levels))))
            levels = levels.cast(pl.Enum(categories) if column.dtype_ordered else pl.Categorical)
        return levels.gather(numbers.cast(pl.UInt32))
    dtype = np.dtype(column.dtype)
    if dtype.kind in "iu" and not (
        limit.whole and np.iinfo(dtype).min <= limit.low <= limit.high <= np.iinfo(dtype).max
    ):
        dtype = np.dtype(np.int64 if limit.whole else np.float64)
    return numbers.cast(pl.Series(np.empty(0, dtype)).dtype)
