"""The form of a graph that the engine reads: sums of trees on binned columns, under one link function.

The link never falls as a sum rises, so a bound on each sum bounds the result. `lowering` makes this form.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf._core.ensemble import add_trees, find_bins
from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.splits import LEFT, RIGHT
from monocf.features.schema import Expression, Schema
from monocf.model.graph import Node, Op, apply, sharpened, variable
from monocf.model.intervals import Program, bound, compile_formulas, evaluate, intervals_of
from monocf.model.trees import LEAF, by_depth


class Trees(NamedTuple):
    """The trees of all sums, as the flat arrays that the engine takes."""

    nodes: NDArray[np.int32]  # a row for each node. `splits.py` names the six fields
    top: Floats  # a leaf's value, or the highest leaf below a node
    subsets: NDArray[np.int32]  # for splits that are no single cut, as on a category: which bins go left
    roots: Ints
    sum_starts: Ints  # sum s adds the trees from sum_starts[s] up to sum_starts[s + 1]
    single: Bools  # which sums are added in float32
    edges: Floats
    edge_starts: Ints  # column c has the edges from edge_starts[c] up to edge_starts[c + 1]
    missing_ranges: Floats  # closed intervals that fall in the missing bin
    missing_starts: Ints


@dataclass(frozen=True, eq=False)
class Term:
    """A summand that varies smoothly with one column, such as a coefficient times a scaled value."""

    column: int
    formula: Node
    # 1 if it never falls as the column rises, -1 if it never rises, and otherwise 0. Missing codes are left aside.
    trend: int

    def value(self, values: Floats) -> Floats:
        """At some values of the column. A term adds nothing where its formula is missing."""
        return np.nan_to_num(evaluate(self._program, 0, values[:, None]), copy=False)

    @cached_property
    def _program(self) -> Program:
        return compile_formulas([self.formula.substitute(lambda _: variable(0))])


class Computed(NamedTuple):
    """A column that the model itself makes from several of the table's, such as a ratio inside a pipeline."""

    formula: Node  # it may hold tolerances. The search allows for them, and a point gets its value without them
    trends: dict[int, int]  # as `Term.trend`, for each column that it reads


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Its result is `link(sums, inputs)`. Each sum is that of some trees, plus its smooth terms."""

    trees: Trees  # their columns are the schema's, and then those in `computed`
    link: Node  # its variables are the sums, and then the inputs
    terms: tuple[tuple[int, Term], ...] = ()  # each with the sum that it adds to
    computed: tuple[Computed, ...] = ()
    inputs: tuple[Node, ...] = ()  # formulas of columns that stay as they are, such as a cutoff by product
    summands: tuple[tuple[Node, int], ...] = ()  # the node that each sum stands for, and its sign

    @cached_property
    def link_program(self) -> Program:
        return compile_formulas([self.link])

    @cached_property
    def mixed(self) -> frozenset[int]:
        """The columns that a computed column reads."""
        return frozenset(at for column in self.computed for at in column.trends)

    def edges(self, column: int) -> Floats:
        return self.trees.edges[self.trees.edge_starts[column] : self.trees.edge_starts[column + 1]]

    def missing_ranges(self, column: int) -> Floats:
        return self.trees.missing_ranges[self.trees.missing_starts[column] : self.trees.missing_starts[column + 1]]

    def computed_expressions(self, schema: Schema) -> list[Expression]:
        """The computed columns as the schema gives its derived ones. One that is part of another comes before it."""
        places = {x.formula: at for at, x in enumerate(self.computed, start=len(schema.columns))}
        expressions, done = [], dict[Node, Node]()
        for column in sorted(self.computed, key=lambda x: len(list(x.formula.parts()))):
            for part in column.formula.parts(set(done)):
                done.setdefault(part, replace(part, operands=tuple(done[x] for x in part.operands)))
            sources = frozenset(x for read in column.trends for x in (read, *schema.followers.get(read, ())))
            expressions.append(Expression(places[column.formula], done[column.formula], sources))
            done[column.formula] = variable(places[column.formula])
        return expressions

    def extended(self, points: Floats) -> Floats:
        """Points with the computed columns after their own."""
        return _beside(points, self._programs[0], points)

    def in_doubt(self, points: Floats) -> Bools:
        """For each point and computed column: whether rounding leaves it open in which bin that lies."""
        doubts, cells = np.zeros((len(points), len(self.computed)), dtype=bool), intervals_of(points)
        for number, at in enumerate(range(points.shape[1], points.shape[1] + len(self.computed))):
            low, high, may_be_missing = bound(self._with_tolerances, number, cells).T
            first, last = np.searchsorted(self.edges(at), [low, high], "right")
            jumps = any(term.column == at for _, term in self.terms) and high - low > 1e-6 * np.abs(high)
            doubts[:, number] = (low <= high) & ((first < last) | (may_be_missing > 0) | jumps)
        return doubts

    def inputs_at(self, points: Floats) -> Floats:
        return _beside(np.empty((len(points), 0)), self._programs[1], points)

    def bins(self, points: Floats) -> NDArray[np.intc]:
        return find_bins(self.trees, self.extended(points))

    def sums(self, points: Floats) -> Floats:
        """Each sum at each point. A sum that counts against the result is negated."""
        points = self.extended(points)
        sums = add_trees(self.trees, find_bins(self.trees, points))
        for at, term in self.terms:
            sums[:, at] += term.value(points[:, term.column])
        return sums

    def apply_link(self, variables: Floats) -> tuple[Floats, Floats]:
        """The interval in which the library's own result lies."""
        low, high, _ = bound(self.link_program, 0, intervals_of(variables)).T
        return low, high

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """For each point, the interval in which the library's own result lies."""
        return self.apply_link(_beside(self.sums(points), self._programs[1], points))

    def sharpened(self) -> "Ensemble":
        """The same ensemble with the library's rounding left out, so that its result is one number."""
        link, *formulas = sharpened([self.link, *(column.formula for column in self.computed)])
        computed = (column._replace(formula=x) for column, x in zip(self.computed, formulas, strict=True))
        return replace(self, link=link, computed=tuple(computed))

    def given(self, inputs: Sequence[Sequence[float]]) -> "Ensemble":
        """The ensemble for rows whose inputs lie between these ends."""
        count = len(self.sizes)
        link = self.link.substitute(lambda at: variable(at) if at < count else apply(Op.HULL, *inputs[at - count]))
        other = replace(self, link=link, inputs=())
        vars(other).update(own_trends=self.own_trends, sizes=self.sizes, bottom=self.bottom, layers=self.layers)
        return other

    @cached_property
    def sizes(self) -> Floats:
        """The most that the leaves of each sum can add up to, whatever their signs."""
        trees = self.trees
        return np.add.reduceat(np.maximum(trees.top, -self.bottom)[trees.roots], trees.sum_starts[:-1])

    @cached_property
    def errors(self) -> Floats:
        """How far rounding can take the library's sum of the leaves from the exact one."""
        return np.asarray(np.diff(self.trees.sum_starts) * self.sizes * np.where(self.trees.single, 2.0**-24, 2.0**-53))

    @cached_property
    def layers(self) -> list[Ints]:
        """The nodes at each depth."""
        return by_depth(self.trees.nodes[:, LEFT], self.trees.nodes[:, RIGHT], self.trees.roots)

    @property
    def reached(self) -> Ints:
        """Every node that a root leads to."""
        return np.concatenate(self.layers)

    @cached_property
    def bottom(self) -> Floats:
        """A leaf's value, or the lowest leaf below a node."""
        return over_leaves(self.trees.nodes, self.trees.roots, self.trees.top, np.minimum)

    @cached_property
    def trends(self) -> tuple[Bools, Bools]:
        """Which of the schema's columns provably never lower the result as they rise, and which never raise it."""
        width = len(self.own_trends[0]) - len(self.computed)
        rising, falling = (flags[:width].copy() for flags in self.own_trends)
        for column, *flags in zip(self.computed, *(flags[width:] for flags in self.own_trends), strict=True):
            for at, trend in column.trends.items():
                rising[at] &= trend != 0 and flags[trend < 0]
                falling[at] &= trend != 0 and flags[trend > 0]
        return rising, falling

    @cached_property
    def own_trends(self) -> tuple[Bools, Bools]:
        """The same for every column, the computed ones too, while all others stay as they are."""
        rising, falling = self.trends_at(self.reached)
        for _, term in self.terms:
            rising[term.column] &= term.trend > 0
            falling[term.column] &= term.trend < 0
        return rising, falling

    def trends_at(self, nodes: Ints) -> tuple[Bools, Bools]:
        """The same for the splits among some nodes.

        It is enough that at every split on the column, no leaf on one side beats any leaf on the other. That is how
        most libraries enforce a constraint. A column can fail this test and still be monotone.
        """
        column, cut, subset, _, left, right = self.trees.nodes[nodes].T
        bins = np.diff(self.trees.edge_starts) + 1
        ordering = (left != LEAF) & ((subset >= 0) | ((cut > 0) & (cut < bins[column])))
        column, subset, left, right = column[ordering], subset[ordering], left[ordering], right[ordering]
        may_fall = self.trees.top[left] > self.bottom[right]
        may_rise = self.bottom[left] < self.trees.top[right]
        either = (subset >= 0) & (may_fall | may_rise)
        rising = np.bincount(column[may_fall | either], minlength=len(bins)) == 0
        falling = np.bincount(column[may_rise | either], minlength=len(bins)) == 0
        return rising, falling

    @cached_property
    def _programs(self) -> tuple[Program, Program]:
        return compile_formulas(sharpened([column.formula for column in self.computed])), compile_formulas(self.inputs)

    @cached_property
    def _with_tolerances(self) -> Program:
        return compile_formulas([column.formula for column in self.computed])


def _beside(columns: Floats, program: Program, points: Floats) -> Floats:
    more = [evaluate(program, number, points) for number in range(len(program.ends) - 1)]
    return np.column_stack([columns, *more]) if more else columns


def over_leaves(nodes: NDArray[np.int32], roots: Ints, values: Floats, pick: np.ufunc) -> Floats:
    values = values.copy()
    for layer in reversed(by_depth(nodes[:, LEFT], nodes[:, RIGHT], roots)):
        inner = layer[nodes[layer, LEFT] != LEAF]
        values[inner] = pick(values[nodes[inner, LEFT]], values[nodes[inner, RIGHT]])
    return values
