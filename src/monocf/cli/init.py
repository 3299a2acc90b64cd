"""`monocf init`."""

from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, progress, say
from monocf.errors import SettingError


@app.command()
@common.reads_tables
def init(
    data: common.Data,
    target: Annotated[str, typer.Option(metavar="COLUMN", help="The column with the outcome.")],
    desired: Annotated[str | None, typer.Option(metavar="VALUE", help="The outcome that people want.")] = None,
    id: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column that names the rows, if it is not spotted.")
    ] = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="spec.toml", help="By default, standard output.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")] = False,
    *,
    options: common.Reading,
) -> None:
    """Draft a spec for a table.

    It lists every column with its kind, its range and suggested limits. All are fixed until you say otherwise.
    """
    from monocf.cli.jobs.draft import draft_spec
    from monocf.tables import atomic_path, read_table

    if output is not None:
        common.check_destination(output, data)
    with progress("Reading the table"):
        table = read_table(data, options, names=[target], text=[] if id is None else [id])
        text = draft_spec(table, target, desired, id)
    if output is None:
        say(text.rstrip())
        return
    with atomic_path(output) as temporary:
        if not force and output.exists() and output.read_bytes() != text.encode():
            raise SettingError(f"{output} exists, and may hold your edits. Choose another name, or pass --force.")
        temporary.write_bytes(text.encode())
    reading = [f"--{name.replace('_', '-')}={given}" for name, given in vars(options).items() if given is not None]
    say(f'Wrote {output}. In it, replace "never" by "up", "down" or "any" for what people can change. Then:', None, err)
    say("  " + common.command_line("fit", data, "--spec", output, "-o", "model.mcf", *reading), "bold", err)
