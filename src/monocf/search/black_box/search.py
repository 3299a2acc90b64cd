"""Answers from predictions alone. They are proved where every point that could matter is within `effort`."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.progress import report
from monocf.search.base import Found, Request, Subsets, with_changes
from monocf.search.black_box.answers import Answers, total_order
from monocf.search.black_box.bisection import MOST_SETS, Bisection
from monocf.search.black_box.directions import Directions, Points, Prober
from monocf.search.black_box.effort import beyond_effort, grid_size
from monocf.search.black_box.enumeration import Enumeration, shell
from monocf.search.black_box.trends import lead_of

_SETS_A_BATCH, _ROWS_A_BATCH = 200_000, 2048
_NEAREST = 5_000  # points that every row may try. That is often a proof already, and costs less than bisection
_TIME_SHARE = 0.25  # of a row's time limit that passes before bisection, so that a slow model still gives answers
_CLOSE_CALL = (
    "An answer may hang on a point so near the threshold that the model's rounding, which changes from call to call, "
    "decides. That point was passed over, so this is not proved."
)


def search_grid(decision: Decision, rows: Floats, request: Request, subsets: Subsets | None = None) -> Found:
    """The cheapest minimal valid points. A search within `subsets` attempts no proof."""
    parts = []
    for positions, answers in _batches(decision, rows, request):
        if subsets is None:
            found = _prove(answers, request)
        else:
            everyone, allowed = np.arange(len(positions)), [subsets[at] for at in positions.tolist()]
            Bisection(answers, request).run(everyone, request.effort or math.inf, allowed)
            found = _found(answers.prober, answers.best)
        parts.append((positions, found))
    if not parts:  # no feature has a value that the model can take
        none, never = np.empty(0, dtype=np.int64), np.zeros(len(rows), dtype=bool)
        bound = np.full(len(rows), np.inf)
        return Found(none, np.empty(0), none[:, None], np.empty((0, 1)), never, exhaustive=True, lower_bound=bound)
    found = Found.joined(parts)
    # Where a model answers differently for the user's own cells than for their points, trying points proves nothing.
    return replace(found, exhaustive=False, messages={}, lower_bound=None) if decision.misread else found


def best_of_grid(decision: Decision, request: Request, rows: Floats) -> tuple[Floats, Bools]:
    """Each row with the cheapest changes that give the best score and meet the requirements, if any do.

    No other column has followed yet. Also says which rows had too many points or too little time to try them all.
    """
    best, is_open = rows.copy(), np.zeros(len(rows), dtype=bool)

    def merit(points: Floats) -> Floats:
        scores, taken = np.full(len(points), np.nan), decision.takes(points) & ~decision.failed(points).any(axis=1)
        scores[taken] = decision.score(points[taken])
        has_one_end = None in decision.threshold
        return np.nan_to_num(decision.sign * scores if has_one_end else lead_of(decision, points, scores), nan=-np.inf)

    standing = merit(rows)
    for positions, answers in _batches(decision, rows, request):
        prober, bounds = answers.prober, [np.full(len(positions), x) for x in (0, np.inf, request.effort or np.inf)]
        fits = grid_size(prober.directions.column, prober.length, answers.cap) <= bounds[2]
        for row in np.flatnonzero(fits)[:, None]:
            if not prober.in_time(row)[0]:
                continue
            points, at = shell(answers, row, *bounds).points, positions[row]
            merits = np.full(len(points), -np.inf)
            for chosen, _, reply in prober.put(merit, points):
                merits[chosen] = reply
            if len(top := points[(merits == merits.max(initial=-np.inf)) & (merits > standing[at])]):
                found = _found(prober, top[total_order(prober, top)[:1]])
                best[at] = with_changes(rows[at], found.columns, found.values)
        is_open[positions] = ~fits | prober.timed_out
    return best, is_open


def _batches(decision: Decision, rows: Floats, request: Request) -> Iterator[tuple[Ints, Answers]]:
    """The positions of some rows, and their answers, of which there are none yet."""
    directions = Directions(decision, [limit.covering(rows) for limit in request.limits])
    cap = min(request.max_changes or math.inf, len({*directions.column.tolist()}))
    sets = min(max(math.comb(len(directions.each), size) for size in range(int(cap) + 1)), MOST_SETS)
    size, time_limit = min(_SETS_A_BATCH // sets, _ROWS_A_BATCH), current().share(len(rows), request.time_limit)
    for start in range(0, len(rows) if cap else 0, size):
        report(start, len(rows))
        positions = np.arange(start, min(start + size, len(rows)))
        yield positions, Answers(Prober(decision, directions, rows[positions], time_limit), request, int(cap))


def _prove(answers: Answers, request: Request) -> Found:
    prober, effort, proof = answers.prober, request.effort or math.inf, Enumeration(answers)
    needed = np.zeros(len(prober.rows))

    def unsettled() -> Ints:
        return np.flatnonzero(~proof.is_complete & ~prober.timed_out)

    def finish_what_fits(time_share: float) -> None:
        rows = unsettled()
        needed[rows] = proof.needs(rows, effort)
        proof.run(rows[needed[rows] <= effort], effort, time_share)

    proof.run(unsettled(), min(_NEAREST, effort), _TIME_SHARE)
    finish_what_fits(_TIME_SHARE)
    # Any `k` answers bound the points that a proof must try, so a hasty search for them often does.
    for most in (0, effort):
        if len(rows := unsettled()):
            Bisection(answers, request).run(rows, most)
            finish_what_fits(math.inf)
    rows, is_proved, found = unsettled(), proof.is_complete, _found(prober, answers.best)
    # A proof that was begun may have shown some of those answers not to be minimal, and so have grown.
    needed[rows] = np.maximum(proof.needs(rows, effort), effort + 1)
    messages = {row: beyond_effort(prober, row, answers.cap, needed[row], int(effort)) for row in rows.tolist()}
    for points in prober.close_calls:
        doubted = answers.add(points)
        messages |= dict.fromkeys(doubted[is_proved[doubted]].tolist(), _CLOSE_CALL)
        is_proved[doubted] = False
    bound = proof.reached.copy()
    np.minimum.at(bound, answers.best.row, _found(prober, answers.best).cost)
    return replace(found, exhaustive=is_proved, messages=messages, lower_bound=bound)


def _found(prober: Prober, points: Points) -> Found:
    arrays = points.row, points.directions, points.steps
    cost, values = prober.costs(*arrays).sum(axis=1), np.where(points.steps > 0, prober.values(*arrays), np.nan)
    return Found(points.row, cost, prober.columns(points), values, prober.timed_out.copy(), exhaustive=False)
