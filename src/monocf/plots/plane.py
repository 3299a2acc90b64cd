"""The decision surface over two features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from monocf.errors import SettingError
from monocf.explainer.core import Explainer, problem_of
from monocf.plots.corners import CORNER, ROW, Labels, chosen, summary
from monocf.plots.style import ACCEPTED, GREY, INK, REFUSED, UNUSABLE, VERMILION, dress, head, new_axes
from monocf.surface import Axis, Interval, Segment, Surface, decision_surface

_BOX: dict[str, Any] = {"color": GREY, "linestyle": (0, (4, 3)), "linewidth": 1}
_SETBACK: dict[str, Any] = {"color": VERMILION, "linewidth": 3}


def surface(explainer: Explainer, row: Any, features: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """Where the model accepts and refuses as two features vary, with the row and its corners, numbered by cost.

    Args:
        explainer: Gives the model, and the limits on what may change.
        row: A mapping, a pandas Series or a table of one row. All other features are held at its values.
        features: The names for the x and y axes. By default, those of the best answer with at most two changes.
        ax: Where to draw. By default, a new figure.
    """
    picture = decision_surface(problem_of(explainer), row, chosen(explainer, row, features, 2))
    ax = new_axes((7.2, 5.4)) if ax is None else ax
    head(ax, summary(explainer, picture), _draw(ax, explainer, picture).items())
    return ax


def compare(
    constrained: Explainer,
    unconstrained: Explainer,
    row: Any,
    features: Sequence[str] | None = None,
    axes: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Two models' surfaces for one row, over the same ranges. `axes` are two, in the order of the explainers."""
    if axes is not None and np.shape(np.asarray(axes, dtype=object)) != (2,):
        raise SettingError(f"axes is {axes!r}. Expected two, as from plt.subplots(1, 2).")
    names, explainers = chosen(constrained, row, features, 2), (constrained, unconstrained)
    first, second = (decision_surface(problem_of(explainer), row, names).axes for explainer in explainers)
    views = {a.name: _shared_view(constrained, a, b) for a, b in zip(first, second, strict=True)}
    pictures = [decision_surface(problem_of(explainer), row, names, views=views) for explainer in explainers]
    left, right = new_axes((12.4, 5.6), 2) if axes is None else axes
    # Take each feature's good direction from the constrained explainer, since the other may declare none.
    keys = [_draw(ax, constrained, picture) for ax, picture in zip((left, right), pictures, strict=True)]
    for ax, name, explainer, picture in zip(
        (left, right), ("Constrained", "Unconstrained"), explainers, pictures, strict=True
    ):
        head(ax, f"{name} model\n{summary(explainer, picture)}", (keys[0] | keys[1]).items())
    return left, right


def _shared_view(explainer: Explainer, first: Axis, second: Axis) -> Interval:
    """Both views, and the middle half of the case base: the models may differ away from the corners."""
    schema = problem_of(explainer).decision.schema
    cases = problem_of(explainer).decision.cases[:, schema.index[first.name]]
    cases = np.append(cases[~schema.column_named(first.name).is_missing(cases)], first.row)
    held = [*first.view, *second.view, *np.quantile(cases, [0.25, 0.75]).tolist()]
    return min(held), max(held)


def _draw(ax: Axes, explainer: Explainer, picture: Surface) -> dict[str, Artist]:
    """Draw the surface, and return the entries for its legend."""
    x, y = picture.axes
    unusable = picture.accepted & ~picture.valid
    kinds = np.ma.masked_where(np.isnan(picture.probability), picture.accepted * 1 + unusable)
    colours = ListedColormap([REFUSED, ACCEPTED, UNUSABLE])
    ax.pcolormesh(x.edges, y.edges, kinds.T, cmap=colours, vmin=0, vmax=2, rasterized=True, gid="cells")
    ax.add_collection(
        LineCollection(picture.staircase, color=INK, linewidth=1.2, capstyle="projecting", gid="staircase")
    )
    key: dict[str, Artist] = {"Accepted": Patch(color=ACCEPTED), "Refused": Patch(color=REFUSED)}
    if unusable.any():
        key["Accepted, but no valid answer"] = Patch(color=UNUSABLE)
    key["This row"] = ax.plot(x.row, y.row, zorder=6, gid="row", **ROW)[0]
    if picture.corners:
        places = np.array([place for place, _ in picture.corners])
        crowded: dict[str, Any] = {"markersize": 4, "markeredgewidth": 0} if len(places) > 30 else {}
        key["Corner (x; y)"] = ax.plot(*places.T, zorder=7, gid="corners", **CORNER | crowded)[0]
        Labels(ax, picture)
    if any(axis.allowed[0] < axis.allowed[1] for axis in picture.axes):
        _draw_limits(ax, x, y)
        key["Allowed range"] = Line2D([], [], **_BOX)
    if setbacks := _setbacks(explainer, picture):
        ax.add_collection(LineCollection(setbacks, zorder=4, gid="setbacks", **_SETBACK))
        key["Better, yet refused"] = Line2D([], [], **_SETBACK)
    ax.set(xlim=x.view, ylim=y.view)
    ax.grid(False)
    dress(ax.xaxis, x)
    dress(ax.yaxis, y)
    return key


def _draw_limits(ax: Axes, x: Axis, y: Axis) -> None:
    """Outline the region that the limits allow the row, and grey out the rest."""
    (left, right), (bottom, top) = _reach(x), _reach(y)
    ax.plot([left, right, right, left, left], [bottom, bottom, top, top, bottom], zorder=3, gid="allowed", **_BOX)
    (west, east), (south, north) = x.edges[[0, -1]], y.edges[[0, -1]]
    veils = [
        (west, left, south, north),
        (right, east, south, north),
        (left, right, south, bottom),
        (left, right, top, north),
    ]
    veils += [
        (at - 0.5, at + 0.5, bottom, top) for at, can in enumerate(x.reachable or ()) if not can and left < at < right
    ]
    veils += [
        (left, right, at - 0.5, at + 0.5) for at, can in enumerate(y.reachable or ()) if not can and bottom < at < top
    ]
    for x0, x1, y0, y1 in veils:
        ax.add_patch(Rectangle((x0, y0), x1 - x0, y1 - y0, color="white", alpha=0.4, linewidth=0, zorder=2.5))


def _reach(axis: Axis) -> Interval:
    return axis.allowed if axis.levels is None else (axis.allowed[0] - 0.5, axis.allowed[1] + 0.5)


def _setbacks(explainer: Explainer, picture: Surface) -> list[Segment]:
    """The cell sides in view at which going a feature's good way turns a yes into a no."""
    sides: list[Segment] = []
    for turned, (along, across) in enumerate((picture.axes, picture.axes[::-1])):
        feature = problem_of(explainer).settings.feature(along.name)
        good = {"more": 1, "up": 1, "less": -1, "down": -1}.get(
            feature.better if feature.better in ("more", "less") else feature.change, 0
        )
        verdicts = np.where(np.isnan(picture.probability), np.nan, picture.accepted)
        for line, cell in np.argwhere(good * np.diff(verdicts.T if turned else verdicts, axis=0) < 0):
            at, low, high = along.edges[line + 1], across.edges[cell], across.edges[cell + 1]
            if along.view[0] < at < along.view[1] and low < across.view[1] and high > across.view[0]:
                sides.append(((low, at), (high, at)) if turned else ((at, low), (at, high)))
    return sides
