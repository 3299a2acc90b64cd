"""The one interface through which the rest of monocf sees a model."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, Self

from monocf.arrays import Floats, Ints
from monocf.errors import ModelError
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.frames.dtypes import Dtypes
from monocf.model.trees import Scores
from monocf.predictor.original import OriginalRows

# What a model gives: a probability for each class, one number such as a prediction or points, or only 1 or -1.
Kind = Literal["probability", "score", "label"]


class NotExact(ModelError):
    """The model predicts, but its trees cannot be read exactly. The message completes "because ..."."""


class Model(ABC):
    """An adapter around the user's own model object. It must be picklable, and safe to call from several threads."""

    native: Any
    kind: Kind = "probability"
    classes: tuple[Any, ...]  # labels, in the order of the probabilities. Other kinds have one: "score", or 1
    names: tuple[str, ...] | None = None  # the columns that it reads, in order, where it knows them
    width: int | None = None  # how many columns it reads
    missing_codes: tuple[float, ...] = ()  # numbers that it takes for missing in every column
    computes: bool = False  # it does arithmetic on its inputs, so that its result can depend on their dtypes
    takes_any_cell: bool = False  # it is given the user's own cells, and so is the one to say which it refuses
    dtypes: Dtypes = Dtypes()  # of the frames that stand for points, where it `computes`

    # The same columns as the case base spells them. The explainer sets this on its own copy before any call below.
    inputs: tuple[str, ...] = ()
    desired: int = 0  # the position of the desired outcome in `classes`, which the explainer sets likewise

    def categories(self) -> Mapping[int, Sequence[Level]]:
        """For each input that must be a category, by position: the levels that the model knows, if it can tell."""
        return {}

    def special_codes(self) -> Mapping[int, Sequence[float]]:
        """For some inputs, by position: numbers that the model knows to be codes, and not amounts."""
        return {}

    def check_coding(self, schema: Schema, ordered: Collection[str]) -> None:
        """Raise where the model and the table leave it open how a category was coded in training.

        `ordered` names the columns whose dtype or `levels` gives their categories an order.
        """
        return

    def usable(self, dtypes: Dtypes, schema: Schema, cases: Floats) -> Dtypes:
        """As much of a table's dtypes as the model can take, and as can affect its result."""
        return self.dtypes

    def retyped(self, dtypes: Dtypes) -> Self:
        model = copy.copy(self)
        model.dtypes = dtypes
        return model

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        """For each schema column, the point values that the model cannot take: NaN, or levels that it never saw."""
        return {}

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        """For each schema column, closed intervals of numbers that a step of the model refuses, as rows of two.

        A point in one has no class, the probability 0 for each, and the score NaN.
        """
        return {}

    @abstractmethod
    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The model's own probabilities, one column a class, or its scores in one column, widened to float64.

        `original` holds the user's own cells for the same rows. A model that takes tables is asked about those.
        """

    @abstractmethod
    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        """The model's own decisions, as positions in `classes`."""

    def probability_beside(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats | None:
        """The probability of the outcome that high scores favour, where a model has that too, as a scorecard does."""
        return None

    def read(self, schema: Schema, desired: int) -> Scores:
        """The model as tree sums, or `NotExact`. `desired` is a position in `classes`."""
        raise NotExact(f"{type(self.native).__name__} is not a tree model that monocf knows")

    def importances(self) -> Floats | None:
        """The model's own importance of each input, where it has one."""
        return None
