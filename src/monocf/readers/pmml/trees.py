"""`TreeModel` and `Scorecard`. In both, the first child whose predicate is true wins, which becomes binary splits."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

import numpy as np

from monocf.model.graph import Node, Op, apply, constant
from monocf.model.scores import Scores
from monocf.model.trees import LEAF, Tree, tree_sum
from monocf.readers.pmml.elements import Element
from monocf.readers.pmml.predicates import (
    Compound,
    Known,
    Split,
    Table,
    Test,
    Unsettled,
    first_true,
    flag,
    predicate_of,
)
from monocf.readers.pmml.prediction import Prediction, added, position_of
from monocf.readers.pmml.scopes import Scope
from monocf.readers.pmml.values import blanks

# The outcomes of a choice among children, beside their positions.
STAY, VOID = -1, -2
_STRATEGIES = ("none", "lastPrediction", "nullPrediction", "defaultChild", "weightedConfidence", "aggregateNodes")
_GROWTH, _SMALL = 8, 5_000

# For an element that has children to choose among: they, and the choice.
Choices = Mapping[Element, tuple[Sequence[Element], Test]]


class _Shape:
    """A binary tree, parents first. Each node is a split and its first child, or the element that ends a path."""

    def __init__(self, root: Element, choices: Choices) -> None:
        self.nodes: list[tuple[Split, int] | Element | None] = []
        if not self._grow(root, choices, _SMALL + _GROWTH * sum(len(x) for x, _ in choices.values())):
            # Each surrogate repeats the tree below it. A choice that is worked out as a column of its own does not.
            self._grow(root, {x: (own, _as_column(test, len(own))) for x, (own, test) in choices.items()}, math.inf)
        for operand in {node[0].operand for node in self.nodes if isinstance(node, tuple)}:
            if any(part.op == Op.TREE_SUM for part in operand.parts()):
                raise root.unread("a predicate on the result of other trees")

    def _grow(self, root: Element, choices: Choices, most: float) -> bool:
        self.nodes.clear()
        queue: list[tuple[Element, Known]] = [(root, {})]
        for element, known in queue:
            try:
                outcome = STAY
                while element in choices and (outcome := choices[element][1].settle(known)) >= 0:
                    element = choices[element][0][outcome]
                self.nodes.append(None if outcome == VOID else element)
            except Unsettled as unsettled:
                self.nodes.append((split := unsettled.split, len(queue)))
                queue += [(element, {**known, split.operand: side}) for side in split.sides]
            if len(queue) > most:
                return False
        return True

    def tree(self, value_of: Callable[[Element | None], float]) -> Node:
        """The tree with these leaves, and without needless splits. A leaf of NaN may get any value."""
        stands_for, values = list(range(len(self.nodes))), dict[int, float]()
        for at, node in reversed(list(enumerate(self.nodes))):
            if not isinstance(node, tuple):
                values[at] = value_of(node)
                continue
            left, right = stands_for[node[1]], stands_for[node[1] + 1]
            if math.isnan(values.get(left, 0)):
                stands_for[at] = right
            elif math.isnan(values.get(right, 0)) or (left in values and values[left] == values.get(right)):
                stands_for[at] = left
        rows, operands, sets, order = [], dict[Node, int](), {}, [stands_for[0]]
        for at in order:
            if not isinstance(node := self.nodes[at], tuple):
                rows.append((LEAF, LEAF, 0, 0.0, False, 0.0 if math.isnan(values[at]) else float(values[at])))
                continue
            split, child = node
            if split.left_set is not None:
                sets[len(rows)] = split.left_set
            place = operands.setdefault(split.operand, len(operands))
            rows.append((len(order), len(order) + 1, place, split.threshold, split.missing_left, 0.0))
            order += stands_for[child : child + 2]
        left_of, right_of, inputs, thresholds, missing_left, leaves = map(np.array, zip(*rows, strict=True))
        return tree_sum([Tree(left_of, right_of, inputs, thresholds, missing_left, leaves, sets)], list(operands))


def _as_column(test: Test, children: int) -> Test:
    if not isinstance(test, Compound):
        return test
    outcomes = range(VOID, children)
    return Table(test.node(), tuple(x - 0.5 for x in outcomes[1:]), (*outcomes, outcomes[-1]))


def tree_model(model: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    """`weightedConfidence` and `aggregateNodes` define no probabilities, so a row that needs them gets no result."""
    strategy = model.choice("missingValueStrategy", _STRATEGIES, "none")
    no_child = model.choice(
        "noTrueChildStrategy", ("returnNullPrediction", "returnLastPrediction"), "returnNullPrediction"
    )
    errors: dict[Node, None] = {}
    root = model.one("Node")
    choices: dict[Element, tuple[Sequence[Element], Test]] = {
        model: ([root], first_true([predicate_of(root, scope, errors)], VOID))
    }
    for node in root.descendants():
        if children := node.all("Node"):
            if_unknown = {"none": None, "lastPrediction": STAY}.get(strategy, VOID)
            if strategy == "defaultChild" and (default := node.get("defaultChild")) is not None:
                if default not in (ids := [child.get("id") for child in children]):
                    raise node.fault(f"has the defaultChild {default!r}, which is not among its children")
                if_unknown = ids.index(default)
            tests = [predicate_of(child, scope, errors) for child in children]
            choices[node] = (
                children,
                first_true(tests, STAY if no_child == "returnLastPrediction" else VOID, if_unknown),
            )
    shape = _Shape(model, choices)

    @cache
    def result(node: Element | None) -> tuple[float, ...] | None:
        """A leaf's number. Or the position of its class, and then each class's probability."""
        if node is None or (node.get("score") is None and not (classes and node.all("ScoreDistribution"))):
            return None
        return _distribution(node, classes) if classes else (node.number("score"),)

    def leaves(pick: Callable[[tuple[float, ...]], float]) -> Node:
        return shape.tree(lambda node: math.nan if (found := result(node)) is None else pick(found))

    voids = (shape.tree(lambda node: result(node) is None), *errors)
    if not classes:
        return Prediction.number(leaves(lambda found: found[0]), voids)

    @cache
    def votes(at: int) -> Node:
        return leaves(lambda found: found[0] == at)

    def scores(at: int) -> Scores:
        probability = leaves(lambda found: found[1 + at])
        return Scores(probability, votes(at) - 0.5, probability)

    return Prediction(cache(scores), voids, votes)


def _distribution(node: Element, classes: Sequence[str]) -> tuple[float, ...]:
    shares, parts = [0.0] * len(classes), node.all("ScoreDistribution")
    are_given = all(part.get("probability") is not None for part in parts)
    for part in parts:
        shares[position_of(part, "value", classes)] = part.number("probability" if are_given else "recordCount")
    winner = shares.index(max(shares)) if node.get("score") is None else position_of(node, "score", classes)
    if not (total := sum(shares)) > 0:
        return winner, *(float(at == winner) for at in range(len(classes)))
    return winner, *(shares if are_given else (share / total for share in shares))


def attribute_choice(characteristic: Element, scope: Scope, errors: dict[Node, None]) -> Test:
    """The position of the attribute that applies, or `VOID`."""
    return first_true([predicate_of(x, scope, errors) for x in characteristic.children], VOID)


def scorecard(model: Element, scope: Scope, classes: Sequence[str]) -> Prediction:
    if classes:
        raise model.unread("functionName='classification'")
    voids: dict[Node, None] = {}
    parts = [tree_sum([Tree.constant(model.number("initialScore", 0.0))], [])]
    for characteristic in model.one("Characteristics").children:
        attributes, choice = characteristic.children, attribute_choice(characteristic, scope, voids)
        if any(attribute.all("ComplexPartialScore") for attribute in attributes):
            parts.append(points_formula(attributes, choice, scope, voids))
            continue
        shape = _Shape(characteristic, {characteristic: (attributes, choice)})
        parts.append(shape.tree(lambda attribute: attribute.number("partialScore") if attribute else math.nan))
        voids[flag(choice, VOID) if isinstance(choice, Table) else shape.tree(lambda attribute: attribute is None)] = (
            None
        )
    return Prediction.number(added(parts), list(voids))


def points_formula(attributes: Sequence[Element], choice: Test, scope: Scope, voids: dict[Node, None]) -> Node:
    points = constant(math.nan)
    for at, attribute in enumerate(attributes):
        applies = flag(choice, at)
        if attribute.all("ComplexPartialScore"):
            value = scope.derived(attribute.one("ComplexPartialScore"))
            voids.update(dict.fromkeys(apply(Op.MIN, applies, error) for error in value.errors))
            points = apply(Op.SELECT, applies, value.amount(attribute), points)
        else:
            points = apply(Op.SELECT, applies, attribute.number("partialScore"), points)
    voids.update(dict.fromkeys(blanks(points)))
    return points
