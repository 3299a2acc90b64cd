"""A progress bar for a call that searches for long. It is one line of plain text, which notebooks can redraw too."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import monotonic

_VARIABLE = "MONOCF_PROGRESS"
_SECONDS_UNSEEN, _WIDTH = 2.0, 24


class _Bar:
    def __init__(self, is_wanted: bool) -> None:
        self._is_wanted, self._began, self._line = is_wanted, monotonic(), ""
        self.count = 0, 0

    def show(self) -> None:
        done, total = self.count
        if self._is_wanted and total and (seconds := monotonic() - self._began) > _SECONDS_UNSEEN:
            bar = "#" * (_WIDTH * done // total)
            self._draw(f"Searching [{bar:-<{_WIDTH}}] {done:,} of {total:,}, {seconds:.0f} s")

    def clear(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if line != self._line:
            with suppress(OSError):  # a terminal that has closed must not lose the result
                print(f"\r{line:<{len(self._line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self._line = line


_bar = ContextVar[_Bar | None]("progress bar", default=None)


@contextmanager
def progress_bar(hidden: bool = False) -> Iterator[None]:
    """Let `report` draw. Within another such block, this changes nothing."""
    if _bar.get() is not None:
        yield
        return
    bar = _Bar(not hidden and os.environ.get(_VARIABLE) != "0" and _is_watched())
    token = _bar.set(bar)
    try:
        yield
    finally:
        _bar.reset(token)
        bar.clear()


def report(done: int, total: int) -> None:
    """Say how many of a search's rows are finished."""
    if bar := _bar.get():
        bar.count = done, total
        bar.show()


def refresh() -> None:
    """Show that time is passing, though no more rows are finished."""
    if bar := _bar.get():
        bar.show()


def _is_watched() -> bool:
    """Calls on several threads, as in a server, would draw over each other."""
    if threading.current_thread() is not threading.main_thread() or sys.stderr is None or sys.stderr.closed:
        return False
    return type(sys.stderr).__module__.startswith("ipykernel") or sys.stderr.isatty()
