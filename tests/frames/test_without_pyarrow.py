"""A plain install has no pyarrow. This file runs itself in a process that cannot import it."""

import json
import multiprocessing
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from typer.testing import CliRunner

import monocf
from monocf.cli import commands

WITHOUT_PYARROW = """
import runpy, sys
class Absent:
    def find_spec(name, path=None, target=None):
        if name == "pyarrow":
            raise ModuleNotFoundError("No module named 'pyarrow'", name=name)
sys.meta_path.insert(0, Absent)
runpy.run_path(sys.argv[1], run_name="__main__")
"""
RANDOM = np.random.default_rng(0)
CASES = {
    "income": RANDOM.integers(10, 60, 200).tolist(),
    "debt": (RANDOM.integers(0, 40, 200) / 2).tolist(),
    "job": RANDOM.choice(["clerk", "nurse", "none"], 200).tolist(),
}
APPROVED = [income - debt + 8 * (job == "nurse") > 30 for income, debt, job in zip(*CASES.values(), strict=True)]
FEATURES = {"income": "up", "debt": "down", "job": "any"}


def cells(frame):
    """Each column as JSON would hold it."""
    return {name: [None if pd.isna(x) else x for x in frame[name].to_list()] for name in frame.columns}


def through_a_pipeline(table):
    steps = make_column_transformer((OneHotEncoder(), ["job"]), (StandardScaler(), ["income", "debt"]))
    explainer = monocf.Explainer(make_pipeline(steps, LogisticRegression()).fit(table, APPROVED), table, FEATURES)
    results = explainer.explain(table[:12], k=2), explainer.reasons(table[:4]), explainer.actions(table[:12], 1)
    frames = [result.to_frame() for result in results]
    assert {type(frame) for frame in frames} == {type(table)}
    return [cells(frame) for frame in frames]


def trained_and_saved():
    table = pd.DataFrame({**CASES, "approved": APPROVED}).astype(str)
    params = {"n_jobs": 1, "n_estimators": 10, "learning_rate": 0.5}
    monocf.fit(table, target="approved", desired="True", features=FEATURES, folds=2, params=params).save("fit.mcf")
    rows = table[:12].assign(income="$" + table["income"])
    return cells(monocf.load("fit.mcf").explain(rows, k=2, threads=1).to_frame())


def from_the_command_line(suffix):
    for rows, output in ((f"rows.{suffix}", f"advice.{suffix}"), (f"rows.{suffix}", "advice.jsonl")):
        result = CliRunner().invoke(commands(), ["explain", "fit.mcf", rows, "-o", output], catch_exceptions=False)
        assert result.exit_code == 0, result.output
    return cells(pl.read_ndjson("advice.jsonl"))


def results():
    with warnings.catch_warnings(action="ignore"):
        return {
            "pandas": through_a_pipeline(pd.DataFrame(CASES)),
            "polars": through_a_pipeline(pl.DataFrame(CASES, {"income": pl.Int16, "debt": pl.Float32, "job": str})),
            "fit": trained_and_saved(),
            "saved for pyarrow": cells(monocf.load("arrow.mcf").explain(pd.DataFrame(CASES)[:12]).to_frame()),
            **{suffix: from_the_command_line(suffix) for suffix in ("csv", "parquet", "xlsx")},
        }


def test_results_are_the_same_without_pyarrow_and_in_a_forked_worker(tmp_path, monkeypatch):
    import pyarrow as pa

    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame(CASES)[:12]
    rows.to_csv("rows.csv", index=False)
    rows.astype({"job": "category"}).to_parquet("rows.parquet")
    rows.to_excel("rows.xlsx", index=False)
    table = pa.table({"income": pa.array(CASES["income"], pa.int16()), "debt": pa.array(CASES["debt"], pa.float32())})
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(table.to_pandas(), APPROVED)
    monocf.Explainer(model, table, {"income": "up"}).save("arrow.mcf")
    expected = results()
    assert all(any(expected[name]["advice"]) for name in ("fit", "saved for pyarrow", "csv"))
    assert expected["csv"] == expected["parquet"] == expected["xlsx"]

    Path("advice.parquet").unlink()
    subprocess.run([sys.executable, "-c", WITHOUT_PYARROW, __file__], check=True, timeout=300)
    assert json.loads(Path("results.json").read_text()) == expected
    assert cells(pd.read_parquet("advice.parquet")) == expected["parquet"]


if __name__ == "__main__":
    found = results()
    assert "pyarrow" not in sys.modules
    if sys.platform == "linux":
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(trained_and_saved).get(120) == found["fit"]
    Path("results.json").write_text(json.dumps(found))
