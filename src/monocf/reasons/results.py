"""What `reasons` returns. Its sentences are made only on request."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.features.schema import Schema
from monocf.frames.columns import column_of
from monocf.frames.ids import with_ids
from monocf.frames.table import Cells, cells_of, take
from monocf.problem.settings import Settings
from monocf.reasons.account import Narrator, coded
from monocf.reasons.factors import Factor
from monocf.reasons.ways import Way
from monocf.results.display import Line, Tabular, headline, under
from monocf.results.sequence import Items, Results, rows_summary
from monocf.wording.catalogue import Wording
from monocf.wording.vocabulary import Vocabulary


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
        kind: "requirement", "blank" (without which the model gives no score), "threshold" or "factor".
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
    kind: Literal["requirement", "blank", "threshold", "factor"] = "factor"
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
    _has_score: bool
    _library: str
    # By row
    _ids: Cells
    _points: Floats
    _probability: Floats
    _score: Floats
    _refused: Bools
    _faults: Mapping[int, str]
    _passes: Bools  # the threshold
    _unscored: Bools  # for want of a value
    _signs: Ints  # 1 where the score is too low, -1 where it is too high, and otherwise 0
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
    _grounds: Mapping[tuple[int, int], Sequence[int]]  # by row and requirement: see `Breaches`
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
        return Narrator(words, self._settings, self._has_score)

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
        reasons = Items(self._reason(row, point, at) for at in ranked)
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
            self._narrator.summary(
                len(rules) - unchecked,
                unchecked,
                None if self._unscored[row] else self._signs.item(row),
                self._passes.item(row),
            ),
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
                grounds = narrator.grounds(point, self._grounds.get((row, at), ()))
                opening = narrator.rule(factor, point, self._blanks(row, point, at), bool(detail or grounds))
                text, detail = " ".join(filter(None, (opening, grounds, detail))), None
        elif self._unscored[row]:
            kind, text = "blank", text or narrator.unscored([x for x in factor.facts if math.isnan(point[x])])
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
    return {at for factor in worded for at in factor.facts}.union(*reasons._grounds.values())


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


def _number(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
