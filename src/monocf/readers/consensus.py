"""The mean of several retrained models, less a reserve, as one more model that an answer must pass.

A mean of log-odds is one sum of trees, which the search bounds far better than it does a mean of probabilities or ten
separate tests. Nobody is decided by this model, so it is defined by its graph and need not copy a library's rounding.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monocf.model.graph import Lookup, Node, Op, apply, rewrite, weighted_sum
from monocf.model.rounding import FLOAT64_ROUNDING
from monocf.model.scores import Scores
from monocf.model.trees import LEAF, Tree, tree_sum
from monocf.readers.own import GraphReader
from monocf.readers.reader import Reader

_SUMS = (Op.TREE_SUM, Op.WEIGHTED_SUM)
_ROUNDINGS = (Op.TOLERANCE, Op.SINGLE, Op.DECIMAL)


class Mean(NamedTuple):
    total: Node
    link: Op | None  # what makes an output of the total: SIGMOID for log-odds, EXP, or nothing

    def less(self, reserve: float) -> Scores:
        raw = self.total - reserve
        output = raw if self.link is None else apply(self.link, raw.within(FLOAT64_ROUNDING))
        return Scores(output, output - 0.5, raw)


class Consensus(GraphReader):
    """It takes every row, so that it never changes who can be decided."""

    reads_stored_cells = False
    takes_any_cell = True

    def __init__(self, scores: Scores, main: Reader, inputs: Sequence[str]) -> None:
        self.native, self._graph = self, scores
        self.kind, self.classes, self.names, self.width = main.kind, main.classes, tuple(inputs), len(inputs)

    def scores(self) -> Scores:
        return self._graph


def mean_of(outputs: Sequence[Node]) -> Mean | None:
    """None unless each output is the same link function of a weighted total of sums."""
    outputs = [_unrounded(output) for output in _with_equal_nodes_shared(outputs)]
    links = {output.op if output.op in (Op.SIGMOID, Op.EXP) else None for output in outputs}
    if len(links) > 1:
        return None
    link, summands = links.pop(), _Summands()
    for output in outputs:
        if not summands.add(output if link is None else output.operands[0], 1 / len(outputs)):
            return None
    return Mean(summands.total(), link)


class _Summands:
    def __init__(self) -> None:
        self._intercept, self._trees = 0.0, list[Tree]()
        self._operands: dict[Node, int] = {}
        self._terms: dict[Node, float] = defaultdict(float)

    def add(self, node: Node, weight: float) -> bool:
        """False where the node is not linear in its sums."""
        if not any(part.op in _SUMS for part in node.parts()):
            if node.op == Op.CONSTANT:
                self._intercept += weight * node.data[0]
            else:
                self._terms[node] += weight
            return True
        node = _unrounded(node)
        if node.op == Op.TREE_SUM:
            places = np.array([*(self._operands.setdefault(x, len(self._operands)) for x in node.operands), 0])
            for tree in node.data.trees:
                inputs = places[np.where(tree.left == LEAF, -1, tree.input)]
                self._trees.append(replace(tree, input=inputs, value=tree.value.astype(np.float64) * weight))
            return True
        if node.op == Op.WEIGHTED_SUM:
            self._intercept += weight * node.data.intercept
            return all(self.add(x, weight * own) for x, own in zip(node.operands, node.data.each, strict=True))
        first, last = node.operands[0], node.operands[-1]
        if node.op in (Op.ADD, Op.SUBTRACT):
            return self.add(first, weight) and self.add(last, weight if node.op == Op.ADD else -weight)
        if node.op in (Op.MULTIPLY, Op.DIVIDE) and last.op == Op.CONSTANT:
            return self.add(first, weight * last.data[0] if node.op == Op.MULTIPLY else weight / last.data[0])
        return False

    def total(self) -> Node:
        trees = tree_sum([Tree.constant(self._intercept), *self._trees], list(self._operands))
        return weighted_sum([trees, *self._terms], [1, *self._terms.values()]) if self._terms else trees


def _unrounded(node: Node) -> Node:
    while node.op in _ROUNDINGS:
        node = node.operands[0]
    return node


def _with_equal_nodes_shared(roots: Sequence[Node]) -> list[Node]:
    """Retrained models prepare a column in the same way, and the search then works that out only once."""
    known: dict[Hashable, Node] = {}

    def shared(node: Node) -> Node:
        if node.op == Op.TREE_SUM:
            return node
        data = node.data
        if isinstance(data, Lookup | np.ndarray):
            data = tuple(part.tobytes() for part in data)
        return known.setdefault((node.op, node.operands, data), node)

    return rewrite(roots, shared)
