"""The model that `monocf.fit` trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monocf.arrays import Floats
from monocf.caching import kept
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import as_stored
from monocf.frames.table import Table, find
from monocf.model.domain import Domain
from monocf.model.graph import Node, variable
from monocf.model.intervals import along
from monocf.model.rounding import rounding_to
from monocf.model.scores import Scores
from monocf.model.trees import tree_sum
from monocf.readers.own import OwnReader


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A classifier of raw tables: an XGBClassifier, and the encoding that it was trained with."""

    xgboost: Any  # takes `training_matrix`; its class 1 is the desired outcome
    schema: Schema
    classes_: tuple[Any, Any]
    complete: tuple[str, ...]  # the columns that had no missing value in training

    def predict_proba(self, table: Any) -> Any:
        return self.xgboost.predict_proba(table_matrix(self.schema, table))

    def predict(self, table: Any) -> Any:
        return np.array(self.classes_, dtype=object)[self.predict_proba(table).argmax(axis=1)]


def training_matrix(schema: Schema, points: Floats) -> Floats:
    """Numbers as they are, categories by position, and missing codes as NaN.

    Positions keep category names away from XGBoost, which mishandles some.
    """
    return _matrix(schema, _inputs(schema, schema, schema.inputs), points)


def table_matrix(trained: Schema, table: Any) -> Floats:
    """As `training_matrix`, for a raw table."""
    table = Table.wrap(table)
    found = find(table, [], trained.inputs)
    columns = tuple(x.stored_as(found[x.name]) if x.name in found else x for x in trained.columns)
    schema = replace(trained, columns=columns)
    return _matrix(schema, _inputs(trained, schema, trained.inputs), schema.encode_all(table))


class Encoded(OwnReader):
    """For a model that takes `training_matrix`, and holds the schema that it was trained with."""

    def __init__(self, native: Any) -> None:
        self.native, self.names, self.width = native, native.schema.inputs, len(native.schema.inputs)

    def categories(self) -> Mapping[int, Sequence[Level]]:
        columns = map(self.native.schema.column_named, self.native.schema.inputs)
        return {at: column.levels for at, column in enumerate(columns) if column.levels is not None}

    def domain(self) -> Domain:
        unknown = {}
        for at, known in self.categories().items():
            levels = self.schema.columns[self.columns[at]].levels or ()
            unknown[self.columns[at]] = [position for position, level in enumerate(levels) if level not in known]
        return Domain.refusing(unknown)

    @kept
    def inputs(self) -> list[Node]:
        return _inputs(self.native.schema, self.schema, [self.schema.columns[at].name for at in self.columns])

    def matrix(self, points: Floats) -> Floats:
        return _matrix(self.schema, self.inputs(), points)


class Trained(Encoded):
    waits_for_blanks = True

    def __init__(self, native: TrainedModel) -> None:
        super().__init__(native)
        self.classes = native.classes_

    def domain(self) -> Domain:
        """XGBoost sends a blank that it never met down an arbitrary side of each split, so its score means nothing."""
        unseen = {}
        for at, name in zip(self.columns, self.native.schema.inputs, strict=True):
            if name in self.native.complete:
                unseen[at] = [np.nan, *self.schema.columns[at].codes]
        return Domain.shared([super().domain(), Domain.refusing(unseen)])

    def outputs(self, data: Floats) -> Any:
        return self.native.xgboost.predict_proba(self.matrix(data))

    def labels(self, data: Floats) -> Any:
        return np.array(self.classes, dtype=object)[self.native.xgboost.predict(self.matrix(data))]

    def scores(self) -> Scores:
        from monocf.readers.xgboost import XGBoost

        reader = XGBoost(self.native.xgboost)
        return reader.link([tree_sum(x, self.inputs(), single=True) for x in reader.sums()]).classes[self.desired]

    def importances(self) -> Any:
        return self.native.xgboost.feature_importances_


def _inputs(trained: Schema, schema: Schema, names: Sequence[str]) -> list[Node]:
    """Each column of the matrix, from the column of `schema` with that name, as its dtype stores it."""
    inputs = []
    for trained_name, name in zip(trained.inputs, names, strict=True):
        then, now, node = trained.column_named(trained_name), schema.column_named(name), variable(schema.index[name])
        if then.levels is not None:
            positions = {level: at for at, level in enumerate(then.levels) if at not in then.codes}
            node = node.by_level([*(positions.get(level, np.nan) for level in now.levels or ()), np.nan])
        else:
            for code in as_stored(np.array(then.codes), now.dtype).tolist():
                node = node.missing_in(*(rounding_to(code) if then.dtype == "float32" else (code, code)))
        inputs.append(node)
    return inputs


def _matrix(schema: Schema, inputs: Sequence[Node], points: Floats) -> Floats:
    matrix = np.empty((len(inputs), len(points)))
    for cells, node in zip(matrix, inputs, strict=True):
        column = node
        while column.operands:
            column = column.operands[0]
        cells[:] = along(node, as_stored(points[:, column.data], schema.columns[column.data].dtype))
    return matrix.T
