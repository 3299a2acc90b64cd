"""Choose which of the engine's three methods a call uses. They give the same answers, so this decides only its speed.

A row goes to the search by feature subsets, for an allowance of steps; then to its exact surface; and last to branch
and bound, which finishes any row. The choice follows from the model and the limits, and never from a clock.
"""

from functools import cached_property

import numpy as np

from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.splits import COLUMN, SUBSET
from monocf.search.arrays import UNLIMITED, Features, Formulas, Methods, Surfaces
from monocf.search.masks import Masks, build_masks

_SMALL_CAP, _FEW_SUBSETS = 3, 50_000
_SHORT_TRY, _FAIR_TRY, _LONGEST_TRY = 100, 4_000, 300_000
_MOST_FEATURES = 64  # a surface keeps a bit for each, in one word
_MOST_SUMS = 32  # and a table for each of these


class Strategy:
    """What each method needs of an ensemble is built when a call first uses that method."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def methods(self, features: Features, formulas: Formulas, cap: int, is_tight: bool) -> Methods:
        surfaces = self._surfaces if uses_surfaces(self._ensemble, features, formulas, cap) else None
        allowance = subset_allowance(features, cap, is_tight, surfaces is not None)
        return Methods(self._masks if allowance else None, allowance, surfaces)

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


def subset_allowance(features: Features, cap: int, is_tight: bool, has_surfaces: bool) -> int:
    """How many steps the search by feature subsets gets, before another method takes over a row.

    Branch and bound takes as long as 3,000 to 100,000 steps, whatever the cap. Under a small cap there are few subsets,
    and they need fewer steps than that. Otherwise they get a short try, which settles the rows that need one change.
    """
    if has_surfaces and not features.monotone.all():
        return 0
    if not is_tight and not has_surfaces:
        return UNLIMITED  # the Lagrangian bound would add nothing to the masks'
    subsets = np.ones(1)  # by size
    for directions in (np.diff(features.starts) > 0).reshape(-1, 2).sum(axis=1):
        subsets = np.convolve(subsets, [1, directions])[: cap + 1]
    if cap <= _SMALL_CAP or (cap == _SMALL_CAP + 1 and subsets.sum() <= _FEW_SUBSETS):
        return int(min(_FAIR_TRY + 4 * subsets.sum(), _LONGEST_TRY))
    return _FAIR_TRY if subsets.sum() <= _FEW_SUBSETS else _SHORT_TRY
