"""`exact`: the corner search over every set of features."""

from monocf.arrays import Floats
from monocf.search.base import Subsets, Found, Method, Request
from monocf.search.corners import CornerSearch
from monocf.decision.decision import Decision, ParsedModel


class Exact(Method):
    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        return minimal_points(decision, rows, request)


def minimal_points(decision: Decision, rows: Floats, request: Request, subsets: Subsets | None = None) -> Found:
    """The cheapest minimal valid points: from the trees where they can be read, and otherwise by asking the model."""
    if decision.parsed is None:
        from monocf.search.black_box import search_grid

        return search_grid(decision, rows, request, subsets)
    return goal_search(decision, decision.parsed).search(rows, request, subsets)


def goal_search(decision: Decision, parsed: ParsedModel) -> CornerSearch:
    return decision.once("goal search", lambda: CornerSearch(decision, parsed.goal))
