"""What the parts of the speed benchmark share. It uses only released names, so it can also time an older version."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

from benchmarks import workloads
from benchmarks.chart import duration
from monocf import Explainer, Feature

RSS_IN_A_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Figure(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool = True


class Job(NamedTuple):
    """One call of `explain`. Without `cap` and `rows`, the workload's own apply."""

    workload: str
    k: int = 1
    cap: int | None = None
    rows: int | None = None

    def __str__(self) -> str:
        return f"{self.workload}, k={self.k}" + (f", cap {self.cap}" if self.cap else "")


class Timing(NamedTuple):
    """Seconds a row, for monocf and for the model's batch `predict_proba`."""

    seconds: float
    predicting: float
    proved: int
    rows: int

    def __str__(self) -> str:
        return f"{duration(self.seconds)} a row, {self.proved:,} of {self.rows:,} proved"


@cache
def measure(job: Job, data: Path) -> Timing:
    """Frame in to frame out, on one thread."""
    workload = workloads.load(job.workload, data)
    explainer, rows, frames = explainer_of(workload), workload.rows[: job.rows], []
    explain = partial(explainer.explain, k=job.k, max_changes=job.cap or workload.max_changes, threads=1)
    explain(rows.head(1))
    one_thread = {"thread_count": 1} if job.workload == "N" else {}  # CatBoost would use every core
    predict = partial(workload.model.predict_proba, workload.rejected, **one_thread)
    ours, theirs = medians(lambda: frames.append(explain(rows).to_frame()), predict, rounds=15, patience=2)
    if len(frames) < 5:  # too few to trust for so short a call
        [theirs] = medians(predict, rounds=15, patience=1)
    proved = int(frames[-1].drop_duplicates("id")["proved"].sum())
    return Timing(ours / len(rows), theirs / len(workload.rejected), proved, len(rows))


def own_time_for_one_row(data: Path) -> float:
    """The CPU seconds of `explain_one` on A, less those within the model's own `predict_proba`."""
    workload, predicting = workloads.load("A", data), [0.0]
    explainer, records = explainer_of(workload), workload.rejected.sample(200, random_state=0).to_dict("records")
    predict = type(workload.model).predict_proba

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.thread_time()
        result = predict(*arguments, **options)
        predicting[0] += time.thread_time() - began
        return result

    def own_time() -> float:
        began, predicting[0] = time.thread_time(), 0.0
        for record in records:
            explainer.explain_one(record)
        return (time.thread_time() - began - predicting[0]) / len(records)

    with patch.object(type(workload.model), "predict_proba", timed):
        return statistics.median(own_time() for _ in range(5))


def medians(*works: Callable[[], Any], rounds: int, patience: float = 10) -> list[float]:
    """Median seconds for each, in fewer rounds once `patience` seconds have gone.

    They take turns, so that all meet the same load. The first round only warms up, unless it is the only one.
    """

    def seconds(work: Callable[[], Any]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    table: list[list[float]] = []
    while len(table) <= rounds and sum(map(sum, table)) < patience:
        table.append([seconds(work) for work in works])
    return [statistics.median(column) for column in zip(*table[1:] or table, strict=True)]


def explainer_of(workload: workloads.Workload) -> Explainer:
    features = {name: Feature(change, missing=workload.missing) for name, change in workload.features.items()}
    return Explainer(workload.model, workload.cases, features, cutoff=workload.cutoff, also=workload.also)


def python(*words: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a fresh interpreter."""
    # A process inherits the peak of the one that starts it, so a small one does that.
    starter = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    starter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-Sc", starter, sys.executable, *map(str, words)], capture_output=True)
    if done.returncode:
        sys.exit(os.fsdecode(done.stderr))
    return time.perf_counter() - began, int(done.stdout) / RSS_IN_A_MB
