import csv
import io
import warnings
from pathlib import Path

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from monocf.errors import DataError, MonocfWarning, SettingError
from monocf.tables import ReadOptions, count_rows, grid, infer_types, pandas_dtypes, read_batches, read_table

CLEAN = "id,city,income,rate\n007,Zürich,1200,2.5\n008,São Paulo,35000,-0.25\n009,Oslo,,1.125\n"
EUROPEAN = "id;city;income;rate\n007;Zürich;1.200 €;2,5%\n008;São Paulo;35.000 €;-0,25%\n009;Oslo;n/a;1,125%\n"
EXPECTED = pl.DataFrame(
    {
        "id": ["007", "008", "009"],
        "city": ["Zürich", "São Paulo", "Oslo"],
        "income": [1200, 35000, None],
        "rate": [2.5, -0.25, 1.125],
    }
)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def typed(path, names=(), **options):
    frame = read_table(path, ReadOptions(**options), names=names, text=["id"] if names else ())
    return frame.with_columns(infer_types(frame.drop("id", strict=False)))


def read_leniently(path, names):
    return pl.concat(read_batches(path, names=names, lenient=True))


SAME = {
    "clean": CLEAN,
    "european": EUROPEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "padded": CLEAN.replace(",", " , "),
    "thousands": CLEAN.replace("35000", '"$35,000"'),
    "old mac": CLEAN.replace("\n", "\r"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": CLEAN.encode("utf-16-le"),
    "sep line": "sep=;\n" + EUROPEAN,
    "title": "Loans, 2024;;;\n\n" + EUROPEAN,
    "comment": "# by A, B, C\n" + CLEAN,
    "codes": "X1,X2,X3,Y\n" + CLEAN,
    "groups": "Who,Who,Money,Money\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n\n , ,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators below the header": CLEAN.replace("5\n", "5,\n"),
    "padded with NUL": EUROPEAN.replace("Oslo", "Oslo\0"),
    "json lines": EXPECTED.write_ndjson(),
    "json lines with absent keys": EXPECTED.write_ndjson().replace('"income":null,', ""),
}


@pytest.mark.parametrize("names", [(), EXPECTED.columns])
@pytest.mark.parametrize("form", SAME)
def test_forms_give_the_clean_result(saved, form, names):
    with warnings.catch_warnings(action="error"):
        assert_frame_equal(typed(saved(SAME[form]), names), EXPECTED)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (EUROPEAN.encode("cp1252"), "not UTF-8.*Zürich.*--encoding"),
        (CLEAN + "Total,,36200,3.375\n", "Row 5 .* totals"),
        (CLEAN.replace("rate\n", "rate\n,,USD,%\n"), "Row 2 .* units"),
    ],
)
def test_guesses_are_announced(saved, content, warning):
    with pytest.warns(MonocfWarning, match=warning):
        assert_frame_equal(typed(saved(content), EXPECTED.columns), EXPECTED)


def test_data_that_resembles_totals_or_units_is_kept(saved):
    assert read_table(saved("cover,sum\nTotal,1\nPart,2\nTotal,3\n")).height == 3
    assert read_table(saved("id,a,b\nx,oops,oops\ny,1,2\nz,3,4\n"), names=["a", "b"]).height == 3


@pytest.mark.parametrize("cell", ["Bøe Bodø Tromsø Tønsberg", "Nicolò", "Camões", "Liège", "Muñoz", "Forlì", "Maçã"])
def test_western_letters_that_central_european_ones_resemble(saved, cell):
    with pytest.warns(MonocfWarning):
        assert read_table(saved(f"note,n\nOslo,1\n{cell},2\n".encode("cp1252")))["note"][-1] == cell


@pytest.mark.parametrize("cell", ["Málaga", "Zürich", "Tromsø", "Größe", "Conceição", "£5", "O\u2019Neil", "12 m²"])
@pytest.mark.parametrize("others", [0, 300, 20_000])
def test_one_western_cell_in_a_windows_file(saved, cell, others):
    path = saved(("note,n\n" + "Oslo,1\n" * others + f"{cell},2\n").encode("cp1252"))
    with pytest.warns(MonocfWarning):
        assert read_table(path)["note"].cast(str)[-1] == cell


@pytest.mark.parametrize(
    ("encoding", "city"),
    [
        *(("cp1250", city) for city in ("Łódź", "Białystok", "Timişoara", "Přelouč a Tišnov")),
        *(("cp1250", city) for city in ("Přerov", "Plzeň", "Győr", "Jičín", "Gdańsk", "Bacău")),
        *(("cp1251", "Уфа"), ("cp932", "東京"), ("gb18030", "北京"), ("big5", "台北"), ("cp949", "서울")),
    ],
)
@pytest.mark.parametrize("others", [0, 3, 300])
def test_another_code_page_must_be_named(saved, encoding, city, others):
    path = saved(("city,job\n" + "Oslo,clerk\n" * others + f"{city},clerk\n").encode(encoding))
    with pytest.raises(DataError, match="--encoding"):
        read_table(path)
    assert read_table(path, ReadOptions(encoding=encoding))["city"][-1] == city


@pytest.mark.parametrize(
    ("content", "message", "options", "rows"),
    [
        ("a;b\n1.234;5\n", "'a' has '1.234'.*--decimal", {"decimal": "comma"}, [(1234, 5)]),
        ("a\tb\n1,234\t5\n", "'a' has '1,234'.*--decimal", {"decimal": "."}, [(1234, 5)]),
        ("a;b;c\n1,5;2.5;1.234\n", "--decimal", {"decimal": ","}, [(1.5, 2.5, 1234)]),
        ("a,b\nc,d\n1,2\n", "Rows 1 and 2.*--header-row", {"header_row": 2}, [(1, 2)]),
        ("0,1\n5,6\n7,8\n", "Row 1 holds numbers", {"header_row": 1}, [(5, 6), (7, 8)]),
        ('"open\na,b\n1,2\n', "Row 1 has a quote", {"header_row": 2}, [(1, 2)]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(saved, content, message, options, rows):
    with pytest.raises(DataError, match=message):
        read_table(saved(content))
    assert typed(saved(content), **options).rows() == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b,\n1,2\n3,4\n1,200,5\n", "Row 4 has 3 cells"),
        ("a,b\n1,2,\n3,4,\n1,200,5\n", "Row 4 has 3 cells"),
        ("a,^b$\n1,2\n", "pattern"),
        ("a,b,c\n1,2,3\n4,5\n", "Row 3 has 2 cells"),
        ("a,b,c\n1,2,3\n4,5,6\n1,200,5,\n", "Row 4 has 4 cells"),
        ('a,b\n1,"x\n2,y\n', "Row 2 has a quote"),
        ("a,a\n1,2\n", "More than one column is called 'a'"),
        ("a,b\n1," + "x" * 200_000, "131,072 characters"),
        ("a," * 20_001 + "\n", "limit is 20,000"),
        ("x" * 16_000_001, "16,000,000 characters"),
        ('{"a": 1}\n{"a": \n', "Line 2"),
        ('{"a": 1, "a": 2}\n', "twice"),
        ('{"a": "\\ud800"}\n', "Unicode"),
        ('{"a": "' + "x" * 200_000 + '"}', "131,072 characters"),
        ('{"a": ' + "[" * 100_000, "Line 1"),
        ('[{"a": 1}]', "Expected JSON Lines"),
        (b"PAR1\x15 cut short", "Parquet"),
        (b"PK\x03\x04 cut short", "xlsx"),
        (b"\x1f\x8b\x08", "compressed"),
        ("a,b\né,1\n".encode() + b"x,1\n" * 20_000 + b"\xe9,2\n", "--encoding"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_broken_files_are_refused(saved, content, message):
    with pytest.raises(DataError, match=f"table.csv.*{message}"):
        read_table(saved(content))


def test_absent_files_and_folders(tmp_path):
    for path in (tmp_path / "absent.csv", tmp_path):
        with pytest.raises(DataError, match="Cannot read"):
            read_table(path)
        assert count_rows(path) is None


@pytest.mark.parametrize("option", ["separator", "decimal", "encoding", "format"])
def test_options_are_checked(option):
    with pytest.raises(SettingError, match=f"--{option}"):
        ReadOptions(**{option: "nonsense"})


def test_ids_are_not_rewritten_and_a_slip_stays_one_bad_cell(saved):
    assert read_table(saved("ID;a;b\n1.234;1.234;0,5\n"), text=["id"]).rows() == [("1.234", "1234", "0.5")]
    assert read_table(saved('a,b\n"1,5",1.234\n2,3\n')).rows() == [("1,5", "1.234"), ("2", "3")]


def test_stored_numbers_have_no_convention(saved):
    assert typed(saved('{"a": 1.234, "b": "2,5", "c": "1.234"}\n')).rows() == [(1.234, 2.5, 1234)]


def test_names_choose_the_header_and_the_columns(saved):
    path = saved("p,q,r,s,t\nnote,note,LOAN AMOUNT,code,age\nx,y,5,k,30\n".replace(",", ";"))
    frame = read_leniently(path, names=["age", "loan_amount", "absent"])
    assert frame.to_dicts() == [{"loan_amount": "5", "code": "k", "age": "30"}]
    with pytest.raises(DataError, match="More than one column is called 'note'"):
        read_leniently(path, names=["age", "note"])


def test_an_unnamed_column_is_called_what_pandas_calls_it(saved):
    path = saved(",a,b\n1,2,3\n")
    assert read_table(path).columns == list(pd.read_csv(path).columns)


def test_a_late_json_key_is_never_dropped_quietly(saved, monkeypatch):
    monkeypatch.setattr(grid, "_KEY_SAMPLE_CELLS", 4)
    path = saved('{"a": 1}\n' * 5 + '{"a": 1, "b": 2}\n')
    with pytest.raises(DataError, match="'b' first appears on line 6"):
        read_leniently(path, names=["a", "B"])
    assert read_leniently(path, names=["a"]).height == 6


def test_the_decimal_mark_holds_across_chunks(saved, monkeypatch):
    monkeypatch.setattr(grid, "CHUNK_CELLS", 1)
    assert typed(saved("a;b\n" + "1,5;1\n" * 100 + "1.234;1\n" * 100))["a"].unique().sort().to_list() == [1.5, 1234]
    with pytest.raises(DataError, match="--decimal"):
        read_table(saved("a;b\n" + "1.5;1.234\n" * 100 + "1,5;1.234\n" * 100))


@pytest.mark.parametrize("rows", [0, 300, 301])
@pytest.mark.parametrize("format", ["csv", "parquet"])
def test_batches_are_exact(tmp_path, monkeypatch, format, rows):
    monkeypatch.setattr(grid, "CHUNK_CELLS", 1)
    frame = pl.select(a=pl.int_range(rows).cast(pl.String), b=pl.repeat("x", rows))
    path = tmp_path / f"table.{format}"
    frame.write_csv(path) if format == "csv" else frame.write_parquet(path, row_group_size=70)
    assert count_rows(path) == rows
    for size in (7, 150, 1000):
        batches = list(read_batches(path, batch_rows=size))
        assert [batch.height for batch in batches] == ([min(size, rows - at) for at in range(0, rows, size)] or [0])
        assert_frame_equal(pl.concat(batches), frame)


def test_parquet_from_pandas(tmp_path):
    frame = pd.DataFrame({"a.b": [1.5, None, 3], "Kind": pd.Categorical(["x", "y", "x"])}, index=[9, 4, 7])
    frame.to_parquet(tmp_path / "table.parquet")
    read = read_table(tmp_path / "table.parquet", names=["kind"])
    assert dict(read.schema) == {"a.b": pl.Float64, "kind": pl.Categorical}
    assert read.rows() == [(1.5, "x"), (None, "y"), (3, "x")]


def test_the_dtypes_that_a_parquet_file_records_are_those_of_pandas(tmp_path, saved):
    frame = pd.DataFrame({"count": pd.array([1, None, 3], "Int8"), "ok": pd.array([True, False, None]), "rate": 0.5})
    frame["grade"] = pd.Categorical([None, "a", "b"], ["unused", "b", "a"], ordered=True)
    frame["job"] = pd.Categorical(["x", "y", "x"], ["y", "x"])
    frame.to_parquet(tmp_path / "table.parquet", row_group_size=2)
    dtypes = pandas_dtypes(tmp_path / "table.parquet")
    assert dtypes == dict(frame.dtypes.drop("rate"))
    assert dtypes["job"].categories.tolist() == ["y", "x"]
    assert pandas_dtypes(saved(CLEAN)) == {}


def test_parts_of_a_parquet_folder_may_differ_in_width(tmp_path):
    pq.write_table(pa.table({"a": pa.array([1], pa.int8()), "b": [None]}), tmp_path / "0.parquet")
    pq.write_table(pa.table({"b": ["x"], "a": [1000.5]}), tmp_path / "1.parquet")
    assert read_table(tmp_path).rows() == [(1, None), (1000.5, "x")]


@pytest.mark.parametrize("write", ["write_csv", "write_ndjson", "write_parquet", "write_excel"])
def test_standard_input(monkeypatch, write):
    content = io.BytesIO()
    getattr(EXPECTED, write)(content)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content.getvalue())))
    assert_frame_equal(typed("-"), EXPECTED)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.lists(st.tuples(st.text('ab,;|\t"\n é', max_size=6), st.floats(-1e7, 1e7)), min_size=1, max_size=8),
    st.sampled_from([(",", ",."), (";", ".,"), ("\t", " ,"), (";", "'.")]),
)
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, style):
    separator, marks = style
    path = tmp_path_factory.getbasetemp() / "property.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        spelt = [(f"x{text}x", f"{number:,.2f}".translate(str.maketrans(",.", marks))) for text, number in rows]
        csv.writer(file, delimiter=separator).writerows([("id", "amount"), *spelt])
    assert typed(path, ["amount"]).rows() == [(f"x{text}x", round(number, 2)) for text, number in rows]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("loan", "loan_applicants", "attrition", "heloc", "german", "gmsc")),
        ("taiwan_two_headers", {"header": 1}),
        ("bank_small", {"sep": ";"}),
        ("lendingclub", {"converters": {"revol_util": lambda cell: float(cell.rstrip("%") or "nan")}}),
    ],
)
def test_public_tables_agree_with_pandas(name, options):
    path = Path(__file__).parents[3] / "shared" / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip("the public tables are not in ../shared/data")
    expected = pl.from_pandas(pd.read_csv(path, **options))
    assert_frame_equal(typed(path), expected, check_dtypes=False, rel_tol=1e-14, abs_tol=0)


def test_parquet_text_must_be_utf8(tmp_path):
    pq.write_table(pa.table({"a": pa.array([b"caf\xe9"]).view(pa.string())}), tmp_path / "table.parquet")
    with pytest.raises(DataError, match="not a readable Parquet"):
        read_table(tmp_path / "table.parquet")


@pytest.mark.parametrize(
    ("content", "id", "fault"),
    [
        ("id;a;b\nx;1.000;2,5\ny;1;2;3\nz;3;4\n", "y", "row 3 should have 3 cells, not 4"),
        ("id;a;b\nx;1.000;2,5\ny\nz;3;4\n", "y", "row 3 should have 3 cells, not 1"),
        ("a;id;b\n1.000;x;2,5\n1;200;y;5\n3;z;4\n", None, "row 3 should have 3 cells, not 4"),
        ('{"id": "x", "a": 1000, "b": 2.5}\n{"id": "y", "a\n{"id": "z", "a": 3, "b": 4}', None, "line 2 is not a JSON"),
    ],
)
def test_a_broken_row_can_be_kept_with_no_cell_to_misread(saved, content, id, fault):
    with pytest.warns(MonocfWarning, match="(Row 3|Line 2) .* unreadable"):
        (frame,) = read_batches(saved(content), names=["a", "b"], text=["id"], lenient=True)
    first, broken, last = frame["id", "a", "b"].rows()
    assert (first, broken[0], last) == (("x", "1000", "2.5"), id, ("z", "3", "4"))
    assert all(fault in cell for cell in broken[1:])


def test_a_shifted_first_row_does_not_set_the_width(saved):
    with pytest.raises(DataError, match="Row 2 has 4 cells"):
        read_table(saved("a,b,c\n1,200,5,\n1,2,3\n4,5,6\n"))


@pytest.mark.parametrize("content", ['[\n{"a": 1},\n{"a": 2}\n]', '// exported\n{"a": 1, "b": "x"}\n'])
def test_json_that_is_not_lines_is_never_kept(saved, content):
    with pytest.raises(DataError, match=r"Line 1 .* Expected JSON Lines"):
        next(read_batches(saved(content, "upload"), lenient=True))


@pytest.mark.parametrize("rows", [3, 99, 100, 121, 122])
@pytest.mark.parametrize(
    "foot", ["\nConfidential\n", "(3 rows)\n", "Source: HR,,\n* provisional,,\n", "Total,3,6\n\nSee\nthe notes\n"]
)
def test_footnotes_are_left_out_wherever_a_chunk_ends(saved, monkeypatch, rows, foot):
    monkeypatch.setattr(grid, "CHUNK_CELLS", 300)
    with pytest.warns(MonocfWarning) as heard:
        frame = read_table(saved("id,a,b\n" + "x,1,2\n" * rows + foot))
    assert "left out as a footnote" in str(heard[0].message)
    assert frame.rows() == [("x", "1", "2")] * rows


def test_a_separator_that_was_taken_wrongly_is_named(saved):
    path = saved("debt\tamount\n" + "5,133,744\t93.604,75 €\n" * 30)
    with pytest.raises(DataError, match=r"Split at ','.*--separator"):
        read_leniently(path, names=["amount"])
    assert read_table(path, ReadOptions(separator="tab"), names=["amount"]).shape == (30, 2)


def test_a_last_row_with_only_an_id_is_no_footnote(saved):
    assert read_table(saved("id,a,b\nx,1,2\nAnn Lee,,\n"))["id"].to_list() == ["x", "Ann Lee"]


def test_a_name_that_polars_cannot_hold_is_refused(saved, tmp_path):
    pq.write_table(pa.table({"a\0b": [1]}), tmp_path / "table.parquet")
    for path in (tmp_path / "table.parquet", saved('{"\\ud800": 1}')):
        with pytest.raises(DataError, match="Rename it"):
            read_table(path)
