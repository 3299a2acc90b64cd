"""Find a good answer quickly, since the bound prunes only as well as the incumbent cost lets it.

Make the move that gains most for its cost until the point is accepted, then take back what is not needed. One pass over
a box's leaves scores every single move. Nothing here is trusted: the point is tested exactly at the end.
"""

from libc.math cimport INFINITY, exp, log

from monocf._core.box cimport Cell, Edge, Factor, Segment, Variable, is_change, is_member, nearest_position
from monocf._core.means cimport is_in_a_mean, mean_excess
from monocf._core.memory cimport Pool, reserve
from monocf._core.ranges cimport reaches_level, set_point
from monocf._core.row cimport check_clock
from monocf._core.state cimport RUNNING, Feature, Goal, Search

cdef int MOVES_FOR_EACH_VARIABLE = 4


cdef int find_point(Greedy* greedy, const Box* box, bint from_best) except -1 nogil:
    """Start from the cells without slack, or else from the cheapest. True if `greedy.point` ends up accepted."""
    cdef Search* search = greedy.boxes.search
    stand_at(greedy, box, from_best)
    for _ in range(MOVES_FOR_EACH_VARIABLE * greedy.boxes.n_variables):
        check_clock(search)
        if search.ending != RUNNING:
            return False
        score_moves(greedy, box)
        if not _make_best_move(greedy, box):
            break
    return (
        margin(greedy, greedy.sums) >= 0 and _count_changes(greedy) <= search.request.max_changes
        and set_point(search, greedy.point) and reaches_level(search, greedy.point)
    )


cdef void stand_at(Greedy* greedy, const Box* box, bint on_best) noexcept nogil:
    cdef const Search* search = greedy.boxes.search
    cdef int v
    for v in range(greedy.boxes.n_variables):
        greedy.cells[v] = box.variables[v].best if on_best else box.variables[v].cheapest
        if v < search.n_features:
            greedy.point[v] = _position(&search.features[v], &box.cells[greedy.cells[v]])


cdef inline int _position(const Feature* feature, const Cell* cell) noexcept nogil:
    """A cell's gain from smooth terms is that of its far end."""
    return cell.low + cell.high - nearest_position(cell) if feature.smooth else nearest_position(cell)


cdef inline int _count_changes(const Greedy* greedy) noexcept nogil:
    cdef int count = 0, f
    for f in range(greedy.boxes.search.n_features):
        count += greedy.point[f] != 0
    return count


cdef double margin(Greedy* greedy, const double* sums) noexcept nogil:
    """How far the sums are above the thresholds of the goal's groups, at the least. Sets each total's excess."""
    cdef const Search* search = greedy.boxes.search
    cdef const Goal* goal = &search.goal
    cdef int n_sums = search.ensemble.n_sums, total, which, first = 0
    cdef double least = INFINITY, odds = 0
    for total in range(goal.n_totals):
        if is_in_a_mean(goal, total):
            if total and goal.groups[total - 1] == goal.groups[total]:
                greedy.excesses[total] = greedy.excesses[total - 1]
            else:
                greedy.excesses[total] = mean_excess(search, total, sums)
            least, first = min(least, greedy.excesses[total]), total + 1
            continue
        greedy.excesses[total] = goal.intercepts[total] - search.row.thresholds[total]
        for which in range(n_sums):
            greedy.excesses[total] += goal.weights[total * n_sums + which] * sums[which]
        if total + 1 < goal.n_totals and goal.groups[total + 1] == goal.groups[total]:
            odds += exp(-greedy.excesses[total])
        else:
            least = min(least, greedy.excesses[total] if total == first else -log(odds + exp(-greedy.excesses[total])))
            first, odds = total + 1, 0
    return least


cdef int score_point(Greedy* greedy, const Box* box) except -1 nogil:
    """Set `sums`."""
    return _score(greedy, box, False)


cdef int score_moves(Greedy* greedy, const Box* box) except -1 nogil:
    """Set `sums` and `changes`. What a move does through a derived column is seen only once it is made."""
    return _score(greedy, box, True)


cdef int _score(Greedy* greedy, const Box* box, bint with_moves) except -1 nogil:
    cdef Search* search = greedy.boxes.search
    cdef Pool* pool = &search.pool
    cdef const Variable* variable
    cdef int n_sums = search.ensemble.n_sums, at, v, which
    cdef double trees, own
    greedy.changes = <double*>reserve(pool, greedy.changes, <size_t>box.n_cells * n_sums, sizeof(double))
    greedy.misses = <int*>reserve(pool, greedy.misses, box.n_leaves, sizeof(int))
    greedy.run_values = <double*>reserve(pool, greedy.run_values, box.n_runs, sizeof(double))
    if search.formulas.count and set_point(search, greedy.point):
        _follow_derived(greedy, box)
    for which in range(n_sums):
        greedy.sums[which] = box.constants[which] + search.ranges.terms[which]
    for at in range(box.n_cells * n_sums if with_moves else 0):
        greedy.changes[at] = 0
    for at in range(box.n_factors):
        _score_factor(greedy, box, &box.factors[at], with_moves)
    for v in range(greedy.boxes.n_variables):
        variable = &box.variables[v]
        for which in range(n_sums):
            trees, own = 0, box.gains[greedy.cells[v] * n_sums + which]
            greedy.sums[which] += own
            for at in range(variable.first_cell, variable.end_cell if with_moves else 0):
                trees += greedy.changes[at * n_sums + which]
                greedy.changes[at * n_sums + which] = trees + box.gains[at * n_sums + which] - own
    search.work += box.n_leaves + box.n_segments + box.n_cells
    return 0


cdef void _follow_derived(Greedy* greedy, const Box* box) noexcept nogil:
    cdef const Search* search = greedy.boxes.search
    cdef int v, at, bin
    for v in range(search.n_features, greedy.boxes.n_variables):
        bin = search.ranges.bins[search.formulas.targets[v - search.n_features]].low
        for at in range(box.variables[v].first_cell, box.variables[v].end_cell):
            if box.cells[at].bin <= bin:
                greedy.cells[v] = at


cdef inline bint _holds(const Greedy* greedy, const Box* box, const Segment* segment, int cell) noexcept nogil:
    return segment.first_cell <= cell < segment.end_cell and is_member(greedy.boxes, segment, &box.cells[cell])


cdef inline void _score_factor(Greedy* greedy, const Box* box, const Factor* factor, bint with_moves) noexcept nogil:
    """Add a tree to the sums, and to the changes as differences from one cell to the next."""
    cdef int n_sums = greedy.boxes.search.ensemble.n_sums, e, at, leaf, run, misses
    cdef const Edge* edge
    cdef const Segment* segment
    cdef double lowest = INFINITY, highest = -INFINITY, value, last
    for leaf in range(factor.first_leaf, factor.end_leaf):
        greedy.misses[leaf], lowest, highest = 0, min(lowest, box.leaves[leaf]), max(highest, box.leaves[leaf])
    for e in range(factor.first_edge, factor.end_edge):
        edge = &box.edges[e]
        for at in range(edge.first_segment, edge.end_segment):
            segment = &box.segments[at]
            if not _holds(greedy, box, segment, greedy.cells[edge.variable]):
                for leaf in range(segment.first_leaf, segment.end_leaf):
                    greedy.misses[leaf] += 1
    # A point may reach a leaf that the box has dropped. That is no answer, so it counts as worse than any leaf.
    value = lowest = 2 * lowest - highest
    for leaf in range(factor.first_leaf, factor.end_leaf):
        if not greedy.misses[leaf]:
            value = box.leaves[leaf]
    greedy.sums[factor.sum] += value

    for e in range(factor.first_edge, factor.end_edge if with_moves else 0):
        edge, last = &box.edges[e], value
        for run in range(edge.first_run, edge.end_run):
            greedy.run_values[run] = lowest
        for at in range(edge.first_segment, edge.end_segment):
            segment = &box.segments[at]
            misses = not _holds(greedy, box, segment, greedy.cells[edge.variable])
            for leaf in range(segment.first_leaf, segment.end_leaf):
                if greedy.misses[leaf] == misses:
                    for run in range(segment.first_run, segment.end_run):
                        if is_member(greedy.boxes, segment, &box.cells[box.runs[run].first_cell]):
                            greedy.run_values[run] = box.leaves[leaf]
                    break
        for run in range(edge.first_run, edge.end_run):
            greedy.changes[box.runs[run].first_cell * n_sums + factor.sum] += greedy.run_values[run] - last
            last = greedy.run_values[run]


cdef bint _make_best_move(Greedy* greedy, const Box* box) noexcept nogil:
    """False if no move helps."""
    cdef Search* search = greedy.boxes.search
    cdef const Feature* feature
    cdef int room = search.request.max_changes - _count_changes(greedy)
    cdef int best_feature = -1, best_cell = -1, f, at, own
    cdef bint allowed = not search.formulas.count or set_point(search, greedy.point)
    cdef double now = margin(greedy, greedy.sums), best = -INFINITY, merit, gain, cost
    for f in range(search.n_features):
        feature, own = &search.features[f], greedy.point[f]
        for at in range(box.variables[f].first_cell, box.variables[f].end_cell):
            if at == greedy.cells[f] or box.cells[at].dropped or (room <= 0 and own == 0):
                continue
            gain = _gain(greedy, at, now)
            cost = feature.at[_position(feature, &box.cells[at])].cost - feature.at[own].cost
            if not allowed:
                merit = -cost if feature.linked else -INFINITY
            elif room < 0:
                merit = -INFINITY if is_change(&box.cells[at]) else gain
            else:
                merit = _merit(now, gain, cost)
            if merit > best:
                greedy.point[f] = _position(feature, &box.cells[at])
                if not feature.linked or set_point(search, greedy.point):
                    best, best_feature, best_cell = merit, f, at
                greedy.point[f] = own
    if best_feature < 0:
        return False
    greedy.cells[best_feature] = best_cell
    greedy.point[best_feature] = _position(&search.features[best_feature], &box.cells[best_cell])
    return True


cdef inline double _gain(Greedy* greedy, int cell, double margin_now) noexcept nogil:
    """What a move to a cell adds to the margin."""
    cdef const Search* search = greedy.boxes.search
    cdef int n_sums = search.ensemble.n_sums, which
    if n_sums == 1 == search.goal.n_totals:
        return search.goal.weights[0] * greedy.changes[cell]
    for which in range(n_sums):
        greedy.trial[which] = greedy.sums[which] + greedy.changes[cell * n_sums + which]
    return margin(greedy, greedy.trial) - margin_now


cdef inline double _merit(double margin_now, double gain, double cost) noexcept nogil:
    """Of a move that gains and costs so much. Minus infinity if it is no use."""
    if margin_now < 0:
        return min(gain, -margin_now) / max(cost, 1e-12) if gain > 1e-12 else -INFINITY
    return -cost / (max(-gain, 0.0) + 0.3 * margin_now + 1e-12) if cost < 0 <= margin_now + gain else -INFINITY
