"""How many points a proof by trying takes, and which limits would make them few enough."""

import numpy as np

from monocf.arrays import Floats, Ints
from monocf.search.black_box.directions import Prober

_FEWEST_VALUES = 5  # a step that leaves a feature fewer than about this is no longer worth suggesting


def grid_size(column: Ints, steps: Floats | Ints, cap: int) -> Floats:
    """How many points change at most `cap` columns. Each line of `steps` says how many each direction has."""
    by_changes = np.zeros((cap + 1, len(steps)))
    by_changes[0] = 1
    for values in np.add.reduceat(steps, np.flatnonzero(np.diff(column, prepend=-1)), axis=1).T:
        by_changes[1:] += by_changes[:-1] * values
    return np.asarray(by_changes[1:].sum(axis=0))


def beyond_effort(prober: Prober, row: int, cap: int, needed: float, effort: int) -> str:
    """The message for a row whose proof would take too many points."""
    count = f"{needed:,.0f}" if needed < 1e15 else f"{needed:.1e}"
    settings = _smaller_grid(prober, row, cap, effort)
    remedy = f"set {' and '.join(settings)}" if settings else "let fewer features change"
    return f"A proof would put up to {count} points to the model, and effort is {effort:,}. Raise effort, or {remedy}."


def _smaller_grid(prober: Prober, row: int, cap: int, effort: int) -> list[str]:
    """The least change after which all of the row's allowed points are within effort, so that a proof is sure."""
    each, column, length = prober.directions.each, prober.directions.column, prober.length[row]
    limits = {x.limit.index: x.limit for x in each if x.limit.values is None}
    totals = {at: max(int(length[column == at].sum()), 1) for at in limits}
    # Each line is one trial: the most values that any feature may have, and the steps which that calls for.
    most = np.geomspace(max([*totals.values(), _FEWEST_VALUES]), _FEWEST_VALUES, 40)
    steps, lengths = {}, np.tile(length.astype(float), (len(most), 1))
    for at, limit in limits.items():
        steps[at] = np.where(totals[at] > most, _round_step(limit.step * totals[at] / most), limit.step)
        # The allowed range may reach almost one step beyond each end of the present grid.
        coarse = np.ceil((length[column == at] + 1) * limit.step / steps[at][:, None])
        lengths[:, column == at] = np.minimum(lengths[:, column == at], coarse)
    for fewer in range(cap, 0, -1):
        for trial in np.flatnonzero(grid_size(column, lengths, fewer) <= effort)[:1]:
            settings = [
                f"step={steps[at][trial]:.15g} for {limit.column.name}"
                for at, limit in limits.items()
                if steps[at][trial] != limit.step
            ]
            return settings if fewer == cap else [f"max_changes={fewer}", *settings]
    return []


def _round_step(least: Floats) -> Floats:
    """The first of 1, 2, 5, 10, 20 and so on, or of their tenths, that is no smaller."""
    power = 10.0 ** np.floor(np.log10(least))
    return np.asarray(power * np.array([1, 2, 5, 10])[np.searchsorted([1, 2, 5], least / power * (1 - 1e-12))])
