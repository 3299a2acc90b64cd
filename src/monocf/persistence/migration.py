"""Restate the entries of a .mcf file of version 1 or 2 as those of today's version. Nothing else knows of those two.

They held each model's trees on bins of the columns, with the link function and the smooth terms beside them.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from monocf.features.schema import Schema
from monocf.frames.dtypes import as_printed
from monocf.model.rounding import STRICTLY
from monocf.model.storage import require
from monocf.persistence.records import SchemaRecord, dump_points, dump_table, parse_points, parse_table

_NODE_TYPES: dict[str, type] = {
    **dict.fromkeys(("tree", "left", "right", "column", "cut", "subset"), np.int32),
    "missing_left": np.bool_,
    "value": np.float64,
}
_RENAMED = {"float32": "single", "blur": "tolerance"}
_WITH_THRESHOLD = ("FixedThresholdClassifier", "TunedThresholdClassifierCV")


def migrate(entries: dict[str, bytes]) -> None:
    """In place. What comes out is checked like any other file, so only the shape of the old entries is checked here."""
    try:
        manifest = json.loads(entries["explainer.json"])
        schema = SchemaRecord.model_validate(manifest["table"]).restore()
        cases = parse_points(schema, entries["cases.parquet"])
        singles = [column.name for column in schema.columns if column.dtype == "float32"]
        if manifest["models"][0].get("dtypes") is None and singles:  # version 1 held a float32 0.7 as 0.699999988
            for at in map(schema.index.__getitem__, singles):
                cases[:, at] = as_printed(cases[:, at].astype(np.float32))
            entries["cases.parquet"] = dump_points(schema, cases)
        for at, model in enumerate(manifest["models"]):
            if model.get("dtypes") is None:
                small = [[name, ["float32", "numpy"]] for name in model["inputs"] if name in singles]
                model["dtypes"] = {"library": "pandas", "small": small, "nones": []}
            library = model["library"]
            if library and library["name"] == "xgboost" and library["encoding"]:  # from `fit`, on the case base
                library["complete"] = [
                    x.name for x, y in zip(schema.columns, cases.T, strict=True) if not x.is_missing(y).any()
                ]
            _migrate_model(model, entries, f"models/{at}/", schema)
        entries["explainer.json"] = json.dumps(manifest).encode()
    except (TypeError, IndexError, AttributeError) as error:
        raise ValueError("an entry has the wrong shape") from error


def _migrate_model(model: dict[str, Any], entries: dict[str, bytes], folder: str, schema: Schema) -> None:
    refused, ranges = model.pop("refused"), model.pop("out_of_range", {})
    for name, values in refused.items():
        ranges[name] = [*ranges.get(name, ()), *([value, value] for value in values if value == value)]
    model |= {
        "refused": ranges,
        "filled": [name for name, values in refused.items() if np.isnan(values).any()],
        "has_graph": model.pop("has_trees"),
        "has_own_threshold": model["kind"] in _WITH_THRESHOLD,
        # These versions took a binomial GLM to predict its second level, whatever the type of its outcome.
        "may_be_inverted": model["kind"] in ("GLMResultsWrapper", "GEEResultsWrapper") and model["classes"] == [0, 1],
    }
    wins_ties = model.pop("wins_ties")
    if model["has_graph"]:
        outline = json.loads(entries.pop(folder + "trees.json"))
        require(len(outline["edges"]) == len(schema.columns), "the trees are for other columns")
        entries[folder + "graph.json"] = json.dumps(_graph(outline, wins_ties)).encode()
        tree, left, right, column, cut, subset, *rest = parse_table(
            entries.pop(folder + "nodes.parquet"), _NODE_TYPES
        ).values()
        names = ("tree", "left", "right", "input", "set", "threshold", "missing_left", "value")
        cells = (tree, left, right, column, subset, cut.astype(np.float64), *rest)
        entries[folder + "trees.parquet"] = dump_table(dict(zip(names, cells, strict=True)))


def _graph(outline: dict[str, Any], wins_ties: bool) -> dict[str, Any]:
    nodes: list[list[Any]] = []

    def add(op: str, operands: Sequence[int] = (), numbers: Sequence[float] = ()) -> int:
        nodes.append([op, list(operands), list(numbers)])
        return len(nodes) - 1

    def formula(steps: Sequence[dict[str, Any]], variable: Callable[[Any], int]) -> list[int]:
        places: list[int] = []
        for step in steps:
            op, numbers = _RENAMED.get(step["op"], step["op"]), step["numbers"]
            if op == "sum":
                places.append(variable(numbers[0]))
            else:
                operands = [places[at] for at in step["operands"]]
                places.append(add(op, operands, numbers[:1] if op in ("constant", "tolerance") else numbers))
        return places

    # A split compared the number of a column's bin with its cut, or looked for that number in a set.
    bins = []
    for at, (edges, missing_ranges) in enumerate(zip(outline["edges"], outline["blanks"], strict=True)):
        column = add("variable", numbers=[at])
        for ends in missing_ranges:
            column = add("missing_in", [column], ends)
        bins.append(add("lookup", [column], [*edges, *range(len(edges) + 1), np.nan]))
    sums: dict[float, int] = {}
    for entry in outline["sums"]:
        parts = [add("tree_sum", bins, [entry["trees"], {"float32": 32, "float64": 64}[entry["precision"]]])]
        for term in entry.get("terms", ()):
            column = add("variable", numbers=[term["column"]])
            parts.append(formula(term["steps"], {0: column}.__getitem__)[-1])
        sums[len(sums)] = add("weighted_sum", parts, [0, *[1] * len(parts)]) if len(parts) > 1 else parts[0]
    places = formula(outline["steps"], sums.__getitem__)
    output, lead, raw = (places[outline[name]] for name in ("probability", "lead", "raw"))
    if not wins_ties:
        lead = add("subtract", [lead, add("constant", numbers=[STRICTLY])])
    return {"nodes": nodes, "sets": outline["subsets"], "roots": {"output": output, "lead": lead, "raw": raw}}
