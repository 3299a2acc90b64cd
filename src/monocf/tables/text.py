"""Bytes to lines, and lines to the rows of a CSV file or the records of a JSON Lines file."""

import codecs
import csv
import json
import re
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from monocf.errors import DataError, warn
from monocf.tables.layout import Row
from monocf.tables.options import MAX_CELL_CHARACTERS, MAX_LINE_CHARACTERS, ReadOptions, shown

# A table has too few words to tell code pages apart: given the choice, chardet takes one "Zürich" for Chinese.
_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_DETECTION_BYTES = 16_000_000
# What Western European text seldom has, and other languages become when they are taken for it: Óôà, ¥x¥_, Bia³ystok.
_GARBLED = re.compile(r"(?<![0-9A-Za-z])[^\0-\x7f\xa0]{2}|[¤¥¦¨¬¯¾ŸšŠžŽýÝ]|[A-Za-z][³¹¿º][a-z]")
_VOWEL = "[aeiouáéíóúü]"
# Central European letters taken for Western ones, where those seldom stand: Pøerov, Plzeò, Kovaè, Gyõr, Gdañsk, Dvùr.
_MISPLACED = re.compile(
    f"(?<={_VOWEL})[øòæ]|[øòèæ](?={_VOWEL})|(?<=a)è|õ(?!e)|ã(?![eos]|\\b)|ñ(?!{_VOWEL})|œ(?![ui])|[ìù](?=[a-zè])",
    re.IGNORECASE,
)
_IN_BOTH_PAGES = bytes(x for x in range(256) if len({bytes([x]).decode(y, "replace") for y in ("1250", "1252")}) == 1)
_FOREIGN_CELL = re.compile(r"[^,;\t\r\n]{0,30}[^\0-\x7f][^,;\t\r\n]*")


def read_lines(path: Path, stated: str | None) -> Iterator[str]:
    encoding = stated or _detect_encoding(path)
    try:
        with path.open(encoding=encoding, newline="") as file:
            lines: Iterator[str] = iter(partial(file.readline, MAX_LINE_CHARACTERS), "")
            for line in lines if stated or encoding.startswith("utf") else _western(lines):
                if len(line) == MAX_LINE_CHARACTERS:
                    raise DataError(f"A line is over the limit of {MAX_LINE_CHARACTERS:,} characters. Is it a table?")
                yield line.removeprefix("\ufeff")
    except UnicodeError as error:
        raise DataError(
            f"It is not all {encoding} text. Pass its encoding, such as --encoding cp1252, or save it as UTF-8."
        ) from error


def _detect_encoding(path: Path) -> str:
    import chardet

    with path.open("rb") as file:
        start = file.read(_DETECTION_BYTES + 1)  # the last byte tells chardet that the file goes on
    found = chardet.detect(start, max_bytes=_DETECTION_BYTES, include_encodings=_ENCODINGS)["encoding"]
    if found is None:
        raise DataError("It is not text. Expected CSV, TSV, Parquet, xlsx or JSON Lines.")
    if (name := codecs.lookup(found).name) == "cp1252":
        _refuse_central_european(start)
    return name


def _refuse_central_european(start: bytes) -> None:
    """One Bøe among many a Bodø is Norwegian, so the misplaced letters must be a fair share of those in doubt."""
    text = start.decode("cp1252", "replace")
    if 4 * len(places := [x.start() for x in _MISPLACED.finditer(text)]) > len(start.translate(None, _IN_BOTH_PAGES)):
        before, after = start[max(places[0] - 30, 0) : places[0]], start[places[0] : places[0] + 30]
        cell = re.split(rb"[,;\t\r\n]", before)[-1] + re.split(rb"[,;\t\r\n]", after)[0]
        western, central = (shown(cell.decode(page, "replace")) for page in ("cp1252", "cp1250"))
        raise DataError(
            f"It is not UTF-8, and has {western} with --encoding cp1252, or {central} with --encoding cp1250. "
            "Pass the one that is right."
        )


def _western(lines: Iterator[str]) -> Iterator[str]:
    """A file does not say which code page it is in, so show what was made of it, and stop at what cannot be right."""
    is_shown = False
    for line in lines:
        for cell in () if line.isascii() else _FOREIGN_CELL.findall(line):
            if _GARBLED.search(cell):
                raise DataError(
                    f"It is not UTF-8, and read as Western European text it has {shown(cell)}. Pass its encoding, such "
                    "as --encoding cp1252 if that is right, cp1250 for Polish or Czech or cp1251 for Russian."
                )
            if not is_shown:
                is_shown = True
                warn(f"The file is not UTF-8, and was read as cp1252. If {shown(cell)} looks wrong, pass --encoding.")
        yield line


def _detect_separator(lines: list[str]) -> str:
    import clevercsv

    sample = "".join(line[:1000].rstrip("\r\n").replace("\0", "") + "\n" for line in lines if line.strip())
    if (dialect := clevercsv.Sniffer().sniff(sample, delimiters=",;\t|")) is None:
        raise DataError("Its cells could be separated in more than one way. Say which with --separator.")
    return str(dialect.delimiter) or ","  # a table of one column has none


def csv_rows(lines: Iterator[str], options: ReadOptions) -> tuple[Iterator[Row], str]:
    """The rows that hold anything, each with its line number, and their separator."""
    head = list(islice(lines, (options.header_row or 0) + 40))
    hint = re.fullmatch(r'"?sep=([^"\r\n])"?[,;\s]*', head[0], re.IGNORECASE) if head else None
    if hint:
        head[0] = "\n"
    for number in range(min((options.header_row or 1) - 1, len(head))):
        head[number] = "\n"  # Whatever stands above a stated header need not be CSV.
    stated = options.separator or (hint[1] if hint else "\t" if options.format == "tsv" else None)
    separator = stated or _detect_separator(head)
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
