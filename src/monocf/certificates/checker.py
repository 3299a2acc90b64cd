"""Check monocf's certificates against a model's own file, with nothing but Python's standard library.

    python checker.py CERTIFICATE... --model MODEL [--terms FINGERPRINT] [--time-limit SECONDS]

A certificate claims that an answer is the cheapest that is accepted, or that there is none. Its proof splits the
allowed changes into boxes, and says why each box holds no accepted point that is cheaper. `check` replays those steps.

Costs, limits, requirements and points are rational numbers. Leaves are added in the library's own order and precision.
Rounding keeps order, so the sum of each tree's best reachable leaf is at least what the library gets anywhere in a box.
"""

import argparse
import ast
import csv
import hashlib
import io
import json
import math
import re
import time
import unicodedata
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Sized
from decimal import Context
from fractions import Fraction
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import Any

FORMAT = "monocf certificate 1"
MAX_BYTES, MAX_DEPTH, MAX_ITEMS, MAX_FORMULA = 16 << 20, 1000, 5000, 1000  # of a certificate
MAX_MODEL_BYTES, MAX_LEAVES = 128 << 20, 100_000
TIME_LIMIT = 60.0  # seconds for one certificate

# The allowances for rounding. The first two count against a certificate, so that a close call is rejected.
PROBABILITY_ALLOWANCE = {"f": Fraction("2e-7"), "d": Fraction("1e-14")}  # the library's exp, in float32 and float64
INTERCEPT_ALLOWANCE = 2.0**-22  # relative: XGBoost's log of its base score
COST_ALLOWANCE = Fraction("1e-9")  # relative: costs that are this close tie
MOVE_ALLOWANCE = Fraction(1, 2**50)  # relative: a move may pass max_move by this much
BUDGET = 2**62  # costs are counted in whole parts of the answer's cost, rounded down

NUMBER, LEVEL, AMOUNT = (int, float), (int, float, str, bool), (int, float, str)
COLUMN = {"name": str, "precision?": str, "levels?": [LEVEL], "ranked?": int, "coding?": [LEVEL]}
COLUMN |= {"missing?": [LEVEL], "read_as_missing?": [LEVEL]}
LIMIT = {"change": str, "values?": [LEVEL], "step?": NUMBER, "min?": AMOUNT, "max?": AMOUNT, "max_move?": AMOUNT}
LIMIT |= {"max_percent?": NUMBER, "weight": NUMBER, "scale": NUMBER}
TERMS = {"columns": [COLUMN], "limits": {str: LIMIT}, "max_changes?": int, "require": {str: str}, "rounds?": int}
TERMS |= {"class?": int, "at_least?": AMOUNT, "at_most?": AMOUNT, "margin": NUMBER}
CERTIFICATE = {"format": str, "id": str, "terms": TERMS, "row": {str: (*LEVEL, type(None))}, "proof": list}
CERTIFICATE |= {"answer?": {"changes": {str: LEVEL}, "cost": NUMBER}}
UNLIMITED = {"min": -math.inf, "max": math.inf, "max_move": math.inf}
DECIMAL = r"[+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?"

Box = list[tuple[int, int]]  # for each mutable feature, the first and last position of its values
Test = tuple[str, Any, bool]  # a comparison, what it compares with, and its outcome for a missing value
# Its value (None: no score), and the column, test and outcome of each split above it.
Leaf = tuple[Any, list[tuple[int, Test, bool]]]


class Rejected(Exception):
    """The certificate proves nothing."""


def need(condition: object, otherwise: str) -> None:
    if not condition:
        raise Rejected(otherwise)


def check(certificate: Any, model: "Model", time_limit: float = TIME_LIMIT) -> None:
    """Return only if the certificate's claim is true of the model."""
    deadline = time.monotonic() + time_limit

    def keep_time() -> None:
        need(time.monotonic() < deadline, f"checking it takes over {time_limit:g} s. --time-limit allows more")

    claim = Claim(certificate, model, keep_time)
    boxes = [claim.whole()]
    for number, step in enumerate(certificate["proof"]):
        keep_time()
        need(boxes, "the proof goes on after its last box")
        box = claim.trimmed(boxes.pop())
        if step == "score":
            need(claim.refused(claim.reachable(box)), f"step {number} does not rule out that the model accepts its box")
        elif step == "requirement":
            need(claim.broken(box), f"step {number} does not rule out that the requirements hold in its box")
        else:
            need(type(step) is list and list(map(type, step)) == [int, int], f"step {number} is not a step")
            at, position = step
            need(0 <= at < len(box) and box[at][0] < position <= box[at][1], f"step {number} does not split its box")
            boxes += reversed(halves(box, at, position))
            need(len(boxes) <= MAX_DEPTH, f"the proof is over {MAX_DEPTH} splits deep")
    need(not boxes, "the proof leaves out part of the allowed changes")


def halves(box: Box, at: int, position: int) -> list[Box]:
    return [[*box[:at], part, *box[at + 1 :]] for part in ((box[at][0], position - 1), (position, box[at][1]))]


class Claim:
    """All that a certificate says but its proof. Building one checks the row's refusal, and the answer."""

    def __init__(self, certificate: Any, model: "Model", keep_time: Callable[[], None] = lambda: None) -> None:
        need(type(certificate) is dict and certificate.get("format") == FORMAT, f"its format is not {FORMAT!r}")
        conform(certificate, CERTIFICATE, "the certificate")
        terms, row, self.model = certificate["terms"], certificate["row"], model
        names = [column["name"] for column in terms["columns"]]
        need(sorted(names) == sorted(row) and terms["limits"].keys() <= row.keys(), "its columns are not its row's")
        model.match(terms["columns"])
        need(("at_least" in terms) != ("at_most" in terms), "it needs one of at_least and at_most")
        need(terms.get("class") in ((0, 1, None) if model.slope else (None,)), "it is for another kind of model")
        need(not ("class" in terms and "at_most" in terms), "at_most does not apply to a probability")
        need(terms.get("rounds") in model.rounds, "the model predicts with another number of rounds")
        self.sign = -1 if "at_most" in terms or terms.get("class") == 0 else 1
        self.values, self.later, splits = model.layout(self.sign, "rounds" in terms)
        columns = [Column(x, row[x["name"]], model, at, splits[at]) for at, x in enumerate(terms["columns"])]
        self.columns, limits = dict(zip(names, columns, strict=True)), terms["limits"]
        self.fixed = (1 << len(self.values) - 1) - 1
        for name in row.keys() - terms["limits"].keys():
            self.fixed &= self.columns[name].reachable(row[name])
            keep_time()

        self.require = {name: Formula(source, self.columns) for name, source in terms["require"].items()}
        self.features = []
        for column in (column for column in columns if column.name in limits):
            self.features.append(Feature(column, limits[column.name], self.amount))
            keep_time()
        self.cap = terms.get("max_changes", len(self.features))
        need(self.cap >= 0 and terms["margin"] >= 0, "max_changes or margin is negative")
        threshold = terms.get("at_least", terms.get("at_most"))
        reads = Formula(threshold, self.columns).reads if isinstance(threshold, str) else ()
        need(limits.keys().isdisjoint(reads), "its threshold depends on a column that may change")
        threshold, side = self.amount(threshold), -1 if "at_most" in terms else 1
        # The margin narrows only the advice. Without it, a row that clears the threshold is accepted as it is.
        own = [(0, 0)] * len(self.features)
        is_short = self.total(self.reachable(own)) < model.sums_for(threshold, self.sign, side)[0]
        need(is_short or self.broken(own), "the row is accepted as it is, or rounding decides that")
        with_margin = threshold + side * exact(terms["margin"])
        self.refused_below, self.accepted_from = model.sums_for(with_margin, self.sign, side)
        if "answer" in certificate:
            self._take(certificate["answer"]["changes"], exact(certificate["answer"]["cost"]))

    def _take(self, changes: dict[str, Any], stated: Fraction) -> None:
        mutable = {feature.column.name for feature in self.features}
        need(changes and changes.keys() <= mutable and len(changes) <= self.cap, "the answer changes what it may not")
        positions = [x.position(changes[x.column.name]) if x.column.name in changes else 0 for x in self.features]
        cost = sum(feature.cost(at) for feature, at in zip(self.features, positions, strict=True))
        need(abs(cost - stated) <= cost * COST_ALLOWANCE, f"the answer costs {float(cost):.12g}, not what is stated")
        point = [(at, at) for at in positions]
        need(not self.broken(point), "the answer breaks a requirement")
        need(not self.refused(self.reachable(point)), "the model refuses the answer")
        lowest = self.total(self.reachable(point), min)
        need(lowest >= self.accepted_from, "the answer is within the allowance for rounding of the threshold")
        for feature in self.features:
            feature.per_cost = BUDGET / (cost * (1 - COST_ALLOWANCE))

    def amount(self, given: Any) -> Any:
        """A number, or a formula's value for the row as it is, to 15 digits. None where it has no value."""
        if not isinstance(given, str):
            return exact(given)
        bounds = Formula(given, self.columns).bounds({})
        return bounds and Fraction(f"{float(bounds[0]):.15g}")

    def whole(self) -> Box:
        return [(feature.positions[0], feature.positions[-1]) for feature in self.features]

    def trimmed(self, box: Box) -> Box:
        """The box without values that would take one change too many, or cost as much as the answer."""
        nearest = [low if low > 0 else min(high, 0) for low, high in box]
        if len(box) - nearest.count(0) >= self.cap:
            box = [ends if at else (0, 0) for ends, at in zip(box, nearest, strict=True)]
        costs = [feature.parts(at) for feature, at in zip(self.features, nearest, strict=True)]
        spare = BUDGET - sum(costs)
        return [x.within(*ends, cost + spare) for x, ends, cost in zip(self.features, box, costs, strict=True)]

    def reachable(self, box: Box) -> int:
        """A bit for each leaf that a point of the box may reach."""
        leaves: int = self.fixed
        for feature, ends in zip(self.features, box, strict=True):
            leaves &= feature.reachable(*ends)
        return leaves

    def total(self, leaves: int, end: Callable[..., Any] = max) -> Any:
        """Add the best of these leaves from each tree, to one end of the allowance for the intercept."""
        start = end(self.sign * x for x in self.model.intercept)
        total = array(self.model.precision, [start]) if self.model.precision else [start]
        values, later = self.values, self.later
        while top := leaves.bit_length():
            total[0] += values[top]
            leaves &= later[top]
        return total[0]

    def refused(self, leaves: int) -> bool:
        return bool(self.total(leaves) < self.refused_below)

    def broken(self, box: Box) -> list["Formula"]:
        """The requirements that hold nowhere in the box."""
        if not self.require:
            return []
        intervals = {
            x.column.name: x.interval(*ends) for x, ends in zip(self.features, box, strict=True) if ends != (0, 0)
        }
        return [formula for formula in self.require.values() if formula.bounds(intervals) in (None, (0, 0))]


class Column:
    """One cell of the row, and the leaves that each value of its column can reach."""

    def __init__(self, terms: Any, cell: Any, model: "Model", at: int, splits: dict[tuple[Test, bool], int]) -> None:
        self.name, self.cell, self.model, self.splits = terms["name"], cell, model, splits
        self.levels, self.ranked, self.coding = terms.get("levels"), terms.get("ranked", 0), terms.get("coding")
        self.as_missing = set(terms.get("read_as_missing", []))
        self.missing = {None, *terms.get("missing", []), *self.as_missing}
        self.ranks = {level: at for at, level in enumerate(self.levels or [])}
        self.precision, self.bins = {None: "d", "float32": "f"}[terms.get("precision")], model.bins.get(at)
        self.rounded_codes = {self.rounded(code) for code in self.as_missing if not isinstance(code, str)}
        if self.levels is None:
            are_numbers = all(type(x) in NUMBER for x in {cell, *self.missing} - {None})
            need(are_numbers and terms.keys().isdisjoint(["coding", "ranked"]), f"{self.name!r} must hold numbers")
        else:
            need(len(self.ranks) == len(self.levels), f"{self.name!r} lists a category twice")
            need(cell is None or cell in self.ranks, f"the row's {self.name!r} is not one of its categories")

    def rounded(self, number: Any) -> Any:
        """A number as the model compares it. This keeps order."""
        number = array(self.model.precision or "d", array(self.precision, [number]))[0]
        return 0.0 if abs(number) <= self.model.zero else number

    def reachable(self, cell: Any) -> int:
        if self.bins:
            given: Any = self.bins.row_of(cell)
        elif cell is None or cell in self.as_missing:
            given = None
        elif self.coding is not None:
            given = self.coding.index(cell) if cell in self.coding else None
        elif not self.splits:
            return -1
        else:
            given = self.rounded(cell)
            need(given not in self.rounded_codes, f"{cell} rounds to a code for missing")
        barred = 0
        for (test, outcome), leaves in self.splits.items():
            if passes(test, given) != outcome:
                barred |= leaves
        return ~barred

    def interval(self, cells: Sequence[Any]) -> Any:
        """For formulas: the lowest and highest amount, and rank. None where a cell is missing."""
        if not self.missing.isdisjoint(cells):
            return None
        amounts, ranks = [exact(x) for x in cells if not isinstance(x, str)], [self.ranks.get(x, 0) for x in cells]
        return (min(amounts), max(amounts)) if len(amounts) == len(cells) else (), (min(ranks), max(ranks))


class Feature:
    """A mutable column's allowed values by position: the row's own at 0, and the others further out as they cost more.

    Those below a number or an ordered category have negative positions. Unordered categories are all positive.
    """

    def __init__(self, column: Column, limit: Any, amount: Callable[[Any], Any]) -> None:
        self.column, self.per_cost, name, cell = column, Fraction(0), column.name, column.cell
        need(min(limit["weight"], limit["scale"], limit.get("step", 1)) > 0, f"a limit of {name!r} is not positive")
        need(("values" in limit) != ("step" in limit and not column.levels), f"{name!r} needs values or a step")
        self.rate, self.nominal = exact(limit["weight"]) / exact(limit["scale"]), column.levels and not column.ranked
        self.measure: Any = column.ranks.__getitem__ if column.levels else exact
        rises, falls = {"up": (True, False), "down": (False, True), "any": (True, True)}[limit["change"]]
        low, high, reach = (amount(limit[key]) if key in limit else x for key, x in UNLIMITED.items())
        self.up = self.down = range(0)
        if cell not in column.missing and None not in (low, high, reach):
            indices, self.at = self._allowed(limit, low, high)
            if self.nominal:
                need(rises and falls and limit.keys().isdisjoint([*UNLIMITED, "max_percent"]), f"{name!r} has no order")
                self.up = indices
            elif not column.levels or column.ranks[cell] < column.ranked:
                own = Fraction(self.measure(cell))
                reach = min(reach, abs(own) * exact(limit["max_percent"]) / 100) if "max_percent" in limit else reach
                reach += (reach + abs(own)) * MOVE_ALLOWANCE
                first, below, above, last = (
                    find(indices, x, key=lambda index: self.measure(self.at(index)))
                    for find, x in zip(
                        [bisect_left] * 2 + [bisect_right] * 2, (own - reach, own, own, own + reach), strict=True
                    )
                )
                self.down, self.up = range(first, below if falls else 0), range(above, last if rises else 0)
        self.positions = positions = range(-len(self.down), len(self.up) + 1)
        self.value = lru_cache(10_000)(self._value)
        self.parts = lru_cache(10_000)(lambda position: math.floor(self.cost(position) * self.per_cost))
        self.reachable, self.interval = lru_cache(1000)(self._reachable), lru_cache(1000)(self._interval)

        # From one start up to the next, every split of the model goes the same way.
        starts = list(positions) if "values" in limit else [positions[0]]
        if "step" in limit and len(positions) > 1:
            tests = [] if column.bins else [test for test, _ in column.splits]
            need(all(kind != "in" for kind, _, _ in tests), f"the model takes {name!r} for a category")
            cuts = column.bins.cuts if column.bins else {0.0, *column.rounded_codes, *(cut for _, cut, _ in tests)}
            key = self.value if column.bins else lru_cache(None)(lambda position: column.rounded(self.value(position)))
            starts += [positions[0] + find(positions, x, key=key) for x in cuts for find in (bisect_left, bisect_right)]
        self.starts = sorted({start for start in (*starts, 0, 1) if start in positions})
        self.leaves = [column.reachable(self.value(start)) for start in self.starts]

    def _allowed(self, limit: Any, low: Any, high: Any) -> tuple[range, Callable[[int], Any]]:
        """The values from `low` to `high` but for missing codes, ascending: their indices, and each by its index."""
        if "values" in limit:
            values = sorted(set(limit["values"]) - self.column.missing - {self.column.cell}, key=self.measure)
            values = [value for value in values if low <= self.measure(value) <= high]
            return range(len(values)), values.__getitem__
        step = exact(limit["step"])
        first, last = math.ceil(low / step), math.floor(high / step)
        need(max(-first, last) < 2**50, f"the step of {self.column.name!r} is too fine")
        nearest = {code: round(exact(code) / step) for code in self.column.missing - {None}}
        codes = sorted(
            count for code, count in nearest.items() if float(count * step) == code and first <= count <= last
        )
        skips = [count - first - earlier for earlier, count in enumerate(codes)]
        return range(last - first + 1 - len(codes)), lambda at: float((first + at + bisect_right(skips, at)) * step)

    def _value(self, position: int) -> Any:
        return self.at(self.up[position - 1] if position > 0 else self.down[position]) if position else self.column.cell

    def position(self, value: Any) -> int:
        if self.nominal:
            found = next((at for at in self.positions if self.value(at) == value), 0)
        else:
            found = bisect_left(self.positions, self.measure(value), key=lambda at: self.measure(self.value(at)))
            found -= len(self.down)
        allowed = found and found in self.positions and self.value(found) == value
        need(allowed, f"the answer's {self.column.name!r} is not an allowed value")
        return found

    def cost(self, position: int) -> Fraction:
        if self.nominal or not position:
            return self.rate * bool(position)
        return Fraction(self.rate * abs(self.measure(self.value(position)) - self.measure(self.column.cell)))

    def within(self, low: int, high: int, parts: int) -> tuple[int, int]:
        """The positions that cost under so many parts of the budget."""
        if high > 0 and self.parts(high) >= parts:
            high = bisect_left(range(high), parts, key=self.parts) - 1
        if low < 0 and self.parts(low) >= parts:
            low = 1 - bisect_left(range(0, low, -1), parts, key=self.parts)
        return low, high

    def _reachable(self, low: int, high: int) -> int:
        leaves = 0
        for more in self.leaves[bisect_right(self.starts, low) - 1 : bisect_right(self.starts, high)]:
            leaves |= more
        return leaves

    def _interval(self, low: int, high: int) -> Any:
        return self.column.interval(
            [self.value(x) for x in (range(low, high + 1) if self.column.levels else (low, high))]
        )


class Formula:
    """A formula over the columns, in interval arithmetic. True is 1 and false is 0. Nothing in it is run as Python."""

    TOKEN = re.compile(
        r"""\s*(?:(?P<symbol>(?:and|or|not)\b|(?:min|max|abs)(?=\s*\()|[<>=!]=|[-+*/<>(),])"""
        r"""|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)|(?P<word>[^\W\d]\w*)"""
        r"""|`(?P<quoted>(?:[^`]|``)*)`|(?P<text>"[^"]*"|'[^']*')|(?P<other>\S))"""
    )

    def __init__(self, source: str, columns: dict[str, Column]) -> None:
        need(len(source) <= MAX_FORMULA, f"a formula has over {MAX_FORMULA} characters")
        self.atoms: dict[str, Any] = {}
        words = []
        for at, match in enumerate(self.TOKEN.finditer(source)):
            kind = str(match.lastgroup)
            text = match[kind].replace("``", "`") if kind == "quoted" else match[kind]
            need(kind in ("symbol", "number", "text") or (kind != "other" and text in columns), f"{text!r} is unknown")
            words.append(text if kind == "symbol" else f"x{at}")
            if kind != "symbol":
                atom = exact(float(text)) if kind == "number" else text[1:-1] if kind == "text" else columns[text]
                self.atoms[words[-1]] = atom
        self.tree = ast.parse(" ".join(words), mode="eval").body
        self.own = {x.name: x.interval([x.cell]) for x in self.atoms.values() if isinstance(x, Column)}
        self.reads = self.own.keys()

    def bounds(self, intervals: dict[str, Any]) -> Any:
        """Its lowest and highest value where it has one, or None. Columns without an interval are as in the row."""
        try:
            return None if None in self.own.values() else self._bounds(self.tree, self.own | intervals)
        except ZeroDivisionError:
            return None
        except OverflowError:
            return -math.inf, math.inf

    def _bounds(self, node: Any, intervals: dict[str, Any]) -> Any:
        match node:
            case ast.Name(name):
                atom = self.atoms[name]
                low, high = intervals[atom.name][0] if isinstance(atom, Column) else (atom + 0, atom + 0)
                return low, high
            case ast.UnaryOp(ast.UAdd() | ast.USub() | ast.Not() as op, operand):
                low, high = self._bounds(operand, intervals)
                return {ast.UAdd: (low, high), ast.USub: (-high, -low), ast.Not: (1 - high, 1 - low)}[type(op)]
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() as op, right):
                (a, b), (c, d) = self._bounds(left, intervals), self._bounds(right, intervals)
                if isinstance(op, ast.Add | ast.Sub):
                    return (a + c, b + d) if isinstance(op, ast.Add) else (a - d, b - c)
                if isinstance(op, ast.Div) and c <= 0 <= d and c < d:
                    raise OverflowError
                c, d = (1 / Fraction(c), 1 / Fraction(d)) if isinstance(op, ast.Div) else (c, d)
                return min(corners := (a * c, a * d, b * c, b * d)), max(corners)
            case ast.Call(ast.Name("abs"), [operand], []):
                low, high = self._bounds(operand, intervals)
                return max(low, -high, 0), max(-low, high)
            case ast.Call(ast.Name("min" | "max" as name), operands, []):
                pick, parts = min if name == "min" else max, [self._bounds(x, intervals) for x in operands]
            case ast.BoolOp(op, operands):
                pick, parts = min if isinstance(op, ast.And) else max, [self._bounds(x, intervals) for x in operands]
            case ast.Compare(left, ops, others):
                pairs = zip(ops, pairwise([left, *others]), strict=True)
                pick, parts = min, [self._compare(type(op), sides, intervals) for op, sides in pairs]
            case _:
                raise Rejected("a formula cannot be read")
        return pick(low for low, _ in parts), pick(high for _, high in parts)

    def _compare(self, op: Any, sides: Any, intervals: dict[str, Any]) -> tuple[int, int]:
        atoms: list[Any] = [self.atoms[side.id] if isinstance(side, ast.Name) else None for side in sides]
        if {type(atom) for atom in atoms} == {Column, str}:
            column = next(atom for atom in atoms if isinstance(atom, Column))
            ends = [intervals[x.name][1] if x is column else (column.ranks[x],) * 2 for x in atoms]
        else:
            ends = [self._bounds(side, intervals) for side in sides]
        (a, b), (c, d) = reversed(ends) if op in (ast.Gt, ast.GtE) else ends
        if op in (ast.Eq, ast.NotEq):
            always, ever = a == b == c == d, a <= d and c <= b
            return (int(always), int(ever)) if op is ast.Eq else (int(not ever), int(not always))
        return (int(b < c), int(a < d)) if op in (ast.Lt, ast.Gt) else (int(b <= c), int(a <= d))


class Model:
    """The leaves in XGBoost's JSON file, LightGBM's text file, or a points table as CSV."""

    precision = ""  # of its sums, as `array` spells it. Points are added exactly
    slope: Any = None  # the probability of class 1 is sigmoid(slope x sum). None where the sum itself is the score
    intercept: Sequence[Any] = (0,)  # its lowest and highest value
    zero = 0.0  # it reads numbers up to this size as 0
    best_rounds: int | None = None  # after early stopping
    rounds: Sequence[int | None] = (None,)  # those with which it may predict. None is all of them
    codings: Any = None  # each coded column's categories, in a file that does not say which columns those are

    def __init__(self, data: bytes) -> None:
        need(len(data) <= MAX_MODEL_BYTES, f"it is over {MAX_MODEL_BYTES >> 20} MB")
        self.sha256, self.trees, self.bins = hashlib.sha256(data).hexdigest(), list[list[Leaf]](), dict[int, Bins]()
        self.known: list[dict[str, Any]] = []  # for each input, what the file itself says of the column
        need(not data.startswith(b"{L"), "it is binary: save it under a name that ends in .json")
        text = data.decode("utf-8-sig").replace("\r\n", "\n")
        if text.lstrip().startswith("{"):
            self._xgboost(json.loads(text)["learner"])
        elif text.startswith("tree\n"):
            self._lightgbm(text)
        else:
            self._points(text)
        self.layout = lru_cache(None)(self._layout)

    def _xgboost(self, learner: Any) -> None:
        shape, booster, objective = learner["learner_model_param"], learner["gradient_booster"], learner["objective"]
        need(booster["name"] == "gbtree" and not booster["model"].get("weight_drop"), "its booster is not gbtree")
        need(int(shape["num_class"]) <= 1 and int(shape["num_target"]) == 1, "it has several classes or targets")
        self.precision, base = "f", single(float(shape["base_score"].strip("[]")))
        if objective["name"] in ("binary:logistic", "reg:logistic"):
            need(1e-5 < base < 1 - 1e-5, "its base score is too near 0 or 1")
            self.slope, base = 1, -float(logarithm(Fraction(single(single(1 / base) - 1))))
            self.intercept = [base * (1 - INTERCEPT_ALLOWANCE), base * (1 + INTERCEPT_ALLOWANCE)]
        else:
            plain = ("reg:squarederror", "reg:absoluteerror", "reg:pseudohubererror", "reg:quantileerror")
            need(objective["name"] in plain, f"its objective is {objective['name']!r}")
            self.intercept = [base]
        self.known = [{"name": x} for x in learner["feature_names"]] or [{} for _ in range(int(shape["num_feature"]))]
        self.known = json.loads(learner["attributes"].get("monocf_columns", "null")) or self.known
        for known, stored in zip(self.known, booster["model"].get("cats", {}).get("enc", []), strict=False):
            letters = bytes(x & 0xFF for x in stored.get("values", [])) if "offsets" in stored else None
            if stored.get("values") and (letters is None or letters.isascii()):  # XGBoost damages other names
                names = letters and [letters[start:end].decode() for start, end in pairwise(stored["offsets"])]
                known["coding"] = names or stored["values"]
        if "best_iteration" in learner["attributes"]:
            self.best_rounds = int(learner["attributes"]["best_iteration"]) + 1
            self.best_trees = booster["model"]["iteration_indptr"][self.best_rounds]
            # XGBoost's estimators stop at the best round, and mark their files. A bare booster uses every round, and
            # yet its file may be loaded into an estimator. The printed terms then say which is meant.
            self.rounds = [self.best_rounds] if "scikit_learn" in learner["attributes"] else [self.best_rounds, None]
        for tree in booster["model"]["trees"]:
            intervals = zip(
                tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True
            )
            listed = {node: frozenset(tree["categories"][start : start + size]) for node, start, size in intervals}
            nodes: dict[int, Any] = dict(enumerate(map(single, tree["split_conditions"])))
            for at, (left, right) in enumerate(zip(tree["left_children"], tree["right_children"], strict=True)):
                if left != -1:
                    column, default = tree["split_indices"][at], bool(tree["default_left"][at])
                    by_category = (column, ("in", listed.get(at), not default), right, left)
                    nodes[at] = by_category if at in listed else (column, ("<", nodes[at], default), left, right)
            self._add(nodes, 0)

    def _lightgbm(self, text: str) -> None:
        body, end, tail = text.partition("\nend of trees")
        need(end, "it is not a whole model")
        header, *trees = [dict(x.partition("=")[::2] for x in part.split("\n")) for part in body.split("\nTree=")]
        objective = header.get("objective", "custom")  # the user's own, under which the sum itself is the score
        kind = re.fullmatch(r"binary sigmoid:(\S+)|(cross_entropy)|regression(?:_l1)?|huber|quantile|custom", objective)
        if kind is None or "average_output" in header or any(tree.get("is_linear") == "1" for tree in trees):
            raise Rejected(f"it is a random forest, has linear trees, or has the objective {objective!r}")
        self.precision, self.zero = "d", single(1e-35)
        self.slope = Fraction(float(kind[1])) if kind[1] else 1 if kind[2] else None
        names = header["feature_names"].split(" ")
        self.known = [{} if name == f"Column_{at}" else {"name": name} for at, name in enumerate(names)]
        self.codings = json.loads(tail.partition("\npandas_categorical:")[2].strip() or "null") or []
        for tree in trees:
            fields = ("split_feature", "decision_type", "left_child", "right_child", "cat_boundaries", "cat_threshold")
            columns, kinds, lefts, rights, starts, words = ([*map(int, tree.get(x, "").split())] for x in fields)
            nodes: dict[int, Any] = {~at: float(value) for at, value in enumerate(tree["leaf_value"].split())}
            for at, limit in enumerate(map(float, tree.get("threshold", "").split())):
                # The bits of decision_type: a category; missing goes left; and what is missing (nothing, zero, NaN).
                missing, default = kinds[at] >> 2, bool(kinds[at] & 2)
                test: Test = ("<= but 0" if missing == 1 else "<=", limit, default if missing else limit >= 0)
                if kinds[at] & 1:
                    own = words[starts[int(limit)] : starts[int(limit) + 1]]
                    test = ("in", frozenset(x for x in range(32 * len(own)) if own[x // 32] >> x % 32 & 1), False)
                nodes[at] = (columns[at], test, lefts[at], rights[at])
            self._add(nodes, 0 if columns else -1)

    def _points(self, text: str) -> None:
        header, *lines = [[cell.strip() for cell in line] for line in csv.reader(io.StringIO(text)) if any(line)]
        header = [name.lower() for name in header]
        need(all(header.count(name) == 1 for name in ("feature", "bin", "points")), "it is none of these")
        features = defaultdict(list)
        for row in (dict(zip(header, line, strict=True)) for line in lines):
            need(re.fullmatch(DECIMAL, row["points"]), f"its points {row['points']!r} are not a plain number")
            features[row["feature"]].append((row["bin"], exact(float(row["points"]))))
        base = features.pop("", [("", 0)])
        need(len(base) == 1 and len(set(map(loosely, features))) == len(features), "it has two base rows or spellings")
        self.intercept = [base[0][1]]
        for at, (name, rows) in enumerate(features.items()):
            self.known.append({"name": name, "coding": None, "read_as_missing": None})
            self.bins[at] = Bins([text for text, _ in rows])
            points = {**dict(enumerate(value for _, value in rows)), -1: None}
            self.trees.append([(x, [(at, ("in", frozenset([row]), False), True)]) for row, x in points.items()])

    def _add(self, nodes: dict[int, Any], root: int) -> None:
        """Add a tree. A node is a leaf's value, or a column, a test and the nodes for true and for false."""
        leaves, waiting = [], [(root, list[Any]())]
        while waiting:
            at, path = waiting.pop()
            if isinstance(node := nodes.pop(at), tuple):
                need(0 <= node[0] < len(self.known), "it splits on a column that it does not have")
                waiting += [(node[2], [*path, (*node[:2], True)]), (node[3], [*path, (*node[:2], False)])]
            else:
                need(abs(node) < 1e30, "a leaf is not a finite number")
                leaves.append((node, path))
        self.trees.append(leaves)

    def _layout(self, sign: int, stop_early: bool) -> tuple[list[Any], list[int], Any]:
        """Give each leaf a bit: the first tree has the highest, and within a tree a better leaf has a higher one.

        Returns each leaf's value and the bits of all later trees, by bit length; and by column, test and outcome the
        leaves that need it.
        """
        need(sum(map(len, self.trees)) <= MAX_LEAVES, f"the model has over {MAX_LEAVES:,} leaves")
        values, later = list[Any]([0]), [0]
        splits: Any = defaultdict(lambda: defaultdict(int))
        for tree in reversed(self.trees[: self.best_trees] if stop_early else self.trees):
            later += [(1 << len(values) - 1) - 1] * len(tree)
            signed = [(-math.inf if value is None else sign * value, path) for value, path in tree]
            for value, path in sorted(signed, key=lambda leaf: leaf[0]):
                for column, test, outcome in path:
                    splits[column][test, outcome] |= 1 << len(values) - 1
                values.append(value)
        return values, later, splits

    def match(self, columns: list[Any]) -> None:
        """The certificate's first columns are the model's inputs, and must agree with all that the file says."""
        need(len(columns) >= len(self.known), "the model has more columns")
        names = {column["name"] for column in columns}
        for known, column in zip(self.known, columns, strict=False):
            name = known.get("name", column["name"])
            spelt = (
                column | {"name": name} if name not in names and loosely(name) == loosely(column["name"]) else column
            )
            need(all(spelt.get(key) == known[key] for key in known), f"the model's column {known!r} is not matched")
        codings = [column["coding"] for column in columns[: len(self.known)] if "coding" in column]
        need(self.codings in (None, codings), "the model codes its categories otherwise")

    def sums_for(self, threshold: Fraction, sign: int, side: int) -> tuple[Any, Any]:
        """With leaves times `sign`: a sum below the first is refused, and one from the second on is accepted.

        `side` is -1 where the threshold is the highest accepted score.
        """
        if not self.slope:
            return (sign * (float(threshold) if self.precision else threshold),) * 2
        least = min(threshold if side > 0 else 1 - threshold, Fraction(1))
        ends = [least + way * PROBABILITY_ALLOWANCE[self.precision] for way in (-1, 1)]
        low, high = (-math.inf if p <= 0 else math.inf if p >= 1 else logarithm(p / (1 - p)) / self.slope for p in ends)
        return math.nextafter(low, -math.inf), after(high)


class Bins:
    """One feature of a points table. A spelling that could be read in two ways is refused."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.rows: dict[Any, int] = {}  # by label, by single value, and by interval: from one float to below another
        end = rf"\s*({DECIMAL}|[+-]?inf)\s*"
        for row, part in ((row, fold(part)) for row, text in enumerate(texts) for part in text.split("|")):
            key: Any = float(part) if re.fullmatch(DECIMAL, part) else part
            if side := re.fullmatch(rf"([<>])(=?){end}", part):
                below, shut, cut = side[1] == "<", bool(side[2]), side[3]
                part = f"[-inf,{cut}{')]'[shut]}" if below else f"{'(['[shut]}{cut},inf]"
            if ends := re.fullmatch(rf"([\[(]){end},{end}([\])])", part):
                low, high = float(ends[2]), float(ends[3])
                key = (after(low) if ends[1] == "(" else low, after(high) if ends[4] == "]" else high)
            need(self.rows.setdefault(key, row) == row, f"it has the bin {part!r} twice")
        self.intervals = [key for key in self.rows if isinstance(key, tuple)]
        self.cuts = {
            cut for key in self.rows if not isinstance(key, str) for cut in (key if key in self.intervals else [key])
        }
        self.labels = {key for key in self.rows if isinstance(key, str)} - {"missing", "other"}

    def row_of(self, cell: Any) -> int:
        """The row whose points a cell gets, or -1 where it has no bin, and so no score."""
        if cell is None:
            return self.rows.get("missing", -1)
        if (text := fold(str(cell))) in self.labels:
            return self.rows[text]
        unclear = f"the bin of {cell!r} is not spelt plainly: `monocf certify --save-model` writes a plain table"
        if isinstance(cell, str) and not re.fullmatch(DECIMAL, text):
            need(not self.cuts and loosely(text) not in map(loosely, self.labels), unclear)
            return self.rows.get("other", -1)
        if (number := float(cell)) in self.rows:
            return self.rows[number]
        found = [self.rows[interval] for interval in self.intervals if interval[0] <= number < interval[1]]
        need(len(found) <= 1 and not self.labels, unclear)
        return found[0] if found else self.rows.get("other", -1)


def passes(test: Test, given: Any) -> bool:
    kind, other, if_missing = test
    if given is None or (kind == "<= but 0" and given == 0):
        return if_missing
    if kind == "in":
        need(given == int(given), f"the model takes {given} for a category")
        return given in other
    return bool(given < other if kind == "<" else given <= other)


def exact(number: Any) -> Fraction:
    """A number as it is written: 0.1 is a tenth."""
    return Fraction(repr(number) if isinstance(number, float) else number + 0)


def fold(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def loosely(text: str) -> str:
    return re.sub(r"[\W_]", "", fold(text))


def after(number: float) -> float:
    return math.nextafter(number, math.inf)


def single(number: float) -> float:
    return array("f", [number])[0]


def logarithm(number: Fraction) -> Fraction:
    """To 50 digits, which every allowance dwarfs."""
    digits = Context(prec=50)
    return Fraction(digits.ln(digits.divide(number.numerator, number.denominator)))


def conform(value: Any, shape: Any, where: str) -> None:
    """Refuse other types than those expected, and any field that would go unchecked. A name with ? is optional."""
    kinds = (type(shape),) if isinstance(shape, dict | list) else shape if isinstance(shape, tuple) else (shape,)
    need(
        type(value) in kinds and (type(value) not in NUMBER or abs(value) < 1e300), f"{where} has a wrong type or size"
    )
    need(shape is list or not isinstance(value, Sized) or len(value) <= MAX_ITEMS, f"{where} is too long")
    if isinstance(shape, list):
        for item in value:
            conform(item, shape[0], f"an item of {where}")
    elif isinstance(shape, dict):
        need(all(key is str or key in value or key.endswith("?") for key in shape), f"{where} lacks a field")
        for key, item in value.items():
            inner = shape.get(str) or (not key.endswith("?") and (shape.get(key) or shape.get(f"{key}?")))
            need(inner, f"{where} has the unknown field {key[:50]!r}")
            conform(item, inner, repr(key[:50]))


def parse(data: bytes) -> Any:
    def fields(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        need(len(dict(pairs)) == len(pairs), "it gives a field twice")
        return dict(pairs)

    need(len(data) <= MAX_BYTES, f"it is over {MAX_BYTES >> 20} MB")
    return json.loads(data, object_pairs_hook=fields)


def fingerprint(terms: Any) -> str:
    return hashlib.sha256(json.dumps(terms, sort_keys=True).encode()).hexdigest()[:32]


def listing(fields: dict[str, Any]) -> str:
    """Text from a certificate is always shown by `repr`, so that it cannot pass for a line of the report."""
    return ", ".join(f"{key if key.isidentifier() else repr(key)}={value!r}" for key, value in fields.items())


def terms_in_words(terms: Any, model: Model) -> Iterator[str]:
    score = f"P(class {terms['class']})" if "class" in terms else "the score"
    test = f">= {terms['at_least']!r}" if "at_least" in terms else f"<= {terms['at_most']!r}"
    yield f"Terms {fingerprint(terms)}"
    yield f"  Accepted when {score} {test}"
    if terms["margin"]:
        yield f"  Advisable when it clears that by a margin of {terms['margin']}"
    if "rounds" in terms:
        yield f"  The model predicts with its first {terms['rounds']} rounds"
    elif model.best_rounds:
        yield f"  The model predicts with ALL its rounds, though its file marks the first {model.best_rounds} as best"
    yield f"  The model's columns, in order: {[column['name'] for column in terms['columns'][: len(model.known)]]}"
    yield from (f"  Required: {listing({name: source})}" for name, source in terms["require"].items())
    yield f"  Most changes: {terms.get('max_changes', 'no limit')}. Only these may change:"
    yield from (f"    {name!r}: {listing(limit)}" for name, limit in terms["limits"].items())
    yield from (f"  Column: {listing(column)}" for column in terms["columns"] if len(column) > 1)


def claim_in_words(certificate: Any) -> Iterator[str]:
    row = {column["name"]: certificate["row"][column["name"]] for column in certificate["terms"]["columns"]}
    yield f"  Row {certificate['id']!r}: {listing(row)}"
    good = "advisable" if certificate["terms"]["margin"] else "accepted"
    if answer := certificate.get("answer"):
        yield f"  Proved: the cheapest {good} change is {listing(answer['changes'])}, at cost {answer['cost']:.6g}"
    else:
        yield f"  Proved: no allowed change is {good}"


def read(path: str, limit: int) -> bytes:
    need(Path(path).is_file(), "there is no such file, or the folder has none")
    with Path(path).open("rb") as file:
        return file.read(limit + 1)


def why(error: Exception) -> str:
    return str(error) if isinstance(error, Rejected) else f"it is malformed ({repr(error)[:120]})"


def verify(
    paths: Sequence[str],
    model_path: str,
    terms: str | None = None,
    say: Callable[[str], None] = print,
    time_limit: float = TIME_LIMIT,
) -> bool:
    """Report on each certificate, and return whether all hold. A folder stands for its .json files."""
    try:
        model = Model(read(model_path, MAX_MODEL_BYTES))
    except Exception as error:
        expected = "Expected XGBoost's JSON file, LightGBM's text file or a points table as CSV."
        raise Rejected(f"Cannot check against {model_path!r}: {why(error)}. {expected}") from None
    paths = [file for path in paths for file in sorted(map(str, Path(path).glob("*.json"))) or [path]]
    say(f"Model {model_path!r}, SHA-256 {model.sha256}")
    held, seen = 0, list[str]()
    for path in paths:
        try:
            certificate = parse(read(path, MAX_BYTES))
            own = fingerprint(certificate["terms"])
            need(terms in (None, own), f"its terms are {own}, and not those asked for")
            check(certificate, model, time_limit)
        except Exception as error:  # whatever goes wrong, nothing has been proved
            say(f"REJECTED {path!r}: {why(error)}")
            continue
        held += 1
        if own not in seen:
            seen.append(own)
            say("\n".join(terms_in_words(certificate["terms"], model)))
        say("\n".join([f"verified {path!r}, under terms {own}", *claim_in_words(certificate)]))
    say(f"{held} of {len(paths)} verified" + (f", under {len(seen)} DIFFERENT terms." if len(seen) > 1 else "."))
    return 0 < held == len(paths)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Check monocf's certificates against a model's own file.")
    parser.add_argument("certificates", nargs="+")
    parser.add_argument("--model", required=True)
    parser.add_argument("--terms", help="reject certificates whose terms have another fingerprint")
    parser.add_argument("--time-limit", type=float, default=TIME_LIMIT, help="seconds for each certificate")
    given = parser.parse_args()
    try:
        parser.exit(0 if verify(given.certificates, given.model, given.terms, print, given.time_limit) else 1)
    except Rejected as reason:
        parser.error(str(reason))
