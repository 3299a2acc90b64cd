"""One estimator, which may sit inside others, and the choice of a reader for it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import numpy as np

from monocf.errors import ModelError
from monocf.features.column import Column
from monocf.features.feature import plain
from monocf.model.graph import Node
from monocf.model.trees import Input, Outputs, Tree, TreeSum
from monocf.predictor.base import Kind, NotExact
from monocf.readers.registry import overridden, reader_name
from monocf.readers.steps.lineage import Lineage, as_numbers
from monocf.readers.steps.thresholds import ThresholdMapper

SCORE, INLIER = ("score",), (1,)  # the classes of a model that gives scores, and of one that gives labels


class Reader:
    """Any estimator that follows scikit-learn's conventions. Subclasses know what is inside one."""

    native: Any
    kind: Kind = "probability"
    classes: tuple[Any, ...]
    names: tuple[str, ...] | None
    width: int | None
    missing_codes: tuple[float, ...] = ()
    why_inexact: str | None = None
    confuses_unseen = False  # it takes a category that it never saw for another
    needs_pandas = False  # it is not safe with the frames of other libraries
    widens_integers = False  # it computes with small integers as it does with large ones
    multiplies = False  # it computes a matrix product, whose rounding depends on the size of the batch
    has_probability_beside = False  # it gives a probability as well as its score
    needs_frames = False  # even where it knows no column names
    takes_matrix = False  # a float64 array gives the same result as any frame of numbers, and saves building one

    def __init__(self, native: Any) -> None:
        if isinstance(native, type):
            raise ModelError(f"Got the class {native.__name__}. Expected a fitted model of that class.")
        if type(native).__module__.startswith("sklearn.") and not _is_fitted(native):
            raise not_fitted(native)
        self.native = native
        if callable(getattr(native, "predict_proba", None)):
            self.classes = plain(getattr(native, "classes_", (0, 1)))
            if any(isinstance(labels, tuple) for labels in self.classes):
                raise several_targets(len(self.classes))
            if len(self.classes) == 1:
                raise ModelError(f"The model knows only the class {self.classes[0]!r}. Train it on both outcomes.")
        elif callable(getattr(native, "predict", None)) and _role(native) in ("regressor", "outlier_detector", None):
            self.kind, self.classes = ("score", SCORE) if _role(native) == "regressor" else ("label", INLIER)
        else:
            raise ModelError(f"Got a {title(native)}. Expected a fitted classifier with predict_proba, or a regressor.")
        self.width = getattr(native, "n_features_in_", None)
        names = getattr(native, "feature_names_in_", None)
        self.names = None if names is None else tuple(map(str, names))

    def prefer_scores(self) -> None:
        """The user's threshold is for scores. A model that can be taken in two ways now becomes of that kind."""
        if self.kind == "label" and _role(self.native) is None:
            self.kind, self.classes = "score", SCORE

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        """A frame with the types that the library insists on."""
        return frame

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        """As `Model.check_coding`, for an estimator that is given the case base's own columns."""

    def outputs(self, data: Any) -> Any:
        """A column of probabilities for each class. Other kinds give one number a row."""
        if self.kind == "probability":
            return self.native.predict_proba(data)
        if self.kind == "label" and hasattr(self.native, "decision_function"):
            return self.native.decision_function(data)
        return self.native.predict(data)

    def labels(self, data: Any) -> Any:
        if hasattr(self.native, "predict"):
            return self.native.predict(data)
        return np.array(self.classes, dtype=object)[np.argmax(self.outputs(data), axis=1)]

    def probability_beside(self, data: Any) -> Any:
        """As `Model.probability_beside`, if it `has_probability_beside`."""
        raise NotImplementedError

    def special_codes(self) -> Mapping[int, Sequence[float]]:
        """As `Model.special_codes`."""
        return {}

    def unread(self) -> set[int]:
        """The inputs that it never looks at."""
        return set()

    def innermost(self, lineage: Lineage) -> Iterator[tuple["Reader", Lineage]]:
        """The estimators that do the predicting, and what reaches each."""
        yield self, lineage

    def enter(self, lineage: Lineage) -> Lineage:
        """Override this if the model encodes or reorders its columns before its trees see them."""
        return lineage.then(as_numbers, altered=())

    def read(self, mapper: ThresholdMapper, lineage: Lineage) -> Outputs:
        name, method = type(self.native).__name__, overridden(self.native)
        raise NotExact(
            f"{name} has a {method} of its own"
            if method
            else self.why_inexact or f"{name} is not a tree model that monocf knows"
        )

    def importances(self) -> Any:
        return getattr(self.native, "feature_importances_", None)


class TreeReader(Reader, ABC):
    """A model that adds up trees. A subclass writes `sums` and `link`, as `GradientBoosting` in `scikit.py` does.

    `self.native` is the user's model. A classifier needs `predict_proba`, and `classes_` unless they are 0 and 1. It
    may have `predict`, `feature_names_in_` and `n_features_in_`. For another interface, override `__init__`, `outputs`
    and `labels`.
    """

    widens_integers = True
    single = False  # its sums are added in float32

    @abstractmethod
    def sums(self) -> list[list[Tree]]:
        """A list of trees for each total: usually one total for two classes, and otherwise one for each class.

        Keep the order in which the library adds them. An intercept is a `Tree.constant`.
        """

    @abstractmethod
    def link(self, totals: Sequence[Node]) -> Outputs:
        """One `Scores` for each class, in the order of `classes_`, from the totals, which are symbolic.

        For log-odds that is `Outputs(linked(totals))`. For a mean probability `p` of the second class it is
        `Outputs(highest_wins([1 - p, p], [-p, p]))`, and for a regressor `regression(totals[0])`. The first two give a
        tie to the first class: see `ties_to` if the library's predict does not.
        """

    def inputs(self, mapper: ThresholdMapper, lineage: Lineage, trees: Sequence[Tree]) -> list[Input]:
        """How each value that the trees compare follows from a column of the user's table."""
        return mapper.inputs(self.enter(lineage), trees)

    def read(self, mapper: ThresholdMapper, lineage: Lineage) -> Outputs:
        sums = self.sums()
        inputs = self.inputs(mapper, lineage, [tree for trees in sums for tree in trees])
        return self.link([TreeSum(trees, inputs, self.single).total for trees in sums])


def reader_for(native: Any) -> Reader:
    reader: type[Reader] = Reader
    if (known := reader_name(native)) and not overridden(native):
        reader = getattr(import_module(f"monocf.readers.{known[0]}"), known[1])
    try:
        return reader(native)
    except NotExact as reason:  # it still predicts
        plain_reader = Reader(native)
        plain_reader.why_inexact = str(reason)
        return plain_reader


def title(native: Any) -> str:
    """What to call a model in a message."""
    name = type(native).__name__
    return f"{name} that ends in a {type(native[-1]).__name__}" if name == "Pipeline" else name


def not_fitted(native: Any) -> ModelError:
    return ModelError(f"The {type(native).__name__} is not fitted. Fit it, or load one that is.")


def several_targets(count: int | str) -> ModelError:
    return ModelError(f"The model predicts {count} targets at once. Expected one outcome.")


def no_probabilities(objective: str, expected: Sequence[str]) -> ModelError:
    return ModelError(
        f"The model's objective is {objective}, which gives no probabilities. Expected one of: {', '.join(expected)}."
    )


def _role(native: Any) -> str | None:
    """What an estimator calls itself, in scikit-learn's words. Before version 1.6 that was an attribute."""
    with suppress(AttributeError):
        if role := native.__sklearn_tags__().estimator_type:
            return str(role)
    return getattr(native, "_estimator_type", None) or ("classifier" if hasattr(native, "classes_") else None)


def _is_fitted(native: Any) -> bool:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(native)
    except NotFittedError:
        # A threshold around a fitted model needs no fitting, and neither may a user's own last step.
        return hasattr(native, "classes_")
    return True
