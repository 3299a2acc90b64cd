"""`gcf`: borrow values from the nearest explanation case, and failing that from the nearest accepted cases."""

import math
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import ClassVar, NamedTuple

import numpy as np

from monocf._core.answers import TIE
from monocf.arrays import Bools, Floats, Ints
from monocf.case_based.cases import CaseMethod, Pairing, Partners, pairing_for
from monocf.case_based.distance import nearest_first
from monocf.case_based.mbc import unanswered
from monocf.deadline import current, within_seconds
from monocf.decision.decision import Decision
from monocf.errors import checks_keywords
from monocf.features.limits import Limit
from monocf.progress import report
from monocf.search.base import Answer, Found, Request, changed, total_order
from monocf.search.exact import minimal_points

_BATCH = 2**16  # trials in one call of the model
_OPEN_CELLS = 2**23  # rows in progress times cases: each such row holds its distance to every case
_PATIENCE = 2_000  # donors to try before asking the trees whether any values at all can work


@dataclass(frozen=True)
@checks_keywords
class GCF(CaseMethod):
    """Good counterfactuals (Keane and Smyth, 2020): at most one answer, made of values that real cases have.

    Attributes:
        tolerance: Two cases differ in a feature when they are at least this share of its range apart.
        min_share: Features are dropped, the least important first, until this share of all pairs are explanation cases.
    """

    _bare: ClassVar[bool] = False  # for the experiment: try one explanation case, and do not adapt

    def _find(self, decision: Decision, rows: Floats, request: Request) -> Found:
        pairing = pairing_for(decision, self, request.max_changes)
        if obstacle := pairing.obstacle(request.limits):
            return unanswered(len(rows), obstacle)
        return _Run(decision, pairing, rows, request, self._bare).finish()


class _Trials(NamedTuple):
    """Candidates for one row. `turns` ranks them by their donor's nearness: the first valid rank wins, then cost."""

    donors: Ints  # the cases to take values from
    takes: Bools  # by trial and limit
    partners: Ints  # the accepted case of the explanation case that named these features
    turns: Ints


class _Run:
    """One call. Each row is a generator of trials, so that many rows share each call of the model."""

    def __init__(self, decision: Decision, pairing: Pairing, rows: Floats, request: Request, bare: bool) -> None:
        self.decision, self.pairing, self.rows, self.request, self.bare = decision, pairing, rows, request, bare
        self.profiles = pairing.metric.profiles(rows)
        self.columns = np.array([limit.index for limit in request.limits])
        self.alone = np.zeros(len(pairing.rejected.positions), dtype=bool)  # known to have no useful partner
        self.time_left = np.full(len(rows), current().share(len(rows), request.time_limit))
        self.timed_out = np.zeros(len(rows), dtype=bool)
        self.cost = np.full(len(rows), np.nan)
        self.values = np.full((len(rows), len(request.limits)), np.nan)
        self.precedents = np.full((len(rows), 2), -1)

    def finish(self) -> Found:
        waiting = ((row, self._trials(row)) for row in range(len(self.rows)))
        room = max(_OPEN_CELLS // len(self.decision.cases), 1)
        running, finished = deque(islice(waiting, room)), 0
        while running:
            batch, size, before = [], 0, len(running)
            while running and size < _BATCH:
                row, source = running.popleft()
                began = time.monotonic()
                if (trials := next(source, None)) is not None:
                    self.time_left[row] -= time.monotonic() - began
                    batch.append((row, source, trials))
                    size += len(trials.donors)
            if size:
                self._try({row: trials for row, _, trials in batch if len(trials.donors)})
            for row, source, _ in batch:
                if np.isnan(self.cost[row]):
                    self.timed_out[row] = self.time_left[row] <= 0 or current().passed()
                    if not self.timed_out[row]:
                        running.append((row, source))
            finished += before - len(running)
            report(finished, len(self.rows))
            running.extend(islice(waiting, room - len(running)))
        return self._found()

    def _trials(self, row: int) -> Iterator[_Trials]:
        pairing, profile = self.pairing, self.profiles[:, row]
        runs = nearest_first(pairing.metric.to_each(pairing.rejected.profiles, profile))
        for case in chain.from_iterable(run[~self.alone[run]].tolist() for run in runs):
            partners = pairing.partners(case, self.request.limits)
            if self.bare:
                partners = Partners(partners.positions[:1], partners.differs[:1])
            self.alone[case] = not len(partners.positions)
            self.precedents[row, 0] = -1 if self.alone[case] else pairing.rejected.positions[case]
            # The case's pairs are equally near the row, so try each. An empty yield lets the caller check the time.
            yield _Trials(*partners, partners.positions, np.zeros_like(partners.positions))
            if len(partners.positions):
                if not self.bare:
                    yield from self._adaptations(row, partners.distinct())
                return

    def _adaptations(self, row: int, partners: Partners) -> Iterator[_Trials]:
        accepted, sets, tried = self.pairing.accepted, len(partners.positions), 0
        for run in nearest_first(self.pairing.metric.to_each(accepted.profiles, self.profiles[:, row])):
            if tried < _PATIENCE <= tried + len(run) and self._hopeless(row, partners):
                return
            tried += len(run)
            for donors in np.array_split(accepted.positions[run], min(math.ceil(len(run) * sets / _BATCH), len(run))):
                turns, which = np.divmod(np.arange(len(donors) * sets), sets)
                yield _Trials(donors[turns], partners.differs[which], partners.positions[which], turns)

    def _hopeless(self, row: int, partners: Partners) -> bool:
        """Whether no donor can work. This changes no result, and saves going through a large case base in vain."""
        if self.decision.graph is None:
            return False
        request = replace(self.request, k=1, threads=1)
        with within_seconds(self.time_left[row] / 2):
            found = minimal_points(self.decision, self.rows[[row]], request, [partners.subsets(request.limits)])
        return not len(found.row) and not found.timed_out[0]

    def _try(self, batch: dict[int, _Trials]) -> None:
        began, schema, limits = time.monotonic(), self.decision.schema, self.request.limits
        trials = _Trials(*map(np.concatenate, zip(*batch.values(), strict=True)))
        sizes = np.array([len(each.donors) for each in batch.values()])
        before = self.rows[np.repeat(list(batch), sizes)]
        values, cost = np.full(trials.takes.shape, np.nan), np.zeros(len(before))
        for at, limit in enumerate(limits):
            taking = np.flatnonzero(trials.takes[:, at])
            values[taking, at] = _borrow(limit, before[taking], self.decision.cases[trials.donors[taking]])
            cost += limit.cost(before[:, limit.index], values[:, at])
        columns = np.where(np.isnan(values), -1, self.columns)
        # One column in which two cases differ can call for two changes: its own, and an action that moves it.
        count = (columns >= 0).sum(axis=1)
        valid = np.asarray((count > 0) & (count <= (self.request.max_changes or len(limits))))
        before = before[valid]
        after = changed(schema, before, columns[valid], values[valid])
        valid[valid] = self.decision.validate(after)[1] & schema.keeps_rules(before, after)

        for row, end, size in zip(batch, np.cumsum(sizes), sizes, strict=True):
            if len(best := end - size + np.flatnonzero(valid[end - size : end])):
                best = best[trials.turns[best] == trials.turns[best[0]]]
                best = best[cost[best] <= cost[best].min() * TIE]
                # Of equal answers, `min` takes the first, which is that of the nearer partner.
                winner = min(
                    best.tolist(),
                    key=lambda at: total_order(_as_answer(limits, self.rows[row], cost.item(at), values[at])),
                )
                self.cost[row], self.values[row] = cost[winner], values[winner]
                self.precedents[row, 1] = trials.partners[winner]
        self.time_left[list(batch)] -= (time.monotonic() - began) * sizes / sizes.sum()

    def _found(self) -> Found:
        answered = np.flatnonzero(~np.isnan(self.cost))
        values = self.values[answered]
        order = np.argsort(np.isnan(values), axis=1, kind="stable")[:, : self.request.max_changes]
        values = np.take_along_axis(values, order, axis=1)
        messages = {
            row: _why_not(self.precedents[row, 0])
            for row in np.flatnonzero(np.isnan(self.cost) & ~self.timed_out).tolist()
        }
        columns = np.where(np.isnan(values), -1, self.columns[order])
        return Found(
            answered, self.cost[answered], columns, values, self.timed_out, False, self.precedents[answered], messages
        )


def _borrow(limit: Limit, rows: Floats, donors: Floats) -> Floats:
    """The donors' values, rounded away from the rows' and held within the limits. NaN where a row keeps its own."""
    own, offered = rows[:, limit.index], donors[:, limit.index]
    if limit.column.virtual:
        # No case holds the action itself. Take as much of it as brings every column that it moves to the donor's value.
        moves, sign = limit.schema.moves, 1 if limit.up else -1
        needs = [
            np.where(
                moves.is_amount(at, rows[:, at]) & moves.is_amount(at, donors[:, at]), donors[:, at] - rows[:, at], 0
            )
            / rate
            for at, rate in moves.rates[limit.index].items()
            if rate
        ]
        offered = sign * np.round(np.max(sign * np.array([own, *needs]), axis=0), 9)
    new = offered
    if not limit.column.nominal:
        low, high = limit.window(rows)
        up = np.fmin(limit.ceil(np.fmax(offered, low)), limit.floor(high))
        down = np.fmax(limit.floor(np.fmin(offered, high)), limit.ceil(low))
        new = np.where(np.where(np.isnan(own), limit.up, offered > own), up, down)
        new[(np.sign(new - own) != np.sign(offered - own)) & ~np.isnan(own)] = np.nan
    return np.where(limit.allows(rows, new) & ~limit.column.is_missing(offered), new, np.nan)


def _as_answer(limits: Sequence[Limit], row: Floats, cost: float, values: Floats) -> Answer:
    changes = [
        (limit.index, new, 0.0 if limit.column.nominal else abs(new - np.nan_to_num(row[limit.index], nan=new)))
        for limit, new in zip(limits, values.tolist(), strict=True)
        if not math.isnan(new)
    ]
    return Answer(cost, *zip(*changes, strict=True))


def _why_not(case: int) -> str:
    if case < 0:
        return "No explanation case differs in a changeable feature. Raise tolerance, or try method='exact'."
    return f"No accepted case has values that work in the features that case {case} suggests. Try method='exact'."
