"""Files, columns and slips that are common in practice: each is read, or refused with its true cause."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import processes
import pytest

import monocf
from monocf.tables import ReadOptions, are_dates, count_rows, read_table

RANDOM = np.random.default_rng(0)
TABLE = pd.DataFrame({"income": RANDOM.integers(20, 80, 300), "debt": RANDOM.integers(0, 60, 300)})
TABLE["job"] = RANDOM.choice(["Private", "State"], 300)
TABLE["approved"] = np.where((TABLE.income >= 50) & (TABLE.debt <= 30), "yes", "no")
ROWS = pd.DataFrame({"income": [40, 45], "debt": [20, 10], "job": "State"})


def fit(table=TABLE, **features):
    return monocf.fit(table, "approved", "yes", {"income": "up", **features}, folds=0, params={"n_estimators": 20})


@pytest.fixture
def ids(run):
    """The ids in the results for a file of rows."""
    fit().save("loan.mcf")
    return lambda rows: pd.read_csv(io.StringIO(run("explain", "loan.mcf", rows, "-k1", "-o-").stdout)).id.tolist()


@pytest.mark.parametrize(
    "spelling", ["%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d %H:%M", "%d%b%Y", "%B %d, %Y", "%b-%y", "%Y-%m", "%a, %d %b %Y"]
)
def test_dates_are_left_out(run, spelling):
    days = pd.date_range("2012-03-15", periods=15, freq="29D").strftime(spelling)
    table = TABLE.assign(applied=np.resize(days, len(TABLE)))
    assert fit(table).report.left_out == {"applied": "dates"}
    table.to_csv("loans.csv", index=False)
    assert '"applied",  # dates' in run("init", "loans.csv", "--target", "approved", "--desired", "yes").stdout


@pytest.mark.parametrize("cell", ["18-25", "10-20", "May", "1.2.3", "36 months", "Market 12", "40/40/20"])
def test_categories_that_resemble_dates(cell):
    assert not are_dates([cell])


def test_a_file_with_no_header(run):
    TABLE.to_csv("bare.csv", index=False, header=False)
    TABLE.to_csv("named.csv", index=False)
    refusal = run("init", "bare.csv", "--target", TABLE.approved[0], "--desired", "yes", status=2).stderr
    assert "--column-names" in refusal
    options, names = ("--target", "approved", "--desired", "yes"), ("--column-names", "income, debt,job,approved")
    assert run("init", "bare.csv", *options, *names).stdout == run("init", "named.csv", *options).stdout
    assert read_table("bare.csv", ReadOptions(column_names=names[1])).equals(read_table("named.csv"))
    assert "looks like a header" in run("init", "named.csv", *options, *names, status=2).stderr
    assert read_table("named.csv", ReadOptions(header_row=1, column_names="a,b,c,d")).shape == (300, 4)
    assert "has 4 columns" in run("init", "bare.csv", *options, "--column-names", "a,approved", status=2).stderr


def test_numbered_columns_are_a_header(run):
    TABLE.set_axis(range(4), axis=1).to_csv("numbered.csv", index=False)
    assert read_table("numbered.csv", names=["3"]).columns == ["0", "1", "2", "3"]


@pytest.mark.parametrize("index", [[1001, 1002], ["b", "a"], pd.RangeIndex(1001, 1003), pd.RangeIndex(2)])
def test_a_pandas_index_in_parquet_gives_the_ids(ids, index):
    ROWS.set_axis(index).to_parquet("rows.parquet")
    assert ids("rows.parquet") == list(index)


def test_a_named_range_index_is_a_column(run):
    ROWS.set_axis(pd.RangeIndex(7, 9, name="applicant")).to_parquet("rows.parquet")
    assert read_table("rows.parquet")["applicant"].to_list() == [7, 8]


def test_a_time_zone_at_a_half_hour(ids):
    rows = ROWS.assign(at=pd.Timestamp("2024-01-01 10:00+05:30"))
    rows.to_parquet("rows.parquet")
    assert ids("rows.parquet") == [0, 1]
    assert read_table("rows.parquet")["at"].to_list() == rows["at"].tolist()


def test_a_folder_of_parquet_files(run, ids):
    for part in range(12):
        Path("rows/job=State").mkdir(parents=True, exist_ok=True)
        ROWS[:1].drop(columns="job").set_axis([f"a{part}"]).to_parquet(f"rows/job=State/part.{part}.parquet")
    Path("rows/_SUCCESS").touch()
    assert ids("rows") == [f"a{part}" for part in range(12)]
    assert count_rows("rows") == 12
    assert "12 rows: 12 found" in run("explain", "loan.mcf", "rows", "-o", "out.csv", "--resume").stdout
    ROWS.assign(age=3).set_axis(["x", "y"]).to_parquet("rows/other.parquet")
    assert "has the column 'age'" in run("explain", "loan.mcf", "rows", status=2).stderr
    Path("rows/_delta_log").mkdir()
    assert "deleted rows" in run("explain", "loan.mcf", "rows", status=2).stderr


def test_a_zipped_csv(run):
    with zipfile.ZipFile("loans.zip", "w") as archive:
        archive.writestr("loans.csv", TABLE.to_csv())
    assert "'loans.csv'. Unzip it" in run("init", "loans.zip", "--target", "approved", status=2).stderr


def test_one_blank_id(run):
    TABLE.assign(loan_id=[None if at == 4 else f"L{at}" for at in range(300)]).to_csv("loans.csv", index=False)
    result = run("init", "loans.csv", "--target", "approved", "--desired", "yes")
    assert 'id = "loan_id"' in result.stdout
    assert "Row 5 of the data has no loan_id" in result.stderr


def test_misspelt_keywords():
    explainer = fit()
    for meant, call in {
        "cutoff": lambda: monocf.Explainer(explainer.model, TABLE, cut_off=0.5),
        "max_changes": lambda: explainer.explain(ROWS, max_change=1),
        "threads": lambda: explainer.explain_one(ROWS[:1], thread=1),
        "ignore": lambda: monocf.fit(TABLE, "approved", "yes", ignored=[]),
        "step": lambda: monocf.Feature("up", steps=1),
        "tolerance": lambda: monocf.MBC(tolerence=0.1),
    }.items():
        with pytest.raises(TypeError, match=f"Did you mean '{meant}'") as caught:
            call()
        assert isinstance(caught.value, monocf.MonocfError)


@pytest.mark.parametrize(("if_yes", "if_no"), [(5.0, 0.0), (0.0, 5.0), (3.0, np.nan), ("paid", "closed")])
def test_a_column_that_gives_the_outcome_away(if_yes, if_no):
    with pytest.warns(monocf.MonocfWarning, match="later alone predicts approved with an AUC of 1.000") as heard:
        fit(TABLE.assign(later=np.where(TABLE.approved == "yes", if_yes, if_no)))
    assert [warning.filename for warning in heard] == [__file__]


def test_a_constant_changeable_column():
    with pytest.warns(monocf.MonocfWarning, match="savings is the same in every row.*can do nothing"):
        assert fit(TABLE.assign(savings=5), savings="up").report.columns["savings"] == "the same in every row"


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
@pytest.mark.parametrize("words", [["--version"], ["explain", "loan.mcf", "rows.csv"]])
def test_a_full_disk_behind_standard_output(ids, words):
    ROWS.to_csv("rows.csv", index=False)
    with Path("/dev/full").open("w") as full:
        done = subprocess.run([sys.executable, "-m", "monocf", *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "Error: Cannot write to standard output: No space left on device.\n")


FORKED = """
import multiprocessing, monocf, pandas as pd
explainer, rows = monocf.load("loan.mcf"), pd.read_csv("rows.csv")
def frames():
    as_text = rows.assign(income="$" + rows.income.astype(str))
    return [explainer.explain(x, threads=1).to_frame() for x in (rows, as_text)]
first = frames()
with multiprocessing.get_context("fork").Pool(1) as pool:
    assert all(a.equals(b) for a, b in zip(first, pool.apply_async(frames).get(20)))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_results_in_a_forked_worker(ids, tmp_path):
    ROWS.to_csv("rows.csv", index=False)
    processes.run(tmp_path, FORKED)
