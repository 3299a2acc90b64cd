"""From measured queries to means with intervals."""

import math
from typing import Any, NamedTuple

import pandas as pd
from scipy.stats import t

from monocf.paper.datasets import DATASETS
from monocf.paper.experiment import METHODS

VARIANT = ["dataset", "method", "monotone", "max_changes"]
MAIN = ("sim_query", "sim_data", "coverage")
_OTHERS = (
    *("shared_sim_query", "shared_sim_data", "sim_query_kept", "sim_data_kept", "features_kept"),
    *("sim_unlike", "coverage_bare", "changes", "diversity", "wrong_way"),
)


class Estimate(NamedTuple):
    mean: float
    low: float
    high: float


def estimate(by_fold: pd.Series, folds: int) -> Estimate:
    """The mean over the folds that have a value, and its 95% interval.

    Folds share training rows and repeats share test rows, so the usual interval would shrink to nothing with enough
    repeats. Nadeau and Bengio's correction adds the ratio of test rows to training rows to its 1 / n.
    """
    values = by_fold.dropna()
    if len(values) < 2:
        return Estimate(float(values.mean()), math.nan, math.nan)
    half = t.ppf(0.975, len(values) - 1) * math.sqrt((1 / len(values) + 1 / (folds - 1)) * values.var())
    return Estimate(float(values.mean()), float(values.mean() - half), float(values.mean() + half))


def summarise(queries: pd.DataFrame, folds: int) -> pd.DataFrame:
    """One row for each variant."""
    shared = queries.groupby(["dataset", "monotone", "max_changes", "fold", "row"])["coverage"].transform("min") == 1
    queries = queries.assign(**{f"shared_{name}": queries[name].where(shared) for name in ("sim_query", "sim_data")})
    rows = []
    for dataset in (dataset for dataset in DATASETS if dataset.name in set(queries["dataset"])):
        for variant in ((method, monotone, v) for monotone in (False, True) for method in METHODS for v in (2, 3)):
            row: dict[str, Any] = dict(zip(VARIANT, (dataset.name, *variant), strict=True))
            own = select(queries, **row)
            by_fold = own.groupby("fold")[[*MAIN, *_OTHERS]].mean()
            row |= by_fold[list(MAIN)].mean().to_dict()
            for name in (*MAIN, "sim_query_kept", "sim_data_kept"):
                _, low, high = estimate(by_fold[name], folds)
                row |= {f"{name}_low": max(low, 0.0), f"{name}_high": min(high, 1.0)}
            row |= {f"paper_{name}": dataset.published_value(name, variant) for name in MAIN}
            row |= {"queries": len(own), "covered": int(own["coverage"].sum())}
            rows.append(row | by_fold[list(_OTHERS)].mean().to_dict())
    return pd.DataFrame(rows)


def select(frame: pd.DataFrame, **values: Any) -> pd.DataFrame:
    return frame[(frame[list(values)] == pd.Series(values)).all(axis=1)]
