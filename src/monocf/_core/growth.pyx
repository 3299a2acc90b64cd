"""Grow a valid box around each answer whose changed numbers only trees read, as `search/ranges.py` does for any answer.

Only the answer's few changed columns vary, so one walk of the trees lists the leaves that the box could ever reach. The
slab that a side would add is then searched for its nearest invalid cell by branch and bound. Each tree's lowest leaf
bounds a part of the slab, and the part is cut at the edge of the lowest leaf of the tree that varies most in it.
"""

import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from monocf._core.ensemble cimport LEAF, Ensemble, Node, as_forest, goes_left

cdef enum:
    LOW, HIGH

cdef enum:
    SPARE_LEAVES = 1_000_000  # room for the lists of the parts that wait
    WORK_A_CALL = 20_000_000  # about a tenth of a second, after which the caller may look at the clock


ctypedef int64_t[2] Span  # a first and a last cell


cdef struct Leaf:
    double value
    int tree
    int spans  # where its cells are in `Growth.spans`


cdef struct Bar:
    double failing  # a sum below this makes a point invalid
    double passing  # a point is valid where every sum reaches this
    double slack  # how far the library's order of adding can take a sum from ours


cdef struct Growth:
    Ensemble ensemble
    const int64_t* cell_at_cut
    const Bar* bars
    const int* bins  # the answer's
    int* axis_of  # by column, or -1
    int n_axes
    Span* part  # by axis: the cells in hand
    Span* spans  # by leaf and axis: the cells that reach it
    Leaf* leaves
    Leaf* end_of_room
    int n_leaves
    int* leaf_starts  # by sum
    int which  # the sum in hand
    int axis  # and `side`: where the box is growing
    int side
    int64_t reach  # the furthest cell on that side before any that is known to be in the way
    int64_t work_left
    bint is_in_doubt


def grow_boxes(
    trees,
    const int[:, ::1] bins,
    const int64_t[:, ::1] columns,
    int64_t[:, :, ::1] cells,
    int64_t[:, :, ::1] furthest,
    const int64_t[::1] cell_at_cut,
    const double[:, ::1] bars,
    int64_t speedup,
    int64_t most_work,
):
    """Move `cells` out and `furthest` in until they meet, for as many of the first answers as it returns.

    They stay apart where rounding leaves a cell in doubt. Both hold a first and a last cell by answer and change, and
    `columns` is -1 for a change that is no number. The first cell whose bin is at least k is
    `cell_at_cut[edge_starts[c] + 2 * c + k]` for column c. `most_work` counts the leaves looked at for one answer.
    """
    cdef Growth growth
    cdef Py_ssize_t n_nodes = len(trees.nodes), width = columns.shape[1], answer = 0
    growth.ensemble = as_forest(trees)
    cdef int[::1] axis_of = np.full(growth.ensemble.n_columns, -1, np.intc)
    cdef int[::1] leaf_starts = np.zeros(growth.ensemble.n_sums + 1, np.intc)
    cdef int64_t[:, :, ::1] spans = np.empty((n_nodes + 1, width, 2), np.int64)
    cdef uint8_t[::1] room = np.empty((4 * n_nodes + SPARE_LEAVES) * sizeof(Leaf), np.uint8)
    cdef int64_t work = 0
    cdef int axis
    growth.cell_at_cut, growth.bars = &cell_at_cut[0], <const Bar*>&bars[0, 0]
    growth.axis_of, growth.leaf_starts = &axis_of[0], &leaf_starts[0]
    growth.part, growth.spans = <Span*>&spans[0, 0, 0], <Span*>&spans[1, 0, 0]
    growth.leaves = <Leaf*>&room[0]
    growth.end_of_room = growth.leaves + room.shape[0] // sizeof(Leaf)
    with nogil:
        while answer < bins.shape[0] and work < WORK_A_CALL:
            growth.bins, growth.n_axes, growth.work_left, growth.is_in_doubt = &bins[answer, 0], 0, most_work, False
            for axis in range(width):
                if columns[answer, axis] >= 0:
                    axis_of[columns[answer, axis]], growth.n_axes = axis, axis + 1
            _grow(&growth, <Span*>&cells[answer, 0, 0], <Span*>&furthest[answer, 0, 0], speedup)
            for axis in range(width):
                if columns[answer, axis] >= 0:
                    axis_of[columns[answer, axis]] = -1
            work += most_work - growth.work_left
            answer += 1
    return answer


cdef void _grow(Growth* growth, Span* box, Span* furthest, int64_t speedup) noexcept nogil:
    cdef int64_t stride = 1, target, step
    cdef int axis, side, which
    cdef bint may_grow = True
    cdef int* starts = growth.leaf_starts
    _list_leaves(growth, furthest)
    while may_grow:
        may_grow = False
        for axis in range(growth.n_axes):
            for side in range(2):
                if box[axis][side] == furthest[axis][side]:
                    continue
                step = 1 if side == HIGH else -1
                target = box[axis][side] + step * min(stride, step * (furthest[axis][side] - box[axis][side]))
                growth.axis, growth.side, growth.reach = axis, side, target
                for which in range(growth.ensemble.n_sums):
                    memcpy(growth.part, box, growth.n_axes * sizeof(Span))
                    growth.which = which
                    growth.part[axis][1 - side], growth.part[axis][side] = box[axis][side] + step, target
                    _search(
                        growth,
                        growth.leaves + starts[which],
                        starts[which + 1] - starts[which],
                        growth.leaves + growth.n_leaves,
                        0,
                        -1,
                    )
                if growth.is_in_doubt:
                    return
                box[axis][side] = growth.reach
                if growth.reach != target:
                    furthest[axis][side] = growth.reach
                may_grow = may_grow or box[axis][side] != furthest[axis][side]
        stride *= speedup


cdef void _list_leaves(Growth* growth, const Span* furthest) noexcept nogil:
    cdef int64_t tree
    cdef int which
    memcpy(growth.part, furthest, growth.n_axes * sizeof(Span))
    growth.n_leaves = 0
    for which in range(growth.ensemble.n_sums):
        for tree in range(growth.ensemble.sum_starts[which], growth.ensemble.sum_starts[which + 1]):
            _walk(growth, <int>tree, growth.ensemble.roots[tree])
        growth.leaf_starts[which + 1] = growth.n_leaves


cdef void _walk(Growth* growth, int tree, int64_t at) noexcept nogil:
    cdef const Node* node = growth.ensemble.nodes + at
    cdef int64_t* span
    cdef int64_t split, low, high
    while node.left != LEAF:
        if growth.axis_of[node.column] < 0:
            at = node.left if goes_left(&growth.ensemble, node, growth.bins[node.column]) else node.right
        else:
            span = growth.part[growth.axis_of[node.column]]
            split = growth.cell_at_cut[growth.ensemble.edge_starts[node.column] + 2 * node.column + node.cut]
            low, high = span[LOW], span[HIGH]
            if low < split <= high:
                span[HIGH] = split - 1
                _walk(growth, tree, node.left)
                span[LOW], span[HIGH] = split, high
                _walk(growth, tree, node.right)
                span[LOW] = low
                return
            at = node.left if high < split else node.right
        node = growth.ensemble.nodes + at
    growth.leaves[growth.n_leaves] = Leaf(growth.ensemble.top[at], tree, growth.n_leaves * growth.n_axes)
    memcpy(growth.spans + growth.n_leaves * growth.n_axes, growth.part, growth.n_axes * sizeof(Span))
    growth.n_leaves += 1


cdef void _search(Growth* growth, const Leaf* leaves, int count, Leaf* own, double settled, int cut) noexcept nogil:
    """Pull `reach` in to before the part's nearest invalid cell.

    `leaves` are those of the trees that varied before the part was cut on the axis `cut`, and `settled` is the sum of
    the other trees. The part's own list is written from `own` on.
    """
    cdef int64_t* moving = growth.part[growth.axis]
    cdef int64_t step = 1 if growth.side == HIGH else -1, near = moving[1 - growth.side], far = moving[growth.side]
    cdef const Bar* bar = growth.bars + growth.which
    cdef double lowest = 0, highest = 0, widest = 0, top
    cdef int axis, at = 0, first, worst, kept = 0, chosen = 0
    if step * near > step * growth.reach or growth.is_in_doubt:
        return
    growth.work_left -= count
    if growth.work_left < 0 or own + count > growth.end_of_room:
        growth.reach = near - step
        return
    moving[growth.side] = step * min(step * far, step * growth.reach)
    if cut != growth.axis and (cut < 0 or moving[growth.side] != far):
        count, leaves = _within(growth, leaves, count, own, growth.axis), own
    for axis in range(growth.n_axes):
        if axis == cut or (cut < 0 and axis != growth.axis):
            count, leaves = _within(growth, leaves, count, own, axis), own
    while at < count:
        first, worst, top = kept, kept, own[at].value
        own[kept] = own[at]
        at, kept = at + 1, kept + 1
        while at < count and own[at].tree == own[first].tree:
            own[kept] = own[at]
            worst, top = kept if own[at].value < own[worst].value else worst, max(top, own[at].value)
            at, kept = at + 1, kept + 1
        if top == own[worst].value:
            settled, kept = settled + top, first
            continue
        lowest, highest = lowest + own[worst].value, highest + top
        if top - own[worst].value > widest:
            widest, chosen = top - own[worst].value, own[worst].spans
    if settled + lowest < bar.passing + bar.slack:
        if settled + highest < bar.failing - bar.slack or (kept == 0 and _fails(growth)):
            growth.reach = near - step
        elif kept:
            _cut(growth, own, kept, settled, growth.spans + chosen)
    moving[growth.side] = far


cdef inline int _within(const Growth* growth, const Leaf* leaves, int count, Leaf* kept, int axis) noexcept nogil:
    """Copy the leaves that the part reaches, as far as one axis tells, and count them."""
    cdef int64_t low = growth.part[axis][LOW], high = growth.part[axis][HIGH]
    cdef const Span* spans = growth.spans + axis
    cdef int at, n_kept = 0
    cdef Leaf leaf
    for at in range(count):
        leaf = kept[n_kept] = leaves[at]
        n_kept += (spans[leaf.spans][LOW] <= high) & (spans[leaf.spans][HIGH] >= low)
    return n_kept


cdef void _cut(Growth* growth, Leaf* leaves, int count, double settled, const Span* worst) noexcept nogil:
    """Search the part in two pieces: first the one that holds the leaf `worst`, and then the rest."""
    cdef int axis = 0, side
    cdef int64_t* span
    cdef int64_t low, high
    while worst[axis][LOW] <= growth.part[axis][LOW] and worst[axis][HIGH] >= growth.part[axis][HIGH]:
        axis += 1
    span = growth.part[axis]
    low, high, side = span[LOW], span[HIGH], LOW if worst[axis][LOW] > span[LOW] else HIGH
    span[side] = worst[axis][side]
    _search(growth, leaves, count, leaves + count, settled, axis)
    span[LOW], span[HIGH] = (low, span[LOW] - 1) if side == LOW else (span[HIGH] + 1, high)
    _search(growth, leaves, count, leaves, settled, axis)
    span[LOW], span[HIGH] = low, high


cdef bint _fails(Growth* growth) noexcept nogil:
    """For a part in which no tree varies: add its leaves in the library's order and precision."""
    cdef double total = 0, value
    cdef const Span* spans
    cdef int at, axis
    growth.work_left -= growth.n_leaves
    for at in range(growth.leaf_starts[growth.which], growth.leaf_starts[growth.which + 1]):
        value, spans = growth.leaves[at].value, growth.spans + growth.leaves[at].spans
        for axis in range(growth.n_axes):
            if not spans[axis][LOW] <= growth.part[axis][LOW] <= spans[axis][HIGH]:
                break
        else:
            total = <float>(<float>total + <float>value) if growth.ensemble.single[growth.which] else total + value
    growth.is_in_doubt = growth.bars[growth.which].failing <= total < growth.bars[growth.which].passing
    return total < growth.bars[growth.which].passing
