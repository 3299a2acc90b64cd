"""A file of any supported format, as batches of rows."""

import re
import shutil
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path

import polars as pl

from monocf.errors import DataError, SettingError
from monocf.tables.grid import record_chunks, row_chunks
from monocf.tables.layout import Wanted
from monocf.tables.options import ReadOptions
from monocf.tables.parquet import parquet_chunks, parquet_rows
from monocf.tables.text import csv_rows, json_records, read_lines
from monocf.tables.workbook import sheet_rows

_SIGNATURES = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx"}
_REFUSED = {
    b"\xd0\xcf\x11\xe0": "It is an old .xls workbook, or one with a password. Save it as plain xlsx or CSV.",
    **dict.fromkeys(
        (b"\x1f\x8b", b"BZh91AY", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"7z\xbc\xaf"),
        "It is compressed. Unpack it, or pipe it in and give - as the file.",
    ),
    b"%PDF-": "It is a PDF. Expected CSV, TSV, Parquet, xlsx or JSON Lines.",
    b"\x80\x04": "It is a pickle, which could run code. Save the table as Parquet or CSV.",
    b"\x80\x05": "It is a pickle, which could run code. Save the table as Parquet or CSV.",
}
_SUFFIXES = {".parquet": "parquet", ".xlsx": "xlsx", ".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl"}
# This also matches a JSON array and JSON after comments, so that the JSON Lines reader can say what is wrong with them.
_JSON = re.compile(rb'(?:(?:[#/`].*)?\n)*(?:\[\n*)?\{\n*"')
_DEFAULTS = ReadOptions()


def read_batches(
    source: str | Path,
    options: ReadOptions = _DEFAULTS,
    *,
    names: Collection[str] = (),
    text: Collection[str] = (),
    lenient: bool = False,
    batch_rows: int = 50_000,
) -> Iterator[pl.DataFrame]:
    """A table in batches of exactly `batch_rows` rows, but for the last. A table with no rows gives one empty batch.

    `source` is a file, a folder of Parquet files, or "-" for standard input. `names` are the columns expected: they
    locate the header and the sheet, and loose matches are renamed to them. `text` are expected columns that hold ids,
    and are never rewritten. Parquet keeps its types; every other format gives String columns.

    `lenient` goes on past two kinds of error. A column that is not expected, and whose name cannot be used, is dropped.
    A CSV row with the wrong number of cells, or a JSON line with no whole object, stays as a row in which every cell
    but the ids says what is wrong, and so is neither a number nor a category.
    """
    if batch_rows < 1:
        raise SettingError(f"batch_rows is {batch_rows}. Expected 1 or more.")
    wanted = Wanted(list(dict.fromkeys([*names, *text])), frozenset(text), lenient)
    label = "standard input" if str(source) == "-" else repr(str(source))
    try:
        with _as_file(source) as path:
            yield from _rebatch(_chunks(path, options, wanted), batch_rows)
    except OSError as error:
        raise DataError(f"Cannot read {label}: {error.strerror or error}. Check the path and the file.") from error
    except DataError as error:
        raise DataError(f"Cannot read {label}. {error}") from error


def read_table(
    source: str | Path, options: ReadOptions = _DEFAULTS, *, names: Collection[str] = (), text: Collection[str] = ()
) -> pl.DataFrame:
    """The batches of `read_batches` as one frame."""
    return pl.concat(read_batches(source, options, names=names, text=text), rechunk=True)


def count_rows(source: str | Path) -> int | None:
    """A total for a progress bar: exact for Parquet, from the line count for text, and None where it is not cheap."""
    path = Path(source)
    with suppress(OSError, ValueError):
        if str(source) == "-" or not (path.is_file() or path.is_dir()) or (format := _format(path)) == "xlsx":
            return None
        if format == "parquet":
            return parquet_rows(path)
        lines, last = 0, b"\n"
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                lines, last = lines + block.count(b"\n"), block
        return max(lines + (not last.endswith((b"\n", b"\n\0"))) - (format != "jsonl"), 0)
    return None


@contextmanager
def _as_file(source: str | Path) -> Iterator[Path]:
    """A pipe is copied to disk, since its format and encoding are found by reading it more than once."""
    path = Path(source)
    if str(source) != "-" and not path.is_fifo():
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="monocf-") as folder:
        copy = Path(folder, "input")
        with (
            copy.open("wb") as file,
            nullcontext(sys.stdin.buffer) if str(source) == "-" else path.open("rb") as stream,
        ):
            shutil.copyfileobj(stream, file)
        yield copy


def _format(path: Path) -> str:
    """Content comes before the suffix, which is often wrong and which a pipe does not have."""
    if path.is_dir():
        return "parquet"
    with path.open("rb") as file:
        start = file.read(256)
    for signature, reason in _REFUSED.items():
        if start.startswith(signature):
            raise DataError(reason)
    for signature, format in _SIGNATURES.items():
        if start.startswith(signature):
            return format
    if _JSON.match(start.translate(None, b"\xef\xbb\xbf\xff\xfe\0 \t\r")):
        return "jsonl"
    return _SUFFIXES.get(path.suffix.lower(), "csv")


def _chunks(path: Path, options: ReadOptions, wanted: Wanted) -> Iterator[pl.DataFrame]:
    format = options.format or _format(path)
    if options.column_names and format in ("parquet", "jsonl"):
        raise DataError("It names its own columns. Leave out --column-names.")
    if format == "parquet":
        return parquet_chunks(path, wanted)
    if format == "xlsx":
        return row_chunks(sheet_rows(path, options.sheet, wanted), wanted, options, separator=None)
    lines = read_lines(path, options.encoding)
    if format == "jsonl":
        return record_chunks(json_records(lines), wanted, options)
    rows, separator = csv_rows(lines, options)
    return row_chunks(rows, wanted, options, separator)


def _rebatch(chunks: Iterable[pl.DataFrame], size: int) -> Iterator[pl.DataFrame]:
    waiting: list[pl.DataFrame] = []
    rows, any_sent = 0, False
    for chunk in chunks:
        waiting.append(chunk)
        rows += chunk.height
        if rows >= size:
            joined, whole = pl.concat(waiting), rows - rows % size
            for start in range(0, whole, size):
                yield joined.slice(start, size).rechunk()
            waiting, rows, any_sent = [joined.slice(whole)], rows - whole, True
    if rows or not any_sent:
        yield pl.concat(waiting, rechunk=True)
