"""From rows to notices: each refused row's reasons and advice, as a letter and as lines of the table of codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, overload

import narwhals as nw
import numpy as np

from monocf.errors import warn
from monocf.frames.table import Records, Table, cells_of
from monocf.notices.folder import Entry, write_folder
from monocf.notices.template import Template
from monocf.persistence.archive import fingerprint
from monocf.problem.problem import Overrides, Problem
from monocf.problem.settings import count
from monocf.reasons.reasons import Reason, RowReasons, principal_reasons
from monocf.results.explanations import IMPOSSIBLE, STATUSES, batch_of


@dataclass(frozen=True)
class Notice:
    """The letter for one refused row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        html: The letter, as one page.
        reasons: The reasons that it gives.
    """

    id: Any
    html: str
    reasons: tuple[Reason, ...]


class Notices(Sequence[Notice]):
    """One `Notice` for each refused row, in input order."""

    def __init__(self, entries: Sequence[Entry], fingerprint: str) -> None:
        self._entries, self._fingerprint = entries, fingerprint
        self._notices = [Notice(x.result.id, x.letter, x.result.reasons) for x in entries if x.letter is not None]

    def __len__(self) -> int:
        return len(self._notices)

    @overload
    def __getitem__(self, index: int) -> Notice: ...
    @overload
    def __getitem__(self, index: slice) -> list[Notice]: ...
    def __getitem__(self, index: int | slice) -> Notice | list[Notice]:
        return self._notices[index]

    def __repr__(self) -> str:
        return f"<{len(self):,} notice{'s' * (len(self) != 1)} of the decision {self._fingerprint}>"

    def save(self, folder: str | PathLike[str], *, replace: bool = False) -> None:
        """Write `<id>.html` for each notice, and `codes.csv`. `replace` removes an earlier run's from the folder."""
        write_folder([self._entries], Path(folder), self._fingerprint, replace)


class NoticeWriter:
    """The arguments are those of `Explainer.notices`. `features` has limits on advice, as for `explain`."""

    def __init__(
        self,
        problem: Problem,
        template: str | PathLike[str] | None = None,
        max_reasons: int | None = 4,
        max_advice: int = 3,
        reference: str = "all",
        max_changes: int | None = 3,
        time_limit: float | None = 10,
        threads: int | None = None,
        features: Overrides = None,
    ) -> None:
        self.problem, self.template, self.fingerprint = problem, Template(template), fingerprint(problem)
        self._reasons = count("max_reasons", max_reasons), reference
        self._search = max_advice and count("max_advice", max_advice), max_changes, "exact", threads, time_limit
        self._advises = max_advice != 0 and bool(problem.limits_with(features)[1])
        self._features, today = features, date.today()
        self._shared = {"date": today, "date_in_words": f"{today.day} {today:%B %Y}", "fingerprint": self.fingerprint}

    def notices(self, rows: Any) -> Notices:
        return Notices(list(self.entries(rows)), self.fingerprint)

    def entries(self, rows: Any, start: int = 0, numbered: bool = False) -> Iterator[Entry]:
        """One for each row that is refused or unreadable. Rows count from `start`, and `numbered` makes that the id."""
        problem, table = self.problem, self.problem.table(rows)
        results = principal_reasons(problem, table, *self._reasons, fall_back=True)
        statuses, advice = self._advice(table)
        cells = {name: cells_of(table[name]) for name in table.names} if "row" in self.template.variables else {}
        cautions: dict[str, None] = {}
        for at, result in enumerate(results):
            result = replace(result, id=start + at) if numbered else result
            if result.status == "unreadable":
                cautions["Some rows cannot be read, and get no letter. The table of codes says which, and why."] = None
                yield Entry(start + at, result, "unreadable", None)
            elif result.status == "refused":
                values = {
                    **self._shared,
                    "id": result.id,
                    "probability": result.probability,
                    "score": result.score,
                    "reasons": [_shown(reason) for reason in result.reasons],
                    "advice": advice[at],
                    "status": statuses[at],
                    "row": {name: column[at] for name, column in cells.items()},
                }
                cautions |= dict.fromkeys(self._cautions(result))
                yield Entry(start + at, result, statuses[at], self.template.render(values))
        for caution in cautions:
            warn(caution)

    def _advice(self, table: Table | Records) -> tuple[list[str], list[list[str]]]:
        """Each row's status and sentences. The frame gives them many times faster than an object for each answer."""
        advice: list[list[str]] = [[] for _ in range(len(table))]
        if not self._advises:
            return ["refused"] * len(table), advice
        explanations = self.problem.explain(table, *self._search, features=self._features)
        batch, sentences = batch_of(explanations), nw.from_native(explanations.to_frame())["advice"].drop_nulls()
        for row, sentence in zip(batch.found.row.tolist(), sentences.to_list(), strict=True):
            advice[row].append(sentence)
        statuses = [STATUSES[status] for status in batch.status.tolist()]
        # A template says of "impossible" that nothing would have passed.
        for row in np.flatnonzero((batch.status == IMPOSSIBLE) & (batch.attainable != 0)).tolist():
            statuses[row] = "held_back" if batch.attainable[row] == 1 else "not_found"
        return statuses, advice

    def _cautions(self, result: RowReasons) -> Iterator[str]:
        if not result.reasons:
            yield "Some letters give no reason, since no factor stands out. The table of codes says which."
        codes = self.problem.settings.reason_codes
        for name in (reason.name for reason in result.reasons if codes and reason.code is None):
            what = f"a missing value of {name!r}" if "code" in codes.get(name, ()) else repr(name)
            yield f"reason_codes has no code for {what}, which some letters give as a reason."


def letter_for(problem: Problem, row: Any, **options: Any) -> str | None:
    """One row's letter, or None where it is not refused. `options` are those of `NoticeWriter`."""
    notices = NoticeWriter(problem, **options).notices(problem.table_of_one(row))
    return notices[0].html if notices else None


def _shown(reason: Reason) -> dict[str, Any]:
    """A shortfall is measured against other people, so a template does not get it."""
    return {
        "code": reason.code,
        "text": reason.text,
        "label": reason.label,
        "could_turn": reason.could_turn,
        "requirement": reason.shortfall is None,
    }
