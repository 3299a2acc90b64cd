"""Learn what a model refuses by trying values on it. A refused cell would otherwise fail its whole batch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from monocf.arrays import LARGEST, Bools, Floats, Ints
from monocf.features.column import Column
from monocf.features.schema import Schema
from monocf.model.trees import first_above_float32, first_reaching_float32

# A pipeline is not given numbers past this, which an ordinary scaler could push beyond float32.
LIMIT = 2.0**100
# So many times the case base's largest number is far: a step may overflow there, and no tree has a split.
_FAR = 1e6
_TRIAL_CELLS = 2**22


@dataclass(frozen=True)
class Domain:
    base: Floats  # a point that the model takes
    refused: Mapping[int, Floats] = field(default_factory=dict)  # NaN or levels, by schema column
    gaps: Mapping[int, Floats] = field(default_factory=dict)  # ascending closed intervals of refused numbers
    infinite: frozenset[int] = frozenset()  # the columns that may hold infinities

    def takes(self, points: Floats) -> Bools:
        """Which points lie in no gap."""
        fine = np.ones(len(points), dtype=bool)
        for at, gaps in self.finite_gaps().items():
            fine &= ~within(gaps, points[:, at])
        return fine

    def finite_gaps(self) -> dict[int, Floats]:
        """The gaps without the points that stand for infinities. Whether the model takes those is in `refused`."""
        end = np.nextafter(LARGEST, 0)
        return {at: gaps.clip(-end, end) if at in self.infinite else gaps for at, gaps in self.gaps.items()}

    def usable(self, at: int, column: Column, values: Floats) -> Floats:
        """Stand-ins for refused values. A number moves to an end of its gap, which keeps the order."""
        refused = self.refused.get(at, np.empty(0))
        if at in self.infinite:
            values = values.clip(-LIMIT, LIMIT)
        values = np.where(
            np.isin(values, refused) | (np.isnan(values) & np.isnan(refused).any()), self.base[at], values
        )
        for low, high in self.gaps.get(at, ()):
            beside = shifted(column, [high], 1) if low == -np.inf else shifted(column, [low], -1)
            values[(values >= low) & (values <= high)] = beside[0]
        return values


def within(gaps: Floats, values: Floats) -> Bools:
    return np.asarray(((values[:, None] >= gaps[:, 0]) & (values[:, None] <= gaps[:, 1])).any(axis=1))


def far(column: Column) -> float:
    return _FAR * float(np.nanmax(np.abs([column.low, column.high, 1.0])))


def ranks(column: Column, values: Any) -> Ints:
    """Number the floats of the column's precision in order, so that neighbours differ by 1."""
    real, whole = _types(column)
    values = np.asarray(values, dtype=real)
    return np.asarray(np.abs(values).view(whole) * np.where(values < 0, -1, 1), dtype=np.int64)


def floats(column: Column, ranked: Any) -> Floats:
    real, whole = _types(column)
    return np.asarray(np.abs(ranked).astype(whole).view(real) * np.sign(ranked), dtype=np.float64)


def shifted(column: Column, values: Any, by: Any) -> Floats:
    """The floats so many places along. Several shifts give several copies."""
    return floats(column, np.add.outer(ranks(column, values), by).ravel())


def _types(column: Column) -> tuple[type, type]:
    return (np.float32, np.int32) if column.dtype == "float32" else (np.float64, np.int64)


def find_domain(
    schema: Schema,
    known: Mapping[int, Sequence[Any]],
    predict: Callable[[Floats], Floats],
    landmarks: Mapping[int, Floats],
) -> Domain:
    """Try NaN and every level in the columns of `known`, which holds the levels that the model is known to take.

    Numbers are tried at `landmarks`, between any two of which the model may change its mind once.
    """

    def works(points: Floats) -> bool:
        try:
            return bool(np.isfinite(predict(points)).all())
        except Exception:  # each library refuses with an error of its own
            return False

    def passing(columns: Ints, values: Floats) -> Bools:
        if len(values) * len(base) <= _TRIAL_CELLS:
            points = np.tile(base, (len(values), 1))
            points[np.arange(len(values)), columns] = values
            if (passed := works(points)) or len(values) <= 1:
                return np.full(len(values), passed)
        return np.concatenate(list(map(passing, np.array_split(columns, 2), np.array_split(values, 2))))

    def tried(values: Mapping[int, Floats]) -> dict[int, Bools]:
        if not values:
            return {}
        sizes = [len(cells) for cells in values.values()]
        passed = passing(np.repeat(list(values), sizes), np.concatenate(list(values.values())))
        return dict(zip(values, np.split(passed, np.cumsum(sizes)), strict=False))

    for end in (-1, 0):
        base = np.array([_typical(column, known.get(at, ()), end) for at, column in enumerate(schema.columns)])
        if works(base[None]):
            break
    else:
        return Domain(base)  # the explainer tries real rows next, and reports the model's own error
    cells = {at: np.append(np.arange(len(schema.columns[at].levels or ())), np.nan) for at in known}
    infinite = frozenset(at for at in known if schema.columns[at].infinite)
    cells |= {at: np.array([np.nan, -LARGEST, LARGEST]) for at in infinite}
    refused = {at: cells[at][~passed] for at, passed in tried(cells).items() if not passed.all()}
    marks = {at: np.unique([-LIMIT, LIMIT, *values, np.nan_to_num(base[at])]) for at, values in landmarks.items()}
    gaps = {
        at: _gaps(schema.columns[at], marks[at], passed, lambda x, at=at: passing(np.array([at]), x)[0])  # type: ignore[misc]
        for at, passed in tried(marks).items()
        if passed.any()
    }
    return Domain(base, refused, gaps, infinite)


def _typical(column: Column, known: Sequence[Any], end: int) -> float:
    if column.levels is None:
        return (column.low, column.high)[end]
    offered, seen = column.levels[: column.offered], set(known)
    choices = [at for at, level in enumerate(offered) if level in seen] or range(len(offered))
    return choices[end] if choices else np.nan


def _gaps(column: Column, marks: Floats, passed: Bools, passes: Callable[[Floats], bool]) -> Floats:
    def last_passing(good: int, bad: int) -> int:
        while abs(good - bad) > 1 and abs(floats(column, good)) < far(column):
            middle = (good + bad) // 2
            good, bad = (middle, bad) if passes(floats(column, [middle])) else (good, middle)
        return good

    ranked = ranks(column, marks).tolist()
    turns = np.flatnonzero(np.diff(passed, prepend=False, append=False)).reshape(-1, 2)
    ends = [
        (
            last_passing(ranked[first], ranked[max(first - 1, 0)]) - 1,
            last_passing(ranked[past - 1], ranked[min(past, len(marks) - 1)]) + 1,
        )
        for first, past in turns
    ]
    gaps = np.concatenate([[-np.inf], floats(column, np.ravel(ends)), [np.inf]]).reshape(-1, 2)
    if column.dtype == "float32":  # a point holds float64, which is rounded on its way to the model
        gaps[1:, 0] = first_reaching_float32(gaps[1:, 0])
        gaps[:-1, 1] = np.nextafter(first_above_float32(gaps[:-1, 1]), -np.inf)
    return gaps
