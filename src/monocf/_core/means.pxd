from monocf._core.box cimport Box, Boxes
from monocf._core.state cimport Goal, Search


cdef void open_totals(const Search* search, Box* box) noexcept nogil

cdef bint narrow_totals(const Boxes* boxes, Box* box) noexcept nogil

cdef void guess_totals(const Search* search, Box* box, const double* sums) noexcept nogil

cdef void fit_lines(const Search* search, Box* box) noexcept nogil

cdef bint has_loose_lines(const Search* search, const Box* box, double gap) noexcept nogil

cdef bint means_may_pass(const Search* search, const double* sums) noexcept nogil

cdef double mean_excess(const Search* search, int first, const double* sums) noexcept nogil


cdef inline bint is_in_a_mean(const Goal* goal, int total) noexcept nogil:
    return goal.curves.count and goal.curves.of_total[total] >= 0


cdef inline int end_of_group(const Goal* goal, int first) noexcept nogil:
    cdef int end = first + 1
    while end < goal.n_totals and goal.groups[end] == goal.groups[first]:
        end += 1
    return end
