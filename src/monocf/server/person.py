"""All that the page shows about one row."""

from typing import Any

from monocf.advice.cautions import unfamiliar_gaps
from monocf.advice.intake import TakenRows, take_in
from monocf.analysis.diagnosis.diagnosis import Diagnosis
from monocf.analysis.surface import decision_surface
from monocf.explainer.core import Explainer, problem_of
from monocf.features.feature import options_of
from monocf.features.frames import Records
from monocf.persistence.archive import model_hash
from monocf.server import bounds
from monocf.server.batches import time_left
from monocf.server.bounds import Refusal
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


def review(explainer: Explainer, request: ReviewRequest, arrived: float) -> ReviewReply:
    deadline, rows = arrived + request.time_limit, [request.row]
    features = read_overrides(explainer, request.features)
    decision, points, _, _ = _read(explainer, request.row)
    probability, accepted = decision.decide(points)
    explanation = diagnosis = None
    if limits := problem_of(explainer).limits_with(features)[1]:
        cap = request.max_changes
        explanation = explainer.explain(rows, request.k, cap, time_limit=time_left(deadline), features=features)[0]
        if explanation.status in ("impossible", "not_found"):
            # A diagnosis searches up to three times for each feature, and each search gets the whole limit.
            share = time_left(deadline) / (3 * len(limits) + 3)
            diagnosis = _diagnosis(explainer.diagnose(rows, cap, time_limit=share, features=features)[0])
    return ReviewReply(
        bool(accepted[0]),
        float(probability[0]),
        {column.name: column.decode(x) for column, x in zip(decision.schema.columns, points[0].tolist(), strict=True)},
        explanation,
        diagnosis,
        () if accepted[0] else explainer.reasons(rows)[0].reasons,
        model_hash(problem_of(explainer)),
        [*unfamiliar_gaps(decision, points)],
    )


def surface(explainer: Explainer, request: SurfaceRequest, arrived: float) -> dict[str, Any]:
    features, views = read_overrides(explainer, request.features), {}
    for name, (low, high) in request.views.items():
        if not low < high:
            raise Refusal(422, "Expected a low end, and then a higher one.", "body", "views", name)
        views[name] = low, high
    _read(explainer, request.row)
    seconds = time_left(arrived + bounds.SEARCH_SECONDS)
    return decision_surface(
        problem_of(explainer), request.row, request.axes, features, views=views, time_limit=seconds
    ).to_dict()


def _read(explainer: Explainer, row: Row) -> TakenRows:
    """The row as the model reads it. A fault begins with its column's name, which tells a form where to show it."""
    taken = take_in(problem_of(explainer).decision, Records([row]), problem_of(explainer).limits)
    if faults := taken.faults:
        named = [name for name in problem_of(explainer).decision.schema.index if faults[0].startswith(f"{name} is ")]
        raise Refusal(422, faults[0], "body", "row", *sorted(named, key=len)[-1:])
    return taken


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
