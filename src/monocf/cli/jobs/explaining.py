"""A file of rows to results, a batch at a time, on the terminal or in a file."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import polars as pl
from rich.text import Text

from monocf.cli.terminal import err, out, safe, say
from monocf.errors import counted, warn
from monocf.explainer.core import Explainer, problem_of
from monocf.reasons.reasons import principal_reasons
from monocf.reasons.results import RowReasons
from monocf.results.display import outcome, standing
from monocf.results.explanations import STATUSES, Explanation, Explanations
from monocf.tables import PANDAS_INDEX, Checkpoint, write_stream

Advance = Callable[[int], None]

_REASONS = 4
_DIAGNOSIS = {"best_probability": pl.Float64, "best_advice": pl.String, "blockers": pl.String, "loosening": pl.String}
_HEADLINES = {
    "already": ("already accepted", "dim"),
    "found": ("found", "green"),
    "impossible": ("impossible", "yellow"),
    "not_found": ("not found", "yellow"),
    "timeout": ("out of time", "yellow"),
    "unreadable": ("unreadable", "red"),
    "error": ("error", "bold red"),
}


@dataclass
class Job:
    """What to work out for each row. `options` are the arguments of `Explainer.explain`."""

    explainer: Explainer
    options: Mapping[str, Any]
    diagnose: bool
    reasons: bool
    ranges: bool | None
    _slice_rows: int = 200

    def to_terminal(self, batches: Iterable[pl.DataFrame], limit: int | None, advance: Advance) -> Counter[str]:
        counts: Counter[str] = Counter()
        for start, batch in _numbered(batches):
            for offset, rows in self._slices(batch, advance):
                shown = len(rows) if limit is None else max(limit - start - offset, 0)
                explanations = self.explainer.explain(rows, **self.options)
                counts.update(explanations.counts())
                if shown:
                    self._print(rows[:shown], explanations[:shown], start + offset)
        return counts

    def to_stream(self, batches: Iterable[pl.DataFrame], advance: Advance) -> Counter[str]:
        counts: Counter[str] = Counter()
        frames = (_counted(self._frame(batch, start, advance), counts) for start, batch in _numbered(batches))
        write_stream(frames, sys.stdout.buffer, "csv")
        return counts

    def to_file(
        self,
        batches: Iterable[pl.DataFrame],
        path: Path,
        fingerprint: Mapping[str, str],
        resume: bool,
        advance: Advance,
    ) -> Counter[str]:
        counts: Counter[str] = Counter()
        with Checkpoint(path, fingerprint, resume) as checkpoint:
            for frame in checkpoint.batches():
                _counted(frame, counts)
            if checkpoint.done:
                say(f"Resuming after {counts.total():,} rows.", "dim", err)
                advance(counts.total())
            try:
                for start, batch in islice(_numbered(batches), checkpoint.done, None):
                    checkpoint.add(_counted(self._frame(batch, start, advance), counts))
                checkpoint.finish()
            except BaseException:
                if checkpoint.done:
                    say(f"Stopped. The finished batches are kept in {checkpoint.folder}, for --resume.", "dim", err)
                raise
        return counts

    def _slices(self, batch: pl.DataFrame, advance: Advance) -> Iterator[tuple[int, pl.DataFrame]]:
        """A batch in parts that grow until each takes about a second, so that the bar moves however slow rows are."""
        offset = 0
        while True:
            began, rows = time.monotonic(), batch.slice(offset, self._slice_rows)
            yield offset, rows
            advance(len(rows))
            if len(rows) == self._slice_rows and time.monotonic() - began < 0.5:
                self._slice_rows *= 2
            if (offset := offset + len(rows)) == len(batch):
                return

    def _frame(self, batch: pl.DataFrame, start: int, advance: Advance) -> pl.DataFrame:
        frames = []
        for offset, rows in self._slices(batch, advance):
            frame: pl.DataFrame = self.explainer.explain(rows, **self.options).to_frame(self.ranges)
            if not has_ids(self.explainer, rows):
                frame = frame.with_columns(pl.col("id") + start + offset)
            if self.diagnose or self.reasons:
                is_first = frame["rank"].fill_null(1) == 1
                more = self._more_columns(rows, frame["status"].filter(is_first).to_list())
                frame = frame.hstack(more[is_first.cum_sum() - 1])
            frames.append(frame)
        return pl.concat(frames, rechunk=True)

    def _more_columns(self, rows: pl.DataFrame, statuses: list[str]) -> pl.DataFrame:
        columns = []
        if self.diagnose:
            stuck, diagnoses = self._diagnoses(rows, statuses)
            found = diagnoses.to_frame() if stuck else None
            for name, dtype in _DIAGNOSIS.items():
                cells = pl.Series(name, [None] * len(rows), dtype)
                columns.append(cells if found is None else cells.scatter(stuck, found[name]))
        if self.reasons:
            reasons = self._reasons(rows, statuses)
            padded = [[*_texts(reasons.get(at)), *[None] * _REASONS] for at in range(len(rows))]
            columns += [
                pl.Series(f"reason_{n + 1}", [texts[n] for texts in padded], pl.String) for n in range(_REASONS)
            ]
        return pl.DataFrame(columns)

    def _diagnoses(self, rows: pl.DataFrame, statuses: list[str]) -> tuple[list[int], Any]:
        stuck = [at for at, status in enumerate(statuses) if self.diagnose and status in ("impossible", "not_found")]
        options = {name: self.options[name] for name in ("max_changes", "time_limit", "effort", "features")}
        return stuck, self.explainer.diagnose(rows[stuck], **options) if stuck else []

    def _reasons(self, rows: pl.DataFrame, statuses: list[str]) -> dict[int, RowReasons]:
        refused = [at for at, status in enumerate(statuses) if self.reasons and status not in ("already", "unreadable")]
        if not refused:
            return {}
        problem, seconds = problem_of(self.explainer), self.options["time_limit"]
        found = principal_reasons(problem, rows[refused], _REASONS, "all", fall_back=True, time_limit=seconds)
        return dict(zip(refused, found, strict=True))

    def _print(self, rows: pl.DataFrame, explanations: Explanations, start: int) -> None:
        statuses: list[str] = [explanation.status for explanation in explanations]
        diagnoses = dict(zip(*self._diagnoses(rows, statuses), strict=True))
        reasons, is_named = self._reasons(rows, statuses), has_ids(self.explainer, rows)
        for at, explanation in enumerate(explanations):
            text = _paragraph(explanation.id if is_named else f"Row {start + at}", explanation)
            for sentence in diagnoses[at].summary if at in diagnoses else ():
                text.append(f"\n  {safe(sentence)}")
            if account := reasons.get(at):
                heading = " Principal reasons:" if account.reasons else ""
                lines = [f"{account.summary}{heading}", *(f"- {x}" for x in _texts(account)), account.request]
                text.append("".join(f"\n  {safe(line)}" for line in lines if line))
            out.print(text, soft_wrap=True)


def has_ids(explainer: Explainer, rows: pl.DataFrame) -> bool:
    id = problem_of(explainer).settings.id
    if PANDAS_INDEX in rows.columns:
        return True
    if id is not None and id not in rows.columns:
        warn(f"The rows have no column {id!r}, so each id is a position, from 0.")
    return id in rows.columns


def summary(counts: Mapping[str, int]) -> str:
    total = sum(counts.values())
    parts = ", ".join(f"{counts[status]:,} {status}" for status in STATUSES if counts.get(status))
    return f"{counted(total, 'row')}: {parts}" if parts else counted(total, "row")


def _texts(account: RowReasons | None) -> list[str]:
    return [f"{x.text} {x.detail}" if x.detail else x.text for x in account.reasons] if account else []


def _paragraph(name: object, explanation: Explanation) -> Text:
    headline, style = _HEADLINES[explanation.status]
    if explanation.proved and explanation.status != "already":
        headline += ", proved cheapest" if explanation.counterfactuals else ", proved"
    text = Text.assemble((safe("(no id)" if name is None else name), "bold"), "  ", (headline, style))
    if facts := standing(explanation):
        text.append(f"  ({safe(facts)})", "dim")
    for rank, answer in enumerate(explanation.counterfactuals, start=1):
        text.append(f"\n  {rank}. {safe(answer.advice)}")
        text.append(f"  (cost {answer.cost:.3g}, {outcome(answer)})", "dim")
    if explanation.message:
        text.append(f"\n  {safe(explanation.message)}")
    return text


def _numbered(batches: Iterable[pl.DataFrame]) -> Iterator[tuple[int, pl.DataFrame]]:
    start = 0
    for batch in batches:
        yield start, batch
        start += len(batch)


def _counted(frame: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    counts.update(dict(frame["status"].filter(frame["rank"].fill_null(1) == 1).value_counts().iter_rows()))
    return frame
