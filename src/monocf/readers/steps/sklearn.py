"""The scikit-learn steps that treat each column by itself: where each output comes from, and where it may jump."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from monocf.model.rounding import first_reaching_float32
from monocf.readers.steps.lineage import Lineage, around, take
from monocf.readers.steps.registry import dropped_by, through

# Each function keeps one direction between the values listed, and is either defined there throughout or not at all.
_TURNS: dict[np.ufunc, tuple[float, ...]] = {
    **dict.fromkeys((np.exp, np.exp2, np.expm1, np.cbrt, np.arcsinh, np.arctan, np.tanh, np.negative), ()),
    **dict.fromkeys((np.floor, np.ceil, np.rint, np.trunc, np.sign), ()),
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt, np.abs, np.square), (0.0,)),
    np.log1p: (-1.0,),
}


def _pipeline(pipeline: Any, lineage: Lineage) -> Lineage:
    for _, step in pipeline.steps:
        lineage = through(step, lineage)
    return lineage


def _branches(step: Any) -> list[tuple[Any, list[int]]]:
    branches = [(part, step._transformer_to_input_indices[name]) for name, part, _ in step.transformers_]
    return [(part, columns) for part, columns in branches if part != "drop" and len(columns)]


def _by_columns(step: Any, lineage: Lineage) -> Lineage:
    parts = [through(part, lineage.then(partial(take, at), at, altered=())) for part, at in _branches(step)]
    return side_by_side(step, lineage, parts)


def _union(step: Any, lineage: Lineage) -> Lineage:
    return side_by_side(step, lineage, [through(part, lineage) for _, part in step.transformer_list if part != "drop"])


def side_by_side(step: Any, lineage: Lineage, parts: Sequence[Lineage]) -> Lineage:
    """After a step whose result is the columns of each part in turn."""
    joined = Lineage(
        sources=tuple(source for part in parts for source in part.sources),
        intact=tuple(
            intact and not getattr(step, "transformer_weights", None) for part in parts for intact in part.intact
        ),
        histories=tuple(history for part in parts for history in part.histories),
        route=(*lineage.route, step.transform),
        stops=(*lineage.stops, *(stop for part in parts for stop in part.stops[len(lineage.stops) :])),
        levels={source: levels for part in parts for source, levels in part.levels.items()},
        codes={source: codes for part in parts for source, codes in part.codes.items()},
        imputed=frozenset().union(*(part.imputed for part in parts)),
        curved=any(part.curved for part in parts),
    )
    return next((joined.lost(part.fault) for part in parts if part.fault), joined)


def _breaking_all(lineage: Lineage, values: Sequence[Any]) -> Lineage:
    return lineage.breaking(dict.fromkeys(range(len(lineage.sources)), around(values)))


def _scaler(step: Any, lineage: Lineage) -> Lineage:
    return lineage.then(step.transform)


def _curve(step: Any, lineage: Lineage, turns: Sequence[float] = (0.0,)) -> Lineage:
    """Power transforms change formula at 0, and quantiles leave the zeros of a sparse matrix alone."""
    return replace(_breaking_all(lineage, turns).then(step.transform), curved=True)


def _function(step: Any, lineage: Lineage) -> Lineage:
    if step.func is None:
        return lineage.then(step.transform, altered=())
    if not isinstance(step.func, np.ufunc) or step.func not in _TURNS or step.kw_args:
        name = getattr(step.func, "__name__", type(step.func).__name__)
        return lineage.lost(f"its FunctionTransformer calls {name}, which monocf cannot see into")
    return _curve(step, lineage, _TURNS[step.func])


def _imputer(step: Any, lineage: Lineage) -> Lineage:
    kept = np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features).tolist()
    origins = [*kept, *(step.indicator_.features_ if step.add_indicator else ())]
    if step.missing_values is None:
        lineage = lineage.encoding(dict.fromkeys(kept, (None,)))
    return _breaking_all(lineage, [step.missing_values]).then(step.transform, origins, range(len(kept), len(origins)))


def _indicator(step: Any, lineage: Lineage) -> Lineage:
    return _breaking_all(lineage, [step.missing_values]).then(step.transform, step.features_)


def _encoder(step: Any, lineage: Lineage) -> Lineage:
    widths = 1
    if type(step).__name__ == "OneHotEncoder":
        widths = step._n_features_outs
    elif getattr(step, "target_type_", None) == "multiclass":
        widths = len(step.classes_)
    known = dict(enumerate(step.categories_))
    lineage = lineage.encoding(known).breaking({at: around(levels) for at, levels in known.items()})
    return lineage.then(step.transform, np.repeat(list(known), widths))


def _bins(step: Any, lineage: Lineage) -> Lineage:
    inner = [edges[1:-1] for edges in step.bin_edges_]
    lineage = lineage.breaking({at: np.append(edges, first_reaching_float32(edges)) for at, edges in enumerate(inner)})
    return lineage.then(
        step.transform, np.repeat(np.arange(len(inner)), 1 if step.encode == "ordinal" else step.n_bins_)
    )


_SELECTORS = (
    "GenericUnivariateSelect RFE RFECV SelectFdr SelectFpr SelectFromModel SelectFwe SelectKBest SelectPercentile "
    "SequentialFeatureSelector VarianceThreshold"
)
_CLASSES: dict[str, Callable[[Any, Lineage], Lineage]] = {
    "Pipeline": _pipeline,
    "ColumnTransformer": _by_columns,
    "FeatureUnion": _union,
    "FrozenEstimator": lambda step, lineage: through(step.estimator, lineage),
    _SELECTORS: lambda step, lineage: lineage.then(step.transform, step.get_support(indices=True), altered=()),
    "SimpleImputer": _imputer,
    "MissingIndicator": _indicator,
    "StandardScaler MinMaxScaler MaxAbsScaler RobustScaler": _scaler,
    "Binarizer": lambda step, lineage: _scaler(step, _breaking_all(lineage, [step.threshold])),
    "PowerTransformer QuantileTransformer": _curve,
    "FunctionTransformer": _function,
    "OneHotEncoder OrdinalEncoder TargetEncoder": _encoder,
    "KBinsDiscretizer": _bins,
}
RULES = {name: rule for names, rule in _CLASSES.items() for name in names.split()}
DROPS: dict[str, Callable[[Any], set[int]]] = {
    "FrozenEstimator": lambda step: dropped_by(step.estimator),
    "Pipeline": lambda step: dropped_by(step[0]),
    "ColumnTransformer": lambda step: set(range(step.n_features_in_)).difference(*(at for _, at in _branches(step))),
}
