"""The array types that every layer shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

# Tree libraries round their inputs to float32, and refuse or misplace what does not fit.
LARGEST = float(np.finfo(np.float32).max)


def evenly(rows: NDArray[Any], most: int) -> NDArray[Any]:
    """At most so many of the rows, at equal steps from the first."""
    return rows[:: -(-len(rows) // most)]
