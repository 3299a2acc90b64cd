"""What all results that hold one item after another have in common."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from copy import copy
from functools import cached_property
from typing import Any, Self, TypeVar, overload

from monocf.errors import counted
from monocf.results.display import Line, Tabular

SHOWN = 10

Item = TypeVar("Item", bound=Tabular)


class Results(Sequence[Item], Tabular):
    """A read-only sequence whose slices are results of the same kind. It equals a list of the same items.

    A subclass holds a whole call's data, and makes an item from it on request. A slice shares that data, and narrows
    `_positions`.
    """

    @abstractmethod
    def _count(self) -> int:
        """How many items the whole call has."""

    @abstractmethod
    def _item(self, position: int, /) -> Item: ...

    @abstractmethod
    def _summary(self) -> str: ...

    @cached_property
    def _positions(self) -> range:
        return range(self._count())

    def _slice(self, positions: range) -> Self:
        part = copy(self)
        vars(part)["_positions"] = positions
        return part

    def _shown(self) -> Sequence[Item]:
        return self[:SHOWN]

    def __len__(self) -> int:
        return len(self._positions)

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Item | Self:
        chosen = self._positions[index]
        return self._slice(chosen) if isinstance(chosen, range) else self._item(chosen)

    def __iter__(self) -> Iterator[Item]:
        return map(self._item, self._positions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)

    def __add__(self, other: Sequence[Item]) -> list[Item]:
        return [*self, *other]

    def __radd__(self, other: Sequence[Item]) -> list[Item]:
        return [*other, *self]

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached, which is large and may hold functions."""
        cached = {name for name in vars(self) if isinstance(getattr(type(self), name, None), cached_property)}
        return {name: x for name, x in vars(self).items() if name not in cached or name == "_positions"}

    def __repr__(self) -> str:
        return "\n".join([*map(str, self._shown()), self._summary()])

    def _lines(self) -> list[Line]:
        return [line for item in self._shown() for line in item._lines()]


class Items(tuple[Item, ...], Tabular):
    """The answers or the reasons of one row. It is a tuple, which a notebook shows as a table, as it does any slice."""

    def __getitem__(self, index: Any) -> Any:
        chosen = super().__getitem__(index)
        return Items(chosen) if isinstance(index, slice) else chosen

    def _lines(self) -> list[Line]:
        return [line for item in self for line in item._lines()]

    def _summary(self) -> str:
        return "" if self else "None."


def rows_summary(total: int, details: str) -> str:
    """The last line for results that have `to_frame`, such as "12 rows: 12 found."."""
    text = counted(total, "row")
    text += f": {details}." if details else "."
    return f"{text} The first {SHOWN} are shown; to_frame() has all." if total > SHOWN else text
