from monocf._core.state cimport Search


cdef void hold_row(Search* search) noexcept nogil

cdef void set_range(Search* search, int feature, int low, int high) noexcept nogil

cdef bint follow_formulas(Search* search) noexcept nogil

cdef bint is_in_doubt(const Search* search) noexcept nogil

cdef int reaches_level(Search* search, const int* point) except -1 nogil

cdef bint set_point(Search* search, const int* point) noexcept nogil
