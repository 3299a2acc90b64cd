"""Search a model that cannot be read, and can only be asked for predictions."""

from monocf.search.black_box.search import best_of_grid, search_grid

__all__ = ["best_of_grid", "search_grid"]
