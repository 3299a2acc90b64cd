"""monocf against the model's own predict, and against itself: threads, start-up, large files and deep forests.

Every figure is a ratio within this run, or memory. Run it on an idle machine. It exits 1 if a target is missed.
"""

import argparse
import copy
import hashlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier

from benchmarks import workloads
from monocf import Explainer

# What `monocf explain` imports. XGBoost brings scikit-learn and SciPy.
DEPENDENCIES = "narwhals, numba, numpy, pandas, polars, pyarrow, pydantic, rich.console, typer, xgboost"
_RSS_IN_A_MB = 1e6 if sys.platform == "darwin" else 1e6 / 1024


class Figure(NamedTuple):
    work: str
    measured: str
    target: str = ""
    met: bool = True


def medians(*works: Callable[[], Any], rounds: int) -> list[float]:
    """Median seconds for each. They take turns, so that all meet the same load, and the first round only warms up."""

    def seconds(work: Callable[[], Any]) -> float:
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    table = [[seconds(work) for work in works] for _ in range(rounds + 1)]
    return [statistics.median(column) for column in zip(*table[1:], strict=True)]


def explainer_of(workload: workloads.Workload) -> Explainer:
    return Explainer(workload.model, workload.cases, workload.features, cutoff=workload.cutoff)


def batch(data: Path) -> Iterator[Figure]:
    workload = workloads.load("A", data)
    explainer, rows = explainer_of(workload), workload.rejected
    for k, most in ((1, 35), (5, 80)):
        ours, theirs = medians(
            lambda k=k: explainer.explain(rows, k=k, threads=1).to_frame(),
            lambda: workload.model.predict_proba(rows),
            rounds=15,
        )
        each = f"{ours / len(rows) * 1e6:.1f} µs a row against {theirs / len(rows) * 1e6:.2f}"
        yield Figure(f"A, k={k}", f"{ours / theirs:.1f} times predict_proba ({each})", f"{most}", ours <= most * theirs)


def threads(data: Path) -> Iterator[Figure]:
    # Two virtual cores may be one real one, so a job that shares nothing shows what the machine can give.
    block = bytes(2**26)
    with ThreadPoolExecutor(2) as pool:
        one, two = medians(
            lambda: [hashlib.sha512(block) for _ in range(2)],
            lambda: [*pool.map(hashlib.sha512, [block] * 2)],
            rounds=9,
        )
    control = f"hashing gains {one / two:.2f}"
    for name, k, count in (("A", 1, None), ("A", 5, None), ("B", 5, None), ("C", 1, 200)):
        workload = workloads.load(name, data)
        # The model's own predict, which checks the answers, gets as many threads as the search.
        models = [copy.deepcopy(workload.model).set_params(n_jobs=n) for n in (1, 2)]
        explainers = enumerate((explainer_of(replace(workload, model=model)) for model in models), 1)
        calls = [partial(explainer.explain, workload.rejected[:count], k, threads=n) for n, explainer in explainers]
        one, two = medians(*(lambda call=call: call().to_frame() for call in calls), rounds=15)
        measured = f"{one / two:.2f} times one ({control})"
        yield Figure(f"Two threads on {name}, k={k}", measured, "1.8", one >= 1.8 * two)


def one_row(data: Path) -> Iterator[Figure]:
    workload = workloads.load("A", data)
    explainer, sample = explainer_of(workload), workload.rejected.sample(200, random_state=0)
    records, frames = sample.to_dict("records"), [sample.iloc[[at]] for at in range(len(sample))]
    ours, theirs = medians(
        lambda: [explainer.explain_one(record) for record in records],
        lambda: [workload.model.predict_proba(frame) for frame in frames],
        rounds=5,
    )
    each = f"{ours / len(sample) * 1e3:.2f} ms against {theirs / len(sample) * 1e3:.2f}"
    yield Figure("explain_one on A", f"{ours / theirs:.2f} times predict_proba ({each})", "3", ours <= 3 * theirs)


def python(*words: object) -> tuple[float, float]:
    """The seconds and peak megabytes of a fresh interpreter."""
    # A process inherits the peak of the one that starts it, so a small one does that.
    starter = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True, stdout=s.DEVNULL);"
    starter += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    began = time.perf_counter()
    done = subprocess.run([sys.executable, "-Sc", starter, sys.executable, *map(str, words)], capture_output=True)
    if done.returncode:
        sys.exit(os.fsdecode(done.stderr))
    return time.perf_counter() - began, int(done.stdout) / _RSS_IN_A_MB


def start_up(data: Path) -> Iterator[Figure]:
    workload = workloads.load("A", data)
    with tempfile.TemporaryDirectory() as folder:
        explainer_of(workload).save(model := Path(folder, "a.mcf"))
        workload.rejected.head(10).to_csv(rows := Path(folder, "rows.csv"), index=False)
        ours, theirs = medians(
            lambda: python("-m", "monocf", "explain", model, rows),
            lambda: python("-c", f"import {DEPENDENCIES}"),
            rounds=5,
        )
    measured = f"{ours / theirs:.2f} times the imports ({ours:.2f} s against {theirs:.2f})"
    yield Figure("monocf explain on 10 rows", measured, "2", ours <= 2 * theirs)


def large_files(data: Path) -> Iterator[Figure]:
    workload, runs = workloads.load("A", data), []
    with tempfile.TemporaryDirectory() as folder:
        model, rows, advice = (Path(folder, name) for name in ("a.mcf", "rows.parquet", "advice.parquet"))
        explainer_of(workload).save(model)
        million = pa.table(workload.cases.sample(10**6, replace=True, random_state=0).reset_index(drop=True))
        for millions in (1, 10):
            pq.write_table(pa.concat_tables([million] * millions), rows)
            runs.append(python("-m", "monocf", "explain", model, rows, "-o", advice))
    (short, small), (long, large) = runs
    flat = max(small, large) < min(1000, 1.2 * min(small, large))
    work = "1 and 10 million rows of Parquet"
    yield Figure(f"{work}: memory", f"{small:.0f} and {large:.0f} MB", "within 20%, under 1 GB", flat)
    yield Figure(f"{work}: time", f"{short:.0f} and {long:.0f} s", "at most 11 times", long <= 11 * short)


def _explain_a_forest(data: Path) -> tuple[str, float]:
    import resource

    workload, (cases, label, _) = workloads.load("A", data), workloads.heloc(data)
    model = RandomForestClassifier(random_state=0).fit(cases, label)
    rows = cases[model.predict_proba(cases)[:, 1] < workload.cutoff].sample(100, random_state=0)
    began = time.perf_counter()
    explainer = Explainer(model, cases, workload.features, cutoff=workload.cutoff)
    explainer.explain(rows.head(1), k=1, max_changes=1)
    built = time.perf_counter()
    proved = sum(found.proved for found in explainer.explain(rows, k=1, threads=1))
    times = f"set-up {built - began:.1f} s, {(time.perf_counter() - built) * 10:.0f} ms a row, {proved} of 100 proved"
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / _RSS_IN_A_MB


def deep_forest(data: Path) -> Iterator[Figure]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        times, peak = pool.submit(_explain_a_forest, data).result()
    yield Figure("Default RandomForest on HELOC, k=1", f"{peak:.0f} MB ({times})", "under 2 GB", peak < 2000)


def hard_rows(data: Path) -> Iterator[Figure]:
    workload = workloads.load("C", data)
    explainer, rows = explainer_of(workload), workload.rejected.head(10)
    explainer.explain(rows, k=1, max_changes=1)
    for k, cap in ((1, 3), (5, 3), (1, 4), (1, 5), (1, None)):
        began = time.perf_counter()
        proved = sum(found.proved for found in explainer.explain(rows, k, cap, threads=1))
        measured = f"{(time.perf_counter() - began) / len(rows) * 1e3:,.0f} ms a row, {proved} of {len(rows)} proved"
        yield Figure(f"C, k={k}, max_changes={cap}", measured)


PARTS = {part.__name__: part for part in (batch, threads, one_row, start_up, deep_forest, large_files, hard_rows)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data", type=Path, default=workloads.DEFAULT_DATA, metavar="DIR", help="HELOC's folder")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="run just these")
    options, missed = parser.parse_args(), False
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    try:
        for figure in (figure for name in options.parts for figure in PARTS[name](options.data)):
            print(f"| {' | '.join(figure[:3])} | {figure.target and ('met' if figure.met else 'MISSED')} |", flush=True)
            missed |= not figure.met
    except workloads.MissingDataError as error:
        parser.error(str(error))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
