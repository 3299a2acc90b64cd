"""What can be a reason: a requirement, a group of columns or a column."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from monocf.errors import SettingError
from monocf.features.schema import Schema


class Factor(NamedTuple):
    name: str
    label: str
    columns: tuple[int, ...]
    is_requirement: bool = False


def factors_of(schema: Schema, labels: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[Factor]:
    """The requirements in their order. Then each group, and each column that is in none, in column order."""
    homes: dict[int, str] = {}
    for group, names in groups.items():
        for name in names:
            at = schema.index[schema.column_named(name).name]
            if (home := homes.setdefault(schema.group_of.get(at, at), group)) != group:
                raise SettingError(f"{name!r} is in the reason groups {home!r} and {group!r}. Expected it in one only.")
    factors = [Factor(group, group, tuple(sorted(at for at in homes if homes[at] == group))) for group in groups]
    for at, column in enumerate(schema.columns):
        if at not in homes and at not in schema.group_of:
            if column.name in groups:
                raise SettingError(f"The reason group {column.name!r} has the name of a column outside it. Rename it.")
            factors.append(Factor(column.name, labels[at], (at,)))
    reads: list[set[int]] = [set() for _ in schema.requirements]
    for owner, formula in zip(schema.constraints.requirement.tolist(), schema.constraints.formulas, strict=True):
        if owner >= 0:
            reads[owner].update(formula.variables())
    rules = [Factor(name, name, tuple(sorted(x)), True) for name, x in zip(schema.requirements, reads, strict=True)]
    return [*rules, *sorted(factors, key=lambda factor: factor.columns)]


def features_behind(schema: Schema, columns: Iterable[int]) -> list[int]:
    """The same columns, with each derived one replaced by the features that it follows."""
    schema = replace(schema, rates={}) if schema.rates else schema  # an action that moves a column is not behind it
    sources = {expression.column: expression.sources for expression in schema.derivations}
    return sorted({source for at in columns for source in sources.get(at, (at,))})
