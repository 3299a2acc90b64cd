"""`Decision`: is this row accepted, and by how much?

A row is *accepted* when the main model's score meets the threshold and every requirement holds. An answer must also be
*valid*: it clears the threshold by the margin, and every companion model accepts it too.
"""

import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.agreement import CASE_PROBES, PLATFORM_SLACK, among, check_parsed, disagree, takes
from monocf.decision.threshold import Threshold
from monocf.ensemble.ensemble import Ensemble
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op, constant, reduce_with
from monocf.model.trees import Scores
from monocf.predictor.base import Model, NotExact
from monocf.predictor.original import OriginalRows

REFITTED = "A model no longer predicts as it did when the explainer was built. Build a new explainer."

_Built = TypeVar("_Built")
_DRIFT_PROBES = 16
_RECENT = 24


class ParsedModel(NamedTuple):
    """The models as trees, checked against their own predictions."""

    scores: tuple[Scores, ...]  # by model
    score: Ensemble  # the main model's
    goal: Ensemble  # at least 0 where the models make an answer valid. A threshold that varies takes a typical value
    close_calls: tuple[tuple[Model, Floats, Bools], ...]  # cases on both sides of a model's threshold, and its verdicts


@dataclass(frozen=True, eq=False)
class Decision:
    """The methods take *points*: rows as floats, one column for each of the schema's. The schema has the requirements.

    A method that is also given `original`, the user's own cells for the same rows, asks the models about those.
    """

    schema: Schema
    cases: Floats
    models: tuple[Model, ...]  # the main model, then its companions
    threshold: Threshold
    margin: float
    misread: str | None = None  # how a model's answers for the case base's own cells differ from those for its points
    reads_files: bool = False  # its rows come from files, so their frame library says nothing about the user's
    parent: "Decision | None" = None  # set on a segment: see `segments`
    _recent: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _built: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _lock: threading.RLock = field(default_factory=threading.RLock, init=False, repr=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Decision, tuple(getattr(self, each.name) for each in fields(self) if each.init)

    @property
    def model(self) -> Model:
        return self.models[0]

    @property
    def by_score(self) -> bool:
        """Whether the score is a prediction or points. Otherwise it is P(desired)."""
        return self.model.kind == "score"

    @property
    def sign(self) -> int:
        """-1 where lower scores are better, and otherwise 1."""
        return -1 if self.threshold.at_least is None and self.threshold.at_most is not None else 1

    def describe(self) -> str:
        """When a row is accepted, in words."""
        desired = self.model.classes[self.model.desired]
        test = f"the model predicts {desired}"
        if self.threshold.is_set:
            test = self.threshold.describe("the score" if self.by_score else f"P({desired})")
        names = ", ".join(self.schema.requirements)
        return f"accepted when {test}" + f", and policy is met ({names})" * bool(names)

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

    def score(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The main model's own P(desired), prediction or points."""
        return self.model.outputs(self.schema, points, original)[:, self.model.desired] if len(points) else np.empty(0)

    def probability(self, points: Floats, scores: Floats, original: OriginalRows | None = None) -> Floats:
        """P(desired) for points with these scores. It is NaN where the model has none."""
        if not self.by_score:
            return scores
        beside = self.model.probability_beside(self.schema, points, original) if len(points) else None
        return np.full(len(points), np.nan) if beside is None else beside if self.sign > 0 else 1 - beside

    def failed(self, points: Floats) -> Bools:
        """By point and requirement: whether it is broken."""
        constraints = self.schema.constraints
        owners = constraints.requirement[:, None] == np.arange(len(self.schema.requirements))
        return np.asarray(constraints.unmet(points) @ owners)

    def passes(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points the main model accepts, whatever the requirements say."""
        scores = self.score(points, original)
        return scores, self._accepts(self.model, points, original, scores)

    def decide(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points are accepted."""
        scores, accepted = self.passes(points, original)
        return scores, accepted & ~self.failed(points).any(axis=1) if self.schema.requirements else accepted

    def validate(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points are valid answers. A point that some model cannot take has the score NaN."""
        scores, valid = np.full(len(points), np.nan), self.takes(points)
        if not valid.all():
            points, original = points[valid], original and original[valid]
        scores[valid], accepted = self.decide(points, original)
        if self.margin:
            low, high = self.needed(points)
            accepted &= (scores[valid] >= low) & (scores[valid] <= high)
        for model in self.models[1:]:
            accepted &= self._accepts(model, points, original)
        valid[valid] = accepted
        return scores, valid

    def needed(self, points: Floats | None = None) -> tuple[Any, Any]:
        """The lowest and highest score of a valid answer. Without points, a formula takes its typical value."""
        low, high = self._typical_ends if points is None else self.threshold.ends(self.schema, points)
        if self.by_score:
            return (np.round(low + self.margin, 12), np.round(high - self.margin, 12)) if self.margin else (low, high)
        low = low if self.threshold.is_set else 0.5
        return np.minimum(np.round(low + self.margin, 15), np.maximum(low, 1)), high

    def segments(self, rows: Floats) -> Iterator[tuple[Ints, "Decision"]]:
        """Groups of rows that share a threshold, each with the decision in which that threshold is a constant."""
        if not self.threshold.formulas:
            yield np.arange(len(rows)), self
            return
        ends = np.column_stack(np.broadcast_arrays(*self.threshold.ends(self.schema, rows)))
        distinct, group, counts = np.unique(ends, axis=0, return_inverse=True, return_counts=True)
        groups = np.split(np.argsort(group.ravel(), kind="stable"), np.cumsum(counts))
        for pair, positions in zip(distinct.tolist(), groups, strict=False):
            fixed = Threshold(*(None if end is None else x for end, x in zip(self.threshold, pair, strict=True)))
            yield positions, self.recent(fixed, partial(replace, self, threshold=fixed, parent=self))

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
        parsed = self.once("parsed", self._parse)
        return parsed if isinstance(parsed, ParsedModel) else None

    @property
    def why_inexact(self) -> str | None:
        parsed = self.once("parsed", self._parse)
        return parsed if isinstance(parsed, str) else None

    def disagrees(self, points: Floats, scores: Floats) -> Bools:
        """Where the main model's own score is not the one that its trees give."""
        if self.parsed is None or not len(points):
            return np.zeros(len(points), dtype=bool)
        return disagree(scores, *self.parsed.score.apply_link(self.parsed.score.sums(points)))

    def has_drifted(self, points: Floats, scores: Floats) -> bool:
        """The user still holds the models, and may have refitted one. The old trees would then give false proofs."""
        if self.parsed is None or not len(points):
            return False
        return bool(self.disagrees(points[:_DRIFT_PROBES], scores[:_DRIFT_PROBES]).any()) or any(
            (self._accepts(model, cases) != verdicts).any() for model, cases, verdicts in self.parsed.close_calls
        )

    def predict_decides(self, model: Model) -> bool:
        """A model is held to the threshold if there is one, and it gives the same kind of score as the main model."""
        return not self.threshold.is_set or model.kind != self.model.kind

    @cached_property
    def _typical_ends(self) -> tuple[float, float]:
        low, high = (float(np.nanmedian(end)) for end in self.threshold.ends(self.schema, self.cases))
        return low, high

    def _accepts(
        self, model: Model, points: Floats, original: OriginalRows | None = None, scores: Floats | None = None
    ) -> Bools:
        if not len(points):
            return np.empty(0, dtype=bool)
        if self.predict_decides(model):
            return np.asarray(model.predictions(self.schema, points, original) == model.desired)
        scores = model.outputs(self.schema, points, original)[:, model.desired] if scores is None else scores
        low, high = self.threshold.ends(self.schema, points)
        return np.asarray((scores >= low) & (scores <= high))

    def _parse(self) -> ParsedModel | str:
        if self.parent is not None:
            if (whole := self.parent.parsed) is None:
                return str(self.parent.why_inexact)
            return whole._replace(goal=whole.goal.with_link(self._goal(whole.scores)))
        if self.misread:
            return self.misread
        scores, outputs, close_calls = [], [], []
        for model in self.models:
            try:
                scores.append(model.read(self.schema, model.desired))
                outputs.append(Ensemble.build(self.schema, scores[-1].output))
                usable = self.cases[takes(model, self.schema, self.cases)]
                margin = Ensemble.build(self.schema, scores[-1].margin) if self.predict_decides(model) else None
                check_parsed(model, self.schema, model.desired, usable, outputs[-1], margin)
            except NotExact as reason:
                return str(reason)
            # The main model's scores come with each call. They show neither a new `predict` nor a new companion.
            if margin is not None or len(scores) > 1:
                level = 0.0 if margin else self._typical_ends[self.sign < 0]
                cases = _nearest(usable, margin or outputs[-1], level)
                close_calls.append((model, cases, self._accepts(model, cases)))
        return ParsedModel(
            tuple(scores), outputs[0], Ensemble.build(self.schema, self._goal(scores)), tuple(close_calls)
        )

    def _goal(self, scores: Sequence[Scores]) -> Node:
        # A calibrated probability meets a number in a way that depends on the number, and a formula always alike.
        level = constant if (self.parent or self).threshold.formulas else float

        def within(output: Node, low: float, high: float) -> list[Node]:
            has_low, has_high = (
                self.threshold.at_least is not None or not self.by_score,
                self.threshold.at_most is not None,
            )
            return [output - level(low)] * has_low + [-(output - level(high))] * has_high

        tests = []
        for model, own in zip(self.models, scores, strict=True):
            tests += [own.margin] if self.predict_decides(model) else within(own.output, *self._typical_ends)
            tests += [own.gate] if own.gate else []
        return reduce_with(Op.MIN, tests + (within(scores[0].output, *self.needed()) if self.margin else []))


def _nearest(cases: Floats, ensemble: Ensemble, level: float) -> Floats:
    """Cases that score just above and just below a level, but not so near that rounding decides."""
    cases = cases[:: -(-len(cases) // CASE_PROBES)]
    low, high = ensemble.apply_link(ensemble.sums(cases))
    nearest = []
    for gap in (low - level, level - high):
        order = np.argsort(gap, kind="stable")
        nearest.append(order[gap[order] > PLATFORM_SLACK][: _DRIFT_PROBES // 2])
    return cases[np.concatenate(nearest)]
