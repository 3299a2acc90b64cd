"""Restate a model's splits as splits on bins of the schema's columns.

A number's bin is the count of its column's edges at or below it. A category's bin is its level. Missing is one more.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.model.trees import LEAF, Input, Tree, TreeSum, first_reaching

# The fields of a node. Bins below CUT go left, unless SUBSET is not -1: it then locates a running count, over the
# column's bins, of those that go left.
COLUMN, CUT, SUBSET, MISSING_LEFT, LEFT, RIGHT = range(6)

Blanks = tuple[tuple[float, float], ...]


class Binned(NamedTuple):
    nodes: NDArray[np.int32]
    values: Floats
    subsets: NDArray[np.int32]
    roots: Ints
    edges: list[Floats]
    missing_ranges: list[Blanks]


class _Use(NamedTuple):
    """The nodes that split on one input."""

    input: Input
    nodes: Ints


def bin_splits(schema: Schema, sums: Sequence[TreeSum]) -> Binned:
    """All trees of all sums, in order, as one array of nodes."""
    trees = [tree for tree_sum in sums for tree in tree_sum.trees]
    roots = np.cumsum([0, *(len(tree.left) for tree in trees)])
    merged = _merge(trees, roots)
    nodes = np.full((len(merged.left), 6), -1, dtype=np.int32)
    nodes[:, LEFT], nodes[:, RIGHT] = merged.left, merged.right

    uses: list[list[_Use]] = [[] for _ in schema.columns]
    for use in _uses(sums, merged, roots):
        use = use._replace(input=_through_group(schema, use.input))
        uses[use.input.column].append(use)
    subsets: dict[bytes, int] = {}
    counts = [np.zeros(1, dtype=np.int32)]
    all_edges, all_blanks, size = [], [], 1
    for column, column_uses in zip(schema.columns, uses, strict=True):
        # An interval is simply missing only if it is so for every input. Otherwise it is a bin like any other.
        missing_ranges = (
            set.intersection(*(set(use.input.missing_ranges) for use in column_uses)) if column_uses else set()
        )
        is_number = column.levels is None
        edges = (
            _edges(column_uses, merged.threshold, missing_ranges)
            if is_number
            else np.arange(1.0, len(column.levels or ()))
        )
        lowest = np.nextafter(edges[0], -np.inf) if is_number and len(edges) else 0.0
        samples = np.concatenate([[lowest], edges, [np.nan]])  # a value from each bin
        for use in column_uses:
            seen = samples if use.input.read is None else use.input.read(samples)
            for low, high in set(use.input.missing_ranges) - missing_ranges:
                seen = np.where((samples >= low) & (samples <= high), np.nan, seen)
            nodes[use.nodes, COLUMN] = use.input.column
            for same, goes_left in _route(nodes, merged, use.nodes, seen):
                if (key := goes_left.tobytes()) not in subsets:
                    subsets[key] = size
                    counts.append(np.cumsum([0, *goes_left], dtype=np.int32))
                    size += len(goes_left) + 1
                nodes[same, SUBSET] = subsets[key]
        # A point's value is rounded to the column's dtype before the model sees it, unless it is too large for that.
        if column.dtype in SHORT_FLOATS:
            edges = np.where(
                np.abs(edges) < float(np.finfo(column.dtype).max), first_reaching(edges, column.dtype), edges
            )
        all_edges.append(edges)
        all_blanks.append(tuple(sorted(missing_ranges)))
    return Binned(nodes, merged.value, np.concatenate(counts), roots[:-1], all_edges, all_blanks)


def _merge(trees: Sequence[Tree], roots: Ints) -> Tree:
    def joined(field: str, dtype: type) -> Any:
        return np.concatenate([getattr(tree, field) for tree in trees]).astype(dtype)

    shift = np.repeat(roots[:-1], np.diff(roots))
    left, right = joined("left", np.int64), joined("right", np.int64)
    return Tree(
        np.where(left == LEAF, LEAF, shift + left),
        np.where(left == LEAF, LEAF, shift + right),
        joined("input", np.int64),
        joined("threshold", np.float64),
        joined("missing_left", np.bool_),
        joined("value", np.float64),
        {int(root + node): x for tree, root in zip(trees, roots, strict=False) for node, x in tree.left_sets.items()},
    )


def by_depth(left: NDArray[np.integer], right: NDArray[np.integer], roots: Ints) -> list[Ints]:
    """The nodes at each depth. Pruned trees keep nodes that nothing leads to, and those are left out."""
    levels = [np.asarray(roots, dtype=np.int64)]
    while len(inner := levels[-1][left[levels[-1]] != LEAF]):
        levels.append(np.concatenate([left[inner], right[inner]]).astype(np.int64))
    return levels


def _uses(sums: Sequence[TreeSum], merged: Tree, roots: Ints) -> Iterator[_Use]:
    first = 0
    for tree_sum in sums:
        reached = np.concatenate(by_depth(merged.left, merged.right, roots[first : first + len(tree_sum.trees)]))
        first += len(tree_sum.trees)
        inner = reached[merged.left[reached] != LEAF]
        inner = inner[np.argsort(merged.input[inner], kind="stable")]
        used, starts = np.unique(merged.input[inner], return_index=True)
        for at, nodes in zip(used, np.split(inner, starts[1:]), strict=False):
            yield _Use(tree_sum.inputs[at], nodes)


def _through_group(schema: Schema, source: Input) -> Input:
    """A split on one of the user's one-hot columns is a split on the group."""
    if source.column not in schema.group_of:
        return source

    def read(levels: Floats) -> Floats:
        flags = schema.member_values(source.column, levels)
        for low, high in source.missing_ranges:
            flags = np.where((flags >= low) & (flags <= high), np.nan, flags)
        return flags if source.read is None else source.read(flags)

    return replace(source, column=schema.group_of[source.column], read=read, missing_ranges=())


def _edges(uses: Sequence[_Use], thresholds: Floats, shared_blanks: set[tuple[float, float]]) -> Floats:
    parts = [np.empty(0)]
    for source, nodes in uses:
        parts.append(thresholds[nodes] if source.edges is None else source.edges)
        parts += [
            np.array([low, np.nextafter(high, np.inf)]) for low, high in set(source.missing_ranges) - shared_blanks
        ]
    edges = np.unique(np.concatenate(parts))
    return edges[np.abs(edges) <= LARGEST]


def _route(nodes: NDArray[np.int32], merged: Tree, at: Ints, seen: Floats) -> Iterator[tuple[Ints, Bools]]:
    """Fill in the nodes that one cut describes, and yield the others with the bins that go left.

    `seen` is the input's value in each bin, the missing bin last.
    """
    present, thresholds = seen[:-1], merged.threshold[at]
    plain = np.array([node not in merged.left_sets for node in at.tolist()])
    nodes[at, MISSING_LEFT] = merged.missing_left[at] if np.isnan(seen[-1]) else seen[-1] < thresholds
    if (present[1:] >= present[:-1]).all() and not np.isnan(present[0]):
        nodes[at, CUT] = np.searchsorted(present, thresholds)
    elif (present[1:] <= present[:-1]).all() and not np.isnan(present[0]):
        nodes[at, CUT] = len(present) - np.searchsorted(present[::-1], thresholds)
        _mirror(nodes, at[plain])
    else:
        plain[:] = False
    alike = defaultdict(list)
    for node in at[~plain].tolist():
        listed = merged.left_sets.get(node)
        alike[merged.threshold[node] if listed is None else tuple(listed), merged.missing_left[node]].append(node)
    for (test, missing_left), group in alike.items():
        goes_left = np.isin(seen, test) if isinstance(test, tuple) else seen < test
        goes_left[np.isnan(seen)] = missing_left
        same = np.array(group)
        nodes[same, MISSING_LEFT], goes_left = goes_left[-1], goes_left[:-1]
        if not goes_left[0]:
            _mirror(nodes, same)
            goes_left = ~goes_left
        nodes[same, CUT] = count = goes_left.sum()
        if not goes_left[:count].all():
            yield same, goes_left


def _mirror(nodes: NDArray[np.int32], at: Ints) -> None:
    nodes[at, LEFT], nodes[at, RIGHT] = nodes[at, RIGHT], nodes[at, LEFT]
    nodes[at, MISSING_LEFT] = 1 - nodes[at, MISSING_LEFT]
