"""The scikit-learn steps that treat each column by itself: where each output comes from, and where it may jump."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from monocf.model.rounding import first_reaching_float32
from monocf.readers.steps.lineage import Lineage, around, take
from monocf.readers.steps.registry import dropped_by, through, through_all

# Each function keeps one direction between the values listed, and is either defined there throughout or not at all.
_TURNS: dict[np.ufunc, tuple[float, ...]] = {
    **dict.fromkeys((np.exp, np.exp2, np.expm1, np.cbrt, np.arcsinh, np.arctan, np.tanh, np.negative), ()),
    **dict.fromkeys((np.floor, np.ceil, np.rint, np.trunc, np.sign), ()),
    **dict.fromkeys((np.log, np.log2, np.log10, np.sqrt, np.abs, np.square), (0.0,)),
    np.log1p: (-1.0,),
}


class Branch(NamedTuple):
    """One of the steps whose results are put side by side."""

    step: Any
    weight: Any
    columns: list[int] | None = None  # None where it is handed the whole table itself
    chosen: Any = None  # how the user named those columns


def _column_branches(step: Any) -> list[Branch]:
    weights, columns = step.transformer_weights or {}, step._transformer_to_input_indices
    parts = [Branch(part, weights.get(name), columns[name], chosen) for name, part, chosen in step.transformers_]
    return [x for x in parts if x.step != "drop" and x.columns]


def _union_branches(step: Any) -> list[Branch]:
    weights = step.transformer_weights or {}
    return [Branch(part, weights.get(name)) for name, part in step.transformer_list if part != "drop"]


# The steps that hold others, which run in turn or side by side. Tracing goes by these tables too.
IN_TURN: dict[str, Callable[[Any], list[Any]]] = {
    "Pipeline": lambda step: [part for _, part in step.steps],
    "FrozenEstimator": lambda step: [step.estimator],
}
BRANCHES = {"ColumnTransformer": _column_branches, "FeatureUnion": _union_branches}


def _by_branches(step: Any, lineage: Lineage) -> Lineage:
    parts = [
        through(x.step, lineage if x.columns is None else lineage.then(partial(take, x.columns), x.columns, altered=()))
        for x in BRANCHES[type(step).__name__](step)
    ]
    return side_by_side(step, lineage, parts)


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
        return lineage.lost("its FunctionTransformer calls a function that has to be traced")
    return _curve(step, lineage, _TURNS[step.func])


def _imputer(step: Any, lineage: Lineage) -> Lineage:
    kept = np.flatnonzero(~pd.isna(step.statistics_) | step.keep_empty_features).tolist()
    origins = [*kept, *(step.indicator_.features_ if step.add_indicator else ())]
    if step.missing_values is None:
        lineage = lineage.encoding(dict.fromkeys(kept, (None,)))
    return _finding_blanks(step, lineage).then(step.transform, origins, range(len(kept), len(origins)))


def _indicator(step: Any, lineage: Lineage) -> Lineage:
    return _finding_blanks(step, lineage).then(step.transform, step.features_)


def _finding_blanks(step: Any, lineage: Lineage) -> Lineage:
    """A number that stands for a blank, such as -1, is a code. But 0 is imputed in amounts too, before a logarithm."""
    blank = step.missing_values
    if isinstance(blank, Real) and abs(float(blank)) > 0:
        lineage = lineage.marking({at: [blank] for at in range(len(lineage.sources))})
    return _breaking_all(lineage, [blank])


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
    " ".join(IN_TURN): lambda step, lineage: through_all(IN_TURN[type(step).__name__](step), lineage),
    " ".join(BRANCHES): _by_branches,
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
    **dict.fromkeys(IN_TURN, lambda step: dropped_by(IN_TURN[type(step).__name__](step)[0])),
    "ColumnTransformer": lambda step: set(range(step.n_features_in_)).difference(
        *(x.columns or () for x in _column_branches(step))
    ),
}
