"""Arrays that grow on demand and are all freed together."""

from libc.stdlib cimport free, realloc
from libc.string cimport memset

cdef extern from "native.h":
    const bint CHECKED_BUILD


# The header in front of each array.
cdef struct Block:
    Block* older
    Block* newer
    size_t size
    size_t padding


cdef void* reserve(Pool* pool, void* array, size_t count, size_t item_size) except NULL nogil:
    """Make room for `count` items in an array, which may be NULL. Old items are kept, and a new array is zeroed."""
    cdef size_t size = count * item_size
    cdef Block* block = <Block*>array - 1 if array != NULL else NULL
    # A checked build keeps no spare room, so that the address sanitizer sees every overrun.
    if block != NULL and not CHECKED_BUILD:
        if size <= block.size:
            return array
        size = max(size, 2 * block.size)
    block = <Block*>realloc(block, sizeof(Block) + size)
    if block == NULL:
        with gil:
            raise MemoryError("The search ran out of memory.")
    if array == NULL:
        memset(block + 1, 0, size)
        block.older, block.newer = pool.newest, NULL
    block.size = size
    if block.older != NULL:
        block.older.newer = block
    if block.newer != NULL:
        block.newer.older = block
    else:
        pool.newest = block
    return block + 1


cdef void release(Pool* pool) noexcept nogil:
    cdef Block* block
    while pool.newest != NULL:
        block = pool.newest
        pool.newest = block.older
        free(block)
