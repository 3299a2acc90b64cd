"""The exact test of a point, and the same test of a box, which never rejects a box that holds an accepted point.

A box is held as a range of values and of bins for each column. Derived columns and constraints follow by interval
arithmetic, and each tree gives its best reachable leaf. The faster bounds come here when rounding leaves them in doubt.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t, uint8_t

from monocf._core.ensemble cimport BinRange, Ensemble, bin_of, highest_sum, missing_bin, ordered_bin
from monocf._core.intervals cimport Interval, exactly, run, widen
from monocf._core.memory cimport reserve
from monocf._core.state cimport HELD, MAY_MOVE, MUST_MOVE, Candidate, Feature, Formulas, Motion, Ranges, Verdicts

cdef int NO_BIN = 1 << 30
cdef double FAR = 1e150  # bounds on terms stay finite, however they are weighted and added


cdef void hold_row(Search* search) noexcept nogil:
    """Make the box the current row and nothing else."""
    cdef int at
    cdef const Formulas* formulas = &search.formulas
    for at in range(search.ensemble.n_columns):
        search.ranges.own_bins[at] = bin_of(&search.ensemble, at, search.row.values[at])
        _hold(search, at)
    for at in range(search.n_features):
        search.ranges.motions[at] = HELD
    if formulas.count:
        _run(search, formulas.count)  # the parts that no change can affect
    for at in range(formulas.count):
        search.ranges.own_results[at] = _run(search, at)
        if at < formulas.n_derived:
            _set_derived(search, formulas.targets[at], HELD, search.ranges.own_results[at])


cdef inline Interval _run(Search* search, int formula) noexcept nogil:
    """The formulas' registers come after the link function's, so that those of their steady parts last for the row."""
    return run(&search.formulas.program, formula, search.ranges.values, search.registers + search.goal.link.size)


cdef void set_range(Search* search, int f, int low, int high) noexcept nogil:
    """Let a feature take the positions from `low` to `high`."""
    cdef const Feature* feature = &search.features[f]
    cdef int position
    _clear(&search.ranges, feature.column)
    _include(search, feature.column, &feature.at[low])
    _include(search, feature.column, &feature.at[high])
    if feature.has_missing:
        for position in range(low + 1, high):
            _include(search, feature.column, &feature.at[position])
    search.ranges.motions[f] = HELD if low == 0 == high else MAY_MOVE if low <= 0 <= high else MUST_MOVE


cdef bint set_point(Search* search, const int* point) noexcept nogil:
    """Make the box one point, and say whether it meets the constraints."""
    cdef int f
    for f in range(search.n_features):
        set_range(search, f, point[f], point[f])
    return follow_formulas(search)


cdef bint follow_formulas(Search* search) noexcept nogil:
    """Work out the ranges of derived columns and formula terms. False if no point of the box meets the constraints."""
    cdef const Formulas* formulas = &search.formulas
    cdef Ranges* ranges = &search.ranges
    cdef Interval result
    cdef Motion motion
    cdef int at, constraint
    cdef int64_t source
    for at in range(search.ensemble.n_sums):
        ranges.terms[at] = 0
    for at in range(formulas.count):
        motion = HELD
        for source in range(formulas.source_starts[at], formulas.source_starts[at + 1]):
            motion = max(motion, ranges.motions[formulas.sources[source]])
        result = ranges.own_results[at]
        if motion != HELD:
            result = _run(search, at)
        constraint = at - formulas.n_derived
        if constraint < 0:
            if motion == MUST_MOVE and result.low > result.high and formulas.required[at]:
                return False
            _set_derived(search, formulas.targets[at], motion, result)
        elif constraint < formulas.n_constraints:
            if result.high < search.row.floors[constraint]:
                if not (result.may_be_missing and search.row.may_be_missing[constraint]):
                    return False
        else:  # a term adds nothing where it is missing
            ranges.terms[formulas.targets[at]] += min(max(result.high, 0 if result.may_be_missing else -FAR), FAR)
    return True


cdef bint is_in_doubt(const Search* search) noexcept nogil:
    """For a box of one point: whether rounding leaves it open in which bin a derived column lies.

    NumPy's logarithm, or a sum in an order of its own, is known only to within its last bits.
    """
    cdef BinRange bins
    cdef int at
    for at in range(search.formulas.n_derived):
        bins = search.ranges.bins[search.formulas.targets[at]]
        if bins.low < bins.high or (bins.low == bins.high and bins.missing):
            return True
    return False


cdef int reaches_level(Search* search, const int* point) except -1 nogil:
    """Whether the box may hold an accepted point. Where it is one point, give that, and the answer is exact.

    A larger box can be tested only if the model has no smooth terms.
    """
    cdef int n_sums = search.ensemble.n_sums, which, f
    cdef double total
    for which in range(n_sums):
        total = highest_sum(&search.ensemble, which, search.ranges.bins)
        if search.goal.smooth:
            total += search.row.offsets[which] + search.ranges.terms[which]
            for f in range(search.n_features):
                if search.features[f].smooth:
                    total += search.features[f].gains[point[f] * n_sums + which]
        search.sums[which] = exactly(total)
    cdef Interval result = run(&search.goal.link, 0, search.sums, search.registers)
    if point != NULL and result.high >= search.row.level and search.predict != NULL and is_in_doubt(search):
        with gil:
            return (<object>search.predict)(search.row.index, _changes(search, point))
    if result.high < search.row.level or result.low >= search.row.level:
        return result.low >= search.row.level
    return _close_call(search, point)


cdef int _close_call(Search* search, const int* point) except -1 nogil:
    """The library rounds its link function in its own way, so only the model itself can decide."""
    cdef Verdicts* verdicts = &search.verdicts
    cdef int n_sums = search.ensemble.n_sums, known, which
    cdef bint accepted, covered
    cdef double difference
    # The link function rises with each sum, so an earlier verdict may cover this one.
    for known in range(verdicts.count):
        covered = True
        for which in range(n_sums):
            difference = search.sums[which].high - verdicts.sums[known * n_sums + which]
            covered &= difference >= 0 if verdicts.accepted[known] else difference <= 0
        if covered:
            return verdicts.accepted[known]
    if point == NULL or search.predict == NULL:
        return True
    with gil:
        accepted = (<object>search.predict)(search.row.index, _changes(search, point))
    # With smooth terms our sums are not the library's to the last bit, so a verdict says nothing about other points.
    if not search.goal.smooth:
        known = verdicts.count
        verdicts.sums = <double*>reserve(&search.pool, verdicts.sums, (known + 1) * n_sums, sizeof(double))
        verdicts.accepted = <uint8_t*>reserve(&search.pool, verdicts.accepted, known + 1, sizeof(uint8_t))
        for which in range(n_sums):
            verdicts.sums[known * n_sums + which] = search.sums[which].high
        verdicts.accepted[known] = accepted
        verdicts.count += 1
    return accepted


cdef dict _changes(const Search* search, const int* point):
    cdef int f
    cdef const Feature* features = search.features
    return {features[f].column: features[f].at[point[f]].value for f in range(search.n_features) if point[f]}


cdef inline void _clear(Ranges* ranges, int column) noexcept nogil:
    ranges.values[column] = Interval(INFINITY, -INFINITY, False)
    ranges.bins[column] = BinRange(NO_BIN, -1, False)


cdef inline void _hold(Search* search, int column) noexcept nogil:
    cdef Candidate own = Candidate(search.row.values[column], 0, search.ranges.own_bins[column])
    _clear(&search.ranges, column)
    _include(search, column, &own)


cdef inline void _include(Search* search, int column, const Candidate* candidate) noexcept nogil:
    widen(&search.ranges.values[column], exactly(candidate.value))
    cdef BinRange* bins = &search.ranges.bins[column]
    if candidate.bin == missing_bin(&search.ensemble, column):
        bins.missing = True
    else:
        bins.low, bins.high = min(bins.low, candidate.bin), max(bins.high, candidate.bin)


cdef void _set_derived(Search* search, int column, Motion motion, Interval result) noexcept nogil:
    """A derived column keeps the row's stored value, which may be rounded, until one of its sources moves."""
    cdef const Ensemble* ensemble = &search.ensemble
    cdef BinRange* bins = &search.ranges.bins[column]
    cdef bint all_missing = result.low > result.high
    cdef double low, high
    cdef int64_t at
    if motion == MUST_MOVE:
        _clear(&search.ranges, column)
    else:
        _hold(search, column)
    if motion == HELD and (all_missing or (result.low == result.high and not result.may_be_missing)):
        return
    widen(&search.ranges.values[column], result)
    bins.missing |= result.may_be_missing
    for at in range(ensemble.missing_starts[column], ensemble.missing_starts[column + 1]):
        low, high = ensemble.missing_ranges[at].first, ensemble.missing_ranges[at].second
        bins.missing |= result.low <= high and low <= result.high
        all_missing |= low <= result.low and result.high <= high
    if not all_missing:
        bins.low = min(bins.low, ordered_bin(ensemble, column, result.low))
        bins.high = max(bins.high, ordered_bin(ensemble, column, result.high))
