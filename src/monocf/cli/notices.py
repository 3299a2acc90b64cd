"""`monocf notices`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import progress, say

_BATCH = 5_000


def _print_template(wanted: bool) -> None:
    if wanted:
        from monocf.notices.template import default_template

        print(default_template(), end="")
        raise typer.Exit


def _print_wording(language: str | None) -> None:
    if language is not None:
        from monocf.wording.catalogue import catalogue_text

        sys.stdout.buffer.write(catalogue_text(language).encode())  # as UTF-8, in which it will be read again
        raise typer.Exit


@app.command()
@common.reads_tables
def notices(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Where to write the letters.")],
    template: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own letter, in HTML and Jinja.")] = None,
    print_template: Annotated[
        bool,
        typer.Option("--print-template", callback=_print_template, is_eager=True, help="Print the default, and exit."),
    ] = False,
    locale: common.Locale = None,
    wording: common.Wording = None,
    print_wording: Annotated[
        str | None,
        typer.Option(metavar="en|de", callback=_print_wording, is_eager=True, help="Print that catalogue, and exit."),
    ] = None,
    pdf: Annotated[bool, typer.Option("--pdf", help="Write PDF in place of HTML. Needs the pdf extra.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Remove an earlier run's letters from DIR.")] = False,
    max_reasons: Annotated[str, typer.Option(metavar="N|all", help="How many reasons a letter gives.")] = "4",
    max_advice: Annotated[int, typer.Option(metavar="N", min=0, help="How many answers it gives. May be 0.")] = 3,
    reference: Annotated[
        str, typer.Option(metavar="all|cutoff", help="Rank reasons against all cases, or those just accepted.")
    ] = "all",
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "10",
    effort: common.Effort = "300000",
    threads: common.Threads = None,
    *,
    options: common.Reading,
) -> None:
    """Write a printable letter for each refused row, and one table of reason codes.

    Have the wording reviewed: monocf does not make a letter comply with any law.
    """
    reasons = common.count_or_all("--max-reasons", max_reasons)
    cap, seconds, points = common.search_limits(max_changes, time_limit, effort)

    from monocf.cli.jobs.explaining import has_ids
    from monocf.cli.jobs.interrupts import interruptible
    from monocf.explainer.core import problem_of
    from monocf.explainer.rows import row_batches
    from monocf.notices.folder import TABLE, write_folder
    from monocf.notices.notices import NoticeWriter
    from monocf.results.sentences import show
    from monocf.tables import count_rows
    from monocf.wording.catalogue import wording_for

    words = wording_for(locale, wording)
    explainer = common.open_explainer(explainer_file)
    writer = NoticeWriter(
        problem_of(explainer).with_effort(points),
        template,
        reasons,
        max_advice,
        reference,
        cap,
        seconds,
        threads,
        wording=words,
    )
    total = 0

    def batches() -> Iterator[Any]:
        nonlocal total
        for batch in row_batches(explainer, rows, options, size=_BATCH, keep_all=True):
            yield writer.entries(batch, total, numbered=not has_ids(explainer, batch))
            total += len(batch)
            advance(len(batch))

    with progress("Writing letters", count_rows(rows)) as move_bar, interruptible(move_bar) as advance:
        counts = write_folder(batches(), output, writer.fingerprint, replace, pdf)
    letters = counts.total() - counts["unreadable"]
    unreadable = f", {counts['unreadable']:,} unreadable" if counts["unreadable"] else ""
    say(f"{show(total, 'rows')}: {total - counts.total():,} accepted, {letters:,} refused{unreadable}")
    say(f"Wrote {show(letters, 'letters')} and {TABLE} to {output}, for the decision {writer.fingerprint}")
    if counts["error"]:
        raise typer.Exit(1)
