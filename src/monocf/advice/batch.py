"""One call of `explain`: read the rows, run the method, and check every answer with the model itself."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from monocf.advice.narrowing import attainable, passes_beyond, why_impossible
from monocf.arrays import Bools, Floats, Ints
from monocf.decision.agreement import disagree
from monocf.decision.decision import REFITTED, Decision
from monocf.decision.intake import take_in, unfamiliar_blanks
from monocf.features.feature import Feature
from monocf.features.limits import MAX_GRID
from monocf.frames.ids import ids_of
from monocf.frames.table import Records, Table
from monocf.predictor.original import some_of
from monocf.results.explanations import ALREADY, ERROR, FOUND, IMPOSSIBLE, NOT_FOUND, TIMEOUT, UNREADABLE, Batch
from monocf.results.ranges import Ranges
from monocf.search.base import Found, Method, Request
from monocf.search.beyond import holds_beyond
from monocf.search.corners import lists_every_value
from monocf.search.ranges import Answers

_ROWS_A_THREAD = 2_000
_CONVERTED = (
    "Nothing is proved, since the model scores this row differently once its cells have the types of the case base. "
    "Pass rows with the same dtypes as the case base."
)
_MISREAD = "The model and its graph score this row differently. This is a bug in monocf: please report it."


def explain_rows(
    decision: Decision,
    table: Table | Records,
    id_name: str | None,
    features: Mapping[str, Feature],
    method: Method,
    request: Request,
) -> Batch:
    taken = take_in(decision, table, request.limits)
    (decision, points, messages, original), request = taken, replace(request, limits=taken.fitted(request.limits))
    readable = np.ones(len(points), dtype=bool)
    readable[list(messages)] = False
    before, accepted = np.full(len(points), np.nan), np.zeros(len(points), dtype=bool)
    asked = np.flatnonzero(readable)
    # Only a tree library's own predict is known to be safe on several threads, and to gain by them.
    threads = 1 if any(model.reader.needs.computes for model in decision.models) else request.threads

    def decide(part: slice) -> tuple[Floats, Bools]:
        return decision.decide(points[asked[part]] if messages else points[part], some_of(original, asked[part]))

    before[asked], accepted[asked] = _in_parts(decide, len(asked), threads)
    rejected = np.flatnonzero(readable & ~accepted)
    if any(limit.formulas for limit in request.limits):
        for at, message in _too_wide(decision, request, points[rejected]).items():
            messages[int(rejected[at])], readable[rejected[at]], before[rejected[at]] = message, False, np.nan
        rejected = rejected[readable[rejected]]
        request = replace(request, limits=tuple(limit.covering(points[rejected]) for limit in request.limits))
    rows = points[rejected]

    found = method._find(decision, rows, request) if len(rows) else _nothing()
    if decision.graph is None and original is not None and len(rows):
        misread = disagree(decision.score(rows), before[rejected], before[rejected])
        for model in decision.scorers.values():
            ours, theirs = (model.outputs(rows, cells)[:, model.desired] for cells in (None, original[rejected]))
            misread |= disagree(ours, theirs, theirs)
        found = _unless_misread(found, misread)
    answers = found.points(decision.schema, rows)

    def check(part: slice) -> tuple[Floats, Bools]:
        changes = found.columns[part], found.values[part], answers[part]
        cells = None if original is None else original[rejected[found.row[part]]].changed(*changes)
        return decision.validate(answers[part], cells)

    after, valid = _in_parts(check, len(answers), threads)
    if decision.schema.rules:
        valid &= decision.schema.keeps_rules(rows[found.row], answers)
    outcome = np.where(found.timed_out, TIMEOUT, np.where(found.exhaustive, IMPOSSIBLE, NOT_FOUND))
    outcome[found.row] = FOUND
    outcome[found.row[~valid]] = ERROR
    notes = _notes(request)
    if decision.has_drifted(rows, before[rejected]):
        outcome[:] = ERROR
        notes[ERROR] = REFITTED
    elif decision.model.reader.needs.computes and (misread := decision.disagrees(rows, before[rejected])).any():
        outcome[misread] = ERROR
        notes[ERROR] = _MISREAD
    stuck, reachable = rejected[outcome == IMPOSSIBLE], np.full(len(points), np.nan)
    reachable[stuck] = attainable(decision, request, points[stuck])
    is_noted = (outcome != FOUND) | found.timed_out
    is_noted[list(found.messages)] = True
    noted = np.flatnonzero(is_noted)
    for at, row, code in zip(noted.tolist(), rejected[noted].tolist(), outcome[noted].tolist(), strict=True):
        if code == IMPOSSIBLE:
            messages[row] = why_impossible(decision, request, reachable[row])
        else:
            messages[row] = (code != ERROR and found.messages.get(at)) or notes[code]

    for row, note in unfamiliar_blanks(decision, points).items():
        if readable[row] and not np.isnan(before[row]) and decision.takes(points[[row]])[0]:
            messages[row] = f"{messages[row]} {note}" if row in messages else note

    status, proved = np.where(readable, ALREADY, UNREADABLE), readable
    status[rejected] = outcome
    proved[rejected] = (outcome != ERROR) & found.proved
    holds, kept = holds_beyond(decision, request, rows, found, answers), outcome[found.row] == FOUND
    lower_bound = np.where(accepted, 0.0, np.nan)
    if found.lower_bound is not None:
        lower_bound[rejected] = np.where(outcome == ERROR, np.nan, found.lower_bound)
    probability_before, probability = before, after[kept]
    if decision.by_score:
        probability_before = np.full(len(points), np.nan)
        probability_before[asked] = decision.probability(points[asked], before[asked], some_of(original, asked))
        probability = decision.probability(answers[kept], after[kept])
    cells = some_of(original, rejected) if decision.graph is None else None
    to_widen = Answers(rows, found.columns, found.values, holds, found.proved[found.row], after, cells)
    return Batch(
        schema=decision.schema,
        features=features,
        limits=request.limits,
        library=table.library,
        ids=ids_of(table, id_name),
        rows=points,
        status=status,
        proved=proved,
        probability_before=probability_before,
        score_before=before if decision.by_score else None,
        failed=decision.failed(points, original, before) & (status != UNREADABLE)[:, None],
        lower_bound=lower_bound,
        attainable=reachable,
        messages=messages,
        found=_keep(found, kept, rejected),
        probability=probability,
        score=after[kept] if decision.by_score else None,
        holds_beyond=holds[kept],
        passes_beyond=passes_beyond(decision, request, rows, found, holds)[kept],
        ranges=Ranges(decision, request, found.row, to_widen).take(np.flatnonzero(kept)),
    )


def _unless_misread(found: Found, misread: Bools) -> Found:
    """Trying points proves nothing of a row whose own point the model scores differently from its cells."""
    if not misread.any() or found.lower_bound is None:
        return found
    messages = {**found.messages, **dict.fromkeys(np.flatnonzero(misread).tolist(), _CONVERTED)}
    lower_bound = np.where(misread, np.nan, found.lower_bound)
    return replace(found, exhaustive=found.exhaustive & ~misread, messages=messages, lower_bound=lower_bound)


def _too_wide(decision: Decision, request: Request, rows: Floats) -> dict[int, str]:
    """The rows whose own limits allow more values than a search can list. They must not stop the others."""
    faults: dict[int, str] = {}
    for limit in (limit for limit in request.limits if limit.formulas and limit.values is None):
        most = MAX_GRID if lists_every_value(decision, limit) else 2**52
        # Rows share one grid, so each end gets half of the room that is left.
        room, (low, high) = max((most - 2) * limit.step - (limit.high - limit.low), 0) / 2, limit.extent(rows)
        for row in np.flatnonzero((low < limit.low - room) | (high > limit.high + room)).tolist():
            faults[row] = (
                f"{limit.column.name} is allowed from {low[row]:g} to {high[row]:g} in this row, which is too many "
                f"steps of {limit.step:g}. Check the cells that its limits read, or set a larger step."
            )
    return faults


def _in_parts(ask: Callable[[slice], tuple[Floats, Bools]], count: int, threads: int) -> tuple[Floats, Bools]:
    """Scores and verdicts for so many rows, shared between threads where there are enough."""
    if (threads := min(threads, count // _ROWS_A_THREAD)) <= 1:
        return ask(slice(None))
    with ThreadPoolExecutor(threads) as pool:
        parts = list(
            pool.map(ask, [slice(count * at // threads, count * (at + 1) // threads) for at in range(threads)])
        )
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


def _notes(request: Request) -> dict[int, str]:
    """The message for each outcome. A row that is found has one only when it ran out of time."""
    limit = f"The time limit of {request.time_limit or 0:g} s passed"
    return {
        FOUND: f"{limit}. These answers are valid, but cheaper ones may exist.",
        NOT_FOUND: "Nothing was found, but this search does not cover every allowed change.",
        TIMEOUT: f"{limit} with nothing found. Raise time_limit, or allow fewer changes.",
        ERROR: "The model rejected an answer that the search found. This is a bug in monocf: please report it.",
    }


def _keep(found: Found, kept: Bools, positions: Ints) -> Found:
    if kept.all():
        return replace(found, row=positions[found.row])
    return replace(
        found,
        row=positions[found.row[kept]],
        cost=found.cost[kept],
        columns=found.columns[kept],
        values=found.values[kept],
        precedents=None if found.precedents is None else found.precedents[kept],
    )


def _nothing() -> Found:
    no_rows = np.empty(0, dtype=np.int64)
    return Found(no_rows, np.empty(0), np.empty((0, 1), np.int64), np.empty((0, 1)), no_rows > 0, exhaustive=True)
