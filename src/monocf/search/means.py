"""Find the means in a link function: sums of two or more curves, each of which reads one total.

Cross-validated calibration, soft voting, bagging and stacking all add up probabilities, so that one member can make up
for another. `_core/means.pyx` bounds such a sum from a table of each curve.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats
from monocf.model.graph import Node, Op, constant, variable
from monocf.model.intervals import HIGH, LOW, MAY_BE_MISSING, bound, compile_formulas

_MOST_MEMBERS = 16  # the engine keeps room for so many
_FAR = 1e100
# Where each cell of a curve's table starts. With 1 added to their size they are the floats of 9 binary places, which
# lets the engine find a value's cell from its bits. So they are 0.002 apart near 0, and reach to about 8,000.
_KNOT_BITS = 9
_SIZES = np.outer(2.0 ** np.arange(13), 1 + np.arange(2**_KNOT_BITS) / 2**_KNOT_BITS).ravel() - 1
KNOTS = np.concatenate([[-_FAR], -_SIZES[:0:-1], _SIZES])


class Mean(NamedTuple):
    """`sign` times the node is at most the sum of the curves, each at the cell that holds its variable."""

    sign: int
    variables: list[int]
    curves: Floats  # by variable and cell. None ever falls
    lowest: float  # that `sign` times the node can be


def find_means(link: Node, plain: Collection[int]) -> dict[Node, Mean]:
    """`plain` are the variables that are totals."""
    summands: dict[Node, dict[int, Node]] = {}  # by variable
    reads: dict[Node, set[int]] = {}
    for part in link.parts():
        reads[part] = {part.data} if part.op == Op.VARIABLE else set().union(*(reads[x] for x in part.operands))
        if len(reads[part]) <= 1 and all(at in plain for at in reads[part]):
            summands[part] = dict.fromkeys(reads[part], part)
        elif part.operands and all(x in summands for x in part.operands) and (own := _summands(part, summands)):
            summands[part] = own

    means, waiting, seen = {}, [link], set()
    while waiting:
        if (part := waiting.pop()) in seen or len(reads[part]) < 2:
            continue
        seen.add(part)
        # What is only added to or multiplied by stays outside, so that two thresholds on one mean share it.
        if part not in summands or not all(reads[x] for x in part.operands) or len(part.operands) == 1:
            waiting += part.operands
        elif len(summands[part]) <= _MOST_MEMBERS and (mean := _tabulate(summands[part])):
            means[part] = mean
    return means


def _summands(part: Node, known: dict[Node, dict[int, Node]]) -> dict[int, Node] | None:
    first, last = known[part.operands[0]], known[part.operands[-1]]
    if part.op in (Op.MULTIPLY, Op.DIVIDE) and not last:
        return {at: Node(part.op, (curve, part.operands[1])) for at, curve in first.items()}
    if part.op == Op.MULTIPLY and not first:
        return {at: part.operands[0] * curve for at, curve in last.items()}
    if part.op == Op.TOLERANCE:
        return first | {min(first): Node(part.op, (first[min(first)],), part.data)}
    if part.op in (Op.ADD, Op.SUBTRACT):
        # A constant goes with any one of the curves.
        first, last = first or {min(last, default=0): part.operands[0]}, last or {min(first): part.operands[1]}
        zero = constant(0)
        return {at: Node(part.op, (first.get(at, zero), last.get(at, zero))) for at in first | last}
    return None


def _tabulate(summands: dict[int, Node]) -> Mean | None:
    cells = np.column_stack([KNOTS, np.append(KNOTS[1:], _FAR), np.zeros(len(KNOTS))])[:, None]
    program = compile_formulas([curve.substitute(lambda _: variable(0)) for curve in summands.values()])
    ranges = np.array([bound(program, at, cells) for at in range(len(summands))])
    if ranges[..., MAY_BE_MISSING].any() or np.abs(ranges).max() > _FAR**1.5:
        return None
    rises = np.sign(ranges[:, -1, HIGH] - ranges[:, 0, HIGH])
    if rises.min() < 0 < rises.max():
        return None
    sign = -1 if rises.min() < 0 else 1
    low, high = (ranges[..., LOW], ranges[..., HIGH]) if sign > 0 else (-ranges[..., HIGH], -ranges[..., LOW])
    # The curves are added in another order than the link's, and round differently.
    curves = np.maximum.accumulate(high + 1e-12 * (1 + np.abs(high)), axis=1)
    return Mean(sign, list(summands), curves, float(low.min(axis=1).sum()))
