"""The least that a limit must give for a row to have an answer."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from monocf.arrays import Floats
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.features.feature import Feature, read_features
from monocf.features.limits import MAX_GRID, Limit, median_of
from monocf.problem.problem import Overrides, Problem
from monocf.results.display import Line, Tabular
from monocf.results.sentences import Adviser, listed, show
from monocf.search.base import Request
from monocf.search.corners import lists_every_value
from monocf.search.exact import minimal_points

# One step of the loosened feature costs this much, which makes it move as little as it can.
_STEP_COST = 1e4

Changes = dict[int, float]


@dataclass(frozen=True)
class Loosening(Tabular):
    """Looser limits that give an answer: pass `features` and `max_changes` to `explain`.

    Attributes:
        text: What to allow, in words.
        features: The call's own overrides, and on top of them the limits that must give.
        max_changes: The cap on changes.
        changes: An answer that this allows.
        advice: That answer as a sentence.
        cost: Its cost.
        blanks: Where it is enough to let blanks be filled, with `supply`, those features.
    """

    text: str
    features: dict[str, Feature]
    max_changes: int | None
    changes: dict[str, Any]
    advice: str
    cost: float
    blanks: tuple[str, ...] = ()

    def as_sentence(self) -> str:
        """What to allow, and what then works."""
        return f"{self.text}, and this works: {self.advice[0].lower()}{self.advice[1:]}."

    def _lines(self) -> list[Line]:
        return [{"loosening": self.text, "advice": self.advice, "cost": f"{self.cost:.3g}"}]


class Loosener:
    """Tries each limit by itself, and all of them together where no single one is enough."""

    def __init__(self, problem: Problem, decision: Decision, request: Request, overrides: Overrides) -> None:
        """`decision` is the problem's, as it stands for the rows, and `overrides` are the call's own limits."""
        self.decision, self.request = decision, replace(request, k=1)
        self.overrides = read_features(overrides, problem.settings.features)
        self.features = problem.limits_with(self.overrides)[0]
        # What the explainer lets change and this call does not. The call's other limits on it still hold.
        names = [x.column.name for x in problem.limits if self.features[x.column.name].change == "never"]
        opened = {name: replace(self.overrides[name], change=problem.settings.features[name].change) for name in names}
        try:
            limits = problem.limits_with(opened)[1]
        except SettingError:  # they leave no value, which nothing had checked while it was locked
            limits = problem.limits
        self.locked = {limit.index: limit for limit in limits if limit.column.name in names}
        self.limits = {limit.index: limit for limit in request.limits} | self.locked
        self.adviser = Adviser(decision.schema, self.features)

    def loosenings(self, rows: Floats) -> tuple[list[list[Loosening]], set[int]]:
        """For each row, its loosenings, the cheapest answer first; and the rows on which a search was cut short."""
        request, cut_short = self.request, set[int]()
        self.limits = {at: limit.covering(rows) for at, limit in self.limits.items()}
        options: list[list[Changes]] = [[] for _ in rows]

        def attempt(among: list[int], limits: Mapping[int, Limit], max_changes: int | None) -> list[int]:
            """Note the answers, and return the rows that have none."""
            if not among or current().passed():
                cut_short.update(among)
                return among
            searched = tuple(self._searchable(limits[at]) for at in sorted(limits))
            trial = replace(request, limits=searched, max_changes=max_changes)
            found = minimal_points(self.decision, rows[among], trial)
            valid = self.decision.validate(found.points(self.decision.schema, rows[among]))[1]
            cut_short.update(among[at] for at in np.flatnonzero(~found.proved))
            for at, columns, values in zip(found.row[valid], found.columns[valid], found.values[valid], strict=True):
                options[among[at]].append({int(c): float(x) for c, x in zip(columns, values, strict=True) if c >= 0})
            unanswered = [int(row) for row in np.delete(among, found.row[valid])]
            if any(limit != limits[limit.index] for limit in searched):
                cut_short.update(unanswered)
            return unanswered

        everyone, standing = list(range(len(rows))), {limit.index: limit for limit in request.limits}
        left = everyone
        for cap in range((request.max_changes or len(standing)) + 1, len(standing) + 1):
            left = attempt(left, standing, cap)
        for limit in self.limits.values():
            for lifted in self._one_way(limit):
                attempt(everyone, standing | {limit.index: lifted}, request.max_changes)
        unfilled = [at for at, limit in standing.items() if limit.supply is None]
        with_blanks = np.flatnonzero(np.isnan(rows[:, unfilled]).any(axis=1)).tolist()
        attempt(with_blanks, {at: self._supplied(limit) for at, limit in standing.items()}, request.max_changes)
        all_lifted = {at: self._supplied(self._lifted(limit)) for at, limit in self.limits.items()}
        attempt([row for row in everyone if not options[row]], all_lifted, None)
        described = [[self.describe(row, x) for x in answers] for row, answers in zip(rows, options, strict=True)]
        unique = [{x.text: x for x in sorted(each, key=lambda x: -x.cost)}.values() for each in described]
        return [sorted(each, key=lambda x: (x.cost, x.text)) for each in unique], cut_short

    def _supplied(self, limit: Limit) -> Limit:
        """The feature with a blank allowed to be filled. That costs its weight, as a change of category does."""
        feature = self.features[limit.column.name]
        if limit.supply is not None or feature.moves:
            return limit
        median = median_of(limit.column, self.decision.cases[:, limit.index])
        return replace(limit, supply=feature.weight or 1.0, median=median)

    def _lifted(self, limit: Limit) -> Limit:
        """The feature with its direction and its grid, and no other limit."""
        column, free = limit.column, replace(limit, max_amount=math.inf, max_share=math.inf, formulas=())
        if column.levels is not None:
            levels = sorted({*map(float, range(column.offered)), *(limit.values or ())})
            return replace(free, low=0, high=len(column.levels) - 1, values=tuple(levels))
        low, high = float(np.fmin(limit.low, column.low)), float(np.fmax(limit.high, column.high))
        if self.decision.graph is not None and len(edges := self.decision.graph.ensemble.edges(limit.index)):
            # The case base may be narrower than the data that the model learnt from.
            low = edges[0] - limit.step if edges[0] < low - limit.step / 2 else low
            high = edges[-1] + limit.step if edges[-1] > high else high
        if column.virtual:
            # As far as it takes to carry a moved column across its whole range.
            columns, rates = self.decision.schema.columns, self.decision.schema.moves.rates[limit.index]
            far = np.fmax.reduce([0, *((columns[at].high - columns[at].low) / abs(x) for at, x in rates.items() if x)])
            low, high = min(low, -far * limit.down), max(high, far * limit.up)
        declared = self.features[column.name].values
        values = (
            None
            if declared is None
            else sorted({float(x) for x in declared if low <= float(x) <= high} - {*column.codes})
        )
        return replace(free, low=float(low), high=float(high), values=None if values is None else tuple(values))

    def _searchable(self, lifted: Limit) -> Limit:
        """The part of a range around the standing one that has few enough values, where each must be considered."""
        standing, is_listed = self.limits[lifted.index], lists_every_value(self.decision, lifted)
        if not is_listed or lifted.values is not None or not (lifted.high - lifted.low) / lifted.step > MAX_GRID:
            return lifted
        width = (MAX_GRID - 1) * lifted.step
        spare = max(width - (standing.high - standing.low), 0)
        # Each side gets half of the spare width, and what the other side does not need.
        low = max(lifted.low, standing.low - max(spare / 2, spare - (lifted.high - standing.high)))
        return replace(lifted, low=low, high=min(lifted.high, low + width))

    def _one_way(self, limit: Limit) -> Iterator[Limit]:
        lifted = self._lifted(limit)
        if lifted == limit and limit.index not in self.locked:
            return
        if limit.column.nominal:
            yield lifted
            return
        gaps = np.diff(lifted.values) if lifted.values and len(lifted.values) > 1 else [lifted.step]
        for up in (up for up, allowed in ((True, limit.up), (False, limit.down)) if allowed):
            yield replace(lifted, up=up, down=not up, rate=_STEP_COST / float(min(gaps)))

    def describe(self, row: Floats, changes: Changes) -> Loosening:
        """The limits that must give for the row to make these changes."""
        features, phrases, cap = dict(self.overrides), [], self.request.max_changes
        blanks, limits = list[str](), {at: self._supplied(self.limits[at]) for at in changes}
        if cap is not None and len(changes) > cap:
            phrases.append(f"allow {len(changes)} changes instead of {cap}")
            cap = len(changes)
        for at, new in changes.items():
            name = self.limits[at].column.name
            if needs := list(self._needs(self.limits[at], row, new)):
                phrases += [phrase for _, _, phrase in needs]
                options = {option: value for option, value, _ in needs}
                if "supply" in options:
                    blanks.append(name)
                if self.limits[at].column.virtual:  # its default scale would grow with its max
                    options["scale"] = (self.features[name].weight or 1.0) / self.limits[at].rate
                features[name] = replace(self.features[name], **options)
        text = listed(phrases or ["allow more time"])
        return Loosening(
            text[0].upper() + text[1:],
            features,
            cap,
            {self.limits[at].column.name: self.limits[at].column.decode(new) for at, new in changes.items()},
            self.adviser.sentence([(at, float(row[at]), new) for at, new in changes.items()], holds_beyond=False),
            float(sum(limits[at].cost(row[[at]], np.array([new]))[0] for at, new in changes.items())),
            tuple(blanks) if len(blanks) == len(phrases) else (),
        )

    def _needs(self, limit: Limit, row: Floats, new: float) -> Iterator[tuple[str, Any, str]]:
        """Each option that forbids a move: its name, the value that allows the move, and that in words."""
        at, column, words = limit.index, limit.column, self.adviser.value
        label, values = self.adviser.labels[at], self.features[column.name].values
        if at in self.locked:
            yield "change", "any" if limit.up and limit.down else "up" if limit.up else "down", f"let {label} change"
        old, (low, high) = float(row[at]), (float(end[0]) for end in limit.bounds(row[None]))
        if math.isnan(old) and limit.supply is None:
            yield "supply", self._supplied(limit).supply, f"let {label} be supplied"
        for option, way, end, is_within in (("max", "up", high, new <= high), ("min", "down", low, new >= low)):
            if math.isnan(end):
                yield (
                    option,
                    column.decode(new),
                    f"let {label} be {words(at, new)}, though its limit has no value here",
                )
            elif not is_within:
                yield (
                    option,
                    column.decode(new),
                    f"let {label} go {way} to {words(at, new)}, past its limit of {self.adviser.about(at, end, new)}",
                )
        if column.levels is not None and values and new not in {column.position(x, "values") for x in values}:
            yield "values", (*values, column.decode(new)), f"let {label} be {words(at, new)}"
        if abs(new - old) > (reach := float(limit.reach(row[None])[0])):
            reach = max(reach, 0)
            move = abs(float(Decimal(repr(new)) - Decimal(repr(old))))  # 0.8 - 0.7 is then 0.1
            unit = self.adviser.units[at]
            needed, allowed = show(move, unit, 7), show(round(reach, 9), unit, 7)
            if column.levels is not None:
                needed, allowed = show(move, "levels"), show(math.floor(reach))
            yield "max_move", move, f"let {label} move by {needed} instead of {allowed}"
