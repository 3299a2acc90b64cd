"""From rows to notices: each refused row's reasons and advice, as a letter and as lines of the table of codes."""

import re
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
from monocf.notices.template import Template
from monocf.persistence.archive import fingerprint
from monocf.problem.problem import Overrides, Problem
from monocf.problem.settings import count
from monocf.reasons.account import check_names
from monocf.reasons.reasons import principal_reasons
from monocf.reasons.results import Reason, RowReasons, columns_named, values_of
from monocf.results.display import Line, Tabular, under
from monocf.results.sequence import Results
from monocf.wording.catalogue import Wording, english
from monocf.wording.names import looks_like_code
from monocf.wording.vocabulary import Vocabulary

_CODE = re.compile(r"[A-Za-z]{1,3}_?\d+")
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
        self._advises = max_advice != 0 and bool(problem.limits_with(features)[1])
        self._features, self._puzzling = features, _puzzling(problem, self.wording)
        check_names(self.wording, problem.decision.schema, problem.settings)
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
            results = principal_reasons(problem, table, *self._reasons, fall_back=True, wording=self.wording)
        named = columns_named(results) | (answers.columns_named() if answers else set())
        cells = {name: cells_of(table[name]) for name in table.names} if "row" in wanted else {}
        cautions = dict.fromkeys(self._about_labels(named))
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
                cautions |= dict.fromkeys(self._cautions(result))
                yield Entry(start + at, result, status, self.template.render(values))
        for caution in cautions:
            warn(caution)

    def _write_words(self, reasons: int) -> dict[str, str]:
        return {key: self.wording.say(f"letter.{key}", reasons) for key in self.wording.tables["letter"]}

    def _write_outlook(self, status: str, answers: int) -> str | None:
        return self.wording.say(f"outlook.{status}", answers) if status in self.wording.tables["outlook"] else None

    def _about_labels(self, named: set[int]) -> Iterator[str]:
        """Each column is pointed out once, however many batches name it."""
        names = [self._puzzling.pop(at) for at in sorted(named & self._puzzling.keys())]
        if names:
            yield (
                "Letters name columns in the table's own terms, and an applicant may not understand them: "
                f"{', '.join(names)}. Give each a label or names, in the spec or under [features] in the wording."
            )

    def _cautions(self, result: RowReasons) -> Iterator[str]:
        if not result.reasons:
            yield "Some letters give no reason, since no factor stands out. The table of codes says which."
        codes = self.problem.settings.reason_codes
        for name in (reason.name for reason in result.reasons if codes and reason.code is None):
            what = f"a missing value of {name!r}" if "code" in codes.get(name, ()) else repr(name)
            yield f"reason_codes has no code for {what}, which some letters give as a reason."


def _puzzling(problem: Problem, wording: Wording) -> dict[int, str]:
    """The columns whose own names or categories look like code. Outside English, any name may be foreign."""
    words, puzzling = Vocabulary(problem.decision.schema, problem.settings.features, wording), {}
    for at, column in enumerate(words.columns):
        unnamed = [x for x in column.levels or () if isinstance(x, str) and x not in words.names[at]]
        if at in words.unlabelled and not column.virtual and (wording.language != "en" or looks_like_code(column.name)):
            puzzling[at] = column.name
        elif codes := [level for level in unnamed if _CODE.fullmatch(level)]:
            puzzling[at] = f"{column.name} (its categories, such as {codes[0]})"
    return puzzling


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
