"""Restate a linear model behind any steps as one function of each column: a lookup table, smooth terms, or both.

Each column of the model's matrix follows one column of the schema, and moves one way between the lineage's breaks. So
its values at the ends of those stretches settle whether it is a step function, and which way it goes. One that is not
becomes a smooth term: a formula where the steps are plain arithmetic, and otherwise a call of the steps themselves.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.column import Column
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.model.graph import Node, Op, apply, variable
from monocf.model.trees import Input, Term, Tree, TreeSum
from monocf.predictor.base import NotExact
from monocf.predictor.domain import ranks
from monocf.readers.steps.arithmetic import as_formula
from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.thresholds import ThresholdMapper

# How far the steps' own rounding may take a value from its formula, as a share of the value's size.
_DOUBLE_ROUNDING, _SINGLE_ROUNDING = 1e-12, 2.0**-21
_OVERFLOW = 1e308


class _Feature(NamedTuple):
    """One column of the model's matrix: a step function of a schema column, plus a smooth term if it has one."""

    cells: Floats  # from each of the column's marks up to the next, and last for a missing value
    term: Term | None
    size: float  # about the largest number that goes into it, over the case base's range


def linear_totals(
    mapper: ThresholdMapper, lineage: Lineage, coefficients: Floats, intercepts: Floats, single: bool = False
) -> list[Node]:
    """`matrix @ coefficients.T + intercepts`, where `lineage` ends in the matrix. `single` says it may be float32."""
    if lineage.fault:
        raise NotExact(lineage.fault)
    if coefficients.shape[1] != len(lineage.sources):
        raise NotExact(f"it has {coefficients.shape[1]} coefficients for {len(lineage.sources)} columns")
    columns, owners = mapper.schema.columns, np.array([mapper.columns[source] for source in lineage.sources])
    single |= any(columns[at].dtype in SHORT_FLOATS for at in owners)
    rounding = _SINGLE_ROUNDING if single else _DOUBLE_ROUNDING
    formulas = [
        as_formula(history, _as_stored(columns[at], at))
        for at, history in zip(owners.tolist(), lineage.histories, strict=True)
    ]
    marks = mapper.marks(lineage, [position for position, formula in enumerate(formulas) if formula is None])
    seen = mapper.run(lineage, {at: np.append(values, np.nan) for at, values in marks.items()})
    features: dict[int, _Feature] = {}
    for at in marks:
        for position, values in zip(np.flatnonzero(owners == at).tolist(), seen[at].T, strict=True):
            features[position] = _feature(mapper, lineage, position, marks[at], values, formulas[position], rounding)

    totals = []
    for weights, intercept in zip(coefficients.astype(np.float64), intercepts.tolist(), strict=True):
        tables = []
        for at in marks:
            cells = sum(weights[x] * features[x].cells for x in np.flatnonzero(owners == at).tolist())
            if np.any(cells):
                tables.append(Tree.table([at], [marks[at][1:]], np.asarray(cells)))
        terms = [x.term.times(float(weights[at])) for at, x in sorted(features.items()) if x.term and weights[at]]
        size = abs(intercept) + sum(abs(weights[at]) * x.size for at, x in features.items())
        total = TreeSum([Tree.constant(intercept), *tables], list(map(Input, range(len(columns)))), terms=terms).total
        # The second share is for the dot product, whose order of addition is the library's own.
        totals.append(total.within(float(size) * (2 * rounding + len(weights) * 2.0 ** (-24 if single else -53))))
    return totals


def _as_stored(column: Column, at: int) -> Node:
    return apply(Op.SINGLE, variable(at)) if column.dtype == "float32" else variable(at)


def _feature(
    mapper: ThresholdMapper,
    lineage: Lineage,
    position: int,
    marks: Floats,
    seen: Floats,
    formula: Node | None,
    rounding: float,
) -> _Feature:
    """`seen` is the matrix's value at each mark, and last for a missing cell."""
    at = mapper.columns[lineage.sources[position]]
    column, present = mapper.schema.columns[at], seen[:-1]
    if not (np.abs(seen) < _OVERFLOW).all():
        raise NotExact(f"its steps give no finite number for some values of {column.name}")
    apart = np.diff(ranks(column, marks)) > 1
    # Where the model refuses a missing value, any cell will do, and one like its neighbour needs no split.
    slots = np.arange(len(seen)).clip(max=len(marks) - np.isnan(mapper.domain.refused.get(at, 0.0)).any())
    if mapper.is_listed(at) or (np.diff(present) == 0)[apart].all():
        return _Feature(seen[slots], None, float(np.abs(seen).max()))

    given = mapper.domain.usable(at, column, marks)
    in_range = (marks >= column.low) & (marks <= column.high) | (marks == mapper.domain.base[at])
    spread = max(abs(column.low), abs(column.high)) / (column.high - column.low) if column.high > column.low else 0
    size = float(np.abs(np.append(present[in_range], seen[-1])).max()) * (1 + spread)
    noise = rounding * (size + np.abs(present))
    term, cells = None, np.zeros(len(seen))
    if formula is not None:
        # An imputer fills in some stretches. There the term is missing, and the table has the value.
        filled = ~(np.abs(Term.of(at, formula).value(given) - present) <= noise)
        if np.where(filled[1:], np.diff(present) == 0, ~filled[:-1])[apart].all():
            for first, last in _runs(filled):
                formula = formula.substitute(partial(_missing_between, column, marks[first], marks[last]))
            term, cells = Term.of(at, formula), np.where(np.append(filled, True), seen, 0)
    if term is None:
        if column.name in mapper.schema.derived or at in mapper.schema.moves.chosen:
            role = "derived" if column.name in mapper.schema.derived else "linked by moves"
            raise NotExact(f"{column.name} is {role}, and then passes through a step that is not plain arithmetic")
        term = Term(at, partial(mapper.follow, lineage, position))
    is_amount = ~column.is_missing(given) & np.isfinite(noise)
    rises = np.diff(term.value(given[is_amount]))
    # Between neighbouring floats, a maths library may step back by a last bit.
    rises[~(np.diff(ranks(column, marks[is_amount])) > 8) & (np.abs(rises) <= noise[is_amount][1:])] = 0
    return _Feature(
        cells[slots], replace(term, trend=1 if (rises >= 0).all() else -1 if (rises <= 0).all() else 0), size
    )


def _missing_between(column: Column, low: float, high: float, at: int) -> Node:
    return _as_stored(column, at).missing_in(float(low), float(high))


def _runs(flags: Bools) -> Iterator[tuple[int, int]]:
    """The first and last position of each run of set flags."""
    for first, past in np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist():
        yield first, past - 1
