"""A pipeline whose own code makes 43 features, against the same trees on a table with those as `derived` columns."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from benchmarks import workloads
from benchmarks.chart import duration
from benchmarks.measuring import Figure, medians
from monocf import Explainer, Feature

MONTHS = range(1, 7)
BILLS, PAID = ([f"{kind}_AMT{month}" for month in MONTHS] for kind in ("BILL", "PAY"))
LATE = ["PAY_0", *(f"PAY_{month}" for month in MONTHS[1:])]
FEATURES = {
    "LIMIT_BAL": Feature("up", step=10_000, max_move=200_000),
    "BILL_AMT1": Feature("down", step=2_000, min=0),
    "PAY_AMT1": Feature("up", step=1_000, max_move=30_000, scale=100_000),
    "PAY_AMT2": Feature("up", step=1_000, max_move=30_000, scale=100_000),
    "PAY_0": Feature("down", min=0),
}
CUTOFF, ROWS = 0.7, 40


def add_features(table: pd.DataFrame) -> pd.DataFrame:
    new = {}
    for month, bill, paid in zip(MONTHS, BILLS, PAID, strict=True):
        new[f"use{month}"] = (table[bill] / table.LIMIT_BAL).clip(-1, 3)
        new[f"repaid{month}"] = table[paid] / table[bill].replace(0, np.nan)
        new[f"left{month}"] = table[bill] - table[paid]
    for kind, names in (("bill", BILLS), ("paid", PAID), ("late", LATE)):
        cells = table[names]
        new |= {f"{kind}_mean": cells.mean(axis=1), f"{kind}_max": cells.max(axis=1), f"{kind}_min": cells.min(axis=1)}
        new |= {f"{kind}_std": cells.std(axis=1), f"{kind}_trend": cells[names[0]] - cells[names[-1]]}
        new[f"{kind}_months"] = (cells > 0).sum(axis=1)
    new["all_repaid"] = (table[PAID].sum(axis=1) / table[BILLS].sum(axis=1)).replace([np.inf, -np.inf], np.nan)
    new["mean_use"] = new["bill_mean"] / table.LIMIT_BAL
    new["room"] = table.LIMIT_BAL - table.BILL_AMT1
    new["log_limit"], new["log_paid"] = np.log1p(table.LIMIT_BAL), np.log1p(new["paid_mean"])
    new["decade"] = np.floor(table.AGE / 10)
    new["late_use"] = np.where(table.PAY_0 > 0, new["use1"], 0)
    return table.assign(**new)


def formulas() -> dict[str, str]:
    derived = {}
    for month, bill, paid in zip(MONTHS, BILLS, PAID, strict=True):
        derived[f"use{month}"] = f"min(max({bill} / LIMIT_BAL, -1), 3)"
        derived |= {f"repaid{month}": f"{paid} / {bill}", f"left{month}": f"{bill} - {paid}"}
    for kind, names in (("bill", BILLS), ("paid", PAID), ("late", LATE)):
        derived[f"{kind}_mean"] = f"({' + '.join(names)}) / 6"
        derived |= {f"{kind}_{end}": f"{end}({', '.join(names)})" for end in ("max", "min")}
        derived[f"{kind}_std"] = f"sqrt(({' + '.join(f'({name} - {kind}_mean) ** 2' for name in names)}) / 5)"
        derived[f"{kind}_trend"] = f"{names[0]} - {names[-1]}"
        derived[f"{kind}_months"] = " + ".join(f"({name} > 0)" for name in names)
    return derived | {
        "all_repaid": f"({' + '.join(PAID)}) / ({' + '.join(BILLS)})",
        "mean_use": "bill_mean / LIMIT_BAL",
        "room": "LIMIT_BAL - BILL_AMT1",
        "log_limit": "log(1 + LIMIT_BAL)",
        "log_paid": "log(1 + paid_mean)",
        "decade": "floor(AGE / 10)",
        "late_use": "use1 if PAY_0 > 0 else 0",
    }


def trained(cases: pd.DataFrame, label: np.ndarray) -> Pipeline:
    from lightgbm import LGBMClassifier

    trees = LGBMClassifier(n_estimators=1000, learning_rate=0.02, n_jobs=1, random_state=0, verbose=-1)
    return make_pipeline(FunctionTransformer(add_features).fit(cases), trees.fit(add_features(cases), label))


def tracing(options: argparse.Namespace) -> Iterator[Figure]:
    cases, label = workloads.taiwan(options.data)
    pipeline, extended = trained(cases, label), add_features(cases)
    refused = cases.index[pipeline.predict_proba(cases)[:, 1] < CUTOFF][:ROWS]

    explainers, set_up = [], []
    for model, table, derived in ((pipeline, cases, None), (pipeline[-1], extended, formulas())):
        began = time.perf_counter()
        explainers.append(Explainer(model, table, FEATURES, cutoff=CUTOFF, derived=derived))
        explainers[-1].explain(table.loc[refused[:1]], k=1, max_changes=1)
        set_up.append(time.perf_counter() - began)
    results = []
    traced, by_hand = medians(
        lambda: results.append(explainers[0].explain(cases.loc[refused], k=1, threads=1, time_limit=None)),
        lambda: explainers[1].explain(extended.loc[refused], k=1, threads=1, time_limit=None),
        rounds=3,
        patience=20,
    )
    proved, work = sum(found.proved for found in results[-1]), "Taiwan, 43 traced features, 1,000 trees"
    measured = f"{duration(traced / ROWS)} a row, {proved} of {ROWS} proved; {traced / by_hand:.2f} times `derived`"
    yield Figure(f"{work}, k=1", measured, "At most 1.5 times", traced <= 1.5 * by_hand and proved == ROWS)
    measured = f"{set_up[0]:.1f} s, against {set_up[1]:.1f} with `derived`"
    yield Figure(f"{work}: set-up", measured, "Under 2 s more", set_up[0] < set_up[1] + 2)
