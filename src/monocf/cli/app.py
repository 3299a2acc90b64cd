"""The app that commands register with, and how every command ends."""

import errno
import os
import sys
import warnings
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from monocf import __version__
from monocf.cli.terminal import labelled
from monocf.errors import MonocfError, MonocfWarning
from monocf.progress import progress_bar

_ORDER = (
    "demo",
    "init",
    "fit",
    "explain",
    "notices",
    "actions",
    "compare",
    "check",
    "evaluate",
    "reproduce",
    "audit",
    "certify",
    "verify",
    "serve",
)


class _Commands(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return [name for name in dict.fromkeys([*_ORDER, *self.commands]) if name in self.commands]

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            try:
                return super().main(*arguments, **options)
            finally:
                sys.stdout.flush()
        except OSError as error:
            # Commands report their own files. What is left, with no file's name, is standard output.
            if error.filename is not None or error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO):
                raise
            _drop_output()
            labelled("Error", f"Cannot write to standard output: {error.strerror}.", "bold red")
            sys.exit(2)

    def invoke(self, ctx: Any) -> Any:
        seen: set[str] = set()

        def show(message: Warning | str, *_: Any, **__: Any) -> None:
            if str(message) not in seen:
                seen.add(str(message))
                labelled("Warning", message, "bold yellow")

        try:
            with warnings.catch_warnings(), progress_bar(hidden=True):  # commands draw their own
                warnings.simplefilter("always", MonocfWarning)
                warnings.showwarning = show
                return super().invoke(ctx)
        except MonocfError as error:
            labelled("Error", error, "bold red")
            raise typer.Exit(2) from None
        except BrokenPipeError:
            _drop_output()
            raise typer.Exit(141) from None  # What a shell reports for other tools that are cut short by `head`.


def _drop_output() -> None:
    """Python flushes standard output once more as it exits, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


app = typer.Typer(
    cls=_Commands,
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"monocf {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """The smallest changes that turn a model's no into a yes, with proof. New here? Run `monocf demo`."""
