"""What is said of the main model holds for the rest of a decision too: its other models, and its threshold."""

import itertools

import numpy as np
import pandas as pd
import pytest
from stumps import logit, model_of
from xgboost import XGBClassifier

from monocf import MBC, Explainer, Feature, fit

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
CASES = pd.DataFrame(
    itertools.product([20, 40, 60], range(3), range(4), range(2)), columns=["income", "late", "devices", "abroad"]
)
# An income of 50 gets 0.6 with late payments, and 0.9 without.
CREDIT = model_of(["income", "late"], ("income", 50, -3, ("late", 1, logit(0.9), logit(0.6))))
FRAUD = model_of(["devices"], ("devices", 2, -3, 3))
CHECK = {"scores": {"fraud": FRAUD}, "require": {"Fraud check": "fraud < 0.5"}}
ROW = {"income": 60, "late": 2, "devices": 1, "abroad": 0}


def test_a_missing_code_holds_only_in_the_columns_of_its_own_model():
    fraud = XGBClassifier(n_estimators=3, missing=0).fit(CASES[["devices"]], CASES["devices"] > 2)
    features = {"late": "down", "devices": "down"}
    explainer = Explainer(CREDIT, CASES, features, cutoff=0.8, scores={"fraud": fraud}, require=CHECK["require"])
    assert [x.changes for x in explainer.explain_one(ROW).counterfactuals] == [{"late": 0}]


def test_a_point_on_which_a_score_fails_is_not_advised():
    def per_device(frame):
        return frame["late"] / frame["devices"]

    require = {"Check": "per_device < 0.1 or devices < 1"}
    explainer = Explainer(CREDIT, CASES, {"devices": "down"}, scores={"per_device": per_device}, require=require)
    assert [x.status for x in explainer.explain([ROW, ROW | {"devices": 0}])] == ["impossible", "unreadable"]


def test_a_score_that_waits_for_a_blank_gets_it_asked_for():
    table = CASES[["devices"]].assign(fraud=CASES["devices"] > 1)
    scores = {"fraud": fit(table, "fraud", True, {"devices": "up"}, folds=0).model}
    features = {"devices": Feature("down", supply=1)}
    explainer = Explainer(CREDIT, CASES, features, scores=scores, require={"Check": "fraud < 0.5 or late == 2"})
    rows = [ROW | {"devices": None}]
    (result,), (account,) = explainer.explain(rows), explainer.reasons(rows)
    assert (result.counterfactuals[0].changes, result.message) == ({"devices": 3}, None)
    assert "missing entry for devices" in account.reasons[0].text
    assert "needs late" not in account.reasons[0].text


def test_a_row_whose_cells_a_score_reads_differently_is_not_proved():
    def by_text(frame):
        return frame["abroad"].astype(str).map({"0": 0.9, "1": 0.9}).fillna(frame["devices"] / 2)

    explainer = Explainer(CREDIT, CASES, {"devices": "down"}, scores={"fraud": by_text}, require=CHECK["require"])
    rows = pd.DataFrame([ROW])
    assert explainer.explain(rows)[0].status == "impossible"
    assert explainer.explain(rows.astype({"abroad": float}))[0].status == "not_found"


def test_an_unfamiliar_blank_that_only_a_score_reads_is_pointed_out():
    result = Explainer(CREDIT, CASES, {"late": "down"}, **CHECK).explain_one(ROW | {"devices": None})
    assert "devices is missing" in result.message


def test_a_blocker_holds_over_all_that_a_limit_allows_the_threshold():
    features = {"devices": Feature("up", max=10, max_move=1)}
    explainer = Explainer(CREDIT, CASES, features, cutoff="0.85 - devices / 20")
    (diagnosis,) = explainer.diagnose([ROW])
    assert explainer.explain_one(ROW | {"devices": 6}).status == "already"
    assert (diagnosis.status, diagnosis.blockers) == ("impossible", None)


def test_a_value_blocks_where_a_blank_would_get_an_easier_threshold():
    cases = CASES.assign(abroad=CASES["abroad"].replace(1, np.nan))
    explainer = Explainer(CREDIT, cases, {"income": "up"}, cutoff="0.5 if missing(abroad) else 0.8")
    assert explainer.diagnose([ROW])[0].blockers == {"late": 2, "abroad": 0}


@pytest.mark.parametrize(
    ("options", "column"),
    [
        (CHECK, "devices"),
        ({"cutoff": "0.5 + abroad / 4"}, "abroad"),
        ({"derived": {"away": "abroad * devices"}, "require": {"At home": "away < 2"}}, "abroad"),
    ],
)
def test_an_audit_knows_each_column_that_decides(options, column):
    explainer = Explainer(CREDIT, CASES.assign(team=0), {"late": "down"}, rules=["team <= late"], **options)
    groupings = explainer.audit(CASES[-6:].assign(team=0), by=[column, "team"], actions=0).to_dict()["by"]
    assert [x["model_reads_it"] for x in groupings] == [True, False]


def test_case_based_methods_keep_a_feature_that_only_a_score_reads():
    explainer = Explainer(CREDIT, CASES, {"devices": "down", "late": "down"}, **CHECK)
    result = explainer.explain_one(ROW | {"devices": 3}, method=MBC(min_share=1), max_changes=2)
    assert result.counterfactuals[0].changes == {"devices": 1}
