"""Linear conditions that every accepted point meets, which is the form in which the Lagrangian bound needs a model.

A link function reads the sums of trees through weighted *totals*: the margin of a binary model, or the desired class's
margin over each other class. The link rises with each total, so to reach a level each total must reach a threshold.

Softmax reads several totals z together, as the *group* -log(sum of exp(-z)). A threshold on that is tighter than one on
each total, and the bound can still use it: for any shares that add up to 1, the group is at most the shares' mean of z
plus their entropy. A mean of probabilities is a group too, as `means` explains. Every other total is a group by itself.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.model.graph import Node, Op, apply, constant, variable
from monocf.model.intervals import HIGH, Program, bound, compile_formulas, intervals_of
from monocf.search.means import KNOTS, find_means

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


class Curves(NamedTuple):
    """What each member of a mean adds to it at most, for each cell of its total's values."""

    knots: Floats  # where each cell starts
    values: Floats  # by curve and cell
    slopes: Floats  # by curve: the usual one, as a scale for heuristics
    of_total: Ints  # its curve, or -1 if it is in no mean


@dataclass(frozen=True)
class Relaxation:
    weights: Floats  # by total and sum; none is negative
    intercepts: Floats
    groups: Ints  # by total, ascending
    curves: Curves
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

    @cache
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
    members = [totals for _, totals in groups.values()]
    return _assemble(outer, members or [[_Linear(np.ones(n_sums), 0.0, 0.0)]])  # the engine expects at least one total


def _assemble(link: Node, groups: list[list[_Linear]]) -> Relaxation:
    """Make a group of each mean, and number the groups that the link then reads. Its inputs are numbered below 0."""
    curves: dict[int, Floats] = {}
    replacements: dict[Node, Node] = {}
    for node, mean in find_means(link, [at for at, totals in enumerate(groups) if len(totals) == 1]).items():
        within = apply(Op.MIN, apply(Op.MAX, variable(len(groups)), mean.lowest), float(mean.curves[:, -1].sum()))
        replacements[node], curves[len(groups)] = within * float(mean.sign), mean.curves
        groups = [*groups, [groups[at][0] for at in mean.variables]]
    for part in link.parts():
        if part not in replacements and any(operand in replacements for operand in part.operands):
            replacements[part] = Node(part.op, tuple(replacements.get(x, x) for x in part.operands), part.data)
    link = replacements.get(link, link)

    used = sorted(at for at in link.variables() if at >= 0) or [0]
    totals = [(number, total) for number, at in enumerate(used) for total in groups[at]]
    in_mean = np.array([used[number] in curves for number, _ in totals])
    values = np.concatenate([np.empty((0, len(KNOTS))), *(curves[at] for at in used if at in curves)])
    rises = np.diff(values[:, 1:-1])
    slopes = (rises**2 / np.diff(KNOTS[1:-1])).sum(axis=1) / np.maximum(rises.sum(axis=1), 1e-300)
    return Relaxation(
        np.array([total.weights for _, total in totals]),
        np.array([total.intercept for _, total in totals]),
        np.array([number for number, _ in totals], dtype=np.int64),
        Curves(KNOTS, values, slopes, np.where(in_mean, np.cumsum(in_mean) - 1, -1)),
        compile_formulas([link.substitute(lambda at: variable(used.index(at) if at >= 0 else len(used) - 1 - at))]),
        _is_tight(link),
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
    """It is not where one group can make up for another, since neither then has much of a threshold."""
    varying = [operand for operand in link.operands if max(operand.variables(), default=-1) >= 0]
    if sum(at >= 0 for at in link.variables()) <= 1:
        return True
    return (link.op == Op.MIN or len(varying) == 1) and all(map(_is_tight, varying))
