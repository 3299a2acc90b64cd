"""`slips`: an answer must stay valid when any one fact is off by a stated amount.

A slip gives new nodes for its column and for those that follow from it. The search gets the decision's graph once more
with these in place of the columns, and the check of an answer puts the same nodes' values to the user's models.
"""

import math
from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Floats
from monocf.errors import SettingError, about
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply, rewrite, variable
from monocf.model.intervals import compile_formulas, evaluate

MAX_SLIPS = 20  # each is one more copy of every model in the search


class Slip(NamedTuple):
    name: str
    amount: float | str  # signed. Text is a percentage, such as "-3%"

    def describe(self) -> str:
        return f"a slip of {self.amount if isinstance(self.amount, str) else format(self.amount, '+g')} in {self.name}"


class Slipped:
    """One slip on the columns of a schema."""

    def __init__(self, schema: Schema, slip: Slip) -> None:
        with about("slips:"):
            column, at = schema.column_named(slip.name), schema.index[slip.name]
            if at not in schema.independent:
                raise SettingError(f"{slip.name} follows from other columns. Name the one that may slip.")
            self.nodes = {at: (_off_by if column.levels is None else _levels_off_by)(column, at, slip.amount)}
        distance = apply(Op.FILL, self.nodes[at] - variable(at), 0.0)
        for moved, rate in schema.moves.rates.get(at, {}).items():
            self.nodes[moved] = _where_amount(schema.columns[moved], moved, variable(moved) + distance * rate)
        for derived in schema.derivations:
            if not self.nodes.keys().isdisjoint(derived.formula.variables()):
                self.nodes[derived.column] = self.within(derived.formula)
        self._schema, self._program = schema, compile_formulas(list(self.nodes.values()))

    def within(self, root: Node) -> Node:
        """A graph after the slip. Whatever the slip does not reach stays the same node."""
        return rewrite([root], self.swap)[0]

    def swap(self, node: Node) -> Node:
        return self.nodes.get(node.data, node) if node.op == Op.VARIABLE else node

    def requirements(self) -> list[Node]:
        """For each clause on columns that the slip reaches, a node that is at least 0 where it still holds."""
        constraints = self._schema.constraints
        clauses = compress(constraints.formulas, constraints.requirement >= 0)
        return [apply(Op.FILL, after - 1, -1.0) for clause in clauses if (after := self.within(clause)) is not clause]

    def tests(self, valid: Node, domain: Domain) -> list[Node]:
        """All are at least 0 where a point is still valid after the slip."""
        # The search never offers a level or a blank that a model refuses, but a slip can lead to one.
        levels = {at: np.inf for at in self.nodes if self._schema.columns[at].levels is not None}
        gate = domain.gate(levels, [at for at in list(self.nodes)[1:] if at in domain.blanks])
        return [*(self.within(test) for test in (valid, gate) if test is not None), *self.requirements()]

    def at(self, points: Floats) -> Floats:
        after = points.copy()
        for number, column in enumerate(self.nodes):
            after[:, column] = evaluate(self._program, number, points)
        return after


def read_slips(given: Any) -> dict[str, tuple[float | str, ...]]:
    """For each column, one amount or several."""
    if not isinstance(given, Mapping):
        raise SettingError(f"slips is {given!r}. Expected columns with amounts: {{'inquiries': 1, 'income': '-3%'}}.")
    slips = {}
    for name, amounts in given.items():
        listed = amounts if isinstance(amounts, list | tuple) and amounts else [amounts]
        slips[str(name)] = tuple(dict.fromkeys(_amount(name, amount) for amount in listed))
    if (count := sum(map(len, slips.values()))) > MAX_SLIPS:
        raise SettingError(f"slips has {count:,} amounts. Expected at most {MAX_SLIPS}: keep the likeliest.")
    return slips


def each_slip(slips: Mapping[str, Sequence[float | str]]) -> tuple[Slip, ...]:
    return tuple(Slip(name, amount) for name, amounts in slips.items() for amount in amounts)


def _amount(name: Any, given: Any) -> float | str:
    number, is_share = math.nan, isinstance(given, str) and given.strip().endswith("%")
    if isinstance(given, str | Real) and not isinstance(given, bool):
        try:
            number = float(str(given).replace("\N{MINUS SIGN}", "-").strip().removesuffix("%"))
        except ValueError:
            number = math.nan
    if not 0 < abs(number) < 1e18 or (is_share and number < -100):
        raise SettingError(
            f"slips: {name} is {given!r}. Expected an amount other than 0, such as 1 or -200, a percentage from "
            "'-100%' up, such as '-3%', or a list of them."
        )
    return f"{number:+.15g}%" if is_share else number


def _off_by(column: Column, at: int, amount: float | str) -> Node:
    """To 15 digits, so that 0.1 with a slip of 0.2 is the 0.3 that the person would report."""
    value = variable(at)
    after = value * (1 + float(amount[:-1]) / 100) if isinstance(amount, str) else value + amount
    return _where_amount(column, at, apply(Op.DECIMAL, after))


def _where_amount(column: Column, at: int, after: Node) -> Node:
    """A missing code and an infinite value stay as they are. So does a blank, by arithmetic alone."""
    amount = value = variable(at)
    for code in column.codes:
        amount = amount.missing_in(code, code)
    if column.infinite:
        amount = amount.missing_in(LARGEST, np.inf).missing_in(-np.inf, -LARGEST)
    return after if amount is value else apply(Op.SELECT, apply(Op.IS_MISSING, amount), value, after)


def _levels_off_by(column: Column, at: int, amount: float | str) -> Node:
    """A slip stops at the end of the scale."""
    if column.nominal:
        raise SettingError(
            f"{column.name} is a category without an order, so it cannot be off by an amount. Order it with levels."
        )
    if isinstance(amount, str) or not amount.is_integer():
        raise SettingError(f"{column.name} is a category, so a slip counts levels. Expected such as 1 or -1.")
    after = np.arange(len(column.levels or ()), dtype=np.float64)
    ranked = np.setdiff1d(np.arange(column.offered), column.codes).astype(np.int64)
    after[ranked] = ranked[np.clip(np.arange(len(ranked)) + int(amount), 0, len(ranked) - 1)]
    return variable(at).by_level([*after, np.nan])
