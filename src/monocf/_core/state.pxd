# What every part of the search works on. `search.arrays` describes the arrays that these structs point into.

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t

from monocf._core.ensemble cimport BinRange, Ensemble
from monocf._core.intervals cimport Interval, Program
from monocf._core.memory cimport Pool

cdef enum Ending:
    RUNNING
    SATISFIED  # any answer would do, and there is one
    OUT_OF_TIME
    OUT_OF_STEPS  # the search by feature subsets has used its allowance


# A value that a feature may take in the current row.
cdef struct Candidate:
    double value
    double cost
    int64_t bin


# A mutable feature. Its candidates are in order of value, with the row's own value at position 0, so that a point is
# one position for each feature. Costs never fall away from position 0. Where the row's value is blank, the candidates
# are all at positive positions, in order of their distance from the row's origin.
cdef struct Feature:
    int column
    bint nominal
    bint linked  # read by a formula, so that a move within a bin matters
    bint smooth  # the score has a smooth term in it, likewise
    bint monotone  # no move away from position 0 lowers any sum
    bint has_missing  # a candidate, or the row's own value, is in the missing bin
    Candidate* at
    double* gains  # by position and sum: what its smooth terms gain over position 0
    int lowest
    int highest


# Every value worth trying in any row: for feature f, list 2f ascends and list 2f + 1 descends with values negated.
cdef struct Grids:
    const int64_t* starts
    const double* values
    const int64_t* bins
    const double* terms  # by value and sum
    const double* rates  # by feature: the cost of a move of 1
    const double* fees  # by feature: the cost of any change
    const double* supply_fees  # by feature: the whole cost of filling a blank


# Formulas on columns: the derived columns in the order in which they are computed, then constraints, then smooth terms.
cdef struct Formulas:
    Program program
    int n_derived
    int n_constraints
    int count
    const int64_t* targets  # a derived column's position, or the sum that a term adds to
    const uint8_t* required  # derived columns that the model cannot take as missing
    const int64_t* source_starts
    const int64_t* sources  # the mutable features that each formula depends on


# The curves that the members of a mean add up, as tables over the cells between shared knots.
cdef struct Curves:
    int count
    int n_knots
    const double* knots
    const double* values  # by curve and cell
    const double* slopes  # by curve: its usual one
    const int64_t* of_total  # a curve, or -1


# A point is accepted when the link function of its sums reaches the row's level. For the Lagrangian bound, that is
# relaxed to thresholds on weighted totals of the sums, as `search.relaxation` explains.
cdef struct Goal:
    Program link
    const double* errors  # by sum: how far the library's own sum may be from the exact one
    bint smooth
    int n_totals
    const double* weights  # by total and sum
    const double* intercepts
    const int64_t* groups
    Curves curves


cdef struct Row:
    int64_t index
    const double* values
    const double* origins  # by feature: the value from which moves are measured
    const double* limits  # by feature: the lowest and the highest new value
    const double* floors  # by constraint
    const uint8_t* may_be_missing
    const double* own_terms  # by feature and sum
    const double* offsets  # by sum: all its smooth terms but those that are formulas
    const double* thresholds  # by total
    double level


cdef struct Request:
    int64_t k
    int max_changes
    bint distinct
    bint any_will_do
    double time_limit
    int64_t work_limit


cdef struct Change:
    int64_t feature
    double value
    double distance


cdef struct Answer:
    int64_t row
    int size
    double cost


# All answers so far, with `max_changes` changes for each. The current row's start at `first`.
cdef struct Answers:
    Answer* items
    Change* changes
    int64_t first
    int64_t count
    double incumbent  # the incumbent cost: that of the k-th answer, so that no dearer point can be one


cdef enum Motion:
    HELD
    MAY_MOVE
    MUST_MOVE


# A box of points as a range for every column.
cdef struct Ranges:
    Interval* values
    BinRange* bins
    Motion* motions  # by feature
    double* terms  # by sum: the most that its formula terms add
    Interval* own_results  # by formula, for the row as it is
    int* own_bins


# Sums so near the level that the model itself was asked, and what it said.
cdef struct Verdicts:
    double* sums
    uint8_t* accepted
    int count


cdef struct Search:
    Ensemble ensemble
    Goal goal
    Grids grids
    Formulas formulas
    Request request
    int n_features
    Feature* features
    Candidate* candidates
    double* gains
    Row row
    Ranges ranges
    Verdicts verdicts
    Answers answers
    Interval* sums  # the link function's variables: the sums, and then the row's inputs
    Interval* registers
    PyObject* predict  # asks the model about one point; NULL to accept whatever is too close to call
    Ending ending
    double lower_bound  # the least cost within the boxes that were left open
    int64_t steps  # bounds from bit masks
    int64_t boxes  # Lagrangian bounds
    int64_t work  # leaves and cells that those visited in this row
    double row_deadline
    double call_deadline
    PyObject* seconds_left  # of the whole call. It raises once the call is cancelled
    double next_poll
    Pool pool
