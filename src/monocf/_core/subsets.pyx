"""Search a row by going through the subsets of features that may change together.

Subsets are taken depth first, and all extensions of one are bounded at once by leaving the remaining features open.
Each bound takes well under a microsecond, so this wins while subsets are few: with a small cap, or few features. Their
number grows exponentially, so it gives up after an allowance of steps, and `branching` finishes the row.
"""

from libc.stdint cimport INT64_MIN

from monocf._core.bisection cimport Move, trim_to_cost, search_box, is_running, last_step, may_accept, shorten, step
from monocf._core.masks cimport (
    FROM_BIN, IN_BIN, ROWS_AT_ONCE, UP_TO_BIN, every_leaf, intersect, mask, new_best_leaves, new_rows, prepare_masks,
)
from monocf._core.memory cimport reserve
from monocf._core.row cimport last_within
from monocf._core.state cimport RUNNING, Feature
from monocf._core.tables cimport is_in_a_table

cdef double REOPEN_BELOW = 0.9  # `rest_open` is made afresh once the incumbent cost is down to this share
cdef int FEW_CHANGES = 3  # for k=1 and a cap this small, dropping needless candidates takes longer than it saves
cdef int64_t MOST_HALVINGS = 2200  # of a range of floats


cdef int prepare_enumeration(Enumeration* enumeration, Search* search, object methods, int64_t n_candidates) except -1:
    cdef Subsets* subsets = &enumeration.subsets
    cdef int n_features = search.n_features, cap = search.request.max_changes
    cdef size_t stack = (min(n_candidates, cap * MOST_HALVINGS) + 2) * (2 * cap + 1)
    subsets.search = search
    prepare_masks(&subsets.masks, search, methods.masks, methods.wide_vectors)
    subsets.closed, subsets.open = new_best_leaves(&subsets.masks, search), new_best_leaves(&subsets.masks, search)
    subsets.derived = new_rows(&subsets.masks, &search.pool, 1)
    subsets.chosen = <Move*>reserve(&search.pool, NULL, cap, sizeof(Move))
    subsets.order = <int*>reserve(&search.pool, NULL, n_features, sizeof(int))
    subsets.point = <int*>reserve(&search.pool, NULL, n_features, sizeof(int))
    subsets.rows = <const uint64_t**>reserve(&search.pool, NULL, 2 * cap + ROWS_AT_ONCE, sizeof(uint64_t*))
    subsets.boxes = <int*>reserve(&search.pool, NULL, stack, sizeof(int))
    subsets.inner_boxes = <int*>reserve(&search.pool, NULL, stack, sizeof(int))
    enumeration.skipped = new_rows(&subsets.masks, &search.pool, cap + 1)
    enumeration.rest_held = new_rows(&subsets.masks, &search.pool, n_features + 1)
    enumeration.rest_open = new_rows(&subsets.masks, &search.pool, n_features + 1)
    enumeration.fixed_columns = <int*>reserve(&search.pool, NULL, search.ensemble.n_columns, sizeof(int))
    enumeration.scores = <int64_t*>reserve(&search.pool, NULL, n_features, sizeof(int64_t))
    enumeration.scored_steps = <int*>reserve(&search.pool, NULL, 2 * n_features, sizeof(int))
    enumeration.single_scores = <int64_t*>reserve(&search.pool, NULL, 2 * n_features, sizeof(int64_t))
    return 0


cdef int enumerate_subsets(Enumeration* enumeration, int64_t allowance) except -1 nogil:
    """Offer every minimal point within the incumbent cost, unless `search.ending` says otherwise afterwards."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef Search* search = subsets.search
    subsets.allowance, subsets.next_check = search.steps + allowance, search.steps + 1
    _hold_fixed_columns(enumeration)
    # Single changes come first: they are quick, set an incumbent cost, and shorten the moves for every larger subset.
    _hold_rest(enumeration)
    _search_singles(enumeration)
    if search.request.max_changes == 1 or search.ending != RUNNING:
        return 0
    _order_by_score(enumeration)
    _hold_rest(enumeration)
    if search.request.k > 1 or search.request.max_changes > FEW_CHANGES:
        _drop_needless_candidates(enumeration)
    _open_rest(enumeration)
    enumeration.least_size = 2
    if search.request.k > 1 and search.request.max_changes > 2:
        # Several answers give no incumbent cost until there are k of them, and pairs get there sooner than triples.
        enumeration.most_size = 2
        _extend(enumeration, 0, 0, every_leaf(&subsets.masks))
        enumeration.least_size = 3
    enumeration.most_size = search.request.max_changes
    return _extend(enumeration, 0, 0, every_leaf(&subsets.masks))


cdef inline uint64_t* _row(const Enumeration* enumeration, uint64_t* rows, int at) noexcept nogil:
    return rows + at * enumeration.subsets.masks.width


cdef inline const uint64_t* _own_mask(const Subsets* subsets, int column) noexcept nogil:
    return mask(subsets.search, &subsets.masks, column, IN_BIN, subsets.search.ranges.own_bins[column])


cdef inline Move _move(const Subsets* subsets, int place, int sign) noexcept nogil:
    cdef Feature* feature = &subsets.search.features[subsets.order[place]]
    cdef const uint64_t* masks = mask(subsets.search, &subsets.masks, feature.column, IN_BIN, 0)
    cdef size_t table_size = mask(subsets.search, &subsets.masks, feature.column, UP_TO_BIN, 0) - masks
    return Move(subsets.order[place], sign, feature, feature.at, masks, table_size)


cdef inline int _trim(const Move* move, double incumbent) noexcept nogil:
    """Drop the steps of a move that cost too much by themselves, and give the last one left."""
    if step(move, last_step(move)).cost > incumbent:
        shorten(move, last_within(move.feature.at, move.sign, 0, last_step(move), incumbent))
    return last_step(move)


cdef void _hold_fixed_columns(Enumeration* enumeration) noexcept nogil:
    """List the features that can move, and mask all columns but those and the derived ones."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef const Search* search = subsets.search
    cdef int* is_fixed = enumeration.fixed_columns
    cdef const uint64_t* held = every_leaf(&subsets.masks)
    cdef const uint64_t* waiting = held
    cdef int at
    for at in range(search.ensemble.n_columns):
        is_fixed[at] = True
    for at in range(search.formulas.n_derived):
        is_fixed[search.formulas.targets[at]] = False
    subsets.n_movable = 0
    for at in range(search.n_features):
        if search.features[at].lowest < search.features[at].highest:
            is_fixed[search.features[at].column] = False
            subsets.order[subsets.n_movable] = at
            subsets.n_movable += 1
    cdef uint64_t* fixed = _row(enumeration, enumeration.rest_held, subsets.n_movable)
    for at in range(search.ensemble.n_columns):
        if is_fixed[at] and waiting == every_leaf(&subsets.masks):
            waiting = _own_mask(subsets, at)
        elif is_fixed[at]:
            intersect(&subsets.masks, fixed, held, waiting, _own_mask(subsets, at))
            held, waiting = fixed, every_leaf(&subsets.masks)
    intersect(&subsets.masks, fixed, held, waiting, waiting)


cdef void _hold_rest(Enumeration* enumeration) noexcept nogil:
    cdef Subsets* subsets = &enumeration.subsets
    cdef const uint64_t* own
    cdef int place
    for place in range(subsets.n_movable - 1, 0, -1):
        own = _own_mask(subsets, subsets.search.features[subsets.order[place]].column)
        intersect(&subsets.masks, _row(enumeration, enumeration.rest_held, place),
                  _row(enumeration, enumeration.rest_held, place + 1), own, own)


cdef void _open_rest(Enumeration* enumeration) noexcept nogil:
    cdef Subsets* subsets = &enumeration.subsets
    cdef const uint64_t* later = _row(enumeration, enumeration.rest_held, subsets.n_movable)
    cdef int place
    enumeration.open_incumbent = subsets.search.answers.incumbent
    for place in range(subsets.n_movable - 1, -1, -1):
        _open(subsets, _row(enumeration, enumeration.rest_open, place), later, place, True)
        later = _row(enumeration, enumeration.rest_open, place)


cdef void _open(Subsets* subsets, uint64_t* result, const uint64_t* leaves, int place, bint best_only) noexcept nogil:
    """Keep the leaves that a feature reaches within the incumbent cost.

    Where only each tree's best leaf matters, the furthest value of a monotone feature stands for all its values.
    """
    cdef const Search* search = subsets.search
    cdef Move up = _move(subsets, place, 1), down = _move(subsets, place, -1)
    cdef int64_t high = step(&up, _trim(&up, search.answers.incumbent)).bin
    cdef int64_t low = step(&down, _trim(&down, search.answers.incumbent)).bin
    cdef const uint64_t* furthest
    if best_only and up.feature.monotone:
        furthest = mask(search, &subsets.masks, up.feature.column, IN_BIN, high if last_step(&up) else low)
        intersect(&subsets.masks, result, leaves, furthest, furthest)
    else:
        intersect(&subsets.masks, result, leaves, mask(search, &subsets.masks, up.feature.column, UP_TO_BIN, high),
                  mask(search, &subsets.masks, up.feature.column, FROM_BIN, low))


cdef void _single_out(Enumeration* enumeration, int place) noexcept nogil:
    """Hold every feature but one. Places must be taken in turn, from 0."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef const uint64_t* own
    if place == 0:
        subsets.before = every_leaf(&subsets.masks)
    else:
        own = _own_mask(subsets, subsets.search.features[subsets.order[place - 1]].column)
        intersect(&subsets.masks, enumeration.skipped, subsets.before, own, own)
        subsets.before = enumeration.skipped
    subsets.after = _row(enumeration, enumeration.rest_held, place + 1)
    subsets.size, subsets.open_from = 1, subsets.n_movable


cdef int _search_singles(Enumeration* enumeration) except -1 nogil:
    cdef Subsets* subsets = &enumeration.subsets
    cdef Search* search = subsets.search
    cdef int place, down, at
    cdef int64_t steps
    for place in range(subsets.n_movable):
        _single_out(enumeration, place)
        for down in range(2):
            subsets.chosen[0], at = _move(subsets, place, 1 - 2 * down), 2 * subsets.order[place] + down
            enumeration.scored_steps[at] = 0
            if _trim(subsets.chosen, search.answers.incumbent):
                steps = search.steps
                search_box(subsets, 1)
                if search.steps == steps + 1:
                    enumeration.scored_steps[at] = last_step(subsets.chosen)
                    enumeration.single_scores[at] = subsets.masks.score
    return 0


cdef int _order_by_score(Enumeration* enumeration) except -1 nogil:
    """Put the features that gain most alone first. Good answers then come early, and the later subsets fail early."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef int64_t* scores = enumeration.scores
    cdef int* order = subsets.order
    cdef int place, down, f, near = 1, far, at
    for place in range(subsets.n_movable):
        f = order[place]
        scores[f] = INT64_MIN
        _single_out(enumeration, place)
        for down in range(2):
            subsets.chosen[0] = _move(subsets, place, 1 - 2 * down)
            far = _trim(subsets.chosen, subsets.search.answers.incumbent)
            if far and far != enumeration.scored_steps[2 * f + down]:
                may_accept(subsets, &near, &far)
                scores[f] = max(scores[f], subsets.masks.score)
            elif far:
                scores[f] = max(scores[f], enumeration.single_scores[2 * f + down])
    for place in range(1, subsets.n_movable):
        at, f = place, order[place]
        while at > 0 and scores[order[at - 1]] < scores[f]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = f
    return 0


cdef void _drop_needless_candidates(Enumeration* enumeration) noexcept nogil:
    """Many thresholds lie in branches that the row cannot reach. Crossing one changes no leaf, so is never minimal."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef const uint64_t* reachable = _row(enumeration, enumeration.rest_held, subsets.n_movable)
    cdef Move move
    cdef int place, down, kept, at
    for place in range(subsets.n_movable):
        _open(subsets, subsets.derived, reachable, place, False)
        reachable = subsets.derived
    for place in range(subsets.n_movable):
        for down in range(2):
            move, kept = _move(subsets, place, 1 - 2 * down), 0
            if move.feature.nominal or move.feature.linked or is_in_a_table(&subsets.masks.tables, move.feature.column):
                continue
            for at in range(1, last_step(&move) + 1):
                if _tells_apart(subsets, reachable, move.feature.column, step(&move, kept).bin, step(&move, at).bin):
                    kept += 1
                    move.feature.at[move.sign * kept] = step(&move, at)[0]
            shorten(&move, kept)


cdef inline bint _tells_apart(const Subsets* subsets, const uint64_t* leaves, int column, int64_t first_bin,
                              int64_t second_bin) noexcept nogil:
    cdef const uint64_t* first = mask(subsets.search, &subsets.masks, column, IN_BIN, first_bin)
    cdef const uint64_t* second = mask(subsets.search, &subsets.masks, column, IN_BIN, second_bin)
    cdef uint64_t differences = 0
    cdef size_t start = 0, at
    while start < subsets.masks.width and not differences:
        for at in range(start, min(start + 32, subsets.masks.width)):
            differences |= leaves[at] & (first[at] ^ second[at])
        start += 32
    return differences != 0


cdef int _extend(Enumeration* enumeration, int size, int first, const uint64_t* held) except -1 nogil:
    """Search the subsets that add features, from the place `first` on, to the `size` moves that are chosen.

    `held` masks the features before that place which are not chosen.
    """
    cdef Subsets* subsets = &enumeration.subsets
    cdef Search* search = subsets.search
    cdef const uint64_t* own
    cdef const Feature* feature
    cdef int place, down
    for place in range(first, subsets.n_movable):
        if place > first:
            own = _own_mask(subsets, search.features[subsets.order[place - 1]].column)
            intersect(&subsets.masks, _row(enumeration, enumeration.skipped, size), held, own, own)
            held = _row(enumeration, enumeration.skipped, size)
        if search.answers.incumbent < REOPEN_BELOW * enumeration.open_incumbent:
            _open_rest(enumeration)
        subsets.size, subsets.before = size, held
        if not is_running(subsets) or not _any_may_accept(enumeration, place) or _search_as_one(enumeration, place):
            break
        feature = &search.features[subsets.order[place]]
        for down in range(feature.highest == 0, 1 + (feature.lowest < 0)):
            subsets.chosen[size] = _move(subsets, place, 1 - 2 * down)
            if size + 1 >= enumeration.least_size and last_step(&subsets.chosen[size]):
                subsets.size, subsets.open_from = size + 1, subsets.n_movable
                subsets.before, subsets.after = held, _row(enumeration, enumeration.rest_held, place + 1)
                search_box(subsets, size + 1)
            if size + 1 < enumeration.most_size:
                _extend(enumeration, size + 1, place + 1, held)
    return 0


cdef int _any_may_accept(Enumeration* enumeration, int place) except -1 nogil:
    """Bound at once all subsets that add features from this place on to the chosen moves."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef int* near = subsets.boxes
    cdef int* far = near + subsets.size
    cdef int at
    for at in range(subsets.size):
        near[at], far[at] = 1, last_step(&subsets.chosen[at])
        if not far[at]:
            return False
    subsets.open_from, subsets.after = place, _row(enumeration, enumeration.rest_open, place)
    return trim_to_cost(subsets, near, far, subsets.search.answers.incumbent) >= 0 and may_accept(subsets, near, far)


cdef int _search_as_one(Enumeration* enumeration, int place) except -1 nogil:
    """Where the cap cannot bind and one answer is wanted, all those subsets are one box. Say whether they were."""
    cdef Subsets* subsets = &enumeration.subsets
    cdef const Feature* feature
    cdef int size = subsets.size, width = size + subsets.n_movable - place, at
    if subsets.search.request.k > 1 or width > subsets.search.request.max_changes:
        return False
    for at in range(place, subsets.n_movable):
        feature = &subsets.search.features[subsets.order[at]]
        if feature.lowest and feature.highest:
            return False
        subsets.chosen[size + at - place] = _move(subsets, at, -1 if feature.lowest else 1)
    subsets.size, subsets.open_from = width, subsets.n_movable
    subsets.after = _row(enumeration, enumeration.rest_held, subsets.n_movable)
    search_box(subsets, size)
    return True
