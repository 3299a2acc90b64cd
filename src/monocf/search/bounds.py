"""Could any point of a box be accepted? For a box of one point the answer is exact.

Each tree gives its best reachable leaf. Rounded addition keeps order, so the library's own sum of those leaves is a
bound that needs no slack.
"""

import numpy as np

from monocf.arrays import Ints
from monocf.compiled import inlined, kernel
from monocf.features.intervals import GAP, HIGH, LOW, run
from monocf.models.forest import Trees, add, missing_bin
from monocf.search.blocks import BLOCK, differences, load, store
from monocf.search.masks import EVERY_LEAF, FIELDS, WORD, Masks
from monocf.search.native import lowest_bit, nanoseconds, read_flag
from monocf.search.spans import describe, walk_best
from monocf.search.state import (
    AFTER,
    BEFORE,
    BEST,
    COMPLETE,
    DEADLINE,
    ENDING,
    NEEDS_VERDICT,
    NEXT_BEST,
    NEXT_CHECK,
    OUT_OF_TIME,
    RUNS,
    SCORE,
    SCRATCH,
    STEPS,
    Bar,
    Search,
    Work,
)

_STEPS_PER_CHECK = 64
_USUAL_PICKS = 3
_ZERO, _ONE, _BLOCK, _WORDS_OF_A_BLOCK = map(np.uint64, (0, 1, BLOCK, 2**BLOCK - 1))


@inlined
def running(search: Search) -> bool:
    counts = search.work.counts
    if counts[STEPS] >= counts[NEXT_CHECK]:
        counts[NEXT_CHECK] = counts[STEPS] + _STEPS_PER_CHECK
        if counts[ENDING] == COMPLETE and (read_flag(search.wanted.stop) or nanoseconds() > counts[DEADLINE]):
            counts[ENDING] = OUT_OF_TIME
    return bool(counts[ENDING] == COMPLETE)


@inlined
def run_row(search: Search, which: int, at: int) -> int:
    return RUNS + which * (len(search.movers.column) + 1) + at


@inlined
def bin_row(search: Search, column: int, table: int, its_bin: int) -> int:
    """The leaves that a bin reaches (table 0), it or a lower one (1), or it or a higher one (2)."""
    return int(search.masks.first_rows[column] + table * (missing_bin(search.trees, column) + 1) + its_bin)


@inlined
def narrow(search: Search, result: int, source: int, first: int, second: int) -> None:
    """Set a working row to another, ANDed with two rows of the masks. Without masks this does nothing."""
    words, masks = search.work.words, search.masks.words
    for at in range(0, words.shape[1], BLOCK):
        store(words, result, at, load(words, source, at) & load(masks, first, at) & load(masks, second, at))


@inlined
def tells_apart(search: Search, source: int, first: int, second: int) -> bool:
    """Whether two rows of the masks differ on a leaf of a working row."""
    words, masks = search.work.words, search.masks.words
    for at in range(0, words.shape[1], BLOCK):
        leaves = load(words, source, at)
        if differences(leaves & load(masks, first, at), leaves & load(masks, second, at)):
            return True
    return False


@kernel
def may_accept(search: Search, row: int, size: int, near: Ints, far: Ints, open_from: int) -> bool:
    """Movers from rank `open_from` on may take any of their values."""
    trees, masks, work = search.trees, search.masks, search.work
    work.counts[STEPS] += 1
    level, masked, linked = search.rows.level[row], masks.words.shape[1] > 0, len(search.links.column) > 0
    # Boxes with open movers resemble each other more than they do the rest, so each kind has its own last box.
    last = BEST + (open_from < len(search.movers.column))
    if linked or not masked:
        work.amounts[SCORE] = -np.inf
        if not describe(search, row, size, near, far, open_from):
            return False
    if masked:
        start, picked, total = work.counts[BEFORE], _pick_rows(search, size, near, far), 0
        if linked:
            narrow(search, SCRATCH, start, EVERY_LEAF, EVERY_LEAF)
            _narrow_by_derived(trees, masks, search.links.column, work)
            start = SCRATCH
        for at in range(len(trees.single)):
            total = _small_trees(search, at, start, picked, last) + _wide_trees(search, at, start, picked, last)
            work.amounts[SCORE] = total
            if total <= search.bar.hopeless[level, at]:
                return False
        if total >= search.bar.certain[level]:
            return True
    is_point = open_from >= len(search.movers.column)
    for at in range(size):
        is_point &= near[at] == far[at]
    return _settle(trees, masks, search.bar, work, last, search.bar.levels[level], is_point)


@inlined
def _small_trees(search: Search, at: int, start: int, picked: int, last: int) -> int:
    """Their share of a coarse sum. Few best leaves differ from the last box's, so only those are looked up.

    Which ones differ is unpredictable, so they go through a queue that is kept without branching.
    """
    masks, coarse, words, queue = search.masks.words, search.masks.coarse, search.work.words, search.work.queue
    picks, after, head, tail = search.work.picks, search.work.counts[AFTER], _ZERO, _ZERO
    first, second, third = picks[0], picks[1], picks[2]
    for block in range(search.masks.sum_starts[at], search.masks.sum_starts[at + 1], BLOCK):
        leaves = load(words, start, block) & load(words, after, block)
        leaves = leaves & load(masks, first, block) & load(masks, second, block) & load(masks, third, block)
        for pick in range(_USUAL_PICKS, picked):
            leaves = leaves & load(masks, picks[np.uint64(pick)], block)
        # No field is empty, so taking 1 from each flips its bits up to the lowest that is set, and no further.
        best = leaves & (leaves ^ (leaves - load(masks, FIELDS, block)))
        store(words, NEXT_BEST, block, best)
        changed = differences(best, load(words, last, block))
        queue[tail] = np.uint64(block) << _BLOCK | changed
        tail += np.uint64(changed != 0)
    total, olds, news = search.work.totals[last - BEST, at], words[last], words[NEXT_BEST]
    while head < tail:
        # An entry is a block, with a bit for each of its words that differs. Settle one tree, and queue the rest.
        entry, head = queue[head], head + _ONE
        word = (entry >> _BLOCK) + lowest_bit(entry)
        old, new, place = olds[word], news[word], word * np.uint64(WORD)
        lost, gained = lowest_bit(old & ~new), lowest_bit(new & ~old)
        total += coarse[place + gained] - coarse[place + lost]
        olds[word] = old = old ^ (_ONE << lost) ^ (_ONE << gained)
        queue[tail] = entry = entry & (entry - np.uint64(old == new))
        tail += np.uint64(entry & _WORDS_OF_A_BLOCK != 0)
    search.work.totals[last - BEST, at] = total
    return int(total)


@inlined
def _wide_trees(search: Search, at: int, start: int, picked: int, last: int) -> int:
    masks, words, after, total = search.masks, search.work.words, search.work.counts[AFTER], 0
    for tree in range(masks.wide_starts[at], masks.wide_starts[at + 1]):
        word = np.uint64(masks.wide[tree])
        while True:
            leaves = words[start, word] & words[after, word]
            pick = 0
            while leaves and pick < picked:
                leaves, pick = leaves & masks.words[np.uint64(search.work.picks[pick]), word], pick + 1
            words[last, word] = leaves
            if leaves:
                break
            word += _ONE
        total += masks.coarse[word * np.uint64(WORD) + lowest_bit(leaves)]
    return total


@inlined
def _pick_rows(search: Search, size: int, near: Ints, far: Ints) -> int:
    picks, bins, picked = search.work.picks, search.lanes.bin, 0
    for at in range(_USUAL_PICKS):
        picks[at] = EVERY_LEAF
    for at in range(size):
        mover, pick = search.work.chosen[at] >> 1, search.lanes.mask[far[at]]
        if not search.movers.steady[mover] and near[at] != far[at] and bins[near[at]] != bins[far[at]]:
            # A nominal lane starts at the row's own category, wherever that stands among the rest.
            column, low, high = search.movers.column[mover], bins[near[at]], bins[far[at]]
            picks[picked], picked = bin_row(search, column, 1, max(low, high)), picked + 1
            pick = bin_row(search, column, 2, min(low, high, bins[near[at] + 1]))
        picks[picked], picked = pick, picked + 1
    return picked


@kernel
def _narrow_by_derived(trees: Trees, masks: Masks, columns: Ints, work: Work) -> None:
    reachable = work.words[SCRATCH]
    for column in columns:
        if column < 0:
            continue
        low, high, gap = work.bin_spans[column, LOW], work.bin_spans[column, HIGH], work.bin_spans[column, GAP]
        missing, start = missing_bin(trees, column), masks.first_rows[column]
        if high < 0:
            low = high = missing
        first = masks.words[start + high + (low != high) * (missing + 1)]
        second = masks.words[start + low + (low != high) * 2 * (missing + 1)]
        if_missing, enabled = masks.words[start + missing], np.uint64(-gap)
        for word in range(len(reachable)):
            reachable[word] &= (first[word] & second[word]) | (if_missing[word] & enabled)


@kernel
def _settle(trees: Trees, masks: Masks, bar: Bar, work: Work, last: int, level: float, is_point: bool) -> bool:
    """Decide in the library's own arithmetic."""
    for at in range(len(trees.single)):
        total = 0.0
        if masks.words.shape[1]:
            for tree in range(trees.sum_starts[at], trees.sum_starts[at + 1]):
                place = masks.places[tree]
                while not work.words[last, place // WORD]:
                    place += WORD
                place += np.int64(lowest_bit(work.words[last, place // WORD] >> np.uint64(place % WORD)))
                total = add(total, masks.leaves[place], trees.single[at])
        else:
            total = work.amounts[SCORE] = walk_best(trees, work.bin_spans, work.trail, at)
        work.sums[at, LOW], work.sums[at, HIGH], work.sums[at, GAP] = total, total, 0.0
    low, high, _ = run(bar.combiner, 0, work.sums, work.registers)
    if high < level or low >= level:
        return bool(low >= level)
    # Too close to call from here. The combiner rises with each sum, so the model's earlier verdicts may cover it.
    for sign, verdicts in ((-1.0, bar.refused), (1.0, bar.accepted)):
        for known in range(len(verdicts)):
            covered = True
            for at in range(len(trees.single)):
                covered &= sign * work.sums[at, LOW] >= sign * verdicts[known, at]
            if covered:
                return sign > 0
    if is_point and work.counts[ENDING] == COMPLETE:
        work.counts[ENDING] = NEEDS_VERDICT
    return True
