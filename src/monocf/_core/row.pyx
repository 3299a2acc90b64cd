"""Start on a row: list the values that each feature may take and what they cost. And keep to its time limit."""

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport INFINITY, isnan, nextafter
from libc.stdint cimport int64_t

from monocf._core.answers cimport with_ties
from monocf._core.ensemble cimport bin_of, first_above, missing_bin
from monocf._core.state cimport OUT_OF_TIME, RUNNING, Feature, Grids

cdef extern from "native.h":
    double seconds_now() nogil

cdef double SECONDS_BETWEEN_POLLS = 0.1


cdef void list_candidates(Search* search, const uint8_t* allowed) noexcept nogil:
    """`allowed` says which features may change, or is NULL for all of them."""
    cdef Feature* feature
    cdef int f, n_sums = search.ensemble.n_sums, which
    for f in range(search.n_features):
        feature = &search.features[f]
        feature.at[0] = Candidate(search.row.values[feature.column], 0, search.ranges.own_bins[feature.column])
        if feature.smooth:
            for which in range(n_sums):
                feature.gains[which] = 0
        feature.lowest = feature.highest = 0
        if allowed == NULL or allowed[f]:
            feature.highest = _list_one_way(search, f, 1)
            feature.lowest = -_list_one_way(search, f, -1)
            if isnan(feature.at[0].value) and not feature.nominal:
                _merge_directions(search, f)
        # The missing bin is the highest, so a candidate in it comes last.
        feature.has_missing = (
            max(feature.at[0].bin, feature.at[feature.highest].bin) == missing_bin(&search.ensemble, feature.column)
        )


cdef inline int _list_one_way(Search* search, int f, int sign) noexcept nogil:
    cdef Feature* feature = &search.features[f]
    cdef const Grids* grids = &search.grids
    cdef int64_t start = grids.starts[2 * f + (sign < 0)], end = grids.starts[2 * f + (sign < 0) + 1], at
    cdef bint is_blank = isnan(feature.at[0].value)
    cdef double origin = sign * search.row.origins[f]
    cdef double rate = 0 if is_blank else grids.rates[f], fee = grids.supply_fees[f] if is_blank else grids.fees[f]
    cdef double nearest = sign * search.row.limits[2 * f + (sign < 0)]
    cdef double furthest = sign * search.row.limits[2 * f + (sign > 0)]
    cdef int count = 0, bin
    cdef int64_t last_bin = feature.at[0].bin
    if start == end or not nearest <= furthest:
        return 0
    if nearest > origin and not feature.linked and not feature.smooth:
        # The list has one value for each bin, and that of this row's first bin may fall short of the row's limit.
        bin = bin_of(&search.ensemble, feature.column, sign * nearest)
        if bin != last_bin and bin != missing_bin(&search.ensemble, feature.column):
            count, last_bin = 1, bin
            feature.at[sign * count] = Candidate(sign * nearest, fee + rate * (nearest - origin), bin)
    start += first_above(grids.values + start, end - start, max(origin, nextafter(nearest, -INFINITY)))
    for at in range(start, end):
        if grids.values[at] > furthest:
            break
        # Within a bin, a move can only help through a formula or a smooth term.
        if (feature.smooth and _gains_more(search, f, sign, count, at)) or grids.bins[at] != last_bin or feature.linked:
            count += 1
            last_bin = grids.bins[at]
            feature.at[sign * count] = Candidate(
                sign * grids.values[at], fee + rate * (grids.values[at] - origin), last_bin
            )
    return count


cdef void _merge_directions(Search* search, int f) noexcept nogil:
    """Put the values that may fill a blank on one side, nearest to the origin first, and then the lower first.

    They all cost the same. A value then lies between the row and any later one, so minimal answers take the earliest.
    """
    cdef Feature* feature = &search.features[f]
    cdef int up = feature.highest, down = feature.lowest, n_sums = search.ensemble.n_sums, source, which
    cdef double origin = search.row.origins[f]
    feature.lowest, feature.highest = 0, up - down
    while down:
        source = up if up and with_ties(feature.at[up].value - origin) >= origin - feature.at[down].value else down
        feature.at[up - down] = feature.at[source]
        for which in range(n_sums if feature.smooth else 0):
            feature.gains[(up - down) * n_sums + which] = feature.gains[source * n_sums + which]
        up, down = up - (source > 0), down + (source < 0)


cdef inline bint _gains_more(Search* search, int f, int sign, int count, int64_t at) noexcept nogil:
    """Note the gains of a grid value as those of the next candidate, and say whether it may beat the last one."""
    cdef int n_sums = search.ensemble.n_sums, which
    cdef double* last = search.features[f].gains + sign * count * n_sums
    cdef double* gains = last + sign * n_sums
    cdef bint may_beat = False
    for which in range(n_sums):
        gains[which] = search.grids.terms[at * n_sums + which] - search.row.own_terms[f * n_sums + which]
        may_beat |= gains[which] != last[which] and gains[which] > last[which] - 2 * search.goal.errors[which]
    return may_beat


cdef int start_clock(Search* search) except -1 nogil:
    cdef double now = _poll(search)
    search.ending, search.work, search.row_deadline = RUNNING, 0, now + search.request.time_limit
    return 0


cdef int check_clock(Search* search) except -1 nogil:
    """End the row if its time is up."""
    cdef double now = _poll(search)
    if now >= min(search.row_deadline, search.call_deadline) or search.work > search.request.work_limit:
        search.ending = OUT_OF_TIME
    return 0


cdef double _poll(Search* search) except? -1 nogil:
    """The time. Now and then, this lets Python handle Ctrl-C, and asks it about the call's deadline."""
    cdef double now = seconds_now()
    if now >= search.next_poll:
        search.next_poll = now + SECONDS_BETWEEN_POLLS
        with gil:
            PyErr_CheckSignals()
            search.call_deadline = now + <double>(<object>search.seconds_left)()
    return now
