"""OCEAN's constraint-programming encoding, with the limits added and the solver tuned.

OCEAN has no arguments for fixed features, directions, a cap or weights, so they go in through its objective. Its
mixed-integer encoding is left out because it needs a Gurobi licence at these sizes.
"""

import math

import numpy as np
from ocean import ConstraintProgrammingExplainer
from ocean.feature import parse_features
from ortools.sat.python import cp_model
from ortools.sat.sat_parameters_pb2 import SatParameters

from benchmarks.rivals.problem import Problem, Reply

# CP-SAT takes whole coefficients. Rounding at this scale stays far inside the harness's tolerance on costs.
_COST_SCALE = 10**10
# Together these are over three times faster than the defaults. Core-based, bound-based and binary search, other
# branching rules and linear relaxations were all slower.
_TUNED = {
    "cp_model_presolve": False,
    "linearization_level": 0,
    "cp_model_probing_level": 0,
    "symmetry_level": 0,
    "use_sat_inprocessing": False,
    "initial_polarity": SatParameters.POLARITY_TRUE,
}
_CLAIMS = {"OPTIMAL": "optimal", "INFEASIBLE": "impossible", "FEASIBLE": "timeout", "UNKNOWN": "timeout"}


class _Limited(ConstraintProgrammingExplainer):
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        _, mapper = parse_features(problem.cases, discretes=tuple(problem.columns), scale=False)
        super().__init__(problem.model, mapper=mapper)
        margin = math.log(problem.cutoff / (1 - problem.cutoff))
        self.Add(self.function[0, 1] >= math.ceil(margin * self.score_scale))
        self.moved = {name: self.NewBoolVar(f"moved[{name}]") for name in problem.features}
        if problem.max_changes is not None:
            self.Add(sum(self.moved.values()) <= problem.max_changes)

    def build(self) -> None:
        # OCEAN rounds thresholds towards zero, which misplaces the splits at or below zero.
        for tree in self.trees:
            for node in (tree.root, *tree.root.descendants):
                if not node.is_leaf:
                    node._threshold = math.floor(node.threshold)
        super().build()

    def set_majority_class(self, y: int) -> None:
        """The cutoff was stated once, above. OCEAN would restate it for each row, a third of its time on B."""

    def _add_objective(self, x: np.ndarray, norm: int) -> cp_model.LinearExpr:
        problem, terms = self.problem, []
        for name, value, low, high, scale in zip(problem.columns, x, *problem.box(x), problem.scale, strict=True):
            feature, value = self.mapper[name], int(value)
            variable = feature.xget()
            # Only the first value past each split can be optimal, and small domains load faster.
            splits = np.floor(feature.thresholds).astype(int)
            values = {value, *splits[(low <= splits) & (splits < value)].tolist()}
            values.update((splits[(value <= splits) & (splits < high)] + 1).tolist())
            _set_domain(variable, values)
            if name not in problem.features:
                continue
            if problem.max_changes is not None:
                self.add_garbage(self.Add(variable == value).OnlyEnforceIf(~self.moved[name]))
            if problem.features[name] == "any":
                distance = feature.objvarget()
                _set_domain(distance, {abs(other - value) for other in values})
                self.add_garbage(self.Add(distance >= variable - value), self.Add(distance >= value - variable))
            else:
                distance = variable - value if problem.features[name] == "up" else value - variable
            terms.append(round(_COST_SCALE / scale) * distance)
        return sum(terms)


def _set_domain(variable: cp_model.IntVar, values: set[int]) -> None:
    variable.Proto().domain[:] = cp_model.Domain.FromValues(sorted(values)).FlattenedIntervals()


class Ocean:
    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.threads = problem, threads
        self.explainer = _Limited(problem)
        for name, value in _TUNED.items():
            setattr(self.explainer.solver.parameters, name, value)

    def solve(self, row: np.ndarray) -> Reply:
        explainer = self.explainer
        found = explainer.explain(row, y=1, norm=1, max_time=self.problem.limit, num_workers=self.threads)
        claim = _CLAIMS[explainer.get_solving_status()]
        if found is None:
            return Reply(claim, [])
        # Reading the solver directly spares OCEAN its slow decoding through pandas.
        return Reply(claim, [[explainer.solver.Value(explainer.mapper[name].xget()) for name in self.problem.columns]])
