"""Interventional Shapley values: how much each column moves a point's score away from that of a sample of cases.

A point and a case make hybrids, which take some columns from each. A hybrid reaches a leaf when every column on the
path comes from a side that passes that column's splits. So all that matters to a leaf is which columns the point
fails and which the case fails, and its Shapley values have a closed form in the sizes of those two sets.

A linear model's term reads one column, so that column gets all of it: the term at the point, less its mean.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from scipy.special import logit

from monocf._core.shapley import Walk
from monocf.arrays import Floats, Ints
from monocf.caching import kept
from monocf.decision.decision import Decision
from monocf.ensemble.ensemble import Ensemble, Trees
from monocf.ensemble.lowering import lower
from monocf.ensemble.splits import COLUMN, LEFT, RIGHT
from monocf.errors import DataError
from monocf.model.trees import LEAF

SAMPLE = 1024  # cases to compare with
WALKS = 256  # from a case to the point, for an estimate
_MOST_PATTERNS = 2**24  # deep ensembles get a smaller sample, to stay within this
_WIDEST_PATH = 62  # columns, which are the bits of one integer
_BLOCK = 1024  # rows at a time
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


@kept
def shapley_of(decision: Decision) -> Shapley:
    cases = decision.taken_cases()
    if not len(cases):
        raise DataError("The model can take no row of the case base, so there is nobody to compare with.")
    cases = cases[np.random.default_rng(0).permutation(len(cases))[:SAMPLE]]
    if decision.graph is not None:
        ensemble = lower(decision.schema, decision.graph.scores[0].raw)
        steps = _steps(ensemble.trees)
        if steps[:, WIDTH].max(initial=0) <= _WIDEST_PATH and not ensemble.computed:
            return _Exact.build(ensemble, steps, cases)
    return _Estimate.build(decision, cases[:WALKS])


class Leaves(NamedTuple):
    steps: Ints
    value: Floats  # by node: what a leaf adds to the score, over the size of the sample
    starts: Ints  # the leaf at step s has the patterns from starts[s] up to starts[s + 1]
    patterns: Ints  # the columns that cases fail
    counts: Floats  # how many cases do so
    shares: Floats  # [a, b]: the Shapley value of each of a columns that must be in a coalition, where b must be out


@dataclass(frozen=True)
class _Exact:
    ensemble: Ensemble
    leaves: Leaves
    sample: Floats
    weights: Floats  # of each sum in the score
    exact = True

    @classmethod
    def build(cls, ensemble: Ensemble, steps: Ints, cases: Floats) -> "_Exact":
        trees = ensemble.trees
        possible = 2 ** steps[trees.nodes[steps[:, NODE], LEFT] == LEAF, WIDTH]
        while (room := int(np.minimum(possible, len(cases)).sum())) > _MOST_PATTERNS and len(cases) > 64:
            cases = cases[: len(cases) // 2]
        # The score is linear in the sums, so moving one at a time gives its weight.
        scores = np.mean(ensemble.apply_link(np.eye(len(trees.single) + 1, len(trees.single), k=-1)), axis=0)
        weights = scores[1:] - scores[0]
        sizes = np.diff(np.append(trees.roots, len(trees.top))[trees.sum_starts])
        value = trees.top * np.repeat(weights, sizes) / len(cases)
        counts = range(steps[:, WIDTH].max(initial=0) + 1)
        shares = np.array([[1 / (a * math.comb(a + b, a)) if a else 0.0 for b in counts] for a in counts])
        starts, patterns = np.zeros(len(steps) + 1, dtype=np.int64), np.empty(room, dtype=np.int64)
        leaves = Leaves(steps, value, starts, patterns, np.zeros(room), shares)
        _walk(ensemble, leaves, cases).count_patterns()
        return cls(ensemble, leaves, cases, weights)

    def values(self, points: Floats) -> Floats:
        values = np.zeros(points.shape)
        for start in range(0, len(points), _BLOCK):
            values[start : start + _BLOCK] = _walk(self.ensemble, self.leaves, points[start : start + _BLOCK]).values()
        for at, term in self.ensemble.terms:
            mean = term.value(self.sample[:, term.column]).mean()
            values[:, term.column] += self.weights[at] * (term.value(points[:, term.column]) - mean)
        return values


@dataclass(frozen=True)
class _Estimate:
    """Each walk turns a case into the point one column at a time, and credits each column with the change in log-odds.

    Every point takes the same walks, so its values do not depend on the rest of the table.
    """

    decision: Decision
    sample: Floats
    players: list[int]
    turns: Ints  # by walk and column: when it is switched
    exact = False

    @classmethod
    def build(cls, decision: Decision, cases: Floats) -> "_Estimate":
        schema = decision.schema
        leader = [schema.group_of.get(at, at) for at in range(len(schema.columns))]
        players = sorted(set(leader))
        cases = cases[~np.isnan(decision.score(cases))]
        sample = np.tile(cases, (WALKS // len(cases), 1))
        turns = np.random.default_rng(0).random((len(sample), len(players))).argsort(axis=1)
        # Walks in opposite orders cancel much of each other's error.
        turns[1::2] = len(players) - 1 - turns[:-1:2]
        return cls(decision, sample, players, turns[:, np.searchsorted(players, leader)])

    def values(self, points: Floats) -> Floats:
        values = np.zeros(points.shape)
        switched = self.turns[:, None, :] < np.arange(len(self.players) + 1)[:, None]
        size = max(_CELLS // switched.size, 1)
        for start in range(0, len(points), size):
            hybrids = np.where(switched, points[start : start + size, None, None, :], self.sample[:, None, :])
            scores = self.decision.score(hybrids.reshape(-1, points.shape[1])).reshape(hybrids.shape[:3])
            # A step may fail on a mix of two rows, as on 0 / 0. The walk then stands still until it has a score again.
            latest = np.maximum.accumulate(np.where(np.isnan(scores), 0, np.arange(len(self.players) + 1)), axis=2)
            scores = np.take_along_axis(scores, latest, axis=2)
            gains = np.diff(scores if self.decision.by_score else logit(scores.clip(1e-7, 1 - 1e-7)))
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


def _walk(ensemble: Ensemble, leaves: Leaves, points: Floats) -> Walk:
    return Walk(ensemble.trees, leaves, np.ascontiguousarray(ensemble.bins(points).T))
