"""Explanation cases: pairs of cases that the model tells apart, and that differ in few features.

1% of the pairs of 150,000 cases is over 100 million, so pairs are never stored. They are counted to decide which
features to drop, and a case's partners are found when a row needs them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np

from monocf._core.distance import count_differences
from monocf.arrays import Bools, Floats, Ints
from monocf.caching import kept
from monocf.case_based.distance import Metric
from monocf.decision.decision import Decision
from monocf.errors import SettingError, counted
from monocf.features.limits import Limit
from monocf.search.base import Method

_MAX_PAIRS = 4_000_000  # beyond this many pairs of opposite classes, a seeded sample of this size is counted
_PERMUTED_CASES = 2_000


@dataclass(frozen=True)
class ExplanationCases:
    """The pairs of cases that MBC and GCF work from.

    Attributes:
        count: How many pairs the model puts in opposite classes, with 1 to `max_changes` differences in `kept`.
        share: `count` as a share of all pairs of cases.
        estimated: Whether the count comes from a seeded sample of the pairs.
        kept: The features that distance and matching use, the most important first.
        dropped: The features that were left out to reach `min_share`, the least important first.
    """

    count: int
    share: float
    estimated: bool
    kept: tuple[str, ...]
    dropped: tuple[str, ...]

    def __str__(self) -> str:
        count = counted(self.count, "explanation case")
        if self.estimated:
            count = f"about {count}"
        return f"{count} ({self.share:.2%} of all pairs); dropped: {', '.join(self.dropped) or 'nothing'}"


@dataclass(frozen=True)
class CaseMethod(Method):
    """A method that works from explanation cases."""

    tolerance: float = 0.02
    min_share: float = 0.01

    def __post_init__(self) -> None:
        for name, meaning in (("tolerance", "a feature's range, such as 0.02"), ("min_share", "pairs, such as 0.01")):
            given = getattr(self, name)
            if isinstance(given, bool) or not isinstance(given, Real) or not 0 <= float(given) <= 1:
                raise SettingError(f"{name} is {given!r}. Expected a share, from 0 to 1, of {meaning}.")
            object.__setattr__(self, name, float(given))


class Side(NamedTuple):
    """The cases of one class."""

    positions: Ints  # in the whole case base
    profiles: Floats


class Partners(NamedTuple):
    """Accepted cases that form an explanation case with one rejected case, the nearest to it first."""

    positions: Ints  # in the whole case base
    differs: Bools  # by partner and limit

    def distinct(self) -> "Partners":
        """The nearest partner for each set of changeable differences."""
        packed = np.ascontiguousarray(np.packbits(self.differs, axis=1))
        first = np.sort(np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True)[1])
        return Partners(self.positions[first], self.differs[first])

    def subsets(self, limits: Sequence[Limit]) -> list[frozenset[int]]:
        """The differences, as sets of schema columns."""
        columns = np.array([limit.index for limit in limits])
        return [frozenset(columns[differs].tolist()) for differs in self.differs]


@dataclass(frozen=True)
class Pairing:
    """The case base by class, over the features that elimination kept."""

    metric: Metric
    thresholds: Floats  # by feature: how far apart two cases must be to differ
    max_differences: int
    rejected: Side
    accepted: Side
    summary: ExplanationCases

    def obstacle(self, limits: Sequence[Limit]) -> str | None:
        """Why no row can get an answer, if that is so."""
        if not len(self.rejected.positions) or not len(self.accepted.positions):
            return "The model gives every case the same outcome, so there are no explanation cases. Use method='exact'."
        if not any(self._features_of(limit) for limit in limits):
            return (
                "Every changeable feature was dropped to get enough explanation cases. "
                "Lower min_share, raise tolerance, or use method='exact'."
            )
        return None

    def partners(self, case: int, limits: Sequence[Limit]) -> Partners:
        """The partners of a rejected case, given by its place in `rejected`, that differ in something changeable."""
        profile = self.rejected.profiles[:, case]
        counts = count_differences(self.accepted.profiles, profile, self.thresholds)
        close = np.flatnonzero(counts <= self.max_differences)
        profiles = self.accepted.profiles.take(close, axis=1)
        differs = np.zeros((len(close), len(limits)), dtype=bool)
        for at, limit in enumerate(limits):
            for feature in self._features_of(limit):
                differs[:, at] |= np.abs(profiles[feature] - profile[feature]) >= self.thresholds[feature]
        useful = np.flatnonzero(differs.any(axis=1))
        useful = useful[np.argsort(self.metric.to_each(profiles, profile)[useful], kind="stable")]
        return Partners(self.accepted.positions[close[useful]], differs[useful])

    def _features_of(self, limit: Limit) -> list[int]:
        """The kept features that a mutable one changes: itself, and those that it moves."""
        columns = {limit.index, *self.metric.schema.moves.rates.get(limit.index, ())}
        return [feature for feature, at in enumerate(self.metric.features) if at in columns]


def explanation_cases(decision: Decision, method: Method, max_changes: int | None) -> ExplanationCases:
    if not isinstance(method, CaseMethod):
        raise SettingError("The exact method uses no explanation cases. Expected 'mbc' or 'gcf'.")
    if max_changes is not None and (
        type(max_changes) is bool or not isinstance(max_changes, Integral) or max_changes < 1
    ):
        raise SettingError(f"max_changes is {max_changes!r}. Expected a whole number from 1 up, or None.")
    return pairing_for(decision, method, max_changes).summary


def pairing_for(decision: Decision, method: CaseMethod, max_changes: int | None) -> Pairing:
    width = len(_features(decision))
    settings = (method.tolerance, method.min_share, int(min(max_changes or width, width)))
    return _eliminate(decision, *settings)


@kept
def cases_by_class(decision: Decision) -> tuple[Ints, Ints]:
    """The positions of the cases that the model rejects, and of those it accepts."""
    usable = np.flatnonzero(decision.takes(decision.cases))
    accepted = decision.decide(decision.cases[usable])[1]
    return usable[~accepted], usable[accepted]


def _features(decision: Decision) -> list[int]:
    """The columns in which cases can differ."""
    return [at for at in decision.schema.independent if not decision.schema.columns[at].virtual]


@kept
def _eliminate(decision: Decision, tolerance: float, min_share: float, max_differences: int) -> Pairing:
    full, rejected, accepted = _rank(decision)
    # Cases exactly the tolerance apart differ, though in binary 0.3 - 0.28 is a little under 0.02.
    thresholds = np.maximum(full.ranges * tolerance * (1 - 1e-9), np.finfo(np.float64).tiny)
    counts, estimated = _count_pairs(rejected.profiles, accepted.profiles, thresholds, max_differences)
    size = len(rejected.positions) + len(accepted.positions)
    shares = counts / max(size * (size - 1) // 2, 1)
    kept = len(full.features)
    while kept > max_differences and shares[kept] < min_share:
        kept -= 1
    names = tuple(decision.schema.columns[at].name for at in full.features)
    return Pairing(
        Metric.over(decision.schema, full.features[:kept]),
        thresholds[:kept],
        max_differences,
        Side(rejected.positions, rejected.profiles[:kept]),
        Side(accepted.positions, accepted.profiles[:kept]),
        ExplanationCases(round(counts[kept]), float(shares[kept]), estimated, names[:kept], names[kept:][::-1]),
    )


def _count_pairs(rejected: Floats, accepted: Floats, thresholds: Floats, max_differences: int) -> tuple[Floats, bool]:
    """How many explanation cases there are over the first 0, 1, 2, ... features, and whether that is an estimate."""
    total = rejected.shape[1] * accepted.shape[1]
    estimated = total > _MAX_PAIRS
    pairs = np.sort(np.random.default_rng(0).integers(total, size=_MAX_PAIRS)) if estimated else np.arange(total)
    first, second = np.divmod(pairs, max(accepted.shape[1], 1))
    counts, differences = np.zeros(len(thresholds) + 1), np.zeros(len(pairs), dtype=np.int32)
    for feature, threshold in enumerate(thresholds):
        differences += np.abs(rejected[feature, first] - accepted[feature, second]) >= threshold
        if not (close := differences <= max_differences).all():
            first, second, differences = first[close], second[close], differences[close]
        counts[feature + 1] = np.count_nonzero(differences)
    return counts * (total / _MAX_PAIRS if estimated else 1), estimated


@kept
def _rank(decision: Decision) -> tuple[Metric, Side, Side]:
    """The case base with its most important feature first, so that what elimination keeps is a prefix."""
    importance = None if _is_compound(decision) else _own_importance(decision)
    if importance is None:
        importance = _permutation_importance(decision)
    metric = Metric.over(decision.schema, sorted(_features(decision), key=lambda at: -importance[at]))
    rejected, accepted = (Side(side, metric.profiles(decision.cases[side])) for side in cases_by_class(decision))
    return metric, rejected, accepted


def _is_compound(decision: Decision) -> bool:
    """Whether the main model alone says too little: a feature that only a fraud check reads has no importance to it."""
    return bool(decision.scorers or decision.direct_columns)


def _own_importance(decision: Decision) -> Floats | None:
    """By schema column. An input that follows from other columns shares its importance among them."""
    if (own := decision.model.importances()) is None:
        return None
    schema = decision.schema
    behind = {member: [group] for member, group in schema.group_of.items()}
    behind |= {x.column: sorted(x.sources.intersection(_features(decision))) for x in schema.derivations}
    importance = np.zeros(len(schema.columns))
    for name, amount in zip(decision.model.inputs, np.nan_to_num(own), strict=True):
        sources = behind.get(schema.index[name], [schema.index[name]])
        importance[sources] += amount / max(len(sources), 1)
    return importance


def _permutation_importance(decision: Decision) -> Floats:
    """By schema column: how far P(desired) or the verdict moves, on average, when the column is shuffled."""

    def outcome(points: Floats) -> Floats:
        return decision.decide(points)[1].astype(np.float64) if _is_compound(decision) else decision.score(points)

    random = np.random.default_rng(0)
    sample = decision.cases[random.permutation(np.sort(np.concatenate(cases_by_class(decision))))[:_PERMUTED_CASES]]
    before, importance = outcome(sample), np.zeros(len(decision.schema.columns))
    for at in _features(decision):
        shuffled = sample.copy()
        shuffled[:, at] = np.roll(sample[:, at], 1)  # the sample is in random order already
        usable = decision.takes(decision.schema.follow(sample, shuffled))
        importance[at] = np.abs(outcome(shuffled[usable]) - before[usable]).sum() / max(usable.sum(), 1)
    return importance
