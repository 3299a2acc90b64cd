"""The axes of a row's surface: each feature's candidates in one direction, grouped by bin."""

from libc.math cimport INFINITY, ceil, fabs

from monocf._core.buffers cimport bools, floats
from monocf._core.memory cimport Pool, reserve

# A sum is at most this many units. A cell of a pair's table is at most six times that, and must fit 32 bits. Running
# totals on the way to it may wrap around.
cdef double UNITS_IN_A_SUM = 2 ** 28
cdef double LARGEST_COST = 1e30  # that the vector instructions see


cdef int prepare_axes(Axes* axes, Search* search, object arrays) except -1:
    axes.search, axes.count = search, 2 * search.n_features
    axes.sizes, axes.by_category = floats(arrays.sizes), bools(arrays.by_category)
    axes.each = <Axis*>reserve(&search.pool, NULL, axes.count, sizeof(Axis))
    axes.units = <double*>reserve(&search.pool, NULL, search.ensemble.n_sums, sizeof(double))
    return 0


cdef int list_axes(Axes* axes) except -1 nogil:
    """From the current row's candidates within the incumbent cost. Their `halves` are left at 0."""
    cdef int at, which
    for at in range(axes.count):
        _list_stretches(axes, &axes.each[at], at // 2, 1 - 2 * (at % 2))
    for which in range(axes.search.ensemble.n_sums):
        _round_gains(axes, which)
    return 0


cdef int _list_stretches(Axes* axes, Axis* axis, int f, int sign) except -1 nogil:
    cdef Search* search = axes.search
    cdef Pool* pool = &search.pool
    cdef Feature* feature = &search.features[f]
    cdef int last = feature.highest if sign > 0 else -feature.lowest, n_sums = search.ensemble.n_sums, step, at
    axis.feature, axis.index, axis.sign, axis.count = feature, f, sign, 0
    axis.is_cut_once = not (feature.nominal or feature.has_missing or axes.by_category[feature.column])
    axis.at = <Stretch*>reserve(pool, axis.at, last + 1, sizeof(Stretch))
    axis.at[0] = Stretch(0, 0, feature.at[0].bin, 0)
    for step in range(1, last + 1):
        if feature.at[sign * step].cost > search.answers.incumbent:
            break
        if step > 1 and not feature.nominal and feature.at[sign * step].bin == axis.at[axis.count].bin:
            axis.at[axis.count].far = step
        else:
            axis.count += 1
            axis.at[axis.count] = Stretch(step, step, feature.at[sign * step].bin, feature.at[sign * step].cost)

    axis.stride = padded(axis.count)
    axis.costs = <float*>reserve(pool, axis.costs, axis.stride, sizeof(float))
    axis.gains = <int32_t*>reserve(pool, axis.gains, axis.stride * n_sums, sizeof(int32_t))
    axis.halves = <int32_t*>reserve(pool, axis.halves, axis.stride * n_sums, sizeof(int32_t))
    for at in range(axis.stride):
        axis.costs[at] = min(axis.at[at + 1].cost * (1 - 1e-6), LARGEST_COST) if at < axis.count else INFINITY
    for at in range(axis.stride * n_sums):
        axis.gains[at] = axis.halves[at] = 0
    return 0


cdef void _round_gains(Axes* axes, int which) noexcept nogil:
    """Choose a sum's unit, and round the gains of its smooth terms up to it."""
    cdef int n_sums = axes.search.ensemble.n_sums, a, at
    cdef double largest = 0, gain
    cdef Axis* axis
    for a in range(axes.count):
        axis = &axes.each[a]
        for at in range(1, axis.at[axis.count].far + 1 if axis.feature.smooth else 0):
            largest = max(largest, fabs(axis.feature.gains[axis.sign * at * n_sums + which]))
    axes.units[which] = max(axes.sizes[which] + 3 * largest, 1e-30) / UNITS_IN_A_SUM
    for a in range(axes.count):
        axis = &axes.each[a]
        for at in range(axis.count if axis.feature.smooth else 0):
            gain = highest_gain(axes, axis, which, axis.at[at + 1].near, axis.at[at + 1].far)
            axis.gains[which * axis.stride + at] = 2 * <int32_t>ceil(gain / axes.units[which] / 2)


cdef double highest_gain(const Axes* axes, const Axis* axis, int which, int near, int far) noexcept nogil:
    """The most that smooth terms add to a sum from one step to another."""
    cdef int n_sums = axes.search.ensemble.n_sums, step
    cdef double highest = -INFINITY
    if not axis.feature.smooth:
        return 0
    for step in range(near, far + 1):
        highest = max(highest, axis.feature.gains[axis.sign * step * n_sums + which])
    return highest


cdef void end_axis(const Axes* axes, Axis* axis, int stretch, int step) noexcept nogil:
    """Drop a step that is accepted by itself, and all beyond it. No other category lies beyond a category."""
    cdef int before = axis.count, at, row
    if axis.feature.nominal:
        axis.count -= 1
        for at in range(stretch, axis.count + 1):
            axis.at[at], axis.costs[at - 1] = axis.at[at + 1], axis.costs[at]
            for row in range(axes.search.ensemble.n_sums):
                axis.gains[row * axis.stride + at - 1] = axis.gains[row * axis.stride + at]
                axis.halves[row * axis.stride + at - 1] = axis.halves[row * axis.stride + at]
    else:
        axis.at[stretch].far = step - 1
        axis.count = stretch - (step == axis.at[stretch].near)
    for at in range(axis.count, before):
        axis.costs[at] = axis.at[at + 1].cost = INFINITY
