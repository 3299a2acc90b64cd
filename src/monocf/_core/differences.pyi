import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Floats, Ints
from monocf.ensemble.ensemble import Trees

def difference_trees(
    trees: Trees, roots: Ints, weights: Floats, column: int, start: int, end: int, bonus: float, most_visits: int
) -> tuple[NDArray[np.int32], Floats, Ints]: ...
