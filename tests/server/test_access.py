import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import monocf
from monocf import Explainer, MonocfError, SettingError
from monocf.cli import serve as command
from monocf.cli.demo import demo
from monocf.server import running
from monocf.server.access import Access
from monocf.server.running import listen

TOKEN = "a-token-for-the-tests"


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.7", "loans.example", "localhost.example"])
def test_an_address_beyond_loopback_needs_a_token(host):
    with pytest.raises(SettingError, match="MONOCF_TOKEN"):
        Access.for_address(host, {"MONOCF_TOKEN": " "})
    access = Access.for_address(host, {"MONOCF_TOKEN": TOKEN})
    assert access.knows_host("loans.example:8000")
    assert (access.admits(f"Bearer {TOKEN}"), access.admits("")) == (True, False)
    assert TOKEN not in repr(access)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "localhost"])
def test_loopback_needs_none(host):
    assert Access.for_address(host, {}).admits("")


@pytest.mark.parametrize("token", ["secret", "sixteen letters and more", "é" * 20])
def test_a_weak_or_unsendable_token_is_refused_and_not_shown(token):
    with pytest.raises(SettingError, match="at least 16") as caught:
        Access.for_address("127.0.0.1", {"MONOCF_TOKEN": token})
    assert repr(token) not in str(caught.value)


def test_the_token_guards_every_route_of_the_api(serve, lender, applicants):
    client = serve(lender, applicants, token=TOKEN)
    description = client.get("/openapi.json").json()
    assert description["security"] == [{"token": []}]
    for path, methods in description["paths"].items():
        for header in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é".encode()):
            response = client.request(*methods, path, headers={"authorization": header})
            assert response.status_code == (200 if path == "/healthz" else 401)
    assert client.get("/v1/rows", headers={"authorization": f"bearer {TOKEN}"}).status_code == 200
    assert client.get("/").status_code == 200


def test_other_sites_are_kept_out(client):
    for host in ("localhost:8000", "LOCALHOST", "127.0.0.1", "[::1]:80"):
        assert client.get("/v1/rows", headers={"host": host}).status_code == 200
    for host in ("loans.example", "localhost.example:8000", "127.0.0.1.example", "localhost:80@loans.example", ""):
        assert client.get("/v1/rows", headers={"host": host}).status_code == 400
    assert client.post("/v1/table", headers={"sec-fetch-site": "cross-site"}).status_code == 403


def test_every_reply_has_the_policy_and_nothing_loads_from_the_network(client):
    for path, status in {
        "/": 200,
        "/static/main.js": 200,
        "/v1/rows": 200,
        "/docs": 404,
        "/static/app.py": 404,
    }.items():
        response = client.get(path)
        assert (response.status_code, response.headers["cache-control"]) == (status, "no-store")
        assert response.headers["content-security-policy"].startswith("default-src 'none'; script-src 'self';")


def test_health_waits_for_the_search(serve, lender, people):
    client, body = serve(lender, ready=False), {"rows": [people["found"]]}
    assert (client.get("/healthz").status_code, client.post("/v1/explain", json=body).status_code) == (503, 503)
    assert client.get("/").status_code == 200
    client.server.get_ready()
    assert (client.get("/healthz").status_code, client.post("/v1/explain", json=body).status_code) == (200, 200)


def test_a_crash_is_logged_without_its_text(client, people, monkeypatch, caplog, capfd):
    def crash(_, rows, **__):
        raise ValueError(rows["income"])

    monkeypatch.setattr(Explainer, "explain", crash)
    response = client.post("/v1/explain", json={"rows": [people["found"] | {"income": 987654}]})
    client.get("/healthz")  # The log is written after the reply, and before the next.
    assert response.status_code == 500
    assert "failed with ValueError" in caplog.text
    assert "987654" not in response.text + caplog.text + "".join(capfd.readouterr())


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(MonocfError, match=re.escape("needs uvicorn. In monocf's folder, run: pip install '.[serve]'")):
        command.serve_file(Path("loan.mcf"))


def test_a_port_in_use_is_a_plain_error():
    with listen("127.0.0.1", 0) as taken, pytest.raises(SettingError, match="Try another --port"):
        listen(*taken.getsockname())


@pytest.mark.parametrize("workers", [1, 2])
def test_an_explainer_that_cannot_search_stops_the_server(lender, applicants, tmp_path, monkeypatch, workers):
    monkeypatch.delenv("MONOCF_TOKEN", raising=False)
    monocf.fit(applicants.drop("applicant_id"), target="gender", desired="male").save(tmp_path / "fixed.mcf")
    with pytest.raises(SettingError, match="No feature may change"):
        command.serve_file(tmp_path / "fixed.mcf", port=0, workers=workers)


def test_the_demo_opens_its_page_once_that_is_ready(tmp_path, monkeypatch):
    def browse(address):
        with httpx.Client(base_url=address, trust_env=False) as api:
            raise MonocfError(f"{api.get('/healthz').json()['status']} with {len(api.get('/v1/rows').json()['rows'])}")

    monkeypatch.delenv("MONOCF_TOKEN", raising=False)
    monkeypatch.setattr(running, "listen", lambda host, _: listen(host, 0))
    monkeypatch.setattr(command, "_at_a_desktop", lambda: True)
    monkeypatch.setattr(command.webbrowser, "open", browse)
    with pytest.raises(MonocfError, match="ready with 500"):
        demo(tmp_path, serve=True)


@pytest.mark.skipif(os.name != "posix", reason="sends SIGINT")
@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_command_serves_logs_no_values_and_stops_cleanly(lender, applicants, people, tmp_path, workers):
    if workers == "2":  # with a scorecard, the three processes need not each import the model libraries
        (tmp_path / "card.csv").write_text("feature,bin,points\nincome,< 9000,0\nincome,>= 9000,1\n")
        lender = Explainer(tmp_path / "card.csv", applicants, {"income": "up"}, at_least=1, id="applicant_id")
    lender.save(tmp_path / "loan.mcf")
    applicants.write_csv(tmp_path / "rows.csv")
    words = [sys.executable, "-m", "monocf", "serve", "loan.mcf", "--rows", "rows.csv", "--port", "0"]
    words += "--workers", workers
    environment = os.environ | {"MONOCF_TOKEN": TOKEN, "PYTHONPATH": str(Path(monocf.__file__).parents[1])}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=tmp_path, env=environment, **pipes) as process:
        try:
            address = re.fullmatch(r"Serving loan.mcf at (http://127.0.0.1:\d+)\n", process.stdout.readline())[1]
            assert any(line.startswith("Ready.") for line in process.stderr)
            with httpx.Client(base_url=address, headers={"authorization": f"Bearer {TOKEN}"}, trust_env=False) as api:
                assert len(api.get("/v1/rows?income=987654").json()["rows"]) == len(applicants)
                assert api.post("/v1/review", json={"row": people["found"] | {"income": "987654x"}}).is_client_error
                assert api.post("/v1/explain", json={"rows": [{"income": [987654]}]}).is_client_error
                table = applicants.head(3).write_csv() + "Total,,987654,2,3,4,5,\n"
                assert api.post("/v1/table", content=table).json()["warnings"]
                assert api.post("/v1/explain", json={"rows": [people["found"]]}).json()["explanations"][0]["proved"]
                assert api.get("/v1/schema", headers={"authorization": "Bearer no"}).status_code == 401
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=30) == ("", "")
            assert process.returncode == 0
        finally:
            process.kill()
