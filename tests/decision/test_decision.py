"""Requirements, and cutoffs that differ by row, against brute force."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from brute import are_valid, assert_exact, failed
from hypothesis import given, settings
from hypothesis import strategies as st
from problems import (
    assert_exact_with_each_bound,
    linked_problem,
    random_features,
    random_model,
    random_request,
    random_table,
)
from stumps import income_and_debt, whole_numbers

import monocf
from monocf import Explainer, Feature, SettingError

seeds = st.integers(0, 2**32 - 1)
POLICY = {
    "Size": "a >= 2",
    "Ratio": "b / a <= 0.05",
    "Fixed": "fixed < 1",
    "Either": "c <= 2 or a > 5",
    "Both": "1 <= c <= a",
}
CUTOFFS = ["0.4 + 0.3 * (fixed > 0)", "0.5 + fixed / 10"]
CASES = whole_numbers("income", "debt", "age").assign(product=np.resize(["card", "loan"], 101))
MODEL, FEATURES = income_and_debt(), {"income": "up", "debt": "down"}
REQUIRE = {"Debt burden": "debt / income <= 0.2", "Adult": "age >= 18"}


@settings(max_examples=35)
@given(seeds)
def test_answers_equal_brute_force(seed):
    random = np.random.default_rng(seed)
    table, features, options = (
        linked_problem(random) if seed % 2 else (random_table(random), random_features(random), {})
    )
    model, request = random_model(random, table), random_request(random)
    options["require"] = {name: rule for name, rule in POLICY.items() if random.random() < 0.3}
    if random.random() < 0.5:
        request["cutoff"] = CUTOFFS[random.integers(2)]
    if random.random() < 0.3:
        labels = model.predict(table) ^ (random.random(len(table)) < 0.1)
        options["also"] = [
            xgboost.XGBClassifier(n_estimators=4, max_depth=2, enable_categorical=True).fit(table, labels)
        ]
    rows, margin = table.head(7), (0, 0, 0.1)[random.integers(3)]
    explanations = assert_exact_with_each_bound(model, table, rows, features, **request, **options, margin=margin)
    missing = {name: list(x.missing) for name, x in features.items() if getattr(x, "missing", None)}
    broken = failed(rows, missing=missing, **options)
    assert [x.failed for x in explanations] == [tuple(name for name in broken if broken[name][at]) for at in range(7)]


class Opaque:
    """The same model, which monocf cannot read."""

    feature_names_in_ = ("income", "debt")

    def predict_proba(self, table):
        return MODEL.predict_proba(table)


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
@pytest.mark.parametrize(("model", "method"), [(MODEL, "mbc"), (MODEL, "gcf"), (Opaque(), "exact")])
def test_every_method_meets_the_whole_decision(model, method):
    cutoff = '0.6 + 0.3 * (product == "card")'  # the model never gives over 0.89
    explanations = Explainer(model, CASES, FEATURES, cutoff=cutoff, require=REQUIRE).explain(CASES, method=method)
    assert explanations.counts()["found"] > 5
    for at, explanation in enumerate(explanations):
        row, changes = CASES.iloc[[at]], [answer.changes for answer in explanation.counterfactuals]
        if changes:
            assert are_valid(Narrow(), row, changes, cutoff=cutoff, require=REQUIRE).all()
        if row["product"].item() == "card" or row["age"].item() < 18:
            assert explanation.status in ("not_found", "impossible")


class Narrow:
    """The model, for a table with more columns than it reads."""

    def predict_proba(self, table):
        return MODEL.predict_proba(table[["income", "debt"]])


def test_failed_rules_are_named_everywhere(tmp_path):
    rows = pd.DataFrame({"income": [60, 60, 90, None], "debt": [20, 20, 10, 10], "age": [30, 17, 30, 30]})
    Explainer(MODEL, CASES, FEATURES, require=REQUIRE).save(tmp_path / "policy.mcf")
    explainer = monocf.load(tmp_path / "policy.mcf")
    explanations = explainer.explain(rows, k=1)
    frame = explanations.to_frame()
    assert frame["status"].tolist() == ["found", "impossible", "already", "impossible"]
    assert frame["failed"].fillna("").tolist() == ["Debt burden", "Debt burden; Adult", "", "Debt burden"]
    assert explanations[0].counterfactuals[0].changes == {"debt": 12}
    assert "fails Debt burden, Adult" in str(explanations[1])

    (minor,) = explainer.diagnose(rows[1:2])
    assert (minor.failed, minor.blockers, minor.best_probability) == (("Debt burden", "Adult"), {"age": 17}, None)
    assert (
        minor.summary[0] == "This breaks the rules 'Debt burden' and 'Adult', and no allowed change meets the policy."
    )
    (limited,) = explainer.diagnose(rows[:1], features={"income": "never", "debt": Feature("down", max_move=5)})
    assert {"debt": 12} in [loosening.changes for loosening in limited.loosenings]


def test_the_best_within_reach_meets_the_policy():
    explainer = Explainer(MODEL, CASES, FEATURES, cutoff='0.6 + 0.3 * (product == "card")', require=REQUIRE)
    (card,) = explainer.diagnose([{"income": 60, "debt": 20, "age": 30, "product": "card"}])
    assert (card.best_changes, card.blockers) == ({"debt": 12}, {"product": "card"})
    assert "(acceptance needs 0.9)" in card.summary[2]


def test_a_row_without_a_threshold_is_unreadable():
    explainer = Explainer(MODEL, CASES, FEATURES, cutoff="0.5 + age / 1000")
    result = explainer.explain_one({"income": 60, "debt": 20, "age": None})
    assert result.status == "unreadable"
    assert "0.5 + age / 1000" in result.message


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cutoff": "0.5 + agee"}, "Did you mean 'age'"),
        ({"cutoff": "60%"}, "Expected a probability"),
        ({"require": ["age >= 18"]}, "a name for each condition"),
        ({"require": {"Adult": "age"}}, "compares nothing"),
        ({"at_least": 0.6}, "Set cutoff instead"),
        ({"at_least": 600, "cutoff": 0.6}, "Set one kind"),
        ({"at_least": 600, "at_most": 500}, "no score is accepted"),
    ],
)
def test_senseless_settings_are_refused(options, message):
    with pytest.raises(SettingError, match=message):
        Explainer(MODEL, CASES, FEATURES, **options)


def test_one_call_may_unlock_what_sets_the_threshold():
    model, cutoff, cases = income_and_debt("age"), "0.95 - age / 110", CASES.drop(columns="product")
    features = {"income": Feature("up", step=10), "debt": Feature("down", step=10)}
    unlocked = features | {"age": Feature("up", step=10)}
    got = Explainer(model, cases, features, cutoff=cutoff).explain(cases.head(8), features=unlocked)
    expected = assert_exact(model, cases, cases.head(8), unlocked, cutoff=cutoff)
    assert list(got) == list(expected)
    assert any("age" in answer.changes for x in got for answer in x.counterfactuals)
