import math
import pickle
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from xgboost import XGBClassifier

import monocf
from monocf import Explainer, Feature, ModelError, SettingError
from monocf.explainer.core import problem_of
from monocf.reasons import shapley

CHANGEABLE = {"income": Feature("up", label="monthly income", unit="$"), "debt": "down"}


def applicants(size, seed=0):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": random.integers(10, 90, size) * 100.0,
            "debt": random.integers(0, 60, size) * 100.0,
            "defaults": random.integers(0, 2, size),
            "region": pd.Categorical(random.choice(list("NESW"), size)),
            "years": random.integers(0, 30, size).astype(float),
        }
    )
    score = (table.income - table.debt) / 1000 - 3 * table.defaults * (table.years < 20) + table.region.isin(["N", "S"])
    table.loc[random.random(size) < 0.1, "income"] = np.nan
    return table, (score + random.normal(size=size)).to_numpy()


def train(table, label, **options):
    options = {"n_estimators": 12, "max_depth": 5, "enable_categorical": True, "n_jobs": 1, **options}
    return XGBClassifier(**options).fit(table, label)


def by_enumeration(score, row, cases, players):
    """The definition: every coalition takes its columns from the row and the rest from each case."""
    coalitions = list(product((0, 1), repeat=len(players)))
    hybrids = pd.concat([cases] * len(coalitions), ignore_index=True)
    for at, columns in enumerate(players.values()):
        for column in columns:
            hybrids.loc[np.repeat([x[at] == 1 for x in coalitions], len(cases)), column] = row[column]
    means = np.asarray(score(hybrids), dtype=float).reshape(len(coalitions), -1).mean(axis=1)
    worth = dict(zip(coalitions, means, strict=True))
    return {
        name: sum(
            (worth[(*x[:at], 1, *x[at + 1 :])] - worth[x]) / (len(x) * math.comb(len(x) - 1, sum(x)))
            for x in coalitions
            if not x[at]
        )
        for at, name in enumerate(players)
    }


def alone(table):
    return {name: [name] for name in table}


def assert_ranked(result, shortfalls):
    expected = {name: x for name, x in sorted(shortfalls.items(), key=lambda item: -item[1]) if x > 1e-6}
    assert [reason.name for reason in result.reasons] == list(expected)
    assert [reason.shortfall for reason in result.reasons] == pytest.approx(list(expected.values()), abs=1e-5)


@pytest.fixture(scope="module")
def lender():
    table, score = applicants(600)
    model = train(table, score > 1, monotone_constraints={"income": 1, "debt": -1})
    return Explainer(model, table.head(60), CHANGEABLE, cutoff=0.6), table.head(60)


@pytest.mark.parametrize(("classes", "desired"), [(2, 1), (2, 0), (3, 2)])
def test_contributions_are_the_shapley_values_of_the_margin(classes, desired):
    table, score = applicants(600, seed=classes + desired)
    model, cases, rows = train(table, np.digitize(score, [1, 3][: classes - 1])), table.head(50), table.tail(14)

    def margin(frame):
        margins = model.predict(frame, output_margin=True)
        return margins * (2 * desired - 1) if classes == 2 else margins[:, 2] - margins[:, :2].mean(axis=1)

    refused = [x for x in Explainer(model, cases, CHANGEABLE, desired=desired).reasons(rows, k=None) if x.reasons]
    assert len(refused) >= 3
    for result in refused:
        truth = by_enumeration(margin, rows.loc[result.id], cases, alone(table))
        assert_ranked(result, {name: -x for name, x in truth.items()})
        assert not result.estimated
        assert all(x.contribution == pytest.approx(truth[x.name], abs=1e-5) for x in result.reasons)


@pytest.mark.parametrize(("classes", "desired"), [(2, 1), (2, 0), (3, 2)])
def test_a_linear_model_gets_exact_values_too(classes, desired):
    table, score = applicants(120)
    table = table.drop(columns="defaults")
    steps = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["income", "debt"]),
        (FunctionTransformer(np.log1p), ["years"]),
        (OneHotEncoder(), ["region"]),
    )
    model = make_pipeline(steps, LogisticRegression()).fit(table, np.digitize(score, [1, 3][: classes - 1]))

    def raw(rows):
        logits = model.decision_function(rows)
        if classes == 2:
            return logits if desired else -logits
        return logits[:, desired] - np.delete(logits, desired, axis=1).mean(axis=1)

    rows = table[model.predict(table) != desired][:4]
    results = Explainer(model, table, desired=desired).reasons(rows, k=None)
    for (_, row), result in zip(rows.iterrows(), results, strict=True):
        expected = by_enumeration(raw, row, table, alone(table))
        assert not result.estimated
        assert_ranked(result, {name: -value for name, value in expected.items()})


def test_deep_trees_whose_patterns_collide_still_add_up():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000, 30))).add_prefix("x")
    model = train(table, random.random(3000) < 0.5, n_estimators=2, max_depth=24, min_child_weight=0)
    values = shapley.shapley_of(problem := problem_of(Explainer(model, table, {"x0": "up"})).decision)
    assert values.leaves.steps[:, shapley.WIDTH].max() > 12
    assert len(values.sample) == shapley.SAMPLE
    margin, average = (model.predict(x, output_margin=True) for x in (problem.cases[:1100], values.sample))
    assert values.values(problem.cases[:1100]).sum(axis=1) == pytest.approx(margin - average.mean(), abs=1e-5)


def test_the_cutoff_reference_is_those_who_were_only_just_accepted(lender):
    explainer, cases = lender
    probability = pd.Series(explainer.model.predict_proba(cases)[:, 1])

    def truth(at):
        margin = lambda frame: explainer.model.predict(frame, output_margin=True)  # noqa: E731
        return pd.Series(by_enumeration(margin, cases.loc[at], cases, alone(cases)))

    assert (probability >= 0.6).sum() > 20
    average = sum(map(truth, probability[probability >= 0.6].nsmallest(20).index)) / 20
    results = explainer.reasons(cases, k=None, reference="cutoff")
    for at in probability[probability < 0.6].index[:5]:
        assert_ranked(results[at], average - truth(at))


def test_one_hot_columns_are_one_factor_and_derived_columns_their_own():
    table, score = applicants(600)
    table = pd.get_dummies(table.drop(columns="years").assign(burden=table.debt / table.income), dtype=int)
    model, cases = train(table, score > 1), table.head(50)
    flags = [name for name in table if name.startswith("region")]
    explainer = Explainer(model, cases, CHANGEABLE, one_hot={"region": flags}, derived={"burden": "debt / income"})
    players, named = alone(table.drop(columns=flags)) | {"region": flags}, set()
    for result in [x for x in explainer.reasons(cases, k=None) if x.reasons][:8]:
        truth = by_enumeration(lambda x: model.predict(x, output_margin=True), cases.loc[result.id], cases, players)
        assert_ranked(result, {name: -x for name, x in truth.items()})
        named |= {reason.name for reason in result.reasons}
    assert {"region", "burden"} <= named


def test_groups_add_up_their_members(lender):
    explainer, cases = lender
    groups = {"Affordability": ["debt", "income"]}
    results = explainer.reasons(cases, k=None, groups=groups)
    assert (
        Explainer(explainer.model, cases, CHANGEABLE, cutoff=0.6, reason_groups=groups).reasons(cases, None) == results
    )
    result = next(x for x in results if x.reasons and x.reasons[0].name == "Affordability")
    row, reason = cases.loc[result.id], result.reasons[0]
    truth = by_enumeration(lambda x: explainer.model.predict(x, output_margin=True), row, cases, alone(cases))
    assert reason.contribution == pytest.approx(truth["debt"] + truth["income"], abs=1e-5)
    assert reason.features == ("income", "debt")
    assert reason.values["debt"] == row.debt
    assert reason.text.startswith("Affordability lowered the score: ")


def test_sentences_name_the_rows_own_values_and_fixed_facts(lender):
    row = {"income": 1200, "debt": 5500, "defaults": 1, "region": "N", "years": 3}
    texts = {reason.name: reason.text for reason in lender[0].reasons([row])[0].reasons}
    assert texts["income"] == "Low monthly income ($1,200) lowered the score."
    assert texts["debt"] == "High debt (5,500) lowered the score."
    assert texts["defaults"] == "Defaults (1) lowered the score."
    assert len(lender[0].reasons([row], k=2)[0].reasons) == 2


class Logistic:
    classes_ = (0, 1)

    def margin(self, x):
        return (x.income - x.debt) / 2000 - 2 * x.defaults * (x.years < 20) * (x.debt > 1500)

    def predict_proba(self, x):
        return expit(np.column_stack([-self.margin(x), self.margin(x)]))


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
def test_a_black_box_gets_a_repeatable_estimate():
    cases = applicants(70)[0].dropna()
    explainer = Explainer(Logistic(), cases, CHANGEABLE)
    results = explainer.reasons(cases, k=None)
    refused = [x for x in results if x.status == "refused"]
    assert len(refused) > 5
    for result in refused[:6]:
        truth = by_enumeration(Logistic().margin, cases.loc[result.id], cases, alone(cases))
        assert result.estimated
        assert "about" in str(result)
        assert result.reasons[0].shortfall == pytest.approx(-min(truth.values()), abs=0.08)
        assert all(x.contribution == pytest.approx(truth[x.name], abs=0.08) for x in result.reasons)
        assert "region" not in [x.name for x in result.reasons]
    assert Explainer(Logistic(), cases, CHANGEABLE).reasons(cases[::-1], k=None)[::-1] == list(results)


def test_rows_keep_their_order_library_and_troubles():
    table, score = applicants(300)
    table = pl.from_pandas(table.astype({"region": str}).assign(key=[f"A{n}" for n in range(300)], good=score > 1))
    explainer = monocf.fit(table, "good", True, CHANGEABLE, id="key", folds=0, params={"n_estimators": 10})
    rows = table.head(30).with_columns(region=pl.when(pl.col("key") == "A1").then(pl.lit("Mars")).otherwise("region"))
    results = explainer.reasons(rows)
    assert [x.id for x in results] == rows["key"].to_list()
    assert (results[1].status, results[1].probability, results[1].reasons) == ("unreadable", None, ())
    assert "Mars" in results[1].message
    others = [results[0], *results[2:]]
    assert [x.status == "already" for x in others] == explainer.model.predict(rows.remove(key="A1")).tolist()
    assert not any(x.reasons for x in others if x.status == "already")
    assert [explainer.reasons(rows[at])[0] for at in range(30)] == list(results)
    assert pickle.loads(pickle.dumps(results)) == results

    frame = results.to_frame()
    assert frame["id"].to_list() == [x.id for x in results for _ in x.reasons or [None]]
    assert frame["text"].drop_nulls().to_list() == [reason.text for x in results for reason in x.reasons]
    assert "30 rows" in repr(results)
    assert explainer.reasons(rows.head(0)).to_frame().schema == frame.schema


def test_a_refusal_above_the_average_says_what_to_try(lender):
    explainer, cases = lender
    best = cases.iloc[[explainer.model.predict_proba(cases)[:, 1].argmax()]]
    with pytest.warns(monocf.MonocfWarning):
        strict = Explainer(explainer.model, cases, CHANGEABLE, cutoff=1)
    result = strict.reasons(best, groups={"Everything": list(cases)})[0]
    assert (result.status, result.reasons) == ("refused", ())
    assert "reference='cutoff'" in result.message
    with pytest.raises(SettingError, match="No row of the case base is accepted"):
        strict.reasons(best, reference="cutoff")


def test_a_refitted_model_is_noticed():
    table, score = applicants(200)
    explainer = Explainer(model := train(table, score > 1), table, CHANGEABLE)
    explainer.reasons(table)
    model.fit(table, score < 1)
    with pytest.raises(ModelError, match="no longer predicts"):
        explainer.reasons(table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k": 0}, "k is 0"),
        ({"reference": "cutof"}, "Did you mean 'cutoff'"),
        ({"groups": {"Money": ["incme"]}}, "Did you mean 'income'"),
        ({"groups": {"Money": "income"}}, "list of columns"),
        ({"groups": {"A": ["debt"], "B": ["debt"]}}, "'A' and 'B'"),
        ({"groups": {"debt": ["income"]}}, "name of a column"),
    ],
)
def test_senseless_settings_are_refused(lender, options, message):
    with pytest.raises(SettingError, match=message):
        lender[0].reasons(lender[1], **options)
