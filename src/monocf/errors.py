"""What monocf raises and warns with."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

_Callable = TypeVar("_Callable", bound=Callable[..., Any])


class MonocfError(Exception):
    """The base of every error that monocf raises on purpose."""


class SettingError(MonocfError, ValueError):
    """An argument or a spec entry that makes no sense."""


class DataError(MonocfError, ValueError):
    """A table, a cell or a file that cannot be read."""


class ModelError(MonocfError, ValueError):
    """A model that cannot be used."""


class NotExact(ModelError):
    """A model that predicts, but cannot be read exactly. The message completes "because ..."."""


class KeywordError(MonocfError, TypeError):
    """A keyword argument that a function does not take."""


class MonocfWarning(UserWarning):
    """Something that is allowed, and probably not meant."""


def counted(number: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def suggest(name: object, known: Iterable[object], otherwise: str = "") -> str:
    """The sentence that follows an unknown name: its near match, or else `otherwise`, or else the choices."""
    from difflib import get_close_matches

    choices = {str(choice).casefold(): choice for choice in known}
    if near := get_close_matches(str(name).casefold(), choices, n=1):
        return f"Did you mean {choices[near[0]]!r}?"
    shown = ", ".join(repr(choice) for choice in list(choices.values())[:12])
    return otherwise or f"Expected one of: {shown}{', ...' if len(choices) > 12 else '.'}"


@contextmanager
def about(context: str) -> Iterator[None]:
    """Start the message of any `SettingError` with the setting that it concerns."""
    try:
        yield
    except SettingError as error:
        raise SettingError(f"{context} {error}") from None


def warn(message: str) -> None:
    """Give a `MonocfWarning` that points at the user's own line, however deep in monocf it arises."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] == "monocf":
        frame, level = frame.f_back, level + 1
    warnings.warn(message, MonocfWarning, stacklevel=level)


def checks_keywords(target: _Callable) -> _Callable:
    """Make a function, or a class's constructor and public methods, answer a misspelt keyword with its near match."""
    if not isinstance(target, type):
        return cast(_Callable, _checked(target, target.__name__))
    for name, member in list(vars(target).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(target, name, _checked(member, name))
    target.__init__ = _checked(target.__init__, target.__name__)  # type: ignore[misc]
    return target


def _checked(function: Callable[..., Any], label: str) -> Callable[..., Any]:
    import inspect

    parameters = inspect.signature(function).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return function
    known = [name for name in parameters if name != "self"]

    @wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name not in parameters:
                raise KeywordError(f"{label}() got an unexpected keyword argument {name!r}. {suggest(name, known)}")
        return function(*arguments, **keywords)

    return checked
