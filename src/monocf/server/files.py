"""Uploads and downloads, through the same readers and writers as the command line."""

import math
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from monocf.decision.intake import take_in, unfamiliar_blanks
from monocf.errors import DataError, MonocfWarning
from monocf.explainer.core import Explainer, problem_of
from monocf.explainer.rows import row_batches
from monocf.features.feature import Level
from monocf.frames.ids import ids_of
from monocf.frames.table import Table, cells_of
from monocf.server import bounds
from monocf.server.bounds import Refusal
from monocf.server.messages import Format, TableReply, TableRow
from monocf.tables import PANDAS_INDEX, ReadOptions, write_table
from monocf.tables.cells import BROKEN

_heard: ContextVar[list[str]] = ContextVar("heard")


@contextmanager
def warnings_kept_from_the_log() -> Iterator[None]:
    """A reader's warning may quote a cell. It goes to whoever sent the file, and other warnings go nowhere."""

    def keep(message: Warning | str, *_: Any, **__: Any) -> None:
        if isinstance(message, MonocfWarning):
            _heard.get([]).append(str(message))

    with warnings.catch_warnings():
        warnings.simplefilter("always", MonocfWarning)
        warnings.showwarning = keep
        yield


@contextmanager
def heard_warnings() -> Iterator[list[str]]:
    """Those that this request raises meanwhile."""
    heard: list[str] = []
    listening = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(listening)


def read_file(explainer: Explainer, source: str | Path, options: ReadOptions, keep_all: bool = False) -> pl.DataFrame:
    """`keep_all` keeps the columns that the decision does not read, for a notice's template."""
    batches: Any = row_batches(explainer, source, options, size=bounds.FILE_ROWS + 1, keep_all=keep_all)
    with closing(batches):
        table: pl.DataFrame = next(batches)
    if len(table) > bounds.FILE_ROWS:
        message = f"The table has more than {bounds.FILE_ROWS:,} rows. Split it, or use `monocf explain`."
        raise Refusal(413, message, "body")
    return table


def read_upload(
    explainer: Explainer, body: bytes, options: ReadOptions, keep_all: bool = False
) -> tuple[pl.DataFrame, list[str]]:
    """The table, and the readers' warnings."""
    with heard_warnings() as heard, tempfile.TemporaryDirectory(prefix="monocf-") as folder:
        path = Path(folder, "upload")
        path.write_bytes(body)
        try:
            return read_file(explainer, path, options, keep_all), heard
        except DataError as error:
            message = str(error).replace(repr(str(path)), "the file")
            raise Refusal(422, message[0].upper() + message[1:], "body") from None


def id_column(explainer: Explainer, table: pl.DataFrame) -> str | None:
    return next((name for name in (problem_of(explainer).settings.id, PANDAS_INDEX) if name in table.columns), None)


def list_rows(explainer: Explainer, frame: pl.DataFrame, heard: list[str]) -> TableReply:
    """Each cell as the model reads it or, where it cannot, as the file has it."""
    problem, table = problem_of(explainer), Table.wrap(frame)
    decision, points, faults, _ = take_in(problem.decision, table, problem.limits)
    readable = np.delete(np.arange(len(table)), list(faults))
    accepted = dict(zip(readable.tolist(), decision.decide(points[readable])[1].tolist(), strict=True))
    columns = {}
    for column in (column for column in decision.schema.columns if column.name in table.names):
        values, bad = column.encode(table[column.name])
        cells = zip(values.tolist(), bad.tolist(), cells_of(table[column.name]), strict=True)
        columns[column.name] = [_cell(str(raw) if is_bad else column.decode(x)) for x, is_bad, raw in cells]
    rows = [
        TableRow(
            "" if id is None else str(id),
            accepted.get(at),
            {name: cells[at] for name, cells in columns.items()},
            faults.get(at),
        )
        for at, id in enumerate(cells_of(ids_of(table, problem.settings.id)))
    ]
    return TableReply(
        rows,
        [*heard, *dict.fromkeys(unfamiliar_blanks(decision, points[readable]).values())],
        id_column(explainer, frame),
    )


def _cell(cell: Level | None) -> Level | None:
    # JSON has no infinity, and null would turn the cell into a missing one.
    if isinstance(cell, float) and math.isinf(cell):
        return str(cell)
    return "unreadable" if isinstance(cell, str) and cell.startswith(BROKEN) else cell


def file_bytes(frame: pl.DataFrame, format: Format) -> bytes:
    with tempfile.TemporaryDirectory(prefix="monocf-") as folder:
        write_table(frame, path := Path(folder, f"results.{format}"))
        return path.read_bytes()
