"""The page keeps the row as filed apart from the what-if, and keeps each person's limits."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from on_page import box, expect, field, find, limit, pages_of, press, sentences, settle, upload, visit
from stumps import logit, model_of

from monocf import Explainer, Feature

COLUMNS = {"debt": np.arange(101) * 100 + 10, "income": np.arange(101) * 100, "years": np.arange(101) % 50 / 10}
COLUMNS["term"] = np.arange(101) % 4 * 12 + 24
CASES = pd.DataFrame({name: np.random.default_rng(at).permutation(x) for at, (name, x) in enumerate(COLUMNS.items())})
# A yes takes a debt under 6,000, or 4 years in the job, or a debt under 7,500 with an income of 5,000.
MODEL = model_of(list(CASES), ("debt", 6000, 2, ("years", 3.95, ("debt", 7500, ("income", 5000, -2, 2), -2), 2)))
FEATURES = {
    "debt": Feature("down", step=100, unit="$"),
    "income": Feature("up", step=100, max_move="10%", unit="$"),
    "wait": Feature("up", max=12, unit="months", moves={"years": 1 / 12}),
}
ROWS = pl.DataFrame(
    {"id": ["1227", "APP-2024-000123-B"], "debt": 8330, "income": [4000, 4900], "years": 2.6, "term": 60}
)


@pytest.fixture(scope="module")
def bank():
    return Explainer(MODEL, CASES, FEATURES, id="id")


@pytest.fixture(scope="module")
def desk(serve_for_module, bank):
    return serve_for_module(bank, ROWS)


def verdict(page):
    return page.locator("#verdict")


def test_limits_and_waits_count_from_the_row_as_filed(page, desk):
    visit(page, desk)
    limit(page, "debt", "Largest move", "7.000")
    expect(field(page, "debt")).to_contain_text("Read as $7. If you mean $7,000, type 7,000.")
    limit(page, "debt", "Largest move", "2000")
    box(page, "Debt").fill("7000")
    expect(field(page, "debt").locator("summary")).to_have_text("Can fall by up to $2,000 from $8,330")
    expect(page.locator(".banner")).to_contain_text("Nothing works")
    expect(page.locator(".corner")).to_have_count(0)
    expect(sentences(page)).to_contain_text(["Let debt move by $2,430 instead of $2,000"])

    box(page, "Wait").fill("5")
    expect(field(page, "years")).to_contain_text("Becomes 3.017.")
    expect(sentences(page)).to_contain_text(["Let wait go up to 17 months, past its limit of 12 months"])
    settle(page)
    page.locator("li", has_text="Let wait go up").get_by_role("button").click()
    expect(sentences(page)).to_have_text([re.compile("^Wait at least 12 months")])
    settle(page)
    press(page, "Apply option 1")
    expect(verdict(page)).to_have_text("Accepted")
    expect(page.locator(".made")).to_contain_text("Wait0 months → 17 months")
    assert [box(page, name).input_value() for name in ("Wait", "Years")] == ["17", "2.6"]


def test_an_exception_to_a_lock_keeps_the_typed_limit(page, desk):
    visit(page, desk)
    limit(page, "debt", "Largest move", "3000")
    page.get_by_label("Lock debt").click()
    page.locator("li", has_text="Let debt change").get_by_role("button").click()
    expect(sentences(page)).to_have_text(["Lower debt from $8,330 to at most $5,900"])
    expect(field(page, "debt").locator("summary")).to_have_text("Can fall by up to $3,000")


def test_one_persons_cap_is_theirs_alone_and_holds_in_the_picture(page, desk, bank):
    visit(page, desk)
    find(page, "APP-2024-000123-B")
    expect(page.locator(".corner")).to_have_count(2)
    page.get_by_label("Most changes in one answer").select_option(label="Up to 1 change")
    expect(sentences(page)).to_have_count(1)
    page.locator("#axis-y").select_option(label="Income")
    settle(page)
    expect(page.locator(".corner")).to_have_count(1)
    with page.expect_download() as download:
        page.locator("#download").click()
    assert pl.read_csv(download.value.path())["advice"].equals(bank.explain(ROWS, k=4).to_frame()["advice"])
    find(page, "Id 1,227")
    expect(page.locator("#subject")).to_have_text("Id 1227")
    expect(page.get_by_label("Most changes in one answer")).to_have_value("3")


def test_a_person_stands_inside_the_area_of_their_own_verdict(page, serve):
    explainer = Explainer(
        model_of(list(CASES), ("debt", 6000, 0.6, -2)), CASES, FEATURES, cutoff="0.6 + 0.1 * (term == 60)"
    )
    visit(page, serve(explainer, ROWS.head(1).with_columns(debt=3000)))
    page.locator("#axis-x").select_option(label="Term")
    page.locator("#axis-y").select_option(label="Debt")
    settle(page)
    expect(verdict(page)).to_have_text("Refused")
    dot = page.locator(".person").bounding_box()
    fill = """(at) => document.elementsFromPoint(...at).find((x) => x.matches(".cells path")).getAttribute("fill")"""
    fills = [page.evaluate(fill, [dot["x"] + dot["width"] / 2 + x, dot["y"] + dot["height"] / 2]) for x in (-2, 2, -60)]
    assert [int(each[1:3], 16) > int(each[3:5], 16) for each in fills] == [True, True, False]  # redder than green


def test_a_change_that_is_accepted_but_not_advised_is_not_called_useless(page, serve):
    visit(page, serve(Explainer(MODEL, CASES, FEATURES, cutoff=0.5, margin=0.4), ROWS))
    expect(page.locator(".banner")).to_contain_text("Nothing can be advised within these limits")
    expect(page.locator(".banner")).to_contain_text("is accepted, but is not advised: none also clears the margin")
    expect(page.locator("main")).not_to_contain_text(re.compile("Nothing works|cannot bring|whatever else"))


def test_a_new_applicant_starts_empty_and_keeps_what_was_typed(page, desk):
    visit(page, desk)
    for _ in range(2):
        press(page, "New applicant")
        expect(verdict(page)).to_have_text("No decision yet")
        assert {box(page, name).input_value() for name in ("Debt", "Income", "Years", "Term")} == {""}
        expect(page.get_by_label("Lock income")).to_have_attribute("aria-pressed", "false")
        page.get_by_label("Lock income").click()
        for name, text in {"Debt": "0", "Income": "4000", "Years": "1 year"}.items():
            box(page, name).fill(text)
        expect(verdict(page)).to_have_text("No decision yet")
    expect(field(page, "debt")).not_to_contain_text("Far from")
    box(page, "Term").fill("60 months")
    expect(field(page, "term")).to_contain_text("Type the number alone")
    box(page, "Term").fill("60")
    box(page, "Debt").fill("8000")
    expect(verdict(page)).to_have_text("Refused")
    settle(page)
    press(page, "Apply option 1")
    expect(page.locator(".banner")).to_contain_text("Accepted with these changes")
    expect(field(page, "debt")).to_contain_text("was $8,000")
    press(page, "Reset")
    expect(box(page, "Debt")).to_have_value("8000")


def test_every_page_of_a_what_if_is_marked(page, serve):
    cases = pd.DataFrame(np.random.default_rng(0).integers(0, 100, (200, 45))).add_prefix("item ")
    visit(page, serve(Explainer(model_of(list(cases), ("item 0", 50, -2, 2)), cases, {"item 0": "up"})))
    box(page, "Item 0").fill("10")
    press(page, "Take empty fields as missing")
    expect(sentences(page)).to_have_count(1)
    settle(page)
    pages = pages_of(page.pdf())
    assert "The applicant is not on file" in pages[0]
    assert "Raise item 0" in pages[1]
    assert all("What-if: not a notice of decision" in text for text in pages)


def test_a_person_and_their_edits_outlast_a_restart_with_more_rows(page, serve, bank):
    visit(page, first := serve(bank, ROWS))
    box(page, "Debt").fill("7777")
    settle(page)
    first.stop()
    serve(bank, pl.concat([ROWS.head(1).with_columns(id=pl.lit("first")), ROWS]), port=first.base_url.port)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#table-counts")).to_contain_text("3 applicants")
    expect(page.locator("#subject")).to_have_text("Id 1227")
    expect(box(page, "Debt")).to_have_value("7777")

    upload(page, ROWS.tail(1).write_csv())
    expect(page.locator("#table-counts")).to_contain_text("1 applicant")
    press(page, "Close the table")
    expect(page.locator("#table-counts")).to_contain_text("3 applicants")


def test_on_a_phone_trouble_and_advice_stay_in_view(page, desk):
    page.set_viewport_size({"width": 320, "height": 600})
    visit(page, desk)
    assert page.locator("#people [role=option] > :first-child").evaluate_all(
        "(all) => all.every((x) => x.scrollWidth <= x.clientWidth)"
    )
    limit(page, "debt", "Largest move", "3000")
    expect(page.locator("#first-answer")).to_have_text("Lower debt from $8,330 to at most $5,900.")
    expect(page.locator("#first-answer")).to_be_in_viewport(ratio=1)

    page.route("**/v1/review", lambda route: route.fulfill(status=500, body="Internal Server Error"))
    box(page, "Debt").fill("8000")
    expect(page.locator("#waiting")).to_contain_text("The server failed")
    expect(page.locator("#retry")).to_be_in_viewport(ratio=1)
    page.unroute("**/v1/review")
    press(page, "Try again")
    expect(verdict(page)).to_have_text("Refused")
    expect(page.locator("#news")).to_be_hidden()

    hanging = []
    page.route("**/v1/**", lambda route: hanging.append(route))
    with page.expect_request("**/v1/schema"):
        page.evaluate("""() => {
            window.timer = new AbortController();
            AbortSignal.timeout = () => timer.signal;
            dispatchEvent(new Event("focus"));
        }""")
    expect(page.locator("#news")).to_be_hidden()
    page.evaluate("timer.abort()")
    expect(page.locator("#waiting")).to_contain_text("not answering")
    expect(page.locator("#retry")).to_be_visible()


def test_a_slider_uses_up_a_limit_as_typing_does(page, desk):
    visit(page, desk)
    page.get_by_label("Lock debt").click()
    page.get_by_label("Lock wait").click()
    box(page, "Debt").fill("7000")
    page.get_by_label("Move income").fill("46")
    expect(field(page, "income").locator("summary")).to_contain_text("($400) from $4,000")
    expect(page.locator(".banner")).to_contain_text("Nothing works")  # 10% of $4,600 would reach $5,000


def test_the_page_shows_further_models_and_a_cutoff_that_moves(page, serve):
    fraud = model_of(["debt"], ("debt", 6000, logit(0.01), logit(0.8)))
    features = {"debt": FEATURES["debt"], "term": Feature("any", values=[24, 36, 60], unit="months", weight=0.1)}
    whole = {"cutoff": "0.7 if term == 60 else 0.6", "scores": {"fraud": fraud}, "require": {"Fraud": "fraud < 0.05"}}
    visit(page, serve(Explainer(model_of(["income"], logit(0.65)), CASES, features, **whole), ROWS))
    expect(page.locator("#beside")).to_have_text("Fraud: 0.8. The cutoff depends on term.")
    expect(field(page, "term").locator("summary")).to_have_text("Can change to 24 months or 36 months")
    expect(page.locator("#answers dl")).to_contain_text("Fraud0.8 → 0.01Cutoff0.7 → 0.6")
    press(page, "Apply option 1")
    expect(verdict(page)).to_have_text("Accepted")
    expect(page.locator("#gauge-label")).to_have_text("Cutoff 0.6")
    expect(page.locator("#beside")).to_contain_text("Fraud: 0.01.")


def test_a_workbooks_id_is_found_as_the_workbook_shows_it(page, serve, bank, tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for cells in (ROWS.columns, (8, *ROWS.row(0)[1:]), (1227, *ROWS.row(1)[1:])):
        book.active.append(cells)
    book.active["A2"].number_format = book.active["A3"].number_format = '"APP-"00000'
    book.save(tmp_path / "rows.xlsx")
    visit(page, serve(bank))
    page.set_input_files("#file", tmp_path / "rows.xlsx")
    expect(page.locator("#subject")).to_have_text("Id APP-00008")
    find(page, "APP-01227")
    expect(box(page, "Income")).to_have_value("4,900")
