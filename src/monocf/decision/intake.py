"""Take in a table of rows: its points, and the decision as it stands for that table's dtypes and cells.

Nearly always that is the explainer's own. But rows can be float32 where the case base is float64, or hold a new
phrase in a column of free text. The models are then read again, once, for tables like that.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw
import numpy as np

from monocf.arrays import LARGEST, Floats
from monocf.decision.agreement import among
from monocf.decision.decision import Decision
from monocf.features.column import Column
from monocf.features.derivation import misfits
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, Dtypes, SmallType
from monocf.frames.table import Cells, Numbers, Records, Table
from monocf.predictor.base import Model
from monocf.predictor.domain import within
from monocf.predictor.original import OriginalRows
from monocf.predictor.widening import Overflow, Widening


class TakenRows(NamedTuple):
    decision: Decision
    points: Floats
    faults: dict[int, str]  # why the models cannot be asked about each unreadable row
    original: OriginalRows | None


def take_in(decision: Decision, table: Table | Records, limits: Sequence[Limit] = ()) -> TakenRows:
    """`limits` says what may change. Every other column reaches the models as it is."""
    schema = decision.schema
    found = schema.columns_in(table)
    columns = [x.stored_as(found[x.name]) if x.name in found else x for x in schema.columns]
    passed = _passed_through(decision, limits) & found.keys()
    texts = {name for name in passed if schema.column_named(name).levels is not None}

    def attempt(admitted: set[str], exactly: bool) -> TakenRows:
        new = tuple(x.admitting(found[x.name], exactly) if x.name in admitted else x for x in columns)
        typed = schema if new == schema.columns else decision.recent(new, lambda: replace(schema, columns=new))
        points, faults = typed.encode(table, found)
        original = OriginalRows.of(typed, table, found)
        models = [
            (model, *_typing(decision, model, typed, found, original, points, limits)) for model in decision.models
        ]
        variant = _variant(decision, typed, models)
        return TakenRows(variant, points, refusals(variant, points) | faults, original)

    taken = attempt(texts, exactly=not decision.reads_files and isinstance(table, Table))
    # A model may take an infinite number, and one that refuses "oslo " may know "Oslo".
    return attempt(passed, exactly=False) if taken.faults and passed else taken


def refusals(decision: Decision, points: Floats) -> dict[int, str]:
    """Why some model cannot take each row that it cannot."""
    faults: dict[int, str] = {}
    for at, values in decision.refused.items():
        column = decision.schema.columns[at]
        for row in np.flatnonzero(among(points[:, at], values)).tolist():
            cell = column.decode(points[row, at])
            why = "cannot take" if cell is None or column.levels is None else "never saw"
            faults.setdefault(
                row, f"{column.name} is {'missing' if cell is None else repr(cell)}, which the model {why}."
            )
    for at, gaps in decision.model.out_of_range(decision.schema).items() if decision.by_score else ():
        column = decision.schema.columns[at]
        for row in np.flatnonzero(within(gaps, points[:, at])).tolist():
            faults.setdefault(row, f"{column.name} is {points[row, at]:.15g}, for which the model has no score.")
    for source in decision.threshold.formulas:
        for row in np.flatnonzero(~np.isfinite(decision.schema.evaluate(source, points))).tolist():
            faults.setdefault(row, f"The threshold {source} has no value, since an input is missing or a divisor is 0.")
    return misfits(decision.schema, decision.cases, points) | faults


def dtypes_of(
    model: Model,
    schema: Schema,
    found: Mapping[str, Cells | Numbers],
    original: OriginalRows | None,
    points: Floats,
    files: bool,
) -> Dtypes:
    """A table's dtypes. Cells that have none, being text or in mappings, take the model's if they fit.

    `files` says that monocf itself read the table, whose library is then not the user's.
    """
    standing, small, nones = dict(model.dtypes.small), [], []
    for name in model.inputs:
        series, column, dtype = found.get(name), schema.column_named(name), standing.get(name)
        if original is not None and name in original.columns and isinstance(series, nw.Series | np.ndarray):
            given, cells = SmallType.of(series), original.columns[name]
            if given and files:
                given = dtype if dtype and dtype.name == given.name else SmallType(given.name)
            dtype = given
            if (
                column.levels
                and isinstance(cells, np.ndarray)
                and cells.dtype == object
                and any(x is None for x in cells)
            ):
                nones.append(name)
        if dtype and (dtype.name == "float32" or dtype.holds(column.amounts(points[:, schema.index[name]])).all()):
            small.append((name, dtype))
    library = model.dtypes.library if original is None or files else original.library
    return Dtypes(library, tuple(small), tuple(nones))


def _typing(
    decision: Decision,
    model: Model,
    schema: Schema,
    found: Mapping[str, Cells | Numbers],
    original: OriginalRows | None,
    points: Floats,
    limits: Sequence[Limit],
) -> tuple[Dtypes, tuple[Overflow, ...]]:
    if not model.computes:
        return model.dtypes, ()
    given = dtypes_of(model, schema, found, original, points, decision.reads_files)
    dtypes = decision.recent((id(model), schema, given), lambda: model.usable(given, schema, decision.cases))
    return dtypes, tuple(_overflows(schema, dict(dtypes.small), [limit.covering(points) for limit in limits]))


def _overflows(schema: Schema, small: Mapping[str, SmallType], limits: Sequence[Limit]) -> Iterator[Overflow]:
    ranges = {x.column.name: (x.low, x.high, x.whole) for x in limits if x.column.levels is None}
    changeable = {limit.index for limit in limits}
    for expression in schema.expressions:
        if expression.column >= 0 and expression.sources & changeable:
            column = schema.columns[expression.column]
            whole = not re.search(r"[/.]", schema.derived[column.name])
            whole &= all(x.whole for x in limits if x.index in expression.sources)
            ranges[column.name] = (column.low, column.high, True) if whole else (-LARGEST, LARGEST, False)
    for at, actions in schema.moves.actions_of.items():
        if changeable.intersection(actions):
            ranges[schema.columns[at].name] = (-LARGEST, LARGEST, False)
    for name, (low, high, whole) in ranges.items():
        if (dtype := small.get(name)) and dtype.name != "float32":
            fits = dtype.range[0] <= low and high <= dtype.range[1] and (whole or dtype.name in SHORT_FLOATS)
            if not fits and low <= high:
                yield Overflow(name, dtype, low, high, whole)


def _variant(
    decision: Decision, schema: Schema, models: Sequence[tuple[Model, Dtypes, tuple[Overflow, ...]]]
) -> Decision:
    if schema is decision.schema and all(model.dtypes == dtypes and not more for model, dtypes, more in models):
        return decision

    def build() -> Decision:
        retyped = [Widening(x.retyped(dtypes), more) if more else x.retyped(dtypes) for x, dtypes, more in models]
        return replace(decision, schema=schema, models=tuple(retyped))

    return decision.recent((schema, *(entry[1:] for entry in models)), build)


def _passed_through(decision: Decision, limits: Sequence[Limit]) -> set[str]:
    """The columns that may hold what the case base does not: they never change, and only the models read them."""

    def candidates() -> set[str]:
        schema, models = decision.schema, decision.models
        if not all(model.takes_any_cell for model in models):
            return set()
        listed = {model.inputs[at] for model in models for at in model.categories()}
        in_formulas = {*schema.linked, *decision.threshold.sources(schema)}

        def is_open(column: Column) -> bool:
            is_text = all(isinstance(level, str) for level in column.levels or ()) and not column.members
            return column.levels is None or (is_text and decision.parsed is None)

        columns = [schema.columns[at] for at in schema.independent if at not in in_formulas]
        return {column.name for column in columns if is_open(column)} - listed

    read = [at for limit in limits for _, source in limit.formulas for at in decision.schema.expression(source).sources]
    names = {decision.schema.columns[at].name for at in (*read, *(limit.index for limit in limits))}
    return decision.once("passed through", candidates) - names
