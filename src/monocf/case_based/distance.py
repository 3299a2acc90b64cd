"""The paper's feature distance, and scans of a case base with it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from monocf._core.distance import distances_to
from monocf.arrays import Floats, Ints
from monocf.features.schema import Schema

# The distance in one feature is min(|a - b| / range, 1). A blank, or a level without a rank, is stored as a number so
# far from all others that this gives 1. An unordered category has the range 1, so its levels are also 1 apart.
_MISSING, _UNRANKED = -1e300, 1e200


@dataclass(frozen=True)
class Metric:
    """Range-scaled Manhattan distance over some features. It works on *profiles*: arrays with a row for each."""

    schema: Schema
    features: tuple[int, ...]  # schema columns
    ranges: Floats

    @classmethod
    def over(cls, schema: Schema, features: Sequence[int]) -> "Metric":
        ranges = [
            column.high - column.low if column.levels is None else column.ordered * (column.offered - 1)
            for column in (schema.columns[at] for at in features)
        ]
        return cls(
            schema, tuple(features), np.array([extent if extent > 0 else 1.0 for extent in ranges], dtype=np.float64)
        )

    def profiles(self, points: Floats) -> Floats:
        profiles = np.empty((len(self.features), len(points)))
        for cells, at in zip(profiles, self.features, strict=True):
            column, values = self.schema.columns[at], points[:, at]
            ranked = np.where(values >= column.offered, (values + 1) * _UNRANKED, values) if column.ordered else values
            cells[:] = np.where(column.is_missing(values), _MISSING, ranked)
        return profiles

    def between(self, first: Floats, second: Floats) -> Floats:
        """The distance from each of the first profiles to its counterpart in the second."""
        ranges = self.ranges[:, None]
        return np.asarray((np.minimum(np.abs(first - second), ranges) / ranges).sum(axis=0))

    def to_each(self, profiles: Floats, profile: Floats) -> Floats:
        return distances_to(np.ascontiguousarray(profiles), profile, self.ranges)

    def to_nearest(self, profiles: Floats, others: Floats) -> Floats:
        """The distance from each of the others to the nearest of the profiles."""
        return np.array([self.to_each(profiles, other).min(initial=np.inf) for other in others.T], dtype=np.float64)


def nearest_first(distances: Floats) -> Iterator[Ints]:
    """Positions by distance and then position, in growing runs. Most callers stop early, so little is sorted."""
    size, reached = 16, -np.inf
    while reached < np.inf:
        bound = np.partition(distances, size)[size] if size < len(distances) else np.inf
        run = np.flatnonzero((distances > reached) & (distances <= bound))
        if len(run):
            yield run[np.argsort(distances[run], kind="stable")]
        size, reached = 8 * size, bound
