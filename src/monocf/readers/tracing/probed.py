"""Turn a library's step into values, where it treats each column by itself and a traced step comes after it.

The step's rule in `readers.steps` says which column each result comes from, and between which numbers it moves one
way. The step is run on both ends of each such stretch. Where they agree the result is a table, and otherwise a formula.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from monocf.model.graph import Node, Op, variable
from monocf.model.intervals import compile_formulas, evaluate
from monocf.readers.steps.arithmetic import as_formula
from monocf.readers.steps.lineage import Lineage
from monocf.readers.tracing.columns import Columns, in_container, like, series_of
from monocf.readers.tracing.functions import greater, lesser, loosely
from monocf.readers.tracing.numbers import (
    BOOL,
    DOUBLE,
    SINGLE,
    Number,
    cast,
    fails_where,
    fill,
    from_node,
    number,
    select,
    without_infinities,
)
from monocf.readers.tracing.trace import stop
from monocf.readers.tracing.values import Listed, Value, as_listed, by_code, stepwise, working

_EXACT: dict[Op, Callable[[Number, Number], Number]] = {
    Op.ADD: operator.add,
    Op.SUBTRACT: operator.sub,
    Op.MULTIPLY: operator.mul,
    Op.DIVIDE: operator.truediv,
    Op.MIN: lesser,
    Op.MAX: greater,
}
# How far a step's own rounding may take a result from its formula, as a share of the result's size.
_ROUNDING = {DOUBLE: 1e-9, SINGLE: 2.0**-18}
_LARGEST_RESULT = 1e300


def by_probing(step: Any, lineage: Lineage, given: Columns) -> Columns:
    """`lineage` is that of this one step."""
    result, inputs = step.transform(given.sample.copy()), series_of(given.sample)
    breaks: list[list[float]] = [[] for _ in inputs]
    for own in lineage.stops:
        for at, numbers in own.breaks.items():
            breaks[own.sources[at]] += list(numbers)
    lists = [as_listed(x) or stepwise(x, own) for x, own in zip(given.values, breaks, strict=True)]  # type: ignore[arg-type]

    # Each trial is the sample's first row with one cell changed. Those that are apt to fail go together.
    owners = np.repeat(np.arange(len(lists)), [len(x.cells) for x in lists])
    starts = np.searchsorted(owners, np.arange(len(lists) + 1))
    choices = [_with_first(cells, x.cells) for cells, x in zip(inputs, lists, strict=True)]

    def run(trials: Any) -> Any:
        picks = (np.where(owners[trials] == at, trials - starts[at] + 1, 0) for at in range(len(lists)))
        return step.transform(
            like(given.sample, [x.iloc[y].reset_index(drop=True) for x, y in zip(choices, picks, strict=True)])
        )

    kinds = np.concatenate([x.cells.isna() + 2 * x.cells.isin([np.inf, -np.inf]) for x in lists])
    works = np.concatenate([working(run, np.flatnonzero(kinds == kind)) for kind in range(3)])
    taken = np.isin(np.arange(len(owners)), works)
    for at, listed in enumerate(lists):
        fails_where(by_code(listed.code, ~taken[owners == at], BOOL))
    seen = series_of(run(np.where(taken, np.arange(len(owners)), works[0])))
    if len(seen) != len(lineage.sources):
        stop(f"gives {len(seen)} columns where monocf expected {len(lineage.sources)}")

    values: list[Value] = []
    for position, (at, own) in enumerate(zip(lineage.sources, series_of(result), strict=True)):
        x, results = given.values[at], Listed(lists[at].code, seen[position][owners == at].reset_index(drop=True))
        if isinstance(x, Listed) or as_listed(x) or _is_stepwise(lists[at].cells, results.cells, taken[owners == at]):
            values.append(results)
            continue
        formula = as_formula(lineage.histories[position], variable(0))
        if formula is None:
            stop("is neither plain arithmetic nor a short table")
        trials = lists[at].cells.to_numpy(DOUBLE), results.cells.to_numpy(DOUBLE), taken[owners == at]
        values.append(_by_formula(formula, x, lists[at].code, *trials, own))
    return in_container(result, values)


def _with_first(sample: pd.Series, cells: pd.Series) -> pd.Series:
    first = sample.iloc[:1]
    return pd.concat([first.astype(cells.dtype) if cells.dtype == "category" else first, cells], ignore_index=True)


def _stretches(cells: Any) -> Any:
    """Which cells stand for the numbers from there up to the next cell."""
    return np.isfinite(cells[:-1]) & np.isfinite(cells[1:]) & (np.nextafter(cells[:-1], np.inf) < cells[1:])


def _is_stepwise(cells: pd.Series, results: pd.Series, taken: Any) -> bool:
    codes, is_long = pd.factorize(results)[0], _stretches(cells.to_numpy())
    if (taken[:-1] != taken[1:])[is_long].any():
        stop("refuses numbers at places that monocf cannot tell")
    return bool((codes[:-1] == codes[1:])[is_long & taken[1:]].all())


def _by_formula(formula: Node, x: Number, code: Node, cells: Any, seen: Any, taken: Any, sample: pd.Series) -> Number:
    """`seen` holds the step's results for `cells`. An imputer's differ from the formula's for a few."""
    dtype = SINGLE if SINGLE in (x.dtype, sample.dtype) else DOUBLE
    x = cast(x, DOUBLE)
    if not taken[np.isinf(cells)].any():
        x = replace(without_infinities(x), blank=x.blank)
    if not taken[np.isnan(cells)].any():
        x = replace(x, blank=False)
    expected = evaluate(compile_formulas([formula]), 0, np.where(np.isinf(cells), np.nan, cells)[:, None])
    ops = {part.op for part in formula.parts()} - {Op.VARIABLE, Op.CONSTANT}
    if ops <= _EXACT.keys() and (dtype == DOUBLE or not ops):
        value, is_exact, slack = _exactly(formula, x), True, np.zeros(len(cells))
    else:
        size = float(np.abs(np.nan_to_num(sample.to_numpy(DOUBLE), posinf=0, neginf=0)).max())
        estimate = from_node(
            formula.substitute(lambda _: x.finite), DOUBLE, -_LARGEST_RESULT, _LARGEST_RESULT, blank=True
        )
        value = loosely(loosely(estimate, _ROUNDING[dtype]), _ROUNDING[dtype], number(size))
        is_exact, slack = False, _ROUNDING[dtype] * (size + np.abs(expected))
    differs = taken & ~((np.abs(seen - expected) <= slack) | (np.isnan(seen) & np.isnan(cells)))
    if is_exact:
        differs &= ~(np.isinf(cells) & (seen == cells) & value.infinite)
    else:  # far out, a formula may overflow sooner than the step
        differs &= ~(np.isfinite(cells) & (np.abs(cells) > 1e29))
    if ((differs[:-1] | differs[1:]) & (seen[:-1] != seen[1:]) & _stretches(cells.astype(dtype))).any():
        stop("gives other results than its formula")
    return _overruled(value, code, differs, cells, seen)


def _overruled(value: Number, code: Node, differs: Any, cells: Any, seen: Any) -> Number:
    if (numbers := differs & ~np.isnan(cells)).any():
        value = select(
            by_code(code, numbers, BOOL), by_code(code, np.where(numbers, seen, seen[numbers][0]), DOUBLE), value
        )
    if (blank := differs & np.isnan(cells)).any():
        return fill(value, number(seen[blank][0]))
    return value


def _exactly(formula: Node, x: Number) -> Number:
    done: dict[Node, Number] = {}
    for part in formula.parts():
        operands: Sequence[Number] = [done[operand] for operand in part.operands]
        done[part] = _EXACT[part.op](*operands) if operands else x if part.op == Op.VARIABLE else number(part.data[0])
    return done[formula]
