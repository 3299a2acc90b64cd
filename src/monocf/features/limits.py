"""The values that a changeable column may take, and what they cost."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.errors import SettingError, about, suggest
from monocf.features.column import Column
from monocf.features.feature import Feature, formulas_of
from monocf.features.schema import Schema

# The most values that a feature may have where the search tries each one, as it does for a column in a formula.
MAX_GRID = 5_000_000


@dataclass(frozen=True)
class Limit:
    """A `Feature` resolved against its column. All values are point values, and `rows` are whole points.

    `low`, `high` and the grid between them are shared by all rows. Where `min` or `max` is a formula, they are the
    case base's range until `covering` widens them, and `window` gives each row's own part.
    """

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
    schema: Schema = field(compare=False, repr=False)
    formulas: tuple[tuple[str, str], ...] = ()  # those of `min`, `max` and `max_move` that are formulas, by option
    supply: float | None = None  # the cost of filling a blank
    median: float = math.nan  # of the case base, where a blank may be filled and the direction is "any"

    @property
    def whole(self) -> bool:
        return all(float(value).is_integer() for value in self.values or (self.step,))

    @property
    def is_unconfined(self) -> bool:
        """Whether every row that has a value starts from it, and has all numbers for its `window`."""
        column, is_bounded = self.column, min(self.max_amount, self.max_share) < math.inf or bool(self.formulas)
        return not (is_bounded or self.supply is not None or column.codes or column.infinite or column.ordered)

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

    def bounds(self, rows: Floats) -> tuple[Floats, Floats]:
        """Each row's `min` and `max`; NaN where a formula has no value."""
        return self._for_each("min", self.low, rows), self._for_each("max", self.high, rows)

    def reach(self, rows: Floats) -> Floats:
        """How far each row's value may move; negative where it may not move at all."""
        start = rows[:, self.index]
        if self.max_share < math.inf:
            reach = np.abs(start) * self.max_share
        else:
            reach = self._for_each("max_move", self.max_amount, rows)
        # 0.8 - 0.7 is a little over 0.1 in binary, and must still count as a move of 0.1.
        reach = reach + (reach + np.abs(start)) * 2.0**-50
        stuck = self.column.is_missing(start) | np.isnan(reach)
        if self.column.infinite:
            stuck |= np.abs(start) == LARGEST
        if self.column.ordered:
            stuck |= start >= self.column.offered  # known to the model, but without a rank
        return np.where(stuck, -1.0, reach)

    def window(self, rows: Floats) -> tuple[Floats, Floats]:
        """For each row, the interval in which a value of the grid is allowed, direction apart. NaN for none.

        For a number, an end that keeps the row away from its own value, or from a blank, is itself on the grid.
        """
        start, reach = rows[:, self.index], self.reach(rows)
        reach = np.where(reach >= 0, np.inf if self.column.nominal else reach, np.nan)
        low, high = start - reach, start + reach
        if self.supply is not None:
            low[np.isnan(start)], high[np.isnan(start)] = -np.inf, np.inf
        if self.column.levels is not None or (self.supply is None and not self.formulas):
            return low, high
        least, most = self.bounds(rows)
        unbounded = replace(self, low=-math.inf, high=math.inf)
        low, high = unbounded.ceil(np.maximum(low, least)), unbounded.floor(np.minimum(high, most))
        return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)

    def covering(self, rows: Floats) -> "Limit":
        """The same limit, with a shared range that holds all that its formulas allow these rows."""
        if not self.formulas or self.values is not None:
            return self
        low, high = self.extent(rows)
        low, high = np.fmin.reduce(low, initial=self.low), np.fmax.reduce(high, initial=self.high)
        return replace(self, low=float(low), high=float(high))

    def extent(self, rows: Floats) -> tuple[Floats, Floats]:
        """The `window`, without the side that the direction rules out. NaN where nothing is left."""
        (low, high), start = self.window(rows), rows[:, self.index]
        low, high = low if self.down else np.fmax(low, start), high if self.up else np.fmin(high, start)
        return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)

    def origins(self, rows: Floats, low: Floats, high: Floats) -> Floats:
        """Where each change starts, given its `window`. A blank starts just short of the least demanding value."""
        start = rows[:, self.index]
        if self.supply is None:
            return start
        if self.up and self.down and not self.column.nominal:
            origin = np.nextafter(self.median, -np.inf)
        elif self.up:
            origin = np.nextafter(low, -np.inf) if self.column.levels is None else -1
        else:
            origin = np.nextafter(high, np.inf) if self.column.levels is None else self.high + 1
        return np.where(np.isnan(start), origin, start)

    def allows(self, rows: Floats, new: Floats) -> Bools:
        """Whether each row may change to its new value."""
        start, (low, high) = rows[:, self.index], self.window(rows)
        direction = ((new > start) & self.up) | ((new < start) & self.down) | np.isnan(start)
        allowed: Bools = direction & (self.covering(rows).ceil(new) == new) & (low <= new) & (new <= high)
        return allowed

    def cost(self, start: Floats, new: Floats) -> Floats:
        """0 where the new value is NaN, which stands for no change."""
        move = np.nan_to_num(np.abs(new - start))
        cost = self.rate * (np.sign(move) if self.column.nominal else move)
        return np.where(np.isnan(start) & ~np.isnan(new), self.supply or 0.0, cost)

    def _for_each(self, option: str, otherwise: float, rows: Floats) -> Floats:
        source = dict(self.formulas).get(option)
        return np.full(len(rows), otherwise) if source is None else self.schema.evaluate(source, rows)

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


def resolve_limits(schema: Schema, features: Mapping[str, Feature], cases: Floats) -> tuple[Limit, ...]:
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
        limit = resolve(schema, index, feature)
        for option, source in limit.formulas:
            with about(f"{name}: {option} is read as a formula."):
                schema.expression(source)
        if limit.supply is not None and limit.up and limit.down:
            limit = replace(limit, median=median_of(column, cases[:, index]))
        limits.append(limit)
    return tuple(sorted(limits, key=lambda limit: limit.index))


def median_of(column: Column, values: Floats) -> float:
    amounts = values[~column.is_missing(values)]
    return float(np.median(amounts)) if len(amounts) else 0.0


def _limit_number(schema: Schema, index: int, feature: Feature) -> Limit:
    column, formulas = schema.columns[index], formulas_of(feature)
    name = column.name
    for given in feature.values or ():
        if isinstance(given, str):
            raise SettingError(f"{name} holds numbers, but its limits name {given!r}. Expected a number.")
    low = column.low if feature.min is None or "min" in formulas else float(feature.min)
    high = column.high if feature.max is None or "max" in formulas else float(feature.max)
    values = None
    if feature.values is not None:
        low = min(low, *map(float, feature.values)) if "min" in formulas else low
        high = max(high, *map(float, feature.values)) if "max" in formulas else high
        values = tuple(sorted(x for x in set(map(float, feature.values)) - {*column.codes} if low <= x <= high))
    size = max(abs(low), abs(high)) if column.virtual else column.high - column.low
    limit = _limit(schema, index, feature, low, high, values, feature.scale or (size if size > 0 else 1.0))
    if values is None and max(abs(low), abs(high)) / limit.step > 2**52:
        raise SettingError(
            f"{name}: a step of {limit.step:g} is too fine for values from {low:g} to {high:g}. Set a larger step."
        )
    restricted = (feature.min, feature.max, feature.step, feature.values) != (None,) * 4
    if restricted and math.isnan(low + high):
        raise SettingError(f"{name} has no amounts in the case base to take a range from. Set both min and max.")
    if restricted and not formulas.keys() & {"min", "max"} and np.isnan(limit.ceil(np.array([-np.inf]))[0]):
        grid = f"multiple of {limit.step:g}" if values is None else f"value of {list(feature.values or ())}"
        raise SettingError(
            f"{name}: no {grid} lies between {low:g} and {high:g}, so it could never change. "
            "min and max default to the case base's range: set them, or allow other values."
        )
    return limit


def _limit_category(schema: Schema, index: int, feature: Feature) -> Limit:
    column = schema.columns[index]
    name = column.name
    if column.nominal and feature.change != "any":
        raise SettingError(
            f"{name} is a category without an order, so it cannot go {feature.change}. "
            f"Use 'any', or order it with levels={list((column.levels or ())[: min(column.offered, 6)])}."
        )
    for option in ("step", "min", "max", "max_move", "scale") if column.nominal else ("step",):
        if getattr(feature, option) is not None:
            raise SettingError(f"{name} is a category, so {option} does not apply. Use values, or kind='number'.")
    if isinstance(feature.max_move, str) and not formulas_of(feature, is_number=False):
        raise SettingError(f"{name} is a category, so max_move counts levels. Expected a number, not a percentage.")
    low = 0 if feature.min is None else column.position(feature.min, "min")
    last = len(column.levels or ()) if column.nominal else column.offered
    high = last - 1 if feature.max is None else column.position(feature.max, "max")
    chosen = {column.position(level, "values") for level in feature.values or ()} or range(column.offered)
    values = tuple(float(at) for at in sorted(chosen) if low <= at <= high and at not in column.codes)
    if not values and column.offered:
        raise SettingError(f"{name}: min, max and values leave no category to change to. Allow at least one.")
    scale = 1.0 if column.nominal else feature.scale or max(column.offered - 1, 1)
    return _limit(schema, index, feature, low, high, values, scale)


def _limit(
    schema: Schema,
    index: int,
    feature: Feature,
    low: float,
    high: float,
    values: tuple[float, ...] | None,
    scale: float,
) -> Limit:
    column = schema.columns[index]
    formulas = formulas_of(feature, column.levels is None)
    move = None if "max_move" in formulas else feature.max_move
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
        schema=schema,
        formulas=tuple(formulas.items()),
        supply=feature.supply,
    )
