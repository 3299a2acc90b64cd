"""The one deadline of a call that searches.

A call opens `with time_limited(time_limit, rows)`. Whatever runs inside finds that deadline with `current()`, so it is
not handed down through every function. A call made inside another ends no later than the outer one. Work whose
deadline has passed stops, and reports what it has as unproved. Work that is cancelled has no one to report to, so
it raises `Cancelled`.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from numbers import Real
from time import monotonic
from typing import Any

from monocf.errors import SettingError
from monocf.progress import progress_bar, refresh


class Cancelled(BaseException):
    """Like `KeyboardInterrupt`, it is no `Exception`, so that code which tries out a user's model lets it through."""


class Deadline:
    """Reading it raises `Cancelled` once it is cancelled, or the deadline around it is."""

    def __init__(self, seconds: float = math.inf, outer: "Deadline | None" = None) -> None:
        self._end, self._outer, self._cancelled = monotonic() + seconds, outer, False

    def cancel(self) -> None:
        """Any thread may call this."""
        self._cancelled = True

    def left(self) -> float:
        """Seconds, and 0 once it has passed."""
        if self._cancelled:
            raise Cancelled
        own = max(self._end - monotonic(), 0.0)
        return own if self._outer is None else min(own, self._outer.left())

    def passed(self) -> bool:
        """Every long loop asks this, so it also keeps the progress bar alive."""
        refresh()
        return self.left() == 0

    def check(self) -> None:
        """For work that has nothing to show until it is done: it may run late, but not once it is cancelled."""
        self.left()

    def share(self, rows: int, time_limit: float | None = None) -> float:
        """The seconds that each of so many rows may take, so that a slow one leaves the others theirs."""
        return min(self.left() / max(rows, 1), math.inf if time_limit is None else time_limit)

    @contextmanager
    def applied(self) -> Iterator["Deadline"]:
        """Make this the `current` deadline of the calling thread."""
        token = _current.set(self)
        try:
            yield self
        finally:
            _current.reset(token)


_current = ContextVar[Deadline | None]("deadline", default=None)


def current() -> Deadline:
    """The deadline of the call that this thread is in. Outside any, it is one that never passes."""
    return _current.get() or Deadline()


@contextmanager
def time_limited(time_limit: float | None, rows: int = 1) -> Iterator[Deadline]:
    """A call on so many rows, with its deadline and its progress bar. `time_limit` is seconds for one row, or None."""
    check_time_limit(time_limit)
    seconds = math.inf if time_limit is None else float(time_limit) * max(rows, 1)
    with progress_bar(), within_seconds(seconds) as deadline:
        yield deadline


def within_seconds(seconds: float) -> AbstractContextManager[Deadline]:
    """An earlier deadline for one part of a call."""
    return Deadline(seconds, _current.get()).applied()


def check_time_limit(time_limit: Any) -> None:
    is_number = isinstance(time_limit, Real) and not isinstance(time_limit, bool)
    if time_limit is not None and not (is_number and time_limit > 0):
        raise SettingError(f"time_limit is {time_limit!r}. Expected seconds above 0, or None.")
