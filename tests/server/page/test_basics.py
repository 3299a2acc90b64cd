import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from on_page import advice, box, expect, find, printed, sentences, settle, upload, visit
from stumps import model_of, whole_numbers

import monocf
from monocf import Explainer, Feature


def test_lock_a_feature_apply_the_advice_and_be_accepted(page, client, lender, people):
    row, seen = people["found"], []
    listeners = {
        "console": lambda message: seen.append(message.text),  # where a breach of the policy would show
        "request": lambda request: request.url.startswith(client.address) or seen.append(request.url),
    }
    for listener in listeners.items():
        page.on(*listener)
    visit(page, client, row)
    expect(page.locator("#verdict")).to_have_text("Refused")
    expect(sentences(page)).to_have_text(advice(lender, row))
    expect(page.locator("#reason-list li")).to_have_text([x.text for x in lender.reasons([row])[0].reasons])

    name = next(iter(lender.explain_one(row).counterfactuals[0].changes))
    page.get_by_label(f"Lock {lender.features[name].label}").click()
    locked = advice(lender, row, features={name: "never"})
    assert [] != locked != advice(lender, row)
    expect(sentences(page)).to_have_text(locked)
    page.get_by_label("Apply option 1").click()
    expect(page.locator("#verdict")).to_have_text("Accepted")
    page.get_by_role("button", name="Undo").click()
    expect(sentences(page)).to_have_text(locked)
    for listener in listeners.items():
        page.remove_listener(*listener)
    assert seen == []


def test_a_forgotten_value_is_pointed_out_beside_the_decision(page, client, people):
    visit(page, client, people["found"])
    box(page, "Monthly income").fill("")
    expect(page.locator("#review-error")).to_have_text("Check “Monthly income”.")
    expect(page.locator("#field-0-error")).to_contain_text("Monthly income is missing")


def test_the_keyboard_moves_a_slider_and_applies_a_corner(page, client, lender, people):
    row = people["found"]
    visit(page, client, row)
    page.get_by_label("Move card debt").press("ArrowRight")
    debt = int(box(page, "Card debt").input_value().replace(",", ""))
    assert debt % 100 == 0 < debt - row["card_debt"] <= 150
    rest = {"card_debt": {"min": max(row["card_debt"] - 4000, 100), "max_move": 1e9}}
    expect(sentences(page)).to_have_text(advice(lender, row | {"card_debt": debt}, features=rest))
    settle(page)
    page.locator("#axis-y").press("Tab")
    corner = page.locator(".corner:focus")
    expect(page.locator("#plot-note")).to_have_text(f"{corner.get_attribute('aria-label')}.")
    page.keyboard.press("Enter")
    expect(page.locator("#verdict")).to_have_text("Accepted")


def test_the_picture_puts_each_corner_where_the_axes_say(page, serve):
    model = model_of(["a", "b"], ("a", 60, ("b", 80, -2, 2), ("b", 40, -2, 2)))
    cases = whole_numbers("a", "b")
    visit(page, serve(Explainer(model, cases, {"a": "up", "b": "up"}), pl.DataFrame({"a": [20], "b": [20]})))

    def middle(locator):
        bounds = locator.bounding_box()
        return np.array([bounds["x"] + bounds["width"] / 2, bounds["y"] + bounds["height"] / 2])

    expect(page.locator(".corner")).to_have_count(2)
    across, up = page.locator("#plot text", has_text="60").first, page.locator("#plot text", has_text="40").last
    corner = page.locator(".corner").last
    assert middle(corner) == pytest.approx([middle(across)[0], middle(up)[1]], abs=3)
    corner.click()
    expect(page.locator("#verdict")).to_have_text("Accepted")
    assert [box(page, name).input_value() for name in "AB"] == ["60", "40"]


def test_a_late_reply_never_overwrites_a_newer_one(page, client, people):
    visit(page, client, people["found"])
    held = []
    page.route("**/v1/review", lambda route: route.continue_() if held else held.append(route))
    box(page, "Monthly income").fill("100")
    box(page, "Monthly income").fill("50000")
    box(page, "Loan amount").fill("100")
    expect(page.locator("#verdict")).to_have_text("Accepted")
    settle(page)
    late = held[0].fetch()
    assert late.json()["accepted"] is False
    held[0].fulfill(response=late)
    page.evaluate("fetch('healthz').then((response) => response.text())")  # gives the page time to go wrong
    assert page.locator("#verdict").inner_text() == "Accepted"


def test_when_nothing_works_the_diagnosis_offers_an_exception(page, client, lender, people):
    row = people["found"]
    visit(page, client, row)
    page.get_by_label("Lock term").click()
    for label in ("monthly income", "loan amount", "card debt"):
        field = page.get_by_role("group", name=label, exact=True)
        field.locator("summary").click()
        field.get_by_label("Largest move").fill("1%")
    limits = {
        name: Feature(lender.features[name].change, max_move="1%") for name in ("income", "loan_amount", "card_debt")
    }
    diagnosis = lender.diagnose([row], features=limits | {"term_months": "never"})[0]
    expect(page.locator(".banner")).to_contain_text("Nothing works")
    expect(page.locator(".diagnosis > p")).to_have_text(diagnosis.summary[:-1])
    page.get_by_label("Allow exception 1").click()
    expect(page.get_by_label("Apply option 1")).to_be_visible()


def test_errors_show_beside_their_field(page, client, people):
    visit(page, client, people["found"])
    debt, income = (page.get_by_role("group", name=x, exact=True) for x in ("card debt", "monthly income"))
    box(page, "Card debt").fill("1,5")
    expect(debt.get_by_role("alert")).to_contain_text("“1,5” is not clear")
    expect(page.locator("#verdict")).to_have_text("No decision")
    expect(sentences(page)).to_have_count(0)
    page.get_by_role("button", name="Reset").click()
    income.locator("summary").click()
    income.get_by_label("Largest move").fill("a bit")
    expect(income.get_by_role("alert")).to_contain_text("“a bit”")
    expect(debt.get_by_role("alert")).to_be_empty()
    upload(page, "a,b\n1,2\n")
    expect(page.locator("#table-error")).to_contain_text("has no column 'income'")


def test_a_token_an_upload_and_a_download(page, serve, lender, applicants, people):
    client = serve(lender, token="a-token-for-the-tests", ready=False)
    page.goto(client.address)
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#token-error")).to_have_text("That token was not accepted.")
    page.get_by_label("Token").fill("a-token-for-the-tests")
    page.keyboard.press("Enter")
    expect(page.locator("#waiting")).to_contain_text("starting")
    client.server.get_ready()
    expect(page.locator("#subject")).to_have_text("New applicant")

    table = pl.DataFrame([people["already"], people["found"]]).with_columns(applicant_id=pl.Series([1, 2**53 + 1]))
    upload(page, table.write_csv(separator=";"))
    expect(page.locator("#subject")).to_have_text(f"Id {2**53 + 1}")
    with page.expect_download() as download:
        page.locator("#download").click()
    expected = lender.explain(table, k=4).to_frame()["id", "status", "advice"]
    assert pl.read_csv(download.value.path())["id", "status", "advice"].equals(expected)


def test_markup_stays_text(page, serve):
    name, level = "<img src=x onerror=alert(1)>", "</option><script>alert(2)</script>"
    random = np.random.default_rng(0)
    columns = {name: random.integers(0, 100, 300), "__proto__": random.choice([level, "<i>b</i>"], 300)}
    table = pl.DataFrame(columns | {"id": [f"<u>{x}</u>" for x in range(300)]})
    table = table.with_columns(y=pl.col(name) + 30 * (pl.col("__proto__") != level) > 70)
    features = {name: Feature("up", unit="<s>"), "__proto__": "any"}
    explainer = monocf.fit(table, target="y", desired=True, features=features, id="id")
    row = {name: 50, "__proto__": level, "id": "<u>x</u>"}
    visit(page, serve(explainer))
    upload(page, pl.DataFrame([row]).write_csv())
    expect(sentences(page)).to_have_text(advice(explainer, row))
    expect(page.locator("#subject")).to_have_text("Id <u>x</u>")
    expect(page.locator("#plot")).to_contain_text(name)
    expect(page.locator("#notice")).to_contain_text(level)
    expect(page.locator(":is(main, #notice) :is(img, script, i, u, s)")).to_have_count(0)


def test_one_hot_groups_are_one_field_and_derived_columns_follow(page, serve):
    cases = pd.DataFrame({"debt": range(0, 90, 10), "pay": 100, "north": [1, 0, 0] * 3, "south": [0, 1, 0] * 3})
    cases["ratio"] = cases["debt"] / cases["pay"]
    model = model_of(list(cases), ("ratio", 0.45, 2, ("south", 0.5, -2, 2)))
    options = {"one_hot": {"region": ["north", "south"]}, "derived": {"ratio": "debt / pay"}}
    visit(page, serve(Explainer(model, cases, {"debt": "down", "region": "any"}, **options), pl.DataFrame(cases[6:7])))
    expect(page.locator(".field")).to_have_count(3)
    expect(page.get_by_role("combobox", name="Region")).to_have_value("north")
    for rank in (1, 2):
        expect(page.locator("#verdict")).to_have_text("Refused")
        page.get_by_label(f"Apply option {rank}").click()
        expect(page.locator("#verdict")).to_have_text("Accepted")
        page.get_by_role("button", name="Reset").click()


def test_the_notice_is_one_page_about_one_person(page, client, lender, people):
    row = people["found"]
    visit(page, client, row)
    text = printed(page)
    assert re.findall(r"synthetic-\d+", text) == [row["applicant_id"]]
    assert advice(lender, row)[0] in text
    assert lender.reasons([row])[0].reasons[0].text in text
    letter = page.frames[1].content()
    page.goto("about:blank")
    page.set_content(letter)
    assert len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) == 1


@pytest.mark.parametrize("width", [320, 800, 1180])
def test_nothing_is_wider_than_the_screen(page, client, people, width):
    page.set_viewport_size({"width": width, "height": 700})
    visit(page, client)
    for status in ("found", "impossible"):
        find(page, people[status]["applicant_id"])
        expect(page.locator("#plot svg")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == width
