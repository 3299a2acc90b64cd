"""One model as a .mcf file holds it: the library's own file, the graph, and trial rows with its answers to them."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats
from monocf.decision.agreement import PLATFORM_SLACK, checked_output, probe_points
from monocf.errors import ModelError, NotExact
from monocf.features.schema import Schema
from monocf.frames.dtypes import Dtypes
from monocf.model.rounding import STRICTLY
from monocf.model.scores import Scores
from monocf.model.storage import require
from monocf.persistence.packing import Packed, pack, unpack
from monocf.persistence.records import DtypesRecord, dump_points, dump_table, parse_points, parse_table
from monocf.persistence.stored import ModelRecord, StoredGraph, StoredModel
from monocf.predictor.predictor import Predictor
from monocf.readers.reader import Reader, reader_for

KEPT_PROBES = 3_000
_ANSWER_TYPES: dict[str, type] = {"probability": np.float64, "predicted": np.bool_}


class Probes(NamedTuple):
    points: Floats
    output: Floats
    predicted: Bools  # whether the model's own predict gives the desired class

    @classmethod
    def ask(cls, model: Predictor, points: Floats) -> "Probes":
        output = model.outputs(points)[:, model.desired]
        return cls(points, output, np.asarray(model.predictions(points) == model.desired))


@dataclass(frozen=True, eq=False)
class SavedModel:
    record: ModelRecord
    schema: Schema
    cases: Floats
    uses_predict: bool  # its own predict has a say, and not only its output
    probes: Probes
    graph: StoredGraph | None
    packed: Packed | None = None

    @classmethod
    def of(cls, model: Predictor, uses_predict: bool) -> "SavedModel":
        """Everything but the library's own file, which `with_file` adds."""
        if isinstance(model.reader, _Loaded):
            return model.reader.saved
        schema, cases = model.schema, model.taken_cases()
        try:
            scores, points = model.reading(), probe_points(model, checked_output(model))
        except NotExact:
            scores, points = None, cases[np.random.default_rng(0).permutation(len(cases))[:KEPT_PROBES]]
        probes = Probes.ask(model, points[~(np.abs(points) > LARGEST).any(axis=1)])
        saved = cls(_describe(model), schema, model.cases, uses_predict, probes, None)
        with suppress(ModelError):  # the graph is kept only if it answers the trial rows as the model did
            saved = saved if scores is None else saved._with_graph(scores)
        kept = np.sort(np.random.default_rng(0).permutation(len(probes.points))[:KEPT_PROBES])
        return replace(saved, probes=Probes(probes.points[kept], probes.output[kept], probes.predicted[kept]))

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

    def adopt(self, native: Any) -> Predictor:
        """The predictor of a model that should be this one. The message of a `ModelError` completes "because ..."."""
        reader, record = reader_for(native, self.record.gives == "score"), self.record
        if list(map(str, reader.classes)) != list(map(str, record.classes)):
            raise ModelError(f"its classes are {list(reader.classes)}, and those saved are {list(record.classes)}")
        if (width := reader.needs.width) not in (None, len(record.inputs)):
            raise ModelError(f"it reads {width} columns, and the model that was saved read {len(record.inputs)}")
        model = self._predictor(reader)
        try:
            theirs = Probes.ask(model, self.probes.points)
        except Exception as error:
            detail = str(error).partition("\n")[0]  # C++ libraries go on with a stack trace
            raise ModelError(f"it cannot score the trial rows ({type(error).__name__}: {detail})") from error
        self._compare(model, theirs.output, theirs.predicted)
        return model

    def stand_in(self) -> Predictor:
        """The predictor that runs on the stored graph. Raises `ModelError` unless it repeats the trial answers."""
        model = self._predictor(_Loaded(self))
        points, _, predicted = self.probes
        lead = _lead(model, points)
        self._compare(
            model,
            model.outputs(points)[:, model.desired],
            np.where(np.abs(lead) <= PLATFORM_SLACK, predicted, lead > 0),
        )
        return model

    def fingerprint(self) -> bytes:
        """Of the graph where there is one, and else of the answers to the trial rows."""
        content = self.graph.content() if self.graph else [np.ascontiguousarray(x).tobytes() for x in self.probes]
        names = ascii([*self.schema.index, *(column.levels for column in self.schema.columns)]).encode()
        return b"".join(hashlib.sha256(part).digest() for part in (names, *content))

    def files(self) -> Iterator[tuple[str, bytes]]:
        yield "probes.parquet", dump_points(self.schema, self.probes.points)
        yield "answers.parquet", dump_table(dict(zip(_ANSWER_TYPES, self.probes[1:], strict=True)))
        if self.graph:
            yield from (("graph.json", self.graph.outline), ("trees.parquet", self.graph.trees))
        if self.packed:
            yield from self.packed.files.items()

    @classmethod
    def parse(
        cls, record: ModelRecord, files: Mapping[str, bytes], schema: Schema, cases: Floats, uses_predict: bool
    ) -> "SavedModel":
        require(record.desired < len(record.classes), "the desired class is not among the model's")
        named = {*record.inputs, *record.refused, *record.filled}
        require(named <= schema.index.keys(), "a model reads a column that is not there")
        require(record.importances is None or len(record.importances) == len(record.inputs), "importances are amiss")
        points = parse_points(schema, files["probes.parquet"])
        probes = Probes(points, *parse_table(files["answers.parquet"], _ANSWER_TYPES).values())
        require(len(probes.output) == len(points), "trial rows and their answers differ in number")
        graph = StoredGraph(files["graph.json"], files["trees.parquet"]) if record.has_graph else None
        library = record.library
        packed = Packed(library, {name: files[name] for name in library.file_names()}) if library else None
        return cls(record, schema, cases, uses_predict, probes, graph, packed)

    def _predictor(self, reader: Reader) -> Predictor:
        record = self.record
        dtypes = Dtypes(**vars(record.dtypes)) if reader.needs.computes else Dtypes()
        settings = record.desired, record.takes_arrays, record.transform_output, dtypes
        return Predictor(reader, self.schema, self.cases, record.inputs, *settings)

    def _compare(self, model: Predictor, output: Floats, predicted: Bools) -> None:
        relative = PLATFORM_SLACK * (self.record.gives != "probability")
        wrong = ~np.isclose(output, self.probes.output, rtol=relative, atol=PLATFORM_SLACK, equal_nan=True)
        wrong |= (predicted != self.probes.predicted) & self.uses_predict
        # An earlier release may have recorded an answer for a row that the model does not take.
        if (taken := model.domain.takes(self.probes.points)).any():
            wrong &= taken
        if wrong.any():
            raise ModelError(f"it predicts differently on {wrong.sum():,} of {len(wrong):,} trial rows")

    def _with_graph(self, scores: Scores) -> "SavedModel":
        saved = replace(self, record=self.record.model_copy(update={"has_graph": True}), graph=StoredGraph.of(scores))
        # A stored graph cannot ask the library who wins a tie. Unless trial rows show it, it is the first class.
        tied = _lead(saved.stand_in(), self.probes.points) == 0
        if self.probes.predicted[tied].all() if tied.any() else self.record.desired == 0:
            return saved
        return replace(saved, graph=StoredGraph.of(replace(scores, lead=scores.lead - STRICTLY)))


class _Loaded(StoredModel):
    """It keeps all that its file held, so that saving again loses nothing."""

    def __init__(self, saved: SavedModel) -> None:
        assert saved.graph is not None
        super().__init__(saved.record, saved.graph, saved.schema)
        self.saved = saved


def _lead(model: Predictor, points: Floats) -> Floats:
    assert isinstance(model.reader, StoredModel)
    return model.reader.lead(points)


def _describe(model: Predictor) -> ModelRecord:
    names, importances = list(model.schema.index), model.importances()
    return ModelRecord(
        kind=type(model.native).__name__,
        classes=tuple(x if isinstance(x, str | int | float) else str(x) for x in model.classes),
        desired=model.desired,
        inputs=model.inputs,
        takes_arrays=model.takes_arrays,
        refused={names[at]: ranges.tolist() for at, ranges in model.domain.ranges.items()},
        filled=tuple(names[at] for at in sorted(model.domain.blanks)),
        imputed=tuple(model.inputs[at] for at in sorted(model.reader.needs.imputed)),
        importances=None if importances is None else tuple(importances.tolist()),
        library=None,
        left_out=None,
        has_graph=False,
        has_own_threshold=model.has_own_threshold(),
        reads_stored_cells=model.reader.reads_stored_cells,
        gives=model.kind,
        dtypes=DtypesRecord(**{name: getattr(model.dtypes, name) for name in DtypesRecord.model_fields}),
        transform_output=model.transform_output,  # type: ignore[arg-type]
    )
