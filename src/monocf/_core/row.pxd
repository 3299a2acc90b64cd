from libc.stdint cimport uint8_t

from monocf._core.state cimport Candidate, Search


cdef void list_candidates(Search* search, const uint8_t* allowed) noexcept nogil

cdef int check_clock(Search* search) except -1 nogil


cdef inline int last_within(const Candidate* at, int sign, int near, int far, double cost) noexcept nogil:
    """The furthest step from `near` to `far`, in one direction, that costs at most `cost`. `near` if none does."""
    cdef int count = far - near + 1, half
    while count > 1:
        half = count >> 1
        near += half * (at[sign * (near + half)].cost <= cost)
        count -= half
    return near
