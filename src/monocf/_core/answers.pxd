from libc.stdint cimport int64_t

from monocf._core.state cimport Change, Search


cdef int compare(double cost, int size, const Change* changes,
                 double other_cost, int other_size, const Change* other_changes) noexcept nogil

cdef int64_t rank_of(Search* search, const int* point) except -2 nogil

cdef int offer(Search* search, const int* point) except -1 nogil

cdef double incumbent_for_set(const Search* search, const int* point, int size) noexcept nogil

cdef double with_ties(double cost) noexcept nogil
