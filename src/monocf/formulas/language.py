"""The language of derived features and rules. It is parsed into a `Node`, and never evaluated as Python.

Only `and`, `or` and `not` are reserved. `if`, `else` and `in` are read only after a value, and a function's name only
before a bracket, so a column may have any of those names.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from monocf.errors import SettingError
from monocf.formulas.comparisons import Comparison, Condition, Inexact, Junction, compare, is_missing
from monocf.formulas.functions import Functions
from monocf.model.graph import Node, Op, apply, constant, reduce_with, variable
from monocf.model.intervals import compile_formulas, evaluate

if TYPE_CHECKING:
    from monocf.features.column import Column

MAX_LENGTH = 10_000
MAX_TOKENS = 500
MAX_DEPTH = 30

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*)
    | (?P<quoted>`(?:[^`]|``)*`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol><=|>=|==|!=|\*\*|[-+*/<>(),\[\]])
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_SUMS = {"+": Op.ADD, "-": Op.SUBTRACT}
_PRODUCTS = {"*": Op.MULTIPLY, "/": Op.DIVIDE}
_FUNCTIONS = ("min", "max", "abs", "log", "exp", "sqrt", "floor", "ceil", "round", "missing")
_BRACKETS = {"(": ")", "[": "]"}
_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class _Value(NamedTuple):
    formula: Node
    condition: Condition | None = None  # set where the value is true or false
    column: Column | None = None  # set while the value is a bare column, whose levels may still be compared
    text: str | None = None


def parse(
    source: str, column_named: Callable[[str], Column], inexact: Inexact | None = None, *, decimals: bool = True
) -> Node:
    """A formula whose variables are column names. `column_named` raises for a name that it does not know.

    `decimals` is false for a derived column: see `functions`.
    """
    parser = _Parser(source, column_named, inexact, decimals)
    return parser.amount(parser.whole())


def parse_rule(source: str, column_named: Callable[[str], Column], inexact: Inexact | None = None) -> Condition:
    """The same for a formula that must be true or false."""
    condition = _Parser(source, column_named, inexact, decimals=True).whole().condition
    if condition is None:
        raise SettingError(f"The rule {source!r} compares nothing. Expected something like 'debt <= income'.")
    return condition


def names_in(source: Any) -> set[str]:
    """The words of a formula, among which are the names that it reads."""
    found = _TOKEN.finditer(source[:MAX_LENGTH]) if isinstance(source, str) else ()
    return {x["word"] or x["quoted"][1:-1].replace("``", "`") for x in found if x["word"] or x["quoted"]}


class _Parser:
    def __init__(
        self, source: str, column_named: Callable[[str], Column], inexact: Inexact | None, decimals: bool
    ) -> None:
        if not isinstance(source, str):
            raise SettingError(f"Got {source!r}. Expected a formula as text, such as 'debt / income'.")
        if len(source) > MAX_LENGTH:
            raise SettingError(f"A formula has {len(source):,} characters. Expected at most {MAX_LENGTH:,}.")
        self.source, self.column_named, self.inexact = source, column_named, inexact or {}
        self.functions = Functions(self.inexact, decimals=decimals)
        matches = _TOKEN.finditer(source.rstrip())
        self.tokens = [_Token(kind, m[kind], m.start(kind)) for m in matches if (kind := m.lastgroup)]
        if len(self.tokens) > MAX_TOKENS:
            self.refuse(f"it has {len(self.tokens):,} parts. Expected at most {MAX_TOKENS}")
        self.tokens.append(_Token("end", "", len(source)))
        self.at = self.depth = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def take(self, *texts: str) -> str | None:
        if self.next.text not in texts:
            return None
        self.at += 1
        return self.tokens[self.at - 1].text

    def refuse(self, reason: str) -> NoReturn:
        shown = self.source if len(self.source) <= 120 else self.source[:117] + "..."
        raise SettingError(f"Cannot read the formula {shown!r}: {reason}.")

    def fail(self, expected: str) -> NoReturn:
        found = "it ends" if self.next.kind == "end" else f"found {self.next.text[:30]!r}"
        self.refuse(f"{found} at character {self.next.offset + 1}. Expected {expected}")

    def whole(self) -> _Value:
        value = self.choice()
        if self.next.kind != "end":
            self.fail("an operator, such as +, <= or and; put a name with spaces or signs in `backticks`")
        return value

    def choice(self) -> _Value:
        first = self.either()
        if not self.take("if"):
            return first
        test = self.condition(self.either(), "if")
        if not self.take("else"):
            self.fail("'else'")
        second = self.nested(self.choice)
        if first.condition is None or second.condition is None:
            return _Value(apply(Op.SELECT, test.truth(), self.amount(first), self.amount(second)))
        clauses = Junction(False, (test.negated(), first.condition)), Junction(False, (test, second.condition))
        return self.truth(Junction(True, clauses))

    def either(self) -> _Value:
        return self.join("or", lambda: self.join("and", self.negation))

    def join(self, word: str, operand: Callable[[], _Value]) -> _Value:
        values = [operand()]
        while self.take(word):
            values.append(operand())
        if len(values) == 1:
            return values[0]
        return self.truth(Junction(word == "and", tuple(self.condition(value, word) for value in values)))

    def negation(self) -> _Value:
        if self.take("not"):
            return self.truth(self.condition(self.nested(self.negation), "not").negated())
        left = self.sum()
        if word := self.take("in", "not"):
            if word == "not" and not self.take("in"):
                self.fail("'in'")
            among = self.membership(left)
            return self.truth(among if word == "in" else among.negated())
        chain = []
        while symbol := self.take(*_COMPARISONS):
            right = self.sum()
            chain.append(self.compare(symbol, left, right))
            left = right
        return self.truth(Junction(True, tuple(chain)) if len(chain) > 1 else chain[0]) if chain else left

    def membership(self, value: _Value) -> Condition:
        opening = self.take(*_BRACKETS)
        if opening is None:
            self.fail("a list in brackets, such as (36, 60)")
        options = tuple(self.compare("==", value, option) for option in self.listed(_BRACKETS[opening]))
        return Junction(False, options) if len(options) > 1 else options[0]

    def compare(self, symbol: str, left: _Value, right: _Value) -> Comparison:
        is_nominal = any(side.column is not None and side.column.nominal for side in (left, right))
        has_distance = symbol not in ("==", "!=") or not is_nominal
        return compare(symbol, *self.sides(symbol, left, right), self.inexact, has_distance=has_distance)

    def sides(self, symbol: str, left: _Value, right: _Value) -> tuple[Node, Node]:
        for named, literal in ((left, right), (right, left)):
            if literal.text is not None and named.column is not None and named.column.levels is not None:
                if named.column.nominal and symbol not in ("==", "!="):
                    self.refuse(f"{named.column.name} has no order, so only == and != apply")
                level = constant(named.column.position(literal.text, "a formula"))
                return (named.formula, level) if named is left else (level, named.formula)
        return self.amount(left), self.amount(right)

    def sum(self) -> _Value:
        return self.chain(_SUMS, lambda: self.chain(_PRODUCTS, self.factor))

    def chain(self, ops: dict[str, Op], operand: Callable[[], _Value]) -> _Value:
        value = operand()
        while symbol := self.take(*ops):
            value = _Value(apply(ops[symbol], self.amount(value), self.amount(operand())))
        return value

    def factor(self) -> _Value:
        if sign := self.take("-", "+"):
            amount = self.amount(self.nested(self.factor))
            return _Value(-amount if sign == "-" else amount)
        base = self.atom()
        if not self.take("**"):
            return base
        return _Value(self.functions.power(self.amount(base), self.amount(self.nested(self.factor))))

    def atom(self) -> _Value:
        if self.take("("):
            value = self.nested(self.choice)
            if not self.take(")"):
                self.fail("')'")
            return value
        kind, text, _ = self.next
        if kind not in ("number", "text", "word", "quoted") or text in ("and", "or", "not"):
            self.fail("a number, a column or '('")
        self.at += 1
        if kind == "number":
            if not math.isfinite(float(text)):
                self.refuse(f"the number {text[:30]} is too large")
            return _Value(constant(float(text)))
        if kind == "text":
            return _Value(constant(0), text=text[1:-1])
        if kind == "word" and self.take("("):
            return self.call(text)
        column = self.column_named(text[1:-1].replace("``", "`") if kind == "quoted" else text)
        formula = variable(column.name)
        for code in column.codes:
            formula = formula.missing_in(code, code)
        return _Value(formula, column=column)

    def call(self, name: str) -> _Value:
        if name not in _FUNCTIONS:
            self.refuse(f"{name[:30]} is not a function. Expected one of {', '.join(_FUNCTIONS)}")
        first, *more = self.listed(")")
        if name in ("min", "max"):
            if not more:
                self.refuse(f"{name} takes two values or more")
            return _Value(reduce_with(Op.MIN if name == "min" else Op.MAX, [self.amount(x) for x in (first, *more)]))
        if name == "round" and more:
            return _Value(self.functions.round(self.amount(first), self.digits(more)))
        if more:
            self.refuse(f"{name} takes one value")
        if name == "missing":
            return self.truth(is_missing(self.amount(first) if first.column is None else first.formula))
        function = abs if name == "abs" else getattr(self.functions, name)
        return _Value(function(self.amount(first)))

    def digits(self, values: list[_Value]) -> int:
        formula, digits = self.amount(values[0]), math.nan
        if len(values) == 1 and not formula.variables():
            digits = evaluate(compile_formulas([formula]), 0, np.empty((1, 0)))[0]
        if digits not in range(-15, 16):
            self.refuse("round takes a value, and then may take a whole number of digits from -15 to 15")
        return int(digits)

    def listed(self, closing: str) -> list[_Value]:
        values = [self.nested(self.choice)]
        while self.take(",") and self.next.text != closing:
            values.append(self.nested(self.choice))
        if not self.take(closing):
            self.fail(repr(closing))
        return values

    def nested(self, read: Callable[[], _Value]) -> _Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.refuse(f"it is nested more than {MAX_DEPTH} deep")
        value = read()
        self.depth -= 1
        return value

    def truth(self, condition: Condition) -> _Value:
        # A choice between conditions holds its test twice, so the size doubles with each choice nested in a test.
        if len(condition.comparisons()) > MAX_TOKENS:
            self.refuse(f"it comes to more than {MAX_TOKENS} comparisons")
        return _Value(condition.truth(), condition)

    def condition(self, value: _Value, word: str) -> Condition:
        if value.condition is None:
            self.refuse(f"{word!r} applies to comparisons, such as 'debt <= income'")
        return value.condition

    def amount(self, value: _Value) -> Node:
        if value.text is not None:
            self.refuse(
                f"the text {value.text[:30]!r} can only be compared with a category. Quote names in `backticks`"
            )
        if value.column is None or not (levels := value.column.levels):
            return value.formula
        if any(isinstance(level, str) for level in levels):
            self.refuse(f"{value.column.name} holds text, so compare it with a category, such as {levels[0]!r}")
        return value.formula.curve(range(len(levels)), levels)
