"""What can be a reason: a requirement, a group of columns or a column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from monocf.errors import SettingError
from monocf.features.schema import Schema


class Factor(NamedTuple):
    name: str
    kind: Literal["requirement", "group", "derived", "column"]
    columns: tuple[int, ...]
    facts_of_each: tuple[tuple[int, ...], ...]  # for each column, the features behind it

    @property
    def is_requirement(self) -> bool:
        return self.kind == "requirement"

    @property
    def facts(self) -> tuple[int, ...]:
        return tuple(sorted({at for each in self.facts_of_each for at in each}))


def factors_of(schema: Schema, groups: Mapping[str, Sequence[str]]) -> list[Factor]:
    """The requirements in their order. Then each group, and each column that is in none, in column order."""
    behind = _behind(schema)

    def factor(name: str, kind: Any, columns: Iterable[int]) -> Factor:
        columns = tuple(sorted(columns))
        return Factor(name, kind, columns, tuple(tuple(sorted(behind.get(at, (at,)))) for at in columns))

    homes: dict[int, str] = {}
    for group, names in groups.items():
        for name in names:
            at = schema.index[schema.column_named(name).name]
            if (home := homes.setdefault(schema.group_of.get(at, at), group)) != group:
                raise SettingError(f"{name!r} is in the reason groups {home!r} and {group!r}. Expected it in one only.")
    factors = [factor(group, "group", (at for at in homes if homes[at] == group)) for group in groups]
    for at, column in enumerate(schema.columns):
        if at not in homes and at not in schema.group_of:
            if column.name in groups:
                raise SettingError(f"The reason group {column.name!r} has the name of a column outside it. Rename it.")
            factors.append(factor(column.name, "derived" if at in behind else "column", [at]))
    reads: list[set[int]] = [set() for _ in schema.requirements]
    for owner, formula in zip(schema.constraints.requirement.tolist(), schema.constraints.formulas, strict=True):
        if owner >= 0:
            reads[owner].update(formula.variables())
    for clause in schema.constraints.on_outputs:
        reads[clause.requirement].update(at for at in clause.lead.variables() if at < len(schema.columns))
    rules = [factor(name, "requirement", x) for name, x in zip(schema.requirements, reads, strict=True)]
    return [*rules, *sorted(factors, key=lambda each: each.columns)]


def features_behind(schema: Schema, columns: Iterable[int]) -> list[int]:
    """The same columns, with each derived one replaced by the features that it follows."""
    behind = _behind(schema)
    return sorted({source for at in columns for source in behind.get(at, (at,))})


def _behind(schema: Schema) -> dict[int, frozenset[int]]:
    schema = replace(schema, rates={}) if schema.rates else schema  # an action that moves a column is not behind it
    return {expression.column: expression.sources for expression in schema.derivations}
