"""optbinning's `BinningProcess`."""

from typing import Any

import numpy as np

from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.named import by_name


def special_codes(binning: Any) -> list[Any]:
    """They may be one list, or named groups."""
    given = binning.special_codes
    groups = given.values() if isinstance(given, dict) else [] if given is None else [given]
    return [code for group in groups for code in np.ravel(np.array(group, dtype=object))]


def _process(step: Any, lineage: Lineage) -> Lineage:
    kept, levels, cuts = step.get_support(names=True).tolist(), {}, {}
    codes = {at: special_codes(step.get_binned_variable(x)) for at, x in enumerate(step.variable_names) if x in kept}
    lineage = lineage.marking(codes).imputing(codes)
    for name in kept:
        binning = step.get_binned_variable(name)
        if "PW" in type(binning).__name__:
            return lineage.lost(f"its binning of {name} is piecewise polynomial")
        cuts[name] = special_codes(binning)
        if getattr(binning, "dtype", "numerical") == "numerical":
            cuts[name] += list(binning.splits)
        else:
            levels[name] = [level for members in binning.splits for level in members]
    return by_name(step, lineage, step.variable_names, kept, kept, levels=levels, cuts=cuts)


RULES = {"BinningProcess": _process}
DROPS = {"BinningProcess": lambda step: np.flatnonzero(~step.get_support()).tolist()}
