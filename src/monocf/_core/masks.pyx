"""The cheap bound on a box: the sum of each tree's best reachable leaf, read from bit masks as in QuickScorer.

Each tree owns a field of bits, one for each leaf from the highest value down. ANDing the masks of a box's columns
leaves the reachable leaves, and the lowest set bit of a field is then that tree's best. Few best leaves differ from
those of the box before, so only those are looked up. Leaves are added as whole numbers of a small unit, which needs no
fixed order; the allowance for that decides all but close calls.
"""

from libc.stdint cimport INT64_MAX, INT64_MIN

from monocf._core.buffers cimport address, floats, ints, short_ints
from monocf._core.intervals cimport Interval, run
from monocf._core.memory cimport reserve
from monocf._core.tables cimport as_tables, new_maxima, update_maxima

cdef extern from "native.h":
    size_t lowest_bit(uint64_t word) nogil

cdef extern from "vectors.h":
    Vectors choose_vectors(bint may_be_wide)


cdef int prepare_masks(Masks* masks, Search* search, object arrays, bint wide_vectors) except -1:
    masks.words, masks.width = <uint64_t*>address(arrays.words, "uint64"), arrays.words.shape[1]
    masks.first_rows, masks.leaves = ints(arrays.first_rows), short_ints(arrays.leaves)
    masks.small_starts, masks.owners = ints(arrays.small_starts), short_ints(arrays.owners)
    masks.large_starts, masks.large_trees = ints(arrays.large_starts), ints(arrays.large_trees)
    masks.units, masks.errors = floats(arrays.units), floats(arrays.errors)
    masks.tables, masks.vectors = as_tables(arrays.tables), choose_vectors(wide_vectors)
    masks.scratch = new_rows(masks, &search.pool, 1)
    masks.news = <uint32_t*>reserve(&search.pool, NULL, masks.width // 8 + 1, sizeof(uint32_t))
    forget_level(masks)
    return 0


cdef BestLeaves new_best_leaves(const Masks* masks, Search* search) except *:
    cdef BestLeaves last
    cdef int64_t n_trees = search.ensemble.sum_starts[search.ensemble.n_sums]
    last.bits = new_rows(masks, &search.pool, 1)
    last.values = <int32_t*>reserve(&search.pool, NULL, n_trees, sizeof(int32_t))
    last.totals = <int64_t*>reserve(&search.pool, NULL, search.ensemble.n_sums, sizeof(int64_t))
    last.tables = new_maxima(&masks.tables, search)
    return last


cdef uint64_t* new_rows(const Masks* masks, Pool* pool, size_t count) except NULL:
    """Rows of zeros that start on a cache line."""
    cdef char* start = <char*>reserve(pool, NULL, count * masks.width + 8, sizeof(uint64_t))
    return <uint64_t*>(start + (64 - <size_t>start % 64))


cdef void forget_level(Masks* masks) noexcept nogil:
    masks.highest_failing, masks.lowest_passing = INT64_MIN, INT64_MAX


cdef Outcome bound(Search* search, Masks* masks, BestLeaves* last, const uint64_t** rows, int count) noexcept nogil:
    """Compare the best leaves that all `rows` share with the level. If fewer, repeat some to make ROWS_AT_ONCE.

    Lookup tables take the box from `search.ranges`.
    """
    cdef int which, n_sums = search.ensemble.n_sums
    cdef double total
    while count > ROWS_AT_ONCE:
        intersect(masks, masks.scratch, rows[0], rows[count - 1], rows[count - 2])
        rows[0], count = masks.scratch, count - 2
    masks.vectors.find_best(last.bits, masks.news, rows, masks.words + masks.width, masks.small_starts[n_sums])
    if masks.tables.count:
        update_maxima(search, &masks.tables, &last.tables)
    for which in range(n_sums):
        masks.score = _small_trees(masks, last, which) + _large_trees(masks, which, rows) + last.tables.totals[which]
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


cdef inline int64_t _small_trees(const Masks* masks, BestLeaves* last, int which) noexcept nogil:
    cdef const int32_t* leaves = masks.leaves
    cdef const int32_t* owners = masks.owners
    cdef const uint64_t* bits = last.bits
    cdef int32_t* values = last.values
    cdef int64_t total = last.totals[which], start = masks.small_starts[which], end = masks.small_starts[which + 1]
    cdef uint64_t news
    cdef size_t group
    cdef int32_t value
    while start < end:  # 16 words, or 64 groups of bits, at a time
        news = masks.news[start >> 3] | (<uint64_t>masks.news[(start >> 3) + 1] << 32 if start + 8 < end else 0)
        while news:
            group = 4 * start + lowest_bit(news)
            value = leaves[16 * group + lowest_bit(bits[group >> 2] >> (16 * group & 63))]
            total += value - values[owners[group]]
            values[owners[group]] = value
            news &= news - 1
        start += 16
    last.totals[which] = total
    return total


cdef inline int64_t _large_trees(const Masks* masks, int which, const uint64_t** rows) noexcept nogil:
    """The words of a large tree are ANDed one at a time, only as far as its best reachable leaf."""
    cdef int64_t total = 0, tree, at
    cdef uint64_t word
    for tree in range(masks.large_starts[which], masks.large_starts[which + 1]):
        at, word = masks.large_trees[tree] - 1, 0
        while not word:
            at += 1
            word = rows[0][at] & rows[1][at]
            if word:
                word &= rows[2][at] & rows[3][at] & rows[4][at]
        total += masks.leaves[64 * at + lowest_bit(word)]
    return total


cdef void keep_bins(const Search* search, const Masks* masks, uint64_t* leaves, int column,
                    BinRange bins) noexcept nogil:
    """Clear the leaves that none of a column's bins reaches, where those may include the missing bin."""
    cdef const uint64_t* if_missing = mask(search, masks, column, IN_BIN, missing_bin(&search.ensemble, column))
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
