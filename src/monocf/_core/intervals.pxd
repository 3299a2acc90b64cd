from libc.math cimport INFINITY
from libc.stdint cimport int64_t


# A value that is surely missing has the empty interval, with `low` above `high`.
cdef struct Interval:
    double low
    double high
    bint may_be_missing


cdef struct Instruction:
    int64_t op
    int64_t first  # an earlier instruction, or a variable
    int64_t second
    int64_t third


cdef struct Pair:
    double first
    double second


# The arrays of `model.intervals.Program`.
cdef struct Program:
    const Instruction* code
    const Pair* data
    const Pair* knots
    const int64_t* ends
    int size


cdef Program as_program(object program) except *

cdef Interval run(const Program* program, int formula, const Interval* variables, Interval* registers) noexcept nogil


cdef inline Interval exactly(double value) noexcept nogil:
    return Interval(value, value, False) if value == value else Interval(INFINITY, -INFINITY, True)


cdef inline void widen(Interval* values, Interval more) noexcept nogil:
    values.low, values.high = min(values.low, more.low), max(values.high, more.high)
    values.may_be_missing |= more.may_be_missing
