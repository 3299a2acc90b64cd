"""Keep a row's best answers, in the total order."""

import math

from monocf.arrays import Floats, Ints
from monocf.compiled import inlined, kernel
from monocf.search.state import BUDGET, ENDING, FOUND, NEEDS_ROOM, SATISFIED, Answers, Lanes, Movers, Wanted, Work

# A cost up to this many times another may still tie with it.
TIE = 1 + 2e-11


@inlined
def _compare(first: float, second: float) -> int:
    """Amounts that agree to 12 significant digits are equal."""
    if first != second and min(first, second) * TIE >= max(first, second):
        unit = 10.0 ** (math.floor(math.log10(max(first, second))) - 11)
        first, second = math.floor(first / unit + 0.5), math.floor(second / unit + 0.5)
    return (first > second) - (first < second)


@kernel
def stage(answers: Answers, lanes: Lanes, work: Work, row: int, size: int, rungs: Ints) -> None:
    """Put a point on the workbench, its changes in column order."""
    bench = answers.cost.shape[1] - 1
    count, cost, previous = 0, 0.0, -1
    for _ in range(size):
        earliest = -1
        for at in range(size):
            if work.chosen[at] > previous and (earliest < 0 or work.chosen[at] < work.chosen[earliest]):
                earliest = at
        previous, rung = work.chosen[earliest], rungs[earliest]
        if rung > lanes.first[previous]:
            answers.movers[row, bench, count], answers.values[row, bench, count] = previous >> 1, lanes.value[rung]
            count, cost = count + 1, cost + lanes.cost[rung]
    answers.size[row, bench], answers.cost[row, bench] = count, cost


@inlined
def _precedes(movers: Movers, answers: Answers, point: Floats, row: int, first: int, second: int) -> bool:
    size = answers.size[row, first]
    order = _compare(answers.cost[row, first], answers.cost[row, second]) or size - answers.size[row, second]
    for at in range(size):
        order = order or answers.movers[row, first, at] - answers.movers[row, second, at]
    for at in range(size):
        mover = answers.movers[row, first, at]
        if order == 0 and not movers.nominal[mover]:
            own = point[movers.column[mover]]
            order = _compare(abs(answers.values[row, first, at] - own), abs(answers.values[row, second, at] - own))
    for at in range(size):
        if order == 0 and answers.values[row, first, at] != answers.values[row, second, at]:
            return bool(answers.values[row, first, at] < answers.values[row, second, at])
    return bool(order < 0)


@inlined
def rank_of_set(answers: Answers, work: Work, row: int, size: int) -> int:
    """The answer that changes exactly the chosen movers, or -1."""
    for rank in range(work.counts[FOUND]):
        if answers.size[row, rank] == size:
            shared = 0
            for at in range(size):
                for other in range(size):
                    shared += answers.movers[row, rank, other] == work.chosen[at] >> 1
            if shared == size:
                return rank
    return -1


@inlined
def _copy(answers: Answers, row: int, source: int, target: int) -> None:
    answers.cost[row, target], answers.size[row, target] = answers.cost[row, source], answers.size[row, source]
    for at in range(answers.size[row, source]):
        answers.movers[row, target, at] = answers.movers[row, source, at]
        answers.values[row, target, at] = answers.values[row, source, at]


@kernel
def offer(movers: Movers, wanted: Wanted, answers: Answers, work: Work, point: Floats, row: int) -> None:
    """Admit the point on the workbench if it ranks high enough."""
    bench, found = answers.cost.shape[1] - 1, work.counts[FOUND]
    rank = rank_of_set(answers, work, row, answers.size[row, bench]) if wanted.distinct else -1
    if rank < 0 and found == wanted.k:
        rank = found - 1
    if rank >= 0 and not _precedes(movers, answers, point, row, bench, rank):
        return
    if rank < 0:
        if found == bench:
            work.counts[ENDING] = NEEDS_ROOM
            return
        rank = found
        work.counts[FOUND] = found = found + 1
    while rank > 0 and _precedes(movers, answers, point, row, bench, rank - 1):
        _copy(answers, row, rank - 1, rank)
        rank -= 1
    _copy(answers, row, bench, rank)
    if found == wanted.k:
        work.amounts[BUDGET] = answers.cost[row, found - 1] * TIE
    if wanted.any_will_do:
        work.counts[ENDING] = SATISFIED
