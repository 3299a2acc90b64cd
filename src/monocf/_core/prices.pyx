"""The Lagrangian bound on a box, by dual decomposition as in max-product linear programming (MPLP).

With an incumbent cost U, a cap of m changes and a threshold T, an answer has, for any multipliers λ, μ >= 0,

    score - T + λ (U - cost) + μ (m - changes) >= 0.

Let each tree pay a price for each value of each variable that it splits on. For any prices, the left side is at most

    λU + μm - T + sum over trees of (the best leaf, less the least prices within it)
                + sum over variables of (the best cell: its gain and all trees' prices, less λ cost and μ if it moves).

If that is negative, the box holds no answer. Poor prices only make the search slower. A sweep improves them one
variable at a time: it finds the best that all trees together can do with each cell, and divides among the trees what
each cell falls short by. `box.pxd` says what cells, runs and segments are.
"""

from libc.math cimport INFINITY, fabs, log

from monocf._core.box cimport Cell, Edge, Factor, Run, Segment, Variable, gap, is_change, is_member
from monocf._core.means cimport is_in_a_mean
from monocf._core.memory cimport reserve
from monocf._core.state cimport Goal, Search

# Of the size of the amounts that the bound adds up. It covers our own rounding, and `Goal.errors` the library's.
cdef double ROUNDING = 1e-11


cdef double weigh_sums(Prices* prices, const Box* box) noexcept nogil:
    """Set the weight of each sum, and give what the weighted score must reach."""
    cdef const Search* search = prices.boxes.search
    cdef const Goal* goal = &search.goal
    cdef int n_sums = search.ensemble.n_sums, total, which, other
    cdef double threshold = 0, group_share, share, least
    for which in range(n_sums):
        prices.weights[which] = 0
    for total in range(goal.n_totals):
        if box.shares[total] == 0:
            continue
        group_share = 0
        for other in range(goal.n_totals):
            group_share += box.shares[other] * (goal.groups[other] == goal.groups[total])
        if is_in_a_mean(goal, total):
            share, least = group_share * box.totals[total].weight, box.totals[total].threshold
        else:
            share, least = box.shares[total], search.row.thresholds[total] - log(box.shares[total] / group_share)
        threshold += share * (least - goal.intercepts[total])
        for which in range(n_sums):
            prices.weights[which] += share * goal.weights[total * n_sums + which]
    return threshold


cdef int apply_prices(Prices* prices, Box* box) except -1 nogil:
    """Work out the scores of the leaves, the terms of the variables and the bound from the prices and multipliers."""
    cdef Search* search = prices.boxes.search
    cdef double threshold = weigh_sums(prices, box), constant
    cdef int at
    prices.beliefs = <double*>reserve(&search.pool, prices.beliefs, box.n_cells, sizeof(double))
    prices.steps = <double*>reserve(&search.pool, prices.steps, box.n_cells, sizeof(double))
    box.bound = box.change_price.value * search.request.max_changes * (1 + ROUNDING)
    box.bound += ROUNDING * fabs(threshold) - threshold
    for at in range(search.ensemble.n_sums):
        constant = box.constants[at] + box.formula_terms[at]
        box.bound += prices.weights[at] * (constant + ROUNDING * fabs(constant) + search.goal.errors[at])
    for at in range(box.n_factors):
        box.bound += _score_leaves(prices, box, &box.factors[at])
    for at in range(prices.boxes.n_variables):
        box.bound += _set_term(prices, box, &box.variables[at])
    return 0


cdef inline double _score_leaves(const Prices* prices, Box* box, const Factor* factor) noexcept nogil:
    cdef Segment* segment
    cdef int leaf, at
    for leaf in range(factor.first_leaf, factor.end_leaf):
        box.scores[leaf] = prices.weights[factor.sum] * box.leaves[leaf]
    for at in range(box.edges[factor.first_edge].first_segment, box.edges[factor.end_edge - 1].end_segment):
        segment = &box.segments[at]
        segment.least_price = 0
        _charge(prices.boxes, box, segment)
    return _highest(box.scores, factor.first_leaf, factor.end_leaf)


cdef inline double _set_term(Prices* prices, Box* box, Variable* variable) noexcept nogil:
    cdef const Run* run
    cdef double last, paid = 0
    cdef int edge = variable.first_edge, at
    for at in range(variable.first_cell, variable.end_cell):
        prices.steps[at] = 0
    while edge >= 0:
        last = 0
        for at in range(box.edges[edge].first_run, box.edges[edge].end_run):
            run = &box.runs[at]
            if run.price < INFINITY:
                prices.steps[run.first_cell] += run.price - last
                last = run.price
        edge = box.edges[edge].next
    variable.term = -INFINITY
    for at in range(variable.first_cell, variable.end_cell):
        paid += prices.steps[at]
        box.cells[at].slack = 0
        if not box.cells[at].dropped:
            variable.term = max(variable.term, _own_value(prices, box, at) + paid)
    return variable.term


cdef bint sweep(Prices* prices, Box* box, double incumbent) noexcept nogil:
    """Improve the prices of every variable once. False as soon as the box is shown to hold no answer."""
    cdef Variable* variable
    cdef int v
    prices.boxes.search.work += box.n_leaves + box.n_segments + box.n_cells
    for v in range(prices.boxes.n_variables):
        if not gap(box, incumbent) >= 0:
            return False
        variable = &box.variables[v]
        if variable.end_cell - variable.first_cell > 1:
            box.bound -= variable.term + _gather(prices, box, variable)
            box.bound += _find_slack(prices, box, variable)
            if not gap(box, incumbent) >= 0:
                return False
            _share_slack(prices, box, variable, gap(box, incumbent))
    return True


cdef Choice best_cells(const Prices* prices, const Box* box, double cost_price) noexcept nogil:
    """Each variable's best cell at a price of cost, in a box without factors."""
    cdef Choice total = Choice(0, 0)
    cdef double highest, value
    cdef int v, at, best
    for v in range(prices.boxes.n_variables):
        highest, best = -INFINITY, box.variables[v].cheapest
        for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
            value = _gain(prices, box, at) - cost_price * box.cells[at].cost
            if value > highest and not box.cells[at].dropped:
                highest, best = value, at
        total = Choice(total.gain + _gain(prices, box, best), total.cost + box.cells[best].cost)
    return total


cdef inline double _own_value(const Prices* prices, const Box* box, int cell) noexcept nogil:
    return _gain(prices, box, cell) - box.cost_price.value * box.cells[cell].cost


cdef inline double _gain(const Prices* prices, const Box* box, int cell) noexcept nogil:
    cdef int n_sums = prices.boxes.search.ensemble.n_sums, which
    cdef double value = -box.change_price.value * is_change(&box.cells[cell])
    for which in range(n_sums):
        value += prices.weights[which] * box.gains[cell * n_sums + which]
    return value


cdef inline double _highest(const double* values, int first, int end) noexcept nogil:
    cdef double highest = values[first]
    cdef int at
    for at in range(first + 1, end):
        highest = max(highest, values[at])
    return highest


cdef inline double _gather(Prices* prices, Box* box, const Variable* variable) noexcept nogil:
    """Set each run's price to its tree's best score there, were this variable free. Give the trees' total best."""
    cdef const Edge* edge
    cdef const Segment* segment
    cdef Run* runs = box.runs
    cdef double trees = 0, tree, best, last
    cdef int next_edge = variable.first_edge, at, run, cell
    for cell in range(variable.first_cell, variable.end_cell):
        prices.steps[cell] = box.cells[cell].jump = 0
    while next_edge >= 0:
        edge = &box.edges[next_edge]
        next_edge, tree, last = edge.next, -INFINITY, 0
        for run in range(edge.first_run, edge.end_run):
            runs[run].price = -INFINITY
        for at in range(edge.first_segment, edge.end_segment):
            segment = &box.segments[at]
            if segment.least_price == INFINITY:
                continue
            best = _highest(box.scores, segment.first_leaf, segment.end_leaf)
            tree, best = max(tree, best), best + segment.least_price
            for run in range(segment.first_run, segment.end_run):
                if is_member(prices.boxes, segment, &box.cells[runs[run].first_cell]):
                    runs[run].price = max(runs[run].price, best)
        trees += tree
        for run in range(edge.first_run, edge.end_run):
            if runs[run].price == -INFINITY:
                for cell in range(runs[run].first_cell, runs[run].end_cell):
                    box.cells[cell].dropped = True
                continue
            cell = runs[run].first_cell
            prices.steps[cell] += runs[run].price - last
            box.cells[cell].jump += fabs(runs[run].price - last)
            last = runs[run].price
    return trees


cdef inline double _find_slack(Prices* prices, Box* box, Variable* variable) noexcept nogil:
    """Give the best that the variable and its trees can do together."""
    cdef double trees = 0
    cdef int at
    variable.term = -INFINITY
    for at in range(variable.first_cell, variable.end_cell):
        trees += prices.steps[at]
        prices.beliefs[at] = -INFINITY if box.cells[at].dropped else _own_value(prices, box, at) + trees
        if prices.beliefs[at] > variable.term:
            variable.term, variable.best = prices.beliefs[at], at
    return variable.term


cdef inline void _share_slack(Prices* prices, Box* box, Variable* variable, double slack_allowed) noexcept nogil:
    """The trees take turns: of n that are left, the next adds 1/n of each run's least remaining slack to its price."""
    cdef double* left = prices.beliefs
    cdef const Edge* edge
    cdef Run* run
    cdef Cell* cell
    cdef double share, least_price, fraction
    cdef int next_edge = variable.first_edge, n_edges = 0, at, c
    for at in range(variable.first_cell, variable.end_cell):
        cell = &box.cells[at]
        cell.slack = variable.term - left[at]
        cell.dropped |= cell.slack > slack_allowed
        left[at] = INFINITY if cell.dropped else cell.slack
    while next_edge >= 0:
        next_edge, n_edges = box.edges[next_edge].next, n_edges + 1

    next_edge = variable.first_edge
    while next_edge >= 0:
        edge = &box.edges[next_edge]
        next_edge, fraction, n_edges, least_price = edge.next, 1.0 / n_edges, n_edges - 1, INFINITY
        for at in range(edge.first_run, edge.end_run):
            run = &box.runs[at]
            if not run.first_cell <= variable.best < run.end_cell:
                share = left[run.first_cell]
                for c in range(run.first_cell + 1, run.end_cell):
                    share = min(share, left[c])
                if share == INFINITY:
                    run.price = INFINITY  # all its cells are dropped
                    continue
                share *= fraction
                for c in range(run.first_cell, run.end_cell):
                    left[c] -= share
                run.price += share
            least_price = min(least_price, run.price)
        # With the least price at 0, the scores of the many leaves that ignore this variable stay as they are.
        for at in range(edge.first_run, edge.end_run):
            box.runs[at].price -= least_price
        variable.term -= least_price
        for at in range(edge.first_segment, edge.end_segment):
            _charge(prices.boxes, box, &box.segments[at])


cdef inline void _charge(const Boxes* boxes, Box* box, Segment* segment) noexcept nogil:
    """Bring the scores of a segment's leaves into line with the prices of its runs."""
    cdef double least = INFINITY, rise
    cdef int at
    for at in range(segment.first_run, segment.end_run):
        if is_member(boxes, segment, &box.cells[box.runs[at].first_cell]):
            least = min(least, box.runs[at].price)
    if least != segment.least_price:
        rise, segment.least_price = least - segment.least_price, least
        for at in range(segment.first_leaf, segment.end_leaf):
            box.scores[at] -= rise
