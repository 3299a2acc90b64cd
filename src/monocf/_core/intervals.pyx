"""Interval arithmetic: run a formula on a range of values for each variable, and get a range for its result.

Rounded float operations keep order, so the same operations on the ends of the ranges bound the rounded results. On a
single point they give the result itself.
"""

import numpy as np

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, M_PI, NAN, atan, erfc, exp, fabs, floor, frexp, ldexp, log, log10, pow, rint, sqrt

from monocf._core.buffers cimport floats, ints

# In the order of `model.graph.Op`.
cdef enum:
    VARIABLE
    CONSTANT
    ADD
    SUBTRACT
    MULTIPLY
    DIVIDE
    POWER
    MIN
    MAX
    HULL
    LESS
    AT_MOST
    EQUAL
    ABS
    EXP
    LOG
    SQRT
    ATAN
    SIGMOID
    PROBIT
    FLOOR
    ROUND
    DECIMAL
    SINGLE
    HALF
    CURVE
    TOLERANCE
    MISSING_IN
    IS_MISSING
    FILL
    SELECT
    LOOKUP

cdef double TINY = 5e-324
cdef double LARGEST_EXPONENT = 700


def bound(program, int formula, const double[:, :, :] intervals):
    """One formula's interval for each row of variables' intervals, each held as low, high and may-be-missing."""
    cdef Program code = as_program(program)
    cdef double[:, ::1] results = np.empty((intervals.shape[0], 3))
    cdef unsigned char[::1] scratch = np.empty((code.size + intervals.shape[1] + 1) * sizeof(Interval), np.uint8)
    cdef Interval* variables = <Interval*>&scratch[0]
    cdef Interval result
    cdef Py_ssize_t row, at
    with nogil:
        for row in range(intervals.shape[0]):
            for at in range(intervals.shape[1]):
                variables[at] = Interval(intervals[row, at, 0], intervals[row, at, 1], intervals[row, at, 2] != 0)
            result = run(&code, formula, variables, variables + intervals.shape[1])
            results[row, 0], results[row, 1], results[row, 2] = result.low, result.high, result.may_be_missing
    return results.base


def evaluate(program, int formula, const double[:, :] points):
    """One formula's value at each point; NaN where it is missing."""
    cdef Program code = as_program(program)
    cdef double[::1] results = np.empty(points.shape[0])
    cdef unsigned char[::1] scratch = np.empty((code.size + points.shape[1] + 1) * sizeof(Interval), np.uint8)
    cdef Interval* variables = <Interval*>&scratch[0]
    cdef Interval result
    cdef Py_ssize_t row, at
    with nogil:
        for row in range(points.shape[0]):
            for at in range(points.shape[1]):
                variables[at] = exactly(points[row, at])
            result = run(&code, formula, variables, variables + points.shape[1])
            results[row] = result.low + (result.high - result.low) / 2 if result.low <= result.high else NAN
    return results.base


cdef Program as_program(object program) except *:
    return Program(
        <Instruction*>ints(program.code),
        <Pair*>floats(program.data),
        <Pair*>floats(program.knots),
        ints(program.ends),
        len(program.code),
    )


cdef Interval run(const Program* program, int formula, const Interval* variables, Interval* registers) noexcept nogil:
    """`registers` is scratch, with room for one interval an instruction."""
    cdef const Instruction* step
    cdef int64_t at
    for at in range(program.ends[formula], program.ends[formula + 1]):
        step = &program.code[at]
        if step.op == VARIABLE:
            registers[at] = variables[step.first]
        elif step.op == CONSTANT:
            registers[at] = exactly(program.data[at].first)
        elif step.op >= IS_MISSING:
            registers[at] = _choose(program, step, registers, program.data[at])
        else:
            registers[at] = _apply(program, step.op, registers[step.first], registers[step.second], program.data[at])
    return registers[program.ends[formula + 1] - 1]


cdef inline Interval _apply(const Program* program, int64_t op, Interval x, Interval y, Pair data) noexcept nogil:
    """An operation of one operand has it as both `x` and `y`."""
    cdef bint may_be_missing = x.may_be_missing or y.may_be_missing
    cdef Pair ends
    if x.low > x.high or y.low > y.high:
        return exactly(NAN)
    if op == DIVIDE and y.low <= 0 <= y.high:
        if y.low == y.high:
            return exactly(NAN)
        may_be_missing = True
    if op == POWER and x.low < 0:
        if x.high < 0:
            return exactly(NAN)
        x.low, may_be_missing = 0, True
    if op == MISSING_IN and x.low <= data.second and data.first <= x.high:
        if data.first <= x.low and x.high <= data.second:
            return exactly(NAN)
        may_be_missing = True

    if op <= EQUAL:
        ends = _of_two(op, x.low, x.high, y.low, y.high)
    elif op == CURVE:
        ends = _curve(program.knots + <int64_t>data.first, <int64_t>(data.second - data.first), x.low, x.high)
    else:
        ends = _of_one(op, x.low, x.high, data.first)

    # Overflow counts as missing. Finite ends also keep inf - inf and 0 * inf out of later steps.
    if ends.first == INFINITY or ends.second == -INFINITY:
        return exactly(NAN)
    if ends.first == -INFINITY or ends.second == INFINITY:
        return Interval(max(ends.first, -DBL_MAX), min(ends.second, DBL_MAX), True)
    return Interval(ends.first, ends.second, may_be_missing)


cdef inline Pair _of_two(int64_t op, double a, double b, double c, double d) noexcept nogil:
    """[a, b] with [c, d]."""
    if op == ADD:
        return Pair(a + c, b + d)
    if op == SUBTRACT:
        return Pair(a - d, b - c)
    if op == MULTIPLY:
        return Pair(min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d))
    if op == DIVIDE:
        if c < 0 < d:
            return Pair(-INFINITY, INFINITY)
        c = c if c != 0 else TINY
        d = d if d != 0 else -TINY
        return Pair(min(a / c, a / d, b / c, b / d), max(a / c, a / d, b / c, b / d))
    if op == POWER:
        a, b = fabs(a), fabs(b)  # pow(-0.0, -1) is minus infinity
        return Pair(min(pow(a, c), pow(a, d), pow(b, c), pow(b, d)), max(pow(a, c), pow(a, d), pow(b, c), pow(b, d)))
    if op == HULL:
        return Pair(min(a, c), max(b, d))
    if op == MIN:
        return Pair(min(a, c), min(b, d))
    if op == MAX:
        return Pair(max(a, c), max(b, d))
    if op == LESS:
        return Pair(b < c, a < d)
    if op == AT_MOST:
        return Pair(b <= c, a <= d)
    return Pair(a == b and b == c and c == d, a <= d and c <= b)


cdef inline Pair _of_one(int64_t op, double a, double b, double tolerance) noexcept nogil:
    if op == ABS:
        return Pair(max(a, -b, 0.0), max(b, -a))
    if op == EXP:
        return Pair(exp(min(a, LARGEST_EXPONENT)), exp(min(b, LARGEST_EXPONENT)))
    if op == LOG:
        return Pair(log(max(a, TINY)), log(max(b, TINY)))
    if op == SIGMOID:
        return Pair(1 / (1 + exp(-a)), 1 / (1 + exp(-b)))
    if op == SINGLE:
        return Pair(<float>a, <float>b)
    if op == TOLERANCE:
        return Pair(a - tolerance, b + tolerance)
    if op == MISSING_IN:
        return Pair(a, b)
    return Pair(_rising(op, a), _rising(op, b))


cdef double _rising(int64_t op, double x) noexcept nogil:
    """The rarer functions of one operand. None of them ever falls."""
    cdef double scale
    cdef int exponent
    if op == SQRT:
        return sqrt(max(x, 0.0))
    if op == ATAN:
        return atan(x)
    if op == PROBIT:
        return _normal_quantile(x) if x <= 0.5 else -_normal_quantile(1 - x)
    if op == FLOOR:
        return floor(x)
    if op == ROUND:
        return rint(x)
    if op == DECIMAL and 1e-8 <= fabs(x) < 1e15:  # where the power of ten is exact
        scale = pow(10, 14 - floor(log10(fabs(x))))
        return rint(x * scale) / scale
    if op == HALF and fabs(x) < 65520:  # 11 significant bits, in steps of no less than 2 ** -24
        frexp(x, &exponent)
        exponent = max(exponent - 11, -24)
        return ldexp(rint(ldexp(x, -exponent)), exponent)
    return x


cdef double _normal_quantile(double p) noexcept nogil:
    """For p up to a half. Newton's method on the logarithm of the distribution function, which is concave."""
    p = max(p, 1e-300)
    cdef double x = -sqrt(-2 * log(2 * p)), below
    cdef int _
    for _ in range(7):
        below = erfc(-x / sqrt(2.0)) / 2
        x -= log(below / p) * below * sqrt(2 * M_PI) * exp(x * x / 2)
    return x


cdef Interval _choose(const Program* program, const Instruction* step, Interval* registers, Pair data) noexcept nogil:
    """The operations that can have a value where an operand is missing. Each gives the hull of what it may pick."""
    cdef Interval x = registers[step.first], result = Interval(INFINITY, -INFINITY, False)
    cdef bint has_value = x.low <= x.high
    cdef const Pair* knots
    cdef int64_t count, at
    if step.op == IS_MISSING:
        return Interval(not has_value, x.may_be_missing, False)
    if step.op == FILL:
        result.low, result.high = x.low, x.high
        if x.may_be_missing:
            widen(&result, registers[step.second])
    elif step.op == SELECT:
        result.may_be_missing = x.may_be_missing
        if has_value and (x.low != 0 or x.high != 0):
            widen(&result, registers[step.second])
        if x.low <= 0 <= x.high:
            widen(&result, registers[step.third])
    else:  # a lookup's last knot is for a missing operand
        knots, count = program.knots + <int64_t>data.first, <int64_t>(data.second - data.first) - 1
        if has_value:
            for at in range(_first_knot_above(knots, count, x.low) - 1, _first_knot_above(knots, count, x.high)):
                widen(&result, exactly(knots[at].second))
        if x.may_be_missing:
            widen(&result, exactly(knots[count].second))
    return result


cdef Pair _curve(const Pair* knots, int64_t count, double a, double b) noexcept nogil:
    """A piecewise linear curve over [a, b]. Its extremes lie at the ends or on the knots between them."""
    cdef int64_t after_a = _first_knot_above(knots, count, a), after_b = _first_knot_above(knots, count, b), at
    cdef double at_a = _height(knots, count, after_a, a), at_b = _height(knots, count, after_b, b)
    cdef Pair ends = Pair(min(at_a, at_b), max(at_a, at_b))
    for at in range(after_a, after_b):
        ends = Pair(min(ends.first, knots[at].second), max(ends.second, knots[at].second))
    return ends


cdef inline int64_t _first_knot_above(const Pair* knots, int64_t count, double x) noexcept nogil:
    cdef int64_t low = 0, high = count, middle
    while low < high:
        middle = (low + high) // 2
        if knots[middle].first <= x:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline double _height(const Pair* knots, int64_t count, int64_t after, double x) noexcept nogil:
    if after == 0 or after == count:
        return knots[max(after - 1, 0)].second
    cdef Pair left = knots[after - 1], right = knots[after]
    return left.second + (right.second - left.second) / (right.first - left.first) * (x - left.first)
