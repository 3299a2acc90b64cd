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
    others: Sequence[Explainer] = (),
) -> Iterator[pl.DataFrame]:
    """The columns that the explainer reads, its id column or a pandas index where the file has one, and `extra`.

    `others` are explainers whose columns are needed too, and `keep_all` keeps every column of the file.
    A broken row becomes an unreadable one, unless there are `extra` columns: nothing would check their cells.
    """
    schemas, id = [problem_of(x).decision.schema for x in (explainer, *others)], problem_of(explainer).settings.id
    needed = list(dict.fromkeys([*(name for schema in schemas for name in schema.stored), *extra]))
    names = list(dict.fromkeys([*needed, *(name for schema in schemas for name in schema.derived)]))
    text = [id, PANDAS_INDEX] if id else [PANDAS_INDEX]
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
    explainer: Explainer,
    source: str | Path,
    options: ReadOptions,
    extra: Sequence[str] = (),
    others: Sequence[Explainer] = (),
) -> pl.DataFrame:
    """The batches of `row_batches` as one frame. Cells are text unless the file is Parquet."""
    return pl.concat(row_batches(explainer, source, options, extra, others=others), rechunk=True)


def _some(names: Sequence[str]) -> str:
    return ", ".join(map(repr, names[:12])) + (", ..." if len(names) > 12 else "")
