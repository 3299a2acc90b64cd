"""A box as a range for every column, derived ones included. Deep trees, derived features and rules need this form."""

import math

import numpy as np

from monocf.arrays import Ints
from monocf.compiled import inlined, kernel
from monocf.features.intervals import GAP, HIGH, LOW, run
from monocf.models.forest import Trees, add, missing_bin, ordered_bin, sides
from monocf.models.splits import COLUMN, LEFT, MISSING_LEFT, RIGHT
from monocf.models.trees import LEAF
from monocf.search.state import MOVERS, Search, Work


@inlined
def hold(trees: Trees, work: Work, column: int, value: float) -> None:
    """Set a column to the row's own value."""
    spans, bin_spans, own = work.spans[column], work.bin_spans[column], work.bins[column]
    spans[LOW], spans[HIGH], spans[GAP] = (value, value, 0.0) if value == value else (math.inf, -math.inf, 1.0)
    missing = missing_bin(trees, column)
    bin_spans[LOW], bin_spans[HIGH], bin_spans[GAP] = (own, own, 0) if own != missing else (missing, -1, 1)


@inlined
def _clear(work: Work, column: int) -> None:
    work.spans[column, LOW], work.spans[column, HIGH], work.spans[column, GAP] = math.inf, -math.inf, 0.0
    work.bin_spans[column, LOW], work.bin_spans[column, HIGH], work.bin_spans[column, GAP] = 1 << 40, -1, 0


@inlined
def _include(work: Work, column: int, value: float, its_bin: int) -> None:
    spans, bin_spans = work.spans[column], work.bin_spans[column]
    spans[LOW], spans[HIGH] = min(spans[LOW], value), max(spans[HIGH], value)
    bin_spans[LOW], bin_spans[HIGH] = min(bin_spans[LOW], its_bin), max(bin_spans[HIGH], its_bin)


@kernel
def describe(search: Search, row: int, size: int, near: Ints, far: Ints, open_from: int) -> bool:
    """Fill in the spans. False when every point of the box breaks a rule."""
    trees, movers, links, rows = search.trees, search.movers, search.links, search.rows
    lanes, work = search.lanes, search.work
    for rank in range(work.counts[MOVERS]):
        mover = work.order[rank]
        column = movers.column[mover]
        hold(trees, work, column, rows.points[row, column])
        work.motion[mover] = rank >= open_from
        if rank >= open_from:
            for lane in (2 * mover, 2 * mover + 1):
                for rung in (min(lanes.first[lane] + 1, lanes.last[lane]), lanes.last[lane]):
                    _include(work, column, lanes.value[rung], lanes.bin[rung])
    for at in range(size):
        mover, own = work.chosen[at] >> 1, lanes.first[work.chosen[at]]
        _clear(work, movers.column[mover])
        for rung in (np.int64(near[at]), min(near[at] + 1, far[at]), np.int64(far[at])):
            _include(work, movers.column[mover], lanes.value[rung], lanes.bin[rung])
        work.motion[mover] = (near[at] > own) + (far[at] > own)

    rule = 0
    for link in range(len(links.column)):
        column, motion = links.column[link], 0
        for rank in range(work.counts[MOVERS]):
            if links.follows[link, work.order[rank]]:
                motion = max(motion, work.motion[work.order[rank]])
        if column >= 0:
            hold(trees, work, column, rows.points[row, column])
        else:
            rule += 1
        if motion == 0:
            continue
        low, high, gap = run(links.program, link, work.spans, work.registers)
        if column < 0:
            if high < rows.floors[row, rule - 1] and not (gap > 0 and rows.may_be_missing[row, rule - 1]):
                return False
            continue
        # A derived column keeps the row's own value until one of its sources moves.
        if motion == 2:
            _clear(work, column)
            if low > high and links.required[link]:
                return False
        _include_derived(trees, work, column, low, high, gap)
    return True


@inlined
def _include_derived(trees: Trees, work: Work, column: int, low: float, high: float, gap: float) -> None:
    spans = work.spans[column]
    spans[LOW], spans[HIGH], spans[GAP] = min(spans[LOW], low), max(spans[HIGH], high), max(spans[GAP], gap)
    may_miss, must_miss = gap > 0, low > high
    for blank in range(trees.blank_starts[column], trees.blank_starts[column + 1]):
        may_miss |= low <= trees.blanks[blank, 1] and trees.blanks[blank, 0] <= high
        must_miss |= trees.blanks[blank, 0] <= low and high <= trees.blanks[blank, 1]
    work.bin_spans[column, GAP] |= may_miss
    if not must_miss:
        _include(work, column, low, ordered_bin(trees, column, low))
        _include(work, column, high, ordered_bin(trees, column, high))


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
