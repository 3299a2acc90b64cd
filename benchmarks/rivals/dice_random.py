"""DiCE's random search."""

import dice_ml
import numpy as np
import pandas as pd
from raiutils.exceptions import UserConfigValidationException

from benchmarks.rivals.problem import Problem, Reply


class _Forest:
    """Spares DiCE, which predicts very often, XGBoost's slow reading of data frames."""

    def __init__(self, problem: Problem) -> None:
        self.booster = problem.model.get_booster()

    def predict_proba(self, rows: pd.DataFrame) -> np.ndarray:
        desired = self.booster.inplace_predict(np.asarray(rows, dtype=np.float32), validate_features=False)
        return np.column_stack([1 - desired, desired])

    def predict(self, rows: pd.DataFrame) -> np.ndarray:
        return self.predict_proba(rows).argmax(axis=1)


class Dice:
    """DiCE has no cap and does not minimize cost, so it is asked for many answers and the best one counts.

    Asking for 1,000 without its pruning pass more than halves the cost of asking for 10 with it, in 1.4 times the
    time. Its genetic method is slower and finds fewer.
    """

    def __init__(self, problem: Problem, threads: int) -> None:
        self.problem = problem
        table = problem.cases.assign(outcome=problem.model.predict(problem.cases))
        data = dice_ml.Data(dataframe=table, continuous_features=problem.columns, outcome_name="outcome")
        self.dice = dice_ml.Dice(data, dice_ml.Model(model=_Forest(problem), backend="sklearn"), method="random")

    def solve(self, row: np.ndarray) -> Reply:
        problem = self.problem
        ranges = zip(problem.columns, *problem.box(row), strict=True)
        ranges = {name: [low, high] for name, low, high in ranges if low < high}
        try:
            result = self.dice.generate_counterfactuals(
                pd.DataFrame([row], columns=problem.columns),
                desired_class=1,
                stopping_threshold=problem.cutoff,
                features_to_vary=list(ranges),
                permitted_range=ranges,
                total_CFs=1000,
                posthoc_sparsity_param=None,
                random_seed=0,
            ).cf_examples_list[0]
        except UserConfigValidationException as error:
            # DiCE reports finding nothing as a mistake in its configuration.
            if "No counterfactuals found" not in str(error):
                raise
            return Reply("unproved", [])
        return Reply("unproved", result.final_cfs_df[problem.columns].to_numpy(dtype=float).tolist())
