"""What each kind of model is read into."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from monocf.model.graph import Node, Op, weighted_sum
from monocf.model.scores import Scores
from monocf.model.trees import tree_sum
from monocf.readers.pmml.elements import Element, to_number


@dataclass(frozen=True)
class Prediction:
    scores: Callable[[int], Scores]  # of a class, by its position. A regression has one
    voids: tuple[Node, ...]  # the model gives no result where one of these is above 0. The scores are then arbitrary
    votes: Callable[[int], Node] | None = None  # 1 where it predicts a class and else 0, if it has that as trees

    @classmethod
    def number(cls, value: Node, voids: Sequence[Node], raw: Node | None = None) -> "Prediction":
        return cls(lambda _: Scores(value, value, raw or value), tuple(voids))


def class_key(text: str) -> str | float:
    """One file may spell a class as 1 and as 1.0."""
    number = to_number(text)
    return text if number is None or number != number else number


def position_of(element: Element, attribute: str, classes: Sequence[str]) -> int:
    text = element[attribute]
    keys = list(map(class_key, classes))
    if class_key(text) not in keys:
        raise element.fault(f"has {attribute}={text!r}, which is none of the classes {list(classes)}")
    return classes.index(text) if text in classes else keys.index(class_key(text))


def added(parts: Sequence[Node], weights: Sequence[float] | None = None, single: bool = False) -> Node:
    """A weighted sum, in which all the trees make one sum of trees."""
    weights = [1.0] * len(parts) if weights is None else weights
    trees, operands, others = [], dict[Node, int](), []
    for part, weight in zip(parts, weights, strict=True):
        if part.op != Op.TREE_SUM:
            others.append((part, weight))
            continue
        places = np.array([operands.setdefault(operand, len(operands)) for operand in part.operands] or [0])
        trees += [replace(tree, input=places[tree.input], value=tree.value * weight) for tree in part.data.trees]
        single |= part.data.single
    if single:
        trees = [replace(tree, value=tree.value.astype(np.float32).astype(np.float64)) for tree in trees]
    if trees:
        others.insert(0, (tree_sum(trees, list(operands), single), 1.0))
    if len(others) == 1 and others[0][1] == 1:
        return others[0][0]
    return weighted_sum([part for part, _ in others], [weight for _, weight in others])
