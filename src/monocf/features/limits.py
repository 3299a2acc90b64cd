"""The values that a changeable column may take, and what they cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.errors import SettingError, suggest
from monocf.features.column import Column
from monocf.features.feature import Feature
from monocf.features.schema import Schema

# Where every value of a grid must be listed, not only the first in each of the model's bins.
MAX_GRID = 5_000_000


@dataclass(frozen=True)
class Limit:
    """A `Feature` resolved against its column. All values are point values."""

    index: int  # of the column in the schema
    column: Column
    up: bool
    down: bool
    low: float
    high: float
    step: float
    values: tuple[float, ...] | None  # in place of multiples of `step`
    max_amount: float
    max_share: float
    rate: float  # the cost of a move of 1, or of any change to a nominal column

    @property
    def whole(self) -> bool:
        return all(float(value).is_integer() for value in self.values or (self.step,))

    def ceil(self, bounds: Floats) -> Floats:
        """The lowest allowed value at or above each bound; NaN where there is none."""
        return self._nearest(np.maximum(bounds, self.low), 1)

    def floor(self, bounds: Floats) -> Floats:
        """The highest allowed value at or below each bound; NaN where there is none."""
        return self._nearest(np.minimum(bounds, self.high), -1)

    def grid(self) -> Floats:
        """Every allowed value, ascending."""
        if self.values is not None:
            return np.array(self.values, dtype=np.float64)
        if not self.low <= self.high:
            return np.empty(0)
        if (size := (self.high - self.low) / self.step) > MAX_GRID:
            raise SettingError(
                f"{self.column.name} has {size:,.0f} allowed values, and here each must be considered. "
                f"Expected at most {MAX_GRID:,}: set a larger step, or min and max."
            )
        counts = np.arange(math.floor(self.low / self.step) - 1, math.ceil(self.high / self.step) + 2, dtype=np.float64)
        values = self._multiples(counts)
        return values[(values >= self.low) & (values <= self.high) & ~self.column.is_missing(values)]

    def reach(self, start: Floats) -> Floats:
        """How far each value may move; negative where it may not move at all."""
        reach = np.abs(start) * self.max_share if self.max_share < math.inf else np.full(len(start), self.max_amount)
        # 0.8 - 0.7 is a little over 0.1 in binary, and must still count as a move of 0.1.
        reach = reach + (reach + np.abs(start)) * 2.0**-50
        stuck = self.column.is_missing(start)
        if self.column.infinite:
            stuck |= np.abs(start) == LARGEST
        if self.column.ordered:
            stuck |= start >= self.column.offered  # known to the model, but without a rank
        return np.where(stuck, -1.0, reach)

    def allows(self, start: Floats, new: Floats) -> Bools:
        """Whether each change is allowed."""
        direction = ((new > start) & self.up) | ((new < start) & self.down)
        allowed: Bools = direction & (self.ceil(new) == new) & (np.abs(new - start) <= self.reach(start))
        return allowed

    def cost(self, start: Floats, new: Floats) -> Floats:
        move = np.nan_to_num(np.abs(new - start))
        return np.asarray(self.rate * (np.sign(move) if self.column.nominal else move))

    def _multiples(self, counts: Floats) -> Floats:
        # One division of whole numbers rounds to the float that prints cleanly: 3 / 10, where 3 * 0.1 does not.
        step = Fraction(repr(self.step))
        return counts * float(step.numerator) / float(step.denominator) + 0.0

    def _nearest(self, bounds: Floats, sign: int) -> Floats:
        if self.values is not None:
            listed = np.array([*self.values, np.nan])
            return listed[np.searchsorted(listed[:-1], bounds, "left" if sign > 0 else "right") - (sign < 0)]
        counts = np.round(bounds / self.step)
        counts += sign * (sign * self._multiples(counts) < sign * bounds)
        for _ in self.column.codes:
            counts += sign * self.column.is_missing(self._multiples(counts))
        values = self._multiples(counts)
        return np.where((values >= self.low) & (values <= self.high), values, np.nan)


def resolve_limits(schema: Schema, features: Mapping[str, Feature]) -> tuple[Limit, ...]:
    """The limits of the changeable features, in column order."""
    limits = []
    for name, feature in features.items():
        if feature.change == "never":
            continue
        if name not in schema.index:
            raise SettingError(f"{name!r} may change, but the model does not read it. {suggest(name, schema.index)}")
        index = schema.index[name]
        if index not in schema.independent:
            raise SettingError(f"{name!r} follows from other columns, so it cannot change by itself. Let those change.")
        column = schema.columns[index]
        resolve = _limit_number if column.levels is None else _limit_category
        limits.append(resolve(index, column, feature))
    return tuple(sorted(limits, key=lambda limit: limit.index))


def _limit_number(index: int, column: Column, feature: Feature) -> Limit:
    name = column.name
    for given in (feature.min, feature.max, *(feature.values or ())):
        if isinstance(given, str):
            raise SettingError(f"{name} holds numbers, but its limits name {given!r}. Expected a number.")
    low = column.low if feature.min is None else float(feature.min)
    high = column.high if feature.max is None else float(feature.max)
    values = None
    if feature.values is not None:
        values = tuple(sorted(x for x in set(map(float, feature.values)) - {*column.codes} if low <= x <= high))
    scale = feature.scale or (column.high - column.low if column.high > column.low else 1.0)
    limit = _limit(index, column, feature, low, high, values, scale)
    if values is None and max(abs(low), abs(high)) / limit.step > 2**52:
        raise SettingError(
            f"{name}: a step of {limit.step:g} is too fine for values from {low:g} to {high:g}. Set a larger step."
        )
    restricted = (feature.min, feature.max, feature.step, feature.values) != (None,) * 4
    if restricted and math.isnan(low + high):
        raise SettingError(f"{name} has no amounts in the case base to take a range from. Set both min and max.")
    if restricted and np.isnan(limit.ceil(np.array([-np.inf]))[0]):
        grid = f"multiple of {limit.step:g}" if values is None else f"value of {list(feature.values or ())}"
        raise SettingError(
            f"{name}: no {grid} lies between {low:g} and {high:g}, so it could never change. "
            "min and max default to the case base's range: set them, or allow other values."
        )
    return limit


def _limit_category(index: int, column: Column, feature: Feature) -> Limit:
    name = column.name
    if column.nominal and feature.change != "any":
        raise SettingError(
            f"{name} is a category without an order, so it cannot go {feature.change}. "
            f"Use 'any', or order it with levels={list((column.levels or ())[: min(column.offered, 6)])}."
        )
    for option in ("step", "min", "max", "max_move", "scale") if column.nominal else ("step",):
        if getattr(feature, option) is not None:
            raise SettingError(f"{name} is a category, so {option} does not apply. Use values, or kind='number'.")
    if isinstance(feature.max_move, str):
        raise SettingError(f"{name} is a category, so max_move counts levels. Expected a number, not a percentage.")
    low = 0 if feature.min is None else column.position(feature.min, "min")
    last = len(column.levels or ()) if column.nominal else column.offered
    high = last - 1 if feature.max is None else column.position(feature.max, "max")
    chosen = {column.position(level, "values") for level in feature.values or ()} or range(column.offered)
    values = tuple(float(at) for at in sorted(chosen) if low <= at <= high and at not in column.codes)
    if not values and column.offered:
        raise SettingError(f"{name}: min, max and values leave no category to change to. Allow at least one.")
    scale = 1.0 if column.nominal else feature.scale or max(column.offered - 1, 1)
    return _limit(index, column, feature, low, high, values, scale)


def _limit(
    index: int,
    column: Column,
    feature: Feature,
    low: float,
    high: float,
    values: tuple[float, ...] | None,
    scale: float,
) -> Limit:
    move = feature.max_move
    return Limit(
        index,
        column,
        up=feature.change in ("up", "any"),
        down=feature.change in ("down", "any"),
        low=low,
        high=high,
        step=feature.step or column.step,
        values=values,
        max_amount=math.inf if move is None or isinstance(move, str) else move,
        max_share=float(move.replace("%", "")) / 100 if isinstance(move, str) else math.inf,
        rate=(feature.weight or 1.0) / scale,
    )
