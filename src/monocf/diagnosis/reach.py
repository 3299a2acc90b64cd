"""How near to a yes the allowed changes can take a row."""

from dataclasses import replace

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.caching import kept_recently
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.decision.graph import between
from monocf.ensemble.lowering import lower
from monocf.model.graph import Op, apply, reduce_with
from monocf.search.base import Request, with_changes
from monocf.search.corners import CornerSearch

_ANY_SCORE = -1e30
# The search and `Ensemble.sums` add smooth terms in different orders. A smaller share of a score may be rounding.
_ROUNDING = 1e-12


@kept_recently
def _search(decision: Decision, fixed: frozenset[int]) -> CornerSearch:
    """It maximises the score among the points that the models take and that meet policy.

    Where the threshold has two ends, or can itself be changed, it maximises the nearness to that instead.
    """
    assert decision.graph is not None
    scores, ends = decision.graph.scores[0], decision.threshold.nodes(decision.schema)
    merit = scores.output * decision.sign
    if None not in ends or any(end is not None and not fixed.issuperset(end.variables()) for end in ends):
        merit = reduce_with(Op.MIN, between(replace(scores, unsteady=()), ends))
    for test in (*decision.graph.policy, *([] if scores.gate is None else [scores.gate])):
        merit = apply(Op.MIN, merit, apply(Op.AT_MOST, 0, test) * (-4 * _ANY_SCORE) + 2 * _ANY_SCORE)
    return CornerSearch(decision, lower(decision.schema, merit, fixed).sharpened())


def best_points(decision: Decision, request: Request, rows: Floats) -> tuple[Floats, Bools]:
    """Each row with the cheapest changes that give the best score, and whether the search ran out of time.

    No other column has followed yet. The changes meet the requirements, or else there are none. The models
    must be read exactly.
    """
    assert decision.graph is not None
    search = _search(decision, decision.graph.fixed(request.limits))

    def merit(points: Floats) -> Floats:
        return search.ensemble.at(points)[0]

    start = np.where(decision.failed(rows).any(axis=1), _ANY_SCORE, merit(rows))
    best, reached, ceiling = rows.copy(), start.copy(), np.full(len(rows), -np.inf if decision.by_score else 1.0)
    usual = merit(decision.taken_cases()[:1_000])
    stride = float(np.ptp(usual[usual > _ANY_SCORE]) if (usual > _ANY_SCORE).any() else 0) or 1.0
    timed_out, active, is_probe = np.zeros(len(rows), dtype=bool), np.arange(len(rows)), True
    noise = _ROUNDING * stride if search.ensemble.terms else 0.0

    def slack() -> Floats:
        return np.asarray(noise + _ROUNDING * np.abs(reached) if noise else 0.0)

    def reach(among: Ints, levels: Floats, any_will_do: bool) -> tuple[Ints, Floats, Floats]:
        """The rows that reach their level, each with its changes and their merit."""
        found = search.search(rows[among], request, levels=levels, any_will_do=any_will_do)
        timed_out[among] |= found.timed_out
        points = with_changes(rows[among[found.row]], found.columns, found.values)
        return among[found.row], points, merit(found.points(decision.schema, rows[among]))

    while len(active):
        if current().passed():
            timed_out[active] = True
            break
        # Every other round asks for anything better at all, which is what ends the search. A score has no ceiling
        # until some level is out of reach.
        levels = np.nextafter(reached + slack(), np.inf)
        if not is_probe:
            levels = np.maximum(np.where(ceiling < reached, reached + stride, (reached + ceiling) / 2), levels)
        risen, points, merits = reach(active, levels[active], any_will_do=True)
        # Only a gain keeps a row going, and there are only so many allowed points. So the loop ends.
        gains = merits > reached[risen]
        risen = risen[gains]
        best[risen], reached[risen] = points[gains], merits[gains]
        failed = np.setdiff1d(active, risen)
        ceiling[failed] = levels[failed]
        active = risen if is_probe else active
        active, is_probe = active[~timed_out[active]], not is_probe
    if len(improved := np.flatnonzero((reached > start) & ~timed_out)):
        settled, points, _ = reach(improved, (reached - slack())[improved], any_will_do=False)
        best[settled] = points
    return best, timed_out
