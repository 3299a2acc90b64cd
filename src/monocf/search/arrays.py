"""What the compiled search is given, and what it gives back. Every array is C-contiguous."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monocf.arrays import Bools, Floats, Ints
from monocf.ensemble.ensemble import Trees
from monocf.model.intervals import Program, compile_formulas
from monocf.search.masks import Masks
from monocf.search.relaxation import Curves

UNLIMITED = 2**61
OWN_ROUNDING = 1e-11  # of the size of a sum's parts: the search adds them in an order of its own


class Goal(NamedTuple):
    """A point is accepted when the link function of its sums reaches the row's level."""

    trees: Trees
    link: Program
    errors: Floats  # by sum: how far rounding can take it from the exact sum, in the library or in the search
    smooth: bool  # whether any sum has smooth terms
    weights: Floats  # this and the rest are those of the link's `Relaxation`
    intercepts: Floats
    groups: Ints
    curves: Curves


class Features(NamedTuple):
    """The mutable features, in column order. A change costs the fee plus the rate times the distance moved."""

    columns: Ints
    rates: Floats
    fees: Floats
    supply_fees: Floats  # the whole cost of filling a blank, where a row's limits allow that
    nominal: Bools  # no new value lies between the row and another
    linked: Bools  # read by a formula
    smooth: Bools  # has smooth terms
    monotone: Bools  # no move to a listed value lowers any sum, nor does going further
    # The values worth trying. List l runs from starts[l] up to starts[l + 1]. Feature f has list 2f for moves up, and
    # list 2f + 1, with its values negated, for moves down. So every list ascends.
    starts: Ints
    values: Floats
    bins: Ints
    terms: Floats  # by value and sum: the feature's smooth terms there. Empty if the goal has none


class Formulas(NamedTuple):
    """The derived columns in the order in which they are computed, then the constraints, then smooth terms."""

    program: Program  # it ends in one more formula, for the parts that no change can affect
    n_derived: int
    n_constraints: int
    targets: Ints  # a derived column's position, or the sum that a term adds to
    required: Bools  # derived columns that the model cannot take as missing
    source_starts: Ints  # formula i depends on the features from source_starts[i] up to source_starts[i + 1]
    sources: Ints


NO_FORMULAS = Formulas(
    compile_formulas([]), 0, 0, np.empty(0, np.int64), np.empty(0, bool), np.zeros(1, np.int64), np.empty(0, np.int64)
)


class Rows(NamedTuple):
    values: Floats  # by row and column
    origins: Floats  # by row and feature: where the row stands among the listed values. A blank takes the nearest
    limits: Floats  # by row and feature: the lowest and highest new value, or NaN for none. One that keeps the feature
    # away from its origin must be an allowed value, but need not be listed.
    floors: Floats  # by row and constraint, as in `formulas.constraints`
    may_be_missing: Bools
    own_terms: Floats  # by row, feature and sum: the feature's smooth terms as the row stands
    offsets: Floats  # by row and sum: all smooth terms that are not among the formulas
    levels: Floats
    thresholds: Floats  # for those levels, by row and total; or one row for all
    # If given, an answer's features must all lie in one of the row's subsets, which are flags by feature.
    subsets: Bools | None = None
    subset_starts: Ints | None = None
    # By row: what the link function reads after the sums, such as a cutoff that depends on the product.
    inputs: Floats | None = None


class Surfaces(NamedTuple):
    """What the exact surfaces need to know beside the trees."""

    sizes: Floats  # by sum: the most that its leaves can add up to, whatever their signs
    by_category: Bools  # by column: whether a split lists the bins that go left


class Methods(NamedTuple):
    """What comes before branch and bound, in this order."""

    masks: Masks | None = None  # for the search by feature subsets
    allowance: int = 0  # of steps in that search
    surfaces: Surfaces | None = None
    cells: tuple[int, int] = 2**20, 2**24  # the most that a surface's tables have in a row's first round, and its last
    wide_vectors: bool = True  # use wider instructions than the baseline where the processor has them


class Query(NamedTuple):
    k: int
    max_changes: int  # at least 1
    distinct: bool
    any_will_do: bool  # stop at the first accepted point, whatever it costs
    methods: Methods
    time_limit: float  # seconds a row
    work_limit: int = UNLIMITED  # leaves and cells that branch and bound may visit for a row: the same on any machine


class Answers(NamedTuple):
    """By row, and within a row in the total order."""

    row: Ints
    cost: Floats
    columns: Ints  # the changed columns, ascending, then -1
    values: Floats
    timed_out: Bools  # by row: it reached the time limit or the work limit
    lower_bound: Floats  # by row: no answer costs less


class Growth(NamedTuple):
    """What `search.ranges` tells the engine of a decision. A point is valid when the link of its sums reaches 0."""

    trees: Trees
    link: Program
    bars: Floats | None  # as `LowerBounds.bars`
    slacks: Floats  # by sum: how far the library's order of adding can take its trees from ours
    scales: Floats  # as `LowerBounds.scales`
    cell_at_cut: Ints  # the first cell of column c whose bin is at least k is at edge_starts[c] + 2 * c + k
    terms: Floats  # by cell and sum: its column's smooth terms, which only rise or only fall. Empty if there are none
    speedup: int  # how many times further a side tries to move out than it did the last time
    most_work: int  # leaves looked at for one answer


class Boxes(NamedTuple):
    """By answer."""

    bins: NDArray[np.intc]
    columns: Ints  # by change. -1 for one that is no number
    cells: Ints  # by change: the first and the last that are proved valid
    furthest: Ints  # likewise, that may be
    offsets: Floats  # by sum: the least and the most that the smooth terms of the other columns add
    inputs: Floats  # as `Rows.inputs`
