"""Find the steps that prove a claim, by branch and bound over the checker's own boxes."""

from bisect import bisect_left, bisect_right
from typing import Any

import numpy as np

from monocf.arrays import Bools
from monocf.certificates.checker import MAX_BYTES, Box, Claim, Rejected, halves
from monocf.deadline import current

_MAX_STEPS = MAX_BYTES // 16


def prove(claim: Claim) -> list[Any]:
    """The steps of a proof, or `Rejected` with the reason why there is none."""
    steps: list[Any] = []
    boxes, splitter = [claim.whole()], _Splitter(claim)
    while boxes:
        if current().passed():
            raise Rejected("the time limit passed. Raise time_limit, or allow fewer changes")
        if len(steps) > _MAX_STEPS:
            raise Rejected(f"its proof would take over {_MAX_STEPS:,} steps. Allow fewer changes")
        box = claim.trimmed(boxes.pop())
        leaves = claim.reachable(box)
        if claim.refused(leaves):
            steps.append("score")
        elif claim.broken(box):
            steps.append("requirement")
        else:
            steps.append(list(splitter.split(box, leaves)))
            boxes += reversed(halves(box, *steps[-1]))
    return steps


class _Splitter:
    """Chooses splits. A poor choice makes a proof longer, and never false."""

    def __init__(self, claim: Claim) -> None:
        self.claim, self.values = claim, np.array(claim.values[1:], dtype=np.float64)
        self.values[np.isinf(self.values)] = -1e9
        self.firsts = np.unique([later.bit_length() for later in claim.later[1:]])
        # By leaf, and by each feature's runs of values that the model cannot tell apart: whether the run misses it.
        self.misses = np.column_stack([~self._flags(x) for feature in claim.features for x in feature.leaves])
        self.offsets = np.cumsum([0, *(len(feature.starts) for feature in claim.features)]).tolist()

    def split(self, box: Box, leaves: int) -> tuple[int, int]:
        """A feature and a position, for a box that cannot be ruled out as it is."""
        claim = self.claim
        nearest = [low if low > 0 else min(high, 0) for low, high in box]
        corner = [(at, at) for at in nearest]
        broken = claim.broken(corner)
        reads = [[at for at, x in enumerate(claim.features) if x.column.name in y.reads] for y in broken]
        reads = [[at for at in each if box[at] != corner[at]] for each in reads]
        for (at,) in (each for each in reads if len(each) == 1):
            return at, self._past_breach(box, at, nearest[at])
        if not (broken and not claim.refused(claim.reachable(corner))) and (
            split := self._by_leaves(box, leaves, nearest)
        ):
            return split
        if not broken:
            if claim.total(leaves, min) < claim.accepted_from:
                raise Rejected("a cheaper change is so near the threshold that rounding decides")
            changes = {x.column.name: x.value(at) for x, at in zip(claim.features, nearest, strict=True) if at}
            raise Rejected(f"by the model's file, {changes} is accepted too. This is a bug in monocf: please report it")
        at = max(
            reads[0], key=lambda at: claim.features[at].cost(_far(*box[at])) - claim.features[at].cost(nearest[at])
        )
        return at, (sum(box[at]) + 1) // 2

    def _past_breach(self, box: Box, at: int, nearest: int) -> int:
        """Cut off the values, from the nearest on, that break a requirement by themselves."""
        low, high = box[at]
        if low < nearest < high:
            return nearest
        side = 1 if nearest == low else -1

        def may_hold(end: int) -> bool:
            return not self.claim.broken([*box[:at], (min(nearest, end), max(nearest, end)), *box[at + 1 :]])

        count = max(bisect_left(range(low, high + 1)[::side], True, key=may_hold), 1)
        return low + count if side > 0 else high + 1 - count

    def _by_leaves(self, box: Box, leaves: int, nearest: list[int]) -> tuple[int, int] | None:
        """Split the feature that the best leaves most need to move. None where the cheapest corner reaches them all."""
        features = self.claim.features
        live = np.flatnonzero(self._flags(leaves))
        firsts = np.searchsorted(live, self.firsts)
        best = live[np.append(firsts[1:], len(live)) - 1]
        loss = ((self.values[best] - self.values[live[firsts]] + 1e-30) @ self.misses[best]).tolist()
        runs = [bisect_right(x.starts, at) - 1 for x, at in zip(features, nearest, strict=True)]
        losses = [loss[offset + run] for offset, run in zip(self.offsets, runs, strict=False)]
        if not max(losses):
            return None
        at = losses.index(max(losses))
        (low, high), starts, own = box[at], features[at].starts, loss[self.offsets[at] : self.offsets[at + 1]]
        first, last = bisect_right(starts, low) - 1, bisect_right(starts, high) - 1
        target = min(range(first, last + 1), key=own.__getitem__) if low < 0 < high else (last if high > 0 else first)
        if not nearest[at] and self.claim.cap < len(box):
            return at, int(low == 0 or (high > 0 and target > runs[at]))
        if low < 0 < high:
            return at, int(target > runs[at])
        side = 1 if high > 0 else -1
        path = range(runs[at] + side, target + side, side)
        least = min(own[x] for x in path)
        level = max((own[runs[at]] + least) / 2, least)
        run = next(x for x in path if own[x] <= level)
        return at, starts[run + (side < 0)]

    def _flags(self, leaves: int) -> Bools:
        count = len(self.values)
        packed = (leaves & (1 << count) - 1).to_bytes(count // 8 + 1, "little")
        return np.unpackbits(np.frombuffer(packed, np.uint8), count=count, bitorder="little").view(bool)


def _far(low: int, high: int) -> int:
    return high if high > -low else low
