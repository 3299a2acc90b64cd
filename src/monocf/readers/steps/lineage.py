"""Follow a model's input columns through its steps, to where the trees compare them.

Each column along the way comes from one input. As that input rises, the column moves in one direction only, except at
*breaks*. `abs` has one at 0, and a one-hot encoder one on each side of each level. Rounding down has none: it jumps,
but never turns back. The *route* is the functions that lead from the model's own table to some place inside it, and a
*stop* is a place at which breaks were declared.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from monocf.arrays import Floats
from monocf.features.feature import plain
from monocf.model.rounding import rounding_to

Route = tuple[Callable[[Any], Any], ...]
Alteration = tuple[Callable[[Any], Any], int]  # a step, and the position of a column among its outputs


class Stop(NamedTuple):
    route: Route  # from the model's own table to the table here
    sources: tuple[int, ...]
    breaks: Mapping[int, Floats]  # by position in the table here. Each break is the first value of a new stretch


@dataclass(frozen=True)
class Lineage:
    """What is known of the table at one place inside a model, such as after a pipeline's second step."""

    sources: tuple[int, ...]  # the model input behind each column
    intact: tuple[bool, ...]  # whether it still holds that input's own values, with blanks filled at most
    histories: tuple[tuple[Alteration, ...], ...]  # the steps that have altered each column
    route: Route = ()
    stops: tuple[Stop, ...] = ()
    levels: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # of the inputs that were taken as categories
    codes: Mapping[int, Sequence[Any]] = field(default_factory=dict)  # by input: values that a step knows as codes
    imputed: frozenset[int] = frozenset()  # the inputs whose blanks a step imputes, or puts in a bin of their own
    curved: bool = False  # some step calls a function such as log or exp, whose last bit may go against the order
    fault: str | None = None  # why the columns could not be followed. `sources` is then empty, and tracing takes over

    @classmethod
    def start(cls, width: int) -> "Lineage":
        return cls(tuple(range(width)), (True,) * width, ((),) * width)

    def then(
        self,
        transform: Callable[[Any], Any],
        origins: Iterable[int] | None = None,
        altered: Collection[int] | None = None,
    ) -> "Lineage":
        """The lineage after a step. Declare its breaks, levels and codes first.

        Args:
            transform: A function from table to table, usually the step's `transform`. Trees need no more, and nor does
                a linear model if it gives few distinct values. Otherwise a linear model needs a callable object with a
                method `as_formula(at, value)`, which gives output number `at` as a node over the node `value`.
            origins: The column that each output comes from. By default the columns keep their places.
            altered: The outputs that get new values, by default all. Filling blanks does not count.
        """
        if self.fault:
            return self
        origins = list(range(len(self.sources)) if origins is None else origins)
        kept = [altered is not None and out not in altered for out in range(len(origins))]
        intact = tuple(self.intact[at] and kept[out] for out, at in enumerate(origins))
        histories = tuple(
            self.histories[at] if kept[out] else (*self.histories[at], (transform, out))
            for out, at in enumerate(origins)
        )
        sources = tuple(self.sources[at] for at in origins)
        return replace(self, sources=sources, intact=intact, histories=histories, route=(*self.route, transform))

    def breaking(self, breaks: Mapping[int, Floats]) -> "Lineage":
        """By column: the values at which the next step may turn back. `around` makes them for single values."""
        breaks = {at: np.unique(values) for at, values in breaks.items() if len(values) and not self.fault}
        return replace(self, stops=(*self.stops, Stop(self.route, self.sources, breaks))) if breaks else self

    def encoding(self, levels: Mapping[int, Iterable[Any]]) -> "Lineage":
        """The next step takes these columns as categories, and knows these levels."""
        found = dict(self.levels)
        for at, known in levels.items():
            if not self.fault and self.intact[at]:
                found[self.sources[at]] = (*found.get(self.sources[at], ()), *plain(list(known)))
        return replace(self, levels=found)

    def marking(self, codes: Mapping[int, Iterable[Any]]) -> "Lineage":
        """The next step takes these values of these columns for codes, such as -1 for "no record"."""
        own = {self.sources[at]: plain(list(x)) for at, x in codes.items() if not self.fault and self.intact[at]}
        return replace(self, codes={**self.codes, **{x: [*self.codes.get(x, ()), *own[x]] for x in own}})

    def imputing(self, columns: Iterable[int]) -> "Lineage":
        """The next step gives the blanks of these columns a value, or a bin of their own."""
        return self if self.fault else replace(self, imputed=self.imputed | {self.sources[at] for at in columns})

    def lost(self, reason: str) -> "Lineage":
        """Give up at the next step. `reason` completes "The model cannot be read exactly, because ..."."""
        return replace(self, sources=(), intact=(), histories=(), fault=self.fault or reason)


def around(values: Iterable[Any]) -> Floats:
    """Breaks that set each number apart, whether it is compared in float64 or in float32."""
    numbers = [float(x) for x in plain(list(values)) if isinstance(x, Real) and np.isfinite(float(x))]
    intervals = np.array([interval for x in numbers for interval in ((x, x), rounding_to(x))]).reshape(-1, 2)
    return np.concatenate([intervals[:, 0], np.nextafter(intervals[:, 1], np.inf)])


def take(positions: Sequence[int], data: Any) -> Any:
    """Some columns of a frame, an array or a sparse matrix."""
    if isinstance(data, pd.DataFrame):
        return data.iloc[:, list(positions)]
    if nw.dependencies.is_pyarrow_table(data):
        return data.select(list(positions))
    return (data.tocsr() if sparse.issparse(data) else data)[:, list(positions)]


def as_numbers(data: Any, levels: Mapping[int, Sequence[Any]] | None = None, absent: float = 0.0) -> Floats:
    """A table as a float64 matrix. With `levels`, a categorical column gives its codes: by those, or else its own."""
    if sparse.issparse(data):
        entries, matrix = data.tocoo(), np.full(data.shape, absent)
        matrix[entries.row, entries.col] = entries.data
        return matrix
    if not isinstance(data, pd.DataFrame):
        return np.array(np.asarray(data), dtype=np.float64)
    data = data.copy(deep=False)
    for at in categorical_columns(data) if levels is not None else ():
        cells = data.iloc[:, at]
        codes = (cells.cat.set_categories(levels[at]) if levels and levels.get(at) else cells).cat.codes
        data.isetitem(at, codes.where(codes >= 0))
    return np.array(data.astype(np.float64))


def holds_plain_numbers(cells: Any) -> bool:
    """Whether a pandas column is of a type that every library takes, and that need not be converted for any."""
    return isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "iufb"


def categorical_columns(data: Any) -> list[int]:
    dtypes = data.dtypes if isinstance(data, pd.DataFrame) else ()
    return [at for at, dtype in enumerate(dtypes) if isinstance(dtype, pd.CategoricalDtype)]
