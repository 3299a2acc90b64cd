"""What `lasting`, `slips` and `ranges` buy and cost, on HELOC, LendingClub and Give Me Some Credit.

    python -m benchmarks.retraining [--data DIR] [--tables NAME ...]

Each table is split three ways: rows that the explainer trains on, as many that it never sees, and the applicants. Each
refused applicant follows their cheapest answer. Two panels of judges then decide on the changed row through XGBoost's
own predict: models trained on fresh bootstrap resamples of the training rows, and on resamples of the unseen rows.
Times are CPU time on one thread for `explain(rows).to_frame()`, as ratios to plain advice in the same run.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import monocf
from benchmarks.workloads import CUTOFF, DEFAULT_DATA, FIXED, MissingDataError, heloc
from monocf import Feature

RATE, JUDGES, MOST_ROWS, TIMED_ROWS = 0.9, 20, 15_000, 500
PARAMS = {"n_estimators": 100, "max_depth": 4, "learning_rate": 0.1, "n_jobs": 1}


class Lender(NamedTuple):
    cases: pd.DataFrame
    label: np.ndarray
    signs: dict[str, int]
    changeable: dict[str, dict]  # each with its options. It moves the way that helps
    cutoff: float
    applicants: int
    slip: str  # the count that may rise by one


def read(data, name):
    if not (data / name).is_file():
        raise MissingDataError(f"{data / name} is missing. Name its folder with --data.")
    return pd.read_csv(data / name)


def load_heloc(data):
    cases, label, signs = heloc(data)
    changeable = {name: {} for name, sign in signs.items() if sign and name not in FIXED}
    return Lender(cases, label, signs, changeable, CUTOFF, 1_500, "NumInqLast6M")


def load_lendingclub(data):
    table = read(data, "lendingclub.csv")
    for name in ("term", "emp_length", "revol_util"):
        table[name] = table[name].replace("< 1 year", "0").str.extract(r"([\d.]+)")[0].astype(float)
    signs = dict.fromkeys(["loan_amnt", "term", "delinq_2yrs", "inq_last_6mths", "pub_rec", "revol_util"], -1)
    signs |= {"annual_inc": 1, "emp_length": 0, "open_acc": 0, "revol_bal": 0, "total_acc": 0}
    changeable = {
        "loan_amnt": {"step": 100},
        "term": {"values": [36, 60], "weight": 0.3},
        "annual_inc": {"step": 500, "scale": 100_000, "max_move": "30%"},
        "inq_last_6mths": {},
        "revol_util": {"step": 1},
    }
    label = (table["loan_status"] == "Fully Paid").to_numpy(dtype=int)
    return Lender(table[list(signs)], label, signs, changeable, 0.85, 3_000, "inq_last_6mths")


def load_gmsc(data):
    table = read(data, "gmsc.csv").iloc[:, 1:]
    label = (table.pop("SeriousDlqin2yrs") == 0).to_numpy(dtype=int)
    changeable = {
        "RevolvingUtilizationOfUnsecuredLines": {"step": 0.01, "scale": 1},
        "DebtRatio": {"step": 0.01, "scale": 1},
        "MonthlyIncome": {"step": 100, "scale": 10_000, "max_move": "30%"},
        "NumberOfTime30-59DaysPastDueNotWorse": {"scale": 5},
    }
    signs = {name: -int(name in changeable or name.startswith("NumberOfTime")) for name in table} | {"MonthlyIncome": 1}
    return Lender(table, label, signs, changeable, 0.93, 4_000, "NumberOfTime30-59DaysPastDueNotWorse")


LENDERS = {"HELOC": load_heloc, "LendingClub": load_lendingclub, "GMSC": load_gmsc}


def train_judges(lender, rows, random):
    samples = random.choice(rows, size=(JUDGES, len(rows)))
    judge = partial(XGBClassifier, **PARAMS, monotone_constraints=lender.signs)
    return [judge().fit(lender.cases.iloc[sample], lender.label[sample]) for sample in samples]


def follow_advice(explainer, applicants):
    """The changed rows, their costs, and the refused applicants."""
    frame = explainer.explain(applicants, k=1, time_limit=None, threads=1).to_frame().set_index("id")
    refused = frame[frame["status"].isin(["found", "impossible"])]
    found, changed = refused[refused["status"] == "found"], applicants.astype(float)
    changed.update(found.filter(like="new_").rename(columns=lambda name: name.removeprefix("new_")).astype(float))
    return changed.loc[found.index], found["cost"].astype(float), applicants.loc[refused.index]


def survival(judges, changed, cutoff):
    return np.mean([judge.predict_proba(changed)[:, 1].astype(np.float64) >= cutoff for judge in judges])


def seconds(explainer, rows, **options):
    times = []
    for _ in range(3):
        began = time.process_time()
        explainer.explain(rows[:TIMED_ROWS], threads=1, time_limit=None).to_frame(**options)
        times.append(time.process_time() - began)
    return min(times)


def figures(lender):
    random = np.random.default_rng(1)  # `fit` draws its resamples from seed 0
    order, cutoff = random.permutation(len(lender.cases)), lender.cutoff
    applicants = lender.cases.iloc[order[: lender.applicants]]
    seen, unseen = np.array_split(order[lender.applicants :][: 2 * MOST_ROWS], 2)
    fresh, later = (train_judges(lender, rows, random) for rows in (seen, unseen))
    cases, features = lender.cases.iloc[seen], {}
    for name, sign in lender.signs.items():
        if sign:
            change = ("up" if sign > 0 else "down") if name in lender.changeable else "never"
            features[name] = Feature(change, better="more" if sign > 0 else "less", **lender.changeable.get(name, {}))
    table = cases.assign(good=lender.label[seen])
    lasting = monocf.fit(table, "good", 1, features, cutoff=cutoff, params=PARAMS, folds=0, lasting=RATE)
    variant = partial(monocf.Explainer, lasting.model, cases, features, cutoff=cutoff)
    plain = variant()
    plain_rows, plain_costs, refused = follow_advice(plain, applicants)

    def measured(explainer):
        changed, costs, _ = follow_advice(explainer, applicants)
        # Over the same people, since those who lose their advice had the dearest.
        extra = costs.sum() / plain_costs[costs.index].sum()
        return changed, survival(fresh, changed, cutoff), len(costs) / len(refused), extra

    changed, rate, advised, extra = measured(lasting)
    low, high = 0.0, 0.6 * (1 - cutoff)
    for _ in range(8):
        margin = (low + high) / 2
        low, high = (low, margin) if measured(variant(margin=margin))[1] >= rate else (margin, high)
    _, margin_rate, margin_advised, margin_extra = measured(variant(margin=high))
    plain_seconds = seconds(plain, refused)
    return {
        "Training rows; refused applicants": f"{len(seen):,}; {len(refused):,}",
        "**Plain advice**: accepted after resampling": f"{survival(fresh, plain_rows, cutoff):.0%}",
        "Plain: get advice": f"{len(plain_costs) / len(refused):.0%}",
        f"**`lasting={RATE}`**: accepted after resampling": f"{rate:.1%}",
        "`lasting`: the rate that it reported": f"{lasting.lasting.reached:.1%}",
        "`lasting`: accepted after training on new data": f"{survival(later, changed, cutoff):.0%}",
        "`lasting`: get advice": f"{advised:.0%}",
        "`lasting`: cost against plain": f"{extra:.2f}",
        "`lasting`: time against plain": f"{seconds(lasting, refused) / plain_seconds:.1f}",
        "**The `margin` that lasts as well**": f"{high:.3f} ({margin_rate:.1%})",
        "`margin`: get advice": f"{margin_advised:.0%}",
        "`margin`: cost against plain": f"{margin_extra:.2f}",
        "People whom `lasting` advises, against `margin`": f"{advised / margin_advised - 1:+.0%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", type=Path, default=DEFAULT_DATA, metavar="DIR", help="the folder with the tables")
    parser.add_argument("--tables", nargs="+", choices=LENDERS, default=list(LENDERS))
    options = parser.parse_args()
    warnings.simplefilter("ignore", monocf.MonocfWarning)
    try:
        lenders = [LENDERS[name](options.data) for name in options.tables]
    except MissingDataError as error:
        parser.error(str(error))
    columns = list(map(figures, lenders))
    print(f"| | {' | '.join(options.tables)} |\n|---|{'---:|' * len(columns)}")
    for figure in columns[0]:
        print(f"| {figure} | {' | '.join(column[figure] for column in columns)} |")


if __name__ == "__main__":
    main()
