"""Rules in exact fractions, read with Python's own parser. It shares no code with monocf."""

import ast
import math
import operator
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd

ARITHMETIC = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: lambda base, exponent: base**exponent if exponent.denominator == 1 else math.pow(base, exponent),
}
FUNCTIONS = {
    **{"min": min, "max": max, "abs": abs, "floor": math.floor, "ceil": math.ceil},
    **{"log": math.log, "exp": math.exp, "sqrt": math.sqrt, "round": lambda x, digits=0: round(x, int(digits))},
}
RELATIONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


class Undefined(Exception):
    pass


UNDEFINED = Undefined, ArithmeticError, ValueError


def keeps_rule(rule, row, frame, derived=None, missing=None):
    """Whether each row of `frame` is no worse under the rule than the one row of `row`."""
    formulas = {name: _parse(source) for name, source in (derived or {}).items()}
    names = sorted(_names(_parse(rule), formulas))
    clauses = _clauses(_condition(_parse(rule)))

    @cache
    def states(cells):
        reader = _Reader(dict(zip(names, cells, strict=True)), formulas, missing or {})
        return [reader.state(clause) for clause in clauses]

    (before,) = map(states, _texts(row, names))
    no_worse = cache(lambda cells: all(map(_no_worse, before, states(cells))))
    return np.array([no_worse(cells) for cells in _texts(frame, names)])


def holds(rule, frame, derived=None, missing=None):
    """Whether the rule is defined and true for each row."""
    formulas = {name: _parse(source) for name, source in (derived or {}).items()}
    names, condition = sorted(_names(_parse(rule), formulas)), _condition(_parse(rule))

    @cache
    def is_true(cells):
        return _Reader(dict(zip(names, cells, strict=True)), formulas, missing or {}).state(condition) is True

    return np.array([is_true(cells) for cells in _texts(frame, names)])


def _no_worse(before, after):
    """A state is True, None for undefined, or a list of how badly each comparison of a broken clause fares."""
    if isinstance(before, list) and isinstance(after, list):
        return all(
            new in (None, -1) if old is None else new is not None and new <= old
            for old, new in zip(before, after, strict=True)
        )
    return after is True or (before is None and after is None)


def _texts(frame, names):
    """Each row's cells as they print, numbers as fractions."""

    @cache
    def read(cell, _type):
        return (
            cell if isinstance(cell, str) else Fraction(str(int(cell) if isinstance(cell, bool | np.bool_) else cell))
        )

    columns = [[None if pd.isna(cell) else read(cell, type(cell)) for cell in frame[name].array] for name in names]
    return zip(*columns, strict=True)


def _parse(source):
    return ast.parse(source, mode="eval").body


def _names(tree, formulas):
    called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and node not in called}
    return names.union(*(_names(formulas[name], formulas) for name in names if name in formulas))


def _condition(node, negated=False):
    """(all or any, parts), or (relation, left, right), with no `not` left."""
    if isinstance(node, ast.UnaryOp):
        return _condition(node.operand, not negated)
    if isinstance(node, ast.BoolOp):
        return all if isinstance(node.op, ast.And) != negated else any, [_condition(x, negated) for x in node.values]
    if isinstance(node, ast.Call):
        return "ne" if negated else "eq", node, ast.Constant(1)
    if isinstance(node, ast.IfExp):
        sides = (ast.UnaryOp(ast.Not(), node.test), node.body), (node.test, node.orelse)
        return _condition(ast.BoolOp(ast.And(), [ast.BoolOp(ast.Or(), list(side)) for side in sides]), negated)
    if isinstance(node.ops[0], ast.In | ast.NotIn):
        options = [ast.Compare(node.left, [ast.Eq()], [option]) for option in node.comparators[0].elts]
        return _condition(ast.BoolOp(ast.Or(), options), negated != isinstance(node.ops[0], ast.NotIn))
    relations = [OPPOSITES[RELATIONS[type(op)]] if negated else RELATIONS[type(op)] for op in node.ops]
    return any if negated and len(relations) > 1 else all, [
        *zip(relations, [node.left, *node.comparators], node.comparators, strict=False)
    ]


def _clauses(condition):
    return [clause for part in condition[1] for clause in _clauses(part)] if condition[0] is all else [condition]


class _Reader:
    def __init__(self, cells, formulas, missing):
        self.cells, self.formulas, self.missing = cells, formulas, missing

    def state(self, clause):
        holds, breaches = self.judge(clause)
        return breaches if holds is False else holds

    def judge(self, condition):
        """True, False or None, and for each comparison -1 if it holds, None if undefined, or by how much it fails."""
        if condition[0] in (all, any):
            truths, breaches = zip(*map(self.judge, condition[1]), strict=True)
            settling = condition[0] is any
            holds = settling if settling in truths else None if None in truths else not settling
            return holds, [breach for of_part in breaches for breach in of_part]
        try:
            left, right = map(self.value, condition[1:])
        except UNDEFINED:
            return None, [None]
        holds = getattr(operator, condition[0])(left, right)
        return holds, [-1 if holds else 0 if isinstance(left, str) else abs(left - right)]

    def value(self, node):
        match node:
            case ast.Constant(value=value):
                return value if isinstance(value, str) else Fraction(str(value))
            case ast.Name(id=name):
                return self.cell(name)
            case ast.UnaryOp(op=ast.USub()):
                return -self.value(node.operand)
            case ast.BinOp():
                return Fraction(ARITHMETIC[type(node.op)](self.value(node.left), self.value(node.right)))
            case ast.Call(func=ast.Name(id="missing")):
                try:
                    self.value(node.args[0])
                except UNDEFINED:
                    return Fraction(1)
                return Fraction(0)
            case ast.Call():
                return Fraction(FUNCTIONS[node.func.id](*map(self.value, node.args)))
            case ast.IfExp() if not isinstance(node.body, ast.Compare | ast.BoolOp):
                return self.value(node.body if self.value(node.test) else node.orelse)
        holds = self.judge(_condition(node))[0]
        if holds is None:
            raise Undefined
        return Fraction(holds)

    def cell(self, name):
        cell = self.cells[name]
        if cell is None or cell in [x if isinstance(x, str) else Fraction(str(x)) for x in self.missing.get(name, ())]:
            raise Undefined
        if name not in self.formulas:
            return cell
        # A derived cell that agrees with its formula stands for the exact result. Any other stands for itself.
        try:
            exact = self.value(self.formulas[name])
        except UNDEFINED:
            return cell
        return exact if math.isclose(exact, cell, rel_tol=1e-12, abs_tol=1e-12) else cell
