"""The neutral model: several tree sums over binned columns, under one combiner that rises with each of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.compiled import either, entry, inlined
from monocf.features.formula import Formula, Op, Program, compile_formulas, variable
from monocf.features.intervals import bound, spans_of
from monocf.features.schema import Schema
from monocf.models.splits import COLUMN, CUT, LEFT, MISSING_LEFT, RIGHT, SUBSET, bin_splits, by_depth
from monocf.models.trees import LEAF, TreeSum


class Trees(NamedTuple):
    """A forest as kernels see it."""

    nodes: NDArray[np.int32]  # see `splits` for the fields
    top: Floats  # a leaf's value, or the highest leaf below a node
    subsets: NDArray[np.int32]
    roots: Ints
    sum_starts: Ints  # sum s adds the trees from sum_starts[s] up to sum_starts[s + 1]
    single: Bools  # which sums are added in float32
    edges: Floats
    edge_starts: Ints  # column c has the edges from edge_starts[c] up to edge_starts[c + 1]
    blanks: Floats  # closed intervals that fall in the missing bin
    blank_starts: Ints


@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees
    combiner: Program  # one formula, over the sums

    @classmethod
    def build(cls, schema: Schema, formula: Formula) -> "Forest":
        """`formula` is one of a model's `Scores`, or made of several."""
        sums: dict[tuple[TreeSum, int], int] = {}
        combiner = _orient(formula, 1, sums, {})
        nodes, values, subsets, roots, edges, blanks = bin_splits(schema, [tree_sum for tree_sum, _ in sums])
        sizes = [sum(len(tree.left) for tree in tree_sum.trees) for tree_sum, _ in sums]
        top = _over_leaves(nodes, roots, values * np.repeat([sign for _, sign in sums], sizes), np.maximum)
        trees = Trees(
            nodes,
            top,
            subsets,
            roots,
            sum_starts=np.cumsum([0, *(len(tree_sum.trees) for tree_sum, _ in sums)]),
            single=np.array([tree_sum.single for tree_sum, _ in sums]),
            edges=np.concatenate(edges),
            edge_starts=np.cumsum([0, *map(len, edges)]),
            blanks=np.array([blank for column_blanks in blanks for blank in column_blanks]).reshape(-1, 2),
            blank_starts=np.cumsum([0, *map(len, blanks)]),
        )
        return cls(trees, compile_formulas([combiner]))

    def edges(self, column: int) -> Floats:
        return self.trees.edges[self.trees.edge_starts[column] : self.trees.edge_starts[column + 1]]

    def bins(self, points: Floats) -> Ints:
        bins = np.empty(points.shape, dtype=np.int64)
        _bin_all(self.trees, np.array(points, order="C"), bins)
        return bins

    def sums(self, points: Floats) -> Floats:
        """Each sum at each point, to the last bit. A sum that counts against the combiner is negated."""
        totals = np.zeros((len(points), len(self.trees.single)))
        _add_up(self.trees, self.bins(points), totals)
        return totals

    def combine(self, sums: Floats) -> tuple[Floats, Floats]:
        """The interval in which the library's own result lies."""
        low, high, _ = bound(self.combiner, 0, spans_of(sums)).T
        return low, high

    def sharpened(self) -> "Forest":
        """The same forest with the library's rounding left out, so that its result is one number."""
        data = np.where(self.combiner.code[:, :1] == Op.BLUR, 0.0, self.combiner.data)
        return Forest(self.trees, self.combiner._replace(data=data))

    @cached_property
    def levels(self) -> list[Ints]:
        """The nodes at each depth."""
        return by_depth(self.trees.nodes[:, LEFT], self.trees.nodes[:, RIGHT], self.trees.roots)

    @property
    def reached(self) -> Ints:
        """Every node that a root leads to."""
        return np.concatenate(self.levels)

    @cached_property
    def bottom(self) -> Floats:
        """A leaf's value, or the lowest leaf below a node."""
        return _over_leaves(self.trees.nodes, self.trees.roots, self.trees.top, np.minimum)

    @cached_property
    def trends(self) -> tuple[Bools, Bools]:
        """Which columns provably never lower the result as they rise, and which never raise it.

        It is enough that at every split on the column, no leaf on one side beats any leaf on the other. That is how
        most libraries enforce a constraint. A column can fail this test and still be monotone.
        """
        column, cut, subset, _, left, right = self.trees.nodes[self.reached].T
        bins = np.diff(self.trees.edge_starts) + 1
        ordering = (left != LEAF) & ((subset >= 0) | ((cut > 0) & (cut < bins[column])))
        column, subset, left, right = column[ordering], subset[ordering], left[ordering], right[ordering]
        may_fall = self.trees.top[left] > self.bottom[right]
        may_rise = self.bottom[left] < self.trees.top[right]
        either = (subset >= 0) & (may_fall | may_rise)
        rising = np.bincount(column[may_fall | either], minlength=len(bins)) == 0
        falling = np.bincount(column[may_rise | either], minlength=len(bins)) == 0
        return rising, falling


def _orient(
    formula: Formula, sign: int, sums: dict[tuple[TreeSum, int], int], done: dict[tuple[Formula, int], Formula]
) -> Formula:
    """Negate the sums that count against the result. One that counts both ways becomes two."""
    if (formula, sign) not in done:
        if formula.op == Op.VARIABLE:
            total = variable(sums.setdefault((formula.data, sign), len(sums)))
            done[formula, sign] = total if sign > 0 else -total
        else:
            pairs = zip(formula.operands, _slopes(formula), strict=False)
            operands = tuple(_orient(operand, sign * slope, sums, done) for operand, slope in pairs)
            done[formula, sign] = Formula(formula.op, operands, formula.data)
    return done[formula, sign]


def _slopes(formula: Formula) -> tuple[int, int]:
    if formula.op == Op.SUBTRACT:
        return 1, -1
    if formula.op in (Op.MULTIPLY, Op.DIVIDE) and formula.operands[1].op == Op.CONSTANT:
        return (1 if formula.operands[1].data[0] >= 0 else -1), 1
    if formula.op == Op.CURVE:
        rises = np.diff(formula.data[:, 1])
        if (rises >= 0).all() or (rises <= 0).all():
            return (1 if (rises >= 0).all() else -1), 1
    if formula.op in (Op.CONSTANT, Op.ADD, Op.MIN, Op.MAX, Op.EXP, Op.LOG, Op.SIGMOID, Op.SINGLE, Op.BLUR):
        return 1, 1
    raise ValueError(f"{formula.op.name} does not keep order, so it cannot combine tree sums")


def _over_leaves(nodes: NDArray[np.int32], roots: Ints, values: Floats, pick: np.ufunc) -> Floats:
    values = values.copy()
    for level in reversed(by_depth(nodes[:, LEFT], nodes[:, RIGHT], roots)):
        inner = level[nodes[level, LEFT] != LEAF]
        values[inner] = pick(values[nodes[inner, LEFT]], values[nodes[inner, RIGHT]])
    return values


@inlined
def missing_bin(trees: Trees, column: int) -> int:
    return int(trees.edge_starts[column + 1] - trees.edge_starts[column] + 1)


@inlined
def bin_of(trees: Trees, column: int, value: float) -> int:
    if value != value:
        return missing_bin(trees, column)
    for blank in range(trees.blank_starts[column], trees.blank_starts[column + 1]):
        if trees.blanks[blank, 0] <= value <= trees.blanks[blank, 1]:
            return missing_bin(trees, column)
    return ordered_bin(trees, column, value)


@inlined
def ordered_bin(trees: Trees, column: int, value: float) -> int:
    start = trees.edge_starts[column]
    return int(first_above(trees.edges, start, trees.edge_starts[column + 1], value) - start)


@inlined
def first_above(values: Floats, start: int, end: int, limit: float) -> int:
    """Bisect an ascending stretch of `values`. Gives `end` where nothing is above."""
    low, count = np.uint64(start), np.uint64(np.int64(end) - start)
    while count:
        half = count >> np.uint64(1)
        low = either(values[low + half] <= limit, low + count - half, low)
        count = half
    return int(np.int64(low))


@inlined
def sides(trees: Trees, node: int, low: int, high: int) -> tuple[bool, bool]:
    """Whether any of the bins from `low` to `high` goes left, and whether any goes right. Missing is not among them."""
    subset = trees.nodes[node, SUBSET]
    if subset < 0:
        return low < trees.nodes[node, CUT], high >= trees.nodes[node, CUT]
    going_left = trees.subsets[subset + high + 1] - trees.subsets[subset + low]
    return going_left > 0, going_left <= high - low


@inlined
def add(total: float, leaf: float, single: bool) -> float:
    return float(np.float64(np.float32(total) + np.float32(leaf))) if single else total + leaf


@entry
def _bin_all(trees: Trees, points: Floats, bins: Ints) -> None:
    for row in range(len(points)):
        for column in range(points.shape[1]):
            bins[row, column] = bin_of(trees, column, points[row, column])


@entry
def _add_up(trees: Trees, all_bins: Ints, totals: Floats) -> None:
    for row, bins in enumerate(all_bins):
        for at in range(len(trees.single)):
            for tree in range(trees.sum_starts[at], trees.sum_starts[at + 1]):
                node = trees.roots[tree]
                while trees.nodes[node, LEFT] != LEAF:
                    column = trees.nodes[node, COLUMN]
                    if bins[column] == missing_bin(trees, column):
                        goes_left = trees.nodes[node, MISSING_LEFT] == 1
                    else:
                        goes_left = sides(trees, node, bins[column], bins[column])[0]
                    node = trees.nodes[node, LEFT if goes_left else RIGHT]
                totals[row, at] = add(totals[row, at], trees.top[node], trees.single[at])
