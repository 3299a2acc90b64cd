"""Allocate for the kernels, run them on threads, and rerun the rows that needed a verdict or more room."""

import math
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.models.forest import Forest
from monocf.search.masks import FIELDS, Masks, aligned
from monocf.search.sets import search_rows
from monocf.search.state import (
    BEST,
    BEST_OPEN,
    NEEDS_ROOM,
    NEEDS_VERDICT,
    OUT_OF_TIME,
    RUNS,
    Answers,
    Bar,
    Lanes,
    Links,
    Movers,
    Rows,
    Search,
    Wanted,
    Work,
)

_FIRST_ROOM = 8
_MAX_SLOTS = 2**22  # of answers in one round, which bounds its memory
_MAX_HALVINGS = 2200  # of a range of floats
_NEVER = 2**62
_RESOLUTION = 8  # bits of a coarse sum that are finer than its error anyway

# Given rows and a change to each, as movers and values: the model's verdicts, and the forest's sums.
Referee = Callable[[Ints, Ints, Floats], tuple[Bools, Floats]]


class Corners(NamedTuple):
    """Answers by row and then rank. Unused changes have the mover -1."""

    row: Ints
    cost: Floats
    movers: Ints
    values: Floats
    timed_out: Bools  # by row


@dataclass(frozen=True)
class Space:
    """All that stays the same from row to row."""

    forest: Forest
    masks: Masks
    movers: Movers
    links: Links
    bar: Bar


def set_bar(forest: Forest, masks: Masks, levels: Floats) -> Bar:
    """Find the coarse sums that decide without the combiner."""
    trees, count = forest.trees, len(forest.trees.single)
    hopeless, certain = np.full((len(levels), count), -_NEVER), np.full(len(levels), _NEVER)
    best = np.add.reduceat(trees.top[trees.roots], trees.sum_starts[:-1]) + masks.errors

    def last_failing(at: int, end: int) -> Ints:
        """Where one end of the combiner's interval falls short of each level, with the other sums at their best."""
        failing, trials = np.full(len(levels), -(2**31)), np.tile(best, (len(levels), 1))
        for bit in range(31, _RESOLUTION - 1, -1):
            trials[:, at] = (failing + 2**bit) * masks.units[at]
            failing += 2**bit * (forest.combine(trials)[end] < levels)
        return failing

    for at in range(count if masks.words.size else 0):
        error = math.ceil(masks.errors[at] / masks.units[at])
        hopeless[:, at] = last_failing(at, 1) - error
        if count == 1:
            certain[:] = last_failing(at, 0) + 2**_RESOLUTION + error
    return Bar(forest.combiner, levels, hopeless, certain, np.empty((0, count)), np.empty((0, count)))


def find_corners(space: Space, rows: Rows, wanted: Wanted, referee: Referee, threads: int) -> Corners:
    bar, room = space.bar, min(wanted.k, _FIRST_ROOM)
    parts: list[tuple[Ints, Floats, Ints, Floats]] = []
    timed_out = np.zeros(len(rows.points), dtype=bool)
    pending = np.arange(len(rows.points))
    while len(pending) or not parts:
        batch, pending = np.split(pending, [max(_MAX_SLOTS // (room * wanted.max_changes), 1)])
        subset = _take(rows, batch)
        answers = _run(space, bar, subset, wanted, room, threads)
        rows.time_left[batch] = subset.time_left
        if len(close := np.flatnonzero(answers.ending == NEEDS_VERDICT)):
            verdicts, sums = referee(batch[close], *_changes(answers, close, np.full(len(close), room)))
            known = len(bar.accepted) + len(bar.refused)
            bar = bar._replace(
                accepted=_merge(bar.accepted, sums[verdicts]), refused=_merge(bar.refused, sums[~verdicts])
            )
            if len(bar.accepted) + len(bar.refused) == known:
                raise RuntimeError("The search asked twice about the same point. This is a bug in monocf.")
        again = np.isin(answers.ending, (NEEDS_VERDICT, NEEDS_ROOM))
        timed_out[batch] = (answers.ending == OUT_OF_TIME) | (again & (subset.time_left <= 0))
        again &= ~timed_out[batch]
        row, rank = np.nonzero(np.arange(room) < np.where(again, 0, answers.found)[:, None])
        parts.append((batch[row], answers.cost[row, rank], *_changes(answers, row, rank)))
        if (answers.ending == NEEDS_ROOM).any():
            room = min(wanted.k, max(room, 16 * int(answers.found.max())))
        pending = np.concatenate([pending, batch[again]])
    row, cost, movers, values = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(row, kind="stable")
    return Corners(row[order], cost[order], movers[order], values[order], timed_out)


def _merge(known: Floats, new: Floats) -> Floats:
    return np.ascontiguousarray(np.unique(np.concatenate([known, new]), axis=0))


def _changes(answers: Answers, row: Ints, rank: Ints) -> tuple[Ints, Floats]:
    used = np.arange(answers.movers.shape[2]) < answers.size[row, rank][:, None]
    return np.where(used, answers.movers[row, rank], -1), np.where(used, answers.values[row, rank], np.nan)


def _take(rows: Rows, batch: Ints) -> Rows:
    starts, counts = rows.family_starts[batch], np.diff(rows.family_starts)[batch]
    new_starts = np.concatenate([[0], np.cumsum(counts)])
    families = rows.families[np.repeat(starts - new_starts[:-1], counts) + np.arange(new_starts[-1])]
    names = ("points", "reach", "floors", "may_be_missing", "level", "time_left")
    by_row = {name: getattr(rows, name)[batch] for name in names}
    return Rows(**by_row, families=families, family_starts=new_starts)


def _run(space: Space, bar: Bar, rows: Rows, wanted: Wanted, room: int, threads: int) -> Answers:
    count, width = len(rows.points), wanted.max_changes
    answers = Answers(
        ending=np.zeros(count, dtype=np.int64),
        found=np.zeros(count, dtype=np.int64),
        cost=np.empty((count, room + 1)),
        size=np.empty((count, room + 1), dtype=np.int64),
        movers=np.empty((count, room + 1, width), dtype=np.int64),
        values=np.empty((count, room + 1, width)),
    )
    threads = max(min(threads, count), 1)
    shares, lock = _shares(count, threads), threading.Lock()

    shared = (space.forest.trees, space.masks, bar, space.movers, space.links, rows, wanted, answers)
    searches = [Search(*shared, *_scratch(space, width)) for _ in range(threads)]
    if not getattr(search_rows, "overloads", True):
        search_rows(searches[0], 0, 0)  # compile here, where Ctrl-C can interrupt it

    def work(search: Search) -> None:
        while True:
            with lock:
                share = next(shares, None)
            if share is None:
                return
            search_rows(search, *share)

    # Python handles Ctrl-C in the main thread only, and only between bytecodes, so that thread stays out of kernels.
    with ThreadPoolExecutor(threads) as pool:
        try:
            futures = [pool.submit(work, search) for search in searches]
            while wait(futures, timeout=0.2).not_done:
                pass
        except BaseException:
            wanted.stop[0] = 1
            raise
    for future in futures:
        future.result()
    return answers


def _shares(count: int, threads: int) -> Iterator[tuple[int, int]]:
    """Ever smaller runs of rows, so that threads make few calls and still finish together."""
    start = 0
    while start < count:
        end = count if threads == 1 else start + max((count - start) // (4 * threads), 1)
        yield start, end
        start = end


def _scratch(space: Space, width: int) -> tuple[Lanes, Work]:
    def ints(*shape: int) -> Ints:
        return np.zeros(shape, dtype=np.int64)

    def positions(*shape: int) -> Any:
        """Unsigned, so that indexing with them need not allow for negative numbers."""
        return np.empty(shape, dtype=np.uint32)

    trees, masks, movers = space.forest.trees, space.masks, len(space.movers.column)
    columns, rungs = len(trees.edge_starts) - 1, len(space.movers.values) + 2 * movers
    depth = min(rungs, width * _MAX_HALVINGS) + 2
    registers = max(len(space.links.program.code), len(space.forest.combiner.code))
    words, totals = aligned((RUNS + 3 * (movers + 1), masks.words.shape[1])), ints(2, len(trees.single) + 16)
    words[[BEST, BEST_OPEN]], totals[:, : len(trees.single)] = masks.words[FIELDS], masks.peaks
    lanes = Lanes(ints(2 * movers), ints(2 * movers), np.empty(rungs), ints(rungs), ints(rungs), np.empty(rungs))
    return lanes, Work(
        # Padding keeps each thread's counters on a cache line of their own.
        counts=ints(32)[8:],
        amounts=np.zeros(32)[8:],
        bins=ints(columns),
        order=ints(movers),
        promise=np.zeros(movers),
        scores=np.empty(rungs),
        chosen=ints(width + 1),
        cursor=ints(width + 1),
        picks=ints(2 * width + 16),
        boxes=positions(depth, 3, width),
        inner_boxes=positions(depth, 2, width),
        words=words,
        queue=np.empty(len(masks.places) + 16, dtype=np.uint64),
        totals=totals,
        spans=np.empty((columns, 3)),
        bin_spans=ints(columns, 3),
        motion=ints(movers),
        sums=np.empty((len(trees.single), 3)),
        registers=np.empty((registers, 3)),
        trail=ints(len(space.forest.levels)),
    )
