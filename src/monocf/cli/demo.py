"""`monocf demo`."""

from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import commands, common
from monocf.cli.app import app
from monocf.cli.terminal import say
from monocf.errors import MonocfError


@app.command()
def demo(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to leave the files.")] = Path("monocf-demo"),
    serve: Annotated[bool, typer.Option("--serve", help="Then open the result in a local web page.")] = False,
) -> None:
    """Run the whole job on synthetic loan applications.

    Leaves the tables, the spec and the explainer in a folder, and prints each command that it runs.
    """
    from monocf.cli.jobs.synthetic import in_the_way, write_files

    loans, applicants, spec, model = (
        folder / name for name in ("loans.csv", "applicants.csv", "spec.toml", "loan.mcf")
    )
    if model.is_file() and not _is_ours(model, spec):
        raise in_the_way(model)
    write_files(folder)
    say(f"Wrote synthetic loan applications, and a spec of what applicants can change, to {folder}")
    _run("fit", loans, "--spec", spec, "-o", model)
    _run("explain", model, applicants, "-k", 3, "--show", 8)
    if serve:
        from monocf.cli.serve import serve_file

        serve_file(model, rows=applicants, browse=True)
        return
    say("\nNext, ask why some cannot be helped, or start on a table of your own:")
    say("  " + common.command_line("explain", model, applicants, "--show", 8, "--diagnose", "--reasons"))
    say("  " + common.command_line("init", "DATA", "--target", "COLUMN", "--desired", "VALUE", "-o", "spec.toml"))


def _run(*words: object) -> None:
    say(f"\n$ {common.command_line(*words)}", "bold cyan")
    if status := commands()([str(word) for word in words], prog_name="monocf", standalone_mode=False):
        raise typer.Exit(status)


def _is_ours(model: Path, spec: Path) -> bool:
    """Whether an explainer was made from the spec beside it, and so can be made again."""
    from monocf.cli.jobs.spec import read_spec

    try:
        settings, explainer = read_spec(spec), common.open_explainer(model)
    except MonocfError:
        return False
    return explainer.report is not None and (explainer.features, explainer.cutoff) == (settings["features"], None)
