from decimal import Decimal

import polars as pl
import pytest

from monocf.errors import DataError
from monocf.tables import infer_types


@pytest.mark.parametrize(
    ("cells", "kind", "dtype", "expected"),
    [
        (["1", "2.0", "NA"], None, pl.Int64, [1, 2, None]),
        (["1", "2.5%", None], None, pl.Float64, [1, 2.5, None]),
        (["9007199254740993", "1"], None, pl.Int64, [9007199254740993, 1]),
        (["1e30", "1"], None, pl.Float64, [1e30, 1]),
        (["1"] * 18 + ["3+"], None, pl.String, ["1"] * 18 + ["3+"]),
        (["own", " Own", "Own", "n/a", "None"], None, pl.String, ["Own", "Own", "Own", None, "None"]),
        (["b", "B"], None, pl.String, ["B", "B"]),
        (["", "NA"], None, pl.String, [None, None]),
        (["", "NA"], "number", pl.Float64, [None, None]),
        (["1", "-2", ""], "category", pl.Int64, [1, -2, None]),
        (["1", "02"], "category", pl.String, ["1", "02"]),
        ([Decimal("0.1")], None, pl.Float64, [0.1]),
        ([1.0], "category", pl.Float64, [1.0]),
    ],
)
def test_columns(cells, kind, dtype, expected):
    frame = infer_types(pl.DataFrame({"a": cells}), {"a": kind} if kind else {})
    assert (frame["a"].dtype, frame["a"].to_list()) == (dtype, expected)


@pytest.mark.parametrize(("numbers", "kinds"), [(19, {}), (1, {"a": "number"})])
def test_a_bad_cell_is_named(numbers, kinds):
    with pytest.raises(DataError, match=rf"Row {numbers + 1} .* '3\+' in column 'a'.*kind"):
        infer_types(pl.DataFrame({"a": ["1"] * numbers + ["3+"]}), kinds)
