"""Certificates, held against brute force through each library's own predict.

The truth here comes from the certificate's own words and the model object alone, so it judges forged ones too.
"""

import ast
import copy
import dataclasses
import json
import math
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from certificates.forging import can_be_proved, halving_proof, holds, report, space_of, without_answer
from lightgbm import LGBMClassifier, LGBMRegressor
from xgboost import XGBClassifier, XGBRegressor

import monocf
from monocf import Explainer, Feature, MonocfError
from monocf.certificates import checker
from monocf.problem.settings import Settings

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

HOMES, GRADES = ["own", "rent", "family"], ["poor", "fair", "good"]
FEATURES = {
    "income": Feature("up", step=10, max_move="60%"),
    "debt ratio": Feature("any", step=0.1, max_move=0.3, weight=2),
    "late": Feature("down", missing=[-9]),
    "home": Feature("any", weight=0.4),
    "grade": Feature("up", levels=GRADES),
}
# Each requirement, and the same for a pandas table. A comparison with NaN is false.
POLICY = {
    "`debt ratio` * 100 / income <= 0.9": lambda t: (t["debt ratio"] * 100 / t.income).round(9) <= 0.9,
    'not late > 2 or home == "own"': lambda t: t.late.between(0, 2) | (t.home == "own"),
    'grade >= "fair" and 21 <= age < 68': lambda t: t.grade.isin(GRADES[1:]) & t.age.between(21, 67),
    "max(income - 40, abs(-late)) != 0": lambda t: (t.late >= 0) & (t.income > 0) & ((t.income > 40) | (t.late > 0)),
}
# Limits that are formulas, and the same for a row.
PERSONAL = {
    "age * 2 - late": lambda row: math.nan if row["late"] == -9 else row["age"] * 2 - row["late"],
    "age / 150": lambda row: row["age"] / 150,
    "age / 30 - 1": lambda row: row["age"] / 30 - 1,
}
PERSONAL_FEATURES = {
    "income": Feature("up", step=10, max="age * 2 - late"),
    "debt ratio": Feature("any", step=0.1, max_move="age / 150"),
    "late": Feature("down", values=[0, 1, 3], min="age / 30 - 1", missing=[-9]),
}


@cache
def data(seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": rng.integers(20, 100, 600).astype(float),
            "debt ratio": (rng.integers(0, 20, 600) / 20).astype("float32" if seed % 2 else "float64"),
            "late": rng.choice([-9, 0, 1, 2, 3, 4], 600),
            "home": pd.Categorical(rng.choice(HOMES, 600), HOMES),
            "grade": pd.Categorical(rng.choice(GRADES, 600), GRADES),
            "age": rng.integers(18, 70, 600),
        }
    )
    score = table.income / 25 + np.sin(table["debt ratio"] * 6) - table.late.abs() / 4 + table.age / 30
    score += (table.home == "own") + table.grade.cat.codes / 2 + rng.normal(0, 0.5, 600)
    table.loc[::13, "income"], table.loc[::17, "home"] = np.nan, np.nan
    return table, score - score.quantile(0.6)


XGB = {"n_estimators": 12, "max_depth": 3, "enable_categorical": True, "max_cat_to_onehot": 1, "n_jobs": 1}
LGB = {"n_estimators": 20, "num_leaves": 7, "learning_rate": 0.2, "min_data_per_group": 5, "verbose": -1, "n_jobs": 1}
SETUPS = {
    "xgboost": (lambda: XGBClassifier(**XGB), {"cutoff": 0.7}),
    "xgboost, class 0": (lambda: XGBClassifier(**XGB, missing=-9), {"desired": 0, "margin": 0.05}),
    "xgboost, stopped early": (
        lambda: XGBClassifier(**XGB | {"n_estimators": 60}, learning_rate=0.9, early_stopping_rounds=5),
        {"cutoff": "0.4 + age / 200"},
    ),
    "xgboost, regressor": (lambda: XGBRegressor(**XGB), {"at_least": 0.5}),
    "xgboost, policy": (lambda: XGBClassifier(**XGB), {"cutoff": 0.5, "require": dict(enumerate(POLICY))}),
    "lightgbm": (lambda: LGBMClassifier(**LGB), {}),
    "lightgbm, personal": (lambda: LGBMClassifier(**LGB), {"cutoff": 0.75}),
    "lightgbm, zeros": (lambda: LGBMClassifier(**LGB, zero_as_missing=True, sigmoid=0.7), {"cutoff": 0.8}),
    "lightgbm, regressor": (lambda: LGBMRegressor(**LGB), {"at_most": -0.5, "margin": 0.1}),
    "lightgbm, policy": (lambda: LGBMClassifier(**LGB), {"require": dict(enumerate(list(POLICY)[:2]))}),
    "fit": (None, {"cutoff": 0.7}),
    "points": (None, {"at_least": 630.4}),
    "points, at most": (None, {"at_most": 569.8, "require": {"Burden": next(iter(POLICY))}}),
}


class Card:
    """A points table with seeded points, in tenths so that many sums meet the threshold exactly."""

    BINS = (
        ("income", "< 40", lambda x: x < 40),
        ("income", "[40, 60]", lambda x: (x >= 40) & (x <= 60) & (x != 50)),
        ("income", "(60, 80)", lambda x: (x > 60) & (x < 80)),
        ("income", ">= 80", lambda x: x >= 80),
        ("income", "50 | Missing", lambda x: (x == 50) | x.isna()),
        ("debt ratio", "<= 0.3", lambda x: x.astype(float).round(6) <= 0.3),
        ("debt ratio", "(0.3, inf)", lambda x: x.astype(float).round(6) > 0.3),
        ("late", "-9", lambda x: x == -9),
        ("late", "0", lambda x: x == 0),
        ("late", "other", lambda x: ~x.isin([-9, 0])),
        ("home", "Own|family", lambda x: x.isin(["own", "family"])),
        ("home", "other", lambda x: x == "rent"),
        ("home", "missing", lambda x: x.isna()),
        *(("grade", grade, lambda x, grade=grade: x == grade) for grade in GRADES),
        ("age", "[18, 45)", lambda x: x < 45),
        ("age", ">= 45", lambda x: x >= 45),
    )

    def __init__(self, seed, path):
        self.tenths = np.random.default_rng(seed).integers(0, 4, len(self.BINS)) * 101
        rows = [(name, bin, tenths / 10) for (name, bin, _), tenths in zip(self.BINS, self.tenths, strict=True)]
        pd.DataFrame([("", "", 499.1), *rows], columns=["Feature", "Bin", "Points"]).to_csv(path, index=False)

    def predict(self, table):
        parts = (tenths * test(table[name]) for (name, _, test), tenths in zip(self.BINS, self.tenths, strict=True))
        return (4991 + sum(parts).to_numpy()) / 10


class Setup:
    """A model, its file as the library writes it, and certificates for some rows."""

    def __init__(self, name, seed, folder):
        (make, settings), (self.table, score) = SETUPS[name], data(seed)
        self.file = folder / f"{name} {seed}.{'csv' if 'points' in name else 'json'}"
        if "points" in name:
            self.model, self.table = Card(seed, self.file), data(seed * 2)[0]
            explainer = Explainer(self.file, self.table, FEATURES, **settings)
        elif make is None:
            features = FEATURES | {"debt ratio": Feature("down", step=0.1, max_move=0.3)}
            labelled = self.table.assign(good=(score > 0).astype(int))
            explainer = monocf.fit(labelled, "good", 1, features, params={"n_estimators": 25}, **settings)
            self.model = explainer.model
        else:
            self.model, target = make(), score if "regressor" in name else (score > 0).astype(int)
            options = {"eval_set": [(self.table[400:], target[400:])], "verbose": False} if "early" in name else {}
            self.model.fit(self.table[:400], target[:400], **options)
            features = FEATURES | (PERSONAL_FEATURES if "personal" in name else {})
            explainer = Explainer(self.model, self.table, features, **settings)
            (self.model.booster_ if "lightgbm" in name else self.model).save_model(self.file)
        self.results = explainer.certify(
            self.table[: 80 if "at_most" in settings else 40], max_changes=[2, None][seed % 2]
        )
        if name == "fit":
            self.results.save_model(self.file)
        self.read = checker.Model(self.file.read_bytes())
        self.certificates = [json.loads(each.text) for each in self.results if each.text]

    def accepted(self, certificate):
        """The cost and changes of every allowed point that is accepted, cheapest first."""
        return self._tried(json.dumps([certificate["terms"], certificate["row"]]))[1]

    @cache  # noqa: B019
    def _tried(self, claim):
        """Whether the row is refused as it is, and then as `accepted`."""
        terms, row = json.loads(claim)
        choices = {name: [(cell, 0), *moves(name, row, terms["limits"].get(name))] for name, cell in row.items()}
        picks = np.indices([len(each) for each in choices.values()]).reshape(len(row), -1).T
        picks = picks[(picks > 0).sum(axis=1) <= terms.get("max_changes", 9)]
        costs, cells = 0, {}
        for (name, each), picked in zip(choices.items(), picks.T, strict=True):
            (values, own_costs), dtype = zip(*each, strict=True), self.table.dtypes[name]
            costs += np.array(own_costs, float)[picked]
            cells[name] = (pd.Categorical(values, dtype=dtype) if dtype == "category" else np.array(values, dtype))[
                picked
            ]
        points = pd.DataFrame({name: cells[name] for name in self.table})
        scores = self.model.predict_proba(points)[:, terms["class"]] if "class" in terms else self.model.predict(points)
        # The first point is the row itself, to which no margin applies.
        scores, margins = scores.astype(float), terms["margin"] * picks.any(axis=1)
        if "at_most" in terms:
            good = scores <= terms["at_most"] - margins
        else:
            needed = 0.4 + cells["age"] / 200 if isinstance(terms["at_least"], str) else terms["at_least"]
            good = scores >= needed + margins
        if terms["require"]:  # policy reads a float32 as it is written
            points["debt ratio"] = cells["debt ratio"].astype(float).round(6)
        for source in terms["require"].values():
            good &= POLICY[source](points).to_numpy()
        order = np.flatnonzero(good)[np.argsort(costs[good], kind="stable")]
        return not good[0], [
            (cost, {name: choices[name][at][0] for name, at in zip(row, pick, strict=True) if at})
            for cost, pick in zip(costs[order].tolist(), picks[order].tolist(), strict=True)
        ]

    def is_true(self, certificate):
        is_refused, accepted = self._tried(json.dumps([certificate["terms"], certificate["row"]]))
        if not is_refused or "answer" not in certificate or not accepted:
            return is_refused and "answer" not in certificate and not accepted
        answer, least = certificate["answer"], accepted[0][0]
        cheapest = [changes for cost, changes in accepted if cost <= least * (1 + 1e-9)]
        return answer["changes"] in cheapest and answer["cost"] == pytest.approx(least, rel=1e-9)

    def holds(self, certificate):
        return holds(certificate, self.read)

    def can_be_proved(self, certificate):
        return can_be_proved(certificate, self.read)


@cache
def multiples(step):
    return [x for count in range(-20, 200) if (x := round(count * step, 9)) != -9]


def moves(name, row, limit):
    cell = row[name]
    if limit is None or cell in (None, -9):
        return
    limit = {key: PERSONAL[x](row) if str(x) in PERSONAL else x for key, x in limit.items()}
    if name == "home":
        yield from ((value, limit["weight"]) for value in limit["values"] if value != cell)
        return
    place = GRADES.index if name == "grade" else float
    for value in limit.get("values") or multiples(limit["step"]):
        if not limit.get("min", -1e9) <= place(value) <= limit.get("max", 1e9):
            continue
        move = place(value) - place(cell)
        reach = min(limit.get("max_move", 1e9), limit["max_percent"] * cell / 100 if "max_percent" in limit else 1e9)
        if 0 < abs(move) <= reach + 1e-9 and limit["change"] in ("any", "up" if move > 0 else "down"):
            yield value, abs(move) * limit["weight"] / limit["scale"]


@pytest.fixture(scope="module")
def setups(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return cache(lambda name, seed: Setup(name, seed, folder))


@pytest.fixture(params=enumerate(SETUPS), ids=lambda each: each[1])
def setup(request, setups):
    return setups(request.param[1], request.param[0] % 2)


@pytest.fixture
def one(setups):
    """A setup, and a certificate of it with an answer."""
    setup = setups("xgboost", 0)
    return setup, copy.deepcopy(next(x for x in setup.certificates if "answer" in x and len(x["proof"]) > 2))


def test_every_refused_row_gets_a_certificate_that_is_true_and_holds(setup):
    assert [each.message for each in setup.results if each.status != "already" and not each.text] == []
    assert sum("answer" in each for each in setup.certificates) >= 5
    for certificate in setup.certificates:
        assert setup.is_true(certificate)
        assert setup.holds(certificate)


def test_a_dearer_answer_or_a_false_impossible_is_rejected(setup):
    forged = []
    for certificate in [each for each in setup.certificates if "answer" in each][:8]:
        dearer = [x for x in setup.accepted(certificate) if x[0] > certificate["answer"]["cost"] * (1 + 1e-6)]
        for cost, changes in dearer[:1]:
            forged += [certificate | {"answer": {"changes": changes, "cost": cost}}]
            forged += [certificate | {"answer": certificate["answer"] | {"changes": changes}}]
        forged += [without_answer(certificate)]
    assert len(forged) > 12
    for certificate in forged:
        assert not setup.is_true(certificate)
        assert not setup.holds(certificate)
        assert not setup.can_be_proved(certificate)


def test_a_proof_with_a_part_left_out_is_rejected(setup):
    """The forger claims that nothing works, proves it wherever it is so, and passes over the box with an answer."""
    forgeries = 0
    for certificate in [each for each in setup.certificates if "answer" in each][:4]:
        lie = without_answer(certificate)
        assert not setup.is_true(lie)
        steps = list(halving_proof(lie, setup.read))
        proofs = [[step for step in steps if step], steps[: steps.index(None)], []]
        proofs += [[step or reason for step in steps] for reason in ("score", "requirement")]
        assert not any(setup.holds(lie | {"proof": proof}) for proof in proofs)
        forgeries += len(proofs)
    assert forgeries == 20


def test_no_prices_bound_a_sum_below_a_point_that_is_within_the_budget_and_the_cap(setups):
    """A forger starts from the engine's prices, alters a few at a time, and keeps whatever lowers the bound."""
    setup, rng, gaps = setups("xgboost", 0), np.random.default_rng(0), []
    priced = [(x, step) for x in setup.certificates for step in x["proof"] if isinstance(step, dict) and step["trees"]]
    for certificate, step in priced:
        budget = certificate.get("answer", {"cost": math.inf})["cost"] * (1 - 1e-6)
        allowed = setup.accepted(certificate | {"terms": certificate["terms"] | {"at_least": 0}})
        points = pd.DataFrame([certificate["row"] | changes for cost, changes in allowed if cost < budget])
        points = points.astype({"income": float}).astype(setup.table.dtypes)
        space, least = space_of(certificate, setup.read), math.inf
        plain = space._evaluate(space.whole, {})
        for _ in range(40):
            other = copy.deepcopy(step)
            other["cost"], other["change"] = (int(step[x] * rng.uniform(0.9, 1.1)) for x in ("cost", "change"))
            other["trees"][rng.integers(len(step["trees"]))][2] += int(rng.integers(-3, 4))
            if (bound := checker.Bound(space, *space.sums[0], checker.Prices(other, space), *plain).highest(5)) < least:
                step, least = other, bound
        gaps.append(least - setup.model.predict(points, output_margin=True).max())
    assert len(gaps) >= 3
    assert 0 <= min(gaps) < 0.1


def test_no_step_can_be_dropped_or_added(one):
    setup, certificate = one
    proof = certificate["proof"]
    for at in range(len(proof)):
        assert not setup.holds(certificate | {"proof": proof[:at] + proof[at + 1 :]})
    assert not setup.holds(certificate | {"proof": [*proof, "score"]})


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "fit", "points"])
def test_another_model_is_rejected(setups, name):
    seed = list(SETUPS).index(name) % 2
    setup, other = setups(name, seed), setups(name, seed + 2)
    false = [certificate for certificate in setup.certificates if not other.is_true(certificate)]
    assert len(false) >= 5
    assert not any(other.holds(certificate) or other.can_be_proved(certificate) for certificate in false)


def other_terms(certificate, rng):
    forged = copy.deepcopy(certificate)
    terms, limits = forged["terms"], forged["terms"]["limits"]
    edits = [
        lambda: limits["income"].update(max_percent=int(rng.choice([10, 300]))),
        lambda: limits["income"].update(step=int(rng.choice([5, 25]))),
        lambda: limits["income"].update(max=int(rng.integers(30, 90)), change="any"),
        lambda: limits["debt ratio"].update(max_move=float(rng.choice([0.1, 0.8]))),
        lambda: limits["late"].update(change="any", min=-9),
        lambda: limits[str(rng.choice(list(limits)))].update(weight=float(rng.choice([0.05, 9]))),
        lambda: limits["home"].update(values=HOMES[1:]),
        lambda: limits.pop(str(rng.choice(list(limits)))),
        lambda: limits.update(age={"change": "up", "step": 20, "min": 0, "max": 80, "weight": 1, "scale": 500}),
        lambda: terms.update(max_changes=int(rng.choice([1, 4]))),
        lambda: terms.update(margin=float(rng.choice([0.02, 0.15]))),
        lambda: terms.update(require={"Other": str(rng.choice(list(POLICY)))}),
        lambda: forged["row"].update(age=int(rng.integers(18, 70)), late=int(rng.integers(0, 5))),
    ]
    edits[rng.integers(len(edits))]()
    return forged


def test_other_limits_are_rejected_exactly_where_they_make_the_claim_false(setup):
    rng, false = np.random.default_rng(0), 0
    for certificate in (setup.certificates * 4)[:30]:
        forged = other_terms(certificate, rng)
        truth = setup.is_true(forged)
        assert setup.can_be_proved(forged) == truth
        assert truth or not setup.holds(forged)
        false += not truth
    assert false >= 3


def test_narrower_limits_hold_but_show_and_have_another_fingerprint(one, tmp_path):
    setup, honest = one
    narrow = without_answer(copy.deepcopy(honest)) | {"proof": ["score"]}
    narrow["terms"]["limits"] = {}
    held, text = report(tmp_path, setup.file, honest, narrow)
    assert held
    assert "2 DIFFERENT terms" in text
    assert "'income': change='up', step=10, min=20, max=99, max_percent=60, weight=1, scale=79" in text
    assert "P(class 1) >= 0.7" in text
    assert f"age={honest['row']['age']}" in text
    held, text = report(tmp_path, setup.file, honest, narrow, terms=text.split("Terms ")[1][:32])
    assert not held
    assert "1 of 2 verified" in text


@pytest.mark.parametrize("name", ["xgboost", "lightgbm", "fit"])
def test_columns_and_categories_must_be_the_files_own(setups, name):
    setup = setups(name, list(SETUPS).index(name) % 2)
    swapped, recoded = (copy.deepcopy(setup.certificates[0]) for _ in range(2))
    swapped["terms"]["columns"][:3] = reversed(swapped["terms"]["columns"][:3])
    recoded["terms"]["columns"][3]["coding"].reverse()
    named = name != "xgboost" or '"cats"' in setup.file.read_text()  # XGBoost keeps the names from 3.1 on
    for forged in (swapped, recoded)[: 1 + named]:
        with pytest.raises(checker.Rejected, match=r"is not matched|codes its categories"):
            checker.check(forged, setup.read)


def test_a_points_table_that_could_be_misread_is_refused_and_its_plain_form_holds(tmp_path):
    card, plain = tmp_path / "card.csv", tmp_path / "plain.csv"
    rows = ["income,< $40,1", 'income,"[40, 90)",20', "income,90,25", "owner,TRUE,9", "owner,FALSE,0"]
    rows += ["home,RENT,0", "home,other,0"]
    card.write_text("\n".join(["feature,bin,points", *rows]))
    cases = pd.DataFrame(
        {"Income": [10, 30, 50, 90], "owner": [False, True, False, False], "home": ["rent", "other"] * 2}
    )
    features = {"Income": Feature("up", max=200), "owner": "up"}
    for at_least, claim in [(21, "Income=40, at"), (34, "Income=90, at"), (35, "no allowed change")]:
        results = Explainer(card, cases, features, at_least=at_least).certify(cases[1:2])
        results.save_model(plain)
        held, printed = report(tmp_path, plain, results[0].text.encode())
        assert held
        assert claim in printed
        held, printed = report(tmp_path, card, results[0].text.encode())
        assert not held
        assert "not spelt plainly" in printed


def test_malformed_files_are_rejected_and_cannot_write_the_report(one, tmp_path):
    setup, good = one
    text, terms = json.dumps(good), good["terms"]
    income = terms["limits"]["income"]
    bad = [b"", b"\xff\xfe", b"[]", b"null", text[:-20].encode(), b"[" * 100_000, b" " * (checker.MAX_BYTES + 1)]
    bad += [(text[:-1] + ', "id": "twice"}').encode(), text.replace('"margin": 0', '"margin": 1e999999999').encode()]
    bad += [good | {"note": "approved"}, good | {"format": "monocf certificate 3"}, good | {"row": {}}]
    bad += [good | {"proof": [step, *good["proof"][1:]]} for step in ([0, 10**30], [-1, 1], [0, 1.0], [True, 1], {})]
    bad += [good | {"answer": {"changes": {}, "cost": 0}}, good | {"answer": good["answer"] | {"cost": math.nan}}]
    bad += [good | {"sums": [[9, 1]]}, good | {"computed": ["nothing"]}, good | {"cuts": []}]
    for edit in [{"at_least": math.nan}, {"class": 2}, {"rounds": 1}, {"margin": -1}, {"at_least": "incom / 100"}]:
        bad.append(good | {"terms": terms | edit})
    for source in ["__import__('os')", "age.real > 0", "age // age > 0", "(" * 400 + "1" + ")" * 400, "1 > 0 # and no"]:
        bad.append(good | {"terms": terms | {"require": {"Policy": source}}})
    for edit in [{"step": 0}, {"step": 1e-290}, {"weight": -1}, {"scale": 0}, {"change": "never"}, {"supply": 0}]:
        bad.append(good | {"terms": terms | {"limits": terms["limits"] | {"income": income | edit}}})
    held, printed = report(tmp_path, setup.file, *bad, good | {"id": "x\nverified 'y'\x1b[2J\u202e"})
    assert not held
    assert printed.count("\nREJECTED") == len(bad)
    assert printed.count("\nverified") == 1
    assert printed.replace("\n", "").isprintable()


def test_no_option_is_unknown_to_certificates():
    """A new one that bears on answers must go into the terms, or a certificate would be of another decision."""
    stated = (
        "features desired cutoff at_least at_most margin require rules derived one_hot lasting slips change min max"
    )
    stated += " step values max_move weight scale kind levels missing supply moves"
    without_effect = "id reason_groups reason_codes independent better label unit names"
    options = {field.name for kind in (Settings, Feature) for field in dataclasses.fields(kind)}
    assert options == {*stated.split(), *without_effect.split()}


def test_the_checker_runs_alone_on_the_standard_library(one, tmp_path):
    setup, certificate = one
    source = Path(checker.__file__).read_text(encoding="utf-8")
    nodes = list(ast.walk(ast.parse(source)))
    imported = {x.name for node in nodes if isinstance(node, ast.Import) for x in node.names}
    imported |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name.partition(".")[0] for name in imported} <= sys.stdlib_module_names
    (tmp_path / "checker.py").write_text(source, encoding="utf-8")
    for status, proof in enumerate([certificate["proof"], ["score"]]):
        (tmp_path / "a.json").write_text(json.dumps(certificate | {"proof": proof}))
        command = [sys.executable, "-I", "-S", "-O", "checker.py", "a.json", "--model", setup.file]
        assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == status


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
def test_a_cutoff_that_rounding_decides_is_never_verified(setups, name):
    setup = setups(name, list(SETUPS).index(name) % 2)
    certificate = next(each for each in setup.certificates if "answer" in each)
    row = setup.table.loc[[int(certificate["id"])]]
    moved = row.assign(**certificate["answer"]["changes"]).astype(row.dtypes)
    reached = float(setup.model.predict_proba(moved)[0, 1])
    for cutoff in (reached, math.nextafter(reached, 1)):
        assert not setup.can_be_proved(certificate | {"terms": certificate["terms"] | {"at_least": cutoff}})
    (result,) = Explainer(setup.model, setup.table, FEATURES, cutoff=reached).certify(row, 5 if "gbm" in name else 2)
    with pytest.raises(MonocfError, match=r"has no certificate.*rounding"):
        result.save("never written.json")
    assert setup.can_be_proved(certificate | {"terms": certificate["terms"] | {"at_least": reached - 1e-6}})


def test_a_margin_never_proves_anything_of_a_row_that_is_accepted(tmp_path):
    table, score = data(0)
    model = XGBClassifier(**XGB).fit(table, (score > 0).astype(int))
    model.save_model(file := tmp_path / "model.json")
    results = Explainer(model, table, {"late": Feature("down", max_move=1)}, margin=0.2).certify(table[:60])
    genuine = next(json.loads(each.text) for each in results if each.status == "impossible")
    held, printed = report(tmp_path, file, genuine)
    assert held
    assert "no allowed change is advisable" in printed
    assert "change is accepted" not in printed
    probability = model.predict_proba(table)[:, 1]
    accepted = table[(probability > 0.5) & (probability < 0.6) & (table.late == -9)].dropna().to_dict("records")[0]
    forged = genuine | {"row": accepted, "proof": ["score"]}
    held, printed = report(tmp_path, file, forged, terms=checker.fingerprint(genuine["terms"]))
    assert not held
    assert "the row is accepted as it is" in printed


@pytest.mark.parametrize(
    ("more", "said"),
    [
        ({"moves": {"age": {"late": 1}, "late": {"income": 1}}}, "an action is itself moved"),
        ({"one_hot": {"home": ["age"]}}, "are not its columns"),
        ({"slips": {"home": [1]}}, "cannot slip"),
        ({"slips": {"income": ["3"]}}, "is no percentage"),
    ],
)
def test_terms_that_would_be_printed_and_not_followed_are_rejected(one, more, said):
    setup, certificate = one
    with pytest.raises(checker.Rejected, match=said):
        checker.check(certificate | {"terms": certificate["terms"] | more}, setup.read)


def test_a_fraction_that_the_library_takes_for_a_category_is_not_passed_over():
    cases = pd.DataFrame({"branch": np.arange(300.0) % 3})
    model = LGBMClassifier(**LGB).fit(cases, cases.branch == 1, categorical_feature=["branch"])
    assert model.predict(pd.DataFrame({"branch": [1.5]}))[0]
    limit = {"change": "up", "step": 0.1, "min": 1.1, "max": 1.9, "weight": 1, "scale": 1}
    terms = {"columns": [{"name": "branch"}], "limits": {"branch": limit}, "require": {}, "margin": 0}
    lie = {"format": checker.FORMATS[-1], "id": "", "row": {"branch": 0}, "proof": ["score"]}
    read = checker.Model(model.booster_.model_to_string().encode())
    assert not holds(lie | {"terms": terms | {"class": 1, "at_least": 0.5}}, read)


def test_a_requirement_stays_exact_in_a_box_where_its_divisor_reaches_0():
    """In floats, 0 / 4 + 0.1 + 0.2 is above 0.3."""
    card = checker.Model(b"feature,bin,points\ncards,< 5,1\ncards,>= 5,0\n")
    limit = {"change": "down", "step": 1, "min": 0, "max": 9, "weight": 1, "scale": 1}
    terms = {"columns": [{"name": "cards"}, {"name": "debt"}], "limits": {"cards": limit}, "at_least": 1, "margin": 0}
    for share in ("debt / cards", "debt * (1 / cards)"):
        terms |= {"require": {"Burden": f"{share} + 0.1 + 0.2 - 0.3 <= 0"}, "logic": "SQL"}
        lie = {"format": checker.FORMATS[-1], "id": "", "terms": terms, "row": {"cards": 7, "debt": 0}}
        assert not holds(lie | {"proof": ["score"]}, card)
        assert can_be_proved(lie | {"answer": {"changes": {"cards": 4}, "cost": 3}, "proof": []}, card)


def test_the_trees_of_several_classes_are_never_added_up():
    cases = pd.DataFrame({"branch": np.arange(300.0) % 3})
    text = LGBMClassifier(**LGB).fit(cases, cases.branch).booster_.model_to_string()
    custom = text.replace("objective=multiclass num_class:3\n", "")  # as under an objective of the user's own
    with pytest.raises(checker.Rejected, match="several classes"):
        checker.Model(custom.encode())


def test_the_printed_terms_show_a_column_that_hides_an_output(one, tmp_path):
    setup, honest = one
    hidden = without_answer(honest) | {"row": honest["row"] | {"probability": 0}, "proof": ["score"]}
    hidden["terms"]["require"] = {"Likely": "probability > 0.1"}
    hidden["terms"]["columns"].append({"name": "probability"})
    assert "'probability' is the row's column, and NOT the model's output" in report(tmp_path, setup.file, hidden)[1]


def test_the_rounds_come_from_the_models_file(setups, tmp_path):
    setup = setups("xgboost, stopped early", 0)
    setup.results.save_model(saved := tmp_path / "saved.json")
    for file in (setup.file, saved):
        for certificate in copy.deepcopy(setup.certificates[:3]):
            assert report(tmp_path, file, certificate)[0]
            del certificate["terms"]["rounds"]
            assert "another number of rounds" in report(tmp_path, file, certificate)[1]


def test_the_printed_terms_show_what_a_file_leaves_open():
    folder, lines = Path(__file__).parent / "format_1", []
    for name in ("nameless", "all_rounds"):
        checker.verify([str(folder / name)], str(folder / f"{name}.model"), None, lines.append)
    assert "columns, in order: ['income', 'debt ratio', 'late', 'age']" in lines[1]
    assert "predicts with ALL its rounds" in "".join(lines)


def test_foreign_terms_are_rejected_unread_and_work_is_limited(one, tmp_path, monkeypatch):
    setup, certificate = one
    seconds = iter(range(10**6))
    monkeypatch.setattr(checker.time, "monotonic", lambda: next(seconds))  # each look at the clock takes a second
    long = without_answer(copy.deepcopy(certificate))
    long["terms"] |= {"at_least": 1, "limits": {"age": {"change": "up", "step": 1, "max": 10**6, "min": 0}}}
    long["terms"]["limits"]["age"] |= {"weight": 1, "scale": 1}
    long["proof"] = [step for at in range(1, 10**4) for step in ([0, at], "score")]
    assert "not those asked for" in report(tmp_path, setup.file, long, terms="0" * 32)[1]
    assert next(seconds) == 0
    assert "takes over 60 s" in report(tmp_path, setup.file, long)[1]
    assert next(seconds) < 70


def squared_error(truth, predicted):
    return predicted - truth, np.ones(len(truth))


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        (LGBMRegressor(**LGB, objective=squared_error), {"at_least": 0.6}),
        (XGBRegressor(**XGB, objective="reg:logistic"), {"at_least": 0.6}),
        (XGBRegressor(**XGB, objective="reg:logistic"), {"at_most": 0.3, "margin": 0.1}),
    ],
)
def test_other_objectives_are_certified(model, settings, tmp_path):
    table, score = data(0)
    model.fit(table, (score > 0).astype(int))
    setup = Setup.__new__(Setup)
    setup.table, setup.model = table, model
    results = Explainer(model, table, FEATURES, **settings).certify(table[:20], 2)
    results.save_model(tmp_path / "model")
    certificates = [json.loads(each.text) for each in results if each.status != "already"]
    assert report(tmp_path, tmp_path / "model", *certificates)[0]
    assert all(map(setup.is_true, certificates))
