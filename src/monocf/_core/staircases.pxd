from libc.stdint cimport int32_t, int64_t

from monocf._core.axes cimport Axes, Axis
from monocf._core.decomposition cimport MOST_AXES


# A step on each of the chosen axes.
cdef struct Steps:
    int on[MOST_AXES]


# The search within one set of axes.
cdef struct Staircase:
    Axes* axes
    const int64_t* own_sums
    Axis* chosen[MOST_AXES]
    int stretches[MOST_AXES]  # where the scan stands
    int size
    double budget  # of this round
    double within  # the most that an answer in this set may cost
    # Accepted points that lie before the scan. Each stands for all points beyond it too. A step of 0 stands for any.
    Steps* corners
    int n_corners
    int64_t halvings  # in this row
    int64_t effort  # that those took, in corners and steps looked at
    int64_t* totals  # by sum, in units: what `may_pass` tests
    double* trees  # by sum: all but the chosen features' smooth terms, where the scan stands
    double* errors
    double* highest  # by sum, with its error
    int* point
    # With one sum, most totals are decided by the nearest ones that the link function has already been run on.
    int64_t highest_failing
    int64_t lowest_passing


cdef int prepare_staircase(Staircase* stairs, Axes* axes, const int64_t* own_sums) except -1

cdef void start_row(Staircase* stairs) noexcept nogil

cdef void start_set(Staircase* stairs) noexcept nogil

cdef void end_set(Staircase* stairs) noexcept nogil

cdef int add_corner(Staircase* stairs, Steps corner) except -1 nogil

cdef bint test_totals(Staircase* stairs) noexcept nogil

cdef bint may_keep_constraints(Staircase* stairs, int placed) noexcept nogil

cdef int search_line(Staircase* stairs, const int32_t* scores, size_t stride, int first, int count) except -1 nogil


cdef inline bint may_pass(Staircase* stairs) noexcept nogil:
    """False only if no point is accepted that adds at most `stairs.totals` to the row's sums."""
    if stairs.totals[0] <= stairs.highest_failing:
        return False
    return stairs.totals[0] >= stairs.lowest_passing or test_totals(stairs)
