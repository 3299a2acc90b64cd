"""Search rows: lay out each one's lanes, then go through the sets of lanes, a whole family at a time."""

import math

import numpy as np

from monocf.compiled import entry, inlined, kernel, view
from monocf.models.forest import bin_of, first_above, missing_bin
from monocf.search.bounds import bin_row, block_row, intersect, may_accept, narrow, running
from monocf.search.boxes import FAR, NEAR, afford, explore
from monocf.search.masks import Words
from monocf.search.native import nanoseconds, read_flag
from monocf.search.spans import hold
from monocf.search.state import (
    BASE,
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
    STEPS,
    Search,
)


@entry
def search_rows(search: Search, start: int, end: int) -> None:
    counts = search.work.counts
    for row in range(start, end):
        if read_flag(search.wanted.stop):
            return
        counts[ENDING], counts[FOUND], counts[NEXT_CHECK] = COMPLETE, 0, counts[STEPS] + 1
        counts[DEADLINE] = nanoseconds() + search.rows.time_left[row]
        search.work.amounts[BUDGET] = math.inf
        _lay_out(search, row)
        # Single changes come first: they are quick, set a budget, and cut the lanes short for every larger set.
        _search_sets(search, row, 1, 1)
        if search.wanted.max_changes > 1 and counts[ENDING] == COMPLETE:
            _order_by_promise(search, row)
            _search_sets(search, row, 2, search.wanted.max_changes)
        search.answers.ending[row], search.answers.found[row] = counts[ENDING], counts[FOUND]
        search.rows.time_left[row] = counts[DEADLINE] - nanoseconds()


@inlined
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
        if rung > began + 2:
            work.order[count] = mover
            count += 1
    work.counts[MOVERS] = count

    fixed = block_row(search, REST_HELD, len(movers.column))
    fixed[:] = np.uint64(0xFFFFFFFFFFFFFFFF)
    for column in range(len(point) if len(fixed) else 0):
        is_fixed = True
        for rank in range(count):
            is_fixed &= movers.column[work.order[rank]] != column
        for derived in search.links.column:
            is_fixed &= derived != column
        if is_fixed:
            words = bin_row(search, column, 0, work.bins[column])
            narrow(fixed, words, words)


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


@view
def _own_row(search: Search, rank: int) -> Words:
    column = search.movers.column[search.work.order[rank]]
    return bin_row(search, column, 0, search.work.bins[column])


@kernel
def _fold_rest(search: Search) -> None:
    """Cut the lanes to the budget. For each rank, fold the masks of the movers from it on, both held and open."""
    lanes, work = search.lanes, search.work
    previous = len(search.movers.column)
    fixed = block_row(search, REST_HELD, previous)
    for block, at in ((REST_HELD, work.counts[MOVERS]), (REST_OPEN, work.counts[MOVERS])):
        intersect(block_row(search, block, at), fixed, fixed, fixed)
    for rank in range(work.counts[MOVERS] - 1, -1, -1):
        mover = work.order[rank]
        column = search.movers.column[mover]
        low = high = work.bins[column]
        for lane in (2 * mover, 2 * mover + 1):
            last = lanes.last[lane] = (
                first_above(lanes.cost, lanes.first[lane], lanes.last[lane] + 1, work.amounts[BUDGET]) - 1
            )
            low = min(low, lanes.bin[last], lanes.bin[min(lanes.first[lane] + 1, last)])
            high = max(high, lanes.bin[last])
        if len(fixed):
            own = _own_row(search, rank)
            intersect(block_row(search, REST_HELD, rank), block_row(search, REST_HELD, rank + 1), own, own)
            up_to, onwards = bin_row(search, column, 1, high), bin_row(search, column, 2, low)
            intersect(block_row(search, REST_OPEN, rank), block_row(search, REST_OPEN, rank + 1), up_to, onwards)


@kernel
def _order_by_promise(search: Search, row: int) -> None:
    """Put the movers that gain most first. Good answers then come early, and families of the rest fail early."""
    lanes, work = search.lanes, search.work
    _fold_rest(search)
    held, near, far = block_row(search, HELD, 0), work.boxes[0, NEAR], work.boxes[0, FAR]
    held[:] = np.uint64(0xFFFFFFFFFFFFFFFF)
    for rank in range(work.counts[MOVERS]):
        mover = work.order[rank]
        work.promise[mover] = -math.inf
        intersect(work.words[BASE], held, held, block_row(search, REST_HELD, rank + 1))
        for lane in (2 * mover, 2 * mover + 1):
            if lanes.last[lane] > lanes.first[lane]:
                work.chosen[0], near[0], far[0] = lane, lanes.first[lane] + 1, lanes.last[lane]
                may_accept(search, row, 1, near, far, len(work.order))
                work.promise[mover] = max(work.promise[mover], work.amounts[SCORE])
        if len(held):
            narrow(held, _own_row(search, rank), _own_row(search, rank))
    work.counts[ENDING] = COMPLETE  # only scores were wanted, not verdicts
    for placed in range(1, work.counts[MOVERS]):
        rank, mover = placed, work.order[placed]
        while rank > 0 and work.promise[work.order[rank - 1]] < work.promise[mover]:
            work.order[rank], rank = work.order[rank - 1], rank - 1
        work.order[rank] = mover


@kernel
def _search_sets(search: Search, row: int, smallest: int, largest: int) -> None:
    """Depth first over sets of lanes, each set extended only by movers of later rank."""
    lanes, work = search.lanes, search.work
    _fold_rest(search)
    folded_for, size = work.amounts[BUDGET], 0
    held = block_row(search, HELD, 0)
    held[:] = np.uint64(0xFFFFFFFFFFFFFFFF)
    work.cursor[0] = 0
    while size >= 0 and running(search):
        rank, side = work.cursor[size] >> 1, work.cursor[size] & 1
        held = block_row(search, HELD, size)  # the movers of earlier rank that are not chosen
        if rank == work.counts[MOVERS]:
            size -= 1
            continue
        if side == 0:
            if len(held) and rank > 0 and (size == 0 or work.order[rank - 1] != work.chosen[size - 1] >> 1):
                narrow(held, _own_row(search, rank - 1), _own_row(search, rank - 1))
            if work.amounts[BUDGET] < 0.9 * folded_for:
                _fold_rest(search)
                folded_for = work.amounts[BUDGET]
            if largest > 1 and not _family_may_accept(search, row, size, rank):
                size -= 1
                continue
        work.cursor[size] += 1
        lane = 2 * work.order[rank] + side
        if lanes.last[lane] == lanes.first[lane] or not _in_a_family(search, row, size, lane >> 1):
            continue
        work.chosen[size] = lane
        if size + 1 >= smallest:
            intersect(work.words[BASE], held, held, block_row(search, REST_HELD, rank + 1))
            explore(search, row, size + 1)
        if size + 1 < largest:
            size += 1
            work.cursor[size] = 2 * (rank + 1)
            intersect(block_row(search, HELD, size), held, held, held)


@inlined
def _family_may_accept(search: Search, row: int, size: int, rank: int) -> bool:
    """Bound at once all sets that extend the chosen lanes by movers from `rank` on."""
    lanes, work = search.lanes, search.work
    near, far = work.boxes[0, NEAR], work.boxes[0, FAR]
    for at in range(size):
        near[at], far[at] = lanes.first[work.chosen[at]] + 1, lanes.last[work.chosen[at]]
        if near[at] > far[at]:
            return False
    if not afford(search, size, near, far, work.amounts[BUDGET]):
        return False
    held = block_row(search, HELD, size)
    intersect(work.words[BASE], held, held, block_row(search, REST_OPEN, rank))
    return may_accept(search, row, size, near, far, rank)
