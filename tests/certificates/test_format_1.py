"""Certificates that a release wrote stand for those that validators hold. They must always verify."""

import json
from pathlib import Path

import pytest

from monocf.certificates import checker

HERE = Path(__file__).parent / "format_1"
TERMS = json.loads((HERE / "terms.json").read_text())


@pytest.mark.parametrize("name", TERMS)
def test_released_certificates_verify_under_their_released_fingerprint(name):
    lines = []
    assert checker.verify([str(HERE / name)], str(HERE / f"{name}.model"), TERMS[name], lines.append), lines
    count = len(list((HERE / name).glob("*.json")))
    assert lines[-1] == f"{count} of {count} verified."
