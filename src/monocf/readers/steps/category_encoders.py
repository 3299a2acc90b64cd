"""The encoders of category_encoders that look each column's category up in a table."""

from typing import Any

from monocf.readers.steps.lineage import Lineage
from monocf.readers.steps.named import by_name


def _encoder(step: Any, lineage: Lineage) -> Lineage:
    if getattr(step, "composite_cols", None):
        return lineage.lost(f"its {type(step).__name__} joins columns (train it without composite_cols)")
    if callable(step.handle_unknown) or callable(step.handle_missing):
        return lineage.lost(f"its {type(step).__name__} calls a function for unknown or missing categories")
    tables = _by_column(step.mapping) if step.cols else {}
    # Most number the categories first, and then look up the number.
    first = _by_column(step.ordinal_encoder.mapping) if getattr(step, "ordinal_encoder", None) else tables
    levels = {column: _keys(first[column]) for column in step.cols}
    for lumps in (getattr(step, "min_group_lumping_", None), getattr(step, "_min_group_categories", None)):
        for column, rare in (lumps or {}).items():
            levels[column] += _keys(rare)
    spreads = type(step).__name__.removesuffix("Encoder") in _TO_SEVERAL
    made = [(new, old) for old, table in tables.items() if spreads for new in getattr(table, "columns", ())]
    names, outputs = step.feature_names_in_, step.get_feature_names_out()
    return by_name(step, lineage, names, outputs, step.cols, made=made, levels=levels)


def _by_column(mapping: Any) -> dict[Any, Any]:
    return mapping if isinstance(mapping, dict) else {entry["col"]: entry["mapping"] for entry in mapping}


def _keys(table: Any) -> list[Any]:
    return list(table if isinstance(table, dict) else table.index)


_TO_ONE = (
    "CatBoost",
    "Count",
    "GLMM",
    "JamesStein",
    "LeaveOneOut",
    "MEstimate",
    "Ordinal",
    "Quantile",
    "Target",
    "WOE",
)
_TO_SEVERAL = ("BackwardDifference", "BaseN", "Binary", "Gray", "Helmert", "OneHot", "Polynomial", "RankHot", "Sum")
RULES = {f"{name}Encoder": _encoder for name in (*_TO_ONE, *_TO_SEVERAL)}
