"""CatBoost, read from its JSON export."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import catboost
import numpy as np
import pandas as pd

from monocf.arrays import Floats
from monocf.errors import ModelError
from monocf.features.formula import Formula
from monocf.models.base import NotExact
from monocf.models.feed import Feed
from monocf.models.flow import Flow, as_numbers, take
from monocf.models.reader import TreeReader, no_probabilities, not_fitted
from monocf.models.trees import LEAF, Outputs, Tree, first_above_float32, linked, one_versus_all

_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "MultiClassOneVsAll")
# A node: its split, its two children, and a leaf's value for each output.
_Node = tuple[Any, int, int, Any]


class CatBoost(TreeReader):
    def __init__(self, native: Any) -> None:
        if not native.is_fitted():
            raise not_fitted(native)
        self.loss = _loss(native)
        if self.loss in ("MultiLogloss", "MultiCrossEntropy"):
            raise ModelError(f"The model's loss is {self.loss}, for several targets at once. Expected one outcome.")
        if self.loss not in _LOSSES and not len(native.classes_):  # a classifier loads a regressor's file too
            raise no_probabilities(self.loss, _LOSSES)
        super().__init__(native)
        self.classes = self.classes or (0, 1)
        names = native.feature_names_
        self.width = len(names)
        self.names = None if names == [str(at) for at in range(self.width)] else tuple(names)
        self.categorical = native.get_cat_feature_indices()
        self.needs_frames = bool(self.categorical)  # an array would turn whole numbers into floats, which it refuses
        self._hashes: dict[str, int] = {}

    def enter(self, flow: Flow) -> Flow:
        return flow.encoding(dict.fromkeys(self.categorical, ())).then(self._matrix, altered=self.categorical)

    def read(self, feed: Feed, flow: Flow) -> Outputs:
        if not flow.fault and any(feed.is_number(flow.sources[at]) for at in self.categorical):
            raise NotExact("CatBoost takes a category that is made from a number")
        return super().read(feed, flow)

    def sums(self) -> list[list[Tree]]:
        if self.native.get_text_feature_indices() or self.native.get_embedding_feature_indices():
            raise NotExact("it has text or embedding features")
        document = self._export()
        features = document["features_info"]
        if features.get("ctrs"):
            raise NotExact("it turns categories into target statistics (a larger one_hot_max_size avoids them)")
        shapes = [*map(_oblivious, document.get("oblivious_trees", ())), *map(_nested, document.get("trees", ()))]
        return [list(trees) for trees in zip(*(_trees(nodes, features) for nodes in shapes), strict=True)]

    def link(self, totals: Sequence[Formula]) -> Outputs:
        scale, biases = self.native.get_scale_and_bias()
        biases = np.broadcast_to(biases, len(totals)).tolist()
        margins = [total * float(scale) + bias for total, bias in zip(totals, biases, strict=True)]
        if len(margins) > 1:
            return Outputs(one_versus_all(margins) if self.loss == "MultiClassOneVsAll" else linked(margins))
        bar = self.native.get_probability_threshold()
        sides = zip(linked(margins), (1 - bar, bar), strict=True)
        return Outputs([replace(scores, lead=scores.probability - own_bar) for scores, own_bar in sides])

    def importances(self) -> Any:
        return self.native.get_feature_importance(type="PredictionValuesChange")

    def _matrix(self, data: Any) -> Floats:
        """Categories become the hashes that the trees compare."""
        numbers = [at for at in range(data.shape[1]) if at not in self.categorical]
        matrix = np.empty(data.shape)
        matrix[:, numbers] = as_numbers(take(numbers, data))
        for at in self.categorical:
            codes, levels = pd.factorize(np.asarray(take([at], data)).ravel())
            names = [str(level) for level in levels.tolist()]
            if not self._hashes.keys() >= {*names}:  # only an export tells them, for the table that it is given
                pool = catboost.Pool(data, cat_features=self.categorical)
                self._hashes |= {
                    x["value"]: x["hash"] for x in self._export(pool)["features_info"]["cat_features_hash"]
                }
            matrix[:, at] = np.array([self._hashes[name] for name in names])[codes]
        return matrix

    def _export(self, pool: Any = None) -> Any:
        with TemporaryDirectory() as folder:
            self.native.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
            return json.loads(path.read_bytes())


def _loss(native: Any) -> str:
    # `get_all_params` fails for a model that `sum_models` made, which keeps little else.
    params = json.loads(dict(native.get_metadata()).get("params", "{}"))
    return str(params.get("loss_function", {}).get("type", "unknown"))


def _oblivious(tree: Any) -> list[_Node]:
    """Split k sets bit k of a leaf's number, so the last split goes at the root."""
    splits = (tree["splits"] or [])[::-1]
    inner = [splits[(at + 1).bit_length() - 1] for at in range(2 ** len(splits) - 1)]
    leaves = np.reshape(tree["leaf_values"], (len(inner) + 1, -1))
    return [
        *((split, 2 * at + 1, 2 * at + 2, None) for at, split in enumerate(inner)),
        *((None, LEAF, LEAF, values) for values in leaves),
    ]


def _nested(root: Any) -> list[_Node]:
    nodes: list[_Node] = []
    queue = [root]
    for node in queue:
        if "split" in node:
            nodes.append((node["split"], len(queue), len(queue) + 1, None))
            queue += [node["left"], node["right"]]
        else:
            nodes.append((None, LEAF, LEAF, np.atleast_1d(node["value"])))
    return nodes


def _trees(nodes: Sequence[_Node], features: Mapping[str, Any]) -> list[Tree]:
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
            # The category that it names goes right.
            listed[at], left[at], right[at] = [split["value"] % 2**32], right[at], left[at]
    return [Tree(left, right, inputs, first_above_float32(borders), missing_left, own, listed) for own in values.T]
