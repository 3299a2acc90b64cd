from libc.stdint cimport int64_t, uint8_t

from monocf._core.state cimport Candidate, Search


cdef void list_candidates(Search* search, const uint8_t* allowed) noexcept nogil

cdef int start_clock(Search* search) except -1 nogil

cdef int check_clock(Search* search) except -1 nogil


cdef inline int last_within(const Candidate* at, int64_t sign, int64_t near, int64_t far, double cost) noexcept nogil:
    """The furthest step from `near` to `far`, in one direction, that costs at most `cost`. `near` if none does."""
    cdef int64_t count = far - near + 1, half
    cdef const Candidate* found = at + sign * near
    cdef const Candidate* middle
    while count > 1:
        half = count >> 1
        middle = found + sign * half
        found = middle if middle.cost <= cost else found
        count -= half
    return sign * (found - at)
