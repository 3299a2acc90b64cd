"""Derived columns against the table: the formula that a dependence suggests, and the rows that contradict a formula."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.features.column import Column
from monocf.features.dependence import SAMPLE, Dependence, last_place
from monocf.features.schema import Schema
from monocf.model.intervals import evaluate

MOST_MISFITS = 0.05  # of the case base. With more, it is the formula that is wrong
_TOLERANCE = 0.01  # beyond the column's own rounding, since its sources may have been rounded afterwards


class Misfit(NamedTuple):
    wrong: Bools
    stored: Floats
    computed: Floats


def misfit_rows(schema: Schema, cases: Floats, points: Floats) -> dict[str, Misfit]:
    """For each derived column, the points whose cell is not what its formula gives. The cases show its rounding."""
    found, unrounded = {}, points.copy() if schema.derived else points
    for number, expression in enumerate(schema.derivations):
        at, column = expression.column, schema.columns[expression.column]
        # A formula that reads another derived column may have been given it before or after its rounding.
        unrounded[:, at] = evaluate(schema.program, number, unrounded)
        cells = np.array([points[:, at], evaluate(schema.program, number, points), unrounded[:, at]])
        stored, *computed = np.where(column.is_missing(cells) | (np.abs(cells) >= LARGEST), np.nan, cells)
        fits = np.isclose(stored, computed, rtol=_TOLERANCE, atol=1e-9, equal_nan=True).any(axis=0)
        if not fits.all():
            # Just short of one place allows for truncation, and still tells a flag's 0 from its 1.
            fits |= (np.abs(stored - computed) < 0.999 * last_place(cases[:SAMPLE, at])).any(axis=0)
            found[column.name] = Misfit(~fits, stored, computed[0])
    return found


def misfits(schema: Schema, cases: Floats, points: Floats) -> dict[int, str]:
    """Why each point that contradicts a formula cannot be explained: the least change would make that cell jump."""
    faults: dict[int, str] = {}
    for name, (wrong, stored, computed) in misfit_rows(schema, cases, points).items():
        for row in np.flatnonzero(wrong).tolist():
            cell, value = ("missing" if np.isnan(x[row]) else f"{x[row]:g}" for x in (stored, computed))
            faults.setdefault(
                row,
                f"{name} is {cell}, but {schema.derived[name]} is {value} for this row. "
                "Correct the row, or leave that column out to have it computed.",
            )
    return faults


def quoted(name: str) -> str:
    """A column's name as a formula spells it."""
    is_word = re.fullmatch(r"[^\W\d]\w*", name) and name not in ("and", "or", "not", "if", "else", "in")
    return name if is_word else f"`{name.replace('`', '``')}`"


def spelt(dependence: Dependence, columns: Sequence[Column]) -> str:
    """The formula of a sum, difference, product or ratio."""
    first, *others = (quoted(columns[at].name) for at in dependence.sources)
    formula = first + "".join(
        f" {operator} {name}" for operator, name in zip(dependence.operators, others, strict=True)
    )
    if dependence.scale == 1:
        return formula
    if len(others) > 1:
        formula = f"({formula})"
    divisor = 1 / dependence.scale
    if abs(divisor) > 1 and np.isclose(divisor, round(divisor)):
        return f"{formula} / {round(divisor)}"
    return f"{dependence.scale:.6g} * {formula}"
