"""What a step does to one column, as a formula. A linear model behind a smooth step needs one."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import NormalDist
from typing import Any, cast

import numpy as np

from monocf.model.graph import Node, Op, apply
from monocf.readers.steps.lineage import Alteration

_BOUND = 1e-7  # how near to its ends a QuantileTransformer's normal output comes, as a share


def as_formula(history: Sequence[Alteration], value: Node) -> Node | None:
    """A value after the steps that alter it. None if one of them is not plain arithmetic."""
    for transform, at in history:
        if (result := _after(transform, at, value)) is None:
            return None
        value = result
    return value


def _after(transform: Any, at: int, value: Node) -> Node | None:
    if isinstance(transform, np.ufunc):
        return _UFUNCS[transform](value)
    if hasattr(transform, "as_formula"):  # see `Lineage.then`
        return cast("Node | None", transform.as_formula(at, value))
    step = getattr(transform, "__self__", None)
    # By name, so that no library is imported for this. The lineage has checked the step's exact type.
    rule = _RULES.get(type(step).__name__)
    return rule(step, at, value) if rule else None


def _scaled(x: Node, at: int, centres: Any, scales: Any) -> Node:
    x = x if centres is None else x - float(centres[at])
    return x if scales is None else x / float(scales[at])


def _standard(step: Any, at: int, x: Node) -> Node:
    return _scaled(x, at, step.mean_ if step.with_mean else None, step.scale_)


def clipped(x: Node, low: float, high: float) -> Node:
    x = apply(Op.MAX, x, float(low)) if math.isfinite(low) else x
    return apply(Op.MIN, x, float(high)) if math.isfinite(high) else x


def _min_max(step: Any, at: int, x: Node) -> Node:
    x = x * float(step.scale_[at]) + float(step.min_[at])
    return clipped(x, *step.feature_range) if step.clip else x


def _max_abs(step: Any, at: int, x: Node) -> Node:
    x = x / float(step.scale_[at])
    return clipped(x, -1, 1) if getattr(step, "clip", False) else x


def _exp(x: Node) -> Node:
    return apply(Op.EXP, x)


def _log(x: Node) -> Node:
    return apply(Op.LOG, x)


def box_cox(x: Node, power: float) -> Node:
    return (_exp(_log(x) * power) - 1) / power if abs(power) > 1e-15 else _log(x)


def yeo_johnson(x: Node, power: float) -> Node:
    """On each side of 0, the other side's branch is 0."""
    return box_cox(apply(Op.MAX, x, 0.0) + 1, power) - box_cox(1 - apply(Op.MIN, x, 0.0), 2 - power)


def _power(step: Any, at: int, x: Node) -> Node:
    x = (box_cox if step.method == "box-cox" else yeo_johnson)(x, float(step.lambdas_[at]))
    return _standard(step._scaler, at, x) if step.standardize else x


def _quantile(step: Any, at: int, x: Node) -> Node:
    """It interpolates upwards and downwards and takes the mean, which is the middle of a repeated value's run."""
    knots, shares = step.quantiles_[:, at], step.references_
    share = (x.curve(knots, shares) - (-x).curve(-knots[::-1], -shares[::-1])) * 0.5
    if step.output_distribution == "uniform":
        is_past_first, is_at_last = apply(Op.LESS, knots[0], x), apply(Op.AT_MOST, knots[-1], x)
    else:
        is_past_first, is_at_last = apply(Op.AT_MOST, knots[0], x - _BOUND), apply(Op.LESS, knots[-1], x + _BOUND)
    share = apply(Op.MIN, apply(Op.MAX, share, is_at_last), is_past_first)
    if step.output_distribution == "uniform":
        return share
    least = _BOUND - math.ulp(1)
    return clipped(apply(Op.PROBIT, share), *map(NormalDist().inv_cdf, (least, 1 - least)))


def _odd(function: Callable[[Node], Node], x: Node) -> Node:
    """A function that is 0 at 0, mirrored for numbers below that."""
    return function(apply(Op.MAX, x, 0.0)) - function(apply(Op.MAX, -x, 0.0))


_UFUNCS: dict[np.ufunc, Callable[[Node], Node]] = {
    np.exp: _exp,
    np.exp2: lambda x: _exp(x * math.log(2)),
    np.expm1: lambda x: _exp(x) - 1,
    np.log: _log,
    np.log2: lambda x: _log(x) / math.log(2),
    np.log10: lambda x: _log(x) / math.log(10),
    np.log1p: lambda x: _log(x + 1),
    np.sqrt: lambda x: apply(Op.SQRT, x),
    np.square: lambda x: abs(x) * abs(x),
    np.abs: abs,
    np.positive: lambda x: x,
    np.negative: lambda x: -x,
    np.cbrt: partial(_odd, lambda x: apply(Op.POWER, x, 1 / 3)),
    np.arcsinh: partial(_odd, lambda x: _log(x + apply(Op.SQRT, apply(Op.POWER, x, 2.0) + 1))),
    np.arctan: partial(apply, Op.ATAN),
    np.floor: partial(apply, Op.FLOOR),
    np.ceil: lambda x: -apply(Op.FLOOR, -x),
    np.rint: partial(apply, Op.ROUND),
    np.trunc: partial(_odd, partial(apply, Op.FLOOR)),
    np.tanh: lambda x: apply(Op.SIGMOID, x * 2.0) * 2.0 - 1,
}
_RULES: dict[str, Callable[[Any, int, Node], Node | None]] = {
    "StandardScaler": _standard,
    "RobustScaler": lambda step, at, x: _scaled(x, at, step.center_, step.scale_),
    "MinMaxScaler": _min_max,
    "MaxAbsScaler": _max_abs,
    "PowerTransformer": _power,
    "QuantileTransformer": _quantile,
    "FunctionTransformer": lambda step, at, x: _UFUNCS[step.func](x) if step.func in _UFUNCS else None,
}
