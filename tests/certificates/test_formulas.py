"""The checker reads formulas with code of its own. Here it is held to another reading in exact fractions."""

import numpy as np
import pandas as pd
import pytest
from brute_rules import holds, keeps_rule
from formulas.test_language import rules
from hypothesis import given, settings
from hypothesis import strategies as st

from monocf.certificates import checker


def table_of(row, **more):
    terms = {"columns": [{"name": name} for name in row], "limits": dict.fromkeys(row), "logic": "SQL"} | more
    return checker.Table(terms, row, lambda: None)


def results(table, conditions, cells):
    values = {table.columns[name].given: interval for name, interval in cells.items()}
    checker.evaluate(checker.ancestors(conditions), values)
    return [values.get(condition, condition.own) for condition in conditions]


@settings(max_examples=40)
@given(rules, st.integers(0, 2**32))
def test_rules_and_requirements_agree_at_points_and_no_box_hides_a_point_that_keeps_them(rule, seed):
    random = np.random.default_rng(seed)
    points = random.integers(-3, 11, (12, 3)) / random.choice([10, 20])
    points[random.random(points.shape) < 0.15] = np.nan
    frame = pd.DataFrame(np.where(random.random(points.shape) < 0.5, points[0], points), columns=list("abc"))
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    table, cells = table_of(rows[0]), [{name: checker.exactly(x) for name, x in row.items()} for row in rows]
    for conditions, expected in [
        ([table.truth(rule)], holds(rule, frame)),
        (list(table.keeps(rule)), keeps_rule(rule, frame.head(1), frame)),
    ]:
        assert [all(map(checker.holds, results(table, conditions, point))) for point in cells] == expected.tolist()
        for at in range(11):
            box = {name: checker.hull(point[name] for point in cells[at : at + 2]) for name in "abc"}
            assert not (expected[at : at + 2].any() and any(map(checker.fails, results(table, conditions, box))))


@pytest.mark.parametrize(
    "source",
    [
        "if < 0 if if > else else in in (1, 2) and in not in [3]",
        "0.7 * 11000 >= 7700 and floor(0.7 * 11000) == 7700 and 0.3 - 0.1 - 0.2 == 0",
        "sqrt(if) ** 2 == if and exp(log(else)) == else and log(if * else) == log(if) + log(else)",
        "(-else) ** 3 == -27 and missing((-else) ** 0.5) and missing(log(0)) and missing(1 / (if - 2))",
    ],
)
def test_formulas_mean_what_a_person_reads(source):
    assert checker.holds(table_of({"if": 2, "else": 3, "in": 1}).truth(source).own)


def test_twelve_months_make_a_whole_year_and_a_cell_may_be_off_in_its_last_bit():
    table = table_of({"wait": 0, "years": 0, "share": 0.1 + 0.2}, moves={"wait": {"years": 1 / 12}})
    (result,) = results(table, [table.truth("years - 1 == 0 and share <= 0.3")], {"wait": checker.exactly(12.0)})
    assert checker.holds(result)
