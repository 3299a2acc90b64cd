"""`monocf reproduce`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from monocf.cli.app import app
from monocf.cli.terminal import labelled, out, progress, say


@app.command()
def reproduce(
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder with loan.csv and attrition.csv. Wine needs no file."),
    ] = None,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="OUTDIR", help="Where to write the tables and pictures.")
    ] = Path("monocf-paper"),
    repeats: Annotated[int, typer.Option(metavar="N", min=1, max=1000, help="Rounds of cross-validation.")] = 10,
    folds: Annotated[int, typer.Option(metavar="N", min=2, help="Folds in each round.")] = 5,
    seed: Annotated[int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Seeds the folds and training.")] = 0,
) -> None:
    """Rerun the experiment of the paper behind MBC, and test its claims.

    Runs MBC, GCF and exact with two and three changes, with and without monotone constraints, on Loan, Wine and
    Attrition. Writes results.csv, comparisons.csv, report.md and pictures. All three tables take a few minutes.
    """
    from monocf.paper import report
    from monocf.paper.datasets import DATASETS
    from monocf.paper.study import Study

    tables = []
    for dataset in DATASETS:
        if (table := dataset.read(data)) is not None:
            tables.append((dataset, table))
        else:
            file = f"{dataset.name}.csv"
            absent = f"it needs {file} in the folder named by --data" if data is None else f"there is no {data / file}"
            labelled("Warning", f"Skipping {dataset.name.title()}: {absent}. It is {dataset.source}.", "bold yellow")
    study = Study(tables, output, repeats, folds, seed)
    with progress("Cross-validating", len(tables) * repeats * folds) as advance:
        results, comparisons = study.measure(advance)
    with progress("Drawing"):
        study.write(results, comparisons)

    for name, group in results.groupby("dataset", sort=False):
        _show(name.title(), report.main_table(group, intervals=False))
    _show("Verdicts", report.verdict_table(comparisons, differences=False))
    say(f"Wrote {output / 'report.md'}, which explains these tables and adds intervals, and the files beside it.")


def _show(title: str, cells: list[list[Any]]) -> None:
    from rich import box
    from rich.table import Table

    table = Table(*cells[0], box=box.SIMPLE_HEAD, padding=(0, 0, 0, 0), pad_edge=False)
    for row in cells[1:]:
        table.add_row(*row)
    say(title, "bold")
    out.print(table)
