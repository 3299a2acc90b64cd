"""Columns of 0 and 1 that are one category, though `one_hot` does not say so."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from monocf.arrays import Floats
from monocf.features.schema import Schema

_EVIDENCE = 20  # rows in which unrelated flags would be on together


class FlagGroup(NamedTuple):
    prefix: str
    names: list[str]
    is_certain: bool  # chance cannot explain that they are never on together

    @property
    def message(self) -> str:
        return (
            f"{', '.join(self.names)} look like one category, one-hot encoded, and advice could switch on two at once. "
            f"Declare one_hot={ ({self.prefix: self.names}) } and let {self.prefix!r} change."
        )


def _is_flag(cells: Floats) -> bool:
    return bool(((cells == 0) | (cells == 1)).all() and cells.any() and not cells.all())


def flag_groups(schema: Schema, sample: Floats) -> Iterator[FlagGroup]:
    """Flags that share the start of their names, and are never on together."""
    by_prefix = defaultdict(list)
    for at in schema.independent:
        column = schema.columns[at]
        is_numeric = not any(isinstance(level, str) for level in column.levels or ())
        if is_numeric and _is_flag(column.amounts(sample[:, at])):
            for cut in (at for at, letter in enumerate(column.name) if letter in "_=.: -" and at):
                by_prefix[column.name[:cut]].append(column.name)
    grouped = set[str]()
    for prefix, names in sorted(by_prefix.items(), key=lambda entry: (-len(entry[1]), -len(entry[0]))):
        flags = schema.amounts(sample, names)
        if len(names) > 1 and flags.sum(axis=1).max() == 1 and grouped.isdisjoint(names):
            grouped.update(names)
            counts = flags.sum(axis=0)
            by_chance = (counts.sum() ** 2 - (counts**2).sum()) / 2 / len(flags)
            yield FlagGroup(prefix, names, bool(by_chance >= _EVIDENCE))
