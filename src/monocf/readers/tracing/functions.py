"""NumPy's functions of numbers, by name.

Some results depend on the processor in their last bits: NumPy's logarithm is not always the C library's, and pandas
adds up a row in an order that depends on how the frame lies in memory. Those are known only to within a tolerance.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from monocf.model.graph import Op, apply, constant
from monocf.readers.steps.arithmetic import clipped
from monocf.readers.tracing.numbers import (
    BOOL,
    DOUBLE,
    HUGE,
    NAN,
    SINGLE,
    TINY,
    WHOLE,
    Number,
    cast,
    ceil,
    differ,
    doubt,
    extreme,
    fill,
    from_node,
    infinity,
    is_infinite,
    is_nan,
    number,
    rounded,
    select,
    sign_bit,
    trunc,
    truth,
    without,
    without_infinities,
)
from monocf.readers.tracing.trace import Curve, current, stop

_LAST_BITS = 8  # how many units in the last place a library's function may be off. NumPy documents up to 4
_MOST_SEEN = 64
floor = partial(rounded, Op.FLOOR)
lesser, greater = partial(extreme, Op.MIN), partial(extreme, Op.MAX)


def _epsilon(dtype: Any) -> float:
    return float(np.finfo(SINGLE if dtype == SINGLE else DOUBLE).eps)


def loosely(x: Number, share: float, size: Number | None = None) -> Number:
    """Known only to within a share of `size`, which is by default its own."""
    if size is None:
        change, reach = partial(apply, Op.MULTIPLY, doubt(1, share)), 0.0
    else:
        bounded = apply(Op.FILL, size.node, 0.0)
        change, reach = partial(apply, Op.ADD, bounded * doubt(0, share)), min(size.high, HUGE) * share
    low, high = x.low - abs(x.low) * share - reach, x.high + abs(x.high) * share + reach
    low, high = (-math.inf if math.isnan(low) else low), (math.inf if math.isnan(high) else high)
    finite = change(x.finite)
    node = apply(Op.FILL, finite, infinity(x.node, 1e300)) if math.isinf(high - low) else finite
    return replace(x, node=node, finite=finite, low=low, high=high, whole=False)


def estimated(estimate: Callable[[Number], Number], exact: Callable[[Any], Any]) -> Callable[[Number], Number]:
    """A rising function. `exact` is kept, so that a threshold on the result can later become one on the operand."""

    def function(x: Number) -> Number:
        if x.fixed:
            return number(exact(np.array([x.low], x.dtype))[0], x.dtype)
        result = cast(loosely(estimate(cast(x, DOUBLE)), _LAST_BITS * _epsilon(x.dtype)), x.dtype)
        if x.dtype == SINGLE and exact is np.exp:  # float32 has few digits left where it nears 0
            result = greater(loosely(result, 1e-44, number(1)), number(0, SINGLE))
        trace = current()
        curve = Curve(trace.shared(x.node), trace.shared(result.node), lambda values: exact(values.astype(x.dtype)))
        trace.curves[trace.shared(result.finite)] = trace.curves[curve.result] = curve
        return result

    return function


def _log(x: Number) -> Number:
    finite = apply(Op.LOG, x.finite if x.low > 0 else x.finite.missing_in(-HUGE, 0.0))
    low, high = np.log(np.maximum([x.low, x.high], 0)).tolist()
    ends = x.node.lookup([0, TINY, HUGE], [NAN, -HUGE, NAN, HUGE, NAN])
    node = apply(Op.FILL, finite, ends) if math.isinf(low) or math.isinf(high) else finite
    return Number(node, finite, DOUBLE, low, high, x.blank or x.low < 0)


def _log1p(x: Number) -> Number:
    """Adding 1 loses the last digits of a small number."""
    lost = lesser(abs(x), number(_epsilon(DOUBLE)))
    return replace(loosely(_log(x + 1), 2.0, lost), minus_zero=x.minus_zero)


def _exp(x: Number) -> Number:
    """`EXP` stops rising at 700, before floats end."""
    node = apply(Op.EXP, x.node * 0.5)
    low, high = np.exp(np.minimum([x.low / 2, x.high / 2], 700)).tolist()
    half = Number(node, node, DOUBLE, low, high, x.blank)
    return half * half if x.low > -700 else greater(loosely(half * half, 4 * TINY, x < -700), number(0))


def _bounded(op: Op, x: Number, low: float, high: float) -> Number:
    return from_node(apply(op, x.node), DOUBLE, low, high, blank=x.blank)


def _tanh(x: Number) -> Number:
    estimate = _bounded(Op.SIGMOID, x * 2, 0, 1) * 2 - 1
    return replace(loosely(estimate, 4.0, lesser(abs(x), number(_epsilon(DOUBLE)))), minus_zero=x.minus_zero)


def _expm1(x: Number) -> Number:
    lost = lesser(abs(x), number(_LAST_BITS * _epsilon(DOUBLE)))
    return replace(loosely(_exp(x) - 1, 4.0, lost), minus_zero=x.minus_zero)


def _cbrt(x: Number) -> Number:
    size = _exp(loosely(_log(abs(x)) / 3, 4 * _epsilon(DOUBLE)))
    return replace(select(x.equals(0), x, select(x < 0, -size, size)), minus_zero=x.minus_zero)


WAVES = {"sin": (np.sin, 0.0), "cos": (np.cos, math.pi / 2)}


def wave(name: str, x: Number, seen: Any) -> Number:
    """A sine or a cosine. `seen` holds the operand's values in the sample.

    Of months, two give the same sine but for the last bit, and a tree splits between them. So those values are exact.
    """
    function, shift = WAVES[name]
    dtype, x = x.dtype, cast(without_infinities(x), DOUBLE)
    turned = (x.node + shift) / math.pi
    half_turns = apply(Op.ROUND, turned)
    angle, sign = (turned - half_turns) * math.pi, 1 - (half_turns - apply(Op.FLOOR, half_turns * 0.5) * 2.0) * 2.0
    series = reduce(lambda inner, n: 1 - inner * angle * angle / (n * (n + 1.0)), range(22, 0, -2), constant(1))
    node = series * angle * sign + (abs(x.node) + 4.0) * doubt(0, 4 * _epsilon(dtype))
    if 0 < len(seen := seen[np.isfinite(seen)].astype(dtype)) <= _MOST_SEEN:
        edges = np.column_stack([seen, np.nextafter(seen.astype(DOUBLE), np.inf)]).ravel()
        exact = np.column_stack([function(seen), np.full(len(seen), NAN)]).ravel()
        node = apply(Op.FILL, x.node.lookup(edges, [NAN, *exact, NAN]), node)
    sign_of_zero = x.minus_zero if name == "sin" else None
    return from_node(clipped(node, -1, 1), dtype, -1.0, 1.0, blank=x.blank, minus_zero=sign_of_zero)


def sqrt(x: Number) -> Number:
    finite = apply(Op.SQRT, x.finite if x.low >= 0 else x.finite.missing_in(-HUGE, -TINY))
    finite = apply(Op.SINGLE, finite) if x.dtype == SINGLE else finite
    node = apply(Op.FILL, finite, x.node.lookup([HUGE], [NAN, HUGE, NAN])) if x.high == math.inf else finite
    low, high = np.sqrt(np.maximum([x.low, x.high], 0).astype(x.dtype)).tolist()
    return Number(node, finite, x.dtype, low, high, x.blank or x.low < 0, False, x.minus_zero)


def power(x: Number, y: Number) -> Number:
    dtype = x.dtype
    if y.fixed and y.whole and 0 <= y.low <= 8:
        if not y.low:
            return number(1, dtype)
        if dtype.kind != "f" or y.low == 1:
            return reduce(operator.mul, [x] * int(y.low))
        x = cast(x, DOUBLE)
        return cast(loosely(reduce(operator.mul, [x] * int(y.low)), _LAST_BITS * _epsilon(dtype)), dtype)
    if y.fixed and y.low == 0.5:  # at -inf, some versions of NumPy agree with the square root and some do not
        at_end = number(np.power(np.array([-np.inf]), 0.5)[0], dtype)
        return select(
            x.equals(-math.inf), at_end, cast(loosely(cast(sqrt(x), DOUBLE), _LAST_BITS * _epsilon(dtype)), dtype)
        )
    if dtype.kind != "f":
        stop("raises an integer to a power that is not a small whole number")
    x, y = cast(x, DOUBLE), cast(y, DOUBLE)
    size = loosely(_exp(loosely(_log(abs(x)), 4 * _epsilon(DOUBLE)) * y), 2 * _LAST_BITS * _epsilon(dtype))
    size = select(abs(x).equals(1) & ~is_nan(y), number(1), size)
    is_whole = _is_whole(y)
    signed = select(sign_bit(x) & is_whole & ~_is_whole(y * 0.5), -size, size)
    result = select((x < 0) & ~is_infinite(x) & ~is_whole, number(NAN), signed)
    return cast(select(y.equals(0) | x.equals(1), number(1), result), dtype)


def raised(x: Number, y: Number) -> Number:
    """`x ** y`, for which NumPy has short cuts."""
    if y.fixed and y.low == 2:
        return x * x
    if y.fixed and y.low == 0.5 and x.dtype.kind == "f":
        return sqrt(x)
    return power(x, y)


def _is_whole(x: Number) -> Number:
    if x.fixed:
        return number(x.infinite or x.low.is_integer(), BOOL)
    return floor(x).equals(x)


def _divmod(a: Number, b: Number) -> tuple[Number, Number]:
    """NumPy takes the remainder without rounding, so that 1 // 0.1 is 9 although 1 / 0.1 is 10."""
    dtype = a.dtype
    if b.infinite or (dtype.kind != "f" and b.low <= 0 <= b.high):
        stop("takes a whole quotient or a remainder by a number that may be infinite, or an integer 0")
    a, b, share = cast(without_infinities(a), DOUBLE), cast(b, DOUBLE), 4 * _epsilon(dtype)
    ratio = a / b
    quotient = floor(ratio)
    quotient = quotient - cast(select(b > 0, quotient * b > a, quotient * b < a), DOUBLE)
    is_exact = _is_whole(b) & (abs(a) + abs(b) < 1 / share)
    quotient = select(is_exact, quotient, floor(loosely(loosely(ratio, share), TINY, ~a.equals(0))))
    rest = select(is_exact, a - quotient * b, loosely(a - quotient * b, share, abs(a) + abs(b)))
    rest = select(is_infinite(ratio), loosely(b, 1.0), rest)  # the quotient overflows, and the remainder does not
    rest = replace(select(b.equals(0), number(NAN), rest), minus_zero=(b < 0).node)
    quotient = replace(select(b.equals(0), ratio, quotient), minus_zero=ratio.minus_zero)
    if dtype.kind != "f":
        rest = replace(rest, low=min(b.low, 0), high=max(b.high, 0))
        size = max(-a.low, a.high)
        quotient = replace(quotient, low=-size if min(a.low, b.low) < 0 else 0.0, high=size)
        quotient, rest = (replace(x, dtype=WHOLE, blank=False, whole=True, minus_zero=None) for x in (quotient, rest))
    return cast(quotient, dtype), cast(rest, dtype)


def _floor_divide(a: Number, b: Number) -> Number:
    quotient = _divmod(a, b)[0]
    return select(b.equals(0), a / b, quotient) if a.infinite else quotient


def to_decimals(x: Number, decimals: int, share: float = 0.0) -> Number:
    """NumPy scales, rounds and scales back. Python's own `round` may differ where the first step is off by `share`."""
    if x.dtype.kind != "f" and decimals < 0:
        stop("rounds an integer to tens")
    if x.dtype.kind != "f" or not decimals:
        return rounded(Op.ROUND, x)
    scale = 10.0 ** abs(decimals)
    scaled = x * scale if decimals > 0 else x / scale
    whole = rounded(Op.ROUND, loosely(scaled, share) if share else scaled)
    return whole / scale if decimals > 0 else whole * scale


def _sign(x: Number) -> Number:
    return from_node(x.node.lookup([0, TINY], [-1, 0, 1, NAN]), x.dtype, -1, 1, blank=x.blank, whole=True)


def _skipping_nan(pick: Callable[[Number, Number], Number]) -> Callable[[Number, Number], Number]:
    return lambda a, b: replace(pick(fill(a, b), fill(b, a)), blank=a.blank and b.blank)


def _of_flags(function: Callable[..., Number]) -> Callable[..., Number]:
    def checked(*operands: Number) -> Number:
        if any(x.dtype != BOOL and (x.low < 0 or x.high > 1 or function is operator.invert) for x in operands):
            stop("works on the bits of an integer")
        return replace(function(*map(truth, operands)), dtype=operands[0].dtype)

    return checked


def _expit(values: Any) -> Any:
    from scipy.special import expit

    return expit(values)


# Each takes operands of the dtype in which NumPy computes it.
UFUNCS: dict[str, Callable[..., Number]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": _floor_divide,
    "remainder": lambda a, b: _divmod(a, b)[1],
    "power": power,
    "square": lambda x: x * x,
    "reciprocal": lambda x: number(1, x.dtype) / x if x.dtype.kind == "f" else stop("inverts an integer"),
    "sqrt": sqrt,
    "negative": operator.neg,
    "positive": lambda x: x,
    "absolute": operator.abs,
    "fabs": operator.abs,
    "sign": _sign,
    "floor": floor,
    "ceil": ceil,
    "trunc": trunc,
    "rint": partial(rounded, Op.ROUND),
    "minimum": lesser,
    "maximum": greater,
    "fmin": _skipping_nan(lesser),
    "fmax": _skipping_nan(greater),
    "log": estimated(_log, np.log),
    "log2": estimated(lambda x: _log(x) / math.log(2), np.log2),
    "log10": estimated(lambda x: _log(x) / math.log(10), np.log10),
    "log1p": estimated(_log1p, np.log1p),
    "exp": estimated(_exp, np.exp),
    "cbrt": estimated(_cbrt, np.cbrt),
    "expm1": estimated(_expm1, np.expm1),
    "tanh": estimated(_tanh, np.tanh),
    "arctan": estimated(lambda x: replace(_bounded(Op.ATAN, x, -2, 2), minus_zero=x.minus_zero), np.arctan),
    "expit": estimated(lambda x: loosely(_bounded(Op.SIGMOID, x, 0, 1), 1e-37, x < -80), _expit),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": Number.equals,
    "not_equal": lambda a, b: ~a.equals(b),
    "isnan": is_nan,
    "isinf": is_infinite,
    "isfinite": lambda x: ~(is_nan(x) | is_infinite(x)),
    "logical_and": lambda a, b: truth(a) & truth(b),
    "logical_or": lambda a, b: truth(a) | truth(b),
    "logical_xor": lambda a, b: differ(truth(a), truth(b)),
    "logical_not": lambda x: ~truth(x),
    "bitwise_and": _of_flags(operator.and_),
    "bitwise_or": _of_flags(operator.or_),
    "bitwise_xor": _of_flags(differ),
    "invert": _of_flags(operator.invert),
}


def _in_pairs(join: Callable[[Number, Number], Number], cells: Sequence[Number]) -> Number:
    """Where the order is free. When one cell changes, the search then has fewer nodes to work out again."""
    half = len(cells) // 2
    return join(_in_pairs(join, cells[:half]), _in_pairs(join, cells[half:])) if half else cells[0]


def total(terms: Sequence[Number], fused: bool = False) -> Number:
    """A sum in any order. `fused` says that the terms are products, which may be added before they are rounded."""
    result, dtype = reduce(operator.add, terms), terms[0].dtype
    if result.minus_zero:  # the sum may have started from 0.0
        result = replace(result, minus_zero=result.minus_zero * doubt(1, 1))
    if dtype.kind != "f" or (len(terms) <= 2 and not fused):
        return result
    size = _in_pairs(operator.add, [abs(cast(x, DOUBLE)) for x in terms])
    if not fused:  # whole numbers add up exactly, and a threshold often lies on their very sum
        is_exact = _in_pairs(operator.and_, [*(_is_whole(x) for x in terms if not x.whole), size < 1 / _epsilon(dtype)])
        if is_exact.low:
            return result
        size = select(is_exact, number(0), size)
    loose = loosely(result, len(terms) * _epsilon(dtype), without_infinities(size))
    return replace(loose, low=max(loose.low, 0.0)) if min(x.low for x in terms) >= 0 else loose


def _count(cells: Sequence[Number], dtype: Any) -> Number:
    return _in_pairs(operator.add, [cast(~is_nan(x), dtype) for x in cells])


def _sum(cells: Sequence[Number], skip: bool) -> Number:
    return total([fill(x, number(0, x.dtype)) if skip else x for x in cells])


def _mean(cells: Sequence[Number], skip: bool) -> Number:
    if not skip:
        return _sum(cells, skip) / len(cells)
    count = _count(cells, cells[0].dtype)
    return _sum(cells, skip) / (count if count.low else replace(without(count, 0, 0), low=1.0))


def _variance(cells: Sequence[Number], skip: bool, ddof: int) -> Number:
    if cells[0].dtype != DOUBLE:
        stop("takes a variance of float32 numbers")
    mean, count = _mean(cells, skip), _count(cells, DOUBLE) if skip else number(len(cells))
    gaps = [abs(x - mean) for x in cells]
    squares = [
        select(is_nan(x), number(0), gap * gap) if skip else gap * gap for x, gap in zip(cells, gaps, strict=True)
    ]
    spread = loosely(reduce(operator.add, squares), len(cells) * _epsilon(DOUBLE))
    return select(count > ddof, spread / greater(count - ddof, number(1)), number(NAN))


def _median(cells: Sequence[Number], skip: bool) -> Number:
    """Sort by exchanging neighbours, with NaN last."""
    dtype = cells[0].dtype
    row, count = [fill(x, number(math.inf, dtype)) for x in cells], _count(cells, WHOLE)
    for turn in range(len(row)):
        for at in range(turn % 2, len(row) - 1, 2):
            row[at : at + 2] = lesser(*row[at : at + 2]), greater(*row[at : at + 2])
    result = number(NAN, dtype)
    for present in range(1, len(row) + 1) if skip else [len(row)]:
        middle = row[present // 2] if present % 2 else (row[present // 2 - 1] + row[present // 2]) / 2
        result = select(count.equals(present), middle, result)
    if any(x.infinite for x in cells):
        return result
    low, high = min(0, *(x.low for x in cells)), max(0, *(x.high for x in cells))
    return result if math.isinf(2 * (high - low)) else replace(result, finite=result.node, low=low, high=high)


def _product(cells: Sequence[Number], skip: bool) -> Number:
    result = reduce(operator.mul, [fill(x, number(1, x.dtype)) if skip else x for x in cells])
    if len(cells) <= 2 or result.dtype.kind != "f":
        return result
    return loosely(result, len(cells) * _epsilon(result.dtype))


def _all(cells: Sequence[Number], skip: bool) -> Number:
    return reduce(operator.and_, map(truth, cells))


def _any(cells: Sequence[Number], skip: bool) -> Number:
    return reduce(operator.or_, [truth(x) & ~is_nan(x) if skip else truth(x) for x in cells])


# Each takes the cells of a row, and whether to skip NaN.
ACROSS: dict[str, Callable[..., Number]] = {
    "sum": _sum,
    "mean": _mean,
    "prod": _product,
    "min": lambda cells, skip: _in_pairs(UFUNCS["fmin" if skip else "minimum"], cells),
    "max": lambda cells, skip: _in_pairs(UFUNCS["fmax" if skip else "maximum"], cells),
    "median": _median,
    "var": _variance,
    "std": lambda cells, skip, ddof: sqrt(_variance(cells, skip, ddof)),
    "any": _any,
    "all": _all,
}
