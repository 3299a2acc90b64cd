"""Limits count from the row as filed, whatever has been tried on it since."""

import itertools

import numpy as np
import pandas as pd
import pytest
from brute import brute_force_each
from xgboost import XGBClassifier

from monocf import Explainer, Feature

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

GRADES = ["d", "c", "b", "a"]
FEATURES = {
    "income": Feature("up", max_move="50%"),
    "debt": Feature("any", max_move=3, min="income - 8"),
    "grade": Feature("up", max_move=1),
    "wait": Feature("up", max=4, moves={"years": 1}),
}


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(0)
    cases = pd.DataFrame(random.integers(0, 13, (600, 3)), columns=["income", "debt", "years"])
    cases["grade"] = pd.Categorical(random.choice(GRADES, 600), GRADES, ordered=True)
    worth = cases.income - cases.debt + cases.years / 2 + 2 * cases.grade.cat.codes
    model = XGBClassifier(n_estimators=20, max_depth=3, enable_categorical=True, n_jobs=1).fit(cases, worth > 9)
    return model, cases, Explainer(model, cases, FEATURES)


def test_advice_on_an_edited_row_is_what_is_left_of_the_filed_rows_limits(serve, problem):
    model, cases, explainer = problem
    client, random, seen = serve(explainer), np.random.default_rng(1), {"found": 0, "impossible": 0, "loosened": 0}
    refused = cases[model.predict(cases) == 0][:30]
    every_valid = brute_force_each(model, cases, refused, FEATURES, max_changes=None, every_valid=True)
    for filed, reachable in zip(refused.to_dict("records"), every_valid, strict=True):
        waited = int(random.integers(0, 4))
        rank = min(GRADES.index(filed["grade"]) + int(random.integers(2)), 3)
        row = filed | {"income": filed["income"] * 5 // 4, "debt": filed["debt"] - 1, "grade": GRADES[rank]}
        body = {"row": row, "filed": filed, "actions": {"wait": waited}, "k": 1, "max_changes": None}
        body["reasons"] = False
        reply = client.post("/v1/review", json=body).json()
        assert reply["values"]["years"] == filed["years"] + waited
        if reply["accepted"]:
            continue
        # Every point that the filed row may reach, and that undoes nothing of what was done.
        done = row | {"wait": waited}
        ends = [filed | {"wait": 0} | changes for changes, _ in reachable]
        ends = [x for x in ends if x["income"] >= done["income"] and x["wait"] >= waited and x["grade"] <= row["grade"]]
        explanation = reply["explanation"]
        assert explanation["status"] == ("found" if ends else "impossible"), body
        seen[explanation["status"]] += 1
        for answer in explanation["counterfactuals"]:
            assert done | answer["changes"] | {"wait": waited + answer["changes"].get("wait", 0)} in ends, body
        for loosening in itertools.islice(reply["diagnosis"]["loosenings"], 2) if reply["diagnosis"] else ():
            again = client.post("/v1/review", json=body | {"features": loosening["features"]}).json()
            assert again["explanation"]["status"] == "found", (body, loosening)
            seen["loosened"] += 1
    assert min(seen.values()) >= 3, seen


def test_an_unknown_action_is_refused(serve, problem):
    body = {"row": problem[1].iloc[0].to_dict(), "actions": {"wiat": 1}}
    reply = serve(problem[2]).post("/v1/review", json=body)
    assert reply.status_code == 422
    assert "Did you mean 'wait'" in reply.json()["detail"][0]["msg"]
