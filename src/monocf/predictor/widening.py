"""A pipeline on a table in which some new values do not fit their column: 200 in int8, or 2.5 in int16.

To write such a value, a user widens the column, and the pipeline may then compute every column in another precision.
It is in effect one model for each set of widened columns, and a point's own values say which of them scores it.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, product
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS, SmallType
from monocf.model.graph import Op, apply
from monocf.model.trees import Input, Scores, gated
from monocf.predictor.base import Model, NotExact
from monocf.predictor.original import OriginalRows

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


class Widening(Model):
    def __init__(self, model: Model, overflows: Sequence[Overflow]) -> None:
        self.overflows, self.model = overflows, model
        self.native, self.classes, self.inputs = model.native, model.classes, model.inputs
        self.names, self.width, self.dtypes, self.computes = model.names, model.width, model.dtypes, True
        self.kind, self.desired = model.kind, model.desired
        self._parts: dict[tuple[bool, ...], Model] = {}

    def categories(self) -> Mapping[int, Sequence[Level]]:
        return self.model.categories()

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        return self.model.refused(schema)

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        return self._part((True,) * len(self.overflows)).out_of_range(schema)

    def importances(self) -> Floats | None:
        return self.model.importances()

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        result = np.empty((len(points), len(self.classes)))
        self._fill(result, lambda model: model.outputs, schema, points, original)
        return result

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        result = np.empty(len(points), dtype=np.int64)
        self._fill(result, lambda model: model.predictions, schema, points, original)
        return result

    def probability_beside(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats | None:
        return self._part((True,) * len(self.overflows)).probability_beside(schema, points)

    def read(self, schema: Schema, desired: int) -> Scores:
        if len(self.overflows) > MAX_COLUMNS:
            names = ", ".join(overflow.name for overflow in self.overflows)
            raise NotExact(f"new values do not fit the dtypes of {names} (convert them to float64)")
        parts = []
        for widened in product((False, True), repeat=len(self.overflows)):
            gates = [
                Input(schema.index[overflow.name], partial(_differs, overflow, wide), overflow.edges())
                for overflow, wide in zip(self.overflows, widened, strict=True)
            ]
            scores = self._part(widened).read(schema, desired)
            part = gated(scores, gates, self.kind == "probability")
            if part.gate:  # the highest output must be that of the one part whose gate is open
                part = Scores(
                    apply(Op.MIN, part.output, part.gate * _HUGE), apply(Op.MIN, part.margin, part.gate), part.raw
                )
            parts.append(part)
        probability, margin, raw = parts[0].output, parts[0].margin, parts[0].raw
        for part in parts[1:]:
            probability = replace(probability, op=Op.MAX, operands=(probability, part.output), data=None)
            margin = apply(Op.MAX, margin, part.margin)
        return Scores(probability, margin, raw, scores.gate)

    def _part(self, widened: tuple[bool, ...]) -> Model:
        if widened not in self._parts:
            names = [overflow.name for overflow in compress(self.overflows, widened)]
            self._parts[widened] = self.model.retyped(self.dtypes.widened(names))
        return self._parts[widened]

    def _fill(
        self, result: Any, method: Callable[[Model], Any], schema: Schema, points: Floats, original: OriginalRows | None
    ) -> None:
        flags = np.column_stack([x.widens(points[:, schema.index[x.name]]) for x in self.overflows])
        for widened in np.unique(flags, axis=0).tolist():
            which = (flags == widened).all(axis=1)
            result[which] = method(self._part(tuple(widened)))(schema, points[which], original and original[which])


def _differs(overflow: Overflow, wide: bool, values: Floats) -> Floats:
    return np.asarray(overflow.widens(values) != wide, dtype=np.float64)
