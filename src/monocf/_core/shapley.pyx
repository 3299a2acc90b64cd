"""Interventional Shapley values of an ensemble, leaf by leaf. `reasons.shapley` explains the method and the arrays.

All rows go through the trees together. A row's *pattern* at a leaf has a bit for each column of the path whose splits
it fails. Rows with the same pattern get the same values there, so a memo keeps those of recent patterns.
"""

import numpy as np

from libc.stdint cimport int64_t

from monocf._core.buffers cimport floats, ints
from monocf._core.ensemble cimport LEAF, Ensemble, Node, as_forest, goes_left

cdef enum:
    MEMO_SIZE = 1024
    MOST_SLOTS = 64


# Enters `node` from `parent`, whose column is bit `slot` of a pattern. The path has `width` columns so far.
cdef struct Step:
    int64_t node
    int64_t parent
    int64_t depth
    int64_t slot
    int64_t width


cdef struct Leaves:
    const double* value
    int64_t* starts
    int64_t* patterns
    double* counts
    const double* shares
    int64_t shares_stride


cdef struct Memo:
    int64_t step
    int64_t pattern
    int64_t stored  # the pattern's position among those of the cases


cdef class Walk:
    """One pass of some rows, given as bins by column and row, through every step."""

    cdef Ensemble ensemble
    cdef Leaves leaves
    cdef const Step* steps
    cdef int64_t n_steps, n_rows
    cdef const int[:, ::1] bins
    cdef int64_t[:, ::1] fails  # by depth and row: the pattern so far
    cdef int columns[MOST_SLOTS]
    cdef Memo memos[MEMO_SIZE]
    cdef object arguments  # keeps alive the arrays that the structs point into

    def __init__(self, trees, leaves, const int[:, ::1] bins):
        cdef int64_t at, depth = 0
        self.arguments, self.ensemble = (trees, leaves), as_forest(trees)
        self.leaves = Leaves(
            floats(leaves.value), ints(leaves.starts), ints(leaves.patterns), floats(leaves.counts),
            floats(leaves.shares), len(leaves.shares),
        )
        self.steps, self.n_steps = <Step*>ints(leaves.steps), len(leaves.steps)
        self.bins, self.n_rows = bins, bins.shape[1]
        for at in range(self.n_steps):
            depth = max(depth, self.steps[at].depth)
        self.fails = np.zeros((depth + 1, self.n_rows), np.int64)
        for at in range(MEMO_SIZE):
            self.memos[at].step = -1

    def count_patterns(self):
        """Fill in the leaves' `starts`, `patterns` and `counts`, the rows being the cases."""
        cdef int64_t step, row, pattern, stored = 0
        cdef Memo* memo
        with nogil:
            for step in range(self.n_steps):
                for row in range(self.n_rows if self._descend(&self.steps[step]) else 0):
                    pattern = self.fails[self.steps[step].depth, row]
                    memo = &self.memos[_place(pattern)]
                    if _claim(memo, step, pattern):
                        self.leaves.patterns[stored], memo.stored = pattern, stored
                        stored += 1
                    self.leaves.counts[memo.stored] += 1
                self.leaves.starts[step + 1] = stored

    def values(self):
        """The Shapley values, by row and column."""
        cdef double[:, ::1] values = np.zeros((self.n_rows, self.ensemble.n_columns))
        cdef double[:, ::1] known = np.empty((MEMO_SIZE, self.leaves.shares_stride))
        cdef int64_t step, row, pattern, place, slot, width
        with nogil:
            for step in range(self.n_steps):
                width = self.steps[step].width
                for row in range(self.n_rows if self._descend(&self.steps[step]) else 0):
                    pattern = self.fails[self.steps[step].depth, row]
                    place = _place(pattern)
                    if _claim(&self.memos[place], step, pattern):
                        _at_leaf(&self.leaves, step, &self.steps[step], pattern, &known[place, 0])
                    for slot in range(width):
                        values[row, self.columns[slot]] += known[place, slot]
        return values.base

    cdef bint _descend(self, const Step* step) noexcept nogil:
        """Note the rows that would not take this step. True at a leaf."""
        cdef Ensemble ensemble = self.ensemble  # copies, which the compiler knows that the loop leaves alone
        cdef Node parent = ensemble.nodes[step.parent]
        cdef const int* bins = &self.bins[parent.column, 0]
        cdef int64_t* fails = &self.fails[step.depth, 0]
        cdef int64_t row, n_rows = self.n_rows, slot = step.slot
        cdef bint is_left = parent.left == step.node
        self.columns[slot] = parent.column
        for row in range(n_rows):
            fails[row] = fails[row - n_rows] | (<int64_t>(goes_left(&ensemble, &parent, bins[row]) != is_left) << slot)
        return ensemble.nodes[step.node].left == LEAF


cdef inline int64_t _place(int64_t pattern) noexcept nogil:
    return (pattern ^ (pattern >> 10) ^ (pattern >> 20)) & (MEMO_SIZE - 1)


cdef inline bint _claim(Memo* memo, int64_t step, int64_t pattern) noexcept nogil:
    """False if the memo already holds the pattern. Patterns that collide evict each other, which costs only time."""
    if memo.step == step and memo.pattern == pattern:
        return False
    memo.step, memo.pattern = step, pattern
    return True


cdef inline int _count_bits(int64_t pattern) noexcept nogil:
    cdef int count = 0
    while pattern:
        pattern, count = pattern & (pattern - 1), count + 1
    return count


cdef void _at_leaf(const Leaves* leaves, int64_t index, const Step* step, int64_t fails, double* values) noexcept nogil:
    """By slot, one leaf's Shapley values for a point that fails these columns."""
    cdef int lacking = _count_bits(fails), needed
    cdef int64_t slot, stored, theirs
    cdef double loss = 0, weight, gain
    for slot in range(step.width):
        values[slot] = 0
    for stored in range(leaves.starts[index], leaves.starts[index + 1]):
        theirs = leaves.patterns[stored]
        if theirs & fails == 0:
            needed, weight = _count_bits(theirs), leaves.counts[stored] * leaves.value[step.node]
            loss += weight * leaves.shares[lacking * leaves.shares_stride + needed]
            gain = weight * leaves.shares[needed * leaves.shares_stride + lacking]
            for slot in range(step.width):
                values[slot] += gain * (theirs >> slot & 1)
    for slot in range(step.width):
        values[slot] -= loss * (fails >> slot & 1)
