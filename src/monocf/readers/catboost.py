"""CatBoost, read from its JSON export."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from monocf.arrays import Floats
from monocf.errors import DataError, ModelError, NotExact
from monocf.features.column import Column
from monocf.model import graph
from monocf.model.rounding import first_above_float32
from monocf.model.trees import LEAF, Tree, tree_sum
from monocf.readers.links import Outputs, from_logits, log_linked, one_versus_all, regression
from monocf.readers.reader import SCORE, TreeReader, no_probabilities, not_fitted
from monocf.readers.steps.lineage import Lineage, as_numbers, take
from monocf.readers.steps.probing import StepProbe
from monocf.readers.target_statistics import Node, Rewriter

_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")
_FLAGS = {"false": 0, "true": 1}


class CatBoost(TreeReader):
    def __init__(self, native: Any) -> None:
        if not native.is_fitted():
            raise not_fitted(native)
        self.loss = _loss(native)
        if self.loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise ModelError(f"The model's loss is {self.loss}, for several targets at once. Expected one outcome.")
        if isinstance(native, catboost.CatBoostClassifier):
            if not is_classifier(native):
                raise no_probabilities(self.loss, _LOSSES)
            super().__init__(native)
            self.classes = self.classes or (0, 1)
            self.has_own_threshold = len(self.classes) == 2 and native.get_probability_threshold() != 0.5
        else:
            self.native, self.kind, self.classes = native, "score", SCORE
        names = native.feature_names_
        self.width = len(names)
        self.names = None if names == [str(at) for at in range(self.width)] else tuple(names)
        self.categorical = native.get_cat_feature_indices()
        self.needs_frames = bool(self.categorical)  # an array would turn whole numbers into floats, which it refuses
        self._hashes: dict[str, int] = {}

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        for at in self.categorical:
            if flags := self._flags(at, columns[at]):
                frame.isetitem(at, frame.iloc[:, at].astype(object).map(flags))
        return frame

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        """CatBoost takes a spelling that it does not know for a new category, and says nothing."""
        for at, known in self._split_hashes.items():
            levels = (columns[at].levels or ())[: columns[at].offered]
            if len(levels) > 1 and not self._flags(at, columns[at]) and known.isdisjoint(self._hash(levels)):
                raise DataError(
                    f"The model splits on a category of {columns[at].name} that is none of {list(levels[:12])}, and "
                    "keeps no names. Spell the categories exactly as in training."
                )

    def enter(self, lineage: Lineage) -> Lineage:
        return lineage.encoding(dict.fromkeys(self.categorical, ())).then(self._matrix, altered=self.categorical)

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        if lineage.fault:
            raise NotExact(lineage.fault)
        if any(probe.is_number(lineage.sources[at]) for at in self.categorical):
            raise NotExact("CatBoost takes a category that is made from a number")
        sums = self.sums(self._level_hashes(probe, self.enter(lineage)))
        inputs = self.inputs(probe, lineage, [tree for trees in sums for tree in trees])
        return self.link([tree_sum(trees, inputs) for trees in sums])

    def sums(self, hashes: Mapping[int, Sequence[int]] | None = None) -> list[list[Tree]]:
        """Target statistics need `hashes`: those of each category's levels, by its index among the categories."""
        if self.native.get_text_feature_indices() or self.native.get_embedding_feature_indices():
            raise NotExact("it has text or embedding features")
        document = self._export()
        features = document["features_info"]
        shapes = [*map(_oblivious, document.get("oblivious_trees", ())), *map(_nested, document.get("trees", ()))]
        if features.get("ctrs"):
            if hashes is None:
                raise NotExact("it turns categories into target statistics")
            shapes = list(map(Rewriter(document, hashes).rewrite, shapes))
        return [list(trees) for trees in zip(*(_trees(nodes, features) for nodes in shapes), strict=True)]

    def link(self, totals: Sequence[graph.Node]) -> Outputs:
        scale, biases = self.native.get_scale_and_bias()
        biases = np.broadcast_to(biases, len(totals)).tolist()
        margins = [total * float(scale) + bias for total, bias in zip(totals, biases, strict=True)]
        if self.kind == "score":
            exponent = (
                isinstance(self.native, catboost.CatBoostRegressor)
                and self.native._get_default_prediction_type() == "Exponent"
            )
            return (log_linked if exponent else regression)(margins[0])
        if len(margins) > 1:
            return Outputs(one_versus_all(margins) if self.loss == "MultiClassOneVsAll" else from_logits(margins))
        bar = self.native.get_probability_threshold()
        sides = zip(from_logits(margins), (1 - bar, bar), strict=True)
        return Outputs([replace(scores, lead=scores.output - own_bar) for scores, own_bar in sides])

    def importances(self) -> Any:
        return self.native.get_feature_importance(type="PredictionValuesChange")

    @cached_property
    def _split_hashes(self) -> dict[int, set[int]]:
        """For each input with one-hot splits, the hashes of the categories that they name."""
        if (
            not self.categorical
            or self.native.get_text_feature_indices()
            or self.native.get_embedding_feature_indices()
        ):
            return {}
        features = self._export()["features_info"].get("categorical_features", ())
        return {x["flat_feature_index"]: {value % 2**32 for value in x["values"]} for x in features if x.get("values")}

    def _level_hashes(self, probe: StepProbe, lineage: Lineage) -> dict[int, list[int]]:
        owners = [probe.columns[source] for source in lineage.sources]
        levels = {owners[at]: len(probe.schema.columns[owners[at]].levels or ()) for at in self.categorical}
        seen = probe.run(lineage, {at: np.append(np.arange(count), np.nan) for at, count in levels.items()})
        cells = [seen[owners[at]][:, owners[:at].count(owners[at])] for at in self.categorical]
        return {index: np.unique(x).astype(np.int64).tolist() for index, x in enumerate(cells)}

    def _flags(self, at: int, column: Column) -> dict[Any, int]:
        """For the text "True" and "False" of a file, where the model was trained on booleans: the number for each."""
        flags = {level: _FLAGS.get(str(level).lower(), -1) for level in column.levels or () if isinstance(level, str)}
        if not flags or -1 in flags.values() or at not in self._split_hashes:
            return {}
        return flags if self._split_hashes[at] <= {*self._hash([0, 1])} else {}

    def _hash(self, levels: Sequence[Any]) -> list[int]:
        """Only an export tells a category's hash, and only for the table that it is given."""
        names = list(map(_spelling, levels))
        if not self._hashes.keys() >= {*names}:
            rows = [[name if at in self.categorical else 0.0 for at in range(self.width or 0)] for name in names]
            pool = catboost.Pool(rows, cat_features=self.categorical, feature_names=self.native.feature_names_)
            self._hashes |= {x["value"]: x["hash"] for x in self._export(pool)["features_info"]["cat_features_hash"]}
        return [self._hashes[name] for name in names]

    def _matrix(self, data: Any) -> Floats:
        """Categories become the hashes that the trees compare."""
        numbers = [at for at in range(data.shape[1]) if at not in self.categorical]
        matrix = np.empty(data.shape)
        matrix[:, numbers] = as_numbers(take(numbers, data))
        for at in self.categorical:
            codes, levels = pd.factorize(np.asarray(take([at], data)).ravel())
            matrix[:, at] = np.array(self._hash(levels.tolist()))[codes]
        return matrix

    def _export(self, pool: Any = None) -> Any:
        with TemporaryDirectory() as folder:
            self.native.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
            return json.loads(path.read_bytes())


def is_classifier(native: Any) -> bool:
    """By what the model holds, since a CatBoostClassifier loads a regressor's file too."""
    return _loss(native) in _LOSSES or len(native.classes_) > 0


def _spelling(level: Any) -> str:
    """The text that CatBoost hashes for a category."""
    return str(int(level) if isinstance(level, bool) else level)


def _loss(native: Any) -> str:
    # `get_all_params` fails for a model that `sum_models` made, which keeps little else.
    params = json.loads(dict(native.get_metadata()).get("params", "{}"))
    return str(params.get("loss_function", {}).get("type", "unknown"))


def _oblivious(tree: Any) -> list[Node]:
    """Split k sets bit k of a leaf's number. The first goes at the root, since later statistics build on it."""
    splits = tree["splits"] or []
    inner = [splits[(at + 1).bit_length() - 1] for at in range(2 ** len(splits) - 1)]
    by_bit = np.reshape(tree["leaf_values"], (*[2] * len(splits), -1))
    leaves = by_bit.transpose(*reversed(range(len(splits))), -1).reshape(len(inner) + 1, -1)
    return [
        *((split, 2 * at + 1, 2 * at + 2, None) for at, split in enumerate(inner)),
        *((None, LEAF, LEAF, values) for values in leaves),
    ]


def _nested(root: Any) -> list[Node]:
    nodes: list[Node] = []
    queue = [root]
    for node in queue:
        if "split" in node:
            nodes.append((node["split"], len(queue), len(queue) + 1, None))
            queue += [node["left"], node["right"]]
        else:
            nodes.append((None, LEAF, LEAF, np.atleast_1d(node["value"])))
    return nodes


def _trees(nodes: Sequence[Node], features: Mapping[str, Any]) -> list[Tree]:
    """One tree for each output."""
    left, right = np.array([node[1:3] for node in nodes]).T
    inputs, borders, missing_left = np.zeros_like(left), np.zeros(len(nodes)), np.zeros(len(nodes), dtype=bool)
    values, listed = np.zeros((len(nodes), len(nodes[-1][3]))), {}
    for at, (split, _, _, leaf) in enumerate(nodes):
        if split is None:
            values[at] = leaf
        elif split["split_type"] == "FloatFeature":
            feature = features["float_features"][split["float_feature_index"]]
            inputs[at], borders[at] = feature["flat_feature_index"], np.float32(split["border"])
            missing_left[at] = feature["nan_value_treatment"] != "AsTrue"
        else:
            inputs[at] = features["categorical_features"][split["cat_feature_index"]]["flat_feature_index"]
            if split["split_type"] == "Levels":
                listed[at] = split["hashes"]
            else:  # the category that it names goes right
                listed[at], left[at], right[at] = (split["value"] % 2**32,), right[at], left[at]
    return [Tree(left, right, inputs, first_above_float32(borders), missing_left, own, listed) for own in values.T]
