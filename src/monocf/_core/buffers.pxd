# Pointers into NumPy arrays, for the structs that the engine passes around. The caller keeps the arrays alive.

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport int32_t, int64_t, uint8_t


cdef inline void* address(object array, str dtype) except? NULL:
    cdef Py_buffer view
    if array.dtype != dtype:
        raise TypeError(f"Expected an array of {dtype}, got {array.dtype}.")
    PyObject_GetBuffer(array, &view, PyBUF_C_CONTIGUOUS)
    cdef void* data = view.buf
    PyBuffer_Release(&view)
    return data


cdef inline double* floats(object array) except? NULL:
    return <double*>address(array, "float64")


cdef inline int64_t* ints(object array) except? NULL:
    return <int64_t*>address(array, "int64")


cdef inline int32_t* short_ints(object array) except? NULL:
    return <int32_t*>address(array, "int32")


cdef inline uint8_t* bools(object array) except? NULL:
    return <uint8_t*>address(array, "bool")
