"""Is any point accepted at all, at any cost, in a box that may span every column?"""

import math

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.compiled import entry, kernel
from monocf.features.formula import Program
from monocf.features.intervals import GAP, HIGH, LOW, run
from monocf.models.forest import Forest, Trees, add, sides
from monocf.models.splits import COLUMN, CUT, LEFT, MISSING_LEFT, RIGHT, SUBSET
from monocf.models.trees import LEAF

NOWHERE, SOMEWHERE, UNDECIDED = range(3)


def accepted_anywhere(forest: Forest, bin_spans: Ints, steps: int) -> int:
    """A point too close to the bar to call counts as accepted. `steps` bounds the work, the same on any machine."""
    trees = forest.trees
    depth = min(int((bin_spans[:, HIGH] - bin_spans[:, LOW]).clip(0).sum()) + len(bin_spans), steps) + 2
    boxes = np.empty((depth, *bin_spans.shape), dtype=np.int64)
    boxes[0] = bin_spans
    rising, falling = forest.trends
    boxes[0, rising, LOW] = np.maximum(bin_spans[rising, LOW], bin_spans[rising, HIGH])
    boxes[0, falling & ~rising, HIGH] = np.minimum(bin_spans[:, LOW], bin_spans[:, HIGH])[falling & ~rising]
    trail = np.empty(len(forest.levels), dtype=np.int64)
    sums, registers = np.zeros((len(trees.single), 3)), np.empty((len(forest.combiner.code), 3))
    stakes, splits = np.empty((len(bin_spans), 2)), np.empty(len(bin_spans), dtype=np.int64)
    return _search(trees, forest.bottom, forest.combiner, boxes, trail, sums, registers, stakes, splits, steps)


@entry
def _search(
    trees: Trees,
    bottom: Floats,
    combiner: Program,
    boxes: Ints,
    trail: Ints,
    sums: Floats,
    registers: Floats,
    stakes: Floats,
    splits: Ints,
    steps: int,
) -> int:
    top = 0 if _best(trees, combiner, boxes[0], trail, sums, registers) >= 0 else -1
    for _ in range(steps):
        if top < 0:
            return NOWHERE
        node = _weightiest_split(trees, bottom, boxes[top], stakes, splits)
        if node < 0:
            return SOMEWHERE
        _cut(trees, boxes, top, node)
        lower = _best(trees, combiner, boxes[top], trail, sums, registers)
        upper = _best(trees, combiner, boxes[top + 1], trail, sums, registers)
        # Keep the halves that may still hold a point, the more hopeful one on top.
        if (lower > upper >= 0) or (lower < 0 <= upper):
            first, second = boxes[top, trees.nodes[node, COLUMN]], boxes[top + 1, trees.nodes[node, COLUMN]]
            for field in range(3):
                first[field], second[field] = second[field], first[field]
        top += (lower >= 0) + (upper >= 0) - 1
    return NOWHERE if top < 0 else UNDECIDED


@kernel
def _best(trees: Trees, combiner: Program, box: Ints, trail: Ints, sums: Floats, registers: Floats) -> float:
    for at in range(len(sums)):
        sums[at, LOW] = sums[at, HIGH] = walk_best(trees, box, trail, at)
    return run(combiner, 0, sums, registers)[1]


@kernel
def _weightiest_split(trees: Trees, bottom: Floats, box: Ints, stakes: Floats, splits: Ints) -> int:
    """Of each tree's first open split, the heaviest one on the column with most at stake. -1 if none is open."""
    for column in range(len(box)):
        stakes[column, 0], stakes[column, 1], splits[column] = 0.0, -math.inf, -1
    for root in trees.roots:
        node = root
        while trees.nodes[node, LEFT] != LEAF and trees.top[node] > bottom[node]:
            column = trees.nodes[node, COLUMN]
            low, high, gap = box[column, LOW], box[column, HIGH], box[column, GAP]
            left, right = sides(trees, node, low, high) if high >= 0 else (False, False)
            left |= gap == 1 and trees.nodes[node, MISSING_LEFT] == 1
            right |= gap == 1 and trees.nodes[node, MISSING_LEFT] == 0
            if left and right:
                stake = trees.top[node] - bottom[node]
                stakes[column, 0] += stake
                if stake > stakes[column, 1]:
                    stakes[column, 1], splits[column] = stake, node
                break
            node = trees.nodes[node, LEFT if left else RIGHT]
    chosen = 0
    for column in range(len(box)):
        if stakes[column, 0] > stakes[chosen, 0]:
            chosen = column
    return int(splits[chosen])


@kernel
def _cut(trees: Trees, boxes: Ints, top: int, node: int) -> None:
    """Share a box's points between it and the next, along the node's column."""
    for column in range(boxes.shape[1]):
        for field in range(3):
            boxes[top + 1, column, field] = boxes[top, column, field]
    first, second = boxes[top, trees.nodes[node, COLUMN]], boxes[top + 1, trees.nodes[node, COLUMN]]
    if first[GAP]:
        first[GAP], second[HIGH] = 0, -1
    else:
        cut = trees.nodes[node, CUT] if trees.nodes[node, SUBSET] < 0 else (first[LOW] + first[HIGH] + 1) >> 1
        first[HIGH], second[LOW] = cut - 1, cut


@kernel
def walk_best(trees: Trees, bin_spans: Ints, trail: Ints, at: int) -> float:
    """One sum of each tree's best reachable leaf, without masks."""
    total = 0.0
    for tree in range(trees.sum_starts[at], trees.sum_starts[at + 1]):
        best, waiting, node = -math.inf, 0, trees.roots[tree]
        while True:
            left, right = trees.nodes[node, LEFT], trees.nodes[node, RIGHT]
            if left != LEAF and trees.top[node] > best:
                span = bin_spans[trees.nodes[node, COLUMN]]
                go_left, go_right = sides(trees, node, span[LOW], span[HIGH]) if span[HIGH] >= 0 else (False, False)
                if span[GAP]:
                    go_left |= trees.nodes[node, MISSING_LEFT] == 1
                    go_right |= trees.nodes[node, MISSING_LEFT] == 0
                node = left if go_left else right
                if go_left and go_right:
                    node, trail[waiting] = (left, right) if trees.top[left] > trees.top[right] else (right, left)
                    waiting += 1
                continue
            best = max(best, trees.top[node])
            if waiting == 0:
                break
            waiting -= 1
            node = trail[waiting]
        total = add(total, best, trees.single[at])
    return total
