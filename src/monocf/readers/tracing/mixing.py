"""The steps of scikit-learn that mix columns. Their own code goes through too many checks to run on stand-ins."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from monocf.readers.tracing.functions import greater, loosely, sqrt, total
from monocf.readers.tracing.numbers import (
    DOUBLE,
    Number,
    cast,
    fails_where,
    is_infinite,
    is_nan,
    number,
    select,
    without_infinities,
)
from monocf.readers.tracing.values import Value, as_number


def as_finite(values: Sequence[Value], dtype: Any) -> list[Number]:
    """Each of these steps raises an error for NaN and for infinities."""
    cells = [cast(as_number(value), dtype) for value in values]
    for x in cells:
        fails_where(is_nan(x))
        fails_where(is_infinite(x))
    return [replace(without_infinities(x), blank=False) for x in cells]


def _polynomial(step: Any, cells: Sequence[Number]) -> list[Number]:
    """Each term is an earlier one times its first factor."""
    terms = [[cells[at] for at in np.repeat(np.arange(len(cells)), powers)[::-1]] for powers in step.powers_]
    return [reduce(operator.mul, factors) if factors else number(1, cells[0].dtype) for factors in terms]


def _projection(step: Any, cells: Sequence[Number]) -> list[Number]:
    """Versions differ in whether they subtract the mean before the product or after it. The tolerance covers both."""
    dtype, results = cells[0].dtype, []
    for at, weights in enumerate(step.components_.astype(DOUBLE)):
        shifts = -weights * getattr(step, "mean_", 0.0)
        ends = [number(shifts[side].sum(), dtype) for side in (shifts > 0, shifts < 0)]
        x = total([*(x * float(weight) for x, weight in zip(cells, weights, strict=True)), *ends], fused=True)
        if getattr(step, "whiten", False):
            x = loosely(x / float(max(np.sqrt(step.explained_variance_[at]), np.finfo(dtype).eps)), np.finfo(dtype).eps)
        results.append(x)
    return results


def _normalizer(step: Any, cells: Sequence[Number]) -> list[Number]:
    sizes, dtype = [abs(x) for x in cells], cells[0].dtype
    if step.norm == "l2":
        norm = sqrt(total([x * x for x in sizes], fused=True))
    else:
        norm = total(sizes) if step.norm == "l1" else reduce(greater, sizes)
    return [x / select(norm < 10 * float(np.finfo(dtype).eps), number(1, dtype), norm) for x in cells]


RULES: dict[str, Callable[[Any, Sequence[Number]], list[Number]]] = {
    "PolynomialFeatures": _polynomial,
    "Normalizer": _normalizer,
    **dict.fromkeys(("PCA", "IncrementalPCA", "TruncatedSVD"), _projection),
}
