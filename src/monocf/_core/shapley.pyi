import numpy as np
from numpy.typing import NDArray

from monocf.analysis.reasons.shapley import Leaves
from monocf.arrays import Floats
from monocf.models.ensemble import Trees

class Walk:
    def __init__(self, trees: Trees, leaves: Leaves, bins: NDArray[np.intc]) -> None: ...
    def count_patterns(self) -> None: ...
    def values(self) -> Floats: ...
