"""The fixed facts that alone guarantee a refusal."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.methods.base import Request
from monocf.methods.problem import Problem
from monocf.models.forest import Forest
from monocf.models.splits import COLUMN
from monocf.search.anywhere import NOWHERE, accepted_anywhere

# Tree visits for one question. A fact stays in the set when that does not show it to be needless.
WORK = 2_000_000


def blockers(problem: Problem, request: Request, rows: Floats) -> list[tuple[int, ...] | None]:
    """For each row, columns that cannot change and whose values get a refusal whatever all other features are.

    Other features run over the case base's range, the allowed range and the row's own value. None where even all the
    fixed facts together leave a yes possible, so that it is the limits that block.
    """
    if problem.reading is None:
        return [None] * len(rows)
    schema, forest = problem.schema, problem.reading.goal
    free, steps = _free_spans(problem, forest, request), max(WORK // len(forest.trees.roots), 100)
    own = _point_spans(forest, rows)

    @lru_cache(maxsize=2**14)
    def refused_throughout(box: bytes) -> bool:
        return accepted_anywhere(forest, np.frombuffer(box, dtype=np.int64).reshape(-1, 3), steps) == NOWHERE

    can_move = np.zeros(rows.shape, dtype=bool)
    for limit in request.limits:
        can_move[:, limit.index] = limit.reach(rows[:, limit.index]) >= 0
    weights = _weights(problem, forest)
    by_weight = sorted((at for at in schema.independent if weights[at] > 0), key=lambda at: -weights[at])

    def for_row(row: int) -> tuple[int, ...] | None:
        widest = np.column_stack([np.minimum(free, own[row])[:, 0], np.maximum(free, own[row])[:, 1:]])

        def guarantee(facts: list[int]) -> bool:
            held = facts + [x.column for x in schema.links if x.column >= 0 and x.sources.issubset(facts)]
            box = widest.copy()
            box[held] = own[row, held]
            return refused_throughout(box.tobytes())

        return _minimal([at for at in by_weight if not can_move[row, at]], guarantee)

    return [for_row(row) for row in range(len(rows))]


def _minimal(facts: list[int], guarantee: Callable[[list[int]], bool]) -> tuple[int, ...] | None:
    """`facts` come weightiest first. Start from the shortest run of them that suffices, and drop what is needless."""
    if not guarantee(facts):
        return None
    kept = next(facts[:count] for count in range(len(facts) + 1) if guarantee(facts[:count]))
    for fact in kept[-2::-1]:
        if guarantee(fewer := [other for other in kept if other != fact]):
            kept = fewer
    return tuple(kept)


def _weights(problem: Problem, forest: Forest) -> Floats:
    """How far the splits on each feature, and on what derives from it, can move the result."""
    trees = forest.trees
    splits = forest.reached[trees.nodes[forest.reached, COLUMN] >= 0]
    swing = trees.top[splits] - forest.bottom[splits]
    weights: Any = np.bincount(trees.nodes[splits, COLUMN], swing, minlength=len(problem.schema.columns))
    for link in problem.schema.links:
        if link.column >= 0:
            weights[list(link.sources)] += weights[link.column]
    return np.asarray(weights)


def _point_spans(forest: Forest, points: Floats) -> Ints:
    bins, missing = forest.bins(points), np.diff(forest.trees.edge_starts) + 1
    return np.stack([bins, np.where(bins == missing, -1, bins), bins == missing], axis=-1)


def _free_spans(problem: Problem, forest: Forest, request: Request) -> Ints:
    seen = _point_spans(forest, problem.cases)
    spans = np.column_stack([seen[:, :, 0].min(axis=0), seen[:, :, 1:].max(axis=0)])
    for limit in request.limits:
        if limit.low <= limit.high:
            low, high = np.searchsorted(forest.edges(limit.index), [limit.low, limit.high], "right")
            spans[limit.index, :2] = min(spans[limit.index, 0], low), max(spans[limit.index, 1], high)
    # New mixes of features can give a derived column any value.
    for link in problem.schema.links:
        if link.column >= 0:
            spans[link.column] = 0, len(forest.edges(link.column)), 1
    return spans
