"""The highest cell of each lookup table within a box, for large trees of one or two columns such as an EBM's terms.

Such a tree would need thousands of bits in every mask, though few columns matter to it. As a table it is read only
when the range of one of its own columns changes.
"""

from libc.stdint cimport INT32_MIN

from monocf._core.buffers cimport ints, short_ints
from monocf._core.memory cimport reserve


cdef Tables as_tables(object arrays) except *:
    return Tables(
        len(arrays.columns), ints(arrays.sum_starts), ints(arrays.columns), ints(arrays.slot_starts),
        short_ints(arrays.slots), ints(arrays.cell_starts), short_ints(arrays.cells),
    )


cdef TableMaxima new_maxima(const Tables* tables, Search* search) except *:
    cdef int n_columns = search.ensemble.n_columns
    cdef TableMaxima last = TableMaxima(
        <BinRange*>reserve(&search.pool, NULL, n_columns, sizeof(BinRange)),
        <bint*>reserve(&search.pool, NULL, n_columns, sizeof(bint)),
        <int32_t*>reserve(&search.pool, NULL, tables.count, sizeof(int32_t)),
        <int64_t*>reserve(&search.pool, NULL, search.ensemble.n_sums, sizeof(int64_t)),
    )
    for column in range(n_columns):
        last.bins[column].low = -1  # no box has this, so the first reads every table
    return last


cdef bint is_in_a_table(const Tables* tables, int column) noexcept nogil:
    cdef int at
    for at in range(2 * tables.count):
        if tables.columns[at] == column:
            return True
    return False


cdef void update_maxima(const Search* search, const Tables* tables, TableMaxima* last) noexcept nogil:
    """Bring `last.totals` into line with the box in `search.ranges`."""
    cdef BinRange now, before
    cdef int column, which
    cdef int64_t table
    cdef int32_t value
    for column in range(search.ensemble.n_columns):
        now, before = search.ranges.bins[column], last.bins[column]
        last.changed[column] = (now.low != before.low) | (now.high != before.high) | (now.missing != before.missing)
        last.bins[column] = now
    for which in range(search.ensemble.n_sums):
        for table in range(tables.sum_starts[which], tables.sum_starts[which + 1]):
            if last.changed[tables.columns[2 * table]] | last.changed[tables.columns[2 * table + 1]]:
                value = _highest(tables, table, last.bins)
                last.totals[which] += value - last.values[table]
                last.values[table] = value


cdef inline BinRange _slots(const Tables* tables, int64_t axis, const BinRange* bins) noexcept nogil:
    cdef BinRange own = bins[tables.columns[axis]]
    cdef const int32_t* slots = tables.slots + tables.slot_starts[axis]
    return BinRange(slots[own.low], slots[own.high], own.missing) if own.low <= own.high else BinRange(1, 0, True)


cdef inline int _missing_slot(const Tables* tables, int64_t axis) noexcept nogil:
    """It is the last of its axis."""
    return tables.slots[tables.slot_starts[axis + 1] - 1]


cdef inline int32_t _highest(const Tables* tables, int64_t table, const BinRange* bins) noexcept nogil:
    cdef BinRange rows = _slots(tables, 2 * table, bins), across = _slots(tables, 2 * table + 1, bins)
    cdef const int32_t* cells = tables.cells + tables.cell_starts[table]
    cdef int width = _missing_slot(tables, 2 * table + 1) + 1, row
    cdef int32_t highest = INT32_MIN
    if across.low == across.high and not across.missing:
        for row in range(rows.low, rows.high + 1):
            highest = max(highest, cells[row * width + across.low])
    else:
        for row in range(rows.low, rows.high + 1):
            highest = max(highest, _highest_in_row(cells + row * width, across, width))
    if rows.missing:
        highest = max(highest, _highest_in_row(cells + _missing_slot(tables, 2 * table) * width, across, width))
    return highest


cdef inline int32_t _highest_in_row(const int32_t* cells, BinRange slots, int width) noexcept nogil:
    cdef int32_t highest = cells[width - 1] if slots.missing else INT32_MIN
    cdef int at
    for at in range(slots.low, slots.high + 1):
        highest = max(highest, cells[at])
    return highest
