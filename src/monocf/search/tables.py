"""Large trees of one or two columns as lookup tables, which the engine reads in place of masks (`_core/tables.pyx`)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.ensemble import Trees
from monocf.ensemble.splits import COLUMN, CUT, LEFT, RIGHT, SUBSET
from monocf.model.trees import LEAF

_MOST_CELLS = 2**14


class Tables(NamedTuple):
    """Table t has the axes 2t and 2t + 1. A slot is a run of a column's bins that the tree cannot tell apart."""

    sum_starts: Ints
    columns: Ints  # by table and axis
    slot_starts: Ints  # by axis, into `slots`
    slots: NDArray[np.int32]  # for each bin of the axis's column, the missing bin last
    cell_starts: Ints  # by table
    cells: NDArray[np.int32]  # in whole units of their sum


def build_tables(trees: Trees, is_large: Bools, units: Floats) -> tuple[Tables, Ints]:
    """The tables, and which trees they stand for. `is_large` and `units` are by tree."""
    ends, n_bins = np.append(trees.roots[1:], len(trees.nodes)), np.diff(trees.edge_starts) + 2
    chosen, columns, slots, cells = [], [], [], []
    for tree in np.flatnonzero(is_large).tolist():
        splits = trees.nodes[trees.roots[tree] : ends[tree]]
        splits = splits[splits[:, LEFT] != LEAF]
        own = np.unique(splits[:, COLUMN])
        if len(own) > 2:
            continue
        axes = [_slots(splits[splits[:, COLUMN] == column], n_bins[column]) for column in own]
        if len(own) == 1:
            own, axes = own.repeat(2), [np.zeros_like(axes[0]), *axes]
        if (axes[0][-1] + 1) * (axes[1][-1] + 1) <= _MOST_CELLS:
            first, second = np.meshgrid(*(np.unique(axis, return_index=True)[1] for axis in axes), indexing="ij")
            cells.append(np.rint(_values(trees, tree, own[1], first.ravel(), second.ravel()) / units[tree]))
            chosen.append(tree)
            columns.append(own)
            slots += axes
    tables = Tables(
        np.searchsorted(chosen, trees.sum_starts),
        np.array(columns, dtype=np.int64).reshape(-1, 2),
        np.cumsum([0, *map(len, slots)]),
        np.concatenate([[], *slots]).astype(np.int32),
        np.cumsum([0, *map(len, cells)]),
        np.concatenate([[], *cells]).astype(np.int32),
    )
    return tables, np.array(chosen, dtype=np.int64)


def _slots(splits: NDArray[np.int32], n_bins: int) -> Ints:
    starts = np.full(n_bins, (splits[:, SUBSET] >= 0).any())
    starts[splits[:, CUT]] = starts[0] = starts[-1] = True
    return np.cumsum(starts) - 1


def _values(trees: Trees, tree: int, second_column: int, first_bins: Ints, second_bins: Ints) -> Floats:
    """A tree's leaf for each pair of bins."""
    at = np.full(len(first_bins), trees.roots[tree])
    while len(open_cells := np.flatnonzero(trees.nodes[at, LEFT] != LEAF)):
        nodes = trees.nodes[at[open_cells]]
        column, cut, subset, missing_left = nodes.T[:4]
        bins = np.where(column == second_column, second_bins[open_cells], first_bins[open_cells])
        is_missing = bins == np.diff(trees.edge_starts)[column] + 1
        goes_left, listed = np.where(is_missing, missing_left == 1, bins < cut), (subset >= 0) & ~is_missing
        places = subset[listed] + bins[listed]
        goes_left[listed] = trees.subsets[places + 1] > trees.subsets[places]
        at[open_cells] = np.where(goes_left, nodes[:, LEFT], nodes[:, RIGHT])
    return trees.top.take(at)
