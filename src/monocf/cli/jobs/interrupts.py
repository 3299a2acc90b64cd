"""Make one Ctrl-C stop a job once, wherever it lands."""

import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def interruptible(advance: Callable[[int], None]) -> Iterator[Callable[[int], None]]:
    """Wrap a progress callback. Python drops an interrupt in a finaliser or a callback, so this raises it again."""
    dropped: list[object] = []
    earlier_hook = sys.unraisablehook

    def catch(lost: "sys.UnraisableHookArgs") -> None:
        (dropped.append if lost.exc_type is KeyboardInterrupt else earlier_hook)(lost)

    def advance_or_stop(amount: int) -> None:
        if dropped:
            raise KeyboardInterrupt
        advance(amount)

    # Importing polars puts its handler in front of Python's, and both would raise.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    sys.unraisablehook = catch
    try:
        yield advance_or_stop
    finally:
        sys.unraisablehook = earlier_hook
