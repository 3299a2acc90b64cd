"""What a step's code sees in place of a frame, a series or an array. Any use that is not listed ends the reading."""

import operator
import sys
from collections.abc import Callable, Iterator
from functools import partial, wraps
from typing import Any

import numpy as np
import pandas as pd

from monocf.model.graph import Op, apply
from monocf.readers.tracing import in_numpy, in_pandas
from monocf.readers.tracing.batch import Closed, RowCount, RowIndex
from monocf.readers.tracing.operations import COMPARISONS, OPERATORS, UNARY, compute, product
from monocf.readers.tracing.tables import (
    PANDAS,
    Extent,
    Table,
    indexed,
    is_a,
    overwrite,
    read,
    real,
    rearrange,
    within,
    write,
)
from monocf.readers.tracing.trace import COPY_MARK, ROWS, RowError, current, here, stop

_FACTS = ("columns", "dtypes", "dtype", "name", "ndim", "attrs")
_COMPUTING_NOTHING = ("[]", "astype", "to_numeric", "copy", "select_dtypes", "items", "assign")


def guarded(name: str, follow: Callable[..., Any], call: Callable[..., Any]) -> Callable[..., Any]:
    """The code may catch an error, so it gets one only if the real operation raises it too."""

    @wraps(follow)
    def run(*args: Any, **kwargs: Any) -> Any:
        trace, tables = current(), within((args, kwargs))
        known, masks = len(trace.failures), {x._mask for x in tables if x._mask is not None}
        if name not in _COMPUTING_NOTHING:
            trace.log.append((name, [_names(x._real) for x in tables], here()))
        try:
            result = follow(*args, **kwargs)
        except RowError:
            raise
        except Exception:
            call(*real(args), **real(kwargs))
            stop(f"uses {name} in a way that monocf does not follow")
        for mask in masks:  # the other rows never reach the operation
            trace.failures[known:] = [apply(Op.MIN, mask, failure) for failure in trace.failures[known:]]
        if (watch := trace.watch) and watch.values and watch.values != tuple(watch.shared._values[: len(watch.values)]):
            stop("writes into a table that is read again afterwards (copy it first)")
        return result

    return run


def _names(data: Any) -> Any:
    return list(data) if isinstance(data, pd.DataFrame) else getattr(data, "name", None)


class Traced(Table, Closed):
    _use = "takes values out of a column, or branches on them"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        data = self._real
        if name == "codes" and isinstance(data, pd.Series) and data.dtype == "category":  # it was a `pd.Categorical`
            return self.cat.codes.values
        if name.startswith("__") or not (hasattr(type(data), name) or hasattr(data, name)):
            raise AttributeError(f"{type(data).__name__!r} object has no attribute {name!r}")
        library = in_pandas if isinstance(data, PANDAS) else in_numpy
        if name in library.METHODS and hasattr(type(data), name):
            follow = guarded(name, library.METHODS[name], lambda data, *x, **y: getattr(data, name)(*x, **y))
            return partial(follow, self)
        if name in ("str", "dt", "cat"):
            return in_pandas.Accessor(self, name)
        if name in ("loc", "iloc"):
            return _Indexer(self, name)
        if name in ("values", "T"):
            return rearrange(lambda data: np.asarray(data) if name == "values" else data.T, self)
        if name in _FACTS and hasattr(type(data), name):
            current().asks_dtypes |= name.startswith("dtype")
            return getattr(data, name)
        if isinstance(data, pd.DataFrame) and name in data.columns and not hasattr(pd.DataFrame, name):
            return self[name]
        if self._mask is None:
            if name == "shape":
                return tuple(RowCount() if size == ROWS else size for size in data.shape)
            if name == "index":
                return RowIndex(data.index)
            if name == "empty":
                return data.empty
        return stop(f"uses {name}, which monocf does not follow")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("columns", "name") or (name == "index" and is_a(value, Extent)):
            setattr(self._real, name, real(value))
        elif isinstance(self._real, pd.DataFrame) and name in self._real.columns:
            self[name] = value
        else:
            stop(f"sets {name}, which monocf does not follow")

    def __getitem__(self, key: Any) -> Any:
        return _Indexer(self, None)[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        _Indexer(self, None)[key] = value

    def __delitem__(self, key: Any) -> None:
        self.drop(columns=[key], inplace=True)

    def __iter__(self) -> Iterator[Any]:
        if isinstance(self._real, pd.DataFrame):
            return iter(list(self._real))
        return (self[at] for at in range(len(self)))

    def __len__(self) -> int:
        """Traced code has a `len` of its own. From there, only `list(frame)` and the like ask, to reserve room."""
        if isinstance(self._real, pd.DataFrame) and COPY_MARK in sys._getframe(1).f_globals:
            return len(self._values)
        return len(self._real) if len(self._real) != ROWS else stop("goes through the rows one by one")

    def __contains__(self, name: Any) -> bool:
        return name in self._real if isinstance(self._real, pd.DataFrame) else self._refuse()

    def __array__(self, *_: Any, **__: Any) -> Any:
        stop("hands its table to a function that monocf does not follow")

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        follow = guarded(ufunc.__name__, partial(in_numpy.ufunc, ufunc, method), getattr(ufunc, method))
        return follow(*operands, **options)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        if function not in in_numpy.FUNCTIONS:
            stop(f"calls np.{function.__name__}, which monocf does not follow")
        return guarded(f"np.{function.__name__}", in_numpy.FUNCTIONS[function], function)(*args, **kwargs)

    def __round__(self, decimals: int = 0) -> Any:
        return self.round(decimals)

    def __matmul__(self, weights: Any) -> Any:
        return guarded("@", product, operator.matmul)(self, weights)

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: Any) -> Any:
        return self.copy()


class _Indexer:
    def __init__(self, table: Table, via: str | None) -> None:
        self.table, self.via = table, via

    def __getitem__(self, key: Any) -> Any:
        follow = guarded("[]", partial(read, via=self.via), lambda data, key: indexed(data, self.via)[key])
        return follow(self.table, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        def call(data: Any, key: Any, value: Any) -> None:
            if not any(is_a(x, Table) and x._mask is not None for x in given):
                indexed(data.copy(), self.via)[key] = value

        given = [self.table, value]
        guarded("[]", partial(write, via=self.via), call)(self.table, key, value)


def _add_operator(method: str, name: str) -> None:
    call = getattr(operator, f"__{method}__")
    follow = guarded(name, partial(compute, name, call), call)

    def in_place(self: Table, other: Any) -> Table:
        guarded(name, overwrite, lambda *_: None)(self, follow(self, other))
        return self

    setattr(Traced, f"__{method}__", lambda *operands: follow(*operands))
    if method in OPERATORS:
        setattr(Traced, f"__r{method}__", lambda self, other: follow(other, self))
        setattr(Traced, f"__i{method}__", in_place)


for _method, _name in (OPERATORS | COMPARISONS | UNARY).items():
    _add_operator(_method, _name)
Table._kind = Traced
