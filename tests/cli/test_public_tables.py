import tomllib
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import monocf
from monocf.tables import read_table

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_every_loan_applicant_is_accounted_for(run, public_data):
    run("fit", public_data / "loan.csv", "--spec", EXAMPLES / "loan.toml", "-o", "loan.mcf")
    run("explain", "loan.mcf", public_data / "loan_applicants.csv", "-o", "out.csv")
    ids, result = pl.read_csv(public_data / "loan_applicants.csv")["Loan_ID"], pl.read_csv("out.csv")
    assert len(ids) == 367
    assert result["id"].unique(maintain_order=True).to_list() == ids.to_list()
    assert set(result["status"]) == {"already", "found", "impossible"}
    assert result["proved"].all()


@pytest.mark.parametrize("name", ["attrition", "german", "heloc"])
def test_the_other_examples(run, public_data, name):
    quick = "folds = 0\nparams = { n_estimators = 30, learning_rate = 0.3 }\n"
    Path("spec.toml").write_text(quick + (EXAMPLES / f"{name}.toml").read_text())
    assert run("fit", public_data / f"{name}.csv", "--spec", "spec.toml", "-o", "m.mcf").stderr == ""
    lines = (public_data / f"{name}.csv").read_bytes().splitlines(keepends=True)
    run("explain", "m.mcf", "-", "-o", "out.csv", stdin=b"".join(lines[:201]))
    result = pl.read_csv("out.csv")
    assert result["id"].n_unique() == 200
    assert {"already", "found"} <= set(result["status"]) <= {"already", "found", "impossible"}


@pytest.mark.parametrize(
    ("file", "target", "desired", "id", "changeable"),
    [
        ("loan.csv", "Loan_Status", "Y", "Loan_ID", ("ApplicantIncome", "LoanAmount")),
        ("attrition.csv", "Attrition", "No", "EmployeeNumber", ("MonthlyIncome", "OverTime")),
        ("attrition.xlsx", "Attrition", "No", "EmployeeNumber", ("MonthlyIncome", "OverTime")),
        ("heloc.csv", "RiskPerformance", "Good", None, ("ExternalRiskEstimate", "NumInqLast6M")),
        ("german.csv", "creditability", "good", None, ("duration_in_month", "credit_amount")),
        ("taiwan_two_headers.csv", "default payment next month", 0, "ID", ("PAY_0", "PAY_AMT1")),
        ("bank_small.csv", "y", "yes", None, ("duration", "contact")),
        ("lendingclub.csv", "loan_status", "Fully Paid", None, ("term", "revol_util")),
        ("gmsc.csv", "SeriousDlqin2yrs", 0, "Unnamed: 0", ("DebtRatio", "NumberOfTimes90DaysLate")),
    ],
)
def test_every_table_goes_through_as_it_is(run, public_data, file, target, desired, id, changeable):
    path = public_data / file
    if path.suffix == ".csv":  # test_reading.py reads the long ones to their ends
        lines = path.read_bytes().splitlines(keepends=True)
        (path := Path(file)).write_bytes(b"".join(lines[:5000]))
    text = run("init", path, "--target", target, "--desired", desired).stdout
    spec = tomllib.loads(text)
    assert (spec["desired"], spec.get("id")) == (desired, id)
    for name in changeable:
        text = text.replace(f'\n{name} = {{ change = "never"', f'\n{name} = {{ change = "any"')
    Path("spec.toml").write_text("folds = 0\nparams = { n_estimators = 12, learning_rate = 0.6 }\n" + text)
    run("fit", path, "--spec", "spec.toml", "-o", "m.mcf")

    # pandas, told each file's quirks, says what kind each column is.
    layout = {"bank_small.csv": {"sep": ";"}, "taiwan_two_headers.csv": {"header": 1}}.get(file, {})
    known = pd.read_csv(path.with_suffix(".csv"), nrows=1000, **layout)
    numbers = {*known.select_dtypes("number"), "revol_util"}
    report = monocf.load("m.mcf").report
    kinds = report.columns
    assert {*kinds, *spec["ignore"], target, id} - {None} == set(known)
    assert {name for name, kind in kinds.items() if kind == "number"} == numbers & kinds.keys()
    assert all(known[name].nunique() == 1 for name in spec["ignore"])

    run("explain", "m.mcf", path, "-k", 1, "-o", "out.parquet")
    result = read_table("out.parquet")
    assert len(result) == report.rows
    assert {"already", "found"} <= set(result["status"]) <= {"already", "found", "impossible"}
