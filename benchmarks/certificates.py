"""The part of the speed benchmark for certificates. Times are processor time."""

import argparse
import json
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import tracing, workloads
from benchmarks.chart import duration
from benchmarks.measuring import Figure, explainer_of
from monocf import Explainer
from monocf.certificates.checker import verify

ROWS = 200
# OCEAN needs an environment of its own, so its times come from `make bench-rivals`.
RIVALS = Path("build/bench/results.json")


def certificates(options: argparse.Namespace) -> Iterator[Figure]:
    for name in (name for name in "ADFGIJM" if name in options.workloads):
        workload = workloads.load(name, options.data)
        yield from _figures(name, explainer_of(workload), workload.rejected, workload.max_changes)


def traced_certificates(options: argparse.Namespace) -> Iterator[Figure]:
    cases, label = workloads.taiwan(options.data)
    pipeline = tracing.trained(cases, label)
    explainer = Explainer(pipeline, cases, tracing.FEATURES, cutoff=tracing.CUTOFF)
    refused = cases[pipeline.predict_proba(cases)[:, 1] < tracing.CUTOFF]
    yield from _figures("Taiwan, traced", explainer, refused, 3)


def _figures(name: str, explainer: Explainer, refused: pd.DataFrame, cap: int | None) -> Iterator[Figure]:
    """Each check reads the model afresh, as a validator with one certificate would."""
    rows = refused.sample(ROWS, replace=len(refused) < ROWS, random_state=0).reset_index(drop=True)
    explainer.certify(rows[:1], cap)  # so that neither side pays for reading the model
    explaining = _timed(partial(explainer.explain, rows, 1, cap, threads=1))[1]
    made, making = _timed(partial(explainer.certify, rows, cap))
    sizes, checks, held = [], [], 0
    with tempfile.TemporaryDirectory() as folder:
        made.save_model(model := Path(folder, "model"))
        for certificate in (certificate for certificate in made if certificate.text):
            certificate.save(path := Path(folder, "certificate.json"))
            holds, seconds = _timed(partial(verify, [str(path)], str(model), say=lambda _: None))
            sizes, checks, held = [*sizes, path.stat().st_size / 1000], [*checks, seconds], held + holds
    yield Figure(f"{name}: certificates", f"{held} of {ROWS} made and verified", "All", held == ROWS)
    figures = [
        Figure(f"{name}: making one", f"{duration(making / ROWS)}: {making / explaining:.1f} times `explain`"),
        Figure(f"{name}: their size", f"Median {np.median(sizes):.0f} kB, largest {max(sizes):.0f} kB"),
        Figure(f"{name}: checking one", f"Median {duration(np.median(checks))}, slowest {duration(max(checks))}"),
    ]
    if name in ("I", "J"):
        figures[0] = figures[0]._replace(target="At most 10 times", met=making <= 10 * explaining)
        figures[1] = figures[1]._replace(target="Under 2 MB", met=max(sizes) < 2000)
        if ocean := _oceans_seconds(name):
            target = f"Median under OCEAN's {duration(ocean)}"
            figures[2] = figures[2]._replace(target=target, met=bool(np.median(checks) < ocean))
    yield from figures


def _oceans_seconds(name: str) -> float | None:
    results = json.loads(RIVALS.read_text(encoding="utf-8"))["workloads"] if RIVALS.exists() else {}
    rows = results.get(name, {}).get("tools", {}).get("ocean", {}).get("rows")
    return float(np.mean([row["seconds"] for row in rows])) if rows else None


def _timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.process_time()
    return work(), time.process_time() - began
