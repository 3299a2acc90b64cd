"""`ranges`, against every allowed point put to the user's own model."""

import copy
import os
import pickle
import re
from dataclasses import asdict
from itertools import product

import numpy as np
import pandas as pd
import pytest
from brute import assert_widest_ranges, quiet_explainer
from problems import random_features, random_model, random_request, random_table, rejected_rows
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from monocf import Feature, ModelError, SettingError

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

SEEDS = int(os.environ.get("MONOCF_ACTION_SEEDS", "0"))
# Accepted from an income of 53 to 58, but for 55 where there is no debt.
CASES = pd.DataFrame([(x, y) for x in range(40, 70) for y in range(2)], columns=["income", "debt"])
GOOD = CASES["income"].between(53, 58) & ((CASES["income"] != 55) | (CASES["debt"] > 0))
MODEL = DecisionTreeClassifier(random_state=0).fit(CASES, GOOD.astype(int))
ROWS = pd.DataFrame({"income": [41, 41], "debt": [1, 0]})


def assert_widest(model, table, rows, features, method="exact", **options):
    request = {name: options.pop(name) for name in ("k", "max_changes", "distinct") if name in options}
    request["k"] = min(request.get("k") or 4, 4)
    results = quiet_explainer(model, table, features, **options).explain(rows, method=method, **request)
    assert_widest_ranges(results, model, table, rows, features, request.get("max_changes", 3), **options)


@pytest.mark.parametrize("seed", range(SEEDS or 4))
def test_the_engine_and_the_bounds_grow_the_same_widest_box(seed, monkeypatch):
    random = np.random.default_rng(seed)
    table, request = random_table(random), random_request(random) | {"max_changes": 3}
    model = random_model(random, table, depth=4, monotone=seed % 4 == 3)
    features = {name: x for name, x in random_features(random).items() if name != "grade"} | {"a": "any"}
    request |= {"also": [random_model(random, table)]} if seed % 3 == 0 else {}
    request |= {"rules": ["a + 10 * b <= 7"]} if seed % 4 == 1 else {}
    rows = rejected_rows(model, table, request, 3)
    assert_widest(model, table, rows, features, **request)

    explainer = quiet_explainer(model, table, features, **{x: request.get(x, ()) for x in ("also", "rules")})
    monkeypatch.setattr("monocf.search.ranges._ANSWERS_A_THREAD", 1)
    by_engine = explainer.explain(table, threads=2).to_frame(ranges=True)
    monkeypatch.setattr("monocf.search.ranges._Boxes.grow_in_engine", lambda *_: None)
    pd.testing.assert_frame_equal(explainer.explain(table).to_frame(ranges=True), by_engine)


@pytest.mark.parametrize(
    ("kind", "method"), [(LogisticRegression, "exact"), (GaussianNB, "exact"), (LogisticRegression, "gcf")]
)
def test_smooth_and_unread_models_and_answers_that_are_not_minimal(kind, method):
    table = random_table(np.random.default_rng(0))[["a", "b", "fixed"]].assign(load=lambda x: x.eval("(a - 4) * b"))
    model = kind().fit(table, (table["load"] + table["fixed"] / 3 > 0.3).astype(int))
    features, rows = {"a": "any", "b": Feature("any", step=0.05)}, table[model.predict(table) == 0].head(3)
    assert_widest(model, table, rows, features, method, derived={"load": "(a - 4) * b"}, distinct=False)


def named_values(advice, name, feature):
    """The values that a reader would take a sentence to allow, far finer than the feature's step."""
    words = re.search(rf"(?i)\b{name} from \S+ to (.*?)(?:$| and (?:raise|lower))", advice)[1]
    numbers = [float(x) for x in re.findall(r"\d[\d.]*", words)]
    if words.startswith("at "):
        return np.linspace(numbers[0], feature.max if "least" in words else feature.min, 41)
    if "steps" in words:
        return np.arange(numbers[0], numbers[1] + 0.01, numbers[2])
    return np.linspace(*numbers, 41) if words.startswith("between") else numbers


@pytest.mark.parametrize("seed", range(SEEDS or 4))
def test_every_value_that_a_sentence_names_is_valid(seed):
    """Trees alone, under a rule, on a derived column, and a linear model on one. No limit is a multiple of its step."""
    random, derived = np.random.default_rng(seed), {"load": "(x - 4) * (y - 5)"} if seed % 4 >= 2 else {}

    def table_of(points):
        table = pd.DataFrame(points, columns=["x", "y"])
        return table.assign(**{name: table.eval(formula) for name, formula in derived.items()})

    table = table_of(random.uniform(0, 10, (300, 2)))
    good = (np.sin(table["x"] * random.uniform(0.3, 1)) + (table["y"] - 5) / 4 + random.normal(0, 0.5, 300)) > 0
    boosted = GradientBoostingClassifier(n_estimators=6, max_depth=4, learning_rate=0.7, random_state=0)
    model = (LogisticRegression() if seed % 4 == 3 else boosted).fit(table, good)
    features = {name: Feature("any", step=random.choice([0.5, 1, 2]), min=0.1, max=9.9) for name in "xy"}
    rule = "x + y <= 15.7" if seed % 2 else None
    explainer = quiet_explainer(model, table, features, desired=True, derived=derived, rules=[rule] if rule else [])
    rows, points, said = table.query(rule or "x >= 0").head(60), [], ""
    for (_, row), result in zip(rows.iterrows(), explainer.explain(rows, distinct=False), strict=True):
        for answer in result.counterfactuals:
            each = {x: named_values(answer.advice, x, features[x]) for x in answer.changes}
            assert all(answer.changes[x] in (min(own), max(own)) for x, own in each.items())
            points += product(*(each.get(x, [row[x]]) for x in "xy"))
            said += answer.advice
    named = table_of(points)
    assert model.predict(named).all()
    assert rule is None or named.eval(rule + "001").all()
    assert SEEDS or ("between" in said and re.search("at least|at most", said))


@pytest.mark.parametrize(
    ("feature", "advice"),
    [
        (Feature("up", max=58), "at least 53"),
        (Feature("up", max=59), "between 53 and 58"),
        (Feature("up", max_move=17), "between 53 and 58"),
        (Feature("up", step=2, max=58.5), "at least 54"),
        (Feature("up", step=2, max=59), "between 54 and 58"),  # 59 is no step, and is refused
        (Feature("up", max="57 + debt"), "at least 53"),
        (Feature("up", unit="months"), "between 53 and 58 months"),
    ],
)
def test_at_least_is_said_only_of_a_range_that_runs_to_the_limit(feature, advice):
    (answer,) = quiet_explainer(MODEL, CASES, {"income": feature}).explain(ROWS, k=1)[0].counterfactuals
    assert answer.advice.partition(" to ")[2] == advice


def test_a_wait_and_a_blank_have_ranges_too():
    wait = {"wait": Feature("up", max=24, unit="months", moves={"income": 1})}
    assert [x.counterfactuals[0].advice for x in quiet_explainer(MODEL, CASES, wait).explain(ROWS, k=1)] == [
        "Wait between 12 and 17 months (income becomes 53)",
        "Wait 12 or 13 months (income becomes 53)",
    ]
    cases = pd.concat([CASES, blank := ROWS.assign(income=np.nan)])
    model = DecisionTreeClassifier().fit(cases, cases["income"].between(53, 58))
    (answer,) = quiet_explainer(model, cases, {"income": Feature("any", supply=1)}).explain(blank)[0].counterfactuals
    assert answer.advice == "Tell us your income. Between 53 and 58 would have passed"


def test_a_template_gets_what_each_change_is_proved_for(tmp_path):
    cases = pd.DataFrame(product(range(40, 70), range(20)), columns=["income", "savings"])
    model = DecisionTreeClassifier().fit(cases, cases["income"].between(53, 58) & (cases["savings"] >= 5))
    (template := tmp_path / "own.html").write_text(
        "{% for x in answers[0].changes %}[{{ x.name }}, {{ x.or_beyond }}, {{ x.range_text }}]{% endfor %}"
    )
    explainer, row = quiet_explainer(model, cases, {"income": "up", "savings": "up"}), cases.head(1)
    assert "to between 53 and 58 and raise savings from 0 to at least 5" in explainer.notices(row)[0].html
    own = explainer.notices(row, template=template)[0].html
    assert own == "[income, False, between 53 and 58][savings, True, ]"


@pytest.mark.parametrize("is_read", [True, False])
def test_a_model_that_is_trained_again_has_no_say_in_earlier_results(is_read):
    """The cutoff is exactly the probability at an income of 58, where only the model itself can tell."""
    model = GradientBoostingClassifier(n_estimators=3) if is_read else GaussianNB()
    model.fit(CASES, CASES["income"].between(53, 56) | (CASES["income"].between(57, 58) & (CASES["debt"] == 0)))
    cutoff = model.predict_proba(ROWS.assign(income=58))[1, 1]
    explainer = quiet_explainer(model, CASES, {"income": "up"}, cutoff=cutoff)
    before, after = (explainer.explain(ROWS[1:], k=1) for _ in range(2))
    assert before[0].counterfactuals[0].ranges["income"][1] == 58
    model.fit(CASES, CASES["income"] > 45)
    if is_read:
        assert 53 <= after[0].counterfactuals[0].ranges["income"][1] < 58
    else:
        with pytest.raises(ModelError, match="no longer predicts"):
            after.to_frame(ranges=True)


def test_sentences_letters_and_frames_give_the_range():
    explainer = quiet_explainer(MODEL, CASES, {"income": Feature("up", unit="$")})
    results = explainer.explain(ROWS, k=1)
    expected = ["Raise income from $41 to between $53 and $58", "Raise income from $41 to $53 or $54"]
    assert [x.counterfactuals[0].advice for x in results] == expected
    frame = results[::-1].to_frame(ranges=True)
    assert frame[["new_income", "low_income", "high_income"]].to_numpy().tolist() == [[53, 53, 54], [53, 53, 58]]
    assert frame["advice"].tolist() == expected[::-1]
    assert results.to_frame(ranges=False)["advice"].tolist() == ["Raise income from $41 to $53"] * 2
    assert "between $53 and $58" in explainer.notices(ROWS)[0].html
    assert "53\xa0$ bis 58\xa0$" in explainer.notices(ROWS, locale="de_DE")[0].html


def test_a_sentence_names_the_step_where_a_value_between_is_refused():
    explainer = quiet_explainer(MODEL, CASES, {"income": Feature("up", step=2)})
    assert [x.counterfactuals[0].advice for x in explainer.explain(ROWS[1:], k=1)] == [
        "Raise income from 41 to between 54 and 58 (in steps of 2)"
    ]
    (answer,) = explainer.explain(ROWS[1:], k=1, features={"income": {"values": [54, 57]}})[0].counterfactuals
    assert (answer.advice, answer.ranges) == ("Raise income from 41 to 54 or 57", {"income": (54, 57)})
    (answer,) = explainer.explain(ROWS[1:], k=1, features={"income": {"values": [54, 56, 57]}})[0].counterfactuals
    assert (answer.advice, answer.ranges) == ("Raise income from 41 to 54", {"income": (54, 57)})


def test_copies_keep_their_ranges_and_hold_no_model():
    results = quiet_explainer(MODEL, CASES, {"income": "up"}).explain(ROWS, k=1)
    answer = results[0].counterfactuals[0]
    assert b"sklearn" not in pickle.dumps(results)
    for other in (pickle.loads(pickle.dumps(results))[0].counterfactuals[0], copy.deepcopy(answer)):
        assert (other, other.ranges) == (answer, {"income": (53, 58)})
    assert asdict(answer)["changes"] == {"income": 53}


def test_effort_cuts_a_range_short_and_leaves_it_valid():
    explainer = quiet_explainer(lambda frame: frame["income"] >= 43, CASES, {"income": "up"})
    little, enough = (explainer.explain(ROWS, k=1, effort=x)[0].counterfactuals[0].ranges for x in (8, None))
    assert enough == {"income": (43, 69)}
    assert 43 == little["income"][0] < little["income"][1] < 69


def test_values_too_many_to_list_leave_a_sentence_its_target():
    model, features = LogisticRegression().fit(CASES, CASES["income"] > 50), {"income": Feature("up", step=1e-6)}
    results = quiet_explainer(model, CASES, features, rules=["income <= 60"]).explain(ROWS, k=1, method="gcf")
    (answer,) = results[0].counterfactuals
    assert answer.advice == f"Raise income from 41 to {answer.changes['income']:g}"


def test_a_copy_never_asks_a_model_that_cannot_be_read():
    asked = []

    def decide(frame):
        asked.append(len(frame))
        return frame["income"] >= 43

    results = quiet_explainer(decide, CASES, {"income": "up"}).explain(ROWS, k=1)
    known, calls = results[0].counterfactuals[0].ranges, len(asked)
    copied = pickle.loads(pickle.dumps(results))
    assert (copied[0].counterfactuals[0].ranges, len(asked)) == (known, calls)
    with pytest.raises(SettingError, match="holds no model"):
        copied.to_frame(ranges=True)


def test_a_sentence_leaves_out_the_step_where_the_values_between_are_proved_too():
    features, rules = {"income": Feature("up", step=2)}, ["income <= 57 + debt"]
    (answer,) = quiet_explainer(MODEL, CASES, features, rules=rules).explain(ROWS[:1], k=1)[0].counterfactuals
    assert answer.advice == "Raise income from 41 to between 54 and 58"
    (answer,) = quiet_explainer(MODEL, CASES, features, rules=rules).explain(ROWS[1:], k=1)[0].counterfactuals
    assert answer.advice == "Raise income from 41 to 54 or 56"
