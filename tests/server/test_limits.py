import io
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import polars as pl
import pytest

from monocf import Explainer
from monocf.deadline import Cancelled
from monocf.server import batches, bounds


@pytest.mark.parametrize(
    "options",
    [
        {"k": bounds.K + 1},
        {"k": None},
        {"k": "5"},
        {"max_changes": 0},
        {"time_limit": bounds.SEARCH_SECONDS + 1},
        {"time_limit": None},
        {"rows": [{}] * (bounds.ROWS + 1)},
        {"threads": 64},
        {"features": {"income": {"step": 0.001}}},
        {"features": {"income": {"max": 1e12}}},
        {"features": {"income": {"values": list(range(bounds.LISTED_VALUES + 1))}}},
        {"features": {"income": {"weight": 1e300}}},
        {"features": {"income": {"label": "x" * 10_000}}},
    ],
)
def test_a_request_past_a_limit_is_refused(client, people, options):
    response = client.post("/v1/explain", json={"rows": [people["found"]], **options})
    assert response.status_code == 422
    assert response.json()["detail"][0]["loc"][:2] == ["body", *options]
    assert len(response.content) < 5_000


def test_a_large_body_is_refused_whether_or_not_it_states_its_length(client, applicants):
    block = b" " * (bounds.JSON_BYTES // 2)
    assert client.post("/v1/explain", content=block * 3).status_code == 413
    assert client.post("/v1/explain", content=iter([block] * 3)).status_code == 413
    assert client.post("/v1/table", content=b" " * (bounds.FILE_BYTES + 1)).status_code == 413
    table = applicants.sample(bounds.FILE_ROWS + 1, with_replacement=True, seed=0)
    assert client.post("/v1/table", content=table.write_csv()).status_code == 413
    assert len(client.post("/v1/table", content=table[1:].write_csv()).json()["rows"]) == bounds.FILE_ROWS


@pytest.fixture
def calls(monkeypatch):
    """The rows and time limit of each search. The first gets no time, so that its refused rows run out."""
    seen, explain = [], Explainer.explain

    def starved(self, rows, time_limit, **options):
        seen.append((len(rows), time_limit))
        result = explain(self, rows, time_limit=time_limit if len(seen) > 1 else 1e-9, **options)
        if len(seen) == 1:
            seen.append((result.counts().get("timeout", 0), None))
        return result

    return lambda: monkeypatch.setattr(batches.Explainer, "explain", starved) or seen


def test_rows_share_the_time_and_those_that_run_out_get_what_is_left(client, applicants, calls):
    body = {"rows": applicants.drop("applicant_id").to_dicts(), "time_limit": 8}
    expected, seen = client.post("/v1/explain", json=body).json(), calls()
    assert client.post("/v1/explain", json=body).json() == expected
    first, (ran_out, _), second = seen
    assert 0 < ran_out <= second[0] < first[0] == len(applicants)
    assert all(rows * limit <= 8 for rows, limit in (first, second))


def test_a_download_in_two_rounds_keeps_its_order(client, lender, applicants, calls):
    table = applicants.drop("applicant_id")
    expected, seen = lender.explain(table).to_frame(), calls()
    response = client.post("/v1/table/results?format=parquet", content=table.write_csv())
    assert len(seen) == 3
    assert pl.read_parquet(io.BytesIO(response.content)).equals(expected)


def test_rows_without_time_say_so(client, people):
    body = {"rows": [people["found"], people["already"]], "time_limit": 1e-9}
    slow, quick = client.post("/v1/explain", json=body).json()["explanations"]
    assert (slow["status"], slow["proved"], quick["status"]) == ("timeout", False, "already")


@pytest.fixture
def stuck(monkeypatch):
    """Requests with k=7 wait until the test ends."""
    entered, released, explain = threading.Event(), threading.Event(), batches.explain_request

    def slow(explainer, request, arrived):
        if request.k == 7:
            entered.set()
            released.wait(60)
        return explain(explainer, request, arrived)

    monkeypatch.setattr(batches, "explain_request", slow)
    yield entered, released
    released.set()


def test_a_slow_request_holds_up_no_other(client, people, stuck):
    (entered, released), body = stuck, {"rows": [people["found"]]}
    with ThreadPoolExecutor() as pool:
        slow = pool.submit(client.post, "/v1/explain", json=body | {"k": 7})
        assert entered.wait(30)
        assert client.post("/v1/explain", json=body).status_code == 200
        assert not slow.done()
        released.set()
        assert slow.result().status_code == 200


def test_work_stops_once_its_reply_is_sent(serve, lender, people, stuck, monkeypatch):
    monkeypatch.setattr(bounds, "REPLY_SECONDS", 0.2)
    slow, outcome = batches.explain_request, Future()

    def watched(*arguments):
        try:
            outcome.set_result(slow(*arguments))
        except Cancelled:
            outcome.set_result("cancelled")
            raise

    monkeypatch.setattr(batches, "explain_request", watched)
    assert serve(lender).post("/v1/explain", json={"rows": [people["found"]], "k": 7}).status_code == 422
    stuck[1].set()
    assert outcome.result(60) == "cancelled"


def test_work_that_overruns_is_cut_short_and_keeps_its_place(serve, lender, people, stuck, monkeypatch):
    monkeypatch.setattr(bounds, "REPLY_SECONDS", 0.5)
    monkeypatch.setattr(bounds, "IN_FLIGHT", 1)
    client, body = serve(lender), {"rows": [people["found"]]}
    response = client.post("/v1/explain", json=body | {"k": 7})
    assert (response.status_code, "took over 0.5 s" in response.text) == (422, True)
    response = client.post("/v1/explain", json=body)
    assert (response.status_code, response.headers["retry-after"]) == (429, "1")
