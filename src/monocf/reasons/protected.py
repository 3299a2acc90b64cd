"""Guess from its name whether a column is an attribute that the law protects."""

import re

from monocf.wording.names import words_in

_PROTECTED = {
    *("gender", "sex", "male", "female", "pregnant", "pregnancy"),
    *("race", "ethnic", "ethnicity", "nationality", "citizenship", "foreign"),
    *("religion", "disability", "disabled", "marital", "married", "marriage"),
    *("age", "birth", "birthdate", "birthday", "birthyear", "dob"),
}
# Beside one of these, "age" is not a person's.
_THINGS = {
    *("account", "accounts", "acct", "card", "credit", "file", "history", "line", "loan", "oldest", "trade"),
    *("building", "business", "car", "company", "home", "house", "property", "vehicle"),
}


def words_of(name: str) -> set[str]:
    """The words of a name such as "DateOfBirth" or "date_of_birth", in lower case."""
    return set(re.findall(r"[a-z]+", " ".join(words_in(name)).lower()))


def looks_protected(name: str) -> bool:
    words = words_of(name)
    return bool((words - {"age"} if words & _THINGS else words) & _PROTECTED)
