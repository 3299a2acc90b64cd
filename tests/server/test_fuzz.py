"""Schemathesis sends what the server's own description allows, and much that it does not."""

import json
import subprocess
import sys
from itertools import permutations

import pytest

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# Its command, without the search for garbage, which takes much of so short a run.
SCHEMATHESIS = "import gc; gc.disable(); from schemathesis.cli import schemathesis; schemathesis()"


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
def test_no_request_gets_a_5xx_or_an_undescribed_reply(client, lender, tmp_path):
    pytest.importorskip("schemathesis")
    description = client.get("/openapi.json").json()
    schemas = description["components"]["schemas"]
    # The description takes any column names. With random ones, no request would get as far as the search.
    amount = {"anyOf": [{"type": "integer", "minimum": 0, "maximum": 30_000}, {"type": "number"}]}
    cells = dict.fromkeys(lender.features, amount) | {"credit_history": {"enum": ["poor", "fair", "good", None]}}
    row = {"type": "object", "properties": cells, "required": list(cells), "additionalProperties": False}
    name = {"enum": list(cells)}
    explain, review, surface = (schemas[f"{x}Request"]["properties"] for x in ("Explain", "Review", "Surface"))
    explain["rows"] |= {"items": row, "maxItems": 3}
    review["row"] = surface["row"] = row
    review["filed"] = surface["filed"] = row
    review["actions"] = surface["actions"] = {"enum": [{}]}
    surface["axes"] = {"enum": [list(pair) for pair in permutations(cells, 2)]}
    surface["views"] = {"enum": [{}, {"income": [0, 9000]}, {"card_debt": [5, 5]}, {"credit_history": [0, 1e18]}]}
    for body in (explain, review, surface):
        body["features"]["anyOf"][0] |= {"propertyNames": name, "maxProperties": 2}
    (tmp_path / "openapi.json").write_text(json.dumps(description))

    words = [sys.executable, "-c", SCHEMATHESIS, "run", "openapi.json", "--url", client.address]
    options = f"--checks {CHECKS} --phases fuzzing --mode all --seed 1 --max-examples 40 --suppress-health-check all"
    report = "--generation-database none --report har --report-har-path calls.har"
    run = subprocess.run([*words, *options.split(), *report.split()], cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
    calls = json.loads((tmp_path / "calls.har").read_text())["log"]["entries"]
    answered = {x["request"]["url"].removeprefix(client.address) for x in calls if x["response"]["status"] == 200}
    assert {"/v1/explain", "/v1/review", "/v1/surface"} <= answered
