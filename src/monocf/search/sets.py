"""Search rows: lay out each one's lanes, then go through the sets of lanes, a whole family at a time."""

import math

import numpy as np

from monocf.compiled import entry, inlined, kernel, spliced
from monocf.models.forest import bin_of, first_above, missing_bin
from monocf.search.bounds import bin_row, may_accept, narrow, run_row, running, tells_apart
from monocf.search.boxes import FAR, NEAR, afford, explore
from monocf.search.masks import EVERY_LEAF
from monocf.search.native import nanoseconds, read_flag
from monocf.search.reference import refer_to
from monocf.search.spans import hold
from monocf.search.state import (
    AFTER,
    BEFORE,
    BUDGET,
    COMPLETE,
    DEADLINE,
    ENDING,
    FOUND,
    HELD,
    MOVERS,
    NEXT_CHECK,
    REST_HELD,
    REST_OPEN,
    SCORE,
    SCRATCH,
    STEPS,
    Search,
)

_REFOLD = 0.9  # the open masks are folded afresh once the budget is down to this share
_FEW_CHANGES = 3  # one answer of so few is found sooner than idle rungs are dropped


@entry
def search_rows(state: Search, start: int, end: int) -> None:
    search = refer_to(state)
    counts = search.work.counts
    for row in range(start, end):
        if read_flag(search.wanted.stop):
            return
        counts[ENDING], counts[FOUND], counts[NEXT_CHECK] = COMPLETE, 0, counts[STEPS] + 1
        counts[DEADLINE] = nanoseconds() + search.rows.time_left[row]
        search.work.amounts[BUDGET] = math.inf
        _lay_out(search, row)
        # Single changes come first: they are quick, set a budget, and cut the lanes short for every larger set.
        _fold_held(search)
        _search_singles(search, row)
        if search.wanted.max_changes > 1 and counts[ENDING] == COMPLETE:
            _order_by_promise(search, row)
            _fold_held(search)
            if search.masks.words.shape[1] and (search.wanted.k > 1 or search.wanted.max_changes > _FEW_CHANGES):
                _drop_idle_rungs(search)
            _search_sets(search, row)
        search.answers.ending[row], search.answers.found[row] = counts[ENDING], counts[FOUND]
        search.rows.time_left[row] = counts[DEADLINE] - nanoseconds()


@kernel
def _lay_out(search: Search, row: int) -> None:
    trees, movers, lanes, work = search.trees, search.movers, search.lanes, search.work
    point = search.rows.points[row]
    for column in range(len(point)):
        work.bins[column] = bin_of(trees, column, point[column])
        hold(trees, work, column, point[column])
    rung, count = 0, 0
    for mover in range(len(movers.column)):
        column, reach, began = movers.column[mover], search.rows.reach[row, mover], rung
        own, own_bin, nominal = point[column], work.bins[column], movers.nominal[mover]
        can_move = reach >= 0 and own_bin != missing_bin(trees, column) and _in_a_family(search, row, 0, mover)
        for lane, sign in ((2 * mover, 1.0), (2 * mover + 1, -1.0)):
            start, end = movers.starts[lane], movers.starts[lane + 1] if can_move else movers.starts[lane]
            if not nominal:
                start = first_above(movers.values, start, end, sign * own)
                end = first_above(movers.values, start, end, sign * own + reach)
            lanes.first[lane], lanes.cost[rung], lanes.bin[rung], lanes.value[rung] = rung, 0.0, own_bin, own
            for at in range(start, end):
                if movers.bins[at] != own_bin or (movers.linked[mover] and not nominal):
                    rung += 1
                    lanes.bin[rung], lanes.value[rung] = movers.bins[at], sign * movers.values[at]
                    lanes.cost[rung] = movers.rate[mover] * (1.0 if nominal else movers.values[at] - sign * own)
            lanes.last[lane] = rung
            rung += 1
        for at in range(began, rung):
            lanes.mask[at], work.scores[at] = bin_row(search, column, 0, lanes.bin[at]), math.nan
        if rung > began + 2:
            work.order[count] = mover
            count += 1
    work.counts[MOVERS] = count

    fixed, waiting = run_row(search, REST_HELD, count), EVERY_LEAF
    _fill(search, fixed)
    for column in range(len(point)):
        is_fixed = True
        for rank in range(count):
            is_fixed &= movers.column[work.order[rank]] != column
        for derived in search.links.column:
            is_fixed &= derived != column
        if is_fixed and waiting == EVERY_LEAF:
            waiting = bin_row(search, column, 0, work.bins[column])
        elif is_fixed:
            narrow(search, fixed, fixed, waiting, bin_row(search, column, 0, work.bins[column]))
            waiting = EVERY_LEAF
    narrow(search, fixed, fixed, waiting, waiting)


@kernel
def _fill(search: Search, row: int) -> None:
    words = search.work.words[row]
    for at in range(len(words)):
        words[at] = ~np.uint64(0)


@inlined
def _in_a_family(search: Search, row: int, size: int, mover: int) -> bool:
    """Whether one family holds both the mover and the first `size` chosen ones."""
    rows = search.rows
    for family in range(rows.family_starts[row], rows.family_starts[row + 1]):
        holds = rows.families[family, mover]
        for at in range(size):
            holds &= rows.families[family, search.work.chosen[at] >> 1]
        if holds:
            return True
    return len(rows.families) == 0


@inlined
def _own_row(search: Search, rank: int) -> int:
    column = search.movers.column[search.work.order[rank]]
    return bin_row(search, column, 0, search.work.bins[column])


@kernel
def _fold_held(search: Search) -> None:
    """For each rank, mask the fixed columns and the movers from that rank on, all at the row's values."""
    for rank in range(search.work.counts[MOVERS] - 1, -1, -1):
        result, own = run_row(search, REST_HELD, rank), _own_row(search, rank)
        narrow(search, result, result + 1, own, own)


@kernel
def _fold_open(search: Search) -> None:
    """The same with those movers anywhere that the budget allows."""
    work = search.work
    source = run_row(search, REST_HELD, work.counts[MOVERS])
    for rank in range(work.counts[MOVERS] - 1, -1, -1):
        mover = work.order[rank]
        column, result = search.movers.column[mover], run_row(search, REST_OPEN, rank)
        low, high = _bins_in_budget(search, mover)
        if search.movers.steady[mover]:
            far = bin_row(search, column, 0, low if high == work.bins[column] else high)
            narrow(search, result, source, far, far)
        else:
            narrow(search, result, source, bin_row(search, column, 1, high), bin_row(search, column, 2, low))
        source = result


@kernel
def _drop_idle_rungs(search: Search) -> None:
    """Many thresholds lie in branches that the row cannot reach. Crossing one changes no leaf, so is never minimal."""
    lanes, work, movers = search.lanes, search.work, search.movers
    source = run_row(search, REST_HELD, work.counts[MOVERS])
    for mover in work.order[: work.counts[MOVERS]]:
        column, (low, high) = movers.column[mover], _bins_in_budget(search, mover)
        narrow(search, SCRATCH, source, bin_row(search, column, 1, high), bin_row(search, column, 2, low))
        source = SCRATCH
    for mover in work.order[: work.counts[MOVERS]]:
        if movers.nominal[mover] or movers.linked[mover]:
            continue
        for lane in (2 * mover, 2 * mover + 1):
            kept = lanes.first[lane]
            for rung in range(kept + 1, lanes.last[lane] + 1):
                if tells_apart(search, SCRATCH, lanes.mask[kept], lanes.mask[rung]):
                    kept += 1
                    lanes.cost[kept], lanes.value[kept] = lanes.cost[rung], lanes.value[rung]
                    lanes.bin[kept], lanes.mask[kept] = lanes.bin[rung], lanes.mask[rung]
            lanes.last[lane] = kept


@inlined
def _bins_in_budget(search: Search, mover: int) -> tuple[int, int]:
    lanes = search.lanes
    low = high = search.work.bins[search.movers.column[mover]]
    for lane in (2 * mover, 2 * mover + 1):
        last = _cut_to_budget(search, lane)
        low = min(low, lanes.bin[last], lanes.bin[min(lanes.first[lane] + 1, last)])
        high = max(high, lanes.bin[last])
    return low, high


@inlined
def _cut_to_budget(search: Search, lane: int) -> int:
    lanes = search.lanes
    lanes.last[lane] = first_above(lanes.cost, lanes.first[lane], lanes.last[lane] + 1, search.work.amounts[BUDGET]) - 1
    return int(lanes.last[lane])


@inlined
def _single_out(search: Search, rank: int) -> None:
    """Hold every mover but one. Ranks must be taken in turn, from 0."""
    held = run_row(search, HELD, 0)
    if rank == 0:
        _fill(search, held)
    else:
        narrow(search, held, held, _own_row(search, rank - 1), EVERY_LEAF)
    search.work.counts[BEFORE], search.work.counts[AFTER] = held, run_row(search, REST_HELD, rank + 1)


@spliced
def _search_singles(search: Search, row: int) -> None:
    lanes, work = search.lanes, search.work
    for rank in range(work.counts[MOVERS]):
        _single_out(search, rank)
        for lane in (2 * work.order[rank], 2 * work.order[rank] + 1):
            if _cut_to_budget(search, lane) > lanes.first[lane]:
                work.chosen[0], steps = lane, work.counts[STEPS]
                explore(search, row, 1, 1)
                if work.counts[STEPS] == steps + 1:
                    work.scores[lanes.last[lane]] = work.amounts[SCORE]


@spliced
def _order_by_promise(search: Search, row: int) -> None:
    """Put the movers that gain most first. Good answers then come early, and families of the rest fail early."""
    lanes, work = search.lanes, search.work
    near, far = work.boxes[0, NEAR], work.boxes[0, FAR]
    for rank in range(work.counts[MOVERS]):
        mover = work.order[rank]
        work.promise[mover] = -math.inf
        _single_out(search, rank)
        for lane in (2 * mover, 2 * mover + 1):
            if _cut_to_budget(search, lane) > lanes.first[lane]:
                work.chosen[0], near[0], far[0] = lane, lanes.first[lane] + 1, lanes.last[lane]
                work.amounts[SCORE] = work.scores[far[0]]
                if math.isnan(work.amounts[SCORE]):
                    may_accept(search, row, 1, near, far, len(work.order))
                work.promise[mover] = max(work.promise[mover], work.amounts[SCORE])
    work.counts[ENDING] = COMPLETE  # only scores were wanted, not verdicts
    for placed in range(1, work.counts[MOVERS]):
        rank, mover = placed, work.order[placed]
        while rank > 0 and work.promise[work.order[rank - 1]] < work.promise[mover]:
            work.order[rank], rank = work.order[rank - 1], rank - 1
        work.order[rank] = mover


@spliced
def _search_sets(search: Search, row: int) -> None:
    """Depth first over sets of two lanes or more, each set extended only by movers of later rank."""
    lanes, work = search.lanes, search.work
    _fold_open(search)
    _fill(search, run_row(search, HELD, 0))
    folded_for, size, work.cursor[0] = work.amounts[BUDGET], 0, 0
    while size >= 0 and running(search):
        rank, side = work.cursor[size] >> 1, work.cursor[size] & 1
        held = work.counts[BEFORE] = run_row(search, HELD, size)  # the movers of earlier rank that are not chosen
        if rank == work.counts[MOVERS]:
            size -= 1
            continue
        if side == 0:
            if rank > 0 and (size == 0 or work.order[rank - 1] != work.chosen[size - 1] >> 1):
                narrow(search, held, held, _own_row(search, rank - 1), EVERY_LEAF)
            if work.amounts[BUDGET] < _REFOLD * folded_for:
                _fold_open(search)
                folded_for = work.amounts[BUDGET]
            if not _family_may_accept(search, row, size, rank) or _explore_as_one(search, row, size, rank):
                size -= 1
                continue
        work.cursor[size] += 1
        lane = 2 * work.order[rank] + side
        if lanes.last[lane] == lanes.first[lane] or not _in_a_family(search, row, size, lane >> 1):
            continue
        work.chosen[size], work.counts[AFTER] = lane, run_row(search, REST_HELD, rank + 1)
        if size > 0:
            explore(search, row, size + 1, size + 1)
        if size + 1 < search.wanted.max_changes:
            size += 1
            work.cursor[size] = 2 * (rank + 1)
            narrow(search, held + 1, held, EVERY_LEAF, EVERY_LEAF)


@spliced
def _family_may_accept(search: Search, row: int, size: int, rank: int) -> bool:
    """Bound at once all sets that extend the chosen lanes by movers from `rank` on."""
    lanes, work = search.lanes, search.work
    near, far = work.boxes[0, NEAR], work.boxes[0, FAR]
    for at in range(size):
        near[at], far[at] = lanes.first[work.chosen[at]] + 1, lanes.last[work.chosen[at]]
        if near[at] > far[at]:
            return False
    work.counts[AFTER] = run_row(search, REST_OPEN, rank)
    return afford(search, size, near, far, work.amounts[BUDGET]) >= 0 and may_accept(search, row, size, near, far, rank)


@spliced
def _explore_as_one(search: Search, row: int, size: int, rank: int) -> bool:
    """Where the cap cannot bind and one answer is wanted, a whole family is one box. Say whether this one was."""
    lanes, work = search.lanes, search.work
    width = size + work.counts[MOVERS] - rank
    if search.wanted.k > 1 or width > search.wanted.max_changes or len(search.rows.families):
        return False
    for at in range(size, width):
        up = 2 * work.order[rank + at - size]
        goes_up, goes_down = lanes.last[up] > lanes.first[up], lanes.last[up + 1] > lanes.first[up + 1]
        if goes_up and goes_down:
            return False
        work.chosen[at] = up + goes_down
    work.counts[AFTER] = run_row(search, REST_HELD, work.counts[MOVERS])
    explore(search, row, width, size)
    return True
