"""What the parts of the speed benchmark share."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks import workloads
from monocf import Explainer, Feature

RSS_IN_A_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Figure(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool = True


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
