"""Categories, arrays and files on their way to each kind of model."""

import pickle
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
import skops.io
import xgboost
from brute import accepts, brute_force
from packaging.version import Version
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler
from typer.testing import CliRunner
from zoo import build, calibrated, cat, columns, features_of, forest, hgb, lgb, table, xgb

import monocf
from monocf import DataError, Explainer
from monocf.cli import commands

pytestmark = pytest.mark.filterwarnings("error::monocf.MonocfWarning")

NAMED = pytest.mark.skipif(Version(xgboost.__version__) < Version("3.1"), reason="it stores no category names")
WITH_TOWNS = [
    "xgboost categories",
    "xgboost foreign categories",
    "xgboost booster",
    "lightgbm categories",
    "lightgbm ordered categories",
    "lightgbm coded categories",
    "catboost categories",
    "catboost depthwise",
    "hgb categories",
    "pipeline",
    "pipeline target encoder",
    "pipeline xgboost categories",
    "sigmoid frozen",
]


def outcome(explanation):
    return explanation.status, explanation.proved, [x.changes for x in explanation.counterfactuals]


@pytest.mark.parametrize("name", WITH_TOWNS)
def test_an_unseen_category_is_unreadable_and_spoils_no_other_row(name):
    model, cases, features, labels = build(name)
    explainer = Explainer(model, cases, features, desired=labels[1])
    # Each sorts between two known levels, where XGBoost 3.2 would take it for the next.
    unseen = 20 if pd.api.types.is_numeric_dtype(cases["town"]) else "Lyon"
    rows = cases[:4].astype({"town": object})
    rows.loc[1, "town"] = unseen
    found, expected = list(explainer.explain(rows)), list(explainer.explain(cases[:4]))
    assert outcome(found[1]) == ("unreadable", False, [])
    assert f"town is {unseen!r}" in found[1].message
    assert [outcome(found[at]) for at in (0, 2, 3)] == [outcome(expected[at]) for at in (0, 2, 3)]


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda: xgb(enable_categorical=True), marks=NAMED),
        pytest.param(lambda: calibrated(xgb(enable_categorical=True)), marks=NAMED),
        lambda: columns([StandardScaler()], [OrdinalEncoder()], forest(max_depth=4)),
    ],
)
def test_a_category_that_only_the_case_base_knows_is_neither_read_nor_proposed(make):
    cases, outcomes = table(town="str", gaps=False)
    known = cases["town"] != "Graz"
    model = make().fit(cases[known].astype({"town": "category"}), outcomes[known])
    cases = cases.astype({"town": "category"})
    frame = Explainer(model, cases, features_of(cases)).explain(cases[:40], k=None).to_frame()
    assert {*frame["id"][frame["status"] == "unreadable"]} == {*np.flatnonzero(~known[:40])}
    assert {"Bern"} <= {*frame["new_town"].dropna()} <= {"Bern", "Oslo", "Riga"}


@pytest.mark.parametrize(
    "make", [lgb, hgb, lambda: columns([StandardScaler()], [OneHotEncoder(handle_unknown="ignore")], forest())]
)
def test_a_model_with_a_rule_of_its_own_for_new_categories_follows_it(make):
    cases, outcomes = table(town="str", gaps=False)
    known = cases["town"] != "Graz"
    model = make().fit(cases[known].astype({"town": "category"}), outcomes[known])
    cases = cases.astype({"town": "category"})
    rows, features = cases[~known & ~accepts(model, cases, 1, None)[1]][:2], features_of(cases)
    for at, found in enumerate(Explainer(model, cases, features).explain(rows)):
        expected = brute_force(model, cases, rows.iloc[[at]], features)
        assert outcome(found) == ("found", True, [changes for changes, _ in expected])


@pytest.mark.parametrize(
    "name", [pytest.param("xgboost categories", marks=NAMED), "lightgbm categories", "hgb categories", "pipeline"]
)
def test_categories_and_columns_go_by_name_in_any_order_and_library(name):
    model, cases, features, labels = build(name)
    expected = list(map(outcome, Explainer(model, cases, features, desired=labels[1]).explain(cases[:12])))
    text = cases.astype({"town": object})
    backwards = text.astype({"town": pd.CategoricalDtype(sorted(text["town"].dropna().unique(), reverse=True))})
    for other in (backwards, pl.from_pandas(text)):
        explainer = Explainer(model, other, features, desired=labels[1])
        found = explainer.explain(other[list(cases)[::-1]][:12])
        # Ties between towns go by the order of the levels, so only the costs must agree.
        assert [x.status for x in found] == [status for status, _, _ in expected]
        assert [x.probability for x in found] == pytest.approx(accepts(model, cases[:12], labels[1], None)[0])
        assert [len(x.counterfactuals) for x in found] == [len(answers) for _, _, answers in expected]


@pytest.mark.parametrize("make", [xgb, lgb, cat, hgb, forest, lambda: calibrated(hgb())])
def test_an_array_with_column_names_gives_the_answers_of_a_frame(make):
    cases, outcomes = table()
    array, features = cases.to_numpy(), features_of(cases)
    model = make().fit(array, outcomes)
    found = Explainer(model, array, features, columns=list(cases)).explain(array[:10])
    expected = Explainer(make().fit(cases, outcomes), cases, features).explain(cases[:10])
    assert list(map(outcome, found)) == list(map(outcome, expected))
    assert any(x.status == "found" and x.proved for x in found)
    with pytest.raises(DataError, match="reads 3 unnamed columns"):
        Explainer(model, array[:, :2], columns=list(cases)[:2])


@pytest.mark.parametrize(
    "name", ["xgboost booster", "lightgbm booster", "catboost categories", "forest", "pipeline logarithms", "search"]
)
def test_an_explainer_pickles(name):
    model, cases, features, labels = build(name)
    explainer = Explainer(model, cases, features, desired=labels[1])
    expected = explainer.explain(cases[:10]).to_frame()
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(explainer)).explain(cases[:10]).to_frame(), expected)


SPEC = """
target = "decision"
desired = "grant"

[features]
income = { change = "up", step = 1 }
"debt ratio" = { change = "down", step = 0.1 }
late = { change = "any", step = 1 }
town = { change = "any", weight = 0.4 }
"""


@pytest.mark.parametrize(
    ("name", "file", "save"),
    [
        pytest.param("xgboost categories", "model.json", lambda model, path: model.save_model(path), marks=NAMED),
        ("lightgbm categories", "model.txt", lambda model, path: model.booster_.save_model(path)),
        ("catboost categories", "model.cbm", lambda model, path: model.save_model(path)),
        ("pipeline", "model.skops", skops.io.dump),
    ],
)
def test_fit_takes_each_librarys_own_file(name, file, save, tmp_path, monkeypatch):
    model, cases, features, labels = build(name)
    monkeypatch.chdir(tmp_path)
    save(model, file)
    cases.assign(decision=np.where(table(town="str")[1], "grant", "refuse")).to_csv("loans.csv", index=False)
    (tmp_path / "spec.toml").write_text(SPEC)
    with warnings.catch_warnings(action="default"):
        result = CliRunner().invoke(commands(), f"fit loans.csv --spec spec.toml --model {file} -o loan.mcf")
    assert result.exit_code == 0, result.output
    expected = Explainer(model, cases, features, desired="grant" if "grant" in labels else 1).explain(cases[:15])
    assert list(map(outcome, monocf.load("loan.mcf").explain(cases[:15]))) == list(map(outcome, expected))
