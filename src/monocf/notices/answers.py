"""A batch's advice for letters: as sentences in the letter's language, and as data for a template."""

from typing import Any

import numpy as np

from monocf.results.explanations import IMPOSSIBLE, STATUSES, Explanations, batch_of, sentences_of, stated_ranges
from monocf.results.sentences import Adviser
from monocf.wording.catalogue import Wording


class Answers:
    """Rows are given by position."""

    def __init__(self, explanations: Explanations, wording: Wording) -> None:
        self._batch = batch = batch_of(explanations)
        self._adviser = Adviser(batch.schema, batch.features, wording)
        self._sentences = sentences_of(explanations, self._adviser).strings()
        self._is_open, self._ranges = stated_ranges(batch)
        self._starts = np.searchsorted(batch.found.row, np.arange(len(explanations) + 1)).tolist()
        self.statuses: list[str] = [STATUSES[status] for status in batch.status.tolist()]
        # A template says of "impossible" that nothing would have passed.
        for row in np.flatnonzero((batch.status == IMPOSSIBLE) & (batch.attainable != 0)).tolist():
            self.statuses[row] = "held_back" if batch.attainable[row] == 1 else "not_found"

    def columns_named(self) -> set[int]:
        changed = set(np.unique(self._batch.found.columns).tolist()) - {-1}
        moved = {at for at, actions in self._batch.schema.moves.actions_of.items() if not changed.isdisjoint(actions)}
        return changed | moved

    def sentences(self, row: int) -> list[str]:
        return self._sentences[self._starts[row] : self._starts[row + 1]]

    def as_data(self, row: int) -> list[dict[str, Any]]:
        answers = range(self._starts[row], self._starts[row + 1])
        return [{"text": self._sentences[at], "changes": self._changes(row, at)} for at in answers]

    def _changes(self, row: int, answer: int) -> list[dict[str, Any]]:
        found, adviser, changes = self._batch.found, self._adviser, []
        used = found.columns[answer] >= 0
        columns, new = found.columns[answer, used], found.values[answer, used]
        old = self._batch.rows[row, columns]
        ups, opens = adviser.directions(columns, old, new, self._is_open[answer, used])
        ranges = np.zeros((len(new), 3)) if self._ranges is None else self._ranges[answer, used]
        for at, before, after, up, is_open, (low, high, step) in zip(
            columns.tolist(), old.tolist(), new.tolist(), ups, opens, ranges.tolist(), strict=True
        ):
            column = adviser.columns[at]
            changes.append(
                {
                    "name": column.name,
                    "label": adviser.labels[at],
                    "old": column.decode(before),
                    "new": column.decode(after),
                    "old_text": adviser.about(at, before, after),
                    "new_text": adviser.value(at, after),
                    "direction": None if column.nominal else "up" if up else "down",
                    "or_beyond": bool(is_open),
                    "range_text": adviser.between(at, low, high, step) if low < high else None,
                }
            )
        return changes
