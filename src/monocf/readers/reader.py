"""One estimator, which may sit inside others, and the choice of a reader for it."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from monocf.arrays import Floats, Ints
from monocf.errors import ModelError, NotExact
from monocf.features.column import Column
from monocf.features.feature import plain
from monocf.model.graph import Node
from monocf.model.trees import Tree, tree_sum
from monocf.readers.links import Outputs
from monocf.readers.registry import overridden, reader_name
from monocf.readers.steps.lineage import Lineage, as_numbers
from monocf.readers.steps.probing import StepProbe

# What a model gives: a probability for each class, one number such as a prediction or points, or only 1 or -1.
Kind = Literal["probability", "score", "label"]
SCORE, INLIER = ("score",), (1,)  # the classes of a model that gives scores, and of one that gives labels


class Needs(NamedTuple):
    """What a model asks of a table, steps and all. Positions are among the columns that it reads."""

    names: tuple[str, ...] | None  # of the columns that it reads, in order, where it knows them
    width: int | None  # how many it reads
    unread: frozenset[int]  # of all its columns, those that a pipeline drops, such as ids. Nobody is asked for them
    levels: Mapping[int, Sequence[Any]]  # of those that it takes as categories, blanks among them
    codes: Mapping[int, Sequence[Any]]  # values that it knows to be codes, and not amounts
    imputed: frozenset[int]  # those in which a blank is imputed, or has a bin of its own
    computes: bool  # it does arithmetic on its inputs, so that its result can depend on their dtypes
    pandas: bool  # it is not safe with the frames of other libraries
    multiplies: bool  # it computes a matrix product, whose rounding depends on the size of the batch

    @property
    def categories(self) -> dict[int, list[Any]]:
        return {at: [level for level in levels if not pd.isna(level)] for at, levels in self.levels.items()}


class CodedReasons(NamedTuple):
    """The reasons that a model itself gives, by row and column of the schema."""

    codes: Any  # a text, or None
    shortfalls: Floats | None  # how far the points are behind the model's own baseline, if it has one


class Reader:
    """Any estimator that follows scikit-learn's conventions. Subclasses know what is inside one."""

    native: Any
    kind: Kind = "probability"
    classes: tuple[Any, ...]  # labels, in the order of the probabilities. Other kinds have one: "score", or 1
    names: tuple[str, ...] | None
    width: int | None
    missing_codes: tuple[float, ...] = ()  # numbers that it takes for missing in every column
    why_inexact: str | None = None
    computes = True  # it does arithmetic on its inputs, and does not only compare them
    takes_any_cell = True  # it is given the user's own cells, and so is the one to say which it refuses
    reads_stored_cells = True  # a float32 that prints as 0.7 is 0.699999988 to it
    has_own_threshold = False  # its predict is more than the likeliest class
    waits_for_blanks = False  # a blank that it cannot take makes a row refused, not unreadable, if advice may fill it
    confuses_unseen = False  # it takes a category that it never saw for another
    needs_pandas = False  # it is not safe with the frames of other libraries
    widens_integers = False  # it computes with small integers as it does with large ones
    needs_integers = False  # it may tell 36 from 36.0, so a column of integers must reach it as one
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
            raise ModelError(
                f"Got a {title(native)}. Expected a fitted classifier with predict_proba, a regressor or a function."
            )
        self.width = getattr(native, "n_features_in_", None)
        names = getattr(native, "feature_names_in_", None)
        self.names = None if names is None else tuple(map(str, names))

    @cached_property
    def needs(self) -> Needs:
        unread = frozenset(self.unread() if self.names else ())
        names = None if self.names is None else tuple(x for at, x in enumerate(self.names) if at not in unread)
        width = self.width if names is None else len(names)
        start = Lineage.start((width or 0) + len(unread))
        position = {source: at for at, source in enumerate(x for x in start.sources if x not in unread)}
        parts = list(self.innermost(start))
        ends = [reader.enter(lineage) for reader, lineage in parts] if width else []

        def merged(tables: Iterable[Mapping[int, Sequence[Any]]]) -> dict[int, list[Any]]:
            found: dict[int, dict[Any, None]] = {}
            for source, values in (entry for table in tables for entry in table.items()):
                found.setdefault(position[source], {}).update(dict.fromkeys(values))
            return {at: list(values) for at, values in found.items()}

        return Needs(
            names,
            width,
            unread,
            levels=merged(end.levels for end in ends),
            codes=merged(end.codes for end in ends),
            imputed=frozenset(at for source, at in position.items() if all(source in end.imputed for end in ends)),
            computes=any(lineage.route or lineage.fault or reader.computes for reader, lineage in parts),
            # A tree library that itself turns categories into codes does so reliably only for pandas.
            pandas=any(
                (reader.needs_pandas and not lineage.route and not lineage.fault)
                or reader.enter(Lineage.start(reader.width or 0)).levels
                for reader, lineage in parts
            ),
            multiplies=self.multiplies or any(reader.multiplies for reader, _ in parts),
        )

    def prefer_scores(self) -> None:
        """The user's threshold is for scores. A model that can be taken in two ways now becomes of that kind."""
        if self.kind == "label" and _role(self.native) is None:
            self.kind, self.classes = "score", SCORE

    def coded_reasons(self, points: Floats, signs: Ints) -> CodedReasons | None:
        """`signs` is 1 for a row whose score is too low, -1 for one whose score is too high, and 0 for any other."""
        return None

    def as_read(self, cases: Floats) -> list[str]:
        """Lines from which its owner can tell whether a file was understood."""
        return []

    def cast(self, frame: Any, columns: Sequence[Column]) -> Any:
        """A frame with the types that the library insists on."""
        return frame

    def check_coding(self, columns: Sequence[Column], ordered: Collection[str]) -> None:
        """As `Predictor.check_cases`, for an estimator that is given the case base's own columns."""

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

    def decisions(self, probabilities: Floats, of_class: int) -> Ints | None:
        """The positions of its labels, where one class's probabilities tell. That saves asking it a second time."""
        return None

    def probability_beside(self, data: Any) -> Any:
        """As `Predictor.probability_beside`, if it `has_probability_beside`."""
        raise NotImplementedError

    def unread(self) -> set[int]:
        """The inputs that it never looks at."""
        return set()

    def innermost(self, lineage: Lineage) -> Iterator[tuple["Reader", Lineage]]:
        """The estimators that do the predicting, and what reaches each."""
        yield self, lineage

    def enter(self, lineage: Lineage) -> Lineage:
        """From the table that the model is given to the float matrix that its trees or coefficients see.

        Override this if the model itself encodes or reorders its columns.
        """
        return lineage.then(as_numbers, altered=())

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        """The model as a graph over the columns of the table, or `NotExact`. `lineage` is what reaches it."""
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

    computes, widens_integers = False, True
    single = False  # its sums are added in float32

    @abstractmethod
    def sums(self) -> list[list[Tree]]:
        """A list of trees for each total: usually one total for two classes, and otherwise one for each class.

        Keep the order in which the library adds them. An intercept is a `Tree.constant`.
        """

    @abstractmethod
    def link(self, totals: Sequence[Node]) -> Outputs:
        """One `Scores` for each class, in the order of `classes_`, from the totals, which are symbolic.

        For log-odds that is `Outputs(from_logits(totals))`. For a mean probability `p` of the second class it is
        `Outputs(highest_wins([1 - p, p], [-p, p]))`, and for a regressor `regression(totals[0])`. The first two give a
        tie to the first class: see `ties_to` if the library's predict does not.
        """

    def inputs(self, probe: StepProbe, lineage: Lineage, trees: Sequence[Tree]) -> list[Node]:
        """How each value that the trees compare follows from a column of the user's table."""
        return probe.inputs(self.enter(lineage), trees)

    def read(self, probe: StepProbe, lineage: Lineage) -> Outputs:
        sums = self.sums()
        inputs = self.inputs(probe, lineage, [tree for trees in sums for tree in trees])
        return self.link([tree_sum(trees, inputs, self.single) for trees in sums])


def reader_for(native: Any, by_score: bool = False) -> Reader:
    """`by_score` asks for scores from a model that has probabilities too."""
    if isinstance(native, Reader):
        if not by_score or native.kind == "score":
            return native
        reader: Reader = copy.copy(native)  # whoever passed it may still use it for probabilities
        reader.prefer_scores()
        return reader
    kind: type[Reader] = Reader
    if (known := reader_name(native)) and not overridden(native):
        kind = getattr(import_module(f"monocf.readers.{known[0]}"), known[1])
    try:
        reader = kind(native)
    except NotExact as reason:  # it still predicts
        reader = Reader(native)
        reader.why_inexact = str(reason)
    if by_score:
        reader.prefer_scores()
    return reader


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
