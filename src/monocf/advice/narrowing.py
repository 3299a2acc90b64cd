"""Accepted and advisable differ.

The threshold and the requirements decide who is accepted. `margin`, `also`, `plausible`, `lasting`, `slips` and `rules`
only narrow the advice. So a row with no answer may still have an allowed change that is accepted, and must not be told
otherwise.
"""

from dataclasses import replace

import numpy as np

from monocf.advice.lasting import consensus_of
from monocf.arrays import Bools, Floats
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.results.sentences import listed
from monocf.search.base import Found, Request
from monocf.search.beyond import holds_beyond
from monocf.search.exact import minimal_points


def narrowings(decision: Decision) -> list[str]:
    """What an answer must do besides being accepted, as phrases such as "clears the margin of 0.2"."""
    phrases = [f"clears the margin of {decision.margin:g}"] if decision.margin else []
    if consensus := consensus_of(decision):
        phrases.append("passes the retrained models")
    # An outlier detector gives only a label.
    kinds = [model.kind for model in decision.companions if model is not consensus]
    if judges := len(kinds) - kinds.count("label"):
        phrases.append("passes the other model" if judges == 1 else "passes the other models")
    if "label" in kinds:
        phrases.append("looks plausible")
    if decision.slips:
        phrases.append("survives a slip" if len(decision.slips) > 1 else f"survives {decision.slips[0].describe()}")
    if decision.schema.rules:
        phrases.append("keeps the rules")
    return phrases


@kept
def acceptance_alone(decision: Decision) -> Decision:
    """The decision under which every accepted point is a valid answer."""
    if not narrowings(decision):
        return decision
    return replace(
        decision,
        schema=replace(decision.schema, rules=()),
        models=(decision.model, *decision.scorers.values()),
        margin=0.0,
        slips=(),
    )


def attainable(decision: Decision, request: Request, rows: Floats) -> Floats:
    """For rows that are proved to have no answer: 1 where an allowed change is accepted, 0 where none is, else NaN."""
    if not len(rows) or not narrowings(decision):
        return np.zeros(len(rows))
    plain = acceptance_alone(decision)
    found = minimal_points(plain, rows, replace(request, k=1))
    result = np.where(found.proved, 0.0, np.nan)
    result[found.row] = np.where(plain.validate(found.points(plain.schema, rows))[1], 1.0, np.nan)
    return result


def why_impossible(decision: Decision, request: Request, is_attainable: float) -> str:
    """The message for a row that is proved to have no answer, given its value of `attainable`."""
    change, cap = "allowed change", request.max_changes
    if cap and cap < len(request.limits):
        change += " to at most 1 feature" if cap == 1 else f" to at most {cap} features"
    if is_attainable == 0:
        return f"No {change} gets the desired outcome."
    more = listed(narrowings(decision))
    if is_attainable == 1:
        return f"Some {change} is accepted, but is not advised: none also {more}."
    return f"No {change} is accepted and also {more}. Whether any is accepted at all is not known."


def passes_beyond(decision: Decision, request: Request, rows: Floats, found: Found, holds: Bools) -> Bools:
    """For each answer, whether its sentence may speak of going further. `holds` is whether that stays valid.

    "Up to $16,400 would have passed", said of a blank, is about acceptance: a lower debt need not look plausible.
    """
    if not narrowings(decision) or all(limit.supply is None for limit in request.limits):
        return holds
    fills = (np.isnan(rows[found.row[:, None], found.columns]) & (found.columns >= 0)).any(axis=1) & ~holds
    plain, result = acceptance_alone(decision), holds.copy()
    if fills.any():
        some = replace(found, row=found.row[fills], columns=found.columns[fills], values=found.values[fills])
        result[fills] = holds_beyond(plain, request, rows, some, some.points(plain.schema, rows))
    return result
