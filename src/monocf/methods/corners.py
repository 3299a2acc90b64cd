"""State a problem to the compiled corner search."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.features.limits import Limit
from monocf.methods.base import Families, Found, Request, changed
from monocf.methods.problem import Problem
from monocf.models.forest import Forest
from monocf.search.driver import Space, find_corners, set_bar
from monocf.search.masks import build_masks
from monocf.search.state import Links, Movers, Rows, Wanted

_FOR_EVER = 2**61


class _Mover(NamedTuple):
    lanes: tuple[Floats, Floats]  # up, and down negated
    linked: bool
    steady: bool


class CornerSearch:
    """Minimal points at which a forest reaches a level."""

    def __init__(self, problem: Problem, forest: Forest) -> None:
        self.problem, self.forest = problem, forest
        self.masks = build_masks(forest)
        # One person's limits differ from the explainer's in a feature or two, and reuse the rest.
        self._mover = lru_cache(maxsize=4 * len(problem.schema.columns))(partial(_mover, problem, forest))
        self._movers = lru_cache(maxsize=8)(self._gather)
        self._bar = set_bar(forest, self.masks, np.zeros(1))

    def search(
        self,
        rows: Floats,
        request: Request,
        families: Families | None = None,
        *,
        levels: Floats | None = None,
        any_will_do: bool = False,
    ) -> Found:
        """The forest must reach 0, or each row's own level. It may be blurred only where that means a valid answer."""
        schema, limits = self.problem.schema, request.limits
        movers, links = self._movers(limits)
        reach = np.column_stack([limit.reach(rows[:, limit.index]) for limit in limits])
        allowed = np.zeros((sum(map(len, families or ())), len(schema.columns)), dtype=bool)
        for at, family in enumerate(family for row_families in families or () for family in row_families):
            allowed[at, list(family)] = True
        counts = np.zeros(len(rows), dtype=np.int64)
        if families is not None:
            counts[:] = [len(row_families) for row_families in families]
            reach[counts == 0] = -1
        time_limit = _FOR_EVER if request.time_limit is None else int(min(request.time_limit * 1e9, _FOR_EVER))
        batch = Rows(
            np.array(rows, order="C"),
            reach,
            *schema.constraints.floors(rows),
            np.array(allowed[:, movers.column], order="C"),
            np.concatenate([[0], np.cumsum(counts)]),
            np.zeros(len(rows), dtype=np.int64) if levels is None else np.arange(len(rows)),
            np.full(len(rows), time_limit),
        )
        cap = min(request.max_changes or len(limits), len(limits))
        wanted = Wanted(
            min(request.k or _FOR_EVER, _FOR_EVER), cap, request.distinct, any_will_do, np.zeros(1, np.int64)
        )
        column_of = np.append(movers.column, -1)

        def referee(at: Ints, moved: Ints, values: Floats) -> tuple[Bools, Floats]:
            points = changed(schema, rows[at], column_of[moved], values)
            return self.problem.validate(points)[1], self.forest.sums(points)

        bar = self._bar if levels is None else set_bar(self.forest, self.masks, np.array(levels))
        space = Space(self.forest, self.masks, movers, links, bar)
        row, cost, moved, values, timed_out = find_corners(space, batch, wanted, referee, request.threads)
        return Found(row, cost, column_of[moved], values, timed_out, exhaustive=True)

    def _gather(self, limits: tuple[Limit, ...]) -> tuple[Movers, Links]:
        schema, each = self.problem.schema, [self._mover(limit) for limit in limits]
        lanes = [lane for mover in each for lane in mover.lanes]
        bins = [
            np.searchsorted(self.forest.edges(limit.index), sign * lane, "right")
            for limit, mover in zip(limits, each, strict=True)
            for sign, lane in zip((1, -1), mover.lanes, strict=True)
        ]
        movers = Movers(
            column=np.array([limit.index for limit in limits]),
            rate=np.array([limit.rate for limit in limits]),
            nominal=np.array([limit.column.nominal for limit in limits]),
            linked=np.array([mover.linked for mover in each]),
            steady=np.array([mover.steady for mover in each]),
            starts=np.cumsum([0, *map(len, lanes)]),
            values=np.concatenate(lanes),
            bins=np.concatenate(bins),
        )
        follows = [limit.index in link.sources for link in schema.links for limit in limits]
        required = [np.isnan(self.problem.refused.get(link.column, 0.0)).any() for link in schema.links]
        return movers, Links(
            schema.program,
            np.array([link.column for link in schema.links], dtype=np.int64),
            np.array(follows, dtype=bool).reshape(-1, len(limits)),
            np.array(required, dtype=bool),
        )


def _mover(problem: Problem, forest: Forest, limit: Limit) -> _Mover:
    """The values worth trying. Trees are constant within a bin, so the nearest allowed value stands for each."""
    at, trees = limit.index, forest.trees
    linked = any(at in link.sources for link in problem.schema.links)
    blanks = trees.blanks[trees.blank_starts[at] : trees.blank_starts[at + 1]]
    if linked or limit.column.levels is not None:
        up = down = limit.grid()
    else:
        edges = np.concatenate([forest.edges(at), blanks[:, 0], np.nextafter(blanks[:, 1], np.inf)])
        up, down = limit.ceil(edges), limit.floor(np.nextafter(edges, -np.inf))

    def usable(values: Floats) -> Floats:
        keep = ~np.isnan(values) & ~np.isin(values, problem.refused.get(at, ()))
        for low, high in blanks:
            keep &= (values < low) | (values > high)
        return np.unique(values[keep])

    if limit.column.nominal:
        return _Mover((usable(up), np.empty(0)), linked, steady=False)
    rising, falling = (bool(trend[at]) for trend in forest.trends)
    # A move that provably cannot help is in no minimal answer, unless something else follows it.
    goes_up, goes_down = limit.up and (linked or not falling), limit.down and (linked or not rising)
    lanes = (usable(up) if goes_up else np.empty(0), -usable(down)[::-1] if goes_down else np.empty(0))
    return _Mover(lanes, linked, steady=(rising or not goes_up) and (falling or not goes_down))
