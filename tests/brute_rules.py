"""Rules in exact fractions, read with Python's own parser. It shares no code with monocf."""

import ast
import math
import operator
from fractions import Fraction
from functools import cache

import numpy as np
import pandas as pd

ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}
RELATIONS = {ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne"}
OPPOSITES = {"lt": "ge", "le": "gt", "gt": "le", "ge": "lt", "eq": "ne", "ne": "eq"}


class Undefined(Exception):
    pass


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
        return all(map(operator.le, after, before))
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
    names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - {"min", "max", "abs"}
    return names.union(*(_names(formulas[name], formulas) for name in names if name in formulas))


def _condition(node, negated=False):
    """(all or any, parts), or (relation, left, right), with no `not` left."""
    if isinstance(node, ast.UnaryOp):
        return _condition(node.operand, not negated)
    if isinstance(node, ast.BoolOp):
        return all if isinstance(node.op, ast.And) != negated else any, [_condition(x, negated) for x in node.values]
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
        try:
            holds, breaches = self.judge(clause)
        except (Undefined, ZeroDivisionError):
            return None
        return holds or breaches

    def judge(self, condition):
        """Whether it holds, and for each comparison -1 if it holds, and otherwise by how much it fails."""
        if condition[0] in (all, any):
            truths, breaches = zip(*map(self.judge, condition[1]), strict=True)
            return condition[0](truths), [breach for of_part in breaches for breach in of_part]
        left, right = map(self.value, condition[1:])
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
                return ARITHMETIC[type(node.op)](self.value(node.left), self.value(node.right))
            case ast.Call():
                return {"min": min, "max": max, "abs": abs}[node.func.id](*map(self.value, node.args))
        return Fraction(self.judge(_condition(node))[0])

    def cell(self, name):
        cell = self.cells[name]
        if cell is None or cell in [x if isinstance(x, str) else Fraction(str(x)) for x in self.missing.get(name, ())]:
            raise Undefined
        if name not in self.formulas:
            return cell
        # A derived cell that agrees with its formula stands for the exact result. Any other stands for itself.
        try:
            exact = self.value(self.formulas[name])
        except (Undefined, ZeroDivisionError):
            return cell
        return exact if math.isclose(exact, cell, rel_tol=1e-12, abs_tol=1e-12) else cell
