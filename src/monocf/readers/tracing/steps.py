"""From the values that reach a fitted step to those that leave it, whichever kind of step it is."""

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
from monocf.readers.tracing.tables import PANDAS, Table, elementwise, is_a, table
from monocf.readers.tracing.trace import COPY_MARK, ROWS, Trace, Unfollowed, current, explore, place, stop, taken
from monocf.readers.tracing.values import Value

_STEP = "its step "


def new_trace() -> Trace:
    return Trace(followed, _transform, own_builtins())


def follow(step: Any, given: Columns) -> Columns:
    """Raises `Unfollowed`. The rows on which the step raises an error are added to the current trace's failures."""
    if is_skipped(step):
        return given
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
            values += _weighted(step, name, follow(part, Columns(sample, [given.values[at] for at in positions])))
    return in_container(step.transform(given.sample.copy()), values)


def _union(step: Any, given: Columns) -> Columns:
    parts = [_weighted(step, name, follow(part, given)) for name, part in step.transformer_list if part != "drop"]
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
    """The code may ask whether any row fails a test, and then raise an error. It is run again to see that it does."""
    trace, expected = current(), step.transform(given.sample.copy())
    if sparse.issparse(given.sample) or sparse.issparse(expected):
        stop("works on a sparse matrix")
    if trace.library and isinstance(given.sample, PANDAS):
        stop(f"works on a {trace.library} table, where monocf follows pandas and NumPy")
    series_of(given.sample)

    def run() -> Any:
        trace.batch_test = None
        result = code(table(given.sample.copy(), given.values))
        if trace.batch_test is not None:
            trace.stopped = trace.stopped or f"does one thing or another according to the other rows{trace.batch_test}"
        return result

    outer = trace.batch_test
    usual, *refusals = explore(run)
    trace.batch_test = outer
    if usual.error is not None:
        stop(f"fails on stand-ins for its table ({usual.error!r:.100}){_last_line(usual.error.__traceback__)}")
    if not is_a(usual.result, Table) or usual.result._mask is not None or len(usual.result._real) != ROWS:
        stop("does not give a table with a row for each row")
    trace.failures += usual.failures
    for way in refusals:
        fails_where(flag(taken(way, constant(1))))
    return in_container(expected, usual.result._values)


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
    sample, values = follow(step, Columns(data._real, data._values))
    if not isinstance(sample, (*PANDAS, np.ndarray)) or data._mask is not None:
        stop("works on a sparse matrix, or on some of the rows")
    return table(sample, values)


_CONTAINERS: dict[str, Callable[[Any, Columns], Columns]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FrozenEstimator": lambda step, given: follow(step.estimator, given),
    "FunctionTransformer": _function,
}
