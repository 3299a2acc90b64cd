"""MBC and GCF on a large case base: memory, and how set-up grows from 15,000 rows to 150,000.

Exits 1 if memory reaches 2 GB, if set-up grows more than 15-fold, or if a method gives no answer or an invalid one.
Times are CPU seconds on one thread.
"""

import argparse
import resource
import sys
import time
from pathlib import Path

import pandas as pd
from xgboost import XGBClassifier

from benchmarks.workloads import DEFAULT_DATA
from monocf import Explainer, Feature

SMALL, QUERIES, RUNS = 15_000, 500, 3
MAX_BYTES, MAX_GROWTH = 2e9, 15
CUTOFF = 0.8
# Outliers run to 50,000 times the usual value, so costs need scales of their own.
FEATURES = {
    "RevolvingUtilizationOfUnsecuredLines": Feature("down", step=0.01, scale=1),
    "DebtRatio": Feature("down", step=0.01, scale=1),
    "MonthlyIncome": Feature("up", step=50, scale=20_000, max_move="50%"),
    "NumberOfOpenCreditLinesAndLoans": Feature("any", max_move=3),
    "NumberRealEstateLoansOrLines": Feature("down", max_move=1),
}


def set_up(model: XGBClassifier, cases: pd.DataFrame) -> tuple[Explainer, float, float]:
    """An explainer, and the least seconds to build it and then its explanation cases, which both methods share."""
    building, pairing = [], []
    for _ in range(RUNS):
        began = time.process_time()
        explainer = Explainer(model, cases, FEATURES, desired=0, cutoff=CUTOFF)
        built = time.process_time()
        explainer.explanation_cases()
        building.append(built - began)
        pairing.append(time.process_time() - built)
    return explainer, min(building), min(pairing)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, metavar="DIR", help="the folder with gmsc.csv")
    path = parser.parse_args().data / "gmsc.csv"
    if not path.is_file():
        parser.error(f"{path} is missing. It is cs-training.csv of Kaggle's Give Me Some Credit competition.")
    table = pd.read_csv(path, index_col=0)
    label = table.pop("SeriousDlqin2yrs")
    # Class 1 is default, so a feature that should go down raises it.
    signs = {name: {"down": 1, "up": -1, "any": 0}[feature.change] for name, feature in FEATURES.items()}
    model = XGBClassifier(n_estimators=100, max_depth=4, learning_rate=0.1, n_jobs=1, monotone_constraints=signs)
    model.fit(table, label)
    rows = table[model.predict_proba(table)[:, 0] < CUTOFF].head(QUERIES)

    misses, seconds = [], []
    for cases in (table.head(SMALL), table):
        explainer, building, pairing = set_up(model, cases)
        seconds.append((building + pairing, pairing))
        print(f"{len(cases):,} cases: explainer {building:.2f} s, explanation cases {pairing:.2f} s")
        print(f"  {explainer.explanation_cases()}")
        for method in ("mbc", "gcf"):
            explainer.explain(rows.head(20), method=method, threads=1)  # compiling is not what is measured
            began = time.process_time()
            counts = explainer.explain(rows, method=method, threads=1).counts()
            print(f"  {method}: {(time.process_time() - began) / len(rows) * 1000:.2f} ms a row, {counts}")
            if "found" not in counts or counts.keys() - {"found", "not_found"}:
                misses.append(f"{method} on {len(cases):,} cases")

    growth = [large / small for small, large in zip(*seconds, strict=True)]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    print(f"Set-up grew {growth[0]:.1f}-fold, and explanation cases alone {growth[1]:.1f}-fold (at most {MAX_GROWTH})")
    print(f"Peak memory of the whole process: {peak / 1e9:.2f} GB (under {MAX_BYTES / 1e9:g})")
    misses += ["set-up time"] * (max(growth) > MAX_GROWTH) + ["memory"] * (peak >= MAX_BYTES)
    if misses:
        print(f"Missed: {', '.join(misses)}", file=sys.stderr)
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
