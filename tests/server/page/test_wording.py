"""The page takes numbers as people type them, and speaks in their words."""

import re
from itertools import combinations

import numpy as np
import pandas as pd
import polars as pl
import pytest
from on_page import advice, box, expect, field, limit, pages_of, press, printed, sentences, settle, upload, visit
from stumps import model_of, whole_numbers

from monocf import Explainer, Feature

CASES = whole_numbers(*"abc")
EITHER = model_of(list(CASES), ("a", 60, ("b", 80, ("c", 90, -2, 2), 2), 2))


def test_a_limit_is_read_as_it_was_meant(page, lender, row):
    for text, meant in {"0": "never", "$2,000": {"max_move": 2000}}.items():
        limit(page, "card debt", "Largest move", text)
        expect(sentences(page)).to_have_text(advice(lender, row, features={"card_debt": meant}))
        expect(page.locator("#verdict")).to_have_text("Refused")


def test_a_percentage_of_a_feature_in_percent_is_points(page, serve):
    explainer = Explainer(EITHER, CASES, {"a": Feature("up", unit="%")})
    visit(page, serve(explainer, pl.DataFrame({"a": [20], "b": [0], "c": [0]})))
    limit(page, "a", "Largest move", "50%")
    expect(field(page, "a").locator("summary")).to_have_text("Can rise by up to 50 points")
    settle(page)
    expect(sentences(page)).to_have_text(["Raise a from 20% to at least 60%"])


def test_a_doubtful_amount_is_pointed_out(page, row):
    notes = {
        "4333000": "Far from past cases",
        "45%": "not in percent",
        "-4500": "Far from past cases",
        "4.500": "If you mean $4,500",
    }
    for text, said in notes.items():
        expect(field(page, "monthly income")).not_to_contain_text(said)
        box(page, "Monthly income").fill(text)
        expect(field(page, "monthly income")).to_contain_text(said)
        expect(page.locator("#decision")).to_contain_text("Check “Monthly income”")


def test_an_amount_can_be_typed_in_many_ways(page, lender, row):
    probability = f"{lender.explain_one(row | {'income': 4500}).probability:.3f}"
    for text in ("$4,500", " 4 500 ", "4.5k", "4,500.00", "4.500,00"):
        box(page, "Monthly income").fill("lots")
        expect(page.locator("#verdict")).to_have_text("No decision")
        box(page, "Monthly income").fill(text)
        expect(page.locator("#gauge-value")).to_contain_text(probability)
        expect(page.locator("#verdict")).to_have_text("Refused")


def test_every_bad_field_is_marked(page, row):
    for label in ("Monthly income", "Card debt"):
        box(page, label).fill("lots")
    expect(page.locator("[aria-invalid=true]")).to_have_count(2)
    expect(page.locator("#verdict")).to_have_text("No decision")


def test_the_picture_passes_over_features_that_hold_missing_codes(page, serve):
    features = {name: Feature("up", missing=[-7], names={-7: "never late"}) for name in "abc"}
    model = model_of([*"abcd"], ("c", 90, -2, 2))
    rows = pl.DataFrame({"a": [-7], "b": [-7], "c": [5], "d": [5]})
    visit(page, serve(Explainer(model, whole_numbers(*"abcd"), features), rows))
    expect(page.locator("#plot .title text")).to_have_text(["C", "D"])
    expect(field(page, "a")).to_contain_text("Never late")


def test_every_category_on_an_axis_has_its_whole_label(page, serve):
    from sklearn.ensemble import HistGradientBoostingClassifier

    jobs = [f"Research and development officer, grade {grade}" for grade in range(12)]
    cases = pd.DataFrame({"a": range(240), "job": pd.Categorical(jobs * 20)})
    model = HistGradientBoostingClassifier(max_iter=5, categorical_features="from_dtype").fit(cases, cases["a"] > 99)
    visit(page, serve(Explainer(model, cases, {"a": "up", "job": "any"}), pl.DataFrame({"a": [5], "job": [jobs[0]]})))
    for across in ("Job", "A"):
        page.locator("#axis-x").select_option(label=across)
        expect(page.locator("#plot .title text").first).to_have_text(across)
        frame = page.locator("#plot svg").evaluate("(x) => x.getBoundingClientRect().toJSON()")
        labels = page.locator("#plot text").evaluate_all(
            "(all) => all.map((x) => [x.textContent, x.getBoundingClientRect().toJSON()])"
        )
        assert [text for text, _ in labels if text in jobs] == sorted(jobs)
        places = [place for text, place in labels if text in jobs]
        assert all(place["left"] >= frame["left"] and place["bottom"] <= frame["bottom"] for place in places)
        for one, other in combinations(places, 2):
            assert abs(one["x"] - other["x"]) >= one["width"] - 2 or abs(one["y"] - other["y"]) >= one["height"] - 2


def test_every_corner_of_a_crowd_can_be_read(page, serve):
    steps = -2
    for a in range(60, 52, -1):
        steps = ("a", a + 1, ("b", 110 - a, -2, 2), steps if a < 60 else ("b", 110 - a, -2, 2))
    explainer = Explainer(model_of([*"abc"], steps), CASES, {"a": "up", "b": "up"})
    visit(page, serve(explainer, pl.DataFrame({"a": [0], "b": [0], "c": [0]})))
    expect(page.locator(".corner")).to_have_count(8)
    for corner in page.locator(".corner").all():
        place = corner.locator(".dot").bounding_box()
        page.mouse.move(place["x"] + place["width"] / 2, place["y"] + place["height"] / 2)
        expect(page.locator("#plot-note")).to_have_text(f"{corner.get_attribute('aria-label')}.", timeout=2000)


def test_a_number_is_written_one_way_everywhere(page, lender, row):
    changed = row | {"income": row["income"] + 0.43}
    box(page, "Monthly income").fill(str(changed["income"]))
    expect(sentences(page)).to_have_text(advice(lender, changed))
    text, probability = page.locator("main").inner_text(), lender.explain_one(changed).probability
    assert f"{probability:.3f}" in page.locator("#decision").inner_text()
    assert f"{100 * probability:.1f}%" not in text
    assert set(re.findall(rf"{row['income']:,}[.\d]*", page.locator("#answers").inner_text())) == {
        f"{changed['income']:,}"
    }


def test_a_blank_has_no_unit(page, serve):
    explainer = Explainer(EITHER, CASES, {"a": Feature("up", unit="thousand"), "b": "up"})
    visit(page, serve(explainer, pl.DataFrame({"a": [None], "b": [0], "c": [0]}, schema=dict.fromkeys("abc", float))))
    assert "thousand" not in field(page, "a").inner_text()


def test_a_row_is_called_by_one_number(page, serve):
    visit(page, serve(Explainer(EITHER, CASES, {"a": "up"}), pl.DataFrame({"a": [70, 0], "b": 0, "c": 0})))
    expect(page.locator("#subject")).to_have_text("Row 2")
    expect(page.locator("#people [aria-selected=true]")).to_contain_text("Row 2")
    with page.expect_download() as download:
        page.locator("#download").click()
    assert pl.read_csv(download.value.path()).filter(status="found")["id"].to_list() == [2]


def test_unreadable_rows_are_counted(page, row):
    upload(page, pl.DataFrame([row] * 3).with_columns(credit_history=pl.Series(["fair", "?!", "superb"])).write_csv())
    expect(page.locator("#picker")).to_contain_text("2 unreadable")


def test_no_message_about_a_file_names_a_flag_or_an_argument(page, serve):
    visit(page, serve(Explainer(EITHER, CASES, {"a": "up"})))
    files = {
        "header": "1;2;3\n4;5;6\n1;2;3\n",
        "decimals": "a;b;c\n1.234;1.234;1.234\n",
        "10,000 rows": "a,b,c\n" + "1,2,3\n" * 10_001,
        "is missing": "a,b,c\n,2,3\n",
    }
    messages = page.locator("#table-error:not(:empty), #table-warnings:not(:empty)")
    for at, (cause, text) in enumerate(files.items()):
        upload(page, text, f"rows-{at}.csv")
        expect(page.locator("#table-name")).to_have_text(f"rows-{at}.csv")
        expect(messages).to_contain_text(cause)
        assert not re.search(r"--\w|monocf|\w=|case base", messages.inner_text())


def test_print_is_a_few_presses_of_tab_away(page, row):
    for _ in range(4):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "print":
            return
    pytest.fail("Print was not reached")


def test_the_audit_reads_rightly_on_a_phone_and_on_paper(page, lender, applicants):
    page.goto("about:blank")  # without the policy of the page before
    page.set_viewport_size({"width": 320, "height": 700})
    page.set_content(lender.audit(applicants, by=["credit_history", "gender", "term_months"]).to_html())
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    scrolling = "[...document.querySelectorAll('section')].filter((x) => x.scrollWidth > x.clientWidth)"
    assert page.evaluate(f"{scrolling}.map((x) => x.outerHTML.slice(0, 80))") == []
    expect(page.locator("th.chart:visible")).to_have_count(0)
    lefts = "(rows) => rows.map((row) => [...row.cells].slice(1, 5).map((x) => x.getBoundingClientRect().left).join())"
    assert len(set(page.locator("table.impact tr").evaluate_all(lefts))) == 1
    expect(page.locator("#features")).to_contain_text(re.compile(r"0\.1 for a move of \$[\d,]+"))

    pages = pages_of(page.pdf(format="A4"))
    assert "Alone" in " ".join(pages)
    # Wherever a page break falls, the heads of these tables stand under their title.
    for text in pages:
        assert text.count("Each group against all other rows") == text.count("In group")
        assert text.count("Refusals turned") == text.count("Alone")


def test_points_policy_names_waiting_and_blanks_are_shown(page, serve, tmp_path):
    card = "feature,bin,points\n,,500\njob,< 2,0\njob,>= 2,60\nratio,<= 40,70\nratio,> 40,0\nratio,missing,0\n"
    (tmp_path / "card.csv").write_text(card + "status,A11,0\nstatus,A12,10\n")
    cases = pd.DataFrame(
        {
            "job": np.arange(60) / 4,
            "ratio": np.random.default_rng(0).permutation(60) + 10,
            "status": ["A11", "A12"] * 30,
        }
    )
    features = {
        "wait": Feature("up", max=24, unit="months", moves={"job": 1 / 12}),
        "ratio": Feature("down", supply=0.2, label="debt ratio"),
        "status": Feature("never", names={"A11": "overdrawn"}),
    }
    codes = {"Settled": {"code": "R07", "text": "You have not been in your job for long."}}
    explainer = Explainer(
        tmp_path / "card.csv", cases, features, at_least=620, require={"Settled": "job >= 1"}, reason_codes=codes
    )
    row = {"job": 0.5, "ratio": None, "status": "A11"}
    visit(page, serve(explainer, pl.DataFrame([row], schema_overrides={"ratio": float})))
    expect(page.locator("#gauge-value")).to_have_text("Score 500")
    expect(page.locator("#gauge-label")).to_have_text("Cutoff 620")
    expect(page.locator("#failed li")).to_have_text(["Fails policy: Settled job >= 1"])
    expect(page.locator("#reason-list li").first).to_have_text(
        "You have not been in your job for long. It needs job to be at least 1 (yours: 0.5). R07"
    )
    expect(page.get_by_role("combobox", name="Status")).to_have_value("overdrawn")
    expect(sentences(page)).to_have_text([re.compile(r"Tell us your debt ratio .*40.* and wait .*18 months")])
    assert "You have not been in your job for long." in printed(page)
    press(page, "Apply option 1")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    expect(page.locator("#gauge-value")).to_have_text("Score 630")
    assert [box(page, name).input_value() for name in ("Job", "Wait", "Debt ratio")] == ["0.5", "18", "40"]
