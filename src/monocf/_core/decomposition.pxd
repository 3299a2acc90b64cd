from libc.stdint cimport int32_t, int64_t, uint16_t, uint64_t

from monocf._core.axes cimport Axes
from monocf._core.ensemble cimport Node

cdef enum:
    NO_TERM = -1
    MOST_AXES = 3


# So many units, added to a sum wherever each axis of a set is at or beyond a stretch.
cdef struct Term:
    int64_t value
    int32_t set  # as `set_number` gives it
    int32_t next  # in the same set
    uint16_t corner[MOST_AXES]  # the stretches, less 1, in the order of the axes
    uint16_t sum


# A node of a tree that has been cut down to what the row can reach. The child on the row's own side follows it.
cdef struct Fork:
    uint64_t features  # a bit for each that it or a fork below it splits on. 0 at a leaf
    const Node* split  # NULL if the axis is cut once: the far side then runs from `stretch` on
    int32_t value  # of the leaf on the row's own side
    int axis
    int stretch
    int far  # how many forks on the other child is


# A column while a tree is cut down.
cdef struct Reach:
    int low  # the bins that can get to the node
    int high
    int own
    int stretch  # how far its feature must have moved to get there
    int axis  # its feature's first, or -1 if it cannot move
    bint is_plain  # `low` and `high` decide every split
    int* stretches  # by cut: the first that lies on the far side


cdef struct Decomposition:
    Axes* axes
    int order  # the number of axes in each term
    int64_t* own_sums  # by sum, for the row as it is
    Term* terms
    int n_terms
    int32_t* first_terms  # by set
    int64_t* ceilings  # by set and sum: its positive terms added up
    Fork* forks
    int n_forks
    int largest_tree  # in nodes
    bint keeps_forks  # the trees are small, so they are cut down once for a row, and not for each order
    int* first_forks  # by tree, where they are kept
    # The walk through one tree.
    Reach* columns
    int sum
    double scale
    int tree_start  # its first term
    int* corner  # by axis: the stretch from which the terms hold, or 0
    int* bins  # by axis that is not cut once: the bin whose path the walk follows
    int chosen[MOST_AXES]
    uint64_t chosen_features


cdef int prepare_decomposition(Decomposition* parts, Axes* axes) except -1

cdef int decompose(Decomposition* parts, int order, double budget) except -1 nogil


cdef inline int set_number(int first, int second, int third) noexcept nogil:
    """The place of three ascending axes among all triples. With `third` at 0, that of two among all pairs."""
    return first + second * (second - 1) // 2 + third * (third - 1) * (third - 2) // 6
