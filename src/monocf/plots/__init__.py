"""Pictures of one row's explanation. Each function takes and returns matplotlib axes, and shows nothing by itself."""

from monocf.plots.bars import alternatives
from monocf.plots.plane import compare, surface
from monocf.plots.solid import surface_3d

__all__ = ["alternatives", "compare", "surface", "surface_3d"]
