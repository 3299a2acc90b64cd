"""The part of the speed benchmark for certificates. Times are processor time."""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import tracing, workloads
from benchmarks.chart import duration
from benchmarks.compare import RIVALS, run_rival
from benchmarks.measuring import Figure, explainer_of
from benchmarks.rivals.problem import Problem
from benchmarks.rivals.process import ROOT
from monocf import Explainer
from monocf.certificates.checker import verify

ROWS = 200
# OCEAN solves the first few of the same rows. One that it does not finish counts as the limit, which favours it.
OCEAN_ROWS, OCEAN_LIMIT = 7, 5.0
RIVALS_PYTHON = ROOT / ".venv-rivals/bin/python"


class Measured(NamedTuple):
    verified: int
    making: float  # seconds a row
    explaining: float
    sizes: list[float]  # in kB
    checks: list[float]  # seconds


def certificates(options: argparse.Namespace) -> Iterator[Figure]:
    for name in (name for name in "ADFGIJM" if name in options.workloads):
        workload = workloads.load(name, options.data)
        measured = _measure(explainer_of(workload), rows := _sample(workload.rejected), workload.max_changes)
        yield from _figures(name, measured, has_targets=name in "IJ")
        if name in "IJ":
            yield _against_ocean(workload, rows, measured.checks)


def traced_certificates(options: argparse.Namespace) -> Iterator[Figure]:
    cases, label = workloads.taiwan(options.data)
    pipeline = tracing.trained(cases, label)
    explainer = Explainer(pipeline, cases, tracing.FEATURES, cutoff=tracing.CUTOFF)
    rows = _sample(cases[pipeline.predict_proba(cases)[:, 1] < tracing.CUTOFF])
    yield from _figures("Taiwan, traced", _measure(explainer, rows, 3), has_targets=False)


def _sample(refused: pd.DataFrame) -> pd.DataFrame:
    return refused.sample(ROWS, replace=len(refused) < ROWS, random_state=0).reset_index(drop=True)


def _measure(explainer: Explainer, rows: pd.DataFrame, cap: int | None) -> Measured:
    """Each check reads the model afresh, as a validator with one certificate would."""
    explainer.certify(rows[:1], cap)  # so that neither side pays for reading the model
    explaining = _timed(partial(explainer.explain, rows, 1, cap, threads=1))[1]
    made, making = _timed(partial(explainer.certify, rows, cap))
    sizes, checks, verified = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        made.save_model(model := Path(folder, "model"))
        for certificate in (certificate for certificate in made if certificate.text):
            certificate.save(path := Path(folder, "certificate.json"))
            holds, seconds = _timed(partial(verify, [str(path)], str(model), say=lambda _: None))
            sizes, checks, verified = [*sizes, path.stat().st_size / 1000], [*checks, seconds], verified + holds
    return Measured(verified, making / ROWS, explaining / ROWS, sizes, checks)


def _figures(name: str, measured: Measured, has_targets: bool) -> Iterator[Figure]:
    verified, making, explaining, sizes, checks = measured
    yield Figure(f"{name}: certificates", f"{verified} of {ROWS} made and verified", "All", verified == ROWS)
    target = ("At most 10 times", making <= 10 * explaining) if has_targets else ()
    yield Figure(f"{name}: making one", f"{duration(making)}: {making / explaining:.1f} times `explain`", *target)
    target = ("Under 2 MB", max(sizes) < 2000) if has_targets else ()
    yield Figure(f"{name}: their size", f"Median {np.median(sizes):.0f} kB, largest {max(sizes):.0f} kB", *target)
    yield Figure(f"{name}: checking one", f"Median {duration(np.median(checks))}, slowest {duration(max(checks))}")


def _against_ocean(workload: workloads.Workload, rows: pd.DataFrame, checks: list[float]) -> Figure:
    work = f"{workload.name}: OCEAN solving one"
    if not RIVALS_PYTHON.is_file():
        return Figure(work, "Not measured: `make bench-rivals` installs it")
    model, cases, cap = workload.model, workload.cases, workload.max_changes
    problem = Problem(model, cases, workload.features, workload.cutoff, cap, OCEAN_LIMIT)
    solved = run_rival(RIVALS["ocean"], problem, rows[:OCEAN_ROWS], RIVALS_PYTHON, give_up=False)["rows"]
    theirs = float(np.median([min(row["cpu"] or OCEAN_LIMIT, OCEAN_LIMIT) for row in solved]))
    late = sum(row["claim"] == "timeout" for row in solved)
    measured = f"Median {duration(theirs)} on {OCEAN_ROWS} rows, {late} of them unfinished"
    measured += f". Checking those: {duration(np.median(checks[:OCEAN_ROWS]))}"
    return Figure(work, measured, "Over the median check", bool(np.median(checks) < theirs))


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began
