"""The table and the chart of a comparison. `python -m benchmarks.chart results.json chart.png` redraws the chart."""

import json
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, NullLocator

from benchmarks.workloads import TITLES

Json = dict[str, Any]

# One step on the widest column costs about 1e-3, and OCEAN rounds its weights to 1e-10.
TOLERANCE = 1e-7
FINISHED = ("optimal", "impossible")
# Okabe and Ito's blue and orange, which stay apart under every common colour blindness.
_COLOURS = {"monocf (exact)": "#0072B2", "Exact rival": "#E69F00", "Rival without proof": "#BBBBBB"}
_NOTES = """\
Times are means on one thread unless stated, without set-up; monocf's are frame in to frame out. A time-out counts as
its limit of {limit:g} s, so ≥ marks a lower bound. *Found* counts valid answers among the rows that have one. *Valid*
counts answered rows where the model accepts an answer and it keeps every limit. *Cost* is the mean ratio to the proved
optimum. *Busy* marks wall and CPU times over 10% apart: the machine had other work, so run again."""


def duration(seconds: float) -> str:
    size, unit = (1, "s") if seconds >= 1 else (1e-3, "ms") if seconds >= 1e-3 else (1e-6, "µs")
    return f"{rounded(seconds / size)} {unit}"


def rounded(number: float) -> str:
    return f"{float(f'{number:.3g}'):,.12g}"


def _mean_seconds(tool: Json) -> float:
    return fmean(row["seconds"] for row in tool["rows"])


def _timeouts(tool: Json) -> int:
    return sum(row["claim"] == "timeout" for row in tool["rows"])


def _time(tool: Json) -> str:
    return ("≥ " if _timeouts(tool) else "") + duration(_mean_seconds(tool))


def _timeout_note(tool: Json) -> str:
    return f"{_timeouts(tool)} of {len(tool['rows'])} rows timed out" if _timeouts(tool) else ""


def _busy(spent: Json) -> bool:
    return abs(spent["wall"] - spent["cpu"]) > 0.1 * spent["wall"]


def speed_up(entry: Json) -> Json | None:
    """The fastest one-thread exact rival's time over ours, on the same sample."""
    ours = entry["tools"].get("monocf")
    rivals = [tool for tool in entry["tools"].values() if tool["exact"] and tool is not ours and tool["threads"] == 1]
    if not (ours and rivals):
        return None
    best = min(rivals, key=_mean_seconds)
    return {
        "rival": best["label"],
        "times": _mean_seconds(best) / _mean_seconds(ours),
        "at_least": bool(_timeouts(best)),
    }


def _factor(gain: Json) -> str:
    return f"{'at least ' if gain['at_least'] else ''}{rounded(gain['times'])} times"


def _tool_line(tool: Json, entry: Json) -> list[str]:
    rows = tool["rows"]
    everyone = [row for other in entry["tools"].values() for row in other["rows"] if row["cost"] is not None]
    solvable = {row["id"] for row in everyone} & {row["id"] for row in rows}
    optimum = {row["id"]: row["cost"] for row in everyone if row["claim"] == "optimal"}
    valid = [row for row in rows if row["cost"] is not None]
    ratios = [row["cost"] / optimum[row["id"]] for row in valid if row["id"] in optimum]
    measured = [row for row in rows if row["cpu"] is not None]
    spent = {key: fmean(row[key] for row in measured) for key in ("wall", "cpu")} if measured else None
    notes = [
        f"{tool['threads']} threads" if tool["threads"] > 1 else "",
        _timeout_note(tool),
        f"stopped with {entry['sample'] - len(rows)} rows left" if len(rows) < entry["sample"] else "",
        "**busy**" if spent and tool["threads"] == 1 and _busy(spent) else "",
        "**busy** in set-up" if _busy(tool["setup"]) else "",
    ]
    return [
        tool["label"],
        _time(tool),
        duration(spent["cpu"]) if spent else "",
        duration(tool["setup"]["wall"]),
        f"{sum(row['claim'] in FINISHED for row in rows)} of {len(rows)}",
        f"{len(valid)} of {len(solvable)}",
        f"{len(valid)} of {sum(row['answered'] for row in rows)}",
        f"{fmean(ratios):.2f}" if ratios else "",
        "; ".join(filter(None, notes)),
    ]


def _markdown(lines: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _summary(entries: dict[str, Json]) -> str:
    lines = [["", "Rows", "monocf, a row", "The fastest exact rival", "A row", "Speed-up (target 100)", "Same cost"]]
    lines.append(["---", "---:", "---:", "---", "---:", "---:", "---:"])
    for name, entry in entries.items():
        if not (gain := speed_up(entry)):
            continue
        ours = entry["tools"]["monocf"]
        best = next(tool for tool in entry["tools"].values() if tool["label"] == gain["rival"])
        proved = {
            row["id"]: row["cost"] or 0.0
            for tool in entry["tools"].values()
            for row in tool["rows"]
            if tool is not ours and row["claim"] in FINISHED
        }
        same = [
            abs((row["cost"] or 0.0) - proved[row["id"]]) <= TOLERANCE for row in ours["rows"] if row["id"] in proved
        ]
        agreed = f"{sum(same)} of the {len(same)} that a rival proved"
        lines.append([name, str(entry["sample"]), _time(ours), best["label"], _time(best), _factor(gain), agreed])
    return _markdown(lines)


def _section(name: str, entry: Json) -> str:
    lines = [["Tool", "Time a row", "CPU a row", "Set-up", "Proved", "Found", "Valid", "Cost", "Notes"]]
    lines.append(["---", *["---:"] * 7, "---"])
    lines += [_tool_line(tool, entry) for tool in entry["tools"].values()]
    predicting = [duration(entry["predict_proba"][clock]) for clock in ("wall", "cpu")]
    lines.append(["The model's batch `predict_proba`", *predicting, *[""] * 6])
    parts = [f"## {name}: {TITLES[name]} (sample of {entry['sample']} rows)"]
    parts.append(_markdown(lines))
    parts += [f"**Failed:** {failure}" for failure in entry["disagreements"] + entry["crashes"]]
    return "\n\n".join(parts)


def _hardware(results: Json) -> str:
    return "{processor}, {cores}-core, {memory_gb} GB, {system}".format(**results["machine"])


def table(results: Json) -> str:
    def listed(versions: Json) -> str:
        return ", ".join(f"{name} {number}" for name, number in versions.items() if number)

    tools = [tool for entry in results["workloads"].values() for tool in entry["tools"].values()]
    environment = {name: number for tool in tools for name, number in tool.get("environment", {}).items()}
    parts = ["# monocf and its rivals"]
    if not results["complete"]:
        parts.append("**This run is unfinished.**")
    parts.append(_summary(results["workloads"]))
    parts += [_section(name, entry) for name, entry in results["workloads"].items()]
    parts += [
        _NOTES.format(limit=results["limit"]),
        f"- Hardware: {_hardware(results)}\n"
        f"- Tools: {listed({tool['label'].split()[0]: tool['version'] for tool in tools})}\n"
        f"- monocf's environment: {listed(results['machine']['versions'])}\n"
        f"- The rivals' environment: {listed(environment) or 'not used'}",
    ]
    return "\n\n".join(parts) + "\n"


def _bars(entry: Json) -> list[tuple[str, float, str, str, bool]]:
    """Label, seconds, caption, colour, and whether the time is only a lower bound."""
    ours, exact, inexact = _COLOURS.values()
    bars = []
    for name, tool in entry["tools"].items():
        note = _timeout_note(tool)
        if name == "monocf" and (gain := speed_up(entry)):
            note = f"{_factor(gain)} as fast as the best exact rival"
        colour = ours if name == "monocf" else exact if tool["exact"] else inexact
        bars.append((tool["label"], _mean_seconds(tool), f"{_time(tool)}   {note}", colour, bool(_timeouts(tool))))
    return sorted(bars, key=lambda bar: (list(_COLOURS.values()).index(bar[3]), bar[1]))


def draw(results: Json, path: Path) -> None:
    panels = {name: _bars(entry) for name, entry in results["workloads"].items()}
    heights = [max(len(bars), 1) for bars in panels.values()]
    figure = Figure(figsize=(9, 1.6 + 0.27 * sum(heights) + 0.35 * len(panels)), layout="constrained")
    axes = figure.subplots(len(panels), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
    times = [bar[1] for bars in panels.values() for bar in bars] or [1]
    for ax, height, (name, bars) in zip(axes, heights, panels.items(), strict=True):
        # Dots, since on a log scale a bar's length would depend on where the axis happens to start.
        for y, (_, seconds, caption, colour, bound) in enumerate(bars):
            ax.plot(seconds, y, ">" if bound else "o", color=colour, markersize=10, markeredgecolor="#333333")
            ax.annotate(caption, (seconds, y), (10, 0), textcoords="offset points", va="center", fontsize=9)
            ax.hlines(y, min(times) / 3, seconds, color="#DDDDDD", linewidth=1, zorder=1)
        ax.set_yticks(range(len(bars)), [bar[0] for bar in bars], fontsize=9)
        ax.set(xscale="log", xlim=(min(times) / 3, max(times) * 300), ylim=(height - 0.4, -0.6))
        ax.set_title(f"{name}: {TITLES[name]}", loc="left", fontsize=10, fontweight="bold")
        ax.xaxis.set_major_formatter(FuncFormatter(lambda seconds, _: duration(seconds)))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.grid(axis="x", color="#EEEEEE")
        ax.tick_params(length=0)
        ax.spines[:].set_visible(False)
    axes[-1].set_xlabel(
        f"Mean time a row, log scale, one thread unless stated. A time-out counts as {results['limit']:g} s.\n"
        f"{_hardware(results)}",
        fontsize=9,
    )
    figure.suptitle("Time to the cheapest counterfactual", fontweight="bold")
    handles = [Patch(color=colour, label=label) for label, colour in _COLOURS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False, fontsize=9)
    figure.savefig(path, dpi=150, format="png")


if __name__ == "__main__":
    source, target = map(Path, sys.argv[1:])
    draw(json.loads(source.read_text(encoding="utf-8")), target)
