"""Keep what is costly to build with the object that it was built from."""

import threading
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])

_MOST = 24  # results of one function for one owner, where `kept_recently` drops the oldest
_ABSENT = object()


class Owner:
    """An immutable object with which results are kept. Threads share them. A copy or a pickle starts without any."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_kept"}


class Identical:
    """Stands for one object as an argument, where that object has no hash."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identical) and other.value is self.value


def kept(function: _Function) -> _Function:
    """Run a function once for its first argument, an `Owner`, and each set of further arguments."""

    @wraps(function)
    def once(owner: Owner, *arguments: Any) -> Any:
        lock, results = _store(owner, function)
        if arguments not in results:
            with lock:
                if arguments not in results:
                    results[arguments] = function(owner, *arguments)
        return results[arguments]

    return cast(_Function, once)


def kept_recently(function: _Function) -> _Function:
    """As `kept`, where users' calls can bring new arguments without end."""

    @wraps(function)
    def recently(owner: Owner, *arguments: Any) -> Any:
        lock, results = _store(owner, function)
        with lock:
            if (result := results.pop(arguments, _ABSENT)) is _ABSENT:
                result = function(owner, *arguments)
            results[arguments] = result
            if len(results) > _MOST:
                del results[next(iter(results))]
            return result

    return cast(_Function, recently)


def _store(owner: Owner, function: Callable[..., Any]) -> tuple[threading.RLock, dict[Any, Any]]:
    stores: dict[Any, tuple[threading.RLock, dict[Any, Any]]] = vars(owner).setdefault("_kept", {})
    return stores.get(function) or stores.setdefault(function, (threading.RLock(), {}))
