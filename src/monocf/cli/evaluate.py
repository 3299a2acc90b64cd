"""`monocf evaluate`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import out, progress, say

_LINES = {
    "covered": ("Rows with an answer", ",d"),
    "coverage": ("Coverage", ".1%"),
    "sim_query": ("Sim_query", ".4f"),
    "sim_data": ("Sim_data", ".4f"),
    "cost": ("Cost", ".4f"),
    "changes": ("Changes", ".2f"),
    "diversity": ("Diversity", ".3f"),
    "shared": ("Rows that all cover", ",d"),
    "shared_sim_query": ("  Sim_query", ".4f"),
    "shared_sim_data": ("  Sim_data", ".4f"),
    "shared_cost": ("  Cost", ".4f"),
    "timeouts": ("Out of time", ",d"),
    "errors": ("Errors", ",d"),
}


@app.command()
@common.reads_tables
def evaluate(
    model: common.ExplainerFile,
    rows: common.Rows,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="FILE", help="Also write a .csv, .tsv, .parquet, .jsonl or .xlsx file."),
    ] = None,
    method: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="exact, mbc or gcf. May be repeated; by default all three.")
    ] = None,
    k: Annotated[str, typer.Option("-k", metavar="N|all", help="How many answers a row gets at most.")] = "5",
    max_changes: common.MaxChanges = "3",
    tolerance: Annotated[
        float, typer.Option(metavar="SHARE", help="MBC and GCF: cases differ from this share of the range on.")
    ] = 0.02,
    min_share: Annotated[
        float, typer.Option(metavar="SHARE", help="MBC and GCF: drop features until this share of pairs is usable.")
    ] = 0.01,
    time_limit: common.TimeLimit = "10",
    threads: common.Threads = None,
    *,
    reading: common.Reading,
) -> None:
    """Compare exact, MBC and GCF on your own rows.

    Reports coverage, similarity to the row and to the data, cost, number of changes and diversity. Exits 1 if any row
    has the status `error`.
    """
    from dataclasses import replace

    import polars as pl

    from monocf import measures
    from monocf.advice.methods import method_for
    from monocf.case_based.cases import CaseMethod
    from monocf.explainer.rows import read_rows
    from monocf.tables import check_output, write_table

    count, cap = common.count_or_all("-k", k), common.count_or_all("--max-changes", max_changes)
    seconds = common.seconds_or_none(time_limit)
    methods = {name.lower(): method_for(name) for name in method or ("exact", "mbc", "gcf")}
    tuned = {
        name: replace(each, tolerance=tolerance, min_share=min_share)
        for name, each in methods.items()
        if isinstance(each, CaseMethod)
    }
    if output is not None:
        check_output(output)
        common.check_destination(output, rows, model)
    explainer = common.open_explainer(model)
    table = read_rows(explainer, rows, reading)
    with progress("Comparing"):
        chosen = list((methods | tuned).values())
        results = measures.evaluate(
            explainer, table, chosen, k=count, max_changes=cap, threads=threads, time_limit=seconds
        )
    results = results.with_columns(method=pl.Series(list(methods)))

    say(f"The model rejects {results['queries'][0]:,} of {len(table):,} rows.", "bold")
    if results["queries"][0]:
        _show(results)
        for each in list(tuned.values())[:1]:
            say(explainer.explanation_cases(each, cap))
    if output is not None:
        write_table(results, output)
        say(f"Wrote {output}")
    if results["errors"].sum():
        raise typer.Exit(1)


def _show(results: Any) -> None:
    from rich import box
    from rich.table import Column, Table

    table = Table("", *(Column(name, justify="right") for name in results["method"]), box=box.SIMPLE_HEAD)
    for name, (label, form) in _LINES.items():
        if name not in ("timeouts", "errors") or results[name].sum():
            cells = ("-" if value is None else f"{value:{form}}" for value in results[name])
            table.add_row(label, *cells, end_section=name in ("diversity", "shared_cost"))
    out.print(table)
