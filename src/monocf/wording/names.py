"""What a column's name says to a person, where it has no label."""

import re

_BREAKS = re.compile(r"[\s_.]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})|(?<=[^\W\d_]{2})(?=\d)")
_SHORT_WORDS = {
    *("a", "an", "and", "at", "by", "for", "from", "in", "is", "no", "of", "on", "or", "out", "per", "the", "to"),
    *("age", "all", "car", "day", "due", "fee", "gap", "has", "job", "low", "net", "new", "old", "own", "pay", "sex"),
    *("sum", "tax", "top", "use"),
}
_ABBREVIATIONS = {"acct", "avail", "delinq", "delq", "derog", "excl", "hist", "natl", "orig", "revol", "util"}
_TIME = "(years|months|weeks|days)"
_SHARES = {"share", "ratio", "fraction", "proportion", "rate", "util", "utilisation", "utilization", "dti", "ltv"}


def words_in(name: str) -> list[str]:
    """The words of a name such as "DateOfBirth" or "date_of_birth"."""
    return [word for word in _BREAKS.split(name) if word]


def readable(name: str, language: str) -> str:
    """A name such as "MonthlyIncome" as "monthly income". Capitals stay outside English: German needs them."""
    words = words_in(name)
    if not words or (" " in name and "_" not in name):
        return name
    if language == "en":
        shouts = name.isupper() and len(name) > 3
        words = [word if word.isupper() and len(word) > 1 and not shouts else word.lower() for word in words]
    return " ".join(words)


def span_of_time(label: str) -> tuple[str, str] | None:
    """A label and a unit, where the one holds the other: "term months" is a term, in months.

    "Inquiries last 6 months" is a count, and stays as it is.
    """
    if found := re.fullmatch(
        rf"(?!(?:num|number|count|n) )([a-z]+(?: (?!last|past|in)[a-z]+)?)(?: in)? {_TIME}", label
    ):
        return None if found[1] in ("last", "past") else (found[1], found[2])
    if found := re.fullmatch(rf"{_TIME} (of )?(.+)", label):
        return found[3] if found[2] else f"time {found[3]}", found[1]
    return None


def looks_like_code(name: str) -> bool:
    """Whether even its readable form would puzzle an applicant, as that of "dpd_max3" or "LIMIT_BAL" would."""
    words = [word.lower() for word in words_in(name)]
    if not words or words[-1][-1].isdigit():
        return True
    return any(_is_code(word) for word in words if word.isascii() and not word.isdigit())


def names_many(label: str) -> bool:
    """Whether an English label is a plural: "late payments" and "cards in use" are, and "use of cards" is not."""
    head = re.split(r" (?:a|at|by|for|from|in|near|of|on|per|since|to|with|\d+) ", label.lower())[0]
    return any(re.fullmatch(r"[a-z]{2,}[^sui'\W]s", word) for word in head.split())


def suggests_share(name: str) -> bool:
    return not _SHARES.isdisjoint(word.lower() for word in words_in(name))


def _is_code(word: str) -> bool:
    if len(word) <= 3:
        return word not in _SHORT_WORDS
    return word in _ABBREVIATIONS or not re.search("[aeiouy]", word) or bool(re.search(r"\d", word))
