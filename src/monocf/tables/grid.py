"""Rows and records of Python values to chunks of text columns."""

import datetime
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile, islice
from typing import Any

import polars as pl

from monocf.errors import DataError, warn
from monocf.tables.cells import BROKEN
from monocf.tables.convention import Convention
from monocf.tables.layout import NOTE_ROWS, SAMPLE_ROWS, Layout, Row, Wanted, count_notes, is_total
from monocf.tables.options import CHUNK_CELLS, MAX_CELL_CHARACTERS, ROW_NUMBER, ReadOptions, shown
from monocf.tables.text import BrokenLine
from monocf.tables.workbook import Code, Percent

_KEY_SAMPLE_CELLS = 4 * CHUNK_CELLS


def _spell(value: object) -> str:
    """A number, date or other stored value as text that loses nothing."""
    if isinstance(value, bool | list | dict):
        return json.dumps(value)
    if isinstance(value, Percent):
        return f"{value:f}%"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


class _Columns:
    """Turns one file's cells into text columns whose numbers have decimal points."""

    def __init__(self, wanted: Wanted, options: ReadOptions, separator: str | None) -> None:
        self._ids = wanted.text
        self._stores_numbers = separator is None  # a sheet or JSON does, while CSV holds only text
        self._convention = Convention(options.decimal, comma_separated=separator == ",")
        self._percentages: set[str] = set()
        self._keeps_broken, self._has_warned = wanted.lenient, False
        self._faults: dict[int, str] = {}

    def broken(self, at: int, fault: str, message: str) -> None:
        """Row `at` of the next frame cannot be split into its cells. Raise, or keep it with `fault` in each cell."""
        if not self._keeps_broken:
            raise DataError(message)
        if not self._has_warned:
            self._has_warned = True
            warn(f"{message} Until then it is unreadable, as is any other such row.")
        self._faults[at] = BROKEN + fault

    def frame(self, columns: dict[str, Sequence[Any]]) -> pl.DataFrame:
        frame, faults, self._faults = self._frame(columns), self._faults, {}
        # A broken row's messages go in last, so that they do not count as cells when the decimal mark is learnt.
        noted = (x.scatter(list(faults), list(faults.values())) for x in frame if faults and x.name not in self._ids)
        return frame.with_columns(noted)

    def _frame(self, columns: dict[str, Sequence[Any]]) -> pl.DataFrame:
        if not self._stores_numbers:
            return self._text(columns)
        # An id reads as its sheet shows it. In any other column, such text is likely to be a unit.
        for name in columns.keys() & self._ids:
            columns[name] = [cell.shown if isinstance(cell, Code) else cell for cell in columns[name]]
        # A stored 1.234 is never 1,234, so only the cells that hold text have their decimal marks rewritten.
        text = self._text({name: [c if isinstance(c, str) else None for c in cells] for name, cells in columns.items()})
        return text.with_columns(text[name].fill_null(self._spelt(name, cells)) for name, cells in columns.items())

    def _text(self, columns: dict[str, Sequence[Any]]) -> pl.DataFrame:
        try:
            frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in columns.items()])
        except UnicodeError as error:
            raise DataError(f"It has text that is not valid Unicode: {shown(getattr(error, 'object', ''))}.") from error
        cell = pl.all().str.strip_chars_end("\0").str.strip_chars()
        frame = frame.select(cell).select(pl.when(pl.all() != "").then(pl.all()))
        for column in frame:
            if self._stores_numbers and (column.str.len_chars() > MAX_CELL_CHARACTERS).any():
                raise DataError(
                    f"Column {column.name!r} has a cell over the limit of {MAX_CELL_CHARACTERS:,} characters."
                )
        amounts = pl.DataFrame([column for column in frame if column.name not in self._ids])
        return frame.with_columns(self._convention.rewrite(amounts).get_columns())

    def _spelt(self, name: str, cells: Sequence[Any]) -> pl.Series:
        kinds = set(map(type, cells))
        if Percent in kinds and name not in self._percentages:
            self._percentages.add(name)
            warn(
                f"Column {name!r} is formatted as percentages, which are read as shown: 50% is 50, not 0.5. "
                "If the model expects fractions, format the column as plain numbers."
            )
        spell = str if kinds <= {int, float, str, type(None)} else _spell
        return pl.Series(name, [None if c is None or isinstance(c, str) else spell(c) for c in cells], pl.String)


def row_chunks(
    rows: Iterator[Row], wanted: Wanted, options: ReadOptions, separator: str | None
) -> Iterator[pl.DataFrame]:
    """The table among the rows of a CSV file or, with no separator, of a sheet."""
    rows = dropwhile(lambda row: row[0] < (options.header_row or 0), rows)
    sample = list(islice(rows, 1))
    sample += islice(rows, min(SAMPLE_ROWS, max(10, CHUNK_CELLS // len(sample[0][1]))) if sample else 0)
    if not sample:
        where = f" from --header-row {options.header_row} on" if options.header_row else ""
        raise DataError(f"It is empty{where}. Expected a row of column names, then rows of data.")
    if separator and not options.separator and not options.names:
        _check_separator(sample, wanted, separator)
    layout = Layout(sample)
    if options.names:
        sample = layout.with_header(options.names, options.header_row)
        layout, header = Layout(sample), 0
    else:
        header = layout.header(options.header_row, wanted)
    start = header + 1
    if layout.is_units(start):
        warn(f"Row {sample[start][0]} has words under the numeric columns' names, and was left out as a row of units.")
        start += 1
    widths = _widths(sample[header], sample[start:])
    end = min(widths)
    found = {at: name for at, name in layout.column_names(header).items() if at < end or separator is None}
    positions = list(found)
    kept = {positions[index]: name for index, name in wanted.select(list(found.values())).items()}

    source = "--column-names" if options.names else f"the header in row {sample[header][0]}"
    blank = ("",) * (positions[-1] + 1)  # A sheet's rows end at their last filled cell.
    rows = chain(sample[start:], rows)
    columns = _Columns(wanted, options, separator)
    size = max(SAMPLE_ROWS, CHUNK_CELLS // max(widths))
    chunk = list(islice(rows, size))
    while True:
        following = list(islice(rows, NOTE_ROWS + 2))
        if len(following) < NOTE_ROWS + 2:
            chunk, following = _without_foot(chunk + following, positions), []
        if separator is None:
            chunk = [(number, (cells + blank)[: len(blank)]) for number, cells in chunk]
        for at, (number, cells) in enumerate(chunk):
            if separator and len(cells) != end and (len(cells) not in widths or any(cells[end:])):
                columns.broken(
                    at,
                    f"row {number} should have {end} cells, not {len(cells)}",
                    f"Row {number} has {len(cells)} {'cell' if len(cells) == 1 else 'cells'}, and {source} "
                    f"has {end}. Complete or remove the row, put quotes around any cell that "
                    f"holds {separator!r}, or pass --separator or --header-row.",
                )
                # Only the first cell cannot have shifted, and that is where an id usually is.
                chunk[at] = number, (cells[0] if kept.get(0) in wanted.text else "", *blank[1:])
        by_position = list(zip(*(cells for _, cells in chunk), strict=False))
        frame = columns.frame({name: by_position[at] if chunk else [] for at, name in kept.items()})
        if ROW_NUMBER in wanted.names:
            frame = frame.with_columns(pl.Series(ROW_NUMBER, [number for number, _ in chunk], pl.Int64))
        yield frame
        if not following:
            return
        chunk = following + list(islice(rows, size - len(following)))


def _check_separator(sample: list[Row], wanted: Wanted, separator: str) -> None:
    """Name the cause when the expected columns are all there, but run together in one cell."""
    if wanted.names and not any(wanted.matches(cells) for _, cells in sample):
        for cell in (cell for _, cells in sample for cell in cells):
            if wanted.matches(re.split(r'"?[,;\t|]"?', cell)):
                raise DataError(
                    f"Split at {separator!r}, it has the one column name {shown(cell)}. Pass the right --separator."
                )


def _without_foot(rows: list[Row], positions: list[int]) -> list[Row]:
    """A table's last rows, less its footnotes and totals. In a narrow table, a cell alone is likely to be data."""
    if len(positions) > 2 and (notes := count_notes(rows, positions[0])):
        number, cells = rows[-notes]
        which = f"Row {number} was" if notes == 1 else f"Rows {number} to {rows[-1][0]} were"
        warn(f"{which} left out as a footnote: {shown(cells[positions[0]])}.")
        rows = rows[:-notes]
    if rows and is_total(rows):
        warn(f"Row {rows.pop()[0]} was left out as a row of totals.")
    return rows


def _widths(header: Row, rows: list[Row]) -> set[int]:
    """How many cells a row may have: the header's number, or the usual one if only trailing separators differ."""
    widths = {len(header[1])}
    for usual, _ in Counter(len(cells) for _, cells in rows).most_common(1):
        cells = next(cells for _, cells in rows if len(cells) == usual)
        shorter, longer = sorted((header[1], cells), key=len)
        if not any(longer[len(shorter) :]):
            widths.add(len(cells))
    return widths


def record_chunks(
    records: Iterator[tuple[int, dict[str, Any]]], wanted: Wanted, options: ReadOptions
) -> Iterator[pl.DataFrame]:
    """The table that JSON objects make. An absent key is an empty cell."""
    sample, cells = [], 0
    for record in records:
        sample.append(record)
        if (cells := cells + len(record[1]) + 1) > _KEY_SAMPLE_CELLS:
            break
    keys = list(dict.fromkeys(key for _, record in sample for key in record))
    if not keys:
        raise DataError('It is empty. Expected one object such as {"age": 30} on each line.')
    kept = {keys[at]: name for at, name in wanted.select([key.strip() for key in keys]).items()}
    known = set(keys)
    columns = _Columns(wanted, options, separator=None)
    records = chain(iter(sample), records)
    del sample
    while chunk := list(islice(records, max(SAMPLE_ROWS, CHUNK_CELLS // len(keys)))):
        for at, (number, fields) in enumerate(chunk):
            if isinstance(fields, BrokenLine):
                columns.broken(at, f"line {number} is not a JSON object", fields.message)
            elif not known.issuperset(fields):
                for key in fields.keys() - known:
                    if not wanted.lenient or wanted.matches([key]):
                        raise DataError(
                            f"Key {shown(key)} first appears on line {number}. Add it to the first line, as null."
                        )
        yield columns.frame({name: [fields.get(key) for _, fields in chunk] for key, name in kept.items()})
