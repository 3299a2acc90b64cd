import re
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from monocf.cli.jobs.synthetic import loans

INIT = ("init", "rows.csv", "--target", "approved", "--desired", "YES")


def drafted(run, table, *options):
    table.write_csv("rows.csv")
    return tomllib.loads(run(*INIT, *options).stdout)


def test_every_column_is_listed_and_fixed(run):
    spec = drafted(run, loans(300))
    assert (spec["target"], spec["desired"], spec["id"]) == ("approved", "yes", "applicant_id")
    assert list(spec["features"]) == loans(1).columns[1:-1]
    assert {entry["change"] for entry in spec["features"].values()} == {"never"}
    assert spec["features"]["income"] == {"change": "never", "step": 100, "max_move": "50%"}
    assert spec["features"]["term_months"]["values"] == [24, 36, 48, 60]


def test_a_percent_sign_in_the_file_becomes_the_unit(run):
    spec = drafted(run, loans(300).with_columns(revol_util=pl.format("{}%", pl.int_range(300) % 97)))
    assert spec["features"]["revol_util"].items() >= {"unit": "%", "label": "revolving utilization"}.items()


def test_codes_outliers_and_useless_columns(run):
    random = np.random.default_rng(0)
    table = loans(300).with_columns(
        coded=np.r_[-9, -7, 999, random.integers(0, 60, 297)],
        delay=random.integers(-2, 9, 300),
        balance=random.integers(-500, 500, 300),
        percent=np.r_[99, random.integers(0, 96, 299)],
        outlying=np.r_[1e7, random.uniform(0, 100, 299)],
        constant=pl.lit("a"),
        day=pl.date(2024, 1, pl.int_range(300) % 28 + 1),
    )
    spec = drafted(run, table)
    assert {name: x["missing"] for name, x in spec["features"].items() if "missing" in x} == {"coded": [-9, -7, 999]}
    assert [name for name, x in spec["features"].items() if "scale" in x] == ["outlying"]
    assert 50 < spec["features"]["outlying"]["scale"] <= 100
    assert spec["ignore"] == ["constant", "day"]


@pytest.mark.parametrize(
    ("name", "cells", "id"),
    [
        ("", range(100), "Unnamed: 0"),
        ("CustomerNo", range(7, 10**6, 10**4), "CustomerNo"),
        ("salary", range(7, 10**6, 10**4), None),
    ],
)
def test_ids_are_spotted(run, name, cells, id):
    assert drafted(run, loans(100).drop("applicant_id").insert_column(0, pl.Series(name, cells))).get("id") == id


def test_a_stray_spelling_is_pointed_out(run):
    common = ["good", "no", "BBB", "married", "36 months"]
    rare = ["good.", "Goood", "no.", "BBB+", "unmarried", "360 months"]
    loans(156).with_columns(history=pl.Series(common * 30 + rare)).write_csv("rows.csv")
    slips = re.findall(r'"([^"]+)" \(1 row\) may be a slip for "([^"]+)"', run(*INIT).stdout)
    assert sorted(slips) == [("Goood", "good"), ("good.", "good"), ("no.", "no")]


def test_any_column_name_works(run):
    names = ['pay "net" [€/月]', "a.b = c # d\\", "cutoff", "two\nlines\x1b", "features"]
    table = loans(300).rename(dict(zip(loans(1).columns[2:7], names, strict=True)))
    table.with_columns(pl.col("gender") + '\n"x').write_csv("rows.csv")
    run(*INIT, "-o", "spec.toml")
    text = Path("spec.toml").read_text(encoding="utf-8").replace('change = "never", step', 'change = "any", step', 2)
    Path("spec.toml").write_text("folds = 0\n" + text, encoding="utf-8")
    run("fit", "rows.csv", "--spec", "spec.toml", "-o", "m.mcf")
    run("explain", "m.mcf", "rows.csv", "-o", "out.parquet")
    result = pl.read_parquet("out.parquet")
    assert result.columns[-2:] == [f"new_{name}" for name in names[:2]]
    assert "found" in result["status"]


def test_an_edited_spec_is_kept(run):
    loans(50).write_csv("rows.csv")
    run(*INIT, "-o", "spec.toml")
    run(*INIT, "-o", "spec.toml")
    Path("spec.toml").write_text("# mine")
    assert "--force" in run(*INIT, "-o", "spec.toml", status=2).stderr
    assert Path("spec.toml").read_text() == "# mine"
    run(*INIT, "-o", "spec.toml", "--force")
    assert "[features]" in Path("spec.toml").read_text()


def test_a_bad_cell_is_named_and_the_spec_still_written(run):
    loans(50).with_columns(income=pl.Series(["oops", *map(str, range(0, 4900, 100))])).write_csv("rows.csv")
    assert "Warning: Row 1 of the data has 'oops'" in run(*INIT, "-o", "spec.toml").stderr
    assert (
        "Error: Row 1 of the data has 'oops'"
        in run("fit", "rows.csv", "--spec", "spec.toml", "-o", "m", status=2).stderr
    )


def test_mistakes_are_named(run):
    loans(50).write_csv("rows.csv")
    assert "Did you mean 'approved'" in run("init", "rows.csv", "--target", "aproved", status=2).stderr
    assert "'no', 'yes'" in run(*INIT[:4], status=2).stderr
    assert "never is" in run(*INIT[:5], "1", status=2).stderr
    assert "also an input" in run(*INIT, "-o", "rows.csv", "--force", status=2).stderr
