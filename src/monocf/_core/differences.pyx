"""Build difference trees: what a tree loses when one column goes from one bin to another, given the other columns.

Two rows, the same but for that column, go down the tree together until it parts them. From there each leaf of the first
is paired with each leaf of the second that the same other columns can reach. Branches with one result become one leaf.
"""

import numpy as np

from libc.stdint cimport int32_t, int64_t

from monocf._core.ensemble cimport LEAF, BinRange, Ensemble, Node, as_forest, goes_left, missing_bin
from monocf._core.memory cimport Pool, release, reserve

cdef enum:
    ABSENT = -1  # in place of one row's node: only the other row's leaves count
    TOO_LARGE = -2


cdef struct Builder:
    Ensemble ensemble
    int column
    int start
    int end
    double weight
    double bonus
    BinRange* ranges  # by column: the bins that can reach the current node
    Node* nodes
    double* top
    int count
    int64_t visits_left
    Pool pool


def difference_trees(trees, const int64_t[::1] roots, const double[::1] weights, int column, int start, int end,
                     double bonus, int64_t most_visits):
    """The nodes, tops and roots of trees that add up to the weighted loss, and `bonus` for each tree that loses.

    A tree that takes more than `most_visits` steps to pair gives two trees, one for each bin, and gets the bonus.
    """
    cdef Builder builder = Builder(as_forest(trees), column, start, end, 0, bonus, NULL, NULL, NULL, 0, 0, Pool(NULL))
    cdef int64_t[::1] new_roots = np.empty(2 * roots.shape[0], np.int64)
    cdef int32_t[:, ::1] nodes
    cdef double[::1] top
    cdef int n_roots = 0, at
    try:
        with nogil:
            builder.ranges = <BinRange*>reserve(&builder.pool, NULL, builder.ensemble.n_columns, sizeof(BinRange))
            for at in range(builder.ensemble.n_columns):
                builder.ranges[at] = BinRange(0, missing_bin(&builder.ensemble, at) - 1, True)
            for at in range(roots.shape[0]):
                builder.weight, builder.visits_left, new_roots[n_roots] = weights[at], most_visits, builder.count
                if _grow(&builder, roots[at], roots[at]) == TOO_LARGE:
                    builder.count, builder.visits_left = new_roots[n_roots], 2 * builder.ensemble.n_nodes
                    _grow(&builder, roots[at], ABSENT)
                    n_roots += 1
                    new_roots[n_roots] = _grow(&builder, ABSENT, roots[at])
                n_roots += 1
        nodes, top = np.empty((builder.count, sizeof(Node) // sizeof(int32_t)), np.int32), np.empty(builder.count)
        for at in range(builder.count):
            (<Node*>&nodes[at, 0])[0], top[at] = builder.nodes[at], builder.top[at]
        return nodes.base, top.base, new_roots.base[:n_roots]
    finally:
        release(&builder.pool)


cdef int _grow(Builder* builder, int before, int after) except -1 nogil:
    """Add the subtree for the first row at one node and the second at another. Gives its root, or TOO_LARGE."""
    cdef const Ensemble* ensemble = &builder.ensemble
    cdef int at = builder.count, source, side, child
    cdef int children[2]
    builder.visits_left -= 1
    if builder.visits_left < 0:
        return TOO_LARGE
    before, after = _next_open(builder, before, builder.start), _next_open(builder, after, builder.end)
    builder.nodes = <Node*>reserve(&builder.pool, builder.nodes, at + 1, sizeof(Node))
    builder.top = <double*>reserve(&builder.pool, builder.top, at + 1, sizeof(double))
    source = after if _is_leaf(ensemble, before) else before
    if _is_leaf(ensemble, source):
        return _end_in_leaf(builder, at, _loss(builder, before, after))

    cdef Node node = ensemble.nodes[source]
    cdef BinRange whole = builder.ranges[node.column]
    builder.count += 1
    for side in range(2):
        builder.ranges[node.column], child = _going(&node, whole, side == 0), node.right if side else node.left
        children[side] = _grow(builder, child if source == before else before, child if source == after else after)
        builder.ranges[node.column] = whole
        if children[side] == TOO_LARGE:
            return TOO_LARGE
    if builder.count == at + 3 and builder.top[at + 1] == builder.top[at + 2]:
        return _end_in_leaf(builder, at, builder.top[at + 1])
    node.left, node.right = children[0], children[1]
    builder.nodes[at], builder.top[at] = node, max(builder.top[node.left], builder.top[node.right])
    return at


cdef inline bint _is_leaf(const Ensemble* ensemble, int at) noexcept nogil:
    return at == ABSENT or ensemble.nodes[at].left == LEAF


cdef inline int _end_in_leaf(Builder* builder, int at, double value) noexcept nogil:
    builder.nodes[at], builder.top[at], builder.count = Node(0, 0, -1, 0, LEAF, LEAF), value, at + 1
    return at


cdef inline double _loss(const Builder* builder, int before, int after) noexcept nogil:
    cdef const double* leaves = builder.ensemble.top
    if before == ABSENT:
        return -builder.weight * leaves[after]
    if after == ABSENT:
        return builder.weight * leaves[before] + builder.bonus
    return builder.weight * (leaves[before] - leaves[after]) + builder.bonus * (leaves[before] > leaves[after])


cdef int _next_open(const Builder* builder, int at, int bin) noexcept nogil:
    """Go down to a leaf, or to a split that can go either way. The row has `bin` in the column that differs."""
    cdef const Node* node
    while not _is_leaf(&builder.ensemble, at):
        node = &builder.ensemble.nodes[at]
        if node.column == builder.column:
            at = node.left if goes_left(&builder.ensemble, node, bin) else node.right
        elif _is_empty(_going(node, builder.ranges[node.column], True)):
            at = node.right
        elif _is_empty(_going(node, builder.ranges[node.column], False)):
            at = node.left
        else:
            break
    return at


cdef inline BinRange _going(const Node* node, BinRange bins, bint left) noexcept nogil:
    """The bins that go one way. A split by category keeps the whole range, which leaves some dead paths in the tree."""
    bins.missing = bins.missing and left == (node.missing_left != 0)
    if node.subset < 0 and left:
        bins.high = min(bins.high, node.cut - 1)
    elif node.subset < 0:
        bins.low = max(bins.low, node.cut)
    return bins


cdef inline bint _is_empty(BinRange bins) noexcept nogil:
    return bins.low > bins.high and not bins.missing
