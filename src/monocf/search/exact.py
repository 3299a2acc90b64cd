"""`exact`: the corner search over every set of features."""

from monocf.arrays import Floats
from monocf.decision.decision import Decision, ParsedModel
from monocf.search.base import Found, Method, Request, Subsets
from monocf.search.black_box import search_grid
from monocf.search.corners import CornerSearch


class Exact(Method):
    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        return minimal_points(decision, rows, request)


def minimal_points(decision: Decision, rows: Floats, request: Request, subsets: Subsets | None = None) -> Found:
    """The cheapest minimal valid points: from the trees where they can be read, and otherwise by asking the model."""
    parts = []
    for positions, segment in decision.segments(rows):
        own = rows if segment is decision else rows[positions]
        allowed = subsets and [subsets[at] for at in positions.tolist()]
        if segment.parsed is None:
            parts.append((positions, search_grid(segment, own, request, allowed)))
        else:
            parts.append((positions, goal_search(segment, segment.parsed).search(own, request, allowed)))
    return Found.joined(parts)


def goal_search(decision: Decision, parsed: ParsedModel) -> CornerSearch:
    if (whole := decision.parent) and whole.parsed:
        return goal_search(whole, whole.parsed).with_link(parsed.goal)
    return decision.once("goal search", lambda: CornerSearch(decision, parsed.goal))
