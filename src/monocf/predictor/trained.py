"""The model that `monocf.fit` trains."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.features.column import Column
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import as_stored
from monocf.frames.table import Table, find
from monocf.model.trees import Input, Scores, TreeSum, rounding_to
from monocf.predictor.base import Model
from monocf.predictor.original import OriginalRows


@dataclass(frozen=True, eq=False)
class TrainedModel:
    """A classifier of raw tables: an XGBClassifier, and the encoding that it was trained with."""

    xgboost: Any  # takes `training_matrix`; its class 1 is the desired outcome
    schema: Schema
    classes_: tuple[Any, Any]

    def predict_proba(self, table: Any) -> Any:
        return self.xgboost.predict_proba(table_matrix(self.schema, table))

    def predict(self, table: Any) -> Any:
        return np.array(self.classes_, dtype=object)[self.predict_proba(table).argmax(axis=1)]


def training_matrix(schema: Schema, points: Floats) -> Floats:
    """Numbers as they are, categories by position, and missing codes as NaN.

    Positions keep category names away from XGBoost, which mishandles some.
    """
    return _matrix(schema, _sources(schema, schema), points)


def table_matrix(trained: Schema, table: Any) -> Floats:
    """As `training_matrix`, for a raw table."""
    table = Table.wrap(table)
    found = find(table, [], trained.inputs)
    columns = tuple(x.stored_as(found[x.name]) if x.name in found else x for x in trained.columns)
    schema = replace(trained, columns=columns)
    return _matrix(schema, _sources(trained, schema), schema.encode_all(table))


class Encoded(Model):
    """For a model that takes `training_matrix`, and holds the schema that it was trained with."""

    def __init__(self, native: Any) -> None:
        self.native = native
        self.names = native.schema.inputs

    def categories(self) -> Mapping[int, Sequence[Level]]:
        columns = map(self.native.schema.column_named, self.native.schema.inputs)
        return {at: column.levels for at, column in enumerate(columns) if column.levels is not None}

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        refused = {}
        for at, known in self.categories().items():
            levels = schema.column_named(self.inputs[at]).levels or ()
            refused[schema.index[self.inputs[at]]] = [i for i, level in enumerate(levels) if level not in known]
        return refused

    def sources(self, schema: Schema) -> list[Input]:
        return _sources(self.native.schema, schema, self.inputs)

    def matrix(self, schema: Schema, points: Floats) -> Floats:
        return _matrix(schema, self.sources(schema), points)


class Trained(Encoded):
    def __init__(self, native: TrainedModel) -> None:
        super().__init__(native)
        self.classes = native.classes_

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        return np.asarray(self.native.xgboost.predict_proba(self.matrix(schema, points)), dtype=np.float64)

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        return np.asarray(self.native.xgboost.predict(self.matrix(schema, points)), dtype=np.int64)

    def read(self, schema: Schema, desired: int) -> Scores:
        from monocf.readers.xgboost import XGBoost

        reader, sources = XGBoost(self.native.xgboost), self.sources(schema)
        return reader.link([TreeSum(trees, sources, single=True).total for trees in reader.sums()]).classes[desired]

    def importances(self) -> Floats | None:
        return np.asarray(self.native.xgboost.feature_importances_, dtype=np.float64)


def _sources(trained: Schema, schema: Schema, names: Sequence[str] = ()) -> list[Input]:
    sources = []
    for trained_name, name in zip(trained.inputs, names or trained.inputs, strict=True):
        then, source = trained.column_named(trained_name), Input(schema.index[name])
        if then.levels is not None:
            sources.append(replace(source, read=partial(_recode, schema.column_named(name), then)))
        else:
            missing_ranges = [rounding_to(code) if then.dtype == "float32" else (code, code) for code in then.codes]
            sources.append(replace(source, missing_ranges=tuple(missing_ranges)))
    return sources


def _recode(now: Column, then: Column, values: Floats) -> Floats:
    if now.levels != then.levels:
        positions = {level: at for at, level in enumerate(then.levels or ())}
        table = np.array([*(positions.get(level, np.nan) for level in now.levels or ()), np.nan])
        values = table[np.nan_to_num(values, nan=-1).astype(np.intp)]
    return np.where(then.is_missing(values), np.nan, values)


def _matrix(schema: Schema, sources: Sequence[Input], points: Floats) -> Floats:
    matrix = points.take([source.column for source in sources], axis=1)
    for cells, source in zip(matrix.T, sources, strict=True):
        if source.read is not None:
            cells[:] = source.read(cells)
        for low, high in source.missing_ranges:
            cells[(cells >= low) & (cells <= high)] = np.nan
        if schema.columns[source.column].dtype == "float16":  # XGBoost itself rounds to float32
            cells[:] = as_stored(cells, "float16")
    return matrix
