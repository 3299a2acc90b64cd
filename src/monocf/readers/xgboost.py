"""XGBoost: the scikit-learn wrappers and the Booster."""

import json
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xgboost
from scipy.special import softmax

from monocf.arrays import Floats
from monocf.errors import DataError, ModelError, NotExact
from monocf.features.column import Column
from monocf.features.feature import Level
from monocf.model.graph import Node, variable
from monocf.model.rounding import FLOAT32_ROUNDING, first_reaching_float32, rounding_to
from monocf.model.scores import Scores
from monocf.model.trees import LEAF, Tree
from monocf.readers.links import Outputs, from_logits, log_linked, regression
from monocf.readers.reader import SCORE, TreeReader, not_fitted, several_targets
from monocf.readers.steps.lineage import Lineage, around, as_numbers, holds_plain_numbers
from monocf.readers.steps.probing import StepProbe

_LOGISTIC = ("binary:logistic", "reg:logistic")
_SOFTMAX = ("multi:softprob", "multi:softmax")
_LOG_LINK = ("count:poisson", "reg:gamma", "reg:tweedie", "survival:aft", "survival:cox")
_NO_LINK = (
    *("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror", "reg:absoluteerror", "reg:quantileerror"),
    *("rank:ndcg", "rank:map", "rank:pairwise", "binary:logitraw"),
)
# XGBoost's numbers for the dtypes of integer categories. It refuses a frame whose categories have another.
_INTEGERS = dict(enumerate(("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"), start=9))


class XGBoost(TreeReader):
    single = True
    confuses_unseen = True  # XGBoost 3.2 silently takes a category that it never saw for another

    def __init__(self, native: Any) -> None:
        self.native = native
        self.wrapped = not isinstance(native, xgboost.Booster)
        learner = self._learner()
        self.objective = learner["objective"]["name"]
        shape = learner["learner_model_param"]
        if int(shape["num_target"]) > 1:
            raise several_targets(shape["num_target"])
        if isinstance(native, xgboost.XGBClassifier) or (not self.wrapped and self.objective in _LOGISTIC + _SOFTMAX):
            self.classes = tuple(range(max(int(shape["num_class"]), 2)))
        else:
            self.kind, self.classes = "score", SCORE
        self.names = tuple(learner["feature_names"]) or None
        self.has_gains = all("loss_changes" in tree for tree in _tree_model(learner).get("trees", ()))
        self.width = int(shape["num_feature"])
        has_code = self.wrapped and native.missing is not None and not np.isnan(native.missing)
        self.missing_codes = (float(native.missing),) if has_code else ()
        stored = _tree_model(learner).get("cats", {}).get("enc") or [{}] * self.width
        self.stored_levels = {at: stored[at] for at, kind in enumerate(learner["feature_types"]) if kind == "c"}
        self.levels = {at: _intact_levels(stored) or () for at, stored in self.stored_levels.items()}
        self.needs_frames, self.takes_matrix = bool(self.levels), not self.levels

    @property
    def booster(self) -> Any:
        return self.native.get_booster() if self.wrapped else self.native

    def prefer_scores(self) -> None:
        if not self.wrapped and self.objective == "reg:logistic":
            self.kind, self.classes = "score", SCORE

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        for at, column in enumerate(columns):
            cells = frame.iloc[:, at]
            if (known := self.coding(at, column)) is None:
                if not holds_plain_numbers(cells):
                    frame.isetitem(at, cells.to_numpy(dtype=np.float64, na_value=np.nan))
                continue
            stored = self.stored_levels[at]
            coded = cells.astype("category").cat.set_categories(pd.Index(known, _INTEGERS.get(stored.get("type"))))
            if coded.count() < cells.count():
                raise DataError(f"{column.name} holds a category that the model never saw.")
            frame.isetitem(at, coded)
        return frame

    def outputs(self, data: Any) -> Any:
        # The columns are in order. Without trees, XGBoost would refuse an array for its lack of names.
        if self.wrapped:
            predict = self.native.predict if self.kind == "score" else self.native.predict_proba
            return predict(data, validate_features=False)
        matrix = xgboost.DMatrix(data, feature_types=self.booster.feature_types, enable_categorical=True)
        as_margins = self.objective == "multi:softmax"
        result = self.booster.predict(matrix, output_margin=as_margins, validate_features=False)
        if self.kind == "probability" and result.ndim == 1:
            return np.column_stack([1 - result, result])
        return softmax(result, axis=1) if as_margins else result

    def labels(self, data: Any) -> Any:
        result = self.native.predict(data, validate_features=False) if self.wrapped else self.outputs(data)
        return result if result.ndim == 1 else result.argmax(axis=1)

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
        missing = [*self.missing_codes, *([0.0] if lineage.route else [])]
        breaks = {at: around(missing) for at in range(len(lineage.sources)) if missing}
        return lineage.encoding(self.levels).breaking(breaks).then(self._matrix, altered={*breaks, *self.levels})

    def inputs(self, probe: StepProbe, lineage: Lineage, trees: Sequence[Tree]) -> list[Node]:
        inputs = super().inputs(probe, lineage, trees)
        if lineage.route:
            return inputs
        # With no step in between, a missing code is outside the order of its column, as an empty cell is.
        for at, source in enumerate(lineage.sources):
            if probe.is_number(source):
                inputs[at] = variable(probe.columns[source])
                for code in self.missing_codes:
                    inputs[at] = inputs[at].missing_in(*rounding_to(code))
        return inputs

    def sums(self) -> list[list[Tree]]:
        learner = self._learner()
        booster = learner["gradient_booster"]
        if booster["name"] == "gblinear":
            raise NotExact("its booster is gblinear, which has no trees")
        others = _LOG_LINK + _NO_LINK if self.kind == "score" else (*_SOFTMAX, "binary:logitraw")
        if self.objective not in _LOGISTIC + others:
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

    def link(self, totals: Sequence[Node]) -> Outputs:
        classes = from_logits(totals, FLOAT32_ROUNDING)
        if self.kind == "score":
            if self.objective in _LOG_LINK:
                return log_linked(totals[0], single=True)
            prediction = classes[1].output if self.objective in _LOGISTIC else totals[0]
            return regression(prediction, totals[0], single=True)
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
        # XGBoost 2.1 keeps no gains for leaves that hold a value for each class, and crashes if it is asked for them.
        if not self.has_gains:
            return None
        if self.wrapped:
            return self.native.feature_importances_
        gains = self.booster.get_score(importance_type="gain")
        return [gains.get(name, 0.0) for name in self.names or [f"f{at}" for at in range(self.width or 0)]]

    def coding(self, at: int, column: Column) -> Sequence[Level] | None:
        """The categories of an input in the order of their codes. None where it takes the numbers themselves."""
        if (stored := self.stored_levels.get(at)) is None:
            return None
        known = self.levels[at] or (_recover_levels(stored, column) if stored.get("offsets") else None)
        return known or column.dtype_levels or (column.levels if column.ordered and self.names else None)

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


def _tree_model(learner: Any) -> Any:
    booster = learner["gradient_booster"]
    return booster.get("gbtree", booster)["model"]


def _intercepts(booster: Any) -> Any:
    """Ask a copy whose leaves are 0, since `base_score` becomes a margin through the C library's own float32 log."""
    document = json.loads(booster[:1].save_raw("json"))
    for dump in _tree_model(document["learner"])["trees"]:
        for key in dump.keys() & {"split_conditions", "leaf_weights", "base_weights"}:
            dump[key] = [0.0] * len(dump[key])
    bare = xgboost.Booster(model_file=bytearray(json.dumps(document).encode()))
    return bare.inplace_predict(np.full((1, booster.num_features()), np.nan), predict_type="margin").ravel()


def _leaves(dump: Any) -> Any:
    """Leaf values by node, one row for each output that the tree adds to."""
    outputs = max(int(dump["tree_param"]["size_leaf_vector"]), 1)
    if outputs == 1:
        return np.array([dump["split_conditions"]], dtype=np.float32)
    if "leaf_weights" not in dump:  # older versions keep a vector for every node
        return np.array(dump["base_weights"], dtype=np.float32).reshape(-1, outputs).T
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
