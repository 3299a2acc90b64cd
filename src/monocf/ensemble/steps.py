"""Restate a node that reads one column as a step function of it. (A pipeline's steps are in `readers/steps`.)

A tree that splits on `log(income) < 8` splits on `income < 2980.96`. Once that is known to the last bit, the search
need try only one income on each side. Here 8 is a *cut*, a value of the node, and 2980.96 an *edge*, one of the column.
"""

from typing import NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Floats, Ints
from monocf.model.graph import Node, Op, rewrite, sharpened, variable
from monocf.model.intervals import bound, compile_formulas
from monocf.model.rounding import first_reaching, floats, ranks

Ranges = tuple[tuple[float, float], ...]  # closed intervals

_DTYPES = {Op.SINGLE: "float32", Op.HALF: "float16"}
_MOST_OPEN = 2**10  # ranges that are still being halved, beside a few for each cut. A node with more counts as smooth


class Steps(NamedTuple):
    """From each edge of the column up to the next, the node stays between the same two cuts."""

    node: Node  # without the `MISSING_IN` nodes that `missing_ranges` stands for
    edges: Floats
    missing_ranges: Ranges = ()  # the node takes these values of the column as it takes a blank


def steps_of(node: Node, cuts: Floats | None) -> Steps | None:
    """Without `cuts`, any change of value counts. None where the node has too many steps to list."""
    inner, ranges, dropped = node, np.empty((0, 2)), set[tuple[float, float]]()
    while inner.op != Op.VARIABLE:
        if inner.op == Op.LOOKUP:
            cuts, ranges, dropped = inner.data.edges, ranges[:0], set()
        elif inner.op == Op.MISSING_IN and cuts is not None:
            ranges = np.vstack([ranges, [inner.data[0], np.nextafter(inner.data[1], np.inf)]])
            dropped.add(inner.data)
        elif inner.op in _DTYPES and cuts is not None:
            cuts, ranges = (_before_rounding(ends, _DTYPES[inner.op]) for ends in (cuts, ranges))
        else:
            edges = _by_halving(inner, None if cuts is None else np.union1d(cuts, ranges))
            return None if edges is None else Steps(node, edges)
        inner = inner.operands[0]
    if cuts is None:
        return None
    (node,) = rewrite([node], lambda x: x.operands[0] if x.op == Op.MISSING_IN and x.data in dropped else x)
    return Steps(
        node, cuts, tuple((low, float(np.nextafter(past, -np.inf))) for low, past in ranges.tolist() if low < past)
    )


def one_per_bin(edges: Floats) -> Floats:
    """A value below the first edge, then each edge, and last a missing value."""
    return np.concatenate([np.nextafter(edges[:1], -np.inf) if len(edges) else [0.0], edges, [np.nan]])


def _before_rounding(cuts: Floats, dtype: str) -> Floats:
    """A number that is too large for the dtype stays as it is."""
    return np.where(np.abs(cuts) < float(np.finfo(dtype).max), first_reaching(cuts, dtype), cuts)


def _by_halving(node: Node, cuts: Floats | None) -> Floats | None:
    """Halve the column's whole range, until interval arithmetic shows each part to hold one step."""
    program = compile_formulas([sharpened([node])[0].substitute(lambda _: variable(0))])
    first, last = ranks([[-LARGEST], [LARGEST]], "float64")
    starts: list[Ints] = []
    steps: list[Floats] = []
    while len(first):
        if len(first) > _MOST_OPEN + (0 if cuts is None else 16 * len(cuts)):
            return None
        box = np.column_stack([floats(first, "float64"), floats(last, "float64"), np.zeros(len(first))])
        low, high, may_be_missing = bound(program, 0, box[:, None]).T
        is_missing = low > high
        if cuts is not None:
            low, high = np.searchsorted(cuts, low, "right"), np.searchsorted(cuts, high, "right")
        settled = is_missing | ((low == high) & (may_be_missing == 0)) | (first == last)
        starts.append(first[settled])
        steps.append(np.where(is_missing, np.inf, low)[settled])
        first, last = first[~settled], last[~settled]
        middle = (first >> 1) + (last >> 1) + (first & last & 1)  # their sum could overflow
        first, last = np.concatenate([first, middle + 1]), np.concatenate([middle, last])
    order = np.argsort(np.concatenate(starts))
    in_order = np.concatenate(steps)[order]
    return floats(np.concatenate(starts)[order][1:][in_order[1:] != in_order[:-1]], "float64")
