"""A whole PMML file: its one model, the columns that it reads, and its graph over a table's columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from monocf.ensemble.splits import column_steps
from monocf.errors import ModelError
from monocf.features.column import Column
from monocf.model.domain import Domain
from monocf.model.graph import Node, Op
from monocf.model.intervals import along
from monocf.readers.pmml.elements import MODELS, Element, parse
from monocf.readers.pmml.inputs import column_value, is_active, unconvertible
from monocf.readers.pmml.models import Model, classes_of, data_fields, read_model
from monocf.readers.pmml.prediction import added
from monocf.readers.pmml.scopes import Scope, Shared

# For each element that compares a field with a constant: the attribute that names the field.
_COMPARING = {
    "SimplePredicate": "field",
    "NormDiscrete": "field",
    "CategoricalPredictor": "name",
    "PPCell": "predictorName",
}


class Document:
    def __init__(self, data: bytes) -> None:
        self.data, self.root = data, parse(data)
        self.model = self.root.one(*MODELS)
        self.classes = classes_of(self.model, self.root)
        fields = data_fields(self.root)
        self.inputs: list[Element] = []
        for field in filter(is_active, self.model.one("MiningSchema").children):
            if field["name"] not in fields:
                raise field.fault(f"names {field['name']!r}, which is not in the DataDictionary")
            self.inputs.append(fields[field["name"]])
        if not self.inputs:
            raise self.model.fault("has no active field")

    def __reduce__(self) -> tuple[Any, ...]:
        return Document, (self.data,)

    @cached_property
    def constants(self) -> dict[str, list[str]]:
        """For each field, the constants that the file declares for it or compares it with."""
        found: dict[str, dict[str, None]] = {}
        for element in self.root.descendants():
            if element.tag == "DataField":
                found.setdefault(element["name"], {}).update(dict.fromkeys(x["value"] for x in element.all("Value")))
            elif element.tag == "SimpleSetPredicate":
                found.setdefault(element["field"], {}).update(dict.fromkeys(element.one("Array").members()))
            elif element.tag in _COMPARING and element.get("value") is not None:
                found.setdefault(element[_COMPARING[element.tag]], {})[element["value"]] = None
        return {name: list(texts) for name, texts in found.items()}

    def read(self, columns: Sequence[Column], places: Sequence[int]) -> tuple[Model, list[Node]]:
        """The model, and the tests for where it has no result. `places` says where each input is among the columns."""
        table, voids = Scope(Shared(self.root, columns)), list[Node]()
        for field, at in zip(self.inputs, places, strict=True):
            table.values[field["name"]] = column_value(field, at, columns[at], self.constants[field["name"]])
            voids += unconvertible(field, at, columns[at])
        try:
            model = read_model(self.model, table, is_top=True)
        except RecursionError:
            raise ModelError(
                "The PMML file defines its fields or functions by each other, without end or too deeply."
            ) from None
        return model, [*voids, *model.prediction.voids]


def refusals(columns: Sequence[Column], voids: Sequence[Node]) -> tuple[Domain, Node | None]:
    """The values that a single column may not have, and a gate for what depends on several."""
    domains, others = [], []
    for void in dict.fromkeys(voids):
        if void.op == Op.TREE_SUM and not any(tree.value.any() for tree in void.data.trees):
            continue
        has_trees = any(part.op == Op.TREE_SUM for part in void.parts())
        if not has_trees and not void.variables() and not along(void, np.zeros(1))[0] > 0:
            continue
        if has_trees or (steps := column_steps(columns, void, None)) is None or steps.missing_ranges:
            others.append(void)
            continue
        (at,), edges = void.variables(), steps.edges
        first = np.nextafter(edges[:1], -np.inf) if len(edges) and columns[at].levels is None else [0.0]
        refused = along(void, np.concatenate([first, edges, [np.nan]])) > 0
        ranges = np.column_stack([np.append(-np.inf, edges), np.append(np.nextafter(edges, -np.inf), np.inf)])
        domains.append(Domain.refusing({at: [np.nan] if refused[-1] else []}, {at: ranges[refused[:-1]]}))
    return Domain.shared(domains), 0.5 - added(others) if others else None
