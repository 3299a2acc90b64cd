"""One mechanism for the steps of libraries that work on frames, and treat each named column by itself."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from monocf.models.base import NotExact
from monocf.models.preprocessing.lineage import Lineage, around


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
) -> Lineage:
    """The lineage after such a step. What it does to a value is not described: the step itself is run to find that.

    Args:
        names: The columns that it takes, in order.
        outputs: The columns that it gives, in order.
        altered: The columns that keep their names, and get new values. Filling gaps does not count.
        made: Each new column, with the column that it is made from.
        levels: The categories that it knows, for each column that it takes as categories. It treats all others alike.
        cuts: The numbers at which a column's results may jump or turn back. Between them they move one way at most.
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
        partial(_transform, step, names, outputs), [origins[column] for column in outputs], changed
    )


def _transform(step: Any, names: list[Any], outputs: list[Any], data: Any) -> Any:
    """A lineage goes by position, so frames must have their columns in the order that it was told."""
    result = step.transform(data)
    for table, expected in ((data, names), (result, outputs)):
        if isinstance(table, pd.DataFrame) and list(table.columns) != expected:
            raise NotExact(f"its step {type(step).__name__} has the columns {list(table.columns)}, and not {expected}")
    return result


def _without_text(data: Any) -> Any:
    if isinstance(data, np.ndarray) and data.dtype == object:
        data = pd.DataFrame(data)
    return data.astype(object).apply(pd.to_numeric, errors="coerce") if isinstance(data, pd.DataFrame) else data
