"""From the values that reach a fitted step to those that leave it, whichever kind of step it is."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType, TracebackType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from monocf.model.graph import constant
from monocf.readers.steps.lineage import Lineage, take
from monocf.readers.steps.registry import is_skipped, through
from monocf.readers.tracing import mixing
from monocf.readers.tracing.code import Instance, copy_of, followed, own_builtins, without_output_setting
from monocf.readers.tracing.columns import Columns, in_container, series_of
from monocf.readers.tracing.in_numpy import moving
from monocf.readers.tracing.numbers import fails_where, flag
from monocf.readers.tracing.operations import plain
from monocf.readers.tracing.probed import by_probing
from monocf.readers.tracing.tables import PANDAS, Table, elementwise, is_a, overwrite, table
from monocf.readers.tracing.trace import (
    COPY_MARK,
    ROWS,
    Trace,
    Unfollowed,
    Watch,
    Way,
    current,
    explore,
    place,
    stop,
    taken,
)
from monocf.readers.tracing.values import Listed, Value

_STEP = "its step "


def new_trace() -> Trace:
    return Trace(followed, _transform, own_builtins())


def follow(step: Any, given: Columns) -> Columns:
    """Raises `Unfollowed`. The rows on which the step raises an error are added to the current trace's failures."""
    if is_skipped(step):
        return given
    result = _follow(step, given)
    if given.shared:  # a step may hand on the very table that it was given, or a view of it
        made = step.transform(data := given.sample.copy())
        return result._replace(shared=made is data or np.may_share_memory(made, data))
    return result


def _follow(step: Any, given: Columns) -> Columns:
    kind = type(step)
    is_scikit = kind.__module__.startswith("sklearn.") and "transform" not in vars(step)
    with _naming(step):
        if is_scikit and kind.__name__ in _CONTAINERS:
            return _CONTAINERS[kind.__name__](step, given)
        if is_scikit and kind.__name__ in mixing.RULES:
            result = step.transform(given.sample.copy())
            cells = mixing.as_finite(given.values, series_of(result)[0].dtype)
            return in_container(result, mixing.RULES[kind.__name__](step, cells))
        if not (lineage := through(step, Lineage.start(len(given.values)))).fault:
            return by_probing(step, lineage, given)
        method = without_output_setting(getattr(kind, "transform", None))
        if "transform" in vars(step):
            return _by_tracing(step, followed(step.transform), given)
        if type(method) is not FunctionType or copy_of(method) is method:
            stop("is not one that monocf knows")
        return _by_tracing(step, lambda data: copy_of(method)(Instance(step), data), given)


@contextmanager
def _naming(step: Any) -> Iterator[None]:
    try:
        yield
    except Unfollowed:
        trace, function = current(), getattr(getattr(step, "func", None), "__name__", None)
        name = type(step).__name__ + (f"({function})" if function else "")
        if not (trace.stopped or "").startswith(_STEP):
            trace.stopped = f"{_STEP}{name} {trace.stopped}"
        raise Unfollowed(trace.stopped) from None


def _pipeline(step: Any, given: Columns) -> Columns:
    for _, part in step.steps:
        given = follow(part, given)
    return given


def _by_columns(step: Any, given: Columns) -> Columns:
    values: list[Value] = []
    for name, part, chosen in step.transformers_:
        if part != "drop" and len(positions := step._transformer_to_input_indices[name]):
            sample = take(positions, given.sample).copy()
            if np.isscalar(chosen):
                sample = sample.iloc[:, 0] if isinstance(sample, pd.DataFrame) else sample[:, 0]
            others = {at for other, own in step._transformer_to_input_indices.items() if other != name for at in own}
            shared = (np.isscalar(chosen) or type(chosen) is slice) and (given.shared or bool(others & {*positions}))
            own = Columns(sample, [given.values[at] for at in positions], shared)  # a list of columns gives a copy
            values += _weighted(step, name, follow(part, own))
    return in_container(step.transform(given.sample.copy()), values)


def _union(step: Any, given: Columns) -> Columns:
    own = given._replace(shared=True)
    parts = [_weighted(step, name, follow(part, own)) for name, part in step.transformer_list if part != "drop"]
    return in_container(step.transform(given.sample.copy()), [value for part in parts for value in part])


def _weighted(step: Any, name: str, result: Columns) -> list[Value]:
    weight = (step.transformer_weights or {}).get(name)
    return [value if weight is None else plain(value) * weight for value in result.values]


def _function(step: Any, given: Columns) -> Columns:
    if step.func is None and not step.validate:
        return in_container(step.transform(given.sample.copy()), given.values)

    def run(data: Any) -> Any:
        if step.validate:
            data = moving(np.asarray)(data)
            data = table(data._real, mixing.as_finite(data._values, data._real.dtype))
        return data if step.func is None else followed(step.func)(data, **followed(step.kw_args or {}))

    return _by_tracing(step, run, given)


def _by_tracing(step: Any, code: Callable[[Any], Any], given: Columns) -> Columns:
    """The code may ask whether any row fails a test. It is run again, to see that it then only warns or raises."""
    trace, expected = current(), step.transform(given.sample.copy())
    if sparse.issparse(given.sample) or sparse.issparse(expected):
        stop("works on a sparse matrix")
    if trace.library and isinstance(given.sample, PANDAS):
        stop(f"works on a {trace.library} table, where monocf follows pandas and NumPy")
    series_of(given.sample)
    outer, watch = trace.watch, Watch(sys._getframe(), values=tuple(given.values) if given.shared else ())

    def run() -> Any:
        watch.shared = table(given.sample.copy(), given.values)
        return code(watch.shared)

    trace.watch = watch
    try:
        usual, *others = explore(run)
        if usual.error is not None:
            stop(f"fails on stand-ins for its table ({usual.error!r:.100}){_last_line(usual.error.__traceback__)}")
        for blocks, where in list(watch.handled.items()):
            watch.raising = blocks
            if explore(run)[0].error is None:
                stop(f"catches an error that some rows raise{where}", placed=True)
    finally:
        trace.watch = outer
    if not is_a(usual.result, Table) or usual.result._mask is not None or len(usual.result._real) != ROWS:
        stop("does not give a table with a row for each row")
    if not all(way.error is not None or _outcome(way) == _outcome(usual) for way in others):
        stop(f"does one thing or another according to the other rows{watch.batch_test}", placed=True)
    for failure in (*usual.failures, *(taken(way, constant(1)) for way in others if way.error is not None)):
        fails_where(flag(failure))
    return in_container(expected, usual.result._values)


def _outcome(way: Way) -> Any:
    """Equal for two ways that give the same table, and fail on the same rows."""
    if not is_a(result := way.result, Table) or result._mask is not None:
        return None
    shared = current().shared
    values = [
        (shared(x.code), list(map(repr, x.cells))) if isinstance(x, Listed) else (shared(x.node), x.dtype)
        for x in result._values
    ]
    return values, list(getattr(result._real, "columns", ())), set(map(shared, way.failures))


def _last_line(traceback: TracebackType | None) -> str:
    found = ""
    while traceback:
        found = place(traceback.tb_frame, traceback.tb_lineno) if COPY_MARK in traceback.tb_frame.f_globals else found
        traceback = traceback.tb_next
    return found


def _transform(step: Any, data: Any) -> Any:
    """Traced code calls a fitted step of its own."""
    if not is_a(data, Table):
        return step.transform(data)
    if type(step).__name__ == "LabelEncoder" and type(step).__module__.startswith("sklearn."):
        return elementwise(step.transform, [data])
    in_place = step.transform(own := data._real.copy()) is own
    sample, values, _ = follow(step, Columns(data._real, data._values, shared=not in_place))
    if not isinstance(sample, (*PANDAS, np.ndarray)) or data._mask is not None:
        stop("works on a sparse matrix, or on some of the rows")
    if in_place:
        overwrite(data, table(sample, values))
    return data if in_place else table(sample, values)


_CONTAINERS: dict[str, Callable[[Any, Columns], Columns]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FrozenEstimator": lambda step, given: follow(step.estimator, given),
    "FunctionTransformer": _function,
}
