"""The Lagrangian bound for a mean of probabilities, or any sum of rising curves that each read one total.

Within a box each total lies in a range. A straight line above each curve on that range turns "the curves add up to the
threshold" into a condition on one weighted total, which is what `prices` needs. Any such lines give a true bound. The
best touch the curves' concave envelopes about where the box's best point meets the threshold.

A probability's curve is S-shaped, so a line above all of it is far too high in the middle. Where that may be all that
keeps a box open, `multipliers.lower_ceilings` narrows the ranges from above. That narrows them from below too, since
the other members can then make up for less.
"""

from libc.math cimport INFINITY, NAN, fabs, isnan, nextafter
from libc.stdint cimport int64_t
from libc.string cimport memcpy

from monocf._core.box cimport Cell, Factor, Total, Variable
from monocf._core.ensemble cimport first_above
from monocf._core.state cimport Curves

cdef enum:
    MOST_MEMBERS = 16  # this and the next are as in `search.means`
    KNOT_BITS = 9
    SAMPLES = 48  # cells of a curve from which its envelope is made

cdef double FAR = 1e100  # where the curves' tables end
cdef double ROUNDING = 1e-12
cdef double DAMPING = 0.5  # of a change in a total's guess
cdef double LEAST_LOOSENESS = 0.05  # that is worth any work. The tables' own steps come to a fifth of this


# The corners of a curve's concave envelope on a total's range.
cdef struct Envelope:
    int count
    int cells[SAMPLES + 1]
    double x[SAMPLES + 1]
    double y[SAMPLES + 1]


cdef inline const double* _curve(const Goal* goal, int total) noexcept nogil:
    return goal.curves.values + goal.curves.of_total[total] * goal.curves.n_knots


cdef inline int _cell(const Curves* curves, double value) noexcept nogil:
    """The last that starts at or below the value. The bits of 1 + |value| tell about which: see `search.means`."""
    cdef double size = 1 + fabs(value) if fabs(value) < FAR else FAR
    cdef int64_t bits = 0
    memcpy(&bits, &size, sizeof(double))
    cdef int middle = curves.n_knots // 2, steps = min((bits >> (52 - KNOT_BITS)) - (1023 << KNOT_BITS), middle - 1)
    cdef int cell = middle + steps if value >= 0 else middle - steps - 1
    while cell > 0 and curves.knots[cell] > value:
        cell -= 1
    while cell + 1 < curves.n_knots and curves.knots[cell + 1] <= value:
        cell += 1
    return cell


cdef inline int _last_cell(const Curves* curves, const Total* total) noexcept nogil:
    """Cells are closed at both ends, so a range that ends on a knot has no need of the cell that starts there."""
    return _cell(curves, max(nextafter(total.high, -INFINITY), total.low))


cdef inline double _total(const Search* search, int total, const double* sums) noexcept nogil:
    cdef int n_sums = search.ensemble.n_sums, which
    cdef double value = search.goal.intercepts[total]
    for which in range(n_sums):
        value += search.goal.weights[total * n_sums + which] * sums[which]
    return value


cdef void open_totals(const Search* search, Box* box) noexcept nogil:
    cdef int at
    for at in range(search.goal.n_totals if search.goal.curves.count else 0):
        box.totals[at] = Total(-FAR, FAR, NAN, 0, -FAR, 0)


cdef bint narrow_totals(const Boxes* boxes, Box* box) noexcept nogil:
    """To what the box's leaves can add up to, and to what each member needs if all others do their best.

    False if no point is left.
    """
    cdef const Search* search = boxes.search
    cdef const Goal* goal = &search.goal
    cdef int first = 0, at
    if not goal.curves.count:
        return True
    for at in range(search.ensemble.n_sums):
        _find_range(boxes, box, at)
    while first < goal.n_totals:
        if is_in_a_mean(goal, first) and not _narrow_mean(boxes, box, first, end_of_group(goal, first)):
            return False
        first = end_of_group(goal, first)
    return True


cdef void _find_range(const Boxes* boxes, const Box* box, int which) noexcept nogil:
    cdef const Search* search = boxes.search
    cdef const Factor* factor
    cdef const Variable* variable
    cdef int n_sums = search.ensemble.n_sums, at, v
    cdef double error = search.goal.errors[which] + ROUNDING * fabs(box.constants[which]), least, most
    cdef double low = box.constants[which] - error, high = box.constants[which] + box.formula_terms[which] + error
    for v in range(boxes.n_variables):
        variable, least, most = &box.variables[v], INFINITY, -INFINITY
        for at in range(variable.first_cell, variable.end_cell):
            if not box.cells[at].dropped:
                least = min(least, box.folded[at * n_sums + which] + _least_gain(search, v, &box.cells[at], which))
                most = max(most, box.gains[at * n_sums + which])
        low, high = low + least, high + most
    for v in range(box.n_factors):
        factor, least, most = &box.factors[v], INFINITY, -INFINITY
        if factor.sum == which:
            for at in range(factor.first_leaf, factor.end_leaf):
                least, most = min(least, box.leaves[at]), max(most, box.leaves[at])
            low, high = low + least, high + most
    for at in range(search.formulas.n_derived + search.formulas.n_constraints, search.formulas.count):
        if search.formulas.targets[at] == which:
            low = -FAR  # only the most that formula terms add is known
    boxes.lowest_sums[which], boxes.highest_sums[which] = low, high


cdef inline double _least_gain(const Search* search, int v, const Cell* cell, int which) noexcept nogil:
    cdef double least = INFINITY
    cdef int position
    if v >= search.n_features or not search.features[v].smooth:
        return 0
    for position in range(cell.low, cell.high + 1):
        least = min(least, search.features[v].gains[position * search.ensemble.n_sums + which])
    return least


cdef bint _narrow_mean(const Boxes* boxes, Box* box, int first, int end) noexcept nogil:
    cdef const Search* search = boxes.search
    cdef const Curves* curves = &search.goal.curves
    cdef double tops[MOST_MEMBERS]
    cdef Total* total
    cdef double needed
    cdef int at, other, cell
    for at in range(first, end):
        total = &box.totals[at]
        total.low = max(total.low, _total(search, at, boxes.lowest_sums))
        total.high = min(total.high, _total(search, at, boxes.highest_sums))
        tops[at - first] = _curve(&search.goal, at)[_last_cell(curves, total)]
    for at in range(first, end):
        total, needed = &box.totals[at], search.row.thresholds[at]
        for other in range(first, end):
            needed -= tops[other - first] if other != at else 0
        cell = first_above(_curve(&search.goal, at), curves.n_knots, nextafter(needed, -INFINITY))
        if cell == curves.n_knots:
            return False
        total.low = max(total.low, curves.knots[cell])
        if total.low > total.high:
            return False
    return True


cdef void guess_totals(const Search* search, Box* box, const double* sums) noexcept nogil:
    """Move each guess towards the sums of the box's best point."""
    cdef Total* total
    cdef double value
    cdef int at
    for at in range(search.goal.n_totals if search.goal.curves.count else 0):
        total, value = &box.totals[at], _total(search, at, sums)
        total.guess = value if isnan(total.guess) else value + DAMPING * (total.guess - value)


cdef void fit_lines(const Search* search, Box* box) noexcept nogil:
    """Set the weight and the threshold of each member of a mean. The totals must have been narrowed."""
    cdef int first = 0
    while search.goal.curves.count and first < search.goal.n_totals:
        if is_in_a_mean(&search.goal, first):
            _fit_mean(search, box.totals + first, first, end_of_group(&search.goal, first) - first)
        first = end_of_group(&search.goal, first)


cdef void _fit_mean(const Search* search, Total* totals, int first, int count) noexcept nogil:
    cdef const Curves* curves = &search.goal.curves
    cdef Envelope envelopes[MOST_MEMBERS]
    cdef int cells[MOST_MEMBERS]
    cdef double threshold = search.row.thresholds[first], slopes = 0, height, guess
    cdef const double* curve
    cdef int shift = -curves.n_knots, step = curves.n_knots, at
    for at in range(count):
        _envelop(curves, _curve(&search.goal, first + at), &totals[at], &envelopes[at])
        guess = totals[at].guess
        cells[at] = _cell(curves, (totals[at].low + totals[at].high) / 2 if isnan(guess) else guess)
    # Shift all guesses alike, as far as the envelopes still fall short of the threshold.
    while step:
        height = 0
        for at in range(count):
            height += _height(curves, &envelopes[at], cells[at] + shift + step)
        shift, step = shift + step * (height < threshold), step // 2
    for at in range(count):
        curve = _curve(&search.goal, first + at)
        threshold -= _fit_line(curves, curve, &totals[at], &envelopes[at], cells[at] + shift)
        totals[at].looseness = _looseness(curves, curve, &envelopes[at], cells[at] + shift)
        slopes += totals[at].weight
    threshold -= ROUNDING * fabs(search.row.thresholds[first])
    for at in range(count):
        if slopes > 0:
            totals[at].weight, totals[at].looseness = totals[at].weight / slopes, totals[at].looseness / slopes
            totals[at].threshold = min(max(threshold / slopes, -FAR), FAR)
        else:
            totals[at].weight, totals[at].looseness, totals[at].threshold = 1.0 / count, 0, -FAR


cdef void _envelop(const Curves* curves, const double* curve, const Total* total, Envelope* hull) noexcept nogil:
    cdef int first = _cell(curves, total.low), span = _last_cell(curves, total) - first, n = 0, sample, cell
    cdef int n_samples = min(span, SAMPLES)
    cdef double x, y
    for sample in range(n_samples + 1):
        cell = first + sample * span // max(n_samples, 1)
        x, y = max(curves.knots[cell], total.low), curve[cell]
        while n > 1 and (hull.y[n - 1] - hull.y[n - 2]) * (x - hull.x[n - 1]) <= (
            (y - hull.y[n - 1]) * (hull.x[n - 1] - hull.x[n - 2])
        ):
            n -= 1
        hull.cells[n], hull.x[n], hull.y[n] = cell, x, y
        n += 1
    hull.count = n


cdef inline int _corner_before(const Envelope* hull, int cell) noexcept nogil:
    cdef int at = 0
    while at + 1 < hull.count and hull.cells[at + 1] <= cell:
        at += 1
    return at


cdef inline double _slope(const Envelope* hull, int at) noexcept nogil:
    """After a corner. Beyond its range a total is of no use, so the last has none."""
    return (hull.y[at + 1] - hull.y[at]) / (hull.x[at + 1] - hull.x[at]) if at + 1 < hull.count else 0


cdef inline double _height(const Curves* curves, const Envelope* hull, int cell) noexcept nogil:
    cdef int at = _corner_before(hull, cell)
    if cell <= hull.cells[at] or at + 1 == hull.count:
        return hull.y[at]
    return hull.y[at] + _slope(hull, at) * (curves.knots[cell] - hull.x[at])


cdef double _fit_line(const Curves* curves, const double* curve, Total* total, const Envelope* hull,
                      int cell) noexcept nogil:
    """Take the envelope's slope at a cell for the weight, and give the height at 0 that clears the whole curve."""
    cdef double slope = _slope(hull, _corner_before(hull, cell)), height = hull.y[0] - slope * total.low
    cdef int at
    for at in range(hull.cells[0] + 1, hull.cells[hull.count - 1] + 1):
        height = max(height, curve[at] - slope * curves.knots[at])
    total.weight = slope
    return height + ROUNDING * fabs(height)


cdef inline double _looseness(const Curves* curves, const double* curve, const Envelope* hull, int cell) noexcept nogil:
    cell = min(max(cell, hull.cells[0]), hull.cells[hull.count - 1])
    return _height(curves, hull, cell) - curve[cell]


cdef bint has_loose_lines(const Search* search, const Box* box, double gap) noexcept nogil:
    """Whether closer lines might close the box."""
    cdef double looseness = 0
    cdef int at
    for at in range(search.goal.n_totals if search.goal.curves.count else 0):
        looseness += box.totals[at].looseness
    return looseness > max(gap, LEAST_LOOSENESS)


cdef bint means_may_pass(const Search* search, const double* sums) noexcept nogil:
    """False only if some mean falls short at these sums and all lower ones. This is far quicker than the link."""
    cdef const Goal* goal = &search.goal
    cdef double height = 0
    cdef int at
    for at in range(goal.n_totals):
        if is_in_a_mean(goal, at):
            height += _curve(goal, at)[_cell(&goal.curves, _total(search, at, sums))]
            if at + 1 == goal.n_totals or goal.groups[at + 1] != goal.groups[at]:
                if height < search.row.thresholds[at]:
                    return False
                height = 0
    return True


cdef double mean_excess(const Search* search, int first, const double* sums) noexcept nogil:
    """About how far the members of a mean are above its threshold, in the units of their totals."""
    cdef const Curves* curves = &search.goal.curves
    cdef const double* curve
    cdef double excess = -search.row.thresholds[first], slopes = 1e-300, value
    cdef int at, cell
    for at in range(first, end_of_group(&search.goal, first)):
        curve, value = _curve(&search.goal, at), _total(search, at, sums)
        cell = min(max(_cell(curves, value), 1), curves.n_knots - 2)
        # A cell holds the curve's height at its end.
        excess += curve[cell] - (curve[cell] - curve[cell - 1]) * (
            (curves.knots[cell + 1] - value) / (curves.knots[cell + 1] - curves.knots[cell])
        )
        slopes += curves.slopes[curves.of_total[at]]
    return excess / slopes
