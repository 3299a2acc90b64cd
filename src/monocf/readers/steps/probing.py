"""Turn the steps of a pipeline into lookups of the original columns, by running the steps themselves.

A tree splits on a scaled income at 0.31. Running the scaler on ever closer incomes finds the very float at which that
is passed, which inverting the scaler would only come near.

Three kinds of number appear here. A *break* is a value inside the pipeline, such as that 0.31. An *edge* is the first
value of the user's column that gets past a break. *Marks*, or *seeds* where a search starts from them, are values of
the user's column between which nothing turns back, so that bisection between two of them misses no edge.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monocf.arrays import LARGEST, Floats, Ints
from monocf.errors import NotExact
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.domain import Domain
from monocf.model.graph import Node, variable
from monocf.model.rounding import first_reaching_float32, floats, ranks, shifted
from monocf.model.trees import LEAF, Tree
from monocf.readers.steps.lineage import Lineage, Stop, as_numbers, take

# A pipeline is not given numbers past this, which an ordinary scaler could push beyond float32.
LIMIT = 2.0**100
_BATCH_CELLS = 2**22
_CHEAP_ROWS = 2**11  # a step takes about as long for these as for one
_EVERY_VALUE = np.empty(0)  # in place of breaks: any change of value counts
_MOST_STEPS = 2**10  # a function with more is taken for smooth
_MARKS_IN_RANGE = 33
_HUGE = float(np.finfo(np.float64).max)


@dataclass(frozen=True)
class StepProbe:
    """Runs a model's steps on trial values. Mappings are by schema column."""

    schema: Schema
    columns: Mapping[int, int]  # the schema column behind each model input
    table: Callable[[Floats], Any]  # from points to what the model takes
    base: Floats  # a point that the model takes
    domain: Domain
    cases: Floats
    with_integers: Callable[[Floats], Any] | None = None  # as `table`, but a column of integers does not become floats
    minus_zeros: Collection[str] = ()  # the columns in which rows hold -0.0, although no case does
    failures: list[Node] = field(default_factory=list)  # tracing adds a node for each way to fail: 1 where it does

    def inputs(self, lineage: Lineage, trees: Sequence[Tree]) -> list[Node]:
        """A node for each column of `lineage`, whose route ends in the matrix that `trees` compare.

        A lookup holds one value for each run between two edges: the steps' result at its start. That is enough to send
        the whole run down the right side of every split. Its last value is the result for a blank, as an imputer's.
        """
        if lineage.fault:
            raise NotExact(lineage.fault)
        inputs = [variable(self.columns[source]) for source in lineage.sources]
        is_plain = [len(lineage.route) == 1 and intact for intact in lineage.intact]
        wanted = [at for at, source in enumerate(lineage.sources) if not (is_plain[at] and self.is_number(source))]
        end = Stop(lineage.route, lineage.sources, cuts_of(trees, wanted))

        all_edges = self._edges(lineage, end, self._stretches(lineage, self._by_column(end, numbers=True)))
        samples = {at: np.concatenate([[-LARGEST], edges, [np.nan]]) for at, edges in all_edges.items()}
        for at, seen in self._run(end, samples, numbers=True).items():
            for position, table in zip(self._by_column(end, numbers=True)[at], seen.T, strict=True):
                inputs[position] = variable(at).lookup(all_edges[at], table)
        categories = self._by_column(end, numbers=False)
        samples = {at: np.append(np.arange(len(self.schema.columns[at].levels or ())), np.nan) for at in categories}
        for at, seen in self._run(end, samples, numbers=False).items():
            for position, table in zip(categories[at], seen.T, strict=True):
                inputs[position] = variable(at).by_level(table)
        return inputs

    def marks(self, lineage: Lineage, unknown: Sequence[int]) -> dict[int, Floats]:
        """For each schema column behind `lineage`, ascending values between which all that follows it moves one way.

        The positions `unknown` are also constant between them, if they are step functions. A column that `is_listed`
        has its levels.
        """
        columns = {at: self.schema.columns[at] for at in sorted({self.columns[source] for source in lineage.sources})}
        marks = self._stretches(lineage, [at for at in columns if not self.is_listed(at)])
        end = Stop(lineage.route, lineage.sources, dict.fromkeys(unknown, _EVERY_VALUE))
        for at, edges in self._edges(lineage, end, marks).items():
            marks[at] = np.union1d(marks[at], shifted(edges, [-1, 0], columns[at].dtype))
        for at, column in columns.items():
            if self.is_listed(at):
                marks[at] = np.arange(2 if column.levels is None else len(column.levels), dtype=np.float64)
            else:
                inner = np.linspace(np.nan_to_num(column.low), np.nan_to_num(column.high), _MARKS_IN_RANGE)
                marks[at] = np.union1d(marks[at], shifted(inner, 0, column.dtype))
        return marks

    def run(self, lineage: Lineage, values: Mapping[int, Floats]) -> dict[int, Floats]:
        """For some values of each schema column: what the columns of `lineage` that follow it hold, in order."""
        end = Stop(lineage.route, lineage.sources, dict.fromkeys(range(len(lineage.sources)), _EVERY_VALUE))
        seen: dict[int, Floats] = {}
        for numbers in (True, False):
            wanted = {at: x for at, x in values.items() if (self.schema.columns[at].levels is None) == numbers}
            seen |= self._run(end, wanted, numbers)
        return seen

    def marks_at(self, stop: Stop, marks: Mapping[int, Floats]) -> dict[int, Floats]:
        """The numbers on both sides of each break of a stop. Between two of `marks`, all before it moves one way."""
        changes = self._changes(stop, {at: np.union1d(own, self._seeds(at)) for at, own in marks.items()})
        return {at: shifted(edges, [-1, 0], self.schema.columns[at].dtype) for at, edges in changes.items()}

    def arriving(self, stop: Stop, points: Floats) -> Any:
        """The table that reaches a stop when the model is given these points."""
        data = self.table(points)
        for step in stop.route:
            data = step(data)
        return data

    def usable(self, at: int, values: Floats) -> Floats:
        """Stand-ins for refused values. A number moves to just outside its range, which keeps the order."""
        column = self.schema.columns[at]
        values = values.clip(-LIMIT, LIMIT) if column.infinite else values.copy()
        for low, high in self.domain.ranges.get(at, ()) if column.levels is None else ():
            if (inside := (values >= low) & (values <= high)).any():
                end, way = (high, 1) if low < -LIMIT * 2 else (low, -1)
                values[inside] = shifted([end], way, column.dtype)[0]
        return np.where(self.domain.refuses(at, values), self.base[at], values)

    def is_listed(self, at: int) -> bool:
        """Whether a schema column is a category, or a flag of a one-hot group."""
        return self.schema.columns[at].levels is not None or at in self.schema.group_of

    def is_number(self, source: int) -> bool:
        return self.schema.columns[self.columns[source]].levels is None

    def _by_column(self, stop: Stop, numbers: bool) -> dict[int, list[int]]:
        """The positions that have breaks, for each number column or for each category column."""
        positions = defaultdict(list)
        for position in stop.breaks:
            if self.is_number(stop.sources[position]) == numbers:
                positions[self.columns[stop.sources[position]]].append(position)
        return dict(positions)

    def _stretches(self, lineage: Lineage, wanted: Iterable[int]) -> dict[int, Floats]:
        """For some number columns, the ends of the stretches over which nothing that follows them jumps or turns."""
        seeds = {at: self._seeds(at) for at in wanted}
        for stop in lineage.stops:
            seeds |= {at: np.union1d(seeds[at], more) for at, more in self.marks_at(stop, seeds).items()}
        return seeds

    def _edges(self, lineage: Lineage, end: Stop, seeds: Mapping[int, Floats]) -> dict[int, Floats]:
        edges = self._changes(end, seeds)
        if not lineage.curved:
            return edges
        return self._changes(
            end, {at: np.union1d(seeds[at], _near(self.schema.columns[at], x)) for at, x in edges.items()}
        )

    def _seeds(self, at: int) -> Floats:
        """The ends of all floats, and of each refused range. With 0 too, no difference of two `ranks` overflows."""
        ends = self.domain.ranges.get(at, np.empty(0)).ravel()
        return np.union1d(
            [-LARGEST, 0, LARGEST], shifted(ends[np.abs(ends) < LARGEST / 2], [-1, 0, 1], self.schema.columns[at].dtype)
        )

    def _run(self, stop: Stop, values: Mapping[int, Floats], numbers: bool) -> dict[int, Floats]:
        """What arrives at a stop. Columns do not affect each other, so one table tries values for all of them."""
        by_column = self._by_column(stop, numbers)
        positions = [position for at in values for position in by_column[at]]
        splits = np.cumsum([len(by_column[at]) for at in values])
        parts: dict[int, list[Floats]] = {at: [] for at in values}
        count, size = max(map(len, values.values()), default=0), _BATCH_CELLS // len(stop.sources) + 1
        for start in range(0, count, size):
            points = np.tile(self.base, (min(size, count - start), 1))
            for at, cells in values.items():
                cells = cells[start : start + size]
                points[: len(cells), at] = self.usable(at, cells)
            data = self.arriving(stop, points)
            if data.shape[1] != len(stop.sources):
                raise NotExact(f"a step gives {data.shape[1]} columns where monocf expected {len(stop.sources)}")
            seen = as_numbers(take(positions, data)).clip(-_HUGE, _HUGE)
            for at, block in zip(values, np.split(seen, splits, axis=1), strict=False):
                parts[at].append(block[: max(len(values[at]) - start, 0)])
        return {at: np.concatenate(blocks) for at, blocks in parts.items()}

    def _changes(self, stop: Stop, seeds: Mapping[int, Floats]) -> dict[int, Floats]:
        """Each float at which some value at the stop gets to the other side of a break.

        Between two seeds every value moves one way, so a stretch whose ends agree holds no change. The others are
        cut up until their ends are neighbours. A column is left out if it has a break at every value, and is smooth.
        """
        by_column, columns = self._by_column(stop, numbers=True), self.schema.columns

        def sides(ranked: Mapping[int, Ints]) -> dict[int, Ints]:
            seen = self._run(stop, {at: floats(x.ravel(), columns[at].dtype) for at, x in ranked.items()}, numbers=True)
            return {
                at: _sides(seen[at], [stop.breaks[position] for position in by_column[at]]).reshape(*x.shape, -1)
                for at, x in ranked.items()
            }

        def first_ranks(at: int) -> Ints:
            """Most columns reach a stop unaltered, or only rounded to float32. Their edges are then found at once."""
            breaks = np.concatenate([stop.breaks[position] for position in by_column[at]])
            breaks = breaks[np.abs(breaks) < LIMIT]
            likely = shifted(np.append(breaks, first_reaching_float32(breaks)), [-1, 0], columns[at].dtype)
            return np.unique(ranks(np.append(seeds[at], likely), columns[at].dtype))

        # One row for each open stretch: its ranks in order, and the sides that each of them is on.
        ranked = {at: first_ranks(at)[None] for at in by_column if at in seeds}
        states = sides(ranked)
        found: dict[int, list[Ints]] = {at: [] for at in ranked}
        while ranked:
            ends = {}
            for at, grid in ranked.items():
                row, cell = np.nonzero((states[at][:, 1:] != states[at][:, :-1]).any(axis=2))
                settled = grid[row, cell + 1] - grid[row, cell] == 1
                found[at].append(grid[row, cell + 1][settled])
                if (~settled).sum() > _MOST_STEPS and any(stop.breaks[x] is _EVERY_VALUE for x in by_column[at]):
                    del found[at]
                elif not settled.all():
                    pairs = row[~settled, None], cell[~settled, None] + np.arange(2)
                    ends[at] = grid[pairs], states[at][pairs]
            inner = {at: _between(pair) for at, (pair, _) in ends.items()}
            new = sides(inner)
            ranked = {at: np.hstack([pair[:, :1], inner[at], pair[:, 1:]]) for at, (pair, _) in ends.items()}
            states = {at: np.hstack([pair[:, :1], new[at], pair[:, 1:]]) for at, (_, pair) in ends.items()}
        return {at: floats(np.unique(np.concatenate(parts)), columns[at].dtype) for at, parts in found.items()}


def cuts_of(trees: Sequence[Tree], wanted: Sequence[int]) -> dict[int, Floats]:
    """For each wanted input that the trees use, the values at which some split may change its outcome."""
    if not wanted or not trees:
        return {}
    inputs = np.concatenate([tree.input[tree.left != LEAF] for tree in trees])
    thresholds = np.concatenate([tree.threshold[tree.left != LEAF] for tree in trees])
    listed: dict[int, set[float]] = defaultdict(set)
    for tree in trees:
        for node, members in tree.left_sets.items():
            listed[int(tree.input[node])].update(members)
    cuts = {}
    for at in np.intersect1d(wanted, inputs).tolist():
        codes = np.array(list(listed[at]), dtype=np.float64)
        cuts[at] = np.unique(np.concatenate([thresholds[inputs == at], codes, np.nextafter(codes, np.inf)]))
    return cuts


def _sides(seen: Floats, breaks: Sequence[Floats]) -> Ints:
    sides = [
        (cells + 0.0).view(np.int64) if x is _EVERY_VALUE else np.searchsorted(x, cells, "right")
        for x, cells in zip(breaks, seen.T, strict=True)
    ]
    return np.where(np.isnan(seen), -1, np.column_stack(sides))


def _between(pairs: Ints) -> Ints:
    ways = int(np.clip(_CHEAP_ROWS // len(pairs), 2, 256))
    low, high = pairs[:, :1], pairs[:, 1:]
    return np.asarray(np.minimum(low + np.maximum((high - low) // ways, 1) * np.arange(1, ways), high))


def _near(column: Column, edges: Floats) -> Floats:
    """The values to settle one by one, because a maths library may step back by a last bit beside an edge.

    They are the neighbouring floats, and the short decimals that tables hold and answers propose.
    """
    decimals = np.array([float(f"{edge:.{digits}g}") for edge in edges.tolist() for digits in range(4, 14)])
    near = np.concatenate([shifted(edges, np.arange(-4, 4), column.dtype), decimals])
    return np.asarray(near[np.abs(near) <= LARGEST])
