"""The paper's measures of a method's answers, and `evaluate`, which compares methods by them.

Distance is the sum over features of |difference| / range, where a feature counts for at most 1, and similarity is
1 - distance / number of features. Neither depends on `weight` or `scale`. Measures of one answer take a row's first.
Those that return an array give one number for each input row, and NaN where it has no answer.
"""

import math
from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from monocf.advice.methods import method_for
from monocf.arrays import Bools, Floats, Ints
from monocf.case_based.distance import Metric
from monocf.errors import SettingError, suggest, warn
from monocf.explainer.core import Explainer, problem_of
from monocf.frames.convert import from_pandas
from monocf.problem.problem import Overrides
from monocf.results.explanations import ALREADY, ERROR, FOUND, UNREADABLE, Batch, Explanations, batch_of
from monocf.search.base import Method

__all__ = ["coverage", "diversity", "evaluate", "number_of_changes", "sim_data", "sim_query"]


def sim_query(explanations: Explanations, *, over: Sequence[str] | None = None) -> Floats:
    """The similarity of each row's answer to the row. `over` names the features to compare, by default all."""
    batch = _batch_of(explanations)
    metric, (rows, points) = _metric(batch, over), _first_points(batch)
    distances = metric.between(metric.profiles(batch.rows[rows]), metric.profiles(points))
    return _by_row(batch, rows, 1 - distances / len(metric.features))


def sim_data(explanations: Explanations, explainer: Explainer, *, over: Sequence[str] | None = None) -> Floats:
    """The similarity of each row's answer to the nearest case in the explainer's case base."""
    batch = _batch_of(explanations)
    if not isinstance(explainer, Explainer) or list(problem_of(explainer).decision.schema.index) != list(
        batch.schema.index
    ):
        raise SettingError("These explanations have other columns than the explainer. Pass the one that made them.")
    metric, (rows, points) = _metric(batch, over), _first_points(batch)
    distances = metric.to_nearest(metric.profiles(problem_of(explainer).decision.cases), metric.profiles(points))
    return _by_row(batch, rows, 1 - distances / len(metric.features))


def coverage(explanations: Explanations) -> float:
    """The share of rejected rows that have an answer. NaN where no readable row is rejected."""
    batch = _batch_of(explanations)
    return _mean(batch.status[_is_query(batch)] == FOUND)


def number_of_changes(explanations: Explanations) -> Floats:
    """How many features each row's answer changes."""
    batch = _batch_of(explanations)
    return _of_first(batch, (batch.found.columns >= 0).sum(axis=1))


def diversity(explanations: Explanations) -> Floats:
    """The mean distance between two of a row's answers; 0 where it has only one."""
    batch = _batch_of(explanations)
    metric = _metric(batch, None)
    profiles = metric.profiles(batch.found.points(batch.schema, batch.rows))
    rows, first, counts = np.unique(batch.found.row, return_index=True, return_counts=True)
    totals = np.zeros(len(rows))
    for earlier, later in combinations(range(counts.max(initial=0)), 2):
        has = counts > later
        totals[has] += metric.between(profiles[:, first[has] + earlier], profiles[:, first[has] + later])
    return _by_row(batch, rows, totals / np.maximum(counts * (counts - 1) // 2, 1))


def evaluate(
    explainer: Explainer,
    rows: Any,
    methods: Sequence[str | Method] = ("exact", "mbc", "gcf"),
    *,
    k: int | None = 5,
    max_changes: int | None = 3,
    threads: int | None = None,
    time_limit: float | None = 10,
    distinct: bool = True,
    features: Overrides = None,
) -> Any:
    """Explain the rows with each method, and return one row of measures for each, in the input's library.

    `sim_query`, `sim_data`, `cost`, `changes` and `diversity` are means over the rows that the method covers. A method
    that answers only the easy rows looks good on those, so the `shared_` columns take the rows that all methods cover.
    The options are those of `Explainer.explain`.
    """
    if not isinstance(methods, list | tuple) or not methods:
        raise SettingError(f"methods is {methods!r}. Expected a list of at least one, such as ['exact', 'mbc'].")
    runs = [
        explainer.explain(rows, k, max_changes, method, threads, time_limit, distinct=distinct, features=features)
        for method in [method_for(method) for method in methods]
    ]
    batch = batch_of(runs[0])
    if len(unreadable := np.flatnonzero(batch.status == UNREADABLE)):
        first = f"Row {unreadable[0] + 1}: {batch.messages[unreadable[0]]}"
        warn(f"Left out {len(unreadable):,} unreadable of {len(batch.status):,} rows. {first}")
    shared = np.all([batch_of(run).status == FOUND for run in runs], axis=0)
    table = []
    for method, run in zip(methods, runs, strict=True):
        status, found = batch_of(run).status, batch_of(run).found
        answered = status == FOUND
        each = {
            "sim_query": sim_query(run),
            "sim_data": sim_data(run, explainer),
            "cost": _of_first(batch_of(run), found.cost),
            "changes": number_of_changes(run),
            "diversity": diversity(run),
        }
        table.append(
            {
                "method": method.lower() if isinstance(method, str) else repr(method),
                "queries": int(_is_query(batch).sum()),
                "covered": int(answered.sum()),
                "coverage": coverage(run),
                **{name: _mean(values[answered]) for name, values in each.items()},
                "shared": int(shared.sum()),
                **{f"shared_{name}": _mean(each[name][shared]) for name in ("sim_query", "sim_data", "cost")},
                "timeouts": int(found.timed_out.sum()),
                "errors": int((status == ERROR).sum()),
            }
        )
    return from_pandas(pd.DataFrame(table), batch.library)


def _batch_of(explanations: Explanations) -> Batch:
    if not isinstance(explanations, Explanations):
        raise SettingError(f"Got a {type(explanations).__name__}. Expected the result of Explainer.explain.")
    return batch_of(explanations)


def _metric(batch: Batch, over: Sequence[str] | None) -> Metric:
    features = {batch.schema.columns[at].name: at for at in batch.schema.independent}
    features = {name: at for name, at in features.items() if not batch.schema.columns[at].virtual}
    if over is not None and (isinstance(over, str) or not len(over)):
        raise SettingError(f"over is {over!r}. Expected a list of at least one feature.")
    for name in () if over is None else over:
        if name not in features:
            raise SettingError(f"over names {name!r}, which is not a feature. {suggest(name, features)}")
    return Metric.over(batch.schema, [at for name, at in features.items() if over is None or name in over])


def _first_points(batch: Batch) -> tuple[Ints, Floats]:
    """The rows that have an answer, and the first answer of each in full."""
    rows, first = np.unique(batch.found.row, return_index=True)
    return rows, batch.found.points(batch.schema, batch.rows)[first]


def _is_query(batch: Batch) -> Bools:
    return np.isin(batch.status, (ALREADY, UNREADABLE), invert=True)


def _of_first(batch: Batch, by_answer: Any) -> Floats:
    rows, first = np.unique(batch.found.row, return_index=True)
    return _by_row(batch, rows, by_answer[first])


def _by_row(batch: Batch, rows: Ints, values: Any) -> Floats:
    result = np.full(len(batch.status), np.nan)
    result[rows] = values
    return result


def _mean(values: Any) -> float:
    return float(np.mean(values)) if len(values) else math.nan
