"""Folds, a second model and grades, from files alone."""

import numpy as np
import pandas as pd
import pytest
from xgboost import XGBClassifier

RANDOM = np.random.default_rng(0)
LOANS = pd.DataFrame({name: RANDOM.integers(0, 20, 300) for name in ("income", "late", "devices")})
SPEC = """
desired = 1
cutoff = 0.6
require = {{ "Fraud check" = "{condition}" }}
[scores]
fraud = {entry}
[features]
income = "up"
devices = "down"
"""


def saved(path, columns, outcome, seed):
    model = XGBClassifier(n_estimators=8, max_depth=2, subsample=0.6, random_state=seed).fit(LOANS[columns], outcome)
    model.save_model(path)
    return lambda frame: model.predict_proba(frame[columns])[:, 1].astype(float)


@pytest.mark.parametrize(
    ("entry", "condition"), [('"fraud.json"', "fraud < 0.3"), ('{ model = "fraud.json", label = 0 }', "fraud > 0.7")]
)
def test_each_grade_is_reached_under_the_mean_of_the_folds_and_the_fraud_check(run, tmp_path, entry, condition):
    repaid = LOANS["income"] - LOANS["late"] + RANDOM.normal(0, 3, 300) > 0
    folds = [saved(f"fold{seed}.json", ["income", "late"], repaid, seed) for seed in (1, 2)]
    fraud = saved("fraud.json", ["devices"], LOANS["devices"] > 12, 0)
    (tmp_path / "spec.toml").write_text(SPEC.format(entry=entry, condition=condition))
    LOANS.to_csv("loans.csv", index=False)
    run("fit", "loans.csv", "--spec", "spec.toml", "--model", "fold1.json", "--model", "fold2.json", "-o", "a.mcf")
    run("ladder", "a.mcf", "loans.csv", "--grade", "B=0.6", "--grade", "A=0.8", "-o", "grades.csv")

    grades = pd.read_csv("grades.csv")
    for grade, cutoff in (("B", 0.6), ("A", 0.8)):

        def accepts(frame, cutoff=cutoff):
            return ((folds[0](frame) + folds[1](frame)) / 2 >= cutoff) & (fraud(frame) < 0.3)

        own = grades[grades["grade"] == grade].reset_index(drop=True)
        can = np.any(
            [accepts(LOANS.assign(income=np.maximum(LOANS["income"], x), devices=0)) for x in range(20)], axis=0
        )
        assert own["status"].tolist() == np.select([accepts(LOANS), can], ["already", "found"], "impossible").tolist()


def test_a_grade_needs_its_threshold(demo):
    assert "--grade A=0.96" in demo("ladder", "loan.mcf", "applicants.csv", "--grade", "A", status=2).output
