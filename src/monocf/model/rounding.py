"""Where floats round to, and floats numbered in order so that a range of them can be halved."""

from typing import Any

import numpy as np

from monocf.arrays import Floats, Ints

# How far a library's own link function may land from ours, in probability.
FLOAT32_ROUNDING = 5e-7
FLOAT64_ROUNDING = 1e-13
# Taken from a difference, this turns "at least" into "above" and changes nothing else.
STRICTLY = 1e-300


def link_rounding(single: bool) -> float:
    return FLOAT32_ROUNDING if single else FLOAT64_ROUNDING


def first_above_float32(thresholds: Any) -> Floats:
    """The lowest float64 that is above each threshold once it is rounded to float32."""
    return first_reaching_float32(np.nextafter(np.asarray(thresholds, dtype=np.float64), np.inf))


def first_reaching_float32(thresholds: Any) -> Floats:
    return first_reaching(thresholds, "float32")


def first_reaching(thresholds: Any, dtype: str) -> Floats:
    """The lowest float64 that is at least each threshold once it is rounded to a shorter float."""
    thresholds = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        above, infinity = thresholds.astype(dtype), np.array(np.inf, dtype=dtype)
        above = np.where(above < thresholds, np.nextafter(above, infinity), above)
        halfway = (above.astype(np.float64) + np.nextafter(above, -infinity)) / 2
        return np.asarray(np.where(halfway.astype(dtype) == above, halfway, np.nextafter(halfway, np.inf)))


def rounding_to(code: float) -> tuple[float, float]:
    """The closed interval of float64 values that equal `code` in float32."""
    single = np.float32(code)
    low, past = first_reaching_float32([single, np.nextafter(single, np.float32(np.inf))])
    return float(low), float(np.nextafter(past, -np.inf))


def ranks(values: Any, dtype: str) -> Ints:
    """Number the floats in order, so that neighbours differ by 1. Any dtype but float32 counts as float64."""
    real, whole = _types(dtype)
    values = np.asarray(values, dtype=real)
    return np.asarray(np.abs(values).view(whole) * np.where(values < 0, -1, 1), dtype=np.int64)


def floats(ranked: Any, dtype: str) -> Floats:
    real, whole = _types(dtype)
    return np.asarray(np.abs(ranked).astype(whole).view(real) * np.sign(ranked), dtype=np.float64)


def shifted(values: Any, by: Any, dtype: str) -> Floats:
    """The floats so many places along. Several shifts give several copies."""
    return floats(np.add.outer(ranks(values, dtype), by).ravel(), dtype)


def _types(dtype: str) -> tuple[type, type]:
    return (np.float32, np.int32) if dtype == "float32" else (np.float64, np.int64)
