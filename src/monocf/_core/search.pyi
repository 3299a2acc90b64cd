from collections.abc import Callable
from typing import Any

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
        seconds_left: Callable[[], float],
    ) -> None: ...
    @property
    def rows_done(self) -> int: ...
    @property
    def counts(self) -> tuple[int, int]: ...
    def run(self, start: int, end: int) -> tuple[Ints, Floats, Ints, Floats, Bools, Floats]: ...
    def proof(
        self, row: int, budget: float, numbers: list[int], first_trees: list[int], most_items: int
    ) -> tuple[list[Any], list[tuple[int, float | None]]]: ...
