"""From the values that reach a fitted step to those that leave it, whichever kind of step it is."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from types import FunctionType, TracebackType
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from monocf.model.graph import constant
from monocf.readers.steps.lineage import Lineage, take
from monocf.readers.steps.registry import is_skipped, rule_for, through
from monocf.readers.steps.sklearn import BRANCHES, IN_TURN, Branch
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


def follow_all(steps: Iterable[Any], given: Columns) -> Columns:
    for step in steps:
        given = follow(step, given)
    return given


def _follow(step: Any, given: Columns) -> Columns:
    kind = type(step)
    name = kind.__name__ if kind.__module__.startswith("sklearn.") and "transform" not in vars(step) else ""
    with _naming(step):
        if name in IN_TURN:
            return follow_all(IN_TURN[name](step), given)
        if name in BRANCHES:
            return _by_branches(step, BRANCHES[name](step), given)
        if name == "FunctionTransformer":
            return _function(step, given)
        if name in mixing.RULES:
            result = step.transform(given.sample.copy())
            cells = mixing.as_finite(given.values, series_of(result)[0].dtype)
            return in_container(result, mixing.RULES[name](step, cells))
        if not (lineage := through(step, Lineage.start(len(given.values)))).fault:
            return by_probing(step, lineage, given)
    # Where a library's step has a rule that gave up, its reason is of more use than a line in that library.
    with _naming(step, lineage.fault if rule_for(step) else None):
        method = without_output_setting(getattr(kind, "transform", None))
        if "transform" in vars(step):
            return _by_tracing(step, followed(step.transform), given)
        if type(method) is not FunctionType or copy_of(method) is method:
            stop("is not one that monocf knows")
        return _by_tracing(step, lambda data: copy_of(method)(Instance(step), data), given)


@contextmanager
def _naming(step: Any, reason: str | None = None) -> Iterator[None]:
    try:
        yield
    except Unfollowed:
        trace, function = current(), getattr(getattr(step, "func", None), "__name__", None)
        name = type(step).__name__ + (f"({function})" if function else "")
        if not trace.is_named:
            trace.stopped, trace.is_named = reason or f"its step {name} {trace.stopped}", True
        raise Unfollowed(trace.stopped) from None


def _by_branches(step: Any, branches: Sequence[Branch], given: Columns) -> Columns:
    values: list[Value] = []
    for branch in branches:
        own = given._replace(shared=True)
        if (positions := branch.columns) is not None:
            sample, is_one = take(positions, given.sample).copy(), np.isscalar(branch.chosen)
            if is_one:
                sample = sample.iloc[:, 0] if isinstance(sample, pd.DataFrame) else sample[:, 0]
            is_view = is_one or type(branch.chosen) is slice  # a list of columns gives a copy
            overlaps = any({*positions} & {*(x.columns or ())} for x in branches if x is not branch)
            own = Columns(sample, [given.values[at] for at in positions], is_view and (given.shared or overlaps))
        values += [x if branch.weight is None else plain(x) * branch.weight for x in follow(branch.step, own).values]
    return in_container(step.transform(given.sample.copy()), values)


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
