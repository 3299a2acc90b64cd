"""Choose where to split a box, so that the point which the bound thinks best cannot come up again in both parts."""

from libc.limits cimport INT_MAX, INT_MIN
from libc.math cimport INFINITY, fabs

from monocf._core.box cimport Variable, is_change
from monocf._core.greedy cimport stand_at
from monocf._core.pruning cimport first_range, lies_within, nogood_at
from monocf._core.ranges cimport set_point
from monocf._core.state cimport Feature, Search

# While the cap on changes binds, a cut beside the row's own value weighs this many times the cap's multiplier.
cdef double OWN_VALUE_WEIGHT = 4


# A place to split: before a cell of a variable.
cdef struct Cut:
    int cell
    double score


cdef Split choose_split(Greedy* greedy, const Nogoods* nogoods, const Box* box, const Restriction* hulls,
                        double gap) noexcept nogil:
    """The box must have more than one point, and must have been swept."""
    cdef Search* search = greedy.boxes.search
    cdef Restriction beyond
    cdef Cut cut, best = Cut(-1, -1)
    cdef int at, v, chosen = -1
    stand_at(greedy, box, True)
    cdef int nogood = nogood_at(nogoods, greedy.point)
    for at in range(first_range(nogoods, max(nogood, 0)), first_range(nogoods, nogood + 1)):
        beyond = nogoods.ranges[at]
        if not lies_within(hulls[beyond.variable], beyond):
            if hulls[beyond.variable].low < beyond.low:
                return _split(beyond.variable, beyond.low, True)
            return _split(beyond.variable, beyond.high + 1, False)

    cdef bint formulas_disagree = search.formulas.count and _formulas_disagree(greedy, box)
    for v in range(search.n_features):
        if hulls[v].low < hulls[v].high:
            cut = _contested_cut(search, box, &box.variables[v], gap)
            if formulas_disagree and search.features[v].linked:
                cut.score = 1e100 * (1e-9 + _cost_span(&search.features[v], hulls[v]))
            if cut.score > best.score:
                best, chosen = cut, v
    if best.cell < 0 or (formulas_disagree and search.features[chosen].linked):
        at = (hulls[chosen].low + hulls[chosen].high + 1) >> 1
        if hulls[chosen].low <= 0 <= hulls[chosen].high:
            at = 1 if hulls[chosen].high else 0
        return _split(chosen, at, at > 0)
    return _split(chosen, box.cells[best.cell].low, box.variables[chosen].best < best.cell)


cdef inline Split _split(int feature, int position, bint lower_first) noexcept nogil:
    cdef Restriction lower = Restriction(feature, INT_MIN, position - 1)
    cdef Restriction upper = Restriction(feature, position, INT_MAX)
    return Split(lower, upper) if lower_first else Split(upper, lower)


cdef inline double _cost_span(const Feature* feature, Restriction hull) noexcept nogil:
    if hull.low <= 0 <= hull.high:
        return feature.at[hull.low].cost + feature.at[hull.high].cost
    return fabs(feature.at[hull.high].cost - feature.at[hull.low].cost)


cdef bint _formulas_disagree(Greedy* greedy, const Box* box) noexcept nogil:
    """Whether the best cells break a constraint, or are bounded higher through formulas than they score."""
    cdef Search* search = greedy.boxes.search
    cdef int v, at, bin
    if not set_point(search, greedy.point):
        return True
    for v in range(search.n_features, greedy.boxes.n_variables):
        bin = search.ranges.bins[search.formulas.targets[v - search.n_features]].low
        at = box.variables[v].first_cell
        while at + 1 < box.variables[v].end_cell and box.cells[at].bin < bin:
            at += 1
        if box.cells[at].slack > 0 or box.cells[at].bin > bin:
            return True
    for at in range(search.ensemble.n_sums):
        if search.ranges.terms[at] < box.formula_terms[at]:
            return True
    return False


cdef Cut _contested_cut(const Search* search, const Box* box, const Variable* variable, double gap) noexcept nogil:
    """The cut in the middle of the trees' disagreement, counting only what lies between cells of little slack."""
    cdef double below = _side(search, box, variable, gap, -1, INFINITY).score
    cdef double above = _side(search, box, variable, gap, 1, INFINITY).score
    cdef Cut cut
    if above > 0 and above >= below:
        cut = _side(search, box, variable, gap, 1, (above + below) / 2)
    else:
        cut = _side(search, box, variable, gap, -1, (above + below) / 2)
    return Cut(cut.cell, above + below)


cdef Cut _side(const Search* search, const Box* box, const Variable* variable, double gap, int sign,
               double enough) noexcept nogil:
    """Add up the weights of the cuts on one side of the best cell, from the far end inwards, until there is enough."""
    cdef int n_sums = search.ensemble.n_sums, after, which
    cdef int at = variable.end_cell - 1 if sign > 0 else variable.first_cell
    cdef double least_slack = INFINITY, weight, closeness
    cdef Cut cut = Cut(-1, 0)
    while at != variable.best and cut.score < enough:
        if not box.cells[at].dropped:
            least_slack = min(least_slack, box.cells[at].slack)
        after = at if sign > 0 else at + 1
        if least_slack < INFINITY:
            weight = box.cells[after].jump + 1e-12
            for which in range(n_sums if variable.first_edge < 0 else 0):
                weight += fabs(box.gains[after * n_sums + which] - box.gains[(after - 1) * n_sums + which])
            if is_change(&box.cells[after]) != is_change(&box.cells[after - 1]):
                weight += OWN_VALUE_WEIGHT * box.change_price.value
            closeness = max(1 - least_slack / (gap + 1e-300), 1e-3)
            cut = Cut(after, cut.score + weight * closeness * closeness)
        at -= sign
    return cut
