"""Find the minimal accepted points that change exactly the chosen lanes, by bisecting boxes."""

from monocf.arrays import Ints
from monocf.compiled import inlined, kernel, spliced
from monocf.models.forest import first_above
from monocf.search.bounds import may_accept, running
from monocf.search.ranking import TIE, offer, rank_of_set, stage
from monocf.search.state import BUDGET, COMPLETE, ENDING, NEEDS_VERDICT, Search

NEAR, FAR, KNOWN = range(3)
NOTHING, NEAR_FAILS, FAR_PASSES = range(3)


@kernel
def explore(search: Search, row: int, size: int, required: int) -> None:
    """The first `required` of the chosen lanes must move, and the rest may."""
    lanes, work, boxes, closed = search.lanes, search.work, search.work.boxes, len(search.movers.column)
    budget, is_monotone = _budget(search, row, size), True
    for at in range(size):
        lane = work.chosen[at]
        boxes[0, NEAR, at], boxes[0, FAR, at] = lanes.first[lane] + (at < required), lanes.last[lane]
        is_monotone &= search.movers.steady[lane >> 1] and not search.movers.linked[lane >> 1]
    boxes[0, KNOWN, 0], top = NOTHING, 0
    while top >= 0 and running(search):
        near, far, known = boxes[top, NEAR], boxes[top, FAR], boxes[top, KNOWN, 0]
        pulled_in, widest = afford(search, size, near, far, budget), -1
        if pulled_in >= 0:
            widest = _widest(search, size, near, far)
        is_known = known == FAR_PASSES and pulled_in == 0 and widest >= 0
        if pulled_in < 0 or not (is_known or may_accept(search, row, size, near, far, closed)):
            top -= 1
            continue
        # Categories have no order, so the near corner stands for the box only once each is down to one. A search for
        # one answer never asks about that corner: the first point that it reaches cuts the budget instead.
        ask_near = widest >= 0 and search.wanted.k > 1 and not search.movers.nominal[work.chosen[widest] >> 1]
        if widest < 0 or (ask_near and known != NEAR_FAILS and may_accept(search, row, size, near, near, closed)):
            # Every other point of the box lies beyond this one.
            _consider(search, row, size, near)
            budget = _budget(search, row, size)
            top -= 1
            continue
        _halve(boxes, top, size, widest, _middle(search, near[widest], far[widest]))
        boxes[top, KNOWN, 0] = FAR_PASSES if is_monotone else NOTHING
        boxes[top + 1, KNOWN, 0] = NEAR_FAILS if ask_near else NOTHING
        top += 1


@inlined
def afford(search: Search, size: int, near: Ints, far: Ints, budget: float) -> int:
    """Pull the far rungs in to what the budget pays for, and count those. -1 when even the near corner costs more."""
    cost, spare, pulled_in = search.lanes.cost, budget, 0
    for at in range(size):
        spare -= cost[near[at]]
    if spare < 0:
        return -1
    for at in range(size):
        if cost[far[at]] > cost[near[at]] + spare:
            far[at] = first_above(cost, near[at] + 1, far[at], cost[near[at]] + spare) - 1
            pulled_in += 1
    return pulled_in


@inlined
def _middle(search: Search, near: int, far: int) -> int:
    """The last rung of the near half, by cost."""
    cost = search.lanes.cost
    if cost[near] == cost[far]:
        return near + (far - near - 1) // 2
    return first_above(cost, near + 1, far, (cost[near] + cost[far]) / 2) - 1


@inlined
def _budget(search: Search, row: int, size: int) -> float:
    rank = rank_of_set(search.answers, search.work, row, size) if search.wanted.distinct else -1
    return float(search.work.amounts[BUDGET] if rank < 0 else search.answers.cost[row, rank] * TIE)


@inlined
def _widest(search: Search, size: int, near: Ints, far: Ints) -> int:
    """The side to cut: a nominal one first, then the one that spans the most cost. -1 for a point."""
    widest, width = -1, -1.0
    for at in range(size):
        if near[at] < far[at]:
            if search.movers.nominal[search.work.chosen[at] >> 1]:
                return at
            if search.lanes.cost[far[at]] - search.lanes.cost[near[at]] > width:
                widest, width = at, search.lanes.cost[far[at]] - search.lanes.cost[near[at]]
    return widest


@inlined
def _halve(boxes: Ints, top: int, size: int, side: int, middle: int) -> None:
    """Leave the far half in place, and push the near half."""
    for at in range(size):
        boxes[top + 1, NEAR, at], boxes[top + 1, FAR, at] = boxes[top, NEAR, at], boxes[top, FAR, at]
    boxes[top, NEAR, side], boxes[top + 1, FAR, side] = middle + 1, middle


@spliced
def _consider(search: Search, row: int, size: int, rungs: Ints) -> None:
    """Offer an accepted point, unless another lies between the row and it."""
    lanes, work = search.lanes, search.work
    stage(search.answers, lanes, work, row, size, rungs)
    if work.counts[ENDING] == NEEDS_VERDICT:
        return
    lane = work.chosen[0]
    if size == 1 and not search.movers.nominal[lane >> 1]:
        # Nothing minimal goes this far along the lane with other changes too.
        lanes.last[lane] = min(lanes.last[lane], rungs[0] - 1)
    # The cheapest point of all is minimal, so a search for one answer needs no test.
    if search.wanted.k > 1:
        for shortened in range(size):
            if _accepts_short_of(search, row, size, rungs, shortened):
                return
    if work.counts[ENDING] == COMPLETE:
        offer(search.movers, search.wanted, search.answers, work, search.rows.points[row], row)


@spliced
def _accepts_short_of(search: Search, row: int, size: int, rungs: Ints, shortened: int) -> bool:
    """Whether a point between the row and `rungs` is accepted, with `shortened` the first side that falls short."""
    work, boxes = search.work, search.work.inner_boxes
    for at in range(size):
        own = search.lanes.first[work.chosen[at]]
        boxes[0, NEAR, at], boxes[0, FAR, at] = rungs[at] if at < shortened else own, rungs[at]
    is_nominal = search.movers.nominal[work.chosen[shortened] >> 1]
    boxes[0, FAR, shortened] = boxes[0, NEAR, shortened] if is_nominal else rungs[shortened] - 1
    top = 0
    while top >= 0 and running(search):
        near, far = boxes[top, NEAR], boxes[top, FAR]
        if not may_accept(search, row, size, near, far, len(work.order)):
            top -= 1
            continue
        widest = _widest(search, size, near, far)
        if widest < 0 or may_accept(search, row, size, far, far, len(work.order)):
            if work.counts[ENDING] == NEEDS_VERDICT:
                stage(search.answers, search.lanes, work, row, size, far)
            return True
        if search.movers.nominal[work.chosen[widest] >> 1]:
            # Between two categories lies nothing else.
            _halve(boxes, top, size, widest, near[widest])
            near[widest] = far[widest]
        else:
            _halve(boxes, top, size, widest, _middle(search, near[widest], far[widest]))
        top += 1
    return False
