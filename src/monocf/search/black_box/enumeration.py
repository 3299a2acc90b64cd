"""Put every allowed point to the model, cheapest first, until none that is left could be an answer. That is a proof.

Whatever lies before a point costs no more than it. So once all points up to some cost have been tried, the minimal ones
among them are known, whatever the model does. Points go in *shells*: those between two costs.
"""

from typing import NamedTuple

import numpy as np

from monocf.arrays import Bools, Floats, Ints
from monocf.search.black_box.answers import Answers
from monocf.search.black_box.directions import Points, Prober
from monocf.search.black_box.effort import grid_size

_SLACK = 1 + 1e-9  # on a shell's cost, so that rounding leaves no point out
_WORTH_COUNTING = 30  # answers seldom cut off so much that a box of this many times the effort shrinks to fit
_FIRST_SHELL = 64
_GROWTH = 0.5  # a shell should hold this share of the points before it. The last one is partly tried in vain
_ROOM = 500_000  # points that are held at once, unless one row's shell has more


class Shell(NamedTuple):
    points: Points
    follows: Bools  # the point is one step beyond the one before it
    sizes: Floats  # by row. Infinite where it has too many points, and NaN where it must wait for room


class Enumeration:
    def __init__(self, answers: Answers) -> None:
        prober, cap = answers.prober, answers.cap
        self._prober, self._answers, self._cap = prober, answers, cap
        # By row: every point up to this cost has been tried, and how many those were.
        self.reached, self.tried = np.zeros((2, len(prober.rows)))
        first = np.where(prober.length > 0, prober.each_cost(np.minimum(prober.length, 1)), np.inf)
        self._next = first.min(axis=1)
        self._dearest = np.sort(prober.each_cost(prober.length), axis=1)[:, -cap:].sum(axis=1)

    @property
    def is_complete(self) -> Bools:
        return self.reached >= self._answers.ceiling

    def run(self, rows: Ints, most: float, time_share: float = np.inf) -> None:
        """Go on with each row until it is complete, or its next shell would take it past `most` points."""
        prober = self._prober
        while len(rows := rows[~self.is_complete[rows] & ~(prober.seconds[rows] > time_share * prober.time_limit)]):
            rows = rows[prober.in_time(rows)]
            parts, ends, sizes = self._next_shells(rows, most)
            if parts:
                points, follows = Points.join([x for x, _ in parts]), np.concatenate([x for _, x in parts])
                valid = prober.ask(points)[2]
                self._answers.add(points[valid & ~(follows & np.roll(valid, 1))])
            done = rows[np.isfinite(sizes[rows]) & ~prober.timed_out[rows]]
            self.reached[done], self.tried[done] = ends[done], self.tried[done] + sizes[done]
            rows = rows[~np.isinf(sizes[rows])]

    def needs(self, rows: Ints, most: float) -> Floats:
        """How many points the proof of each row takes at most. It is exact where it is `most` or fewer."""
        ceiling, length = self._answers.ceiling, self._answers.length

        def size_of_box(cost: Floats) -> Floats:
            steps = [_steps_within(self._prober, length, rows, at, cost) for at in range(length.shape[1])]
            return grid_size(self._prober.directions.column, np.column_stack(steps), self._cap)

        needed, inside = size_of_box(ceiling[rows] * _SLACK), size_of_box(ceiling[rows] / self._cap)
        for at in np.flatnonzero((needed > most) & (inside <= _WORTH_COUNTING * most)).tolist():
            sizes = shell(self._answers, rows[[at]], self.reached, ceiling, most - self.tried).sizes
            needed[at] = min(needed[at], self.tried[rows[at]] + sizes[rows[at]])
        return needed

    def _next_shells(self, rows: Ints, most: float) -> tuple[list[tuple[Points, Bools]], Floats, Floats]:
        """Widen each row's shell until it is worth a call. Gives the points, and by row their top cost and number."""
        answers, wanted = self._answers, np.clip(_GROWTH * self.tried, _FIRST_SHELL, _ROOM)
        parts, (ends, sizes) = [], np.full((2, len(self.tried)), np.nan)
        while len(rows) and np.nansum(sizes[np.isfinite(sizes)]) < _ROOM:
            ends[rows] = np.minimum(np.where(self._next < self._dearest, self._next, np.inf), answers.ceiling)[rows]
            points, follows, found = shell(answers, rows, self.reached, ends, most - self.tried)
            is_final = (found >= wanted) | (ends >= answers.ceiling)
            sizes[rows] = np.where(is_final, found, np.nan)[rows]
            parts.append((points[is_final[points.row]], follows[is_final[points.row]]))
            rows = rows[np.isfinite(found[rows])]
            # With `cap` changes, the number of points grows no faster than that power of their cost, but for jumps.
            have, aim = self.tried + found, self.tried + 1.4 * wanted
            growth = np.where(is_final, 1 + 1.4 * np.minimum(_GROWTH, _ROOM / (have + 1)), aim / np.maximum(have, 1))
            self._next[rows] *= np.maximum(growth ** (1 / self._cap), np.where(found, 1, 1.5))[rows]
            rows = rows[~is_final[rows]]
            rows = rows[self._prober.in_time(rows)]  # under a large cap, a shell is widened in hundreds of steps
        return parts, ends, sizes


def shell(answers: Answers, rows: Ints, low: Floats, high: Floats, most: Floats) -> Shell:
    """The points of these rows that cost more than `low` and at most `high`. All three bounds are by row.

    Points of one size grow from those of the size before, each by a run of steps in a later column. Those that lie
    beyond an answer are left out.
    """
    prober, length, cap = answers.prober, answers.length, answers.cap
    column, sizes, held = prober.directions.column, np.zeros(len(length)), np.zeros(len(length))
    parents = Points(rows, *np.zeros((2, len(rows), cap), dtype=np.int64))
    cost, is_new, parts, follows = np.zeros(len(rows)), np.zeros(len(rows), dtype=bool), [], []
    for slot in range(cap):
        last, runs = column[parents.directions[:, slot - 1]] if slot else np.full(len(rows), -1), []
        spare_before, spare = (bound[parents.row] * _SLACK - cost for bound in (low, high))
        for direction in range(len(column)):
            among = np.flatnonzero(last < column[direction])
            far = _steps_within(prober, length, parents.row[among], direction, spare[among])
            among, far = among[far > 0], far[far > 0]
            near = _steps_within(prober, length, parents.row[among], direction, spare_before[among])
            runs.append((among, np.full(len(among), direction), np.where(is_new[among], 0, near), far))
        parent, directions, near, far = map(np.concatenate, zip(*runs, strict=True))
        answers.short_of(parents, parent, directions, far)
        near = np.minimum(near, far)
        # A point that was tried in an earlier shell is needed only as a parent.
        row, start = parents.row[parent], near if slot == cap - 1 else np.zeros_like(near)
        sizes += np.bincount(row, far - near, len(sizes))
        sizes[sizes > most] = np.inf
        held = np.where(np.isfinite(sizes), held + np.bincount(row, far - start, len(sizes)), 0)
        sizes[(held > 0) & (np.cumsum(held) - held > _ROOM)] = np.nan
        counts = np.where(np.isfinite(sizes)[row], far - start, 0)
        run = np.repeat(np.arange(len(counts)), counts)
        steps = np.arange(len(run)) + (start + 1 - np.cumsum(counts) + counts)[run]
        parents, is_new = parents[parent[run]], steps > near[run]
        parents.directions[:, slot], parents.steps[:, slot] = directions[run], steps
        parts.append(parents if slot == cap - 1 else parents[is_new])
        follows.append((steps > near[run] + 1)[is_new])
        if slot == cap - 1 or not len(parents):
            break
        cost = cost[parent[run]] + prober.costs(parents.row, directions[run, None], steps[:, None])[:, 0]
    points = Points.join(parts)
    fits = np.isfinite(sizes)[points.row]
    return Shell(points if fits.all() else points[fits], np.concatenate(follows)[fits], sizes)


def _steps_within(prober: Prober, length: Ints, row: Ints, at: int, cost: Floats) -> Ints:
    """How many steps each row can take in one direction for this cost."""
    directions = prober.directions
    if directions.flat[at]:
        return np.where(cost >= directions.rate[at], length[row, at], 0)
    _, positions, sign, _ = directions.each[at]
    beyond = np.searchsorted(positions, sign * prober.origin[row, at] + cost / directions.rate[at], "right")
    return np.asarray(np.clip(directions.starts[at] + beyond - 1 - prober.base[row, at], 0, length[row, at]))
