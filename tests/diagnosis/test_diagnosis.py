"""Each part of a diagnosis, checked through the model's own predict."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from brute import accepts, apply_changes, are_valid, moves
from problems import random_features, random_model, random_table
from stumps import income_and_debt, logit, model_of, whole_numbers

from monocf import Explainer, Feature

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
CASES = whole_numbers("income", "debt")


def diagnose(standing, row, **options):
    return Explainer(income_and_debt(), CASES, standing).diagnose([row], **options)[0]


@pytest.mark.parametrize(
    ("income", "text"),
    [
        (Feature("up", max=45), "Let income go up to 50, past its limit of 45"),
        (Feature("up", max_move="10%"), "Let income move by 10 instead of 4"),
        (Feature("any", max=45, max_move=2), "Let income go up to 50, past its limit of 45 and let income move by 10"),
    ],
)
def test_the_limit_that_must_give_is_named(income, text):
    diagnosis = diagnose({"income": income}, {"income": 40, "debt": 20})
    assert (diagnosis.status, diagnosis.proved, diagnosis.blockers) == ("impossible", True, None)
    assert diagnosis.loosening.text.startswith(text)
    assert diagnosis.loosening.changes == {"income": 50}


def test_one_more_change():
    loosening = diagnose({"income": "up", "debt": "down"}, {"income": 40, "debt": 40}, max_changes=1).loosening
    assert (loosening.text, loosening.max_changes) == ("Allow 2 changes instead of 1", 2)


def test_a_fixed_fact_blocks_and_a_locked_feature_may_be_unlocked():
    row = {"income": 40, "debt": 40}
    fixed = diagnose({"income": "up"}, row)
    assert (fixed.blockers, fixed.loosening) == ({"debt": 40}, None)
    assert "because debt is 40" in fixed.summary[0]
    locked = diagnose({"income": "up", "debt": "down"}, row, features={"debt": "never"})
    assert (locked.loosening.text, locked.loosening.features["debt"].change) == ("Let debt change", "down")


def test_limits_give_together_where_none_is_enough_alone():
    features = {"income": Feature("up", max=45), "debt": Feature("down", min=35)}
    (loosening,) = diagnose(features, {"income": 40, "debt": 40}).loosenings
    assert (loosening.features["income"].max, loosening.features["debt"].min) == (50, 30)


def test_rows_with_an_answer_are_not_diagnosed():
    model = model_of(["income", "debt"], ("income", 45, -3, -2), ("debt", 31, 2.5, 0))
    rows = pd.DataFrame({"income": [40, 40, 60], "debt": [40, 20, 20]}, index=["x", "y", "z"])
    frame = Explainer(model, CASES, {"income": "up"}).diagnose(rows).to_frame().set_index("id")
    assert frame["status"].tolist() == ["impossible", "found", "already"]
    assert frame.loc["x", ["best_advice", "blockers"]].tolist() == ["Raise income from 40 to 45", "debt = 40"]
    assert frame.loc[["y", "z"]].drop(columns="status").isna().all().all()


def tightened(loose, before):
    """The same feature, with one of its loosened limits a little less loose."""
    for option, nudge in (("max_move", -1e-3), ("max", -1e-3), ("min", 1e-3)):
        if getattr(loose, option) != getattr(before, option):
            yield replace(loose, **{option: getattr(loose, option) + nudge})


def test_diagnoses_of_random_problems_hold():
    seen = {"blockers": 0, "limit": 0, "cap": 0, "best": 0}
    for seed in range(25):
        random = np.random.default_rng(seed)
        table = random_table(random).assign(b=lambda x: x["b"].round(1), fixed=lambda x: (x["fixed"] > 0) * 1.0)
        model, features = random_model(random, table), dict(list(random_features(random).items())[:3])
        features = {name: replace(feature, missing=None) for name, feature in features.items()}
        cutoff, cap = float(np.quantile(model.predict_proba(table)[:, 1], 0.8)), 1 + seed % 2
        explainer = Explainer(model, table, features, cutoff=cutoff)
        diagnoses = [x for x in explainer.diagnose(table.head(12), cap) if x.status == "impossible"]
        for diagnosis in diagnoses[:2]:
            row = table.loc[[diagnosis.id]]
            axes = {
                name: [x for x, *_ in moves(table[name], row[name].iloc[0], features[name])[0]] for name in features
            }
            allowed = [
                dict(zip(names, values, strict=True))
                for size in range(cap + 1)
                for names in itertools.combinations(axes, size)
                for values in itertools.product(*map(axes.get, names))
            ]
            reachable = accepts(model, apply_changes(row, allowed), 1, cutoff)[0]
            assert diagnosis.best_probability == reachable.max() == reachable[allowed.index(diagnosis.best_changes)]
            seen["best"] += bool(diagnosis.best_changes)

            for loosening in diagnosis.loosenings:
                options = {"max_changes": loosening.max_changes, "features": loosening.features}
                assert explainer.explain_one(row, **options).status == "found"
                assert are_valid(model, row, [loosening.changes], cutoff=cutoff)[0]
                if loosening.max_changes == cap and len(loosening.features) == 1:
                    ((name, feature),) = loosening.features.items()
                    for tighter in tightened(feature, features[name]):
                        assert explainer.explain_one(row, 1, cap, features={name: tighter}).status == "impossible"
                seen["limit" if loosening.features else "cap"] += 1

            everything = pd.MultiIndex.from_product([table[name].unique() for name in table], names=table.columns)
            everything = everything.to_frame(index=False).astype(table.dtypes)
            accepted = everything[accepts(model, everything, 1, cutoff)[1]]
            matches = accepted.eq(row.iloc[0]) | (accepted.isna() & row.iloc[0].isna())
            if diagnosis.blockers is None:
                fixed = [name for name in table if name not in features or row[name].isna().all()]
                assert matches[fixed].all(axis=1).any()
            else:
                facts = list(diagnosis.blockers)
                assert not matches[facts].all(axis=1).any()
                assert all(matches[[x for x in facts if x != fact]].all(axis=1).any() for fact in facts)
                seen["blockers"] += 1
    assert min(seen.values()) > 0, seen


@pytest.mark.parametrize(("needed", "changes"), [(25_000, [{"income": 25_000}]), (5_900_000, [])])
def test_an_outlier_in_a_column_that_a_formula_reads(needed, changes):
    cases = pd.DataFrame({"income": [1000, 4000, 9000, 6_000_000], "debt": [0, 500, 900, 100]})
    model = model_of(["income", "debt"], ("income", needed, -2, 2))
    explainer = Explainer(model, cases, {"income": Feature("up", max=20_000)}, rules=["debt <= income"])
    (diagnosis,) = explainer.diagnose([{"income": 4000, "debt": 500}], time_limit=None)
    assert diagnosis.status == "impossible"
    assert [loosening.changes for loosening in diagnosis.loosenings] == changes
    # The second lies beyond the values that can be tried, so the lack of a loosening proves nothing.
    assert diagnosis.proved == bool(changes)


def test_a_diagnosis_is_read_at_a_glance():
    names = list("abcdefgh")
    model = model_of(["income", *names], ("income", 50, -3, logit(0.69996)), *((name, 50, 0, 9) for name in names))
    explainer = Explainer(model, whole_numbers("income", *names), {"income": "up"}, cutoff=0.7)
    summary = explainer.diagnose([dict.fromkeys(["income", *names], 0)])[0].summary
    assert summary[0] == "The answer is no whatever else changes, because of 8 fixed facts together."
    assert summary[1] == "Above all, a is 0, b is 0 and c is 0."
    assert "a probability of 0.69996 (acceptance needs 0.7)" in summary[2]


def test_the_facts_named_above_all_are_those_that_cost_this_row_most():
    """Any one fact could bring a yes. But few people have the high values that count, and many the middling ones."""
    edges = {"a": 99, "b": 98, "c": 30, "d": 10, "e": 50}
    model = model_of(["income", *edges], ("income", 50, -3, -2), *((x, edge, 0, edge + 9) for x, edge in edges.items()))
    explainer = Explainer(model, whole_numbers("income", *edges), {"income": "up"})
    rows = [dict.fromkeys(["income", *edges], 0)]
    assert explainer.diagnose(rows)[0].summary[1] == "Above all, e is 0, c is 0 and d is 0."
    assert [reason.name for reason in explainer.reasons(rows, k=3)[0].reasons] == ["e", "c", "d"]


@pytest.mark.parametrize(
    ("decision", "said"),
    [
        (
            {"cutoff": "0.9 if term == 60 else 0.6"},
            "No allowed change comes nearer to the threshold than the probability of 0.550 is to 0.6.",
        ),
        (
            {"cutoff": 0.9, "require": {"Short": "term < 60"}},
            "No allowed change that meets the policy raises the probability above 0.550.",
        ),
    ],
)
def test_a_higher_score_that_is_of_no_use_is_not_denied(decision, said):
    model = model_of(["term"], ("term", 60, logit(0.55), logit(0.7)))
    explainer = Explainer(model, whole_numbers("term"), {"term": Feature("any", values=[36, 60])}, **decision)
    assert said in explainer.diagnose([{"term": 36}])[0].summary
