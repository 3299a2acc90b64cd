"""`monocf audit`."""

from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, progress, say
from monocf.errors import SettingError


@app.command()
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
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "10",
    threads: common.Threads = None,
    separator: common.Separator = None,
    decimal: common.Decimal = None,
    encoding: common.Encoding = None,
    header_row: common.HeaderRow = None,
    sheet: common.Sheet = None,
    format: common.Format = None,
    column_names: common.ColumnNames = None,
) -> None:
    """Report who has recourse and at what cost, by group, as one HTML page and as JSON."""
    cap, seconds = common.count_or_all("--max-changes", max_changes), common.seconds_or_none(time_limit)
    options = common.read_options(separator, decimal, encoding, header_row, sheet, format, column_names)
    _check_output("--output", output, (".html", ".htm"), explainer_file, rows)
    json = json or output.with_suffix(".json")
    _check_output("--json", json, (".json",), explainer_file, rows)

    from monocf.analysis.audit.audit import audit
    from monocf.explainer.core import problem_of
    from monocf.explainer.rows import read_rows

    explainer = common.open_explainer(explainer_file)
    table = read_rows(explainer, rows, options, by or ())
    with progress("Auditing"):
        files = {"explainer": explainer_file.name, "rows": Path(rows).name}
        result = audit(problem_of(explainer), table, by, cap, seconds, threads, files)
    result.save(output)
    result.save(json)
    say(result)
    say(f"Wrote {output} and {json}.", "dim", err)
    if result.to_dict()["overall"]["statuses"]["error"]:
        raise typer.Exit(1)


def _check_output(option: str, path: Path, suffixes: tuple[str, ...], *inputs: str | Path) -> None:
    """Before the search, which may be long."""
    if path.suffix.lower() not in suffixes:
        raise SettingError(f"{option} is {str(path)!r}. Expected a name that ends in {suffixes[0]}.")
    common.check_destination(path, *inputs)
