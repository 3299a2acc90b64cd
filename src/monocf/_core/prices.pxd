from monocf._core.box cimport Box, Boxes


cdef struct Prices:
    Boxes* boxes
    double* weights  # by sum, under the box's shares
    double* beliefs  # by cell
    double* steps  # by cell: the difference from the cell before


# A cell for each variable: what they add to the weighted score, less the price of their changes, and what they cost.
cdef struct Choice:
    double gain
    double cost


cdef double weigh_sums(Prices* prices, const Box* box) noexcept nogil

cdef int apply_prices(Prices* prices, Box* box) except -1 nogil

cdef Choice best_cells(const Prices* prices, const Box* box, double cost_price) noexcept nogil

cdef bint sweep(Prices* prices, Box* box, double incumbent) noexcept nogil
