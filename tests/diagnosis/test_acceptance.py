"""Accepted and advisable differ: nothing says that a yes is out of reach where only the advice is held back."""

import itertools
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from brute import are_valid, failed, passes
from sklearn.ensemble import IsolationForest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from stumps import logit, model_of, whole_numbers
from xgboost import XGBClassifier, XGBRegressor

from monocf import Explainer, Feature
from monocf.cli.jobs import synthetic

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
CASES = whole_numbers("income", "late")
# With late payments, an income of 50 gets 0.6. Without, it gets 0.9.
MODEL = model_of(["income", "late"], ("income", 50, -3, ("late", 1, logit(0.9), logit(0.6))))
ROW = {"income": 40, "late": 3}
NARROWINGS = {
    "clears the margin of 0.2": {"margin": 0.2},
    "passes the other model": {"also": [model_of(["income", "late"], ("late", 1, 2, -2))]},
    "keeps the rules": {"rules": ["income + 10 * late <= 70"]},
}


@pytest.mark.parametrize("phrase", NARROWINGS)
def test_every_report_says_that_only_the_advice_is_held_back(phrase):
    explainer = Explainer(MODEL, CASES, {"income": "up"}, cutoff=0.5, **NARROWINGS[phrase])
    explanation, (diagnosis,) = explainer.explain_one(ROW), explainer.diagnose([ROW])
    assert (explanation.status, explanation.proved) == ("impossible", True)
    assert explanation.message == f"Some allowed change is accepted, but is not advised: none also {phrase}."
    assert (diagnosis.blockers, diagnosis.best_changes) == (None, {"income": 50})
    assert diagnosis.summary[0] == f"Some allowed change is accepted, but none also {phrase}."
    letter = explainer.notices([ROW])[0].html
    assert "could have passed" in letter
    assert "found none" not in letter
    audit = explainer.audit([ROW])
    assert f"For 1, some allowed change is accepted, but is not advised: none also {phrase}." in str(audit)
    assert "no allowed change works" not in str(audit)
    assert audit.to_dict()["overall"]["blocking"] == {}

    capped = explainer.explain_one(ROW, features={"income": {"max": 45}})
    assert capped.message == "No allowed change gets the desired outcome."


def test_a_row_that_no_change_makes_plausible():
    forest = IsolationForest(n_estimators=20, contamination=0.05, random_state=0).fit(CASES)
    row = {"income": 0, "late": 5_000}
    explainer = Explainer(MODEL, CASES, {"income": Feature("up", values=[100])}, also=[forest])
    assert explainer.explain_one(row).message.endswith("is accepted, but is not advised: none also looks plausible.")


def test_the_term_is_no_blocker_for_someone_who_fails_at_every_term():
    cases = pd.DataFrame(itertools.product([20, 60], [0, 1, 2], [36, 60]), columns=["income", "defaults", "term"])
    points = 585 + (cases.income > 50) * 2 - 20 * (cases.defaults == 2) + 20 * (cases.defaults == 0)
    model = XGBRegressor(n_estimators=30, min_child_weight=0, reg_lambda=0).fit(cases[["income", "defaults"]], points)
    explainer = Explainer(model, cases, {"income": "up"}, at_least="580 + 10 * (term == 60)")
    rows = [{"income": 20, "defaults": defaults, "term": 60} for defaults in (2, 1)]
    assert [x.blockers for x in explainer.diagnose(rows)] == [{"defaults": 2}, {"defaults": 1, "term": 60}]


def test_a_diagnosis_of_a_logistic_regression_ends():
    loans, applicants = (pd.DataFrame(x.to_dicts()) for x in (synthetic.loans(2_000), synthetic.applicants(200)))
    columns = ["income", "loan_amount", "card_debt", "years_employed"]
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(
        loans[columns].dropna(), loans.dropna(subset=columns)["approved"]
    )
    features = {"income": Feature("up", step=50, max_move="10%"), "card_debt": "down"}
    explainer = Explainer(model, loans, features, desired="yes", cutoff=0.6)
    stuck = [x for x in explainer.diagnose(applicants, time_limit=None) if x.status == "impossible"]
    assert len(stuck) > 5
    for diagnosis in stuck:
        row = applicants.loc[[diagnosis.id], columns]
        best = row.assign(
            income=min(row.income.item() * 1.1 // 50 * 50, loans.income.max()), card_debt=loans.card_debt.min()
        )
        assert diagnosis.best_probability == pytest.approx(model.predict_proba(best)[0, 1])


def random_decision(random, cases):
    """A model, and a random choice of all that decides or narrows."""

    def maybe(**option):
        return option if random.random() < 0.45 else {}

    def fitted(is_linear):
        columns = [name for name in cases if name != "term" or reads_term]
        worth = cases[columns].div(cases.std()[columns]) @ weights[: len(columns)] + random.normal(size=len(cases))
        trees = XGBClassifier(n_estimators=6, max_depth=3, learning_rate=0.6, n_jobs=1)
        model = make_pipeline(StandardScaler(), LogisticRegression()) if is_linear else trees
        return Reading(model.fit(cases[columns], worth > worth.median()), columns)

    weights, reads_term = random.normal(size=cases.shape[1]), random.random() < 0.5
    model = fitted(random.random() < 0.35)
    deciding = {"cutoff": 0.6} | maybe(cutoff="0.5 + 0.25 * (term == 2)")
    deciding |= maybe(require={"Policy": str(random.choice(["a + c >= 2", "c + d <= 5", "d >= 1 or b <= 2"]))})
    narrowing = maybe(margin=0.2) | maybe(also=[fitted(random.random() < 0.3)]) | maybe(rules=["a + b <= 5"])
    return model, deciding, narrowing


class Reading:
    """Hands a model its own columns, for brute force."""

    def __init__(self, model, columns):
        self.model, self.columns, self.classes_ = model, columns, model.classes_

    def predict_proba(self, frame):
        return self.model.predict_proba(frame[self.columns])


def test_diagnoses_end_and_are_true_whatever_decides_or_narrows():
    grid = pd.DataFrame(itertools.product(range(5), range(5), range(4), range(4), range(3)), columns=[*"abcd", "term"])
    features = {"a": Feature("any", max_move=2), "b": Feature("any", max_move=1)}
    seen = Counter()
    for seed in range(20):
        random = np.random.default_rng(seed)
        cases = grid.sample(300, random_state=seed)
        model, deciding, narrowing = random_decision(random, cases)
        own = narrowing | {"also": [x.model for x in narrowing.get("also", ())]}
        explainer = Explainer(model.model, cases, features, **deciding, **own)
        broken = np.any([np.zeros(len(grid), bool), *failed(grid, **deciding).values()], axis=0)
        accepted, probability = passes(model, grid, 1, **deciding) & ~broken, model.predict_proba(grid)[:, 1]
        rows = cases.head(25)
        for explanation, diagnosis in zip(
            explainer.explain(rows), explainer.diagnose(rows, time_limit=None), strict=True
        ):
            if diagnosis.status != "impossible":
                continue
            row, about = grid.loc[diagnosis.id], f"seed {seed}: {diagnosis}"
            same, distance = grid == row, (grid - row).abs()
            allowed = same[["c", "d", "term"]].all(axis=1) & (distance.a <= 2) & (distance.b <= 1)
            is_held_back = accepted[allowed].any()
            assert ("is accepted, but" in explanation.message) == is_held_back, about
            assert any("is accepted, but" in text for text in diagnosis.summary) == is_held_back, about
            if (allowed & ~broken).any():
                assert diagnosis.best_probability == pytest.approx(probability[allowed & ~broken].max()), about
            if diagnosis.blockers is not None:
                assert not accepted[same[list(diagnosis.blockers)].all(axis=1)].any(), about
            elif deciding == {"cutoff": 0.6}:
                assert accepted[same[["c", "d", "term"]].all(axis=1)].any(), about
            if diagnosis.loosening:
                assert are_valid(
                    model, grid.loc[[diagnosis.id]], [diagnosis.loosening.changes], **deciding, **narrowing
                )
            kind = "linear" if hasattr(model.model, "steps") else "trees"
            seen.update([kind, *["held back"] * int(is_held_back), *(f"{kind} {x}" for x in diagnosis.blockers or ())])
    assert all(seen[name] >= 5 for name in ("linear", "trees", "held back", "linear d", "trees d", "trees term")), seen


@pytest.mark.parametrize("readings", range(1, 40, 3))
def test_a_diagnosis_whose_time_runs_out_at_any_point_claims_nothing_false(monkeypatch, readings):
    explainer = Explainer(MODEL, CASES, {"income": Feature("up", max=60)}, cutoff=0.7)
    (whole,) = explainer.diagnose([ROW])
    clock = itertools.chain([0] * readings, itertools.count(100, 100))
    monkeypatch.setattr("monocf.deadline.monotonic", lambda: next(clock))
    (hurried,) = explainer.diagnose([ROW], time_limit=1)
    assert hurried.blockers in (None, whole.blockers)
    assert hurried == whole or not hurried.proved
    assert hurried.proved or not any("within reach" in text or "raises" in text for text in hurried.summary)
    assert readings > 1 or not hurried.proved
