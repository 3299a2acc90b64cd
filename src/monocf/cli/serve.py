"""`monocf serve`."""

import os
import sys
import webbrowser
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, out, say
from monocf.errors import MonocfError

if TYPE_CHECKING:
    from monocf.tables import ReadOptions

_HOST, _PORT = "127.0.0.1", 8000


@app.command()
@common.reads_tables
def serve(
    model: common.ExplainerFile,
    rows: Annotated[
        str | None, typer.Option(metavar="FILE", help=f"Rows for the page to offer: {common.TABLE_HELP}")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Any address but loopback needs a token in `MONOCF_TOKEN`.")
    ] = _HOST,
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = _PORT,
    workers: Annotated[
        int, typer.Option(metavar="N", min=1, max=256, help="Processes that answer requests. Each holds the explainer.")
    ] = 1,
    template: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The letter that the page prints, as for `monocf notices`.")
    ] = None,
    locale: common.Locale = None,
    wording: common.Wording = None,
    *,
    reading: common.Reading,
) -> None:
    """Serve a what-if page and an HTTP API.

    Everyone who can open the page sees the rows of `--rows`. The case base is never served.
    """
    serve_file(
        model,
        rows,
        host,
        port,
        reading,
        template=template,
        locale=locale,
        wording=wording,
        workers=workers,
    )


def serve_file(
    path: Path,
    rows: str | Path | None = None,
    host: str = _HOST,
    port: int = _PORT,
    options: "ReadOptions | None" = None,
    browse: bool = False,
    template: Path | None = None,
    locale: str | None = None,
    wording: Path | None = None,
    workers: int = 1,
) -> None:
    """Serve until interrupted. `browse` opens the page too, where a person is at a desktop."""
    if absent := [name for name in ("fastapi", "uvicorn") if find_spec(name) is None]:
        raise MonocfError(f"Serving needs {' and '.join(absent)}. In monocf's folder, run: pip install '.[serve]'")
    from monocf.server.access import TOKEN_VARIABLE, Access

    access = Access.for_address(host, os.environ)
    from monocf.server.files import read_file
    from monocf.server.running import Server, address_of, listen
    from monocf.tables import ReadOptions
    from monocf.wording.catalogue import wording_for

    explainer = common.open_explainer(path)
    table = None if rows is None else read_file(explainer, rows, options or ReadOptions(), template is not None)
    server = Server(explainer, table, access, template, wording_for(locale, wording))
    with listen(host, port) as listener, suppress(KeyboardInterrupt):
        say(f"Serving {path} at {address_of(listener)}", "bold")
        if access.token is not None:
            say(f"Callers need the token in {TOKEN_VARIABLE}, and the page asks for it.", "dim", err)

        def on_ready() -> None:
            say("Ready. Press Ctrl-C to stop.", "dim", err)
            if browse and _at_a_desktop():
                webbrowser.open(address_of(listener))

        if workers == 1:
            server.serve_until_stopped(listener, on_ready)
        else:
            server.serve_by_workers(listener, on_ready, workers)


def _at_a_desktop() -> bool:
    """Without a screen, Python would start a text browser, which takes over the terminal."""
    has_screen = sys.platform in ("win32", "darwin") or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY")))
    return has_screen and out.is_terminal
