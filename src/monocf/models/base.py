"""The one interface through which the rest of monocf sees a model."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from monocf.arrays import Floats, Ints
from monocf.errors import ModelError
from monocf.features.feature import Level
from monocf.features.schema import Schema
from monocf.models.trees import Scores


class NotExact(ModelError):
    """The model predicts, but its trees cannot be read exactly. The message completes "because ..."."""


class Model(ABC):
    """An adapter around the user's own model object. It must be picklable, and safe to call from several threads."""

    native: Any
    classes: tuple[Any, ...]  # labels, in the order of the probabilities
    names: tuple[str, ...] | None = None  # the columns that it reads, in order, where it knows them
    width: int | None = None  # how many columns it reads
    missing_codes: tuple[float, ...] = ()  # numbers that it takes for missing in every column

    # The same columns as the case base spells them. The explainer sets this on its own copy before any call below.
    inputs: tuple[str, ...] = ()

    def categories(self) -> Mapping[int, Sequence[Level]]:
        """For each input that must be a category, by position: the levels that the model knows, if it can tell."""
        return {}

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        """For each schema column, the point values that the model cannot take: NaN, or levels that it never saw."""
        return {}

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        """For each schema column, closed intervals of numbers that a step of the model refuses, as rows of two.

        A point in one has no class, and the probability 0 for each.
        """
        return {}

    @abstractmethod
    def probabilities(self, schema: Schema, points: Floats) -> Floats:
        """The model's own probabilities, one column a class, widened to float64."""

    @abstractmethod
    def predictions(self, schema: Schema, points: Floats) -> Ints:
        """The model's own decisions, as positions in `classes`."""

    def read(self, schema: Schema, desired: int) -> Scores:
        """The model as tree sums, or `NotExact`. `desired` is a position in `classes`."""
        raise NotExact(f"{type(self.native).__name__} is not a tree model that monocf knows")

    def importances(self) -> Floats | None:
        """The model's own importance of each input, where it has one."""
        return None
