"""One model as a .mcf file holds it: the library's own file, the trees, and trial rows with its answers to them."""

import copy
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.decision.agreement import PLATFORM_SLACK, probe_points, takes
from monocf.ensemble.ensemble import Ensemble
from monocf.errors import ModelError
from monocf.features.schema import Schema
from monocf.frames.dtypes import Dtypes, SmallType, as_stored
from monocf.model.trees import Scores
from monocf.persistence.packing import Packed, PackedRecord, pack, unpack
from monocf.persistence.records import (
    Count,
    DtypesRecord,
    Label,
    Record,
    dump_points,
    dump_table,
    parse_points,
    parse_table,
    require,
)
from monocf.persistence.stored import StoredTrees
from monocf.predictor.adapters import adapt
from monocf.predictor.base import Model, NotExact
from monocf.predictor.domain import within
from monocf.predictor.estimator import Classifier, guarded
from monocf.predictor.original import OriginalRows

KEPT_PROBES = 3_000
_ANSWER_TYPES: dict[str, type] = {"probability": np.float64, "predicted": np.bool_}


class ModelRecord(Record):
    kind: str
    classes: Annotated[tuple[Label, ...], Field(min_length=1)]
    desired: Count
    inputs: tuple[str, ...]
    takes_arrays: bool
    refused: dict[str, tuple[float, ...]]
    out_of_range: dict[str, tuple[tuple[float, float], ...]] = {}  # noqa: RUF012 (pydantic copies defaults)
    importances: tuple[float, ...] | None
    library: PackedRecord | None
    left_out: str | None  # why `library` is None
    has_trees: bool
    wins_ties: bool
    # Since format version 2
    gives: Literal["probability", "score", "label"] = "probability"
    dtypes: DtypesRecord | None = None
    transform_output: Literal["default", "pandas", "polars"] = "default"


class Probes(NamedTuple):
    points: Floats
    probability: Floats
    predicted: Bools  # whether the model's own predict gives the desired class

    @classmethod
    def ask(cls, model: Model, schema: Schema, desired: int, points: Floats) -> "Probes":
        probability = model.outputs(schema, points)[:, desired]
        return cls(points, probability, np.asarray(model.predictions(schema, points) == desired))


@dataclass(frozen=True, eq=False)
class SavedModel:
    record: ModelRecord
    schema: Schema
    predict_decides: bool  # it is not held to a threshold
    probes: Probes
    trees: StoredTrees | None
    packed: Packed | None = None

    @classmethod
    def of(cls, model: Model, desired: int, schema: Schema, cases: Floats, predict_decides: bool) -> "SavedModel":
        """Everything but the library's own file, which `with_file` adds."""
        if isinstance(model, StoredModel):
            return model.saved
        cases = cases[takes(model, schema, cases)]
        try:
            scores = model.read(schema, desired)
            points = probe_points(schema, Ensemble.build(schema, scores.output), cases)
        except NotExact:
            scores, points = None, cases[np.random.default_rng(0).permutation(len(cases))[:KEPT_PROBES]]
        points = points[takes(model, schema, points) & ~(np.abs(points) > LARGEST).any(axis=1)]
        probes = Probes.ask(model, schema, desired, points)
        importances = model.importances()
        record = ModelRecord(
            kind=type(model.native).__name__,
            classes=tuple(x if isinstance(x, str | int | float) else str(x) for x in model.classes),
            desired=desired,
            inputs=model.inputs,
            takes_arrays=getattr(model, "takes_arrays", False),
            refused={schema.columns[at].name: tuple(x) for at, x in sorted(model.refused(schema).items()) if len(x)},
            out_of_range={schema.columns[at].name: x.tolist() for at, x in sorted(model.out_of_range(schema).items())},
            importances=None if importances is None else tuple(importances.tolist()),
            library=None,
            left_out=None,
            has_trees=False,
            wins_ties=desired == 0,  # as where the first of the likeliest classes is predicted
            gives=model.kind,
            dtypes=DtypesRecord(**vars(model.dtypes)),
            transform_output=getattr(model, "transform_output", "default"),
        )
        saved = cls(record, schema, predict_decides, probes, None)
        with suppress(NotExact):
            saved = saved if scores is None else saved._with_trees(StoredTrees.of(schema, scores))
        kept = np.sort(np.random.default_rng(0).permutation(len(points))[:KEPT_PROBES])
        return replace(saved, probes=Probes(points[kept], probes.probability[kept], probes.predicted[kept]))

    def with_file(self, native: Any) -> "SavedModel":
        """Add the library's own file if the model comes back from it unchanged, and else the reason."""
        if isinstance(native, StoredModel):
            return self
        try:
            packed = pack(native)
            self.adopt(unpack(packed))
        except ModelError as reason:
            return replace(self, record=self.record.model_copy(update={"left_out": str(reason)}))
        return replace(self, record=self.record.model_copy(update={"library": packed.record}), packed=packed)

    def adopt(self, native: Any) -> Model:
        """The adapter for a model that should be this one. The message of the `ModelError` completes "because ..."."""
        model = copy.copy(adapt(native, self.record.takes_arrays, self.record.gives == "score"))
        record = self.record
        model.inputs, model.desired = record.inputs, record.desired
        if isinstance(model, Classifier):
            model.transform_output = record.transform_output
            # Version 1 kept no dtypes, and its trial rows had none but float32.
            singles = [
                (x, SmallType("float32")) for x in record.inputs if self.schema.column_named(x).dtype == "float32"
            ]
            dtypes = Dtypes(small=tuple(singles)) if record.dtypes is None else Dtypes(**vars(record.dtypes))
            model = model.retyped(dtypes if model.computes else Dtypes())
        if list(map(str, model.classes)) != list(map(str, record.classes)):
            raise ModelError(f"its classes are {list(model.classes)}, and those saved are {list(record.classes)}")
        if (width := len(model.names) if model.names else model.width) not in (None, len(record.inputs)):
            raise ModelError(f"it reads {width} columns, and the model that was saved read {len(record.inputs)}")
        try:
            theirs = Probes.ask(model, self.schema, record.desired, self.probes.points)
        except Exception as error:
            detail = str(error).partition("\n")[0]  # C++ libraries go on with a stack trace
            raise ModelError(f"it cannot score the trial rows ({type(error).__name__}: {detail})") from error
        self.compare(theirs.probability, theirs.predicted)
        return model

    def compare(self, probability: Floats, predicted: Bools) -> None:
        relative = PLATFORM_SLACK * (self.record.gives != "probability")
        wrong = ~np.isclose(probability, self.probes.probability, rtol=relative, atol=PLATFORM_SLACK, equal_nan=True)
        wrong |= (predicted != self.probes.predicted) & self.predict_decides
        if wrong.any():
            raise ModelError(f"it predicts differently on {wrong.sum():,} of {len(wrong):,} trial rows")

    def fingerprint(self) -> bytes:
        """Of the trees where there are any, and else of the answers to the trial rows."""
        content = self.trees.content() if self.trees else [np.ascontiguousarray(x).tobytes() for x in self.probes]
        names = ascii([*self.schema.index, *(column.levels for column in self.schema.columns)]).encode()
        return b"".join(hashlib.sha256(part).digest() for part in (names, *content))

    def files(self) -> Iterator[tuple[str, bytes]]:
        yield "probes.parquet", dump_points(self.schema, self.probes.points)
        yield "answers.parquet", dump_table(dict(zip(_ANSWER_TYPES, self.probes[1:], strict=True)))
        if self.trees:
            yield from (("trees.json", self.trees.outline), ("nodes.parquet", self.trees.nodes))
        if self.packed:
            yield from self.packed.files.items()

    @classmethod
    def parse(
        cls, record: ModelRecord, files: Mapping[str, bytes], schema: Schema, predict_decides: bool
    ) -> "SavedModel":
        require(record.desired < len(record.classes), "the desired class is not among the model's")
        named = {*record.inputs, *record.refused, *record.out_of_range}
        require(named <= schema.index.keys(), "a model reads a column that is not there")
        require(record.importances is None or len(record.importances) == len(record.inputs), "importances are amiss")
        points = parse_points(schema, files["probes.parquet"])
        probes = Probes(points, *parse_table(files["answers.parquet"], _ANSWER_TYPES).values())
        require(len(probes.probability) == len(points), "trial rows and their answers differ in number")
        trees = StoredTrees(files["trees.json"], files["nodes.parquet"]) if record.has_trees else None
        library = record.library
        packed = Packed(library, {name: files[name] for name in library.file_names()}) if library else None
        return cls(record, schema, predict_decides, probes, trees, packed)

    def _with_trees(self, trees: StoredTrees) -> "SavedModel":
        """Keep the trees only if they answer the trial rows as the model did."""
        saved = replace(self, trees=trees)
        try:
            tied = StoredModel(saved).tied
        except ModelError:
            return self
        wins_ties = bool(self.probes.predicted[tied].all()) if tied.any() else self.record.wins_ties
        return replace(saved, record=self.record.model_copy(update={"has_trees": True, "wins_ties": wins_ties}))


def _as_stored(schema: Schema, points: Floats) -> Floats:
    return np.column_stack([as_stored(cells, x.dtype) for x, cells in zip(schema.columns, points.T, strict=True)])


class StoredModel(Model):
    """Predicts from the stored trees. They give the desired class's probability, and say nothing of the others."""

    def __init__(self, saved: SavedModel) -> None:
        assert saved.trees is not None
        self.saved, self.native, self.desired = saved, self, saved.record.desired
        self.classes, self.names, self.inputs = saved.record.classes, saved.record.inputs, saved.record.inputs
        self.kind = saved.record.gives
        self.scores = saved.trees.restore(saved.schema)
        if self.kind != "probability":  # a stored probability has its gate within it
            self.scores = guarded(self.scores, saved.schema, self.out_of_range(saved.schema), self.kind)
        self.no_output = 0.0 if self.kind == "probability" else np.nan
        self.probability = Ensemble.build(saved.schema, self.scores.output).sharpened()
        self.margin = Ensemble.build(saved.schema, self.scores.margin).sharpened()
        points, _, predicted = saved.probes
        margin = self._result(self.margin, points, -1.0)
        probability = self._result(self.probability, points, self.no_output)
        saved.compare(probability, np.where(np.abs(margin) <= PLATFORM_SLACK, predicted, margin > 0))
        self.tied = margin == 0

    def __repr__(self) -> str:
        return f"<The stored trees of a {self.saved.record.kind}>"

    def refused(self, schema: Schema) -> Mapping[int, Sequence[float]]:
        self._check(schema)
        return {schema.index[name]: values for name, values in self.saved.record.refused.items()}

    def out_of_range(self, schema: Schema) -> Mapping[int, Floats]:
        return {schema.index[name]: np.reshape(gaps, (-1, 2)) for name, gaps in self.saved.record.out_of_range.items()}

    def outputs(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Floats:
        self._check(schema)
        probability = self._result(self.probability, _as_stored(schema, points), self.no_output)
        others = 1 - probability if len(self.classes) == 2 else np.full(len(points), np.nan)
        result = np.tile(others[:, None], len(self.classes))
        result[:, self.saved.record.desired] = probability
        return result

    def predictions(self, schema: Schema, points: Floats, original: OriginalRows | None = None) -> Ints:
        self._check(schema)
        margin, desired = self._result(self.margin, _as_stored(schema, points), -1.0), self.saved.record.desired
        return np.where(margin >= 0 if self.saved.record.wins_ties else margin > 0, desired, int(desired == 0))

    def read(self, schema: Schema, desired: int) -> Scores:
        self._check(schema)
        if desired != self.saved.record.desired:
            raise ModelError("Stored trees know only the class that they were saved for. Pass the original model.")
        return self.scores

    def importances(self) -> Floats | None:
        return None if self.saved.record.importances is None else np.array(self.saved.record.importances)

    def _result(self, ensemble: Ensemble, points: Floats, out_of_range: float) -> Floats:
        result = ensemble.apply_link(ensemble.sums(points))[0]
        for at, gaps in self.out_of_range(self.saved.schema).items():
            result[within(gaps, points[:, at])] = out_of_range
        return result

    def _check(self, schema: Schema) -> None:
        if schema is not self.saved.schema:
            layouts = [[(x.name, x.levels, x.members) for x in y.columns] for y in (schema, self.saved.schema)]
            if layouts[0] != layouts[1]:
                raise ModelError("Stored trees fit only the columns they were saved with. Pass the original model.")
