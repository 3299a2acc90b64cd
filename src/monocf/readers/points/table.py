"""`PointsTable`: a model whose score is the base points, plus the points of each feature's bin."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import LARGEST, Floats
from monocf.caching import kept
from monocf.errors import ModelError
from monocf.features.column import Column
from monocf.features.feature import Feature, Level
from monocf.features.inference import table_names
from monocf.frames.table import Table
from monocf.model.domain import Domain
from monocf.model.graph import Lookup, variable, weighted_sum
from monocf.model.scores import Scores
from monocf.readers.links import regression
from monocf.readers.own import OwnReader
from monocf.readers.points.bins import Bins, Entry, by_feature
from monocf.readers.points.files import Card
from monocf.readers.points.settling import Evidence, settle
from monocf.readers.points.spelling import number_of_level
from monocf.readers.steps.lineage import Lineage

_MOST_DECIMALS = 9


class PointsTable(OwnReader):
    """Points are added as decimals, as on paper: 310.1 and 309.9 reach a cutoff of 620.

    A number that is in no bin has no score.
    """

    kind = "score"
    classes = ("score",)
    reads_stored_cells = False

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

    def as_read(self, cases: Floats) -> list[str]:
        """The card in lines, with the number of cases in each bin."""
        lines: list[tuple[str, str, str, str]] = [("Feature", "Points", "Cases", "Bin")]
        lines += [("(base)", f"{self.base:.6g}", "", "")] if self.base else []
        for position, rows in zip(self.columns, self._rows, strict=True):
            name = self.schema.columns[position].name
            numbered = Bins([row._replace(points=at) for at, row in enumerate(rows)])
            found = _table(numbered, self.schema.columns[position]).at(cases[:, position])
            lines += [(name, f"{x.points:.6g}", f"{(found == at).sum():,}", x.bin) for at, x in enumerate(rows)]
            lines += [(name, "none", f"{lost:,}", "(in no bin)")] if (lost := np.isnan(found).sum()) else []
        a, b, c = (max(len(line[at]) for line in lines) for at in range(3))
        return [f"  {name:<{a}}  {points:>{b}}  {count:>{c}}  {bin}".rstrip() for name, points, count, bin in lines]

    def check_cases(self, cases: Floats, features: Mapping[str, Feature]) -> None:
        """Raise where the case base shows that a bin does not say what its author meant."""
        for at, bins in zip(self.columns, self.bins, strict=True):
            column, cells, name = self.schema.columns[at], cases[:, at], self.schema.columns[at].name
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
        self._check_coverage(cases)

    def _check_coverage(self, cases: Floats) -> None:
        unscored = np.isnan(np.column_stack(list(self._points(cases))))
        if unscored.any(axis=1).mean() <= 0.5:
            return
        worst = int(unscored.sum(axis=0).argmax())
        column = self.schema.columns[self.columns[worst]]
        name, cell = column.name, column.decode(cases[unscored[:, worst].argmax(), self.columns[worst]])
        example = "a blank" if cell is None else repr(cell)
        raise ModelError(
            f"The points table gives no score to {unscored.any(axis=1).sum():,} of {len(cases):,} cases. For "
            f"{unscored[:, worst].sum():,} of them {name} is in no bin, as with {example}. "
            "Add the bin, or bring the column to the card's units and spellings."
        )

    def enter(self, lineage: Lineage) -> Lineage:
        return (
            super().enter(lineage).marking(self._codes).imputing(range(len(self._rows)))
        )  # a blank has its own bin, or else no score

    def domain(self) -> Domain:
        ranges, blanks = {}, {}
        for at, (edges, cells) in zip(self.columns, self._tables(), strict=True):
            ends = np.column_stack([np.append(-np.inf, edges), np.append(np.nextafter(edges, -np.inf), np.inf)])
            ranges[at], blanks[at] = ends[np.isnan(cells[:-1])], cells[-1:][np.isnan(cells[-1:])]
        return Domain.refusing(blanks, ranges)

    def outputs(self, data: Floats) -> Floats:
        total = np.full(len(data), self._in_units(self.base))
        for part in self._points(data):
            total += self._in_units(part)
        return np.asarray(total / (self.units or 1))

    def scores(self) -> Scores:
        parts = []
        for at, (edges, cells) in zip(self.columns, self._tables(), strict=True):
            # A slot without points is out of the search's reach. It takes a neighbour's, to leave the trend as it is.
            filled = pd.Series(self._in_units(cells)).ffill().bfill().fillna(0)
            parts.append(variable(at).lookup(edges, filled))
        return regression(weighted_sum(parts, intercept=self._in_units(self.base)) / (self.units or 1.0)).classes[0]

    def _points(self, points: Floats) -> Iterator[Floats]:
        for at, table in zip(self.columns, self._tables(), strict=True):
            yield table.at(points[:, at])

    def _in_units(self, points: Any) -> Any:
        return points if self.units is None else np.rint(points * self.units)

    @kept
    def _tables(self) -> list[Lookup]:
        """Each feature's points. They are NaN where no bin applies."""
        return [_table(bins, self.schema.columns[at]) for at, bins in zip(self.columns, self.bins, strict=True)]


def _table(bins: Bins, column: Column) -> Lookup:
    if column.levels is None:
        return Lookup(bins.edges, bins.of_numbers(np.concatenate([[-LARGEST], bins.edges, [np.nan]])))
    table: Lookup = variable(0).by_level(bins.of_levels(column.levels)).data
    return table
