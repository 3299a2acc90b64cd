"""The steps of feature-engine that treat each column by itself."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

from monocf.model.graph import Node, Op, apply
from monocf.readers.steps.arithmetic import box_cox, clipped, yeo_johnson
from monocf.readers.steps.lineage import Lineage, take
from monocf.readers.steps.named import by_name
from monocf.readers.steps.registry import through
from monocf.readers.steps.sklearn import side_by_side


def _follow(step: Any, lineage: Lineage, altered: Any = (), **facts: Any) -> Lineage:
    return by_name(step, lineage, step.feature_names_in_, step.get_feature_names_out(), altered, **facts)


def _indicator(step: Any, lineage: Lineage) -> Lineage:
    return _follow(step, lineage, made=[(f"{name}_na", name) for name in step.variables_])


def _encoder(step: Any, lineage: Lineage) -> Lineage:
    return _follow(step, lineage, step.variables_, levels=step.encoder_dict_)


def _one_hot(step: Any, lineage: Lineage) -> Lineage:
    made = [(f"{name}_{level}", name) for name, levels in step.encoder_dict_.items() for level in levels]
    return _follow(step, lineage, made=made, levels=step.encoder_dict_)


def _bins(step: Any, lineage: Lineage) -> Lineage:
    cuts = {}
    for name, binner in step.binner_dict_.items():
        search = getattr(binner, "best_estimator_", None)
        cuts[name] = binner if search is None else search.tree_.threshold[search.tree_.feature >= 0]
    return _follow(step, lineage, step.variables_, cuts=cuts)


def _capper(step: Any, lineage: Lineage) -> Lineage:
    tails = {"left": step.left_tail_caps_, "right": step.right_tail_caps_}
    flags = [(f"{name}_{tail}", name) for tail, caps in tails.items() for name in caps]
    cuts = {name: [caps[name] for caps in tails.values() if name in caps] for name in step.variables_}

    def capped(name: Any, x: Node) -> Node:
        return clipped(x, tails["left"].get(name, -math.inf), tails["right"].get(name, math.inf))

    made = flags if getattr(step, "add_indicators", False) else ()
    return _follow(step, lineage, step.variables_, made=made, cuts=cuts, formula=capped)


def _scaler(step: Any, lineage: Lineage) -> Lineage:
    return _follow(
        step, lineage, step.variables_, formula=lambda name, x: (x - float(step.mean_[name])) / float(step.range_[name])
    )


def _curve(step: Any, lineage: Lineage) -> Lineage:
    def formula(name: Any, x: Node) -> Node:
        if type(step).__name__ == "LogTransformer":
            return apply(Op.LOG, x) / (1.0 if step.base == "e" else math.log(10))
        return (box_cox if type(step).__name__ == "BoxCoxTransformer" else yeo_johnson)(
            x, float(step.lambda_dict_[name])
        )

    cuts = dict.fromkeys(step.variables_, (0.0,))
    return replace(_follow(step, lineage, step.variables_, cuts=cuts, formula=formula), curved=True)


def _wrapper(step: Any, lineage: Lineage) -> Lineage:
    """It runs a step of scikit-learn on some columns. The results take their places, or else go last."""
    names, outputs = list(step.feature_names_in_), list(step.get_feature_names_out())
    chosen = [names.index(name) for name in step.variables_]
    inner = through(step.transformer_, lineage.then(partial(take, chosen), chosen, altered=()))
    if (both := side_by_side(step, lineage, [lineage, inner])).fault:
        return both
    results = list(step.transformer_.get_feature_names_out(step.variables_))
    order = [len(names) + results.index(name) if name in results else names.index(name) for name in outputs]
    return replace(both.then(step.transform, order, altered=()), route=both.route)


_SELECTORS = (
    "DropFeatures DropConstantFeatures DropDuplicateFeatures DropCorrelatedFeatures DropHighPSIFeatures MRMR "
    "ProbeFeatureSelection RecursiveFeatureAddition RecursiveFeatureElimination SelectByInformationValue "
    "SelectByShuffling SelectBySingleFeaturePerformance SelectByTargetMeanPerformance SmartCorrelatedSelection"
)
_CLASSES = {
    _SELECTORS: _follow,
    "ArbitraryNumberImputer CategoricalImputer EndTailImputer MeanMedianImputer": _follow,
    "AddMissingIndicator": _indicator,
    "CountFrequencyEncoder DecisionTreeEncoder MeanEncoder OrdinalEncoder RareLabelEncoder WoEEncoder": _encoder,
    "OneHotEncoder": _one_hot,
    "ArbitraryDiscretiser DecisionTreeDiscretiser GeometricWidthDiscretiser": _bins,
    "EqualFrequencyDiscretiser EqualWidthDiscretiser": _bins,
    "ArbitraryOutlierCapper Winsorizer": _capper,
    "MeanNormalizationScaler": _scaler,
    "BoxCoxTransformer LogTransformer YeoJohnsonTransformer": _curve,
    "SklearnTransformerWrapper": _wrapper,
}
RULES = {name: rule for names, rule in _CLASSES.items() for name in names.split()}
DROPS = dict.fromkeys(_SELECTORS.split(), lambda step: map(list(step.feature_names_in_).index, step.features_to_drop_))
