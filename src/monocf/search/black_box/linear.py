"""Bounds for a model whose log-odds are linear, such as logistic regression.

Corners alone bound a box so loosely that a boundary along which costs nearly tie must be traced point by point. With
slopes, each box is a knapsack: gain the missing log-odds at the least cost. Amounts are costs, by direction.
"""

import numpy as np

from monocf.arrays import Floats


def cheapest_fill(shortfall: Floats, efficiency: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """The least cost of gaining `shortfall` were there no steps, and the efficiency of the last direction used."""
    order = np.argsort(-efficiency, axis=1)
    cost, last = np.zeros(len(shortfall)), np.full(len(shortfall), np.inf)
    for rate, width in zip(
        *(np.take_along_axis(array, order, axis=1).T for array in (efficiency, widths)), strict=True
    ):
        spent = np.clip(shortfall / np.maximum(rate, 1e-100), 0, width)
        cost, last = cost + spent, np.where(spent > 0, rate, last)
        shortfall = np.where(spent < width, 0, shortfall - spent * rate)
    return cost, last


def rounded_up(cost: Floats, units: Floats) -> Floats:
    """Where every direction moves in multiples of one unit, so does the cost. A fixed one has an infinite unit."""
    unit = units.min(axis=1)
    with np.errstate(invalid="ignore"):
        ratios = units / unit[:, None]
        shared = (np.isinf(units) | (np.abs(ratios - np.rint(ratios)) < 1e-13)).all(axis=1) & np.isfinite(unit)
        return np.where(shared, np.ceil(cost / unit - 1e-6) * unit, cost)


def leeway(shortfall: Floats, efficiency: Floats, widths: Floats, spare: Floats) -> tuple[Floats, Floats]:
    """How far a point that gains `shortfall` for at most `spare` can lie from each near end, and each far end."""
    cost, last = cheapest_fill(shortfall, efficiency, widths)
    slack, surplus = np.maximum(spare - cost, 0), np.maximum((efficiency * widths).sum(axis=1) - shortfall, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each direction that strays from the cheapest fill wastes this share of what it strays by.
        waste = 1 - efficiency / last[:, None]
        stray = slack[:, None] / (np.abs(waste) - 1e-6)
        forward, back = np.where(waste > 1e-5, stray, np.inf), np.where(waste < -1e-5, stray, np.inf)
        return forward, np.fmin(back, np.where(efficiency > 0, surplus[:, None] / efficiency, np.inf))
