"""State a decision and its limits as a certificate does."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from monocf.certificates.graph_file import outputs_of
from monocf.certificates.model_file import ModelFile
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.features.column import Column
from monocf.features.feature import Feature, plain
from monocf.features.limits import Limit


def terms_of(
    decision: Decision,
    features: Mapping[str, Feature],
    limits: Sequence[Limit],
    max_changes: int | None,
    file: ModelFile,
) -> dict[str, Any]:
    """Everything that a certificate takes as given, apart from the model and the row. It is the same for every row."""
    schema, threshold, graph = decision.schema, decision.threshold, decision.graph
    assert graph is not None
    reading = _codes_for_missing(graph.searched(limits), limits) if file.reading is None else file.reading
    # The model's columns in its own order, and then those that only formulas read.
    columns = map(schema.column_named, dict.fromkeys([*decision.model.inputs, *schema.index]))
    formulas = [*schema.requirements, *schema.derived, *schema.rules, *threshold.formulas]
    slips: dict[str, list[Any]] = {}
    for name, amount in decision.slips:
        slips.setdefault(name, []).append(amount if isinstance(amount, str) else _whole(amount))
    # A graph says where its model waits for a blank to be filled, and a library's file does not.
    may_be_blank = {*schema.derived, *(limit.column.name for limit in limits if limit.supply is not None)}
    needed = may_be_blank & {schema.columns[at].name for at in decision.domain.blanks if file.reading}
    terms = {
        "columns": [_column(x, reading.get(x.name, {}), x.name in needed) for x in columns],
        "limits": {x.column.name: _limit(x, features[x.column.name], decision) for x in limits},
        "max_changes": max_changes,
        "require": dict(schema.requirements),
        "class": None if decision.by_score else decision.model.desired,
        "at_least": 0.5 if file.reading is not None and not threshold.is_set else threshold.at_least,
        "at_most": threshold.at_most,
        "margin": decision.margin,
        "rounds": file.rounds,
        "also": [name for model in decision.companions for name in outputs_of(decision, model)] or None,
        "rules": schema.rules or None,
        "slips": slips or None,
        "derived": dict(schema.derived) or None,
        "moves": {action: dict(rates) for action, rates in schema.rates.items()} or None,
        "one_hot": {column.name: column.members for column in schema.columns if column.members} or None,
        "logic": "SQL" if formulas or slips or any(limit.formulas for limit in limits) else None,
    }
    return _given(terms)


def _codes_for_missing(ensemble: Ensemble, limits: Sequence[Limit]) -> dict[str, dict[str, Any]]:
    """The search never proposes a number that the model takes for a blank, nor changes one."""

    def shortest(low: float, high: float) -> float:
        roundings = (round(low / 2 + high / 2, digits) + 0.0 for digits in range(18))
        return next((number for number in roundings if low <= number <= high), low)

    return {
        limit.column.name: {"read_as_missing": [shortest(*ends) for ends in ranges.tolist()]}
        for limit in limits
        if len(ranges := ensemble.missing_ranges(limit.index))
    }


def _column(column: Column, reading: Mapping[str, Any], is_needed: bool) -> dict[str, Any]:
    described = {
        "name": column.name,
        "precision": "float32" if column.dtype == "float32" else None,
        "levels": column.levels,
        "ranked": column.offered if column.ordered else None,
        "missing": [column.decode(code) for code in column.codes] or None,
        "needed": is_needed or None,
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
        values = np.array(limit.values, dtype=np.float64)
        stated["values"] = list(map(column.decode, values[~decision.domain.refuses(limit.index, values)].tolist()))
    if np.isfinite(limit.max_amount):
        stated["max_move"] = limit.max_amount
    if np.isfinite(limit.max_share):
        stated["max_percent"] = float(f"{limit.max_share * 100:.15g}")
    stated |= dict(limit.formulas)
    return _given(stated | {"weight": weight, "scale": float(f"{weight / limit.rate:.15g}"), "supply": limit.supply})


def _given(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that have a value, with whole numbers written as such."""
    return {name: _whole(plain(value)) for name, value in fields.items() if value is not None}


def _whole(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() and abs(value) < 1e15 else value
