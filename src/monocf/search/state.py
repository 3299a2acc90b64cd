"""What the kernels are given. Python allocates all of it.

A *mover* is a column that may change. Mover m has two *lanes*: 2m leads up from the row's value and 2m + 1 down. A
nominal column uses only the first. A lane is a run of *rungs*: the row itself, then the candidates by rising cost.
A *box* gives each chosen lane a near and a far rung, and holds all other columns at the row's values.
"""

from typing import NamedTuple

from monocf.arrays import Bools, Floats, Ints
from monocf.features.formula import Program
from monocf.models.forest import Trees
from monocf.search.masks import Masks, Words

# How a row's search ended.
COMPLETE, OUT_OF_TIME, NEEDS_VERDICT, NEEDS_ROOM, SATISFIED = range(5)

# `Work.counts`
ENDING, STEPS, NEXT_CHECK, DEADLINE, FOUND, MOVERS, BEFORE, AFTER = range(8)

# `Work.amounts`
BUDGET, SCORE = range(2)

# `Work.words` has a row of scratch, each tree's best leaf in the last box, the last open one and the next, and then
# three runs, each with one row a mover and one more. The rows that `counts` names as BEFORE and AFTER together mask
# every column but those of the chosen lanes.
SCRATCH, BEST, BEST_OPEN, NEXT_BEST, RUNS = range(5)
HELD, REST_HELD, REST_OPEN = range(3)


class Bar(NamedTuple):
    """A point is accepted when the combiner reaches a level. There is one level for all rows, or one for each."""

    combiner: Program
    levels: Floats
    hopeless: Ints  # by level and sum: a coarse sum at or below this fails, whatever the other sums are
    certain: Ints  # a lone coarse sum at or above this passes
    # Sums so close to the bar that the model itself was asked.
    accepted: Floats
    refused: Floats


class Movers(NamedTuple):
    column: Ints
    rate: Floats
    nominal: Bools
    linked: Bools  # read by a derived column or a rule, so that a move within a bin matters
    steady: Bools  # every move along its lanes provably helps
    # Lane l takes its rungs from starts[l] up to starts[l + 1]. Down lanes hold negated values, so all ascend.
    starts: Ints
    values: Floats
    bins: Ints


class Links(NamedTuple):
    """Derived columns and rules, in the order in which they are computed."""

    program: Program
    column: Ints  # -1 for a rule
    follows: Bools  # by link and mover
    required: Bools  # derived columns that the model cannot take as missing


class Rows(NamedTuple):
    points: Floats
    reach: Floats  # by row and mover; negative where it may not move
    floors: Floats  # by row and constraint, as in `features.constraints`
    may_be_missing: Bools
    # Where there are any, an answer's movers must all lie in one of the row's families.
    families: Bools
    family_starts: Ints
    level: Ints  # which of the bar's levels
    time_left: Ints  # nanoseconds


class Wanted(NamedTuple):
    k: int
    max_changes: int
    distinct: bool
    any_will_do: bool
    stop: Ints  # set by the calling thread on Ctrl-C


class Answers(NamedTuple):
    """By row, rank and change. The last rank is a workbench for the candidate."""

    ending: Ints
    found: Ints
    cost: Floats
    size: Ints
    movers: Ints
    values: Floats


class Lanes(NamedTuple):
    """The current row's rungs."""

    first: Ints  # by lane: the rung that is the row itself
    last: Ints
    cost: Floats
    bin: Ints
    mask: Ints  # the row of the masks for that bin
    value: Floats


class Work(NamedTuple):
    counts: Ints
    amounts: Floats
    bins: Ints  # of the row
    order: Ints  # the movers that can move, most promising first
    promise: Floats
    scores: Floats  # by rung: the bound on a single change up to it, or NaN
    chosen: Ints  # lanes
    cursor: Ints
    picks: Ints  # rows of the masks that make up the box
    boxes: Ints  # a stack: near rungs, far rungs, and what is known of the corners
    inner_boxes: Ints  # the same for the test of minimality
    words: Words
    queue: Words
    totals: Ints  # for the rows BEST and BEST_OPEN, by sum: the coarse values of the small trees' leaves
    spans: Floats  # the current box by column: values, as in `intervals`
    bin_spans: Ints  # and bins
    motion: Ints  # by mover: 0 if it is held in the box, 1 if it may move, 2 if it must
    sums: Floats  # as spans
    registers: Floats
    trail: Ints  # nodes still to visit


class Search(NamedTuple):
    trees: Trees
    masks: Masks
    bar: Bar
    movers: Movers
    links: Links
    rows: Rows
    wanted: Wanted
    answers: Answers
    lanes: Lanes
    work: Work
