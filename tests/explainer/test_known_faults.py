"""Small inputs of the kinds that break other counterfactual tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import processes
import pytest
import xgboost
from brute import assert_exact
from stumps import income_and_debt, logit, model_of, whole_numbers

import monocf
from monocf import Explainer, Feature, MonocfError

CASES = whole_numbers("income", "debt")
BOTH = {"income": "up", "debt": "down"}


def changes(explanation):
    return [answer.changes for answer in explanation.counterfactuals]


@pytest.fixture(scope="module")
def explainer():
    return Explainer(income_and_debt(), CASES, BOTH)


def noisy_table(seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, 12, (400, 3)), columns=["a", "b", "c"])
    return table, (table["a"] - table["b"] + random.normal(0, 4, 400) > 0).astype(int)


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_rounding_does_not_undo_the_flip(dtype):
    cases = pd.DataFrame({"x": np.linspace(0, 1, 50)}, dtype=dtype)
    found = Explainer(model_of(["x"], ("x", 0.12344, -1, 1)), cases, {"x": Feature("up", step=0.01)}).explain(cases[:1])
    assert changes(found[0]) == [{"x": 0.13}]
    assert found.to_frame()["new_x"].dtype == dtype


@pytest.mark.parametrize(("step", "expected"), [(1, 49), (1e-7, 49.999998)])
def test_moving_down_lands_on_the_right_side_of_a_threshold(step, expected):
    model = model_of(["x"], ("x", 50, 1, -1))
    found = Explainer(model, whole_numbers("x"), {"x": Feature("down", step=step)}).explain_one({"x": 60})
    assert changes(found) == [{"x": expected}]
    assert model.predict(np.array([[expected], [expected + step]])).tolist() == [1, 0]


def test_trees_after_the_best_round_are_ignored_as_the_model_ignores_them():
    table, labels = noisy_table()
    model = xgboost.XGBClassifier(n_estimators=200, early_stopping_rounds=30, learning_rate=0.5)
    model.fit(table[:300], labels[:300], eval_set=[(table[300:], labels[300:])], verbose=False)
    assert (model.predict(table) != (model.get_booster().inplace_predict(table) > 0.5)).any()
    for each in (model, model.get_booster()):
        assert_exact(each, table, table[:12], {"a": "up", "b": "any"})


def test_a_missing_value_code_is_never_proposed_and_survives_saving(tmp_path):
    table, labels = noisy_table()
    table.loc[labels[labels == 1].index[:60], "b"] = -9
    model = xgboost.XGBClassifier(n_estimators=20, max_depth=3, missing=-9).fit(table, labels)
    features = {"a": "up", "b": Feature("down", min=-12)}
    expected = assert_exact(model, table, table[:25], features)
    assert all(answer.get("b") != -9 for found in expected for answer in changes(found))
    Explainer(model, table, features).save(tmp_path / "model.mcf")
    assert monocf.load(tmp_path / "model.mcf").explain(table[:25]) == expected


def test_a_cheap_pair_is_not_hidden_by_a_single_change():
    model = model_of(["income", "partner", "loan"], ("partner", 754, ("income", 8, -1, ("loan", 99, 1, -1)), 1))
    cases = whole_numbers("income", "partner", "loan") * 10
    explainer = Explainer(model, cases, {"income": "up", "partner": "up", "loan": "down"})
    found = explainer.explain_one({"income": 0, "partner": 0, "loan": 100})
    assert changes(found) == [{"income": 8, "loan": 98}, {"partner": 754}]


def test_the_cap_on_changes_holds(explainer):
    row = {"income": 40, "debt": 40}
    assert explainer.explain_one(row, max_changes=1).status == "impossible"
    assert changes(explainer.explain_one(row, max_changes=2)) == [{"income": 50, "debt": 30}]


def test_nothing_working_is_proved_without_a_time_limit():
    explainer = Explainer(income_and_debt(), CASES, {"income": Feature("up", max=45), "debt": "down"})
    found = explainer.explain_one({"income": 40, "debt": 20}, time_limit=None)
    assert (found.status, found.proved) == ("impossible", True)


@pytest.mark.parametrize("library", [pd, pl])
def test_fixed_cells_and_ids_stay_bit_for_bit(library):
    model, seen = income_and_debt("z"), []
    explainer = Explainer(model, whole_numbers("income", "debt", "z"), BOTH, id="key")
    predict = model.predict_proba
    model.predict_proba = lambda rows, **_: seen.append(rows) or predict(rows)
    found = explainer.explain(library.DataFrame({"key": [2**53 + 1], "income": [40], "debt": [20], "z": [0.123456789]}))
    assert (found[0].id, found.to_frame()["id"][0], changes(found[0])) == (2**53 + 1, 2**53 + 1, [{"income": 50}])
    assert seen[-1].tolist() == [[50, 20, 0.123456789]]


def test_an_approved_row_in_the_batch(explainer):
    found = explainer.explain(pd.DataFrame({"income": [40, 60], "debt": [20, 20]}))
    assert [(x.status, x.proved) for x in found] == [("found", True), ("already", True)]


@pytest.mark.parametrize(("desired", "yes"), [(1, 1), (0, -1)])
def test_advice_points_the_allowed_way(desired, yes):
    model = model_of(["x"], ("x", 13, ("x", 10, -yes, yes), ("x", 50, -yes, yes)))
    (answer,) = (
        Explainer(model, whole_numbers("x"), {"x": "up"}, desired=desired).explain_one({"x": 20}).counterfactuals
    )
    assert (answer.changes, answer.holds_beyond) == ({"x": 50}, False)
    assert answer.advice == "Raise x from 20 to at least 50"


@pytest.mark.parametrize(("cutoff", "expected"), [(0.7, 70), (0.45, 50), (0.005, 40)])
def test_the_cutoff_is_taken_as_given(cutoff, expected):
    model = model_of(["x"], ("x", 50, ("x", 40, logit(0.001), logit(0.4)), ("x", 70, logit(0.6), logit(0.8))))
    found = Explainer(model, whole_numbers("x"), {"x": "up"}, cutoff=cutoff).explain_one({"x": 0})
    assert changes(found) == [{"x": expected}]


@pytest.mark.parametrize(
    ("grades", "feature", "dtype"),
    [
        (pd.Series([3, 7]), Feature("any", kind="category"), "Int64"),
        (pd.Series([False, True]), "up", "boolean"),
        (pd.Series([3, 7], dtype="category"), "any", "category"),
        (pd.Series(["b", "a"], dtype="category"), "any", "category"),
    ],
)
def test_a_category_comes_back_in_its_own_type(grades, feature, dtype):
    cases = pd.DataFrame({"grade": grades.repeat(20).reset_index(drop=True)})
    model = xgboost.XGBClassifier(n_estimators=3, enable_categorical=True).fit(cases, [0] * 20 + [1] * 20)
    found = Explainer(model, cases, {"grade": feature}).explain(cases[:1])
    (answer,), wanted = found[0].counterfactuals, grades.tolist()[1]
    assert (answer.changes, type(answer.changes["grade"]), answer.cost) == ({"grade": wanted}, type(wanted), 1)
    assert (found.to_frame()["new_grade"].dtype, found.to_frame()["new_grade"][0]) == (dtype, wanted)


@pytest.mark.parametrize(("missing_left", "expected"), [(True, []), (False, [{"debt": 30}])])
def test_a_missing_value_takes_the_models_branch_and_stays_missing(missing_left, expected):
    model = model_of(["income", "debt"], ("income", 50, -2, ("debt", 31, 2, -2), missing_left))
    assert changes(Explainer(model, CASES, BOTH).explain_one({"income": None, "debt": 40})) == expected


def test_columns_are_read_by_name(explainer):
    swapped = pd.DataFrame({"note": ["x"], "debt": [20], "income": [40]})
    for found in (explainer.explain(swapped)[0], explainer.explain_one(swapped.iloc[0])):
        assert changes(found) == [{"income": 50}]
    assert changes(Explainer(income_and_debt(), CASES[["debt", "income"]], BOTH).explain(swapped)[0]) == [
        {"income": 50}
    ]


def test_a_misspelt_name_suggests_the_right_one():
    with pytest.raises(MonocfError, match="Did you mean 'income'"):
        Explainer(income_and_debt(), CASES, {"incme": "up"})


def test_equal_costs_come_in_the_same_order_in_any_batch_and_process(tmp_path):
    cases = whole_numbers("b", "a")
    explainer = Explainer(model_of(["b", "a"], ("a", 50, ("b", 50, -1, 1), 1)), cases, {"a": "up", "b": "up"})
    rows = pd.DataFrame({"a": range(50), "b": range(50)})
    expected = explainer.explain(rows, threads=1)
    assert all(changes(found) == [{"b": 50}, {"a": 50}] for found in expected)
    (tmp_path / "job").write_bytes(pickle.dumps((explainer, rows.sample(frac=1, random_state=0))))
    script = """
import pathlib, pickle, sys
job = pathlib.Path(sys.argv[1])
explainer, rows = pickle.loads(job.read_bytes())
job.write_bytes(pickle.dumps(explainer.explain(rows, threads=3)))
"""
    processes.run(tmp_path, script, tmp_path / "job")
    assert sorted(pickle.loads((tmp_path / "job").read_bytes()), key=lambda found: found.id) == list(expected)


def test_a_ratio_is_recomputed():
    cases = CASES.assign(ratio=CASES["debt"] / CASES["income"].where(CASES["income"] > 0))
    model = model_of(["income", "debt", "ratio"], ("ratio", 0.5, 1, -1))
    explainer = Explainer(model, cases, BOTH, derived={"ratio": "debt / income"})
    for row in ({"income": 40, "debt": 30, "ratio": 0.75}, {"income": 40, "debt": 30}):
        best = explainer.explain_one(row, max_changes=1).counterfactuals[0]
        assert (best.changes, best.derived, best.cost) == ({"debt": 19}, {"ratio": 19 / 40}, pytest.approx(0.11))
        assert best.advice == "Lower debt from 30 to at most 19"


@pytest.mark.parametrize("dtype", [int, bool, float])
@pytest.mark.parametrize("drop_first", [False, True])
def test_one_hot_columns_change_as_one(dtype, drop_first):
    cases = pd.get_dummies(pd.DataFrame({"region": list("ABC") * 5}), dtype=dtype, drop_first=drop_first)
    model = model_of(list(cases), ("region_C", 0.5, -1, 1))
    explainer = Explainer(model, cases, {"region": "any"}, one_hot={"region": list(cases)})
    for found in explainer.explain(cases[:2], max_changes=1):
        assert [(answer.changes, answer.cost) for answer in found.counterfactuals] == [({"region": "region_C"}, 1)]
    assert explainer.explain_one(dict.fromkeys(cases, 1)).status == "unreadable"
    with pytest.warns(monocf.MonocfWarning, match="look like one category"):
        Explainer(model, cases, {"region_C": "up"})


@pytest.mark.parametrize("make", [list, pd.DataFrame])
def test_a_percentage_is_not_taken_for_a_hundred_times_a_share(make):
    def statuses(whole):
        cases = pd.DataFrame({"used": np.linspace(0, whole, 11)})
        explainer = Explainer(model_of(["used"], ("used", whole / 2, 2, -2)), cases, {"used": "down"})
        return explainer.explain(make([{"used": cell} for cell in ("30%", "0%", "1.2", "130%")]))

    assert [x.status for x in statuses(100)] == ["already", "already", "already", "found"]
    shares = statuses(1)
    assert [x.status for x in shares] == ["unreadable", "already", "found", "unreadable"]
    assert shares[0].message.startswith("used is '30%', and runs from 0 to 1 in the case base.")


@pytest.mark.parametrize("make", [list, pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(("unit", "status"), [(None, "unreadable"), ("%", "found")])
def test_a_small_percentage_is_read_only_where_the_column_is_in_percent(make, unit, status, tmp_path):
    cases, features = pd.DataFrame({"used": np.linspace(0, 1, 11)}), {"used": monocf.Feature("down", unit=unit)}
    explainer = Explainer(model_of(["used"], ("used", 0.5, 2, -2)), cases, features)
    explainer.save(tmp_path / "used.mcf")
    for each in (explainer, monocf.load(tmp_path / "used.mcf")):
        results = each.explain(make([{"used": cell} for cell in ("0.8%", "0.8", "80%", None)]))
        assert [x.status for x in results][:3] == [status, "found", "unreadable"]
        assert ("unit = '%'" in results[2].message) == (unit is None)
