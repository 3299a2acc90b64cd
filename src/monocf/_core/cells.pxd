from monocf._core.box cimport Box, Boxes


# Keep only the positions of one variable from `low` to `high`. The variable -1 keeps everything.
cdef struct Restriction:
    int variable
    int low
    int high


# What a box leaves for moves beyond each variable's cheapest cell.
cdef struct Spare:
    double cost
    int changes


cdef int copy_cells(Boxes* boxes, const Box* parent, Box* box, Restriction only, double incumbent,
                    Spare* spare) except -1 nogil

cdef void add_smooth_gains(const Boxes* boxes, Box* box) noexcept nogil
