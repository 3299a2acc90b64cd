"""Learn what a model refuses by trying values on it. A refused cell would otherwise fail its whole batch."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints, evenly
from monocf.features.column import Column
from monocf.model.domain import Domain
from monocf.model.rounding import first_above_float32, first_reaching_float32, floats, ranks, shifted
from monocf.readers.steps.lineage import Lineage, Stop
from monocf.readers.steps.probing import LIMIT, StepProbe

_TRIAL_CELLS = 2**22
_HOLDERS = 4  # other rows in which to try a cell that fails in the base point
_WAYS = 256  # into which one call cuts a range, to find where refusals begin
_BASES = 20  # cases to try as the row in which one cell is varied

_Run = Callable[[Floats], Any]


def far(column: Column) -> float:
    """A million times the case base's largest number. A step may overflow there, and no tree has a split."""
    return 1e6 * float(np.nanmax(np.abs([column.low, column.high, 1.0])))


def try_values(
    probe: StepProbe, predict: _Run, known: Mapping[int, Sequence[Any]], lineages: Sequence[Lineage], cases: Floats
) -> StepProbe:
    """The probe with the model's domain, and a point that it takes.

    `known` has each column that the model reads, with the levels that it is known to take. Numbers are tried only where
    there are `lineages`, since a model without steps takes them all.
    """
    columns = probe.schema.columns
    ends = [[_typical(column, known.get(at, ()), end) for at, column in enumerate(columns)] for end in (-1, 0)]
    bases = np.vstack([ends, evenly(cases, _BASES)])
    base = next((base for base in bases if _works(predict, base[None])), None)
    if base is None:
        return probe  # the explainer tries real rows next, and reports the model's own error
    cells = {at: np.append(np.arange(len(columns[at].levels or ())), np.nan) for at in known}
    cells |= {at: np.array([np.nan, -LARGEST, LARGEST]) for at in known if columns[at].infinite}
    failing = {at: cells[at][~passed] for at, passed in _tried(predict, base, cells).items()}
    listed = Domain.refusing({at: _in_no_case(predict, cases, at, values) for at, values in failing.items()})
    probe = replace(probe, base=base, domain=listed)
    if not lineages:
        return probe

    is_opaque = any(lineage.fault for lineage in lineages)
    marks = {
        at: _first_marks(columns[at], known[at], base[at], is_opaque) for at in known if columns[at].levels is None
    }
    for stop in () if is_opaque else (stop for lineage in lineages for stop in lineage.stops):
        for at, more in _marks_at(probe, stop, marks).items():
            marks[at] = np.union1d(marks[at], more[np.abs(more) <= LIMIT])
    narrowed = _narrowed(probe, predict, marks)
    if is_opaque:
        others = list(islice((x for x in bases[::-1] if _works(predict, x[None])), _HOLDERS))
        moving = [at for at in marks if not _is_alike_in(others, narrowed, predict, at)]
        ranges = {**narrowed.domain.ranges, **{at: _outside(columns[at], [-LIMIT, LIMIT]) for at in moving}}
        return replace(probe, domain=Domain.shared([listed, Domain(ranges)]))
    return narrowed


def _is_alike_in(bases: Sequence[Floats], probe: StepProbe, predict: _Run, at: int) -> bool:
    """Whether a column is refused from the same numbers on in other rows. With log(income - debt) it is not."""
    column, ends = probe.schema.columns[at], np.ravel(probe.domain.ranges.get(at, ()))
    if not len(ends := ends[np.abs(ends) < far(column)]):
        return True
    values = np.ravel(shifted(ends, [-1, 0, 1], column.dtype))
    taken = ~probe.domain.refuses(at, values)
    return all((_tried(predict, base, {at: values})[at] == taken).all() for base in bases)


def _in_no_case(predict: _Run, cases: Floats, at: int, values: Floats) -> Floats:
    """Of the values that failed in a trial row, those that also fail in the real cases that hold them.

    A value that works in a real case is not refused: some other cell of the trial row made it fail.
    """
    holders = [cases[np.isnan(cases[:, at]) if np.isnan(value) else cases[:, at] == value] for value in values]
    return values[[not any(_works(predict, case[None]) for case in some[:_HOLDERS]) for some in holders]]


def _first_marks(column: Column, levels: Sequence[Any], base: float, is_opaque: bool) -> Floats:
    """Where any step may start to refuse numbers: at the poles of logarithms, and beside an encoder's levels."""
    poles = np.array([-1.0, 0.0])
    if is_opaque:  # nothing can be inferred about what lies between two refusals
        poles = poles[poles < column.low]
    marks = shifted([*poles, *(x for x in levels if not isinstance(x, str))], [-1, 0, 1], column.dtype)
    return np.unique([-LIMIT, LIMIT, *marks, *np.nan_to_num([column.low, column.high, base])])


def _marks_at(probe: StepProbe, stop: Stop, marks: Mapping[int, Floats]) -> dict[int, Floats]:
    """The numbers on both sides of each break of one step. An encoder may refuse a bin that training left empty.

    To find them, the earlier steps are run. Those may refuse numbers too, though only at the marks known so far.
    """

    def earlier_steps(points: Floats) -> Any:
        probe.arriving(stop, points)
        return 0.0

    ordinary = Domain.refusing({}, {at: _outside(probe.schema.columns[at], [-LIMIT, LIMIT]) for at in marks})
    with suppress(Exception):  # each library refuses with an error of its own
        return replace(probe, domain=Domain.shared([probe.domain, ordinary])).marks_at(stop, marks)
    with suppress(Exception):
        return _narrowed(probe, earlier_steps, marks).marks_at(stop, marks)
    return {}


def _narrowed(probe: StepProbe, run: _Run, marks: Mapping[int, Floats]) -> StepProbe:
    """Between two marks, the steps start or cease to refuse at most once."""
    columns = probe.schema.columns

    def passes(at: int, values: Floats) -> Bools | None:
        return _finite(run, _varied(probe.base, at, values))

    ranges = {
        at: _refused_ranges(columns[at], marks[at], passed, partial(passes, at))
        for at, passed in _tried(run, probe.base, marks).items()
        if passed.any()
    }
    return replace(probe, domain=Domain.shared([probe.domain, Domain.refusing({}, ranges)]))


def _finite(run: _Run, points: Floats) -> Bools | None:
    """Which points have a finite result. None if the batch fails as a whole."""
    try:
        finite = np.isfinite(run(points))
        return np.full(len(points), True) if finite.all() else finite.reshape(len(points), -1).all(axis=1)
    except Exception:  # each library refuses with an error of its own
        return None


def _works(run: _Run, points: Floats) -> bool:
    return (finite := _finite(run, points)) is not None and bool(finite.all())


def _varied(base: Floats, columns: Ints | int, values: Floats) -> Floats:
    points = np.tile(base, (len(values), 1))
    points[np.arange(len(values)), columns] = values
    return points


def _passing(run: _Run, base: Floats, columns: Ints, values: Floats) -> Bools:
    """Whether the base point works with each value in its column. A batch that fails is halved."""
    if len(values) * len(base) <= _TRIAL_CELLS:
        if (passed := _finite(run, _varied(base, columns, values))) is not None:
            return passed
        if len(values) <= 1:
            return np.full(len(values), False)
    halves = np.array_split(columns, 2), np.array_split(values, 2)
    return np.concatenate(list(map(partial(_passing, run, base), *halves)))


def _tried(run: _Run, base: Floats, values: Mapping[int, Floats]) -> dict[int, Bools]:
    if not values:
        return {}
    sizes = [len(cells) for cells in values.values()]
    passed = _passing(run, base, np.repeat(list(values), sizes), np.concatenate(list(values.values())))
    return dict(zip(values, np.split(passed, np.cumsum(sizes)), strict=False))


def _typical(column: Column, known: Sequence[Any], end: int) -> float:
    if column.levels is None:
        return (column.low, column.high)[end]
    offered, seen = column.levels[: column.offered], set(known)
    choices = [at for at, level in enumerate(offered) if level in seen] or range(len(offered))
    return choices[end] if choices else np.nan


def _refused_ranges(column: Column, marks: Floats, passed: Bools, passes: Callable[[Floats], Bools | None]) -> Floats:
    def last_passing(good: int, bad: int) -> int:
        """A model that answers NaN is asked about many numbers at once, and one that raises an error about one."""
        ways = _WAYS
        while abs(good - bad) > 1 and abs(floats(good, column.dtype)) < far(column):
            ways = min(ways, abs(good - bad))
            grid = [good + (bad - good) * step // ways for step in range(ways + 1)]
            passed = passes(floats(grid[1:-1], column.dtype))
            if passed is None and ways > 2:
                ways = 2
            else:
                count = 0 if passed is None else int(np.append(passed, False).argmin())
                good, bad = grid[count : count + 2]
        return good

    ranked = ranks(marks, column.dtype).tolist()
    runs = np.flatnonzero(np.diff(passed, prepend=False, append=False)).reshape(-1, 2)
    ends = [
        (
            last_passing(ranked[first], ranked[max(first - 1, 0)]),
            last_passing(ranked[past - 1], ranked[min(past, len(marks) - 1)]),
        )
        for first, past in runs
    ]
    return _outside(column, floats(np.ravel(ends), column.dtype))


def _outside(column: Column, ends: Any) -> Floats:
    """The ranges that are left by some others, which are given by their ends in turn."""
    lows, highs = np.reshape(ends, (-1, 2)).T
    past = np.nextafter(highs, np.inf)
    if column.dtype == "float32":  # a point holds float64, which is rounded on its way to the model
        lows, past = first_reaching_float32(lows), first_above_float32(highs)
    # The largest float32 stands for an infinite cell, and is tried by itself.
    end = np.nextafter(LARGEST, 0) if column.infinite else np.inf
    return np.column_stack([np.append(-end, past), np.append(np.nextafter(lows, -np.inf), end)])
