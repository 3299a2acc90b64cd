"""When nothing works: how near a row can get, what blocks it, and which limit would have to give."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any

import numpy as np

from monocf.advice.narrowing import acceptance_alone, narrowings
from monocf.arrays import Floats, evenly
from monocf.caching import kept
from monocf.deadline import current, time_limited
from monocf.decision.decision import Decision
from monocf.decision.intake import take_in
from monocf.diagnosis.blockers import Facts, blockers
from monocf.diagnosis.loosening import Loosener, Loosening
from monocf.diagnosis.reach import best_points
from monocf.frames.columns import column_of
from monocf.frames.ids import with_ids
from monocf.frames.table import Cells, Records, Table, take
from monocf.monotonicity import declared_direction, direction_of
from monocf.problem.problem import Overrides, Problem
from monocf.problem.settings import make_request
from monocf.reasons.factors import features_behind
from monocf.reasons.reasons import sides
from monocf.reasons.shapley import shapley_of
from monocf.results.display import Line, Tabular, apart_from, under
from monocf.results.explanations import IMPOSSIBLE, NOT_FOUND, Status, batch_of
from monocf.results.sentences import Adviser, listed
from monocf.results.sequence import SHOWN, Items, Results
from monocf.search.base import changed
from monocf.search.black_box import best_of_grid

_PROOF_SECONDS = 1.0  # for the direction of one blocking fact
_MOST_FACTS = 3  # in one sentence
_TRIALS = 200  # cases on which a category is tried


@dataclass(frozen=True)
class Diagnosis(Tabular):
    """Why a row has no answer. For a row of any other status, only what `Explanation` also has is filled in.

    Attributes:
        id: As in `Explanation`.
        status: As in `Explanation`.
        probability: The model's own P(desired) for the row as it is.
        best_probability: The highest P(desired) that allowed changes reach, among those that meet the policy. Where
            they can move the threshold, it is the nearest to that.
        best_changes: The cheapest changes that reach it. Empty when nothing helps at all.
        best_advice: Those changes as a sentence.
        blockers: Facts that cannot change and that get a refusal whatever all other features are. None of them can be
            left out. None where no such facts were found, as when it is the limits or `margin` that block.
        loosenings: For each limit that could give, the least it must give. The one with the cheapest answer is first.
        proved: False if a search ran out of time, or had too many values or points to try.
        summary: All of this as sentences.
        failed: As in `Explanation`.
        score: As in `Explanation`.
        best_score: As `best_probability`, where a prediction or points decide. Both are None where no allowed change
            meets the requirements.
    """

    id: Any
    status: Status
    probability: float | None
    best_probability: float | None = None
    best_changes: dict[str, Any] = field(default_factory=dict)
    best_advice: str | None = None
    blockers: dict[str, Any] | None = None
    loosenings: tuple[Loosening, ...] = ()
    proved: bool = False
    summary: list[str] = field(default_factory=list)
    failed: tuple[str, ...] = ()
    score: float | None = None
    best_score: float | None = None

    @property
    def loosening(self) -> Loosening | None:
        """The smallest loosening that gives an answer."""
        return self.loosenings[0] if self.loosenings else None

    def __str__(self) -> str:
        return "\n  ".join([f"{self.id}: {self.status}", *self.summary])

    def _lines(self) -> list[Line]:
        return under({"id": self.id, "status": self.status}, [{"diagnosis": text} for text in self.summary])


class Diagnoses(Results[Diagnosis]):
    """One `Diagnosis` for each input row, in input order."""

    def __init__(self, items: list[Diagnosis], ids: Cells, library: str) -> None:
        self._items, self._ids, self._library = items, ids, library

    def _count(self) -> int:
        return len(self._items)

    def _item(self, position: int) -> Diagnosis:
        return self._items[position]

    def _shown(self) -> list[Diagnosis]:
        return [item for item in self if item.summary][:SHOWN] or list(self[:SHOWN])

    def _summary(self) -> str:
        return f"{sum(bool(item.summary) for item in self):,} of {len(self):,} rows have no answer."

    def to_frame(self) -> Any:
        """One row for each input row, in the input's library."""
        texts: dict[str, list[Any]] = {
            "best_advice": [item.best_advice for item in self],
            "blockers": [
                "; ".join(f"{name} = {x}" for name, x in (item.blockers or {}).items()) or None for item in self
            ],
            "loosening": [item.loosening.text if item.loosening else None for item in self],
        }
        columns = {
            "status": column_of([item.status for item in self], str),
            "best_probability": column_of([item.best_probability for item in self], float),
            **{name: column_of(cells, str) for name, cells in texts.items()},
        }
        if any(item.score is not None for item in self):
            columns["best_score"] = column_of([item.best_score for item in self], float)
        if any(item.failed for item in self):
            columns["failed"] = column_of(["; ".join(item.failed) or None for item in self], str)
        return with_ids(columns, take(self._ids, np.array(self._positions, dtype=np.int64)), self._library)


def diagnose(
    problem: Problem, rows: Any, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Diagnoses:
    table = problem.table(rows)
    with time_limited(time_limit, len(table)):
        return _diagnose(problem, table, max_changes, time_limit, overrides)


def _diagnose(
    problem: Problem, table: Table | Records, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Diagnoses:
    explanations = problem.explain(table, 1, max_changes, time_limit=time_limit, features=overrides)
    decision, batch = problem.decision, batch_of(explanations)
    items = [
        Diagnosis(x.id, x.status, x.probability, proved=x.proved, failed=x.failed, score=x.score) for x in explanations
    ]
    stuck = np.flatnonzero(np.isin(batch.status, (IMPOSSIBLE, NOT_FOUND)))
    if not len(stuck):
        return Diagnoses(items, batch.ids, batch.library)

    decision = take_in(decision, table, batch.limits).decision
    request = make_request(batch.limits, 1, max_changes, True, time_limit, None, problem.effort)
    points = batch.rows[stuck]
    loosenings, cut_short = Loosener(problem, decision, request, overrides).loosenings(points)
    adviser, facts = Adviser(decision.schema, batch.features), blockers(decision, request, points)
    facts = _worst_first(decision, points, facts)
    for at, row in enumerate(stuck):
        columns = decision.schema.columns
        blocking = facts[at]
        items[row] = replace(
            items[row],
            blockers=None
            if blocking is None
            else {columns[c].name: columns[c].decode(points[at, c]) for c in blocking},
            loosenings=Items(loosenings[at]),
            proved=items[row].proved and at not in cut_short,
        )
    search = best_of_grid if decision.graph is None else best_points
    asked, timed_out = search(acceptance_alone(decision), request, points)
    best, differs = decision.schema.follow(points, asked.copy()), (asked != points) & ~np.isnan(asked)
    for row in stuck[timed_out]:
        items[row] = replace(items[row], proved=False)
    scores, met = decision.score(best), ~decision.failed(best).any(axis=1)
    probabilities, meets_policy = decision.probability(best, scores), met | timed_out
    for at in np.flatnonzero(met & (~timed_out | (decision.graph is not None))).tolist():
        row = stuck[at]
        moves = [(c, points[at, c], asked[at, c]) for c in np.flatnonzero(differs[at]).tolist()]
        items[row] = replace(
            items[row],
            best_probability=None if np.isnan(probabilities[at]) else float(probabilities[at]),
            best_score=float(scores[at]) if decision.by_score else None,
            best_changes={columns[c].name: columns[c].decode(new) for c, _, new in moves},
            best_advice=adviser.sentence(moves, holds_beyond=False) if moves else None,
        )
    for at, row in enumerate(stuck):
        stated = [adviser.fact(c, points[at, c]) for c in facts[at] or ()]
        cause = _because(stated)
        if batch.attainable[row] == 1:
            cause.append(f"Some allowed change is accepted, but none also {listed(narrowings(decision))}.")
        cause += _blanks(decision, adviser, loosenings[at])
        cause += _caveats(problem, adviser, points[at], facts[at] or ())
        items[row] = replace(items[row], proved=items[row].proved and not current().passed())
        items[row] = replace(items[row], summary=_summary(decision, items[row], best[at], cause, meets_policy[at]))
    return Diagnoses(items, batch.ids, batch.library)


def _worst_first(decision: Decision, points: Floats, facts: list[Facts]) -> list[Facts]:
    """Where only the first few facts will be named, order them as the row's reasons do, by what each costs it."""
    long = np.flatnonzero([len(each or ()) > _MOST_FACTS for each in facts])
    if not len(long) or current().passed() or not len(long := long[decision.takes(points[long])]):
        return facts
    rows, ordered = points[long], list(facts)
    gains = sides(decision, rows, decision.score(rows))[:, None] * shapley_of(decision).values(rows)
    for derived in decision.schema.derivations:
        gains[:, features_behind(decision.schema, [derived.column])] += gains[:, [derived.column]]
    for row, own in zip(long.tolist(), gains.tolist(), strict=True):
        ordered[row] = tuple(sorted(facts[row] or (), key=own.__getitem__))
    return ordered


def _because(facts: Sequence[str]) -> list[str]:
    """The facts come weightiest first."""
    opening = "The answer is no whatever else changes, because"
    if len(facts) <= _MOST_FACTS:
        return [f"{opening} {listed(facts)}."] if facts else []
    return [f"{opening} of {len(facts)} fixed facts together.", f"Above all, {listed(facts[:_MOST_FACTS])}."]


def _blanks(decision: Decision, adviser: Adviser, loosenings: Sequence[Loosening]) -> list[str]:
    """Say so where the row would have an answer if only it could fill its blanks."""
    for loosening in loosenings:
        if loosening.blanks:
            labels = [adviser.labels[decision.schema.index[name]] for name in loosening.blanks]
            verb = "is" if len(labels) == 1 else "are"
            return [f"{listed(labels)} {verb} blank, and that is what blocks: with a value there, an answer exists."]
    return []


def _caveats(problem: Problem, adviser: Adviser, point: Floats, facts: Sequence[int]) -> Iterator[str]:
    """A blocking fact can be a good one, such as no late payments, only where the model is not monotone. Say where."""
    decision = acceptance_alone(problem.decision)
    schema = decision.schema
    broken = compress(schema.expressions[len(schema.derived) :], schema.constraints.unmet(point[None])[0])
    if decision.graph is None or any(clause.sources == {*facts} for clause in broken):
        return
    doubts: dict[str, list[str]] = {"not": [], "not proved": []}
    for at in facts:
        column, label = schema.columns[at], adviser.labels[at]
        if column.is_missing(point[[at]])[0] or {column.name, *column.members}.isdisjoint(decision.model.inputs):
            continue
        if current().passed():
            doubts["not proved"].append(label)
            continue
        if column.nominal:
            if point[at] < column.offered and _usually_helps(decision, at, float(point[at])):
                doubts["not"].append(label)
            continue
        direction = direction_of(decision, at, _PROOF_SECONDS)
        if direction in ("neither", "unknown"):
            doubts["not" if direction == "neither" else "not proved"].append(label)
        elif direction != "constant":
            sign = decision.sign * (1 if direction == "increasing" else -1)
            declared = declared_direction(problem.settings.feature(column.name))
            if declared == ("decreasing" if sign > 0 else "increasing"):
                better = "higher" if sign > 0 else "lower"
                yield f"The model is not monotone in {label} as declared: it takes a {better} value to be better."
            elif _only_a_blank_is_better(decision, at, point[at], sign):
                yield f"The model is not monotone in {label}: no amount does better, but a missing value can."
    for degree, labels in doubts.items():
        if len(labels) > _MOST_FACTS + 1:
            labels = [*labels[:_MOST_FACTS], f"{len(labels) - _MOST_FACTS} more"]
        if labels:
            yield f"The model is {degree} monotone in {listed(labels)}, so even a good value can count against a row."


@kept
def _usually_helps(decision: Decision, at: int, level: float) -> bool:
    """Whether cases do better on average with this category than with their own."""
    cases = evenly(decision.cases, _TRIALS)
    moved = changed(decision.schema, cases, np.full((len(cases), 1), at), np.full((len(cases), 1), level))
    return bool(decision.sign * np.nansum(decision.score(moved) - decision.score(cases)) > 0)


@kept
def _amounts_and_blanks(decision: Decision, at: int) -> tuple[float, float, bool]:
    cells = decision.cases[:, at]
    blank = decision.schema.columns[at].is_missing(cells)
    return cells[~blank].min(initial=np.inf), cells[~blank].max(initial=-np.inf), bool(blank.any())


def _only_a_blank_is_better(decision: Decision, at: int, value: float, sign: float) -> bool:
    """Whether no amount of the case base lies in a better bin, where `sign` says which way is better."""
    assert decision.graph is not None
    ensemble = decision.graph.ensemble
    if at in ensemble.mixed or any(term.column == at for _, term in ensemble.terms):
        return False  # the score then varies within a bin
    low, high, has_blanks = _amounts_and_blanks(decision, at)
    own, best = np.searchsorted(ensemble.edges(at), [value, high if sign > 0 else low], "right")
    return has_blanks and bool(sign * (own - best) >= 0) and at not in decision.schema.behind(decision.direct_columns)


def _best(decision: Decision, diagnosis: Diagnosis, point: Floats) -> Iterator[str]:
    """A higher score may be within reach than the one given: it breaks a rule, or sets a stricter threshold."""
    name, value = ("score", diagnosis.best_score) if decision.by_score else ("probability", diagnosis.best_probability)
    if value is None:
        return
    low, high = (float(np.ravel(end)[0]) for end in acceptance_alone(decision).needed(point[None]))
    best, moves = apart_from(value, (low, high), decision.by_score), bool(decision.threshold.formulas)
    needed = f"{low:g}" if high == np.inf else f"at most {high:g}" if low == -np.inf else f"{low:g} to {high:g}"
    has_threshold = decision.threshold.is_set or len(decision.model.classes) == 2
    need = f" (acceptance needs {needed})" if has_threshold else ""
    among = " that meets the policy" if decision.schema.requirements else ""
    if diagnosis.best_advice is not None:
        advice = diagnosis.best_advice[0].lower() + diagnosis.best_advice[1:]
        extent = "within reach" if diagnosis.proved else "found"
        yield f"The best {extent}{among} is a {name} of {best}{need}: {advice}."
    elif not diagnosis.proved:
        yield f"No allowed change{among} was found to improve on the {name} of {best}."
    elif moves:
        yield f"No allowed change{among} comes nearer to the threshold than the {name} of {best} is to {needed}."
    elif decision.by_score:
        yield f"No allowed change{among} improves on the score of {best}."
    else:
        yield f"No allowed change{among} raises the probability above {best}."


def _summary(
    decision: Decision, diagnosis: Diagnosis, point: Floats, cause: list[str], meets_policy: bool
) -> list[str]:
    sentences = []
    if diagnosis.failed:
        noun = "rules" if len(diagnosis.failed) > 1 else "rule"
        rules = f"the {noun} {listed([repr(name) for name in diagnosis.failed])}"
        sentences.append(
            f"This breaks {rules}" + ("." if meets_policy else ", and no allowed change meets the policy.")
        )
    if cause:
        sentences += cause
    elif diagnosis.blockers is not None:
        sentences.append("Nobody is accepted, whatever their values.")
    if decision.has_score:
        sentences += _best(decision, diagnosis, point)
    if (loosening := diagnosis.loosening) is not None:
        sentences.append(loosening.as_sentence())
    elif not cause and diagnosis.proved:
        sentences.append("No looser limit on the changeable features helps.")
    elif not cause:
        sentences.append("No looser limit was found to help, but the search was not complete.")
    return sentences
