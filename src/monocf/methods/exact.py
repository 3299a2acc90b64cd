"""`exact`: the corner search over every set of features."""

from monocf.arrays import Floats
from monocf.methods.base import Families, Found, Method, Request
from monocf.methods.corners import CornerSearch
from monocf.methods.problem import Problem, Reading


class Exact(Method):
    def _find(self, problem: Problem, rows: Floats, request: Request) -> Found:
        return minimal_points(problem, rows, request)


def minimal_points(problem: Problem, rows: Floats, request: Request, families: Families | None = None) -> Found:
    """The cheapest minimal valid points: from the trees where they can be read, and otherwise by asking the model."""
    if problem.reading is None:
        from monocf.methods.grid import search_grid

        return search_grid(problem, rows, request, families)
    return goal_search(problem, problem.reading).search(rows, request, families)


def goal_search(problem: Problem, reading: Reading) -> CornerSearch:
    return problem.once("goal search", lambda: CornerSearch(problem, reading.goal))
