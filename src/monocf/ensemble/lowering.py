"""From any node of a graph to an `Ensemble`.

Walking down from the node, each sum that is met becomes one of the engine's, and all that lies above the sums becomes
the link function. A sum that counts against the result is negated, so that the engine only ever wants sums to be high.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np

from monocf.ensemble.ensemble import Computed, Ensemble, Term, Trees, over_leaves
from monocf.ensemble.splits import bin_splits, column_steps
from monocf.ensemble.steps import one_per_bin
from monocf.errors import NotExact
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op, apply, constant, reduce_with, rewrite, sharpened, variable, weighted_sum
from monocf.model.intervals import along, compile_formulas, evaluate
from monocf.model.slopes import slopes, trend
from monocf.model.trees import Tree, tree_sum

_SUMS = (Op.TREE_SUM, Op.WEIGHTED_SUM)
_LOWEST = -1e300
_SMOOTH_ROUNDING = 1e-9


def lower(schema: Schema, root: Node, fixed: Collection[int] = ()) -> Ensemble:
    """The ensemble whose result is `root`. Where that is missing, the result is lower than any threshold.

    `fixed` are columns that no answer changes. A part of the link function that reads only those, such as a cutoff by
    product, becomes one of `Ensemble.inputs`, and is worked out once for each row.
    """
    return _Lowering(schema, rewrite([root], partial(_through_group, schema))[0], frozenset(fixed)).ensemble()


class _Lowering:
    def __init__(self, schema: Schema, root: Node, fixed: frozenset[int]) -> None:
        self.schema, self.root, self.fixed = schema, root, fixed
        self.above_a_sum: set[Node] = set()
        for part in root.parts():
            if part.op == Op.TREE_SUM and any(x.op == Op.TREE_SUM for own in part.operands for x in own.parts()):
                raise NotExact("its trees split on the results of other trees")
            if part.op in _SUMS or not self.above_a_sum.isdisjoint(part.operands):
                self.above_a_sum.add(part)
        self.sums: dict[tuple[Node, int], int] = {}  # each with its sign
        self.inputs: dict[Node, int] = {}
        self.computed: dict[Node, int] = {}
        self.done: dict[tuple[Node, int], Node] = {}

    def ensemble(self) -> Ensemble:
        link = self._link(self.root, 1)
        if not self.sums:  # the engine expects one
            self._sum(weighted_sum([]), 1)
        link = link.substitute(lambda at: variable(at if at >= 0 else len(self.sums) - 1 - at))
        if self.inputs or any(map(_may_lose_its_value, link.parts())):
            link = apply(Op.FILL, link, _LOWEST)

        sums, terms = [], []
        for at, (node, sign) in enumerate(self.sums):
            smooth: list[Node] = []
            if node.op == Op.WEIGHTED_SUM:
                node, smooth = self._tables(node)
            sums.append(node)
            terms += [(at, self._term(part if sign > 0 else -part)) for part in smooth]
        binned = bin_splits(self.schema.columns, sums, self._column_for)
        unsplit = len(self.schema.columns) + len(self.computed) - len(binned.edges)
        edges, ranges = [*binned.edges, *[np.empty(0)] * unsplit], [*binned.missing_ranges, *[()] * unsplit]
        signs = np.repeat([sign for _, sign in self.sums], [sum(len(x.left) for x in y.data.trees) for y in sums])
        trees = Trees(
            binned.nodes,
            over_leaves(binned.nodes, binned.roots, binned.values * signs, np.maximum),
            binned.subsets,
            binned.roots,
            sum_starts=np.cumsum([0, *(len(node.data.trees) for node in sums)]),
            single=np.array([node.data.single for node in sums]),
            edges=np.concatenate(edges),
            edge_starts=np.cumsum([0, *map(len, edges)]),
            missing_ranges=np.array([ends for own in ranges for ends in own]).reshape(-1, 2),
            missing_starts=np.cumsum([0, *map(len, ranges)]),
        )
        computed = tuple(
            Computed(node, {at: self._trend(sharp, at) for at in node.variables()})
            for node, sharp in zip(self.computed, sharpened(list(self.computed)), strict=True)
        )
        return Ensemble(trees, link, tuple(terms), computed, tuple(self.inputs), tuple(self.sums))

    def _link(self, node: Node, sign: int) -> Node:
        """The node over the sums. `sign` is 1 where a higher value helps, -1 where it hurts, and 0 for both."""
        if (node, sign) not in self.done:
            self.done[node, sign] = self._translated(node, sign)
        return self.done[node, sign]

    def _translated(self, node: Node, sign: int) -> Node:
        if node.op == Op.TREE_SUM or (node.op == Op.WEIGHTED_SUM and self.above_a_sum.isdisjoint(_parts(node)[1])):
            return self._sum(node, sign)
        if node.op == Op.WEIGHTED_SUM:
            return self._mean(node, sign)
        if node.op == Op.SELECT and node in self.above_a_sum and node.operands[0] not in self.above_a_sum:
            # A bound on a sum allows for rounding, so it never shows a test of columns to be exactly 0.
            test = apply(Op.LESS, self._link(apply(Op.EQUAL, node.operands[0], 0), 0), 0.5)
            return apply(Op.SELECT, test, *(self._link(option, sign) for option in node.operands[1:]))
        if node in self.above_a_sum:
            pairs = zip(node.operands, slopes(node), strict=True)
            return Node(node.op, tuple(self._link(operand, sign * slope) for operand, slope in pairs), node.data)
        if not node.variables():
            return node
        if self.fixed.issuperset(node.variables()):
            return variable(-1 - self.inputs.setdefault(node, len(self.inputs)))  # below 0 until the sums are counted
        # A formula of columns that may change, such as a cutoff by term, is a sum of one part.
        total = self._sum(weighted_sum([node]), sign)
        if column_steps(self.schema.columns, node, None) is None:  # the engine adds up a smooth part by differences
            ends = np.array([(column.low, column.high) for column in self.schema.columns]).T
            sizes = np.abs(evaluate(compile_formulas([node]), 0, np.nan_to_num(ends)))
            total = total.within(_SMOOTH_ROUNDING * np.fmax.reduce(sizes, initial=1))
        if node.op == Op.FILL and node.operands[1].op == Op.CONSTANT and not _may_lose_its_value(node.operands[1]):
            return total
        is_missing = self._sum(weighted_sum([apply(Op.IS_MISSING, node)]), 0)
        return apply(Op.SELECT, apply(Op.LESS, is_missing, 0.5), total, np.nan)

    def _sum(self, node: Node, sign: int) -> Node:
        if sign == 0:  # a bound on the sum and one on its negation together give its range
            return apply(Op.HULL, self._sum(node, 1), self._sum(node, -1))
        total = variable(self.sums.setdefault((node, sign), len(self.sums)))
        return total if sign > 0 else -total

    def _mean(self, node: Node, sign: int) -> Node:
        """A weighted sum of what other sums give, as in a soft vote. It belongs to the link function."""
        parts, own = [constant(node.data.intercept)] if node.data.intercept else [], []
        for operand, weight, slope in zip(node.operands, node.data.each, slopes(node), strict=True):
            if operand not in self.above_a_sum:
                own.append((operand, weight))
                continue
            part = self._link(operand, sign * slope)
            if any(map(_may_lose_its_value, part.parts())):
                part = apply(Op.FILL, self._link(operand, 0), 0.0)
            parts.append(part if weight == 1 else part * weight)
        if own:
            parts.append(self._sum(weighted_sum([x for x, _ in own], [weight for _, weight in own]), sign))
        return reduce_with(Op.ADD, parts)

    def _tables(self, node: Node) -> tuple[Node, list[Node]]:
        """A weighted sum of columns as a tree for each step function among its parts, and the parts that are smooth."""
        (first, operands, weights), smooth = _parts(node), []
        trees, inputs = list(first.data.trees), list(first.operands)
        for given, operand, weight in zip(operands, sharpened(operands), weights, strict=True):
            if _jumps_in_doubt(given):
                smooth.append(given * weight)
                continue
            if (steps := column_steps(self.schema.columns, operand, None)) is None:
                smooth.append(operand * weight)
                continue
            samples = one_per_bin(steps.edges)
            (at,) = operand.variables()
            column = variable(at)
            if self.schema.columns[at].levels is not None:
                samples[0] = 0
            for low, high in steps.missing_ranges:
                column = column.missing_in(low, high)
            trees.append(Tree.table([len(inputs)], [steps.edges], np.nan_to_num(along(steps.node, samples)) * weight))
            inputs.append(column)
        return tree_sum(trees, inputs), smooth

    def _term(self, node: Node) -> Term:
        if len(read := node.variables()) == 1 and not node.has_tolerance():
            return Term(read[0], node, self._trend(node, read[0]))
        at = self._column_for(node)
        return Term(at, variable(at), 1)

    def _column_for(self, node: Node) -> int:
        return len(self.schema.columns) + self.computed.setdefault(node, len(self.computed))

    def _trend(self, node: Node, at: int) -> int:
        column = self.schema.columns[at]

        def hides_a_code(part: Node) -> bool:
            is_own = part.op == Op.MISSING_IN and part.operands[0].op in (Op.VARIABLE, Op.SINGLE, Op.MISSING_IN)
            return is_own and any(np.allclose(part.data, code, rtol=1e-6, atol=1e-44) for code in column.codes)

        return 0 if column.nominal else trend(node, at, hides_a_code)


def _parts(total: Node) -> tuple[Node, Sequence[Node], Sequence[float]]:
    """A weighted sum as the tree sum that it starts from, which may be only its intercept, and the rest."""
    operands, (weights, intercept) = total.operands, total.data
    if operands and operands[0].op == Op.TREE_SUM and (weights[0], intercept, operands[0].data.single) == (1, 0, False):
        return operands[0], operands[1:], weights[1:]
    return tree_sum([Tree.constant(intercept)], []), operands, weights


def _jumps_in_doubt(node: Node) -> bool:
    """Whether a last bit could change the node by much more than the tolerance of the sum that it adds to."""
    loose: set[Node] = set()
    for part in node.parts():
        if part.op == Op.TOLERANCE or not loose.isdisjoint(part.operands):
            if part.op in (Op.LESS, Op.AT_MOST, Op.EQUAL, Op.FLOOR, Op.ROUND, Op.LOOKUP):
                return True
            loose.add(part)
    return False


def _may_lose_its_value(node: Node) -> bool:
    if node.op in (Op.CONSTANT, Op.LOOKUP):
        return bool(np.isnan(node.data.values if node.op == Op.LOOKUP else node.data).any())
    return node.op in (Op.POWER, Op.MISSING_IN) or (node.op == Op.DIVIDE and node.operands[1].op != Op.CONSTANT)


def _through_group(schema: Schema, node: Node) -> Node:
    """The search changes a one-hot group as one category, so each of its 0/1 columns becomes a table of that."""
    if node.op != Op.VARIABLE or (group := schema.group_of.get(node.data)) is None:
        return node
    levels = np.append(np.arange(len(schema.columns[group].levels or ())), np.nan)
    return variable(group).by_level(schema.member_values(node.data, levels))
