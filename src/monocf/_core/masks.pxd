from libc.stdint cimport int32_t, int64_t, uint64_t

from monocf._core.forest cimport BinRange, missing_bin
from monocf._core.state cimport Search

cdef extern from "native.h":
    ctypedef void (*Intersect)(uint64_t* result, const uint64_t** rows, size_t width) noexcept nogil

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


# Where one sum's trees are. Those of up to 16, 32 and 64 leaves take so many bits each, and larger ones several words.
cdef struct Layout:
    int64_t first_word_16
    int64_t first_word_32
    int64_t first_word_64
    int64_t end_word
    int64_t first_large
    int64_t end_large


# The arrays of `search.masks.Masks`, and one thread's scratch.
cdef struct Masks:
    const uint64_t* words
    size_t width
    size_t small_width  # the words before those of the large trees
    const int64_t* first_rows
    const Layout* layouts
    const int64_t* large_trees
    const int32_t* leaves
    const double* units
    const double* errors
    Intersect intersect
    uint64_t* scratch
    int64_t score  # the last sum that was bounded, in whole units
    # With one sum, most scores are decided by the nearest ones that the link function has already been run on.
    int64_t highest_failing
    int64_t lowest_passing


cdef Masks as_masks(object masks) except *

cdef void forget_level(Masks* masks) noexcept nogil

cdef Outcome bound(Search* search, Masks* masks, const uint64_t** rows, int count) noexcept nogil

cdef void keep_bins(const Search* search, const Masks* masks, uint64_t* leaves, int column, BinRange bins) noexcept nogil


cdef inline const uint64_t* every_leaf(const Masks* masks) noexcept nogil:
    return masks.words


cdef inline const uint64_t* mask(const Search* search, const Masks* masks, int column, Table table, int64_t bin) noexcept nogil:
    return masks.words + (masks.first_rows[column] + table * (missing_bin(&search.forest, column) + 1) + bin) * masks.width


cdef inline void intersect(const Masks* masks, uint64_t* result, const uint64_t* a, const uint64_t* b,
                           const uint64_t* c) noexcept nogil:
    cdef const uint64_t* rows[ROWS_AT_ONCE]
    rows[0], rows[1], rows[2], rows[3], rows[4] = a, b, c, c, c
    masks.intersect(result, rows, masks.width)
