"""The principal reasons for a refusal: broken requirements, then the factors furthest behind a reference group's."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.decision.decision import REFITTED, Decision
from monocf.decision.intake import take_in
from monocf.errors import ModelError, SettingError, suggest, warn
from monocf.features.schema import Schema
from monocf.frames.columns import column_of
from monocf.frames.ids import ids_of, with_ids
from monocf.frames.table import Cells, cells_of, take
from monocf.problem.problem import Problem
from monocf.problem.settings import Settings, count
from monocf.reasons.account import Narrator, check_names, coded
from monocf.reasons.factors import Factor, factors_of
from monocf.reasons.protected import looks_protected
from monocf.reasons.reference import REFERENCES, reference_for
from monocf.reasons.shapley import shapley_of
from monocf.reasons.turning import could_turn
from monocf.reasons.ways import Way, easier_thresholds, ways_to_meet
from monocf.results.display import Line, Tabular, headline, under
from monocf.results.sequence import Results, rows_summary
from monocf.wording.catalogue import Wording, english
from monocf.wording.vocabulary import Vocabulary

_DECIMALS = 10  # beyond which a shortfall is rounding noise


@dataclass(frozen=True)
class Reason(Tabular):
    """One broken requirement, a fact that set too strict a threshold, or one factor that counted against a row.

    Attributes:
        name: The requirement, the column or the group of columns.
        label: The name to show. For a derived column without one, the labels of the facts behind it.
        features: The columns behind it.
        values: The row's own value in each.
        contribution: Its Shapley value on the model's raw score, where higher is better. None unless it is a factor.
        shortfall: How far that falls below the reference group's average. Above 0, or None unless it is a factor.
        text: A sentence for the applicant, from `reason_codes` where that has one. It holds nobody else's values.
        code: Its code in `reason_codes`, or else in the PMML scorecard, or None.
        could_turn: Whether other values here, with the rest of the row as it is, could get a yes. None where that
            is neither shown nor ruled out.
        kind: "requirement", "threshold" or "factor".
        detail: The rule's limit beside the row's value, or what would have met the threshold, where your own `text`
            has replaced the sentence that says so.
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
    kind: Literal["requirement", "threshold", "factor"] = "factor"
    detail: str | None = None

    def _lines(self) -> list[Line]:
        shortfall = f"{self.shortfall:.3g}" if self.shortfall else None
        return [{"reason": f"{self.text} {self.detail or ''}".strip(), "code": self.code, "shortfall": shortfall}]


@dataclass(frozen=True)
class RowReasons(Tabular):
    """The result for one row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        status: "refused", "already" (it has the desired outcome) or "unreadable".
        probability: The model's own P(desired). None where the row is unreadable, or the model has none.
        reasons: Broken requirements, a threshold that decided, then the largest shortfall. Empty unless refused.
        message: Why a row is unreadable, or why a refused one has no reasons.
        estimated: Whether contributions are sampled estimates, as they are for a model whose trees cannot be read.
        failed: The names of the requirements that the row breaks, in order.
        score: The row's prediction or points, where `at_least` or `at_most` decides.
        summary: What decided a refusal, in words: the rules, the score, or both.
        request: A sentence that asks for the blanks that counted against the row, if any did.
    """

    id: Any
    status: Literal["refused", "already", "unreadable"]
    probability: float | None
    reasons: tuple[Reason, ...] = ()
    message: str | None = None
    estimated: bool = False
    failed: tuple[str, ...] = ()
    score: float | None = None
    summary: str | None = None
    request: str | None = None

    def __str__(self) -> str:
        lines = [f"{self.id}: {headline(self, self.status)}"]
        for rank, reason in enumerate(self.reasons, start=1):
            code = f"{reason.code}: " if reason.code else ""
            size = (
                f" (shortfall {'about ' if self.estimated else ''}{reason.shortfall:.3g})" if reason.shortfall else ""
            )
            detail = f" {reason.detail}" if reason.detail else ""
            lines.append(f"  {rank}. {code}{reason.text}{detail}{size}")
        return "\n".join([*lines, *(f"  {text}" for text in (self.request, self.message) if text)])

    def _lines(self) -> list[Line]:
        lines = [line for reason in self.reasons for line in reason._lines()]
        lines += [{"reason": text} for text in (self.request, self.message) if text]
        return under({"id": self.id, "result": headline(self, self.status)}, lines)


@dataclass(frozen=True, repr=False, eq=False)
class Reasons(Results[RowReasons]):
    """The reasons for each input row, in input order."""

    _schema: Schema
    _settings: Settings
    _wording: Wording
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
    _lacking: Mapping[int, Sequence[int]]  # by row: the factors that count against it for want of a value
    _ways: Mapping[tuple[int, int], Sequence[Sequence[Way]]]  # by row and factor: for each clause, or the threshold
    _model_codes: Any  # by row and factor, if the model has reason codes of its own

    def _count(self) -> int:
        return len(self._points)

    def _summary(self) -> str:
        return rows_summary(len(self), f"{self._refused[list(self._positions)].sum():,} refused")

    def to_frame(self) -> Any:
        """One row for each reason, and one for an input row with none, in the input's library."""
        positions, lines = [], []
        for at, row in zip(self._positions, self, strict=True):
            for reason in [{"rank": rank, **vars(x)} for rank, x in enumerate(row.reasons, start=1)] or [{}]:
                positions.append(at)
                lines.append(vars(row) | reason)
        has_codes = self._settings.reason_codes or self._model_codes is not None
        unused = {"score": not self._settings.by_score, "code": not has_codes}
        columns = {
            name: column_of([line.get(name) for line in lines], kind)
            for name, kind in _FRAME.items()
            if not unused.get(name)
        }
        return with_ids(columns, take(self._ids, np.array(positions, dtype=np.int64)), self._library)

    @cached_property
    def _narrator(self) -> Narrator:
        words = Vocabulary(self._schema, self._settings.features, self._wording)
        return Narrator(words, self._settings)

    @cached_property
    def _id_values(self) -> list[Any]:
        return cells_of(self._ids)

    def _item(self, row: int, /) -> RowReasons:
        name, probability, score = self._id_values[row], _number(self._probability[row]), _number(self._score[row])
        if row in self._faults:
            return RowReasons(name, "unreadable", None, message=self._faults[row])
        if not self._refused[row]:
            return RowReasons(name, "already", probability, score=score)
        point, ranked = self._points[row].tolist(), self._ranked[row]
        reasons = tuple(self._reason(row, point, at) for at in ranked)
        rules = [at for at in ranked if self._factors[at].is_requirement]
        unchecked = sum(bool(self._blanks(row, point, at)) for at in rules)
        lacking = {fact for at in self._lacking.get(row, ()) for fact in self._factors[at].facts}
        return RowReasons(
            name,
            "refused",
            probability,
            reasons,
            None if reasons else "No factor falls below the reference group's average. Try reference='cutoff'.",
            self._estimated,
            tuple(self._factors[at].name for at in rules),
            score,
            self._narrator.summary(len(rules) - unchecked, unchecked, self._signs.item(row)),
            self._narrator.request([at for at in sorted(lacking) if math.isnan(point[at])]),
        )

    def _blanks(self, row: int, point: list[float], at: int) -> list[int]:
        """The missing facts of a requirement that fails for that alone."""
        if not self._missing.item(row, at):
            return []
        columns = self._schema.columns
        return [x for x in self._factors[at].facts if math.isnan(point[x]) or point[x] in columns[x].codes]

    def _reason(self, row: int, point: list[float], at: int) -> Reason:
        factor, narrator, columns = self._factors[at], self._narrator, self._schema.columns
        is_missing, sign, ways = self._missing.item(row, at), self._signs.item(row), self._ways.get((row, at))
        text, detail, contribution, shortfall = narrator.own_text(factor, is_missing), None, None, None
        kind: Any = "requirement" if factor.is_requirement else "threshold" if ways else "factor"
        if kind == "requirement":
            detail = narrator.limits(point, ways or ())
            if text is None:
                opening = narrator.rule(factor, point, self._blanks(row, point, at), detail is not None)
                text, detail = f"{opening} {detail}" if detail else opening, None
        elif ways:
            sentence = narrator.threshold(point, ways[0][0], sign)
            text, detail = (text, sentence) if text else (sentence, None)
        else:
            text = text or narrator.factor(factor, point, self._behind[row], self._extreme[row], sign)
            contribution, shortfall = self._contributions.item(row, at), self._shortfalls.item(row, at)
        values = {columns[x].name: columns[x].decode(point[x]) for x in factor.columns}
        turns = self._turns.item(row, at)
        code = self._model_codes[row, at] if self._model_codes is not None and kind == "factor" else None
        return Reason(
            factor.name,
            narrator.label(factor),
            tuple(values),
            values,
            contribution,
            shortfall,
            text,
            coded(self._settings.reason_codes, factor, is_missing).get("code", code),
            None if math.isnan(turns) else bool(turns),
            kind,
            detail,
        )


def values_of(reasons: Reasons, row: int) -> dict[str, Any]:
    """A row's cells as the decision read them."""
    return {
        x.name: x.decode(value) for x, value in zip(reasons._schema.columns, reasons._points[row].tolist(), strict=True)
    }


def columns_named(reasons: Reasons) -> set[int]:
    """The columns whose labels the sentences hold."""
    given = {at for each in (*reasons._ranked, *reasons._lacking.values()) for at in each}
    factors = [reasons._factors[at] for at in given]
    worded = [x for x in factors if x.is_requirement or reasons._narrator.own_text(x, False) is None]
    return {at for factor in worded for at in factor.facts}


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
    wording: Wording | None = None,
) -> Reasons:
    """With `fall_back`, a row that is behind the average of all cases on nothing is compared with those who pass."""
    if reference not in REFERENCES:
        raise SettingError(f"reference is {reference!r}. {suggest(reference, REFERENCES)}")
    k, schema, settings = count("k", k), problem.decision.schema, problem.settings
    if groups is not None:
        settings = replace(settings, reason_groups=groups)
    factors, wording = factors_of(schema, settings.reason_groups), wording or english()
    check_names(wording, schema, settings)

    table = problem.table(rows)
    decision, points, faults, original = take_in(problem.decision, table, problem.limits)
    readable = np.ones(len(points), dtype=bool)
    readable[list(faults)] = False
    scores, probability, passes = np.full(len(points), np.nan), np.full(len(points), np.nan), ~readable
    cells = None if original is None else original[readable]
    scores[readable], passes[readable] = decision.passes(points[readable], cells)
    probability[readable] = decision.probability(points[readable], scores[readable], cells)
    if decision.has_drifted(points[readable], scores[readable]):
        raise ModelError(REFITTED)
    failed, signs = decision.failed(points) & readable[:, None], np.where(passes, 0, sides(decision, points, scores))

    is_missing = np.column_stack([x.is_missing(points[:, at]) for at, x in enumerate(decision.schema.columns)])
    contributions, shortfalls, extreme = _compared(decision, points, signs, reference, factors if fall_back else ())
    own = decision.model.reader.coded_reasons(points, signs)
    if own is not None and own.shortfalls is not None and reference == "all":
        has_one = (own.shortfalls > 0).any(axis=1)
        shortfalls[has_one] = own.shortfalls[has_one]
    missing = _missing(decision.schema, factors, points, is_missing, shortfalls)
    totals = _totals(factors, shortfalls)
    ways, urgency = _ways(decision.schema, points, failed), np.where(failed, np.inf, 0)
    weights = np.hstack([urgency, totals[:, failed.shape[1] :].round(_DECIMALS)])
    lacking: dict[int, list[int]] = {}
    for row, at in np.argwhere(missing & (weights > 0)).tolist():
        lacking.setdefault(row, []).append(at)
    refused, thresholds = np.flatnonzero(signs), []
    homes = {column: at for at, factor in enumerate(factors) if not factor.is_requirement for column in factor.columns}
    cells = None if original is None else original[refused]
    for place, way in easier_thresholds(decision, points[refused], scores[refused], cells):
        thresholds.append(cell := (int(refused[place]), homes[way.column]))
        ways[cell], weights[cell], missing[cell] = [[way]], LARGEST, False
    ranked, turns = _ranked(settings, factors, weights, missing, k), np.full(totals.shape, np.nan)
    given = np.zeros(totals.shape, dtype=bool)
    given[[row for row, chosen in enumerate(ranked) for _ in chosen], [at for x in ranked for at in x]] = True
    for at in np.flatnonzero(given.any(axis=0)).tolist():
        behind, these = factors[at].facts, given[:, at]
        cells = None if original is None else original[these]
        turns[these, at] = could_turn(decision, settings.features, behind, points[these], cells)
        _warn_if_protected(factors[at], [schema.columns[x].name for x in (*factors[at].columns, *behind)], settings)
    for row, at in thresholds:
        turns[row, at] = turns[row, at] if failed[row].any() else 1
    return Reasons(
        decision.schema,
        settings,
        wording,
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
        lacking,
        ways,
        None if own is None else _model_codes(factors, own.codes, shortfalls),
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
    trend = 0 if decision.graph is None else np.subtract(*decision.graph.score_ensemble.trends, dtype=np.int64)
    better = signs[:, None] * trend
    return contributions, shortfalls, np.where(better * (points - middle) < 0, -better, 0)


def _totals(factors: Sequence[Factor], by_column: Floats) -> Floats:
    none = np.full(len(by_column), np.nan)
    return np.column_stack([none if x.is_requirement else by_column[:, x.columns].sum(axis=1) for x in factors])


def _model_codes(factors: Sequence[Factor], codes: Any, shortfalls: Floats) -> Any:
    """By row and factor: the code of the column that is furthest behind."""
    found = np.full((len(codes), len(factors)), None, dtype=object)
    for at, factor in enumerate(factors):
        if not factor.is_requirement:
            worst = np.array(factor.columns)[shortfalls[:, factor.columns].argmax(axis=1)]
            found[:, at] = codes[np.arange(len(codes)), worst]
    return found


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


def _ways(schema: Schema, points: Floats, failed: Bools) -> dict[tuple[int, int], list[list[Way]]]:
    """By row and broken requirement: for each of its broken clauses, the ways to meet it."""
    ways: dict[tuple[int, int], list[list[Way]]] = {}
    unmet = schema.constraints.unmet(points)
    for clause, owner in enumerate(schema.constraints.requirement.tolist()):
        if owner >= 0 and len(rows := np.flatnonzero(unmet[:, clause] & failed[:, owner])):
            for row, found in zip(rows.tolist(), ways_to_meet(schema, clause, points[rows]), strict=True):
                ways.setdefault((row, owner), []).append(found)
    return ways


def _ranked(
    settings: Settings, factors: Sequence[Factor], weights: Floats, missing: Bools, k: int | None
) -> list[list[int]]:
    """Every broken requirement, whatever `k` is. Then factors, but none with a name or code that is given already.

    Nor one that would read the same: `log(income)` is told as the income, like the income itself.
    """

    def marks_of(at: int, factor: Factor, is_missing: bool) -> set[Any]:
        entry = coded(settings.reason_codes, factor, is_missing)
        is_told_by_facts = factor.kind == "column" or (
            factor.kind == "derived" and not settings.feature(factor.name).label
        )
        return {factor.name, ("code", entry.get("code", at)), factor.facts if is_told_by_facts and not entry else at}

    order, sizes = np.argsort(-weights, axis=1, kind="stable"), (weights > 0).sum(axis=1).tolist()
    marks = [[marks_of(at, x, is_missing) for is_missing in (False, True)] for at, x in enumerate(factors)]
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


def _warn_if_protected(factor: Factor, names: Sequence[str], settings: Settings) -> None:
    for name in dict.fromkeys(
        x for x in names if looks_protected(x) or looks_protected(settings.feature(x).label or "")
    ):
        through = "" if factor.name == name else f", under {factor.name!r}"
        warn(
            f"{name!r} is given as a reason for refusal{through}, and its name suggests a protected attribute. "
            "Check that the decision may use it."
        )


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
