"""`monocf certify` and `monocf verify`."""

import math
from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import labelled, progress, say
from monocf.errors import SettingError

_BATCH = 50


@app.command()
@common.reads_tables
def certify(
    explainer_file: common.ExplainerFile,
    rows: common.Rows,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="Gets ID.json for each refused row.")],
    save_model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write the model's own file, for `monocf verify`.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Remove an earlier run's certificates from DIR.")] = False,
    max_changes: common.MaxChanges = "3",
    time_limit: common.TimeLimit = "60",
    *,
    options: common.Reading,
) -> None:
    """Write a proof of each refused row's cheapest answer, or that it has none. Exits 1 if one could not be made."""
    cap, seconds = common.count_or_all("--max-changes", max_changes), common.seconds_or_none(time_limit)

    from monocf.certificates.folder import staged_folder
    from monocf.explainer.rows import row_batches
    from monocf.tables import PANDAS_INDEX, count_rows

    explainer, counts = common.open_explainer(explainer_file), Counter[str]()
    with staged_folder(output, replace) as write, progress("Certifying", count_rows(rows)) as advance:
        for batch in row_batches(explainer, rows, options, size=_BATCH):
            # Rows without an id are named by their position in the file, and not in the batch.
            named = batch if PANDAS_INDEX in batch.columns else batch.with_row_index(PANDAS_INDEX, counts.total())
            certificates = explainer.certify(named, cap, time_limit=seconds)
            if save_model is not None and not counts:
                common.check_destination(save_model, explainer_file, rows)
                certificates.save_model(save_model)
            for certificate in certificates:
                if certificate.text is not None:
                    write(str(certificate.id), certificate.text)
                    counts["certified"] += 1
                    continue
                kind = {"already": "accepted already", "unreadable": "unreadable"}.get(certificate.status)
                counts[kind or "not certified"] += 1
                if certificate.status != "already":
                    labelled("Warning", f"Row {certificate.id!r}: {certificate.message}", "bold yellow")
            advance(len(batch))
    parts = "".join(f", {total:,} {kind}" for kind, total in sorted(counts.items()) if kind != "certified")
    noun = "row" if counts.total() == 1 else "rows"
    say(f"{counts.total():,} {noun}: {counts['certified']:,} certified in {output}{parts}")
    if counts["not certified"]:
        raise typer.Exit(1)


@app.command()
def verify(
    certificates: Annotated[list[str], typer.Argument(metavar="CERTIFICATE...", help="Files, or folders of them.")],
    model: Annotated[
        str, typer.Option(metavar="FILE", help="XGBoost's JSON file, LightGBM's text file, or a points table as CSV.")
    ],
    terms: Annotated[
        str | None, typer.Option(metavar="FINGERPRINT", help="Reject certificates for any other limits or cutoff.")
    ] = None,
    time_limit: Annotated[str, typer.Option(metavar="SECONDS|none", help="Reject one that takes longer.")] = "60",
) -> None:
    """Check certificates against the model's own file, and print what each proves. Exits 1 unless every one holds."""
    from monocf.certificates import checker

    try:
        if not checker.verify(certificates, model, terms, say, common.seconds_or_none(time_limit) or math.inf):
            raise typer.Exit(1)
    except checker.Rejected as reason:
        raise SettingError(str(reason)) from None
