"""`monocf certify` and `monocf verify`."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import labelled, progress, say
from monocf.errors import SettingError, counted

_WITHOUT = {"already": "accepted already", "unreadable": "unreadable"}  # rows that need no certificate


@app.command()
@common.reads_tables
def certify(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets ID.json for each refused row.")],
    save_model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the model's file, for `monocf verify`.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Remove an earlier run's certificates from DIR.")] = False,
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "60",
    *,
    options: common.Reading,
) -> None:
    """Write a proof of each refused row's cheapest answer, or that it has none. Exits 1 if one could not be made."""
    cap, seconds = common.count_or_all("--max-changes", max_changes), common.seconds_or_none(time_limit)

    from monocf.certificates.certificates import Certificate, certify_each, write_file
    from monocf.certificates.folder import staged_folder
    from monocf.explainer.core import problem_of
    from monocf.explainer.rows import read_rows

    explainer, counts = common.open_explainer(explainer_file), Counter[str]()
    if save_model is not None:
        common.check_destination(save_model, explainer_file, rows)
    table = read_rows(explainer, rows, options)

    def deliver(certificate: Certificate) -> None:
        if certificate.text is not None:
            write(str(certificate.id), certificate.text)
        elif certificate.status != "already":
            labelled("Warning", f"Row {certificate.id!r}: {certificate.message}", "bold yellow")
        counts["certified" if certificate.text else _WITHOUT.get(certificate.status, "not certified")] += 1
        advance(1)

    with staged_folder(output, replace) as write, progress("Certifying", len(table)) as advance:
        model = certify_each(problem_of(explainer), table, cap, seconds, None, deliver)
        if save_model is not None and model is not None:
            write_file(save_model, model)
    parts = "".join(f", {total:,} {kind}" for kind, total in sorted(counts.items()) if kind != "certified")
    say(f"{counted(counts.total(), 'row')}: {counts['certified']:,} certified in {output}{parts}")
    if counts["not certified"]:
        raise typer.Exit(1)


@app.command()
def verify(
    certificates: Annotated[list[str], typer.Argument(metavar="CERTIFICATE...", help="Files, or folders of them.")],
    model: Annotated[
        str, typer.Option(metavar="FILE", help="From `certify --save-model`, or XGBoost's or LightGBM's own file.")
    ],
    terms: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Reject certificates for any other limits or cutoff.")
    ] = None,
    scores: Annotated[
        str | None, typer.Option(metavar="FILE", help="A CSV file of rows and their recorded scores, for a graph.")
    ] = None,
    time_limit: Annotated[str, typer.Option(metavar="SECONDS|none", help="Reject one that takes longer.")] = "60",
) -> None:
    """Check certificates against the model's file, and print what each proves. Exits 1 unless every one holds."""
    from monocf.certificates import checker

    try:
        if not checker.verify(certificates, model, terms, say, common.seconds_or_none(time_limit) or math.inf, scores):
            raise typer.Exit(1)
    except checker.Rejected as reason:
        raise SettingError(str(reason)) from None
