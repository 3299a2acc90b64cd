"""Choose which of the engine's three methods a call uses. They give the same answers, so this decides only its speed.

A row goes to the search by feature subsets, for an allowance of steps; then to its exact surface; and last to branch
and bound, which finishes any row. The choice follows from the model and the limits, and never from a clock.
"""

from functools import cached_property

import numpy as np

from monocf.arrays import Floats
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.splits import COLUMN, LEFT, SUBSET
from monocf.model.trees import LEAF
from monocf.search.arrays import UNLIMITED, Features, Formulas, Methods, Surfaces
from monocf.search.masks import Masks, build_masks, may_be_in_a_table

_SMALL_CAP, _FEW_SUBSETS = 3, 50_000
_SHORT_TRY, _FAIR_TRY, _LONGEST_TRY = 100, 4_000, 300_000
_MOST_FEATURES = 64  # a surface keeps a bit for each, in one word
_MOST_SUMS = 32  # and a table for each of these
# By cap: the slack at which masks take as long as a surface to find one answer. Several answers need about three times
# the bounds, and hardly more of a surface. These were measured on the benchmark workloads.
_EVEN_SLACK = {1: 50_000, 2: 5_000, 3: 500}
_SEVERAL_ANSWERS = 3
_MONOTONE_SLACK = 0.01


class Strategy:
    """What each method needs of an ensemble is built when a call first uses that method."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def methods(self, features: Features, formulas: Formulas, cap: int, several: bool, is_tight: bool) -> Methods:
        surfaces = self._surfaces if uses_surfaces(self._ensemble, features, formulas, cap) else None
        allowance = subset_allowance(features, cap, is_tight or surfaces is not None)
        if surfaces is not None and not prefers_masks(self._slack[features.columns].sum(), cap, several):
            allowance = 0
        return Methods(self._masks if allowance else None, allowance, surfaces)

    @cached_property
    def _slack(self) -> Floats:
        """By column: how much its splits loosen a bound by each tree's best leaf, which predicts the masks' work.

        A split counts 1, or next to nothing where the first sum is monotone: that is the deciding model's, and it
        discards most boxes. One in a lookup table counts -1, since masks read a table at once and a surface walks it.
        """
        ensemble, trees = self._ensemble, self._ensemble.trees
        splits = ensemble.reached[trees.nodes[ensemble.reached, LEFT] != LEAF]
        end_of_first = np.append(trees.roots, len(trees.nodes))[trees.sum_starts[1]]
        is_monotone = np.logical_or(*ensemble.trends_at(splits[splits < end_of_first]))
        columns = trees.nodes[splits, COLUMN]
        weights = np.where(may_be_in_a_table(trees)[splits], -1, np.where(is_monotone, _MONOTONE_SLACK, 1)[columns])
        return np.bincount(columns, weights, len(is_monotone)).astype(np.float64)

    @cached_property
    def _masks(self) -> Masks | None:
        return build_masks(self._ensemble)

    @cached_property
    def _surfaces(self) -> Surfaces:
        trees = self._ensemble.trees
        by_category = np.zeros(len(trees.edge_starts) - 1, dtype=bool)
        by_category[trees.nodes[trees.nodes[:, SUBSET] >= 0, COLUMN]] = True
        return Surfaces(self._ensemble.sizes, by_category)


def uses_surfaces(ensemble: Ensemble, features: Features, formulas: Formulas, cap: int) -> bool:
    """A surface needs each column that the model reads to move with one feature at most."""
    has_terms = len(formulas.targets) > formulas.n_derived + formulas.n_constraints
    return bool(
        cap <= _SMALL_CAP
        and len(features.columns) <= _MOST_FEATURES
        and len(ensemble.sizes) <= _MOST_SUMS
        and not has_terms
        and not formulas.source_starts[formulas.n_derived]
    )


def prefers_masks(slack: float, cap: int, several: bool) -> bool:
    return slack * (_SEVERAL_ANSWERS if several else 1) <= _EVEN_SLACK[cap]


def subset_allowance(features: Features, cap: int, has_rival: bool) -> int:
    """How many steps the search by feature subsets gets, before another method takes over a row.

    Branch and bound takes as long as 3,000 to 100,000 steps, whatever the cap. Under a small cap there are few subsets,
    and they need fewer steps than that. Otherwise they get a short try, which settles the rows that need one change.
    """
    if not has_rival:
        return UNLIMITED  # there is no surface, and the Lagrangian bound would add nothing to the masks'
    subsets = np.ones(1)  # by size
    for directions in (np.diff(features.starts) > 0).reshape(-1, 2).sum(axis=1):
        subsets = np.convolve(subsets, [1, directions])[: cap + 1]
    if cap <= _SMALL_CAP or (cap == _SMALL_CAP + 1 and subsets.sum() <= _FEW_SUBSETS):
        return int(min(_FAIR_TRY + 4 * subsets.sum(), _LONGEST_TRY))
    return _FAIR_TRY if subsets.sum() <= _FEW_SUBSETS else _SHORT_TRY
