"""Stand-ins for facts about the whole batch, such as its size or its date. No result may depend on them."""

import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any, NoReturn

from monocf.readers.tracing.numbers import WHOLE, Number, cast
from monocf.readers.tracing.tables import Extent, StandIn, real
from monocf.readers.tracing.trace import ROWS, current, here, stop

_BINARY = "add sub mul truediv floordiv mod pow and or xor matmul lshift rshift divmod"
_OTHERS = "lt le gt ge eq ne neg pos abs invert bool int float index round iter len contains hash getitem setitem array"


class Closed(StandIn):
    """Stops the reading at any use that a subclass does not define."""

    __array_priority__ = __pandas_priority__ = 10**6

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        stop(self._use)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        self._refuse()

    def __format__(self, spec: str) -> str:
        return format(self._real, spec)

    def __repr__(self) -> str:
        return repr(self._real)


for _name in [*_OTHERS.split(), *_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), "array_ufunc"]:
    setattr(Closed, f"__{_name}__", lambda self, *_, **__: self._refuse())


class RowCount(Closed, Extent):
    """It is only known to be at least 1."""

    _use, _real = "uses the number of rows in the batch", ROWS

    def __bool__(self) -> bool:
        return True

    def _compare(self, name: str, other: Any) -> bool:
        if type(other) is RowCount:
            return name in ("eq", "le", "ge")
        compare = getattr(operator, name)
        if type(other) is not int or other > 1 or compare(1, other) != compare(2, other):
            self._refuse()
        return bool(compare(1, other))


for _name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(RowCount, f"__{_name}__", lambda self, other, name=_name: self._compare(name, other))


class RowIndex(Closed, Extent):
    _use = "uses the index of the rows"

    def __init__(self, index: Any) -> None:
        self._real = index

    def copy(self) -> "RowIndex":
        return self


class Clock(Closed):
    """The time, and all that follows from it. Code may log that, but a reading that held it would soon be wrong."""

    _use = "computes with today's date (pass that in a column, or set it in fit)"

    def __init__(self, value: Any) -> None:
        self._real = value

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name) if name.startswith("_") else Clock(getattr(self._real, name))

    def __call__(self, *args: Any, **options: Any) -> "Clock":
        return Clock(self._real(*real(args), **real(options)))

    def __sub__(self, other: Any) -> "Clock":
        return Clock(self._real - other._real) if type(other) is Clock else self._refuse()


class Anywhere(Closed):
    """Whether a test holds in some row, or in how many. Code may ask this only to raise an error, or to warn."""

    _use = "computes with the other rows of the batch"

    def __init__(self, result: Any, tests: Sequence[Number], negated: bool = False) -> None:
        self._real, self._tests, self._negated = result, tests, negated

    def __bool__(self) -> bool:
        test, trace = reduce(operator.or_, self._tests), current()
        if getattr(self._real, "ndim", 0) or trace.answer is None or trace.by_row:
            self._refuse()
        if test.high and trace.watch:
            trace.watch.batch_test = trace.watch.batch_test or here()
        return (bool(test.high) and trace.answer(test.node)) != self._negated

    def to_dict(self) -> "Anywhere":
        """For a message."""
        return self

    def any(self) -> "Anywhere":
        return self._refuse() if self._negated else Anywhere(self._real.any(), self._tests)

    def sum(self) -> "Anywhere":
        return self._refuse() if self._negated else Anywhere(self._real.sum(), self._tests)

    def all(self) -> "Anywhere":
        return Anywhere(self._real.all(), self._tests, True) if self._negated else self._refuse()

    def _compare(self, other: Any, name: str) -> "Anywhere":
        if self._negated or type(other) is not int or not (other == 0 or (other == 1 and name != "gt")):
            self._refuse()
        result = getattr(operator, name)(real(self), other)
        if other == 0:
            return Anywhere(result, self._tests, name == "eq")
        count = reduce(operator.add, [cast(test, WHOLE) for test in self._tests])  # a message says "1 row" or "2 rows"
        return Anywhere(result, [count.equals(1)], name == "ne")


for _name in ("gt", "eq", "ne"):
    setattr(Anywhere, f"__{_name}__", lambda self, other, name=_name: self._compare(other, name))
