"""treecf's exact and genetic searches."""

import math
import time
from itertools import combinations

import numpy as np
from treecf import Counterfactual, Explainer, Freeze, Monotone, Range, Target

from benchmarks.rivals.problem import Problem, Reply

_DIRECTIONS = {"up": "increase", "down": "decrease"}


def _explainer(problem: Problem) -> Explainer:
    constraints = []
    for name, low, high in zip(problem.columns, problem.low, problem.high, strict=True):
        change = problem.features.get(name)
        constraints.append(Range(name, low, high) if change else Freeze(name))
        if change in _DIRECTIONS:
            constraints.append(Monotone(name, _DIRECTIONS[change]))
    whole = dict.fromkeys(problem.features, "integer")
    return Explainer(problem.model, constraints=constraints, normalizers=problem.scale, value_policy=whole)


class Exact:
    """treecf has no cap on changes, so it solves each largest allowed set of features, as `explain_coalitions` does.

    Unlike that method, this builds the sets' explainers once, as set-up, and hands each search the best answer so
    far. Both take private calls, and both make treecf faster.
    """

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.target = problem, Target.probability(op=">=", value=problem.cutoff)
        explainer = _explainer(problem)
        # A first search hands the forest to Rust, and the copies below then share it.
        explainer.explain(problem.low, self.target, backend="exact", warm_start=False, node_budget=1)
        sets = combinations(problem.features, problem.max_changes or len(problem.features))
        self.explainers = list(explainer._coalition_explainers(dict(enumerate(sets))).values())

    def solve(self, row: np.ndarray) -> Reply:
        deadline = time.monotonic() + self.problem.limit
        best, finished = None, True
        for explainer in self.explainers:
            left = deadline - time.monotonic()
            if left <= 0:
                finished = False
                break
            result = explainer._explain_one(
                row,
                self.target,
                backend="exact",
                time_budget_s=left,
                sparsity_weight=0.0,
                seed=0,
                warm_start=False,
                node_budget=10**15,
                search="refine",
                incumbent=(best.distance, best.x_cf) if best else None,
            )
            finished &= result.solver_stats["completed"]
            if isinstance(result, Counterfactual) and result.distance < (best.distance if best else math.inf):
                best = result
        claim = "timeout" if not finished else "optimal" if best else "impossible"
        return Reply(claim, [best.x_cf.tolist()] if best else [])


class Genetic:
    """The cap can only be encouraged, by a price on each change: a low one first, a high one where that breaks it."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.explainer = problem, _explainer(problem)

    def solve_batch(self, rows: np.ndarray) -> list[Reply]:
        problem = self.problem
        target = Target.probability(op=">=", value=problem.cutoff)
        replies, pending = [Reply("unproved", []) for _ in rows], list(range(len(rows)))
        for price in (0.1, 1.0) if problem.max_changes else (0.0,):
            batch = self.explainer.explain_batch(
                rows[pending], target, ids=pending, time_budget_s=problem.limit, sparsity_weight=price
            )
            found = [record for record in batch.records if record.feasible]
            for record in found:
                replies[record.id].points.append(record.x_cf.tolist())
            pending = [record.id for record in found if record.n_changed > (problem.max_changes or math.inf)]
            if not pending:
                break
        return replies
