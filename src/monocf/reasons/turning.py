"""Could other values in a few features, with the rest of the row as it is, get a yes?

This is a question about the decision, and not about what a person can do. So fixed facts may change too, in either
direction, and what only limits advice (`rules`, `margin`, `also`, the features' limits) is set aside.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np

from monocf.advice.narrowing import acceptance_alone
from monocf.arrays import Floats
from monocf.caching import kept
from monocf.deadline import current
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.features.column import Column
from monocf.features.feature import Feature, formulas_of
from monocf.features.limits import resolve_limits
from monocf.predictor.original import OriginalRows
from monocf.problem.settings import make_request
from monocf.search.exact import minimal_points

_SECONDS, _EFFORT = 1.0, 20_000  # for one row
_FINEST_GRID = 100_000


def could_turn(
    decision: Decision,
    features: Mapping[str, Feature],
    columns: Sequence[int],
    rows: Floats,
    original: OriginalRows | None,
) -> Floats:
    """For each refused row: 1 where the model accepts some such values, 0 where that is ruled out, and else NaN."""
    schema, result = decision.schema, np.full(len(rows), np.nan)
    elsewhere = [clause.sources.isdisjoint(columns) for clause in schema.expressions[len(schema.derived) :]]
    result[schema.constraints.unmet(rows)[:, elsewhere].any(axis=1)] = 0
    free = [schema.columns[at] for at in columns]
    if not free or not len(asked := np.flatnonzero(np.isnan(result))) or current().passed():
        return result
    decision = _without_actions(acceptance_alone(decision))
    if original is not None:
        original = replace(original, schema=decision.schema)[asked]
    wide = {column.name: _widened(column, features.get(column.name)) for column in free}
    turns = _search(decision, wide, rows[asked], original)
    # A limit that is a formula can let advice go beyond the case base's range.
    ends = {x.name: formulas_of(features[x.name], x.levels is None) for x in free if x.name in features}
    own = {name: replace(wide[name], **{end: x[end] for end in ("min", "max") if end in x}) for name, x in ends.items()}  # type: ignore[arg-type]
    if wide | own != wide:
        further = _search(decision, wide | own, rows[asked], original)
        turns = np.where((turns == 1) | (further == 1), 1, turns + further)
    result[asked] = turns
    return result


def _search(decision: Decision, features: Mapping[str, Feature], rows: Floats, original: OriginalRows | None) -> Floats:
    schema = decision.schema
    try:
        limits = resolve_limits(schema, features, decision.cases)
        # The search never changes a missing value, so first put one of the values to try in its place.
        starts = rows.copy()
        for limit in limits:
            starts[limit.reach(rows) < 0, limit.index] = limit.ceil(np.array([-np.inf]))[0]
        starts = schema.follow(rows, starts)
        refused = np.flatnonzero(~decision.validate(starts)[1])
        answers, is_proved = starts.copy(), np.zeros(len(rows), dtype=bool)
        if len(refused):
            request = make_request(
                tuple(x.covering(starts[refused]) for x in limits), 1, None, True, _SECONDS, None, _EFFORT
            )
            found = minimal_points(decision, starts[refused], request)
            answers[refused[found.row]] = found.points(schema, starts[refused])
            is_proved[refused] = found.proved
            is_proved[refused[found.row]] = False
    except SettingError:  # a column has no values to try, or too many
        return np.full(len(rows), np.nan)
    moved = np.array([limit.index for limit in limits])
    differs = (answers[:, moved] != rows[:, moved]) & ~np.isnan(answers[:, moved])
    if original is not None:
        original = original.changed(np.where(differs, moved, -1), answers[:, moved], answers)
    return np.where(decision.validate(answers, original)[1], 1, np.where(is_proved, 0, np.nan))


@kept
def _without_actions(decision: Decision) -> Decision:
    if not decision.schema.rates:
        return decision
    return replace(decision, schema=replace(decision.schema, rates={}))


def _widened(column: Column, feature: Feature | None) -> Feature:
    """Every value in the case base's range, and any beyond it that advice may propose."""
    if column.levels is not None:
        return Feature("any")
    feature = feature or Feature("never")
    listed = [x for x in (feature.min, feature.max, *(feature.values or ())) if isinstance(x, int | float)]
    ends = [x for x in (column.low, column.high, *listed) if not math.isnan(x)]
    low, high = min(ends, default=math.nan), max(ends, default=math.nan)
    steps = [Fraction(repr(x)) for x in (column.step, feature.step, *(feature.values or ())) if x]
    step = math.gcd(*(x.numerator for x in steps)) / math.lcm(*(x.denominator for x in steps))
    return Feature("any", min=low, max=high, step=step if high - low <= step * _FINEST_GRID else feature.step)
