"""`Pmml`: a PMML file as a model. No other engine is at hand, so its graph is what predicts."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.caching import kept
from monocf.errors import DataError, ModelError
from monocf.features.column import Column
from monocf.features.feature import Feature, Level
from monocf.model.domain import Domain
from monocf.model.graph import Node
from monocf.model.scores import Scores
from monocf.readers.own import GraphReader
from monocf.readers.pmml.document import Document, refusals
from monocf.readers.pmml.elements import Element, to_number
from monocf.readers.pmml.inputs import as_level, is_category, listed
from monocf.readers.pmml.models import Model, outputs_of, target_of
from monocf.readers.pmml.prediction import class_key
from monocf.readers.pmml.reason_codes import Characteristic, characteristics_of, coded_reasons
from monocf.readers.pmml.values import blanks
from monocf.readers.pmml.verification import verify
from monocf.readers.reader import SCORE, CodedReasons
from monocf.readers.steps.lineage import Lineage
from monocf.tables.cells import fold


class Pmml(GraphReader):
    reads_stored_cells = False

    def __init__(self, data: bytes) -> None:
        self.native, self.data, self.document = self, data, Document(data)
        document, model = self.document, self.document.model
        self.names, self.width = tuple(field["name"] for field in document.inputs), len(document.inputs)
        outputs = [x for x in outputs_of(model) if x.get("isFinalResult") != "false"]
        # What the file works out from its prediction, such as points from a probability.
        self._transformed = [
            x for x in outputs if x.get("feature") == "transformedValue" and x.get("dataType") != "string"
        ]
        self._score: Element | None = None
        if document.classes:
            # Sorted as scikit-learn sorts them, so that the last of 0 and 1 is 1.
            keys = list(map(class_key, document.classes))
            self._order = sorted(range(len(keys)), key=lambda at: (isinstance(keys[at], str), keys[at]))
            target = target_of(model, document.root)
            self.classes = tuple(_label(target, document.classes[at]) for at in self._order)
        else:
            self.kind, self.classes, self._order = "score", SCORE, [0]
            rivals = [x for x in outputs if x.get("feature") in (None, "predictedValue")]
            self._score = _only([*rivals[:1], *self._transformed]) if self._transformed else None
        self.verified = sum(verify(document, element) for element in model.all("ModelVerification"))

    def __repr__(self) -> str:
        return f"<A PMML {self.document.model.tag} of {self.width} columns>"

    def prefer_scores(self) -> None:
        if self.kind == "probability" and self._transformed:
            self.kind, self.classes, self._order, self._score = "score", SCORE, [0], _only(self._transformed)

    def categories(self) -> Mapping[int, Sequence[Level]]:
        fields = enumerate(self.document.inputs)
        return {at: [as_level(field, x) for x in listed(field)] for at, field in fields if is_category(field)}

    def enter(self, lineage: Lineage) -> Lineage:
        """The file says what becomes of a blank, so none is scored by accident."""
        codes = {
            at: [x for text in listed(field, "missing") if (x := to_number(text)) is not None and x == x]
            for at, field in enumerate(self.document.inputs)
            if not is_category(field)
        }
        return super().enter(lineage).imputing(range(self.width or 0)).marking({at: x for at, x in codes.items() if x})

    def scores(self) -> Scores:
        return self._reading()[1]

    def domain(self) -> Domain:
        return self._reading()[2]

    def check_cases(self, cases: Floats, features: Mapping[str, Feature]) -> None:
        for field, at in zip(self.document.inputs, self.columns, strict=True):
            column, cells = self.schema.columns[at], cases[~np.isnan(cases[:, at]), at]
            if field["dataType"] == "string":
                _check_spelling(column, np.unique(cells), self.document.constants[field["name"]])
            elif field["dataType"] == "integer" and column.levels is None:
                step = features[column.name].step if column.name in features else None
                if len(
                    odd := [x for x in (*cells[cells % 1 != 0][:1].tolist(), step) if isinstance(x, float) and x % 1]
                ):
                    raise DataError(
                        f"The model takes {column.name} as a whole number, and its cells or its step include {odd[0]}. "
                        "Round the column as your scoring system does."
                    )

    def as_read(self, cases: Floats) -> list[str]:
        model = self.document.model
        used = self._score["name"] if self._score else None
        lines = [f"It is a {model.tag}, and the score is its output {used}." if used else f"It is a {model.tag}."]
        unused = [x for x in outputs_of(model) if x.get("feature") in ("transformedValue", "decision")]
        if names := [x["name"] for x in unused if x["name"] != used and x.get("isFinalResult") != "false"]:
            lines.append(f"The spec's rule decides, and not these outputs of the file: {', '.join(names)}")
        if self.verified:
            lines.append(f"It gives the results that the file lists for {self.verified:,} rows.")
        return lines

    def coded_reasons(self, points: Floats, signs: Ints) -> CodedReasons | None:
        return coded_reasons(self._characteristics(), points, signs) if self._characteristics() else None

    @kept
    def _characteristics(self) -> list[Characteristic]:
        is_plain = self._score is None and not self.document.model.within("Targets")
        return characteristics_of(self._reading()[0]) if is_plain else []

    @kept
    def _reading(self) -> tuple[Model, Scores, Domain]:
        model, voids = self.document.read(self.schema.columns, self.columns)
        if self._score is None:
            scores = model.prediction.scores(self._order[self.desired])
        else:
            value = model.scope.field(self._score, "name")
            score: Node = value.amount(self._score)
            scores, voids = Scores(score, score, score), [*voids, *value.errors, *blanks(score)]
        domain, gate = refusals(self.schema.columns, voids)
        return model, replace(scores, gate=gate), domain


def _label(target: Element | None, text: str) -> Level:
    """Whole numbers are numbers, though a file may declare its classes as text."""
    if text.isascii() and text.isdecimal() and str(int(text)) == text:
        return int(text)
    return text if target is None else as_level(target, text)


def _only(outputs: Sequence[Element]) -> Element:
    if len(outputs) > 1:
        raise ModelError(
            f"The score of the PMML file could be its output {outputs[0]['name']!r} or {outputs[1]['name']!r}. Add "
            'isFinalResult="false" to each OutputField but the one that the threshold is for.'
        )
    return outputs[0]


def _check_spelling(column: Column, held: Floats, known: Sequence[str]) -> None:
    """To PMML a category in another case is another category, which would silently count as none that it knows."""
    spellings = {fold(text): text for text in known}
    for level in (column.decode(at) for at in held.tolist()):
        if isinstance(level, str) and level not in known and fold(level) in spellings:
            raise DataError(
                f"{column.name} holds {level!r}, which the model spells {spellings[fold(level)]!r}. "
                "Spell the categories exactly as in training."
            )
