"""What a cell means: a number, a category or nothing. Files and in-memory frames share these rules."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Hashable, Sequence
from decimal import Decimal, InvalidOperation

import numpy as np
import polars as pl
from numpy.typing import NDArray

from monocf.errors import DataError

# "none" is a real category, and a dash is zero to an accountant, so neither is here.
MISSING = frozenset({"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "\\n", "?", "."})
BROKEN = "#BROKEN: "  # Begins each cell of a row that could not be split, and is followed by the reason.

# Listed one by one, because Unicode's compatibility forms would also turn 10² into 102.
_LOOKALIKES = (
    {chr(code): chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)}
    | dict.fromkeys("\u2212\u2013", "-")
    | dict.fromkeys("\u00a0\u2009\u202f\u3000", " ")
    | dict.fromkeys("\u200b\u200e\u200f\ufeff", "")
    | {"\u2019": "'"}
)
_TO_ASCII = str.maketrans(_LOOKALIKES)
# Currency signs, for which Python's regular expressions have no name.
_SIGNS = "$¢£¤¥\u058f\u060b\u09f2\u09f3\u0af1\u0bf9\u0e3f\u17db\u20a0-\u20cf\ufdfc\ufe69\uffe0\uffe1\uffe5\uffe6"
_CURRENCY = f"(?:(?:US|AU|CA|HK|NZ|[ACRS])?[{_SIGNS}])"


def number_pattern(decimal: str) -> str:
    """A regular expression for a whole cell that holds a number with this decimal mark."""
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    grouped = [rf"[1-9][0-9]{{0,2}}(?:{mark}[0-9]{{3}})+" for mark in (group, " ", "'")]
    lakhs = rf"[1-9][0-9]?(?:{group}[0-9]{{2}})+{group}[0-9]{{3}}" if decimal == "." else "[0-9]+"
    digits = rf"(?:(?:[0-9]+|{'|'.join(grouped)}|{lakhs})(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?"
    amount = rf"(?:{_CURRENCY} *{digits}|{digits}(?: *(?:%|{_CURRENCY}))?)"
    return rf"^(?:(?:[+-] ?)?{amount}|{amount}-|\( *{amount} *\)|{_CURRENCY} *(?:[+-]{digits}|\({digits}\)))$"


_NUMBER = re.compile(number_pattern("."))
_DECORATION = re.compile(r"[^0-9eE.+\-]")


def tidied(cells: pl.Expr) -> pl.Expr:
    """Text without its padding, and with the ASCII forms of digits, signs and spaces."""
    return cells.str.replace_many(_LOOKALIKES).str.strip_chars()


def is_missing(cells: pl.Expr) -> pl.Expr:
    """Whether each text cell is empty or one of the spellings of nothing."""
    return cells.str.strip_chars().str.to_lowercase().is_in(sorted(MISSING)).fill_null(True)


def bare_numbers(cells: pl.Series) -> pl.Series:
    """Each number as text that a cast can read, so that no digit is lost; "nan" for a missing cell; else null.

    This runs in Python because `explain` needs it, and polars' threads are dead in a forked process.
    """
    texts = cells.to_list()
    bare = {text: _bare_number(text) for text in set(texts) - {None}}
    return pl.Series(list(map(bare.get, texts)), dtype=pl.String)


def _bare_number(text: str) -> str | None:
    text = (text if text.isascii() else text.translate(_TO_ASCII)).strip()
    if not _NUMBER.match(text):
        return "nan" if text.lower() in MISSING else None
    return _DECORATION.sub("", "-" + text[:-1] if text.endswith("-") else text.replace("(", "-"))


def parse_numbers(cells: pl.Series) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The value of each cell, and whether it is bad. Missing and bad cells are both NaN."""
    if not (cells.dtype.is_numeric() or cells.dtype in (pl.Boolean, pl.Null)):
        cells = cells.cast(pl.String)
    values = cells.cast(pl.Float64, strict=False).to_numpy(writable=True)
    bad = np.isinf(values)
    if cells.dtype == pl.String:
        # Most cells are plain numbers, so only the others pay for the regular expression.
        others = np.flatnonzero(~np.isfinite(values) & cells.is_not_null().to_numpy())
        if len(others):
            read = bare_numbers(cells.gather(others)).cast(pl.Float64, strict=False)
            values[others] = read.to_numpy()
            bad[others] = np.isinf(values[others]) | read.is_null().to_numpy()
    values[bad] = np.nan
    return values, bad


def fold(text: str) -> str:
    """The form that spellings share when they differ only in case, spacing or Unicode form."""
    text = unicodedata.normalize("NFKC", text).casefold()
    return " ".join("".join(char for char in text if unicodedata.category(char) != "Cf").split())


def fold_name(name: str) -> str:
    """The same for column names, where spaces and underscores do not count."""
    return fold(name).replace(" ", "").replace("_", "")


def _python_value(cell: object) -> object:
    return cell.item() if isinstance(cell, np.generic) else cell


def _value(cell: object) -> Hashable:
    """What a cell stands for, whatever its type. Decimal keeps long codes apart where floats would not."""
    text = fold(str(cell))
    if text in ("true", "false"):
        return Decimal(text == "true")
    try:
        number = Decimal(text.replace("\u2212", "-"))
    except InvalidOperation:
        return text
    return number if number.is_finite() and "_" not in text else text


def match_levels(cells: Sequence[object], levels: Sequence[object]) -> NDArray[np.float64]:
    """Each cell's position in `levels`: NaN for a missing cell, -1 for an unknown or ambiguous one."""
    exact = {_python_value(level): position for position, level in enumerate(levels)}
    by_spelling: dict[str, list[int]] = defaultdict(list)
    by_value: dict[Hashable, list[int]] = defaultdict(list)

    def position_of(cell: object) -> float:
        if cell is None or cell != cell:
            return np.nan
        if cell in exact:
            return exact[cell]
        if not by_spelling:
            for position, level in enumerate(levels):
                by_spelling[fold(str(level))].append(position)
                by_value[_value(level)].append(position)
        spelling = fold(str(cell))
        if near := by_spelling.get(spelling) or by_value.get(_value(cell)):
            return near[0] if len(near) == 1 else -1
        return np.nan if spelling in MISSING else -1

    return np.array([position_of(_python_value(cell)) for cell in cells], dtype=np.float64)


def match_names(wanted: Sequence[str], found: Sequence[str]) -> dict[str, str]:
    """The found name for each wanted name that has one: itself, or else its only loose match."""
    present = set(found)
    matches = {name: name for name in wanted if name in present}
    if len(matches) == len(wanted):
        return matches
    spare: dict[str, list[str]] = defaultdict(list)
    for name in found:
        if name not in matches:
            spare[fold_name(str(name))].append(name)
    claimed: dict[str, str] = {}
    for name in wanted:
        if name in matches or not (near := spare.get(fold_name(str(name)))):
            continue
        if len(near) > 1:
            raise DataError(f"Columns {near[0]!r} and {near[1]!r} could both be {name!r}. Rename or remove one.")
        if near[0] in claimed:
            raise DataError(f"Column {near[0]!r} could be {claimed[near[0]]!r} or {name!r}. Give it the exact name.")
        claimed[near[0]] = name
        matches[name] = near[0]
    return {name: matches[name] for name in wanted if name in matches}
