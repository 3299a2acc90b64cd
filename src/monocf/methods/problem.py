"""What every method works from: the columns, the case base, the models, and what counts as a yes."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.formula import Op, fold
from monocf.features.original import OriginalRows
from monocf.features.schema import Schema
from monocf.models.agreement import CASE_PROBES, PLATFORM_SLACK, among, check_reading, takes
from monocf.models.base import Model, NotExact
from monocf.models.forest import Forest
from monocf.models.trees import Scores

REFITTED = "A model no longer predicts as it did when the explainer was built. Build a new explainer."

_Built = TypeVar("_Built")
_DRIFT_PROBES = 16
_RECENT = 24


class Judge(NamedTuple):
    """A model, and the position of the desired outcome among its classes."""

    model: Model
    desired: int


class Reading(NamedTuple):
    """The models as trees, checked against their own predictions."""

    scores: Scores  # of the main model
    probability: Forest  # its P(desired)
    goal: Forest  # at least 0 where an answer is valid: margin and companions included
    close_calls: tuple[tuple[Judge, Floats, Bools], ...]  # cases on both sides of a model's bar, and its verdicts


@dataclass(frozen=True, eq=False)
class Problem:
    schema: Schema
    cases: Floats
    judges: tuple[Judge, ...]  # the main model, then those that must also accept an answer
    cutoff: float | None
    margin: float
    misread: str | None = None  # how a model's answers for the case base's own cells differ from those for its points
    reads_files: bool = False  # its rows come from files, so their frame library says nothing about the user's
    _recent: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _built: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.RLock = field(default_factory=threading.RLock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Problem, (self.schema, self.cases, self.judges, self.cutoff, self.margin, self.misread, self.reads_files)

    @property
    def model(self) -> Model:
        return self.judges[0].model

    @property
    def bar(self) -> float:
        """The probability that an answer must reach, where there is a cutoff or a margin."""
        return min(round((0.5 if self.cutoff is None else self.cutoff) + self.margin, 15), 1.0)

    def once(self, key: Hashable, build: Callable[[], _Built]) -> _Built:
        """Build something when it is first asked for, and share it between calls and threads."""
        if key not in self._built:
            with self._lock:
                if key not in self._built:
                    self._built[key] = build()
        built: _Built = self._built[key]
        return built

    def recent(self, key: Hashable, build: Callable[[], _Built]) -> _Built:
        """As `once`, for things of which there is no end. Only the latest are kept."""
        with self._lock:
            built: _Built = self._recent.pop(key) if key in self._recent else build()
            self._recent[key] = built
            if len(self._recent) > _RECENT:
                del self._recent[next(iter(self._recent))]
        return built

    def probability(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The main model's own P(desired)."""
        model, desired = self.judges[0]
        return model.probabilities(self.schema, points, original)[:, desired] if len(points) else np.empty(0)

    def decide(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The main model's own P(desired), and whether it gives the desired outcome.

        With `original`, the user's own cells for the same rows, the model is asked about those.
        """
        probability = self.probability(points, original)
        return probability, self._accepts(
            self.judges[0], points, original
        ) if self.cutoff is None else probability >= self.cutoff

    def validate(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The same for answers, which must also clear the margin and every other model."""
        probability, valid = np.full(len(points), np.nan), self.takes(points)
        if not valid.all():
            points, original = points[valid], original and original[valid]
        probability[valid], accepted = self.decide(points, original)
        if self.margin:
            accepted &= probability[valid] >= self.bar
        for judge in self.judges[1:]:
            accepted &= self._accepts(judge, points, original)
        valid[valid] = accepted
        return probability, valid

    @cached_property
    def refused(self) -> dict[int, Floats]:
        """For each column, the point values that some model cannot take."""
        refused: dict[int, Floats] = {}
        for model, _ in self.judges:
            for column, values in model.refused(self.schema).items():
                if len(values):
                    refused[column] = np.append(refused.get(column, []), values)
        return refused

    def takes(self, points: Floats) -> Bools:
        """Which points every model can be given."""
        fine = np.ones(len(points), dtype=bool)
        for column, values in self.refused.items():
            fine &= ~among(points[:, column], values)
        return fine

    @property
    def reading(self) -> Reading | None:
        """None where some model cannot be read exactly."""
        read = self.once("reading", self._read)
        return read if isinstance(read, Reading) else None

    @property
    def why_inexact(self) -> str | None:
        read = self.once("reading", self._read)
        return read if isinstance(read, str) else None

    def disagrees(self, points: Floats, probability: Floats) -> Bools:
        """Where the main model's own probability is not the one that its trees give."""
        if self.reading is None or not len(points):
            return np.zeros(len(points), dtype=bool)
        low, high = self.reading.probability.combine(self.reading.probability.sums(points))
        return ~((probability >= low - PLATFORM_SLACK) & (probability <= high + PLATFORM_SLACK))

    def has_drifted(self, points: Floats, probability: Floats) -> bool:
        """The user still holds the models, and may have refitted one. The old trees would then give false proofs."""
        if self.reading is None or not len(points):
            return False
        return bool(self.disagrees(points[:_DRIFT_PROBES], probability[:_DRIFT_PROBES]).any()) or any(
            (self._accepts(judge, cases) != verdicts).any() for judge, cases, verdicts in self.reading.close_calls
        )

    def _accepts(self, judge: Judge, points: Floats, original: OriginalRows | None = None) -> Bools:
        if not len(points):
            return np.empty(0, dtype=bool)
        if self.cutoff is None:
            return np.asarray(judge.model.predictions(self.schema, points, original) == judge.desired)
        return judge.model.probabilities(self.schema, points, original)[:, judge.desired] >= self.cutoff

    def _read(self) -> Reading | str:
        if self.misread:
            return self.misread
        readings, close_calls = [], []
        for judge in self.judges:
            model, desired = judge
            try:
                scores = model.read(self.schema, desired)
                probability = Forest.build(self.schema, scores.probability)
                usable = self.cases[takes(model, self.schema, self.cases)]
                lead = Forest.build(self.schema, scores.lead) if self.cutoff is None else None
                check_reading(model, self.schema, desired, usable, probability, lead)
            except NotExact as reason:
                return str(reason)
            readings.append((scores, probability))
            # The main model's probabilities come with each call. They show neither a new threshold nor another model.
            if lead is not None or judge is not self.judges[0]:
                cases = _nearest(usable, lead or probability, self.cutoff or 0.0)
                close_calls.append((judge, cases, self._accepts(judge, cases)))
        leads = [scores.lead if self.cutoff is None else scores.probability - self.cutoff for scores, _ in readings]
        if self.margin:
            leads.append(readings[0][0].probability - self.bar)
        return Reading(*readings[0], Forest.build(self.schema, fold(Op.MIN, leads)), tuple(close_calls))


def _nearest(cases: Floats, forest: Forest, level: float) -> Floats:
    """Cases that score just above and just below a level, but not so near that rounding decides."""
    cases = cases[:: -(-len(cases) // CASE_PROBES)]
    low, high = forest.combine(forest.sums(cases))
    nearest = []
    for gap in (low - level, level - high):
        order = np.argsort(gap, kind="stable")
        nearest.append(order[gap[order] > PLATFORM_SLACK][: _DRIFT_PROBES // 2])
    return cases[np.concatenate(nearest)]
