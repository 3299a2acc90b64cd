"""The language of derived features and rules, and its interval bounds."""

import ast
import contextlib
import itertools
import math
from functools import cache

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact
from brute_rules import holds, keeps_rule
from hypothesis import given, settings
from hypothesis import strategies as st
from stumps import model_of

from monocf import Explainer, Feature, MonocfError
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


@cache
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
        ("-b ** 2 + 2 ** -1 + 2 ** 3 ** 2", 496.5),
        ("(b - a) ** 3 + (b - a) ** -2 + b ** .5", -5.75),
        ("(b - a) ** .5", math.nan),
        ("0 ** -1", math.nan),
        ("log(exp(a)) + sqrt(b)", 8),
        ("log(b - 4)", math.nan),
        ("sqrt(b - a)", math.nan),
        ("exp(a * 200) * 0", math.nan),
        ("floor(-a / b) * 10 + ceil(a / b)", -18),
        ("round(2.5) + round(a / 7, 2) + round(a * 25, -2)", 202.86),
        ("1 if a < b else 2 if area == 'south' else 3", 2),
        ("a if b == 4 else a / 0", 6),
        ("(term in (36, 60)) + (area not in ['north']) + (a in (b,)) + (not a in (1, b + 2))", 2),
        ("missing(a) + missing(area) + missing(a / 0)", 1),
    ],
)
def test_values(source, expected):
    assert value_of(source) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("b", [math.nan, -9])
@pytest.mark.parametrize("source", ["0 * b", "max(a, b)", "a < 0 or b > 0", "a > 0 and b > 0", "1 if b > 0 else 1"])
def test_a_missing_value_or_code_makes_the_result_missing(source, b):
    assert math.isnan(value_of(source, b=b))


@pytest.mark.parametrize("b", [math.nan, -9])
@pytest.mark.parametrize(
    ("source", "expected"),
    [("b > 0 or a > 0", 1), ("a < 0 and b > 0", 0), ("not 9 < a < b", 1), ("a if missing(b) else b", 6)],
)
def test_a_missing_value_that_cannot_matter_is_passed_over(source, expected, b):
    assert value_of(source, b=b) == expected


def test_columns_may_be_named_like_the_words_of_the_language():
    names = ["if", "else", "in", "log", "missing", "round"]
    schema, point = Schema(tuple(map(Column, names)), ()), np.array([[1.0, 2, 3, 4, 5, 6]])
    assert schema.evaluate("if + else * in - log / missing + round", point) == 12.2
    assert schema.evaluate("if if not in in (log, missing) else else", point) == 1


@pytest.mark.parametrize(
    ("source", "derived", "elsewhere"),
    [
        ("floor(0.7 * 11000)", 7699, 7700),
        ("ceil((100.2 - 100) * 10)", 3, 2),
        ("round(1.015, 2)", 1.01, 1.02),
        ("sqrt(0.3 - 0.1 - 0.2)", math.nan, 0),
        ("log(0.1 + 0.2 - 0.3)", math.log(0.1 + 0.2 - 0.3), math.nan),
    ],
)
def test_a_derived_column_is_float64_and_any_other_formula_reads_decimals(source, derived, elsewhere):
    assert value_of(source) == pytest.approx(derived, nan_ok=True)
    assert Schema(COLUMNS, ()).evaluate(source, np.zeros((1, 6)))[0] == pytest.approx(elsewhere, nan_ok=True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("a +", "it ends at character 4"),
        ("a = b", "found '='"),
        ("a ^ 2", "found '\\^'"),
        ("a if b else 1", "'if' applies to comparisons"),
        ("a if b > 1", "Expected 'else'"),
        ("a in 1", "Expected a list in brackets"),
        ("a in (1, 2]", "Expected '\\)'"),
        ("area in ('north', 'suoth')", "Did you mean 'south'"),
        ("log(a, 2)", "log takes one value"),
        ("round(a, b)", "whole number of digits"),
        ("round(a, 0.5)", "whole number of digits"),
        ("(a > 0 if " * 25 + "a > 0" + " else b > 0)" * 25, "more than 500 comparisons"),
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
    assert Schema(COLUMNS, ()).evaluate("round(sqrt(1 + " * 15 + "a" + "))" * 15, np.zeros((1, 6))) == 1


def test_fuzzing_gives_only_clear_errors():
    random, accepted = np.random.default_rng(0), 0
    parts = [
        *"ab+-*/(),<>=!`'\". 019e_\\\n\0é²٣",
        "min(",
        *["abs(", "round(", "log(", "missing(", "**", "if", "else", "in", "[", "]"],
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
        | st.builds("{}({})".format, st.sampled_from(["log", "sqrt", "floor", "ceil", "round"]), inner)
        | st.builds("exp(min({}, 9))".format, inner)
        | st.builds("({} ** {})".format, inner, st.sampled_from(["2", "3", "-1", "0.5", "b"]))
        | st.builds("({} if a < {} else {})".format, inner, inner, inner)
    ),
    max_leaves=8,
)
ranges = st.lists(st.integers(-4, 4), min_size=2, max_size=2).map(sorted)


class RealPowers(ast.NodeTransformer):
    """`math.pow` refuses where `**` gives a complex number."""

    def visit_BinOp(self, node):
        self.generic_visit(node)
        return ast.Call(ast.Name("pow", ast.Load()), [node.left, node.right], []) if type(node.op) is ast.Pow else node


@settings(max_examples=300)
@given(formulas, ranges, ranges)
def test_points_match_python_and_lie_within_the_bounds(source, a_range, b_range):
    spans = np.zeros((1, len(COLUMNS), 3))
    spans[0, :2, :2] = a_range, b_range
    low, high, may_be_missing = bound(program_of(source), 0, spans)[0]
    tree = ast.parse(source, mode="eval")
    in_floats = compile(ast.fix_missing_locations(RealPowers().visit(tree)), "formula", "eval")
    for a in np.linspace(*a_range, 5).tolist():
        for b in range(b_range[0], b_range[1] + 1):
            try:
                expected = eval(in_floats, {**vars(math), "a": a, "b": float(b)})
            except (ZeroDivisionError, ValueError):
                assert may_be_missing
                assert math.isnan(value_of(source, a, b))
            else:
                assert low <= value_of(source, a, b) == expected <= high


amounts = st.recursive(
    st.sampled_from(["a", "b", "c", "a", "b", "0.1", "0.7", "3"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("{}({} * 10)".format, st.sampled_from(["floor", "ceil", "round"]), inner)
        | st.builds("round({}, 1)".format, inner)
        | st.builds("({} ** {})".format, inner, st.sampled_from(["2", "3", "-1"]))
        | st.builds("({} if {} else {})".format, inner, st.sampled_from(["a < b", "c >= 0.3", "missing(c)"]), inner)
    ),
    max_leaves=3,
)
rules = st.recursive(
    st.builds("{} {} {}".format, amounts, st.sampled_from(["<", "<=", "==", "!="]), amounts)
    | st.builds("{} {} (0.3, {})".format, amounts, st.sampled_from(["in", "not in"]), amounts)
    | st.builds("missing({})".format, amounts),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner)
        | st.builds("(not {})".format, inner)
        | st.builds("({} if {} else {})".format, inner, inner, inner)
    ),
    max_leaves=4,
).map("{} or a == 99".format)


@settings(max_examples=200)
@given(rules, st.integers(0, 2**32))
def test_conditions_with_blanks_agree_with_exact_fractions(rule, seed):
    random = np.random.default_rng(seed)
    points = random.integers(-3, 11, (40, 3)) / random.choice([10, 20])
    points[random.random(points.shape) < 0.15] = np.nan
    points = np.where(random.random(points.shape) < 0.5, points[0], points)
    frame, columns = pd.DataFrame(points, columns=list("abc")), tuple(map(Column, "abc"))
    kept = Schema(columns, (), rules=(rule,)).keeps_rules(points[:1], points)
    assert kept.tolist() == keeps_rule(rule, frame.head(1), frame).tolist()
    unmet = Schema(columns, (), requirements={"it": rule}).constraints.unmet(points).any(axis=1)
    assert (~unmet).tolist() == holds(rule, frame).tolist()


@pytest.mark.parametrize(
    "rule",
    [
        "sqrt(a - 100) ** 2 == a - 100",
        "exp(log(a)) == a",
        "log(a * b) == log(a) + log(b)",
        "a ** b / a == a ** (b - 1)",
    ],
)
def test_rounding_breaks_no_identity_and_hides_no_difference(rule):
    points = np.column_stack([np.arange(1001, 1400) / 10, np.arange(1, 400) / 100])
    for source, expected in ((rule, True), (f"1.000000001 * {rule}", False)):
        schema = Schema((Column("a"), Column("b")), (), requirements={"it": source})
        assert (schema.constraints.unmet(points) != expected).all()


@settings(max_examples=25)
@given(rules, st.integers(0, 2**32), st.sampled_from(["rules", "require"]))
def test_answers_under_conditions_with_blanks_equal_brute_force(rule, seed, kind):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.permutation(11) / 10 for name in "abc"})
    table.loc[:1, "c"] = np.nan
    model = model_of(list("abc"), ("a", 0.55, -2, 1), ("b", 0.35, 1.5, 0), ("c", 0.45, -1.2, 0.9))
    features = {**dict.fromkeys("ab", Feature("any", step=0.1)), "c": Feature("up", step=0.1, supply=0.3)}
    options = {"rules": [rule]} if kind == "rules" else {"require": {"it": rule}}
    assert_exact(model, table, table.head(4), features, max_changes=2, **options)


def test_a_requirement_holds_by_one_side_though_the_other_is_blank():
    cases = pd.DataFrame({"income": [10, 20, 30, 40], "no_hit": [1, 0, 0, 1], "bureau": [np.nan, np.nan, 700, np.nan]})
    model, require = model_of(["income"], ("income", 35, -2, 2)), {"Bureau": "no_hit == 1 or bureau >= 640"}
    results = Explainer(model, cases, {"income": Feature("up", step=10)}, require=require).explain(cases)
    assert [result.status for result in results] == ["found", "impossible", "found", "already"]


@pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
@pytest.mark.parametrize(
    ("formula", "own_code"),
    [
        ("log(a) * sqrt(b)", lambda x: np.log(x.a) * np.sqrt(x.b)),
        ("a * 0.1 / (1 - 1.1 ** -b)", lambda x: x.a * 0.1 / (1 - 1.1**-x.b)),
        ("floor(a / 3) + round(exp(b / 9), 1)", lambda x: x.a // 3 + np.exp(x.b / 9).round(1)),
        ("a if missing(c) else (b - 4) ** 3 + c", lambda x: x.a.where(x.c.isna(), (x.b - 4) ** 3 + x.c)),
        (
            "a * (c > 3 or b in (5, 7))",
            lambda x: (x.a * ((x.c > 3) | x.b.isin([5, 7]))).where(x.c.notna() | x.b.isin([5, 7])),
        ),
    ],
)
def test_the_cheapest_answer_through_a_derived_column_equals_brute_force(formula, own_code):
    grid = pd.DataFrame(list(itertools.product(range(1, 10), range(1, 10), [2, 5, np.nan])), columns=list("abc"))
    cases = grid.assign(d=own_code(grid))
    model = model_of(["d"], ("d", cases.d.quantile(0.8) + 1e-3, -2, 2))
    accepted = cases[model.predict(cases[["d"]]) == 1]
    results = Explainer(model, cases, {"a": "any", "b": "any"}, derived={"d": formula}).explain(grid, k=1)
    for row, result in zip(grid.itertuples(), results, strict=True):
        within_reach = accepted[accepted.c.fillna(-1) == np.nan_to_num(row.c, nan=-1)]
        costs = (abs(within_reach.a - row.a) + abs(within_reach.b - row.b)) / 8
        assert result.proved
        assert result.lower_bound == pytest.approx(min(costs, default=np.inf))
