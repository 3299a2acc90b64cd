"""All that the page shows about one row."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from monocf.arrays import Floats
from monocf.deadline import within_seconds
from monocf.decision.decision import Decision
from monocf.decision.intake import unfamiliar_blanks
from monocf.diagnosis.diagnosis import Diagnosis
from monocf.diagnosis.loosening import Loosening
from monocf.explainer.core import Explainer, problem_of
from monocf.features.feature import options_of
from monocf.frames.table import Records
from monocf.persistence.archive import fingerprint, model_hash
from monocf.problem.problem import Problem
from monocf.reasons.reasons import principal_reasons
from monocf.results.explanations import Counterfactual, batch_of
from monocf.results.sentences import show
from monocf.server import bounds
from monocf.server.batches import time_left
from monocf.server.bounds import Refusal
from monocf.server.messages import (
    DiagnosisReply,
    LooseningReply,
    MoveReply,
    Override,
    ReviewReply,
    ReviewRequest,
    SurfaceRequest,
)
from monocf.server.what_if import what_if
from monocf.surface import Interval, Surface, decision_surface
from monocf.wording.vocabulary import Vocabulary


def review(explainer: Explainer, request: ReviewRequest, arrived: float) -> ReviewReply:
    problem, deadline, cap = problem_of(explainer), arrived + request.time_limit, request.max_changes
    tried = what_if(problem, request)
    decision, points, rows, features = tried.decision, tried.point, [tried.row], tried.features
    scores, accepted = decision.decide(points)
    explanation = diagnosis = account = None
    held_back, effects = False, []
    if request.advice and problem.limits_with(features)[1]:
        options: dict[str, Any] = {"features": features, "effort": request.effort}
        explanations = explainer.explain(rows, request.k, cap, time_limit=time_left(deadline), **options)
        with within_seconds(time_left(deadline)):  # its sentences work out their ranges
            explanation = explanations[0]
        batch = batch_of(explanations)
        held_back = explanation.status == "impossible" and bool(batch.attainable[0] != 0)
        effects = _effects(decision, np.vstack([points, batch.found.points(decision.schema, batch.rows)]))
        if explanation.status in ("impossible", "not_found"):
            found = explainer.diagnose(rows, cap, time_limit=time_left(deadline), **options)[0]
            diagnosis = _diagnosis(found, tried.restated(found.loosenings, cap))
    if request.reasons and not accepted[0]:
        account = principal_reasons(problem, Records(rows), 4, "all", fall_back=True)[0]  # as a letter gives it
    at_least, at_most = map(_finite, decision.threshold.ends(decision.schema, points))
    words, point = Vocabulary(decision.schema, problem.settings.features), points[0].tolist()
    return ReviewReply(
        accepted=bool(accepted[0]),
        probability=_finite(decision.probability(points, scores)),
        score=_finite(scores) if decision.by_score else None,
        at_least=at_least if decision.threshold.is_set or len(decision.model.classes) != 2 else 0.5,
        at_most=at_most,
        failed=[*compress(decision.schema.requirements, decision.failed(points)[0])],
        outputs={name: _finite(x) for name, x in _further_scores(decision, points).items()},
        values={each.name: each.decode(x) for each, x in zip(decision.schema.columns, point, strict=True)},
        followed={words.columns[at].name: words.about(at, point[at]) for at in decision.schema.followers},
        formulas={
            limit.column.name: {x: _finite(decision.schema.evaluate(text, tried.filed)) for x, text in limit.formulas}
            for limit in problem.limits
            if limit.formulas
        },
        explanation=explanation,
        moves=[
            _moves(problem, words, point, answer) + more
            for answer, more in zip(explanation.counterfactuals if explanation else (), effects, strict=True)
        ],
        held_back=held_back,
        diagnosis=diagnosis,
        summary=account.summary if account else None,
        reasons=account.reasons if account else (),
        request=account.request if account else None,
        model_hash=model_hash(problem),
        fingerprint=fingerprint(problem),
        warnings=[*unfamiliar_blanks(decision, points).values()],
    )


def _further_scores(decision: Decision, points: Floats) -> dict[str, Floats]:
    return {name: model.outputs(points)[:, model.desired] for name, model in decision.scorers.items()}


def _effects(decision: Decision, points: Floats) -> list[list[MoveReply]]:
    """For each point after the first: how the further scores and the threshold differ from those of the first."""
    names = ("lowest score" if decision.by_score else "cutoff", "highest score")
    figures = [*_further_scores(decision, points).items()]
    figures += zip(names, decision.threshold.ends(decision.schema, points), strict=True)
    texts = [(name, [show(x, digits=4) for x in values.tolist()]) for name, values in figures if np.ndim(values)]
    return [[MoveReply(name, x[0], x[at]) for name, x in texts if x[at] != x[0]] for at in range(1, len(points))]


def _moves(problem: Problem, words: Vocabulary, point: list[float], answer: Counterfactual) -> list[MoveReply]:
    moves = []
    for at in problem.decision.schema.independent:
        column = words.columns[at]
        if (cell := (answer.changes | answer.derived).get(column.name)) is not None:
            new = float(cell if column.levels is None else column.levels.index(cell))
            if column.levels is not None:
                before, after = words.plain(at, point[at]), words.plain(at, new)
            else:
                write = words.about if column.name in answer.derived else words.plain
                before, after = words.about(at, point[at], new), write(at, new)
            moves.append(MoveReply(words.labels[at], before, after))
    return moves


def surface(problem: Problem, request: SurfaceRequest, arrived: float) -> dict[str, Any]:
    tried, views = what_if(problem, request), {}
    for name, (low, high) in request.views.items():
        if not low < high:
            raise Refusal(422, "Expected a low end, and then a higher one.", "body", "views", name)
        views[name] = low, high

    def within(views: dict[str, Interval]) -> Surface:
        return decision_surface(
            problem,
            tried.row,
            request.axes,
            tried.features,
            views=views,
            max_changes=request.max_changes,
            time_limit=time_left(arrived + bounds.SEARCH_SECONDS),
        )

    found = within(views)
    if request.fit and (fitted := _fitted(problem, found, views)) != views:
        found = within(fitted)
    return found.to_dict()


def _fitted(problem: Problem, found: Surface, views: dict[str, Interval]) -> dict[str, Interval]:
    fitted = {}
    for at, axis in enumerate(found.axes):
        (low, high), column = axis.view, problem.decision.schema.column_named(axis.name)
        marks = [axis.row, *(corner.position[at] for corner in found.corners)]
        if axis.name in views and low <= min(marks) and max(marks) <= high:
            fitted[axis.name] = low, high
        elif axis.name not in views and axis.levels is None and not found.staircase:
            # A picture of one colour says nothing, so look for the staircase over the whole range.
            fitted[axis.name] = float(np.fmin(low, column.low)), float(np.fmax(high, column.high))
    return fitted


def _finite(values: Any) -> float | None:
    value = float(np.ravel(values)[0])
    return value if np.isfinite(value) else None


def _diagnosis(found: Diagnosis, restated: Sequence[Loosening]) -> DiagnosisReply:
    loosenings = []
    for loosening in restated:
        features = {
            name: {option: given for option, given in options_of(feature).items() if option in Override.model_fields}
            for name, feature in loosening.features.items()
        }
        loosenings.append(LooseningReply(loosening.text, loosening.advice, features, loosening.max_changes))
    summary = [*found.summary[:-1], restated[0].as_sentence()] if restated else found.summary
    return DiagnosisReply(summary, found.proved, found.best_probability, found.best_changes, found.blockers, loosenings)
