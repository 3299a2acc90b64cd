from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t

from monocf._core.ensemble cimport BinRange, missing_bin
from monocf._core.memory cimport Pool
from monocf._core.state cimport Search
from monocf._core.tables cimport TableMaxima, Tables

cdef extern from "vectors.h":
    ctypedef struct Vectors:
        void (*intersect)(uint64_t* result, const uint64_t* a, const uint64_t* b, const uint64_t* c,
                          size_t width) noexcept nogil
        void (*find_best)(uint64_t* best, uint32_t* news, const uint64_t** rows, const uint64_t* starts,
                          size_t width) noexcept nogil

cdef enum Table:
    IN_BIN  # the leaves that a bin reaches
    UP_TO_BIN  # those that it or a lower bin reaches
    FROM_BIN  # those that it or a higher bin reaches

cdef enum Outcome:
    FAILS
    PASSES
    IN_DOUBT

cdef enum:
    ROWS_AT_ONCE = 5


# The best leaves of the small trees in the box that was bounded last.
cdef struct BestLeaves:
    uint64_t* bits
    int32_t* values  # by tree
    int64_t* totals  # by sum
    TableMaxima tables


# The arrays of `search.masks.Masks`, and one thread's scratch.
cdef struct Masks:
    const uint64_t* words
    size_t width
    const int64_t* first_rows
    const int64_t* small_starts
    const int32_t* owners
    const int64_t* large_starts
    const int64_t* large_trees
    const int32_t* leaves
    const double* units
    const double* errors
    Tables tables
    Vectors vectors
    uint64_t* scratch
    uint32_t* news
    int64_t score  # the last sum that was bounded, in whole units
    # With one sum, most scores are decided by the nearest ones that the link function has already been run on.
    int64_t highest_failing
    int64_t lowest_passing


cdef int prepare_masks(Masks* masks, Search* search, object arrays, bint wide_vectors) except -1

cdef BestLeaves new_best_leaves(const Masks* masks, Search* search) except *

cdef uint64_t* new_rows(const Masks* masks, Pool* pool, size_t count) except NULL

cdef void forget_level(Masks* masks) noexcept nogil

cdef Outcome bound(Search* search, Masks* masks, BestLeaves* last, const uint64_t** rows, int count) noexcept nogil

cdef void keep_bins(const Search* search, const Masks* masks, uint64_t* leaves, int column,
                    BinRange bins) noexcept nogil


cdef inline const uint64_t* every_leaf(const Masks* masks) noexcept nogil:
    return masks.words


cdef inline const uint64_t* mask(const Search* search, const Masks* masks, int column, Table table,
                                 int64_t bin) noexcept nogil:
    cdef int64_t row = masks.first_rows[column] + table * (missing_bin(&search.ensemble, column) + 1) + bin
    return masks.words + row * masks.width


cdef inline void intersect(const Masks* masks, uint64_t* result, const uint64_t* a, const uint64_t* b,
                           const uint64_t* c) noexcept nogil:
    masks.vectors.intersect(result, a, b, c, masks.width)
