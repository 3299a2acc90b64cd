"""Run formulas over intervals.

An interval is three numbers: lowest, highest, and 1 if the value may be missing. A value that is surely missing has the
empty interval, lowest above highest. Rounded float operations keep order, so the same operations on the ends bound the
rounded results, and on a single point they give the result itself.
"""

import numpy as np

from monocf._core.intervals import bound as bound
from monocf._core.intervals import evaluate as evaluate
from monocf.arrays import Floats

LOW, HIGH, GAP = 0, 1, 2


def intervals_of(points: Floats) -> Floats:
    missing = np.isnan(points)
    return np.stack([np.where(missing, np.inf, points), np.where(missing, -np.inf, points), missing], axis=-1)
