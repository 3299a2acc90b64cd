"""Bit masks over each tree's leaves, so that bounding a box costs one pass over the trees.

Leaves are numbered from the highest value down. ANDing the masks of a box's columns gives the reachable leaves, and
the lowest set bit is then the best of them.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Floats, Ints
from monocf.models.forest import Forest
from monocf.models.splits import COLUMN, LEFT, RIGHT
from monocf.models.trees import LEAF

MAX_LEAVES = 64
MAX_BYTES = 512 * 2**20
_VECTOR = 16  # rows are padded to a whole number of vector registers

EVERY_LEAF = 0  # the row that rules nothing out

Words = NDArray[np.uint64]


class Masks(NamedTuple):
    """Of no width where trees are too deep or have too many thresholds. The search then walks them."""

    # Three tables a column, one row a bin: leaves that the bin reaches, then those that it or a lower bin reaches,
    # then those that it or a higher bin reaches.
    words: Words
    first_rows: Ints
    leaves: Floats  # by tree and bit
    coarse: NDArray[np.int32]  # the same in whole `units`, which add up in any order
    units: Floats  # for each sum
    errors: Floats  # how far a coarse sum can be from the library's own


def build_masks(forest: Forest) -> Masks:
    trees, reached = forest.trees, forest.reached
    count, sizes = len(trees.roots), np.diff(trees.edge_starts) + 2
    padded = -(-count // _VECTOR) * _VECTOR
    tree_of = np.searchsorted(trees.roots, np.arange(len(trees.nodes)), "right") - 1
    is_leaf = trees.nodes[reached, LEFT] == LEAF
    leaves = reached[is_leaf]
    widest = np.bincount(tree_of[leaves]).max()
    first_rows = 1 + 3 * np.cumsum([0, *sizes])
    if widest > MAX_LEAVES or first_rows[-1] * padded * 8 > MAX_BYTES:
        nothing = np.zeros(len(trees.single))
        return Masks(
            np.empty((first_rows[-1], 0), np.uint64),
            first_rows,
            np.empty((0, 0)),
            np.empty((0, 0), np.int32),
            nothing,
            nothing,
        )

    leaves = leaves[np.lexsort((-trees.top[leaves], tree_of[leaves]))]
    bits = np.arange(len(leaves)) - np.searchsorted(tree_of[leaves], tree_of[leaves])
    values = np.zeros((count, widest))
    values[tree_of[leaves], bits] = trees.top[leaves]
    below = np.zeros(len(trees.nodes), dtype=np.uint64)
    below[leaves] = np.uint64(1) << bits.astype(np.uint64)
    for level in reversed(forest.levels):
        inner = level[trees.nodes[level, LEFT] != LEAF]
        below[inner] = below[trees.nodes[inner, LEFT]] | below[trees.nodes[inner, RIGHT]]

    words = aligned((first_rows[-1], padded))
    words[EVERY_LEAF] = ~np.uint64(0)
    splits = reached[~is_leaf]
    for column, size in enumerate(sizes):
        at = splits[trees.nodes[splits, COLUMN] == column]
        point, up_to, onwards = words[first_rows[column] : first_rows[column + 1]].reshape(3, size, padded)
        point[:] = ~_unreachable(trees.nodes[at], tree_of[at], below, trees.subsets, point.shape)
        up_to[:-1] = np.bitwise_or.accumulate(point[:-1])
        onwards[-2::-1] = np.bitwise_or.accumulate(point[-2::-1])
        up_to[-1] = onwards[-1] = point[-1]

    largest = np.add.reduceat(np.abs(values).max(axis=1), trees.sum_starts[:-1])
    units, lengths = np.maximum(largest, 1e-30) / 2**30, np.diff(trees.sum_starts)
    coarse = np.rint(values / np.repeat(units, lengths)[:, None]).astype(np.int32)
    errors = lengths * (units + largest * np.where(trees.single, 2.0**-24, 2.0**-53))
    return Masks(words, first_rows, values, coarse, units, errors)


def aligned(shape: tuple[int, int]) -> Words:
    """Zeros that start on a cache line."""
    spare = np.zeros(shape[0] * shape[1] + 8, dtype=np.uint64)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + shape[0] * shape[1]].reshape(shape)


def _unreachable(nodes: Any, tree: Ints, below: Words, subsets: Any, shape: tuple[int, ...]) -> Words:
    """For each bin of one column, the leaves that its splits rule out."""
    _, cut, subset, missing_left, left, right = nodes.T
    plain = subset < 0
    from_cut, before_cut = np.zeros(shape, dtype=np.uint64), np.zeros(shape, dtype=np.uint64)
    np.bitwise_or.at(from_cut, (cut[plain], tree[plain]), below[left[plain]])
    np.bitwise_or.at(before_cut, (cut[plain], tree[plain]), below[right[plain]])
    lost = np.zeros(shape, dtype=np.uint64)
    lost[:-1] = np.bitwise_or.accumulate(from_cut[:-1]) | np.bitwise_or.accumulate(before_cut[:0:-1])[::-1]
    for at in np.flatnonzero(~plain):
        goes_left = np.diff(subsets[subset[at] : subset[at] + shape[0]]) == 1
        lost[:-1, tree[at]] |= np.where(goes_left, below[right[at]], below[left[at]])
    np.bitwise_or.at(lost[-1], tree, below[np.where(missing_left == 1, right, left)])
    return lost
