"""How the files beside this one were made, with monocf 0.2.0 on the path. Never write them again.

They stand for the certificates that validators hold. All their data is synthetic. Each folder has certificates, and
the file of the same name beside it is their model. terms.json has the fingerprints that this release printed.
"""

import json
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from monocf.analysis.certificates.checker import fingerprint
from xgboost import XGBClassifier, XGBRegressor

import monocf
from monocf import Explainer, Feature

HOMES, GRADES = ["own", "rent", "family"], ["poor", "fair", "good"]
FEATURES = {
    "income": Feature("up", step=10, max_move="60%"),
    "debt ratio": Feature("any", step=0.1, max_move=0.3, weight=2),
    "late": Feature("down", values=[0, 1, 3], min="age / 30 - 1", missing=[-9]),
    "home": Feature("any", weight=0.4),
    "grade": Feature("up", levels=GRADES),
}
POLICY = {"Burden": "`debt ratio` * 100 / income <= 0.9", "Record": 'not late > 2 or home == "own"'}
CARD = """feature,bin,points
,,499.1
income,< 40,0
income,"[40, 60]",20.2
income,> 60,40.4
income,missing,10.1
debt ratio,<= 0.3,30.3
debt ratio,> 0.3,0
late,0,30.3
late,other,0
home,own|family,20.2
home,other,0
home,missing,0
grade,good,10.1
grade,other,0
"""


def explainers():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.integers(20, 100, 600).astype(float),
            "debt ratio": (random.integers(0, 20, 600) / 20).astype("float32"),
            "late": random.choice([-9, 0, 1, 2, 3, 4], 600),
            "home": pd.Categorical(random.choice(HOMES, 600), HOMES),
            "grade": pd.Categorical(random.choice(GRADES, 600), GRADES),
            "age": random.integers(18, 70, 600),
        }
    )
    score = table.income / 25 - 2 * table["debt ratio"] - table.late.abs() / 4 + table.age / 30
    score += (table.home == "own") + table.grade.cat.codes / 2 + random.normal(0, 0.5, 600)
    score -= score.quantile(0.6)
    table.loc[::13, "income"], table.loc[::17, "home"] = np.nan, np.nan
    good, numbers = (score > 0).astype(int), ["income", "debt ratio", "late", "age"]
    xgb = {"n_estimators": 6, "max_depth": 3, "enable_categorical": True, "learning_rate": 0.5, "n_jobs": 1}
    lgb = {"n_estimators": 6, "num_leaves": 6, "learning_rate": 0.4, "min_data_per_group": 5, "verbose": -1}

    def of(model, **settings):
        return Explainer(model, table, FEATURES, **settings), table

    yield "xgboost", *of(XGBClassifier(**xgb).fit(table, good), cutoff=0.7, require=POLICY)
    yield "margin", *of(XGBClassifier(**xgb, missing=-9).fit(table, 1 - good), desired=0, margin=0.2)
    early = XGBClassifier(**xgb | {"n_estimators": 60, "learning_rate": 1.2}, early_stopping_rounds=2)
    early.fit(table[:400], good[:400], eval_set=[(table[400:], good[400:])], verbose=False)
    yield "stopped_early", *of(early, cutoff="0.4 + age / 200")
    yield "all_rounds", *of(early.get_booster(), cutoff=0.6)
    nameless = XGBRegressor(**xgb).fit(table[numbers].to_numpy(), score)
    features = {name: FEATURES[name] for name in numbers[:3]}
    yield "nameless", Explainer(nameless, table[numbers], features, at_least=0.5), table[numbers]
    yield "lightgbm", *of(LGBMClassifier(**lgb, zero_as_missing=True, sigmoid=0.7).fit(table, good))
    yield "at_most", *of(LGBMRegressor(**lgb).fit(table, -score), at_most=-0.5, margin=0.1)
    params = {"n_estimators": 6, "learning_rate": 0.5}
    features = FEATURES | {"debt ratio": Feature("down", step=0.1)}
    yield "fit", monocf.fit(table.assign(good=good), "good", 1, features, params=params, folds=0), table
    with tempfile.TemporaryDirectory() as folder:
        (card := Path(folder, "card.csv")).write_text(CARD)
        table["debt ratio"] = table["debt ratio"].astype(float).round(2)
        yield "points", *of(card, at_least=600.1)


if __name__ == "__main__":
    assert monocf.__version__ == "0.2.0"
    warnings.simplefilter("ignore")
    here, terms = Path(__file__).parent, {}
    for name, explainer, rows in explainers():
        certificates = explainer.certify(rows[:60], max_changes=None if name == "lightgbm" else 2)
        certificates.save_model(here / f"{name}.model")
        (here / name).mkdir(exist_ok=True)
        for status, count in (("found", 2), ("impossible", 1)):
            chosen = sorted((x for x in certificates if x.status == status and x.text), key=lambda x: -len(x.text))
            for certificate in chosen[:count]:
                certificate.save(here / name / f"{certificate.id}.json")
                terms[name] = fingerprint(json.loads(certificate.text)["terms"])
    (here / "terms.json").write_text(json.dumps(terms, indent=1) + "\n")
