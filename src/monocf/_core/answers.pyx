"""The total order of answers, and a row's best answers so far.

Costs that agree to 12 significant digits tie. Ties go to fewer changes, then earlier columns, then the smaller move in
the earliest column, then the lower value. So results never depend on the order in which points are found.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.math cimport fabs, floor, log10, pow
from libc.string cimport memcpy

from monocf._core.memory cimport reserve
from monocf._core.state cimport SATISFIED, Answer, Answers, Feature

cdef double TIE_RATIO = 1 + 2e-11

# A cost up to this many times another may still tie with it.
TIE = TIE_RATIO


cdef double with_ties(double cost) noexcept nogil:
    """The highest cost that may tie with this one."""
    return cost * TIE_RATIO


cdef inline int _compare_amounts(double first, double second) noexcept nogil:
    cdef double unit
    if first != second and with_ties(min(first, second)) >= max(first, second):
        unit = pow(10.0, floor(log10(max(first, second))) - 11)
        first, second = floor(first / unit + 0.5), floor(second / unit + 0.5)
    return (first > second) - (first < second)


cdef int compare(double cost, int size, const Change* changes,
                 double other_cost, int other_size, const Change* other_changes) noexcept nogil:
    """Negative if the first answer comes first, and 0 only if they are the same. Changes are in column order."""
    cdef int order = _compare_amounts(cost, other_cost) or size - other_size, at
    if order:
        return order
    for at in range(size):
        order = order or changes[at].feature - other_changes[at].feature
    for at in range(size):
        order = order or _compare_amounts(changes[at].distance, other_changes[at].distance)
    for at in range(size):
        order = order or (changes[at].value > other_changes[at].value) - (changes[at].value < other_changes[at].value)
    return order


def compare_answers(first, second):
    """`compare` for the searches that are written in Python. It takes two of `search.base.Answer`."""
    cdef int size = len(first.columns), other_size = len(second.columns), at = 0
    cdef Change* changes = <Change*>PyMem_Malloc((size + other_size + 1) * sizeof(Change))
    if changes == NULL:
        raise MemoryError
    try:
        for answer in (first, second):
            for column, value, distance in zip(answer.columns, answer.values, answer.distances):
                changes[at] = Change(column, value, distance)
                at += 1
        return compare(first.cost, size, changes, second.cost, other_size, changes + size)
    finally:
        PyMem_Free(changes)


cdef double incumbent_for_set(const Search* search, const int* point, int size) noexcept nogil:
    """The most that an answer may cost if it changes the same `size` features as the point."""
    cdef int64_t same = _with_same_features(search, point, size)
    return search.answers.incumbent if same < 0 else with_ties(search.answers.items[same].cost)


cdef int64_t rank_of(Search* search, const int* point) except -2 nogil:
    """Where the point would stand among all answers, or -1 if it would not be kept. It is left after the last one."""
    cdef Answers* answers = &search.answers
    cdef int64_t new = answers.count, rank = new, same
    cdef int order = 1
    if not _append(search, point):
        return -1
    same = _with_same_features(search, point, answers.items[new].size)
    if same >= 0 and _compare_stored(search, new, same) >= 0:
        return -1
    while rank > answers.first:
        order = _compare_stored(search, new, rank - 1)
        if order >= 0:
            break
        rank -= 1
    return rank if order != 0 and rank - answers.first < search.request.k else -1


cdef int offer(Search* search, const int* point) except -1 nogil:
    """Keep an accepted point if it ranks high enough."""
    cdef Answers* answers = &search.answers
    cdef int64_t rank = rank_of(search, point), new = answers.count, vacant, at
    if rank < 0:
        return 0
    vacant = _with_same_features(search, point, answers.items[new].size)
    if vacant < 0:
        vacant = min(new, answers.first + search.request.k - 1)
        answers.count = vacant + 1
    _copy(search, new, new + 1)
    for at in range(vacant, rank, -1):
        _copy(search, at - 1, at)
    _copy(search, new + 1, rank)
    if answers.count - answers.first == search.request.k:
        answers.incumbent = with_ties(answers.items[answers.count - 1].cost)
    if search.request.any_will_do:
        search.ending = SATISFIED
    return 0


cdef int _append(Search* search, const int* point) except -1 nogil:
    """Write a point after the last answer, with a spare place after that. False if it has too many changes."""
    cdef Answers* answers = &search.answers
    cdef int width = search.request.max_changes, size = 0, f
    cdef const Feature* feature
    cdef double cost = 0, value
    answers.items = <Answer*>reserve(&search.pool, answers.items, answers.count + 2, sizeof(Answer))
    answers.changes = <Change*>reserve(&search.pool, answers.changes, (answers.count + 2) * width, sizeof(Change))
    for f in range(search.n_features):
        if point[f]:
            if size == width:
                return False
            feature = &search.features[f]
            value = feature.at[point[f]].value
            answers.changes[answers.count * width + size] = Change(
                f, value, 0 if feature.nominal else fabs(value - search.row.origins[f])
            )
            size, cost = size + 1, cost + feature.at[point[f]].cost
    answers.items[answers.count] = Answer(search.row.index, size, cost)
    return True


cdef inline int64_t _with_same_features(const Search* search, const int* point, int size) noexcept nogil:
    """The answer that the point would have to replace, or -1."""
    cdef const Answers* answers = &search.answers
    cdef int64_t at
    cdef int change
    cdef bint same
    for at in range(answers.first, answers.count if search.request.distinct else 0):
        same = answers.items[at].size == size
        for change in range(size if same else 0):
            same &= point[answers.changes[at * search.request.max_changes + change].feature] != 0
        if same:
            return at
    return -1


cdef inline int _compare_stored(const Search* search, int64_t first, int64_t second) noexcept nogil:
    cdef const Answers* answers = &search.answers
    cdef int width = search.request.max_changes
    return compare(
        answers.items[first].cost, answers.items[first].size, answers.changes + first * width,
        answers.items[second].cost, answers.items[second].size, answers.changes + second * width,
    )


cdef inline void _copy(Search* search, int64_t source, int64_t target) noexcept nogil:
    cdef Answers* answers = &search.answers
    cdef int width = search.request.max_changes
    answers.items[target] = answers.items[source]
    memcpy(answers.changes + target * width, answers.changes + source * width,
           answers.items[source].size * sizeof(Change))
