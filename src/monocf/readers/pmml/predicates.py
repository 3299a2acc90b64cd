"""Predicates, which are true, false or unknown, and the choice of the first true one among several.

Both are *tests*: they give a small whole number for each row. One that reads a single operand is a table. A tree is
grown from a test by asking it which split would help to settle it.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable
from monocf.model.intervals import along
from monocf.readers.pmml.elements import PREDICATES, Element
from monocf.readers.pmml.scopes import Scope
from monocf.readers.pmml.values import NO_MATCH, Value

FALSE, UNKNOWN, TRUE = 0, 1, 2  # in this order, "and" is the least and "or" the greatest

# What the splits above have left of each operand: a set of steps, or the least number, the first beyond, and whether
# it may be missing.
Known = Mapping[Node, Any]


class Split(NamedTuple):
    operand: Node
    threshold: float
    left_set: tuple[int, ...] | None
    missing_left: bool
    sides: tuple[Any, Any]  # what each leaves of the operand


class Unsettled(Exception):
    def __init__(self, split: Split) -> None:
        self.split = split


@dataclass(frozen=True)
class Table:
    """As a `Lookup`. Without an operand it is constant."""

    operand: Node | None
    edges: tuple[float, ...]
    outcomes: tuple[int, ...]
    is_nominal: bool = False  # the operand is the position of a category, so each step is one of them

    def node(self) -> Node:
        return constant(self.outcomes[0]) if self.operand is None else self.operand.lookup(self.edges, self.outcomes)

    def settle(self, known: Known) -> int:
        """The outcome, or `Unsettled`."""
        if self.operand is None:
            return self.outcomes[0]
        if self.is_nominal:
            return self._among_steps(self.operand, known)
        return self._among_numbers(self.operand, known)

    def _among_steps(self, operand: Node, known: Known) -> int:
        blank = len(self.outcomes) - 1
        steps: Sequence[int] = known.get(operand, range(blank + 1))
        found = sorted({self.outcomes[step] for step in steps})
        if len(found) == 1:
            return found[0]
        left = tuple(step for step in steps if self.outcomes[step] < found[len(found) // 2])
        right = tuple(step for step in steps if self.outcomes[step] >= found[len(found) // 2])
        raise Unsettled(Split(operand, 0.0, tuple(x for x in left if x != blank), blank in left, (left, right)))

    def _among_numbers(self, operand: Node, known: Known) -> int:
        low, high, may_be_missing = known.get(operand, (-math.inf, math.inf, True))
        if low >= high:
            return self.outcomes[-1]
        first, last = bisect_right(self.edges, low), bisect_left(self.edges, high)
        changes = [at for at in range(first, last) if self.outcomes[at] != self.outcomes[at + 1]]
        if changes:
            at = changes[len(changes) // 2]
            # A blank joins the numbers that share its outcome, so that what follows is grown only once.
            cut, missing_left = self.edges[at], self.outcomes[-1] in self.outcomes[first : at + 1]
        elif may_be_missing and self.outcomes[-1] != self.outcomes[first]:
            cut, missing_left = math.inf, False
        else:
            return self.outcomes[first]
        sides = (low, min(cut, high), may_be_missing and missing_left), (cut, high, may_be_missing and not missing_left)
        raise Unsettled(Split(operand, cut, None, missing_left, sides))


@dataclass(frozen=True)
class Compound:
    parts: Sequence["Table | Compound"]
    rule: Callable[[Iterator[int]], int]  # it takes only as many of the parts' outcomes as it needs
    formula: Callable[[Sequence[Node]], Node]  # the same on nodes

    def node(self) -> Node:
        return self.formula([part.node() for part in self.parts])

    def settle(self, known: Known) -> int:
        return self.rule(part.settle(known) for part in self.parts)


Test = Table | Compound


def _combined(compound: Compound) -> Test:
    """A table, if all the parts are tables of one operand."""
    tables = [part for part in compound.parts if isinstance(part, Table)]
    varying = [table for table in tables if table.operand is not None]
    if len(tables) < len(compound.parts) or len({(table.operand, table.is_nominal) for table in varying}) > 1:
        return compound
    edges = tuple(sorted({edge for table in varying for edge in table.edges}))
    outcomes = [compound.rule(x.outcomes[bisect_right(x.edges, at)] for x in tables) for at in (-math.inf, *edges)]
    outcomes.append(compound.rule(table.outcomes[-1] for table in tables))
    if len(set(outcomes)) == 1:
        return _always(outcomes[0])
    return Table(varying[0].operand, edges, tuple(outcomes), varying[0].is_nominal)


def _always(outcome: int) -> Table:
    return Table(None, (), (outcome, outcome))


def first_true(tests: Sequence[Test], otherwise: int, if_unknown: int | None = None) -> Test:
    """The position of the first true test. Without `if_unknown`, an unknown one counts as false."""

    def rule(outcomes: Iterator[int]) -> int:
        for at, outcome in enumerate(outcomes):
            if outcome == TRUE:
                return at
            if outcome == UNKNOWN and if_unknown is not None:
                return if_unknown
        return otherwise

    def formula(nodes: Sequence[Node]) -> Node:
        result = constant(otherwise)
        for at, node in reversed(list(enumerate(nodes))):
            if if_unknown is not None:
                result = apply(Op.SELECT, apply(Op.EQUAL, node, UNKNOWN), if_unknown, result)
            result = apply(Op.SELECT, apply(Op.EQUAL, node, TRUE), at, result)
        return result

    return _combined(Compound(tests, rule, formula))


def flag(test: Test, *outcomes: int) -> Node:
    """1 where the test has one of these outcomes, and otherwise 0."""
    if isinstance(test, Table):
        return Table(test.operand, test.edges, tuple(int(x in outcomes) for x in test.outcomes)).node()
    node = test.node()
    return reduce_with(Op.MAX, [apply(Op.EQUAL, node, outcome) for outcome in outcomes])


def _until(decisive: int, outcomes: Iterator[int]) -> int:
    result = TRUE - decisive
    for outcome in outcomes:
        if outcome == decisive:
            return decisive
        result = UNKNOWN if outcome == UNKNOWN else result
    return result


def _parity(outcomes: Iterator[int]) -> int:
    found = list(outcomes)
    return UNKNOWN if UNKNOWN in found else TRUE * (found.count(TRUE) % 2)


def _either(x: Node, y: Node) -> Node:
    return apply(Op.MAX, apply(Op.MIN, x, TRUE - y), apply(Op.MIN, TRUE - x, y))


_OPERATORS: dict[str, tuple[Callable[[Iterator[int]], int], Callable[[Sequence[Node]], Node]]] = {
    "and": (partial(_until, FALSE), partial(reduce_with, Op.MIN)),
    "or": (partial(_until, TRUE), partial(reduce_with, Op.MAX)),
    "xor": (_parity, lambda nodes: reduce(_either, nodes)),
    "surrogate": (
        lambda outcomes: next((outcome for outcome in outcomes if outcome != UNKNOWN), UNKNOWN),
        lambda nodes: reduce(lambda x, y: apply(Op.SELECT, apply(Op.EQUAL, x, UNKNOWN), y, x), nodes),
    ),
}
_ORDERS = ("lessThan", "lessOrEqual", "greaterThan", "greaterOrEqual")


def predicate_of(holder: Element, scope: Scope, errors: dict[Node, None]) -> Test:
    """`errors` gains those of the fields that it reads."""
    return _predicate(holder.one(*PREDICATES), scope, errors)


def _predicate(element: Element, scope: Scope, errors: dict[Node, None]) -> Test:
    if element.tag in ("True", "False"):
        return _always(TRUE if element.tag == "True" else FALSE)
    if element.tag == "CompoundPredicate":
        if not (parts := [_predicate(child, scope, errors) for child in element.children]):
            raise element.fault("is empty")
        return _combined(Compound(parts, *_OPERATORS[element.choice("booleanOperator", _OPERATORS)]))
    value = scope.field(element)
    errors.update(dict.fromkeys(value.errors))
    if element.tag == "SimpleSetPredicate":
        operator, texts = element.choice("booleanOperator", ("isIn", "isNotIn")), element.one("Array").members()
    else:
        operator = element.choice("operator", ("equal", "notEqual", *_ORDERS, "isMissing", "isNotMissing"))
        texts = [] if operator.endswith("Missing") else [element["value"]]
    edges: Any
    if operator in _ORDERS:
        cut = value.cut(texts[0], element)
        edges = [math.nextafter(cut, math.inf) if operator in ("lessOrEqual", "greaterThan") else cut]
        outcomes = [TRUE, FALSE, UNKNOWN]
    else:
        edges, places = value.matches(texts)
        outcomes = [*(FALSE if at == NO_MATCH else TRUE for at in places), UNKNOWN if texts else TRUE]
        outcomes[-1] = UNKNOWN if element.tag == "SimpleSetPredicate" else outcomes[-1]
    if operator in ("greaterThan", "greaterOrEqual", "notEqual", "isNotIn", "isNotMissing"):
        outcomes = [TRUE - outcome for outcome in outcomes]
    return _table(value, np.asarray(edges, dtype=np.float64), outcomes, scope)


def _table(value: Value, edges: Any, outcomes: Sequence[int], scope: Scope) -> Table:
    """A test of something that follows from one category is a test of that category."""
    lookup = value.node.lookup(edges, outcomes)
    if by_level := scope.shared.by_level(value.node):
        operand, seen = scope.shared.treated.setdefault(by_level[0], variable(by_level[0])), by_level[1]
    elif value.node.op == Op.CONSTANT:
        return _always(int(along(lookup, np.zeros(1))[0]))
    elif value.labels:
        operand, seen = value.node, np.append(np.arange(len(value.labels)), np.nan)
    else:
        return Table(value.node, tuple(edges.tolist()), tuple(outcomes))
    steps = tuple(map(float, range(1, len(seen) - 1)))
    return Table(operand, steps, tuple(lookup.data.at(seen).astype(int).tolist()), is_nominal=True)
