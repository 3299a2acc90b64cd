import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from monocf.errors import DataError
from monocf.tables import match_levels, match_names, parse_numbers

NUMBERS = {
    " 12 ": 12,
    "1e3": 1000,
    "+.5": 0.5,
    "1,234,567.25": 1234567.25,
    "1\u202f234": 1234,
    "1'234.5": 1234.5,
    "12,34,567": 1234567,
    "$1,200": 1200,
    "-$5": -5,
    "$-5": -5,
    "R$ 7": 7,
    "12 €": 12,
    "83.70%": 83.7,
    "\u22124": -4,
    "(1,200.50)": -1200.5,
    "$ (3)": -3,
    "1,200.5-": -1200.5,
    "\uff11\uff12\uff0e\uff15": 12.5,
}
BAD = ["3+", "36 months", "#DIV/0!", "inf", "-Infinity", "1e999", "1,5", "0,123", "12,34", "10²", "1 2", "(-3)", "None"]
BLANK = [None, "", "  ", "NA", "n/a", "NaN", "null", "#N/A"]


def test_numbers_bad_cells_and_blanks_are_told_apart():
    values, bad = parse_numbers(pl.Series([*NUMBERS, *BAD, *BLANK]))
    np.testing.assert_array_equal(values, [*NUMBERS.values()] + [np.nan] * len(BAD + BLANK))
    assert bad.tolist() == [False] * len(NUMBERS) + [True] * len(BAD) + [False] * len(BLANK)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False)))
def test_rounding_agrees_with_python(numbers):
    for spell in (repr, "${:,}".format, "{:.25e}%".format):
        values, bad = parse_numbers(pl.Series([spell(number) for number in numbers], dtype=pl.String))
        assert values.tolist() == numbers
        assert not bad.any()


@pytest.mark.parametrize(
    ("cells", "levels", "expected"),
    [
        (["NA", "n/a", None, np.nan, "None", ""], ["EU", "NA"], [1, np.nan, np.nan, np.nan, -1, np.nan]),
        ([" new  YORK", "Zu\u0308rich", "Zurich"], ["New York", "Zürich"], [0, 1, -1]),
        (["a", "A", "a "], ["a", "A"], [0, 1, -1]),
        (["1.0", 2.0, "3", "1_0"], [1, 2, 10], [0, 1, -1, -1]),
        (["TRUE", "false", 1], [False, True], [1, 0, 1]),
        ([1, 1.0, "01", np.int64(2)], ["1", "01", "2"], [0, -1, 1, 2]),
        (["9007199254740993"], [9007199254740992], [-1]),
    ],
)
def test_levels(cells, levels, expected):
    np.testing.assert_array_equal(match_levels(cells, levels), expected)


def test_names():
    found = ["age", "Age", " loan amount"]
    assert match_names(["Loan_Amount", "Age", "Term"], found) == {"Loan_Amount": " loan amount", "Age": "Age"}
    with pytest.raises(DataError, match="'age' and 'Age' could both be 'AGE'"):
        match_names(["AGE"], found)
    with pytest.raises(DataError, match="could be 'a_b' or 'ab'"):
        match_names(["a_b", "ab"], ["AB"])
