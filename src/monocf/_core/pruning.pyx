"""What the Lagrangian bound cannot see: points that are not minimal, formulas, and the link function itself."""

from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport INFINITY, fabs

from monocf._core.box cimport Cell, Factor, Variable
from monocf._core.ensemble cimport BinRange, missing_bin
from monocf._core.intervals cimport Interval, run
from monocf._core.memory cimport reserve
from monocf._core.ranges cimport follow_formulas, reaches_level, set_range


cdef int add_nogood(Search* search, Nogoods* nogoods, const int* point) except -1 nogil:
    cdef int end = first_range(nogoods, nogoods.count), f
    cdef bint ordered
    nogoods.ends = <int*>reserve(&search.pool, nogoods.ends, nogoods.count + 1, sizeof(int))
    nogoods.ranges = <Restriction*>reserve(&search.pool, nogoods.ranges, end + search.n_features, sizeof(Restriction))
    for f in range(search.n_features):
        if point[f]:
            ordered = not search.features[f].nominal
            nogoods.ranges[end] = Restriction(
                f, INT_MIN if ordered and point[f] < 0 else point[f], INT_MAX if ordered and point[f] > 0 else point[f]
            )
            end += 1
    nogoods.ends[nogoods.count] = end
    nogoods.count += 1
    return 0


cdef int nogood_at(const Nogoods* nogoods, const int* point) noexcept nogil:
    """A nogood that the point is at or beyond, or -1."""
    cdef int nogood, at
    for nogood in range(nogoods.count):
        for at in range(first_range(nogoods, nogood), nogoods.ends[nogood]):
            if not nogoods.ranges[at].low <= point[nogoods.ranges[at].variable] <= nogoods.ranges[at].high:
                break
        else:
            return nogood
    return -1


cdef bint find_hulls(const Boxes* boxes, const Box* box, Restriction* hulls) noexcept nogil:
    """The lowest and highest position of each feature. False if one has no cell left."""
    cdef int f, first, last
    for f in range(boxes.search.n_features):
        first, last = box.variables[f].first_cell, box.variables[f].end_cell - 1
        while first <= last and box.cells[first].dropped:
            first += 1
        if first > last:
            return False
        while box.cells[last].dropped:
            last -= 1
        hulls[f] = Restriction(f, box.cells[first].low, box.cells[last].high)
    return True


cdef bint prune_by_nogoods(const Nogoods* nogoods, Box* box, const Restriction* hulls) noexcept nogil:
    """Where the box is beyond a nogood in all features but one, that one must stop short. False if nothing is left."""
    cdef Restriction beyond, hull
    cdef int nogood, at, undecided
    for nogood in range(nogoods.count):
        undecided = -1
        for at in range(first_range(nogoods, nogood), nogoods.ends[nogood]):
            beyond, hull = nogoods.ranges[at], hulls[nogoods.ranges[at].variable]
            if not lies_within(hull, beyond):
                if undecided >= 0 or hull.high < beyond.low or hull.low > beyond.high:
                    break
                undecided = at
        else:
            if undecided < 0:
                return False
            _exclude(box, nogoods.ranges[undecided])
    return True


cdef void _exclude(Box* box, Restriction beyond) noexcept nogil:
    cdef Cell* cell
    cdef int at
    for at in range(box.variables[beyond.variable].first_cell, box.variables[beyond.variable].end_cell):
        cell = &box.cells[at]
        if beyond.low <= cell.low and cell.high <= beyond.high:
            cell.dropped = True
        elif cell.low < beyond.low <= cell.high:
            cell.high = beyond.low - 1
        elif cell.low <= beyond.high < cell.high:
            cell.low = beyond.high + 1


cdef bint prune_by_formulas(const Boxes* boxes, Box* box, const Restriction* hulls) noexcept nogil:
    """Drop the cells that break a constraint, or that no cell of a derived column goes with. False if none is left."""
    cdef Search* search = boxes.search
    cdef Cell* cell
    cdef int v, at
    for v in range(search.n_features):
        set_range(search, v, hulls[v].low, hulls[v].high)
    if not search.formulas.count:
        return True
    for v in range(search.n_features):
        if search.features[v].linked and box.variables[v].end_cell - box.variables[v].first_cell > 1:
            for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
                cell = &box.cells[at]
                if not cell.dropped:
                    set_range(search, v, cell.low, cell.high)
                    cell.dropped = not follow_formulas(search) or not _meets_derived_cells(boxes, box, False)
            set_range(search, v, hulls[v].low, hulls[v].high)
    if not follow_formulas(search):
        return False
    for at in range(search.ensemble.n_sums):
        box.formula_terms[at] = search.ranges.terms[at]
    return _meets_derived_cells(boxes, box, True)


cdef bint _meets_derived_cells(const Boxes* boxes, Box* box, bint drop_others) noexcept nogil:
    """Whether each derived column has a cell within its current range."""
    cdef const Search* search = boxes.search
    cdef BinRange bins
    cdef Cell* cell
    cdef int v, at, column
    cdef bint any_inside, inside, is_missing
    for v in range(search.n_features, boxes.n_variables):
        column = search.formulas.targets[v - search.n_features]
        bins, any_inside = search.ranges.bins[column], False
        for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
            cell = &box.cells[at]
            is_missing = cell.bin == missing_bin(&search.ensemble, column)
            inside = bins.missing if is_missing else bins.low <= cell.bin <= bins.high
            any_inside |= inside and not cell.dropped
            cell.dropped |= drop_others and not inside
        if not any_inside:
            return False
    return True


cdef int best_leaves_pass(const Boxes* boxes, const Box* box) except -1 nogil:
    """Whether each tree's best leaf together would be accepted. The box's ranges must be set."""
    cdef Search* search = boxes.search
    cdef Interval* sums = search.sums
    cdef const Factor* factor
    cdef const Variable* variable
    cdef int n_sums = search.ensemble.n_sums, which, at, v
    cdef double best, error
    for which in range(n_sums):
        sums[which] = Interval(0, box.constants[which] + box.formula_terms[which], False)
        for v in range(boxes.n_variables):
            variable, best = &box.variables[v], -INFINITY
            for at in range(variable.first_cell, variable.end_cell):
                if not box.cells[at].dropped:
                    best = max(best, box.gains[at * n_sums + which])
            if best == -INFINITY:
                return False
            sums[which].high += best
    for v in range(box.n_factors):
        factor, best = &box.factors[v], -INFINITY
        for at in range(factor.first_leaf, factor.end_leaf):
            best = max(best, box.leaves[at])
        sums[factor.sum].high += best
    for which in range(n_sums):
        error = search.goal.errors[which] + 1e-13 * fabs(box.constants[which])
        sums[which] = Interval(sums[which].high - error, sums[which].high + error, False)
    cdef Interval result = run(&search.goal.link, 0, sums, search.registers)
    if result.high < search.row.level:
        return False
    # Points that tie just short of the level are told from it only by the library's own arithmetic.
    return result.low >= search.row.level or search.goal.smooth or reaches_level(search, NULL)
