"""Bounds for a model whose log-odds are linear, such as logistic regression.

Corners alone bound a box so loosely that a boundary along which costs nearly tie must be traced point by point. With
slopes, each box is a knapsack: gain the missing log-odds at the least cost. Amounts below are costs, one for each lane.
"""

import numpy as np

from monocf.arrays import Floats


def cheapest_fill(short: Floats, efficiency: Floats, spans: Floats) -> tuple[Floats, Floats]:
    """The least that it costs to gain `short` were there no steps, and the efficiency of the last lane used."""
    order = np.argsort(-efficiency, axis=1)
    cost, last = np.zeros(len(short)), np.full(len(short), np.inf)
    for rate, span in zip(*(np.take_along_axis(array, order, axis=1).T for array in (efficiency, spans)), strict=True):
        spent = np.clip(short / np.maximum(rate, 1e-100), 0, span)
        cost, last = cost + spent, np.where(spent > 0, rate, last)
        short = np.where(spent < span, 0, short - spent * rate)
    return cost, last


def rounded_up(cost: Floats, units: Floats) -> Floats:
    """Where every lane moves in multiples of one unit, so does the cost. A fixed lane has an infinite unit."""
    unit = units.min(axis=1)
    with np.errstate(invalid="ignore"):
        ratios = units / unit[:, None]
        shared = (np.isinf(units) | (np.abs(ratios - np.rint(ratios)) < 1e-13)).all(axis=1) & np.isfinite(unit)
        return np.where(shared, np.ceil(cost / unit - 1e-6) * unit, cost)


def leeway(short: Floats, efficiency: Floats, spans: Floats, spare: Floats) -> tuple[Floats, Floats]:
    """How far a point that gains `short` for at most `spare` can lie from each lane's near end, and its far end."""
    cost, last = cheapest_fill(short, efficiency, spans)
    slack, surplus = np.maximum(spare - cost, 0), np.maximum((efficiency * spans).sum(axis=1) - short, 0)
    with np.errstate(divide="ignore", invalid="ignore"):
        # Each lane that strays from the cheapest fill wastes this share of what it strays by.
        waste = 1 - efficiency / last[:, None]
        stray = slack[:, None] / (np.abs(waste) - 1e-6)
        forward, back = np.where(waste > 1e-5, stray, np.inf), np.where(waste < -1e-5, stray, np.inf)
        return forward, np.fmin(back, np.where(efficiency > 0, surplus[:, None] / efficiency, np.inf))
