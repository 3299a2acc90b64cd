"""Rules compare numbers as a person reads them, and an answer never deepens a breach."""

import numpy as np
import pandas as pd
import pytest
from brute import assert_exact
from brute_rules import keeps_rule
from hypothesis import given, settings
from hypothesis import strategies as st
from stumps import model_of

from monocf import Explainer, Feature
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.intervals import HIGH, LOW, intervals_of

pytestmark = pytest.mark.filterwarnings("ignore::monocf.MonocfWarning")
LOANS = pd.DataFrame({"loan": [0, 5000, 30_000], "value": [5000, 11_000, 90_000]})
TENTHS = pd.DataFrame({"a": np.arange(11) / 10, "b": np.arange(11)[::-1] / 10})


class BlackBox:
    """Hides a model's trees."""

    def __init__(self, model):
        self.predict_proba, self.predict, self.classes_ = model.predict_proba, model.predict, model.classes_


@pytest.fixture(params=["trees", "black box"])
def answers(request):
    """The changes that are advised where the first column must reach a threshold."""

    def explain(cases, threshold, row, features, **links):
        model = model_of(list(cases), (cases.columns[0], threshold, -2, 2))
        explainer = Explainer(model if request.param == "trees" else BlackBox(model), cases, features, **links)
        (explanation,) = explainer.explain(pd.DataFrame([row]).astype(cases.dtypes), effort=None)
        assert explanation.status in ("found", "impossible")
        assert explanation.proved
        return [answer.changes for answer in explanation.counterfactuals]

    return explain


@pytest.mark.parametrize(
    ("rule", "allowed"),
    [
        ("loan <= 0.7 * value", True),
        ("loan / value <= 0.7", True),
        ("loan - 0.7 * value <= 0", True),
        ("not loan > 0.7 * value", True),
        ("loan == 0.7 * value or loan < 6000", True),
        ("loan < 0.07 * 10 * value", False),
        ("loan <= 0.7 * value - 0.000001", False),
    ],
)
def test_a_loan_of_exactly_seventy_percent(answers, rule, allowed):
    found = answers(LOANS, 7700, {"loan": 5000, "value": 11_000}, {"loan": Feature("up", step=100)}, rules=[rule])
    assert found == [{"loan": 7700}] * allowed


def test_a_row_over_a_cap_goes_no_further_over_it(answers):
    row, rules = {"loan": 2400, "value": 47_480}, ["loan <= 0.05 * value"]
    loan, value = Feature("up", step=100), Feature("up", step=10)
    assert answers(LOANS, 17_500, row, {"loan": loan}, rules=rules) == []
    # It is 26 over the cap, and may stay so.
    found = answers(LOANS, 2500, row, {"loan": loan, "value": value}, rules=rules)
    assert found == [{"loan": 2500, "value": 49_480}]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(("b", "rule", "expected"), [(0.7, "a <= b", [{"a": 0.7}]), (0.3, "b != 0.3 or a <= 0.5", [])])
def test_cells_are_compared_as_they_read(answers, dtype, b, rule, expected):
    features = {"a": Feature("up", step=0.1)}
    assert answers(TENTHS.astype(dtype), 0.65, {"a": 0.3, "b": b}, features, rules=[rule]) == expected


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_a_rounded_derived_cell_gives_a_real_move(answers, dtype):
    cases = TENTHS.assign(b=0.3, ratio=(TENTHS.a / 0.3).round(1))[["ratio", "a", "b"]].astype(dtype)
    row, features = {"ratio": 2.3, "a": 0.7, "b": 0.3}, {"a": Feature("up", step=0.1)}
    assert answers(cases, 2.32, row, features, derived={"ratio": "a / b"}) == [{"a": 0.8}]


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize(
    ("formula", "rule"), [("1 - a - b", "c >= 0"), ("a * b", "c <= 0.16"), ("a + b <= 1", "c == 1")]
)
def test_a_rule_on_a_derived_feature_allows_its_limit(answers, dtype, formula, rule):
    cases = TENTHS.assign(c=TENTHS.eval(formula) * 1.0).astype(dtype)
    row = pd.DataFrame({"a": [0.3], "b": 0.2}).eval(f"c = {formula}").iloc[0].astype(float).to_dict()
    links = {"derived": {"c": formula}, "rules": [rule]}
    assert answers(cases, 0.75, row, {"a": Feature("up", step=0.1)}, **links) == [{"a": 0.8}]
    assert answers(cases, 0.85, row, {"a": Feature("up", step=0.1)}, **links) == []


def schema_of(*rules):
    area = Column("area", levels=("north", "south", "west"), offered=3)
    return Schema((Column("a"), Column("b"), Column("c"), area), (), {}, rules)


@pytest.mark.parametrize(
    ("rule", "before", "after", "allowed"),
    [
        ("a <= 1", {"a": 3}, {"a": 2}, True),
        ("a < 1", {"a": 1}, {"b": 5}, True),
        ("a < 1", {"a": 0}, {"a": 1}, False),
        ("a == 1", {"a": 3}, {"a": -1}, True),
        ("a == 1", {"a": 3}, {"a": -2}, False),
        ("a <= 1 and b <= 1", {"a": 9}, {"a": 2, "b": 2}, False),
        ("a <= 1 and b <= 1", {"a": np.nan}, {"b": 2}, False),
        ("a <= 1 or b <= 1", {"a": 2, "b": 2}, {"a": 3}, False),
        ("a <= 1 or b <= 1", {"a": 2, "b": 2}, {"a": 3, "b": 1}, True),
        ("not (a > 1 or b > 1)", {"a": 9}, {"a": 1, "b": 2}, False),
        ("area == 'north'", {"area": 1}, {"area": 2}, True),
        ("area == 'north' or a <= 1", {"area": 1, "a": 2}, {"a": 3}, False),
        ("a / b <= 1", {"a": 4, "b": 2}, {"b": 0}, False),
        ("a / b <= 1", {"a": 4}, {"a": 5}, True),
        ("a / b <= 1", {"a": 4}, {"b": 2}, False),
        ("a / b <= 1", {"a": 4}, {"b": 4}, True),
        ("1 / (a - b - c) <= 1", {"a": 5, "b": 0.1, "c": 0.2}, {"a": 0.3}, False),
        ("a <= b", {"b": 999_999_999_999_998}, {"a": 999_999_999_999_999}, False),
    ],
)
def test_what_counts_as_worse(rule, before, after, allowed):
    row = dict.fromkeys(["a", "b", "c", "area"], 0.0) | before
    points = (np.array([list(cells.values())]) for cells in (row, row | after))
    assert schema_of(rule).keeps_rules(*points).tolist() == [allowed]


def test_the_longest_rules_work():
    for rule in (
        "a" + " + a" * 248 + " <= 24.9",
        "(a + a)" + " / (b + b)" * 80 + " <= 0.2",
        " or ".join(["a <= 0.1"] * 40),
    ):
        points = np.array([[0.1, 0.5, 0, 0], [0.10001, 0.5, 0, 0]])
        assert schema_of(rule).keeps_rules(np.array([[0, 0.5, 0, 0]]), points).tolist() == [True, False]


amounts = st.recursive(
    st.sampled_from(["a", "b", "c", "a", "b", "0.1", "0.3", "0.7", "3"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner)
        | st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner)
        | st.builds("abs({})".format, inner)
    ),
    max_leaves=4,
)
relations = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
rules = st.recursive(
    st.builds("{} {} {}".format, amounts, relations, amounts)
    | st.builds("{} {} a {} {}".format, amounts, relations, relations, amounts),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(["and", "or"]), inner) | st.builds("not {}".format, inner)
    ),
    max_leaves=3,
).filter(lambda rule: any(name in rule.split() for name in "abc"))
seeds = st.integers(0, 2**32)


@settings(max_examples=200)
@given(rules, seeds)
def test_rules_on_decimal_grids_agree_with_exact_fractions(rule, seed):
    random, schema = np.random.default_rng(seed), schema_of(rule)
    points = (random.integers(-3, 11, (60, 4)) + random.choice([0, 0, 1000])) / random.choice([10, 10, 100])
    points = np.where(random.random(points.shape) < 0.5, points[0], points)
    points[:, 2] *= np.nan if random.random() < 0.2 else 1
    frame = pd.DataFrame(points, columns=["a", "b", "c", "area"])
    expected = keeps_rule(rule, frame.head(1), frame)
    assert schema.keeps_rules(points[:1], points).tolist() == expected.tolist()

    # The box around each point and the next.
    boxes, floors = intervals_of(points[:-1]), schema.constraints.floors(points[:1])
    boxes[..., LOW] = np.fmin(boxes[..., LOW], points[1:])
    boxes[..., HIGH] = np.fmax(boxes[..., HIGH], points[1:])
    assert (schema.constraints.may_pass(boxes, floors) >= (expected[:-1] | expected[1:])).all()
    assert (schema.constraints.must_pass(boxes, floors) <= (expected[:-1] & expected[1:])).all()


@settings(max_examples=30)
@given(rules, seeds)
def test_answers_under_rules_on_decimal_grids_equal_brute_force(rule, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({name: random.permutation(11) / 10 for name in "abc"})
    cuts = (random.integers(1, 10, 3) + 0.5) / 10
    model = model_of(list("abc"), ("a", cuts[0], -2, 1), ("b", cuts[1], 1.5, 0), ("c", cuts[2], -1.2, 0.9))
    assert_exact(
        model, table, table.head(4), dict.fromkeys("abc", Feature("any", step=0.1)), rules=[rule], max_changes=2
    )
