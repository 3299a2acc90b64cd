"""Pairs of categories that a table never shows together, though it is large enough that it should."""

import numpy as np

from monocf.arrays import Bools, Floats

MOST_LEVELS = 40
# By chance alone, a combination that is expected this often is absent once in three million tables.
EXPECTED = 15
_SLIPS = 1 / 200  # of the expected count: so few rows are mistakes in the table


def absent_pairs(first: Floats, second: Floats, least_expected: float = EXPECTED) -> tuple[Bools, Bools]:
    """By level of each column: the pairs that no row shows but for slips, and those of them that chance cannot explain.

    The columns hold each row's level as a number from 0, or NaN. A pair is expected as often as it would occur if the
    columns were independent.
    """
    known = ~np.isnan(first + second)
    rows, columns = first[known].astype(np.intp), second[known].astype(np.intp)
    shape = rows.max(initial=0) + 1, columns.max(initial=0) + 1
    counts = np.bincount(rows * shape[1] + columns, minlength=shape[0] * shape[1]).reshape(shape)
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / max(len(rows), 1)
    absent = (counts <= _SLIPS * expected) & (expected > 0)
    return absent, absent & (expected >= least_expected)
