"""Make a tree's operand exact, where it is a function of one value that goes through a logarithm or the like.

The node for NumPy's logarithm is known only to within its last bits. But a tree asks only on which side of a threshold
it lies, and running NumPy's own function on ever closer numbers finds the very float at which that changes.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.model.graph import Node, Op, rewrite, variable
from monocf.model.intervals import bound, compile_formulas, intervals_of
from monocf.model.rounding import floats, ranks
from monocf.readers.tracing.numbers import HUGE
from monocf.readers.tracing.trace import Curve

_MOST_OPEN = 2**10  # ranges that are still being halved, beside a few for each cut


def with_exact_jumps(roots: Sequence[Node], curves: Mapping[Node, Curve]) -> list[Node]:
    """So that `np.floor(np.log10(1000))` is 3, and not 2 or 3."""
    jumps = (Op.LESS, Op.AT_MOST, Op.EQUAL, Op.FLOOR, Op.ROUND)
    return rewrite(roots, lambda node: exact_for(node, None, curves) if curves and node.op in jumps else node)


def exact_for(node: Node, cuts: Floats | None, curves: Mapping[Node, Curve]) -> Node:
    """A node that lies between the same two cuts, and has no tolerance if that can be had.

    Without `cuts`, it has the same value.
    """
    own = list(dict.fromkeys(curves[part] for part in node.parts() if part in curves))
    if not own or not any(curve.operand.variables() for curve in own):
        return node
    columns = [part for part in node.parts() if part.op == Op.VARIABLE]
    base = columns[0] if len(columns) == 1 else own[0].operand
    own = [curve for curve in own if curve.result not in set(base.parts())]
    # Variable 0 is the base, and the others are the curves' results.
    known = {base: variable(0)}
    for part in node.parts():
        if part in curves and curves[part] in own:
            result = variable(1 + own.index(curves[part]))
            known[part] = (
                result if part is curves[part].result else result.missing_in(HUGE, HUGE).missing_in(-HUGE, -HUGE)
            )
    formulas = [_above(root, known) for root in (*(curve.operand for curve in own), node)]
    if any(formula is None for formula in formulas):
        return node
    program = compile_formulas(formulas)  # type: ignore[arg-type]

    def over(box: Floats) -> Floats:
        variables = np.zeros((len(box), 1 + len(own), 3))
        variables[:, 0] = box
        for at, curve in enumerate(own):
            variables[:, 1 + at] = _through(curve, bound(program, at, variables))
        return np.asarray(bound(program, len(own), variables))

    def step(values: Floats) -> Any:
        return values if cuts is None else np.searchsorted(cuts, values, "right")

    first, last = ranks([[-HUGE, 0.0], [-0.0, HUGE]], "float64")
    starts: list[Ints] = []
    while len(first):
        if len(first) > _MOST_OPEN + (0 if cuts is None else 16 * len(cuts)):
            return node
        low, high, may_be_missing = over(np.column_stack([*floats([first, last], "float64"), np.zeros(len(first))])).T
        is_one_step = (step(low) == step(high)) & (may_be_missing == 0)
        settled = (low > high) | is_one_step | (first == last)
        starts.append(first[settled])
        first, last = first[~settled], last[~settled]
        middle = first + (last - first) // 2
        first, last = np.concatenate([first, middle + 1]), np.concatenate([middle, last])
    edges = floats(np.unique(np.concatenate(starts)), "float64")
    low, high, _ = over(intervals_of(np.append(edges, np.nan)[:, None])[:, 0]).T
    values, steps = np.where(low > high, np.nan, low), np.where(low > high, np.inf, step(low))
    is_new = np.append(True, steps[1:-1] != steps[:-2])
    return base.lookup(edges[is_new][1:], values[np.append(is_new, True)])


def _above(root: Node, known: Mapping[Node, Node]) -> Node | None:
    """The part of a graph that lies above the known nodes. None if it reads more, or has a tolerance of its own."""
    done: dict[Node, Node | None] = dict(known)
    for part in root.parts(set(known)):
        operands = [done[operand] for operand in part.operands]
        if part not in known:
            is_clean = part.op not in (Op.VARIABLE, Op.TOLERANCE) and None not in operands
            done[part] = Node(part.op, tuple(operands), part.data) if is_clean else None  # type: ignore[arg-type]
    return done[root]


def _through(curve: Curve, box: Floats) -> Floats:
    """A curve rises, and may be undefined below some number."""
    is_empty = box[:, 0] > box[:, 1]
    ends = np.where(np.abs(box[:, :2]) >= HUGE, np.copysign(np.inf, box[:, :2]), box[:, :2])
    low, high = np.asarray(curve.exact(ends.ravel()), dtype=np.float64).clip(-HUGE, HUGE).reshape(-1, 2).T
    is_empty |= np.isnan(high)
    may_be_missing = is_empty | np.isnan(low) | (box[:, 2] > 0)
    low = np.where(np.isnan(low), -HUGE, low)
    return np.column_stack(
        [np.where(is_empty, np.inf, np.fmin(low, high)), np.where(is_empty, -np.inf, high), may_be_missing]
    )
