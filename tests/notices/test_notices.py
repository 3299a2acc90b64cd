"""Reasons for the whole decision, and the letters that give them."""

import csv
import re
import warnings
from itertools import product

import numpy as np
import pandas as pd
import pytest
from browser import chromium, page  # noqa: F401
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from xgboost import XGBClassifier, XGBRegressor

import monocf
from monocf import Explainer, Feature, MonocfWarning, SettingError

FEATURES = {"income": Feature("up", max_move=3, unit="$"), "debt": Feature("down", step=2)}
POLICY = {"Debt burden": "debt <= income + 4", "Clean record": "defaults == 0"}
CODES = {
    "Debt burden": {"code": "R03", "text": "Your debt is too high for your income."},
    "Clean record": {"code": "R05"},
    "income": {"code": "R01", "text": "Income is too low.", "missing": {"code": "R19", "text": "No income on file."}},
    "debt": {"code": 2},
    "defaults": {"code": "R05"},
    "years": {"code": "R07", "text": "Too short a time in the job."},
    "card": {"code": "R08"},
}


def people(size, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.integers(0, 13, size).astype(float) for name in ("income", "debt", "years")})
    table["defaults"], table["card"] = (random.random((2, size)) < [[0.2], [0.5]]).astype(int)
    worth = table.income - table.debt + 4 * np.sin(table.years) - 3 * table.defaults + random.normal(size=size)
    for name in ("income", "years"):
        table.loc[(blank := random.random(size) < 0.1), name] = np.nan
        worth -= 6 * blank
    return table, worth


CASES, WORTH = people(600, 0)
ROWS = people(60, 1)[0]
SMALL = {"n_estimators": 15, "max_depth": 3, "n_jobs": 1}


@pytest.fixture(scope="module")
def model():
    return XGBClassifier(**SMALL).fit(CASES, WORTH > -1)


@pytest.fixture(scope="module")
def lender(model):
    return Explainer(model, CASES, FEATURES, cutoff=0.6, require=POLICY, reason_codes=CODES, id="who")


def quietly(call, *arguments, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MonocfWarning)
        return call(*arguments, **options)


def broken(table):
    return pd.DataFrame({"Debt burden": ~(table.debt <= table.income + 4), "Clean record": table.defaults != 0})


def table_of(folder):
    with (folder / "codes.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def test_broken_rules_come_first_and_a_passing_score_is_never_blamed(model, lender):
    passes, fails = model.predict_proba(ROWS)[:, 1] >= 0.6, broken(ROWS)
    assert (passes & fails.any(axis=1)).any()
    assert fails.all(axis=1).any()
    for at, (result, one) in enumerate(zip(lender.reasons(ROWS), lender.reasons(ROWS, k=1), strict=True)):
        names = list(fails.columns[fails.iloc[at]])
        assert result.status == ("already" if passes[at] and not names else "refused")
        assert [x.name for x in result.reasons[: len(names)]] == list(result.failed) == names
        assert not passes[at] or len(result.reasons) == len(names)
        assert not names or [x.name for x in one.reasons] == names
        codes = [x.code for x in result.reasons if x.code]
        assert len(set(codes)) == len(codes)


@pytest.mark.parametrize(
    "more",
    [{}, {"margin": 0.3, "rules": ["debt >= 6"]}, {"reason_groups": {"Means": ["income", "years"]}}],
    ids=["plain", "limits on advice", "groups"],
)
def test_could_turn_is_what_trying_every_value_shows(model, more):
    explainer = Explainer(model, CASES, FEATURES, cutoff="0.5 + 0.3 * card", require=POLICY, **more)
    seen = []
    for (_, row), result in zip(ROWS.iterrows(), explainer.reasons(ROWS, k=None), strict=True):
        for reason in result.reasons:
            values = list(product(*(np.unique(CASES[name].dropna()) for name in reason.features)))
            tried = pd.DataFrame([row] * len(values))
            tried[list(reason.features)] = values
            works = (model.predict_proba(tried)[:, 1] >= 0.5 + 0.3 * tried.card) & ~broken(tried).any(axis=1)
            if reason.name != "card" or reason.could_turn is not None:
                assert reason.could_turn is bool(works.any()), (row, reason)
                seen.append(reason.could_turn)
    assert 10 < sum(seen) < len(seen) - 10


def test_could_turn_never_denies_what_advice_proposes():
    cases = pd.DataFrame(product(range(10), repeat=2), columns=["income", "savings"])
    model = LinearRegression().fit(cases, cases.income)
    explainer = quietly(Explainer, model, cases, {"income": Feature("up", max="income + savings")}, at_least=11.5)
    rows = pd.DataFrame({"income": [4, 4], "savings": [9, 7]})
    assert [x.status for x in explainer.explain(rows)] == ["found", "impossible"]
    assert [x.reasons[0].could_turn for x in explainer.reasons(rows)] == [True, False]
    nudged = LinearRegression().fit(cases, cases.income * 1.001)
    assert len({quietly(Explainer, x, cases, at_least=5).fingerprint for x in (model, nudged)}) == 2


def test_a_missing_value_has_its_own_code_and_never_borrows_the_usual_one(lender):
    given = {
        (x.name, pd.isna(x.values[x.name])): (x.code, x.text)
        for result in lender.reasons(ROWS, k=None)
        for x in result.reasons
        if x.name in ("income", "years")
    }
    assert given == {
        ("income", False): ("R01", "Income is too low."),
        ("income", True): ("R19", "No income on file."),
        ("years", False): ("R07", "Too short a time in the job."),
        ("years", True): (None, "The missing entry for years lowered the score."),
    }
    blank = lender.reasons([{**ROWS.iloc[0], "income": None, "debt": 3}])[0].reasons[0]
    assert blank.text == "We could not check our rule 'Debt burden', as we have no entry for income."
    with pytest.warns(MonocfWarning) as caught:
        lender.notices(ROWS)
    assert any("no code for a missing value of 'years'" in str(x.message) for x in caught)


@pytest.mark.parametrize("ends", [{"at_least": 2}, {"at_most": -2}, {"at_least": -2, "at_most": 2}], ids=str)
@pytest.mark.parametrize("kind", ["trees", "black box"])
def test_which_way_is_worse_follows_the_end_that_a_score_misses(ends, kind):
    cases = pd.DataFrame(product(range(9), repeat=2), columns=["gain", "loss"])
    regressor = XGBRegressor(n_estimators=40, max_depth=1) if kind == "trees" else KNeighborsRegressor(1)
    regressor.fit(cases, cases.gain - cases.loss)
    rows = pd.DataFrame({"gain": [0, 8, 3, 5], "loss": [3, 5, 8, 0]})
    results = quietly(Explainer, regressor, cases, {"gain": "any"}, **ends).reasons(rows)
    for result, score, worst in zip(results, regressor.predict(rows), ["gain", "gain", "loss", "loss"], strict=True):
        is_refused = not ends.get("at_least", -99) <= score <= ends.get("at_most", 99)
        assert (result.probability, result.score) == (None, pytest.approx(score))
        assert [x.name for x in result.reasons[:1]] == [worst] * is_refused
        for reason in result.reasons[:1]:
            assert reason.text.endswith(f"{'lowered' if score < 0 else 'raised'} the score.")
            assert reason.shortfall == pytest.approx(4, abs=0.6)
            assert reason.could_turn
    frame = results.to_frame()
    assert frame["score"].tolist() == pytest.approx(regressor.predict(rows)[frame["id"]].tolist())


def test_a_row_is_compared_with_those_who_would_pass_its_own_cutoff(model):
    by_segment = Explainer(model, CASES, FEATURES, cutoff="0.4 + 0.5 * card").reasons(ROWS, reference="cutoff")
    for card, cutoff in enumerate([0.4, 0.9]):
        alone = Explainer(model, CASES, FEATURES, cutoff=cutoff).reasons(ROWS, reference="cutoff")
        for at in np.flatnonzero(ROWS.card == card):
            factors = [(x.name, x.shortfall) for x in by_segment[at].reasons if x.kind == "factor"]
            others = [(x.name, x.shortfall) for x in alone[at].reasons]
            assert factors == [x for x in others if x[0] != "card" or x in factors][: len(factors)]
            assert len(factors) >= len(others) - 1


def test_every_letter_has_a_reason_even_under_a_strict_cutoff():
    cases = pd.DataFrame({"income": range(100)})
    model = XGBRegressor(**SMALL).fit(cases, cases.income)
    explainer = Explainer(model, cases, {"income": "up"}, at_least=90)
    assert not explainer.reasons([{"income": 70}])[0].reasons
    assert [x.name for x in explainer.notices([{"income": 70}])[0].reasons] == ["income"]


@pytest.mark.parametrize(
    ("name", "warns"), [("age", True), ("DateOfBirth", True), ("account_age", False), ("wage", False)]
)
def test_a_protected_reason_is_warned_of(name, warns, recwarn):
    cases = CASES.rename(columns={"years": name})
    Explainer(XGBClassifier(**SMALL).fit(cases, WORTH > 0), cases, FEATURES).notices(cases.head(30))
    assert any("protected" in str(x.message) for x in recwarn) == warns


def test_the_fingerprint_names_the_decision_and_survives_a_file(model, lender, tmp_path):
    lender.save(tmp_path / "lender.mcf")
    loaded = monocf.load(tmp_path / "lender.mcf")
    assert loaded.reasons(ROWS) == lender.reasons(ROWS)
    same = {"model": model, "cases": CASES, "cutoff": 0.6, "require": POLICY}
    assert loaded.fingerprint == lender.fingerprint == Explainer(**same, features={"years": "up"}).fingerprint
    others = [
        {"model": XGBClassifier(**SMALL).fit(CASES, WORTH > 0)},
        {"cutoff": 0.61},
        {"desired": 0},
        {"require": {**POLICY, "Clean record": "defaults <= 1"}},
        {"require": {}},
    ]
    assert len({lender.fingerprint, *(Explainer(**same | other).fingerprint for other in others)}) == 6


@pytest.mark.parametrize(
    ("codes", "message"),
    [
        ({"incme": {"code": "R1"}}, "Did you mean 'income'"),
        ({"income": {"txt": "Low"}}, "Did you mean 'text'"),
        ({"income": "R1"}, "Expected a code, a text or both"),
        ({"income": {"code": "R1", "missing": {"code": ""}}}, "missing: code is ''"),
    ],
)
def test_senseless_codes_are_refused(model, codes, message):
    with pytest.raises(SettingError, match=message):
        Explainer(model, CASES, FEATURES, reason_codes=codes)


def test_a_letter_depends_on_its_own_row_alone(lender):
    rows = ROWS.assign(who=[f"person-{at}-x" for at in range(len(ROWS))]).head(12)
    letters = {x.id: x.html for x in quietly(lender.notices, rows)}
    for (_, row), explanation in zip(rows.iterrows(), lender.explain(rows, k=3), strict=True):
        letter = next((x.html for x in quietly(lender.notices, [row.to_dict()])), None)
        assert letter == letters.get(row.who)
        assert (letter is None) == (explanation.status == "already")
        if letter:
            assert set(re.findall(r"person-\d+-x", letter)) == {row.who}
            assert all(
                text in letter for text in (lender.fingerprint, *(x.advice for x in explanation.counterfactuals))
            )


IDS = ["../up", "a/b", "a_b", "twin", "twin", "twin~5", "CON", "", None, ".", "x" * 400, "=1+1", "<b>", "Zoë", "-rf"]


def test_any_id_gets_a_file_of_its_own_inside_the_folder(lender, tmp_path):
    rows = ROWS.head(len(IDS)).assign(defaults=1, who=pd.Series(IDS, dtype=object))
    notices = quietly(lender.notices, rows)
    notices.save(tmp_path / "out")
    first = [line for line in table_of(tmp_path / "out") if line["rank"] == "1"]
    assert [line["id"] for line in first] == [f"'{x}" if x in ("=1+1", "-rf") else x or "" for x in IDS]
    files = [line["file"] for line in first]
    assert sorted(x.name for x in tmp_path.rglob("*")) == sorted(["out", "codes.csv", *files])
    assert [(tmp_path / "out" / file).read_text(encoding="utf-8") for file in files] == [x.html for x in notices]
    assert not any(re.match(r"[-.]|CON\.", file) or len(file) > 120 for file in files)


def test_saving_loses_nothing_unless_asked(lender, tmp_path):
    (tmp_path / "notes.html").write_text("mine")
    rows = ROWS.head(3).assign(defaults=1, who=["a", "b", "notes"])
    quietly(lender.notices, rows[:2]).save(tmp_path)
    with pytest.raises(SettingError, match="earlier run"):
        quietly(lender.notices, rows[:1]).save(tmp_path)
    with pytest.raises(SettingError, match="a letter would replace it"):
        quietly(lender.notices, rows).save(tmp_path, replace=True)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["a.html", "b.html", "codes.csv", "notes.html"]
    quietly(lender.notices, rows[1:2]).save(tmp_path, replace=True)
    assert sorted(x.name for x in tmp_path.iterdir()) == ["b.html", "codes.csv", "notes.html"]
    assert (tmp_path / "notes.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (b"{{ reasons.__class__.__mro__ }}", "unsafe"),
        (b"{{ reasons.append(1) }}", "unsafe"),
        (b"{% include 'other.html' %}", "no loader"),
        (b"\n{% for x in reasons %}", "line 2"),
        (b"{{ reason }}", "Did you mean 'reasons'"),
        (b"\n\n{{ row.nme }}", "line 3, for the row 0: there is no column or field 'nme'"),
        ("Cher {{ id }}, désolé".encode("cp1252"), "not UTF-8"),
        ("{{ id }}".encode("utf-16"), "not UTF-8"),
        (b" ", "empty"),
    ],
)
def test_a_template_that_cannot_work_says_why(lender, tmp_path, source, message):
    (tmp_path / "letter.html").write_bytes(source)
    with pytest.raises(SettingError, match=message):
        quietly(lender.notices, ROWS.head(1).assign(defaults=1), tmp_path / "letter.html")


def test_in_a_browser_text_stays_text_and_a_letter_fits_a_phone_and_one_page(lender, tmp_path, page):  # noqa: F811
    name = "<b>Ann</b><script>document.title = 1</script>" + "x" * 80
    rows = ROWS.assign(who=name, name=name)
    longest = max(quietly(lender.notices, rows), key=lambda notice: len(notice.html))
    page.set_viewport_size({"width": 320, "height": 600})
    page.set_content(longest.html)
    assert name in page.inner_text("body")
    assert page.locator("#reasons li").count() == len(longest.reasons)
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    assert len(re.findall(rb"/Type\s*/Page\b", page.pdf(format="Letter"))) == 1
    (tmp_path / "own.html").write_text("\ufeff<p>Dear {{ row['name'] }}</p>", encoding="utf-8")
    page.set_content(quietly(lender.notices, rows, tmp_path / "own.html")[0].html)
    assert page.inner_text("body") == f"Dear {name}"
