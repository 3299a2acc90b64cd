"""Restate a linear model behind any steps as one function of each column: a lookup table, a formula, or both.

Each column of the model's matrix follows one column of the schema, and moves one way between the lineage's breaks. So
its values at the ends of those stretches settle whether it is a step function, and which way it goes. One that is not
becomes a formula, which is checked against the steps at the same values.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.errors import NotExact
from monocf.frames.dtypes import SHORT_FLOATS, as_stored
from monocf.model.graph import Node, Op, apply, rewrite, variable, weighted_sum
from monocf.model.intervals import along
from monocf.model.rounding import ranks
from monocf.readers.steps.arithmetic import as_formula
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.probing import StepProbe

# How far the steps' own rounding may take a value from its formula, as a share of the value's size.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-12, 2.0**-21
_OVERFLOW = 1e308


class _Feature(NamedTuple):
    """One column of the model's matrix: a step function of a schema column, plus a formula if it has one."""

    cells: Floats  # from each of the column's marks up to the next, and last for a missing value
    formula: Node | None
    size: float  # about the largest number that goes into it, over the case base's range


def linear_totals(
    probe: StepProbe, lineage: Lineage, coefficients: Floats, intercepts: Floats, single: bool = False
) -> list[Node]:
    """`matrix @ coefficients.T + intercepts`, where `lineage` ends in the matrix. `single` says it may be float32."""
    if lineage.fault:
        raise NotExact(lineage.fault)
    if coefficients.shape[1] != len(lineage.sources):
        raise NotExact(f"it has {coefficients.shape[1]} coefficients for {len(lineage.sources)} columns")
    columns, owners = probe.schema.columns, np.array([probe.columns[source] for source in lineage.sources])
    single |= any(columns[at].dtype in SHORT_FLOATS for at in owners)
    rounding = _SINGLE_ROUNDING if single else _DOUBLE_ROUNDING
    formulas = [as_formula(x, variable(at)) for at, x in zip(owners.tolist(), lineage.histories, strict=True)]
    # A formula that cannot be smooth throughout, such as that of np.floor, may yet be a short table.
    unknown = [at for at, formula in enumerate(formulas) if formula is None or _has_steps(formula)]
    marks = probe.marks(lineage, unknown)
    seen = probe.run(lineage, {at: np.append(values, np.nan) for at, values in marks.items()})
    features: dict[int, _Feature] = {}
    for at in marks:
        for position, values in zip(np.flatnonzero(owners == at).tolist(), seen[at].T, strict=True):
            features[position] = _feature(probe, lineage, position, marks[at], values, formulas[position], rounding)

    totals = []
    for weights, intercept in zip(coefficients.astype(np.float64), intercepts.tolist(), strict=True):
        tables = []
        for at in marks:
            cells = sum(weights[x] * features[x].cells for x in np.flatnonzero(owners == at).tolist())
            if np.any(cells):
                tables.append(variable(at).lookup(marks[at][1:], cells))
        smooth = {x.formula: weights[at] for at, x in sorted(features.items()) if x.formula and weights[at]}
        size = abs(intercept) + sum(abs(weights[at]) * x.size for at, x in features.items())
        total = weighted_sum([*tables, *smooth], [*[1.0] * len(tables), *smooth.values()], intercept)
        # The second share is for the dot product, whose order of addition is the library's own.
        totals.append(total.within(float(size) * (2 * rounding + len(weights) * 2.0 ** (-24 if single else -53))))
    return totals


def _has_steps(formula: Node) -> bool:
    return any(part.op in (Op.FLOOR, Op.ROUND, Op.LOOKUP) for part in formula.parts())


def _feature(
    probe: StepProbe,
    lineage: Lineage,
    position: int,
    marks: Floats,
    seen: Floats,
    formula: Node | None,
    rounding: float,
) -> _Feature:
    """`seen` is the matrix's value at each mark, and last for a missing cell."""
    at = probe.columns[lineage.sources[position]]
    column, present = probe.schema.columns[at], seen[:-1]
    if not (np.abs(seen) < _OVERFLOW).all():
        raise NotExact(f"its steps give no finite number for some values of {column.name}")
    apart = np.diff(ranks(marks, column.dtype)) > 1
    # Where the model refuses a missing value, any cell will do, and one like its neighbour needs no split.
    slots = np.arange(len(seen)).clip(max=len(marks) - (at in probe.domain.blanks))
    if probe.is_listed(at) or (np.diff(present) == 0)[apart].all():
        return _Feature(seen[slots], None, float(np.abs(seen).max()))

    given = as_stored(probe.usable(at, marks), column.dtype)
    in_range = (marks >= column.low) & (marks <= column.high) | (marks == probe.base[at])
    spread = max(abs(column.low), abs(column.high)) / (column.high - column.low) if column.high > column.low else 0
    size = float(np.abs(np.append(present[in_range], seen[-1])).max()) * (1 + spread)
    if formula is not None:
        # A QuantileTransformer that works in float32 rounds the quantile, before it takes the normal score of that.
        if (present.astype(np.float32) == present).all():
            (formula,) = rewrite([formula], _in_single)
        # An imputer fills in some stretches. There the formula is missing, and the table has the value.
        filled = ~(np.abs(along(formula, given) - present) <= rounding * (size + np.abs(present)))
        if np.where(filled[1:], np.diff(present) == 0, ~filled[:-1])[apart].all():
            cell = variable(at)
            for first, last in _runs(filled):
                cell = cell.missing_in(float(marks[first]), float(marks[last]))
            cells = np.where(np.append(filled, True), seen, 0)
            return _Feature(cells[slots], formula.substitute(lambda _: cell), size)
    raise NotExact(f"{column.name} passes through a step that is neither plain arithmetic nor a short table")


def _in_single(node: Node) -> Node:
    return apply(Op.PROBIT, apply(Op.SINGLE, *node.operands)) if node.op == Op.PROBIT else node


def _runs(flags: Bools) -> Iterator[tuple[int, int]]:
    """The first and last position of each run of set flags."""
    for first, past in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist():
        yield first, past - 1
