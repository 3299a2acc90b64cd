"""The rows of an xlsx workbook, with each cell as the sheet shows it."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from decimal import Decimal
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, Self

from monocf.errors import DataError, MonocfError, MonocfWarning, suggest
from monocf.tables.layout import SAMPLE_ROWS, Row, Wanted
from monocf.tables.options import MAX_UNPACKED_BYTES, shown

_LITERAL = r'(?:"[^"]*"|\\.|[-/])*'
_CODE_FORMAT = re.compile(f"({_LITERAL})(0+)({_LITERAL})")


class Code(str):
    """A whole number with its leading zeros, and `shown` with the text that its format adds, as in APP-01227."""

    shown: str

    def __new__(cls, digits: str, shown: str) -> Self:
        code = super().__new__(cls, digits)
        code.shown = shown
        return code


class Percent(Decimal):
    """A number that its sheet shows as a percentage, in percentage points."""


@contextmanager
def _opened(path: Path, saved_values: bool) -> Iterator[Any]:
    import openpyxl

    with path.open("rb") as file:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # About styles and other decoration.
            book = openpyxl.load_workbook(file, read_only=True, data_only=saved_values, keep_links=False)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs record a wrong size, which would cut the table short.
        with closing(book):
            yield book


def sheet_rows(path: Path, sheet: str | int | None, wanted: Wanted) -> Iterator[Row]:
    """The rows that hold anything, from the stated sheet or else the one with the table."""
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            _check_members(archive.namelist())
        if size > MAX_UNPACKED_BYTES:
            raise DataError(
                f"It unpacks to {size:,} bytes, and the limit is {MAX_UNPACKED_BYTES:,}. Save it as CSV or Parquet."
            )
        with _opened(path, saved_values=False) as book:
            yield from _rows(path, _find_sheet(book, wanted) if sheet is None else _stated_sheet(book, str(sheet)))
    except (MonocfError, MonocfWarning):
        raise
    except Exception as error:  # A damaged workbook can raise nearly anything inside openpyxl.
        raise DataError(f"It is not a readable xlsx workbook ({error}). Save it again as xlsx or CSV.") from error


def _check_members(names: list[str]) -> None:
    """A workbook is a zip archive, but not every archive is a workbook."""
    if "content.xml" in names:
        raise DataError("It is an OpenDocument file. Save it as xlsx or CSV.")
    if "[Content_Types].xml" not in names:
        raise DataError(f"It is a zip archive of {', '.join(map(shown, names[:3]))}. Unzip it, and give the table.")


def _stated_sheet(book: Any, stated: str) -> Any:
    titles = {sheet.title.casefold(): sheet for sheet in book.worksheets}
    numbers = {str(number): sheet for number, sheet in enumerate(book.worksheets, 1)}
    if (sheet := (numbers | titles).get(stated.casefold())) is None:
        raise DataError(f"--sheet is {stated!r}, and there is no such sheet. {suggest(stated, book.sheetnames)}")
    return sheet


def _find_sheet(book: Any, wanted: Wanted) -> Any:
    """The visible sheet with the most expected names, or else the only one that looks like a table."""

    def merit(sheet: Any) -> tuple[int, bool, bool]:
        top = islice(sheet.iter_rows(values_only=True), SAMPLE_ROWS)
        rows = [cells for row in top if (cells := [cell for cell in row if cell is not None])]
        wide = sum(len(cells) > 1 for cells in rows)
        with_numbers = sum(any(not isinstance(cell, str) for cell in cells) for cells in rows)
        matches = max(map(wanted.matches, rows), default=0) if wanted.names else 0
        return matches, wide > 1, 2 * with_numbers >= max(len(rows), 1)

    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"] or book.worksheets
    if len(sheets) == 1:
        return sheets[0]
    merits = [merit(sheet) for sheet in sheets]
    best = [sheet for sheet, score in zip(sheets, merits, strict=True) if score == max(merits)]
    if len(best) > 1 and max(merits)[1]:
        raise DataError(f"Sheets {best[0].title!r} and {best[1].title!r} both hold a table. Choose one with --sheet.")
    return best[0]


def _rows(path: Path, sheet: Any) -> Iterator[Row]:
    with ExitStack() as stack:
        saved = None
        for number, row in enumerate(sheet.iter_rows(), 1):
            if any(cell.data_type == "f" for cell in row):
                # openpyxl gives either formulas or their saved values, so a second reader follows along.
                if saved is None:
                    saved = enumerate(stack.enter_context(_opened(path, saved_values=True))[sheet.title].iter_rows(), 1)
                values = next(values for at, values in saved if at == number)
                cells = [_result(formula, value) for formula, value in zip(row, values, strict=True)]
            else:
                cells = [_value(cell) for cell in row]
            while cells and cells[-1] == "":
                cells.pop()
            if cells:
                yield number, tuple(cells)


def _result(formula: Any, saved: Any) -> object:
    """A formula that was never calculated is a bad cell, not an empty one."""
    if formula.data_type == "f" and saved.value is None and saved.data_type == "n":
        return "#UNCALCULATED!"
    return _value(saved)


@lru_cache(maxsize=256)
def _is_percent(number_format: str) -> bool:
    # A sign that is quoted, escaped, or used as padding does not scale the number.
    return "%" in re.sub(r'"[^"]*"|[\\_*].|\[[^\]]*\]', "", number_format)


def _value(cell: Any) -> object:
    value = cell.value
    if value is None or isinstance(value, str):
        return (value or "").strip()
    if cell.data_type == "n" and (number_format := cell.number_format) != "General":
        if _is_percent(number_format):
            return Percent(Decimal(repr(value)).scaleb(2))
        if isinstance(value, int) and value >= 0 and (code := _CODE_FORMAT.fullmatch(number_format)):
            before, zeros, after = (re.sub(r'"([^"]*)"|\\(.)', r"\1\2", part) for part in code.groups())
            digits = str(value).zfill(len(zeros))
            return Code(digits, before + digits + after)
    return value
