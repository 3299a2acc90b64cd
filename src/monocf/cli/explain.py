"""`monocf explain`."""

import os
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from monocf import __version__
from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, out, progress, say
from monocf.errors import SettingError, suggest

if TYPE_CHECKING:
    from monocf.explainer.core import Explainer


@app.command()
@common.reads_tables
def explain(
    model: common.ExplainerFile,
    rows: common.Rows,
    output: Annotated[
        Path | None,
        typer.Option(
            "-o", "--output", metavar="FILE", help="A .csv, .tsv, .parquet, .jsonl or .xlsx file, or - to pipe CSV."
        ),
    ] = None,
    k: Annotated[str, typer.Option("-k", metavar="N|all", help="How many answers a row gets at most.")] = "5",
    max_changes: common.MaxChanges = "3",
    method: Annotated[str, typer.Option(metavar="NAME", help="exact, mbc or gcf.")] = "exact",
    all_corners: Annotated[
        bool, typer.Option("--all-corners", help="Allow several answers that change the same features.")
    ] = False,
    lock: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Hold a feature fixed in this run. May be repeated.")
    ] = None,
    features: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="Limits for this run, written as in a spec.")
    ] = None,
    diagnose: Annotated[
        bool, typer.Option("--diagnose", help="Where nothing works, say what blocks the row and what would help.")
    ] = False,
    reasons: Annotated[bool, typer.Option("--reasons", help="Add the principal reasons for each refusal.")] = False,
    ranges: Annotated[
        bool | None,
        typer.Option(
            "--ranges/--no-ranges",
            help="With -o: add each number's lowest and highest proved value, or save time by proving none for advice.",
            show_default=False,
        ),
    ] = None,
    show: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Print only the first N rows. All are counted.")
    ] = None,
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    resume: Annotated[bool, typer.Option("--resume", help="Finish a run with -o that was cut short.")] = False,
    batch_size: Annotated[
        int, typer.Option(metavar="N", min=1, help="How many rows to hold in memory, and to save at a time.")
    ] = 20_000,
    *,
    options: common.Reading,
) -> None:
    """Find the cheapest changes that get each rejected row accepted.

    Prints advice to read, or with -o writes a table with one row for each answer. Exits 1 if any row has the status
    `error`.
    """
    from monocf.tables import count_rows, file_digest

    search: dict[str, Any] = {
        "k": common.count_or_all("-k", k),
        "max_changes": common.count_or_all("--max-changes", max_changes),
        "method": method,
        "time_limit": common.seconds_or_none(time_limit),
        "effort": common.count_or_all("--effort", effort),
        "distinct": not all_corners,
    }
    file = None if str(output) == "-" else output
    is_stream = rows == "-" or (os.path.exists(rows) and not (os.path.isfile(rows) or os.path.isdir(rows)))  # noqa: PTH110, PTH112, PTH113
    total = count_rows(rows)
    if resume and (file is None or is_stream):
        raise SettingError("--resume needs -o FILE, and rows in a file: a pipe cannot be checked to be the same again.")
    if show is not None and output is not None:
        raise SettingError("--show limits what is printed, and -o writes every row instead. Give one of them.")
    if ranges is not None and output is None:
        raise SettingError("--ranges and --no-ranges are for a table, so give -o too. Printed advice has its ranges.")
    if file is not None:
        _check_file(file, total)
        common.check_destination(file, rows, model)

    from monocf.cli.jobs.explaining import Job, summary
    from monocf.cli.jobs.interrupts import interruptible
    from monocf.explainer.rows import row_batches

    explainer = common.open_explainer(model)
    search["features"] = _limits(explainer, features, lock or [])
    job = Job(explainer, {**search, "threads": threads}, diagnose, reasons, ranges)
    batches = row_batches(explainer, rows, options, size=batch_size)
    # A mistake must come to light before it can cost an earlier run its saved batches.
    first = next(batches)
    explainer.explain(first.clear(), **search)
    batches = chain([first], batches)

    # A bar would be torn by results that scroll through it.
    bar = nullcontext(lambda _: None) if file is None and out.is_terminal else progress("Explaining", total)
    with bar as move_bar, interruptible(move_bar) as advance:
        if output is None:
            counts = job.to_terminal(batches, show, advance)
        elif file is None:
            counts = job.to_stream(batches, advance)
        else:
            fingerprint = {
                "input": "a pipe" if is_stream else file_digest(rows),
                "model": file_digest(model),
                "options": repr((search, diagnose, reasons, ranges, batch_size, options)),
                "version of monocf": __version__,
            }
            counts = job.to_file(batches, file, fingerprint, resume, advance)
    if file is not None:
        say(f"Wrote {file}")
    elif output is None and show != 0:
        say()
    say(summary(counts), "bold", err if str(output) == "-" else out)
    if counts["error"]:
        raise typer.Exit(1)


def _check_file(file: Path, rows: int | None) -> None:
    from monocf.tables.writing import XLSX_ROWS, check_output

    check_output(file)
    if file.suffix.lower() == ".xlsx" and (rows or 0) >= XLSX_ROWS:
        raise SettingError(f"{rows:,} rows do not fit in an xlsx sheet. Write .csv or .parquet instead.")


def _limits(explainer: "Explainer", file: Path | None, locked: list[str]) -> dict[str, Any]:
    """This run's limits, in an order that does not depend on how they were typed."""
    from monocf.explainer.core import problem_of
    from monocf.features.feature import Feature

    limits = {}
    if file is not None:
        from monocf.cli.jobs.spec import read_limits

        limits = read_limits(file, explainer.features)
    schema = problem_of(explainer).decision.schema
    known = [schema.columns[at].name for at in schema.independent]
    for name in locked:
        if name not in known:
            raise SettingError(f"--lock names {name!r}, which is not a feature. {suggest(name, known)}")
        limits[name] = Feature("never")
    if all(feature.change == "never" for feature in {**explainer.features, **limits}.values()):
        remedy = "Lock fewer." if locked else 'In the spec, give one change = "up", "down" or "any", and fit again.'
        raise SettingError(f"No feature may change, so there is nothing to search. {remedy}")
    return dict(sorted(limits.items()))
