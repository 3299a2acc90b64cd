import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from xgboost import XGBClassifier


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    return tmp_path_factory.mktemp("fitted")


@pytest.fixture
def refused(demo, fitted):
    """Some of the demo's applicants, all refused, once loan.mcf is there."""
    if not (fitted / "advice.csv").exists():
        demo("fit", "loans.csv", "--spec", "spec.toml", "-o", fitted / "loan.mcf")
        demo("explain", fitted / "loan.mcf", "applicants.csv", "-k", 1, "-o", fitted / "advice.csv")
    shutil.copy(fitted / "loan.mcf", ".")
    return pd.read_csv("applicants.csv")[pd.read_csv(fitted / "advice.csv").status != "already"]


def test_any_id_gets_a_file_of_its_own_inside_the_folder(demo, refused):
    ids = ["../up", "/root", "a", "A", "a", "a~2", "CON", "-rf", ".", "x" * 400, "=1+1", "<b>", "é", "model"]
    refused[: len(ids)].assign(applicant_id=ids).to_csv("odd.csv", index=False)
    before = set(Path().rglob("*"))
    demo("certify", "loan.mcf", "odd.csv", "-o", "out/proofs", "--save-model", "model.json")
    files = list(Path("out/proofs").glob("*.json"))
    assert set(Path().rglob("*")) - before == {*files, *map(Path, ["out", "out/proofs", "model.json"])}
    assert sorted(json.loads(file.read_text())["id"] for file in files) == sorted(ids)
    assert len({file.name.lower() for file in files}) == len(ids)
    assert f"{len(ids)} of {len(ids)} verified." in demo("verify", *files, "--model", "model.json").output
    assert "is not a certificate" in demo("certify", "loan.mcf", "odd.csv", "-o", ".", status=2).output
    XGBClassifier().load_model("model.json")  # still XGBoost's own file, and whole

    certificate = json.loads(files[0].read_text())
    files[0].write_text(json.dumps(certificate | {"proof": certificate["proof"][:-1]}))
    assert "leaves out part" in demo("verify", "out/proofs", "--model", "model.json", status=1).output
    assert "0 of 1" in demo("verify", "out", "--model", "model.json", status=1).output
    for model in ("loan.mcf", "absent.json", "spec.toml", files[1]):
        assert "Cannot check against" in demo("verify", files[1], "--model", model, status=2).output


def test_rows_without_ids_go_by_position_and_trouble_is_reported(demo, refused):
    rows = refused[:60].drop(columns="applicant_id").astype({"income": object})
    rows.iloc[1, rows.columns.get_loc("income")] = "lots"
    rows.to_csv("rows.csv", index=False)
    printed = demo("certify", "loan.mcf", "rows.csv", "-o", "proofs").output
    assert "60 rows: 59 certified in proofs, 1 unreadable" in printed
    assert {file.stem for file in Path("proofs").iterdir()} == set(map(str, range(60))) - {"1"}
    assert "time limit" in demo("certify", "loan.mcf", "rows.csv", "-o", "late", "--time-limit", 1e-9, status=1).output


def test_a_folder_never_keeps_the_proof_for_a_row_that_was_corrected(demo, refused):
    refused[:3].to_csv("rows.csv", index=False)
    demo("certify", "loan.mcf", "rows.csv", "-o", "proofs")
    Path("proofs/notes.json").write_text("{}")
    before = {path: path.read_bytes() for path in Path("proofs").iterdir()}
    accepted = pd.read_csv("applicants.csv").drop(refused.index)[:1].assign(applicant_id=refused.applicant_id.iloc[0])
    pd.concat([accepted, refused[1:3]]).to_csv("rows.csv", index=False)
    assert "--replace" in demo("certify", "loan.mcf", "rows.csv", "-o", "proofs", status=2).output
    demo("certify", "loan.mcf", "absent.csv", "-o", "proofs", "--replace", status=2)
    assert {path: path.read_bytes() for path in Path("proofs").iterdir()} == before
    demo("certify", "loan.mcf", "rows.csv", "-o", "proofs", "--replace")
    assert {path.stem for path in Path("proofs").iterdir()} == {"notes", *refused.applicant_id[1:3]}
