"""Arithmetic as data: users' derived features and rules, and the link from a model's tree sums to its verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Floats, Ints


class Op(IntEnum):
    VARIABLE = 0
    CONSTANT = 1
    ADD = 2
    SUBTRACT = 3
    MULTIPLY = 4
    DIVIDE = 5
    MIN = 6
    MAX = 7
    LESS = 8
    AT_MOST = 9
    EQUAL = 10
    ABS = 11
    EXP = 12
    LOG = 13
    SIGMOID = 14
    SINGLE = 15  # round to float32
    CURVE = 16  # piecewise linear through knots, and level beyond them
    TOLERANCE = 17  # known only to within a tolerance
    MISSING_IN = 18  # missing within an interval


@dataclass(frozen=True, eq=False)
class Formula:
    op: Op
    operands: tuple["Formula", ...] = ()
    data: Any = None

    def __add__(self, other: "Formula | float") -> "Formula":
        return apply(Op.ADD, self, other)

    def __sub__(self, other: "Formula | float") -> "Formula":
        return apply(Op.SUBTRACT, self, other)

    def __rsub__(self, other: float) -> "Formula":
        return apply(Op.SUBTRACT, other, self)

    def __mul__(self, other: "Formula | float") -> "Formula":
        return apply(Op.MULTIPLY, self, other)

    def __truediv__(self, other: "Formula | float") -> "Formula":
        return apply(Op.DIVIDE, self, other)

    def __neg__(self) -> "Formula":
        return self * -1.0

    def __abs__(self) -> "Formula":
        return apply(Op.ABS, self)

    def curve(self, x: Any, y: Any) -> "Formula":
        return Formula(Op.CURVE, (self,), np.column_stack([x, y]).astype(np.float64))

    def within(self, tolerance: float) -> "Formula":
        """Admit that a library rounds this value in its own way, by at most `tolerance`."""
        return Formula(Op.TOLERANCE, (self,), (tolerance, tolerance))

    def missing_in(self, low: float, high: float) -> "Formula":
        return Formula(Op.MISSING_IN, (self,), (low, high))

    def parts(self, seen: set["Formula"] | None = None) -> Iterator["Formula"]:
        """Each part once, operands first. A long formula is too deep for recursion."""
        seen, waiting = set() if seen is None else seen, [self]
        while waiting:
            if unseen := [operand for operand in waiting[-1].operands if operand not in seen]:
                waiting += reversed(unseen)
            elif (part := waiting.pop()) not in seen:
                seen.add(part)
                yield part

    def variables(self) -> list[Any]:
        return list(dict.fromkeys(part.data for part in self.parts() if part.op == Op.VARIABLE))

    def substitute(self, replacement: Callable[[Any], "Formula"]) -> "Formula":
        rebuilt: dict[Formula, Formula] = {}
        for part in self.parts():
            operands = tuple(rebuilt[operand] for operand in part.operands)
            rebuilt[part] = replacement(part.data) if part.op == Op.VARIABLE else Formula(part.op, operands, part.data)
        return rebuilt[self]


def variable(key: Any) -> Formula:
    return Formula(Op.VARIABLE, data=key)


def constant(value: float) -> Formula:
    return Formula(Op.CONSTANT, data=(float(value), float(value)))


def apply(op: Op, *operands: Formula | float) -> Formula:
    return Formula(op, tuple(x if isinstance(x, Formula) else constant(x) for x in operands))


def reduce_with(op: Op, operands: Sequence[Formula]) -> Formula:
    return reduce(lambda left, right: apply(op, left, right), operands)


class Program(NamedTuple):
    """Formulas as arrays. Instruction i writes register i, and formula f ends at instruction `ends[f + 1] - 1`."""

    code: Ints  # op, first operand or variable, second operand
    data: Floats  # two numbers for each instruction; for a curve, where its knots start and end
    knots: Floats
    ends: Ints


def compile_formulas(formulas: Sequence[Formula]) -> Program:
    """The variables must be positions."""
    code: list[tuple[int, int, int]] = []
    data: list[tuple[float, float]] = []
    knots = np.empty((0, 2))
    ends = [0]
    for formula in formulas:
        register: dict[Formula, int] = {}
        for part in formula.parts():
            register[part] = len(code)
            operands = [register[operand] for operand in part.operands] or [part.data if part.op == Op.VARIABLE else 0]
            code.append((part.op, operands[0], operands[-1]))
            if part.op == Op.CURVE:
                data.append((len(knots), len(knots) + len(part.data)))
                knots = np.concatenate([knots, part.data])
            else:
                data.append(part.data if isinstance(part.data, tuple) else (0.0, 0.0))
        ends.append(len(code))
    return Program(
        np.array(code, dtype=np.int64).reshape(-1, 3),
        np.array(data, dtype=np.float64).reshape(-1, 2),
        knots,
        np.array(ends, dtype=np.int64),
    )
