"""The group of cases with which a refused row is compared."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.reasons.shapley import shapley_of

REFERENCES = ("all", "cutoff")
# Those just past the threshold are the nearest tenth of the accepted cases, within these numbers.
_FEWEST_NEAR, _MOST_NEAR = 20, 500


class Reference(NamedTuple):
    """By row and column."""

    contribution: Floats  # the group's average
    middle: Floats  # its median, for a number with more than two values


def reference_for(decision: Decision, name: str, rows: Floats, signs: Ints) -> Reference:
    """`signs` is 1 for a row whose score is too low, and -1 for one whose score is too high."""
    groups = _groups(decision)
    if name == "all":
        # Shapley values are measured against the sample, so over the sample itself they average 0.
        return Reference(np.zeros(rows.shape), np.broadcast_to(groups.overall_middle, rows.shape))
    sides = np.column_stack(np.broadcast_arrays(signs, *decision.threshold.ends(decision.schema, rows)))
    distinct, same = np.unique(sides, axis=0, return_inverse=True)
    each = np.array([groups.just_past(*side) for side in distinct.tolist()]).reshape(-1, 2, rows.shape[1])
    return Reference(each[same.ravel(), 0], each[same.ravel(), 1])


@kept
def _groups(decision: Decision) -> "_Groups":
    return _Groups(decision)


class _Groups:
    def __init__(self, decision: Decision) -> None:
        self.decision, self.shapley = decision, shapley_of(decision)
        self.overall_middle = self._middle(self.shapley.sample)
        self.just_past = lru_cache(maxsize=256)(self._just_past)
        self._values: dict[int, Floats] = {}  # by case, since the groups of different thresholds overlap

    @cached_property
    def _scored(self) -> tuple[Floats, Floats, Bools]:
        """The cases that meet policy, their scores, and whether the model passes them."""
        cases = self.decision.taken_cases()
        cases = cases[~self.decision.failed(cases).any(axis=1)]
        return cases, *self.decision.passes(cases)

    def _just_past(self, sign: float, low: float, high: float) -> tuple[Floats, Floats]:
        """A row is compared with the cases that would pass its own threshold, whatever theirs is."""
        cases, scores, passes = self._scored
        accepted = np.flatnonzero((scores >= low) & (scores <= high) if self.decision.threshold.is_set else passes)
        if not len(accepted):
            raise SettingError(
                "No row of the case base is accepted, so none is just above the cutoff. Use reference='all'."
            )
        size = min(max(math.ceil(len(accepted) / 10), _FEWEST_NEAR), _MOST_NEAR)
        near = accepted[np.argsort(sign * scores[accepted], kind="stable")[:size]].tolist()
        new = [at for at in near if at not in self._values]
        self._values.update(zip(new, self.shapley.values(cases[new]), strict=True))
        return np.mean([self._values[at] for at in near], axis=0), self._middle(cases[near])

    def _middle(self, group: Floats) -> Floats:
        middle = np.full(group.shape[1], np.nan)
        for at, column in enumerate(self.decision.schema.columns):
            amounts = group[~column.is_missing(group[:, at]), at]
            if column.levels is None and len(np.unique(amounts)) > 2:
                middle[at] = np.median(amounts)
        return middle
