"""Compare numbers as a person reads them.

In float64, 0.7 * 11000 is 7699.999999999999, and yet a loan of 7,700 is not above it. So each side of a comparison
carries a bound on its rounding error (a running error analysis), and sides that differ by no more than their errors are
equal. The bound is itself a formula, so a comparison means the same on points and on intervals.
"""

import math
import sys
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from monocf.arrays import LARGEST
from monocf.model.graph import Node, Op, apply, constant, reduce_with

# Twice the most that reading a decimal, or one operation, can be off by. The rest covers the bound's own rounding.
_EPSILON = sys.float_info.epsilon
# For a derived column: shares of its own size, and of the largest term of its sums.
_DERIVED_RELATIVE, _DERIVED_ABSOLUTE = 1e-12, 1e-14
_SMALL = 1e-150  # stands in for a divisor of 0, with room left for the quotient

Relation = Literal["<", "<=", "==", "!="]


class RoundingError(NamedTuple):
    """A value is off by at most `relative` times its size, plus `absolute`."""

    relative: float
    absolute: Node | None = None

    def total(self, value: Node) -> Node:
        relative = abs(value) * self.relative
        return relative if self.absolute is None else relative + self.absolute


# The error of each column that holds a computed result. Any other holds a decimal.
Inexact = Mapping[str, RoundingError]


class Comparison(NamedTuple):
    relation: Relation
    difference: Node  # the right side less the left
    tolerance: Node
    has_distance: bool  # False between unordered categories, which are the same or not
    sides: tuple[Node, Node] | None = None  # the left and the right

    def truth(self) -> Node:
        """1 where it holds, and 0 where it does not."""
        distance = self.difference if self.relation in ("<", "<=") else abs(self.difference)
        if self.relation in ("<", "!="):
            return apply(Op.LESS, self.tolerance, distance)
        return apply(Op.AT_MOST, -distance if self.relation == "<=" else distance, self.tolerance)

    def slack(self) -> Node:
        """Where it fails, minus the amount by which it does."""
        if self.relation == "!=" or not self.has_distance:
            return constant(0)
        return -abs(self.difference) if self.relation == "==" else self.difference

    def negated(self) -> "Comparison":
        if self.relation in ("==", "!="):
            return self._replace(relation="!=" if self.relation == "==" else "==")
        relation: Relation = "<=" if self.relation == "<" else "<"
        return self._replace(relation=relation, difference=-self.difference, sides=self.sides and self.sides[::-1])

    def comparisons(self) -> list["Comparison"]:
        return [self]


class Junction(NamedTuple):
    """Conditions joined by `and` or by `or`. A `not` is carried down to the comparisons, by De Morgan's laws."""

    needs_all: bool
    parts: tuple["Condition", ...]

    def truth(self) -> Node:
        """As in SQL, one part can settle it though another is undefined: a false one an `and`, a true one an `or`."""
        join, truths = Op.MIN if self.needs_all else Op.MAX, [part.truth() for part in self.parts]
        of_defined = reduce_with(join, [apply(Op.FILL, truth, float(self.needs_all)) for truth in truths])
        of_all = reduce_with(join, truths)
        return apply(Op.SELECT, of_defined, of_all, 0) if self.needs_all else apply(Op.SELECT, of_defined, 1, of_all)

    def negated(self) -> "Junction":
        return Junction(not self.needs_all, tuple(part.negated() for part in self.parts))

    def comparisons(self) -> list[Comparison]:
        return [comparison for part in self.parts for comparison in part.comparisons()]


Condition = Comparison | Junction


def compare(symbol: str, left: Node, right: Node, inexact: Inexact, *, has_distance: bool = True) -> Comparison:
    if symbol in (">", ">="):
        left, right = right, left
    relations: dict[str, Relation] = {"<": "<", ">": "<", "<=": "<=", ">=": "<=", "==": "==", "!=": "!="}
    tolerance = error_of(left, inexact).total(left) + error_of(right, inexact).total(right)
    return Comparison(relations[symbol], right - left, tolerance, has_distance, (left, right))


def is_missing(value: Node) -> Comparison:
    return Comparison("!=", apply(Op.IS_MISSING, value), constant(0), has_distance=False)


def derived_error(formula: Node, inexact: Inexact, size_of: Callable[[str], float]) -> RoundingError:
    """The error allowed to a derived column. `size_of` gives a column's largest size in the case base.

    It cannot follow the row's own inputs, since the cell may be the table's own even where an input is missing. The
    absolute part is for sums that end near zero, such as 0.3 - 0.1 - 0.2.
    """
    if error_of(formula, inexact).absolute is None:
        return RoundingError(_DERIVED_RELATIVE)
    sizes: dict[Node, float] = {}
    for part in formula.parts():
        operands = [sizes[operand] for operand in part.operands]
        sizes[part] = min(size_of(part.data) if part.op == Op.VARIABLE else _size(part, operands), LARGEST)
    return RoundingError(_DERIVED_RELATIVE, constant(_DERIVED_ABSOLUTE * sizes[formula]))


def _size(part: Node, operands: list[float]) -> float:
    """How large a node's value can be. Where unknown it is 1, since a large guess would make unequal numbers equal."""
    match part.op:
        case Op.CONSTANT:
            return float(abs(part.data[0]))
        case Op.MULTIPLY:
            return operands[0] * operands[1]
        case Op.DIVIDE:
            return operands[0] / (operands[1] or 1)
        case Op.SQRT:
            return math.sqrt(operands[0])
        case Op.POWER if part.operands[1].op == Op.CONSTANT:
            return math.exp(min(operands[1] * math.log(max(operands[0], 1)), math.log(LARGEST)))
        case Op.SELECT:
            return max(operands[1:])
        case Op.LESS | Op.AT_MOST | Op.IS_MISSING | Op.LOOKUP | Op.LOG | Op.EXP | Op.POWER:
            return 1
    return max(operands)


def error_of(formula: Node, inexact: Inexact) -> RoundingError:
    errors: dict[Node, RoundingError] = {}
    for part in formula.parts():
        if part.op == Op.VARIABLE and part.data in inexact:
            errors[part] = inexact[part.data]
        elif part.op in (Op.ABS, Op.MISSING_IN):
            errors[part] = errors[part.operands[0]]
        elif part.op in (Op.ADD, Op.SUBTRACT, Op.MULTIPLY, Op.DIVIDE, Op.MIN, Op.MAX):
            errors[part] = _propagate(part, *(errors[operand] for operand in part.operands))
        elif part.op in (Op.LOG, Op.EXP, Op.SQRT, Op.POWER):
            errors[part] = _through_function(part, *(errors[operand] for operand in part.operands))
        elif part.op == Op.SELECT:
            errors[part] = _chosen(part.operands[0], *(errors[operand] for operand in part.operands[1:]))
        else:
            errors[part] = RoundingError(_EPSILON)
    return errors[formula]


def _propagate(result: Node, first: RoundingError, second: RoundingError) -> RoundingError:
    left, right = result.operands
    if result.op in (Op.ADD, Op.SUBTRACT):
        # A sum can be far smaller than its terms, and keeps their errors all the same.
        return RoundingError(_EPSILON, first.total(left) + second.total(right))
    if result.op in (Op.MIN, Op.MAX):
        return RoundingError(max(first.relative, second.relative), _sum(first.absolute, second.absolute))
    relative = first.relative + second.relative + _EPSILON
    if result.op == Op.MULTIPLY:
        return RoundingError(relative, _sum(_scaled(first.absolute, right), _scaled(second.absolute, left)))
    spread = _sum(first.absolute, _scaled(second.absolute, result))
    # A divisor that is zero but for rounding makes this a division by zero, and so the comparison is missing.
    divisor = abs(right) if second.absolute is None else apply(Op.MAX, abs(right) - second.absolute, 0)
    return RoundingError(relative, None if spread is None else spread / divisor)


def _through_function(result: Node, first: RoundingError, second: RoundingError | None = None) -> RoundingError:
    """The operands' errors times the function's slopes."""
    x = result.operands[0]
    if result.op == Op.EXP:
        return RoundingError(_EPSILON, result * first.total(x))
    share = constant(first.relative)
    if first.absolute is not None:
        share = share + apply(Op.MIN, first.absolute / apply(Op.MAX, abs(x), _SMALL), 1)
    if second is not None:
        exponent = result.operands[1]
        share = share * abs(exponent) + abs(apply(Op.LOG, x)) * second.total(exponent)
    return RoundingError(_EPSILON, share if result.op == Op.LOG else result * share)


def _chosen(test: Node, first: RoundingError, second: RoundingError) -> RoundingError:
    relative = max(first.relative, second.relative)
    if first.absolute is None and second.absolute is None:
        return RoundingError(relative)
    return RoundingError(relative, apply(Op.SELECT, test, first.absolute or 0, second.absolute or 0))


def _scaled(error: Node | None, factor: Node) -> Node | None:
    return None if error is None else error * abs(factor)


def _sum(first: Node | None, second: Node | None) -> Node | None:
    return second if first is None else first if second is None else first + second
