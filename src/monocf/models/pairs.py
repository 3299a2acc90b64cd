"""Branch and bound for a pair of rows, the same but for one column, between which a total of trees falls.

A *box* is a bitset of bins for each other column. A *turn* is twice a node, plus 1 for its right side: taking it clears
the bins that go the other way. Cleared words go on a trail, from which they are put back.
"""

from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.compiled import entry, inlined, kernel
from monocf.models.forest import Trees, missing_bin, sides
from monocf.models.splits import COLUMN, CUT, LEFT, MISSING_LEFT, RIGHT, SUBSET
from monocf.models.trees import LEAF

NONE_LEFT, FOUND, PAUSED = range(3)
TRAIL, OPEN, SPENT, STAMP = range(4)  # the counters
_EMPTY, _SAME, _NARROWED = range(3)
_NO_TURN = -1
# A deep tree has millions of pairs of leaves. Past this much work its bound is left loose, for branching to tighten.
_WALK_LIMIT = 100_000


class Cut(NamedTuple):
    """The step from one bin of a column to another."""

    column: int
    start: int
    end: int
    sites: Ints  # the nodes that send the two bins different ways
    roots: Ints  # of the trees that have such a node
    weights: Floats
    floor: float  # a change in the total counts as a fall if it is below this, and some tree falls


class Work(NamedTuple):
    bottom: Floats  # the lowest leaf below each node
    parents: Ints
    word_starts: Ints
    box: Ints
    trail: Ints  # word, and what it held
    branches: Ints  # length of the trail, turn
    walk: Ints  # node for the first row, node for the second, length of the trail, turn, first turn that narrowed
    stamps: Ints  # the current stamp marks the nodes that lead to a site
    lows: Floats
    turns: Ints
    counters: Ints


@entry
def explore(trees: Trees, work: Work, cut: Cut, budget: int) -> int:
    """Go on until the total falls throughout `work.box`. Where the count of open branches is -1, start afresh."""
    counters = work.counters
    if counters[OPEN] < 0:
        counters[STAMP] += 1
        for node in cut.sites:
            while node >= 0 and work.stamps[node] != counters[STAMP]:
                work.stamps[node] = counters[STAMP]
                node = work.parents[node]
        work.branches[0, 0], work.branches[0, 1], counters[OPEN] = 0, _NO_TURN, 1
    while counters[OPEN] > 0:
        if counters[SPENT] >= budget:
            return PAUSED
        counters[OPEN] -= 1
        at = counters[OPEN]
        _undo(work, work.branches[at, 0])
        if work.branches[at, 1] != _NO_TURN:
            _narrow(trees, work, work.branches[at, 1])
        total, some_fall = 0.0, False
        for tree in range(len(cut.roots)):
            work.lows[tree], work.turns[tree] = _lowest(trees, work, cut.roots[tree], cut.column, cut.start, cut.end)
            total += cut.weights[tree] * work.lows[tree]
            some_fall |= work.lows[tree] < 0
        if not some_fall or total >= cut.floor:
            continue
        turn = _choose(trees, work, cut)
        if turn == _NO_TURN:
            return FOUND
        work.branches[at, 0], work.branches[at, 1] = counters[TRAIL], turn ^ 1
        work.branches[at + 1, 0], work.branches[at + 1, 1] = counters[TRAIL], turn
        counters[OPEN] += 2
    return NONE_LEFT


@kernel
def _choose(trees: Trees, work: Work, cut: Cut) -> int:
    """Towards the deepest fall that is not yet certain, and else the tree that could do most to make up for it."""
    turn, deepest, widest = _NO_TURN, 0.0, 0.0
    for tree in range(len(cut.roots)):
        low = cut.weights[tree] * work.lows[tree]
        if work.turns[tree] == _NO_TURN or low >= deepest < 0:
            continue
        spread = -_lowest(trees, work, cut.roots[tree], cut.column, cut.end, cut.start)[0] - work.lows[tree]
        if spread > 0 and low < 0:
            turn, deepest = work.turns[tree], low
        elif cut.weights[tree] * spread > widest:
            turn, widest = work.turns[tree], cut.weights[tree] * spread
    return turn


@kernel
def _lowest(trees: Trees, work: Work, root: int, column: int, start: int, end: int) -> tuple[float, int]:
    """One tree's lowest change within the box, and the first turn towards it that the box leaves open.

    Both rows go down the tree together, narrowing the box, so only leaves that one pair of rows can reach are compared.
    """
    nodes, walk, counters = trees.nodes, work.walk, work.counters
    base, limit = counters[TRAIL], counters[SPENT] + _WALK_LIMIT
    best, best_turn, size = np.inf, _NO_TURN, 1
    walk[0, 0], walk[0, 1], walk[0, 2], walk[0, 3], walk[0, 4] = root, root, base, _NO_TURN, _NO_TURN
    while size:
        size -= 1
        counters[SPENT] += 1
        a, b = _past(trees, walk[size, 0], column, start), _past(trees, walk[size, 1], column, end)
        turn, first = walk[size, 3], walk[size, 4]
        together = a == b and work.stamps[a] != counters[STAMP]
        bound = 0.0 if together else work.bottom[b] - trees.top[a]
        if bound >= best:
            continue
        _undo(work, walk[size, 2])
        outcome = _SAME if turn == _NO_TURN else _narrow(trees, work, turn)
        if outcome == _EMPTY:
            continue
        if outcome == _NARROWED and first == _NO_TURN:
            first = turn
        node = a if nodes[a, LEFT] != LEAF else b
        if together or nodes[node, LEFT] == LEAF or (counters[SPENT] > limit and first != _NO_TURN):
            best, best_turn = bound, first
            continue
        left, right = nodes[node, LEFT], nodes[node, RIGHT]
        left_first = trees.top[left] > trees.top[right] if node == a else work.bottom[left] < work.bottom[right]
        for side in (1, 0) if left_first else (0, 1):
            child = right if side else left
            walk[size, 0], walk[size, 1] = child if node == a else a, child if node == b else b
            walk[size, 2], walk[size, 3], walk[size, 4] = counters[TRAIL], 2 * node + side, first
            size += 1
    _undo(work, base)
    return best, best_turn


@inlined
def _past(trees: Trees, node: int, column: int, bin: int) -> int:
    while trees.nodes[node, LEFT] != LEAF and trees.nodes[node, COLUMN] == column:
        node = trees.nodes[node, LEFT if sides(trees, node, bin, bin)[0] else RIGHT]
    return node


@kernel
def _narrow(trees: Trees, work: Work, turn: int) -> int:
    """Take a turn. If that empties the box, the caller goes back along the trail."""
    node, counters = turn >> 1, work.counters
    column = trees.nodes[node, COLUMN]
    start, before, any_kept = work.word_starts[column], counters[TRAIL], False
    for at in range(start, work.word_starts[column + 1]):
        word = work.box[at]
        kept = word & (_going_left(trees, node, at - start) ^ -(turn & 1)) if word else 0
        any_kept |= kept != 0
        if kept != word:
            work.trail[counters[TRAIL], 0], work.trail[counters[TRAIL], 1] = at, word
            work.box[at] = kept
            counters[TRAIL] += 1
    counters[SPENT] += (work.word_starts[column + 1] - start) >> 2
    return _EMPTY if not any_kept else _SAME if counters[TRAIL] == before else _NARROWED


@inlined
def _going_left(trees: Trees, node: int, word: int) -> int:
    missing, first = missing_bin(trees, trees.nodes[node, COLUMN]), 64 * word
    if trees.nodes[node, SUBSET] < 0:
        count = max(trees.nodes[node, CUT] - first, 0)
        bits = -1 if count >= 64 else ~(-1 << count)
    else:
        bits = 0
        for bin in range(first, min(first + 64, missing)):
            bits |= int(sides(trees, node, bin, bin)[0]) << (bin - first)
    if missing >> 6 == word and trees.nodes[node, MISSING_LEFT] == 1:
        bits |= 1 << (missing - first)
    return int(bits)


@inlined
def _undo(work: Work, length: int) -> None:
    for at in range(work.counters[TRAIL] - 1, length - 1, -1):
        work.box[work.trail[at, 0]] = work.trail[at, 1]
    work.counters[TRAIL] = length
