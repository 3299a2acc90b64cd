"""Bit masks over the forest's leaves, so that bounding a box costs one pass over a row of words.

Each tree owns a field of bits, with its leaves in it from the highest value down. ANDing the masks of a box's columns
gives the reachable leaves, and the lowest set bit of a field is then that tree's best. Small trees share a word. A
*wide* tree, of over 64 leaves, has several words to itself.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.models.forest import Forest
from monocf.models.splits import COLUMN, LEFT, RIGHT
from monocf.models.trees import LEAF
from monocf.search.blocks import BLOCK

WORD = 64
MAX_BYTES = 512 * 2**20

# The first two rows: every leaf, and the first bit of each field that lies within one word.
EVERY_LEAF, FIELDS = range(2)

Words = NDArray[np.uint64]


class Masks(NamedTuple):
    """Of no width where they would outgrow `MAX_BYTES`. The search then walks the trees."""

    # Three tables a column, one row a bin: leaves that the bin reaches, then those that it or a lower bin reaches,
    # then those that it or a higher bin reaches.
    words: Words
    first_rows: Ints
    places: Ints  # by tree: the first bit of its field
    sum_starts: Ints  # sum s has its small trees in the words from sum_starts[s] up to sum_starts[s + 1]
    wide: Ints  # the first word of each wide tree
    wide_starts: Ints  # by sum
    leaves: Floats  # by bit
    coarse: NDArray[np.int32]  # the same in whole `units`, which add up in any order
    peaks: Ints  # for each sum, the coarse total of its small trees' highest leaves
    units: Floats  # for each sum
    errors: Floats  # how far a coarse sum can be from the library's own


def build_masks(forest: Forest) -> Masks:
    trees, reached = forest.trees, forest.reached
    leaves = reached[trees.nodes[reached, LEFT] == LEAF]
    tree_of = np.searchsorted(trees.roots, leaves, "right") - 1
    order = np.lexsort((-trees.top[leaves], tree_of))
    leaves, tree_of, sizes = leaves[order], tree_of[order], np.bincount(tree_of)
    places, sum_starts, width = _lay_out(sizes, trees.sum_starts)
    first_rows = FIELDS + 1 + 3 * np.cumsum([0, *(np.diff(trees.edge_starts) + 2)])
    bits = places[tree_of] + np.arange(len(leaves)) - np.searchsorted(tree_of, tree_of)

    fits = first_rows[-1] * width * WORD // 8 <= MAX_BYTES
    words = aligned((first_rows[-1], width * fits))
    if fits:
        words[EVERY_LEAF] = ~np.uint64(0)
        _set(words, FIELDS, places[sizes <= WORD])
        _fill_tables(words, first_rows, forest, leaves, bits)

    lengths = np.diff(trees.sum_starts)
    largest = np.add.reduceat(np.maximum(trees.top, -forest.bottom)[trees.roots], trees.sum_starts[:-1])
    units = np.maximum(largest, 1e-30) / 2**30
    errors = lengths * (units + largest * np.where(trees.single, 2.0**-24, 2.0**-53))
    values, coarse = np.zeros(width * WORD), np.zeros(width * WORD, dtype=np.int32)
    values[bits], coarse[bits] = trees.top[leaves], np.rint(trees.top[leaves] / np.repeat(units, lengths)[tree_of])
    wide = np.flatnonzero(sizes > WORD)
    wide_starts = np.searchsorted(wide, trees.sum_starts)
    peaks = np.add.reduceat(coarse[places] * (sizes <= WORD), trees.sum_starts[:-1], dtype=np.int64)
    return Masks(
        words, first_rows, places, sum_starts, places[wide] // WORD, wide_starts, values, coarse, peaks, units, errors
    )


def aligned(shape: tuple[int, int]) -> Words:
    """Zeros that start on a cache line."""
    spare = np.zeros(shape[0] * shape[1] + 8, dtype=np.uint64)
    start = -spare.ctypes.data % 64 // spare.itemsize
    return spare[start : start + shape[0] * shape[1]].reshape(shape)


def _lay_out(sizes: Ints, tree_starts: Ints) -> tuple[Ints, Ints, int]:
    """Where each tree's field starts, where each sum's words start, and the words in all."""
    places, sum_starts = np.zeros_like(sizes), [0]
    for first, end in pairwise(tree_starts):
        count = sum_starts[-1]
        with_room: list[list[int]] = [[] for _ in range(WORD)]  # words, by how many bits they have free
        for tree in first + np.argsort(-sizes[first:end], kind="stable"):
            if sizes[tree] <= WORD:
                room = next((room for room in range(sizes[tree], WORD) if with_room[room]), WORD)
                word, count = (count, count + 1) if room == WORD else (with_room[room].pop(), count)
                places[tree] = (word + 1) * WORD - room
                with_room[room - sizes[tree]].append(word)
        sum_starts.append(count + -count % BLOCK)
    spans = -(-sizes[sizes > WORD] // WORD)
    places[sizes > WORD] = WORD * (sum_starts[-1] + np.cumsum(spans) - spans)
    count = sum_starts[-1] + int(spans.sum())
    return places, np.array(sum_starts), count + -count % BLOCK


def _set(table: Words, rows: Any, bits: Ints) -> None:
    np.bitwise_or.at(table, (rows, bits // WORD), np.uint64(1) << (bits % WORD).astype(np.uint64))


def _fill_tables(words: Words, first_rows: Ints, forest: Forest, leaves: Ints, bits: Ints) -> None:
    nodes = forest.trees.nodes
    splits, on_left, below = map(np.concatenate, zip(*_paths(forest, leaves, bits), strict=True))
    columns = nodes[splits, COLUMN]
    for column, (first, end) in enumerate(pairwise(first_rows)):
        at = np.flatnonzero(columns == column)
        point, up_to, onwards = words[first:end].reshape(3, -1, words.shape[1])
        point[:] = ~_unreachable(nodes[splits[at]], on_left[at], below[at], forest.trees.subsets, point.shape)
        up_to[:-1] = np.bitwise_or.accumulate(point[:-1])
        onwards[-2::-1] = np.bitwise_or.accumulate(point[-2::-1])
        up_to[-1] = onwards[-1] = point[-1]


def _paths(forest: Forest, leaves: Ints, bits: Ints) -> Iterator[tuple[Ints, Bools, Ints]]:
    """Each split above each leaf, whether the leaf is on its left, and the leaf's bit."""
    nodes = forest.trees.nodes
    splits, parents = forest.reached[nodes[forest.reached, LEFT] != LEAF], np.full(len(nodes), -1)
    parents[nodes[splits, LEFT]] = parents[nodes[splits, RIGHT]] = splits
    children = leaves
    for _ in forest.levels:
        children, bits = children[parents[children] >= 0], bits[parents[children] >= 0]
        yield parents[children], nodes[parents[children], LEFT] == children, bits
        children = parents[children]


def _unreachable(splits: Any, on_left: Bools, bits: Ints, subsets: Any, shape: tuple[int, ...]) -> Words:
    """For each bin of one column, the leaves that its splits rule out."""
    _, cut, subset, missing_left, _, _ = splits.T
    lost, from_cut, before_cut = (np.zeros(shape, dtype=np.uint64) for _ in range(3))
    for table, side in ((from_cut, on_left & (subset < 0)), (before_cut, ~on_left & (subset < 0))):
        _set(table, cut[side], bits[side])
    lost[:-1] = np.bitwise_or.accumulate(from_cut[:-1]) | np.bitwise_or.accumulate(before_cut[:0:-1])[::-1]
    listed = np.flatnonzero(subset >= 0)
    for its_bin in range(shape[0] - 1 if len(listed) else 0):
        goes_left = subsets[subset[listed] + its_bin + 1] > subsets[subset[listed] + its_bin]
        _set(lost, its_bin, bits[listed[goes_left != on_left[listed]]])
    _set(lost, -1, bits[(missing_left == 1) != on_left])
    return lost
