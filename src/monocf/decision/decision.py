"""`Decision`: is this row accepted, and by how much?

A row is *accepted* when the main model's score meets the threshold and every requirement holds. An answer must also be
*valid*: it clears the threshold by the margin, and every companion model accepts it too, also after any one slip. The
user's own models give each verdict. The search works on `graph`, which says the same as data.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from monocf.arrays import Bools, Floats, evenly
from monocf.caching import Owner, kept
from monocf.decision.agreement import CASE_PROBES, PLATFORM_SLACK, checked_lead, checked_output, disagree
from monocf.decision.graph import Graph, between
from monocf.decision.slips import Slip, Slipped
from monocf.decision.threshold import Threshold
from monocf.errors import NotExact
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable
from monocf.model.intervals import Program, compile_formulas, evaluate
from monocf.predictor.original import OriginalRows, some_of
from monocf.predictor.predictor import Predictor
from monocf.readers.function import Function

REFITTED = "A model no longer predicts as it did when the explainer was built. Build a new explainer."
MAIN_OUTPUTS = ("probability", "score")  # what requirements call the output of the main model

_DRIFT_PROBES = 16


@dataclass(frozen=True, eq=False)
class Decision(Owner):
    """The methods take *points*: rows as floats, one column for each of the schema's. The schema has the requirements.

    A method that is also given `original`, the user's own cells for the same rows, asks the models about those.
    """

    schema: Schema
    cases: Floats
    models: tuple[Predictor, ...]  # the main model, then its companions, then those of `scores`
    threshold: Threshold
    margin: float
    slips: tuple[Slip, ...] = ()
    misread: str | None = None  # how a model's answers for the case base's own cells differ from those for its points
    reads_files: bool = False  # its rows come from files, so their frame library says nothing about the user's

    @property
    def model(self) -> Predictor:
        return self.models[0]

    @property
    def companions(self) -> tuple[Predictor, ...]:
        return self.models[1 : len(self.models) - len(self.scorers)]

    @cached_property
    def scorers(self) -> dict[str, Predictor]:
        """The other models whose outputs requirements read, by name."""
        names = [name for name in self.schema.outputs if name not in MAIN_OUTPUTS]
        return dict(zip(names, self.models[len(self.models) - len(names) :], strict=True))

    @property
    def deciders(self) -> tuple[Predictor, ...]:
        """The models on which acceptance depends."""
        return self.model, *self.scorers.values()

    @cached_property
    def deciding_columns(self) -> frozenset[int]:
        """The columns on which acceptance depends, through a model, the threshold or a requirement."""
        schema = self.schema
        inputs = [schema.index[name] for model in self.deciders for name in model.inputs]
        clauses = zip(schema.constraints.requirement.tolist(), schema.constraints.formulas, strict=True)
        required = [at for owner, formula in clauses if owner >= 0 for at in formula.variables()]
        read = schema.behind([*inputs, *required, *self.direct_columns])
        return read | {member for member, group in schema.group_of.items() if group in read}

    @cached_property
    def direct_columns(self) -> frozenset[int]:
        """The columns that the threshold reads, or that a requirement reads with a model's output or after a slip."""
        ends = [end for end in self.threshold.nodes(self.schema) if end is not None]
        nodes = [*ends, *(clause.lead for clause in self.schema.constraints.on_outputs)]
        nodes += [x for slip in self.slipped for x in (*map(slip.within, nodes), *slip.requirements())]
        return frozenset(at for node in nodes for at in node.variables() if at < len(self.schema.columns))

    @cached_property
    def slipped(self) -> tuple[Slipped, ...]:
        return tuple(Slipped(self.schema, slip) for slip in self.slips)

    @property
    def by_score(self) -> bool:
        """Whether the score is a prediction or points. Otherwise it is P(desired)."""
        return self.model.kind == "score"

    @property
    def has_score(self) -> bool:
        """False for a function that gives only True or False. Its "probability" is 1 or 0, and means nothing."""
        return self.threshold.is_set or not isinstance(self.model.reader, Function)

    @property
    def sign(self) -> int:
        """-1 where lower scores are better, and otherwise 1."""
        return -1 if self.threshold.at_least is None and self.threshold.at_most is not None else 1

    @cached_property
    def domain(self) -> Domain:
        """What every model can be given."""
        return Domain.shared(model.domain for model in self.models)

    def describe(self) -> str:
        """When a row is accepted, in words."""
        desired = self.model.classes[self.model.desired]
        test = f"the model predicts {desired}"
        if self.threshold.is_set:
            test = self.threshold.describe("the score" if self.by_score else f"P({desired})")
        if self.schema.requirements:
            test += f", and policy is met ({', '.join(self.schema.requirements)})"
        return f"accepted when {test}"

    def takes(self, points: Floats) -> Bools:
        """Which points every model can be given."""
        return self.domain.takes(points)

    def taken_cases(self) -> Floats:
        """The cases that every model can be given."""
        return self.cases[self.takes(self.cases)]

    def score(self, points: Floats, original: OriginalRows | None = None) -> Floats:
        """The main model's own P(desired), prediction or points. NaN where it gives none."""
        return self.model.outputs(points, original)[:, self.model.desired]

    def probability(self, points: Floats, scores: Floats, original: OriginalRows | None = None) -> Floats:
        """P(desired) for points with these scores. It is NaN where the model has none."""
        if not self.by_score:
            return scores
        beside = self.model.probability_beside(points, original)
        return beside if self.sign > 0 else 1 - beside

    def failed(self, points: Floats, original: OriginalRows | None = None, scores: Floats | None = None) -> Bools:
        """By point and requirement: whether it is broken. `scores` saves asking the main model again."""
        constraints = self.schema.constraints
        failed: Bools = constraints.unmet(points) @ (
            constraints.requirement[:, None] == np.arange(len(self.schema.requirements))
        )
        if constraints.on_outputs:
            unmet = self.unmet_on_outputs(self.with_outputs(points, original, scores))
            for clause, flags in zip(constraints.on_outputs, unmet.T, strict=True):
                failed[:, clause.requirement] |= flags
        return failed

    def with_outputs(
        self, points: Floats, original: OriginalRows | None = None, scores: Floats | None = None
    ) -> Floats:
        """Each point, and after it the outputs that requirements read."""
        outputs = []
        for name in self.schema.outputs:
            model = self.scorers.get(name, self.model)
            is_known = model is self.model and scores is not None
            outputs.append(scores if is_known else model.outputs(points, original)[:, model.desired])
        return np.column_stack([points, *outputs])  # type: ignore[list-item]

    def unmet_on_outputs(self, extended: Floats) -> Bools:
        """By point of `with_outputs`, and by clause that reads an output: whether it is broken.

        A clause is broken where a model of `scores` that it reads gives none. Whatever else it says after an `or`,
        such a point would be unreadable as an application, so it must not be advised.
        """
        program, clauses = self._output_program(), self.schema.constraints.on_outputs
        scored = {len(self.schema.columns) + self.schema.outputs.index(name) for name in self.scorers}
        unmet = np.zeros((len(extended), len(clauses)), dtype=bool)
        for number, clause in enumerate(clauses):
            is_unscored = np.isnan(extended[:, list(scored.intersection(clause.lead.variables()))]).any(axis=1)
            unmet[:, number] = is_unscored | ~(evaluate(program, number, extended) >= 0)
        return unmet

    @kept
    def _output_program(self) -> Program:
        return compile_formulas([clause.lead for clause in self.schema.constraints.on_outputs])

    def passes(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points the main model accepts, whatever the requirements say."""
        scores = self.score(points, original)
        return scores, self._accepts(self.model, points, original, scores)

    def decide(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points are accepted."""
        scores, accepted = self.passes(points, original)
        if self.schema.requirements:
            accepted &= ~self.failed(points, original, scores).any(axis=1)
        return scores, accepted

    def validate(self, points: Floats, original: OriginalRows | None = None) -> tuple[Floats, Bools]:
        """The scores, and which points are valid answers."""
        scores, valid = self._validate_as_given(points, original)
        for slip in self.slipped:
            if valid.any():
                after = slip.at(before := points[valid])
                cells = None if original is None else original[valid].moved_on(before, after)
                valid[valid] = self._validate_as_given(after, cells)[1]
        return scores, valid

    def _validate_as_given(self, points: Floats, original: OriginalRows | None) -> tuple[Floats, Bools]:
        scores, valid = self.decide(points, original)
        if self.margin:
            low, high = self.needed(points)
            valid &= (scores >= low) & (scores <= high)
        for model in self.companions:
            valid[valid] = self._accepts(model, points[valid], some_of(original, valid))
        return scores, valid

    def needed(self, points: Floats | None = None) -> tuple[Any, Any]:
        """The lowest and highest score of a valid answer. Without points, a formula takes its median over the cases."""
        if points is None or not self.threshold.formulas:
            return self._usually_needed()
        return self._needed_at(points)

    def held_to(self, model: Predictor) -> tuple[bool, bool]:
        """Whether a model must meet the threshold, and whether its own predict must give the desired class.

        The threshold replaces the main model's own. A companion that was given one keeps it as well.
        """
        if model in self.scorers.values():
            return False, False
        if not self.threshold.is_set or model.kind != self.model.kind:
            return False, True
        return True, model is not self.model and model.has_own_threshold()

    @property
    def graph(self) -> Graph | None:
        """None where some model cannot be read exactly."""
        graph = self._read()
        return graph if isinstance(graph, Graph) else None

    @property
    def why_inexact(self) -> str | None:
        reason = self._read()
        return reason if isinstance(reason, str) else None

    def disagrees(self, points: Floats, scores: Floats) -> Bools:
        """Where the main model's own score is not the one that its graph gives."""
        if self.graph is None or not len(points):
            return np.zeros(len(points), dtype=bool)
        wrong = disagree(scores, *self.graph.score_ensemble.at(points))
        return wrong & self.model.domain.takes(points) if wrong.any() else wrong

    def has_drifted(self, points: Floats, scores: Floats) -> bool:
        """The user still holds the models, and may have refitted one. The old graph would then give false proofs."""
        if self.graph is None or not len(points):
            return False
        for model in self.scorers.values():
            some = points[model.domain.takes(points)][:_DRIFT_PROBES]
            if disagree(model.outputs(some)[:, model.desired], *checked_output(model).at(some)).any():
                return True
        return bool(self.disagrees(points[:_DRIFT_PROBES], scores[:_DRIFT_PROBES]).any()) or any(
            (self._accepts(model, cases) != verdicts).any() for model, cases, verdicts in self._close_calls()
        )

    def _accepts(
        self, model: Predictor, points: Floats, original: OriginalRows | None = None, scores: Floats | None = None
    ) -> Bools:
        (by_threshold, by_predict), accepted = self.held_to(model), np.ones(len(points), dtype=bool)
        if by_threshold:
            scores = model.outputs(points, original)[:, model.desired] if scores is None else scores
            low, high = self.threshold.ends(self.schema, points)
            accepted &= (scores >= low) & (scores <= high)
        if by_predict:
            known = None if scores is None else model.reader.decisions(scores, model.desired)
            accepted &= (model.predictions(points, original) if known is None else known) == model.desired
        return accepted

    def _with_margin(self) -> list[Node | None]:
        """The ends of the threshold, each moved in by the margin, and rounded so that 0.1 + 0.2 is 0.3."""
        low, high = self.threshold.nodes(self.schema)
        if not self.by_score:
            low = low or constant(0.5)
            return [apply(Op.MIN, _rounded(low + self.margin, 15), apply(Op.MAX, low, 1.0)), None]
        if not self.margin:
            return [low, high]
        low = None if low is None else _rounded(low + self.margin, 12)
        return [low, None if high is None else _rounded(high - self.margin, 12)]

    def _needed_at(self, points: Floats) -> tuple[Any, Any]:
        low, high = (None if x is None else evaluate(x, 0, points) for x in self._programs_with_margin())
        return -np.inf if low is None else low, np.inf if high is None else high

    @kept
    def _programs_with_margin(self) -> list[Program | None]:
        return [None if end is None else compile_formulas([end]) for end in self._with_margin()]

    @kept
    def _usually_needed(self) -> tuple[float, float]:
        low, high = self._needed_at(self.cases if self.threshold.formulas else self.cases[:1])
        return float(np.nanmedian(low)), float(np.nanmedian(high))

    @kept
    def _read(self) -> Graph | str:
        """The graph, or why there is none."""
        if self.misread:
            return self.misread
        try:
            main, *companions = map(self._test, (self.model, *self.companions))
            for model in self.scorers.values():
                checked_output(model)
        except NotExact as reason:
            return str(reason)
        self._close_calls()
        scores = tuple(model.scores() for model in self.models)
        policy = [*self._requirements(), *(x.gate for x in scores[len(companions) + 1 :] if x.gate is not None)]
        accepted, spare = reduce_with(Op.MIN, [main, *policy]), []
        if self.margin:
            ends = self._with_margin()
            if not self.threshold.formulas:
                ends = [None if x is None else constant(y) for x, y in zip(ends, self.needed(), strict=True)]
            spare = between(scores[0], ends)
        valid = reduce_with(Op.MIN, [accepted, *companions, *spare])
        valid = reduce_with(
            Op.MIN, [valid, *(test for slip in self.slipped for test in slip.tests(valid, self.domain))]
        )
        return Graph(
            self.schema, scores, tuple(policy), accepted, valid, self.direct_columns, checked_output(self.model)
        )

    def _test(self, model: Predictor) -> Node:
        """At least 0 where a model accepts."""
        (by_threshold, by_predict), scores = self.held_to(model), model.scores()
        checked_output(model)
        tests = between(scores, self.threshold.nodes(self.schema)) if by_threshold else []
        if by_predict:
            checked_lead(model)
            tests.append(scores.lead)
        return reduce_with(Op.MIN, tests if scores.gate is None else [*tests, scores.gate])

    def _requirements(self) -> list[Node]:
        """The clauses that read outputs, with each model's graph in the place of its output."""
        width, outputs = len(self.schema.columns), []
        for name in self.schema.outputs:
            scores = self.scorers.get(name, self.model).scores()
            outputs.append(scores.near(variable(0), scores.output))  # it may be compared with any number
        clauses = self.schema.constraints.on_outputs
        return [x.lead.substitute(lambda at: variable(at) if at < width else outputs[at - width]) for x in clauses]

    @kept
    def _close_calls(self) -> list[tuple[Predictor, Floats, Bools]]:
        """Cases just on both sides of a model's threshold, with its verdicts while it was as it was read.

        The main model's scores come with each call. They show neither a new `predict` nor a refitted companion.
        """
        close_calls = []
        for model in (self.model, *self.companions):
            by_predict = self.held_to(model)[1]
            if by_predict or model is not self.model:
                cases = evenly(self.cases[model.domain.takes(self.cases)], CASE_PROBES)
                low, high = (checked_lead if by_predict else checked_output)(model).at(cases)
                bar = 0.0 if by_predict else self.threshold.ends(self.schema, cases)[self.sign < 0]
                cases = cases[np.concatenate([_least_clear(low - bar), _least_clear(bar - high)])]
                close_calls.append((model, cases, self._accepts(model, cases)))
        return close_calls


def _rounded(node: Node, decimals: int) -> Node:
    return apply(Op.ROUND, node * 10.0**decimals) / 10.0**decimals


def _least_clear(distances: Floats) -> Any:
    """The positions of the smallest distances, but for those so small that rounding decides."""
    order = np.argsort(distances, kind="stable")
    return order[distances[order] > PLATFORM_SLACK][: _DRIFT_PROBES // 2]
