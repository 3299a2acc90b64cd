"""Bytes to lines, and lines to the rows of a CSV file or the records of a JSON Lines file."""

import csv
import json
import re
import warnings
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from monocf.errors import DataError, MonocfWarning
from monocf.tables.layout import Row, Wanted
from monocf.tables.options import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS, ReadOptions, shown

_UNICODE = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_WINDOWS = ["cp1252", "cp1250", "cp1251", "cp932", "gb18030", "cp949", "big5"]
_SEPARATORS = ",;\t|"


def _sniff_encoding(path: Path) -> str:
    """Judge by the first cells that are not ASCII, however late they come: the rest would only drown them."""
    with path.open("rb") as file:
        blocks = iter(lambda: file.read(1 << 16) + file.readline(1 << 16), b"")
        block = next((block for block in blocks if not block.isascii() or b"\0" in block), None)
    if block is None:
        return "utf-8"
    import chardet

    cells = [cell for cell in re.split(rb"[,;\t\r\n]", block) if not cell.isascii()]
    sample = block if b"\0" in block else b" ".join(cells) + b"\n"
    encoding = chardet.detect(sample, include_encodings=_UNICODE + _WINDOWS)["encoding"] or "utf-8"
    if cells and not encoding.lower().startswith("utf"):
        example = shown(cells[0].decode(encoding, "replace"))
        message = f"The file is not UTF-8, and was read as {encoding}. If {example} looks wrong, pass --encoding."
        warnings.warn(message, MonocfWarning, stacklevel=2)
    return encoding


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    encoding = encoding or _sniff_encoding(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            for line in iter(partial(file.readline, MAX_LINE_CHARACTERS), ""):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise DataError(f"A line is over the limit of {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise DataError(
            f"It is not all {encoding} text. Pass its encoding, such as --encoding cp1252, or save it as UTF-8."
        ) from error


def _sniff_separator(lines: list[str], wanted: Wanted) -> str | None:
    starts = [line[:1000].rstrip("\r\n").replace("\0", "") for line in lines]
    sample = "".join(f"{line}\n" for line in starts)
    candidates = [mark for mark in _SEPARATORS if mark in sample]
    if len(candidates) < 2:
        return candidates[0] if candidates else None
    # The expected names are surer than the look of the cells, which may be full of the other marks.
    names = {mark: max(wanted.matches(line.replace('"', "").split(mark)) for line in starts) for mark in candidates}
    if len(best := [mark for mark in candidates if names[mark] == max(names.values())]) == 1:
        return best[0]
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=candidates)
    if dialect is None or not dialect.delimiter:
        raise DataError(f"Its cells could be separated by any of {candidates}. Say which with --separator.")
    return str(dialect.delimiter)


def csv_rows(lines: Iterator[str], options: ReadOptions, wanted: Wanted) -> tuple[Iterator[Row], str]:
    """The rows that hold anything, each with its line number, and their separator."""
    head = list(islice(lines, (options.header_row or 0) + 40))
    hint = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', head[0], re.IGNORECASE) if head else None
    if hint:
        head[0] = "\n"
    for number in range(min((options.header_row or 1) - 1, len(head))):
        head[number] = "\n"  # Whatever stands above a stated header need not be CSV.
    stated = options.separator or (hint[1] if hint else "\t" if options.format == "tsv" else None)
    separator = stated or _sniff_separator([line for line in head if line.strip()], wanted) or ","
    return _split(chain(head, lines), separator), separator


def _split(lines: Iterator[str], separator: str) -> Iterator[Row]:
    # Strict, because an unclosed quote would otherwise swallow the rows after it.
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield number, tuple(cells)
            number = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise DataError(
                f"Row {number} has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters. Is a quote left open?"
            ) from error
        raise DataError(
            f'Row {number} has a quote that is not closed at the end of its cell. Inside a cell, write a quote as "".'
        ) from error


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError("a key appears twice")
    return record


class BrokenLine(dict[str, Any]):
    """The empty record that stands for a line with no whole object."""

    def __init__(self, message: str) -> None:
        self.message = message


def json_records(lines: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each line's object, with its line number. A file that does not begin with one is not JSON Lines at all."""
    decode, record = json.JSONDecoder(object_pairs_hook=_unique_keys).decode, None
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        is_first = record is None
        try:
            record = decode(line)
            if not isinstance(record, dict):
                raise ValueError("it is not an object")
        except (ValueError, RecursionError) as error:
            record = BrokenLine(
                f"Line {number} is {shown(line.strip())}: {getattr(error, 'msg', error)}. "
                'Expected JSON Lines, with one whole object such as {"age": 30} on each line.'
            )
            if is_first:
                raise DataError(record.message) from error
        yield number, record
