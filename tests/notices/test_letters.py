"""Letters as an applicant reads them: plain words, one account, and any language."""

import html
import io
import itertools
import re
import shutil
import subprocess
import tomllib

import numpy as np
import pandas as pd
import pytest
from babel import numbers
from sklearn.ensemble import IsolationForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier
from stumps import logit, model_of, whole_numbers

from monocf import Explainer, Feature, MonocfWarning, SettingError, fit
from monocf.cli.jobs import synthetic
from monocf.wording.catalogue import catalogue_text
from monocf.wording.formats import Formats

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")

CARD = """feature,bin,points
,,400
income,< 3000,10
income,"[3000, 5000)",45
income,>= 5000,80
card_debt,< 2000,70
card_debt,>= 2000,20
card_debt,missing,20
credit_history,good|fair,70
credit_history,other,0
"""
POLICY = {
    "id": "applicant_id",
    "at_least": "580 + 10 * (term_months == 60)",
    "require": {
        "Affordability": "loan_amount <= 5 * income",
        "Debt burden": "card_debt / income <= 2",
        "Settled": "years_employed >= 1",
    },
}
FEATURES = {
    "income": Feature("up", step=50, max_move="30%", unit="$"),
    "card_debt": Feature("down", step=100, unit="$"),
    "loan_amount": Feature("down", step=500, label="the loan", unit="$"),
}
GERMAN = """
[features]
income = { label = "Monatseinkommen", unit = "EUR" }
card_debt = { label = "Kartenschulden", unit = "€" }
loan_amount = { label = "Kreditbetrag", unit = "€" }
term_months = { label = "Laufzeit", unit = "months" }
years_employed = { label = "Beschäftigungsdauer", unit = "years" }
credit_history = { label = "Zahlungsverhalten", names = { poor = "schlecht", fair = "mittel", good = "gut" } }
[reasons]
Affordability = { label = "Tragbarkeit" }
"Debt burden" = { label = "Schuldenlast" }
Settled = { label = "Feste Anstellung" }
"""
LOANS, ROWS = (pd.read_csv(io.StringIO(x.write_csv())) for x in (synthetic.loans(), synthetic.applicants()))


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    (path := tmp_path_factory.mktemp("card") / "card.csv").write_text(CARD)
    return Explainer(path, LOANS, FEATURES, **POLICY)


@pytest.fixture
def saved(tmp_path):
    def save(text, name="wording.toml", encoding="utf-8"):
        (tmp_path / name).write_text(text, encoding=encoding)
        return tmp_path / name

    return save


def person(number, **changes):
    return ROWS[ROWS.applicant_id == f"synthetic-{number}"].assign(**changes)


def read(notice):
    text = html.unescape(re.sub("<[^>]+>", "", notice.html.partition("<body>")[2]))
    return " ".join(text.split())


def letter(explainer, rows, **options):
    return read(explainer.notices(rows, **options)[0])


@pytest.fixture(scope="module")
def wait():
    features = {
        "income": Feature("up", step=50, max="income + 100 * years_employed"),
        "card_debt": Feature("down", step=100, max_move=1000, supply=0.2, unit="$"),
        "wait": Feature("up", max=24, unit="months", weight=0.2, moves={"years_employed": 1 / 12}),
    }
    return fit(LOANS[:500], "approved", "yes", features, id="applicant_id", ignore=["gender"], folds=0)


@pytest.mark.parametrize(("lender", "refusals"), [("card", 300), ("wait", 100)])
def test_no_letter_shows_a_columns_name_or_contradicts_itself(request, lender, refusals):
    letters = list(map(read, request.getfixturevalue(lender).notices(ROWS)))
    assert len(letters) > refusals
    assert sum("We found none" in text for text in letters) > 50
    assert not [text for text in letters if "_" in text or "could turn" in text]
    assert not [text for text in letters if "We found none" in text and "would have passed this" in text]


def test_a_rules_limit_stands_beside_the_persons_value(card):
    text = letter(card, person(2011))
    assert "does not meet one of our rules. The score alone would have passed." in text
    assert "Our rule 'Settled' is not met. It needs time employed to be at least 1 year (yours: 0 years)." in text
    assert "income to be at least $9,640 (yours: $5,330) or the loan to be at most $26,650 (yours: $48,200)" in letter(
        card, person(2002)
    )


def test_the_limit_follows_a_lenders_own_sentence(card):
    codes = {"Settled": {"code": "R7", "text": "You are new in your job."}}
    explainer = Explainer(model_of(["income"], 1.0), LOANS, FEATURES, require=POLICY["require"], reason_codes=codes)
    assert "You are new in your job. It needs time employed to be at least 1 year" in letter(explainer, person(2011))


def test_a_term_that_needs_a_higher_score_is_named_only_where_it_decided(card):
    assert (
        "With term at 60 months, a higher score is needed. "
        "The score would have been enough at 24 months, 36 months or 48 months."
    ) in letter(card, person(2187))
    long = ROWS[ROWS.term_months == 60]
    for result in card.reasons(long):
        assert any(x.kind == "threshold" for x in result.reasons) == (580 <= result.score < 590)


def test_a_letter_without_advice_says_what_was_tried(card):
    """Its reasons name a shorter term as a way, so "we found none" alone would contradict them."""
    text = letter(card, person(2480))
    assert "The score would have been enough at 24 months" in text
    assert "We found none. We tried changes to income, the loan and card debt." in text
    wait = {"wait": Feature("up", max=6, unit="months", moves={"years_employed": 1 / 12})}
    explainer = Explainer(model_of(["years_employed"], ("years_employed", 30, -2, 2)), LOANS, wait)
    assert "We tried changes to time employed." in letter(explainer, person(2011))


@pytest.mark.parametrize("library", ["frame", "mappings"])
def test_an_amount_that_sets_the_threshold_is_given_with_the_nearest_that_would_do(library):
    cases = pd.DataFrame({"loan": np.arange(1, 300) * 100, "income": np.arange(1, 300) * 7 % 100})
    model = model_of(list(cases), ("income", 50, logit(0.4), ("loan", 12_000, logit(0.9), logit(0.70001))))
    explainer = Explainer(model, cases, {"loan": Feature("down", unit="$")}, cutoff="0.5 + loan / 70000")
    rows = pd.DataFrame({"loan": 25_000, "income": [60, 10]})
    near, far = explainer.reasons(rows if library == "frame" else rows.to_dict("records"))
    assert near.reasons[0].text.endswith("a higher score is needed. The score would have been enough at $14,000.")
    assert "threshold" not in [reason.kind for reason in far.reasons]


def test_a_function_that_says_only_yes_or_no_is_not_said_to_have_a_score():
    explainer = Explainer(lambda table: table.debt < 20, whole_numbers("debt"), {"debt": Feature("down", max_move=5)})
    text = letter(explainer, [{"debt": 70}])
    assert "did not pass our assessment. The main reason Debt (70) counted against the application." in text
    assert not re.search("score|probability", text + str(explainer.diagnose([{"debt": 70}])))


@pytest.mark.parametrize(
    ("label", "phrase"),
    [
        ("cards near their limit", "Too many cards near their limit"),
        ("late payments", "Too many late payments"),
        ("use of card limits", "High use of card limits"),
        ("co-applicant's stress", "High co-applicant's stress"),
    ],
)
def test_a_count_is_too_many_and_not_high(label, phrase):
    explainer = Explainer(model_of(["a"], ("a", 60, 2, -2)), whole_numbers("a"), {"a": Feature("never", label=label)})
    assert explainer.reasons([{"a": 90}])[0].reasons[0].text == f"{phrase} (90) lowered the score."


def test_what_a_group_lacks_is_said_once():
    model = model_of([*"abc"], *((name, 50, -2, 1) for name in "abc"))
    features = {name: Feature("never", missing=[-9]) for name in "abc"}
    explainer = Explainer(model, whole_numbers(*"abc"), features, reason_groups={"Inquiries": [*"abc"]})
    assert explainer.reasons([{"a": -9, "b": 3, "c": -9}])[0].reasons[0].text == (
        "Inquiries lowered the score: low b (3) and having no amount on record for a and c."
    )


def test_rules_on_the_outputs_of_models_are_told_by_facts():
    cases = whole_numbers("income", "loan", "devices", "logins")
    repays = model_of(["income"], ("income", 50, logit(0.8), logit(0.95)))
    fraud = model_of(["devices", "logins"], ("devices", 50, -3, 1), ("logins", 50, 0.1, -0.1))
    require = {"Fraud": "fraud < 0.2", "Loss": "(1 - probability) * loan <= 10.1"}
    explainer = Explainer(repays, cases, {"loan": "down"}, cutoff=0.7, scores={"fraud": fraud}, require=require)
    suspect, risky = explainer.reasons(pd.DataFrame({"income": 20, "loan": [10, 90], "devices": [70, 0], "logins": 80}))
    assert suspect.summary == "The application does not meet one of our rules. The score alone would have passed."
    assert [x.text for x in suspect.reasons] == [
        "Our rule 'Fraud' is not met. "
        "It rests on a separate assessment, in which devices (70) counted most against the application."
    ]
    assert risky.summary.endswith("one of our rules. The score counts towards that, and is too low.")
    assert [x.text for x in risky.reasons] == [
        "Our rule 'Loss' is not met. Its limit depends on the score. "
        "At this score, it needs loan to be at most 50 (yours: 90).",
        "Low income (20) lowered the score.",
    ]


def test_a_blank_is_asked_for(card):
    text = letter(card, person(2003, card_debt=np.nan))
    assert "We could not check our rule 'Debt burden', as we have no entry for card debt." in text
    assert "Please tell us about your card debt." in text
    assert "found none" not in text


def test_a_broken_rule_and_an_unchecked_one_are_not_taken_for_the_same(card):
    text = letter(card, person(2002, years_employed=np.nan))
    assert "The application does not meet one of our rules. Another could not be checked." in text


def test_a_blank_without_which_there_is_no_score_is_the_only_reason(wait):
    text = letter(wait, person(2003, card_debt=None))
    assert "No score could be worked out, because information is missing." in text
    assert "The main reason We have no entry for card debt. What we need from you Please tell us" in text
    assert "Tell us your card debt. Up to $" in text


def test_what_would_have_passed_in_a_blank_is_about_acceptance():
    cases = pd.DataFrame({"card_debt": np.random.default_rng(0).normal(15_000, 3_000, 300).round(-2)})
    forest = IsolationForest(n_estimators=10, contamination=0.05, random_state=0).fit(cases)
    features = {"card_debt": Feature("down", step=100, supply=0.2, unit="$")}
    explainer = Explainer(model_of(["card_debt"], ("card_debt", 16_401, 2, -2)), cases, features, also=[forest])
    assert "Tell us your card debt. Up to $16,400 would have passed." in letter(explainer, [{"card_debt": None}])


def test_an_engineered_column_is_told_by_the_facts_behind_it():
    cases = LOANS.assign(lti=LOANS.loan_amount / LOANS.income, log_inc=np.log(LOANS.income))
    model = model_of(
        ["lti", "log_inc", "income"], ("lti", 5, 2, -2), ("log_inc", 8.2, -1, 0), ("income", 3500, -0.5, 0)
    )
    derived = {"lti": "loan_amount / income", "log_inc": "log(income)"}
    features = {name: FEATURES[name] for name in ("income", "loan_amount")}
    explainer = Explainer(model, cases, features, derived=derived, require={"Cap": "lti <= 8"})
    (notice,) = explainer.notices([{"income": 3000, "loan_amount": 25_000}])
    assert [x.text for x in notice.reasons] == [
        "Our rule 'Cap' is not met. With everything else the same, "
        "it needs income to be at least $3,125 (yours: $3,000) or the loan to be at most $24,000 (yours: $25,000).",
        "Income ($3,000) and the loan ($25,000), taken together, lowered the score.",
        "Income ($3,000) lowered the score.",
    ]
    assert "Lower the loan" in read(notice)
    assert not re.search("lti|log|becomes", read(notice))


def add_burden(table):
    return pd.DataFrame({"lti": table.loan_amount / table.income})


def test_a_column_that_a_pipeline_makes_is_told_by_the_facts_behind_it():
    cases = LOANS[["income", "loan_amount"]][:300]
    model = make_pipeline(FunctionTransformer(add_burden), DecisionTreeClassifier(max_depth=1))
    model.fit(cases, cases.loan_amount < 5 * cases.income)
    text = letter(
        Explainer(model, cases, {"loan_amount": FEATURES["loan_amount"]}), [{"income": 2500, "loan_amount": 30_000}]
    )
    assert "ncome (2,500) lowered the score." in text
    assert "Lower the loan from $30,000" in text
    assert "lti" not in text


@pytest.mark.parametrize(
    ("rule", "row", "needs"),
    [
        ("a > 17", {"a": 3}, "a to be over 17 (yours: 3)"),
        ("a == 0", {"a": 2}, "a to be 0 (yours: 2)"),
        ("a in (36, 48)", {"a": 60}, "a to be 36 or 48 (yours: 60)"),
        ("a >= 18 and a <= 70", {"a": 71}, "a to be at most 70 (yours: 71)"),
        ("share < 0.43", {"share": 0.4304}, "share to be under 43% (yours: 43.04%)"),
        ("share <= 0.4275", {"share": 0.9}, "share to be at most 42.75% (yours: 90%)"),
        ("grade != 'poor'", {"grade": "poor"}, "grade to be fair or good (yours: poor)"),
        ("grade == 'good' or a >= 64", {"a": 3}, "a to be at least 64 (yours: 3) or grade to be good (yours: fair)"),
    ],
)
def test_the_limit_of_any_kind_of_rule(rule, row, needs):
    cases = pd.DataFrame({"a": range(99), "share": np.arange(99) / 100, "grade": ["poor", "fair", "good"] * 33})
    explainer = Explainer(model_of(["a"], 1.0), cases, require={"R": rule})
    (reason,) = explainer.reasons([{"a": 20, "share": 0.1, "grade": "fair"} | row])[0].reasons
    assert reason.text.startswith("Our rule 'R' is not met. ")
    assert reason.text.endswith(f"t needs {needs}.")


@pytest.mark.parametrize("rule", ["a / b <= 0.7", "a + 2 * b >= 90", "a * b < 200", "min(a, b) > 30 or a - b >= 55"])
def test_a_stated_limit_is_the_nearest_value_that_meets_the_rule(rule):
    grid = pd.DataFrame(itertools.product(range(1, 400), repeat=2), columns=["a", "b"])
    holds = grid.eval(rule.replace("min(a, b) > 30", "(a > 30 and b > 30)"))
    rows = grid[~holds & (grid.a < 60) & (grid.b < 60)].sample(20, random_state=0)
    explainer, seen = Explainer(model_of(["a", "b"], 1.0), grid[::50], require={"R": rule}), 0
    for (_, row), result in zip(rows.iterrows(), explainer.reasons(rows), strict=True):
        for name, relation, limit in re.findall(
            r"\b([ab]) to be (at least|at most|over) (\d+)", result.reasons[0].text
        ):
            other = "b" if name == "a" else "a"
            fine = grid[name][holds & (grid[other] == row[other])]
            assert int(limit) + (relation == "over") == fine[(fine - row[name]).abs().idxmin()]
            seen += 1
    assert seen >= 15


def test_shares_and_ordered_categories_read_as_people_say_them():
    cases = pd.DataFrame({"card_use": np.arange(99) / 100, "travel": [0, 1, 2] * 33})
    model = model_of(list(cases), ("card_use", 0.595, ("travel", 2, 2, -2), -2))
    travel = Feature("down", levels=[0, 1, 2], names={0: "never", 1: "rare", 2: "frequent"})
    explainer = Explainer(model, cases, {"card_use": "down", "travel": travel})
    text = letter(explainer, [{"card_use": 0.7152223, "travel": 2}])
    assert "Lower card use from 72% to at most 59% and change travel from frequent to rare or never." in text
    assert "High card use (72%) lowered" in text
    assert "from 59.6% to" not in text
    assert "from 60% to at most 59%" in letter(explainer, [{"card_use": 0.596, "travel": 0}])
    plain = explainer.explain_one({"card_use": 0.7152223, "travel": 0}, features={"card_use": {"unit": ""}})
    assert plain.counterfactuals[0].advice == "Lower card use from 0.7152 to at most 0.59"


def test_an_ordered_category_is_never_at_least_a_range():
    names = {0: "overdrawn", 1: "under 200 DM", 2: "200 to 999 DM", 3: "1,000 DM or more"}
    features = {"balance": Feature("up", levels=[*names], names=names)}
    explainer = Explainer(
        model_of(["balance"], ("balance", 1, -2, 2)), pd.DataFrame({"balance": [*names] * 9}), features
    )
    assert "Change balance from overdrawn to 'under 200 DM' or higher." in letter(explainer, [{"balance": 0}])


def test_names_that_still_look_like_code_are_listed():
    names = ["dpd_max3", "LIMIT_BAL", "MonthlyIncome", "age_of_car", "amt_due"]
    cases = pd.DataFrame({name: np.random.default_rng(at).permutation(50) for at, name in enumerate(names)})
    model = model_of(names, *((name, 25, -1, 0.5) for name in names))
    cases["status"] = ["A11", "A12"] * 25
    features = {"amt_due": Feature("never", label="amount due")}
    explainer = Explainer(model, cases, features, require={"Open": "status == 'A12'"})
    with pytest.warns(MonocfWarning, match=r"them: dpd_max3, LIMIT_BAL, status \(its categories, such as A11\). Give"):
        text = letter(explainer, [dict.fromkeys(names, 0) | {"status": "A11"}], max_reasons=None)
    assert "Low monthly income (0)" in text


def test_categories_that_are_formulas_are_listed():
    cases = pd.DataFrame({"age": range(40), "job": ["... < 1 year", "longer"] * 20})
    explainer = Explainer(model_of(["age"], 1.0), cases, require={"Settled": "job == 'longer'"})
    with pytest.warns(MonocfWarning, match=r"job \(its categories, such as ... < 1 year\)"):
        explainer.notices(cases[:1])


@pytest.mark.parametrize(
    ("cut", "listed"),
    [
        (
            r"(?s)(?<=\[features\]).*",
            "income, loan_amount, term_months, card_debt, .*, Affordability, Debt burden, Settled",
        ),
        ("loan_amount = .*", "loan_amount"),
        (", names = .* } (?=})", r"credit_history \(its categories\)"),
        ("Settled = .*", "Settled"),
    ],
)
def test_whatever_a_german_wording_leaves_in_the_specs_words_is_listed(card, saved, cut, listed):
    rows = pd.concat([ROWS[:40], person(2187)])
    with pytest.warns(MonocfWarning, match=rf"may not be German: {listed}\. Give"):
        card.notices(rows, locale="de", wording=saved(re.sub(cut, "", GERMAN)))


@pytest.mark.filterwarnings("error")
def test_a_unit_that_follows_from_a_name_outlasts_a_german_label(card, saved):
    wording = saved(GERMAN.replace(', unit = "months"', ""))
    assert "Laufzeit: 60 Monate." in letter(card, person(2187), locale="de", wording=wording)


def test_a_german_letter_has_no_english(card, saved):
    english = set(re.findall(r"[a-z]{3,}", " ".join(map(read, card.notices(ROWS[:80]))).lower()))
    rows = pd.concat([ROWS[:80], person(2187), person(2003, card_debt=np.nan)])
    letters = card.notices(rows, locale="de_DE", wording=saved(GERMAN))
    german = set(re.findall(r"\w{3,}", " ".join(map(read, letters)).lower()))
    assert {word for word in german & english if not re.fullmatch("[a-f]+", word)} <= {
        "score",
        "synthetic",
        "version",
        "was",
    }
    assert '<html lang="de-DE"' in letters[0].html
    text = letter(card, person(2002, income=5266), locale="de", wording=saved(GERMAN))
    assert "Monatseinkommen mindestens 9.640 € (bei Ihnen: 5.266 €)" in text
    assert "Kreditbetrag auf höchstens 26.000 € senken (bisher 48.200 €)" in text
    assert "mindestens 1 Jahr (bei Ihnen: 0 Jahre)" in letter(card, person(2011), locale="de", wording=saved(GERMAN))


@pytest.mark.parametrize("locale", ["en_US", "en_IN", "de_AT", "fr_FR", "pt_BR", "nl_NL"])
def test_numbers_are_written_as_babel_writes_them(locale):
    formats = Formats(locale)
    for value in (0, 7, -1234567.5, 12345678.25):
        assert formats.number(value) == numbers.format_decimal(value, locale=locale)
        assert value % 1 == 0 or formats.number(value, "EUR") == numbers.format_currency(value, "EUR", locale=locale)
    assert formats.number(72, "%") == numbers.format_percent(0.72, locale=locale)


def test_a_new_language_needs_every_sentence(card, saved):
    with pytest.raises(SettingError, match="no catalogue of its own for French"):
        card.notices(ROWS[:2], locale="fr")
    with pytest.raises(SettingError, match=r"lacks \d+ entries, such as letter.reference"):
        card.notices(ROWS[:2], locale="fr", wording=saved('[letter]\ntitle = "Avis"'))
    whole = catalogue_text("en").replace("lower {label} from {old} to {new}", "{new} pour {label}, au lieu de {old}")
    text = letter(card, person(2002), locale="fr-FR", wording=saved(whole, encoding="utf-8-sig"))
    assert "26 500 $ pour the loan, au lieu de 48 200 $ et at most" in text


def test_the_german_catalogue_passes_the_checks_of_a_lenders_own(card, saved):
    assert tomllib.loads(catalogue_text("de"))["letter"]["title"] in letter(
        card, person(2002), locale="nl", wording=saved(catalogue_text("de"))
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[leter]\ntitle = 'x'", "Did you mean 'letter'"),
        ("[letter]\ntitel = 'x'", "Did you mean 'title'"),
        ("[letter]\ntitle = x", "not valid TOML"),
        ("[letter]\ntitle = 3", "Expected text"),
        ("[letter]\nreasons = { one = 'x' }", "no form 'other'"),
        ("[advice]\nwait = '{new.__class__}'", r"It can use \{new\}"),
        ("[advice]\nwait = '{new:>99999}'", r"It can use \{new\}"),
        ("[advice]\nwait = ''", "is empty"),
        ("[advice]\nwait = '{new'", "lone brace"),
        ("[features]\nincme = { label = 'x' }", "Did you mean 'income'"),
        ("[features]\nincome = 'x'", "Expected a table"),
        ("[features]\ncredit_history = { names = { por = 'x' } }", "Did you mean 'poor'"),
        ("[reasons]\nSetled = { label = 'x' }", "Did you mean 'Settled'"),
    ],
)
def test_a_catalogue_that_cannot_work_says_why(card, saved, text, message):
    with pytest.raises(SettingError, match=message):
        card.notices(ROWS[:2], wording=saved(text))


def test_a_template_gets_changes_as_data_and_the_locales_formats(card, saved):
    source = """{% for x in answers[1].changes %}{{ x.name }} {{ x.old }} {{ x.new }} {{ x.direction }}
    {{ x.or_beyond }} {{ x.new_text }};{% endfor %}
    {{ values.income | money("EUR") }} {{ 0.715 | percent(1) }} {{ date | date("y") }}"""
    (notice,) = card.notices(person(2002), saved(source, "own.html"), locale="de")
    assert re.fullmatch(
        r"loan_amount 48200 26500 down True 26.500 \$;card_debt 2270 1900 down True 1.900 \$; 5.330 € 71,5 % \d{4}",
        " ".join(notice.html.split()),
    )
    with pytest.raises(SettingError, match="'synthetic-2002' is not a number"):
        card.notices(person(2002), saved("{{ id | number }}", "own.html"))


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs poppler")
def test_a_pdf_is_one_page_with_the_letters_text_and_loads_no_file(card, saved, tmp_path):
    pytest.importorskip("weasyprint")

    def pages(path):
        text = subprocess.run(["pdftotext", path, "-"], capture_output=True, check=True, encoding="utf-8").stdout
        return [" ".join(page.split()) for page in text.split("\f")[:-1]]

    card.notices(person(2002), locale="de", wording=saved(GERMAN)).save(tmp_path / "out", pdf=True)
    (page,) = pages(tmp_path / "out/synthetic-2002.pdf")
    assert "Unsere Regel „Tragbarkeit“ ist nicht erfüllt." in page

    style = saved("p::after { content: ' secret' }", "style.css")
    own = saved(f'<link rel="stylesheet" href="{style.as_uri()}"><p>{{{{ id }}}}</p>', "own.html")
    card.notices(person(2011), own).save(tmp_path / "out", replace=True, pdf=True)
    assert sorted(x.name for x in (tmp_path / "out").iterdir()) == ["codes.csv", "synthetic-2011.pdf"]
    assert pages(tmp_path / "out/synthetic-2011.pdf") == ["synthetic-2011"]
