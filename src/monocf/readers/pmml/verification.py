"""`ModelVerification`: rows that a PMML file brings along, with the results that its maker got for them."""

import math

import numpy as np

from monocf.arrays import Floats
from monocf.ensemble.lowering import lower
from monocf.errors import ModelError
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.graph import Node
from monocf.readers.pmml.document import Document, refusals
from monocf.readers.pmml.elements import Element, to_number
from monocf.readers.pmml.models import Model, outputs_of, predicted, target_of
from monocf.readers.pmml.prediction import class_key
from monocf.readers.pmml.scopes import column_name, table_rows
from monocf.readers.pmml.values import Value

_COMPARED = (None, "predictedValue", "probability")
_ROUNDING = 1e-6  # files claim 13 digits even where their inputs or sums are float32


def verify(document: Document, verification: Element) -> int:
    """Raise unless each prediction and probability is reproduced. Gives how many rows had one to compare."""
    rows = table_rows(verification)
    fields = {field["field"]: field for field in verification.within("VerificationFields")}

    def cells(name: str) -> list[str | None]:
        tag = column_name(fields[name].get("column") or name) if name in fields else None
        return [row.get(tag or "") or None for row in rows]

    columns, values = [], []
    for field in document.inputs:
        texts = cells(field["name"])
        levels = tuple(dict.fromkeys(text for text in texts if text is not None))
        columns.append(Column(field["name"], levels=levels or ("",), offered=len(levels)))
        places = {level: at for at, level in enumerate(levels)}
        values.append([math.nan if text is None else places[text] for text in texts])
    schema, points = Schema(tuple(columns), tuple(x.name for x in columns)), np.array(values, dtype=np.float64).T.copy()
    model, voids = document.read(columns, range(len(columns)))
    domain, gate = refusals(columns, voids)
    scored = domain.takes(points) & (True if gate is None else _at(schema, gate, points) >= 0)
    compared, has_results = set(), False
    for name, value in _results(document, model, fields).items():
        relative, zero = (max(fields[name].number(x, 0.0), _ROUNDING) for x in ("precision", "zeroThreshold"))
        for row, (text, own) in enumerate(zip(cells(name), _at(schema, value.node, points).tolist(), strict=True)):
            has_results |= text is not None
            if text is None or not scored[row]:
                continue
            compared.add(row)
            if value.labels is not None:
                own = value.labels[round(own)]
                agrees = class_key(own) == class_key(text)
            else:
                agrees = (number := to_number(text)) is not None and math.isclose(
                    own, number, rel_tol=relative, abs_tol=zero
                )
            if not agrees:
                raise ModelError(
                    f"The PMML file expects {name} to be {text} for row {row + 1} of its ModelVerification, and monocf "
                    f"gets {own}. Either the file was edited after it was exported, or monocf misreads it."
                )
    if has_results and not compared:
        raise ModelError("The PMML file expects results for the rows of its ModelVerification, and monocf gets none.")
    return len(compared)


def _results(document: Document, model: Model, fields: dict[str, Element]) -> dict[str, Value]:
    """With output fields among them, the target's column holds the true outcome instead of the prediction."""
    outputs = [x for x in outputs_of(document.model) if x["name"] in fields]
    if outputs:
        kept = [
            x
            for x in outputs
            if x.get("feature") in _COMPARED or (x.get("feature") == "transformedValue" and not model.classes)
        ]
        return {output["name"]: model.scope.field(output, "name") for output in kept}
    target = target_of(document.model, document.root)
    return {target["name"]: predicted(model)} if target is not None and target["name"] in fields else {}


def _at(schema: Schema, node: Node, points: Floats) -> Floats:
    return lower(schema, node).sharpened().at(points)[0]
