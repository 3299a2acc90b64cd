"""Take in a table of rows: its points, the rows that cannot be asked about, and the decision for its dtypes and cells.

Nearly always that decision is the explainer's own. But rows can be float32 where the case base is float64, or hold a
new phrase in a column of free text. The models are then read again, once, for tables like that.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import narwhals as nw
import numpy as np

from monocf.arrays import LARGEST, Floats
from monocf.caching import kept, kept_recently
from monocf.decision.decision import Decision
from monocf.features.column import Column
from monocf.features.derivation import misfits
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, Dtypes, SmallType, has_minus_zero
from monocf.frames.table import Cells, Numbers, Records, Table
from monocf.model.graph import Node, Op
from monocf.predictor.original import OriginalRows, some_of
from monocf.predictor.predictor import Predictor
from monocf.predictor.widening import Overflow

# Of whole numbers, these give whole numbers.
_KEEP_WHOLE = {Op.VARIABLE, Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.MIN, Op.MAX, Op.ABS, Op.MISSING_IN, Op.FILL}
_GIVE_WHOLE = {Op.LESS, Op.AT_MOST, Op.EQUAL, Op.IS_MISSING, Op.FLOOR, Op.ROUND}


class TakenRows(NamedTuple):
    decision: Decision  # ask this one about the points, and not the explainer's own
    points: Floats
    faults: dict[int, str]  # why the models cannot be asked about each unreadable row
    original: OriginalRows | None

    def fitted(self, limits: Sequence[Limit]) -> tuple[Limit, ...]:
        """The limits, on the columns as this table has them."""
        columns = self.decision.schema.columns
        return tuple(x if x.column is columns[x.index] else replace(x, column=columns[x.index]) for x in limits)


def take_in(decision: Decision, table: Table | Records, limits: Sequence[Limit] = ()) -> TakenRows:
    """`limits` says what may change. Every other column reaches the models as it is."""
    schema = decision.schema
    found = schema.columns_in(table)
    columns = [x.stored_as(found[x.name]) if x.name in found else x for x in schema.columns]
    read = [at for limit in limits for _, source in limit.formulas for at in schema.expression(source).sources]
    in_limits = {schema.columns[at].name for at in (*read, *(limit.index for limit in limits))}
    passed = (_passed_through(decision) - in_limits) & found.keys()
    texts = {name for name in passed if schema.column_named(name).levels is not None}

    slipping = {at for slip in decision.slipped for at in slip.nodes} if limits else set()

    def attempt(admitted: set[str], exactly: bool) -> TakenRows:
        new = tuple(x.admitting(found[x.name], exactly) if x.name in admitted else x for x in columns)
        typed = schema if new == schema.columns else _with_columns(decision, new)
        points, faults = typed.encode(table, found)
        original, models = OriginalRows.of(typed, table, found), []
        for model in decision.models:
            fitted = model.schema if typed is schema else typed
            dtypes, overflows = model.dtypes, tuple[Overflow, ...]()
            if model.reader.needs.computes:
                given = dtypes_of(model, typed, found, original, points, decision.reads_files)
                dtypes = model.retyped(fitted, dtypes).usable(given)
                overflows = tuple(_overflows(typed, dict(dtypes.small), limits, points, slipping))
            models.append(model.retyped(fitted, dtypes, overflows))
        variant = decision if tuple(models) == decision.models else _with_models(decision, typed, tuple(models))
        return TakenRows(variant, points, _refusals(variant, points, limits) | faults, original)

    taken = attempt(texts, exactly=not decision.reads_files and isinstance(table, Table))
    if taken.faults and passed:  # a model may take an infinite number, and one that refuses "oslo " may know "Oslo"
        taken = attempt(passed, exactly=False)
    for model in taken.decision.deciders:
        if taken.decision.graph is None or model.reading().gate is not None:
            # What the model fails on is more than single values, such as a ratio of two zeros, so it has to be asked.
            rows = np.setdiff1d(np.flatnonzero(taken.decision.takes(taken.points)), list(taken.faults))
            outputs = model.outputs(taken.points[rows], some_of(taken.original, rows))[:, model.desired]
            for row in rows[np.isnan(outputs)].tolist():
                blanks = [x for x in model.inputs if np.isnan(taken.points[row, schema.index[x]])]
                lacks = f" It has no {', '.join(blanks)}." if blanks else ""
                taken.faults[row] = f"The model fails on this row, or gives it no score.{lacks}"
    return taken


def unfamiliar_blanks(decision: Decision, points: Floats) -> dict[int, str]:
    """A note for each row that the model scores despite a blank of a kind that it may never have met."""
    notes: dict[int, str] = {}
    for at in _never_blank(decision) if np.isnan(points).any() else ():
        for row in np.flatnonzero(np.isnan(points[:, at])).tolist():
            name = decision.schema.columns[at].name
            notes.setdefault(
                row, f"{name} is missing, as in no row of the case base, so the model may misjudge this row."
            )
    return notes


def dtypes_of(
    model: Predictor,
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
    traced = {name: schema.index[name] for name in model.inputs} if model.needs_tracing() else {}
    zeros = [x for x, at in traced.items() if has_minus_zero(points[:, at]) and not has_minus_zero(model.cases[:, at])]
    return Dtypes(library, tuple(small), tuple(nones), tuple(zeros))


def _refusals(decision: Decision, points: Floats, limits: Sequence[Limit]) -> dict[int, str]:
    """Why some model cannot take each row that it cannot."""
    faults: dict[int, str] = {}
    schema, domain = decision.schema, decision.domain
    rows = np.flatnonzero(~domain.takes(points))
    refused = _supplied(decision, points[rows], limits) if len(rows) else points[rows]
    for at in sorted(domain.columns, key=lambda at: at not in schema.independent) if len(rows) else ():
        column = schema.columns[at]
        for position in np.flatnonzero(domain.refuses(at, refused[:, at])).tolist():
            if (cell := column.decode(refused[position, at])) is None:
                fault = "missing, which the model cannot take"
            elif column.levels is None:
                fault = f"{cell:.15g}, for which the model has no score"
            else:
                fault = f"{cell!r}, which the model never saw"
            faults.setdefault(int(rows[position]), f"{column.name} is {fault}.")
    for source in decision.threshold.formulas:
        for row in np.flatnonzero(~np.isfinite(schema.evaluate(source, points))).tolist():
            faults.setdefault(row, f"The threshold {source} has no value, since an input is missing or a divisor is 0.")
    return misfits(schema, decision.cases, points) | faults


def _supplied(decision: Decision, points: Floats, limits: Sequence[Limit]) -> Floats:
    """The points with some value in each blank that advice may fill, where the models wait for that."""
    filled = points.copy()
    if all(model.reader.waits_for_blanks for model in decision.models if model.domain.blanks):
        for limit in (limit for limit in limits if limit.supply is not None):
            filled[np.isnan(points[:, limit.index]), limit.index] = limit.floor(np.array([np.inf]))[0]
    return decision.schema.follow(points, filled)


@kept
def _never_blank(decision: Decision) -> list[int]:
    """The columns that are complete in the case base, and that a deciding model reads without imputing them."""
    schema = decision.schema
    read = schema.behind(
        schema.index[name]
        for model in decision.deciders
        for at, name in enumerate(model.inputs)
        if at not in model.reader.needs.imputed
    )
    return [at for at in schema.independent if at in read and not np.isnan(decision.cases[:, at]).any()]


@kept_recently
def _with_columns(decision: Decision, columns: tuple[Column, ...]) -> Schema:
    return replace(decision.schema, columns=columns)


@kept_recently
def _with_models(decision: Decision, schema: Schema, models: tuple[Predictor, ...]) -> Decision:
    return replace(decision, schema=schema, models=models)


def _overflows(
    schema: Schema, small: Mapping[str, SmallType], limits: Sequence[Limit], points: Floats, slipping: Collection[int]
) -> Iterator[Overflow]:
    limits = [limit.covering(points) for limit in limits] if small else []
    ranges = {x.column.name: (x.low, x.high, x.whole) for x in limits if x.column.levels is None}
    changeable = {limit.index for limit in limits}
    for expression in schema.derivations:
        if expression.sources & changeable:
            column = schema.columns[expression.column]
            whole = _keeps_whole(expression.formula) and all(x.whole for x in limits if x.index in expression.sources)
            ranges[column.name] = (column.low, column.high, True) if whole else (-LARGEST, LARGEST, False)
    for at, actions in schema.moves.actions_of.items():
        if changeable.intersection(actions):
            ranges[schema.columns[at].name] = (-LARGEST, LARGEST, False)
    for column in (schema.columns[at] for at in sorted(slipping) if schema.columns[at].levels is None):
        ranges[column.name] = (-LARGEST, LARGEST, False)
    for name, (low, high, whole) in ranges.items():
        if (dtype := small.get(name)) and dtype.name != "float32":
            fits = dtype.range[0] <= low and high <= dtype.range[1] and (whole or dtype.name in SHORT_FLOATS)
            if not fits and low <= high:
                yield Overflow(name, dtype, low, high, whole)


def _keeps_whole(formula: Node) -> bool:
    whole: set[Node] = set()
    for part in formula.parts():
        if part.op == Op.CONSTANT:
            is_whole = part.data[0].is_integer()
        else:
            is_whole = part.op in _GIVE_WHOLE or (part.op in _KEEP_WHOLE and whole.issuperset(part.operands))
        whole |= {part} if is_whole else set()
    return formula in whole


@kept
def _passed_through(decision: Decision) -> set[str]:
    """The columns that may hold what the case base does not, unless they may change: only the models read them."""
    schema, models = decision.schema, decision.models
    if not all(model.reader.takes_any_cell for model in models):
        return set()
    listed = {model.inputs[at] for model in models for at in model.reader.needs.levels}
    in_formulas = {*schema.linked, *schema.behind(decision.direct_columns)}
    # Nothing says which categories such a model knows, so it is asked, or traced again, with the new ones.
    takes_new_text = decision.graph is None or any(model.needs_tracing() for model in models)

    def is_open(column: Column) -> bool:
        is_text = all(isinstance(level, str) for level in column.levels or ()) and not column.members
        return column.levels is None or (is_text and takes_new_text)

    columns = [schema.columns[at] for at in schema.independent if at not in in_formulas]
    return {column.name for column in columns if is_open(column)} - listed
