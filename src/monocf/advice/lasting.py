"""`lasting`: find the mildest demand under which retrained models accept a given share of the advice.

Some of the retrained models form a mean, which an answer must take past the threshold by a reserve. The others are
judges, which the search never sees: it would exploit their noise, and they would then flatter it. The reserve is raised
until the judges accept enough of the advice for the refused cases. Where the models have no mean that the search can
read, they are all judges, and it is the main model's margin that is raised.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy.special import logit, ndtri

from monocf.arrays import Floats, Ints, evenly
from monocf.deadline import current, time_limited
from monocf.decision.agreement import checked_output
from monocf.decision.decision import Decision
from monocf.decision.intake import take_in
from monocf.errors import NotExact, SettingError, counted
from monocf.frames.table import Table
from monocf.model.graph import Op
from monocf.model.scores import Scores
from monocf.predictor.predictor import Predictor
from monocf.readers.consensus import Consensus, Mean, mean_of
from monocf.results.display import Line, Tabular
from monocf.search.base import Request
from monocf.search.exact import minimal_points

FEWEST_MODELS = 4
MEMBERS, JUDGES = 10, 20  # the most models in the mean, and how many more `fit` trains
_CASES, _UNREAD_CASES = 1_000, 150
_FEWEST_ANSWERS = 10
_FEWEST_REFUSALS = 10  # that the judges should give at the rate that is asked for. Fewer could not measure it
_MOST_TRIALS = 12
_SECONDS = 10  # for one case, over all the trials
_NEAR_ENOUGH = 0.1  # of the share that may be refused


@dataclass(frozen=True)
class Lasting(Tabular):
    """What `lasting` reached on the refused rows of the case base, and at what price. Print it for a summary.

    Attributes:
        asked: The rate that was asked for.
        reached: The share of the cheapest answers that a retrained model accepts, of those that the search never saw.
        error: Its standard error, over those models and the cases.
        reached_plain: The same share without `lasting`.
        advised: The share of the refused cases that get advice.
        advised_plain: The same without `lasting`.
        cost_ratio: The total cost of the advice, over that of the same people's advice without `lasting`.
        cases: How many refused cases the figures come from.
        judges: How many retrained models they come from.
        members: How many others form the mean that an answer must pass. 0 where the main model's margin does the work.
        reserve: By how much that mean, or else the main model, must pass the threshold. None where plain advice lasts.
        scale: What `reserve` is measured in.
    """

    asked: float
    reached: float
    error: float
    reached_plain: float
    advised: float
    advised_plain: float
    cost_ratio: float
    cases: int
    judges: int
    members: int
    reserve: float | None
    scale: Literal["log-odds", "log score", "probability", "score"]

    @property
    def margin(self) -> float:
        """The margin that it gives the main model."""
        return 0.0 if self.members or self.reserve is None else self.reserve

    def __str__(self) -> str:
        return "\n".join([*(f"{x['figure']}: {x['value']}" for x in self._lines()), self._summary()])

    def _lines(self) -> list[Line]:
        demand = "nothing more, since plain advice lasts"
        if self.reserve is not None:
            whose = f"the mean of {self.members} retrained models" if self.members else "the model"
            demand = f"{whose} must pass the threshold by {self.reserve:g} in {self.scale}"
        figures = {
            f"For {100 * self.asked:g}% of advice to last": demand,
            "Accepted after retraining": (
                f"{self.reached:.1%} (standard error {self.error:.1%}), against {self.reached_plain:.1%} without"
            ),
            "Get advice": f"{self.advised:.0%} of the refused, against {self.advised_plain:.0%} without",
            "Cost": f"{self.cost_ratio:.2f} times that of the same people's plain advice",
        }
        return [{"figure": name, "value": value} for name, value in figures.items()]

    def _summary(self) -> str:
        return (
            f"Measured on {self.cases:,} refused cases, by {self.judges} retrained models that the search does not "
            "use. A model that is trained on other data than theirs, or in another way, will accept less."
        )


class _Trial(NamedTuple):
    """The cheapest answers under one reserve."""

    reserve: float
    rows: Ints
    points: Floats
    costs: Floats
    accepted: Floats  # by judge and answer, 1 or 0

    @property
    def rate(self) -> float:
        return float(self.accepted.mean()) if self.accepted.size else math.nan

    @property
    def error(self) -> float:
        by_judge, by_answer = self.accepted.mean(axis=1), self.accepted.mean(axis=0)
        return math.sqrt(sum(float(x.var(ddof=1)) / len(x) for x in (by_judge, by_answer)))


def calibrate(
    decision: Decision, retrained: Sequence[Predictor], asked: float, request: Request
) -> tuple[Decision, Lasting]:
    """The decision whose advice lasts at this rate, and the figures."""
    rows = _refused_cases(decision)
    with time_limited(_SECONDS, len(rows)):
        return _calibrated(decision, retrained, asked, request, rows)


def _calibrated(
    decision: Decision, retrained: Sequence[Predictor], asked: float, request: Request, rows: Floats
) -> tuple[Decision, Lasting]:
    _check_distinct(decision, retrained)
    members = retrained[: min(MEMBERS, len(retrained) // 2)]
    if (mean := _readable_mean(decision, members)) is None:
        members = ()
    table = Table.wrap(decision.schema.to_pandas(rows, decision.schema.stored))

    def for_rows(own: Decision) -> Decision:
        """As `explain` has it: an answer may need a wider dtype than the case base's."""
        return take_in(own, table, request.limits).decision

    judges = [for_rows(replace(decision, models=(x, *decision.scorers.values()))) for x in retrained[len(members) :]]

    def narrowed(reserve: float) -> Decision:
        if mean is None:
            return replace(decision, margin=reserve)
        return with_consensus(decision, mean.less(reserve * decision.sign))

    def tried(own: Decision, reserve: float) -> _Trial:
        found = minimal_points(for_rows(own), rows, request)
        if current().passed():  # the rows that it cut short would count as having no advice
            raise SettingError(
                f"lasting could not be calibrated in {_SECONDS} s for each of {counted(len(rows), 'case')}. "
                "Let fewer features change, narrow their limits, or give them larger steps."
            )
        points = found.points(decision.schema, rows)
        accepted = np.array([judge.decide(points)[1] for judge in judges], dtype=np.float64)
        return _Trial(reserve, found.row, points, found.cost, accepted)

    # Rounded, since 1 / (1 - 0.9) is a little over 10.
    needed = max(_FEWEST_ANSWERS, math.ceil(round(max(1, _FEWEST_REFUSALS / len(judges)) / (1 - asked), 6)))
    if len(rows) < needed or len((plain := tried(decision, decision.margin)).rows) < needed:
        raise SettingError(
            f"lasting is {asked:g}. With {len(judges)} models to judge, that takes {needed:,} refused cases that get "
            f"advice. {_too_few(len(rows), needed)} Ask for a lower rate, or give more cases or retrained models."
        )
    best, link = plain, None if mean is None else mean.link
    if plain.rate < asked:
        outputs = np.array([_unlinked(x.outputs(plain.points)[:, x.desired], link) for x in retrained])
        spread = float(np.nanmedian(np.nanstd(outputs, axis=0))) or float(np.nanstd(outputs)) or 0.01
        lowest = usual = decision.margin
        if mean is not None:
            leads = _leads(decision, mean, plain.points)
            lowest, usual = float(leads.min()), float(np.median(leads))
        first = usual + 1.5 * spread * max(float(ndtri(asked) - _probit(plain.rate)), 0.1)
        start = plain._replace(reserve=lowest)
        best = _mildest(lambda reserve: tried(narrowed(reserve), reserve), start, first, asked, needed)
    same_people = np.isin(plain.rows, best.rows), np.isin(best.rows, plain.rows)
    scale: Any = {Op.SIGMOID: "log-odds", Op.EXP: "log score", None: decision.model.kind}[link]
    report = Lasting(
        asked=asked,
        reached=best.rate,
        error=best.error,
        reached_plain=plain.rate,
        advised=len(best.rows) / len(rows),
        advised_plain=len(plain.rows) / len(rows),
        cost_ratio=float(best.costs[same_people[1]].sum() / plain.costs[same_people[0]].sum()),
        cases=len(rows),
        judges=len(judges),
        members=0 if best is plain else len(members),
        reserve=None if best is plain else best.reserve,
        scale=scale,
    )
    return decision if best is plain else narrowed(best.reserve), report


def with_consensus(decision: Decision, scores: Scores) -> Decision:
    """The same decision, with the mean of the retrained models as its last companion."""
    main = decision.model
    reader = Consensus(scores, main.reader, main.inputs)
    consensus = Predictor(reader, decision.schema, decision.cases, main.inputs, main.desired)
    return replace(decision, models=(main, *decision.companions, consensus, *decision.scorers.values()))


def consensus_of(decision: Decision) -> Predictor | None:
    return next((model for model in decision.companions if isinstance(model.reader, Consensus)), None)


def given_models(decision: Decision) -> list[Predictor]:
    """The decision's models but for the one that calibration adds."""
    return [model for model in decision.models if not isinstance(model.reader, Consensus)]


def _mildest(tried: Callable[[float], _Trial], low: _Trial, reserve: float, asked: float, needed: int) -> _Trial:
    """The lowest reserve that was seen to reach the rate. `low` falls short, and `reserve` is the first to try."""
    start, high, best, highest_rate = low.reserve, None, None, low.rate
    for _ in range(_MOST_TRIALS):
        trial = tried(float(f"{reserve:.3g}"))
        if len(trial.rows) < needed:
            high = trial
        elif trial.rate >= asked:
            high = best = trial
            if trial.rate <= asked + _NEAR_ENOUGH * (1 - asked):
                break
        else:
            low, highest_rate = trial, max(highest_rate, trial.rate)
        if high is None:
            reserve = low.reserve + (low.reserve - start) / 2
            continue
        # The models' noise is roughly normal, so the rate's probit is roughly linear in the reserve.
        share, aim = 0.5, asked + _NEAR_ENOUGH * (1 - asked) / 2
        if high is best:
            share = (_probit(aim) - _probit(low.rate)) / (_probit(high.rate) - _probit(low.rate))
        reserve = low.reserve + min(max(share, 0.1), 0.9) * (high.reserve - low.reserve)
        if float(f"{reserve:.3g}") in (low.reserve, high.reserve):
            break
    if best is None:
        raise SettingError(
            f"lasting is {asked:g}, which these models cannot support. The most that the retrained ones accept is "
            f"{highest_rate:.1%} of the advice, while {needed:,} or more cases still get any. Ask for a lower rate, "
            "allow larger changes, or use a steadier model."
        )
    return best


def _refused_cases(decision: Decision) -> Floats:
    """A fixed sample. Each trial searches all of it, which is slow for a model that cannot be read."""
    most = _UNREAD_CASES if decision.graph is None else _CASES
    cases = decision.cases[np.random.default_rng(0).permutation(len(decision.cases))[: 100 * most]]
    cases = cases[decision.takes(cases)]
    scores, accepted = decision.decide(cases)
    return cases[~accepted & ~np.isnan(scores)][:most]


def _too_few(refused: int, needed: int) -> str:
    if refused < needed:
        return f"The sample of the case base has {counted(refused, 'refused row')}."
    return f"Of the {refused:,} that were tried, fewer get any."


def _check_distinct(decision: Decision, retrained: Sequence[Predictor]) -> None:
    """A copy of a model that the search uses would accept all the advice, and so promise far too much."""
    cases, seen = evenly(decision.cases, _CASES), dict[bytes, str]()
    for at, model in enumerate((decision.model, *retrained), start=-1):
        name = "the main model" if at < 0 else f"retrained[{at}]"
        if (first := seen.setdefault(model.outputs(cases)[:, model.desired].tobytes(), name)) != name:
            raise SettingError(
                f"{name} scores the cases exactly as {first} does. Expected models that differ as a retraining would "
                "make them: train each on its own resample of the rows."
            )


def _readable_mean(decision: Decision, members: Sequence[Predictor]) -> Mean | None:
    """A mean can keep a reserve from only one end of a threshold."""
    if decision.graph is None or None not in decision.threshold:
        return None
    try:
        for member in members:
            checked_output(member)
    except NotExact:
        return None
    return mean_of([member.scores().output for member in members])


def _leads(decision: Decision, mean: Mean, points: Floats) -> Floats:
    """The largest reserve that each point meets."""
    consensus = consensus_of(with_consensus(decision, mean.less(0.0)))
    assert consensus is not None
    end = decision.threshold.ends(decision.schema, points)[decision.sign < 0] if decision.threshold.is_set else 0.5
    outputs = consensus.outputs(points)[:, consensus.desired]
    return decision.sign * (_unlinked(outputs, mean.link) - _unlinked(end, mean.link))


def _unlinked(outputs: Any, link: Op | None) -> Floats:
    if link is None:
        return np.asarray(outputs)
    outputs = np.maximum(outputs, 1e-12)
    return np.asarray(np.log(outputs) if link == Op.EXP else logit(np.minimum(outputs, 1 - 1e-12)))


def _probit(rate: float) -> float:
    return float(ndtri(min(max(rate, 1e-4), 1 - 1e-4)))
