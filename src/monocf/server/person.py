"""All that the page shows about one row."""

from itertools import compress
from typing import Any

import numpy as np

from monocf.decision.intake import TakenRows, take_in, unfamiliar_blanks
from monocf.diagnosis.diagnosis import Diagnosis
from monocf.explainer.core import Explainer, problem_of
from monocf.features.feature import options_of
from monocf.frames.table import Records
from monocf.persistence.archive import fingerprint, model_hash
from monocf.problem.problem import Problem
from monocf.reasons.reasons import Reason, principal_reasons
from monocf.results.explanations import batch_of
from monocf.server import bounds
from monocf.server.batches import time_left
from monocf.server.bounds import Refusal, Refusals
from monocf.server.messages import (
    DiagnosisReply,
    LooseningReply,
    Override,
    ReviewReply,
    ReviewRequest,
    Row,
    SurfaceRequest,
)
from monocf.server.overrides import read_overrides
from monocf.surface import Interval, Surface, decision_surface


def review(explainer: Explainer, request: ReviewRequest, arrived: float) -> ReviewReply:
    problem, deadline, rows = problem_of(explainer), arrived + request.time_limit, [request.row]
    features = read_overrides(problem, request.features)
    decision, points, _, _ = _read(problem, request.row)
    scores, accepted = decision.decide(points)
    explanation = diagnosis = None
    held_back = False
    if request.advice and problem.limits_with(features)[1]:
        cap = request.max_changes
        options: dict[str, Any] = {"features": features, "effort": request.effort}
        explanations = explainer.explain(rows, request.k, cap, time_limit=time_left(deadline), **options)
        explanation = explanations[0]
        held_back = explanation.status == "impossible" and bool(batch_of(explanations).attainable[0] != 0)
        if explanation.status in ("impossible", "not_found"):
            diagnoses = explainer.diagnose(rows, cap, time_limit=time_left(deadline), **options)
            diagnosis = _diagnosis(diagnoses[0])
    at_least, at_most = map(_finite, decision.threshold.ends(decision.schema, points))
    return ReviewReply(
        accepted=bool(accepted[0]),
        probability=_finite(decision.probability(points, scores)),
        score=_finite(scores) if decision.by_score else None,
        at_least=at_least if decision.threshold.is_set or len(decision.model.classes) != 2 else 0.5,
        at_most=at_most,
        failed=[*compress(decision.schema.requirements, decision.failed(points)[0])],
        values={each.name: each.decode(x) for each, x in zip(decision.schema.columns, points[0].tolist(), strict=True)},
        formulas={
            limit.column.name: {x: _finite(decision.schema.evaluate(source, points)) for x, source in limit.formulas}
            for limit in problem.limits
            if limit.formulas
        },
        explanation=explanation,
        held_back=held_back,
        diagnosis=diagnosis,
        reasons=_reasons(problem, request.row) if request.reasons and not accepted[0] else (),
        model_hash=model_hash(problem),
        fingerprint=fingerprint(problem),
        warnings=[*unfamiliar_blanks(decision, points).values()],
    )


def _reasons(problem: Problem, row: Row) -> tuple[Reason, ...]:
    """Those that a notice gives."""
    return principal_reasons(problem, Records([row]), 4, "all", fall_back=True)[0].reasons


def surface(problem: Problem, request: SurfaceRequest, arrived: float) -> dict[str, Any]:
    features, views = read_overrides(problem, request.features), {}
    for name, (low, high) in request.views.items():
        if not low < high:
            raise Refusal(422, "Expected a low end, and then a higher one.", "body", "views", name)
        views[name] = low, high
    _read(problem, request.row)

    def within(views: dict[str, Interval]) -> Surface:
        seconds = time_left(arrived + bounds.SEARCH_SECONDS)
        return decision_surface(problem, request.row, request.axes, features, views=views, time_limit=seconds)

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


def _read(problem: Problem, row: Row) -> TakenRows:
    """The row as the model reads it. A fault begins with its column's name, which tells a form where to show it."""
    decision, refusals = problem.decision, dict[tuple[str, ...], Refusal]()
    while (taken := take_in(decision, Records([row]), problem.limits)).faults and len(refusals) < bounds.FAULTS:
        named = [name for name in decision.schema.index if taken.faults[0].startswith(f"{name} is ")]
        loc = tuple(sorted(named, key=len)[-1:])
        if loc in refusals:
            break
        refusals[loc] = Refusal(422, taken.faults[0], "body", "row", *loc)
        # Reading stops at a row's first bad cell. With a good one in its place, it reaches the next.
        case = decision.cases[decision.takes(decision.cases).argmax()]
        row = row | {name: decision.schema.column_named(name).decode(case[decision.schema.index[name]]) for name in loc}
    if refusals:
        raise Refusals([*refusals.values()])
    return taken


def _finite(values: Any) -> float | None:
    value = float(np.ravel(values)[0])
    return value if np.isfinite(value) else None


def _diagnosis(found: Diagnosis) -> DiagnosisReply:
    loosenings = []
    for loosening in found.loosenings:
        features = {
            name: {option: given for option, given in options_of(feature).items() if option in Override.model_fields}
            for name, feature in loosening.features.items()
        }
        loosenings.append(LooseningReply(loosening.text, loosening.advice, features, loosening.max_changes))
    return DiagnosisReply(
        found.summary, found.proved, found.best_probability, found.best_changes, found.blockers, loosenings
    )
