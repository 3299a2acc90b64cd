"""Read from a file the rows that an explainer is to be asked about."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from monocf.errors import DataError, suggest
from monocf.explainer.core import Explainer, problem_of
from monocf.tables import PANDAS_INDEX, ReadOptions, read_batches


def row_batches(
    explainer: Explainer,
    source: str | Path,
    options: ReadOptions,
    extra: Sequence[str] = (),
    size: int = 50_000,
    keep_all: bool = False,
) -> Iterator[pl.DataFrame]:
    """The columns that the explainer reads, its id column or a pandas index where the file has one, and `extra`.

    `keep_all` keeps the file's other columns too.
    A broken row becomes an unreadable one, unless there are `extra` columns: nothing would check their cells.
    """
    schema, id = problem_of(explainer).decision.schema, problem_of(explainer).settings.id
    names = [*(column.name for column in schema.columns if not column.members and not column.virtual), *extra]
    needed, text = [name for name in names if name not in schema.derived], [id, PANDAS_INDEX] if id else [PANDAS_INDEX]
    # Other columns are dropped only now, since the message for an absent one looks among them for its near match.
    for batch in read_batches(source, options, names=names, text=text, lenient=not extra, batch_rows=size):
        if absent := [name for name in needed if name not in batch.columns]:
            spare = [name for name in batch.columns if name not in names and name not in text]
            hint = suggest(absent[0], spare) if spare else ""
            raise DataError(
                f"{'Standard input' if source == '-' else repr(str(source))} has no column {_some(absent)}. "
                + (hint if hint.startswith("Did") else f"It has {_some(batch.columns)}.")
            )
        yield batch if keep_all else batch[[name for name in dict.fromkeys([*text, *names]) if name in batch.columns]]


def read_rows(
    explainer: Explainer, source: str | Path, options: ReadOptions, extra: Sequence[str] = ()
) -> pl.DataFrame:
    """The batches of `row_batches` as one frame. Cells are text unless the file is Parquet."""
    return pl.concat(row_batches(explainer, source, options, extra), rechunk=True)


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
