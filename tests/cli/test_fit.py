from pathlib import Path

import numpy as np
import pandas as pd
import pmml
import polars as pl
import pytest
import xgboost

import monocf
from monocf.cli.jobs.synthetic import loans
from monocf.explainer.core import problem_of

TABLE = loans(400)
APPROVED = (TABLE["approved"] == "yes").to_numpy()
X = TABLE["income", "loan_amount", "credit_history"].to_pandas()
X["credit_history"] = X["credit_history"].astype("category")
FEATURES = '[features]\nincome = { change = "up", step = 50 }\nloan_amount = "down"\n'
FIT = ("fit", "rows.csv", "--spec", "spec.toml", "-o", "m.mcf")
OWN = (*FIT, "--model", "model.json")


def prepare(top, table=TABLE, features=FEATURES):
    table.write_csv("rows.csv")
    Path("spec.toml").write_text(f'id = "applicant_id"\n{top}\n{features}')


def train(outcomes, path="model.json", cases=X):
    model = xgboost.XGBClassifier(n_estimators=10, max_depth=3, enable_categorical=True).fit(
        cases, outcomes.astype(int)
    )
    model.save_model(path)
    return model


def test_every_key_reaches_the_explainer(run):
    settings = {
        "target": "approved",
        "desired": "yes",
        "ignore": ["gender"],
        "cutoff": 0.6,
        "margin": 0.05,
        "seed": 3,
        "folds": 2,
        "companions": 1,
        "rules": ["loan_amount >= income"],
    }
    tables = '[derived]\nratio = "loan_amount / income"\n[params]\nn_estimators = 9\n[one_hot]\njob = ["a", "b"]\n'
    table = TABLE.with_columns(a=(pl.col("years_employed") < 2).cast(int), b=(pl.col("years_employed") > 8).cast(int))
    top = "\n".join(f"{key} = {value!r}" for key, value in settings.items())
    prepare(f'{top}\n{tables}[reason_groups]\nMoney = ["income", "card_debt"]', table)
    printed = run(*FIT).stdout
    expected = monocf.fit(
        table,
        features={"income": {"change": "up", "step": 50}, "loan_amount": "down"},
        id="applicant_id",
        derived={"ratio": "loan_amount / income"},
        params={"n_estimators": 9},
        one_hot={"job": ["a", "b"]},
        reason_groups={"Money": ["income", "card_debt"]},
        **settings,
    )
    assert str(expected.report) in printed
    loaded = monocf.load("m.mcf")
    assert problem_of(loaded).settings == problem_of(expected).settings
    assert loaded.explain(table[:40]) == expected.explain(table[:40])


@pytest.mark.parametrize(("labels", "desired"), [(("no", "yes"), '"yes"'), ((2, 1), "1")])
@pytest.mark.parametrize("good_class", [0, 1])
def test_the_desired_class_of_a_saved_model_comes_from_the_target(run, labels, desired, good_class):
    model = train(np.equal(APPROVED, good_class))
    prepare(f'target = "approved"\ndesired = {desired}', TABLE.with_columns(approved=np.take(labels, APPROVED)))
    assert f"Class {good_class} of model.json is approved = {labels[1]}" in run(*OWN).stdout
    run("explain", "m.mcf", "rows.csv", "-k", 1, "-o", "out.parquet")
    result = pl.read_parquet("out.parquet")
    assert (result["status"] == "already").to_list() == (model.predict(X) == good_class).tolist()
    found = (result["status"] == "found").to_numpy()
    moved = X.assign(**{x: result[f"new_{x}"].fill_null(TABLE[x]).to_numpy() for x in ("income", "loan_amount")})
    assert found.any()
    assert (model.predict(moved[found]) == good_class).all()


def test_categories_are_spelt_as_the_model_knows_them(run):
    cases = X.assign(credit_history=X["credit_history"].cat.rename_categories(" {}".format))
    model = train(APPROVED, cases=cases)
    prepare('target = "approved"\ndesired = "yes"')
    run(*OWN)
    assert [x.status == "already" for x in monocf.load("m.mcf").explain(TABLE, k=1)] == model.predict(cases).tolist()


def test_a_class_that_the_target_does_not_settle_is_asked_for(run):
    train(~APPROVED)
    prepare('target = "approved"\ndesired = 1', TABLE.with_columns(approved=APPROVED.astype(int)))
    assert "it is class 0 that predicts" in run(*OWN, status=2).stderr
    shuffled = TABLE.with_columns(approved=np.random.default_rng(0).choice(["yes", "no"], 400))
    prepare('target = "approved"\ndesired = "yes"', shuffled)
    assert "no one class clearly predicts" in run(*OWN, status=2).stderr
    prepare('ignore = ["approved"]\ndesired = 0', shuffled)
    run(*OWN)
    assert monocf.load("m.mcf").desired == 0


@pytest.mark.parametrize("good_class", [0, 1])
def test_also_lies_beside_the_spec_and_must_accept_too(run, good_class):
    prepare('target = "approved"\ndesired = "yes"\nfolds = 0\nparams.n_estimators = 20\nalso = ["other.json"]')
    Path("specs").mkdir()
    Path("spec.toml").rename("specs/spec.toml")
    other = train(np.equal(APPROVED, good_class), "specs/other.json")
    run("fit", "rows.csv", "--spec", "specs/spec.toml", "-o", "m.mcf")
    explanations = monocf.load("m.mcf").explain(TABLE, k=1)
    assert np.mean(np.equal([x.status == "already" for x in explanations], APPROVED)) > 0.8
    answers = {at: x.counterfactuals[0].changes for at, x in enumerate(explanations) if x.counterfactuals}
    moved = pd.concat(X.iloc[[at]].assign(**changes) for at, changes in answers.items())
    assert (other.predict(moved) == good_class).all()


@pytest.mark.parametrize(
    ("top", "message"),
    [
        ("desired = 1\nseed = 1\ncompanions = 2", "take seed and companions out"),
        ('desired = 1\nignore = ["credit_history"]', "model.json reads 'credit_history'"),
        ('desired = 1\nignore = ["gendre"]', "Did you mean 'gender'"),
        ('desired = "yes"', "not a class of the model"),
        ('desired = 1\ntarget = "approved"', "which approved never is"),
    ],
)
def test_mistakes_with_a_saved_model(run, top, message):
    train(APPROVED)
    prepare(top)
    assert message in run(*OWN, status=2).stderr
    assert not Path("m.mcf").exists()


def test_nothing_changeable_warns_and_then_refuses(run):
    prepare('target = "approved"\ndesired = "yes"\nfolds = 0', features="")
    assert run(*FIT).stderr.startswith("Warning: There can be no advice")
    assert "No feature may change" in run("explain", "m.mcf", "rows.csv", status=2).stderr


def test_a_table_with_no_rows_cannot_be_fitted(demo):
    pl.read_csv("loans.csv").clear().write_csv("loans.csv")
    assert "has no rows" in demo("fit", "loans.csv", "--spec", "spec.toml", "-o", "m.mcf", status=2).stderr


def test_recorded_scores_confirm_a_pmml_file_and_show_the_rows_left_out(run):
    Path("model.pmml").write_text(pmml.document(pmml.model("RegressionModel", pmml.equation(1, income=2, debt=-1))))
    Path("spec.toml").write_text('at_least = 9\n[features]\nincome = { change = "up" }\n')
    cases = pmml.people()
    recorded = 1 + 2 * cases["income"] - cases["debt"]
    words = "fit", "cases.csv", "--spec", "spec.toml", "--model", "model.pmml", "--scores", "old", "-o", "m.mcf"
    cases.assign(old=recorded.fillna(0)).to_csv("cases.csv", index=False)
    printed = " ".join(run(*words).output.split())
    assert f"in all {recorded.count()} rows" in printed
    assert f"though scored there: {recorded.isna().sum()} rows" in printed
    cases.assign(old=recorded + 1).to_csv("cases.csv", index=False)
    assert "differs from old" in run(*words, status=2).output
