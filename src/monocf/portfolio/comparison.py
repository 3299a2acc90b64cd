"""`compare`: whose decision a challenger changes, and how much of the advice already given it honours."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from monocf.arrays import Bools, Ints
from monocf.decision.intake import TakenRows, take_in
from monocf.errors import ModelError, SettingError
from monocf.frames.columns import Masked, column_of
from monocf.frames.ids import with_ids
from monocf.frames.table import Cells, Records, Table, cells_of, find, spellings
from monocf.problem.problem import Problem
from monocf.results.display import Line, Tabular
from monocf.results.explanations import ALREADY, ERROR, UNREADABLE, Batch, batch_of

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
            "message": column_of(map(self._messages.get, range(len(self._answers))), str),
        }
        return with_ids(columns, self._ids, self._library)


def compare(
    problem: Problem,
    challenger: Problem,
    rows: Any,
    k: int | None,
    max_changes: int | None,
    time_limit: float | None,
    threads: int | None,
) -> Comparison:
    outcomes = [{x.model.classes[x.model.desired]} for x in (problem.decision, challenger.decision)]
    if set(problem.decision.model.classes) == set(challenger.decision.model.classes) and outcomes[0] != outcomes[1]:
        raise SettingError(
            f"The desired outcome is {problem.settings.desired!r}, and the challenger's is "
            f"{challenger.settings.desired!r}, of the same classes. Expected the same one."
        )
    table = problem.table(rows)
    taken = take_in(challenger.decision, table)
    batch = batch_of(problem.explain(table, k, max_changes, "exact", threads, time_limit))
    for row in np.flatnonzero(batch.status == ERROR)[:1].tolist():
        raise ModelError(batch.messages[row])
    unread, row = np.isin(np.arange(len(table)), list(taken.faults)), batch.found.row
    holds = _still_accepted(batch, table, taken) & ~unread[row]
    advised, cheapest = np.unique(row, return_index=True)
    first = np.zeros(len(table), dtype=bool)
    first[advised] = holds[cheapest]
    answers, holding = np.bincount(row, minlength=len(table)), np.bincount(row[holds], minlength=len(table))
    messages = {at: f"For the challenger: {fault}" for at, fault in taken.faults.items()}
    return Comparison(
        table.library,
        batch.ids,
        Masked(batch.status == ALREADY, batch.status == UNREADABLE),
        Masked(_accepted(taken), unread),
        Masked(first, (answers == 0) | unread),
        answers,
        holding,
        messages | {at: batch.messages[at] for at in np.flatnonzero(batch.status == UNREADABLE).tolist()},
    )


def _accepted(taken: TakenRows) -> Bools:
    accepted = ~np.isin(np.arange(len(taken.points)), list(taken.faults))
    original = None if taken.original is None else taken.original[accepted]
    accepted[accepted] = taken.decision.decide(taken.points[accepted], original)[1]
    return accepted


def _still_accepted(batch: Batch, table: Table | Records, taken: TakenRows) -> Bools:
    """Whether the challenger accepts each answer.

    It may read other columns, and number its categories otherwise. So an answer is written out as a new application,
    with the cells that follow from it, and the challenger reads that as it would any other.
    """
    ours, theirs, found = batch.schema, taken.decision.schema, batch.found
    cells = {name: cells_of(column) for name, column in find(table, theirs.stored).items()}
    after = found.points(ours, batch.rows)
    differs = (after != batch.rows[found.row]) & ~(np.isnan(after) & np.isnan(batch.rows[found.row]))
    spelt = {ours.index[x]: name for x, name in spellings(Records([cells]), [], list(ours.index)).items()}
    holds = np.zeros(len(after), dtype=bool)
    for start in range(0, len(after), _ANSWERS_A_CALL):
        part = slice(start, start + _ANSWERS_A_CALL)
        records = [{name: column[row] for name, column in cells.items()} for row in found.row[part].tolist()]
        for at, name in spelt.items():
            for answer in np.flatnonzero(differs[part, at]).tolist():
                records[answer][name] = ours.columns[at].decode(after[start + answer, at])
        holds[part] = _accepted(take_in(taken.decision, Records(records)))
    return holds
