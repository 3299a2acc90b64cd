"""Do the settings agree with the case base about which columns follow from which?

Advice changes only what the settings say. If the table holds `log_income` and only `income` is raised, the model is
asked about a person who cannot exist, and a proof about that person says nothing about the real one.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from monocf.arrays import Floats
from monocf.features.column import Column, holds_numbers
from monocf.features.dependence import Dependence, Relation, Sample, sample_rows
from monocf.features.derivation import MOST_MISFITS, misfit_rows, spelt
from monocf.features.feature import Feature
from monocf.features.schema import Schema
from monocf.formulas.language import names_in
from monocf.frames.table import Table
from monocf.problem.flags import FlagGroup, flag_groups


class Implied(NamedTuple):
    """A column that follows from a `source`, together with a column that no model reads and so no explainer holds."""

    name: str
    source: str
    formula: str


def implied_columns(data: Any, names: Sequence[str] | None, schema: Schema, cases: Floats) -> tuple[Implied, ...]:
    """A model may read `income` and `loan / income` without reading `loan`. Only the user's whole table shows that."""
    if isinstance(data, np.ndarray) and names is None:
        return ()
    table, rows = Table.wrap(data, names), sample_rows(len(cases))
    # `fit` leaves an ignored column as the text that the file had.
    numbers = [name for name in table.names if table[name].dtype == nw.String or holds_numbers(table[name])]
    unread = [Column(name) for name in numbers if name not in schema.index]
    if not unread:
        return ()
    columns, read = [*schema.columns, *unread], range(len(schema.columns))
    sample = Sample(columns, np.column_stack([cases[rows], *(x.encode(table[x.name][rows])[0] for x in unread)]))
    found = [relation[0] for at in range(len(read), len(columns)) for relation in sample.triples(at, read)]
    return tuple(
        Implied(columns[x.result].name, columns[min(x.sources)].name, spelt(x, columns))
        for x in found
        if x.result in read
    )


@dataclass(frozen=True, eq=False)
class Consistency:
    schema: Schema
    cases: Floats
    implied: Sequence[Implied]

    def wrong_formulas(self) -> Iterator[str]:
        cases = self.cases[sample_rows(len(self.cases))]
        for name, (wrong, stored, computed) in misfit_rows(self.schema, self.cases, cases).items():
            if wrong.mean() > MOST_MISFITS:
                at = wrong.argmax()
                yield (
                    f"{name} differs from its formula {self.schema.derived[name]!r} in {wrong.mean():.0%} of the case "
                    f"base: one row holds {stored[at]:g} where the formula gives {computed[at]:g}. "
                    "Expected the formula that made the column. Check its units, any cap, and what fills a blank."
                )

    def undeclared(self, features: Mapping[str, Feature], checked: Collection[str] = ()) -> Iterator[str]:
        """A message for each relation that advice would break. Columns in `checked` are known to break none."""
        for group in self._flag_groups:
            own = {name: features[name] for name in group.names if name in features}
            is_free = any(x.change != "never" and name not in checked for name, x in own.items())
            is_ruled = any(len(names_in(rule).intersection(group.names)) > 1 for rule in self.schema.rules)
            if is_free and not is_ruled and not any(x.independent for x in own.values()):
                yield f"{group.message} If they only look that way, set independent=True on one of them."
        for dependence in self._at_stake(features, checked):
            formula = spelt(dependence, self.schema.columns) if dependence.operators else None
            yield _message(self.schema.columns[dependence.result], self._name(dependence.sources[0]), formula)
        if self.implied:
            index, moving = self.schema.index, self._moving(features)
            new = moving - self._moving({name: features[name] for name in checked})
            for name, source, formula in self.implied:
                is_vouched = name in features and features[name].independent
                if index[source] in new and index[name] not in moving and not is_vouched:
                    yield _message(self.schema.column_named(name), source, formula)

    @cached_property
    def _flag_groups(self) -> list[FlagGroup]:
        return [group for group in flag_groups(self.schema, self.cases) if group.is_certain]

    @cached_property
    def _sample(self) -> Sample:
        points = self.cases[sample_rows(len(self.cases))]
        # A one-hot group speaks for its members, which would otherwise all follow from it.
        points[:, list(self.schema.group_of)] = np.nan
        return Sample(self.schema.columns, points)

    def _name(self, at: int) -> str:
        return self.schema.columns[at].name

    def _moving(self, features: Mapping[str, Feature]) -> set[int]:
        """The columns that may change, and those that are declared to follow them."""
        free = {self.schema.index[name] for name, feature in features.items() if feature.change != "never"}
        return free | {at for at, sources in self.schema.followers.items() if sources & free}

    def _at_stake(self, features: Mapping[str, Feature], checked: Collection[str]) -> Iterator[Dependence]:
        """The relations that advice could break."""
        schema = self.schema
        moving = self._moving(features)
        new = self._moving({name: feature for name, feature in features.items() if name not in checked})
        if not new:
            return
        vouched = {at for name, at in schema.index.items() if name in features and features[name].independent}
        for relation in self._sample.relations(new):
            if any(x.result in vouched for x in relation) or self._is_declared(relation[0], moving):
                continue
            dependence = self._as_meant(relation, moving)
            # Rules that keep a fixed band true do so by holding income back, so "impossible" would still mislead.
            if dependence.result not in moving or not self._is_kept_by_rules(dependence, moving):
                yield dependence

    def _as_meant(self, relation: Relation, moving: Collection[int]) -> Dependence:
        """Of two columns that determine each other, it is the fixed one that would be left behind."""
        return min(
            relation,
            key=lambda x: (self._name(x.result) in self.schema.derived, not x.operators and x.result in moving),
        )

    def _is_declared(self, dependence: Dependence, moving: set[int]) -> bool:
        """Whether `derived` or `moves` already ties these columns together."""
        schema, members = self.schema, {dependence.result, *dependence.sources}
        behind = {x.column: x.sources for x in schema.derivations}
        if set() < moving.intersection(dependence.sources) <= behind.get(dependence.result, set()):
            return True
        if members <= behind.keys() | {at for member in members for at in behind.get(member, ())}:
            return True
        return any(
            len(members & {action, *rates}) > 1 and not members & behind.keys()
            for action, rates in schema.moves.rates.items()
        )

    def _is_kept_by_rules(self, dependence: Dependence, moving: Collection[int]) -> bool:
        """Give cases another case's value for one column, and see whether the rules let that break the relation."""
        before = self.cases[sample_rows(len(self.cases))]
        before = before[~np.isnan(before[:, [dependence.result, *dependence.sources]]).any(axis=1)]
        others = np.roll(before, 1, axis=0)
        for at in {dependence.result, *dependence.sources}.intersection(moving):
            after = before.copy()
            after[:, at] = others[:, at]
            breaks = (others != before)[:, at if dependence.operators else dependence.result]
            if (breaks & self.schema.keeps_rules(before, after)).sum() > 0.02 * breaks.sum():
                return False
        return True


def _message(column: Column, source: str, formula: str | None) -> str:
    finding, way = f"follows from {source}", "give its formula in derived"
    if formula:
        finding, way = f"is {formula}", f"declare it, as derived={ {column.name: formula} }"
    elif column.levels is not None:
        way = "let both change, with rules that tie them"
    return (
        f"In the case base {column.name} {finding}, but advice would change one of these columns and leave the rest "
        f"behind. Either {way}; or keep it from the model's inputs, and compute it in the pipeline; or, if it only "
        f"looks that way, set independent=True on {column.name}."
    )
