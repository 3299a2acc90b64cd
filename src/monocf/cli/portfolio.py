"""`monocf actions`, `monocf compare` and `monocf ladder`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import err, progress, say
from monocf.errors import SettingError

Output = Annotated[
    Path | None,
    typer.Option("--output", "-o", metavar="FILE", help="Also write the table: .csv, .tsv, .parquet, .jsonl or .xlsx."),
]


@app.command()
@common.reads_tables
def actions(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    n: Annotated[int, typer.Option("-n", metavar="N", min=1, help="How many actions at most.")] = 5,
    output: Output = None,
    max_changes: common.MaxChanges = "3",
    max_cost: Annotated[
        float | None, typer.Option(metavar="COST", help="Count only people to whom an action costs no more.")
    ] = None,
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    *,
    options: common.Reading,
) -> None:
    """Find the few common actions that turn the most refusals."""
    cap, seconds, points = common.search_limits(max_changes, time_limit, effort)
    _check(output, explainer_file, rows)

    from monocf.explainer.rows import read_rows

    explainer = common.open_explainer(explainer_file)
    table = read_rows(explainer, rows, options)
    with progress("Searching"):
        result = explainer.actions(
            table, n, max_changes=cap, max_cost=max_cost, time_limit=seconds, threads=threads, effort=points
        )
    _report(result, output)


@app.command()
@common.reads_tables
def compare(
    explainer_file: common.ExplainerFile,
    challenger_file: Annotated[
        Path, typer.Argument(metavar="CHALLENGER.mcf", help="The decision that may replace it.")
    ],
    rows: common.Rows,
    output: Output = None,
    advice: Annotated[
        Path | None,
        typer.Option(metavar="SENT", help="The results that were sent, from `monocf explain -o`. Nothing is searched."),
    ] = None,
    k: Annotated[str, typer.Option("-k", metavar="N|all", help="How many answers each row was given.")] = "5",
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    *,
    options: common.Reading,
) -> None:
    """Show whose decision a challenger changes, and how much of the advice already given still holds."""
    answers = common.count_or_all("-k", k)
    cap, seconds, points = common.search_limits(max_changes, time_limit, effort)
    _check(output, explainer_file, challenger_file, rows, *filter(None, [advice]))

    from monocf.explainer.rows import read_rows
    from monocf.tables import read_table

    explainer, challenger = common.open_explainer(explainer_file), common.open_explainer(challenger_file)
    table = read_rows(explainer, rows, options, others=[challenger])
    sent = None if advice is None else read_table(advice, names=["id"], text=["id"])
    with progress("Comparing"):
        result = explainer.compare(
            challenger, table, answers, max_changes=cap, time_limit=seconds, threads=threads, effort=points, advice=sent
        )
    _report(result, output)


@app.command()
@common.reads_tables
def ladder(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    grade: Annotated[
        list[str], typer.Option(metavar="NAME=THRESHOLD", help="A grade and its cutoff or points. Repeat it for each.")
    ],
    output: Output = None,
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    *,
    options: common.Reading,
) -> None:
    """Find each row's cheapest way to each better grade or price."""
    cap, seconds, points = common.search_limits(max_changes, time_limit, effort)
    grades: dict[str, str] = {}
    for name, _, threshold in (map(str.strip, entry.partition("=")) for entry in grade):
        if not name or not threshold or name in grades:
            raise SettingError(f"--grade has {name!r} twice, or with no threshold. Expected such as --grade A=0.96.")
        grades[name] = threshold
    _check(output, explainer_file, rows)

    from monocf.explainer.rows import read_rows

    explainer = common.open_explainer(explainer_file)
    table = read_rows(explainer, rows, options)
    with progress("Searching"):
        result = explainer.ladder(table, grades, cap, time_limit=seconds, threads=threads, effort=points)
    _report(result, output)


def _check(output: Path | None, *inputs: str | Path) -> None:
    """Before the search, which may be long."""
    from monocf.tables import check_output

    if output is not None:
        check_output(output)
        common.check_destination(output, *inputs)


def _report(result: Any, output: Path | None) -> None:
    from monocf.tables import write_table

    say(result)
    if output is not None:
        write_table(result.to_frame(), output)
        say(f"Wrote {output}", "dim", err)
