"""Every operation of a node, against NumPy and SciPy on points. Its intervals must hold every point's value."""

import numpy as np
import pytest
from scipy import special

from monocf.model.graph import Op, apply, constant, variable, weighted_sum
from monocf.model.intervals import bound, compile_formulas, evaluate

X, Y, Z = map(variable, range(3))
KNOTS = [-2, 0, 0.5, 3], [1, -4, 2, 2.5]
SPECIAL = [
    0.0,
    -0.0,
    0.5,
    -0.5,
    1,
    -1,
    1.5,
    2,
    -2,
    2.5,
    3,
    -3,
    0.1 + 0.2,
    1e-8,
    65519,
    65520,
    1e15,
    1e39,
    -1e300,
    1e300,
]


def of_known(function):
    return lambda x, y, _: np.where(np.isnan(x + y), np.nan, function(x, y))


def stepped(x, *_):
    return np.select([x < -1, x < 0.5, x < 2, x >= 2], [3, np.nan, -1, 7], 5)


def to_15_digits(x, *_):
    return np.where((abs(x) >= 1e-8) & (abs(x) < 1e15), [float(f"{value:.15g}") for value in x], x)


def to_half(x, *_):
    return np.where(np.isinf(x.astype(np.float16)), x, x.astype(np.float16))


def unary(op, function):
    return apply(op, X), lambda x, *_: function(x)


def binary(op, function):
    return apply(op, X, Y), of_known(function)


REFERENCES = {
    Op.VARIABLE: (Y, lambda x, y, z: y),
    Op.CONSTANT: (constant(2.5), lambda x, *_: np.full(len(x), 2.5)),
    Op.ADD: binary(Op.ADD, np.add),
    Op.SUBTRACT: binary(Op.SUBTRACT, np.subtract),
    Op.MULTIPLY: binary(Op.MULTIPLY, np.multiply),
    Op.DIVIDE: binary(Op.DIVIDE, np.divide),
    Op.POWER: binary(Op.POWER, lambda x, y: np.where(x < 0, np.nan, np.power(abs(x), y))),
    Op.MIN: binary(Op.MIN, np.minimum),
    Op.MAX: binary(Op.MAX, np.maximum),
    Op.HULL: binary(Op.HULL, lambda x, y: np.minimum(x, y) + abs(x - y) / 2),
    Op.LESS: binary(Op.LESS, np.less),
    Op.AT_MOST: binary(Op.AT_MOST, np.less_equal),
    Op.EQUAL: binary(Op.EQUAL, np.equal),
    Op.ABS: unary(Op.ABS, np.abs),
    Op.EXP: unary(Op.EXP, lambda x: np.exp(np.minimum(x, 700))),
    Op.LOG: unary(Op.LOG, lambda x: np.log(np.maximum(x, 5e-324))),
    Op.SQRT: unary(Op.SQRT, lambda x: np.sqrt(np.maximum(x, 0))),
    Op.ATAN: unary(Op.ATAN, np.arctan),
    Op.SIGMOID: unary(Op.SIGMOID, special.expit),
    Op.PROBIT: unary(Op.PROBIT, lambda x: np.sign(x - 0.5) * -special.ndtri(np.minimum(x, 1 - x).clip(1e-300))),
    Op.FLOOR: unary(Op.FLOOR, np.floor),
    Op.ROUND: unary(Op.ROUND, np.round),
    Op.DECIMAL: (apply(Op.DECIMAL, X), to_15_digits),
    Op.SINGLE: unary(Op.SINGLE, lambda x: x.astype(np.float32)),
    Op.HALF: (apply(Op.HALF, X), to_half),
    Op.CURVE: (X.curve(*KNOTS), lambda x, *_: np.interp(x, *KNOTS)),
    Op.TOLERANCE: (X.within(0.25), lambda x, *_: x),
    Op.MISSING_IN: (X.missing_in(-1, 0.5), lambda x, *_: np.where((x >= -1) & (x <= 0.5), np.nan, x)),
    Op.IS_MISSING: unary(Op.IS_MISSING, np.isnan),
    Op.FILL: (apply(Op.FILL, X, Y), lambda x, y, _: np.where(np.isnan(x), y, x)),
    Op.SELECT: (apply(Op.SELECT, X, Y, Z), lambda x, y, z: np.select([x == 0, ~np.isnan(x)], [z, y], np.nan)),
    Op.LOOKUP: (X.lookup([-1, 0.5, 2], [3, np.nan, -1, 7, 5]), stepped),
    Op.WEIGHTED_SUM: (
        weighted_sum([X, Y, Z], [2, -0.5, 3], 1),
        lambda x, y, z: 1 + np.nan_to_num(2 * x) + np.nan_to_num(-0.5 * y) + np.nan_to_num(3 * z),
    ),
}
# How far a value may be from the reference, as a share of it and outright. Every other must be the same.
SLACK = {
    **dict.fromkeys([Op.POWER, Op.EXP, Op.LOG, Op.ATAN, Op.SIGMOID], (1e-15, 1e-300)),
    **dict.fromkeys([Op.CURVE, Op.TOLERANCE, Op.PROBIT], (1e-14, 1e-14)),
    Op.DECIMAL: (1e-14, 0),
}
OPS = [op for op in Op if op != Op.TREE_SUM]


def numbers(random, *shape):
    kinds = [
        random.choice(SPECIAL, shape),
        random.random(shape),
        random.normal(0, 3, shape),
        random.normal(size=shape) * 10.0 ** random.integers(-12, 12, shape),
    ]
    return np.choose(random.choice([0, 0, 1, 2, 3], shape), kinds)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_values_equal_numpy(op):
    (node, reference), random = REFERENCES[op], np.random.default_rng(op)
    assert node.op == op
    points = np.where(random.random((5000, 3)) < 0.1, np.nan, numbers(random, 5000, 3))
    with np.errstate(all="ignore"):
        expected = np.asarray(reference(*points.T), dtype=float)
    relative, absolute = SLACK.get(op, (0, 0))
    got = evaluate(compile_formulas([node]), 0, points)
    np.testing.assert_allclose(got, np.where(np.isinf(expected), np.nan, expected), rtol=relative, atol=absolute)


@pytest.mark.parametrize("op", OPS, ids=lambda op: op.name)
def test_intervals_hold_the_value_at_every_point(op):
    program, random = compile_formulas([REFERENCES[op][0]]), np.random.default_rng(op)
    # Each box is the hull of four points, so its ends are among them. Some are neighbours in float64.
    values = numbers(random, 4, 5000, 3)
    values[1:, :1000] = np.nextafter(values[0, :1000], values[1:, :1000])
    values[(random.random(values.shape) < 0.05) | (random.random(values.shape[1:]) < 0.05)] = np.nan
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    low, high, may_be_missing = bound(program, 0, np.stack([*ends, np.isnan(values).any(axis=0)], axis=-1)).T
    if op == Op.PROBIT:  # it is found by iteration, so its last digits may fall where it should rise
        low, high = low - SLACK[op][1], high + SLACK[op][1]
    for _ in range(12):
        points = np.take_along_axis(values, random.integers(4, size=(1, 5000, 3)), axis=0)[0]
        got = evaluate(program, 0, points)
        inside = np.where(np.isnan(got), may_be_missing, (low <= got) & (got <= high))
        assert inside.all(), (points[inside == 0][0], values[:, inside == 0][:, 0])
