import csv
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import monocf
from monocf.cli import notices


def test_letters_in_batches_are_those_of_python(demo, few_trees, monkeypatch):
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


def test_a_template_sees_any_column_and_a_late_failure_leaves_nothing(demo, few_trees, monkeypatch):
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


def test_actions_and_compare_write_the_tables_of_python(demo, few_trees):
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


def test_letters_in_german_with_a_printed_catalogue_and_as_pdf(demo):
    pytest.importorskip("weasyprint")
    catalogue = demo("notices", "--print-wording", "de").stdout.replace("Vorgang", "Aktenzeichen")
    Path("de.toml").write_text(catalogue + '[features]\nincome = { label = "Einkommen", unit = "EUR" }', "utf-8")
    pd.read_csv("applicants.csv").head(3).to_csv("rows.csv", index=False)
    words = "notices", "loan.mcf", "rows.csv", "-o", "out", "--locale", "de_DE", "--wording", "de.toml"
    demo(*words)
    letter = Path("out/synthetic-2003.html").read_text("utf-8")
    assert "Aktenzeichen" in letter
    assert "Einkommen auf mindestens 5.300\xa0€ erhöhen (bisher 4.490\xa0€)" in letter
    demo(*words, "--pdf", "--replace")
    assert [x.read_bytes()[:5] for x in Path("out").glob("synthetic-*")] == [b"%PDF-"]
    assert "locale is 'deutsch'" in demo(*words[:6], "deutsch", status=2).stderr


def test_the_terminal_gives_the_letters_account(demo):
    rows = pd.read_csv("applicants.csv").iloc[[2]]
    rows.to_csv("rows.csv", index=False)
    printed = " ".join(demo("explain", "loan.mcf", "rows.csv", "--reasons").stdout.split())
    reasons = " ".join(f"- {x.text}" for x in monocf.load("loan.mcf").notices(rows)[0].reasons)
    assert f"The application's score is too low. Principal reasons: {reasons}" in printed


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning", "ignore::sklearn.exceptions.ConvergenceWarning")
def test_commands_prove_a_neural_network_within_their_effort(demo):
    loans, columns = pd.read_csv("loans.csv"), ["income", "loan_amount"]
    network = make_pipeline(StandardScaler(), MLPClassifier(4, solver="lbfgs", max_iter=30, random_state=0))
    features = {"income": monocf.Feature("up", step=250), "loan_amount": monocf.Feature("down", step=1000)}
    monocf.Explainer(network.fit(loans[columns], loans["approved"]), loans, features, desired="yes").save("net.mcf")
    pl.read_csv("applicants.csv").head(12).write_csv("few.csv")

    demo("explain", "net.mcf", "few.csv", "-o", "all.csv")
    demo("explain", "net.mcf", "few.csv", "-o", "hasty.csv", "--effort", 1, "--diagnose")
    assert pl.read_csv("all.csv")["proved"].all()
    assert pl.read_csv("hasty.csv")["message"].str.contains("effort is 1.").any()
    demo("audit", "net.mcf", "few.csv", "-o", "audit.html", "--effort", 1)
    assert "not proved the cheapest" in Path("audit.html").read_text(encoding="utf-8")
    for command in (["actions", "net.mcf"], ["notices", "-o", "out", "net.mcf"], ["compare", "net.mcf", "net.mcf"]):
        assert "--effort is 'lots'" in demo(*command, "few.csv", "--effort", "lots", status=2).output
