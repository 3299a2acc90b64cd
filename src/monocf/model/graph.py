"""The nodes of which a model, a formula or a whole decision is made. They are plain data, and read earlier nodes.

A node's value at a point is a finite number, or missing. Arithmetic on a missing value gives a missing one, and so do a
division by zero and an overflow. True is 1 and false is 0.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Floats


class Op(IntEnum):
    """What a node does with its operands. `_core/intervals.pyx` lists these in the same order."""

    VARIABLE = 0  # a column of the table. `data` is its position
    CONSTANT = auto()
    # Of two operands
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    POWER = auto()  # missing for a base below 0
    MIN = auto()
    MAX = auto()
    HULL = auto()  # an interval: the value is known only to lie between the two
    LESS = auto()
    AT_MOST = auto()
    EQUAL = auto()
    # Of one
    ABS = auto()
    EXP = auto()
    LOG = auto()  # at 0 and below, that of the smallest float above 0
    SQRT = auto()  # 0 below 0
    ATAN = auto()
    SIGMOID = auto()
    PROBIT = auto()  # the quantile of the standard normal distribution
    FLOOR = auto()
    ROUND = auto()  # to a whole number, and from halfway to the even one
    DECIMAL = auto()  # to 15 significant digits, so that 0.1 + 0.2 is 0.3
    SINGLE = auto()  # to float32
    HALF = auto()  # to float16, unless it is too large for that
    CURVE = auto()  # piecewise linear through the knots in `data`, and constant beyond them
    TOLERANCE = auto()  # known only to within `data`
    MISSING_IN = auto()  # missing within the closed interval `data`
    # These can have a value where an operand is missing
    IS_MISSING = auto()
    FILL = auto()  # the first operand, or the second where that is missing
    SELECT = auto()  # the second operand where the first is not 0, and the third where it is
    LOOKUP = auto()  # `data` is a `Lookup`
    WEIGHTED_SUM = auto()  # `data` is `Weights`
    TREE_SUM = auto()  # `data` is a `trees.Forest`, whose splits name operands by position


class Lookup(NamedTuple):
    """A step function. A category is held as the position of its level, so its edges are 1, 2, 3 and so on."""

    edges: Floats  # ascending
    values: Floats  # below the first edge, then from each edge on, and last for a missing operand. NaN is missing

    def at(self, operand: Floats) -> Floats:
        return self.values[np.where(np.isnan(operand), -1, np.searchsorted(self.edges, operand, "right"))]


class Weights(NamedTuple):
    """The intercept, plus each operand times its weight, added in order. A missing operand adds nothing."""

    each: tuple[float, ...]
    intercept: float


@dataclass(frozen=True, eq=False)
class Node:
    op: Op
    operands: tuple["Node", ...] = ()
    data: Any = None

    def __add__(self, other: "Node | float") -> "Node":
        return apply(Op.ADD, self, other)

    def __sub__(self, other: "Node | float") -> "Node":
        return apply(Op.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> "Node":
        return apply(Op.SUBTRACT, other, self)

    def __mul__(self, other: "Node | float") -> "Node":
        return apply(Op.MULTIPLY, self, other)

    def __truediv__(self, other: "Node | float") -> "Node":
        return apply(Op.DIVIDE, self, other)

    def __neg__(self) -> "Node":
        return self * -1.0

    def __abs__(self) -> "Node":
        return apply(Op.ABS, self)

    def curve(self, x: Any, y: Any) -> "Node":
        return Node(Op.CURVE, (self,), np.column_stack([x, y]).astype(np.float64))

    def lookup(self, edges: Any, values: Any) -> "Node":
        """A step function of this value. `values` is two longer than `edges`: see `Lookup`."""
        table = Lookup(np.asarray(edges, dtype=np.float64), np.asarray(values, dtype=np.float64))
        return Node(Op.LOOKUP, (self,), table)

    def by_level(self, values: Any) -> "Node":
        """A value for each level of a category, and last one for a missing cell."""
        return self.lookup(np.arange(1.0, len(values) - 1), values if len(values) > 1 else [values[0]] * 2)

    def within(self, tolerance: float) -> "Node":
        """Admit that a library rounds this value in its own way, by at most `tolerance`."""
        return Node(Op.TOLERANCE, (self,), (tolerance, tolerance))

    def missing_in(self, low: float, high: float) -> "Node":
        return Node(Op.MISSING_IN, (self,), (low, high))

    def parts(self, seen: set["Node"] | None = None) -> Iterator["Node"]:
        """Each node that this one reads, once, operands first, and then itself. A graph is too deep for recursion."""
        seen, waiting = set() if seen is None else seen, [self]
        while waiting:
            if unseen := [operand for operand in waiting[-1].operands if operand not in seen]:
                waiting += reversed(unseen)
            elif (part := waiting.pop()) not in seen:
                seen.add(part)
                yield part

    def variables(self) -> list[Any]:
        return list(dict.fromkeys(part.data for part in self.parts() if part.op == Op.VARIABLE))

    def has_tolerance(self) -> bool:
        return any(part.op == Op.TOLERANCE for part in self.parts())

    def substitute(self, replacement: Callable[[Any], "Node"]) -> "Node":
        """The same graph with another node in place of each variable."""
        return rewrite([self], lambda node: replacement(node.data) if node.op == Op.VARIABLE else node)[0]


def rewrite(roots: Sequence[Node], change: Callable[[Node], Node]) -> list[Node]:
    """Put each node through `change`, operands first. What the roots share stays shared."""
    rebuilt: dict[Node, Node] = {}
    seen: set[Node] = set()
    for part in (part for root in roots for part in root.parts(seen)):
        operands = tuple(rebuilt[operand] for operand in part.operands)
        rebuilt[part] = change(part if operands == part.operands else Node(part.op, operands, part.data))
    return [rebuilt[root] for root in roots]


def variable(key: Any) -> Node:
    return Node(Op.VARIABLE, data=key)


def constant(value: float) -> Node:
    """NaN gives a node that is always missing."""
    return Node(Op.CONSTANT, data=(float(value), float(value)))


def apply(op: Op, *operands: Node | float) -> Node:
    return Node(op, tuple(x if isinstance(x, Node) else constant(x) for x in operands))


def reduce_with(op: Op, operands: Sequence[Node]) -> Node:
    return reduce(lambda left, right: apply(op, left, right), operands)


def weighted_sum(operands: Sequence[Node], weights: Sequence[float] | None = None, intercept: float = 0.0) -> Node:
    each = (1.0,) * len(operands) if weights is None else tuple(map(float, weights))
    return Node(Op.WEIGHTED_SUM, tuple(operands), Weights(each, float(intercept)))


def sharpened(roots: Sequence[Node]) -> list[Node]:
    """The same graph without its allowances for rounding, so that each value is one number."""
    return rewrite(roots, lambda node: node.operands[0] if node.op == Op.TOLERANCE else node)
