"""The functions of pandas and the methods of its frames and series, on stand-ins."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_dict_like, is_list_like

from monocf.readers.tracing import operations, scalars
from monocf.readers.tracing.batch import RowIndex
from monocf.readers.tracing.in_numpy import method, moving, over_rows
from monocf.readers.tracing.numbers import DOUBLE, NAN
from monocf.readers.tracing.operations import COMPARISONS, OPERATORS, across, by_steps, compute, missing
from monocf.readers.tracing.tables import (
    BY_INDEX,
    StandIn,
    Table,
    constants,
    elementwise,
    is_a,
    only,
    overwrite,
    real,
    table,
    where,
    within,
)
from monocf.readers.tracing.trace import ROWS, current, stop
from monocf.readers.tracing.values import Listed, as_listed, as_number, conform, is_plain, stepwise, tabulate

_ACROSS = (1, "columns")


def _is_frame(data: Any) -> bool:
    return isinstance(real(data), pd.DataFrame)


def _or_in_place(follow: Callable[..., Any]) -> Callable[..., Any]:
    def run(data: Any, *args: Any, inplace: bool = False, **options: Any) -> Any:
        result = follow(data, *args, **options)
        if not inplace:
            return result
        overwrite(data, result)
        return None

    return run


def _by_column(data: Any, follow: Callable[[Any, Any], Any]) -> Any:
    """`follow` takes a series and its name."""
    if not _is_frame(data):
        return follow(data, None)
    parts = [
        follow(table(x, [value], data._mask), name)
        for (name, x), value in zip(data._real.items(), data._values, strict=True)
    ]
    if not all(is_a(part, Table) and part._real.ndim == 1 for part in parts):
        stop("applies a function that does not give a column for each column")
    result = pd.concat(real(parts), axis=1).set_axis(data._real.columns, axis=1) if parts else data._real.copy()
    return table(result, [part._values[0] for part in parts], data._mask)


def _each_with(follow: Callable[..., Any]) -> Callable[..., Any]:
    """A method whose argument may, for a frame, be given by column."""

    def run(data: Any, given: Any, **options: Any) -> Any:
        is_mapping = isinstance(given, Mapping | pd.Series) and not is_a(given, Table)
        if is_mapping and not _is_frame(data):
            stop("looks values up by the index of the rows")
        if not is_mapping and not _is_frame(given):
            return _by_column(data, lambda x, _: follow(x, given, **options))
        return _by_column(data, lambda x, name: follow(x, given[name], **options) if name in given else x)

    return run


def _replace(data: Any, to_replace: Any, value: Any = ..., regex: bool = False) -> Any:
    def one(series: Any, name: Any) -> Any:
        old, new = to_replace, value
        if _is_frame(data) and is_dict_like(old) and (new is not ... or any(map(is_dict_like, old.values()))):
            if name not in old:
                return series
            old = old[name]
        if _is_frame(data) and is_dict_like(new):
            if name not in new:
                return series
            new = new[name]
        olds = list(old) if is_list_like(old) else [old]
        pairs = (
            dict(old) if new is ... else dict(zip(olds, new if is_list_like(new) else [new] * len(olds), strict=True))
        )
        given = [old] if new is ... else [old, new]
        return operations.replaced(series, pairs, lambda x: x.replace(*given, regex=regex))

    if within((to_replace, value), StandIn):
        stop("replaces values with those of other rows")
    return _by_column(data, one)


def _where(keep: bool, data: Any, cond: Any, other: Any = NAN, **options: Any) -> Any:
    cond, other = (x(data) if callable(x) else x for x in (cond, other))

    def run(test: Any, a: Any, b: Any) -> Any:
        chosen = options if _is_frame(a if keep else b) else {}
        return a.where(test, b, **chosen) if keep else b.mask(test, a, **chosen)

    return where(cond, data, other, run) if keep else where(cond, other, data, run)


def _clip(data: Any, lower: Any = None, upper: Any = None, **options: Any) -> Any:
    return operations.clip(data, lower, upper, lambda x, low, high: x.clip(low, high, **options if x.ndim > 1 else {}))


def _between(series: Any, left: Any, right: Any, inclusive: str = "both") -> Any:
    above = series >= left if inclusive in ("both", "left") else series > left
    return above & (series <= right if inclusive in ("both", "right") else series < right)


def _arithmetic(
    name: str, ufunc: str, swap: bool, data: Any, other: Any, axis: Any = "columns", fill_value: Any = None
) -> Any:
    if fill_value is not None:
        if _is_frame(data) or not is_a(other, Table):
            stop("uses fill_value in a way that monocf does not follow")
        neither = data.isna() & other.isna()
        return _arithmetic(name, ufunc, swap, data.fillna(fill_value), other.fillna(fill_value)).mask(neither)

    def run(a: Any, b: Any) -> Any:
        own, given = (b, a) if swap else (a, b)
        return getattr(own, name)(given, **{"axis": axis} if own.ndim > 1 else {})

    return compute(ufunc, run, *((other, data) if swap else (data, other)))


def _reduction(
    name: str, data: Any, axis: Any = 0, skipna: bool = True, numeric_only: bool = False, **options: Any
) -> Any:
    if numeric_only and _is_frame(data):
        data = data.select_dtypes(["number", "bool"])
    result = getattr(data._real, name)(axis=axis, **({} if name == "count" else {"skipna": skipna}), **options)
    if axis not in _ACROSS:
        return over_rows(name, data, result)
    least = options.pop("min_count", 0)
    total = across(name, data, result, skipna, **({"ddof": 1} if name in ("std", "var") else {}) | options)
    return total.where(data.count(axis=1) >= least) if least else total


def _aggregate(data: Any, func: Any, axis: Any = 0) -> Any:
    names = [getattr(real(x), "__name__", x) for x in (func if is_list_like(func) else [func])]
    names = [{"amin": "min", "amax": "max"}.get(name, name) for name in names]
    if axis not in _ACROSS or not all(name in _REDUCTIONS for name in names):
        stop("aggregates in a way that monocf does not follow")
    parts = [_reduction(name, data, axis).rename(name) for name in names]
    return moving(pd.concat)(parts, axis=1) if is_list_like(func) else parts[0].rename(None)


def _map(data: Any, func: Any, na_action: Any = None) -> Any:
    if callable(func):
        return _by_column(data, lambda x, _: _apply_to_cells(x, func, na_action))
    if within(func, StandIn) or (hasattr(func, "__missing__") and not all(isinstance(x, Listed) for x in data._values)):
        stop("looks values up in something that monocf does not follow")
    return by_steps(data, list(func.keys()), lambda x: x.map(func, na_action=na_action))


def _apply_to_cells(series: Any, func: Any, na_action: Any = None) -> Any:
    func = current().follow(func)

    def rule(dtype: Any, x: Any) -> Any:
        def run() -> Any:
            given = scalars.cell(x, True)
            return NAN if na_action and scalars.FUNCTIONS[pd.isna](given) else func(given)

        return scalars.by_ways(run, dtype)

    return elementwise(lambda x: x.map(func, na_action=na_action), [series], rule)


def _apply(data: Any, func: Any, axis: Any = 0, args: Any = (), **options: Any) -> Any:
    if isinstance(func, np.ufunc):
        return func(data)
    followed = current().follow(func)

    def call(x: Any) -> Any:
        return followed(x, *args, **options)

    if not _is_frame(data):
        return _apply_to_cells(data, call)
    if axis not in _ACROSS:
        return _by_column(data, lambda x, _: call(x))
    result, common = data._real.apply(call, axis=1), data._real.iloc[0].dtype
    if result.ndim > 1 or not (common == DOUBLE or common.kind in "iO"):
        stop("applies a function to rows in a way that monocf does not follow")
    values = [conform(x, common) if common.kind == "f" else x for x in data._values]
    row = scalars.Row(dict(zip(data._real.columns, values, strict=True)), python=common.kind == "O")
    return table(result, [scalars.by_ways(lambda: call(row), result.dtype)], data._mask)


def _isin(data: Any, values: Any) -> Any:
    if within(values, StandIn) or (is_dict_like(values) and _is_frame(data)):
        stop("looks values up in something that monocf does not follow")
    return by_steps(data, list(values), lambda x: x.isin(values))


def _cut(x: Any, bins: Any, *args: Any, **options: Any) -> Any:
    if within(bins, StandIn) or np.ndim(bins) == 0:
        stop("cuts at edges that it takes from the batch")
    edges = [*bins.left, *bins.right] if isinstance(bins, pd.IntervalIndex) else bins
    return by_steps(x, edges, lambda cells: pd.cut(cells, bins, *args, **options))


def _assign(data: Any, **columns: Any) -> Any:
    data = data.copy()
    for name, value in columns.items():
        data[name] = current().follow(value)(data) if callable(value) else value
    return data


def _insert(data: Any, loc: int, column: Any, value: Any) -> None:
    if column in data:
        raise ValueError(column)
    names = list(data.columns)
    overwrite(
        data, _assign(data, __new__=value)[[*names[:loc], "__new__", *names[loc:]]].rename(columns={"__new__": column})
    )


def _pop(data: Any, item: Any) -> Any:
    column = data[item]
    del data[item]
    return column


def _select_dtypes(data: Any, *args: Any, **options: Any) -> Any:
    current().asks_dtypes = True
    chosen = data._real.set_axis(range(len(data._values)), axis=1).select_dtypes(*real(args), **real(options)).columns
    return data.iloc[:, chosen].copy()


def _diff(data: Any, periods: int = 1, axis: Any = 0) -> Any:
    if axis not in _ACROSS or any(dtype != DOUBLE for dtype in data.dtypes):
        stop("takes differences between rows")
    return data - data.shift(periods, axis=1)


def _get(data: Any, key: Any, default: Any = None) -> Any:
    if not _is_frame(data):
        stop("takes a single cell out of a column")
    return data[key] if data._real.get(key) is not None else default


def _numeric(arg: Any, errors: str = "raise") -> Any:
    def rule(dtype: Any, x: Any) -> Any:
        return conform(x, dtype if is_plain(as_number(x).dtype) else DOUBLE)

    return elementwise(lambda x: pd.to_numeric(x, errors=errors), [arg], rule)


def _dates(arg: Any, format: str | None = None, **options: Any) -> Any:
    """Without a format, pandas takes that of the first row, whichever it is."""
    from pandas._libs.tslibs.parsing import guess_datetime_format  # public only from pandas 2.2 on

    cells = [cell for x in arg._values if isinstance(x, Listed) for cell in x.cells if isinstance(cell, str)]
    if format is None and len({guess_datetime_format(cell, options.get("dayfirst", False)) for cell in cells}) > 1:
        stop("parses dates by the format of the first row (give it a format)")
    return elementwise(lambda x: pd.to_datetime(x, format=format, **options), [arg])


def _infer_objects(data: Any, **_: Any) -> Any:
    return _by_column(
        data, lambda x, _: _numeric(x) if x.dtype == object and is_plain(x._real.infer_objects().dtype) else x
    )


def _categorical(values: Any, categories: Any = None, ordered: Any = None) -> Any:
    if categories is None:
        stop("takes its categories from the batch")
    return by_steps(
        values,
        categories,
        lambda x: pd.Series(pd.Categorical(x.where(x.isin(categories)), categories, ordered), x.index),
    )


def _dummies(data: Any, prefix: Any = None, columns: Any = None, **options: Any) -> Any:
    """Every level gets its column. Code that lines the columns up afterwards gives the same for any batch."""
    if not _is_frame(data):
        listed = as_listed(data._values[0]) or stop("makes dummies of a number that has many values")
        if options.get("drop_first") and (listed.coded_by_batch or listed.cells.dtype != "category"):
            stop("drops the first dummy, which depends on the rows in the batch")
        cells = pd.concat([listed.cells, data._real], ignore_index=True)
        dummies = pd.get_dummies(cells, prefix, **real(options))
        values = [Listed(listed.code, x.iloc[: len(listed.cells)]) for _, x in dummies.items()]
        return table(dummies.iloc[-ROWS:].set_axis(data._real.index), values, data._mask)
    kinds = ["object", "string", "category"]
    columns = list(data._real.select_dtypes(kinds).columns if columns is None else columns)
    if not isinstance(prefix, Mapping):
        prefixes = columns if prefix is None else prefix if is_list_like(prefix) else [prefix] * len(columns)
        prefix = dict(zip(columns, prefixes, strict=True))
    parts = [_dummies(data[name], prefix[name], **options) for name in columns]
    return moving(pd.concat)([data.drop(columns=columns), *parts], axis=1)


def _join(data: Any, other: Any, on: Any = None, how: str = "left", **options: Any) -> Any:
    if on is None:
        return moving(method("join"))(data, other, how=how, **options) if within(other) else stop(BY_INDEX)
    fixed = other if within(other) else pd.DataFrame(other).rename_axis(on).reset_index()
    return _merge(data, fixed, how, on).set_axis(RowIndex(data._real.index))


def _merge(data: Any, right: Any, how: str = "inner", on: Any = None) -> Any:
    """A left join to a fixed table, such as one of weights of evidence."""
    keys = list(on) if is_list_like(on) else [on]
    if how != "left" or within(right, StandIn) or set(right) & set(data) != set(keys):
        stop("joins in another way than a left join to a fixed table")
    lists = [as_listed(x) or stepwise(x, right[key]) for key, x in zip(keys, data[keys]._values, strict=True)]

    def run(*cells: Any) -> Any:
        return pd.concat(cells, axis=1, keys=keys).merge(right, "left", keys).drop(columns=keys)

    values = tabulate(run, lists)
    joined = table(run(*(data._real[key] for key in keys)), values, data._mask)
    return moving(pd.concat)([data.reset_index(drop=True), joined], axis=1)


def construct(kind: Any, data: Any = None, *args: Any, dtype: Any = None, **options: Any) -> Any:
    """`pd.DataFrame(...)` or `pd.Series(...)`."""
    if not within(data):
        only(data)
        return constants(kind(real(data), *real(args), dtype=real(dtype), **real(options)))
    if type(data) is dict and not all(is_a(x, Table) for x in data.values()):
        first = within(data)[0]
        data = {
            name: x if is_a(x, Table) else _assign(construct(kind, first).iloc[:, :0], x=x)["x"]
            for name, x in data.items()
        }
    result = moving(kind)(data, *args, **options)
    return result if dtype is None else result.astype(dtype)


class Accessor:
    """`str`, `dt` or `cat`. They apply to listed cells only."""

    _ACROSS_ROWS = ("cat", "get_dummies", "extractall", "categories", "remove_unused_categories", "freq")

    def __init__(self, series: Any, kind: str) -> None:
        self._series, self._kind = series, kind
        getattr(series._real, kind)

    def __getitem__(self, key: Any) -> Any:
        return self._on_cells(lambda accessor: accessor[key])

    def __getattr__(self, name: str) -> Any:
        (value,) = self._series._values
        by_batch = isinstance(value, Listed) and value.coded_by_batch
        if name == "categories" and not by_batch:
            return self._series._real.cat.categories
        if name in self._ACROSS_ROWS or (name == "codes" and by_batch):
            stop(f"uses {self._kind}.{name}, which depends on the rows in the batch")
        if not callable(getattr(getattr(self._series._real, self._kind), name)):
            return self._on_cells(lambda accessor: getattr(accessor, name))

        def call(*args: Any, **options: Any) -> Any:
            if within((args, options), StandIn):
                stop(f"uses {self._kind}.{name} in a way that monocf does not follow")
            result = self._on_cells(lambda accessor: getattr(accessor, name)(*args, **options))
            if name == "set_categories":
                result._values[:] = [Listed(x.code, x.cells) for x in result._values]
            return result

        return call

    def _on_cells(self, use: Callable[[Any], Any]) -> Any:
        def run(cells: Any) -> Any:
            return use(getattr(cells, self._kind))

        listed = as_listed(self._series._values[0]) or stop(f"uses {self._kind} on a number that has many values")
        result, values = run(self._series._real), tabulate(run, [listed])
        if len(values) != (result.shape[1] if result.ndim > 1 else 1):
            stop("makes as many columns as the rows in the batch call for")
        return table(result, values, self._series._mask)


_REDUCTIONS = ("sum", "mean", "prod", "min", "max", "std", "var", "median", "count", "any", "all")
_MOVING = "copy to_frame to_numpy squeeze filter reindex add_prefix add_suffix set_axis shift"
_MOVING_IN_PLACE = "drop rename reset_index sort_index"
_ALIASES = {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}
_ARITHMETIC = {name: name for name in (OPERATORS | COMPARISONS) if name not in ("and", "or", "xor")} | _ALIASES

METHODS: dict[str, Callable[..., Any]] = {
    **{name: moving(method(name)) for name in _MOVING.split()},
    **{name: _or_in_place(moving(method(name))) for name in _MOVING_IN_PLACE.split()},
    **{name: partial(_reduction, name) for name in _REDUCTIONS},
    **{
        prefix + name: partial(_arithmetic, prefix + name, (OPERATORS | COMPARISONS)[same], bool(prefix))
        for name, same in _ARITHMETIC.items()
        for prefix in ("", "r")
    },
    **dict.fromkeys(("isna", "isnull"), missing),
    **dict.fromkeys(("notna", "notnull"), lambda data: ~missing(data)),
    **dict.fromkeys(("agg", "aggregate"), _aggregate),
    **dict.fromkeys(("map", "applymap"), _map),
    "fillna": _or_in_place(lambda data, value: _each_with(operations.filled)(data, value)),
    "astype": lambda data, dtype, **options: _each_with(operations.converted)(data, dtype, **options),
    "round": lambda data, decimals=0: _each_with(operations.rounding)(data, decimals),
    "replace": _or_in_place(_replace),
    "where": _or_in_place(partial(_where, True)),
    "mask": _or_in_place(partial(_where, False)),
    "clip": _or_in_place(_clip),
    "combine_first": lambda data, other: data.fillna(other) if not _is_frame(data) else stop("combines two frames"),
    "abs": abs,
    "between": _between,
    "isin": _isin,
    "apply": _apply,
    "assign": _assign,
    "insert": _insert,
    "pop": _pop,
    "get": _get,
    "join": _join,
    "merge": _merge,
    "diff": _diff,
    "dot": operations.product,
    "select_dtypes": _select_dtypes,
    "infer_objects": _infer_objects,
    "pipe": lambda data, func, *args, **options: current().follow(func)(data, *args, **options),
    "keys": lambda data: data.columns,
    "items": lambda data: ((name, data.iloc[:, at]) for at, name in enumerate(data.columns)),
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    pd.concat: moving(pd.concat),
    pd.isna: missing,
    pd.notna: METHODS["notna"],
    pd.cut: _cut,
    pd.merge: _merge,
    pd.to_numeric: _numeric,
    pd.get_dummies: _dummies,
    pd.to_datetime: _dates,
    **{
        function: lambda data, function=function: function(data.dtype)
        for name, function in vars(pd.api.types).items()
        if name.startswith("is_") and name.endswith("_dtype")
    },
}
CLASSES: dict[Any, Callable[..., Any]] = {
    pd.DataFrame: partial(construct, pd.DataFrame),
    pd.Series: partial(construct, pd.Series),
    pd.Categorical: _categorical,
}
