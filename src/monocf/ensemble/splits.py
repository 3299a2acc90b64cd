"""Restate the splits of tree sums as splits on bins of columns.

A number's bin is the count of its column's edges at or below it. A category's bin is its level. Missing is one more.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.ensemble.steps import Ranges, Steps, one_per_bin, steps_of
from monocf.features.column import Column
from monocf.model.graph import Node, variable
from monocf.model.intervals import along
from monocf.model.trees import LEAF, Tree, by_depth, joined

# The fields of a node. Bins below CUT go left, unless SUBSET is not -1: it then locates a running count, over the
# column's bins, of those that go left.
COLUMN, CUT, SUBSET, MISSING_LEFT, LEFT, RIGHT = range(6)


class Binned(NamedTuple):
    nodes: NDArray[np.int32]
    values: Floats
    subsets: NDArray[np.int32]
    roots: Ints
    edges: list[Floats]  # by column, up to the last that is split on
    missing_ranges: list[Ranges]


class _Use(NamedTuple):
    """The splits on one operand."""

    steps: Steps
    splits: Ints


def bin_splits(columns: Sequence[Column], sums: Sequence[Node], computed: Callable[[Node], int]) -> Binned:
    """All trees of all tree sums, in order, as one array of nodes.

    `computed` gives a column of its own to an operand that is no step function of one of `columns`.
    """
    merged, roots = joined([tree for tree_sum in sums for tree in tree_sum.data.trees])
    nodes = np.full((len(merged.left), 6), -1, dtype=np.int32)
    nodes[:, LEFT], nodes[:, RIGHT] = merged.left, merged.right
    uses: dict[int, list[_Use]] = defaultdict(list)
    for operand, splits in _splits_by_operand(sums, merged, roots):
        at, steps = _on_a_column(columns, operand, _cuts(merged, splits), computed)
        uses[at].append(_Use(steps, splits))

    subsets: dict[bytes, int] = {}
    counts, size = [np.zeros(1, dtype=np.int32)], 1
    all_edges, all_ranges = [], []
    for at in range(max([len(columns) - 1, *uses]) + 1):
        # A range counts as the missing bin only if every operand takes it for missing. Otherwise it is a bin by itself.
        shared = set.intersection(*(set(use.steps.missing_ranges) for use in uses[at])) if uses[at] else set()
        if at < len(columns) and (levels := columns[at].levels) is not None:
            edges = np.arange(1.0, len(levels))
            samples = np.concatenate([[0.0], edges, [np.nan]])
        else:
            edges = _edges(uses[at], shared, LARGEST if at < len(columns) else np.finfo(np.float64).max)
            samples = one_per_bin(edges)
        for steps, splits in uses[at]:
            given = samples.copy()  # a value from each bin
            for low, high in set(steps.missing_ranges) - shared:
                given[(samples >= low) & (samples <= high)] = np.nan
            nodes[splits, COLUMN] = at
            for same, goes_left in _route(nodes, merged, splits, along(steps.node, given)):
                if (key := goes_left.tobytes()) not in subsets:
                    subsets[key] = size
                    counts.append(np.cumsum([0, *goes_left], dtype=np.int32))
                    size += len(goes_left) + 1
                nodes[same, SUBSET] = subsets[key]
        all_edges.append(edges)
        all_ranges.append(tuple(sorted(shared)))
    return Binned(nodes, merged.value, np.concatenate(counts), roots, all_edges, all_ranges)


def column_steps(columns: Sequence[Column], node: Node, cuts: Floats | None) -> Steps | None:
    """As `steps_of`, for any node. None also where it does not read exactly one column, or has a tolerance."""
    if len(read := node.variables()) != 1 or node.has_tolerance():
        return None
    if read[0] < len(columns) and (levels := columns[read[0]].levels) is not None:
        return Steps(node, np.arange(1.0, len(levels)))
    return steps_of(node, cuts)


def _on_a_column(
    columns: Sequence[Column], operand: Node, cuts: Floats, computed: Callable[[Node], int]
) -> tuple[int, Steps]:
    if (steps := column_steps(columns, operand, cuts)) is not None:
        return operand.variables()[0], steps
    at = computed(operand)
    return at, Steps(variable(at), cuts)


def _splits_by_operand(sums: Sequence[Node], merged: Tree, roots: Ints) -> Iterator[tuple[Node, Ints]]:
    by_operand, first = defaultdict(list), 0
    for tree_sum in sums:
        count = len(tree_sum.data.trees)
        reached = np.concatenate(by_depth(merged.left, merged.right, roots[first : first + count]))
        first += count
        inner = reached[merged.left[reached] != LEAF]
        inner = inner[np.argsort(merged.input[inner], kind="stable")]
        used, starts = np.unique(merged.input[inner], return_index=True)
        for at, splits in zip(used, np.split(inner, starts[1:]), strict=False):
            by_operand[tree_sum.operands[at]].append(splits)
    return ((operand, np.concatenate(parts)) for operand, parts in by_operand.items())


def _cuts(merged: Tree, splits: Ints) -> Floats:
    """The values at which one of the splits may change its outcome."""
    listed = [at for at in splits.tolist() if at in merged.left_sets] if merged.left_sets else []
    members = np.array([member for at in listed for member in merged.left_sets[at]], dtype=np.float64)
    plain = merged.threshold[np.setdiff1d(splits, listed) if listed else splits]
    return np.unique(np.concatenate([plain, members, np.nextafter(members, np.inf)]))


def _edges(uses: Sequence[_Use], shared_ranges: set[tuple[float, float]], largest: float) -> Floats:
    parts = [np.empty(0)]
    for steps, _ in uses:
        parts.append(steps.edges)
        parts += [np.array([low, np.nextafter(high, np.inf)]) for low, high in {*steps.missing_ranges} - shared_ranges]
    edges = np.unique(np.concatenate(parts))
    return edges[np.abs(edges) <= largest]


def _route(nodes: NDArray[np.int32], merged: Tree, at: Ints, seen: Floats) -> Iterator[tuple[Ints, Bools]]:
    """Fill in the nodes that one cut describes, and yield the others with the bins that go left.

    `seen` is the operand's value in each bin, the missing bin last.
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
