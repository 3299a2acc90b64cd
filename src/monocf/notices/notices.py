"""From rows to notices: each refused row's reasons and advice, as a letter and as lines of the table of codes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from monocf.deadline import time_limited
from monocf.errors import counted, warn
from monocf.frames.table import cells_of
from monocf.notices.answers import Answers
from monocf.notices.folder import Entry, write_folder
from monocf.notices.pdf import pdf_maker
from monocf.notices.proofreading import Proofreader
from monocf.notices.template import Template
from monocf.persistence.archive import fingerprint
from monocf.problem.problem import Overrides, Problem
from monocf.problem.settings import count
from monocf.reasons.account import check_names, shortened
from monocf.reasons.reasons import principal_reasons
from monocf.reasons.results import Reason, columns_named, values_of
from monocf.results.display import Line, Tabular, framed, under
from monocf.results.sequence import Results
from monocf.wording.catalogue import Wording, english
from monocf.wording.vocabulary import Vocabulary

_MOST_TRIED = 8  # labels in one sentence
_LETTER_PAPER = {"US", "CA", "MX", "CL", "CO", "PH"}  # other countries use A4


@dataclass(frozen=True)
class Notice(Tabular):
    """The letter for one refused row.

    Attributes:
        id: The id column's value, else the pandas index, else the position.
        html: The letter, as one page.
        reasons: The reasons that it gives.
    """

    id: Any
    html: str
    reasons: tuple[Reason, ...]

    def to_pdf(self) -> bytes:
        """The letter as a PDF. It needs the `pdf` extra."""
        return pdf_maker()(self.html)

    def _repr_html_(self) -> str:
        return framed(self.html, f"Notice {self.id}")

    def _lines(self) -> list[Line]:
        return under({"id": self.id}, [{"code": x.code, "reason": x.text} for x in self.reasons])


class Notices(Results[Notice]):
    """One `Notice` for each refused row, in input order."""

    def __init__(self, entries: Sequence[Entry], fingerprint: str) -> None:
        self._entries, self._fingerprint = entries, fingerprint
        self._letters = [x for x in entries if x.letter is not None]

    def _count(self) -> int:
        return len(self._letters)

    def _item(self, position: int) -> Notice:
        entry = self._letters[position]
        return Notice(entry.result.id, str(entry.letter), entry.result.reasons)

    def _summary(self) -> str:
        return f"{counted(len(self), 'notice')} of the decision {self._fingerprint}"

    def __repr__(self) -> str:
        return f"<{self._summary()}>"

    def save(self, folder: str | PathLike[str], *, replace: bool = False, pdf: bool = False) -> None:
        """Write `<id>.html`, or `<id>.pdf`, for each notice, and `codes.csv`. `replace` removes an earlier run's."""
        # The entries also hold unreadable rows, which belong to the whole run and to no slice of its letters.
        entries = self._entries if len(self) == self._count() else [self._letters[at] for at in self._positions]
        write_folder([entries], Path(folder), self._fingerprint, replace, pdf)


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
        wording: Wording | None = None,
    ) -> None:
        self.problem, self.fingerprint, self.wording = problem, fingerprint(problem), wording or english()
        self.template = Template(template, self.wording.formats)
        self._reasons = count("max_reasons", max_reasons), reference
        self._search = max_advice and count("max_advice", max_advice), max_changes, "exact", threads, time_limit
        self._time_limit = time_limit
        schema, limits = problem.decision.schema, problem.limits_with(features)[1]
        self._advises, self._features = max_advice != 0 and bool(limits), features
        check_names(self.wording, schema, problem.settings)
        words = Vocabulary(schema, problem.settings.features, self.wording)
        self._proofreader = Proofreader(words, problem.settings)
        # A letter that found no advice says what was tried, since its reasons may name a way that was not, such as a
        # shorter term. An action is told by what it moves.
        free = {limit.index for limit in limits}
        moved = {at for at, actions in schema.moves.actions_of.items() if not free.isdisjoint(actions)}
        self._tried = sorted(at for at in free | moved if not schema.columns[at].virtual) or sorted(free)
        self._tried_labels = [words.labels[at] for at in self._tried]
        today, locale = date.today(), self.wording.formats.locale
        self._shared = {
            "date": today,
            "date_in_words": self.wording.formats.date(today),
            "fingerprint": self.fingerprint,
            "language": str(locale).replace("_", "-"),
            "direction": locale.text_direction,
            "paper": "letter" if locale.territory in _LETTER_PAPER else "A4",
        }
        self._words, self._outlook = cache(self._write_words), cache(self._write_outlook)

    def notices(self, rows: Any) -> Notices:
        return Notices(list(self.entries(rows)), self.fingerprint)

    def entries(self, rows: Any, start: int = 0, numbered: bool = False) -> Iterator[Entry]:
        """One for each row that is refused or unreadable. Rows count from `start`, and `numbered` makes that the id."""
        problem, table = self.problem, self.problem.table(rows)
        answers, wanted = None, self.template.variables
        # Advice goes first. What is left of the time is for `could_turn`, which the default letter does not show.
        with time_limited(self._time_limit, len(table)):
            if self._advises:
                answers = Answers(problem.explain(table, *self._search, features=self._features), self.wording)
            results = principal_reasons(
                problem, table, *self._reasons, fall_back=True, wording=self.wording, time_limit=self._time_limit
            )
        named, given = columns_named(results) | (answers.columns_named() if answers else set()), set[str]()
        named.update(self._tried[: _MOST_TRIED + 1] if answers and "impossible" in answers.statuses else ())
        cells = {name: cells_of(table[name]) for name in table.names} if "row" in wanted else {}
        cautions = dict[str, None]()
        for at, result in enumerate(results):
            result = replace(result, id=start + at) if numbered else result
            if result.status == "unreadable":
                cautions["Some rows cannot be read, and get no letter. The table of codes says which, and why."] = None
                yield Entry(start + at, result, "unreadable", None)
            elif result.status == "refused":
                status, advice = (answers.statuses[at], answers.sentences(at)) if answers else ("refused", [])
                # What would pass is not known while a figure is missing.
                is_open = result.request is not None and not advice
                values = {
                    **self._shared,
                    "id": result.id,
                    "probability": result.probability,
                    "score": result.score,
                    "words": self._words(len(result.reasons)),
                    "summary": result.summary,
                    "reasons": [_shown(reason) for reason in result.reasons],
                    "request": result.request,
                    "outlook": None if is_open else self._outlook(status, len(advice)),
                    "advice": advice,
                    "answers": answers.as_data(at) if answers and "answers" in wanted else [],
                    "status": status,
                    "row": {name: column[at] for name, column in cells.items()},
                    "values": values_of(results, at) if "values" in wanted else {},
                }
                cautions |= dict.fromkeys(self._proofreader.about_reasons(result))
                given.update(reason.name for reason in result.reasons)
                yield Entry(start + at, result, status, self.template.render(values))
        for caution in (*self._proofreader.about_words(named, given), *cautions):
            warn(caution)

    def _write_words(self, reasons: int) -> dict[str, str]:
        return {key: self.wording.say(f"letter.{key}", reasons) for key in self.wording.tables["letter"]}

    def _write_outlook(self, status: str, answers: int) -> str | None:
        if status not in self.wording.tables["outlook"]:
            return None
        return self.wording.say(
            f"outlook.{status}", answers, labels=shortened(self.wording, self._tried_labels, _MOST_TRIED)
        )


def _shown(reason: Reason) -> dict[str, Any]:
    """A shortfall is measured against other people, so a template does not get it."""
    return {
        "code": reason.code,
        "text": reason.text,
        "label": reason.label,
        "could_turn": reason.could_turn,
        "detail": reason.detail,
        "requirement": reason.kind == "requirement",
    }
