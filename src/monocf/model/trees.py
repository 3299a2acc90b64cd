"""What a reader makes of a library's model: sums of trees, and formulas over those sums."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.model.graph import Node, Op, apply, reduce_with, variable
from monocf.model.intervals import compile_formulas, evaluate

LEAF = -1

# How far a library's own link function may land from ours, in probability.
FLOAT32_ROUNDING = 5e-7
FLOAT64_ROUNDING = 1e-13
# Taken from a difference, this turns "at least" into "above" and changes nothing else.
STRICTLY = 1e-300


@dataclass(frozen=True)
class Tree:
    """Arrays over nodes, the root first. A value goes left when it is below `threshold`, compared in float64.

    For a library that tests `x <= t`, pass `np.nextafter(t, np.inf)`, or `first_above_float32(t)` if it first casts `x`
    to float32.
    """

    left: Ints  # LEAF at a leaf
    right: Ints
    input: Ints  # the position of the model's input that a node tests
    threshold: Floats
    missing_left: Bools  # whether NaN goes left
    value: Floats  # what a leaf adds to the sum, weights applied
    # Splits by category, in place of a threshold: node -> the input values that go left.
    left_sets: Mapping[int, Sequence[float]] = field(default_factory=dict)

    @classmethod
    def constant(cls, value: float) -> "Tree":
        """An intercept."""
        leaf = np.array([LEAF])
        return cls(leaf, leaf, np.array([0]), np.zeros(1), np.zeros(1, dtype=bool), np.array([value], dtype=np.float64))

    @classmethod
    def table(cls, inputs: Sequence[int], cuts: Sequence[Floats], cells: Floats) -> "Tree":
        """A lookup table, as a balanced tree with a leaf for each run of equal cells.

        Each input has ascending cuts and an axis of `cells`: a slot below the first cut, a slot from each cut on, and
        last a slot for missing values.
        """
        nodes: list[tuple[int, int, int, float, bool, float]] = []

        def grow(values: Floats, axis: int, starts: list[int], low: int, high: int) -> int:
            """The node for some runs of equal slots of an axis, the earlier axes being settled."""
            if low == high and values.ndim > 1:
                return enter(values[starts[low]], axis + 1)
            at = len(nodes)
            nodes.append((LEAF, LEAF, 0, 0.0, False, float(values[starts[low]]) if low == high else 0.0))
            if low < high:
                middle = high if starts[high] > len(cuts[axis]) else (low + high + 1) // 2
                threshold = np.inf if starts[middle] > len(cuts[axis]) else float(cuts[axis][starts[middle] - 1])
                children = grow(values, axis, starts, low, middle - 1), grow(values, axis, starts, middle, high)
                nodes[at] = (*children, inputs[axis], threshold, False, 0.0)
            return at

        def enter(values: Floats, axis: int) -> int:
            differs = (values[1:] != values[:-1]).reshape(len(values) - 1, -1).any(axis=1)
            starts = [0, *(np.flatnonzero(differs) + 1).tolist()]
            return grow(values, axis, starts, 0, len(starts) - 1)

        enter(cells, 0)
        return cls(*map(np.array, zip(*nodes, strict=True)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Input:
    """How one value that the trees compare follows from one column of the schema."""

    column: int
    # From the column's point values, NaN included. None passes them on as they are.
    read: Callable[[Floats], Floats] | None = None
    # Needed with `read` on a number: column values such that no split changes its outcome from one up to the next.
    edges: Floats | None = None
    # Closed intervals of column values that the model takes for missing.
    missing_ranges: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True)
class Term:
    """A summand that varies smoothly with one column of the schema, such as a coefficient times a scaled value."""

    column: int  # of numbers, and not in a one-hot group
    value: Callable[[Floats], Floats]  # from the column's point values, NaN included
    # 1 if it never falls as the column rises, -1 if it never rises, and otherwise 0. Missing codes are left aside.
    trend: int = 0
    # The same function of `variable(column)`. It is needed for a derived column, whose values cannot be listed.
    formula: Node | None = None

    @classmethod
    def of(cls, column: int, formula: Node, trend: int = 0) -> "Term":
        """The term adds nothing where its formula is missing."""
        program = compile_formulas([formula.substitute(lambda _: variable(0))])
        return cls(
            column, lambda values: np.nan_to_num(evaluate(program, 0, values[:, None]), copy=False), trend, formula
        )

    def times(self, factor: float) -> "Term":
        trend = self.trend if factor > 0 else -self.trend
        return Term(
            self.column, lambda values: self.value(values) * factor, trend, self.formula and self.formula * factor
        )


@dataclass(frozen=True, eq=False)
class TreeSum:
    """At least one tree, added up from zero in the order given, and any smooth terms.

    This must reproduce the library's sum to the last bit, or else the formula that uses the sum must allow for the
    library's rounding, through `Node.within`. A dot product has no fixed order of addition, and needs that.
    """

    trees: Sequence[Tree]
    inputs: Sequence[Input]
    single: bool = False  # added in float32
    terms: Sequence[Term] = ()

    @property
    def total(self) -> Node:
        return variable(self)


@dataclass(frozen=True)
class Scores:
    """A model as formulas whose variables are `TreeSum`s.

    Each operation must keep or reverse order: sums, differences, min, max, exp, log, sigmoid, monotone curves, and
    products with constants. `Node.within` covers what the library rounds differently. Where that leaves the verdict
    open, the search asks the model itself.
    """

    output: Node  # P(desired), or the prediction of a model that gives scores
    # At least 0 where the model's own predict gives the desired class. Stored trees cannot ask the model about exactly
    # 0, and give that to the first class, so a library that breaks ties otherwise needs `ties_to`.
    margin: Node
    raw: Node  # the score before the link, a weighted total of sums. Higher is better. Reasons divide it up
    # For a model without probabilities whose steps refuse some numbers: at least 0 where it gives a result at all.
    gate: Node | None = None


@dataclass(frozen=True)
class Outputs:
    """A model as its reader gives it: one `Scores` for each class, and what a wrapper around it may need."""

    classes: Sequence[Scores]
    decisions: Sequence[Node] = ()  # its decision_function, where it has one
    single: bool = False  # its outputs are float32


def regression(prediction: Node, raw: Node | None = None, single: bool = False) -> Outputs:
    """For a model that gives scores. `raw` is what a link function, if there is one, makes the prediction from."""
    return Outputs([Scores(prediction, prediction, raw or prediction)], single=single)


def log_linked(total: Node, single: bool = False) -> Outputs:
    """For a regressor that predicts exp(total). A tolerance on the total is a relative one on the prediction."""
    return regression(apply(Op.EXP, total.within(FLOAT32_ROUNDING if single else FLOAT64_ROUNDING)), total, single)


def binary_scores(logit: Node, desired: int, rounding: float) -> Scores:
    """For a model whose second class has the probability sigmoid(logit)."""
    raw = logit if desired == 1 else -logit
    probability = apply(Op.SIGMOID, raw).within(rounding)
    return Scores(probability, probability - 0.5, raw)


def softmax_scores(logits: Sequence[Node], desired: int, rounding: float) -> Scores:
    differences = [logits[desired] - logit for at, logit in enumerate(logits) if at != desired]
    odds_against = reduce_with(Op.ADD, [apply(Op.EXP, -difference) for difference in differences])
    probability = apply(Op.SIGMOID, -apply(Op.LOG, odds_against)).within(rounding * len(logits) / 2)
    return Scores(
        probability,
        reduce_with(Op.MIN, differences).within(rounding * len(logits)),
        reduce_with(Op.ADD, differences) / len(differences),
    )


def linked(logits: Sequence[Node], rounding: float = FLOAT64_ROUNDING) -> list[Scores]:
    """Each class's scores under the usual link: sigmoid for one logit, and softmax for several."""
    if len(logits) == 1:
        return [binary_scores(logits[0], desired, rounding) for desired in (0, 1)]
    return [softmax_scores(logits, desired, rounding) for desired in range(len(logits))]


def one_versus_all(logits: Sequence[Node]) -> list[Scores]:
    """For a model with a sigmoid for each class, whose probabilities need not add up to 1."""
    return highest_wins([apply(Op.SIGMOID, logit).within(FLOAT64_ROUNDING) for logit in logits], logits)


def highest_wins(probabilities: Sequence[Node], raws: Sequence[Node]) -> list[Scores]:
    """For a model that predicts the most probable class, and the first of them in a tie. `raws` are as `Scores.raw`."""
    scores = []
    for desired, (own, raw) in enumerate(zip(probabilities, raws, strict=True)):
        differences = [
            own - other - STRICTLY * (at < desired) for at, other in enumerate(probabilities) if at != desired
        ]
        scores.append(Scores(own, reduce_with(Op.MIN, differences), raw))
    return scores


def ties_to(winner: int, classes: Sequence[Scores]) -> list[Scores]:
    """The scores of two classes, of which `winner` is predicted where both margins are 0."""
    return [replace(x, margin=x.margin + (STRICTLY if at == winner else -STRICTLY)) for at, x in enumerate(classes)]


def gated(scores: Scores, gates: Sequence[Input], are_probabilities: bool) -> Scores:
    """The scores where every gate reads 0. Where one reads 1, the row is refused, and any probability is 0."""
    left, right, leaves = np.array([1, LEAF, LEAF]), np.array([2, LEAF, LEAF]), np.array([0.0, 0.0, -2.0])
    stumps = [Tree(left, right, np.full(3, at), np.full(3, 0.5), left > 0, leaves) for at in range(len(gates))]
    guard = TreeSum(stumps, gates).total
    if not are_probabilities:  # no score is too low and too high at once
        return replace(scores, gate=guard + 1.0)
    ceiling = apply(Op.MAX, guard + 2.0, 0.0)
    # `replace` keeps the type, in which a calibrated probability says how it meets a cutoff.
    probability = replace(scores.output, op=Op.MIN, operands=(scores.output, ceiling), data=None)
    return Scores(probability, apply(Op.MIN, scores.margin, guard + 1.0), scores.raw)


def look_up(table: Floats, levels: Floats) -> Floats:
    """The entry for each level. The last entry is for missing."""
    return table[np.nan_to_num(levels, nan=-1).astype(np.intp)]


def set_bits(words: Any) -> list[int]:
    """The members of a bit set made of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, dtype="<u4").view(np.uint8), bitorder="little")).tolist()


def first_above_float32(thresholds: Any) -> Floats:
    """The lowest float64 that is above each threshold once it is rounded to float32."""
    return first_reaching_float32(np.nextafter(np.asarray(thresholds, dtype=np.float64), np.inf))


def first_reaching_float32(thresholds: Any) -> Floats:
    return first_reaching(thresholds, "float32")


def first_reaching(thresholds: Any, dtype: str) -> Floats:
    """The lowest float64 that is at least each threshold once it is rounded to a shorter float."""
    thresholds = np.asarray(thresholds, dtype=np.float64)
    with np.errstate(over="ignore", invalid="ignore"):
        above, infinity = thresholds.astype(dtype), np.array(np.inf, dtype=dtype)
        above = np.where(above < thresholds, np.nextafter(above, infinity), above)
        halfway = (above.astype(np.float64) + np.nextafter(above, -infinity)) / 2
        return np.asarray(np.where(halfway.astype(dtype) == above, halfway, np.nextafter(halfway, np.inf)))


def rounding_to(code: float) -> tuple[float, float]:
    """The closed interval of float64 values that equal `code` in float32."""
    single = np.float32(code)
    low, past = first_reaching_float32([single, np.nextafter(single, np.float32(np.inf))])
    return float(low), float(np.nextafter(past, -np.inf))
