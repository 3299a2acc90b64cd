"""Advice that lasts, from the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
from xgboost import XGBClassifier

import monocf
from monocf.explainer.core import problem_of
from monocf.server.form import describe


def test_a_spec_names_retrained_models_and_slips(demo):
    loans = pd.read_csv("loans.csv")[["income", "card_debt", "approved"]]
    loans.to_csv("few.csv", index=False)
    for at, rows in enumerate(np.random.default_rng(0).integers(len(loans), size=(5, len(loans)))):
        sample = loans.iloc[rows]
        model = XGBClassifier(n_estimators=5, max_depth=2).fit(sample.iloc[:, :2], sample["approved"] == "yes")
        model.save_model(f"{at}.json")
    Path("own.toml").write_text(
        'target = "approved"\ndesired = "yes"\nlasting = 0.9\nretrained = ["1.json", "2.json", "3.json", "4.json"]\n'
        '[features]\nincome = "up"\ncard_debt = "down"\n[slips]\nincome = "-3%"\ncard_debt = [100, 200]\n'
    )
    printed = demo("fit", "few.csv", "--spec", "own.toml", "--model", "0.json", "-o", "own.mcf").output
    explainer = monocf.load("own.mcf")
    report, served = explainer.lasting, describe(problem_of(explainer))
    assert (served.lasting, served.slips) == (report, {"income": ("-3%",), "card_debt": (100, 200)})
    page = " ".join(explainer.audit(loans.head(20), actions=0).to_html().split())
    assert "retrained models accept" in page
    assert "survive a slip in income and card_debt" in page
    assert f"Accepted after retraining: {report.reached:.1%}" in printed
    assert (report.judges, report.reached >= 0.9) == (2, True)


def test_a_table_has_ranges_on_request_and_can_do_without(run):
    cases = pd.DataFrame({"income": np.tile(np.arange(40, 70), 9)})
    model = XGBClassifier(n_estimators=3).fit(cases, cases["income"].between(53, 58))
    monocf.Explainer(model, cases, {"income": "up"}).save("band.mcf")
    cases.head(1).to_csv("rows.csv", index=False)
    for flags, target, ends in [
        ([], "between 53 and 58", []),
        (["--ranges"], "between 53 and 58", [53, 58]),
        (["--no-ranges"], "53", []),
    ]:
        run("explain", "band.mcf", "rows.csv", "-o", "out.csv", *flags)
        (line,) = (table := pd.read_csv("out.csv")).itertuples()
        assert line.advice == f"Raise income from 40 to {target}"
        assert table.filter(regex="^(low|high)_").iloc[0].tolist() == ends
    assert "between 53 and 58" in run("explain", "band.mcf", "rows.csv").output
    assert "give -o too" in run("explain", "band.mcf", "rows.csv", "--ranges", status=2).output
