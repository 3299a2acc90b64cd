"""A graph as plain values: an outline that fits JSON, and a table of the nodes of its trees.

docs/file-format.md describes both. The engine checks no bounds, so `restore` checks all that could lead it astray, and
raises `ValueError`.
"""

from collections.abc import Mapping, Sequence
from itertools import islice, pairwise
from typing import Any

import numpy as np

from monocf.model.graph import Lookup, Node, Op, Weights
from monocf.model.trees import LEAF, Forest, Tree, by_depth, joined

TREE_COLUMNS: dict[str, type] = {
    **dict.fromkeys(("tree", "left", "right", "input", "set"), np.int32),
    "threshold": np.float64,
    "missing_left": np.bool_,
    "value": np.float64,
}
Table = Mapping[str, Any]

_BY_NAME = {op.name.lower(): op for op in Op}
_BINARY = [op for op in Op if Op.ADD <= op <= Op.EQUAL]
_OPERANDS = {Op.VARIABLE: 0, Op.CONSTANT: 0, **dict.fromkeys((*_BINARY, Op.FILL), 2), Op.SELECT: 3}


def flatten(roots: Mapping[str, Node]) -> tuple[dict[str, Any], Table]:
    seen: set[Node] = set()
    place = {part: at for at, part in enumerate(part for root in roots.values() for part in root.parts(seen))}
    nodes = [[x.op.name.lower(), [place[operand] for operand in x.operands], _numbers(x)] for x in place]
    trees = [tree for node in place if node.op == Op.TREE_SUM for tree in node.data.trees]
    table, sets = _table(trees or [Tree.constant(0.0)])  # a table is never empty
    return {"nodes": nodes, "sets": sets, "roots": {name: place[root] for name, root in roots.items()}}, table


def restore(outline: Mapping[str, Any], table: Table, width: int) -> dict[str, Node]:
    """The roots by name. `width` is how many columns there are."""
    trees, nodes = iter(_trees(table, outline["sets"])), list[Node]()
    for name, operands, numbers in outline["nodes"]:
        require(name in _BY_NAME, f"{name!r} is not an operation")
        op, numbers = _BY_NAME[name], np.array(numbers, dtype=np.float64)
        fits = op in (Op.WEIGHTED_SUM, Op.TREE_SUM) or len(operands) == _OPERANDS.get(op, 1)
        require(fits and all(0 <= at < len(nodes) for at in operands), f"a node {name!r} has the wrong operands")
        data = _forest(numbers, trees, len(operands)) if op == Op.TREE_SUM else _data(op, numbers, len(operands), width)
        nodes.append(Node(op, tuple(nodes[at] for at in operands), data))
    require(all(0 <= at < len(nodes) for at in outline["roots"].values()), "a result is not defined")
    return {name: nodes[at] for name, at in outline["roots"].items()}


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise ValueError(otherwise)


def _numbers(node: Node) -> list[float]:
    if node.op == Op.TREE_SUM:
        return [len(node.data.trees), 32 if node.data.single else 64]
    if node.op == Op.WEIGHTED_SUM:
        return [node.data.intercept, *node.data.each]
    if node.op in (Op.CONSTANT, Op.TOLERANCE):
        return [float(node.data[0])]
    numbers = np.concatenate(node.data) if node.op == Op.LOOKUP else np.ravel([] if node.data is None else node.data)
    return list(numbers.tolist())


def _data(op: Op, numbers: Any, n_operands: int, width: int) -> Any:
    def fits(condition: Any) -> None:
        require(condition, f"a node {op.name.lower()!r} holds impossible numbers")

    count = len(numbers)
    if op == Op.VARIABLE:
        fits(count == 1 and numbers[0] in range(width))
        return int(numbers[0])
    if op in (Op.CONSTANT, Op.TOLERANCE):
        fits(count == 1 and not np.isinf(numbers[0]) and (op == Op.CONSTANT or numbers[0] >= 0))
        return (float(numbers[0]),) * 2
    if op == Op.MISSING_IN:
        fits(count == 2 and numbers[0] <= numbers[1])
        return tuple(numbers.tolist())
    if op == Op.CURVE:
        fits(count and count % 2 == 0 and np.isfinite(numbers).all() and (np.diff(numbers[::2]) >= 0).all())
        return numbers.reshape(-1, 2)
    if op == Op.LOOKUP:
        edges, values = np.split(numbers, [count // 2 - 1])
        fits(count and count % 2 == 0 and not np.isinf(values).any())
        fits(np.isfinite(edges).all() and (np.diff(edges) >= 0).all())
        return Lookup(edges, values)
    if op == Op.WEIGHTED_SUM:
        fits(count == n_operands + 1 and np.isfinite(numbers).all())
        return Weights(tuple(numbers[1:].tolist()), float(numbers[0]))
    fits(not count)
    return None


def _forest(numbers: Any, trees: Any, n_operands: int) -> Forest:
    require(len(numbers) == 2 and 0 < numbers[0] < 2**31 and numbers[1] in (32, 64), "a tree sum is unreadable")
    own = tuple(islice(trees, int(numbers[0])))
    require(len(own) == numbers[0], "trees are missing")
    require(all((tree.input[tree.left != LEAF] < n_operands).all() for tree in own), "a split names no operand")
    return Forest(own, bool(numbers[1] == 32))


def _table(trees: Sequence[Tree]) -> tuple[Table, list[list[float]]]:
    """Numbering each tree's nodes by depth puts children after their parents, which is easy to check."""
    merged, roots = joined(trees)
    kept = np.concatenate(by_depth(merged.left, merged.right, roots))
    tree = np.searchsorted(roots, kept, side="right") - 1
    kept, tree = kept[np.argsort(tree, kind="stable")], np.sort(tree)
    place = np.full(len(merged.left) + 1, LEAF)  # the spare entry maps LEAF to itself
    place[kept] = np.arange(len(kept)) - np.searchsorted(tree, tree)
    sets: dict[tuple[float, ...], int] = {}
    set_of = np.full(len(merged.left), -1)
    for at, members in merged.left_sets.items():
        set_of[at] = sets.setdefault(tuple(map(float, members)), len(sets))
    is_split = merged.left[kept] != LEAF
    columns = (
        *(tree, place[merged.left[kept]], place[merged.right[kept]], merged.input[kept] * is_split, set_of[kept]),
        np.where(is_split & (set_of[kept] < 0), merged.threshold[kept], 0.0),
        merged.missing_left[kept] & is_split,
        np.where(is_split, 0.0, merged.value[kept]),
    )
    table: Table = {
        name: cells.astype(dtype) for (name, dtype), cells in zip(TREE_COLUMNS.items(), columns, strict=True)
    }
    return table, list(map(list, sets))


def _trees(table: Table, sets: Sequence[Sequence[float]]) -> list[Tree]:
    tree, left, right, operand, set_of, threshold, missing_left, value = (table[name] for name in TREE_COLUMNS)
    roots = np.flatnonzero(np.diff(tree, prepend=-1))
    require(tree[0] == 0 and (tree[roots] == np.arange(len(roots))).all(), "trees are out of order")
    inner = np.flatnonzero(left != LEAF)
    parents = np.tile(inner, 2)
    children = roots[tree[parents]] + np.concatenate([left[inner], right[inner]])
    require(((children > parents) & (children < len(tree))).all(), "a node leads out of its tree, or back up it")
    once_each = np.array_equal(np.sort(np.concatenate([roots, children])), np.arange(len(tree)))
    require(once_each and (tree[children] == tree[parents]).all(), "the nodes do not form trees")
    require((operand[inner] >= 0).all() and (set_of < len(sets)).all(), "a split names no operand, or no set")
    require(np.isfinite(value).all() and not np.isnan(threshold).any(), "a node holds an impossible number")
    return [
        Tree(
            left[part],
            right[part],
            operand[part],
            threshold[part],
            missing_left[part],
            value[part],
            {int(at): sets[set_of[part][at]] for at in np.flatnonzero(set_of[part] >= 0)},
        )
        for part in (slice(*ends) for ends in pairwise([*roots, len(tree)]))
    ]
