"""Alter certificates of whole decisions at random. Brute force must confirm the claim of each that still verifies."""

import copy
import json
import warnings
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute import apply_changes, brute_force
from certificates.forging import can_be_proved, holds, report, without_answer
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from zoo import forest, lgb, xgb

from monocf import Explainer, Feature
from monocf.certificates import checker

FEATURES = {
    "income": Feature("any", step=2, supply=0.3),
    "debt": Feature("down", step=2),
    "wait": Feature("up", step=6, max=12, weight=0.3, moves={"years": 1 / 12}),
    "home": Feature("any", weight=0.4),
}
LINKS = {"derived": {"ratio": "debt / income"}, "one_hot": {"home": ["owns", "rents"]}}
MODELS = {
    "booster": lambda seed: xgb(n_estimators=15, subsample=0.7, random_state=seed),
    "pipeline": lambda seed: make_pipeline(
        SimpleImputer(), StandardScaler(), lgb(colsample_bytree=0.7, random_state=seed)
    ),
    "logistic": lambda seed: make_pipeline(
        SimpleImputer(), FunctionTransformer(np.log1p), LogisticRegression(C=3**seed)
    ),
    "calibrated": lambda seed: CalibratedClassifierCV(forest(max_depth=4, random_state=seed), cv=2),
}
SETTINGS = [
    {"cutoff": 0.7},
    {"cutoff": 0.6, "margin": 0.15},
    {"cutoff": "0.55 + age / 400", "require": {"Burden": "ratio <= 0.5 or years >= 3"}},
    {"cutoff": 0.7, "rules": ["income <= 12 + years or owns == 1", "debt >= 4"]},
    {"cutoff": 0.7, "features": FEATURES | {"debt": Feature("down", step=2, max_move=4, weight=3)}},
    {"cutoff": 0.7, "max_changes": 1},
]


@cache
def data():
    random = np.random.default_rng(0)
    home = random.integers(0, 3, 500)
    cases = pd.DataFrame(
        {
            "income": random.integers(4, 19, 500).astype(float),
            "debt": random.integers(0, 13, 500).astype(float),
            "years": random.integers(0, 9, 500) / 2,
            "age": random.integers(20, 60, 500).astype(float),
            "owns": (home == 0).astype(int),
            "rents": (home == 1).astype(int),
        }
    )
    score = np.sin(cases.income / 5) - 2 * cases.debt / cases.income + cases.years / 3 + cases.age / 15 + cases.owns / 2
    score += random.normal(0, 0.3, 500)
    cases.loc[::9, "income"] = np.nan
    return cases.assign(ratio=cases.debt / cases.income), (score > score.quantile(0.6)).astype(int)


@cache
def model_of(kind, seed):
    return MODELS[kind](seed).fit(*data())


@cache
def made(kind, seed, variant):
    """The model's file, and certificates for some rows by position."""
    settings = {"features": FEATURES, "max_changes": None} | LINKS | SETTINGS[variant]
    cap = settings.pop("max_changes")
    with warnings.catch_warnings(action="ignore"):
        results = Explainer(model_of(kind, seed), data()[0], **settings).certify(data()[0][:16], cap)
    assert [x.message for x in results if x.status != "already" and not x.text] == []
    return results._model, {at: json.loads(x.text) for at, x in enumerate(results) if x.text}


@cache
def valid_changes(kind, seed, variant, row):
    """Each with its cost, the cheapest first. None if the row is accepted."""
    settings = {"features": FEATURES, "max_changes": None} | LINKS | SETTINGS[variant]
    found = brute_force(model_of(kind, seed), data()[0], data()[0].iloc[[row]], every_valid=True, **settings)
    return found and sorted(found, key=lambda entry: entry[1])


def is_true(certificate, *which):
    valid, answer = valid_changes(*which), certificate.get("answer")
    if valid is None or answer is None or not valid:
        return valid == [] and answer is None
    cheapest = [changes for changes, cost in valid if cost <= valid[0][1] * (1 + 1e-9)]
    return answer["changes"] in cheapest and answer["cost"] == pytest.approx(valid[0][1])


@pytest.mark.parametrize("variant", range(len(SETTINGS)))
@pytest.mark.parametrize("kind", MODELS)
def test_the_cheapest_answer_verifies_and_no_proof_can_be_made_for_a_dearer_one(kind, variant):
    file, certificates = made(kind, 0, variant)
    model = checker.Model(file)
    assert sum("answer" in certificate for certificate in certificates.values()) >= 2
    for row, certificate in certificates.items():
        assert is_true(certificate, kind, 0, variant, row)
        checker.check(certificate, model)
    for row, certificate in [x for x in certificates.items() if "answer" in x[1]][:2]:
        valid = valid_changes(kind, 0, variant, row)
        dearer = [{"changes": changes, "cost": cost} for changes, cost in valid if cost > valid[0][1] * (1 + 1e-6)]
        for lie in (without_answer(certificate), *(certificate | {"answer": answer} for answer in dearer[:1])):
            assert not holds(lie, model)
            assert not can_be_proved(lie, model)


def alter_proof(certificate, random):
    steps, cuts = certificate["proof"], certificate["cuts"]
    at, priced = random.integers(len(steps)), [step for step in steps if isinstance(step, dict)]
    how = random.integers(4)
    if how == 0:
        steps[at] = ["score", steps[random.integers(len(steps))]][random.integers(2)]
    elif how == 1 and cuts and (cut := cuts[random.integers(len(cuts))])[1] is not None:
        cut[1] += float(random.choice([-2, 2, 6]))
    elif how == 2:
        certificate["sums"] = [[node, -sign] for node, sign in certificate["sums"]] + certificate["sums"]
    for step in priced if how == 3 else ():
        factor = float(random.choice([-1, 0, 0.5, 0.9, 1.1, 2, 1e6]))
        for name in random.choice(["unit", "cost", "change"], random.integers(1, 3), replace=False):
            step[name] = int(step[name] * factor)
        for prices in step["trees"]:
            prices[2] += int(random.integers(-2, 3))


@pytest.mark.parametrize("kind", MODELS)
def test_whatever_still_verifies_is_true(kind):
    random, models = np.random.default_rng(0), [checker.Model(made(kind, seed, 0)[0]) for seed in (0, 1)]
    outcomes = []
    for _ in range(100):
        seed, variant = 0, int(random.integers(len(SETTINGS)))
        row, genuine = list((own := made(kind, 0, variant)[1]).items())[random.integers(len(own))]
        forged = copy.deepcopy(genuine)
        for part in random.choice(["row", "answer", "terms", "proof", "model"], random.integers(1, 3), replace=False):
            if part == "row":
                row = int(random.integers(16))
                cells = data()[0].iloc[row]
                forged["row"] |= {name: None if np.isnan(cell) else cell for name, cell in cells.items()}
                forged["row"]["home"] = "owns" if cells.owns else "rents" if cells.rents else "other"
            elif part == "answer":
                valid = (valid_changes(kind, seed, variant, row) or [])[:4]
                forged = without_answer(forged)
                if (at := random.integers(len(valid) + 1)) < len(valid):
                    forged["answer"] = {"changes": valid[at][0], "cost": valid[at][1]}
            elif part == "terms":
                variant = int(random.integers(len(SETTINGS)))
                forged["terms"] = next(iter(made(kind, 0, variant)[1].values()))["terms"]
            elif part == "proof":
                alter_proof(forged, random)
            else:
                seed = 1
        forged = json.loads(json.dumps(forged))
        outcomes.append((holds(forged, models[seed]), is_true(forged, kind, seed, variant, row)))
    assert (True, False) not in outcomes
    assert outcomes.count((True, True)) >= 10
    assert outcomes.count((False, False)) >= 30


def every_point(row):
    """Each set of changes within FEATURES, and the rows that they make."""
    own = data()[0].iloc[[row]]
    options = {"income": range(4, 19, 2), "debt": range(0, int(own.debt.iloc[0]), 2), "wait": (6, 12)}
    options["home"] = ["owns", "rents", "other"]
    picks = product(*([None, *values] for values in options.values()))
    changes = [{name: x for name, x in zip(options, pick, strict=True) if x is not None} for pick in picks]
    return changes, apply_changes(own, changes, *LINKS.values(), {"wait": FEATURES["wait"].moves})


@pytest.mark.parametrize("kind", ["pipeline", "logistic"])
def test_an_altered_graph_that_agrees_with_the_scores_proves_only_what_is_true(kind, tmp_path):
    (file, certificates), random, outcomes = made(kind, 0, 0), np.random.default_rng(0), []
    row, genuine = next(x for x in certificates.items() if "answer" in x[1])
    points = every_point(row)[1][::5]
    points.assign(probability=model_of(kind, 0).predict_proba(points)[:, 1]).to_csv(tmp_path / "scores.csv")
    lie = without_answer(genuine) | {"proof": ["score"]}
    for drop in (None, 1e-9, 0.1, 50):
        graph = json.loads(file)
        node = next(x for x in reversed(graph["nodes"]) if x[0] in ("sum", "trees"))
        if drop is None:  # the model gives no score at all
            graph["nodes"].append(["constant", [], 0])
            graph["gates"]["probability"].append(len(graph["nodes"]) - 1)
        elif node[0] == "sum":
            node[2][0] -= drop
        else:
            tree = node[2]["trees"][random.integers(12)]
            tree[:] = [x - drop if isinstance(x, float) else x for x in tree]
        (tmp_path / "graph").write_text(json.dumps(graph))
        held, printed = report(tmp_path, tmp_path / "graph", lie)
        assert "NOT TIED TO PRODUCTION" in printed
        printed = report(tmp_path, tmp_path / "graph", lie, genuine, scores=tmp_path / "scores.csv")[1]
        outcomes.append((held, "DIFFERENT" in printed, printed.count("\nverified")))
    # The lie is true of the first and the last, which only the scores expose.
    assert outcomes == [(True, True, 0), (False, False, 1), (False, True, 0), (True, True, 0)]
