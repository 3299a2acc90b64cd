"""The isolation forest that `monocf.fit(plausible=...)` trains on the accepted cases."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from monocf.arrays import Floats
from monocf.errors import DataError
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.scores import Scores
from monocf.model.trees import tree_sum
from monocf.readers.reader import INLIER
from monocf.readers.trained import Encoded, table_matrix

# Samples of 64 rows give trees of at most 64 leaves, which the search holds in one word each. Its time grows
# with the number of trees.
TREES, SAMPLE = 64, 64
MIN_ROWS = 10


@dataclass(frozen=True, eq=False)
class PlausibilityModel:
    """An outlier detector for raw tables: an IsolationForest, and the encoding that it was trained with.

    The forest isolates whatever lies at the end of a column's order. So a category without an order goes by how common
    it is, and a missing value, which nobody can change, stands in the middle.
    """

    forest: Any
    schema: Schema
    # By input, what the forest is given for each level of a category, and last for a missing value.
    stand_ins: tuple[tuple[float, ...], ...]

    @classmethod
    def fit(cls, schema: Schema, matrix: Floats, share: float, seed: int) -> "PlausibilityModel":
        """Train on rows of `training_matrix`, and set the threshold so that at least `share` of them pass."""
        from sklearn.ensemble import IsolationForest

        if len(matrix) < MIN_ROWS:
            raise DataError(
                f"plausible learns from the accepted rows, and {len(matrix)} are accepted. Expected at least "
                f"{MIN_ROWS}. Check cutoff and require."
            )
        forest = IsolationForest(n_estimators=TREES, max_samples=min(SAMPLE, len(matrix)), random_state=seed)
        model = cls(forest, schema, tuple(map(_stand_ins, map(schema.column_named, schema.inputs), matrix.T)))
        scores = forest.fit(model.encode(matrix)).score_samples(model.encode(matrix))
        # Just below a score, so that no case lies within rounding of the threshold.
        forest.offset_ = float(np.quantile(scores, 1 - share, method="lower")) - 1e-9
        return model

    def encode(self, matrix: Floats) -> Floats:
        """From `training_matrix` to what the forest takes."""
        return np.column_stack(
            [
                _look_up(np.array(table), cells) if len(table) > 1 else np.where(np.isnan(cells), table[0], cells)
                for table, cells in zip(self.stand_ins, matrix.T, strict=True)
            ]
        )

    def decision_function(self, table: Any) -> Any:
        """For each row of a raw table, a number that is below 0 where the row is implausible."""
        return self.forest.decision_function(self.encode(table_matrix(self.schema, table)))

    def predict(self, table: Any) -> Any:
        """1 for each plausible row of a raw table, and -1 for any other."""
        return self.forest.predict(self.encode(table_matrix(self.schema, table)))


class Plausibility(Encoded):
    kind, classes = "label", INLIER

    def outputs(self, data: Floats) -> Any:
        return self.native.forest.decision_function(self.native.encode(self.matrix(data)))

    def labels(self, data: Floats) -> Any:
        return np.where(self.outputs(data) < 0, -1, 1)

    def scores(self) -> Scores:
        from monocf.readers.scikit import Isolation

        reader, stand_ins = Isolation(self.native.forest), self.native.stand_ins
        inputs = [x.by_level(table) if len(table) > 1 else x for x, table in zip(self.inputs(), stand_ins, strict=True)]
        for_missing = np.array([table[-1] for table in stand_ins])
        trees = [replace(x, missing_left=for_missing[x.input.clip(0)] < x.threshold) for x in reader.sums()[0]]
        return reader.link([tree_sum(trees, inputs)]).classes[0]


def _stand_ins(column: Column, cells: Floats) -> tuple[float, ...]:
    cells, table = cells[~np.isnan(cells)], np.arange(len(column.levels or ()), dtype=np.float64)
    if column.nominal:
        table = np.argsort(np.argsort(-np.bincount(cells.astype(int), minlength=len(table)), kind="stable")).astype(
            np.float64
        )
        cells = _look_up(table, cells)
    return (*table.tolist(), float(np.median(cells)) if len(cells) else 0.0)


def _look_up(table: Floats, levels: Floats) -> Floats:
    """The entry for each level. The last entry is for missing."""
    return table[np.nan_to_num(levels, nan=-1).astype(np.intp)]
