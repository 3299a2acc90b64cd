cdef struct Block


# Owns every array of one thread's search, so that an error or Ctrl-C anywhere in it leaks nothing.
cdef struct Pool:
    Block* newest


cdef void* reserve(Pool* pool, void* array, size_t count, size_t item_size) except NULL nogil

cdef void release(Pool* pool) noexcept nogil
