"""The public surface: inputs, statuses, results, warnings and errors."""

import pickle
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import processes
import pyarrow as pa
import pytest
import xgboost
from brute import are_valid
from sklearn.model_selection import FixedThresholdClassifier
from stumps import income_and_debt, model_of, whole_numbers

from monocf import Explainer, Feature, MonocfError, MonocfWarning

CASES = whole_numbers("income", "debt")
BOTH = {"income": "up", "debt": "down"}
ROWS = {"income": [40, 60, 40, None], "debt": [40, 20, 20, 20]}
COLUMNS = ["id", "status", "proved", "rank", "cost", "probability_before", "probability", "holds_beyond", "advice"]


@pytest.fixture(scope="module")
def explainer():
    return Explainer(income_and_debt(), CASES, BOTH)


@pytest.fixture(scope="module")
def hard():
    """An explainer and a row whose answers could not all be listed in a lifetime."""
    random = np.random.default_rng(0)
    cases = pd.DataFrame(random.normal(size=(2000, 30)), columns=[f"x{at}" for at in range(30)])
    model = xgboost.XGBClassifier(n_estimators=60, max_depth=4).fit(cases, cases.sum(axis=1) > 0)
    return Explainer(model, cases, dict.fromkeys(cases, "any")), cases[model.predict(cases) == 0].head(1)


@pytest.mark.parametrize(
    ("make", "kind"), [(pd.DataFrame, pd.DataFrame), (pl.DataFrame, pl.DataFrame), (pa.table, pa.Table)]
)
def test_the_frame_is_of_the_inputs_library(make, kind):
    explainer = Explainer(income_and_debt(), make(CASES.to_dict("list")), BOTH)
    frame = explainer.explain(make(ROWS)).to_frame()
    assert isinstance(frame, kind)
    table = pl.DataFrame(frame).to_dict(as_series=False)
    assert list(table) == [*COLUMNS, "message", "new_income", "new_debt"]
    assert (table["id"], table["rank"]) == ([0, 1, 2, 3], [1, None, 1, None])
    assert table["status"] == ["found", "already", "found", "impossible"]
    assert (table["new_income"], table["new_debt"]) == ([50, None, 50, None], [30, None, None, None])
    assert table["advice"][0] == "Raise income from 40 to at least 50 and lower debt from 40 to at most 30"
    empty = explainer.explain(make(ROWS)[:0]).to_frame()
    assert (len(empty), pl.DataFrame(empty).schema) == (0, pl.DataFrame(frame).schema)


def test_arrays_need_column_names():
    model = xgboost.XGBClassifier(n_estimators=5).fit(CASES.to_numpy(), CASES["income"] >= 50)
    explainer = Explainer(model, CASES.to_numpy(), {"income": "up"}, columns=["income", "debt"])
    assert explainer.explain(np.array([[40, 20]]))[0] == explainer.explain_one(np.array([40, 20]))
    assert explainer.explain_one({"debt": 20, "income": 40}).counterfactuals[0].changes == {"income": 50}
    with pytest.raises(MonocfError, match="columns="):
        Explainer(model, CASES.to_numpy(), {"income": "up"})


def test_ids_come_from_the_column_else_the_index(explainer):
    rows = pd.DataFrame(ROWS, index=list("wxyz")).assign(key=["007", "008", "008", None])
    assert explainer.explain(rows).to_frame()["id"].tolist() == list("wxyz")
    assert explainer.explain_one(rows.loc["y"]).id == "y"
    keyed = Explainer(income_and_debt(), CASES, BOTH, id="key").explain(rows)
    rows.loc["w", "key"] = "changed later"
    assert [found.id for found in keyed] == ["007", "008", "008", None]


def test_a_bad_cell_spoils_its_own_row_only(explainer):
    found = explainer.explain(pd.DataFrame({"Income ": ["40", "forty", "inf", "1e39"], "DEBT": [20] * 4}))
    assert [x.status for x in found] == ["found", "unreadable", "unreadable", "unreadable"]
    assert (found[1].proved, found[1].probability) == (False, None)
    assert "income is 'forty'" in found[1].message
    assert [x.status for x in explainer.explain([{"income": 40, "debt": 20}, {"income": 40}])] == [
        "found",
        "unreadable",
    ]


def test_an_unseen_category_is_not_taken_for_another():
    cases = pd.DataFrame({"area": pd.Categorical(["rural", "urban"] * 20)})
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(cases, cases["area"] == "urban")
    found = Explainer(model, cases, {"area": "any"}).explain(pd.DataFrame({"area": ["Rural ", "suburban"]}))
    assert found[0].counterfactuals[0].advice == "Change area from rural to urban"
    assert found[1].status == "unreadable"
    assert "area is 'suburban'" in found[1].message


def test_an_answer_that_the_model_rejects_is_an_error():
    model = income_and_debt()
    explainer, predict = Explainer(model, CASES, BOTH), model.predict
    model.predict = lambda rows, **_: predict(rows) * (rows[:, 1] != 30)
    with pytest.warns(MonocfWarning, match="1 of 4 rows"):
        found = explainer.explain(pd.DataFrame(ROWS))
    assert [x.status for x in found] == ["error", "already", "found", "impossible"]
    assert (found[0].proved, found[0].counterfactuals) == (False, ())


def test_a_refitted_model_gives_no_false_proof():
    model = xgboost.XGBClassifier(n_estimators=5).fit(CASES, CASES["debt"] < 30)
    explainer = Explainer(model, CASES, {"income": "up"})
    model.set_params(n_estimators=6).fit(CASES, CASES["income"] > 50)
    with pytest.warns(MonocfWarning, match="no longer predicts"):
        assert explainer.explain_one({"income": 40, "debt": 40}).status == "error"


def test_a_refitted_companion_gives_no_stale_proof():
    model = xgboost.XGBClassifier(n_estimators=5).fit(CASES, CASES["income"] > 50)
    companion = xgboost.XGBClassifier(n_estimators=5).fit(CASES, CASES["debt"] < 30)
    explainer, row = Explainer(model, CASES, {"income": "up"}, cutoff=0.5, also=[companion]), {"income": 40, "debt": 40}
    assert explainer.explain_one(row).status == "impossible"
    companion.fit(CASES, CASES["income"] > 50)
    with pytest.warns(MonocfWarning, match="no longer predicts"):
        assert explainer.explain_one(row).status == "error"


def test_a_changed_threshold_gives_no_stale_proof():
    model = FixedThresholdClassifier(xgboost.XGBClassifier(n_estimators=5), threshold=0.8)
    model.fit(CASES, (CASES["income"] > 50) & ((CASES["debt"] < 30) | (CASES.index % 2 == 0)))
    explainer, row = Explainer(model, CASES, {"income": "up"}), {"income": 40, "debt": 60}
    assert explainer.explain_one(row).status == "impossible"
    model.set_params(threshold=0.3)
    with pytest.warns(MonocfWarning, match="no longer predicts"):
        assert explainer.explain_one(row).status == "error"


def test_trees_that_disagree_with_their_model_prove_nothing(monkeypatch):
    model, predict = income_and_debt(), xgboost.XGBClassifier.predict_proba
    monkeypatch.setattr(xgboost.XGBClassifier, "predict_proba", lambda self, rows, **_: predict(self, rows - 1))
    with pytest.warns(MonocfWarning, match="disagree"):
        explainer = Explainer(model, CASES, BOTH, cutoff=0.5)
    for effort in (1, None):  # the trees say 50, and only asking the model about every point proves 51
        found = explainer.explain_one({"income": 40, "debt": 20}, effort=effort)
        assert (found.counterfactuals[0].changes, found.proved) == ({"income": 51}, effort is None)


def test_a_time_limit_leaves_valid_unproved_answers(hard):
    explainer, row = hard
    explainer.explain_one(row, k=1, max_changes=1)  # the first call's set-up counts against its limit
    found = explainer.explain_one(row, k=None, max_changes=None, time_limit=0.05)
    assert (found.status, found.proved) == ("found", False)
    assert are_valid(explainer.model, row, [answer.changes for answer in found.counterfactuals]).all()
    assert explainer.explain_one(row, max_changes=None, time_limit=1e-9).status == "timeout"


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_ctrl_c_stops_the_search(hard, tmp_path):
    (tmp_path / "job").write_bytes(pickle.dumps(hard))
    script = """
import os, pickle, signal, sys, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
explainer, row = pickle.load(open(sys.argv[1], "rb"))
explainer.explain(row, k=1, max_changes=1)
threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
explainer.explain(row, k=None, max_changes=None, distinct=False, time_limit=None)
"""
    assert processes.finish(processes.start(log := tmp_path / "stderr.txt", "-c", script, tmp_path / "job")) != 0
    assert "Searcher.run" in log.read_text()
    assert log.read_text().endswith("KeyboardInterrupt\n")


def test_results_do_not_depend_on_threads_or_batches(hard):
    explainer, row = hard
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(24, 30)), columns=row.columns)
    expected = list(explainer.explain(rows, max_changes=2, threads=1))
    assert list(explainer.explain(rows, max_changes=2, threads=3)) == expected
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda at: explainer.explain_one(rows.loc[at], max_changes=2), rows.index)) == expected


def test_one_persons_limits_last_for_one_call():
    explainer = Explainer(
        income_and_debt(), CASES, {"income": Feature("up", step=7, label="pay", unit="$"), "debt": "down"}
    )
    row = {"income": 40, "debt": 20}
    assert explainer.explain_one(row, features={"income": "never"}).status == "impossible"
    assert explainer.explain_one(row, features={"income": Feature("up", max_move=10)}).status == "impossible"
    assert explainer.explain_one(row, features={"income": Feature("up", values=[52])}).counterfactuals[0].changes == {
        "income": 52
    }
    assert explainer.explain_one(row).counterfactuals[0].advice == "Raise pay from $40 to at least $56"
    with pytest.raises(MonocfError, match="Did you mean 'income'"):
        explainer.explain_one(row, features={"incme": "never"})


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([*range(100), 0.5], 13),
        (np.linspace(0, 30, 47), 13),
        (np.linspace(0, 15, 47), 12.4),
        ([0] * 90 + [0.0314] * 9 + [20], 12.346),
    ],
)
def test_the_default_step_follows_the_data(values, expected):
    cases, model = pd.DataFrame({"x": values}), model_of(["x"], ("x", 12.3456, -1, 1))
    found = Explainer(model, cases, {"x": Feature("up", scale=1)}, cutoff=0.5).explain_one({"x": 0})
    assert found.counterfactuals[0].changes == {"x": expected}


def test_a_row_outside_a_limit_is_not_forced_to_move():
    explainer = Explainer(income_and_debt(), CASES, {"income": Feature("any", max=70), "debt": "down"})
    assert explainer.explain_one({"income": 500, "debt": 40}).counterfactuals[0].changes == {"debt": 30}


def test_an_explainer_cannot_be_changed(explainer):
    with pytest.raises(AttributeError):
        explainer.cutoff = 0.9
    with pytest.raises(TypeError):
        explainer.features["debt"] = "never"


def test_results_display_with_text_as_text():
    explainer = Explainer(income_and_debt(), CASES, {"income": Feature("up", label="<b>pay</b>")})
    found = explainer.explain(pd.DataFrame({"income": [40] * 12, "debt": 20}))
    assert "Raise &lt;b&gt;pay&lt;/b&gt; from 40" in found._repr_html_()
    assert repr(found).endswith("12 rows: 12 found. The first 10 are shown; to_frame() has all.")


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (CASES, {"cutoff": 0.95}, "accepts 0.0% .* cutoff=0.05"),
        (CASES.replace(100, 1e6), {}, "has outliers"),
        (CASES, {"features": {"income": Feature("up", values=[50, 200])}}, r"\[200\] will not be proposed"),
    ],
)
def test_likely_slips_are_warned_of(cases, options, message):
    with pytest.warns(MonocfWarning, match=message):
        Explainer(income_and_debt(), cases, **{"features": BOTH, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": {"income": "upward"}}, "Expected 'up', 'down'"),
        ({"features": {"income": {"change": "up", "stepp": 2}}}, "Did you mean 'step'"),
        ({"features": {"income": {"change": "up", "step": 0}}}, "above 0"),
        ({"features": {"income": {"change": "up", "weight": float("nan")}}}, "above 0"),
        ({"features": {"income": {"change": "up", "max_move": "30"}}}, "percentage"),
        ({"features": {"income": {"change": "up", "min": 5, "max": 1}}}, "at most max"),
        ({"features": {"income": {"change": "up", "min": 500}}}, "could never change"),
        ({"features": {"income": {"change": "up", "step": 1e-20}}}, "too fine"),
        ({"features": {"income": {"change": "up", "step": 2, "values": [2]}}}, "Keep one"),
        ({"features": {"income": {"change": "up", "kind": "category"}}}, "without an order"),
        ({"features": {"income": {"change": "up", "levels": [1, 2]}}}, "leaves out 0"),
        ({"features": ["income"]}, "Expected a mapping"),
        ({"desired": "Y"}, "not a class"),
        ({"cutoff": 60}, "probability"),
        ({"cutoff": 0.9, "margin": 0.2}, "adds to the cutoff"),
        ({"derived": {"debt": "income / 2"}}, "follows from other columns"),
        ({"derived": {"a": "b", "b": "a"}}, "circle"),
        ({"rules": "debt <= income"}, "Expected a list"),
        ({"one_hot": {"group": ["income", "debt"]}}, "Expected one 1"),
    ],
)
def test_a_setting_that_makes_no_sense_is_an_error(options, message):
    with pytest.raises(MonocfError, match=message):
        Explainer(income_and_debt(), CASES, **{"features": BOTH, **options})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k is 0"),
        ({"max_changes": 1.5}, "whole number"),
        ({"threads": -1}, "threads"),
        ({"time_limit": 0}, "seconds"),
        ({"method": "exakt"}, "Did you mean 'exact'"),
        ({"features": dict.fromkeys(BOTH, "never")}, "No feature may change"),
        ({"rows": CASES[["income"]]}, "no column 'debt'"),
        ({"rows": "rows.csv"}, "Got a str"),
    ],
)
def test_a_call_that_makes_no_sense_is_an_error(explainer, options, message):
    with pytest.raises(MonocfError, match=message):
        explainer.explain(**{"rows": CASES, **options})


def test_optional_libraries_load_only_when_used(tmp_path):
    script = """
import sys, numpy, pandas, monocf
table = pandas.DataFrame({"x": numpy.arange(40), "y": numpy.arange(40) > 20})
monocf.fit(table, "y", True, {"x": "up"}, folds=0).explain(table).to_frame()
loaded = {"catboost", "dask", "fastapi", "lightgbm", "matplotlib", "pyspark", "skops", "typer"} & set(sys.modules)
assert not loaded, loaded
"""
    processes.run(tmp_path, script)


def test_a_missing_value_that_the_model_never_met_is_pointed_out(explainer):
    assert "income is missing, as in no row" in explainer.explain_one({"income": None, "debt": 20}).message
    assert "missing" not in explainer.explain_one({"income": "lots", "debt": 20}).message
    with_blanks = CASES.assign(income=CASES["income"].shift())
    result = Explainer(income_and_debt(), with_blanks, BOTH).explain_one({"income": None, "debt": 20})
    assert "missing" not in (result.message or "")


def test_one_calls_limits_keep_the_direction(explainer):
    row, limits = {"income": 40, "debt": 20}, {"income": {"max_move": 5}}
    assert explainer.explain_one(row, features=limits).status == "impossible"
    assert explainer.diagnose([row], features=limits)[0].loosening.features["income"].change == "up"


def test_a_misspelt_id_is_pointed_out():
    explainer, rows = Explainer(income_and_debt(), CASES, BOTH, id="aplicant"), CASES.head(2)
    with pytest.warns(MonocfWarning, match="Did you mean 'applicant'"):
        explainer.explain(rows.assign(applicant=["a", "b"]))
    with warnings.catch_warnings(action="error", category=MonocfWarning):
        assert [x.id for x in explainer.explain(rows)] == [0, 1]
        assert [x.id for x in explainer.explain(rows.assign(Aplicant=["a", "b"]))] == ["a", "b"]
