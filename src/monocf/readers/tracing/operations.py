"""The operations that NumPy and pandas share: arithmetic, choices, and sums across a row."""

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from monocf.readers.tracing.functions import ACROSS, UFUNCS, WAVES, greater, lesser, raised, to_decimals, total, wave
from monocf.readers.tracing.numbers import (
    BOOL,
    DOUBLE,
    SINGLE,
    Number,
    cast,
    fails_where,
    fill,
    is_infinite,
    is_nan,
    number,
    select,
    truth,
    without,
    without_infinities,
)
from monocf.readers.tracing.tables import PANDAS, Table, dtype_of, dtypes, elementwise, is_a, real, table, within
from monocf.readers.tracing.trace import ROWS, current, stop
from monocf.readers.tracing.values import (
    Listed,
    Value,
    as_listed,
    as_number,
    choose,
    conform,
    dtype_for,
    holds_numbers,
    is_plain,
    stepwise,
    tabulate,
)

# Python's operators, and the ufunc that each stands for.
OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "pow": "**",
    "and": "bitwise_and",
    "or": "bitwise_or",
    "xor": "bitwise_xor",
}
COMPARISONS = {
    "lt": "less",
    "le": "less_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "eq": "equal",
    "ne": "not_equal",
}
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
FUNCTIONS = UFUNCS | {"**": raised}


def plain(cell: Any) -> Number:
    x = as_number(cell)
    if not is_plain(x.dtype):
        stop(f"computes with a column of dtype {x.dtype} (convert it with astype(float) first)")
    return x


def compute(name: str, run: Callable[..., Any], *operands: Any) -> Any:
    """A ufunc. One that is not known is still followed for listed cells."""
    in_pandas = any(isinstance(x, PANDAS) for x in real(operands))
    current().asks_dtypes |= name in ("floor_divide", "remainder") and not in_pandas  # NumPy's 1 // 0 is 0
    if "raise" in np.geterr().values():
        stop("has NumPy raise errors where it would give an infinity or NaN")

    def rule(dtype: Any, *cells: Any) -> Value:
        if name in WAVES:
            return wave(name, cast(plain(cells[0]), dtype), np.unique(real(operands[0])))
        if name not in FUNCTIONS:
            stop(f"calls {name}, which monocf does not follow")
        if name in ("equal", "not_equal") and any(x is None or isinstance(x, str) for x in cells):
            return number(name == "not_equal", BOOL)
        numbers = [plain(x) for x in cells]
        if name.startswith("bitwise"):
            return conform(FUNCTIONS[name](*numbers), dtype)
        if dtype == BOOL and name not in ("add", "multiply", "invert", "minimum", "maximum"):
            # A constant takes the precision of the column. pandas sees to that even for one of NumPy's own.
            kinds = [x.item() if isinstance(x, np.generic) and in_pandas else x for x in cells]
            common = np.result_type(*(dtype_of(x) if isinstance(x, Number | Listed) else x for x in kinds))
            dtype = common if common.kind == "f" else DOUBLE
        if not is_plain(dtype) or (dtype.kind == "f" and dtype.itemsize not in (4, 8)):
            stop(f"computes in {dtype}")
        if name == "negative" and dtype == BOOL:
            stop("negates a test with a minus sign")
        return FUNCTIONS[name](*(cast(x, dtype) for x in numbers))

    return elementwise(run, operands, rule)


def numpy_where(test: Any, a: Any, b: Any) -> Any:
    return elementwise(np.where, [test, a, b], lambda dtype, test, a, b: choose(truth(plain(test)), a, b, dtype))


def numpy_select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    count = len(condlist)

    def rule(dtype: Any, *cells: Any) -> Value:
        result = conform(cells[-1], dtype)
        for test, choice in reversed(list(zip(cells[:count], cells[count:-1], strict=True))):
            result = choose(plain(test), choice, result, dtype)
        return result

    return elementwise(lambda *x: np.select(x[:count], x[count:-1], x[-1]), [*condlist, *choicelist, default], rule)


def clip(data: Any, low: Any, high: Any, run: Callable[..., Any]) -> Any:
    """pandas takes a bound that is NaN for none, and puts two constants in order. NumPy does neither."""
    in_pandas = isinstance(real(data), PANDAS)
    if in_pandas and isinstance(low, Real) and isinstance(high, Real) and high < low:
        low, high = high, low

    def rule(dtype: Any, x: Any, low: Any, high: Any) -> Value:
        if in_pandas:
            dtype = dtype_for([x, *(bound for bound in (low, high) if bound is not None)], dtype)
        x, low, high = (None if cell is None else cast(plain(cell), dtype) for cell in (x, low, high))
        lifted = x if low is None else greater(x, fill(low, number(-np.inf, dtype)) if in_pandas else low)
        if high is None:
            return lifted
        if in_pandas and low is not None and low.high > high.low:  # it compares each bound with the original value
            return select(x > high, high, lifted)
        return lesser(lifted, fill(high, number(np.inf, dtype)) if in_pandas else high)

    return elementwise(run, [data, low, high], rule)


def rounding(data: Any, decimals: int = 0) -> Any:
    return elementwise(lambda x: x.round(decimals), [data], lambda _, x: to_decimals(plain(x), decimals))


def missing(data: Any) -> Any:
    return elementwise(pd.isna, [data], lambda _, x: is_nan(as_number(x)))


def filled(series: Any, value: Any) -> Any:
    def rule(dtype: Any, x: Any, other: Any) -> Value:
        if not holds_numbers(x) or not holds_numbers(other):
            x = as_listed(x) or stop("mixes numbers and text in one column")
            return choose(as_number(tabulate(pd.isna, [x])[0]), other, x, dtype)
        if not (x := as_number(x)).blank:
            return x
        dtype = dtype_for([x, other], dtype)
        return fill(cast(x, dtype), cast(as_number(other), dtype))

    return elementwise(lambda x, other: x.fillna(other), [series, value], rule)


def converted(data: Any, wanted: Any, **options: Any) -> Any:
    wanted, in_pandas = real(wanted), isinstance(real(data), PANDAS)

    def rule(dtype: Any, x: Any) -> Value:
        if dtype == "category":
            if listed := as_listed(x):
                return tabulate(lambda cells: cells.astype(wanted), [listed])[0]
            stop("takes a number that has many values as a category")
        x = as_number(x)
        if in_pandas and dtype.kind in "iu":
            if dtype.kind == "u":
                fails_where(x < 0)
            fails_where(is_nan(x) | is_infinite(x))
            x = fill(without_infinities(x), number(0))
        return conform(x, dtype)

    result = elementwise(lambda x: x.astype(wanted, **options), [data], rule)
    if wanted == "category" and getattr(wanted, "categories", None) is None:
        by_batch = [dtype != "category" for dtype in dtypes(data._real)]
        result._values[:] = [
            replace(x, coded_by_batch=True) if new else x for x, new in zip(result._values, by_batch, strict=True)
        ]
    return result


def by_steps(data: Any, breaks: Any, run: Callable[[Any], Any]) -> Any:
    """An operation whose result changes only at `breaks`, such as a lookup in a dictionary."""
    wrap = (lambda cells: cells) if isinstance(real(data), PANDAS) else np.asarray

    def rule(_: Any, x: Any) -> Value:
        numbers = [at for at in breaks if not (isinstance(at, str) or at is None or at is pd.NA)]
        if not all(isinstance(at, Real) for at in numbers):
            stop("looks numbers up among things that are not plain numbers")
        return tabulate(lambda cells: run(wrap(cells)), [stepwise(as_number(x), numbers)])[0]

    return elementwise(run, [data], rule)


def replaced(series: Any, pairs: Mapping[Any, Any], run: Callable[[Any], Any]) -> Any:
    def rule(dtype: Any, cell: Any) -> Value:
        x = plain(cell)
        known: dict[Any, Any] = {old: new for old, new in pairs.items() if isinstance(old, Real)}
        if any(old is None or old is pd.NA for old in pairs) or not all(isinstance(x, Real) for x in known.values()):
            stop("replaces numbers with something else than numbers")
        if x.dtype == BOOL or any(isinstance(old, bool) for old in known):
            stop("replaces true or false among numbers")
        dtype = dtype_for([x, *known.values()], dtype)
        dtype_for([x, *known], x.dtype)
        x = result = cast(x, dtype)
        blanked = {old for old, new in known.items() if np.isnan(new)}
        if blanked >= {-np.inf, np.inf}:
            result = without_infinities(result)
        for old in sorted(blanked):
            result = without(result, old, old) if np.isfinite(old) else result
        return _substituted(x, result, known, blanked)

    return elementwise(run, [series], rule)


def _substituted(x: Number, result: Number, pairs: Mapping[Any, Any], blanked: set[Any]) -> Number:
    both_ends = {-np.inf, np.inf} <= pairs.keys() and all(np.isfinite(pairs[end]) for end in (-np.inf, np.inf))
    for old, new in pairs.items():
        if np.isnan(old):
            result = fill(x, number(new, x.dtype)) if result is x else select(is_nan(x), number(new, x.dtype), result)
        elif old not in blanked or (np.isinf(old) and result.infinite):
            result = select(x.equals(old), number(new, x.dtype), result)
    if both_ends and not any(map(np.isinf, pairs.values())):
        return replace(without_infinities(result), node=result.node, finite=result.node, blank=result.blank)
    return result


def finite(data: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    """`np.nan_to_num`."""

    def rule(dtype: Any, cell: Any) -> Value:
        if (x := plain(cell)).dtype.kind != "f":
            return x
        largest = float(np.finfo(dtype).max)
        ends = {np.inf: largest if posinf is None else posinf, -np.inf: -largest if neginf is None else neginf}
        return _substituted(x, x, {np.nan: nan, **ends}, set())

    if not copy:
        stop("calls nan_to_num in place")
    return elementwise(lambda x: np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf), [data], rule)


def across(name: str, data: Table, result: Any, skip: bool, **options: Any) -> Any:
    """A sum or the like of each row, of which `result` is the real one."""
    (dtype,) = dtypes(result)
    cells = [plain(x) for x in data._values] if name != "count" else list(map(as_number, missing(data)._values))
    if not cells or not is_plain(dtype):
        stop(f"takes the {name} of columns that are not all numbers")
    if name == "count":
        return table(result, [reduce(operator.add, [cast(~x, dtype) for x in cells])], data._mask)
    if dtype == DOUBLE and sum(x.dtype == SINGLE for x in cells) > 1 and name in ("sum", "mean", "prod"):
        stop(f"takes the {name} of float32 and float64 columns, which pandas rounds in more ways than one")
    cells = cells if dtype == BOOL else [cast(x, dtype) for x in cells]
    return table(result, [conform(ACROSS[name](cells, skip, **options), dtype)], data._mask)


def product(data: Any, weights: Any) -> Any:
    """`data @ weights`."""
    if not is_a(data, Table) or within(weights) or data._real.ndim != 2 or len(data._real) != ROWS:
        stop("multiplies matrices in a way that reads other rows")
    result = data._real @ weights
    if isinstance(weights, PANDAS) and isinstance(data._real, pd.DataFrame):
        weights = weights.reindex(data._real.columns)
    dtype = dtypes(result)[0]
    cells = [cast(plain(x), dtype) for x in data._values]
    columns = np.asarray(weights).reshape(len(cells), -1).T
    values = [total([x * float(w) for x, w in zip(cells, column, strict=True)], fused=True) for column in columns]
    return table(result, values, data._mask)
