"""Run monocf and its rivals on the same models and rows, check every answer, and report.

Exits 1 when two exact tools disagree, when any tool beats a proved optimum, when monocf gives an invalid answer, or
when a rival crashes.
"""

import argparse
import json
import platform
import sys
import tempfile
from importlib.metadata import version
from itertools import permutations
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
import psutil

from benchmarks import chart, workloads
from benchmarks.chart import FINISHED, TOLERANCE
from benchmarks.rivals import process
from benchmarks.rivals.problem import Problem, timed
from benchmarks.rivals.process import Rival

OURS = "monocf"
_OCEAN = "benchmarks.rivals.ocean_cp:Ocean"
# The workloads whose model is XGBoost alone, and one of LightGBM, which OCEAN cannot read.
_XGBOOST = "ABCDEIJKLM"
SHARED = _XGBOOST + "O"
RIVALS = {
    "ocean": Rival("OCEAN (limits added, tuned)", _OCEAN, "oceanpy", True, _XGBOOST),
    "ocean-cores": Rival("OCEAN (every core)", _OCEAN, "oceanpy", True, "A", every_core=True),
    "treecf-exact": Rival("treecf exact", "benchmarks.rivals.treecf_search:Exact", "treecf", True, SHARED),
    "treecf-genetic": Rival(
        "treecf genetic", "benchmarks.rivals.treecf_search:Genetic", "treecf", False, "A", batch=True
    ),
    "dice": Rival("DiCE random", "benchmarks.rivals.dice_random:Dice", "dice_ml", False, "A"),
    "nice": Rival("NICE", "benchmarks.rivals.nice_neighbour:Nice", "nicex", False, "A"),
}

Json = dict[str, Any]


def median_time(work: Any, rows: pd.DataFrame) -> tuple[Any, Json]:
    """The result, and the time a row of the median of five runs, or of fewer once they have taken 20 seconds."""
    runs: list[Json] = []
    while len(runs) < 5 and sum(run["wall"] for run in runs) < 20:
        result, spent = timed(work, rows)
        runs.append(spent)
    middle = sorted(runs, key=lambda run: run["wall"])[len(runs) // 2]
    return result, {key: value / len(rows) for key, value in middle.items()} | {"runs": len(runs)}


def run_ours(problem: Problem, sample: pd.DataFrame) -> Json:
    from monocf import Explainer, __version__

    def explain(rows: pd.DataFrame) -> pd.DataFrame:
        return explainer.explain(rows, k=1, max_changes=problem.max_changes, threads=1).to_frame()

    def build() -> Explainer:
        return Explainer(problem.model, problem.cases, features=problem.features, desired=1, cutoff=problem.cutoff)

    explainer, building = timed(build)
    # The first call counts as set-up, since it lays the model out for the search.
    _, first = timed(explain, sample.head(1))
    frame, on_sample = median_time(explain, sample)
    spent = {"seconds": on_sample["wall"], "wall": on_sample["wall"], "cpu": on_sample["cpu"]}
    rows = [record | spent for record in _read_frame(frame, sample)]
    return {
        "label": OURS,
        "version": __version__,
        "exact": True,
        "threads": 1,
        "setup": {key: building[key] + first[key] for key in first},
        "rows": judge(problem, sample, rows),
    }


def _read_frame(frame: pd.DataFrame, rows: pd.DataFrame) -> list[Json]:
    frame = frame.set_index("id").loc[rows.index]
    new = frame.filter(regex="^new_").rename(columns=lambda name: name.removeprefix("new_"))
    points = new.astype(float).reindex(columns=rows.columns).fillna(rows.astype(float)).to_numpy()
    records = []
    for status, proved, point in zip(frame["status"], frame["proved"], points, strict=True):
        claims = {"found": "optimal" if proved else "timeout", "impossible": "impossible", "timeout": "timeout"}
        records.append({"claim": claims.get(status, "error"), "points": [point.tolist()] if status == "found" else []})
    return records


def run_rival(rival: Rival, problem: Problem, sample: pd.DataFrame, python: Path, give_up: bool) -> Json:
    threads = joblib.cpu_count() if rival.every_core else 1
    with tempfile.TemporaryDirectory() as folder:
        problem.save(Path(folder))
        result = process.run(python, rival, Path(folder), sample.to_numpy(float), problem.limit, threads, give_up)
    versions = result["versions"]
    return {
        "label": rival.label,
        "version": versions.get(rival.package),
        "environment": {name: versions.get(name) for name in ("python", "xgboost", "ortools")},
        "exact": rival.exact,
        "threads": threads,
        "setup": result["setup"],
        "rows": judge(problem, sample, result["rows"]),
    }


def judge(problem: Problem, rows: pd.DataFrame, records: list[Json]) -> list[Json]:
    """Replace each record's points by the harness's own cost. No values of the data reach the results."""
    judged = []
    # A rival that was stopped early has fewer records than there are rows.
    for name, row, record in zip(rows.index.tolist(), rows.to_numpy(float), records, strict=False):
        verdict = {"id": name, "answered": bool(record["points"]), "cost": problem.cheapest(row, record["points"])}
        judged.append(verdict | {key: value for key, value in record.items() if key != "points"})
    return judged


def _is_invalid(record: Json) -> bool:
    return record["claim"] == "error" or (record["answered"] and record["cost"] is None)


def disagreements(tools: dict[str, Json]) -> list[str]:
    """Everything in one workload's results that cannot be true at once."""
    found = []
    for name, tool in tools.items():
        invalid = {row["id"] for row in tool["rows"] if tool["exact"] and _is_invalid(row)}
        if invalid:
            found.append(f"{name} gave an error or an invalid answer on rows {sorted(invalid)[:20]}")
    for (name, tool), (other_name, other) in permutations(tools.items(), 2):
        for row, other_row in zip(tool["rows"], other["rows"], strict=False):
            # A claim of proof falls to anyone's cheaper valid point. monocf must also match a finished rival when it
            # claims nothing.
            bound = row["claim"] in FINISHED or (name == OURS and other_row["claim"] in FINISHED)
            cost, other_cost = (np.inf if each["cost"] is None else each["cost"] for each in (row, other_row))
            if bound and other_cost < cost - TOLERANCE:
                said = row["claim"] if row["cost"] is None else f"{cost:.9f}"
                found.append(f"row {row['id']}: {name} says {said}, but {other_name} has an answer at {other_cost:.9f}")
    return found


def machine() -> Json:
    info = Path("/proc/cpuinfo")
    models = [line for line in info.read_text().splitlines() if line.startswith("model name")] if info.exists() else []
    return {
        "processor": models[0].partition(":")[2].strip() if models else platform.processor() or platform.machine(),
        "cores": joblib.cpu_count(),
        "memory_gb": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {"python": platform.python_version(), "xgboost": version("xgboost")},
    }


def write(results: Json, folder: Path) -> None:
    writers = {
        "results.json": lambda path: path.write_text(json.dumps(results, indent=1), encoding="utf-8"),
        "results.md": lambda path: path.write_text(chart.table(results), encoding="utf-8"),
    }
    if results["complete"]:  # `python -m benchmarks.chart` draws an unfinished run
        writers["results.png"] = lambda path: chart.draw(results, path)
    for name, writer in writers.items():
        partial = folder / f"partial-{name}"
        writer(partial)
        partial.replace(folder / name)


def _positive(kind: type) -> Any:
    def number(text: str) -> float:
        if not 0 < kind(text) < np.inf:
            raise argparse.ArgumentTypeError(f"expected a number above 0, got {text}")
        return kind(text)

    return number


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="for results.json, .md and .png")
    add("--data", type=Path, default=workloads.DEFAULT_DATA, metavar="DIR", help="HELOC's folder (%(default)s)")
    add("--workloads", default=SHARED, help="letters, in the order to run them (%(default)s)")
    add(
        "--tools",
        nargs="+",
        choices=[OURS, *RIVALS],
        help="run just these, on every chosen workload (all on A; the one-thread exact tools elsewhere)",
    )
    add("--rows", type=_positive(int), metavar="N", help="size of the sample (40 on A, 10 elsewhere)")
    add("--limit", type=_positive(float), default=30.0, metavar="S", help="a rival's seconds for a row (%(default)g)")
    add("--no-give-up", action="store_true", help=f"go on after {process.GIVE_UP_AFTER} time-outs in a row")
    add("--rivals-python", type=Path, default=Path(".venv-rivals/bin/python"), metavar="PATH", help="(%(default)s)")
    return parser


def main(arguments: list[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if not options.workloads or set(options.workloads) - set(SHARED):
        parser.error(f"--workloads takes letters from {SHARED}, got {options.workloads!r}")
    if options.tools != [OURS] and not options.rivals_python.is_file():
        parser.error(
            f"{options.rivals_python} is missing. `make bench-rivals` builds it; --rivals-python names another."
        )
    try:
        loaded = {name: workloads.load(name, options.data) for name in options.workloads}
    except workloads.MissingDataError as error:
        parser.error(str(error))
    options.output.mkdir(parents=True, exist_ok=True)

    results: Json = {"complete": False, "limit": options.limit, "machine": machine(), "workloads": {}}
    for name, workload in loaded.items():
        _compare(workload, options, results, results["workloads"].setdefault(name, {}))
    results["complete"] = True
    write(results, options.output)
    print(chart.table(results))
    return int(any(entry["crashes"] or entry["disagreements"] for entry in results["workloads"].values()))


def _compare(workload: workloads.Workload, options: argparse.Namespace, results: Json, entry: Json) -> None:
    name = workload.name
    problem = Problem(
        workload.model, workload.cases, workload.features, workload.cutoff, workload.max_changes, options.limit
    )
    # The head of one shuffle, so that a smaller sample is part of a larger one.
    sample = workload.rows.sample(frac=1, random_state=0).head(options.rows or (40 if name == "A" else 10))
    _, predicting = median_time(workload.model.predict_proba, workload.rejected)
    entry.update(sample=len(sample), predict_proba=predicting, tools={}, crashes=[], disagreements=[])
    for tool in options.tools or [OURS, *(key for key, rival in RIVALS.items() if name in rival.workloads)]:
        print(f"{name}: {tool}", file=sys.stderr, flush=True)
        try:
            entry["tools"][tool] = (
                run_ours(problem, sample)
                if tool == OURS
                else run_rival(RIVALS[tool], problem, sample, options.rivals_python, not options.no_give_up)
            )
        except process.RivalError as error:
            entry["crashes"].append(f"{tool} {error}")
        entry["disagreements"] = disagreements(entry["tools"])
        entry["speed_up"] = chart.speed_up(entry)
        write(results, options.output)


if __name__ == "__main__":
    sys.exit(main())
