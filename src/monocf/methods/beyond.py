"""Does an answer still hold when the person goes further than it asks?"""

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.intervals import HIGH, LOW, spans_of
from monocf.methods.base import Found, Request
from monocf.methods.problem import Problem
from monocf.models.bins import Intake
from monocf.models.forest import Forest
from monocf.search.proof import Prover


def holds_beyond(problem: Problem, request: Request, rows: Floats, found: Found, points: Floats) -> Bools:
    """True where that is proved. `points` are the answers in full."""
    if problem.reading is None:
        return np.zeros(len(points), dtype=bool)
    schema, goal = problem.schema, problem.reading.goal
    rising, falling = goal.trends
    if not schema.links and all(
        x.column.nominal or ((rising[x.index] or not x.up) and (falling[x.index] or not x.down)) for x in request.limits
    ):
        return np.ones(len(points), dtype=bool)
    ordered = np.array([not column.nominal for column in schema.columns])
    moved = (found.columns >= 0) & ordered[found.columns]
    answers, columns = np.nonzero(moved)[0], found.columns[moved]
    lanes = 2 * columns + (found.values[moved] > rows[found.row[answers], columns])
    holds = np.ones(len(points), dtype=bool)
    # All that lies beyond each answer, up to the features' limits.
    spans = spans_of(points) if schema.links else None
    for limit in request.limits:
        for sign, side, end in ((1, HIGH, limit.high), (-1, LOW, limit.low)):
            which = answers[lanes == 2 * limit.index + (sign > 0)]
            holds[which] &= _never_falls(problem, goal, limit.index, sign, points[which, limit.index], end)
            if spans is not None:
                spans[which, limit.index, side] = end
    if spans is None:
        return holds

    moves = np.zeros(points.shape, dtype=bool)
    moves[answers, columns] = True
    schema.follow_spans(spans, moves, moves)
    holds &= schema.constraints.must_pass(spans, schema.constraints.floors(rows).take(found.row))
    trees = goal.trees
    for link in (link for link in schema.links if link.column >= 0):
        follows = moves[:, sorted(link.sources)].any(axis=1)
        low, high, gap = spans[:, link.column].T
        value, helps = points[:, link.column], gap == 0
        for sign, ends in ((1, high), (-1, low)):
            which = np.flatnonzero(follows & helps & (low <= high) & ~(sign * ends <= sign * value))
            helps[which] = _never_falls(problem, goal, link.column, sign, value[which], ends[which])
        blanks = trees.blanks[trees.blank_starts[link.column] : trees.blank_starts[link.column + 1]]
        # A formula, unlike an answer, can land on a missing code, which has no place in the order.
        for start, end in [*blanks, *((code, code) for code in schema.columns[link.column].codes)]:
            helps &= (high < start) | (low > end)
        holds &= ~follows | helps | (low > high)
    return holds


def _never_falls(problem: Problem, goal: Forest, column: int, sign: int, starts: Floats, ends: Floats | float) -> Bools:
    """Whether the goal provably never falls from each start to its end. `sign` is 1 upwards and -1 downwards."""
    if not len(starts) or goal.trends[sign < 0][column]:
        return np.ones(len(starts), dtype=bool)

    def prover() -> Prover:
        return Prover(goal, Intake(problem.schema, [model for model, _ in problem.judges]), problem.cases)

    low, high = problem.once(("stretch", column, sign), lambda: problem.once("prover", prover).stretch(column, sign))
    return np.asarray((np.minimum(starts, ends) >= low) & (np.maximum(starts, ends) <= high))
