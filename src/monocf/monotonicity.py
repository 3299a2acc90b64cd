"""Which way each feature moves the model: a proof, or two rows that show there is none."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.caching import kept
from monocf.deadline import check_time_limit, current, time_limited, within_seconds
from monocf.decision.decision import REFITTED, Decision
from monocf.ensemble.splits import COLUMN, LEFT
from monocf.errors import ModelError, SettingError, suggest
from monocf.features.feature import Feature
from monocf.model.trees import LEAF
from monocf.problem.problem import Problem
from monocf.results.display import Line, Tabular
from monocf.search.arrays import UNLIMITED
from monocf.search.bins import takes_value
from monocf.search.feasibility import find_accepted
from monocf.search.proof import Prover, Step, spread

Direction = Literal["increasing", "decreasing", "constant", "neither", "unknown"]
Row = dict[str, Any]

_OPPOSITE: dict[Direction | None, Direction] = {"increasing": "decreasing", "decreasing": "increasing"}
_DECLARED: dict[str, Direction] = {"more": "increasing", "up": "increasing", "less": "decreasing", "down": "decreasing"}
_PROBE_ROWS, _PROBE_VALUES, _BLACK_BOX_ROUNDS = 32, 32, 16
_NOISE = 1e-6  # a smaller change between probes may be rounding, so only the trees can vouch for it
_GLANCE = 200_000  # leaves and bins that the search may visit in a first look at a step
_TRIES = 6  # rounds of points at which trees fall and the model does not, before the step is given up


class Pair(NamedTuple):
    """Two rows that differ in one feature, its lower value first, and the model's own P(desired) for each."""

    rows: tuple[Row, Row]
    probabilities: tuple[float, float]


@dataclass(frozen=True, repr=False)
class Monotonicity(Tabular):
    """How P(desired) moves as one feature rises and every other input stays as it is.

    Attributes:
        direction: "increasing" (it never falls), "decreasing" (it never rises), "constant", "neither" or "unknown".
        declared: The direction that `better`, or else `change`, asks for. None where they ask for none.
        falls: Two rows between which it falls, where any were found.
        rises: Two rows between which it rises, where any were found.
    """

    direction: Direction
    declared: Direction | None
    falls: Pair | None
    rises: Pair | None

    @property
    def witness(self) -> tuple[Row, Row] | None:
        """For "neither": two rows that go against the declared direction, or else between which P(desired) falls."""
        pair = (self.rises if self.declared == "decreasing" else self.falls) or self.falls or self.rises
        return pair.rows if pair and self.direction == "neither" else None

    def __repr__(self) -> str:
        declared = f", declared {self.declared}" if self.declared not in (None, self.direction) else ""
        return f"<Monotonicity: {self.direction}{declared}>"

    def _lines(self) -> list[Line]:
        return [{"direction": self.direction, "declared": self.declared}]


class _NoSuchFeature(SettingError, KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would quote it


class _ByFeature(dict[str, Monotonicity], Tabular):
    def _lines(self) -> list[Line]:
        return [{"feature": name, **result._lines()[0]} for name, result in self.items()]

    def __missing__(self, name: str) -> Monotonicity:
        raise _NoSuchFeature(f"{name!r} is not among the features that the model reads. {suggest(name, self)}")


def monotonicity(problem: Problem, time_limit: float | None) -> dict[str, Monotonicity]:
    check_time_limit(time_limit)
    schema, examiner = problem.decision.schema, _Examiner(problem.decision)
    results = _ByFeature()
    for at in sorted({schema.group_of.get(x, x) for x in map(schema.index.__getitem__, examiner.model.inputs)}):
        column = schema.columns[at]
        declared = None if column.nominal else declared_direction(problem.settings.feature(column.name))
        if problem.decision.sign < 0:  # a feature that helps as it rises then lowers the score
            declared = _OPPOSITE.get(declared)
        with time_limited(time_limit):
            results[column.name] = examiner.examine(at, declared)
    return results


def direction_of(decision: Decision, at: int, seconds: float) -> Direction:
    """The same for one column of the schema, worked out once."""
    examiner = _examiner(decision)
    known = examiner.directions
    if at not in known:
        with time_limited(seconds):
            direction = examiner.examine(at, None).direction
        if current().passed():  # the caller's deadline cut it short, and the next caller may have more time
            return direction
        known[at] = direction
    return known[at]


@kept
def _examiner(decision: Decision) -> "_Examiner":
    return _Examiner(decision)


def declared_direction(feature: Feature) -> Direction | None:
    return _DECLARED.get(feature.better or feature.change)


class _Examiner:
    """`sign` is 1 where it looks for a fall as the feature rises, and -1 where it looks for a rise."""

    def __init__(self, decision: Decision) -> None:
        self.decision, self.schema, self.model = decision, decision.schema, decision.model
        self.directions: dict[int, Direction] = {}
        cases = decision.cases[self.model.domain.takes(decision.cases)]
        self.rows = cases[np.random.default_rng(0).permutation(len(cases))[: _PROBE_ROWS * _BLACK_BOX_ROUNDS]]
        if decision.has_drifted(self.rows, decision.score(self.rows)):
            raise ModelError(REFITTED)
        self.ensemble = None if decision.graph is None else decision.graph.score_ensemble
        if self.ensemble is not None:
            self.prover = Prover(self.ensemble, self.schema, self.model.domain, decision.cases)
            self.bins = self.prover.bins

    def examine(self, at: int, declared: Direction | None) -> Monotonicity:
        nominal, ensemble = self.schema.columns[at].nominal, self.ensemble
        never = {1: False, -1: False} if ensemble is None else {1: ensemble.trends[0][at], -1: ensemble.trends[1][at]}
        pairs: dict[int, Pair | None] = {1: None, -1: None}
        for turn in range(0 if all(never.values()) else _BLACK_BOX_ROUNDS if ensemble is None else 1):
            if all(pairs.values()) or current().passed():
                break
            pairs = {sign: pairs[sign] or pair for sign, pair in self._probe(at, turn).items()}
        signs = (-1, 1) if declared == "decreasing" else (1, -1)  # a breach of the declared direction comes first
        open_signs = [sign for sign in signs if not never[sign] and not pairs[sign]]
        seconds = current().share(len(open_signs))
        for sign in open_signs:
            if ensemble is not None and not (nominal and any(pairs.values())):
                with within_seconds(seconds):
                    never[sign], pairs[sign] = self._search(at, sign)

        direction: Direction = "unknown"
        if all(pairs.values()) or (nominal and any(pairs.values())):
            direction = "neither"
        elif all(never.values()):
            direction = "constant"
        elif not nominal and any(never.values()):
            direction = "increasing" if never[1] else "decreasing"
        return Monotonicity(direction, declared, pairs[1], pairs[-1])

    def _probe(self, at: int, turn: int) -> dict[int, Pair | None]:
        """Sweep some rows of the case base along the feature, and keep the largest fall and rise."""
        column, random = self.schema.columns[at], np.random.default_rng(turn)
        if column.levels is None:
            values = np.unique(self.decision.cases[:, at])
        else:
            values = np.arange(column.offered if column.ordered else len(column.levels), dtype=np.float64)
        values = values[~column.is_missing(values) & takes_value(self.schema, self.model.domain, at, values)]
        if self.ensemble is not None:
            values = values[np.isin(self.bins[at].of(values), self.bins[at].order())]
        if len(values) < 2:
            return {1: None, -1: None}
        values = np.sort(random.permutation(values)[:_PROBE_VALUES]) if turn else spread(values, _PROBE_VALUES)
        rows = np.roll(self.rows, -turn * _PROBE_ROWS, axis=0)[:_PROBE_ROWS]
        points, probability = self._sweep(rows, at, values)
        return {sign: self._steepest(points, probability, sign, _NOISE) for sign in (1, -1)}

    def _search(self, at: int, sign: int) -> tuple[bool, Pair | None]:
        """Whether it is proved that there is no such pair, and else the pair if one is found in time."""
        prover, order = self.prover, self.bins[at].order()
        if at in prover.ensemble.mixed:  # it also acts through a computed column, which this search does not follow
            return False, None
        steps = list(prover.steps(at, order[prover.allowed[at][order]][::sign]))
        # A first look at every step, so that a hard one does not use up the time while an easy one has a witness.
        for work, tries in ((_GLANCE, 1), (UNLIMITED, _TRIES)):
            waiting, steps = steps, []
            for step in waiting:
                if current().passed():
                    return False, None
                (found,), (ruled_out,), bins = find_accepted(
                    prover.losses(step), prover.all_allowed, prover.any_point, work_limit=work
                )
                if found and (pair := self._witness(step, bins, sign, tries)):
                    return False, pair
                if not ruled_out:
                    steps.append(step)
        return not steps and all(sign * term.trend > 0 for _, term in prover.ensemble.terms if term.column == at), None

    def _witness(self, step: Step, known: Ints, sign: int, tries: int) -> Pair | None:
        """Move rows of the case base to points where trees fall, and ask the model. `known` is one such point.

        A small fall may be lost in rounding or outweighed by another total, so each round asks for a larger one.
        """
        prover, least = self.prover, 0.0
        for turn in range(tries):
            rows = np.roll(self.rows, -turn * _PROBE_ROWS, axis=0)[:_PROBE_ROWS]
            losses, starts = prover.losses(step, least), prover.ensemble.bins(rows).astype(np.int64)
            found, _, bins = find_accepted(losses, prover.all_allowed, starts, work_limit=_GLANCE)
            if not found.any():
                if turn:
                    return None
                used = losses.trees.nodes[losses.trees.nodes[:, LEFT] != LEAF, COLUMN]
                bins[:, used], found = known[:, used], ~found
            width = rows.shape[1]  # a computed column cannot be set, and follows where it will
            rows = self._moved(rows[found], starts[found, :width], bins[found, :width])
            if pair := self._confirm(step, rows, sign):
                return pair
            least += float(np.median(losses.sums(rows)))
        return None

    def _moved(self, rows: Floats, starts: Ints, ends: Ints) -> Floats:
        """Take rows from their own bins to others, in place."""
        for at in np.flatnonzero((starts != ends).any(axis=0)).tolist():
            for bin in np.unique(ends[starts[:, at] != ends[:, at], at]).tolist():
                value = self.bins[at].value_in(bin, amount=False)
                if not takes_value(self.schema, self.model.domain, at, np.array([value]))[0]:
                    # The model refuses NaN, so use its own code for a missing value.
                    value = float(self.bins[at].missing_ranges[0].mean())
                moving = (ends[:, at] == bin) & (starts[:, at] != bin)
                rows[moving] = self._with(rows[moving], at, value)
        return rows

    def _confirm(self, step: Step, rows: Floats, sign: int) -> Pair | None:
        bins = self.bins[step.column]
        values = np.array([bins.value_in(bin, amount=True) for bin in sorted((step.start, step.end))])
        if bins.column.is_missing(values).any():
            return None
        return self._steepest(*self._sweep(rows, step.column, values), sign, 0.0)

    def _sweep(self, rows: Floats, at: int, values: Floats) -> tuple[Floats, Floats]:
        points = self._with(np.repeat(rows, len(values), axis=0), at, np.tile(values, len(rows)))
        shape = (len(rows), len(values))
        return points.reshape(*shape, -1), self.decision.score(points).reshape(shape)

    def _steepest(self, points: Floats, probability: Floats, sign: int, noise: float) -> Pair | None:
        signed = sign * probability
        drops = np.nan_to_num(np.maximum.accumulate(signed, axis=1) - signed)
        row, end = np.unravel_index(drops.argmax(), drops.shape)
        if not drops[row, end] > noise:
            return None
        start = end - 1 - signed[row, :end][::-1].argmax()
        rows = self._cells(points[row, start]), self._cells(points[row, end])
        return Pair(rows, (float(probability[row, start]), float(probability[row, end])))

    def _cells(self, point: Floats) -> Row:
        schema = self.schema
        in_formulas = {
            at for expression in schema.expressions for at in (expression.column, *expression.sources) if at >= 0
        }
        columns = [*map(schema.column_named, self.model.inputs), *(schema.columns[at] for at in sorted(in_formulas))]
        columns = [column for column in columns if not column.virtual]
        names = [name for column in columns for name in column.members or [column.name]]
        return {name: schema.column_named(name).decode(point[schema.index[name]]) for name in names}

    def _with(self, points: Floats, at: int, values: Floats | float) -> Floats:
        """Set a feature in place. Derived columns stay: they are inputs like any other."""
        points[:, at] = values
        for member in map(self.schema.index.__getitem__, self.schema.columns[at].members):
            points[:, member] = self.schema.member_values(member, points[:, at])
        return points
