"""monocf against the model's own predict and against itself, as a Markdown table.

Every figure is a ratio within this run, or memory. Run it on an idle machine. It exits 1 if a target is missed.
"""

import argparse
import copy
import hashlib
import json
import os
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
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import workloads
from benchmarks.certificates import certificates, traced_certificates
from benchmarks.chart import duration, rounded
from benchmarks.deliverables import actions, notices, notices_memory
from benchmarks.functions import functions
from benchmarks.measuring import (
    RSS_IN_A_MB,
    Figure,
    Job,
    Timing,
    explainer_of,
    measure,
    medians,
    own_time_for_one_row,
    python,
)
from benchmarks.rivals.process import ROOT
from benchmarks.tracing import tracing

# What `monocf explain` imports. XGBoost brings scikit-learn and SciPy.
DEPENDENCIES = "narwhals, numpy, pandas, polars, pyarrow, pydantic, rich.console, typer, xgboost"
PREDICT, BASELINE = "`predict_proba`", "the baseline"


# Each job must prove every row, and take at most so many times as long a row as something else.
TARGETS: list[tuple[Job, float, Job | str]] = [
    (Job("A"), 12, PREDICT),
    (Job("A", k=5), 25, PREDICT),
    *((Job(name, k=5), most, PREDICT) for name, most in {"M": 450, "N": 2500, "O": 100, "Q": 3500}.items()),
    *((Job(name, k=5), 1000, PREDICT) for name in "RST"),
    *((Job(name), 10_000, PREDICT) for name in "UV"),
    *((Job(name), 1, BASELINE) for name in "BCDE"),
    (Job("C", cap=4, rows=20), 1, BASELINE),
    *((Job("C", cap=cap, rows=20), 15, Job("L", rows=20)) for cap in (5, 8)),
    (Job("G"), 3, Job("A")),
    (Job("H"), 10, Job("D")),
    *((Job(name), most, PREDICT) for name, most in {"I": 2000, "J": 4000, "K": 2000, "L": 10_000}.items()),
    *((Job(name, k=5), 30, Job(name)) for name in "IJKL"),
    (Job("P"), 10, Job("A")),
]


def at_baseline(options: argparse.Namespace, function: Callable[..., Any], *arguments: Any) -> Any:
    """What a function of `measuring` gives with the other version. The data's folder is its last argument."""
    shown = ", ".join([*map(repr, arguments), f"Path({str(options.data.absolute())!r})"])
    script = f"import json; from benchmarks.measuring import *; print(json.dumps({function.__name__}({shown})))"
    environment = os.environ | {"PYTHONPATH": str(options.baseline.absolute())}
    return json.loads(subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, env=environment))


def search(options: argparse.Namespace) -> Iterator[Figure]:
    for job, most, other in TARGETS:
        if job.workload not in options.workloads:
            continue
        timing = measure(job, options.data)
        measured = f"{timing}; {rounded(timing.seconds / timing.predicting)} times {PREDICT}"
        if other == BASELINE and not options.baseline:
            yield Figure(str(job), measured, "Every row proved", timing.proved == timing.rows)
            continue
        if other == PREDICT:
            ratio = timing.seconds / timing.predicting
        else:
            theirs = Timing(*at_baseline(options, measure, job)) if other == BASELINE else measure(other, options.data)
            ratio = timing.seconds / theirs.seconds
            measured += f"; {rounded(ratio)} times {other}"
        met = ratio <= most and timing.proved == timing.rows
        yield Figure(str(job), measured, f"At most {most:,} times {other}", met)


def scorecard(options: argparse.Namespace) -> Iterator[Figure]:
    """optbinning's cost is the change in weight of evidence, so only times and validity compare."""
    if "F" not in options.workloads:
        return
    from optbinning.scorecard import Counterfactual

    workload, reached = workloads.load("F", options.data), []
    rival, sample = Counterfactual(workload.model).fit(workload.cases), workload.rows.head(100)
    began = time.perf_counter()
    for at in range(len(sample)):
        # Its default objectives take seven times as long.
        settings = {"objectives": {"proximity": 1}, "max_changes": 3, "hard_constraints": ["min_outcome"]}
        rival.generate(sample.iloc[[at]], workload.cutoff, "probability", n_cf=1, **settings)
        if rival.status in ("OPTIMAL", "FEASIBLE"):
            reached.append(rival.display(show_outcome=True)["outcome"].item() >= workload.cutoff)
    theirs = (time.perf_counter() - began) / len(sample)
    valid = f"{sum(reached)} of its {len(reached)} answers reach the cutoff"
    yield Figure("F, optbinning's `Counterfactual`", f"{duration(theirs)} a row on {len(sample)} rows; {valid}")
    for work, rows, least in (("F, k=1, the same rows", len(sample), 100), ("F, k=1", None, 2000)):
        timing = measure(Job("F", rows=rows), options.data)
        met = theirs >= least * timing.seconds and timing.proved == timing.rows
        yield Figure(work, f"{timing}; {rounded(theirs / timing.seconds)} times as fast", f"At least {least:,}", met)


def threads(options: argparse.Namespace) -> Iterator[Figure]:
    # Two virtual cores may be one real one, so a job that shares nothing shows what the machine can give.
    block = bytes(2**25)
    with ThreadPoolExecutor(2) as pool:
        one, two = medians(
            lambda: [hashlib.sha512(block) for _ in range(2)],
            lambda: [*pool.map(hashlib.sha512, [block] * 2)],
            rounds=9,
        )

    def call(workload: workloads.Workload, count: int) -> Callable[[], Any]:
        # The model's own predict, which checks the answers, gets as many threads as the search. CatBoost's takes all.
        model = workload.model if workload.name == "N" else copy.deepcopy(workload.model).set_params(n_jobs=count)
        explainer = explainer_of(replace(workload, model=model))
        return lambda: explainer.explain(workload.rows, k=5, threads=count).to_frame()

    for name, least in (pair for pair in {"A": 1.8, "N": 1.85, "O": 1.85}.items() if pair[0] in options.workloads):
        calls = [call(workloads.load(name, options.data), count) for count in (1, 2)]
        gains = [alone / both for alone, both in (medians(*calls, rounds=9, patience=5) for _ in range(3))]
        shown = ", ".join(f"{gain:.2f}" for gain in gains)
        measured = f"{shown} times one, in three runs (hashing gains {one / two:.2f})"
        yield Figure(f"{name}, k=5, two threads", measured, f"At least {least}", min(gains) >= least)


def one_row(options: argparse.Namespace) -> Iterator[Figure]:
    workload = workloads.load("A", options.data)
    explainer, sample = explainer_of(workload), workload.rejected.sample(200, random_state=0)
    records, frames = sample.to_dict("records"), [sample.iloc[[at]] for at in range(len(sample))]
    ours, theirs = medians(
        lambda: [explainer.explain_one(record) for record in records],
        lambda: [workload.model.predict_proba(frame) for frame in frames],
        rounds=5,
    )
    each = f"{ours / len(sample) * 1e3:.2f} ms against {theirs / len(sample) * 1e3:.2f}"
    yield Figure("`explain_one` on A", f"{ours / theirs:.2f} times {PREDICT} ({each})", "At most 3", ours <= 3 * theirs)
    work, own = "The same, less the model's own predictions", own_time_for_one_row(options.data)
    if options.baseline:
        ratio = own / at_baseline(options, own_time_for_one_row)
        yield Figure(work, f"{duration(own)}; {ratio:.2f} times {BASELINE}", "Half of 0.2.0's", ratio <= 0.5)
    else:
        yield Figure(work, duration(own))


def start_up(options: argparse.Namespace) -> Iterator[Figure]:
    workload = workloads.load("A", options.data)
    with tempfile.TemporaryDirectory() as folder:
        explainer_of(workload).save(model := Path(folder, "a.mcf"))
        workload.rejected.head(10).to_csv(rows := Path(folder, "rows.csv"), index=False)
        ours, theirs = medians(
            lambda: python("-m", "monocf", "explain", model, rows),
            lambda: python("-c", f"import {DEPENDENCIES}"),
            rounds=3,
            patience=60,
        )
    measured = f"{ours / theirs:.2f} times the imports ({ours:.2f} s against {theirs:.2f})"
    yield Figure("`monocf explain` on 10 rows", measured, "At most 2", ours <= 2 * theirs)


def large_files(options: argparse.Namespace) -> Iterator[Figure]:
    workload, runs = workloads.load("A", options.data), []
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
    yield Figure(f"{work}: memory", f"{small:.0f} and {large:.0f} MB", "Within 20%, under 1 GB", flat)
    yield Figure(f"{work}: time", f"{short:.0f} and {long:.0f} s", "At most 11 times", long <= 11 * short)


def _explain_a_forest(data: Path) -> tuple[str, float]:
    import resource

    workload, began = workloads.load("Q", data), time.perf_counter()
    explainer = explainer_of(workload)
    explainer.explain(workload.rows.head(1))
    built = time.perf_counter()
    proved = sum(found.proved for found in explainer.explain(workload.rows, threads=1))
    times = f"set-up {built - began:.1f} s, {proved} of {len(workload.rows)} proved"
    return times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / RSS_IN_A_MB


def deep_forest(options: argparse.Namespace) -> Iterator[Figure]:
    with ProcessPoolExecutor(1, get_context("forkserver")) as pool:
        times, peak = pool.submit(_explain_a_forest, options.data).result()
    yield Figure("Q, k=5: peak memory", f"{peak:.0f} MB ({times})", "Under 2 GB", peak < 2000)


def first_run(options: argparse.Namespace) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run([f"{folder}/bin/pip", "install", "-q", "-c", ROOT / "requirements.lock", ROOT], check=True)
        demo = partial(subprocess.run, check=True, capture_output=True, env={})
        first, second = medians(
            *(partial(demo, [f"{folder}/bin/monocf", "demo", f"{folder}/{n}"]) for n in "12"), rounds=0
        )
    measured = f"{first / second:.2f} times the second ({first:.1f} s against {second:.1f})"
    yield Figure("The first `monocf demo` after `pip install`", measured, "At most 1.5", first <= 1.5 * second)


QUICK = {
    part.__name__: part
    for part in (
        search,
        scorecard,
        threads,
        one_row,
        certificates,
        traced_certificates,
        notices,
        actions,
        functions,
        tracing,
    )
}
PARTS = QUICK | {part.__name__: part for part in (start_up, first_run, deep_forest, large_files, notices_memory)}


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, default=workloads.DEFAULT_DATA, metavar="DIR", help="HELOC's folder (%(default)s)")
    add("--parts", nargs="+", choices=PARTS, default=list(QUICK), help=f"run just these ({' '.join(QUICK)})")
    add("--workloads", default=workloads.NAMES, help="the workloads to run (%(default)s)")
    add("--baseline", type=Path, metavar="DIR", help="the src folder of another version, which must be no faster")
    options, missed = parser.parse_args(arguments), False
    if set(options.workloads) - set(workloads.NAMES):
        parser.error(f"--workloads takes letters from {workloads.NAMES}, got {options.workloads!r}")
    if options.baseline and not (options.baseline / "monocf").is_dir():
        parser.error(f"--baseline takes a folder that holds the monocf package, got {options.baseline}")
    print(*(f"- {name}: {workloads.TITLES[name]}" for name in options.workloads), "", sep="\n")
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    try:
        for figure in (figure for name in options.parts for figure in PARTS[name](options)):
            print(f"| {' | '.join(figure[:3])} | {figure.target and ('met' if figure.met else 'MISSED')} |", flush=True)
            missed |= not figure.met
    except workloads.MissingDataError as error:
        parser.error(str(error))
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
