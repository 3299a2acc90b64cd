"""Bit masks over the leaves, from which the engine reads each tree's best reachable leaf (`_core/masks.pyx`).

Each tree owns a field of bits, with its leaves in it from the highest value down. A field is made of groups of 16 bits.
Small trees share a word, and a large tree, of over 64 leaves, has several words to itself, unless it can be a
lookup table.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.ensemble import Ensemble, Trees
from monocf.ensemble.splits import COLUMN, LEFT, RIGHT
from monocf.model.trees import LEAF
from monocf.search.tables import Tables, build_tables

WORD = 64
MAX_BYTES = 128 * 2**20
_GROUP = 16
_CACHE_LINE = 8  # words

Words = NDArray[np.uint64]


class Masks(NamedTuple):
    # A row with every bit set, a row with the first bit of each small tree's field, and then three tables a column with
    # one row a bin: the leaves that the bin reaches, those that it or a lower bin reaches, and it or a higher bin.
    words: Words
    first_rows: Ints  # by column
    small_starts: Ints  # sum s has its small trees in the words from small_starts[s] up to small_starts[s + 1]
    owners: NDArray[np.int32]  # by group of bits: its small tree
    large_starts: Ints  # by sum, into `large_trees`
    large_trees: Ints  # the first word of each
    leaves: NDArray[np.int32]  # by bit, in whole units
    units: Floats  # by sum
    errors: Floats  # by sum: how far a total in whole units can be from the library's own
    tables: Tables


def build_masks(ensemble: Ensemble) -> Masks | None:
    """None where they would outgrow `MAX_BYTES`, or the ensemble has smooth terms, which they cannot bound."""
    trees = ensemble.trees
    first_rows = 2 + 3 * np.cumsum([0, *(np.diff(trees.edge_starts) + 2)])
    least_bits = np.count_nonzero(~may_be_in_a_table(trees)) // 2
    if ensemble.terms or first_rows[-1] * least_bits // 8 > MAX_BYTES:
        return None
    leaves = ensemble.reached[trees.nodes[ensemble.reached, LEFT] == LEAF]
    tree_of = np.searchsorted(trees.roots, leaves, "right") - 1
    # The difference of any two leaves must fit 32 bits.
    lengths, units = np.diff(trees.sum_starts), np.maximum(ensemble.sizes, 1e-30) / 2**29
    sizes = np.bincount(tree_of)
    tables, tabled = build_tables(trees, sizes > WORD, np.repeat(units, lengths))
    sizes[tabled] = 0
    order = np.lexsort((-trees.top[leaves], tree_of))
    order = order[sizes[tree_of[order]] > 0]
    leaves, tree_of = leaves[order], tree_of[order]
    places, small_starts, width = _lay_out(sizes, trees.sum_starts)
    if first_rows[-1] * width * WORD // 8 > MAX_BYTES:
        return None

    bits = places[tree_of] + np.arange(len(leaves)) - np.searchsorted(tree_of, tree_of)
    words = _aligned((first_rows[-1], width))
    words[0] = ~np.uint64(0)
    _set(words, 1, places[(sizes > 0) & (sizes <= WORD)])
    _fill_tables(words, first_rows, ensemble, leaves, bits)
    values = np.zeros(width * WORD, dtype=np.int32)
    values[bits] = np.rint(trees.top[leaves] / np.repeat(units, lengths)[tree_of])
    owners = np.zeros(width * WORD // _GROUP, dtype=np.int32)
    owners[bits // _GROUP] = tree_of
    large = np.flatnonzero(sizes > WORD)
    large_starts, errors = np.searchsorted(large, trees.sum_starts), ensemble.errors + lengths * units
    return Masks(
        words,
        first_rows,
        small_starts,
        owners,
        large_starts,
        places[large] // WORD,
        values,
        units,
        errors,
        tables,
    )


def may_be_in_a_table(trees: Trees) -> Bools:
    """For each node, whether its tree is large, and splits on two columns at most."""
    columns = trees.nodes[:, COLUMN]
    lowest = np.minimum.reduceat(np.where(columns < 0, len(trees.edge_starts), columns), trees.roots)
    highest, sizes = np.maximum.reduceat(columns, trees.roots), np.diff(trees.roots, append=len(columns))
    between = (columns > lowest.repeat(sizes)) & (columns < highest.repeat(sizes))
    return np.repeat((sizes > 2 * WORD) & ~np.logical_or.reduceat(between, trees.roots), sizes)


def _aligned(shape: tuple[int, int]) -> Words:
    """Zeros that start on a cache line."""
    spare = np.zeros(shape[0] * shape[1] + _CACHE_LINE, dtype=np.uint64)
    start = -spare.ctypes.data // spare.itemsize % _CACHE_LINE
    return spare[start : start + shape[0] * shape[1]].reshape(shape)


def _lay_out(sizes: Ints, tree_starts: Ints) -> tuple[Ints, Ints, int]:
    """The first bit of each tree's field, where each sum's words start, and the words in all."""
    places, starts, fields = np.zeros_like(sizes), [0], -(-sizes // _GROUP) * _GROUP
    for first, end in pairwise(tree_starts):
        count = starts[-1]
        with_room: list[list[int]] = [[] for _ in range(WORD)]  # words, by how many bits they have free
        for tree in first + np.argsort(-fields[first:end], kind="stable"):
            if 0 < fields[tree] <= WORD:
                room = next((room for room in range(fields[tree], WORD, _GROUP) if with_room[room]), WORD)
                word, count = (count, count + 1) if room == WORD else (with_room[room].pop(), count)
                places[tree] = (word + 1) * WORD - room
                with_room[room - fields[tree]].append(word)
        starts.append(count + -count % _CACHE_LINE)
    widths = -(-sizes[sizes > WORD] // WORD)
    places[sizes > WORD] = WORD * (starts[-1] + np.cumsum(widths) - widths)
    count = max(starts[-1] + int(widths.sum()), 1)  # every tree may be a lookup table
    return places, np.array(starts), count + -count % _CACHE_LINE


def _set(table: Words, rows: Any, bits: Ints) -> None:
    np.bitwise_or.at(table, (rows, bits // WORD), np.uint64(1) << (bits % WORD).astype(np.uint64))


def _fill_tables(words: Words, first_rows: Ints, ensemble: Ensemble, leaves: Ints, bits: Ints) -> None:
    nodes = ensemble.trees.nodes
    splits, on_left, below = map(np.concatenate, zip(*_paths(ensemble, leaves, bits), strict=True))
    columns = nodes[splits, COLUMN]
    for column, (first, end) in enumerate(pairwise(first_rows)):
        at = np.flatnonzero(columns == column)
        point, up_to, onwards = words[first:end].reshape(3, -1, words.shape[1])
        point[:] = ~_unreachable(nodes[splits[at]], on_left[at], below[at], ensemble.trees.subsets, point.shape)
        up_to[:-1] = np.bitwise_or.accumulate(point[:-1])
        onwards[-2::-1] = np.bitwise_or.accumulate(point[-2::-1])
        up_to[-1] = onwards[-1] = point[-1]


def _paths(ensemble: Ensemble, leaves: Ints, bits: Ints) -> Iterator[tuple[Ints, Bools, Ints]]:
    """Each split above each leaf, whether the leaf is on its left, and the leaf's bit."""
    nodes = ensemble.trees.nodes
    splits, parents = ensemble.reached[nodes[ensemble.reached, LEFT] != LEAF], np.full(len(nodes), -1)
    parents[nodes[splits, LEFT]] = parents[nodes[splits, RIGHT]] = splits
    children = leaves
    for _ in ensemble.layers:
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
