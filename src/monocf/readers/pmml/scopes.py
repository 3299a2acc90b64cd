"""The fields that a model can name, and the expressions that derive some from others."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from monocf.arrays import Floats
from monocf.features.column import Column
from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable
from monocf.model.intervals import along
from monocf.readers.pmml.elements import Element, to_number
from monocf.readers.pmml.functions import call
from monocf.readers.pmml.values import Value, cast, chosen, errors_of, filled

# Functions that call each other twice over could make a small file take for ever.
MOST_EXPRESSIONS = 500_000


@dataclass
class Shared:
    """What all the models of a file have in common while it is read."""

    root: Element
    columns: Sequence[Column]
    expressions: int = 0
    treated: dict[Any, Any] = field(default_factory=dict)  # so that the trees of a forest share their operands
    _tables: dict[Node, tuple[int, Floats] | None] = field(default_factory=dict)

    @cached_property
    def functions(self) -> dict[str, Element]:
        return {x["name"]: x for x in self.root.within("TransformationDictionary") if x.tag == "DefineFunction"}

    def by_level(self, node: Node) -> tuple[int, Floats] | None:
        """For a node that reads one category: that column, and the node's value for each level and for a blank."""
        if node not in self._tables:
            read, table = node.variables(), None
            is_formula = all(part.op != Op.TREE_SUM for part in node.parts())
            if is_formula and len(read) == 1 and (levels := self.columns[read[0]].levels):
                table = read[0], along(node, np.append(np.arange(len(levels), dtype=np.float64), np.nan))
            self._tables[node] = table
        return self._tables[node]

    def tabulated(self, node: Node) -> Node:
        table = self.by_level(node)
        return node if table is None else variable(table[0]).by_level(table[1])


class Scope:
    """A field is worked out when it is first named."""

    def __init__(self, shared: Shared, parent: "Scope | None" = None) -> None:
        self.shared, self.parent = shared, parent
        self.values: dict[str, Value] = {}
        self.recipes: dict[str, Callable[[], Value] | None] = {}  # None while it is being followed

    def derive(self, fields: Sequence[Element]) -> None:
        for element in fields:
            self.recipes[element["name"]] = lambda own=element: self.derived(own)  # type: ignore[misc]

    def field(self, where: Element, attribute: str = "field") -> Value:
        return self.named(where[attribute], where)

    def named(self, name: str, where: Element) -> Value:
        if name not in self.values:
            if name not in self.recipes:
                if self.parent is None:
                    raise where.fault(f"names {name!r}, which is neither an active nor a derived field there")
                return self.parent.named(name, where)
            if (recipe := self.recipes[name]) is None:
                raise where.fault(f"names {name!r}, which is defined by itself")
            self.recipes[name] = None
            self.values[name] = recipe()
        return self.values[name]

    def derived(self, holder: Element) -> Value:
        """The expression that an element holds, in that element's type."""
        found = [x for x in holder.children if x.tag not in ("Interval", "Value", "ParameterField", "Decisions")]
        if len(found) != 1:
            raise holder.fault(f"holds {len(found)} expressions, where one is expected")
        value = cast(self.expression(found[0]), holder.get("dataType"), holder)
        return replace(value, node=self.shared.tabulated(value.node))

    def expression(self, element: Element) -> Value:
        self.shared.expressions += 1
        if self.shared.expressions > MOST_EXPRESSIONS:
            raise element.unread(f"brought the expressions to more than {MOST_EXPRESSIONS:,}, a number")
        if element.tag not in _EXPRESSIONS:
            raise element.unread("a kind of expression", _EXPRESSIONS)
        return _EXPRESSIONS[element.tag](self, element)


class _Call(Scope):
    """The parameters of a function that the file defines."""


def _constant(scope: Scope, element: Element) -> Value:
    data_type, text = element.get("dataType"), element.text
    if isinstance(scope, _Call) and data_type is None and text.strip() in scope.values:  # as SAS writes a parameter
        return scope.values[text.strip()]
    if element.get("missing") == "true" or (not text and data_type != "string"):
        return Value.of(None)
    value = Value.of(text)
    if data_type in ("double", "integer", "boolean") and value.labels is None:
        return value
    return cast(value, data_type, element)


def _reference(scope: Scope, element: Element) -> Value:
    return filled(scope.field(element), element.get("mapMissingTo"), element)


def _normalized(scope: Scope, element: Element) -> Value:
    value, knots = scope.field(element), element.all("LinearNorm")
    x, (origins, norms) = value.amount(element), ([knot.number(name) for knot in knots] for name in ("orig", "norm"))
    if len(knots) < 2 or not (np.diff(origins) > 0).all():
        raise element.fault("needs two LinearNorm or more, in ascending order")
    slopes = (np.diff(norms) / np.diff(origins)).tolist()
    outliers, node = (
        element.choice("outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs"),
        x.curve(origins, norms),
    )
    if outliers == "asMissingValues":
        node = outside_as_missing(x, origins[0], origins[-1]).curve(origins, norms)
    elif outliers == "asIs" and len(knots) == 2:
        node = (x - origins[0]) * slopes[0] + norms[0]
    elif outliers == "asIs":
        node = node + apply(Op.MIN, x - origins[0], 0) * slopes[0] + apply(Op.MAX, x - origins[-1], 0) * slopes[-1]
    return _unless_missing([value], Value(node, errors=value.errors), element)


def outside_as_missing(x: Node, low: float, high: float) -> Node:
    inside = x.lookup([low, math.nextafter(high, math.inf)], [0, 1, 0, 0])
    return apply(Op.SELECT, inside, x, math.nan)


def _indicator(scope: Scope, element: Element) -> Value:
    value = scope.field(element)
    return Value(
        value.mapped([element["value"]], [1], 0, element.number("mapMissingTo", math.nan)), errors=value.errors
    )


def interval_ends(interval: Element) -> tuple[float, float]:
    """The first float in an `Interval`, and the first beyond it."""
    closure = interval.choice("closure", ("openOpen", "openClosed", "closedOpen", "closedClosed"))
    low, high = interval.number("leftMargin", -math.inf), interval.number("rightMargin", math.inf)
    if closure.startswith("open") and low > -math.inf:
        low = math.nextafter(low, math.inf)
    return low, math.nextafter(high, math.inf) if closure.endswith("Closed") else high


def first_containing(intervals: Sequence[tuple[float, float]]) -> tuple[Floats, list[int]]:
    """Edges as for a `Lookup`, and for each step the first interval that has it, or the number of intervals."""
    edges = np.unique([end for interval in intervals for end in interval if math.isfinite(end)])
    starts = np.append(-math.inf, edges)
    places = np.full(len(starts), len(intervals))
    for at, (start, end) in reversed(list(enumerate(intervals))):
        places[(starts >= start) & (starts < end)] = at
    return edges, places.tolist()


def _binned(scope: Scope, element: Element) -> Value:
    value, bins = scope.field(element), element.all("DiscretizeBin")
    edges, places = first_containing([interval_ends(x.one("Interval")) for x in bins])
    results = [*(x["binValue"] for x in bins), element.get("defaultValue")]
    texts = [*(results[at] for at in places), element.get("mapMissingTo")]
    return cast(_looked_up(value.amount(element), edges, texts, value.errors), element.get("dataType"), element)


def _looked_up(operand: Node, edges: Any, texts: Sequence[str | None], errors: tuple[Node, ...]) -> Value:
    places = {text: at for at, text in enumerate(dict.fromkeys(text for text in texts if text is not None))}
    node = operand.lookup(edges, [math.nan if text is None else places[text] for text in texts])
    return Value(node, tuple(places), errors=errors)


def table_rows(holder: Element) -> list[dict[str, str]]:
    return [{cell.tag: cell.text for cell in row.children} for row in holder.one("InlineTable").all("row")]


def column_name(text: str) -> str:
    """The tag of a column of an `InlineTable`, which may have a namespace."""
    return text.rpartition(":")[2].removeprefix("x-")


def _mapped(scope: Scope, element: Element) -> Value:
    """The keys of all columns make one number, as digits do."""
    pairs, rows, output = element.all("FieldColumnPair"), table_rows(element), column_name(element["outputColumn"])
    values, key, codes = [scope.field(pair) for pair in pairs], constant(0), [0] * len(rows)
    for pair, value in zip(pairs, values, strict=True):
        if any(column_name(pair["column"]) not in row for row in rows):
            raise pair.fault(f"names the column {pair['column']!r}, which a row lacks")
        cells = [row[column_name(pair["column"])] for row in rows]
        keys = cells if value.labels is not None else [repr(to_number(cell)) for cell in cells]
        digits = {text: at for at, text in enumerate(dict.fromkeys(keys))}
        digit = value.mapped(list(digits), range(len(digits)), len(digits), math.nan)
        key = digit if pair is pairs[0] else key * (len(digits) + 1) + digit
        codes = [code * (len(digits) + 1) + digits[text] for code, text in zip(codes, keys, strict=True)]
    if not pairs or max(codes, default=0) > 2**50:
        raise element.unread(f"{len(pairs)} columns of keys")
    results = {code: row.get(output) for code, row in reversed(list(zip(codes, rows, strict=True)))}
    edges = sorted({*results, *(code + 1 for code in results)})
    texts = [*(results.get(edge, element.get("defaultValue")) for edge in (-1, *edges)), element.get("mapMissingTo")]
    return cast(_looked_up(key, edges, texts, errors_of(*values)), element.get("dataType"), element)


def _applied(scope: Scope, element: Element) -> Value:
    arguments = [scope.expression(child) for child in element.children]
    undefined = None
    if function := scope.shared.functions.get(element["function"]):
        parameters, inner = function.all("ParameterField"), _Call(scope.shared)
        if len(parameters) != len(arguments):
            raise element.fault(f"gives {function['name']} {len(arguments)} arguments")
        for parameter, argument in zip(parameters, arguments, strict=True):
            keeps_spelling = argument.literal is not None and parameter.get("dataType") in ("integer", "double")
            inner.values[parameter["name"]] = (
                argument if keeps_spelling else cast(argument, parameter.get("dataType"), parameter)
            )
        value = inner.derived(function)
    else:
        value, undefined = call(element, arguments)
    if undefined is not None:
        if (
            element.choice("invalidValueTreatment", ("returnInvalid", "asIs", "asMissing"), "returnInvalid")
            == "asMissing"
        ):
            value = replace(value, node=apply(Op.SELECT, undefined, math.nan, value.node))
        else:  # `asIs` would pass on an infinity
            value = replace(value, errors=(*value.errors, undefined))
    return _unless_missing(arguments, filled(value, element.get("defaultValue"), element), element)


def _unless_missing(arguments: Sequence[Value], result: Value, element: Element) -> Value:
    """`mapMissingTo`, where the element has one and an argument is missing."""
    if (text := element.get("mapMissingTo")) is None or not arguments:
        return result
    tested = arguments[:1] if element.get("function") == "if" else arguments
    lacks = reduce_with(Op.MAX, [apply(Op.IS_MISSING, argument.node) for argument in tested])
    return chosen(lacks, Value.of(text), result, element)


_EXPRESSIONS: dict[str, Callable[[Scope, Element], Value]] = {
    "Constant": _constant,
    "FieldRef": _reference,
    "NormContinuous": _normalized,
    "NormDiscrete": _indicator,
    "Discretize": _binned,
    "MapValues": _mapped,
    "Apply": _applied,
}
