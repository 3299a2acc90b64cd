"""A change to one feature that many people can share, and the refused rows that a few such changes turn."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.decision.decision import Decision
from monocf.features.limits import Limit
from monocf.predictor.original import OriginalRows
from monocf.results.sentences import Adviser, listed, show
from monocf.search.base import changed

_ROWS_A_CALL = 50_000


class Shift(NamedTuple):
    """One change for everyone, such as "raise income by up to 10%". A row that may not, or is past it, stays."""

    column: int
    sign: int  # 1 for up, -1 for down, and 0 for a category without an order
    kind: Literal["to", "by", "percent"]  # a new value, or the longest allowed step within an amount or a percentage
    amount: float


Shifts = tuple[Shift, ...]  # in column order


class Trial:
    """Applies shifts to the refused rows, and asks the models."""

    def __init__(
        self, decision: Decision, limits: Sequence[Limit], rows: Floats, original: OriginalRows | None, max_cost: float
    ) -> None:
        self.decision, self.rows, self.original, self.max_cost = decision, rows, original, max_cost
        self.limits = {limit.index: limit for limit in limits}
        self._new_values = lru_cache(maxsize=128)(self._work_out)

    def changes(self, shifts: Shifts, among: Ints) -> tuple[Ints, Floats, Floats]:
        """For each of some rows: the columns that change (-1 for one that does not), their new values, and the cost."""
        values = np.column_stack([self._new_values(shift)[among] for shift in shifts])
        columns = np.where(np.isnan(values), -1, [shift.column for shift in shifts])
        costs = [self.limits[x.column].cost(self.rows[among, x.column], values[:, at]) for at, x in enumerate(shifts)]
        return columns, values, np.sum(costs, axis=0)

    def turns(self, shifts: Shifts, among: Ints) -> Bools:
        """Which of some rows the shifts give a valid answer, checked as every answer is."""
        schema, turned = self.decision.schema, np.zeros(len(among), dtype=bool)
        columns, values, cost = self.changes(shifts, among)
        moved = np.flatnonzero((columns >= 0).any(axis=1) & (cost <= self.max_cost))
        for start in range(0, len(moved), _ROWS_A_CALL):
            part = moved[start : start + _ROWS_A_CALL]
            before = self.rows[among[part]]
            after = changed(schema, before, columns[part], values[part])
            original = None
            if self.original is not None:
                original = self.original[among[part]].changed(columns[part], values[part], after)
            turned[part] = self.decision.validate(after, original)[1]
            if schema.rules:
                turned[part] &= schema.keeps_rules(before, after)
        return turned

    def _work_out(self, shift: Shift) -> Floats:
        """Each row's new value, or NaN where it stays."""
        limit, old = self.limits[shift.column], self.rows[:, shift.column]
        new = np.full(len(old), shift.amount)
        if shift.kind != "to":
            distance = shift.amount * (np.abs(old) / 100 if shift.kind == "percent" else 1)
            # 0.7 + 0.1 is a little under 0.8 in binary, and must still reach it.
            target = old + shift.sign * (distance + (distance + np.abs(old)) * 2.0**-50)
            low, high = limit.window(self.rows)
            new = limit.floor(np.minimum(target, high)) if shift.sign > 0 else limit.ceil(np.maximum(target, low))
        return np.where(limit.allows(self.rows, new) & ~(shift.sign * (new - old) < 0), new, np.nan)


def sentence(adviser: Adviser, trial: Trial, shifts: Shifts) -> str:
    text = listed([_phrase(adviser, trial.limits[shift.column], shift) for shift in shifts])
    return text[0].upper() + text[1:]


def _phrase(adviser: Adviser, limit: Limit, shift: Shift) -> str:
    at, verb = shift.column, ("change", "raise", "lower")[shift.sign if limit.column.levels is None else 0]
    if shift.kind != "to":
        amount = show(shift.amount, "%" if shift.kind == "percent" else adviser.units[at])
        return f"{verb} {adviser.labels[at]} by up to {amount}"
    if limit.column.virtual:  # an action such as waiting starts at 0 for all, so it reads as one person's advice does
        text = adviser.sentence([(at, 0.0, shift.amount)], False)
        return text[0].lower() + text[1:]
    text = f"{verb} {adviser.labels[at]} to {adviser.value(at, shift.amount)}"
    return f"{text} (or provide it)" if limit.supply else text


def sign_of(limit: Limit, old: float, new: float) -> int:
    """The direction of one change. Filling a blank goes the way that the feature may."""
    return 0 if limit.column.nominal else 1 if new > old or (math.isnan(old) and limit.up) else -1


def ladders(trial: Trial, column: int, rows: Ints, new: Floats) -> list[list[Shift]]:
    """The shifts that some rows' own answers suggest for one feature. Each list runs from small shifts to large."""
    limit, old = trial.limits[column], trial.rows[rows, column]
    if limit.column.nominal:
        return [[Shift(column, 0, "to", value)] for value in np.unique(new).tolist()]
    signs, result = np.array([sign_of(limit, *pair) for pair in zip(old.tolist(), new.tolist(), strict=True)]), []
    # Where limits differ between people, few can reach the same value, but all can move by the same amount.
    is_relative = min(limit.max_amount, limit.max_share) < math.inf or bool(limit.formulas)
    for sign in (1, -1):
        these = signs == sign
        result.append([Shift(column, sign, "to", sign * x) for x in np.unique(sign * new[these]).tolist()])
        if is_relative and limit.column.levels is None and not limit.column.virtual:
            these &= ~np.isnan(old)
            distances, kind = np.abs(new - old)[these], "by"
            if limit.max_share < math.inf:
                percent = np.ceil(np.round(100 * distances / np.abs(old[these]), 9))
                distances, kind = np.minimum(percent, 100 * limit.max_share), "percent"
            else:
                distances = np.minimum(np.ceil(np.round(distances / limit.step, 9)) * limit.step, limit.max_amount)
            amounts = sorted({float(f"{x:.12g}") for x in np.unique(distances).tolist()})
            result.append([Shift(column, sign, kind, amount) for amount in amounts])  # type: ignore[arg-type]
    return [ladder for ladder in result if ladder]
