"""Limits for each person, `supply` and `moves`, in a spec and in a file of limits."""

from pathlib import Path

import numpy as np
import pandas as pd

SPEC = """
target = "ok"
desired = 1
ignore = ["savings"]
folds = 0

[features]
income = { change = "up", step = 100, max = "income + savings / 12" }
debt = { change = "down", supply = 0.2 }
wait = { change = "up", max = 24, unit = "months", moves = { tenure = 1 } }
"""


def test_the_spec_and_a_file_of_limits_take_every_action(run):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        random.integers(20, 50, (2000, 4)) * [100, 1, 1, 200], columns=["income", "debt", "tenure", "savings"]
    )
    table["debt"] = table["debt"].mask(random.random(len(table)) < 0.2)
    table["ok"] = ((table.income >= 3000) & (table.debt <= 41) & (table.tenure >= 30)).astype(int)
    table.to_csv("cases.csv", index=False)
    Path("spec.toml").write_text(SPEC)
    Path("rows.csv").write_text("income,debt,tenure,savings\n2500,,24,6000\n2500,30,40,1200\n")
    run("fit", "cases.csv", "--spec", "spec.toml", "-o", "loan.mcf")
    run("check", "loan.mcf")
    run("explain", "loan.mcf", "rows.csv", "-k", 1, "-o", "out.csv")
    out = pd.read_csv("out.csv")
    assert out.status.tolist() == ["found", "impossible"]
    assert out.loc[0, ["new_income", "new_debt", "new_wait"]].tolist() == [3000, 41, 6]

    Path("limits.toml").write_text('income = { max = "income + savings" }\nwait = { max = 5 }\n')
    run("explain", "loan.mcf", "rows.csv", "--features", "limits.toml", "-k", 1, "-o", "again.csv")
    assert pd.read_csv("again.csv").status.tolist() == ["impossible", "found"]
