"""The principal reasons for a refusal: broken requirements, then the factors furthest behind a reference group's."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache, partial
from typing import Any, Literal, overload

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import REFITTED, Decision
from monocf.decision.intake import take_in
from monocf.errors import ModelError, SettingError, suggest, warn
from monocf.features.schema import Schema
from monocf.frames.columns import column_of
from monocf.frames.ids import ids_of, with_ids
from monocf.frames.table import Cells, cells_of, take
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings, count
from monocf.reasons.factors import Factor, factors_of, features_behind
from monocf.reasons.protected import looks_protected
from monocf.reasons.reference import REFERENCES, reference_for
from monocf.reasons.shapley import shapley_of
from monocf.reasons.turning import could_turn
from monocf.results.display import SHOWN, standing
from monocf.results.sentences import Adviser

_DECIMALS = 10  # beyond which a shortfall is rounding noise


@dataclass(frozen=True)
class Reason:
    """One broken requirement, or one factor that counted against a row.

    Attributes:
        name: The requirement, the column or the group of columns.
        label: The name to show.
        features: The columns behind it.
        values: The row's own value in each.
        contribution: Its Shapley value on the model's raw score, where higher is better. None for a requirement.
        shortfall: How far that falls below the reference group's average. Above 0, or None for a requirement.
        text: A sentence for the applicant, from `reason_codes` where that has one. It holds nobody else's values.
        code: Its code in `reason_codes`, or None.
        could_turn: Whether other values here, with the rest of the row as it is, could get a yes. None where that
            is neither shown nor ruled out.
    """

    name: str
    label: str
    features: tuple[str, ...]
    values: dict[str, Any]
    contribution: float | None
    shortfall: float | None
    text: str
    code: str | None = None
    could_turn: bool | None = None


@dataclass(frozen=True)
class RowReasons:
    """The result for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: "refused", "already" (it has the desired outcome) or "unreadable".
        probability: The model's own P(desired). None where the row is unreadable, or the model has none.
        reasons: Broken requirements, and then the largest shortfall first. Empty unless the row is refused.
        message: Why a row is unreadable, or why a refused one has no reasons.
        estimated: Whether contributions are sampled estimates, as they are for a model whose trees cannot be read.
        failed: The names of the requirements that the row breaks, in order.
        score: The row's prediction or points, where `at_least` or `at_most` decides.
    """

    id: Any
    status: Literal["refused", "already", "unreadable"]
    probability: float | None
    reasons: tuple[Reason, ...] = ()
    message: str | None = None
    estimated: bool = False
    failed: tuple[str, ...] = ()
    score: float | None = None

    def __str__(self) -> str:
        lines = [f"{self.id}: {self.status}" + (f" ({facts})" if (facts := standing(self)) else "")]
        for rank, reason in enumerate(self.reasons, start=1):
            code = f"{reason.code}: " if reason.code else ""
            size = f" (shortfall {'about ' * self.estimated}{reason.shortfall:.3g})" if reason.shortfall else ""
            lines.append(f"  {rank}. {code}{reason.text}{size}")
        return "\n".join([*lines, f"  {self.message}"] if self.message else lines)


@dataclass(frozen=True, repr=False, eq=False)
class Reasons(Sequence[RowReasons]):
    """The reasons for each input row, in input order."""

    _schema: Schema
    _settings: Settings
    _factors: Sequence[Factor]
    _estimated: bool
    _library: str
    # By row
    _ids: Cells
    _points: Floats
    _probability: Floats
    _score: Floats
    _refused: Bools
    _faults: Mapping[int, str]
    _signs: Ints  # 1 where the score is too low, -1 where it is too high, and 0 where it passes
    _ranked: Sequence[Sequence[int]]  # the positions of its reasons among the factors
    # By row and column
    _behind: Bools  # the reference group
    _extreme: Ints  # -1 where the value is provably too low, 1 where it is too high, else 0
    # By row and factor
    _contributions: Floats
    _shortfalls: Floats
    _missing: Bools
    _turns: Floats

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
            for reason in [{"rank": rank, **vars(x)} for rank, x in enumerate(row.reasons, start=1)] or [{}]:
                positions.append(at)
                lines.append(vars(row) | reason)
        unused = {"score": not self._settings.by_score, "code": not self._settings.reason_codes}
        columns = {
            name: column_of([line.get(name) for line in lines], kind)
            for name, kind in _FRAME.items()
            if not unused.get(name)
        }
        return with_ids(columns, take(self._ids, np.array(positions, dtype=np.int64)), self._library)

    @cached_property
    def _adviser(self) -> Adviser:
        return Adviser(self._schema, self._settings.features)

    @cached_property
    def _fact(self) -> Callable[[int, float, int], str]:
        """Rows repeat the same few facts many times."""
        return lru_cache(maxsize=10_000)(partial(_fact, self._adviser))

    @cached_property
    def _id_values(self) -> list[Any]:
        return cells_of(self._ids)

    def _row(self, row: int) -> RowReasons:
        name, probability, score = self._id_values[row], _number(self._probability[row]), _number(self._score[row])
        if row in self._faults:
            return RowReasons(name, "unreadable", None, message=self._faults[row])
        if not self._refused[row]:
            return RowReasons(name, "already", probability, score=score)
        reasons = tuple(self._reason(row, at) for at in self._ranked[row])
        failed = tuple(self._factors[at].name for at in self._ranked[row] if self._factors[at].is_requirement)
        message = None if reasons else "No factor falls below the reference group's average. Try reference='cutoff'."
        return RowReasons(name, "refused", probability, reasons, message, self._estimated, failed, score)

    def _reason(self, row: int, at: int) -> Reason:
        factor, columns = self._factors[at], self._schema.columns
        wording = _wording(self._settings, factor, self._missing.item(row, at))
        values = {columns[x].name: columns[x].decode(self._points.item(row, x)) for x in factor.columns}
        turns = self._turns.item(row, at)
        return Reason(
            factor.name,
            factor.label,
            tuple(values),
            values,
            None if factor.is_requirement else self._contributions.item(row, at),
            None if factor.is_requirement else self._shortfalls.item(row, at),
            wording.get("text") or self._sentence(row, factor),
            wording.get("code"),
            None if math.isnan(turns) else bool(turns),
        )

    def _sentence(self, row: int, factor: Factor) -> str:
        (_, label, members, is_requirement), verb = factor, "lowered" if self._signs.item(row) > 0 else "raised"
        if is_requirement:
            facts = "; ".join([self._fact(at, self._points.item(row, at), 0) for at in members])
            return f"The requirement '{label}' is not met{': ' * bool(facts)}{facts}."
        behind = [at for at in members if self._behind.item(row, at)]
        facts = "; ".join([self._fact(at, self._points.item(row, at), self._extreme.item(row, at)) for at in behind])
        is_plain = len(members) == 1 and label == self._adviser.labels[members[0]]
        text = f"{facts}, which {verb} the score." if is_plain else f"{label} {verb} the score: {facts}."
        return text[0].upper() + text[1:]


def _fact(adviser: Adviser, at: int, value: float, extreme: int) -> str:
    if extreme:
        return f"{adviser.labels[at]} is {'low' if extreme < 0 else 'high'} ({adviser.value(at, value, 4)})"
    return adviser.fact(at, value, 4)


_FRAME = {
    "status": str,
    "probability": float,
    "rank": int,
    "name": str,
    "label": str,
    "contribution": float,
    "shortfall": float,
    "text": str,
    "estimated": bool,
    "message": str,
    "could_turn": bool,
    "code": str,
    "score": float,
}


def principal_reasons(
    problem: Problem,
    rows: Any,
    k: int | None,
    reference: str,
    groups: Mapping[str, Sequence[str]] | None = None,
    *,
    fall_back: bool = False,
) -> Reasons:
    """With `fall_back`, a row that is behind the average of all cases on nothing is compared with those who pass."""
    if reference not in REFERENCES:
        raise SettingError(f"reference is {reference!r}. {suggest(reference, REFERENCES)}")
    k, schema, settings = count("k", k), problem.decision.schema, problem.settings
    if groups is not None:
        settings = replace(settings, reason_groups=groups)
    labels = Adviser(schema, settings.features).labels
    factors = factors_of(schema, labels, settings.reason_groups)

    table = problem.table(rows)
    decision, points, faults, original = take_in(problem.decision, table, problem.limits)
    readable = np.ones(len(points), dtype=bool)
    readable[list(faults)] = False
    scores, probability, passes = np.full(len(points), np.nan), np.full(len(points), np.nan), ~readable
    scores[readable], passes[readable] = decision.passes(points[readable], original and original[readable])
    probability[readable] = decision.probability(points[readable], scores[readable], original and original[readable])
    if decision.has_drifted(points[readable], scores[readable]):
        raise ModelError(REFITTED)
    failed, signs = decision.failed(points) & readable[:, None], np.where(passes, 0, sides(decision, points, scores))

    is_missing = np.column_stack([x.is_missing(points[:, at]) for at, x in enumerate(decision.schema.columns)])
    contributions, shortfalls, extreme = _compared(decision, points, signs, reference, factors if fall_back else ())
    missing = _missing(decision.schema, factors, points, is_missing, shortfalls)
    totals = _totals(factors, shortfalls)
    ranked, turns = _ranked(settings, factors, failed, totals, missing, k), np.full(totals.shape, np.nan)
    given = np.zeros(totals.shape, dtype=bool)
    given[[row for row, chosen in enumerate(ranked) for _ in chosen], [at for x in ranked for at in x]] = True
    for at in np.flatnonzero(given.any(axis=0)).tolist():
        behind, these = features_behind(schema, factors[at].columns), given[:, at]
        turns[these, at] = could_turn(decision, settings.features, behind, points[these], original and original[these])
        _warn_if_protected(factors[at], [(schema.columns[x].name, labels[x]) for x in (*factors[at].columns, *behind)])
    return Reasons(
        decision.schema,
        settings,
        factors,
        not shapley_of(decision).exact,
        table.library,
        ids_of(table, settings.id),
        points,
        probability,
        scores if decision.by_score else np.full(len(points), np.nan),
        ~passes | failed.any(axis=1),
        faults,
        signs,
        ranked,
        shortfalls > 0,
        np.where(is_missing, 0, extreme),
        _totals(factors, contributions),
        totals,
        missing,
        turns,
    )


def sides(decision: Decision, points: Floats, scores: Floats) -> Ints:
    """For rows that the model refuses: 1 where the score is too low, and -1 where it is too high."""
    return np.where(scores > decision.threshold.ends(decision.schema, points)[1], -1, 1)


def _compared(
    decision: Decision, points: Floats, signs: Ints, reference: str, must_have_one: Sequence[Factor]
) -> tuple[Floats, Floats, Ints]:
    """By row and column: the contribution, its shortfall, and whether the value is too low (-1) or too high (1)."""
    contributions, shortfalls, middle = np.zeros(points.shape), np.zeros(points.shape), np.full(points.shape, np.nan)
    refused = signs != 0
    contributions[refused] = signs[refused, None] * shapley_of(decision).values(points[refused])

    def compare(rows: Bools, name: str) -> None:
        average, middle[rows] = reference_for(decision, name, points[rows], signs[rows])
        shortfalls[rows] = signs[rows, None] * average - contributions[rows]

    compare(refused, reference)
    if must_have_one:
        with suppress(SettingError):  # no case passes
            compare(refused & ~(_totals(must_have_one, shortfalls).round(_DECIMALS) > 0).any(axis=1), "cutoff")
    trend = 0 if decision.parsed is None else np.subtract(*decision.parsed.score.trends, dtype=np.int64)
    better = signs[:, None] * trend
    return contributions, shortfalls, np.where(better * (points - middle) < 0, -better, 0)


def _totals(factors: Sequence[Factor], by_column: Floats) -> Floats:
    none = np.full(len(by_column), np.nan)
    return np.column_stack([none if x.is_requirement else by_column[:, x.columns].sum(axis=1) for x in factors])


def _missing(schema: Schema, factors: Sequence[Factor], points: Floats, is_missing: Bools, shortfalls: Floats) -> Bools:
    """By row and factor: whether it counts against the row for want of a value.

    A group does when its worst column is missing, and a requirement when each of its broken clauses lacks an input.
    """
    missing, unmet = np.ones((len(points), len(factors)), dtype=bool), schema.constraints.unmet(points)
    for clause, owner in enumerate(schema.constraints.requirement.tolist()):
        if owner >= 0:
            inputs = list(schema.constraints.formulas[clause].variables())
            missing[:, owner] &= ~unmet[:, clause] | is_missing[:, inputs].any(axis=1)
    for at, factor in enumerate(factors):
        if not factor.is_requirement:
            worst = np.array(factor.columns)[shortfalls[:, factor.columns].argmax(axis=1)]
            missing[:, at] = is_missing[np.arange(len(points)), worst]
    return missing


def _ranked(
    settings: Settings, factors: Sequence[Factor], failed: Bools, shortfalls: Floats, missing: Bools, k: int | None
) -> list[list[int]]:
    """Every broken requirement, whatever `k` is. Then factors, but none with a name or code that is given already."""
    weight = shortfalls.round(_DECIMALS)
    weight[:, : failed.shape[1]] = np.where(failed, np.inf, 0)
    order, sizes = np.argsort(-weight, axis=1, kind="stable"), (weight > 0).sum(axis=1).tolist()
    marks = [
        [{x.name, ("code", _wording(settings, x, gap).get("code", at))} for gap in (False, True)]
        for at, x in enumerate(factors)
    ]
    ranked: list[list[int]] = []
    for row, size in enumerate(sizes):
        chosen: list[int] = []
        given: set[Any] = set()
        for at in order[row, :size].tolist():
            own = marks[at][bool(missing[row, at])]
            if not factors[at].is_requirement and len(chosen) >= (k or size):
                break
            if factors[at].is_requirement or given.isdisjoint(own):
                chosen.append(at)
                given |= own
        ranked.append(chosen)
    return ranked


def _wording(settings: Settings, factor: Factor, is_missing: bool) -> Mapping[str, Any]:
    """The usual entry never stands in for that of a missing value: "income too low" would be untrue of a blank."""
    entry = settings.reason_codes.get(factor.name, {})
    return dict(entry.get("missing", {})) if is_missing else entry


def _warn_if_protected(factor: Factor, names_and_labels: Sequence[tuple[str, str]]) -> None:
    for name in dict.fromkeys(pair[0] for pair in names_and_labels if any(map(looks_protected, pair))):
        through = f", under {factor.name!r}" * (factor.name != name)
        warn(
            f"{name!r} is given as a reason for refusal{through}, and its name suggests a protected attribute. "
            "Check that the decision may use it."
        )


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
