"""Decision trees, and the node that adds them up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.model.graph import Node, Op

LEAF = -1


@dataclass(frozen=True)
class Tree:
    """Arrays over nodes, the root first. A value goes left when it is below `threshold`, compared in float64.

    For a library that tests `x <= t`, pass `np.nextafter(t, np.inf)`, or `first_above_float32(t)` if it first casts `x`
    to float32.
    """

    left: Ints  # LEAF at a leaf
    right: Ints
    input: Ints  # which of the tree sum's operands a split tests
    threshold: Floats
    missing_left: Bools  # whether NaN goes left
    value: Floats  # what a leaf adds to the sum, weights applied
    # Splits by category, in place of a threshold: node -> the input values that go left.
    left_sets: Mapping[int, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def constant(cls, value: float) -> "Tree":
        """An intercept."""
        leaf = np.array([LEAF])
        return cls(leaf, leaf, np.array([0]), np.zeros(1), np.zeros(1, dtype=bool), np.array([value], dtype=np.float64))

    @classmethod
    def table(cls, inputs: Sequence[int], cuts: Sequence[Floats], cells: Floats) -> "Tree":
        """A lookup table, as a balanced tree with a leaf for each run of equal cells.

        Each input has ascending cuts and an axis of `cells`: a slot below the first cut, a slot from each cut on, and
        last a slot for missing values.
        """
        nodes: list[tuple[int, int, int, float, bool, float]] = []

        def grow(values: Floats, axis: int, starts: list[int], low: int, high: int) -> int:
            """The node for some runs of equal slots of an axis, the earlier axes being settled."""
            if low == high and values.ndim > 1:
                return enter(values[starts[low]], axis + 1)
            at = len(nodes)
            nodes.append((LEAF, LEAF, 0, 0.0, False, float(values[starts[low]]) if low == high else 0.0))
            if low < high:
                middle = high if starts[high] > len(cuts[axis]) else (low + high + 1) // 2
                threshold = np.inf if starts[middle] > len(cuts[axis]) else float(cuts[axis][starts[middle] - 1])
                children = grow(values, axis, starts, low, middle - 1), grow(values, axis, starts, middle, high)
                nodes[at] = (*children, inputs[axis], threshold, False, 0.0)
            return at

        def enter(values: Floats, axis: int) -> int:
            differs = (values[1:] != values[:-1]).reshape(len(values) - 1, -1).any(axis=1)
            starts = [0, *(np.flatnonzero(differs) + 1).tolist()]
            return grow(values, axis, starts, 0, len(starts) - 1)

        enter(cells, 0)
        return cls(*map(np.array, zip(*nodes, strict=True)))  # type: ignore[arg-type]


class Forest(NamedTuple):
    """At least one tree. Their leaves are added from zero in this order, as the library adds them, to the last bit."""

    trees: Sequence[Tree]
    single: bool = False  # added in float32


def tree_sum(trees: Sequence[Tree], inputs: Sequence[Node], single: bool = False) -> Node:
    return Node(Op.TREE_SUM, tuple(inputs), Forest(tuple(trees), single))


def joined(trees: Sequence[Tree]) -> tuple[Tree, Ints]:
    """Several trees in one set of arrays, and where each has its root."""

    def whole(name: str, dtype: type) -> Any:
        return np.concatenate([getattr(tree, name) for tree in trees]).astype(dtype)

    starts = np.cumsum([0, *(len(tree.left) for tree in trees)])
    shift, left, right = np.repeat(starts[:-1], np.diff(starts)), whole("left", np.int64), whole("right", np.int64)
    merged = Tree(
        np.where(left == LEAF, LEAF, shift + left),
        np.where(left == LEAF, LEAF, shift + right),
        whole("input", np.int64),
        whole("threshold", np.float64),
        whole("missing_left", np.bool_),
        whole("value", np.float64),
        {int(root + at): x for tree, root in zip(trees, starts, strict=False) for at, x in tree.left_sets.items()},
    )
    return merged, starts[:-1]


def by_depth(left: NDArray[np.integer], right: NDArray[np.integer], roots: Ints) -> list[Ints]:
    """The nodes at each depth. Pruned trees keep nodes that nothing leads to, and those are left out."""
    layers = [np.asarray(roots, dtype=np.int64)]
    while len(inner := layers[-1][left[layers[-1]] != LEAF]):
        layers.append(np.concatenate([left[inner], right[inner]]).astype(np.int64))
    return layers


def set_bits(words: Any) -> list[int]:
    """The members of a bit set made of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, dtype="<u4").view(np.uint8), bitorder="little")).tolist()
