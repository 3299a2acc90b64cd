"""`mbc`: the corner search over the feature sets that the nearest like neighbour's explanation cases suggest."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from monocf.arrays import Floats
from monocf.case_based.cases import CaseMethod, Pairing, pairing_for
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.errors import checks_keywords
from monocf.search.base import Found, Request
from monocf.search.exact import minimal_points


@dataclass(frozen=True)
@checks_keywords
class MBC(CaseMethod):
    """Monotonic constrained Bound Corner counterfactuals (Sarathi K, Mitra, Deepak P and Chakraborti, 2022).

    Attributes:
        tolerance: Two cases differ in a feature when they are at least this share of its range apart.
        min_share: Features are dropped, the least important first, until this share of all pairs are explanation cases.
    """

    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        pairing = pairing_for(decision, self, request.max_changes)
        if obstacle := pairing.obstacle(request.limits):
            return unanswered(len(rows), obstacle)

        @cache
        def suggestions(case: int) -> dict[frozenset[int], int]:
            """Each set of changeable differences, and the nearest partner that shows it."""
            partners = pairing.partners(case, request.limits).distinct()
            return dict(zip(partners.subsets(request.limits), partners.positions.tolist(), strict=True))

        neighbours, subsets = [], []
        for profile in pairing.metric.profiles(rows).T:
            current().check()
            neighbours.append(int(pairing.metric.to_each(pairing.rejected.profiles, profile).argmin()))
            subsets.append(list(suggestions(neighbours[-1])))
        found = minimal_points(decision, rows, request, subsets)

        precedents = np.empty((len(found.row), 2), dtype=np.int64)
        for at, (row, columns) in enumerate(zip(found.row.tolist(), found.columns.tolist(), strict=True)):
            case, moved = neighbours[row], set(columns) - {-1}
            partner = next(partner for subset, partner in suggestions(case).items() if moved <= subset)
            precedents[at] = pairing.rejected.positions[case], partner
        messages = {
            row: _why_not(pairing, neighbours[row], frozenset().union(*suggestions(neighbours[row])))
            for row in np.setdiff1d(np.flatnonzero(~found.timed_out), found.row).tolist()
        }
        return replace(found, exhaustive=False, precedents=precedents, messages={**found.messages, **messages})


def unanswered(count: int, why: str) -> Found:
    """The same reason for every row."""
    return Found(
        row=np.empty(0, dtype=np.int64),
        cost=np.empty(0),
        columns=np.empty((0, 1), dtype=np.int64),
        values=np.empty((0, 1)),
        timed_out=np.zeros(count, dtype=bool),
        exhaustive=False,
        messages=dict.fromkeys(range(count), why),
    )


def _why_not(pairing: Pairing, case: int, searched: frozenset[int]) -> str:
    neighbour = f"nearest like neighbour (case {pairing.rejected.positions[case]})"
    if not searched:
        return f"The {neighbour} has no partner that differs in a changeable feature. Try method='exact'."
    names = ", ".join(pairing.metric.schema.columns[at].name for at in sorted(searched))
    return f"Nothing was found in the feature sets that the {neighbour} suggests, among {names}. Try method='exact'."
