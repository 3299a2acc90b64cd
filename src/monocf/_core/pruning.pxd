from monocf._core.box cimport Box, Boxes
from monocf._core.cells cimport Restriction
from monocf._core.state cimport Search


# Accepted points that have been dealt with. Each stands for all the points at or beyond it, as a range of positions
# for each feature that it changes.
cdef struct Nogoods:
    Restriction* ranges
    int* ends
    int count


cdef int add_nogood(Search* search, Nogoods* nogoods, const int* point) except -1 nogil

cdef int nogood_at(const Nogoods* nogoods, const int* point) noexcept nogil

cdef bint find_hulls(const Boxes* boxes, const Box* box, Restriction* hulls) noexcept nogil

cdef bint prune_by_nogoods(const Nogoods* nogoods, Box* box, const Restriction* hulls) noexcept nogil

cdef bint prune_by_formulas(const Boxes* boxes, Box* box, const Restriction* hulls) noexcept nogil

cdef int best_leaves_pass(const Boxes* boxes, const Box* box) except -1 nogil


cdef inline int first_range(const Nogoods* nogoods, int at) noexcept nogil:
    return nogoods.ends[at - 1] if at else 0


cdef inline bint lies_within(Restriction inner, Restriction outer) noexcept nogil:
    return outer.low <= inner.low and inner.high <= outer.high
