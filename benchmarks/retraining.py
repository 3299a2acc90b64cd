"""What `lasting`, `slips` and `ranges` buy and cost, on HELOC, LendingClub and Give Me Some Credit.

    python -m benchmarks.retraining [--data DIR] [--tables NAME ...]

Each table is split three ways: rows that the explainer trains on, as many that it never sees, and the applicants. Each
refused applicant follows their cheapest answer. Two panels of judges then decide on the changed row through XGBoost's
own predict: models trained on fresh bootstrap resamples of the training rows, and on resamples of the unseen rows.
Times are CPU time on one thread, as ratios to plain `explain(rows)` on the same model in the same run. Those of
`ranges` are for `explain(rows).to_frame(ranges=True)`, so they include the search and the table.
"""

import argparse
import time
import warnings
from dataclasses import replace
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
    ratio: str  # of two changeable columns


def read(data, name):
    if not (data / name).is_file():
        raise MissingDataError(f"{data / name} is missing. Name its folder with --data.")
    return pd.read_csv(data / name)


def load_heloc(data):
    cases, label, signs = heloc(data)
    changeable = {name: {} for name, sign in signs.items() if sign and name not in FIXED}
    ratio = "NetFractionRevolvingBurden / (1 + NumSatisfactoryTrades)"
    return Lender(cases, label, signs, changeable, CUTOFF, 1_500, "NumInqLast6M", ratio)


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
    return Lender(table[list(signs)], label, signs, changeable, 0.85, 3_000, "inq_last_6mths", "loan_amnt / annual_inc")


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
    slip, ratio = "NumberOfTime30-59DaysPastDueNotWorse", "MonthlyIncome / (1 + DebtRatio)"
    return Lender(table, label, signs, changeable, 0.93, 4_000, slip, ratio)


LENDERS = {"HELOC": load_heloc, "LendingClub": load_lendingclub, "GMSC": load_gmsc}


def with_ratio(lender, rows):
    return rows.assign(ratio=rows.eval(lender.ratio))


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


def time_ratio(explainer, plain, rows, finish=lambda results: None):
    """The two take turns, so that a busy machine slows both."""
    times = np.zeros((5, 2))
    for turn, which in np.ndindex(times.shape):
        began = time.process_time()
        results = (plain, explainer)[which].explain(rows[:TIMED_ROWS], threads=1, time_limit=None)
        if which:
            finish(results)
        times[turn, which] = time.process_time() - began
    return f"{times[:, 1].min() / times[:, 0].min():.1f}"


def ranges_ratio(explainer, rows):
    return time_ratio(explainer, explainer, rows, lambda results: results.to_frame(ranges=True))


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
    steady = variant(slips={lender.slip: 1})
    steady_rows, _, steady_advised, steady_extra = measured(steady)
    label, ratio = lender.label[seen], {"ratio": lender.ratio}
    free, wider = XGBClassifier(**PARAMS).fit(cases, label), with_ratio(lender, cases)
    limits = {name: replace(features[name], better=None) for name in lender.changeable}
    on_ratio = monocf.Explainer(XGBClassifier(**PARAMS).fit(wider, label), wider, limits, cutoff=cutoff, derived=ratio)

    def after_slip(rows):
        return f"{survival([plain.model], rows.assign(**{lender.slip: rows[lender.slip] + 1}), cutoff):.0%}"

    return {
        "Training rows; refused applicants": f"{len(seen):,}; {len(refused):,}",
        "**Plain advice**: accepted after resampling": f"{survival(fresh, plain_rows, cutoff):.0%}",
        "Plain: get advice": f"{len(plain_costs) / len(refused):.0%}",
        f"**`lasting={RATE}`**: accepted after resampling": f"{rate:.1%}",
        "`lasting`: the rate that it reported": f"{lasting.lasting.reached:.1%}",
        "`lasting`: accepted after training on new data": f"{survival(later, changed, cutoff):.0%}",
        "`lasting`: get advice": f"{advised:.0%}",
        "`lasting`: cost against plain": f"{extra:.2f}",
        "`lasting`: time against plain": time_ratio(lasting, plain, refused),
        "**The `margin` that lasts as well**": f"{high:.3f} ({margin_rate:.1%})",
        "`margin`: get advice": f"{margin_advised:.0%}",
        "`margin`: cost against plain": f"{margin_extra:.2f}",
        "People whom `lasting` advises, against `margin`": f"{advised / margin_advised - 1:+.0%}",
        "**`slips`** of one in a count: accepted after it (plain advice)": (
            f"{after_slip(steady_rows)} ({after_slip(plain_rows)})"
        ),
        "`slips`: get advice": f"{steady_advised:.0%}",
        "`slips`: cost against plain": f"{steady_extra:.2f}",
        "`slips`: time against plain": time_ratio(steady, plain, refused),
        "**`ranges`**: time against plain": ranges_ratio(plain, refused),
        "`ranges`: the same without monotone constraints": ranges_ratio(
            monocf.Explainer(free, cases, limits, cutoff=cutoff), refused
        ),
        "`ranges`: and with a `derived` ratio too": ranges_ratio(on_ratio, with_ratio(lender, refused)),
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
