"""Search the step grid of a model that can only be asked for predictions."""

from monocf.search.black_box.search import search_grid
from monocf.search.black_box.trends import spot_check

__all__ = ["search_grid", "spot_check"]
