import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Floats, Ints
from monocf.ensemble.ensemble import Trees

def grow_boxes(
    trees: Trees,
    bins: NDArray[np.intc],
    columns: Ints,
    cells: Ints,
    furthest: Ints,
    cell_at_cut: Ints,
    bars: Floats,
    speedup: int,
    most_work: int,
) -> int: ...
