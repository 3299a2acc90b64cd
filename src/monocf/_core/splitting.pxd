from monocf._core.box cimport Box
from monocf._core.cells cimport Restriction
from monocf._core.greedy cimport Greedy
from monocf._core.pruning cimport Nogoods


# One feature's positions in two parts, in the order in which to search them.
cdef struct Split:
    Restriction first
    Restriction second


cdef Split choose_split(Greedy* greedy, const Nogoods* nogoods, const Box* box, const Restriction* hulls,
                        double gap) noexcept nogil
