"""The parts of the speed benchmark for notices and common actions. Times are processor time."""

import argparse
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import workloads
from benchmarks.measuring import Figure, explainer_of, python


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def _refused(workload: workloads.Workload, size: int) -> pd.DataFrame:
    return workload.rejected.sample(size, replace=size > len(workload.rejected), random_state=0).reset_index(drop=True)


def notices(options: argparse.Namespace) -> Iterator[Figure]:
    if "A" not in options.workloads:
        return
    workload = workloads.load("A", options.data)
    explainer, rows = explainer_of(workload), _refused(workload, 10_000)
    explainer.notices(rows.head(100))  # so that neither side pays for reading the model
    base = _timed(lambda: (explainer.explain(rows, k=3), explainer.reasons(rows)))[1]
    with tempfile.TemporaryDirectory() as folder:
        letters = _timed(lambda: explainer.notices(rows).save(Path(folder, "letters")))[1]
    measured = f"{letters / base:.1f} times `explain` and `reasons` ({letters:.1f} and {base:.1f} s)"
    yield Figure("A: 10,000 notices, written", measured, "at most 5 times", letters <= 5 * base)


def notices_memory(options: argparse.Namespace) -> Iterator[Figure]:
    workload, peaks = workloads.load("A", options.data), []
    with tempfile.TemporaryDirectory() as folder:
        explainer_of(workload).save(model := Path(folder, "a.mcf"))
        for size in (20_000, 80_000):
            _refused(workload, size).to_parquet(file := Path(folder, "rows.parquet"))
            peaks.append(python("-m", "monocf", "notices", model, file, "-o", Path(folder, str(size)))[1])
    measured = f"{peaks[0]:.0f} and {peaks[1]:.0f} MB"
    yield Figure("A: memory for 20,000 and 80,000 notices", measured, "within 20%", peaks[1] < 1.2 * peaks[0])


def actions(options: argparse.Namespace) -> Iterator[Figure]:
    if "A" not in options.workloads:
        return
    workload = workloads.load("A", options.data)
    explainer, rows = explainer_of(workload), workload.rejected

    def accepted(table: pd.DataFrame) -> np.ndarray:
        return workload.model.predict_proba(table)[:, 1].astype(np.float64) >= workload.cutoff

    # An answer is credited with everyone whom it turns, and not only those to whom it was given.
    answers = Counter(tuple(x.changes.items()) for row in explainer.explain(rows, k=1) for x in row.counterfactuals)
    further = {"up": np.maximum, "down": np.minimum}
    tables = [
        rows.assign(**{name: further[workload.features[name]](rows[name], value) for name, value in answer})
        for answer, _ in answers.most_common(5)
    ]
    baseline = np.any([accepted(table) for table in tables], axis=0).sum()
    result = explainer.actions(rows, n=5)
    changes = {row: cells for action in result for row, cells in action.changes.items()}
    turned = accepted(pd.DataFrame([rows.iloc[row].to_dict() | cells for row, cells in changes.items()])).sum()
    yield Figure(
        f"A: 5 common actions for {len(rows):,} refusals",
        f"{turned:,} turned, and no 5 can turn over {result.upper_bound:,}",
        f"over the {baseline:,} of the 5 most frequent answers",
        baseline < turned == result.turned,
    )
