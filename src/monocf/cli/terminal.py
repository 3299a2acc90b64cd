"""Results go to `out`; progress, warnings and errors go to `err`. Neither reads markup in a string."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

# Control codes can move the cursor or retitle the window, and direction marks can reorder what follows them.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class _Console(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError


out = _Console(markup=False, emoji=False, highlight=False)
err = _Console(markup=False, emoji=False, highlight=False, stderr=True)


def safe(text: object) -> str:
    """Users' text on one line, with control codes spelt out."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def say(text: object = "", style: str | None = None, console: Console = out) -> None:
    """Print lines that may hold users' text. They are never cut or wrapped, so that they can be copied and searched."""
    console.print(Text("\n".join(map(safe, str(text).split("\n"))), style or ""), soft_wrap=True)


def labelled(label: str, message: object, style: str) -> None:
    """One paragraph on standard error, wrapped at words where a person is reading."""
    text = Text.assemble((f"{label}: ", style), "\n".join(map(safe, str(message).split("\n"))))
    err.print(text, soft_wrap=not err.is_terminal)


@contextmanager
def progress(description: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, which goes when the work is done. Call the result with each amount finished."""
    if not err.is_interactive:
        yield lambda _: None
        return
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[count]}"),
        TimeRemainingColumn() if total else TimeElapsedColumn(),
    )
    with Progress(*columns, console=err, transient=True, redirect_stdout=False, refresh_per_second=4) as bar:
        task, done = bar.add_task(safe(description), total=total, count=""), 0

        def advance(amount: int) -> None:
            nonlocal done
            done += amount
            bar.update(task, completed=done, count=f"{done:,} of {total:,}" if total else f"{done:,}")

        yield advance
