"""Run every variant on the held-out rows of each fold, and measure each query."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
from sklearn.model_selection import RepeatedStratifiedKFold

from monocf import measures
from monocf.arrays import Bools, Floats
from monocf.case_based.cases import cases_by_class
from monocf.case_based.gcf import GCF
from monocf.errors import DataError
from monocf.explainer.core import Explainer, problem_of
from monocf.paper.datasets import Dataset
from monocf.results.explanations import FOUND, Batch, Explanations, batch_of

METHODS = ("mbc", "gcf", "exact")
# The paper returns the five nearest corners, whichever features they change. A time limit would make runs differ.
_OPTIONS: dict[str, Any] = {"k": 5, "distinct": False, "time_limit": None, "threads": 1}


class _BareGCF(GCF):
    """One explanation case and no adaptation: shows how much of GCF's coverage rests on what the paper leaves open."""

    _bare = True


def splits(dataset: Dataset, table: pl.DataFrame, repeats: int, folds: int, seed: int) -> list[tuple[Any, Any]]:
    wanted = (table[dataset.target] == dataset.desired).to_numpy()
    if (rarer := min(wanted.sum(), (~wanted).sum())) < folds:
        raise DataError(
            f"{dataset.name} has {wanted.sum():,} rows where {dataset.target} is {dataset.desired!r}, and "
            f"{(~wanted).sum():,} others. Expected {folds} of each, one for each fold"
            + (f": use at most {rarer} folds." if rarer > 1 else ".")
        )
    return list(RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=seed).split(wanted, wanted))


def run_fold(dataset: Dataset, train: pl.DataFrame, test: pl.DataFrame, seed: int) -> Iterator[pd.DataFrame]:
    """For each variant, one row for each query: a held-out row that the variant's model rejects."""
    for monotone in (False, True):
        explainer = dataset.train(train, monotone, seed)
        for max_changes in (2, 3):
            for method in METHODS:
                explanations = explainer.explain(test, max_changes=max_changes, method=method, **_OPTIONS)
                batch = batch_of(explanations)
                columns: dict[str, Any] = {
                    "method": method,
                    "monotone": monotone,
                    "max_changes": max_changes,
                    "row": np.arange(len(test)),
                    "coverage": (batch.status == FOUND).astype(float),
                    "changes": measures.number_of_changes(explanations),
                    "diversity": measures.diversity(explanations),
                    "wrong_way": measures._of_first(batch, against_domain(dataset, batch)),
                    **_similarities(explainer, explanations, None),
                }
                if method != "exact":
                    cases = explainer.explanation_cases(method, max_changes)
                    kept = _similarities(explainer, explanations, cases.kept)
                    columns |= {f"{name}_kept": values for name, values in kept.items()}
                    columns["features_kept"] = len(cases.kept)
                if method == "gcf":
                    bare = explainer.explain(test, max_changes=max_changes, method=_BareGCF(), **_OPTIONS)
                    columns["coverage_bare"] = (batch_of(bare).status == FOUND).astype(float)
                yield pd.DataFrame(columns)[measures._is_query(batch)]


def _similarities(explainer: Explainer, explanations: Explanations, over: tuple[str, ...] | None) -> dict[str, Floats]:
    decision, batch = problem_of(explainer).decision, batch_of(explanations)
    metric, covered = measures._metric(batch, over), batch.status == FOUND
    accepted = metric.profiles(decision.cases[cases_by_class(decision)[1]])
    to_unlike = np.full(len(covered), np.nan)
    to_unlike[covered] = metric.to_nearest(accepted, metric.profiles(batch.rows[covered]))
    return {
        "sim_query": measures.sim_query(explanations, over=over),
        "sim_data": measures.sim_data(explanations, explainer, over=over),
        "sim_unlike": 1 - to_unlike / len(metric.features),
    }


def against_domain(dataset: Dataset, batch: Batch) -> Bools:
    """Which answers move some feature against the domain's direction."""
    columns = [batch.schema.index[name] for name in dataset.directions]
    signs = [1 if direction == "up" else -1 for direction in dataset.directions.values()]
    moves = batch.found.points(batch.schema, batch.rows) - batch.rows[batch.found.row]
    return np.asarray((moves[:, columns] * signs < 0).any(axis=1))
