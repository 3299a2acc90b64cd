"""Does an answer still hold when the person goes further than it asks?"""

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.model.intervals import HIGH, LOW, intervals_of
from monocf.search.base import Found, Request, with_changes
from monocf.search.proof import Prover


def holds_beyond(decision: Decision, request: Request, rows: Floats, found: Found, points: Floats) -> Bools:
    """True where that is proved. `points` are the answers in full."""
    if decision.graph is None:
        return np.zeros(len(points), dtype=bool)
    schema, goal = decision.schema, decision.graph.searched(request.limits)
    rising, falling = goal.trends
    if not schema.linked and all(
        x.column.nominal or (x.supply is None and (rising[x.index] or not x.up) and (falling[x.index] or not x.down))
        for x in request.limits
    ):
        return np.ones(len(points), dtype=bool)
    ordered = np.array([not column.nominal for column in schema.columns])
    moved = (found.columns >= 0) & ordered[found.columns]
    answers, columns = np.nonzero(moved)[0], found.columns[moved]
    holds, before = np.ones(len(points), dtype=bool), rows[found.row]
    values, old = found.values[moved], before[answers, columns]
    # All that lies beyond each answer, up to the features' limits.
    intervals = intervals_of(with_changes(before, found.columns, found.values)) if schema.linked else None
    for limit in request.limits:
        own = columns == limit.index
        is_blank, (low, high) = own & np.isnan(old), limit.bounds(rows)
        if limit.up and limit.down:  # a value that fills a blank then has no direction
            holds[answers[is_blank]] = False
        for sign, side, ends, allowed in ((1, HIGH, high, limit.up), (-1, LOW, low, limit.down)):
            which = answers[(own & (sign * values > sign * old)) | (is_blank & allowed)]
            end = ends[found.row[which]]
            holds[which] &= _never_falls(decision, goal, limit.index, sign, points[which, limit.index], end)
            if intervals is not None:
                intervals[which, limit.index, side] = end
    if intervals is None:
        return holds

    moves = np.zeros(points.shape, dtype=bool)
    moves[answers, columns] = True
    changes = moves.copy()
    changes[np.nonzero(found.columns >= 0)[0], found.columns[found.columns >= 0]] = True
    schema.follow_intervals(before, intervals, changes, changes)
    holds &= schema.constraints.must_pass(intervals, schema.constraints.floors(rows).take(found.row))
    for at, sources in schema.followers.items():
        follows = moves[:, sorted(sources)].any(axis=1)
        low, high, gap = intervals[:, at].T
        value, helps = points[:, at], gap == 0
        for sign, ends in ((1, high), (-1, low)):
            which = np.flatnonzero(follows & helps & (low <= high) & ~(sign * ends <= sign * value))
            helps[which] = _never_falls(decision, goal, at, sign, value[which], ends[which])
        if at in schema.moves.actions_of:
            follows &= ~np.isin(before[:, at], schema.columns[at].codes)
        missing_ranges = goal.missing_ranges(at)
        # A formula, unlike an answer, can land on a missing code, which has no place in the order.
        for start, end in [*missing_ranges, *((code, code) for code in schema.columns[at].codes)]:
            helps &= (high < start) | (low > end)
        holds &= ~follows | helps | (low > high)
    return holds


def _never_falls(decision: Decision, goal: Ensemble, column: int, sign: int, starts: Floats, ends: Floats) -> Bools:
    """Whether the goal provably never falls from each start to its end. `sign` is 1 upwards and -1 downwards."""
    if not len(starts) or goal.trends[sign < 0][column]:
        return np.ones(len(starts), dtype=bool)
    low, high = _stretch(decision, goal, column, sign)
    return np.asarray((np.minimum(starts, ends) >= low) & (np.maximum(starts, ends) <= high))


@kept
def _stretch(decision: Decision, ensemble: Ensemble, column: int, sign: int) -> tuple[float, float]:
    return _prover(decision, ensemble).stretch(column, sign)


@kept
def _prover(decision: Decision, ensemble: Ensemble) -> Prover:
    return Prover(ensemble, decision.schema, decision.domain, decision.cases)
