import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Floats
from monocf.ensemble.ensemble import Trees

def find_bins(trees: Trees, points: Floats) -> NDArray[np.intc]: ...
def add_trees(trees: Trees, bins: NDArray[np.intc]) -> Floats: ...
