"""The model's decisions over two or three features, with everything else held at one row's values."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats
from monocf.decision.decision import Decision
from monocf.decision.intake import take_in
from monocf.errors import DataError, SettingError
from monocf.features.feature import Feature
from monocf.features.limits import Limit
from monocf.problem.problem import Overrides, Problem
from monocf.results.explanations import Counterfactual, Explanation
from monocf.search.base import changed
from monocf.wording.vocabulary import display_names, naming

MAX_CORNERS = 100
MAX_CELLS = {2: 200, 3: 36}  # along one axis, by the number of axes

Interval = tuple[float, float]
Segment = tuple[tuple[float, float], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class Axis:
    """One feature. A number stands at its own value, and a category at its position in `levels`.

    Attributes:
        edges: Cell i runs from `edges[i]` up to, and not including, `edges[i + 1]`.
        exact: Whether the model is constant across each cell, or on a short scale of whole numbers across those in
            it. Otherwise a cell shows its middle, and the row's own cell shows the row.
        row: Where the row stands.
        allowed: From the lowest to the highest place that the row may take. Both are `row` where it cannot move.
        view: The part worth showing: the row, its corners and what lies around them.
        levels: For a category, the display name of each cell.
        reachable: For a category, whether the row may take each level. Its own is among them.
    """

    name: str
    label: str
    unit: str | None
    edges: Floats
    exact: bool
    row: float
    allowed: Interval
    view: Interval
    levels: tuple[str, ...] | None = None
    reachable: tuple[bool, ...] | None = None


class Corner(NamedTuple):
    position: tuple[float, ...]  # on each axis
    counterfactual: Counterfactual


@dataclass(frozen=True, eq=False)
class Surface:
    """Arrays have one dimension for each axis, in order.

    Attributes:
        probability: The model's own P(desired), prediction or points in each cell. NaN where it can give none.
        accepted: The verdict in each cell, from the model and the requirements.
        valid: Where an answer could land as well: the margin, the rules and any other models agree.
        point: The row, as the decision reads it.
        explanation: The row's result when only these features may change.
        corners: Its minimal answers, cheapest first.
        more_corners: Whether there are more than `MAX_CORNERS`, so that the costlier are left out.
        staircase: For two axes, the lines between accepted and refused cells.
    """

    axes: tuple[Axis, ...]
    probability: Floats
    accepted: Bools
    valid: Bools
    point: Floats
    explanation: Explanation
    corners: tuple[Corner, ...]
    more_corners: bool
    staircase: tuple[Segment, ...]

    def to_dict(self) -> dict[str, Any]:
        """Values that JSON can hold. Cells are nested lists, the first axis outermost."""
        result = self.explanation
        plain: dict[str, Any] = _plain(
            {
                "axes": [asdict(axis) for axis in self.axes],
                "probability": np.where(np.isnan(self.probability), np.array(None), self.probability),
                "accepted": self.accepted,
                "valid": self.valid,
                "row": {
                    key: getattr(result, key)
                    for key in ("status", "proved", "probability", "score", "failed", "message")
                },
                "corners": [{"position": position, **asdict(answer)} for position, answer in self.corners],
                "more_corners": self.more_corners,
                "staircase": self.staircase,
            }
        )
        return plain


def decision_surface(
    problem: Problem,
    row: Any,
    features: Sequence[str],
    limits: Overrides = None,
    *,
    views: Mapping[str, Interval] | None = None,
    max_changes: int | None = None,
    time_limit: float | None = 10,
) -> Surface:
    """`limits` are as `features` in `explain`. `views` replaces the view of the numbers that it names."""
    decision, schema = problem.decision, problem.decision.schema
    point, columns = read_row(problem, row), _columns(decision, features)
    for at in columns:
        if schema.columns[at].is_missing(point[[at]])[0]:
            raise DataError(
                f"{schema.columns[at].name} is missing in this row, so the row has no place on that axis. "
                "Expected a value: choose another feature."
            )
    settings, resolved = problem.limits_with(limits)
    movable = {limit.index: limit for limit in resolved if limit.index in columns}
    if movable:
        locked = {limit.column.name: "never" for limit in resolved if limit.index not in columns}
        overrides = {**(limits or {}), **locked}
        result = problem.explain(
            problem.table_of_one(row),
            MAX_CORNERS + 1,
            max_changes,
            time_limit=time_limit,
            distinct=False,
            features=overrides,
        )[0]
    else:
        result = _standing_still(decision, point)
    answers = result.counterfactuals[:MAX_CORNERS]

    axes, samples, places = [], [], []
    for at in columns:
        column, feature = schema.columns[at], settings.get(schema.columns[at].name) or Feature("never")
        new = [answer.changes.get(column.name) for answer in answers]
        encode = float if column.levels is None else column.levels.index
        marks = np.array([point[at] if cell is None else encode(cell) for cell in new], dtype=np.float64)
        plan = _Plan(decision, at, feature, movable.get(at), point, marks, MAX_CELLS[len(columns)])
        axis, values = plan.number((views or {}).get(column.name)) if column.levels is None else plan.category()
        axes.append(axis)
        samples.append(values)
        places.append((marks if column.levels is None else np.searchsorted(values, marks) * 1.0).tolist())

    shape = tuple(map(len, samples))
    values = np.stack(np.meshgrid(*samples, indexing="ij"), axis=-1).reshape(-1, len(columns))
    rows = np.broadcast_to(point, (len(values), len(point)))
    points = changed(schema, rows, np.broadcast_to(columns, values.shape), values)
    probability, valid = decision.validate(points)
    accepted, taken = valid.copy(), decision.takes(points)
    if decision.margin or decision.companions or decision.slips:
        accepted[taken] = decision.decide(points[taken])[1]
    if schema.rules:
        valid &= schema.keeps_rules(point[None], points)
    return Surface(
        tuple(axes),
        probability.reshape(shape),
        accepted.reshape(shape),
        valid.reshape(shape),
        point,
        result,
        tuple(map(Corner, zip(*places, strict=True), answers)),
        len(result.counterfactuals) > MAX_CORNERS,
        outline(axes[0].edges, axes[1].edges, accepted.reshape(shape)) if len(axes) == 2 else (),
    )


def read_row(problem: Problem, row: Any) -> Floats:
    """The point of one row, which must be readable."""
    _, points, faults, _ = take_in(problem.decision, problem.table_of_one(row), problem.limits)
    if faults:
        raise DataError(f"The row cannot be read. {faults[0]}")
    return np.asarray(points[0])


def outline(across: Floats, up: Floats, inside: Bools) -> tuple[Segment, ...]:
    """The lines between unlike cells, each as long as it can be."""

    def runs(unlike: Bools, lines: Floats, edges: Floats) -> list[list[float]]:
        line, turn = np.nonzero(np.diff(unlike, axis=1, prepend=False, append=False))
        return list(np.column_stack([lines[line[::2] + 1], edges[turn[::2]], edges[turn[1::2]]]).tolist())

    upright = [((x, low), (x, high)) for x, low, high in runs(np.diff(inside, axis=0), across, up)]
    level = [((low, y), (high, y)) for y, low, high in runs(np.diff(inside.T, axis=0), up, across)]
    return (*upright, *level)


class _Plan(NamedTuple):
    """What an axis is made from. Its methods give the axis, and a point value within each cell."""

    decision: Decision
    at: int
    feature: Feature
    limit: Limit | None
    point: Floats
    marks: Floats  # the corners' values
    most: int

    @property
    def own(self) -> float:
        return float(self.point[self.at])

    def number(self, view: Interval | None) -> tuple[Axis, Floats]:
        decision, column = self.decision, self.decision.schema.columns[self.at]
        allowed = self._allowed()
        view = view or self._view(allowed)
        low, high = min(view[0], allowed[0]), max(view[1], float(np.nextafter(allowed[1], np.inf)))
        cuts = np.empty(0) if decision.graph is None else decision.graph.ensemble.edges(self.at)
        cuts = cuts[(cuts > low) & (cuts < high)]
        # The verdict also changes between the trees' cuts where a formula or a smooth term reads the feature.
        in_formula = self.at in decision.schema.linked
        in_formula |= self.at in decision.schema.behind(decision.direct_columns)
        in_formula |= decision.graph is not None and self.at in decision.graph.ensemble.mixed
        in_formula |= decision.graph is not None and any(
            term.column == self.at for _, term in decision.graph.ensemble.terms
        )
        exact = decision.graph is not None and not in_formula and len(cuts) < self.most
        if self._is_whole() and (size := math.ceil(high) - math.floor(low) + 1) <= self.most:
            # Each whole number stands in the middle of its cell. A row is then never on a line, and `term == 60` shows.
            values = math.floor(low) + np.arange(size, dtype=np.float64)
            if exact:
                values = np.unique([values[0], *np.ceil(cuts)])
            edges = np.append(values, math.ceil(high) + 1) - 0.5
            values = np.where(column.is_missing(values), values + 1 / np.e, values)
            return Axis(*self._names(), edges, decision.graph is not None, self.own, allowed, view), values
        if not exact:
            # Most cells go to the view. Between thresholds, even cells are needed only where the model is not constant.
            in_view, spare = (cuts > view[0]) & (cuts < view[1]), self.most // 8
            inner, outer = _thinned(cuts[in_view], self.most - spare - 3), _thinned(cuts[~in_view], spare)
            if decision.graph is None or in_formula:
                inner = _thinned(inner, self.most // 2)
                inner = np.append(inner, np.linspace(*view, self.most - spare - 1 - len(inner)))
                outer = np.linspace(low, high, spare)
            cuts = np.append(inner, outer)
        edges = np.unique([low, *cuts, high])
        middles = np.minimum(edges[:-1] + np.diff(edges) / 2, np.nextafter(edges[1:], -np.inf))
        middles = np.where(column.is_missing(middles), edges[:-1] + np.diff(edges) / np.e, middles)
        if not exact:  # the row's own cell shows the row's own verdict, which may hold for that value alone
            middles[np.searchsorted(edges[1:-1], self.own, "right")] = self.own
        return Axis(*self._names(), edges, exact, self.own, allowed, view), middles

    def _is_whole(self) -> bool:
        """Whether no fraction can occur: not in the case base, the row or its advice."""
        cases = self.decision.cases[:, self.at]
        is_moved = self.at in self.decision.schema.moves.actions_of
        return not (np.append(cases, self.own) % 1 > 0).any() and not is_moved and (not self.limit or self.limit.whole)

    def category(self) -> tuple[Axis, Floats]:
        column = self.decision.schema.columns[self.at]
        others = np.flatnonzero(~self.decision.domain.refuses(self.at, np.arange(float(column.offered))))
        values = np.sort(
            list(dict.fromkeys([self.own, *self.marks, *others]))[: max(self.most, len({*self.marks}) + 1)]
        )
        reachable = values == self.own
        if self.limit is not None:
            reachable |= self.limit.allows(np.tile(self.point, (len(values), 1)), values)
        edges, places = np.arange(len(values) + 1, dtype=np.float64) - 0.5, np.flatnonzero(reachable)
        names: dict[Any, str] = display_names(column, self.feature)
        axis = Axis(
            *self._names(),
            edges,
            exact=True,
            row=float(np.searchsorted(values, self.own)),
            allowed=(float(places[0]), float(places[-1])),
            view=(-0.5, len(values) - 0.5),
            levels=tuple(str(names.get(cell, cell)) for cell in map(column.decode, values)),
            reachable=tuple(reachable.tolist()),
        )
        return axis, values

    def _names(self) -> tuple[str, str, str | None]:
        column = self.decision.schema.columns[self.at]
        return column.name, *naming(column, self.feature)

    def _allowed(self) -> Interval:
        ends, own = [self.own], np.full(2, self.own)
        if self.limit is not None:
            limit, (low, high) = self.limit.covering(self.point[None]), self.limit.window(self.point[None])
            farthest = np.append(limit.ceil(low), limit.floor(high))
            ends += farthest[np.array([self.limit.down, self.limit.up]) & ((farthest - own) * [-1, 1] > 0)].tolist()
        return min(ends), max(ends)

    def _view(self, allowed: Interval) -> Interval:
        column, cases = self.decision.schema.columns[self.at], self.decision.cases[:, self.at]
        cases = np.append(cases[~column.is_missing(cases)], self.own)
        usual, held = np.quantile(cases, [0.05, 0.95]), np.array([self.own, *self.marks])
        if np.ptp(held):
            # Corners near the row need room more than the rest of the range does.
            usual = np.clip(np.clip(usual, *allowed), self.own - 2 * np.ptp(held), self.own + 2 * np.ptp(held))
        held = np.append(held, usual)
        if not np.ptp(held):
            held = np.append(cases, allowed)
        low, high, size = held.min(), held.max(), np.ptp(held) or column.step
        # Show what lies around, though not far past the values that exist.
        low = max(low - 0.2 * size, min(low, cases.min()) - 0.06 * size)
        high = min(high + 0.2 * size, max(high, cases.max()) + 0.06 * size)
        return float(low), float(high)


def _columns(decision: Decision, features: Sequence[str]) -> list[int]:
    names = [features] if isinstance(features, str) else list(features)
    if len(names) not in MAX_CELLS or len(set(names)) < len(names):
        raise SettingError(f"features is {features!r}. Expected the names of two or three different features.")
    columns = [decision.schema.index[decision.schema.column_named(name).name] for name in names]
    for name, at in zip(names, columns, strict=True):
        if at not in decision.schema.independent:
            raise SettingError(f"{name!r} follows from other columns, so it cannot be an axis. Use those instead.")
    return columns


def _standing_still(decision: Decision, point: Floats) -> Explanation:
    scores, accepted = decision.decide(point[None])
    probability = float(decision.probability(point[None], scores)[0])
    return Explanation(
        None,
        "already" if accepted[0] else "not_found",
        bool(accepted[0]),
        None if np.isnan(probability) else probability,
        message=None if accepted[0] else "None of these features may change.",
        failed=tuple(compress(decision.schema.requirements, decision.failed(point[None])[0])),
        score=float(scores[0]) if decision.by_score else None,
    )


def _thinned(cuts: Floats, most: int) -> Floats:
    return cuts if len(cuts) <= most else cuts[np.linspace(0, len(cuts) - 1, most).astype(np.intp)]


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list | tuple) else value
