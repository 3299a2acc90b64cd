import datetime

import openpyxl
import pytest
import xlsxwriter

from monocf.errors import DataError, MonocfWarning
from monocf.tables import ReadOptions, read_table, workbook

TABLE = [["age", "income"], [30, 1.234], [40, None]]


@pytest.fixture
def saved(tmp_path):
    def save(formats=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
            for cell in formats:
                sheet[cell].number_format = formats[cell]
        book.save(tmp_path / "book.xlsx")
        return tmp_path / "book.xlsx"

    return save


def test_cells_are_read_as_shown(saved):
    cells = [0.837, 5, 42, datetime.date(2024, 1, 31), "#DIV/0!", "=1+1", True, 1 / 3]
    path = saved({"A2": "0.0%", "B2": '0"%"', "C2": "00000"}, data=[list("abcdefgh"), cells])
    with pytest.warns(MonocfWarning, match="'a' is formatted as percentages"):
        *row, third = read_table(path).row(0)
    assert row == ["83.7%", "5", "00042", "2024-01-31", "#DIV/0!", "#UNCALCULATED!", "true"]
    assert float(third) == 1 / 3


@pytest.mark.parametrize("format", ['"APP-"00000', r"\A\P\P\-00000"])
def test_an_id_keeps_the_text_of_its_format_and_an_amount_does_not(saved, format):
    path = saved({"A2": format, "B2": '0" months"'}, data=[["id", "term"], [1227, 36]])
    assert read_table(path, text=["id"]).row(0) == ("APP-01227", "36")


def test_formulas_give_their_saved_values(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for row, cells in enumerate([["a", "b"], [1], [2, 20], [3]]):
            sheet.write_row(row + 1, 1, cells)
        sheet.write_formula("C3", "=B3*10", None, 10)
        sheet.write_formula("C5", "=B5/0", None, "#DIV/0!")
    assert read_table(tmp_path / "book.xlsx").rows() == [("1", "10"), ("2", "20"), ("3", "#DIV/0!")]


def test_the_table_is_found_behind_notes_and_under_a_title(saved):
    notes = [["age", "In years"], ["income", "A month"], ["version", 2]]
    path = saved(notes=notes, data=[["Loans"], [], *TABLE])
    for options in (ReadOptions(), ReadOptions(sheet="2", header_row=3)):
        assert read_table(path, options).rows() == [("30", "1.234"), ("40", None)]


def test_two_tables_need_names_or_a_choice(saved):
    path = saved(first=[["x", "y"], [1, 2]], second=TABLE)
    with pytest.raises(DataError, match=r"'first' and 'second'.*--sheet"):
        read_table(path)
    assert read_table(path, names=["Age"]).columns == ["Age", "income"]
    assert read_table(path, ReadOptions(sheet="FIRST")).columns == ["x", "y"]
    with pytest.raises(DataError, match="Did you mean 'second'"):
        read_table(path, ReadOptions(sheet="secnod"))


def test_the_unpacked_size_is_limited(saved, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(DataError, match="limit is 1,000"):
        read_table(saved(data=TABLE))


def test_a_footnote_is_not_a_row(saved):
    table = [["name", "age", "income"], ["Ann", 30, 1200], ["Bo", 40, None], [], ["Source: payroll"]]
    with pytest.warns(MonocfWarning, match="Row 5 was left out as a footnote: 'Source: payroll'"):
        assert read_table(saved(data=table))["name"].to_list() == ["Ann", "Bo"]
