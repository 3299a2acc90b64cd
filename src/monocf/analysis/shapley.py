"""Interventional Shapley values: how much each column moves a point's score away from that of a sample of cases.

A point and a case make hybrids, which take some columns from each. A hybrid reaches a leaf when every column on the
path comes from a side that passes that column's splits. So all that matters to a leaf is which columns the point
fails and which the case fails, and its Shapley values have a closed form in the sizes of those two sets.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logit

from monocf.arrays import Floats, Ints
from monocf.compiled import entry, inlined
from monocf.errors import DataError
from monocf.methods.problem import Problem
from monocf.models.forest import Forest, Trees, bin_of, missing_bin, sides
from monocf.models.splits import COLUMN, LEFT, MISSING_LEFT, RIGHT
from monocf.models.trees import LEAF

SAMPLE = 1024  # cases to compare with
WALKS = 256  # from a case to the point, for an estimate
_MOST_PATTERNS = 2**24  # deep forests get a smaller sample, to stay within this
_WIDEST_PATH = 62  # columns, which are the bits of one integer
_BLOCK = 1024  # rows at a time
_MEMO = 1024  # patterns remembered at one leaf
_CELLS = 2**22  # in one call of a black box

# A step enters NODE from PARENT. The parent's column is bit SLOT of a pattern, and the path has WIDTH columns so far.
NODE, PARENT, DEPTH, SLOT, WIDTH = range(5)


class Shapley(Protocol):
    @property
    def exact(self) -> bool: ...
    @property
    def sample(self) -> Floats: ...
    def values(self, points: Floats) -> Floats:
        """One for each point and schema column. A one-hot group holds the value of its members."""


def shapley_of(problem: Problem) -> Shapley:
    return problem.once("shapley", lambda: _prepare(problem))


def _prepare(problem: Problem) -> Shapley:
    cases = problem.cases[problem.takes(problem.cases)]
    if not len(cases):
        raise DataError("The model can take no row of the case base, so there is nobody to compare with.")
    cases = cases[np.random.default_rng(0).permutation(len(cases))[:SAMPLE]]
    if problem.reading is not None:
        forest = Forest.build(problem.schema, problem.reading.scores.raw)
        steps = _steps(forest.trees)
        if steps[:, WIDTH].max(initial=0) <= _WIDEST_PATH:
            return _Exact.build(forest, steps, cases)
    return _Estimate.build(problem, cases[:WALKS])


class _Leaves(NamedTuple):
    steps: Ints
    value: Floats  # by node: what a leaf adds to the score, over the size of the sample
    starts: Ints  # the leaf at step s has the patterns from starts[s] up to starts[s + 1]
    patterns: Ints  # the columns that cases fail
    counts: Floats  # how many cases do so
    shares: Floats  # [a, b]: the Shapley value of each of a columns that must be in a coalition, where b must be out


class _Scratch(NamedTuple):
    bins: Ints  # by column and row
    fails: Ints  # by depth and row
    columns: Ints  # by slot
    owner: Ints  # by place in the memo: the step that filled it,
    key: Ints  # with which pattern,
    place: Ints  # and where that pattern is stored,
    memo: Floats  # or its values

    @classmethod
    def fresh(cls, steps: Ints, points: Floats) -> "_Scratch":
        depth, width = steps[:, [DEPTH, WIDTH]].max(axis=0, initial=0)
        bins, fails = (np.zeros((size, len(points)), dtype=np.int64) for size in (points.shape[1], depth + 1))
        columns, owner, key, place = (np.full(size, -1, dtype=np.int64) for size in (width, _MEMO, _MEMO, _MEMO))
        return cls(bins, fails, columns, owner, key, place, np.empty((_MEMO, width)))


@dataclass(frozen=True)
class _Exact:
    trees: Trees
    leaves: _Leaves
    sample: Floats
    exact = True

    @classmethod
    def build(cls, forest: Forest, steps: Ints, cases: Floats) -> "_Exact":
        trees = forest.trees
        possible = 2 ** steps[trees.nodes[steps[:, NODE], LEFT] == LEAF, WIDTH]
        while (room := int(np.minimum(possible, len(cases)).sum())) > _MOST_PATTERNS and len(cases) > 64:
            cases = cases[: len(cases) // 2]
        # The score is linear in the sums, so moving one at a time gives its weight.
        scores = np.mean(forest.combine(np.eye(len(trees.single) + 1, len(trees.single), k=-1)), axis=0)
        sizes = np.diff(np.append(trees.roots, len(trees.top))[trees.sum_starts])
        value = trees.top * np.repeat(scores[1:] - scores[0], sizes) / len(cases)
        span = range(steps[:, WIDTH].max(initial=0) + 1)
        shares = np.array([[1 / (a * math.comb(a + b, a)) if a else 0.0 for b in span] for a in span])
        starts, patterns = np.zeros(len(steps) + 1, dtype=np.int64), np.empty(room, dtype=np.int64)
        leaves = _Leaves(steps, value, starts, patterns, np.zeros(room), shares)
        _count_patterns(trees, leaves, np.array(cases, order="C"), _Scratch.fresh(steps, cases))
        return cls(trees, leaves, cases)

    def values(self, points: Floats) -> Floats:
        values = np.zeros(points.shape)
        for start in range(0, len(points), _BLOCK):
            block = np.array(points[start : start + _BLOCK], order="C")
            _share_out(self.trees, self.leaves, block, _Scratch.fresh(self.leaves.steps, block), values[start:])
        return values


@dataclass(frozen=True)
class _Estimate:
    """Each walk turns a case into the point one column at a time, and credits each column with the change in log-odds.

    Every point takes the same walks, so its values do not depend on the rest of the table.
    """

    problem: Problem
    sample: Floats
    players: list[int]
    turns: Ints  # by walk and column: when it is switched
    exact = False

    @classmethod
    def build(cls, problem: Problem, cases: Floats) -> "_Estimate":
        schema = problem.schema
        leader = [schema.group_of.get(at, at) for at in range(len(schema.columns))]
        players = sorted(set(leader))
        sample = np.tile(cases, (WALKS // len(cases), 1))
        turns = np.random.default_rng(0).random((len(sample), len(players))).argsort(axis=1)
        # Walks in opposite orders cancel much of each other's error.
        turns[1::2] = len(players) - 1 - turns[:-1:2]
        return cls(problem, sample, players, turns[:, np.searchsorted(players, leader)])

    def values(self, points: Floats) -> Floats:
        values = np.zeros(points.shape)
        switched = self.turns[:, None, :] < np.arange(len(self.players) + 1)[:, None]
        size = max(_CELLS // switched.size, 1)
        for start in range(0, len(points), size):
            hybrids = np.where(switched, points[start : start + size, None, None, :], self.sample[:, None, :])
            probability = self.problem.probability(hybrids.reshape(-1, points.shape[1]))
            gains = np.diff(logit(probability.clip(1e-7, 1 - 1e-7)).reshape(hybrids.shape[:3]))
            credited = np.take_along_axis(gains, self.turns[None, :, self.players], axis=2)
            values[start : start + size, self.players] = credited.mean(axis=1)
        return values


def _steps(trees: Trees) -> Ints:
    """Every node but the roots, depth first."""
    nodes, steps = trees.nodes.tolist(), []
    waiting: list[tuple[int, int, int, tuple[int, ...]]] = [(root, -1, 0, ()) for root in trees.roots.tolist()]
    while waiting:
        node, parent, depth, path = waiting.pop()
        if depth:
            steps.append((node, parent, depth, path.index(nodes[parent][COLUMN]), len(path)))
        if nodes[node][LEFT] != LEAF:
            path = path if nodes[node][COLUMN] in path else (*path, nodes[node][COLUMN])
            waiting += [(nodes[node][side], node, depth + 1, path) for side in (LEFT, RIGHT)]
    return np.array(steps, dtype=np.int64).reshape(-1, 5)


@inlined
def _bin_points(trees: Trees, points: Floats, bins: Ints) -> None:
    for row in range(len(points)):
        for column in range(len(bins)):
            bins[column, row] = bin_of(trees, column, points[row, column])


@inlined
def _descend(trees: Trees, steps: Ints, step: int, scratch: _Scratch) -> bool:
    """Note the rows that would not take this step. True at a leaf."""
    node, parent, depth, slot = steps[step, NODE], steps[step, PARENT], steps[step, DEPTH], steps[step, SLOT]
    column, is_left = trees.nodes[parent, COLUMN], trees.nodes[parent, LEFT] == node
    missing, missing_left = missing_bin(trees, column), trees.nodes[parent, MISSING_LEFT] == 1
    scratch.columns[slot] = column
    for row in range(scratch.bins.shape[1]):
        at = scratch.bins[column, row]
        goes_left = missing_left if at == missing else sides(trees, parent, at, at)[0]
        scratch.fails[depth, row] = scratch.fails[depth - 1, row] | (np.int64(goes_left != is_left) << slot)
    return bool(trees.nodes[node, LEFT] == LEAF)


@inlined
def _is_new(scratch: _Scratch, step: int, pattern: int, at: int) -> bool:
    """Claim a place in the memo. Patterns that collide evict each other, which costs only time."""
    if scratch.owner[at] == step and scratch.key[at] == pattern:
        return False
    scratch.owner[at], scratch.key[at] = step, pattern
    return True


@inlined
def _place(pattern: int) -> int:
    return (pattern ^ (pattern >> 10) ^ (pattern >> 20)) & (_MEMO - 1)


@inlined
def _size(pattern: int) -> int:
    size = 0
    while pattern:
        pattern &= pattern - 1
        size += 1
    return size


@entry
def _count_patterns(trees: Trees, leaves: _Leaves, cases: Floats, scratch: _Scratch) -> None:
    _bin_points(trees, cases, scratch.bins)
    stored = 0
    for step in range(len(leaves.steps)):
        if _descend(trees, leaves.steps, step, scratch):
            for row in range(len(cases)):
                pattern = scratch.fails[leaves.steps[step, DEPTH], row]
                at = _place(pattern)
                if _is_new(scratch, step, pattern, at):
                    leaves.patterns[stored], scratch.place[at] = pattern, stored
                    stored += 1
                leaves.counts[scratch.place[at]] += 1
        leaves.starts[step + 1] = stored


@inlined
def _at_leaf(leaves: _Leaves, step: int, fails: int, memo: Floats, at: int) -> None:
    """By slot, one leaf's Shapley values for a point that fails these columns."""
    width, lacking, loss = leaves.steps[step, WIDTH], _size(fails), 0.0
    for slot in range(width):
        memo[at, slot] = 0.0
    for stored in range(leaves.starts[step], leaves.starts[step + 1]):
        theirs = leaves.patterns[stored]
        if theirs & fails == 0:
            needed, weight = _size(theirs), leaves.counts[stored] * leaves.value[leaves.steps[step, NODE]]
            loss += weight * leaves.shares[lacking, needed]
            for slot in range(width):
                memo[at, slot] += weight * leaves.shares[needed, lacking] * (theirs >> slot & 1)
    for slot in range(width):
        memo[at, slot] -= loss * (fails >> slot & 1)


@entry
def _share_out(trees: Trees, leaves: _Leaves, points: Floats, scratch: _Scratch, values: Floats) -> None:
    _bin_points(trees, points, scratch.bins)
    for step in range(len(leaves.steps)):
        if _descend(trees, leaves.steps, step, scratch):
            for row in range(len(points)):
                pattern = scratch.fails[leaves.steps[step, DEPTH], row]
                at = _place(pattern)
                if _is_new(scratch, step, pattern, at):
                    _at_leaf(leaves, step, pattern, scratch.memo, at)
                for slot in range(leaves.steps[step, WIDTH]):
                    values[row, scratch.columns[slot]] += scratch.memo[at, slot]
