"""A `Scorecard`'s own reasons: each code's distance from its baseline, as the lender's scoring system ranks them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.model.intervals import Program, compile_formulas, evaluate
from monocf.readers.pmml.models import Model
from monocf.readers.pmml.trees import attribute_choice, points_formula
from monocf.readers.reader import CodedReasons


class Characteristic(NamedTuple):
    program: Program  # the position of the attribute that applies, and its points
    columns: Sequence[int]
    codes: Sequence[str | None]  # by attribute
    baseline: float  # NaN where the file has none


def characteristics_of(model: Model) -> list[Characteristic]:
    """None unless the model is a scorecard with reason codes."""
    card, found = model.element, []
    if card.tag != "Scorecard" or card.get("useReasonCodes") == "false":
        return []
    for element in card.within("Characteristics"):
        choice = attribute_choice(element, model.scope, {})
        points = points_formula(element.children, choice, model.scope, {})
        codes = [attribute.get("reasonCode") or element.get("reasonCode") for attribute in element.children]
        baseline = element.number("baselineScore", card.number("baselineScore", np.nan))
        if columns := points.variables():
            found.append(Characteristic(compile_formulas([choice.node(), points]), columns, codes, baseline))
    return found if any(code for characteristic in found for code in characteristic.codes) else []


def coded_reasons(characteristics: Sequence[Characteristic], points: Floats, signs: Ints) -> CodedReasons:
    """Characteristics that share a code add up, and the total goes to a column of the one that is furthest behind."""
    chosen = np.column_stack([evaluate(x.program, 0, points) for x in characteristics]).astype(int)
    behind = np.column_stack([x.baseline - evaluate(x.program, 1, points) for x in characteristics]) * signs[:, None]
    shortfalls, codes = np.zeros(points.shape), np.full(points.shape, None, dtype=object)
    for row in np.flatnonzero(signs).tolist():
        own = [x.codes[at] for x, at in zip(characteristics, chosen[row].tolist(), strict=True)]
        totals: dict[str | int, float] = {}
        for at, code in enumerate(own):
            totals[code or at] = totals.get(code or at, 0.0) + behind[row, at]
        for at in np.argsort(-behind[row], kind="stable").tolist():
            free = [column for column in characteristics[at].columns if codes[row, column] is None]
            for column in free[:1]:
                codes[row, column], shortfalls[row, column] = own[at], totals.pop(own[at] or at, 0.0)
    has_baselines = not any(np.isnan(x.baseline) for x in characteristics)
    return CodedReasons(codes, shortfalls if has_baselines else None)
