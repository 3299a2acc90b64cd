"""Walk an ensemble: the sum of its trees at a point, and the most that the sum can be over a range of points.

Both add leaves in the library's own order and precision. Rounded addition keeps order, so the sum of each tree's best
reachable leaf is a bound that needs no allowance for rounding.
"""

import numpy as np

from libc.math cimport INFINITY

from monocf._core.buffers cimport bools, floats, ints, short_ints


def find_bins(trees, const double[:, :] points):
    """The bin of each value."""
    cdef Ensemble ensemble = as_forest(trees)
    cdef int[:, ::1] bins = np.empty((points.shape[0], ensemble.n_columns), np.intc)
    cdef Py_ssize_t row
    cdef int column
    with nogil:
        for row in range(points.shape[0]):
            for column in range(ensemble.n_columns):
                bins[row, column] = bin_of(&ensemble, column, points[row, column])
    return bins.base


def add_trees(trees, const int[:, ::1] bins):
    """Each sum of trees for each row of bins."""
    cdef Ensemble ensemble = as_forest(trees)
    cdef double[:, ::1] sums = np.empty((bins.shape[0], ensemble.n_sums))
    cdef Py_ssize_t row
    cdef int which
    with nogil:
        for row in range(bins.shape[0]):
            for which in range(ensemble.n_sums):
                sums[row, which] = sum_at(&ensemble, which, &bins[row, 0])
    return sums.base


def highest_sums(trees, const double[:, :, ::1] intervals):
    """The most that each sum can be within each box. An interval is: lowest, highest, and whether it may be missing."""
    cdef Ensemble ensemble = as_forest(trees)
    cdef double[:, ::1] sums = np.empty((intervals.shape[0], ensemble.n_sums))
    cdef uint8_t[::1] memory = np.empty((ensemble.n_columns + 1) * sizeof(BinRange), np.uint8)
    cdef BinRange* ranges = <BinRange*>&memory[0]
    cdef Py_ssize_t box
    cdef int column, which
    with nogil:
        for box in range(intervals.shape[0]):
            for column in range(ensemble.n_columns):
                ranges[column] = _bins_of(&ensemble, column, &intervals[box, column, 0])
            for which in range(ensemble.n_sums):
                sums[box, which] = highest_sum(&ensemble, which, ranges)
    return sums.base


cdef inline BinRange _bins_of(const Ensemble* ensemble, int column, const double* interval) noexcept nogil:
    cdef double low = interval[0], high = interval[1]
    cdef bint missing = interval[2] != 0
    cdef int64_t at
    cdef int first
    for at in range(ensemble.missing_starts[column], ensemble.missing_starts[column + 1]):
        if ensemble.missing_ranges[at].first <= low and high <= ensemble.missing_ranges[at].second:
            return BinRange(1, 0, True)
        missing = missing or (ensemble.missing_ranges[at].first <= high and low <= ensemble.missing_ranges[at].second)
    if low > high:
        return BinRange(1, 0, True)
    first = ordered_bin(ensemble, column, low)
    return BinRange(first, first if low == high else ordered_bin(ensemble, column, high), missing)


cdef Ensemble as_forest(object trees) except *:
    return Ensemble(
        n_columns=len(trees.edge_starts) - 1,
        n_sums=len(trees.single),
        n_nodes=len(trees.nodes),
        nodes=<Node*>short_ints(trees.nodes),
        top=floats(trees.top),
        subsets=short_ints(trees.subsets),
        roots=ints(trees.roots),
        sum_starts=ints(trees.sum_starts),
        single=bools(trees.single),
        edges=floats(trees.edges),
        edge_starts=ints(trees.edge_starts),
        missing_ranges=<Pair*>floats(trees.missing_ranges),
        missing_starts=ints(trees.missing_starts),
    )


cdef double sum_at(const Ensemble* ensemble, int which, const int* bins) noexcept nogil:
    cdef const Node* node
    cdef double total = 0
    cdef int64_t tree
    for tree in range(ensemble.sum_starts[which], ensemble.sum_starts[which + 1]):
        node = ensemble.nodes + ensemble.roots[tree]
        while node.left != LEAF:
            node = ensemble.nodes + (&node.left)[not goes_left(ensemble, node, bins[node.column])]  # with no branch
        total = _add(total, ensemble.top[node - ensemble.nodes], ensemble.single[which])
    return total


cdef double highest_sum(const Ensemble* ensemble, int which, const BinRange* ranges) noexcept nogil:
    cdef double total = 0
    cdef int64_t tree
    for tree in range(ensemble.sum_starts[which], ensemble.sum_starts[which + 1]):
        total = _add(total, _best_leaf(ensemble, ensemble.roots[tree], ranges, -INFINITY), ensemble.single[which])
    return total


cdef inline double _add(double total, double leaf, bint single) noexcept nogil:
    return <float>(<float>total + <float>leaf) if single else total + leaf


cdef double _best_leaf(const Ensemble* ensemble, int64_t at, const BinRange* ranges, double best) noexcept nogil:
    """The highest reachable leaf below a node, or `best` if that is higher."""
    cdef const Node* node
    cdef BinRange bins
    cdef int going_left
    cdef bint left, right
    while ensemble.top[at] > best:
        node = &ensemble.nodes[at]
        if node.left == LEAF:
            return ensemble.top[at]
        bins = ranges[node.column]
        left, right = bins.missing and node.missing_left, bins.missing and not node.missing_left
        if bins.low <= bins.high and node.subset < 0:
            left, right = left or bins.low < node.cut, right or bins.high >= node.cut
        elif bins.low <= bins.high:
            going_left = ensemble.subsets[node.subset + bins.high + 1] - ensemble.subsets[node.subset + bins.low]
            left, right = left or going_left > 0, right or going_left <= bins.high - bins.low
        if left and right:
            best = _best_leaf(ensemble, node.right, ranges, best)
        at = node.left if left else node.right
    return best
