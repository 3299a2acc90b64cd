import csv
import io

import openpyxl
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from monocf.errors import DataError, MonocfError, SettingError
from monocf.tables import atomic_path, check_output, write_batches, write_stream, write_table, writing

FRAME = pl.DataFrame(
    {"id": [1, 2, 3], "cost": [-0.5, None, 1e-9], "ok": [True, False, None], "note": ['a,"b"', "é\n", None]}
)
READERS = {
    "CSV": pl.read_csv,
    "tsv": lambda path: pl.read_csv(path, separator="\t"),
    "parquet": pl.read_parquet,
    "jsonl": pl.read_ndjson,
    "xlsx": lambda path: pl.read_excel(path, engine="openpyxl"),
}
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t=1", "{=1}", "<r><t>x</t></r>", "-5"]


@pytest.mark.parametrize("suffix", READERS)
def test_batches_make_one_table(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    write_batches(iter([FRAME[:0], FRAME[:1], FRAME[1:]]), path)
    assert_frame_equal(READERS[suffix](path), FRAME)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", READERS)
def test_a_failure_leaves_the_old_file(tmp_path, suffix):
    def batches():
        yield FRAME
        raise KeyboardInterrupt

    path = tmp_path / f"out.{suffix}"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_batches(batches(), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(FORMULAS)])
def test_formulas_stay_text_in_csv(dtype):
    stream = io.BytesIO()
    write_stream([pl.DataFrame({"=a": pl.Series(FORMULAS, dtype=dtype), "n": -1})], stream, "csv")
    texts, numbers = zip(*csv.reader(io.StringIO(stream.getvalue().decode())), strict=True)
    assert list(texts) == ["'=a", *("'" + text for text in FORMULAS[:6]), *FORMULAS[6:]]
    assert set(numbers[1:]) == {"-1"}


def test_formulas_and_long_ids_stay_text_in_xlsx(tmp_path):
    write_table(pl.DataFrame({"=a": FORMULAS, "id": 2**63 - 1, "n": -1}), tmp_path / "out.xlsx")
    texts, ids, numbers = openpyxl.load_workbook(tmp_path / "out.xlsx").active.columns
    assert [(cell.value, cell.data_type) for cell in texts] == [(text, "s") for text in ["=a", *FORMULAS]]
    assert (ids[1].value, numbers[1].value) == (str(2**63 - 1), -1)


def test_what_xlsx_cannot_hold_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "XLSX_ROWS", 4)
    write_table(FRAME, tmp_path / "out.xlsx")
    with pytest.raises(DataError, match="does not fit"):
        write_batches([FRAME, FRAME[:1]], tmp_path / "out.xlsx")
    with pytest.raises(DataError, match="32,767"):
        write_table(pl.DataFrame({"a": ["x" * 40_000]}), tmp_path / "out.xlsx")


def test_outputs_are_checked_early(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    for name, message in {"out.xls": "'.xlsx'", "absent/out.csv": "no folder", "folder.csv": "is a folder"}.items():
        with pytest.raises(SettingError, match=message):
            check_output(tmp_path / name)


def test_atomic_files_get_the_usual_permissions_or_keep_their_own(tmp_path):
    usual, path = tmp_path / "usual", tmp_path / "file"
    usual.touch()
    for mode in (usual.stat().st_mode, usual.stat().st_mode & ~0o077):
        if path.exists():
            path.chmod(mode)
        with atomic_path(path) as temporary:
            temporary.write_text("new")
        assert (path.read_text(), path.stat().st_mode) == ("new", mode)
    with pytest.raises(MonocfError, match="Cannot write"), atomic_path(tmp_path / "absent" / "file"):
        pass
