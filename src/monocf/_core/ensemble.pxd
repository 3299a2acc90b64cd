from libc.stdint cimport int32_t, int64_t, uint8_t

from monocf._core.intervals cimport Pair

cdef enum:
    LEAF = -1


# Bins below `cut` go left, unless `subset` is not -1: it then locates a running count of the bins that go left.
cdef struct Node:
    int32_t column
    int32_t cut
    int32_t subset
    int32_t missing_left
    int32_t left  # LEAF at a leaf
    int32_t right


# The arrays of `ensemble.ensemble.Trees`: several sums of trees, which split on bins of the columns. A value's bin is
# the number of its column's edges at or below it. The bin for missing values comes after all others.
cdef struct Ensemble:
    int n_columns
    int n_sums
    int64_t n_nodes
    const Node* nodes
    const double* top  # a leaf's value, or the highest leaf below a node
    const int32_t* subsets
    const int64_t* roots
    const int64_t* sum_starts  # sum s adds the trees from sum_starts[s] up to sum_starts[s + 1]
    const uint8_t* single  # which sums the library adds in float32
    const double* edges
    const int64_t* edge_starts  # by column, likewise
    const Pair* missing_ranges  # closed intervals that count as missing
    const int64_t* missing_starts


# The bins of one column from `low` to `high`, which are none if `low` is the greater, and perhaps the missing bin.
cdef struct BinRange:
    int low
    int high
    bint missing


cdef Ensemble as_forest(object trees) except *

cdef double sum_at(const Ensemble* ensemble, int which, const int* bins) noexcept nogil

cdef double highest_sum(const Ensemble* ensemble, int which, const BinRange* ranges) noexcept nogil


cdef inline int first_above(const double* values, int count, double limit) noexcept nogil:
    """Bisect ascending values. The loop has no branch that depends on them, since none could be predicted."""
    cdef const double* start = values
    cdef int half
    if count == 0:
        return 0
    while count > 1:
        half = count >> 1
        start += half * (start[half - 1] <= limit)
        count -= half
    return <int>(start - values) + (start[0] <= limit)


cdef inline int missing_bin(const Ensemble* ensemble, int column) noexcept nogil:
    return <int>(ensemble.edge_starts[column + 1] - ensemble.edge_starts[column]) + 1


cdef inline int ordered_bin(const Ensemble* ensemble, int column, double value) noexcept nogil:
    return first_above(ensemble.edges + ensemble.edge_starts[column], missing_bin(ensemble, column) - 1, value)


cdef inline int bin_of(const Ensemble* ensemble, int column, double value) noexcept nogil:
    cdef int64_t at
    for at in range(ensemble.missing_starts[column], ensemble.missing_starts[column + 1]):
        if ensemble.missing_ranges[at].first <= value <= ensemble.missing_ranges[at].second:
            return missing_bin(ensemble, column)
    return ordered_bin(ensemble, column, value) if value == value else missing_bin(ensemble, column)


cdef inline bint goes_left(const Ensemble* ensemble, const Node* node, int bin) noexcept nogil:
    if bin == missing_bin(ensemble, node.column):
        return node.missing_left
    if node.subset < 0:
        return bin < node.cut
    return ensemble.subsets[node.subset + bin + 1] > ensemble.subsets[node.subset + bin]
