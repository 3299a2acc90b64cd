"""Files that a release wrote stand for those that users hold. They must always open, and give the same answers."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from certificates.forging import report
from persistence.cross_version import assert_same, load_noting
from persistence.version_2.write import said_of

import monocf

HERE = Path(__file__).parent
FILES = sorted(HERE.glob("version_*/*.mcf"))
WITH_TREES = [file for file in FILES if file.stem != "unread"]


def name_of(file):
    return f"{file.parent.name}/{file.stem}"


def close_to(numbers):
    return [None if x is None else pytest.approx(x, rel=2e-6, abs=2e-6) for x in numbers]


def assert_as_released(explainer, file):
    expected = json.loads(file.with_suffix(".json").read_text())
    assert explainer.fingerprint == expected["fingerprint"]
    if file.parent.name == "version_1":
        assert_same(explainer, expected)
        return
    for now, then in zip(said_of(explainer, expected["rows"]), expected["results"], strict=True):
        assert now["outputs"] == close_to(then["outputs"])
        if then["proved"]:  # a later search may do better where this one had no proof
            for field in ("status", "proved", "failed", "changes"):
                assert now[field] == then[field]
            assert now["numbers"] == close_to(then["numbers"])


def test_no_file_is_missing():
    assert len(FILES) == 19


@pytest.mark.parametrize("file", FILES, ids=name_of)
def test_a_released_file_opens_is_certified_and_can_be_saved_again(file, tmp_path):
    if file not in WITH_TREES:  # nothing stands in for its model, which an older scikit-learn may not read
        pytest.importorskip("sklearn", "1.9")
    explainer, _ = load_noting(file)
    assert_as_released(explainer, file)
    if file in WITH_TREES:
        certificates = explainer.certify(pd.DataFrame(json.loads(file.with_suffix(".json").read_text())["rows"]))
        certificates.save_model(tmp_path / "model")
        assert all(x.text or x.status == "already" or "rounding" in x.message for x in certificates)
        held, printed = report(tmp_path, tmp_path / "model", *(x.text.encode() for x in certificates if x.text))
        assert held, printed
    explainer.save(tmp_path / "again.mcf")
    assert_as_released(load_noting(tmp_path / "again.mcf")[0], file)


@pytest.mark.parametrize("file", WITH_TREES, ids=name_of)
def test_a_released_file_opens_when_no_library_can_read_its_models(file, tmp_path, rewrite):
    def spoil(entries):
        entries.update({name: b"{}" for name in entries if Path(name).stem == "model"})

    rewrite(copy := shutil.copy(file, tmp_path), spoil)
    with pytest.warns(monocf.MonocfWarning, match="Going on with"):
        explainer = monocf.load(copy)
    assert_as_released(explainer, file)
