"""InterpretML's explainable boosting machines: an intercept, and a lookup table for each feature or pair."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from monocf.errors import NotExact
from monocf.model.graph import Node
from monocf.model.trees import Tree
from monocf.readers.links import Outputs, from_logits, log_linked, regression
from monocf.readers.reader import TreeReader, not_fitted
from monocf.readers.steps.lineage import Lineage, around, as_numbers, take


class Boosted(TreeReader):
    """A table's axis has a slot for a missing value, then one for each bin or category, then one for an unknown one."""

    needs_pandas = True

    def __init__(self, native: Any) -> None:
        if not hasattr(native, "has_fitted_"):
            raise not_fitted(native)
        super().__init__(native)
        if self.names == tuple(f"feature_{at:04}" for at in range(len(native.bins_))):
            self.names = None  # it was trained on an array
        used = sorted({at for features in native.term_features_ for at in features})
        self.categorical = [at for at in used if isinstance(native.bins_[at][0], dict)]
        self.numeric = [at for at in used if at not in self.categorical]

    def enter(self, lineage: Lineage) -> Lineage:
        """To its numbers as they are, and then the slot of each category."""
        levels: dict[int, list[str]] = {}
        breaks = {}
        for at in self.categorical:
            texts = list(self.native.bins_[at][0])
            try:  # it takes any column of two numbers for a category, and keeps their text
                breaks[at] = around(map(float, texts))
            except ValueError:
                levels |= {} if {*texts} <= {"False", "True"} else {at: texts}
        origins = [*self.numeric, *self.categorical]
        return (
            lineage.encoding(levels)
            .breaking(breaks)
            .then(self._matrix, origins, range(len(self.numeric), len(origins)))
        )

    def sums(self) -> list[list[Tree]]:
        model, position = self.native, {at: x for x, at in enumerate([*self.numeric, *self.categorical])}
        intercepts = np.ravel(model.intercept_)
        sums = [[Tree.constant(intercept)] for intercept in intercepts]
        for features, scores in zip(model.term_features_, model.term_scores_, strict=True):
            cuts, slots = zip(*(self._axis(at, len(features)) for at in features), strict=True)
            cells = scores.reshape(*scores.shape[: len(features)], -1)[np.ix_(*slots)]
            for which, trees in enumerate(sums):
                trees.append(Tree.table([position[at] for at in features], cuts, cells[..., which]))
        return sums

    def link(self, totals: Sequence[Node]) -> Outputs:
        link = self.native.link_
        if link in ("logit", "mlogit") and self.kind == "probability":
            return Outputs(from_logits(totals), totals)
        if link in ("identity", "log"):
            return regression(totals[0]) if link == "identity" else log_linked(totals[0])
        raise NotExact(f"its link function is {link}")

    def _axis(self, at: int, term_size: int) -> tuple[Any, list[int]]:
        """A feature's cuts in a term, and the library's slot for each of `Tree.table`'s. Pairs have coarser bins."""
        levels = self.native.bins_[at]
        bins = levels[min(len(levels), term_size) - 1]
        if at in self.numeric:
            return bins, [*range(1, len(bins) + 2), 0]
        if bins != levels[0]:
            raise NotExact(f"it groups the categories of {self.native.feature_names_in_[at]} in several ways")
        count = max(bins.values(), default=0) + 2
        return np.arange(1.0, count), [*range(count), 0]

    def _matrix(self, data: Any) -> Any:
        numbers = as_numbers(take(self.numeric, data))
        if not self.categorical:
            return numbers
        # It matches a cell to a category by rules of its own. So ask a copy whose tables number their slots.
        probe = copy.copy(self.native)
        probe.term_features_, probe.intercept_ = [(at,) for at in self.categorical], np.zeros(1)
        probe.term_scores_ = [np.arange(max(probe.bins_[at][0].values(), default=0) + 2.0) for at in self.categorical]
        if hasattr(probe, "classes_"):
            probe.classes_ = probe.classes_[:2]
        return np.hstack([numbers, probe.eval_terms(data)])
