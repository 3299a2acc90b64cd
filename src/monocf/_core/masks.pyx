"""The cheap bound on a box: the sum of each tree's best reachable leaf, read from bit masks as in QuickScorer.

Each tree owns a field of bits, one for each leaf from the highest value down. ANDing the masks of a box's columns
leaves the reachable leaves, and the lowest set bit of a field is then that tree's best. Leaves are added as whole
numbers of a small unit, which is fast and needs no fixed order; the allowance for that decides all but close calls.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN

from monocf._core.buffers cimport address, floats, ints, short_ints
from monocf._core.intervals cimport Interval, run

cdef extern from "native.h":
    Intersect widest_intersect()
    size_t lowest_bit(uint64_t word) nogil


cdef Masks as_masks(object masks) except *:
    return Masks(
        words=<uint64_t*>address(masks.words, "uint64"),
        width=masks.words.shape[1],
        small_width=masks.small_width,
        first_rows=ints(masks.first_rows),
        layouts=<Layout*>ints(masks.layouts),
        large_trees=ints(masks.large_trees),
        leaves=short_ints(masks.leaves),
        units=floats(masks.units),
        errors=floats(masks.errors),
        intersect=widest_intersect(),
        scratch=NULL,
        score=0,
        highest_failing=INT64_MIN,
        lowest_passing=INT64_MAX,
    )


cdef void forget_level(Masks* masks) noexcept nogil:
    masks.highest_failing, masks.lowest_passing = INT64_MIN, INT64_MAX


cdef Outcome bound(Search* search, Masks* masks, const uint64_t** rows, int count) noexcept nogil:
    """Compare the best leaves that all `rows` share with the level. `rows` needs room for ROWS_AT_ONCE more."""
    cdef const uint64_t* more[ROWS_AT_ONCE]
    cdef int at, which, n_sums = search.forest.n_sums
    for at in range(ROWS_AT_ONCE):
        rows[count + at] = rows[0]
    masks.intersect(masks.scratch, rows, masks.small_width)
    at = ROWS_AT_ONCE
    while at < count:
        more[0], more[1], more[2], more[3], more[4] = masks.scratch, rows[at], rows[at + 1], rows[at + 2], rows[at + 3]
        masks.intersect(masks.scratch, more, masks.small_width)
        at += ROWS_AT_ONCE - 1

    cdef double total
    for which in range(n_sums):
        masks.score = _small_trees(masks, &masks.layouts[which]) + _large_trees(masks, &masks.layouts[which], rows, count)
        if masks.score <= masks.highest_failing or masks.score >= masks.lowest_passing:
            return PASSES if masks.score >= masks.lowest_passing else FAILS
        total = masks.score * masks.units[which]
        search.sums[which] = Interval(total - masks.errors[which], total + masks.errors[which], False)

    cdef Interval result = run(&search.goal.link, 0, search.sums, search.registers)
    if result.high < search.row.level:
        if n_sums == 1:
            masks.highest_failing = masks.score
        return FAILS
    if result.low >= search.row.level:
        if n_sums == 1:
            masks.lowest_passing = masks.score
        return PASSES
    return IN_DOUBT


cdef inline int64_t _small_trees(const Masks* masks, const Layout* layout) noexcept nogil:
    """No field is empty, so the lowest set bit from the start of a field lies within it."""
    cdef const uint64_t* words = masks.scratch
    cdef const int32_t* leaves
    cdef uint64_t word
    cdef int32_t total = 0
    cdef int64_t at
    for at in range(layout.first_word_16, layout.first_word_32):
        word, leaves = words[at], masks.leaves + 64 * at
        total += (leaves[lowest_bit(word)] + leaves[16 + lowest_bit(word >> 16)]
                  + leaves[32 + lowest_bit(word >> 32)] + leaves[48 + lowest_bit(word >> 48)])
    for at in range(layout.first_word_32, layout.first_word_64):
        word, leaves = words[at], masks.leaves + 64 * at
        total += leaves[lowest_bit(word)] + leaves[32 + lowest_bit(word >> 32)]
    for at in range(layout.first_word_64, layout.end_word):
        total += masks.leaves[64 * at + lowest_bit(words[at])]
    return total


cdef inline int64_t _large_trees(const Masks* masks, const Layout* layout, const uint64_t** rows, int count) noexcept nogil:
    """The words of a large tree are ANDed one at a time, only as far as its best reachable leaf."""
    cdef int64_t total = 0, tree, at
    cdef uint64_t word
    cdef int row
    for tree in range(layout.first_large, layout.end_large):
        at, word = masks.large_trees[tree] - 1, 0
        while not word:
            at += 1
            word = rows[0][at] & rows[1][at]
            row = 2
            while word and row < count:
                word, row = word & rows[row][at], row + 1
        total += masks.leaves[64 * at + lowest_bit(word)]
    return total


cdef void keep_bins(const Search* search, const Masks* masks, uint64_t* leaves, int column, BinRange bins) noexcept nogil:
    """Clear the leaves that none of a column's bins reaches, where those may include the missing bin."""
    cdef const uint64_t* if_missing = mask(search, masks, column, IN_BIN, missing_bin(&search.forest, column))
    cdef const uint64_t* up_to = if_missing
    cdef const uint64_t* onwards = if_missing
    cdef size_t at
    if bins.low <= bins.high:
        up_to = mask(search, masks, column, IN_BIN if bins.low == bins.high else UP_TO_BIN, bins.high)
        onwards = mask(search, masks, column, IN_BIN if bins.low == bins.high else FROM_BIN, bins.low)
    if not bins.missing:
        intersect(masks, leaves, leaves, up_to, onwards)
        return
    for at in range(masks.width):
        leaves[at] &= (up_to[at] & onwards[at]) | if_missing[at]
