import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Floats
from monocf.ensemble.ensemble import Trees
from monocf.reasons.shapley import Leaves

class Walk:
    def __init__(self, trees: Trees, leaves: Leaves, bins: NDArray[np.intc]) -> None: ...
    def count_patterns(self) -> None: ...
    def values(self) -> Floats: ...
