"""The value of a field or an expression, as a node: a number, or the position of a text among those it can be."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from monocf.arrays import Floats
from monocf.model.graph import Node, Op, apply, constant
from monocf.readers.pmml.elements import Element, to_number

NO_MATCH = -1
_NEVER_MISSING = (Op.TREE_SUM, Op.WEIGHTED_SUM, Op.IS_MISSING)
_MAY_BRING_A_BLANK = (Op.VARIABLE, Op.DIVIDE, Op.POWER, Op.MISSING_IN, Op.FILL, Op.SELECT, Op.LOOKUP)


@dataclass(frozen=True, eq=False)
class Value:
    node: Node
    labels: tuple[str, ...] | None = None  # of a text
    ordered: bool = False  # the labels are in the order of an ordinal field
    single: bool = False  # it is a float32, and so is a number that it is compared with
    literal: str | None = None  # a constant as it is spelt. Where it is used decides whether it is a number
    # Each is above 0 where working the value out is an error, such as a division by 0. The model then gives no result.
    errors: tuple[Node, ...] = ()
    invalid: Node | None = None  # 1 where an input is outside what the data dictionary allows

    @classmethod
    def of(cls, text: str | None) -> "Value":
        """A constant. None is a missing one."""
        if text is None:
            return cls(constant(math.nan))
        if (number := to_number(text)) is None:
            return cls(constant(0), (text,), literal=text)
        return cls(constant(number), literal=text)

    def amount(self, where: Element) -> Node:
        """As a number."""
        if self.labels is None:
            return self.node
        numbers = [to_number(label) for label in self.labels]
        if None in numbers:
            raise where.fault(f"takes the text {self.labels[numbers.index(None)]!r} for a number")
        return self.node.by_level([*numbers, math.nan])

    def as_text(self, where: Element) -> "Value":
        if self.labels is not None:
            return self
        if self.literal is not None:
            return Value(constant(0), (self.literal,), literal=self.literal)
        if self.node.op == Op.CONSTANT and math.isnan(self.node.data[0]):
            return Value(self.node, ())
        raise where.unread("a number that is turned into text")

    def relabelled(self, labels: Sequence[str], first: Sequence[str] = ()) -> "Value":
        """Each of its texts replaced by another. The result's labels start with `first`."""
        places = {label: at for at, label in enumerate(dict.fromkeys([*first, *labels]))}
        node = self.node.by_level([*(places[label] for label in labels), math.nan])
        return Value(node, tuple(places), errors=self.errors)

    def cut(self, text: str, where: Element) -> float:
        """A constant on this value's own scale, for comparisons of order."""
        if self.labels is not None:
            if not self.ordered or text not in self.labels:
                raise where.unread("an order among texts that are not the values of an ordinal field")
            return self.labels.index(text)
        if (number := self._number(text)) is None:
            raise where.fault(f"compares a number with {text!r}")
        return number

    def matches(self, texts: Sequence[str]) -> tuple[Floats, list[int]]:
        """Edges as for a `Lookup`, and for each step the first of the constants that it equals, or `NO_MATCH`."""
        if self.labels is not None:
            places = {text: at for at, text in reversed(list(enumerate(texts)))}
            return np.arange(1.0, len(self.labels)), [places.get(x, NO_MATCH) for x in self.labels] or [NO_MATCH]
        pairs = reversed([(self._number(text), at) for at, text in enumerate(texts)])
        numbers = {number: at for number, at in pairs if number is not None and math.isfinite(number)}
        edges = np.unique([*numbers, *(math.nextafter(number, math.inf) for number in numbers)])
        return edges, [NO_MATCH, *(numbers.get(edge, NO_MATCH) for edge in edges.tolist())]

    def mapped(self, texts: Sequence[str], results: Sequence[float], otherwise: float, if_missing: float) -> Node:
        edges, places = self.matches(texts)
        return self.node.lookup(edges, [*(otherwise if at == NO_MATCH else results[at] for at in places), if_missing])

    def _number(self, text: str) -> float | None:
        number = to_number(text)
        with np.errstate(over="ignore"):
            return float(np.float32(number)) if self.single and number is not None else number


def errors_of(*values: Value) -> tuple[Node, ...]:
    return tuple(dict.fromkeys(error for value in values for error in value.errors))


def chosen(test: Node, yes: Value, no: Value, where: Element) -> Value:
    """One value where the test is not 0, and the other where it is. An error in the one not chosen does not count."""
    is_yes = test.lookup([0.0, math.ulp(0)], [1, 0, 1, 0])
    is_no = test.lookup([0.0, math.ulp(0)], [0, 1, 0, 0])
    errors = (*(apply(Op.MIN, is_yes, x) for x in yes.errors), *(apply(Op.MIN, is_no, x) for x in no.errors))
    yes, no = _alike(yes, no, where)
    return Value(apply(Op.SELECT, test, yes.node, no.node), yes.labels, no.ordered, no.single, errors=errors)


def filled(value: Value, text: str | None, where: Element) -> Value:
    """With a constant in place of a blank, if one is given."""
    if text is None:
        return value
    other, own = _alike(Value.of(text), value, where)
    return replace(own, node=apply(Op.FILL, own.node, other.node), labels=other.labels, literal=None)


def _alike(first: Value, second: Value, where: Element) -> tuple[Value, Value]:
    """Two numbers, or two texts of which the first has the labels of both. The second keeps its node."""
    if first.labels is None and second.labels is None:
        if second.single and first.literal is not None:
            first = Value(constant(second.cut(first.literal, where)))
        return first, second
    first, second = first.as_text(where), second.as_text(where)
    return first.relabelled(first.labels or (), second.labels or ()), second


def cast(value: Value, data_type: str | None, where: Element) -> Value:
    """A number that is declared a string stays a number, since its spelling would depend on the scoring engine."""
    if data_type is None or data_type == "string":
        return value.as_text(where) if data_type and value.literal is not None else value
    if data_type not in ("double", "float", "integer", "boolean"):
        raise where.unread(f"dataType={data_type!r}")
    node, literal = value.amount(where), value.literal
    if data_type == "float":
        node = apply(Op.SINGLE, node)
        literal = literal and repr(Value(node, single=True).cut(literal, where))
    elif data_type == "integer" and node.op not in (Op.FLOOR, Op.ROUND):
        node = apply(Op.FLOOR, apply(Op.MAX, node, 0)) - apply(Op.FLOOR, apply(Op.MAX, -node, 0))
    return Value(node, single=data_type == "float", literal=literal, errors=value.errors)


def blanks(node: Node) -> tuple[Node, ...]:
    """Tests, of which one is 1 where the node is missing. Each reads as few columns as it can."""
    found, waiting, seen = [], [node], set()
    while waiting:
        if (part := waiting.pop()) in seen or part.op in _NEVER_MISSING:
            continue
        seen.add(part)
        if part.op == Op.CONSTANT:
            found += [constant(1)] if math.isnan(part.data[0]) else []
        elif part.op in _MAY_BRING_A_BLANK and (part.op != Op.DIVIDE or part.operands[1].op != Op.CONSTANT):
            found.append(apply(Op.IS_MISSING, part))
        else:
            waiting += part.operands
    return tuple(found)
