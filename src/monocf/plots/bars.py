"""A row's answers side by side."""

from itertools import product
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from monocf.errors import counted
from monocf.explainer.core import Explainer, problem_of
from monocf.plots.style import (
    GREY,
    INK,
    PLAIN,
    SERIES,
    SMALL,
    chance,
    fitted,
    head,
    letters_across,
    needed,
    new_axes,
    standing,
)
from monocf.results.explanations import batch_of
from monocf.surface import read_row
from monocf.wording.vocabulary import naming

MAX_SHOWN = 12
_LOOKS: list[dict[str, Any]] = [
    {"facecolor": colour, "hatch": hatch, "edgecolor": "white"}
    for hatch, colour in product((None, "///", "..", "xx"), SERIES)
]


def alternatives(explainer: Explainer, row: Any, ax: Axes | None = None, **options: Any) -> Axes:
    """Each answer's advice, over a bar of its cost split by feature. `options` are those of `explain_one`."""
    problem = problem_of(explainer)
    point, results = read_row(problem, row), explainer.explain(problem.table_of_one(row), **options)
    result, batch, (features, limits) = results[0], batch_of(results), problem.limits_with(options.get("features"))
    answers, total = result.counterfactuals[:MAX_SHOWN], len(result.counterfactuals)
    ax = new_axes((8, 1.6 + 0.72 * max(len(answers), 1))) if ax is None else ax
    title = f"{standing(explainer, result, point)}."
    if not answers:
        note = "Nothing needs to change." if result.status == "already" else result.message or ""
        ax.text(0, 0.9, fitted(note, letters_across(ax, 10), 4), va="top", transform=ax.transAxes, **PLAIN)
        ax.set_axis_off()
        head(ax, title, [])
        return ax

    used = [limit for limit in limits if any(limit.column.name in answer.changes for answer in answers)]
    places, ends = np.arange(len(answers)), np.zeros(len(answers))
    key: list[tuple[str, Artist]] = []
    for number, limit in enumerate(used):
        column, look = limit.column, _LOOKS[number % len(_LOOKS)]
        moved = np.array([column.name in answer.changes for answer in answers])
        new = column.encode([answer.changes[column.name] for answer in answers if column.name in answer.changes])[0]
        costs = limit.cost(np.full(len(new), point[limit.index]), new)
        ax.barh(places[moved], costs, 0.28, ends[moved], align="edge", linewidth=0.5, gid=column.name, **look)
        ends[moved] += costs
        key.append((fitted(naming(column, features[column.name]).label, 32), Patch(**look)))
    for place, (answer, new) in enumerate(zip(answers, batch.found.points(batch.schema, batch.rows), strict=False)):
        text: dict[str, Any] = {"textcoords": "offset points", "fontsize": SMALL, **PLAIN}
        advice = fitted(answer.advice, letters_across(ax, SMALL), 2)
        ax.annotate(advice, (0, place), xytext=(4, 2), va="bottom", color=INK, **text).set_in_layout(False)
        moved_to = "" if needed(explainer, new) == needed(explainer, point) else needed(explainer, new)
        outcome = f"{answer.cost:.3g};  {chance(explainer, answer, new)}{moved_to}"
        ax.annotate(outcome, (answer.cost, place + 0.14), xytext=(5, 0), va="center", color=GREY, **text)
    ax.set(xlim=(0, 1.3 * ends.max()), ylim=(len(answers) - 0.55, -0.65))
    ax.set_yticks(places + 0.14, [f"#{place + 1}" for place in places])
    ax.set_xlabel("Cost: weight \N{MULTIPLICATION SIGN} change / scale, summed over features")
    ax.tick_params(axis="y", length=0)
    ax.tick_params(labelsize=SMALL)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(False)
    shown = f"The first {MAX_SHOWN} of {total:,} answers" if total > MAX_SHOWN else counted(total, "answer")
    head(ax, f"{title} {shown}, cheapest first." if total > 1 else f"{title} {shown}.", key)
    return ax
