"""The parts of the speed benchmark for certificates, notices and common actions. Times are processor time."""

import argparse
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import workloads
from benchmarks.measuring import Figure, explainer_of, python
from monocf.certificates.checker import verify

# OCEAN needs an environment of its own, so its times come from `make bench-rivals`.
RIVALS = Path("build/bench/results.json")


def _oceans_seconds(name: str) -> float | None:
    results = json.loads(RIVALS.read_text(encoding="utf-8"))["workloads"] if RIVALS.exists() else {}
    rows = results.get(name, {}).get("tools", {}).get("ocean", {}).get("rows")
    return float(np.mean([row["seconds"] for row in rows])) if rows else None


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began


def _refused(workload: workloads.Workload, size: int) -> pd.DataFrame:
    return workload.rejected.sample(size, replace=size > len(workload.rejected), random_state=0).reset_index(drop=True)


def certificates(options: argparse.Namespace) -> Iterator[Figure]:
    """Each check reads the model afresh, as a validator with one certificate would."""
    for name in (name for name in "AD" if name in options.workloads):
        workload, sizes, checks = workloads.load(name, options.data), [], []
        made, seconds = _timed(partial(explainer_of(workload).certify, _refused(workload, 200), workload.max_changes))
        with tempfile.TemporaryDirectory() as folder:
            model, path = Path(folder, "model.json"), Path(folder, "certificate.json")
            workload.model.save_model(model)
            for certificate in (certificate for certificate in made if certificate.text):
                certificate.save(path)
                holds, check = _timed(partial(verify, [str(path)], str(model), say=lambda _: None))
                sizes.append(path.stat().st_size / 1000)
                checks += [check] * holds
        measured = f"{len(checks)} of {len(made)} verify, made in {1000 * seconds / len(made):.0f} ms a row"
        yield Figure(f"{name}: certificates", measured, "all verify", len(checks) == len(made))
        size, check = np.median(sizes), np.median(checks)
        measured = f"median {size:.1f} kB, largest {max(sizes):.0f} kB"
        yield Figure(f"{name}: their size", measured, "median under 1 MB", size < 1000)
        figure = Figure(f"{name}: checking one", f"median {1000 * check:.0f} ms, slowest {1000 * max(checks):.0f} ms")
        if ocean := _oceans_seconds(name):
            target = f"median within 20 times OCEAN's {1000 * ocean:.0f} ms"
            figure = figure._replace(target=target, met=check <= 20 * ocean)
        yield figure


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
