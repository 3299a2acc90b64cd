from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.search.arrays import Features, Formulas, Goal, Query, Rows

class Searcher:
    def __init__(
        self,
        goal: Goal,
        features: Features,
        formulas: Formulas,
        rows: Rows,
        request: Query,
        predict: Callable[[int, dict[int, float]], bool] | None,
        stop: NDArray[np.int32],
    ) -> None: ...
    @property
    def counts(self) -> tuple[int, int]: ...
    def run(self, start: int, end: int) -> tuple[Ints, Floats, Ints, Floats, Bools, Floats]: ...
