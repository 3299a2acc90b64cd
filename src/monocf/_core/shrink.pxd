from monocf._core.box cimport Box, Boxes
from monocf._core.cells cimport Restriction


cdef Box* shrink(Boxes* boxes, const Box* parent, Restriction only, double incumbent) except? NULL nogil

cdef Box* shrink_to_sums(Boxes* boxes, const Box* parent, const double* weights, double incumbent) except? NULL nogil
