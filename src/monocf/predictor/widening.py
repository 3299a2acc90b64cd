"""A pipeline on a table in which some new values do not fit their column: 200 in int8, or 2.5 in int16.

To write such a value, a user widens the column, and the pipeline may then compute every column in another precision.
It is in effect one model for each set of widened columns, and a point's own values say which of them scores it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.ensemble.steps import one_per_bin
from monocf.errors import NotExact
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, SmallType
from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable, weighted_sum
from monocf.model.scores import Scores

MAX_COLUMNS = 4  # each doubles the number of trees
MAX_WHOLE_NUMBERS = 20_000  # of a column that also takes fractions: each is a bin
_HUGE = 1e25  # above any score


class Overflow(NamedTuple):
    """A column whose dtype cannot hold all of its new values, which lie from `low` to `high`."""

    name: str
    dtype: SmallType
    low: float
    high: float
    whole: bool

    def edges(self) -> Floats:
        """Each value at which the new values start or cease to fit."""
        low, high = self.dtype.range
        ends = np.array([low, np.nextafter(high, np.inf)])
        if self.whole or self.dtype.name in SHORT_FLOATS:
            return ends
        fitting = np.arange(math.ceil(max(low, self.low)), min(high, self.high) + 1, dtype=np.float64)
        if len(fitting) > MAX_WHOLE_NUMBERS:
            raise NotExact(f"{self.name} is {self.dtype.name}, and may take fractions (convert it to float64)")
        return np.unique(np.concatenate([ends, fitting, np.nextafter(fitting, np.inf)]))

    def widens(self, values: Floats) -> Any:
        """Values outside the range are the rows' own, and fit. Where new values are whole, only their size counts."""
        is_new = (values >= self.low) & (values <= self.high) & (not self.whole)
        return ~self.dtype.holds(np.where(is_new, values, np.floor(values))) & ~np.isnan(values)


def by_widening(schema: Schema, overflows: Sequence[Overflow], points: Floats) -> Iterator[tuple[list[str], Bools]]:
    """Each set of columns that some of the points need widened, and those points."""
    flags = np.column_stack([x.widens(points[:, schema.index[x.name]]) for x in overflows])
    for widened in np.unique(flags, axis=0).tolist():
        yield [overflow.name for overflow in compress(overflows, widened)], (flags == widened).all(axis=1)


def widened_scores(schema: Schema, overflows: Sequence[Overflow], read: Callable[[list[str]], Scores]) -> Scores:
    """One graph for all those models. `read` gives the one for a set of widened columns."""
    if len(overflows) > MAX_COLUMNS:
        names = ", ".join(overflow.name for overflow in overflows)
        raise NotExact(f"new values do not fit the dtypes of {names} (convert them to float64)")
    parts, ceilings = [], []
    for widened in product((False, True), repeat=len(overflows)):
        parts.append(read([overflow.name for overflow in compress(overflows, widened)]))
        mismatches = [_mismatch(schema, *pair) for pair in zip(overflows, widened, strict=True)]
        ceilings.append(weighted_sum(mismatches, [-2.0] * len(mismatches), 1.0) * _HUGE)

    def chosen(nodes: Sequence[Node]) -> Node:
        """Every part but the one that applies is held down far below any score."""
        return reduce_with(Op.MAX, [apply(Op.MIN, *pair) for pair in zip(nodes, ceilings, strict=True)])

    gate = chosen([part.gate or constant(1) for part in parts]) if any(part.gate for part in parts) else None
    return replace(parts[0], output=chosen([x.output for x in parts]), lead=chosen([x.lead for x in parts]), gate=gate)


def _mismatch(schema: Schema, overflow: Overflow, is_widened: bool) -> Node:
    """1 at the values for which the column is not as `is_widened` says."""
    edges = overflow.edges()
    return variable(schema.index[overflow.name]).lookup(edges, overflow.widens(one_per_bin(edges)) != is_widened)
