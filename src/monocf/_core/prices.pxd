from monocf._core.box cimport Box, Boxes


cdef struct Prices:
    Boxes* boxes
    double* weights  # by sum, under the box's shares
    double* beliefs  # by cell
    double* steps  # by cell: the difference from the cell before


cdef double weigh_sums(Prices* prices, const Box* box) noexcept nogil

cdef int apply_prices(Prices* prices, Box* box) except -1 nogil

cdef bint sweep(Prices* prices, Box* box, double incumbent) noexcept nogil
