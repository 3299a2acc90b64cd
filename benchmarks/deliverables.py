"""Notices and common actions on workload A, each against a baseline of the same run. It exits 1 if a target is missed."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import workloads
from benchmarks.speed import Figure, explainer_of, medians, python


def notices(workload: workloads.Workload) -> Iterator[Figure]:
    def sample(size: int) -> pd.DataFrame:
        return workload.rejected.sample(size, replace=True, random_state=0).reset_index(drop=True)

    explainer, rows, runs = explainer_of(workload), sample(10_000), count()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        base, letters = medians(
            lambda: (explainer.explain(rows, k=3), explainer.reasons(rows)),
            lambda: explainer.notices(rows).save(folder / str(next(runs))),
            rounds=1,
        )
        measured = f"{letters / base:.1f} times `explain` and `reasons` ({letters:.1f} and {base:.1f} s)"
        yield Figure("10,000 notices, written", measured, "at most 5 times", letters <= 5 * base)
        explainer.save(model := folder / "a.mcf")
        peaks = []
        for size in (20_000, 80_000):
            sample(size).to_parquet(file := folder / "rows.parquet")
            peaks.append(python("-m", "monocf", "notices", model, file, "-o", folder / str(next(runs)))[1])
    measured = f"{peaks[0]:.0f} and {peaks[1]:.0f} MB"
    yield Figure("20,000 and 80,000 notices: memory", measured, "within 20%", peaks[1] < 1.2 * peaks[0])


def actions(workload: workloads.Workload) -> Iterator[Figure]:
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
        f"5 common actions for {len(rows):,} refusals",
        f"{turned:,} turned, and no 5 can turn over {result.upper_bound:,}",
        f"over the {baseline:,} of the 5 most frequent answers",
        baseline < turned == result.turned,
    )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.deliverables", description=__doc__)
    parser.add_argument("--data", type=Path, default=workloads.DEFAULT_DATA, metavar="DIR", help="HELOC's folder")
    try:
        workload, missed = workloads.load("A", parser.parse_args().data), False
    except workloads.MissingDataError as error:
        parser.error(str(error))
    print("| Work | Measured | Target | |\n|---|---|---|---|")
    for figure in (figure for part in (actions, notices) for figure in part(workload)):
        print(f"| {' | '.join(figure[:3])} | {'met' if figure.met else 'MISSED'} |", flush=True)
        missed |= not figure.met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
