"""What every method works from: the columns, the case base, the models, and what counts as a yes."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.features.formula import Op, reduce_with
from monocf.features.original import OriginalRows
from monocf.features.schema import Schema
from monocf.models.agreement import CASE_PROBES, PLATFORM_SLACK, among, check_parsed, takes
from monocf.models.base import Model, NotExact
from monocf.models.ensemble import Ensemble
from monocf.models.trees import Scores

REFITTED = "A model no longer predicts as it did when the explainer was built. Build a new explainer."

_Built = TypeVar("_Built")
_DRIFT_PROBES = 16
_RECENT = 24


class ParsedModel(NamedTuple):
    """The models as trees, checked against their own predictions."""

    scores: Scores  # of the main model
    probability: Ensemble  # its P(desired)
    goal: Ensemble  # at least 0 where an answer is valid: margin and companions included
    close_calls: tuple[tuple[Model, Floats, Bools], ...]  # cases on both sides of a model's threshold, and its verdicts


@dataclass(frozen=True, eq=False)
class Decision:
    schema: Schema
    cases: Floats
    models: tuple[Model, ...]  # the main model, then those that must also accept an answer
    cutoff: float | None
    margin: float
    misread: str | None = None  # how a model's answers for the case base's own cells differ from those for its points
    reads_files: bool = False  # its rows come from files, so their frame library says nothing about the user's
    _recent: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _built: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.RLock = field(default_factory=threading.RLock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decision, (self.schema, self.cases, self.models, self.cutoff, self.margin, self.misread, self.reads_files)

    @property
    def model(self) -> Model:
        return self.models[0]

    @property
    def threshold(self) -> float:
        """The probability that an answer must reach, where there is a cutoff or a margin."""
        return min(round((0.5 if self.cutoff is None else self.cutoff) + self.margin, 15), 1.0)

    def describe(self) -> str:
        desired = self.model.classes[self.model.desired]
        if self.cutoff is None:
            return f"accepted when the model predicts {desired}"
        return f"accepted when P({desired}) >= {self.cutoff:g}"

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
        return self.model.probabilities(self.schema, points, original)[:, self.model.desired] if len(points) else np.empty(0)

    def decide(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The main model's own P(desired), and whether it gives the desired outcome.

        With `original`, the user's own cells for the same rows, the model is asked about those.
        """
        probability = self.probability(points, original)
        return probability, self._accepts(
            self.models[0], points, original
        ) if self.cutoff is None else probability >= self.cutoff

    def validate(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The same for answers, which must also clear the margin and every other model."""
        probability, valid = np.full(len(points), np.nan), self.takes(points)
        if not valid.all():
            points, original = points[valid], original and original[valid]
        probability[valid], accepted = self.decide(points, original)
        if self.margin:
            accepted &= probability[valid] >= self.threshold
        for model in self.models[1:]:
            accepted &= self._accepts(model, points, original)
        valid[valid] = accepted
        return probability, valid

    @cached_property
    def refused(self) -> dict[int, Floats]:
        """For each column, the point values that some model cannot take."""
        refused: dict[int, Floats] = {}
        for model in self.models:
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
    def parsed(self) -> ParsedModel | None:
        """None where some model cannot be read exactly."""
        read = self.once("parsed", self._read)
        return read if isinstance(read, ParsedModel) else None

    @property
    def why_inexact(self) -> str | None:
        read = self.once("parsed", self._read)
        return read if isinstance(read, str) else None

    def disagrees(self, points: Floats, probability: Floats) -> Bools:
        """Where the main model's own probability is not the one that its trees give."""
        if self.reading is None or not len(points):
            return np.zeros(len(points), dtype=bool)
        low, high = self.parsed.probability.apply_link(self.parsed.probability.sums(points))
        return ~((probability >= low - PLATFORM_SLACK) & (probability <= high + PLATFORM_SLACK))

    def has_drifted(self, points: Floats, probability: Floats) -> bool:
        """The user still holds the models, and may have refitted one. The old trees would then give false proofs."""
        if self.reading is None or not len(points):
            return False
        return bool(self.disagrees(points[:_DRIFT_PROBES], probability[:_DRIFT_PROBES]).any()) or any(
            (self._accepts(model, cases) != verdicts).any() for model, cases, verdicts in self.parsed.close_calls
        )

    def _accepts(self, model: Model, points: Floats, original: OriginalRows | None = None) -> Bools:
        if not len(points):
            return np.empty(0, dtype=bool)
        if self.cutoff is None:
            return np.asarray(model.predictions(self.schema, points, original) == model.desired)
        return model.probabilities(self.schema, points, original)[:, model.desired] >= self.cutoff

    def _read(self) -> ParsedModel | str:
        if self.misread:
            return self.misread
        readings, close_calls = [], []
        for model in self.models:
            desired = model.desired
            try:
                scores = model.read(self.schema, desired)
                probability = Ensemble.build(self.schema, scores.probability)
                usable = self.cases[takes(model, self.schema, self.cases)]
                margin = Ensemble.build(self.schema, scores.margin) if self.cutoff is None else None
                check_parsed(model, self.schema, desired, usable, probability, margin)
            except NotExact as reason:
                return str(reason)
            readings.append((scores, probability))
            # The main model's probabilities come with each call. They show neither a new threshold nor another model.
            if margin is not None or model is not self.models[0]:
                cases = _nearest(usable, margin or probability, self.cutoff or 0.0)
                close_calls.append((model, cases, self._accepts(model, cases)))
        leads = [scores.margin if self.cutoff is None else scores.probability - self.cutoff for scores, _ in readings]
        if self.margin:
            leads.append(readings[0][0].probability - self.threshold)
        return ParsedModel(*readings[0], Ensemble.build(self.schema, reduce_with(Op.MIN, leads)), tuple(close_calls))


def _nearest(cases: Floats, ensemble: Ensemble, level: float) -> Floats:
    """Cases that score just above and just below a level, but not so near that rounding decides."""
    cases = cases[:: -(-len(cases) // CASE_PROBES)]
    low, high = ensemble.apply_link(ensemble.sums(cases))
    nearest = []
    for gap in (low - level, level - high):
        order = np.argsort(gap, kind="stable")
        nearest.append(order[gap[order] > PLATFORM_SLACK][: _DRIFT_PROBES // 2])
    return cases[np.concatenate(nearest)]
