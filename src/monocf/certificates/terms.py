"""State a decision and its limits as a certificate does, and get the model's own file."""

import csv
import io
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from monocf.caching import kept
from monocf.certificates.checker import fold
from monocf.decision.decision import Decision
from monocf.errors import SettingError
from monocf.features.column import Column
from monocf.features.feature import Feature, options_of, plain
from monocf.features.limits import Limit
from monocf.features.schema import Schema
from monocf.problem.settings import Settings
from monocf.readers.points.table import PointsTable
from monocf.readers.registry import overridden
from monocf.readers.trained import TrainedModel

# Any other option is refused, so that a certificate never leaves out a way of changing.
_COVERED = {"change", "min", "max", "step", "values", "max_move", "weight", "scale", "kind", "levels", "missing"}
_COVERED |= {"better", "label", "unit", "names"}


def cannot(reason: str) -> NoReturn:
    raise SettingError(
        f"This decision cannot be certified, because {reason}. Certificates cover one XGBoost or LightGBM model with "
        "one output, or a points table, on its raw columns, with limits, one threshold and requirements."
    )


@kept
def model_file(decision: Decision) -> tuple[bytes, dict[str, dict[str, Any]], bool]:
    """The library's own dump, how the model reads each column that it recodes, and whether it stops early."""
    model, schema = decision.model, decision.schema
    native, columns = model.native, [schema.column_named(name) for name in model.inputs]
    if len(decision.models) > 1:
        cannot("it has other models in also")
    if decision.why_inexact:
        cannot(decision.why_inexact)
    if isinstance(native, PointsTable):
        return _plain_table(native, columns), {}, False
    if isinstance(native, TrainedModel):
        known = [_trained(native.schema.column_named(name)) for name in native.schema.inputs]
        booster = native.xgboost.get_booster().copy()
        booster.set_attr(monocf_columns=json.dumps(known))
        return bytes(booster.save_raw("json")), dict(zip(model.inputs, known, strict=True)), True
    libraries = {base.__module__.partition(".")[0] for base in type(native).__mro__}
    reader: Any = model.reader
    if overridden(native) or libraries.isdisjoint(("xgboost", "lightgbm")) or not hasattr(reader, "booster"):
        cannot(f"its model is a {type(native).__name__}")
    if "lightgbm" in libraries:
        listed = zip(reader.listed(tuple(columns)), reader.stored_levels, strict=True)
        return reader.booster.model_to_string().encode(), {columns[at].name: {"coding": x} for at, x in listed}, False
    reading: dict[str, dict[str, Any]] = {column.name: {} for column in columns}
    for at, column in enumerate(columns):
        if at in reader.stored_levels and (coding := reader.coding(at, column)):
            reading[column.name]["coding"] = list(coding)
        codes = enumerate(reading[column.name]["coding"]) if reading[column.name] else ()
        gaps = [level for code, level in codes if code in reader.missing_codes] if codes else list(reader.missing_codes)
        reading[column.name] |= {"read_as_missing": gaps} if gaps else {}
    booster = reader.booster.copy()
    if reader.wrapped:  # the mark by which an estimator's own `save_model` says that it stops at its best round
        kind = "classifier" if hasattr(native, "predict_proba") else "regressor"
        booster.set_attr(scikit_learn=json.dumps({"_estimator_type": kind}))
    return bytes(booster.save_raw("json")), reading, reader.wrapped


def _plain_table(table: PointsTable, columns: Sequence[Column]) -> bytes:
    """The table in the one spelling that the checker reads: a row for each category, and plain numbers."""
    rows: list[tuple[str, str, Any]] = [("feature", "bin", "points"), ("", "", table.base)]
    for column, bins in zip(columns, table.bins, strict=True):
        if column.levels is None:
            named = [(_interval(start, end), entry.points) for start, end, entry in bins.intervals]
            named += [(repr(value), entry.points) for value, entry in bins.values.items()]
        else:
            # A category that cannot be written as a bin has the points of `other`.
            spelt = dict(zip(map(fold, map(str, column.levels)), bins.of_levels(column.levels).tolist(), strict=False))
            named = [(x, points) for x, points in spelt.items() if x not in ("missing", "other") and "|" not in x]
        named += [(word, entry.points) for word, entry in (("missing", bins.missing), ("other", bins.other)) if entry]
        rows += [(column.name, bin, points) for bin, points in named if not math.isnan(points)]
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue().encode()


def _interval(start: float, end: float) -> str:
    """The floats from `start` to below `end`, with whichever brackets give the shorter numbers."""
    low = min(f"[{start!r}", f"({math.nextafter(start, -math.inf)!r}", key=len)
    return f"{low}, {min(f'{end!r})', f'{math.nextafter(end, -math.inf)!r}]', key=len)}"


def _trained(column: Column) -> dict[str, Any]:
    return {"name": column.name, "coding": column.levels, "read_as_missing": _cells(column, column.codes) or None}


def check_covered(settings: Settings, features: Mapping[str, Feature]) -> None:
    for name in ("derived", "rules", "one_hot"):
        if getattr(settings, name):
            cannot(f"it sets {name}")
    if settings.at_least is not None and settings.at_most is not None:
        cannot("it sets both at_least and at_most")
    for name, feature in features.items():
        for option in options_of(feature).keys() - _COVERED if feature.change != "never" else ():
            cannot(f"{name} sets {option}")


def terms_of(
    decision: Decision,
    features: Mapping[str, Feature],
    limits: Sequence[Limit],
    max_changes: int | None,
    reading: Mapping[str, Mapping[str, Any]],
    rounds: int | None,
) -> dict[str, Any]:
    """Everything that a certificate takes as given, apart from the model and the row. It is the same for every row."""
    schema, threshold = decision.schema, decision.threshold
    terms = {
        "columns": [_column(schema.column_named(x), reading.get(x, {})) for x in _names(schema, decision.model.inputs)],
        "limits": {x.column.name: _limit(x, features[x.column.name], decision) for x in limits},
        "max_changes": max_changes,
        "require": dict(schema.requirements),
        "class": None if decision.by_score else decision.model.desired,
        "at_least": threshold.at_least if threshold.is_set else 0.5,
        "at_most": threshold.at_most,
        "margin": decision.margin,
        "rounds": rounds,
    }
    return _given(terms)


def _names(schema: Schema, inputs: Sequence[str]) -> list[str]:
    """The model's columns in its own order, and then those that only formulas read."""
    return list(dict.fromkeys([*inputs, *schema.index]))


def _column(column: Column, reading: Mapping[str, Any]) -> dict[str, Any]:
    if column.dtype == "float16":
        cannot(f"{column.name} is float16 (convert it to float32)")
    described = {
        "name": column.name,
        "precision": "float32" if column.dtype == "float32" else None,
        "levels": column.levels,
        "ranked": column.offered if column.ordered else None,
        "missing": _cells(column, column.codes) or None,
    }
    return _given(described | {key: reading.get(key) for key in ("coding", "read_as_missing")})


def _limit(limit: Limit, feature: Feature, decision: Decision) -> dict[str, Any]:
    column, weight = limit.column, feature.weight or 1.0
    stated: dict[str, Any] = {"change": feature.change}
    if limit.values is None:
        # A column without a single amount has no range, and so no allowed value.
        low, high = (limit.low, limit.high) if limit.low <= limit.high else (1.0, 0.0)
        stated |= {"step": limit.step, "min": low, "max": high}
    else:
        values = np.array(limit.values)
        stated["values"] = _cells(column, values[~decision.domain.refuses(limit.index, values)].tolist())
    if np.isfinite(limit.max_amount):
        stated["max_move"] = limit.max_amount
    if np.isfinite(limit.max_share):
        stated["max_percent"] = float(f"{limit.max_share * 100:.15g}")
    stated |= dict(limit.formulas)
    return _given(stated | {"weight": weight, "scale": float(f"{weight / limit.rate:.15g}")})


def _cells(column: Column, values: Sequence[float]) -> list[Any]:
    return [column.decode(value) for value in values]


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that have a value, with whole numbers written as such."""
    values = {name: plain(value) for name, value in fields.items() if value is not None}
    return {
        name: int(x) if isinstance(x, float) and x.is_integer() and abs(x) < 1e15 else x for name, x in values.items()
    }
