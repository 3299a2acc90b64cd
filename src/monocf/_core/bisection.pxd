from libc.stdint cimport int64_t, uint64_t

from monocf._core.masks cimport BestLeaves, Masks
from monocf._core.state cimport RUNNING, Candidate, Feature, Search


# One feature moving one way. Step n of the move is the feature's position sign * n.
cdef struct Move:
    int index
    int64_t sign
    Feature* feature
    const Candidate* at
    const uint64_t* masks  # its column's first
    size_t table_size  # in words


# The search by feature subsets. A box gives each chosen move a near and a far step.
cdef struct Subsets:
    Search* search
    Masks masks
    BestLeaves closed  # boxes with open features resemble each other more than they do the rest
    BestLeaves open
    int64_t allowance  # the count of steps at which to give up
    int64_t next_check
    Move* chosen
    int size
    int* order  # the features that can move
    int n_movable
    int open_from  # features from this place in `order` on may take any value; all others not chosen are held
    const uint64_t* before  # together, these two mask every column but the chosen and the derived ones
    const uint64_t* after
    const uint64_t** rows
    uint64_t* derived
    int* boxes
    int* inner_boxes
    int* point


cdef int may_accept(Subsets* subsets, const int* near, const int* far) except -1 nogil

cdef int search_box(Subsets* subsets, int required) except -1 nogil

cdef int trim_to_cost(const Subsets* subsets, const int* near, int* far, double incumbent) noexcept nogil

cdef int check_progress(Subsets* subsets) except -1 nogil


cdef inline int is_running(Subsets* subsets) except -1 nogil:
    if subsets.search.steps >= subsets.next_check:
        check_progress(subsets)
    return subsets.search.ending == RUNNING


cdef inline const Candidate* step(const Move* move, int64_t count) noexcept nogil:
    return move.at + move.sign * count


cdef inline int last_step(const Move* move) noexcept nogil:
    return move.feature.highest if move.sign > 0 else -move.feature.lowest


cdef inline void shorten(const Move* move, int count) noexcept nogil:
    if move.sign > 0:
        move.feature.highest = count
    else:
        move.feature.lowest = -count
