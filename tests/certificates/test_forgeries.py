"""Alter certificates of whole decisions at random. Brute force must confirm the claim of each that still verifies."""

import copy
import json
import os
import warnings
from fractions import Fraction
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute import apply_changes, brute_force_each
from certificates.forging import can_be_proved, holds, report, without_answer
from certificates.graphs import GraphModel, alter
from sklearn.calibration import CalibratedClassifierCV
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from zoo import forest, lgb, xgb

from monocf import Explainer, Feature
from monocf.certificates import checker

FORGERIES = int(os.environ.get("MONOCF_FORGERIES", "120"))
PARTS = ["row", "terms", "model", "answer", "splits", "prices"]
FEATURES = {
    "income": Feature("any", step=2, supply=0.3),
    "debt": Feature("down", step=2),
    "wait": Feature("up", step=6, max=12, weight=0.3, moves={"years": 1 / 12}),
    "home": Feature("any", weight=0.4),
}
LINKS = {"derived": {"ratio": "debt / income"}, "one_hot": {"home": ["owns", "rents"]}}
MODELS = {
    "booster": xgb(n_estimators=15, subsample=0.7, random_state=0),
    "pipeline": make_pipeline(SimpleImputer(), StandardScaler(), lgb(colsample_bytree=0.7, random_state=0)),
    "logistic": make_pipeline(SimpleImputer(), FunctionTransformer(np.log1p), LogisticRegression()),
    "calibrated": CalibratedClassifierCV(forest(max_depth=4, random_state=0), cv=2),
}
SETTINGS = [
    {"cutoff": 0.7},
    {"cutoff": 0.6, "margin": 0.15},
    {"cutoff": "0.55 + age / 400", "require": {"Burden": "ratio <= 0.5 or years >= 3"}},
    {"cutoff": 0.7, "rules": ["income <= 12 + years or owns == 1", "debt >= 4"]},
    {"cutoff": 0.7, "features": FEATURES | {"debt": Feature("down", step=2, max_move=4, weight=3)}},
    {"cutoff": 0.7, "max_changes": 1},
    {"cutoff": 0.7, "slips": {"income": "-10%", "debt": 1, "wait": -3}},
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
def model_of(kind):
    return MODELS[kind].fit(*data())


@cache
def made(kind, variant):
    """The model's file, and certificates for some rows by position."""
    settings = {"features": FEATURES, "max_changes": None} | LINKS | SETTINGS[variant]
    cap = settings.pop("max_changes")
    with warnings.catch_warnings(action="ignore"):
        results = Explainer(model_of(kind), data()[0], **settings).certify(data()[0][:16], cap)
    assert [x.message for x in results if x.status != "already" and not x.text] == []
    return results._model, {at: json.loads(x.text) for at, x in enumerate(results) if x.text}


@cache
def versions(kind, version, variant):
    """A model for brute force, and the checker's reading of its file. Only version 0 is as it was trained."""
    file, random = json.loads(made(kind, variant)[0]), np.random.default_rng(version)
    model = model_of(kind)
    if version and "nodes" in file:
        alter(file, random)
        model = GraphModel(file)
    elif version:
        for tree in file["learner"]["gradient_booster"]["model"]["trees"][:4]:
            tree["split_conditions"] = [x * random.uniform(0.7, 1.3) for x in tree["split_conditions"]]
        (model := xgb()).load_model(bytearray(json.dumps(file).encode()))
    return model, checker.Model(json.dumps(file).encode())


@cache
def tried(kind, version, variant, rows):
    settings = {"features": FEATURES, "max_changes": None, "every_valid": True} | LINKS | SETTINGS[variant]
    each = brute_force_each(versions(kind, version, variant)[0], data()[0], data()[0].iloc[list(rows)], **settings)
    return {row: found and sorted(found, key=lambda entry: entry[1]) for row, found in zip(rows, each, strict=True)}


def valid_changes(kind, version, variant, row):
    """Each with its cost, the cheapest first. None if the row is accepted. An altered model is asked of few rows."""
    return tried(kind, version, variant, (row,) if version else range(16))[row]


def is_true(certificate, *which):
    valid, answer = valid_changes(*which), certificate.get("answer")
    if valid is None or answer is None or not valid:
        return valid == [] and answer is None
    cheapest = [changes for changes, cost in valid if cost <= valid[0][1] * (1 + 1e-9)]
    return answer["changes"] in cheapest and answer["cost"] == pytest.approx(valid[0][1])


@pytest.mark.parametrize("variant", range(len(SETTINGS)))
@pytest.mark.parametrize("kind", MODELS)
def test_the_cheapest_answer_verifies_and_no_proof_can_be_made_for_a_dearer_one(kind, variant):
    file, certificates = made(kind, variant)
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


def alter_splits(certificate, random):
    steps, cuts, how = certificate["proof"], certificate["cuts"], random.integers(3)
    if how == 0:
        steps[random.integers(len(steps))] = ["score", steps[random.integers(len(steps))]][random.integers(2)]
    elif how == 1 and cuts and (cut := cuts[random.integers(len(cuts))])[1] is not None:
        cut[1] += float(random.choice([-2, 2, 6]))
    else:  # the first box is closed as some part of it was
        steps[:] = [random.choice([step for step in steps if not isinstance(step, int)])]


def alter_prices(certificate, random):
    if random.random() < 0.2:
        certificate["sums"] = [[node, -sign] for node, sign in certificate["sums"]] + certificate["sums"]
    for step in (step for step in certificate["proof"] if isinstance(step, dict)):
        factor = float(random.choice([-1, 0, 0.5, 0.9, 1.1, 2, 1e6]))
        for name in random.choice(["unit", "cost", "change"], random.integers(1, 3), replace=False):
            step[name] = int(step[name] * factor)
        for prices in step["trees"]:
            prices[2] += int(random.integers(-2, 3))


def forgeries(kind, count):
    """For each altered certificate: what was altered, whether it verifies, and whether its claim is true."""
    random = np.random.default_rng(0)
    for _ in range(count):
        version, variant = 0, int(random.integers(len(SETTINGS)))
        row, genuine = list((own := made(kind, variant)[1]).items())[random.integers(len(own))]
        forged, parts = copy.deepcopy(genuine), random.choice(PARTS, random.integers(1, 3), replace=False).tolist()
        for part in sorted(parts, key=PARTS.index):
            if part == "row":
                row = int(random.integers(16))
                cells = data()[0].iloc[row]
                forged["row"] |= {name: None if np.isnan(cell) else cell for name, cell in cells.items()}
                forged["row"]["home"] = "owns" if cells.owns else "rents" if cells.rents else "other"
            elif part == "terms":
                variant = int(random.integers(len(SETTINGS)))
                forged["terms"] = next(iter(made(kind, variant)[1].values()))["terms"]
            elif part == "model":
                version = int(random.integers(1, 3))
            elif part == "answer":
                valid = (valid_changes(kind, version, variant, row) or [])[:4]
                forged = without_answer(forged)
                if (at := random.integers(len(valid) + 1)) < len(valid):
                    forged["answer"] = {"changes": valid[at][0], "cost": valid[at][1]}
            else:
                (alter_splits if part == "splits" else alter_prices)(forged, random)
        forged = json.loads(json.dumps(forged))
        if forged != genuine or version:
            yield (
                parts,
                holds(forged, versions(kind, version, variant)[1]),
                is_true(forged, kind, version, variant, row),
            )


@pytest.mark.parametrize("kind", MODELS)
def test_whatever_still_verifies_is_true(kind):
    outcomes = list(forgeries(kind, FORGERIES))
    assert [parts for parts, held, true in outcomes if held and not true] == []
    assert sum(held for _, held, _ in outcomes) >= 10
    assert {part for parts, _, true in outcomes if not true for part in parts} == set(PARTS)


FAULTS = {
    "a budget that is too small": (checker, "COST_ALLOWANCE", Fraction(1, 5)),
    "a row that need not be refused, or a box that need not be": (checker, "fails", lambda truth: truth[0] < 1),
    "a bound that is a little low": (checker, "after", lambda x: x - 0.2),
    "no slips": (checker, "with_copies", lambda *_: {}),
    "no rules": (checker.Table, "keeps", lambda *_: []),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_checker_would_be_found_out(fault, monkeypatch):
    for variant in range(len(SETTINGS)):
        made("logistic", variant)
    monkeypatch.setattr(*FAULTS[fault])
    assert any(held and not true for _, held, true in forgeries("logistic", 400))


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
    (file, certificates), random, outcomes = made(kind, 0), np.random.default_rng(0), []
    row, genuine = next(x for x in certificates.items() if "answer" in x[1])
    points = every_point(row)[1][::5]
    points.assign(probability=model_of(kind).predict_proba(points)[:, 1]).to_csv(tmp_path / "scores.csv")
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
