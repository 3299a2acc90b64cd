"""Rules and requirements as constraints, which is the one form in which every search and check sees them.

A constraint is a numeric formula with, for each row, a floor and a flag. A point passes if the formula's value is at
least the floor, or if the value is missing and the flag allows that. The floors come from the row as it stands, so that
an answer keeps what holds, and does not deepen what is broken.

A rule is split at `and` into clauses, and a clause gives one constraint for each of its comparisons. The value is 2 if
the clause holds, else 1 if the comparison holds, else minus the amount by which the comparison fails. It is missing if
the clause is undefined, or if the clause fails and the comparison is undefined.

A requirement of the decision gives one constraint for each clause, with the same floor for every row: it must hold.
A clause that reads a model's output is kept apart, since no formula of the columns gives its value.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.formulas.comparisons import Condition, Junction
from monocf.model.graph import Node, Op, apply, reduce_with
from monocf.model.intervals import HIGH, LOW, MAY_BE_MISSING, bound, compile_formulas, evaluate, intervals_of
from monocf.model.rounding import STRICTLY

_CLAUSE_HOLDS, _COMPARISON_HOLDS = 2.0, 1.0


class Floors(NamedTuple):
    """What answers must reach, by row and constraint."""

    value: Floats  # always finite
    may_be_missing: Bools

    def take(self, rows: Ints) -> "Floors":
        return Floors(self.value[rows], self.may_be_missing[rows])


class OutputClause(NamedTuple):
    requirement: int  # by position
    lead: Node  # at least 0 where the clause holds. Its variables are the columns, and then the outputs


class Constraints:
    """Points, intervals and floors go together row by row. A single row of floors serves them all."""

    def __init__(
        self,
        rules: Sequence[Condition],
        requirements: Sequence[Condition],
        by_position: Callable[[Node], Node],
        outputs: Collection[str] = (),
    ) -> None:
        """`by_position` turns a formula over column names into one over their positions."""
        clauses = [clause for rule in rules for clause in _clauses(rule)]
        # A breach that is the same but for rounding must pass. So an answer's value is rounded up, and its floor down.
        self.formulas = tuple(by_position(formula) for clause in clauses for formula in _values(clause, rounding=1))
        floors = [by_position(formula) for clause in clauses for formula in _values(clause, rounding=-1)]
        required = [(at, clause) for at, rule in enumerate(requirements) for clause in _clauses(rule)]
        self.on_outputs = tuple(
            OutputClause(at, by_position(_lead(clause, outputs))) for at, clause in required if _reads(clause, outputs)
        )
        required = [(at, clause) for at, clause in required if not _reads(clause, outputs)]
        self.formulas += tuple(by_position(clause.truth() * _CLAUSE_HOLDS) for _, clause in required)
        # For each constraint, the position of its requirement, or -1 where it comes from a rule.
        self.requirement = np.array([*[-1] * len(floors), *(at for at, _ in required)], dtype=np.int64)
        self._program, self._floor_program = compile_formulas(self.formulas), compile_formulas(floors)

    def __len__(self) -> int:
        return len(self.formulas)

    def floors(self, rows: Floats) -> Floors:
        """What is undefined for a row may stay so, or come to hold. Nothing else may become undefined."""
        values = np.full((len(rows), len(self)), _CLAUSE_HOLDS)
        for number in range(len(self._floor_program.ends) - 1):
            values[:, number] = evaluate(self._floor_program, number, rows)
        return Floors(np.nan_to_num(values, nan=_COMPARISON_HOLDS) if len(self) else values, np.isnan(values))

    def unmet(self, points: Floats) -> Bools:
        """By point and constraint: whether it comes from a requirement, and is false or undefined there."""
        unmet = np.zeros((len(points), len(self)), dtype=bool)
        for number in np.flatnonzero(self.requirement >= 0).tolist():
            unmet[:, number] = ~(evaluate(self._program, number, points) >= _CLAUSE_HOLDS)
        return unmet

    def passes(self, points: Floats, floors: Floors) -> Bools:
        """Which points meet every constraint."""
        return self.may_pass(intervals_of(points), floors) if len(self) else np.ones(len(points), dtype=bool)

    def may_pass(self, intervals: Floats, floors: Floors) -> Bools:
        """False where no point of a box meets every constraint."""
        values = self._bounds(intervals)
        fine = (values[..., HIGH] >= floors.value) | ((values[..., MAY_BE_MISSING] > 0) & floors.may_be_missing)
        return np.asarray(fine.all(axis=1))

    def must_pass(self, intervals: Floats, floors: Floors) -> Bools:
        """True where every point of a box meets every constraint."""
        values = self._bounds(intervals)
        fine = (values[..., LOW] >= floors.value) & ((values[..., MAY_BE_MISSING] == 0) | floors.may_be_missing)
        return np.asarray(fine.all(axis=1))

    def _bounds(self, intervals: Floats) -> Floats:
        values = np.empty((len(intervals), len(self), 3))
        for number in range(len(self)):
            values[:, number] = bound(self._program, number, intervals)
        return values


def _clauses(rule: Condition) -> list[Condition]:
    if isinstance(rule, Junction) and rule.needs_all:
        return [clause for part in rule.parts for clause in _clauses(part)]
    return [rule]


def _reads(condition: Condition, outputs: Collection[str]) -> bool:
    return any(name in outputs for name in condition.truth().variables())


def _lead(condition: Condition, outputs: Collection[str]) -> Node:
    """Unlike `truth`, this moves one way with each output, as the search needs it to.

    So sides are compared to 15 digits, and not within a tolerance that grows with their size. Every `not` has been
    carried down to the comparisons, so one that is undefined can simply count as false.
    """
    if not _reads(condition, outputs):
        return apply(Op.FILL, condition.truth() - 0.5, -1.0)
    if isinstance(condition, Junction):
        return reduce_with(Op.MIN if condition.needs_all else Op.MAX, [_lead(x, outputs) for x in condition.parts])
    if condition.sides is None:
        return apply(Op.FILL, condition.truth() - 0.5, -1.0)
    left, right = (apply(Op.DECIMAL, side) for side in condition.sides)
    if condition.relation in ("<", "<="):
        lead = right - left
    else:
        lead = abs(right - left) if condition.relation == "!=" else -abs(right - left)
    if condition.relation in ("<", "!="):
        lead -= STRICTLY
    return apply(Op.FILL, lead, -1.0)


def _values(clause: Condition, rounding: int) -> Iterator[Node]:
    holds = clause.truth()
    for comparison in clause.comparisons():
        value = apply(Op.MIN, comparison.slack() + comparison.tolerance * rounding, 0)
        if comparison is not clause:
            value = apply(Op.SELECT, comparison.truth(), _COMPARISON_HOLDS, value)
        yield apply(Op.SELECT, holds, _CLAUSE_HOLDS, value)
