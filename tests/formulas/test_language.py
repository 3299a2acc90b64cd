"""The language of derived features and rules, and its interval bounds."""

import contextlib
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monocf import MonocfError
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.intervals import bound, evaluate

COLUMNS = (
    Column("a"),
    Column("b", codes=(-9.0,)),
    Column("net `pay` (€)"),
    Column("area", levels=("north", "south"), offered=2),
    Column("term", levels=(36, 60), offered=2, ordered=True),
    Column("result"),
)


def program_of(source):
    return Schema(COLUMNS, (), {"result": source}).program


def value_of(source, a=6.0, b=4.0):
    return evaluate(program_of(source), 0, np.array([[a, b, 100.0, 1, 1, 0]]))[0]


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("a - b - 1", 1),
        ("a + b * 2 / -4", 4),
        ("(a + b) * .5e1", 50),
        ("min(a, b, 5) + max(a, 7) + abs(b - a)", 13),
        ("`net ``pay`` (€)` / 8", 12.5),
        ("term / 12", 5),
        ("a * (area == 'south') + ('north' == area)", 6),
        ("1 < b <= a and not a != 6", 1),
        ("a < b or b >= 5", 0),
        ("a / (b - 4)", math.nan),
        ("1e308 * a", math.nan),
    ],
)
def test_values(source, expected):
    assert value_of(source) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("b", [math.nan, -9])
@pytest.mark.parametrize("source", ["0 * b", "max(a, b)", "a > 0 or b > 0"])
def test_a_missing_value_or_code_makes_the_result_missing(source, b):
    assert math.isnan(value_of(source, b=b))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a +", "it ends at character 4"),
        ("a = b", "found '='"),
        ("a ** 2", "found '\\*'"),
        ("net pay", "no column 'net'"),
        ("__import__('os')", "not a function"),
        ("a.real", "found '.'"),
        ("area + 1", "holds text"),
        ("area < 'south'", "no order"),
        ("area == 'suoth'", "Did you mean 'south'"),
        ("a and b", "applies to comparisons"),
        ("(" * 40 + "a" + ")" * 40, "nested more than 30"),
        ("-" * 400 + "a", "nested more than 30"),
        ("a" + " + a" * 400, "at most 500"),
        ("(" * 10**6, "at most 10,000"),
    ],
    ids=lambda text: text[:20],
)
def test_errors_say_what_is_wrong(source, message):
    with pytest.raises(MonocfError, match=message):
        program_of(source)


def test_the_longest_and_deepest_formulas_work():
    assert value_of("a" + "+a" * 249) == 1500
    assert value_of("abs(" * 30 + "a" + ")" * 30) == 6


def test_fuzzing_gives_only_clear_errors():
    random, accepted = np.random.default_rng(0), 0
    parts = [
        *"ab+-*/(),<>=!`'\". 019e_\\\n\0é²٣",
        "min(",
        "abs(",
        "and",
        "or",
        "not",
        "==",
        "area",
        "'north'",
        "1e999",
        "result",
    ]
    for _ in range(20_000):
        with contextlib.suppress(MonocfError):
            value_of(
                random.choice(["", " "]).join(parts[at] for at in random.integers(len(parts), size=random.integers(8)))
            )
            accepted += 1
    assert accepted > 100


formulas = st.recursive(
    st.sampled_from(["a", "b", "0", "2", "0.1"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["+", "-", "*", "/", "<", ">=", "==", "!="]), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds("abs(-{})".format, inner)
    ),
    max_leaves=8,
)
ranges = st.lists(st.integers(-4, 4), min_size=2, max_size=2).map(sorted)


@settings(max_examples=300)
@given(formulas, ranges, ranges)
def test_points_match_python_and_lie_within_the_bounds(source, a_range, b_range):
    spans = np.zeros((1, len(COLUMNS), 3))
    spans[0, :2, :2] = a_range, b_range
    low, high, may_be_missing = bound(program_of(source), 0, spans)[0]
    for a in np.linspace(*a_range, 5).tolist():
        for b in range(b_range[0], b_range[1] + 1):
            try:
                expected = eval(source, {"a": a, "b": float(b)})
            except ZeroDivisionError:
                assert may_be_missing
                assert math.isnan(value_of(source, a, b))
            else:
                assert low <= value_of(source, a, b) == expected <= high
