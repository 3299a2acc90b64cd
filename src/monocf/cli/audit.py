"""`monocf audit`."""

from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, progress, say
from monocf.errors import SettingError


@app.command()
@common.reads_tables
def audit(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    by: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN", help="Compare the groups of this column, which the model need not read. Repeatable."
        ),
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The report.")] = Path(
        "audit.html"
    ),
    json: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="The figures. By default they go beside the report.")
    ] = None,
    reference: Annotated[
        list[str] | None,
        typer.Option(metavar="[COLUMN=]GROUP", help="Measure adverse impact against this group. Repeatable."),
    ] = None,
    actions: Annotated[int, typer.Option(metavar="N", min=0, help="How many common actions to report.")] = 5,
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    *,
    options: common.Reading,
) -> None:
    """Report who has recourse and at what cost, by group, as one HTML page and as JSON."""
    cap, seconds, points = common.search_limits(max_changes, time_limit, effort)
    groups = dict(_column_and_group(given, by or []) for given in reference or ())
    _check_output("--output", output, (".html", ".htm"), explainer_file, rows)
    json = json or output.with_suffix(".json")
    _check_output("--json", json, (".json",), explainer_file, rows)

    from monocf.audit.audit import audit
    from monocf.explainer.core import problem_of
    from monocf.explainer.rows import read_rows

    explainer = common.open_explainer(explainer_file)
    table = read_rows(explainer, rows, options, by or ())
    with progress("Auditing"):
        files = {"explainer": explainer_file.name, "rows": Path(rows).name}
        result = audit(
            problem_of(explainer).with_effort(points), table, by, cap, seconds, threads, groups, actions, files
        )
    result.save(output)
    result.save(json)
    say(result)
    say(f"Wrote {output} and {json}.", "dim", err)
    if result.to_dict()["overall"]["statuses"]["error"]:
        raise typer.Exit(1)


def _column_and_group(given: str, by: list[str]) -> tuple[str, str]:
    """A group's own name may hold an equals sign, as ">=65" does."""
    for column in by:
        if given.startswith(f"{column}="):
            return column, given.removeprefix(f"{column}=")
    if len(set(by)) != 1:
        raise SettingError(f"--reference is {given!r}. Expected COLUMN=GROUP, with a column that --by names.")
    return by[0], given


def _check_output(option: str, path: Path, suffixes: tuple[str, ...], *inputs: str | Path) -> None:
    """Before the search, which may be long."""
    if path.suffix.lower() not in suffixes:
        raise SettingError(f"{option} is {str(path)!r}. Expected a name that ends in {suffixes[0]}.")
    common.check_destination(path, *inputs)
