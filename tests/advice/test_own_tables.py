"""Tables as people hold them: downcast, nullable, with categories and with columns that only the model understands."""

import json
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
import xgboost
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from typer.testing import CliRunner

import monocf
from monocf import DataError, Explainer, Feature, ModelError, MonocfWarning
from monocf.cli import commands
from monocf.features.column import Column

RANDOM = np.random.default_rng(0)
SIZE = 1200
CREDIT = pd.DataFrame(
    {
        "score": RANDOM.integers(300, 850, SIZE),
        "late": RANDOM.integers(0, 8, SIZE),
        "util": RANDOM.random(SIZE).round(2),
    }
)
GOOD = (CREDIT["score"] / 150 - CREDIT["late"] / 3 - 2 * CREDIT["util"] + RANDOM.normal(0, 0.7, SIZE) > 1.7).astype(int)
MOVES = {"score": "up", "late": "down", "util": "down"}
DOWNCAST = {"score": "int16", "late": "int8", "util": "float32"}
LOANS = pd.DataFrame({"income": RANDOM.integers(20, 80, SIZE), "debt": RANDOM.integers(10, 50, SIZE)})
LOANS.loc[0] = 40, 20
APPROVED = ((LOANS["income"] >= 50) & (LOANS["debt"] <= 30)).astype(int)


def boosted(**options):
    return xgboost.XGBClassifier(n_estimators=20, max_depth=3, enable_categorical=True, **options)


def scaled(cases):
    return make_pipeline(StandardScaler(), boosted()).fit(cases, GOOD)


def assert_true_to(model, rows, explanations):
    """Every verdict is the model's own, and it accepts each answer once that is written into the rows."""
    assert [x.status == "already" for x in explanations] == (np.ravel(model.predict(rows)) == 1).tolist()
    assert all(x.proved for x in explanations)
    answers = [(at, x.changes) for at, item in enumerate(explanations) for x in item.counterfactuals]
    changed = rows.iloc[[at for at, _ in answers]]
    cells = [row | changes for row, (_, changes) in zip(changed.to_dict("records"), answers, strict=True)]
    assert len(cells) > 20
    assert (model.predict(pd.DataFrame(cells).astype(rows.dtypes)) == 1).all()


def best(explainer, rows):
    (explanation,) = explainer.explain(rows)
    return explanation.counterfactuals[0].changes if explanation.counterfactuals else explanation.status


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(data, features, *options):
        Path("spec.toml").write_text(f"desired = 1\n[features]\n{features}")
        with warnings.catch_warnings(action="default"):
            result = CliRunner().invoke(commands(), ["fit", data, "--spec", "spec.toml", "-o", "m.mcf", *options])
        return result.output + str(result.exception or "")

    return run


@pytest.mark.parametrize("trained", [DOWNCAST, {}])
@pytest.mark.parametrize("given", [DOWNCAST, {}, dict.fromkeys(CREDIT, "Float32")])
def test_a_pipeline_is_searched_in_the_dtypes_of_the_rows(trained, given):
    model, rows = scaled(CREDIT.astype(trained)), CREDIT.astype(given)
    assert_true_to(model, rows, list(Explainer(model, CREDIT.astype(trained), MOVES).explain(rows)))


def test_a_saved_explainer_keeps_the_dtypes_for_rows_that_have_none(tmp_path):
    rows = CREDIT.astype(DOWNCAST)
    model = scaled(rows)
    Explainer(model, rows, MOVES).save(tmp_path / "m.mcf")
    for given in (rows, CREDIT.to_dict("records"), pl.from_pandas(CREDIT.astype(str))):
        assert_true_to(model, rows, list(monocf.load(tmp_path / "m.mcf").explain(given)))


def test_the_command_line_gives_a_parquet_file_to_the_model_as_pandas_would(tmp_path):
    rows = CREDIT.astype(DOWNCAST)
    model = scaled(rows)
    Explainer(model, rows, MOVES).save(tmp_path / "m.mcf")
    rows.to_parquet(tmp_path / "rows.parquet")
    paths = [str(tmp_path / name) for name in ("m.mcf", "rows.parquet", "out.csv")]
    assert CliRunner().invoke(commands(), ["explain", *paths[:2], "-k", "1", "-o", paths[2]]).exit_code == 0
    assert (pd.read_csv(paths[2])["status"] == "already").tolist() == (model.predict(rows) == 1).tolist()


@pytest.mark.parametrize("make", [boosted, lambda: make_pipeline(StandardScaler(), LGBMClassifier(verbose=-1))])
def test_a_fault_in_the_conversion_cannot_confirm_itself(make, monkeypatch):
    model, amounts = make().fit(LOANS.astype("float32"), APPROVED), Column.amounts
    monkeypatch.setattr(Column, "amounts", lambda self, values: amounts(self, values) + 5)
    with pytest.warns(MonocfWarning) as heard:
        explanation = Explainer(model, LOANS.astype("float32"), {"income": "up"}).explain(LOANS[:1].astype("float32"))[
            0
        ]
    assert "once their cells are converted" in " ".join(str(warning.message) for warning in heard)
    assert (explanation.status, explanation.proved) == ("error", False)


def test_a_model_that_writes_to_its_input_leaves_the_users_rows_alone():
    array = CREDIT.to_numpy(dtype=float)
    model = make_pipeline(StandardScaler(copy=False), boosted()).fit(array.copy(), GOOD)
    Explainer(model, array, MOVES, columns=list(CREDIT)).explain(array)
    assert (array == CREDIT.to_numpy()).all()


def test_catboost_takes_booleans_as_categories(fit):
    cases = LOANS[["income"]].assign(owner=LOANS["debt"] > 40)
    model = CatBoostClassifier(iterations=30, cat_features=["owner"], verbose=0, allow_writing_files=False)
    model.fit(cases, ((cases["income"] >= 50) | cases["owner"]).astype(int)).save_model("model.cbm")
    cases.to_csv("cases.csv", index=False)
    assert "Saved" in fit("cases.csv", 'income = "up"', "--model", "model.cbm")
    for explainer in (monocf.load("m.mcf"), Explainer(model, cases, {"income": "up"})):
        assert best(explainer, pd.DataFrame({"income": [40], "owner": [True]})) == "already"
        assert best(explainer, pd.DataFrame({"income": [40], "owner": [False]})) == {"income": 50}
    with pytest.raises(DataError, match="exactly as in training"):
        Explainer(model, cases.assign(owner=np.where(cases["owner"], "Y", "N")))


def without_names(levels, ordered=False):
    """A model as XGBoost 2.1 saves it, with codes for its categories and no names."""
    cases = LOANS[["income"]].assign(term=pd.Categorical.from_codes(LOANS["debt"] % len(levels), levels, ordered))
    model = boosted().fit(cases, (cases["income"] >= 35 + 10 * cases["term"].cat.codes).astype(int))
    document = json.loads(model.get_booster().save_raw("json"))
    del document["learner"]["gradient_booster"]["model"]["cats"]
    document["version"] = [2, 1, 0]
    Path("model.json").write_text(json.dumps(document))
    return model, cases


def test_xgboost_without_category_names_asks_for_their_order(fit):
    model, cases = without_names([12, 24, 36, 60])
    cases.to_csv("cases.csv", index=False)
    assert "levels = [12, 24, 36, 60]" in fit("cases.csv", 'income = "up"', "--model", "model.json")
    assert not Path("m.mcf").exists()
    fit("cases.csv", 'income = "up"\nterm = { change = "never", levels = [12, 24, 36, 60] }', "--model", "model.json")
    assert_true_to(model, cases, list(monocf.load("m.mcf").explain(pd.read_csv("cases.csv"))))


@pytest.mark.parametrize("ordered", [True, False])
def test_the_order_of_a_parquet_files_categories_is_kept(fit, ordered):
    model, cases = without_names(["low", "mid", "high"], ordered)
    cases.to_parquet("cases.parquet")
    assert "Saved" in fit("cases.parquet", 'income = "up"', "--model", "model.json")
    for rows in (cases, pl.read_parquet("cases.parquet")):
        assert_true_to(model, cases, list(monocf.load("m.mcf").explain(rows)))


def test_recorded_scores_show_a_wrong_order(fit):
    model, cases = without_names(["low", "mid", "high"])
    cases.assign(risk=model.predict_proba(cases)[:, 0].round(4)).to_csv("cases.csv", index=False)
    right, wrong = (
        f'term = {{ change = "any", levels = {x} }}' for x in (["low", "mid", "high"], ["high", "low", "mid"])
    )
    assert "differs from risk" in fit("cases.csv", wrong, "--model", "model.json", "--scores", "risk")
    assert not Path("m.mcf").exists()
    assert "P(0) in all 1,200 rows" in fit("cases.csv", right, "--model", "model.json", "--scores", "risk")
    assert "Not compared with recorded scores" in fit("cases.csv", right, "--model", "model.json")
    assert "Did you mean 'risk'" in fit("cases.csv", right, "--model", "model.json", "--scores", "rsk")


@pytest.mark.filterwarnings("ignore:categorical_feature")
def test_lightgbm_levels_go_to_their_own_column():
    plain = LOANS[["income"]].assign(grade=LOANS["debt"] % 3 + 1, branch=LOANS["debt"] // 17)
    cases = plain.astype({"grade": pd.CategoricalDtype([1, 2, 3], ordered=True)})
    outcomes = (plain["income"] >= 25 + 8 * plain["grade"] + 15 * (plain["branch"] == 1)).astype(int)
    model = LGBMClassifier(n_estimators=30, verbose=-1).fit(cases, outcomes, categorical_feature=["branch"])
    with pytest.raises(DataError, match=r"types? as in training"):
        Explainer(model, plain, {"income": "up"})
    assert_true_to(model, cases, list(Explainer(model, cases, {"income": "up"}).explain(plain)))


def test_a_forest_that_gives_counts_is_refused():
    model = RandomForestClassifier(3, max_depth=3, random_state=0).fit(LOANS, APPROVED)
    for tree in (estimator.tree_ for estimator in model.estimators_):  # as scikit-learn 1.3 stored them
        tree.value[:] *= tree.weighted_n_node_samples[:, None, None]
    with pytest.raises(ModelError, match="counts, and not probabilities"):
        Explainer(make_pipeline(model), LOANS, {"income": "up"})


SHORT = [
    lambda x: pd.DataFrame({"a": np.float32([x])}),
    lambda x: pd.DataFrame({"a": np.float16([x])}),
    lambda x: pd.DataFrame({"a": pd.array([x], "Float32")}),
    lambda x: pd.DataFrame({"a": [Decimal(str(x))]}),
    lambda x: pl.DataFrame({"a": np.float32([x])}),
    lambda x: [{"a": np.float32(x)}],
]


@pytest.mark.parametrize("rows", SHORT)
def test_a_cell_that_reads_as_a_number_is_that_number(rows):
    cases = pd.DataFrame({"a": np.arange(11) / 10})
    model = DecisionTreeClassifier().fit(cases, cases["a"] > 0.75)
    assert best(Explainer(model, cases, {"a": Feature("up", step=0.1, max_move=0.1)}, desired=True), rows(0.7)) == {
        "a": 0.8
    }
    assert best(Explainer(model, cases, {"a": Feature("up", missing=[0.7])}, desired=True), rows(0.7)) == "impossible"


def test_one_row_of_a_float32_frame_reads_as_the_frame_does():
    cases = pd.DataFrame({"a": np.arange(11) / 10}, dtype="float32")
    model = DecisionTreeClassifier().fit(cases, cases["a"] > 0.75)
    explainer = Explainer(model, cases, {"a": Feature("up", step=0.1, max_move=0.1)}, desired=True)
    for row in (cases.iloc[7], cases.iloc[7].to_dict()):
        assert explainer.explain_one(row).counterfactuals[0].changes == {"a": 0.8}


@pytest.mark.filterwarnings("ignore:ratio differs from its formula")
def test_a_rounded_derived_column_does_not_make_the_rows_own_value_an_answer():
    cases = pd.DataFrame({"a": np.arange(1, 11) / 10, "b": 3.0}).assign(ratio=lambda x: (x["a"] / 3).round(2))
    cases = cases.astype("float32")
    model = DecisionTreeClassifier().fit(pd.DataFrame({"ratio": [0.23, 0.232]}), [0, 1])
    explainer = Explainer(model, cases, {"a": Feature("up", step=0.1)}, derived={"ratio": "a / b"})
    assert best(explainer, cases[6:7]) == {"a": 0.8}


def test_transform_output_follows_the_model_to_other_threads_and_files(tmp_path):
    cases = LOANS.assign(town=pd.Categorical(np.random.default_rng(0).choice(["Oslo", "Bern"], len(LOANS))))
    with sklearn.config_context(transform_output="pandas"):
        steps = make_column_transformer((StandardScaler(), ["income", "debt"]), remainder="passthrough")
        model = make_pipeline(steps, LGBMClassifier(n_estimators=20, verbose=-1)).fit(cases, APPROVED)
        explainer = Explainer(model, cases, {"income": "up", "debt": "down"})
        expected = list(explainer.explain(cases))
        assert_true_to(model, cases, expected)
    explainer.save(tmp_path / "m.mcf")
    for other in (explainer, pickle.loads(pickle.dumps(explainer)), monocf.load(tmp_path / "m.mcf")):
        with ThreadPoolExecutor(1) as pool:
            assert list(pool.submit(other.explain, cases).result()) == expected


def test_bands_from_cut_pass_through(tmp_path):
    cases = LOANS.assign(band=pd.cut(LOANS["debt"], [0, 30, np.inf]))
    steps = make_column_transformer((OneHotEncoder(), ["band"]), remainder="passthrough")
    model = make_pipeline(steps, DecisionTreeClassifier(random_state=0)).fit(cases, APPROVED)
    explainer = Explainer(model, cases, {"income": "up"})
    assert_true_to(model, cases, list(explainer.explain(cases)))
    with warnings.catch_warnings(action="ignore"):
        explainer.save(tmp_path / "m.mcf")
    assert best(monocf.load(tmp_path / "m.mcf", model=model), cases[:1]) == {"income": 50}


@pytest.mark.parametrize("in_cases", [True, False])
def test_an_infinite_ratio_passes_through_to_a_model_that_takes_it(in_cases, tmp_path):
    finite = LOANS.assign(ratio=RANDOM.random(SIZE))
    rows = finite.assign(ratio=finite["ratio"].where(finite.index % 7 > 0, np.inf))
    steps = make_column_transformer((StandardScaler(), ["income"]), remainder="passthrough")
    few = {"n_estimators": 10, "learning_rate": 0.5, "verbose": -1}
    for model in (boosted(), LGBMClassifier(**few), make_pipeline(steps, LGBMClassifier(**few))):
        Explainer(model.fit(finite, APPROVED), rows if in_cases else finite, {"income": "up"}).save(tmp_path / "m.mcf")
        explainer = monocf.load(tmp_path / "m.mcf")
        assert_true_to(model, rows, list(explainer.explain(rows)))
        assert explainer.reasons(rows[:1])[0].reasons
    explainer = Explainer(
        DecisionTreeClassifier().fit(finite, APPROVED), rows if in_cases else finite, {"income": "up"}
    )
    first, second = explainer.explain(rows[:2])
    assert (first.message, second.proved) == ("ratio is inf, for which the model has no score.", True)


class ReadsNotes:
    def predict_proba(self, rows):
        approved = (rows["income"] >= np.where(rows["note"].str.contains("LATE"), 60, 50)) & (rows["debt"] <= 30)
        return np.column_stack([~approved, approved]).astype(float)


@pytest.mark.filterwarnings("ignore:The model cannot be read exactly")
def test_free_text_passes_through():
    explainer = Explainer(ReadsNotes(), LOANS.assign(note=np.where(APPROVED, "fine", "paid late")), {"income": "up"})
    for note, income in (("a new phrase", 50), ("paid late", 50), ("paid LATE", 60)):
        assert best(explainer, LOANS[:1].assign(note=note)) == {"income": income}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "int32"])
def test_xgboost_takes_categories_of_small_integers(dtype):
    cases = LOANS.assign(term=(LOANS["debt"] % 3 * 12).astype(dtype).astype("category"))
    explainer = Explainer(boosted().fit(cases, APPROVED), cases, {"income": "up"})
    assert best(explainer, cases[:1]) == best(explainer, cases[:1].to_dict("records")) == {"income": 50}
