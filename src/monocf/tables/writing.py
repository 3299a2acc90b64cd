"""Batches of rows to a file or a stream, with text kept as text."""

import datetime
import io
import math
import os
import re
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, Any

import polars as pl

from monocf.errors import DataError, SettingError, suggest
from monocf.tables.atomic import atomic_path
from monocf.tables.options import FORMATS, shown

XLSX_ROWS = 1_048_576
XLSX_COLUMNS = 16_384
XLSX_CELL_CHARACTERS = 32_767

_FORMULA = "^(?:[\t\r]|\\s*[=+\\-@\uff1d\uff0b\uff0d\uff20])"
_SIGNED_NUMBER = r"^[+-][0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?$"


def check_output(path: str | Path) -> None:
    """Refuse an output that could not be written, before any work is done for it."""
    path = Path(path)
    if path.suffix.lower()[1:] not in FORMATS:
        hint = suggest(path.suffix, [f".{format}" for format in FORMATS])
        raise SettingError(f"Cannot tell the format of {str(path)!r} from its suffix. {hint}")
    if not os.path.isdir(path.parent):  # noqa: PTH112 (Path.is_dir raises where there is no permission)
        raise SettingError(f"Cannot write {str(path)!r}: there is no folder {str(path.parent)!r}. Create it first.")
    if os.path.isdir(path):  # noqa: PTH112
        raise SettingError(f"Cannot write {str(path)!r}: it is a folder. Give the name of a file.")
    if not os.access(path.parent, os.W_OK):
        raise SettingError(f"Cannot write {str(path)!r}: its folder is read-only. Choose another.")


def write_batches(batches: Iterable[pl.DataFrame], path: str | Path) -> None:
    """Write batches that share one schema, in the format of the suffix. The file appears whole or not at all."""
    check_output(path)
    format = Path(path).suffix.lower()[1:]
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        if format == "parquet":
            _write_parquet(batches, file)
        elif format == "xlsx":
            _write_xlsx(batches, file)
        else:
            write_stream(batches, file, format)


def write_table(frame: pl.DataFrame, path: str | Path) -> None:
    write_batches([frame], path)


def write_stream(batches: Iterable[pl.DataFrame], binary_file: IO[bytes], format: str) -> None:
    """Write csv, tsv or jsonl to an open file, flushing each batch."""
    if format not in ("csv", "tsv", "jsonl"):
        raise SettingError(f"Cannot stream {format!r}. Expected csv, tsv or jsonl; other formats need a file.")
    separator = "\t" if format == "tsv" else ","
    for index, batch in enumerate(batches):
        if format == "jsonl":
            text = batch.write_ndjson()
        else:
            header = [pl.DataFrame([batch.columns], orient="row")] if index == 0 and batch.width else []
            parts = (_defused(part).write_csv(include_header=False, separator=separator) for part in [*header, batch])
            text = "".join(parts)
        # Python does the writing, so that a full disk or a closed pipe raises its usual error.
        binary_file.write(text.encode())
        binary_file.flush()


def _defused(frame: pl.DataFrame) -> pl.DataFrame:
    """An apostrophe before text that a spreadsheet would run as a formula."""
    text = pl.selectors.by_dtype(pl.String, pl.Categorical) | pl.selectors.enum()
    cell = text.as_expr().cast(pl.String)
    risky = cell.str.contains(_FORMULA) & ~cell.str.contains(_SIGNED_NUMBER)
    return frame.with_columns(pl.when(risky).then(cell.str.replace("^", "'")).otherwise(cell))


def _write_parquet(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    batches, failures = iter(batches), []
    first = next(batches, pl.DataFrame())

    def source(*_: object) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first], batches)
        except BaseException as error:  # polars would turn it into an error of its own
            failures.append(error)

    try:
        pl.io.plugins.register_io_source(source, schema=first.schema).sink_parquet(file, compression_level=1)
    except pl.exceptions.ComputeError as error:  # as polars reports a full disk
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1]))) from error
        raise
    if failures:
        raise failures[0]


class _Archive(io.BytesIO):
    """A packed workbook, whose size the sheet's limits bound."""

    def close(self) -> None:
        """Stay open: after a failure, xlsxwriter's abandoned ZipFile still writes here when it is collected."""


def _write_xlsx(batches: Iterable[pl.DataFrame], file: IO[bytes]) -> None:
    import xlsxwriter

    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="monocf-"))
        packed = _Archive()
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        sheet = book.add_worksheet()
        stack.callback(sheet.row_data_fh.close)
        sheet.freeze_panes(1, 0)
        row = 0
        for batch in batches:
            if max(row, 1) + batch.height > XLSX_ROWS or batch.width > XLSX_COLUMNS:
                raise DataError(
                    f"The table does not fit in an xlsx sheet, which holds {XLSX_ROWS:,} rows and "
                    f"{XLSX_COLUMNS:,} columns. Write .csv or .parquet instead."
                )
            for cells in batch.rows() if row else [batch.columns, *batch.rows()]:
                for column, value in enumerate(cells):
                    _write_cell(sheet, row, column, value)
                row += 1
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps.
    file.write(packed.getbuffer())


def _write_cell(sheet: Any, row: int, column: int, value: object) -> None:
    if value is None or value != value:
        return
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif (isinstance(value, float) and math.isfinite(value)) or (isinstance(value, int) and abs(value) < 10**15):
        sheet.write_number(row, column, value)  # Spreadsheets keep 15 digits, so longer ids go as text.
    elif len(text := value.isoformat() if isinstance(value, datetime.date) else str(value)) > XLSX_CELL_CHARACTERS:
        raise DataError(
            f"{shown(text)} is longer than the {XLSX_CELL_CHARACTERS:,} characters that an xlsx cell holds. "
            "Write .csv or .parquet instead."
        )
    elif text.startswith("<r>"):
        sheet.write_rich_string(row, column, text[0], text[1], text[2:])  # In one piece it would go in as raw XML.
    else:
        sheet.write_string(row, column, text)
