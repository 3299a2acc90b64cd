"""The functions that a formula may call, as nodes. Where NumPy gives NaN or an infinity, they give a missing value.

A derived column must be what the user's own float64 code makes it, so there `floor(0.7 * 11000)` is 7,699. A rule or a
limit means what a person reads, which is 7,700. So elsewhere a value that is on a jump but for its rounding is on it.
"""

import math

from monocf.formulas.comparisons import Inexact, error_of
from monocf.model.graph import Node, Op, apply

_TINY = math.ulp(0.0)
_LARGEST_EXPONENT = 700.0  # `Op.EXP` stays constant above this, so as not to overflow


class Functions:
    def __init__(self, inexact: Inexact, *, decimals: bool) -> None:
        self._inexact, self._decimals = inexact, decimals

    def log(self, x: Node) -> Node:
        return apply(Op.LOG, self._zeroed(x).missing_in(-math.inf, 0.0))

    def exp(self, x: Node) -> Node:
        return apply(Op.EXP, x.missing_in(math.nextafter(_LARGEST_EXPONENT, math.inf), math.inf))

    def sqrt(self, x: Node) -> Node:
        return apply(Op.SQRT, self._zeroed(x).missing_in(-math.inf, -_TINY))

    def power(self, base: Node, exponent: Node) -> Node:
        """A base below 0 takes whole exponents only."""
        base, half = self._zeroed(base), exponent / 2
        # The fraction of half the exponent is 0 if that is even, and 0.5 if it is odd.
        sign = (half - apply(Op.FLOOR, half)).lookup(
            [_TINY, 0.5, math.nextafter(0.5, 1)], [1, math.nan, -1, math.nan, math.nan]
        )
        return apply(Op.POWER, abs(base), exponent) * apply(Op.SELECT, apply(Op.LESS, base, 0), sign, 1)

    def floor(self, x: Node) -> Node:
        return apply(Op.FLOOR, x + self._error(x) if self._decimals else x)

    def ceil(self, x: Node) -> Node:
        return -self.floor(-x)

    def round(self, x: Node, digits: int = 0) -> Node:
        """From halfway to the even neighbour, as in Python and pandas."""
        scale = 10.0 ** abs(digits)
        if digits > 0:
            return self.round(x * scale) / scale
        if digits < 0:
            return self.round(x / scale) * scale
        if self._decimals:
            # These two differ only if x is halfway but for its rounding. Their mean is then halfway exactly.
            error = self._error(x)
            x = (apply(Op.ROUND, x - error) + apply(Op.ROUND, x + error)) / 2
        return apply(Op.ROUND, x)

    def _error(self, x: Node) -> Node:
        return error_of(x, self._inexact).total(x)

    def _zeroed(self, x: Node) -> Node:
        """0 in place of a remainder such as that of 0.3 - 0.1 - 0.2."""
        error = error_of(x, self._inexact).absolute if self._decimals else None
        return x if error is None else apply(Op.SELECT, apply(Op.AT_MOST, abs(x), error), 0, x)
