"""The values that reach a pipeline's first step, and the check of a reading against the steps themselves."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import LARGEST, Floats
from monocf.errors import NotExact
from monocf.frames.dtypes import as_stored, has_minus_zero
from monocf.model.graph import Node, Op, apply, variable
from monocf.model.intervals import bound, compile_formulas, intervals_of
from monocf.readers.steps.probing import StepProbe
from monocf.readers.tracing.columns import Columns, series_of
from monocf.readers.tracing.numbers import HUGE, NAN, Number, doubt, fails_where, flag, from_node, infinity, number
from monocf.readers.tracing.trace import INDEX
from monocf.readers.tracing.values import Listed, Value, as_number, holds_numbers, is_plain, succeeds

_TRIAL_ROWS, _TRIED_ALONE = 2_000, 24
_OF_INTEGERS = " of integers, which overflow and drop fractions (convert them with astype(float) first)"
_PAST_THE_CASES = 2  # integers are tried up to this multiple of the largest case


def entering(probe: StepProbe, table: Callable[[Floats], Any], sources: Sequence[int], sample: Floats) -> Columns:
    """`table` makes the steps' input from points. Its columns hold the model inputs `sources`."""
    data, values = table(sample), list[Value]()
    for position, (source, cells) in enumerate(zip(sources, series_of(data), strict=True)):
        if (at := probe.columns.get(source)) is None:  # a column that the pipeline drops
            values.append(number(NAN, cells.dtype))
        elif probe.schema.columns[at].levels is None:
            values.append(_number(probe, at, cells.dtype))
        else:
            values.append(_category(probe, at, table, position, sample[0]))
    return Columns(data.set_axis(INDEX) if isinstance(data, pd.DataFrame) else data, values)


def _number(probe: StepProbe, at: int, dtype: Any) -> Value:
    node, column = variable(at), probe.schema.columns[at]
    if isinstance(dtype, np.dtype) and dtype.kind in "iu":
        fails_where(flag(apply(Op.IS_MISSING, node)))
        return from_node(node, dtype, float(np.iinfo(dtype).min), float(np.iinfo(dtype).max), whole=True)
    # Intervals cannot tell -0.0 from 0.0. A saved graph takes the middle of a doubt, which here stands for 0.0.
    sign = abs(doubt(0, 1)) if column.name in probe.minus_zeros or has_minus_zero(probe.cases[:, at]) else None
    if not column.infinite:
        return Number(node, node, dtype, -LARGEST, LARGEST, blank=True, minus_zero=sign)
    finite = node.missing_in(LARGEST, HUGE).missing_in(-HUGE, -LARGEST)
    node = apply(Op.FILL, finite, infinity(node, LARGEST))
    return Number(node, finite, dtype, -np.inf, np.inf, blank=True, minus_zero=sign)


def _category(probe: StepProbe, at: int, table: Callable[[Floats], Any], position: int, base: Floats) -> Value:
    count = len(probe.schema.columns[at].levels or ())
    points = np.tile(base, (count + 1, 1))
    points[:, at] = np.append(np.arange(count), NAN)
    cells = series_of(table(points[:-1]))[position]
    with suppress(ValueError, TypeError):  # its dtype has no blank
        with_blank = series_of(table(points))[position]
        if with_blank.dtype == cells.dtype or np.isnan(probe.cases[:, at]).any():
            return Listed(variable(at).by_level(np.arange(count + 1)), with_blank)
    # One blank would change the dtype of the whole batch, and so what the steps do to its other rows.
    fails_where(flag(apply(Op.IS_MISSING, variable(at))))
    return Listed(variable(at).by_level([*range(count), 0]), cells)


def trial_points(probe: StepProbe, sample: Floats, filled: Collection[int]) -> Floats:
    """The sample, and copies of it in which some cells are blank, 0, -1, or from another row. `filled` stay so."""
    random = np.random.default_rng(0)
    points = sample[np.arange(_TRIAL_ROWS) % len(sample)]
    for at in set(probe.columns.values()) - probe.schema.group_of.keys():
        column = probe.schema.columns[at]
        odd = [
            *([0, 0, 1, -1] if column.levels is None else range(len(column.levels))),
            *([] if at in filled else [NAN]),
        ]
        for cells, share in ((probe.cases[:, at], 0.3), (odd, min(2 / len(probe.columns), 0.3))):
            chosen = random.random(len(points)) < share
            points[chosen, at] = random.choice(cells, chosen.sum())
    return np.concatenate([sample, points])


def bounds(probe: StepProbe, nodes: Sequence[Node], points: Floats) -> Floats:
    """By node, then lowest, highest and whether it may be missing, then by point."""
    stored = [as_stored(cells, column.dtype) for cells, column in zip(points.T, probe.schema.columns, strict=True)]
    program, cells = compile_formulas(nodes), intervals_of(np.column_stack(stored))
    return np.array([bound(program, at, cells).T for at in range(len(nodes))]).reshape(len(nodes), 3, len(points))


def check(
    probe: StepProbe, run: Callable[[Floats], Any], values: Sequence[Value], failures: Sequence[Node], points: Floats
) -> None:
    """Raise `NotExact` unless the steps give these values, and fail where they are said to."""
    surely, maybe = bounds(probe, failures, points)[:, :2].transpose(1, 0, 2) > 0
    # Code that catches an error goes on where the reading has it stop.
    for row in list(dict.fromkeys(own.argmax() for own in surely & maybe if own.any()))[:_TRIED_ALONE]:
        if succeeds(lambda row=row: run(points[[row]])):  # type: ignore[misc]
            raise NotExact("its steps catch an error that some rows raise, which monocf cannot follow")
    compare(probe, values, points[~maybe.any(axis=0)], run)


def integer_columns(probe: StepProbe) -> list[int]:
    columns = probe.schema.columns
    return [at for at in probe.columns.values() if columns[at].levels is None and "int" in columns[at].dtype]


def whole_points(probe: StepProbe, points: Floats) -> Floats:
    """The points with whole numbers in the columns of integers, and more with large ones, which may overflow."""
    random = np.random.default_rng(0)
    points = points[random.permutation(len(points))[:_TRIAL_ROWS]]
    shares = np.where(np.arange(len(points)) % 4, 0.0, np.linspace(0, 2, len(points)))
    for at in integer_columns(probe):
        column, cells = probe.schema.columns[at], points[:, at]
        ends = np.nan_to_num([column.low, column.high, column.high]) * _PAST_THE_CASES
        chosen = np.isnan(cells) | (random.random(len(points)) < shares)
        cells[chosen] = random.choice(ends, chosen.sum())
        cells[:] = np.floor(cells).clip(np.iinfo(column.dtype).min, np.iinfo(column.dtype).max)
    return points


def compare(
    probe: StepProbe, values: Sequence[Value], points: Floats, run: Callable[[Floats], Any], whole: bool = False
) -> None:
    """`whole` says that the steps are given integers. Past 2**53, a product of those has more digits than a float.

    Some rows are also run alone. A reading is of a batch that holds every kind of cell, and pandas lets one row change
    the others: beside a blank, `map({"own": 1}).astype(str)` gives "1.0", and without one "1".
    """
    nodes = [as_number(x).node if holds_numbers(x) else x.code for x in values]  # type: ignore[union-attr]
    expected, count = bounds(probe, nodes, points), len(points)
    for rows in [np.arange(count), *([] if whole else np.array([[count // 32], [count // 16]]))]:
        columns = series_of(result := run(points[rows]))
        if len(columns) != len(values) or len(columns[0]) != len(rows):
            raise NotExact("its steps give rows or columns that depend on the rows in the batch")
        for at, (value, cells) in enumerate(zip(values, columns, strict=True)):
            if wrong := int((~_agrees(value, cells, expected[at][:, rows], whole)).sum()):
                name = result.columns[at] if isinstance(result, pd.DataFrame) else at
                raise NotExact(
                    f"its steps give other values than monocf read from them for their column {name!r}, on "
                    f"{wrong:,} of {count:,} trial rows{_OF_INTEGERS if whole else ''}"
                    if len(rows) == count
                    else f"its steps give a row one value for their column {name!r} alone, and another in a batch"
                )


def _agrees(value: Value, cells: pd.Series, ends: Floats, whole: bool) -> Any:
    low, high, may_be_missing = ends
    if isinstance(value, Listed) and not holds_numbers(value):
        codes = pd.factorize(np.concatenate([x.to_numpy(object) for x in (value.cells, cells)]))[0]
        return (codes[low.astype(np.intp)] == codes[-len(cells) :]) | (low < high)
    numbers = cells if is_plain(cells.dtype) else pd.to_numeric(cells.astype(object), errors="coerce")
    seen = numbers.to_numpy(float, na_value=NAN).clip(-HUGE, HUGE)
    slack = np.where(np.abs(seen) < HUGE, np.abs(seen), 0) * (2.0**-48 if whole else 0)
    return np.where(np.isnan(seen), may_be_missing > 0, (low <= seen + slack) & (seen - slack <= high))
