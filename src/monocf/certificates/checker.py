"""Check monocf's certificates against a model's file, with nothing but Python's standard library.

    python checker.py CERTIFICATE... --model MODEL [--terms FINGERPRINT] [--scores ROWS.csv] [--time-limit SECONDS]

A certificate claims that an answer is the cheapest that is accepted, or that there is none. Its proof splits the
allowed changes into boxes, and says why each box holds no accepted point that is cheaper. `check` replays those steps.

The model and the certificate's terms become one graph, whose nodes are evaluated on intervals. Rounding keeps order, so
the library's own arithmetic on the ends of intervals bounds what it gets anywhere between them. Costs, limits and
policy are exact fractions, and the Lagrangian bound is added in whole numbers.

In this order: the replay, the graph, the terms, the variables, the bounds on sums, the models' files, and the report.
"""

import argparse
import ast
import csv
import hashlib
import io
import json
import math
import re
import struct
import sys
import time
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache, lru_cache, partial, reduce
from itertools import accumulate, count, pairwise
from pathlib import Path
from statistics import NormalDist
from typing import Any, NamedTuple

FORMATS, GRAPH_FORMAT = ("monocf certificate 1", "monocf certificate 2"), "monocf graph 1"
MAX_BYTES, MAX_DEPTH, MAX_ITEMS, MAX_LEVELS, MAX_TEXT = 16 << 20, 1000, 5000, 100_000, 10_000  # of a certificate
MAX_MODEL_BYTES, MAX_TREES = 256 << 20, 100_000
TIME_LIMIT = 60.0  # seconds for one certificate

# The allowances for rounding. The first two count against a certificate, so that a close call is rejected.
PROBABILITY_ALLOWANCE = {"f": 2e-7, "d": 1e-14}  # the library's exp, in float32 and float64
INTERCEPT_ALLOWANCE = 2.0**-22  # relative: XGBoost's log of its base score
COST_ALLOWANCE = Fraction("1e-9")  # relative: costs that are this close tie
MOVE_ALLOWANCE = Fraction(1, 2**50)  # relative: a move may pass max_move by this much
SCORE_ALLOWANCE = 2e-6  # between a graph and recorded scores. It is relative for those above 1
WIDEST_SCORE = 1e-4  # likewise: a row that the graph scores no more exactly than this does not count as agreeing
BUDGET = 2**62  # costs are counted in whole parts of the answer's cost, rounded down
SCALE = 2**40  # the Lagrangian bound counts scores in whole parts of 1, rounded up

NUMBER, LEVEL, AMOUNT = (int, float), (int, float, str, bool), (int, float, str)
COLUMN = {"name": str, "precision?": str, "levels?": [LEVEL], "ranked?": int, "coding?": [LEVEL]}
COLUMN |= {"missing?": [LEVEL], "read_as_missing?": [LEVEL], "needed?": bool}
LIMIT = {"change": str, "values?": [LEVEL], "step?": NUMBER, "min?": AMOUNT, "max?": AMOUNT, "max_move?": AMOUNT}
LIMIT |= {"max_percent?": NUMBER, "weight": NUMBER, "scale": NUMBER, "supply?": NUMBER}
TERMS = {"columns": [COLUMN], "limits": {str: LIMIT}, "max_changes?": int, "require": {str: str}, "rounds?": int}
TERMS |= {"class?": int, "at_least?": AMOUNT, "at_most?": AMOUNT, "margin": NUMBER, "also?": [str], "rules?": [str]}
TERMS |= {"derived?": {str: str}, "one_hot?": {str: [str]}, "moves?": {str: {str: NUMBER}}, "logic?": str}
TERMS |= {"slips?": {str: [AMOUNT]}}
CERTIFICATE = {"format": str, "id": str, "terms": TERMS, "row": {str: (*LEVEL, type(None))}, "proof": list}
CERTIFICATE |= {"answer?": {"changes": {str: LEVEL}, "cost": NUMBER}, "sums?": list, "computed?": list, "cuts?": list}
UNLIMITED = {"min": -math.inf, "max": math.inf, "max_move": math.inf}
DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?"
TINY, HUGE, DIGITS = math.ulp(0.0), sys.float_info.max, Context(prec=60)

Box = list[tuple[int, int]]  # for each mutable feature, the first and last position of its values
Interval = tuple[Any, Any, bool]  # the lowest and the highest value, and whether it may be missing
MISSING: Interval = (math.inf, -math.inf, True)
Values = dict["Node", Interval]  # a node that is left out has its value for the row as it is
Piece = tuple[int, int, int]  # a cell of a variable, and the first and last of its positions that lie in a box


class Rejected(Exception):
    """The certificate proves nothing."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Rejected(otherwise)


@contextmanager
def or_rejected() -> Iterator[None]:
    """Whatever goes wrong, such as a name or a number that refers to nothing, nothing has been proved."""
    try:
        yield
    except Exception as error:
        raise Rejected(why(error)) from error


# The replay


@or_rejected()
def check(certificate: Any, model: "Model", time_limit: float = TIME_LIMIT) -> None:
    """Return only if the certificate's claim is true of the model."""
    deadline = time.monotonic() + time_limit

    def keep_time() -> None:
        if time.monotonic() > deadline:
            raise Rejected(f"checking it takes over {time_limit:g} s. --time-limit allows more")

    space = Space(Claim(certificate, model, keep_time), certificate)
    boxes: list[Box | None] = [space.whole]
    for number, step in enumerate(certificate["proof"]):
        keep_time()
        need(boxes, "the proof goes on after its last box")
        box = space.claim.trimmed(boxes.pop())
        if step in ("score", "requirement") or type(step) is dict:
            need(box is None or space.rules_out(box, step), f"step {number} does not rule out its box")
        else:
            at, position = space.cut(step) if type(step) is int else step
            need(type(at) is type(position) is int and 0 <= at < len(space.features), f"step {number} is not a step")
            boxes += [part_of(box, at, position, math.inf), part_of(box, at, -math.inf, position - 1)]
            need(len(boxes) <= MAX_DEPTH, f"the proof is over {MAX_DEPTH} splits deep")
    need(not boxes, "the proof leaves out part of the allowed changes")


def part_of(box: Box | None, at: int, low: Any, high: Any) -> Box | None:
    """None stands for a box without points."""
    if box is None or (ends := (max(box[at][0], low), min(box[at][1], high)))[0] > ends[1]:
        return None
    return [*box[:at], ends, *box[at + 1 :]]


class Claim:
    """All that a certificate says but its proof. Building one checks the row's refusal, and the answer."""

    @or_rejected()
    def __init__(self, certificate: Any, model: "Model", keep_time: Callable[[], None] = lambda: None) -> None:
        need(type(certificate) is dict and certificate.get("format") in FORMATS, f"its format is not {FORMATS[-1]!r}")
        conform(certificate, CERTIFICATE, "the certificate")
        terms, self.keep_time = certificate["terms"], keep_time
        self.table = table = Table(terms, certificate["row"], keep_time)
        table.outputs, gates, model_nodes = model.build(table, terms)
        self.features = []
        for column in (column for column in table.columns.values() if column.name in terms["limits"]):
            # Format 1 puts all other categories after the row's own, where they have no order.
            self.features.append(Feature(column, terms["limits"][column.name], table, certificate["format"]))
            keep_time()
        self.cap = min(terms.get("max_changes", math.inf), len(self.features))
        need(self.cap >= 0 and terms["margin"] >= 0, "max_changes or margin is negative")

        main = "probability" if "class" in terms else "score"
        valid = [*self._passes(main, terms), *map(table.truth, terms["require"].values())]
        valid += [gate for name in (main, *table.outputs_read) for gate in gates.get(name, [])]
        valid += [table.is_filled(x.name) for x in table.columns.values() if x.terms.get("needed")]
        need(any(fails(node.own) for node in valid), "the row is accepted as it is, or rounding decides that")
        # What follows narrows only the advice.
        for name in terms.get("also", []):
            has_test = name.endswith("predicted") or terms.keys() & {"at_least", "at_most"}
            need(has_test, f"there is no threshold for {name!r} to pass")
            valid += [*gates.get(name, []), *self._passes(name, terms)]
        if terms["margin"]:
            valid += self._passes(main, terms, exact(terms["margin"]))
        self.conditions = [*valid, *(x for rule in terms.get("rules", []) for x in table.keeps(rule))]
        self.model_nodes = list(model_nodes)  # and then the same after each slip
        for name, amount in ((name, x) for name, amounts in terms.get("slips", {}).items() for x in amounts):
            keep_time()
            swaps = with_copies(table.slipped(name, amount), valid)
            self.conditions += [swaps[node] for node in valid if node in swaps]
            self.model_nodes += [swaps.get(node, node) for node in model_nodes]
        self.nodes = ancestors(self.conditions)
        if "answer" in certificate:
            self._take(certificate["answer"]["changes"], exact(certificate["answer"]["cost"]))

    def _passes(self, name: str, terms: Any, margin: Any = 0) -> list["Node"]:
        """The conditions on one of the model's outputs."""
        outputs, ends = self.table.outputs, {x: terms[x] for x in ("at_least", "at_most") if x in terms}
        if name.endswith("predicted") or not (ends or margin):
            return [outputs[name if name.endswith("predicted") else "predicted"]]
        score, conditions = Node("exact", outputs[name]), []
        for end, given in (ends or {"at_least": 0.5}).items():
            threshold = self.table.amount(given)
            if end == "at_most":
                conditions.append(Node("at_most", score, Node("subtract", threshold, constant(margin))))
                continue
            threshold = Node("add", threshold, constant(margin))
            if margin and "class" in terms:  # no margin asks for more than certainty
                threshold = Node("min", threshold, constant(1))
            conditions.append(Node("at_most", threshold, score))
        return conditions

    def _take(self, changes: dict[str, Any], stated: Fraction) -> None:
        mutable = {feature.column.name for feature in self.features}
        need(changes and changes.keys() <= mutable and len(changes) <= self.cap, "the answer changes what it may not")
        positions = [x.position(changes[x.column.name]) if x.column.name in changes else 0 for x in self.features]
        cost = sum(feature.cost(at) for feature, at in zip(self.features, positions, strict=True))
        need(abs(cost - stated) <= cost * COST_ALLOWANCE, f"the answer costs {float(cost):.12g}, not what is stated")
        values: Values = {}
        per_cost = BUDGET / (cost * (1 - COST_ALLOWANCE))
        for feature, at in zip(self.features, positions, strict=True):
            values |= feature.inputs(at, at) if at else {}
            feature.per_cost = per_cost
        evaluate(self.nodes, values)
        results = [values.get(node, node.own) for node in self.conditions]
        need(not any(map(fails, results)), "the answer is refused, or breaks a rule")
        need(all(map(holds, results)), "the answer is within the allowance for rounding of the threshold")

    def trimmed(self, box: Box | None) -> Box | None:
        """The box without values that would take one change too many, or cost as much as the answer."""
        if box is None:
            return None
        nearest = [nearest_in(*ends) for ends in box]
        parts = BUDGET - sum(feature.parts(at) for feature, at in zip(self.features, nearest, strict=True))
        changes = self.cap - len(box) + nearest.count(0)
        if parts <= 0 or changes < 0:
            return None
        return [
            feature.within(*ends, feature.parts(at) + parts) if changes or at else (0, 0)
            for feature, ends, at in zip(self.features, box, nearest, strict=True)
        ]


def nearest_in(low: int, high: int) -> int:
    return low if low > 0 else min(high, 0)


def fails(truth: Interval) -> bool:
    return bool(truth[1] < 1)


def holds(truth: Interval) -> bool:
    return truth[0] >= 1 and not truth[2]


# The graph


class Node:
    """An operation on earlier nodes. `own` is its value for the row as it is. True is 1, and false is 0."""

    numbers = count()

    def __init__(self, op: str, *operands: "Node", data: Any = None) -> None:
        self.op, self.operands, self.data, self.number = op, operands, data, next(self.numbers)
        self.own: Interval = apply(op, data, [x.own for x in operands]) if operands else data


def constant(value: Any) -> Node:
    return Node("constant", data=exactly(value))


def negative(node: Node) -> Node:
    return Node("multiply", node, constant(-1))


def exactly(value: Any) -> Interval:
    return MISSING if value is None else (value, value, False)


def hull(intervals: Iterable[Interval]) -> Interval:
    lows, highs, missing = zip((math.inf, -math.inf, False), *intervals, strict=True)
    return min(lows), max(highs), any(missing)


def ancestors(roots: Iterable[Node]) -> list[Node]:
    """The roots and all that they read, each after its operands."""
    seen, waiting = set(), list(roots)
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            waiting += node.operands
    return sorted(seen, key=lambda node: node.number)


def evaluate(nodes: Iterable[Node], values: Values) -> Values:
    """Add the nodes that follow from `values` to it."""
    for node in nodes:
        if node not in values and any(x in values for x in node.operands):
            values[node] = apply(node.op, node.data, [values.get(x, x.own) for x in node.operands])
    return values


def with_copies(swaps: dict[Node, Node], roots: Iterable[Node]) -> dict[Node, Node]:
    """`swaps` gives some nodes a replacement. Add one for each node that follows from those, up to the roots."""
    for node in ancestors(roots):
        if node not in swaps and any(x in swaps for x in node.operands):
            swaps[node] = Node(node.op, *(swaps.get(x, x) for x in node.operands), data=node.data)
    return swaps


def apply(op: str, data: Any, operands: list[Interval]) -> Interval:
    """An interval that holds the result for any values of the operands. An overflow counts as missing."""
    low, high, missing = _choose(op, data, operands) if op in TAKE_MISSING else _compute(op, data, operands)
    most = WHOLE_HUGE if type(low) is Fraction else HUGE  # a fraction is slow to compare with a float
    if -most <= low <= high <= most:
        return low, high, missing
    return MISSING if low > most or high < -most else (max(low, -HUGE), min(high, HUGE), True)


WHOLE_HUGE = int(HUGE)
TAKE_MISSING = {"is_missing", "fill", "select", "lookup", "sum", "trees"}
RISING: dict[str, Callable[[Any], Any]] = {
    "exp": lambda x: _precisely(math.exp, DIGITS.exp, min(x, 700)),
    "log": lambda x: _precisely(math.log, DIGITS.ln, max(x, TINY)),
    "sqrt": lambda x: _precisely(math.sqrt, DIGITS.sqrt, max(x, 0)),
    "settled": lambda x: Fraction(f"{float(round(x, 40)):.15g}") if abs(x) < 1e15 else x,
    "atan": math.atan,
    "sigmoid": lambda x: 1 / (1 + math.exp(min(-x, 709))),
    "probit": lambda x: NormalDist().inv_cdf(max(min(x, 1 - x), 1e-300)) * (1 if x <= 0.5 else -1),
    "floor": lambda x: type(x)(math.floor(x)),
    "round": lambda x: type(x)(round(x)),
    "decimal": lambda x: float(f"{float(x):.15g}"),
    "exact": lambda x: exact(x) if abs(x) < math.inf else x,
    "single": lambda x: single(x),
    "half": lambda x: struct.unpack("e", struct.pack("e", x))[0] if abs(x) < 65520 else x,
}


def _choose(op: str, data: Any, operands: list[Interval]) -> Interval:
    """The operations that can have a value where an operand is missing."""
    low, high, missing = operands[0]
    if op == "trees":
        forest: Forest = data
        return forest.add((min(x), max(x)) for x in forest.leaves_within(operands))
    if op == "sum":  # in order, and a missing part adds nothing
        low = high = 0
        for first, last, absent in operands:
            low, high = (low + min(first, 0), high + max(last, 0)) if absent else (low + first, high + last)
        return low, high, False
    if op == "is_missing":
        return int(low > high), int(missing), False
    if op == "fill":
        return hull([(low, high, False), operands[1]]) if missing else operands[0]
    if op == "select":
        options = zip(operands[1:], (low <= high and (low != 0 or high != 0), low <= 0 <= high), strict=True)
        return hull([*(option for option, is_open in options if is_open), (math.inf, -math.inf, missing)])
    edges, value_at = data  # a value below the first edge, one from each edge on, and at -1 one for a missing operand
    slots = [*range(bisect_right(edges, low), bisect_right(edges, high) + 1)] if low <= high else []
    return hull(exactly(value_at(slot)) for slot in ([*slots, -1] if missing else slots))


def _compute(op: str, data: Any, operands: list[Interval]) -> Interval:
    (a, b, missing), (c, d, also_missing) = operands[0], operands[-1]
    if a > b or c > d:
        return MISSING
    missing, tiny, kinds = missing or also_missing, TINY, (type(a), type(b), type(c), type(d))
    if Fraction in kinds and (float in kinds or op == "divide"):
        # Python would round a fraction that meets a float, such as the end of an unbounded quotient.
        a, b, c, d, tiny = map(Fraction, (a, b, c, d, tiny))  # type: ignore[assignment]
    match op:
        case "add":
            return a + c, b + d, missing
        case "subtract":
            return a - d, b - c, missing
        case "multiply":
            ends = [a * c, a * d, b * c, b * d]
        case "divide" if c == d == 0:
            return MISSING
        case "divide" if c < 0 < d:
            return -HUGE, HUGE, True
        case "divide":
            ends, missing = [x / y for x in (a, b) for y in (c or tiny, d or -tiny)], missing or not (c and d)
        case "power" if b < 0:
            return MISSING
        case "power":
            ends = [_precisely(math.pow, DIGITS.power, x, y) for x in (max(a, 0), b) for y in (c, d)]
            missing = missing or a < 0
        case "min":
            return min(a, c), min(b, d), missing
        case "max":
            return max(a, c), max(b, d), missing
        case "hull":
            return min(a, c), max(b, d), missing
        case "less":
            return int(b < c), int(a < d), missing
        case "at_most":
            return int(b <= c), int(a <= d), missing
        case "equal":
            return int(a == b == c == d), int(a <= d and c <= b), missing
        case "abs":
            return max(a, -b, 0), max(b, -a), missing
        case "tolerance":
            return a - data, b + data, missing
        case "missing_in":
            return MISSING if data[0] <= a and b <= data[1] else (a, b, missing or (a <= data[1] and data[0] <= b))
        case "code":  # the libraries differ on what category a fraction is
            need(a < b or a == int(a), f"the model takes {a} for a category")
            return math.floor(a), math.ceil(b), missing
        case "curve":  # its extremes lie at the ends, or on the knots between them
            first, last = bisect_right(data[0], a), bisect_right(data[0], b)
            ends = [_height(data, first, a), _height(data, last, b), *data[1][first:last]]
        case _:
            return RISING[op](a), RISING[op](b), missing
    return min(ends), max(ends), missing


def _precisely(in_floats: Callable[..., float], in_decimals: Callable[..., Decimal], *operands: Any) -> Any:
    """A function of floats gives a float, and one of fractions has 60 digits."""
    try:
        result = in_floats(*operands)
    except (OverflowError, ValueError):  # a power that is too large, or one of 0 with an exponent below 0
        return math.inf
    if any(type(x) is not Fraction for x in operands) or not result or not all(operands):
        return result
    return Fraction(in_decimals(*(DIGITS.divide(x.numerator, x.denominator) for x in operands)))


def _height(knots: Sequence[Sequence[float]], after: int, x: float) -> float:
    xs, ys = knots
    if after in (0, len(xs)):
        return ys[max(after - 1, 0)]
    return ys[after - 1] + (ys[after] - ys[after - 1]) / (xs[after] - xs[after - 1]) * (x - xs[after - 1])


def lookup(operand: Node, edges: Sequence[float], values: Sequence[Any]) -> Node:
    return Node("lookup", operand, data=(edges, values.__getitem__))


def by_level(operand: Node, values: Sequence[Any]) -> Node:
    """A category is held as the position of its level. `values` has one for each, and a blank stays one."""
    return lookup(operand, range(1, len(values)), [*values, None])


class Split(NamedTuple):
    operand: int
    test: Any  # a value goes left if it is below this number, or in this set
    missing_left: bool

    def ways(self, value: Interval) -> tuple[bool, bool]:
        """Whether it may go left, and whether right."""
        low, high, missing = value
        if type(test := self.test) is frozenset:
            left = low in test if low == high else any(low <= member <= high for member in test)
            right = low < high or (low == high and not left)
        else:
            left, right = low <= high and low < test, low <= high and high >= test
        return left or (missing and self.missing_left), right or (missing and not self.missing_left)


class Forest:
    """Trees whose leaves are added in order, in float32 ("f") or float64 ("d"), to a start that lies in an interval.

    A tree is a list, the root first, of leaves' values and of a `Split` with the places of its two children.
    """

    def __init__(self, trees: list[list[Any]], width: int, precision: str, start: Sequence[float] = (0, 0)) -> None:
        need(len(trees) <= MAX_TREES, f"it has over {MAX_TREES:,} trees")
        self.trees, self.precision, self.start = trees, precision, array(precision, start)
        edges: list[set[float]] = [set() for _ in range(width)]
        size = max(map(abs, self.start))
        for tree in trees:
            unseen, waiting, largest = dict(enumerate(tree)), [0], 0.0
            while waiting:
                if isinstance(node := unseen.pop(waiting.pop() % len(tree)), tuple):
                    (operand, test, _), *children = node
                    need(0 <= operand < width and test == test, "it has an impossible split")
                    edges[operand] |= {*test, *map(after, test)} if isinstance(test, frozenset) else {test}
                    waiting += children
                else:
                    need(abs(node) < 1e30, "a leaf is not a finite number")
                    largest = max(largest, abs(node))
            size += largest
        self.size, self.edges = size, list(map(sorted, edges))  # by operand: where some split changes its outcome
        # How far the library's sum can be from the exact one. Each addition is off by at most half a last place.
        self.error = 1.01 * len(trees) * size * (2.0**-24 if precision == "f" else 2.0**-53)

    def leaves_within(self, operands: list[Interval]) -> Iterator[list[float]]:
        for tree in self.trees:
            leaves, waiting = [], [0]
            while waiting:
                node = tree[waiting.pop()]
                while type(node) is tuple:
                    split, left, right = node
                    goes_left, goes_right = split.ways(operands[split.operand])
                    if goes_left and goes_right:
                        waiting.append(right)
                    node = tree[left if goes_left else right]
                leaves.append(node)
            yield leaves

    def add(self, leaves: Iterable[tuple[float, float]]) -> Interval:
        """From each tree's lowest and highest leaf."""
        total = self.start[:]
        for low, high in leaves:
            total[0] += low
            total[1] += high
        return total[0], total[1], False


# The terms


class Column:
    """A column of the terms, and its cell in the row. `given` is its value before anything has followed from it."""

    def __init__(self, terms: Any, cell: Any) -> None:
        self.terms, self.name, self.cell, self.levels = terms, terms["name"], cell, terms.get("levels")
        self.ranks = {level: at for at, level in enumerate(self.levels or [])}
        self.nominal = self.levels is not None and not terms.get("ranked")
        self.stuck = {None, *terms.get("missing", []), *terms.get("read_as_missing", [])}  # never left, nor proposed
        if self.levels is None:
            are_numbers = all(type(x) in NUMBER for x in {cell, *self.stuck} - {None})
            need(are_numbers and terms.keys().isdisjoint(["coding", "ranked"]), f"{self.name!r} must hold numbers")
        else:
            need(len(self.ranks) == len(self.levels), f"{self.name!r} lists a category twice")
            need(cell is None or cell in self.ranks, f"the row's {self.name!r} is not one of its categories")
        self.given, self.changed = Node("cell", data=exactly(self.held(cell))), Node("changed", data=exactly(0))

    def held(self, cell: Any) -> Any:
        """A cell as the graph holds it."""
        return None if cell is None else float(cell if self.levels is None else self.ranks[cell])


class Comparison(NamedTuple):
    truth: Node
    slack: Node  # where it fails, minus the amount by which it does


class Junction(NamedTuple):
    truth: Node
    needs_all: bool
    parts: list[Any]


class Table:
    """The row's columns as nodes, with all that follows from a change, and formulas over them.

    Policy is read in exact fractions. What the model is given is worked out in float64, as the user's own code does.
    Nothing in a formula is run as Python.
    """

    TOKEN = re.compile(
        r"""\s*(?:(?P<symbol>(?:and|or|not)\b|[<>=!]=|\*\*|[-+*/<>(),\[\]])"""
        r"""|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<word>[^\W\d]\w*)"""
        r"""|`(?P<quoted>(?:[^`]|``)*)`|(?P<text>"[^"]*"|'[^']*')|(?P<other>\S))"""
    )

    def __init__(self, terms: Any, row: Any, keep_time: Callable[[], None]) -> None:
        need(sorted(x["name"] for x in terms["columns"]) == sorted(row), "its columns are not its row's")
        self.columns = {x["name"]: Column(x, row[x["name"]]) for x in terms["columns"]}
        self.derived, self.moves, self.mutable = terms.get("derived", {}), terms.get("moves", {}), terms["limits"]
        members = [
            (name, (group, at)) for group, own in terms.get("one_hot", {}).items() for at, name in enumerate(own)
        ]
        self.group_of, self.keep_time, self.outputs = dict(members), keep_time, dict[str, Node]()
        self.outputs_read: list[str] = []  # by formulas
        self.final, self.parse = cache(self._final), cache(self._parse)
        need(terms.get("logic", "SQL") == "SQL", "its logic is unknown")
        self.as_in_sql = "logic" in terms  # otherwise one missing input leaves a whole formula undefined
        followers = [*self.derived, *(name for name, _ in members)]
        moving = {*self.moves, *(name for targets in self.moves.values() for name in targets)}
        need({*self.mutable, *followers, *moving} <= row.keys(), "its terms name a column that its row lacks")
        need(len({*followers} - {*self.mutable, *moving}) == len(followers), "a column is defined twice")
        need(all(self.columns[x].levels is None for x in (*moving, *self.derived)), "a category is derived, or moved")
        need(not any(self.moves.keys() & targets for targets in self.moves.values()), "an action is itself moved")
        for group, own in terms.get("one_hot", {}).items():
            need(self.columns[group].levels[: len(own)] == own, f"the categories of {group!r} are not its columns")

    def _final(self, name: str, is_exact: bool) -> Node:
        """A column's value once the changes have had their effect."""
        column, as_number = self.columns[name], exact if is_exact else float
        value = Node("exact", column.given) if is_exact else column.given
        if name in self.group_of:
            group, at = self.columns[self.group_of[name][0]], self.group_of[name][1]
            member = by_level(group.given, [as_number(column.held(int(x == at))) for x in range(len(group.levels))])
            need(member.own == value.own, f"the row's {name!r} contradicts its {group.name!r}")
            return member
        if name in self.derived:
            # The row's own cell, which may be rounded, stays until a column that it follows changes.
            fresh = self._value(self.parse(self.derived[name]), is_exact, is_derived=True)
            read = set(ancestors([fresh]))
            flags = [x.changed for x in self.columns.values() if x.given in read]
            return Node("select", reduce(partial(Node, "max"), flags), fresh, value) if flags else value
        if name in self.moves:
            return Node("add", value, constant(0))  # a node of its own, so that a proof can price it
        for action in (x for x in self.columns.values() if name in self.moves.get(x.name, ())):
            if action.cell is not None and column.cell not in column.terms.get("missing", []):
                distance = Node("subtract", self.final(action.name, is_exact), constant(as_number(action.cell)))
                value = moved(value, distance, self.moves[action.name][name], is_exact)
        return value

    def slipped(self, name: str, amount: Any) -> dict[Node, Node]:
        """What the nodes of a column become where it is off by an amount, and those of the columns that it moves."""
        column, targets, value = self.columns[name], self.moves.get(name, {}), self.final(name, False)
        need(not (column.nominal or name in self.derived or name in self.group_of), f"{name!r} cannot slip")
        if column.levels is not None:  # it stops at the end of its scale
            scale = [
                x for x in range(column.terms["ranked"]) if column.levels[x] not in column.terms.get("missing", [])
            ]
            ends = {x: scale[min(max(at + amount, 0), len(scale) - 1)] for at, x in enumerate(scale)}
            off = by_level(value, [float(ends.get(x, x)) for x in range(len(column.levels))])
        elif isinstance(amount, str):
            need(re.fullmatch(f"{DECIMAL}%", amount), f"the slip {amount!r} is no percentage")
            off = Node("decimal", Node("multiply", value, constant(1 + float(amount[:-1]) / 100)))
        else:
            off = Node("decimal", Node("add", value, constant(float(amount))))
        # Derived columns are worked out afresh, as after a change.
        swaps = {self.columns[x].changed: constant(1) for x in (name, *targets)}

        def swap(name: str, is_exact: bool, new: Node) -> Node:
            """A blank or a missing code stays as it is. Returns how far the column goes."""
            old = self.final(name, is_exact)
            swaps[old] = Node("select", self.is_filled(name), new, old)
            return Node("fill", Node("subtract", swaps[old], old), constant(0))

        for is_exact in (False, True):
            distance = swap(name, is_exact, Node("exact", off) if is_exact else off)
            for target, rate in targets.items():
                swap(target, is_exact, moved(self.final(target, is_exact), distance, rate, is_exact))
        return swaps

    def is_filled(self, name: str) -> Node:
        return Node("equal", Node("is_missing", self._read(name, False)), constant(0))

    def amount(self, given: Any) -> Node:
        """A number, or a formula's value to 15 digits."""
        if not isinstance(given, str):
            return constant(exact(given))
        return Node("exact", Node("decimal", self._value(self.parse(given), True)))

    def truth(self, source: str) -> Node:
        truth: Node = self._condition(self.parse(source), False).truth
        return truth

    def keeps(self, rule: str) -> Iterator[Node]:
        """The conditions for keeping a rule: what holds for the row goes on holding, and no breach gets deeper."""
        waiting = [self._condition(self.parse(rule), False)]
        while waiting:
            if isinstance(clause := waiting.pop(), Junction) and clause.needs_all:
                waiting += clause.parts
                continue
            parts = [clause]
            while parts:
                if isinstance(part := parts.pop(), Junction):
                    parts += part.parts
                    continue
                standing = Node("select", part.truth, constant(1), Node("min", part.slack, constant(0)))
                standing = Node("select", clause.truth, constant(2), standing)
                if standing.own == MISSING:  # what is undefined may stay so, or come to hold
                    yield Node("fill", Node("at_most", constant(1), standing), constant(1))
                else:
                    need(standing.own == exactly(standing.own[0]), "rounding decides whether the row keeps a rule")
                    yield Node("at_most", constant(standing.own[0]), standing)

    def _parse(self, source: str) -> Any:
        """Python's parser finds the structure. It sees only symbols, and a stand-in for each name, number and text."""
        words, atoms = ["("], dict[str, Any]()
        for match in self.TOKEN.finditer(source):
            kind, text = str(match.lastgroup), match[str(match.lastgroup)]
            need(kind != "other", f"{text!r} is unknown")
            last = words[-2] if text == "in" and words[-1] == "not" else words[-1]
            if kind == "symbol" or (
                kind == "word" and text in ("if", "else", "in") and (last in atoms or last in ")]")
            ):
                words.append(text)
                continue
            words.append(f"x{len(words)}")
            name = text.replace("``", "`") if kind == "quoted" else text
            atoms[words[-1]] = float(text) if kind == "number" else [text[1:-1]] if kind == "text" else name
        tree = ast.parse(" ".join(words[1:]), mode="eval").body
        for part in ast.walk(tree):
            if isinstance(part, ast.Name):
                part.id = atoms[part.id]
        return tree

    def _read(self, name: str, is_exact: bool) -> Node:
        """A column, as the position of its level if it has levels, or else one of the model's outputs."""
        if name not in self.columns:
            need(name in self.outputs and is_exact, f"{name!r} is unknown")
            self.outputs_read.append(name)
            return Node("exact", self.outputs[name])
        column, value = self.columns[name], self.final(name, is_exact)
        for code in column.terms.get("missing", []) if self.as_in_sql else column.stuck - {None}:
            if column.levels is None or code in column.ranks:
                held = exact(column.held(code)) if is_exact else column.held(code)
                value = Node("missing_in", value, data=(held, held))
        return value

    def _value(self, tree: Any, is_exact: bool, is_derived: bool = False) -> Node:
        self.keep_time()
        of, as_number = partial(self._value, is_exact=is_exact, is_derived=is_derived), exact if is_exact else float

        def at_a_jump(node: Node) -> Node:
            return self._settled(node) if is_exact else node

        def as_read(node: Node) -> Node:
            return Node("exact", node) if is_exact else node

        match tree:
            case ast.Name(float(number)):
                return constant(as_number(number))
            case ast.Name(str(name)):
                levels = self.columns[name].levels if name in self.columns else None
                value = self._read(name, is_exact)
                return value if levels is None else by_level(value, [as_number(level + 0) for level in levels])
            case ast.UnaryOp(ast.UAdd() | ast.USub() as way, operand):
                return of(operand) if isinstance(way, ast.UAdd) else negative(of(operand))
            case ast.BinOp(left, ast.Pow(), right):
                # A base below 0 takes whole exponents only. The fraction of half the exponent tells even from odd.
                base, exponent = of(left), of(right)
                half = Node("divide", exponent, constant(as_number(2)))
                fraction = Node("subtract", half, Node("floor", half))
                sign = lookup(fraction, [TINY, 0.5, after(0.5)], [1, None, -1, None, None])
                sign = Node("select", Node("less", base, constant(0)), sign, constant(1))
                return as_read(Node("multiply", Node("power", Node("abs", base), exponent), sign))
            case ast.BinOp(left, op, right):
                names = {ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide"}
                return Node(names[type(op)], of(left), of(right))
            case ast.IfExp(test, first, second) if not self._is_condition(tree):
                return Node("select", self._condition(test, False).truth, of(first), of(second))
            case ast.Call(ast.Name("min" | "max" as name), [_, _, *_] as operands, []):
                return reduce(partial(Node, name), map(of, operands))
            case ast.Call(ast.Name("abs"), [operand], []):
                return Node("abs", of(operand))
            case ast.Call(ast.Name("log" | "exp" | "sqrt" as name), [operand], []):
                undefined = {"log": (-math.inf, 0), "exp": (after(700), math.inf), "sqrt": (-math.inf, -TINY)}[name]
                return as_read(Node(name, Node("missing_in", of(operand), data=undefined)))
            case ast.Call(ast.Name("floor" | "ceil" | "round"), _, []) if is_exact and is_derived:
                return Node("exact", self._value(tree, False, True))  # the user's own float64 decides a jump
            case ast.Call(ast.Name("floor" | "round" as name), [operand], []):
                return Node(name, at_a_jump(of(operand)))
            case ast.Call(ast.Name("ceil"), [operand], []):
                return negative(Node("floor", at_a_jump(negative(of(operand)))))
            case ast.Call(ast.Name("round"), [operand, places], []):
                digits = of(places).own[0]
                need(digits in range(-15, 16), "round takes a whole number of digits")
                scale, ops = constant(as_number(10 ** abs(int(digits)))), ["multiply", "divide"]
                there, back = ops if digits > 0 else reversed(ops)
                return Node(back, Node("round", at_a_jump(Node(there, of(operand), scale))), scale)
        truth: Node = self._condition(tree, False).truth
        return as_read(truth)

    def _is_condition(self, tree: Any) -> bool:
        match tree:
            case ast.IfExp(_, first, second):
                return self._is_condition(first) and self._is_condition(second)
            case ast.Compare() | ast.BoolOp() | ast.UnaryOp(ast.Not()) | ast.Call(ast.Name("missing")):
                return True
        return False

    def _condition(self, tree: Any, negated: bool) -> Any:
        """A `Comparison` or a `Junction`. A `not` is carried down to the comparisons, by De Morgan's laws."""
        self.keep_time()

        def join(needs_all: bool, parts: list[Any]) -> Any:
            return parts[0] if len(parts) == 1 else self._join(needs_all != negated, parts)

        match tree:
            case ast.UnaryOp(ast.Not(), operand):
                return self._condition(operand, not negated)
            case ast.BoolOp(op, operands):
                return join(isinstance(op, ast.And), [self._condition(x, negated) for x in operands])
            case ast.IfExp(test, first, second):
                clauses = [ast.UnaryOp(ast.Not(), test), first], [test, second]
                return self._condition(ast.BoolOp(ast.And(), [ast.BoolOp(ast.Or(), x) for x in clauses]), negated)
            case ast.Compare(left, [ast.NotIn()], listed):
                return self._condition(ast.Compare(left, [ast.In()], listed), not negated)
            case ast.Compare(left, [ast.In()], [listed]):
                options = listed.elts if isinstance(listed, ast.Tuple | ast.List) else [listed]
                return join(False, [self._compare(ast.Eq, left, x, negated) for x in options])
            case ast.Compare(left, ops, others):
                links = zip(ops, pairwise([left, *others]), strict=True)
                return join(True, [self._compare(type(op), *sides, negated) for op, sides in links])
            case ast.Call(ast.Name("missing"), [operand], []):
                column = self._column(operand)
                value = self._read(column.name, True) if column else self._value(operand, True)
                return Comparison(Node("equal", Node("is_missing", value), constant(int(not negated))), constant(0))
        raise Rejected("a formula cannot be read")

    def _join(self, needs_all: bool, parts: list[Any]) -> Junction:
        pick = partial(Node, "min" if needs_all else "max")
        truth = reduce(pick, (part.truth for part in parts))
        if self.as_in_sql:  # one false part settles an `and`, and one true part an `or`, though another is undefined
            known = reduce(pick, (Node("fill", part.truth, constant(int(needs_all))) for part in parts))
            truth = Node("select", known, *((truth, constant(0)) if needs_all else (constant(1), truth)))
        return Junction(truth, needs_all, parts)

    def _column(self, tree: Any) -> Column | None:
        return self.columns.get(tree.id) if isinstance(tree, ast.Name) and isinstance(tree.id, str) else None

    def _compare(self, op: Any, left: Any, right: Any, negated: bool) -> Comparison:
        columns = [column for side in (left, right) if (column := self._column(side))]
        texts = [side.id[0] if isinstance(getattr(side, "id", None), list) else None for side in (left, right)]
        if texts == [None, None]:
            first, second = self._value(left, True), self._value(right, True)
        else:  # a category, and one of its levels
            (column,) = columns
            first, second = (self._read(column.name, True) if x is None else constant(column.ranks[x]) for x in texts)
        if (op in (ast.Gt, ast.GtE)) != negated:
            first, second = second, first
        sides, slack = map(self._settled, (first, second)), self._settled(Node("subtract", second, first))
        if op in (ast.Lt, ast.LtE, ast.Gt, ast.GtE):
            return Comparison(Node("less" if (op in (ast.Lt, ast.Gt)) != negated else "at_most", *sides), slack)
        need(op in (ast.Eq, ast.NotEq), "a formula cannot be read")
        if (op is ast.NotEq) != negated:
            return Comparison(Node("subtract", constant(1), Node("equal", *sides)), constant(0))
        has_distance = not any(column.nominal for column in columns)
        return Comparison(Node("equal", *sides), negative(Node("abs", slack)) if has_distance else constant(0))

    def _settled(self, node: Node) -> Node:
        """To 15 digits and 40 places, so that a cell of 0.30000000000000004 is 0.3, and a root squared is whole."""
        return Node("settled", node) if self.as_in_sql else node


def moved(value: Node, distance: Node, rate: float, is_exact: bool) -> Node:
    """A column, once an action that moves it has gone a distance."""
    simple = Fraction(rate).limit_denominator()  # no decimal is a rate such as 1 / 12
    as_read = float(rate) if not is_exact else simple if float(simple) == rate else exact(rate)
    return Node("add", value, Node("multiply", distance, constant(as_read)))


# The variables


class Variable:
    """Something that varies within a box. Its positions are divided into cells that no tree or lookup tells apart.

    A set of cells is a mask, with a bit for each. `nodes` are those that vary with this variable alone.
    """

    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.starts: list[int] = []  # the first position of each cell, and one past the last
        self.cells: list[Values] = []  # what its nodes are in each
        self.barred: set[int] = set()  # the cells in which a condition fails, whatever the other variables do
        self.over, self.pieces = lru_cache(20_000)(self._over), lru_cache(1000)(self._pieces)

    def inputs(self, first: int, last: int) -> Values:
        raise NotImplementedError

    def runs(self, span: Any) -> list[tuple[int, int]]:
        """The ranges of positions that it takes in a box."""
        return [span]

    def divide(self, starts: list[int], tests: list[Any], conditions: list[Node], keep_time: Any) -> None:
        """Halve each range between `starts` until it is a cell. A test is a node, and the edges that matter in it."""

        def slots(first: int, last: int) -> list[Any]:
            keep_time()
            values = self._over(first, last)
            return [
                None if low > high else (bisect_right(edges, low), bisect_right(edges, high), missing)
                for (low, high, missing), edges in ((values[node], edges) for node, edges in tests)
            ]

        for start, end in pairwise(starts):
            waiting, before = [(start, end - 1)], None
            while waiting:
                own = slots(*(ends := waiting.pop()))
                is_open = ends[0] < ends[1] and any(slot and (slot[0] < slot[1] or slot[2]) for slot in own)
                # Within a tolerance of an edge, each position is as open as the whole range, and halving is no use.
                if is_open and not (ends[1] - ends[0] > 64 and all(slots(end, end) == own for end in ends)):
                    waiting += [(sum(ends) // 2 + 1, ends[1]), (ends[0], sum(ends) // 2)]
                elif own != before or own != slots(self.starts[-1], ends[1]):  # else it joins the cell before
                    self.starts.append(ends[0])
                    before = own
        self.starts.append(starts[-1])
        self.cells = [self.over(first, end - 1) for first, end in pairwise(self.starts)]
        self.barred = {at for at, values in enumerate(self.cells) if any(fails(values[x]) for x in conditions)}

    def _over(self, first: int, last: int) -> Values:
        return evaluate(self.nodes, self.inputs(first, last))

    def _pieces(self, span: Any) -> tuple[int, list[Piece]]:
        """The cells that it takes in a box, as a mask and one by one."""
        starts, pieces = self.starts, list[Piece]()
        for low, high in self.runs(span):
            cells = range(max(bisect_right(starts, low) - 1, 0), min(bisect_right(starts, high), len(starts) - 1))
            pieces += [(x, max(low, starts[x]), min(high, starts[x + 1] - 1)) for x in cells if x not in self.barred]
        return reduce(int.__or__, (1 << cell for cell, _, _ in pieces), 0), pieces


class Computed(Variable):
    """A node that mixes columns, such as a ratio. Its positions count the floats, and then comes one for missing."""

    BLANK = 2**63

    def __init__(self, node: Node) -> None:
        super().__init__()
        self.node, self.top = node, 0  # of the numbers in any box. The positions from there to `BLANK` stand for it

    def inputs(self, first: int, last: int) -> Values:
        return {self.node: MISSING if first == self.BLANK else (self.float_at(first), self.float_at(last), False)}

    def runs(self, span: Any) -> list[tuple[int, int]]:
        low, high, missing = span
        need(Fraction not in (type(low), type(high)), "it takes points for a computed column")
        numbers = [(self.place(low), self.place(high))] if low <= high else []
        return [*numbers, (self.BLANK, self.BLANK)] if missing else numbers

    def boundary(self, edge: float | None) -> int:
        return self.BLANK if edge is None else self.place(edge)

    @staticmethod
    def place(number: float) -> int:
        size: int = struct.unpack("<q", struct.pack("<d", abs(number)))[0]
        return size if number >= 0 else -size

    def float_at(self, position: int) -> float:
        position = min(position, self.top)
        size: float = struct.unpack("<d", struct.pack("<q", abs(position)))[0]
        return size if position >= 0 else -size


class Feature(Variable):
    """A mutable column's allowed values in order, by position. The row's own is at 0, and costs grow from there."""

    def __init__(self, column: Column, limit: Any, table: Table, format: str) -> None:
        super().__init__()
        self.column, self.is_listed, name, own = column, "values" in limit, column.name, column.held(column.cell)
        sizes = [limit["weight"], limit["scale"], limit.get("step", 1), limit.get("supply", 1)]
        need(min(sizes) > 0, f"a limit of {name!r} is not positive")
        need(self.is_listed != ("step" in limit and column.levels is None), f"{name!r} needs values or a step")
        self.rate, self.per_cost = exact(limit["weight"]) / exact(limit["scale"]), Fraction(0)
        # A change that costs the same whatever its value.
        self.fee: Any = exact(limit.get("supply", 0)) if own is None else self.rate if column.nominal else None
        rises, falls = {"up": (True, False), "down": (False, True), "any": (True, True)}[limit["change"]]
        is_free = rises and falls and limit.keys().isdisjoint([*UNLIMITED, "max_percent"])
        need(is_free or not column.nominal, f"{name!r} has no order")
        ends = [table.amount(limit[key]).own if key in limit else exactly(x) for key, x in UNLIMITED.items()]
        need(all(end in (MISSING, exactly(end[0])) for end in ends), f"rounding decides a limit of {name!r}")
        low, high, reach = (None if end == MISSING else end[0] for end in ends)
        self.up = self.down = range(0)
        if None not in (low, high) and (column.cell not in column.stuck or (own is None and "supply" in limit)):
            indices, self.at = self._allowed(limit, low, high)
            if own is None or (column.nominal and format == FORMATS[0]):
                self.up = indices
            elif reach is not None and (column.nominal or column.levels is None or own < column.terms["ranked"]):
                below, above = bisect_left(indices, own, key=self.at), bisect_right(indices, own, key=self.at)
                first, last, own = 0, len(indices), exact(own)
                reach = min(reach, abs(own) * exact(limit["max_percent"]) / 100) if "max_percent" in limit else reach
                if reach < math.inf:
                    reach += (reach + abs(own)) * MOVE_ALLOWANCE
                    first = bisect_left(indices, own - reach, key=lambda index: exact(self.at(index)))
                    last = bisect_right(indices, own + reach, key=lambda index: exact(self.at(index)))
                self.down, self.up = range(first, below if falls else 0), range(above, last if rises else 0)
        self.positions = range(-len(self.down), len(self.up) + 1)
        self.value = lru_cache(20_000)(self._value)
        self.parts = lru_cache(20_000)(lambda position: math.floor(self.cost(position) * self.per_cost))

    def _allowed(self, limit: Any, low: Any, high: Any) -> tuple[range, Callable[[int], float]]:
        """The values from `low` to `high` but for missing codes, ascending: their indices, and each by its index."""
        if self.is_listed:
            values = sorted(map(self.column.held, set(limit["values"]) - self.column.stuck - {self.column.cell}))
            values = [value for value in values if low <= exact(value) <= high]
            return range(len(values)), values.__getitem__
        step = exact(limit["step"])
        first, last = math.ceil(low / step), math.floor(high / step)
        need(max(-first, last) < 2**52, f"the step of {self.column.name!r} is too fine")
        nearest = {code: round(exact(code) / step) for code in self.column.stuck - {None}}
        codes = sorted(n for code, n in nearest.items() if float(n * step) == code and first <= n <= last)
        skips = [n - first - earlier for earlier, n in enumerate(codes)]
        size, (top, bottom) = last - first + 1 - len(codes), step.as_integer_ratio()
        return range(size), lambda at: (first + at + bisect_right(skips, at)) * top / bottom

    def _value(self, position: int) -> Any:
        if not position:
            return self.column.held(self.column.cell)
        return self.at(self.up[position - 1] if position > 0 else self.down[position])

    def inputs(self, first: int, last: int) -> Values:
        """For positions on one side of 0, or 0 alone."""
        value = (self.value(first), self.value(last), False) if first else self.column.given.own
        return {self.column.given: value, self.column.changed: exactly(int(first != 0))}

    def boundary(self, value: float) -> int:
        """The position that starts the upper side, where this value is cut off from those nearer to the row's own."""
        if self.down and value < self.value(0):
            return bisect_right(range(-len(self.down), 0), value, key=self.value) - len(self.down)
        return 1 + bisect_left(range(1, len(self.up) + 1), value, key=self.value)

    def position(self, cell: Any) -> int:
        value = self.column.held(cell)
        found = self.boundary(value)
        found -= found <= 0
        allowed = found in self.positions and self.value(found) == value and (self.column.levels or cell == value)
        need(allowed, f"the answer's {self.column.name!r} is not an allowed value")
        return found

    def cost(self, position: int) -> Fraction:
        if not position or self.fee is not None:
            return Fraction(self.fee if position else 0)
        return self.rate * abs(exact(self.value(position)) - exact(self.value(0)))

    def within(self, low: int, high: int, parts: int) -> tuple[int, int]:
        """The positions that cost under so many parts of the budget."""
        if high > 0 and self.parts(high) >= parts:
            high = bisect_left(range(high), parts, key=self.parts) - 1
        if low < 0 and self.parts(low) >= parts:
            low = 1 - bisect_left(range(0, low, -1), parts, key=self.parts)
        return low, high


class Space:
    """The boxes within one claim's budget, and the two tests that rule one out."""

    def __init__(self, claim: Claim, certificate: Any) -> None:
        self.claim, self.features = claim, claim.features
        self.whole = claim.trimmed([(x.positions[0], x.positions[-1]) for x in self.features]) or []
        named = [
            claim.table.final(x, False) if type(x) is str else claim.model_nodes[x]
            for x in certificate.get("computed", [])
        ]
        self._find_owners(set(named))
        self._divide()
        self.trees = {x: Leaves(x, self.owner, claim.keep_time) for x in self.joint if x.op == "trees"}
        # What the proof's steps refer to by number.
        self.sums = [(claim.model_nodes[at], {1: 1, -1: -1}[sign]) for at, sign in certificate.get("sums", [])]
        need(all(node.op in ("sum", "trees") for node, _ in self.sums), "it bounds a node that is no sum")
        self.variables: dict[Any, Any] = {feature.column.name: feature for feature in self.features}
        self.variables |= {at: self.owner.get(node) for at, node in enumerate(named)}
        self.cuts, self.beyond = certificate.get("cuts", []), cache(self._beyond)
        self.hull, self.gain = lru_cache(5000)(self._hull), lru_cache(100_000)(self._gain)

    def _find_owners(self, named: set[Node]) -> None:
        """A node's owner is the one variable that it varies with, or None for several. A fixed node has no entry."""
        self.owner: dict[Node, Any] = {node: x for x in self.features for node in (x.column.given, x.column.changed)}
        self.joint: list[Node] = []  # the nodes that are worked out for each box
        split_on = {operand for node in self.claim.nodes if node.op == "trees" for operand in node.operands}
        for node in self.claim.nodes:
            if not (owners := {self.owner[x] for x in node.operands if x in self.owner}):
                continue
            owner = owners.pop() if len(owners) == 1 and node.op not in ("sum", "trees") else None
            if node in named or (owner is None and node in split_on):
                owner = Computed(node)
            elif owner is not None:
                owner.nodes.append(node)
            self.owner[node] = owner
            if not isinstance(owner, Feature):
                self.joint.append(node)
        read = {*self.claim.conditions, *(x for node in self.joint if node.op != "trees" for x in node.operands)}
        self.read = {feature: [x for x in read if self.owner.get(x) is feature] for feature in self.features}

    def _divide(self) -> None:
        """Find each variable's cells within the whole box."""
        tests: Any = defaultdict(list)
        for node in (node for node in self.claim.nodes if node.op in ("lookup", "trees")):
            by_operand = node.data.edges if node.op == "trees" else node.data[:1]
            for operand, edges in zip(node.operands, by_operand, strict=False):
                tests[self.owner.get(operand)].append((operand, edges))

        def divide(variable: Variable, starts: Iterable[int]) -> None:
            conditions = [node for node in self.claim.conditions if self.owner.get(node) is variable]
            variable.divide(sorted(set(starts)), tests[variable], conditions, self.claim.keep_time)

        values: Values = {}
        for feature, (low, high) in zip(self.features, self.whole, strict=True):
            divide(feature, range(low, high + 2) if feature.is_listed else (low, 0, 1, high + 1))
            values |= {node: hull(cell[node] for cell in feature.cells) for node in feature.inputs(0, 0)}
        computed = [owner for owner in dict.fromkeys(self.owner.values()) if isinstance(owner, Computed)]
        evaluate(ancestors(variable.node for variable in computed), values)
        for variable in computed:
            low, high = variable.runs(values[variable.node])[0]
            edges = (variable.place(x) for node, own in tests[variable] if node is variable.node for x in own)
            inner = [edge for edge in edges if low < edge <= high]
            variable.top = high
            divide(variable, [low, *inner, variable.BLANK, variable.BLANK + 1])

    def cut(self, number: int) -> tuple[int, int]:
        """A feature, and the position from which its upper side starts."""
        name, value = self.cuts[number]
        return self.features.index(feature := self.variables[name]), feature.boundary(value)

    def _beyond(self, number: int) -> tuple[Variable, int]:
        """A variable, and the mask of its cells from a cut upwards."""
        name, value = self.cuts[number]
        variable = self.variables[name]
        return variable, -1 << bisect_left(variable.starts, variable.boundary(value))

    def _hull(self, feature: Feature, span: tuple[int, int]) -> Values:
        parts = [feature.over(first, last) for _, first, last in feature.pieces(span)[1]] if self.read[feature] else []
        return {node: hull(part[node] for part in parts) for node in self.read[feature]}

    def _evaluate(self, box: Box, limits: dict[Node, list[Any]]) -> tuple[Values, dict[Any, Any]] | None:
        """Each node's interval, and each variable's span. None if that shows the box to hold no valid point."""
        values: Values = {}
        spans: dict[Any, Any] = dict(zip(self.features, box, strict=True))
        for feature, span in spans.items():
            if not feature.pieces(span)[0]:
                return None
            values |= self.hull(feature, span)
        for node in self.joint:
            if node.op == "trees":
                value = self.trees[node].bounds(spans)
            else:
                value = apply(node.op, node.data, [values.get(x, x.own) for x in node.operands])
            if value and node in limits:
                value = max(value[0], limits[node][0]), min(value[1], limits[node][1]), value[2]
                value = None if value[0] > value[1] and not value[2] else value
            if value is None:
                return None
            values[node] = value
            if isinstance(owner := self.owner[node], Computed) and owner.node is node:
                spans[owner] = value
                if not owner.pieces(value)[0]:
                    return None
        return None if any(fails(values.get(node, node.own)) for node in self.claim.conditions) else (values, spans)

    def rules_out(self, box: Box, step: Any) -> bool:
        """Whether the box holds no valid point within the budget and the cap."""
        if (plain := self._evaluate(box, {})) is None:
            return True
        prices = Prices(step, self) if type(step) is dict else None
        bounds = [
            (node, sign, Bound(self, node, sign, prices if prices and prices.sum == at else Prices(None, self), *plain))
            for at, (node, sign) in enumerate(self.sums)
            if node in self.owner
        ]
        # Where a smooth term varies within a cell, the bound gets tighter as the cell is taken in smaller parts.
        for depth in range(5, 24, 3):
            limits: dict[Node, list[Any]] = defaultdict(lambda: [-math.inf, math.inf])
            for node, sign, bound in bounds:
                limits[node][sign > 0] = sign * bound.highest(depth)
            if self._evaluate(box, limits) is None:
                return True
            if not any(bound.is_coarse for _, _, bound in bounds):
                break
        return False

    def _gain(self, node: Node, sign: int, variable: Variable, first: int, last: int) -> tuple[int, bool]:
        """The most that a variable's own parts of a sum add, and whether that varies between these positions."""
        values = variable.over(first, last)
        parts = [values[x] for x in node.operands if self.owner.get(x) is variable]
        varies = any(low < high or (low == high and missing) for low, high, missing in parts)
        return sum(most_of(part, sign, len(node.operands)) for part in parts), varies


# The bounds on sums


class Leaves:
    """The leaves of a forest that the claim's whole box can reach, each with the cells that it needs of each variable.

    A set of leaves is a mask too. Each tree has a run of its bits, in which a higher bit is a higher leaf.
    """

    def __init__(self, node: Node, owner: dict[Node, Any], keep_time: Callable[[], None]) -> None:
        self.forest: Forest = node.data
        self.node, self.owner, self.route = node, owner, cache(self._route)
        self.values, self.needs, self.runs = list[float](), list[tuple[int, ...]](), list[tuple[int, int]]()
        numbers: dict[tuple[Variable, int], int] = {}
        for tree in self.forest.trees:
            keep_time()
            leaves = sorted(self._walk(tree), key=lambda leaf: leaf[0])
            self.runs.append((len(self.values), (1 << len(leaves)) - 1))
            self.values += [value for value, _ in leaves]
            self.needs += [tuple(numbers.setdefault(x, len(numbers)) for x in path.items()) for _, path in leaves]
        self.cells = list(numbers)  # a need is a number for a variable and a mask
        needed_by = [bytearray(len(self.values) // 8 + 1) for _ in self.cells]
        for leaf, needs in enumerate(self.needs):
            for number in needs:
                needed_by[number][leaf >> 3] |= 1 << (leaf & 7)
        self.needed_by: dict[Variable, list[tuple[int, int]]] = defaultdict(list)
        for (variable, mask), bits in zip(self.cells, needed_by, strict=True):
            self.needed_by[variable].append((mask, int.from_bytes(bits, "little")))
        self.barred, self.scaled = lru_cache(2000)(self._barred), cache(self._scaled)

    def _route(self, split: Split) -> tuple[Variable | None, int, int]:
        """The variable that a split tests, if any, and its cells that may go left and right."""
        operand = self.node.operands[split.operand]
        variable = self.owner.get(operand)
        left = right = 0
        for cell in reversed(variable.cells) if variable else [{operand: operand.own}]:
            goes_left, goes_right = split.ways(cell[operand])
            left, right = 2 * left + goes_left, 2 * right + goes_right
        return variable, left, right

    def _walk(self, tree: list[Any]) -> Iterator[tuple[float, dict[Variable, int]]]:
        waiting: list[tuple[int, dict[Any, int]]] = [(0, {})]
        while waiting:
            at, path = waiting.pop()
            if not isinstance(tree[at], tuple):
                yield tree[at], path
                continue
            variable, *masks = self.route(tree[at][0])
            for child, mask in zip(tree[at][1:], masks, strict=True):
                if mask := mask & path.get(variable, -1):
                    waiting.append((child, path | {variable: mask} if variable else path))

    def _barred(self, variable: Variable, cells: int) -> int:
        return reduce(int.__or__, (leaves for mask, leaves in self.needed_by[variable] if not mask & cells), 0)

    def _scaled(self, sign: int) -> list[int]:
        return [math.ceil(sign * value * SCALE) for value in self.values]

    def reachable(self, spans: dict[Any, Any]) -> Iterator[tuple[int, int]]:
        """For each tree, the number of its first leaf, and a mask of those from there on that a box can reach."""
        leaves = ~reduce(int.__or__, (self.barred(x, x.pieces(spans[x])[0]) for x in self.needed_by), 0)
        return ((first, leaves >> first & run) for first, run in self.runs)

    def bounds(self, spans: dict[Any, Any]) -> Interval | None:
        """None if some tree has no leaf, so that the box has no point."""
        ends, values = [], self.values
        for first, own in self.reachable(spans):
            if not own:
                return None
            ends.append((values[first + (own & -own).bit_length() - 1], values[first + own.bit_length() - 1]))
        return self.forest.add(ends)


class Prices:
    """A step's Lagrange multipliers, in parts of `SCALE`. Whatever they are, the bound is true."""

    def __init__(self, step: Any, space: Space) -> None:
        step = step or {"sum": 0, "unit": 0, "cost": 0, "change": 0, "trees": []}
        conform(step, {"sum": int, "unit": int, "cost": int, "change": int, "trees": list}, "a step")
        need(min(step["unit"], step["cost"], step["change"]) >= 0, "a multiplier is negative")
        self.sum, self.cost, self.change = step["sum"], step["cost"], step["change"]
        self.trees: dict[int, list[tuple[Variable, int, int]]] = {}  # what a tree pays more for some cells
        for tree, *entries in step["trees"]:
            need(all(type(x) is int and abs(x) < BUDGET for x in (tree, *entries)), "a price is no whole number")
            pairs = zip(entries[::2], entries[1::2], strict=True)
            self.trees[tree] = [(*space.beyond(cut), rise * step["unit"]) for cut, rise in pairs]


class Bound:
    """The most that a sum, times a sign, can be at a point of a box that is within the budget and the cap.

    At such a point, with any multipliers of cost and of changes that are not negative, the sum is at most

        the sum + cost multiplier x (1 - cost / budget) + change multiplier x (cap - changes).

    Let each tree pay a price for each cell, and let the cell's variable receive it. That changes nothing at any point.
    So the whole is at most each tree's best leaf less its prices, plus each variable's best cell with its receipts.
    """

    def __init__(self, space: Space, node: Node, sign: int, prices: Prices, values: Values, spans: Any) -> None:
        self.space, self.node, self.sign, self.prices, self.spans = space, node, sign, prices, spans
        self.cells: dict[Variable, int] = {x: x.pieces(spans[x])[0] for x in spans}
        self.dropped = dict.fromkeys(spans, 0)  # cells in which some tree has no affordable leaf
        self.receipts = {x: defaultdict[int, int](int) for x in spans}  # by the mask of the cells that get them
        self.total: Any = prices.cost + prices.change * space.claim.cap
        self.is_coarse, self.owners = False, set[Variable]()
        if node.op == "trees":
            self._add_trees(space.trees[node])
        for operand in node.operands if node.op == "sum" else ():
            if owner := space.owner.get(operand):
                self.owners.add(owner)
            elif operand in space.trees:
                self._add_trees(space.trees[operand])
                self.total += math.ceil(operand.data.size * len(node.operands) * SCALE * 2.0**-51)  # for rounding
            else:
                self.total += most_of(values.get(operand, operand.own), sign, len(node.operands))
        self.gains = {x: self._by_cell(x) for x in spans}

    def _add_trees(self, leaves: Leaves) -> None:
        forest, worth = leaves.forest, leaves.scaled(self.sign)
        self.total += math.ceil(max(self.sign * x for x in forest.start) * SCALE) + math.ceil(forest.error * SCALE)
        ladders = {x: self._ladder(x) for x in self.spans}
        parts = BUDGET - sum(ladder[0][0] for ladder in ladders.values())
        changes = self.space.claim.cap - sum(ladder[0][1] for ladder in ladders.values())

        @cache
        def in_box(number: int) -> tuple[Variable, int, int, int] | None:
            """A need, unless the whole box meets it, with what meeting it adds to the least cost and changes."""
            variable, mask = leaves.cells[number]
            if not self.cells[variable] & ~mask:
                return None
            cost, change, _ = next(rung for rung in ladders[variable] if rung[2] & mask)
            return variable, mask, cost - ladders[variable][0][0], change - ladders[variable][0][1]

        def affordable(first: int, own: int) -> Iterator[tuple[int, Any]]:
            """A tree's leaves that the budget and the cap allow, each with its worth and needs. The best is first."""
            while own:
                own ^= 1 << (leaf := (own if self.sign > 0 else own & -own).bit_length() - 1)
                needs = [x for x in map(in_box, leaves.needs[first + leaf]) if x]
                if not needs or (sum([x[2] for x in needs]) < parts and sum([x[3] for x in needs]) <= changes):
                    yield worth[first + leaf], needs

        for tree, (first, own) in enumerate(leaves.reachable(self.spans)):
            if tree in self.prices.trees or own & (own - 1):
                self.space.claim.keep_time()
                self._add_tree(affordable(first, own), self.prices.trees.get(tree, []))
            else:  # the box reaches one leaf
                self.total += worth[first + own.bit_length() - 1]

    def _ladder(self, variable: Variable) -> list[tuple[int, int, int]]:
        """For each of its cells in the box, the cheapest first: the least cost, whether it is a change, and its bit."""
        if not isinstance(variable, Feature):
            return [(0, 0, -1)]
        cells = [(nearest_in(first, last), cell) for cell, first, last in variable.pieces(self.spans[variable])[1]]
        return sorted((variable.parts(position), position != 0, 1 << cell) for position, cell in cells)

    def _add_tree(self, leaves: Iterator[tuple[int, Any]], prices: list[tuple[Variable, int, int]]) -> None:
        tables: dict[Variable, list[tuple[int, int]]] = {}  # for each variable, its prices with their cells, ascending
        for variable, mask, rise in prices:
            self.receipts[variable][mask] += rise
            table = tables.get(variable) or [(0, self.cells[variable])]
            parts = [x for price, cells in table for x in ((price, cells & ~mask), (price + rise, cells & mask))]
            tables[variable] = sorted(part for part in parts if part[1])
        best, seen, variables = -math.inf, [], set[Variable]()
        for worth, needs in leaves:
            if worth <= best and (prices or len(variables) > 1):  # prices above the lowest only take away
                break
            seen.append((worth, needs))
            for variable, mask, _, _ in needs:
                variables.add(variable)
                if variable in tables:
                    worth -= next(price for price, cells in tables[variable] if cells & mask) - tables[variable][0][0]
            best = max(best, worth)
        if prices or len(variables) != 1:
            self.total += best - sum(table[0][0] for table in tables.values())
            return
        # A tree of one variable is added to that variable's cells as it is, and needs no prices.
        left = self.cells[variable := variables.pop()]
        for worth, needs in seen:
            cells = left & needs[0][1] if needs else left
            self.receipts[variable][cells] += worth
            left ^= cells
        self.dropped[variable] |= left

    def _by_cell(self, variable: Variable) -> dict[int, int]:
        """What each cell receives. An amount is noted where its runs of cells start and end, and then all are added."""
        cells = self.cells[variable] & ~self.dropped[variable]
        steps = [0] * (cells.bit_length() + 1)
        for mask, amount in self.receipts[variable].items():
            ends = (own := mask & cells) ^ own << 1
            while ends:
                ends ^= 1 << (cell := ends.bit_length() - 1)
                steps[cell] += amount if own >> cell & 1 else -amount
        return {cell: gain for cell, gain in enumerate(accumulate(steps)) if cells >> cell & 1}

    def highest(self, depth: int) -> float:
        """Each feature's range is taken in up to 2 ** depth parts."""
        total, self.is_coarse = self.total, False
        for variable, gains in self.gains.items():
            best = max(self._worths(variable, gains, depth), default=None)
            if best is None or total == -math.inf:
                return -math.inf
            total += best
        return after(total / SCALE) if total < 1e300 else math.inf

    def _worths(self, variable: Variable, gains: dict[int, int], depth: int) -> Iterator[int]:
        span = self.spans[variable]
        width = 1 << max((span[1] - span[0]).bit_length() - depth, 0) if isinstance(variable, Feature) else None
        waiting = [piece for piece in variable.pieces(span)[1] if piece[0] in gains]
        while waiting:
            cell, first, last = waiting.pop()
            worth = gains[cell]
            if variable in self.owners:
                self.space.claim.keep_time()
                gain, varies = self.space.gain(self.node, self.sign, variable, first, last)
                if width and varies and first // width < last // width:
                    starts = [first, *range((first // width + 1) * width, last + 1, width), last + 1]
                    waiting += [(cell, start, end - 1) for start, end in pairwise(starts)]
                    continue
                worth, self.is_coarse = worth + gain, self.is_coarse or bool(width and varies and first < last)
            if isinstance(variable, Feature) and (nearest := nearest_in(first, last)):
                worth -= self.prices.cost * variable.parts(nearest) // BUDGET + self.prices.change
            yield worth


def most_of(part: Interval, sign: int, count: int) -> int:
    """The most that one of so many parts adds to a sum, with its share of the sum's rounding, in parts of `SCALE`."""
    low, high, missing = part
    most = max(high if sign > 0 else -low, 0 if missing else -HUGE)
    scaled: int = math.ceil(most * SCALE) if abs(most) < 1e200 else math.ceil(most) * SCALE
    return scaled + (abs(scaled) * count >> 52) + 1


# The models' files


class Reading(NamedTuple):
    outputs: dict[str, Node]
    gates: dict[str, list[Node]]  # by output: the conditions under which the model gives it at all
    nodes: list[Node]  # those that a proof may refer to


class Model:
    """XGBoost's JSON file, LightGBM's text file, a points table as CSV, or a graph that monocf wrote."""

    slope: Any = None  # the probability of class 1 is sigmoid(slope x sum). None where the sum itself is the score
    zero = 0.0  # it reads numbers up to this size as 0
    best_rounds: int | None = None  # after early stopping
    codings: Any = None  # each coded column's categories, in a file that does not say which columns those are
    graph: Any = None

    def __init__(self, data: bytes) -> None:
        need(len(data) <= MAX_MODEL_BYTES, f"it is over {MAX_MODEL_BYTES >> 20} MB")
        self.sha256 = hashlib.sha256(data).hexdigest()
        self.known: list[dict[str, Any]] = []  # for each input, what the file itself says of the column
        self.forests: dict[int | None, Forest] = {}  # by the rounds with which it may predict. None is all of them
        self.coded, self.bins = set[int](), list[Bins]()  # the inputs that are split by category; a points table's
        need(not data.startswith(b"{L"), "it is binary: save it under a name that ends in .json")
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        if text.startswith("tree\n"):
            self._lightgbm(text)
        elif not text.lstrip().startswith("{"):
            self._points(text)
        elif (whole := json.loads(text)).get("format") == GRAPH_FORMAT:
            json.dumps(whole, allow_nan=False)  # it raises for NaN or an infinity, which no interval can hold
            self._graph(whole)
        else:
            self._xgboost(whole["learner"])

    def build(self, table: Table, terms: Any) -> Reading:
        if self.graph:
            for known in self.known:
                column = table.columns.get(known["name"])
                need(column and column.levels == known.get("levels"), f"the model's column {known!r} is not matched")
            need(terms.get("class") == self.graph.get("class"), "it is for another class, or another kind of model")
            need("rounds" not in terms, "the model predicts with another number of rounds")
            return self.over([table.final(known["name"], False) for known in self.known])
        columns = self._matched(terms["columns"], table)
        need(terms.get("class") in ((0, 1, None) if self.slope else (None,)), "it is for another kind of model")
        need(terms.get("rounds") in (self.forests or [None]), "the model predicts with another number of rounds")
        inputs = [self._input(at, column, table.final(column.name, False)) for at, column in enumerate(columns)]
        if not self.forests:
            total = Node("sum", constant(self.base), *inputs)
            has_bins = [Node("equal", Node("is_missing", points), constant(0)) for points in inputs]
            return Reading({"score": total}, {"score": has_bins}, [total])
        # The second set of operands is for LightGBM's splits that take zero for missing.
        inputs += [Node("missing_in", x, data=(0, 0)) for x in inputs] if self.zero else []
        total = Node("trees", *inputs, data=(forest := self.forests[terms.get("rounds")]))
        if not self.slope:
            return Reading({"score": total}, {}, [total])
        logit = Node("multiply", total, constant(-self.slope if terms.get("class") == 0 else self.slope))
        probability = Node("tolerance", Node("sigmoid", logit), data=PROBABILITY_ALLOWANCE[forest.precision])
        return Reading({"probability" if "class" in terms else "score": probability}, {}, [total])

    def _matched(self, columns: list[Any], table: Table) -> list[Column]:
        """The certificate's first columns are the model's inputs, and must agree with all that the file says."""
        need(len(columns) >= len(self.known), "the model has more columns")
        for known, column in zip(self.known, columns, strict=False):
            name = known.get("name", column["name"])
            is_respelt = name not in table.columns and loosely(name) == loosely(column["name"])
            spelt = column | {"name": name} if is_respelt else column
            need(all(spelt.get(key) == known[key] for key in known), f"the model's column {known!r} is not matched")
        codings = [column["coding"] for column in columns[: len(self.known)] if "coding" in column]
        need(self.codings in (None, codings), "the model codes its categories otherwise")
        return list(table.columns.values())[: len(self.known)]

    def _input(self, at: int, column: Column, value: Node) -> Node:
        """A column as the library is given it, or its points."""
        levels, coding, gaps = column.levels, column.terms.get("coding"), {*column.terms.get("read_as_missing", [])}
        if self.bins:
            return self.bins[at].node(value, levels)
        if coding is not None:
            codes = {level: float(code) for code, level in reversed(list(enumerate(coding))) if level not in gaps}
            return by_level(value, [codes.get(level) for level in levels])
        if levels is not None:
            is_used = any(any(forest.edges[at :: len(self.known)]) for forest in self.forests.values())
            need(not is_used or str not in map(type, levels), f"the model needs codes for {column.name!r}")
            value = by_level(value, [None if isinstance(level, str) else float(level) for level in levels])
        is_single = {None: False, "float32": True}[column.terms.get("precision")] or not self.zero
        value = Node("single", value) if is_single else value
        for code in (single(code) if is_single else code for code in gaps if not isinstance(code, str)):
            value = Node("missing_in", value, data=(code, code))
        if self.zero:
            value = Node("select", Node("at_most", Node("abs", value), constant(self.zero)), constant(0.0), value)
        return Node("code", value) if at in self.coded else value

    def _graph(self, whole: Any) -> None:
        self.graph, self.known, self.nodes = whole, whole["columns"], list[Any]()
        arities = dict.fromkeys(("add", "subtract", "multiply", "divide", "power", "min", "max", "hull", "fill"), 2)
        arities |= dict.fromkeys(("less", "at_most", "equal"), 2) | {"select": 3, "column": 0, "constant": 0}
        arities |= dict.fromkeys((*RISING, "abs", "is_missing", "tolerance", "missing_in", "curve", "lookup"), 1)
        for op, operands, data in whole["nodes"]:
            fits = op in ("sum", "trees") or len(operands) == arities[op]
            need(fits and all(0 <= at < len(self.nodes) for at in operands), f"a node {op!r} has the wrong operands")
            if op in ("curve", "lookup"):
                fits = len(data[1]) == len(data[0]) + (2 if op == "lookup" else 0)
                need(fits and all(a <= b for a, b in pairwise(data[0])), f"a node {op!r} is out of order")
            need(op != "tolerance" or data >= 0, "a tolerance is negative")
            if op == "trees":
                trees = [[x if type(x) in NUMBER else self._split(*x) for x in tree] for tree in data["trees"]]
                data = Forest(trees, len(operands), {32: "f", 64: "d"}[data["bits"]])
            self.nodes.append((op, operands, data))

    @staticmethod
    def _split(operand: int, test: Any, missing_left: int, left: int, right: int) -> tuple[Split, int, int]:
        return Split(operand, frozenset(test) if type(test) is list else test, bool(missing_left)), left, right

    def over(self, columns: list[Node]) -> Reading:
        """A graph, on these nodes for its columns."""
        nodes: list[Node] = []
        for op, places, data in self.nodes:
            operands = [nodes[at] for at in places]
            if op == "sum":
                pairs = zip(operands, data[1:], strict=True)
                parts = (x if weight == 1 else Node("multiply", x, constant(weight)) for x, weight in pairs)
                nodes.append(Node(op, constant(data[0]), *parts))
            elif op in ("column", "constant"):
                nodes.append(columns[data] if op == "column" else constant(data))
            elif op == "trees":
                nodes.append(Node(op, *operands or [constant(0.0)], data=data))
            else:
                nodes.append(lookup(operands[0], *data) if op == "lookup" else Node(op, *operands, data=data))
        gates = {name: [nodes[at] for at in own] for name, own in self.graph["gates"].items()}
        return Reading({name: nodes[at] for name, at in self.graph["outputs"].items()}, gates, nodes)

    def _xgboost(self, learner: Any) -> None:
        shape, booster, objective = learner["learner_model_param"], learner["gradient_booster"], learner["objective"]
        need(booster["name"] == "gbtree" and not booster["model"].get("weight_drop"), "its booster is not gbtree")
        need(int(shape["num_class"]) <= 1 and int(shape["num_target"]) == 1, "it has several classes or targets")
        base = single(float(shape["base_score"].strip("[]")))
        start = [base, base]
        if objective["name"] in ("binary:logistic", "reg:logistic"):
            need(1e-5 < base < 1 - 1e-5, "its base score is too near 0 or 1")
            self.slope, base = 1.0, -float(DIGITS.ln(Decimal(single(single(1 / base) - 1))))
            start = sorted([base * (1 - INTERCEPT_ALLOWANCE), base * (1 + INTERCEPT_ALLOWANCE)])
        else:
            plain = ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror")
            need(objective["name"] in plain, f"its objective is {objective['name']!r}")
        self.known = [{"name": x} for x in learner["feature_names"]] or [{} for _ in range(int(shape["num_feature"]))]
        self.known = json.loads(learner["attributes"].get("monocf_columns", "null")) or self.known
        for known, stored in zip(self.known, booster["model"].get("cats", {}).get("enc", []), strict=False):
            letters = bytes(x & 0xFF for x in stored.get("values", [])) if "offsets" in stored else None
            if stored.get("values") and (letters is None or letters.isascii()):  # XGBoost damages other names
                names = letters and [letters[first:end].decode() for first, end in pairwise(stored["offsets"])]
                known["coding"] = names or stored["values"]
        trees = []
        for tree in booster["model"]["trees"]:
            runs = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
            listed = {node: frozenset(tree["categories"][first : first + size]) for node, first, size in runs}
            trees.append(nodes := list[Any](map(single, tree["split_conditions"])))
            for at, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
                column, default = tree["split_indices"][at], bool(tree["default_left"][at])
                if left != -1 and at in listed:
                    nodes[at] = Split(column, listed[at], not default), right, left
                    self.coded.add(column)
                elif left != -1:
                    nodes[at] = Split(column, nodes[at], default), left, right
        # XGBoost's estimators stop at the best round, and mark their files. A bare booster uses every round, and yet
        # its file may be loaded into an estimator. The printed terms then say which is meant.
        if "best_iteration" in learner["attributes"]:
            self.best_rounds = int(learner["attributes"]["best_iteration"]) + 1
            best = trees[: booster["model"]["iteration_indptr"][self.best_rounds]]
            self.forests[self.best_rounds] = Forest(best, len(self.known), "f", start)
        if not (self.best_rounds and "scikit_learn" in learner["attributes"]):
            self.forests[None] = Forest(trees, len(self.known), "f", start)

    def _lightgbm(self, text: str) -> None:
        body, end, tail = text.partition("\nend of trees")
        need(end, "it is not a whole model")
        header, *parts = [dict(x.partition("=")[::2] for x in part.split("\n")) for part in body.split("\nTree=")]
        objective = header.get("objective", "custom")  # the user's own, under which the sum itself is the score
        kind = re.fullmatch(r"binary sigmoid:(\S+)|(cross_entropy)|regression(?:_l1)?|huber|quantile|custom", objective)
        if kind is None or "average_output" in header or any(tree.get("is_linear") == "1" for tree in parts):
            raise Rejected(f"it is a random forest, has linear trees, or has the objective {objective!r}")
        need(header["num_tree_per_iteration"] == "1", "it has several classes")
        self.zero, self.slope = single(1e-35), float(kind[1]) if kind[1] else 1.0 if kind[2] else None
        names, trees = header["feature_names"].split(" "), []
        self.known = [{} if name == f"Column_{at}" else {"name": name} for at, name in enumerate(names)]
        self.codings = json.loads(tail.partition("\npandas_categorical:")[2].strip() or "null") or []
        for tree in parts:
            fields = ("split_feature", "decision_type", "left_child", "right_child", "cat_boundaries", "cat_threshold")
            columns, kinds, lefts, rights, starts, words = ([*map(int, tree.get(x, "").split())] for x in fields)
            nodes: list[Any] = []
            for at, limit in enumerate(map(float, tree.get("threshold", "").split())):
                # The bits of decision_type: a category; missing goes left; and what is missing (nothing, zero, NaN).
                need(0 <= columns[at] < len(names), "it splits on a column that it does not have")
                missing, default = kinds[at] >> 2, bool(kinds[at] & 2)
                split = Split(
                    columns[at] + len(names) * (missing == 1), after(limit), default if missing else limit >= 0
                )
                if kinds[at] & 1:
                    own = words[starts[int(limit)] : starts[int(limit) + 1]]
                    members = frozenset(x for x in range(32 * len(own)) if own[x // 32] >> x % 32 & 1)
                    split = Split(columns[at], members, False)
                    self.coded.add(columns[at])
                nodes.append((split, lefts[at], rights[at]))
            trees.append(nodes + [*map(float, tree["leaf_value"].split())][::-1])  # leaf 0 is child -1, and so on
        self.forests[None] = Forest(trees, 2 * len(names), "d")

    def _points(self, text: str) -> None:
        header, *lines = [[cell.strip() for cell in line] for line in csv.reader(io.StringIO(text)) if any(line)]
        header = [name.lower() for name in header]
        need(all(header.count(name) == 1 for name in ("feature", "bin", "points")), "it is none of these")
        features = defaultdict(list)
        for row in (dict(zip(header, line, strict=True)) for line in lines):
            need(re.fullmatch(DECIMAL, row["points"]), f"its points {row['points']!r} are not a plain number")
            features[row["feature"]].append((row["bin"], exact(float(row["points"]))))
        base = features.pop("", [("", 0)])
        need(len(base) == 1 and len(set(map(loosely, features))) == len(features), "it has two base rows or spellings")
        self.base = base[0][1]
        self.known = [{"name": name, "coding": None, "read_as_missing": None} for name in features]
        self.bins = list(map(Bins, features.values()))


class Bins:
    """One feature of a points table. A spelling that could be read in two ways is refused."""

    def __init__(self, rows: Sequence[tuple[str, Any]]) -> None:
        self.points = [*(points for _, points in rows), None]
        self.rows: dict[Any, int] = {}  # by label, by single value, and by interval: from one float to below another
        end = rf"\s*({DECIMAL}|[+-]?inf)\s*"
        for row, part in ((row, fold(part)) for row, (text, _) in enumerate(rows) for part in text.split("|")):
            key: Any = float(part) if re.fullmatch(DECIMAL, part) else part
            if side := re.fullmatch(rf"([<>])(=?){end}", part):
                below, shut, cut = side[1] == "<", bool(side[2]), side[3]
                part = f"[-inf,{cut}{')]'[shut]}" if below else f"{'(['[shut]}{cut},inf]"
            if ends := re.fullmatch(rf"([\[(]){end},{end}([\])])", part):
                low, high = float(ends[2]), float(ends[3])
                key = (after(low) if ends[1] == "(" else low, after(high) if ends[4] == "]" else high)
            need(self.rows.setdefault(key, row) == row, f"it has the bin {part!r} twice")
        self.intervals = [key for key in self.rows if isinstance(key, tuple)]
        singles = [(key, after(key)) for key in self.rows if isinstance(key, float)]
        self.cuts = sorted({cut for ends in (*self.intervals, *singles) for cut in ends})
        self.labels = {key for key in self.rows if isinstance(key, str)} - {"missing", "other"}

    def node(self, value: Node, levels: list[Any] | None) -> Node:
        """The points for a column, which are missing where it has no bin."""
        cells = [-HUGE, *self.cuts, None] if levels is None else [*levels, None]
        edges = self.cuts if levels is None else range(1, len(levels))
        return Node("lookup", value, data=(edges, cache(lambda slot: self.points[self.row_of(cells[slot])])))

    def row_of(self, cell: Any) -> int:
        """The row whose points a cell gets, or -1 where it has no bin, and so no score."""
        if cell is None:
            return self.rows.get("missing", -1)
        if (text := fold(str(cell))) in self.labels:
            return self.rows[text]
        unclear = f"the bin of {cell!r} is not spelt plainly: `monocf certify --save-model` writes a plain table"
        if isinstance(cell, str) and not re.fullmatch(DECIMAL, text):
            need(not self.cuts and loosely(text) not in map(loosely, self.labels), unclear)
            return self.rows.get("other", -1)
        if (number := float(cell)) in self.rows:
            return self.rows[number]
        found = [self.rows[interval] for interval in self.intervals if interval[0] <= number < interval[1]]
        need(len(found) <= 1 and not self.labels, unclear)
        return found[0] if found else self.rows.get("other", -1)


def exact(number: Any) -> Fraction:
    """A number as it is written: 0.1 is a tenth."""
    return _as_written(number) if isinstance(number, float) else Fraction(number + 0)


@lru_cache(100_000)
def _as_written(number: float) -> Fraction:
    return Fraction(repr(float(number)))


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def loosely(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text))


def after(number: float) -> float:
    return math.nextafter(number, math.inf)


def single(number: float) -> float:
    return array("f", [number])[0]


def conform(value: Any, shape: Any, where: str) -> None:
    """Refuse other types than those expected, and any field that would go unchecked. A name with ? is optional."""
    kind, kinds = type(value), shape if type(shape) is tuple else (shape if type(shape) is type else type(shape),)
    need(kind in kinds and (kind not in NUMBER or abs(value) < 1e300), f"{where} has a wrong type or size")
    if shape is list or kind not in (str, list, dict):
        return
    most = MAX_TEXT if kind is str else MAX_LEVELS if shape == [LEVEL] else MAX_ITEMS
    if len(value) > most:
        raise Rejected(f"{where} is longer than {most:,}")
    if isinstance(shape, list):
        for item in value:
            conform(item, shape[0], f"an item of {where}")
    elif isinstance(shape, dict):
        need(all(key is str or key in value or key.endswith("?") for key in shape), f"{where} lacks a field")
        for key, item in value.items():
            inner = shape.get(str) or (not key.endswith("?") and (shape.get(key) or shape.get(f"{key}?")))
            need(inner, f"{where} has the unknown field {key[:50]!r}")
            conform(item, inner, repr(key[:50]))


# The report


def parse(data: bytes) -> Any:
    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        need(len(dict(pairs)) == len(pairs), "it gives a field twice")
        return dict(pairs)

    need(len(data) <= MAX_BYTES, f"it is over {MAX_BYTES >> 20} MB")
    return json.loads(data, object_pairs_hook=fields)


def fingerprint(terms: Any) -> str:
    return hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:32]


def listing(fields: dict[str, Any]) -> str:
    """Text from a certificate is always shown by `repr`, so that it cannot pass for a line of the report."""
    return ", ".join(f"{key if key.isidentifier() else repr(key)}={value!r}" for key, value in fields.items())


def terms_in_words(terms: Any, model: Model) -> Iterator[str]:
    score = f"P(class {terms['class']})" if "class" in terms else "the score"
    tests = [f"{score} {sign} {terms[end]!r}" for end, sign in (("at_least", ">="), ("at_most", "<=")) if end in terms]
    yield f"Terms {fingerprint(terms)}"
    yield f"  Accepted when {' and '.join(tests) or 'the model predicts the desired class'}"
    yield from (f"  Required: {listing({name: source})}" for name, source in terms["require"].items())
    if terms["margin"]:
        yield f"  Advisable when it clears {'that' if tests else f'{score} >= 0.5'} by a margin of {terms['margin']}"
    yield from (f"  Advisable when the model's output {name!r} passes too" for name in terms.get("also", []))
    yield from (f"  Advisable when it does not newly break {rule!r}" for rule in terms.get("rules", []))
    for name, amounts in terms.get("slips", {}).items():
        yield f"  Advisable when it still passes, rules apart, with {name!r} off by any one of {amounts}"
    if "logic" not in terms and (terms["require"] or "rules" in terms):
        yield "  A formula with any missing input is undefined"
    outputs = model.graph["outputs"] if model.graph else ["probability" if "class" in terms else "score"]
    for name in (x["name"] for x in terms["columns"] if x["name"] in outputs and terms["require"]):
        yield f"  In a formula, {name!r} is the row's column, and NOT the model's output of that name"
    if "rounds" in terms:
        yield f"  The model predicts with its first {terms['rounds']} rounds"
    elif model.best_rounds:
        yield f"  The model predicts with ALL its rounds, though its file marks the first {model.best_rounds} as best"
    if model.graph and "class" in terms:
        yield f"  Class {terms['class']} is {model.graph['label']!r}"
    if not model.graph:
        yield f"  The model's columns, in order: {[x['name'] for x in terms['columns'][: len(model.known)]]}"
    yield f"  Most changes: {terms.get('max_changes', 'no limit')}. Only these may change:"
    yield from (f"    {name!r}: {listing(limit)}" for name, limit in terms["limits"].items())
    for field, label in (("derived", "Derived"), ("moves", "Moves"), ("one_hot", "One-hot")):
        yield from (f"  {label}: {listing({name: value})}" for name, value in terms.get(field, {}).items())
    yield from (f"  Column: {listing(column)}" for column in terms["columns"] if len(column) > 1)


def claim_in_words(certificate: Any) -> Iterator[str]:
    terms = certificate["terms"]
    row = {column["name"]: certificate["row"][column["name"]] for column in terms["columns"]}
    yield f"  Row {certificate['id']!r}: {listing(row)}"
    good = "advisable" if any(map(terms.get, ("margin", "also", "rules", "slips"))) else "accepted"
    if answer := certificate.get("answer"):
        yield f"  Proved: the cheapest {good} change is {listing(answer['changes'])}, at cost {answer['cost']:.6g}"
    else:
        yield f"  Proved: no allowed change is {good}"


def compare_scores(model: Model, path: str | None, say: Callable[[str], None]) -> str | None:
    """Tie a graph to production: it must give each output that the validator's rows record, in a column of its name.

    Returns how far that was done, or None where the two differ.
    """
    inputs = [column["name"] for column in model.known]
    names = {f"recorded {name}" if name in inputs else name: name for name in model.graph["outputs"]}
    if path is None:
        say(f"NOT TIED TO PRODUCTION: monocf wrote this graph. --scores compares its {[*names]} with yours.")
        return "is NOT TIED TO PRODUCTION"
    rows = recorded_rows(path, [*model.known, *({"name": name} for name in names)], len(inputs))
    cells = {name: Node("cell", data=MISSING) for name in inputs}
    outputs, gates, nodes = model.over(list(cells.values()))
    nodes, differing, agreeing = ancestors(nodes), defaultdict(list), dict.fromkeys(names, 0)
    for line, row in rows.items():
        values = evaluate(nodes, {cell: exactly(row[name]) for name, cell in cells.items()})
        for name in names.keys() & row.keys():
            output, *own_gates = (values.get(x, x.own) for x in (outputs[names[name]], *gates.get(names[name], [])))
            (low, high, missing), recorded = MISSING if any(map(fails, own_gates)) else output, row[name]
            missing = missing or not all(map(holds, own_gates))
            allowance = SCORE_ALLOWANCE * max(abs(recorded or 0), 1)
            if not (missing if recorded is None else low - allowance <= recorded <= high + allowance):
                given = "none" if low > high else f"{(low + high) / 2:.9g}"
                differing[name].append(f"line {line} has {'none' if recorded is None else recorded}, the graph {given}")
            # A graph with wide tolerances would fit any scores, and so would one that scores no row.
            agreeing[name] += not missing and high - low <= WIDEST_SCORE * max(abs(high), 1)
    for name, total in agreeing.items():
        if name not in next(iter(rows.values())):
            say(f"NOT COMPARED: the graph's {name!r}, for which {path!r} has no column.")
        elif faults := differing[name]:
            say(f"DIFFERENT: the graph's {name!r}, on {len(faults):,} of {len(rows):,} rows of {path!r}: {faults[0]}.")
        elif total < len(rows):
            say(f"The graph's {name!r} agrees with {total:,} rows of {path!r}. It gives the rest no definite score.")
        else:
            say(f"The graph's {name!r} agrees with all {len(rows):,} rows of {path!r}.")
    if any(differing.values()):
        return None
    if untied := [name for name in names if not agreeing[name]]:
        return f"is NOT TIED TO PRODUCTION in {untied}"
    return f"agrees with the recorded scores of {min(agreeing.values()):,} rows"


def recorded_rows(path: str, columns: list[Any], width: int) -> dict[int, dict[str, float | None]]:
    """By line of a CSV file, each cell as the graph holds it. It must have the first `width` columns, and one more."""
    text = read(path, MAX_MODEL_BYTES).decode("utf-8-sig")
    first = text.lstrip().partition("\n")[0]
    delimiter = max(",;\t|", key=lambda x: sum(f"{x}{y['name']}" in first.replace('"', "") for y in columns))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    lines = [(reader.line_num, [cell.strip() for cell in line]) for line in reader if "".join(line).strip()]
    header = lines.pop(0)[1] if lines else []
    found = [*columns[:width], *(column for column in columns[width:] if column["name"] in header)]
    wrong = [column["name"] for column in found if header.count(column["name"]) != 1]
    need(not wrong, f"its first line does not name each of {wrong} once. It has {header[:20]}")
    need(found[width:], f"it has no column of recorded outputs. Expected one of {[x['name'] for x in columns[width:]]}")
    need(lines, "it has no rows")
    for number, line in lines:
        need(len(line) == len(header), f"line {number} has {len(line)} cells, and not {len(header)}")
    places = [(column, header.index(column["name"])) for column in found]
    return {
        number: {column["name"]: held_from(line[at], column, number, delimiter) for column, at in places}
        for number, line in lines
    }


def held_from(text: str, column: Any, line: int, delimiter: str) -> float | None:
    """A comma is a decimal mark unless it parts the cells. A misreading can only make the scores differ."""
    levels, word = column.get("levels"), text.lower().replace(",", "," if delimiter == "," else ".")
    number = float(word) if re.fullmatch(DECIMAL, word) else {"true": 1.0, "false": 0.0}.get(word)
    if levels is None:
        found = [number] if number is not None and math.isfinite(number) else []
    else:
        found = [at for at, x in enumerate(levels) if (x.strip() == text if type(x) is str else x == number)]
    if not text or (not found and word in ("na", "nan", "null")):
        return None
    expected = "a plain number" if levels is None else f"one of {levels[:20]}"
    need(len(found) == 1, f"line {line} has {text[:50]!r} for {column['name']!r}. Expected {expected}, or a blank")
    return float(found[0])


def read(path: str, limit: int) -> bytes:
    need(Path(path).is_file(), "there is no such file, or the folder has none")
    with Path(path).open("rb") as file:
        return file.read(limit + 1)


def why(error: Exception) -> str:
    if isinstance(error, UnicodeDecodeError):
        return "it is not UTF-8 text"
    return str(error) if isinstance(error, Rejected) else f"it is malformed ({repr(error)[:120]})"


def verify(
    paths: Sequence[str],
    model_path: str,
    terms: str | None = None,
    say: Callable[[str], None] = print,
    time_limit: float = TIME_LIMIT,
    scores: str | None = None,
) -> bool:
    """Report on each certificate, and return whether all hold. A folder stands for its .json files."""
    try:
        model = Model(read(model_path, MAX_MODEL_BYTES))
    except Exception as error:
        expected = "Expected XGBoost's JSON file, LightGBM's text file, a points table as CSV, or monocf's graph."
        raise Rejected(f"Cannot check against {model_path!r}: {why(error)}. {expected}") from None
    paths = [file for path in paths for file in sorted(map(str, Path(path).glob("*.json"))) or [path]]
    say(f"Model {model_path!r}, SHA-256 {model.sha256}")
    try:
        need(model.graph or scores is None, "the model's own file was read, so no scores are needed")
        tie = compare_scores(model, scores, say) if model.graph else ""
    except Exception as error:
        raise Rejected(f"Cannot compare with {scores!r}: {why(error)}.") from None
    if tie is None:
        say("The graph does not give those scores, so no certificate was checked.")
        return False
    held, seen = 0, list[str]()
    for path in paths:
        try:
            certificate = parse(read(path, MAX_BYTES))
            own = fingerprint(certificate["terms"])
            need(terms in (None, own), f"its terms are {own}, and not those asked for")
            check(certificate, model, time_limit)
        except Exception as error:
            say(f"REJECTED {path!r}: {why(error)}")
            continue
        held += 1
        if own not in seen:
            seen.append(own)
            say("\n".join(terms_in_words(certificate["terms"], model)))
        say("\n".join([f"verified {path!r}, under terms {own}", *claim_in_words(certificate)]))
    under = f", under {len(seen)} DIFFERENT terms" if len(seen) > 1 else ""
    say(f"{held} of {len(paths)} verified{under}{tie and f', against a graph that {tie}'}.")
    return 0 < held == len(paths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check monocf's certificates against a model's file.")
    parser.add_argument("certificates", nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--terms", help="reject certificates whose terms have another fingerprint")
    parser.add_argument("--time-limit", type=float, default=TIME_LIMIT, help="seconds for each certificate")
    parser.add_argument("--scores", help="a CSV file of rows with their recorded scores, to compare a graph with")
    given = parser.parse_args()
    try:
        parser.exit(
            0 if verify(given.certificates, given.model, given.terms, print, given.time_limit, given.scores) else 1
        )
    except Rejected as reason:
        parser.error(str(reason))
