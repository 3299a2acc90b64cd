"""Prove that a forest's result never falls along a column, even where single trees do.

The result is monotone if each step from one bin to the next is. Only the trees that split at a step can change there,
and `pairs` searches them for a region where their total falls.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.features.formula import Op, Program
from monocf.models.bins import Intake
from monocf.models.forest import Forest
from monocf.models.pairs import NONE_LEFT, OPEN, SPENT, TRAIL, Cut, Work, explore
from monocf.models.splits import COLUMN, CUT, LEFT, RIGHT, SUBSET
from monocf.models.trees import LEAF

TREND_BUDGET = 20_000_000  # steps down a tree, for one column and direction
NOWHERE = (np.inf, -np.inf)
_CUT_COST = 1_000  # what preparing a cut is charged, in such steps
_PROBE_ROWS, _PROBE_BINS = 6, 10
# A fall below this share of the leaves' total size is rounding, in the library's training or in our own float64 sum.
_NOISE = 1e-13


class Prover:
    """Proofs that hold to the last bit of the library's sums.

    The work is bounded by a count and not by a clock, so the answer is the same on every run.
    """

    def __init__(self, forest: Forest, intake: Intake, cases: Floats) -> None:
        self.forest, self.channels = forest, channels(forest.combiner)
        self.bins, self.allowed = intake.bins(forest, cases)
        self.rows = cases[np.all([intake.takes(at, cells) for at, cells in enumerate(cases.T)], axis=0)]
        self.rows = spread(self.rows, _PROBE_ROWS)

    def stretch(self, column: int, sign: int) -> tuple[float, float]:
        """The values between which the result provably never falls as the column rises, or for -1 as it falls.

        They leave out missing codes and refused numbers that lie past either end of the column's own amounts.
        """
        bins = self.bins[column]
        order = bins.order(any_step=True)
        order = order[self.allowed[column][order]][::sign]
        if not len(order) or self._seen_to_fall(column, order):
            return NOWHERE
        search = FallSearch(self.forest, self.allowed)
        cuts = search.cuts(column, order, to_the_bit=True)
        if all(search.run(cut, TREND_BUDGET - search.spent) == NONE_LEFT for cut in cuts):
            return float(bins.lows[order.min()]), float(bins.highs[order.max()])
        return NOWHERE

    def _seen_to_fall(self, column: int, order: Ints) -> bool:
        """A few rows settle nearly every column of an unconstrained model, with no search to compile or prepare."""
        values = self.bins[column].highs[spread(order, _PROBE_BINS)]
        points = np.repeat(self.rows, len(values), axis=0)
        points[:, column] = np.tile(values, len(self.rows))
        totals = (self.forest.sums(points) @ self.channels.T).reshape(len(self.rows), len(values), len(self.channels))
        return bool((np.diff(totals, axis=1) < 0).any())


def spread(items: np.ndarray, count: int) -> np.ndarray:
    """At most `count` of the items, evenly spaced from the first to the last."""
    return np.asarray(items[np.linspace(0, len(items) - 1, min(count, len(items))).round().astype(np.intp)])


def channels(combiner: Program) -> Floats:
    """The weighted totals of sums that the combiner takes in, one a row. If none of them falls, neither does it.

    For three classes, these are the desired class's leads over the other two.
    """
    code = combiner.code.tolist()
    identity = np.eye(1 + max(first for op, first, _ in code if op == Op.VARIABLE))
    linear: list[Floats] = []
    found: list[Floats] = []
    for op, first, second in code:
        weights = identity[first] if op == Op.VARIABLE else 0 * identity[0]
        if op in (Op.ADD, Op.SUBTRACT):
            weights = linear[first] + (linear[second] if op == Op.ADD else -linear[second])
        elif op in (Op.MULTIPLY, Op.DIVIDE):  # by a constant, as `Forest.build` has checked
            factor = combiner.data[second, 0]
            weights = linear[first] * (factor if op == Op.MULTIPLY else 1 / factor)
        elif op not in (Op.VARIABLE, Op.CONSTANT):
            found += [linear[first], linear[second]]
        linear.append(weights)
    # Every sum counts for the result, so a total's weights share one sign.
    totals = np.abs([*found, linear[-1]])
    totals = totals[totals.any(axis=1)]
    return np.unique(totals / totals.max(axis=1, keepdims=True), axis=0)


class _Survey:
    """What the search needs of a forest, worked out once."""

    def __init__(self, forest: Forest) -> None:
        trees, reached = forest.trees, forest.reached
        self.inner = np.sort(reached[trees.nodes[reached, LEFT] != LEAF])
        self.columns = trees.nodes[self.inner, COLUMN]
        self.parents = np.full(len(trees.nodes), -1)
        self.parents[trees.nodes[self.inner, LEFT]] = self.parents[trees.nodes[self.inner, RIGHT]] = self.inner
        self.sum_of = np.repeat(np.arange(len(trees.single)), np.diff(trees.sum_starts))
        self.channels = channels(forest.combiner)
        self.trees, self.reached = trees, reached
        self.peaks = np.maximum(trees.top[trees.roots], -forest.bottom[trees.roots])
        self.sizes = np.bincount(self.sum_of, self.peaks)

    @cached_property
    def errors(self) -> Floats:
        """How far rounding can move the difference between two values of each sum."""
        trees = self.trees
        types = [np.float32 if single else np.float64 for single in trees.single]
        running = [np.cumsum(peaks).sum() for peaks in np.split(self.peaks, trees.sum_starts[1:-1])]
        # The last term is for what the library does with sums before its link: weighing, and taking one from another.
        errors: Floats = np.array([float(np.finfo(kind).eps) for kind in types]) * (running + 8 * self.sizes)
        if len(types) == 1 and not (trees.top[self.reached] % float(np.spacing(types[0](2 * self.sizes[0])))).any():
            return np.zeros(1)  # leaves such as 0.5 and 2 add up exactly
        return errors


_SURVEYS: WeakKeyDictionary[Forest, _Survey] = WeakKeyDictionary()


class FallSearch:
    def __init__(self, forest: Forest, allowed: Sequence[Bools]) -> None:
        """`allowed` says which bins each column may be in, the missing bin last."""
        self.forest = forest
        self.survey = _SURVEYS.get(forest) or _SURVEYS.setdefault(forest, _Survey(forest))
        padded = [np.append(bins, np.zeros(-len(bins) % 64, dtype=bool)) for bins in allowed]
        self.whole = np.packbits(np.concatenate(padded), bitorder="little").view("<i8").astype(np.int64)
        self.sizes = list(map(len, allowed))
        # Each turn that is remembered clears a bin, which bounds the trail and the branches.
        room, count = sum(self.sizes) + 2, len(forest.trees.roots)
        self.work = Work(
            forest.bottom,
            self.survey.parents,
            word_starts=np.cumsum([0, *(len(bins) // 64 for bins in padded)]),
            box=self.whole.copy(),
            trail=np.empty((room, 2), dtype=np.int64),
            branches=np.empty((room, 2), dtype=np.int64),
            walk=np.empty((2 * len(forest.levels) + 2, 5), dtype=np.int64),
            stamps=np.zeros(len(forest.trees.nodes), dtype=np.int64),
            lows=np.empty(count),
            turns=np.empty(count, dtype=np.int64),
            counters=np.zeros(4, dtype=np.int64),
        )

    @property
    def spent(self) -> int:
        return int(self.work.counters[SPENT])

    def cuts(self, column: int, order: Ints, to_the_bit: bool = False) -> Iterator[Cut]:
        """The steps along `order`, which may run either way, at which some tree could fall.

        Leaves are added exactly, unless `to_the_bit`: trees that pull both ways must then outweigh the rounding.
        """
        trees, survey, bottom = self.forest.trees, self.survey, self.forest.bottom
        nodes = survey.inner[survey.columns == column]
        listed, plain = nodes[trees.nodes[nodes, SUBSET] >= 0], nodes[trees.nodes[nodes, SUBSET] < 0]
        plain = plain[np.argsort(trees.nodes[plain, CUT], kind="stable")]
        places = np.searchsorted(trees.nodes[plain, CUT], order, side="right")
        counts = trees.nodes[listed, SUBSET]
        for step in range(len(order) - 1) if len(listed) else np.flatnonzero(np.diff(places)):
            start, end = int(order[step]), int(order[step + 1])
            between = plain[min(places[step : step + 2]) : max(places[step : step + 2])]
            was_left, is_left = (trees.subsets[counts + at + 1] > trees.subsets[counts + at] for at in (start, end))
            sites = np.concatenate([between, listed[was_left != is_left]])
            came_from = np.concatenate([np.full(len(between), start < end), was_left[was_left != is_left]])
            before, after = trees.nodes[sites, RIGHT - came_from], trees.nodes[sites, LEFT + came_from]
            may_fall = trees.top[before] > bottom[after]
            owners = np.searchsorted(trees.roots, sites, side="right") - 1
            for channel in survey.channels if may_fall.any() else ():
                counted = channel[survey.sum_of[owners]] > 0
                if (may_fall & counted).any():
                    chosen = np.unique(owners[counted])
                    floor = channel @ survey.errors if to_the_bit else -_NOISE * (channel @ survey.sizes)
                    weights = channel[survey.sum_of[chosen]]
                    yield Cut(column, start, end, sites[counted], trees.roots[chosen], weights, float(floor))

    def run(self, cut: Cut, budget: int) -> int:
        """Search a cut from the start. The outcome is one of those in `pairs`."""
        self.work.box[:] = self.whole
        self.work.counters[[TRAIL, OPEN]] = 0, -1
        self.work.counters[SPENT] += _CUT_COST
        return self.resume(cut, budget)

    def resume(self, cut: Cut, budget: int) -> int:
        """Go on after a pause, or past the region that was `FOUND`."""
        return explore(self.forest.trees, self.work, cut, self.spent + budget)

    def region(self) -> dict[int, Bools]:
        """Where the fall was found: the bins of each column that matters to it."""
        starts, box = self.work.word_starts, self.work.box
        bits = np.unpackbits(box.astype("<i8").view(np.uint8), bitorder="little").astype(bool)
        narrowed = np.unique(np.searchsorted(starts, np.flatnonzero(box != self.whole), side="right") - 1)
        return {at: bits[64 * starts[at] :][: self.sizes[at]] for at in narrowed.tolist()}
