"""Random pandas functions are read exactly or not at all. pandas itself, on awkward rows, is the reference."""

import warnings
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, event, given, seed, settings
from hypothesis import strategies as st
from sklearn.preprocessing import FunctionTransformer

from monocf.model.graph import variable
from monocf.model.intervals import bound, compile_formulas, intervals_of
from monocf.readers.tracing.columns import Columns
from monocf.readers.tracing.numbers import from_node
from monocf.readers.tracing.steps import follow, new_trace
from monocf.readers.tracing.trace import ROWS, Unfollowed, tracing
from monocf.readers.tracing.values import Listed, as_number

HUGE = np.finfo(float).max
AWKWARD = [np.nan, np.inf, -np.inf, 0, 0, 0, 1, -1, 2, 3, 7, 100, 0.1, 0.5, 2.5, -0.3, 1e-320, 1e-20, 1e30, -1e30, 800]
KINDS = ["own", "rent", np.nan]
SMALL = [0, 1, -1, 3, 100, 127, -128]

CONSTANTS = st.sampled_from(["0", "1", "2", "-1", "3", "0.5", "0.1", "12", "1e-6", "100"])
LEAVES = st.sampled_from(
    ["X.a", "X['b']", "X.c", "X.a", "X.b", "X.single", "X.small", "X.kind.map({'own': 1, 'rent': 0})"]
)
# x, y and z are columns, t is a test, and k is a constant.
EXACT = """
x + y ; x - y ; x * y ; x / y ; x / y ; k / x ; x * k ; x + k ; k - x ; -x ; x.abs() ; x ** 2 ; np.square(x)
np.sqrt(x) ; x / y.replace(0, np.nan) ; x.replace([np.inf, -np.inf], np.nan)
x.replace({np.inf: 5, -np.inf: -5, 0: 1})
x.replace(np.inf, np.nan) ; x.replace(np.nan, k) ; x.fillna(k) ; x.fillna(y) ; x.clip(0, 5) ; x.clip(lower=k)
x.clip(upper=y) ; x.clip(y, z) ; x.where(t, y) ; x.mask(t, k) ; x.where(t) ; S(np.where(t, x, k)) ; S(np.where(t, x, y))
S(np.select([t, x > k], [y, k], default=z)) ; t.astype(int) ; t * x ; t.astype('int8') * 100 + t.astype('int8') * 100
x.round() ; x.round(2) ; np.floor(x) ; np.ceil(x) ; np.trunc(x) ; np.sign(x) ; np.minimum(x, y) ; np.fmax(x, y)
np.maximum(x, k) ; x.astype('float32') ; x.astype(float) ; x.fillna(0).clip(-1000, 1000).astype(int)
F(x, y).sum(axis=1) ; F(x, y, z).max(axis=1) ; F(x, y).min(axis=1, skipna=False) ; F(x, y).mean(axis=1)
F(x, y, z).median(axis=1) ; F(x, y, z).count(axis=1) ; (F(x, y, z) > k).sum(axis=1) ; F(x, y).prod(axis=1)
S(np.nan_to_num(x, posinf=9, neginf=-9)) ; S(np.clip(x.values, -2, 3)) ; S(np.digitize(x, [0, 1, 2.5]))
pd.cut(x, [-1, 0, 2.5, np.inf], labels=False) ; pd.cut(x, [0, 1, 100], labels=[5, 7], right=False).astype(float)
x.map({0: 3, 1: 4, 0.5: np.nan}) ; x.add(y, fill_value=0) ; put(x, t, y) ; put(x, t, k) ; scaled(x, t, y)
x.apply(lambda v: 0 if v <= 0 else 1 if v < 3 else v * 2) ; x.astype(float).apply(lambda v: min(max(v, -1), 5))
F(x, y).astype(float).apply(lambda r: r[0] / r[1] if r[1] > 0 else -1, axis=1) ; S(np.column_stack([x, y])[:, 1])
S(np.divide(x.values * 1.0, y.values, out=np.zeros(len(x)), where=y.values != 0)) ; S(np.nanmax(F(x, y).values, axis=1))
"""
ROUNDED = """
np.log(x) ; np.cbrt(x) ; np.sin(x) ; np.cos(x)
np.log1p(x) ; np.log10(x) ; np.exp(x) ; np.expm1(x) ; np.tanh(x) ; np.arctan(x) ; x ** 3 ; x ** 0.5 ; x ** k
x ** y ; x // 12 ; x % 12 ; x // y ; x % y ; x // 0.1 ; F(x, y, z).sum(axis=1) ; F(x, y, z).mean(axis=1)
F(x, y, z).std(axis=1) ; S(F(x, y, z).values.var(axis=1)) ; S(F(x, y).values @ np.array([0.3, -2])) ; x.astype(int)
x.astype(float).apply(lambda v: round(v, 1)) ; x.astype(float).apply(lambda v: 1 / v) ; S(x.values.astype(int))
"""
TESTS = "x > y ; x <= k ; x == k ; x != y ; x.isna() ; np.isinf(x) ; x.between(0, 3) ; x.isin([0, 2.5]) ; ~(x < k)"
TESTS += " ; (x > 0) & (y < k) ; x.notna() | (X.kind == 'own') ; (F(x, y) > k).any(axis=1) ; np.isfinite(x)"
HELPERS = """
def S(cells):
    return pd.Series(cells)
def F(*columns):
    return pd.concat(columns, axis=1, ignore_index=True)
def put(x, test, value):
    x = x.astype(float)
    x[test] = value
    return x
def scaled(x, test, y):
    frame = F(x, y).astype(float)
    frame.loc[test, 0] = frame.loc[test, 1] * 2
    return frame[0]
"""


@cache
def listed(templates):
    return st.sampled_from([x.strip() for x in templates.replace("\n", ";").split(";") if x.strip()])


@st.composite
def functions(draw, templates):
    lines, names = [], LEAVES
    for at in range(draw(st.integers(1, 5))):
        lines += [f"x, y, k = {draw(names)}, {draw(names)}, {draw(CONSTANTS)}", f"t = {draw(listed(TESTS))}"]
        lines += [f"x, y, z = {draw(names)}, {draw(names)}, {draw(names)}", f"v{at} = {draw(listed(templates))}"]
        names = st.one_of(st.just(f"v{at}"), names)
    results = ", ".join(f"v{x}" for x in range(at + 1))
    return "def features(X):\n" + "".join(f"    {line}\n" for line in lines) + f"    return F({results})"


@cache
def rows(count, numbers, state):
    random = np.random.default_rng(state)
    points = np.column_stack([random.choice(x, count) for x in (*[numbers] * 4, SMALL, [0, 1, 2])]).astype(float)
    points[:, 3] = points[:, 3].astype("float32")
    frame = pd.DataFrame(points[:, :5], columns=["a", "b", "c", "single", "small"])
    frame = frame.astype({"single": "float32", "small": "int8"}).assign(kind=pd.Series(KINDS)[points[:, 5]].to_numpy())
    return points.clip(-HUGE, HUGE), frame


def inputs(frame):
    numbers = [from_node(variable(at), frame.dtypes.iloc[at], -np.inf, np.inf, blank=True) for at in range(4)]
    small = from_node(variable(4), frame.small.dtype, -128, 127, whole=True)
    return [*numbers, small, Listed(variable(5), pd.Series(KINDS, dtype=frame.kind.dtype))]


def bounds(node, points):
    return bound(compile_formulas([node]), 0, intervals_of(points)).T


def check(source):
    """The share of cells that are known to the last bit, or None where the function is not read."""
    space = {"np": np, "pd": pd, "__name__": "features"}
    exec(HELPERS + source, space)
    function, sample = space["features"], rows(ROWS, (1, 2, 3.5, 7), 0)[1]
    try:
        function(sample.copy())
    except Exception:
        return None
    with tracing(new_trace()) as trace:
        try:
            nodes = [
                as_number(x).node for x in follow(FunctionTransformer(function), Columns(sample, inputs(sample))).values
            ]
        except Unfollowed as reason:
            event(str(reason)[38:110])
            return None
    points, frame = rows(600, tuple(AWKWARD), 1)
    surely, maybe = (np.array([np.zeros(600), *(bounds(x, points)[end] for x in trace.failures)]) > 0 for end in (0, 1))
    for row in np.flatnonzero((surely & maybe).any(axis=0))[:5]:
        with pytest.raises((ValueError, ArithmeticError, TypeError)):
            function(frame.iloc[[row]].reset_index(drop=True))
    points, frame = points[~maybe.any(axis=0)], frame[~maybe.any(axis=0)].reset_index(drop=True)
    sharp = []
    for node, (_, cells) in zip(nodes, function(frame.copy()).items(), strict=True):
        cells, (low, high, may_be_missing) = cells.to_numpy(float).clip(-HUGE, HUGE), bounds(node, points)
        right = np.where(np.isnan(cells), may_be_missing > 0, (low <= cells) & (cells <= high))
        assert right.all(), f"{source}\n{frame.assign(real=cells, low=low, high=high)[~right].head(4)}"
        sharp.append((low > high) | ((low == high) & (may_be_missing == 0)))
    return np.mean(sharp)


@pytest.mark.parametrize(
    ("templates", "least_sharp"), [(EXACT, 0.99), (EXACT + ROUNDED * 2, 0.8)], ids=["exact", "rounded"]
)
def test_a_random_function_is_read_exactly_or_not_at_all(templates, least_sharp):
    shares = []

    @seed(0)
    @settings(
        max_examples=80,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
    )
    @given(functions(templates))
    def run(source):
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            shares.append(check(source))

    run()
    read = [share for share in shares if share is not None]
    assert len(read) > 0.7 * len(shares)
    assert np.mean(read) > least_sharp


@pytest.mark.parametrize("result", ["(X.b.abs() + 1) % X.a.clip(-9, 9)", "np.square(S(X.b.values.astype(int)))"])
def test_a_step_on_the_way_may_overflow(result):
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        assert check(f"def features(X):\n    return F({result})") is not None
