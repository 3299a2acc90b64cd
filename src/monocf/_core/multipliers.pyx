"""Tune the Lagrange multipliers of a box by subgradient steps, between sweeps over its prices.

There is one for the incumbent cost, one for the cap on changes, and a share for each total of the goal, such as each
model's margin where several must accept. Any values give a true bound. The best are those at which the best cells just
use up the incumbent cost and the cap, and leave every total equally far from its threshold.
"""

from libc.math cimport INFINITY, exp, fabs, log

from monocf._core.box cimport Multiplier, gap, is_change, recycle
from monocf._core.greedy cimport margin, score_point, stand_at
from monocf._core.means cimport fit_lines, guess_totals, is_in_a_mean, open_totals
from monocf._core.prices cimport Choice, apply_prices, best_cells, sweep, weigh_sums
from monocf._core.shrink cimport shrink_to_sums

cdef double NO_THRESHOLD = 1e29  # a threshold below minus this rules nothing out
cdef double FIRST_COST_PRICE = 0.6  # times the row's shortfall, over the incumbent cost
cdef double FIRST_CHANGE_PRICE = 0.25  # likewise, over the cap
cdef double FIRST_STEP = 0.2
cdef double LEAST_STEP = 0.03
cdef double MOST_STEP = 0.3
cdef double LEAST_SHARE = 1e-3
cdef int MOST_TRIALS = 12
cdef int CEILING_SWEEPS = 4
cdef double LEAST_WEIGHT = 0.1  # of a member, in scaling its trees' prices up to a weight of 1


cdef void share_equally(const Search* search, Box* box) noexcept nogil:
    """Equal shares for the totals that have a threshold. If none has, the bound still steers the search."""
    cdef int count = 0, at
    open_totals(search, box)
    for at in range(search.goal.n_totals):
        count += search.row.thresholds[at] > -NO_THRESHOLD
    for at in range(search.goal.n_totals):
        box.shares[at] = not count or search.row.thresholds[at] > -NO_THRESHOLD
        box.shares[at] /= count or search.goal.n_totals


cdef int guess_multipliers(Greedy* greedy, Box* box, double incumbent) except -1 nogil:
    """Guess the multipliers from how far the row falls short."""
    cdef const Search* search = greedy.boxes.search
    cdef double shortfall
    cdef int movable = 0, f
    stand_at(greedy, box, False)
    score_point(greedy, box)
    guess_totals(search, box, greedy.sums)
    shortfall = max(fabs(margin(greedy, greedy.sums)), 1e-6)
    if shortfall > NO_THRESHOLD:
        shortfall = 1
    if 0 < incumbent < INFINITY:
        box.cost_price = Multiplier(FIRST_COST_PRICE * shortfall / incumbent, FIRST_STEP)
    for f in range(search.n_features):
        movable += box.variables[f].end_cell - box.variables[f].first_cell > 1
    if movable > search.request.max_changes:
        box.change_price = Multiplier(FIRST_CHANGE_PRICE * shortfall / search.request.max_changes, FIRST_STEP)
    return 0


cdef int improve_bound(Prices* prices, Greedy* greedy, Box* box, double incumbent, int sweeps) except -1 nogil:
    """False if the box is closed."""
    cdef int done
    fit_lines(greedy.boxes.search, box)
    if box.n_factors == 0 and box.cost_price.value:
        _solve_cost_price(prices, box, incumbent)
        if not box.change_price.value and greedy.boxes.search.goal.n_totals == 1:
            sweeps = 1
    apply_prices(prices, box)
    for done in range(sweeps):
        if done and _adjust_multipliers(greedy, box, incumbent):
            apply_prices(prices, box)
        if not sweep(prices, box, incumbent):
            return False
    return True


cdef int lower_ceilings(Prices* prices, Box* box, double incumbent) except -1 nogil:
    """Bound each member of a mean by itself, which narrows its range far more than its trees' best leaves do.

    False if the box is closed. It must have been swept.
    """
    cdef const Search* search = prices.boxes.search
    cdef Box* alone
    cdef int at
    for at in range(search.goal.n_totals):
        if is_in_a_mean(&search.goal, at) and box.totals[at].guess < box.totals[at].high:
            alone = shrink_to_sums(prices.boxes, box, search.goal.weights + at * search.ensemble.n_sums, incumbent)
            if alone == NULL:
                return False
            box.totals[at].high = min(box.totals[at].high, _ceiling(prices, box, alone, at, incumbent))
            recycle(prices.boxes, alone)
    return True


cdef double _ceiling(Prices* prices, const Box* parent, Box* box, int total, double incumbent) except? -1 nogil:
    """With the total's guess for a threshold, no point within the incumbent cost is above that by more than the gap."""
    cdef const Search* search = prices.boxes.search
    cdef double threshold = box.totals[total].guess, least_gap = INFINITY
    cdef double factor = 1 / max(box.totals[total].weight, LEAST_WEIGHT)
    cdef int at
    for at in range(search.ensemble.n_sums):
        box.formula_terms[at] = parent.formula_terms[at]
    for at in range(search.goal.n_totals):
        box.shares[at] = at == total
    for at in range(box.n_runs):
        box.runs[at].price *= factor
    box.totals[total].weight, box.totals[total].threshold = 1, threshold
    if box.n_factors == 0 and box.cost_price.value:
        _solve_cost_price(prices, box, incumbent)
    for at in range(CEILING_SWEEPS):
        if at == 0 or _adjust_prices(search, box, incumbent):
            apply_prices(prices, box)
        if not sweep(prices, box, incumbent):
            return threshold
        least_gap = min(least_gap, gap(box, incumbent))
    return threshold + least_gap


cdef void _solve_cost_price(Prices* prices, Box* box, double incumbent) noexcept nogil:
    """Where no tree joins two variables, the box is a knapsack, and its best price of cost can be found exactly.

    Each choice of cells gives a line below the bound, as a function of that price. The lowest point lies where a
    falling line, of cells that cost too much, meets a rising one. So try where the last two meet, until no line is
    above them.
    """
    cdef Choice dear, cheap, best
    cdef double price
    weigh_sums(prices, box)
    dear, cheap = best_cells(prices, box, 0), best_cells(prices, box, 1e30)
    for _ in range(MOST_TRIALS if dear.cost > incumbent >= cheap.cost else 0):
        price = (dear.gain - cheap.gain) / (dear.cost - cheap.cost)
        if not price > 0:
            break
        box.cost_price.value, best = price, best_cells(prices, box, price)
        if not cheap.cost < best.cost < dear.cost:
            break
        if best.cost > incumbent:
            dear = best
        else:
            cheap = best


cdef int _adjust_multipliers(Greedy* greedy, Box* box, double incumbent) except -1 nogil:
    """Take a subgradient step. False if nothing changed."""
    cdef const Search* search = greedy.boxes.search
    cdef bint has_changed = _adjust_prices(search, box, incumbent)
    if search.goal.n_totals > 1:
        _adjust_shares(greedy, box)
    return has_changed or search.goal.n_totals > 1


cdef bint _adjust_prices(const Search* search, Box* box, double incumbent) noexcept nogil:
    """Raise the price of whatever the best cells use too much of. False if nothing has one."""
    cdef double cost = 0, factor
    cdef int changes = 0, at
    for at in range(search.n_features):
        cost += box.cells[box.variables[at].best].cost
        changes += is_change(&box.cells[box.variables[at].best])
    if box.cost_price.value:
        # The trees' prices mostly pass on the price of cost, so they move with it.
        factor = _step(&box.cost_price, cost > incumbent)
        for at in range(box.n_runs):
            box.runs[at].price *= factor
    if box.change_price.value and changes != search.request.max_changes:
        _step(&box.change_price, changes > search.request.max_changes)
    return box.cost_price.value > 0 or box.change_price.value > 0


cdef inline double _step(Multiplier* multiplier, bint up) noexcept nogil:
    """Steps grow while they keep their direction, and shrink when they turn. Gives the factor."""
    cdef double size = fabs(multiplier.step)
    size = min(1.3 * size, MOST_STEP) if up == (multiplier.step > 0) else max(0.5 * size, LEAST_STEP)
    multiplier.step = size if up else -size
    cdef double factor = 1 + size if up else 1 / (1 + size)
    multiplier.value *= factor
    return factor


cdef int _adjust_shares(Greedy* greedy, Box* box) except -1 nogil:
    """Shift weight to the totals that the best cells leave furthest below their thresholds."""
    cdef const Search* search = greedy.boxes.search
    cdef double* excesses = greedy.excesses
    cdef double mean = 0, total = 0, group_share
    cdef int at, other
    stand_at(greedy, box, True)
    score_point(greedy, box)
    margin(greedy, greedy.sums)
    guess_totals(search, box, greedy.sums)
    fit_lines(search, box)
    for at in range(search.goal.n_totals):
        if box.shares[at]:
            group_share = 0
            for other in range(search.goal.n_totals):
                group_share += box.shares[other] * (search.goal.groups[other] == search.goal.groups[at])
            if not is_in_a_mean(&search.goal, at):
                excesses[at] += log(box.shares[at] / group_share)
            mean += box.shares[at] * excesses[at]
    for at in range(search.goal.n_totals):
        if box.shares[at]:
            box.shares[at] *= exp(min(max(mean - excesses[at], -MOST_STEP), MOST_STEP))
            box.shares[at] = max(box.shares[at], LEAST_SHARE)
            total += box.shares[at]
    for at in range(search.goal.n_totals):
        box.shares[at] /= total
    return 0
