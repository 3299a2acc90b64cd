"""A model's graph as a .mcf file holds it. It needs no library, for when the library cannot restore its own file."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from monocf.caching import kept
from monocf.errors import ModelError
from monocf.features.schema import Schema
from monocf.model import storage
from monocf.model.domain import Domain
from monocf.model.scores import Scores
from monocf.persistence.packing import PackedRecord
from monocf.persistence.records import Count, DtypesRecord, Label, Record, dump_table, parse_table
from monocf.readers.own import GraphReader
from monocf.readers.steps.lineage import Lineage


class ModelRecord(Record):
    kind: str
    classes: Annotated[tuple[Label, ...], Field(min_length=1)]
    desired: Count
    inputs: tuple[str, ...]
    takes_arrays: bool
    refused: dict[str, tuple[tuple[float, float], ...]]  # this and the next are its `Domain`
    filled: tuple[str, ...]
    imputed: tuple[str, ...] = ()
    importances: tuple[float, ...] | None
    library: PackedRecord | None
    left_out: str | None  # why `library` is None
    has_graph: bool
    has_own_threshold: bool
    reads_stored_cells: bool = True
    may_be_inverted: bool = False  # set by `migration`
    gives: Literal["probability", "score", "label"] = "probability"
    dtypes: DtypesRecord
    transform_output: Literal["default", "pandas", "polars"] = "default"


class _Outline(Record):
    nodes: tuple[tuple[str, tuple[Count, ...], tuple[float, ...]], ...]
    sets: tuple[tuple[float, ...], ...]
    roots: dict[Literal["output", "lead", "raw", "gate"], Count]


@dataclass(frozen=True)
class StoredGraph:
    outline: bytes  # JSON
    trees: bytes  # Parquet

    @classmethod
    def of(cls, scores: Scores) -> Self:
        roots = {"output": scores.output, "lead": scores.lead, "raw": scores.raw, "gate": scores.gate}
        outline, table = storage.flatten({name: node for name, node in roots.items() if node is not None})
        return cls(json.dumps(outline).encode(), dump_table(table))

    def content(self) -> list[bytes]:
        """What the files say, whichever library wrote the Parquet."""
        return [self.outline, *(cells.tobytes() for cells in parse_table(self.trees, storage.TREE_COLUMNS).values())]

    def restore(self, schema: Schema) -> Scores:
        outline, table = _Outline.parse(self.outline), parse_table(self.trees, storage.TREE_COLUMNS)
        roots = storage.restore(vars(outline), table, len(schema.columns))
        return Scores(roots["output"], roots["lead"], roots["raw"], roots.get("gate"))


class StoredModel(GraphReader):
    """Stands in for the model that was saved."""

    def __init__(self, record: ModelRecord, graph: StoredGraph, schema: Schema) -> None:
        self.record, self.graph, self.saved_schema, self.native = record, graph, schema, self
        self.kind, self.classes, self.names, self.width = (
            record.gives,
            record.classes,
            record.inputs,
            len(record.inputs),
        )
        self.has_own_threshold, self.reads_stored_cells = record.has_own_threshold, record.reads_stored_cells

    def __repr__(self) -> str:
        return f"<The stored graph of a {self.record.kind}>"

    def scores(self) -> Scores:
        layouts = [[(x.name, x.levels, x.members) for x in y.columns] for y in (self.schema, self.saved_schema)]
        if layouts[0] != layouts[1] or self.desired != self.record.desired:
            raise ModelError("A stored graph fits only the columns and class that it was saved with. Pass the model.")
        return self._restored()

    def domain(self) -> Domain:
        index = self.schema.index
        blanks: Mapping[int, list[float]] = {index[name]: [np.nan] for name in self.record.filled}
        return Domain.refusing(blanks, {index[name]: ranges for name, ranges in self.record.refused.items()})

    def enter(self, lineage: Lineage) -> Lineage:
        return lineage.imputing(at for at, name in enumerate(self.record.inputs) if name in self.record.imputed)

    def importances(self) -> tuple[float, ...] | None:
        return self.record.importances

    @kept
    def _restored(self) -> Scores:
        return self.graph.restore(self.schema)
