"""What `explain` returns."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Literal, Self, get_args

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.caching import Identical, kept_recently
from monocf.errors import SettingError
from monocf.features.feature import Feature, Level
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.frames.columns import Joined, Masked, Text
from monocf.frames.ids import with_ids
from monocf.frames.table import Cells, cells_of, take
from monocf.model.intervals import HIGH, LOW
from monocf.results.display import Line, Tabular, headline, outcome, under
from monocf.results.ranges import NO_SOURCE, Ranges
from monocf.results.sentences import Adviser
from monocf.results.sequence import Items, Results, rows_summary
from monocf.search.base import Found
from monocf.search.ranges import KIND, OPEN, STEPPED

Status = Literal["already", "found", "impossible", "not_found", "timeout", "unreadable", "error"]
STATUSES: tuple[Status, ...] = get_args(Status)
ALREADY, FOUND, IMPOSSIBLE, NOT_FOUND, TIMEOUT, UNREADABLE, ERROR = range(len(STATUSES))


@dataclass(frozen=True)
class Counterfactual(Tabular):
    """One set of changes that gets the desired outcome.

    Attributes:
        changes: The new value of each changed feature.
        cost: The sum over those features of weight x |change| / scale.
        probability: The model's own P(desired) after the changes. None where the model gives only scores.
        holds_beyond: Whether going further in the same directions provably keeps the outcome.
        advice: The changes as a sentence. It says "at least" only where that is proved, and else gives their `ranges`.
        derived: The final value of each column that follows from them, by its formula or by another feature's `moves`.
        precedent: For MBC and GCF, the positions in the case base of the two cases that suggested it.
        score: The prediction or points after the changes, where `at_least` or `at_most` decides.
    """

    changes: dict[str, Any]
    cost: float
    probability: float | None
    holds_beyond: bool
    advice: str
    derived: dict[str, Any] = field(default_factory=dict)
    precedent: tuple[int, int] | None = None
    score: float | None = None

    @cached_property
    def ranges(self) -> dict[str, tuple[float, float]]:
        """For each changed number, a lowest and a highest value, such as `{"income": (5300, 5800)}`.

        Every allowed point of that box is valid, and no side of it could be moved out by one more step. It is worked
        out on request.
        """
        if "_source" not in vars(self):
            raise SettingError(NO_SOURCE)
        batch, answer = vars(self)["_source"]
        columns = [batch.schema.columns[at] for at in batch.found.columns[answer] if at >= 0]
        ends = zip(columns, batch.ranges.of_one(answer).tolist(), strict=False)
        return {x.name: (x.decode(low), x.decode(high)) for x, (low, high, _) in ends if x.levels is None}

    def __getstate__(self) -> dict[str, Any]:
        """A copy holds nothing of the other rows. It holds its own ranges where they are cheap, or known."""
        state = dict(vars(self))
        if (source := state.pop("_source", None)) and source[0].ranges.is_cheap:
            state["ranges"] = self.ranges
        return state

    def _lines(self) -> list[Line]:
        name, value = outcome(self).split()
        return [{"advice": self.advice, "cost": f"{self.cost:.3g}", f"{name} after": value}]


@dataclass(frozen=True)
class Explanation(Tabular):
    """The result for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: "already", "found", "impossible", "not_found", "timeout", "unreadable" or "error".
        proved: Whether the status, and that no cheaper answers exist, is certain.
        probability: The model's own P(desired) for the row as it is. None where it is unreadable, or has none.
        counterfactuals: The answers, cheapest first.
        message: Why there is no answer, or no proof.
        failed: The names of the requirements that the row breaks, in order.
        score: The row's prediction or points, where `at_least` or `at_most` decides.
        lower_bound: No answer costs less. Once proved it is the cheapest cost: 0 for a row that is accepted already,
            and infinite where nothing works. None where the method cannot tell.
    """

    id: Any
    status: Status
    proved: bool
    probability: float | None
    counterfactuals: tuple[Counterfactual, ...] = ()
    message: str | None = None
    failed: tuple[str, ...] = ()
    score: float | None = None
    lower_bound: float | None = None

    def __str__(self) -> str:
        lines = [f"{self.id}: {self._headline()}"]
        for rank, answer in enumerate(self.counterfactuals, start=1):
            lines.append(f"{rank}. {answer.advice} (cost {answer.cost:.3g}, {outcome(answer)})")
        return "\n  ".join([*lines, self.message] if self.message else lines)

    def _headline(self) -> str:
        return headline(self, f"{self.status}, proved" if self.proved and self.status != "already" else self.status)

    def _lines(self) -> list[Line]:
        lines = [line for answer in self.counterfactuals for line in answer._lines()]
        if self.message:
            lines.append({"advice": self.message})
        return under({"id": self.id, "result": self._headline()}, lines)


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
    score_before: Floats | None  # None, like `score`, where a probability decides
    failed: Bools  # and by requirement
    lower_bound: Floats
    attainable: Floats  # for an impossible row, 1 if an allowed change is accepted all the same, 0 if none is. Else NaN
    messages: Mapping[int, str]
    # By answer
    found: Found
    probability: Floats
    score: Floats | None
    holds_beyond: Bools
    passes_beyond: Bools  # whether its sentence may say "at least"
    ranges: Ranges

    def take(self, rows: Ints) -> "Batch":
        """The results of some rows, none of them twice."""
        place = np.full(len(self.status), -1)
        place[rows] = np.arange(len(rows))
        kept = np.flatnonzero(place[self.found.row] >= 0)
        kept = kept[np.argsort(place[self.found.row[kept]], kind="stable")]

        def taken(source: Any, names: str, at: Ints) -> dict[str, Any]:
            return {name: take(x, at) for name in names.split() if (x := getattr(source, name)) is not None}

        found = replace(
            self.found, row=place[self.found.row[kept]], **taken(self.found, "cost columns values precedents", kept)
        )
        return replace(
            self,
            found=found,
            ranges=self.ranges.take(kept),
            messages={int(place[row]): text for row, text in self.messages.items() if place[row] >= 0},
            **taken(self, "ids rows status proved probability_before score_before failed lower_bound attainable", rows),
            **taken(self, "probability score holds_beyond passes_beyond", kept),
        )


class Explanations(Results[Explanation]):
    """One `Explanation` for each input row, in input order."""

    def __init__(self, batch: Batch) -> None:
        self._batch = batch

    def _count(self) -> int:
        return len(self._batch.status)

    def _slice(self, positions: range) -> Self:
        # The measures and `to_frame` work on the arrays, so a slice has arrays of its own.
        return type(self)(self._batch.take(np.array(positions, dtype=np.int64)))

    def _summary(self) -> str:
        return rows_summary(len(self), ", ".join(f"{count:,} {status}" for status, count in self.counts().items()))

    def counts(self) -> dict[str, int]:
        """How many rows have each status that occurs."""
        totals = np.bincount(self._batch.status, minlength=len(STATUSES)).tolist()
        return {status: total for status, total in zip(STATUSES, totals, strict=True) if total}

    def to_frame(self, ranges: bool | None = None) -> Any:
        """One row for each counterfactual, and one for an input row with none, in the input's library.

        Args:
            ranges: True adds `low_` and `high_` after the `new_` column of each number: see `Counterfactual.ranges`.
                False saves the time of proving any, so that `advice` gives only the targets unless `holds_beyond`.
        """
        batch, found = self._batch, self._batch.found
        counts = np.diff(self._starts)
        row = np.repeat(np.arange(len(self)), np.maximum(counts, 1))
        unanswered = counts[row] == 0
        lines = np.flatnonzero(~unanswered)  # each answer's line of the frame

        def of_answers(values: Any) -> Masked:
            cells = np.zeros(len(row), values.dtype)
            cells[lines] = values
            return Masked(cells, unanswered | np.isnan(cells) if batch.score is not None else unanswered)

        message = np.full(len(self), -1)
        message[list(batch.messages)] = np.arange(len(batch.messages))
        before = batch.probability_before[row]
        advice = sentences_of(self, self._adviser, with_ranges=False) if ranges is False else self._advice
        columns = {
            "status": Text(STATUSES, batch.status[row]),
            "proved": batch.proved[row],
            "rank": of_answers(np.arange(1, len(lines) + 1) - self._starts[found.row]),
            "cost": of_answers(found.cost),
            "probability_before": Masked(before, np.isnan(before)),
            "probability": of_answers(batch.probability.astype(np.float64, copy=False)),
            "holds_beyond": of_answers(batch.holds_beyond),
            "advice": Text(advice, np.where(unanswered, -1, np.cumsum(~unanswered) - 1)),
            "message": Text(list(batch.messages.values()), message[row]),
        }
        if batch.score is not None and batch.score_before is not None:
            before = batch.score_before[row]
            columns |= {"score_before": Masked(before, np.isnan(before)), "score": of_answers(batch.score)}
        if batch.schema.requirements:
            kinds, kind = np.unique(batch.failed, axis=0, return_inverse=True)
            names = ["; ".join(compress(batch.schema.requirements, flags)) or None for flags in kinds]
            columns["failed"] = Text(names, kind.ravel()[row])
        # One line of `new` for each changeable feature, and a last one that takes the unused slots.
        place = np.full(len(batch.schema.columns) + 1, len(batch.limits))
        place[[limit.index for limit in batch.limits]] = np.arange(len(batch.limits))
        by_prefix = {"new": found.values}
        if ranges:
            ends = batch.ranges.of(np.arange(len(found.row)))
            by_prefix |= {"low": ends[..., LOW], "high": ends[..., HIGH]}
        new = np.zeros((len(by_prefix), len(batch.limits) + 1, len(row)))
        unchanged = np.ones(new.shape[1:], dtype=bool)
        cells = place[found.columns] * len(row) + lines[:, None]
        unchanged.ravel()[cells] = False
        for table, values in zip(new, by_prefix.values(), strict=True):
            table.ravel()[cells] = values
        for at, limit in enumerate(batch.limits):
            for prefix, table in zip(by_prefix if limit.column.levels is None else ["new"], new, strict=False):
                columns[f"{prefix}_{limit.column.name}"] = _typed(limit, table[at], unchanged[at], batch.library)
        return with_ids(columns, take(batch.ids, row), batch.library)

    @cached_property
    def _starts(self) -> Ints:
        return np.searchsorted(self._batch.found.row, np.arange(len(self) + 1))

    @cached_property
    def _ids(self) -> list[Any]:
        return cells_of(self._batch.ids)

    def _item(self, row: int, /) -> Explanation:
        batch, found, answers = self._batch, self._batch.found, slice(self._starts[row], self._starts[row + 1])
        details = zip(
            range(answers.start, answers.stop),
            self._advice.strings(answers.start, answers.stop),
            self._derived[answers].tolist(),
            strict=True,
        )
        counterfactuals = Items(
            Counterfactual(
                self._cells(zip(found.columns[at].tolist(), found.values[at].tolist(), strict=True)),
                float(found.cost[at]),
                _number(batch.probability, at),
                bool(batch.holds_beyond[at]),
                advice,
                self._cells(
                    (column, value)
                    for column, value, follows in zip(batch.schema.followers, derived, self._follows[at], strict=True)
                    if follows
                ),
                None if found.precedents is None else tuple(found.precedents[at].tolist()),
                _number(batch.score, at),
            )
            for at, advice, derived in details
        )
        for at, answer in enumerate(counterfactuals, start=answers.start):
            vars(answer)["_source"] = batch, at  # no field, so that `asdict` does not copy it
        return Explanation(
            self._ids[row],
            STATUSES[batch.status[row]],
            bool(batch.proved[row]),
            _number(batch.probability_before, row),
            counterfactuals,
            batch.messages.get(row),
            tuple(compress(batch.schema.requirements, batch.failed[row])),
            _number(batch.score_before, row),
            _number(batch.lower_bound, row),
        )

    def _cells(self, values: Any) -> dict[str, Level | None]:
        columns = self._batch.schema.columns
        return {columns[at].name: columns[at].decode(value) for at, value in values if at >= 0}

    @cached_property
    def _advice(self) -> Joined:
        return sentences_of(self, self._adviser)

    @property
    def _adviser(self) -> Adviser:
        return _adviser(self._batch.schema, Identical(self._batch.features))

    @cached_property
    def _follows(self) -> Bools:
        """For each answer and each of the schema's followers, whether the answer gives it a new value."""
        schema, found = self._batch.schema, self._batch.found
        reads = np.zeros((len(schema.columns) + 1, len(schema.followers)), dtype=bool)
        for slot, sources in enumerate(schema.followers.values()):
            reads[list(sources), slot] = True
        follows: Bools = np.asarray(reads[found.columns].any(axis=1))
        for slot, at in enumerate(schema.moves.actions_of):
            follows[:, slot] &= schema.moves.is_amount(at, self._batch.rows[found.row, at]) | (found.columns == at).any(
                axis=1
            )
        return follows

    @cached_property
    def _derived(self) -> Floats:
        """For each answer, the values of the schema's followers."""
        batch, found = self._batch, self._batch.found
        if not batch.schema.followers:
            return np.empty((len(found.row), 0))
        return found.points(batch.schema, batch.rows)[:, list(batch.schema.followers)]


@kept_recently
def _adviser(schema: Schema, features: Identical) -> Adviser:
    """Naming every column takes longer than explaining one row."""
    return Adviser(schema, features.value)


def batch_of(explanations: Explanations) -> Batch:
    return explanations._batch


def sentences_of(explanations: Explanations, adviser: Adviser, with_ranges: bool = True) -> Joined:
    """Each answer's sentence. It names the columns that an action moves, but none that a formula works out."""
    batch, found, effects = explanations._batch, explanations._batch.found, None
    if moved := list(batch.schema.moves.actions_of):  # these come first among the followers
        effects = np.where(explanations._follows[:, : len(moved)], moved, -1), explanations._derived[:, : len(moved)]
    old = batch.rows[found.row[:, None], found.columns]
    is_open, ranges = stated_ranges(batch, with_ranges)
    return adviser.sentences(found.columns, old, found.values, is_open, effects, ranges)


def stated_ranges(batch: Batch, wanted: bool = True) -> tuple[Bools, Floats | None]:
    """By answer and change: whether its sentence may say "at least", and otherwise the range that it gives.

    That is the lowest value, the highest, and the step to name, which is 0 where all values between are proved. The
    ends are equal where a sentence gives no range.
    """
    found = batch.found
    is_open = np.repeat(batch.passes_beyond[:, None], found.columns.shape[1], axis=1)
    if not (wanted and batch.ranges.is_cheap) or batch.passes_beyond.all():
        return is_open, None
    answers = np.flatnonzero(~batch.passes_beyond)
    ranges, columns, new = np.nan_to_num(batch.ranges.of(answers)), found.columns[answers], found.values[answers]
    old, steps = batch.rows[found.row[answers, None], columns], np.zeros(columns.shape)
    # An answer that is not minimal has room on both sides, but the sentence must not ask for less than `changes` does.
    low, high = np.where(new > old, new, ranges[..., LOW]), np.where(new < old, new, ranges[..., HIGH])
    is_wide, is_stepped = low < high, ranges[..., KIND] == STEPPED
    is_open[answers] = reaches_limit = is_wide & (ranges[..., KIND] == OPEN)
    for limit in batch.limits:
        own = is_wide & (columns == limit.index)
        if limit.values is None:
            steps[own & is_stepped] = limit.step
        else:  # two listed values can both be named. More have no step to name, so the target may have to stand alone
            is_pair = np.searchsorted(limit.values, high[own]) - np.searchsorted(limit.values, low[own]) == 1
            steps[own] = np.where(is_pair, high[own] - low[own], 0)
            is_wide[own] = is_pair | ~is_stepped[own]
    stated = np.zeros((*found.columns.shape, 3))
    stated[answers] = np.where((is_wide & ~reaches_limit)[..., None], np.dstack([low, high, steps]), 0)
    return is_open, stated


def _number(values: Floats | None, at: int) -> float | None:
    return None if values is None or np.isnan(values[at]) else float(values[at])


def _typed(limit: Limit, values: Floats, null: Bools, library: str) -> Any:
    """Point values in the column's own type."""
    column = limit.column
    if column.levels is None:
        dtype = np.dtype(column.dtype)
        if dtype.kind in "iu" and not (
            limit.whole and np.iinfo(dtype).min <= limit.low <= limit.high <= np.iinfo(dtype).max
        ):
            dtype = np.dtype(np.int64 if limit.whole else np.float64)
        return Masked(values.astype(dtype, copy=False), null)
    # Only pandas has categoricals of numbers, and can keep the order of unordered ones.
    if column.dtype_levels is not None and library == "pandas":
        return column.to_pandas(np.where(null, np.nan, values))
    positions = values.astype(np.intp)
    if not any(isinstance(level, str) for level in column.levels):
        return Masked(np.array(column.levels or [np.nan])[positions], null)
    levels = list(map(str, column.levels))
    if column.dtype_levels is None:
        return Text(levels, np.where(null, -1, positions))
    codes = {name: code for code, name in enumerate(dict.fromkeys([*map(str, column.dtype_levels), *levels]))}
    positions = np.where(null, -1, np.array([codes[level] for level in levels])[positions])
    return Text(list(codes), positions, "ordered category" if column.dtype_ordered else "category")
