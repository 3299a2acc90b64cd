"""Small examples, worked out in the comments."""

import dataclasses
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.decomposition import KernelPCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from stumps import income_and_debt, model_of

from monocf import GCF, MBC, Explainer, Feature, MonocfWarning, SettingError, fit, measures

# The model approves when income >= 50 and debt <= 30. Every column runs from 0 to 100, so a gap of 2 is a difference.
CASES = pd.DataFrame(
    [
        (40, 20, 50),  # 0 rejected
        (63, 21, 51),  # 1 accepted: differs from 0 in income alone
        (0, 100, 0),  # 2 rejected
        (100, 0, 100),  # 3 accepted
        (70, 60, 10),  # 4 rejected
        (71, 12, 10),  # 5 accepted: differs from 4 in debt alone
    ],
    columns=["income", "debt", "age"],
)
UP_AND_DOWN = {"income": "up", "debt": "down"}
KEEP_ALL = {"min_share": 0}


def explainer_of(features=UP_AND_DOWN, cases=CASES, **options):
    return Explainer(income_and_debt("age"), cases, features, **options)


def answer(explainer, row, method, max_changes=1, **options):
    return explainer.explain_one(dict(zip(CASES, row, strict=True)), max_changes=max_changes, method=method, **options)


def only(explanation):
    (counterfactual,) = explanation.counterfactuals
    return counterfactual.changes, counterfactual.precedent


def test_explanation_cases_and_elimination():
    explainer = explainer_of()
    cases = explainer.explanation_cases(MBC(**KEEP_ALL), max_changes=1)
    assert (cases.count, cases.share, cases.dropped) == (2, 2 / 15, ())
    # At 1% a gap of 1 is a difference, and both pairs have too many.
    assert explainer.explanation_cases(MBC(0.01, 0), 1).count == 0
    # Dropping age, which the model ignores, adds no pair. With income alone, all 9 opposite pairs differ but (4, 5).
    cases = explainer.explanation_cases(GCF(min_share=0.2), 1)
    assert (cases.count, cases.kept, cases.dropped) == (8, ("income",), ("age", "debt"))
    assert str(cases) == "8 explanation cases (53.33% of all pairs); dropped: age, debt"
    # Elimination stops at max_changes features, even where the share is out of reach.
    assert explainer.explanation_cases(MBC(min_share=1), 2).kept == ("income", "debt")
    assert explainer.explanation_cases("mbc", None).count == 9


def test_cases_are_built_on_first_use_and_shared(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("monocf.case_based.cases._rank", lambda _: pytest.fail("The exact search ranked the cases"))
        explainer = explainer_of()
        answer(explainer, (45, 25, 50), "exact")
    assert explainer.explanation_cases("mbc") is explainer.explanation_cases(GCF())


def test_missing_matches_missing_and_nothing_else():
    cases = CASES.assign(age=[-9, np.nan, 0, 100, np.nan, 10])
    explainer = explainer_of({**UP_AND_DOWN, "age": Feature("never", missing=[-9])}, cases)
    assert explainer.explanation_cases(MBC(**KEEP_ALL), 1).count == 1
    assert only(answer(explainer, (45, 25, np.nan), MBC(**KEEP_ALL))) == ({"income": 50}, (0, 1))


def test_mbc_goes_to_the_boundary_where_gcf_copies_the_partner():
    explainer = explainer_of()
    assert only(answer(explainer, (45, 25, 50), MBC(**KEEP_ALL))) == ({"income": 50}, (0, 1))
    assert only(answer(explainer, (45, 25, 50), GCF(**KEEP_ALL))) == ({"income": 63}, (0, 1))
    assert only(answer(explainer, (75, 55, 10), MBC(**KEEP_ALL))) == ({"debt": 30}, (4, 5))
    assert only(answer(explainer, (75, 55, 10), GCF(**KEEP_ALL))) == ({"debt": 12}, (4, 5))


@pytest.mark.parametrize(
    ("limit", "income"),
    [
        (Feature("up", step=10), 70),
        (Feature("up", max_move=9), 54),
        (Feature("up", max=58, step=5), 55),
        (Feature("up", values=[10, 55, 90]), 90),
    ],
)
def test_gcf_rounds_outwards_and_stays_within_limits(limit, income):
    got = answer(explainer_of(), (45, 25, 50), GCF(**KEEP_ALL), features={"income": limit})
    assert only(got)[0] == {"income": income}


def test_gcf_does_not_round_a_float32_up_a_step():
    cases = (CASES / 100).astype("float32").assign(income=np.float32([0.1, 0.3, 0, 1, 0.15, 0.9]))
    model = model_of(list(cases), ("income", 0.2, -2, 2))
    explainer = Explainer(model, cases, {"income": Feature("up", step=0.01)})
    assert only(explainer.explain(cases[:1], max_changes=1, method=GCF(**KEEP_ALL))[0])[0] == {"income": 0.3}


def test_gcf_adapts_with_the_nearest_accepted_case_that_works():
    # The rule forbids case 1's income of 63. Case 5 is the next nearest, at 26 + 13 + 40, and has 71.
    explainer = explainer_of(rules=["4 <= abs(income - 63)"])
    assert only(answer(explainer, (45, 25, 50), GCF(**KEEP_ALL))) == ({"income": 71}, (0, 1))


def test_derived_features_follow_and_take_no_part_in_distance():
    cases = CASES.assign(spare=CASES.income - CASES.debt)
    model = model_of(list(cases), ("spare", 35, -2, 2))
    explainer = Explainer(model, cases, {"income": "up"}, derived={"spare": "income - debt"})
    assert explainer.explanation_cases().kept == ("income", "debt", "age")
    for method, income in ((MBC(**KEEP_ALL), 60), (GCF(**KEEP_ALL), 63)):
        (best,) = answer(explainer, (45, 25, 50), method).counterfactuals
        assert (best.changes, best.derived) == ({"income": income}, {"spare": income - 25})


def test_each_kind_of_failure_says_why():
    explainer, mbc, gcf = explainer_of(), MBC(**KEEP_ALL), GCF(**KEEP_ALL)
    assert "(case 2) has no partner" in answer(explainer, (5, 95, 0), mbc).message
    # Nearest to case 0, which suggests income, but its trouble is debt.
    assert "(case 0) suggests, among income" in answer(explainer, (50, 31, 50), mbc).message
    assert "features that case 0 suggests" in answer(explainer, (50, 31, 50), gcf).message
    assert "No explanation case" in answer(explainer_of({"age": "any"}), (50, 31, 50), gcf).message
    for method in (MBC(min_share=1), GCF(min_share=1)):
        assert "was dropped" in answer(explainer_of({"debt": "down"}), (50, 31, 50), method).message
        with pytest.warns(MonocfWarning):
            one_sided = explainer_of(cases=CASES[1::2])
        assert "same outcome" in answer(one_sided, (50, 31, 50), method).message


def test_gcf_keeps_to_the_time_limit():
    got = answer(explainer_of(), (50, 31, 50), GCF(**KEEP_ALL), time_limit=1e-9)
    assert (got.status, got.proved) == ("timeout", False)


def test_a_model_without_importances_or_trees():
    model = make_pipeline(KernelPCA(), LogisticRegression()).fit(CASES.assign(age=0), [0, 1, 0, 1, 0, 1])
    explainer = Explainer(model, CASES, UP_AND_DOWN)
    assert explainer.explanation_cases(MBC(min_share=1), 2).dropped == ("age",)
    for method in (MBC(**KEEP_ALL), GCF(**KEEP_ALL)):
        changes, precedent = only(answer(explainer, (40, 20, 50), method))
        assert precedent == (0, 1)
        assert model.predict(CASES[:1].assign(**changes)) == 1


def test_cases_that_the_model_cannot_take_are_left_out_but_keep_their_positions():
    known = CASES.replace(71, 70).assign(town=["north", "north", "south", "south", "north", "north"])
    table = pd.concat([known.assign(outcome=[0, 1, 0, 1, 0, 1])] * 20)
    model = fit(table, "outcome", 1, UP_AND_DOWN, folds=0).model
    explainer = Explainer(model, pd.concat([known[:1].assign(town="never seen"), known]), UP_AND_DOWN)
    assert explainer.explanation_cases(GCF(**KEEP_ALL), 1).share == 2 / 15
    for method in (MBC(**KEEP_ALL), GCF(**KEEP_ALL)):
        assert only(explainer.explain(known[4:5], max_changes=1, method=method)[0])[1] == (5, 6)


@pytest.mark.parametrize("options", [{"tolerance": 2}, {"tolerance": "2%"}, {"min_share": -1}, {"min_share": math.nan}])
def test_options_are_checked(options):
    with pytest.raises(SettingError, match=next(iter(options))):
        MBC(**options)


def test_methods_are_plain_values():
    assert pickle.loads(pickle.dumps(GCF(0.1))) == GCF(0.1) != MBC(0.1)
    with pytest.raises(dataclasses.FrozenInstanceError):
        GCF().tolerance = 0.5
    with pytest.raises(SettingError, match="no explanation cases"):
        explainer_of().explanation_cases("exact")
    with pytest.raises(SettingError, match="max_changes"):
        explainer_of().explanation_cases(max_changes=0)


def test_measures():
    # Income >= 50, debt <= 30 or age >= 90 is enough. Debt may fall by 20 at most, and the others rise by 50.
    model = model_of(list(CASES), ("income", 50, ("debt", 31, 2, ("age", 90, -2, 2, True)), 2))
    features = {"income": Feature("up", max_move=50), "debt": Feature("down", max_move=20), "age": "up"}
    rows = pd.DataFrame([(45, 40, 60), (60, 0, 0), (-10, 100, np.nan), (0, 100, np.nan)], columns=list(CASES))
    explainer = Explainer(model, CASES, features)
    explanations = explainer.explain(rows)
    assert [x.status for x in explanations] == ["found", "already", "impossible", "found"]

    def check(got, first, last):
        np.testing.assert_allclose(got, [first, np.nan, np.nan, last])

    assert measures.coverage(explanations) == 2 / 3
    check(measures.number_of_changes(explanations), 1, 1)
    check(measures.sim_query(explanations), 1 - 0.05 / 3, 1 - 0.5 / 3)
    check(measures.sim_query(explanations, over=["income", "age"]), 1 - 0.05 / 2, 1 - 0.5 / 2)
    # (50, 40, 60) is 10 + 20 + 10 from case 0. (50, 100, missing) is 50 + 0 from case 2, and a whole range in age.
    check(measures.sim_data(explanations, explainer), 1 - 0.4 / 3, 1 - 1.5 / 3)
    # The first row's answers move by 5, 10 and 30 along different axes.
    check(measures.diversity(explanations), (0.15 + 0.35 + 0.4) / 3, 0)
    with pytest.raises(SettingError, match="Did you mean 'income'"):
        measures.sim_query(explanations, over=["incom"])


@pytest.mark.parametrize("library", [pd, pl])
def test_evaluate_also_compares_on_the_rows_that_all_cover(library):
    # All three answer the first row. Only exact answers the second, by lowering debt by 1.
    rows = library.DataFrame({"income": ["45", "50", "90", "lots"], "debt": [25, 31, 0, 0], "age": [50] * 4})
    with pytest.warns(MonocfWarning, match="1 unreadable of 4"):
        frame = measures.evaluate(explainer_of(), rows, ["exact", "mbc", "gcf"], max_changes=1)
    assert isinstance(frame, library.DataFrame)
    expected = {
        "queries": [2, 2, 2],
        "coverage": [1, 0.5, 0.5],
        "cost": [0.03, 0.05, 0.18],
        "sim_query": [1 - 0.03 / 3, 1 - 0.05 / 3, 1 - 0.18 / 3],
        "shared": [1, 1, 1],
        "shared_sim_query": [1 - 0.05 / 3, 1 - 0.05 / 3, 1 - 0.18 / 3],
        "shared_sim_data": [1 - 0.15 / 3, 1 - 0.15 / 3, 1 - 0.05 / 3],
    }
    assert list(frame["method"]) == ["exact", "mbc", "gcf"]
    for name, values in expected.items():
        assert list(frame[name]) == pytest.approx(values), name
