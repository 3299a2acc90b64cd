"""An audit's figures in words, and as a page. Nothing is computed here that the figures do not hold."""

import shlex
from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import jinja2
import tomlkit

from monocf.audit.groups import MISSING
from monocf.audit.statistics import SMALL_GROUP, Figures
from monocf.errors import counted
from monocf.portfolio.actions import verdict
from monocf.results.sentences import listed, show


class Finding(NamedTuple):
    text: str
    flagged: bool = False


def findings(figures: Figures) -> Iterator[Finding]:
    """What a reader with one minute should know."""
    yield from _outcomes(figures)
    if (actions := figures["actions"]) and actions["turned"]:
        yield Finding(_verdict(actions))
    yield from _adverse_impacts(figures)
    yield from _disparities(figures)
    yield from _directions(figures)
    yield from _proofs(figures)


def render(figures: Figures) -> str:
    spec = tomlkit.document()
    for key, value in figures["spec"].items():
        if key == "features":
            value = {name: _inline(options) for name, options in value.items()}
        if value or (value is not None and key in ("desired", "at_least", "at_most")):
            spec[key] = value
    return _template().render(
        figures, findings=list(findings(figures)), spec_text=tomlkit.dumps(spec).strip(), command=_command(figures)
    )


def _outcomes(figures: Figures) -> Iterator[Finding]:
    overall, cap = figures["overall"], figures["run"]["max_changes"]
    refused, statuses, cost = overall["refused"], overall["statuses"], overall["cost"]
    refusing = "The model and policy refuse" if overall["failed"] else "The model refuses"
    yield Finding(f"{refusing} {_estimated(refused, 'readable rows')}.")
    if broken := [f"{_counted(x)} fail '{name}'" for name, x in overall["failed"].items() if x["count"]]:
        yield Finding(f"Of the readable rows, {listed(broken)}. That alone refuses each of them.")
    if refused["count"]:
        within = f" with at most {counted(cap, 'change')}" if cap else ""
        never, held_back = overall["never_accepted"]["count"], overall["held_back"]["count"]
        stuck = f" For {never:,}, no allowed change works." if never else ""
        if held_back:
            more = listed(figures["model"]["narrowings"])
            stuck += f" For {held_back:,}, some allowed change is accepted, but is not advised: none also {more}."
        yield Finding(f"Recourse{within} exists for {_estimated(overall['recourse'], 'refused rows')}.{stuck}")
    if cost["count"]:
        asked = _commonest(figures, "asked")
        yield Finding(f"The cheapest answer has a median cost of {_number(cost['median'])}. Most often asked: {asked}.")
    if overall["first_reason"]:
        yield Finding(
            f"Where there is no recourse, the commonest first reason is {_commonest(figures, 'first_reason')}."
        )
    if overall["blocking"]:
        fixed = statuses["impossible"] - overall["blocked_by_limits"]["count"]
        yield Finding(
            f"Fixed facts alone guarantee the refusal of {fixed:,} of the {counted(statuses['impossible'], 'row')} "
            f"without recourse. Most often among those facts: {_commonest(figures, 'blocking')}."
        )


def _adverse_impacts(figures: Figures) -> Iterator[Finding]:
    for by in (by for by in figures["by"] if by["adverse_impact"]):
        column, reference = by["column"], by["adverse_impact"]["reference"]
        groups = [group for group in by["adverse_impact"]["groups"] if group["low"] is not None]
        groups.sort(key=lambda group: group["ratio"])
        # Blanks are not a group of people, and the ratio of a few rows is mostly chance. Neither makes the headline.
        telling = [
            x for x in groups if x["group"] != MISSING and (x["accepted"]["of"] >= SMALL_GROUP or x["high"] < 0.8)
        ]
        for group in [group for group in telling if group["below_four_fifths"]] or telling[:1]:
            yield Finding(
                f"The adverse-impact ratio by {column} is {_ratio(group['ratio'])} for {group['group']} against "
                f"{reference} (95% interval {_ratio(group['low'])} to {_ratio(group['high'])}), which is "
                + ("under four fifths." if group["below_four_fifths"] else "not under four fifths."),
                flagged=group["below_four_fifths"],
            )
        if others := [x for x in groups if x not in telling and (x["below_four_fifths"] or not telling)]:
            ratios = [f"{_ratio(x['ratio'])} for {x['group']} ({counted(x['accepted']['of'], 'row')})" for x in others]
            yield Finding(f"Blanks and small groups say little, but by {column} the ratio is {listed(ratios)}.")


def _verdict(actions: Figures) -> str:
    return verdict(actions["n"], len(actions["listed"]), actions["turned"], actions["refused"], actions["upper_bound"])


def _disparities(figures: Figures) -> Iterator[Finding]:
    for column in (by["column"] for by in figures["by"]):
        tests = [test for test in figures["tests"] if test["column"] == column]
        for test in (test for test in tests if test["disparity"]):
            how = "more" if test["difference"] > 0 else "less"
            what = {
                "refused": f"are refused {how} often",
                "recourse": f"have recourse {how} often",
                "high_cost": f"face a cost above {_number(figures['high_cost_above'])} {how} often",
            }[test["measure"]]
            yield Finding(
                f"Disparity: rows whose {column} is {test['group']} {what} than the rest, {_counted(test['inside'])} "
                f"against {_counted(test['rest'])}. Adjusted p {_p_value(test['adjusted_p'], '= ')}.",
                flagged=True,
            )
        if not tests:
            yield Finding(f"Nothing could be compared by {column}: its readable rows are all in one group.", True)
        elif not any(test["disparity"] for test in tests):
            yield Finding(
                f"No disparity by {column} is established in {counted(len(tests), 'test')}. "
                "That does not show there is none: the intervals say how large one could be."
            )


def _directions(figures: Figures) -> Iterator[Finding]:
    declared = [feature for feature in figures["features"].values() if feature["declared"]]
    for holds, opening in ((False, "The model breaks"), (None, "Nothing is proved about")):
        if labels := [feature["label"] for feature in declared if feature["holds"] is holds]:
            yield Finding(f"{opening} the declared direction of {listed(labels)}.", flagged=True)
    if declared and all(feature["holds"] for feature in declared):
        yield Finding(f"Every declared direction is proved ({counted(len(declared), 'feature')}).")


def _proofs(figures: Figures) -> Iterator[Finding]:
    overall, why = figures["overall"], figures["model"]["why_inexact"]
    counts = {
        "could not be read": overall["statuses"]["unreadable"],
        "ran out of time with no answer": overall["statuses"]["timeout"],
        "had no answer found, though one may exist": overall["statuses"]["not_found"],
        "got an answer not proved the cheapest": overall["found_unproved"],
        "failed the check against the model": overall["statuses"]["error"],
    }
    if troubles := [f"{count:,} {what}" for what, count in counts.items() if count]:
        yield Finding(f"Of {counted(overall['rows'], 'row')}, {'; '.join(troubles)}.", flagged=True)
    else:
        yield Finding("Every row was read, and every result is proved.")
    if why:
        is_open = bool(overall["statuses"]["timeout"] + overall["statuses"]["not_found"] + overall["found_unproved"])
        doubt = " Where there is none, recourse may be commoner and cheaper than shown." if is_open else ""
        method = "A proof puts every point that could matter to the model."
        yield Finding(f"The model cannot be read, because {why}. {method}{doubt}", flagged=is_open)


def _commonest(figures: Figures, kind: str) -> str:
    """Names every feature that ties, since the order among them means nothing."""
    shares = figures["overall"][kind]
    top = next(iter(shares.values()))
    labels = [_label(name, figures["features"]) for name in shares if shares[name]["count"] == top["count"]]
    return f"{listed(labels)}, {'each for' if len(labels) > 1 else 'for'} {_counted(top)}"


def _label(name: str, features: Figures) -> str:
    return str(features[name]["label"]) if name in features else f"the requirement '{name}'"


def _command(figures: Figures) -> str:
    run = figures["run"]
    files = run["files"] or {"explainer": "MODEL.mcf", "rows": "ROWS"}
    groups = [word for by in figures["by"] for word in ("--by", by["column"])]
    groups += [word for pair in run["reference"].items() for word in ("--reference", "=".join(pair))]
    if run["actions"] != 5:
        groups += ["--actions", str(run["actions"])]
    seconds = f"{run['time_limit']:g}" if run["time_limit"] else "none"
    limits = ["--max-changes", str(run["max_changes"] or "all"), "--time-limit", seconds]
    if figures["model"]["why_inexact"]:
        limits += ["--effort", str(run["effort"] or "all")]
    return shlex.join(["monocf", "audit", files["explainer"], files["rows"], *groups, *limits, "-o", "report.html"])


def _inline(options: dict[str, Any]) -> Any:
    table = tomlkit.inline_table()
    table.update(options)
    return table


def _counted(share: Figures) -> str:
    return f"{share['count']:,} of {share['of']:,} ({_percent(share['share'])})"


def _estimated(share: Figures, noun: str) -> str:
    counts = f"{share['count']:,} of {share['of']:,} {noun}"
    if not share["of"]:
        return counts
    return f"{counts} ({_percent(share['share'])}; 95% interval {_percent(share['low'])} to {_percent(share['high'])})"


def _percent(share: float) -> str:
    """Only all is 100%, and only none is 0%."""
    return "<0.1%" if 0 < share < 0.0005 else ">99.9%" if 0.9995 <= share < 1 else f"{share:.1%}"


def _ratio(ratio: float) -> str:
    """Rounded down near four fifths, so that a ratio under it never reads 0.80."""
    return f"{0.79 if 0.795 <= ratio < 0.8 - 1e-12 else ratio:.2f}"


def _points(difference: float) -> str:
    return f"{100 * difference:+z.1f}".replace("-", "\N{MINUS SIGN}")


def _number(value: float | None, unit: str | None = None) -> str:
    return "\N{EN DASH}" if value is None else show(value, unit, digits=3)


def _p_value(p: float, equals: str = "") -> str:
    return "< 0.001" if p < 0.001 else f"{equals}{p:.3f}"


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("monocf.audit", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(percent=_percent, points=_points, number=_number, p_value=_p_value, many=counted)
    environment.filters.update(ratio=_ratio, label=_label, verdict=_verdict, listed=listed)
    return environment.get_template("audit.html")
