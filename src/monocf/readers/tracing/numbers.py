"""NumPy's arithmetic, restated in nodes.

Nodes know no infinity, and no comparison with a missing value. So a `Number` holds an infinity as the largest float,
and its comparisons are false for NaN. It also carries bounds that hold for every row. They show where no NaN, infinity
or overflow can arise, and there the plain node is enough.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monocf.model.graph import Node, Op, apply, constant
from monocf.readers.tracing.trace import current, note_handlers, stop

HUGE = float(np.finfo(np.float64).max)  # stands for infinity
TINY = math.ulp(0.0)
DOUBLE, SINGLE, BOOL, WHOLE = np.dtype("float64"), np.dtype("float32"), np.dtype("bool"), np.dtype("int64")
NAN = math.nan
_EXACT_WHOLE = 2.0**53


@dataclass(frozen=True, eq=False)
class Number:
    node: Node
    finite: Node  # missing for an infinity too
    dtype: Any
    low: float
    high: float
    blank: bool = False  # it may be NaN
    whole: bool = False
    minus_zero: Node | None = None  # where the value is 0, whether it is -0.0. Dividing by that gives -inf

    @property
    def infinite(self) -> bool:
        return math.isinf(self.low) or math.isinf(self.high)

    @property
    def fixed(self) -> bool:
        return self.low == self.high and not self.blank

    def __add__(self, other: "Number | float") -> "Number":
        return add(self, _beside(self, other))

    def __sub__(self, other: "Number | float") -> "Number":
        return add(self, -_beside(self, other))

    def __mul__(self, other: "Number | float") -> "Number":
        return multiply(self, _beside(self, other))

    def __truediv__(self, other: "Number | float") -> "Number":
        return divide(self, _beside(self, other))

    def __neg__(self) -> "Number":
        if self.fixed:
            return number(
                -self.node.data[0] if self.low == 0 and self.node.op == Op.CONSTANT else -self.low, self.dtype
            )
        sign = constant(1) if self.minus_zero is None else 1 - self.minus_zero
        node = -self.node
        finite = -self.finite if self.infinite else node
        return _fitted(replace(self, node=node, finite=finite, low=-self.high, high=-self.low, minus_zero=sign))

    def __abs__(self) -> "Number":
        if self.low >= 0:
            return replace(self, minus_zero=None)
        low, high, node = max(-self.high, 0.0), max(self.high, -self.low), abs(self.node)
        finite = abs(self.finite) if self.infinite else node
        return _fitted(replace(self, node=node, finite=finite, low=low, high=high, minus_zero=None))

    def __lt__(self, other: "Number | float") -> "Number":
        return _compare(Op.LESS, self, _beside(self, other))

    def __le__(self, other: "Number | float") -> "Number":
        return _compare(Op.AT_MOST, self, _beside(self, other))

    def __gt__(self, other: "Number | float") -> "Number":
        return _compare(Op.LESS, _beside(self, other), self)

    def __ge__(self, other: "Number | float") -> "Number":
        return _compare(Op.AT_MOST, _beside(self, other), self)

    def equals(self, other: "Number | float") -> "Number":
        return _compare(Op.EQUAL, self, _beside(self, other))

    def __and__(self, other: "Number") -> "Number":
        if self.fixed or other.fixed:
            known, rest = (self, other) if self.fixed else (other, self)
            return rest if known.low else known
        return flag(apply(Op.MIN, self.node, other.node))

    def __or__(self, other: "Number") -> "Number":
        if self.fixed or other.fixed:
            known, rest = (self, other) if self.fixed else (other, self)
            return known if known.low else rest
        return flag(apply(Op.MAX, self.node, other.node))

    def __invert__(self) -> "Number":
        return number(not self.low, BOOL) if self.fixed else flag(1 - self.node)


def number(value: Any, dtype: Any = DOUBLE) -> Number:
    """A constant, rounded to `dtype`."""
    value = float(np.float32(value) if dtype == SINGLE else value)
    if math.isnan(value):
        return Number(constant(NAN), constant(NAN), dtype, 0.0, 0.0, blank=True, whole=True)
    node = constant(min(max(value, -HUGE), HUGE))
    sign = constant(1) if value == 0 and math.copysign(1, value) < 0 else None
    finite = constant(NAN) if math.isinf(value) else node
    return Number(node, finite, dtype, value, value, whole=value.is_integer(), minus_zero=sign)


def flag(node: Node) -> Number:
    return Number(node, node, BOOL, 0.0, 1.0, whole=True)


def from_node(node: Node, dtype: Any, low: float, high: float, **facts: Any) -> Number:
    """`node` holds an infinity as `HUGE`."""
    finite = node.missing_in(HUGE, HUGE) if high == math.inf else node
    return Number(node, finite.missing_in(-HUGE, -HUGE) if low == -math.inf else finite, dtype, low, high, **facts)


def fails_where(test: Number) -> None:
    """The code raises an error for these rows."""
    if test.high:
        note_handlers()
        current().failures.append(test.node)


def doubt(centre: float, radius: float) -> Node:
    return constant(centre).within(radius)


def is_nan(x: Number) -> Number:
    return flag(apply(Op.IS_MISSING, x.node)) if x.blank else number(False, BOOL)


def is_infinite(x: Number) -> Number:
    return abs(x).equals(math.inf)


def truth(x: Number) -> Number:
    return x if x.dtype == BOOL else ~x.equals(0)


def sign_bit(x: Number) -> Number:
    return x < 0 if x.minus_zero is None else (x < 0) | _is_minus_zero(x)


def _is_minus_zero(x: Number) -> Number:
    return number(False, BOOL) if x.minus_zero is None else x.equals(0) & flag(x.minus_zero)


def differ(a: Number, b: Number) -> Number:
    return (a & ~b) | (b & ~a)


def _beside(x: Number, other: "Number | float") -> Number:
    return other if isinstance(other, Number) else number(other, x.dtype)


def _compare(op: Op, a: Number, b: Number) -> Number:
    if a.low > b.high or (op == Op.LESS and a.low == b.high) or (op == Op.EQUAL and a.high < b.low):
        return number(False, BOOL)
    always = a.fixed and b.fixed if op == Op.EQUAL else a.high < b.low or (op == Op.AT_MOST and a.high == b.low)
    if always:
        return ~(is_nan(a) | is_nan(b))
    node = apply(op, a.node, b.node)
    return flag(apply(Op.FILL, node, 0.0) if a.blank or b.blank else node)


def select(test: Number, a: Number, b: Number) -> Number:
    if test.fixed:
        return a if test.low else b
    node = apply(Op.SELECT, test.node, a.node, b.node)
    finite = apply(Op.SELECT, test.node, a.finite, b.finite) if a.infinite or b.infinite else node
    sign = (
        apply(Op.SELECT, test.node, a.minus_zero or 0.0, b.minus_zero or 0.0) if a.minus_zero or b.minus_zero else None
    )
    return Number(
        node, finite, a.dtype, min(a.low, b.low), max(a.high, b.high), a.blank or b.blank, a.whole and b.whole, sign
    )


def fill(x: Number, other: Number) -> Number:
    """`other` in place of NaN."""
    if not x.blank:
        return x
    chosen, node = select(is_nan(x), other, x), apply(Op.FILL, x.node, other.node)
    finite = apply(Op.FILL, x.finite, other.finite) if not x.infinite else chosen.finite
    return replace(chosen, node=node, finite=finite if chosen.infinite else node, dtype=x.dtype, blank=other.blank)


def without(x: Number, low: float, high: float) -> Number:
    """NaN in place of the values from `low` to `high`, which are finite."""
    if x.high < low or x.low > high:
        return x
    node = x.node.missing_in(low, high)
    return replace(x, node=node, finite=x.finite.missing_in(low, high) if x.infinite else node, blank=True)


def without_infinities(x: Number) -> Number:
    if not x.infinite:
        return x
    low, high = np.clip([x.low, x.high], -_largest(x.dtype), _largest(x.dtype)).tolist()
    return replace(x, node=x.finite, low=low, high=high, blank=True)


def extreme(op: Op, a: Number, b: Number) -> Number:
    """The lesser or the greater. NaN if either is."""
    pick = min if op == Op.MIN else max
    # Which of 0.0 and -0.0 comes out depends on the processor.
    sign = (_is_minus_zero(a) | _is_minus_zero(b)).node * doubt(1, 1) if a.minus_zero or b.minus_zero else None
    facts = {"blank": a.blank or b.blank, "whole": a.whole and b.whole, "minus_zero": sign}
    return from_node(apply(op, a.node, b.node), a.dtype, pick(a.low, b.low), pick(a.high, b.high), **facts)


def add(a: Number, b: Number) -> Number:
    # Halves cannot overflow. Their sum is huge wherever the true one is infinite, and 0 for inf - inf.
    beyond = infinity(a.node * 0.5 + b.node * 0.5, 1e30 if a.dtype == SINGLE else 1e280)
    sign = apply(Op.MIN, _is_minus_zero(a).node, _is_minus_zero(b).node) if a.minus_zero and b.minus_zero else None
    blank = a.blank or b.blank or (a.infinite and b.infinite)
    ends = [a.low + b.low, a.high + b.high]
    return _result(a.finite + b.finite, beyond, a.dtype, ends, blank, a.whole and b.whole, sign)


def multiply(a: Number, b: Number) -> Number:
    ends = [x * y if x and y else 0.0 for x in (a.low, a.high) for y in (b.low, b.high)]
    beyond = infinity(_size(a) * _size(b), 2.0)
    blank = a.blank or b.blank or a.infinite or b.infinite
    return _result(a.finite * b.finite, beyond, a.dtype, ends, blank, a.whole and b.whole, _sign_of_product(a, b))


def divide(a: Number, b: Number) -> Number:
    by_zero = b.low <= 0 <= b.high
    ends = [-math.inf, math.inf] if by_zero else [x / y for x in (a.low, a.high) for y in (b.low, b.high)]
    if a.low >= 0 and b.low >= 0 and by_zero and not b.minus_zero:
        ends[0] = 0.0
    small = 1 / _root(a.dtype)
    # As `_size`, of the reciprocal.
    inverse = b.node.lookup([-_BELOW_HUGE, -small, 0, small, HUGE], [0, -1, -2, 2, 1, 0, NAN])
    if b.minus_zero and by_zero:
        inverse = apply(Op.SELECT, _is_minus_zero(b).node, -2.0, inverse)
    top = a.finite * (~is_infinite(b)).node if b.infinite else a.finite
    blank = a.blank or b.blank or by_zero or (a.infinite and b.infinite)
    return _result(top / b.node, infinity(_size(a) * inverse, 2.0), a.dtype, ends, blank, False, _sign_of_product(a, b))


_BELOW_HUGE = math.nextafter(HUGE, 0)


def _largest(dtype: Any) -> float:
    return float(np.finfo(SINGLE).max) if dtype == SINGLE else HUGE


def _root(dtype: Any) -> float:
    """No product of two smaller numbers overflows."""
    return 1e19 if dtype == SINGLE else 1e150


def _size(x: Number) -> Node:
    """0 for 0, 2 for a number that may make a product overflow, and otherwise 1, with the number's sign."""
    return x.node.lookup([-_root(x.dtype), 0, TINY, _root(x.dtype)], [-2, -1, 0, 1, 2, NAN])


def infinity(x: Node, least: float) -> Node:
    """An infinity with the sign of `x`, or NaN where `x` is smaller than `least`."""
    return x.lookup([math.nextafter(-least, 0), least], [-HUGE, NAN, HUGE, NAN])


def _sign_of_product(a: Number, b: Number) -> Node | None:
    sign = differ(sign_bit(a), sign_bit(b))
    return sign.node if sign.high else None


def _result(
    finite: Node, beyond: Node, dtype: Any, ends: list[float], blank: bool, whole: bool, sign: Node | None
) -> Number:
    """`beyond` gives the value wherever `finite` has none."""
    if dtype == SINGLE:  # float64 has enough spare digits that rounding twice is the same as rounding once
        finite, ends = apply(Op.SINGLE, finite), np.array(ends, dtype=SINGLE).tolist()
    low, high = (-math.inf, math.inf) if np.isnan(ends).any() else (min(ends), max(ends))
    node = apply(Op.FILL, finite, beyond) if math.isinf(low) or math.isinf(high) else finite
    return _fitted(Number(node, finite, dtype, low, high, blank, whole, sign if low <= 0 <= high else None))


def _fitted(x: Number) -> Number:
    """A small integer wraps around."""
    if x.dtype.kind not in "iub":
        return x
    x = replace(x, minus_zero=None)
    if x.dtype.kind == "b":
        return replace(truth(replace(x, dtype=DOUBLE)), dtype=BOOL) if x.high > 1 else x
    low, high = float(np.iinfo(x.dtype).min), float(np.iinfo(x.dtype).max)
    if x.low >= max(low, -_EXACT_WHOLE) and x.high <= min(high, _EXACT_WHOLE):
        return x
    size = apply(Op.AT_MOST, abs(x.node), _EXACT_WHOLE)
    if x.dtype.itemsize == 8:
        node = x.node if low < 0 else x.node + apply(Op.LESS, x.node, 0.0) * high
        size = size if low < 0 else apply(Op.AT_MOST, abs(node), _EXACT_WHOLE)
    else:
        span = high - low + 1
        wrapped = x.node - apply(Op.FLOOR, (x.node - low) / span) * span
        inside = apply(Op.MIN, apply(Op.AT_MOST, low, x.node), apply(Op.AT_MOST, x.node, high))
        node = apply(Op.SELECT, inside, x.node, apply(Op.MIN, apply(Op.MAX, wrapped, low), high))
    if x.dtype.itemsize == 8 or max(-x.low, x.high) > _EXACT_WHOLE:  # past this, floats cannot follow integers
        node = apply(Op.SELECT, size, node, apply(Op.MIN, apply(Op.MAX, node, low), high) + doubt(0, 2.0**65))
    return Number(node, node, x.dtype, low, high, whole=True)


def rounded(op: Op, x: Number) -> Number:
    """`FLOOR` or `ROUND`."""
    if x.whole:
        return x
    node, sign = apply(op, x.node), sign_bit(x)
    finite = apply(op, x.finite) if x.infinite else node
    low, high = float(np.floor(x.low)), float(np.ceil(x.high))
    return Number(node, finite, x.dtype, low, high, x.blank, True, sign.node if sign.high else None)


def ceil(x: Number) -> Number:
    return x if x.whole else -rounded(Op.FLOOR, -x)


def trunc(x: Number) -> Number:
    return x if x.whole else select(x < 0, ceil(x), rounded(Op.FLOOR, x))


def cast(x: Number, dtype: Any) -> Number:
    """As NumPy's `astype`. Objects, and the numbers of pandas that can be NA, keep their values."""
    if x.dtype == dtype:
        return x
    if not isinstance(dtype, np.dtype) or dtype.kind == "O":
        if getattr(dtype, "name", "").lower() not in ("object", "category", "float64", getattr(x.dtype, "name", "")):
            stop(f"converts numbers to {dtype}")
        return replace(x, dtype=dtype)
    if dtype.kind == "b":
        return truth(x)
    if dtype.kind in "iu":
        return _as_integer(x, dtype)
    if dtype == DOUBLE or (dtype == SINGLE and x.whole and max(-x.low, x.high) <= 2**24):
        return replace(x, dtype=dtype)
    if dtype != SINGLE:
        stop(f"converts numbers to {dtype}")
    if x.fixed:
        return number(x.node.data[0] if x.low == 0 and x.node.op == Op.CONSTANT else x.low, dtype)
    sign = sign_bit(x)
    return _result(
        x.finite, infinity(x.node, 1e38), dtype, [x.low, x.high], x.blank, x.whole, sign.node if sign.high else None
    )


def _as_integer(x: Number, dtype: Any) -> Number:
    if x.dtype.kind in "iub":
        return _fitted(replace(x, dtype=dtype))
    wide = WHOLE if dtype.itemsize == 8 or dtype == np.uint32 else np.dtype("int32")
    x, limit = trunc(replace(x, dtype=DOUBLE)), -float(np.iinfo(wide).min)
    if x.blank or x.low < -limit or x.high >= limit:
        # C leaves it to the processor what becomes of NaN, and of a number that does not fit.
        blank, below, above = map(number, np.array([NAN, -math.inf, math.inf]).astype(wide))
        node = fill(select(x < -limit, below, select(x >= limit, above, x)), blank).node
        x = Number(node, node, DOUBLE, -limit, limit, whole=True)
    x = replace(x, dtype=dtype, minus_zero=None)
    return x if dtype == wide else _fitted(x)
