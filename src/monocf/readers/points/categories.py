"""What the bins of a feature mean, where the case base holds text."""

import json
import re
from collections.abc import Sequence

from monocf.features.feature import Level
from monocf.readers.points.bins import Entry, members_of, quoted
from monocf.readers.points.files import Dialect
from monocf.readers.points.spelling import array_members, likeliest_splits
from monocf.tables.cells import MISSING, fold

MISSING_WORDS = (MISSING - {"", "."}) | {"missing", "_missing_", "(missing)", "blank", "(blank)"}
OTHER_WORDS = {"other", "others", "else", "otherwise", "all other", "all others", "all else", "_unknown_"}


def settle_categories(entries: Sequence[Entry], dialect: Dialect, held: Sequence[Level]) -> list[Entry]:
    """The same rows in the plain spelling. `held` are the categories of the case base."""
    spellings = {str(level) for level in held}
    known = set(map(fold, spellings)) | MISSING_WORDS
    alone = {fold(entry.bin) for entry in entries}
    members = [_members(entry, dialect, known, alone - {fold(entry.bin)}) for entry in entries]
    # In an export, only toad's `else` is not a category.
    catch_alls = {"plain": OTHER_WORDS, "toad": {"else"}}.get(dialect, set())
    every = {member for row in members for member in row}
    claimants = [member for member in every if fold(member) in catch_alls]
    has_catch_all = len(claimants) > 1 or not spellings.issuperset(claimants)
    strays = sorted(x for x in spellings if fold(x) not in {*map(fold, every), "missing"})

    def plain(entry: Entry, member: str) -> list[str]:
        word = fold(member)
        if member.startswith('"') and member not in spellings:
            return [member]
        if word == "missing":
            # Tools give a blank and the text "missing" one bin, unless the card lists them apart.
            if member in spellings and every & {"Missing", "missing", "nan"} - {member}:
                return [quoted(member)]
            return [
                "missing",
                *(quoted(x) for x in sorted(spellings - every | {member} & spellings) if fold(x) == word),
            ]
        if member in spellings:
            if word not in catch_alls or has_catch_all:
                return [quoted(member)]
            if strays:
                raise entry.fault(
                    f"could be the category {member!r}, or all that are in no bin, such as {strays[0]!r}. "
                    "Write else for all the others, or list each in its bin."
                )
            return ["other" if word == "other" else quoted(member)]  # either reading gives the same points
        # A person may type a category in another case. To a tool, that is another category.
        if dialect in ("plain", "dummies") and word != "other" and (near := [x for x in spellings if fold(x) == word]):
            return [quoted(near[0] if len(near) == 1 else member)]
        if word in MISSING_WORDS:
            return ["missing"]
        if word in catch_alls:
            return ["other"]
        return [quoted(member) if dialect != "plain" else member]

    return [
        entry._replace(bin="|".join(part for member in row for part in plain(entry, member)))
        for entry, row in zip(entries, members, strict=True)
    ]


def _members(entry: Entry, dialect: Dialect, known: set[str], alone: set[str]) -> list[str]:
    """The categories of one bin. Those in `alone` are the whole of another bin, and so cannot be among them."""
    text = entry.bin
    if dialect == "scorecardpy" or "%,%" in text:
        return [member.strip() for member in text.split("%,%")]
    is_array = dialect == "optbinning" or re.match(r"\['|<\w+Array>", text)
    if is_array and (members := array_members(text)) is not None:
        if "..." in members:
            raise entry.fault("lists only some of its categories. Write them all, joined by |.")
        return members
    if re.fullmatch(r'"[^|]*"(\|.*)?|.*\|"[^|]*"', text) and fold(text) not in known:
        return members_of(text)
    marks = {"toad": [","], "dummies": ["|", ",", "_"]}.get(dialect, ["|", ";", ",", " or ", " / "])
    for mark in (mark for mark in marks if mark in text):
        ways = likeliest_splits(text, mark, known, alone)
        if len(ways) > 1:
            choices = " or ".join("|".join(json.dumps(member, ensure_ascii=False) for member in way) for way in ways)
            raise entry.fault(f"could be read in two ways. Write it as {choices}.")
        if mark == "|" or dialect == "toad":
            return ways[0] if ways else [member.strip() for member in text.split(mark)]
        if ways and any(fold(member) in known for member in ways[0]):
            return ways[0]
    return [text]
