"""The columns that an explainer works on, how they depend on each other, and tables as points."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monocf.arrays import LARGEST, Bools, Floats
from monocf.caching import Owner
from monocf.errors import DataError, SettingError, suggest
from monocf.features.column import Column, is_percentage
from monocf.features.moves import Moves
from monocf.formulas.comparisons import RoundingError, derived_error
from monocf.formulas.constraints import Constraints
from monocf.formulas.language import parse, parse_rule
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.frames.table import Cells, Numbers, Records, Table, cells_of, spellings, take
from monocf.model.graph import Node, Op, apply, variable
from monocf.model.intervals import HIGH, LOW, Program, bound, compile_formulas, evaluate
from monocf.tables.cells import BROKEN


class Expression(NamedTuple):
    """A derived column or a constraint. Its variables are column positions."""

    column: int  # -1 for a constraint
    formula: Node
    sources: frozenset[int]  # the independent columns that it follows, directly or through derived and moved columns


@dataclass(frozen=True, eq=False)
class Schema(Owner):
    columns: tuple[Column, ...]
    inputs: tuple[str, ...]  # what a model without column names of its own reads, in order
    derived: Mapping[str, str] = field(default_factory=dict)
    rules: tuple[str, ...] = ()
    requirements: Mapping[str, str] = field(default_factory=dict)  # conditions for acceptance, by name
    rates: Mapping[str, Mapping[str, float]] = field(default_factory=dict)  # the `moves` of each feature that has them
    # The names by which requirements read the outputs of models. In a formula they come after the columns.
    outputs: tuple[str, ...] = ()
    _formulas: dict[str, tuple[Expression, Program]] = field(default_factory=dict, init=False, repr=False)

    @cached_property
    def index(self) -> dict[str, int]:
        return {column.name: position for position, column in enumerate(self.columns)}

    @cached_property
    def group_of(self) -> dict[int, int]:
        """The one-hot group of each member column."""
        return {self.index[member]: at for at, column in enumerate(self.columns) for member in column.members}

    @cached_property
    def independent(self) -> tuple[int, ...]:
        """The features: columns that do not follow from others."""
        return tuple(at for name, at in self.index.items() if name not in self.derived and at not in self.group_of)

    @cached_property
    def stored(self) -> tuple[str, ...]:
        """The columns that a table must hold."""
        return tuple(x.name for x in self.columns if not (x.members or x.virtual or x.name in self.derived))

    @cached_property
    def moves(self) -> Moves:
        for action, targets in self.rates.items():
            for name in (action, *targets):
                if self.column_named(name).levels is not None or self.index[name] not in self.independent:
                    raise SettingError(
                        f"{action}: moves works on plain numbers, but {name!r} is a category, or follows from other "
                        "columns. Name those columns, or set kind='number'."
                    )
            for name in targets.keys() & self.rates.keys():
                raise SettingError(f"{action} moves {name!r}, which has moves too. List every column under {action}.")
        at = self.index
        return Moves(self.columns, {at[x]: {at[name]: rate for name, rate in y.items()} for x, y in self.rates.items()})

    @cached_property
    def followers(self) -> dict[int, frozenset[int]]:
        """The moved and the derived columns, each with the features whose change gives it a new value."""
        moved = {at: frozenset(actions) for at, actions in self.moves.actions_of.items()}
        return moved | {expression.column: expression.sources for expression in self.derivations}

    @cached_property
    def linked(self) -> frozenset[int]:
        """The features that a formula reads, or that move or are moved by another."""
        return frozenset(self.moves.chosen).union(*(expression.sources for expression in self.expressions))

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        """The derived columns, each after those that it reads, and then the constraints in their order."""
        expressions: list[Expression] = []
        for name in filter(self.derived.__contains__, self._errors):
            formula = parse(self.derived[name], self.column_named, self._errors, decimals=False)
            formula = formula.missing_in(LARGEST, np.inf).missing_in(-np.inf, -LARGEST)
            expressions.append(self._expression(self.index[name], self._by_position(formula), expressions))
        return (*expressions, *(self._expression(-1, formula, expressions) for formula in self.constraints.formulas))

    @property
    def derivations(self) -> tuple[Expression, ...]:
        return self.expressions[: len(self.derived)]

    @cached_property
    def constraints(self) -> Constraints:
        def column_or_output(name: str) -> Column:
            return Column(name) if name in self.outputs else self.column_named(name)

        rules = [parse_rule(source, self.column_named, self._errors) for source in self.rules]
        requirements = [parse_rule(source, column_or_output, self._errors) for source in self.requirements.values()]
        return Constraints(rules, requirements, self._by_position, self.outputs)

    @cached_property
    def program(self) -> Program:
        return compile_formulas([expression.formula for expression in self.expressions])

    def behind(self, columns: Iterable[int]) -> frozenset[int]:
        """The columns themselves, and every feature whose change can give one of them a new value."""
        return frozenset(source for at in columns for source in (at, *self.followers.get(at, ())))

    def expression(self, source: str) -> Expression:
        """A formula that is neither a derived column nor a constraint, such as a cutoff."""
        return self._compiled(source)[0]

    def evaluate(self, source: str, points: Floats) -> Floats:
        """The same formula's values, to 15 digits, so that 0.1 + 0.2 is 0.3. They are NaN where an input is missing."""
        return evaluate(self._compiled(source)[1], 0, points)

    def rounded(self, source: str) -> Node:
        """The node that `evaluate` runs."""
        return apply(Op.DECIMAL, self.expression(source).formula)

    def column_named(self, name: str) -> Column:
        if name not in self.index:
            raise SettingError(f"There is no column {name!r}. {suggest(name, self.index)}")
        return self.columns[self.index[name]]

    def columns_in(self, table: Table | Records) -> dict[str, Cells | Numbers]:
        """The table's cells for each column that it holds. Only derived ones may be absent."""
        return {
            name: table.numbers(spelt) if self.column_named(name).levels is None else table[spelt]
            for name, spelt in spellings(table, self.stored, optional=list(self.derived)).items()
        }

    def encode(
        self, table: Table | Records, found: Mapping[str, Cells | Numbers] | None = None
    ) -> tuple[Floats, dict[int, str]]:
        """A table's points, and what is wrong with each unreadable row. Absent derived columns are computed."""
        found = self.columns_in(table) if found is None else found
        points = np.full((len(table), len(self.columns)), np.nan)
        faults: dict[int, str] = {}
        for name, series in self._encode_plain(found, points).items():
            column = self.column_named(name)
            points[:, self.index[name]], bad = column.encode(series)
            if bad.any():
                rows = np.flatnonzero(bad)
                cells = series[rows].tolist() if isinstance(series, np.ndarray) else cells_of(take(series, rows))
                for row, cell in zip(rows.tolist(), cells, strict=True):
                    faults.setdefault(row, _bad_cell(column, cell))
        for at, column in enumerate(self.columns):
            if column.members:
                points[:, at] = self._read_group(column, points, faults)
            elif column.virtual:
                points[:, at] = 0
        for number, expression in enumerate(self.expressions):
            if expression.column >= 0 and self.columns[expression.column].name not in found:
                points[:, expression.column] = evaluate(self.program, number, points)
        return points, faults

    def _encode_plain(self, found: Mapping[str, Cells | Numbers], points: Floats) -> dict[str, Cells | Numbers]:
        """Fill in all lists of ordinary numbers at once, which is much of a call on one row. Gives the other cells."""
        plain = {name: cells for name, cells in found.items() if isinstance(cells, list) and name in self._plain}
        if not _are_ordinary(chain(*plain.values())):
            plain = {name: cells for name, cells in plain.items() if _are_ordinary(cells)}
        if plain:
            points[:, [self.index[name] for name in plain]] = np.array([*plain.values()], dtype=np.float64).T
        return {name: cells for name, cells in found.items() if name not in plain}

    def encode_all(self, table: Table | Records) -> Floats:
        """The points of a table in which every row must be readable."""
        points, faults = self.encode(table)
        if faults:
            row = min(faults)
            raise DataError(f"Row {row + 1} cannot be read ({len(faults):,} such in all). {faults[row]}")
        return points

    def follow(self, before: Floats, after: Floats) -> Floats:
        """Bring dependent columns into line with the features that changed, in place. Call it once for a point."""
        if not self.linked and not self.group_of:
            return after
        moved = (before != after) & ~np.isnan(after)
        self.moves.follow(before, after)
        for member, group in self.group_of.items():
            after[moved[:, group], member] = self.member_values(member, after[moved[:, group], group])
        for number, expression in enumerate(self.expressions):
            if expression.column >= 0:
                stale = moved[:, sorted(expression.sources)].any(axis=1)
                after[stale, expression.column] = evaluate(self.program, number, after[stale])
        return after

    def follow_intervals(self, before: Floats, intervals: Floats, may_move: Bools, must_move: Bools) -> Floats:
        """The same for boxes. The masks say, by box and column, which features move at some points and which at all."""
        self.moves.follow_intervals(before, intervals)
        for number, expression in enumerate(self.expressions):
            if expression.column >= 0:
                # A derived cell is computed afresh only where one of its sources moves. Otherwise it stays as stored.
                stored, fresh = intervals[:, expression.column], bound(self.program, number, intervals)
                either = np.column_stack([np.minimum(stored, fresh)[:, LOW], np.maximum(stored, fresh)[:, HIGH:]])
                may, must = (
                    mask[:, sorted(expression.sources)].any(axis=1, keepdims=True) for mask in (may_move, must_move)
                )
                intervals[:, expression.column] = np.where(must, fresh, np.where(may, either, stored))
        return intervals

    def keeps_rules(self, before: Floats, after: Floats) -> Bools:
        return self.constraints.passes(after, self.constraints.floors(before))

    def member_values(self, member: int, group_values: Floats) -> Floats:
        """A member column's point values where its group has the given ones."""
        column = self.columns[member]
        is_on = group_values == self.columns[self.group_of[member]].members.index(column.name)
        off, on = (0, 1) if column.levels is None else (column.levels.index(0), column.levels.index(1))
        return np.where(np.isnan(group_values), np.nan, np.where(is_on, on, off))

    def to_pandas(self, points: Floats, names: Collection[str]) -> Any:
        return pd.DataFrame({name: self.column_named(name).to_pandas(points[:, self.index[name]]) for name in names})

    def amounts(self, points: Floats, names: Sequence[str]) -> Floats:
        """The matrix for a model that takes numbers only."""
        matrix = points.take([self.index[name] for name in names], axis=1)
        for at, name in enumerate(names):
            if name not in self._plain:
                matrix[:, at] = self.column_named(name).amounts(matrix[:, at])
        return matrix

    @cached_property
    def _plain(self) -> frozenset[str]:
        """The columns whose cells are their point values."""
        return frozenset(
            x.name for x in self.columns if x.levels is None and not (x.infinite or x.dtype in SHORT_FLOATS)
        )

    @cached_property
    def _errors(self) -> dict[str, RoundingError]:
        """How far rounding may have moved each moved or derived column. Each comes after those that it reads."""

        def size_of(name: str) -> float:
            column = self.column_named(name)
            return float(np.nan_to_num(max(abs(column.low), abs(column.high)), nan=1))

        formulas = {name: parse(source, self.column_named, decimals=False) for name, source in self.derived.items()}
        try:
            order = list(TopologicalSorter({name: f.variables() for name, f in formulas.items()}).static_order())
        except CycleError as error:
            raise SettingError(f"Derived features go round in a circle: {' -> '.join(error.args[1])}.") from None
        errors: dict[str, RoundingError] = {}
        for name in (self.columns[at].name for at in self.moves.actions_of):
            errors[name] = derived_error(variable(name) + variable(name), {}, size_of)  # as for a sum of that size
        for name in filter(formulas.__contains__, order):
            errors[name] = derived_error(formulas[name], errors, size_of)
        return errors

    def _compiled(self, source: str) -> tuple[Expression, Program]:
        if source not in self._formulas:
            formula = self._by_position(parse(source, self.column_named, self._errors))
            program = compile_formulas([apply(Op.DECIMAL, formula)])
            self._formulas[source] = self._expression(-1, formula, self.derivations), program
        return self._formulas[source]

    def _expression(self, column: int, formula: Node, earlier: Sequence[Expression]) -> Expression:
        behind = {at: frozenset([at, *actions]) for at, actions in self.moves.actions_of.items()}
        behind |= {expression.column: expression.sources for expression in earlier}
        return Expression(column, formula, frozenset().union(*(behind.get(at, {at}) for at in formula.variables())))

    def _by_position(self, formula: Node) -> Node:
        def position(name: str) -> Node:
            if name in self.outputs:
                return variable(len(self.columns) + self.outputs.index(name))
            at = self.index[name]
            if at not in self.group_of:
                return variable(at)
            levels = np.arange(len(self.columns[self.group_of[at]].levels or ()), dtype=np.float64)
            return variable(self.group_of[at]).curve(levels, self.member_values(at, levels))

        return formula.substitute(position)

    def _read_group(self, group: Column, points: Floats, faults: dict[int, str]) -> Floats:
        flags = self.amounts(points, group.members)
        count = flags.sum(axis=1)
        has_rest = len(group.levels or ()) > len(group.members)
        valid = np.isin(flags, (0, 1)).all(axis=1) & ((count == 1) | ((count == 0) & has_rest))
        for row in np.flatnonzero(~valid & ~np.isnan(flags).all(axis=1)).tolist():
            shown = ", ".join(f"{name} is {flag:g}" for name, flag in zip(group.members, flags[row], strict=True))
            faults.setdefault(row, f"{shown}. Expected one 1 and otherwise 0, since they encode {group.name}.")
        return np.where(valid, np.where(count == 0, len(group.members), flags.argmax(axis=1)), np.nan)


def _are_ordinary(cells: Iterable[Any]) -> bool:
    return all(type(cell) in (int, float) and abs(cell) <= LARGEST for cell in cells)


def _bad_cell(column: Column, cell: Any) -> str:
    if isinstance(cell, str) and cell.startswith(BROKEN):
        return f"In the file, {cell.removeprefix(BROKEN)[:100]}."
    shown = repr(cell if len(str(cell)) <= 60 else f"{str(cell)[:57]}...")
    if column.levels is None and is_percentage(cell):
        return (
            f"{column.name} is {shown}, and runs from {column.low:g} to {column.high:g} in the case base. "
            "Expected a plain number on that scale: for a share, write 50% as 0.5."
            + ("" if column.in_percent else " If the case base is in percent too, give the feature unit = '%'.")
        )
    if column.levels is None:
        return f"{column.name} is {shown}. Expected a finite number, or an empty cell."
    return f"{column.name} is {shown}, which is not a known category. {suggest(str(cell)[:200], column.levels)}"
