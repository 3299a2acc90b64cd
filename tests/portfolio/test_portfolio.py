"""Common actions and comparisons, against the models' own predictions on the user's own table."""

import re
from itertools import combinations, product

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from monocf import Explainer, Feature, SettingError

TOP, NAMES = 8, ["pay", "debt", "term", "fixed"]


def people(size, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.integers(0, TOP + 1, (size, 4)), columns=NAMES).astype(float)
    worth = table.pay - table.debt + 3 * np.sin(table.term + table.fixed) + table.fixed / 2
    return table, worth + random.normal(size=size) > 4


CASES, GOOD = people(800, 0)
ROWS = people(120, 1)[0]


def trained(table=CASES, label=GOOD, **options):
    return XGBClassifier(n_estimators=20, max_depth=4, n_jobs=1, **options).fit(table, label)


@pytest.fixture(scope="module")
def model():
    return trained()


def with_changes(rows, changes):
    table = rows.iloc[list(changes)].copy()
    for at, cells in enumerate(changes.values()):
        for name, value in cells.items():
            table.iloc[at, table.columns.get_loc(name)] = value
    return table


def as_the_sentence_says(sentence, rows, allowed):
    """Each person's new row, from the words alone."""
    new = rows.copy()
    pattern = r"(raise|lower) (\w+) (to|by up to) ([\d.]+)(%?)"
    for verb, name, how, amount, percent in re.findall(pattern, sentence.lower()):
        sign, old = 1 if verb == "raise" else -1, rows[name]
        most = float(amount) * (old / 100 if percent else 1)
        for value in [float(amount)] if how == "to" else range(TOP + 1)[::sign]:
            goes = (sign * (value - old) > 0) & ((how == "to") | (abs(value - old) <= most))
            new.loc[goes & allowed(rows, name, value), name] = value
    return new


SETUPS = {
    "free": ({"pay": "up", "debt": "down", "term": "any"}, {}, lambda rows, name, value: True),
    "each person's own limits": (
        {"pay": Feature("up", max_move="50%"), "debt": Feature("down", max_move=2), "term": Feature("up", max="fixed")},
        {},
        lambda rows, name, value: {
            "pay": value <= 1.5 * rows.pay,
            "debt": value >= rows.debt - 2,
            "term": value <= rows.fixed,
        }[name],
    ),
    "policy, a rule and a margin": (
        {"pay": "up", "debt": "down", "term": "any"},
        {"require": {"Debt": "debt <= pay"}, "rules": ["term != 2"], "margin": 0.2},
        lambda rows, name, value: True,
    ),
}


@pytest.mark.parametrize("setup", SETUPS)
@pytest.mark.parametrize("max_cost", [None, 0.5])
def test_counts_are_those_of_doing_what_the_sentences_say(model, setup, max_cost):
    features, more, allowed = SETUPS[setup]
    actions = Explainer(model, CASES, features, cutoff=0.6, **more).actions(ROWS, 3, max_changes=2, max_cost=max_cost)

    def passes(rows, cutoff):
        return (model.predict_proba(rows)[:, 1] >= cutoff) & ((rows.debt <= rows.pay) | (not more))

    refused, so_far = ~passes(ROWS, 0.6), np.zeros(len(ROWS), dtype=bool)
    assert actions.refused == refused.sum()
    assert len(actions) == 3 or 0 < actions.turned == actions.upper_bound
    for action in actions:
        new = as_the_sentence_says(action.action, ROWS, allowed)
        cost = abs(new - ROWS).sum(axis=1) / TOP
        turned = refused & passes(new, 0.6 + more.get("margin", 0)) & (cost <= (max_cost or 9))
        turned &= (new.term != 2) | (ROWS.term == 2) | (not more)
        assert (action.alone, action.turned) == (turned.sum(), (turned & ~so_far).sum())
        assert action.cumulative == (so_far := so_far | turned).sum()
        assert action.cost == pytest.approx(cost[turned].median())
        assert with_changes(ROWS, action.changes).equals(new[turned])
        assert (new != ROWS).any().sum() <= 2
    assert actions.to_frame()["turned"].is_monotonic_decreasing
    assert actions.turned <= actions.upper_bound <= actions.refused


@pytest.mark.parametrize(("seed", "n", "cap"), [(0, 1, 1), (1, 2, 1), (2, 1, 2), (3, 2, 2), (4, 3, 1)])
@pytest.mark.parametrize("monotone", [False, True])
def test_no_choice_of_actions_beats_the_bound(seed, n, cap, monotone):
    model = trained(*people(800, seed), monotone_constraints=(1, -1, 1, 0) if monotone else None)
    signs = {"pay": 1, "debt": -1, "term": 1}
    explainer = Explainer(model, CASES, {name: "up" if sign > 0 else "down" for name, sign in signs.items()})
    actions, refused = explainer.actions(ROWS, n, max_changes=cap), ROWS[model.predict(ROWS) == 0]
    tables = []
    for names, values in product(combinations(signs, cap), product(range(TOP + 1), repeat=cap)):
        tables.append(table := refused.to_numpy(copy=True))
        for name, value in zip(names, values, strict=True):
            own = table[:, NAMES.index(name)]
            own[:] = signs[name] * np.maximum(signs[name] * own, signs[name] * value)
    accepted = model.predict(pd.DataFrame(np.concatenate(tables), columns=NAMES))
    turned = np.unique(accepted.reshape(len(tables), -1).astype(bool), axis=0)
    best = max(turned[list(some)].any(axis=0).sum() for some in combinations(range(len(turned)), n))
    assert 0.9 * best <= actions.turned <= best <= actions.upper_bound
    assert not monotone or actions.upper_bound == best == actions.turned


def test_an_action_asks_no_more_than_it_must():
    cases = pd.DataFrame(product(range(20), repeat=2), columns=["pay", "idle"])
    explainer = Explainer(trained(cases, cases.pay >= 12), cases, {"pay": "up", "idle": "up"})
    assert explainer.actions(pl.from_pandas(cases)).to_frame().rows() == [
        ("Raise pay to 12", 240, 240, 240, pytest.approx(6.5 / 19))
    ]
    assert repr(explainer.actions(cases[cases.pay > 15])) == "No row is refused."
    assert "No action within the limits" in repr(explainer.actions(cases, max_cost=0.01))


def test_waiting_and_filling_a_blank_are_actions():
    cases = pd.DataFrame(product(range(10), [0, 1, 2, 3, np.nan]), columns=["tenure", "savings"]).loc[[*range(50)] * 9]
    model = trained(cases, (cases.tenure >= 4) & (cases.savings >= 2))
    features = {"savings": Feature("up", supply=0.2), "wait": Feature("up", max=3, unit="years", moves={"tenure": 1})}
    rows = cases.head(50)
    explainer = Explainer(model, cases, features)
    (action,) = explainer.actions(rows)
    assert action.action == "Raise savings to 2 (or provide it) and wait 3 years"
    after = rows.assign(tenure=rows.tenure + 3, savings=np.fmax(rows.savings, 2))
    assert list(action.changes) == np.flatnonzero(model.predict(after) > model.predict(rows)).tolist()
    assert explainer.compare(explainer, rows).to_frame()["advice_holds"].dropna().all()
    stricter = Explainer(model, cases, features, require={"Settled": "tenure >= 5"})
    holds = explainer.compare(stricter, rows).to_frame()["advice_holds"]
    assert holds.dropna().tolist() == (rows.tenure[holds.notna().to_numpy()] >= 5).tolist()


def test_a_black_box_gets_exact_counts_and_only_the_plain_bound():
    model = KNeighborsClassifier().fit(CASES, GOOD)
    with pytest.warns(UserWarning, match="KNeighbors"):
        actions = Explainer(model, CASES, {"pay": "up", "debt": "down"}).actions(ROWS.head(30), 2)
    assert actions.upper_bound == actions.refused == (~model.predict(ROWS.head(30))).sum()
    assert model.predict(with_changes(ROWS, actions[0].changes)).all()


@pytest.mark.parametrize("options", [{"n": 0}, {"n": None}, {"n": 1.5}, {"max_cost": 0}, {"max_cost": "high"}])
def test_senseless_options_are_refused(model, options):
    with pytest.raises(SettingError, match=next(iter(options))):
        Explainer(model, CASES, {"pay": "up"}).actions(ROWS, **options)


def dressed(table):
    kind = pd.Categorical(np.array(["rent", "own", "other"])[table.fixed.astype(int) % 3], ["rent", "own", "other"])
    return table.assign(home=kind, gap=table.pay - table.debt, extra=table.term % 2)


def test_a_challenger_of_other_columns_and_codes_is_asked_about_each_answer():
    cases, rows, ours = dressed(CASES), dressed(ROWS), ["pay", "debt", "home", "gap"]
    good = GOOD | (cases.home == "own") & (cases.gap > 0)
    champion = trained(cases[ours], good, enable_categorical=True)
    explainer = Explainer(champion, cases, {"pay": "up", "debt": "down", "home": "any"}, derived={"gap": "pay - debt"})
    steps = make_column_transformer((OneHotEncoder(), ["home"]), remainder="passthrough")
    theirs = ["extra", "home", "gap"]
    rival = make_pipeline(steps, RandomForestClassifier(10, random_state=0))
    rival.fit(cases[theirs].astype({"home": str}), good)
    challenger = Explainer(rival, cases.astype({"home": str}), desired=True, cutoff=0.7, require={"Pay": "pay >= 3"})

    def accepts(table):
        table = table.assign(gap=table.pay - table.debt)
        return (rival.predict_proba(table[theirs].astype({"home": str}))[:, 1] >= 0.7) & (table.pay >= 3).to_numpy()

    result = explainer.compare(challenger, rows, k=3)
    frame = result.to_frame()
    assert list(frame)[:4] == ["id", "accepted_before", "accepted", "advice_holds"]
    assert frame["accepted_before"].tolist() == (before := champion.predict(rows[ours]) == 1).tolist()
    assert frame["accepted"].tolist() == accepts(rows).tolist()
    assert result.counts()["newly_refused"] == (before & ~accepts(rows)).sum() > 0
    answers = [[x.changes for x in explanation.counterfactuals] for explanation in explainer.explain(rows[:50], k=3)]
    records = rows.to_dict("records")
    verdicts = iter(accepts(pd.DataFrame([records[at] | x for at, own in enumerate(answers) for x in own])))
    for at, own in enumerate(answers):
        holds = [next(verdicts) for _ in own]
        assert (frame["answers"][at], frame["answers_holding"][at]) == (len(holds), sum(holds))
        assert frame["advice_holds"][at] == holds[0] if holds else frame["advice_holds"][at] is pd.NA
    assert 0 < result.counts()["advice_holds"] < result.counts()["advised"]


def test_a_bare_model_takes_the_settings_and_a_bad_row_is_left_out(model):
    settings = {"cases": CASES, "features": {"pay": "up"}, "cutoff": 0.8, "require": {"Term": "term > 1"}}
    explainer, retrained = Explainer(model, **settings), trained(*people(500, 7))
    rows = ROWS.astype({"pay": object})
    rows.loc[3, "pay"] = "lots"
    result = explainer.compare(retrained, rows)
    assert result.to_frame().equals(explainer.compare(Explainer(retrained, **settings), rows).to_frame())
    assert result.counts()["unreadable"] == 1
    assert result.to_frame().loc[3, ["accepted_before", "accepted", "advice_holds"]].isna().all()
    with pytest.raises(SettingError, match="desired outcome"):
        explainer.compare(Explainer(model, CASES, desired=0), ROWS)
