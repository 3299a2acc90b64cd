"""Decisions made by several models, against the same decision written out as a user's own function."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from brute import brute_force
from sklearn.ensemble import RandomForestClassifier, StackingClassifier, StackingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier, XGBRegressor

import monocf
from monocf import Explainer, Feature, ModelError, MonocfWarning, SettingError
from monocf.explainer.core import problem_of

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
RANDOM = np.random.default_rng(3)
LOANS = pd.DataFrame(
    {
        "income": RANDOM.integers(2, 20, 500) * 5.0,
        "amount": RANDOM.integers(1, 11, 500) * 2.0,
        "late": RANDOM.integers(0, 5, 500) * 1.0,
        "term": RANDOM.choice([24.0, 36.0, 60.0], 500),
        "devices": RANDOM.integers(1, 6, 500) * 1.0,
    }
)
CREDIT, DEVICE = ["income", "amount", "late", "term"], ["devices", "amount"]
MERIT = LOANS["income"] / 20 - LOANS["amount"] / 8 - LOANS["late"] / 2 + RANDOM.normal(0, 0.6, 500)
REPAID = (MERIT > 0).astype(int)
FRAUD = (LOANS["devices"] / 2 + LOANS["amount"] / 10 + RANDOM.normal(0, 0.6, 500) > 3).astype(int)
FEATURES = {
    "income": Feature("up", step=5, max_move=40),
    "amount": Feature("down", step=2),
    "term": Feature("any", values=[24, 36, 60]),
    "devices": Feature("down", step=1, max_move=2),
}
WITHOUT_DEVICES = {name: feature for name, feature in FEATURES.items() if name != "devices"}
ROWS = LOANS[:14]


def trees(columns, outcome, seed=0, kind=XGBClassifier):
    return kind(n_estimators=12, max_depth=3, subsample=0.7, random_state=seed).fit(LOANS[columns], outcome)


def logistic(columns, outcome):
    return make_pipeline(StandardScaler(), LogisticRegression()).fit(LOANS[columns], outcome)


REPAY, SMOOTH, OTHER = trees(CREDIT, REPAID), logistic(CREDIT, REPAID), trees(CREDIT, REPAID, seed=1)
CHEAT, SMOOTH_CHEAT = trees(DEVICE, FRAUD), logistic(DEVICE, FRAUD)
LOSS = trees(["amount", "term"], LOANS["amount"] * LOANS["term"] / 100, kind=XGBRegressor)


def chance(model, frame):
    return model.predict_proba(frame[list(model.feature_names_in_)])[:, 1].astype(float)


def loss(frame):
    return LOSS.predict(frame[["amount", "term"]]).astype(float)


class Written:
    """A function from a frame to verdicts, as the classifier that brute force takes."""

    def __init__(self, decide):
        self.predict = lambda frame: np.asarray(decide(frame)).astype(int)
        self.predict_proba = lambda frame: np.eye(2)[self.predict(frame)]


def assert_decides_as(explanations, accepts, also_holds=lambda frame: True, rows=ROWS):
    valid, found = Written(lambda frame: accepts(frame) & also_holds(frame)), 0
    for at, got in enumerate(explanations):
        row = rows.iloc[[at]]
        if np.asarray(accepts(row))[0]:
            assert got.status == "already"
            continue
        expected = brute_force(valid, LOANS, row, FEATURES)
        assert (got.status, got.proved) == ("found" if expected else "impossible", True)
        assert [answer.changes for answer in got.counterfactuals] == [changes for changes, _ in expected]
        found += bool(expected)
    assert found >= 3


def assert_before_and_after_saving(explainer, folder, *decision, **passed):
    assert problem_of(explainer).decision.why_inexact is None
    explainer.save(folder / "saved.mcf")
    loaded = monocf.load(folder / "saved.mcf", **passed)
    assert loaded.fingerprint == explainer.fingerprint
    explanations = explainer.explain(ROWS)
    assert_decides_as(explanations, *decision)
    assert [*loaded.explain(ROWS)] == [*explanations]


DECISIONS = {
    "fraud": (
        {"scores": {"fraud": CHEAT}, "require": {"Fraud check": "fraud < 0.3"}},
        lambda x, p: (p >= 0.6) & (chance(CHEAT, x) < 0.3),
    ),
    "first class": (
        {"scores": {"honest": (SMOOTH_CHEAT, 0)}, "require": {"Fraud check": "honest >= 0.75 or income > 90"}},
        lambda x, p: (p >= 0.6) & ((1 - chance(SMOOTH_CHEAT, x) >= 0.75) | (x["income"] > 90)),
    ),
    "risk matrix": (
        {"scores": {"fraud": CHEAT}, "require": {"Matrix": "fraud < 0.1 or (fraud < 0.5 and probability > 0.9)"}},
        lambda x, p: (p >= 0.6) & ((chance(CHEAT, x) < 0.1) | ((chance(CHEAT, x) < 0.5) & (p > 0.9))),
    ),
    "expected loss": (
        {"scores": {"loss": LOSS}, "require": {"Loss": "(1 - probability) * loss <= 0.31 and late < 4"}},
        lambda x, p: (p >= 0.6) & ((1 - p) * loss(x) <= 0.31) & (x["late"] < 4),
    ),
    "loss on a derived column": (
        {"derived": {"owed": "amount * term / 12"}, "require": {"Loss": "not ((1 - probability) * owed > 3)"}},
        lambda x, p: (p >= 0.6) & ((1 - p) * x["amount"] * x["term"] / 12 <= 3),
    ),
    "a band": (
        {"scores": {"fraud": CHEAT}, "require": {"Band": "abs(fraud - 0.2) > 0.1"}},
        lambda x, p: (p >= 0.6) & (abs(chance(CHEAT, x) - 0.2) > 0.1),
    ),
    "cutoff by term": (
        {"cutoff": "0.6 + 0.35 * (term > 36) + 0.2 * (term == 36)"},
        lambda x, p: p >= np.select([x["term"] > 36, x["term"] == 36], [0.95, 0.8], 0.6),
    ),
    "cutoff by amount": (
        {"cutoff": "0.5 + amount / 45", "scores": {"fraud": CHEAT}, "require": {"Fraud check": "fraud < 0.6"}},
        lambda x, p: (p >= 0.5 + x["amount"] / 45) & (chance(CHEAT, x) < 0.6),
    ),
}


@pytest.mark.parametrize("model", [REPAY, SMOOTH], ids=["trees", "logistic"])
@pytest.mark.parametrize("name", DECISIONS)
def test_the_whole_decision_is_proved(name, model, tmp_path):
    options, decide = DECISIONS[name]
    features = FEATURES if options.get("scores", {}).keys() - {"loss"} else WITHOUT_DEVICES
    explainer = Explainer(model, LOANS, features, **{"cutoff": 0.6} | options)
    assert_before_and_after_saving(explainer, tmp_path, lambda frame: decide(frame, chance(model, frame)))


def test_a_margin_and_a_companion_narrow_the_advice_under_a_cutoff_that_moves(tmp_path):
    options, decide = DECISIONS["cutoff by amount"]
    explainer = Explainer(REPAY, LOANS, FEATURES, margin=0.04, also=[OTHER], **options)
    assert_before_and_after_saving(
        explainer,
        tmp_path,
        lambda x: decide(x, chance(REPAY, x)),
        lambda x: decide(x, chance(REPAY, x) - 0.04) & decide(x, chance(OTHER, x)),
    )


def test_a_score_that_cannot_be_read_is_proved_by_trying_every_point():
    network = make_pipeline(StandardScaler(), MLPClassifier((4,), solver="lbfgs", random_state=0, max_iter=2000))
    network.fit(LOANS[DEVICE], FRAUD)
    explainer = Explainer(REPAY, LOANS, FEATURES, scores={"fraud": network}, require={"Fraud check": "fraud < 0.3"})
    assert_decides_as(explainer.explain(ROWS), lambda x: (chance(REPAY, x) > 0.5) & (chance(network, x) < 0.3))


def test_points_that_tie_with_a_threshold_that_moves_are_accepted(tmp_path):
    card = pd.DataFrame(
        {
            "variable": ["income"] * 3 + ["amount"] * 2,
            "bin": ["< 40", "[40, 70)", ">= 70", "< 10", ">= 10"],
            "points": [10, 30, 50, 20, 10],
        }
    )
    card.to_csv(tmp_path / "card.csv", index=False)
    explainer = Explainer(tmp_path / "card.csv", LOANS, WITHOUT_DEVICES, at_least="38 + term / 2 + (amount > 14) * 2")

    def accepts(x):
        points = np.select([x["income"] < 40, x["income"] < 70], [10, 30], 50) + np.where(x["amount"] < 10, 20, 10)
        return points >= 38 + x["term"] / 2 + (x["amount"] > 14) * 2

    assert_before_and_after_saving(explainer, tmp_path, accepts)


def test_a_model_that_the_file_cannot_hold_is_passed_by_its_name(tmp_path):
    network = MLPClassifier((2,), solver="lbfgs", random_state=0, max_iter=2000).fit(LOANS[DEVICE], FRAUD)

    def fraud(frame):
        return network.predict_proba(frame[DEVICE])[:, 1]

    Explainer(REPAY, LOANS, FEATURES, scores={"fraud": fraud}, require={"F": "fraud < 0.3"}).save(tmp_path / "a.mcf")
    with pytest.raises(ModelError, match=r"scores=\{'fraud'"):
        monocf.load(tmp_path / "a.mcf")
    loaded = monocf.load(tmp_path / "a.mcf", scores={"fraud": fraud})
    assert_decides_as(loaded.explain(ROWS), lambda x: (chance(REPAY, x) > 0.5) & (fraud(x) < 0.3))


def test_a_refitted_score_is_noticed():
    cheat = trees(DEVICE, FRAUD)
    explainer = Explainer(REPAY, LOANS, FEATURES, scores={"fraud": cheat}, require={"Fraud check": "fraud < 0.3"})
    explainer.explain(ROWS)
    cheat.fit(LOANS[DEVICE], 1 - FRAUD)
    with pytest.raises(ModelError, match="no longer predicts"):
        explainer.reasons(ROWS)


def test_a_column_wins_over_an_output_of_its_name():
    table = LOANS.assign(fraud=LOANS["devices"] / 10, probability=LOANS["late"])
    with pytest.warns(MonocfWarning, match="both in scores and a column"):
        explainer = Explainer(
            REPAY, table, {"income": "up"}, scores={"fraud": CHEAT}, require={"Rule": "fraud < 0.3 and probability < 2"}
        )
    broken = [bool(x.failed) for x in explainer.reasons(table[:40])]
    assert broken == ((table["devices"] >= 3) | (table["late"] >= 2))[:40].tolist()


@pytest.mark.parametrize("options", [{"rules": ["fraud < 0.5"]}, {"derived": {"twice": "2 * fraud"}}])
def test_only_requirements_read_outputs(options):
    with pytest.raises(SettingError, match="fraud"):
        Explainer(REPAY, LOANS, FEATURES, scores={"fraud": CHEAT}, require={"Fraud check": "fraud < 0.3"}, **options)


def test_reasons_name_the_model_that_refused():
    explainer = Explainer(REPAY, LOANS, FEATURES, cutoff=0.6, **DECISIONS["fraud"][0])
    rows = LOANS[:80]
    scored, is_fraud = chance(REPAY, rows) >= 0.6, chance(CHEAT, rows) >= 0.3
    assert (scored & is_fraud).any()
    for got, advice, passes, fails in zip(
        explainer.reasons(rows), explainer.explain(rows), scored, is_fraud, strict=True
    ):
        assert got.failed == advice.failed == (("Fraud check",) if fails else ())
        assert any(reason.kind == "factor" for reason in got.reasons) == (not passes)
        assert not any("could not be checked" in reason.text for reason in got.reasons)


def test_a_score_that_is_too_low_for_the_matrix_is_explained_by_its_factors():
    explainer = Explainer(REPAY, LOANS, FEATURES, cutoff=0.6, **DECISIONS["risk matrix"][0])
    repay, fraud = chance(REPAY, LOANS), chance(CHEAT, LOANS)
    too_low = LOANS[(repay >= 0.6) & (repay <= 0.9) & (fraud >= 0.1) & (fraud < 0.5)]
    hopeless = LOANS[(repay >= 0.6) & (fraud >= 0.5)]
    assert {reason.kind for x in explainer.reasons(too_low) for reason in x.reasons} == {"requirement", "factor"}
    assert {reason.kind for x in explainer.reasons(hopeless) for reason in x.reasons} == {"requirement"}


@pytest.mark.parametrize("name", ["fraud", "risk matrix", "expected loss", "cutoff by term"])
def test_a_diagnosis_is_about_the_whole_decision(name):
    options, decide = DECISIONS[name]
    features = {"income": Feature("up", step=5, max_move=10)}
    explainer = Explainer(REPAY, LOANS, features, **{"cutoff": 0.6} | options)
    everyone = pd.MultiIndex.from_product([np.unique(LOANS[x]) for x in LOANS], names=list(LOANS)).to_frame(index=False)
    accepted = everyone[decide(everyone, chance(REPAY, everyone))]
    blocked = [x.blockers for x in explainer.diagnose(LOANS[:30]) if x.blockers]
    assert len(blocked) > 3
    for facts in blocked:
        assert not (accepted[list(facts)] == pd.Series(facts)).all(axis=1).any()


def folds_of_lightgbm():
    data = lightgbm.Dataset(LOANS[CREDIT], REPAID)
    settings = {"objective": "binary", "num_leaves": 6, "verbose": -1}
    folds = lightgbm.cv(settings, data, 10, nfold=3, return_cvbooster=True)["cvbooster"]
    return folds, lambda x: np.mean(folds.predict(x[CREDIT]), axis=0)


def list_of(*models):
    return list(models), lambda x: np.mean([chance(model, x) for model in models], axis=0)


def stack(**options):
    members = [("boosted", XGBClassifier(n_estimators=8, max_depth=3)), ("linear", LogisticRegression(max_iter=500))]
    if "stack_method" not in options:
        members.append(("forest", RandomForestClassifier(4, max_depth=3, random_state=0)))
    elif options["stack_method"] == "decision_function":
        members = members[1:]
    model = StackingClassifier(members, LogisticRegression(max_iter=2000), cv=2, **options).fit(LOANS[CREDIT], REPAID)
    return model, lambda x: chance(model, x)


MIXTURES = {
    "folds": lambda: list_of(REPAY, OTHER, trees(CREDIT, REPAID, seed=2)),
    "two libraries": lambda: list_of(REPAY, SMOOTH),
    "CVBooster": folds_of_lightgbm,
    "stack": stack,
    "stack with passthrough": lambda: stack(passthrough=True, stack_method="predict_proba"),
    "stack of decisions": lambda: stack(stack_method="decision_function"),
}


@pytest.mark.parametrize("name", MIXTURES)
def test_folds_and_stacks_are_read_exactly(name, tmp_path):
    model, score = MIXTURES[name]()
    explainer = Explainer(model, LOANS, FEATURES, cutoff=0.7, **DECISIONS["fraud"][0])
    assert_before_and_after_saving(explainer, tmp_path, lambda x: (score(x) >= 0.7) & (chance(CHEAT, x) < 0.3))
    assert all(x.reasons for x in explainer.reasons(ROWS) if x.status == "refused")
    assert_decides_as(Explainer(model, LOANS, WITHOUT_DEVICES).explain(ROWS), lambda x: score(x) > 0.5)


def test_a_stack_of_regressors_is_read_exactly(tmp_path):
    members = [("boosted", XGBRegressor(n_estimators=8, max_depth=3)), ("linear", LinearRegression())]
    model = StackingRegressor(members, cv=2).fit(LOANS[CREDIT], MERIT)
    explainer = Explainer(model, LOANS, WITHOUT_DEVICES, at_least=0.5, require={"Cover": "score * 30 > amount"})
    assert_before_and_after_saving(
        explainer, tmp_path, lambda x: (model.predict(x[CREDIT]) >= 0.5) & (model.predict(x[CREDIT]) * 30 > x["amount"])
    )


@pytest.mark.parametrize(
    ("models", "message"), [([], "empty list"), ([REPAY, CHEAT], "other columns"), ([CHEAT, LOSS], "one outcome")]
)
def test_a_list_whose_mean_has_no_meaning_is_refused(models, message):
    with pytest.raises(ModelError, match=message):
        Explainer(models, LOANS, FEATURES)


def test_a_ladder_replaces_only_the_threshold():
    grades = {"C": 0.5, "B": 0.8, "A": "0.85 + amount / 200"}
    explainer = Explainer(REPAY, LOANS, FEATURES, cutoff=0.6, **DECISIONS["fraud"][0])
    ladder = explainer.ladder(ROWS, grades)
    for grade, cutoff in grades.items():

        def accepts(x, cutoff=cutoff):
            return (chance(REPAY, x) >= x.eval(f"{cutoff} + 0 * amount")) & (chance(CHEAT, x) < 0.3)

        for at, row in enumerate(ladder):
            expected = brute_force(Written(accepts), LOANS, ROWS.iloc[[at]], FEATURES, k=1)
            assert row[grade].status == ("already" if expected is None else "found" if expected else "impossible")
            assert [x.changes for x in row[grade].counterfactuals] == [changes for changes, _ in expected or ()]
    frame, plain = ladder[2:5].to_frame(), explainer.explain(ROWS, k=1).to_frame()
    assert list(frame) == ["grade", *plain]
    assert frame["grade"].tolist() == [*grades] * 3
    assert frame["status"].tolist() == [row[grade].status for row in ladder[2:5] for grade in grades]


@pytest.mark.parametrize("grades", [{}, [0.9], {"A": None}, {"A": 1.5}, {"A": "0.5 + nothing"}])
def test_grades_that_are_no_thresholds_are_refused(grades):
    with pytest.raises(SettingError, match=r"[Gg]rade"):
        Explainer(REPAY, LOANS, WITHOUT_DEVICES).ladder(ROWS, grades)
