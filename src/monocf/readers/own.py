"""Models that monocf itself holds. They are asked about points, so frames, dtypes and trial values play no part."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from monocf.arrays import Floats
from monocf.caching import Owner, kept
from monocf.ensemble.ensemble import Ensemble
from monocf.ensemble.lowering import lower
from monocf.features.feature import Feature, Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import SHORT_FLOATS
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply
from monocf.model.scores import Scores
from monocf.readers.reader import Reader
from monocf.readers.steps.lineage import Lineage


class OwnReader(Reader, Owner, ABC):
    """`outputs` and `labels` take points of `schema`, all within `domain`."""

    computes = False
    takes_any_cell = False

    schema: Schema
    columns: tuple[int, ...]  # where each input stands in the schema
    desired: int

    def bound(self, schema: Schema, inputs: Sequence[str], desired: int) -> Self:
        reader = copy.copy(self)
        reader.schema, reader.columns, reader.desired = schema, tuple(schema.index[x] for x in inputs), desired
        return reader

    @abstractmethod
    def scores(self) -> Scores:
        """The model as a graph over the columns of `schema`."""

    def domain(self) -> Domain:
        return Domain()

    def categories(self) -> Mapping[int, Sequence[Level]]:
        """For each input that must be a category, by position: the levels that the model knows."""
        return {}

    def check_cases(self, cases: Floats, features: Mapping[str, Feature]) -> None:
        """Raise where the case base shows that the model does not say what its author meant."""

    def enter(self, lineage: Lineage) -> Lineage:
        return lineage.encoding(self.categories())

    def importances(self) -> Any:
        return None


class GraphReader(OwnReader, ABC):
    """A model that is nothing but its graph, and so predicts from that. It knows only the desired class."""

    def outputs(self, data: Floats) -> Floats:
        output = self._evaluate("output", data, np.nan)
        if self.kind != "probability":
            return output
        outputs = np.tile(1 - output[:, None] if len(self.classes) == 2 else np.nan, (1, len(self.classes)))
        return np.where(np.arange(len(self.classes)) == self.desired, output[:, None], outputs)

    def labels(self, data: Floats) -> Any:
        wanted, other = (1, -1) if self.kind == "label" else (self.classes[x] for x in (self.desired, not self.desired))
        return np.array([other, wanted], dtype=object)[(self.lead(data) >= 0).astype(int)]

    def lead(self, points: Floats) -> Floats:
        return self._evaluate("lead", points, -1.0)

    def _evaluate(self, name: str, points: Floats, without_result: float) -> Floats:
        values = self._ensemble(name).at(points)[0]
        if self._scores().gate is None:
            return values
        return np.where(self._ensemble("gate").at(points)[0] >= 0, values, without_result)

    @kept
    def _scores(self) -> Scores:
        return as_stored(self.scores(), self.schema) if self.reads_stored_cells else self.scores()

    @kept
    def _ensemble(self, name: str) -> Ensemble:
        return lower(self.schema, getattr(self._scores(), name)).sharpened()


def as_stored(scores: Scores, schema: Schema) -> Scores:
    """A point holds a float32 cell as it prints, 0.7. A library is given the cell itself, 0.699999988."""

    def rounded(node: Node) -> Node:
        dtype = schema.columns[node.data].dtype if node.op == Op.VARIABLE else None
        return apply(Op.SINGLE if dtype == "float32" else Op.HALF, node) if dtype in SHORT_FLOATS else node

    return scores.rewritten(rounded) if any(column.dtype in SHORT_FLOATS for column in schema.columns) else scores
