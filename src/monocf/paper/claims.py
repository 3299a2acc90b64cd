"""The paper's claims, each as a set of paired comparisons, and a verdict on it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import pandas as pd

from monocf.paper.estimates import Estimate, estimate, select

_SETTINGS: dict[str, Sequence[Any]] = {"method": ("mbc", "gcf"), "monotone": (False, True), "max_changes": (2, 3)}
# The largest difference that is still "little".
LITTLE = {"sim_query": 0.01, "sim_data": 0.01, "coverage": 0.05}

# Two ways to compare similarity. The paper's lets rows and features differ between the two sides.
SAME_ROWS, AS_PAPER = "same rows", "as the paper"


class Claim(NamedTuple):
    """That a measure is higher (1), lower (-1) or about the same (0) in the first variant than in the second."""

    text: str
    measure: str
    sign: int
    first: Mapping[str, Any]
    second: Mapping[str, Any]
    only: str | None = None  # the dataset that it is about
    against: str | None = None  # the second variant's measure, if it is another


_MBC = {"method": "mbc"}
_METHODS = _MBC, {"method": "gcf"}
_CHANGES = {"max_changes": 3}, {"max_changes": 2}
_CONSTRAINTS = {"monotone": True}, {"monotone": False}
_NAMES = {"sim_query": "Sim_query", "sim_data": "Sim_data", "coverage": "coverage"}

CLAIMS = (
    Claim("MBC beats GCF on Sim_query", "sim_query", 1, *_METHODS),
    Claim("MBC beats GCF on coverage", "coverage", 1, *_METHODS),
    Claim("MBC beats bare GCF on coverage", "coverage", 1, *_METHODS, against="coverage_bare"),
    Claim("GCF is ahead on Sim_data", "sim_data", 1, *_METHODS[::-1]),
    Claim("Three changes cover more than two", "coverage", 1, *_CHANGES),
    Claim("Three changes lower Sim_query", "sim_query", -1, *_CHANGES),
    Claim("Three changes raise Sim_data", "sim_data", 1, *_CHANGES),
    *(Claim(f"Constraints raise {shown}", name, 1, *_CONSTRAINTS, "loan") for name, shown in _NAMES.items()),
    *(Claim(f"Constraints do little to {shown}", name, 0, *_CONSTRAINTS, "wine") for name, shown in _NAMES.items()),
    Claim("Constraints lower coverage", "coverage", -1, *_CONSTRAINTS, "attrition"),
    Claim("MBC is closer than the nearest unlike neighbour", "sim_query", 1, _MBC, _MBC, against="sim_unlike"),
)


def compare(queries: pd.DataFrame, folds: int) -> pd.DataFrame:
    """One row for each claim, basis, dataset and setting of whatever the claim does not vary."""
    rows = [row for claim in CLAIMS for row in _comparisons(claim, queries, folds)]
    return pd.DataFrame(rows).astype({"max_changes": "Int64", "monotone": "boolean"})


def verdict(outcomes: Sequence[str]) -> str:
    """On a claim, from the outcomes of its comparisons. The paper states its claims for every variant."""
    if "against" in outcomes:
        return "fails"
    if "for" not in outcomes:
        return "not shown"
    return "partly" if "unclear" in outcomes else "holds"


def _comparisons(claim: Claim, queries: pd.DataFrame, folds: int) -> Iterator[dict[str, Any]]:
    free = [name for name in _SETTINGS if name not in claim.first]
    bases = [AS_PAPER] if claim.measure == "coverage" else [SAME_ROWS, AS_PAPER]
    datasets = [name for name in queries["dataset"].unique() if claim.only in (None, name)]
    for basis, dataset, values in product(bases, datasets, product(*(_SETTINGS[name] for name in free))):
        setting = {"dataset": dataset, **dict(zip(free, values, strict=True))}
        suffix = "_kept" if basis == AS_PAPER and claim.measure != "coverage" else ""
        first, second = (
            select(queries, **setting, **side).set_index(["fold", "row"])[measure + suffix]
            for side, measure in ((claim.first, claim.measure), (claim.second, claim.against or claim.measure))
        )
        if basis == SAME_ROWS:
            by_fold = (first - second).groupby("fold").mean()
        else:
            by_fold = first.groupby("fold").mean() - second.groupby("fold").mean()
        difference = estimate(by_fold, folds)
        yield {
            "claim": claim.text,
            "basis": basis,
            "dataset": dataset,
            **{name: setting.get(name) for name in _SETTINGS},
            "difference": difference.mean,
            "low": difference.low,
            "high": difference.high,
            "folds": int(by_fold.count()),
            "outcome": _outcome(claim, difference),
        }


def _outcome(claim: Claim, difference: Estimate) -> str:
    if claim.sign == 0:
        little = LITTLE[claim.measure]
        supports = -little < difference.low and difference.high < little
        refutes = difference.low > little or difference.high < -little
    else:
        supports, refutes = (difference.low > 0, difference.high < 0)[:: claim.sign]
    return "for" if supports else "against" if refutes else "unclear"
