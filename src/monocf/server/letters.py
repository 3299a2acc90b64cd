"""The notice for one row of a table, as `monocf notices` writes it."""

from pathlib import Path
from typing import NamedTuple

import polars as pl

from monocf.errors import SettingError
from monocf.explainer.core import Explainer, problem_of
from monocf.notices.notices import NoticeWriter
from monocf.server import bounds
from monocf.server.batches import time_left
from monocf.server.bounds import Refusal
from monocf.server.files import heard_warnings, id_column
from monocf.server.messages import NoticeReply
from monocf.tables import PANDAS_INDEX
from monocf.wording.catalogue import Wording


class Stationery(NamedTuple):
    """What the operator chose for letters."""

    template: Path | None
    wording: Wording | None


def notice(explainer: Explainer, stationery: Stationery, table: pl.DataFrame, at: int, arrived: float) -> NoticeReply:
    """The row comes from the file itself, so a notice can hold no edit, and its template gets every column."""
    if at >= len(table):
        raise Refusal(422, f"The table has {len(table):,} rows, and they are counted from 0.", "query", "row")
    row, (template, wording) = table[at], stationery
    if id_column(explainer, table) is None:
        # A position would pass for the applicant's reference.
        row = row.with_columns(pl.lit(None, pl.String).alias(PANDAS_INDEX))
    seconds = time_left(arrived + bounds.SEARCH_SECONDS)
    with heard_warnings() as heard:
        try:
            writer = NoticeWriter(problem_of(explainer), template, time_limit=seconds, threads=1, wording=wording)
            entry = next(iter([*writer.entries(row)]), None)
        except SettingError as error:
            raise Refusal(422, str(error).replace(str(template), "The notice's template")) from None
    if entry and entry.letter is None:
        raise Refusal(422, f"The row cannot be read. {entry.result.message}", "query", "row")
    return NoticeReply(entry.letter if entry else None, writer.fingerprint, heard)
