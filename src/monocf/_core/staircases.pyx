"""Pick the minimal accepted points out of a surface's lines, which arrive nearest first.

Smaller sets of axes come before larger ones, so every point between the row and another has been seen before it. An
accepted point is therefore minimal unless it lies beyond one that was found earlier. Those are the corners of a
staircase. Where smooth terms or constraints vary within a stretch, its steps are searched by bisection.
"""

from libc.math cimport fabs
from libc.stdint cimport INT32_MIN, INT64_MAX, INT64_MIN

from monocf._core.answers cimport incumbent_for_set, offer
from monocf._core.axes cimport highest_gain
from monocf._core.intervals cimport Interval, run
from monocf._core.means cimport is_in_a_mean, means_may_pass
from monocf._core.memory cimport Pool, reserve
from monocf._core.ranges cimport follow_formulas, reaches_level, set_point, set_range
from monocf._core.row cimport check_clock, last_within
from monocf._core.state cimport OUT_OF_STEPS, RUNNING, Search

# On a fine grid a staircase has more corners than are worth listing, and branch and bound takes over.
cdef int64_t MOST_EFFORT = 10_000_000
cdef int EFFORT_OF_A_BOUND = 100
cdef int HALVINGS_BETWEEN_CHECKS = 256


cdef int prepare_staircase(Staircase* stairs, Axes* axes, const int64_t* own_sums) except -1:
    cdef Pool* pool = &axes.search.pool
    cdef int n_sums = axes.search.ensemble.n_sums
    stairs.axes, stairs.own_sums = axes, own_sums
    stairs.totals = <int64_t*>reserve(pool, NULL, n_sums, sizeof(int64_t))
    stairs.trees = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    stairs.errors = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    stairs.highest = <double*>reserve(pool, NULL, n_sums, sizeof(double))
    stairs.point = <int*>reserve(pool, NULL, axes.search.n_features, sizeof(int))
    return 0


cdef void start_row(Staircase* stairs) noexcept nogil:
    cdef Search* search = stairs.axes.search
    cdef const int64_t* starts = search.ensemble.sum_starts
    cdef int at
    stairs.highest_failing, stairs.lowest_passing, stairs.effort = INT64_MIN, INT64_MAX, 0
    for at in range(search.ensemble.n_sums):
        # Each leaf was rounded to an even number of units.
        stairs.errors[at] = search.goal.errors[at] + (starts[at + 1] - starts[at] + 1) * stairs.axes.units[at]
        stairs.errors[at] += 1e-13 * fabs(_offset(search, at))
    for at in range(search.n_features):
        set_range(search, at, 0, 0)


cdef inline double _offset(const Search* search, int which) noexcept nogil:
    return search.row.offsets[which] if search.goal.smooth else 0


cdef void start_set(Staircase* stairs) noexcept nogil:
    """The axes must be chosen."""
    cdef int at
    for at in range(stairs.size):
        stairs.point[stairs.chosen[at].index] = stairs.chosen[at].sign
    stairs.n_corners = 0
    _find_limit(stairs)


cdef void end_set(Staircase* stairs) noexcept nogil:
    cdef int at
    for at in range(stairs.size):
        stairs.point[stairs.chosen[at].index] = 0
        if stairs.axes.search.ranges.motions[stairs.chosen[at].index]:
            set_range(stairs.axes.search, stairs.chosen[at].index, 0, 0)


cdef inline void _find_limit(Staircase* stairs) noexcept nogil:
    """Though a set may give only its cheapest answer, the larger sets around it need its whole staircase."""
    cdef const Search* search = stairs.axes.search
    stairs.within = min(stairs.budget, search.answers.incumbent)
    if stairs.size == search.request.max_changes:
        stairs.within = min(stairs.within, incumbent_for_set(search, stairs.point, stairs.size))


cdef int add_corner(Staircase* stairs, Steps corner) except -1 nogil:
    stairs.corners = <Steps*>reserve(&stairs.axes.search.pool, stairs.corners, stairs.n_corners + 1, sizeof(Steps))
    stairs.corners[stairs.n_corners] = corner
    stairs.n_corners += 1
    return 0


cdef bint test_totals(Staircase* stairs) noexcept nogil:
    cdef Search* search = stairs.axes.search
    cdef int which
    for which in range(search.ensemble.n_sums):
        _set_sum(stairs, which, _score(stairs, which, stairs.totals[which]))
    cdef bint passes = _sums_may_pass(stairs)
    if search.ensemble.n_sums == 1 and passes:
        stairs.lowest_passing = stairs.totals[0]
    elif search.ensemble.n_sums == 1:
        stairs.highest_failing = stairs.totals[0]
    return passes


cdef inline double _score(const Staircase* stairs, int which, int64_t added) noexcept nogil:
    return (stairs.own_sums[which] + added) * stairs.axes.units[which] + _offset(stairs.axes.search, which)


cdef inline void _set_sum(Staircase* stairs, int which, double score) noexcept nogil:
    stairs.axes.search.sums[which] = Interval(score - stairs.errors[which], score + stairs.errors[which], False)
    stairs.highest[which] = score + stairs.errors[which]


cdef inline bint _sums_may_pass(const Staircase* stairs) noexcept nogil:
    cdef Search* search = stairs.axes.search
    if search.goal.curves.count and not means_may_pass(search, stairs.highest):
        return False
    if search.goal.groups[search.goal.n_totals - 1] == 0 and is_in_a_mean(&search.goal, 0):
        return True  # one mean decides, and the link would be stricter by a hair at most
    return run(&search.goal.link, 0, search.sums, search.registers).high >= search.row.level


cdef bint may_keep_constraints(Staircase* stairs, int placed) noexcept nogil:
    """With the first `placed` axes where the scan stands, and the others anywhere."""
    cdef Steps near, far
    cdef const Axis* axis
    cdef int at
    if not stairs.axes.search.formulas.n_constraints:
        return True
    for at in range(stairs.size):
        axis = stairs.chosen[at]
        near.on[at] = axis.at[stairs.stretches[at] if at < placed else 1].near
        far.on[at] = axis.at[stairs.stretches[at] if at < placed else axis.count].far
    return _may_keep(stairs, &near, &far)


cdef bint _may_keep(Staircase* stairs, const Steps* near, const Steps* far) noexcept nogil:
    cdef int at, first, last
    for at in range(stairs.size):
        first, last = stairs.chosen[at].sign * near.on[at], stairs.chosen[at].sign * far.on[at]
        set_range(stairs.axes.search, stairs.chosen[at].index, min(first, last), max(first, last))
    return follow_formulas(stairs.axes.search)


cdef int search_line(Staircase* stairs, const int32_t* scores, size_t stride, int first, int count) except -1 nogil:
    """Search `count` stretches of the last axis from `first` on, with the other axes where the scan stands.

    `scores` has a row for each sum: what the moves add to it, from the axis's first stretch on. True if nothing further
    along the line can be an answer.
    """
    cdef int last = stairs.size - 1, which, at
    cdef int32_t highest
    for which in range(stairs.axes.search.ensemble.n_sums):
        highest = INT32_MIN
        for at in range(first - 1, first - 1 + count):
            highest = max(highest, scores[which * stride + at])
        stairs.totals[which] = highest
    if count == 0 or not may_pass(stairs):
        return False
    stairs.stretches[last] = first
    if _is_closed(stairs, _near_corner(stairs), count > 1):
        return not stairs.chosen[last].feature.nominal
    if count == 1:
        return _search_stretches(stairs)
    return (
        search_line(stairs, scores, stride, first, count // 2)
        or search_line(stairs, scores, stride, first + count // 2, count - count // 2)
    )


cdef inline Steps _near_corner(const Staircase* stairs) noexcept nogil:
    cdef Steps near
    cdef int at
    for at in range(MOST_AXES):
        near.on[at] = stairs.chosen[at].at[stairs.stretches[at]].near if at < stairs.size else 0
    return near


cdef inline double _cost(const Staircase* stairs, int at, int step) noexcept nogil:
    return stairs.chosen[at].feature.at[stairs.chosen[at].sign * step].cost


cdef inline double _spare(const Staircase* stairs, const Steps* point) noexcept nogil:
    cdef double spare = stairs.within
    cdef int at
    for at in range(stairs.size):
        spare -= _cost(stairs, at, point.on[at])
    return spare


cdef bint _is_closed(const Staircase* stairs, Steps point, bint is_line) noexcept nogil:
    """Whether a point costs too much or lies beyond a corner. For a line, whether all that follow it do too."""
    cdef const Steps* corner
    cdef bint is_beyond
    cdef int number, at
    if stairs.axes.search.ending != RUNNING or _spare(stairs, &point) < 0:
        return True
    if is_line and stairs.chosen[stairs.size - 1].feature.nominal:
        return False
    for number in range(stairs.n_corners - 1, -1, -1):
        corner, is_beyond = &stairs.corners[number], True
        for at in range(stairs.size):
            if stairs.chosen[at].feature.nominal:
                is_beyond &= (corner.on[at] == 0) | (corner.on[at] == point.on[at])
            else:
                is_beyond &= corner.on[at] <= point.on[at]
        if is_beyond:
            return True
    return False


cdef int _search_stretches(Staircase* stairs) except -1 nogil:
    """Search the box where the scan stands. `stairs.totals` must hold its scores."""
    cdef const Axis* axis
    cdef Steps near = _near_corner(stairs), far = near
    cdef int which, at
    cdef int64_t added
    for at in range(stairs.size):
        far.on[at] = stairs.chosen[at].at[stairs.stretches[at]].far
    for which in range(stairs.axes.search.ensemble.n_sums):
        added = stairs.totals[which]
        for at in range(stairs.size):
            axis = stairs.chosen[at]
            added -= axis.gains[which * axis.stride + stairs.stretches[at] - 1]
        stairs.trees[which] = _score(stairs, which, added)
    return _bisect(stairs, near, far)


cdef int _bisect(Staircase* stairs, Steps near, Steps far) except -1 nogil:
    """The near corner must be open."""
    cdef Search* search = stairs.axes.search
    cdef const Axis* axis
    cdef double spare = _spare(stairs, &near), width, most = -1, score
    cdef int widest = -1, at, which
    for at in range(stairs.size):
        axis = stairs.chosen[at]
        far.on[at] = last_within(
            axis.feature.at, axis.sign, near.on[at], far.on[at], _cost(stairs, at, near.on[at]) + spare
        )
        width = _cost(stairs, at, far.on[at]) - _cost(stairs, at, near.on[at])
        if far.on[at] > near.on[at] and width > most:
            widest, most = at, width
    if search.formulas.n_constraints and not _may_keep(stairs, &near, &far):
        return 0
    for which in range(search.ensemble.n_sums):
        score = stairs.trees[which]
        for at in range(stairs.size if search.goal.smooth else 0):
            score += highest_gain(stairs.axes, stairs.chosen[at], which, near.on[at], far.on[at])
        _set_sum(stairs, which, score)
    if not _sums_may_pass(stairs):
        return 0
    if widest < 0:
        return _consider(stairs, near)

    stairs.halvings += 1
    stairs.effort += EFFORT_OF_A_BOUND + stairs.n_corners + far.on[widest] - near.on[widest]
    if stairs.effort > MOST_EFFORT:
        search.ending = OUT_OF_STEPS
        return 0
    if stairs.halvings % HALVINGS_BETWEEN_CHECKS == 0:
        check_clock(search)
    cdef Steps middle = far
    middle.on[widest] = (near.on[widest] + far.on[widest]) // 2
    _bisect(stairs, near, middle)
    near.on[widest] = middle.on[widest] + 1
    return 0 if _is_closed(stairs, near, False) else _bisect(stairs, near, far)


cdef int _consider(Staircase* stairs, Steps steps) except -1 nogil:
    """The point's sums must be set."""
    cdef Search* search = stairs.axes.search
    cdef Interval result = run(&search.goal.link, 0, search.sums, search.registers)
    cdef bint is_sure = result.low >= search.row.level and not result.may_be_missing
    cdef int at
    if result.high < search.row.level:
        return 0
    for at in range(stairs.size):
        stairs.point[stairs.chosen[at].index] = stairs.chosen[at].sign * steps.on[at]
    if is_sure or (set_point(search, stairs.point) and reaches_level(search, stairs.point)):
        add_corner(stairs, steps)
        offer(search, stairs.point)
        _find_limit(stairs)
    return 0 if is_sure or search.ending != RUNNING else check_clock(search)
