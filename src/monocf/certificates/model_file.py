"""The file that a validator checks against: the model's own where the checker can read that, and else its graph."""

import csv
import io
import json
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from monocf.caching import kept
from monocf.certificates import checker
from monocf.certificates.graph_file import Numbering, graph_file
from monocf.decision.decision import Decision
from monocf.features.column import Column
from monocf.model.graph import Node, Op, rewrite
from monocf.readers.points.table import PointsTable
from monocf.readers.registry import overridden
from monocf.readers.trained import TrainedModel

Reading = Mapping[str, Mapping[str, Any]]  # for each column that the model recodes, how: fields of `terms.columns`


class ModelFile(NamedTuple):
    data: bytes
    model: checker.Model
    place: Callable[[Node], int | None]  # the number by which the checker knows a node
    reading: Reading | None = None  # None for a graph, which says that itself
    rounds: int | None = None  # where the model stops early
    skipped_trees: int = 0  # the graph holds an intercept as a first tree, and the library's file does not
    scale: float = 1.0  # the graph's sum is so many times the file's


@kept
def model_file(decision: Decision) -> ModelFile:
    """The model must be read exactly."""
    try:
        return _own_file(decision)
    except checker.Rejected:
        data, nodes = graph_file(decision)
        return ModelFile(data, checker.Model(data), _places(decision, nodes))


def _places(decision: Decision, nodes: Sequence[Node]) -> Callable[[Node], int | None]:
    """The checker counts a file's nodes, and then the same after each slip. It knows none that the engine made up."""
    numbering, copies = Numbering(decision.schema), list(nodes)
    for slip in decision.slipped:
        copies += rewrite(nodes, slip.swap)
    places: dict[int | None, int] = {}
    for place, number in enumerate(numbering.numbers(copies, add=True)):
        places.setdefault(number, place)
    return lambda node: places.get(*numbering.numbers([node], add=False))


def _own_file(decision: Decision) -> ModelFile:
    """`Rejected` where it has none that the checker reads."""
    model, native = decision.model, decision.model.native
    columns = [decision.schema.column_named(name) for name in model.inputs]
    checker.need(len(decision.models) == 1 and all(x.dtype != "float16" for x in columns), "one file is not enough")
    sums = [node for node in model.scores().output.parts() if node.op in (Op.TREE_SUM, Op.WEIGHTED_SUM)]
    checker.need(len(sums) == 1, "it has several sums")
    # Only a graph has nodes for a proof to name, as it must name a slipped ratio, and says which levels are refused.
    slipping = [decision.schema.columns[at] for slip in decision.slipped for at in slip.nodes]
    checker.need(all(x.levels is None and x.name not in decision.schema.derived for x in slipping), "slips need more")
    place = _places(decision, sums)
    if isinstance(native, PointsTable):
        return ModelFile(*_plain_table(native, columns), place, {}, scale=native.units or 1.0)
    data, reading, stops_early = _booster_file(decision, columns)
    read = checker.Model(data)
    rounds = read.best_rounds if stops_early else None
    return ModelFile(data, read, place, reading, rounds, len(sums[0].data.trees) - len(read.forests[rounds].trees))


def _booster_file(decision: Decision, columns: Sequence[Column]) -> tuple[bytes, Reading, bool]:
    """The library's own dump, its reading, and whether it stops early."""
    model, native = decision.model, decision.model.native
    if isinstance(native, TrainedModel):
        known = [_trained(native.schema.column_named(name)) for name in native.schema.inputs]
        booster = native.xgboost.get_booster().copy()
        booster.set_attr(monocf_columns=json.dumps(known))
        return bytes(booster.save_raw("json")), dict(zip(model.inputs, known, strict=True)), True
    libraries = {base.__module__.partition(".")[0] for base in type(native).__mro__}
    reader: Any = model.reader
    is_booster = not libraries.isdisjoint(("xgboost", "lightgbm")) and hasattr(reader, "booster")
    checker.need(is_booster and not overridden(native), "it is of another library")
    if "lightgbm" in libraries:
        listed = zip(reader.listed(tuple(columns)), reader.stored_levels, strict=True)
        return reader.booster.model_to_string().encode(), {columns[at].name: {"coding": x} for at, x in listed}, False
    reading: dict[str, dict[str, Any]] = {column.name: {} for column in columns}
    for at, column in enumerate(columns):
        gaps = list(reader.missing_codes)
        if at in reader.stored_levels and (coding := reader.coding(at, column)):
            reading[column.name]["coding"] = list(coding)
            gaps = [level for code, level in enumerate(coding) if code in reader.missing_codes]
        if gaps:
            reading[column.name]["read_as_missing"] = gaps
    booster = reader.booster.copy()
    if reader.wrapped:  # the mark by which an estimator's own `save_model` says that it stops at its best round
        kind = "classifier" if hasattr(native, "predict_proba") else "regressor"
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": kind}))
    return bytes(booster.save_raw("json")), reading, reader.wrapped


def _trained(column: Column) -> dict[str, Any]:
    codes = [column.decode(code) for code in column.codes]
    return {"name": column.name, "coding": column.levels, "read_as_missing": codes or None}


def _plain_table(table: PointsTable, columns: Sequence[Column]) -> tuple[bytes, checker.Model]:
    """The table in the one spelling that the checker reads: a row for each category, and plain numbers."""
    rows: list[tuple[str, str, Any]] = [("feature", "bin", "points"), ("", "", table.base)]
    for column, bins in zip(columns, table.bins, strict=True):
        if column.levels is None:
            named = [(_interval(start, end), entry.points) for start, end, entry in bins.intervals]
            named += [(repr(value), entry.points) for value, entry in bins.values.items()]
        else:
            # A category that cannot be written as a bin has the points of `other`.
            labels = map(checker.fold, map(str, column.levels))
            spelt = dict(zip(labels, bins.of_levels(column.levels).tolist(), strict=False))
            named = [(x, points) for x, points in spelt.items() if x not in ("missing", "other") and "|" not in x]
        named += [(word, entry.points) for word, entry in (("missing", bins.missing), ("other", bins.other)) if entry]
        rows += [(column.name, bin, points) for bin, points in named if not math.isnan(points)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    model = checker.Model(data := text.getvalue().encode())
    # That spelling cannot tell every label apart, such as `rent` from `RENT`, or a job called `Other` from `other`.
    for column, bins, read in zip(columns, table.bins, model.bins, strict=False):
        cells = [*column.levels, None] if column.levels else [-checker.HUGE, *read.cuts, None]
        meant = bins.of_levels(column.levels) if column.levels else bins.of_numbers(np.array(cells, dtype=np.float64))
        points = np.array([read.points[read.row_of(cell)] for cell in cells], dtype=np.float64)
        checker.need(np.array_equal(points, meant, equal_nan=True), "it cannot be spelt plainly")
    return data, model


def _interval(start: float, end: float) -> str:
    """The floats from `start` to below `end`, with whichever brackets give the shorter numbers."""
    low = min(f"[{start!r}", f"({math.nextafter(start, -math.inf)!r}", key=len)
    return f"{low}, {min(f'{end!r})', f'{math.nextafter(end, -math.inf)!r}]', key=len)}"
