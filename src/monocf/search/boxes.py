"""Find the minimal accepted points that change exactly the chosen lanes, by bisecting boxes."""

from monocf.arrays import Ints
from monocf.compiled import inlined, kernel
from monocf.models.forest import first_above
from monocf.search.bounds import may_accept, running
from monocf.search.ranking import TIE, offer, rank_of_set, stage
from monocf.search.state import BUDGET, COMPLETE, ENDING, NEEDS_VERDICT, Search

NEAR, FAR, KNOWN = range(3)


@inlined
def explore(search: Search, row: int, size: int) -> None:
    """The BASE mask must hold every other column."""
    lanes, work = search.lanes, search.work
    budget = _budget(search, row, size)
    for at in range(size):
        work.boxes[0, NEAR, at], work.boxes[0, FAR, at] = lanes.first[work.chosen[at]] + 1, lanes.last[work.chosen[at]]
    work.boxes[0, KNOWN, 0], top = False, 0
    while top >= 0 and running(search):
        near, far, near_fails = work.boxes[top, NEAR], work.boxes[top, FAR], work.boxes[top, KNOWN, 0]
        if not afford(search, size, near, far, budget) or not may_accept(search, row, size, near, far, len(work.order)):
            top -= 1
            continue
        widest = _widest(search, size, near, far)
        # Categories have no order, so the near corner stands for the box only once each is down to one.
        settled = widest < 0 or not search.movers.nominal[work.chosen[widest] >> 1]
        if widest < 0 or (settled and not near_fails and may_accept(search, row, size, near, near, len(work.order))):
            # Every other point of the box lies beyond this one.
            _consider(search, row, size, near)
            budget = _budget(search, row, size)
            top -= 1
            continue
        _halve(work.boxes, top, size, widest, (near[widest] + far[widest]) >> 1)
        work.boxes[top, KNOWN, 0], work.boxes[top + 1, KNOWN, 0] = False, settled
        top += 1


@inlined
def afford(search: Search, size: int, near: Ints, far: Ints, budget: float) -> bool:
    """Pull the far rungs in to what the budget pays for. False when even the near corner costs more."""
    cost, spare = search.lanes.cost, budget
    for at in range(size):
        spare -= cost[near[at]]
    if spare < 0:
        return False
    for at in range(size):
        if cost[far[at]] > cost[near[at]] + spare:
            far[at] = first_above(cost, near[at] + 1, far[at], cost[near[at]] + spare) - 1
    return True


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


@kernel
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


@inlined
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
            _halve(boxes, top, size, widest, (near[widest] + far[widest]) >> 1)
        top += 1
    return False
