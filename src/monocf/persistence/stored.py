"""A model's trees in a form that needs no library, for when the library cannot restore its own file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from monocf.arrays import Floats
from monocf.ensemble.splits import bin_splits, by_depth
from monocf.features.schema import Schema
from monocf.model.graph import Node, Op
from monocf.model.trees import LEAF, Input, Scores, Term, Tree, TreeSum
from monocf.persistence.records import Count, Finite, Record, dump_table, parse_table, require
from monocf.predictor.base import NotExact

# Each operation's name in a file, how many operands it has, and how many numbers.
_OPERATIONS = {
    Op.VARIABLE: ("sum", 0, 1),
    Op.CONSTANT: ("constant", 0, 2),
    Op.ADD: ("add", 2, 0),
    Op.SUBTRACT: ("subtract", 2, 0),
    Op.MULTIPLY: ("multiply", 2, 0),
    Op.DIVIDE: ("divide", 2, 0),
    Op.MIN: ("min", 2, 0),
    Op.MAX: ("max", 2, 0),
    Op.EXP: ("exp", 1, 0),
    Op.LOG: ("log", 1, 0),
    Op.SIGMOID: ("sigmoid", 1, 0),
    Op.SINGLE: ("float32", 1, 0),
    Op.CURVE: ("curve", 1, None),
    Op.TOLERANCE: ("blur", 1, 2),
    Op.ABS: ("abs", 1, 0),
    Op.MISSING_IN: ("missing_in", 1, 2),
}
_BY_NAME = {name: op for op, (name, _, _) in _OPERATIONS.items()}
_NODE_TYPES: dict[str, type] = {
    **dict.fromkeys(("tree", "left", "right", "column", "cut", "subset"), np.int32),
    "missing_left": np.bool_,
    "value": np.float64,
}


class _Step(Record):
    op: str
    operands: tuple[Count, ...]
    numbers: tuple[Finite, ...]


class _Term(Record):
    column: Count
    trend: Annotated[int, Field(ge=-1, le=1)]
    steps: Annotated[tuple[_Step, ...], Field(min_length=1)]  # the last is the result, and "sum" 0 is the column


class _Sum(Record):
    trees: Annotated[Count, Field(gt=0)]
    precision: Literal["float32", "float64"]
    terms: tuple[_Term, ...] = ()  # since format version 2


class _Outline(Record):
    edges: tuple[tuple[Finite, ...], ...]
    blanks: tuple[tuple[tuple[float, float], ...], ...]
    subsets: tuple[tuple[Count, ...], ...]
    sums: Annotated[tuple[_Sum, ...], Field(min_length=1)]
    steps: tuple[_Step, ...]
    probability: Count
    lead: Count
    raw: Count


@dataclass(frozen=True)
class StoredTrees:
    """`Scores` as two files. Splits are on bins of the schema's columns, so no preprocessing is left to describe."""

    outline: bytes  # JSON
    nodes: bytes  # Parquet

    @classmethod
    def of(cls, schema: Schema, scores: Scores) -> "StoredTrees":
        formulas = {"probability": scores.output, "lead": scores.margin, "raw": scores.raw}
        parts = {part: at for at, part in enumerate(dict.fromkeys(x for f in formulas.values() for x in f.parts()))}
        sums: list[TreeSum] = list(dict.fromkeys(part.data for part in parts if part.op == Op.VARIABLE))
        binned = bin_splits(schema, sums)
        column, cut, subset, missing_left, left, right = binned.nodes.T

        # Numbering each tree's nodes by depth puts children after parents, which a reader can check at a glance.
        kept = np.concatenate(by_depth(left, right, binned.roots))
        tree = np.searchsorted(binned.roots, kept, side="right") - 1
        kept, tree = kept[np.argsort(tree, kind="stable")], np.sort(tree)
        place = np.full(len(left) + 1, LEAF)  # the spare entry maps LEAF to itself
        place[kept] = np.arange(len(kept)) - np.searchsorted(tree, tree)

        listed = kept[subset[kept] >= 0]
        starts, firsts, numbers = np.unique(subset[listed], return_index=True, return_inverse=True)
        counts = [
            binned.subsets[start : start + len(binned.edges[column[node]]) + 2]
            for start, node in zip(starts, listed[firsts], strict=True)
        ]
        subset[listed] = numbers
        outline = _Outline(
            edges=tuple(tuple(edges.tolist()) for edges in binned.edges),
            blanks=tuple(binned.missing_ranges),
            subsets=tuple(tuple(np.flatnonzero(np.diff(count)).tolist()) for count in counts),
            sums=tuple(
                _Sum(
                    trees=len(x.trees), precision="float32" if x.single else "float64", terms=tuple(map(_term, x.terms))
                )
                for x in sums
            ),
            steps=tuple(_step(part, parts, sums) for part in parts),
            **{name: parts[formula] for name, formula in formulas.items()},
        )
        fields = (tree, place[left[kept]], place[right[kept]], column[kept], cut[kept], subset[kept])
        table = (*fields, missing_left[kept] == 1, np.where(left[kept] == LEAF, binned.values[kept], 0.0))
        nodes: dict[str, Any] = {
            name: x.astype(dtype) for (name, dtype), x in zip(_NODE_TYPES.items(), table, strict=True)
        }
        return cls(outline.dump(defaults=False), dump_table(nodes))

    def content(self) -> list[bytes]:
        """What the files say, whichever library wrote the Parquet."""
        return [self.outline, *(cells.tobytes() for cells in parse_table(self.nodes, _NODE_TYPES).values())]

    def restore(self, schema: Schema) -> Scores:
        """The engine checks no bounds, so everything that could lead it astray is checked here."""
        outline = _Outline.parse(self.outline)
        require(len(outline.edges) == len(outline.blanks) == len(schema.columns), "the trees are for other columns")
        inputs = []
        for at, (listed, blanks) in enumerate(zip(outline.edges, outline.blanks, strict=True)):
            edges = np.array(listed, dtype=np.float64)
            require((np.diff(edges) >= 0).all() and all(low <= high for low, high in blanks), "bins are out of order")
            inputs.append(Input(at, partial(_bin_numbers, edges), edges, blanks))
        trees = _trees(parse_table(self.nodes, _NODE_TYPES), outline)
        bounds = pairwise(np.cumsum([0, *(entry.trees for entry in outline.sums)]))
        sums = [
            TreeSum(trees[start:end], inputs, entry.precision == "float32", [_restored(x, schema) for x in entry.terms])
            for entry, (start, end) in zip(outline.sums, bounds, strict=True)
        ]
        parts = _formulas(outline.steps, sums)
        results = (outline.probability, outline.lead, outline.raw)
        require(all(at < len(parts) and parts[at].variables() for at in results), "a result is not defined")
        return Scores(*(parts[at] for at in results))


def _bin_numbers(edges: Floats, values: Floats) -> Floats:
    return np.where(np.isnan(values), np.nan, np.searchsorted(edges, values, side="right"))


def _term(term: Term) -> _Term:
    if term.formula is None:
        raise NotExact("one of its steps is not plain arithmetic")
    parts = {part: at for at, part in enumerate(term.formula.parts())}
    steps = tuple(_step(part, parts, [term.column]) for part in parts)
    return _Term(column=term.column, trend=term.trend, steps=steps)


def _restored(term: _Term, schema: Schema) -> Term:
    is_number = term.column < len(schema.columns) and schema.columns[term.column].levels is None
    require(is_number and term.column not in schema.group_of, "a term names no column of numbers")
    return Term.of(term.column, _formulas(term.steps, [term.column])[-1], term.trend)


def _formulas(steps: Sequence[_Step], variables: Sequence[Any]) -> list[Node]:
    parts: list[Node] = []
    for step in steps:
        parts.append(_formula(step, parts, variables))
    return parts


def _step(part: Node, parts: dict[Node, int], sums: Sequence[Any]) -> _Step:
    numbers = [sums.index(part.data)] if part.op == Op.VARIABLE else [] if part.data is None else part.data
    operands = tuple(parts[operand] for operand in part.operands)
    return _Step(op=_OPERATIONS[part.op][0], operands=operands, numbers=tuple(np.ravel(numbers).tolist()))


def _formula(step: _Step, earlier: list[Node], sums: Sequence[Any]) -> Node:
    require(step.op in _BY_NAME, f"{step.op!r} is not an operation")
    op = _BY_NAME[step.op]
    _, operands, numbers = _OPERATIONS[op]
    fits = len(step.operands) == operands and all(at < len(earlier) for at in step.operands)
    require(fits and numbers in (None, len(step.numbers)), f"a step {step.op!r} has the wrong operands")
    data: Any = step.numbers or None
    if op == Op.VARIABLE:
        require(data[0] in range(len(sums)), "a step names a sum that does not exist")
        data = sums[int(data[0])]
    elif op == Op.CURVE:
        data = np.array(step.numbers).reshape(-1, 2)
        require(len(data) and (np.diff(data[:, 0]) >= 0).all(), "a curve's knots are out of order")
    return Node(op, tuple(earlier[at] for at in step.operands), data)


def _trees(nodes: dict[str, Any], outline: _Outline) -> list[Tree]:
    tree, left, right, column, cut, subset, missing_left, value = nodes.values()
    roots = np.flatnonzero(np.diff(tree, prepend=-1))
    count = sum(entry.trees for entry in outline.sums)
    require(len(roots) == count and tree[0] == 0 and (tree[roots] == np.arange(count)).all(), "trees are missing")
    inner = np.flatnonzero(left != LEAF)
    parents = np.tile(inner, 2)
    children = roots[tree[parents]] + np.concatenate([left[inner], right[inner]])
    require(((children > parents) & (children < len(tree))).all(), "a node leads out of its tree, or back up it")
    once_each = np.array_equal(np.sort(np.concatenate([roots, children])), np.arange(len(tree)))
    require(once_each and (tree[children] == tree[parents]).all(), "the nodes do not form trees")
    require(((column[inner] >= 0) & (column[inner] < len(outline.edges))).all(), "a split names no column")
    require((subset < len(outline.subsets)).all() and np.isfinite(value).all(), "a node holds an impossible value")
    return [
        Tree(
            left[part],
            right[part],
            column[part],
            cut[part].astype(np.float64),
            missing_left[part],
            value[part],
            {int(node): outline.subsets[subset[part][node]] for node in np.flatnonzero(subset[part] >= 0)},
        )
        for part in (slice(*ends) for ends in pairwise([*roots, len(tree)]))
    ]
