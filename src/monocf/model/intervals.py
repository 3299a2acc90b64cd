"""Evaluate nodes on points and on intervals. Tree sums are left to `ensemble`, which first puts them on bins.

An interval is three numbers: lowest, highest, and 1 if the value may be missing. A value that is surely missing has the
empty interval, lowest above highest. Rounded float operations keep order, so the same operations on the ends bound the
rounded results, and on a single point they give the result itself.
"""

from collections import ChainMap
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from monocf._core.intervals import bound as bound
from monocf._core.intervals import evaluate as evaluate
from monocf.arrays import Floats, Ints
from monocf.model.graph import Node, Op, apply, constant, rewrite, variable

LOW, HIGH, MAY_BE_MISSING = 0, 1, 2


class Program(NamedTuple):
    """Formulas as arrays. Instruction i writes register i, and formula f ends at instruction `ends[f + 1] - 1`."""

    code: Ints  # the op, then three operands or a variable
    data: Floats  # two numbers for each instruction; for a curve or a lookup, where its knots start and end
    knots: Floats
    ends: Ints


def intervals_of(points: Floats) -> Floats:
    intervals = np.zeros((*points.shape, 3))
    intervals[..., LOW] = intervals[..., HIGH] = points
    intervals[np.isnan(points)] = np.inf, -np.inf, True
    return intervals


def compile_formulas(formulas: Sequence[Node], moving: Collection[int] | None = None) -> Program:
    """The variables must be positions.

    With `moving`, the parts that read none of those variables are left to one more formula, which must be run first.
    """
    bodies = [list(formula.parts()) for formula in rewrite(formulas, _as_arithmetic)]
    shared: dict[Node, int] = {}
    if moving is not None:
        steady: dict[Node, None] = {}
        for part in (part for body in bodies for part in body):
            if all(x in steady for x in part.operands) and not (part.op == Op.VARIABLE and part.data in moving):
                steady[part] = None
        bodies = [[*(part for part in body[:-1] if part not in steady), body[-1]] for body in bodies]
        shared = {part: at for at, part in enumerate(steady, start=sum(map(len, bodies)))}
        bodies.append([*steady, constant(0)])
    code: list[list[int]] = []
    data: list[tuple[float, float]] = []
    knots, ends, n_knots = [np.empty((0, 2))], [0], 0
    for body in bodies:
        register = ChainMap({part: at for at, part in enumerate(body, start=len(code))}, shared)
        for part in body:
            operands = [register[operand] for operand in part.operands] or [part.data if part.op == Op.VARIABLE else 0]
            code.append([part.op, *operands, *operands[-1:] * (3 - len(operands))])
            if part.op in (Op.CURVE, Op.LOOKUP):
                knots.append(_knots(part))
                data.append((n_knots, n_knots := n_knots + len(knots[-1])))
            else:
                data.append(part.data if isinstance(part.data, tuple) else (0.0, 0.0))
        ends.append(len(code))
    return Program(
        np.array(code, dtype=np.int64).reshape(-1, 4),
        np.array(data, dtype=np.float64).reshape(-1, 2),
        np.concatenate(knots),
        np.array(ends, dtype=np.int64),
    )


def along(node: Node, values: Floats) -> Floats:
    """A node that reads one column, at some values of that column."""
    if node.op == Op.VARIABLE:
        return values
    if node.op == Op.LOOKUP:
        return np.asarray(node.data.at(along(node.operands[0], values)))
    if node.op == Op.MISSING_IN:
        values = along(node.operands[0], values)
        return np.where((values >= node.data[0]) & (values <= node.data[1]), np.nan, values)
    return evaluate(compile_formulas([node.substitute(lambda _: variable(0))]), 0, values[:, None])


def _knots(node: Node) -> Floats:
    if node.op == Op.CURVE:
        return np.asarray(node.data)
    return np.column_stack([np.concatenate([[-np.inf], node.data.edges, [np.nan]]), node.data.values])


def _as_arithmetic(node: Node) -> Node:
    if node.op == Op.TREE_SUM:
        raise ValueError("A tree sum cannot be compiled as a formula")
    if node.op != Op.WEIGHTED_SUM:
        return node
    total = constant(node.data.intercept)
    for operand, weight in zip(node.operands, node.data.each, strict=True):
        total = total + apply(Op.FILL, operand * weight, 0.0)
    return total
