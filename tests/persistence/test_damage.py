import io
import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import monocf
from monocf import DataError, MonocfError, MonocfWarning
from monocf.persistence import container

GOOD = Path(__file__).parent / "version_1" / "fit.mcf"


@pytest.fixture
def path(tmp_path):
    return Path(shutil.copy(GOOD, tmp_path / "loan.mcf"))


def test_a_file_cut_short_anywhere(path):
    data = path.read_bytes()
    for size in [*range(50, len(data), 1009), len(data) - 1]:
        path.write_bytes(data[:size])
        with pytest.raises(DataError, match=r"loan\.mcf' is damaged"):
            monocf.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    data, whole, random = path.read_bytes(), container.read_entries(path), np.random.default_rng(0)
    refused = 0
    # The zip's own directory is at the end.
    for at in [*random.integers(len(data), size=100), *range(len(data) - 400, len(data))]:
        path.write_bytes(data[:at] + bytes([data[at] ^ 1 << random.integers(8)]) + data[at + 1 :])
        try:
            assert container.read_entries(path) == whole
        except DataError:
            refused += 1
    assert refused > 300


def test_foreign_files(path):
    other_zip = io.BytesIO()
    with zipfile.ZipFile(other_zip, "w") as archive:
        archive.writestr("sheet.xml", "<a/>")
    for data in (b"", b"income,debt\n1,2\n", pickle.dumps([1]), other_zip.getvalue()):
        path.write_bytes(data)
        with pytest.raises(DataError, match="is not a monocf file"):
            monocf.load(path)
    for absent in (path.with_name("other.mcf"), path.parent):
        with pytest.raises(DataError, match="Cannot read"):
            monocf.load(absent)


def test_a_newer_file_asks_for_an_upgrade_whatever_else_it_holds(path, rewrite):
    header = json.dumps({"format": "monocf", "version": 99, "written_by": "9.0"})
    rewrite(path, lambda entries: (entries.clear(), entries.update({"monocf.json": header})), checksums=False)
    with pytest.raises(DataError, match=r"version 99, from monocf 9\.0.*upgrade"):
        monocf.load(path)


@pytest.mark.parametrize("name", ["explainer.json", "cases.parquet", "models/0/model.ubj"])
def test_an_edit_names_the_entry(name, path, rewrite):
    rewrite(path, lambda entries: entries.update({name: entries[name] + b" "}), checksums=False)
    with pytest.raises(DataError, match=f"was edited: {name} does not match its checksum"):
        monocf.load(path)
    rewrite(path, lambda entries: entries.pop(name))
    with pytest.raises(DataError, match="it lacks"):
        monocf.load(path)


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(path, monkeypatch):
    explainer, before = monocf.load(path), path.read_bytes()
    monkeypatch.setattr(container, "MAX_UNPACKED", 10_000)
    monkeypatch.setattr(container, "_unpacked", None)
    for action in (monocf.load, explainer.save):
        with pytest.raises(DataError, match="holds at most"):
            action(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [before]


def test_a_folder_that_does_not_exist(path):
    with pytest.raises(MonocfError, match="Cannot write"):
        monocf.load(path).save(path.parent / "absent" / "loan.mcf")


def in_json(name, *keys, value):
    def edit(entries):
        part = document = json.loads(entries[name])
        for key in keys[:-1]:
            part = part[key]
        part[keys[-1]] = value
        entries[name] = json.dumps(document).encode()

    return edit


def in_table(name, column, row, value):
    def edit(entries):
        table = pd.read_parquet(io.BytesIO(entries[name]))
        table.loc[row, column] = value
        entries[name] = table.to_parquet()

    return edit


NODES, TREES, MANIFEST = "models/0/nodes.parquet", "models/0/trees.json", "explainer.json"
# Row 0 of the nodes is the intercept, and row 1 the root of the first tree.
EDITS = {
    "a cycle": in_table(NODES, "left", 2, 0),
    "a node that is its own child": in_table(NODES, "right", 1, 0),
    "a child far away": in_table(NODES, "left", 1, 2**30),
    "a negative child": in_table(NODES, "right", 1, -5),
    "a child in the next tree": in_table(NODES, "left", 1, 40),
    "a shared child": in_table(NODES, "left", 1, 2),
    "a column past the last": in_table(NODES, "column", 1, 4),
    "a negative column": in_table(NODES, "column", 1, -1),
    "a subset that is not there": in_table(NODES, "subset", 1, 10**6),
    "a leaf that is no number": in_table(NODES, "value", 0, np.inf),
    "another leaf": in_table(NODES, "value", 0, 3.0),
    "another cut": in_table(NODES, "cut", 1, 2**31 - 1),
    "trees out of order": in_table(NODES, "tree", 3, 0),
    "more trees than there are": in_json(TREES, "sums", 0, "trees", value=10**6),
    "edges out of order": in_json(TREES, "edges", 0, value=[3, 1]),
    "too few columns": in_json(TREES, "edges", value=[[1]]),
    "a step that reads ahead": in_json(TREES, "steps", 1, "operands", value=[7]),
    "a sum that is not there": in_json(TREES, "steps", 0, "numbers", value=[-1]),
    "an unknown step": in_json(TREES, "steps", 1, "op", value="eval"),
    "a curve with no knots": in_json(TREES, "steps", 1, "op", value="curve"),
    "a result that is not there": in_json(TREES, "lead", value=99),
    "a level that is not there": in_table("cases.parquet", "town", 0, 4),
    "half a level": in_table("models/0/probes.parquet", "town", 0, 0.5),
    "an infinite cell": in_table("cases.parquet", "income", 0, np.inf),
    "more levels on offer than exist": in_json(MANIFEST, "table", "columns", 1, "offered", value=9),
    "a code that is no level": in_json(MANIFEST, "table", "columns", 1, "codes", value=[7]),
    "a step of 0": in_json(MANIFEST, "table", "columns", 0, "step", value=0),
    "a rule that is code": in_json(MANIFEST, "table", "rules", value=["__import__('os')"]),
    "a class that is not there": in_json(MANIFEST, "models", 0, "desired", value=2),
    "an input that is not there": in_json(MANIFEST, "models", 0, "inputs", 0, value="wage"),
    "no model": in_json(MANIFEST, "models", value=[]),
    "an impossible cutoff": in_json(MANIFEST, "spec", "cutoff", value=7),
    "an unknown key": in_json(MANIFEST, "spec", "cutof", value=0.5),
    "a feature that is not there": in_json(MANIFEST, "spec", "reason_groups", value={"Money": ["wage"]}),
    "text for a table": lambda entries: entries.update({"cases.parquet": b"income\n1"}),
    "JSON nested without end": lambda entries: entries.update({MANIFEST: b"[" * 100_000}),
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_nonsense_with_correct_checksums_reaches_no_kernel(edit, path, rewrite):
    rewrite(path, lambda entries: entries.update({"models/0/model.ubj": b"{}"}))
    rewrite(path, edit)
    with pytest.raises(DataError, match="is damaged, or was edited"):
        monocf.load(path)


def test_the_edits_above_fail_for_what_they_change(path, rewrite):
    rewrite(path, lambda entries: entries.update({"models/0/model.ubj": b"{}"}))
    rewrite(path, in_table(NODES, "left", 1, 1))
    rewrite(path, in_json(TREES, "steps", 0, "numbers", value=[0]))
    with pytest.warns(MonocfWarning, match="stored graph"):
        monocf.load(path)
