"""XGBoost: the scikit-learn wrapper and the Booster."""

import json
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import softmax

from monocf.arrays import LARGEST, Floats, Ints
from monocf.errors import DataError, ModelError
from monocf.features.column import Column
from monocf.features.feature import Level
from monocf.features.formula import Formula
from monocf.features.original import OriginalRows, in_pandas
from monocf.features.schema import Schema
from monocf.models.base import Model, NotExact
from monocf.models.preprocessing.lineage import Lineage, around, as_numbers
from monocf.models.readers.reader import TreeReader, no_probabilities, not_fitted
from monocf.models.trees import (
    FLOAT32_ROUNDING,
    LEAF,
    Input,
    Outputs,
    Scores,
    Tree,
    TreeSum,
    first_reaching_float32,
    linked,
    look_up,
    rounding_to,
)

_LOGISTIC = ("binary:logistic", "reg:logistic")
_SOFTMAX = ("multi:softprob", "multi:softmax")
# XGBoost's numbers for the dtypes of integer categories. It refuses a frame whose categories have another.
_INTEGERS = dict(enumerate(("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"), start=9))


class XGBoostReader(TreeReader):
    single = True
    confuses_unseen = True  # XGBoost 3.2 silently takes a category that it never saw for another

    def __init__(self, native: Any) -> None:
        self.native = native
        self.wrapped = not isinstance(native, xgboost.Booster)
        if self.wrapped and not isinstance(native, xgboost.XGBClassifier):
            raise ModelError(f"Got an {type(native).__name__}. Expected a classifier: an XGBClassifier or a Booster.")
        learner = self._learner()
        self.objective = learner["objective"]["name"]
        shape = learner["learner_model_param"]
        if int(shape["num_target"]) > 1:
            raise ModelError(f"The model predicts {shape['num_target']} targets at once. Expected one outcome.")
        if not self.wrapped and self.objective not in (*_LOGISTIC, *_SOFTMAX):
            raise no_probabilities(self.objective, (*_LOGISTIC, *_SOFTMAX))
        self.classes = tuple(range(max(int(shape["num_class"]), 2)))
        self.names = tuple(learner["feature_names"]) or None
        self.width = int(shape["num_feature"])
        has_code = self.wrapped and native.missing is not None and not np.isnan(native.missing)
        self.missing_codes = (float(native.missing),) if has_code else ()
        stored = _tree_model(learner).get("cats", {}).get("enc") or [{}] * self.width
        self.stored_levels = {at: stored[at] for at, kind in enumerate(learner["feature_types"]) if kind == "c"}
        self.levels = {at: _intact_levels(stored) or () for at, stored in self.stored_levels.items()}

    @property
    def booster(self) -> Any:
        return self.native.get_booster() if self.wrapped else self.native

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        for at, levels in self.levels.items():
            if levels:
                frame.isetitem(at, frame.iloc[:, at].astype("category").cat.set_categories(self.index(at)))
        return frame

    def index(self, at: int) -> Any:
        """The categories of an input, typed as in training."""
        return pd.Index(self.levels[at], dtype=_INTEGERS.get(self.stored_levels[at].get("type")))

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        """Before version 3.1 a model holds codes and no names. One that was trained on an array was given the codes."""
        for at, stored in self.stored_levels.items():
            column = columns[at]
            present = list((column.levels or ())[: column.offered])
            are_codes = present == list(range(len(present))) or (
                self.names is None and not any(isinstance(level, str) for level in present)
            )
            if not (self.levels[at] or stored.get("offsets") or column.name in ordered or are_codes):
                raise DataError(
                    f"The model holds codes for the categories of {column.name}, and not their names. List them in the "
                    f"order of training, that of the column's cat.categories, such as levels = {present[:12]}. "
                    "If the values are the codes themselves, list every code from 0."
                )

    def enter(self, lineage: Lineage) -> Lineage:
        # A step may hand over a sparse matrix, whose absent zeros are missing.
        gaps = [*self.missing_codes, *([0.0] if lineage.route else [])]
        breaks = {at: around(gaps) for at in range(len(lineage.sources)) if gaps}
        return lineage.encoding(self.levels).breaking(breaks).then(self._matrix, altered={*breaks, *self.levels})

    def sums(self) -> list[list[Tree]]:
        learner = self._learner()
        booster = learner["gradient_booster"]
        if booster["name"] == "gblinear":
            raise NotExact("its booster is gblinear, which has no trees")
        if self.objective not in (*_LOGISTIC, *_SOFTMAX, "binary:logitraw"):
            raise NotExact(f"its objective is {self.objective}")
        model = _tree_model(learner)
        # After early stopping the wrapper predicts with the best rounds, and a Booster with all of them.
        best = self.booster.attr("best_iteration") if self.wrapped else None
        count = model["iteration_indptr"][-1 if best is None else int(best) + 1]
        weights = booster.get("weight_drop") or model.get("weight_drop")
        dumps, outputs = model["trees"][:count], model["tree_info"][:count]
        intercepts = _intercepts(self.booster)
        sums = [[Tree.constant(intercept)] for intercept in intercepts]
        for at, (dump, first_output) in enumerate(zip(dumps, outputs, strict=True)):
            for output, leaves in enumerate(_leaves(dump), start=first_output):
                if weights and self.wrapped and booster["name"] == "dart":
                    # XGBoost 3.2 predicts in place with the intercept in each tree, and takes it out again.
                    leaves = (leaves + intercepts[output]) - intercepts[output]
                sums[output].append(_tree(dump, leaves * np.float32(weights[at]) if weights else leaves))
        return sums

    def link(self, totals: Sequence[Formula]) -> Outputs:
        classes = linked(totals, FLOAT32_ROUNDING)
        if self.objective != "binary:logitraw":
            return Outputs(classes, single=True)
        # The wrapper's predict takes the margin itself for a probability.
        sides = (1 - totals[0]).within(FLOAT32_ROUNDING), totals[0].within(FLOAT32_ROUNDING)
        shares = sides if self._gives_margins() else [scores.output for scores in classes]
        parts = zip(shares, sides, classes, strict=True)
        return Outputs([Scores(share, side - 0.5, scores.raw) for share, side, scores in parts], single=True)

    def _gives_margins(self) -> bool:
        """With binary:logitraw, predict_proba gives the margin in XGBoost 3.2, and its sigmoid in 3.5."""
        row = np.full((1, self.booster.num_features()), np.nan)
        margin = self.native.predict(row, output_margin=True, validate_features=False)[0]
        return bool(self.native.predict_proba(row, validate_features=False)[0, 1] == margin)

    def importances(self) -> Any:
        if self.wrapped:
            return self.native.feature_importances_
        gains = self.booster.get_score(importance_type="gain")
        return [gains.get(name, 0.0) for name in self.names or [f"f{at}" for at in range(self.width or 0)]]

    def _learner(self) -> Any:
        try:
            return json.loads(self.booster.save_raw("json"))["learner"]
        except (ValueError, AttributeError):
            raise not_fitted(self.native) from None

    def _matrix(self, data: Any) -> Floats:
        matrix = as_numbers(data, self.levels, absent=np.nan)
        with np.errstate(over="ignore"):
            codes = np.array(self.missing_codes, dtype=np.float32)
            return np.where(np.isin(matrix.astype(np.float32), codes), np.nan, matrix)


class XGBoost(Model):
    """XGBoost on its own, which takes plain arrays and so needs no frame built for each call."""

    takes_any_cell = True

    def __init__(self, native: Any) -> None:
        self.native = native
        self.reader = reader = XGBoostReader(native)
        self.classes, self.names, self.width = reader.classes, reader.names, reader.width
        self.missing_codes, self.stored_levels = reader.missing_codes, reader.stored_levels
        self.wrapped, self.objective = reader.wrapped, reader.objective

    @property
    def booster(self) -> Any:
        return self.reader.booster

    def categories(self) -> Mapping[int, Sequence[Level]]:
        return self.reader.levels

    def check_coding(self, schema: Schema, ordered: Collection[str]) -> None:
        self.reader.check_coding([schema.column_named(name) for name in self.inputs], ordered)

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        infinite = [schema.index[name] for name in self.inputs if schema.column_named(name).infinite]
        refused: dict[int, Sequence[float]] = {
            at: [-LARGEST, LARGEST] for at in infinite if not self.wrapped
        }  # as DMatrix does
        for at in self.stored_levels:
            codes = self._codes(at, schema.column_named(self.inputs[at]))
            refused[schema.index[self.inputs[at]]] = np.flatnonzero(np.isnan(codes[:-1])).tolist()
        return refused

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        data = self.data(schema, points, original)
        if self.wrapped:
            # The columns are in order. Without trees, XGBoost would refuse an array for its lack of names.
            return np.asarray(self.native.predict_proba(data, validate_features=False), dtype=np.float64)
        matrix = xgboost.DMatrix(data, feature_types=self.booster.feature_types, enable_categorical=True)
        as_margins = self.objective == "multi:softmax"
        result = self.booster.predict(matrix, output_margin=as_margins, validate_features=False)
        if result.ndim == 1:
            return np.column_stack([1 - result, result]).astype(np.float64)
        return np.asarray(softmax(result, axis=1) if as_margins else result, dtype=np.float64)

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        if self.wrapped:
            result = self.native.predict(self.data(schema, points, original), validate_features=False)
        else:
            result = self.outputs(schema, points, original)
        return np.asarray(result if result.ndim == 1 else result.argmax(axis=1), dtype=np.int64)

    def data(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Any:
        """What the model's predict takes: an array, or a frame where it recodes categories by name."""
        if original is not None and (data := self._own_data(schema, points, original)) is not None:
            return data
        if not self.stored_levels:
            return schema.amounts(points, self.inputs)
        sources = self.sources(schema)
        matrix = np.column_stack([(x.read or schema.columns[x.column].amounts)(points[:, x.column]) for x in sources])
        named = self.reader.levels
        if not all(named.values()):
            return matrix
        frame = pd.DataFrame(matrix, columns=self.names)
        for at in named:
            frame.isetitem(
                at, pd.Categorical.from_codes(np.nan_to_num(matrix[:, at], nan=-1).astype(int), self.reader.index(at))
            )
        return frame

    def _own_data(self, schema: Schema, points: Floats, original: OriginalRows) -> Any:
        """The user's own cells. None where XGBoost would refuse them, or take categories for others."""
        columns = [schema.column_named(name) for name in self.inputs]
        if self.stored_levels:
            # A frame's own codes are what a model without names goes by.
            has_codes = original.library == "pandas" and all(
                columns[at].dtype_levels and not stored.get("offsets") for at, stored in self.stored_levels.items()
            )
            as_trained = all(self.reader.levels.values()) or has_codes
            if not as_trained or not original.columns.keys() >= {*self.inputs}:
                return None
            cells = {name: original.cells(name) for name in self.inputs}
            frame = pd.DataFrame(
                {
                    x.name: in_pandas(cells[x.name]) if at in self.stored_levels else _numbers(cells[x.name])
                    for at, x in enumerate(columns)
                }
            )
            return self.reader.cast(frame, columns).set_axis(self.names or self.inputs, axis=1)
        # An array gives the same result as a frame, which would take XGBoost most of a small call's time.
        matrix = np.empty((len(columns), len(points)))
        for row, column in zip(matrix, columns, strict=True):
            if column.name in original.columns:
                row[:] = _numbers(original.cells(column.name))
            else:
                row[:] = column.amounts(points[:, schema.index[column.name]])
        return matrix.T

    def sources(self, schema: Schema) -> list[Input]:
        """How each of the model's inputs follows from the schema."""
        sources = []
        for at, name in enumerate(self.inputs):
            column = schema.column_named(name)
            if column.levels is None:
                sources.append(Input(schema.index[name], missing_ranges=tuple(map(rounding_to, self.missing_codes))))
                continue
            levels = np.append(np.arange(len(column.levels)), np.nan)
            seen = self._codes(at, column) if at in self.stored_levels else column.amounts(levels)
            seen[np.isin(seen.astype(np.float32), np.array(self.missing_codes, dtype=np.float32))] = np.nan
            sources.append(Input(schema.index[name], partial(look_up, seen)))
        return sources

    def read(self, schema: Schema, desired: int) -> Scores:
        return self.read_from(self.sources(schema), desired)

    def read_from(self, sources: Sequence[Input], desired: int) -> Scores:
        totals = [TreeSum(trees, sources, single=True).total for trees in self.reader.sums()]
        return self.reader.link(totals).classes[desired]

    def importances(self) -> Floats | None:
        return np.asarray(self.reader.importances(), dtype=np.float64)

    def coding(self, at: int, column: Column) -> Sequence[Level] | None:
        """The levels of a category in the order of XGBoost's codes. None where the levels are themselves the codes."""
        stored = self.stored_levels[at]
        known = _intact_levels(stored) or (_recover_levels(stored, column) if stored.get("offsets") else None)
        # A model that holds no names takes a frame's own codes, or the numbers themselves.
        return known or column.dtype_levels or (column.levels if column.ordered and self.names else None)

    def _codes(self, at: int, column: Column) -> Floats:
        """XGBoost's code for each level of a category, and then for missing. NaN where it has none."""
        known = self.coding(at, column)
        if known is None:
            return column.amounts(np.append(np.arange(len(column.levels or ())), np.nan))
        codes = {level: code for code, level in enumerate(known)}
        return np.array([*(codes.get(level, np.nan) for level in column.levels or ()), np.nan])


def _numbers(cells: Any) -> Any:
    """A column of any library as numbers, by that library's own conversion."""
    if isinstance(cells, np.ndarray) and cells.dtype != object:
        return cells
    return pd.Series(in_pandas(cells)).to_numpy(dtype=np.float64, na_value=np.nan)


def _tree_model(learner: Any) -> Any:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _intercepts(booster: Any) -> Any:
    """Ask a copy whose leaves are 0, since `base_score` becomes a margin through the C library's own float32 log."""
    document = json.loads(booster[:1].save_raw("json"))
    for dump in _tree_model(document["learner"])["trees"]:
        for key in dump.keys() & {"split_conditions", "leaf_weights"}:
            dump[key] = [0.0] * len(dump[key])
    bare = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    return bare.inplace_predict(np.full((1, booster.num_features()), np.nan), predict_type="margin").ravel()


def _leaves(dump: Any) -> Any:
    """Leaf values by node, one row for each output that the tree adds to."""
    outputs = max(int(dump["tree_param"]["size_leaf_vector"]), 1)
    if outputs == 1:
        return np.array([dump["split_conditions"]], dtype=np.float32)
    slots = np.where(np.array(dump["left_children"]) == LEAF, dump["right_children"], 0)
    return np.array(dump["leaf_weights"], dtype=np.float32).reshape(-1, outputs)[slots].T


def _tree(dump: Any, leaves: Any) -> Tree:
    left, right = np.array(dump["left_children"]), np.array(dump["right_children"])
    missing_left = np.array(dump["default_left"], dtype=bool)
    listed = {
        node: dump["categories"][start : start + size]
        for node, start, size in zip(
            *(dump[f"categories_{key}"] for key in ("nodes", "segments", "sizes")), strict=True
        )
        if left[node] != LEAF
    }
    # Listed categories go right in XGBoost.
    swap = list(listed)
    left[swap], right[swap], missing_left[swap] = right[swap], left[swap], ~missing_left[swap]
    thresholds = first_reaching_float32(np.array(dump["split_conditions"], dtype=np.float32))
    return Tree(left, right, np.array(dump["split_indices"]), thresholds, missing_left, leaves, listed)


def _name_bytes(stored: Any) -> bytes:
    return bytes(byte & 0xFF for byte in stored.get("utf8_bytes", stored.get("values", ())))


def _intact_levels(stored: Any) -> list[Level] | None:
    """The category names in the model, unless it has none or they may be damaged."""
    if "offsets" not in stored:
        return stored.get("values") or None
    names = _name_bytes(stored)
    if not names.isascii() and "utf8_bytes" not in stored:
        return None
    try:
        return [names[start:end].decode() for start, end in pairwise(stored["offsets"])] or None
    except UnicodeDecodeError:
        return None


def _recover_levels(stored: Any, column: Column) -> Sequence[Level]:
    """XGBoost 3.2 cuts names by characters as if they were bytes. Find the list that it would have stored so."""
    names = _name_bytes(stored)
    for candidates in (column.dtype_levels or (), sorted(map(str, column.levels or ()))):
        texts = [str(level) for level in candidates]
        lengths = np.diff(stored["offsets"]).tolist()
        by_characters, by_bytes = [len(text) for text in texts], [len(text.encode()) for text in texts]
        if lengths in (by_characters, by_bytes) and "".join(texts).encode().startswith(names):
            return texts
    raise ModelError(
        f"XGBoost damages category names that are not ASCII, and those of {column.name} cannot be recovered. "
        "Give the case base the same categorical dtype as in training."
    )
