"""Does an answer still hold when the person goes further than it asks?"""

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.intervals import HIGH, LOW, bound, spans_of
from monocf.methods.base import Found, Request
from monocf.methods.problem import Problem


def holds_beyond(problem: Problem, request: Request, rows: Floats, found: Found, points: Floats) -> Bools:
    """True where that is proved. `points` are the answers in full."""
    if problem.reading is None:
        return np.zeros(len(points), dtype=bool)
    schema = problem.schema
    ordered = np.array([not column.nominal for column in schema.columns])
    moved = (found.columns >= 0) & ordered[found.columns]
    went_up = found.values > rows[found.row[:, None], found.columns]
    rising, falling = problem.reading.goal.trends
    holds: Bools = (np.where(went_up, rising[found.columns], falling[found.columns]) | ~moved).all(axis=1)
    if not schema.links:
        return holds

    # Bound each derived column and rule over all that lies beyond the answer, up to the features' limits.
    spans = spans_of(points)
    for limit in request.limits:
        spans[(moved & went_up & (found.columns == limit.index)).any(axis=1), limit.index, HIGH] = limit.high
        spans[(moved & ~went_up & (found.columns == limit.index)).any(axis=1), limit.index, LOW] = limit.low
    required = iter(schema.rule_states(rows)[found.row].T)
    trees = problem.reading.goal.trees
    for number, link in enumerate(schema.links):
        follows = (moved & np.isin(found.columns, list(link.sources))).any(axis=1)
        result = bound(schema.program, number, spans)
        low, high, gap = result.T
        if link.column < 0:
            holds &= ~follows | (np.where(low <= 0, 0, 2 - gap) >= next(required))
            continue
        value = points[:, link.column]
        helps = ((low >= value) | falling[link.column]) & ((high <= value) | rising[link.column]) & (gap == 0)
        for start, end in trees.blanks[trees.blank_starts[link.column] : trees.blank_starts[link.column + 1]]:
            helps &= (high < start) | (low > end)
        holds &= ~follows | helps | (low > high)
        spans[follows, link.column] = result[follows]
    return holds
