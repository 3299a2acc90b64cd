"""From the user's columns to a model's inputs: the data dictionary's valid values, and the mining schema."""

import math
from collections.abc import Sequence
from dataclasses import replace

from monocf.errors import DataError
from monocf.features.column import Column
from monocf.features.feature import Level
from monocf.model.graph import Node, Op, apply, variable
from monocf.readers.pmml.elements import Element, to_number
from monocf.readers.pmml.scopes import first_containing, interval_ends, outside_as_missing
from monocf.readers.pmml.values import Value, blanks, chosen, filled
from monocf.tables import match_levels

_TYPES = ("string", "double", "float", "integer", "boolean")


def listed(field: Element, kind: str = "valid") -> list[str]:
    """The values that a `DataField` declares as valid, invalid or missing."""
    return [
        x["value"] for x in field.all("Value") if x.choice("property", ("valid", "invalid", "missing"), "valid") == kind
    ]


def is_active(mining_field: Element) -> bool:
    return mining_field.get("usageType") in (None, "active")


def is_category(field: Element) -> bool:
    return field["dataType"] == "string" or (field.get("optype") == "categorical" and field["dataType"] != "boolean")


def as_level(field: Element, text: str) -> Level:
    number = None if field["dataType"] == "string" else to_number(text)
    if number is None:
        return text
    if field["dataType"] == "boolean":
        return bool(number)
    return int(number) if number.is_integer() else number


def spelt(level: Level, known: Sequence[str]) -> str:
    """A level as the file would spell it. A table may hold as numbers what the file has as text."""
    if isinstance(level, str):
        return level
    if (at := match_levels([level], known)[0]) >= 0:
        return known[int(at)]
    return str(level).lower() if isinstance(level, bool) else str(level).removesuffix(".0")


def column_value(field: Element, at: int, column: Column, known: Sequence[str]) -> Value:
    """`known` are the constants that the file compares the field with."""
    data_type = field.choice("dataType", _TYPES)
    valid, missing = listed(field), listed(field, "missing")
    if data_type == "string":
        if column.levels is None:
            raise DataError(f"The model takes {column.name} as text, and it is a number here. Set kind='category'.")
        texts = [spelt(level, known) for level in column.levels]
        places = {label: place for place, label in enumerate(dict.fromkeys([*valid, *texts]))}
        node = variable(at).by_level([*(math.nan if x in missing else places[x] for x in texts), math.nan])
        value = Value(node, tuple(places), ordered=field.get("optype") == "ordinal")
    else:
        value = Value(_amounts(at, column, missing), single=data_type == "float")
        if value.single:
            value = replace(value, node=apply(Op.SINGLE, value.node))
        for code in (value.cut(text, field) for text in missing if to_number(text) is not None):
            value = value if math.isnan(code) else replace(value, node=value.node.missing_in(code, code))
    return replace(value, invalid=_invalid(field, value))


def unconvertible(field: Element, at: int, column: Column) -> tuple[Node, ...]:
    """A test for the texts in a column that the model takes as numbers."""
    if field["dataType"] == "string" or column.levels is None:
        return ()
    missing = listed(field, "missing")
    return (variable(at).by_level([*(to_number(str(x)) is None and x not in missing for x in column.levels), 0]),)


def _amounts(at: int, column: Column, missing: Sequence[str]) -> Node:
    if column.levels is None:
        return variable(at)
    numbers = [None if level in missing else to_number(str(level)) for level in column.levels]
    return variable(at).by_level([*(math.nan if x is None else x for x in numbers), math.nan])


def _invalid(field: Element, value: Value) -> Node | None:
    valid, invalid, intervals = listed(field), listed(field, "invalid"), field.all("Interval")
    allowed: Node | None = value.mapped(valid, [1] * len(valid), 0, 1) if valid else None
    if intervals:
        ends = [interval_ends(interval) for interval in intervals]
        if value.single:
            ends = [
                (value.cut(repr(start), field), math.nextafter(value.cut(repr(end), field), math.inf))
                for start, end in ends
            ]
        edges, places = first_containing(ends)
        inside = value.amount(field).lookup(edges, [*(place < len(ends) for place in places), 1])
        allowed = inside if allowed is None else apply(Op.MAX, allowed, inside)
    barred = value.mapped(invalid, [1] * len(invalid), 0, 0) if invalid else None
    if allowed is None:
        return barred
    return 1 - allowed if barred is None else apply(Op.MAX, 1 - allowed, barred)


def treated(value: Value, field: Element) -> tuple[Value, tuple[Node, ...]]:
    """An input after its `MiningField`, and tests for where that leaves the model without a result."""
    voids: tuple[Node, ...] = ()
    rule = field.choice("invalidValueTreatment", ("returnInvalid", "asIs", "asMissing", "asValue"), "returnInvalid")
    replacement = field["invalidValueReplacement"] if rule == "asValue" else field.get("invalidValueReplacement")
    if value.invalid is not None and rule == "returnInvalid":
        voids, value = (value.invalid,), replace(value, invalid=None)
    elif value.invalid is not None and (rule != "asIs" or replacement is not None):
        value = chosen(value.invalid, Value.of(None if rule == "asMissing" else replacement), value, field)
    outliers = field.choice("outliers", ("asIs", "asMissingValues", "asExtremeValues"), "asIs")
    if outliers != "asIs":
        low, high = field.number("lowValue", -1e308), field.number("highValue", 1e308)
        clipped = apply(Op.MIN, apply(Op.MAX, value.amount(field), low), high)
        node = clipped if outliers == "asExtremeValues" else outside_as_missing(value.amount(field), low, high)
        value = replace(value, node=node, labels=None)
    if field.get("missingValueTreatment") == "returnInvalid":
        voids += blanks(value.node)
    return filled(value, field.get("missingValueReplacement"), field), voids
