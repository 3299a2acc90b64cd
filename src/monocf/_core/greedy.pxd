from monocf._core.box cimport Box, Boxes


cdef struct Greedy:
    Boxes* boxes
    int* cells  # by variable: where the search stands
    int* point  # the same as positions
    double* sums  # there
    double* changes  # by cell and sum: what a move to the cell would add
    double* trial  # by sum
    double* excesses  # by total of the goal
    int* misses  # by leaf: the variables that keep the point from it
    double* run_values


cdef int find_point(Greedy* greedy, const Box* box, bint from_best) except -1 nogil

cdef void stand_at(Greedy* greedy, const Box* box, bint on_best) noexcept nogil

cdef int score_point(Greedy* greedy, const Box* box) except -1 nogil

cdef int score_moves(Greedy* greedy, const Box* box) except -1 nogil

cdef double margin(Greedy* greedy, const double* sums) noexcept nogil
