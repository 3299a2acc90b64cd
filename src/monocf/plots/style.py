"""Colours, text and axes that the plots share."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator

from monocf.arrays import Floats
from monocf.decision.decision import Decision
from monocf.explainer.core import Explainer, problem_of
from monocf.results.display import outcome
from monocf.results.explanations import Counterfactual, Explanation
from monocf.results.sentences import show
from monocf.surface import Axis

# Okabe and Ito's palette, and tints of it. The two regions also differ in lightness, so they survive a grey print.
BLUE, VERMILION, INK, GREY = "#0072B2", "#D55E00", "#1A1A1A", "#666666"
SERIES = (BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", VERMILION, "#F0E442")
ACCEPTED, REFUSED, UNUSABLE = "#9CCBEA", "#FDEBCF", "#D3DAE0"

# Users' text must not be read as mathtext or TeX.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
SMALL = 9
_MAX_TICKS = 25


def fitted(text: str, width: int, lines: int = 1) -> str:
    """Text wrapped, and cut short where it would not fit."""
    wrapped = textwrap.wrap("".join(letter if letter.isprintable() else " " for letter in text), width)
    if len(wrapped) > lines:
        wrapped[lines - 1 :] = [" ".join(wrapped[lines - 1 :])[: width - 1] + "…"]
    return "\n".join(wrapped)


def letters_across(ax: Axes, size: float) -> int:
    """About how many letters of this size fit across the axes."""
    return max(int(ax.bbox.width / ax.figure.dpi * 72 / (0.56 * size)), 20)


def new_axes(size: tuple[float, float], columns: int = 1, **options: Any) -> Any:
    from matplotlib import pyplot

    return pyplot.subplots(1, columns, figsize=size, layout="constrained", **options)[1]


def chance(explainer: Explainer, result: Explanation | Counterfactual, point: Floats) -> str:
    """`point` is the row or the answer, which may have a cutoff of its own."""
    if result.score is not None or result.probability is None:
        return outcome(result)
    # A refused 0.598 must not read as the cutoff of 0.6.
    decision = problem_of(explainer).decision
    probability, cutoff = result.probability, _ends(decision, point)[0] if decision.threshold.is_set else 0.5
    digits = next((n for n in range(2, 7) if (round(probability, n) >= cutoff) == (probability >= cutoff)), 7)
    return f"P({fitted(str(explainer.desired), 20)}) = {probability:.{digits}f}"


def needed(explainer: Explainer, point: Floats) -> str:
    """The threshold that holds at this point, such as ", cutoff 0.7"."""
    decision = problem_of(explainer).decision
    ends = zip(("at least" if decision.by_score else "cutoff", "at most"), _ends(decision, point), strict=True)
    return "".join(f", {name} {end:g}" for name, end in ends if np.isfinite(end))


def _ends(decision: Decision, point: Floats) -> list[float]:
    return [float(np.ravel(end)[0]) for end in decision.threshold.ends(decision.schema, point[None])]


def standing(explainer: Explainer, result: Explanation, point: Floats) -> str:
    if result.status == "unreadable":
        return "Unreadable"
    verdict = "Accepted" if result.status == "already" else "Refused"
    failed = f"; fails {fitted(', '.join(result.failed), 60)}" if result.failed else ""
    return f"{verdict}: {chance(explainer, result, point)}{needed(explainer, point)}{failed}"


def head(ax: Axes, title: str, key: Iterable[tuple[str, Artist]]) -> None:
    """A title, and under it a legend, both above the axes where they hide nothing."""
    entries, rows = list(key), 0
    if entries:
        fit = letters_across(ax, SMALL) // (max(len(name) for name, _ in entries) + 5)
        columns = int(np.clip(fit, 1, len(entries)))
        rows = -(-len(entries) // columns)
        legend = ax.legend(
            [handle for _, handle in entries],
            ["-"] * len(entries),
            loc="lower left",
            bbox_to_anchor=(0, 1),
            ncols=-(-len(entries) // rows),
            frameon=False,
            fontsize=SMALL,
            borderaxespad=0.5,
            borderpad=0,
            labelspacing=0.4,
            handlelength=1.5,
            columnspacing=1.4,
        )
        # Set afterwards, since some releases drop a label that starts with an underscore.
        for text, (name, _) in zip(legend.get_texts(), entries, strict=True):
            text.set(text=name, **PLAIN)
    lines = "\n".join(fitted(line, letters_across(ax, 11), 2) for line in title.split("\n"))
    ax.set_title(lines, loc="left", y=1, pad=10 + 1.5 * SMALL * rows, fontsize=11, **PLAIN)


def dress(side: Any, axis: Axis, ticks: int = 6) -> None:
    """Label one of matplotlib's axes as a feature."""
    side.set_label_text(fitted(axis.label, 44, 2) + (f" ({fitted(axis.unit, 12)})" if axis.unit else ""), **PLAIN)
    if axis.levels is None:
        side.set_major_locator(MaxNLocator(ticks, steps=[1, 2, 5, 10]))
        side.set_major_formatter(FuncFormatter(_tick))
    else:
        places = range(0, len(axis.levels), -(-len(axis.levels) // _MAX_TICKS))
        names = [fitted(axis.levels[at], 18) for at in places]
        crowded = side.axis_name == "x" and len(names) * max(map(len, names)) > 0.8 * letters_across(side.axes, SMALL)
        slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
        side.set_ticks(places, names, **slant, **PLAIN)
    side.set_tick_params(labelsize=SMALL)


def _tick(value: float, _: int | None = None) -> str:
    return show(float(f"{value:.12g}"))
