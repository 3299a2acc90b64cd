"""Run formulas over intervals.

A *span* is three numbers: lowest, highest, and 1 if the value may be missing. A value that is surely missing has the
empty interval, lowest above highest. Rounded float operations keep order, so the same operations on the ends bound the
rounded results, and on a single point they give the result itself.
"""

import math

import numpy as np

from monocf._core.intervals import bound as bound
from monocf._core.intervals import evaluate as evaluate
from monocf.arrays import Floats
from monocf.compiled import inlined, kernel
from monocf.features.formula import Op, Program

LOW, HIGH, GAP = 0, 1, 2
_HUGE = float(np.finfo(np.float64).max)
_TINY = 5e-324


def spans_of(points: Floats) -> Floats:
    missing = np.isnan(points)
    return np.stack([np.where(missing, np.inf, points), np.where(missing, -np.inf, points), missing], axis=-1)


@kernel
def run(program: Program, formula: int, spans: Floats, registers: Floats) -> tuple[float, float, float]:
    low, high, gap = 0.0, 0.0, 0.0
    for at in range(program.ends[formula], program.ends[formula + 1]):
        op, first, second = program.code[at, 0], program.code[at, 1], program.code[at, 2]
        p, q = program.data[at, 0], program.data[at, 1]
        if op == Op.VARIABLE:
            low, high, gap = spans[first, LOW], spans[first, HIGH], spans[first, GAP]
        elif op == Op.CONSTANT:
            low, high, gap = p, q, 0.0
        else:
            a, b = registers[first, LOW], registers[first, HIGH]
            c, d = registers[second, LOW], registers[second, HIGH]
            gap = max(registers[first, GAP], registers[second, GAP])
            if a > b or c > d or (op == Op.DIVIDE and c == d == 0) or (op == Op.BLANK and p <= a and b <= q):
                low, high = math.inf, -math.inf
            elif op <= Op.EQUAL:
                low, high = _of_two(op, a, b, c, d)
            elif op == Op.CURVE:
                low, high = _curve(program.knots, int(p), int(q), a, b)
            else:
                low, high = _of_one(op, a, b, p)
            if (op == Op.DIVIDE and c <= 0 <= d) or (op == Op.BLANK and a <= q and p <= b):
                gap = 1.0
            # Overflow counts as missing. Finite ends also keep inf - inf and 0 * inf out of later steps.
            if low == math.inf or high == -math.inf:
                low, high, gap = math.inf, -math.inf, 1.0
            elif low == -math.inf or high == math.inf:
                low, high, gap = max(low, -_HUGE), min(high, _HUGE), 1.0
        registers[at, LOW], registers[at, HIGH], registers[at, GAP] = low, high, gap
    return low, high, gap


@inlined
def _of_two(op: int, a: float, b: float, c: float, d: float) -> tuple[float, float]:
    if op == Op.ADD:
        return a + c, b + d
    if op == Op.SUBTRACT:
        return a - d, b - c
    if op == Op.MULTIPLY:
        return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
    if op == Op.DIVIDE:
        if c < 0 < d:
            return -math.inf, math.inf
        c, d = c if c != 0 else _TINY, d if d != 0 else -_TINY
        return min(a / c, a / d, b / c, b / d), max(a / c, a / d, b / c, b / d)
    if op == Op.MIN:
        return min(a, c), min(b, d)
    if op == Op.MAX:
        return max(a, c), max(b, d)
    if op == Op.LESS:
        return 1.0 * (b < c), 1.0 * (a < d)
    if op == Op.AT_MOST:
        return 1.0 * (b <= c), 1.0 * (a <= d)
    return 1.0 * (a == b == c == d), 1.0 * (a <= d and c <= b)


@inlined
def _of_one(op: int, a: float, b: float, tolerance: float) -> tuple[float, float]:
    if op == Op.ABS:
        return max(a, -b, 0.0), max(b, -a)
    if op == Op.EXP:
        return math.exp(min(a, 700.0)), math.exp(min(b, 700.0))
    if op == Op.LOG:
        return math.log(max(a, _TINY)), math.log(max(b, _TINY))
    if op == Op.SIGMOID:
        return 1 / (1 + math.exp(-a)), 1 / (1 + math.exp(-b))
    if op == Op.SINGLE:
        return float(np.float64(np.float32(a))), float(np.float64(np.float32(b)))
    if op == Op.BLUR:
        return a - tolerance, b + tolerance
    return a, b


@inlined
def _curve(knots: Floats, start: int, end: int, a: float, b: float) -> tuple[float, float]:
    after_a, at_a = _on_curve(knots, start, end, a)
    after_b, at_b = _on_curve(knots, start, end, b)
    low, high = min(at_a, at_b), max(at_a, at_b)
    for knot in range(after_a, after_b):
        low, high = min(low, knots[knot, 1]), max(high, knots[knot, 1])
    return low, high


@kernel
def _on_curve(knots: Floats, start: int, end: int, x: float) -> tuple[int, float]:
    """The first knot past x, and the curve's height at x."""
    after, stop = start, end
    while after < stop:
        middle = (after + stop) // 2
        if knots[middle, 0] <= x:
            after = middle + 1
        else:
            stop = middle
    if after in (start, end):
        return after, knots[max(after - 1, start), 1]
    slope = (knots[after, 1] - knots[after - 1, 1]) / (knots[after, 0] - knots[after - 1, 0])
    return after, knots[after - 1, 1] + slope * (x - knots[after - 1, 0])
