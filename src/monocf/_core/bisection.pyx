"""Find the minimal accepted points that make a given set of moves, by halving boxes and bounding them with bit masks.

The nearer half of a box comes first, so cheap points are found early and their cost trims every later box.
"""

from monocf._core.answers cimport incumbent_for_set, offer
from monocf._core.masks cimport FAILS, FROM_BIN, IN_DOUBT, UP_TO_BIN, Outcome, bound, every_leaf, intersect, keep_bins
from monocf._core.ranges cimport follow_formulas, is_in_doubt, reaches_level, set_range
from monocf._core.row cimport check_clock, last_within
from monocf._core.state cimport OUT_OF_STEPS, RUNNING

cdef enum:
    STEPS_BETWEEN_CHECKS = 256

# What is known of a box's corners from the box that it was cut from.
cdef enum:
    NOTHING
    NEAR_FAILS
    FAR_PASSES


cdef int check_progress(Subsets* subsets) except -1 nogil:
    cdef Search* search = subsets.search
    if search.ending == RUNNING:
        subsets.next_check = min(search.steps + STEPS_BETWEEN_CHECKS, subsets.allowance)
        if search.steps >= subsets.allowance:
            search.ending = OUT_OF_STEPS
        check_clock(search)
    return 0


cdef int may_accept(Subsets* subsets, const int* near, const int* far) except -1 nogil:
    """False only if no point of the box is accepted. For a box of one point the answer is exact."""
    cdef Search* search = subsets.search
    cdef const uint64_t** rows = subsets.rows
    cdef const Move* move
    cdef int count = 2, at
    cdef int64_t first, last
    search.steps += 1
    rows[0], rows[1] = subsets.before, subsets.after
    rows[2] = rows[3] = rows[4] = subsets.after
    if search.formulas.count or subsets.masks.tables.count:
        _set_ranges(subsets, near, far)
        if not follow_formulas(search):
            subsets.masks.score = subsets.masks.highest_failing
            return False
        if search.formulas.n_derived:
            rows[0] = _with_derived(subsets)
    for at in range(subsets.size):
        move = &subsets.chosen[at]
        first, last = step(move, near[at]).bin, step(move, far[at]).bin
        if move.feature.monotone or first == last:
            rows[count] = move.masks + last * subsets.masks.width
            count += 1
        else:
            rows[count] = move.masks + UP_TO_BIN * move.table_size + max(first, last) * subsets.masks.width
            rows[count + 1] = move.masks + FROM_BIN * move.table_size + min(first, last) * subsets.masks.width
            count += 2
    cdef Outcome outcome = bound(
        search, &subsets.masks, &subsets.open if subsets.open_from < subsets.n_movable else &subsets.closed, rows, count
    )
    if outcome != FAILS and search.formulas.n_derived and _is_point(subsets, near, far) and is_in_doubt(search):
        outcome = IN_DOUBT
    return _settle(subsets, near, far) if outcome == IN_DOUBT else outcome != FAILS


cdef void _set_ranges(Subsets* subsets, const int* near, const int* far) noexcept nogil:
    cdef Search* search = subsets.search
    cdef const Feature* feature
    cdef int at
    for at in range(subsets.n_movable):
        feature = &search.features[subsets.order[at]]
        if at >= subsets.open_from:
            set_range(search, subsets.order[at], feature.lowest, feature.highest)
        elif search.ranges.motions[subsets.order[at]]:
            set_range(search, subsets.order[at], 0, 0)
    for at in range(subsets.size):
        if subsets.chosen[at].sign > 0:
            set_range(search, subsets.chosen[at].index, near[at], far[at])
        else:
            set_range(search, subsets.chosen[at].index, -far[at], -near[at])


cdef const uint64_t* _with_derived(Subsets* subsets) noexcept nogil:
    cdef Search* search = subsets.search
    cdef int at, column
    intersect(&subsets.masks, subsets.derived, subsets.before, every_leaf(&subsets.masks), every_leaf(&subsets.masks))
    for at in range(search.formulas.n_derived):
        column = search.formulas.targets[at]
        keep_bins(search, &subsets.masks, subsets.derived, column, search.ranges.bins[column])
    return subsets.derived


cdef int _settle(Subsets* subsets, const int* near, const int* far) except -1 nogil:
    """Decide in the library's own arithmetic."""
    _set_ranges(subsets, near, far)
    return reaches_level(subsets.search, _point(subsets, near) if _is_point(subsets, near, far) else NULL)


cdef inline bint _is_point(const Subsets* subsets, const int* near, const int* far) noexcept nogil:
    cdef bint is_point = subsets.open_from >= subsets.n_movable
    cdef int at
    for at in range(subsets.size):
        is_point &= near[at] == far[at]
    return is_point


cdef const int* _point(Subsets* subsets, const int* steps) noexcept nogil:
    cdef int at
    for at in range(subsets.search.n_features):
        subsets.point[at] = 0
    for at in range(subsets.size):
        subsets.point[subsets.chosen[at].index] = subsets.chosen[at].sign * steps[at]
    return subsets.point


cdef int search_box(Subsets* subsets, int required) except -1 nogil:
    """Offer the minimal accepted points that change only the features in `subsets.chosen`.

    The first `required` of those features must change, and the others may also keep the row's values.
    """
    cdef int size = subsets.size, stride = 2 * size + 1, at, pulled_in, widest
    # Asking about near corners pays only where accepted points leave the incumbent cost as it is: where a set of
    # features may give several answers, or once a point has turned out not to be minimal.
    cdef bint tries_corners = subsets.search.request.k > 1 and not subsets.search.request.distinct
    cdef bint monotone = True, ask_near
    # A box is its near steps, its far steps, and what is known of it. `near` is the top of a stack of them.
    cdef int* near = subsets.boxes
    cdef int* far = near + size
    for at in range(size):
        near[at], far[at] = at < required, last_step(&subsets.chosen[at])
        monotone &= subsets.chosen[at].feature.monotone and not subsets.chosen[at].feature.linked
    far[size] = NOTHING
    cdef double incumbent = _incumbent(subsets, far)
    while near >= subsets.boxes and is_running(subsets):
        far = near + size
        pulled_in = trim_to_cost(subsets, near, far, incumbent)
        widest = _widest(subsets, near, far) if pulled_in >= 0 else -1
        if pulled_in < 0 or not (
            (far[size] == FAR_PASSES and pulled_in == 0 and widest >= 0) or may_accept(subsets, near, far)
        ):
            near -= stride
            continue
        # Categories have no order, so the near corner stands for the box only once each is down to one.
        ask_near = tries_corners and widest >= 0 and not subsets.chosen[widest].feature.nominal
        if widest < 0 or (ask_near and far[size] != NEAR_FAILS and may_accept(subsets, near, near)):
            tries_corners |= not _consider(subsets, near)  # every other point of the box lies beyond this one
            incumbent = _incumbent(subsets, near)
            near -= stride
            continue
        _halve(near, size, widest, _middle(&subsets.chosen[widest], near[widest], far[widest]))
        far[size] = FAR_PASSES if monotone else NOTHING
        far[size + stride] = NEAR_FAILS if ask_near else NOTHING
        near += stride
    return 0


cdef inline double _incumbent(Subsets* subsets, const int* steps) noexcept nogil:
    if subsets.search.request.k == 1:
        return subsets.search.answers.incumbent
    return incumbent_for_set(subsets.search, _point(subsets, steps), subsets.size)


cdef int trim_to_cost(const Subsets* subsets, const int* near, int* far, double incumbent) noexcept nogil:
    """Cut each far step back to within the incumbent cost, and count the cuts. -1 if the near corner costs more."""
    cdef const Move* move
    cdef double limit
    cdef int pulled_in = 0, at
    for at in range(subsets.size):
        incumbent -= step(&subsets.chosen[at], near[at]).cost
    if incumbent < 0:
        return -1
    for at in range(subsets.size):
        move = &subsets.chosen[at]
        limit = step(move, near[at]).cost + incumbent
        if step(move, far[at]).cost > limit:
            far[at] = last_within(move.at, move.sign, near[at], far[at] - 1, limit)
            pulled_in += 1
    return pulled_in


cdef inline int _widest(const Subsets* subsets, const int* near, const int* far) noexcept nogil:
    """The move to cut: a nominal one first, then the one that spans the most cost. -1 for a point."""
    cdef int widest = -1, at
    cdef double most = -1, width
    for at in range(subsets.size):
        if near[at] < far[at]:
            if subsets.chosen[at].feature.nominal:
                return at
            width = step(&subsets.chosen[at], far[at]).cost - step(&subsets.chosen[at], near[at]).cost
            if width > most:
                widest, most = at, width
    return widest


cdef inline int _middle(const Move* move, int near, int far) noexcept nogil:
    """The last step of the near half, by cost."""
    cdef double near_cost = step(move, near).cost, far_cost = step(move, far).cost
    if near_cost == far_cost:
        return near + (far - near - 1) // 2
    return last_within(move.at, move.sign, near, far - 1, (near_cost + far_cost) / 2)


cdef inline void _halve(int* box, int size, int side, int middle) noexcept nogil:
    """Leave the far half in place, and push the near half."""
    cdef int* pushed = box + 2 * size + 1
    cdef int at
    for at in range(2 * size):
        pushed[at] = box[at]
    box[side], pushed[size + side] = middle + 1, middle


cdef int _consider(Subsets* subsets, const int* steps) except -1 nogil:
    """Offer an accepted point, unless another lies between the row and it. Say whether it was offered."""
    cdef const Move* move = subsets.chosen
    cdef int shortened
    # The cheapest point of all is minimal, so a search for one answer needs no test.
    for shortened in range(subsets.size if subsets.search.request.k > 1 else 0):
        if _accepts_short_of(subsets, steps, shortened):
            return False
    if subsets.search.ending != RUNNING:
        return False
    if subsets.size == 1 and not move.feature.nominal:
        shorten(move, min(last_step(move), steps[0] - 1))  # nothing minimal goes this far with other changes too
    offer(subsets.search, _point(subsets, steps))
    return True


cdef int _accepts_short_of(Subsets* subsets, const int* steps, int shortened) except -1 nogil:
    """Whether a point between the row and `steps` is accepted, with `shortened` the first move that falls short."""
    cdef int size = subsets.size, stride = 2 * size + 1, at, widest
    cdef int* near = subsets.inner_boxes
    cdef int* far = near + size
    for at in range(size):
        near[at], far[at] = steps[at] if at < shortened else 0, steps[at]
    far[shortened] = 0 if subsets.chosen[shortened].feature.nominal else steps[shortened] - 1
    while near >= subsets.inner_boxes and is_running(subsets):
        far = near + size
        if not may_accept(subsets, near, far):
            near -= stride
            continue
        widest = _widest(subsets, near, far)
        if widest < 0 or may_accept(subsets, far, far):
            return True
        if subsets.chosen[widest].feature.nominal:
            _halve(near, size, widest, 0)
            near[widest] = far[widest]  # between two categories lies nothing else
        else:
            _halve(near, size, widest, _middle(&subsets.chosen[widest], near[widest], far[widest]))
        near += stride
    return False
