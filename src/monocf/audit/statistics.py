"""Intervals and tests. All rest on exact distributions, since the groups that matter most are often small."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import stats

from monocf.arrays import Bools, Floats
from monocf.audit.groups import MISSING, Grouping

LEVEL = 0.05
_TAIL = LEVEL / 2
SMALL_GROUP = 30

Figures = dict[str, Any]


class Outcome(NamedTuple):
    """Something that is true or false of some rows."""

    among: Bools
    true: Bools
    undecided: Bools  # the search stopped early, so it could be either

    def share(self, rows: Bools) -> Figures:
        return share(int((self.true & self.among & rows).sum()), int((self.among & rows).sum()))


def share(count: int, of: int) -> Figures:
    """A proportion with its Clopper-Pearson interval."""
    if not of:
        return {"count": 0, "of": 0, "share": None, "low": None, "high": None}
    low = float(stats.beta.ppf(_TAIL, count, of - count + 1)) if count else 0.0
    high = float(stats.beta.isf(_TAIL, count + 1, of - count)) if count < of else 1.0
    return {"count": count, "of": of, "share": count / of, "low": low, "high": high}


def spread(values: Floats) -> Figures:
    """Quantiles, and the two order statistics that enclose the median. Those need at least six values."""
    names, values = ("min", "p10", "p25", "median", "p75", "p90", "max"), np.sort(values)
    quantiles = np.quantile(values, [0, 0.1, 0.25, 0.5, 0.75, 0.9, 1]).tolist() if len(values) else [None] * len(names)
    outside = int((stats.binom.cdf(np.arange(len(values)), len(values), 0.5) <= _TAIL).sum())
    low, high = values[[outside - 1, -outside]].tolist() if outside else (None, None)
    return {"count": len(values), **dict(zip(names, quantiles, strict=True)), "median_low": low, "median_high": high}


def halving_point(values: Floats) -> float | None:
    """The value that comes nearest to having half the values above it. With many ties the median may have none."""
    distinct, counts = np.unique(values, return_counts=True)
    return float(distinct[np.abs(2 * counts.cumsum() - len(values)).argmin()]) if len(values) else None


def adverse_impact(grouping: Grouping, refused: Outcome, reference: str | None) -> Figures | None:
    """Each group's acceptance rate over the reference group's. By default that is the group with the highest rate."""
    accepted = refused._replace(true=~refused.true)
    rates = {name: rate for name, rows in grouping.groups if (rate := accepted.share(rows))["of"]}
    if len(rates) < 2 and reference is None:
        return None
    if reference is None:
        # A tiny group's rate is mostly chance, and blanks are not a group of people.
        named = [name for name in rates if name != MISSING]
        large = [name for name in named if rates[name]["of"] >= SMALL_GROUP]
        reference = max(large or named, key=lambda name: rates[name]["share" if large else "of"])
    base = rates.get(reference) or share(0, 0)
    groups = [
        {"group": name, "accepted": rate, **_ratio(rate, base, is_reference=name == reference)}
        for name, rate in rates.items()
    ]
    return {"reference": reference, "groups": groups}


def _ratio(rate: Figures, base: Figures, is_reference: bool) -> Figures:
    """The interval combines the two rates' intervals as Newcombe's does, on the scale of logarithms."""
    if is_reference or not base["count"]:
        return {"ratio": 1.0 if base["count"] else None, "low": None, "high": None, "below_four_fifths": False}
    ratio, low, high = rate["share"] / base["share"], 0.0, rate["high"] / base["low"]
    if ratio:
        low = ratio / math.exp(
            math.hypot(math.log(rate["share"] / rate["low"]), math.log(base["high"] / base["share"]))
        )
        high = ratio * math.exp(
            math.hypot(math.log(rate["high"] / rate["share"]), math.log(base["share"] / base["low"]))
        )
    # In whole numbers, since exactly four fifths can round to just under 0.8.
    is_below = 5 * rate["count"] * base["of"] < 4 * base["count"] * rate["of"]
    return {"ratio": ratio, "low": low, "high": high, "below_four_fifths": is_below}


def compare(groupings: Sequence[Grouping], outcomes: dict[str, Outcome]) -> list[Figures]:
    """Each group against all other rows on each outcome, with one correction over all the tests."""
    tests = [test for grouping in groupings for test in _tests(grouping, outcomes)]
    # Holm's method, which holds however the tests depend on each other.
    adjusted = 0.0
    for smaller, test in enumerate(sorted(tests, key=lambda test: test["p"])):
        adjusted = max(adjusted, min(test["p"] * (len(tests) - smaller), 1.0))
        test.update(adjusted_p=adjusted, disparity=adjusted <= LEVEL)
    return tests


def _tests(grouping: Grouping, outcomes: dict[str, Outcome]) -> Iterator[Figures]:
    for measure, outcome in outcomes.items():
        present = [(name, rows) for name, rows in grouping.groups if (rows & outcome.among).any()]
        # Of two groups, each is the other's rest: that is one test.
        for name, rows in present if len(present) > 2 else present[:-1]:
            inside, rest = outcome.share(rows), outcome.share(~rows)
            gap = inside["share"] - rest["share"]
            yield {
                "column": grouping.column,
                "group": name,
                "measure": measure,
                "inside": inside,
                "rest": rest,
                "difference": gap,
                # Newcombe's way to combine two intervals.
                "low": gap - math.hypot(inside["share"] - inside["low"], rest["high"] - rest["share"]),
                "high": gap + math.hypot(inside["high"] - inside["share"], rest["share"] - rest["low"]),
                "p": min(2 * _p_higher(outcome, rows), 2 * _p_higher(outcome, ~rows), 1.0),
            }


def _p_higher(outcome: Outcome, rows: Bools) -> float:
    """Fisher's one-sided test that these rows have the higher share. Undecided rows count against that claim."""
    true = np.where(outcome.undecided, ~rows, outcome.true) & outcome.among
    sizes = outcome.among.sum(), true.sum(), (outcome.among & rows).sum()
    return float(stats.hypergeom.sf((true & rows).sum() - 1, *sizes))
