import io
import json
from dataclasses import asdict

import numpy as np
import pandas as pd
import polars as pl
import pytest
from stumps import income_and_debt, model_of, whole_numbers

from monocf import Explainer, Feature
from monocf.explainer.core import problem_of
from monocf.persistence.archive import model_hash
from monocf.server.files import warnings_kept_from_the_log
from monocf.surface import decision_surface


def as_json(value):
    return json.loads(json.dumps(asdict(value)), parse_constant=lambda _: None)  # JSON has no infinity


def fault_of(response, status=422):
    assert response.status_code == status, response.text
    return response.json()["detail"][0]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"k": 2, "max_changes": 1},
        {"k": 20, "max_changes": None, "distinct": False},
        {"features": {"income": "never", "card_debt": {"change": "down", "max_move": "20%", "step": 250}}},
    ],
)
def test_answers_equal_the_librarys(client, lender, applicants, options):
    rows = applicants.to_dicts()
    rows[3]["income"], rows[4]["card_debt"] = "plenty", None
    expected = lender.explain(rows, **options)
    assert {"already", "found", "impossible", "unreadable"} <= set(expected.counts())
    reply = client.post("/v1/explain", json={"rows": rows, **options}).json()
    assert reply.pop("warnings") == []
    assert reply.pop("fingerprint") == lender.fingerprint
    assert reply == {"explanations": [as_json(x) for x in expected], "model_hash": model_hash(problem_of(lender))}


def test_ranges_are_given_on_request_and_in_sentences(serve):
    model = model_of(["x"], ("x", 50, -1, ("x", 60, 1, -1)))
    client = serve(Explainer(model, whole_numbers("x"), {"x": "up"}), pl.DataFrame({"x": [20]}))
    (result,) = client.post("/v1/explain", json={"rows": [{"x": 20}], "ranges": True}).json()["explanations"]
    (answer,) = result["counterfactuals"]
    assert (answer.pop("ranges"), answer["advice"]) == ({"x": [50, 59]}, "Raise x from 20 to between 50 and 59")
    assert client.post("/v1/review", json={"row": {"x": 20}}).json()["explanation"]["counterfactuals"] == [answer]
    plain, wide = (pl.read_csv(client.get("/v1/rows/results", params={"ranges": x}).content) for x in (False, True))
    assert wide.select("low_x", "high_x", "advice").rows() == [(50, 59, answer["advice"])]
    assert plain.equals(wide.drop("low_x", "high_x"))


@pytest.mark.parametrize("method", ["mbc", "gcf"])
def test_case_methods_do_not_say_which_cases_they_followed(client, lender, applicants, method):
    rows = applicants.to_dicts()
    expected = lender.explain(rows, method=method)
    assert any("case " in (x.message or "") for x in expected)
    assert any(x.counterfactuals for x in expected)
    reply = client.post("/v1/explain", json={"rows": rows, "method": method}).json()["explanations"]
    for ours, theirs in zip(reply, map(as_json, expected), strict=True):
        assert ours["status"] == theirs["status"]
        assert ours["counterfactuals"] == [x | {"precedent": None} for x in theirs["counterfactuals"]]
        assert not any(map(str.isdigit, ours["message"] or ""))


@pytest.mark.parametrize("cap", [4, None])
def test_gcf_cannot_borrow_a_whole_case(client, people, cap):
    response = client.post("/v1/explain", json={"rows": [people["found"]], "method": "gcf", "max_changes": cap})
    assert fault_of(response)["loc"] == ["body", "max_changes"]


def test_no_rows_give_no_explanations(client):
    assert client.post("/v1/explain", json={"rows": []}).json()["explanations"] == []


def test_replies_are_strict_json_and_ids_keep_every_digit(client, people):
    rows = [people["found"] | {"applicant_id": id} for id in (2**63 + 1, float("inf"), "007")]
    rows[1]["income"] = float("inf")
    response = client.post(
        "/v1/explain", content=json.dumps({"rows": rows}), headers={"content-type": "application/json"}
    )
    reply = json.loads(response.text, parse_constant=pytest.fail)["explanations"]
    assert [(x["id"], x["status"]) for x in reply] == [(2**63 + 1, "found"), (None, "unreadable"), ("007", "found")]


@pytest.mark.parametrize(
    "body", ['{"rows": [{"income": "\\ud800"}]}', '{"rows": [{"\\ud800": 1}]}', '{"\\ud800": 1}', "[" * 100_000, "{"]
)
def test_odd_json_is_refused(client, body):
    response = client.post("/v1/explain", content=body, headers={"content-type": "application/json"})
    assert response.status_code in (400, 422)
    assert response.json()["detail"][0]["msg"]


def test_mistakes_name_their_place(client, people):
    row = people["found"]
    fault = fault_of(client.post("/v1/explain", json={"rows": [row], "features": {"incme": "up"}}))
    assert fault["loc"] == ["body", "features", "incme"]
    assert "Did you mean 'income'?" in fault["msg"]
    assert "no column" in fault_of(client.post("/v1/explain", json={"rows": [{"income": 1}]}))["msg"]
    fault = fault_of(client.post("/v1/review", json={"row": row | {"credit_history": "superb"}}))
    assert fault["loc"] == ["body", "row", "credit_history"]
    response = client.post("/v1/explain", json={"rows": [row | {"income": [987654]}]})
    assert fault_of(response)["loc"][:4] == ["body", "rows", 0, "income"]
    assert "987654" not in response.text


def test_a_review_equals_the_library(client, lender, people):
    for status, row in people.items():
        reply = client.post("/v1/review", json={"row": row}).json()
        assert reply["accepted"] == (status == "already")
        assert reply["explanation"] == as_json(lender.explain_one(row))
        assert reply["reasons"] == as_json(lender.reasons([row])[0])["reasons"]
        assert (reply["diagnosis"] or {"summary": []})["summary"] == lender.diagnose([row])[0].summary


def test_the_surface_equals_the_librarys(client, lender, people):
    axes, limits = ["income", "credit_history"], {"income": {"change": "up", "max_move": "90%"}}
    reply = client.post("/v1/surface", json={"row": people["found"], "axes": axes, "features": limits}).json()
    assert reply == decision_surface(problem_of(lender), people["found"], axes, limits).to_dict()
    assert reply["corners"]


def test_each_loosening_works_when_sent_back(client, applicants):
    tried = 0
    for row in applicants.head(25).to_dicts():
        reply = client.post("/v1/review", json={"row": row, "features": {"loan_amount": "never"}}).json()
        for loosening in (reply["diagnosis"] or {}).get("loosenings", ()):
            limits = {name: loosening[name] for name in ("features", "max_changes")}
            assert client.post("/v1/review", json={"row": row, **limits}).json()["explanation"]["status"] == "found"
            tried += 1
    assert tried > 3


def test_with_everything_locked_there_is_still_a_decision(client, lender, people):
    body = {"row": people["found"], "features": dict.fromkeys(lender.features, "never")}
    reply = client.post("/v1/review", json=body).json()
    assert (reply["accepted"], reply["explanation"], bool(reply["reasons"])) == (False, None, True)


def test_the_case_base_shows_only_in_its_ranges(serve):
    values = np.random.default_rng(0).choice(np.arange(100_001, 199_999, 2), (40, 2), replace=False)
    cases = pd.DataFrame(values, columns=["a", "b"]).assign(name=[f"person-{x}" for x in range(40)])
    model = model_of(["a", "b"], ("a", 150_000, -2, 1), ("b", 160_000, -2, 1))
    client = serve(Explainer(model, cases, dict.fromkeys("ab", Feature("up", step=1000)), id="name"))
    row = {"a": 110_000, "b": 110_000}
    replies = [
        *map(client.get, ("/v1/schema", "/v1/rows", "/openapi.json")),
        client.post("/v1/review", json={"row": row}),
        client.post("/v1/surface", json={"row": row, "axes": ["a", "b"]}),
    ]
    text = "".join(reply.raise_for_status().text for reply in replies)
    assert {x for x in values.ravel() if str(x) in text} == {*values.min(axis=0), *values.max(axis=0)}
    assert "person-" not in text
    assert client.get("/v1/rows/results").status_code == 404


def test_an_upload_is_read_as_the_command_line_reads_it(client):
    text = (
        "Applications\n\napplicant_id;Income;loan amount;term_months;card_debt;years_employed;credit_history;gender\n"
        "9007199254740993;4.490,5;9000;60;0;3;GOOD;male\n007;lots;9000;36;;3;fair;male\n"
    )
    first, second = client.post("/v1/table", content=text.encode("utf-16")).json()["rows"]
    assert (first["id"], first["accepted"], second["id"], second["accepted"]) == ("9007199254740993", True, "007", None)
    assert (first["cells"]["income"], first["cells"]["credit_history"]) == (4490.5, "good")
    assert (second["cells"]["income"], second["cells"]["card_debt"]) == ("lots", None)
    assert "gender" not in first["cells"]


def test_a_missing_value_that_the_model_never_met_is_pointed_out(serve):
    client = serve(Explainer(income_and_debt(), whole_numbers("income", "debt"), {"debt": "down"}))
    (warning,) = client.post("/v1/table", content="income,debt\n,40\n,50\n").json()["warnings"]
    assert warning.startswith("income is missing, as in no row of the case base")
    row = {"income": 60, "debt": 40}
    for cells, expected in ((row, []), (row | {"income": None}, [warning])):
        assert client.post("/v1/explain", json={"rows": [cells]}).json()["warnings"] == expected
        assert client.post("/v1/review", json={"row": cells}).json()["warnings"] == expected


def test_a_readers_warning_goes_to_the_sender(client, applicants):
    text = applicants.head(3).write_csv() + "Total,,1,2,3,4,5,\n"
    with warnings_kept_from_the_log():
        reply = client.post("/v1/table", content=text).json()
    assert len(reply["rows"]) == 3
    assert "row of totals" in reply["warnings"][0]


@pytest.mark.parametrize(
    ("content", "words"), [(b"%PDF-1.7", "Cannot read the file. It is a PDF."), (b"a,b\n1,2\n", "no column"), (b"", "")]
)
def test_a_bad_upload_says_why_without_the_servers_paths(client, content, words):
    message = fault_of(client.post("/v1/table", content=content))["msg"]
    assert words in message
    assert "monocf-" not in message


def test_downloads_equal_the_librarys_frame(client, lender, applicants):
    expected = lender.explain(applicants, k=2).to_frame()
    options = {"format": "parquet", "k": 2}
    for response in (
        client.get("/v1/rows/results", params=options),
        client.post("/v1/table/results", params=options, content=applicants.write_csv()),
    ):
        assert pl.read_parquet(io.BytesIO(response.content)).equals(expected)


def test_a_download_holds_no_formula(client, applicants):
    table = applicants.head(1).with_columns(applicant_id=pl.lit("=1+1"))
    assert client.post("/v1/table/results", content=table.write_csv()).text.splitlines()[1].startswith("'=1+1,")


def test_a_function_is_proved_within_the_effort_that_a_request_gives(serve):
    cases = pl.DataFrame({"pay": range(60), "debt": [(7 * x) % 60 for x in range(60)]})
    client = serve(Explainer(lambda x: x["pay"] - x["debt"] >= 20, cases, {"pay": "up", "debt": "down"}))
    row = {"pay": 20, "debt": 30}
    for effort, is_proved in ((5000, True), (5, False)):
        (result,) = client.post("/v1/explain", json={"rows": [row], "effort": effort}).json()["explanations"]
        reviewed = client.post("/v1/review", json={"row": row, "k": 5, "effort": effort}).json()["explanation"]
        assert (result["status"], result["proved"], reviewed["proved"]) == ("found", is_proved, is_proved)
    assert client.post("/v1/explain", json={"rows": [row], "effort": 10**9}).status_code == 422


def test_a_ladder_equals_the_librarys(client, lender, applicants):
    rows, grades = applicants.to_dicts()[:12], {"B": 0.6, "A": 0.9}
    reply = client.post("/v1/ladder", json={"rows": rows, "grades": grades}).json()
    assert reply["rows"] == [{grade: as_json(row[grade]) for grade in grades} for row in lender.ladder(rows, grades)]
    assert any(row["B"]["status"] != row["A"]["status"] for row in reply["rows"])
    assert client.post("/v1/ladder", json={"rows": rows, "grades": {"A": 2}}).status_code in (400, 422)
