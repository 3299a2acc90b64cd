"""The size of certificates, and the processor time that it takes to make and to check one.

    python -m benchmarks.certificates [--workloads AD] [--rows 200] [--data DIR]

A check reads the model afresh each time, as a validator with one certificate would.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.workloads import DEFAULT_DATA, Workload, load
from monocf import Explainer
from monocf.analysis.certificates.checker import verify


def measure(workload: Workload, rows: int, folder: Path) -> str:
    explainer = Explainer(workload.model, workload.cases, workload.features, cutoff=workload.cutoff)
    model, path = folder / "model.json", folder / "certificate.json"
    workload.model.save_model(model)
    sample = workload.rejected.sample(rows, random_state=0)
    explainer.certify(sample[:1], workload.max_changes)  # reads the model
    figures = []
    for at in range(rows):
        start = time.process_time()
        (certificate,) = explainer.certify(sample[at : at + 1], workload.max_changes)
        made = time.process_time() - start
        if certificate.text is None:
            print(f"{workload.name}, row {certificate.id}: {certificate.message}")
            continue
        certificate.save(path)
        start = time.process_time()
        if verify([str(path)], str(model), say=lambda _: None):
            figures.append((path.stat().st_size / 1000, made * 1000, (time.process_time() - start) * 1000))
    cells = [f"{np.median(column):,.0f} ({max(column):,.0f})" for column in zip(*figures, strict=True)]
    return f"| {workload.name} | {len(figures)} of {rows} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", default="AD")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA)
    given = parser.parse_args()
    print("| Workload | Verified | kB: median (most) | Made in, ms | Checked in, ms |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        for name in given.workloads:
            print(measure(load(name, given.data), given.rows, Path(folder)), flush=True)


if __name__ == "__main__":
    main()
