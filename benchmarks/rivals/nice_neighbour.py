"""NICE, which copies values from the nearest accepted case."""

import numpy as np
from nice import NICE

from benchmarks.rivals.problem import Problem, Reply


class Nice:
    """NICE takes no limits, so it sees only the changeable columns of cases clipped to what the row may become."""

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem, self.booster = problem, problem.model.get_booster()
        self.free = [problem.columns.index(name) for name in problem.features]
        self.cases = problem.cases.to_numpy(dtype=float)[:, self.free]

    def solve(self, row: np.ndarray) -> Reply:
        def whole(parts: np.ndarray) -> np.ndarray:
            points = np.tile(row, (len(parts), 1))
            points[:, self.free] = parts
            return points

        def verdict(parts: np.ndarray) -> np.ndarray:
            # NICE takes the larger column as the class, so the cutoff is moved to one half.
            desired = self.booster.inplace_predict(whole(parts), validate_features=False).astype(float)
            desired += 0.5 - self.problem.cutoff
            return np.column_stack([1 - desired, desired])

        low, high = self.problem.box(row)
        cases = self.cases.clip(low[self.free], high[self.free])
        nice = NICE(verdict, cases, cat_feat=[], optimization="sparsity", justified_cf=False)
        if not nice.data.X_train_class.any():
            return Reply("unproved", [])
        return Reply("unproved", whole(nice.explain(row[None, self.free])).tolist())
