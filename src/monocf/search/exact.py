"""`exact`: the corner search over every set of features."""

from collections.abc import Sequence

import numpy as np

from monocf.arrays import Floats
from monocf.caching import kept_recently
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.features.limits import Limit
from monocf.search.base import Found, Method, Request, Subsets
from monocf.search.black_box import search_grid
from monocf.search.corners import CornerSearch


class Exact(Method):
    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        return minimal_points(decision, rows, request)


def minimal_points(decision: Decision, rows: Floats, request: Request, subsets: Subsets | None = None) -> Found:
    """The cheapest minimal valid points: from the graph where there is one, and otherwise by asking the model."""
    if decision.graph is None:
        return search_grid(decision, rows, request, subsets)
    return search_for(decision, rows, request.limits).search(rows, request, subsets)


def search_for(decision: Decision, rows: Floats, limits: Sequence[Limit]) -> CornerSearch:
    assert decision.graph is not None
    blank = (
        tuple(at for at in sorted(decision.domain.blanks) if np.isnan(rows[:, at]).any())
        if np.isnan(rows).any()
        else ()
    )
    return prepared_search(decision, decision.graph.searched(limits, blank))


@kept_recently
def prepared_search(decision: Decision, ensemble: Ensemble) -> CornerSearch:
    return CornerSearch(decision, ensemble)
