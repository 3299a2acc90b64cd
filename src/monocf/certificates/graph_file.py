"""A decision's models as the file that the checker reads. docs/certificate-format.md describes it."""

import json
import math
import sys
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from monocf.certificates.checker import GRAPH_FORMAT
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.features.feature import plain
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op, apply, variable
from monocf.model.trees import LEAF, Tree, by_depth
from monocf.predictor.predictor import Predictor

_NAMES = {Op.VARIABLE: "column", Op.WEIGHTED_SUM: "sum", Op.TREE_SUM: "trees"}


def outputs_of(decision: Decision, model: Predictor) -> dict[str, Node]:
    """What the decision reads from one of its models, by the names that the terms and recorded scores use."""
    at, scores = decision.models.index(model), model.scores()
    if at > len(decision.companions):
        return {name: scores.output for name, scorer in decision.scorers.items() if scorer is model}
    (by_threshold, by_predict), outputs = decision.held_to(model), {}
    if by_threshold or not at:
        outputs["score" if decision.by_score else "probability"] = scores.output
    if by_predict:
        outputs["predicted"] = apply(Op.AT_MOST, 0, scores.lead)
    return {f"also[{at - 1}].{name}" if at else name: node for name, node in outputs.items()}


class Numbering:
    """Equal nodes share a number, so the engine's own copy of a node can be found in a file by what it computes."""

    def __init__(self, schema: Schema) -> None:
        self.nodes: list[Node] = []
        self.operands: list[list[Any]] = []
        self._schema, self._numbers = schema, dict[Hashable, int]()

    def numbers(self, roots: Sequence[Node], add: bool) -> list[int | None]:
        """Unless it may `add` them, None for nodes that it has not met."""
        numbers, seen = dict[Node, int | None](), set[Node]()
        for part in (part for root in roots for part in root.parts(seen)):
            numbers[part] = self._number(part, [numbers[operand] for operand in part.operands], add)
        return [numbers[root] for root in roots]

    def _number(self, node: Node, operands: list[int | None], add: bool) -> int | None:
        if (member := _member(self._schema, node)) is not None:
            node, operands = variable(member), []
        key = node.op, tuple(operands), id(node.data) if node.op == Op.TREE_SUM else repr(_data(node))
        if add and key not in self._numbers:
            self._numbers[key] = len(self.nodes)
            self.nodes.append(node)
            self.operands.append(operands)
        return self._numbers.get(key)


def graph_file(decision: Decision) -> tuple[bytes, list[Node]]:
    """The file, and its nodes in order."""
    numbering, outputs, gates = Numbering(decision.schema), dict[str, Any](), {}
    for model in decision.models:
        own = numbering.numbers(_gates(model), add=True)
        for name, node in outputs_of(decision, model).items():
            if name in outputs:
                raise SettingError(f"scores calls a model {name!r}, as a certificate does another output. Rename it.")
            outputs[name], gates[name] = *numbering.numbers([node], add=True), own
    read = [node.data for node in numbering.nodes if node.op == Op.VARIABLE]

    def data_of(node: Node) -> Any:
        if node.op == Op.TREE_SUM:
            return {"bits": 32 if node.data.single else 64, "trees": list(map(_tree, node.data.trees))}
        return read.index(node.data) if node.op == Op.VARIABLE else _data(node)

    columns = [decision.schema.columns[at] for at in read]
    fields: dict[str, Any] = {
        "format": GRAPH_FORMAT,
        "columns": [{"name": x.name} | ({} if x.levels is None else {"levels": plain(x.levels)}) for x in columns],
        "outputs": outputs,
        "gates": gates,
    }
    if not decision.by_score:
        fields |= {"class": decision.model.desired, "label": str(decision.model.classes[decision.model.desired])}
    fields["nodes"] = [
        [_NAMES.get(node.op, node.op.name.lower()), operands, data_of(node)]
        for node, operands in zip(numbering.nodes, numbering.operands, strict=True)
    ]
    return (json.dumps(fields, separators=(",", ":"), allow_nan=False) + "\n").encode(), numbering.nodes


def _gates(model: Predictor) -> list[Node]:
    """One for each column that the model refuses values in, so that the checker can set those values aside."""
    domain, whole = model.domain, model.scores().gate
    each = [domain.gate({at: math.inf}, {at} & domain.blanks) for at in domain.columns]
    gates = [apply(Op.EQUAL, gate.operands[0], 0) for gate in each if gate is not None]
    return gates if whole is None else [*gates, apply(Op.AT_MOST, 0, whole)]


def _member(schema: Schema, node: Node) -> int | None:
    """The 0/1 column that a node stands for. The engine reads each as a table of its one-hot group."""
    if node.op != Op.LOOKUP or node.operands[0].op != Op.VARIABLE:
        return None
    for member, group in schema.group_of.items():
        levels = np.append(np.arange(len(schema.columns[group].levels or ())), np.nan)
        if group == node.operands[0].data and np.array_equal(
            node.data.values, schema.member_values(member, levels), equal_nan=True
        ):
            return member
    return None


def _data(node: Node) -> Any:
    match node.op:
        case Op.CONSTANT | Op.TOLERANCE:
            return _numbers(node.data)[0]
        case Op.MISSING_IN:
            return _numbers(node.data)
        case Op.CURVE | Op.LOOKUP:
            return list(map(_numbers, node.data.T if node.op == Op.CURVE else node.data))
        case Op.WEIGHTED_SUM:
            return [node.data.intercept, *node.data.each]
    return node.data


def _numbers(values: Any) -> list[float | None]:
    """As JSON can hold them. No node's value is infinite, so the largest float serves as well."""
    clipped = np.clip(np.asarray(values, dtype=np.float64), -sys.float_info.max, sys.float_info.max)
    return [None if math.isnan(value) else value for value in clipped.tolist()]


def _tree(tree: Tree) -> list[Any]:
    kept = np.concatenate(by_depth(tree.left, tree.right, np.zeros(1, dtype=np.int64)))
    place = np.full(len(tree.left) + 1, LEAF)  # the spare entry maps LEAF to itself
    place[kept] = np.arange(len(kept))
    fields = (kept, tree.value[kept], tree.input[kept], tree.missing_left[kept], place[tree.left[kept]])
    nodes = zip(*(x.tolist() for x in (*fields, place[tree.right[kept]])), _numbers(tree.threshold[kept]), strict=True)
    return [
        value
        if left == LEAF
        else [operand, _numbers(tree.left_sets[at]) if at in tree.left_sets else test, int(blank_left), left, right]
        for at, value, operand, blank_left, left, right, test in nodes
    ]
