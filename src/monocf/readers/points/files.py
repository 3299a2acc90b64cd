"""The rows of a scorecard's file, in any of the layouts that tools export and people type."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import polars as pl

from monocf.errors import DataError, ModelError
from monocf.readers.points.bins import Entry
from monocf.readers.points.spelling import Ambiguous, Range, any_range, number, plain_range, written
from monocf.tables import ROW_NUMBER, parse_numbers, read_table
from monocf.tables.cells import MISSING, fold, fold_name

Dialect = Literal["plain", "optbinning", "scorecardpy", "toad", "dummies"]

MOST_ROWS = 100_000
_MOST_JSON_BYTES = 20_000_000
# The headings of each column, the likeliest first.
_FEATURE = ("feature", "variable", "characteristic", "predictor", "feature name", "variable name", "factor", "name")
_BIN = ("bin", "bins", "attribute", "band", "range", "interval", "category", "value", "group")
_POINTS = ("points", "score")
_LEAST = r"(min(imum)?|lower|low|from)(value|bound|limit)?"
_GREATEST = r"(max(imum)?|upper|high|to)(value|bound|limit)?"
_BASE_WORDS = ("", "base", "basepoint", "basepoints", "basescore", "baseline", "initialscore", "intercept", "constant")


@dataclass(frozen=True)
class Card:
    """Rows whose bins are still spelt as in the file."""

    entries: Sequence[Entry]
    dialect: Dialect = "plain"
    counts: Mapping[int, float] = field(default_factory=dict)  # the training cases in each row's bin, if it says


def read_card(path: Path) -> Card:
    try:
        table = read_table(path, names=[*_FEATURE, *_BIN, *_POINTS, "count", ROW_NUMBER], text=[*_FEATURE, *_BIN])
    except DataError as error:
        raise ModelError(str(error)) from error
    _check_length(path, len(table))
    rows = table[ROW_NUMBER].to_list() if ROW_NUMBER in table.columns else list(range(1, len(table) + 1))
    table = table.drop(ROW_NUMBER, strict=False)
    feature, bin = (next((x for x in headings if x in table.columns), None) for headings in (_FEATURE, _BIN))
    if feature is None and (bin == "attribute" or (bin is not None and any(":" in x for x in _texts(table, bin)))):
        feature, bin = bin, next((x for x in _BIN if x in table.columns and x != bin), None)
    if feature is None:
        raise _no_column(path, table, "the features", _FEATURE)
    points = _points_column(path, table)
    entries = list(map(Entry, rows, _texts(table, feature), _texts(table, bin), _points(table[points])))
    ranged = _with_ranges(entries, table)
    is_dummies = bin is None and ranged is None
    if is_dummies and not any(":" in entry.feature for entry in entries):
        raise _no_column(path, table, "the bins", _BIN)
    entries = list(map(_split_dummy, entries)) if is_dummies else ranged or entries
    entries = _named(entries, dict(zip(rows, _texts(table, points), strict=True)))
    counts = dict(zip(rows, parse_numbers(table["count"])[0].tolist(), strict=True)) if "count" in table.columns else {}
    return Card(entries, "dummies" if is_dummies else _dialect(entries, feature), counts)


def read_json_card(path: Path, data: bytes) -> Card | None:
    """toad's export: for each feature, the points of each bin. None for any other file."""
    try:
        # Pairs, since a dict would silently keep only the last of two equal bins.
        document = json.loads(data, object_pairs_hook=tuple) if len(data) <= _MOST_JSON_BYTES else None
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, tuple) or not all(isinstance(bins, tuple) for _, bins in document):
        return None
    cells = [(name, bin, points) for name, bins in document for bin, points in bins]
    if not cells or not all(type(points) in (int, float) and abs(points) < 1e15 for *_, points in cells):
        return None
    _check_length(path, len(cells))
    return Card([Entry(row, name, bin, float(points)) for row, (name, bin, points) in enumerate(cells, 1)], "toad")


def _check_length(path: Path, rows: int) -> None:
    if rows > MOST_ROWS:
        raise ModelError(f"{str(path)!r} has {rows:,} rows, and a points table may have {MOST_ROWS:,}. Merge its bins.")


def _texts(table: pl.DataFrame, name: str | None) -> list[str]:
    if name is None:
        return [""] * len(table)
    return [cell or "" for cell in table[name].cast(pl.String).to_list()]


def _points(cells: pl.Series) -> list[float]:
    return list(parse_numbers(cells)[0].tolist())


def _no_column(path: Path, table: pl.DataFrame, content: str, headings: Sequence[str]) -> ModelError:
    return ModelError(
        f"{str(path)!r} has no column for {content}, which a points table needs. Its headings are "
        f"{', '.join(map(repr, table.columns[:12]))}. Call that column {' or '.join(map(repr, headings[:3]))}."
    )


def _points_column(path: Path, table: pl.DataFrame) -> str:
    if "points" in table.columns:
        return "points"
    found = [name for name in table.columns if re.search(r"(?<![a-z])(score|points?|pts)(?![a-z])", fold(name))]
    if len(found) > 1:
        raise ModelError(
            f"The points in {str(path)!r} could be {found[0]!r} or {found[1]!r}. Call the one that counts 'points'."
        )
    if not found:
        raise _no_column(path, table, "the points", _POINTS)
    return found[0]


def _end_column(table: pl.DataFrame, pattern: str) -> tuple[list[str], bool | None] | None:
    """The cells of the column of least or greatest values, and whether its heading includes them in the bin."""
    for name in table.columns:
        if found := re.fullmatch(rf"{pattern}\(?(?P<end>(in|ex)cl(usive|uded|\.)?|[<>]=?)?\)?", fold_name(name)):
            end = found["end"]
            return _texts(table, name), None if end is None else end.startswith("in") or end.endswith("=")
    return None


def _with_ranges(entries: Sequence[Entry], table: pl.DataFrame) -> list[Entry] | None:
    """Bins from a column of least and one of greatest values, if the table has them. An empty end is open."""
    least, greatest = _end_column(table, _LEAST), _end_column(table, _GREATEST)
    if least is None or greatest is None:
        return None
    ranged = []
    for entry, *cells in zip(entries, least[0], greatest[0], strict=True):
        try:
            if not any(cells) or (plain_range if least[1] is not None else any_range)(entry.bin):
                ranged.append(entry)
            elif cells[0] == cells[1]:
                ranged.append(entry._replace(bin=cells[0]))
            else:
                ranged.append(entry._replace(bin=_between(cells[0], cells[1], least[1], greatest[1])))
        except Ambiguous as error:
            raise entry.unclear(error) from None
    return ranged


def _between(least: str, greatest: str, has_low: bool | None, has_high: bool | None) -> str:
    low = -math.inf if fold(least) in ("", "-", "low") else number(least)
    high = math.inf if fold(greatest) in ("", "-", "high") else number(greatest)
    if low is None or high is None:  # a category, or the word missing, in one of the two
        return f"{least} {greatest}".strip()
    if has_low is None or has_high is None:
        return f"{written(low)} to {written(high)}"
    return str(Range(low, high, has_low, has_high))


def _split_dummy(entry: Entry) -> Entry:
    feature, _, bin = entry.feature.partition(":")
    return entry._replace(feature=feature.strip(), bin=bin.strip())


def _is_base_word(text: str) -> bool:
    return fold_name(text).strip("()-") in _BASE_WORDS


def _named(entries: Sequence[Entry], points: Mapping[int, str]) -> list[Entry]:
    """Each row with its feature, which a card may name only once, at the head of its bins. The base has none."""
    is_named_once = max(Counter(entry.feature for entry in entries if entry.feature).values(), default=0) <= 1
    named, current = [], ""
    for entry in entries:
        if _is_base_word(entry.feature) and (
            _is_base_word(entry.bin) or (entry.feature and fold(entry.bin) in MISSING)
        ):
            entry = entry._replace(feature="", bin="")
        elif entry.feature:
            current = entry.feature
            if is_named_once and not entry.bin and not points[entry.row]:
                continue
        elif is_named_once:
            entry = entry._replace(feature=current)
        if not abs(entry.points) < 1e15:
            raise entry.fault(f"has the points {points[entry.row]!r}. Expected a number.")
        named.append(entry)
    return named


def _dialect(entries: Sequence[Entry], heading: str) -> Dialect:
    """The tool that wrote the card, by how it spells bins. Tools differ in what a word or a comma means."""
    bins = [entry.bin for entry in entries if entry.feature]
    last_bins = {entry.feature: entry.bin for entry in entries if entry.feature}
    is_printed = any(re.match(r"\(-inf, |\['|<\w+Array>", bin) for bin in bins)
    if is_printed and {*last_bins.values()} == {"Missing"} and (heading == "variable" or "Special" in bins):
        return "optbinning"
    if any(bin.startswith("[-inf ~ ") for bin in bins):
        return "toad"
    if heading == "variable" and any(re.match(r"\[-[iI]nf,\S", bin) or "%,%" in bin for bin in bins):
        return "scorecardpy"
    return "plain"
