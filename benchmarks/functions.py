"""Proofs by trying: a plain function around the model of each spec in `examples/`."""

import argparse
import tomllib
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import monocf
from benchmarks.chart import duration, rounded
from benchmarks.measuring import Figure, medians
from benchmarks.rivals.process import ROOT
from monocf.explainer.core import problem_of
from monocf.features.limits import Limit

K, CAP, ROWS, MOST = 5, 3, 80, 3
_PREDICTED = 200_000  # points on which the function is timed, where more must be tried


def set_up(spec_file: Path, data: Path) -> tuple[Callable[[pd.DataFrame], Any], pd.DataFrame, dict[str, Any]]:
    """The function, the case base, and the other arguments of its explainer."""
    spec = tomllib.loads(spec_file.read_text(encoding="utf-8"))
    table = pd.read_csv(data / f"{spec_file.stem}.csv", encoding="utf-8-sig")
    fitted = monocf.fit(table, **spec, folds=0)
    model, cutoff = fitted.model, spec.get("cutoff", 0.5)
    desired = list(model.classes_).index(spec["desired"])

    def decide(frame: pd.DataFrame) -> Any:
        return model.predict_proba(frame)[:, desired] >= cutoff

    cases = table[list(problem_of(fitted).decision.schema.stored)]
    return decide, cases, {"features": spec["features"], "rules": spec.get("rules")}


def points_to_try(limits: Sequence[Limit], row: np.ndarray, ceiling: float) -> int:
    """The allowed points of one row that cost no more than this, counted without the search."""
    costs, count = [], 0
    for limit in limits:
        rows = np.tile(row, (len(grid := limit.grid()), 1))
        costs.append(limit.cost(rows[:, limit.index], grid)[limit.allows(rows, grid)])
    for chosen in (x for size in range(1, CAP + 1) for x in combinations(costs, size)):
        totals = np.zeros(1)
        for each in chosen:
            totals = np.add.outer(totals, each).ravel()
            totals = totals[totals <= ceiling]
        count += len(totals)
    return count


def functions(options: argparse.Namespace) -> Iterator[Figure]:
    for spec_file in sorted((ROOT / "examples").glob("*.toml")):
        if (options.data / f"{spec_file.stem}.csv").is_file():
            with warnings.catch_warnings(action="ignore", category=monocf.MonocfWarning):
                yield _figure(spec_file, options.data)
        else:
            yield Figure(f"A function, `{spec_file.name}`", f"not run: there is no {spec_file.stem}.csv")


def _figure(spec_file: Path, data: Path) -> Figure:
    decide, cases, arguments = set_up(spec_file, data)
    asked: list[pd.DataFrame] = []
    watched = monocf.Explainer(lambda frame: asked.append(frame) or decide(frame), cases, **arguments)  # type: ignore[func-returns-value]
    rows, problem = cases[~decide(cases)].head(ROWS), problem_of(watched)
    asked.clear()
    results = watched.explain(rows, K, CAP, time_limit=None)
    ceilings = [x.counterfactuals[-1].cost * (1 + 1e-11) if len(x.counterfactuals) == K else np.inf for x in results]
    points = problem.decision.schema.encode_all(problem.table(rows))
    needed = sum(points_to_try(problem.limits, *pair) for pair in zip(points, ceilings, strict=True))

    # The function is timed on frames that are ready, in one call, on points that the search did put to it.
    tried, explainer = pd.concat(asked, ignore_index=True), monocf.Explainer(decide, cases, **arguments)
    sample = tried.iloc[np.linspace(0, len(tried) - 1, min(needed, _PREDICTED)).astype(int)]
    ours, theirs = medians(
        lambda: explainer.explain(rows, K, CAP, threads=1, time_limit=None).to_frame(), lambda: decide(sample), rounds=5
    )
    ratio, proved = ours / (theirs * needed / len(sample)), sum(x.proved for x in results)
    measured = (
        f"{duration(ours / len(rows))} a row, {proved} of {len(rows)} proved; {rounded(ratio)} times its prediction "
        f"of the {needed:,} points that must be tried ({len(tried):,} were, in {len(asked)} calls)"
    )
    met = ratio <= MOST and proved == len(rows)
    return Figure(f"A function, `{spec_file.name}`, k={K}", measured, f"At most {MOST} times", met)
