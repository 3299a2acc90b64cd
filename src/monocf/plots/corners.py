"""Choose the features of a surface, and label its corners."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.text import Annotation, Text
from matplotlib.transforms import Bbox

from monocf.arrays import Floats
from monocf.errors import DataError, SettingError, counted
from monocf.explainer.core import Explainer, problem_of
from monocf.plots.style import BLUE, GREY, INK, PLAIN, SMALL, fitted, standing
from monocf.results.sentences import show
from monocf.surface import Axis, Surface, read_row

ROW: dict[str, Any] = {"marker": "X", "markersize": 11, "color": INK, "markeredgecolor": "white", "linestyle": ""}
CORNER: dict[str, Any] = {"marker": "o", "markersize": 8, "color": BLUE, "markeredgecolor": "white", "linestyle": ""}
_MAX_LABELS = 6


def chosen(explainer: Explainer, row: Any, features: Sequence[str] | None, count: int) -> list[str]:
    """The given features. Otherwise those of the best answer that fits, then of the next best, then any."""
    if features is not None:
        if isinstance(features, str) or len(features) != count:
            raise SettingError(f"features is {features!r}. Expected a list of {count} names for this plot.")
        return list(features)
    schema, point = problem_of(explainer).decision.schema, read_row(problem_of(explainer), row)
    answers = explainer.explain_one(row, max_changes=count).counterfactuals if problem_of(explainer).limits else ()
    others = [limit.index for limit in problem_of(explainer).limits] + list(schema.independent)
    ranked = [schema.index[name] for answer in answers for name in answer.changes] + others
    usable = [at for at in dict.fromkeys(ranked) if not schema.columns[at].is_missing(point[[at]])[0]]
    if len(usable) < count:
        raise DataError(f"This row has values for {len(usable)} of the features. Expected {count} for this plot.")
    return [schema.columns[at].name for at in sorted(usable[:count])]


def summary(explainer: Explainer, surface: Surface) -> str:
    result, count = surface.explanation, len(surface.corners)
    if count:
        ending = f"The {count} cheapest corners" if surface.more_corners else counted(count, "corner")
    elif result.status == "already":
        ending = "Nothing needs to change"
    elif all(axis.allowed[0] == axis.allowed[1] for axis in surface.axes):
        ending = "These features cannot change"
    else:
        ending = (
            "No allowed change here can be advised" if result.status == "impossible" else "No answer was found here"
        )
    return f"{standing(explainer, result, surface.point)}. {ending}."


class Labels(Artist):
    """Labels for the cheapest corners. They find free places at each draw, so they survive resizing and turning."""

    zorder = 8

    def __init__(self, ax: Axes, surface: Surface, flatten: Callable[[Floats], Floats] = np.asarray) -> None:
        """`flatten` takes places on the surface's axes to the data coordinates of `ax`."""
        super().__init__()
        self.set_in_layout(False)
        self._ax, self._flatten = ax, flatten
        # In three dimensions, the axes' own labels lie inside the frame.
        self._sides = [getattr(ax, f"{name}axis") for name in "xyz" if len(surface.axes) == 3]
        self._places = np.array([*(place for place, _ in surface.corners), [axis.row for axis in surface.axes]])
        self._notes: dict[int, Annotation] = {}
        scaled = self._places / [np.ptp(axis.view) for axis in surface.axes]
        for rank, (place, answer) in enumerate(surface.corners):
            # A smooth boundary has corners by the hundred, on top of each other.
            apart = all(np.abs(scaled[rank] - scaled[other]).max() > 0.05 for other in self._notes)
            if len(self._notes) < _MAX_LABELS and (apart or len(surface.corners) <= _MAX_LABELS):
                values = "; ".join(
                    _value(axis, at, answer.changes) for axis, at in zip(surface.axes, place, strict=True)
                )
                self._notes[rank] = note = ax.annotate(
                    f"#{rank + 1}  {values}",
                    (place[0], place[1]),
                    xytext=(0, 0),
                    textcoords="offset points",
                    ha="center",
                    va="center",
                    fontsize=SMALL,
                    color=INK,
                    zorder=9,
                    bbox={"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": "#BBBBBB", "linewidth": 0.6},
                    arrowprops={"arrowstyle": "-", "color": GREY, "linewidth": 0.8, "shrinkA": 0, "shrinkB": 4},
                    **PLAIN,
                )
                note.set_in_layout(False)
        ax.add_artist(self)

    def draw(self, renderer: RendererBase) -> None:
        point, flat = self._ax.figure.dpi / 72, self._flatten(self._places)
        marks, frame = self._ax.transData.transform(flat), self._ax.bbox
        taken = [Bbox([mark - 6 * point, mark + 6 * point]) for mark in marks]
        for side in self._sides:
            texts = [side.label, *(tick.label1 for tick in side.majorTicks)]
            taken += [text.get_window_extent(renderer) for text in texts if text.get_text()]
        for rank, note in self._notes.items():
            note.xy = tuple(flat[rank])
            half = np.asarray(Text.get_window_extent(note, renderer).size) / 2 + 4 * point
            # Labels prefer the side away from the row, where they cover no boundary.
            away = np.where(marks[rank] >= marks[-1] - point, 1, -1)
            turns = away * np.array([(1, 1), (1, 0), (0, 1), (1, -1), (-1, 1), (-1, -1), (-1, 0), (0, -1)])
            distances = [(x, x) for x in (7, 16, 28)] + [(16, y) for y in range(40, 160, 14)]
            offsets = [turn * (half + np.multiply(pair, point)) for pair in distances for turn in turns]
            boxes = [Bbox([marks[rank] + offset - half, marks[rank] + offset + half]) for offset in offsets]
            faults = [box.count_overlaps(taken) + 100 * (4 - frame.count_contains(box.corners())) for box in boxes]
            best = int(np.argmin(faults))
            note.xyann = tuple(offsets[best] / point)
            leader = marks[rank] + np.linspace(0, 1, 12)[:, None] * offsets[best]
            taken += [boxes[best], *(Bbox([dot - point, dot + point]) for dot in leader)]


def _value(axis: Axis, place: float, changes: dict[str, Any]) -> str:
    if axis.levels is not None:
        return fitted(axis.levels[int(place)], 16)
    return fitted(show(changes[axis.name], axis.unit) if axis.name in changes else show(place, axis.unit, 6), 20)
