from monocf._core.box cimport Box
from monocf._core.greedy cimport Greedy
from monocf._core.prices cimport Prices
from monocf._core.state cimport Search


cdef void share_equally(const Search* search, Box* box) noexcept nogil

cdef int guess_multipliers(Greedy* greedy, Box* box, double incumbent) except -1 nogil

cdef int improve_bound(Prices* prices, Greedy* greedy, Box* box, double incumbent, int sweeps) except -1 nogil

cdef int lower_ceilings(Prices* prices, Box* box, double incumbent) except -1 nogil
