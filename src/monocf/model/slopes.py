"""Which way a node moves as its operands rise: 1 if it never falls, -1 if it never rises, and 0 if it may do either."""

from collections.abc import Callable

import numpy as np

from monocf.arrays import Floats
from monocf.model.graph import Node, Op

_RISING = {Op.ADD, Op.MIN, Op.MAX, Op.EXP, Op.LOG, Op.SQRT, Op.ATAN, Op.SIGMOID, Op.PROBIT, Op.FLOOR, Op.ROUND}
_RISING |= {Op.DECIMAL, Op.SINGLE, Op.HALF, Op.TOLERANCE, Op.FILL}
_FIXED = {Op.SUBTRACT: (1, -1), Op.LESS: (-1, 1), Op.AT_MOST: (-1, 1), Op.SELECT: (0, 1, 1)}


def slopes(node: Node) -> tuple[int, ...]:
    """One for each operand."""
    first, last = node.operands[0], node.operands[-1]
    if node.op in _RISING:
        return (1,) * len(node.operands)
    if node.op in (Op.MULTIPLY, Op.DIVIDE, Op.POWER) and last.op == Op.CONSTANT:
        # A power is missing below 0, which has no place in an order.
        is_defined = node.op != Op.POWER or first.op in (Op.ABS, Op.EXP) or _is_floored(first)
        return _sign(last.data[0]) if is_defined else 0, 1
    if node.op == Op.MULTIPLY and first.op == Op.CONSTANT:
        return 1, _sign(first.data[0])
    if node.op == Op.CURVE:
        return (_direction(node.data[:, 1]),)
    if node.op == Op.LOOKUP:
        return (_direction(node.data.values[:-1]),)
    if node.op == Op.WEIGHTED_SUM:
        return tuple(map(_sign, node.data.each))
    return _FIXED.get(node.op, (0,) * len(node.operands))


def trend(node: Node, column: int, is_aside: Callable[[Node], bool]) -> int:
    """The same along one column, through any number of nodes. `is_aside` picks nodes that pass their operand on."""
    trends: dict[Node, int] = {}  # of the nodes that read the column
    for part in node.parts():
        if part.op == Op.VARIABLE and part.data == column:
            trends[part] = 1
        elif any(operand in trends for operand in part.operands):
            own = (1,) if is_aside(part) else slopes(part)
            ways = {slope * trends[x] for slope, x in zip(own, part.operands, strict=True) if x in trends}
            trends[part] = ways.pop() if len(ways) == 1 else 0
    return trends[node]


def _is_floored(node: Node) -> bool:
    return node.op == Op.MAX and node.operands[1].op == Op.CONSTANT and node.operands[1].data[0] >= 0


def _sign(number: float) -> int:
    return 1 if number >= 0 else -1


def _direction(values: Floats) -> int:
    return 1 if (values[1:] >= values[:-1]).all() else -1 if np.all(values[1:] <= values[:-1]) else 0
