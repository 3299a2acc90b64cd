"""How near to a yes the allowed changes can take a row."""

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.model.graph import Op, apply
from monocf.search.base import Request, with_changes
from monocf.search.corners import CornerSearch

_ANY_SCORE = -1e30


def best_points(decision: Decision, request: Request, rows: Floats) -> tuple[Floats, Bools]:
    """Each row with the cheapest changes that give the best score, and whether the search ran out of time.

    No other column has followed yet. The changes meet the requirements, or else there are none. The models
    must be read exactly.
    """
    best, timed_out = rows.copy(), np.zeros(len(rows), dtype=bool)
    # Only where scores are limited on both sides does the best one depend on the threshold.
    has_both_ends = None not in decision.threshold
    for positions, part in decision.segments(rows) if has_both_ends else [(np.arange(len(rows)), decision)]:
        best[positions], timed_out[positions] = _bisect(part, request, rows[positions])
    return best, timed_out


def _search(decision: Decision) -> CornerSearch:
    """It maximises the score, or the nearness to a range of accepted scores."""
    assert decision.parsed is not None
    output, (low, high) = decision.parsed.scores[0].output, decision.needed()
    merit = output * decision.sign if None in decision.threshold else apply(Op.MIN, output - low, high - output)
    return CornerSearch(decision, Ensemble.build(decision.schema, merit).sharpened())


def _bisect(decision: Decision, request: Request, rows: Floats) -> tuple[Floats, Bools]:
    search = decision.once("best search", lambda: _search(decision))

    def merit(points: Floats) -> Floats:
        return search.ensemble.apply_link(search.ensemble.sums(points))[0]

    start = np.where(decision.failed(rows).any(axis=1), _ANY_SCORE, merit(rows))
    best, reached, ceiling = rows.copy(), start.copy(), np.full(len(rows), -np.inf if decision.by_score else 1.0)
    stride = float(np.ptp(merit(decision.cases[:1_000]))) or 1.0
    timed_out, active, is_probe = np.zeros(len(rows), dtype=bool), np.arange(len(rows)), True

    def climb(among: Ints, levels: Floats, any_will_do: bool) -> Ints:
        found = search.search(rows[among], request, levels=levels, any_will_do=any_will_do)
        risen = among[found.row]
        timed_out[among] |= found.timed_out
        best[risen] = with_changes(rows[risen], found.columns, found.values)
        reached[risen] = merit(found.points(decision.schema, rows[among]))
        return risen

    while len(active):
        # Every other round asks for anything better at all, which is what ends the search. A score has no ceiling
        # until some level is out of reach.
        levels = np.nextafter(reached, np.inf)
        if not is_probe:
            levels = np.maximum(np.where(ceiling < reached, reached + stride, (reached + ceiling) / 2), levels)
        risen = climb(active, levels[active], any_will_do=True)
        failed = np.setdiff1d(active, risen)
        ceiling[failed] = levels[failed]
        active, is_probe = risen if is_probe else active[~timed_out[active]], not is_probe
    if len(improved := np.flatnonzero((reached > start) & ~timed_out)):
        climb(improved, reached[improved], any_will_do=False)
    return best, timed_out
