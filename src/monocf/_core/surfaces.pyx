"""Search a row under a cap of up to three changes by working out its exact scores, and not by bounding boxes.

Each tree's best leaf is a loose bound on a large model that is not monotone. But the terms of `decomposition` are
differences, so running totals turn them into the score at every point: a line for each axis, a table for each pair, and
a stack of planes for each triple. Most triples are never added up, since the highest cells of their three tables and
their positive terms together fall short. Singles, pairs and triples are taken in turn, so that each leaves the next a
lower incumbent cost. Where the tables would be large, early rounds look only at the cheapest points, which often hold
the answers.
"""

from libc.math cimport INFINITY
from libc.stdint cimport INT32_MIN, uint32_t
from libc.string cimport memset

from monocf._core.axes cimport Axis, count_within, end_axis, list_axes, padded, prepare_axes
from monocf._core.decomposition cimport NO_TERM, Term, decompose, prepare_decomposition, set_number
from monocf._core.memory cimport Pool, reserve
from monocf._core.row cimport check_clock
from monocf._core.staircases cimport (
    add_corner, end_set, may_keep_constraints, may_pass, prepare_staircase, search_line, start_row, start_set,
)
from monocf._core.state cimport OUT_OF_STEPS, RUNNING

cdef extern from "planes.h":
    AddPlane choose_add_plane(bint may_be_wide)

cdef int MOST_STRETCHES = 2 ** 16  # a term's corner has 16 bits for each
cdef int64_t WORK_BETWEEN_CHECKS = 2 ** 18
cdef double LARGEST_SPARE = 1e37


cdef int prepare_surface(Surface* surface, Search* search, object methods) except -1:
    cdef Pool* pool = &search.pool
    prepare_axes(&surface.axes, search, methods.surfaces)
    prepare_decomposition(&surface.parts, &surface.axes)
    prepare_staircase(&surface.stairs, &surface.axes, surface.parts.own_sums)
    cdef int n_axes = surface.axes.count, n_pairs = set_number(0, n_axes, 0), n_sums = search.ensemble.n_sums
    surface.add_plane = choose_add_plane(methods.wide_vectors)
    surface.first_cells, surface.most_cells = methods.cells
    surface.ceilings = <int64_t*>reserve(pool, NULL, n_sums, sizeof(int64_t))
    surface.plane_bounds = <int64_t*>reserve(pool, NULL, n_sums, sizeof(int64_t))
    surface.order = <int*>reserve(pool, NULL, n_axes, sizeof(int))
    surface.promises = <double*>reserve(pool, NULL, n_axes, sizeof(double))
    surface.best_halves = <int32_t*>reserve(pool, NULL, n_axes * n_sums, sizeof(int32_t))
    surface.pairs = <Pair*>reserve(pool, NULL, n_pairs, sizeof(Pair))
    surface.best_of_pairs = <int32_t*>reserve(pool, NULL, n_pairs * n_sums, sizeof(int32_t))
    return 0


cdef int scan_surface(Surface* surface) except -1 nogil:
    """Offer every minimal point within the incumbent cost, unless `search.ending` says otherwise afterwards."""
    cdef Search* search = surface.axes.search
    cdef size_t cells = surface.first_cells
    list_axes(&surface.axes)
    start_row(&surface.stairs)
    surface.stairs.budget = INFINITY
    _scan_singles(surface)
    while search.request.max_changes > 1 and search.ending == RUNNING:
        surface.stairs.budget = _budget_for(surface, cells)
        _scan_pairs(surface)
        if search.request.max_changes > 2 and search.ending == RUNNING:
            _scan_triples(surface)
        if search.ending != RUNNING or search.answers.incumbent <= surface.stairs.budget:
            break
        search.lower_bound, cells = max(search.lower_bound, surface.stairs.budget), 4 * cells
        if cells > surface.most_cells:
            search.ending = OUT_OF_STEPS
    return 0


cdef inline double _within(const Surface* surface) noexcept nogil:
    return min(surface.stairs.budget, surface.axes.search.answers.incumbent)


cdef double _budget_for(const Surface* surface, size_t cells) noexcept nogil:
    """About the highest cost up to which the pairs' tables have no more cells. -1 if even that of 0 has more."""
    cdef const Axis* axis
    cdef double budget = surface.axes.search.answers.incumbent, dearest, needed, columns
    cdef int at, count, longest
    while True:
        dearest = needed = columns = longest = 0
        for at in range(surface.axes.count - 1, -1, -1):
            axis = &surface.axes.each[at]
            count = count_within(axis, budget)
            needed, columns = needed + count * columns, columns + padded(count)
            dearest, longest = max(dearest, axis.at[count].cost), max(longest, count)
        if needed * surface.axes.search.ensemble.n_sums <= cells and longest < MOST_STRETCHES:
            return budget
        if dearest == 0:
            return -1
        budget = 0.8 * dearest


cdef int _scan_singles(Surface* surface) except -1 nogil:
    cdef Search* search = surface.axes.search
    cdef int a
    decompose(&surface.parts, 1, search.answers.incumbent)
    for a in range(surface.axes.count):
        if surface.axes.each[a].count and search.ending == RUNNING:
            _scan_single(surface, &surface.axes.each[a])
    _order_axes(surface)
    return 0


cdef int _scan_single(Surface* surface, Axis* axis) except -1 nogil:
    cdef Staircase* stairs = &surface.stairs
    cdef int n_sums = surface.axes.search.ensemble.n_sums, which, at, step, stretch = axis.count
    cdef int32_t trees
    _make_scratch(surface, axis.stride)
    for which in range(n_sums):
        trees = 0
        for at in range(which * axis.stride, which * axis.stride + axis.count):
            trees += axis.halves[at]
            axis.halves[at] = trees + axis.gains[at] // 2
            surface.scores[at] = 2 * axis.halves[at]
    stairs.chosen[0], stairs.size = axis, 1
    start_set(stairs)
    search_line(stairs, surface.scores, axis.stride, 1, axis.count)
    end_set(stairs)
    for at in range(stairs.n_corners - 1, -1, -1):
        step = stairs.corners[at].on[0]
        while axis.at[stretch].near > step:
            stretch -= 1
        end_axis(&surface.axes, axis, stretch, step)
        stretch -= 1
    return 0


cdef void _order_axes(Surface* surface) noexcept nogil:
    """Put the axes that gain most alone first. Good answers then come early, and shorten the later sets."""
    cdef int n_sums = surface.axes.search.ensemble.n_sums, a, at, which, count
    cdef const Axis* axis
    cdef int32_t best
    surface.n_open = 0
    for a in range(surface.axes.count):
        axis = &surface.axes.each[a]
        count, surface.promises[a] = count_within(axis, _within(surface)), 0
        if count == 0:
            continue
        for which in range(n_sums):
            best = INT32_MIN
            for at in range(count):
                best = max(best, axis.halves[which * axis.stride + at])
            surface.best_halves[a * n_sums + which] = best
            surface.promises[a] += best * surface.axes.units[which]
        at = surface.n_open
        while at > 0 and surface.promises[surface.order[at - 1]] < surface.promises[a]:
            surface.order[at] = surface.order[at - 1]
            at -= 1
        surface.order[at] = a
        surface.n_open += 1


cdef inline int _make_scratch(Surface* surface, size_t cells) except -1 nogil:
    cdef Search* search = surface.axes.search
    cells *= search.ensemble.n_sums
    surface.scores = <int32_t*>reserve(&search.pool, surface.scores, cells, sizeof(int32_t))
    surface.differences = <int32_t*>reserve(&search.pool, surface.differences, cells, sizeof(int32_t))
    memset(surface.differences, 0, cells * sizeof(int32_t))
    return _count_work(search, cells)


cdef inline int _count_work(Search* search, int64_t cells) except -1 nogil:
    search.work += cells
    return check_clock(search) if search.work % WORK_BETWEEN_CHECKS < cells else 0


cdef inline void _add_term(Surface* surface, const Plane* plane, const Term* term, int first) noexcept nogil:
    """Add a term along its row of the differences. `first` is where the plane's two axes are in its corner."""
    cdef uint32_t* row = <uint32_t*>surface.differences
    cdef uint32_t value = <uint32_t>term.value
    cdef int at
    if term.corner[first] < plane.rows:
        row += (<size_t>term.sum * plane.rows + term.corner[first]) * plane.stride
        for at in range(term.corner[first + 1], plane.columns):
            row[at] += value


cdef inline Plane _plane(const Axis* down, const Axis* across, double spare) noexcept nogil:
    """The extent of the points of two axes that cost at most `spare`."""
    cdef int rows = count_within(down, spare - across.at[1].cost)
    cdef int columns = count_within(across, spare - down.at[1].cost)
    return Plane(
        rows, columns, padded(columns), down.costs, across.costs, _rounded_up(spare), NULL, NULL, NULL, NULL, 0
    )


cdef inline float _rounded_up(double cost) noexcept nogil:
    return min(cost * (1 + 1e-6) + 1e-37, LARGEST_SPARE)


cdef int _scan_pairs(Surface* surface) except -1 nogil:
    cdef int first, second, a, b
    decompose(&surface.parts, 2, _within(surface))
    surface.n_cells = surface.n_corners = 0
    for second in range(surface.n_open):
        for first in range(second):
            a, b = min(surface.order[first], surface.order[second]), max(surface.order[first], surface.order[second])
            surface.pairs[set_number(a, b, 0)].rows = 0
            if a != b ^ 1 and surface.axes.search.ending == RUNNING:
                _scan_pair(surface, a, b)
    return 0


cdef int _scan_pair(Surface* surface, int a, int b) except -1 nogil:
    cdef Search* search = surface.axes.search
    cdef Staircase* stairs = &surface.stairs
    cdef Axis* down = &surface.axes.each[a]
    cdef Axis* across = &surface.axes.each[b]
    cdef int n_sums = search.ensemble.n_sums, number = set_number(a, b, 0), which, at
    cdef Pair* pair = &surface.pairs[number]
    # A triple's costs are rounded in another order, and it must find all its cells here.
    cdef Plane plane = _plane(down, across, _within(surface) * (1 + 1e-10))
    cdef size_t cells = plane.rows * plane.stride
    if cells == 0:
        return 0
    _make_scratch(surface, cells)
    at = surface.parts.first_terms[number]
    while at != NO_TERM:
        _add_term(surface, &plane, &surface.parts.terms[at], 0)
        at = surface.parts.terms[at].next
    pair[0] = Pair(surface.n_cells, plane.rows, plane.stride, False, surface.n_corners, surface.n_corners)
    surface.n_cells += (cells + 2 * plane.rows) * n_sums
    surface.tables = <int32_t*>reserve(&search.pool, surface.tables, surface.n_cells, sizeof(int32_t))
    plane.table = <int32_t*>memset(surface.scores, 0, plane.stride * sizeof(int32_t))  # one row of 0 serves for all
    for which in range(n_sums):
        plane.differences = surface.differences + which * cells
        plane.by_row, plane.by_column = down.halves + which * down.stride, across.halves + which * across.stride
        surface.best_of_pairs[number * n_sums + which] = surface.add_plane(&plane, _table(surface, pair, which))
        stairs.totals[which] = (
            <int64_t>surface.best_of_pairs[number * n_sums + which] + surface.best_halves[a * n_sums + which]
            + surface.best_halves[b * n_sums + which]
        )
    if not may_pass(stairs):
        return 0

    memset(surface.differences, 0, cells * sizeof(int32_t))
    plane.differences, plane.table_stride = surface.differences, plane.stride
    for which in range(n_sums):
        plane.table = _table(surface, pair, which)
        plane.by_row, plane.by_column = down.halves + which * down.stride, across.halves + which * across.stride
        stairs.totals[which] = surface.add_plane(&plane, surface.scores + which * cells)
    stairs.chosen[0], stairs.chosen[1], stairs.size = down, across, 2
    start_set(stairs)
    _search_plane(surface, &plane, 0)
    end_set(stairs)
    pair.end_corner = surface.n_corners = surface.n_corners + stairs.n_corners
    surface.corners = <Steps*>reserve(&search.pool, surface.corners, surface.n_corners, sizeof(Steps))
    for at in range(stairs.n_corners):
        surface.corners[pair.first_corner + at] = stairs.corners[at]
    return 0


cdef inline int32_t* _table(const Surface* surface, const Pair* pair, int which) noexcept nogil:
    return surface.tables + pair.start + <size_t>which * pair.rows * pair.stride


cdef inline Peak* _peaks(const Surface* surface, const Pair* pair, int which) noexcept nogil:
    return <Peak*>_table(surface, pair, surface.axes.search.ensemble.n_sums) + which * pair.rows


cdef void _find_peaks(Surface* surface, int a, int b) noexcept nogil:
    """Within the incumbent cost as it is now, which may also lower the highest cell of all."""
    cdef int n_sums = surface.axes.search.ensemble.n_sums, number = set_number(a, b, 0), which, row, count, at
    cdef Pair* pair = &surface.pairs[number]
    cdef int32_t* best = surface.best_of_pairs + number * n_sums
    cdef const int32_t* cells
    cdef const uint32_t* before
    cdef int32_t highest, rise
    if pair.has_peaks:
        return
    pair.has_peaks = True
    for which in range(n_sums):
        best[which] = INT32_MIN
    for row in range(pair.rows):
        count = count_within(&surface.axes.each[b], _within(surface) - surface.axes.each[a].at[row + 1].cost)
        for which in range(n_sums):
            cells, highest, rise = _table(surface, pair, which) + row * pair.stride, INT32_MIN, INT32_MIN
            before = <const uint32_t*>cells - (pair.stride if row else 0)
            for at in range(count):
                highest, rise = max(highest, cells[at]), max(rise, <int32_t>(<uint32_t>cells[at] - before[at]))
            _peaks(surface, pair, which)[row], best[which] = Peak(highest, rise), max(best[which], highest)


cdef int _search_plane(Surface* surface, const Plane* plane, double spent) except -1 nogil:
    """Search `surface.scores`, whose highest cells are in `stairs.totals`, along the last two chosen axes."""
    cdef Staircase* stairs = &surface.stairs
    cdef int place = stairs.size - 2, row, count
    if not may_pass(stairs) or not may_keep_constraints(stairs, place):
        return 0
    for row in range(plane.rows):
        stairs.stretches[place] = row + 1
        count = count_within(stairs.chosen[place + 1], stairs.within - spent - stairs.chosen[place].at[row + 1].cost)
        if count == 0:
            break
        if may_keep_constraints(stairs, place + 1):
            search_line(stairs, surface.scores + row * plane.stride, plane.rows * plane.stride, 1,
                        min(count, plane.columns))
    return 0


cdef int _scan_triples(Surface* surface) except -1 nogil:
    cdef int* order = surface.order
    cdef int first, second, third, a, b, c
    decompose(&surface.parts, 3, _within(surface))
    for third in range(surface.n_open):
        for second in range(third):
            a, b = min(order[second], order[third]), max(order[second], order[third])
            for first in range(second if surface.pairs[set_number(a, b, 0)].rows else 0):
                c = order[first]
                if surface.axes.search.ending != RUNNING:
                    return 0
                _consider_triple(surface, min(a, c), max(a, min(b, c)), max(b, c))
    return 0


cdef inline int _consider_triple(Surface* surface, int a, int b, int c) except -1 nogil:
    cdef Staircase* stairs = &surface.stairs
    cdef int n_sums = surface.axes.search.ensemble.n_sums, number = set_number(a, b, c), which
    cdef int ab = set_number(a, b, 0), ac = set_number(a, c, 0), bc = set_number(b, c, 0)
    cdef const int32_t* best = surface.best_of_pairs
    if not (surface.pairs[ab].rows and surface.pairs[ac].rows and surface.pairs[bc].rows):
        return 0
    for which in range(n_sums):
        stairs.totals[which] = (
            surface.parts.ceilings[number * n_sums + which] + best[ab * n_sums + which] + best[ac * n_sums + which]
            + best[bc * n_sums + which]
        )
    if not may_pass(stairs):
        return 0
    stairs.chosen[0], stairs.chosen[1] = &surface.axes.each[a], &surface.axes.each[b]
    stairs.chosen[2], stairs.size = &surface.axes.each[c], 3
    start_set(stairs)
    if may_keep_constraints(stairs, 0):
        _inherit_corners(surface, &surface.pairs[ab], 0, 1)
        _inherit_corners(surface, &surface.pairs[ac], 0, 2)
        _inherit_corners(surface, &surface.pairs[bc], 1, 2)
        _find_peaks(surface, a, b)
        _find_peaks(surface, a, c)
        _scan_triple(surface, number, &surface.pairs[ab], &surface.pairs[ac], &surface.pairs[bc])
    end_set(stairs)
    return 0


cdef inline int _inherit_corners(Surface* surface, const Pair* pair, int first, int second) except -1 nogil:
    cdef Steps corner
    cdef int at
    for at in range(pair.first_corner, pair.end_corner):
        corner.on[3 - first - second] = 0
        corner.on[first], corner.on[second] = surface.corners[at].on[0], surface.corners[at].on[1]
        add_corner(&surface.stairs, corner)
    return 0


cdef int _scan_triple(Surface* surface, int number, const Pair* ab, const Pair* ac, const Pair* bc) except -1 nogil:
    """A plane of the second and third axes for each stretch of the first.

    A plane is skipped if its parts' highest cells fall short, or if it cannot have risen enough from the one before.
    """
    cdef Search* search = surface.axes.search
    cdef Staircase* stairs = &surface.stairs
    cdef const Axis* axis = stairs.chosen[0]
    cdef double least = stairs.chosen[1].at[1].cost + stairs.chosen[2].at[1].cost
    cdef Plane plane = _plane(stairs.chosen[1], stairs.chosen[2], stairs.within - axis.at[1].cost)
    cdef size_t cells = plane.rows * plane.stride
    cdef int n_sums = search.ensemble.n_sums, count = count_within(axis, stairs.within - least), stretch, which, at
    cdef const int32_t* best = surface.best_of_pairs + (bc - surface.pairs) * n_sums
    cdef int64_t* bounds = surface.plane_bounds
    cdef const Term* term
    cdef Peak down, across
    if count == 0 or cells == 0:
        return 0
    _make_scratch(surface, cells)
    _sort_into_planes(surface, number, count)
    plane.table_stride = bc.stride
    memset(surface.ceilings, 0, n_sums * sizeof(int64_t))
    for stretch in range(count):
        if search.ending != RUNNING or axis.at[stretch + 1].cost + least > stairs.within:
            break
        at = surface.plane_terms[stretch]
        while at != NO_TERM:
            term = &surface.parts.terms[at]
            _add_term(surface, &plane, term, 1)
            surface.ceilings[term.sum] += max(term.value, 0)
            bounds[term.sum] += max(term.value, 0)
            at = term.next
        for which in range(n_sums):
            down, across = _peaks(surface, ab, which)[stretch], _peaks(surface, ac, which)[stretch]
            stairs.totals[which] = surface.ceilings[which] + best[which] + down.highest + across.highest
            if stretch:
                stairs.totals[which] = min(stairs.totals[which], bounds[which] + down.rise + across.rise)
            bounds[which] = stairs.totals[which]
        if not may_pass(stairs):
            continue
        plane.spare = _rounded_up(stairs.within * (1 + 1e-12) - axis.at[stretch + 1].cost)
        for which in range(n_sums):
            plane.differences, plane.table = surface.differences + which * cells, _table(surface, bc, which)
            plane.by_row = _table(surface, ab, which) + stretch * ab.stride
            plane.by_column = _table(surface, ac, which) + stretch * ac.stride
            stairs.totals[which] = bounds[which] = surface.add_plane(&plane, surface.scores + which * cells)
        stairs.stretches[0] = stretch + 1
        _search_plane(surface, &plane, axis.at[stretch + 1].cost)
        _count_work(search, cells * n_sums)
    return 0


cdef inline int _sort_into_planes(Surface* surface, int number, int count) except -1 nogil:
    """Take a triple's list of terms apart, into one for each of the first `count` stretches of its first axis."""
    cdef int at = surface.parts.first_terms[number], after
    cdef Term* term
    surface.plane_terms = <int32_t*>reserve(&surface.axes.search.pool, surface.plane_terms, count, sizeof(int32_t))
    memset(surface.plane_terms, NO_TERM, count * sizeof(int32_t))
    while at != NO_TERM:
        term = &surface.parts.terms[at]
        after = term.next
        if term.corner[0] < count:
            term.next, surface.plane_terms[term.corner[0]] = surface.plane_terms[term.corner[0]], at
        at = after
    return 0
