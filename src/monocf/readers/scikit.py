"""scikit-learn's own trees, forests and boosting."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.ensemble._iforest import _average_path_length

from monocf.errors import ModelError, NotExact
from monocf.model.graph import Node, Op, apply
from monocf.model.rounding import FLOAT64_ROUNDING, first_above_float32
from monocf.model.scores import Scores
from monocf.model.trees import LEAF, Tree, set_bits
from monocf.readers.links import Outputs, from_logits, highest_wins, log_linked, regression, ties_to
from monocf.readers.reader import TreeReader, several_targets
from monocf.readers.steps.lineage import Lineage, around


class Averaged(TreeReader):
    """RandomForest, ExtraTrees, and a single tree."""

    def __init__(self, native: Any) -> None:
        super().__init__(native)
        if native.n_outputs_ > 1:
            raise several_targets(native.n_outputs_)
        if self.kind == "probability" and not all(np.isclose(tree.value[0].sum(), 1) for tree in self._trees()):
            raise ModelError(
                f"The {type(native).__name__}'s predict_proba gives counts, and not probabilities, as after a model of "
                "scikit-learn 1.3 or earlier is opened in a later version. Train it again under the installed version."
            )

    def sums(self) -> list[list[Tree]]:
        if getattr(self.native, "is_categorical_", None) is not None:
            raise NotExact(f"{type(self.native).__name__} was trained with categorical_features")
        trees = self._trees()
        classes = [1] if self._one_sum_decides() else range(len(self.classes))
        return [[_tree(tree, tree.value[:, 0, at]) for tree in trees] for at in classes]

    def link(self, totals: Sequence[Node]) -> Outputs:
        count = float(len(self._trees()))
        if self.kind == "score":
            return regression(totals[0] / count)
        shares = [total / count for total in ([count - totals[0], totals[0]] if len(totals) == 1 else totals)]
        raws = [-shares[1], shares[1]] if len(totals) == 1 else shares
        return Outputs(highest_wins(shares, raws))

    def _trees(self) -> list[Any]:
        return [estimator.tree_ for estimator in getattr(self.native, "estimators_", [self.native])]

    def _one_sum_decides(self) -> bool:
        """Whether the first class's sum follows from the second's with no rounding, as it does with pure leaves."""
        # Multiples of 2**-20 add up exactly in float64.
        leaves = np.concatenate([tree.value[tree.children_left == LEAF, 0] for tree in self._trees()]) * 2**20
        return len(self.classes) == 2 and bool((leaves % 1 == 0).all() and (leaves.sum(axis=1) == 2**20).all())


class GradientBoosting(TreeReader):
    def sums(self) -> list[list[Tree]]:
        model = self.native
        if model.init not in (None, "zero"):
            raise NotExact(f"its init is a {type(model.init).__name__}, whose predictions the trees start from")
        intercepts = model._raw_predict_init(np.zeros((1, model.n_features_in_)))[0]
        return [
            [Tree.constant(intercept), *(_tree(x.tree_, model.learning_rate * x.tree_.value[:, 0, 0]) for x in stages)]
            for intercept, stages in zip(intercepts, model.estimators_.T, strict=True)
        ]

    def link(self, totals: Sequence[Node]) -> Outputs:
        if self.kind == "score":
            return regression(totals[0])
        classes = from_logits([totals[0] * 2.0] if self.native.loss == "exponential" else totals)
        # Unlike most, its predict gives the second of two classes for log-odds of exactly 0.
        return Outputs(ties_to(1, classes) if len(classes) == 2 else classes, totals)


class HistGradientBoosting(TreeReader):
    def enter(self, lineage: Lineage) -> Lineage:
        if (prepare := self.native._preprocessor) is None:
            return super().enter(lineage)
        # It encodes its categories, and moves them to the front.
        categorical = np.flatnonzero(self.native.is_categorical_).tolist()
        known = dict(zip(categorical, prepare.named_transformers_["encoder"].categories_, strict=True))
        lineage = lineage.encoding(known).breaking({at: around(levels) for at, levels in known.items()})
        order = np.argsort(~self.native.is_categorical_, kind="stable")
        return lineage.then(prepare.transform, order, altered=range(len(known)))

    def sums(self) -> list[list[Tree]]:
        return [
            [Tree.constant(intercept), *(_histogram_tree(stage[at]) for stage in self.native._predictors)]
            for at, intercept in enumerate(self.native._baseline_prediction.ravel())
        ]

    def link(self, totals: Sequence[Node]) -> Outputs:
        if self.kind == "probability":
            return Outputs(from_logits(totals), totals)
        return (log_linked if type(self.native._loss.link).__name__ == "LogLink" else regression)(totals[0])


class Isolation(TreeReader):
    """IsolationForest. Its anomaly score is 2 ** -(the mean path length, as a share of the usual one)."""

    def sums(self) -> list[list[Tree]]:
        forest, trees = self.native, []
        lengths = zip(forest._decision_path_lengths, forest._average_path_length_per_tree, strict=True)
        for estimator, features, (depths, rest) in zip(
            forest.estimators_, forest.estimators_features_, lengths, strict=True
        ):
            tree = _tree(estimator.tree_, depths + rest - 1.0)
            # With all features, a tree reads them in place, whatever order `features` has.
            if len(features) < forest.n_features_in_:
                tree = replace(tree, input=features[tree.input.clip(0)])
            trees.append(tree)
        return [trees]

    def link(self, totals: Sequence[Node]) -> Outputs:
        forest = self.native
        usual = len(forest.estimators_) * float(_average_path_length([forest.max_samples_])[0])
        if not usual or forest.offset_ >= 0:
            raise NotExact("its IsolationForest scores every row alike")
        share = totals[0] / usual
        decision = -float(forest.offset_) - apply(Op.EXP, share * -math.log(2))
        lead = share + math.log2(-forest.offset_)
        return Outputs([Scores(decision.within(FLOAT64_ROUNDING), lead.within(FLOAT64_ROUNDING), share)])


def _tree(tree: Any, leaves: Any) -> Tree:
    thresholds = first_above_float32(tree.threshold)
    return Tree(tree.children_left, tree.children_right, tree.feature, thresholds, tree.missing_go_to_left > 0, leaves)


def _histogram_tree(predictor: Any) -> Tree:
    nodes = predictor.nodes
    left, right = (np.where(nodes["is_leaf"], LEAF, nodes[side].astype(np.int64)) for side in ("left", "right"))
    listed = {
        node: set_bits(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
        for node in np.flatnonzero(nodes["is_categorical"]).tolist()
    }
    thresholds = np.nextafter(nodes["num_threshold"], np.inf)
    return Tree(left, right, nodes["feature_idx"], thresholds, nodes["missing_go_to_left"] > 0, nodes["value"], listed)
