"""`compare`: whose decision a challenger changes, and how much of the advice already given it honours."""

from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.intake import TakenRows, take_in
from monocf.errors import ModelError, SettingError
from monocf.features.schema import Schema
from monocf.frames.columns import Masked, column_of
from monocf.frames.ids import ids_of, with_ids
from monocf.frames.table import Cells, Records, Table, cells_of, find, spellings
from monocf.portfolio.sent import read_sent
from monocf.predictor.original import some_of
from monocf.problem.problem import Problem
from monocf.results.display import Line, Tabular
from monocf.results.explanations import ALREADY, ERROR, UNREADABLE, batch_of

_ANSWERS_A_CALL = 10_000


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Tabular):
    """Two decisions on the same rows. Print it for a summary."""

    _library: str
    # By row
    _ids: Cells
    _before: Masked
    _after: Masked
    _holds: Masked  # of the cheapest answer
    _answers: Ints
    _holding: Ints
    _lapsed: dict[int, str] | None  # the ranks of the answers that were sent, and no longer hold
    _messages: dict[int, str]

    def __repr__(self) -> str:
        counts = self.counts()
        lines = [
            f"Accepted by both: {counts['both_accept']:,}. Refused by both: {counts['both_refuse']:,}.",
            f"The challenger accepts {counts['newly_accepted']:,} who were refused, "
            f"and refuses {counts['newly_refused']:,} who were accepted.",
        ]
        if advised := counts["advised"]:
            held = counts["advice_holds"]
            share = held / advised
            lines.append(f"The cheapest answer still holds for {held:,} of {advised:,} advised rows ({share:.1%}).")
        if (answers := counts["answers"]) > advised:
            held = counts["answers_holding"]
            lines.append(f"Of all answers, {held:,} of {answers:,} still hold ({held / answers:.1%}).")
        if counts["unreadable"]:
            lines.append(f"Unreadable by one or both, and left out: {counts['unreadable']:,}.")
        return "\n".join(lines)

    def _lines(self) -> list[Line]:
        return [{"figure": name.replace("_", " "), "count": f"{count:,}"} for name, count in self.counts().items()]

    def counts(self) -> dict[str, int]:
        """The figures of the summary. Rows that either decision cannot read count only as `unreadable`."""
        known, before, after = ~(self._before.null | self._after.null), self._before.values, self._after.values
        flags = {
            "both_accept": before & after,
            "both_refuse": ~before & ~after,
            "newly_accepted": ~before & after,
            "newly_refused": before & ~after,
            "advised": self._answers > 0,
            "advice_holds": self._holds.values,
            "answers": self._answers,
            "answers_holding": self._holding,
        }
        return {**{name: int(x[known].sum()) for name, x in flags.items()}, "unreadable": int((~known).sum())}

    def to_frame(self) -> Any:
        """One row for each input row, in its library. `advice_holds` is null where no advice was given."""
        columns = {
            "accepted_before": self._before,
            "accepted": self._after,
            "advice_holds": self._holds,
            "answers": self._answers,
            "answers_holding": Masked(self._holding, self._after.null),
        }
        for name, texts in (("ranks_lapsed", self._lapsed), ("message", self._messages)):
            if texts is not None:
                columns[name] = column_of(map(texts.get, range(len(self._answers))), str)
        return with_ids(columns, self._ids, self._library)


def compare(
    problem: Problem,
    challenger: Problem,
    rows: Any,
    k: int | None,
    max_changes: int | None,
    time_limit: float | None,
    threads: int | None,
    advice: Any = None,
) -> Comparison:
    """`advice` is what was sent. Without it, the rows are explained afresh."""
    outcomes = [{x.model.classes[x.model.desired]} for x in (problem.decision, challenger.decision)]
    if set(problem.decision.model.classes) == set(challenger.decision.model.classes) and outcomes[0] != outcomes[1]:
        raise SettingError(
            f"The desired outcome is {problem.settings.desired!r}, and the challenger's is "
            f"{challenger.settings.desired!r}, of the same classes. Expected the same one."
        )
    table = problem.table(rows)
    taken = take_in(challenger.decision, table)
    if advice is None:
        given = _searched(problem, table, k, max_changes, time_limit, threads)
    else:
        given = _as_sent(problem, table, advice)
    unread, row = np.isin(np.arange(len(table)), list(taken.faults)), given.row
    holds = _still_accepted(given, table, taken) & ~unread[row]
    advised, cheapest = np.unique(row, return_index=True)
    first = np.zeros(len(table), dtype=bool)
    first[advised] = holds[cheapest]
    answers, holding = np.bincount(row, minlength=len(table)), np.bincount(row[holds], minlength=len(table))
    messages = {at: f"For the challenger: {fault}" for at, fault in taken.faults.items()}
    lapsed = None if given.rank is None else _ranks_by_row(row, given.rank, ~holds & ~unread[row])
    return Comparison(
        table.library,
        ids_of(table, problem.settings.id),
        Masked(given.accepted, np.isin(np.arange(len(table)), list(given.faults))),
        Masked(_accepted(taken), unread),
        Masked(first, (answers == 0) | unread),
        answers,
        holding,
        lapsed,
        messages | given.faults,
    )


class _Given(NamedTuple):
    """What the standing decision said."""

    schema: Schema
    # By row
    points: Floats
    accepted: Bools
    faults: dict[int, str]
    # By answer
    row: Ints
    after: Floats
    rank: Ints | None = None  # where the advice is what was sent


def _searched(
    problem: Problem,
    table: Table | Records,
    k: int | None,
    max_changes: int | None,
    time_limit: float | None,
    threads: int | None,
) -> _Given:
    batch = batch_of(problem.explain(table, k, max_changes, "exact", threads, time_limit))
    for row in np.flatnonzero(batch.status == ERROR)[:1].tolist():
        raise ModelError(batch.messages[row])
    faults = {at: batch.messages[at] for at in np.flatnonzero(batch.status == UNREADABLE).tolist()}
    after = batch.found.points(batch.schema, batch.rows)
    return _Given(batch.schema, batch.rows, batch.status == ALREADY, faults, batch.found.row, after)


def _as_sent(problem: Problem, table: Table | Records, advice: Any) -> _Given:
    decision, points, faults, original = take_in(problem.decision, table, problem.limits)
    readable = ~np.isin(np.arange(len(points)), list(faults))
    scores, accepted = np.full(len(points), np.nan), np.zeros(len(points), dtype=bool)
    scores[readable], accepted[readable] = decision.decide(points[readable], some_of(original, readable))
    ids, recorded = cells_of(ids_of(table, problem.settings.id)), f"{problem.settings.output_name}_before"
    sent = read_sent(advice, decision.schema, ids, scores, recorded)
    kept = readable[sent.row]
    row, rank, changes = sent.row[kept], sent.rank[kept], sent.changes[kept]
    after = decision.schema.follow(points[row], np.where(np.isnan(changes), points[row], changes))
    return _Given(decision.schema, points, accepted, faults, row, after, rank)


def _ranks_by_row(row: Ints, rank: Ints, chosen: Bools) -> dict[int, str]:
    pairs = zip(row[chosen].tolist(), rank[chosen].tolist(), strict=True)
    return {at: "; ".join(str(rank) for _, rank in own) for at, own in groupby(pairs, key=itemgetter(0))}


def _accepted(taken: TakenRows) -> Bools:
    accepted = ~np.isin(np.arange(len(taken.points)), list(taken.faults))
    original = None if taken.original is None else taken.original[accepted]
    accepted[accepted] = taken.decision.decide(taken.points[accepted], original)[1]
    return accepted


def _still_accepted(given: _Given, table: Table | Records, taken: TakenRows) -> Bools:
    """Whether the challenger accepts each answer.

    It may read other columns, and number its categories otherwise. So an answer is written out as a new application,
    with the cells that follow from it, and the challenger reads that as it would any other.
    """
    ours, theirs, before, after = given.schema, taken.decision.schema, given.points[given.row], given.after
    cells = {name: cells_of(column) for name, column in find(table, theirs.stored).items()}
    differs = (after != before) & ~(np.isnan(after) & np.isnan(before))
    spelt = {ours.index[x]: name for x, name in spellings(Records([cells]), [], list(ours.index)).items()}
    holds = np.zeros(len(after), dtype=bool)
    for start in range(0, len(after), _ANSWERS_A_CALL):
        part = slice(start, start + _ANSWERS_A_CALL)
        records = [{name: column[row] for name, column in cells.items()} for row in given.row[part].tolist()]
        for at, name in spelt.items():
            for answer in np.flatnonzero(differs[part, at]).tolist():
                records[answer][name] = ours.columns[at].decode(after[start + answer, at])
        holds[part] = _accepted(take_in(taken.decision, Records(records)))
    return holds
