"""`actions`: the few common actions that turn the most refusals."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from monocf.deadline import time_limited
from monocf.decision.intake import take_in
from monocf.errors import ModelError, SettingError
from monocf.frames.columns import column_of, frame_of
from monocf.portfolio.cover import MOST_SUBSETS, Cover
from monocf.portfolio.shifts import Trial, sentence
from monocf.problem.problem import Problem
from monocf.problem.settings import count
from monocf.results.display import Line, Tabular
from monocf.results.explanations import ALREADY, ERROR, UNREADABLE, batch_of
from monocf.results.sentences import Adviser
from monocf.results.sequence import Results

_MOST_CELLS = 50_000_000  # feature subsets times rows
_ANSWERS = 5  # for each row, where they cannot all be listed


@dataclass(frozen=True)
class Action(Tabular):
    """The same few changes, for everyone who may make them.

    Attributes:
        action: The changes as a sentence.
        turned: How many refusals it turns that the actions before it do not.
        cumulative: How many it and the actions before it turn.
        alone: How many it turns by itself.
        cost: The median cost to those people.
        changes: For each of them, by position among the rows, the new values that the model accepted.
    """

    action: str
    turned: int
    cumulative: int
    alone: int
    cost: float
    changes: dict[int, dict[str, Any]] = field(repr=False)

    def _lines(self) -> list[Line]:
        return [{**vars(self), "cost": f"{self.cost:.3g}", "changes": None}]


@dataclass(frozen=True, repr=False, eq=False)
class Actions(Results[Action]):
    """Common actions, the one that turns the most first.

    Attributes:
        n: How many were asked for. There are fewer where no more were found that turn anybody else.
        refused: How many rows are refused.
        unreadable: How many could not be read, and are left out.
        upper_bound: No `n` actions within the limits turn more refusals than this.
    """

    n: int
    refused: int
    unreadable: int
    upper_bound: int
    _actions: tuple[Action, ...]
    _library: str

    def _count(self) -> int:
        return len(self._actions)

    def _item(self, position: int) -> Action:
        return self._actions[position]

    def _shown(self) -> Sequence[Action]:
        return self

    def _summary(self) -> str:
        """It speaks of all the actions that were found, in a slice too."""
        turned = sum(action.turned for action in self._actions)
        text = verdict(self.n, self._count(), turned, self.refused, self.upper_bound)
        return f"{text}\nUnreadable, and left out: {self.unreadable:,}." if self.unreadable else text

    def __repr__(self) -> str:
        lines = [
            f"{at + 1}. {x.action}: turns {x.turned:,}{' more' if at else ''} (median cost {x.cost:.3g})"
            for at, x in zip(self._positions, self, strict=True)
        ]
        return "\n".join([*lines, self._summary()])

    @property
    def turned(self) -> int:
        """How many refusals the actions turn together."""
        return len({row for action in self for row in action.changes})

    def to_frame(self) -> Any:
        """One row for each action, in the input's library: `action`, `turned`, `cumulative`, `alone` and `cost`."""
        kinds = {"turned": np.int64, "cumulative": np.int64, "alone": np.int64, "cost": np.float64}
        numbers = {name: np.array([getattr(x, name) for x in self], kind) for name, kind in kinds.items()}
        return frame_of({"action": column_of((x.action for x in self), str), **numbers}, self._library)


def verdict(n: int, found: int, turned: int, refused: int, upper_bound: int) -> str:
    """How many refusals the actions turn, and how far that could be from the best."""
    if not refused:
        return "No row is refused."
    if not upper_bound:
        return f"No action within the limits turns a refusal, of which there are {refused:,}."
    done = "1 common action turns" if found == 1 else f"{found} common actions turn"
    rivals = "No single action" if n == 1 else f"No {n} actions"
    limit = "more" if upper_bound == turned else f"more than {upper_bound:,}"
    return f"{done} {turned:,} of {refused:,} refusals ({turned / refused:.1%}). {rivals} could turn {limit}."


def common_actions(
    problem: Problem,
    rows: Any,
    n: int,
    max_changes: int | None,
    max_cost: float | None,
    time_limit: float | None,
    threads: int | None,
) -> Actions:
    if isinstance(n, bool) or not isinstance(n, Integral) or n < 1:
        raise SettingError(f"n is {n!r}. Expected a whole number from 1 up.")
    if max_cost is not None and (isinstance(max_cost, bool) or not isinstance(max_cost, Real) or not max_cost > 0):
        raise SettingError(f"max_cost is {max_cost!r}. Expected a cost above 0, or None.")
    table, width = problem.table(rows), len(problem.limits)
    cap = min(count("max_changes", max_changes) or width, width)
    subsets = sum(math.comb(width, size) for size in range(1, cap + 1))
    decision, _, _, original = take_in(problem.decision, table, problem.limits)
    is_complete = decision.graph is not None and subsets <= min(MOST_SUBSETS, _MOST_CELLS // max(len(table), 1))
    k = None if is_complete else _ANSWERS
    with time_limited(time_limit, len(table)) as deadline:
        batch = batch_of(problem.explain(table, k, max_changes, "exact", threads, time_limit))
    for row in np.flatnonzero(batch.status == ERROR)[:1].tolist():
        raise ModelError(batch.messages[row])

    refused = np.flatnonzero(~np.isin(batch.status, (ALREADY, UNREADABLE)))
    # Costs that agree to 12 digits tie. Answers get more room than actions, so that the bound can only gain by it.
    budget = math.inf if max_cost is None else max_cost * (1 + 1e-12)
    found, kept = batch.found, batch.found.cost <= budget * (1 + 1e-12)
    row = np.searchsorted(refused, found.row[kept])
    found = replace(found, row=row, cost=found.cost[kept], columns=found.columns[kept], values=found.values[kept])
    open_rows = ~batch.proved[refused] | (np.isin(np.arange(len(refused)), row) & (not is_complete))
    cells = None if original is None else original[refused]
    trial = Trial(decision, batch.limits, batch.rows[refused], cells, budget)
    cover = Cover(trial, found, open_rows, cap, is_complete)

    adviser, columns = Adviser(decision.schema, problem.settings.features), decision.schema.columns
    with deadline.applied():
        chosen, actions, total = cover.choose(int(n)), [], 0
        bound = cover.bound(int(n), int(cover.union(chosen).sum()))
    for rank, shifts in enumerate(chosen, start=1):
        turned, before, total = np.flatnonzero(cover.turned(shifts)), total, int(cover.union(chosen[:rank]).sum())
        changed, values, costs = trial.changes(shifts, turned)
        changes = {
            position: {columns[at].name: columns[at].decode(x) for at, x in zip(*cells, strict=True) if at >= 0}
            for position, *cells in zip(refused[turned].tolist(), changed.tolist(), values.tolist(), strict=True)
        }
        text = sentence(adviser, trial, shifts)
        actions.append(Action(text, total - before, total, len(turned), float(np.median(costs)), changes))
    unreadable = int((batch.status == UNREADABLE).sum())
    return Actions(int(n), len(refused), unreadable, bound, tuple(actions), table.library)
