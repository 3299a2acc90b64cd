"""Run a copy of a function, in which `pd.concat`, `np.asarray` and the like accept stand-ins.

Those functions do not ask their arguments what to do, and patching them would affect other threads. So the copy has
globals of its own, in which modules, helper functions and fitted steps are wrapped. The user's objects are not altered.
"""

import builtins
import sys
from collections.abc import Callable, Iterator
from datetime import date, datetime
from functools import partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

from monocf.readers.tracing import in_numpy, in_pandas, scalars
from monocf.readers.tracing.batch import Clock, RowCount, RowIndex
from monocf.readers.tracing.numbers import fails_where, is_infinite, is_nan
from monocf.readers.tracing.stand_in import guarded
from monocf.readers.tracing.tables import (
    Extent,
    StandIn,
    Table,
    WrappedClass,
    Wrapper,
    is_a,
    nested,
    only,
    real,
    rearrange,
    within,
)
from monocf.readers.tracing.trace import COPY_MARK, ROWS, current, stop
from monocf.readers.tracing.values import as_number, is_plain, succeeds

# Their code is never copied: a function of theirs is followed by name, or not at all.
_LIBRARIES = {"numpy", "pandas", "scipy", "sklearn", "monocf", *sys.stdlib_module_names} - {"__main__"}
_FUNCTIONS = in_numpy.FUNCTIONS | in_pandas.FUNCTIONS
_CHECKS = ("check_array", "validate_data", "_validate_data")
_DATES, _NOW = (date, datetime, pd.Timestamp, np.datetime64), {"now", "today", "utcnow"}
_BY_ID = {id(function): function for function in (*_FUNCTIONS, *scalars.FUNCTIONS)}


def followed(thing: Any) -> Any:
    """What the copy of a function gets in place of something that the original would."""
    copies = current().copies
    if id(thing) not in copies:
        if (result := _followed(thing)) is thing:
            return thing
        copies[id(thing)] = thing, result
    return copies[id(thing)][1]


def _followed(thing: Any) -> Any:
    kind = type(thing)
    if is_a(thing, StandIn) or is_a(thing, Wrapper):
        return thing
    if kind in (list, tuple, dict):
        return nested(thing, followed) if kind is not tuple else tuple(map(followed, thing))
    if id(thing) in _BY_ID or (kind is FunctionType and _is_own(thing)):
        return _Function(thing)
    if kind is FunctionType and _is_a_check(thing):
        return partial(_checked, thing)
    if kind is MethodType and type(thing.__func__) is FunctionType and _is_own(thing.__func__):
        owner = thing.__self__
        return partial(copy_of(thing.__func__), owner if isinstance(owner, type) else Instance(owner))
    if kind is partial:
        return partial(followed(thing.func), *followed(thing.args), **followed(thing.keywords))
    if thing is np.c_:
        return in_numpy.Joiner()
    if isinstance(thing, ModuleType):
        return _Forwarding(thing)
    if isinstance(thing, type) and thing in _DATES:
        clocks = {name: Clock(getattr(thing, name)) for name in _NOW if hasattr(thing, name)}
        return WrappedClass.of(thing, _dated, **clocks)
    if isinstance(thing, type):
        return WrappedClass.of(thing, _construct) if thing in in_pandas.CLASSES else thing
    return Instance(thing) if hasattr(kind, "fit") and hasattr(kind, "transform") else thing


def _is_a_check(function: FunctionType) -> bool:
    return function.__module__.startswith("sklearn.") and function.__name__ in _CHECKS


def _checked(check: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """scikit-learn's checks convert a table, and may refuse NaN or infinities. Trying those tells which."""
    if len(given := within((args, options))) != 1:
        return check(*real(args), **real(options))

    def run(data: Any) -> Any:
        own = nested((args, options), lambda x: data if x is given[0] else x)
        return check(*real(own[0]), **real(own[1]))

    if check.__name__ != "check_array" and options.get("reset", True):
        stop("checks its table with reset=True, which alters the step")
    result = rearrange(run, given[0], on_tags=np.asarray)
    if not is_plain(result.dtype):
        stop("checks a table that does not hold only numbers")
    for cell, test in ((np.nan, is_nan), (np.inf, is_infinite)):
        if not succeeds(lambda cell=cell: run(given[0]._real * 0 + cell)):  # type: ignore[misc]
            for value in result._values:
                fails_where(test(as_number(value)))
    return result


def _is_own(function: FunctionType) -> bool:
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    return COPY_MARK not in function.__globals__ and package not in _LIBRARIES


def copy_of(function: FunctionType) -> Callable[..., Any]:
    if not _is_own(function):
        return function
    trace = current()
    if function not in trace.copies:
        space = {COPY_MARK: True, "__builtins__": trace.builtins}
        space |= {name: function.__globals__.get(name) for name in ("__name__", "__package__", "__spec__")}
        cells = tuple(CellType() for _ in function.__closure__ or ())
        copy = FunctionType(function.__code__, space, function.__name__, function.__defaults__, cells)
        copy.__kwdefaults__ = function.__kwdefaults__
        trace.copies[function] = function, copy
        space |= {
            name: followed(function.__globals__[name])
            for name in _names(function.__code__)
            if name in function.__globals__
        }
        for cell, original in zip(cells, function.__closure__ or (), strict=True):
            if original != CellType():
                cell.cell_contents = followed(original.cell_contents)
    return trace.copies[function][1]  # type: ignore[no-any-return]


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _names(inner)


class _Forwarding(Wrapper):
    def __init__(self, thing: Any) -> None:
        self._real = thing

    def __getattr__(self, name: str) -> Any:
        return followed(getattr(self._real, name))


class _Function(_Forwarding):
    def __call__(self, *args: Any, **options: Any) -> Any:
        function, given = self._real, within((args, options), StandIn)
        if id(function) not in _BY_ID:
            names = {*_names(function.__code__), *filter(lambda x: type(x) is str, function.__code__.co_consts)}
            return (copy_of(function) if given or names & _NOW else function)(*args, **options)
        if not given:
            call = partial(_dated, function) if function is pd.to_datetime else function
            return call(*real(args), **real(options))
        only((args, options), Table, Extent, scalars.Scalar)
        name = function.__name__
        if any(type(x) is scalars.Scalar for x in given):
            if function not in scalars.FUNCTIONS or options or (len(args) > 1 and function is not np.clip):
                stop(f"calls {name} on a single number in a way that monocf does not follow")
            return scalars.FUNCTIONS[function](*args)
        if function not in _FUNCTIONS:
            stop(f"calls {name}, which takes one number")
        return guarded(name, _FUNCTIONS[function], function)(*args, **options)


def _construct(kind: type, *args: Any, **options: Any) -> Any:
    """`pd.DataFrame` or the like. An empty frame is a stand-in too, since columns are about to be put in it."""
    if within((args, options), StandIn) or (kind is pd.DataFrame and not args and not options):
        return guarded(kind.__name__, in_pandas.CLASSES[kind], kind)(*args, **options)
    return kind(*real(args), **real(options))


def _dated(make: Callable[..., Any], *args: Any, **options: Any) -> Any:
    """`pd.Timestamp` and the like, which take "today" for a date."""
    only((args, options))
    result = make(*args, **options)
    return Clock(result) if args and type(args[0]) is str and args[0] in _NOW else result


class Instance(Wrapper):
    """A fitted step, or the `self` of a method. What the code sets on it stays with this wrapper."""

    def __init__(self, thing: Any) -> None:
        self._real = thing

    @property
    def __dict__(self) -> Any:  # type: ignore[override]
        """scikit-learn looks here to see whether a step is fitted."""
        return dict(vars(self._real))

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._real)

    def __getattr__(self, name: str) -> Any:
        if name == "transform":
            return partial(current().transform, self._real)
        return self._bound(getattr(self._real, name))

    def _bound(self, attribute: Any) -> Any:
        if (
            type(attribute) is MethodType
            and attribute.__self__ is self._real
            and type(attribute.__func__) is FunctionType
        ):
            if _is_a_check(function := without_output_setting(attribute.__func__)):
                return partial(_checked, function, self)
            return partial(copy_of(function), self) if _is_own(function) else attribute
        return followed(attribute)

    def __call__(self, *args: Any, **options: Any) -> Any:
        return self._bound(self._real.__call__)(*args, **options)


def without_output_setting(method: Any) -> Any:
    """scikit-learn wraps each `transform`, to put the result in the container that `set_output` asked for."""
    while getattr(method, "__globals__", {}).get("__name__") == "sklearn.utils._set_output":
        method = method.__wrapped__
    return method


class _Parent:
    def __init__(self, kind: type, instance: Instance) -> None:
        self._real, self._instance = super(kind, instance._real), instance

    def __getattr__(self, name: str) -> Any:
        return self._instance._bound(getattr(self._real, name))


def _super(*args: Any) -> Any:
    if not args:
        frame = sys._getframe(1)
        args = frame.f_locals["__class__"], frame.f_locals[frame.f_code.co_varnames[0]]
    return _Parent(*args) if type(args[-1]) is Instance else super(*args)


def _length(thing: Any) -> Any:
    has_rows = type(thing) is RowIndex or (is_a(thing, Table) and thing._mask is None and len(thing._real) == ROWS)
    return RowCount() if has_rows else len(thing)


def _type(_: type, *args: Any) -> Any:
    return followed(args[0].__class__) if len(args) == 1 else type(*args)


def _import(*args: Any, **options: Any) -> Any:
    """Compiled code imports through the builtins of whichever function has called it, and needs the real module."""
    module = builtins.__import__(*args, **options)
    return module if len(args) > 3 and type(args[3]) is list else followed(module)


def own_builtins() -> dict[str, Any]:
    changed = {"len": _length, "super": _super, "type": WrappedClass.of(type, _type), "__import__": _import}
    return vars(builtins) | changed | {"print": lambda *_, **__: None}
