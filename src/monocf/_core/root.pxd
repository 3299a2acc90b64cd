from monocf._core.box cimport Box, Boxes, Segment


# The cells of one variable that reach a node, from a certain leaf on.
cdef struct Reach:
    int variable
    Segment segment


cdef struct Walk:
    Boxes* boxes
    Box* box
    Segment* current  # by variable: the cells that reach the node being visited
    Reach* reaches  # of the tree being walked, in the order of its leaves
    int n_reaches
    int* counts  # by variable: its reaches in this tree
    int* edge_of  # by variable
    double incumbent


cdef Box* root_box(Walk* walk, double incumbent, const int* limit) except NULL nogil
