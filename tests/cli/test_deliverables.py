import csv
from pathlib import Path

import pandas as pd

import monocf
from monocf.cli import notices


def test_letters_in_batches_are_those_of_python(demo, monkeypatch):
    monkeypatch.setattr(notices, "_BATCH", 70)
    lines = Path("applicants.csv").read_text().splitlines()[:201]
    Path("rows.csv").write_text("\n".join([*lines, lines[3], "broken,male,lots,1,1,24,1,good"]))
    result = demo("notices", "loan.mcf", "rows.csv", "-o", "letters")
    expected = monocf.load("loan.mcf").notices(pd.read_csv("applicants.csv").head(200))
    assert f"{len(expected) + 1} refused, 1 unreadable" in result.stdout
    assert "get no letter" in result.stderr
    assert {x.stem: x.read_text() for x in Path("letters").glob("*.html")} == {
        "synthetic-2003~201": expected[0].html,
        **{x.id: x.html for x in expected},
    }
    with Path("letters/codes.csv").open() as file:
        *table, last = csv.DictReader(file)
    assert [x["text"] for x in table] == [x.text for notice in (*expected, expected[0]) for x in notice.reasons]
    assert (last["id"], last["file"]) == ("broken", "")
    assert "'lots'" in last["message"]


def test_a_template_sees_any_column_and_a_late_failure_leaves_nothing(demo, monkeypatch):
    monkeypatch.setattr(notices, "_BATCH", 100)
    pd.read_csv("applicants.csv").drop(columns="applicant_id").assign(zip="01234").to_csv("rows.csv", index=False)
    Path("own.html").write_text(demo("notices", "--print-template").stdout + "{{ row.zip }}")
    demo("notices", "loan.mcf", "rows.csv", "-o", "letters", "--template", "own.html", "--max-advice", 0)
    letters = sorted(Path("letters").glob("*.html"), key=lambda path: int(path.stem))
    assert int(letters[-1].stem) > 400
    assert letters[-1].read_text().endswith("01234")
    assert "Raise" not in letters[0].read_text()

    Path("own.html").write_text("{{ 1 / (id < 300) }}")
    before = sorted(Path().rglob("*"))
    for folder in ("letters", "new"):
        result = demo("notices", "loan.mcf", "rows.csv", "-o", folder, "--template", "own.html", "--replace", status=2)
        assert "division by zero" in result.stderr
    assert sorted(Path().rglob("*")) == before


def test_actions_and_compare_write_the_tables_of_python(demo):
    Path("rival.toml").write_text(Path("spec.toml").read_text().replace('ignore = ["gender"]', "cutoff = 0.6"))
    demo("fit", "loans.csv", "--spec", "rival.toml", "-o", "rival.mcf")
    explainer, rows = monocf.load("loan.mcf"), pd.read_csv("applicants.csv")
    for words, expected in (
        (["actions", "loan.mcf", "applicants.csv", "-n", 2], explainer.actions(rows, 2)),
        (["compare", "loan.mcf", "rival.mcf", "applicants.csv"], explainer.compare(monocf.load("rival.mcf"), rows)),
    ):
        assert demo(*words, "-o", "out.parquet").stdout.strip() == repr(expected)
        written, frame = pd.read_parquet("out.parquet"), expected.to_frame()
        pd.testing.assert_frame_equal(written.astype(frame.dtypes), frame)
    rows.drop(columns="gender").to_csv("fewer.csv", index=False)
    assert "no column 'gender'" in demo("compare", "loan.mcf", "rival.mcf", "fewer.csv", status=2).stderr
