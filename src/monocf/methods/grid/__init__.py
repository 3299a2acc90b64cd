"""Search the step grid of a model that can only be asked for predictions."""

from monocf.methods.grid.search import search_grid
from monocf.methods.grid.trends import spot_check

__all__ = ["search_grid", "spot_check"]
