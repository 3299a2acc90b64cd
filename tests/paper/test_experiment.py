"""The experiment's statistics, and the commands `reproduce` and `evaluate`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from stumps import income_and_debt, whole_numbers
from typer.testing import CliRunner

from monocf import Explainer, measures
from monocf.cli import commands
from monocf.paper import claims
from monocf.paper.datasets import DATASETS
from monocf.paper.estimates import estimate
from monocf.paper.experiment import run_fold, splits


def run(*words):
    return CliRunner().invoke(commands(), list(map(str, words)))


def test_intervals_allow_for_the_overlap_between_folds():
    # Variance 2.5 over 5 folds, each testing on a quarter as many rows as it trains on; t(4) is 2.776.
    half = 2.776 * np.sqrt(2.5 * (1 / 5 + 1 / 4))
    assert estimate(pd.Series([1, 2, np.nan, 3, 4, 5]), 5) == pytest.approx((3, 3 - half, 3 + half), abs=1e-3)
    many = estimate(pd.Series([1, 2, 3, 4, 5] * 1000), 5)
    assert many.high - many.mean > 1.96 * np.sqrt(2 / 4)


def test_verdicts_follow_the_data_and_the_basis():
    """MBC is closer on the row that both cover. It also covers a hard row, which pulls its own mean below GCF's."""
    records = [
        {"method": method, "monotone": monotone, "max_changes": changes, "fold": fold, "row": row}
        | dict.fromkeys(("sim_query", "sim_query_kept"), value + fold / 100)
        | dict.fromkeys(("coverage", "coverage_bare"), float(value > 0))
        for method, values in (("mbc", (0.9, 0.5)), ("gcf", (0.8, np.nan)))
        for monotone, changes, fold, (row, value) in itertools.product(
            (False, True), (2, 3), range(5), enumerate(values)
        )
    ]
    others = dict.fromkeys(("sim_data", "sim_data_kept", "sim_unlike", "sim_unlike_kept"), np.nan)
    comparisons = claims.compare(pd.DataFrame(records).assign(dataset="wine", **others), 5)
    groups = comparisons.groupby(["claim", "basis"])
    verdicts, differences = groups["outcome"].agg(lambda x: claims.verdict(list(x))), groups["difference"].mean()
    for claim, basis, verdict, difference in [
        ("MBC beats GCF on Sim_query", claims.SAME_ROWS, "holds", 0.1),
        ("MBC beats GCF on Sim_query", claims.AS_PAPER, "fails", -0.1),
        ("MBC beats GCF on coverage", claims.AS_PAPER, "holds", 0.5),
        ("Three changes cover more than two", claims.AS_PAPER, "not shown", 0),
        ("Constraints do little to coverage", claims.AS_PAPER, "holds", 0),
    ]:
        assert (verdicts[claim, basis], differences[claim, basis]) == (verdict, pytest.approx(difference))
    assert verdicts["GCF is ahead on Sim_data", claims.SAME_ROWS] == "not shown"
    assert claims.verdict(["for", "unclear"]) == "partly"


@pytest.mark.parametrize("dataset", DATASETS, ids=lambda dataset: dataset.name)
def test_on_the_papers_tables_exact_is_never_further_and_never_covers_less(dataset, request):
    table = dataset.read(request.getfixturevalue("public_data") if dataset.source else None)
    train, test = splits(dataset, table, 1, 3, 0)[0]
    queries = pd.concat(run_fold(dataset, table[train], table[test], 0))
    # With default weights and scales, the nearer answer is the cheaper one.
    nearness = queries.pivot(index=["monotone", "max_changes", "row"], columns="method", values="sim_query")
    for method in ("mbc", "gcf"):
        covered = nearness.dropna(subset=method)
        assert len(covered) > 20
        assert (covered["exact"] >= covered[method] - 1e-12).all()
    wrong_way = queries.groupby("monotone")["wrong_way"].sum()
    assert wrong_way[True] == 0 < wrong_way[False]


def test_reproduce_names_missing_files_and_runs_the_rest(tmp_path):
    result = run("reproduce", "--data", tmp_path, "-o", tmp_path / "out", "--repeats", 1, "--folds", 2)
    assert result.exit_code == 0, result.output
    assert all(text in result.stderr for text in ("loan.csv", "analyticsvidhya", "attrition.csv", "github.com/IBM"))
    results = pd.read_csv(tmp_path / "out" / "results.csv", dtype={"monotone": str})
    variants = results[["dataset", "method", "monotone", "max_changes"]].itertuples(index=False)
    assert sorted(variants) == list(itertools.product(["wine"], ["exact", "gcf", "mbc"], ["false", "true"], [2, 3]))
    for name in ("sim_query", "sim_data", "coverage"):
        assert results[name].between(results[f"{name}_low"], results[f"{name}_high"]).all()
    assert (
        results.query("method == 'gcf' and monotone == 'true' and max_changes == 3")["paper_coverage"].item() == 0.294
    )
    report = (tmp_path / "out" / "report.md").read_text()
    pictures = list((tmp_path / "out").glob("*.png"))
    assert len(pictures) == 5
    assert all(f"({picture.name})" in report and picture.read_bytes()[1:4] == b"PNG" for picture in pictures)


def test_reproduce_refuses_mistakes_before_any_work(tmp_path):
    (tmp_path / "file").write_text("")
    (tmp_path / "loan.csv").write_text("a,b\n1,2\n")
    for words, expected in [
        (["--data", tmp_path, "-o", tmp_path / "out"], "has no column 'Loan_Status'"),
        (["--folds", 100, "-o", tmp_path / "out"], "at most 71 folds"),
        (["-o", tmp_path / "file"], "Cannot write"),
    ]:
        result = run("reproduce", *words)
        assert (result.exit_code, expected in result.stderr) == (2, True), result.output
    assert not (tmp_path / "out").exists()


def test_evaluate_prints_and_writes_what_python_returns(tmp_path):
    cases = whole_numbers("income", "debt")
    explainer = Explainer(income_and_debt(), cases, {"income": "up", "debt": "down"})
    explainer.save(tmp_path / "model.mcf")
    cases.to_csv(tmp_path / "rows.csv", index=False, sep=";")
    files = (tmp_path / "model.mcf", tmp_path / "rows.csv")
    result = run("evaluate", *files, "--max-changes", 2, "-o", tmp_path / "out.csv")
    assert result.exit_code == 0, result.output
    assert f"rejects {((cases.income < 50) | (cases.debt > 30)).sum()} of 101 rows" in result.stdout
    assert str(explainer.explanation_cases(max_changes=2)) in result.stdout
    expected = measures.evaluate(explainer, cases, max_changes=2)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "out.csv"), expected, check_dtype=False)
    for words in (["--method", "mcb"], ["--tolerance", 2], ["-o", tmp_path / "rows.csv"]):
        assert run("evaluate", *files, *words).exit_code == 2
    cases[(cases.income >= 50) & (cases.debt <= 30)].to_csv(tmp_path / "rows.csv", index=False)
    assert run("evaluate", *files).stdout.startswith("The model rejects 0 of")
