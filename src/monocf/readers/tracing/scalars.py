"""Functions of one cell or one row, as `apply` runs them. They may branch on values: each way through is followed."""

import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from types import FrameType
from typing import Any

import numpy as np
import pandas as pd

from monocf.model.graph import Node
from monocf.readers.tracing.batch import Closed
from monocf.readers.tracing.functions import UFUNCS, power, to_decimals
from monocf.readers.tracing.numbers import (
    BOOL,
    DOUBLE,
    SINGLE,
    Number,
    cast,
    fails_where,
    flag,
    is_infinite,
    is_nan,
    trunc,
    truth,
)
from monocf.readers.tracing.operations import COMPARISONS, OPERATORS
from monocf.readers.tracing.tables import StandIn, WrappedClass, is_a, within
from monocf.readers.tracing.trace import Way, current, explore, here, stop, taken
from monocf.readers.tracing.values import Listed, Value, as_number, by_code, choose, conform, holds_numbers

_ROUNDING = 2.0**-51


class Scalar(Closed):
    """A number in one row. Python's own numbers raise an error where NumPy's give an infinity."""

    _use = "does something to a single number that monocf does not follow"

    def __init__(self, value: Number, python: bool) -> None:
        self._value, self._python = value, python

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        if self._value.dtype == BOOL:
            return bool if self._python else np.bool_
        return float if self._python else np.float64

    def __repr__(self) -> str:
        stop("turns a number into text")

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __bool__(self) -> bool:
        return _holds(truth(self._value))

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.__name__ not in UFUNCS:
            stop(f"calls {ufunc.__name__}, which monocf does not follow")
        return _apply(ufunc.__name__, *operands, python=False)

    def __neg__(self) -> Any:
        return _apply("negative", self)

    def __abs__(self) -> Any:
        return _apply("absolute", self)

    def __round__(self, decimals: int | None = None) -> "Scalar":
        x = cast(self._value, DOUBLE)
        if decimals is None:
            return whole(Scalar(to_decimals(x, 0), True))
        return Scalar(to_decimals(x, decimals, _ROUNDING if self._python else 0.0), self._python)

    def __floor__(self) -> "Scalar":
        return whole(_apply("floor", self))

    def __ceil__(self) -> "Scalar":
        return whole(_apply("ceil", self))


def _holds(test: Number) -> bool:
    answer = current().answer
    return bool(test.low) if test.fixed or answer is None else answer(test.node)


def _raise_where(test: Number, error: type[Exception]) -> None:
    """A real error, since the function may catch it."""
    if _holds(test):
        raise error


def _apply(name: str, *operands: Any, python: bool | None = None) -> Any:
    if not all(type(x) is Scalar or isinstance(x, Real | np.bool_) for x in operands):
        if name in ("equal", "not_equal") and any(x is None or type(x) is str for x in operands):
            return name == "not_equal"
        stop(Scalar._use)
    if python is None:
        python = all(x._python if type(x) is Scalar else not isinstance(x, np.generic) for x in operands)
    numbers = [x._value if type(x) is Scalar else as_number(x) for x in operands]
    if not name.startswith("bitwise") and (
        python or name not in ("add", "multiply") or {x.dtype for x in numbers} != {BOOL}
    ):
        numbers = [cast(x, DOUBLE) for x in numbers]
    if python and name in ("divide", "floor_divide", "remainder"):
        _raise_where(numbers[1].equals(0), ZeroDivisionError)
    if name != "**":
        return Scalar(UFUNCS[name](*numbers), python)
    result = power(*numbers)
    if python:  # it raises an error in place of an infinity, and gives a complex number in place of NaN
        given = is_nan(numbers[0]) | is_infinite(numbers[0]) | is_nan(numbers[1]) | is_infinite(numbers[1])
        _raise_where((is_infinite(result) | is_nan(result)) & ~given, OverflowError)
    return Scalar(result, python)


for _method, _name in (OPERATORS | COMPARISONS).items():
    setattr(Scalar, f"__{_method}__", lambda self, other, name=_name: _apply(name, self, other))
    setattr(Scalar, f"__r{_method}__", lambda self, other, name=_name: _apply(name, other, self))


def whole(x: Scalar) -> Scalar:
    """`int(x)`."""
    value = cast(x._value, DOUBLE)
    _raise_where(is_nan(value), ValueError)
    _raise_where(is_infinite(value), OverflowError)
    return Scalar(replace(trunc(value), minus_zero=None), True)


def _from_math(name: str, x: Scalar) -> Scalar:
    result = _apply(name, x, python=True)
    if result._value.dtype != BOOL:
        _raise_where(is_nan(result._value) & ~is_nan(x._value), ValueError)
        _raise_where(
            is_infinite(result._value) & ~is_infinite(x._value), OverflowError if name == "exp" else ValueError
        )
        for node in (result._value.node, result._value.finite):  # those hold NumPy's function, and not Python's
            current().curves.pop(current().shared(node), None)
    return result  # type: ignore[no-any-return]


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    getattr(math, name): partial(_from_math, name)
    for name in ("log", "log10", "log1p", "exp", "sqrt", "fabs", "isnan", "isinf", "isfinite")
} | {
    pd.isna: lambda x: _apply("isnan", x, python=True),
    pd.notna: lambda x: Scalar(~is_nan(x._value), True),
    np.clip: lambda x, low, high: _apply("minimum", _apply("maximum", x, low), high, python=False),
}


def cell(value: Value, python: bool) -> Any:
    """Text is given as it is, on as many ways as there are cells."""
    if isinstance(value, Listed) and not (holds_numbers(value) and value.cells.dtype.kind == "f"):
        cells = value.cells.tolist()
        positions = np.arange(len(cells))
        return next(
            (cells[at] for at in positions[:-1] if _holds(by_code(value.code, positions == at, BOOL))), cells[-1]
        )
    if (x := as_number(value)).dtype == SINGLE and not python:
        stop("computes with single float32 numbers")
    return Scalar(x if x.dtype == BOOL else cast(x, DOUBLE), python)


class Row(Closed):
    _use = "does something to a row that monocf does not follow"

    def __init__(self, cells: dict[Any, Value], python: bool) -> None:
        self._cells, self._python = cells, python

    def __getitem__(self, name: Any) -> Any:
        # Before version 3, pandas takes a number that is no column's name for a position.
        if is_a(name, StandIn) or not (isinstance(name, str) or (isinstance(name, int) and name in self._cells)):
            self._refuse()
        return cell(self._cells[name], self._python)

    def __getattr__(self, name: str) -> Any:
        return self[name] if name in self._cells and not hasattr(pd.Series, name) else super().__getattr__(name)

    def __iter__(self) -> Iterator[Any]:
        return (cell(value, True) for value in self._cells.values())

    def __len__(self) -> int:
        return len(self._cells)

    def __contains__(self, name: Any) -> bool:
        return name in self._cells

    def get(self, name: Any, default: Any = None) -> Any:
        return self[name] if name in self._cells else default


def _convert(kind: type, *given: Any) -> Any:
    """`int` or `float`, which Python does not let a stand-in answer for itself."""
    if given and type(given[0]) is Scalar:
        return whole(*given) if kind is int else Scalar(cast(given[0]._value, DOUBLE), True)
    return kind(*given)


_CONVERTERS = {kind.__name__: WrappedClass.of(kind, _convert) for kind in (int, float)}


def _notice_type_errors(frame: FrameType, event: str, given: Any) -> Any:
    """Compiled code, such as `Decimal`, refuses a stand-in unasked. That error is not the row's, and may be caught."""
    frame.f_trace_lines = False
    if event == "exception" and given[0] is TypeError and re.search(r"\b(Scalar|Row)\b", str(given[1])):
        current().stopped = current().stopped or f"hands a number to a function that monocf does not follow{here()}"
    return None if str(frame.f_globals.get("__name__")).startswith("monocf.") else _notice_type_errors


def by_ways(run: Callable[[], Any], dtype: Any) -> Value:
    """The value of a function of stand-ins for single cells."""
    trace = current()
    before = trace.by_row, {name: trace.builtins[name] for name in _CONVERTERS}, sys.gettrace()
    trace.by_row = True
    trace.builtins.update(_CONVERTERS)
    sys.settrace(_notice_type_errors)  # for this thread only
    try:
        ways = explore(run)
    finally:
        sys.settrace(before[2])
        trace.by_row = before[0]
        trace.builtins.update(before[1])
    for way in ways:
        if way.error is not None:
            fails_where(flag(taken(way, as_number(True).node)))
    ways = [way._replace(result=_result(way.result)) for way in ways if way.error is None]
    if not ways:
        stop("applies a function that raises an error for every row")
    if not all(holds_numbers(way.result) or way.result is None for way in ways):
        return _merged(ways, 0, np.dtype(object) if dtype.kind in "fiub" else dtype)
    numbers = [as_number(way.result) for way in ways]
    if (
        dtype.kind == "O"
        or any(x.blank or not x.whole for x in numbers)
        or (dtype == BOOL and any(x.dtype != BOOL for x in numbers))
    ):
        return conform(_merged(ways, 0, DOUBLE), dtype if dtype.kind == "O" else DOUBLE)
    return _merged(ways, 0, dtype)


def _result(result: Any) -> Any:
    if type(result) is Scalar:
        return result._value
    if within(result, StandIn) or not pd.api.types.is_scalar(result):
        stop("applies a function that gives more than one cell")
    return result


def _merged(ways: Sequence[Way], depth: int, dtype: Any) -> Value:
    """Ways that have had the same answers so far meet the same test next."""
    if len(ways) == 1:
        return conform(ways[0].result, dtype)
    test: Node = ways[0].answers[depth][0]
    sides = [[way for way in ways if way.answers[depth][1] == answer] for answer in (True, False)]
    if not all(sides):
        return _merged(ways, depth + 1, dtype)
    yes, no = (_merged(side, depth + 1, dtype) for side in sides)
    return choose(flag(test), yes, no, dtype)
