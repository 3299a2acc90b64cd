"""What a broken rule, or a threshold that differs between people, asks of a row.

A rule may be any formula, over columns that the applicant has never heard of. So its limit is not read from its text.
Each fact behind it is varied by itself until the rule holds: for `debt / income <= 2` and an income of 1,000, that
finds a debt of at most 2,000.
"""

import math
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import Decision
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op
from monocf.model.intervals import compile_formulas, evaluate
from monocf.predictor.original import OriginalRows
from monocf.reasons.factors import features_behind
from monocf.search.base import changed

_MOST_FACTS = 4  # a clause that reads more has no limit that one of them could meet in earnest
_MOST_VALUES = 4
_TRIED_VALUES = 12  # of a column that sets the threshold
_FARTHEST = 100  # times the column's range
_PARTS = 16  # into which each round cuts the interval that holds a limit
_POINTS_AT_ONCE = 100_000

# Given some rows by position, and a matrix with values to try for each: which of them meet the clause.
Holds = Callable[[Ints, Floats], Bools]


class Way(NamedTuple):
    """Values of one column that would do, with the rest of the row as it is."""

    column: int
    relation: Literal["at_least", "at_most", "over", "under", "one_of"]
    values: tuple[float, ...]
    is_for_score: bool = False  # it holds for the row's own scores, which the rule reads too


def ways_to_meet(schema: Schema, formula: Node, rows: Floats) -> list[list[Way]]:
    """For each row that breaks a clause, a way for each fact that could alone meet it.

    The formula is at least 0 where the clause holds. After their columns the rows may have outputs of models, which
    stay as they are.
    """
    width, program = len(schema.columns), compile_formulas([formula])
    facts = features_behind(schema, [at for at in formula.variables() if at < width])
    if len(facts) > _MOST_FACTS:
        return [[] for _ in rows]
    is_for_score = any(at >= width for at in formula.variables())
    cells = np.nan_to_num(rows[:, [*facts, *formula.variables()]], nan=np.inf)
    _, first, same = np.unique(cells, axis=0, return_index=True, return_inverse=True)
    distinct, ways = rows[first], [list[Way]() for _ in first]
    constants = np.unique([part.data[0] for part in formula.parts() if part.op == Op.CONSTANT])
    for at in facts:

        def holds(among: Ints, values: Floats, at: int = at) -> Bools:
            owners, flat, result = np.repeat(among, values.shape[1]), values.reshape(-1, 1), [np.empty(0, dtype=bool)]
            for start in range(0, len(flat), _POINTS_AT_ONCE):
                part = slice(start, start + _POINTS_AT_ONCE)
                points = distinct[owners[part]]
                points[:, :width] = changed(schema, points[:, :width].copy(), np.full(flat[part].shape, at), flat[part])
                result.append(evaluate(program, 0, points) >= 0)
            return np.concatenate(result).reshape(values.shape)

        column, own = schema.columns[at], distinct[:, at]
        known = np.flatnonzero(~column.is_missing(own))
        found = (
            _levels(at, column, known, holds) if column.levels else _limits(at, column, known, own, constants, holds)
        )
        for row, way in found:
            ways[row].append(way._replace(is_for_score=is_for_score))
    return [ways[at] for at in same.ravel().tolist()]


def _levels(at: int, column: Column, among: Ints, holds: Holds) -> Iterator[tuple[int, Way]]:
    levels = np.arange(column.offered, dtype=np.float64)
    for row, fine in zip(among.tolist(), holds(among, np.tile(levels, (len(among), 1))), strict=True):
        values = tuple(levels[fine].tolist())
        if 0 < len(values) <= _MOST_VALUES:
            yield row, Way(at, "one_of", values)
        elif values and column.ordered and fine[-len(values) :].all():
            yield row, Way(at, "at_least", values[:1])
        elif values and column.ordered and fine[: len(values)].all():
            yield row, Way(at, "at_most", values[-1:])


def _limits(
    at: int, column: Column, among: Ints, own: Floats, constants: Floats, holds: Holds
) -> Iterator[tuple[int, Way]]:
    """The nearest value that meets the clause. Values are counted in ticks: whole numbers, or finer for a fraction."""
    if not len(among) or math.isnan(column.low):
        return
    ticks = 1 if column.step >= 1 else round(10 / column.step)
    start, size = own[among, None] * ticks, max(abs(column.low), abs(column.high), np.abs(own[among]).max(), 1)
    floor = 0.0 if column.low >= 0 else -math.inf
    constants = constants[(np.abs(constants) <= _FARTHEST * size) & (constants >= floor)]
    # Steps that double find any limit beyond which all values do. The formula's own numbers find one like `x == 36`.
    steps = 2.0 ** np.arange(min(math.ceil(math.log2(_FARTHEST * size * ticks)), 52))
    named = np.unique(np.round(constants * ticks)[:, None] + [-1, 0, 1])
    tried = np.hstack([np.floor(start) + steps, np.ceil(start) - steps, np.tile(named, (len(among), 1))]).clip(floor)
    fine = holds(among, tried / ticks)
    some = fine.any(axis=1)
    among, start, tried, fine = among[some], start[some], tried[some], fine[some]
    each = np.arange(len(among))
    good = tried[each, np.where(fine, np.abs(tried - start), np.inf).argmin(axis=1)]
    sign = np.where(good > start[:, 0], 1.0, -1.0)
    bad = sign * np.floor(sign * start[:, 0])
    for _ in range(52):
        if not (np.abs(good - bad) > 1).any():
            break
        between = np.round(np.linspace(bad, good, _PARTS + 1, axis=1))
        meets = holds(among, between / ticks) & (between != bad[:, None])
        first = meets.argmax(axis=1)
        bad, good = np.where(first > 0, between[each, first - 1], bad), np.where(first > 0, between[each, first], good)
    runs_on = holds(among, (good + sign)[:, None] / ticks)[:, 0] & (good + sign >= floor)

    # The rule's own number is its limit, where that lies between the two ticks.
    numbers = np.tile(constants, (len(among), 1))
    is_between = (sign[:, None] * (numbers * ticks - bad[:, None]) >= 0) & (
        sign[:, None] * (numbers * ticks - good[:, None]) < 0
    )
    at_number = holds(among, numbers)
    past_number = is_between & holds(among, numbers + sign[:, None] * 1e-9 * np.maximum(np.abs(numbers), 1))
    for place, row in enumerate(among.tolist()):
        limit, up = good[place].item() / ticks + 0.0, sign[place] > 0
        if not runs_on[place]:
            values = sorted({limit, *numbers[place, at_number[place] & (numbers[place] * ticks % 1 == 0)].tolist()})
            yield row, Way(at, "one_of", tuple(values[:_MOST_VALUES]))
        elif past_number[place].any():
            number = past_number[place].argmax()
            if at_number[place, number]:
                yield row, Way(at, "at_least" if up else "at_most", (constants[number].item(),))
            else:
                yield row, Way(at, "over" if up else "under", (constants[number].item(),))
        else:
            yield row, Way(at, "at_least" if up else "at_most", (limit,))


def easier_thresholds(
    decision: Decision, rows: Floats, scores: Floats, original: OriginalRows | None
) -> Iterator[tuple[int, Way]]:
    """The rows whose score the model refuses only because one fact sets them a stricter threshold than other people."""
    schema, everyone = decision.schema, np.arange(len(rows))
    for at in decision.threshold.sources(schema) if len(rows) else ():
        column, cells = schema.columns[at], decision.cases[:, at]

        def is_enough(among: Ints, values: Floats, at: int = at, column: Column = column) -> Bools:
            owners, enough = np.repeat(among, values.shape[1]), np.zeros(values.size, dtype=bool)
            flat = (values if column.levels else values.clip(column.low, column.high)).reshape(-1, 1)
            for start in range(0, len(flat), _POINTS_AT_ONCE):
                part = slice(start, start + _POINTS_AT_ONCE)
                changes, own = (np.full(flat[part].shape, at), flat[part]), scores[owners[part]]
                points = changed(schema, rows[owners[part]], *changes)
                low, high = decision.threshold.ends(schema, points)
                # The model may read the column too, and then has the last word.
                if len(asked := np.flatnonzero((own >= low) & (own <= high) & decision.takes(points))):
                    given = None if original is None else original[owners[part]].changed(*changes, points)[asked]
                    enough[start + asked] = decision.passes(points[asked], given)[1]
            return enough.reshape(values.shape)

        values = np.unique(cells[~column.is_missing(cells)])
        if len(values) > _TRIED_VALUES and column.levels is None:
            # Only the nearest value is stated. The model need not be monotone beyond it.
            known = everyone[~column.is_missing(rows[:, at])]
            for row, way in _limits(at, column, known, rows[:, at], np.empty(0), is_enough):
                yield row, Way(at, "one_of", (min(max(way.values[0], column.low), column.high),))
            continue
        enough = is_enough(everyone, np.tile(values, (len(rows), 1)))
        for row in np.flatnonzero(enough.any(axis=1)).tolist():
            nearest = sorted(values[enough[row]].tolist(), key=lambda value: abs(value - rows[row, at]))
            yield row, Way(at, "one_of", tuple(sorted(nearest[:_MOST_VALUES])))
