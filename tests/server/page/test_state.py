"""The page never shows or prints the wrong person, table or decision, and loses nothing that was typed."""

import os
import re
import tomllib

import polars as pl
import pytest
from on_page import advice, box, expect, limit, on_paper, press, printed, sentences, settle, upload, visit
from stumps import model_of, whole_numbers

import monocf
from monocf import Explainer
from monocf.cli.jobs import synthetic


def income(page):
    return box(page, "Monthly income")


def test_typing_an_id_in_the_list_brings_up_that_very_applicant(page, serve, lender):
    table = synthetic.applicants(6000).with_columns(applicant_id=pl.int_range(6000, 0, -1))
    visit(page, serve(lender, table))
    page.get_by_label("Applicant", exact=True).focus()
    page.keyboard.type("57")
    expect(page.locator("#subject")).to_have_text(re.compile(r"\b57$"))
    expect(income(page)).to_have_value(f"{table.row(6000 - 57, named=True)['income']:,}")
    page.keyboard.type("000")
    expect(page.locator("#found")).to_have_text("No applicant has the id “57000”.")
    expect(page.locator("#verdict")).to_have_text("No decision")


def test_the_list_is_filtered_by_status_and_sorted_by_cost(page, client, lender, applicants):
    results = lender.explain(applicants, k=1).to_frame()
    found = results.filter(status="found").sort("cost", descending=True)
    visit(page, client)
    page.get_by_label("Show").select_option(label="Has advice")
    page.get_by_label("Order").select_option(label="Highest cost first")
    expect(page.locator("#found")).to_have_text(f"{len(found)} applicants in this list.")
    for id in found["id"][:3]:
        expect(page.locator("#subject")).to_have_text(f"Id {id}")
        press(page, "Next applicant")
    page.get_by_label("Show").select_option(label="Has no advice")
    expect(page.locator("#subject")).to_have_text(f"Id {results.filter(status='impossible')['id'][0]}")


def test_a_position_never_passes_for_an_id(page, row):
    upload(page, pl.DataFrame([row]).drop("applicant_id").write_csv())
    expect(page.locator("#table-warnings")).to_contain_text("no column “applicant_id”")
    expect(page.locator("#subject")).to_have_text("Row 1")
    assert not re.search(r"(Applicant|Reference)\W+\d", printed(page))


def test_a_table_that_fails_to_open_leaves_nothing_of_the_one_before(page, row):
    upload(page, pl.DataFrame([row]).write_csv(), "monday.csv")
    settle(page)
    upload(page, "a,b\n1,2\n", "tuesday.csv")
    expect(page.locator("#table-error")).to_contain_text("has no column 'income'")
    expect(page.locator("#download")).to_be_hidden()
    expect(page.locator("#table-name")).to_have_text("tuesday.csv")
    expect(page.locator("#verdict")).to_have_text("No decision")
    press(page, "Undo")
    with page.expect_download() as download:
        page.locator("#download").click()
    assert download.value.suggested_filename == "monday-results.csv"


def test_a_restart_with_another_cutoff_reaches_an_open_page(page, serve, lender, people):
    lenient = monocf.fit(synthetic.loans(800), **tomllib.loads(synthetic.SPEC), cutoff=0.001, folds=0)
    table = pl.DataFrame([people["found"]])
    visit(page, first := serve(lender, table))
    expect(page.locator("#verdict")).to_have_text("Refused")
    first.stop()
    serve(lenient, table, port=first.base_url.port)
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    expect(page.locator("#gauge-label")).to_have_text("Cutoff 0.001")
    expect(page.locator("#model")).to_contain_text(lenient.fingerprint)
    assert lenient.fingerprint != lender.fingerprint


@pytest.mark.parametrize("status", [None, 401], ids=["a reply is awaited", "a token is needed"])
def test_printing_at_once_never_gives_the_earlier_notice(page, lender, row, status):
    assert advice(lender, row)[0] in on_paper(page)
    held = []
    page.route("**/v1/**", lambda route: route.fulfill(status=status, json={}) if status else held.append(route))
    income(page).fill("1500")
    if status:
        expect(page.get_by_label("Token")).to_be_visible()
    assert advice(lender, row)[0] not in on_paper(page)
    for route in held:
        route.abort()


def test_the_row_as_filed_prints_as_the_lenders_letter(page, serve, lender, people, tmp_path):
    row, template = people["found"] | {"name": "<b>Ada</b>"}, tmp_path / "letter.html"
    template.write_text("<p>Dear {{ row['name'] }}, {{ reasons[0].text }}</p>")
    visit(page, serve(lender, template=template))
    upload(page, pl.DataFrame([row]).write_csv())
    expect(sentences(page)).to_have_text(advice(lender, row))
    assert printed(page) == f"Dear <b>Ada</b>, {lender.reasons([row])[0].reasons[0].text}"


def test_anything_else_prints_as_a_what_if_that_lists_what_was_changed(page, row):
    acts = {
        "Term: locked": lambda: page.get_by_label("Lock term").click(),
        "Card debt: can fall by up to $300": lambda: limit(page, "card debt", "Largest move", "300"),
        "Monthly income: $1,234 instead of $": lambda: income(page).fill("1234"),
        "Accepted": lambda: press(page, "Apply option 1"),
    }
    for said, act in acts.items():
        act()
        settle(page)
        text = printed(page)
        assert "What-if: not a notice of decision" in text
        assert [each for each in acts if each in text] == [said]
        press(page, "Undo")
        settle(page)


def test_an_exception_prints_as_a_what_if(page, serve):
    model, cases = model_of(["a", "b"], ("a", 60, -2, 2)), whole_numbers("a", "b")
    explainer = Explainer(model, cases, {"a": monocf.Feature("up", max_move=10)})
    visit(page, serve(explainer, pl.DataFrame({"a": [20], "b": [20]})))
    press(page, "Allow exception 1")
    expect(page.get_by_label("Apply option 1")).to_be_visible()
    text = printed(page)
    assert "What-if" in text
    assert "A: can rise by up to 40" in text


def test_an_accepted_applicant_prints(page, row, people):
    press(page, "Next applicant")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    text = printed(page)
    assert re.findall(r"synthetic-\d+", text) == [people["already"]["applicant_id"]]
    assert "Accepted" in text
    assert "What-if" not in text


def test_advice_that_uses_a_feature_goes_the_moment_that_it_is_locked(page, lender, row):
    held, name = [], next(iter(lender.explain_one(row).counterfactuals[0].changes))
    page.route("**/v1/review", lambda route: held.append(route))
    page.get_by_label(f"Lock {lender.features[name].label}").click()
    assert page.get_by_label("Apply option 1").count() == page.locator(".corner").count() == 0
    for route in held:
        route.abort()


def test_the_picture_zooms_to_a_new_applicant_and_a_click_applies_the_nearest_corner(page, serve):
    steps = ("a", 14, ("b", 16, -2, 2), ("a", 15, ("b", 15, -2, 2), ("b", 14, -2, 2)))
    cases = (whole_numbers("a", "b") // 2).replace(50, 5000)
    features = dict.fromkeys("ab", monocf.Feature("up", scale=50))
    visit(page, serve(Explainer(model_of(["a", "b"], steps), cases, features)))
    for name in "AB":
        box(page, name).fill("10")
    expect(page.locator(".corner")).to_have_count(3)
    settle(page)
    person, corner = (page.locator(x).bounding_box() for x in (".person", ".corner >> nth=1"))
    assert corner["x"] - person["x"] > 10
    page.mouse.click(corner["x"] + corner["width"] / 2, corner["y"] + corner["height"] / 2)
    expect(page.locator("#verdict")).to_have_text("Accepted")
    assert [box(page, name).input_value() for name in "AB"] == ["14", "15"]


@pytest.mark.parametrize("is_new", [False, True], ids=["on file", "new"])
def test_undo_takes_back_one_change_at_a_time_and_redo_makes_it_again(page, lender, row, is_new):
    typed = {"Monthly income": row["income"] - 1, "Loan amount": row["loan_amount"], "Card debt": row["card_debt"]}
    if is_new:
        press(page, "New applicant")
        typed |= {"Term": row["term_months"], "Time in the job": row["years_employed"]}
        page.get_by_role("combobox", name="Credit history").select_option(label=row["credit_history"])
    for label, value in typed.items():
        box(page, label).fill(f"{value:,}")
    expect(page.locator("#verdict")).to_have_text("Refused")
    settle(page)
    press(page, "Apply option 1")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    press(page, "Undo")
    expect(page.locator("#verdict")).to_have_text("Refused")
    assert [box(page, label).input_value() for label in typed] == [f"{value:,}" for value in typed.values()]
    page.keyboard.press("Control+Shift+Z")
    expect(page.locator("#verdict")).to_have_text("Accepted")


def test_a_double_click_applies(page, row):
    page.get_by_label("Apply option 1").click()
    settle(page)
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    settle(page)
    expect(page.locator("#verdict")).to_have_text("Accepted")
    press(page, "Undo")
    expect(page.locator("#verdict")).to_have_text("Refused")
    expect(page.locator("#undo")).to_be_disabled()


def test_edits_stay_with_their_applicant(page, row, people):
    income(page).fill("1234")
    press(page, "Next applicant")
    expect(income(page)).to_have_value(f"{people['already']['income']:,}")
    press(page, "Previous applicant")
    expect(income(page)).to_have_value("1234")


def test_a_reload_keeps_the_table_and_the_edits(page, row):
    upload(page, pl.DataFrame([row | {"applicant_id": "mine"}]).write_csv())
    expect(page.locator("#subject")).to_contain_text("mine")
    income(page).fill("1234")
    page.reload()
    expect(page.locator("#subject")).to_contain_text("mine")
    expect(income(page)).to_have_value("1234")


def test_a_lost_server_can_be_tried_again(page, lender, row):
    page.route("**/v1/**", lambda route: route.abort())
    income(page).fill(str(row["income"] - 1))
    expect(page.get_by_role("button", name="Try again")).to_be_visible()
    expect(sentences(page)).to_have_count(0)
    page.unroute("**/v1/**")
    page.locator("#retry").dispatch_event("click")  # a press could come after the page's own next try has hidden it
    expect(sentences(page).first).to_contain_text("from")


def test_a_file_that_was_saved_again_must_be_opened_again(page, row, tmp_path):
    pl.DataFrame([row | {"applicant_id": "mine"}]).write_csv(path := tmp_path / "rows.csv")
    page.set_input_files("#file", path)
    expect(page.locator("#subject")).to_contain_text("mine")
    page.reload()
    settle(page)
    assert "Notice of decision" in printed(page)
    pl.DataFrame([row, row]).write_csv(path)
    os.utime(path, (0, path.stat().st_mtime + 60))
    page.locator("#download").click()
    expect(page.get_by_text("The file rows.csv changed: open it again.")).to_be_visible()
    page.reload()
    settle(page)
    page.locator("#print").click()
    expect(page.get_by_text("The file rows.csv changed: open it again.")).to_be_visible()
