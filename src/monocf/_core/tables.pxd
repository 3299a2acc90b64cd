from libc.stdint cimport int32_t, int64_t

from monocf._core.ensemble cimport BinRange
from monocf._core.state cimport Search


# The arrays of `search.tables.Tables`.
cdef struct Tables:
    int count
    const int64_t* sum_starts
    const int64_t* columns
    const int64_t* slot_starts
    const int32_t* slots
    const int64_t* cell_starts
    const int32_t* cells


# What the tables gave for the box that was bounded last.
cdef struct TableMaxima:
    BinRange* bins  # by column
    bint* changed  # by column
    int32_t* values  # by table
    int64_t* totals  # by sum


cdef Tables as_tables(object arrays) except *

cdef TableMaxima new_maxima(const Tables* tables, Search* search) except *

cdef void update_maxima(const Search* search, const Tables* tables, TableMaxima* last) noexcept nogil

cdef bint is_in_a_table(const Tables* tables, int column) noexcept nogil
