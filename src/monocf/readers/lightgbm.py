"""LightGBM: the scikit-learn wrapper and the Booster, read from the text format, which keeps every bit."""

import re
from collections.abc import Collection, Sequence
from itertools import compress
from typing import Any

import lightgbm
import numpy as np

from monocf.arrays import Floats
from monocf.errors import DataError, NotExact
from monocf.features.column import Column
from monocf.model.graph import Node
from monocf.model.trees import LEAF, Tree, set_bits
from monocf.readers.links import Outputs, from_logits, log_linked, one_versus_all, regression
from monocf.readers.reader import SCORE, TreeReader, no_probabilities, not_fitted
from monocf.readers.steps.lineage import Lineage, as_numbers, categorical_columns, holds_plain_numbers

_OBJECTIVES = ("binary", "cross_entropy", "multiclass", "multiclassova")
_LOG_LINK = ("poisson", "gamma", "tweedie")
_NO_LINK = ("regression", "regression_l1", "huber", "fair", "quantile", "mape", "lambdarank", "rank_xendcg", "custom")
_ZERO = float(np.float32(1e-35))  # it reads anything this close as 0
# A split's decision_type holds two flags, and then what it takes for missing.
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NOTHING, _ZERO_AND_NAN = 0, 1
_MAX_WAYS = 1000


class LightGBM(TreeReader):
    needs_pandas = True  # an Arrow type that it does not know, such as float16, can abort the process

    def __init__(self, native: Any) -> None:
        self.native, self.wrapped = native, not isinstance(native, lightgbm.Booster)
        if self.wrapped and not native.__sklearn_is_fitted__():
            raise not_fitted(native)
        text = self.booster.model_to_string()
        header, *trees = _sections(text)
        self.objective, *options = header.get("objective", "custom").split()
        if isinstance(native, lightgbm.LGBMClassifier):
            if self.objective not in _OBJECTIVES:
                raise no_probabilities(self.objective, _OBJECTIVES)
            super().__init__(native)
        elif not self.wrapped and self.objective in _OBJECTIVES:
            self.classes = tuple(range(max(int(header["num_class"]), 2)))
        else:
            self.kind, self.classes = "score", SCORE
        self.squares = "sqrt" in options
        self.slope = next((float(x.removeprefix("sigmoid:")) for x in options if x.startswith("sigmoid:")), 1.0)
        self.n_sums = int(header["num_tree_per_iteration"])
        self.divisor = float(len(trees) // self.n_sums if "average_output" in header else 1)

        names = self.booster.feature_name()
        self.width = len(names)
        self.names = None if names == [f"Column_{at}" for at in range(self.width)] else tuple(names)
        self.stored_levels = self.booster.pandas_categorical or []
        self.needs_frames = bool(self.stored_levels)
        self._matched: tuple[tuple[Column, ...], Sequence[int]] | None = None
        self.ranges = ranges = header["feature_infos"].split()
        self.codes = {at: x for at, x in enumerate(ranges) if x != "none" and not x.startswith("[")}
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", text, re.MULTILINE)
        self.categorical = sorted({*self.codes, *map(int, declared[1].split(",") if declared else ())})
        splits = [(_ints(tree, "split_feature"), _ints(tree, "decision_type")) for tree in trees]
        self.zero_is_missing = sorted({int(at) for used, kinds in splits for at in used[kinds >> 2 == _ZERO_AND_NAN]})

    @property
    def booster(self) -> Any:
        return self.native.booster_ if self.wrapped else self.native

    def prefer_scores(self) -> None:
        if not self.wrapped and self.objective == "cross_entropy":
            self.kind, self.classes = "score", SCORE

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        listed = self.listed(tuple(columns))
        for at, column in enumerate(columns):
            if at in listed or (column.levels is not None and not holds_plain_numbers(frame.iloc[:, at])):
                frame.isetitem(at, frame.iloc[:, at].astype("category" if at in listed else np.float64))
        return frame

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        self.listed(tuple(columns))

    def outputs(self, data: Any) -> Any:
        if self.wrapped or self.kind == "score":
            return super().outputs(data)
        result = self.native.predict(data)
        return np.column_stack([1 - result, result]) if result.ndim == 1 else result

    def labels(self, data: Any) -> Any:
        return self.native.predict(data) if self.wrapped else self.outputs(data).argmax(axis=1)

    def enter(self, lineage: Lineage) -> Lineage:
        levels: dict[int, Any] = dict.fromkeys(self.categorical, ())
        if not self.stored_levels:
            levels |= {at: [int(x) for x in codes.split(":") if x != "-1"] for at, codes in self.codes.items()}
        elif len(self.stored_levels) == len(self.categorical) and all(
            map(self._could_code, self.categorical, self.stored_levels)
        ):
            levels = dict(zip(self.categorical, self.stored_levels, strict=True))
        breaks = dict.fromkeys(self.zero_is_missing, np.array([-_ZERO, np.nextafter(_ZERO, 1)]))
        return lineage.encoding(levels).breaking(breaks).then(self._matrix, altered={*breaks, *levels})

    def sums(self) -> list[list[Tree]]:
        _, *trees = _sections(self.booster.model_to_string())
        if any(tree.get("is_linear") == "1" for tree in trees):
            raise NotExact("it was trained with linear_tree, so its leaves are not constant")
        if self.squares:
            raise NotExact("it was trained with reg_sqrt")
        if self.objective not in _OBJECTIVES + _LOG_LINK + _NO_LINK:
            raise NotExact(f"its objective is {self.objective}")
        if self.wrapped and self.native.get_params().get("pred_early_stop"):
            raise NotExact("it predicts with pred_early_stop, which skips trees")
        return [[_tree(tree) for tree in trees[at :: self.n_sums]] for at in range(self.n_sums)]

    def link(self, totals: Sequence[Node]) -> Outputs:
        margins = [total / self.divisor * self.slope for total in totals]
        classes = one_versus_all(margins) if self.objective == "multiclassova" else from_logits(margins)
        if self.objective in _LOG_LINK:
            return log_linked(margins[0])
        if self.kind == "score":
            return regression(margins[0] if self.objective in _NO_LINK else classes[1].output, margins[0])
        return Outputs(classes, totals if hasattr(self.native, "decision_function") else ())

    def importances(self) -> Any:
        return self.native.feature_importances_ if self.wrapped else self.native.feature_importance()

    def listed(self, columns: tuple[Column, ...]) -> Sequence[int]:
        """The columns that were pandas categoricals in training. The model keeps their levels, but not their names."""
        if (known := self._matched) is None or known[0] != columns:
            self._matched = known = columns, self._match(columns)
        return known[1]

    def _match(self, columns: Sequence[Column]) -> Sequence[int]:
        texts = {at for at, x in enumerate(columns) if any(isinstance(y, str) for y in (x.levels or ())[: x.offered])}
        typed = sorted(texts | {at for at, column in enumerate(columns) if column.dtype_levels is not None})

        def fits(at: int, levels: Sequence[Any]) -> bool:
            column = columns[at]
            if column.levels is None:
                return self._could_code(at, levels) and column.low in levels and column.high in levels
            return self._could_code(at, levels) and not (
                column.offered and {*column.levels[: column.offered]}.isdisjoint(levels)
            )

        if len(typed) == len(self.stored_levels) and all(map(fits, typed, self.stored_levels)):
            return typed
        # Each list goes to a later column than the list before it, and every column of text needs one.
        ways: list[tuple[int, ...]] = [()]
        for levels in self.stored_levels:
            places = [at for at in range(len(columns)) if fits(at, levels)]
            starts = [(way, way[-1] + 1 if way else 0) for way in ways[:_MAX_WAYS]]
            ways = [
                (*way, at)
                for way, start in starts
                for at in places
                if at >= start and texts.isdisjoint(range(start, at))
            ]
        ways = [way for way in ways if texts <= {*way}]
        # Levels that are their own codes mean the same wherever they go.
        recoding = [levels != list(range(len(levels))) for levels in self.stored_levels]
        ways.sort(key=lambda way: sum(columns[at].levels is None for at in way))
        if len({tuple(compress(way, recoding)) for way in ways}) != 1:
            raise DataError(
                f"The model was trained with {len(self.stored_levels)} categorical columns, whose names it does not "
                f"keep, and the case base has {len(typed)}. Give its columns the same types as in training."
            )
        for at, levels in zip(ways[0], self.stored_levels, strict=True):
            if columns[at].levels is None:
                raise DataError(
                    f"The model was trained with {columns[at].name} as a categorical column, and the case base has "
                    f"plain numbers there. Give it the same type as in training, or set levels = {levels[:12]}."
                )
        return ways[0]

    def _could_code(self, at: int, levels: Sequence[Any]) -> bool:
        """Whether the values that an input had in training could be codes for these levels."""
        seen = [float(x) for x in self.ranges[at].strip("[]").split(":") if x != "none"]
        return all(x.is_integer() and -1 <= x < len(levels) for x in seen)

    def _matrix(self, data: Any) -> Floats:
        matrix = as_numbers(data, dict(zip(categorical_columns(data), self.stored_levels, strict=True)))
        matrix[:, self.categorical] = np.trunc(matrix[:, self.categorical])
        cells = matrix[:, self.zero_is_missing]
        matrix[:, self.zero_is_missing] = np.where(np.abs(cells) <= _ZERO, np.nan, cells)
        return matrix


def _sections(text: str) -> list[dict[str, str]]:
    """The header, and then each tree."""
    sections = text.partition("\nend of trees")[0].split("\nTree=")
    return [dict(line.partition("=")[::2] for line in section.split("\n")) for section in sections]


def _ints(tree: dict[str, str], key: str) -> Any:
    return np.array(tree.get(key, "").split(), dtype=np.int64)


def _tree(tree: dict[str, str]) -> Tree:
    leaves = np.array(tree["leaf_value"].split(), dtype=np.float64)
    if len(leaves) == 1:
        return Tree.constant(leaves[0])
    kinds, limits = _ints(tree, "decision_type"), np.array(tree["threshold"].split(), dtype=np.float64)
    by_category = kinds & _CATEGORICAL > 0
    missing_left = np.where(kinds >> 2 == _NOTHING, limits >= 0, kinds & _DEFAULT_LEFT > 0) & ~by_category
    bitsets = np.split(_ints(tree, "cat_threshold"), _ints(tree, "cat_boundaries")[1:])
    listed = {node: set_bits(bitsets[int(limits[node])]) for node in np.flatnonzero(by_category).tolist()}
    near_zero = np.where(limits < 0, -_ZERO, np.nextafter(_ZERO, 1))
    thresholds = np.where(np.abs(limits) <= _ZERO, near_zero, np.nextafter(limits, np.inf))

    def then_leaves(splits: Any, fill: Any) -> Any:
        return np.concatenate([splits, np.full(len(leaves), fill)])

    # A child below 0 is the complement of a leaf's number.
    left, right = (np.where(x < 0, len(kinds) + ~x, x) for x in (_ints(tree, "left_child"), _ints(tree, "right_child")))
    return Tree(
        then_leaves(left, LEAF),
        then_leaves(right, LEAF),
        then_leaves(_ints(tree, "split_feature"), 0),
        then_leaves(thresholds, 0.0),
        then_leaves(missing_left, False),
        np.concatenate([np.zeros(len(kinds)), leaves]),
        listed,
    )
