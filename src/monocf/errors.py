"""What monocf raises and warns with."""

from collections.abc import Iterable
from difflib import get_close_matches


class MonocfError(Exception):
    """The base of every error that monocf raises on purpose."""


class SettingError(MonocfError, ValueError):
    """An argument or a spec entry that makes no sense."""


class DataError(MonocfError, ValueError):
    """A table, a cell or a file that cannot be read."""


class ModelError(MonocfError, ValueError):
    """A model that cannot be used."""


class MonocfWarning(UserWarning):
    """Something that is allowed, and probably not meant."""


def suggest(name: object, known: Iterable[object]) -> str:
    """The sentence that follows an unknown name: its near match, or else the choices."""
    choices = {str(choice).casefold(): choice for choice in known}
    if near := get_close_matches(str(name).casefold(), choices, n=1):
        return f"Did you mean {choices[near[0]]!r}?"
    shown = ", ".join(repr(choice) for choice in list(choices.values())[:12])
    return f"Expected one of: {shown}{', ...' if len(choices) > 12 else '.'}"
