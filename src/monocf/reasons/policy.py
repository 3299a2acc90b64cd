"""Why rows break requirements: each rule's limits, and what any other model that it reads held against them."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.caching import kept
from monocf.decision.decision import MAIN_OUTPUTS, Decision
from monocf.decision.threshold import Threshold
from monocf.model.intervals import compile_formulas, evaluate
from monocf.reasons.factors import features_behind
from monocf.reasons.shapley import shapley_of
from monocf.reasons.ways import Way, ways_to_meet

_MOST_GROUNDS = 2
_NOISE = 1e-10


class Breaches(NamedTuple):
    """Both are by row and requirement."""

    ways: dict[tuple[int, int], list[list[Way]]]  # for each broken clause
    grounds: dict[tuple[int, int], list[int]]  # the features that weigh most in the other models that it reads


def breaches_of(decision: Decision, extended: Floats, failed: Bools, on_outputs: Bools) -> Breaches:
    """`extended` are as `Decision.with_outputs` gives them, and `on_outputs` as `Decision.unmet_on_outputs` does."""
    schema, found = decision.schema, Breaches({}, {})
    constraints, width = schema.constraints, len(schema.columns)
    unmet = constraints.unmet(np.ascontiguousarray(extended[:, :width]))
    plain = [
        (owner, formula - 1, unmet[:, at])  # such a formula is 2 where its clause holds
        for at, (owner, formula) in enumerate(zip(constraints.requirement.tolist(), constraints.formulas, strict=True))
        if owner >= 0
    ]
    with_outputs = [(*clause, flags) for clause, flags in zip(constraints.on_outputs, on_outputs.T, strict=True)]
    for owner, lead, is_unmet in (*plain, *with_outputs):
        if not len(rows := np.flatnonzero(is_unmet & failed[:, owner])):
            continue
        others = [at for at in lead.variables() if at >= width and schema.outputs[at - width] in decision.scorers]
        for row, ways in zip(rows.tolist(), ways_to_meet(schema, lead, extended[rows]), strict=True):
            # While another model waits for a blank to be filled, no value of a fact meets the clause.
            found.ways.setdefault((row, owner), []).append([] if np.isnan(extended[row, others]).any() else ways)
        for at in others:
            other, program = _alone(decision, schema.outputs[at - width]), compile_formulas([lead])
            # The clause says which way the other model's output would have had to go.
            leads = [evaluate(program, 0, _with(extended[rows], at, end)) for end in _ends(other)]
            against = -np.sign(leads[1] - leads[0])[:, None] * shapley_of(other).values(extended[rows, :width].copy())
            blanks = np.isin(np.arange(width), list(other.domain.blanks)) & np.isnan(extended[rows, :width])
            against = np.where(blanks.any(axis=1, keepdims=True), blanks, against)
            for row, weights in zip(rows.tolist(), against, strict=True):
                worst = [column for column in np.argsort(-weights)[:_MOST_GROUNDS].tolist() if weights[column] > _NOISE]
                grounds = found.grounds.setdefault((row, owner), [])
                grounds += [x for column in worst for x in features_behind(schema, [column]) if x not in grounds]
    return found


def sides_in_policy(decision: Decision, extended: Floats) -> Ints:
    """For requirements that read the score, as a risk matrix does: 1 where it is too low for one, and -1 if too high.

    It is 0 where no other score would meet one.
    """
    schema, signs = decision.schema, np.zeros(len(extended), dtype=np.int64)
    places = [len(schema.columns) + at for at, name in enumerate(schema.outputs) if name in MAIN_OUTPUTS]
    broken = decision.unmet_on_outputs(extended)
    for sign in (-decision.sign, decision.sign):
        best = _with(extended, places, _ends(decision)[sign > 0])
        signs[(broken & ~decision.unmet_on_outputs(best)).any(axis=1)] = sign
    return signs


@kept
def _alone(decision: Decision, name: str) -> Decision:
    """One of the models of `scores`, as if it were the main one."""
    schema = replace(decision.schema, rules=(), requirements={}, outputs=())
    model = decision.scorers[name]
    return replace(decision, schema=schema, models=(model,), threshold=Threshold(0.5), margin=0.0)


@kept
def _ends(decision: Decision) -> tuple[float, float]:
    """The lowest and the highest output of the main model."""
    if not decision.by_score:
        return 0.0, 1.0
    scores = decision.score(decision.taken_cases())
    return float(np.nanmin(scores)), float(np.nanmax(scores))


def _with(points: Floats, columns: int | list[int], value: float) -> Floats:
    points = points.copy()
    points[:, columns] = value
    return points
