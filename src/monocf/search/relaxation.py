"""Linear conditions that every accepted point meets, which is the form in which the Lagrangian bound needs a model.

A link function reads the sums of trees through weighted *totals*: the margin of a binary model, or the desired class's
margin over each other class. The link rises with each total, so to reach a level each total must reach a threshold.

Softmax reads several totals z together, as the *group* -log(sum of exp(-z)). A threshold on that is tighter than one on
each total, and the bound can still use it: for any shares that add up to 1, the group is at most the shares' mean of z
plus their entropy. Every other total is a group by itself.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.model.graph import Node, Op, constant, variable
from monocf.model.intervals import HIGH, Program, bound, compile_formulas, intervals_of

_FAR = 70.0  # thresholds lie within sinh of this either way, which is past 1e30
_HALVINGS = 56
_UNLIMITED = 1e100


class _Linear(NamedTuple):
    """`weights @ sums + intercept`, to within a tolerance."""

    weights: Floats
    intercept: float
    tolerance: float

    def times(self, factor: float) -> "_Linear":
        return _Linear(self.weights * factor, self.intercept * factor, self.tolerance * abs(factor))

    def plus(self, other: "_Linear") -> "_Linear":
        return _Linear(self.weights + other.weights, self.intercept + other.intercept, self.tolerance + other.tolerance)


@dataclass(frozen=True)
class Relaxation:
    weights: Floats  # by total and sum; none is negative
    intercepts: Floats
    groups: Ints  # by total, ascending
    link: Program  # over the groups, and then the row's inputs
    is_tight: bool  # whether the thresholds are also enough, and not only needed

    def thresholds(self, levels: Floats, inputs: Floats | None = None) -> Floats:
        """By level and total: a value of its group that falls short, however high the other groups are.

        `inputs` goes with `levels` row by row, and holds what the link reads beside the sums.
        """
        count = self.groups[-1] + 1
        failing = np.full((len(levels), count), -_FAR)
        for group in range(count):
            trials = np.full((len(levels), count), _UNLIMITED)
            trials = trials if inputs is None else np.hstack([trials, inputs])
            for width in _FAR * 0.5 ** np.arange(_HALVINGS):
                trials[:, group] = np.sinh(failing[:, group] + width)
                failing[:, group] += width * (bound(self.link, 0, intervals_of(trials))[:, HIGH] < levels)
        return np.ascontiguousarray(np.sinh(failing)[:, self.groups])


def relax(link: Node, n_sums: int) -> Relaxation:
    """`link` must rise with each sum. Its variables from `n_sums` on are the row's inputs."""
    linear: dict[Node, _Linear] = {}
    for part in link.parts():
        if all(operand in linear for operand in part.operands) and (form := _linear(part, linear, n_sums)):
            linear[part] = form
    groups: dict[bytes, tuple[int, list[_Linear]]] = {}

    def group(totals: list[_Linear]) -> Node:
        key = np.array([[*total.weights, total.intercept] for total in totals]).tobytes()
        return variable(groups.setdefault(key, (len(groups), totals))[0])

    def over_groups(part: Node) -> Node:
        if part in linear:
            weights, intercept, tolerance = linear[part]
            scale = float(weights[np.abs(weights).argmax()])
            total = group([_Linear(weights / scale + 0.0, 0.0, 0.0)]) * scale if scale else constant(0)
            return (total + intercept).within(tolerance + 1e-14 * abs(intercept))
        if part.op == Op.LOG and (differences := _differences(part.operands[0], linear)):
            return (-group(differences)).within(max(x.tolerance for x in differences) + 1e-13)
        if part.op == Op.VARIABLE:
            return variable(n_sums - 1 - part.data)  # below 0 until the groups are counted
        return Node(part.op, tuple(map(over_groups, part.operands)), part.data)

    outer = over_groups(link)
    if not groups:
        group([_Linear(np.ones(n_sums), 0.0, 0.0)])  # the engine expects at least one total
    totals = [(at, total) for at, members in groups.values() for total in members]
    return Relaxation(
        np.array([total.weights for _, total in totals]),
        np.array([total.intercept for _, total in totals]),
        np.array([at for at, _ in totals], dtype=np.int64),
        compile_formulas([outer.substitute(lambda at: variable(at if at >= 0 else len(groups) - 1 - at))]),
        _is_tight(outer),
    )


def _linear(part: Node, known: dict[Node, _Linear], n_sums: int) -> _Linear | None:
    operands = [known[operand] for operand in part.operands]
    if part.op == Op.VARIABLE and part.data < n_sums:
        return _Linear(np.eye(1, n_sums, part.data)[0], 0.0, 0.0)
    if part.op == Op.CONSTANT and np.isfinite(part.data[0]):
        return _Linear(np.zeros(n_sums), part.data[0], 0.0)
    if part.op in (Op.ADD, Op.SUBTRACT):
        return operands[0].plus(operands[1].times(1 if part.op == Op.ADD else -1))
    if part.op in (Op.MULTIPLY, Op.DIVIDE) and part.operands[1].op == Op.CONSTANT:
        return operands[0].times(operands[1].intercept if part.op == Op.MULTIPLY else 1 / operands[1].intercept)
    if part.op == Op.TOLERANCE:
        return operands[0]._replace(tolerance=operands[0].tolerance + part.data[0])
    return None


def _differences(odds: Node, linear: dict[Node, _Linear]) -> list[_Linear] | None:
    """The totals z, if `odds` is a sum of exp(-z)."""
    if odds.op == Op.ADD:
        first, second = (_differences(operand, linear) for operand in odds.operands)
        return first + second if first and second else None
    if odds.op == Op.EXP and odds.operands[0] in linear and (linear[odds.operands[0]].weights <= 0).all():
        return [linear[odds.operands[0]].times(-1)]
    return None


def _is_tight(link: Node) -> bool:
    """A mean of probabilities is not: one model can make up for another, so neither has much of a threshold."""
    varying = [operand for operand in link.operands if max(operand.variables(), default=-1) >= 0]
    if sum(at >= 0 for at in link.variables()) <= 1:
        return True
    return (link.op == Op.MIN or len(varying) == 1) and all(map(_is_tight, varying))
