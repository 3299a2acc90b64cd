"""Search a row by depth-first branch and bound, with the Lagrangian bound of `prices`.

A box gets a few sweeps over its prices, and sheds the cells and leaves that those rule out. If it is still open, it is
split in two. Its cost grows with the forest and not with the number of feature subsets, so it needs no cap on changes.

For several answers, each accepted point becomes a nogood, since nothing beyond it is minimal, and the same search tests
whether the point itself is. The budget then starts just above the cheapest cost, and widens until there are enough.
"""

from libc.math cimport INFINITY, exp, fabs, log
from libc.string cimport memcpy

from monocf._core.answers cimport offer, rank_of
from monocf._core.box cimport Box, Multiplier, gap, is_change, recycle
from monocf._core.greedy cimport find_point, margin, score_moves, stand_at
from monocf._core.memory cimport Pool, reserve
from monocf._core.prices cimport apply_prices, sweep
from monocf._core.pruning cimport (
    add_nogood, best_leaves_pass, find_hulls, nogood_at, prune_by_formulas, prune_by_nogoods,
)
from monocf._core.box cimport Segment
from monocf._core.ranges cimport reaches_level, set_point
from monocf._core.root cimport root_box
from monocf._core.row cimport check_clock
from monocf._core.shrink cimport shrink
from monocf._core.splitting cimport Split, choose_split
from monocf._core.state cimport RUNNING

import os
cdef double env(name, default):
    return float(os.environ.get(name, default))

cdef Restriction EVERYTHING = Restriction(-1, 0, 0)
cdef int ROOT_SWEEPS = <int>env("ROOT_SWEEPS", 4)
cdef int ROOT_ROUNDS = <int>env("ROOT_ROUNDS", 3)
cdef int SWEEPS = <int>env("SWEEPS", 3)
cdef int GREEDY_EVERY = <int>env("GREEDY_EVERY", 8)
cdef double WORTH_SHRINKING = env("WORTH_SHRINKING", 0.6)  # the share of cells that must be left for a box to go on as it is
cdef double RESTART_BELOW = env("RESTART_BELOW", 0.8)  # of the budget that the root was priced for
cdef double FIRST_RATIO = env("FIRST_RATIO", 1.03)
cdef double RATIO_GROWTH = env("RATIO_GROWTH", 3)
cdef double LAST_RATIO = 30
cdef double FIRST_COST_PRICE = env("FIRST_COST_PRICE", 0.6)
cdef double FIRST_CHANGE_PRICE = env("FIRST_CHANGE_PRICE", 0.25)
cdef double FIRST_STEP = env("FIRST_STEP", 0.1)
cdef double LEAST_STEP = env("LEAST_STEP", 0.05)
cdef double MOST_STEP = env("MOST_STEP", 0.3)
cdef double SCALE = env("SCALE", 1)


cdef int prepare_branching(BranchAndBound* tree, Search* search) except -1:
    cdef Pool* pool = &search.pool
    cdef int n_variables = search.n_features + search.formulas.n_derived, n_sums = search.forest.n_sums, at
    tree.search = tree.boxes.search = search
    tree.walk.boxes = tree.prices.boxes = tree.greedy.boxes = &tree.boxes
    tree.boxes.n_variables = n_variables
    tree.boxes.variable_of = <int*>reserve(pool, NULL, search.forest.n_columns, sizeof(int))
    for at in range(search.forest.n_columns):
        tree.boxes.variable_of[at] = -1
    for at in range(search.n_features):
        tree.boxes.variable_of[search.features[at].column] = at
    for at in range(search.formulas.n_derived):
        tree.boxes.variable_of[search.formulas.targets[at]] = search.n_features + at
    tree.walk.current = <Segment*>reserve(pool, NULL, n_variables, sizeof(Segment))
    tree.walk.counts = <int*>reserve(pool, NULL, n_variables, sizeof(int))
    tree.walk.edge_of = <int*>reserve(pool, NULL, n_variables, sizeof(int))
    tree.prices.weights = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    tree.greedy.cells = <int*>reserve(pool, NULL, n_variables, sizeof(int))
    tree.greedy.point = <int*>reserve(pool, NULL, search.n_features, sizeof(int))
    tree.greedy.sums = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    tree.greedy.trial = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    tree.greedy.excesses = <double*>reserve(pool, NULL, search.goal.n_totals, sizeof(double))
    tree.hulls = <Restriction*>reserve(pool, NULL, search.n_features, sizeof(Restriction))
    tree.candidate = <int*>reserve(pool, NULL, search.n_features, sizeof(int))
    return 0


cdef int branch_and_bound(BranchAndBound* tree) except -1 nogil:
    """Offer every minimal point within the budget. If time runs out, set `search.lower_bound`."""
    cdef Search* search = tree.search
    cdef double proved = search.lower_bound
    tree.nogoods.count, tree.testing = 0, False
    tree.ratio = FIRST_RATIO if search.request.k > 1 else INFINITY
    while True:
        search.lower_bound = INFINITY
        _search_root(tree, proved)
        proved = max(proved, min(search.lower_bound, _budget(tree)))
        if search.ending != RUNNING:
            search.lower_bound = proved
            return 0
        if not tree.abandoned:
            if _budget(tree) == search.answers.budget:
                return 0
            tree.ratio = 1 + RATIO_GROWTH * (tree.ratio - 1) if tree.ratio < LAST_RATIO else INFINITY


cdef inline double _budget(const BranchAndBound* tree) noexcept nogil:
    cdef const Search* search = tree.search
    if tree.testing:
        return INFINITY
    if search.answers.count == search.answers.first or tree.ratio == INFINITY:
        return search.answers.budget
    return min(search.answers.budget, tree.ratio * search.answers.items[search.answers.first].cost)


cdef inline bint _goes_on(const BranchAndBound* tree) noexcept nogil:
    return tree.search.ending == RUNNING and not tree.abandoned


cdef int _search_root(BranchAndBound* tree, double least_cost) except -1 nogil:
    cdef int n_members = tree.boxes.n_members
    cdef Box* box = root_box(&tree.walk, _budget(tree), tree.candidate if tree.testing else NULL)
    tree.abandoned = False
    _set_first_shares(tree.search, box)
    box = _replace(tree, box, EVERYTHING)
    if box != NULL and not tree.testing:
        tree.root_budget = _budget(tree)
        if find_point(&tree.greedy, box, False):
            _consider(tree)
        if _budget(tree) < tree.root_budget:
            box = _replace(tree, box, EVERYTHING)
        tree.root_budget = _budget(tree)
        if box != NULL:
            _set_first_prices(tree, box)
    _explore(tree, box, least_cost, ROOT_ROUNDS)
    tree.boxes.n_members = n_members
    return 0


cdef inline Box* _replace(BranchAndBound* tree, Box* box, Restriction only) except? NULL nogil:
    cdef Box* smaller = shrink(&tree.boxes, box, only, _budget(tree))
    recycle(&tree.boxes, box)
    return smaller


cdef int _explore(BranchAndBound* tree, Box* box, double least_cost, int root_rounds) except -1 nogil:
    """Search a box, which may be NULL, and recycle it. No answer in it costs less than `least_cost`."""
    cdef Search* search = tree.search
    cdef Split split
    while box != NULL and _goes_on(tree):
        search.boxes += 1
        if not _prune(tree, box):
            break
        if _is_one_point(tree):
            stand_at(&tree.greedy, box, False)
            if set_point(search, _only_point(tree)) and reaches_level(search, tree.greedy.point):
                _consider(tree)
            break
        if not _improve_prices(tree, box, ROOT_SWEEPS if root_rounds else SWEEPS):
            break
        if box.cost_price.value:
            least_cost = max(least_cost, -box.bound / box.cost_price.value)
        if (root_rounds or search.boxes % GREEDY_EVERY == 0) and find_point(&tree.greedy, box, True):
            _consider(tree)
        if not tree.testing and _budget(tree) < RESTART_BELOW * tree.root_budget:
            tree.abandoned = True
        elif root_rounds > 1 or _share_left(box) < WORTH_SHRINKING or not find_hulls(&tree.boxes, box, tree.hulls) or _is_one_point(tree):
            box, root_rounds = _replace(tree, box, EVERYTHING), max(root_rounds - 1, 0)
        else:
            split, root_rounds = choose_split(&tree.greedy, &tree.nogoods, box, tree.hulls, gap(box, _budget(tree))), 0
            _explore(tree, shrink(&tree.boxes, box, split.first, _budget(tree)), least_cost, 0)
            box = _replace(tree, box, split.second)
        check_clock(search)
    if box != NULL:
        recycle(&tree.boxes, box)
    if not _goes_on(tree) and not tree.testing:
        search.lower_bound = min(search.lower_bound, least_cost)
    return 0


cdef int _prune(BranchAndBound* tree, Box* box) except -1 nogil:
    """False if the box is closed. Otherwise `tree.hulls` are set."""
    return (
        find_hulls(&tree.boxes, box, tree.hulls)
        and prune_by_nogoods(&tree.nogoods, box, tree.hulls)
        and find_hulls(&tree.boxes, box, tree.hulls)
        and prune_by_formulas(&tree.boxes, box, tree.hulls)
        and best_leaves_pass(&tree.boxes, box)
    )


cdef bint _is_one_point(const BranchAndBound* tree) noexcept nogil:
    cdef int f
    for f in range(tree.search.n_features):
        if tree.hulls[f].low < tree.hulls[f].high:
            return False
    return True


cdef const int* _only_point(BranchAndBound* tree) noexcept nogil:
    cdef int f
    for f in range(tree.search.n_features):
        tree.greedy.point[f] = tree.hulls[f].low
    return tree.greedy.point


cdef double _share_left(const Box* box) noexcept nogil:
    cdef int count = 0, at
    for at in range(box.n_cells):
        count += not box.cells[at].dropped
    return <double>count / box.n_cells


cdef int _consider(BranchAndBound* tree) except -1 nogil:
    """Deal with the accepted point in `tree.greedy.point`."""
    cdef Search* search = tree.search
    cdef bint was_abandoned = tree.abandoned
    if nogood_at(&tree.nogoods, tree.greedy.point) >= 0:
        return 0
    memcpy(tree.candidate, tree.greedy.point, search.n_features * sizeof(int))
    if tree.testing:
        tree.abandoned = True
        return 0
    # The cheapest point of all is minimal, so a search for one answer needs no test.
    if search.request.k == 1:
        return offer(search, tree.candidate)
    while True:
        add_nogood(search, &tree.nogoods, tree.candidate)
        if rank_of(search, tree.candidate) < 0:
            break
        tree.testing = True
        _search_root(tree, 0)
        tree.testing = False
        if search.ending != RUNNING:
            break
        if not tree.abandoned:
            offer(search, tree.candidate)
            break
    tree.abandoned = was_abandoned
    return 0


cdef void _set_first_shares(const Search* search, Box* box) noexcept nogil:
    """Equal shares for the totals that have a threshold. If none has, the bound still steers the search."""
    cdef int count = 0, at
    for at in range(search.goal.n_totals):
        count += search.row.thresholds[at] > -1e29
    for at in range(search.goal.n_totals):
        box.shares[at] = <double>(search.row.thresholds[at] > -1e29) / count if count else 1.0 / search.goal.n_totals


cdef int _set_first_prices(BranchAndBound* tree, Box* box) except -1 nogil:
    """Guess the multipliers from how far the row falls short."""
    cdef const Search* search = tree.search
    cdef double budget = _budget(tree), shortfall
    cdef int movable = 0, f
    stand_at(&tree.greedy, box, False)
    score_moves(&tree.greedy, box)
    shortfall = max(fabs(margin(&tree.greedy, tree.greedy.sums)), 1e-6)
    if shortfall > 1e20:
        shortfall = 1
    if 0 < budget < INFINITY:
        box.cost_price = Multiplier(FIRST_COST_PRICE * shortfall / budget, FIRST_STEP)
    for f in range(search.n_features):
        movable += box.variables[f].end_cell - box.variables[f].first_cell > 1
    if movable > search.request.max_changes:
        box.change_price = Multiplier(FIRST_CHANGE_PRICE * shortfall / search.request.max_changes, FIRST_STEP)
    return 0


cdef int _improve_prices(BranchAndBound* tree, Box* box, int sweeps) except -1 nogil:
    """False if the box is closed."""
    cdef double budget = _budget(tree)
    cdef int done
    apply_prices(&tree.prices, box)
    for done in range(sweeps):
        if done and _adjust_multipliers(tree, box, budget):
            apply_prices(&tree.prices, box)
        if not sweep(&tree.prices, box, budget):
            return False
    return True


cdef int _adjust_multipliers(BranchAndBound* tree, Box* box, double budget) except -1 nogil:
    """Take a subgradient step: raise the price of whatever the best cells use too much of. False if nothing changed."""
    cdef const Search* search = tree.search
    cdef double cost = 0, factor
    cdef int changes = 0, at
    for at in range(search.n_features):
        cost += box.cells[box.variables[at].best].cost
        changes += is_change(&box.cells[box.variables[at].best])
    if box.cost_price.value:
        # The trees' prices mostly pass on the price of cost, so they move with it.
        factor = 1 + SCALE * (_step(&box.cost_price, cost > budget) - 1)
        for at in range(box.n_runs):
            box.runs[at].price *= factor
    if box.change_price.value and changes != search.request.max_changes:
        _step(&box.change_price, changes > search.request.max_changes)
    if search.goal.n_totals > 1:
        _adjust_shares(tree, box)
    return box.cost_price.value > 0 or box.change_price.value > 0 or search.goal.n_totals > 1


cdef inline double _step(Multiplier* multiplier, bint up) noexcept nogil:
    """Steps grow while they keep their direction, and shrink when they turn. Gives the factor."""
    cdef double size = fabs(multiplier.step)
    size = min(1.3 * size, MOST_STEP) if up == (multiplier.step > 0) else max(0.5 * size, LEAST_STEP)
    multiplier.step = size if up else -size
    cdef double factor = 1 + size if up else 1 / (1 + size)
    multiplier.value *= factor
    return factor


cdef int _adjust_shares(BranchAndBound* tree, Box* box) except -1 nogil:
    """Shift weight to the totals that the best cells leave furthest below their thresholds."""
    cdef const Search* search = tree.search
    cdef double* excesses = tree.greedy.excesses
    cdef double mean = 0, total = 0, group_share
    cdef int at, other
    stand_at(&tree.greedy, box, True)
    score_moves(&tree.greedy, box)
    margin(&tree.greedy, tree.greedy.sums)
    for at in range(search.goal.n_totals):
        if box.shares[at]:
            group_share = 0
            for other in range(search.goal.n_totals):
                group_share += box.shares[other] * (search.goal.groups[other] == search.goal.groups[at])
            excesses[at] += log(box.shares[at] / group_share)
            mean += box.shares[at] * excesses[at]
    for at in range(search.goal.n_totals):
        if box.shares[at]:
            box.shares[at] = max(box.shares[at] * exp(-min(max(excesses[at] - mean, -0.3), 0.3)), 1e-3)
            total += box.shares[at]
    for at in range(search.goal.n_totals):
        box.shares[at] /= total
    return 0
