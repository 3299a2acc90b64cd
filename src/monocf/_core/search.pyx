"""The engine's entry: search rows for their cheapest minimal accepted points.

There are three methods, and `search.strategy` chooses among them: the search by feature subsets (`subsets`), the exact
surface (`surfaces`), and the Lagrangian branch and bound (`branching`). Either of the first two may give up on a row,
and the next then takes over with the answers found so far.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from monocf._core.branching cimport BranchAndBound, branch_and_bound, prepare_branching
from monocf._core.buffers cimport bools, floats, ints
from monocf._core.ensemble cimport BinRange, as_forest
from monocf._core.intervals cimport Interval, as_program, exactly
from monocf._core.masks cimport forget_level
from monocf._core.memory cimport release, reserve
from monocf._core.proofs cimport log_proof
from monocf._core.ranges cimport hold_row, is_in_doubt
from monocf._core.row cimport check_clock, list_candidates, start_clock
from monocf._core.state cimport (
    OUT_OF_STEPS, OUT_OF_TIME, RUNNING, Answer, Answers, Candidate, Change, Curves, Feature, Formulas, Goal, Grids,
    Motion, PyObject, Request, Row, Search,
)
from monocf._core.subsets cimport Enumeration, enumerate_subsets, prepare_enumeration
from monocf._core.surfaces cimport Surface, prepare_surface, scan_surface


cdef class Searcher:
    """One thread's search of a batch of rows. The arguments are described in `search.arrays`."""

    cdef Search search
    cdef Enumeration enumeration
    cdef Surface surface
    cdef bint has_surface
    cdef BranchAndBound tree
    cdef Row first_row
    cdef int64_t allowance
    cdef int thresholds_stride
    cdef int n_inputs
    cdef const double* levels
    cdef const double* inputs
    cdef const uint8_t* subsets
    cdef const int64_t* subset_starts
    cdef readonly int64_t rows_done
    cdef object arguments  # keeps alive the arrays that the structs point into

    def __init__(self, goal, features, formulas, rows, request, predict, seconds_left):
        cdef Search* search = &self.search
        self.arguments = goal, features, formulas, rows, request, predict, seconds_left
        search.ensemble = as_forest(goal.trees)
        curves = goal.curves
        search.goal = Goal(
            as_program(goal.link), floats(goal.errors), goal.smooth, len(goal.intercepts), floats(goal.weights),
            floats(goal.intercepts), ints(goal.groups),
            Curves(
                len(curves.values), len(curves.knots), floats(curves.knots), floats(curves.values),
                floats(curves.slopes), ints(curves.of_total),
            ),
        )
        search.grids = Grids(
            ints(features.starts), floats(features.values), ints(features.bins), floats(features.terms),
            floats(features.rates), floats(features.fees), floats(features.supply_fees),
        )
        search.formulas = Formulas(
            as_program(formulas.program), formulas.n_derived, formulas.n_constraints, len(formulas.targets),
            ints(formulas.targets), bools(formulas.required), ints(formulas.source_starts), ints(formulas.sources),
        )
        search.request = Request(
            request.k, request.max_changes, request.distinct, request.any_will_do, request.time_limit,
            request.work_limit,
        )
        search.predict = NULL if predict is None else <PyObject*>predict
        search.seconds_left = <PyObject*>seconds_left
        self.first_row = Row(
            0, floats(rows.values), floats(rows.origins), floats(rows.limits), floats(rows.floors),
            bools(rows.may_be_missing), floats(rows.own_terms), floats(rows.offsets), floats(rows.thresholds), 0,
        )
        self.levels, self.thresholds_stride = floats(rows.levels), search.goal.n_totals * (len(rows.thresholds) > 1)
        if rows.subsets is not None:
            self.subsets, self.subset_starts = bools(rows.subsets), ints(rows.subset_starts)
        if rows.inputs is not None:
            self.inputs, self.n_inputs = floats(rows.inputs), rows.inputs.shape[1]
        self._allocate(features)
        methods = request.methods
        self.allowance = 0 if methods.masks is None else methods.allowance
        self.has_surface = methods.surfaces is not None
        if self.allowance:
            prepare_enumeration(&self.enumeration, search, methods, len(features.values))
        if self.has_surface:
            prepare_surface(&self.surface, search, methods)
        prepare_branching(&self.tree, search)

    def __dealloc__(self):
        release(&self.search.pool)

    cdef int _allocate(self, features) except -1:
        cdef Search* search = &self.search
        cdef const int64_t* columns = ints(features.columns)
        cdef const uint8_t* nominal = bools(features.nominal)
        cdef const uint8_t* linked = bools(features.linked)
        cdef const uint8_t* smooth = bools(features.smooth)
        cdef const uint8_t* monotone = bools(features.monotone)
        cdef int n_features = len(features.columns), n_columns = search.ensemble.n_columns
        cdef int n_sums = search.ensemble.n_sums, f
        cdef const int64_t* starts = search.grids.starts
        # Twice the room, since a blank has the values of both directions on one side.
        cdef int64_t own, size = 2 * starts[2 * n_features] + n_features
        search.n_features = n_features
        search.features = <Feature*>reserve(&search.pool, NULL, n_features, sizeof(Feature))
        search.candidates = <Candidate*>reserve(&search.pool, NULL, size, sizeof(Candidate))
        search.gains = <double*>reserve(&search.pool, NULL, size * n_sums * search.goal.smooth, sizeof(double))
        for f in range(n_features):
            own = 2 * starts[2 * f] + f + starts[2 * f + 2] - starts[2 * f + 1]  # after the room for its values below
            search.features[f] = Feature(
                columns[f], nominal[f], linked[f], smooth[f], monotone[f], False, search.candidates + own,
                search.gains + own * n_sums * search.goal.smooth, 0, 0,
            )
        search.ranges.values = <Interval*>reserve(&search.pool, NULL, n_columns, sizeof(Interval))
        search.ranges.bins = <BinRange*>reserve(&search.pool, NULL, n_columns, sizeof(BinRange))
        search.ranges.own_bins = <int*>reserve(&search.pool, NULL, n_columns, sizeof(int))
        search.ranges.motions = <Motion*>reserve(&search.pool, NULL, n_features, sizeof(Motion))
        search.ranges.terms = <double*>reserve(&search.pool, NULL, n_sums, sizeof(double))
        search.ranges.own_results = <Interval*>reserve(&search.pool, NULL, search.formulas.count, sizeof(Interval))
        search.sums = <Interval*>reserve(&search.pool, NULL, n_sums + self.n_inputs, sizeof(Interval))
        search.registers = <Interval*>reserve(
            &search.pool, NULL, search.goal.link.size + search.formulas.program.size, sizeof(Interval)
        )
        return 0

    @property
    def counts(self):
        """Bounds from bit masks, and Lagrangian bounds, so far."""
        return self.search.steps, self.search.boxes

    def run(self, int64_t start, int64_t end):
        """Search some rows. Gives the fields of `search.arrays.Answers`."""
        cdef Search* search = &self.search
        cdef uint8_t[::1] timed_out = np.zeros(end - start, np.uint8)
        cdef double[::1] lower_bounds = np.empty(end - start)
        cdef int64_t row
        search.answers.count = 0
        with nogil:
            for row in range(start, end):
                self._search_row(row)
                timed_out[row - start] = search.ending == OUT_OF_TIME
                lower_bounds[row - start] = self._least_cost()
                self.rows_done += 1
        return *self._export(), timed_out.base.view(bool), lower_bounds.base

    def proof(self, int64_t row, double budget, numbers, first_trees, most_items):
        """As `proofs.log_proof`. A searcher that has logged a proof can no longer `run`."""
        self._load_row(row)
        start_clock(&self.search)
        return log_proof(&self.tree, budget, numbers, first_trees, most_items)

    cdef double _least_cost(self) noexcept nogil:
        """No answer for the row that was just searched costs less."""
        cdef const Answers* answers = &self.search.answers
        cdef double unsearched = self.search.lower_bound if self.search.ending == OUT_OF_TIME else INFINITY
        return min(unsearched, answers.items[answers.first].cost) if answers.count > answers.first else unsearched

    cdef int _search_row(self, int64_t index) except -1 nogil:
        cdef Search* search = &self.search
        cdef int64_t subset
        self._load_row(index)
        search.answers.first, search.answers.incumbent = search.answers.count, INFINITY
        start_clock(search)
        if self.subsets == NULL:
            return self._search_among(NULL)
        for subset in range(self.subset_starts[index], self.subset_starts[index + 1]):
            if search.ending == RUNNING:
                self._search_among(self.subsets + subset * search.n_features)
        search.lower_bound = 0
        return 0

    cdef void _load_row(self, int64_t index) noexcept nogil:
        cdef Search* search = &self.search
        cdef const Row* first = &self.first_row
        cdef int64_t n_features = search.n_features, n_sums = search.ensemble.n_sums * search.goal.smooth
        cdef int64_t n_constraints = search.formulas.n_constraints
        cdef Interval* inputs = search.sums + search.ensemble.n_sums
        cdef bint differs = self.levels[index] != search.row.level
        cdef int at
        for at in range(self.n_inputs):
            differs |= inputs[at].low != self.inputs[index * self.n_inputs + at]
            inputs[at] = exactly(self.inputs[index * self.n_inputs + at])
        if differs:  # verdicts on sums no longer hold
            search.verdicts.count = 0
            forget_level(&self.enumeration.subsets.masks)
        search.row = Row(
            index,
            first.values + index * search.ensemble.n_columns,
            first.origins + index * n_features,
            first.limits + index * n_features * 2,
            first.floors + index * n_constraints,
            first.may_be_missing + index * n_constraints,
            first.own_terms + index * n_features * n_sums,
            first.offsets + index * n_sums,
            first.thresholds + index * self.thresholds_stride,
            self.levels[index],
        )

    cdef int _search_among(self, const uint8_t* allowed) except -1 nogil:
        cdef Search* search = &self.search
        cdef const Feature* feature
        cdef bint masks_apply = self.allowance > 0
        cdef int f
        hold_row(search)
        list_candidates(search, allowed)
        search.lower_bound = INFINITY
        for f in range(search.n_features):
            feature = &search.features[f]
            # A mask covers a range of bins, and the missing bin is in none.
            masks_apply &= not feature.has_missing or feature.lowest == feature.highest
            if feature.highest:
                search.lower_bound = min(search.lower_bound, feature.at[1].cost)
            if feature.lowest:
                search.lower_bound = min(search.lower_bound, (feature.at - 1).cost)
        if masks_apply:
            enumerate_subsets(&self.enumeration, self.allowance)
            if search.ending != OUT_OF_STEPS:
                return 0
            search.ending = RUNNING
        if self.has_surface and not is_in_doubt(search):  # it takes each column that stays to be in one bin
            scan_surface(&self.surface)
            if search.ending != OUT_OF_STEPS:
                return 0
            search.ending = RUNNING
        check_clock(search)
        return branch_and_bound(&self.tree) if search.ending == RUNNING else 0

    cdef tuple _export(self):
        cdef const Search* search = &self.search
        cdef int64_t count = search.answers.count, at
        cdef int width = search.request.max_changes, slot
        cdef int64_t[::1] rows = np.empty(count, np.int64)
        cdef double[::1] costs = np.empty(count)
        cdef int64_t[:, ::1] columns = np.full((count, width), -1, np.int64)
        cdef double[:, ::1] values = np.full((count, width), np.nan)
        cdef Answer answer
        cdef Change change
        with nogil:
            for at in range(count):
                answer = search.answers.items[at]
                rows[at], costs[at] = answer.row, answer.cost
                for slot in range(answer.size):
                    change = search.answers.changes[at * width + slot]
                    columns[at, slot], values[at, slot] = search.features[change.feature].column, change.value
        return rows.base, costs.base, columns.base, values.base
