"""How much advice survives retraining, on HELOC: plain, with `margin`, with companions, and with both.

    python -m benchmarks.retraining [--data DIR]

The rows are split three ways: those that the explainer trains on, as many that it never sees, and the applicants. Each
refused applicant follows their cheapest answer. Two kinds of judge then decide on the changed row through XGBoost's own
predict: models trained on fresh bootstrap resamples of the training rows, and on resamples of the unseen rows. No judge
shares a resample with a companion.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import monocf
from benchmarks.workloads import CUTOFF, DEFAULT_DATA, FIXED, MissingDataError, heloc

APPLICANTS = 1500
JUDGES = 20
PARAMS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1}
# Margin and companions. The first is what the others' extra cost is measured against.
SETTINGS = [(0, 0), (0.05, 0), (0.1, 0), (0.2, 0), (0.25, 0), (0, 5), (0, 20), (0, 50), (0.15, 5), (0.15, 20)]


def train_judges(cases, label, signs, random):
    samples = random.integers(len(cases), size=(JUDGES, len(cases)))
    return [XGBClassifier(**PARAMS, monotone_constraints=signs).fit(cases.iloc[rows], label[rows]) for rows in samples]


def follow_advice(explainer, applicants):
    """The changed rows, their costs, and the number of refused applicants."""
    refused = [x for x in explainer.explain(applicants, k=1, time_limit=None) if x.status != "already"]
    if unproved := [x for x in refused if not x.proved]:
        raise RuntimeError(f"Every row should be proved, but: {unproved[0]}")
    best = {x.id: x.counterfactuals[0] for x in refused if x.counterfactuals}
    changed = applicants.loc[list(best)].copy()
    for row, answer in best.items():
        changed.loc[row, list(answer.changes)] = list(answer.changes.values())
    return changed, pd.Series({row: answer.cost for row, answer in best.items()}), len(refused)


def survival(judges, changed):
    """The mean over judges of the share that they accept, and the lowest."""
    shares = [(judge.predict_proba(changed)[:, 1].astype(np.float64) >= CUTOFF).mean() for judge in judges]
    return f"{np.mean(shares):.1%} ({min(shares):.0%})"


def lines(data):
    cases, label, signs = heloc(data)
    random = np.random.default_rng(1)  # `fit` draws its companions from seed 0
    order = random.permutation(len(cases))
    applicants, (seen, unseen) = cases.iloc[order[:APPLICANTS]], np.array_split(order[APPLICANTS:], 2)
    panels = [train_judges(cases.iloc[rows], label[rows], signs, random) for rows in (seen, unseen)]
    table = cases.iloc[seen].assign(good=label[seen])
    features = {
        name: monocf.Feature("never" if name in FIXED else change, better=better)
        for name, sign in signs.items()
        if sign
        for change, better in [("up", "more") if sign > 0 else ("down", "less")]
    }

    yield (
        "| `margin` | Companions | Get advice | Accepted after resampling (worst judge) "
        "| Accepted on new data (worst judge) | Median cost | Cost against plain |"
    )
    yield "|---:" * 7 + "|"
    plain = None
    for margin, companions in SETTINGS:
        options = {"cutoff": CUTOFF, "params": PARAMS, "folds": 0, "margin": margin, "companions": companions}
        explainer = monocf.fit(table, "good", 1, features, **options)
        changed, costs, refused = follow_advice(explainer, applicants)
        plain = costs if plain is None else plain
        # Over the same people, since those who lose their advice had the dearest.
        extra = costs.sum() / plain[costs.index].sum()
        cells = [margin, companions, f"{len(costs) / refused:.1%}", *(survival(panel, changed) for panel in panels)]
        yield "| " + " | ".join(map(str, [*cells, f"{costs.median():.3f}", f"{extra:.2f}x"])) + " |"
    yield f"\n{refused:,} of {APPLICANTS:,} applicants refused; {len(seen):,} training rows; 2 x {JUDGES} judges."


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, metavar="DIR", help="the folder with heloc.csv")
    try:
        for line in lines(parser.parse_args().data):
            print(line, flush=True)
    except MissingDataError as error:
        parser.error(str(error))


if __name__ == "__main__":
    main()
