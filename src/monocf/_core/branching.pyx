"""Search a row by depth-first branch and bound, with the Lagrangian bound of `prices`.

A box gets a few passes that improve its prices, and loses the values and leaves that those rule out. If it is still
open, it is split in two. The work grows with the ensemble and not with the number of feature subsets, so changes need
no cap. `box.pxd` defines cells and factors.

For several answers, each accepted point becomes a nogood: it and everything beyond it are left out from then on, since
nothing beyond it is minimal. The same search tests whether the point itself is. Until there are k answers, a budget
stands in for the incumbent cost. It starts just above the cheapest answer's cost, and is raised until k fit.
"""

from libc.math cimport INFINITY, isnan
from libc.string cimport memcpy

from monocf._core.answers cimport offer, rank_of
from monocf._core.box cimport Box, Segment, gap, recycle
from monocf._core.greedy cimport find_point
from monocf._core.means cimport has_loose_lines, narrow_totals
from monocf._core.memory cimport Pool, reserve
from monocf._core.multipliers cimport guess_multipliers, improve_bound, lower_ceilings, share_equally
from monocf._core.pruning cimport (
    add_nogood, best_leaves_pass, find_hulls, nogood_at, prune_by_formulas, prune_by_nogoods,
)
from monocf._core.ranges cimport reaches_level, set_point
from monocf._core.root cimport root_box
from monocf._core.row cimport check_clock
from monocf._core.shrink cimport shrink
from monocf._core.splitting cimport Split, choose_split
from monocf._core.state cimport RUNNING

cdef Restriction EVERYTHING = Restriction(-1, 0, 0)

# These were tuned on the benchmark workloads, where halving or doubling any of them changes the time by under a fifth.
cdef int ROOT_ROUNDS = 2  # the root is swept and shrunk so many times before it is split
cdef int ROOT_SWEEPS = 4
cdef int SWEEPS = 2
cdef int BOXES_BETWEEN_GREEDY_SEARCHES = 16
cdef double SHRINK_BELOW = 0.6  # a box with no more than this share of its cells left is swept again, and not split
cdef double RESTART_BELOW = 0.7  # the prices suit one incumbent cost, so start again once it is down to this share
cdef double FIRST_RATIO = 1.05
cdef double RATIO_GROWTH = 3
cdef double LAST_RATIO = 30


cdef int prepare_branching(BranchAndBound* tree, Search* search) except -1:
    cdef Pool* pool = &search.pool
    cdef int n_variables = search.n_features + search.formulas.n_derived, n_sums = search.ensemble.n_sums, at
    tree.search = tree.boxes.search = search
    tree.walk.boxes = tree.prices.boxes = tree.greedy.boxes = &tree.boxes
    tree.boxes.n_variables = n_variables
    tree.boxes.variable_of = <int*>reserve(pool, NULL, search.ensemble.n_columns, sizeof(int))
    for at in range(search.ensemble.n_columns):
        tree.boxes.variable_of[at] = -1
    for at in range(search.n_features):
        tree.boxes.variable_of[search.features[at].column] = at
    for at in range(search.formulas.n_derived):
        tree.boxes.variable_of[search.formulas.targets[at]] = search.n_features + at
    tree.boxes.lowest_sums = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    tree.boxes.highest_sums = <double*>reserve(pool, NULL, n_sums, sizeof(double))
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
    """Offer every minimal point within the incumbent cost. If time runs out, set `search.lower_bound`."""
    cdef Search* search = tree.search
    cdef double proved = search.lower_bound
    tree.nogoods.count, tree.count, tree.testing = 0, 0, False
    tree.ratio = FIRST_RATIO if search.request.k > 1 else INFINITY
    while True:
        search.lower_bound = INFINITY
        _search_root(tree, proved)
        proved = max(proved, min(search.lower_bound, _incumbent(tree)))
        if search.ending != RUNNING:
            search.lower_bound = proved
            return 0
        if not tree.abandoned:
            if _incumbent(tree) == search.answers.incumbent:
                return 0
            tree.ratio = 1 + RATIO_GROWTH * (tree.ratio - 1) if tree.ratio < LAST_RATIO else INFINITY


cdef inline double _incumbent(const BranchAndBound* tree) noexcept nogil:
    cdef const Search* search = tree.search
    if tree.testing:
        return INFINITY
    if search.answers.count == search.answers.first or tree.ratio == INFINITY:
        return search.answers.incumbent
    return min(search.answers.incumbent, tree.ratio * search.answers.items[search.answers.first].cost)


cdef inline bint _goes_on(const BranchAndBound* tree) noexcept nogil:
    return tree.search.ending == RUNNING and not tree.abandoned


cdef int _search_root(BranchAndBound* tree, double least_cost) except -1 nogil:
    cdef int n_members = tree.boxes.n_members
    cdef Box* box = root_box(&tree.walk, _incumbent(tree), tree.candidate if tree.testing else NULL)
    tree.abandoned = False
    share_equally(tree.search, box)
    box = _replace(tree, box, EVERYTHING)
    if box != NULL and not tree.testing:
        tree.root_budget = _incumbent(tree)
        if find_point(&tree.greedy, box, False):
            _consider(tree)
        if _goes_on(tree) and _incumbent(tree) < tree.root_budget:
            box = _replace(tree, box, EVERYTHING)
        tree.root_budget = _incumbent(tree)
        if box != NULL and _goes_on(tree):
            guess_multipliers(&tree.greedy, box, _incumbent(tree))
    _explore(tree, box, least_cost, ROOT_ROUNDS)
    tree.boxes.n_members = n_members
    return 0


cdef inline Box* _replace(BranchAndBound* tree, Box* box, Restriction only) except? NULL nogil:
    cdef Box* smaller = shrink(&tree.boxes, box, only, _incumbent(tree))
    recycle(&tree.boxes, box)
    return smaller


cdef int _explore(BranchAndBound* tree, Box* box, double least_cost, int root_rounds) except -1 nogil:
    """Search a box, which may be NULL, and recycle it. No answer in it costs less than `least_cost`."""
    cdef Search* search = tree.search
    cdef Split split
    cdef bint has_ceilings = False
    while box != NULL and _goes_on(tree):
        check_clock(search)
        if search.ending != RUNNING:
            break
        search.boxes, tree.count = search.boxes + 1, tree.count + 1
        if not _prune(tree, box):
            break
        if _is_one_point(tree):
            if set_point(search, _only_point(tree)) and reaches_level(search, tree.greedy.point):
                _consider(tree)
            break
        if not improve_bound(&tree.prices, &tree.greedy, box, _incumbent(tree), ROOT_SWEEPS if root_rounds else SWEEPS):
            break
        if box.cost_price.value:
            least_cost = max(least_cost, -box.bound / box.cost_price.value)
        if (root_rounds or tree.count % BOXES_BETWEEN_GREEDY_SEARCHES == 0) and find_point(&tree.greedy, box, True):
            _consider(tree)
        if not tree.testing and _incumbent(tree) < RESTART_BELOW * tree.root_budget:
            tree.abandoned = True
        elif root_rounds > 1 or not _is_worth_splitting(tree, box):
            box, root_rounds, has_ceilings = _replace(tree, box, EVERYTHING), max(root_rounds - 1, 0), False
        elif not has_ceilings and has_loose_lines(search, box, gap(box, _incumbent(tree))):
            if not lower_ceilings(&tree.prices, box, _incumbent(tree)):
                break
            box, has_ceilings = _replace(tree, box, EVERYTHING), True
        else:
            split = choose_split(&tree.greedy, &tree.nogoods, box, tree.hulls, gap(box, _incumbent(tree)))
            _explore(tree, shrink(&tree.boxes, box, split.first, _incumbent(tree)), least_cost, 0)
            box, root_rounds, has_ceilings = _replace(tree, box, split.second), 0, False
    if box != NULL:
        recycle(&tree.boxes, box)
    if not _goes_on(tree) and not tree.testing:
        search.lower_bound = min(search.lower_bound, least_cost)
    return 0


cdef int _prune(BranchAndBound* tree, Box* box) except -1 nogil:
    """False if the box is closed. Otherwise `tree.hulls` hold each variable's range of remaining values."""
    return (
        find_hulls(&tree.boxes, box, tree.hulls)
        and prune_by_nogoods(&tree.nogoods, box, tree.hulls)
        and find_hulls(&tree.boxes, box, tree.hulls)
        and prune_by_formulas(&tree.boxes, box, tree.hulls)
        and best_leaves_pass(&tree.boxes, box)
        and narrow_totals(&tree.boxes, box)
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


cdef bint _is_worth_splitting(BranchAndBound* tree, const Box* box) noexcept nogil:
    """If so, `tree.hulls` are set."""
    cdef int left = 0, at
    for at in range(box.n_cells):
        left += not box.cells[at].dropped
    return left > SHRINK_BELOW * box.n_cells and find_hulls(&tree.boxes, box, tree.hulls) and not _is_one_point(tree)


cdef int _consider(BranchAndBound* tree) except -1 nogil:
    """Deal with the accepted point in `tree.greedy.point`."""
    cdef Search* search = tree.search
    cdef bint was_abandoned = tree.abandoned
    cdef int f
    if nogood_at(&tree.nogoods, tree.greedy.point) >= 0:
        return 0
    memcpy(tree.candidate, tree.greedy.point, search.n_features * sizeof(int))
    if tree.testing:
        tree.abandoned = True
        return 0
    # The cheapest point of all is minimal, so a search for one answer needs no test.
    if search.request.k == 1:
        for f in range(search.n_features):
            # Filling a blank costs the same for any value, so cost alone would not rule out the values beyond this one.
            if tree.candidate[f] and isnan(search.features[f].at[0].value):
                add_nogood(search, &tree.nogoods, tree.candidate)
                break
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
