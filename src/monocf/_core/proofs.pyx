"""Log a proof that a row has no accepted point within a budget, for a checker that does no search.

This is the branch and bound of `branching`, with its boxes, prices and splits. It leaves out each shortcut that a
checker could not follow: a box loses only what costs too much, and is closed only by its best leaves, or by prices that
are written down. docs/certificates.md describes the steps.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport INFINITY, exp2, fabs, floor, log2, rint
from libc.stdint cimport int64_t

from monocf._core.box cimport Box, Cell, Edge, Factor, Multiplier, gap, recycle
from monocf._core.cells cimport Restriction
from monocf._core.ensemble cimport BinRange, missing_bin
from monocf._core.greedy cimport score_moves, stand_at
from monocf._core.intervals cimport exactly, run
from monocf._core.memory cimport reserve
from monocf._core.multipliers cimport guess_multipliers, improve_bound
from monocf._core.prices cimport apply_prices
from monocf._core.pruning cimport find_hulls
from monocf._core.ranges cimport follow_formulas, hold_row, reaches_level, set_range
from monocf._core.root cimport root_box
from monocf._core.row cimport check_clock, list_candidates
from monocf._core.shrink cimport shrink
from monocf._core.splitting cimport Split, choose_split
from monocf._core.state cimport RUNNING, Search

cdef Restriction EVERYTHING = Restriction(-1, 0, 0)
cdef double SCALE = 2.0**40  # the checker counts scores in these parts of 1
cdef int MOST_DEPTH = 900
cdef int ALL_SUMS = -1
cdef int NO_SUM = -2

# These decide only how long a proof is, and how long it takes to make.
cdef int SWEEPS = 2  # in a round
cdef int MOST_ROUNDS = 10
cdef double PROGRESS = 0.85  # rounds go on while each shrinks the gap to this share
cdef double FIRST_UNIT = 0.25  # of prices, as a share of what the bound has to spare


class NoProof(Exception):
    """The message completes "because ..."."""


cdef object log_proof(BranchAndBound* tree, double budget, object numbers, object first_trees, object most_items):
    """The steps, and the cuts that they refer to. The row must be loaded, and the search is of no other use afterwards.

    By sum, `numbers` says what the checker calls it, or is -1, and `first_trees` which tree the checker counts as 0.
    """
    cdef Proof proof = Proof()
    cdef Search* search = tree.search
    proof.tree, proof.search, proof.budget = tree, search, budget
    proof.numbers, proof.first_trees, proof.room, proof.steps, proof.cuts = numbers, first_trees, most_items, [], {}
    proof.prepare()
    hold_row(search)
    list_candidates(search, NULL)
    cdef Box* root = root_box(&tree.walk, budget, NULL)
    root.shares[0] = 1
    proof.explore(root, EVERYTHING, NO_SUM, 0)
    recycle(&tree.boxes, root)
    return proof.steps, list(proof.cuts)


cdef class Proof:
    cdef BranchAndBound* tree
    cdef Search* search
    cdef double budget
    cdef double* weighing  # by sum: the weights of the one total that is priced
    cdef double* highest  # by sum, within the box
    cdef double threshold  # a total up to this is refused
    cdef double intercept  # of that total. It and its group are 0
    cdef int64_t group
    cdef int64_t room  # for more numbers in the steps
    cdef object numbers, first_trees
    cdef list steps
    cdef dict cuts

    def __dealloc__(self):
        PyMem_Free(self.weighing)

    cdef int prepare(self) except -1:
        cdef Search* search = self.search
        self.weighing = <double*>PyMem_Malloc(2 * search.ensemble.n_sums * sizeof(double))
        if self.weighing == NULL:
            raise MemoryError
        self.highest = self.weighing + search.ensemble.n_sums
        search.goal.n_totals, search.goal.weights, search.goal.curves.count = 1, self.weighing, 0
        search.goal.intercepts, search.goal.groups = &self.intercept, &self.group
        search.goal.curves.count, search.row.thresholds = 0, &self.threshold
        self.tree.boxes.keeps_dominated, self.tree.boxes.n_members, self.tree.nogoods.count = True, 0, 0
        return 0

    cdef int explore(self, Box* parent, Restriction only, int priced, int depth) except -1:
        """Log the steps for a part of a box. The box's prices are for the sum `priced`."""
        cdef BranchAndBound* tree = self.tree
        cdef Split split
        cdef double leeway
        cdef int position
        check_clock(self.search)
        self.room -= 2
        if self.search.ending != RUNNING:
            raise NoProof("the time limit passed. Raise time_limit, or allow fewer changes")
        if self.room < 0 or depth > MOST_DEPTH:
            raise NoProof("its proof would be too long for a certificate. Allow fewer changes")
        cdef Box* box = self.open_part(parent, only)
        if box == NULL:
            self.steps.append("score")
            return 0
        try:
            if self.is_one_point():
                raise NoProof("a cheaper change is so near the threshold that rounding decides")
            priced = self.aim(box, priced)
            if self.sweep(box, priced):
                return 0
            leeway = gap(box, self.budget) if priced >= 0 and gap(box, self.budget) > 0 else INFINITY
            split = choose_split(&tree.greedy, &tree.nogoods, box, tree.hulls, leeway)
            position = max(split.first.low, split.second.low)
            self.steps.append(self.cut_before(split.first.variable, position))
            self.explore(box, Restriction(split.first.variable, INT_MIN, position - 1), priced, depth + 1)
            self.explore(box, Restriction(split.first.variable, position, INT_MAX), priced, depth + 1)
        finally:
            recycle(&tree.boxes, box)
        return 0

    cdef Box* open_part(self, Box* parent, Restriction only) except? NULL:
        """The part as a box, with its hulls and highest sums set. NULL if it is closed without prices."""
        cdef Box* smaller
        parent.bound = INFINITY  # so that no leaf is dropped for its prices
        cdef Box* box = shrink(&self.tree.boxes, parent, only, self.budget)
        while box != NULL and self.follow(box):
            if not any_dropped(box):
                if self.may_accept(box):
                    return box
                break
            smaller = shrink(&self.tree.boxes, box, EVERYTHING, self.budget)
            recycle(&self.tree.boxes, box)
            box = smaller
        if box != NULL:
            recycle(&self.tree.boxes, box)
        return NULL

    cdef bint follow(self, Box* box) noexcept:
        """Run the formulas over the box, and drop the cells that derived columns cannot reach. False if it is empty."""
        cdef Search* search = self.search
        cdef BinRange bins
        cdef Cell* cell
        cdef int v, at, column
        if not find_hulls(&self.tree.boxes, box, self.tree.hulls):
            return False
        for v in range(search.n_features):
            set_range(search, v, self.tree.hulls[v].low, self.tree.hulls[v].high)
        if not follow_formulas(search):
            return False
        for at in range(search.ensemble.n_sums):
            box.formula_terms[at] = search.ranges.terms[at]
        for v in range(search.n_features, self.tree.boxes.n_variables):
            column = search.formulas.targets[v - search.n_features]
            bins = search.ranges.bins[column]
            for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
                cell = &box.cells[at]
                if cell.bin == missing_bin(&search.ensemble, column):
                    cell.dropped |= not bins.missing
                else:
                    cell.dropped |= not bins.low <= cell.bin <= bins.high
        return True

    cdef int may_accept(self, const Box* box) except -1:
        """By each tree's best leaf, and each variable's best cell."""
        cdef Search* search = self.search
        cdef int n_sums = search.ensemble.n_sums, which, v, at
        cdef double best
        for which in range(n_sums):
            best = box.constants[which] + box.formula_terms[which]
            self.highest[which] = best + 1e-11 * fabs(best) + search.goal.errors[which]
            for v in range(self.tree.boxes.n_variables):
                best = -INFINITY
                for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
                    best = max(best, box.gains[at * n_sums + which])
                self.highest[which] += best
        for v in range(box.n_factors):
            best = -INFINITY
            for at in range(box.factors[v].first_leaf, box.factors[v].end_leaf):
                best = max(best, box.leaves[at])
            self.highest[box.factors[v].sum] += best
        if not self.passes(NO_SUM, 0):
            return False
        # Only the library's own arithmetic tells sums that tie just short of the level from it.
        return search.goal.smooth or reaches_level(search, NULL)

    cdef bint passes(self, int lowered, double share) noexcept:
        """Whether the highest sums may be accepted, once some are lowered by a share of the way to `greedy.sums`."""
        cdef Search* search = self.search
        cdef int which
        for which in range(search.ensemble.n_sums):
            search.sums[which] = exactly(self.level(which, share if lowered in (which, ALL_SUMS) else 0))
        return run(&search.goal.link, 0, search.sums, search.registers).high >= search.row.level

    cdef inline double level(self, int which, double share) noexcept:
        if not share:
            return self.highest[which]
        return self.highest[which] - share * (self.highest[which] - self.tree.greedy.sums[which])

    cdef int aim(self, Box* box, int before) except -3:
        """Choose a sum that leaves the box's cheapest point refused by itself, and find its threshold.

        Without one, prices on all sums together prove nothing, and yet show where to split.
        """
        cdef Search* search = self.search
        cdef int n_sums = search.ensemble.n_sums, priced = ALL_SUMS, which
        cdef double passing = 0, failing = 1
        stand_at(&self.tree.greedy, box, False)
        score_moves(&self.tree.greedy, box)
        for which in range(n_sums):
            if (priced < 0 or which == before) and self.numbers[which] >= 0 and not self.passes(which, 1):
                priced = which
        for _ in range(30):
            if self.passes(priced, (passing + failing) / 2):
                passing = (passing + failing) / 2
            else:
                failing = (passing + failing) / 2
        self.threshold = 0
        for which in range(n_sums):
            self.weighing[which] = priced in (which, ALL_SUMS)
            self.threshold += self.weighing[which] * self.level(which, failing)
        if priced != before:
            for which in range(box.n_runs):
                box.runs[which].price = 0
            box.cost_price = box.change_price = Multiplier(0, 0)
            guess_multipliers(&self.tree.greedy, box, self.budget)
        return priced

    cdef int sweep(self, Box* box, int priced) except -1:
        """Improve the prices, and log them if they close the box."""
        # A sweep drops the cells that fall short of the threshold. Under one that is far lower, it drops none.
        cdef double threshold = self.threshold, far = 1 + fabs(threshold), last = INFINITY
        cdef int at
        for at in range(self.search.ensemble.n_sums):
            far += fabs(self.highest[at]) + fabs(self.tree.greedy.sums[at])
        far *= 1e4
        for _ in range(MOST_ROUNDS if priced >= 0 else 1):
            self.threshold = threshold - far
            improve_bound(&self.tree.prices, &self.tree.greedy, box, self.budget, SWEEPS)
            self.threshold, box.bound = threshold, box.bound - far
            for at in range(box.n_cells):
                box.cells[at].dropped = False
            for at in range(box.n_runs):
                if box.runs[at].price == INFINITY:  # no leaf is left for its cells
                    box.runs[at].price = 0
            if priced >= 0 and gap(box, self.budget) < 0:
                return self.log_prices(box, priced)
            if gap(box, self.budget) > PROGRESS * last:
                break
            last = gap(box, self.budget)
        return False

    cdef int log_prices(self, Box* box, int priced) except -1:
        """Round the prices to the largest unit at which they still close the box. False if there is none."""
        cdef Search* search = self.search
        cdef double* exact = <double*>reserve(&search.pool, self.tree.greedy.run_values, box.n_runs, sizeof(double))
        cdef const Factor* factor
        cdef int at, part
        self.tree.greedy.run_values = exact
        for at in range(box.n_factors):  # the trees of other sums have prices too, but the checker bounds one sum
            factor = &box.factors[at]
            if factor.sum != priced:
                for part in range(box.edges[factor.first_edge].first_run, box.edges[factor.end_edge - 1].end_run):
                    box.runs[part].price = 0
        apply_prices(&self.tree.prices, box)
        if not gap(box, self.budget) < 0:
            return False
        cdef double unit = exp2(floor(log2(-gap(box, self.budget) * FIRST_UNIT * SCALE))) / SCALE
        for at in range(box.n_runs):
            exact[at] = box.runs[at].price
        while unit * SCALE >= 1:
            for at in range(box.n_runs):
                box.runs[at].price = rint(exact[at] / unit) * unit
            apply_prices(&self.tree.prices, box)
            if gap(box, self.budget) < 0:
                break
            unit /= 2
        else:
            return False
        cdef list trees = []
        for at in range(box.n_factors):
            if box.factors[at].sum == priced and (rises := self.rises(box, &box.factors[at], unit)):
                trees.append([box.factors[at].tree - self.first_trees[priced], *rises])
                self.room -= len(rises) + 2
        self.steps.append({
            "sum": self.numbers[priced],
            "unit": int(unit * SCALE),
            "cost": int(rint(box.cost_price.value * self.budget * SCALE)) if box.cost_price.value else 0,
            "change": int(rint(box.change_price.value * SCALE)),
            "trees": trees,
        })
        return True

    cdef list rises(self, const Box* box, const Factor* factor, double unit):
        """A tree's prices: each cut at which one changes, and by how many units."""
        cdef const Edge* edge
        cdef const Cell* cell
        cdef list rises = []
        cdef int at, part
        cdef int64_t rise
        for at in range(factor.first_edge, factor.end_edge):
            edge = &box.edges[at]
            for part in range(edge.first_run + 1, edge.end_run):
                rise = <int64_t>rint((box.runs[part].price - box.runs[part - 1].price) / unit)
                if rise:
                    cell = &box.cells[box.runs[part].first_cell]
                    is_feature = edge.variable < self.search.n_features
                    rises.append(self.cut_before(edge.variable, cell.low if is_feature else cell.bin))
                    rises.append(rise)
        return rises

    cdef object cut_before(self, int variable, int place):
        """The number of the cut below a feature's position, or below a derived column's bin.

        A feature's cut is named by the value beside it that is further from the row's own. The allowed values that the
        search leaves out then stay with the nearer one, which stands for them.
        """
        cdef const Search* search = self.search
        cdef int column
        if variable < search.n_features:
            value = search.features[variable].at[place if place > 0 else place - 1].value
        else:
            column = search.formulas.targets[variable - search.n_features]
            value = None
            if place < missing_bin(&search.ensemble, column):
                value = search.ensemble.edges[search.ensemble.edge_starts[column] + place - 1]
        return self.cuts.setdefault((variable, value), len(self.cuts))

    cdef bint is_one_point(self) noexcept:
        cdef int f
        for f in range(self.search.n_features):
            if self.tree.hulls[f].low < self.tree.hulls[f].high:
                return False
        return True


cdef bint any_dropped(const Box* box) noexcept:
    cdef int at
    for at in range(box.n_cells):
        if box.cells[at].dropped:
            return True
    return False
