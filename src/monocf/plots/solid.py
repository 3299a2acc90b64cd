"""The decision surface over three features."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from mpl_toolkits.mplot3d import Axes3D, proj3d  # type: ignore[import-untyped]
from mpl_toolkits.mplot3d.art3d import Poly3DCollection  # type: ignore[import-untyped]

from monocf.arrays import Bools, Floats
from monocf.errors import SettingError
from monocf.explainer.core import Explainer, problem_of
from monocf.plots.corners import CORNER, ROW, Labels, chosen, summary
from monocf.plots.style import ACCEPTED, GREY, dress, head, new_axes
from monocf.surface import Axis, Surface, decision_surface

# One shade for the faces across each axis, as if lit from above.
_SHADES = ("#6FAFD9", ACCEPTED, "#D3E8F6")


def surface_3d(explainer: Explainer, row: Any, features: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """The accepted region over three features as a solid, seen from the row, with its corners numbered by cost.

    The arguments are those of `surface`, with three features. `ax` must have `projection="3d"`.
    """
    if ax is not None and not isinstance(ax, Axes3D):
        raise SettingError("ax is flat. Expected 3D axes, as from plt.subplots(subplot_kw={'projection': '3d'}).")
    picture = decision_surface(problem_of(explainer), row, chosen(explainer, row, features, 3))
    space: Any = new_axes((7.2, 6.6), subplot_kw={"projection": "3d"}) if ax is None else ax
    edges, inside = _in_reach(picture)
    own = np.array([axis.row for axis in picture.axes])
    # Look from the row's end of each axis. The solid's corners then point at the reader.
    rising = [at - cuts[0] <= cuts[-1] - at for at, cuts in zip(own, edges, strict=True)]
    faces = [_faces(edges, inside, normal, rising[normal]) for normal in range(3)]
    shades = np.repeat(_SHADES, [len(group) for group in faces]).tolist()
    space.computed_zorder = False
    key: dict[str, Artist] = {}
    if shades:
        solid = Poly3DCollection(
            np.concatenate(faces), facecolors=shades, edgecolors=shades, linewidths=0.4, gid="cells"
        )
        space.add_collection3d(solid)
        key["Accepted"] = Patch(color=ACCEPTED)
    key["This row"] = space.plot(*own[:, None], zorder=6, gid="row", **ROW)[0]
    for along, cuts in enumerate(edges):
        ray = np.tile(own, (2, 1))
        ray[:, along] = cuts[[0, -1]]
        space.plot(*ray.T, color=GREY, linewidth=0.8, linestyle=(0, (4, 3)), zorder=5)
    if picture.corners:
        places = np.array([place for place, _ in picture.corners])
        crowded = {"markersize": 4, "markeredgewidth": 0} if len(places) > 30 else {}
        key["Corner (x; y; z)"] = space.plot(*places.T, zorder=7, gid="corners", **CORNER | crowded)[0]
        Labels(space, picture, partial(_flatten, space))
    for side, axis in zip((space.xaxis, space.yaxis, space.zaxis), picture.axes, strict=True):
        dress(side, axis, ticks=4)
        side.labelpad = 10 if axis.levels is None else 22
        side.set_tick_params(pad=3 if axis.levels is None else 9)
        side.set_pane_color("#FAFAFA")
    xlim, ylim, zlim = ((cuts[0], cuts[-1]) for cuts in edges)
    # The reader looks from above, so a vertical feature that rises runs downwards.
    space.set(xlim=xlim, ylim=ylim, zlim=zlim[::-1] if rising[2] else zlim)
    space.set_proj_type("ortho")
    space.view_init(elev=22, azim=np.degrees(np.arctan2(-1 if rising[1] else 1, -0.65 if rising[0] else 0.65)))
    space.set_box_aspect((1, 1, 0.8), zoom=0.9)
    head(space, summary(explainer, picture), key.items())
    result: Axes = space
    return result


def _in_reach(picture: Surface) -> tuple[list[Floats], Bools]:
    """The cells that are in view and in reach. Those behind the row would hide it."""
    edges = [_cuts(axis) for axis in picture.axes]
    cells = [
        np.searchsorted(axis.edges, cuts[:-1], "right") - 1 for axis, cuts in zip(picture.axes, edges, strict=True)
    ]
    return edges, picture.accepted[np.ix_(*cells)]


def _cuts(axis: Axis) -> Floats:
    if axis.levels is not None:
        return axis.edges
    low, high = axis.view
    if axis.allowed[0] < axis.allowed[1]:
        low, high = max(low, axis.allowed[0]), min(high, axis.allowed[1])
    # Faces are painted in the order of their middles, which goes wrong where they differ much in size.
    return np.union1d(np.linspace(low, high, 13), axis.edges[(axis.edges > low) & (axis.edges < high)])


def _faces(edges: list[Floats], inside: Bools, normal: int, rising: bool) -> Floats:
    """The solid's faces across one axis, as corners. The wall of the window that faces away is left open."""
    cells = np.moveaxis(inside, normal, 0)
    unlike = np.diff(cells, axis=0, prepend=False, append=False)
    unlike[-1 if rising else 0] = False
    at, first, second = np.nonzero(unlike)
    others = [axis for axis in range(3) if axis != normal]
    faces = np.empty((len(at), 4, 3))
    faces[:, :, normal] = edges[normal][at, None]
    faces[:, :, others[0]] = edges[others[0]][np.add.outer(first, [0, 1, 1, 0])]
    faces[:, :, others[1]] = edges[others[1]][np.add.outer(second, [0, 0, 1, 1])]
    return faces


def _flatten(space: Any, places: Floats) -> Floats:
    return np.column_stack(proj3d.proj_transform(*places.T, space.get_proj())[:2])
