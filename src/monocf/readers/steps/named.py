"""One mechanism for the steps of libraries that work on frames, and treat each named column by itself."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from monocf.errors import NotExact
from monocf.model.graph import Node
from monocf.readers.steps.lineage import Lineage, around


def by_name(
    step: Any,
    lineage: Lineage,
    names: Sequence[Any],
    outputs: Sequence[Any],
    altered: Collection[Any] = (),
    *,
    made: Iterable[tuple[Any, Any]] = (),
    levels: Mapping[Any, Iterable[Any]] | None = None,
    cuts: Mapping[Any, Iterable[Any]] | None = None,
    formula: Callable[[Any, Node], Node] | None = None,
) -> Lineage:
    """The lineage after such a step. What it does to a value is not described: the step itself is run to find that.

    Args:
        names: The columns that it takes, in order.
        outputs: The columns that it gives, in order.
        altered: The columns that keep their names, and get new values. Filling blanks does not count.
        made: Each new column, with the column that it is made from.
        levels: The categories that it knows, for each column that it takes as categories. It treats all others alike.
        cuts: The numbers at which a column's results may jump or turn back. Between them they move one way at most.
        formula: From an altered column's name and its value, the result as arithmetic. A linear model behind a
            smooth step is read only with it.
    """
    name, names, outputs, made = type(step).__name__, list(names), list(outputs), list(made)
    place = {column: at for at, column in enumerate(names)}
    origins = place | {new: place[old] for new, old in made}
    if len(names) != len(lineage.sources) or len(origins) < len(names) + len(made) or not origins.keys() >= {*outputs}:
        return lineage.lost(f"the columns of its step {name} cannot be told apart by their names")
    known = {place[column]: list(values) for column, values in (levels or {}).items()}
    breaks = {at: around(values) for at, values in known.items()}
    for column, values in (cuts or {}).items():
        breaks[place[column]] = np.append(breaks.get(place[column], []), around(values))
    # An earlier step may have turned some numbers into text, such as "Rare".
    stops = lineage.then(_without_text, altered=()).breaking(breaks).stops
    changed = [at for at, column in enumerate(outputs) if column in altered or column not in place]
    return replace(lineage.encoding(known), stops=stops).then(
        _Transform(step, names, outputs, formula), [origins[column] for column in outputs], changed
    )


@dataclass(frozen=True, eq=False)
class _Transform:
    step: Any
    names: list[Any]
    outputs: list[Any]
    formula: Callable[[Any, Node], Node] | None

    def __call__(self, data: Any) -> Any:
        """A lineage goes by position, so frames must have their columns in the order that it was told."""
        result, name = self.step.transform(data), type(self.step).__name__
        for table, expected in ((data, self.names), (result, self.outputs)):
            if isinstance(table, pd.DataFrame) and list(table.columns) != expected:
                raise NotExact(f"its step {name} has the columns {list(table.columns)}, and not {expected}")
        return result

    def as_formula(self, at: int, value: Node) -> Node | None:
        return self.formula(self.outputs[at], value) if self.formula and self.outputs[at] in self.names else None


def _without_text(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.dtype == object:
        data = pd.DataFrame(data)
    return data.astype(object).apply(pd.to_numeric, errors="coerce") if isinstance(data, pd.DataFrame) else data
