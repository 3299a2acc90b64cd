"""The neutral model: several tree sums over binned columns, under one link function that rises with each of them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf._core.ensemble import add_trees, find_bins
from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.splits import LEFT, RIGHT, bin_splits, by_depth
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op, variable
from monocf.model.intervals import Program, bound, compile_formulas, intervals_of
from monocf.model.trees import LEAF, Term, TreeSum


class Trees(NamedTuple):
    """An ensemble as the engine sees it."""

    nodes: NDArray[np.int32]  # see `splits` for the fields
    top: Floats  # a leaf's value, or the highest leaf below a node
    subsets: NDArray[np.int32]
    roots: Ints
    sum_starts: Ints  # sum s adds the trees from sum_starts[s] up to sum_starts[s + 1]
    single: Bools  # which sums are added in float32
    edges: Floats
    edge_starts: Ints  # column c has the edges from edge_starts[c] up to edge_starts[c + 1]
    missing_ranges: Floats  # closed intervals that fall in the missing bin
    missing_starts: Ints


@dataclass(frozen=True, eq=False)
class Ensemble:
    trees: Trees
    link: Node  # over the sums, by position
    terms: tuple[tuple[int, Term], ...] = ()  # each with the sum that it adds to
    summands: tuple[tuple[TreeSum, int], ...] = ()  # what each sum was built from, and its sign

    @classmethod
    def build(cls, schema: Schema, formula: Node) -> "Ensemble":
        """`formula` is one of a model's `Scores`, or made of several."""
        sums: dict[tuple[TreeSum, int], int] = {}
        link = _orient(formula, 1, sums, {})
        nodes, values, subsets, roots, edges, missing_ranges = bin_splits(schema, [tree_sum for tree_sum, _ in sums])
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
            missing_ranges=np.array([blank for column_blanks in missing_ranges for blank in column_blanks]).reshape(
                -1, 2
            ),
            missing_starts=np.cumsum([0, *map(len, missing_ranges)]),
        )
        terms = [
            (at, term if sign > 0 else term.times(-1.0))
            for at, (tree_sum, sign) in enumerate(sums)
            for term in tree_sum.terms
        ]
        return cls(trees, link, tuple(terms), tuple(sums))

    def with_link(self, formula: Node) -> "Ensemble":
        """The ensemble for a formula that differs from this one's only in its constants. It shares the trees."""
        other = replace(self, link=_orient(formula, 1, {key: at for at, key in enumerate(self.summands)}, {}))
        vars(other).update(trends=self.trends, sizes=self.sizes, bottom=self.bottom, levels=self.levels)
        return other

    @cached_property
    def link_program(self) -> Program:
        return compile_formulas([self.link])

    def edges(self, column: int) -> Floats:
        return self.trees.edges[self.trees.edge_starts[column] : self.trees.edge_starts[column + 1]]

    def bins(self, points: Floats) -> NDArray[np.intc]:
        return find_bins(self.trees, points)

    def sums(self, points: Floats) -> Floats:
        """Each sum at each point. A sum that counts against the result is negated."""
        sums = add_trees(self.trees, self.bins(points))
        for at, term in self.terms:
            sums[:, at] += term.value(points[:, term.column])
        return sums

    @cached_property
    def sizes(self) -> Floats:
        """The most that the leaves of each sum can add up to, whatever their signs."""
        trees = self.trees
        return np.add.reduceat(np.maximum(trees.top, -self.bottom)[trees.roots], trees.sum_starts[:-1])

    @cached_property
    def errors(self) -> Floats:
        """How far rounding can take the library's sum of the leaves from the exact one."""
        return np.asarray(np.diff(self.trees.sum_starts) * self.sizes * np.where(self.trees.single, 2.0**-24, 2.0**-53))

    def apply_link(self, sums: Floats) -> tuple[Floats, Floats]:
        """The interval in which the library's own result lies."""
        low, high, _ = bound(self.link_program, 0, intervals_of(sums)).T
        return low, high

    def sharpened(self) -> "Ensemble":
        """The same ensemble with the library's rounding left out, so that its result is one number."""
        exact: dict[Node, Node] = {}
        for part in self.link.parts():
            operands = tuple(exact[operand] for operand in part.operands)
            exact[part] = operands[0] if part.op == Op.TOLERANCE else Node(part.op, operands, part.data)
        return replace(self, link=exact[self.link])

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
        for _, term in self.terms:
            rising[term.column] &= term.trend > 0
            falling[term.column] &= term.trend < 0
        return rising, falling


def _orient(formula: Node, sign: int, sums: dict[tuple[TreeSum, int], int], done: dict[tuple[Node, int], Node]) -> Node:
    """Negate the sums that count against the result. One that counts both ways becomes two."""
    if (formula, sign) not in done:
        if formula.op == Op.VARIABLE:
            total = variable(sums.setdefault((formula.data, sign), len(sums)))
            done[formula, sign] = total if sign > 0 else -total
        else:
            pairs = zip(formula.operands, _slopes(formula), strict=False)
            operands = tuple(_orient(operand, sign * slope, sums, done) for operand, slope in pairs)
            done[formula, sign] = Node(formula.op, operands, formula.data)
    return done[formula, sign]


def _slopes(formula: Node) -> tuple[int, int]:
    if formula.op == Op.SUBTRACT:
        return 1, -1
    if formula.op in (Op.MULTIPLY, Op.DIVIDE) and formula.operands[1].op == Op.CONSTANT:
        return (1 if formula.operands[1].data[0] >= 0 else -1), 1
    if formula.op == Op.CURVE:
        rises = np.diff(formula.data[:, 1])
        if (rises >= 0).all() or (rises <= 0).all():
            return (1 if (rises >= 0).all() else -1), 1
    if formula.op in (Op.CONSTANT, Op.ADD, Op.MIN, Op.MAX, Op.EXP, Op.LOG, Op.SIGMOID, Op.SINGLE, Op.TOLERANCE):
        return 1, 1
    raise ValueError(f"{formula.op.name} does not keep order, so it cannot combine tree sums")


def _over_leaves(nodes: NDArray[np.int32], roots: Ints, values: Floats, pick: np.ufunc) -> Floats:
    values = values.copy()
    for level in reversed(by_depth(nodes[:, LEFT], nodes[:, RIGHT], roots)):
        inner = level[nodes[level, LEFT] != LEAF]
        values[inner] = pick(values[nodes[inner, LEFT]], values[nodes[inner, RIGHT]])
    return values
