from monocf._core.box cimport Box, Boxes
from monocf._core.cells cimport Restriction


cdef Box* shrink(Boxes* boxes, const Box* parent, Restriction only, double incumbent) except? NULL nogil
