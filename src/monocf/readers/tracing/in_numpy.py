"""NumPy's functions and the methods of its arrays, on stand-ins."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from monocf.readers.tracing import operations
from monocf.readers.tracing.batch import Anywhere
from monocf.readers.tracing.numbers import BOOL, SINGLE, truth
from monocf.readers.tracing.operations import across, by_steps, compute, numpy_where, plain
from monocf.readers.tracing.tables import PANDAS, Table, constants, is_a, overwrite, real, rearrange, within
from monocf.readers.tracing.trace import ROWS, current, here, stop


def moving(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that only moves columns about, and may convert them."""

    def follow(*args: Any, **options: Any) -> Any:
        if "na_value" in options:
            stop("fills blanks in to_numpy (use fillna first)")

        def on_tags(args: Any, options: Any) -> Any:
            return function(*args, **{name: x for name, x in options.items() if name not in ("dtype", "fill_value")})

        return rearrange(lambda args, options: function(*args, **options), args, options, on_tags=on_tags)

    return follow


def method(name: str) -> Callable[..., Any]:
    return lambda data, *args, **options: getattr(data, name)(*args, **options)


def _as_array(function: Callable[..., Any], data: Any, dtype: Any = None, **options: Any) -> Any:
    return moving(function)(data, dtype=dtype, **options)


def _filled(function: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`np.zeros` and the like. What `np.empty` holds is of no use to any code, so it too gets zeros."""
    if within((args[1:], options)):
        stop(f"calls np.{function.__name__} in a way that monocf does not follow")
    result = constants(function(*real(args), **real(options)))
    if function is np.full_like:  # beside integers it drops a fraction
        current().asks_dtypes = True
        current().log.append(("np.full_like", [np.asarray(real(result)).astype(float).tobytes()], here()))
    vars(result)["_mask"] = args[0]._mask if is_a(args[0], Table) else None
    return result


def ufunc(function: Any, how: str, *operands: Any, out: Any = None, where: Any = True, **options: Any) -> Any:
    if how == "reduce" and function in _REDUCED and out is None and where is True:
        return _reduction(_REDUCED[function], False, moving(np.asarray)(operands[0]), options.pop("axis", 0), **options)
    if how != "__call__" or options or (out is None and where is not True):
        stop(f"calls {function.__name__} in a way that monocf does not follow")
    if function is np.matmul:
        return operations.product(*operands)
    result = compute(function.__name__, function, *operands)
    if out is None:
        return result
    (target,) = out
    if not is_a(target, Table) or (result.dtype != target.dtype and SINGLE in (result.dtype, target.dtype)):
        stop("writes into an array that monocf does not follow")
    overwrite(target, numpy_where(where, result, target))
    return target


def _reduction(
    name: str, skip: bool, data: Any, axis: int | None = None, keepdims: bool = False, **options: Any
) -> Any:
    if isinstance(real(data), PANDAS) and not skip and name != "median":  # NumPy leaves these to pandas
        return getattr(data, name)(axis=axis, **({"ddof": 0} if name in ("std", "var") else {}) | options)
    data = moving(np.asarray)(data)
    result = getattr(np, f"nan{name}" if skip else name)(data._real, axis=axis, keepdims=keepdims, **options)
    if axis is not None and data._real.shape[axis] != ROWS:
        if options.keys() - {"ddof"} or (name in ("std", "var") and skip and options.get("ddof")):
            stop(f"calls {name} in a way that monocf does not follow")
        return across(name, data, result, skip, **({"ddof": 0} if name in ("std", "var") else {}) | options)
    return over_rows(name, data, result)


def over_rows(name: str, data: Table, result: Any) -> Anywhere:
    cells = [plain(x) for x in data._values] if name in ("any", "all", "sum") else []
    if not cells or data._mask is not None or any(x.dtype != BOOL for x in cells):
        stop(f"takes the {name} of the rows in the batch, so that one row's result depends on the others")
    return Anywhere(result, [~truth(x) if name == "all" else x for x in cells], name == "all")


def _clip(a: Any, a_min: Any = None, a_max: Any = None, **bounds: Any) -> Any:
    low, high = bounds.pop("min", a_min), bounds.pop("max", a_max)
    if isinstance(real(a), PANDAS):
        return a.clip(low, high, **bounds)
    return operations.clip(a, low, high, np.clip, **bounds)


def _fixed(*things: Any) -> None:
    if within(things):
        stop("looks values up among those of other rows")


def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    _fixed(bins)
    return by_steps(x, bins, lambda cells: np.digitize(cells, bins, right))


def _searchsorted(a: Any, v: Any, side: Any = "left") -> Any:
    _fixed(a)
    return by_steps(v, a, lambda cells: np.searchsorted(a, cells, side))


def _isin(element: Any, test_elements: Any, invert: bool = False) -> Any:
    _fixed(test_elements)
    return by_steps(element, np.ravel(test_elements).tolist(), lambda x: np.isin(x, test_elements, invert=invert))


def _average(a: Any, axis: int, weights: Any = None) -> Any:
    if weights is None:
        return _reduction("mean", False, moving(np.asarray)(a), axis)
    return _reduction("sum", False, moving(np.asarray)(a) * np.asarray(weights, float), axis) / np.sum(
        weights, dtype=float
    )


def _diff(a: Any, n: int = 1, axis: int = -1) -> Any:
    a = moving(np.asarray)(a)
    if axis not in (-1, 1) or a._real.dtype == BOOL:
        stop("takes differences between rows")
    return reduce(lambda cells, _: cells[:, 1:] - cells[:, :-1], range(n), a)


class Joiner:
    """`np.c_`."""

    def __getitem__(self, parts: Any) -> Any:
        return moving(np.c_.__getitem__)(parts) if within(parts) else np.c_[parts]


_REDUCED = {np.add: "sum", np.minimum: "min", np.maximum: "max", np.logical_or: "any", np.logical_and: "all"}
_ACROSS = ("sum", "mean", "prod", "min", "max", "std", "var", "median")
_MOVING = (
    "column_stack hstack vstack stack concatenate append delete reshape ravel squeeze expand_dims transpose copy take"
)

FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{getattr(np, name): moving(getattr(np, name)) for name in _MOVING.split()},
    **{x: partial(_as_array, x) for x in (np.array, np.asarray, np.asanyarray, np.ascontiguousarray)},
    **{x: partial(_filled, x) for x in (np.zeros, np.ones, np.full, np.zeros_like, np.ones_like, np.full_like)},
    np.empty: partial(_filled, np.zeros),
    np.empty_like: partial(_filled, np.zeros_like),
    **{getattr(np, name): partial(_reduction, name, False) for name in (*_ACROSS, "any", "all")},
    **{getattr(np, f"nan{name}"): partial(_reduction, name, True) for name in _ACROSS},
    np.amin: partial(_reduction, "min", False),
    np.amax: partial(_reduction, "max", False),
    np.where: numpy_where,
    np.select: operations.numpy_select,
    np.clip: _clip,
    np.round: operations.rounding,
    np.around: operations.rounding,
    np.nan_to_num: operations.finite,
    np.isposinf: lambda x: moving(np.asarray)(x) == np.inf,
    np.isneginf: lambda x: moving(np.asarray)(x) == -np.inf,
    np.digitize: _digitize,
    np.searchsorted: _searchsorted,
    np.isin: _isin,
    np.dot: lambda a, b: operations.product(moving(np.asarray)(a), b),
    np.average: _average,
    np.diff: _diff,
    np.ndim: lambda data: data.ndim,
    np.shape: lambda data: data.shape,
}
METHODS: dict[str, Callable[..., Any]] = {
    **{name: moving(method(name)) for name in ("copy", "reshape", "ravel", "flatten", "squeeze", "transpose", "take")},
    **{name: partial(_reduction, name, False) for name in (*_ACROSS, "any", "all")},
    "astype": operations.converted,
    "round": operations.rounding,
    "clip": _clip,
    "dot": operations.product,
}
