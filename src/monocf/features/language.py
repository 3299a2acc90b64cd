"""The language of derived features and rules. It is parsed into a `Formula`, and never evaluated as Python."""

import math
import re
from collections.abc import Callable
from typing import NamedTuple, NoReturn

from monocf.errors import SettingError
from monocf.features.column import Column
from monocf.features.formula import Formula, Op, apply, constant, fold, variable

MAX_LENGTH = 10_000
MAX_TOKENS = 500
MAX_DEPTH = 30

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    | (?P<word>[^\W\d]\w*)
    | (?P<quoted>`(?:[^`]|``)*`)
    | (?P<text>"[^"]*"|'[^']*')
    | (?P<symbol><=|>=|==|!=|[-+*/<>(),])
    | (?P<other>\S)
    )""",
    re.VERBOSE,
)
_SUMS = {"+": Op.ADD, "-": Op.SUBTRACT}
_PRODUCTS = {"*": Op.MULTIPLY, "/": Op.DIVIDE}
_FUNCTIONS = {"min": Op.MIN, "max": Op.MAX, "abs": Op.ABS}
_COMPARISONS: dict[str, Callable[[Formula, Formula], Formula]] = {
    "<": lambda left, right: apply(Op.LESS, left, right),
    "<=": lambda left, right: apply(Op.AT_MOST, left, right),
    ">": lambda left, right: apply(Op.LESS, right, left),
    ">=": lambda left, right: apply(Op.AT_MOST, right, left),
    "==": lambda left, right: apply(Op.EQUAL, left, right),
    "!=": lambda left, right: 1 - apply(Op.EQUAL, left, right),
}


class _Token(NamedTuple):
    kind: str
    text: str
    offset: int


class _Value(NamedTuple):
    formula: Formula
    is_truth: bool = False
    column: Column | None = None  # set while the value is a bare column, whose levels may still be compared
    text: str | None = None


def parse(source: str, column_named: Callable[[str], Column], *, rule: bool = False) -> Formula:
    """A formula whose variables are column names. `column_named` raises for a name that it does not know."""
    if not isinstance(source, str):
        raise SettingError(f"Got {source!r}. Expected a formula as text, such as 'debt / income'.")
    if len(source) > MAX_LENGTH:
        raise SettingError(f"A formula has {len(source):,} characters. Expected at most {MAX_LENGTH:,}.")
    parser = _Parser(source, column_named)
    value = parser.either()
    if parser.next.kind != "end":
        parser.fail("an operator (+ - * / < <= > >= == != and or); put a name with spaces or signs in `backticks`")
    if rule and not value.is_truth:
        raise SettingError(f"The rule {source!r} compares nothing. Expected something like 'debt <= income'.")
    return parser.amount(value)


class _Parser:
    def __init__(self, source: str, column_named: Callable[[str], Column]) -> None:
        self.source, self.column_named = source, column_named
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

    def either(self) -> _Value:
        return self.join("or", Op.MAX, lambda: self.join("and", Op.MIN, self.negation))

    def join(self, word: str, op: Op, operand: Callable[[], _Value]) -> _Value:
        value = operand()
        while self.take(word):
            value = _Value(apply(op, self.truth(value, word), self.truth(operand(), word)), is_truth=True)
        return value

    def negation(self) -> _Value:
        if self.take("not"):
            return _Value(1 - self.truth(self.nested(self.negation), "not"), is_truth=True)
        left = self.sum()
        links = []
        while symbol := self.take(*_COMPARISONS):
            right = self.sum()
            links.append(self.compare(symbol, left, right))
            left = right
        return _Value(fold(Op.MIN, links), is_truth=True) if links else left

    def compare(self, symbol: str, left: _Value, right: _Value) -> Formula:
        for named, literal in ((left, right), (right, left)):
            if literal.text is not None and named.column is not None and named.column.levels is not None:
                if named.column.nominal and symbol not in ("==", "!="):
                    self.refuse(f"{named.column.name} has no order, so only == and != apply")
                level = constant(named.column.position(literal.text, "a formula"))
                return _COMPARISONS[symbol](*((named.formula, level) if named is left else (level, named.formula)))
        return _COMPARISONS[symbol](self.amount(left), self.amount(right))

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
        if self.take("("):
            return self.closed(self.nested(self.either))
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
            return self.closed(self.call(text))
        column = self.column_named(text[1:-1].replace("``", "`") if kind == "quoted" else text)
        formula = variable(column.name)
        for code in column.codes:
            formula = formula.blank(code, code)
        return _Value(formula, column=column)

    def call(self, name: str) -> _Value:
        if name not in _FUNCTIONS:
            self.refuse(f"{name[:30]} is not a function. Expected min, max or abs")
        arguments = [self.amount(self.nested(self.either))]
        while self.take(","):
            arguments.append(self.amount(self.nested(self.either)))
        if (name == "abs") != (len(arguments) == 1):
            self.refuse("abs takes one value, and min and max take two or more")
        return _Value(apply(Op.ABS, *arguments) if name == "abs" else fold(_FUNCTIONS[name], arguments))

    def closed(self, value: _Value) -> _Value:
        if not self.take(")"):
            self.fail("')'")
        return value

    def nested(self, read: Callable[[], _Value]) -> _Value:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            self.refuse(f"it is nested more than {MAX_DEPTH} deep")
        value = read()
        self.depth -= 1
        return value

    def truth(self, value: _Value, word: str) -> Formula:
        if not value.is_truth:
            self.refuse(f"{word!r} applies to comparisons, such as 'debt <= income'")
        return value.formula

    def amount(self, value: _Value) -> Formula:
        if value.text is not None:
            self.refuse(
                f"the text {value.text[:30]!r} can only be compared with a category. Quote names in `backticks`"
            )
        if value.column is None or not (levels := value.column.levels):
            return value.formula
        if any(isinstance(level, str) for level in levels):
            self.refuse(f"{value.column.name} holds text, so compare it with a category, such as {levels[0]!r}")
        return value.formula.curve(range(len(levels)), levels)
