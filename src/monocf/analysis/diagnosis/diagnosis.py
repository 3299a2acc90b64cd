"""When nothing works: how near a row can get, what blocks it, and which limit would have to give."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload

import numpy as np
import pyarrow as pa

from monocf.advice.results import batch_of
from monocf.advice.problem import Overrides, Problem
from monocf.analysis.diagnosis.blockers import blockers
from monocf.analysis.diagnosis.loosening import Loosener, Loosening
from monocf.arrays import Bools, Floats
from monocf.advice.sentences import Adviser, listed
from monocf.advice.display import SHOWN
from monocf.advice.intake import take_in
from monocf.advice.results import IMPOSSIBLE, NOT_FOUND, Status
from monocf.advice.settings import make_request
from monocf.features.feature import read_features
from monocf.features.frames import Cells
from monocf.features.ids import TEXT, with_ids
from monocf.search.base import Request
from monocf.search.corners import CornerSearch
from monocf.decision.decision import Decision, ParsedModel


@dataclass(frozen=True)
class Diagnosis:
    """Why a row has no answer. For a row of any other status, only `id`, `status` and `probability` are filled in.

    Attributes:
        id: As in `Explanation`.
        status: As in `Explanation`.
        probability: The model's own P(desired) for the row as it is.
        best_probability: The highest P(desired) that allowed changes reach.
        best_changes: The cheapest changes that reach it. Empty when nothing helps at all.
        best_advice: Those changes as a sentence.
        blockers: Facts that cannot change and that get a refusal whatever all other features are. None of them can be
            left out. None where the fixed facts guarantee nothing, so that it is the limits that block.
        loosenings: For each limit that could give, the least it must give. The one with the cheapest answer is first.
        proved: False if a search ran out of time or had too many values to try, or the model is not read exactly.
        summary: All of this as sentences.
    """

    id: Any
    status: Status
    probability: float | None
    best_probability: float | None = None
    best_changes: dict[str, Any] = field(default_factory=dict)
    best_advice: str | None = None
    blockers: dict[str, Any] | None = None
    loosenings: tuple[Loosening, ...] = ()
    proved: bool = False
    summary: list[str] = field(default_factory=list)

    @property
    def loosening(self) -> Loosening | None:
        """The smallest loosening that gives an answer."""
        return self.loosenings[0] if self.loosenings else None

    def __str__(self) -> str:
        return "\n  ".join([f"{self.id}: {self.status}", *self.summary])


class Diagnoses(Sequence[Diagnosis]):
    """One `Diagnosis` for each input row, in input order."""

    def __init__(self, items: list[Diagnosis], ids: Cells, library: str) -> None:
        self._items, self._ids, self._library = items, ids, library

    def __len__(self) -> int:
        return len(self._items)

    @overload
    def __getitem__(self, index: int) -> Diagnosis: ...
    @overload
    def __getitem__(self, index: slice) -> list[Diagnosis]: ...
    def __getitem__(self, index: int | slice) -> Diagnosis | list[Diagnosis]:
        return self._items[index]

    def __repr__(self) -> str:
        diagnosed = [item for item in self if item.summary]
        return "\n".join([*map(str, diagnosed[:SHOWN]), f"{len(diagnosed):,} of {len(self):,} rows have no answer."])

    def to_frame(self) -> Any:
        """One row for each input row, in the input's library."""
        texts: dict[str, list[Any]] = {
            "best_advice": [item.best_advice for item in self],
            "blockers": [
                "; ".join(f"{name} = {x}" for name, x in (item.blockers or {}).items()) or None for item in self
            ],
            "loosening": [item.loosening and item.loosening.text for item in self],
        }
        columns = {
            "status": pa.array([item.status for item in self], TEXT),
            "best_probability": pa.array([item.best_probability for item in self], pa.float64()),
            **{name: pa.array(cells, TEXT) for name, cells in texts.items()},
        }
        return with_ids(columns, self._ids, self._library)


def diagnose(
    problem: Problem, rows: Any, max_changes: int | None, time_limit: float | None, overrides: Overrides
) -> Diagnoses:
    explanations = problem.explain(rows, 1, max_changes, time_limit=time_limit, features=overrides)
    decision, batch = problem.decision, batch_of(explanations)
    items = [Diagnosis(x.id, x.status, x.probability, proved=x.proved) for x in explanations]
    stuck = np.flatnonzero(np.isin(batch.status, (IMPOSSIBLE, NOT_FOUND)))
    if not len(stuck):
        return Diagnoses(items, batch.ids, batch.library)

    decision = take_in(decision, problem.table(rows), batch.limits).decision
    request, points = make_request(batch.limits, 1, max_changes, True, time_limit, None), batch.rows[stuck]
    changeable = {limit.index for limit in batch.limits}
    locked = tuple(limit for limit in problem.limits if limit.index not in changeable)
    given = read_features(overrides, problem.settings.features)
    loosenings, cut_short = Loosener(decision, request, batch.features, given, locked).loosenings(points)
    adviser, facts = Adviser(decision.schema, batch.features), blockers(decision, request, points)
    for at, row in enumerate(stuck):
        columns = decision.schema.columns
        blocking = facts[at]
        items[row] = replace(
            items[row],
            blockers=None
            if blocking is None
            else {columns[c].name: columns[c].decode(points[at, c]) for c in blocking},
            loosenings=tuple(loosenings[at]),
            proved=items[row].proved and at not in cut_short,
        )
    if decision.parsed is not None:
        best, timed_out = _best_points(decision, decision.parsed, request, points)
        for at, (row, probability) in enumerate(zip(stuck, decision.probability(best).tolist(), strict=True)):
            moves = [
                (c, points[at, c], best[at, c]) for c in sorted(changeable) if abs(best[at, c] - points[at, c]) > 0
            ]
            items[row] = replace(
                items[row],
                best_probability=probability,
                best_changes={columns[c].name: columns[c].decode(new) for c, _, new in moves},
                best_advice=adviser.sentence(moves, holds_beyond=False) if moves else None,
                proved=items[row].proved and not timed_out[at],
            )
    for at, row in enumerate(stuck):
        stated = [f"{adviser.labels[c]} is {adviser.value(c, points[at, c], 7)}" for c in facts[at] or ()]
        items[row] = replace(items[row], summary=_summary(decision, items[row], stated))
    return Diagnoses(items, batch.ids, batch.library)


def _best_points(decision: Decision, parsed: ParsedModel, request: Request, rows: Floats) -> tuple[Floats, Bools]:
    """The cheapest allowed point with the highest P(desired), by bisecting on the probability."""
    search = decision.once("best search", lambda: CornerSearch(decision, parsed.probability.sharpened()))
    ensemble, best = search.ensemble, rows.copy()
    reached, ceiling = ensemble.apply_link(ensemble.sums(rows))[0], np.ones(len(rows))
    timed_out, active, is_probe = np.zeros(len(rows), dtype=bool), np.arange(len(rows)), True

    def climb(among: Any, levels: Floats, any_will_do: bool) -> Any:
        found = search.search(rows[among], request, levels=levels, any_will_do=any_will_do)
        risen = among[found.row]
        timed_out[among] |= found.timed_out
        best[risen] = found.points(decision.schema, rows[among])
        reached[risen] = ensemble.apply_link(ensemble.sums(best[risen]))[0]
        return risen

    while len(active):
        # Every other round asks for anything better at all, which is what ends the search.
        levels = (
            np.nextafter(reached, np.inf)
            if is_probe
            else np.maximum((reached + ceiling) / 2, np.nextafter(reached, np.inf))
        )
        risen = climb(active, levels[active], any_will_do=True)
        failed = np.setdiff1d(active, risen)
        ceiling[failed] = levels[failed]
        active, is_probe = risen if is_probe else active[~timed_out[active]], not is_probe
    improved = np.flatnonzero((reached > ensemble.apply_link(ensemble.sums(rows))[0]) & ~timed_out)
    if len(improved):
        climb(improved, reached[improved], any_will_do=False)
    return best, timed_out


def _summary(decision: Decision, diagnosis: Diagnosis, facts: list[str]) -> list[str]:
    sentences = []
    if facts:
        sentences.append(f"The answer is no whatever else changes, because {listed(facts)}.")
    elif diagnosis.blockers is not None:
        sentences.append("Nobody is accepted, whatever their values.")
    if diagnosis.best_advice is not None:
        others = ", but every other model must accept too" if len(decision.models) > 1 else ""
        need = (
            f" ({decision.threshold:g} is needed{others})"
            if decision.cutoff is not None or len(decision.model.classes) == 2
            else ""
        )
        advice = diagnosis.best_advice[0].lower() + diagnosis.best_advice[1:]
        sentences.append(f"The best within reach is a probability of {diagnosis.best_probability:.3f}{need}: {advice}.")
    elif diagnosis.best_probability is not None:
        sentences.append(f"No allowed change raises the probability above {diagnosis.best_probability:.3f}.")
    if (loosening := diagnosis.loosening) is not None:
        sentences.append(f"{loosening.text}, and this works: {loosening.advice[0].lower()}{loosening.advice[1:]}.")
    elif not facts:
        sentences.append("No looser limit on the changeable features was found to help.")
    return sentences
