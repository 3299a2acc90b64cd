"""PMML's built-in functions."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

from monocf.model.graph import Node, Op, apply, constant, reduce_with
from monocf.readers.pmml.elements import Element
from monocf.readers.pmml.values import Value, chosen, errors_of

_MOST_TEXTS = 100_000


def _truth(x: Node, if_missing: float = math.nan) -> Node:
    return x.lookup([0.0, math.ulp(0)], [1, 0, 1, if_missing])


def _power(base: Node, exponent: Node) -> Node:
    """The graph's own power has no value for a base below 0, which a whole exponent allows."""
    if exponent.op != Op.CONSTANT or not exponent.data[0].is_integer():
        return apply(Op.POWER, base, exponent)
    if exponent.data[0] == 1:
        return base
    size = apply(Op.POWER, abs(base), exponent)
    return size * base.lookup([0.0], [-1, 1, math.nan]) if exponent.data[0] % 2 else size


def _ignoring_blanks(op: Op, neutral: float, *operands: Node) -> Node:
    result = reduce_with(op, [apply(Op.FILL, x, neutral) for x in operands])
    return apply(Op.SELECT, _count(*operands), result, math.nan)


def _count(*operands: Node) -> Node:
    return reduce_with(Op.ADD, [1 - apply(Op.IS_MISSING, x) for x in operands])


def _extreme(op: Op, *operands: Node) -> Node:
    """It leaves out blanks."""
    return reduce(lambda x, y: apply(op, apply(Op.FILL, x, y), apply(Op.FILL, y, x)), operands)


def _logic(op: Op, *operands: Node) -> Node:
    """A blank counts as a half, so that false and blank is false, and true or blank is true."""
    return reduce_with(op, [_truth(x, 0.5) for x in operands]).lookup([0.25, 0.75], [0, math.nan, 1, math.nan])


# How many arguments each takes, or None for any number.
_OF_NUMBERS: dict[str, tuple[int | None, Callable[..., Node]]] = {
    "+": (2, lambda x, y: x + y),
    "-": (2, lambda x, y: x - y),
    "*": (2, lambda x, y: x * y),
    "/": (2, lambda x, y: x / y),
    "pow": (2, _power),
    "modulo": (2, lambda x, y: x - y * apply(Op.FLOOR, x / y)),
    "threshold": (2, lambda x, y: apply(Op.LESS, y, x)),
    "lessThan": (2, lambda x, y: apply(Op.LESS, x, y)),
    "lessOrEqual": (2, lambda x, y: apply(Op.AT_MOST, x, y)),
    "greaterThan": (2, lambda x, y: apply(Op.LESS, y, x)),
    "greaterOrEqual": (2, lambda x, y: apply(Op.AT_MOST, y, x)),
    "abs": (1, abs),
    "sqrt": (1, lambda x: apply(Op.SQRT, x)),
    "exp": (1, lambda x: apply(Op.EXP, x)),
    "expm1": (1, lambda x: apply(Op.EXP, x) - 1),
    "ln": (1, lambda x: apply(Op.LOG, x)),
    "ln1p": (1, lambda x: apply(Op.LOG, x + 1)),
    "log10": (1, lambda x: apply(Op.DECIMAL, apply(Op.LOG, x) / math.log(10))),  # so that of 1,000 it is 3
    "atan": (1, lambda x: apply(Op.ATAN, x)),
    "floor": (1, lambda x: apply(Op.FLOOR, x)),
    "ceil": (1, lambda x: -apply(Op.FLOOR, -x)),
    "round": (1, lambda x: apply(Op.FLOOR, x + 0.5)),
    "rint": (1, lambda x: apply(Op.ROUND, x)),
    "not": (1, lambda x: 1 - _truth(x)),
    "and": (None, lambda *x: _logic(Op.MIN, *x)),
    "or": (None, lambda *x: _logic(Op.MAX, *x)),
    "min": (None, lambda *x: _extreme(Op.MIN, *x)),
    "max": (None, lambda *x: _extreme(Op.MAX, *x)),
    "sum": (None, lambda *x: _ignoring_blanks(Op.ADD, 0, *x)),
    "product": (None, lambda *x: _ignoring_blanks(Op.MULTIPLY, 1, *x)),
    "avg": (None, lambda *x: _ignoring_blanks(Op.ADD, 0, *x) / _count(*x)),
}
# Where a function has no valid result.
_UNDEFINED: dict[str, Callable[..., Node]] = {
    "/": lambda _, y: apply(Op.EQUAL, y, 0),
    "modulo": lambda _, y: apply(Op.EQUAL, y, 0),
    "pow": lambda x, y: apply(Op.IS_MISSING, _power(x, y)) - apply(Op.IS_MISSING, x + y),
    "sqrt": lambda x: apply(Op.LESS, x, 0),
    "ln": lambda x: apply(Op.AT_MOST, x, 0),
    "log10": lambda x: apply(Op.AT_MOST, x, 0),
    "ln1p": lambda x: apply(Op.AT_MOST, x, -1),
}
_OF_ONE_TEXT: dict[str, Callable[[str], str]] = {
    "uppercase": str.upper,
    "lowercase": str.lower,
    "trimBlanks": str.strip,
}
_ARITY = {"equal": 2, "notEqual": 2, "isMissing": 1, "isNotMissing": 1, "substring": 3, "stringLength": 1}
_ARITY |= dict.fromkeys(_OF_ONE_TEXT, 1) | {name: count for name, (count, _) in _OF_NUMBERS.items() if count}


def power(base: Node, exponent: float) -> Node:
    return _power(base, constant(exponent))


def call(element: Element, arguments: Sequence[Value]) -> tuple[Value, Node | None]:
    """The result of an `Apply`, and a test that is 1 where the function has no valid result."""
    name = element["function"].removeprefix("x-")
    if name not in (*_OF_NUMBERS, *_ARITY, "if", "isIn", "isNotIn", "concat"):
        raise element.unread(f"the function {name}")
    if (
        not arguments
        or len(arguments) != _ARITY.get(name, len(arguments))
        or (name == "if" and len(arguments) not in (2, 3))
    ):
        raise element.fault(f"gives {name} {len(arguments)} arguments")
    first, errors = arguments[0], errors_of(*arguments)
    if name == "if":
        result = chosen(first.amount(element), arguments[1], [*arguments, Value.of(None)][2], element)
        return Value(result.node, result.labels, errors=errors_of(first, result)), None
    if name in _OF_NUMBERS:
        if name.startswith(("less", "greater")) and first.labels is None and arguments[1].literal is not None:
            arguments = [first, Value(constant(first.cut(arguments[1].literal, element)))]
        numbers = [argument.amount(element) for argument in arguments]
        node = _OF_NUMBERS[name][1](*numbers)
        single = name in ("+", "-", "*", "/") and all(argument.single for argument in arguments)
        undefined = apply(Op.FILL, _UNDEFINED[name](*numbers), 0) if name in _UNDEFINED else None
        return Value(apply(Op.SINGLE, node) if single else node, single=single, errors=errors), undefined
    if name in ("isMissing", "isNotMissing"):
        node = apply(Op.IS_MISSING, first.node)
    elif name in ("equal", "notEqual", "isIn", "isNotIn"):
        node = _is_among(first, arguments[1:], element)
    else:
        return _of_texts(name, arguments, element), None
    return Value(1 - node if "not" in name.lower() else node, errors=errors), None


def _is_among(value: Value, others: Sequence[Value], element: Element) -> Node:
    if len(others) == 1 and value.literal is not None:
        value, others = others[0], [value]
    literals = [other.literal for other in others if other.literal is not None]
    if len(literals) == len(others):
        return value.mapped(literals, [1] * len(literals), 0, math.nan)
    if len(others) > 1:
        raise element.unread("a list that is not all constants")
    if value.labels is None or others[0].labels is None:
        return apply(Op.EQUAL, value.amount(element), others[0].amount(element))
    return apply(Op.EQUAL, value.node, others[0].relabelled(others[0].labels, value.labels).node)


def _of_texts(name: str, arguments: Sequence[Value], element: Element) -> Value:
    first = arguments[0].as_text(element)
    labels = first.labels or ()
    if name == "stringLength":
        return Value(first.node.by_level([*map(len, labels), math.nan]), errors=first.errors)
    if name == "substring":
        if not all((x.literal or "").strip().isdecimal() for x in arguments[1:]):
            raise element.unread("a substring whose start and length are not constants")
        start, length = (int(x.literal or "") for x in arguments[1:])
        return first.relabelled([label[max(start - 1, 0) :][:length] for label in labels])
    if name != "concat":
        return first.relabelled(list(map(_OF_ONE_TEXT[name], labels)))
    texts = [argument.as_text(element) for argument in arguments]
    if math.prod(len(x.labels or ()) for x in texts) > _MOST_TEXTS:
        raise element.unread(f"a concat with over {_MOST_TEXTS:,} possible results")
    place = first.node
    for text in texts[1:]:
        place = place * len(text.labels or ()) + text.node
    joined = ["".join(parts) for parts in product(*(x.labels or () for x in texts))]
    return Value(place, tuple(joined), errors=errors_of(*texts)).relabelled(joined)
