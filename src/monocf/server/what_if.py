"""A row with changes tried on it, whose limits still count from the row as it was filed.

Someone whose debt may fall by 2,000 has used 1,300 of that once 8,330 is edited to 7,030. A search knows only one row,
so each limit is worked out on the filed row, and handed to it as a plain range.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Floats
from monocf.decision.decision import Decision
from monocf.decision.intake import TakenRows, take_in
from monocf.diagnosis.loosening import Loosener, Loosening
from monocf.errors import SettingError, suggest
from monocf.features.feature import Feature
from monocf.features.limits import Limit
from monocf.frames.table import Records
from monocf.problem.problem import Problem
from monocf.problem.settings import make_request
from monocf.server import bounds
from monocf.server.bounds import Refusal, Refusals
from monocf.server.messages import AboutOneRow, Row
from monocf.server.overrides import read_overrides

_ANY_MOVE = 1e18  # an override can replace a `max_move`, but not remove it


class WhatIf(NamedTuple):
    """Each point is a matrix of one row."""

    problem: Problem
    decision: Decision
    row: Row  # with what the actions have moved
    point: Floats  # the same
    filed: Floats  # where limits count from
    shifts: Floats  # by column: what turns a value counted from `filed` into one for `row`
    given: dict[str, Feature]  # the request's limits
    features: dict[str, Feature]  # the same, for a search from `row`

    def restated(self, loosenings: tuple[Loosening, ...], max_changes: int | None) -> list[Loosening]:
        """Loosenings of `features`, as loosenings of the limits that the person was given."""
        if self.features is self.given:
            return list(loosenings)
        request = make_request(self.problem.limits_with(self.given)[1], 1, max_changes, True, None, 1)
        loosener, restated = Loosener(self.problem, self.decision, request, self.given), []
        for loosening in loosenings:
            changes = {}
            for name, cell in loosening.changes.items():
                at, column = self.decision.schema.index[name], self.decision.schema.column_named(name)
                changes[at] = float(cell if column.levels is None else column.levels.index(cell)) - self.shifts.item(at)
            needs = loosener.describe(self.filed[0], changes)
            restated.append(replace(loosening, text=needs.text, features=needs.features))
        return restated


def what_if(problem: Problem, request: AboutOneRow) -> WhatIf:
    given = read_overrides(problem, request.features)
    decision, entered, _, _ = _read(problem, request.row)
    schema, chosen = decision.schema, entered.copy()
    actions = [column.name for column in schema.columns if column.virtual]
    for name, amount in request.actions.items():
        if name not in actions:
            hint = suggest(name, actions) if actions else "This decision has none."
            raise Refusal(422, f"{name!r} is not an action, such as waiting. {hint}", "body", "actions", name)
        chosen[0, schema.index[name]] = amount
    point, row, shifts = entered, request.row, np.zeros(len(schema.columns))
    if any(request.actions.values()):
        point = schema.follow(entered, chosen)
        moved = [at for at in schema.followers if point[0, at] != entered[0, at]]
        row = row | {schema.columns[at].name: schema.columns[at].decode(point.item(0, at)) for at in moved}
        shifts = np.nan_to_num(point - entered)[0]
        # In the new row each action is at 0 again, and has that much less left.
        shifts[[schema.index[name] for name in actions]] *= -1
        decision, point, _, _ = _read(problem, row)

    filed = entered if request.filed is None else schema.encode(Records([request.row | request.filed]))[0]
    # What is typed into a blank, or over a cell that cannot be read, is the first value that there is.
    blank = [column.is_missing(filed[:, at])[0] for at, column in enumerate(schema.columns)]
    filed = np.where(blank, entered, filed)
    features = given
    if shifts.any() or not np.array_equal(filed, entered, equal_nan=True):
        features = dict(given)
        merged, limits = problem.limits_with(given)
        for limit in limits:
            name, at = limit.column.name, limit.index
            is_relative = min(limit.max_amount, limit.max_share) < math.inf and filed[0, at] != entered[0, at]
            if (is_relative or limit.formulas or shifts[at]) and not limit.column.is_missing(entered[:, at])[0]:
                features[name] = _anchored(problem, merged[name], limit, filed, shifts.item(at))
    return WhatIf(problem, decision, row, point, filed, shifts, given, features)


def _anchored(problem: Problem, feature: Feature, limit: Limit, filed: Floats, shift: float) -> Feature:
    """The feature with the range that its limits allow the filed row, and no limit on the move itself."""
    locked = replace(feature, change="never")
    (low, high), (least, most) = ([end.item() for end in ends] for ends in (limit.window(filed), limit.bounds(filed)))
    if any(map(math.isnan, (low, high, least, most))):
        return locked
    low, high = max(low, least) if limit.down else least, min(high, most) if limit.up else most
    options: dict[str, Any] = {"min": low + shift, "max": high + shift, "max_move": _ANY_MOVE}
    if limit.column.levels is not None:
        options |= {"min": limit.column.decode(math.ceil(low)), "max": limit.column.decode(math.floor(high))}
    elif limit.column.virtual:
        options["scale"] = (feature.weight or 1.0) / limit.rate  # by default it would shrink with `max`
        if limit.values is not None:
            options["values"] = [value + shift for value in limit.values]
    try:
        anchored = replace(feature, **options)
        problem.limits_with({limit.column.name: anchored})
    except SettingError:  # no value is left
        return locked
    return anchored


def _read(problem: Problem, row: Row) -> TakenRows:
    """The row as the model reads it. A fault begins with its column's name, which tells a form where to show it."""
    decision, refusals = problem.decision, dict[tuple[str, ...], Refusal]()
    while (taken := take_in(decision, Records([row]), problem.limits)).faults and len(refusals) < bounds.FAULTS:
        named = [name for name in decision.schema.index if taken.faults[0].startswith(f"{name} is ")]
        loc = tuple(sorted(named, key=len)[-1:])
        if loc in refusals:
            break
        refusals[loc] = Refusal(422, taken.faults[0], "body", "row", *loc)
        # Reading stops at a row's first bad cell. With a good one in its place, it reaches the next.
        case = decision.cases[decision.takes(decision.cases).argmax()]
        row = row | {name: decision.schema.column_named(name).decode(case[decision.schema.index[name]]) for name in loc}
    if refusals:
        raise Refusals([*refusals.values()])
    return taken
