"""What one column holds: a number, or one of a few listed cells.

Nothing need be known about an operation on listed cells, such as text, except that it treats each row by itself. It is
run on the list.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from monocf.arrays import Ints
from monocf.model.graph import Node, Op, apply, constant
from monocf.readers.tracing.numbers import (
    BOOL,
    DOUBLE,
    HUGE,
    NAN,
    SINGLE,
    Number,
    cast,
    fails_where,
    from_node,
    number,
    select,
)
from monocf.readers.tracing.trace import current, stop

_MOST_CELLS = 2**18  # two columns of months over 40 years have nearly as many pairs
_MOST_COUNTS = 256
_FAR = 2.0**100  # stands for all larger numbers, on which a scaler could overflow


@dataclass(frozen=True, eq=False)
class Listed:
    code: Node  # the position of the row's cell. It is never missing
    cells: pd.Series
    coded_by_batch: bool = False  # its categories are whichever the batch holds


Value = Number | Listed


def is_plain(dtype: Any) -> bool:
    """Whether a dtype is one of NumPy's numbers."""
    return isinstance(dtype, np.dtype) and dtype.kind in "fiub"


def as_value(cell: Any) -> Value:
    if isinstance(cell, Number | Listed):
        return cell
    if isinstance(cell, Real | np.bool_):
        return number(cell, np.asarray(cell).dtype)
    return Listed(constant(0), pd.Series([cell], dtype=object))


def holds_numbers(value: Any) -> bool:
    if isinstance(value, Listed):
        return is_plain(value.cells.dtype) or all(isinstance(x, Real | np.bool_) or x is None for x in value.cells)
    return isinstance(value, Number | Real | np.bool_)


def as_number(value: Any) -> Number:
    value = as_value(value)
    if isinstance(value, Number):
        return value
    if not holds_numbers(value):
        stop("computes with text, or with cells that are not numbers")
    dtype = value.cells.dtype
    return by_code(value.code, value.cells.astype(object).to_numpy(DOUBLE, na_value=NAN), dtype)


def by_code(code: Node, cells: Any, dtype: Any) -> Number:
    cells = np.asarray(cells, dtype=DOUBLE)
    if len(np.unique(cells.view(np.int64))) == 1:
        return number(cells[0], dtype)
    present, minus_zero = cells[~np.isnan(cells)], (cells == 0) & np.signbit(cells)
    return from_node(
        _looked_up(code, cells.clip(-HUGE, HUGE)),
        dtype,
        float(present.min(initial=np.inf)) if len(present) else 0.0,
        float(present.max(initial=-np.inf)) if len(present) else 0.0,
        blank=len(present) < len(cells),
        whole=bool((present == np.floor(present)).all()),
        minus_zero=_looked_up(code, minus_zero) if minus_zero.any() else None,
    )


def _looked_up(code: Node, values: Any) -> Node:
    """A lookup of a lookup is one."""
    if code.op == Op.LOOKUP:
        return code.operands[0].lookup(code.data.edges, np.asarray(values)[code.data.values.astype(np.intp)])
    return code.by_level([*values, NAN])


def as_listed(value: Any) -> Listed | None:
    """None for a number that can take many values."""
    value = as_value(value)
    if isinstance(value, Listed):
        return value
    if value.node.op == Op.CONSTANT:
        return Listed(constant(0), pd.Series([NAN if value.blank else value.low]).astype(value.dtype))
    if not (value.whole and value.high - value.low < _MOST_COUNTS):
        return None
    counts = np.arange(np.ceil(value.low), value.high + 1)
    cells = pd.Series([*counts, NAN] if value.blank else counts).astype(value.dtype)
    return Listed(value.node.lookup(counts[1:], [*range(len(counts)), len(cells) - 1]), cells)


def tabulate(run: Callable[..., Any], operands: Sequence[Listed]) -> list[Listed]:
    """Run an operation on every combination of cells. It gives a column, or several."""
    lists = {current().shared(x.code): len(x.cells) for x in operands}
    if np.prod(list(lists.values()), dtype=float) > _MOST_CELLS:
        stop("combines columns that have too many values between them")
    positions = dict(zip(lists, np.indices(list(lists.values())).reshape(len(lists), -1), strict=True))
    code, *others = lists
    for other in others:
        code = code * float(lists[other]) + other
    columns = [x.cells.iloc[positions[current().shared(x.code)]].reset_index(drop=True) for x in operands]
    rows = np.arange(len(columns[0]))

    def on(chosen: Any) -> Any:
        return run(*(cells.iloc[chosen].reset_index(drop=True) for cells in columns))

    try:
        result = on(rows)
    except Exception:  # the code refuses some of the cells
        works = np.isin(rows, working(on, rows))
        fails_where(by_code(code, ~works, BOOL))
        result = on(np.where(works, rows, works.argmax()))
    if len(result) != len(rows):
        stop("adds or drops rows")
    frame = pd.DataFrame(result).reset_index(drop=True)
    by_batch = any(x.coded_by_batch for x in operands)
    return [Listed(code, cells, by_batch and cells.dtype == "category") for _, cells in frame.items()]


def succeeds(run: Callable[[], Any]) -> bool:
    try:
        run()
    except Exception:  # each library refuses with an error of its own
        return False
    return True


def working(run: Callable[[Ints], Any], rows: Ints) -> Ints:
    """The rows on which `run` raises no error. A batch that fails is halved."""
    if not len(rows) or succeeds(lambda: run(rows)):
        return rows
    return np.concatenate([working(run, half) for half in np.array_split(rows, 2)]) if len(rows) > 1 else rows[:0]


def stepwise(x: Number, breaks: Any) -> Listed:
    """One cell for each break, for each stretch between two, for each infinity and for NaN.

    It stands for `x` in an operation that gives one result throughout each stretch.
    """
    dtype = SINGLE if x.dtype == SINGLE else DOUBLE
    marks = np.asarray(breaks, dtype=DOUBLE).astype(dtype)
    marks = np.concatenate([marks, np.nextafter(marks, dtype.type(-np.inf)), np.nextafter(marks, dtype.type(np.inf))])
    cells = np.unique([-_FAR, 0, *marks[np.abs(marks) < np.finfo(dtype).max / 2], _FAR])
    edges = cells[1:]
    if x.low == -np.inf:
        cells, edges = np.append(-np.inf, cells), np.append(np.nextafter(-HUGE, 0), edges)
    if x.high == np.inf:
        cells, edges = np.append(cells, np.inf), np.append(edges, HUGE)
    listed = pd.Series(np.append(cells, NAN) if x.blank else cells, dtype=dtype)
    return Listed(x.node.lookup(edges, [*range(len(cells)), len(listed) - 1]), listed)


def choose(test: Number, a: Any, b: Any, dtype: Any) -> Value:
    """`a` where the test holds and `b` elsewhere, in a column of `dtype`."""
    if is_plain(dtype):
        return select(test, cast(as_number(a), dtype), cast(as_number(b), dtype))
    first, second = as_listed(a), as_listed(b)
    if first is None or second is None:
        if not (holds_numbers(a) and holds_numbers(b)):
            stop("mixes numbers and text in one column")
        return cast(select(test, cast(as_number(a), DOUBLE), cast(as_number(b), DOUBLE)), dtype)
    cells = pd.concat([conform(x, dtype).cells for x in (first, second)], ignore_index=True)  # type: ignore[union-attr]
    return Listed(apply(Op.SELECT, test.node, first.code, second.code + float(len(first.cells))), cells)


def conform(cell: Any, dtype: Any) -> Value:
    """The value once NumPy or pandas has put it in a column of `dtype`."""
    if isinstance(value := as_value(cell), Number):
        is_text = dtype.kind in "US" or isinstance(dtype, pd.StringDtype)
        if not is_text:
            return cast(value, dtype)
        value = as_listed(value) or stop("turns numbers into text")
    cells = value.cells
    # A column of text that gets a number in some rows becomes one of objects. The sample may lack those rows.
    if cells.dtype == dtype or (cells.dtype == object and isinstance(dtype, pd.StringDtype)):
        return value
    if isinstance(dtype, np.dtype) and dtype.kind != "O":
        return tabulate(lambda cells: np.asarray(cells).astype(dtype), [value])[0]
    return replace(value, cells=cells.astype(object).astype(dtype))


def dtype_for(values: Sequence[Any], dtype: Any) -> Any:
    """The dtype in which pandas keeps all these values. `dtype` is what it took for the sample, which may lack some."""
    if not is_plain(dtype) or dtype == DOUBLE:
        return dtype
    if not all(map(holds_numbers, values)):
        return np.dtype(object)
    numbers = [as_number(value) for value in values]
    if dtype.kind == "f":
        if all(x.dtype == dtype or (x.node.op == Op.CONSTANT and cast(x, dtype).low == x.low) for x in numbers):
            return dtype
        stop(f"puts a value in a {dtype} column that pandas then widens for some batches only")
    low, high = (0, 1) if dtype == BOOL else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    fit = all(x.dtype == dtype or (x.whole and not x.blank and low <= x.low and x.high <= high) for x in numbers)
    return dtype if fit else DOUBLE
