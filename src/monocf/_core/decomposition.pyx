"""The trees' score around a row as a sum of terms in one, two and three axes: the anchored decomposition (cut-HDMR).

At a split that a move can cross, a tree is

    own child + [the move crosses] * (far child - own child)

Expanding both children likewise leaves terms of the form "so much, wherever each of these axes has gone at least this
far". Those in more axes than the cap allows, or whose corner costs too much, are 0 at every point that matters, so the
rest add up to the exact score. Each tree is first cut down to the splits that the row can cross, since the expansion
passes most of them several times.
"""

from libc.float cimport DBL_MAX
from libc.math cimport copysign
from libc.stdint cimport uint32_t
from libc.string cimport memset

from monocf._core.axes cimport Axis, count_within
from monocf._core.ensemble cimport LEAF, Ensemble, goes_left, missing_bin
from monocf._core.memory cimport Pool, reserve
from monocf._core.row cimport check_clock
from monocf._core.state cimport OUT_OF_STEPS, RUNNING, Search

cdef extern from "native.h":
    void prefetch(const void* start, size_t size) nogil

cdef int SMALL_TREE = 256  # nodes, on average
cdef int MOST_TERMS = 2 ** 22  # 100 MB
cdef int TREES_BETWEEN_CHECKS = 32
cdef int LOOKS_FOR_THE_SAME_CORNER = 4
# Terms a little past the budget are kept, so that no rounding of costs can leave a point without one of its own.
cdef double BEYOND_BUDGET = 1 + 1e-9


cdef int prepare_decomposition(Decomposition* parts, Axes* axes) except -1:
    cdef const Ensemble* ensemble = &axes.search.ensemble
    cdef Pool* pool = &axes.search.pool
    cdef int64_t n_trees = ensemble.sum_starts[ensemble.n_sums], tree
    cdef int f, column
    parts.axes = axes
    parts.own_sums = <int64_t*>reserve(pool, NULL, ensemble.n_sums, sizeof(int64_t))
    parts.columns = <Reach*>reserve(pool, NULL, ensemble.n_columns, sizeof(Reach))
    for f in range(axes.search.n_features):
        column = axes.search.features[f].column
        parts.columns[column].stretches = <int*>reserve(pool, NULL, missing_bin(ensemble, column) + 1, sizeof(int))
    for tree in range(n_trees):
        parts.largest_tree = max(parts.largest_tree, _end_of(ensemble, tree) - ensemble.roots[tree])
    parts.keeps_forks = ensemble.n_nodes <= SMALL_TREE * n_trees
    parts.first_forks = <int*>reserve(pool, NULL, n_trees, sizeof(int))
    parts.corner = <int*>reserve(pool, NULL, axes.count, sizeof(int))
    parts.bins = <int*>reserve(pool, NULL, axes.count, sizeof(int))
    return 0


cdef inline int64_t _end_of(const Ensemble* ensemble, int64_t tree) noexcept nogil:
    return ensemble.roots[tree + 1] if tree + 1 < ensemble.sum_starts[ensemble.n_sums] else ensemble.n_nodes


cdef int decompose(Decomposition* parts, int order, double budget) except -1 nogil:
    """List the terms in exactly `order` axes. A row starts with order 1.

    Those in one axis are added to its `halves` instead, as differences from one stretch to the next.
    """
    cdef Search* search = parts.axes.search
    cdef const Ensemble* ensemble = &search.ensemble
    cdef int64_t tree
    cdef int which, at
    cdef const Fork* root
    budget = min(budget * BEYOND_BUDGET, DBL_MAX)  # a stretch that is dropped costs infinitely much
    _start(parts, order, budget)
    for which in range(ensemble.n_sums):
        parts.sum, parts.scale, parts.own_sums[which] = which, 0.5 / parts.axes.units[which], 0
        for tree in range(ensemble.sum_starts[which], ensemble.sum_starts[which + 1]):
            if tree % TREES_BETWEEN_CHECKS == 0:
                check_clock(search)
            if search.ending != RUNNING:
                return 0
            root, parts.tree_start = _forks_of(parts, tree, budget), parts.n_terms
            parts.own_sums[which] += root.value
            _expand(parts, root, 1, budget, 0)
            for at in range(parts.tree_start, parts.n_terms):
                parts.ceilings[parts.terms[at].set * ensemble.n_sums + which] += max(parts.terms[at].value, 0)
            search.work += 1 + parts.n_terms - parts.tree_start
    return 0


cdef inline const Fork* _forks_of(Decomposition* parts, int64_t tree, double budget) except NULL nogil:
    cdef Search* search = parts.axes.search
    cdef const Ensemble* ensemble = &search.ensemble
    cdef int64_t start, end
    if parts.keeps_forks and parts.order > 1:
        return parts.forks + parts.first_forks[tree]
    if tree == 0 or not parts.keeps_forks:
        parts.n_forks = 0
    if parts.keeps_forks and tree + 1 < ensemble.sum_starts[ensemble.n_sums]:
        start, end = ensemble.roots[tree + 1], _end_of(ensemble, tree + 1)
        prefetch(ensemble.nodes + start, (end - start) * sizeof(Node))
        prefetch(ensemble.top + start, (end - start) * sizeof(double))
    parts.forks = <Fork*>reserve(&search.pool, parts.forks, parts.n_forks + parts.largest_tree, sizeof(Fork))
    parts.first_forks[tree] = parts.n_forks
    _cut_down(parts, ensemble.roots[tree], budget, search.request.max_changes if parts.keeps_forks else parts.order)
    return parts.forks + parts.first_forks[tree]


cdef int _start(Decomposition* parts, int order, double budget) except -1 nogil:
    cdef Search* search = parts.axes.search
    cdef int n_axes = parts.axes.count, n_sums = search.ensemble.n_sums, at
    cdef size_t n_sets = set_number(0, 0, n_axes) if order == 3 else set_number(0, n_axes, 0) if order == 2 else 0
    cdef Reach* column
    parts.order, parts.n_terms = order, 0
    parts.first_terms = <int32_t*>reserve(&search.pool, parts.first_terms, n_sets, sizeof(int32_t))
    parts.ceilings = <int64_t*>reserve(&search.pool, parts.ceilings, n_sets * n_sums, sizeof(int64_t))
    memset(parts.first_terms, NO_TERM, n_sets * sizeof(int32_t))
    memset(parts.ceilings, 0, n_sets * n_sums * sizeof(int64_t))
    for at in range(search.ensemble.n_columns):
        column = &parts.columns[at]
        column.low = column.high = column.own = search.ranges.own_bins[at]
        column.axis, column.stretch = -1, 0
        column.is_plain = column.own != missing_bin(&search.ensemble, at) and not parts.axes.by_category[at]
    for at in range(n_axes):
        _open_column(parts, at, count_within(&parts.axes.each[at], budget))
    return 0


cdef void _open_column(Decomposition* parts, int a, int count) noexcept nogil:
    """Let the first `count` stretches of an axis be reached."""
    cdef const Axis* axis = &parts.axes.each[a]
    cdef Reach* column = &parts.columns[axis.feature.column]
    cdef int at, cut, before, after
    if count == 0:
        return
    column.axis, column.is_plain = 2 * axis.index, axis.is_cut_once
    for at in range(1, count + 1 if axis.is_cut_once else 0):
        before, after = axis.at[at - 1].bin, axis.at[at].bin
        column.low, column.high = min(column.low, after), max(column.high, after)
        for cut in range(min(before, after) + 1, max(before, after) + 1):
            column.stretches[cut] = at


cdef void _cut_down(Decomposition* parts, int64_t at, double spare, int room) noexcept nogil:
    """Add the forks below a node, for points that cost at most `spare` more, and move at most `room` more features."""
    cdef const Ensemble* ensemble = &parts.axes.search.ensemble
    cdef const Node* nodes = ensemble.nodes
    cdef const Node* node = nodes + at
    cdef Fork* fork = parts.forks + parts.n_forks
    cdef const Axis* axis
    cdef Reach* column
    cdef double extra
    cdef bint is_up
    while node.left != LEAF:
        column = &parts.columns[node.column]
        if not column.is_plain:
            if column.axis >= 0 and (room or column.stretch):
                _fork_by_bin(parts, node, spare, room)
                return
            node = nodes + (node.left if goes_left(ensemble, node, column.own) else node.right)
            continue
        if (column.low < node.cut) & (node.cut <= column.high) & ((room | column.stretch) != 0):
            is_up = node.cut > column.own
            fork.axis, fork.stretch = column.axis + (not is_up), column.stretches[node.cut]
            axis = &parts.axes.each[fork.axis]
            extra = axis.at[fork.stretch].cost - axis.at[column.stretch].cost
            if extra <= spare:
                _fork_by_cut(parts, node, is_up, spare, extra, room)
                return
        # The bin nearest to the row's own decides. Left and right are neighbours, which saves a branch.
        node = nodes + (&node.left)[node.cut <= min(max(column.own, column.low), column.high)]
    cdef double leaf = ensemble.top[node - nodes] * parts.scale
    fork.features, fork.value = 0, 2 * <int32_t>(leaf + copysign(0.5, leaf))
    parts.n_forks += 1


cdef inline void _fork_by_cut(Decomposition* parts, const Node* node, bint is_up, double spare, double extra,
                              int room) noexcept nogil:
    cdef Fork* fork = parts.forks + parts.n_forks
    cdef const Axis* axis = &parts.axes.each[fork.axis]
    cdef Reach* column = &parts.columns[node.column]
    cdef int* far_end = &column.high if is_up else &column.low
    cdef int* near_end = &column.low if is_up else &column.high
    cdef int far_bin = far_end[0], near_bin = near_end[0], stretch = column.stretch
    parts.n_forks += 1
    far_end[0] = axis.at[fork.stretch - 1].bin
    _cut_down(parts, (&node.left)[not is_up], spare, room)
    far_end[0], near_end[0], column.stretch = far_bin, axis.at[fork.stretch].bin, fork.stretch
    fork.far = parts.forks + parts.n_forks - fork
    _cut_down(parts, (&node.left)[is_up], spare - extra, room - (stretch == 0))
    near_end[0], column.stretch, fork.split = near_bin, stretch, NULL
    _join(fork)


cdef void _fork_by_bin(Decomposition* parts, const Node* node, double spare, int room) noexcept nogil:
    """Which bins get to either child is not kept track of, so some forks below may be out of reach."""
    cdef Fork* fork = parts.forks + parts.n_forks
    cdef Reach* column = &parts.columns[node.column]
    cdef bint is_left = goes_left(&parts.axes.search.ensemble, node, column.own)
    cdef int stretch = column.stretch
    parts.n_forks += 1
    _cut_down(parts, node.left if is_left else node.right, spare, room)
    fork.far, column.stretch = parts.forks + parts.n_forks - fork, 1
    _cut_down(parts, node.right if is_left else node.left, spare, room - (stretch == 0))
    column.stretch, fork.split, fork.axis = stretch, node, column.axis
    _join(fork)


cdef inline void _join(Fork* fork) noexcept nogil:
    fork.value = fork[1].value
    fork.features = _bit(fork.axis) | fork[1].features | fork[fork.far].features


cdef inline double _extra_cost(const Decomposition* parts, const Fork* fork) noexcept nogil:
    """Of moving the corner on to the fork's far side."""
    cdef const Axis* axis = &parts.axes.each[fork.axis]
    return axis.at[fork.stretch].cost - axis.at[parts.corner[fork.axis]].cost


cdef inline uint64_t _bit(int axis) noexcept nogil:
    return <uint64_t>1 << (axis >> 1)


cdef inline bint _has_bits(uint64_t bits, int count) noexcept nogil:
    """At least 1, 2 or 3."""
    if count > 1:
        bits &= bits - 1
    if count > 2:
        bits &= bits - 1
    return bits != 0


cdef int _expand(Decomposition* parts, const Fork* fork, int sign, double spare, int size) except -1 nogil:
    """Add the terms below a fork that take more axes than the `size` that are chosen."""
    cdef int before
    cdef double extra
    while _has_bits(fork.features & ~parts.chosen_features, parts.order - size):
        if fork.split != NULL:
            if parts.chosen_features & _bit(fork.axis):
                fork = _follow_bin(parts, fork)
                continue
            _cross_by_bin(parts, fork, sign, spare, size)
        elif parts.corner[fork.axis] >= fork.stretch:
            fork += fork.far
            continue
        elif not parts.corner[fork.axis ^ 1]:
            before = parts.corner[fork.axis]
            extra = _extra_cost(parts, fork)
            if extra <= spare:
                parts.corner[fork.axis] = fork.stretch
                if before:
                    _expand(parts, fork + fork.far, sign, spare - extra, size)
                    _expand(parts, fork + 1, -sign, spare - extra, size)
                else:
                    _cross(parts, fork, fork.axis, sign, spare - extra, size)
                parts.corner[fork.axis] = before
        fork += 1
    return 0


cdef inline int _cross(Decomposition* parts, const Fork* fork, int axis, int sign, double spare,
                       int size) except -1 nogil:
    """Choose one more axis, whose corner is set, and add the terms of the far child less the own child."""
    parts.chosen[size] = axis
    parts.chosen_features ^= _bit(axis)
    if size + 1 == parts.order:
        _add_difference(parts, fork, sign, spare)
    else:
        _expand(parts, fork + fork.far, sign, spare, size + 1)
        _expand(parts, fork + 1, -sign, spare, size + 1)
    parts.chosen_features ^= _bit(axis)
    return 0


cdef int _cross_by_bin(Decomposition* parts, const Fork* fork, int sign, double spare, int size) except -1 nogil:
    """Take each stretch on the far side by itself: a term that holds from it on, less one from the next on."""
    cdef const Ensemble* ensemble = &parts.axes.search.ensemble
    cdef const Axis* axis
    cdef bint is_left = goes_left(ensemble, fork.split, parts.columns[fork.split.column].own)
    cdef int a, at, count, corner
    for a in range(fork.axis, fork.axis + 2):
        axis = &parts.axes.each[a]
        count = count_within(axis, spare)
        for at in range(1, count + 1):
            if goes_left(ensemble, fork.split, axis.at[at].bin) != is_left and parts.axes.search.ending == RUNNING:
                parts.bins[fork.axis] = axis.at[at].bin
                for corner in range(at, min(at + 1, count) + 1):
                    parts.corner[a] = corner
                    _cross(parts, fork, a, sign if corner == at else -sign, spare - axis.at[corner].cost, size)
        parts.corner[a] = 0
    if size + 1 < parts.order:  # one tree of such splits can take long
        check_clock(parts.axes.search)
    return 0


cdef inline const Fork* _follow_bin(const Decomposition* parts, const Fork* fork) noexcept nogil:
    cdef const Ensemble* ensemble = &parts.axes.search.ensemble
    cdef bint is_left = goes_left(ensemble, fork.split, parts.columns[fork.split.column].own)
    return fork + (1 if goes_left(ensemble, fork.split, parts.bins[fork.axis]) == is_left else fork.far)


cdef inline int _add_difference(Decomposition* parts, const Fork* fork, int sign, double spare) except -1 nogil:
    cdef const Fork* far = fork + fork.far
    cdef int64_t difference = far.value - fork[1].value
    if (far.features | fork[1].features) & parts.chosen_features:
        difference = _at_corner(parts, far, sign, spare) - _at_corner(parts, fork + 1, -sign, spare)
    return _add_term(parts, sign * difference) if difference else 0


cdef int _at_corner(Decomposition* parts, const Fork* fork, int sign, double spare) except -1 nogil:
    """The leaf at the corner, once every axis is chosen. This adds the terms for going further along them."""
    cdef int before
    cdef double extra
    while fork.features & parts.chosen_features:
        if fork.split != NULL:
            if parts.chosen_features & _bit(fork.axis):
                fork = _follow_bin(parts, fork)
            else:
                fork += 1
            continue
        before = parts.corner[fork.axis]
        if 0 < before < fork.stretch:
            extra = _extra_cost(parts, fork)
            if extra <= spare:
                parts.corner[fork.axis] = fork.stretch
                _add_difference(parts, fork, sign, spare - extra)
                parts.corner[fork.axis] = before
        fork += fork.far if before >= fork.stretch else 1
    return fork.value


cdef int _add_term(Decomposition* parts, int64_t value) except -1 nogil:
    cdef int a = parts.chosen[0], b = parts.chosen[1], c = parts.chosen[2], number, at, _
    cdef Axis* axis
    cdef Term* term
    if parts.order == 1:
        axis = &parts.axes.each[a]
        (<uint32_t*>axis.halves)[parts.sum * axis.stride + parts.corner[a] - 1] += <uint32_t>(value // 2)
        return 0
    a, b = min(a, b), max(a, b)
    if parts.order == 3:
        a, b, c = min(a, c), max(a, min(b, c)), max(b, c)
    number = set_number(a, b, c if parts.order == 3 else 0)
    a, b, c = parts.corner[a] - 1, parts.corner[b] - 1, parts.corner[c] - 1 if parts.order == 3 else 0

    # The branches of one tree often share a corner. Merged, their terms cancel in part, which lowers the ceiling.
    at = parts.first_terms[number]
    for _ in range(LOOKS_FOR_THE_SAME_CORNER):
        if at < parts.tree_start:
            break
        term = &parts.terms[at]
        if (term.corner[0] == a) & (term.corner[1] == b) & (term.corner[2] == c):
            term.value += value
            return 0
        at = term.next
    if parts.n_terms == MOST_TERMS:
        parts.axes.search.ending = OUT_OF_STEPS
        return 0
    if parts.n_terms % 1024 == 0:
        parts.terms = <Term*>reserve(&parts.axes.search.pool, parts.terms, parts.n_terms + 1024, sizeof(Term))
    term = &parts.terms[parts.n_terms]
    term.value, term.set, term.next, term.sum = value, number, parts.first_terms[number], parts.sum
    term.corner[0], term.corner[1], term.corner[2] = a, b, c
    parts.first_terms[number] = parts.n_terms
    parts.n_terms += 1
    return 0
