"""Grow a box around each answer, in which every allowed point is valid, until no side can move out.

Each changed number is cut into *cells*: runs of allowed values that the decision cannot tell apart. The sides of the
box take turns to move out, by more cells each time, so that no feature takes all the room. The slab that a side would
add is halved until a lower bound proves each part valid. A single cell that is not valid stops that side for good,
since it stays in the way however the other sides grow. Where the models read the changed numbers only through trees
and smooth terms, `_core/growth.pyx` grows the box far sooner.

A reader takes "between 5,300 and 5,800" to include 5,325, and "at least 5,300" to run to the feature's limit. Neither
need be an allowed value, so each needs a proof of its own: see `_Boxes.kinds`.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from monocf._core.growth import MOST_TOGETHER, grow_boxes
from monocf.arrays import Bools, Floats, Ints
from monocf.caching import kept_recently
from monocf.deadline import Deadline, current
from monocf.decision.agreement import disagree
from monocf.decision.decision import REFITTED, Decision
from monocf.ensemble.ensemble import Ensemble
from monocf.errors import ModelError, MonocfError, SettingError
from monocf.features.limits import Limit
from monocf.model.intervals import HIGH, LOW, MAY_BE_MISSING, intervals_of
from monocf.predictor.original import OriginalRows
from monocf.search.arrays import Boxes, Growth
from monocf.search.base import Request, changed
from monocf.search.bounds import LowerBounds
from monocf.search.driver import Shares, on_threads

KIND = 2  # of a range. It follows `LOW` and `HIGH`
# What is proved: the allowed values of the range, also those between them, or also all beyond it up to `min` or `max`.
STEPPED, CLOSED, OPEN = range(3)
# The work allowed for one answer, in parts that are bounded here and in leaves that the engine looks at. A count,
# unlike a clock, gives the same box on every run.
MOST_PARTS, MOST_LEAVES = 300_000, 200_000_000
_MOST_PARTS_FOR_GAPS = 200
_PARTS_AT_ONCE = 20_000
_SPEEDUP = 4
_ANSWERS_A_THREAD = 50
_DRIFT_PROBES = 16

_Parts = tuple[Ints, Ints]  # boxes of cells: the answer that owns each, and by change its first and last cell


class Answers(NamedTuple):
    """By answer: its row, and its changes as `Found` holds them."""

    rows: Floats
    columns: Ints
    values: Floats
    holds_beyond: Bools
    is_minimal: Bools
    scores: Floats  # the main model's own
    original: OriginalRows | None  # the user's cells for `rows`


def widest_ranges(decision: Decision, request: Request, answers: Answers) -> Floats:
    """By answer and change: `LOW`, `HIGH` and `KIND`. A category keeps its one value."""
    boxes = _Boxes(decision, request, answers)
    boxes.grow_in_engine(request.threads)
    while boxes.may_grow().any():
        for slot, side in product(range(answers.columns.shape[1]), (LOW, HIGH)):
            boxes.move_out(slot, side)
    return np.dstack([boxes.values(np.arange(len(answers.rows)), boxes.cells), boxes.kinds(request.limits)])


class _Boxes:
    """Arrays are by answer, change and side."""

    def __init__(self, decision: Decision, request: Request, answers: Answers) -> None:
        self._decision, self._answers = decision, answers
        ensemble = None if decision.graph is None else decision.graph.searched(request.limits)
        self._bounds = None if ensemble is None else _bounds(decision, ensemble)
        self._floors = decision.schema.constraints.floors(answers.rows)
        self._work_left = np.full(len(answers.rows), (request.effort or np.inf) if ensemble is None else MOST_PARTS)

        self._allowed = np.repeat(answers.values[..., None], 2, axis=2)
        # All features' cells are numbered together. Cell 0 is for the changes that are not numbers.
        self.cells, self.furthest = np.zeros((2, *self._allowed.shape), dtype=np.int64)
        self._strides = np.ones(self.cells.shape, dtype=np.int64)
        self._at_cut: dict[int, Ints] = {}
        nowhere = np.zeros((1, 2))
        each, count = [_Cells(nowhere, nowhere, np.zeros(1, dtype=np.int64), _terms(ensemble, -1, nowhere), None)], 1
        self._is_proved = answers.holds_beyond & answers.is_minimal  # its box is all that lies beyond it
        for limit in (limit for limit in request.limits if limit.column.levels is None):
            if not len((own := np.nonzero(answers.columns == limit.index))[0]):
                continue
            try:
                rows, values, cells = answers.rows[own[0]], answers.values[own], _cells(decision, ensemble, limit)
            except SettingError:  # too many values to list, which GCF allows. Its sentences must still print
                continue
            self._allowed[own] = _allowed(decision, limit, rows, values, answers.is_minimal[own[0]])
            self._is_proved[own[0][np.isnan(rows[:, limit.index])]] = False  # a blank has no way that leads to it
            self.cells[own] = count - 1 + np.searchsorted(cells.ends[:, LOW], values, "right")[:, None]
            self.furthest[own] = count - 1 + np.searchsorted(cells.ends[:, LOW], self._allowed[own], "right")
            if cells.at_cut is not None:
                self._at_cut[limit.index] = count + cells.at_cut
            each.append(cells)
            count += len(cells.ends)
        self._ends, self._spans, self._skipped, self._terms = (np.concatenate([x[at] for x in each]) for at in range(4))
        self._answer_cells = self.cells.copy()
        self.cells[self._is_proved] = self.furthest[self._is_proved]

    def may_grow(self) -> Bools:
        return np.asarray((self.cells != self.furthest).any(axis=(1, 2)))

    def values(self, owners: Ints, parts: Ints) -> Floats:
        allowed = self._allowed[owners]
        return np.asarray(np.clip(self._ends[parts, [LOW, HIGH]], allowed[..., :1], allowed[..., 1:]))

    def grow_in_engine(self, threads: int) -> None:
        """The engine knows no rules or requirements on columns, so a box that breaks one is left to grow afresh."""
        (rows, columns, values, *_), bounds = self._answers, self._bounds
        axes = np.where(self.cells[..., LOW] > 0, columns, -1)
        chosen = np.flatnonzero(self.may_grow() & np.isin(axes, [-1, *self._at_cut]).all(axis=1))
        if not len(chosen) or bounds is None or not bounds.is_sharp:
            return
        ensemble, trees = bounds.ensemble, bounds.ensemble.trees
        if bounds.bars is None and len(ensemble.sizes) > MOST_TOGETHER:
            return
        starts = trees.edge_starts + 2 * np.arange(len(trees.edge_starts))
        cell_at_cut = np.zeros(starts[-1], dtype=np.int64)
        for column, at_cut in self._at_cut.items():
            cell_at_cut[starts[column] : starts[column + 1]] = at_cut
        growth = Growth(
            trees,
            ensemble.link_program,
            bounds.bars,
            bounds.slacks,
            bounds.scales,
            cell_at_cut,
            self._terms,
            _SPEEDUP,
            MOST_LEAVES,
        )
        points = changed(self._decision.schema, rows[chosen], columns[chosen], values[chosen])
        offsets, inputs = bounds.other_terms(points, axes[chosen]), np.ascontiguousarray(ensemble.inputs_at(points))
        boxes = Boxes(ensemble.bins(points), axes[chosen], self.cells[chosen], self.furthest[chosen], offsets, inputs)
        deadline = Deadline(outer=current())

        def grow(shares: Shares) -> None:
            for start, end in shares:
                while start < end and not deadline.passed():
                    start = grow_boxes(growth, boxes, start, end)

        on_threads(grow, len(chosen), min(threads, len(chosen) // _ANSWERS_A_THREAD), deadline)
        kept = self._keeps_constraints(chosen, self.values(chosen, boxes.cells))
        self.cells[chosen[kept]], self.furthest[chosen[kept]] = boxes.cells[kept], boxes.furthest[kept]

    def move_out(self, slot: int, side: int) -> None:
        """Move one side of each box by its stride, or up to the first cell in the way."""
        sign, at = (1 if side == HIGH else -1), (slice(None), slot, side)
        room = sign * (self.furthest[at] - self.cells[at])
        if not len(owners := np.flatnonzero(room > 0)):
            return
        target = self.cells[at] + sign * np.minimum(self._strides[at], room)
        slabs = self.cells[owners]
        slabs[:, slot, 1 - side], slabs[:, slot, side] = slabs[:, slot, side] + sign, target[owners]
        reach = sign * target  # signed, so that further is always higher
        waiting = [(owners, slabs)]
        if self._bounds is not None:
            is_open = ~self._bounded(owners, self.values(owners, slabs))[0]
            self._scan_edges(owners[is_open], slot, side, reach)
            slabs[:, slot, side] = sign * reach[owners]
            is_open &= slabs[:, slot, LOW] <= slabs[:, slot, HIGH]
            waiting = [(owners[is_open], slabs[is_open])]
        for own, parts in _in_turn(waiting):
            is_open, blocks = self._judge(own, parts)
            np.minimum.at(reach, own[blocks], sign * parts[blocks, slot, 1 - side] - 1)
            is_open &= sign * parts[:, slot, 1 - side] <= reach[own]
            own, parts = own[is_open], parts[is_open]
            parts[:, slot, side] = sign * np.minimum(sign * parts[:, slot, side], reach[own])
            pieces = [_halved(own, parts, np.zeros(parts.shape[:2], dtype=bool))]
            if self._bounds is not None:
                # Halving alone would reach the first cell of an invalid region only with all its other cells.
                pieces.append((own, np.clip(self._answer_cells[own], parts[..., :1], parts[..., 1:])))
            waiting.append((np.concatenate([x for x, _ in pieces]), np.concatenate([x for _, x in pieces])))
        stopped = owners[reach[owners] < sign * target[owners]]
        self.cells[owners, slot, side] = sign * reach[owners]
        self.furthest[stopped, slot, side] = sign * reach[stopped]
        self._strides[owners, slot, side] *= _SPEEDUP

    def _scan_edges(self, owners: Ints, slot: int, side: int, reach: Ints) -> None:
        """Pull `reach` in to before an invalid cell on the slab's edge nearest the answer, or on the opposite one.

        A rule or a monotone model fails first on an edge, which halving the whole slab is slow to reach.
        """
        sign, corners = (1 if side == HIGH else -1), self._answer_cells[owners, :, LOW]
        corners = np.stack([corners, self.cells[owners].sum(axis=2) - corners], axis=1)
        corners = np.clip(corners, self.cells[owners, None, :, LOW], self.cells[owners, None, :, HIGH])
        passed, shares = sign * self.cells[owners, slot, side], np.arange(1, _SPEEDUP + 1) / _SPEEDUP
        while len(owners):
            places = passed[:, None] + np.ceil((reach[owners] - passed)[:, None] * shares).astype(np.int64)
            cells = np.repeat(corners[:, None], _SPEEDUP, axis=1)
            cells[..., slot] = sign * places[..., None]
            cells = np.repeat(cells.reshape(-1, cells.shape[-1], 1), 2, axis=2)
            blocks = self._judge(np.repeat(owners, 2 * _SPEEDUP), cells)[1].reshape(-1, _SPEEDUP, 2).any(axis=2)
            reach[owners] = np.where(blocks, places - 1, reach[owners, None]).min(axis=1)
            passed = np.where(places <= reach[owners, None], places, passed[:, None]).max(axis=1)
            owners, corners, passed = (x[passed < reach[owners]] for x in (owners, corners, passed))

    def kinds(self, limits: tuple[Limit, ...]) -> Ints:
        """By answer and change: `STEPPED`, `CLOSED` or `OPEN`."""
        owners = np.flatnonzero(~self._is_proved)
        ends, (rows, columns, values, *_) = self.values(owners, self.cells[owners]), self._answers
        outer, is_last, is_ruled = ends.copy(), *np.zeros((2, *ends.shape[:2]), dtype=bool)
        for limit in (limit for limit in limits if limit.column.levels is None):
            if len((own := np.nonzero(columns[owners] == limit.index))[0]):
                outer[own], is_last[own] = _to_limit(limit, rows[owners[own[0]]], values[owners][own], ends[own])
                is_dense = limit.column.step == 1 and limit.values is None and limit.step == 1
                is_ruled[own] = limit.index in self._decision.schema.linked and not is_dense
        has_gaps = self._has_gaps(owners, outer, is_ruled)
        is_open = is_last & ~has_gaps
        again = np.flatnonzero(has_gaps.any(axis=1) & (outer != ends).any(axis=(1, 2)))
        has_gaps[again] = self._has_gaps(owners[again], ends[again], is_ruled[again])
        kinds = np.full(columns.shape, OPEN)
        kinds[owners] = np.where(is_open, OPEN, np.where(has_gaps, STEPPED, CLOSED))
        return kinds

    def _has_gaps(self, owners: Ints, ends: Floats, is_ruled: Bools) -> Bools:
        """By owner and change: whether some value up to these ends that is not an allowed one may be refused.

        Halves that share the cell between them leave no value out, so bounds on them prove those values too.
        `is_ruled` marks the changes that have such values, and that a formula reads.
        """
        cells = self.cells[owners]
        has_gaps = self._skipped[cells[..., HIGH]] > self._skipped[cells[..., LOW]]
        spans = self._spans[cells, [LOW, HIGH]]
        has_gaps |= (cells[..., LOW] > 0) & ((ends[..., LOW] < spans[..., LOW]) | (ends[..., HIGH] > spans[..., HIGH]))
        if self._bounds is None or not len(owners):
            return np.asarray(has_gaps)
        has_gaps |= is_ruled & (ends[..., LOW] < ends[..., HIGH]) & ~self._keeps_constraints(owners, ends)[:, None]
        doubted, work = np.flatnonzero(has_gaps.any(axis=1)), np.zeros(len(owners))
        waiting = [(doubted, cells[doubted])]
        for own, parts in _in_turn(waiting):
            np.add.at(work, own, 1)
            values = np.where(parts == cells[own], ends[own], self.values(owners[own], parts))
            is_open = ~self._bounded(owners[own], values)[0]
            is_least = (parts[..., HIGH] - parts[..., LOW] <= has_gaps[own]).all(axis=1)
            work[own[is_open & (is_least | current().passed())]] = np.inf
            is_open &= work[own] <= _MOST_PARTS_FOR_GAPS
            waiting.append(_halved(own[is_open], parts[is_open], has_gaps[own[is_open]]))
        has_gaps &= (work > _MOST_PARTS_FOR_GAPS)[:, None]
        for column, refused in self._decision.domain.ranges.items():  # the bounds need not know of these
            if self._decision.schema.columns[column].step == 1:
                refused = refused[np.ceil(refused[:, LOW]) <= refused[:, HIGH]]
            low, high = ends[changes := self._answers.columns[owners] == column].T
            begun, over = np.searchsorted(refused[:, LOW], high, "right"), np.searchsorted(refused[:, HIGH], low)
            has_gaps[changes] |= begun > over
        return np.asarray(has_gaps)

    def _judge(self, owners: Ints, parts: Ints) -> tuple[Bools, Bools]:
        """Which parts must be halved, and which are in the way: those that are not valid, or past the work allowed."""
        is_cell = (parts[..., LOW] == parts[..., HIGH]).all(axis=1)
        np.subtract.at(self._work_left, owners[is_cell] if self._bounds is None else owners, 1)
        is_late = (self._work_left[owners] < 0) | current().passed()
        values = self.values(owners, parts)
        valid, in_doubt = self._bounded(owners, values)
        in_doubt &= is_cell & ~is_late
        if in_doubt.any():
            valid[in_doubt] = self._ask(owners[in_doubt], values[in_doubt, :, LOW])
        blocks = ~valid & (is_cell | is_late)
        return ~valid & ~blocks, blocks

    def _bounded(self, owners: Ints, values: Floats) -> tuple[Bools, Bools]:
        """Which boxes of values are proved valid. And, of single cells, which only the models themselves can decide."""
        if self._bounds is None:
            return np.zeros(len(owners), dtype=bool), np.ones(len(owners), dtype=bool)
        intervals = self._intervals(owners, values)
        passes, may_pass = self._bounds.judge(intervals)
        valid = passes & ~intervals[:, sorted(self._decision.domain.blanks), MAY_BE_MISSING].any(axis=1)
        if len(constraints := self._decision.schema.constraints):
            valid &= constraints.must_pass(intervals, self._floors.take(owners))
        return valid, may_pass & ~passes

    def _keeps_constraints(self, owners: Ints, values: Floats) -> Bools:
        if not len(constraints := self._decision.schema.constraints):
            return np.ones(len(owners), dtype=bool)
        return constraints.must_pass(self._intervals(owners, values), self._floors.take(owners))

    def _intervals(self, owners: Ints, values: Floats) -> Floats:
        """Every column's, for some boxes of values."""
        schema, columns, rows = self._decision.schema, self._answers.columns[owners], self._answers.rows[owners]
        intervals, (part, slot) = intervals_of(rows), np.nonzero(columns >= 0)
        intervals[part, columns[part, slot], :MAY_BE_MISSING] = values[part, slot]
        intervals[part, columns[part, slot], MAY_BE_MISSING] = 0
        if schema.followers:
            moved = np.zeros(intervals.shape[:2], dtype=bool)
            moved[part, columns[part, slot]] = True
            schema.follow_intervals(rows, intervals, moved, moved)
        return intervals

    def _ask(self, owners: Ints, values: Floats) -> Bools:
        if self._is_refitted:
            if self._bounds is None:
                raise ModelError(REFITTED)
            return np.zeros(len(owners), dtype=bool)  # a sentence must still print, with what the graph proves
        points, cells = self._points(owners, values)
        keeps_rules = self._decision.schema.keeps_rules(self._answers.rows[owners], points)
        return self._decision.validate(points, cells)[1] & keeps_rules

    def _points(self, owners: Ints, values: Floats) -> tuple[Floats, OriginalRows | None]:
        columns, original = self._answers.columns[owners], self._answers.original
        points = changed(self._decision.schema, self._answers.rows[owners], columns, values)
        return points, None if original is None else original[owners].changed(columns, values, points)

    @cached_property
    def _is_refitted(self) -> bool:
        """Ranges are worked out on request, and the user may have trained the same object again since `explain`."""
        some = np.arange(min(len(self._answers.rows), _DRIFT_PROBES))
        (points, cells), then = self._points(some, self._answers.values[some]), self._answers.scores[some]
        try:
            now = self._decision.score(points, cells)
            return bool(disagree(now, then, then).any()) or self._decision.has_drifted(points, now)
        except (MonocfError, ValueError):  # it now takes other columns
            return True


@kept_recently
def _bounds(decision: Decision, ensemble: Ensemble) -> LowerBounds:
    return LowerBounds(ensemble, decision.cases)


class _Cells(NamedTuple):
    """One feature's."""

    ends: Floats  # the first and the last allowed value of each
    spans: Floats  # the lowest and the highest value, allowed or not, that the models cannot tell from those
    skipped: Ints  # for each cell, how many spans before it are followed by values that lie in no cell's span
    terms: Floats  # as `Growth.terms`
    at_cut: Ints | None  # for each cut of its bins, the first cell past it. None where the engine cannot grow it


@kept_recently
def _cells(decision: Decision, ensemble: Ensemble | None, limit: Limit) -> _Cells:
    at = limit.index
    if ensemble is None or _is_mixed(decision, ensemble, at) or any(term.column == at for _, term in ensemble.terms):
        starts = limit.grid()
        ends = spans = np.repeat(starts[:, None], 2, axis=1)
    else:
        edges, missing = ensemble.edges(at), ensemble.missing_ranges(at)
        firsts = np.sort(np.concatenate([[-np.inf], edges, missing[:, 0], np.nextafter(missing[:, 1], np.inf)]))
        starts = limit.grid() if at in decision.schema.linked else np.unique(limit.ceil(firsts))
        starts = starts[~np.isnan(starts)]
        spans = np.column_stack([firsts, _lasts(firsts)])[np.searchsorted(firsts, starts, "right") - 1]
        ends = np.column_stack([starts, limit.floor(_lasts(starts))])
    terms, at_cut = _terms(ensemble, at, ends), None
    rises = np.diff(terms, axis=0)
    if not (
        ensemble is None
        or _is_mixed(decision, ensemble, at)
        or _bounds(decision, ensemble).splits_by_subset[at]
        or _any_allowed(limit, ensemble.missing_ranges(at)).any()
        or ((rises > 0).any(axis=0) & (rises < 0).any(axis=0)).any()
    ):
        edges = ensemble.edges(at)
        at_cut = np.searchsorted(np.searchsorted(edges, starts, "right"), np.arange(len(edges) + 2))
    return _Cells(ends, spans, _skipped(limit, spans), terms, at_cut)


def _terms(ensemble: Ensemble | None, column: int, ends: Floats) -> Floats:
    terms = np.zeros((len(ends), len(ensemble.sizes) if ensemble and ensemble.terms else 0))
    for at, term in ensemble.terms if ensemble else ():
        if term.column == column:
            terms[:, at] += term.value(ends[:, LOW])
    return terms


def _skipped(limit: Limit, spans: Floats) -> Ints:
    lasts, nexts = spans[:-1, HIGH], spans[1:, LOW]
    following = np.floor(lasts) + 1 if limit.column.step == 1 else np.nextafter(lasts, np.maximum(lasts, nexts))
    return np.cumsum(np.append(False, following < nexts))


def _is_mixed(decision: Decision, ensemble: Ensemble, at: int) -> bool:
    """Whether the models also read a column through another."""
    schema = decision.schema
    return at in schema.moves.chosen or at in ensemble.mixed or any(at in x for x in schema.followers.values())


def _lasts(firsts: Floats) -> Floats:
    return np.asarray(np.nextafter(np.append(firsts[1:], np.inf), -np.inf))


def _any_allowed(limit: Limit, intervals: Floats) -> Bools:
    return limit.ceil(intervals[:, LOW]) <= intervals[:, HIGH]


def _allowed(decision: Decision, limit: Limit, rows: Floats, values: Floats, is_minimal: Bools) -> Floats:
    """The lowest and the highest value that each box could hold.

    They lie on the answer's side of the row's own value, and short of any that a model refuses. No valid point lies
    between a minimal answer and its row, so its box can only grow away from the row.
    """
    (low, high), start = limit.extent(rows), rows[:, limit.index]
    low = np.where(values > start, np.where(is_minimal, values, np.maximum(low, np.nextafter(start, np.inf))), low)
    high = np.where(values < start, np.where(is_minimal, values, np.minimum(high, np.nextafter(start, -np.inf))), high)
    if (refused := decision.domain.ranges.get(limit.index)) is not None:
        firsts, lasts = refused[_any_allowed(limit, refused)].T
        after = np.searchsorted(firsts, values)
        low = np.maximum(low, np.nextafter(np.append(-np.inf, lasts)[after], np.inf))
        high = np.minimum(high, np.nextafter(np.append(firsts, np.inf)[after], -np.inf))
    return np.column_stack([np.fmin(limit.ceil(low), values), np.fmax(limit.floor(high), values)])


def _to_limit(limit: Limit, rows: Floats, values: Floats, ends: Floats) -> tuple[Floats, Bools]:
    """The ends, with the far one moved on to `min` or `max` where no allowed value lies beyond it, and where."""
    start, (low, high) = rows[:, limit.index], limit.bounds(rows)
    if limit.column.step == 1:
        low, high = np.ceil(low), np.floor(high)
    unbounded = replace(limit, low=-np.inf, high=np.inf)
    falls = np.where(np.isnan(start), not limit.up, values < start) & (ends[:, LOW] <= unbounded.ceil(low))
    rises = np.where(np.isnan(start), not limit.down, values > start) & (ends[:, HIGH] >= unbounded.floor(high))
    low, high = np.where(falls, low, np.nan), np.where(rises, high, np.nan)
    return np.column_stack([np.fmin(ends[:, LOW], low), np.fmax(ends[:, HIGH], high)]), falls | rises


def _in_turn(waiting: list[_Parts]) -> Iterator[_Parts]:
    """Empty a list that grows meanwhile. An answer's parts stay together, so that no other answer affects its work."""
    while waiting:
        owners, parts = waiting.pop()
        if len(owners) > _PARTS_AT_ONCE and owners.min() < owners.max():
            first = owners <= (owners.min() + owners.max()) // 2
            waiting += [(owners[first], parts[first]), (owners[~first], parts[~first])]
        elif len(owners):
            yield owners, parts


def _halved(owners: Ints, parts: Ints, shares: Bools) -> _Parts:
    """Each part, cut across its longest side. `shares` says for which changes both halves keep the middle cell."""
    widths = parts[..., HIGH] - parts[..., LOW] - shares
    wide = np.flatnonzero((widths > 0).any(axis=1))
    slots, lower, upper = widths[wide].argmax(axis=1), parts.copy(), parts[wide]
    middle = parts[wide, slots].sum(axis=1) // 2
    lower[wide, slots, HIGH], upper[np.arange(len(wide)), slots, LOW] = middle, middle + ~shares[wide, slots]
    return np.concatenate([owners, owners[wide]]), np.concatenate([lower, upper])
