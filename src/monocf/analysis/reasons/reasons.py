"""The principal reasons for a refusal: the factors whose contributions fall furthest below a reference group's."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple, overload

import numpy as np
import pyarrow as pa

from monocf.advice.display import SHOWN
from monocf.advice.intake import take_in
from monocf.advice.problem import Problem
from monocf.advice.sentences import Adviser
from monocf.advice.settings import count
from monocf.analysis.reasons.shapley import shapley_of
from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import REFITTED, Decision
from monocf.errors import ModelError, SettingError, suggest
from monocf.features.feature import Feature
from monocf.features.frames import Cells, cells_of, take
from monocf.features.ids import TEXT, ids_of, with_ids
from monocf.features.schema import Schema

REFERENCES = ("all", "cutoff")
# Those just above the cutoff are the lowest tenth of the accepted cases, within these numbers.
_FEWEST_NEAR, _MOST_NEAR = 20, 500
_DECIMALS = 10  # beyond which a shortfall is rounding noise


@dataclass(frozen=True)
class Reason:
    """One factor that counted against a row.

    Attributes:
        name: The column, or the group of columns.
        label: The name to show.
        features: The columns behind it.
        values: The row's own value in each.
        contribution: Its Shapley value on the model's raw score, where higher is better.
        shortfall: How far that falls below the reference group's average. Always above 0.
        text: A sentence for the applicant. It holds nobody else's values.
    """

    name: str
    label: str
    features: tuple[str, ...]
    values: dict[str, Any]
    contribution: float
    shortfall: float
    text: str


@dataclass(frozen=True)
class RowReasons:
    """The result for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: "refused", "already" (it has the desired outcome) or "unreadable".
        probability: The model's own P(desired). None where the row is unreadable.
        reasons: The largest shortfall first. Empty unless the row is refused.
        message: Why a row is unreadable, or why a refused one has no reasons.
        estimated: Whether contributions are sampled estimates, as they are for a model whose trees cannot be read.
    """

    id: Any
    status: Literal["refused", "already", "unreadable"]
    probability: float | None
    reasons: tuple[Reason, ...] = ()
    message: str | None = None
    estimated: bool = False

    def __str__(self) -> str:
        probability = "" if self.probability is None else f" (probability {self.probability:.3f})"
        lines = [f"{self.id}: {self.status}{probability}"]
        for rank, reason in enumerate(self.reasons, start=1):
            lines.append(f"  {rank}. {reason.text} (shortfall {'about ' * self.estimated}{reason.shortfall:.3g})")
        return "\n".join([*lines, f"  {self.message}"] if self.message else lines)


class _Factor(NamedTuple):
    name: str
    label: str
    columns: tuple[int, ...]


class _Reference(NamedTuple):
    """The reference group, by schema column."""

    contribution: Floats  # on average
    middle: Floats  # the median, for a number with more than two values
    trend: Ints  # 1 where more is provably better, -1 where less is, else 0


@dataclass(frozen=True, repr=False, eq=False)
class Reasons(Sequence[RowReasons]):
    """The reasons for each input row, in input order."""

    _schema: Schema
    _features: Mapping[str, Feature]
    _factors: Sequence[_Factor]
    _reference: _Reference
    _k: int | None
    _estimated: bool
    _library: str
    # By row
    _ids: Cells
    _points: Floats
    _probability: Floats
    _refused: Bools
    _faults: Mapping[int, str]
    _contributions: Floats

    def __reduce__(self) -> tuple[Any, ...]:
        return Reasons, tuple(getattr(self, field.name) for field in fields(self))

    def __len__(self) -> int:
        return len(self._points)

    @overload
    def __getitem__(self, index: int) -> RowReasons: ...
    @overload
    def __getitem__(self, index: slice) -> list[RowReasons]: ...
    def __getitem__(self, index: int | slice) -> RowReasons | list[RowReasons]:
        rows = range(len(self))[index]
        return [self._row(row) for row in rows] if isinstance(rows, range) else self._row(rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __repr__(self) -> str:
        more = f" The first {SHOWN} are shown; to_frame() has all." if len(self) > SHOWN else ""
        summary = f"{len(self):,} row{'s' * (len(self) != 1)}: {self._refused.sum():,} refused.{more}"
        return "\n".join([*map(str, self[:SHOWN]), summary])

    def to_frame(self) -> Any:
        """One row for each reason, and one for an input row with none, in the input's library."""
        positions, lines = [], []
        for at, row in enumerate(self):
            ranked = [(n, x.name, x.label, x.contribution, x.shortfall, x.text) for n, x in enumerate(row.reasons, 1)]
            for reason in ranked or _NO_REASON:
                positions.append(at)
                lines.append((row.status, row.probability, *reason, row.estimated, row.message))
        columns = {name: pa.array([x[at] for x in lines], kind) for at, (name, kind) in enumerate(_FRAME.items())}
        return with_ids(columns, take(self._ids, np.array(positions, dtype=np.int64)), self._library)

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._schema, self._features)

    @cached_property
    def _id_values(self) -> list[Any]:
        return cells_of(self._ids)

    @cached_property
    def _totals(self) -> tuple[Floats, Floats]:
        """By row and factor: the contribution, and the shortfall."""
        members = [list(factor.columns) for factor in self._factors]
        totals = np.column_stack([self._contributions[:, columns].sum(axis=1) for columns in members])
        return totals, np.array([self._reference.contribution[columns].sum() for columns in members]) - totals

    def _row(self, row: int) -> RowReasons:
        name, probability = self._id_values[row], float(self._probability[row])
        if row in self._faults:
            return RowReasons(name, "unreadable", None, message=self._faults[row])
        if not self._refused[row]:
            return RowReasons(name, "already", probability)
        shortfalls = self._totals[1][row].round(_DECIMALS)
        worst = np.argsort(-shortfalls, kind="stable")[: self._k]
        reasons = tuple(self._reason(row, at) for at in worst[shortfalls[worst] > 0].tolist())
        message = None if reasons else "No factor falls below the reference group's average. Try reference='cutoff'."
        return RowReasons(name, "refused", probability, reasons, message, self._estimated)

    def _reason(self, row: int, at: int) -> Reason:
        (name, label, members), point, columns = self._factors[at], self._points[row], self._adviser.columns
        if len(members) == 1 and label == self._adviser.labels[members[0]]:
            text = f"{self._fact(members[0], point)}, which lowered the score."
        else:
            behind = [x for x in members if self._contributions[row, x] < self._reference.contribution[x]]
            text = f"{label} lowered the score: {'; '.join(self._fact(x, point) for x in behind)}."
        values = {columns[x].name: columns[x].decode(point[x]) for x in members}
        contribution, shortfall = (float(total[row, at]) for total in self._totals)
        return Reason(name, label, tuple(values), values, contribution, shortfall, text[0].upper() + text[1:])

    def _fact(self, at: int, point: Floats) -> str:
        adviser, value = self._adviser, float(point[at])
        trend = self._reference.trend[at]
        if trend * (value - self._reference.middle[at]) < 0 and value not in adviser.columns[at].codes:
            return f"{adviser.labels[at]} is {'low' if trend > 0 else 'high'} ({adviser.value(at, value, 4)})"
        return adviser.fact(at, value, 4)


_NO_REASON: list[tuple[Any, ...]] = [(None,) * 6]
_FRAME = {
    "status": TEXT,
    "probability": pa.float64(),
    "rank": pa.int64(),
    "name": TEXT,
    "label": TEXT,
    "contribution": pa.float64(),
    "shortfall": pa.float64(),
    "text": TEXT,
    "estimated": pa.bool_(),
    "message": TEXT,
}


def principal_reasons(
    problem: Problem, rows: Any, k: int | None, reference: str, groups: Mapping[str, Sequence[str]] | None
) -> Reasons:
    if reference not in REFERENCES:
        raise SettingError(f"reference is {reference!r}. {suggest(reference, REFERENCES)}")
    k, decision, settings = count("k", k), problem.decision, problem.settings
    if groups is not None:
        settings = replace(settings, reason_groups=groups)
    factors = _factors(decision.schema, Adviser(decision.schema, settings.features).labels, settings.reason_groups)

    table = problem.table(rows)
    decision, points, faults, original = take_in(decision, table, problem.limits)
    readable = np.ones(len(points), dtype=bool)
    readable[list(faults)] = False
    probability, refused = np.full(len(points), np.nan), readable.copy()
    probability[readable], accepted = decision.decide(points[readable], original and original[readable])
    refused[readable] = ~accepted
    if decision.has_drifted(points[readable], probability[readable]):
        raise ModelError(REFITTED)

    shapley, contributions = shapley_of(decision), np.zeros(points.shape)
    contributions[refused] = shapley.values(points[refused])
    group = decision.once(("reference", reference), lambda: _reference(decision, reference))
    by_row = ids_of(table, settings.id), points, probability, refused, faults, contributions
    return Reasons(decision.schema, settings.features, factors, group, k, not shapley.exact, table.library, *by_row)


def _factors(schema: Schema, labels: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[_Factor]:
    """Each group, and each column that is in none, in column order."""
    homes: dict[int, str] = {}
    for group, names in groups.items():
        for name in names:
            at = schema.index[schema.column_named(name).name]
            if (home := homes.setdefault(schema.group_of.get(at, at), group)) != group:
                raise SettingError(f"{name!r} is in the reason groups {home!r} and {group!r}. Expected it in one only.")
    factors = [_Factor(group, group, tuple(sorted(at for at in homes if homes[at] == group))) for group in groups]
    for at, column in enumerate(schema.columns):
        if at not in homes and at not in schema.group_of:
            if column.name in groups:
                raise SettingError(f"The reason group {column.name!r} has the name of a column outside it. Rename it.")
            factors.append(_Factor(column.name, labels[at], (at,)))
    return sorted(factors, key=lambda factor: factor.columns)


def _reference(decision: Decision, reference: str) -> _Reference:
    shapley, columns = shapley_of(decision), decision.schema.columns
    if reference == "all":
        # What one case gains against another, the other loses against it. So the sample's own average is 0.
        group, contribution = shapley.sample, np.zeros(len(columns))
    else:
        group = _just_above(decision)
        contribution = shapley.values(group).mean(axis=0)
    middle, trend = np.full(len(columns), np.nan), np.zeros(len(columns), dtype=np.int64)
    if decision.parsed is not None:
        trend = np.subtract(*decision.parsed.score.trends, dtype=np.int64)
    for at, column in enumerate(columns):
        amounts = group[~column.is_missing(group[:, at]), at]
        if column.levels is None and len(np.unique(amounts)) > 2:
            middle[at] = np.median(amounts)
    return _Reference(contribution, middle, trend)


def _just_above(decision: Decision) -> Floats:
    cases = decision.cases[decision.takes(decision.cases)]
    probability, accepted = decision.decide(cases)
    if not accepted.any():
        raise SettingError(
            "No row of the case base is accepted, so none is just above the cutoff. Use reference='all'."
        )
    size = min(max(math.ceil(accepted.sum() / 10), _FEWEST_NEAR), _MOST_NEAR)
    near: Floats = cases[accepted][np.argsort(probability[accepted], kind="stable")[:size]]
    return near
