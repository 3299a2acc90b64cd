"""`monocf fit`."""

from pathlib import Path
from typing import Annotated

import typer

from monocf.cli import common
from monocf.cli.app import app
from monocf.cli.terminal import progress, say
from monocf.errors import warn


@app.command()
@common.reads_tables
def fit(
    data: common.Data,
    spec: Annotated[Path, typer.Option(metavar="spec.toml", help="What may change. `monocf init` drafts one.")],
    output: Annotated[Path, typer.Option("-o", "--output", metavar="MODEL.mcf", help="Where to save the explainer.")],
    model: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="Train nothing: use this model's own file. Repeat it for a mean of folds."),
    ] = None,
    scores: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="With --model: a column of recorded scores that it must reproduce."),
    ] = None,
    *,
    options: common.Reading,
) -> None:
    """Train a monotone model, or take your own, and save its explainer.

    The saved file holds the rows of DATA, so guard it as you do them.
    """
    from monocf.cli.jobs.spec import model_files, named_columns, read_spec
    from monocf.tables import pandas_dtypes, read_table

    settings = read_spec(spec)
    common.check_destination(output, data, spec, *(model or ()), *model_files(settings))
    with progress("Reading the table"):
        table = read_table(
            data,
            options,
            names=[*named_columns(settings), *filter(None, [scores])],
            text=[settings["id"]] if "id" in settings else [],
        )
    with progress("Reading the model" if model else "Training"):
        from monocf.cli.jobs.building import build
        from monocf.explainer.core import problem_of
        from monocf.problem.cautions import held_by_rules

        explainer, description = build(table, settings, model or (), scores, pandas_dtypes(data) if model else {})
        explainer.save(output)
    say("\n".join(description))
    if explainer.lasting is not None:
        say(str(explainer.lasting))
    held = held_by_rules(problem_of(explainer).decision, problem_of(explainer).limits)
    changeable = [
        f"{name} (held by rules in {1 - held[name][0]:.0%} of the cases)" if name in held else f"{name} ({x.change})"
        for name, x in explainer.features.items()
        if x.change != "never"
    ]
    say(f"May change: {', '.join(changeable) or 'nothing'}")
    say(f"Saved {output}")
    if not changeable:
        warn(f'There can be no advice until {spec} has a feature with change = "up", "down" or "any".')
