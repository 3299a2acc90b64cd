"""State a decision to the compiled search: which values are worth trying, what they cost, and what must hold."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Floats
from monocf.caching import Owner, kept_recently
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble, Trees
from monocf.features.limits import Limit
from monocf.features.schema import Expression, Schema
from monocf.model.graph import variable
from monocf.model.intervals import compile_formulas
from monocf.search.arrays import OWN_ROUNDING, UNLIMITED, Features, Formulas, Goal, Methods, Query, Rows
from monocf.search.base import Found, Request, Subsets, changed
from monocf.search.driver import search_rows
from monocf.search.relaxation import relax
from monocf.search.strategy import Strategy

_ANYWHERE = np.array([-np.inf, np.inf])


class _Candidates(NamedTuple):
    up: Floats
    down: Floats  # negated
    linked: bool
    monotone: bool


class _Prepared(NamedTuple):
    """What calls with the same limits and cap share."""

    goal: Goal
    features: Features
    formulas: Formulas
    methods: Methods
    confined: list[int]  # the features whose `window` differs by row


class CornerSearch(Owner):
    """Minimal points at which an ensemble reaches a level."""

    def __init__(self, decision: Decision, ensemble: Ensemble) -> None:
        schema, moves = decision.schema, decision.schema.moves
        # The search changes the extra cells of `features.moves`, and actions and moved columns derive from those.
        self._trees = _with_more_columns(ensemble.trees, 2 * len(moves.chosen))
        width, extra = len(schema.columns), len(ensemble.computed)
        self._cell_of = {at: cell + extra for at, cell in moves.chosen.items()}
        self._column_of = np.array([*range(width + extra), *moves.chosen, -1])
        self.decision, self.ensemble = decision, ensemble
        self._strategy = Strategy(replace(ensemble, trees=self._trees) if moves.chosen else ensemble)
        self.relaxation = relax(ensemble.link, len(ensemble.sizes))
        self._thresholds = None if ensemble.inputs else self.relaxation.thresholds(np.zeros(1))
        self._derived = {
            at: Expression(
                at,
                formula.substitute(lambda cell: variable(cell + extra)),
                frozenset([at, *moves.actions_of.get(at, ())]),
            )
            for at, formula in moves.formulas.items()
        } | {
            expression.column: expression
            for expression in (*schema.derivations, *ensemble.computed_expressions(schema))
        }
        # One person's limits differ from the explainer's in a feature or two, and reuse the rest.
        self._candidates = lru_cache(maxsize=4 * len(decision.schema.columns))(partial(_candidates, decision, ensemble))
        self._arrays = lru_cache(maxsize=8)(self._gather)

    def search(
        self,
        rows: Floats,
        request: Request,
        subsets: Subsets | None = None,
        *,
        levels: Floats | None = None,
        any_will_do: bool = False,
    ) -> Found:
        """The ensemble must reach 0, or each row's value in `levels`. The model decides what rounding leaves open."""
        limits = tuple(_for_rows(limit, rows) for limit in request.limits)
        cap = min(request.max_changes or UNLIMITED, len(limits))
        goal, features, formulas, methods, confined = self._prepared(limits, cap, request.k != 1)
        batch = self._rows(rows, limits, features, confined, levels)
        if subsets is not None:
            largest = [[x for x in map(set, row) if not any(x < set(other) for other in row)] for row in subsets]
            flags = [[limit.index in subset for limit in limits] for row in largest for subset in row]
            starts = np.cumsum([0, *map(len, largest)])
            batch = batch._replace(subsets=np.array(flags, dtype=bool), subset_starts=starts)
        k = min(request.k or UNLIMITED, UNLIMITED)
        query = Query(k, cap, request.distinct, any_will_do, methods, request.time_limit or math.inf)

        def predict(row: int, changes: dict[int, float]) -> bool:
            columns, values = self._column_of[list(changes)][None], np.array([list(changes.values())])
            return bool(self.decision.validate(changed(self.decision.schema, rows[[row]], columns, values))[1][0])

        answers = search_rows(goal, features, formulas, batch, query, predict, request.threads)
        *found, lower_bound = answers._replace(columns=self._column_of[answers.columns])
        return Found(*found, exhaustive=True, lower_bound=None if subsets else lower_bound)  # type: ignore[arg-type,misc]

    def with_every_move(self, rows: Floats, limits: tuple[Limit, ...]) -> tuple[Goal, Features, Formulas, Rows]:
        """The problem as a proof must cover it: also with moves that cannot help, and a blank's values ascending."""
        limits = tuple(limit.covering(rows) for limit in limits)
        # A feature that can be supplied has values listed in every bin. Each row's own ends then keep its direction.
        goal, features, formulas = self._arrays(
            tuple(replace(x, up=True, down=True, supply=x.supply or 0.0) for x in limits)
        )
        batch = self._rows(
            rows, tuple(replace(x, up=True, down=False) for x in limits), features, range(len(limits)), None
        )
        for limit, (low, high) in zip(limits, batch.limits.transpose(1, 2, 0), strict=True):
            own = rows[:, limit.index]
            np.copyto(low, own, where=(low < own) & (not limit.down))
            np.copyto(high, own, where=(high > own) & (not limit.up))
        return goal, features, formulas, batch

    def _rows(
        self,
        rows: Floats,
        limits: tuple[Limit, ...],
        features: Features,
        confined: Iterable[int],
        levels: Floats | None,
    ) -> Rows:
        origins = rows.take([limit.index for limit in limits], axis=1)
        ends = np.where(np.isnan(origins)[:, :, None], np.nan, _ANYWHERE)
        for at in confined:
            limit = limits[at]
            own, window = rows[:, limit.index], limit.window(rows)
            origins[:, at], (ends[:, at, 0], ends[:, at, 1]) = limit.origins(rows, *window), window
            for low, high in self.ensemble.missing_ranges(limit.index):
                ends[(low <= own) & (own <= high), at] = np.nan
        n_sums = len(self.ensemble.sizes) * bool(self.ensemble.terms)
        own_terms, offsets = np.zeros((*origins.shape, n_sums)), np.zeros((len(rows), n_sums))
        for at, term in self.ensemble.terms:
            if term.column not in self._derived:
                values = term.value(rows[:, term.column])
                offsets[:, at] += values
                own_terms[:, features.columns == term.column, at] += values[:, None]
        floors = self.decision.schema.constraints.floors(rows)
        cells, inputs = self.decision.schema.moves.extended(rows, rows), self.ensemble.inputs_at(rows)
        if self.ensemble.computed:
            cells = np.hstack([self.ensemble.extended(rows), cells[:, rows.shape[1] :]])
        thresholds = self._thresholds if levels is None else None
        levels = np.zeros(len(rows)) if levels is None else np.ascontiguousarray(levels)
        if thresholds is None:
            distinct, same = np.unique(np.column_stack([levels, inputs]), axis=0, return_inverse=True)
            thresholds = self.relaxation.thresholds(distinct[:, 0], distinct[:, 1:])[same.ravel()]
        return Rows(
            np.ascontiguousarray(cells),
            origins,
            ends,
            np.ascontiguousarray(floors.value),
            np.ascontiguousarray(floors.may_be_missing),
            own_terms,
            offsets,
            levels,
            thresholds,
            inputs=np.ascontiguousarray(inputs) if self.ensemble.inputs else None,
        )

    @kept_recently
    def _prepared(self, limits: tuple[Limit, ...], cap: int, several: bool) -> _Prepared:
        goal, features, formulas = self._arrays(limits)
        confined = [
            at
            for at, limit in enumerate(limits)
            if not limit.is_unconfined or len(self.ensemble.missing_ranges(limit.index))
        ]
        methods = self._strategy.methods(features, formulas, cap, several, self.relaxation.is_tight)
        return _Prepared(goal, features, formulas, methods, confined)

    def _gather(self, limits: tuple[Limit, ...]) -> tuple[Goal, Features, Formulas]:
        ensemble, relaxation, features = self.ensemble, self.relaxation, self._features(limits)
        sizes = (
            ensemble.sizes + len(limits) * np.abs(features.terms).max(axis=0, initial=0)
            if ensemble.terms
            else ensemble.sizes
        )
        goal = Goal(
            self._trees,
            ensemble.link_program,
            ensemble.errors + OWN_ROUNDING * sizes,
            bool(ensemble.terms),
            relaxation.weights,
            relaxation.intercepts,
            relaxation.groups,
            relaxation.curves,
        )
        return goal, features, self._formulas(limits)

    def _features(self, limits: tuple[Limit, ...]) -> Features:
        ensemble, each = self.ensemble, [self._candidates(limit) for limit in limits]
        columns = [self._cell_of.get(limit.index, limit.index) for limit in limits]
        edges = np.split(self._trees.edges, self._trees.edge_starts[1:])
        lists = [
            (column, sign, values)
            for column, candidates in zip(columns, each, strict=True)
            for sign, values in ((1, candidates.up), (-1, candidates.down))
        ]
        starts = np.cumsum([0, *(len(values) for *_, values in lists)])
        terms = np.zeros((starts[-1], len(ensemble.sizes) * bool(ensemble.terms)))
        for start, (column, sign, values) in zip(starts, lists, strict=False):
            for at, term in ensemble.terms:
                if term.column == column and len(values):
                    terms[start : start + len(values), at] += term.value(sign * values)
        nominal, rates = np.array([x.column.nominal for x in limits]), np.array([x.rate for x in limits], dtype=float)
        return Features(
            columns=np.array(columns, dtype=np.int64),
            rates=np.where(nominal, 0.0, rates),
            fees=np.where(nominal, rates, 0.0),
            supply_fees=np.array([limit.supply or 0.0 for limit in limits]),
            nominal=nominal,
            linked=np.array([candidates.linked for candidates in each]),
            smooth=np.isin(columns, [term.column for _, term in ensemble.terms]),
            monotone=np.array([candidates.monotone for candidates in each]),
            starts=starts,
            values=np.concatenate([values for *_, values in lists]),
            bins=np.concatenate([np.searchsorted(edges[c], sign * values, "right") for c, sign, values in lists]),
            terms=terms,
        )

    def _formulas(self, limits: tuple[Limit, ...]) -> Formulas:
        schema = self.decision.schema
        expressions = (*self._derived.values(), *schema.expressions[len(schema.derived) :])
        terms = [(at, term) for at, term in self.ensemble.terms if term.column in self._derived]
        sources = [
            [at for at, limit in enumerate(limits) if limit.index in expression.sources]
            for expression in (*expressions, *(self._derived[term.column] for _, term in terms))
        ]
        return Formulas(
            compile_formulas(
                [
                    *(expression.formula for expression in expressions),
                    *(term.formula for _, term in terms if term.formula),
                ],
                moving={*self._derived, *(self._cell_of.get(limit.index, limit.index) for limit in limits)},
            ),
            len(self._derived),
            len(expressions) - len(self._derived),
            np.array([*(expression.column for expression in expressions), *(at for at, _ in terms)], dtype=np.int64),
            np.array([at in self.decision.domain.blanks for at in self._derived], dtype=bool),
            np.cumsum([0, *map(len, sources)]),
            np.array([at for features in sources for at in features], dtype=np.int64),
        )


def _with_more_columns(trees: Trees, count: int) -> Trees:
    """No tree splits on the new ones."""
    edge_starts, missing_starts = (np.pad(x, (0, count), "edge") for x in (trees.edge_starts, trees.missing_starts))
    return trees._replace(edge_starts=edge_starts, missing_starts=missing_starts)


def _for_rows(limit: Limit, rows: Floats) -> Limit:
    """Filling a blank needs more candidate values, which rows without one are spared."""
    if limit.supply is not None and not np.isnan(rows[:, limit.index]).any():
        limit = replace(limit, supply=None)
    return limit.covering(rows)


def lists_every_value(decision: Decision, limit: Limit) -> bool:
    """Whether a search must consider the feature's whole grid, and not just one value for each bin of the trees."""
    return decision.graph is None or _needs_grid(decision.schema, decision.graph.searched([limit]), limit)


def _needs_grid(schema: Schema, ensemble: Ensemble, limit: Limit) -> bool:
    is_smooth = any(term.column == limit.index for _, term in ensemble.terms)
    return is_smooth or limit.column.levels is not None or _is_read_by_formula(schema, ensemble, limit.index)


def _is_read_by_formula(schema: Schema, ensemble: Ensemble, at: int) -> bool:
    return at in schema.linked or at in ensemble.mixed


def _candidates(decision: Decision, ensemble: Ensemble, limit: Limit) -> _Candidates:
    """The values worth trying. Trees are constant within a bin, so the nearest allowed value stands for each."""
    at = limit.index
    linked, supplies = _is_read_by_formula(decision.schema, ensemble, at), limit.supply is not None
    missing_ranges = ensemble.missing_ranges(at)
    if _needs_grid(decision.schema, ensemble, limit):
        up = down = limit.grid()
    else:
        edges = np.concatenate([ensemble.edges(at), missing_ranges[:, 0], np.nextafter(missing_ranges[:, 1], np.inf)])
        if supplies:  # a blank may go to any bin, and from the median to either side
            edges = np.append(edges, [-LARGEST, LARGEST, limit.median])
        up, down = limit.ceil(edges), limit.floor(np.nextafter(edges, -np.inf))

    def usable(values: Floats, goes: bool) -> Floats:
        keep = goes & ~np.isnan(values) & ~decision.domain.refuses(at, values)
        for low, high in missing_ranges:
            keep &= (values < low) | (values > high)
        return np.unique(values[keep])

    rising, falling = (bool(trend[at]) and not limit.column.nominal for trend in ensemble.trends)
    # A move that provably cannot help is in no minimal answer, unless something else follows it or it fills a blank.
    goes_up = limit.up and (linked or supplies or not falling)
    goes_down = limit.down and (linked or supplies or not rising)
    monotone = (rising or not goes_up) and (falling or not goes_down)
    return _Candidates(usable(up, goes_up), -usable(down, goes_down)[::-1], linked, monotone)
