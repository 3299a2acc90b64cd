from libc.stdint cimport int64_t

from monocf._core.box cimport Boxes
from monocf._core.cells cimport Restriction
from monocf._core.greedy cimport Greedy
from monocf._core.prices cimport Prices
from monocf._core.pruning cimport Nogoods
from monocf._core.root cimport Walk
from monocf._core.state cimport Search


cdef struct BranchAndBound:
    Search* search
    Boxes boxes
    Walk walk
    Prices prices
    Greedy greedy
    Nogoods nogoods
    Restriction* hulls  # by feature
    double ratio  # this round looks only at points within this many times the cheapest cost
    double root_budget
    int64_t count  # of boxes in this row, so that its search does not depend on the rows before
    bint abandoned  # leave every open box: to start again or, while `testing`, as a nearer point is accepted
    int* candidate  # an accepted point on its way to becoming an answer
    bint testing  # whether the search is for a point between the row and `candidate`


cdef int prepare_branching(BranchAndBound* tree, Search* search) except -1

cdef int branch_and_bound(BranchAndBound* tree) except -1 nogil
