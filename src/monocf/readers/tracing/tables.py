"""A sample of a table with the value of each column, and the three kinds of operation on it.

Every operation is also run on the sample, so that names, dtypes and errors come from pandas and NumPy themselves.
An operation that only moves columns is not described at all: it is run on a table of tags, to see where each ends up.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from monocf.model.graph import Node
from monocf.readers.tracing.numbers import BOOL, NAN, Number
from monocf.readers.tracing.trace import INDEX, ROWS, current, here, stop
from monocf.readers.tracing.values import (
    Listed,
    Value,
    as_listed,
    as_number,
    as_value,
    choose,
    conform,
    dtype_for,
    holds_numbers,
    is_plain,
    tabulate,
)

PANDAS = (pd.DataFrame, pd.Series)
EVERY_ROW = slice(None)
BY_INDEX = "reads other rows, or lines up rows by their index although one side has lost it"


class StandIn:
    """Takes the place of something that depends on the rows. `_real` is what it is for the sample."""

    _real: Any
    _use = "computes with something that depends on the other rows"  # why a use that is not followed ends the reading


class Wrapper:
    """Takes the place of a module, a function, a class or a fitted step, so that it accepts stand-ins."""

    _real: Any


class WrappedClass(Wrapper, type):
    """Takes the place of a class, also in `isinstance`. `_call` takes the class and the arguments of a call."""

    _call: Callable[..., Any]

    @classmethod
    def of(cls, kind: type, call: Callable[..., Any], **attributes: Any) -> "WrappedClass":
        return cls(kind.__name__, (), {"_real": kind, "_call": call, **attributes})

    def __call__(cls, *args: Any, **options: Any) -> Any:
        return cls._call(cls._real, *args, **options)

    def __instancecheck__(cls, thing: Any) -> bool:
        return isinstance(thing, cls._real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls._real, name)


class Table(StandIn):
    """A frame, a series or an array. Its own attributes start with `_`, to leave pandas' names free."""

    _kind: Callable[..., "Table"]  # the subclass that has the methods of pandas and NumPy
    _values: list[Value]
    _mask: Node | None  # it holds only the rows for which this is 1, although `_real` has them all

    def __init__(self, real: Any, values: Sequence[Value], mask: Node | None = None) -> None:
        vars(self).update(_real=real, _values=list(values), _mask=mask)
        current().stand_ins[id(self)] = self


def table(real: Any, values: Sequence[Value], mask: Node | None = None) -> Any:
    """Where some rows would give a column floats and the sample has only integers, the sample is widened."""
    for at, (value, dtype) in enumerate(zip(values, dtypes(real), strict=True)):
        wanted = value.dtype if isinstance(value, Number) else value.cells.dtype
        if wanted != dtype and is_plain(dtype) and dtype.kind != "f" and wanted.kind in "fO":
            if isinstance(real, pd.DataFrame):
                real.isetitem(at, real.iloc[:, at].astype(wanted))
            else:
                real = real.astype(wanted)
    return Table._kind(real, values, mask)


def is_a(thing: Any, kind: type) -> bool:
    """`isinstance` would ask a stand-in for its class, and get that of the real thing."""
    return issubclass(type(thing), kind)


def nested(thing: Any, change: Callable[[Any], Any]) -> Any:
    if type(thing) in (list, tuple, set):
        return type(thing)(nested(x, change) for x in thing)
    if type(thing) is dict:
        return {key: nested(x, change) for key, x in thing.items()}
    return change(thing)


def real(thing: Any) -> Any:
    """Without stand-ins and wrappers."""
    return nested(thing, lambda x: x._real if is_a(x, StandIn) or is_a(x, Wrapper) else x)


def within(thing: Any, kind: type = Table) -> list[Any]:
    found: list[Any] = []
    nested(thing, lambda x: found.append(x) if is_a(x, kind) else None)
    return found


def only(thing: Any, *kinds: type) -> None:
    """End the reading at a stand-in of any other kind."""
    for found in within(thing, StandIn):
        if not issubclass(type(found), kinds):
            stop(found._use)


def columns_of(data: Any) -> list[Any]:
    if data.ndim == 1 and len(data) == ROWS:
        return [data]
    if isinstance(data, pd.DataFrame) and (len(data) == ROWS or not data.shape[1]):
        return [cells for _, cells in data.items()]
    if isinstance(data, np.ndarray) and data.ndim == 2 and data.shape.count(ROWS) == 1:
        return list(data.T if len(data) == ROWS else data)
    return stop("reads other rows, or adds or drops some")


def dtypes(data: Any) -> list[Any]:
    return list(data.dtypes) if isinstance(data, pd.DataFrame) else [data.dtype] * len(columns_of(data))


def constants(data: Any) -> Any:
    """A stand-in for a table that was made without the step's input, such as a column of zeros."""
    return table(data, [conform(_only_cell(cells), cells.dtype) for cells in columns_of(data)])


def _only_cell(cells: Any) -> Any:
    if len(pd.unique(cells)) > 1:
        stop("uses values that depend on a row's place in the batch, or on chance")
    return cells.iloc[0] if isinstance(cells, pd.Series) else cells[0]


def _mask_of(things: Any) -> Node | None:
    masks = {x._mask for x in within(things)}
    if len(masks) > 1:
        stop("combines different selections of rows")
    return masks.pop() if masks else None


def _check_index(things: Any) -> None:
    indexes = [x._real.index for x in within(things) if isinstance(x._real, PANDAS)]
    if not all(index.equals(indexes[0]) for index in indexes):
        stop(BY_INDEX)


def _check_not_kept(thing: Any) -> None:
    """Code cannot make a plain table with a row for each row. It has kept one from a run on the sample itself."""
    if not is_a(thing, StandIn) and ROWS in getattr(thing, "shape", ()):
        stop("uses a table from an earlier call")


def elementwise(run: Callable[..., Any], operands: Sequence[Any], rule: Callable[..., Value] | None = None) -> Any:
    """An operation in which each cell of the result follows from the same cell of each operand.

    `rule` takes the result's dtype, and for each operand a value or a constant. It is not needed for listed cells.
    """
    mask, result = _mask_of(operands), run(*real(list(operands)))
    if isinstance(result, PANDAS):
        _check_index(operands)
    elif not isinstance(result, np.ndarray):
        result = pd.Series(result, INDEX)  # a Categorical
    spread = [_spread(x, result) for x in operands]
    values: list[Value] = []
    for cells, dtype in zip(zip(*spread, strict=True), dtypes(result), strict=True):
        traced = [x for x in cells if isinstance(x, Number | Listed)]
        codes = {current().shared(x.code) if isinstance(x, Listed) else None for x in traced}
        is_numeric = all(holds_numbers(x) and is_plain(dtype_of(x)) for x in cells)
        if (rule is None or not is_numeric or (len(codes) == 1 and None not in codes)) and all(map(as_listed, traced)):
            values.append(_tabulated(run, operands, cells))
        elif rule is None:
            stop("does something to numbers that monocf follows only for categories")
        else:
            values.append(rule(dtype, *cells))
    return table(result, values, mask)


def dtype_of(cell: Any) -> Any:
    return cell.cells.dtype if isinstance(cell, Listed) else getattr(cell, "dtype", np.asarray(cell).dtype)


def _tabulated(run: Callable[..., Any], operands: Sequence[Any], cells: Sequence[Any]) -> Listed:
    places = [at for at, x in enumerate(cells) if isinstance(x, Number | Listed)]

    def on(*columns: Any) -> Any:
        given = list(cells)
        for at, column in zip(places, columns, strict=True):
            given[at] = column if isinstance(operands[at]._real, PANDAS) else column.to_numpy()
        return run(*given)

    return tabulate(on, [as_listed(cells[at]) for at in places])[0]  # type: ignore[misc]


def _spread(operand: Any, result: Any) -> list[Any]:
    """What an operand holds for each column of the result."""
    width = len(dtypes(result))
    if is_a(operand, Table):
        data = operand._real
        is_aligned = not isinstance(data, pd.DataFrame) or not isinstance(result, pd.DataFrame)
        if not (is_aligned or data.columns.equals(result.columns)) or len(operand._values) not in (1, width):
            stop("combines frames that have different columns")
        return list(operand._values * (width // len(operand._values))) if width else []
    only(operand)
    _check_not_kept(operand)
    if isinstance(operand, pd.Series) and isinstance(result, pd.DataFrame):
        return list(operand.reindex(result.columns))
    if np.ndim(operand) == 0:
        return [operand[()] if isinstance(operand, np.ndarray) else operand] * width
    return [_only_cell(column) for column in columns_of(np.broadcast_to(operand, result.shape))]


class _Tags:
    """A cell's tag says which value it holds, and in which row. A constant's tag is negative."""

    def __init__(self) -> None:
        self.values: list[Any] = []

    def of(self, thing: Any) -> Any:
        _check_not_kept(thing)
        if not is_a(thing, Table):
            return real(thing)
        data, first = thing._real, len(self.values)
        self.values += thing._values
        tags = np.arange(first * ROWS, len(self.values) * ROWS, dtype=float).reshape(-1, ROWS)
        if isinstance(data, pd.DataFrame):
            return pd.DataFrame(tags.T if len(tags) else None, data.index, data.columns)
        if isinstance(data, pd.Series):
            return pd.Series(tags[0], data.index, name=data.name)
        return tags[0] if data.ndim == 1 else tags.T if len(data) == ROWS else tags

    def of_constant(self, cell: Any) -> float:
        self.values.append(cell)
        return -float(len(self.values))

    def read(self, tags: Any, result: Any) -> Iterator[Any]:
        for column, cells in zip(columns_of(tags), columns_of(result), strict=True):
            column = np.asarray(column, dtype=float)
            if np.isnan(column).all():
                yield _only_cell(cells)
            elif column[0] < 0 and (column == column[0]).all():
                yield self.values[int(-column[0]) - 1]
            elif column[0] % ROWS == 0 and (column == column[0] + np.arange(ROWS)).all():
                yield self.values[int(column[0]) // ROWS]
            else:
                stop(BY_INDEX)


def rearrange(run: Callable[..., Any], *operands: Any, on_tags: Callable[..., Any] | None = None) -> Any:
    """An operation that picks, drops, renames, joins or reorders columns, whatever they hold."""
    only(operands, Table, Extent)
    mask, result, tags = _mask_of(operands), run(*real(operands)), _Tags()
    if not isinstance(result, (*PANDAS, np.ndarray)):
        stop("takes a single cell out of a column")
    values = tags.read((on_tags or run)(*nested(operands, tags.of)), result)
    return table(result, [conform(x, dtype) for x, dtype in zip(values, dtypes(result), strict=True)], mask)


class Extent(StandIn):
    """The number of rows, or their index. Either may shape a new table, but must not become a value in it."""


def _split(data: Table, key: Any) -> tuple[Any, Any]:
    """A key as the stand-in that selects rows, if any, and the key that has all rows in its place."""
    rows = key[0] if type(key) is tuple and key else key
    if not is_a(rows, Table):
        if within(key):
            stop("picks columns by the values of a row")
        return None, real(key)
    if any(dtype != BOOL for dtype in dtypes(rows._real)) or rows._mask is not None:
        stop("uses values as positions or labels")
    _check_index([data, rows])
    return rows, (EVERY_ROW, *real(key[1:])) if type(key) is tuple else EVERY_ROW


def indexed(data: Any, via: str | None) -> Any:
    return getattr(data, via) if via else data


def read(source: Table, key: Any, via: str | None = None) -> Any:
    """`source[key]`, or with `via` for example `source.loc[key]`."""
    rows, key = _split(source, key)
    result = rearrange(lambda data: indexed(data, via)[key], source)
    if rows is None:
        return result
    if rows._real.ndim > 1 and isinstance(source._real, pd.DataFrame):
        return where(rows, source, NAN, lambda test, data, _: data[test])
    if len(rows._values) > 1 or source._mask is not None:
        stop("takes out the cells that pass a test")
    # The code may fail on the rows that it has left out, so in the sample they repeat one that it has chosen.
    chosen, data = np.asarray(rows._real), result._real
    picks = np.where(chosen, np.arange(ROWS), chosen.argmax())
    data = data.iloc[picks].set_axis(data.index) if isinstance(data, PANDAS) else data[picks]
    return table(data, result._values, current().shared(as_number(rows._values[0]).node))


def where(test: Any, a: Any, b: Any, run: Callable[..., Any]) -> Any:
    """`a` where the test holds and `b` elsewhere, as pandas chooses. `run` takes all three."""

    def rule(dtype: Any, test: Any, a: Any, b: Any) -> Value:
        if dtype_of(test) != BOOL:
            stop("chooses by a test that is neither true nor false")
        return choose(as_number(test), a, b, dtype_for([a, b], dtype))

    return elementwise(run, [test, a, b], rule)


def write(target: Table, key: Any, value: Any, via: str | None = None) -> None:
    """`target[key] = value`."""
    if target._mask is not None:
        stop("writes into a selection of rows")
    data, (rows, every_row) = target._real, _split(target, key)
    if rows is not None and rows._real.ndim > 1:
        if within(value) and not isinstance(data, pd.DataFrame):
            stop("takes out the cells that pass a test")
        run = (lambda test, a, b: b.mask(test, a)) if isinstance(data, PANDAS) else np.where
        return overwrite(target, where(rows, value, target, run))
    test = None if rows is None else as_number(rows._values[0])
    mask = _mask_of(value)
    if mask is not None and (test is None or current().shared(test.node) is not mask):
        stop("writes one selection of rows into another")
    only(value, Table)

    tags = _Tags()
    tagged, count = tags.of(target), len(target._values)
    if within(value) or ROWS in np.shape(value):
        given = tags.of(value if is_a(value, Table) or isinstance(value, PANDAS) else np.asarray(value))
    elif isinstance(value, PANDAS):
        stop("fills a column from another table")
    else:
        given = np.vectorize(tags.of_constant, otypes=[float])(np.asarray(value, dtype=object))[()]
    indexed(tagged, via)[every_row] = given
    if rows is None:
        indexed(data, via)[every_row] = real(value)
    else:  # with no row to write, pandas would neither widen the column nor part it from its views
        chosen = rows._real | (np.arange(ROWS) == 0)
        real_key = (chosen, *every_row[1:]) if type(key) is tuple else chosen
        indexed(data, via)[real_key] = value._real[chosen] if mask is not None else real(value)

    replaces = isinstance(data, pd.DataFrame) and via is None and rows is None
    changed = []
    for at, (new, dtype) in enumerate(zip(tags.read(tagged, data), dtypes(data), strict=True)):
        old = target._values[at] if at < count else as_value(NAN)
        if new is not old:
            if isinstance(data, PANDAS) and not replaces and dtype_for([new], dtype) != dtype:
                stop(f"writes values into a column of {dtype} that it may not be able to hold")
            if isinstance(data, np.ndarray) and holds_numbers(new) and not as_number(new).whole:
                current().asks_dtypes = True
                if dtype.kind in "iu":  # it drops the fraction without a word
                    current().log.append(("[] =", [], here()))
            target._values[at : at + 1] = [conform(new, dtype) if test is None else choose(test, new, old, dtype)]
            changed.append(at)
    return None if replaces else _tell_views(target, changed)


def overwrite(target: Table, result: Table) -> None:
    """An operation in place. From version 3 on, pandas gives the target new memory, and leaves its views alone."""
    data = target._real
    same = isinstance(data, pd.Series) and int(pd.__version__[0]) < 3 and data.dtype == result._real.dtype
    if isinstance(data, np.ndarray) or same:
        if target._mask is None:
            return write(target, EVERY_ROW, result)
        result = rearrange(lambda cells: cells.astype(data.dtype), result, on_tags=lambda tags: tags)
    return vars(target).update(vars(result))


def _tell_views(target: Table, changed: Sequence[int]) -> None:
    """Other tables may share the memory that was written."""
    columns = columns_of(target._real)
    written = {_address(columns[at]): target._values[at] for at in changed}
    for other in list(current().stand_ins.values()):
        if other is not target and isinstance(other._real, (*PANDAS, np.ndarray)):
            for at, cells in enumerate(columns_of(other._real)):
                other._values[at] = written.get(_address(cells), other._values[at])


def _address(cells: Any) -> Any:
    if not isinstance(cells.dtype, np.dtype):
        return object()
    array = np.asarray(cells)
    return array.__array_interface__["data"][0], array.strides
