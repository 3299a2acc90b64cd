"""`PointsTable`: a model whose score is the base points, plus the points of each feature's bin."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from monocf.arrays import LARGEST, Floats, Ints
from monocf.errors import ModelError
from monocf.features.feature import Feature, Level
from monocf.features.inference import table_names
from monocf.features.schema import Schema
from monocf.frames.table import Table
from monocf.model.trees import Input, Scores, Tree, TreeSum, look_up, regression
from monocf.predictor.base import Model
from monocf.predictor.estimator import guarded
from monocf.predictor.original import OriginalRows
from monocf.readers.points.bins import Bins, Entry, by_feature
from monocf.readers.points.files import Card
from monocf.readers.points.settling import Evidence, settle
from monocf.readers.points.spelling import number_of_level

_MOST_DECIMALS = 9


class PointsTable(Model):
    """Points are added as decimals, as on paper: 310.1 and 309.9 reach a cutoff of 620.

    A number that is in no bin has no score.
    """

    kind = "score"
    classes = ("score",)

    def __init__(self, entries: Sequence[Entry], card: Card | None = None) -> None:
        """Entries are in the plain spelling, unless they are those of a `card` that is yet to be `settled`."""
        self.native, self.entries, self.card = self, tuple(entries), card
        bases, self._rows = by_feature(entries)
        self.base, self._codes = bases[0].points if bases else 0.0, dict[int, list[float]]()
        self.names, self.width = tuple(rows[0].feature for rows in self._rows), len(self._rows)
        points = [entry.points for entry in entries]
        # The units in which all points are whole numbers, and so add up exactly.
        self.units = next((10.0**n for n in range(_MOST_DECIMALS + 1) if all(round(x, n) == x for x in points)), None)

    def __repr__(self) -> str:
        return f"<A points table of {self.width} features>"

    @cached_property
    def bins(self) -> list[Bins]:
        return list(map(Bins, self._rows))

    def settled(self, table: Table, features: Mapping[str, Feature], derived: Mapping[str, str]) -> "PointsTable":
        """The card with each bin as this case base shows that it is meant."""
        if self.card is None:
            return self
        names = table_names(self.names or (), table, derived)
        entries, codes = settle(self.card, [Evidence.of(table, name, features.get(name)) for name in names])
        settled = PointsTable(entries)
        settled._codes = codes
        return settled

    def categories(self) -> Mapping[int, Sequence[Level]]:
        return {} if self.card else {at: list(bins.labels) for at, bins in enumerate(self.bins) if bins.labels}

    def special_codes(self) -> Mapping[int, Sequence[float]]:
        return self._codes

    def as_read(self, schema: Schema, cases: Floats) -> list[str]:
        """The card in lines, with the number of cases in each bin."""
        lines: list[tuple[str, str, str, str]] = [("Feature", "Points", "Cases", "Bin")]
        lines += [("(base)", f"{self.base:.6g}", "", "")] if self.base else []
        for name, rows in zip(self.inputs, self._rows, strict=True):
            numbered = Bins([row._replace(points=at) for at, row in enumerate(rows)])
            found = _looked_up(numbered, schema, name, cases)
            lines += [(name, f"{x.points:.6g}", f"{(found == at).sum():,}", x.bin) for at, x in enumerate(rows)]
            lines += [(name, "none", f"{lost:,}", "(in no bin)")] if (lost := np.isnan(found).sum()) else []
        a, b, c = (max(len(line[at]) for line in lines) for at in range(3))
        return [f"  {name:<{a}}  {points:>{b}}  {count:>{c}}  {bin}".rstrip() for name, points, count, bin in lines]

    def check_cases(self, schema: Schema, cases: Floats, features: Mapping[str, Feature]) -> None:
        """Raise where the case base shows that a bin does not say what its author meant."""
        for name, bins in zip(self.inputs, self.bins, strict=True):
            column, cells = schema.column_named(name), cases[:, schema.index[name]]
            texts = [level for level in (column.levels or ())[: column.offered] if number_of_level(level) is None]
            for entry in () if texts else bins.labels.values():
                raise entry.fault(
                    f"cannot be read, since {name} holds numbers. Expected an interval such as [0, 10) or >= 5, "
                    "one value, missing or other."
                )
            for *_, entry in bins.intervals if texts else ():
                raise entry.fault(f"is an interval, and {name} holds text such as {texts[0]!r}. Correct one of them.")
            if column.levels is not None:
                held = [column.levels[int(at)] for at in np.unique(cells[~np.isnan(cells)])]
                declared = features[name].levels if name in features else None
                bins.check_labels(name, held, [*held, *(declared or ()), *(column.dtype_levels or ())])
        self._check_coverage(schema, cases)

    def _check_coverage(self, schema: Schema, cases: Floats) -> None:
        unscored = np.isnan(np.column_stack(list(self._points(schema, cases))))
        if unscored.any(axis=1).mean() <= 0.5:
            return
        worst = int(unscored.sum(axis=0).argmax())
        name = self.inputs[worst]
        cell = schema.column_named(name).decode(cases[unscored[:, worst].argmax(), schema.index[name]])
        example = "a blank" if cell is None else repr(cell)
        raise ModelError(
            f"The points table gives no score to {unscored.any(axis=1).sum():,} of {len(cases):,} cases. For "
            f"{unscored[:, worst].sum():,} of them {name} is in no bin, as with {example}. "
            "Add the bin, or bring the column to the card's units and spellings."
        )

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        refused = {}
        for at, edges, cells in self._tables(schema):
            values = np.append(np.arange(len(edges) + 1), np.nan)
            is_listed = np.isnan(values) | (schema.columns[at].levels is not None)
            refused[at] = values[np.isnan(cells) & is_listed].tolist()
        return refused

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        gaps = {}
        for at, edges, cells in self._tables(schema):
            if schema.columns[at].levels is None and (empty := np.isnan(cells[:-1])).any():
                ends = np.column_stack([np.append(-np.inf, edges), np.append(np.nextafter(edges, -np.inf), np.inf)])
                gaps[at] = ends[empty]
        return gaps

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        total = np.full(len(points), self._in_units(self.base))
        for part in self._points(schema, points):
            total += self._in_units(part)
        return np.asarray(total[:, None] / (self.units or 1))

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        return np.zeros(len(points), dtype=np.int64)

    def read(self, schema: Schema, desired: int) -> Scores:
        trees = [Tree.constant(self._in_units(self.base))]
        for at, edges, cells in self._tables(schema):
            # A slot without points is out of the search's reach. It takes a neighbour's, to leave the trend as it is.
            filled = pl.Series(self._in_units(cells), nan_to_null=True).forward_fill().backward_fill().fill_null(0)
            trees.append(Tree.table([at], [edges], filled.to_numpy()))
        total = TreeSum(trees, list(map(Input, range(len(schema.columns))))).total
        scores = regression(total / (self.units or 1.0)).classes[0]
        return guarded(scores, schema, self.out_of_range(schema), self.kind)

    def _points(self, schema: Schema, points: Floats) -> Iterator[Floats]:
        for name, bins in zip(self.inputs, self.bins, strict=True):
            yield _looked_up(bins, schema, name, points)

    def _in_units(self, points: Any) -> Any:
        return points if self.units is None else np.rint(points * self.units)

    def _tables(self, schema: Schema) -> Iterator[tuple[int, Floats, Floats]]:
        """Each feature's column, and its cuts and cells as for `Tree.table`."""
        for name, bins in zip(self.inputs, self.bins, strict=True):
            if (levels := schema.column_named(name).levels) is None:
                yield (
                    schema.index[name],
                    bins.edges,
                    bins.of_numbers(np.concatenate([[-LARGEST], bins.edges, [np.nan]])),
                )
            else:
                yield schema.index[name], np.arange(1.0, len(levels)), bins.of_levels(levels)


def _looked_up(bins: Bins, schema: Schema, name: str, points: Floats) -> Floats:
    levels, values = schema.column_named(name).levels, points[:, schema.index[name]]
    return bins.of_numbers(values) if levels is None else look_up(bins.of_levels(levels), values)
