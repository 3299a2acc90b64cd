"""Read advice that was really sent: the table that `explain` wrote then, matched to its rows by id."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.errors import DataError, counted, suggest, warn
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.frames.table import Table, cells_of, find
from monocf.results.explanations import Explanations
from monocf.tables import match_levels, match_names

_NEW = "new_"
_SAME_SCORE = 0.006  # a spreadsheet may have kept only two decimals
# What the CSV writer puts before text that a spreadsheet would run as a formula.
_APOSTROPHE = re.compile(r"^'(?=[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


class Sent(NamedTuple):
    """By answer, in the order of the rows and then of the ranks."""

    row: Ints
    rank: Ints
    changes: Floats  # by column of the schema: the new point value, or NaN


def read_sent(advice: Any, schema: Schema, ids: list[Any], scores: Floats, score_column: str) -> Sent:
    """`ids` and `scores` are the rows' own. The advice may record the scores that they had, under `score_column`."""
    table = Table.wrap(advice.to_frame() if isinstance(advice, Explanations) else advice)
    known = find(table, [], ["id", "rank", "status", score_column])
    changed = {name[len(_NEW) :]: name for name in table.names if name.lower().startswith(_NEW)}
    if "id" not in known or not changed:
        raise DataError(
            f"The advice has the columns {', '.join(list(table.names)[:12]) or 'none'}. Expected id, and for each "
            f"feature that may change one such as {_NEW}income, as `monocf explain -o` and to_frame() give."
        )
    changes = _changes(table, changed, schema)
    is_answer = np.asarray(~np.isnan(changes).all(axis=1))
    statuses = cells_of(known["status"]) if "status" in known else []
    for line in (at for at, status in enumerate(statuses) if status == "found" and not is_answer[at]):
        raise DataError(f"Row {line + 1:,} of the advice is 'found', and changes nothing. Is a {_NEW} column missing?")
    lines, sent_ids = np.flatnonzero(is_answer), _plain(cells_of(known["id"]))
    rows = _rows_of([sent_ids[line] for line in lines], ids)
    lines, rows = lines[rows >= 0], rows[rows >= 0]
    if score_column in known:
        _check_scores(Column(score_column).encode(known[score_column])[0][lines], scores[rows], rows, ids)
    ranks = Column("rank").encode(known["rank"])[0][lines] if "rank" in known else np.full(len(lines), np.nan)
    order = np.lexsort((ranks, rows))
    rows, ranks = rows[order], ranks[order]
    places = np.arange(1, len(rows) + 1) - np.searchsorted(rows, rows)
    for at in np.flatnonzero((np.diff(rows) == 0) & (np.diff(ranks) == 0)):
        raise DataError(
            f"The advice has two answers of rank {ranks[at]:g} for {ids[rows[at]]!r}. Expected one run's results."
        )
    return Sent(rows, np.where(np.isnan(ranks), places, ranks).astype(np.int64), changes[lines[order]])


def _changes(table: Table, changed: dict[str, str], schema: Schema) -> Floats:
    features = [schema.columns[at].name for at in schema.independent]
    feature_of = {spelt: name for name, spelt in match_names(features, list(changed)).items()}
    changes = np.full((len(table), len(schema.columns)), np.nan)
    for spelt, heading in changed.items():
        cells = _plain(cells_of(table[heading]))
        if spelt not in feature_of:
            if any(cell not in (None, "") for cell in cells):
                raise DataError(f"The advice changes {spelt!r}, which is not a feature. {suggest(spelt, features)}")
            continue
        column = schema.column_named(feature_of[spelt])
        changes[:, schema.index[column.name]], bad = column.encode(cells)
        for line in np.flatnonzero(bad).tolist():
            expected = "Expected a number." if column.levels is None else suggest(str(cells[line]), column.levels)
            raise DataError(f"In row {line + 1:,} of the advice, {heading} is {str(cells[line])[:60]!r}. {expected}")
    return changes


def _rows_of(wanted: list[Any], ids: list[Any]) -> Ints:
    """The position of each id, or -1."""
    counts = Counter(ids)
    rows = np.nan_to_num(match_levels(wanted, ids), nan=-1).astype(np.int64)
    for row in (row for row in rows.tolist() if row >= 0 and counts[ids[row]] > 1):
        raise DataError(f"{counts[ids[row]]:,} rows have the id {ids[row]!r}, so its advice could be for either.")
    if unknown := list(dict.fromkeys(wanted[at] for at in np.flatnonzero(rows < 0))):
        finding = f"The rows lack {counted(len(unknown), 'id')} that the advice has, such as {unknown[0]!r}"
        if (rows < 0).all():
            raise DataError(f"{finding}, and share none with it. Expected the rows that were given this advice.")
        warn(f"{finding}. That advice is left out.")
    return rows


def _check_scores(then: Floats, now: Floats, rows: Ints, ids: list[Any]) -> None:
    """Ids that are only positions match any table at all, so the recorded scores are the one check of them."""
    differing = np.unique(rows[np.abs(then - now) > _SAME_SCORE * np.fmax(np.abs(now), 1)])
    if len(differing):
        finding = (
            f"The advice records another score than the explainer gives for {counted(len(differing), 'row')}, "
            f"such as {ids[differing[0]]!r}"
        )
        if ids == list(range(len(ids))):
            raise DataError(
                f"{finding}. The ids are only positions, so pass the same rows in the same order, and the explainer "
                "that gave the advice. If the difference is meant, take the recorded scores out of the advice."
            )
        warn(f"{finding}. Those rows have changed since, or another explainer gave the advice.")


def _plain(cells: list[Any]) -> list[Any]:
    return [_APOSTROPHE.sub("", cell) if isinstance(cell, str) else cell for cell in cells]
