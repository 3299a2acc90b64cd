"""Grow a valid box around each answer whose changed numbers only trees and smooth terms read. See `search/ranges.py`.

Only the answer's few changed columns vary, so one walk of the trees lists the leaves that the box could ever reach. The
slab that a side would add is then searched for its nearest invalid cell by branch and bound. Each tree's lowest leaf
bounds a part of the slab, and the part is cut at the edge of the lowest leaf of the tree that varies most in it. Where
a column's smooth terms vary more than that, the part is halved along it.

Sums that must each pass by themselves are searched one at a time. Others, such as the members of a mean, go together.
"""

import numpy as np

from libc.math cimport fabs
from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from monocf._core.buffers cimport floats, ints
from monocf._core.ensemble cimport LEAF, Ensemble, Node, as_forest, goes_left, missing_bin
from monocf._core.intervals cimport Interval, Pair, Program, as_program, exactly, run

cdef enum:
    LOW, HIGH

cdef enum Verdict:
    PASSES, FAILS, OPEN

cdef enum:
    SPARE_LEAVES = 1_000_000  # room for the lists of the parts that wait
    WORK_A_CALL = 20_000_000  # about a tenth of a second, after which the caller may look at the clock
    WORK_OF_A_LINK = 200
    MOST_SUMS = 20

MOST_TOGETHER = MOST_SUMS
cdef double ROUNDING = 1e-11  # of a smooth term, for adding it in another order


ctypedef int64_t[2] Span  # a first and a last cell


cdef struct Leaf:
    double value
    int tree
    int spans  # where its cells are in `Growth.spans`


cdef struct Bar:
    double failing  # a sum below this makes a point invalid
    double passing  # a point is valid where every sum reaches this


# The bins of a column that some cell of the box reaches.
cdef struct Reach:
    int low
    int high
    int axis  # or -1


cdef struct Growth:
    Ensemble ensemble
    Program link
    Interval* variables
    Interval* registers
    const Bar* bars  # by sum, or NULL if they are judged together, by the link
    const double* slacks
    const double* scales
    const int64_t* cell_at_cut
    const double* terms  # by cell and sum, or NULL
    const Pair* offsets  # by sum: the least and the most that the terms of the other columns add
    Reach* columns
    int n_axes
    Span* part  # by axis: the cells in hand
    Span* spans  # by leaf and axis: the cells that reach it
    Leaf* leaves
    Leaf* end_of_room
    int n_leaves
    int* leaf_starts  # by sum
    int first_sum  # of those in hand
    int n_sums
    int axis  # and `side`: where the box is growing
    int side
    int64_t reach  # the furthest cell on that side before any that is known to be in the way
    int64_t work_left
    bint is_in_doubt


def grow_boxes(goal, boxes, Py_ssize_t start, Py_ssize_t end):
    """Move `cells` out and `furthest` in until they meet, from the answer `start` up to the one that it returns.

    They stay apart where rounding leaves a cell in doubt. `search.arrays` describes the arguments.
    """
    cdef Growth growth
    cdef const int[:, ::1] bins = boxes.bins
    cdef const int64_t[:, ::1] columns = boxes.columns
    cdef int64_t[:, :, ::1] cells = boxes.cells, furthest = boxes.furthest
    cdef const double[:, :, ::1] offsets = boxes.offsets
    cdef const double[:, ::1] inputs = boxes.inputs
    cdef int64_t speedup = goal.speedup, most_work = goal.most_work, work = 0
    growth.ensemble, growth.link = as_forest(goal.trees), as_program(goal.link)
    cdef int n_sums = growth.ensemble.n_sums, n_columns = growth.ensemble.n_columns, at
    cdef Py_ssize_t n_nodes = growth.ensemble.n_nodes, width = columns.shape[1], answer = start
    cdef uint8_t[::1] intervals = np.empty((n_sums + inputs.shape[1] + growth.link.size) * sizeof(Interval), np.uint8)
    cdef uint8_t[::1] reaches = np.empty(n_columns * sizeof(Reach), np.uint8)
    cdef int[::1] leaf_starts = np.zeros(n_sums + 1, np.intc)
    cdef int64_t[:, :, ::1] spans = np.empty((n_nodes + 1, width, 2), np.int64)
    cdef uint8_t[::1] room = np.empty((4 * n_nodes + SPARE_LEAVES) * sizeof(Leaf), np.uint8)
    growth.variables = <Interval*>&intervals[0]
    growth.registers = growth.variables + n_sums + inputs.shape[1]
    growth.bars = NULL if goal.bars is None else <Bar*>floats(goal.bars)
    growth.n_sums = 1 if growth.bars else n_sums
    growth.terms = floats(goal.terms) if goal.terms.size else NULL
    growth.slacks, growth.scales, growth.cell_at_cut = floats(goal.slacks), floats(goal.scales), ints(goal.cell_at_cut)
    growth.columns, growth.leaf_starts = <Reach*>&reaches[0], &leaf_starts[0]
    growth.part, growth.spans = <Span*>&spans[0, 0, 0], <Span*>&spans[1, 0, 0]
    growth.leaves = <Leaf*>&room[0]
    growth.end_of_room = growth.leaves + room.shape[0] // sizeof(Leaf)
    with nogil:
        while answer < end and work < WORK_A_CALL:
            growth.n_axes, growth.work_left, growth.is_in_doubt = 0, most_work, False
            growth.offsets = <const Pair*>&offsets[answer, 0, 0]
            for at in range(inputs.shape[1]):
                growth.variables[n_sums + at] = exactly(inputs[answer, at])
            for at in range(n_columns):
                growth.columns[at] = Reach(bins[answer, at], bins[answer, at], -1)
            for at in range(width):
                if columns[answer, at] >= 0:
                    growth.columns[columns[answer, at]].axis, growth.n_axes = at, at + 1
            _grow(&growth, <Span*>&cells[answer, 0, 0], <Span*>&furthest[answer, 0, 0], speedup)
            work += most_work - growth.work_left
            answer += 1
    return answer


cdef void _grow(Growth* growth, Span* box, Span* furthest, int64_t speedup) noexcept nogil:
    cdef int64_t stride = 1, target, step
    cdef int axis, side, which
    cdef bint may_grow = True
    cdef int* starts = growth.leaf_starts
    cdef double[MOST_SUMS] nothing
    for which in range(growth.n_sums):
        nothing[which] = 0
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
                for which in range(growth.ensemble.n_sums if growth.bars else 1):
                    memcpy(growth.part, box, growth.n_axes * sizeof(Span))
                    growth.first_sum = which
                    growth.part[axis][1 - side], growth.part[axis][side] = box[axis][side] + step, target
                    _search(
                        growth,
                        growth.leaves + starts[which],
                        starts[which + growth.n_sums] - starts[which],
                        growth.leaves + growth.n_leaves,
                        nothing,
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
    cdef const Ensemble* ensemble = &growth.ensemble
    cdef Reach* column
    cdef int64_t tree
    cdef int which, at, last
    memcpy(growth.part, furthest, growth.n_axes * sizeof(Span))
    for at in range(ensemble.n_columns):
        column = &growth.columns[at]
        if column.axis >= 0:
            while column.low > 0 and _first_cell(growth, at, column.low) > furthest[column.axis][LOW]:
                column.low -= 1
            last = missing_bin(ensemble, at) - 1
            while column.high < last and _first_cell(growth, at, column.high + 1) <= furthest[column.axis][HIGH]:
                column.high += 1
        elif column.low == missing_bin(ensemble, at):
            column.low = -1  # so that every split on it gets a closer look
    growth.n_leaves = 0
    for which in range(ensemble.n_sums):
        for tree in range(ensemble.sum_starts[which], ensemble.sum_starts[which + 1]):
            _walk(growth, <int>tree, ensemble.roots[tree])
        growth.leaf_starts[which + 1] = growth.n_leaves
    growth.work_left -= growth.n_leaves


cdef inline int64_t _first_cell(const Growth* growth, int column, int bin) noexcept nogil:
    return growth.cell_at_cut[growth.ensemble.edge_starts[column] + 2 * column + bin]


cdef void _walk(Growth* growth, int tree, int64_t at) noexcept nogil:
    cdef const Node* nodes = growth.ensemble.nodes
    cdef const Node* node = nodes + at
    cdef Reach column
    cdef Span* spans
    cdef int64_t* span
    cdef int64_t split, low, high
    cdef int axis
    while node.left != LEAF:
        column = growth.columns[node.column]
        if not (((column.low < node.cut) & (node.cut <= column.high)) | (node.subset >= 0) | (column.low < 0)):
            # Left and right are neighbours, which saves a branch that could not be predicted.
            node = nodes + (&node.left)[node.cut <= column.low]
        elif column.axis < 0:
            node = nodes + (node.left if goes_left(&growth.ensemble, node, column.high) else node.right)
        else:
            span = growth.part[column.axis]
            split = _first_cell(growth, node.column, node.cut)
            low, high = span[LOW], span[HIGH]
            if low < split <= high:
                span[HIGH] = split - 1
                _walk(growth, tree, node.left)
                span[LOW], span[HIGH] = split, high
                _walk(growth, tree, node.right)
                span[LOW] = low
                return
            node = nodes + (&node.left)[split <= high]
    growth.leaves[growth.n_leaves] = Leaf(growth.ensemble.top[node - nodes], tree, growth.n_leaves * growth.n_axes)
    spans = growth.spans + growth.n_leaves * growth.n_axes
    for axis in range(growth.n_axes):
        spans[axis][LOW], spans[axis][HIGH] = growth.part[axis][LOW], growth.part[axis][HIGH]
    growth.n_leaves += 1


cdef void _search(Growth* growth, const Leaf* leaves, int count, Leaf* own, const double* before,
                  int cut) noexcept nogil:
    """Pull `reach` in to before the part's nearest invalid cell.

    `leaves` are those of the trees that varied before the part was cut on the axis `cut`, and `before` holds the sums
    of the other trees. The part's own list is written from `own` on.
    """
    cdef int64_t* moving = growth.part[growth.axis]
    cdef int64_t step = 1 if growth.side == HIGH else -1, near = moving[1 - growth.side], far = moving[growth.side]
    cdef double[MOST_SUMS] settled
    cdef Interval* sums = growth.variables
    cdef double widest = 0, lowest, highest, fixed, top, scale
    cdef int axis, at = 0, first, worst, kept = 0, chosen = 0, which, end
    if step * near > step * growth.reach or growth.is_in_doubt:
        return
    growth.work_left -= count + WORK_OF_A_LINK * (growth.bars == NULL)
    if growth.work_left < 0 or own + count > growth.end_of_room:
        growth.reach = near - step
        return
    moving[growth.side] = step * min(step * far, step * growth.reach)
    if cut != growth.axis and (cut < 0 or moving[growth.side] != far):
        count, leaves = _within(growth, leaves, count, own, growth.axis), own
    for axis in range(growth.n_axes):
        if axis == cut or (cut < 0 and axis != growth.axis):
            count, leaves = _within(growth, leaves, count, own, axis), own
    for which in range(growth.n_sums):
        lowest, highest, fixed, scale = 0, 0, before[which], growth.scales[growth.first_sum + which]
        end = growth.ensemble.sum_starts[growth.first_sum + which + 1]
        while at < count and own[at].tree < end:
            first, worst, top = kept, kept, own[at].value
            own[kept] = own[at]
            at, kept = at + 1, kept + 1
            while at < count and own[at].tree == own[first].tree:
                own[kept] = own[at]
                worst, top = kept if own[at].value < own[worst].value else worst, max(top, own[at].value)
                at, kept = at + 1, kept + 1
            if top == own[worst].value:
                fixed, kept = fixed + top, first
                continue
            lowest, highest = lowest + own[worst].value, highest + top
            if scale * (top - own[worst].value) >= widest:
                widest, chosen = scale * (top - own[worst].value), own[worst].spans
        settled[which], top = fixed, growth.slacks[growth.first_sum + which]
        sums[which] = Interval(fixed + lowest - top, fixed + highest + top, False)
    cdef Verdict verdict = _judge(growth)
    if verdict == OPEN and not _halve(growth, own, kept, settled, widest):
        if kept:
            _cut_at_leaf(growth, own, kept, settled, growth.spans + chosen)
        else:
            verdict = _judge_exactly(growth)
    if verdict == FAILS:
        growth.reach = near - step
    moving[growth.side] = far


cdef inline Verdict _judge(Growth* growth) noexcept nogil:
    """The first `variables` must hold what the trees of the sums in hand add up to."""
    cdef Interval* sums = growth.variables
    cdef const Bar* bar
    cdef double low, high, error
    cdef int which, axis
    if growth.bars:
        bar = growth.bars + growth.first_sum
        return PASSES if sums.low >= bar.passing else FAILS if sums.high < bar.failing else OPEN
    for which in range(growth.n_sums if growth.terms else 0):
        sums[which].low += growth.offsets[which].first
        sums[which].high += growth.offsets[which].second
        for axis in range(growth.n_axes):
            low, high = _term(growth, axis, LOW, which), _term(growth, axis, HIGH, which)
            error = ROUNDING * (fabs(low) + fabs(high))
            sums[which].low += min(low, high) - error
            sums[which].high += max(low, high) + error
    cdef Interval result = run(&growth.link, 0, sums, growth.registers)
    return PASSES if result.low >= 0 and not result.may_be_missing else FAILS if result.high < 0 else OPEN


cdef inline double _term(const Growth* growth, int axis, int side, int which) noexcept nogil:
    return growth.terms[growth.part[axis][side] * growth.n_sums + which]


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


cdef bint _halve(Growth* growth, Leaf* leaves, int count, const double* settled, double widest) noexcept nogil:
    """Search the part in two halves, if the smooth terms of some axis vary by more than `widest`."""
    cdef int chosen = -1, side = LOW, axis, which
    cdef double width, rise, change
    for axis in range(growth.n_axes if growth.terms else 0):
        width = rise = 0
        for which in range(growth.n_sums):
            change = growth.scales[which] * (_term(growth, axis, HIGH, which) - _term(growth, axis, LOW, which))
            width, rise = width + fabs(change), rise + change
        if width > widest:
            chosen, widest, side = axis, width, HIGH if rise > 0 else LOW
    if chosen < 0:
        return False
    cdef int64_t middle = (growth.part[chosen][LOW] + growth.part[chosen][HIGH]) // 2
    side = growth.side if chosen == growth.axis else side  # the nearer half comes first, or else the worse
    _cut(growth, leaves, count, settled, chosen, side, middle + (side == LOW))
    return True


cdef void _cut_at_leaf(Growth* growth, Leaf* leaves, int count, const double* settled,
                       const Span* worst) noexcept nogil:
    """Search first the piece that holds the leaf `worst`, and then the rest."""
    cdef int axis = 0, side
    while worst[axis][LOW] <= growth.part[axis][LOW] and worst[axis][HIGH] >= growth.part[axis][HIGH]:
        axis += 1
    side = LOW if worst[axis][LOW] > growth.part[axis][LOW] else HIGH
    _cut(growth, leaves, count, settled, axis, side, worst[axis][side])


cdef inline void _cut(Growth* growth, Leaf* leaves, int count, const double* settled, int axis, int side,
                      int64_t cell) noexcept nogil:
    """Search the part with one side moved in to a cell, and then what that left out."""
    cdef int64_t* span = growth.part[axis]
    cdef int64_t low = span[LOW], high = span[HIGH]
    span[side] = cell
    _search(growth, leaves, count, leaves + count, settled, axis)
    span[LOW], span[HIGH] = (low, cell - 1) if side == LOW else (cell + 1, high)
    _search(growth, leaves, count, leaves, settled, axis)
    span[LOW], span[HIGH] = low, high


cdef Verdict _judge_exactly(Growth* growth) noexcept nogil:
    """For a part in which nothing varies: add its leaves in the library's order and precision."""
    cdef double total, value
    cdef const Span* spans
    cdef int which, at, axis
    growth.work_left -= growth.n_leaves
    for which in range(growth.first_sum, growth.first_sum + growth.n_sums):
        total = 0
        for at in range(growth.leaf_starts[which], growth.leaf_starts[which + 1]):
            value, spans = growth.leaves[at].value, growth.spans + growth.leaves[at].spans
            for axis in range(growth.n_axes):
                if not spans[axis][LOW] <= growth.part[axis][LOW] <= spans[axis][HIGH]:
                    break
            else:
                total = <float>(<float>total + <float>value) if growth.ensemble.single[which] else total + value
        growth.variables[which - growth.first_sum] = exactly(total)
    cdef Verdict verdict = _judge(growth)
    growth.is_in_doubt = verdict == OPEN
    return verdict
