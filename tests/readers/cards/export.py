"""Write the cards in this folder, and each library's own score for each case.

Run `python export.py cases`, and then `python export.py LIBRARY` in an environment that has that library. The files
come from optbinning 1.0.0, scorecardpy 0.1.9.7 and toad 0.1.7.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

HERE = Path(__file__).parent
JOBS = ["clerk", "nurse", "Other", "cook, head", "self employed", "driver's mate", "none", "18-22"]


def cases():
    random, size = np.random.default_rng(0), 300
    job = random.integers(len(JOBS), size=size)
    table = pd.DataFrame(
        {
            "income": random.integers(20, 180, size) * 50,
            "ratio": random.integers(100, size=size) / 100,
            "late": random.choice([-9, 0, 1, 2, 3, 4], size),
            "job": np.array(JOBS, dtype=object)[job],
            "home": random.choice(["own", "rent", "with parents"], size).astype(object),
        }
    )
    risk = table["ratio"] * 2 - table["income"] / 2500 + table["late"].clip(0) / 2 + (job % 3) / 1.5
    table["bad"] = (risk + (table["home"] == "rent") + random.normal(size=size) > 1) * 1
    for name in ("income", "home"):
        table[name] = table[name].mask(random.random(size) < 0.1)
    table.to_csv(HERE / "cases.csv", index=False)


def optbinning(table, bad):
    from optbinning import BinningProcess, Scorecard

    process = BinningProcess(list(table), categorical_variables=["job", "home"], special_codes=[-9], max_n_bins=4)
    scale = {"pdo": 20, "odds": 1, "scorecard_points": 600}
    card = Scorecard(process, LogisticRegression(), "pdo_odds", scale)
    card.fit(table, bad, show_digits=4)
    card.table().to_csv(HERE / "optbinning.csv")
    yield "optbinning.csv", card.score(table)
    card.fit(table, bad, metric_special="empirical", metric_missing="empirical")
    card.table("detailed").to_csv(HERE / "optbinning_detailed.csv", index=False)
    yield "optbinning_detailed.csv", card.score(table)


def scorecardpy(table, bad):
    import scorecardpy as sc

    bins = sc.woebin(table.assign(bad=bad), "bad", special_values={"late": [-9]}, bin_num_limit=4, no_cores=1)
    woe = sc.woebin_ply(table, bins, no_cores=1)
    card = sc.scorecard(bins, LogisticRegression().fit(woe, bad), woe.columns)
    pd.concat(card.values()).to_csv(HERE / "scorecardpy.csv")
    yield "scorecardpy.csv", sc.scorecard_ply(table, card)["score"]


def toad(table, bad):
    import toad

    # The second has no bin for a blank number, and never met a nurse.
    for name, apart, rows in (("toad.csv", True, table.index), ("toad.json", False, table["job"] != "nurse")):
        combiner, weights = toad.transform.Combiner(), toad.transform.WOETransformer()
        combiner.fit(table.loc[rows], bad[rows], method="chi", n_bins=4, empty_separate=apart)
        card = toad.ScoreCard(combiner=combiner, transer=weights)
        card.fit(weights.fit_transform(combiner.transform(table.loc[rows]), bad[rows]), bad[rows])
        if apart:
            card.export(to_frame=True, decimal=8).to_csv(HERE / name)
        else:
            card.export(to_json=str(HERE / name), decimal=8)
        yield name, card.predict(table)


if __name__ == "__main__":
    if (library := sys.argv[1]) == "cases":
        cases()
    else:
        table = pd.read_csv(HERE / "cases.csv")
        outcomes = table.pop("bad")
        scores = pd.read_csv(HERE / "scores.csv") if (HERE / "scores.csv").exists() else pd.DataFrame()
        scores.assign(**dict(globals()[library](table, outcomes))).round(6).to_csv(HERE / "scores.csv", index=False)
