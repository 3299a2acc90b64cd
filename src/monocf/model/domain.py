"""Can the model take this? A row that it cannot take is unreadable, and no answer holds such a value."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.model.graph import Node, variable, weighted_sum

_NO_RANGES = np.empty((0, 2))
_HUGE = 1e20


@dataclass(frozen=True, eq=False)
class Domain:
    """The point values that a model refuses, by the position of their column."""

    ranges: Mapping[int, Floats] = field(default_factory=dict)  # closed intervals, ascending and apart
    blanks: frozenset[int] = frozenset()  # the columns that must be filled

    @classmethod
    def refusing(cls, values: Mapping[int, Any], ranges: Mapping[int, Any] | None = None) -> "Domain":
        """`values` lists single values, such as levels, with NaN for a blank."""
        parts = [cls({at: np.reshape(own, (-1, 2)) for at, own in (ranges or {}).items()})]
        for at, own in values.items():
            own = np.asarray(own, dtype=np.float64)
            blanks = frozenset([at] if np.isnan(own).any() else [])
            parts.append(cls({at: own[~np.isnan(own), None].repeat(2, axis=1)}, blanks))
        return cls.shared(parts)

    @classmethod
    def shared(cls, domains: Iterable["Domain"]) -> "Domain":
        """What several models can all take."""
        ranges: dict[int, Floats] = {}
        blanks: frozenset[int] = frozenset()
        for domain in domains:
            blanks |= domain.blanks
            for at, own in domain.ranges.items():
                ranges[at] = np.concatenate([ranges.get(at, _NO_RANGES), own])
        return cls({at: _merged(own) for at, own in sorted(ranges.items()) if len(own)}, blanks)

    @property
    def columns(self) -> list[int]:
        return sorted({*self.ranges, *self.blanks})

    def refuses(self, at: int, values: Floats) -> Bools:
        refused: Bools = np.isnan(values) & (at in self.blanks)
        if at in self.ranges:
            lows, highs = self.ranges[at].T
            refused |= values <= np.append(np.nan, highs)[np.searchsorted(lows, values, "right")]
        return refused

    def takes(self, points: Floats) -> Bools:
        taken = np.ones(len(points), dtype=bool)
        if not self.ranges and not self.blanks:
            return taken
        # A pipeline refuses huge numbers in every column. Looking at each column in turn would slow a small call.
        suspects = self._ordinary if (np.abs(points) < _HUGE).all() else self.columns
        for at in suspects:
            taken &= ~self.refuses(at, points[:, at])
        return taken

    def gate(self, within: Mapping[int, float], blanks: Collection[int] = ()) -> Node | None:
        """A node that is at least 0 where the model takes a point, or None if there is nothing to test.

        It tests each column of `within` for refused numbers up to the size given there, and `blanks` for being filled.
        """
        checks = []
        for at in sorted({*within, *blanks}):
            lows, highs = self.ranges.get(at, _NO_RANGES).T
            edges = np.sort(np.concatenate([lows, np.nextafter(highs, np.inf)]))
            edges = edges[np.abs(edges) < within.get(at, 0)]
            if len(edges) or at in blanks:
                refused = self.refuses(at, np.append(np.nextafter(edges[:1], -np.inf), edges)) if len(edges) else [0]
                checks.append(variable(at).lookup(edges, np.append(refused, at in blanks)))
        return weighted_sum(checks, [-2.0] * len(checks), 1.0) if checks else None

    @cached_property
    def _ordinary(self) -> list[int]:
        """The columns in which a number of ordinary size is refused."""
        return [at for at, own in self.ranges.items() if np.abs(np.clip(0, *own.T)).min() < _HUGE]


def _merged(ranges: Floats) -> Floats:
    lows, highs = ranges[np.argsort(ranges[:, 0])].T
    highs = np.maximum.accumulate(highs)
    is_apart = lows[1:] > np.nextafter(highs[:-1], np.inf)
    return np.column_stack([lows[np.append(True, is_apart)], highs[np.append(is_apart, True)]])
