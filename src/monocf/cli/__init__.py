"""The `monocf` command."""

import io
import pkgutil
import sys
from importlib import import_module

import typer


def commands() -> typer.Typer:
    """The app with every command: each module here registers its own, and imports slow things only when it runs."""
    for module in pkgutil.iter_modules(__path__):
        import_module(f"{__name__}.{module.name}")
    from monocf.cli.app import app

    return app


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # Users' names must not crash an ASCII terminal.
    commands()(prog_name="monocf")
