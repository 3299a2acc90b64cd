"""Numbers, ranges and lists as the bins of a points table spell them."""

import math
import re
from collections.abc import Collection
from functools import lru_cache
from typing import NamedTuple

import polars as pl

from monocf.tables import parse_numbers
from monocf.tables.cells import fold

_SIGNS = {"\u2264": "<=", "\u2265": ">=", "\u221e": "inf", "\u2212": "-", "=<": "<=", "=>": ">="}
# Ranges in words, and the same in signs.
_PHRASES = {
    r"(?:under|below|less than|fewer than) (.+)": r"<\1",
    r"(?:over|above|more than|greater than) (.+)": r">\1",
    r"at least (.+)": r">=\1",
    r"at most (.+)": r"<=\1",
    r"(.+) (?:or|and|&) (?:more|over|above|up|higher|older)": r">=\1",
    r"(.+) (?:or|and|&) (?:less|under|below|lower|fewer|younger)": r"<=\1",
    r"(?:up to|low ?-|low to) ?(.+)": r"-inf to \1",
    r"(.+?) ?(?:\+|- ?high|to high)": r"\1 to inf",
    r"(.+?) ?(?:-|to) ?< ?(.+)": r"[\1; \2)",
}


class Ambiguous(ValueError):
    """A number such as 1,500, whose comma may be a decimal mark or not."""


class Range(NamedTuple):
    """Whether it has an end is None where the text does not say, as in `50 - 100`."""

    low: float
    high: float
    has_low: bool | None = None
    has_high: bool | None = None

    def __str__(self) -> str:
        """The plain spelling, in which an end that is in doubt belongs to the range."""
        low, high = written(self.low), written(self.high)
        if self.low == -math.inf and self.high < math.inf:
            return f"< {high}" if self.has_high is False else f"<= {high}"
        if self.high == math.inf and self.low > -math.inf:
            return f"> {low}" if self.has_low is False else f">= {low}"
        return f"{'(' if self.has_low is False else '['}{low}, {high}{')' if self.has_high is False else ']'}"

    @property
    def floats(self) -> tuple[float, float]:
        """The first float in it, and the first beyond it."""
        start = after(self.low) if self.has_low is False and self.low > -math.inf else self.low
        return start, self.high if self.has_high is False else after(self.high)


def after(value: float) -> float:
    return math.nextafter(value, math.inf)


def written(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


@lru_cache(maxsize=2**16)
def number(text: str) -> float | None:
    """The number that a text is, if it is one."""
    text = fold(text).replace("\u2212", "-")
    if re.fullmatch(r"[+-]?(inf(inity)?|\d+(\.\d*)?)", text):
        return float(text)
    if text in ("true", "false"):
        return float(text == "true")
    if re.fullmatch(r"\W*[1-9]\d{0,2},\d{3}\W*", text):
        raise Ambiguous(text)
    if text.startswith("("):  # an accountant's negative number, or half of an interval
        return None
    if text.count(",") == 1 and "." not in text:
        text = text.replace(",", ".")
    value = float(parse_numbers(pl.Series([text]))[0][0])
    return None if math.isnan(value) else value


def number_of_level(level: object) -> float | None:
    try:
        return number(str(level))
    except Ambiguous:
        return None


def plain_range(text: str) -> Range | None:
    """A range in brackets, or after a sign."""
    text = _in_ascii(text)
    if found := re.fullmatch(r"([<>])(=?)(.+)", text):
        if (end := number(found[3])) is None:
            return None
        closed = bool(found[2])
        return Range(-math.inf, end, False, closed) if found[1] == "<" else Range(end, math.inf, closed, False)
    if found := re.fullmatch(r"([\[(\]])(.+)([\])\[])", text):
        # Where numbers have commas of their own, something else sets the two ends apart.
        for mark in (mark for mark in ("~", ";", ", ", ",") if found[2].count(mark) == 1):
            low, high = map(number, found[2].split(mark))
            return None if low is None or high is None else Range(low, high, found[1] == "[", found[3] == "]")
    return None


def any_range(text: str) -> Range | None:
    """A range as people write one: `50 - 100`, `12+`, `under 25`, `20K to 30K` or `18 <= age < 25`."""
    text = _in_ascii(fold(text)).replace("\u2013", "-").replace("\u2014", "-")
    text = re.sub(r"(?<=\d)k\b", "e3", text)
    for phrase, signs in _PHRASES.items():
        if found := re.fullmatch(phrase, text):
            text = found.expand(signs)
            break
    if found := re.fullmatch(r"(.+?)<(=?) ?[^\W\d][\w .]*<(=?)(.+)", text):
        low, high = number(found[1]), number(found[4])
        return None if low is None or high is None else Range(low, high, bool(found[2]), bool(found[3]))
    if plain := plain_range(re.sub(r"^[^\W\d][\w .]*(?=[<>])", "", text)):
        return plain
    # The dash between two ends follows a digit or a unit, unlike the sign of a number or of its exponent.
    if found := re.fullmatch(r"(.*?(?:\d|inf|[%\u20ac$\u00a3])) ?(?:-|to|~|\.\.) ?(.*\d%?.?|inf)", text):
        low, high = number(found[1]), number(found[2])
        if low is not None and high is not None:
            return Range(low, high, False if low == -math.inf else None, False if high == math.inf else None)
    return None


def _in_ascii(text: str) -> str:
    for sign, spelt in _SIGNS.items():
        text = text.replace(sign, spelt)
    return text


def array_members(text: str) -> list[str] | None:
    """The members of an array as NumPy, pandas or Python prints it. pandas does not escape the quotes within one."""
    found = re.fullmatch(r"(?:<\w+>\s*)?\[(.*?)\](?:\s*(?:Length: |Categories \().*)?", text, re.DOTALL)
    if not found:
        return None
    inside = re.sub(r"np\.\w+\((.*?)\)(?=,|\s*$)", r"\1", found[1]).strip()
    members = re.finditer(r"""(['"])(.*?)\1(?=[,\s]+(?:['"]|\.\.\.|nan\b)|$)|[^,\s]+""", inside, re.DOTALL)
    return [member[0] if member[1] is None else member[2] for member in members]


def likeliest_splits(text: str, mark: str, known: Collection[str], barred: Collection[str]) -> list[list[str]]:
    """The ways to cut a list with the fewest unknown members, or two of them. A known member may hold the mark itself.

    `known` and `barred` hold folded spellings. No member may be barred.
    """
    pieces = text.split(mark)
    longest = 1 + max((name.count(mark) for name in known), default=0)
    # For each number of pieces used: how many members are unknown, and the ways.
    best: list[tuple[float, list[list[str]]]] = [(0, [[]])]
    for end in range(1, len(pieces) + 1):
        options: list[tuple[float, list[str]]] = []
        for start in range(max(end - longest, 0), end):
            member = mark.join(pieces[start:end]).strip()
            if fold(member) not in barred and (fold(member) in known or start == end - 1):
                options += [(best[start][0] + (fold(member) not in known), [*way, member]) for way in best[start][1]]
        fewest = min((unknown for unknown, _ in options), default=math.inf)
        best.append((fewest, [way for unknown, way in options if unknown == fewest][:2]))
    return best[-1][1]
